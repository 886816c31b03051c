"""`fit` and `evaluate`."""

import math
from collections.abc import Mapping
from functools import lru_cache
from itertools import compress
from typing import Any

import numpy as np

from simest.arrays import Floats
from simest.data import DataSource, read_data
from simest.errors import DataError, ModelError
from simest.estimation.covariance import SKIPPED, Uncertainty, uncertainty
from simest.estimation.exact.exact_optimiser import ExactOptimiser
from simest.estimation.exact.maximisation import maximise, resume
from simest.estimation.flip_flop import has_close_twins
from simest.estimation.input_checks import NO_VARIANCE, checked_binding
from simest.estimation.label_switching import class_thetas, in_order
from simest.estimation.missing import Missing, handled
from simest.estimation.optimiser import state
from simest.estimation.optimiser.driver import Optimiser, Point
from simest.estimation.restarts import BETTER, confirm_ebes, reproducible, search
from simest.estimation.result import Fit
from simest.kernels.binding import improper_hazard, refuse_rows
from simest.kernels.kernel import kernel_for
from simest.kernels.machine import OFV
from simest.methods import METHODS
from simest.model import Model, ModelSource, clean_options, load_model

AT_JUMP = "The search ended at a jump of the OFV, within about one standard error of a zero gradient."
FLIPPED = "The OFV is lower with the rates of absorption and disposition exchanged (flip-flop). A bound prevents that."
AT_EDGE = (
    "The OFV still falls along {}, but ceases to be finite just beyond these values. Look for a division by 0, or a "
    "log, root or power of 0 or less, and rewrite it or give a bound."
)


def fit(
    model: ModelSource,
    data: DataSource,
    *,
    method: str | None = None,
    starts: int | None = None,
    covariance: bool | str | None = None,
    values: Floats | None = None,
    order_like: Floats | None = None,
    missing: Missing | None = None,
    threads: int | None = None,
) -> Fit:
    """Estimate a model's parameters. Options that are left out come from its `estimation` section.

    `starts=1` is one local search. By default the EBEs are restarted too, and further starts are made where the fit
    looks doubtful. `covariance` is True (the default, a sandwich), False, "r" or "s". `values` replaces the starting
    values, in the order of `model.names`. A mixture's classes are ranked as they are at the start, or at `order_like`.
    `missing` handles covariates' gaps: drop, extra, mixobs, mixconc or mixjoint, or a mapping from columns to these.
    A large fit uses every CPU, or at most `threads`, with the same result.
    """
    if missing is not None:
        model, data, (values, order_like) = handled(load_model(model), read_data(data), missing, values, order_like)
    optimiser, model, values, method, options = _begin(model, data, values, threads, method, starts, covariance)
    starts, covariance = options.get("starts"), options.get("covariance", True)
    point = search(optimiser, model, values, starts)
    has_flipped = point.has_flipped
    if isinstance(optimiser, ExactOptimiser):
        point = maximise(optimiser, model, values, point)
    if not math.isfinite(point.ofv):
        return _not_finite(optimiser, model, method, values, point)
    reference = values if order_like is None else order_like
    point = _order_classes(optimiser, model, point, reference)
    errors, check = _curvature(optimiser, model, point, covariance)
    if check.descent is not None and starts != 1 and (lower := _leave_saddle(optimiser, point, check.descent)):
        point = _order_classes(optimiser, model, lower, reference)
        errors, check = _curvature(optimiser, model, point, covariance)
    point.has_flipped = has_flipped
    return Fit(model, optimiser, method, point, *_status(model, point, check), errors)


