import json
import math
import re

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
    "censored, by Laplace": {"observe": {"value": "C * (1 + e)", "limit": 1.5}, "estimation": {"method": "laplace"}},
    "log scale": {"observe": {"value": "log(C) + e", "scale": "log"}},
    "a switch in time": {"define": {"CL": "TVCL * exp(a) * (3 if TIME > 20 * P * exp(b) else 1)"}},
    "a dose's own time and amount": {"dosing": {"depot": {"lag": 0.5, "bioavailability": "AMT / 90 + sin(TIME)"}}},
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


def test_the_exact_method_is_importance_sampling_from_the_approximations_estimates(export):
    text, _, model, _ = export(epsilon={"e": None}, observe={"count": "C + P"})
    first, second = re.findall(r"\$ESTIMATION (.*)", text)
    assert (first.split()[:3], second.split()[0]) == (["METHOD=1", "LAPLACIAN", "-2LL"], "METHOD=IMP")
    assert model.estimation == {"method": "exact"}


def test_the_stream_avoids_nonmems_reserved_names_and_keeps_labels(rows, tmp_path):
    write_nonmem(simest.load_model(BASE).replace(define={"S1": "F1 * exp(b)", "V": "2 * S1"}), rows, tmp_path / "a.mod")
    lines = [line.strip() for line in (tmp_path / "a.mod").read_text().split("\n")]
    assert "$THETA (-INF, 1.1, 9) ; KA" in lines
    assert not any(line.startswith(("S1 =", "F1 =")) for line in lines)
    assert "ETA(" not in "".join(lines[lines.index("$DES") : lines.index("$ERROR")]).replace("THETA(", "")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"eta": {"a": {"fixed": True}}}, "a, b cannot be one OMEGA block"),
    ],
)
def test_what_nonmem_cannot_express_is_refused_and_nothing_is_written(rows, tmp_path, change, message):
    with pytest.raises(ModelError, match=message):
        write_nonmem(simest.load_model(BASE).replace(**change), rows, tmp_path / "a.mod")
    assert not list(tmp_path.iterdir())


@pytest.fixture
def export(rows, tmp_path):
    """Return the stream's text, its table, and the model and data that it reads back as."""

    def write(data=rows, **changes):
        write_nonmem(simest.load_model(BASE).replace(**changes), data, tmp_path / "a.mod")
        return (tmp_path / "a.mod").read_text(), pd.read_csv(tmp_path / "a.csv"), *read_nonmem(tmp_path / "a.mod")

    return write


def test_a_dose_without_cmt_enters_the_first_state_whatever_the_others_are_called(export):
    text, _, model, _ = export(ode={"depot": None, "depot2": "0"}, define={"depot": "depot2"})
    assert "COMP=(CENTRAL DEFDOSE)" in text
    assert (text.count("DEFDOSE"), model.states[0]) == (1, "central")


def test_a_model_without_etas_or_thetas_gets_the_records_that_nonmem_requires(rows, tmp_path):
    write_nonmem({"epsilon": {"e": {"var": 4}}, "observe": "2 + e"}, rows, tmp_path / "a.mod")
    text = (tmp_path / "a.mod").read_text()
    assert all(part in text for part in ("$OMEGA 0 FIX", "= ETA(1)", "$THETA 1 FIX"))
    expected = (math.log(4) + (rows["DV"][rows["AMT"] == 0] - 2) ** 2 / 4).sum()
    assert simest.evaluate(*read_nonmem(tmp_path / "a.mod")).ofv == pytest.approx(expected)


