"""Finding and reading a model."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from simest.documents import CONF, plain, read_yaml
from simest.errors import ModelError, suggest
from simest.model.model import Model, merge

MAX_EXTENSIONS = 20
ModelSource = Model | Mapping[str, Any] | str | os.PathLike[str]


def packaged_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted((CONF / "models").glob("*.yaml"))}


def load_model(source: ModelSource, folder: Path | None = None) -> Model:
    """Return the model at a path (relative to `folder`), with a packaged name, or in a mapping.

    >>> load_model("oral1").thetas
    ('TVCL', 'TVV', 'TVKA')
    """
    return source if isinstance(source, Model) else _load(source, Path(folder or ""), 0)


def _load(source: Any, folder: Path, depth: int) -> Model:
    if isinstance(source, Model):
        return source
    if isinstance(source, Mapping):
        spec = plain({key: value for key, value in source.items() if key != "extends"}, "The model", ModelError)
        if "extends" not in source:
            return Model(spec)
        if depth >= MAX_EXTENSIONS:
            raise ModelError(f"extends goes more than {MAX_EXTENSIONS} deep. Check that no model extends itself.")
        return Model(merge(_load(source["extends"], folder, depth + 1).spec, spec))
    if not isinstance(source, str | os.PathLike):
        raise ModelError(f"{source!r:.60} is not a model. Give a path, a packaged name or a mapping.")
    path, packaged = folder / source, packaged_models()
    if not os.path.isfile(path):
        if str(source) not in packaged:
            raise ModelError(f"There is no file {path} and no packaged model of that name. {suggest(source, packaged)}")
        path = packaged[str(source)]
    document = read_yaml(path, ModelError)
    try:
        return _load(document, path.parent, depth)
    except ModelError as error:
        raise ModelError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from None
