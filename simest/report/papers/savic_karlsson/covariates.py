"""Experiment 4 and Figures 5 and 6: covariate relations that EBEs hide, bend or invent."""

import numpy as np
import pandas as pd

from simest.analysis import Results
from simest.report import COLOURS, NEGATIVE, POSITIVE, Page, mark_shrinkage, new_figure, scatter
from simest.report.papers.savic_karlsson import _series as series

ETAS = ("eta_KA", "eta_V")
SOURCES = {"modes": "", "draws": "draw_"}
MEASURES = ("correlation", "slope", "curvature")
WITHOUT = "without_weight"


def add(page: Page, results: Results) -> None:
    every = pd.concat([_datasets(results, eta, source) for eta in ETAS for source in SOURCES], ignore_index=True)
    table = series.averaged(every, ["model", "eta", "source", "samples"], ["shrinkage", *MEASURES])
    rows = every[every["model"] == WITHOUT]
    page.section(
        "Covariate relations are hidden, bent and induced",
        "Volume is proportional to weight and the fitted model lacks this, so against log weight eta_V "
        "should show a straight line of slope 1, and eta_KA nothing. Curvature is the coefficient of the square in a "
        "quadratic. Draws scatter around the modes: they dilute a false correlation, but leave its slope, and they "
        "do not bring back a hidden relation. The table also has the model with weight.",
    )
    _add_examples(page, results, rows)
    figure, axes = new_figure(2, 3, 2.1)
    for panels, eta in zip(axes, ETAS, strict=True):
        label = "Mean eta_KA and eta_V shrinkage (%)" if eta == "eta_KA" else "eta_V shrinkage (%)"
        for panel, measure in zip(panels, MEASURES, strict=True):
            for source, colour in zip(SOURCES, COLOURS, strict=False):
                own = table[(table["model"] == WITHOUT) & (table["eta"] == eta) & (table["source"] == source)]
                series.curve(panel, own, "shrinkage", measure, label=source, color=colour)
            truth = {"slope": 1, "curvature": 0}.get(measure) if eta == "eta_V" else 0
            series.shrinkage_axis(panel, f"{eta} on log weight", label, measure.capitalize(), truth)
    series.legend(axes[0, 0])
    page.figure(series.in_symbols(figure), "Figure 6. The induced relation above, and the true one below.", "figure6")
    page.table(table, "Etas against log weight", "relations", folded=True)

    false, true = (rows[(rows["eta"] == eta) & (rows["source"] == "modes")] for eta in ETAS)
    sized = false.assign(size=false["correlation"].abs())
    text = "4. Size of the false correlation of eta_KA with weight, fewest less most samples"
    series.claim(page, text, POSITIVE, series.change(sized, "size"))
    text = "4. Slope of eta_V on log weight, fewest less most samples"
    series.claim(page, text, NEGATIVE, series.change(true, "slope"))
    text = "4. Curvature of eta_V against log weight at the fewest samples (0 if straight)"
    series.claim(page, text, "the shape can be distorted", series.sparsest(true)["curvature"])
    for limit in series.VISIBLE:
        onsets = series.onset(false, sized["size"], limit)
        series.show_onset(page, f"the false correlation with weight reaches {limit}", onsets)
    for limit in (0.25, 0.5):
        onsets = series.onset(true, 1 - true["slope"], limit)
        series.show_onset(page, f"the true slope on weight has lost {limit:.0%}", onsets)
    largest = table[(table["model"] == WITHOUT) & (table["eta"] == "eta_KA")].set_index("source")["correlation"].abs()
    page.answer(
        "Volume on weight",
        f"A true slope of 1 shows as {series.sparsest(true)['slope'].mean():.2f} at the fewest samples",
        f"Absorption, which weight does not affect, correlates with it by up to {largest['modes'].max():.2f} in the "
        f"modes and {largest['draws'].max():.2f} in the draws.",
    )


def _datasets(results: Results, eta: str, source: str) -> pd.DataFrame:
    column = t"{SOURCES[source] + eta:name}"
    shrinkage = t"(shrinkage_eta_KA + shrinkage_eta_V) / 2" if eta == "eta_KA" else t"shrinkage_eta_V"
    rows = results.sql(
        t"SELECT {series.DATASET}, factor_KEEP AS samples, {shrinkage} AS shrinkage, "
        t"corr({column}, ln(WT)) AS correlation, regr_slope({column}, ln(WT)) AS slope, "
        t"list(ln(WT) ORDER BY ID) AS x, list({column} ORDER BY ID) AS y FROM subjects WHERE kept GROUP BY ALL"
    )
    curvature = [np.polyfit(x, y, 2)[0] for x, y in zip(rows.pop("x"), rows.pop("y"), strict=True)]
    return rows.assign(eta=eta, source=source, curvature=curvature)


def _add_examples(page: Page, results: Results, rows: pd.DataFrame) -> None:
    counts = series.spread(rows["samples"], 4)
    shown = [("modes", count) for count in counts] + [("draws", count) for count in counts[-1:]]
    figure, axes = new_figure(2, 5, 1.6, legend=1, gap=0.95)
    for column, (source, count) in enumerate(shown):
        subjects = series.example(results, "subjects", rows[rows["samples"] == count])
        for panel, eta in zip(axes[:, column], ETAS, strict=True):
            values = subjects[SOURCES[source] + eta].to_numpy(float)
            scatter(panel, subjects["WT"].to_numpy(float), values, "Weight (kg)", "" if column else eta)
            panel.set(xlim=(20, 160), ylim=(-1.2, 1.2), xticks=(50, 100, 150), yticks=(-1, 0, 1))
            title = f"{source.capitalize()}, {series.samples(count)}"
            mark_shrinkage(panel, title, subjects[f"shrinkage_{eta}"].iloc[0])
    page.figure(
        series.in_symbols(figure),
        "Figure 5. Weight acts on V alone. The earliest samples are removed from left to right.",
        "figure5",
    )
