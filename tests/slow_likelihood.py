"""NONMEM's objectives for one subject, written from their formulas with a general optimiser and finite differences."""

import numpy as np
from scipy.optimize import minimize


def slopes(function, x, h=1e-5):
    """Central differences; the last axis is that of `x`."""
    return np.stack([(function(x + step) - function(x - step)) / (2 * h) for step in h * np.eye(len(x))], axis=-1)


def curvature(function, x):
    return slopes(lambda at: slopes(function, at, 3e-4), x, 3e-4)


def mode_of(deviance, omega):
    """Return the etas that minimise a deviance plus their prior's, and that sum as a function."""

    def joint(eta):
        return deviance(eta) + eta @ np.linalg.solve(omega, eta)

    eta = minimize(joint, np.zeros(len(omega))).x
    return eta - np.linalg.solve(curvature(joint, eta), slopes(joint, eta)), joint


def laplace(deviance, omega):
    eta, joint = mode_of(deviance, omega)
    return joint(eta) + np.linalg.slogdet(omega @ curvature(joint, eta) / 2)[1]


def normal_ofv(method, y, mean, variance, omega):
    """`mean` and `variance` are functions of the etas."""
    zero = np.zeros(len(omega))
    if method == "fo":
        g, residual = slopes(mean, zero), y - mean(zero)
        marginal = g @ omega @ g.T + np.diag(variance(zero))
        return np.linalg.slogdet(marginal)[1] + residual @ np.linalg.solve(marginal, residual)

    def spread(eta):
        return variance(zero if method == "foce" else eta)

    def deviance(eta):
        return (np.log(spread(eta)) + (y - mean(eta)) ** 2 / spread(eta)).sum()

    if method == "laplace":
        return laplace(deviance, omega)
    eta, joint = mode_of(deviance, omega)
    g, d, r = slopes(mean, eta), slopes(spread, eta), spread(eta)
    information = np.linalg.inv(omega) + g.T / r @ g + 0.5 * d.T / r**2 @ d
    return joint(eta) + np.linalg.slogdet(omega @ information)[1]
