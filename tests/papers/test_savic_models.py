"""The ten packaged models of Savic and Karlsson, each against its equations written out for scipy."""

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp
from scipy.stats import gamma

import simest

DOSE, TIMES = 500.0, np.array([0.1, 0.5, 1, 2, 3.5, 6, 12, 24])


def solved(slopes, start, state=0):
    options = {"method": "DOP853", "rtol": 1e-10, "atol": 1e-12}
    return solve_ivp(slopes, (0, TIMES[-1]), start, t_eval=TIMES, **options).y[state]


def bolus(p):
    return solved(lambda t, a: -p.CL / p.V * a, [DOSE]) / p.V


def michaelis_menten(p):
    return solved(lambda t, c: -p.VMAX / p.V * c / (p.KM + c), [DOSE / p.V])


def two_compartments(p, ka, start):
    k10, k12, k21 = p.CL / p.V, p.Q / p.V, p.Q / p.VP
    rates = np.array([[-ka, 0, 0], [ka, -k10 - k12, k21], [0, k12, -k21]])
    return solved(lambda t, a: rates @ a, start, 1) / p.V


def absorbed(p, arriving, start):
    return solved(lambda t, a: [arriving(t) - p.KA * a[0], p.KA * a[0] - p.CL / p.V * a[1]], start, 1) / p.V


def transit(p):
    arrival = gamma(p.NTR + 1, scale=p.MTT / (p.NTR + 1))
    return absorbed(p, lambda t: DOSE * arrival.pdf(t), [0, 0])


def indirect_response(p):
    def slope(t, response):
        concentration = DOSE / p.V * np.exp(-p.CL / p.V * t)
        return p.KOUT * p.BASE * (1 - concentration / (p.IC50 + concentration)) - p.KOUT * response

    return solved(slope, [p.BASE])


REFERENCES = {
    "one_compartment_iv": bolus,
    "michaelis_menten": michaelis_menten,
    "two_compartment_iv": lambda p: two_compartments(p, 0, [0, DOSE, 0]),
    "first_order_absorption": lambda p: absorbed(p, lambda t: 0, [DOSE, 0]),
    "zero_order_absorption": lambda p: solved(lambda t, a: DOSE / p.D * (t < p.D) - p.CL / p.V * a, [0]) / p.V,
    "transit_absorption": transit,
    "two_compartment_oral": lambda p: two_compartments(p, p.KA, [DOSE, 0, 0]),
    "emax": lambda p: p.EMAX / (1 + p.EC50 / bolus(p)),
    "sigmoid_emax": lambda p: p.EMAX / (1 + (p.EC50 / bolus(p)) ** p.HILL),
    "indirect_response": indirect_response,
}


def parameters(model, etas):
    """Return each theta without its prefix TV, times the exponential of its eta if it has one."""
    typical = {name.removeprefix("TV"): model.values[model.index[name]] for name in model.thetas}
    return pd.Series({name: value * np.exp(etas.get(f"eta_{name}", 0)) for name, value in typical.items()})


@pytest.mark.parametrize("name", REFERENCES)
def test_a_packaged_model_predicts_as_scipy_does(name):
    model = simest.load_model(name)
    design = {"subjects": 3, "doses": [{"amount": DOSE}], "samples": TIMES.tolist()}
    fit = simest.evaluate(model, simest.simulate(model, design, seed=1))
    rows = {column: fit.rows[column].to_numpy().reshape(3, -1) for column in ("PRED", "IPRED")}
    assert np.abs(fit.etas).max(axis=0).min() > 0.01
    np.testing.assert_allclose(rows["PRED"][0], REFERENCES[name](parameters(model, {})), rtol=1e-5, atol=1e-6)
    for predicted, etas in zip(rows["IPRED"], fit.etas, strict=True):
        expected = REFERENCES[name](parameters(model, dict(zip(fit.effects, etas, strict=True))))
        np.testing.assert_allclose(predicted, expected, rtol=1e-5, atol=1e-6)


def test_the_half_lives_are_the_papers():
    p = parameters(simest.load_model("first_order_absorption"), {})
    assert (np.log(2) * p.V / p.CL, np.log(2) / p.KA) == pytest.approx((3, 1), rel=1e-3)
