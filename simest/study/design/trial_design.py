"""Designs: the event table of a trial, before anything is observed."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from numpy.random import Generator

from simest.arrays import Bools, Floats, Ints
from simest.data.dataset import Dataset
from simest.data.event_rules import DOSE_COLUMNS, EVENT_COLUMNS
from simest.data.stacks import Generators, Random, stacked
from simest.errors import StudyError, suggest
from simest.model import Model
from simest.study.design.arm import CELL, MISSED, Arm, Columns
from simest.study.design.covariate_draws import Covariates
from simest.study.design.design_spec import MAX_SUBJECTS, DesignSpec
from simest.study.design.dose_rules import titration_of
from simest.study.design.regimen import ADDED
from simest.study.design.trial import Trial
from simest.study.factor_expressions import Quantity, Scope, Vocabulary
from simest.study.reshape import Runs, rows_of, take_subjects

PROTOCOL = "the design"  # the source of the tables that a protocol draws
KEPT_ROWS = 1_000_000
FEW_SUBJECTS = 30  # in an arm of a trial that only has to show its shape


@dataclass(frozen=True)
class Cohort:
    """One of several like parts in which a trial is drawn, where the whole would take too much memory."""

    number: int = 0
    of: int = 1

    def part_of(self, size: int) -> int:
        return size * (self.number + 1) // self.of - size * self.number // self.of


WHOLE = Cohort()


@dataclass(frozen=True)
class _Events:
    data: Dataset
    cells: Ints
    missed: Floats | None
    added: Bools | None


class _Cache(dict[object, Trial | _Events]):
    """Event tables kept for reuse by all designs, and forgotten together once they hold too many rows."""

    rows = 0

    def keep(self, key: object, value: Trial | _Events, rows: int) -> None:
        if self.rows + rows > KEPT_ROWS:
            self.clear()
            self.rows = 0
        self[key] = value
        self.rows += rows + 100  # a small table costs more than its rows


_CACHE = _Cache()


class Protocol:
    """A design stated as arms, covariates, doses and samples. Without a model, states and endpoints go unchecked."""

    text_ids = keeps_ids = False

    def __init__(self, spec: DesignSpec, words: Vocabulary, model: Model | None) -> None:
        self._has_arms, self._total, arms = bool(spec.arms), spec.subjects, spec.arms.values()
        stated = {(arm.subjects is None, arm.share is None) for arm in arms}
        if len(stated) > 1 or (False, False) in stated:
            raise StudyError("design.arms mix their quotas. Give every arm 'subjects', or every arm 'share', or none.")
        self._counted = any(arm.subjects for arm in arms)
        if not (self._total or self._counted):
            raise StudyError("design.subjects is missing. Give a number or an expression.")
        self._quotas = [arm.subjects or arm.share or Quantity(1 / len(arms)) for arm in arms]
        words.check(self._total, *self._quotas)
        own = words.plus()
        self._arms = [Arm(arm, k + 1, own, model) for k, arm in enumerate(arms or [spec])]
        self._rules = {number: arm.rules for number, arm in enumerate(self._arms, 1) if arm.rules}
        self._inputs = sorted(own.used)
        self._names = self._arms[0].covariates
        for arm in self._arms:
            if odd := set(arm.covariates) ^ set(self._names):
                raise StudyError(f"{arm.place}: only some arms have the covariate {min(odd)}. Give it to all.")
        self._has_occasions = any(arm.has_occasions for arm in self._arms)
        self.occasions = max(len(arm.occasions) for arm in self._arms)
        self.loses_samples = any(arm.dropout for arm in self._arms)
        self.covariates = self._names + ["ARM"] * self._has_arms
        self.columns = [*self.covariates, *EVENT_COLUMNS, "DVID", *["OCC"] * self._has_occasions]
        doses = (dose for arm in self._arms for occasion in arm.occasions for dose, _ in occasion.doses)
        self.states = frozenset(dose.cmt for dose in doses if isinstance(dose.cmt, str))
        self._random_events = any(arm.random_events for arm in self._arms)
        self.is_random = self._random_events or any(arm.random_covariates for arm in self._arms)
        self.adapts_doses = bool(self._rules)
        self._has_plans = all(arm.has_one_plan for arm in self._arms)
        self.has_samples = any(occasion.samples for arm in self._arms for occasion in arm.occasions)

    def sizes(self, scope: Scope) -> tuple[int, ...]:
        """Return each arm's number of subjects. Shares are rounded so that they add up, by largest remainder."""
        total = self._total.rounded(scope) if self._total else 0
        if not self._has_arms:
            return (total,)
        if self._counted:
            sizes = [quota.rounded(scope) for quota in self._quotas]
            if not sum(sizes) or (self._total and sum(sizes) != total):
                wanted = f"design.subjects is {total}" if self._total else "a trial needs some"
                raise StudyError(f"design.arms add up to {sum(sizes)} subjects, but {wanted}. Correct the quotas.")
            return tuple(sizes)
        shares = [quota.number(scope) for quota in self._quotas]
        if abs(sum(shares) - 1) > 1e-6:
            raise StudyError(f"design.arms have shares that add up to {sum(shares):g}. Make them add up to 1.")
        exact = [total * share / sum(shares) for share in shares]
        extra = sorted(range(len(exact)), key=lambda k: int(exact[k]) - exact[k])[: total - sum(map(int, exact))]
        return tuple(int(size) + (k in extra) for k, size in enumerate(exact))

    def draw(
        self, scope: Scope, rng: Generator, most: int = MAX_SUBJECTS, copies: int = 1, cohort: Cohort = WHOLE
    ) -> Trial:
        """Return a trial `copies` times as large, with at most `most` subjects in an arm.

        What is not random is built once and reused.
        """
        sizes = tuple(min(cohort.part_of(size * copies), most) for size in self.sizes(scope))
        return self._draw(scope, sizes, rng, 1)

    def draw_stack(self, scope: Scope, rng: Generators) -> Trial | None:
        """Return a stack of the trials that `draw` gives for these generators, if they can be drawn as one."""
        sizes = self.sizes(scope)
        if not (self.is_random or self._rules):
            trial, count = self._draw(scope, sizes, rng, 1), len(rng.own)
            stack = stacked([trial.recorded] * count)
            return Trial(stack, stack, None if trial.added is None else np.tile(trial.added, count))
        return self._draw(scope, sizes, rng, len(rng.own)) if self._has_plans and 1 not in sizes else None

    def _draw(self, scope: Scope, sizes: tuple[int, ...], rng: Random, count: int) -> Trial:
        key = (self, sizes, *(scope[name] for name in self._inputs))
        kept = _CACHE.get(key) if count == 1 else None
        if isinstance(kept, Trial):
            return kept
        arms = [(arm, size * count) for arm, size in zip(self._arms, sizes, strict=True) if size]
        drawn = [arm.draw_covariates(scope, size, rng) for arm, size in arms]
        events = kept or _by_trial(self._events(arms, drawn, scope, rng), sizes, count)
        columns = {name: np.concatenate([arm[name] for arm in drawn])[events.cells] for name in self._names}
        recorded = actual = events.data.with_columns(columns)
        if events.missed is not None:
            taken = {k: np.where(events.missed, 0.0, v) for k, v in recorded.columns.items() if k in DOSE_COLUMNS}
            actual = recorded.with_columns(taken | {"EVID": np.where(events.missed, 2.0, recorded.columns["EVID"])})
        titration = titration_of(self._rules, recorded, scope, cast(Generator, rng)) if self._rules else None
        trial = Trial(actual, recorded, events.added, titration)
        if kept is None and count == 1 and not self._random_events:
            _CACHE.keep(key, events if self.is_random else trial, len(recorded))
        return trial

    def _events(self, arms: list[tuple[Arm, int]], drawn: list[Columns], scope: Scope, rng: Random) -> _Events:
        tables, lengths, cells = [], [], 0
        for (arm, size), covariates in zip(arms, drawn, strict=True):
            table, rows = arm.draw_events(scope, covariates, size, rng)
            table[CELL] += cells
            if self._has_arms:
                table["ARM"] = np.full(len(table[CELL]), self._arms.index(arm) + 1.0)
            tables.append(table)
            lengths.append(rows)
            cells += size * len(arm.occasions)
        columns = {
            name: _joined([table[name] if name in table else np.zeros(len(table[CELL])) for table in tables])
            for name in dict.fromkeys(["TIME", *(name for table in tables for name in table)])
            if name != "OCC" or self._has_occasions
        }
        offsets = np.concatenate([[0], *lengths]).cumsum()
        columns |= {"DV": np.full(offsets[-1], np.nan), "MDV": (columns["EVID"] != 0).astype(float)}
        cell, missed = columns.pop(CELL).astype(np.int64), columns.pop(MISSED, None)
        added = columns.pop(ADDED) > 0 if ADDED in columns else None
        return _Events(Dataset(np.arange(1, len(offsets)), offsets, columns, PROTOCOL), cell, missed, added)


