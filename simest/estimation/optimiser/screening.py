"""Looking for any sign of a second mode, at a small share of the cost of restarting every subject.

Second modes come from the model, the design and the parameters, which subjects share, and show first in subjects who
are extreme. So each subject is searched from 0, but only the most doubtful of every stretch of blocks, packed into one
block of sentinels, from the other starts. A single sign anywhere calls for the wide restart of all.
"""

from simest.estimation.optimiser.ebe import INFINITY, distance_from_known, enter_class, find_ebes
from simest.estimation.optimiser.ebe_restarts import DISTINCT, SAME_MODE, is_lower, plain_start_count, set_start
from simest.estimation.optimiser.state import Search
from simest.kernels.machine import EVID, INNER, MDV, OFV, PROBABILITY, SCORES, SS, WEIGHT
from simest.kernels.simd.lanes import any_of, compiled, copy, inlined, lane_sum, numbers_of, splat, where
from simest.kernels.simd.memory import WIDTH, Lanes, Mask, Run

STRETCH = 8  # the most blocks for which one of sentinels stands; half as many with more than FEW_ETAS
FEW_ETAS = 3
TELLING = 30.0  # a second mode that is higher by more than this is no sign of a lower one in others
# The grounds for doubt: an eta far out, a narrow or a wide mode, large scores, and a high inner objective. The last
# alone counts in the classes to which a subject hardly belongs. Twins lie mostly beside the narrowest modes.
FAR, NARROW, WIDE, INFLUENTIAL, HIGH = range(5)
GROUNDS = (NARROW, FAR, HIGH, WIDE, NARROW, INFLUENTIAL, NARROW, FAR)


@compiled
def screen_block(s: Search, block: int, group: int, tries_zero: bool) -> None:
    """Raise `unconfirmed` at a sign of a second mode. The first block of a stretch also sees to its sentinels."""
    if s.unconfirmed:
        return
    m, record = s.machine, _record(s, block, group)
    possible = enter_class(s, block, group) & (s.present[block] > 0.0)
    if any_of(possible) and _shows_another(s, block, record, possible, 0, int(tries_zero)):
        s.unconfirmed = 1
        return
    most = STRETCH if m.mode_count <= FEW_ETAS else STRETCH // 2
    size = 1 + (m.block_count - 1) // (1 + (m.block_count - 1) // most)
    if block % size:
        return
    count = _choose(s, block, min(block + size, m.block_count), group)
    if count:
        _pack(s, count, group)
        rows, starts = m.rows, m.block_starts
        m.rows, m.block_starts = s.sentinel_rows, s.sentinel_starts
        possible = enter_class(s, 0, group)
        s.unconfirmed = int(_shows_another(s, 0, s.sentinel_record, possible, 1, plain_start_count(s)))
        m.rows, m.block_starts = rows, starts


@inlined
def _record(s: Search, block: int, group: int) -> Run:
    return s.accepted + (block * s.machine.class_count + group) * s.machine.record_size


@compiled
def _shows_another(s: Search, block: int, record: Run, possible: Mask, first: int, stop: int) -> bool:
    """Return whether any of these starts leads to another mode than the record's."""
    m, known = s.machine, record[INNER]
    if any_of(possible & ~(record[OFV] < INFINITY)):
        return True
    copy(record + m.record_modes, s.known, m.mode_count)
    for start in range(first, stop):
        set_start(s, record, start)
        find_ebes(s, block, possible, False, known)
        distance = distance_from_known(s)
        strays = (distance > DISTINCT) & (m.inner[0] < known + TELLING) if start else ~(distance < SAME_MODE)
        if any_of(possible & (strays | is_lower(s, known, distance))):
            return True
    return False


@compiled
def _choose(s: Search, first: int, stop: int, group: int) -> int:
    """Put the places of the most doubtful subjects in `sentinels`, by each ground in turn, and return how many."""
    for k in range(s.count):
        total = splat(0.0)
        for block in range(first, stop):
            record = _record(s, block, group)
            total += where(record[PROBABILITY] > 0.01, record[SCORES + k] * record[SCORES + k], 0.0)
        s.work[k] = 1.0 / (lane_sum(total) + 1e-300)
    for chosen in range(WIDTH):
        ground, most, s.sentinels[chosen] = GROUNDS[(first + chosen) % len(GROUNDS)], -INFINITY, -1
        for block in range(first, stop):
            s.anchor[0], doubts = _doubt(s, block, group, ground), numbers_of(s.anchor)
            for earlier in range(chosen):
                if s.sentinels[earlier] // WIDTH == block:
                    doubts[s.sentinels[earlier] % WIDTH] = -INFINITY
            for lane in range(WIDTH):
                if doubts[lane] > most:
                    most, s.sentinels[chosen] = doubts[lane], block * WIDTH + lane
        if s.sentinels[chosen] < 0:
            return chosen
    return WIDTH


@compiled
def _doubt(s: Search, block: int, group: int, ground: int) -> Lanes:
    m, record, doubt = s.machine, _record(s, block, group), splat(0.0)
    if ground == HIGH:
        doubt = record[INNER]
    elif ground == NARROW:
        doubt = record[OFV] - record[INNER]
    elif ground == WIDE:  # a subject with no rows has the widest mode of all, and the surest
        doubt = where(record[OFV] - record[INNER] > 1e-9, record[INNER] - record[OFV], -1e6)
    elif ground == INFLUENTIAL:
        for k in range(s.count):
            doubt += s.work[k] * record[SCORES + k] * record[SCORES + k]
    else:
        for i in range(m.mode_count):
            doubt += record[m.record_modes + i] * record[m.record_modes + i]
    if ground != HIGH:
        doubt = where(record[PROBABILITY] > 0.01, doubt, -1e6)
    return where((s.present[block] > 0.0) & (record[WEIGHT] > 0.0), doubt, -INFINITY)


@compiled
def _pack(s: Search, count: int, group: int) -> None:
    """Copy the sentinels' rows and records. As in any block, spare lanes repeat the last subject, and rows pad."""
    m, longest = s.machine, 0
    for lane in range(count):
        block = s.sentinels[lane] // WIDTH
        longest = max(longest, m.block_starts[block + 1] - m.block_starts[block])
    s.sentinel_starts[1] = longest
    for lane in range(WIDTH):
        place = s.sentinels[min(lane, count - 1)]
        block, own = place // WIDTH, place % WIDTH
        _copy_lane(_record(s, block, group), own, s.sentinel_record, lane, m.record_size)
        length = m.block_starts[block + 1] - m.block_starts[block]
        for r in range(longest):
            row = s.sentinel_rows + r * m.row_size
            _copy_lane(m.rows + (m.block_starts[block] + min(r, length - 1)) * m.row_size, own, row, lane, m.row_size)
            if r >= length:
                cells = numbers_of(row) + lane
                cells[MDV * WIDTH], cells[EVID * WIDTH], cells[SS * WIDTH] = 1.0, 2.0, 0.0


@inlined
def _copy_lane(source: Run, own: int, target: Run, lane: int, count: int) -> None:
    for k in range(count):
        numbers_of(target)[k * WIDTH + lane] = numbers_of(source)[k * WIDTH + own]
