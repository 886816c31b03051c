"""What is drawn once for each subject: its class and its etas."""

from dataclasses import dataclass

import numpy as np

from simest.arrays import Floats, Ints
from simest.data.stacks import Random, split
from simest.kernels.individual import class_weights
from simest.model.endpoints import categories_at
from simest.simulation.bound_model import BoundModel


@dataclass(frozen=True)
class Effects:
    """They hold for any rows of the same subjects with as many occasions, so doses may change after the draw."""

    classes: Ints  # each subject's place in `model.classes`
    scores: Floats  # (subject, effect): the standard normal numbers that omega's root turns into etas


def draw_effects(bound: BoundModel, rng: Random) -> Effects:
    count, rng = len(bound.data.ids), split(rng, bound.data.bounds)
    classes = np.zeros(count, np.int64)
    if bound.model.mixtures:
        classes = categories_at(rng.random(count), class_weights(bound.model, bound.binding, bound.values).T)
    return Effects(classes, rng.standard_normal((count, bound.kernel.machine.mode_count)))
