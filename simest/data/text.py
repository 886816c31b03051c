"""Delimited text: finding the header, the separator and the rows."""

import csv
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from simest.arrays import Ints
from simest.data.table import MAX_PREAMBLE, Cells, Table, check_size, is_header, matches, text_cells
from simest.errors import DataError

MAX_LINE = 100_000
_COMMENT = r'^\s*"?(#|@|;\s*[A-Za-z][^;]*$|//|TABLE NO\.)'
_ERROR_CELL = r'\s*"?#(N/A|NAME\?|[A-Z/0]+!)'  # a spreadsheet's, which starts no comment
_FILLED, _DATA = r'[^\s,;|"]', r'[\s",.;+-]*\d'


def read_lines(path: Path) -> pa.Array:
    """Return a text file's lines. A byte that is not UTF-8 is kept as an escape, so that labels stay distinct."""
    text = path.read_text(encoding="utf-8-sig", errors="backslashreplace")
    if "\0" in text:
        raise DataError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8', .xlsx or .parquet.")
    lines = pc.split_pattern(pa.array([text.rstrip("\x1a")], pa.large_string()), "\n").flatten()
    if (long := np.asarray(pc.binary_length(lines)) > MAX_LINE).any():
        raise DataError(f"{path}, row {long.argmax() + 1} has over {MAX_LINE:,} characters. Put each row on a line.")
    return lines


def read_text(path: Path, keys: Sequence[str]) -> Table:
    """Return the table below the header, whatever stands above it."""
    lines, source = read_lines(path), str(path)
    top = _find_header(lines[:MAX_PREAMBLE].to_pylist(), keys)
    header, lines = lines[top], lines[top + 1 :]
    separator, headings = _cells(header.as_py())
    numbers = np.arange(len(lines)) + top + 2
    lines, numbers = _join_quoted(lines, numbers, separator, source)
    comment = np.array(matches(lines, _COMMENT))
    comment[comment] = ~matches(lines.filter(comment), f"^{_ERROR_CELL}")
    comment |= np.asarray(pc.equal(lines, header))
    keep = ~comment & matches(lines, _FILLED)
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
    return replace(Table.under(headings, cells, numbers, source), notes=notes, separator=separator)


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
    return list(table.columns)


def _cells(line: str) -> tuple[str, list[str]]:
    """Return a header's separator, which is its first comma, semicolon, bar or tab or else a space, and its cells."""
    found = re.search(r"[,;|]|\t(?![\t ]*[,;|])", re.sub(r'"[^"]*"|\([^()]*\)', "", line))
    separator = found[0] if found else " "
    return separator, _split(line if found else line.lstrip("#@ "), separator)


def _split(line: str, separator: str) -> list[str]:
    spaced = " ".join(line.split()) if separator == " " else line
    return next(csv.reader([spaced], delimiter=separator, skipinitialspace=True), [])


def _find_header(lines: list[str], keys: Sequence[str]) -> int:
    """Return the line that names the `keys` and has a row below it. Titles and comments may name them too."""
    filled = [k for k, line in enumerate(lines) if re.search(_FILLED, line)]
    rows = [k for k in filled if not re.match(_COMMENT, lines[k]) or re.match(_ERROR_CELL, lines[k])]
    if not keys:  # the first row above the numbers that has separators, or else the first, or else a comment
        words = list(takewhile(lambda k: not re.match(_DATA, lines[k]), rows))
        parted = [k for k in words if (own := _cells(lines[k]))[0] != " " and sum(map(bool, own[1])) > 1]
        return (parted or words or [k for k in filled if rows and k < rows[0]][-1:] or rows or [0])[0]
    headers = [k for k in filled if keys[0] in lines[k].upper() and is_header(_cells(lines[k])[1], keys)]
    for top in headers:
        below = next((k for k in filled if k > top and (k in rows or (k in headers and top not in rows))), top)
        separator, headings = _cells(lines[top])
        is_as_wide = len(_split(lines[below], separator)) >= sum(map(bool, headings))
        if below not in headers and (is_as_wide or re.match(_DATA, lines[below])):
            return top
    return (headers or [k for k in filled if re.search(rf"(?i)\b({'|'.join(keys)})\b", lines[k])] or rows or [0])[0]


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
