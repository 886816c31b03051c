"""Machine code on disk. A file is named by a hash of all that went into it, and is written once, under a lock."""

import ctypes
import hashlib
import json
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import llvmlite
import llvmlite.binding as llvm
from platformdirs import user_cache_path

from simest.errors import SimestError
from simest.kernels.compiler.object_code import host, object_files
from simest.kernels.simd.memory import CHECKED, CPU_FEATURES, CPU_NAME, FAULTS, WIDTH

Description = dict[str, Any]
PACKAGE = Path(__file__).parents[1]
while_compiling: Callable[[], AbstractContextManager[None]] = nullcontext  # a Ray actor stops its timeout's clock here


class Library:
    """Object files loaded into this process, with the description that was stored beside them."""

    def __init__(self, content: bytes) -> None:
        header, _, code = content.partition(b"\n")
        self.description: Description
        self.description, sizes = json.loads(header)
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), host(), use_lmm=True)
        for size in sizes:
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code[:size]))
            code = code[size:]
        self._engine.finalize_object()

    def address(self, symbol: str) -> int:
        return int(self._engine.get_function_address(symbol))


# Threads that ask at once get one library: the callers' caches would drop a second while its addresses are in use.
_LOADED: WeakValueDictionary[bytes, Library] = WeakValueDictionary()
_LOADING = threading.Lock()


@cache
def _digest_of(package: str) -> str:
    """Return a hash of a package's source, which stands for its version."""
    return hashlib.sha256(
        b"".join(path.read_bytes() for path in sorted(PACKAGE.joinpath(*package.split(".")).rglob("*.py")))
    ).hexdigest()


def _path_for(key: str, packages: Sequence[str], suffix: str) -> Path:
    system = llvmlite.__version__, llvm.get_process_triple(), CPU_NAME, CPU_FEATURES, WIDTH, CHECKED
    name = hashlib.sha256(json.dumps([key, *map(_digest_of, packages), *system]).encode()).hexdigest()[:32]
    return Path(os.environ.get("SIMEST_CACHE") or user_cache_path("simest")) / f"{name}.{suffix}"


def _read(path: Path) -> bytes | None:
    """Return a file's content, unless the file is absent or does not match the checksum at its start."""
    stored = path.read_bytes() if path.exists() else b""
    return stored[32:] if hashlib.sha256(stored[32:]).digest() == stored[:32] else None


def _write(path: Path, content: bytes) -> None:
    path.with_suffix(".tmp").write_bytes(hashlib.sha256(content).digest() + content)
    os.replace(path.with_suffix(".tmp"), path)


def _lock(path: Path) -> AbstractContextManager[object]:
    from filelock import FileLock

    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    return FileLock(path.with_suffix(".lock"))


def _library(key: str, packages: Sequence[str], build: Callable[[], tuple[list[bytes], Description]]) -> Library:
    path = _path_for(key, packages, "kernel")
    try:
        if (content := _read(path)) is None:
            with while_compiling(), _lock(path):
                if (content := _read(path)) is None:
                    objects, description = build()
                    content = json.dumps([description, [*map(len, objects)]]).encode() + b"\n" + b"".join(objects)
                    _write(path, content)
        with _LOADING:
            return _LOADED.get(content) or _LOADED.setdefault(content, Library(content))
    except OSError as error:
        raise SimestError(
            f"The cache of compiled code, {path.parent}, cannot be used: {error.strerror}. "
            "Set SIMEST_CACHE to a folder that you can write to."
        ) from None


def cached_library(key: str, packages: tuple[str, ...], build: Callable[[], tuple[list[str], Description]]) -> Library:
    """Return the library for `key`, calling `build` for the text of its LLVM modules if no process has compiled it."""

    def compile_generated() -> tuple[list[bytes], Description]:
        texts, description = build()
        return object_files(texts, optimise=False), description

    return _library(key, packages, compile_generated)


def _shared_objects(texts: list[str]) -> list[bytes]:
    """Compile the modules that no other entry point has needed yet."""
    paths = {text: _path_for(text, ["kernels.compiler"], "module") for text in texts}
    with _lock(_path_for("modules", ["kernels"], "lock")):
        found = {text: content for text, path in paths.items() if (content := _read(path))}
        missing = [text for text in texts if text not in found]
        for text, content in zip(missing, object_files(missing, optimise=True), strict=True):
            _write(paths[text], content)
            found[text] = content
    return [found[text] for text in texts]


@cache
def _shared_library(package: str, module: str, name: str) -> Library:
    def build() -> tuple[list[bytes], Description]:
        from simest.kernels.compiler.modules import modules_for

        return _shared_objects(modules_for(getattr(import_module(f"simest.{package}.{module}"), name))), {}

    return _library(f"{package}.{module}", ("kernels", package), build)


def entry_address(package: str, module: str, name: str) -> int:
    """Return where a compiled function's machine code lies. What it calls must be in `package` or in `kernels`."""
    return _shared_library(package, module, name).address(f"simest.{package}.{module}.{name}")


@cache
def entry_point(package: str, module: str, name: str) -> Callable[[int, int], None]:
    """Return a compiled function of a structure's address and an integer. The call releases the GIL."""
    native = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(entry_address(package, module, name))

    def run(address: int, argument: int) -> None:
        native(address, argument)
        if FAULTS:
            function = FAULTS[0]
            FAULTS.clear()
            raise IndexError(f"{function} reached outside an array.")

    return run
