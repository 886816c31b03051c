"""A stream's rows as NM-TRAN reads them."""

import os
import re
from collections import Counter
from copy import replace
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from simest.arrays import Bools, Floats, Ints
from simest.data import EVENT_COLUMNS, Dataset, complete_events
from simest.data.assembly import assemble, find_subjects
from simest.data.clock import DATE_ORDERS, elapsed_hours, has_clock
from simest.data.numbers import parse_numbers
from simest.data.reader import DataSource
from simest.data.sources import read_table
from simest.data.table import MISSING, Cells, Table, is_empty, matches, text_cells
from simest.errors import DataError
from simest.nonmem.dataset.by_position import comments, is_laid_out_alike, read_by_position
from simest.nonmem.records.control_stream import Line, Stream
from simest.nonmem.records.data_record import COMPARISONS, DataOptions, conditions, data_options, parse_condition
from simest.nonmem.records.input_record import SIGNED_CMT, Item, input_labels, read_items


@dataclass(frozen=True)
class Inputs:
    data: Dataset
    columns: dict[str, str]  # each label that the code can use, and its column
    dropped: dict[str, Floats | NDArray[np.str_]]


def read_inputs(stream: Stream, source: DataSource | None) -> Inputs:
    """Return the stream's data, or `source` in their place."""
    line, items = stream.first("DATA"), read_items(stream)
    own, settings = data_options(stream)
    if source is None and not os.path.isfile(own):
        raise DataError(f"{line}: there is no data file {own}. Put it there, or give the data separately.")
    labels = input_labels(stream)
    source = own if source is None else source
    if isinstance(source, str | os.PathLike) and is_laid_out_alike(path := Path(source).expanduser(), own, items):
        table = read_by_position(path, items, _marks(settings))
        stream.notes += table.notes
        table = _filtered(_first_records(table, labels, settings), labels, settings, stream)
        data, columns = _events(stream, table, items, settings)
        pairs, used = zip(items, table.cells, strict=True), np.isin(table.lines, np.asarray(data.lines))
        dropped = {item.name: _numbers_or_text(cells)[used] for item, cells in pairs if item.dropped and item.name}
    else:
        dropped = {}
        data = _read_by_name(source, items, labels, settings, stream)
        columns = {name.upper(): name for name in (*data.columns, *data.unusable)} | {"ID": "ID"}
    if SIGNED_CMT in data.columns:
        columns["CMT"] = SIGNED_CMT
    columns |= {label: columns[name] for label, name in labels.items() if name in columns}
    return Inputs(data, columns, {name: cells for name, cells in dropped.items() if name not in columns})


def _marks(settings: DataOptions) -> list[str]:
    """Return the characters that start a comment."""
    return [option.value.strip("'\"") for option in settings.get("IGNORE", []) if not option.value.startswith("(")]


def _first_records(table: Table, labels: dict[str, str], settings: DataOptions) -> Table:
    for option in settings.get("RECORDS", []):
        label = "ID" if option.value.upper() in ("IR", "INDREC", "INDIVIDUALRECORD") else option.value.upper()
        if re.fullmatch(r"\d{1,9}", label):
            table = table.without(np.arange(len(table.lines)) >= int(label))
        elif labels.get(label) in table.names:  # the rows until this item first changes
            values = _numbers_or_text(table.cells[table.names.index(labels[label])])
            table = table.without(np.logical_or.accumulate(values != values[:1]))
        else:
            raise option.unsupported("DATA")
    return table


def _read_by_name(
    source: DataSource, items: list[Item], labels: dict[str, str], settings: DataOptions, stream: Stream
) -> Dataset:
    if isinstance(source, Dataset):
        return source
    for option in settings.get("TRANSLATE", []):
        raise option.line.refusal("$DATA TRANSLATE needs data laid out as in $INPUT. Give such a file.")
    table = read_table(source)
    names = [labels.get(name.upper(), name) for name in table.names]
    if items[0].name != "ID" and items[0].name in names:  # a column of comment marks, wherever it now stands
        table = table.without(comments(table.cells[names.index(items[0].name)], _marks(settings), items))
    stream.notes.append(f"{table.source}: the columns are taken by their names, not by their order in $INPUT.")
    table = _filtered(replace(table, names=names), labels, settings, stream, as_text=False)
    dropped = {item.name for item in items} - {item.name for item in items if not item.dropped} - DATE_ORDERS.keys()
    return assemble(replace(table, names=["" if name in dropped else name for name in names]))


