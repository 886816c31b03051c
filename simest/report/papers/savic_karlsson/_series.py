"""What the experiments share. Each reduces a dataset to a row; these average the rows, judge them and draw them."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from simest.analysis import Results
from simest.report import GREY, Page, Published
from simest.report.papers import claims

THRESHOLD = (20.0, 30.0)  # the shrinkage, in percent, at which the paper's diagnostics lose their power
VISIBLE = (0.2, 0.4)  # two readings of the least correlation that shows in a scatter plot
DATASET = t"scenario, replicate, model"


def averaged(rows: pd.DataFrame, keys: Sequence[str], values: Sequence[str]) -> pd.DataFrame:
    """Return, by group, the count of datasets and each value's mean with its Monte Carlo SE."""
    groups = rows.groupby(list(keys))
    columns = {"datasets": groups.size()}
    for name in values:
        columns |= {name: groups[name].mean(), f"{name}_mcse": groups[name].sem()}
    return pd.DataFrame(columns).reset_index()


def by_replicate(rows: pd.DataFrame, value: str) -> pd.Series:
    """Return a value's mean in each replicate. Replicates are independent, so their spread gives the MCSE."""
    return rows.groupby("replicate")[value].mean()


def sparsest(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["samples"] == rows["samples"].min()]


def richest(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["samples"] == rows["samples"].max()]


def change(rows: pd.DataFrame, value: str) -> pd.Series:
    """Return, in each replicate, a value with the fewest samples less that with the most."""
    if rows["samples"].nunique() < 2:  # a partial store
        return pd.Series(dtype=float)
    return by_replicate(sparsest(rows), value) - by_replicate(richest(rows), value)


def onset(rows: pd.DataFrame, harm: pd.Series, limit: float) -> pd.Series:
    """Return, in each replicate, the shrinkage at which `harm` first reaches `limit`, interpolated between designs.

    It is NaN where no design gets there. Where the design with the least shrinkage is already past the limit, it is
    that design's shrinkage, an upper bound.
    """
    found = {}
    for replicate, own in rows.assign(harm=harm).dropna(subset=["shrinkage", "harm"]).groupby("replicate"):
        x, y = own.sort_values("shrinkage")[["shrinkage", "harm"]].to_numpy(float).T
        k = int(np.argmax(y >= limit))
        around = slice(max(k - 1, 0), k + 1)
        found[replicate] = np.interp(limit, y[around], x[around]) if y[k] >= limit else math.nan
    return pd.Series(found, dtype=float)


def claim(
    page: Page,
    text: str,
    paper: Published | str,
    values: pd.Series,
    trials: Mapping[str, pd.Series] | None = None,
    percentages: bool = False,
) -> None:
    """Set the mean of independent values beside the paper's. `percentages` are 0 or 100 each.

    The paper has as many datasets as the full study, or fewer, so its own error is taken to equal ours.
    """
    estimate = claims.rate if percentages else claims.mean
    tried = {name: estimate(own) for name, own in (trials or {}).items()}
    claims.claim(page, text, paper, estimate(values), times=1, trials=tried)


def show_onset(page: Page, text: str, onsets: pd.Series) -> None:
    """Show the shrinkage at which a diagnostic fails by a criterion of ours. The paper judged by eye: no verdict."""
    reached = f" (reached in {onsets.count()} of {len(onsets)} replicates)" if onsets.isna().any() else ""
    claim(page, f"Threshold: shrinkage (%) by which {text}{reached}", "about 20 to 30, by eye", onsets)


def curve(panel: Axes, table: pd.DataFrame, x: str, y: str, marks: str = "o-", **style: Any) -> None:
    """Draw a table from `averaged`, with its standard errors."""
    panel.errorbar(table[x], table[y], table[f"{y}_mcse"], fmt=marks, linewidth=1.1, **style)


def shrinkage_axis(panel: Axes, title: str, x_label: str, y_label: str, expected: float | None = None) -> None:
    """Label a panel whose x axis is shrinkage, and mark the threshold and the value that a sound plot would show."""
    panel.axvspan(*THRESHOLD, color=GREY, alpha=0.15, linewidth=0)
    if expected is not None:
        panel.axhline(expected, color=GREY, linewidth=1)
    panel.set(title=title, xlabel=x_label, ylabel=y_label)


def in_symbols(figure: Figure) -> Figure:
    """Return a figure with each of the models' names for an eta written as the paper has it."""
    for panel in figure.axes:
        texts = [panel.xaxis.label, panel.yaxis.label, *(own for own in panel.get_children() if isinstance(own, Text))]
        for text in [*texts, *(key.get_texts() if (key := panel.get_legend()) else ())]:
            text.set_text(re.sub(r"eta_(\w+)", "\N{GREEK SMALL LETTER ETA}(\\1)", text.get_text()))
    return figure


def legend(panel: Axes) -> None:
    if panel.get_legend_handles_labels()[0]:
        panel.legend(fontsize=8)


def spread(levels: pd.Series, count: int) -> list[float]:
    """Return up to `count` sample counts, from the most to the fewest, at even ratios."""
    known = np.unique(levels)
    if not len(known):
        return []
    wanted = np.geomspace(known[-1], max(known[0], 1), count)
    return list(dict.fromkeys(known[np.abs(known - wanted[:, None]).argmin(axis=1)]))


def example(results: Results, table: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the stored rows of the first dataset among `rows`, with its fit's columns."""
    first = rows.sort_values(["replicate", "scenario"]).iloc[0]
    where = t"scenario = {first['scenario']} AND model = {first['model']}"
    return results.sql(
        t"SELECT * FROM {table:name} WHERE {where} AND replicate = {int(first['replicate'])} ORDER BY ID"
    )


def samples(count: float) -> str:
    return f"{count:g} sample{'s' * bool(count != 1)}"
