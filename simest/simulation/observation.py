"""What is drawn for each row: its observation, and whether that is censored."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np
from numpy.random import Generator

from simest.arrays import Bools, Floats
from simest.data.stacks import Random, split
from simest.kernels.binding import refuse_rows
from simest.model.endpoints import Predicted
from simest.model.graph import ordered, variables
from simest.simulation.prediction import Prediction


@dataclass(frozen=True)
class Chance:
    """The rows' random numbers, where they are needed before the prediction is known."""

    normal: Floats  # (error, row)
    uniform: Floats


def draw_observations(
    prediction: Prediction, rng: Random, added: Bools | None = None, chance: Chance | None = None
) -> dict[str, Floats]:
    """Return DV, and the flags of censored rows.

    The `added` rows, none of them an observation, take no random numbers: the others draw as they would without them.
    """
    data = prediction.bound.data
    if not prediction.bound.model.structure.remembers_observations:
        return _draw(prediction, rng, added, chance, data.observed)
    # Each observation depends on those before it, so the subjects' first ones are drawn, then their second, and so on.
    ranks, columns, current = data.count_before(data.observed), dict[str, Floats](), prediction
    for rank in range(int(ranks[data.observed].max(initial=0)) + 1):
        due = data.observed & (ranks == rank)
        drawn = _draw(current, rng, added, chance, due)
        columns = {name: np.where(ranks >= rank, values, columns.get(name, 0)) for name, values in drawn.items()}
        current = prediction.on_rows(data.with_columns(columns), np.arange(len(data)))
    prediction.means, prediction.noise, prediction.shape = current.means, current.noise, current.shape
    return columns


def _draw(
    prediction: Prediction, rng: Random, added: Bools | None, chance: Chance | None, due: Bools
) -> dict[str, Floats]:
    """Only the observations that are `due` must have a value."""
    bound, noise = prediction.bound, prediction.noise
    if bound.data.trials is not None:
        ends = bound.data.row_bounds
        rng = split(rng, ends if added is None else ends - np.flatnonzero(added).searchsorted(ends), -1)
    errors = chance.normal if chance else _by_row(rng.standard_normal, noise.shape, added)
    uniform = chance.uniform.view if chance else partial(_by_row, rng.random, prediction.means.shape, added)
    data, normal = bound.data, sum(noise * errors, prediction.means)
    columns = {"DV": data.columns["DV"]}
    for key, endpoint in bound.model.structure.endpoints.items():
        own = bound.binding.endpoint_rows(key)
        drawn = endpoint.draw(Predicted(prediction.means, prediction.shape, normal, own, cast(Generator, rng), uniform))
        if flag := bound.flags.get(key):
            name, sides = data.find(flag.column) or flag.column, (flag.below, flag.above)
            if flag.sets_limit:
                lower, upper = (np.nan if mark is None else prediction.limits_at(name, mark) for mark in sides)
            else:
                lower, upper = flag.sides(prediction.limits, own, bound.given)
            outside = [drawn < lower, drawn > upper]
            columns[name] = np.where(own, np.select(outside, [mark or 0.0 for mark in sides]), columns.get(name, 0.0))
            drawn = np.select(outside, [lower, upper], drawn)
        columns["DV"] = np.where(own, drawn, columns["DV"])
        invalid = own & due & ~np.isfinite(drawn)
        if np.count_nonzero(invalid):
            refuse_rows(data, invalid, _cause(prediction, data.subject[invalid.argmax()]))
    return columns


def _by_row(sampler: Callable[[tuple[int, ...]], Floats], shape: tuple[int, ...], added: Bools | None) -> Floats:
    if added is None:
        return sampler(shape)
    numbers = np.zeros(shape)
    numbers[..., ~added] = sampler((*shape[:-1], int(np.count_nonzero(~added))))
    return numbers


def _cause(prediction: Prediction, subject: int) -> str:
    """Return why a subject has no valid observation: the first `define` to go wrong, or else `observe` itself."""
    structure, binding, individual = prediction.bound.model.structure, prediction.bound.binding, prediction.individual
    wrong = {structure.defined[name]: name for name in individual if not np.isfinite(individual[name][subject])}
    for node in ordered(wrong):  # operands come first, so this is no consequence of another
        if name := wrong.get(node):
            columns = [used.label[1] for used in variables([node]) if used.label[0] == "column"]
            given = ", ".join(f"{column} = {binding.baseline[column][subject]:g}" for column in columns)
            fault = f"define.{name} is {individual[name][subject]:g} for this subject"
            if not given:
                return f"{fault}. Check it for a division by 0, or a log or power of a negative number."
            return f"{fault}, who has {given}. Check its formula, or keep the covariates within a valid range."
    return "the model gives no valid value here. Check observe for a log of 0 or a probability outside 0 to 1."