def evaluate(
    model: ModelSource,
    data: DataSource,
    *,
    method: str | None = None,
    etas: Any = None,
    starts: int | None = None,
    covariance: bool | str | None = False,
    values: Floats | None = None,
    missing: Missing | None = None,
    threads: int | None = None,
) -> Fit:
    """Return the result at the model's own values, as NONMEM's MAXEVAL=0 does.

    Each subject's mode is the lowest one found. With `etas` (a row per subject, or a table with a column per eta) the
    search begins there alone, and with `starts=1` at 0 alone.
    """
    if missing is not None:
        model, data, (values,) = handled(load_model(model), read_data(data), missing, values)
    optimiser, model, values, method, options = _begin(
        model, data, values, threads, method, starts, covariance or False
    )
    optimiser.start(state.EVALUATE, values)
    if etas is not None:
        optimiser.start(state.EVALUATE, values, optimiser.records_at(_eta_matrix(optimiser, etas)))
    if (etas is None and starts != 1) or METHODS[method].is_exact:  # an integral needs every mode
        optimiser.search.expects_other_modes = has_close_twins(optimiser, model)
        optimiser.act(state.RESTART_EBES)
    if isinstance(optimiser, ExactOptimiser):
        optimiser.integrate(optimiser.fine)
    point = optimiser.point()
    if not math.isfinite(point.ofv):
        return _not_finite(optimiser, model, method, values, point)
    point.published[: len(values)], point.is_suspect = values, False
    errors, _ = _curvature(optimiser, model, point, options["covariance"])
    status = _imprecise(point) if point.is_imprecise else ("converged", "Evaluated at the given values.")
    result = Fit(model, optimiser, method, point, *status, errors)
    result.is_estimated = False
    return result


@lru_cache(maxsize=256, typed=True)
def _options(method: object, starts: object, covariance: object) -> dict[str, Any]:
    return clean_options({"method": method, "starts": starts, "covariance": covariance}, "fit")


@lru_cache(maxsize=16)
def _check_values(model: Model, shape: tuple[int, ...], values: bytes) -> None:
    model.check_values(np.frombuffer(values).reshape(shape))


def _begin(
    source: ModelSource, data: DataSource, given: Floats | None, threads: int | None, *stated: object
) -> tuple[Optimiser, Model, Floats, str, dict[str, Any]]:
    if threads is not None and not (isinstance(threads, int | np.integer) and threads >= 1):
        raise ModelError(f"threads is {threads!r:.40}. Give a whole number that is 1 or more, or None for every CPU.")
    model = load_model(source)
    if given is not None:
        given = np.asarray(given, dtype=float)
        _check_values(model, given.shape, given.tobytes())
    model, values = model.at(given)
    options = {**model.estimation, **_options(*stated)}
    method = model.method_or_default(options.get("method"))
    binding = checked_binding(model, read_data(data), method)
    optimiser = (ExactOptimiser if METHODS[method].is_exact else Optimiser).of(
        kernel_for(model.structure, binding.traits, method)
    )
    optimiser.begin(model, binding, threads, values)
    return optimiser, model, values, method, options


def _eta_matrix(optimiser: Optimiser, etas: Any) -> Floats:
    names, ids = optimiser.kernel.effect_names, optimiser.binding.data.ids
    if hasattr(etas, "columns"):
        if "ID" in etas.columns and set(ids) <= set(etas["ID"]):
            etas = etas.set_index("ID").loc[ids]
        numbered = [f"ETA{k + 1}" for k in range(len(names))]
        etas = etas[next((list(own) for own in (names, numbered) if set(own) <= set(etas.columns)), list(etas.columns))]
    elif isinstance(etas, Mapping) and set(names) <= set(etas):
        etas = np.transpose([etas[name] for name in names])
    try:
        matrix = np.asarray(etas, dtype=float)
    except TypeError, ValueError:
        matrix = np.empty(0)
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.shape != (len(ids), len(names)) or not np.isfinite(matrix).all():
        raise DataError(f"etas must hold a number for each of {len(ids)} subjects under each of {', '.join(names)}.")
    return matrix


def _order_classes(optimiser: Optimiser, model: Model, point: Point, reference: Floats) -> Point:
    values = point.published[: len(reference)]
    if not model.mixtures or (ordered := in_order(model, optimiser.binding, values, reference)) is values:
        return point
    optimiser.evaluate_at(ordered)
    optimiser.search.outcome, optimiser.search.is_at_jump = point.outcome, point.is_at_jump
    if abs(optimiser.search.ofv - point.ofv) < BETTER + (5 * point.ofv_error if optimiser.search.integration else 0):
        return optimiser.point()
    if optimiser.search.integration:  # the rules have to be those of the point
        optimiser.evaluate_at(values)
    optimiser.restore(point)
    return point


def _curvature(optimiser: Optimiser, model: Model, point: Point, wanted: bool | str) -> tuple[Uncertainty, Uncertainty]:
    """Return the covariance step that was asked for, and the one by R that judges the point."""
    if not (wanted or point.is_suspect):
        return SKIPPED, SKIPPED
    optimiser.act(state.DIFFERENTIATE)
    errors = uncertainty(model, optimiser, point, wanted if isinstance(wanted, str) else "sandwich")
    check = uncertainty(model, optimiser, point, "r") if wanted == "s" else errors
    return errors if wanted else SKIPPED, check


