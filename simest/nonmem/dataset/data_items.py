"""The data as the code sees them, with the columns that a translation adds."""

from collections.abc import Hashable, Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from simest.arrays import Bools, Floats
from simest.data import Dataset
from simest.errors import DataError
from simest.model.graph import Evaluator, Expr, variable, variables


class Rows:
    """`items` maps the code's names to columns. Only the added columns that the model uses reach the dataset."""

    def __init__(self, data: Dataset, labels: Mapping[str, str]) -> None:
        self.data, self.columns = data, dict(data.columns)
        self.position = np.arange(len(data)) - data.offsets[data.subject]
        self.items = {label: variable("column", name) for label, name in labels.items()}
        first = self.position == 0
        self.starts: Bools = first | (self.column("EVID") >= 3)
        self.clock = self.add("RECORD_TIME", self.columns["TIME"])
        reserved = {
            "NEWIND": np.where(first, data.subject > 0, 2),
            "A_0FLG": self.starts,
            "NIREC": data.subject + 1,
            "NDREC": self.position + 1,
            "LIREC": np.diff(data.offsets)[data.subject],
        }
        self.items = {name: self.add(name, values) for name, values in reserved.items()} | self.items
        numbers = [str(label).partition("#")[0] for label in data.ids.tolist()]
        numeric = all(number.removeprefix("-").replace(".", "", 1).isdecimal() for number in numbers)
        identity = self.add("SUBJECT_ID", np.array(numbers, float)[data.subject]) if numeric else None
        for label, name in labels.items():
            if name == "TIME":
                self.items[label] = self.clock
            elif name == "ID":
                self.items[label] = identity or variable(
                    "refused", f"{data.source}: the code uses ID. Make it a number."
                )

    def add(self, name: str, values: ArrayLike) -> Expr:
        while name in self.columns or self.data.find(name):
            if name in self.columns and np.array_equal(self.columns[name], values):  # as another stream added it
                return variable("column", name)
            name += "_"
        self.columns[name] = np.ascontiguousarray(values, np.float64)
        return variable("column", name)

    def column(self, name: str) -> Floats:
        if name in self.data.unusable:
            raise DataError(self.data.unusable[name])
        return self.columns.get(name, np.zeros(len(self.data)))

    def evaluate(self, expression: Expr, others: Mapping[Expr, Floats | float] | None = None) -> Floats:
        """Return the value on every row, given those of the variables that are not columns."""

        def value_of(kind: str, *rest: Hashable) -> Floats | float:
            return self.column(str(rest[0])) if kind == "column" else (others or {})[variable(kind, *rest)]

        return np.broadcast_to(Evaluator([expression])(value_of)[0], len(self.data))

    def dataset(self, roots: Iterable[Expr]) -> Dataset:
        used = [name for kind, name, *_ in (each.label for each in variables(roots)) if kind == "column"]
        return self.data.with_columns({name: self.column(name) for name in (*self.data.columns, *used)})
