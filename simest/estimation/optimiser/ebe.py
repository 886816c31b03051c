"""Finding each subject's EBE, the mode of its conditional density, a block of lanes at a time."""

from simest.estimation.optimiser.state import Search
from simest.kernels.machine import KINK_OFFSET, MDV, OFV, WEIGHT
from simest.kernels.simd.lanes import (
    any_of,
    call,
    clear,
    compiled,
    copy,
    inlined,
    larger,
    smaller,
    splat,
    sqrt,
    where,
)
from simest.kernels.simd.memory import Lanes, Mask, Run
from simest.kernels.solver.row_walk import walk

INFINITY = float("inf")
MOST_PASSES, SADDLE_ATTEMPTS = 80, 3
FIRST_RADIUS = 2.5  # the longest first step, in prior SDs


@inlined
def enter_class(s: Search, block: int, group: int) -> Mask:
    """Prepare the machine for one class of a block, and return the lanes that can belong to it."""
    m = s.machine
    copy(m.class_values + group * m.mixture_count, m.classes, m.mixture_count)
    call(m.setup, m.frame, m.rows + m.block_starts[block] * m.row_size)
    possible = ~(m.weight[0] == 0.0)
    if m.needs_population and any_of(possible):
        clear(m.modes, m.mode_count)
        walk(m, m.full, block, m.population, False)
    return possible


@inlined
def squared_length(vector: Run, count: int) -> Lanes:
    total = splat(0.0)
    for i in range(count):
        total += vector[i] * vector[i]
    return total


@compiled
def anticipate(s: Search, record: Run) -> bool:
    """Move the modes to where the record's quadratic model puts them now. Return whether they moved little."""
    m = s.machine
    for attempt in range(3):
        call(m.anticipate, m.frame, record)
        length = squared_length(m.step, m.mode_count)
        share = where(length > FIRST_RADIUS**2, FIRST_RADIUS / sqrt(length), 1.0)
        for i in range(m.mode_count):
            m.modes[i] += where(length < INFINITY, share * m.step[i], 0.0)
        if not any_of(length > 0.02):
            return attempt == 0 and not any_of(m.decrement[0] * length > 30.0 * s.tolerance)
    return False


@compiled
def find_ebes(s: Search, block: int, active: Mask, is_near: bool, known: Lanes) -> None:
    """Take damped Newton steps from the current modes until the `active` lanes are at a minimum. Others stay put.

    The machine is left with the sums of the full solver, and with the step that was too small to take. A restart gives
    the `known` value at the modes `s.known` instead of NaN: it needs no sums, and drops lanes that are bound there.
    """
    m, count, is_restart = s.machine, s.machine.mode_count, any_of(known == known)
    best, expected, radius, last = splat(INFINITY), splat(INFINITY), splat(FIRST_RADIUS), splat(INFINITY)
    stuck = troubled = is_checked = active & ~active
    m.pin[0] = 0.0
    is_full = not m.splits or (is_near and not is_restart)
    clear(s.anchor, count)
    copy(m.modes, s.direction, count)
    for done in range(MOST_PASSES + 1):
        walk(m, m.full if is_full else m.lean, block, m.jets, False)
        call(m.newton, m.frame)
        value, decrement = m.inner[0], m.decrement[0]
        noise = where(expected < 1e-4, 1e-4, 0.0)  # a step this small is right, whatever rounding says
        better = (value < best + where(m.pin[0] == 0.0, noise, 1.0)) & (decrement < INFINITY)
        settled = (
            active
            & better
            & ((decrement <= s.tolerance) | ((last < 1e-7) & (decrement > 0.25 * last) & (decrement < 1e-5)))
        )
        if m.full.time_slopes:
            before, troubled = where(active & ~better, 0.0, m.pin[0]), troubled | ~better
            m.pin[0] = before
            is_checked |= settled & (before > 0.0) & (m.gap[0] > 0.0)
            settled = _mind_kinks(s, active & better, settled, troubled, is_checked)
            is_checked &= abs(m.pin[0]) > 0.0
            decrement, last = m.decrement[0], where(m.pin[0] == before, last, INFINITY)
        active &= ~settled
        if is_restart:
            is_no_lower = (value - 0.5 * decrement > known - 0.02 * decrement - 1e-3) & (decrement < 20.0)
            active &= ~(better & is_no_lower & (distance_from_known(s) < 0.02))
        if not any_of(active):
            if is_full or is_restart:
                break
            is_full = True
            continue

        # A lane that got worse goes back along its step, to the minimum of a parabola. One with no finite value yet
        # retreats to 0 and, if it has none there either, gives up.
        ahead, back = active & better, active & ~better
        crawling = (
            ahead & (m.is_exact[0] == 0.0) & (m.pin[0] == 0.0) & (best < INFINITY) & (best - value > 0.8 * expected)
        )
        if any_of(crawling):
            _lengthen(s, crawling)
            decrement = m.decrement[0]
        length = sqrt(squared_length(m.step, count))
        radius = where(ahead & (expected < last) & (best - value > 0.25 * expected), 2.0 * radius, radius)
        share = where(length > radius, radius / length, 1.0)
        shrink = smaller(larger(0.5 * expected / (value - best + expected), 0.1), 0.5)
        shrink = where(best < INFINITY, where(shrink == shrink, shrink, 0.2), 0.0)
        taken = sqrt(squared_length(s.direction, count))
        radius = where(back & (best < INFINITY), larger(shrink * taken, 0.25 * radius), radius)
        expected = where(ahead, share * decrement, shrink * expected)
        hopeless = back & ((expected < 1e-3 * s.tolerance + 1e-9) | (taken == 0.0))
        hopeless |= active & (splat(done) >= MOST_PASSES - 2)
        for i in range(count):
            s.anchor[i] = where(ahead, m.modes[i], s.anchor[i])
            s.direction[i] = where(hopeless, 0.0, where(ahead, share * m.step[i], shrink * s.direction[i]))
            m.modes[i] = where(active, s.anchor[i] + s.direction[i], m.modes[i])
        best, last = where(ahead, value, best), where(ahead, decrement, last)
        stuck |= hopeless
        active &= ~hopeless
        is_full = not m.splits or not (
            is_restart or any_of(active & ~(decrement * length * length < 30.0 * s.tolerance))
        )
    stuck |= ~(m.decrement[0] < (50.0 if is_restart else 1.0))
    for i in range(count):
        m.step[i] = where(stuck, 0.0, m.step[i])
    m.decrement[0] = where(stuck, 0.0, m.decrement[0])


