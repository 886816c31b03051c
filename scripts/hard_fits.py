"""Fit generated datasets that have several modes or optima, and compare the OFVs with those of another version.

    python -m scripts.hard_fits before.csv                       # with one version
    python -m scripts.hard_fits after.csv --against before.csv   # with the other

Each dataset is fitted with default options, fitted with one start, and evaluated at its truth.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import simest
from simest.arrays import Floats
from simest.simulation import draw
from simest.study.single_trial import single_trial

RICH = [0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 18, 24]
SPREADS = (0.02, 0.4)  # of the etas' variances
ORAL, MIXTURE = simest.load_model("oral1"), simest.load_model("mixture")
LAGGED = ORAL.replace(
    theta={"TVLAG": {"value": 0.7, "lower": 0}},
    eta={"eta_LAG": {"var": 0.05}},
    epsilon={"eps_add": {"sd": 0.1}},
    dosing={"depot": {"lag": "TVLAG * exp(eta_LAG)"}},
    observe="central / V * (1 + eps) + eps_add",
)
OCCASIONS = ORAL.replace(eta={"kappa_KA": {"var": 0.1, "per": "OCC"}}, define={"KA": "TVKA * exp(eta_KA + kappa_KA)"})
THREE_CLASSES = MIXTURE.replace(
    mixture={"FAST": {"probabilities": ["MIXP / 2", "1 - MIXP", "MIXP / 2"]}},
)


class Family(NamedTuple):
    """Ranges are those of the truth. Each dataset has between one and all of the samples that it could have."""

    model: simest.Model
    ranges: dict[str, tuple[float, float]]
    samples: tuple[int, int] = (12, 12)
    subjects: tuple[int, int] = (30, 200)
    outliers: float = 0  # the share of observations that are off by a factor of up to 10
    source: simest.Model | None = None  # of the data, if not the model that is fitted
    stretch: float = 1  # of the sampling times
    occasions: int = 1


CLASSES = {"RCL": (1.8, 5), "MIXP": (0.15, 0.85), "eta_CL": (0.02, 0.15)}
FAMILIES = {
    "rich": Family(ORAL, {"TVKA": (0.5, 3)}),
    "flip_flop": Family(ORAL, {"TVKA": (0.08, 0.7)}, stretch=1.5),
    "sparse": Family(ORAL, {"TVKA": (0.3, 3)}, (2, 5)),
    "small": Family(ORAL, {"TVKA": (0.2, 3)}, (4, 12), (6, 30)),
    "outliers": Family(ORAL, {"TVKA": (0.5, 3)}, (5, 12), outliers=0.01),
    "lag": Family(LAGGED, {"TVKA": (0.5, 3)}, (8, 12), (20, 50)),
    "occasions": Family(OCCASIONS, {"TVKA": (0.2, 2)}, (2, 5), (20, 60), occasions=8),
    "two_compartments": Family(simest.load_model("two_compartment_oral"), {}, (5, 12), (30, 120)),
    "saturable": Family(simest.load_model("saturable"), {"TVKM": (1, 10)}, (4, 8), (30, 80), stretch=0.6),
    "sigmoid": Family(simest.load_model("sigmoid_emax"), {}, (3, 8)),
    "close_classes": Family(MIXTURE, {"RCL": (1.1, 2), "MIXP": (0.1, 0.9)}, (5, 12), (20, 120)),
    "distinct_classes": Family(MIXTURE, CLASSES, (5, 12), (50, 200)),
    "classes_outliers": Family(MIXTURE, CLASSES, (5, 12), (50, 200), outliers=0.005),
    "three_classes": Family(
        MIXTURE, CLASSES | {"RCL": (1.5, 3), "eta_CL": (0.01, 0.1)}, (8, 12), (50, 200), 0, THREE_CLASSES
    ),
}


def make_trial(family: Family, rng: np.random.Generator) -> tuple[simest.Dataset, Floats, Floats]:
    """Return data, their truth, and starting values."""
    model, source = family.model, family.source or family.model
    ranges = {name: SPREADS for name in model.etas if "LAG" not in name}
    ranges |= {"eps": (0.003, 0.06)} if "eps" in model.names else {}
    truth = model.values_with({n: np.exp(rng.uniform(*np.log(own))) for n, own in (ranges | family.ranges).items()})
    times = family.stretch * np.sort(rng.choice(RICH, rng.integers(*family.samples, endpoint=True), replace=False))
    starts = 24.0 * np.arange(family.occasions)
    design = {
        "subjects": int(rng.integers(*family.subjects)),
        "doses": [{"time": start, "amount": 500} for start in starts.tolist()],
        "samples": (starts[:, None] + 0.99 * times).ravel().tolist(),
    }
    table = single_trial(ORAL, design, rng)[1].actual.to_frame()
    table = draw(source, simest.read_data(table.assign(OCC=1 + table["TIME"] // 24)), rng, truth).data.to_frame()
    table["DV"] *= np.where(rng.random(len(table)) < family.outliers, 10 ** rng.uniform(-1, 1, len(table)), 1)
    start = np.where(model.free, truth * np.exp(rng.uniform(-0.4, 0.4, len(truth))), truth)
    return simest.read_data(table), truth, np.where((start > model.lower) & (start < model.upper), start, truth)


def timed(name: str, work: Callable[..., simest.Fit], *given: Any, **options: Any) -> dict[str, float]:
    began = time.thread_time()
    return {name: work(*given, threads=1, **options).ofv, f"{name}_ms": 1000 * (time.thread_time() - began)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("families", nargs="*", default=list(FAMILIES))
    parser.add_argument("--against", type=Path)
    parser.add_argument("--datasets", type=int, default=100, help="of each family")
    parser.add_argument("--seed", type=int, default=1)
    args, rows = parser.parse_args(), []
    for name in args.families:
        for index in range(args.datasets):
            family = FAMILIES[name]
            data, truth, start = make_trial(family, np.random.default_rng([args.seed, index, *name.encode()]))
            row = {"family": name, "seed": args.seed, "dataset": index}
            row |= timed("evaluate", simest.evaluate, family.model, data, values=truth)
            row |= timed("one_start", simest.fit, family.model, data, values=start, starts=1, covariance=False)
            rows.append(row | timed("default", simest.fit, family.model, data, values=start))
    table = pd.DataFrame(rows).set_index(["family", "seed", "dataset"])
    table.to_csv(args.out)
    if args.against:
        before, summary = pd.read_csv(args.against, index_col=[0, 1, 2]).loc[table.index], {}
        for kind in ("default", "one_start", "evaluate"):
            excess = table[kind].fillna(1e300) - before[kind].fillna(1e300)
            summary[kind, "higher"], summary[kind, "lower"] = (
                (s * excess > 0.1).groupby("family").sum() for s in (1, -1)
            )
            summary[kind, "time"] = (table[f"{kind}_ms"] / before[f"{kind}_ms"]).groupby("family").median()
        print(pd.DataFrame(summary).round(2).to_string())


if __name__ == "__main__":
    main()
