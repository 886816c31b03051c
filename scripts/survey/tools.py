"""The survey's other calls from Python: exact fits, dose rules, NCA, designs, diagnostics and PsN's tools."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import simest
from scripts.survey.functions import Calls
from scripts.survey.measuring import PARSING, PLANNING, Bench, Cases, Timing
from scripts.survey.trials import DISCRETE, RESPONSE, SAMPLES, Trial, design, oral

NODES_PER_ETA, MOST_NODES, ROUNDS = 5, 512, 5  # of an exact fit
PROFILE_SEARCHES = 4  # for each limit
NPDE_DRAWS = 1000
NCA_REDUCTIONS = 12  # over the rows: the peak, the last sample, two areas, and the sums of the terminal regression
CANDIDATES, SWEEPS = 100, 20  # of an exchange search, over all of its starts
COVARIATES = {name: {"lognormal": {"median": 70, "cv": 0.25}} for name in ("WT", "AGE", "CRCL", "ALB", "BILI")}
WITH_EFFECTS = {"CL": "TVCL * (CRCL / 70)**0.9 * exp(eta_CL)", "V": "TVV * WT / 70 * exp(eta_V)"}


def tool_cases(bench: Bench) -> Cases:
    for subjects in (40, bench.many):
        size = f"{subjects:,} subjects"
        yield f"exact fit, {size}", partial(_exact_fit, bench, oral(design(subjects)))
        censored = oral(design(subjects), "laplace", observe={"value": "central / V * (1 + eps)", "limit": 1})
        yield f"exact fit, M3, {size}", partial(_exact_fit, bench, censored)
        yield (
            f"exact fit, binary, {size}",
            partial(_exact_fit, bench, oral(design(subjects), "laplace", **RESPONSE, **DISCRETE)),
        )
        for name, case in {
            "dosing by response": _dose_rules,
            "NCA": _nca,
            "diagnostics": _diagnostics,
            "llp": _profile,
            "scm": _scm,
        }.items():
            yield f"{name}, {size}", partial(case, bench, subjects)
    for samples in (4, 40):
        yield f"information, {samples} samples", partial(_information, bench, samples)
    for samples in (3, 12):
        yield f"optimisation, {samples} samples", partial(_optimisation, bench, samples)


def _nodes(calls: Calls) -> int:
    return int(min(NODES_PER_ETA**calls.modes, MOST_NODES))


def _algebra(bench: Bench, count: int, size: int) -> float:
    """Return numpy's time to factorise so many matrices."""
    return bench.measure(partial(np.linalg.cholesky, np.tile(np.eye(size) + 0.1, (count, 1, 1)))).seconds


def _exact_fit(bench: Bench, trial: Trial, name: str) -> Iterator[Timing]:
    calls = Calls(trial, bench)
    exact = bench.measure(partial(simest.fit, calls.model, calls.data, method="exact", threads=1))
    yield exact.against(name, calls.whole.compiled + ROUNDS * _nodes(calls) * calls.drawn.compiled, exact.result.status)


def _dose_rules(bench: Bench, subjects: int, name: str) -> Iterator[Timing]:
    plan = design(subjects, [24 * k + 23 for k in range(20)], ii=24, addl=19)
    rules = {"levels": [200, 400, 600], "rules": [{"when": "DV > 2", "step": -1}, {"when": "DV < 0.7", "step": 1}]}
    simulate = partial(simest.simulate, simest.load_model("oral1"), seed=bench.seed)
    fixed, ruled = (bench.measure(partial(simulate, own)) for own in (plan, plan | {"dose_rules": rules}))
    framing = bench.measure(partial(pd.DataFrame, {key: own.to_numpy() for key, own in ruled.result.items()}))
    yield ruled.against(name, 2 * fixed.compiled + 5 * framing.seconds + PLANNING)


def _nca(bench: Bench, subjects: int, name: str) -> Iterator[Timing]:
    table = simest.simulate("oral1", design(subjects, covariates={"TRT": {"bernoulli": 0.5}}), seed=bench.seed)
    data, need = (
        simest.read_data(table),
        NCA_REDUCTIONS * bench.measure(lambda: table.groupby("ID")["DV"].sum()).seconds,
    )
    yield bench.measure(partial(simest.nca, data)).against(f"{name}: measures", need)
    yield bench.measure(partial(simest.tost, data)).against(f"{name}: two one-sided tests", need)