def _leave_saddle(optimiser: Optimiser, point: Point, descent: Floats) -> Point | None:
    for sign in (0.5, -0.5):
        optimiser.restore(point)
        optimiser.shift(sign * descent)
        if isinstance(optimiser, ExactOptimiser) and optimiser.search.integration:
            if (end := resume(optimiser)).ofv < point.ofv - BETTER:
                return end
            continue
        optimiser.act(state.RESUME)
        confirm_ebes(optimiser, state.RESTART_EBES)
        if optimiser.search.ofv < point.ofv - BETTER:
            return reproducible(optimiser, optimiser.point())
    return None


def _are_shares_known(model: Model) -> bool:
    """Whether each mixture variable is an observed covariate whose probabilities are fixed or told by its values."""
    fixed = not any(model.free[model.index[name]] for name in class_thetas(model.structure)[1])
    return all(own.get("observed") and (fixed or own.get("joint")) for own in model.spec["mixture"].values())


def _imprecise(point: Point) -> tuple[str, str]:
    return "failed", (
        f"The numerical error of the exact OFV, {point.ofv_error:.2g}, could not be brought under control. Some "
        "subjects' likelihoods are too sharp or rugged in the etas: remove an eta, or add an additive residual error."
    )


def _status(model: Model, point: Point, check: Uncertainty) -> tuple[str, str]:
    if point.is_imprecise:
        return _imprecise(point)
    if point.outcome == state.AT_POLE:
        return "failed", "Laplace's approximation breaks down: a subject's likelihood is flat at its mode. Try exact."

    def names(end: int) -> str:
        free = compress(model.names, model.free.tolist())
        return ", ".join(name for name, own in zip(free, point.ends.tolist(), strict=True) if own == end)

    if point.outcome == state.AT_EDGE:
        return "failed", AT_EDGE.format(names(state.AGAINST_EDGE) or "the parameters")
    if point.outcome != state.SETTLED:
        cause = (
            "reached its limit of work" if point.outcome == state.EXHAUSTED else "stalled where the OFV is not smooth"
        )
        return "failed", f"The search {cause}. Try other starting values, or a simpler model."
    if point.are_classes_alike and not _are_shares_known(model):
        return "singular", "The mixture's classes are alike, so their probabilities are not determined."
    remark = f"{AT_JUMP * point.is_at_jump} {FLIPPED * point.has_flipped}".strip()
    if not (point.is_suspect or point.is_on_boundary):
        return "converged", remark
    if names(state.NO_EFFECT):
        return "singular", f"The data say nothing of {names(state.NO_EFFECT)}. Fix or remove it."
    if point.is_suspect and check.matrix is None and not (model.mixtures and point.is_on_boundary):
        return "singular", check.reason
    if point.is_on_boundary:
        return "boundary", f"At a bound: {names(state.AT_BOUND)}. {remark}".strip()
    return "converged", remark


def _not_finite(optimiser: Optimiser, model: Model, method: str, values: Floats, point: Point) -> Fit:
    """Raise if a row has no variance, and otherwise return a failed result that names a row or subject."""
    kernel, binding = optimiser.kernel, optimiser.binding
    data, count = binding.data, len(binding.data.ids)
    rows = kernel.describe(binding, values, np.zeros((count, kernel.machine.mode_count)), np.zeros(count, np.int64))
    mean, variance = rows[kernel.parts["mean"]][0], rows[kernel.parts["variance"]][0]
    refuse_rows(data, data.observed & (variance == 0) & (mean == 0), NO_VARIANCE)
    for key, accrued in zip(model.structure.hazards, rows[kernel.parts["accrued"]], strict=True):
        refuse_rows(data, binding.endpoint_rows(key) & np.isnan(accrued), improper_hazard(model.structure))
    lost = np.isfinite(binding.packed.by_subject(point.records)[data.subject, :, OFV]).sum(axis=1) == 0
    row = int((data.observed * (lost + 2 * ~np.isfinite(mean + variance))).argmax())
    message = f"The OFV is not finite at the given values, as at {data.place(row)} (ID {data.ids[data.subject[row]]})."
    point.ofv, point.published[: len(values)] = math.nan, values
    return Fit(model, optimiser, method, point, "failed", f"{message} Check them and the model there.", SKIPPED)
