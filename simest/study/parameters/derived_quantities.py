"""Quantities derived from a model's parameters, such as the clearance at 10 kg, with delta-method errors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from simest.arrays import Floats
from simest.errors import StudyError, suggest
from simest.model import Model
from simest.model.graph import ZERO, Evaluator, Expr, substitute, variable, variables
from simest.sections import Named, Section, default
from simest.study.factor_expressions import Quantity, Real, Scope, Vocabulary, in_order

STEP = 1e-4  # of a central difference, in standard errors


class DerivedSpec(Section):
    """An expression of a model's parameters and defined names, `at` these values of what they depend on."""

    shorthand = "value"

    value: Real
    at: Named[Real] = default({})


class Derived:
    """Those of the quantities that one model can give. `faults` says why it cannot give each of the others.

    A parameter's name means what it does in results. A name under the model's `define` means its typical value, with
    every eta at 0.
    """

    def __init__(self, entries: Mapping[str, DerivedSpec], words: Vocabulary, model: Model) -> None:
        self._model, self._words = model, words
        self._graphs: dict[str, Expr] = {}
        self.faults: dict[str, str] = {}
        for name in in_order({name: set(entry.value.names) - {name} for name, entry in entries.items()}, "derived"):
            words.check(entries[name].at)
            try:
                self._graphs[name] = self._graph(entries[name].value, entries[name].at)
            except StudyError as error:
                self.faults[name] = str(error)
        self.names = [name for name in entries if name in self._graphs]
        self._evaluate = Evaluator(self._graphs[name] for name in self.names)
        self._uses = np.zeros((len(self.names), len(model.names)), bool)
        for uses, name in zip(self._uses, self.names, strict=True):
            labels = [used.label for used in variables([self._graphs[name]])]
            uses[[model.index[own] for kind, own in labels if kind == "theta"]] = True

    def _graph(self, quantity: Quantity, stated: Mapping[str, Quantity]) -> Expr:
        model = self._model

        def meaning(name: str) -> Expr:
            if name in self._graphs:
                return self._graphs[name]
            if name in model.index:
                return variable("theta", name)
            if name in model.structure.meanings:
                return model.structure.meanings[name]
            if name in stated:
                return variable("column", name)
            if name not in self._words.known:
                known = [*model.names, *model.defined, *self._graphs]
                raise StudyError(f"{quantity.place} uses '{name}', which the model lacks. {suggest(name, known)}")
            self._words.note([name])
            return variable("factor", name)

        graph, fixed = quantity.formula.bind(meaning), {}
        for used in variables([graph]):
            kind, name = used.label
            if kind in ("eta", "epsilon"):
                fixed[used] = ZERO
            elif kind == "state":
                raise StudyError(f"{quantity.place} depends on the state '{name}'. Write it from the parameters alone.")
            elif kind not in ("theta", "factor"):
                if name not in stated:
                    raise StudyError(f"{quantity.place} depends on {name}. State it, as in 'at: {{{name}: 1}}'.")
                fixed[used] = stated[name].formula.bind(lambda factor: variable("factor", factor))
        return substitute([graph], fixed)[0]

    def at(self, values: Floats, scope: Scope) -> list[Any]:
        """Return the quantities at one vector of values, or at each column of a matrix."""
        return self._evaluate(lambda kind, name: scope[name] if kind == "factor" else values[self._model.index[name]])

    def estimates(self, values: Floats, covariances: Floats, scopes: Sequence[Scope]) -> list[dict[str, float]]:
        """Return each quantity of each fit, and its standard error: sqrt(g' C g) for the gradient g."""
        variances, used = covariances.diagonal(axis1=1, axis2=2), np.flatnonzero(self._uses.any(axis=0))
        is_known, count = variances > 0, len(used)
        known = is_known[:, used]
        steps = STEP * np.sqrt(np.where(known, variances[:, used], 0))
        points = np.repeat(values.T[:, :, None], 2 * count + 2, axis=2)  # (parameter, fit, point), the last two unmoved
        points[used, :, np.arange(count)] += steps.T
        points[used, :, count + np.arange(count)] -= steps.T

        def value_of(kind: str, name: str) -> Floats:
            if kind == "factor":
                return np.repeat(np.array([scope[name] for scope in scopes], float), points.shape[2])
            return np.asarray(points[self._model.index[name]].ravel())

        found = np.empty((len(values), len(self.names), points.shape[2]))
        for k, own in enumerate(self._evaluate(value_of)):
            found[:, k] = np.reshape(own, (len(values), -1)) if np.ndim(own) else own
        inner = np.where(known[:, :, None] & known[:, None], covariances[:, used[:, None], used], 0)
        with np.errstate(all="ignore"):
            gradients = (found[:, :, :count] - found[:, :, count:-2]) / (2 * steps[:, None])
            gradients, squares = np.where(known[:, None], gradients, 0), np.zeros(found.shape[:2])
            for k in range(count):  # in a fixed order, which a matrix product of all the fits would not keep
                squares += gradients[:, :, k] * (gradients * inner[:, None, k]).cumsum(axis=2)[:, :, -1]
        # A parameter that was estimated but has no standard error leaves what depends on it without one.
        lacks = (self._model.free & ~is_known) @ self._uses.T | ~is_known.any(axis=1)[:, None]
        table = np.hstack([found[:, :, -1], np.where(lacks, np.nan, np.sqrt(abs(squares)))])
        names = [*self.names, *(f"se_{name}" for name in self.names)]
        return [dict(zip(names, row, strict=True)) for row in table.tolist()]
