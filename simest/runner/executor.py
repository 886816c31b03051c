"""Who does a run's work: this process, or Ray."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from enum import Enum, auto
from typing import TYPE_CHECKING

from simest.errors import StudyError
from simest.runner.crew import BATCH_SECONDS, PARTING_SECONDS, Compiling, Crew, Speed, own_copy
from simest.runner.options import RunOptions
from simest.runner.scheduler import Scheduler
from simest.runner.worker import Job, Worker
from simest.study import Replicator, Study

if TYPE_CHECKING:
    from simest.runner.pool import Pool

ISOLATED_FITS = 5_000  # with so many, the user's functions run on Ray alone, where a crash or a hang costs one fit
MAX_WORKERS_PER_CPU = 8
type Show = Callable[[int], None]


class Start(Enum):
    """Where a study's first fits are made."""

    MAIN_THREAD = auto()
    THREADS = auto()
    RAY = auto()


def start_of(study: Study, options: RunOptions, fits: int, interrupted: bool) -> Start:
    if options.workers == 0:
        return Start.MAIN_THREAD
    # What ended the last run may have been a replicate, which only Ray can isolate.
    if options.workers or interrupted or attached(options) or (study.functions and fits >= ISOLATED_FITS):
        return Start.RAY
    return Start.MAIN_THREAD if study.functions else Start.THREADS  # the user's functions may not bear threads


class Executor:
    """This process, and a Ray that is started once it would end the run sooner, and then kept."""

    def __init__(self, stack: ExitStack, fits: int) -> None:
        self._stack, self._fits_left = stack, fits
        self._pool: Pool | None = None
        self._has_actors = False

    def work(self, job: Job, scheduler: Scheduler, options: RunOptions, interrupted: bool, show: Show) -> None:
        start = start_of(job.study, options, self._fits_left, interrupted)
        self._fits_left = max(self._fits_left - scheduler.fits_left, 0)
        if options.workers == 0:
            self._work_alone(job, scheduler, show, None)
        elif start is Start.THREADS and not self._has_actors:
            self._work_with_threads(job, scheduler, options, show)
        elif start is Start.MAIN_THREAD and not self._pool:
            with Compiling().watched() as compiling:
                self._work_alone(job, scheduler, show, Speed(scheduler, compiling, may_wait=True))
        if not scheduler.finished:
            with ExitStack() as stack:
                if not (self._pool or scheduler.done or interrupted or attached(options)):
                    stack.enter_context(_compiling_ahead(job.study))
                self._work_on_ray(job, scheduler, options, show)

    def _is_for_ray(self, speed: Speed, scheduler: Scheduler) -> bool:
        work = speed.of(scheduler.fits_left + self._fits_left)
        return work is not None and work.is_for_ray(scheduler.datasets_left + self._fits_left)

    def _work_alone(self, job: Job, scheduler: Scheduler, show: Show, speed: Speed | None) -> None:
        """Work to the end or, given a `speed` to follow, until Ray pays."""
        worker = Worker(job)
        show(1)
        while batch := scheduler.take(workers=1):
            scheduler.record(batch, worker.run(batch, BATCH_SECONDS) if speed else worker.run(batch))
            show(1)
            if speed:
                speed.look()
                if self._is_for_ray(speed, scheduler):
                    return

    def _work_with_threads(self, job: Job, scheduler: Scheduler, options: RunOptions, show: Show) -> None:
        with Compiling().watched() as compiling, Crew(job, scheduler, options.timeout, compiling) as crew:
            while not (scheduler.finished or crew.needs_ray or self._pool or self._is_for_ray(crew.speed, scheduler)):
                show(crew.size)
                crew.wait()
                crew.look()

            def hand_over(actors: int) -> None:
                if actors:
                    crew.dismiss()
                crew.look()
                show(actors or crew.size)

            if not scheduler.finished:
                self._work_on_ray(job, scheduler, options, hand_over)

    def _work_on_ray(self, job: Job, scheduler: Scheduler, options: RunOptions, show: Show) -> None:
        def note(actors: int) -> None:
            self._has_actors |= bool(actors)
            show(actors)

        self._pool = self._pool or self._start(options)
        self._pool.drive(job, scheduler, options.workers, options.timeout, note)

    def _start(self, options: RunOptions) -> Pool:
        from simest.runner.cluster import connect
        from simest.runner.pool import Pool

        cpus = os.process_cpu_count() or 1
        if not attached(options) and (options.workers or 0) > MAX_WORKERS_PER_CPU * cpus:
            raise StudyError(f"workers is {options.workers}, on a machine with {cpus} CPUs. Ask for fewer.")
        pool = Pool(own=self._stack.enter_context(connect(options.address)))
        self._stack.callback(pool.close)
        return pool


@contextmanager
def _compiling_ahead(study: Study) -> Iterator[None]:
    """Fill the cache that this machine's actors share, while they start."""

    def warm(own: Study) -> None:
        with suppress(Exception):  # the actors will meet it, and say what it means
            Replicator(own).warm()

    thread = threading.Thread(target=warm, args=[study if study.functions else own_copy(study)], daemon=True)
    thread.start()
    try:
        yield
    finally:
        thread.join(PARTING_SECONDS)


def attached(options: RunOptions) -> bool:
    """Whether a run would use a Ray that is not its own."""
    ray = sys.modules.get("ray")
    return (options.address or os.environ.get("RAY_ADDRESS") or "local") != "local" or bool(
        ray and ray.is_initialized()
    )
