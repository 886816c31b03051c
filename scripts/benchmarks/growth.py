"""How compiling and fitting grow with the occasions and the linear states: python -m scripts.benchmarks.growth.

Each trial has 40 subjects, and is fitted from one start. Compiling is wall time, from an empty cache but for the code
that all models share. Fitting is CPU time.
"""

import os
import tempfile
import time
from typing import Any

import simest

BASE = {
    "theta": {"TVCL": {"value": 3, "lower": 0}, "TVV": {"value": 30, "lower": 0}, "MTT": {"value": 2, "lower": 0}},
    "epsilon": {"relative": {"sd": 0.15}, "added": {"sd": 0.05}},
    "observe": "central / V * (1 + relative) + added",
}
DESIGN = {"subjects": 40, "doses": [{"time": 0, "amount": 100}]}


def model(states: int, has_occasions: bool) -> dict[str, Any]:
    """Return a chain of transit compartments into a central one."""
    etas = {name: {"var": 0.1} for name in ("on_cl", "on_v", "on_mtt")}
    etas |= {"kappa": {"var": 0.03, "per": "OCC"}} if has_occasions else {}
    define = {"CL": f"TVCL * exp(on_cl{' + kappa' * has_occasions})", "V": "TVV * exp(on_v)"}
    ode = {"a0": "-K * a0"} | {f"a{i}": f"K * (a{i - 1} - a{i})" for i in range(1, states - 1)}
    ode["central"] = f"K * a{states - 2} - CL / V * central"
    return BASE | {"eta": etas, "define": define | {"K": f"{states - 1} / (MTT * exp(on_mtt))"}, "ode": ode}


def measure(spec: dict[str, Any], design: dict[str, Any]) -> str:
    began = time.perf_counter()
    data = simest.simulate(spec, DESIGN | design, seed=1)
    simest.evaluate(spec, data, starts=1)
    compiling, began = time.perf_counter() - began, time.process_time()
    fit = simest.fit(spec, data, starts=1)
    return f"compiling {compiling:5.1f} s, fitting {time.process_time() - began:6.3f} s, {fit.status}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["SIMEST_CACHE"]:
        sampled = {"samples": [1, 2, 3, 4, 8, 12, 24]}
        print("with the shared code:", measure(model(2, False), sampled), flush=True)
        for count in (10, 20, 40):
            print(f"{count} linear states:", measure(model(count, False), sampled), flush=True)
        for count in (10, 18, 30):
            visits = {"samples": [1, 4, 12], "occasions": [{"start": 24 * k} for k in range(count)]}
            print(f"{count} occasions:", measure(model(2, True), visits), flush=True)
