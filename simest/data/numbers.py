"""Cells read as numbers: correctly rounded, with either decimal mark, and never by a guess."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simest.arrays import Bools, Floats
from simest.data.table import Cells, Table, is_empty, matches

_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_DECIMAL = r"^[-+]?\d*[{0}]\d+([eE][-+]?\d+)?$"
_GROUPED = r"^[-+]?[1-9]\d?\d?[{0}]\d\d\d$"
_THOUSANDS = r"^[-+]?[1-9]\d?\d?([{0}]\d\d\d)+([{1}]\d*)?$"
_SPACES = " '\u00a0\u2009\u202f\u2019"  # which group thousands, and are never decimal marks
_SPELLINGS = {"\u2212": "-", r"([\d.])[dD]([-+]?\d)": r"\1e\2", "(?i)^true$": "1", "(?i)^false$": "0"}


def parse_numbers(cells: Cells) -> Floats:
    """Return the cells' values, with NaN for whatever is not a number with a decimal point."""
    if isinstance(cells, np.ndarray):
        return np.ascontiguousarray(cells, np.float64)
    try:
        values = pc.cast(cells, pa.float64())
    except pa.ArrowInvalid:
        if not matches(cells, _NUMBER).all(where=~is_empty(cells)):
            for pattern, plain in _SPELLINGS.items():
                cells = pc.replace_substring_regex(cells, pattern, plain)
        values = pc.cast(pc.if_else(matches(cells, _NUMBER), cells, None), pa.float64())
    return np.array(values, np.float64)


@dataclass
class NumberReader:
    """Reads a table's columns. Whether 1,234 is about one or over a thousand depends on the rest of the table."""

    table: Table

    def read(self, index: int, needed: Bools | None = None) -> tuple[Floats, str]:
        """Return a column's values, and the error for its first needed cell that is not a number, if any."""
        cells, name = self._text[index] if index in self._text else self.table.cells[index], self.table.names[index]
        doubtful = np.zeros(len(cells), np.bool_)
        if index in self._with_commas:
            if self._has_point or not (self.table.separator == ";" or self._has_comma):
                doubtful |= matches(cells, _GROUPED.format(","))
            values = parse_numbers(pc.replace_substring(cells, ",", "."))
        else:
            values = parse_numbers(cells)
        if self._with_commas and index in self._with_points and (self._has_comma or not self._has_point):
            doubtful |= matches(cells, _GROUPED.format("."))
        unread = doubtful | (~np.isfinite(values) & ~is_empty(cells))
        if not unread.any():
            return values, ""
        values, faulty = np.where(unread, np.nan, values), unread if needed is None else unread & needed
        if not faulty.any():
            return values, ""
        row = int(faulty.argmax())
        if doubtful[row]:
            cause = "where the mark may be a decimal mark or may group thousands. Use decimal points and no grouping"
        elif name == "DV":
            cause = "which is not a number. Write '.' to skip the row or, for a censored value, the limit and a flag"
        else:
            cause = "which is not a finite number. Write a plain number, with no unit, or '.'"
        return values, f"{self.table.place(row)}: {name} is {str(self.table.cells[index][row])!r:.60}, {cause}."

    @cached_property
    def _text(self) -> dict[int, pa.Array]:
        columns = enumerate(self.table.cells)
        return {index: _ungrouped(cells) for index, cells in columns if not isinstance(cells, np.ndarray)}

    @cached_property
    def _with_commas(self) -> set[int]:
        return self._with_mark(",")

    @cached_property
    def _with_points(self) -> set[int]:
        return self._with_mark(".")

    @cached_property
    def _has_comma(self) -> bool:
        return self._proves(",", self._with_commas)

    @cached_property
    def _has_point(self) -> bool:
        return self._proves(".", self._with_points)

    def _with_mark(self, mark: str) -> set[int]:
        """Return the columns in which some cell is a number with this mark."""
        return {
            index
            for index, cells in self._text.items()
            if _may_have(cells, mark) and any(matches(piece, _DECIMAL.format(mark)).any() for piece in _pieces(cells))
        }

    def _proves(self, mark: str, columns: set[int]) -> bool:
        """Return whether some cell can only be read with this decimal mark."""
        return any(
            (matches(cells, _DECIMAL.format(mark)) & ~matches(cells, _GROUPED.format(mark))).any()
            for index in columns
            for cells in _pieces(self._text[index])
        )


def _ungrouped(cells: pa.Array) -> pa.Array:
    """Return a column without the marks that can only group thousands, as in 1,500.0, 1.500.000 and 1 500.

    Such a cell also settles a 1,500 in its column, unless another cell there has a decimal comma.
    """
    if not _may_have(cells, ",") and _is_plain(cells):  # a cast is slow to fail
        return cells
    for marks, decimal in ((",", "."), (".", ","), (_SPACES, ".,")):
        if not (_may_have(cells, marks) and (grouped := matches(cells, _THOUSANDS.format(marks, decimal))).any()):
            continue
        either = matches(cells, _GROUPED.format(".,"))
        if (grouped & ~either).any():
            if (matches(cells, _DECIMAL.format(marks)) & ~grouped).any():
                grouped &= ~either
            cells = pc.if_else(grouped, pc.replace_substring_regex(cells, f"[{marks}]", ""), cells)
    return cells


def _may_have(cells: pa.Array, marks: str) -> bool:
    """Return whether a column's raw bytes hold any of the marks, which rules most columns out at once."""
    raw = (piece.buffers()[2].to_pybytes() for piece in _pieces(cells))
    return any(mark.encode() in own for own in raw for mark in marks)


def _is_plain(cells: pa.Array) -> bool:
    try:
        pc.cast(cells, pa.float64())
    except pa.ArrowInvalid:
        return False
    return True


def _pieces(cells: pa.Array) -> list[pa.Array]:
    """Return a column in the pieces in which it was read, so that a search can stop at the first find."""
    return [piece for piece in getattr(cells, "chunks", [cells]) if piece.null_count < len(piece)]
