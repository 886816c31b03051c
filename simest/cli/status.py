"""`simest status`: the progress and failures of a store."""

import argparse
import shlex
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from simest.store import Store

SHOWN_CAUSES = 5


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="simest status", description="Show a study's progress and failures.")
    parser.add_argument("location", metavar="DIR", help="the folder or s3:// address of a run")
    location = parser.parse_args(arguments).location

    from simest.store import open_store

    for line in _describe(open_store(location)):
        print(line)


def _describe(store: "Store") -> Iterator[str]:
    from simest.store.lease import active_run

    expected, stored, complete = store.progress()
    run = None if complete else active_run(store.folder)
    state = "complete" if complete else "partial, stopped: repeat the command to resume"
    if run:
        state = f"partial, running as process {run['pid']} on {run['host']}"
    yield f"{store.folder}: {stored:,} of {expected:,} fits stored ({stored * 100 // max(expected, 1)}%), {state}"
    if run and "done" in run:
        run["done"] = max(run["done"], run["total"] - (expected - stored))  # the heartbeat lags by up to two seconds
        yield "  this run: {done:,} of {total:,} fits done, {failed:,} failed, workers: {workers}".format(**run)
    for part in store.parts.values():
        yield from _describe(part)
    if store.tables:
        yield from _outcomes(store)


def _outcomes(store: "Store") -> Iterator[str]:
    """Yield each fit's count of every status, and the commonest causes of failure with an example of each."""
    import pyarrow as pa
    import pyarrow.compute as pc

    statuses: dict[str, Counter[str]] = {}
    causes: Counter[tuple[str, str]] = Counter()
    examples: dict[tuple[str, str], str] = {}
    with store.folder.explaining("read"):
        for rows in store.dataset("fits").to_batches(columns=["model", "status", "message", "scenario", "replicate"]):
            for group in pa.table(rows).group_by(["model", "status"]).aggregate([([], "count_all")]).to_pylist():
                statuses.setdefault(group["model"], Counter())[group["status"]] += group["count_all"]
            for row in rows.filter(pc.equal(rows["status"], "failed")).to_pylist():
                cause = row["model"], row["message"]
                causes[cause] += 1
                examples.setdefault(cause, f"{row['scenario']} {row['replicate']} {shlex.quote(row['model'])}")
    for model, counts in statuses.items():
        counts.setdefault("failed", 0)
        yield f"  {model}: " + ", ".join(f"{count:,} {status}" for status, count in counts.most_common())
    for cause, count in causes.most_common(SHOWN_CAUSES):
        yield f"  {count:,} failed in {cause[0]}: {cause[1]}"
        yield f"    simest replay {shlex.quote(store.location)} {examples[cause]}"
    if len(causes) > SHOWN_CAUSES:
        yield f"  and {len(causes) - SHOWN_CAUSES:,} other messages, in the column `message` of fits"
