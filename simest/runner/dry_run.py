"""A dry run: the count of fits, and the time and disk that a trial of a few of them predicts."""

import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from tqdm import tqdm

from simest.runner.backlog import Backlog
from simest.runner.crew import Compiling
from simest.runner.executor import Start, attached, start_of
from simest.runner.options import RunOptions
from simest.runner.pace import LONG_SECONDS, RAY_START, RAY_STOP, Work, cores_of, most_threads
from simest.runner.targets import Target, opened, store_predictions
from simest.runner.trial import Trial, trial_of
from simest.runner.worker import engine_faults
from simest.store.folder import Folder

TRIAL_SECONDS = 4.0
REHEARSED_SECONDS = 600.0  # of fitting; the pages of a longer study are lost in its error
WRITINGS = 3  # a row is staged, read back and encoded
READINGS = 2  # a report's queries over a fit, as a multiple of encoding its rows; most read none of its subjects


def forecast(targets: list[Target], backlogs: list[Backlog], options: RunOptions, checking: float) -> str:
    """Return what running these backlogs would take, after `checking` seconds. Their stores are not written."""
    own = [backlog for backlog in backlogs if not backlog.holds_refits]
    missing, total = sum(backlog.to_run for backlog in own), sum(backlog.study.fit_count for backlog in own)
    fits = sum(backlog.to_run for backlog in backlogs)
    starts = {start_of(one.study, options, fits, one.interrupted) for one in backlogs if one.to_run}
    threads = most_threads() if starts == {Start.THREADS} else 1
    with Compiling().watched() as compiling:
        with engine_faults():
            budget = TRIAL_SECONDS / len(backlogs)
            tried = (one for one in backlogs if one.to_run or options.report)
            trials = {one: trial_of(one.study, budget, threads, compiling) for one in tried}
        costs = {one: one.to_run * (trial.fitting + WRITINGS * trial.writing) for one, trial in trials.items()}
        seconds, here = sum(costs.values()), sum(cost / trials[one].speedup for one, cost in costs.items())
        work, datasets = Work(seconds, seconds / here if here else 1), max(one.positions for one in backlogs)
        if Start.RAY in starts or (options.workers is None and work.is_for_ray(datasets)):
            workers, fitting = _on_ray(work, options, datasets, at_once=Start.RAY in starts)
        else:
            workers, fitting = min(threads, datasets) if work.speedup > 1 else 1, work.here
        reporting = 0.0
        if options.report:
            reporting = READINGS * sum(one.study.fit_count * trial.writing for one, trial in trials.items())
            if fitting < REHEARSED_SECONDS:
                before = compiling.seconds
                reporting += _report_seconds(targets, trials) - (compiling.seconds - before)

    elapsed = checking + fitting + reporting
    besides = f", with {fits - missing:,} exact refits" if fits > missing else ""
    lines = [
        f"Dry run: {total:,} fits in {sum(backlog.study.scenario_count for backlog in own):,} scenarios; "
        f"{total - missing:,} are stored and {missing:,} are to run{besides}.",
        f"Estimated time: {_duration(elapsed)} in all, on CPUs like this machine's. The fits take {_duration(fitting)} "
        f"with {workers} worker{'s' * (workers > 1)}{f' ({_duration(seconds)} with one)' * (workers > 1)}.",
    ]
    if compiling.seconds:
        lines.append(
            f"With compiling: {_duration(elapsed + compiling.seconds)}. This dry run has done that for this machine."
        )
    size = sum(one.to_run * trial.size for one, trial in trials.items())
    return "\n".join([*lines, f"Estimated disk: {tqdm.format_sizeof(size, 'B')}."])


def _on_ray(work: Work, options: RunOptions, datasets: int, at_once: bool) -> tuple[int, float]:
    """Return the workers that Ray would keep busy, and the time with its start and its end."""
    from simest.runner.cluster import local_cpus

    workers = min(options.workers or local_cpus(), datasets)
    cores = cores_of(workers if attached(options) else min(workers, local_cpus()), on_cluster=attached(options))
    if not at_once:
        return workers, work.on_ray(cores)
    is_worth_timing = not attached(options) and work.seconds / cores < LONG_SECONDS
    return workers, work.seconds / cores + (
        _ray_seconds(min(workers, local_cpus())) if is_worth_timing else RAY_START + RAY_STOP
    )


def _ray_seconds(workers: int) -> float:
    """Return how long this machine takes to start a Ray with so many actors, and to stop it."""
    began = time.perf_counter()
    import ray

    from simest.runner.actor import StudyActor
    from simest.runner.cluster import connect

    with connect("local"):
        remote: Any = ray.remote(num_cpus=0)(StudyActor)
        actors = [remote.remote("") for _ in range(workers)]
        ray.get([actor.__ray_ready__.remote() for actor in actors])
    return time.perf_counter() - began


def _report_seconds(targets: list[Target], trials: dict[Backlog, Trial]) -> float:
    """Return the time for a report on the trials' rows, which has the figures that the real one will have."""
    began = time.perf_counter()
    from simest.report import write_report

    rows = {backlog.study: trial.rows for backlog, trial in trials.items()}
    with tempfile.TemporaryDirectory() as folder:
        copies = [own._replace(folder=Folder(Path(folder, own.label))) for own in targets]
        with opened(copies, confirm=lambda _: None) as stores:
            for job in (own.job for own in stores.values() if own.job.study in rows):
                job.writer.commit(0, job.study.fit_names, [rows[job.study]])
        store_predictions(copies)
        with suppress(Exception):  # so few rows may not bear an analysis, which says nothing against the study
            write_report(folder)
    return time.perf_counter() - began


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3_600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:.1f} seconds"
