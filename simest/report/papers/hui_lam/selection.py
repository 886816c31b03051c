"""The paper kept a quarter of its datasets with a covariate. Two experiments show what such a selection can do."""

from collections.abc import Iterable
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import least_squares
from scipy.special import expit

from simest.analysis import Results
from simest.report.papers.hui_lam import table_1
from simest.report.papers.hui_lam.error_formulas import FIT

ALL_FOUR = "all_four_kept"
CELLS = 30
PAPERS_SHARE = sum(map(sum, table_1.COUNTS)) / 59_049
FITTED_AT = 0.05
FEWEST = 1000  # datasets, under which a weighting of 14 coefficients is not tried
_PRIOR_SD, _LOGIT = 0.5, -1.5  # of a coefficient, and the logit of an average dataset's weight
_FLOOR = 0.5  # points added to the error of each published rate, since many are 0 or 100


def datasets(results: Results) -> pd.DataFrame:
    """Return every dataset with a covariate. Those in Table 1 have a `weight` of 1, and the others 0."""
    ofv = t"SELECT scenario, replicate, ofv FROM fits WHERE model = "
    frame = results.sql(
        t"SELECT n_subjects, ln_theta_COV, ln_theta_COV - ln_theta_COV_NoMix AS gap, p_with_mixture, "
        t"p_without_mixture, true_rCL, true_theta_COV, true_CVCL, pooled.ofv - mixed.ofv AS evidence, "
        t"coalesce(kept AND {ALL_FOUR:name} = 1 AND ln_theta_COV IS NOT NULL, false)::DOUBLE AS weight FROM fits "
        t"LEFT JOIN ({ofv} 'MixNoCov') mixed USING (scenario, replicate) "
        t"LEFT JOIN ({ofv} 'NoMixNoCov') pooled USING (scenario, replicate) "
        t"WHERE model = {FIT} ORDER BY scenario, replicate"
    ).astype(float)
    frame["row"] = len(table_1.SIZE_CUTS) - np.digitize(frame["n_subjects"], table_1.SIZE_CUTS)
    frame["cell"] = 5 * frame["row"] + np.digitize(frame["ln_theta_COV"], table_1.EFFECT_CUTS)
    return frame


def most_evident(frame: pd.DataFrame) -> pd.DataFrame:
    """Keep the paper's share at each N: those whose mixture lowers the OFV most while the covariate is left out.

    That fit is the likeliest to fail, and does so where its two classes are hard to tell apart.
    """
    rank = frame["evidence"].where(frame["weight"] > 0).groupby(frame["row"]).rank(ascending=False)
    return frame.assign(weight=1.0 * (rank <= PAPERS_SHARE * frame.groupby("row")["row"].transform("size")))


def reweighted(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Return the datasets of several readings, weighted by their true factors so as to fit Table 1 at 0.05.

    The logit of a weight is quadratic in the logs of N, ln rCL, theta_COV and CVCL. It stands for the lost strata and
    for NONMEM's losses together. It sees no dataset's result, and none of the other two blocks of the table.
    """
    frame = pd.concat(frames, ignore_index=True).query("weight > 0 and true_rCL > 1")
    if len(frame) < FEWEST:
        return frame[:0]
    factors = frame[["n_subjects", "true_theta_COV", "true_CVCL"]].assign(distance=np.log(frame["true_rCL"]))
    logs = np.log(factors.to_numpy())
    linear = ((logs - logs.mean(axis=0)) / np.maximum(logs.std(axis=0), 1e-9)).T
    terms = np.array([*linear, *(a * b for a, b in combinations_with_replacement(linear, 2))]).T
    cell, counts = frame["cell"].to_numpy(), np.ravel(table_1.COUNTS)
    rates, gaps = np.ravel(table_1.RATES[FITTED_AT]), np.ravel(table_1.GAPS[FITTED_AT])
    found, without = (100.0 * (frame[f"p_{how}_mixture"].to_numpy() < FITTED_AT) for how in ("with", "without"))
    blocks = (found, rates, rates * (100 - rates)), (without - found, gaps, 100 * abs(gaps))

    def misfits(coefficients: NDArray[np.float64]) -> NDArray[np.float64]:
        weights = expit(_LOGIT + terms @ coefficients)
        totals = np.bincount(cell, weights, CELLS) + 1e-12
        errors = [
            (np.bincount(cell, weights * own, CELLS) / totals - paper) / np.sqrt(variance / counts + _FLOOR**2)
            for own, paper, variance in blocks
        ]
        sizes = (totals / totals.sum() * counts.sum() - counts) / np.sqrt(counts)
        return np.concatenate([*errors, sizes, coefficients / _PRIOR_SD])

    best = least_squares(misfits, np.zeros(terms.shape[1]), ftol=1e-4, max_nfev=30).x
    return frame.assign(weight=expit(_LOGIT + terms @ best))
