"""Figure 1: what dOFV and the disparity index measure, on two of the study's datasets."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from simest.analysis import Results
from simest.report import COLOURS, GREY, Page, new_figure
from simest.report.papers.hui_lam.error_formulas import FIT
from simest.report.papers.hui_lam.subjects import Column, Subjects

_BLUE, _RED, _GREEN = COLOURS[:3]


def add_examples(page: Page, results: Results, people: Subjects) -> None:
    page.section(
        "Two measures of disparity",
        "dOFV is how much the OFV rises when the mixture is removed. The disparity index DI is the area under one "
        "class's weighted density and not the other's. It is 100% for separate classes, and for identical ones the "
        "difference of their shares, so a very small class has a large DI wherever it lies.",
    )
    figure, axes = new_figure(1, 2, 2.8, legend=1)
    for panel, number in zip(axes.flat, people.examples, strict=True):
        _draw(panel, results, people, number)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="upper center", ncols=5, borderaxespad=0.1)
    caption = "Figure 1. Densities of log CL. Each arrow moves a subject from the fit with the mixture to that without."
    page.figure(figure, caption, "figure_1")


def _density(clearance: Column, typical: float, variance: float) -> Column:
    variance = max(variance, 1e-6)
    return np.asarray(np.exp(-(np.log(clearance / typical) ** 2) / (2 * variance)) / np.sqrt(2 * np.pi * variance))


def _classes(clearance: Column, fit: pd.Series, prefix: str = "") -> tuple[Column, Column]:
    share, slow, fast, variance = (fit[prefix + name] for name in ("MIXP1", "TVCL1", "TVCL2", "eta_CL"))
    return share * _density(clearance, slow, variance), (1 - share) * _density(clearance, fast, variance)


def _draw(panel: Axes, results: Results, people: Subjects, number: int) -> None:
    scenario, replicate = people.datasets.loc[number, ["scenario", "replicate"]]
    fits = results.sql(t"SELECT * FROM fits WHERE scenario = {scenario} AND replicate = {int(replicate)}")
    mix, pooled = (row for _, row in fits.set_index("model").reindex([FIT, "NoMix"]).iterrows())
    reach = np.exp(3.2 * np.sqrt(mix["true_eta_CL"]))
    grid = np.geomspace(mix["true_TVCL1"] / reach, mix["true_TVCL2"] * reach, 200)
    slow, fast = _classes(grid, mix, "true_")
    panel.fill_between(grid, np.maximum(slow, fast), color=_GREEN, alpha=0.15, linewidth=0, label="distinct")
    panel.fill_between(grid, np.minimum(slow, fast), color=_GREEN, alpha=0.55, linewidth=0, label="overlap")
    panel.plot(grid, slow, "--", grid, fast, "--", color=_GREEN, linewidth=0.9)
    panel.plot(grid, slow + fast, color=_GREEN, label="truth")
    panel.plot(grid, sum(_classes(grid, mix)), color=_BLUE, label="with the mixture")
    panel.plot(grid, _density(grid, pooled["TVCL"], pooled["eta_CL"]), color=_RED, label="without")
    start, end = people.clearances[number]
    high, low = sum(_classes(start, mix)), _density(end, pooled["TVCL"], pooled["eta_CL"])
    panel.set(xscale="log", xlabel="clearance (L/h)", ylabel="density", ylim=(0, None))
    panel.quiver(start, high, end - start, low - high, angles="xy", scale_units="xy", scale=1, color=GREY, width=0.003)
    panel.xaxis.set_major_formatter("{x:g}")
    panel.xaxis.set_minor_formatter(lambda x, _: f"{x:g}" if f"{x:e}"[0] in "25" else "")
    panel.set_title(
        f"True DI {mix.true_DI:.0f}%, estimated {mix.DI:.0f}%; dOFV {mix.dOFV:.1f}; N = {mix.n_subjects:.0f}"
    )
