"""One simulated dataset, and all that its fits share."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from numpy.random import Generator

from simest.arrays import Floats
from simest.data.dataset import Dataset
from simest.errors import StudyError
from simest.study.design.trial import Trial
from simest.study.design.trial_design import WHOLE, Cohort
from simest.study.experiment.estimator import Estimator, Start
from simest.study.experiment.experiment_setup import Experiment, Setting
from simest.study.experiment.stored_columns import Layout
from simest.study.experiment.stored_rows import Row, Truth, true_columns
from simest.study.identity import digest
from simest.study.random_streams import DESIGN, OBSERVATIONS, Streams
from simest.study.reshape import ORIGIN, without_columns
from simest.study.transforms.data_transforms import Context

if TYPE_CHECKING:
    from simest.estimation import Fit

COHORT = 20_000  # the most subjects that are simulated at once, where nothing is fitted to them


@dataclass(eq=False)
class Replicate:
    """What the fits of one dataset share. Each piece is made when a fit first needs it."""

    experiment: Experiment
    layouts: dict[str, Layout]
    aim: tuple[int, int]  # the scenario's key, and its own number
    names: Sequence[str]  # of the fits that are wanted
    factors: dict[str, float]
    columns: Row
    _streams: Streams
    settings: list[Setting]  # empty until the truth is known; shared by the replicates that have the same
    simulated: Dataset | None = None
    truth: Truth = field(init=False)  # once it is simulated
    subjects: slice = slice(None)  # its own, in `truth`
    chains: dict[int, Dataset] = field(default_factory=dict)
    finished: dict[int, tuple[Dataset, Floats]] = field(default_factory=dict)
    results: dict[str, Fit] = field(default_factory=dict)
    cohort: Cohort = WHOLE

    @property
    def streams(self) -> Streams:
        self._streams.aim(*self.aim)
        return self._streams

    @property
    def setting(self) -> Setting:
        if not self.settings:
            self.settings.append(self.experiment.setting(self.factors, self.aim[1], self.streams))
        return self.settings[0]

    def start(self, fit: Estimator) -> Start:
        return self.setting.start(fit, self.aim[1], self.streams)

    @cached_property
    def trial(self) -> Trial:
        return self.experiment.design.draw(self.setting.scope, self._start(DESIGN), cohort=self.cohort)

    def simulate(self) -> Dataset:
        if self.simulated is None:
            experiment, trial = self.experiment, self.trial
            data, prediction = trial.recorded, None
            if experiment.simulates:
                data, prediction = trial.observe(experiment.model, self._start(OBSERVATIONS), self.setting.values)
            self.simulated, self.truth = data, Truth(prediction, data)
        return self.simulated

    def data_for(self, fit: Estimator) -> tuple[Dataset, Floats | None]:
        """Return the data that a fit sees, and each subject's place among the simulated ones, if that has changed."""
        data = self.simulate()
        if not fit.steps:
            return data, None
        last = fit.steps[-1].chain
        if last not in self.finished:
            data = data.with_columns({ORIGIN: data.subject.astype(float)})
            for step in fit.steps:
                if step.chain not in self.chains:
                    context = Context(self.setting.scope, self.setting.truth, self.streams.start(step.stream))
                    self.chains[step.chain] = step.apply(data, context)
                data = self.chains[step.chain]
                if not len(data):
                    raise StudyError(f"The transforms of {fit.place} left no subject in this dataset.")
            self.finished[last] = without_columns(data, ORIGIN), data.columns[ORIGIN][data.offsets[:-1]]
        return self.finished[last]

    def inputs(self, fit: Estimator) -> tuple[Dataset, Start]:
        """Return a fit's data and start, with what it takes from the fit that it follows. That is made if need be."""
        data, start = self.data_for(fit)[0], self.start(fit)
        if fit.chain is None:
            return data, start
        earlier = self.result(self.experiment.fits[fit.chain.after])
        if not earlier.converged:
            raise StudyError(f"It follows fits.{fit.chain.after}, which did not converge. {earlier.message}")
        return fit.chain.with_individuals(earlier, data), replace(start, values=fit.chain.values(earlier, start.values))

    def result(self, fit: Estimator, inputs: tuple[Dataset, Start] | None = None) -> Fit:
        if fit.name not in self.results:
            self.results[fit.name] = fit.run(*(inputs or self.inputs(fit)))
        return self.results[fit.name]

    @cached_property
    def exposures(self) -> dict[str, Floats]:
        self.simulate()
        return self.experiment.exposures.of(self.truth.prediction, self.setting.scope) if self.truth.prediction else {}

    def true_columns(self, origin: Floats | None, layout: Layout) -> Row:
        return true_columns(self.truth, self.subjects, self.exposures if layout.exposures else {}, origin, layout)

    def cohorts(self) -> Iterator[Replicate]:
        """Yield the dataset or, if it is large, one like part of it after another."""
        count = math.ceil(sum(self.experiment.design.sizes(self.setting.scope)) / COHORT)
        for number in range(count):
            yield self if count == 1 else replace(self, simulated=None, cohort=Cohort(number, count))

    def _start(self, purpose: int) -> Generator:
        return self.streams.start(purpose if self.cohort == WHOLE else digest(purpose, "cohort", self.cohort.number))
