"""Loops over a subject's doses, as in the superposition of transit inputs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simest.errors import ModelError

PK = """CALLFL=-2
IF (NEWIND < 2) NDOSE = 0
IF (AMT > 0) THEN
  NDOSE = NDOSE + 1
  DOSETIME(NDOSE) = TIME
  DOSE(NDOSE) = AMT
ENDIF
F1 = 0
K = THETA(1) * EXP(ETA(1))"""
DES = """INPT = 0
I = 1
DO WHILE (I <= NDOSE)
  IF (T >= DOSETIME(I)) INPT = INPT + DOSE(I) * EXP(-K * (T - DOSETIME(I)))
  I = I + 1
ENDDO
DADT(1) = INPT - A(1)"""
LOOP = {
    "INPUT": "ID TIME AMT DV",
    "SUBROUTINES": "ADVAN6 TOL=6",
    "MODEL": "COMP=CENTRAL",
    "ABBR": "DECLARE DOSETIME(100), DOSE(100), DOWHILE I, DOWHILE NDOSE",
    "PK": PK,
    "DES": DES,
    "THETA": "0.3",
}


@settings(max_examples=10, deadline=None)
@given(st.lists(st.lists(st.sampled_from([0, 0, 20, 50]), min_size=1, max_size=5), min_size=1, max_size=3))
def test_the_input_is_the_sum_over_the_subjects_own_doses(translate, compute, subjects):
    rows = [(n, t, amount) for n, own in enumerate(subjects) for t, amount in enumerate([0, *own, 10, 0])]
    model, data = translate("".join(f"{n},{t},{amount},1\n" for n, t, amount in rows), **LOOP)
    expected = [sum(a * np.exp(-0.3 * (t - at)) for m, at, a in rows if m == n and at <= t) for n, t, _ in rows]
    assert compute(model.structure.slopes[0], model, data) == pytest.approx(expected)


def test_a_loop_that_runs_past_the_doses_is_refused(translate):
    with pytest.raises(ModelError, match=r"line \d+: DO WHILE is supported only"):
        translate("1,0,10,.\n1,1,0,1\n", **LOOP | {"DES": DES.replace("I <= NDOSE", "I <= NDOSE + 1")})


def test_doses_without_a_row_are_not_left_out_of_the_sum(translate):
    with pytest.raises(ModelError, match=r"line \d+: .* keeps what a dose sets"):
        translate("1,0,10,.,2,1\n1,5,0,1,0,0\n", **LOOP | {"INPUT": "ID TIME AMT DV ADDL II"})
