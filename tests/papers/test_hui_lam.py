import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import simest
from scripts.infer_strata import mixture_fit
from scripts.publish_results import publish
from simest.analysis.report_key.settings import read_settings
from simest.report import write_report
from simest.report.papers.claims import Estimate
from simest.report.papers.hui_lam import look_up, selection, subjects, table_1
from simest.report.papers.hui_lam.detection import sd_of_p
from simest.study import Replicator

KEY = ["scenario", "replicate"]
FIT = {"dofv": 2, "tvcl1": 4, "tvcl2": 7, "cvcl": 0.4, "mixp1": 0.4, "n": 80}


@pytest.fixture(scope="module")
def study():
    return simest.Study.from_file("hui_lam")


@pytest.fixture(scope="module")
def folder(study, tmp_path_factory):
    out = tmp_path_factory.mktemp("hui_lam")
    simest.run(study.replace(sample=0.005), out=out, workers=0)
    return out


@pytest.fixture(scope="module")
def results(folder):
    return simest.open_results(folder)


@pytest.fixture(scope="module")
def claims(folder):
    return pd.read_csv(folder / "report" / "comparison.csv").set_index("claim")


def kept(part):
    """Return the stored fits of the datasets whose every fit succeeded, as one table for each model."""
    fits = part.fits
    sound = (fits["converged"] & (fits["covariance_status"] == "ok")).groupby([fits[name] for name in KEY])
    return {name: own.set_index(KEY) for name, own in fits[sound.transform("all")].groupby("model")}


def integrated_index(ratio, variance, share):
    sd = np.sqrt(variance)
    x = np.linspace(-9 * sd, np.log(ratio) + 9 * sd, 200_001)
    lower = np.minimum(share * stats.norm.pdf(x, 0, sd), (1 - share) * stats.norm.pdf(x, np.log(ratio), sd))
    return 100 * (1 - 2 * np.trapezoid(lower, x))


def test_the_two_databases_have_the_papers_size(study):
    assert [study.parts[name].fit_count for name in ("plain", "covariate")] == [177_147 * 2, 59_049 * 4]


def test_a_model_without_the_mixture_or_covariate_starts_at_the_pooled_truth(study):
    part = study.parts["covariate"]
    replay = Replicator(part).rebuild(part.scenario(7), 0, "NoMixNoCov")
    true, start = replay.truth, dict(zip(replay.model.names, replay.model.values, strict=True))
    logs, weights = np.log([true["TVCL1"], true["TVCL1"] * true["rCL"]]), [true["MIXP1"], 1 - true["MIXP1"]]
    between = np.cov(logs, aweights=weights, ddof=0)
    assert np.log(start["TVCL"]) == pytest.approx(np.average(logs, weights=weights))
    assert start["eta_CL"] == pytest.approx(true["eta_CL"] + between + np.log(true["theta_COV"]) ** 2)


@given(st.floats(1, 8), st.floats(0.005, 1), st.floats(0.01, 0.99))
def test_the_disparity_index_agrees_with_numerical_integration(study, ratio, variance, share):
    known, quantities = (
        {"rCL": ratio, "eta_CL": variance, "MIXP1": share},
        read_settings(study.spec["report"]).quantities,
    )
    for name in ("separation", "overlap", "DI"):
        known[name] = quantities[name].formula(known)
    assert known["DI"] == pytest.approx(integrated_index(ratio, variance, share), abs=1e-3)


def test_each_datasets_measures_follow_from_its_stored_fits(results):
    plain = results.parts["plain"]
    fits, ours = kept(plain), plain.sql("SELECT * FROM fits WHERE kept AND model = 'Mix'").set_index(KEY).sort_index()
    change = fits["NoMix"]["ofv"] - fits["Mix"]["ofv"]
    assert ours.index.equals(change.index)
    np.testing.assert_allclose(ours["dOFV"], change)
    np.testing.assert_allclose(ours["dOFV_per_N"], change / ours["factor_N"].round())
    np.testing.assert_allclose(ours["true_CVCL"], ours["factor_CVCL"])
    np.testing.assert_allclose(ours["TVCL2"], ours["TVCL1"] * ours["rCL"])
    for _, row in ours.head(5).iterrows():
        for prefix in ("", "true_"):
            expected = integrated_index(*(row[prefix + name] for name in ("rCL", "eta_CL", "MIXP1")))
            assert row[f"{prefix}DI"] == pytest.approx(expected, abs=1e-3)


