"""Tables as the page shows them and as CSV."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from simest.model.labels import Labels

type Row = Mapping[Any, Any]  # of a DataFrame
MAX_ROWS, MAX_COLUMNS, MAX_TEXT = 300, 40, 400  # on the page; a CSV has everything
COUNTS = ("attempted", "converged", "used")  # of fits, which every summary gives
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_RED, _BLUE = "213,94,0", "0,114,178"
WILD_PERCENT = 1000  # a relative error past this says only that the estimate is unusable
PAPER_WIDTH = 120  # characters across a printed page
_WRAPPED = 22  # the width at which text wraps there
_NAMING = ("parameter", "effect", "quantity", "outcome", "model", "reference", "alternative", "relation")  # of names
_WORDED = ("message", "note")  # the columns whose sentences may hold names
_HEADINGS = {
    "model": "Fit",
    "n": "n",
    "x": "x",
    "sd": "SD",
    "se": "SE",
    "rmse": "RMSE",
    "ofv": "OFV",
    "relative_bias": "Relative bias (%)",
    "relative_rmse": "Relative RMSE (%)",
    "predicted_se": "Predicted SE",
    "predicted_rse": "Predicted RSE (%)",
    "empirical_rse": "Simulated RSE (%)",
    "interval_df": "Degrees of freedom",
    "covariance_step_se": "SE of the covariance step",
    "mean_dofv": "Mean dOFV",
    "negative_dofv": "Negative dOFVs",
    "bca_lower": "BCa lower",
    "bca_upper": "BCa upper",
    "true_model": "True model (%)",
    "any_false": "Any false (%)",
    "any_missed": "Any missed (%)",
    "false_inclusions": "Mean false inclusions",
    "relative_bias_if_selected": "Relative bias if selected (%)",
    "cutoff": "Cut-off",
    "type_I_error": "Type I error (%)",
    "power": "Power (%)",
    "df": "Degrees of freedom",
    "coverage": "Coverage (%)",
    "relative_method_bias": "From the method (points)",
    "size_low": "Lower limit",
    "size_high": "Upper limit",
}


@dataclass(frozen=True)
class Cell:
    """A value as text, with its Monte Carlo SE, a background and a tooltip."""

    text: str
    error: str = ""
    numeric: bool = False
    colour: str = ""
    tip: str = ""
    link: str = ""  # an anchor on the page


@dataclass(frozen=True)
class Grid:
    """A table ready for the page."""

    header: list[str]
    rows: list[list[Cell]]
    cut: bool  # whether rows or columns were left out
    key: str = ""  # what its colours mean

    def sheets(self) -> list[list[int]]:
        """Return the columns in groups that each fit a printed page. The leading ones name the rows, and so recur."""
        widths = [self._width(k) for k in range(len(self.header))]
        texts = next((k for k, cell in enumerate(self.rows[0]) if cell.numeric), 1) if self.rows else 1
        keys = list(range(min(max(texts, 1), 3, len(widths))))
        sheets = [keys.copy()]
        for k in range(len(keys), len(widths)):
            if len(sheets[-1]) > len(keys) and sum(widths[own] for own in (*sheets[-1], k)) > PAPER_WIDTH:
                sheets.append(keys.copy())
            sheets[-1].append(k)
        return sheets

    def _width(self, column: int) -> int:
        cells = (row[column] for row in self.rows)
        lengths = [len(f"{cell.text} {cell.error}") + bool(cell.error) for cell in cells]
        return 1 + min(_WRAPPED, max([1, *lengths, *(len(word) + 1 for word in self.header[column].split())]))


def csv_bytes(frame: pd.DataFrame) -> bytes:
    """Return a table as CSV in which no text is a spreadsheet formula."""
    columns = [
        column if pd.api.types.is_numeric_dtype(column) else column.astype(object).map(_inert, na_action="ignore")
        for _, column in frame.items()
    ]
    table = pa.table([pa.array(column, from_pandas=True) for column in columns], [_inert(name) for name in frame])
    csv.write_csv(table, sink := pa.BufferOutputStream())
    return bytes(sink.getvalue())


def _inert(value: object) -> str:
    text = str(value)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def shown(value: Any, digits: int = 3) -> str:
    """Return a value as a reader wants it: counts in full, other numbers to a few significant digits."""
    if pd.isna(value):
        return "\N{EN DASH}"
    if isinstance(value, bool) or not isinstance(value, Real):
        return str(value) if len(str(value)) <= MAX_TEXT else f"{str(value)[:MAX_TEXT]}..."
    if isinstance(value, Integral) or (1e7 <= abs(float(value)) < 2**53 and float(value).is_integer()):  # a code
        return f"{round(value):,}"
    return f"{float(value):,.0f}" if 10**digits - 0.5 <= abs(float(value)) < 1e7 else f"{float(value):.{digits}g}"


def with_error(value: float, error: float) -> tuple[str, str]:
    """Return a value and its SE, rounded to the same decimal place."""
    if pd.isna(value) or pd.isna(error) or not (1e-7 < error < 1e6 and abs(value) < 1e7):
        return shown(value), "" if pd.isna(value) or pd.isna(error) or error <= 1e-7 else shown(error, 2)
    places = max(0, -math.floor(math.log10(error / 2.95)))
    return f"{value:z,.{places}f}", f"{error:,.{places}f}"


def percent_with_error(value: float, error: float) -> tuple[str, str]:
    """Return a percentage and its SE, or for a wild one only that it is so."""
    if not pd.isna(value) and abs(value) > WILD_PERCENT:
        return f"over {WILD_PERCENT:,}" if value > 0 else f"under -{WILD_PERCENT:,}", ""
    return with_error(value, error)


def heading(column: object, labels: Labels) -> str:
    """Return a column's name in words."""
    name = str(column).removeprefix("factor_")
    if name in labels.entries or name != column:
        return labels.with_unit(name)
    if match := re.fullmatch(r"q([\d.]+)", name):
        return f"Percentile {match[1]}"
    is_words = re.fullmatch(r"[a-z_]+|[a-z]+ .*", name)
    return _HEADINGS.get(name) or (name[0].upper() + name[1:].replace("_", " ") if is_words else name)


