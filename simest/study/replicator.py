"""Replicates, from their seeds to their rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from simest.arrays import Ints
from simest.data.dataset import Dataset
from simest.errors import StudyError, suggest
from simest.model import Model
from simest.study.batches import Batch, batches
from simest.study.config.study_file import Label
from simest.study.design.trial_design import FEW_SUBJECTS
from simest.study.experiment.dry_run_checks import transformed
from simest.study.experiment.estimator import Estimator, Start
from simest.study.experiment.experiment_setup import Setting
from simest.study.experiment.model_free import Analysis, ModelFree, NoFit
from simest.study.experiment.stored_rows import Row, Rows, covariate_columns, failure
from simest.study.grid import Scenario
from simest.study.random_streams import DESIGN, FACTORS, Streams
from simest.study.replicate import Replicate
from simest.study.scoring import Entry, score
from simest.study.stored_failures import RESULTS
from simest.study.study import Study

if TYPE_CHECKING:
    import pyarrow as pa

    from simest.estimation import Fit

type Request = tuple[Scenario, Sequence[int], Sequence[str]]  # a scenario, replicate numbers and fit names


@dataclass(frozen=True)
class Replay:
    """One fit of one replicate, ready to be made again."""

    data: Dataset
    model: Model
    truth: dict[str, float]
    factors: dict[str, Label]
    fit: Callable[[], Fit] | None  # none where no model is fitted


def _refit(study: Study, scenario: Scenario, name: str, data: Dataset, start: Start) -> Fit:
    return study.experiment(scenario)[0].fits[name].run(data, start)


class Replicator:
    """Turns scenarios and replicate numbers into rows. They never depend on what else it was asked for."""

    def __init__(self, study: Study) -> None:
        if study.parts:
            raise StudyError(f"The study has parts, which run one by one. Choose from: {', '.join(study.parts)}.")
        self.study, self._streams = study, Streams(study.seed)

    def run(self, requests: Iterable[Request]) -> dict[str, pa.Table]:
        """Return each table's rows for these requests. A fit that fails is a row with a status and a message.

        An error of the engine or the machine is raised instead.
        """
        self.study.require_functions()
        rows = Rows(self.study.types)
        for batch in batches(self._replicates(requests)):
            entries = [Entry(own, own.columns | {"model": name}) for own in batch.replicates for name in own.names]
            for name, fit in batch.replicates[0].experiment.fits.items():
                chosen = [entry for entry in entries if entry.row["model"] == name]
                _analyse(batch, fit, chosen) if isinstance(fit, ModelFree) else _fit(batch, fit, chosen)
            for entry in entries:
                rows.add(entry.row, entry.blocks)
        return rows.tables()

    def failed(self, requests: Iterable[Request], message: str) -> dict[str, pa.Table]:
        """Return the rows that record these requests as failed, without simulating or fitting anything."""
        rows = Rows(self.study.types)
        for replicate, name in self._fits(requests):
            row = replicate.columns | {"model": name} | failure(message)
            try:
                row |= replicate.start(replicate.experiment.fits[name]).truth
            except RESULTS as error:
                row |= failure(f"{message} {error}")
            rows.add(row, {})
        return rows.tables()

    def warm(self) -> None:
        """Compile every model by fitting it to a small dataset. None of the user's functions is called."""
        done = set()
        for scenario in self.study.one_scenario_per_experiment():
            for state, name in self._fits([(scenario, [0], self.study.fit_names)]):
                experiment, fit = state.experiment, state.experiment.fits[name]
                key = (
                    experiment.model.structure.key,
                    fit.widest.structure.key,
                    fit.estimates,
                    *fit.options.items(),
                    fit.gaps,
                )
                if key not in done:
                    done.add(key)
                    with suppress(*RESULTS):  # the replicates will record it
                        setting, rng = state.setting, state.streams.start(DESIGN)
                        trial = experiment.design.draw(setting.scope, rng, FEW_SUBJECTS)
                        data = trial.recorded
                        if experiment.simulates:
                            data, truth = trial.observe(experiment.model, rng, setting.values)
                            experiment.exposures.of(truth, setting.scope)
                        data = transformed(fit, setting, data, invented=False)[0]
                        data = fit.chain.with_stand_ins(data) if fit.chain else data
                        if len(data) and not isinstance(fit, ModelFree):
                            fit.run(data, state.start(fit))

    def observation_count(self, scenario: Scenario) -> int:
        """Return the samples that the design gives a scenario's first dataset. Nothing is simulated."""
        state, _ = next(self._fits([(scenario, [0], self.study.fit_names)]))
        with suppress(*RESULTS):  # the replicates will record it
            return int(np.count_nonzero(state.trial.recorded.observed))
        return 0

    def rebuild(self, scenario: Scenario, replicate: int, fit_name: str) -> Replay:
        """Return one fit's dataset and starting model, exactly as `run` makes them."""
        state, _ = next(self._fits([(scenario, [replicate], [fit_name])]))
        fit = state.experiment.fits[fit_name]
        data, start = state.inputs(fit)
        model = fit.starting_model(data, start)
        factors = self.study.describe(scenario) | state.factors
        return Replay(
            data,
            model.replace(estimation=fit.options),
            state.setting.truth,
            factors,
            None if isinstance(fit, ModelFree) else partial(_refit, self.study, scenario, fit_name, data, start),
        )

    def origins(self, scenario: Scenario, replicates: Sequence[int], fit_name: str) -> Iterator[Ints]:
        """Yield, for each replicate, the place in the design of each subject that a fit sees."""
        for state, name in self._fits([(scenario, replicates, [fit_name])]):
            data, origin = state.data_for(state.experiment.fits[name])
            yield np.arange(len(data.ids)) if origin is None else origin[~np.isnan(origin)].astype(np.int64)

    def _fits(self, requests: Iterable[Request]) -> Iterator[tuple[Replicate, str]]:
        return ((replicate, name) for replicate in self._replicates(requests) for name in replicate.names)

    def _replicates(self, requests: Iterable[Request]) -> Iterator[Replicate]:
        for scenario, numbers, names in requests:
            experiment, layouts = self.study.experiment(scenario)
            for name in set(names) - set(experiment.fits):
                raise StudyError(f"The study has no fit '{name}'. {suggest(name, experiment.fits)}")
            columns: Row = {"scenario": scenario.id}
            levels: dict[str, float] = {}
            strata = {}
            for (name, factor), k in zip(self.study.factors.items(), scenario.levels, strict=True):
                if factor.strata:
                    strata[name], columns[f"stratum_{name}"] = factor.ranges[k], k
                else:
                    columns[f"factor_{name}"] = factor.labels[k]
                    levels |= {name: factor.levels[k]} if factor.levels else {}
            drawn = sorted(strata)
            labels, shared = [f"factor_{name}" for name in drawn], list[Setting]()
            for number in numbers:
                factors, own = levels, columns | {"replicate": number}
                if drawn:
                    self._streams.aim(scenario.key, number)
                    shares = zip(
                        map(strata.__getitem__, drawn),
                        self._streams.start(FACTORS).random(len(drawn)).tolist(),
                        strict=True,
                    )
                    values = [low + (high - low) * share for (low, high), share in shares]
                    factors = levels | dict(zip(drawn, values, strict=True))
                    own.update(zip(labels, values, strict=True))
                settings = [] if drawn or experiment.uncertainty else shared
                yield Replicate(
                    experiment, layouts, (scenario.key, number), names, factors, own, self._streams, settings
                )