def test_the_streamed_subjects_are_those_of_the_store(results):
    plain = results.parts["plain"]
    people, rows = subjects.read(plain), plain.sql("SELECT * FROM subjects WHERE kept AND model = 'Mix'")
    np.testing.assert_allclose(rows.groupby(KEY)["dOFV_subject"].sum(), people.datasets["dOFV"], atol=2e-3)
    right = 100 * ((rows["probability_0"] >= 0.5) == (rows["true_FAST"] == 0))
    for factor, column in (("dOFV of the subject", "dOFV_subject"), ("gap between its class OFVs", "dOFV_class")):
        tally = people.strata["correctly classified (%)", factor]
        expected = right.groupby(np.digitize(rows[column], tally.cuts)).agg(["size", "mean"])
        np.testing.assert_allclose(tally.table()[["n", "mean"]], expected, rtol=5e-3)
    for name in subjects.PARAMETERS:
        errors, own = 100 * (rows[name] / rows[f"true_{name}"] - 1), people.errors[name].table(pooled=True).iloc[0]
        assert own["n"] == len(rows)
        assert list(own[["median", "q2.5", "q95"]]) == pytest.approx(np.percentile(errors, [50, 2.5, 95]), 5e-3, 5e-3)


@given(st.integers(0, 1000), st.floats(0.1, 300), st.integers(1, 5))
def test_a_tally_gives_numpys_percentiles_however_it_is_fed(seed, scale, pieces):
    rng, tally = np.random.default_rng(seed), subjects.Tally([0.3])
    dataset, values, along = rng.integers(0, 99, 4001), scale * rng.standard_normal(4001), rng.random(4001)
    for piece in np.array_split(rng.permutation(4001), pieces):
        tally.add(dataset[piece], values[piece], along[piece])
    whole = tally.table(pooled=True).iloc[0]
    assert list(whole[["q5", "median", "q97.5"]]) == pytest.approx(np.percentile(values, [5, 50, 97.5]), 7e-3, 7e-3)
    assert list(tally.table()["mean"]) == pytest.approx([values[along < 0.3].mean(), values[along >= 0.3].mean()])


def test_classification_matches_a_worked_example():
    people = subjects.Classes(pd.DataFrame(index=range(20)))
    columns = {"probability_0": np.repeat([0.95, 0.25], 10), "true_FAST": np.repeat([0, 1, 0, 1], [8, 2, 4, 6])}
    people.add(np.arange(20), columns)
    assert people.overconfidence.table()["mean"].item() == pytest.approx(85 - 70)
    np.testing.assert_allclose(people.calibration(), [[10, 0.25, 0.4], [10, 0.95, 0.8]], rtol=1e-6)


def test_the_filter_keeps_the_papers_share_at_each_size(results):
    frame = selection.datasets(results.parts["covariate"])
    chosen = selection.most_evident(frame)["weight"] > 0
    for _, own in frame.assign(chosen=chosen).groupby("row"):
        assert own["chosen"].sum() == int(len(own) * 15_571 / 59_049)
        assert own.query("chosen")["evidence"].min() >= own.query("weight > 0 and not chosen")["evidence"].max()


def test_the_weights_do_not_see_the_block_that_tests_them():
    rng, count = np.random.default_rng(2), 3000
    frame = pd.DataFrame(1 + rng.random((count, 3)), columns=["true_rCL", "true_theta_COV", "true_CVCL"])
    frame = frame.assign(n_subjects=rng.integers(20, 300, count), cell=rng.integers(0, 30, count), weight=1.0)
    first, second = (
        selection.reweighted([frame.assign(p_with_mixture=p, p_without_mixture=p)])["weight"]
        for p in (np.where(frame["true_CVCL"] < 1.8, small, 0.5) for small in (0.01, 1e-5))
    )
    assert first.equals(second)
    assert first.std() > 0.01


@pytest.mark.parametrize("effect", [1.5, 3, 4])
def test_the_sd_of_p_values_is_estimated_from_below(effect):
    p = 2 * stats.norm.sf(abs(np.random.default_rng(1).normal(effect, 1.3, 20_000)))
    assert 0.5 < sd_of_p(p.mean(), {alpha: 100 * (p < alpha).mean() for alpha in (0.05, 0.001)}) / p.std() < 1


