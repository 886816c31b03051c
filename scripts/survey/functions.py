"""The survey's calls from Python: simulating, evaluating, fitting, reading and importing."""

import math
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import pandas as pd

import simest
from scripts.survey.measuring import PARSING, Bench, Cases, Timing
from scripts.survey.trials import Trial, design, oral, trials
from simest.kernels.binding import bind
from simest.kernels.kernel import kernel_for


class Calls:
    """One trial's calls, measured, with the compiled seconds of each kind of work in them."""

    def __init__(self, trial: Trial, bench: Bench) -> None:
        self.model = model = simest.load_model(trial.model)
        self.drawn = bench.measure(partial(simest.simulate, model, trial.design, seed=bench.seed))
        self.data = data = simest.read_data(self.drawn.result)
        columns = {key: column.to_numpy() for key, column in self.drawn.result.items()}
        self.framing = bench.measure(partial(pd.DataFrame, columns)).seconds
        fit = partial(simest.fit, model, data, threads=1, **trial.options)
        self.evaluated = bench.measure(partial(simest.evaluate, model, data, threads=1, **trial.options))
        self.bare = bench.measure(partial(fit, starts=1, covariance=False))
        self.with_errors, self.whole = bench.measure(partial(fit, starts=1)), bench.measure(fit)

        binding = bind(model.structure, data)
        kernel = kernel_for(model.structure, binding.traits, self.bare.result.method)
        doses = data.columns["ADDL"].sum() if "ADDL" in data.columns else 0
        self.numbers, self.is_linear = (len(data) + doses) * kernel.step_size, kernel.is_linear
        self.free, self.modes = model.free.sum(), kernel.machine.mode_count
        self.units = {  # a draw; a search for every mode from one start; an evaluation, far out and next to the optimum
            "draw": self.drawn.compiled,
            "start": self.evaluated.compiled / (4 + 2 * self.modes),
            "step": self.bare.compiled / self.bare.result.evaluations,
            "nudge": max(self.with_errors.compiled - self.bare.compiled, 0) / (1 + self.free),
        }

    def timings(self, name: str, reference: Calls) -> Iterator[Timing]:
        """A linear model needs no longer for each number that it carries through a row than the reference does."""
        scale = self.numbers / reference.numbers if self.is_linear else math.inf
        unit = {key: min(seconds, scale * reference.units[key]) for key, seconds in self.units.items()}
        restarts, errors = (4 + 2 * self.modes) * unit["start"], (1 + self.free) * unit["nudge"]
        search = min(self.bare.result.evaluations, 10 + 2 * self.free) * unit["step"]
        # A design's rows are made, checked, packed, given noise and put in a table: five passes over its columns.
        yield self.drawn.against(f"{name}: simulate", unit["draw"] + 5 * self.framing)
        yield self.evaluated.against(f"{name}: evaluate", restarts)
        for label, call, need in (
            ("one start", self.bare, search),
            ("with covariance", self.with_errors, search + errors),
            ("default fit", self.whole, search + errors + restarts),
        ):
            yield call.against(f"{name}: {label}", need, f"{call.result.status}, {call.result.evaluations} evaluations")


def fit_cases(bench: Bench) -> Cases:
    reference = cache(partial(Calls, oral(), bench))

    def timings(trial: Trial, name: str) -> Iterator[Timing]:
        return Calls(trial, bench).timings(name, reference())

    return ((name, partial(timings, trial)) for name, trial in trials(bench.seed, bench.many))


def reading_cases(bench: Bench) -> Cases:
    simulated = cache(lambda subjects: simest.simulate("oral1", design(subjects), seed=bench.seed))

    def reading(subjects: int, kind: str, dialect: dict[str, Any], name: str) -> Iterator[Timing]:
        path = bench.folder / f"table.{'xlsx' if kind == 'excel' else kind}"
        write = getattr(simulated(subjects), f"to_{kind}")
        write(path, index=False, **dialect, **({"na_rep": "NA"} if kind == "csv" else {}))
        plain = bench.measure(partial(getattr(pd, f"read_{kind}"), path, **dialect))
        # Checking the events is one more pass over the columns, as reading them is.
        yield bench.measure(partial(simest.read_data, path)).against(name, 2 * plain.seconds)

    def importing(subjects: int, name: str) -> Iterator[Timing]:
        stream = write_stream(bench.folder / f"import{subjects}", subjects, bench.seed)
        plain = bench.measure(partial(pd.read_csv, stream.with_suffix(".csv")))
        yield bench.measure(partial(simest.read_nonmem, stream)).against(name, 2 * plain.seconds + PARSING)

    for subjects in (10, 10_000, *[555_556] * bench.is_full):
        forms: dict[str, tuple[str, dict[str, Any]]] = {"comma": ("csv", {}), "parquet": ("parquet", {})}
        if subjects <= 10_000:
            forms |= {"semicolon": ("csv", {"sep": ";", "decimal": ","}), "spaces": ("csv", {"sep": " "})}
            yield f"importing a control stream with {9 * subjects:,} rows", partial(importing, subjects)
        forms |= {"workbook": ("excel", {})} if subjects == 10 else {}
        for form, (kind, dialect) in forms.items():
            yield f"reading {9 * subjects:,} rows, {form}", partial(reading, subjects, kind, dialect)


def write_stream(stem: Path, subjects: int, seed: int) -> Path:
    """Write `oral1` as a control stream, beside a simulated dataset."""
    table = simest.simulate("oral1", design(subjects), seed=seed)
    simest.write_nonmem(simest.load_model("oral1"), simest.read_data(table), stem.with_suffix(".mod"))
    return stem.with_suffix(".mod")
