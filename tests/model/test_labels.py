"""Labels and units: where they are written, and that they change nothing but words."""

import pandas as pd
import pytest

import simest
from simest.report import write_report

PLAIN = {
    "theta": {"A": 2, "B": 1},
    "eta": {"e": {"sd": 0.3}},
    "epsilon": {"eps": {"sd": 1}},
    "observe": "A + e + B * TIME + eps",
}
LABELLED = PLAIN | {
    "theta": {"A": {"value": 2, "label": "Baseline", "unit": "mmHg"}, "B": 1},
    "eta": {"e": {"sd": 0.3, "label": "Spread"}},
    "observe": {"value": PLAIN["observe"], "label": "Pressure", "unit": "mmHg"},
    "labels": {"TIME": {"label": "Week"}},
}


def study(model, words):
    """`words` is added to a change of B wherever one can stand."""
    change = {"theta": {"B": {"value": 2} | words}}
    only_words = {"override": {"theta": {"A": words}}} if words else {}
    variants = {"one": only_words, "two": {"override": change}, "three": {"model": model}}
    fits = {"full": only_words, "other": {"model": model, "override": [change]}}
    design = {"subjects": 6, "samples": [0, 1, 2]}
    return simest.Study(model=model, factors={"v": {"variants": variants}}, fits=fits, design=design, replicates=2)


def test_labels_leave_the_equations_and_so_the_kernel_alone():
    plain, labelled = simest.load_model(PLAIN), simest.load_model(LABELLED)
    assert labelled.structure is plain.structure
    assert {key: own for key, own in labelled.spec.items() if key != "labels"} == plain.spec


def test_labels_can_be_added_by_extending_and_survive_changes():
    changes = {"theta": {"A": {"unit": "kPa"}}, "observe": {"label": "Diastolic"}, "labels": {"TIME": "Day"}}
    labels = simest.load_model({"extends": LABELLED} | changes).with_values({"A": 3}).labels
    expected = ["Baseline (kPa)", "Diastolic (mmHg)", "Day", "B"]
    assert [labels.with_unit(name) for name in ("A", "DV", "TIME", "B")] == expected


def test_each_endpoint_has_its_own():
    observe = {1: {"value": "A + e + eps", "label": "Drug"}, 2: {"count": "exp(B)", "label": "Seizures"}}
    labels = simest.load_model(PLAIN | {"observe": observe}).labels
    assert [labels.label(labels.endpoint(dvid)) for dvid in (1.0, 2.0, 3.0)] == ["Drug", "Seizures", "DV"]


def test_a_labelled_study_is_the_same_study(tmp_path):
    plain, labelled = study(PLAIN, {}), study(LABELLED, {"unit": "mmHg/week"})
    assert labelled.identity == plain.identity
    first = simest.run(plain, tmp_path / "a", workers=0, report=False).fits
    pd.testing.assert_frame_equal(simest.run(labelled, tmp_path / "b", workers=0, report=False).fits, first)
    again = simest.run(labelled, tmp_path / "a", workers=0, report=False)
    assert again.labels.with_unit("A") == "Baseline (mmHg)"
    write_report(tmp_path / "a", figures=[], labels={"two": "<steeper>"})
    page = (tmp_path / "a/report/index.html").read_text("utf-8")
    for text in ("Baseline = 2 mmHg", "fitted by FOCE-I", "6 subjects; samples at 0, 1 and 2", "&lt;steeper&gt;"):
        assert text in page
    assert set(pd.read_csv(tmp_path / "a/report/relative_bias.csv")["parameter"]) == {"A", "B", "e", "eps"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"theta": {"A": {"value": 1, "unit": ["mg", "L"]}}}, r"The unit of labels\.A is \['mg', 'L'\]\. Give text"),
        ({"labels": {"TIME": {"units": "h"}}}, "Did you mean 'unit'"),
        ({"labels": {"TIME": "h" * 81}}, "up to 80 characters"),
        ({"labels": ["TIME"]}, "labels must be a mapping"),
        ({"theta": {"A": {"label": "Baseline"}, "B": 1}}, r"theta\.A has no value"),
        ({"theta": {"A": {"value": 1, "lable": "x"}}}, "Did you mean 'label'"),
    ],
)
def test_a_faulty_label_is_refused(change, message):
    with pytest.raises(simest.ModelError, match=message):
        simest.load_model(PLAIN | change)


@pytest.mark.parametrize("written", [PLAIN["observe"], {"value": PLAIN["observe"]}])
def test_a_store_grows_once_its_endpoint_has_a_label(tmp_path, written):
    def run(observe, folder, replicates):
        fits = {"full": {}, "other": {"override": {"observe": observe}}}
        keys = {"model": PLAIN | {"observe": observe}, "design": {"subjects": 6, "samples": [0, 1, 2]}, "fits": fits}
        return simest.run(keys | {"replicates": replicates}, tmp_path / folder, workers=0, report=False)

    run(written, "a", 1)
    grown = run(LABELLED["observe"], "a", 2)
    assert grown.labels.with_unit("DV") == "Pressure (mmHg)"
    pd.testing.assert_frame_equal(grown.fits, run(written, "b", 2).fits)


def test_a_label_goes_with_what_it_names():
    changes = {"theta": {"TVKA": None}, "define": {"KA": 1}, "observe": "log(central / V) + eps"}
    labels = simest.load_model({"extends": "oral1"} | changes).labels
    assert [labels.with_unit(name) for name in ("TVCL", "TVKA", "DV")] == ["Clearance (L/h)", "TVKA", "DV"]


@pytest.mark.parametrize("section", ["theta", "labels"])
def test_a_comma_does_not_cut_a_label_short(tmp_path, section):
    (path := tmp_path / "model.yaml").write_text(f"extends: oral1\n{section}:\n  TVV: {{label: Volume, central}}")
    with pytest.raises(simest.ModelError, match=f"comma ends the label of {section}.TVV before 'central'"):
        simest.load_model(path)


def test_a_message_gets_labels_for_its_names_and_not_for_its_words():
    labels = simest.load_model(LABELLED | {"labels": {"eps": "Noise", "bound": "Binding"}}).labels
    assert labels.worded("A fit is at a bound: A, eps. DV is 0.") == "A fit is at a bound: Baseline, Noise. DV is 0."