def test_detection_is_a_likelihood_ratio_test_where_all_four_fits_are_kept(results, claims):
    fits = kept(results.parts["covariate"])
    gains = {
        how: fits[f"{name}NoCov"]["ofv"] - fits[name]["ofv"] for how, name in (("with", "Mix"), ("without", "NoMix"))
    }
    for how, gain in gains.items():
        claim = f"Covariate detected at 0.05, {how} the mixture (%)"
        assert claims["ours"][claim] == pytest.approx(100 * (gain > 3.841459).mean())
    cell = (fits["Mix"]["n_subjects"] < 35) & np.log(fits["Mix"]["theta_COV"]).between(0.2, 0.32)
    place = "Table 1, N under 35, ln theta_COV 0.2 to 0.32: "
    found = {how: 100 * (gain[cell] > 10.827566).mean() for how, gain in gains.items()}
    for quantity, paper, ours in (
        ("detected at 0.001 with the mixture (%)", 64.3, found["with"]),
        ("change at 0.001 without the mixture (points)", -29.5, found["without"] - found["with"]),
        ("mean p without the mixture", 0.0544, stats.chi2.sf(gains["without"][cell], 1).mean()),
        ("datasets, of 15,571", 563, 15_571 * cell.mean()),
    ):
        row = claims.loc[place + quantity]
        assert (float(row["paper"]), row["ours"]) == pytest.approx((paper, ours))


def test_table_1_as_entered_gives_the_papers_own_totals():
    counts, rates, gaps = np.array(table_1.COUNTS), np.array(table_1.RATES[0.05]), np.array(table_1.GAPS[0.05])
    assert counts.sum() == 15_571
    assert [np.average(own, weights=counts) for own in (rates, rates + gaps)] == pytest.approx([92.1, 89.4], abs=0.06)


def test_the_report_has_every_claim_and_figure(folder, claims):
    assert list(claims) == ["paper", "ours", "mcse", "verdict", "basis", "cause"]
    assert claims.index.is_unique
    assert claims.index.str.startswith("Table 1,").sum() == 30 * 7
    assert claims[~claims.index.str.startswith("Table 1,")][["ours", "mcse"]].notna().all(axis=None)
    assert {path.stem for path in folder.glob("report/*.png")} >= {f"figure_{k}" for k in (1, 3, 4, 5, 6)}


def test_what_served_to_infer_the_strata_is_marked_and_every_difference_has_a_cause(claims):
    served = claims.index.str.contains(r"at 0\.05|datasets, of|Mean number of subjects")
    assert (claims["basis"] == "used").tolist() == served.tolist()
    assert (claims["cause"].notna() == (claims["verdict"] == "differs")).all()


def test_the_surrogates_mixture_fit_is_the_maximum_likelihood():
    rng = np.random.default_rng(4)
    x = rng.standard_normal(80)
    x -= x.mean()
    y = 0.9 * (rng.random(80) < 0.4) + 0.2 * x + 0.25 * rng.standard_normal(80)

    def ofv(p):
        low, high = (stats.norm.pdf(y, p[0] + gap + p[2] * x, p[3]) for gap in (0, p[1]))
        return -2 * np.log((1 - p[4]) * low + p[4] * high).sum() - 80 * np.log(2 * np.pi)

    best = optimize.minimize(ofv, [0, 0.9, 0.2, 0.25, 0.4], method="Nelder-Mead")
    assert mixture_fit.py_func(y, x, (0.9, 0.2, 0.0625, 0.4)) == pytest.approx((best.fun, best.x[2]), abs=0.01)


def test_the_censoring_changes_without_a_refit(folder, results):
    table = pd.read_csv(folder / "report" / "censoring.csv").set_index("result")
    fits, row = results.parts["plain"].fits.query("model == 'Mix'"), table.loc["Datasets with %CC of 80 or more (%)"]
    assert row["all"] == pytest.approx(100 * (fits["correctly_classified"].dropna() >= 80).mean())
    assert row["kept"] == pytest.approx(
        100 * (kept(results.parts["plain"])["Mix"]["correctly_classified"] >= 80).mean()
    )


def test_more_starts_are_never_worse_on_the_same_datasets(results):
    ofv = results.parts["starts"].fits.pivot(index=KEY, columns="model", values="ofv")
    assert (ofv["MixSeveral"] <= ofv["Mix"] + 0.01).all()
    plain = results.parts["plain"].fits.query("model == 'Mix'").set_index(KEY)
    np.testing.assert_array_equal(ofv["Mix"], plain["ofv"][ofv.index])


def test_one_scenario_is_enough_for_a_report_even_if_nothing_is_kept(study, tmp_path):
    simest.run(study.replace(sample=1e-6), out=tmp_path, workers=0)
    assert "not measured" in (tmp_path / "report" / "comparison.csv").read_text(encoding="utf-8")
    write_report(tmp_path, keep="0")
    assert "No dataset of the part" in (tmp_path / "report" / "index.html").read_text(encoding="utf-8")


