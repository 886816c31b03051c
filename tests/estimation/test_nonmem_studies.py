"""Two whole simulation-estimation studies that NONMEM fitted."""

import math
from functools import cache

import numpy as np
import pytest

import simest
from simest.simulation import draw
from tests.nonmem_gaps import WholeStudy

load = cache(WholeStudy)


@pytest.mark.parametrize(
    ("name", "count", "margin", "share"), [("sparse", 250, 0.01, 0.99), ("datasim", 49, 0.1, 0.95)]
)
def test_fits_end_no_higher_than_nonmems(shared, name, count, margin, share):
    excess = load(shared, f"study_{name}").excess
    assert len(excess) == count
    assert (excess <= margin).mean() >= share


@pytest.mark.parametrize("name", ["study_sparse", "study_datasim"])
def test_every_reported_ofv_equals_a_fresh_evaluation(shared, name):
    fits = load(shared, name).fits
    fresh = [simest.evaluate(fit.model, fit.data).ofv for fit in fits]
    assert [fit.ofv for fit in fits] == pytest.approx(fresh, abs=1e-4)


def test_ofvs_at_nonmems_estimates(shared):
    study = load(shared, "study_sparse")
    pairs = zip(study.data, study.estimates.to_numpy(), strict=True)
    ours = [simest.evaluate(study.model, data, values=values.copy(), starts=1).ofv for data, values in pairs]
    assert (abs(ours - study.ofv) < 0.01).mean() >= 0.99


def test_our_own_simulation_gives_the_means_and_spreads_of_nonmems_estimates(shared):
    study, rng = load(shared, "study_sparse"), np.random.default_rng(1)
    truth = np.array([math.log(4), math.log(70), 0, 0.09, 0.09, 0.09, 0.04])
    datasets = (draw(study.model, study.data[0], rng, truth).data for _ in range(500))
    samples = np.array([simest.fit(study.model, data, covariance=False).values for data in datasets])
    samples = (samples, study.estimates.to_numpy())
    # A variance is the mean of the squared deviations, so the same test serves, with no assumption of normality.
    for a, b in (samples, [(x - x.mean(axis=0)) ** 2 for x in samples]):
        combined = np.sqrt(a.var(axis=0, ddof=1) / len(a) + b.var(axis=0, ddof=1) / len(b))
        assert (abs(a.mean(axis=0) - b.mean(axis=0)) < 3.5 * combined).all()
