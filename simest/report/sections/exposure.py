"""The standard sections on the simulated subjects' exposures, and on how many of them attain a target."""

import numpy as np
import pandas as pd

from simest.analysis.queries.stratified import PERCENTILES
from simest.report.figures import COLOURS, GREY, clipped, legend_of, new_figure, series_look
from simest.report.page import Page
from simest.report.page_tables import shown
from simest.report.sections.findings import percent
from simest.report.sections.scenario_layout import Layout

GOAL = 90  # the percentage of subjects that is customarily asked to attain a target
MAX_PANELS, MAX_BOXES, COLUMNS = 12, 40, 4
GROUP = "subgroup"


def add_exposures(page: Page, layout: Layout, lead: bool) -> None:
    """Add the chance of attaining each target, and each exposure's percentiles, by scenario and subgroup."""
    results = layout.results
    if results.settings.targets and len(rows := results.attainment()):
        page.csv("attainment", rows)
        text = "The percentage of subjects who attain a target, with one Monte Carlo standard error."
        page.section("Target attainment", text + _whose(layout))
        for name, own in _labelled(layout, rows).dropna(subset="rate").groupby("target", sort=False):
            _add_target(page, layout, str(name), own, lead)
    if results.outline.exposures and len(rows := results.exposures()):
        page.csv("exposures", rows)
        page.section("Exposure", "Each subject's true exposure, without residual error." + _whose(layout))
        rows = _labelled(layout, rows)
        rows["place"] = [_place(row) or "all" for row in rows.to_dict("records")]
        sizes = rows.groupby("quantity")["place"].transform("size")
        if (fewest := sizes.min()) <= MAX_BOXES:
            _add_boxes(page, rows[sizes == fewest])
        keys = [key for key in ("scenario", GROUP) if rows[key].nunique() > 1]
        table = rows.iloc[sizes.argsort(kind="stable")][["quantity", *keys, "n", "mean", *PERCENTILES]]
        page.table(table, "Means and percentiles", folded=len(rows) > MAX_BOXES)
        for row in rows.to_dict("records") if lead and sizes.max() == 1 else ():
            spread = f"Nine in ten subjects have from {shown(row['q5'])} to {shown(row['q95'])}."
            page.answer(
                f"Exposure: {page.labels.with_unit(row['quantity'])}", f"The median is {shown(row['median'])}", spread
            )


def _whose(layout: Layout) -> str:
    outline = layout.results.outline
    return "" if outline.unfitted else f" The subjects are those of the fit {outline.fits[0]}, where that is kept."


