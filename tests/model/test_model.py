"""What a model's text means."""

import json
import math
import pickle

import numpy as np
import pytest

import simest
from simest.model import Formula
from tests.trials import ORAL, oral, table


def test_parameters_are_named_in_order_with_etas_as_variances():
    model = oral(eta={"eta_CL": {"sd": 0.3, "corr": {"eta_KA": 0.5}}, "eta_V": {"cv": 0.3}})
    expected = {"TVCL": 4, "TVV": 30, "TVKA": 1.2, "eta_CL": 0.09, "eta_V": math.log(1.09), "eta_KA": 0.2}
    expected |= {"cov_eta_CL_eta_KA": 0.15 * 0.2**0.5, "eps": 0.02}
    assert model.names == tuple(expected)
    assert model.values == pytest.approx(list(expected.values()))


def test_an_extension_updates_drops_and_replaces(tmp_path):
    (tmp_path / "base.yaml").write_text(json.dumps(ORAL))
    (tmp_path / "child.yaml").write_text(
        "extends: base.yaml\ntheta: {TVCL: 1e1, TVV: {fixed: true}}\neta: {eta_KA: null}\ndefine: {KA: TVKA}"
    )
    model = simest.load_model(tmp_path / "child.yaml")
    assert model.spec["theta"]["TVCL"] == {"value": 10, "lower": 0}
    assert model.spec["theta"]["TVV"] == {"value": 30, "lower": 0, "fixed": True}
    assert (model.etas, model.columns) == (("eta_CL", "eta_V"), ())


def test_a_changed_variance_keeps_its_correlation_and_the_original_model():
    model = oral(eta={"eta_V": {"corr": {"eta_CL": 0.5}}})
    before, changed = model.values.copy(), model.with_values({"eta_V": 0.25})
    assert changed.values[changed.names.index("cov_eta_CL_eta_V")] == pytest.approx(0.5 * 0.3 * 0.5)
    assert pickle.loads(pickle.dumps(changed)).values == pytest.approx(changed.values)
    assert (model.values == before).all()


def test_names_that_mean_something_elsewhere_are_plain_names():
    names = ["E", "N", "Q", "S", "I", "gamma", "pi", "exp", "self", "np", "ON", "β"]
    model = {"theta": {name: 2.0**k for k, name in enumerate(names)}, "observe": " + ".join([*names, "exp(0)"])}
    assert simest.simulate(model, table(1, [1]))["DV"].iloc[-1] == 2 ** len(names)


def test_a_long_chain_of_definitions_may_come_in_any_order():
    define = {f"X{k}": f"X{k + 1} + TIME" for k in range(1500)} | {"X1500": 7}
    assert simest.simulate({"define": define, "observe": "X0"}, table(1, [2]))["DV"].iloc[-1] == 3007


def test_a_formula_evaluates_arrays_as_python_does_numbers():
    formula = Formula("-a ** 2 + max(a, b) / 2 if 0 < a <= b else abs(a)")
    assert set(formula.names) == {"a", "b"}
    assert formula({"a": np.array([-1.0, 2.0, 5.0]), "b": 3.0}) == pytest.approx([1, -2.5, 5])
