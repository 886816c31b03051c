"""Table 1: how often a likelihood-ratio test finds the covariate, with the mixture and without."""

from collections.abc import Mapping
from itertools import product
from math import inf, log, sqrt
from typing import NamedTuple

import numpy as np
import pandas as pd

from simest.report import Basis, Page, Published, verdict
from simest.report.papers.claims import UNKNOWN, Estimate, claim, least_error
from simest.report.papers.hui_lam import selection, table_1
from simest.report.papers.hui_lam.error_formulas import CHANGES, DEFAULT, stratum_names
from simest.report.papers.hui_lam.selection import CELLS, FITTED_AT

ALPHAS = (0.05, 0.001)
_HOWS = ("with", "without")
_LARGEST_GAPS = {0.05: -17.2, 0.001: -29.5}
_SHARE = f"{selection.PAPERS_SHARE:.0%}"
_EVIDENT = f"It depends on which fits are kept: in the {_SHARE} whose mixture is clearest without the covariate"
_WEIGHTED = "It depends on the true values of the datasets kept: with those weighted to fit Table 1 at 0.05"


def detected(how: str, alpha: float) -> str:
    """Return the formula that is 100 where the test `with` or `without` the mixture finds the covariate."""
    return f"100 * (p_{how}_mixture < {alpha})"


def _rate(alpha: float) -> str:
    return f"detected at {alpha} with the mixture (%)"


def _gap(alpha: float) -> str:
    return f"change at {alpha} without the mixture (points)"


def _mean_p(how: str) -> str:
    return f"mean p {how} the mixture"


_SIZES, _EFFECTS = stratum_names(table_1.SIZE_CUTS)[::-1], stratum_names(table_1.EFFECT_CUTS)


def cells(datasets: pd.DataFrame) -> pd.DataFrame:
    """Return every quantity of the table in each cell, in the paper's order. `n` is the effective count."""
    kept = datasets[datasets["weight"] > 0]
    cell, weights = kept["cell"].to_numpy(np.intp), kept["weight"].to_numpy()
    values = {_mean_p(how): kept[f"p_{how}_mixture"].to_numpy() for how in _HOWS}
    for alpha in ALPHAS:
        found, without = (100.0 * (values[_mean_p(how)] < alpha) for how in _HOWS)
        values |= {_rate(alpha): found, _gap(alpha): without - found}
    totals, squares = (np.bincount(cell, own, CELLS) for own in (weights, weights**2))
    places, frames = pd.DataFrame(product(_SIZES, _EFFECTS), columns=["n_subjects", "ln_theta_COV"]), []
    with np.errstate(all="ignore"):
        count = np.nan_to_num(totals**2 / squares)
        for quantity, own in values.items():
            means = np.bincount(cell, weights * own, CELLS) / totals
            spread = weights * (own - means[cell]) ** 2 * (count / (count - 1))[cell]
            sd = np.sqrt(np.bincount(cell, spread, CELLS) / totals)
            error = np.sqrt(np.bincount(cell, weights * spread, CELLS)) / totals
            frames.append(
                places.assign(quantity=quantity, n=count.round().astype(int), mean=means, mean_mcse=error, sd=sd)
            )
    return pd.concat(frames).sort_index(kind="stable")


def add_detection(page: Page, datasets: pd.DataFrame) -> None:
    """Add the three parts of Table 1, laid out as the paper has them."""
    table = cells(datasets).query("n > 0")
    page.section(
        "Finding the covariate",
        "The datasets whose four fits are all kept, by N (rows) and by the mixture fit's estimate of ln theta_COV "
        "(columns). The test has one degree of freedom. The CSV file has each number's Monte Carlo SE.",
    )
    page.csv("table_1", table)
    if table.empty:
        return
    means, counts = (table.set_index(["quantity", "n_subjects", "ln_theta_COV"])[column] for column in ("mean", "n"))
    texts = {
        f"Table 1, at {alpha}: % detected with the mixture (change without it) [datasets]": (
            means[_rate(alpha)].map("{:.1f} ".format)
            + means[_gap(alpha)].map("({:+z.1f}) ".format)
            + counts[_rate(alpha)].map("[{:,}]".format)
        )
        for alpha in ALPHAS
    }
    with_mixture, without = (means[_mean_p(how)].map(_p_text) for how in _HOWS)
    texts["Table 1: mean p with the mixture (and without)"] = with_mixture + " (" + without + ")"
    for (caption, text), name in zip(texts.items(), (*ALPHAS, "p"), strict=True):
        grid = text.unstack().reindex(index=_SIZES, columns=_EFFECTS)
        page.table(grid.rename_axis(index="N", columns=None).reset_index(), caption, f"table_1_{name}")


def _p_text(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.4f}"


def sd_of_p(mean_p: float, rates: Mapping[float, float]) -> float:
    """Return a low estimate of the SD of p values with this mean, of which `rates` has the percentage under each alpha.

    A mean of p values is often that of a few large ones, which our own sample of a cell may lack. Those over 0.05 are
    taken to be all alike, those under 0.001 to be 0, and those between to be evenly spread in their logs.
    """
    high, low = ALPHAS
    large, between = 1 - rates[high] / 100, (rates[high] - rates[low]) / 100
    from_large = max(mean_p - between * (high - low) / log(high / low), 0)
    return sqrt(max(min(from_large**2 / large, from_large) - mean_p**2, 0)) if large > 1e-9 else 0.0


class Number(NamedTuple):
    """One number of Table 1: the paper's with its error, and ours."""

    paper: Published
    ours: Estimate
    paper_se: float
    rounding: float
    basis: Basis
    link: str = "table_1_0.05"


