import pytest

import simest
from simest.kernels.codegen import llvm_text


def test_functions_that_are_compiled_in_pieces_give_the_same_fit(monkeypatch):
    whole = simest.load_model("oral1")
    design = {"subjects": 20, "doses": [{"time": 0, "amount": 500}], "samples": [0.5, 2, 8, 24]}
    data = simest.simulate(whole, design, seed=1)
    expected = simest.fit(whole, data)
    monkeypatch.setattr(llvm_text, "LONGEST_FUNCTION", 40)
    monkeypatch.setattr(llvm_text, "PIECE", 37)
    monkeypatch.setattr(llvm_text, "MODULE_SIZE", 5000)
    found = simest.fit(whole.replace(define={"in_pieces": 1}), data)  # another structure, so it is compiled anew
    assert found.values == pytest.approx(expected.values, rel=1e-9)
