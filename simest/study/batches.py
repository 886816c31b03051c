"""Replicates in batches, which are drawn, simulated and packed as stacks of trials.

A stack gives each replicate exactly what it would get alone. So whatever a stack cannot do, or refuses, is left undone
here, and each replicate then does it for itself when a fit needs it.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import batched, groupby, pairwise
from operator import attrgetter

import numpy as np

from simest.data.dataset import Dataset
from simest.data.stacks import form_of, stacked, unstacked
from simest.study.design.trial import Trial
from simest.study.experiment.estimator import Estimator
from simest.study.experiment.stored_rows import Truth
from simest.study.random_streams import DESIGN, OBSERVATIONS
from simest.study.replicate import COHORT, Replicate
from simest.study.stored_failures import RESULTS

ROWS = 40_000  # of a batch, whose columns then fit the processor's cache
MOST_REPLICATES = 256


@dataclass
class Batch:
    """Replicates of one experiment."""

    replicates: list[Replicate] = field(default_factory=list)
    rows: int = 0
    _plans: dict[Hashable, list[tuple[Sequence[Replicate], Trial]]] = field(default_factory=dict)
    _stacks: dict[tuple[Dataset, ...], Dataset] = field(default_factory=dict)

    def add(self, replicates: Sequence[Replicate], rows: int, plan: Trial | None) -> None:
        """`plan` is the replicates' trials, if they are still to be simulated."""
        self.replicates += replicates
        self.rows += rows
        if plan:
            self._plans.setdefault(form_of(plan.recorded), []).append((replicates, plan))

    def simulate(self) -> Batch:
        for plans in self._plans.values():
            replicates = [replicate for own, _ in plans for replicate in own]
            if len(replicates) > 1:
                with suppress(*RESULTS):
                    self._simulate(replicates, [plan for _, plan in plans])
        return self

    def _simulate(self, replicates: list[Replicate], plans: list[Trial]) -> None:
        from simest.simulation.simulated_dataset import draw_stack

        added = None
        if any(plan.added is not None for plan in plans):
            added = np.concatenate([np.zeros(len(p.recorded), bool) if p.added is None else p.added for p in plans])
        rng = replicates[0].streams.start_each(OBSERVATIONS, [own.aim for own in replicates])
        values = np.array([own.setting.values for own in replicates])
        stack = stacked([plan.recorded for plan in plans])
        if draw := draw_stack(replicates[0].experiment.model, stack, rng, values, added):
            tables, truth = unstacked(draw.data), Truth(draw.truth, draw.data)
            self._stacks[tuple(tables)] = draw.data
            for replicate, data, ends in zip(replicates, tables, pairwise(stack.bounds.tolist()), strict=True):
                replicate.simulated, replicate.truth, replicate.subjects = data, truth, slice(*ends)

    def stacks(self, tables: Iterable[Dataset]) -> Iterator[tuple[tuple[Dataset, ...], Dataset]]:
        """Yield the groups of these tables that stack, each with its stack. Fits of the same tables share it."""
        groups = defaultdict(list)
        for data in dict.fromkeys(tables):
            groups[form_of(data) if len(data) < ROWS else data].append(data)
        for group in map(tuple, groups.values()):
            if group not in self._stacks:
                self._stacks[group] = stacked(group)
            yield group, self._stacks[group]

    def bind(self, fit: Estimator, tables: Iterable[Dataset]) -> None:
        """Check and pack these tables for a fit."""
        from simest.estimation.input_checks import checked_binding

        structure = fit.model.structure
        if fit.widest is fit.model:  # or else the model differs by dataset
            for group, stack in self.stacks(data for data in tables if structure not in data.packed):
                if len(group) > 1:
                    with suppress(*RESULTS):
                        checked_binding(fit.model, stack, fit.method_name).share(structure, group)


def batches(replicates: Iterable[Replicate]) -> Iterator[Batch]:
    """Yield the replicates in order."""
    for _, of_experiment in groupby(replicates, attrgetter("experiment")):
        batch = Batch()
        for _, alike in groupby(of_experiment, attrgetter("factors")):
            for group, rows, plan in _planned(alike):
                if batch.replicates and (batch.rows + rows > ROWS or len(batch.replicates) >= MOST_REPLICATES):
                    yield batch.simulate()
                    batch = Batch()
                batch.add(group, rows, plan)
        yield batch.simulate()


def _planned(alike: Iterator[Replicate]) -> Iterator[tuple[Sequence[Replicate], int, Trial | None]]:
    """Yield the arguments of `Batch.add`, for replicates with the same factors. The first shows how large they are."""
    yield (first := _alone(next(alike)))
    _, rows, plan = first
    for group in batched(alike, max(1, min(ROWS // rows, MOST_REPLICATES) - 1), strict=False):
        design, stack = group[0].experiment.design, None
        if plan and len(group) > 1:
            with suppress(*RESULTS):
                stack = design.draw_stack(
                    group[0].setting.scope, group[0].streams.start_each(DESIGN, [r.aim for r in group])
                )
        yield from [(group, len(stack.recorded), stack)] if stack else map(_alone, group)


def _alone(replicate: Replicate) -> tuple[Sequence[Replicate], int, Trial | None]:
    from simest.simulation.simulated_dataset import MANY_ROWS, can_stack

    experiment = replicate.experiment
    with suppress(*RESULTS):
        if experiment.needs_samples or sum(experiment.design.sizes(replicate.setting.scope)) <= COHORT:
            trial = replicate.trial
            is_plain = trial.actual is trial.recorded and not trial.titration and len(trial.recorded) < MANY_ROWS // 2
            if is_plain and experiment.simulates and not experiment.exposures.entries and can_stack(experiment.model):
                return [replicate], len(trial.recorded), trial
            return [replicate], len(replicate.simulate()), None
    return [replicate], ROWS, None