def numbers(datasets: pd.DataFrame) -> dict[str, Number]:
    """Return the largest gaps, and every cell of Table 1. The strata were inferred from the block at 0.05."""
    ours, found = cells(datasets).set_index("quantity", append=True).to_dict(orient="index"), {}
    published_total, weights = sum(map(sum, table_1.COUNTS)), datasets["weight"].to_numpy()
    with np.errstate(all="ignore"):
        shares = np.bincount(datasets["cell"].to_numpy(np.intp), weights, CELLS) / weights.sum()
    for cell, ((i, size), (j, effect)) in enumerate(product(enumerate(_SIZES), enumerate(_EFFECTS))):
        count, place = table_1.COUNTS[i][j], f"Table 1, N {size}, ln theta_COV {effect}"
        rates, gaps = ({alpha: block[alpha][i][j] for alpha in ALPHAS} for block in (table_1.RATES, table_1.GAPS))
        # The paper's own SD is binomial for a rate. Otherwise it is ours, or if more, what its own numbers imply.
        for kind, alpha in product((_rate, _gap), ALPHAS):
            row, value = ours[cell, kind(alpha)], (rates if kind is _rate else gaps)[alpha]
            sd = max(sqrt(abs(value) * (100 - abs(value))), row["sd"] if kind is _gap else 0)
            own = Estimate(row["mean"], max(least_error(row["n"]), row["mean_mcse"]))
            basis: Basis = "used" if alpha == FITTED_AT else "assumed"
            found[f"{place}: {kind(alpha)}"] = Number(value, own, sd / sqrt(count), 0.1, basis, f"table_1_{alpha}")
        for how in _HOWS:
            row, value = ours[cell, _mean_p(how)], table_1.MEAN_P[how][i][j]
            sd = max(sd_of_p(value, {a: rates[a] + gaps[a] * (how == "without") for a in ALPHAS}), row["sd"])
            stated, own = (-inf, 0.001) if value == table_1.TINY else value, Estimate(row["mean"], row["mean_mcse"])
            found[f"{place}: {_mean_p(how)}"] = Number(stated, own, sd / sqrt(count), 1e-4, "assumed", "table_1_p")
        expected = published_total * shares[cell]
        own = Estimate(expected, expected * sqrt((1 - shares[cell]) / max(row["n"], 1)))
        found[f"{place}: datasets, of {published_total:,}"] = Number(count, own, sqrt(count), 0, "used")
    largest = {}
    for alpha, paper in _LARGEST_GAPS.items():
        falls = [own for name, own in found.items() if name.endswith(_gap(alpha)) and pd.notna(own.ours.value)]
        least = min(falls, key=lambda own: own.ours.value, default=Number(paper, UNKNOWN, 0, 0, "assumed"))
        name = f"Largest fall in detection without the mixture in a cell, at {alpha} (points)"
        largest[name] = least._replace(paper=paper)
    return largest | found


def mean_gap(datasets: pd.DataFrame) -> Estimate:
    """Return the weighted mean of ln theta_COV with the mixture less that without it."""
    gaps, weights = (datasets[column][datasets["weight"] > 0] for column in ("gap", "weight"))
    if len(gaps) < 2:
        return UNKNOWN
    centre = (weights * gaps).sum() / weights.sum()
    return Estimate(centre, sqrt(((weights * (gaps - centre)) ** 2).sum()) / weights.sum())


def gap_trials(datasets: pd.DataFrame) -> dict[str, Estimate]:
    """Return the mean gap under the filter that stands for NONMEM's losses."""
    return {_EVIDENT: mean_gap(selection.most_evident(datasets))}


def add_trials(page: Page, readings: Mapping[str, pd.DataFrame]) -> None:
    """Set Table 1 beside the paper's, with other strata and other selections as the trials of a difference."""
    trials = {"as run": ("", readings[DEFAULT])}
    trials["weighted to fit the block at 0.05"] = _WEIGHTED, selection.reweighted(readings.values())
    trials[f"the {_SHARE} with the clearest mixture"] = _EVIDENT, selection.most_evident(readings[DEFAULT])
    trials |= {f"{name} strata": (CHANGES[name], own) for name, own in readings.items() if name != DEFAULT}
    page.section(
        "Why Table 1 differs",
        f"The paper kept {_SHARE} of these datasets, and its strata are lost. Each row changes one of the two. The "
        "weights depend on a dataset's true N, rCL, theta_COV and CVCL alone, over all readings. Their 14 coefficients "
        "are fitted to the 90 numbers at 0.05, so only the other 120 test them. The filter keeps the paper's share at "
        "each N, by how far the mixture lowers the OFV of the fits without the covariate. A row that accounts for a "
        "number shows that the change is enough to do so, and not that it is what happened.",
    )
    every, rows = {name: numbers(own) for name, (_, own) in trials.items()}, []
    for name, found in every.items():
        table = [own for text, own in found.items() if text.startswith("Table 1,")]
        if trials[name][1]["weight"].any():
            differing = [own.basis for own in table if verdict(own.paper, *own.ours, *own[2:4]) == "differs"]
            row = {"datasets": name, "differ at 0.05, of 90": differing.count("used")}
            row["differ elsewhere, of 120"] = differing.count("assumed")
            rows.append(row | mean_gap(trials[name][1]).columns("gap in log effect (paper -0.006)"))
    if rows:
        page.table(pd.DataFrame(rows), "Table 1's numbers that differ from the paper's", "table_1_trials")
    for text, (paper, ours, paper_se, rounding, basis, link) in every.pop("as run").items():
        changed = {trials[name][0]: found[text].ours for name, found in every.items()}
        claim(page, text, paper, ours, basis, paper_se=paper_se, rounding=rounding, trials=changed, link=link)
