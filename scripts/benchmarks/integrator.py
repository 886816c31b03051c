"""The integrator beside rxode2 and numbalsoda, at equal accuracy: python -m scripts.benchmarks.integrator.

A peer runs if it is installed: numbalsoda in this Python, and rxode2 in the Rscript on the PATH. Each of its methods is
tried at ever tighter tolerances, and timed at the first that is as accurate as simest is by default. The error is the
largest over the first subjects, relative to scipy's value at a tolerance of 1e-12, or to a thousandth of the peak if
that is more. Times are CPU milliseconds on one thread, the least of three runs. simest's and rxode2's are from data
frame to data frame, and numbalsoda's is that of a compiled loop.
"""

import argparse
import io
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

import simest
from simest.arrays import Floats

SUBJECTS, CHECKED = 2000, 25
TOLERANCES = 10.0 ** -np.arange(4, 11.1, 0.5)  # relative; the absolute one is a hundredth of it
type Timing = tuple[str, float, float]  # what ran, its error, and its milliseconds


class Case(NamedTuple):
    ode: dict[str, str]  # the last state is observed
    start: list[float]
    typical: dict[str, float]  # each subject's values are log-normal about these, with an SD of 0.3
    times: Floats
    methods: tuple[str, ...] = ("lsoda", "dop853")


CASES = {
    "saturable": Case(
        {"gut": "-KA * gut", "body": "KA * gut - VM * body / (KM + body)"},
        [600, 0],
        {"KA": 1.2, "VM": 52, "KM": 150},
        np.linspace(1, 24, 24),
    ),
    "turnover": Case(
        {"body": "-K * body", "marker": "KOUT * (80 * (1 - body / (A50 + body)) - marker)"},
        [500, 80],
        {"K": 0.1, "KOUT": 0.26, "A50": 100},
        np.linspace(3, 72, 24),
    ),
    "feedback": Case(
        {
            "body": "-K * body",
            "stem": "KTR * stem * ((1 - SLOPE * body) * (5 / blood) ** GAM - 1)",
            "young": "KTR * (stem - young)",
            "mature": "KTR * (young - mature)",
            "blood": "KTR * (mature - blood)",
        },
        [100, 5, 5, 5, 5],
        {"K": 0.08, "KTR": 0.04, "SLOPE": 0.02, "GAM": 0.16},
        np.linspace(24, 576, 24),
    ),
    "stiff": Case(
        {
            "target": "1 - 0.1 * target - KON * drug * target + KOFF * bound",
            "bound": "KON * drug * target - (KOFF + KINT) * bound",
            "drug": "-K * drug - KON * drug * target + KOFF * bound",
        },
        [10, 0, 300],
        {"KON": 5, "KOFF": 2, "KINT": 0.05, "K": 0.03},
        np.linspace(7, 168, 24),
        methods=("lsoda",),
    ),
}


class Trial:
    """A case with its subjects, and the right values for the first of them."""

    def __init__(self, case: Case) -> None:
        spread = np.exp(np.random.default_rng(0).normal(0, 0.3, (SUBJECTS, len(case.typical))))
        self.case, self.subjects = case, pd.DataFrame(spread * [*case.typical.values()], columns=[*case.typical])
        slopes = eval(f"lambda {', '.join([*case.ode, *case.typical])}: [{', '.join(case.ode.values())}]")
        settings = {"method": "LSODA", "t_eval": case.times, "rtol": 1e-12, "atol": 1e-14}
        self.right = np.array(
            [
                solve_ivp(lambda _, y, *p: slopes(*y, *p), (0, case.times[-1]), case.start, args=own, **settings).y[-1]
                for own in self.subjects[:CHECKED].itertuples(index=False)
            ]
        )

    def error(self, found: Floats) -> float:
        scale = np.maximum(self.right, 1e-3 * self.right.max(axis=1, keepdims=True))
        return float(np.max(abs(np.reshape(found, (-1, self.right.shape[1]))[:CHECKED] - self.right) / scale))


