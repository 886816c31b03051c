import math
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

import simest
from simest.errors import ModelError, SimestError
from simest.nonmem import is_control_stream, load, read_nonmem

LAPLACE = "METHOD=COND LAPLACE INTER"
CENSORED = {"INPUT": "ID TIME AMT DV BLQ", "ESTIMATION": LAPLACE}
SAMPLES = [(70, 1), (72, 8), (90, 2), (90, 12)]  # WT and TIME
BLQ_ROWS = "1,0,100,.,0\n1,1,.,4.4,0\n1,30,.,0.5,1\n"
M3 = """IPRED = F
W = SQRT(SIGMA(1,1)) * IPRED
IF (BLQ.EQ.0) THEN
  F_FLAG = 0
  Y = IPRED + IPRED * EPS(1)
ENDIF
IF (BLQ.EQ.1) THEN
  F_FLAG = 1
  Y = PHI((0.5 - IPRED) / W)
ENDIF
"""


@pytest.fixture
def mean_of(translate, compute):
    def run(code):
        model, data = translate(ERROR=f"{code}\nY = X + EPS(1)")
        return compute(model.structure.endpoints[None].mean, model, data)[data.observed].tolist()

    return run


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("X = -2**2 + 1/2 + 1.D1", [6.5] * 4),
        ("x = dexp(1.) + log10(100) + &\n int(-1.5) + mod(7, 4) + dmax1(1, 2)", [math.e + 6] * 4),
        ("X = PHI(1) + GAMLN(4)", [norm.cdf(1) + math.log(6)] * 4),
        ("X = 1\nIF (WT.GT.70.AND.TIME.LT.10.OR.ID==1) X = X + 1\nX = X * 3", [6, 6, 6, 3]),
        (
            "IF (WT < 71) THEN\nX = 1\nELSE IF (WT/=90) THEN\nX = 2\nELSE\nX = 3\nIF (TIME>5) X = 4\nEND IF",
            [1, 2, 3, 4],
        ),
        ("X = 0\nIF (X.EQ.0) THEN\nX = 1\nX = X + 1\nELSE\nX = 9\nENDIF", [2] * 4),
        ("IF (AMT.GT.0) DOSE = AMT\nX = DOSE + TIME", [101, 108, 52, 62]),
        ("IF (NEWIND.LT.2) N = 0\nN = N + 1\nX = N", [2, 3, 2, 3]),
        ("IF (NEWIND.NE.2) LAST = 0\nX = TIME - LAST\nLAST = TIME", [1, 7, 2, 10]),
        ("IF (TIME.EQ.0) BASE = THETA(1) * WT\nX = BASE", [140, 140, 180, 180]),
        ("IF (TIME.LT.2) X = THETA(1) + ETA(1)", [2, 0, 0, 0]),
        ("X = COS(WT) + 2 * SIN(-TIME) + TAN(1)", [math.cos(w) - 2 * math.sin(t) + math.tan(1) for w, t in SAMPLES]),
        ("X = MIN(5, TIME, WT) + MAX(1, 2, 3) + COMACT", [4, 8, 5, 8]),
        ("(ONLY OBSERVATIONS)\ninclude nonmem_reserved_general\nX = 1", [1] * 4),
        ('"FIRST\n" USE PRDATA, ONLY: MXSTP01\n" MXSTP01=99999\nX = 1', [1] * 4),
        ("UNUSED = SIN(MIXEST)\nX = 1\nIF (ICALL.EQ.3) X = 2", [1] * 4),
    ],
)
def test_code_means_what_it_does_in_nonmem(mean_of, code, expected):
    assert mean_of(code) == pytest.approx(expected)


def test_a_branch_that_the_data_never_reach_gives_no_number(translate, compute):
    model, data = translate(PK="IF (WT.LT.80) CL = THETA(1)\nIF (WT.GE.80.AND.WT.LT.99) CL = THETA(2)\nV = 1")
    slope = model.structure.slopes[0]
    assert compute(slope, model, data, central=1).tolist() == [-2, -2, -2, -20, -20, -20]
    assert np.isnan(compute(slope, model, data, central=1, WT=100)).all()