def plain_grid(frame: pd.DataFrame, labels: Labels = Labels()) -> Grid:  # noqa: B008
    """Return a table in which each column X_mcse is shown inside the column X."""
    columns = [name for name in frame if not (str(name).endswith("_mcse") and str(name)[:-5] in frame)]
    columns = [name for name in columns if not _is_idle(frame, name)] or columns
    rows = [
        [_cell(row, name, labels) for name in columns[:MAX_COLUMNS]]
        for row in frame.head(MAX_ROWS).to_dict(orient="records")
    ]
    header = [heading(name, labels) for name in columns[:MAX_COLUMNS]]
    return Grid(header, rows, len(frame) > MAX_ROWS or len(columns) > MAX_COLUMNS)


def _is_idle(frame: pd.DataFrame, name: object) -> bool:
    """Whether a column says nothing: it names the only scenario, or has no note."""
    return name in ("scenario", "note") and set(frame[name].dropna()) <= {"", "all"}


def heat_grid(
    frame: pd.DataFrame, rows: Sequence[str], across: str, value: str, centre: float, span: float, labels: Labels
) -> Grid:
    """Return a long table as tiles, blue under `centre` and red over it, fully so at a distance of `span`.

    A negative span swaps the colours.
    """
    tiles: dict[tuple[str, ...], dict[object, Cell]] = {}
    header = list(dict.fromkeys(frame[across]))
    rows = [name for name in rows if not _is_idle(frame, name)]
    for row in frame.to_dict(orient="records"):
        strength = 0 if pd.isna(row[value]) else max(-1, min(1, (row[value] - centre) / span))
        colour = f"rgba({_RED if strength > 0 else _BLUE},{0.55 * abs(strength):.2f})"
        tip = ", ".join(f"{row[count]:,} {count}" for count in COUNTS if count in row)
        cell = Cell(*_measure(row, value), True, colour, tip)
        tiles.setdefault(tuple(shown(row[name]) for name in rows), {})[row[across]] = cell
    body = [
        [*(Cell(labels.label(own)) for own in key), *(cells.get(name, Cell("")) for name in header[:MAX_COLUMNS])]
        for key, cells in list(tiles.items())[:MAX_ROWS]
    ]
    names = [*(heading(name, labels) for name in rows), *(labels.label(shown(own)) for own in header[:MAX_COLUMNS])]
    under, over = ("blue", "orange") if span > 0 else ("orange", "blue")
    key = f"Cells over {centre:g} are {over} and those under it {under}, the darker the further away."
    key = key if centre or (frame[value] < 0).any() else "The darker a cell, the larger its value."
    cut = len(tiles) > MAX_ROWS or len(header) > MAX_COLUMNS
    return Grid(names, body, cut, key)


def _measure(row: Row, name: object) -> tuple[str, str]:
    form = percent_with_error if str(name).startswith("relative_") else with_error
    return form(row[name], row.get(f"{name}_mcse", math.nan))


def _cell(row: Row, name: object, labels: Labels) -> Cell:
    value = row[name]
    if name in _NAMING and isinstance(value, str) and value in labels.entries:
        return Cell(labels.with_unit(value), tip=value)
    if name == "parameter" and value == "ofv":
        return Cell("OFV")
    if name in _WORDED and isinstance(value, str):
        return Cell(shown(labels.worded(value)))
    if isinstance(value, str | bool) or not isinstance(value, Real):
        return Cell("" if pd.isna(value) else shown(value))
    if f"{name}_mcse" in row or str(name).startswith("relative_"):
        return Cell(*_measure(row, name), numeric=True)
    return Cell(shown(value, 3 if str(name).endswith(("(%)", "_rse")) else 4), numeric=True)
