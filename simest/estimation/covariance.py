"""The covariance step, from R (half the OFV's Hessian) and S (a quarter of the scores' outer product)."""

from dataclasses import dataclass

import numpy as np

from simest.arrays import Bools, Floats
from simest.estimation import state
from simest.estimation.searcher import Point
from simest.model import Model

LEAST_EIGENVALUE = 2e-6  # of a matrix scaled to a unit diagonal; differences of the gradient resolve nothing smaller


@dataclass(frozen=True)
class Curvature:
    """R and S on the scale of the search."""

    r: Floats
    s: Floats


@dataclass(frozen=True)
class Uncertainty:
    status: str
    reason: str = ""
    matrix: Floats | None = None  # over all parameters, with NaN for those that have no standard error
    descent: Floats | None = None  # a direction along which the OFV curves down


SKIPPED = Uncertainty("skipped")


def uncertainty(model: Model, point: Point, curvature: Curvature, kinds: np.ndarray, kind: str) -> Uncertainty:
    """Return the covariance of the estimates. Those at a bound are held there, and have no standard error."""
    count, size = len(point.x), len(model.names)
    free = model.free.nonzero()[0]
    if not (np.isfinite(curvature.r).all() and np.isfinite(curvature.s).all()):
        return Uncertainty("failed", "The OFV is not finite next to the estimates.")
    slopes = point.published[-size * count - 1 : -1].reshape(size, count) if count else np.zeros((size, 0))
    slopes = slopes * np.where(kinds == state.LOGARITHM, point.published[free], 1.0)
    inside = point.ends != state.AT_BOUND
    r, s, lost = curvature.r, curvature.s, ~model.free
    if point.is_on_boundary:
        lost = lost | _lost_with(model, point, inside)
        inside &= ~(lost[free] & (kinds == state.LOADING)) | ~_is_faded(model, point)[free]
        r, s, slopes = r[inside][:, inside], s[inside][:, inside], slopes[:, inside]

    label, matrix = ("S", s) if kind == "s" else ("R", r)
    scale = np.sqrt(abs(matrix.diagonal())).clip(1e-150)
    eigenvalues, vectors = np.linalg.eigh(matrix / scale / scale[:, None])
    vectors = vectors / scale[:, None]
    if len(scale) and eigenvalues[0] < LEAST_EIGENVALUE:
        shares = abs(vectors[:, 0] * scale)
        involved = ", ".join(model.names[k] for k in free[inside][shares > 0.4 * shares.max()])
        if eigenvalues[0] > -1e-3:
            return Uncertainty("singular", f"{label} is singular: the data do not determine {involved} separately.")
        descent = np.zeros(count)
        descent[inside] = vectors[:, 0] / np.sqrt(-eigenvalues[0])
        return Uncertainty("failed", f"R is not positive definite: this is no minimum along {involved}.", None, descent)
    spread = slopes @ (vectors / eigenvalues) @ vectors.T
    covariance = spread @ s @ spread.T if kind == "sandwich" else spread @ slopes.T
    covariance[lost], covariance[:, lost] = np.nan, np.nan
    if point.is_on_boundary:
        held = ", ".join(model.names[k] for k in free[lost[free]])
        return Uncertainty("boundary", f"At a bound, and so with no standard error: {held}.", covariance)
    return Uncertainty("ok", "", covariance)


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


def _lost_with(model: Model, point: Point, inside: Bools) -> Bools:
    """Return which parameters have no standard error because they, or their correlations, are at a bound."""
    at_bound, lost = np.zeros(len(model.names), bool), _is_faded(model, point)
    at_bound[model.free] = ~inside
    lost[: len(model.thetas)] = at_bound[: len(model.thetas)]
    for at, i, j in model.pairs:
        lost[at] |= at_bound[i] or at_bound[j]
    return lost
