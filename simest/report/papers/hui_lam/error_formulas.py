"""The errors and strata that the sections share, as formulas over the quantities in the study file."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from simest.analysis import Results

type Cuts = Mapping[str, int | Sequence[float] | None]
FIT = "Mix"
# Each reading of the lost strata, with what leads the names of its parts, and how a cause names the change to it.
DEFAULT = "independent"
READINGS = {DEFAULT: "", "coupled": "coupled_", "wide": "wide_"}
CHANGES = {name: f"It depends on the lost strata: in the {name} reading (parts `{name}_*`)" for name in READINGS}
DOFV_CUTS, DI_CUTS = [10, 30], [80, 95]
SMALL_DOFV_LARGE_DI = f"dOFV < {DOFV_CUTS[0]} and DI >= {DI_CUTS[-1]}"
CLASSIFICATION = {"%CC": "correctly_classified", "PPV1": "ppv_0", "PPV2": "ppv_1", "TPR1": "tpr_0", "TPR2": "tpr_1"}
RANGES = ["q5", "q95", "q2.5", "q97.5", "q0.5", "q99.5"]
FEWEST_DRAWN = 10  # values in a bin


def error(name: str) -> str:
    """Return the formula of an error: in percentage points for MIXP1 and DI, and otherwise in % of the truth."""
    absolute = {"MIXP1": "100 * (MIXP1 - true_MIXP1)", "DI": "DI - true_DI"}
    return absolute.get(name, f"100 * ({name} / true_{name} - 1)")


def errors(*names: str) -> dict[str, str]:
    """Return the formulas of some errors, under labels with their units."""
    return {f"{name} error ({'points' if name in ('MIXP1', 'DI') else '%'})": error(name) for name in names}


CLEARANCE_ERRORS = errors("TVCL1", "TVCL2", "CVCL", "MIXP1", "DI")


def stratum_names(cuts: Sequence[float]) -> list[str]:
    """Return the ranges between some cut points, in words."""
    return [f"under {cuts[0]}", *(f"{low} to {high}" for low, high in pairwise(cuts)), f"{cuts[-1]} or more"]


def stratified(
    results: Results, of: str | Mapping[str, str], by: Sequence[str] | Cuts = (), where: str | None = None
) -> pd.DataFrame:
    """Return `results.stratify` of the mixture fit, less the groups that have no value."""
    table = results.stratify(of, by=by, where=where, fit=FIT).drop(columns="model")
    return table[table["n"] > 0].dropna(subset=list(by)).reset_index(drop=True)


def overall(results: Results, formula: str, where: str | None = None) -> dict[Any, Any]:
    """Return the distribution of one formula over the kept datasets. Without any, all but the counts are NaN."""
    table = results.stratify(formula, where=where, fit=FIT)
    return table.iloc[0].to_dict() if len(table) else dict.fromkeys(table, np.nan) | {"n": 0}


def binned(results: Results, of: str, along: str, by: Cuts | None = None, equal_counts: bool = False) -> pd.DataFrame:
    """Return the distribution of `of` in bins of `along`, with each bin's middle as `x`."""
    value = results.formula(along)
    known = results.sql(t"SELECT {value} AS x FROM fits WHERE kept AND model = {FIT}")["x"].dropna().to_numpy()
    count = int(np.clip(len(known) // (400 if by else 100), 4, 10 if by else 20))
    shares, known = np.linspace(0, 1, 2 * count + 1), known if len(known) else np.zeros(1)
    points = np.quantile(known, shares) if equal_counts else known.min() + np.ptp(known) * shares
    cuts, first = np.unique(points[2:-1:2], return_index=True)
    table = stratified(results, {"value": of}, {**(by or {}), along: cuts.tolist()})
    table["x"] = points[1::2][[*first, count - 1]][table[along].cat.codes]
    return table[table["n"] >= FEWEST_DRAWN]
