"""The kinds of panel in goodness-of-fit plots."""

from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np

from simest.arrays import Floats
from simest.fit_table import HIGH_SHRINKAGE
from simest.report.figures import COLOURS, GREY, clipped

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_LABEL = 34
_DRAWN: dict[str, Any] = {"marker": "^", "color": COLOURS[1], "fillstyle": "none", "markeredgewidth": 0.6}


def mark_shrinkage(panel: Axes, title: str, *shrinkages: float) -> None:
    """Title a panel with the shrinkage of what it shows, in orange and with a star if that is high."""
    known = [value for value in shrinkages if np.isfinite(value)]
    high = any(value > HIGH_SHRINKAGE for value in known)
    listed = ", ".join(f"{value:z.0f}%{'*' * bool(value > HIGH_SHRINKAGE)}" for value in known)
    text = "\n".join(filter(None, [title, f"shrinkage {listed}" if known else ""]))
    panel.set_title(text, color=COLOURS[1] if high else "black", size=9)


def scatter(
    panel: Axes, x: Floats, y: Floats, x_label: str = "", y_label: str = "", name: str = "", draws: bool = False
) -> None:
    """Draw points with their trend: the means of up to eight equal groups along x.

    `name` is the points' in a legend. Conditional `draws` have a look of their own.
    """
    known = np.isfinite(x) & np.isfinite(y)
    x, y = x[known], y[known]
    _points(panel, x, y, name, draws, alpha=float(np.clip(8 / (len(x) + 1) ** 0.5, 0.1, 0.7)))
    if len(x) >= 20:
        edges = np.quantile(x, np.linspace(0, 1, min(8, max(2, len(x) // (30 if draws else 10))) + 1)[1:-1])
        group = np.unique(x if len(np.unique(x)) <= 8 else np.searchsorted(edges, x), return_inverse=True)[1]
        means = (np.bincount(group, values) / np.bincount(group) for values in (x, y))
        look: dict[str, Any] = {"color": "#8a3000", "linestyle": "--"} if draws else {"color": "black"}
        panel.plot(*means, label=name and f"{name}: group means", zorder=3, **look)
    panel.set(xlabel=clipped(x_label, MAX_LABEL), ylabel=clipped(y_label, MAX_LABEL))


def against_normal(panel: Axes, values: Floats, label: str, name: str, draws: bool = False) -> None:
    """Draw values against the quantiles of the standard normal distribution."""
    ordered = np.sort(values[np.isfinite(values)])
    quantiles = map(NormalDist().inv_cdf, (np.arange(len(ordered)) + 0.5) / len(ordered))
    _points(panel, np.fromiter(quantiles, float), ordered, name, draws)
    panel.set(xlabel="Normal quantile", ylabel=clipped(label, MAX_LABEL))


def expected(panel: Axes, slope: float = 0.0, through: float = 0.0) -> None:
    """Draw the line about which the points lie if the model is right."""
    look: dict[str, Any] = {"color": GREY, "linewidth": 1, "label": "Expected"}
    panel.axline((through, through * slope), slope=slope, **look) if slope else panel.axhline(0, **look)


def _points(panel: Axes, x: Floats, y: Floats, name: str, draws: bool, alpha: float = 1.0) -> None:
    look = _DRAWN if draws else {"marker": "o", "markeredgewidth": 0}
    panel.plot(x, y, linestyle="none", markersize=3.5, alpha=alpha, label=name, zorder=1.9 if draws else 2, **look)
