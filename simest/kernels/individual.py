"""What a model says of each subject as a whole: its named quantities and its classes' weights, at its first row."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import numpy as np

from simest.arrays import Floats, Ints
from simest.kernels.binding import Binding, refuse_rows
from simest.kernels.codegen.cholesky_factors import Effect
from simest.model import Model
from simest.model.graph import Evaluator
from simest.model.structure import Structure


@lru_cache(maxsize=256)
def _evaluators(structure: Structure) -> tuple[tuple[str, ...], Evaluator, Evaluator]:
    named = structure.individual | {name: structure.meanings[name] for name in structure.mixtures}
    return tuple(named), Evaluator(named.values()), Evaluator([structure.weight])


def _lookup(
    model: Model, bindings: Sequence[Binding], values: Floats, own: Mapping[str, Floats]
) -> Callable[[str, str], Floats]:
    """Return the variables by subject, for a row of `values` for each trial.

    Each is an array of two entries or more. numpy has shortcuts for a single exponent, which round differently, and
    a trial must come out alike alone and among others.
    """
    trials = bindings[0].data.trials if values.ndim > 1 else None
    counts = [len(binding.data.ids) for binding in bindings] if trials is None else np.diff(trials)
    values = values.reshape(len(counts), -1)

    def value_of(kind: str, name: str) -> Floats:
        if kind == "theta":
            found = values[:, model.index[name]].repeat(counts)
        elif kind in ("column", "time"):
            found = np.concatenate([binding.baseline[name] for binding in bindings])
        else:
            found = own[name]
        return found.repeat(2) if found.shape == (1,) else found

    return value_of


def class_weights(model: Model, binding: Binding, values: Floats) -> Floats:
    """Return each subject's prior weight for each class."""
    own = dict(zip(model.mixtures, np.array(model.classes).T[:, :, None], strict=True))
    (weights,) = _evaluators(model.structure)[2](_lookup(model, [binding], values, own))
    count = len(binding.data.ids)
    weights = np.broadcast_to(weights, (len(model.classes), max(count, 2))).T[:count]
    if model.structure.class_columns:  # probabilities that need no data were checked with the model
        is_partial = any(mixture.observed for mixture in model.structure.mixtures.values())
        improper = ~((weights >= 0).all(axis=1) & (is_partial | (abs(weights.sum(axis=1) - 1) < 1e-6)))
        cause = "the mixture's probabilities are negative or do not sum to 1 here. Correct them."
        refuse_rows(binding.data, improper[binding.data.subject], cause)
    return weights


def individual_values(
    model: Model, binding: Binding, values: Floats, effects: list[Effect], etas: Floats, classes: Ints
) -> dict[str, Floats]:
    """Return the mixture variables, and each `define` that needs no state."""
    return all_individual_values(model, [binding], values, effects, etas, classes)


def all_individual_values(
    model: Model, bindings: Sequence[Binding], values: Floats, effects: list[Effect], etas: Floats, classes: Ints
) -> dict[str, Floats]:
    """Do the same for the subjects of several trials with like traits, and a row of `values` for each."""
    own = {effect.eta: etas[:, k] for k, effect in enumerate(effects)}
    columns = [column for column, _ in bindings[0].traits.occasions]
    for eta, column in model.structure.occasions.items():
        ranks = [binding.occasions[columns.index(column)][binding.data.offsets[:-1]] for binding in bindings]
        first = [effect.eta for effect in effects].index(eta) + np.concatenate(ranks).astype(int)
        own[eta] = etas[np.arange(len(etas)), first]
    if model.mixtures:
        own |= zip(model.mixtures, np.array(model.classes)[classes].T, strict=True)
    names, evaluate, _ = _evaluators(model.structure)
    results, count = evaluate(_lookup(model, bindings, values, own)), len(etas)
    return {
        name: x[:count] if type(x) is np.ndarray else np.full(count, x) for name, x in zip(names, results, strict=True)
    }