def _filtered(
    table: Table, labels: dict[str, str], settings: DataOptions, stream: Stream, as_text: bool = True
) -> Table:
    def holds(condition: str, line: Line) -> Bools:
        label, test, wanted = parse_condition(condition, line)
        name = labels.get(label.upper())
        if name not in table.names:
            raise line.refusal(f"the $DATA condition uses {label}, which {table.source} lacks. Add it or remove that.")
        cells, limit = table.cells[table.names.index(name)], _numbers(pa.array([wanted]), 0)[0]
        values = _numbers(cells, 0, name)
        by_value: Bools = COMPARISONS[test](values, limit)
        if test in (".EQ.", "==", "=", "", ".NE.", "/=") and (as_text or np.isnan(limit)):
            by_text: Bools = COMPARISONS[test](
                matches(pa.array(cells).cast(pa.string()), f"^{re.escape(wanted)}$"), True
            )
            if wanted != "." and not np.isnan(limit) and (by_text != by_value).any():
                stream.notes.append(
                    f"{line}: {condition.strip()} compares text, as in NONMEM. With .EQN. other rows would match."
                )
            return by_text
        if np.isnan(limit):
            raise line.refusal(f"the $DATA condition '{condition.strip():.60}' needs a number. Write one.")
        if np.isnan(values).any():
            raise DataError(_not_a_number(table, name, cells, values))
        return by_value

    for condition in conditions(settings, "IGNORE"):
        table = table.without(holds(*condition))
    if accepted := [holds(*condition) for condition in conditions(settings, "ACCEPT")]:
        table = table.without(~np.logical_or.reduce(accepted))
    if len(table.lines) == 0:
        raise DataError(f"{stream.first('DATA')}: no row of {table.source} is left. Check IGNORE and ACCEPT.")
    return table


def _numbers(cells: Cells, null: float, name: str = "") -> Floats:
    """Return the values, with `null` for an empty cell and NaN for text. Fortran writes 2E-1 as 2-1 too.

    NA is an empty cell only where that means no dose or no observation: a missing covariate is not 0.
    """
    if not isinstance(cells, np.ndarray):
        cells = text_cells(cells, ("", ".", "+", "-", *(MISSING if name in EVENT_COLUMNS and name != "TIME" else ())))
    values = parse_numbers(cells)
    if not isinstance(cells, np.ndarray) and (np.isnan(values) & ~is_empty(cells)).any():
        values = parse_numbers(pc.replace_substring_regex(cells, r"^([-+]?[\d.]+)([-+]\d+)$", r"\1e\2"))
    return np.where(is_empty(cells), null, np.where(np.isinf(values), np.nan, values))


def _numbers_or_text(cells: Cells) -> Floats | NDArray[np.str_]:
    values = _numbers(cells, 0)
    return np.array(cells.to_pylist(), str) if np.isnan(values).any() else values


def _not_a_number(table: Table, name: str, cells: Cells, values: Floats) -> str:
    row = int(np.isnan(values).argmax())
    return f"{table.place(row)}: {name} is {str(cells[row])!r:.60}, not a number. Correct it, or IGNORE the row."


def _events(stream: Stream, table: Table, items: list[Item], settings: DataOptions) -> tuple[Dataset, dict[str, str]]:
    """Return the rows, and the column of each $INPUT name."""
    named = {item.name: cells for item, cells in zip(items, table.cells, strict=True) if not item.dropped}
    null = next((float(option.value) for option in settings.get("NULL", []) if re.fullmatch(r"\d", option.value)), 0.0)
    columns = {name: _numbers(cells, null, name) for name, cells in named.items()}
    if np.isnan(columns["ID"]).any():
        stray = np.logical_and.reduce([matches(cells, "^$") for name, cells in named.items() if name != "ID"])
        if (stray := stray & np.isnan(columns["ID"])).any():
            raise DataError(_not_a_number(table, "ID", named["ID"], np.where(stray, np.nan, 0)))
    ids, offsets = find_subjects(table, named["ID"] if np.isnan(columns["ID"]).any() else columns["ID"])
    if "TIME" in columns:
        columns |= _times(table, columns, np.repeat(offsets[:-1], np.diff(offsets)), settings)
    del columns["ID"]
    if "MDV" in columns and not stream.all("ESTIMATION"):  # only estimation passes over 100 and 101
        columns["MDV"] = np.where(np.isin(columns["MDV"], (100, 101)), columns["MDV"] - 100, columns["MDV"])
    if "SS" in columns and not stream.all("PRED"):  # 3 differs from 1 only in where the search for it starts
        columns["SS"] = np.where(columns["SS"] == 3, 1.0, columns["SS"])
    if "CMT" in columns and (columns["CMT"] < 0).any() and not stream.all("PRED"):
        columns |= {"CMT": abs(columns["CMT"]), SIGNED_CMT: columns["CMT"]}
    _skip_unmeasured(stream, table, named["DV"], columns)
    unusable = {name: _not_a_number(table, name, named[name], v) for name, v in columns.items() if np.isnan(v).any()}
    spelled = {name: name for name in named} | {"MDV": "MDV", "EVID": "EVID"}
    if stream.all("PRED"):  # without PREDPP these are ordinary covariates, and the rows may come in any order
        backward = np.diff(columns.get("TIME", np.zeros(1))) < 0
        ordinary = {"EVID", "CMT", "AMT", "RATE", "II", "ADDL", "SS"}
        ordinary |= {"TIME"} if np.setdiff1d(np.flatnonzero(backward) + 1, offsets).size else set()
        spelled |= {name: f"{name}_ITEM" for name in ordinary & named.keys()}
    columns = {spelled.get(name, name): values for name, values in columns.items() if name not in unusable}
    unusable = {spelled[name]: fault for name, fault in unusable.items()}
    for name in unusable.keys() & EVENT_COLUMNS:
        raise DataError(unusable[name])
    columns.setdefault("TIME", (np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets))).astype(float))
    data = Dataset(_labels(ids), offsets, columns, table.source, table.lines, unusable)
    data = complete_events(replace(data, texts=table.only(unusable)))
    if "EVID" not in columns:
        data = data.with_columns({"EVID": np.where(data.columns["EVID"] == 0, 2 * data.columns["MDV"], 1.0)})
    blank = matches(named["DV"], r"^\.?$")[np.isin(table.lines, np.asarray(data.lines))] & data.observed
    if blank.any() and not blank[data.observed].all():
        stream.notes.append(
            f"{data.place(int(blank.argmax()))}: an empty DV is an observation of {null:g}, as in NONMEM "
            f"({blank.sum():,} in all). Set MDV to 1 to leave it out."
        )
    return data, spelled


