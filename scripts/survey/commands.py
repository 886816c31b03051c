"""The survey's whole commands: from the shell, as a sweep, as a Ray job, and the same work called from Python."""

import contextlib
import io
import itertools
import os
import shlex
import subprocess
import sys
import time
import timeit
from collections.abc import Iterator
from functools import cache, cached_property, partial
from pathlib import Path

import psutil

import simest
from scripts.survey.functions import write_stream
from scripts.survey.measuring import PARSING, Bench, Cases, Timing
from scripts.survey.trials import design
from simest import cli

CORES = os.process_cpu_count() or 1
PYTHON = [sys.executable, "-P"]  # so that PYTHONPATH says which simest runs, and not the current folder
SIMEST = [*PYTHON, "-m", "simest"]
CONFIG, FITTING, STORING = "hydra", "numpy, yaml, llvmlite.binding", "pyarrow.dataset, pyarrow.parquet"
REPORTING = "duckdb, pandas, jinja2, scipy.special, matplotlib.figure"
BARE_RAY = """
from simest.runner.cluster import connect, ray
with connect(None):
    ray.get(ray.remote(lambda: bool(__import__("pyarrow.parquet"))).remote())
"""
# A command's option for its output, and the one that keeps it to this process and one thread.
RUN, PSN, TOOL = ("out={}", "workers=0"), ("-directory={}", "-threads=0"), ("--out={}", "")
OWN_FOLDER, PROOF = ("-directory={}", "-threads=1"), ("--out={}", "--workers=0")
SCM = "--relations=CL=WT,AGE --relations=V=WT,AGE"
QUICK = {
    "run, 60 fits": ("run replicates=4 seed={seed}", RUN),
    "run, 6,000 fits": ("run seed={seed}", RUN),
    "sweep, 3 times 750 fits": ("run -m replicates=50 seed=1{seed},2{seed},3{seed}", RUN),
    "exact fits, 150": ("run fits.full.method=exact replicates=10 seed={seed}", RUN),
    "power, paediatric": ("run study=paediatric replicates=100 seed={seed}", RUN),
    "exposure, 280,000 subjects": ("run study=target_attainment seed={seed}", RUN),
    "NCA, bioequivalence": ("run study=bioequivalence replicates=30 seed={seed}", RUN),
    "events and dosing by response, oncology": ("run study=oncology replicates=5 seed={seed}", RUN),
    "sse, 1,000 of 60 subjects": ("sse {small} -samples=1000 -seed={seed}", PSN),
    "bootstrap, 1,000 of 60 subjects": ("bootstrap {small} -samples=1000 -seed={seed}", PSN),
    "vpc, 1,000 of 60 subjects": ("vpc {small} -samples=1000 -seed={seed}", PSN),
    "vpc, 100 of many subjects": ("vpc {large} -samples=100 -seed={seed}", PSN),
    "fit with its page and NPDE, 60 subjects": ("fit {small}", TOOL),
    "llp, 60 subjects": ("llp {small}", OWN_FOLDER),
    "scm, 60 subjects": ("scm oral1 {small_data} " + SCM, OWN_FOLDER),
    "optimisation with its proof": ("optimise --seed={seed}", PROOF),
}
FULL = {
    "run, 30,000 fits": ("run replicates=2000 seed={seed}", RUN),
    **{
        f"whole study, {name}": (f"run study={name} seed={{seed}}", RUN)
        for name in ("paediatric", "bioequivalence", "dose_finding", "interaction", "oncology")
    },
    "sse, 20 of many subjects": ("sse {large} -samples=20 -seed={seed}", PSN),
    "bootstrap, 40 of many subjects": ("bootstrap {large} -samples=40 -seed={seed}", PSN),
    "fit with its page and NPDE, many subjects": ("fit {large}", TOOL),
    "llp, many subjects": ("llp {large}", OWN_FOLDER),
    "scm, many subjects": ("scm oral1 {large_data} " + SCM, OWN_FOLDER),
}


def run_process(command: list[str], status: int = 0) -> tuple[float, float, bool]:
    """Return a command's seconds, the peak MB of all its processes, and whether it started Ray."""
    began, peak, has_ray = time.perf_counter(), 0, False
    process, pause = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL), 0.02
    while True:
        with contextlib.suppress(psutil.TimeoutExpired):
            ended = process.wait(pause)
            break
        with contextlib.suppress(psutil.Error):
            family, pause = [process, *process.children(recursive=True)], min(1.3 * pause, 0.5)
            peak = max(peak, sum(member.memory_full_info().uss for member in family))
            has_ray |= any(member.name() == "raylet" for member in family)
    assert ended == status, f"{shlex.join(command)} ended with status {ended}"
    return time.perf_counter() - began, peak / 1e6, has_ray


@cache
def floor(code: str) -> float:
    return min(run_process([sys.executable, "-c", code])[0] for _ in range(2))


def imports(*libraries: str) -> float:
    return floor(f"import {', '.join(libraries)}")


def in_process(arguments: list[str], clock: list[float]) -> tuple[float, float]:
    """Return a command's seconds in this process, and those of them in compiled code."""
    clock[0], began = 0.0, time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        assert cli.main(arguments) == 0, arguments
    return time.perf_counter() - began, clock[0]


