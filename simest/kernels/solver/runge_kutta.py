"""One step of the integrated states and their derivatives, with its error.

Time runs from 0 to 1 across the span, so that a span which depends on parameters needs nothing special. The methods are
Dormand and Prince's explicit pair, and Kennedy and Carpenter's L-stable ESDIRK method of order 4. Its stages are of
order 2; with stages of order 1, a stiff system takes ten times the steps.
"""

import numpy as np

from simest.kernels.machine import DUE, FINEST_TOLERANCE, GIVEN, INTERVAL, SLIDES, SLIDING, TAIL, Machine, Solver
from simest.kernels.simd.lanes import any_of, call, compiled, copy, inlined, larger, splat, where
from simest.kernels.simd.memory import Lanes, Mask, Run
from simest.kernels.solver.linear_propagation import exponentiate

SLOPE_ALLOWANCE = 10.0  # derivatives can change where the state is at rest, so they too are controlled, loosely
NEGLIGIBLE, DEEPEST = 1e-6, 1e-60  # in shares of a state's peak

DIAGONAL = 1 / 4
IMPLICIT_TIMES = np.array([0, 1 / 2, 83 / 250, 31 / 50, 17 / 20, 1])
IMPLICIT = np.array(  # left of the diagonal
    [
        [0, 0, 0, 0, 0],
        [1 / 4, 0, 0, 0, 0],
        [8611 / 62500, -1743 / 31250, 0, 0, 0],
        [5012029 / 34652500, -654441 / 2922500, 174375 / 388108, 0, 0],
        [15267082809 / 155376265600, -71443401 / 120774400, 730878875 / 902184768, 2285395 / 8070912, 0],
        [82889 / 524892, 0, 15625 / 83664, 69875 / 102672, -2260 / 8211],
    ]
)
_EMBEDDED = [4586570599 / 29645900160, 0, 178811875 / 945068544, 814220225 / 1159782912, -3700637 / 11593932]
# The two formulas lie close together. Taking their difference several times makes results as accurate as explicit ones.
IMPLICIT_ERROR = 4 * (np.array([*IMPLICIT[-1], DIAGONAL]) - [*_EMBEDDED, 61727 / 225920])
TRIAL, ERROR, BASE = 7, 8, 9  # the runs of `stages` after the slopes


@inlined
def look(m: Machine, s: Solver, at: Lanes) -> None:
    """Set the time and the linear states' amounts to those at a fraction of the span."""
    for c in range(s.time_size):
        m.offset[c] = at * m.span[c]
        m.now[c] = m.clock[c] + m.offset[c]
    if m.in_eigenbasis:
        call(s.peek, m.frame, m.state, m.visible)
    elif s.linear_size:
        copy(m.state, m.visible, s.linear_size)
        exponentiate(m, s, m.visible)


@inlined
def slope(m: Machine, s: Solver, state: Run, result: Run) -> None:
    call(s.slope, m.frame, m.visible, state, result)
    if s.has_transit or s.switch_count:
        _complete_slope(m, s, state, result)


@compiled
def _complete_slope(m: Machine, s: Solver, state: Run, result: Run) -> None:
    if s.switch_count:
        # A held branch may have no value beyond its switch, as in `sqrt(x) if x > 0 else 0`.
        spoilt = splat(0.0)
        for k in range(s.integrated_count * s.jet_size):
            spoilt += 0.0 * result[k]
        if any_of(~(spoilt == 0.0)):
            m.released[0] = where(spoilt == 0.0, 0.0, 1.0)
            call(s.slope, m.frame, m.visible, state, result)
            m.released[0] = 0.0
    if s.has_transit:
        add_transit(m, s, result)
    for k in range(s.switch_count):
        if s.switch_kinds[k] == SLIDES and any_of(m.held[k] == SLIDING):
            call(s.slide, m.frame, m.visible, state, result)
            break


