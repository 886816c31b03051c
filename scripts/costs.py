"""Measure what surrounds a fit: a worker's share of time in compiled code, first fits, and growth with subjects.

python -m scripts.costs [--fits 50000]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import timeit
import tracemalloc
from functools import partial
from pathlib import Path
from typing import Any

import simest
from scripts.benchmark import WORKLOADS
from scripts.clock import compiled_clock

SAMPLES = [0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 18, 24]
DESIGN = {"subjects": 100, "doses": [{"time": 0, "amount": 500}], "samples": SAMPLES}
FIRST_FIT = """
import sys, time, simest
data, fit = simest.read_data(sys.argv[2]), simest.fit
began = time.perf_counter()
fit(sys.argv[1], data)
print(time.perf_counter() - began)
"""


def compiled_share(fits: int) -> None:
    """Run a study in this process, which is what each worker does, with a clock around the compiled code."""
    with compiled_clock() as spent, tempfile.TemporaryDirectory() as folder:
        for replicates in (10, fits):
            study = simest.Study(model="oral1", design=DESIGN, fits={"full": {}}, replicates=replicates)
            spent[0], began = 0.0, time.process_time()
            simest.run(study, out=Path(folder, str(replicates)), workers=0, report=False)
            total = time.process_time() - began
    print(f"{fits:,} fits: {1000 * total / fits:.3f} ms each, {spent[0] / total:.1%} of it in compiled code")


def simulated(name: str, subjects: int) -> Any:
    covariates = {"SEX": {"bernoulli": 0.5}}
    return simest.simulate(name, {**DESIGN, "subjects": subjects, "covariates": covariates}, seed=1)


def first_fits() -> None:
    with tempfile.TemporaryDirectory() as folder:
        settings = {**os.environ, "SIMEST_CACHE": str(Path(folder, "cache"))}
        for name in ["one_compartment_iv", *WORKLOADS]:
            simulated(name, 100).to_csv(path := Path(folder, "data.csv"), index=False)
            seconds = float(subprocess.check_output([sys.executable, "-c", FIRST_FIT, name, path], env=settings))
            print(f"first fit of {name}{'' if name in WORKLOADS else ', with an empty cache'}: {seconds:.2f} s")


def growth() -> None:
    for subjects in (100, 1000, 10_000):
        data = simest.read_data(simulated("oral1", subjects))
        tracemalloc.start()
        simest.fit("oral1", data)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        fit = partial(simest.fit, simest.load_model("oral1"), data)
        ways = ({"starts": 1, "threads": 1}, {"threads": 1}, {})
        one, alone, shared = (1000 * min(timeit.repeat(partial(fit, **way), number=1, repeat=6)) for way in ways)
        times = f"one start {one:.1f} ms, default {alone:.1f} ms, on every core {shared:.1f} ms"
        print(f"{subjects:,} subjects: {times}, {peak / 1e6:.1f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--fits", type=int, default=50_000)
    compiled_share(parser.parse_args().fits)
    first_fits()
    growth()
