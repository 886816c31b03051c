import json
import math

import numpy as np
import pandas as pd
import pytest

import simest
from simest.errors import ModelError
from simest.nonmem import read_nonmem, write_nonmem

BASE = {
    "theta": {"TVCL": {"value": 2, "lower": 0}, "F1": 20, "KA": {"value": 1.1, "upper": 9}, "P": 0.3},
    "eta": {"a": {"var": 0.09}, "b": {"var": 0.04, "corr": {"a": 0.4}}},
    "epsilon": {"e": {"var": 0.04}},
    "define": {"CL": "TVCL * (wt / 70) ** 0.75 * exp(a)", "V": "F1 * exp(b)", "C": "central / V"},
    "ode": {"depot": "-KA * depot", "central": "KA * depot - CL * C"},
    "observe": "C * (1 + e)",
}
CHANGES = {
    "plain": {},
    "fo": {"estimation": {"method": "fo"}},
    "lag and bioavailability": {"dosing": {"depot": {"lag": "P", "bioavailability": "0.8 if WT > 70 else 1"}}},
    "time in the equations": {"define": {"CL": "TVCL * exp(a - TIME / 50)"}, "initial": {"central": "P * V"}},
    "modelled duration": {"dosing": {"depot": {"duration": "1.5 + P"}}},
    "transit": {"dosing": {"depot": {"transit": "KA + 2", "transit_time": "P + 1"}}},
    "occasions": {"eta": {"k": {"var": 0.02, "per": "OCC"}}, "define": {"CL": "TVCL * exp(a + k)"}},
    "mixture": {"mixture": {"M": {"probabilities": ["P", "1 - P"]}}, "define": {"CL": "TVCL * (1 + M) * exp(a)"}},
    "partly observed mixture": {
        "mixture": {"M": {"probabilities": ["P", "1 - P"], "observed": "SEX"}},
        "define": {"CL": "TVCL * (1 + M) * exp(a)"},
    },
    "censored": {"observe": {"value": "C * (1 + e)", "limit": 1.5}},
    "log scale": {"observe": {"value": "log(C) + e", "scale": "log"}},
    "two endpoints": {"observe": {1: "C * (1 + e)", 2: {"count": "C + P"}}},
}


@pytest.fixture(scope="module")
def rows():
    subjects = []
    for number, sex in enumerate([0, 1, np.nan, np.nan]):
        columns = {"TIME": [0, 1, 3, 8, 16], "AMT": [100, 0, 0, 0, 0], "DV": [0, 2.9 - number / 3, 4, 2.2, 1]}
        covariates = {"WT": 60 + 9 * number, "SEX": sex, "OCC": [3, 3, 3, 7, 7], "DVID": [1, 1, 2, 1, 2]}
        subjects.append(pd.DataFrame({"ID": f"S{number}", **columns, **covariates}))
    return pd.concat(subjects)


@pytest.mark.parametrize("change", CHANGES)
def test_an_exported_stream_imports_to_the_same_ofv(rows, tmp_path, change):
    model = simest.load_model(BASE).replace(**CHANGES[change])
    write_nonmem(model, rows, tmp_path / "run 1.mod")
    again, data = read_nonmem(tmp_path / "run 1.mod")
    assert again.method == model.method
    assert simest.evaluate(again, data).ofv == pytest.approx(simest.evaluate(model, rows).ofv, abs=1e-3)


def test_the_stream_avoids_nonmems_reserved_names_and_keeps_labels(rows, tmp_path):
    write_nonmem(simest.load_model(BASE).replace(define={"S1": "F1 * exp(b)", "V": "2 * S1"}), rows, tmp_path / "a.mod")
    lines = [line.strip() for line in (tmp_path / "a.mod").read_text().split("\n")]
    assert "$THETA (-INF, 1.1, 9) ; KA" in lines
    assert not any(line.startswith(("S1 =", "F1 =")) for line in lines)
    assert "ETA(" not in "".join(lines[lines.index("$DES") : lines.index("$ERROR")]).replace("THETA(", "")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"theta": {"P": {"prior": {"mean": 0, "sd": 1}}}}, "theta.P has a prior"),
        ({"eta": {"a": {"fixed": True}}}, "a, b cannot be one OMEGA block"),
    ],
)
def test_what_nonmem_cannot_express_is_refused_and_nothing_is_written(rows, tmp_path, change, message):
    with pytest.raises(ModelError, match=message):
        write_nonmem(simest.load_model(BASE).replace(**change), rows, tmp_path / "a.mod")
    assert not list(tmp_path.iterdir())


def test_an_imported_stream_gives_the_closed_form_ofv(translate):
    model, data = translate(
        "1,0,100,.,70\n1,5,.,3.3,70\n",
        ERROR="Y = LOG(F) + SQRT(SIGMA(1,1)) * 5 * EPS(1)",
        SUBROUTINES="ADVAN1",
        PK="K = 0.1\nS1 = 20 * EXP(ETA(1))",
    )
    variance = 0.09 + 0.04 * 25 * 0.04
    expected = math.log(variance) + (3.3 - math.log(5) + 0.5) ** 2 / variance
    assert simest.evaluate(model, data).ofv == pytest.approx(expected)


def test_a_stream_for_the_phenobarbital_data_gives_nonmems_ofv(shared, translate):
    case = json.loads((shared / "nonmem/pheno/case.json").read_text())
    final = case["final"]
    model, data = translate(
        (shared / "nonmem/pheno/data.csv").read_text(),
        INPUT="ID TIME AMT KG APGAR DV EVID MDV",
        SUBROUTINES="ADVAN1",
        PK="LOW = 0\nIF (APGAR < 5) LOW = THETA(3)\n"
        "S1 = KG * THETA(2) * (1 + LOW) * EXP(ETA(2))\nK = KG * THETA(1) * EXP(ETA(1)) / S1",
        THETA=" ".join(map(str, final["theta"])),
        OMEGA=" ".join(map(str, np.diag(final["omega"]))),
        SIGMA=final["sigma"][0][0],
    )
    assert simest.evaluate(model, data).ofv == pytest.approx(case["ofv"], abs=0.01)
