"""A model as it was loaded, with all else that its control stream says."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from simest.arrays import Floats
from simest.data import Dataset
from simest.errors import ModelError
from simest.model import Model
from simest.model.graph import Expr

if TYPE_CHECKING:  # its module loads pyarrow
    from simest.nonmem.records.data_record import Filter


@dataclass(frozen=True)
class Loaded:
    """A model with its data, and what a control stream says that a model cannot."""

    model: Model
    data: Dataset | None = None
    filters: tuple[Filter, ...] = ()
    logged: str | None = None  # log(Y), where the model has Y only to first order in the epsilons
    obstacle: str = ""  # why it cannot be simulated
    whole: bool = True  # false if the obstacle is simulation code, of which the model has no trace
    needs_observed: str = ""  # why it cannot be fitted to simulated values either
    dropped_below: float | str | None = None  # where all that this code does is to drop the values below a limit
    labels: Mapping[str, str] = field(default_factory=dict)  # the column of each name or synonym in $INPUT
    derived: Mapping[str, Floats] = field(default_factory=dict)  # the code's variables that depend on the design alone
    assigned: frozenset[str] = frozenset()  # all the code's variables
    evaluates_only: bool = False  # whether the stream has no $ESTIMATION, or only such with MAXEVAL=0
    dropped: Mapping[str, Floats | NDArray[np.str_]] = field(default_factory=dict)  # the items that $INPUT drops
    endpoint_columns: tuple[str, ...] = ()  # those that pick which quantity Y predicts
    comments: Mapping[str, str] = field(default_factory=dict)  # each parameter's label as the stream writes it
    code: Mapping[str, Expr] = field(default_factory=dict)  # its variables, over the model's own and `code_columns`
    code_columns: Mapping[str, Floats] = field(default_factory=dict)
    files: tuple[Path, ...] = ()  # the stream and any file in place of its data, if these state it all

    def standing_alone(self) -> Model:
        """Return the model for use apart from its stream. It refuses a simulation that would lack the stream's code."""
        if self.needs_observed and not self.whole:
            raise ModelError(f"{self.obstacle} `fit`, `evaluate` and `bootstrap` take the stream's path even so.")
        return self.model if self.whole else self.model.replace(refuse={"simulation": self.obstacle})

    def simulating(self) -> Model:
        """Return the model that draws observations as NONMEM would."""
        if obstacle := self.obstacle or self.model.refusals.get("simulation"):
            raise ModelError(obstacle)
        if self.logged is None:
            return self.model
        observe = self.model.spec["observe"]
        rest = observe if isinstance(observe, Mapping) else {}
        return Model({**self.model.spec, "observe": {**rest, "value": self.logged, "scale": "log"}})