def test_the_look_up_summarises_the_datasets_in_its_ranges(results):
    answer, like = (
        look_up(results, **FIT),
        results.parts["plain"].sql("SELECT * FROM fits WHERE kept AND model = 'Mix'"),
    )
    for name, (low, high) in answer.like.items():
        like = like[like[name].between(low, high, inclusive="left")]
    assert answer.disparity_index == pytest.approx(integrated_index(7 / 4, np.log(1.16), 0.4), abs=1e-3)
    assert answer.like["dOFV"] == (-np.inf, 3)
    assert answer.count == len(like) >= 100
    expected = np.percentile(100 * (like["TVCL1"] / like["true_TVCL1"] - 1), [50, 2.5, 97.5])
    assert list(answer.table.loc["TVCL1 error (%)", ["median", "q2.5", "q97.5"]]) == pytest.approx(expected)
    assert "only" in look_up(results, **FIT | {"n": 2000}).note
    assert "n_subjects" not in answer.like
    assert "N, which would leave under 100 datasets" in answer.note


@pytest.mark.parametrize(
    "slip",
    [
        {"cvcl": 30},
        {"mixp1": 40},
        {"tvcl1": 9},
        {"n": 0},
        {"dofv": float("nan")},
        {"dofv": -1},
        {"cvcl": "0,3"},
        {"n": 9.5},
    ],
)
def test_the_look_up_names_a_bad_input(results, slip):
    with pytest.raises(simest.SimestError, match=next(iter(slip))):
        look_up(results, **FIT | slip)


def test_the_form_answers_as_python_does(folder, results, browser):
    def enter(fit):
        for name, value in fit.items():
            field = browser.find_element("name", name)
            field.clear()
            field.send_keys(str(value))
        rows = browser.find_elements("css selector", "#look-up-table tbody tr")
        return browser.find_element("id", "look-up-answer").text, [row.text for row in rows]

    browser.get((folder / "report" / "index.html").as_uri())
    for change in ({}, {"dofv": 90, "tvcl2": 16, "cvcl": 0.12}, {"dofv": 10, "tvcl2": 4.2, "mixp1": 0.93, "n": 900}):
        expected, (text, rows) = look_up(results, **FIT | change), enter(FIT | change)
        assert text.startswith(f"Disparity index {expected.disparity_index:.1f}%. {expected.count} like datasets")
        assert text.endswith(expected.note)
        assert len(rows) == len(expected.table) == 10
        for row, (name, own) in zip(rows, expected.table.iterrows(), strict=True):
            numbers = row.removeprefix(name).replace("±", "").replace("to", "").split()
            assert list(map(float, numbers)) == pytest.approx(list(own), abs=0.051)
    assert enter({"cvcl": 30}) == ("CVCL must be above 0 and at most 5. Give a fraction, such as 0.3 for 30%.", [])
    for slip, words in (({"cvcl": "0,3"}, "CVCL is not a number"), ({"cvcl": 0.3, "dofv": -4}, "dOFV cannot be neg")):
        text, rows = enter(slip)
        assert text.startswith(words)
        assert rows == []
    assert browser.get_log("browser") == []


def test_the_form_answers_what_its_fields_hold_after_back(folder, results, browser):
    from selenium.webdriver.support.wait import WebDriverWait

    browser.get((folder / "report" / "index.html").as_uri())
    browser.find_element("name", "tvcl2").send_keys("0")
    browser.execute_script("addEventListener('unload', () => {})")  # so that Back loads the page afresh
    browser.get("about:blank")
    browser.back()
    fields = {name: browser.find_element("name", name).get_property("value") for name in FIT}
    assert fields["tvcl2"] == "100"
    expected = f"Disparity index {look_up(results, **fields).disparity_index:.1f}%"
    WebDriverWait(browser, 30).until(lambda _: browser.find_element("id", "look-up-answer").text.startswith(expected))


def test_the_docs_page_takes_its_figures_and_tables_from_a_run(folder, claims, tmp_path):
    page = Path(shutil.copy(Path(__file__).parents[2] / "docs" / "hui-lam.md", tmp_path))
    publish(str(folder), page)
    text = page.read_text(encoding="utf-8")
    row = claims.loc["Covariate detected at 0.05, with the mixture (%)"]
    assert f"| {row.name} | 92.1 | {Estimate(row['ours'], row['mcse'])} | {row['verdict']}" in text
    counts = [line.split("|")[2:-1] for line in text.splitlines() if line.startswith(("| in the text", "| in its"))]
    assert sum(int(count) for line in counts for count in line) == len(claims)
    assert "reduced run" in text
    assert len(pd.read_csv(tmp_path / "hui-lam" / "comparison.csv")) == len(claims)
    assert len(list(tmp_path.glob("hui-lam/*.png"))) == 2
    publish(str(folder), page)
    assert page.read_text(encoding="utf-8") == text
