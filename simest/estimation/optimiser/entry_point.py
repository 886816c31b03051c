"""The one compiled entry point of estimation, and what it does around a descent."""

from simest.estimation.optimiser.block_passes import serve, share
from simest.estimation.optimiser.class_shapes import describe_classes
from simest.estimation.optimiser.ebe import INFINITY
from simest.estimation.optimiser.objective import accept, move_machine, objective, sum_score_products
from simest.estimation.optimiser.quasi_newton import FINEST, descend, factorise_unpinned
from simest.estimation.optimiser.refinement import refine
from simest.estimation.optimiser.sandwich import invert
from simest.estimation.optimiser.scaling import find_units, root, set_scales
from simest.estimation.optimiser.state import (
    AGAINST_EDGE,
    AT_BOUND,
    AT_EDGE,
    BEGIN,
    DESCEND,
    DEVIATION,
    DIFFERENTIATE,
    EVALUATE,
    FADED,
    HELD,
    INTERIOR,
    LOADING,
    LOGARITHM,
    NO_EFFECT,
    RECHECK_EBES,
    REEVALUATE,
    REFINE,
    RESTART_AT_ZERO,
    RESTART_EBES,
    RESTART_WIDELY,
    RESUME,
    SANDWICH,
    SCREEN_ALL,
    SCREEN_SENTINELS,
    SERVE,
    SETTLED,
    THIN,
    Search,
)
from simest.kernels.machine import OFV, PROBABILITY, WEIGHT
from simest.kernels.simd.lanes import any_of, compiled, copy_numbers, first_lane, lane_sum, log, splat, where
from simest.kernels.solver.row_walk import publish, set_values

DIFFERENCE = 3e-4  # the step for the Hessian, in conditional standard errors


@compiled
def act(s: Search, action: int) -> None:
    m = s.machine
    if action == SERVE:
        serve(s)
        return
    if action >= SANDWICH:
        invert(s, action)
        return
    if action in (EVALUATE, BEGIN, DESCEND):
        set_values(m)
        for k in range(s.count):
            parameter = m.parameters[s.places[k]]
            s.trial_x[k] = first_lane(log(parameter) if s.kinds[k] == LOGARITHM else parameter)
            if action != EVALUATE:
                s.trial_x[k] = min(max(s.trial_x[k], s.lower[k]), s.upper[k])
                if s.kinds[k] == DEVIATION and abs(s.trial_x[k]) < 1e-30:  # 0 is a stationary point
                    s.trial_x[k] = 0.01
        copy_numbers(s.trial_x, s.origin, s.count)
        s.outcome = SETTLED
    else:
        copy_numbers(s.x, s.trial_x, s.count)

    s.improved = s.unconfirmed = 0
    if action in (RECHECK_EBES, RESTART_EBES) and not m.is_first_order and m.mode_count:
        _restart_ebes(s, action == RESTART_EBES)
    s.is_from_zero = action == EVALUATE and not s.has_ebes
    if action in (DESCEND, RESUME):
        descend(s)
        _keep_definite(s)
    elif action == DIFFERENTIATE:
        _differentiate(s)
    elif action == REFINE:
        refine(s)
        _keep_definite(s)
    elif action in (EVALUATE, BEGIN, REEVALUATE) or s.improved:
        s.tolerance = FINEST
        accept(s, objective(s, False))
    if (action in (EVALUATE, REEVALUATE, DESCEND, RESUME) or s.improved) and s.ofv < INFINITY:
        _locate(s)
        _test_independence(s)
        if m.mixture_count:
            describe_classes(s)
    move_machine(s, s.x)
    publish(m)


@compiled
def _restart_ebes(s: Search, is_wide: bool) -> None:
    """Where dose events move with the parameters, other modes are the rule. An integral needs even the high ones."""
    m = s.machine
    move_machine(s, s.x)
    s.tolerance, m.tolerance = 1e-4, 1e-5
    if is_wide and m.block_count > 2 and m.full.time_size <= 1 and not (s.keeps_other_modes or s.expects_other_modes):
        share(s, SCREEN_SENTINELS if s.is_from_zero else SCREEN_ALL)
        if not s.unconfirmed:
            return
        s.unconfirmed = 0
    share(s, RESTART_WIDELY if is_wide else RESTART_AT_ZERO)


@compiled
def _keep_definite(s: Search) -> None:
    """Keep correlations a hair inside 1, too little to show in the OFV, so that the estimates make a valid model."""
    least = 0.0
    for k in range(s.count):
        least = max(least, 1e-6 * abs(s.x[k])) if s.kinds[k] == LOADING else least
    for k in range(s.count):
        if s.kinds[k] == DEVIATION and abs(s.x[k]) < least and s.products[k * s.count + k] * least * least < 1e-12:
            s.x[k] = least


