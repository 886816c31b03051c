"""Integrating the states that are not linear, with their derivatives, under error control.

Time runs from 0 to 1 across the span, so that a span which depends on parameters needs nothing special. Each lane has
its own step. Dormand and Prince's explicit pair is the default; a block that proves stiff changes to Hairer and
Wanner's L-stable SDIRK method of order 4. A lane that cannot be integrated becomes NaN and holds up no other.
"""

import numpy as np

from simest.kernels.lanes import any_of, call, compiled, copy, inlined, larger, rough_power, smaller, splat, where
from simest.kernels.machine import DUE, GIVEN, INTERVAL, SPREAD, TAIL, Machine, Solver
from simest.kernels.memory import Lanes, Mask, Run
from simest.kernels.propagation import NAN, exponentiate

SLOPE_ALLOWANCE = 100.0  # first derivatives can change where the state is at rest, so they too are controlled, loosely
NEGLIGIBLE, DEEPEST = 1e-6, 1e-60  # in shares of a state's peak
MOST_STEPS = 5000  # per span
STABLE = 3.0  # the longest explicit step, times the largest eigenvalue

DIAGONAL = 1 / 4
IMPLICIT_TIMES = np.array([1 / 4, 3 / 4, 11 / 20, 1 / 2, 1])
IMPLICIT = np.array(
    [
        [0, 0, 0, 0, 0],
        [1 / 2, 0, 0, 0, 0],
        [17 / 50, -1 / 25, 0, 0, 0],
        [371 / 1360, -137 / 2720, 15 / 544, 0, 0],
        [25 / 24, -49 / 48, 125 / 16, -85 / 12, 0],
        [-3 / 16, -27 / 32, 25 / 32, 0, 1 / 4],  # the error
    ]
)
TRIAL, ERROR, BASE = 7, 8, 9  # the runs of `stages` after the slopes


@compiled
def integrate(m: Machine, s: Solver) -> None:
    """Move the integrated states across `span`. The linear states stay at its start."""
    size, span = s.integrated_count * s.jet_size, m.span[0]
    state, trial = m.state + s.linear_size, m.stages + TRIAL * size
    done, steps = splat(0.0), 0
    wish = where(span > m.pace[0], m.pace[0] / span, 1.0)
    _look(m, s, done)
    _slope(m, s, state, m.stages)
    stiffness = m.stiffness[0]
    if not any_of(stiffness > 100.0):
        m.is_stiff = 0
    active = done < 1.0
    while any_of(active):
        if not m.is_stiff and any_of(wish * stiffness > STABLE):
            wish = where(wish * stiffness > STABLE, STABLE / stiffness, wish)
        if s.has_transit:
            wish = smaller(wish, _transit_step(m, s, m.clock[0] + done * span) / abs(span))
        left = 1.0 - done
        is_last = wish * 1.1 >= left
        h = where(active, where(is_last, left, smaller(wish, 0.5 * left)), 0.0)
        error = _implicit_step(m, s, done, h) if m.is_stiff else _explicit_step(m, s, done, h)
        # A power of time that rises from nothing has the same relative error at every step, however short.
        error = where((m.largest[0] == 0.0) & (h < 1e-5) & (error < 1e30), smaller(error, 0.5), error)
        accepted = active & (error <= 1.0)
        for k in range(size):
            state[k] = where(accepted, trial[k], state[k])
            m.stages[k] = where(accepted, m.stages[6 * size + k], m.stages[k])
        for i in range(s.integrated_count):
            for c in range(s.controlled):
                m.peaks[i * s.controlled + c] = larger(m.peaks[i * s.controlled + c], abs(state[i * s.jet_size + c]))
            m.largest[0] = larger(m.largest[0], abs(state[i * s.jet_size]))
        stiffness = where(accepted, m.stiffness[0], stiffness)
        done = where(accepted, where(is_last, 1.0, done + h), done)
        grown = h * where(error < 1e4, smaller(0.85 * rough_power(error, -0.25 if m.is_stiff else -0.2), 8.0), 0.1)
        wish = where(active, where(accepted & (grown > h), larger(grown, wish), grown), wish)
        steps += 1
        failed = active & (done < 1.0) & ~((wish > 1e-15) & (splat(steps) < MOST_STEPS) & (state[0] == state[0]))
        if any_of(failed):
            for k in range(size):
                state[k] = where(failed, NAN, state[k])
        active = active & (done < 1.0) & ~failed
        if steps >= 10 and any_of(active & (wish * stiffness > 0.5) & (1.0 - done > 60.0 * wish)):
            m.is_stiff = 1
    m.pace[0] = where(span > 0.0, where(wish >= 1.0, larger(wish * span, m.pace[0]), wish * span), m.pace[0])


