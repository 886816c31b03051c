"""What a study file can do to a dataset between its simulation and its fit."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from numpy.random import Generator
from pydantic import AfterValidator, model_validator

from simest.arrays import Bools, Floats, Ints
from simest.data import EVENT_COLUMNS, Dataset, check_events
from simest.errors import StudyError
from simest.sections import ANY_CASE, HERE, Listed, Number, Section, Text, default
from simest.study.design.distributions import Level
from simest.study.factor_expressions import Quantity, Scope, Size, Value, Variables, at, usable_name, within
from simest.study.packed_tables import EventFile
from simest.study.reshape import Runs, column, joined, spelling, take_subjects, without_columns, without_observations

LIMIT = "LLOQ"


@dataclass(frozen=True)
class Context:
    """What a transform may use besides the data."""

    scope: Scope
    truth: Mapping[str, float]
    rng: Generator
    invented: bool = False  # in the dry run, DV is a stand-in


class RowQuantity(Quantity):
    """An expression of the data's columns and the factors."""

    open_names = True

    def inputs(self, data: Dataset, scope: Scope) -> dict[str, Value]:
        def look_up(name: str) -> Value:
            if name == "ID" and data.ids.dtype.kind in "iuf":
                return data.ids[data.subject].astype(float)
            return scope[name] if name in scope and name not in data.columns else column(data, name, self.place)

        return {name: look_up(name) for name in self.names}

    def by_row(self, data: Dataset, scope: Scope) -> Floats:
        """Return the value on each row, which may be missing."""
        return np.full(len(data), self.formula(self.inputs(data, scope)), dtype=float)

    def holds(self, data: Dataset, scope: Scope) -> Bools:
        return abs(self.by_row(data, scope)) > 0


type ByRow = Annotated[RowQuantity, within(kind=RowQuantity)]


def _before_any_dose(data: Dataset) -> Bools:
    """Return the rows that the dry run takes to have the lowest values."""
    dosed = np.where(data.columns["EVID"] % 3 == 1, data.columns["TIME"], np.inf)
    first = np.minimum.reduceat(dosed, data.offsets[:-1])[data.subject]
    return np.asarray((data.columns["TIME"] <= first) & (dosed.min() < np.inf))


class _OfEndpoint(Section):
    dvid: Number | None = None

    def observations(self, data: Dataset) -> Bools:
        if self.dvid is None:
            return data.observed
        return np.asarray(data.observed & (column(data, "DVID", f"{self.place}.dvid") == self.dvid))


def _is_table(series: Ints) -> bool:
    """Return whether each line holds one series, whole."""
    return bool((series == series[:, :1]).all() and (series[1:, 0] > series[:-1, 0]).all())


class Thin(_OfEndpoint):
    """Keeps so many samples for each subject and endpoint."""

    keep: Size
    remove: Annotated[Literal["random", "uniform", "earliest", "latest"], ANY_CASE] = "random"

    def __call__(self, data: Dataset, context: Context) -> Dataset:
        rows, kept = np.flatnonzero(self.observations(data)), self.keep.rounded(context.scope)
        series = data.subject[rows]  # one for each subject and endpoint
        if "DVID" in data.columns:
            series = series * len(rows) + np.unique(data.columns["DVID"][rows], return_inverse=True)[1]
        keys = context.rng.random(len(rows)) if self.remove == "random" else rows
        width = int(np.count_nonzero(series == series[:1]))
        if width and not len(rows) % width and _is_table(series.reshape(-1, width)):  # many short sorts are quicker
            rows = np.take_along_axis(
                rows.reshape(-1, width), keys.reshape(-1, width).argsort(kind="stable"), 1
            ).ravel()
        else:
            order = np.lexsort((keys, series))
            rows, series = rows[order], series[order]
        firsts = np.flatnonzero(np.diff(series, prepend=-1))
        sizes = np.diff(firsts, append=len(rows))
        rank, size = np.arange(len(rows)) - firsts.repeat(sizes), sizes.repeat(sizes)
        if self.remove != "uniform" or kept == 0:
            stays = (size - 1 - rank if self.remove == "earliest" else rank) < kept
        elif kept == 1:
            stays = rank == (size - 1) // 2
        else:  # those nearest to evenly spaced ranks, from the first to the last
            step = np.maximum((size - 1) / (kept - 1), 1)
            stays = np.floor(np.round(rank / step) * step + 0.5) == rank
        unwanted = np.zeros(len(data), dtype=bool)
        unwanted[rows[~stays]] = True
        return without_observations(data, unwanted)


