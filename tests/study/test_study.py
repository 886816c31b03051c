import copy
import json
import pickle
import subprocess
import sys

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from simest.errors import SimestError, StudyError
from simest.model import Model, load_model
from simest.study import KEYS, Study, conflicts

WIDE = {"variants": {"wide": {"truth": {"eta_CL": {"cv": 0.6}}}, "plain": {}}}
FACTORS = {"N": [5, 8], "CL": {"strata": [2, 4, 7]}, "V": WIDE}


def test_quickstart_has_thousands_of_fits():
    assert Study.from_file("quickstart").fit_count >= 5000


def test_a_spec_needs_no_files_and_survives_json(tmp_path):
    (tmp_path / "m.yaml").write_text("extends: oral1\ntheta: {TVCL: 3}")
    (tmp_path / "d.csv").write_text("ID,TIME,AMT\n1,0,100\n1,1,.\n2,0,50\n2,3,.\n")
    (tmp_path / "s.yaml").write_text(yaml.safe_dump({"model": "m.yaml", "design": {"data": "d.csv"}}))
    first = Study.from_file(tmp_path / "s.yaml")
    for file in tmp_path.iterdir():
        file.unlink()
    second = Study.from_spec(json.loads(json.dumps(first.spec, allow_nan=False)))
    assert (second.spec, second.identity, second.scenario(0)) == (first.spec, first.identity, first.scenario(0))


@pytest.mark.parametrize(
    "growth",
    [
        {"replicates": 50, "sample": 0.5, "report": {"level": 0.9}},
        {"factors": {"CL": {"strata": [2, 4, 7, 9]}, "V": WIDE, "N": [3, 8.0, 5]}},
        {"factors": FACTORS | {"V": {"variants": {"new": {"override": {"theta": {"TVV": 9}}}, **WIDE["variants"]}}}},
        {"fits": {"first": {"model": "mixture", "start": {"TVCL": "HALF"}}, "full": {}}, "define": {"HALF": "CL / 2"}},
    ],
)
def test_growth_leaves_stored_rows_valid(study, growth):
    old = study(factors=FACTORS, truth={"TVCL": "CL"})
    new = old.replace(**growth)
    assert conflicts(json.loads(json.dumps(old.identity)), new.identity) == []
    assert all(new.find(scenario_id) for scenario_id in old.scenario_ids(0, old.scenario_count))


@pytest.mark.parametrize(
    ("change", "line"),
    [
        ({"seed": 4}, "seed: stored 0, now 4"),
        ({"override": {"theta": {"TVV": 50}}}, "model.theta.TVV.value: stored 45, now 50"),
        ({"fits": {"full": {"method": "fo"}}}, 'fits.full.method: stored not given, now "fo"'),
        ({"factors": FACTORS | {"CL": {"strata": [2, 4, 8]}}}, "factors.CL.strata[1]: stored [4, 7], now [4, 8]"),
        ({"factors": FACTORS | {"V": {"variants": {"wide": {}}}}}, "factors.V.variants.wide.truth: stored {"),
        ({"factors": FACTORS | {"X": [1]}}, "factors.X: stored not given"),
        ({"store": {"subjects": False}}, "store: stored not given"),
    ],
)
def test_a_change_that_makes_rows_wrong_is_shown(study, change, line):
    old = study(factors=FACTORS, truth={"TVCL": "CL"})
    (found,) = conflicts(old.identity, old.replace(**change).identity)
    assert found.startswith(line)


def test_an_override_also_changes_a_variant_s_own_model(study, run):
    def with_volume(value):
        factors = {"M": {"variants": {"one": {}, "mixed": {"model": "mixture"}}}}
        return study(override={"theta": {"TVV": {"value": value}}}, factors=factors, replicates=1)

    assert run(Study.from_spec(with_volume(60).spec))["fits"].true_TVV.tolist() == [60, 60]
    assert conflicts(with_volume(60).identity, with_volume(70).identity)


def test_reordered_states_are_another_model(study):
    spec = load_model("oral1").spec
    swapped = study(model=spec | {"ode": dict(reversed(spec["ode"].items()))})
    assert conflicts(study().identity, swapped.identity)


