"""Figures 3 to 5, and their tables: estimation and classification over all datasets, by one factor and by three."""

from itertools import product

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from simest.analysis import Results
from simest.report import Page, Panels
from simest.report.papers.hui_lam import panels
from simest.report.papers.hui_lam.error_formulas import (
    CLASSIFICATION,
    CLEARANCE_ERRORS,
    DI_CUTS,
    DOFV_CUTS,
    RANGES,
    binned,
    errors,
    stratified,
)
from simest.report.papers.hui_lam.subjects import PARAMETERS, Column, Subjects

_CLEARANCE = ("TVCL1", "TVCL2", "CVCL", "MIXP1")
_OTHERS = {"plain": ("TVV", "CVV", "TVka", "CVka", "sigma"), "covariate": ("TVV", "TVka", "sigma", "theta_COV")}
_FACTORS = {
    "plain": ("dOFV", "dOFV_per_N", "DI", "n_subjects", *_CLEARANCE, "rCL", *_OTHERS["plain"]),
    "covariate": (
        "dOFV",
        "dOFV_per_N",
        "DI",
        "n_subjects",
        "CVCL",
        "theta_COV",
        "theta_COV_per_rCL",
        "factor_skewness",
    ),
}
_CUTS = {"dOFV": DOFV_CUTS, "DI": DI_CUTS}
_COLUMNS = ["quantity", "attempted", "converged", "used", "n", "median", "median_mcse", *RANGES]


def add_unstratified(page: Page, results: Results, people: Subjects, database: str) -> None:
    """Add Figure 3 and its table."""
    figure, axes = panels.dense_figure(4, 5, 1.5)
    for panel, name in zip(axes.flat, (*_CLEARANCE, "DI", *_OTHERS[database]), strict=False):
        _estimates(panel, binned(results, name, f"true_{name}"))
        panels.label(panel, panels.WORDS[name], f"true {panels.with_unit(name)}", "estimated")
    for panel, name in zip(axes[2], PARAMETERS, strict=False):
        panels.bands(panel, table := people.against_truth(name))
        panels.guide(panel, table["x"], 0 * table["x"])
        panel.set_xscale("log" if len(table) else "linear")
        panel.xaxis.set_major_formatter("{x:g}")
        panel.xaxis.set_minor_formatter(lambda x, _: f"{x:g}" if f"{x:e}"[0] in "25" else "")
        panel.tick_params(which="minor", labelsize=7.5, pad=3)
        panels.label(panel, f"Individual {name}", f"true {panels.with_unit(name)}", "error (%)")
    panels.calibration(axes[2, 3], people.calibration())
    panels.label(axes[2, 3], "Probability of class 1", "estimated Pmix,1", "observed share")
    for panel, kind in zip(axes[3], ("%CC", "PPV", "TPR"), strict=False):
        rates = {name: people.datasets[column] for name, column in CLASSIFICATION.items() if name.startswith(kind)}
        panels.polygons(panel, rates)
        panels.label(panel, panels.WORDS[kind], f"{kind} at least (%)", "datasets (%)")
    for panel in axes.flat:
        panel.set_visible(bool(panel.get_title("left")))
    title, file = ("Figure 3. All", "figure_3") if database == "plain" else ("With a covariate: all", None)
    page.figure(figure, f"{title} {len(people.datasets):,} kept datasets.", file)

    table = stratified(results, CLEARANCE_ERRORS | errors(*_OTHERS[database]) | CLASSIFICATION)[_COLUMNS]
    counts = table[["attempted", "converged", "used"]].iloc[0].to_dict() if len(table) else {}
    individual = [
        people.errors[name].table(pooled=True).assign(quantity=f"individual {name} error (%)", **counts)
        for name in PARAMETERS
    ]
    table = pd.concat([table, *individual], ignore_index=True)[_COLUMNS]
    page.table(table, "Bias (the median error), and the 90, 95 and 99% ranges", f"{database}_errors")


def add_single_factors(page: Page, results: Results, database: str) -> None:
    """Add the errors by quintile of each factor, and rank the factors by how much they change the errors' range."""
    of = CLEARANCE_ERRORS if database == "plain" else errors("TVCL1", "theta_COV")
    frames = [
        stratified(results, of, {factor: 5}).rename(columns={factor: "stratum"}).astype({"stratum": str})
        for factor in _FACTORS[database]
    ]
    table = pd.concat(frames, keys=_FACTORS[database], names=["factor"]).reset_index("factor")
    page.csv(f"{database}_by_factor", table)
    widths = (table["q97.5"] - table["q2.5"]).groupby([table["factor"], table["quantity"]], sort=False)
    ratios = (widths.max() / widths.min()).replace(np.inf, np.nan).rename("ratio").reset_index()
    caption = "How much each factor matters: the widest 95% error range among its quintiles, over the narrowest"
    page.heat(ratios, ["factor"], "quantity", "ratio", caption, 1, 6)


