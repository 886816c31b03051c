"""A model at some values, made ready to be simulated on the rows of an event table."""

import copy

import numpy as np

from simest.arrays import Floats, Ints
from simest.data import Dataset
from simest.kernels.binding import bind
from simest.kernels.kernel import kernel_for
from simest.model import Model
from simest.simulation.censoring import flag_columns


class BoundModel:
    """`data` is the `given` table with no row flagged as censored. A bare one has a kernel that no fit shares."""

    def __init__(self, model: Model, data: Dataset, values: Floats | None = None, is_bare: bool = False) -> None:
        """A stack has a row of `values` for each trial, all of which must suit the model's own equations."""
        self.model, self.values = model.at(values) if values is None or values.ndim == 1 else (model, values)
        structure = self.model.structure
        self.flags, self.given = flag_columns(structure), data
        blank = {data.find(flag.column) or flag.column: np.zeros(len(data)) for flag in self.flags.values()}
        self.data = data.with_columns(blank) if blank else data
        self.binding = bind(structure, self.data)
        self.kernel = kernel_for(structure, self.binding.traits, None if is_bare else self.model.method)

    def on_rows(self, data: Dataset, rows: Ints) -> BoundModel:
        """Return the same model on a table that was made from these rows."""
        result = copy.copy(self)
        result.data, result.binding = data, self.binding.with_rows(data, rows)
        result.given = self.given.take(rows) if self.flags else data
        return result
