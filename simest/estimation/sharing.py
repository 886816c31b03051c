"""Passes over all blocks, which the threads of a crew share.

A block's records depend on nothing but that block, and the leader alone sums them, in order. So the result is the same
to the last bit for any number of threads.
"""

from simest.estimation.hunting import hunt_block
from simest.estimation.modes import conclude_block
from simest.estimation.state import DISMISSED, NARROW_HUNT, WARM_MODES, WIDE_HUNT, Search
from simest.kernels.lanes import call, compiled, copy

WAIT = 1  # the second argument of `acquire`


@compiled
def work_on(s: Search, block: int, task: int) -> None:
    for group in range(s.machine.class_count):
        if task in (NARROW_HUNT, WIDE_HUNT):
            hunt_block(s, block, group, task == WIDE_HUNT)
        else:
            conclude_block(s, block, group, task == WARM_MODES)


@compiled
def share(s: Search, task: int) -> None:
    """Do a task on every block, with the crew's help."""
    crew = s.crew
    crew.task, crew.next_block, crew.improved = task, 0, 0
    crew.accepted, crew.trial, crew.has_modes, crew.tolerance = s.accepted, s.trial, s.has_modes, s.tolerance
    for rank in range(crew.size):
        call(crew.release, crew.begun[rank])
    _take_blocks(s)
    for rank in range(crew.size):
        call(crew.acquire, crew.ended[rank], WAIT)
    s.improved += crew.improved


@compiled
def serve(s: Search) -> None:
    """Help with each task that the leader shares, until it dismisses the crew."""
    crew, m = s.crew, s.machine
    call(crew.acquire, crew.begun[s.rank], WAIT)
    while crew.task != DISMISSED:
        s.accepted, s.trial, s.has_modes, s.tolerance = crew.accepted, crew.trial, crew.has_modes, crew.tolerance
        copy(crew.machine.parameters, m.parameters, m.parameter_count)
        m.slowest[0], m.tolerance, s.improved = crew.machine.slowest[0], crew.machine.tolerance, 0
        _take_blocks(s)
        call(crew.acquire, crew.turn, WAIT)
        crew.improved += s.improved
        call(crew.release, crew.turn)
        call(crew.release, crew.ended[s.rank])
        call(crew.acquire, crew.begun[s.rank], WAIT)


@compiled
def _take_blocks(s: Search) -> None:
    """Claim ever shorter stretches of blocks, so that the threads end together."""
    crew, count = s.crew, s.machine.block_count
    while True:
        first, stop = 0, count
        if crew.size:
            call(crew.acquire, crew.turn, WAIT)
            first = crew.next_block
            stop = crew.next_block = min(first + 1 + (count - first) // (4 * crew.size + 4), count)
            call(crew.release, crew.turn)
        for block in range(first, stop):
            work_on(s, block, crew.task)
        if stop == count:
            return
