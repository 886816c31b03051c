"""The standard section on how well parameters are estimated."""

import numpy as np
import pandas as pd

from simest.analysis.intervals import DF
from simest.report.figures import COLOURS
from simest.report.page import Page
from simest.report.page_tables import COUNTS
from simest.report.sections.findings import bias, coverage, judged, precision, smallest_design
from simest.report.sections.performance_plots import MAX_PANELS, forest, nested_loop, zip_plot
from simest.report.sections.predicted_errors import add_predicted_errors
from simest.report.sections.scenario_layout import MAX_CSV_ROWS, Layout


def add_accuracy(page: Page, layout: Layout, lead: bool) -> None:
    """Add bias, RMSE and coverage. With `lead`, say at the top of the page what they show."""
    results, nominal = layout.results, 100 * layout.results.settings.level
    if not results.estimands:
        return
    whole = results.summary() if layout.fits_csv(len(results.estimands)) else None
    if whole is not None:
        page.csv("summary", whole)
        if len(layout.fits) > 1 and len(gain := results.precision_gain()):
            page.csv("precision_gain", gain)
    rows = layout.rows(results.summary, whole, brief=True)
    if layout.by_factor:
        page.csv("summary_by_factor", rows.drop(columns=layout.heading))
        page.csv("summary_pooled", results.summary(by=[]))
    rows = _shown(layout, rows)
    if rows.empty:
        return
    for finding in (smallest_design, precision, bias, coverage) if lead else ():
        finding(page, layout, judged(layout, rows))
    text = "Each ± is one Monte Carlo standard error. Variabilities are scored as variances. "
    text += layout.intervals
    if layout.by_factor:
        text += f" There are {layout.scenarios:,} scenarios, so each row pools all those at one level of one factor."
    if whole is None:
        text += f" By scenario the table would pass {MAX_CSV_ROWS:,} rows: simest.open_results(DIR).summary() gives it."
    page.section("Bias, precision and coverage", text)
    parameters = [name for name in layout.parameters if rows["relative_rmse"][rows["parameter"] == name].notna().any()]
    if parameters:
        _add_overview(page, layout, rows[rows["parameter"].isin(parameters)], parameters)
    for measure, caption, centre, span in (
        ("relative_rmse", "Relative RMSE (%)", 0, 100),
        ("relative_bias", "Relative bias (%)", 0, 30),
        ("coverage", f"Coverage of the {nominal:g}% interval (%)", nominal, -25),
    ):
        scored = rows[rows["parameter"].isin(rows["parameter"][rows[measure].notna()])]
        if len(scored):
            first = scored[layout.keys].apply(tuple, axis=1).factorize()[0]
            scored = scored.iloc[np.lexsort([scored["parameter"].map(layout.parameters.index), first])]
            page.heat(scored, layout.keys, "parameter", measure, caption, centre, span, measure)
    absolute = ["dropped"] * bool(rows["dropped"].any()) + ["truth", "mean", "bias", "bias_mcse", "rmse", "rmse_mcse"]
    absolute += [DF] * bool(rows[DF].notna().any())
    caption = "Estimates in their own units"
    page.table(
        rows[[*layout.keys, "parameter", *COUNTS, *absolute]], caption, folded=bool(parameters and layout.levels)
    )
    if whole is not None:
        add_predicted_errors(page, layout, whole)
    fixed = [fit for fit in layout.fits if fit not in results.settings.selections]  # a dropped parameter has no line
    for fit in fixed[:2] if "zip" in results.settings.figures else ():
        covered = set(rows["parameter"][(rows["model"] == fit) & rows["coverage"].notna() & (rows["with_se"] > 0)])
        if names := [name for name in layout.parameters if name in covered][:MAX_PANELS]:
            page.figure(
                zip_plot(layout, fit, names),
                f"Zip plot{f' of the fit {layout.name(fit)}' * (len(layout.fits) > 1)}"
                f"{', all scenarios' * (layout.scenarios > 1)}: {nominal:g}% intervals around the truth. "
                "With the right coverage, the misses begin at the dashed line.",
                f"zip_{fit}",
            )


def _shown(layout: Layout, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of the parameters that the page shows, less those that a fit holds at their true value."""
    fixed = layout.results.outline.fixed
    held = [name in fixed.get(fit, ()) for fit, name in zip(rows["model"], rows["parameter"], strict=True)]
    return rows[rows["parameter"].isin(layout.parameters) & ~(rows["rmse"].eq(0) & pd.Series(held, rows.index))]


def _add_overview(page: Page, layout: Layout, rows: pd.DataFrame, parameters: list[str]) -> None:
    """Add the forest and nested-loop plots, leading with the one that tells the scenarios apart."""
    figures, few = layout.results.settings.figures, layout.scenarios * len(layout.fits) <= len(COLOURS)
    caption = "Each parameter's performance, with 95% Monte Carlo intervals"
    if few and "forest" in figures:
        keys = layout.keys if layout.levels or len(layout.fits) == 1 else ["model"]
        series = [", ".join(map(layout.name, key)) for key in rows[keys].to_numpy()]
        page.figure(forest(layout, rows, series, parameters), f"{caption}.", "forest")
    if layout.levels and "loop" in figures:
        page.figure(
            nested_loop(layout, rows, parameters[:MAX_PANELS]),
            "The effect of each factor, its levels in order from left to right, pooled over the others."
            if layout.by_factor
            else "Nested-loop plot: every scenario in order, with the factors' levels traced below.",
            "loop",
        )
    if not few and "forest" in figures:
        pooled = _shown(layout, layout.results.summary(by=[], parameters=parameters, brief=True))
        caption += f", pooled over all {layout.scenarios:,} scenarios." if layout.scenarios > 1 else "."
        page.figure(forest(layout, pooled, list(pooled["model"].map(layout.name)), parameters), caption, "forest")
