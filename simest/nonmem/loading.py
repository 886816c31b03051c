"""The ways in: a control stream, or whatever else stands for a model."""

import os
import re
from pathlib import Path
from typing import Any

from simest.data import Dataset, read_data
from simest.errors import ModelError
from simest.model import Model, ModelSource, load_model

_SUFFIXES = (".mod", ".ctl", ".con", ".nmctl", ".lst")
PathName = str | os.PathLike[str]


def read_nonmem(
    path: PathName, estimates: PathName | None = None, *, method: str | None = None, data: Any = None
) -> tuple[Model, Dataset]:
    """Return a control stream's model and data. Whatever cannot be honoured is refused by name and line.

    `estimates` is an .ext file whose final values replace the initial ones. `method` replaces that of $ESTIMATION,
    and `data` the file of $DATA. The dataset's `notes` say what was assumed.
    """
    from simest.nonmem.importer import translate

    return translate(Path(path).expanduser(), None if estimates is None else Path(estimates).expanduser(), method, data)


def load_any(
    source: ModelSource,
    folder: Path | None = None,
    *,
    data: Any = None,
    method: str | None = None,
    estimates: PathName | None = None,
) -> tuple[Model, Dataset | None]:
    """Return a model, from a control stream or from anything that `load_model` takes, and its data if it has any."""
    if isinstance(source, str | os.PathLike) and is_control_stream(path := Path(folder or "") / source):
        return read_nonmem(path, estimates, method=method, data=data)
    if estimates is not None:
        raise ModelError(f"{estimates} holds NONMEM's estimates, but the model is not a control stream. Leave it out.")
    return load_model(source, folder), None if data is None else read_data(data)


def is_control_stream(path: object) -> bool:
    """Return whether `path` names a control stream, by its extension or else by a $PROBLEM record near its top."""
    if not isinstance(path, str | os.PathLike):
        return False
    suffix = Path(path).suffix.lower()
    if suffix in (*_SUFFIXES, ".yaml", ".yml") or not os.path.isfile(path) or not os.access(path, os.R_OK):
        return suffix in _SUFFIXES
    with open(path, "rb") as file:
        return re.search(rb"(?im)^(\xef\xbb\xbf)?[ \t]*\$PRO", file.read(100_000)) is not None