def _labelled(layout: Layout, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows with their scenario and their subgroup in words."""
    names = list(rows.columns[len(layout.results.factors) : rows.columns.get_loc("model")])
    cells = rows[names].to_numpy(object)
    label = layout.results.labels.label
    units = [layout.results.labels.unit(name) for name in names]
    groups = [
        ", ".join(
            f"{label(name)} {shown(cell)}" + f" ({unit})" * bool(unit)
            for name, cell, unit in zip(names, row, units, strict=True)
        )
        for row in cells
    ]
    levels = [row.dropna().to_dict() for _, row in rows[layout.results.factors].iterrows()]  # less the pooled ones
    return rows.assign(scenario=[layout.label(own) or "all" for own in levels], **{GROUP: groups})


def _place(row: dict[object, object]) -> str:
    return ", ".join(str(row[key]) for key in ("scenario", GROUP) if row[key] not in ("", "all"))


def _add_target(page: Page, layout: Layout, name: str, rows: pd.DataFrame, lead: bool) -> None:
    """The numeric factor with the most levels runs across, and the other factors are the series."""
    results = layout.results
    numeric = [column for column in layout.levels if column.removeprefix("factor_") in results.outline.numeric]
    across = max(numeric, key=layout.levels.__getitem__, default=None)
    rule = page.labels.worded(str(results.settings.targets[name].text)).replace(">=", "≥").replace("<=", "≤")
    caption, anchor = f"{layout.name(name)}: subjects (%) with {rule}", f"attainment_{name}"
    if across is None:
        columns = rows[GROUP].replace("", "all subjects")
        page.heat(rows.assign(**{GROUP: columns}), ["scenario"], GROUP, "rate", caption, GOAL, -40, anchor)
    else:
        factor = across.removeprefix("factor_")
        rows = rows.assign(scenario=layout.labels(rows.drop(columns=across)))
        if rows["scenario"].nunique() <= len(COLOURS) and rows[GROUP].nunique() <= MAX_PANELS:
            _add_curves(page, rows, across, f"{caption}. The dashed line is at {GOAL}%.")
        keys = [key for key in ("scenario", GROUP) if rows[key].nunique() > 1] or ["scenario"]
        levels = [layout.at(factor, layout.level(across, value)) for value in rows[across]]
        page.heat(rows.assign(level=levels), keys, "level", "rate", caption, GOAL, -40, anchor)
    if lead:
        headline, detail = _finding(layout, rows, across)
        page.answer(f"Target {layout.name(name)}", headline, f"{detail}\nThe target is {rule}.", link=anchor)


def _finding(layout: Layout, rows: pd.DataFrame, across: str | None) -> tuple[str, str]:
    """Judge each scenario by its worst subgroup, and name the series that reaches the goal at the most levels."""
    keys = ["scenario", *filter(None, [across])]
    worst = rows.loc[rows.groupby(keys, sort=False)["rate"].idxmin()]
    score = worst.assign(met=worst["rate"] >= GOAL).groupby("scenario", sort=False)[["met", "rate"]].sum()
    best = score.sort_values(["met", "rate"], ascending=False, kind="stable").index[0]
    own = worst[worst["scenario"] == best]
    met, everywhere = own[own["rate"] >= GOAL], " in every subgroup" * (rows[GROUP].nunique() > 1)
    edge = own.loc[met["rate"].idxmin() if len(met) else own["rate"].idxmax()].to_dict()
    level = layout.at(across.removeprefix("factor_"), layout.level(across, edge[across])) if across else ""
    where = ", ".join(filter(None, [_place(edge), level]))
    detail = f"{percent(edge, 'rate')} attain it{f' with {where}' * bool(where)}."
    if len(rows) == 1:
        return f"{percent(edge, 'rate')} of subjects attain it", f"Of {edge['n']:,} simulated."
    if not len(met):
        return f"No scenario brings {GOAL}% to it{everywhere}", f"The nearest: {detail}"
    if across is None:
        passing = list(score.index[score["met"] > 0])
        return f"{GOAL}% attain it{everywhere} with {'; '.join(passing[:4])}{' and more' * (len(passing) > 4)}", detail
    levels = ", ".join(layout.level(across, value) for value in met[across])
    factor = across.removeprefix("factor_")
    unit = layout.results.labels.unit(factor)
    series = f" with {best}" * (len(score) > 1)
    return (
        f"{GOAL}% attain it{everywhere}{series} at {layout.name(factor)} {levels} {unit}".strip(),
        f"The closest call: {detail}",
    )


def _add_curves(page: Page, rows: pd.DataFrame, across: str, caption: str) -> None:
    series, groups = list(rows["scenario"].unique()), list(rows[GROUP].unique())
    legend = -(-(len(series) + 1) // COLUMNS)
    figure, axes = new_figure(-(-len(groups) // COLUMNS), min(len(groups), COLUMNS), legend=legend)
    levels = np.sort(rows[across].unique())
    for panel, group in zip(axes.flat, groups, strict=False):
        for k, label in enumerate(series):
            own = rows[(rows[GROUP] == group) & (rows["scenario"] == label)].sort_values(across)
            panel.plot(
                own[across],
                own["rate"],
                label=clipped(label, 32) if len(series) > 1 else "Attainment",
                **series_look(k),
            )
        panel.axhline(GOAL, color=GREY, linestyle="--", linewidth=0.8, label=f"{GOAL}%")
        if levels[0] > 0 and levels[-1] >= 16 * levels[0]:
            panel.set_xscale("log")
            ticks = levels[:: -(-len(levels) // 5)]
            panel.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
            panel.minorticks_off()
        panel.set(
            title=clipped(group, 40), xlabel=page.labels.with_unit(across.removeprefix("factor_")), ylim=(-3, 103)
        )
    for panel in axes.flat[len(groups) :]:
        panel.set_visible(False)
    axes[0, 0].set_ylabel("Subjects who attain it (%)")
    legend_of(figure)
    page.figure(figure, caption)


def _add_boxes(page: Page, rows: pd.DataFrame) -> None:
    names, order = list(rows["quantity"].unique())[:MAX_PANELS], list(rows["place"].unique())
    labels = [clipped(label, 50) for label in order]
    left = 0.4 + 0.07 * max(map(len, labels))
    figure, axes = new_figure(-(-len(names) // 3), min(len(names), 3), 0.3 + 0.2 * len(labels), left, legend=1)
    for k, (panel, name) in enumerate(zip(axes.flat, names, strict=False)):
        own = rows[rows["quantity"] == name]
        places = own["place"].map(order.index)
        panel.hlines(places, own["q5"], own["q95"], COLOURS[0], linewidth=1, label="Middle 90%")
        panel.hlines(places, own["q25"], own["q75"], COLOURS[0], linewidth=5, label="Middle half")
        panel.plot(own["median"], places, "o", color="white", markeredgecolor=COLOURS[0], markersize=5, label="Median")
        panel.set_yticks(range(len(labels)), labels if k % 3 == 0 else [""] * len(labels))
        panel.set(xlabel=page.labels.with_unit(name), ylim=(len(labels) - 0.4, -0.6))
    for panel in axes.flat[len(names) :]:
        panel.set_visible(False)
    legend_of(figure)
    page.figure(figure, "The median, the middle half and the middle 90% of the subjects.", "exposures")
