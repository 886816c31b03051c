import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import simest
from simest.kernels.codegen import llvm_text


def test_functions_that_are_compiled_in_pieces_give_the_same_fit(monkeypatch):
    whole = simest.load_model("oral1")
    design = {"subjects": 20, "doses": [{"time": 0, "amount": 500}], "samples": [0.5, 2, 8, 24]}
    data = simest.simulate(whole, design, seed=1)
    expected = simest.fit(whole, data)
    monkeypatch.setattr(llvm_text, "LONGEST_FUNCTION", 40)
    monkeypatch.setattr(llvm_text, "PIECE", 37)
    monkeypatch.setattr(llvm_text, "MODULE_SIZE", 5000)
    found = simest.fit(whole.replace(define={"in_pieces": 1}), data)  # another structure, so it is compiled anew
    assert found.values == pytest.approx(expected.values, rel=1e-9)


@pytest.mark.parametrize(("method", "count"), [("focei", 23), ("laplace", 15)])
def test_many_effects_give_the_likelihood_of_a_linear_mixed_model(method, count):
    rng = np.random.default_rng(4)
    spec = {
        "theta": {"MEAN": 3.0},
        "eta": {"own": {"var": 0.4}, "trend": {"var": 0.2}, "visit": {"var": 0.3, "per": "OCC"}},
        "epsilon": {"eps": {"var": 0.25}},
        "observe": "MEAN + own + trend * X + visit + eps",
    }
    occasions = np.repeat(np.arange(1, count + 1), 2)
    xs, ys = rng.normal(size=(5, 2 * count)), rng.normal(3, 1, size=(5, 2 * count))
    columns = {"ID": np.repeat(np.arange(5), 2 * count), "TIME": np.tile(np.arange(2 * count), 5)}
    data = pd.DataFrame(columns | {"OCC": np.tile(occasions, 5), "X": xs.ravel(), "DV": ys.ravel()})

    def ofv(mean, own, trend, visit, eps):
        shared = own + visit * np.equal.outer(occasions, occasions) + eps * np.eye(2 * count)
        pairs = [(shared + trend * np.outer(x, x), y - mean) for x, y in zip(xs, ys, strict=True)]
        return sum(np.linalg.slogdet(v)[1] + r @ np.linalg.solve(v, r) for v, r in pairs)

    best = minimize(lambda p: ofv(p[0], *p[1:] ** 2), [3, 0.5, 0.5, 0.5, 0.5]).fun
    assert simest.evaluate(spec, data, method=method).ofv == pytest.approx(ofv(3, 0.4, 0.2, 0.3, 0.25), abs=1e-7)
    assert simest.fit(spec, data, method=method).ofv == pytest.approx(best, abs=1e-3)
