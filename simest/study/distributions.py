"""The distributions that a covariate can be drawn from."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from simest.arrays import Floats
from simest.errors import StudyError
from simest.model.parameters import check_cv
from simest.study.quantities import Quantity, Scope, Vocabulary, choice, listed, one_of, section

Sampler = Callable[[Scope, int, Generator], Any]
MAX_REDRAWS = 2000


class Distribution:
    """Draws for each subject or occasion, cut off by redrawing at an optional `min` and `max`."""

    def __init__(self, entry: Any, place: str, words: Vocabulary) -> None:
        given = section(entry, place, (*_KINDS, "per", "min", "max"))
        kind = one_of(given, place, _KINDS)
        self._place, self._sample = place, _KINDS[kind](given[kind], f"{place}.{kind}", words)
        self.per_occasion = choice(given.get("per", "subject"), f"{place}.per", ("subject", "occasion")) == "occasion"
        self._limits = {key: words.quantity(given[key], f"{place}.{key}") for key in ("min", "max") if key in given}

    def draw(self, scope: Scope, count: int, rng: Generator) -> Floats:
        values = self._sample(scope, count, rng)
        if not self._limits:
            return values
        limits = {key: limit(scope) for key, limit in self._limits.items()}
        for _ in range(MAX_REDRAWS):
            outside = (values < limits.get("min", -math.inf)) | (values > limits.get("max", math.inf))
            if not outside.any():
                return values
            values = np.where(outside, self._sample(scope, count, rng), values)
        raise StudyError(f"{self._place} hardly ever falls between its min and max. Widen them.")


def _normal(entry: Any, place: str, words: Vocabulary) -> Sampler:
    given = section(entry, place, ("mean", "sd"))
    mean, sd = words.quantity(given.get("mean"), f"{place}.mean"), words.quantity(given.get("sd"), f"{place}.sd", 0)
    return lambda scope, count, rng: mean(scope) + sd(scope) * rng.standard_normal(count)


def _lognormal(entry: Any, place: str, words: Vocabulary) -> Sampler:
    given = section(entry, place, ("median", "cv", "sd"))
    spread = one_of(given, place, ("cv", "sd"))
    median = words.quantity(given.get("median"), f"{place}.median", 0)
    size = words.quantity(given[spread], f"{place}.{spread}", 0)
    log1p = np.vectorize(math.log1p)  # numpy's own rounds differently from one CPU to the next

    def sample(scope: Scope, count: int, rng: Generator) -> Floats:
        sd = size(scope)
        if spread == "cv":
            check_cv(sd, size.place, StudyError)
            sd = np.sqrt(log1p(sd**2))
        return median(scope) * rng.lognormal(0, sd, count)

    return sample


class Interval:
    """Two ends, written [low, high]."""

    def __init__(self, entry: Any, place: str, words: Vocabulary, least: float = -math.inf) -> None:
        if len(listed(entry)) != 2:
            raise StudyError(f"{place} is {entry!r:.60}. Write its two ends as [low, high].")
        self.place = place
        self.low, self.high = (words.quantity(end, place, least) for end in entry)

    def __call__(self, scope: Scope, count: int, rng: Generator) -> Floats:
        low, high = self.low(scope), self.high(scope)
        if np.any(low > high):
            raise StudyError(f"{self.place} ends before it starts. Write it as [low, high].")
        return low + (high - low) * rng.random(count)


def _bernoulli(entry: Any, place: str, words: Vocabulary) -> Sampler:
    chance = words.quantity(entry, place, 0, 1)
    return lambda scope, count, rng: (rng.random(count) < chance(scope)).astype(float)


def _categorical(entry: Any, place: str, words: Vocabulary) -> Sampler:
    given = section({"probabilities": entry} if isinstance(entry, list) else entry, place, ("probabilities", "values"))
    chances = [words.quantity(text, f"{place}.probabilities", 0, 1) for text in listed(given.get("probabilities"))]
    values = [words.quantity(text, f"{place}.values") for text in listed(given.get("values", [*range(len(chances))]))]
    if not chances or len(values) != len(chances):
        raise StudyError(f"{place} has {len(values)} values and {len(chances)} probabilities. Give one for each value.")

    def table(quantities: list[Quantity], scope: Scope, count: int) -> Floats:
        return np.array([np.broadcast_to(quantity(scope), count) for quantity in quantities])

    def sample(scope: Scope, count: int, rng: Generator) -> Floats:
        edges = table(chances, scope, count).cumsum(axis=0)
        if (abs(edges[-1] - 1) > 1e-6).any():
            raise StudyError(f"{place}.probabilities do not add up to 1. Correct them.")
        return table(values, scope, count)[(rng.random(count) >= edges[:-1]).sum(axis=0), np.arange(count)]

    return sample


def _gamma(entry: Any, place: str, words: Vocabulary) -> Sampler:
    """A gamma variable of shape 4 / skewness², scaled to a mean and SD. At skewness 0 it is normal."""
    given = {"mean": 0, "sd": 1} | section(entry, place, ("skewness", "mean", "sd"))
    skewness = words.quantity(given.get("skewness"), f"{place}.skewness")
    mean, sd = words.quantity(given["mean"], f"{place}.mean"), words.quantity(given["sd"], f"{place}.sd", 0)

    def sample(scope: Scope, count: int, rng: Generator) -> Floats:
        skew = skewness(scope)
        skew = np.copysign(np.maximum(abs(skew), 1e-6), skew)
        shape = 4 / (skew * skew)
        return mean(scope) + sd(scope) * skew / 2 * (rng.standard_gamma(shape, count) - shape)

    return sample


_KINDS: dict[str, Callable[[Any, str, Vocabulary], Sampler]] = {
    "normal": _normal,
    "lognormal": _lognormal,
    "uniform": Interval,
    "bernoulli": _bernoulli,
    "categorical": _categorical,
    "gamma": _gamma,
}
