"""Streams whose rows depend on earlier ones, against likelihoods in closed form."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal, norm

import simest
from simest.errors import ModelError

EVENTS = "ID,TIME,DV,EVID\n1,0,0,2\n1,2,1,0\n1,4,0,2\n1,5,1,0\n1,9,0,0\n2,0,0,2\n2,7,0,0\n"
COUNTING = "IF (NEWIND.NE.2) OLD = 0\nIF (EVID.EQ.0) THEN\nSUR = EXP(OLD - A(1))\nOLD = A(1)\nENDIF\n"
WEIBULL = {
    "INPUT": "ID TIME DV EVID",
    "SUBROUTINES": "ADVAN13 TOL=9",
    "MODEL": "COMP=(RISK)",
    "PK": "LAM = THETA(1) * EXP(ETA(1))",
    "DES": "DADT(1) = 2 * LAM * T",
    "THETA": "(0, 0.03)",
    "OMEGA": "0 FIX",
    "SIGMA": None,
    "ESTIMATION": "METHOD=1 LAPLACE LIKE",
}


@pytest.mark.parametrize(("density", "kind"), [("2 * LAM * TIME", "hazard"), ("LAM * TIME", "log_likelihood")])
def test_repeated_events_are_a_hazard_only_if_the_density_is_its_own(translate, density, kind):
    model, data = translate(EVENTS, ERROR=f"{COUNTING}Y = SUR\nIF (DV.EQ.1) Y = SUR * {density}", **WEIBULL)
    assert kind in model.spec["observe"]
    rates = 0.03 * np.array([2, 5]) * (2 if kind == "hazard" else 1)
    assert simest.evaluate(model, data).ofv == pytest.approx(-2 * (np.log(rates).sum() - 0.03 * (81 + 49)), abs=1e-5)


def test_a_prediction_that_is_left_over_from_another_subject_is_refused(translate):
    with pytest.raises(ModelError, match=r"line \d+: OLD has no value yet"):
        translate(EVENTS.replace("2,0,0,2\n", ""), ERROR="Y = EXP(OLD - A(1))\nOLD = A(1)", **WEIBULL)


def test_an_amount_in_pk_is_that_after_the_row_before(translate):
    rows = "ID,TIME,AMT,DV,WT\n1,0,100,.,70\n1,1,.,4.4,70\n1,8,.,2.1,72\n"
    code = "CL = THETA(1) * A(1) / 100 * EXP(ETA(1))\nV = THETA(2)\nS1 = V"
    first = 100 * np.exp(-0.1)
    means = np.array([first, first * np.exp(-0.7 * first / 100)]) / 20
    expected = (np.log(0.04 * means**2) + ([4.4, 2.1] - means) ** 2 / (0.04 * means**2)).sum()
    assert simest.evaluate(*translate(rows, PK=code, OMEGA="0 FIX")).ofv == pytest.approx(expected, abs=1e-5)


REPLICATES = "ID,L2,REP,DV\n1,1,1,2.5\n1,1,2,2.9\n1,1,3,2.6\n1,2,1,1.1\n2,2,1,1.7\n2,2,2,1.2\n"
GROUPED = {"INPUT": "ID L2 REP DV", "THETA": "2", "OMEGA": "0.09"}


@pytest.mark.parametrize(
    ("noise", "sigma", "within"),
    [
        (
            "EPS(1) + (REP.EQ.1)*EPS(2) + (REP.EQ.2)*EPS(3) + (REP.EQ.3)*EPS(4)",
            "0.3\n$SIGMA BLOCK(1) 0.05\n$SIGMA BLOCK(1) SAME(2)",
            0.3 + 0.05 * np.eye(3),
        ),
        (
            "(REP.EQ.1)*EPS(1) + (REP.EQ.2)*EPS(2) + (REP.EQ.3)*EPS(3)",
            "BLOCK(3) 0.3 0.1 0.2 -0.05 0.04 0.4",
            np.array([[0.3, 0.1, -0.05], [0.1, 0.2, 0.04], [-0.05, 0.04, 0.4]]),
        ),
    ],
)
def test_the_rows_of_an_l2_group_are_jointly_normal(translate, noise, sigma, within):
    model, data = translate(REPLICATES, PRED=f"Y = THETA(1) + ETA(1) + {noise}", SIGMA=sigma, **GROUPED)
    first = np.diag([0, 0, 0, within[0, 0]])
    first[:3, :3] = within
    logs = [
        multivariate_normal.logpdf(np.array(seen) - 2, cov=matrix + 0.09)
        for seen, matrix in (([2.5, 2.9, 2.6, 1.1], first), ([1.7, 1.2], within[:2, :2]))
    ]
    assert simest.evaluate(model, data).ofv == pytest.approx(-2 * sum(logs) - 6 * np.log(2 * np.pi), abs=1e-6)


def test_an_l2_group_whose_weights_move_with_the_etas_needs_laplace(translate):
    code = "Y = THETA(1) + EXP(REP * ETA(1)) * EPS(1) + (REP.EQ.1)*EPS(2)"
    with pytest.raises(ModelError, match=r"line \d+: an L2 group .* method=laplace"):
        simest.fit(*translate(REPLICATES, PRED=code, SIGMA="0.1 0.1", **GROUPED))


def test_a_markov_chain_is_simulated_from_its_own_draws(translate):
    code = (
        "IF (NEWIND.NE.2) PDV = 0\nP = THETA(1) + ETA(1)\nIF (PDV.EQ.1) P = THETA(2)\nY = DV*P + (1-DV)*(1-P)\nPDV = DV"
    )
    rows = "ID,DV\n" + "".join(f"{k // 12},{k % 3 // 2}\n" for k in range(4800))
    records = {"INPUT": "ID DV", "THETA": "0.2 0.7", "OMEGA": "0 FIX", "SIGMA": None, "ESTIMATION": "METH=1 LAPL LIKE"}
    model, data = translate(rows, PRED=code, **records)
    drawn = pd.DataFrame(simest.simulate(model, data, seed=1))["DV"].to_numpy().reshape(-1, 12)
    shares = [drawn[:, 1:][drawn[:, :-1] == state].mean() for state in (0, 1)]
    assert shares == pytest.approx([0.2, 0.7], abs=0.04)


def test_err_without_sigma_is_the_residual_of_one_subject(translate):
    model, data = translate(REPLICATES, PRED="Y = THETA(1) + ERR(1)", SIGMA=None, **GROUPED | {"INPUT": "ID K REP DV"})
    expected = -2 * norm.logpdf(data.columns["DV"], 2, 0.3).sum() - 6 * np.log(2 * np.pi)
    assert simest.evaluate(model, data).ofv == pytest.approx(expected)


def test_laplace_without_interaction_holds_the_variance_at_eta_zero(translate):
    code, records = "Y = (THETA(1) + ETA(1)) * (1 + EPS(1))", GROUPED | {"INPUT": "ID K REP DV"}
    model, data = translate(REPLICATES, PRED=code, ESTIMATION="METHOD=1 LAPLACIAN", **records)
    logs = [
        multivariate_normal.logpdf(np.array(seen) - 2, cov=0.16 * np.eye(len(seen)) + 0.09)
        for seen in ([2.5, 2.9, 2.6, 1.1], [1.7, 1.2])
    ]
    assert simest.evaluate(model, data).ofv == pytest.approx(-2 * sum(logs) - 6 * np.log(2 * np.pi), abs=1e-6)


def test_normal_rows_beside_a_likelihood_hold_their_variance_too(translate):
    code = "Y = (THETA(1) + ETA(1)) * (1 + EPS(1))\nIF (REP.EQ.3) THEN\nF_FLAG = 1\nY = 1 / DV\nENDIF"
    model, data = translate(
        REPLICATES, PRED=code, ESTIMATION="METHOD=1 LAPLACIAN", **GROUPED | {"INPUT": "ID K REP DV"}
    )
    logs = [
        multivariate_normal.logpdf(np.array(seen) - 2, cov=0.16 * np.eye(len(seen)) + 0.09)
        for seen in ([2.5, 2.9, 1.1], [1.7, 1.2])
    ]
    expected = -2 * sum(logs) - 5 * np.log(2 * np.pi) + 2 * np.log(2.6)
    assert simest.evaluate(model, data).ofv == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("calling", "earlier"), [("", [0.5, 0]), ("(ONLY OBSERVATIONS)", [0.5, 4])])
def test_a_dose_row_changes_what_is_kept_only_if_error_is_called_for_it(translate, calling, earlier):
    rows = "ID,TIME,AMT,DV,WT\n1,0,0,4,70\n1,1,100,0,70\n1,2,0,3,70\n"
    code = {"PK": "IF (TIME.EQ.0) OLD = 0.5\nCL = THETA(1)\nV = THETA(2)", "OMEGA": "0 FIX"}
    model, data = translate(rows, ERROR=f"{calling}\nY = THETA(1) * OLD + EPS(1)\nOLD = DV", **code)
    expected = (np.log(0.04) + ([4, 3] - 2 * np.array(earlier)) ** 2 / 0.04).sum()
    assert simest.evaluate(model, data).ofv == pytest.approx(expected)