def _by_trial(events: _Events, sizes: tuple[int, ...], count: int) -> _Events:
    """Return a stack of so many trials, from a table in which each arm has its subjects of them all."""
    if count == 1:
        return events
    arms = np.split(np.arange(sum(sizes) * count), np.cumsum(sizes[:-1], dtype=np.int64) * count)
    subjects = np.hstack([arm.reshape(count, -1) for arm in arms if len(arm)])
    rows, data = rows_of(events.data, subjects.ravel())[0], take_subjects(events.data, subjects.ravel())
    data = replace(data, ids=np.tile(data.ids[: sum(sizes)], count), trials=np.arange(count + 1) * sum(sizes))
    missed, added = events.missed, events.added
    return _Events(
        data, events.cells[rows], None if missed is None else missed[rows], None if added is None else added[rows]
    )


def _joined(parts: list[Floats]) -> Floats:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


class Template:
    """A design taken from a data file, whose subjects may be repeated to reach a size."""

    states: frozenset[str] = frozenset()
    adapts_doses = False
    occasions, loses_samples = 1, False  # beyond what its rows show

    def __init__(self, spec: DesignSpec, data: Dataset, words: Vocabulary) -> None:
        self._data, self._total = data, spec.subjects
        words.check(self._total)
        self._covariates = Covariates([spec.covariates], "design.covariates", words, data.columns)
        self._spelled = {name: self._data.find(name) or name for name in self._covariates.names}
        self.columns = list(dict.fromkeys([*self._data.columns, *self._spelled.values(), *self._data.unusable]))
        self.covariates = [name for name in self.columns if name not in (*EVENT_COLUMNS, "DVID", *self._data.unusable)]
        self.keeps_ids = self._total is None
        self.text_ids = self._data.ids.dtype.kind == "U" and self.keeps_ids

    def sizes(self, scope: Scope) -> tuple[int, ...]:
        return (self._total.rounded(scope) if self._total else len(self._data.ids),)

    def draw(self, scope: Scope, rng: Generator, most: int = MAX_SUBJECTS, cohort: Cohort = WHOLE) -> Trial:
        """Return the file's subjects: all of them as often as fits the size, and a random few for the rest."""
        data, count = self._data, len(self._data.ids)
        if self._total:
            copies, rest = divmod(min(cohort.part_of(self._total.rounded(scope)), max(most, count)), count)
            extra = np.sort(rng.choice(count, rest, replace=False))
            data = take_subjects(data, np.concatenate([np.tile(np.arange(count), copies), extra]))
        elif cohort != WHOLE:
            data = data.select(data.subject * cohort.of // count == cohort.number)
        if self._spelled:
            subjects = Runs.subjects(data)
            occasions = Runs.occasions(data, "design.covariates") if data.find("OCC") else subjects
            drawn = self._covariates.draw({**scope, **data.columns}, subjects, occasions, rng)
            data = data.with_columns({self._spelled[name]: values for name, values in drawn.items()})
        return Trial(data, data)

    def draw_stack(self, scope: Scope, rng: Generators) -> None:
        """Its trials are drawn one by one."""


type Design = Protocol | Template


def read_design(spec: DesignSpec, words: Vocabulary, model: Model, needs_samples: bool = True) -> Design:
    """Return a design that has every column the simulating model needs."""
    result = Protocol(spec, words, model) if spec.data is None else Template(spec, spec.data, words)
    if needs_samples and isinstance(result, Protocol) and not result.has_samples:
        raise StudyError("design has no samples. Add their times, as in 'samples: [1, 2, 8]'.")
    for name, place in model.structure.column_places.items():
        if name.upper() not in {"ID", *(column.upper() for column in result.columns)}:
            known = [*result.covariates, *model.structure.meanings]
            hint = f"Add '{name}: {name}' to design.covariates." if name in words.known else suggest(name, known)
            hint += "" if name in words.known else " If it is a covariate, add it to design.covariates."
            raise StudyError(f"The model's {place} uses '{name}', which is neither defined nor in the design. {hint}")
    return result