def test_parts_inherit_and_shared_keys_override_them(study):
    parts = {"a": {"replicates": 7}, "b": {"design": {"subjects": 3}, "fits": {"fo": {"method": "fo"}}}}
    whole = study(parts=parts, fits={"full": {}}, replicates=None)
    assert [(part.replicates, part.fit_names) for part in whole.parts.values()] == [
        (7, ("full",)),
        (100, ("full", "fo")),
    ]
    assert whole.parts["b"].spec["design"]["samples"] == whole.parts["a"].spec["design"]["samples"]
    assert whole.replace(replicates=2).fit_count == 6
    assert list(whole.replace(only="b").parts) == ["b"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"replicate": 3}, "Did you mean 'replicates'"),
        ({"replicates": 0}, "replicates is 0"),
        ({"sample": 2}, "sample is 2"),
        ({"model": None}, "has no model"),
        ({"factors": {"N": []}}, "0 levels"),
        ({"factors": {"N": [1, 1.0]}}, "level twice"),
        ({"factors": {"N": {"strata": [3, 2]}}}, "Sort them"),
        ({"factors": {"n": [1], "N": [2]}}, "'factor_n' and 'factor_N'"),
        ({"factors": {"TVCL": [1, 2]}}, "Use it under truth"),
        ({"truth": {"TVC": 1}}, "Did you mean 'TVCL'"),
        ({"truth": {"eta_CL": 0.1}}, "variance or an SD"),
        ({"truth": {"TVCL": "CL"}}, "uses 'CL'"),
        ({"truth": {"TVCL": "A - 1"}, "factors": {"A": {"strata": [0.5, 2, 3]}}}, r"outside its bounds.*At A = 0.5"),
        ({"truth": {"TVCL": "A - B"}, "factors": {"A": range(9, 99), "B": range(11)}}, "outside its bounds"),
        ({"truth": {"eta_V": {"corr": {"eta_CL": 0.5}}}}, "no such correlation"),
        ({"truth_from": {"table": {"TVCL": [1]}}}, "1 usable rows"),
        ({"truth_from": {"table": {"TVCL": [1, -1]}}}, "row 2: TVCL is -1"),
        ({"truth_from": {"covariance": {"TVCL": [1, 2], "TVV": [2, 1]}}}, "positive semi-definite"),
        ({"override": {"define": {"V": "TVV * WT"}}}, "define.V uses 'WT'"),
        ({"override": {"theta": {"status": 1}}}, "'status' and 'status'"),
        ({"fits": {"a": {}, "A": {}}}, "only in case"),
        ({"fits": {"../a": {}}}, "has the name"),
        ({"fits": {"a": {"method": "saem"}}}, "fits.a.method"),
        ({"fits": {"a": {"start": {"TVCL": "-TVCL"}}}}, "fits.a, at its start"),
        ({"fits": {"a": {"override": {"define": {"V": "TVV * WT"}}}}}, "fits.a: .*WT.*add it to design.covariates"),
        ({"derived": {"D": "CLL"}}, "Did you mean 'CL'"),
        ({"derived": {"D": "central"}}, "depends on the state"),
        ({"store": {"subjects": ["true_cl"]}}, "Did you mean 'true_CL'"),
        ({"statistics": {"S": "os:getcwd"}}, "Pass a function"),
        ({"transforms": [{"python": "f", "fingerprint": "0"}]}, "which a file cannot hold"),
        ({"simulate": False}, "nothing to fit"),
        ({"parts": {"a": {"seed": -1}}}, "parts.a: seed"),
        ({"factors": {"V": {"variants": {"x": {"truth": {"Q": 1}}}}}}, "At V = x"),
    ],
)
def test_a_fault_is_refused_with_its_place(study, keys, message):
    with pytest.raises(SimestError, match=message):
        study(**keys)


def test_a_sample_before_any_dose_is_refused_under_proportional_error_unless_dropped(study, design):
    design["samples"] = [0, 1, 4]
    design["doses"] = [{"time": 0.5, "amount": 500}]
    with pytest.raises(SimestError, match=r"fits\.full"):
        study()
    assert study(transforms=[{"censor": {"limit": 0.01, "method": "drop"}}]).fit_count == 2


def test_a_masked_covariate_that_the_model_needs_is_refused(study, design):
    design["covariates"] = {"WT": 70}
    with pytest.raises(SimestError, match="WT"):
        study(override={"define": {"V": "WT"}}, transforms=[{"mask": {"column": "WT", "probability": 0.01}}])


TEXT = """subjects doses samples arms amount time strata variants thin mask censor append keep table TVCL eta_CL var
covariates occasions population normal value at start start_from N theta every between data where"""
WORDS = st.sampled_from([*TEXT.split(), *KEYS])
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.sampled_from([0.5, float("nan")]) | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=5,
)


@given(st.sampled_from(KEYS), JUNK)
def test_nonsense_is_refused_without_a_traceback(key, junk):
    design = {"subjects": 2, "doses": [{"amount": 1}], "samples": [1]}
    value = design | junk if key == "design" and isinstance(junk, dict) else junk
    try:
        study = Study(**{"model": "oral1", "design": design} | {key: value})
    except SimestError:
        return
    assert study.fit_count > 0


def test_a_faulty_study_is_refused_before_anything_heavy_is_imported():
    script = (
        "import sys, simest\n"
        "try: simest.Study(model='oral1', design='rich', factors={'N': [9]}, truth={'TVCL': -1})\n"
        "except simest.StudyError: print(sorted({'llvmlite', 'pandas', 'pyarrow', 'scipy'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.strip() == "[]"


def test_an_unknown_study_names_the_packaged_ones():
    with pytest.raises(StudyError, match="Did you mean 'quickstart'"):
        Study.from_file("quikstart")


def test_a_model_is_parsed_once_however_many_variants_fits_and_parts_hold_it(study, monkeypatch):
    parsed, parse = [], Model.__init__
    monkeypatch.setattr(Model, "__init__", lambda model, spec: parsed.append(spec) or parse(model, spec))
    fits = {"a": {}, "b": {"override": {"theta": {"TVV": 9}}}}
    study(factors={"V": WIDE}, fits=fits, parts={"one": {}, "two": {"seed": 2}})
    assert len(parsed) == 2


def test_a_plain_fit_does_not_import_the_study_s_types():
    script = (
        "import sys, simest, pandas\n"
        "simest.evaluate('oral1', pandas.DataFrame({'ID': 1, 'TIME': [0, 2], 'AMT': [500, 0], 'DV': [None, 8]}))\n"
        "print(sorted({'pydantic', 'simest.study'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.strip() == "[]"


@pytest.mark.parametrize("twin", [copy.deepcopy, lambda own: pickle.loads(pickle.dumps(own))])
def test_a_study_and_a_replay_survive_a_copy(study, replay, twin):
    first = study(factors=FACTORS, truth={"TVCL": "CL"}, fits={"full": {"estimate": False}})
    assert twin(replay(twin(first))).fit().ofv == replay(first).fit().ofv
