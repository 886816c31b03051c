"""A faulty model is refused with the place, the cause and the remedy."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import simest
from simest.errors import ModelError
from tests.trials import ORAL, oral

TWO = {"probabilities": [0.5, 0.5]}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"omega": {}}, "unknown key 'omega'"),
        ({"thetas": {}}, "Did you mean 'theta'"),
        ({"observe": None}, "no 'observe'"),
        ({"theta": [1, 2]}, "theta must be a mapping"),
        ({"theta": {"X": {"lower": 0}}}, "theta.X has no value"),
        ({"theta": {"X": {"value": 1, "lowr": 0}}}, "theta.X.*Did you mean 'lower'"),
        ({"theta": {"TVCL": -1}}, "theta.TVCL.*outside its bounds"),
        ({"theta": {"X": float("nan")}}, "theta.X.value.*finite"),
        ({"theta": {"X": True}}, "theta.X.value"),
        ({"theta": {"TVCL": {"fixed": "maybe"}}}, "theta.TVCL.fixed.*true or false"),
        ({"theta": {"TVCL": {"prior": {"mean": 1, "sd": 0}}}}, "prior.sd must be above 0"),
        ({"theta": {"tvcl": 1}}, "letter case"),
        ({"theta": {"2x": 1}}, "no usable name"),
        ({"theta": {"lambda": 1}}, "no usable name"),
        ({"theta": {"TIME": 1}}, "hides the data's TIME"),
        ({"theta": {f"X{k}": 1 for k in range(200)}}, "limit is 200"),
        ({"eta": {"eta_CL": 0.1}}, "eta.eta_CL.*variance or an SD"),
        ({"eta": {"x": {"var": 1, "sd": 1}}}, "exactly once"),
        ({"eta": {"x": {"var": -1}}}, "eta.x.var.*positive definite"),
        ({"epsilon": {"x": {"cv": 0.1}}}, "epsilon.x has the unknown key 'cv'"),
        ({"eta": {"eta_V": {"corr": {"eta_CL": 1.2}}}}, "not positive definite"),
        ({"eta": {"eta_V": {"corr": {"eta_CL": 0.9, "eta_KA": 0.9}}}}, "not positive definite"),
        ({"eta": {"eta_V": {"corr": {"eta_C": 0.1}}}}, "Did you mean 'eta_CL'"),
        ({"eta": {"eta_V": {"corr": {"eta_CL": 0.1}}, "eta_CL": {"corr": {"eta_V": 0.2}}}}, "contradicts"),
        ({"eta": {"k": {"var": 1, "per": "OCC", "corr": {"eta_V": 0.1}}}}, "different levels"),
        ({"eta": {"k": {"same_as": "k"}}}, "eta.k.same_as"),
        ({"define": {"A": "B", "B": "A + 1"}}, "cycle: [AB] uses [AB] uses"),
        ({"define": {"CL": "CL * 2"}}, "define.CL is in a cycle"),
        ({"define": {"TVV": "1"}}, "define.TVV has the name of theta.TVV"),
        ({"define": {"A": "V ^ 2"}}, r"define.A.*\*\*"),
        ({"define": {"A": "(V"}}, "define.A cannot be read"),
        ({"define": {"A": "ln(V)"}}, "unknown function 'ln'"),
        ({"define": {"A": "log(V, 10)"}}, "2 arguments"),
        ({"define": {"A": "V.real"}}, "cannot hold"),
        ({"define": {"A": "THETA[1]"}}, "cannot hold"),
        ({"define": {"A": "SEX == 'M'"}}, "cannot hold"),
        ({"define": {"A": "open(V)"}}, "unknown function 'open'"),
        ({"define": {"A": "V+" * 20_000 + "V"}}, "20,000 characters"),
        ({"define": {"A": "-" * 9000 + "V"}}, "define.A"),
        ({"ode": {"depot": "-depot + eps"}}, "ode.depot depends on the epsilon"),
        ({"initial": {"centrl": 1}}, "Did you mean 'central'"),
        ({"initial": {"depot": "C"}}, "initial.depot depends on the state"),
        ({"dosing": {"depot": {"alag": 1}}}, "Did you mean 'lag'"),
        ({"dosing": {"depot": {"transit": 3}}}, "transit_time"),
        ({"mixture": {"G": {"probabilities": [1]}}}, "two or more"),
        ({"mixture": {"G": {"probabilities": [0.5, 0.6]}}}, "sum of 1"),
        ({"mixture": {"G": {"probabilities": ["eta_V", "1 - eta_V"]}}}, "depends on the eta"),
        ({"mixture": {"G": {**TWO, "values": [1, 1]}}}, "must differ"),
        ({"mixture": {f"G{k}": {"probabilities": [0.2] * 5} for k in range(4)}}, "256 classes"),
        ({"observe": "C * exp(eps)"}, "not linear in the epsilons.*scale: log"),
        ({"observe": {"value": "C + eps", "censored": "BLQ"}}, "no limit"),
        ({"observe": {"value": "C + eps", "scale": "logit"}}, "linear or log"),
        ({"observe": {"binary": "C + eps"}}, "observe.binary uses an epsilon"),
        ({"observe": {"ordinal": "C"}}, "two or more"),
        ({"observe": {"pk": "C + eps"}}, "DVID"),
        ({"estimation": {"method": "saem"}}, "estimation.method.*focei"),
    ],
)
def test_a_fault_is_named(changes, words):
    with pytest.raises(ModelError, match=words):
        oral(**changes)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("theta: {A: 1, A: 2}\nobserve: A", "line 1.*given twice"),
        ("observe: [", "line 1"),
        ("- 1", "must be a mapping"),
        ("", "must be a mapping"),
        ("extends: model.yaml", "extends itself"),
        ("extends: orall", "Did you mean 'oral"),
        ("eta: {e: 0.1}\nobserve: e", "model.yaml: eta.e"),
    ],
)
def test_a_faulty_file_is_named(tmp_path, text, words):
    (tmp_path / "model.yaml").write_text(text)
    with pytest.raises(ModelError, match=words):
        simest.load_model(tmp_path / "model.yaml")


WORDS = "value lower fixed prior var sd corr per same_as probabilities values observed lag limit binary ordinal count"
NAMES = st.sampled_from([*WORDS.split(), "TVCL", "eta_V", "eps", "depot", "C", "X", 1])
JUNK = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | NAMES | st.text("CV01+-*/(), <e.", max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=400)
@given(st.sampled_from([*ORAL, "mixture", "initial", "dosing", "estimation"]), st.dictionaries(NAMES, JUNK, max_size=2))
def test_any_section_is_taken_or_refused_but_never_crashes(section, entries):
    try:
        model = oral(**{section: entries})
    except ModelError:
        return
    assert simest.load_model(model.spec).spec == model.spec
