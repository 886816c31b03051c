"""Disturb runs on a Ray cluster of several nodes, and check that each ends with the rows of an undisturbed run.

    python -m scripts.fault_drill [--kills 20] [--fits 12000] [--stores disk s3]

It needs simest[cluster], and SeaweedFS's `weed` on the PATH for S3. Everything stays on loopback.
"""

import argparse
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds
import yaml

from scripts.testbed import BUCKET, SIMEST, S3Server, add_node, busy_actors, ray_cluster, wait_for
from simest.errors import StoreError
from simest.store.folder import Folder
from simest.store.lease import active_run

KEYS = {"fits": ["model", "scenario", "replicate"], "subjects": ["model", "scenario", "replicate", "ID"]}


def plain_rows(out: Any) -> dict[str, pa.Table]:
    """Return the sorted rows that a reader sees who knows nothing of commits."""
    folder, tables = Folder(out), {}
    for table, key in KEYS.items():
        rows = ds.dataset(folder.path(table), filesystem=folder.filesystem, partitioning="hive").to_table()
        tables[table] = rows.select(sorted(rows.column_names)).sort_by([(name, "ascending") for name in key])
    return tables


class Drill:
    """One study, its undisturbed rows, and the ways to disturb it. Each way leaves a finished store at `out`."""

    def __init__(self, cluster: Any, folder: Path, fits: int) -> None:
        self.cluster, self.fits, self._study, self._log = cluster, fits, folder / "drill.yaml", folder / "drill.log"
        study = {
            "model": "oral1",
            "factors": {"N": [20, 30]},
            "design": {"subjects": "N", "doses": [{"time": 0, "amount": 500}], "samples": [0.5, 1, 2, 4, 8, 24]},
            "fits": {"full": {}, "quick": {"starts": 1, "covariance": False}},
            "replicates": fits // 4,
        }
        self._study.write_text(yaml.safe_dump(study, sort_keys=False))
        self.finish(self.start(folder / "undisturbed", "workers=0"))
        self.expected = plain_rows(folder / "undisturbed")

    def command(self, out: Any) -> list[str]:
        return [*SIMEST, "run", str(self._study), f"out={out}", "report=false"]

    def start(self, out: Any, where: str = "") -> subprocess.Popen[bytes]:
        with self._log.open("wb") as log:
            command = [*self.command(out), where or f"address={self.cluster.address}"]
            # A shell starts its background jobs with Ctrl-C ignored, and they would pass that on.
            previous = signal.signal(signal.SIGINT, signal.default_int_handler)
            try:
                return subprocess.Popen(command, stdout=log, stderr=log)
            finally:
                signal.signal(signal.SIGINT, previous)

    def finish(self, driver: subprocess.Popen[bytes], status: int = 0) -> str:
        try:
            ended = driver.wait(timeout=1200)
        finally:
            driver.kill()
        log = self._log.read_text()
        assert ended == status, f"The driver ended with status {ended}:\n{log}"
        assert "Traceback" not in log, log
        return log

    def under_way(self, out: Any) -> subprocess.Popen[bytes]:
        """Start a run, and return once it has made progress."""
        driver = self.start(out)

        def progressed() -> bool:
            assert driver.poll() is None, f"The run ended before it was disturbed:\n{self._log.read_text()}"
            with suppress(StoreError):
                return any(name.endswith(".arrows") for name in Folder(out).files("_pieces"))
            return False

        wait_for(progressed, "the run to get under way")
        return driver

    def actor_killed(self, out: Any) -> None:
        driver = self.under_way(out)
        wait_for(busy_actors, "a busy actor")[0].kill()
        self.finish(driver)

    def node_removed(self, out: Any) -> None:
        driver = self.under_way(out)
        parents = {parent.pid for parent in wait_for(busy_actors, "a busy actor")[0].parents()}
        node = next(
            node for node in self.cluster.worker_nodes if node.all_processes["raylet"][0].process.pid in parents
        )
        self.cluster.remove_node(node, allow_graceful=False)
        self.finish(driver)
        add_node(self.cluster)

    def node_added(self, out: Any) -> None:
        for node in list(self.cluster.worker_nodes):
            self.cluster.remove_node(node)
        driver = self.start(out)
        wait_for(lambda: "done" in (active_run(Folder(out)) or {}), "the run to wait for a node")
        add_node(self.cluster)
        wait_for(busy_actors, "the first node to work")
        add_node(self.cluster)
        self.finish(driver)

    def interrupted(self, out: Any) -> None:
        driver = self.under_way(out)
        driver.send_signal(signal.SIGINT)
        self.finish(driver, status=130)
        self.finish(self.start(out))

    def server_lost(self, server: S3Server, out: Any) -> None:
        driver = self.under_way(out)
        server.stop()
        try:
            assert "StoreError" in self.finish(driver, status=1)
        finally:
            server.start()
        self.finish(self.start(out))

    def submitted(self, out: Any) -> None:
        ray = str(Path(sys.executable).with_name("ray"))
        submit = [ray, "job", "submit", f"--address=http://{self.cluster.webui_url}", "--", *self.command(out)]
        for command in (submit, [*SIMEST, "report", str(out)]):
            done = subprocess.run(command, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
        assert Folder(out).exists("report/index.html")

    def driver_killed(self, kills: int, out: Any) -> None:
        """Kill the driver at random moments, most of them among the fits. A store that fills is checked and emptied."""
        moments = random.Random(0)
        while kills:
            driver = self.start(out)
            if moments.random() < 0.8:
                wait_for(lambda run=driver: busy_actors() or run.poll() is not None, "a busy actor")  # type: ignore[misc]
            time.sleep(moments.uniform(0, 4))
            if driver.poll() is None:
                driver.kill()
                driver.wait()
                kills -= 1
            else:
                self.finish(driver)
                self.check(out)
                Folder(out).delete_tree("")
        self.finish(self.start(out))

    def check(self, out: Any) -> None:
        rows = plain_rows(out)
        for table, expected in self.expected.items():
            assert rows[table].equals(expected), f"{table}: {len(rows[table])} rows differ from {len(expected)}"
        strays = [name for name in Folder(out).files("") if name.startswith("_") or name.endswith(".tmp")]
        assert not strays, f"Left behind: {strays}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--fits", type=int, default=12_000)
    parser.add_argument("--stores", nargs="+", choices=["disk", "s3"], default=["disk", "s3"])
    given = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = stack.enter_context(S3Server()) if "s3" in given.stores else None
        drill = Drill(stack.enter_context(ray_cluster(nodes=2, jobs=True)), folder, given.fits)
        for store in given.stores:
            faults: dict[str, Callable[[str], None]] = {
                "actor killed": drill.actor_killed,
                "node removed": drill.node_removed,
                "node added": drill.node_added,
                "Ctrl-C": drill.interrupted,
                f"driver killed {given.kills} times": partial(drill.driver_killed, given.kills),
            }
            if server and store == "s3":
                faults |= {"ray job submit": drill.submitted, "server lost": partial(drill.server_lost, server)}
            for number, (name, disturb) in enumerate(faults.items()):
                out = f"s3://{BUCKET}/{number}" if store == "s3" else str(folder / str(number))
                disturb(out)
                drill.check(out)
                print(f"{store}, {name}: the same {len(drill.expected['fits']):,} fits and their subjects", flush=True)


if __name__ == "__main__":
    main()