def _covariate(name: str) -> str:
    if name.upper() in (*EVENT_COLUMNS, "ID", ""):
        raise StudyError(f"{HERE} must name a covariate. To remove observations, use drop or thin.")
    return name


class Mask(Section):
    """Makes a covariate missing, for each subject or occasion with this probability."""

    column: Annotated[Text, AfterValidator(_covariate)]
    probability: Annotated[RowQuantity, within(0, 1, RowQuantity)]
    per: Level = "subject"

    def __call__(self, data: Dataset, context: Context) -> Dataset:
        own, chance = spelling(data, self.column, f"{self.place}.column"), self.probability
        units = Runs.subjects(data) if self.per == "subject" else Runs.occasions(data, f"{self.place}.per")
        inputs = {key: at(value, units.starts) for key, value in chance.inputs(data, context.scope).items()}
        if "DV" in inputs:
            total = np.add.reduceat(np.where(data.observed, data.columns["DV"], 0), units.starts)
            inputs["DV"] = total / np.add.reduceat(data.observed, units.starts, dtype=float).clip(1)
        if context.invented:  # every other unit that could be masked is, so that even a rare gap is tried
            masked = (np.arange(len(units.starts)) % 2 == 0) & ("DV" in inputs or chance(inputs) > 0)
        else:
            masked = context.rng.random(len(units.starts)) < chance(inputs)
        return data.with_columns({own: np.where(masked[units.index], np.nan, data.columns[own])})


class Drop(Section):
    """Removes the subjects, observations or rows for which an expression holds, or some columns."""

    kinds: ClassVar = dict.fromkeys(("subjects", "observations", "rows", "columns"), ())

    subjects: ByRow | None = None
    observations: ByRow | None = None
    rows: ByRow | None = None
    columns: Listed[Text] = ()

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        if any(name.upper() in EVENT_COLUMNS for name in self.columns):
            raise StudyError(f"{HERE}.columns can name covariates only. Leave {', '.join(EVENT_COLUMNS)} in.")
        return self

    def __call__(self, data: Dataset, context: Context) -> Dataset:
        if not (condition := self.subjects or self.observations or self.rows):
            return without_columns(data, *(spelling(data, name, f"{self.place}.columns") for name in self.columns))
        rows = condition.holds(data, context.scope)
        if context.invented and "DV" in condition.names:
            rows = _before_any_dose(data) & (not self.subjects) & data.observed
        if self.observations:
            return without_observations(data, rows)
        return data.select(~rows if self.rows else ~np.logical_or.reduceat(rows, data.offsets[:-1])[data.subject])


class Censor(_OfEndpoint):
    """Treats values below a limit of quantification. Under no method does such a value reach the fit."""

    limit: ByRow
    method: Annotated[Literal["drop", "half", "m3"], ANY_CASE] = "m3"
    flag: Annotated[Text, AfterValidator(usable_name)] = "CENS"

    def __call__(self, data: Dataset, context: Context) -> Dataset:
        rows, limit = self.observations(data), np.zeros(len(data))
        limit[rows] = self.limit({key: at(own, rows) for key, own in self.limit.inputs(data, context.scope).items()})
        below = rows & (data.columns["DV"] < limit)
        if self.method == "drop":
            return without_observations(data, rows & _before_any_dose(data) if context.invented else below)
        stand_in = limit / 2 if self.method == "half" else np.where(limit > 0, limit / 2, limit - 1)
        columns = {"DV": np.where(below, stand_in, data.columns["DV"])}
        if self.method == "m3":
            for name, values in ((LIMIT, limit), (self.flag, below)):
                own = data.find(name) or name
                columns[own] = np.where(rows, values, data.columns.get(own, 0.0))
        return data.with_columns(columns)