def _diagnostics(bench: Bench, subjects: int, name: str) -> Iterator[Timing]:
    calls = Calls(oral(design(subjects)), bench)
    fit, shape = calls.whole.result, (subjects, len(SAMPLES) + calls.modes, NPDE_DRAWS)

    def anew(quantity: str) -> Any:
        vars(fit).pop(quantity, None)
        return getattr(fit, quantity)

    def draw_and_whiten() -> Any:
        draws = np.random.default_rng(0).standard_normal(shape)
        return draws @ draws.transpose(0, 2, 1) @ draws

    weighting = 2 * calls.units["step"] + 3 * _algebra(bench, subjects, len(SAMPLES))
    yield bench.measure(partial(anew, "cwres")).against(f"{name}: CWRES", weighting)
    need = NPDE_DRAWS * calls.drawn.compiled + bench.measure(draw_and_whiten).seconds
    yield bench.measure(partial(anew, "npde")).against(f"{name}: NPDE", need)

    runs = (bench.folder / f"results{subjects}-{k}" / "run.mod" for k in itertools.count())

    def write() -> Any:
        (path := next(runs)).parent.mkdir()
        return simest.write_nonmem_results(fit, path)

    tables = [fit.rows, fit.subjects, calls.drawn.result]
    text = bench.measure(lambda: [table.to_csv(bench.folder / "plain.csv", float_format="%.5E") for table in tables])
    yield bench.measure(write).against(f"{name}: NONMEM output files", text.seconds + PARSING)


def _profile(bench: Bench, subjects: int, name: str) -> Iterator[Timing]:
    calls = Calls(oral(design(subjects)), bench)
    limits = bench.measure(partial(calls.whole.result.profile, "TVCL"))
    yield limits.against(name, 2 * PROFILE_SEARCHES * calls.bare.compiled)


def _scm(bench: Bench, subjects: int, name: str) -> Iterator[Timing]:
    truth = {"extends": "oral1", "define": WITH_EFFECTS}
    data = simest.read_data(simest.simulate(truth, design(subjects, covariates=COVARIATES), seed=bench.seed))
    model, relations = simest.load_model("oral1"), dict.fromkeys(WITH_EFFECTS, list(COVARIATES))  # noqa: RUF024
    search = bench.measure(partial(simest.fit, model, data, starts=1, covariance=False, threads=1))
    found = bench.measure(partial(simest.scm, model, data, relations=relations, threads=1))
    chosen, candidates = len(found.result.relations), 2 * len(COVARIATES)
    fits = 1 + sum(candidates - step for step in range(chosen + 1)) + chosen
    yield found.against(name, fits * search.compiled + PARSING, f"{fits} fits")


def _information(bench: Bench, samples: int, name: str) -> Iterator[Timing]:
    times, simulated = np.geomspace(0.3, 24, samples).round(3).tolist(), 1000
    calls = Calls(oral(design(simulated, times, COVARIATES), define=WITH_EFFECTS), bench)
    plain, ask = simest.load_model("oral1"), partial(simest.information, simulated=simulated, seed=bench.seed)
    # Each subject has a pass with derivatives, and a product of matrices for each parameter.
    each = (calls.units["step"] + calls.free * _algebra(bench, simulated, samples)) / simulated
    yield bench.measure(partial(ask, plain, design(40, times))).against(f"{name}: first order", each + PLANNING)
    varied = partial(ask, calls.model, design(40, times, COVARIATES))
    yield bench.measure(varied).against(f"{name}: with covariates", simulated * each + PLANNING)
    need = calls.evaluated.compiled + 2 * _nodes(calls) * calls.drawn.compiled + PLANNING
    yield bench.measure(partial(varied, method="exact")).against(f"{name}: exact", need)


def _optimisation(bench: Bench, samples: int, name: str) -> Iterator[Timing]:
    model, free = simest.load_model("oral1"), design(40, [{"free": [0.25, 24], "count": samples}])
    need = _algebra(bench, CANDIDATES * SWEEPS * samples, samples + int(model.free.sum())) + PLANNING
    yield bench.measure(partial(simest.optimise, model, free, seed=bench.seed)).against(name, need)
