"""The five methods against sums written out by hand, on a linear mixed model whose likelihood is exact."""

import itertools
import json
import math

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.stats import multivariate_normal

import simest
from simest.cli.fit import main
from simest.estimation import check
from simest.estimation.missing import METHODS, Gap, rewritten, without_gaps

SPEC = {
    "theta": {"BASE": 10, "B_SEX": 2, "B_HET": -1, "B_HOM": -3},
    "eta": {"eta": {"var": 1}},
    "epsilon": {"eps": {"var": 0.25}},
    "define": {"LEVEL": "BASE + B_SEX * SEX + (B_HET if GENO == 1 else B_HOM if GENO == 2 else 0)"},
    "observe": "LEVEL + eta + eps",
}
MODEL = simest.load_model(SPEC)
SUBJECTS, SAMPLES = 30, 3


def table(sex_gaps=(), geno_gaps=()):
    rng = np.random.default_rng(1)
    sex, geno = (rng.random(SUBJECTS) < 0.4) * 1.0, rng.integers(3, size=SUBJECTS) * 1.0
    level = 10 + 2 * sex + np.choose(geno.astype(int), [0, -1, -3]) + rng.normal(size=SUBJECTS)
    sex[list(sex_gaps)], geno[list(geno_gaps)] = np.nan, np.nan
    frame = pd.DataFrame({"ID": range(SUBJECTS), "SEX": sex, "GENO": geno, "DV": level}).loc[
        np.repeat(range(SUBJECTS), SAMPLES)
    ]
    noise = rng.normal(0, 0.5, len(frame))
    return frame.assign(TIME=np.tile(range(SAMPLES), SUBJECTS), DV=frame.DV + noise).reset_index(drop=True)


GAPS = table(range(0, 30, 3), range(0, 30, 4))


def likelihood(observations, sex, geno, v):
    """A subject's, without the factors of 2 pi. A missing value has the effect that EXTRA estimates for it."""
    level = v["BASE"] + (v["B_SEX_missing"] if math.isnan(sex) else v["B_SEX"] * sex)
    level += v["B_HET_missing"] if math.isnan(geno) else [0, v["B_HET"], v["B_HOM"]][int(geno)]
    density = multivariate_normal([level] * SAMPLES, v["eta"] + v["eps"] * np.eye(SAMPLES)).pdf(observations)
    return density * (2 * math.pi) ** (SAMPLES / 2)


def direct_sum(frame, method, v):
    def options(value, shares):
        if math.isnan(value) and method.startswith("mix"):
            return list(enumerate(shares))
        return [(value, shares[int(value)] if method == "mixjoint" else 1)]

    p, second, third = (v.get(name, math.nan) for name in ("P_SEX", "P_GENO_1", "P_GENO_2"))
    total = 0
    for _, rows in frame.groupby("ID"):
        sex, geno = rows.SEX.iloc[0], rows.GENO.iloc[0]
        if method != "drop" or not math.isnan(sex + geno):
            genotypes = [(1 - second) * (1 - third), second * (1 - third), third]
            pairs = itertools.product(options(sex, [1 - p, p]), options(geno, genotypes))
            total -= 2 * math.log(sum(a * b * likelihood(rows.DV, x, g, v) for (x, a), (g, b) in pairs))
    return total


@pytest.mark.parametrize(("missing", "method"), [*((name, "focei") for name in METHODS), ("mixjoint", "laplace")])
def test_each_method_minimises_its_direct_sum(missing, method):
    fit = simest.fit(MODEL, GAPS, missing=missing, method=method)
    assert fit.converged
    assert fit.ofv == pytest.approx(direct_sum(GAPS, missing, fit.estimates), abs=1e-6)
    for name in itertools.compress(fit.names, fit.start_model.free):
        for moved in (fit.estimates[name] + step for step in (-0.02, 0.02)):
            if not name.startswith("P_") or 0 < moved < 1:
                assert direct_sum(GAPS, missing, fit.estimates | {name: moved}) > fit.ofv


def test_mixobs_holds_the_observed_shares():
    fit, first = simest.fit(MODEL, GAPS, missing="mixobs"), GAPS.groupby("ID").first()
    counts = first.GENO.value_counts()
    assert fit.estimates["P_SEX"] == pytest.approx(first.SEX.mean())
    assert fit.estimates["P_GENO_2"] == pytest.approx(counts[2] / counts.sum())
    assert fit.estimates["P_GENO_1"] == pytest.approx(counts[1] / (counts[0] + counts[1]))
    assert simest.evaluate(fit.model, GAPS).ofv == pytest.approx(fit.ofv, abs=1e-6)


def test_evaluate_takes_a_method():
    result = simest.evaluate(MODEL, GAPS, missing="mixobs")
    assert result.estimates["B_SEX"] == 2
    assert result.ofv == pytest.approx(direct_sum(GAPS, "mixobs", result.estimates), abs=1e-6)


