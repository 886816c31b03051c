"""The standard section on how much of each bias is the estimation method's."""

import pandas as pd

from simest.methods import METHODS
from simest.report.page import Page
from simest.report.page_tables import shown, with_error
from simest.report.sections.findings import judged
from simest.report.sections.scenario_layout import Layout

SHIFT, ERROR = "relative_method_bias", "relative_method_bias_mcse"
FEWEST_PAIRS = 5  # in each scenario, for the scenarios to be shown apart
NOTABLE = 1.0  # percentage points
TITLE = "The method's share of the bias"


def add_method_bias(page: Page, layout: Layout, lead: bool) -> None:
    """Add the paired differences from the exact refits. With `lead`, say at the top of the page what they show."""
    results = layout.results
    if results.store.refits is None or not layout.parameters:
        return
    rows = None if layout.by_factor else results.method_bias(parameters=layout.parameters)
    if rows is not None and len(rows) and rows["refitted"].min() >= FEWEST_PAIRS:
        rows, pooled = rows.assign(scenario=layout.labels(rows)), False
    else:
        rows, pooled = results.method_bias(by=[], parameters=layout.parameters), layout.scenarios > 1
        rows = rows.assign(**{layout.heading: "all scenarios"})
    if rows.empty:
        return
    fixed = results.outline.fixed
    rows = rows[[name not in fixed.get(fit, ()) for fit, name in zip(rows["model"], rows["parameter"], strict=True)]]
    refitted = results.store.refits.progress().stored
    page.section(
        TITLE,
        f"{refitted:,} of the fits were made again by the exact likelihood, on the same datasets. The method's bias "
        "is the mean of each estimate less its refit, in points of the relative bias. The rest of a bias comes from "
        f"the design, or from a wrong model.{' The scenarios are pooled.' * pooled} Raise exact_share for more pairs.",
    )
    columns = [*layout.keys, "parameter", "refitted", "pairs", "relative_bias", "relative_bias_mcse", SHIFT, ERROR]
    page.csv("method_bias", rows)
    page.table(rows[columns], "Relative bias (%), and the part of it that the method adds", "method_share")
    if lead and len(known := judged(layout, rows).dropna(subset=[SHIFT, ERROR])):
        _answer(page, layout, known)


def _answer(page: Page, layout: Layout, rows: pd.DataFrame) -> None:
    """Name the clearest shift. The bar is Bonferroni's, since it is picked from many."""
    from scipy.special import stdtrit

    size = rows[SHIFT].abs()
    is_clear = (size > stdtrit(rows["pairs"] - 1, 1 - 0.025 / len(rows)) * rows[ERROR]) & (size >= NOTABLE)
    reach = (size + stdtrit(rows["pairs"] - 1, 0.975) * rows[ERROR]).max()
    clear = rows[is_clear]
    row = rows.loc[(size / rows[ERROR])[is_clear].idxmax() if len(clear) else size.idxmax()].to_dict()
    method = " or ".join(METHODS[own].label for own in layout.results.outline.methods[row["model"]])
    shift = "\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}".join(with_error(row[SHIFT], row[ERROR]))
    name, bias, where = (
        layout.name(row["parameter"]),
        with_error(row["relative_bias"], row["relative_bias_mcse"])[0],
        layout.where(row),
    )
    pairs = f"From {row['pairs']:,} datasets that were also fitted exactly."
    if not len(clear):
        headline = (
            f"Under {NOTABLE:g} point"
            if reach < NOTABLE
            else f"None is clear, but it may reach {shown(reach, 2)} points"
        )
        page.answer(
            TITLE,
            headline,
            f"The largest shift by {method} is in {name}: {shift} points{where}. {pairs}",
            link="method_share",
        )
        return
    if abs(row["relative_bias"] - row[SHIFT]) < abs(row["relative_bias"]):
        headline = f"{method} adds {shift} points of the {bias}% bias in {name}{where}"
        if abs(row[SHIFT]) > abs(row["relative_bias"]):
            headline = f"{method} adds {shift} points to {name}, which explains all of its {bias}% bias{where}"
        remedy = "More subjects will not cure that; method: exact will."
    else:
        headline = f"{method} moves {name} by {shift} points, against a bias of {bias}% in all{where}"
        remedy = "Here it offsets another bias, which method: exact would uncover."
    others = [
        layout.name(own) for own in layout.parameters if own != row["parameter"] and own in set(clear["parameter"])
    ]
    also = f" It also moves {', '.join(others)}." if others else ""
    page.answer(TITLE, headline, f"{remedy}{also} {pairs}", alert=True, link="method_share")
