"""The long checks of docs/method.md, under "Expected information".

python -m scripts.design_checks seeds     the optimum from 20 seeds, against the best that PopED's cases record
python -m scripts.design_checks exact     the exact information, against the covariance of 2,000 exact fits
"""

import argparse
import os
from pathlib import Path

import numpy as np

import simest
from tests.optimal_design.cases import freed, poped_case

SHARED = Path(os.environ.get("SIMEST_SHARED", Path(__file__).resolve().parents[2] / "shared"))
BOLUS = {
    "theta": {"TVCL": {"value": 5, "lower": 0}, "TVV": {"value": 40, "lower": 0}},
    "eta": {"eta_CL": {"var": 0.15}, "eta_V": {"var": 0.1}},
    "epsilon": {"eps": {"var": 0.04}},
    "define": {"CL": "TVCL * exp(eta_CL)", "V": "TVV * exp(eta_V)"},
    "ode": {"central": "-CL / V * central"},
    "observe": "central / V * (1 + eps)",
}
CENSORED = BOLUS | {"observe": {"value": BOLUS["observe"], "limit": 1.0}}
BINARY = {
    "theta": {"BASE": -1, "SLOPE": 0.3, "EFFECT": 0.8},
    "eta": {"eta_BASE": {"var": 1.5}},
    "observe": {"binary": "1 / (1 + exp(-BASE - eta_BASE - SLOPE * TIME - EFFECT * TRT))"},
}
DOSED = {"subjects": 400, "doses": [{"amount": 500}], "samples": [0.5, 6, 20]}
TREATED = {"subjects": 800, "samples": [0, 1, 2, 3, 4, 5], "covariates": {"TRT": {"bernoulli": 0.5}}}
CASES = {"normal": (BOLUS, DOSED), "m3": (CENSORED, DOSED), "binary": (BINARY, TREATED)}


def seeds(count: int) -> None:
    for name in ("warfarin", "multidose", "infusion"):
        model, design, reference = poped_case(SHARED, name)
        known = reference["d_optimal"][0]
        free, best = freed(design, known["bounds"]), known.get("best_known", known)["log_det"]
        found = [simest.optimise(model, free, seed=seed).information.log_det for seed in range(count)]
        print(f"{name}: log det {min(found):.6f} to {max(found):.6f} from {count} seeds; the best known is {best:.6f}")


def exact(fits: int) -> None:
    """Print each SE's and the worst correlation's distance from the prediction, in Monte Carlo errors."""
    for name, (spec, design) in CASES.items():
        model = simest.load_model(spec)
        info = simest.information(model, design, method="exact", simulated=60_000)
        trials = (simest.simulate(model, design, seed=1 + seed) for seed in range(fits))
        results = (simest.fit(model, data, method="exact", covariance=False, threads=1) for data in trials)
        estimates = np.array([fit.values for fit in results if fit.converged])
        count, empirical = len(estimates), estimates.std(axis=0, ddof=1)
        print(f"{name}: {count} of {fits} fits converged")
        for own, found in zip(info.names, empirical, strict=True):
            predicted = info.standard_errors[own]
            error = np.hypot(found / np.sqrt(2 * (count - 1)), info.standard_errors_mcse[own])
            distance = (found - predicted) / error
            print(f"  {own:10} {predicted:.5f} {found:.5f}  ratio {found / predicted:.3f}  z {distance:+.2f}")
        errors, pairs = np.array(list(info.standard_errors.values())), np.triu_indices(len(info.names), 1)
        correlations = (info.covariance_matrix / np.outer(errors, errors))[pairs], np.corrcoef(estimates.T)[pairs]
        distances = abs(np.arctanh(correlations[0]) - np.arctanh(correlations[1])) * np.sqrt(count - 3)
        print(f"  {len(distances)} correlations: largest z {distances.max():.2f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("check", choices=("seeds", "exact"))
    parser.add_argument("count", type=int, nargs="?")
    given = parser.parse_args()
    seeds(given.count or 20) if given.check == "seeds" else exact(given.count or 2000)