@inlined
def _look(m: Machine, s: Solver, at: Lanes) -> None:
    """Set the time and the linear states' amounts to those at a fraction of the span."""
    for c in range(s.time_size):
        m.offset[c] = at * m.span[c]
        m.now[c] = m.clock[c] + m.offset[c]
    if m.is_modal:
        call(s.peek, m.frame, m.state, m.visible)
    elif s.linear_size:
        copy(m.state, m.visible, s.linear_size)
        exponentiate(m, s, m.visible)


@inlined
def _slope(m: Machine, s: Solver, state: Run, result: Run) -> None:
    call(s.slope, m.frame, m.visible, state, result)
    if s.has_transit:
        _add_transit(m, s, result)


@compiled
def _add_transit(m: Machine, s: Solver, result: Run) -> None:
    for k in range(m.pending):
        dose, back = m.queue + k * s.dose_size, 1.0
        while True:
            arriving = (dose[GIVEN] >= back) & (m.now[0] - dose[DUE] + back * dose[INTERVAL] < dose[TAIL])
            if not any_of(arriving):
                break
            m.signal[0] = where(arriving, back, 0.0)
            call(s.transit, m.frame, dose, result)
            back += 1.0


@compiled
def _transit_step(m: Machine, s: Solver, now: Lanes) -> Lanes:
    """Return a step short enough not to jump over any dose that is still in transit."""
    longest = splat(1e300)
    for k in range(m.pending):
        dose = m.queue + k * s.dose_size
        arriving = (dose[GIVEN] > 0.0) & (now - dose[DUE] + dose[INTERVAL] < 0.5 * dose[TAIL])
        longest = where(arriving, smaller(longest, 2.0 * dose[SPREAD]), longest)
    return longest


@inlined
def _explicit_step(m: Machine, s: Solver, done: Lanes, h: Lanes) -> Lanes:
    n, y = s.integrated_count * s.jet_size, m.state + s.linear_size
    a, trial, errors = m.stages, m.stages + TRIAL * n, m.stages + ERROR * n
    b, c, d, e, f, g = a + n, a + 2 * n, a + 3 * n, a + 4 * n, a + 5 * n, a + 6 * n
    for k in range(n):
        trial[k] = y[k] + (h * 0.2) * a[k]
    _look(m, s, done + 0.2 * h)
    _slope(m, s, trial, b)
    for k in range(n):
        trial[k] = y[k] + h * (3 / 40 * a[k] + 9 / 40 * b[k])
    _look(m, s, done + 0.3 * h)
    _slope(m, s, trial, c)
    for k in range(n):
        trial[k] = y[k] + h * (44 / 45 * a[k] - 56 / 15 * b[k] + 32 / 9 * c[k])
    _look(m, s, done + 0.8 * h)
    _slope(m, s, trial, d)
    for k in range(n):
        trial[k] = y[k] + h * (19372 / 6561 * a[k] - 25360 / 2187 * b[k] + 64448 / 6561 * c[k] - 212 / 729 * d[k])
    _look(m, s, done + 8 / 9 * h)
    _slope(m, s, trial, e)
    for k in range(n):
        early = 9017 / 3168 * a[k] - 355 / 33 * b[k] + 46732 / 5247 * c[k]
        trial[k] = y[k] + h * (early + 49 / 176 * d[k] - 5103 / 18656 * e[k])
    _look(m, s, done + h)
    _slope(m, s, trial, f)
    for k in range(n):
        early = 35 / 384 * a[k] + 500 / 1113 * c[k] + 125 / 192 * d[k]
        trial[k] = y[k] + h * (early - 2187 / 6784 * e[k] + 11 / 84 * f[k])
    _slope(m, s, trial, g)
    for i in range(s.integrated_count):
        for k in range(i * s.jet_size, i * s.jet_size + s.controlled):
            early = 71 / 57600 * a[k] - 71 / 16695 * c[k] + 71 / 1920 * d[k]
            errors[k] = h * (early - 17253 / 339200 * e[k] + 22 / 525 * f[k] - 1 / 40 * g[k])
    return _error_ratio(m, s, errors)