def _skip_unmeasured(stream: Stream, table: Table, cells: Cells, columns: dict[str, Floats]) -> None:
    """Pass over text in DV on a row that is no observation, and make a row whose DV is NA such a row."""
    zeros = np.zeros(len(cells))
    marks = ("MDV",) if stream.all("PRED") else ("MDV", "EVID", "AMT", "RATE")
    other = np.logical_or.reduce([columns.get(name, zeros) != 0 for name in marks])
    columns["DV"] = np.where(other & np.isnan(columns["DV"]), 0, columns["DV"])
    absent = is_empty(text_cells(cells)) & ~matches(cells, r"^[-.]?$") & ~other
    if absent.any() and not (absent | other).all():  # with no DV at all, the rows are a design
        columns["MDV"] = np.maximum(absent | other, columns.get("MDV", zeros))
        stream.notes.append(
            f"{table.place(int(absent.argmax()))}: skipped, as DV is missing ({absent.sum():,} in all)."
        )


def _times(table: Table, columns: dict[str, Floats], first: Ints, settings: DataOptions) -> dict[str, Floats]:
    """Return TIME and II in hours or in TRANSLATE's unit, rounded as NM-TRAN rounds what it converts."""
    cells = dict(zip(table.names, table.cells, strict=True))
    dated = next((name for name in DATE_ORDERS if name in cells), None)
    times: dict[str, Floats] = {name: columns[name] for name in ("TIME", "II") if name in columns}
    digits = {}
    if dated or has_clock(cells["TIME"]):
        resets = np.where(columns.get("EVID", np.zeros(1)) >= 3, np.arange(len(first)), 0)
        origin, order = np.maximum.accumulate(np.maximum(first, resets)), DATE_ORDERS[dated or "DATE"]
        clock = pc.replace_substring_regex(cells["TIME"], r"^\.?$", "0")
        times["TIME"], digits["TIME"] = elapsed_hours(table, clock, cells.get(dated or "DATE"), (order,), origin), 2
    if "II" in times and has_clock(cells["II"]):
        hours, minutes = (pc.replace_substring_regex(cells["II"], part, "") for part in (":.*", "^[^:]*:?"))
        times["II"], digits["II"] = _numbers(hours, 0) + _numbers(minutes, 0) / 60, 2
    for option in settings.get("TRANSLATE", []):
        for part in option.value.upper().strip("()").split(","):
            match = re.fullmatch(r"(TIME|II)/([1-9]\d*(?:\.(\d*))?)(?:/(\d))?", "".join(part.split()))
            if not match or match[1] not in times:
                raise option.unsupported("DATA")
            times[match[1]] = times[match[1]] / float(match[2])
            digits[match[1]] = int(match[4] or len(match[3] or "")) or 2
    return {name: np.round(times[name], places) for name, places in digits.items()}


def _labels(ids: NDArray[np.generic]) -> NDArray[np.generic]:
    """To NONMEM an ID that comes back is someone else. The second 7 is labelled 7#2."""
    if len(set(ids.tolist())) == len(ids):
        return ids
    seen: Counter[object] = Counter()
    labels = []
    for label in ids.tolist():
        seen[label] += 1
        labels.append(f"{label}#{seen[label]}" if seen[label] > 1 else str(label))
    return np.array(labels, object)
