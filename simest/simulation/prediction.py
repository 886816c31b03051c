"""What a model says of each row, given the subjects' effects. Nothing here is random."""

from functools import cached_property
from itertools import pairwise

import numpy as np

from simest.arrays import Floats, Ints
from simest.data import Dataset
from simest.kernels.individual import individual_values
from simest.simulation.bound_model import BoundModel
from simest.simulation.random_effects import Effects


class Prediction:
    """The distribution of each row's observation. Every array of it runs over the rows last."""

    def __init__(self, bound: BoundModel, effects: Effects, rows: Floats | None = None) -> None:
        """`rows` is what the kernel has just described, if it has."""
        self.bound, self.effects, kernel, parts = bound, effects, bound.kernel, bound.kernel.parts
        if rows is None:
            rows = kernel.describe(bound.binding, bound.values, effects.scores, effects.classes)
        self.means: Floats = rows[parts["mean"]][0]
        self.noise: Floats = rows[parts["noise"]]  # the coefficient of each independent standard normal error
        self.shape: Floats = rows[parts["shape"]]  # as in `Endpoint`
        self.accrued: Floats = rows[parts["accrued"]]  # each hazard's integral from time 0
        self.hazards: Floats = rows[parts["hazards"]]
        self._censoring = rows[parts["censoring"]]
        trials = zip(pairwise(bound.data.bounds.tolist()), kernel.by_trial, strict=True)
        self.etas: Floats = np.concatenate(  # (subject, effect)
            [effects.scores[first:last].dot(kernel.loadings(values).T) for (first, last), values in trials]
        )

    def on_rows(self, data: Dataset, rows: Ints) -> Prediction:
        """Return the same subjects' prediction on a table that was made from these rows."""
        kept = self.bound.data.subject[rows[data.offsets[:-1]]]
        return Prediction(
            self.bound.on_rows(data, rows), Effects(self.effects.classes[kept], self.effects.scores[kept])
        )

    @cached_property
    def individual(self) -> dict[str, Floats]:
        """Each subject's mixture variables, and its value of each `define` that needs no state."""
        bound, classes = self.bound, self.effects.classes
        return individual_values(bound.model, bound.binding, bound.values, bound.kernel.effects, self.etas, classes)

    @property
    def limits(self) -> Floats:
        """The limit of quantification."""
        return self._censoring[1, :]

    def limits_at(self, column: str, mark: float) -> Floats:
        """Return the limit that each row would have with this mark in the column that flags censored rows."""
        bound, effects = self.bound, self.effects
        data = bound.data.with_columns({column: np.full(len(bound.data), mark)})
        marked = bound.binding.with_rows(data, np.arange(len(data)))
        rows = bound.kernel.describe(marked, bound.values, effects.scores, effects.classes)
        return np.asarray(rows[bound.kernel.parts["censoring"]][1])
