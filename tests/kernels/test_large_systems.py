"""Linear systems too large for a closed form, against scipy's matrix exponential."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import expm
from scipy.optimize import minimize
from scipy.stats import gamma

import simest

COUNT = 12
RING = {
    f"a{i}": f"FORTH * a{(i - 1) % COUNT} + BACK * a{(i + 1) % COUNT} - (FORTH + BACK + LOSS) * a{i}"
    for i in range(COUNT)
}


@settings(max_examples=25)
@given(
    forth=st.floats(0.01, 40),
    back=st.sampled_from([0, 0.3, 5, -0.005]),  # a negative flow, or growth, needs the ladder
    loss=st.sampled_from([0, 0.02, 1.5, -0.05]),
    end=st.floats(0.1, 100),
    count=st.sampled_from([1, 4, 150]),
)
def test_a_ring_of_compartments_under_an_infusion(forth, back, loss, end, count):
    times = np.linspace(0, end, count + 1)[1:]
    data = pd.DataFrame({"ID": 1, "TIME": [0, *times], "AMT": [70] + [0] * count, "RATE": [35] + [0] * count})
    data = data.assign(FORTH=forth, BACK=back, LOSS=loss)
    found = simest.simulate({"ode": RING, "observe": "a5"}, data, seed=0).DV[1:]
    eye = np.eye(COUNT)
    off = np.pad(forth * np.roll(eye, 1, 0) + back * np.roll(eye, -1, 0) - (forth + back + loss) * eye, (0, 1))
    on = off.copy()
    on[0, -1] = 35
    expected = [(expm(off * max(t - 2, 0)) @ expm(on * min(t, 2)))[5, -1] for t in times]
    np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-13)


def test_the_derivatives_through_a_long_chain_with_a_random_lag():
    spec = {
        "theta": {"TVK": 2.1, "TVLAG": 0.6},
        "eta": {"on_k": {"var": 0.05}, "on_lag": {"var": 0.04}},
        "epsilon": {"eps": {"var": 0.01}},
        "define": {"K": "TVK * exp(on_k)"},
        "ode": {"a0": "-K * a0"} | {f"a{i}": f"K * (a{i - 1} - a{i})" for i in range(1, COUNT)},
        "dosing": {"a0": {"lag": "TVLAG * exp(on_lag)"}},
        "observe": f"a{COUNT - 1} + eps",
    }
    times = np.array([3.0, 4.5, 6, 8, 11])

    def curve(etas):
        rate = 2.1 * np.exp(etas[0])
        return 20 * gamma.pdf(rate * (times - 0.6 * np.exp(etas[1])), COUNT)

    values, variances = curve([0.15, -0.1]) + np.array([5, -10, 8, 2, -4]) / 100, np.array([0.05, 0.04])
    mode = minimize(lambda x: np.sum((values - curve(x)) ** 2) / 0.01 + x @ (x / variances), [0, 0], tol=1e-10)
    slopes = np.array([curve(mode.x + step) - curve(mode.x - step) for step in 1e-5 * np.eye(2)]) / 2e-5
    spread = np.linalg.slogdet(np.eye(2) + variances * (slopes @ slopes.T) / 0.01)[1]
    data = pd.DataFrame({"ID": 1, "TIME": [0, *times], "AMT": [20, 0, 0, 0, 0, 0], "DV": [0, *values]})
    assert simest.evaluate(spec, data).ofv == pytest.approx(mode.fun + spread + 5 * np.log(0.01), abs=1e-5)
