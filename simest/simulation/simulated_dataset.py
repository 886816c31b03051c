"""One simulated dataset, in steps: effects, doses and prediction, events, and observation."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from simest.arrays import Bools, Floats
from simest.data import Dataset
from simest.data.stacks import Generators, Random
from simest.errors import ModelError
from simest.kernels.binding import bind
from simest.model import Model
from simest.model.endpoints import Count
from simest.simulation.bound_model import BoundModel
from simest.simulation.censoring import flag_columns
from simest.simulation.event_times import draw_events
from simest.simulation.follow_up import follow_up
from simest.simulation.observation import Chance, draw_observations
from simest.simulation.prediction import Prediction
from simest.simulation.random_effects import draw_effects
from simest.simulation.row_edits import Edit
from simest.simulation.titration import Titration, titrate

MANY_ROWS = 20_000  # from here on a kernel without derivatives is worth compiling


@dataclass(frozen=True)
class Draw:
    """A dataset, and the truth behind it that no fit may see."""

    data: Dataset
    columns: dict[str, Floats]  # those that were drawn: DV, and the flags of censored rows
    truth: Prediction
    edits: tuple[Edit, ...] = ()  # what dose rules and events made of the rows


def draw(
    model: Model,
    data: Dataset,
    rng: Generator,
    values: Floats | None = None,
    added: Bools | None = None,
    titration: Titration | None = None,
) -> Draw:
    """Return `data` with its observations drawn from the model, at `values` if given."""
    has_course = bool(titration or model.structure.hazards)
    bound = BoundModel(_simulable(model), data, values, is_bare=has_course or len(data) >= MANY_ROWS)
    return _draw_course(bound, rng, titration) if has_course else _draw_rows(bound, rng, added)


def can_stack(model: Model) -> bool:
    """Return whether `draw_stack` takes the model: each row's draws must be known in number, and stand alone."""
    structure = model.structure
    has_counts = any(isinstance(endpoint, Count) for endpoint in structure.endpoints.values())
    return not (structure.hazards or structure.remembers_observations or has_counts or flag_columns(structure))


def draw_stack(model: Model, stack: Dataset, rng: Generators, values: Floats, added: Bools | None) -> Draw | None:
    """Return what `draw` gives each of some small trials at its row of `values`, unless their kernels differ."""
    if not all(bind(model.structure, stack).typical) or model.at(abs(values).max(axis=0))[0] is not model:
        return None
    return _draw_rows(BoundModel(_simulable(model), stack, values), rng, added)


def _simulable(model: Model) -> Model:
    if "simulation" in model.refusals:
        raise ModelError(model.refusals["simulation"])
    return model


def _draw_rows(bound: BoundModel, rng: Random, added: Bools | None) -> Draw:
    prediction = Prediction(bound, draw_effects(bound, rng))
    columns = draw_observations(prediction, rng, added)
    result = bound.data.with_columns(columns)
    if not bound.flags and not any(name.upper() == "DV" for name in bound.binding.columns):
        result.packed[bound.model.structure] = bound.binding.with_observations(columns["DV"])
    return Draw(result, columns, prediction)


def _draw_course(bound: BoundModel, rng: Generator, titration: Titration | None) -> Draw:
    """Draw a dataset whose rows depend on what happens. Later doses change nothing earlier, so events can come last."""
    structure, effects, edits = bound.model.structure, draw_effects(bound, rng), list[Edit]()
    if structure.remembers_observations:
        raise ModelError(
            "previous uses DV, which cannot be simulated with a hazard or dosing rules. Use the prediction."
        )
    noise, count = bound.kernel.parts["noise"], len(bound.data)
    chance = Chance(rng.standard_normal((noise.stop - noise.start, count)), rng.random(count))
    if titration:
        prediction, scaled = titrate(bound, effects, titration, chance)
        edits.append(scaled)
    else:
        prediction = Prediction(bound, effects)
    marks = np.zeros(count)
    if structure.hazards:
        followed, marks = follow_up(structure, prediction.bound.binding, draw_events(prediction, rng))
        prediction = prediction.on_rows(followed(prediction.bound.data), followed.rows)
        chance = Chance(chance.normal[:, followed.rows], chance.uniform[followed.rows])
        edits.append(followed)
    columns = draw_observations(prediction, rng, chance=chance)
    columns["DV"] += marks
    return Draw(prediction.bound.data.with_columns(columns), columns, prediction, tuple(edits))
