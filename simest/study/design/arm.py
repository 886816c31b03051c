"""One arm of a trial: who is in it, and what happens to them on each occasion."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from simest.arrays import Bools, Floats, Ints
from simest.data.event_rules import DOSE_COLUMNS
from simest.data.stacks import Generators, Random
from simest.errors import StudyError
from simest.model import Model
from simest.sections import parts_of
from simest.study.design.covariate_draws import Covariates, Population
from simest.study.design.design_spec import Group, OccasionSpec
from simest.study.design.dose_rules import ArmRules
from simest.study.design.doses import Dose
from simest.study.design.regimen import Regimen, Row, stacked
from simest.study.design.samples import Sample, with_endpoints
from simest.study.factor_expressions import Quantity, Scope, Value, Vocabulary
from simest.study.reshape import Runs

MAX_ROWS = 20_000_000
CELL, MISSED = "(cell)", "(missed)"  # columns that tell the design each row's covariates, and the doses not taken
type Columns = dict[str, Floats]


@dataclass(frozen=True)
class Occasion:
    start: Quantity
    reset: bool
    doses: list[tuple[Dose, Row]]  # each with its CMT
    samples: list[tuple[Sample, list[Row]]]  # each with its DVIDs


def _occasion(spec: OccasionSpec, is_first: bool, arm: Group, words: Vocabulary, model: Model | None) -> Occasion:
    if not (spec.start or is_first):
        raise StudyError(f"{spec.place}.start is missing. Give a number or an expression.")
    doses = (arm.doses if spec.doses is None else spec.doses) or ()
    schedule = (arm.samples if spec.samples is None else spec.samples) or {}
    words.check(spec.start, doses, schedule)
    endpoints = sorted(key for key in model.structure.endpoints if key is not None) if model else []
    entering = [(dose, dose.compartment(model.states if model else None)) for dose in doses]
    return Occasion(spec.start or Quantity(0), spec.reset, entering, with_endpoints(schedule, endpoints))


class Arm:
    """Its cells are its subjects' occasions, subject by subject."""

    def __init__(self, spec: Group, number: int, words: Vocabulary, model: Model | None) -> None:
        self.place, self._number = spec.place, float(number)
        self.has_occasions, occasions = bool(spec.occasions), spec.occasions or [OccasionSpec.model_construct()]
        self._population = Population(spec.population, words) if spec.population else None
        drawn = self._population.names if self._population else []
        own = [spec.covariates | occasion.covariates for occasion in occasions]
        self._covariates = Covariates(own, f"{spec.place}.covariates", words, [*drawn, "ARM", "OCC"])
        self.covariates = sorted({*drawn, *self._covariates.names})
        self.random_covariates = self._covariates.random or self._population is not None
        self.rules = ArmRules(spec.dose_rules, words, self.covariates, model) if spec.dose_rules and model else None
        hazards = model.structure.hazards if model else {}
        self._followed = [key for key, hazard in hazards.items() if not hazard.interval]

        words = words.plus([*self.covariates, "ARM", "OCC"])
        self.occasions = [_occasion(occasion, not k, spec, words, model) for k, occasion in enumerate(occasions)]
        self.dropout, self._missed = spec.dropout, spec.missed_doses
        words.check(self.dropout, self._missed)
        self._used = sorted(words.used & set(self.covariates))
        self.random_events = (
            bool(self.dropout or self._missed)
            or any(sample.random for occasion in self.occasions for sample, _ in occasion.samples)
            or (self.random_covariates and bool(self._used))
        )
        doses = tuple((dose.time, dose.ii, dose.addl, dose.ss) for own in self.occasions for dose, _ in own.doses)
        timing = (
            *doses,
            *(own.start for own in self.occasions),
            *(s for own in self.occasions for s, _ in own.samples),
        )
        timed = {name for _, part in parts_of(timing) if isinstance(part, Quantity) for name in part.names}
        self.has_one_plan = not (self.rules or timed.intersection(self.covariates))  # all subjects have like rows

    def draw_covariates(self, scope: Scope, subjects: int, rng: Random) -> Columns:
        """Return the covariates by cell."""
        count = len(self.occasions)
        by_subject = Runs.even(subjects, count)
        by_occasion = Runs.even(subjects * count, 1) if count > 1 else by_subject
        drawn = self._population.draw(scope, subjects, rng) if self._population else {}
        drawn = {name: values[by_subject.index] for name, values in drawn.items()}
        labels: Scope = {
            "ARM": self._number,
            "OCC": (by_occasion.index % count + 1).astype(float) if count > 1 else 1.0,
        }
        return drawn | self._covariates.draw({**scope, **drawn, **labels}, by_subject, by_occasion, rng)

    def draw_events(
        self, scope: Scope, covariates: Mapping[str, Floats], subjects: int, rng: Random
    ) -> tuple[Columns, Ints]:
        """Return the event columns, subject by subject, and each subject's number of rows."""
        count = len(self.occasions)
        scopes: list[Row] = [
            {**scope, "ARM": self._number, "OCC": k + 1.0} | {name: covariates[name][k::count] for name in self._used}
            for k in range(count)
        ]
        rows = self._rows(scopes, subjects, rng)
        if subjects * len(rows) > MAX_ROWS:
            raise StudyError(f"{self.place} gives over {MAX_ROWS:,} rows per dataset. Use fewer subjects or samples.")
        names = dict.fromkeys(itertools.chain.from_iterable(rows))
        table = {name: stacked([row.get(name, 0.0) for row in rows], subjects) for name in names}
        order = table["TIME"].argsort(axis=1, kind="stable")
        table = {name: np.take_along_axis(values, order, axis=1) for name, values in table.items()}
        cells = (table["OCC"] - 1) + count * np.arange(subjects, dtype=float)[:, None]
        table = {name: own.repeat(subjects, axis=0) if len(own) < subjects else own for name, own in table.items()}
        table[CELL] = cells
        if "AMT" in table:
            _blank(table, (table["EVID"] == 1) & (table["AMT"] == 0))
        if self._missed and "AMT" in table:
            doses = table["EVID"] == 1
            chance = np.array([np.broadcast_to(self._missed.probability(one), subjects) for one in scopes]).T.ravel()
            missed = doses & (doses.cumsum(axis=1) > 1) & (rng.random(doses.shape) < chance[table[CELL].astype(int)])
            missed &= table.get("SS", 0) == 0  # such a row stands for all the doses before it too
            if self._missed.reported:
                _blank(table, missed)
            else:
                table[MISSED] = missed.astype(float)
        if not self.dropout:
            return {name: values.ravel() for name, values in table.items()}, np.full(subjects, len(rows))
        hazard = np.reshape(self.dropout.rate(scopes[0]), (-1, 1))
        levels = rng.standard_exponential((subjects, 1))
        stay = table["TIME"] * hazard <= levels
        for key in self._followed:  # whoever leaves is known to have had no event until then
            lost = ~stay & (table["EVID"] == 0) & (key is None or table.get("DVID", 0) == key)
            lost &= lost.cumsum(axis=1) == 1
            table["TIME"] = np.divide(levels, hazard, out=table["TIME"].astype(float), where=lost)
            stay |= lost
        return {name: values[stay] for name, values in table.items()}, stay.sum(axis=1)

    def _rows(self, scopes: list[Row], subjects: int, rng: Random) -> list[Row]:
        """Return the rows in the order that they take where times are equal.

        The dose that opens an occasion comes before a sample at that time. At any later dose the sample is a trough.
        """
        starts = [occasion.start(scope) for occasion, scope in zip(self.occasions, scopes, strict=True)]
        regimens, samples = list[Regimen](), list[list[Row]]()
        for k, (occasion, scope) in enumerate(zip(self.occasions, scopes, strict=True)):
            trains = [row for dose, compartment in occasion.doses for row in dose.rows(scope, compartment)]
            regimen = Regimen(trains, starts[k + 1] - starts[k] if k + 1 < len(starts) else math.inf, subjects)
            regimens.append(regimen)
            samples.append(
                [
                    {"EVID": 0.0, "TIME": time, **endpoint}
                    for sample, endpoints in occasion.samples
                    for time in sample.times(scope, regimen, subjects, rng)
                    for endpoint in endpoints
                ]
            )
            if k + 1 < len(starts):
                self._check_end(k, scope, regimen, starts[k], starts[k + 1])
        result: list[Row] = []
        carried: list[Row] = []  # doses at an occasion's very end, which follow the troughs that open the next
        for k, regimen in enumerate(regimens):
            is_continued = k + 1 < len(starts) and not self.occasions[k + 1].reset
            troughs = [regimen.end] if is_continued and not all(np.any(row["TIME"]) for row in samples[k + 1]) else []
            doses = regimen.rows(
                [*(row["TIME"] for row in samples[k]), *troughs], spelled_out=bool(self._missed or self.rules)
            )
            if isinstance(rng, Generators) and not regimen.is_even:
                raise StudyError("A sample met a dose by chance, which gives one trial of a stack other rows.")
            opening, later, closing = list[Row](), carried, list[Row]()
            for row in doses:
                if not np.count_nonzero(row["TIME"]):
                    opening.append(row)
                elif troughs and np.all(row["TIME"] >= regimen.end):
                    closing.append(row | {"TIME": 0.0})
                else:
                    later.append(row)
            rows: list[Row] = [{"EVID": 3.0, "TIME": 0.0}] if self.occasions[k].reset and k else []
            if k == 0 and (not opening or np.any(starts[0])):
                rows = [{"EVID": 2.0, "TIME": -starts[0]}]  # the states take their initial values at time 0
            rows += opening + samples[k] + later
            result += [row | {"TIME": starts[k] + row["TIME"], "OCC": k + 1.0} for row in rows]
            carried = closing
        return result

    def _check_end(self, k: int, scope: Scope, regimen: Regimen, start: Value, following: Value) -> None:
        ends: list[Value] = [0, *(sample.latest(scope) for sample, _ in self.occasions[k].samples)]
        ends += [row["TIME"] + row.get("ADDL", 0) * row.get("II", 0) for row in regimen.trains]
        if any(np.any(start + end > following) for end in ends):
            raise StudyError(
                f"{self.place}.occasions[{k + 1}] starts before the last dose or sample of the one before. "
                "Start it later: an occasion's times count from its own start."
            )


def _blank(table: Columns, doses: Bools) -> None:
    """Turn doses that are not given into plain events."""
    table["EVID"][doses] = 2
    for name in set(DOSE_COLUMNS) & set(table):
        table[name][doses] = 0