def test_sizes_come_first_and_only_where_a_default_is_too_small(export, rows):
    assert "$SIZES" not in export()[0]
    many = {f"k{n}": {"var": 0.1} for n in range(29)}
    columns = {f"COV{n}": 1.0 for n in range(50)}
    text, table, *_ = export(
        rows.assign(**columns),
        theta={f"b{n}": 0.1 for n in range(100)},
        eta=many,
        ode={f"idle{n}": "0" for n in range(28)},
        define={"V": " + ".join(["F1 * exp(b)", *many, *columns])},
        estimation={"method": "laplace"},
    )
    opening, *words = text.split("\n")[0].split()
    sizes = {name: int(value) for name, value in (word.split("=") for word in words)}
    assert opening == "$SIZES"
    assert [sizes[name] for name in ("LTH", "LVR", "LVR2", "PC")] == [104, 32, 31, 31]
    assert sizes["PD"] >= len(table.columns) > 50


def test_no_theta_or_bound_reaches_the_million_that_is_nonmems_infinity(export, compute):
    theta = {"F1": {"value": 4.5e7, "lower": 2e6, "upper": 9e8}, "P": {"value": 0.3, "lower": -1e7, "upper": 1e9}}
    text, _, model, data = export(theta=theta)
    assert "$THETA (0.2, 4.5, 90) ; F1 (in units of 1E+07)" in text
    assert "$THETA (0.3) ; P" in text
    assert "$THETA (0, 6, 25) ; F1" in export(theta={"F1": {"value": 6e5, "lower": 0, "upper": 2.5e6}})[0]
    assert compute(model.structure.defined["V"], model, data) == pytest.approx(4.5e7)


def test_contr_takes_three_covariates_of_a_mixture_and_the_first_row_gives_the_rest(export, rows, compute):
    share = "P * WT / 100 * AGE * HT * BMI"
    mixture = {"M": {"probabilities": [share, f"1 - {share}"]}}
    text, _, model, data = export(rows.assign(AGE=0.5, HT=0.8, BMI=0.9), mixture=mixture, define={"V": "F1 + M"})
    listed = text.split("$CONTR DATA=(")[1].split(")")[0].split(",")
    (other,) = {"WT", "AGE", "HT", "BMI"} - set(listed)
    assert (len(listed), f"TEMPLT({other})" in text) == (3, True)
    assert compute(model.structure.weight, model, data, MIXNUM=1) == pytest.approx(0.3 * rows["WT"].values * 0.0036)


@pytest.mark.parametrize("name", ["MPAST", "DOSTIM", "TSTATE", "PEXP", "FUNCA", "XVID1", "A00012", "EXCL", "IRGG", "E"])
def test_a_reserved_name_is_used_for_no_variable_item_or_compartment(export, rows, name):
    uses = [
        {"define": {name: "F1 * exp(b)", "V": f"2 * {name}"}},
        {"data": rows.assign(**{name: 2.0}), "define": {"V": f"F1 * {name}"}},
        {"ode": {name: "-central"}},
    ]
    for use in uses:
        text = export(epsilon={"e": None, "r": {"var": 0.04}}, observe="C * (1 + r)", **use)[0]
        assert f"X_{name}" in text
        assert not re.search(rf"\b{name}\b", text)


def test_a_placebo_dose_and_an_idle_interval_are_written_as_predpp_takes_them(export):
    columns = {"TIME": [0, 1, 2, 3, 4], "EVID": [1, 1, 4, 1, 0], "AMT": [50, 0, 0, 50, 0], "II": [12, 6, 0, 8, 0]}
    rows = pd.DataFrame({"ID": 1, **columns, "ADDL": [0, 2, 0, 1, 0], "DV": [0, 0, 0, 0, 3], "WT": 70})
    table = export(rows, define={"V": "F1 + II"})[1]
    assert table[["EVID", "II", "ADDL", "X_II"]].T.values.tolist() == [
        [1, 2, 3, 1, 0],
        [0, 0, 0, 8, 0],
        [0, 0, 0, 1, 0],
        [12, 6, 0, 8, 0],
    ]


def test_a_switch_in_time_becomes_a_model_time(export):
    text = export(**CHANGES["a switch in time"])[0]
    assert "MTIME(1) =" in text
    assert "MPAST(1)" in text.split("$DES")[1]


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
