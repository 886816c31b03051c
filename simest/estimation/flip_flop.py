"""Starting values on the other side of a flip-flop, where absorption and disposition have exchanged rates.

The typical curve is the same on both sides, and no descent crosses from one to the other. Only the random effects and
covariates tell them apart, so the other side is tried where absorption is the slowest step or a little slower than
distribution, or where its etas are correlated with others in a way that the model lacks: on the wrong side KA stands
for CL / V, and V for CL / KA. A correlation of CL with V alone would favour the twin too, but it is common on the
right side, and so what it would gain is not counted.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import cast

import numpy as np

from simest.arrays import Floats, Ints
from simest.estimation.optimiser.driver import Optimiser, Point
from simest.estimation.optimiser.state import MOST_AXES
from simest.kernels.binding import Binding, Traits
from simest.kernels.codegen.cholesky_factors import list_effects
from simest.kernels.undosed import empty_states
from simest.model import Model
from simest.model.graph import ZERO, Evaluator, lift, substitute, variables
from simest.model.structure import Structure

TRACE = 1e-9  # an amount at which any rate is still linear
PROBES = 5  # subjects whose typical curves a twin must keep
MOST_STEPS = 25
TO_FASTER, TO_SLOWER = 0.01, 3.84  # the fall in the OFV that is worth a move to faster or to slower absorption
NEAR = 3.0  # a descent can end on either side of a rate of disposition that is within this factor of absorption's
ALIKE, APART = 0.88, 1.35  # or between the sides, at such ratios of distribution to absorption. They are drawn apart
CLOSE = 5.0  # within this factor, the etas take some subjects across
CRITICAL = 2.2  # the normal deviate of the test for correlation: 1.4% of fits on the right side try the other


@dataclass(frozen=True, eq=False)
class _Absorption:
    """A model's dosed states near 0, with a first-order depot as the first."""

    states: list[str]
    rates: Evaluator  # the matrix, by rows
    outflows: Evaluator  # the depot's rate, and that of the state that it feeds in the end
    prediction: Evaluator
    thetas: Ints  # the free ones on which these depend
    pairs: Floats  # 1 for the pairs of modes to test
    critical: float
    other_pairs: Floats  # those that leave absorption out


@lru_cache(maxsize=256)
def _absorption(structure: Structure, traits: Traits) -> _Absorption | None:
    names = {structure.meanings[name]: name for name in structure.states}
    slopes, empty = dict(zip(names, structure.slopes, strict=True)), empty_states(structure)
    resting = dict(zip(names, structure.initial, strict=True))
    means = [endpoint.mean for endpoint in structure.endpoints.values() if endpoint.is_normal]
    mean = next((own for own in means if not empty.keys().isdisjoint(variables([own]))), None)
    if mean is None or structure.previous:
        return None
    read, dosed = variables([mean]), [list(names)[index] for index, _ in traits.doses]
    depots = [x for x in dosed if x in empty and x not in read and names.keys() & variables([slopes[x]]) == {x}]
    if not depots:
        return None
    states = [depots[0], *(x for x in read if x in empty)]
    for state in states:  # the list grows by all that feeds it, but for other depots
        states += [x for x in variables([slopes[state]]) if x in empty and x not in (*states, *depots)]
    columns = [substitute([slopes[x] for x in states], resting | {state: lift(TRACE)}) for state in states]
    matrix = [column[i] / TRACE for i in range(len(states)) for column in columns]
    (mean,) = substitute([mean], {x: value for x, value in resting.items() if x not in states})
    absorbing, used = ({x.label for x in variables(roots)} for roots in (matrix[:1], [*matrix, mean]))
    free = [name for name, fixed in zip(structure.thetas, structure.theta_fixed, strict=True) if not fixed]
    if all(entry is ZERO for entry in columns[0][1:]) or not any(("theta", name) in absorbing for name in free):
        return None

    effects = [e for e in list_effects(structure, dict(traits.occasions)) if not structure.omega.absent[e.variance]]
    absorbs, acts = (np.array([("eta", e.eta) in labels for e in effects], bool) for labels in (absorbing, used))
    pairs = np.tril(np.outer(acts, acts) & np.logical_or.outer(absorbs, absorbs), -1)
    count = int(pairs.sum())
    critical = count * (1 - 2 / (9 * count) + CRITICAL * math.sqrt(2 / (9 * count))) ** 3 if count else math.inf
    no_etas = {x: ZERO for x in variables(matrix) if x.label[0] == "eta"}
    return _Absorption(
        [names[x] for x in states],
        Evaluator(matrix),
        Evaluator(substitute([-matrix[0], -matrix[len(states) + 1]], no_etas)),
        Evaluator([mean]),
        np.array([structure.thetas.index(name) for name in free if ("theta", name) in used]),
        pairs.ravel() * 1.0,
        critical,
        np.tril(np.outer(acts & ~absorbs, acts & ~absorbs), -1).ravel() * 1.0,
    )


