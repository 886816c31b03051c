"""Walking a block of subjects through their rows. Simulation and estimation both go through here."""

from simest.kernels.machine import (
    ADDL,
    DUE,
    EVID,
    FINEST_TOLERANCE,
    GIVEN,
    II,
    INFUSED,
    INTERVAL,
    LAG,
    LEFT,
    MDV,
    PREDICTION_TOLERANCE,
    ROW,
    SIGN,
    SS,
    TIME,
    Machine,
    Solver,
)
from simest.kernels.simd.lanes import (
    any_of,
    call,
    clear,
    compiled,
    copy,
    first_lane,
    inlined,
    numbers_of,
    splat,
    where,
)
from simest.kernels.simd.memory import CHECKED, WIDTH, Mask, Run
from simest.kernels.solver.dose_queue import cancel, drop_finished, enqueue_ends, follow_rates, give, postpone, run_to
from simest.kernels.solver.linear_propagation import INFINITY, NAN
from simest.kernels.solver.row_packing import pack_block
from simest.kernels.solver.runge_kutta import NEGLIGIBLE
from simest.kernels.solver.steady_state import enter_steady_state
from simest.kernels.solver.switch_crossing import disturb, move_to, note_switches

HAZARD_SCALE = 1e-3 / NEGLIGIBLE  # a hazard's integral has no unit, and below 0.001 needs no relative accuracy


@compiled
def walk(m: Machine, s: Solver, block: int, results: Run, describes: bool) -> None:
    """Sum the block's likelihood at the current modes and keep its jets, or else describe every row."""
    row, everyone = m.rows + m.block_starts[block] * m.row_size, splat(0.0) == 0.0
    routine, size = (s.describe, m.description_size) if describes else (s.observe, m.jet_count)
    if CHECKED:
        for k in range(m.scratch_size):
            m.scratch[k] = NAN
    call(s.prepare, m.frame)
    m.pending = m.is_stiff = m.in_eigenbasis = 0
    clear(m.gap, s.time_size)
    m.gap[0] = 1e9
    if s.size:
        _refresh(m, s, row)
        m.in_eigenbasis = _is_separated(m, s)
        m.basis = s.eigenbasis if m.in_eigenbasis else s.amounts
        _reset(m, s, row, everyone)
        if s.hazard_count:
            _begin_follow_up(m, s, row)
    count = m.block_starts[block + 1] - m.block_starts[block]
    for r in range(count):
        is_read = describes or s.previous_count > 0 or any_of(row[MDV] == 0.0)
        if s.size:
            if s.watched_count and r:
                _follow_covariates(m, s, row)
            if s.hazard_count:
                _accrue(m, s, row)
            if m.pending or any_of((row[EVID] > 0.0) & ~(row[EVID] == 2.0)):
                _act(m, s, m.block_starts[block] + r, r == 0, is_read)
            else:
                move_to(m, s, row[TIME], everyone)
        if is_read:
            call(routine, m.frame, row, m.visible, m.state, results + r * size, m.population + r * m.jet_count)
            if s.switch_count and s.time_slopes:
                note_switches(m, s, row)
        if s.previous_count:
            call(s.remember, m.frame, row, m.visible, m.state)
        if describes and m.has_rules and r + 1 < count:
            call(m.decide, m.decisions, row, results + r * size, row + m.row_size)
        row = row + m.row_size


