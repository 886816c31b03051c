"""Simulating 10,000 subjects, beside mrgsolve and rxode2: python -m scripts.benchmarks.simulation.

Times are CPU milliseconds of `simest.simulate`, from the design to a data frame, as medians after a first call.
mrgsolve's are those recorded with the reference cases: the quicker of two runs. rxode2 runs here if Rscript is on the
PATH, and the mean of its DVs shows that it did the same job.
"""

import shutil
import statistics
import subprocess
import time
from pathlib import Path

import yaml

import simest
from scripts.design_checks import SHARED

CASES = ("oral2", "saturable", "turnover", "titration")
CALLS = 11
TITRATION = {
    "subjects": 10_000,
    "doses": {"amount": 300, "ii": 24, "addl": 23},
    "samples": {"every": 24, "from": 24, "to": 576},
    "dose_rules": {
        "rules": [{"when": "IPRED > 55", "dose": "DOSE + 100"}, {"when": "IPRED < 45", "dose": "DOSE - 100"}],
        "max": 1000,
    },
}


def case(name: str) -> tuple[Path, simest.Model, dict[str, object]]:
    folder = SHARED / "design" / f"sim-{name}"
    design = TITRATION if name == "titration" else yaml.safe_load((folder / "design.yaml").read_text("utf-8"))
    return folder, simest.load_model(folder / "model.yaml"), design


def compare(name: str) -> str:
    (folder, model, design), spent = case(name), []
    for seed in range(CALLS + 1):
        began = time.process_time()
        data = simest.simulate(model, design, seed=seed)
        spent.append(1000 * (time.process_time() - began))
    theirs = min(yaml.safe_load((folder / "reference.yaml").read_text("utf-8"))["cpu_ms"]["mrgsolve"])
    ours = statistics.median(spent[1:])
    line = f"{name:10} simest {ours:5.1f} ms; mrgsolve {theirs:5.0f} ms (recorded); {theirs / ours:.1f} times"
    if name == "titration" or not shutil.which("Rscript"):
        return line
    command = ["Rscript", str(Path(__file__).with_suffix(".R")), name]
    theirs, mean = map(float, subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split()[-2:])
    means = f"mean DV {mean:.3g} and simest's {data.DV[data.MDV == 0].mean():.3g}"
    return f"{line}; rxode2 {theirs:4.0f} ms; {theirs / ours:.1f} times; {means}"


if __name__ == "__main__":
    for each in CASES:
        print(compare(each), flush=True)
