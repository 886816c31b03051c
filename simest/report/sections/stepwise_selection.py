"""The section on a study's stepwise covariate selections."""

from functools import partial

import pandas as pd

from simest.analysis.covariate_selection import inclusions, outcomes, selection_bias
from simest.analysis.intervals import wilson
from simest.report.page import Page
from simest.report.page_tables import Row, shown
from simest.report.sections.findings import percent
from simest.report.sections.scenario_layout import Layout

_ANSWERS = {"power": "Power to select a covariate", "false inclusion": "False inclusion of a covariate"}


def add_stepwise_selection(page: Page, layout: Layout) -> None:
    results = layout.results
    if not results.outline.relations or (rates := layout.rows(partial(inclusions, results))).empty:
        return
    page.section(
        "Covariate selection",
        "A relation is real where the simulating model's parameter moves with the covariate. Rates are in percent of "
        "the fits that are kept.",
    )
    for measure, topic in _ANSWERS.items():
        if len(own := rates[rates["measure"] == measure]):
            page.answer(topic, *_range(own, layout), link="scm_rates")
    if len(ends := layout.rows(partial(outcomes, results))):
        page.table(
            ends[[*layout.keys, *ends.loc[:, "attempted":"false_inclusions_mcse"]]],
            "Selections that end with exactly the real relations, with any false one, and with any real one missed",
            "scm_outcomes",
        )
    columns = [*layout.keys, "relation", "measure", "used", "rate", "rate_mcse"]
    page.table(
        rates.sort_values("measure", ascending=False, kind="stable")[columns], "Inclusion by relation", "scm_rates"
    )
    bias = layout.rows(partial(selection_bias, results))
    bias = bias[[*layout.keys, "parameter", *bias.loc[:, "used":"bias_overall_mcse"]]]
    page.text(
        "A weak effect is selected when chance makes it look strong, so its estimate is then too large. Overall, and "
        "in the sections below, a coefficient that is left out counts as 0 and as certain."
    )
    page.table(
        bias.sort_values("truth", key=lambda truth: truth == 0, kind="stable"), "Bias after selection", "scm_bias"
    )


def _range(rates: pd.DataFrame, layout: Layout) -> tuple[str, str]:
    """Return a headline with the lowest and highest rate, and where they are."""

    def told(row: Row) -> str:
        return f"{percent(row, 'rate')} for {layout.name(row['relation'])}{layout.where(row)}"

    low, high = (rates.loc[at].to_dict() for at in (rates["rate"].idxmin(), rates["rate"].idxmax()))
    ends = wilson(rates["rate"], rates["used"])
    reach = f"Monte Carlo error allows from {shown(ends[0].min(), 2)} to {shown(ends[1].max(), 3)}%."
    if len(rates) == 1:
        return told(low), reach
    if low["rate"] == high["rate"]:
        return f"{low['rate']:.3g}% throughout", reach
    headline = " to ".join(dict.fromkeys(f"{own['rate']:.3g}%" for own in (low, high)))
    return (
        headline,
        f"The mean is {rates['rate'].mean():.3g}%, the lowest {told(low)} and the highest {told(high)}. {reach}",
    )