@compiled
def predict(m: Machine, first_block: int) -> None:
    """Describe every row from a block on, at `values` and the given modes and classes."""
    set_values(m)
    m.tolerance = PREDICTION_TOLERANCE
    publish(m)
    for block in range(first_block, m.block_count):
        copy(m.given_classes + block * m.mixture_count, m.classes, m.mixture_count)
        copy(m.given_modes + block * m.mode_count, m.modes, m.mode_count)
        own = _pack_block(m, block) if m.column_count else block
        start = m.block_starts[own]
        call(m.setup, m.frame, m.rows + start * m.row_size)
        walk(m, m.lean, own, m.described, True)
        # From the last row to the first, so that a subject's own last row overwrites the padding that repeats it.
        for r in range(m.block_starts[own + 1] - start - 1, -1, -1):
            sources, entries = m.sources + (start + r) * WIDTH, numbers_of(m.described + r * m.description_size)
            for k in range(m.description_size):
                for lane in range(WIDTH):
                    m.descriptions[k * m.row_count + sources[lane]] = entries[k * WIDTH + lane]
            for lane in range(WIDTH * m.has_rules):
                m.factors[sources[lane]] = numbers_of(m.rows + (start + r + 1) * m.row_size)[lane - WIDTH]


@compiled
def _pack_block(m: Machine, block: int) -> int:
    """Do for one block what `packing.pack` does for all, in memory that stays in the cache. Return its number there."""
    extents = m.extents + 2 * block * WIDTH
    m.block_starts[1] = extents[WIDTH] - extents[0] + 1
    pack_block(m.table, m.column_count, m.row_count, extents, m.block_starts[1], m.rows, m.sources)
    return 0


@compiled
def set_values(m: Machine) -> None:
    """Set the kernel's parameters from `values`, which are as the model states them."""
    for k in range(m.parameter_count):
        m.published[k] = m.values[k]
    call(m.factorise, m.frame, m.published)
    m.slowest[0], m.tolerance = 1e-3 / m.horizon, FINEST_TOLERANCE


@compiled
def publish(m: Machine) -> None:
    """Set `values`, their derivatives by the free parameters, and the etas' loadings on the modes."""
    clear(m.published, m.published_size)
    call(m.publish, m.frame, m.published)
    for k in range(m.published_size):
        m.values[k] = first_lane(m.published[k])


@inlined
def _refresh(m: Machine, s: Solver, row: Run) -> None:
    call(s.refresh, m.frame, row)
    m.rung_count = m.terms_spent = 0


@inlined
def _is_separated(m: Machine, s: Solver) -> int:
    return s.has_closed_form if not any_of(~(m.separated[0] > 0.0)) else 0


@compiled
def _follow_covariates(m: Machine, s: Solver, row: Run) -> None:
    """As in NONMEM, the time up to a row passes under that row's covariates."""
    differs = row[TIME] < row[TIME]
    for k in range(s.watched_count):
        differs |= ~(row[s.watched[k]] == row[s.watched[k] - m.row_size])
    changed = any_of(differs)
    disturb(m, s, differs)
    if changed and not s.matrix_varies:
        call(s.refresh, m.frame, row)
    elif changed:
        if m.in_eigenbasis:
            call(s.to_amounts, m.frame, m.state)
        _refresh(m, s, row)
        m.in_eigenbasis = _is_separated(m, s)
        m.basis = s.eigenbasis if m.in_eigenbasis else s.amounts
        if m.in_eigenbasis:
            call(s.to_eigenbasis, m.frame, m.state)


@compiled
def _reset(m: Machine, s: Solver, row: Run, chosen: Mask) -> None:
    m.signal[0] = where(chosen, 1.0, 0.0)
    call(m.basis.begin, m.frame, m.state)
    call(m.basis.supply, m.frame, m.state)
    for c in range(s.time_size):
        m.clock[c] = where(chosen, 0.0 if c else row[TIME], m.clock[c])
    for k in range(s.integrated_count * s.jet_size):
        m.peaks[k] = where(chosen, 0.0, m.peaks[k])
    for k in range(s.integrated_count):
        m.expected[k] = where(chosen, 0.0, m.expected[k])
    m.largest[0], m.pace[0] = where(chosen, 0.0, m.largest[0]), where(chosen, INFINITY, m.pace[0])
    disturb(m, s, chosen)
    for k in range(s.switch_count):
        m.held[k], m.swiftest[k] = where(chosen, NAN, m.held[k]), where(chosen, 0.0, m.swiftest[k])
    if m.pending:
        cancel(m, s, chosen)


