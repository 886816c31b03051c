"""The keys `sse`, `bootstrap` and `vpc` of a study's `report:`, parsed."""

from dataclasses import dataclass
from typing import Any

from simest.documents import flag, mapping, number
from simest.errors import StudyError

MAX_BINS = 200


@dataclass(frozen=True)
class Sse:
    ref_ofv: float | None
    values: str  # where the simulating model's values come from


@dataclass(frozen=True)
class Bootstrap:
    """The fit to the original data."""

    ofv: float | None
    status: str
    standard_errors: dict[str, float]


@dataclass(frozen=True)
class Vpc:
    idv: str
    stratify_on: tuple[str, ...]
    bins: int | tuple[float, ...] | None  # a count, the cut points, or a choice left to us
    predcorr: bool
    log_dv: bool
    lloq: float | None
    levels: tuple[float, ...]
    percentiles: tuple[float, ...]
    values: str


def read_sse(entry: Any, place: str) -> Sse:
    given = mapping(entry, place, StudyError, ("ref_ofv", "values"))
    return Sse(_optional(given, "ref_ofv", place), str(given.get("values", "the model's values")))


def read_bootstrap(entry: Any, place: str) -> Bootstrap:
    given = mapping(entry, place, StudyError, ("ofv", "status", "standard_errors"))
    errors = mapping(given.get("standard_errors", {}), f"{place}.standard_errors", StudyError)
    errors = {name: number(error, f"{place}.standard_errors.{name}", StudyError) for name, error in errors.items()}
    return Bootstrap(_optional(given, "ofv", place), str(given.get("status", "converged")), errors)


def read_vpc(entry: Any, place: str) -> Vpc:
    keys = ("idv", "stratify_on", "bins", "predcorr", "log_dv", "lloq", "levels", "percentiles", "values", "endpoints")
    given = mapping(entry, place, StudyError, keys)
    switch = {key: flag(given.get(key, False), f"{place}.{key}", StudyError) for key in keys if key in _SWITCHES}
    bins = given.get("bins")
    if isinstance(bins, list):
        bins = _numbers(bins, f"{place}.bins")
    elif bins is not None and not (type(bins) is int and 1 <= bins <= MAX_BINS):
        raise StudyError(f"{place}.bins is {bins!r:.40}. Give a count from 1 to {MAX_BINS}, or a list of cut points.")
    percentiles = _numbers(given.get("percentiles", [5, 50, 95]), f"{place}.percentiles")
    levels = _numbers(given.get("levels", []), f"{place}.levels")
    if not all(0 < each < 100 for each in percentiles) or not (percentiles or levels):
        raise StudyError(f"{place}.percentiles must lie between 0 and 100. Write a list such as [5, 50, 95].")
    strata = ["DVID"] * switch["endpoints"] + [str(name) for name in _listed(given.get("stratify_on") or [])]
    return Vpc(
        str(given.get("idv", "TIME")),
        tuple(dict.fromkeys(strata)),
        bins,
        switch["predcorr"],
        switch["log_dv"],
        _optional(given, "lloq", place),
        levels,
        percentiles,
        str(given.get("values", "the model's values")),
    )


_SWITCHES = ("predcorr", "log_dv", "endpoints")


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _numbers(value: Any, place: str) -> tuple[float, ...]:
    if len(_listed(value)) > MAX_BINS:
        raise StudyError(f"{place} has more than {MAX_BINS} numbers. Give fewer.")
    return tuple(sorted({number(item, place, StudyError) for item in _listed(value)}))


def _optional(given: dict[str, Any], key: str, place: str) -> float | None:
    return None if given.get(key) is None else number(given[key], f"{place}.{key}", StudyError)
