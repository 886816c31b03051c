"""Time simest's fits beside the spike's, and beside nlmixr2's where Rscript has it.

    python -m scripts.benchmark [--seed S] [--no-nlmixr2] [WORKLOAD ...]

Times are CPU times on one thread, without compilation: the best of six, and then the median over datasets.
"""

import argparse
import io
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import simest

WORKLOADS = ["oral1", "mixture", "oral2", "saturable", "turnover"]
SHARED = Path(os.environ.get("SIMEST_SHARED", Path(__file__).resolve().parents[2] / "shared"))


def best_of_six(work: Callable[[], Any]) -> tuple[float, Any]:
    """Return the least CPU time in ms, after a first call that may compile, and the result."""
    result, times = work(), []
    for _ in range(6):
        began = time.process_time()
        work()
        times.append(1000 * (time.process_time() - began))
    return min(times), result


def has_nlmixr2() -> bool:
    command = ["Rscript", "-e", 'quit(status = !nzchar(system.file(package = "nlmixr2")))']
    return bool(shutil.which("Rscript")) and subprocess.run(command, capture_output=True).returncode == 0


def run_r(script: Path, *arguments: object) -> pd.DataFrame:
    """Return the CSV that an R script prints."""
    done = subprocess.run(["Rscript", script, *map(str, arguments)], capture_output=True, text=True, check=True)
    return pd.read_csv(io.StringIO(done.stdout[done.stdout.index("workload,") :]))


def compare(bench: Path, name: str, paths: list[Path], with_peer: bool) -> dict[str, Any]:
    import spike

    workload, model = spike.WORKLOADS[name], simest.load_model(bench / "models" / f"{name}.yaml")
    spike_fit, rows = spike.compile_fit(workload.structure), []
    for path in paths:
        data = simest.read_data(path)
        spike_ms, (spike_ofv, *_) = best_of_six(partial(spike_fit, *workload.arguments(pd.read_csv(path))))
        one_ms, one = best_of_six(partial(simest.fit, model, data, covariance=False, starts=1))
        default_ms, _ = best_of_six(partial(simest.fit, model, data))
        rows.append([spike_ms, one_ms, one_ms / spike_ms, default_ms / spike_ms, one.ofv - spike_ofv])
    table = pd.DataFrame(rows, columns=["spike ms", "one start ms", "one start / spike", "default / spike", "excess"])
    result = {"workload": name, **table.drop(columns="excess").median(), "worst OFV excess": table["excess"].max()}
    if with_peer:
        peer_ms = run_r(bench / "fit_nlmixr2.R", name, paths[0])["cpu_ms"][0]
        result |= {"nlmixr2 ms": peer_ms, "nlmixr2 / one start": peer_ms / table["one start ms"][0]}
    return result


def cold_starts(bench: Path, path: Path, with_peer: bool) -> None:
    """Print how long one whole process takes to fit `oral1`, compilation included."""
    with tempfile.TemporaryDirectory() as cache:
        ours = [sys.executable, "-m", "simest", "fit", "oral1", path]
        commands = {"simest, empty cache": ours, "simest, warm cache": ours}
        commands |= {"nlmixr2": ["Rscript", bench / "fit_nlmixr2.R", "oral1", path]} if with_peer else {}
        for name, command in commands.items():
            began = time.perf_counter()
            subprocess.run(command, capture_output=True, check=True, env={**os.environ, "SIMEST_CACHE": cache})
            print(f"A whole process, {name}: {time.perf_counter() - began:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=WORKLOADS)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--no-nlmixr2", action="store_true", help="it takes a minute or so for its one dataset each")
    parser.add_argument("--bench", type=Path, default=SHARED / "bench", help="the folder with spike.py")
    args = parser.parse_args()
    sys.path.insert(0, str(args.bench))
    with_peer = not args.no_nlmixr2 and has_nlmixr2()
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, args.bench / "make_workloads.py", folder, "--seed", str(args.seed)], check=True)
        rows = [compare(args.bench, n, sorted(Path(folder).glob(f"{n}_*.csv")), with_peer) for n in args.workloads]
        cold_starts(args.bench, Path(folder, "oral1_1.csv"), with_peer)
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.3f}".format))


if __name__ == "__main__":
    main()
