"""A model's parameters written as $THETA, $OMEGA and $SIGMA."""

import math
import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np

from simest.arrays import Floats
from simest.errors import ModelError
from simest.model.parameters import Covariance
from simest.nonmem.translate.expression_text import spell_number

_NO_BOUND = 1e6  # what NONMEM has for infinity
_UNBOUNDED = {"lower": -math.inf, "value": 0.0, "upper": math.inf}


def theta_unit(theta: Mapping[str, Any]) -> float:
    """Return the power of ten in whose units a theta is written, so that NONMEM can hold it and its bounds.

    Only a bound that is past a million, and a thousand times the value, is left out.
    """
    size, largest = abs(theta["value"]), max(abs(theta.get(key, 0)) for key in _UNBOUNDED)
    return 10.0 ** math.floor(math.log10(size)) if largest >= _NO_BOUND and size >= 1000 else 1.0


def theta_records(thetas: Mapping[str, Any]) -> list[str]:
    lines = []
    for name, theta in thetas.items():
        unit = theta_unit(theta)
        lower, value, upper = (theta.get(key, own) / unit for key, own in _UNBOUNDED.items())
        label = name if unit == 1 else f"{name} (in units of {unit:.0E})"
        if "fixed" in theta:
            lines.append(f"$THETA {spell(value)} FIX ; {label}")
            continue
        if value in (0, lower, upper):  # NONMEM cannot start there
            value += (-1 if value == upper else 1) * 1e-9 * max(abs(value), 1)
        lower = lower if lower > -_NO_BOUND else -math.inf
        numbers = [lower, value, upper] if upper < _NO_BOUND else [lower, value] if lower > -math.inf else [value]
        lines.append(f"$THETA ({', '.join(map(spell, numbers))}) ; {label}")
    return lines


def variance_records(
    record: str, shape: Covariance, values: Floats, copies: Mapping[str, list[str]]
) -> tuple[list[str], list[str]]:
    """Return the records, and the effects in the order that they give. `copies` share an effect's variance."""
    matrix, lines, order = shape.matrix(values), [], []
    for members in _blocks(shape):
        names = [shape.names[index] for index in members]
        fixed = {shape.fixed[index] for index in members}
        counts = {len(copies.get(name, ())) for name in names}
        gaps = [(i, j) for i, b in enumerate(members) for j, a in enumerate(members[:i]) if (a, b) not in shape.pairs]
        width = min((i - j for i, j in gaps), default=len(members))
        banded = len(gaps) == (len(members) - width) * (len(members) - width + 1) // 2
        if len(fixed) > 1 or len(counts) > 1 or not (banded or fixed == {True}):
            raise ModelError(
                f"{', '.join(names)} cannot be one {record} block: NONMEM fixes and repeats a block as a whole, and "
                "its zeros must form a band. Fix all or none, and correlate every pair."
            )
        block = matrix[np.ix_(members, members)]
        if fixed == {False}:  # NONMEM cannot start from a variance or covariance of exactly zero
            np.fill_diagonal(block, block.diagonal().clip(1e-12))
            block = np.where(block == 0, 1e-9 * np.sqrt(np.outer(block.diagonal(), block.diagonal())), block)
            for i, j in gaps:
                block[i, j] = 0
        (count,), suffix = counts, " FIX" * fixed.pop()
        if len(names) == 1 and not count:
            lines.append(f"${record} {spell(block[0, 0])}{suffix} ; {names[0]}")
        else:
            lines.append(f"${record} BLOCK({len(names)}){suffix}")
            for i, name in enumerate(names):
                lines += textwrap.wrap(" ".join(map(spell, block[i, : i + 1])), 100, break_on_hyphens=False)
                lines[-1] += f" ; {name}"
        order += names
        for k in range(count):
            order += [copies[name][k] for name in names]
            lines.append(f"${record} BLOCK({len(names)}) SAME" + f" ; {order[-1]}" * (len(names) == 1))
    return lines, order


def _blocks(shape: Covariance) -> list[list[int]]:
    """Return the groups of effects that correlations join."""
    group = list(range(len(shape.names)))
    for i, j in shape.pairs:
        low, high = sorted((group[i], group[j]))
        group = [low if own == high else own for own in group]
    return [[index for index, own in enumerate(group) if own == key] for key in sorted(set(group))]


def spell(value: float) -> str:
    return "-INF" if value == -math.inf else spell_number(value)[0].upper()
