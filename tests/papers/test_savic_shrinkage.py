"""Shrinkage, conditional draws and Table II's columns, against a linear Gaussian model's closed forms."""

import numpy as np
import pytest

import simest
from simest.analysis import shrinkage_table
from tests.nonmem_cases import Case

OMEGA, SIGMA, SUBJECTS = np.diag([1.0, 0.25]), 0.8, 20_000
LINE = {
    "theta": {"A": 10, "B": 2},
    "eta": {"eta_A": {"var": 1.0}, "eta_B": {"var": 0.25}},
    "epsilon": {"eps": {"sd": SIGMA}},
    "observe": "A + eta_A + (B + eta_B) * TIME + eps",
}


def closed_form(times):
    """Return the modes' gain on the centred data, their covariance, and eta and epsilon shrinkage in percent."""
    z = np.column_stack([np.ones(len(times)), times])
    marginal = z @ OMEGA @ z.T + SIGMA**2 * np.eye(len(times))
    gain = OMEGA @ z.T @ np.linalg.inv(marginal)
    covariance = gain @ marginal @ gain.T
    eta = 100 * (1 - np.sqrt(np.diag(covariance) / np.diag(OMEGA)))
    return gain, covariance, eta, 100 * (1 - SIGMA * np.sqrt(np.trace(np.linalg.inv(marginal)) / len(times)))


def evaluated(times, subjects=SUBJECTS):
    return simest.evaluate(LINE, simest.simulate(LINE, {"subjects": subjects, "samples": times}, seed=5))


@pytest.mark.parametrize("times", [[1], [0, 2], [0, 0.5, 1, 2, 3, 4]])
def test_shrinkage_meets_its_closed_form(times):
    fit, (gain, _, eta, epsilon) = evaluated(times), closed_form(times)
    centred = fit.rows["DV"].to_numpy().reshape(SUBJECTS, -1) - (10 + 2 * np.array(times))
    modes = centred @ gain.T
    assert fit.etas == pytest.approx(modes, abs=1e-7)
    assert fit.eta_shrinkage == pytest.approx(100 * (1 - modes.std(axis=0, ddof=1) / np.sqrt(np.diag(OMEGA))))
    assert fit.ebv_shrinkage == pytest.approx(eta)
    sampling = 4 * 100 / np.sqrt(2 * SUBJECTS)  # four standard errors of an SD, in percent
    assert fit.eta_shrinkage == pytest.approx(eta, abs=sampling)
    assert fit.epsilon_shrinkage[0] == pytest.approx(epsilon, abs=sampling)


def test_draws_undo_the_correlation_that_modes_invent():
    fit, covariance = evaluated([1, 2]), closed_form([1, 2])[1]
    assert covariance[0, 1] > 0.15
    assert np.cov(fit.etas.T) == pytest.approx(covariance, abs=0.03)
    assert np.cov(fit.draw_etas(np.random.default_rng(1)).T) == pytest.approx(OMEGA, abs=0.03)


def test_a_stores_table_two_meets_the_closed_form(tmp_path):
    study = simest.Study(
        model=LINE,
        design={"subjects": 2000, "samples": [0, 1, 2, 4]},
        factors={"KEEP": [1, 4]},
        transforms=[{"thin": {"keep": "KEEP", "remove": "earliest"}}],
        fits={"modes": {"estimate": False}},
        store={"subjects": False, "epsilon_shrinkage": True},
        replicates=10,
    )
    table = simest.run(study, out=tmp_path, workers=0, report=False).shrinkage(clearance="eta_B")
    for row, times in zip(table.itertuples(), ([4], [0, 1, 2, 4]), strict=True):
        eta = closed_form(times)[2]
        assert (row.used, row.subjects, row.observations_per_subject) == (10, 2000, len(times))
        assert (row.thetas, row.etas, row.high) == (2, 2, eta.max() > 20)
        expected = (eta.min(), eta.max(), eta[1])
        assert (row.shrinkage_min, row.shrinkage_max, row.shrinkage_CL) == pytest.approx(expected, abs=2)


def test_table_two_of_real_fits_has_nonmems_shrinkage(shared):
    cases = {name: Case(shared, name) for name in ("pheno", "warfarin")}
    fits = {name: simest.evaluate(case.model("final"), case.data) for name, case in cases.items()}
    table = shrinkage_table(fits, {"pheno": "eta1", "warfarin": "eta2"})
    for row, case, clearance in zip(table.itertuples(), cases.values(), (0, 1), strict=True):
        facts, eta = case.facts, case.facts["shrinkage_sd_percent"]["eta"]
        assert (row.observations, row.subjects) == (facts["n_observations"], facts["n_subjects"])
        assert (row.thetas, row.etas, row.high) == (len(facts["final"]["theta"]), len(eta), True)
        expected = (min(eta), max(eta), eta[clearance])
        assert (row.shrinkage_min, row.shrinkage_max, row.shrinkage_CL) == pytest.approx(expected, abs=0.05)
