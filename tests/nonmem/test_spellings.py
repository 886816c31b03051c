import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simest.data import read_data
from simest.model import load_model
from simest.nonmem import read_nonmem, write_nonmem

FORMS = ["{} + {}", "{} - {}", "{} * {}", "{} / {}", "-{} - {}", "abs({}) ** {}", "{} < {}", "{} != {}", "{} and {}"]
FORMS += ["{} or not {}", "{} if X > 1 else {}", "min({}, {})", "floor({}) * normal_cdf({})", "2 if {} else {}"]
EXPRESSIONS = st.recursive(
    st.sampled_from(["X", "T", "TIME", "A", "-2", "0.5", "0", "1"]),
    lambda parts: st.builds(lambda form, a, b: form.format(f"({a})", f"({b})"), st.sampled_from(FORMS), parts, parts),
    max_leaves=12,
)


@settings(max_examples=200)
@given(EXPRESSIONS)
def test_any_expression_keeps_its_value_through_fortran_and_back(tmp_path_factory, compute, expression):
    folder = tmp_path_factory.getbasetemp()
    (folder / "rows.csv").write_text("ID,TIME,DV,X,T\n1,0,1,0.3,-1.7\n1,1,1,2.5,0\n1,2.2,1,1,3\n")
    data = read_data(folder / "rows.csv")
    model = load_model({"theta": {"A": 1.3}, "epsilon": {"e": {"var": 1}}, "observe": f"({expression}) + e"})
    write_nonmem(model, data, folder / "spelled.mod")
    assert max(map(len, (folder / "spelled.mod").read_text().split("\n"))) <= 160
    before, after = (
        compute(m.structure.endpoints[None].mean, m, d) for m, d in ((model, data), read_nonmem(folder / "spelled.mod"))
    )
    np.testing.assert_allclose(after[np.isfinite(before)], before[np.isfinite(before)], rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize(
    "records",
    [
        {"INFN": "IF (ICALL.EQ.3) THEN\nDO WHILE (DATA)\nWRITE (50,*) ID\nENDDO\nENDIF"},
        {"ANNEAL": "1:0.3"},
        {"ERROR": '"FIRST\n" USE PROCM_REAL, ONLY: DAETA\nY = F + F * EPS(1)\n"LAST\n" COM(1) = DAETA(1,1)'},
        {"PK": "CL = THETA(1) * EXP(ETA(1))\nV = THETA(2)\nS1 = V\nIF (TIME.EQ.0) N = 0\nN = N + 1\nMTIME(1) = N"},
    ],
)
def test_what_only_steers_nonmem_or_its_output_changes_nothing(translate, records):
    assert translate(**records)[0].spec == translate()[0].spec


@pytest.mark.parametrize(
    ("name", "function", "largest"), [("ATAN", np.arctan, 1e6), ("DASIN", np.arcsin, 1), ("ACOS", np.arccos, 1)]
)
def test_inverse_trigonometric_functions(translate, compute, name, function, largest):
    x = np.concatenate([np.linspace(-1, 1, 41), np.geomspace(1e-6, largest, 30)])
    rows = "".join(f"1,0,{value}\n" for value in x)
    model, data = translate(rows, INPUT="ID DV X", PRED=f"Y = {name}(X) + ETA(1) + EPS(1)")
    assert compute(model.structure.endpoints[None].mean, model, data) == pytest.approx(function(x), abs=1e-14)
