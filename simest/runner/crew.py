"""Threads of the driver that fit while there is no Ray. They gain because compiled calls release the GIL."""

import pickle
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from simest.kernels import cache
from simest.runner.pace import USEFUL_SPEEDUP, Work, most_threads
from simest.runner.retries import HUNG
from simest.runner.scheduler import Scheduler
from simest.runner.worker import CUTOFF_SECONDS, Batch, Job, Worker, WorkerMemoryError
from simest.study import Study

BATCH_SECONDS = 0.5  # short, so that progress is seen soon and the threads stop soon
LOOK_SECONDS = 0.1
TRIAL_SECONDS = 1.0  # of fitting, before a speed is believed
PARTING_SECONDS = 2.0  # for which the end of a run waits for a thread


class Compiling:
    """Counts the compiles under way in this process, whose time says nothing of a fit's."""

    def __init__(self) -> None:
        self._under_way: list[None] = []
        self._ended = 0.0
        self.seconds = 0.0

    @property
    def last(self) -> float:
        """The latest moment at which anything compiled."""
        return time.monotonic() if self._under_way else self._ended

    @contextmanager
    def watched(self) -> Iterator[Compiling]:
        before, cache.while_compiling = cache.while_compiling, self._one
        try:
            yield self
        finally:
            cache.while_compiling = before

    @contextmanager
    def _one(self) -> Iterator[None]:
        began = time.monotonic()
        self._under_way.append(None)
        try:
            yield
        finally:
            self._ended = time.monotonic()
            self._under_way.pop()
            self.seconds += 0 if self._under_way else self._ended - began


class _Reading(NamedTuple):
    wall: float
    cpu: float
    fits: float


class Speed:
    """This process's speed on a scheduler's fits, over the stretches in which nothing compiled.

    Work is CPU time, since a busy machine slows Ray's start as much as the fits. With `may_wait` it is elapsed time:
    a user's function may be waiting for another program.
    """

    def __init__(self, scheduler: Scheduler, compiling: Compiling, may_wait: bool = False) -> None:
        self._scheduler, self._compiling, self._may_wait = scheduler, compiling, may_wait
        self._last, self._sum = self._read(), _Reading(0, 0, 0)

    def _read(self) -> _Reading:
        return _Reading(time.monotonic(), time.process_time(), self._scheduler.done)

    def look(self) -> None:
        now, last = self._read(), self._last
        if self._compiling.last > last.wall:
            self._last = now
        elif now.fits > last.fits:
            self._last = now
            self._sum = _Reading(*(total + new - old for total, new, old in zip(self._sum, now, last, strict=True)))

    def of(self, fits: int) -> Work | None:
        """Return what so many more fits would take, or None if it is too early to say."""
        wall, cpu, done = self._sum
        busy = max(cpu, wall) if self._may_wait else cpu
        return Work(busy * fits / done, max(busy / wall, 1)) if busy >= TRIAL_SECONDS else None


def own_copy(study: Study) -> Study:
    """Return a study that shares no working memory with this one, as an actor gets it."""
    copied: Study = pickle.loads(pickle.dumps(study))
    return copied


class Crew:
    """Works on a scheduler's batches during a `with` block, in which the main thread must call `look` often."""

    def __init__(self, job: Job, scheduler: Scheduler, timeout: float, compiling: Compiling) -> None:
        self._job, self._scheduler, self._timeout, self._compiling = job, scheduler, timeout, compiling
        self._threads: list[threading.Thread] = []
        self._held: dict[int, tuple[Batch, float]] = {}  # each busy thread's batch, and when it began
        self._error: BaseException | None = None
        self._began = time.monotonic()
        self.speed = Speed(scheduler, compiling)
        self.size = 1  # the threads that may take a batch
        self.needs_ray = False  # a batch has hung or run out of memory

    def __enter__(self) -> Crew:
        self._hire(self._job)
        return self

    def __exit__(self, *_: object) -> None:
        self.dismiss()
        deadline = time.monotonic() + PARTING_SECONDS
        for thread in self._threads:
            thread.join(deadline - time.monotonic())

    def dismiss(self) -> None:
        """Let each thread end after the batch that it has."""
        with self._scheduler.changed:
            self.size = 0
            self._scheduler.changed.notify_all()

    def wait(self) -> None:
        with self._scheduler.changed:
            self._scheduler.changed.wait_for(lambda: self._scheduler.finished or self._error, LOOK_SECONDS)

    def look(self) -> None:
        """Raise a thread's error, give up a batch that hangs, and keep as many threads as help."""
        if self._error:
            raise self._error
        now = time.monotonic()
        with self._scheduler.changed:
            for number, (_, since) in list(self._held.items()):
                if now - max(since, self._compiling.last) > self._timeout + CUTOFF_SECONDS:
                    self._give_up(number, f"{HUNG}: no result within the timeout of {self._timeout:g} s")
        self.speed.look()
        if self.size == len(self._threads) == 1 and now - self._began >= LOOK_SECONDS:
            self.size = min(most_threads(), self._scheduler.datasets_left)
            for _ in range(1, self.size):
                self._hire(replace(self._job, study=own_copy(self._job.study)))
        elif self.size > 1 and (work := self.speed.of(1)) and work.speedup < USEFUL_SPEEDUP:
            self.size = 1

    def _hire(self, job: Job) -> None:
        # A thread that hangs cannot be ended, so it must not keep the process alive.
        thread = threading.Thread(target=self._serve, args=(len(self._threads), job), daemon=True)
        self._threads.append(thread)
        thread.start()

    def _give_up(self, number: int, cause: str) -> None:
        """Leave the rest to Ray, whose actors can be ended until the fit to blame is known."""
        if held := self._held.pop(number, None):
            self._scheduler.give_back(held[0], None, cause)
        self.needs_ray = True
        self.dismiss()

    def _serve(self, number: int, job: Job) -> None:
        scheduler = self._scheduler
        try:
            worker = Worker(job)
            while batch := self._next(number):
                outcome = worker.run(batch, BATCH_SECONDS)
                with scheduler.changed:
                    if self._held.pop(number, None):
                        scheduler.record(batch, outcome)
        except MemoryError, WorkerMemoryError:
            with scheduler.changed:
                self._give_up(number, "out of memory")
        except BaseException as error:
            self._error = error
            self.dismiss()

    def _next(self, number: int) -> Batch | None:
        scheduler = self._scheduler
        with scheduler.changed:
            while number < self.size and not scheduler.finished:
                if batch := scheduler.take(self.size):
                    self._held[number] = batch, time.monotonic()
                    return batch
                scheduler.changed.wait()
        return None
