"""Integrating the states that are not linear, under error control.

Each lane has its own step. The explicit method is the default, and a block that proves stiff changes to the implicit
one. A lane that cannot be integrated becomes NaN and holds up no other.

A step's error only shows what its stages see. So steps are also kept short enough to see each dose and pulse, and are
taken back if they pass a switch, a pole, or a zero or cap that a state cannot cross.
"""

import numpy as np

from simest.kernels.machine import DUE, GIVEN, INSTANT, INTERVAL, SPREAD, TAIL, Machine, Solver
from simest.kernels.simd.lanes import any_of, call, compiled, copy, inlined, larger, rough_power, smaller, splat, where
from simest.kernels.simd.memory import Lanes, Mask
from simest.kernels.solver.linear_propagation import INFINITY, NAN
from simest.kernels.solver.runge_kutta import BASE, ERROR, TRIAL, explicit_step, implicit_step, look, slope
from simest.kernels.solver.switch_margins import accept_margins, share_before_switch

MOST_STEPS = 20_000  # per span
STABLE = 3.0  # the longest explicit step, times the largest eigenvalue
BRIEF = 1e-10  # no precaution asks for a smaller share of the span
ROUNDING = 4e-15  # relative: a few of a number's last digits

# The first share of a span that starts at a pole, and a double exponential rule for it in the log of the time.
ONSET = 1e-8
_GRID = np.arange(6.2, -3.1, -0.4)
_DEPTHS = np.exp(_GRID - np.exp(-_GRID))
ONSET_TIMES = ONSET * np.exp(-_DEPTHS)
ONSET_WEIGHTS = 0.4 * ONSET_TIMES * _DEPTHS * (1 + np.exp(-_GRID))


