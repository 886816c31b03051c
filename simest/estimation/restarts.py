"""The search as a whole: one descent, restarts of the EBEs, and further starts where the result looks doubtful."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np

from simest.arrays import Floats
from simest.estimation.flip_flop import has_close_twins, twin_starts
from simest.estimation.label_switching import class_thetas
from simest.estimation.optimiser import state
from simest.estimation.optimiser.driver import Optimiser, Point
from simest.model import Model

MOST_ROUNDS = 4  # of finding lower modes and searching on from them
MOST_STARTS = 20  # that are made unasked
BETTER = 1e-3  # an OFV must be this much lower to count as another optimum
SAME = 1e-4
SHARES = (0.04, 0.96, 0.5, 0.15, 0.85, 0.015, 0.985, 0.3, 0.7)  # a small class may sit in either tail


def search(optimiser: Optimiser, model: Model, values: Floats, starts: int | None) -> Point:
    """Return the best point found, and leave the optimiser there."""
    descend(optimiser, values, starts)
    if starts == 1 and not optimiser.search.are_classes_alike:
        confirm_ebes(optimiser, state.RECHECK_EBES)
        return optimiser.point()
    optimiser.search.expects_other_modes = has_close_twins(optimiser, model)
    multistart = _Multistart(optimiser, starts)
    wanted, tried = multistart.called_for(model) if starts is None else max(starts - 1, 2 * (starts == 1)), 0
    uniforms = iter(_uniforms(2 * len(values) * max(wanted, MOST_STARTS)))
    while tried < wanted:
        centre = multistart.best.published[: len(values)] if math.isfinite(multistart.best.ofv) else values
        start, tried = _start(model, values.tolist(), centre.tolist(), tried, uniforms), tried + 1
        if multistart.improves(start, BETTER) and starts is None:
            wanted = max(wanted, min(tried + 2, MOST_STARTS), multistart.called_for(model))
    for start, fall in twin_starts(optimiser, model, values, multistart.best) if starts != 1 else ():
        if multistart.improves(start, fall):
            multistart.best.has_flipped = True
    optimiser.search.incumbent_ofv = math.inf
    if not multistart.is_at_best:
        optimiser.restore(multistart.best)
    return multistart.best if multistart.is_confirmed or starts == 1 else reproducible(optimiser, multistart.best)


class _Multistart:
    """The best end of the descents so far, the first of which the optimiser has just made."""

    def __init__(self, optimiser: Optimiser, starts: int | None) -> None:
        self.optimiser, self.starts, self.is_rugged = optimiser, starts, False
        self._keep(*self._confirm())

    def _confirm(self) -> tuple[Point, bool]:
        """Return the descent's end once no EBE can be lowered, and whether a fresh evaluation is sure to agree."""
        optimiser, own = self.optimiser, self.optimiser.search
        if optimiser.kernel.has_kinks and self.starts != 1 and math.isfinite(own.ofv):
            end = optimiser.point()  # it needs a fresh evaluation anyway, and that restarts the EBEs too
            point = reproducible(optimiser, end)
            self.is_rugged |= point is not end
            return point, True
        self.is_rugged |= confirm_ebes(optimiser, state.RECHECK_EBES if self.starts == 1 else state.RESTART_EBES)
        has_jumps = own.jumps > (0 if optimiser.kernel.is_linear else 2)  # the integrator's noise can mimic a few
        is_smooth = own.outcome == state.SETTLED and not (has_jumps or optimiser.kernel.has_kinks)
        return optimiser.point(), is_smooth and not (own.improved or own.unconfirmed)

    def _keep(self, point: Point, is_confirmed: bool) -> None:
        self.best, self.is_at_best, self.is_confirmed = point, True, is_confirmed

    def improves(self, start: Floats, by: float) -> bool:
        """Descend from `start`, and return whether it ends so much lower, or as low and sounder."""
        optimiser, best = self.optimiser, self.best
        optimiser.set_incumbent(best if self.is_at_best else None)
        descend(optimiser, start, self.starts)
        self.is_at_best, lowest = False, _height(optimiser, best)
        margin = 3.0 if self.is_rugged else -by if _is_sound(best) else BETTER  # lower modes may yet make up a gap
        if optimiser.search.outcome != state.MERGED and _height(optimiser, optimiser.search) < lowest + margin:
            optimiser.search.incumbent_ofv = math.inf
            point, is_confirmed = self._confirm()
            if _height(optimiser, point) < lowest + (BETTER if _is_sound(point) and not _is_sound(best) else -by):
                self._keep(point, is_confirmed)
        return self.is_at_best

    def called_for(self, model: Model) -> int:
        """Return how many more starts the best point calls for."""
        point = self.best
        if not len(point.x):
            return 0
        wanted = 6 if self.is_rugged or not _is_sound(point) else 2 if point.is_on_boundary else 0
        if not (model.mixtures and math.isfinite(point.ofv)):
            return wanted
        # Classes that overlap, hold few subjects or are misshapen leave room for other ways to divide the subjects.
        smallest, overlap, misshape = point.classes
        return max(wanted, 9 if overlap > 0.3 or smallest < 10 else 2 if misshape > 3 or smallest < 20 else 0)


