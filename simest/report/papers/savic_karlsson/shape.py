"""Experiment 1 and Figure 1: how far EBEs and IWRES are from their normal distributions."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from simest.analysis import Results
from simest.report import COLOURS, GREY, POSITIVE, Page, mark_shrinkage, new_figure
from simest.report.papers.savic_karlsson import _series as series

ETAS = ("eta_CL", "eta_V", "eta_KA")
POINTS = 1000  # sums are scaled to this many values, since the count of IWRES varies with the design


def normal_quantiles(count: int) -> NDArray[np.float64]:
    return np.asarray(ndtri((np.arange(count) + 0.5) / count))


def squared_distance(values: NDArray[np.float64]) -> float:
    """Return the sum of squared distances from the line of a standard normal qq-plot, per POINTS values."""
    return POINTS * float(np.mean((np.sort(values) - normal_quantiles(len(values))) ** 2))


def add(page: Page, results: Results) -> None:
    rows = pd.concat([_datasets(results, name) for name in (*ETAS, "IWRES")], ignore_index=True)
    table = series.averaged(rows, ["of", "remove", "samples"], ["shrinkage", "distance", "shape_distance"])
    page.section(
        "Distributions lose their shape",
        f"The model is right. A distance is the sum of squares, per {POINTS:,} values, between a qq-plot and the true "
        "normal's line. Most of it is the narrowing itself, so the shape distance first gives the values a mean of 0 "
        "and an SD of 1.",
    )
    figure, axes = new_figure(3, 2, 2.1)
    for column, (shown, names) in enumerate((("eta_CL", ETAS), ("IWRES", ("IWRES",)))):
        own = rows[(rows["of"] == shown) & (rows["remove"] == "earliest") & (rows["replicate"] == 0)]
        examples = [own[own["samples"] == count].iloc[0] for count in series.spread(own["samples"], 3)]
        for row in examples:
            values = np.sort(row["standardised"])
            label = f"{row['samples']:g} samples"
            axes[0, column].plot(normal_quantiles(len(values)), values, ".", markersize=3, label=label)
        axes[0, column].axline((0, 0), slope=1, color=GREY, linewidth=1)
        axes[0, column].set(xlabel="Normal quantile", ylabel="IWRES" if column else "EBE / omega")
        mark_shrinkage(axes[0, column], shown, *(row["shrinkage"] for row in examples))
        for panel, value in zip(axes[1:, column], ("distance", "shape_distance"), strict=True):
            for name, colour in zip(names, COLOURS, strict=False):
                series.curve(panel, table[table["of"] == name], "shrinkage", value, "o", label=name, color=colour)
            kind = "Epsilon" if column else "Eta"
            series.shrinkage_axis(panel, "", f"{kind} shrinkage (%)", value.replace("_", " ").capitalize())
    for panel in axes[:2].flat:
        series.legend(panel)
    page.figure(
        series.in_symbols(figure),
        "Figure 1. Above, single datasets with their earliest samples removed. Below, every design.",
        "figure1",
    )
    page.table(table, "Distances from the normal distribution", "distances", folded=True)
    for name, own in rows.groupby("of", sort=False):
        for value in ("distance", "shape_distance"):
            trend = own.groupby("replicate")[["shrinkage", value]].corr("spearman").xs("shrinkage", level=1)[value]
            text = f"1. {name}: rank correlation of shrinkage with the {value.replace('_', ' ')} from normal"
            series.claim(page, text, POSITIVE, trend)


def _datasets(results: Results, name: str) -> pd.DataFrame:
    """Return a row for each dataset, with its values in units of their true SD."""
    table, values, shrinkage = "observations", t"IWRES", "shrinkage_eps_prop"
    if name in ETAS:
        table, values, shrinkage = "subjects", t"{name:name} / sqrt({f'fit_{name}':name})", f"shrinkage_{name}"
    rows = results.sql(
        t"SELECT {series.DATASET}, factor_KEEP AS samples, factor_remove AS remove, {shrinkage:name} AS shrinkage, "
        t"list({values}) AS standardised FROM {table:name} WHERE kept GROUP BY ALL"
    )
    return rows.assign(
        of=name,
        distance=[squared_distance(own) for own in rows["standardised"]],
        shape_distance=[squared_distance((own - own.mean()) / own.std()) for own in rows["standardised"]],
    )
