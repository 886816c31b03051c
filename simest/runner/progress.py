"""The progress bar, and the same news for `simest status`."""

import sys

from tqdm import tqdm

from simest.runner.schedule import Schedule
from simest.store.lease import Lease

_FORMAT = "{desc}{percentage:3.0f}%|{bar}| {n:,}/{total:,} fits, {rate_noinv_fmt}, {remaining} left{postfix}"
LOG_SECONDS = 10.0  # between updates when nobody watches


class Bar:
    """Shows a schedule's fits, rate, failures and time left, for a `with` block."""

    def __init__(self, label: str, total: int, schedule: Schedule, lease: Lease) -> None:
        self._schedule, self._lease, self._workers = schedule, lease, 0
        self._bar = tqdm(
            desc=f"{label} " if label else "",
            total=total,
            initial=min(schedule.done, total),
            unit=" fits",
            bar_format=_FORMAT,
            miniters=0,
            mininterval=0.2 if sys.stderr.isatty() else LOG_SECONDS,
            smoothing=0,
            dynamic_ncols=True,
            postfix="starting",
        )

    def __enter__(self) -> "Bar":
        return self

    def __exit__(self, *_: object) -> None:
        self.show(self._workers)
        self._bar.close()

    def show(self, workers: int) -> None:
        bar, schedule = self._bar, self._schedule
        if workers and not self._workers and bar.n == bar.initial:
            bar.start_t = bar.last_print_t = bar._time()  # starting and compiling say nothing about the rate
        self._workers = workers
        done = min(schedule.done, bar.total)
        crew = f"{workers} worker{'s' * (workers > 1)}" if workers else "waiting for a worker to start and compile"
        bar.set_postfix_str(f"{schedule.failed:,} failed, {crew}", refresh=False)
        bar.update(done - bar.n)
        self._lease.news = {"done": done, "total": bar.total, "workers": workers}
