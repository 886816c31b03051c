"""Delimited text: finding the header, the separator and the rows."""

import csv
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from simest.arrays import Ints
from simest.data.table import MAX_PREAMBLE, Cells, Table, check_size, column_name, is_header, matches, text_cells
from simest.errors import DataError

MAX_LINE = 100_000
_SEPARATORS = ",;\t| "
_COMMENT = r'^\s*"?(#|@|;\s*[A-Za-z][^;]*$|//)'


def read_lines(path: Path) -> pa.Array:
    """Return a text file's lines. A byte that is not UTF-8 is kept as an escape, so that labels stay distinct."""
    text = path.read_text(encoding="utf-8-sig", errors="backslashreplace")
    if "\0" in text:
        raise DataError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8', .xlsx or .parquet.")
    lines = pc.split_pattern(pa.array([text.rstrip("\x1a")], pa.large_string()), "\n").flatten()
    if (long := np.asarray(pc.binary_length(lines)) > MAX_LINE).any():
        raise DataError(f"{path}, row {long.argmax() + 1} has over {MAX_LINE:,} characters. Put each row on a line.")
    return lines


def read_text(path: Path) -> Table:
    """Return the table below the header, whatever stands above it."""
    lines, source = read_lines(path), str(path)
    top, separator, headings = _find_header(lines[:MAX_PREAMBLE].to_pylist())
    header, lines = lines[top], lines[top + 1 :]
    numbers = np.arange(len(lines)) + top + 2
    lines, numbers = _join_quoted(lines, numbers, separator, source)
    comment = matches(lines, _COMMENT) | np.asarray(pc.equal(lines, header))
    keep = ~comment & matches(lines, r'[^\s,;|"]')
    notes = (f"{source}: skipped {comment.sum():,} comment or repeated header rows.",) if comment.any() else ()
    lines, numbers = lines.filter(keep), numbers[keep]
    while headings and not headings[-1].strip():
        headings.pop()
    # Columns lined up with several tabs, or with tabs and spaces, have no empty cells.
    if separator == " " or (separator == "\t" and (_widths(lines, "\t") != len(headings)).any()):
        words = pc.ascii_split_whitespace(pc.utf8_trim_whitespace(lines))
        spaced, named = pc.binary_join(words, pa.scalar(" ", lines.type)), [*filter(str.strip, headings)]
        if separator == " " or (_widths(spaced, " ") == len(named)).all():
            lines, separator, headings = spaced, " ", named
    lines = _even_rows(lines, numbers, separator, len(headings), source)
    cells = [text_cells(column) for column in split_cells(lines, separator, len(headings), source)]
    return Table([column_name(heading) for heading in headings], cells, numbers, source, notes, separator)


def split_cells(lines: pa.Array, separator: str, width: int, source: str) -> list[Cells]:
    """Return the columns of lines that each have `width` cells."""
    check_size(source, len(lines), width)
    if len(lines) == 0:
        raise DataError(f"{source} has no rows of data. Put a row for each dose and sample below the header.")
    names = [str(index) for index in range(width)]
    joined = pc.binary_join(pa.LargeListArray.from_arrays([0, len(lines)], lines), pa.scalar("\n", lines.type))
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(pc.binary_join_element_wise(joined, *pa.array(["\n", ""], lines.type))[0].as_buffer()),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 22),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        table = None
    if table is None or table.num_rows != len(lines):
        raise DataError(f"{source} has a quotation mark in the middle of a cell. Remove it, or quote the whole cell.")
    return table.columns


def _find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    """Return the line that names ID and TIME, or else the first of the widest, with its separator and cells."""
    best: tuple[tuple[int, ...], int, str, list[str]] = ((-1,), 0, ",", [])
    for index, line in enumerate(lines):
        for separator in _SEPARATORS:
            spaced = " ".join(line.lstrip("#@ ").split()) if separator == " " else line
            cells = next(csv.reader([spaced], delimiter=separator, skipinitialspace=True), [])
            if is_header(cells):
                # A title can mention ID and TIME too, but the true header has no prose and data right below it.
                below = lines[index + 1] if index + 1 < len(lines) else ""
                rank = (1, separator != " ", not re.match(_COMMENT, line), bool(re.match(r"\W*\d", below)))
            else:
                rank = (
                    0,
                    separator != " " and len(cells) > 1,
                    bool(re.search(r"(?i)\b(ID|TIME)\b", line)),
                    len(cells) > 1,
                )
            if rank > best[0]:
                best = (rank, index, separator, cells)
        if best[0][0] == 1 and index > best[1] and re.match(r'[\s",.;]*\d', line):
            break
    return best[1:]


def _join_quoted(lines: pa.Array, numbers: Ints, separator: str, source: str) -> tuple[pa.Array, Ints]:
    """Put a row back on one line where a quoted cell has line breaks in it."""
    odd = np.flatnonzero(np.asarray(pc.count_substring(lines, '"')) % 2)
    if len(odd) == 0:
        return lines, numbers
    opens = matches(lines, rf'(^|[{separator}])"([^"]|"")*$') & ~matches(lines, _COMMENT)
    rows, keep, marks = lines.to_pylist(), np.ones(len(lines), bool), iter(odd)
    for first in marks:
        if opens[first]:
            if (last := next(marks, None)) is None or not re.match(rf'([^"]|"")*"([{separator}]|\s*$)', rows[last]):
                raise DataError(f"{source}, row {numbers[first]}: a quotation mark is never closed. Remove it.")
            rows[first] = " ".join(rows[first : last + 1])
            keep[first + 1 : last + 1] = False
    return pa.array(rows, lines.type).filter(keep), numbers[keep]


def _widths(lines: pa.Array, separator: str) -> Ints:
    if pc.any(pc.match_substring(lines, '"')).as_py():
        lines = pc.replace_substring_regex(lines, rf'(^|[{separator}])("[^"]*")+', r"\1")
    return np.asarray(pc.count_substring(lines, separator)) + 1


def _even_rows(lines: pa.Array, numbers: Ints, separator: str, width: int, source: str) -> pa.Array:
    """Drop empty cells beyond the header's, and refuse any other row of the wrong length."""
    widths = _widths(lines, separator)
    if (widths > width).any():
        trimmed = pc.utf8_rtrim(lines, separator + " ")
        needed = _widths(trimmed, separator)
        widths = np.maximum(needed, np.minimum(widths, width))
        padding = pc.binary_repeat(pa.scalar(separator, lines.type), widths - needed)
        lines = pc.binary_join_element_wise(trimmed, padding, pa.scalar("", lines.type))
    if (widths != width).any():
        row = int((widths != width).argmax())
        commas = "Numbers with a decimal comma need ';' between cells. " * bool(
            separator == "," and widths[row] > width
        )
        raise DataError(
            f"{source}, row {numbers[row]} has {widths[row]} cells where the header has {width}: "
            f"{lines[row].as_py()!r:.80}. {commas}Write '.' in each empty cell, and start a comment with '#'."
        )
    return lines
