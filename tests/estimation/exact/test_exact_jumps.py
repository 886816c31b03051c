"""A bolus with a random lag, whose integrand jumps, against quadrature between the jumps."""

import numpy as np
import pytest
from scipy.special import logsumexp

import simest

TIMES = np.array([0.6, 0.9, 1.1, 1.5, 4, 12])
MODEL = {
    "theta": {"TVCL": {"value": 5, "fixed": True}, "TVV": {"value": 40, "lower": 0}, "TVLAG": {"value": 1, "lower": 0}},
    "eta": {"eta_V": {"var": 0.08}, "eta_LAG": {"var": 0.12}},
    "epsilon": {"eps": {"var": 0.5}},
    "define": {"V": "TVV * exp(eta_V)"},
    "ode": {"central": "-TVCL / V * central"},
    "dosing": {"central": {"lag": "TVLAG * exp(eta_LAG)"}},
    "observe": "central / V + eps",
}


def reference(values, observed):
    volume, lag, volume_variance, lag_variance, variance = values
    edges = np.r_[-7, (np.log(TIMES / lag) / np.sqrt(lag_variance)).clip(-7, 7), 7]
    nodes, weights = np.polynomial.legendre.leggauss(12)
    halves = np.diff(edges)[:, None] / 2
    u, by_u = (edges[:-1, None] + halves * (1 + nodes)).ravel(), (halves * weights).ravel()
    w = np.linspace(-5, 5, 251)[:, None]
    volumes, since = (
        volume * np.exp(np.sqrt(volume_variance) * w),
        TIMES - lag * np.exp(np.sqrt(lag_variance) * u)[:, None],
    )
    means = np.where(since > 0, 500 / volumes[..., None] * np.exp(-5 / volumes[..., None] * since.clip(0)), 0).reshape(
        -1, 6
    )
    squares = (means**2).sum(axis=1)[:, None] - 2 * means @ observed.T + (observed**2).sum(axis=1)
    masses = (np.exp(-0.5 * (w**2 + u**2)) * by_u * 0.04 / (2 * np.pi)).reshape(-1, 1)
    return -2 * logsumexp(-0.5 * (squares / variance + 6 * np.log(variance)), b=masses, axis=0).sum()


def test_the_fit_is_the_optimum_and_has_its_curvature():
    model = simest.load_model(MODEL)
    table = simest.simulate(model, {"subjects": 40, "doses": [{"amount": 500}], "samples": TIMES.tolist()}, seed=5)
    observed = table["DV"][table["MDV"] == 0].to_numpy().reshape(-1, 6)
    fit = simest.fit(model, table, method="exact", covariance="r")
    assert fit.status == "converged"
    values, least = fit.values[1:], reference(fit.values[1:], observed)
    assert fit.ofv == pytest.approx(least, abs=0.2)
    # Along each column of the covariance matrix, one standard error raises the OFV by 1.
    for k, error in enumerate(fit.errors[1:]):
        step = 0.5 * fit.covariance_matrix[1:, 1 + k] / error
        up, down = (reference(values + sign * step, observed) - least for sign in (1, -1))
        assert abs(up - down) / 2 < 0.15  # the distance from the optimum, in standard errors
        assert up + down == pytest.approx(0.5, rel=0.2)