@inlined
def distance_from_known(s: Search) -> Lanes:
    """Return the squared distance from the end of the Newton step."""
    total = splat(0.0)
    for i in range(s.machine.mode_count):
        gap = s.machine.modes[i] + s.machine.step[i] - s.known[i]
        total += gap * gap
    return total


@compiled
def _mind_kinks(s: Search, moving: Mask, settled: Mask, troubled: Mask, is_checked: Mask) -> Mask:
    """Pin the lanes whose steps keep crossing a kink, and return which of the `settled` lanes are done.

    A pinned lane that pulls away from the kink is let go. One that presses on it from both sides has its mode there,
    and is left on the side where the dose event comes before the observation.
    """
    m = s.machine
    pin, gap, after = m.pin[0], m.gap[0], m.gap_after[0]
    crossing = moving & (pin == 0.0) & (gap * after < 0.0) & (troubled | (abs(gap) < 0.02))
    at_rest = settled & (pin * gap > 0.0)
    presses = pin * after < KINK_OFFSET
    done = (settled & (pin == 0.0) & ~crossing) | (at_rest & presses & (pin < 0.0) & is_checked)
    m.pin[0] = where(crossing, where(gap > 0.0, 1.0, -1.0), where(at_rest & ~done, where(presses, -pin, 0.0), pin))
    if any_of(~(m.pin[0] == pin)):
        call(m.newton, m.frame)
    return done


@compiled
def _lengthen(s: Search, crawling: Mask) -> None:
    """Take these lanes' steps from the exact Hessian, with little more of Fisher's than makes it positive definite.

    Where a prediction is far above its observation the objective is nearly flat, which Fisher's matrix cannot know.
    """
    m = s.machine
    for blend in (0.003, 0.02, 0.1, 0.4):
        m.blend[0] = where(crawling, blend, m.blend[0])
        call(m.newton, m.frame)
        crawling &= m.is_exact[0] == 0.0
        if not any_of(crawling):
            break
    m.blend[0] = 0.0


@compiled
def evaluate_block(s: Search, block: int, group: int, is_warm: bool) -> None:
    """Fill the trial record of one class of a block."""
    m, at = s.machine, (block * s.machine.class_count + group) * s.machine.record_size
    old, new = s.accepted + at, s.trial + at
    possible = enter_class(s, block, group)
    if not any_of(possible):
        clear(new, m.record_size)
        new[OFV], new[WEIGHT] = INFINITY, 0.0
        return
    for i in range(m.mode_count):
        given = old[m.record_modes + i]
        m.modes[i] = where(abs(given) < 1e6, given, 0.0) if s.has_ebes and not m.is_first_order else splat(0.0)
    if m.is_first_order:
        m.pin[0] = 0.0
        walk(m, m.full, block, m.jets, False)
        call(m.newton, m.frame)
    else:
        find_ebes(s, block, possible, is_warm and anticipate(s, old), splat(INFINITY - INFINITY))
    _conclude(s, block, new)
    # Where the density is symmetric in an eta, a search from 0 can end on a saddle, and Laplace's OFV has no value.
    for attempt in range(SADDLE_ATTEMPTS if m.is_laplace and not is_warm else 0):
        astride = possible & ~possible
        for i in range(m.mode_count):
            astride |= abs(m.modes[i]) < 1e-9
        astride &= possible & (m.inner[0] < INFINITY) & (m.is_exact[0] == 0.0) & ~(new[OFV] < INFINITY)
        if not any_of(astride):
            break
        for i in range(m.mode_count):
            m.modes[i] += where(astride, 0.1 * s.offsets[attempt * m.mode_count + i], 0.0)
        find_ebes(s, block, astride, False, splat(INFINITY - INFINITY))
        _conclude(s, block, new)


@inlined
def _conclude(s: Search, block: int, record: Run) -> None:
    """Fill a record from the sums that the search for the EBEs has left."""
    m = s.machine
    call(m.invert, m.frame)
    row, jets, population = m.rows + m.block_starts[block] * m.row_size, m.jets, m.population
    for _ in range(m.block_starts[block + 1] - m.block_starts[block]):
        if any_of(row[MDV] == 0.0):
            call(m.accumulate, m.frame, row, jets, population)
        row, jets, population = row + m.row_size, jets + m.jet_count, population + m.jet_count
    call(m.conclude, m.frame, record)
