"""Running a study: what is missing from its store, who computes it, and what happens when a worker is lost."""

from importlib import import_module
from typing import Any

from simest.runner.options import RunOptions

__all__ = ["RunOptions", "run", "run_all"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'simest.runner' has no attribute {name!r}")
    return getattr(import_module("simest.runner.session"), name)  # late, so that checking options stays quick
