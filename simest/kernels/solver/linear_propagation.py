"""Moving a linear system exactly: in closed form where its rates are apart, and otherwise by matrix exponential.

The exponential is kept as a ladder: rung k is exp(2^k h A), for a short step h. Any span is a product of rungs, by
its binary digits, and a Taylor series for the rest. Building it is cubic in the states, so a large system of
compartments is moved by uniformisation while that is cheaper: a series whose terms are sparse and do not cancel.
"""

from simest.kernels.machine import RUNGS, Machine, Solver
from simest.kernels.simd.lanes import (
    any_of,
    call,
    clear,
    compiled,
    copy,
    exp,
    floor,
    inlined,
    larger,
    splat,
    sqrt,
    where,
)
from simest.kernels.simd.memory import Lanes, Run

NAN, INFINITY = float("nan"), float("inf")
LONGEST_SERIES = 500.0  # in mean lives of the fastest state; exp of more would come near overflow


@inlined
def propagate(m: Machine, s: Solver, state: Run) -> None:
    """Move the linear part of `state` by `offset`, and show its amounts in `visible`."""
    if m.in_eigenbasis:
        call(s.advance, m.frame, state, m.visible)
    elif s.linear_size:
        exponentiate(m, s, state)


@compiled
def exponentiate(m: Machine, s: Solver, state: Run) -> None:
    if s.ladder_cost and not m.rung_count and _uniformise(m, s, state):
        copy(state, m.visible, s.linear_size)
        return
    size, short = s.linear_size, 0.125 / larger(m.norm[0], m.slowest[0])
    whole = m.offset[0]
    count = larger(floor(whole / short), 0.0)
    fits = count < 2.0 ** (RUNGS - 1)
    count = where(fits, count, 0.0)
    m.offset[0] = where(fits, whole - count * short, NAN)
    _taylor(m, s, state, s.taylor_terms)
    rung = 0
    while any_of(count > 0.0):
        if rung == m.rung_count:
            _add_rung(m, s, short)
        half = floor(0.5 * count)
        odd = count > 2.0 * half
        if any_of(odd):
            _multiply(s, m.ladder + rung * s.linear_count * size, state, m.series)
            for k in range(size):
                state[k] = where(odd, m.series[k], state[k])
        count, rung = half, rung + 1
    m.offset[0] = whole
    copy(state, m.visible, size)


@compiled
def _uniformise(m: Machine, s: Solver, state: Run) -> bool:
    """Apply exp(-r offset) exp(offset (A + r I)), where r is `outflow`, unless the ladder is the better way."""
    whole, rate = m.offset[0], m.outflow[0]
    foreseen = rate * larger(whole, splat(0.0 if s.matrix_varies else m.horizon))
    if any_of((whole < 0.0) | (rate == INFINITY) | (foreseen > s.ladder_cost)):
        return False
    parts, terms = 1, 0
    while any_of(rate * whole > parts * LONGEST_SERIES):
        parts += 1
    part = whole * (1.0 / parts)
    lives = rate * part
    needed = lives + 8.0 * sqrt(lives)  # the terms fall off as Poisson's probabilities do
    while any_of(needed > terms):
        terms += 2
    terms += s.taylor_terms
    m.terms_spent += max(parts * terms - s.climb_cost, 0)
    if m.terms_spent > s.ladder_cost:
        return False
    scale = exp(-lives)
    for _ in range(parts):
        copy(state, m.series, s.linear_size)
        for done in range(terms):
            m.offset[0] = part * (1.0 / (terms - done))
            call(s.uniformised, m.frame, state, m.series)
        for k in range(s.source_size, s.linear_size):
            state[k] = scale * m.series[k]
    if s.time_size > 1:
        m.offset[0] = 0.0
        _taylor(m, s, state, 3)  # the derivatives of the offset, of which none is above the third
    m.offset[0] = whole
    return True


@compiled
def _taylor(m: Machine, s: Solver, state: Run, terms: int) -> None:
    """Apply exp(offset A) by Horner's rule."""
    offset = m.series + s.linear_size
    copy(m.offset, offset, s.time_size)
    copy(state, m.series, s.linear_size)
    for done in range(terms):
        for c in range(s.time_size):
            m.offset[c] = offset[c] * (1.0 / (terms - done))
        call(s.taylor, m.frame, state, m.series)
    copy(m.series, state, s.linear_size)


@compiled
def _add_rung(m: Machine, s: Solver, short: Lanes) -> None:
    size = s.linear_size
    rung = m.ladder + m.rung_count * s.linear_count * size
    if m.rung_count:
        below = rung + -s.linear_count * size
        for j in range(s.linear_count):
            _multiply(s, below, below + j * size, rung + j * size)
    else:
        kept = m.series + (size + s.time_size)
        copy(m.offset, kept, s.time_size)
        clear(m.offset, s.time_size)
        m.offset[0] = short
        clear(rung, s.linear_count * size)
        for j in range(s.linear_count):
            rung[j * size + s.starts[j]] = 1.0
            _taylor(m, s, rung + j * size, s.taylor_terms)
        copy(kept, m.offset, s.time_size)
    m.rung_count += 1


@compiled
def _multiply(s: Solver, matrix: Run, state: Run, result: Run) -> None:
    term, entry, total = s.products, 0, splat(0.0)
    for _ in range(s.product_count):
        if term[0] != entry:
            result[entry], entry, total = total, term[0], splat(0.0)
        total += (matrix[term[1]] * term[3]) * state[term[2]]
        term = term + 4
    result[entry] = total