@compiled
def add_transit(m: Machine, s: Solver, result: Run) -> None:
    for k in range(m.pending):
        dose, back = m.queue + k * s.dose_size, 1.0
        while True:
            arriving = (dose[GIVEN] >= back) & (m.now[0] - dose[DUE] + back * dose[INTERVAL] < dose[TAIL])
            if not any_of(arriving):
                break
            m.signal[0] = where(arriving, back, 0.0)
            call(s.transit, m.frame, dose, result)
            back += 1.0


@inlined
def explicit_step(m: Machine, s: Solver, done: Lanes, h: Lanes) -> Lanes:
    n, y = s.integrated_count * s.jet_size, m.state + s.linear_size
    a, trial, errors = m.stages, m.stages + TRIAL * n, m.stages + ERROR * n
    b, c, d, e, f, g = a + n, a + 2 * n, a + 3 * n, a + 4 * n, a + 5 * n, a + 6 * n
    for k in range(n):
        trial[k] = y[k] + (h * 0.2) * a[k]
    look(m, s, done + 0.2 * h)
    slope(m, s, trial, b)
    for k in range(n):
        trial[k] = y[k] + h * (3 / 40 * a[k] + 9 / 40 * b[k])
    look(m, s, done + 0.3 * h)
    slope(m, s, trial, c)
    for k in range(n):
        trial[k] = y[k] + h * (44 / 45 * a[k] - 56 / 15 * b[k] + 32 / 9 * c[k])
    look(m, s, done + 0.8 * h)
    slope(m, s, trial, d)
    for k in range(n):
        trial[k] = y[k] + h * (19372 / 6561 * a[k] - 25360 / 2187 * b[k] + 64448 / 6561 * c[k] - 212 / 729 * d[k])
    look(m, s, done + 8 / 9 * h)
    slope(m, s, trial, e)
    for k in range(n):
        early = 9017 / 3168 * a[k] - 355 / 33 * b[k] + 46732 / 5247 * c[k]
        trial[k] = y[k] + h * (early + 49 / 176 * d[k] - 5103 / 18656 * e[k])
    look(m, s, done + h)
    slope(m, s, trial, f)
    for k in range(n):
        early = 35 / 384 * a[k] + 500 / 1113 * c[k] + 125 / 192 * d[k]
        trial[k] = y[k] + h * (early - 2187 / 6784 * e[k] + 11 / 84 * f[k])
    slope(m, s, trial, g)
    for k in range(n):
        early = 71 / 57600 * a[k] - 71 / 16695 * c[k] + 71 / 1920 * d[k]
        errors[k] = h * (early - 17253 / 339200 * e[k] + 22 / 525 * f[k] - 1 / 40 * g[k])
    return _error_ratio(m, s, errors)


@inlined
def _error_ratio(m: Machine, s: Solver, errors: Run) -> Lanes:
    """Return the largest error over what is allowed.

    A state that has all but vanished needs no relative accuracy, unless a delicate one has faded as far. Nor does
    one that has barely begun to rise to what is `expected` of it. Next to a cap, the distance from it is what counts.
    """
    state, trial = m.state + s.linear_size, m.stages + TRIAL * s.integrated_count * s.jet_size
    worst, spoilt, floor = splat(0.0), splat(0.0), splat(NEGLIGIBLE)
    is_rough = m.tolerance > 2.0 * FINEST_TOLERANCE  # as on the way to an optimum, where no result is read
    controlled, allowance = (s.controlled, 10.0 * SLOPE_ALLOWANCE) if is_rough else (s.jet_size, SLOPE_ALLOWANCE)
    for k in range(s.delicate_count):
        at, peak = s.delicate[k] * s.jet_size, m.peaks[s.delicate[k] * s.jet_size]
        share = larger(abs(state[at]), abs(trial[at])) / peak
        floor = where(share < floor, larger(share, DEEPEST), floor)
    for i in range(s.integrated_count):
        at, peaks = i * s.jet_size, m.peaks + i * s.jet_size
        scale = larger(abs(state[at]), abs(trial[at])) + floor * larger(peaks[0], m.expected[i]) + 1e-300
        worst, spoilt = larger(worst, abs(errors[at]) / scale), spoilt + 0.0 * (errors[at] + trial[at])
        for c in range(1, controlled):
            own = larger(peaks[c], abs(trial[at + c])) + 1e-3 * scale
            worst = larger(worst, abs(errors[at + c]) / (allowance * own))
    for k in range(s.cap_count):
        at, excess = s.capped[k] * s.jet_size, m.excess[k]
        scale = larger(abs(excess), abs(excess + trial[at] - state[at])) + NEGLIGIBLE * abs(state[at]) + 1e-300
        worst = larger(worst, where(scale < 0.1 * abs(state[at]), abs(errors[at]) / scale, 0.0))
    return worst * (1.0 / m.tolerance) + spoilt


