"""Experiment 2 and Figure 2: ETABAR moves away from zero under the right model."""

import numpy as np
import pandas as pd

from simest.analysis import Results
from simest.report import GREY, NEGATIVE, Page, mark_shrinkage, new_figure
from simest.report.papers.savic_karlsson import _series as series

# The sample that moves, with the eta that it informs and the half-life in which its time is counted.
MOVED = {"first": ("eta_KA", "absorption"), "last": ("eta_CL", "elimination")}
SPREAD = "spread"  # as "first", with the other two samples at 12 and 24 h in place of 6 and 12 h
ALPHA = 0.05


def add(page: Page, results: Results) -> None:
    rows = pd.concat(_datasets(results, sample, eta) for sample, (eta, _) in (MOVED | {SPREAD: MOVED["first"]}).items())
    values = ["etabar", "significant", "shrinkage"]
    table = series.averaged(rows, ["sample", "half_lives"], values)
    page.section(
        "ETABAR is not zero under the right model",
        "The right model is fitted by FOCE. Subjects about whom the design says least are pulled hardest to zero, so "
        "the mean of the EBEs leans toward the side that the design sees well.",
    )
    figure, axes = new_figure(2, 2, 2.1, left=0.9, legend=1)
    for (top, bottom), (sample, (eta, process)) in zip(axes.T, MOVED.items(), strict=True):
        own, label = table[table["sample"] == sample], f"Time of the {sample} sample ({process} half-lives)"
        for panel, value in ((top, "etabar"), (bottom, "significant")):
            series.curve(panel, own, "half_lives", value, label="others at 6 and 12 h" if sample == "first" else None)
            if sample == "first":
                spread = table[table["sample"] == SPREAD]
                series.curve(panel, spread, "half_lives", value, "s--", label="others at 12 and 24 h")
        series.legend(bottom)
        mark_shrinkage(top, eta, *own["shrinkage"])
        for panel, expected, name in ((top, 0, "ETABAR"), (bottom, 100 * ALPHA, f"Fits with p < {ALPHA} (%)")):
            panel.axhline(expected, color=GREY, linewidth=1)
            panel.set(xlabel=label, ylabel=name)
    page.figure(
        series.in_symbols(figure),
        "Figure 2. Mean ETABAR, and how often its test rejects. Shrinkage is listed by design of the solid line.",
        "figure2",
    )
    page.table(table, "ETABAR by design; significant is in percent", "etabar", folded=True)

    first, last, later = (rows[rows["sample"] == sample] for sample in (*MOVED, SPREAD))
    change = "The other sample times are assumed. With 12 and 24 h for 6 and 12 h (the variants `spread`)"
    text = "2. ETABAR of eta_KA falls with a later first sample: slope"
    series.claim(page, text, NEGATIVE, _slopes(first), {change: _slopes(later)})
    text = "2. ETABAR of eta_KA leans toward slow absorption: mean over the designs"
    series.claim(page, text, NEGATIVE, series.by_replicate(first, "etabar"))
    latest, other = (own[own["half_lives"] == own["half_lives"].max()] for own in (first, later))
    text = "2. ETABAR of eta_KA at the latest first sample"
    series.claim(page, text, NEGATIVE, latest["etabar"], {change: other["etabar"]})
    text = "2. ETABAR of eta_CL falls with a later last sample: slope (sign inferred from the paper's mechanism)"
    series.claim(page, text, NEGATIVE, _slopes(last))
    earliest = last[last["half_lives"] == last["half_lives"].min()]
    for eta, own in (("eta_KA", latest), ("eta_CL", earliest)):
        text = f"2. Fits (%) with a significant ETABAR of {eta}, in its poorest design"
        series.claim(page, text, (100 * ALPHA, np.inf), own["significant"], percentages=True)
    page.answer(
        "False alarms",
        f"Under the right model, ETABAR is significant in up to {table['significant'].max():.0f}% of a design's fits",
        f"Its mean is never further from zero than {table['etabar'].abs().max():.3f}.",
    )


def _datasets(results: Results, sample: str, eta: str) -> pd.DataFrame:
    return results.sql(
        t"SELECT replicate, {sample} AS sample, split_part(factor_schedule, '_', 2)::DOUBLE AS half_lives, "
        t"{f'etabar_{eta}':name} AS etabar, 100.0 * ({f'etabar_p_{eta}':name} < {ALPHA})::DOUBLE AS significant, "
        t"{f'shrinkage_{eta}':name} AS shrinkage FROM fits WHERE kept AND starts_with(factor_schedule, {sample + '_'})"
    )


def _slopes(rows: pd.DataFrame) -> pd.Series:
    """Return each replicate's least-squares slope of ETABAR on the sample's time."""
    groups = [own for _, own in rows.groupby("replicate") if len(own) > 1]
    return pd.Series([own["etabar"].cov(own["half_lives"]) / own["half_lives"].var() for own in groups], dtype=float)