def test_abbreviations_are_replaced(translate):
    model, _ = translate(ABBR="REPLACE THETA(CL,V)=THETA(1,2)", PK="CL = THETA(CL)\nV = THETA(V)")
    assert model.spec["ode"] == {"central": "-TVCL / TVV * central"}


@pytest.mark.parametrize(
    ("abbreviations", "code", "expected"),
    [
        ("REPLACE THETA(A,B)=THETA(1 TO 2) DERIV2=NO", "THETA(B) - THETA(A)", [18, 18]),
        ('COMRES=1 REPLACE HALF="(1/2)"', "HALF * 4", [2, 2]),
        ("REPLACE THETA(OCC_CL)=THETA(2,1)", "THETA(OCC_CL)", [20, 2]),
        ("PROTECT", "SQRT(-OCC)", [0, 0]),
    ],
)
def test_each_form_of_abbreviation(translate, compute, abbreviations, code, expected):
    model, data = translate("1,1,1\n1,2,1\n", INPUT="ID OCC DV", ABBR=abbreviations, PRED=f"Y = {code} + EPS(1)")
    assert compute(model.structure.endpoints[None].mean, model, data).tolist() == expected


def test_options_need_no_equals_sign(translate):
    model, data = translate(
        DATA="data.csv IGNORE @ RECORDS 3",
        SUBROUTINES="ADVAN 1 TRANS 2 TOL 5",
        ESTIMATION="METHOD CHAIN NSAMPLE 5\n$EST METHOD COND MAXEVAL 9999 MSFO run.msf",
        COV="MATRIX S",
    )
    assert (model.estimation, len(data)) == ({"method": "foce", "covariance": "s"}, 3)


def test_an_exponential_error_is_taken_to_first_order_with_a_note(translate, compute):
    model, data = translate(ERROR="Y = F * EXP(2 * EPS(1))")
    (slope,) = model.structure.endpoints[None].noise.values()
    assert compute(slope, model, data, central=60)[0] == 6
    assert "first order" in data.notes[0]


def test_mix_becomes_a_mixture(translate, compute):
    model, data = translate(
        MIX="NSPOP = 2\nP(1) = THETA(3)\nP(2) = 1 - P(1)",
        PK="IF (MIXNUM.EQ.1) CL = 1\nIF (MIXNUM.EQ.2) CL = 3\nV = 1",
        THETA="1 1 0.3",
    )
    assert model.classes == ((1,), (2,))
    assert compute(model.structure.weight, model, data, MIXNUM=2)[0] == 0.7
    assert compute(model.structure.slopes[0], model, data, MIXNUM=2, central=1)[0] == -3


def test_the_usual_m3_code_becomes_a_limit(translate):
    model, _ = translate(BLQ_ROWS, ERROR=M3, **CENSORED)
    assert (model.spec["observe"]["limit"], model.spec["observe"]["censored"]) == ("0.5", "BLQ")
    model, _ = translate(
        BLQ_ROWS,
        ERROR=M3.replace("BLQ.EQ.0", "DV.GE.0.6").replace("BLQ.EQ.1", "DV.LT.0.6").replace("0.5", "0.6"),
        **CENSORED,
    )
    assert list(model.spec["observe"]) == ["value", "limit"]


def test_m3_code_that_provides_for_npde_is_the_same_model(translate):
    guarded = M3.replace("BLQ.EQ.0", "BLQ.EQ.0.OR.NPDE_MODE==1").replace("BLQ.EQ.1", "BLQ.EQ.1.AND.NPDE_MODE==0")
    first, second = (translate(BLQ_ROWS, ERROR=code, **CENSORED)[0].spec["observe"] for code in (guarded, M3))
    assert first == second