@compiled
def _locate(s: Search) -> None:
    """Say where each parameter ended, and whether the data seem to tell them all apart."""
    m, n = s.machine, s.count
    sum_score_products(s)
    set_scales(s)
    s.is_on_boundary = s.is_suspect = 0
    for k in range(n):
        # A parameter that fades toward 0 or infinity loses its scores. `reach` is about 4 (size / SE)^2.
        reach = s.products[k * n + k] * (s.x[k] if s.kinds[k] == DEVIATION else s.scale[k]) ** 2
        fades = reach < (FADED if s.kinds[k] == DEVIATION else 1e-3) and s.subject_count > 1
        fades |= s.kinds[k] == LOGARITHM and abs(s.x[k] - s.origin[k]) > 5.0 and reach < 0.1
        # A last step that was cut short leaves a parameter a hair from the bound against which it presses.
        room = s.x[k] - s.lower[k] if s.gradient[k] > 0.0 else s.upper[k] - s.x[k]
        is_close = room < 1e-6 * s.scale[k] and room * room * s.products[k * n + k] < 1e-4
        at_bound = s.x[k] <= s.lower[k] or s.x[k] >= s.upper[k] or is_close
        s.ends[k] = INTERIOR
        if s.lower[k] == s.upper[k]:
            s.ends[k] = HELD
        elif s.products[k * n + k] == 0.0 and s.subject_count > 1 and s.x[k] != 0.0:
            s.ends[k], s.is_suspect = NO_EFFECT, 1
        elif at_bound or (fades and s.kinds[k] in (LOGARITHM, DEVIATION)):
            s.ends[k], s.is_on_boundary = AT_BOUND, 1
        elif s.outcome == AT_EDGE and s.gradient[k] ** 2 > 2e-3 * s.products[k * n + k]:
            s.ends[k] = AGAINST_EDGE
        s.pinned[k] = s.ends[k] != INTERIOR
    for k in range(n):
        s.pinned[k] |= s.is_on_boundary and s.kinds[k] == LOADING
    copy_numbers(s.products, s.factor, n * n)
    s.is_suspect |= factorise_unpinned(s) < 1e-7

    s.are_classes_alike = 0
    for first in range(m.class_count):
        for second in range(first):
            compared = differs = False
            for block in range(m.block_count):
                a = s.accepted + (block * m.class_count + first) * m.record_size
                b = s.accepted + (block * m.class_count + second) * m.record_size
                both = (a[WEIGHT] > 0.0) & (b[WEIGHT] > 0.0)
                compared |= any_of(both)
                differs |= any_of(both & ~(abs(a[OFV] - b[OFV]) < 1e-5))
            s.are_classes_alike |= compared and not differs


@compiled
def _test_independence(s: Search) -> None:
    """Set `dependence`. With u the modes and C their covariance, the score for a correlation is u_i u_j + C_ij."""
    m, count = s.machine, s.machine.mode_count
    for i in range(count):
        for j in range(i):
            both = first = second = spread = splat(0.0)
            for at in range(m.block_count * m.class_count):
                record = s.accepted + at * m.record_size
                u, share = record + m.record_modes, record[PROBABILITY]
                counts = (s.present[at // m.class_count] > 0.0) & (share > 0.0)
                both += where(counts, share * u[i] * u[j], 0.0)
                first += where(counts, share * u[i] * u[i], 0.0)
                second += where(counts, share * u[j] * u[j], 0.0)
                spread += where(counts, share * u[count + i * (i + 1) // 2 + j], 0.0)
            variance = (lane_sum(first) * lane_sum(second) + lane_sum(spread) ** 2) / s.subject_count
            s.dependence[i * count + j] = lane_sum(both + spread) ** 2 / (variance + 1e-6)


@compiled
def _differentiate(s: Search) -> None:
    """Set `hessian` by forward differences of the exact gradient."""
    n, integration, difference = s.count, s.integration, DIFFERENCE
    if integration:  # a node's corners and the integrator's steps are averaged out by a longer step
        s.integration, difference = THIN, 0.1 if s.machine.full.time_size > 1 else 3e-3
    s.tolerance = 1e-15
    accept(s, objective(s, False))
    sum_score_products(s)
    s.informative_count = 0
    for block in range(s.machine.block_count):
        ofvs = s.accepted[block * s.machine.class_count * s.machine.record_size + OFV]
        s.informative_count += int(lane_sum(where(abs(ofvs) < 1e-12, 0.0, s.present[block])))
    s.tolerance = 1e-13
    find_units(s)
    set_scales(s)
    for k in range(n):
        h = difference * min(2.0 / root(s.products[k * n + k]), 0.1 * s.scale[k])
        is_smooth = False
        for factor in (1.0, -1.0, 0.03, -0.03):  # a step over a bound, or over a jump of the OFV, tells nothing
            copy_numbers(s.x, s.trial_x, n)
            s.trial_x[k] += factor * h
            if s.lower[k] <= s.trial_x[k] <= s.upper[k]:
                is_smooth = abs(objective(s, True) - s.ofv - factor * h * s.gradient[k]) < max(
                    1e-3, 10.0 * difference * (integration > 0)
                )
            if is_smooth:
                break
        for j in range(n):
            change = (s.trial_gradient[j] - s.gradient[j]) / (s.trial_x[k] - s.x[k])
            s.hessian[k * n + j] = change if is_smooth else INFINITY - INFINITY
    s.integration = integration
