import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

import simest
from simest.report import NEGATIVE, Page
from simest.report.papers import hui_lam, keizer, savic_karlsson
from simest.report.papers.claims import Estimate, cause, claim, paired, rate
from simest.report.verdicts import discovery_limit


@pytest.mark.parametrize(
    ("paper", "trial", "expected"),
    [
        (10, (10.5, 0.5), "Then it is 10.5 ± 0.5, which agrees."),
        (10, (16, 0.5), "Then it is 16.0 ± 0.5, so the paper's value lies between the two."),
        (10, (5.5, 4), ""),  # it agrees only by its large error
        (10, (9, 3), ""),  # it cannot be told from ours
        (10, (7, 0.5), ""),
        (10, (math.nan, math.nan), ""),
        (NEGATIVE, (-3, 0.5), "Then it is -3.0 ± 0.5, which agrees."),
        (NEGATIVE, (-0.2, 0.5), ""),
    ],
)
def test_a_cause_needs_a_trial_that_closes_the_gap(paper, trial, expected):
    assert cause(paper, Estimate(5, 0.5), {"Then": Estimate(*trial)}) == expected


def verdicts(page, tmp_path):
    page.add_comparison()
    (tmp_path / "claims.csv").write_bytes(page.files["comparison.csv"])
    return pd.read_csv(tmp_path / "claims.csv", keep_default_na=False)[["verdict", "cause"]].to_numpy().tolist()


def test_the_papers_own_error_counts(tmp_path):
    page = Page("")
    for times in (0, 4):
        claim(page, "A ratio", 1, Estimate(1.35, 0.1), times=times)
    assert verdicts(page, tmp_path) == [["differs", "unexplained"], ["agrees", ""]]


@pytest.mark.parametrize(("others", "expected"), [(0.0, "within chance"), (9.0, "unexplained")])
def test_a_small_difference_among_many_is_chance_unless_many_differ(tmp_path, others, expected):
    page = Page("")
    for value in (2.4, 5, *[others] * 40):
        claim(page, "A mean", 0, Estimate(value, 1))
    assert verdicts(page, tmp_path)[:2] == [["differs", expected], ["differs", "unexplained"]]


@given(st.lists(st.floats(0, 0.2), min_size=1, max_size=30))
def test_the_limit_of_chance_is_benjamini_and_hochbergs(p_values):
    adjusted = stats.false_discovery_control(p_values)
    assume(not np.isclose(adjusted, 0.05).any())
    assert (np.array(p_values) <= discovery_limit([*p_values, math.nan])).tolist() == (adjusted <= 0.05).tolist()


def test_a_rate_of_0_differs_only_with_enough_trials(tmp_path):
    page = Page("")
    for count in (10, 200):
        claim(page, "A rate", 14, rate(pd.Series([0.0] * count)))
    assert [row[0] for row in verdicts(page, tmp_path)] == ["agrees", "differs"]


def test_methods_are_paired_on_the_datasets_that_have_both():
    row = paired({"x": (pd.Series([1.0, 5, 100]), pd.Series([2.0, 8, None]))}).iloc[0]
    assert list(row[["datasets", "FOCE-I", "exact", "difference", "difference_mcse"]]) == [2, 3, 5, 2, 1]


@pytest.mark.parametrize("module", [hui_lam, keizer, savic_karlsson])
def test_a_reduced_run_is_judged_against_the_packaged_study(module):
    parts = simest.Study.from_file(module.__name__.rpartition(".")[2]).parts
    assert {name: part.fit_count for name, part in parts.items()} == module.FULL
