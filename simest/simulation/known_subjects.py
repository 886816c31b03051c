"""Any expression of a model, on any rows, for subjects whose random effects are known."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from simest.arrays import Floats, Ints
from simest.data import EVENT_COLUMNS, Dataset
from simest.kernels.binding import Binding, bind
from simest.kernels.codegen.cholesky_factors import Effect
from simest.kernels.kernel import kernel_for
from simest.model import Formula, Model
from simest.simulation.prediction import Prediction

type Entries = tuple[tuple[str, object], ...]  # names, each with its expression


def effect_columns(
    model: Model, binding: Binding, effects: Sequence[Effect], etas: Floats, classes: Ints
) -> dict[str, Floats]:
    """Return each eta and mixture variable on every row. An eta per occasion is that of the row's occasion."""
    subject, etas_of = binding.data.subject, [effect.eta for effect in effects]
    ranks = dict(zip((column for column, _ in binding.traits.occasions), binding.occasions, strict=True))
    columns = {}
    for name in model.structure.sources:
        per = model.structure.occasions.get(name)
        columns[name] = etas[subject, etas_of.index(name) + (ranks[per].astype(np.int64) if per else 0)]
    for k, name in enumerate(model.mixtures):
        columns[name] = np.array(model.classes, float)[classes[subject], k]
    return columns


@dataclass(frozen=True)
class KnownSubjects:
    """`data` has the effects as columns, so the model that reads them has nothing random, and no derivatives."""

    model: Model
    values: Floats
    data: Dataset

    @classmethod
    def of(cls, truth: Prediction) -> Self:
        bound = truth.bound
        effects = effect_columns(bound.model, bound.binding, bound.kernel.effects, truth.etas, truth.effects.classes)
        return cls(bound.model, bound.values, bound.data.with_columns(effects))

    def evaluate(
        self, names: Sequence[str], rows: Dataset, define: Entries = (), ode: Entries = (), are_own: bool = False
    ) -> Floats:
        """Return the named quantities as (name, row). `define` and `ode` add to the model's.

        Rows that `are_own` are those of `data` with empty ones between them, which need no checks.
        """
        model = _reporting(self.model, tuple(names), define, ode)
        read, count = {name: rows.find(name) or "" for name in model.columns}, len(rows.ids)
        if are_own and all(own in rows.columns and own not in EVENT_COLUMNS for own in read.values()):
            checked = bind(model.structure, self.data)
            columns = {name: rows.columns[read[name]] for name in checked.columns}
            binding = replace(checked, columns=columns, data=rows)
        else:
            binding = bind(model.structure, rows)
        kernel = kernel_for(model.structure, binding.traits, None)
        values = self.values[: len(model.thetas)]
        described = kernel.describe(binding, values, np.zeros((count, 0)), np.zeros(count, np.int64))
        return described[kernel.parts["shape"]][: len(names)]


@lru_cache(maxsize=256)
def _reporting(model: Model, names: tuple[str, ...], define: Entries, ode: Entries) -> Model:
    """Return the model whose kernel reports these quantities, as it does the probabilities of an ordinal endpoint."""
    spec = model.spec
    slopes, initial, dosing = {**spec.get("ode", {}), **dict(ode)}, spec.get("initial", {}), spec.get("dosing", {})
    texts = [*names, *slopes.values(), *initial.values(), *(text for own in dosing.values() for text in own.values())]
    return Model(
        {
            "theta": {name: {"value": 1, "fixed": True} for name in model.thetas},
            "define": _used({**spec.get("define", {}), **dict(define)}, texts),
            "ode": slopes,
            "initial": initial,
            "dosing": dosing,
            "observe": {"ordinal": [*names, 0]},
        }
    )


def _used(definitions: Mapping[str, object], texts: Iterable[object]) -> dict[str, object]:
    used, waiting = dict[str, object](), list(texts)
    while waiting:
        for name in Formula(waiting.pop()).names:
            if name in definitions and name not in used:
                used[name] = definitions[name]
                waiting.append(used[name])
    return dict(sorted(used.items()))