def _each(entries: Iterable[Entry], step: Callable[[Entry], None]) -> list[Entry]:
    """Take a step for each entry, and return those that have not failed at it."""
    passed = []
    for entry in entries:
        try:
            step(entry)
        except RESULTS as error:
            entry.fail(error)
        else:
            passed.append(entry)
    return passed


def _fit(batch: Batch, fit: Estimator, entries: list[Entry]) -> None:
    """Take one step at a time for all entries, which also keeps its code in the processor's cache."""

    def prepare(entry: Entry) -> None:
        entry.row["n_parameters"], entry.start = fit.parameter_count, entry.replicate.start(fit)
        entry.row |= entry.start.truth
        entry.data, entry.origin = entry.replicate.data_for(fit)
        inputs[entry] = entry.replicate.inputs(fit) if fit.chain else (entry.data, entry.start)

    def run(entry: Entry) -> None:
        entry.result = entry.replicate.result(fit, inputs[entry])

    inputs: dict[Entry, tuple[Dataset, Start]] = {}
    entries = _each(entries, prepare)
    batch.bind(fit, [data for data, _ in inputs.values()])
    if entries := _each(entries, run):
        layout = entries[0].replicate.layouts[fit.name]
        try:
            score(fit, layout, entries)
        except RESULTS:
            _each(entries, lambda entry: score(fit, layout, [entry]))


def _analyse(batch: Batch, fit: ModelFree, entries: list[Entry]) -> None:
    """Do as `_fit` does, for an entry of `fits` with no model."""

    def prepare(entry: Entry) -> None:
        entry.row |= entry.replicate.start(fit).truth
        if not isinstance(fit, NoFit):  # which may be too large to simulate at once
            tables.append(entry.replicate.data_for(fit)[0])

    def finish(entry: Entry) -> None:
        replicate, parts = entry.replicate, []
        layout = replicate.layouts[fit.name]
        for cohort in replicate.cohorts() if isinstance(fit, NoFit) else [replicate]:
            data, origin = cohort.data_for(fit)
            found, columns = analysed.get(data) or fit.analyse(data)[0]
            if layout.subjects:
                columns |= covariate_columns(data, layout) | cohort.true_columns(origin, layout)
            parts.append({name: columns[name] for name in layout.subjects if name in columns} | {"ID": data.ids})
        block = {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}
        if len(parts) > 1 and not replicate.experiment.design.keeps_ids:
            block["ID"] = np.arange(1, len(block["ID"]) + 1)
        entry.row |= {"covariance_status": "skipped", "n_subjects": len(block["ID"])} | found
        entry.blocks = {"subjects": block} if layout.subjects else {}

    tables, analysed = list[Dataset](), dict[Dataset, Analysis]()
    entries = _each(entries, prepare)
    for group, stack in batch.stacks(tables) if fit.takes_stacks else ():
        with suppress(*RESULTS):  # each one then meets its own error
            analysed.update(zip(group, fit.analyse(stack), strict=True))
    _each(entries, finish)