def _outflows(own: _Absorption, model: Model, binding: Binding, values: Floats) -> list[float]:
    """Return the first subject's typical rates. A fit asks twice, mostly at the same values."""
    key = own, values[: len(model.thetas)].tobytes()
    last, rates = cast("tuple[object, list[float]]", binding.memo.get("outflows", (None, [])))
    if last != key:
        rates = own.outflows(_Typical(model, binding, values, 0))
        binding.memo["outflows"] = key, rates
    return rates


def has_close_twins(optimiser: Optimiser, model: Model) -> bool:
    """Return whether, at the values last reached, any subject may be on either side.

    With many etas the restart of all subjects is too costly to be made on this suspicion alone.
    """
    own = _absorption(model.structure, optimiser.binding.traits)
    if own is None or optimiser.kernel.machine.mode_count > MOST_AXES:
        return False
    absorption, outflow = _outflows(own, model, optimiser.binding, optimiser.kernel.values)
    factor = CLOSE if len(own.states) == 2 else APART  # distribution shapes less of the curve than elimination does
    return bool(absorption < factor * outflow and outflow < factor * absorption)


def twin_starts(optimiser: Optimiser, model: Model, given: Floats, point: Point) -> list[tuple[Floats, float]]:
    """Return the starts that are worth a descent, with the `given` variances, and how much lower each must end."""
    binding = optimiser.binding
    own = _absorption(model.structure, binding.traits)
    if own is None or not math.isfinite(point.ofv):
        return []
    values = point.published[: len(given)]
    is_doubtful = point.dependence.ravel().dot(own.pairs) > own.critical
    if not is_doubtful:
        absorption, outflow = _outflows(own, model, binding, values)
        if not absorption < (outflow if len(own.states) == 2 else APART * outflow):  # distribution is faster than that
            return []
    subjects = np.array(sorted({k * (len(binding.data.ids) - 1) // (PROBES - 1) for k in range(PROBES)}))
    matrices = _matrices(own, _Typical(model, binding, values[:, None, None], subjects))[0]
    if not np.isfinite(matrices).all():
        return []
    absorption, disposition = -matrices[:, 0, 0], np.sort(-np.linalg.eigvals(matrices[:, 1:, 1:]).real)
    if not (absorption.min() > 0 and disposition.min() > 0):
        return []
    targets, ratios = disposition[:, :3].copy(), disposition[0, :3] / absorption[0]
    for k in range(1, len(ratios)):
        if ALIKE < ratios[k] < APART:
            targets[:, k], ratios[k] = APART * absorption, APART
    if not (tried := (is_doubtful or ratios[0] > 1) | ((ratios > 1) & (ratios < NEAR))).any():
        return []
    rates, gaps = [*absorption.tolist(), *disposition.ravel().tolist()], 2 * len(own.states)
    speeds = min(rates) / 3 * (9 * max(rates) / min(rates)) ** (np.arange(gaps + 1) / gaps)
    starts, thetas, count = [], len(model.thetas), optimiser.search.subject_count
    squared_correlations = (point.dependence.ravel() * own.other_pairs / count).clip(0, 0.99)
    by_correlations = -count * np.log1p(-squared_correlations).sum()
    for rate in targets.T[tried]:
        if (twin := _twin(own, model, binding, values, subjects, rate, speeds)) is not None:
            fall = TO_FASTER if rate[0] > absorption[0] else TO_SLOWER + by_correlations
            starts.append((np.concatenate([twin[:thetas], given[thetas:]]), fall))
    return starts


@dataclass
class _Typical:
    """The variables of some subjects at their first rows, with no eta and in the first class."""

    model: Model
    binding: Binding
    values: Floats
    subjects: Ints | int
    amounts: dict[str, Floats] | None = None

    def __call__(self, kind: str, name: str) -> Floats | float:
        if kind == "theta":
            return cast("Floats", self.values[self.model.index[name]])
        if kind in ("column", "time"):
            return self.binding.baseline[name][self.subjects]
        if kind == "state" and self.amounts:
            return self.amounts[name]
        return self.model.structure.mixtures[name].values[0] if kind == "mixture" else 0.0


def _matrices(own: _Absorption, typical: _Typical) -> Floats:
    """Return the matrices of rates, by set of values and by subject."""
    size = len(own.states)
    matrices = np.empty((typical.values.shape[1], np.size(typical.subjects), size * size))
    for k, entry in enumerate(own.rates(typical)):
        matrices[:, :, k] = entry
    return matrices.reshape(*matrices.shape[:2], size, size)


def _twin(
    own: _Absorption, model: Model, binding: Binding, values: Floats, subjects: Ints, rate: Floats, speeds: Floats
) -> Floats | None:
    """Return values that absorb at `rate` and keep the typical curves, if Gauss-Newton steps find any.

    Curves are compared by the predictions at their mean amounts, under weights that decay at each of `speeds`.
    """
    places = own.thetas[model.estimated[own.thetas]]
    size, dose = len(own.states), binding.data.columns.get("AMT", np.ones(1)).max()
    is_log = (model.lower[places] >= 0) | (abs(values[places]) > 10)
    identity, speeds = np.eye(size), speeds[:, None, None, None, None]

    def curves(sets: Floats, amount: float) -> tuple[Floats, Floats]:
        typical = _Typical(model, binding, sets[:, :, None], subjects)
        matrices = _matrices(own, typical)
        amounts = amount * np.linalg.inv(identity - matrices / speeds)[..., 0]
        typical.amounts = {name: amounts[..., k] for k, name in enumerate(own.states)}
        return -matrices[:, :, 0, 0], own.prediction(typical)[0]

    def moved(start: Floats, steps: Floats) -> Floats:
        sets, old = np.repeat(start[:, None], len(steps), axis=1), start[places]
        sets[places] = np.where(is_log, old * np.exp(steps), old + steps).T
        return sets

    twin, nudges = values, 1e-5 * np.eye(len(places) + 1, len(places), -1)
    with np.errstate(all="ignore"):
        absorption, curve = curves(moved(twin, nudges), dose)
        target = curve[:, :1]
        slope = (curves(values[:, None], 1.01 * dose)[1] - target) / 0.01
        for _ in range(MOST_STEPS):
            misfit = np.hstack([10 * np.log(absorption / rate), *np.arcsinh((curve - target) / slope)])
            if not np.isfinite(misfit).all():
                return None
            step = np.linalg.lstsq((misfit[1:] - misfit[0]).T / 1e-5, -misfit[0], rcond=1e-4)[0]
            twin = moved(twin, step[None] / max(1.0, abs(step).max()))[:, 0].clip(model.lower, model.upper)
            if abs(step).max() < 0.15:
                break
            absorption, curve = curves(moved(twin, nudges), dose)
    return twin if abs(misfit[0]).mean() < 0.3 else None
