"""The answers at the top of the page."""

import html
import re

import numpy as np
import pandas as pd
import pytest

from simest.report import write_report
from tests.analysis.synthetic import write_store

METHODS = {"good": (0, 1), "noisy": (0, 1.3), "biased": (0.5, 1)}  # bias, and SD


def answers(store, **settings):
    write_report(store, figures=[], **settings)
    page = html.unescape((store / "report" / "index.html").read_text(encoding="utf-8"))
    found = re.findall(
        r'class="answer( alert)?"><span class="topic">(.*?)</span>\s*<b>(.*?)</b>(.*?)</div>', page, re.S
    )
    return {topic: (bool(alert), headline, detail) for alert, topic, headline, detail in found}


def methods(path, order, sizes=(10, 40, 120)):
    frames = []
    for model in order:
        (bias, sd), rng = METHODS[model], np.random.default_rng(7)
        for effect in (0.0, 0.5):
            for n in sizes:
                own = {"B": rng.normal(effect + bias, sd / n**0.5, 300), "se_B": sd / n**0.5, "true_B": effect}
                levels = {"scenario": f"{effect},{n}", "factor_EFFECT": effect, "factor_N": float(n)}
                frames.append(pd.DataFrame({"model": model, "n_subjects": n, "n_observations": 2 * n} | own | levels))
    factors = {"EFFECT": [0.0, 0.5], "N": [float(n) for n in sizes]}
    return write_store(path, pd.concat(frames, ignore_index=True), factors=factors)


@pytest.mark.parametrize("criteria", [{}, {"works": "lower_B > 0"}])
def test_no_answer_depends_on_the_order_of_the_fits(tmp_path, criteria):
    first, second = (
        answers(methods(tmp_path / own[0], own), criteria=criteria) for own in ([*METHODS], [*METHODS][::-1])
    )
    assert len(first) >= 5
    assert first == second


def test_an_invalid_method_gets_neither_a_size_nor_the_best_chance(tmp_path):
    criteria = {"works": "lower_B > 0"}
    found = answers(methods(tmp_path / "a", ["biased", "noisy", "good"]), criteria=criteria)
    _, headline, detail = found["Size for 80% power to pass works (EFFECT=0.5)"]
    assert re.match(r"N = 3\d .*good$", headline)
    assert "biased: no size, as its type I error is" in detail
    assert found["Type I error of works"][:2] == (True, "Too high for biased")
    assert (
        "fit good"
        in answers(methods(tmp_path / "b", ["biased", "good"], [40]), criteria=criteria)["Chance to pass works"][1]
    )
    alone = answers(methods(tmp_path / "c", ["biased"]), criteria=criteria)
    assert alone["Size for 80% power to pass works (EFFECT=0.5)"][:2] == (True, "None: no method is valid")


@pytest.mark.parametrize(
    ("covered", "count", "alert", "headline"),
    [
        (425, 500, True, "Too low for P"),
        (17, 20, False, "Undecided: it may be as low as 64%"),
        (1800, 2000, False, "At least 87% throughout"),
    ],
)
def test_coverage_is_passed_only_if_a_low_one_is_excluded(tmp_path, covered, count, alert, headline):
    store = write_store(tmp_path, {"P": 1.0 + (np.arange(count) >= covered), "se_P": 0.1, "true_P": 1.0})
    assert answers(store, level=0.9)["Coverage of 90% intervals"][:2] == (alert, headline)


def test_fits_on_a_boundary_are_not_summed_up_as_converged(tmp_path):
    store = write_store(tmp_path, {"P": 1.0, "true_P": 1.0, "status": ["boundary"] * 7 + ["converged"] * 13})
    found = answers(store)["Convergence"]
    assert found[:2] == (True, "13 of 20 fits converged inside their bounds, and 7 ended on a boundary")