def reproducible(optimiser: Optimiser, point: Point) -> Point:
    """Return an end whose OFV a fresh evaluation gives too, and leave the optimiser there.

    A descent follows each subject's mode, and so may hold one that no restart finds. It then goes on from the modes
    that are found. If it keeps coming back, the lowest of the fresh evaluations stands.
    """
    end, fresh = point, []
    while math.isfinite(end.ofv):
        found = _afresh(optimiser, end)
        if abs(found.ofv - end.ofv) < SAME and (_is_sound(end) or not _is_sound(point)):
            optimiser.restore(end)
            return end
        if not math.isfinite(found.ofv):
            break
        fresh.append(replace(end, ofv=found.ofv, published=found.published, records=found.records, x=found.x))
        if len(fresh) == MOST_ROUNDS or _height(optimiser, end) == math.inf:  # going on only leads back to a pole
            break
        optimiser.act(state.RESUME)
        end = replace(optimiser.point(), has_flipped=point.has_flipped)
    if fresh:
        point = min(fresh, key=lambda own: (not _is_sound(own), own.ofv))
        point.is_at_jump = True
    optimiser.restore(point)
    return point


def _afresh(optimiser: Optimiser, end: Point) -> Point:
    """Return what `evaluate` finds at an end's values. The search still knows where it began."""
    values, origin = end.published[: optimiser.kernel.machine.parameter_count], optimiser.arrays["origin"].copy()
    Optimiser.evaluate_at(optimiser, values)
    optimiser.arrays["origin"][:], found = origin, optimiser.point()
    found.published[: len(values)] = values  # to the last bit, which counts next to a jump
    return found


def descend(optimiser: Optimiser, values: Floats, starts: int | None) -> None:
    """Where dose events move with the etas, second modes are the rule, and wrong ones would mislead a descent."""
    if starts == 1 or not optimiser.kernel.has_kinks:
        optimiser.start(state.DESCEND, values)
    else:
        optimiser.start(state.BEGIN, values)
        optimiser.act(state.RESTART_EBES)
        optimiser.act(state.RESUME)


def confirm_ebes(optimiser: Optimiser, restart: int) -> bool:
    """Search on until no subject has a lower mode than the one in use. Return whether many had."""
    lowered = 0
    for done in range(MOST_ROUNDS + 1):
        was_finite = math.isfinite(optimiser.search.ofv)
        optimiser.act(restart)
        if not (optimiser.search.improved and math.isfinite(optimiser.search.ofv)):
            break
        lowered += optimiser.search.improved
        if done < MOST_ROUNDS or not was_finite:
            optimiser.act(state.RESUME)
    return lowered >= 0.003 * optimiser.search.subject_count


def _height(optimiser: Optimiser, end: Point | state.Search) -> float:
    """Return the OFV by which to rank a search's end. An unsettled one of Laplace's owes its low OFV to a pole."""
    return math.inf if optimiser.kernel.machine.is_laplace and end.outcome != state.SETTLED else end.ofv


def _is_sound(point: Point) -> bool:
    return point.outcome == state.SETTLED and not point.are_classes_alike


@lru_cache(maxsize=64)
def _uniforms(count: int) -> list[float]:
    return list(np.random.default_rng(0).random(count).tolist())


def _start(model: Model, given: list[float], best: list[float], turn: int, uniforms: Iterator[float]) -> Floats:
    """Return a new start. A mixture's keeps the best values but for its classes; others scatter every value."""
    thetas, lower, upper = len(model.thetas), model.lower.tolist(), model.upper.tolist()
    logs = [1.4 * next(uniforms) - 0.7 for _ in given]
    variances = [own if own > 0.1 * first else first for own, first in zip(best, given, strict=True)]
    start = (given if turn % 2 else best)[:thetas] + variances[thetas:]
    for k in range(thetas if turn % 2 else 0):
        if 0 < 50 * given[k] < best[k]:  # a theta that ran off toward infinity may have begun beyond the last ridge
            logs[k] += math.log(0.1)
    if model.mixtures and turn % 10 < len(SHARES):
        acting, shares = ([model.index[name] for name in names] for names in class_thetas(model.structure))
        start[:thetas], logs = best[:thetas], [0.0] * len(given)
        for at in acting:
            start[at], logs[at] = given[at], next(uniforms) - 0.5
        for at in shares:
            share, width = SHARES[turn % 10] if len(shares) == 1 else 0.05 + 0.9 * next(uniforms), upper[at] - lower[at]
            start[at] = lower[at] + share * width if math.isfinite(width) else math.log(share / (1 - share))
    moved = [
        _scattered(own, by, low, high) if is_free else first
        for own, by, low, high, is_free, first in zip(
            start, logs, lower, upper, model.free.tolist(), given, strict=True
        )
    ]
    for at, i, j in model.pairs:
        moved[at] = given[at] * math.sqrt(moved[i] * moved[j] / (given[i] * given[j] or 1))
    return np.array(moved)


def _scattered(value: float, by: float, lower: float, upper: float) -> float:
    """A theta that may be negative is taken to be a logarithm or an effect, unless it is far from 0."""
    moved = value + by * min(abs(value) + 0.2, 1) if lower < 0 and abs(value) < 10 else value * math.exp(by)
    return (value + lower) / 2 if moved <= lower else (value + upper) / 2 if moved >= upper else moved
