"""The paper's three kinds of panel: bands of percentiles, calibration, and cumulative polygons."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from simest.report import GREY, Panels, new_figure

WORDS = {
    "TVCL1": "Clearance, class 1",
    "TVCL2": "Clearance, class 2",
    "CVCL": "CV of clearance",
    "MIXP1": "Share of class 1",
    "DI": "Disparity index",
    "TVV": "Volume",
    "CVV": "CV of volume",
    "TVka": "Absorption rate",
    "CVka": "CV of absorption rate",
    "sigma": "Residual CV",
    "theta_COV": "Covariate's effect",
    "%CC": "Classified correctly",
    "PPV": "Positive predictive value",
    "TPR": "True positive rate",
}
_UNITS = {"TVCL1": "L/h", "TVCL2": "L/h", "CL": "L/h", "TVV": "L", "V": "L", "TVka": "1/h", "ka": "1/h", "DI": "%"}
_MEDIAN = "#222222"
_SHADES = {("q0.5", "q99.5"): "#f6d3bd", ("q2.5", "q97.5"): "#9ed9c3", ("q5", "q95"): "#8fbfe0"}


def with_unit(name: str) -> str:
    return f"{name} ({_UNITS[name]})" if name in _UNITS else name


def dense_figure(rows: int, columns: int, height: float = 1.25, dashed: str = "no error") -> tuple[Figure, Panels]:
    """Return a figure of many small panels, with the legend of their bands."""
    figure, axes = new_figure(rows, columns, height, legend=2, gap=0.62)
    marks = [Line2D([], [], color=_MEDIAN, label="median"), Line2D([], [], color=GREY, linestyle="--", label=dashed)]
    shades = zip((90, 95, 99), reversed(_SHADES.values()), strict=True)
    areas = [Patch(color=shade, label=f"{share}% of values") for share, shade in shades]
    figure.legend(handles=[*marks, *areas], loc="upper center", ncols=5, borderaxespad=0.1)
    figure.subplots_adjust(wspace=0.36)
    for panel in axes.flat:
        panel.tick_params(labelsize=7.5, pad=1.5)
        panel.locator_params(nbins=3)
        panel.xaxis.labelpad = panel.yaxis.labelpad = 1.5
    return figure, axes


def label(panel: Axes, title: str = "", x: str = "", y: str = "") -> None:
    panel.set_title(title, fontsize=8.5, pad=3)
    panel.set_xlabel(x, fontsize=8)
    panel.set_ylabel(y, fontsize=8)


def guide(panel: Axes, x: ArrayLike, y: ArrayLike) -> None:
    """Draw where a perfect estimator would lie."""
    panel.plot(x, y, "--", color=GREY, linewidth=0.9)


def bands(panel: Axes, table: pd.DataFrame) -> None:
    """Draw a table's median and ranges against its column `x`."""
    for (low, high), shade in _SHADES.items():
        panel.fill_between(table["x"], table[low], table[high], color=shade, linewidth=0)
    panel.plot(table["x"], table["median"], color=_MEDIAN, linewidth=1.2)
    if len(table) < 2:
        panel.text(0.5, 0.8, "too few datasets", transform=panel.transAxes, ha="center", color=GREY, fontsize=7.5)


def calibration(panel: Axes, table: pd.DataFrame) -> None:
    """Draw the share of subjects who are truly in class 1 against the probability that they were given."""
    guide(panel, [0, 1], [0, 1])
    panel.plot(table["estimated"], table["observed"], "o-", markersize=2.5, linewidth=1.2)


def polygons(panel: Axes, rates: Mapping[str, pd.Series]) -> None:
    """Draw the share of datasets that reach each rate, from the highest rate down."""
    levels = np.arange(101)
    for name, values in rates.items():
        if len(known := np.sort(values.dropna())):
            panel.plot(levels, 100 * (1 - known.searchsorted(levels) / len(known)), label=name, linewidth=1.2)
    panel.set(xlim=(100, 0), ylim=(0, 103))
    if len(panel.lines) > 1:
        panel.legend(fontsize=7.5, loc="lower right", handlelength=1)
