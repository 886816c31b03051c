"""A run from start to end."""

import os
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

import simest
from simest.analysis import check_report
from simest.analysis.fit_messages import statistic_faults
from simest.errors import StudyError
from simest.runner.backlog import Backlog
from simest.runner.evidence import confirm
from simest.runner.executor import Executor
from simest.runner.options import RunOptions
from simest.runner.progress import Bar
from simest.runner.scheduler import Scheduler
from simest.runner.targets import Target, opened, store_predictions, targets_of
from simest.store import open_store
from simest.store.folder import Folder
from simest.store.maintenance import remove_store
from simest.store.manifest import read_manifest
from simest.study import Study

if TYPE_CHECKING:
    from simest.analysis.results import Results


def run(
    study: Study | Mapping[str, object] | str | os.PathLike[str],
    out: str | os.PathLike[str] = "results",
    *,
    workers: int | None = None,
    address: str | None = None,
    timeout: float = RunOptions.timeout,
    report: bool = True,
    dry_run: bool = False,
    overwrite: bool = False,
) -> Results | None:
    """Add to `out` the fits of a study that it lacks, write the report, and return `simest.open_results(out)`.

    `study` is a Study, its keys, a study file or a packaged name. `out` is a folder or an s3:// address. `workers=0`
    runs in this process; by default a study starts here too, and moves to Ray if that ends it sooner. `address` names
    a Ray cluster. A fit that takes over `timeout` seconds counts as failed until the next run. `dry_run`
    only prints what the run would take, and returns None. `overwrite` first removes the results that `out` holds.

    >>> study = {"model": "oral1", "design": "rich", "factors": {"N": [12, 24]}, "replicates": 2}
    >>> len(simest.run(study, "tiny", report=False).fits)
    4
    """
    began, options = time.perf_counter(), RunOptions(out, workers, address, timeout, report, dry_run, overwrite)
    if not isinstance(study, Study):
        study = Study.from_mapping(study) if isinstance(study, Mapping) else Study.from_file(study)
    run_all([(study, options)], began)
    return None if dry_run else simest.open_results(out)


def run_all(runs: Sequence[tuple[Study, RunOptions]], began: float | None = None) -> None:
    """Run studies one after another, on one Ray. All are checked against their outputs before the first starts.

    `began` is when the command did, by `time.perf_counter`. A dry run counts the time since then.
    """
    began = began or time.perf_counter()
    if len({options.address for _, options in runs}) > 1:
        raise StudyError("A sweep runs on one Ray, so address cannot vary. Run one command for each cluster.")
    runs = [(_continued(study, options), options) for study, options in runs]
    missing, confirmed, targets = 0, set[object](), []
    for study, options in runs:
        check_report(study)
        targets.append(list(targets_of(study, Folder(options.out), options.overwrite)))
        backlogs = [own.backlog(options.overwrite) for own in targets[-1] if not own.study.parts]
        _confirm(backlogs, confirmed)
        missing += sum(backlog.to_run for backlog in backlogs)
        for note in study.notes:
            _say(f"Note: {note}")
        if options.dry_run:
            from simest.runner.dry_run import forecast

            checking = time.perf_counter() - began
            estimate = forecast(targets[-1], backlogs, options, checking)  # first, as it must see all that compiles
            _preview(targets[-1])
            print(estimate)
            began = time.perf_counter()
    with ExitStack() as stack:
        executor = Executor(stack, missing)
        for (study, options), stores in zip(runs, targets, strict=True):
            if not options.dry_run:
                _fill(study, stores, options, executor, confirmed)
    for (study, options), stores in zip(runs, targets, strict=True):
        if options.report and not options.dry_run:
            from simest.report import write_report

            store_predictions(stores)
            print(f"Report: {write_report(Folder(options.out).location, modules=study.folder)}")


def _preview(targets: list[Target]) -> None:
    from simest.optimal_design.study_predictions import preview

    for own in targets:
        if not (own.study.parts or own.holds_refits) and (lines := preview(own.study)):
            print(f"{own.label}: " * bool(own.label) + "\n".join(lines), flush=True)


def _continued(study: Study, options: RunOptions) -> Study:
    stored = None if options.overwrite else read_manifest(Folder(options.out))
    return study.continuing(stored["study"]) if stored else study


def _confirm(backlogs: Iterable[Backlog], confirmed: set[object]) -> None:
    """Check stores by recomputing, each only once while its rows stay the same."""
    for backlog in backlogs:
        state = backlog.study, backlog.folder.location, frozenset(backlog.committed), tuple(backlog.store.pieces)
        if backlog.needs_evidence and state not in confirmed:
            _say(f"{backlog.folder}: checking that a few stored fits come out the same.")
            confirm(backlog)
            confirmed.add(state)


def _fill(study: Study, targets: list[Target], options: RunOptions, executor: Executor, confirmed: set[object]) -> None:
    top = Folder(options.out)
    if options.overwrite:
        for folder in (own.folder for own in targets[::-1] if not own.holds_refits):
            if remove_store(folder):
                _say(f"Removed the results in {folder}. If this run stops, leave out overwrite to resume it.")
    with opened(targets, partial(_confirm, confirmed=confirmed)) as stores:
        added = failed = refitted = 0
        for label, (backlog, job, lease) in stores.items():
            scheduler = Scheduler(backlog, list(backlog.store.pieces))
            if not scheduler.finished:
                with Bar(label, job.study.fit_count, scheduler, lease) as bar:
                    executor.work(job, scheduler, options, backlog.interrupted, bar.show)
            if backlog.holds_refits:
                refitted += backlog.finish()
            else:
                added, failed = added + backlog.finish(), failed + scheduler.failed
    _say(f"{top}: {study.fit_count:,} fits are stored. This run added {added:,}, and saw {failed:,} fail.")
    if refitted:
        _say(f"It made {refitted:,} of them again exactly, to show how much of a bias is the method's.")
    for label, (backlog, _, _) in stores.items():
        for fault in statistic_faults(open_store(backlog.folder.location)) if backlog.study.functions else ():
            _say(f"Note: {label}: {fault}" if label else f"Note: {fault}")


def _say(message: str) -> None:
    print(message, file=sys.stderr)