def milliseconds(work: Callable[..., object], *arguments: object) -> float:
    spent = []
    for _ in range(3):
        began = time.process_time()
        work(*arguments)
        spent.append(1000 * (time.process_time() - began))
    return min(spent)


def by_simest(trial: Trial) -> Timing:
    case = trial.case
    spec = {"ode": case.ode, "initial": dict(zip(case.ode, case.start, strict=True)), "observe": [*case.ode][-1]}
    rows = trial.subjects.rename_axis("ID").reset_index().merge(pd.DataFrame({"TIME": [0, *case.times]}), how="cross")
    model = simest.load_model(spec)

    def solve() -> Floats:
        return simest.simulate(model, rows, seed=0).DV.to_numpy().reshape(SUBJECTS, -1)[:, 1:]

    return "simest", trial.error(solve()), milliseconds(solve)


def by_numbalsoda(trial: Trial, wanted: float) -> Iterator[Timing]:
    import numba
    import numbalsoda

    case, scope = trial.case, dict[str, Any]()
    lines = [
        f"{name} = {run}[{k}]" for run, names in (("y", case.ode), ("p", case.typical)) for k, name in enumerate(names)
    ]
    lines += [f"dy[{k}] = {slope}" for k, slope in enumerate(case.ode.values())]
    exec(f"def slopes(t, y, dy, p): {'; '.join(lines)}", scope)
    slopes = numba.cfunc(numbalsoda.lsoda_sig)(scope["slopes"])
    start, times, values = np.array(case.start, float), np.array([0, *case.times]), trial.subjects.to_numpy().copy()
    for name in case.methods:
        method, address = getattr(numbalsoda, name), slopes.address

        def solve(subjects: Floats, tolerance: float) -> Floats:
            found = np.empty((len(subjects), len(times) - 1))
            for k in range(len(subjects)):
                found[k] = method(address, start.copy(), times, subjects[k], tolerance, tolerance / 100)[0][1:, -1]  # noqa: B023
            return found

        compiled = numba.njit(solve)
        for tolerance in TOLERANCES:
            if (error := trial.error(compiled(values[:CHECKED], tolerance))) <= wanted:
                yield f"numbalsoda {name} at {tolerance:.0e}", error, milliseconds(compiled, values, tolerance)
                break


def by_rxode2(trial: Trial, wanted: float) -> Iterator[Timing]:
    case = trial.case
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        lines = [f"d/dt({state}) = {slope}" for state, slope in case.ode.items()]
        lines += [f"{state}(0) = {value}" for state, value in zip(case.ode, case.start, strict=True)]
        (folder / "model.txt").write_text("\n".join(lines), "utf-8")
        trial.subjects.to_csv(folder / "subjects.csv", index=False)
        for stem, numbers in {"right": trial.right, "times": case.times, "tolerances": TOLERANCES}.items():
            np.savetxt(folder / f"{stem}.txt", numbers)
        command = ["Rscript", str(Path(__file__).resolve().with_suffix(".R")), [*case.ode][-1], str(wanted)]
        command += [method.replace("lsoda", "liblsoda") for method in case.methods]
        printed = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout
    for _, method, tolerance, error, spent in pd.read_csv(io.StringIO(printed)).itertuples():
        yield f"rxode2 {method} at {tolerance:.0e}", error, spent


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=CASES)
    peers = [by_numbalsoda] * bool(find_spec("numbalsoda")) + [by_rxode2] * bool(shutil.which("Rscript"))
    for each in parser.parse_args().cases or CASES:
        ours = by_simest(posed := Trial(CASES[each]))
        for what, error, spent in [ours, *(timing for peer in peers for timing in peer(posed, ours[1]))]:
            print(f"{each:10} {what:27} error {error:.1e} {spent:7.1f} ms {spent / ours[2]:6.1f} times", flush=True)