@compiled
def implicit_step(m: Machine, s: Solver, done: Lanes, h: Lanes) -> Lanes:
    count, size = s.integrated_count, s.integrated_count * s.jet_size
    state, slopes = m.state + s.linear_size, m.stages
    trial, errors, base = m.stages + TRIAL * size, m.stages + ERROR * size, m.stages + BASE * size
    look(m, s, done)
    call(s.jacobian, m.frame, m.visible, state, m.matrix)
    factorise(m.matrix, count, DIAGONAL * h)
    solvable: Mask = h == h
    for stage in range(1, 6):
        for k in range(size):
            total = splat(0.0)
            for j in range(stage):
                total += IMPLICIT[stage, j] * slopes[j * size + k]
            base[k] = state[k] + h * total
            trial[k] = base[k] + DIAGONAL * h * slopes[(stage - 1) * size + k]
        look(m, s, done + IMPLICIT_TIMES[stage] * h)
        # Every derivative has the states' own Jacobian, and settles one iteration after those of lower order.
        unsettled = solvable
        for iteration in range(12):
            slope(m, s, trial, errors)
            for k in range(size):
                errors[k] = base[k] + DIAGONAL * h * errors[k] - trial[k]
            solve(m.matrix, count, s.jet_size, errors)
            for k in range(size):
                trial[k] += errors[k]
            if iteration > 1 and not any_of(unsettled):
                break
            change = _error_ratio(m, s, errors)
            solvable &= change < 1e12
            unsettled = solvable & (change > 0.05)
            if s.jet_size == 1 and not any_of(unsettled):
                break
        solvable &= ~unsettled
        for k in range(size):
            slopes[stage * size + k] = where(h > 0.0, (trial[k] - base[k]) / (DIAGONAL * h), 0.0)
    for k in range(size):
        total = splat(0.0)
        for j in range(6):
            total += IMPLICIT_ERROR[j] * slopes[j * size + k]
        errors[k], m.stages[6 * size + k] = h * total, slopes[5 * size + k]
    solve(m.matrix, count, s.jet_size, errors)
    return where(solvable, _error_ratio(m, s, errors), 100.0)


@compiled
def factorise(matrix: Run, count: int, factor: Lanes) -> None:
    """Replace J by the LU factors of I - factor J, with inverted pivots. A poor pivot only costs a shorter step."""
    for i in range(count):
        row = matrix + i * count
        for j in range(count):
            row[j] = (1.0 if i == j else 0.0) - factor * row[j]
        for k in range(i):
            row[k] = row[k] * matrix[k * count + k]
            for j in range(k + 1, count):
                row[j] -= row[k] * matrix[k * count + j]
        row[i] = 1.0 / row[i]


@compiled
def solve(matrix: Run, count: int, width: int, right: Run) -> None:
    for i in range(count):
        for j in range(i):
            for c in range(width):
                right[i * width + c] -= matrix[i * count + j] * right[j * width + c]
    for i in range(count - 1, -1, -1):
        for c in range(width):
            total = right[i * width + c]
            for j in range(i + 1, count):
                total -= matrix[i * count + j] * right[j * width + c]
            right[i * width + c] = total * matrix[i * count + i]
