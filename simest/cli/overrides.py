"""Hydra's override grammar, applied to a study's keys without a prefix."""

import hashlib
import itertools
import math
import re
from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException

from simest.documents import CONF, read_yaml
from simest.errors import StudyError, suggest

MAX_JOBS = 1_000
MAX_LABEL = 80


def parse(text: str) -> Override:
    try:
        override = OverridesParser.create().parse_override(text)
    except (HydraException, RecursionError) as error:
        raise StudyError(
            f"'{text:.80}' is not an override: {str(error).splitlines()[0]}. Write KEY=VALUE, and put a value that "
            "has ( ) = or ? in quotes that reach simest: 'truth.CL=\"exp(X)\"'."
        ) from None
    return override


def expand(texts: Sequence[str], multirun: bool) -> list[tuple[str, list[Override]]]:
    """Return each job's overrides, with a folder name made of the values that are swept."""
    choices: list[list[tuple[str, Override]]] = []
    for text in texts:
        override = parse(text)
        if not override.is_sweep_override():
            choices.append([("", override)])
            continue
        if not multirun:
            raise StudyError(f"'{text}' gives several values. Add -m to run each, or write a list as [a,b].")
        if not (override.is_choice_sweep() or override.is_range_sweep()):
            raise StudyError(f"'{text}' is a sweep that cannot be listed. Give values as a,b or range(1,5).")
        key = text.partition("=")[0]
        values = dict.fromkeys(itertools.islice(override.sweep_string_iterator(), MAX_JOBS + 1))
        choices.append([(f"{override.key_or_group}-{value}", parse(f"{key}={value}")) for value in values])
    if not 0 < math.prod(map(len, choices)) <= MAX_JOBS:
        raise StudyError(f"A sweep needs from 1 to {MAX_JOBS:,} jobs. Put a larger grid under factors.")
    return [
        (_folder_name("_".join(label for label, _ in job if label)), [override for _, override in job])
        for job in itertools.product(*choices)
    ]


def _folder_name(label: str) -> str:
    """Return a name that every file system takes. It has no '=', which Parquet readers would make a column."""
    name = re.sub(r"[^A-Za-z0-9_.-]+", "_", label)[:MAX_LABEL]
    return label if name == label else f"{name}_{hashlib.sha256(label.encode()).hexdigest()[:6]}"


def apply(document: dict[str, Any], override: Override) -> None:
    """Set, add or delete a key. As in Hydra, a mapping is merged into a mapping, and anything else replaces."""
    *path, last = override.key_or_group.split(".")
    node: Any = document
    for step in path:
        key = _key(node, step, override)
        if isinstance(node, dict):
            node[key] = _opened(step, node.get(key))
        node = node[key]
    key = _key(node, last, override)
    if override.is_delete():
        if isinstance(node, dict) and key not in node:
            raise StudyError(f"~{override.key_or_group} deletes a key that is not there. {suggest(last, node)}")
        del node[key]
    else:
        node[key] = _merged(node.get(key) if isinstance(node, dict) else node[key], override.value())


def _key(node: Any, step: str, override: Override) -> Any:
    if isinstance(node, dict):
        return next((key for key in node if str(key) == step), step)
    if isinstance(node, list) and step.isdecimal() and int(step) < len(node):
        return int(step)
    raise StudyError(f"{override.key_or_group}: '{step}' is not a place in {node!r:.60}. Override the whole value.")


def _opened(key: str, value: Any) -> Any:
    """Return a value in a form whose own keys can be overridden."""
    if isinstance(value, str) and key == "model":
        return {"extends": value}
    if isinstance(value, str) and key == "design" and (file := CONF / "design" / f"{value}.yaml").is_file():
        return read_yaml(file, StudyError)
    return {} if value is None else value


def _merged(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    keys = {str(key): key for key in old}
    return old | {keys.get(key, key): _merged(old.get(keys.get(key)), value) for key, value in new.items()}
