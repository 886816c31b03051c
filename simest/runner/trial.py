"""A short trial of a study's fits, spread over its grid, from which a dry run predicts the rest."""

import itertools
import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean
from typing import NamedTuple

import pyarrow as pa

from simest.runner.crew import Compiling, own_copy
from simest.runner.pace import USEFUL_SPEEDUP
from simest.store.part_writer import join, parquet_writer, without_partition
from simest.store.pieces import Tables
from simest.study import Replicator, Request, Study

FEWEST_SCENARIOS = 8  # tried even past the budget, up to ten times that: a grid's costs can differ a hundredfold
MOST_VISITS = 32  # scenarios among which the budget is shared
GROWTH = 8  # of the datasets that are made together, from one call to the next
THREAD_SHARE = 0.15  # of the budget, for the trial of threads
_GOLDEN = (5**0.5 - 1) / 2  # its multiples cover a grid evenly, wherever the trial stops


class Trial(NamedTuple):
    """The figures are for one fit."""

    fitting: float  # seconds
    writing: float
    size: float  # bytes
    speedup: float  # from threads
    rows: Tables


def trial_of(study: Study, budget: float, threads: int, compiling: Compiling) -> Trial:
    """Fit for about `budget` seconds, not counting what `compiling` sees."""
    replicator, chunks = Replicator(study), []
    replicator.warm()
    timed: list[tuple[Request, float]] = []

    def seconds_for(index: int, replicates: range) -> float:
        request = study.scenario(index), replicates, study.fit_names
        began = time.perf_counter() - compiling.seconds
        chunks.append(replicator.run([request]))
        timed.append((request, time.perf_counter() - compiling.seconds - began))
        return timed[-1][1]

    count, costs, spent = study.scenario_count, list[float](), 0.0
    for index in _spread(count):
        # A scenario's first dataset pays for its set-up, and the others are cheaper the more are made together.
        done, own, each, more = 0, 0.0, 0.0, 1
        while more > 0:
            seconds = seconds_for(index, range(done, done + more))
            done, own, each = done + more, own + seconds, seconds / more
            affordable = int((budget / min(count, MOST_VISITS) - own) / each)
            more = min(study.replicates - done, GROWTH * more, affordable if affordable >= more else 0)
        costs.append(own + (study.replicates - done) * each)
        spent += own
        if spent > budget * (1 if len(costs) >= FEWEST_SCENARIOS else 10):
            break

    tables, size, began = join(chunks, study.schemas), 0, time.perf_counter()
    for rows in tables.values():
        stream = pa.MockOutputStream()
        with parquet_writer(stream, without_partition(rows.schema)) as writer:
            writer.write_table(rows.combine_chunks().select(writer.schema.names))
            size += stream.size()  # before the footer, which a real part shares among thousands of fits
    fits, writing = len(tables["fits"]), time.perf_counter() - began
    speedup = _speedup(study, timed, THREAD_SHARE * budget, min(threads, count * study.replicates))
    return Trial(fmean(costs) / study.replicates / len(study.fit_names), writing / fits, size / fits, speedup, tables)


def _spread(count: int) -> Iterator[int]:
    """Yield each number below `count` once, so that any first few lie evenly among them."""
    step = next(own for own in itertools.count(max(round(_GOLDEN * count), 1)) if math.gcd(own, count) == 1)
    return ((count // 2 + k * step) % count for k in range(count))


def _speedup(study: Study, timed: Sequence[tuple[Request, float]], budget: float, threads: int) -> float:
    """Return how many times as fast some of the timed requests go if every thread makes them."""
    if threads == 1:
        return 1.0
    largest_first = sorted(timed, key=lambda own: -len(own[0][1]))
    ends = itertools.accumulate(seconds for _, seconds in largest_first)
    requests = [request for request, _ in largest_first[: 1 + sum(end < budget for end in ends)]]

    def run(own: Study) -> None:
        replicator = Replicator(own)
        for scenario, replicates, names in requests:
            replicator.run([(scenario, replicates, names)])

    copies = [own_copy(study) for _ in range(threads)]
    for own in copies:
        for scenario, _, _ in requests:
            own.experiment(scenario)
    began, cpu = time.perf_counter(), time.process_time()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(run, copies))
    seconds = time.perf_counter() - began
    if (time.process_time() - cpu) / seconds < USEFUL_SPEEDUP:  # a run sees this too, and goes back to one thread
        return 1.0
    return min(max(threads * sum(own for _, own in largest_first[: len(requests)]) / seconds, 1), threads)