def summarising(out: Path) -> float:
    """Return what it takes to write and read a store once, and to draw as many empty figures as its pages have."""
    import pyarrow.parquet as pq

    began = time.perf_counter()
    for part in out.rglob("*.parquet"):
        pq.write_table(pq.read_table(part), io.BytesIO())
    passing = time.perf_counter() - began
    return passing + figure_seconds() * sum(page.read_text().count("<figure") for page in out.rglob("*.html"))


@cache
def figure_seconds() -> float:
    from matplotlib.figure import Figure

    def draw() -> None:
        (figure := Figure(layout="constrained")).subplots(1, 3)
        for kind in ("svg", "png"):
            figure.savefig(io.BytesIO(), format=kind)

    return min(timeit.repeat(draw, number=1, repeat=3))


class Commands:
    """Each case is timed against the imports that it cannot do without, and its work."""

    def __init__(self, bench: Bench) -> None:
        self._bench, self._is_warm = bench, False
        self._outs = (bench.folder / f"out{number}" for number in itertools.count())

    @cached_property
    def _inputs(self) -> dict[str, object]:
        bench, covariates = self._bench, {name: {"uniform": [50, 90]} for name in ("WT", "AGE")}
        inputs: dict[str, object] = {"seed": bench.seed}
        for name, count in (("small", 60), ("large", bench.many)):
            inputs[name] = write_stream(bench.folder / name, count, bench.seed)
            table = simest.simulate("oral1", design(count, covariates=covariates), seed=bench.seed)
            table.to_csv(path := bench.folder / f"{name}_data.csv", index=False)
            inputs[path.stem] = path
        return inputs

    def _words(self, text: str) -> list[str]:
        return [word.format(**self._inputs) for word in text.split()]

    def short(self, text: str, libraries: str, status: int, name: str) -> Iterator[Timing]:
        words = self._words(text)
        compiled = in_process(words, self._bench.clock)[1] if words[0] == "fit" else 0
        seconds, peak, _ = min(run_process([*SIMEST, *words], status) for _ in range(2))
        yield Timing(name, "command", 1000 * seconds, 1000 * (imports(libraries) + compiled), peak)

    def long(self, text: str, options: tuple[str, str], name: str) -> Iterator[Timing]:
        (out_option, alone), clock = options, self._bench.clock

        def into_new_folder(text: str) -> tuple[list[str], Path]:
            return [*self._words(text), out_option.format(out := next(self._outs))], out

        if not self._is_warm:  # this process has yet to import what a report needs
            self._is_warm = bool(in_process(["run", "replicates=4", "workers=0", f"out={next(self._outs)}"], clock))
        words, out = into_new_folder(text)
        seconds, compiled = in_process([*words, *alone.split()], clock)
        report, reading = summarising(out), PARSING * (2 + text.count(","))
        yield Timing(name, "Python", 1000 * seconds, 1000 * (reading + compiled + report), remark=alone)

        need = imports(FITTING, STORING, REPORTING, *[CONFIG] * (options is RUN)) + compiled / CORES + report
        seconds, peak, has_ray = run_process([*SIMEST, *into_new_folder(text)[0]])
        yield Timing(
            name, "sweep" if "-m" in words else "command", 1000 * seconds, 1000 * need, peak, "on Ray" * has_ray
        )
        if name != "run, 6,000 fits":
            return
        for command, least in (("report", imports(REPORTING) + report), ("status", imports(STORING))):
            seconds, peak, _ = run_process([*SIMEST, command, str(out)])
            yield Timing(f"{command} after {name}", "command", 1000 * seconds, 1000 * least, peak)
        seconds, peak, _ = run_process([*SIMEST, *into_new_folder(text)[0], f"workers={CORES}"])
        yield Timing(name, "Ray", 1000 * seconds, 1000 * (run_process([*PYTHON, "-c", BARE_RAY])[0] + need), peak)
        if self._bench.is_full:
            from scripts.testbed import ray_cluster

            with ray_cluster(nodes=CORES, jobs=True) as cluster:
                submit = [str(Path(sys.executable).with_name("ray")), "job", "submit"]
                submit += [f"--address=http://{cluster.webui_url}", "--"]
                bare = run_process([*submit, sys.executable, "-c", "import ray; ray.init()"])[0]
                seconds = run_process([*submit, *SIMEST, *into_new_folder(text)[0]])[0]
            yield Timing(name, "Ray job", 1000 * seconds, 1000 * (bare + need))


def command_cases(bench: Bench) -> Cases:
    commands = Commands(bench)
    yield "help", partial(commands.short, "--help", "argparse", 0)
    yield "help on run", partial(commands.short, "run --help", "argparse", 0)
    for name, word in {"key": "replicats=3", "study": "study=nothing", "value": "replicates=-1"}.items():
        yield f"config error, {name}", partial(commands.short, f"run {word}", CONFIG, 1)
    for size in ("small", "large"):
        yield f"fit, {size}", partial(commands.short, f"fit {{{size}}}", f"{FITTING}, pyarrow.csv", 0)
    for name, (text, options) in (QUICK | FULL if bench.is_full else QUICK).items():
        yield name, partial(commands.long, text, options)