def test_m3_may_be_written_with_the_upper_tail(translate):
    model, _ = translate(BLQ_ROWS, ERROR=M3.replace("PHI((0.5 - IPRED)", "1 - PHI((IPRED - 0.5)"), **CENSORED)
    assert model.spec["observe"]["limit"] == "0.5"


@pytest.mark.parametrize(
    ("censored", "effect"), [("BLQ.EQ.1.AND.TYPE.EQ.1", "IPRED = -9"), ("BLQ.EQ.1", "Y = EPS(1) - 9")]
)
def test_the_limit_of_one_endpoint_does_not_censor_another(write_stream, censored, effect):
    code = (
        f"IPRED = F\nY = IPRED + EPS(1)\nIF (TYPE.EQ.2) {effect}\n"
        + "Y = IPRED + EPS(1)\n" * effect.startswith("IPRED")
        + f"F_FLAG = 0\nIF ({censored}) THEN\nF_FLAG = 1\nY = PHI((0.5 - IPRED) / 0.01)\nENDIF"
    )
    rows = "1,0,100,.,0,1\n1,1,.,4.4,0,1\n1,90,.,0.5,1,1\n1,90,.,-9,0,2\n"
    path = write_stream(rows, ERROR=code, SIGMA="0.0001 FIX", INPUT="ID TIME AMT DV BLQ TYPE", ESTIMATION=LAPLACE)
    drawn = simest.simulate(path, None, seed=1)
    assert drawn["BLQ"].tolist() == [0, 0, 1, 0]
    assert drawn["DV"][3] == pytest.approx(-9, abs=0.1)


def test_simulation_code_that_is_not_honoured_hinders_only_a_simulation(write_stream):
    plain = simest.evaluate(write_stream()).ofv
    path = write_stream(ERROR="Y = F + F * EPS(1)\nIF (ICALL.EQ.4) CALL SIMEPS(EPS)")
    assert simest.evaluate(path).ofv == plain
    with pytest.raises(ModelError, match=r"line 9: .*SIMEPS"):
        simest.simulate(path, None)


def test_code_that_only_resembles_m3_keeps_its_own_likelihood(translate, compute):
    model, data = translate(BLQ_ROWS, ERROR=M3.replace("/ W", "/ (2 * W)"), **CENSORED)
    computed = compute(model.structure.endpoints[None].log_likelihood, model, data, central=20)[1:]
    assert computed == pytest.approx([norm.logpdf(4.4, 1, 0.2) + 0.5 * math.log(2 * math.pi), norm.logcdf(0.5, 1, 0.4)])


@pytest.mark.parametrize(
    ("code", "option", "values", "kind"),
    [
        ("P = 1 / (1 + EXP(-X))\nY = P**DV * (1 - P)**(1 - DV)", "LIKE", "011", "binary"),
        ("P = PHI(X)\nIF (DV.EQ.1) Y = P/2\nIF (DV.EQ.2) Y = P/2\nIF (DV.EQ.3) Y = 1 - P", "LIKE", "132", "ordinal"),
        ("Y = -2 * (DV * X - EXP(X) - GAMLN(DV + 1))", "-2LL", "072", "count"),
        ("Y = EXP(X) * EXP(-EXP(X) * DV)", "LIKELIHOOD", "172", "log_likelihood"),
    ],
)
def test_likelihoods_are_recognised(translate, code, option, values, kind):
    model, _ = translate(
        "".join(f"1,{value}\n" for value in values),
        INPUT="ID DV",
        PRED=f"X = THETA(1) + ETA(1)\n{code}",
        SIGMA=None,
        ESTIMATION=f"METHOD=1 LAPLACE {option}",
    )
    assert list(model.spec["observe"]) == [kind]


