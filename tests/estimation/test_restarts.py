"""The short cuts of a default fit must end where the long way does."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import simest
from scripts.hard_fits import FAMILIES, make_trial
from simest.simulation import draw

TIMES = np.array([0.5, 1, 2, 4, 8, 12, 24.0])


def curve(clearance, volume, absorption):
    rate = clearance / volume
    return 500 * absorption / (volume * (absorption - rate)) * (np.exp(-rate * TIMES) - np.exp(-absorption * TIMES))


@pytest.mark.parametrize("seed", range(4))
def test_a_lower_twin_is_found_in_one_subject_among_many(seed):
    """The odd subject's rates are so alike that it has two modes. Its rows are fewer, and its place varies."""
    rng, typical, variances = np.random.default_rng(seed), np.array([5, 50, 0.5]), np.array([0.1, 0.05, 0.3])
    model = simest.load_model("oral1")
    values = np.array([*typical, *variances, 0.003])
    etas = 0.5 * rng.standard_normal((70, 3)) * np.sqrt(variances)
    etas[odd := rng.integers(70)] = [0.1, -0.9, -1.5]
    observed = np.array([curve(*typical * np.exp(own)) for own in etas]) * (1 + 0.03 * rng.standard_normal((70, 7)))
    rows = [(k, 0, 500, 0, 1) for k in range(70)]
    rows += [(k, t, 0, y, 0) for k in range(70) for t, y in zip(TIMES, observed[k], strict=True) if k != odd or t > 0.5]
    data = pd.DataFrame(sorted(rows), columns=["ID", "TIME", "AMT", "DV", "EVID"])

    def inner(eta):
        f = curve(*typical * np.exp(eta))[1:]
        return ((observed[odd, 1:] / f - 1) ** 2 / 0.003 + 2 * np.log(f)).sum() + (eta**2 / variances).sum()

    ends = [minimize(inner, start, method="Nelder-Mead") for start in rng.uniform(-1.5, 1.5, (12, 3))]
    found = simest.evaluate(model, simest.read_data(data), values=values).etas[odd]
    assert inner(found) < min(end.fun for end in ends) + 1e-3


@pytest.mark.parametrize(("family", "index"), [("three_classes", 54), ("flip_flop", 3), ("outliers", 0)])
def test_subjects_have_the_modes_that_they_have_in_small_groups(family, index):
    """Groups of a few subjects are never screened."""
    own = FAMILIES[family]
    data, truth, _ = make_trial(own, np.random.default_rng([1, index, *family.encode()]))
    table = data.to_frame()
    groups = table.groupby((table["ID"] - 1) // 4)
    apart = sum(simest.evaluate(own.model, group, values=truth).ofv for _, group in groups)
    assert simest.evaluate(own.model, data, values=truth).ofv <= apart + 0.01


def test_a_misshapen_class_calls_for_further_starts():
    own = FAMILIES["classes_outliers"]
    data, _, start = make_trial(own, np.random.default_rng([7, 1190]))
    best = simest.fit(own.model, data, values=start, starts=10, covariance=False)
    assert simest.fit(own.model, data, values=start, covariance=False).ofv < best.ofv + 0.01


def test_absorption_a_little_slower_than_distribution_is_tried_the_other_way():
    model = simest.load_model("oral2")
    truth = model.values_with(
        {"TVCL": 10, "TVV": 50, "TVKA": 0.5, "Q": 5, "VP": 100, "eta_CL": 0.06, "eta_V": 0.05, "eta_KA": 0.09}
    )
    slow = model.values_with({"TVCL": 10, "TVV": 33, "TVKA": 0.33, "Q": 5, "VP": 100, "eta_KA": 0.03})
    design = {"subjects": 100, "doses": [{"amount": 100}], "samples": [0.5, 1, 1.5, 2, 4, 6, 8, 12, 16, 24]}
    table = simest.simulate(model, design | {"covariates": {"SEX": {"bernoulli": 0.5}}}, seed=1)
    gains = []
    for seed in range(8):
        data = draw(model, simest.read_data(table), np.random.default_rng(seed), truth).data
        one, other = (simest.fit(model, data, values=own, starts=1, covariance=False) for own in (slow, truth))
        assert simest.fit(model, data, values=slow, covariance=False).ofv < min(one.ofv, other.ofv) + 0.1
        gains.append(one.ofv - other.ofv)
    assert max(gains) > 1
