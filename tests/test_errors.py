import pytest

from simest.errors import suggest


@pytest.mark.parametrize(
    ("name", "known", "meant"),
    [
        ("amt", ["time", "cmt", "amount"], "amount"),
        ("AMT", ["time", "cmt", "amount"], "amount"),
        ("ppe", ["mapped", "parametric"], "parametric"),
        ("omega", ["theta", "eta", "ode"], "eta"),
        ("sigma", ["eta", "epsilon"], "epsilon"),
        ("init", ["value", "lower", "upper"], "value"),
        ("ln", ["min", "log"], "log"),
    ],
)
def test_the_fields_word_leads_to_ours(name, known, meant):
    assert suggest(name, known) == f"Did you mean '{meant}'?"


def test_a_synonym_that_is_not_a_choice_is_not_offered():
    assert suggest("init", ["initial", "ode"]) == "Did you mean 'initial'?"
    assert suggest("ln", ["exp", "sqrt"]) == "Choose from: exp, sqrt."