@compiled
def _begin_follow_up(m: Machine, s: Solver, row: Run) -> None:
    """Start the clock no later than at time 0, from which a subject is at risk."""
    size = s.hazard_count * s.jet_size
    clear(m.state + (s.size - size), size)
    m.clock[0], m.at_risk[0] = where(row[TIME] > 0.0, 0.0, row[TIME]), 0.0


@compiled
def _accrue(m: Machine, s: Solver, row: Run) -> None:
    """Reach a row's time with the hazards running, also where the row will reset the other states."""
    m.row, begins = row, (m.at_risk[0] == 0.0) & (row[TIME] >= 0.0)
    if s.rates_vary:
        follow_rates(m, s)
    for k in range(s.integrated_count - s.hazard_count, s.integrated_count):
        m.expected[k] = HAZARD_SCALE
    if any_of(begins):
        run_to(m, s, splat(0.0), begins)
        m.at_risk[0] = where(begins, 1.0, m.at_risk[0])
    run_to(m, s, row[TIME], row[TIME] > m.clock[0])


@compiled
def _act(m: Machine, s: Solver, place: int, is_first: bool, is_read: bool) -> None:
    """Reach a row that has events in some lane, or doses pending, and apply them."""
    m.row = row = m.rows + place * m.row_size
    time, dosed = row[TIME], (row[EVID] == 1.0) | (row[EVID] == 4.0)
    steady = dosed & (row[SS] > 0.0)
    fresh = (row[EVID] >= 3.0) | (dosed & (row[SS] == 1.0))
    if s.rates_vary:
        follow_rates(m, s)
    if not is_first:
        run_to(m, s, time, ~fresh)
        if any_of(fresh):
            _reset(m, s, row, fresh)
    if any_of(dosed):
        dose = m.queue + m.pending * s.dose_size
        m.pending += 1
        call(s.dose, m.frame, row, dose)
        dose[LEFT], dose[INTERVAL] = where(dosed, 1.0 + row[ADDL], 0.0), row[II]
        dose[GIVEN], dose[SIGN], dose[ROW] = 0.0, 1.0, place
        infused = dosed & (dose[INFUSED] > 0.0)
        waits = s.doses_vary and any_of(steady | (dose[LEFT] > 1.0) | (dosed & (dose[DUE] > time)))
        if waits or any_of(infused | steady):
            ends = enqueue_ends(m, s, dose, where(infused, dose[LEFT], 0.0))
            if any_of(steady):
                at_risk, m.at_risk[0] = m.at_risk[0], 0.0
                enter_steady_state(m, s, row, dose, ends, steady)
                m.at_risk[0] = at_risk
            if waits:
                dose = postpone(m, s, dose, ends)
        # A dose with a lag that is negative or NaN has the size NaN. It is given at once, so that this shows.
        give(m, s, dose, dosed & ~steady & ~(dose[DUE] > time))
    if is_read and (is_first or any_of(dosed | fresh)):
        move_to(m, s, time, time == time)
    if s.time_slopes:
        _note_kinks(m, s, row)
    drop_finished(m, s)


@compiled
def _note_kinks(m: Machine, s: Solver, row: Run) -> None:
    """Keep the gap to the dose event, last given or next due, that moves with the etas and lies nearest this row."""
    for k in range(m.pending):
        dose, moves = m.queue + k * s.dose_size, splat(0.0)
        for c in range(s.time_slopes):
            moves += abs(dose[DUE + 1 + c])
        scale = 1.0 / (dose[LAG] + dose[DUE + s.time_size])
        for back in range(2):
            gap = (dose[DUE] - back * dose[INTERVAL] - row[TIME]) * scale
            nearer = (
                (row[MDV] == 0.0) & (moves > 0.0) & (dose[GIVEN if back else LEFT] > 0.0) & (abs(gap) < abs(m.gap[0]))
            )
            for c in range(s.time_size):
                m.gap[c] = where(nearer, dose[DUE + c] * scale if c else gap, m.gap[c])
