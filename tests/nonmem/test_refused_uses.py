"""Streams that are read, but whose own method or simulation code is refused wherever the model goes."""

import re

import pytest

import simest
from simest.errors import ModelError, SimestError
from simest.estimation import check
from simest.model import Model
from simest.nonmem import read_nonmem


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ({"ESTIMATION": "METH=BAYES"}, "METHOD=BAYES is not supported. No samples.*not its means"),
        ({"ESTIMATION": "METHOD=NUTS OLKJDF=2"}, "METHOD=NUTS with the prior of OLKJDF is not supported"),
        ({"ESTIMATION": "METHOD=0 INTER"}, "METHOD=0 with INTERACTION is not supported"),
        ({"ERROR": "Y = F + EPS(1)\nYLO = 0"}, "a likelihood without LAPLACIAN .* method=laplace or exact"),
    ],
)
def test_no_fit_stands_in_for_another_method_unasked(write_stream, tmp_path, records, message):
    model, data = read_nonmem(path := write_stream(**records))
    uses = (
        lambda: simest.fit(path),
        lambda: simest.evaluate(Model(model.spec), data),
        lambda: check(model, data),
        lambda: simest.write_nonmem(model, data, tmp_path / "out.mod"),
    )
    for use in uses:
        with pytest.raises(ModelError, match=rf"run.mod, line \d+: {message}"):
            use()
    assert model.method_or_default("laplace") == "laplace"
    assert model.replace(estimation={"method": "exact"}).method_or_default(None) == "exact"


def test_a_posterior_mode_that_was_asked_for_is_named_so(write_stream):
    model, data = read_nonmem(write_stream(ESTIMATION="METH=BAYES"), method="exact")
    assert (model.method, model.refusals) == ("exact", {})
    assert "exact is used instead, and a fit finds the posterior's mode" in data.notes[0]


@pytest.mark.parametrize(
    ("records", "culprit", "message"),
    [
        ({"ERROR": "Y = F + EPS(1)\nIF (ICALL.EQ.4) Y = F + 2 * EPS(1)"}, "ICALL", "Y under ICALL.EQ.4"),
        ({"ERROR": "Y = F + EPS(1)\nIF (ICALL.EQ.4.AND.Y.LT.1) MDV = 1"}, "ICALL", "MDV under ICALL.EQ.4"),
        ({"ERROR": "Y = F + EPS(1)\nIF (ICALL.EQ.4.AND.Y.LT.0) Y = 0"}, "ICALL", "Y under ICALL.EQ.4"),
        ({"ERROR": "Y = F + EPS(1)\nIF (ICALL.EQ.4.AND.Y.GT.9) WT = 1", "ESTIMATION": None}, "ICALL", "WT under ICALL"),
        ({"PK": "IF (ICALL.EQ.4) WT = 3\nV = 1\nCL = WT"}, "ICALL", "WT under ICALL.EQ.4"),
        ({"PK": "V = 1\nCL = 1\nIF (ICALL.EQ.4) CALL SIMETA(ETA)"}, "SIMETA", "CALL SIMETA"),
        ({"ERROR": "Y = F + EPS(1)\nIF (Y.LT.0) Y = 0"}, "Y.LT", "cannot be cut off"),
    ],
)
def test_a_model_that_lacks_the_simulation_code_is_not_simulated(write_stream, records, culprit, message):
    model, data = read_nonmem(path := write_stream(**records))
    line = next(number for number, text in enumerate(path.read_text().split("\n"), 1) if culprit in text)
    with pytest.raises(ModelError, match=f"run.mod, line {line}: .*{re.escape(message)}"):
        simest.simulate(model, data, seed=1)
    with pytest.raises(SimestError, match=re.escape(message)):
        simest.Study(model=model, design={"subjects": 5, "doses": [{"amount": 10}], "samples": [1]}, replicates=2)
    check(model, data)
