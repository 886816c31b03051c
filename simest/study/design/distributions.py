"""The distributions that a covariate can be drawn from."""

import math
from typing import Annotated, ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from simest.arrays import Floats
from simest.data.stacks import Random, only_for
from simest.errors import StudyError
from simest.model.parameters import check_cv
from simest.sections import ANY_CASE, HERE, Listed, Section, Written, default
from simest.study.factor_expressions import Expression, Quantity, Real, Scope, Share, Size

MAX_REDRAWS = 2000
type Level = Annotated[Literal["subject", "occasion"], ANY_CASE]
_log1p = np.vectorize(math.log1p)  # numpy's own rounds differently from one CPU to the next


class Normal(Section):
    mean: Real
    sd: Size

    def draw(self, scope: Scope, count: int, rng: Random) -> Floats:
        return self.mean(scope) + self.sd(scope) * rng.standard_normal(count)


class Lognormal(Section):
    """A median, with a `cv` (0.2 for 20%) or the `sd` of the logarithm."""

    kinds: ClassVar = {"cv": (), "sd": ()}

    median: Size
    cv: Size | None = None
    sd: Size | None = None

    def draw(self, scope: Scope, count: int, rng: Random) -> Floats:
        sd = self.sd(scope) if self.sd else 0.0
        if self.cv:
            check_cv(cv := self.cv(scope), self.cv.place, StudyError)
            sd = np.sqrt(_log1p(cv**2) if isinstance(cv, np.ndarray) else math.log1p(cv**2))
        return self.median(scope) * rng.lognormal(0, sd, count)


class Uniform(NamedTuple):
    low: Quantity
    high: Quantity

    def draw(self, scope: Scope, count: int, rng: Random) -> Floats:
        low, high = self.low(scope), self.high(scope)
        if np.any(low > high):
            raise StudyError(f"{self.low.place.removesuffix('[0]')} ends before it starts. Write it as [low, high].")
        return low + (high - low) * rng.random(count)


def two_ends(least: float = -math.inf) -> Written:
    """Annotate a field as a uniform distribution, written [low, high]."""

    def read(ends: object) -> Uniform:
        if not isinstance(ends, list) or len(ends) != 2:
            raise StudyError(f"{HERE} is {ends!r:.60}. Write its two ends as [low, high].")
        return Uniform(*(Quantity(end, least) for end in ends))

    return Written(tuple[Expression, Expression], read)


class Categorical(Section):
    """The probabilities of some `values`, which are 0, 1, ... by default."""

    shorthand = "probabilities"

    probabilities: Listed[Share]
    values: Listed[Real] | None = None

    @property
    def categories(self) -> tuple[Quantity, ...]:
        return tuple(map(Quantity, range(len(self.probabilities)))) if self.values is None else self.values

    @model_validator(mode="after")
    def _check_counts(self) -> Self:
        values, chances = len(self.categories), len(self.probabilities)
        if not 0 < values == chances:
            raise StudyError(f"{HERE} has {values} values and {chances} probabilities. Give one for each value.")
        return self

    def draw(self, scope: Scope, count: int, rng: Random) -> Floats:
        def table(quantities: tuple[Quantity, ...]) -> Floats:
            return np.array([np.broadcast_to(quantity(scope), count) for quantity in quantities])

        edges = table(self.probabilities).cumsum(axis=0)
        if (abs(edges[-1] - 1) > 1e-6).any():
            raise StudyError(f"{self.place}.probabilities do not add up to 1. Correct them.")
        return np.asarray(table(self.categories)[(rng.random(count) >= edges[:-1]).sum(axis=0), np.arange(count)])


class Gamma(Section):
    """A gamma variable of shape 4 / skewness², scaled to a mean and SD. At skewness 0 it is normal."""

    skewness: Real
    mean: Real = default(0)
    sd: Size = default(1)

    def draw(self, scope: Scope, count: int, rng: Random) -> Floats:
        written = self.skewness(scope)
        skew: Floats = np.copysign(np.maximum(np.abs(written), 1e-6), written)
        shape = 4 / (skew * skew)
        return self.mean(scope) + self.sd(scope) * skew / 2 * (rng.standard_gamma(shape, count) - shape)


class Distribution(Section):
    """Draws for each subject or occasion, cut off by redrawing at an optional `min` and `max`."""

    kinds: ClassVar = dict.fromkeys(("normal", "lognormal", "uniform", "bernoulli", "categorical", "gamma"), ())

    normal: Normal | None = None
    lognormal: Lognormal | None = None
    uniform: Annotated[Uniform, two_ends()] | None = None
    bernoulli: Share | None = None
    categorical: Categorical | None = None
    gamma: Gamma | None = None
    per: Level = "subject"
    min: Real | None = None
    max: Real | None = None

    def draw(self, scope: Scope, count: int, rng: Random) -> Floats:
        values = self._unbounded(scope, count, rng)
        if not (self.min or self.max):
            return values
        low, high = self.min(scope) if self.min else -math.inf, self.max(scope) if self.max else math.inf
        for _ in range(MAX_REDRAWS):
            if not (outside := (values < low) | (values > high)).any():
                return values
            values = np.where(outside, self._unbounded(scope, count, only_for(rng, outside)), values)
        raise StudyError(f"{self.place} hardly ever falls between its min and max. Widen them.")

    def _unbounded(self, scope: Scope, count: int, rng: Random) -> Floats:
        if kind := self.normal or self.lognormal or self.uniform or self.categorical or self.gamma:
            return kind.draw(scope, count, rng)
        assert self.bernoulli
        return (rng.random(count) < self.bernoulli(scope)).astype(float)
