"""Event tables written as NONMEM-style CSV."""

import csv
from os import PathLike
from pathlib import Path

from simest.data.reader import DataSource, read_data
from simest.errors import DataError

_BLOCK = 50_000


def write_data(data: DataSource, path: str | PathLike[str]) -> None:
    """Write the rows with '.' for a missing value and with every number exact, so that they read back the same."""
    data = read_data(data)
    labels = [_as_text(label) if isinstance(label, str) else label for label in data.ids.tolist()]
    try:
        with Path(path).open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(["ID", *map(_as_text, data.columns)])
            for start in range(0, len(data), _BLOCK):
                rows = slice(start, start + _BLOCK)
                cells = (map(_spell, column[rows].tolist()) for column in data.columns.values())
                writer.writerows(zip((labels[subject] for subject in data.subject[rows]), *cells, strict=True))
    except OSError as error:
        raise DataError(f"{path} cannot be written: {error.strerror}. Choose another place.") from None


def _spell(value: float) -> str:
    return "." if value != value else repr(value).removesuffix(".0")


def _as_text(label: str) -> str:
    """Keep a spreadsheet from running a label as a formula, and a reader from taking it for a comment."""
    return f"'{label}" if label.startswith(("=", "+", "-", "@", "#", "\t", "\r")) else label
