"""The samples of a protocol: when they are taken, and of which endpoints."""

from collections.abc import Mapping, Sequence
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import BeforeValidator, ModelWrapValidatorHandler, model_validator

from simest.arrays import Floats
from simest.data.stacks import Random
from simest.documents import number
from simest.errors import StudyError
from simest.sections import HERE, Listed, Section, Written, default
from simest.study.design.distributions import Uniform, two_ends
from simest.study.design.doses import MAX_REPEATS
from simest.study.design.free_spec import is_free
from simest.study.design.regimen import Regimen, Row
from simest.study.factor_expressions import Scope, Size, Value

_EVERY_ENDPOINT = ""


class Sample(Section):
    """A fixed time, a time within a `window` either side, times drawn `between` two, or a series `every` so often."""

    shorthand = "time"
    kinds: ClassVar = {"time": ("window",), "between": ("count",), "every": ("from", "to")}

    time: Size | None = None
    window: Size | None = None
    between: Annotated[Uniform, two_ends(0)] | None = None
    count: Size | None = None
    every: Size | None = None
    start: Size | None = default(None, key="from")
    to: Size | None = None

    @property
    def marks(self) -> Row:
        """Further columns of its rows."""
        return {}

    @model_validator(mode="wrap")
    @classmethod
    def _refuse_free(cls, entry: object, handler: ModelWrapValidatorHandler[Self]) -> Self:
        if is_free(entry):
            raise StudyError(f"{HERE} is free, so it has no time yet. Use the design that `simest optimise` writes.")
        return handler(entry)

    @model_validator(mode="after")
    def _check_end(self) -> Self:
        if self.every and not self.to:
            raise StudyError(f"{HERE}.to is missing. Give the time at which the series ends.")
        return self

    @property
    def random(self) -> bool:
        return bool(self.between or self.window)

    def latest(self, scope: Scope) -> Value:
        """Return the last time for which this is planned."""
        last = self.between.high if self.between else self.to or self.time
        assert last
        return last(scope)

    def times(self, scope: Scope, regimen: Regimen, subjects: int, rng: Random) -> list[Value]:
        if self.between:
            count = self._whole((self.count(scope) if self.count else 1) + 0.5)
            return [self.between.draw(scope, subjects, rng) for _ in range(count)]
        time = self.latest(scope)
        if self.every:
            start, step = self.start(scope) if self.start else 0.0, self.every(scope)
            count = self._whole((time - start) / np.maximum(step, 1e-300) + 1 + 1e-9)
            return [np.round(start + k * step, 12) for k in range(count)]
        if not self.window:
            return [time]
        if np.any((window := self.window(scope)) > time):
            raise StudyError(f"{self.place} has a window that opens before time 0. Narrow it, or use between.")
        return [_within(time, window, regimen, rng.random(subjects))]

    def _whole(self, count: Value) -> int:
        least, most = (count.min(), count.max()) if isinstance(count, np.ndarray) else (count, count)
        if not 0 <= most <= MAX_REPEATS:
            raise StudyError(f"{self.place} gives {most:.3g} samples. Make it from 0 to {MAX_REPEATS:,}.")
        if least < int(most):
            raise StudyError(f"{self.place} gives subjects different numbers of samples. Put them in different arms.")
        return int(most)


def _within(time: Value, window: Value, regimen: Regimen, shares: Floats) -> Floats:
    """Return times spread over the part of a window that no dose parts from the planned time."""
    last, following = regimen.interval_of(time)
    low, high = np.maximum(time - window, last), np.minimum(time + window, following)
    is_cut = (low > time - window) | (high < time + window)
    return np.where(is_cut, low + (high - low) * shares, time + window * (2 * shares - 1))


def _by_endpoint(entry: object) -> Mapping[str, object]:
    if not isinstance(entry, Mapping) or is_free(entry) or not Sample.kinds.keys().isdisjoint(entry):
        return {_EVERY_ENDPOINT: entry}
    for key in entry:
        number(key, f"A key of {HERE}, which must be a DVID,", StudyError)
    return dict(sorted(entry.items()))


type Schedule = Annotated[
    dict[str, Listed[Sample]], BeforeValidator(_by_endpoint), Written(Listed[Sample] | dict[int, Listed[Sample]])
]


def with_endpoints(schedule: Schedule, endpoints: Sequence[float]) -> list[tuple[Sample, list[Row]]]:
    """Return each sample, with the DVID column of each of its rows."""
    result = []
    for key, samples in schedule.items():
        own = endpoints if key == _EVERY_ENDPOINT else [float(key)]
        if samples and endpoints and own[0] not in endpoints:
            known, place = ", ".join(f"{value:g}" for value in endpoints), samples[0].place.removesuffix(f".{key}[0]")
            raise StudyError(f"{place} has DVID {key}, which the model does not observe. Choose from: {known}.")
        columns: list[Row] = [{"DVID": endpoint} for endpoint in own] or [{}]
        result += [(sample, [row | sample.marks for row in columns]) for sample in samples]
    return result
