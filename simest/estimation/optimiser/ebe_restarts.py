"""Restarting the search for each EBE, since a subject's conditional density may have several modes."""

from simest.estimation.optimiser.ebe import (
    FIRST_RADIUS,
    INFINITY,
    distance_from_known,
    enter_class,
    find_ebes,
    squared_length,
)
from simest.estimation.optimiser.state import MOST_AXES, OTHER_MODES, Search
from simest.kernels.machine import INNER, OFV
from simest.kernels.simd.lanes import (
    any_of,
    clear,
    compiled,
    copy,
    inlined,
    lane_sum,
    larger,
    smaller,
    splat,
    sqrt,
    where,
)
from simest.kernels.simd.memory import Lanes, Mask, Run

TWIN_DISTANCES = (1.2, -1.2, 0.4, -0.4)  # in prior SDs
SAME_MODE, DISTINCT = 0.02, 0.05  # squared distances between two modes


@inlined
def _axis_count(s: Search) -> int:
    return min(s.machine.mode_count, MOST_AXES)


@inlined
def plain_start_count(s: Search) -> int:
    """Return how many starts a subject gets that shows no second mode."""
    return 3 + 2 * _axis_count(s)


@inlined
def is_lower(s: Search, known: Lanes, distance: Lanes) -> Mask:
    return s.machine.inner[0] < known - where(distance > 1e-4, 1e-4, 0.05)


@compiled
def restart_block(s: Search, block: int, group: int, is_wide: bool) -> None:
    """Search again from 0 and, if wide, from other points. Put any lower modes in the accepted record.

    A wide restart tries both ways along each eta, and then along the direction that the data determine least, where
    the flip-flop twin of a mode lies. It goes on to nearer twins and to `offsets` in a block that shows a second mode.
    Of many etas several are moved at once, and then one at a time if that leads to another mode.
    """
    m, count, axes = s.machine, s.machine.mode_count, _axis_count(s)
    at = block * m.class_count + group
    record = s.accepted + at * m.record_size
    possible = enter_class(s, block, group) & (s.present[block] > 0.0)
    if not any_of(possible):
        return
    first = known = where(record[OFV] < INFINITY, record[INNER], INFINITY)
    copy(record + m.record_modes, s.known, count)
    is_rugged, unconfirmed = m.full.time_size > 1, possible
    for start in range(1 + 2 * axes + len(TWIN_DISTANCES) + s.offset_count if is_wide else 1):
        if start >= plain_start_count(s) and not is_rugged:
            break
        set_start(s, record, start)
        axis = (start - 1) // 2
        for turn in range(count + 1):
            find_ebes(s, block, possible, False, known)
            value, distance = m.inner[0] - 0.5 * m.decrement[0], distance_from_known(s)
            if start <= 2 * axes and not turn:  # these starts owe nothing to the mode in use
                unconfirmed &= ~(distance < SAME_MODE)
            lower, strays = possible & is_lower(s, known, distance), possible & (distance > DISTINCT)
            if s.keeps_other_modes and any_of(strays):
                _remember(s, at, where(strays, where(lower, known, value), INFINITY), lower)
            for i in range(count):
                s.known[i] = where(lower, m.modes[i], s.known[i])
            is_rugged |= any_of(strays & (value < known + 10.0))
            known = where(lower, smaller(value, m.inner[0]), known)
            is_shared = 0 < start <= 2 * axes and axis + axes < count
            if not (is_shared and (turn > 0 or any_of(strays)) and axis + turn * axes < count):
                break
            copy(s.known, m.modes, count)
            m.modes[axis + turn * axes] = FIRST_RADIUS if start % 2 else -FIRST_RADIUS
    copy(s.known, record + m.record_modes, count)
    s.unconfirmed += int(lane_sum(where(unconfirmed, 1.0, 0.0)))
    s.improved += int(lane_sum(where(possible & (known < first), 1.0, 0.0)))


@inlined
def other_modes_of(s: Search, at: int, k: int) -> Run:
    return s.other_modes + (at * OTHER_MODES + k) * (s.machine.mode_count + 1)


@compiled
def _remember(s: Search, at: int, height: Lanes, is_replaced: Mask) -> None:
    """Keep the higher of the mode just found and the one known, if it is new and among the lowest."""
    count, highest = s.machine.mode_count, splat(-INFINITY)
    for i in range(count):
        s.anchor[i] = where(is_replaced, s.known[i], s.machine.modes[i])
    for k in range(OTHER_MODES):
        other, distance = other_modes_of(s, at, k), splat(0.0)
        for i in range(count):
            distance += (other[1 + i] - s.anchor[i]) * (other[1 + i] - s.anchor[i])
        height, highest = where(distance < DISTINCT, INFINITY, height), larger(highest, other[0])
    for k in range(OTHER_MODES):
        other = other_modes_of(s, at, k)
        takes = (other[0] == highest) & (height < highest)
        other[0], height = where(takes, height, other[0]), where(takes, INFINITY, height)
        for i in range(count):
            other[1 + i] = where(takes, s.anchor[i], other[1 + i])


@compiled
def set_start(s: Search, record: Run, start: int) -> None:
    m, count, axes = s.machine, s.machine.mode_count, _axis_count(s)
    twin = start - 2 * axes - 1
    clear(m.modes, count)
    if twin >= len(TWIN_DISTANCES):
        for i in range(count):
            m.modes[i] = s.offsets[(twin - len(TWIN_DISTANCES)) * count + i]
    elif twin >= 0:
        covariance, widest = record + (m.record_modes + count), splat(0.0)  # a lower triangle, by rows
        for j in range(count):
            is_widest = covariance[j * (j + 3) // 2] > widest
            widest = where(is_widest, covariance[j * (j + 3) // 2], widest)
            for i in range(count):
                m.modes[i] = where(is_widest, covariance[max(i, j) * (max(i, j) + 1) // 2 + min(i, j)], m.modes[i])
        scale = TWIN_DISTANCES[twin] / sqrt(squared_length(m.modes, count))
        for i in range(count):
            m.modes[i] = where(widest > 0.0, s.known[i] + scale * m.modes[i], 0.0)
    elif start:
        for i in range(count):
            if i % axes == (start - 1) // 2:
                m.modes[i] = FIRST_RADIUS if start % 2 else -FIRST_RADIUS