def add_by_disparity(page: Page, results: Results, people: Subjects) -> None:
    """Add Figure 4."""
    figure, axes = panels.dense_figure(6, 6)
    for half, (factor, cuts) in enumerate(_CUTS.items()):
        block = axes[:, 3 * half : 3 * half + 3]
        for row, name in zip(block, _CLEARANCE, strict=False):
            table = binned(results, name, f"true_{name}", {factor: cuts})
            for k, panel in enumerate(row):
                _estimates(panel, table[table[factor].cat.codes == k])
                panels.label(panel, x=f"true {panels.with_unit(name)}", y=f"estimated {name}" * (half == k == 0))
        for k, column in enumerate(block.T):
            chosen = _in_stratum(people, factor, k)
            panels.calibration(column[4], people.calibration(chosen))
            panels.label(column[4], x="estimated Pmix,1", y="observed share" * (half == k == 0))
            panels.polygons(column[5], {"%CC": people.datasets["correctly_classified"][chosen]})
            panels.label(column[5], x="%CC at least", y="datasets (%)" * (half == k == 0))
            column[0].set_title(f"{_stratum(factor, k)}\nn = {chosen.sum():,}", fontsize=8.5, pad=2)
    for row in axes[:4]:
        _share_limits(row)
    page.figure(figure, "Figure 4. By dOFV, and by estimated DI.", "figure_4")


def add_by_three_factors(page: Page, results: Results, people: Subjects) -> None:
    """Add Figure 5 and its table."""
    figure, axes = panels.dense_figure(6, 6)
    blocks = [axes[:3, :3], axes[:3, 3:], axes[3:, :3], axes[3:, 3:]]
    for block, name in zip(blocks, _CLEARANCE[:3], strict=False):
        table = binned(results, f"{name} / true_{name}", "MIXP1", _CUTS)
        for i, j in product(range(3), repeat=2):
            panel = block[i, j]
            panels.bands(panel, table[(table["dOFV"].cat.codes == i) & (table["DI"].cat.codes == j)])
            panels.guide(panel, [0, 1], [1, 1])
            panel.set(yscale="log", ylim=(0.2, 5))
            panel.set_yticks([0.25, 0.5, 1, 2, 4], ["-75", "-50", "0", "100", "300"])
            panel.minorticks_off()
            panels.label(panel, x="estimated MIXP1" * (i == 2), y=f"{name} error (%)" * (j == 0))
    for i, j in product(range(3), repeat=2):
        panel = blocks[3][i, j]
        panels.calibration(panel, people.calibration(_in_stratum(people, "dOFV", i) & _in_stratum(people, "DI", j)))
        panels.label(panel, x="estimated Pmix,1" * (i == 2), y="observed share" * (j == 0))
        for block in blocks:
            block[i, j].set_title(f"{_stratum('dOFV', i)}\n{_stratum('DI', j)}", fontsize=7.5, pad=2)
    page.figure(figure, "Figure 5. By dOFV, estimated DI and estimated MIXP1.", "figure_5")

    table = stratified(results, CLEARANCE_ERRORS | {"%CC": CLASSIFICATION["%CC"]}, _CUTS)
    page.table(table[[*_CUTS, *_COLUMNS]], "Errors by dOFV and estimated DI", "by_dofv_and_di", folded=True)


def _estimates(panel: Axes, table: pd.DataFrame) -> None:
    panels.bands(panel, table)
    panels.guide(panel, table["x"], table["x"])


def _share_limits(row: Panels) -> None:
    drawn = [panel.get_ylim() for panel in row if len(panel.lines[0].get_xdata())]
    for panel in row if drawn else ():
        panel.set_ylim(0, max(high for _, high in drawn))


def _in_stratum(people: Subjects, factor: str, k: int) -> Column:
    edges = [-np.inf, *_CUTS[factor], np.inf]
    return np.asarray(people.datasets[factor].between(edges[k], edges[k + 1], inclusive="left"))


def _stratum(factor: str, k: int) -> str:
    low, high = _CUTS[factor]
    return (f"{factor} under {low}", f"{factor} {low} to {high}", f"{factor} {high} or more")[k]