def _settable(formulas: dict[str, RowQuantity]) -> dict[str, RowQuantity]:
    for name in (name for name in formulas if name.upper() in ("ID", "EVID", "MDV")):
        raise StudyError(f"{HERE}.{name} cannot be set. To remove observations or subjects, use drop.")
    return formulas


type NewColumns = Annotated[Variables[ByRow], AfterValidator(_settable)]


def _with_set(data: Dataset, formulas: NewColumns, scope: Scope) -> Dataset:
    data = data.with_columns({data.find(k) or k: formula.by_row(data, scope) for k, formula in formulas.items()})
    if any(name.upper() in EVENT_COLUMNS for name in formulas):
        check_events(data)
    return data


class Append(Section):
    """Adds the same observed subjects to every dataset."""

    data: EventFile
    columns: NewColumns = default({}, key="set")

    @model_validator(mode="after")
    def _check_observed(self) -> Self:
        if np.isnan(self.data.columns["DV"][self.data.observed]).any():
            raise StudyError(f"{HERE}.data has samples without a DV. Appended data are not simulated: give each one.")
        return self

    def __call__(self, data: Dataset, context: Context, rates: Mapping[int, float] | None = None) -> Dataset:
        """`rates` has, by CMT, the RATE that asks for the fitted model's own rate or duration."""
        sides = [data, _with_set(self.data, self.columns, context.scope)]
        if rates and any("RATE" in side.columns for side in sides):
            sides = [side if "RATE" in side.columns else _with_rates(side, rates) for side in sides]
        return joined(*sides)


def _with_rates(data: Dataset, rates: Mapping[int, float]) -> Dataset:
    """Spell out what the lack of a RATE column meant, since beside the other side's column it would be a bolus."""
    target = np.maximum(data.columns.get("CMT", 1), 1) * np.isin(data.columns["EVID"], (1, 4))
    return data.with_columns({"RATE": np.select([target == k for k in rates], list(rates.values()))})


class Resample(Section):
    """Draws subjects with replacement, within strata."""

    stratify: Listed[Text] = ()
    subjects: Annotated[Quantity, within(0.5, 1e6)] | None = None

    def __call__(self, data: Dataset, context: Context) -> Dataset:
        count = len(data.ids)
        strata = np.zeros(count, dtype=np.int64)
        for name in self.stratify:
            values = column(data, name, f"{self.place}.stratify")[data.offsets[:-1]]
            strata = np.unique(strata * count + np.unique(values, return_inverse=True)[1], return_inverse=True)[1]
        members = np.argsort(strata, kind="stable")
        strata, total = strata[members], self.subjects.rounded(context.scope) if self.subjects else count
        places = strata[(2 * np.arange(total) + 1) * count // (2 * total)]  # each stratum keeps its share
        picks = context.rng.integers(np.searchsorted(strata, places), np.searchsorted(strata, places, side="right"))
        return take_subjects(data, members[picks])


class Transform(Section):
    """One change to each dataset. `set` adds or replaces columns."""

    kinds: ClassVar = dict.fromkeys(("thin", "mask", "drop", "censor", "set", "append", "resample"), ())

    thin: Thin | None = None
    mask: Mask | None = None
    drop: Drop | None = None
    censor: Censor | None = None
    columns: NewColumns = default({}, key="set")
    append: Append | None = None
    resample: Resample | None = None

    def __call__(self, data: Dataset, context: Context) -> Dataset:
        kind = self.thin or self.mask or self.drop or self.censor or self.append or self.resample
        return kind(data, context) if kind else _with_set(data, self.columns, context.scope)
