"""The manifest: what a store holds, and in which format."""

import json
import platform
import re
from importlib.metadata import version
from typing import TypedDict

import pyarrow as pa

import simest
from simest.documents import Document
from simest.errors import StoreError
from simest.store.folder import Folder

FORMAT = 1
NAME = "manifest.json"
_OUTSIDE = re.compile(r"^\.*$|[/\\]")  # a name that is not that of a folder inside the store


class Manifest(TypedDict, total=False):
    """The keys of docs/store.md. A study in parts has only the first four."""

    format: int
    versions: dict[str, str]
    study: Document
    parts: list[str]
    complete: bool
    expected: int
    uniform: bool
    retries: int
    staging: Document
    tables: dict[str, dict[str, str]]
    fits: Document
    identity: Document
    earlier_studies: list[Document]
    earlier_versions: list[dict[str, str]]


def read_manifest(folder: Folder) -> Manifest | None:
    """Return the folder's manifest, or None if it has none."""
    content = folder.read(NAME)
    if content is None:
        return None
    try:
        manifest: Manifest = json.loads(content)
        newer = manifest["format"] > FORMAT
        if not newer:
            folders = [*manifest.get("parts", ()), *manifest.get("tables", ())]
            if not isinstance(manifest["study"], dict) or any(_OUTSIDE.search(name) for name in folders):
                raise TypeError
    except ValueError, KeyError, TypeError:
        raise StoreError(
            f"{folder}: {NAME} is damaged or is not simest's. Restore it, or use another folder."
        ) from None
    if newer:
        raise StoreError(
            f"{folder} has store format {manifest['format']}, which is newer than format {FORMAT} of simest "
            f"{simest.__version__}. It was left untouched. Upgrade simest to use it."
        )
    return manifest


def write_manifest(folder: Folder, manifest: Manifest) -> None:
    folder.write(NAME, json.dumps(manifest | {"format": FORMAT}, indent=1).encode())


def versions() -> dict[str, str]:
    """Return the versions of everything that has a bearing on the rows."""
    libraries = {name: version(name) for name in ("numpy", "scipy", "llvmlite", "pyarrow")}
    return {"simest": simest.__version__, "python": platform.python_version()} | libraries


def schemas_of(manifest: Manifest) -> dict[str, pa.Schema]:
    """Return each table's schema."""
    return {
        table: pa.schema({name: pa.type_for_alias(kind) for name, kind in columns.items()})
        for table, columns in manifest.get("tables", {}).items()
    }


def describe(schemas: dict[str, pa.Schema]) -> dict[str, dict[str, str]]:
    """Return schemas as the manifest keeps them."""
    return {table: {field.name: str(field.type) for field in schema} for table, schema in schemas.items()}
