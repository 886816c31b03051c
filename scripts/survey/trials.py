"""The survey's inputs: a model, an event table and options for each feature and size."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from simest.documents import CONF

SAMPLES = [0.3, 0.8, 1.5, 3, 5, 8, 13, 23]
CHANCE = "central / V / (3 + central / V)"
ADDITIVE = {"epsilon": {"add": {"sd": 0.1}}, "observe": "central / V * (1 + eps) + add"}
DISCRETE = {"epsilon": {"eps": None}, "theta": {"TVKA": {"fixed": True}}, "eta": {"eta_KA": None}}
DISCRETE |= {"define": {"KA": "TVKA"}}
RESPONSE: dict[str, Any] = {"observe": {"binary": CHANCE}}
WEIBULL = {
    "theta": {"SHAPE": {"value": 1.5, "lower": 0}, "SCALE": {"value": 20, "lower": 0}},
    "observe": {"hazard": "SHAPE / SCALE * (TIME / SCALE) ** (SHAPE - 1)"},
}
DROPOUT: dict[str, Any] = {
    "theta": {"RISK": {"value": 0.01, "lower": 0}},
    "observe": {1: "central / V * (1 + eps)", 2: {"hazard": "RISK * (1 + central / V)", "terminal": True}},
}
NAMES = ["CL", "V", "KA", "Q", "VP", "Q2", "VP2", "F", "BASE", "EMAX", "EC50", "W"]
TWELVE_ETAS = {
    "theta": {
        f"TV{name}": {"value": value, "lower": 0, "fixed": name in ("F", "W")}
        for name, value in zip(NAMES, [5, 30, 1.5, 12, 40, 2, 120, 1, 20, 60, 2, 1], strict=True)
    },
    "eta": {f"eta_{name}": {"var": 0.06} for name in NAMES},
    "epsilon": {"eps": {"sd": 0.1}, "add": {"sd": 2}},
    "define": {name: f"TV{name} * exp(eta_{name})" for name in NAMES} | {"C": "central / V"},
    "ode": {
        "depot": "-KA * depot",
        "central": "KA * depot - (CL + Q + Q2) * C + Q / VP * shallow + Q2 / VP2 * deep",
        "shallow": "Q * C - Q / VP * shallow",
        "deep": "Q2 * C - Q2 / VP2 * deep",
    },
    "dosing": {"depot": {"bioavailability": "F"}},
    "observe": {1: "C * (1 + W * eps)", 2: "BASE + EMAX * C / (EC50 + C) + add"},
}
BINDING = {
    "theta": {"KON": {"value": 50, "fixed": True}, "R0": {"value": 40, "lower": 0}},
    "ode": {
        "central": "KA * depot - CL / V * central - KON * central / V * target + 5 * bound",
        "target": "0.1 * (R0 - target) - KON * central / V * target + 5 * bound",
        "bound": "KON * central / V * target - 5.05 * bound",
    },
    "initial": {"target": "R0"},
}
CHAIN = {
    "ode": {
        "depot": "-4 * KA * depot",
        "first": "4 * KA * (depot - first)",
        "second": "4 * KA * (first - second)",
        "central": "4 * KA * second - CL / V * central",
    }
}


class Trial(NamedTuple):
    model: Any
    design: Any
    options: dict[str, Any]


def design(subjects: int = 80, samples: Any = SAMPLES, covariates: Any = None, **dose: Any) -> dict[str, Any]:
    doses = [{"time": 0, "amount": 400, **dose}]
    return {"subjects": subjects, "doses": doses, "samples": samples, "covariates": covariates or {}}


def oral(plan: Any = None, method: str | None = None, **changes: Any) -> Trial:
    return Trial({"extends": "oral1", **changes}, design() if plan is None else plan, {"method": method})


def _with_theta(key: str, value: float, expression: str = "X") -> dict[str, Any]:
    return {"theta": {"X": {"value": value, "lower": 0}}, "dosing": {"depot": {key: expression}}, **ADDITIVE}


def _table(times: list[Any]) -> pd.DataFrame:
    """Return one dose and these sample times for each subject."""
    rows = [(k, t, 400 * (t == 0)) for k, own in enumerate(times, 1) for t in (0, *np.sort(own))]
    return pd.DataFrame(rows, columns=["ID", "TIME", "AMT"])


def trials(seed: int, many: int) -> Iterator[tuple[str, Trial]]:
    rng = np.random.default_rng(seed)
    for method in ("fo", "foce", "focei", "laplace"):
        yield f"method {method}", oral(method=method)

    yield "error additive", oral(observe="central / V + eps")
    yield "error combined", oral(**ADDITIVE)
    yield "error log", oral(observe={"value": "log(central / V) + eps", "scale": "log"})
    # By Laplace, like the need that they are held to. Exact fits have cases and a need of their own.
    yield "error M3", oral(method="laplace", observe={"value": "central / V * (1 + eps)", "limit": 1})
    yield "error binary", oral(design(300), "laplace", **RESPONSE, **DISCRETE)
    shares = [f"1 - {CHANCE}", f"0.6 * {CHANCE}", f"0.4 * {CHANCE}"]
    yield "error ordinal", oral(design(300), "laplace", observe={"ordinal": shares}, **DISCRETE)
    yield "error count", oral(design(300), "laplace", observe={"count": "central / V"}, **DISCRETE)

    yield "event infusion", oral(design(rate=400))
    yield "event modelled rate", oral(**_with_theta("rate", 350))
    yield "event modelled duration", oral(**_with_theta("duration", 1.1))
    yield "event lag", oral(**_with_theta("lag", 0.5))
    yield "event lag with an eta", oral(**_with_theta("lag", 0.5, "X * exp(eta_X)"), eta={"eta_X": {"var": 0.05}})
    yield "event bioavailability", oral(dosing={"depot": {"bioavailability": "exp(f)"}}, eta={"f": {"var": 0.05}})
    yield "event steady state", oral(design(ss=1, ii=24))
    yield "event nonlinear steady state", Trial("saturable", design(ss=1, ii=24, amount=200), {})
    occasions = [{"start": 72 * k, "reset": True, "covariates": {"WT": 70 + 5 * k}} for k in range(3)]
    varying = {"CL": "TVCL * (WT / 70)**0.75 * exp(eta_CL + kappa)"}
    yield (
        "event resets, occasions, covariates",
        oral(design() | {"occasions": occasions}, eta={"kappa": {"var": 0.03, "per": "OCC"}}, define=varying),
    )
    for subjects in (100, many):
        yield f"time to event, {subjects:,} subjects", Trial(WEIBULL, {"subjects": subjects, "samples": [30]}, {})
        followed = design(subjects, {1: SAMPLES, 2: [24]})
        yield f"joint with dropout, {subjects:,} subjects", oral(followed, "laplace", **DROPOUT)
    yield "structure equal rates", oral(**CHAIN)
    yield "structure stiff", oral(design(24), **BINDING)

    covariates = {name: {"bernoulli": 0.5} for name in ("SEX", "ASIAN", "BILI", "HEPC", "ASAT")}
    covariates |= {"WT": {"uniform": [50, 90]}}
    for path in sorted((CONF / "models").glob("*.yaml")):
        more = {"occasions": [{"start": 0}, {"start": 24}]} if "OCC" in path.read_text() else {}
        yield f"packaged {path.stem}", Trial(path.stem, design(covariates=covariates) | more, {})

    dense = np.linspace(0.1, 24, 200).tolist()
    single = {"eta": {"eta_V": None, "eta_KA": None}, "define": {"V": "TVV", "KA": "TVKA"}}
    for subjects in (10, many):
        pairs = np.c_[rng.uniform(0.3, 3, subjects), rng.uniform(5, 24, subjects)]
        yield f"size {subjects:,} subjects, 2 samples, 1 eta", oral(_table(pairs.tolist()), **single)
        yield f"size {subjects:,} subjects, 8 samples", oral(design(subjects))
        yield f"size {subjects:,} subjects, 200 samples", oral(design(subjects, dense))
    for subjects in (30, many // 10):
        yield f"size {subjects:,} subjects, 12 etas", Trial(TWELVE_ETAS, design(subjects, [*SAMPLES, 48, 96]), {})
    counts = [2000, *rng.integers(2, 10, 200)]
    yield "size one subject of 2,000 samples among 200", oral(_table([rng.uniform(0.1, 24, n) for n in counts]))
    late = [3000 * 12 + time for time in SAMPLES]
    yield "size 3,000 doses by ADDL", oral(design(40, [*SAMPLES[:4], *late], ii=12, addl=3000))
    yield "size 3,000 dose rows", oral(design(40, [*SAMPLES[:4], *late], time=[12 * k for k in range(3001)]))
