"""How the survey times a call, and what it keeps of a case."""

import math
import time
import tracemalloc
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

ALLOWANCE = 1e-4  # seconds for a call's arguments and result
PARSING = 0.02  # seconds for a model's text, which is read once
PLANNING = 1e-3  # seconds for a design's keys
REPEAT_SECONDS = 0.05


class Timing(NamedTuple):
    case: str
    interface: str
    ms: float
    need_ms: float
    peak_mb: float = math.nan
    remark: str = ""


type Cases = Iterator[tuple[str, Callable[[str], Iterable[Timing]]]]  # each does nothing until it is given its name


class Measured(NamedTuple):
    seconds: float
    compiled: float
    peak_mb: float
    result: Any

    def against(self, case: str, need: float, remark: str = "") -> Timing:
        return Timing(case, "Python", 1000 * self.seconds, 1000 * (need + ALLOWANCE), self.peak_mb, remark)


class Bench(NamedTuple):
    """What all cases share. `clock` adds up the seconds in compiled code."""

    seed: int
    folder: Path
    clock: list[float]
    is_full: bool

    @property
    def many(self) -> int:
        """The subjects of a large trial."""
        return 10_000 if self.is_full else 2_000

    def measure(self, work: Callable[[], Any]) -> Measured:
        """Return the least CPU time of a few calls, after one that may compile."""
        result, peak = work(), math.nan
        if self.is_full:
            tracemalloc.start()
            work()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        runs: list[tuple[float, float]] = []
        while sum(seconds for seconds, _ in runs) < REPEAT_SECONDS:
            self.clock[0], began = 0.0, time.process_time()
            work()
            runs.append((time.process_time() - began, self.clock[0]))
        return Measured(*min(runs), peak / 1e6, result)
