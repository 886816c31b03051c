"""What every public function offers: named keywords, an example that runs, and types."""

import doctest
import inspect
import pickle
import re
from annotationlib import Format
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import simest
from simest.analysis import Results
from simest.analysis.report_key.settings import Settings
from simest.report import write_report
from simest.study.config.study_file import StudyFile
from simest.study.covariate_selection.selection_spec import Scm
from tests.manual import DESIGN, STREAM, STUDY

FUNCTIONS = [name for name in simest.__all__ if not isinstance(getattr(simest, name), type)]


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def fit():
    return simest.fit("oral1", simest.simulate("oral1", DESIGN, seed=2))


@pytest.mark.parametrize("name", [*FUNCTIONS, "Study"])
def test_the_docstring_has_an_example_that_runs(name):
    found = getattr(simest, name)
    names = vars(inspect.getmodule(inspect.unwrap(found))) | {"simest": simest}
    example = doctest.DocTestParser().get_doctest(found.__doc__, names, name, None, None)
    failed, tried = doctest.DocTestRunner().run(example)
    assert tried
    assert not failed


@pytest.mark.parametrize("name", sorted(set(FUNCTIONS) - {"open_results", "scm"}))
def test_a_misspelt_keyword_is_refused_with_the_right_one(name):
    function = getattr(simest, name)
    right = max(function.__wrapped__.__code__.co_varnames[: function.__wrapped__.__code__.co_argcount], key=len)
    with pytest.raises(simest.SimestError, match=f"{name}\\(\\) has no option '{right}x'. Did you mean '{right}'"):
        function(**{f"{right}x": 1})
    assert pickle.loads(pickle.dumps(function)) is function


def test_no_public_function_hides_its_keywords():
    functions = [getattr(simest, name) for name in FUNCTIONS]
    for function in (*functions, simest.Study, simest.Study.replace, Results.replace, write_report):
        parameters = inspect.signature(function, annotation_format=Format.STRING).parameters
        assert all(own.kind is not own.VAR_KEYWORD for own in parameters.values()), function


@pytest.mark.parametrize(("name", "section"), [("open_results", Settings), ("scm", Scm), ("Study", StudyFile)])
def test_each_key_of_a_file_is_a_keyword(name, section):
    function, keys = getattr(simest, name), section.known_keys()
    assert set(keys) <= set(inspect.signature(function, annotation_format=Format.STRING).parameters)
    with pytest.raises(simest.StudyError, match=f"Did you mean '{keys[0]}'"):
        function(**{f"{keys[0]}x": 1})


def test_type_checkers_see_every_public_name():
    package = Path(simest.__file__).parent
    stated = re.findall(r"^from simest\.(\S+) import (\w+) as \2$", (package / "__init__.pyi").read_text(), re.M)
    assert {name: home for home, name in stated} == simest._HOMES
    assert (package / "py.typed").exists()


def test_a_fit_summarises_and_names_its_covariances(fit):
    assert f"OFV         {fit.ofv:.3f}" in fit.summary()
    assert repr(fit.summary()) == fit.summary()
    assert fit.covariance.loc["TVV", "TVV"] == pytest.approx(fit.standard_errors["TVV"] ** 2)
    assert fit.covariance.loc["TVCL", "eps"] == fit.covariance_matrix[0, -1]
    assert np.diag(fit.correlation) == pytest.approx(1)


@pytest.mark.parametrize("kind", [None, "individuals", "npde", "etas", "eta_pairs", "covariates"])
def test_each_plot_of_a_fit_has_its_axes_named_and_a_legend(fit, kind):
    figure = fit.plot(kind)
    assert figure.legends
    assert all(panel.get_xlabel() for panel in figure.axes)
    assert figure.axes[0].get_ylabel()
    assert pickle.loads(pickle.dumps(figure))._repr_png_().startswith(b"\x89PNG")


def test_an_unknown_plot_is_refused_with_those_that_there_are(fit):
    with pytest.raises(simest.SimestError, match="Did you mean 'covariates'"):
        fit.plot("covariats")
    with pytest.raises(simest.SimestError, match="log axis here: individuals"):
        fit.plot("etas", log=True)


def test_results_give_the_figures_and_findings_of_their_page():
    results = simest.run(STUDY | {"report": {"criteria": {"near": "TVCL > 6"}}}, "out", workers=0, report=False)
    (line, *_), rates = results.plot("power").axes[0].lines, results.power()["rate"]
    assert line.get_ydata()[0] == pytest.approx(min(rates.iloc[0], rates.mean()), abs=1e-6)  # the curve never falls
    assert results.plot("zip").axes[0].get_title("left") == "Clearance"
    assert results.findings()["headline"].iloc[-1] in results._repr_html_()
    assert not Path("out/report").exists()
    with pytest.raises(simest.SimestError, match="Did you mean 'by'"):
        results.summary(bye="N")


def test_a_fit_is_checked_and_resampled_at_its_estimates(fit):
    by_fit = simest.vpc(fit, samples=5, out="a", report=False)
    by_model = simest.vpc(fit.model, fit.data, samples=5, out="b", report=False)
    pd.testing.assert_series_equal(by_fit.table("observations")["DV"], by_model.table("observations")["DV"])
    resampled = simest.bootstrap(fit, samples=3, out="c", report=False)
    assert resampled.fits["true_TVV"].tolist() == [fit.estimates["TVV"]] * 3
    evaluated = simest.bootstrap(simest.evaluate("oral1", fit.data), samples=1, out="d", report=False)
    assert evaluated.fits["true_TVV"][0] == pytest.approx(fit.estimates["TVV"], rel=1e-3)
    with pytest.raises(simest.StudyError, match=r"give fit\.model"):
        simest.vpc(fit, fit.data)


def test_the_fit_of_a_stream_is_simulated_as_the_stream_would_be(fit):
    """To first order, an exponential error with an SD of 1 would make a sixth of the values negative."""
    fit.data.to_frame().assign(TAD=0)[["ID", "TIME", "AMT", "DV", "WT", "SEX", "STUDY", "TAD"]].to_csv(
        "trial.csv", index=False, na_rep="."
    )
    Path("run1.mod").write_text(STREAM.replace("(1 + EPS(1))", "EXP(EPS(1))").replace("$SIGMA 0.04", "$SIGMA 1"))
    simulated = simest.vpc(simest.evaluate("run1.mod"), samples=3, report=False).table("observations")
    assert simulated["DV"].min() > 0


@pytest.mark.parametrize("procedure", ["sse", "bootstrap", "vpc"])
def test_overwrite_starts_a_procedure_afresh_and_removes_only_a_store(fit, procedure):
    def run(**options):
        return getattr(simest, procedure)(fit, out="out", report=False, **options)

    run(samples=3, seed=1)
    Path("out/mine.txt").write_text("kept")
    with pytest.raises(simest.SimestError, match="seed"):
        run(samples=2, seed=2)
    assert len(run(samples=2, seed=2, overwrite=True).fits) == 2
    assert Path("out/mine.txt").read_text() == "kept"
