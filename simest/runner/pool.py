"""The driver's loop: keep actors busy, replace those that die or hang, and follow the cluster's size.

Ray's own retries are off. They cannot tell a lost node from a replicate that kills every worker it meets.
"""

import math
import queue
import secrets
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

import simest
from simest.errors import SimestError, StudyError
from simest.runner.actor import StudyActor, excused_seconds, pack, take_announcement
from simest.runner.cluster import check_shared
from simest.runner.schedule import Schedule
from simest.runner.worker import CUTOFF_SECONDS, Batch, Job

TICK_SECONDS = 0.25
GROW_SECONDS = 60.0  # of work left for each CPU, above which more nodes are worth their start
IDLE_SECONDS = 30.0  # after which a cluster gets an idle actor's CPU back
WRITE_SECONDS = 600.0  # allowed for putting a part together, whatever the timeout of a fit


@dataclass(eq=False)
class _Hand:
    """An actor, and what it is doing: loading the job, working on a batch, or nothing."""

    actor: Any
    name: str
    loaded: bool = False
    batch: Batch | None = None
    since: float = field(default_factory=time.monotonic)
    excused: float = 0.0  # the seconds that have been added to its deadlines
    call: Any = None  # the reference that keeps the pending call's result alive


class Pool:
    """Actors that serve one job after another. `own` says that the Ray is this command's, and cannot grow."""

    def __init__(self, own: bool) -> None:
        self._own = own
        self._hands: set[_Hand] = set()
        # On our own Ray, `workers` alone decides how many actors there are.
        self._actors: Any = ray.remote(num_cpus=0 if own else 1, max_restarts=0)(StudyActor)

    def close(self) -> None:
        for hand in list(self._hands):
            self._dismiss(hand)

    def drive(
        self, job: Job, schedule: Schedule, workers: int | None, timeout: float, show: Callable[[int], None]
    ) -> None:
        """Work through a schedule. `show` is told the number of ready workers a few times a second."""
        if not self._own:
            check_shared(job.writer.folder, job.writer.token)
        self._schedule, self._job, self._timeout = schedule, ray.put(pack(job)), timeout
        self._ended: queue.SimpleQueue[tuple[_Hand, Future[Any]]] = queue.SimpleQueue()
        self._idle: list[_Hand] = []
        self._failed_starts = 0
        for hand in self._hands:
            self._load(hand)
        next_tick = 0.0
        while not schedule.finished:
            if time.monotonic() >= next_tick:
                self._end_overdue()
                self._resize(workers)
                show(sum(hand.loaded for hand in self._hands))
                next_tick = time.monotonic() + TICK_SECONDS
            while self._idle and (batch := schedule.take(len(self._hands))):
                hand = self._idle.pop()
                hand.batch = batch
                self._await(hand, hand.actor.run.remote(batch))
            with suppress(queue.Empty):
                self._settle(*self._ended.get(timeout=TICK_SECONDS))

    def _load(self, hand: _Hand) -> None:
        hand.loaded = False
        self._await(hand, hand.actor.load.remote(simest.__version__, self._job))

    def _await(self, hand: _Hand, call: Any) -> None:
        # A callback costs the same for any number of actors, where `ray.wait` looks at them all each time.
        hand.call, hand.since, ended = call, time.monotonic(), self._ended
        call.future().add_done_callback(lambda future: ended.put((hand, future)))

    def _settle(self, hand: _Hand, future: Future[Any]) -> None:
        if hand not in self._hands:
            return
        try:
            outcome = future.result()
        except RayError as error:
            cause = error.cause if isinstance(error, RayTaskError) else error
            if isinstance(cause, SimestError):
                raise cause from None
            if not hand.loaded:
                self._count_failed_start(error)
            elif not isinstance(cause, RayError | MemoryError):
                raise
            detail = "" if isinstance(cause, RayError) else f" with {cause!r}"
            self._lose(hand, f"the worker died{detail}")
            return
        if hand.batch:
            self._schedule.record(hand.batch, outcome)
        else:
            self._failed_starts = 0
        hand.loaded, hand.batch, hand.call, hand.since = True, None, None, time.monotonic()
        self._idle.append(hand)

    def _count_failed_start(self, error: RayError) -> None:
        self._failed_starts += 1
        if self._failed_starts > 3 + 2 * len(self._hands):
            raise StudyError(f"Workers fail as they start. Check that every node has simest and memory. Ray: {error}")

    def _end_overdue(self) -> None:
        """End the actors that hang. A sound batch stops by itself after CUTOFF_SECONDS and one more slice."""
        for hand in [hand for hand in self._hands if self._overdue(hand)]:
            excused = excused_seconds(hand.name)
            hand.since, hand.excused = hand.since + excused - hand.excused, excused
            if self._overdue(hand):
                self._lose(hand, f"the worker hung: no result within the timeout of {self._timeout:g} s")

    def _overdue(self, hand: _Hand) -> bool:
        if not hand.batch:
            return False
        allowed = WRITE_SECONDS if hand.batch.pieces else self._timeout + CUTOFF_SECONDS
        return time.monotonic() - hand.since > allowed

    def _lose(self, hand: _Hand, cause: str) -> None:
        self._dismiss(hand)
        if hand.batch:
            self._schedule.give_back(hand.batch, take_announcement(hand.name), cause)

    def _dismiss(self, hand: _Hand) -> None:
        self._hands.remove(hand)
        ray.kill(hand.actor)

    def _resize(self, workers: int | None) -> None:
        """Ask for as many actors as the work can use. One that fits nowhere waits, which tells the autoscaler."""
        schedule = self._schedule
        cpus = int(ray.cluster_resources().get("CPU", 0))
        wanted = workers or max(cpus, 1)
        if not self._own:
            if not workers and schedule.seconds_left > GROW_SECONDS * cpus:
                wanted += math.ceil(wanted / 2)
            if self._idle and time.monotonic() - self._idle[0].since > IDLE_SECONDS:
                wanted = min(wanted, 1 + sum(bool(hand.batch) for hand in self._hands))
        if (surplus := len(self._hands) - wanted) > 0:
            for hand in [*(hand for hand in self._hands if not hand.loaded), *self._idle[::-1]][:surplus]:
                self._dismiss(hand)
            self._idle = [hand for hand in self._idle if hand in self._hands]
        for _ in range(min(wanted, max(schedule.fits_left, 1)) - len(self._hands)):
            name = secrets.token_hex(8)
            hand = _Hand(self._actors.remote(name), name)
            self._hands.add(hand)
            self._load(hand)