@compiled
def integrate(m: Machine, s: Solver, watches: bool) -> Lanes:
    """Move the integrated states across `span`, and return the share of it that they went.

    The linear states stay at its start. If it `watches`, a lane stops at its first switch, which `hit` then names.
    """
    size, span = s.integrated_count * s.jet_size, m.span[0]
    state, trial = m.state + s.linear_size, m.stages + TRIAL * size
    done, steps, cap, is_capped = splat(0.0), 0, splat(INFINITY), False
    wish = where(span > m.pace[0], larger(m.pace[0] / span, BRIEF), 1.0)
    look(m, s, done)
    slope(m, s, state, m.stages)
    if s.reads_time:  # a power of time, as in Weibull's hazard, may have no value at 0 and yet an integral
        spoilt = splat(0.0)
        for k in range(size):
            spoilt += 0.0 * m.stages[k]
        if any_of(~(spoilt == 0.0)):
            done, wish = _leave_pole(m, s, ~(spoilt == 0.0)), where(spoilt == 0.0, wish, 0.5 * ONSET)
    stiffness, negatives = where(done < 1.0, m.stiffness[0], 0.0), m.negatives[0]
    if s.cap_count:
        call(s.beyond_caps, m.frame, m.visible, state, m.excess)
    if not any_of(stiffness > 100.0):
        m.is_stiff = 0
    if m.is_stiff:  # an implicit step would damp a dose away before the other states had felt it
        wish = where(m.age[0] == 0.0, smaller(wish, larger(STABLE / stiffness, BRIEF)), wish)
    # The linear states are sums of exponentials that began at the last event, so their time scale grows with its age.
    reach = larger((1.0 / m.norm[0] + m.age[0]) / abs(span), BRIEF) if s.is_driven else splat(INFINITY)
    active = done < 1.0
    while any_of(active):
        if not m.is_stiff and any_of(wish * stiffness > STABLE):
            wish = where(wish * stiffness > STABLE, STABLE / stiffness, wish)
        if s.has_transit:
            wish = smaller(wish, _transit_step(m, s, m.clock[0] + done * span) / abs(span))
        if s.reads_time:
            m.now[0] = m.clock[0] + done * span
            call(s.limit_step, m.frame)
            cap, is_capped = smaller(cap, larger(m.longest[0] / abs(span), 0.1 * INSTANT)), True
        if s.is_driven:
            wish = smaller(wish, reach + done)
        left = 1.0 - done
        is_last = wish * 1.1 >= left
        h = where(active, where(is_last, left, smaller(wish, 0.5 * left)), 0.0)
        if is_capped:
            h, is_last, cap, is_capped = smaller(h, cap), is_last & ~(cap < left), splat(INFINITY), False
        error = implicit_step(m, s, done, h) if m.is_stiff else explicit_step(m, s, done, h)
        if any_of(active & (error > 1.0)):
            error = _review_error(m, s, error, done, h)
        new_stiffness, new_negatives = m.stiffness[0], m.negatives[0]
        accepted = accurate = active & (error <= 1.0)
        is_suspect = ~(new_negatives == negatives)
        for i in range(s.integrated_count):
            is_suspect |= state[i * s.jet_size] * trial[i * s.jet_size] < 0.0
        if watches or s.cap_count or any_of(accurate & is_suspect):
            share = where((new_negatives == negatives) | (h < BRIEF), _share_before_zero(m, s), 0.5)
            if s.cap_count:
                share = smaller(share, _share_before_cap(m, s, done, h))
            if watches:
                share = smaller(share, share_before_switch(m, s, h, left, accurate & (share == 1.0)))
            accepted = accurate & (share == 1.0)
            cap, is_capped = where(accurate & ~accepted, share * h, INFINITY), True
            for k in range(s.cap_count):
                m.excess[k] = where(accepted, m.excess[s.cap_count + k], m.excess[k])
        for k in range(size):
            state[k] = where(accepted, trial[k], state[k])
            m.stages[k] = where(accepted, m.stages[6 * size + k], m.stages[k])
            m.peaks[k] = larger(m.peaks[k], abs(state[k]))
        for i in range(s.integrated_count):
            m.largest[0] = larger(m.largest[0], abs(state[i * s.jet_size]))
        stiffness, negatives = where(accepted, new_stiffness, stiffness), where(accepted, new_negatives, negatives)
        done = where(accepted, where(is_last, 1.0, done + h), done)
        grown = h * where(error < 1e4, smaller(0.85 * rough_power(error, -0.25 if m.is_stiff else -0.2), 8.0), 0.1)
        wish = where(active, where(accurate & (grown > h), larger(grown, wish), grown), wish)
        if watches:
            accept_margins(m, s, accepted)
            active &= m.hit[0] < 0.0
        steps += 1
        failed = active & (done < 1.0) & ~((wish > 1e-15) & (splat(steps) < MOST_STEPS) & (state[0] == state[0]))
        if any_of(failed):
            for k in range(size):
                state[k] = where(failed, NAN, state[k])
            done = where(failed, 1.0, done)
        active &= done < 1.0
        if steps >= 10 and any_of(active & (wish * stiffness > 0.5) & (1.0 - done > 60.0 * wish)):
            m.is_stiff = 1
    m.pace[0] = where(span > 0.0, where(wish >= 1.0, larger(wish * span, m.pace[0]), wish * span), m.pace[0])
    m.age[0] += larger(done * span, 0.0)
    return done


@compiled
def _leave_pole(m: Machine, s: Solver, chosen: Mask) -> Lanes:
    """Integrate over the onset of a span whose slopes have no value at its start, and return the share that is done.

    The nearest nodes may overflow, or round to the pole itself. They count for nothing.
    """
    size, state = s.integrated_count * s.jet_size, m.state + s.linear_size
    moving = chosen & ~(m.span[0] == 0.0)
    for node in range(len(ONSET_TIMES) if any_of(moving) else 0):
        look(m, s, splat(ONSET_TIMES[node]))
        slope(m, s, state, m.stages)
        for k in range(size):
            state[k] += where(moving & (abs(m.stages[k]) < INFINITY), ONSET_WEIGHTS[node] * m.stages[k], 0.0)
    look(m, s, where(moving, ONSET, 0.0))
    slope(m, s, state, m.stages)
    return where(moving, ONSET, where(chosen, 1.0, 0.0))