def test_simulation_blocks_that_censor_are_honoured(translate):
    block = "IF (ICALL.EQ.4) THEN\nY = F + F * EPS(1)\nBLQ = 0\nIF (Y.LT.0.5) BLQ = 1\nDV = Y\nREP = IREP\nENDIF"
    simulation = "(123) (4 UNIFORM) ONLYSIM NSUB=10"
    for records in ({"ERROR": M3 + block}, {"ERROR": "Y = F + F * EPS(1)\n" + block, "ESTIMATION": None}):
        model, _ = translate(BLQ_ROWS, **CENSORED | records, SIMULATION=simulation)
        assert (model.spec["observe"]["limit"], model.spec["observe"]["censored"]) == ("0.5", "BLQ")


@pytest.mark.parametrize(
    ("estimation", "method"),
    [
        ("MAXEVAL=9999 POSTHOC", "fo"),
        ("METH=COND", "foce"),
        ("METHOD=1,MAXEVAL=99,INTERACTION, FORMAT=,1PE12.5", "focei"),
        ("METHOD=1 INTER LAPLACIAN NUMERICAL SLOW", "laplace"),
        ("METHOD=SAEM INTER NBURN=100\n$EST METHOD=1", "focei"),
        ("METHOD=SAEM NBURN=100\n$EST METHOD=IMP EONLY=1 ISAMPLE=3000", "exact"),
        ("METHOD=ITS INTER\n$EST METHOD=IMPMAP", "exact"),
    ],
)
def test_the_method_is_that_of_the_last_estimation(translate, estimation, method):
    assert translate(ESTIMATION=estimation, COV="MATRIX=R")[0].estimation == {"method": method, "covariance": "r"}


def test_saem_runs_as_exact_which_is_reported(write_stream):
    assert "METHOD=SAEM runs as exact" in read_nonmem(write_stream(ESTIMATION="METHOD=SAEM NBURN=1000"))[1].notes[0]


@pytest.mark.parametrize("option", ["TRUE=PRIOR", "BOOTSTRAP=-1"])
def test_an_option_of_simulation_keeps_only_the_stream_from_being_simulated(write_stream, option):
    path = write_stream(SIM=f"(1) {option}")
    assert option in read_nonmem(path)[1].notes[0]
    with pytest.raises(ModelError, match=rf"line 14: \$SIMULATION {option} is not supported"):
        load(path).simulating()