@inlined
def _error_ratio(m: Machine, s: Solver, errors: Run) -> Lanes:
    """Return the largest error over what is allowed.

    A state that has all but vanished needs no relative accuracy, unless a delicate one has faded as far.
    """
    state, trial = m.state + s.linear_size, m.stages + TRIAL * s.integrated_count * s.jet_size
    worst, spoilt, floor = splat(0.0), splat(0.0), splat(NEGLIGIBLE)
    for k in range(s.delicate_count):
        at, peak = s.delicate[k] * s.jet_size, m.peaks[s.delicate[k] * s.controlled]
        share = larger(abs(state[at]), abs(trial[at])) / peak
        floor = where(share < floor, larger(share, DEEPEST), floor)
    for i in range(s.integrated_count):
        at, peaks = i * s.jet_size, m.peaks + i * s.controlled
        scale = larger(abs(state[at]), abs(trial[at])) + floor * larger(peaks[0], 1e-3 * m.largest[0]) + 1e-300
        worst, spoilt = larger(worst, abs(errors[at]) / scale), spoilt + 0.0 * (errors[at] + trial[at])
        for c in range(1, s.controlled):
            own = larger(peaks[c], abs(trial[at + c])) + 1e-3 * scale
            worst = larger(worst, abs(errors[at + c]) / (SLOPE_ALLOWANCE * own))
    return worst * (1.0 / m.tolerance) + spoilt


@compiled
def _implicit_step(m: Machine, s: Solver, done: Lanes, h: Lanes) -> Lanes:
    count, size = s.integrated_count, s.integrated_count * s.jet_size
    state, slopes = m.state + s.linear_size, m.stages + size
    trial, errors, base = m.stages + TRIAL * size, m.stages + ERROR * size, m.stages + BASE * size
    _look(m, s, done)
    call(s.jacobian, m.frame, m.visible, state, m.matrix)
    _factorise(m.matrix, count, DIAGONAL * h)
    solvable: Mask = h == h
    for stage in range(5):
        for k in range(size):
            total = splat(0.0)
            for j in range(stage):
                total += IMPLICIT[stage, j] * slopes[j * size + k]
            base[k] = state[k] + h * total
            trial[k] = base[k] + DIAGONAL * h * slopes[(stage - 1) * size + k]
        _look(m, s, done + IMPLICIT_TIMES[stage] * h)
        # Every derivative has the states' own Jacobian, and settles one iteration after those of lower order.
        unsettled = solvable
        for iteration in range(12):
            _slope(m, s, trial, errors)
            for k in range(size):
                errors[k] = base[k] + DIAGONAL * h * errors[k] - trial[k]
            _solve(m.matrix, count, s.jet_size, errors)
            for k in range(size):
                trial[k] += errors[k]
            if iteration > 1 and not any_of(unsettled):
                break
            change = _error_ratio(m, s, errors)
            solvable &= change < 1e12
            unsettled = solvable & (change > 0.05)
        solvable &= ~unsettled
        for k in range(size):
            slopes[stage * size + k] = where(h > 0.0, (trial[k] - base[k]) / (DIAGONAL * h), 0.0)
    for k in range(size):
        total = splat(0.0)
        for j in range(5):
            total += IMPLICIT[5, j] * slopes[j * size + k]
        errors[k], m.stages[6 * size + k] = h * total, slopes[4 * size + k]
    _solve(m.matrix, count, s.jet_size, errors)
    return where(solvable, _error_ratio(m, s, errors), 100.0)


@compiled
def _factorise(matrix: Run, count: int, factor: Lanes) -> None:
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
def _solve(matrix: Run, count: int, width: int, right: Run) -> None:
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