@compiled
def _review_error(m: Machine, s: Solver, error: Lanes, done: Lanes, h: Lanes) -> Lanes:
    """Allow for a power of time that rises from nothing, which has the same relative error however short the step."""
    for i in range(s.integrated_count):
        glimpse = smaller(abs(m.stages[(TRIAL * s.integrated_count + i) * s.jet_size]), 1e-3 * m.largest[0])
        m.expected[i] = larger(m.expected[i], where((error > 1.0) & (m.peaks[i * s.jet_size] == 0.0), glimpse, 0.0))
    is_onset = ((m.largest[0] == 0.0) & (h < 1e-5)) | (done + h < (1e-9 if s.has_transit else 1e-12))
    return where(is_onset & (error > 1.0) & (error < 1e30), 0.5, error)


@inlined
def _changes_sign(m: Machine, s: Solver, i: int) -> Mask:
    before = m.state[s.linear_size + i * s.jet_size]
    after = m.stages[(TRIAL * s.integrated_count + i) * s.jet_size]
    return (before * after < 0.0) & (abs(after) > 1e-13 * larger(m.peaks[i * s.jet_size], abs(before)))


@compiled
def _share_before_zero(m: Machine, s: Solver) -> Lanes:
    """Return 1, or a share of the step that stops short of where a state wrongly passed through 0.

    A state can pass 0 only if its slope there leads on. Saturated elimination is alike on both sides, but stops.
    """
    changed = False
    for i in range(s.integrated_count):
        changed |= any_of(_changes_sign(m, s, i))
    if not changed:
        return splat(1.0)
    size, share = s.integrated_count * s.jet_size, splat(1.0)
    state, trial = m.state + s.linear_size, m.stages + TRIAL * size
    emptied, slopes = m.stages + BASE * size, m.stages + ERROR * size
    copy(trial, emptied, size)
    for i in range(s.integrated_count):
        emptied[i * s.jet_size] = where(_changes_sign(m, s, i), 0.0, trial[i * s.jet_size])
    slope(m, s, emptied, slopes)
    for i in range(s.integrated_count):
        at = i * s.jet_size
        is_wrong = _changes_sign(m, s, i) & (slopes[at] * trial[at] <= 0.0)
        share = where(is_wrong, smaller(share, larger(0.9 * state[at] / (state[at] - trial[at]), 0.01)), share)
    return share


@compiled
def _share_before_cap(m: Machine, s: Solver, done: Lanes, h: Lanes) -> Lanes:
    """Return 1, or a share of the step that stops short of a cap where the slope is not what the step took it for."""
    size, share = s.integrated_count * s.jet_size, splat(1.0)
    state, trial = m.state + s.linear_size, m.stages + TRIAL * size
    there, slopes = m.stages + BASE * size, m.stages + ERROR * size
    call(s.beyond_caps, m.frame, m.visible, trial, m.excess + s.cap_count)
    for k in range(s.cap_count):
        at, before, after = s.capped[k] * s.jet_size, m.excess[k], m.excess[s.cap_count + k]
        if any_of(before * after < 0.0):
            reached = before / (before - after)
            nearly = reached - ROUNDING * abs(state[at] / (before - after))  # on the cap, a slope may be 0 / 0
            for j in range(size):
                there[j] = state[j] + nearly * (trial[j] - state[j])
            slope(m, s, there, slopes)
            surprise = abs(h * slopes[at] - (trial[at] - state[at]))
            is_wrong = (before * after < 0.0) & (surprise > 0.5 * abs(before - after))
            share = where(is_wrong, smaller(share, larger(0.9 * reached, 0.01)), share)
            has_arrived = is_wrong & (abs(before) < 250.0 * ROUNDING * abs(state[at]))
            if any_of(has_arrived):  # no step can come nearer, so the next starts on the cap
                state[at] -= where(has_arrived, before, 0.0)
                m.excess[k] = where(has_arrived, 0.0, before)
                look(m, s, done)
                slope(m, s, state, m.stages)
                look(m, s, done + h)
    return share


@compiled
def _transit_step(m: Machine, s: Solver, now: Lanes) -> Lanes:
    """Return a step short enough not to jump over any dose that is still in transit."""
    longest = splat(1e300)
    for k in range(m.pending):
        dose = m.queue + k * s.dose_size
        arriving = (dose[GIVEN] * dose[TAIL] > 0.0) & (now - dose[DUE] + dose[INTERVAL] < 0.5 * dose[TAIL])
        longest = where(arriving, smaller(longest, 2.0 * dose[SPREAD]), longest)
    return longest