@pytest.mark.parametrize(
    ("records", "culprit", "message"),
    [
        ({"PRIOR": "NWPRI"}, "$PRIOR", "$PRIOR"),
        ({"MSFI": "run.msf"}, "$MSFI", "$MSFI"),
        ({"DATA": "data.csv (5F8.0)"}, "5F8", "(5F8.0)"),
        ({"DATA": "data.csv IGNORE=@ IGNORE=(AGE.GT.1)"}, "AGE", "AGE"),
        ({"SUBROUTINES": "ADVAN16"}, "ADVAN16", "ADVAN16"),
        ({"PK": "CL = 1"}, "ADVAN1", "needs V"),
        ({"PK": "V = 1\nCL = AGE"}, "AGE", "AGE"),
        ({"PK": "V = 1\nCL = THETA(3)"}, "THETA(3)", "THETA(3)"),
        ({"PK": "V = 1\nCL = ERF(TIME)"}, "ERF", "ERF"),
        ({"PK": "V = 1\nCL = A(1)\nALAG1 = 1"}, "$PK", "A(n) in $PK is not supported with"),
        ({"OMEGA": "1.0E+06 FIXED"}, "$OMEGA", "unconstrained etas"),
        ({"INFN": "IF (ICALL.EQ.1) FIRST = 2"}, "$INFN", "only for code under IF (ICALL.EQ.3)"),
        ({"PK": 'V = 1\n" USE NMPRD_INT, ONLY: OTHER\nCL = 1\nOTHER = 1'}, "USE", "verbatim"),
        ({"PK": 'V = 1\n" COM(1) = WT\nCL = 1 + COM(1)'}, '"', "verbatim"),
        ({"PK": 'V = 1\nCL = 1\n" CL = 2'}, '"', "verbatim"),
        ({"PK": 'V = 1\nCL = 1\n" IF (WT.GT.1) THEN\nCL = 2\n" ENDIF'}, '"', "verbatim"),
        ({"PK": "V = 1\nCL = 1\nDO WHILE (CL.LT.2)\nENDDO"}, "WHILE", "Check that they end"),
        ({"PK": "V = 1\nCL = 1\nDO WHILE (CL.LT.WT)\nCL = CL + 1\nENDDO"}, "WHILE", "only with a fixed count"),
        ({"PK": "V = 1\nDO WHILE (V.LT.1)\nCL = 1"}, "WHILE", "no ENDDO"),
        ({"PK": "V = 1\nIF (V.LT.1) THEN\nENDDO"}, "ENDDO", "does not belong to a DO WHILE"),
        ({"PK": "V = 1\nCL = 1\nA_0(WT) = 1"}, "A_0", "a subscript that varies"),
        ({"ABBR": "DECLARE INTEGER I, INTEGER J", "PK": "I = 3\nJ = 2\nV = 1\nCL = I / J"}, "I / J", "two integer"),
        ({"OMEGA": "BLOCK(2) 0.1 0.2 0.1"}, "BLOCK", "far from positive definite"),
        ({"ERROR": "Y = F"}, "Y = F", "no EPS"),
        ({"PK": "CALLFL = 0\nV = 1\nCL = WT"}, "CALLFL", "WT changes"),
        ({"PK": "V = 1\nIF (WT.GT.1) THEN\nCL = 1"}, "THEN", "no ENDIF"),
        ({"PK": "V = 1\nIF (WT.GT.80) BIG = 1\nCL = 1 + BIG"}, "BIG = 1", "left over from another subject"),
        ({"PK": "V = 1\nCL = __import__('os')"}, "import", "cannot be read"),
        ({"OMEGA": "SD 0.3 0.3"}, "SD", "first value or for all"),
        ({"PK": "V = 1\nCL = 1\nA_0(2) = 1"}, "A_0", "A_0(2)"),
        ({"PK": "V = 1\nCL = 1\nPRED_IGNORE_DATA = 1"}, "PRED_", "PRED_IGNORE_DATA"),
        ({"OMEGA": "BLOCK(2) 1 1"}, "BLOCK", "BLOCK(2) has 2 values"),
        ({"ESTIMATION": "METHOD=1\nCENTERING"}, "CENTERING", "CENTERING"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name_and_line(write_stream, records, culprit, message):
    path = write_stream(**records)
    line = next(number for number, text in enumerate(path.read_text().split("\n"), 1) if culprit in text)
    with pytest.raises(ModelError, match=f"run.mod, line {line}: .*{re.escape(message)}"):
        read_nonmem(path)


def test_a_listing_or_any_file_with_a_problem_record_is_a_stream(write_stream):
    path = write_stream()
    listing = path.with_name("output.txt")
    listing.write_text(f"Mon Jan 1\n{path.read_text()}\nNM-TRAN MESSAGES\n $PRIOR is mentioned here\n")
    assert is_control_stream(listing)
    assert not is_control_stream(path.with_name("data.csv"))
    assert read_nonmem(listing)[0].spec == read_nonmem(path)[0].spec


PIECES = [
    *"()=,;$&*-.\n 019",
    "IF (",
    "THEN",
    "ELSE",
    "ENDIF",
    "FIX",
    "SAME",
    "BLOCK(",
    "ETA(",
    "Y",
    "1E999",
    ".EQ.",
    "x9",
]


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, 430), st.integers(0, 8), st.sampled_from(PIECES)), min_size=1, max_size=3))
def test_a_damaged_stream_is_read_or_refused(write_stream, edits):
    path = write_stream(BLQ_ROWS, ERROR=M3, **CENSORED)
    text = path.read_text()
    for at, removed, piece in edits:
        text = text[:at] + piece + text[at + removed :]
    path.write_text(text)
    try:
        outcome = read_nonmem(path)[1].source
    except SimestError as error:
        outcome = str(error)
    assert str(path.parent) in outcome
