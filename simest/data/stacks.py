"""Many small trials as one table, so that a step costs one call for all of them, and their random numbers."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, repeat
from typing import Any

import numpy as np
from numpy.random import Generator

from simest.arrays import Bools, Floats, Ints
from simest.data.dataset import Dataset

type Size = int | tuple[int, ...]
type Random = Generator | Generators


def form_of(data: Dataset) -> Hashable:
    """Return what tables must share to be stacked."""
    return *data.columns, data.ids.dtype.kind, data.lines is None, id(data.texts), *data.unusable


def stacked(tables: Sequence[Dataset]) -> Dataset:
    """Return the trials of these tables, which may be stacks themselves, one after another."""
    first = tables[0]
    if len(tables) == 1:
        return first
    return replace(
        first,
        ids=np.concatenate([own.ids for own in tables]),
        offsets=_chained([own.offsets for own in tables]),
        columns={name: np.concatenate([own.columns[name] for own in tables]) for name in first.columns},
        lines=None if first.lines is None else np.concatenate([own.lines for own in tables if own.lines is not None]),
        trials=_chained([own.bounds for own in tables]),
    )


def _chained(bounds: list[Ints]) -> Ints:
    """Return the bounds of all runs, from several lists of bounds that each begin at 0."""
    lengths = np.diff(np.concatenate(bounds))
    return np.concatenate([[0], lengths[lengths > 0].cumsum()])


def unstacked(stack: Dataset) -> list[Dataset]:
    """Return each trial as a table of its own, which shares the stack's memory."""
    if stack.trials is None:
        return [stack]
    tables, columns, observed = [], stack.columns.items(), stack.observed
    shared = vars(replace(stack, trials=None))
    for (first, last), (start, stop) in zip(
        pairwise(stack.trials.tolist()), pairwise(stack.row_bounds.tolist()), strict=True
    ):
        tables.append(table := object.__new__(Dataset))
        vars(table).update(
            shared,
            ids=stack.ids[first:last],
            offsets=stack.offsets[first : last + 1] - start,
            columns={name: column[start:stop] for name, column in columns},
            lines=None if stack.lines is None else stack.lines[start:stop],
            packed={},
            observed=observed[start:stop],
        )
    return tables


@dataclass(frozen=True)
class Generators:
    """Draws for a stack as one generator would, but each trial's numbers are those that it would get alone.

    Along `axis`, the trials share an array evenly, or at their `bounds`. A trial with no generator gets zeros.
    """

    own: Sequence[Generator | None]
    bounds: Ints | None = None
    axis: int = 0

    def random(self, size: Size) -> Floats:
        return self._drawn(Generator.random, size)

    def standard_normal(self, size: Size) -> Floats:
        return self._drawn(Generator.standard_normal, size)

    def standard_exponential(self, size: Size) -> Floats:
        return self._drawn(Generator.standard_exponential, size)

    def standard_gamma(self, shape: float | Floats, size: int) -> Floats:
        return self._drawn(Generator.standard_gamma, size, shape)

    def lognormal(self, mean: float, sigma: float | Floats, size: int) -> Floats:
        return self._drawn(Generator.lognormal, size, mean, sigma)

    def integers(self, high: int, size: int) -> Any:
        return self._drawn(Generator.integers, size, 0, high)

    def _drawn(self, method: Callable[..., Any], size: Size, *parameters: float | Floats) -> Floats:
        """A parameter that is an array has an entry for each number drawn."""
        shape = size if isinstance(size, tuple) else (size,)
        axis, count = self.axis % len(shape), len(self.own)
        lengths = [shape[axis] // count] * count if self.bounds is None else np.diff(self.bounds).tolist()
        before, after = shape[:axis], shape[axis + 1 :]
        sizes = [(*before, length, *after) for length in lengths] if before or after else lengths
        if None in self.own or any(map(np.ndim, parameters)):
            columns = [np.split(own, np.cumsum(lengths[:-1])) if np.ndim(own) else [own] * count for own in parameters]
            calls = zip(self.own, *columns, sizes, strict=True)
            return np.concatenate([method(*call) if call[0] else np.zeros(call[-1]) for call in calls], axis)
        return np.concatenate(list(map(method, self.own, *map(repeat, parameters), sizes, strict=False)), axis)


def split(rng: Random, bounds: Ints, axis: int = 0) -> Random:
    """Return the generator for an array of which each trial has the stretch between its bounds."""
    return Generators(rng.own, bounds, axis) if isinstance(rng, Generators) else rng


def only_for(rng: Random, wanted: Bools) -> Random:
    """Return the generator for drawing again. A trial with none of the wanted numbers stays where it is."""
    if not isinstance(rng, Generators):
        return rng
    return Generators(
        [own if k else None for own, k in zip(rng.own, wanted.reshape(len(rng.own), -1).any(1), strict=True)]
    )
