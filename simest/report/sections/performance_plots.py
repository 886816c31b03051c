"""Forest, nested-loop and zip plots of the performance measures."""

from collections.abc import Sequence
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from simest.analysis.queries.performance_measures import estimates
from simest.arrays import Floats
from simest.report.figures import COLOURS, GREY, Panels, add_legend, clipped, legend_of, new_figure, series_look
from simest.report.sections.scenario_layout import Layout

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_PANELS = 6
ZIP_LINES = 100
_TITLES = {"relative_bias": "Relative bias (%)", "relative_rmse": "Relative RMSE (%)", "coverage": "Coverage (%)"}
_RANGES = {"relative_bias": (-np.inf, np.inf), "relative_rmse": (0, np.inf), "coverage": (0, 100)}


def forest(layout: Layout, rows: pd.DataFrame, series: Sequence[str], parameters: Sequence[str]) -> Figure:
    """Draw bias, RMSE and coverage with 95% Monte Carlo intervals: a line per parameter, a colour per series."""
    labels = list(dict.fromkeys(series))[: len(COLOURS)]
    measures = [measure for measure in _TITLES if measure != "coverage" or rows[measure].notna().any()]
    names, level = [clipped(layout.name(name), 36) for name in parameters], layout.results.settings.level
    left = 0.35 + 0.07 * max(map(len, names))
    columns = 4 if max(map(len, labels)) < 30 else 2
    height = max(1.0, len(parameters) * (0.2 + 0.06 * len(labels)))
    figure, axes = new_figure(1, len(measures), height, left, -(-len(labels) // columns))
    for panel, measure in zip(axes[0], measures, strict=True):
        for k, label in enumerate(labels):
            own = rows[np.asarray(series) == label]
            y = own["parameter"].map(parameters.index).to_numpy() + 0.8 * ((k + 0.5) / len(labels) - 0.5)
            x, half = own[measure].to_numpy(), 1.96 * own[f"{measure}_mcse"].to_numpy()
            ends = np.clip([x - half, x + half], *_RANGES[measure])
            _segments(panel, ends[0], ends[1], y, color=COLOURS[k], linewidth=1)
            panel.plot(x, y, **series_look(k) | {"linestyle": "none"})
        for stripe in range(0, len(parameters), 2):
            panel.axhspan(stripe - 0.5, stripe + 0.5, color="#f1f4f7", linewidth=0, zorder=0)
        panel.axvline(100 * level if measure == "coverage" else 0, color=GREY, linewidth=0.8)
        panel.set(xlabel=_TITLES[measure], ylim=(len(parameters) - 0.5, -0.5), yticks=[])
        panel.spines["left"].set_visible(False)
        _tame(panel, "x", rows[measure])
        panel.set_xlim(left=0 if measure == "relative_rmse" else None)
    axes[0, 0].set_yticks(range(len(parameters)), names)
    add_legend(
        figure,
        labels if len(labels) > 1 else ["With its 95% Monte Carlo interval"],
        min(columns, len(labels)),
        True,
        linestyle="-",
    )
    return figure


def nested_loop(layout: Layout, rows: pd.DataFrame, parameters: Sequence[str]) -> Figure:
    """Draw bias and RMSE over the scenarios in order, or over each factor's levels, with a colour per fit."""
    fits = [fit for fit in layout.fits if fit in set(rows["model"])][: len(COLOURS)]
    order = rows.drop_duplicates(layout.heading)
    factors = 0 if layout.by_factor else len(layout.levels)
    extra = -(-factors // 3) or 1  # panels' heights that the traces or the labels below take
    figure, axes = new_figure(len(parameters) + extra, 2, 0.85, 1.75, legend=1, gap=0.22)
    x = np.arange(len(order), dtype=float)
    if layout.by_factor:
        x += 0.7 * pd.factorize(order["factor"])[0]
    for column, measure in enumerate(("relative_bias", "relative_rmse")):
        for panel, parameter in zip(axes[:, column], parameters, strict=False):
            own = rows[rows["parameter"] == parameter]
            for k, fit in enumerate(fits):
                values = own[own["model"] == fit].drop_duplicates(layout.heading).set_index(layout.heading)[measure]
                y = values.reindex(order[layout.heading]).to_numpy()
                if layout.by_factor:
                    breaks = np.flatnonzero(np.diff(x) > 1.1) + 1
                    panel.plot(np.insert(x, breaks, np.nan), np.insert(y, breaks, np.nan), **series_look(k), ms=2.5)
                else:
                    panel.plot(
                        np.repeat(x, 2) + np.tile([-0.5, 0.5], len(x)),
                        np.repeat(y, 2),
                        **series_look(k) | {"marker": ""},
                    )
            panel.axhline(0, color=GREY, linewidth=0.6)
            panel.update_datalim([(0, 5), (0, 0 if column else -5)])  # or noise around no bias would fill the panel
            panel.set(xticks=[], xlim=(-0.5, x[-1] + 0.5))
            if not column:
                panel.set_ylabel(fill(clipped(layout.name(parameter), 48), 16), rotation=0, ha="right", va="center")
            panel.autoscale_view(scalex=False)
            panel.spines["bottom"].set_visible(False)
            panel.locator_params(axis="y", nbins=3)
            _tame(panel, "y", own[measure])
        axes[0, column].set_title(_TITLES[measure])
        below = axes[len(parameters) :, column]
        for panel in below:
            panel.set(xlim=(-0.5, x[-1] + 0.5), ylim=(0, 3))
            panel.set_axis_off()
        (_name_factors if layout.by_factor else _trace_factors)(below, layout, order, x)
        x_name = "Levels of each factor, in order" if layout.by_factor else "Scenarios, at the levels traced above"
        below[-1].text(0.5, -0.15, x_name, transform=below[-1].transAxes, ha="center", va="top")
    names = [layout.name(fit) for fit in fits] if len(layout.fits) > 1 else ["The fits that are used"]
    add_legend(figure, names, min(len(fits), 6), shapes=True, **({} if layout.by_factor else {"marker": ""}))
    return figure


def zip_plot(layout: Layout, fit: str, parameters: Sequence[str]) -> Figure:
    """Draw intervals ranked by |error| / SE, evenly thinned, so that the colour changes at the coverage."""
    database, level = layout.results.database, layout.results.settings.level
    figure, axes = new_figure(1, max(len(parameters), 3), 2.3, legend=2)
    for panel, name in zip(axes[0], parameters, strict=False):
        ranked = (
            t"SELECT e, h, abs(t) AS t, row_number() OVER (ORDER BY abs(e) / h, e) AS k, count(*) OVER () AS n "
            t"FROM ({estimates(database, name, [fit], t'model', level)}) WHERE e IS NOT NULL AND h > 0"
        )
        lines = database.frame(t"FROM ({ranked}) WHERE (k * {ZIP_LINES}) // n > ((k - 1) * {ZIP_LINES}) // n")
        relative = (lines["t"] > 0).all()
        unit = lines["t"] / 100 if relative else 1
        error, half = (lines["e"] / unit).to_numpy(), (lines["h"] / unit).to_numpy()
        y, missed = (100 * (lines["k"] - 0.5) / lines["n"]).to_numpy(), np.abs(error) > half
        for chosen, colour, verb in ((~missed, COLOURS[5], "covers"), (missed, "#8a3000", "misses")):
            look = {"color": colour, "linewidth": 1.1, "label": f"Interval that {verb} the truth"}
            _segments(panel, (error - half)[chosen], (error + half)[chosen], y[chosen], **look)
        reach = 1.1 * np.quantile(np.abs(error) + half, 0.95) if len(lines) else 1
        panel.axvline(0, color="black", linewidth=0.7)
        panel.axhline(100 * level, color="black", linewidth=0.7, linestyle="--", label="Nominal coverage")
        panel.set(title=fill(clipped(layout.name(name), 30), 16), xlim=(-reach, reach), ylim=(0, 101), yticks=[])
        panel.set_xlabel("Error (%)" if relative else f"Error ({layout.results.labels.unit(name)})".removesuffix(" ()"))
        panel.locator_params(axis="x", nbins=3)
    for panel in axes[0, len(parameters) :]:
        panel.remove()
    axes[0, 0].set(yticks=[0, 50, 100 * level], ylabel="Centile of |error| / SE")
    legend_of(figure)
    return figure


def _segments(panel: Axes, low: Floats, high: Floats, y: Floats, **look: Any) -> None:
    """Draw level segments as one broken line, which is far cheaper than an artist for each."""
    panel.plot(np.column_stack([low, high, np.full(len(y), np.nan)]).ravel(), np.repeat(y, 3), **look)


def _tame(panel: Axes, axis: str, values: pd.Series) -> None:
    """Make an axis logarithmic beyond 10%, where one wild value would flatten the rest."""
    if (largest := values.abs().max()) > 300:
        getattr(panel, f"set_{axis}scale")("symlog", linthresh=10)
        decades = 10.0 ** np.arange(1, np.log10(largest) + 0.3, np.ceil(np.log10(largest) / 3))
        ticks = [
            tick for tick in (*-decades, 0, *decades) if min(values.min(), 0) * 2 <= tick <= max(values.max(), 0) * 2
        ]
        getattr(panel, f"set_{axis}ticks")(ticks, [f"{tick:g}" for tick in ticks])


def _trace_factors(panels: Panels, layout: Layout, order: pd.DataFrame, x: Floats) -> None:
    for k, column in enumerate(layout.levels):
        panel, base = panels[k // 3], 2 - k % 3
        codes, levels = pd.factorize(order[column], use_na_sentinel=False)
        steps = base + 0.3 * np.repeat(codes, 2) / max(1, len(levels) - 1)
        panel.plot(np.repeat(x, 2) + np.tile([-0.5, 0.5], len(x)), steps, color=GREY, linewidth=1, clip_on=False)
        named = ", ".join(layout.name(layout.level(column, level)) for level in levels)
        text = f"{layout.results.labels.with_unit(column.partition('_')[2])}: {named}"
        panel.text(-0.5, base + 0.52, clipped(text, 72), size=7.5)


def _name_factors(panels: Panels, layout: Layout, order: pd.DataFrame, x: Floats) -> None:
    for factor, places in pd.Series(x).groupby(order["factor"].to_numpy(), sort=False):
        turn = 90 if len(layout.levels) > 5 else 0
        panels[0].text(
            places.mean(), 3.3, clipped(layout.name(str(factor)), 14), size=8, ha="center", va="top", rotation=turn
        )
