"""The covariance step: which parameters it covers, and what its result means."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from simest.arrays import Bools, Floats, Ints
from simest.estimation.optimiser import state
from simest.estimation.optimiser.driver import Optimiser, Point
from simest.model import Model

_ACTIONS = {"sandwich": state.SANDWICH, "r": state.BY_R, "s": state.BY_S}
FEW_SUBJECTS = (5, 10)  # S rests on one score per subject: up to 5 are too few, and up to 10 if parameters are as many
_DOUBTS = {
    state.BELOW_R: "Withheld, as the sandwich is under a quarter of what R gives: {}. Few subjects inform it, or the "
    "data set it no bound. Use covariance: r, or a bootstrap.",
    state.BELOW_OFV: "Withheld, as the OFV is nearly flat two standard errors away: {}. The data set it no bound.",
}


@dataclass(slots=True)
class Uncertainty:
    status: str
    reason: str = ""
    matrix: Floats | None = None  # over all parameters, with NaN for those that have no standard error
    condition: float = math.nan
    descent: Floats | None = None  # a direction along which the OFV curves down


SKIPPED = Uncertainty("skipped")


def uncertainty(model: Model, optimiser: Optimiser, point: Point, kind: str) -> Uncertainty:
    """Return the covariance of the estimates. Those at a bound are held there, and have no standard error."""
    arrays, (lost, pinned, few) = optimiser.arrays, _outline(model)
    arrays["pinned"][:] = pinned
    if point.is_on_boundary:
        held = point.ends == state.AT_BOUND
        lost = lost | _lost_with(model, point, held)
        arrays["pinned"] |= held | _is_faded(model, point)[model.free]
    arrays["lost"][:] = lost
    remarks, count = [], optimiser.search.informative_count
    if kind == "sandwich" and count <= few:
        kind, remarks = "r", [f"The standard errors come from R: a sandwich needs more subjects than {count}."]
    optimiser.act(_ACTIONS[kind])
    least = optimiser.search.least
    if least >= state.LEAST_EIGENVALUE:
        matrix, condition = arrays["covariance"].copy(), optimiser.search.condition if len(point.x) else math.nan
        status = "boundary" if point.is_on_boundary else "partial" if optimiser.search.withheld_count else "ok"
        if point.is_on_boundary:
            remarks.append(f"At a bound, and so with no standard error: {_listed(model, lost & model.estimated)}.")
        for cause, wording in _DOUBTS.items() if optimiser.search.withheld_count else ():
            if len(places := arrays["places"][arrays["withheld"] == cause]):
                matrix[places], matrix[:, places] = np.nan, np.nan
                remarks.append(wording.format(_listed(model, places)))
        return Uncertainty(status, " ".join(remarks), matrix, condition)
    if math.isnan(least):
        return Uncertainty("failed", "The OFV is not finite and smooth next to the estimates.")
    shares = abs(arrays["step"])
    names = _listed(model, arrays["places"][shares > 0.4 * shares.max()])
    if least > -1e-3:
        return Uncertainty(
            "singular", f"{'S' if kind == 's' else 'R'} is singular: the data do not determine {names} separately."
        )
    descent = arrays["step"] * arrays["work"] / math.sqrt(-least)
    return Uncertainty("failed", f"R is not positive definite: this is no minimum along {names}.", descent=descent)


@lru_cache(maxsize=256)
def _outline(model: Model) -> tuple[Bools, Bools, int]:
    """Return which of all parameters and of the free ones are not estimated, and how many subjects are too few."""
    few = min(max(int(model.estimated.sum()), FEW_SUBJECTS[0]), FEW_SUBJECTS[1])
    return ~model.estimated, ~model.estimated[model.free], few


def _listed(model: Model, chosen: Bools | Ints) -> str:
    return ", ".join(np.array(model.names)[chosen])


def _is_faded(model: Model, point: Point) -> Bools:
    """Return which parameters are variances that went to 0, or covariances with one."""
    values, faded = point.published[: len(model.names)], np.zeros(len(model.names), bool)
    faded[model.free] = point.ends == state.AT_BOUND
    faded[: len(model.thetas)] = False
    diagonal = np.zeros(len(values))
    diagonal[model.free] = point.x
    faded &= diagonal**2 > 0.5 * values  # otherwise it is a correlation that went to 1
    for at, i, j in model.pairs:
        faded[at] = faded[i] or faded[j]
    return faded


def _lost_with(model: Model, point: Point, held: Bools) -> Bools:
    """Return which parameters have no standard error because they, or their correlations, are at a bound."""
    at_bound, lost = np.zeros(len(model.names), bool), _is_faded(model, point)
    at_bound[model.free] = held
    lost[: len(model.thetas)] = at_bound[: len(model.thetas)]
    for at, i, j in model.pairs:
        lost[at] |= at_bound[i] or at_bound[j]
    return lost