@pytest.mark.parametrize("missing", METHODS)
def test_with_nothing_missing_only_mixjoint_differs_and_by_the_binomial_term(missing):
    frame = table()
    plain, fit = simest.fit(MODEL, frame), simest.fit(MODEL, frame, missing=missing)
    p = frame.SEX.mean()
    binomial = -2 * SUBJECTS * (p * math.log(p) + (1 - p) * math.log(1 - p))
    assert fit.ofv == pytest.approx(plain.ofv + binomial * (missing == "mixjoint"), abs=1e-4)
    assert [fit.estimates[name] for name in plain.names] == pytest.approx(plain.values, rel=2e-3)


def test_a_reduced_model_is_fitted_to_the_same_data_when_the_covariate_is_named():
    reduced = MODEL.replace(theta=dict.fromkeys(["B_SEX", "B_HET", "B_HOM"]), define={"LEVEL": "BASE"})
    assert simest.fit(reduced, GAPS, missing={"SEX": "drop"}).n_subjects == 20
    known, joint = GAPS.groupby("ID").SEX.first().dropna(), simest.fit(reduced, GAPS, missing={"sex": "mixjoint"})
    binomial = -2 * np.log(np.where(known, known.mean(), 1 - known.mean())).sum()
    assert joint.status == "converged"
    assert joint.ofv == pytest.approx(simest.fit(reduced, GAPS).ofv + binomial, abs=1e-4)
    assert simest.fit(reduced, GAPS, missing={"SEX": "mixconc"}).status == "singular"


@pytest.mark.parametrize(
    ("effect", "values", "added"),
    [
        ("A * B**X", (0, 1), "B"),
        ("A * B**(1 - X)", (0, 1), "B"),
        ("A * B**X", (1, 2), "B"),
        ("A * (1 + B * (X - 1))", (1, 2), "B"),
        ("A if X == 0 else B", (0, 1), "B"),
        ("exp(log(A) + B * X)", (0, 1), "B"),
        ("A * 0.8**X + B", (0, 1), "A"),
    ],
)
def test_extra_adds_one_effect_however_the_covariate_is_written(effect, values, added):
    model = simest.load_model({"theta": {"A": 1, "B": 2}, "define": {"Y": effect}, "observe": "Y"})
    assert rewritten(model, (Gap("X", "extra", values),)).thetas == ("A", "B", f"{added}_missing")


def test_a_gap_with_no_method_is_refused_with_the_methods():
    with pytest.raises(simest.DataError, match="drop, extra, mixobs, mixconc or mixjoint"):
        simest.fit(MODEL, GAPS)


@pytest.mark.parametrize(
    ("frame", "missing", "message"),
    [
        (GAPS, "impute", "Choose from: drop"),
        (GAPS, {"SEX": "drop"}, "GENO is missing"),
        (GAPS, {"SXE": "drop"}, "no column"),
        (GAPS, {"TIME": "drop"}, "no covariate"),
        (GAPS, {"GENO": {"method": "mixobs", "values": [0, 1]}, "SEX": "drop"}, "none of its categories"),
        (GAPS.assign(SEX=GAPS.SEX + GAPS.ID / 7), "extra", "at most 12 categories"),
        (GAPS.assign(SEX=GAPS.SEX * 0), "mixobs", "fewer than two categories"),
        (GAPS.assign(SEX=np.nan), "drop", "leaves no observation"),
        *((GAPS.assign(SEX=GAPS.SEX * (GAPS.TIME > 0)), name, "changes within") for name in METHODS[2:]),
    ],
)
def test_what_a_method_cannot_do_is_refused(frame, missing, message):
    with pytest.raises(simest.SimestError, match=message):
        check(MODEL, simest.read_data(frame), missing=missing)


def test_drop_takes_the_rows_from_a_gap_to_the_next_reset():
    events, values = [1, 0, 0, 0, 4, 0, 4, 0], [0, 0, np.nan, 1, np.nan, np.nan, 1, 1]
    frame = pd.DataFrame({"ID": 1, "TIME": range(8), "EVID": events, "AMT": np.sign(events), "DV": 1, "X": values})
    assert without_gaps(simest.read_data(frame), ["X"]).columns["TIME"].tolist() == [0, 1, 6, 7]


def test_the_command_compares_all_five(tmp_path, capsys):
    (tmp_path / "model.yaml").write_text(yaml.safe_dump(SPEC, sort_keys=False))
    GAPS.to_csv(tmp_path / "data.csv", index=False)
    arguments = [str(tmp_path / "model.yaml"), str(tmp_path / "data.csv"), "--missing"]
    assert main([*arguments, "all", "--json"]) == 0
    printed, comparison = json.loads(capsys.readouterr().out), simest.compare_missing(MODEL, GAPS)
    assert [own["ofv"] for own in printed.values()] == pytest.approx(comparison.table.ofv[list(METHODS)].tolist())
    for choice in ("all", "extra"):
        assert main([*arguments, choice]) == 0
        assert "B_SEX_missing" in capsys.readouterr().out


def test_a_comparison_says_why_a_method_does_not_apply():
    comparison = simest.compare_missing(MODEL, GAPS.assign(SEX=GAPS.SEX * (GAPS.TIME > 0)))
    assert list(comparison.fits) == ["drop", "extra"]
    assert "changes within the subject" in comparison.refused["mixobs"]
