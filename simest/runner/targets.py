"""The stores that a study fills: its own, its parts' and its exact refits'."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from simest.runner.backlog import Backlog, check_parent
from simest.runner.worker import Job
from simest.store import open_store
from simest.store.folder import Folder
from simest.store.lease import Lease
from simest.store.manifest import write_manifest
from simest.store.store import PREDICTIONS, PREDICTIONS_FILE, REFITS
from simest.study import Study
from simest.study.exact_refits import exact_refits


class Target(NamedTuple):
    """A study, one of its parts or its exact refits, and the folder that it fills."""

    label: str
    study: Study
    folder: Folder
    holds_refits: bool = False

    def backlog(self, afresh: bool = False) -> Backlog:
        return Backlog(self.study, self.folder, afresh, self.holds_refits)


class Opened(NamedTuple):
    """A store that is ready for rows."""

    backlog: Backlog
    job: Job
    lease: Lease


def targets_of(study: Study, folder: Folder, afresh: bool, label: str = "") -> Iterator[Target]:
    """Yield a study after its parts, and before its refits."""
    if study.parts:
        check_parent(study, folder, afresh)
    for name, part in study.parts.items():
        yield from targets_of(part, folder / name, afresh, f"{label}/{name}".lstrip("/"))
    yield Target(label, study, folder)
    if refits := exact_refits(study):
        yield Target(f"{label}/{REFITS}".lstrip("/"), refits, folder / REFITS, holds_refits=True)


@contextmanager
def opened(targets: list[Target], confirm: Callable[[Iterable[Backlog]], None]) -> Iterator[dict[str, Opened]]:
    """Hold the targets' leases, and yield by label those that take rows. `confirm` may refuse before any is changed."""
    with ExitStack() as stack:
        leases = {own.label: stack.enter_context(Lease(own.folder)) for own in targets}
        # Looked at anew under the lease: another run may have written since the first check.
        backlogs = {own.label: own.backlog() for own in targets if not own.study.parts}
        confirm(backlogs.values())
        backlogs = {label: backlog.reopened(leases[label].token) for label, backlog in backlogs.items()}
        parents = [(own.folder, check_parent(own.study, own.folder)) for own in targets if own.study.parts]
        stores = {
            label: Opened(own, Job(own.study, own.begin(leases[label].token), own.keys), leases[label])
            for label, own in backlogs.items()
        }
        for folder, manifest in parents:
            write_manifest(folder, manifest)
        yield stores


def store_predictions(targets: list[Target]) -> None:
    """Keep the first-order standard errors, which the report sets beside the empirical ones."""
    from simest.optimal_design.study_predictions import predicted_errors

    for own in targets:
        if not (own.study.parts or own.holds_refits) and (errors := predicted_errors(own.study)):
            open_store(own.folder.location).replace_files(PREDICTIONS, {PREDICTIONS_FILE: json.dumps(errors).encode()})
