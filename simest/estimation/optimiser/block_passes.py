"""Passes over all blocks, which the threads of a pool share.

A block's records depend on nothing but that block, and the leader alone sums them, in order. So the result is the same
to the last bit for any number of threads.
"""

from simest.estimation.optimiser.ebe import evaluate_block
from simest.estimation.optimiser.ebe_restarts import restart_block
from simest.estimation.optimiser.screening import screen_block
from simest.estimation.optimiser.state import (
    ADAPT,
    RESTART_AT_ZERO,
    RESTART_WIDELY,
    SCREEN_ALL,
    SCREEN_SENTINELS,
    SHUT_DOWN,
    TASK_COUNT,
    WARM_EBES,
    Search,
)
from simest.kernels.simd.lanes import call, compiled, copy

WAIT = 1  # the second argument of `acquire`


@compiled
def work_on(s: Search, block: int, task: int) -> None:
    for group in range(s.machine.class_count):
        if task in (RESTART_AT_ZERO, RESTART_WIDELY):
            restart_block(s, block, group, task == RESTART_WIDELY)
        elif task in (SCREEN_ALL, SCREEN_SENTINELS):
            screen_block(s, block, group, task == SCREEN_ALL)
        elif task >= ADAPT:
            call(s.integrate, s.quadrature, (block * s.machine.class_count + group) * TASK_COUNT + task)
        else:
            evaluate_block(s, block, group, task == WARM_EBES)


@compiled
def share(s: Search, task: int) -> None:
    """Do a task on every block, with the pool's help."""
    pool = s.pool
    pool.task, pool.next_block, pool.improved, pool.unconfirmed = task, 0, 0, 0
    pool.accepted, pool.trial, pool.has_ebes, pool.tolerance = s.accepted, s.trial, s.has_ebes, s.tolerance
    for rank in range(pool.size):
        call(pool.release, pool.begun[rank])
    _take_blocks(s)
    for rank in range(pool.size):
        call(pool.acquire, pool.ended[rank], WAIT)
    s.improved += pool.improved
    s.unconfirmed += pool.unconfirmed


@compiled
def serve(s: Search) -> None:
    """Help with each task that the leader shares, until it shuts the pool down."""
    pool, m = s.pool, s.machine
    call(pool.acquire, pool.begun[s.rank], WAIT)
    while pool.task != SHUT_DOWN:
        s.accepted, s.trial, s.has_ebes, s.tolerance = pool.accepted, pool.trial, pool.has_ebes, pool.tolerance
        copy(pool.machine.parameters, m.parameters, m.parameter_count)
        m.slowest[0], m.tolerance, s.improved = pool.machine.slowest[0], pool.machine.tolerance, 0
        s.unconfirmed = 0
        _take_blocks(s)
        call(pool.acquire, pool.turn, WAIT)
        pool.improved += s.improved
        pool.unconfirmed += s.unconfirmed
        call(pool.release, pool.turn)
        call(pool.release, pool.ended[s.rank])
        call(pool.acquire, pool.begun[s.rank], WAIT)


@compiled
def _take_blocks(s: Search) -> None:
    """Claim ever shorter stretches of blocks, so that the threads end together."""
    pool, count = s.pool, s.machine.block_count
    while True:
        first, stop = 0, count
        if pool.size:
            call(pool.acquire, pool.turn, WAIT)
            first = pool.next_block
            stop = pool.next_block = min(first + 1 + (count - first) // (4 * pool.size + 4), count)
            call(pool.release, pool.turn)
        for block in range(first, stop):
            work_on(s, block, pool.task)
        if stop == count:
            return
