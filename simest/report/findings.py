"""The sentences at the top of a report on parameter estimation."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from simest.report.layout import Layout
from simest.report.page import Page
from simest.report.tables import COUNTS, shown, with_error

RMSE_LIMITS = {"theta": 30, "derived": 30, "eta": 50, "epsilon": 50}  # percent
BIAS_LIMIT = 10  # percent
COVERAGE_SLACK = 3  # points under the nominal level
FAILURE_LIMIT = 5  # percent
LEAST_USED = 80  # percent of a design's fits, for its RMSE to count


def percent(row: Mapping[Any, Any], measure: str) -> str:
    """Return a measure in percent with its Monte Carlo SE."""
    value, error = with_error(row[measure], row[f"{measure}_mcse"])
    return f"{value}%\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}{error}" if error else f"{value}%"


def judged(layout: Layout, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows without those of the tests' reduced models, which are wrong on purpose."""
    tests = layout.results.settings.tests.values()
    own = rows[~rows["model"].isin({test.reduced for test in tests} - {test.full for test in tests})]
    return own if len(own) and not layout.results.settings.sse else rows


def smallest_design(page: Page, layout: Layout, rows: pd.DataFrame) -> None:
    """Name the scenario with the fewest observations that meets the customary bars for precision."""
    results, fit = layout.results, layout.fits[0]
    if layout.by_factor or results.settings.criteria or results.settings.tests:
        return
    sizes = results.stratify("n_observations", by=results.factors, fit=fit)
    observations = sizes["mean"].groupby(pd.Series(layout.labels(sizes)), sort=False).mean().dropna().round()
    bars = rows["parameter"].map(results.names.parameters.get(fit, {})).map(RMSE_LIMITS)
    own = rows.assign(excess=rows["relative_rmse"] / bars)[rows["model"] == fit].dropna(subset="excess")
    if own.empty or not observations.max() > 1.1 * observations.min():
        return
    hardest = own.loc[own.groupby("scenario", sort=False)["excess"].idxmax()].set_index("scenario")
    fitted = 100 * hardest["used"] >= LEAST_USED * hardest["attempted"]
    enough = hardest.assign(size=observations)[(hardest["excess"] < 1) & fitted].sort_values(["size", "excess"])
    best = enough.index[0] if len(enough) else hardest["excess"].idxmin()
    limit = f"{hardest['parameter'][best]}, at {percent(hardest.loc[best].to_dict(), 'relative_rmse')}"
    topic = (
        f"Smallest design with RMSE under {RMSE_LIMITS['theta']}% for thetas and {RMSE_LIMITS['eta']}% for variances"
    )
    if len(enough):
        others = f"The bar is met in {len(enough)} of the {layout.scenarios} scenarios."
        detail = f"It takes {observations[best]:,.0f} observations, and its nearest to the bar is {limit}. {others}"
        page.answer(topic, best, detail)
    else:
        if hardest["excess"][best] < 1:
            limit = f"its fits, of which {hardest['used'][best]:,} of {hardest['attempted'][best]:,} can be used"
        page.answer(topic, "None of these", f"The nearest is {best}, held back by {limit}.", alert=True)


def precision(page: Page, layout: Layout, rows: pd.DataFrame) -> None:
    """Say which scenario, or which factor, does most for the first fit's precision."""
    rows = rows.dropna(subset="relative_rmse")
    if rows.empty:
        return
    first = next(fit for fit in layout.fits if rows["model"].eq(fit).any())
    own = rows[rows["model"] == first]
    typical = own.groupby(layout.heading, sort=False)["relative_rmse"].median()
    best, worst = (own.loc[pick].to_dict() for pick in (own["relative_rmse"].idxmin(), own["relative_rmse"].idxmax()))
    topic = f"Precision of the fit {first}" if len(layout.fits) > 1 else "Precision"
    hardest = f"The least precise is {worst['parameter']}, at {percent(worst, 'relative_rmse')}{layout.where(worst)}."
    if len(typical) == 1:
        detail = f"The most precise is {best['parameter']}, at {percent(best, 'relative_rmse')}. {hardest}"
        page.answer(topic, f"The median parameter has a relative RMSE of {shown(typical.iloc[0], 2)}%", detail)
        return
    headline = f"Most precise: {typical.idxmin()}"
    if layout.by_factor:
        factors = own.drop_duplicates(layout.heading).set_index(layout.heading)["factor"]
        strongest = typical.groupby(factors).agg(lambda values: values.max() - values.min()).idxmax()
        typical, headline = typical[factors == strongest], f"{strongest} matters most"
    span = f"{shown(typical.min())}% with {typical.idxmin()}, and {shown(typical.max())}% with {typical.idxmax()}"
    page.answer(topic, headline, f"The median parameter's relative RMSE is {span}. {hardest}")


def bias(page: Page, layout: Layout, rows: pd.DataFrame) -> None:
    """Name the parameters whose bias is over the limit by more than chance explains."""
    rows = rows.dropna(subset=["relative_bias", "relative_bias_mcse"])
    if rows.empty:
        return
    size, margin = rows["relative_bias"].abs(), 2 * rows["relative_bias_mcse"]
    biased = rows[size - margin > BIAS_LIMIT]
    worst = rows.loc[(size - margin).idxmax() if len(biased) else size.idxmax()].to_dict()
    if len(biased):
        headline = f"Over {BIAS_LIMIT}% in {_listed(layout, biased)}"
    elif (size + margin < BIAS_LIMIT).all():
        headline = f"Under {BIAS_LIMIT}% in every parameter shown"
    elif (size > BIAS_LIMIT).any():
        headline = f"Possibly over {BIAS_LIMIT}% in {_listed(layout, rows[size > BIAS_LIMIT])}"
    else:
        headline = f"None over {BIAS_LIMIT}%, within wide Monte Carlo errors"
    which = "clearest" if len(biased) else "largest"
    detail = f"The {which} is in {worst['parameter']}: {percent(worst, 'relative_bias')}{layout.where(worst)}."
    page.answer("Bias", headline, detail, alert=len(biased) > 0 or size.max() > 2 * BIAS_LIMIT)


def coverage(page: Page, layout: Layout, rows: pd.DataFrame) -> None:
    """Name the parameters whose intervals miss the truth too often."""
    rows, nominal = rows.dropna(subset="coverage"), 100 * layout.results.settings.level
    if rows.empty:
        return
    bar = nominal - COVERAGE_SLACK
    short = rows[rows["coverage"] + 2 * (max(bar, 0) * (100 - bar) / rows["with_se"]) ** 0.5 < bar]
    worst = rows.loc[(short if len(short) else rows)["coverage"].idxmin()].to_dict()
    headline = f"Too low for {_listed(layout, short)}" if len(short) else "None clearly too low"
    detail = (
        f"The median is {shown(rows['coverage'].median())}%. "
        f"The lowest is for {worst['parameter']}: {percent(worst, 'coverage')}{layout.where(worst)}."
    )
    page.answer(f"Coverage of {nominal:g}% intervals", headline, detail, alert=len(short) > 0)


def convergence(page: Page, layout: Layout, pooled: pd.DataFrame, rows: pd.DataFrame) -> None:
    """Say how many fits converged, and how many the summaries use."""
    real = pooled[~pooled["model"].isin(list(layout.results.settings.selections))]
    attempted, converged, used = (int(real[count].sum()) for count in COUNTS)
    worst = rows.loc[rows["convergence"].idxmin()].to_dict()
    detail = f"The summaries use {used:,} fits (keep: {layout.results.settings.keep_text})."
    if len(rows) > 1 and converged < attempted:
        detail += f" The lowest rate is {percent(worst, 'convergence')}{layout.where(worst)}."
    alert = worst["convergence"] < 100 - FAILURE_LIMIT or used == 0
    page.answer("Convergence", f"{converged:,} of {attempted:,} fits converged", detail, alert)


def _listed(layout: Layout, rows: pd.DataFrame) -> str:
    """Return the rows' parameters, and their fits unless those are all the fits."""
    names, fits = [name for name in layout.parameters if name in set(rows["parameter"])], rows["model"].unique()
    text = ", ".join(names) if len(names) <= 4 else f"{', '.join(names[:3])} and {len(names) - 3} more"
    return text if len(fits) == len(layout.fits) else f"{text} (fit {', '.join(fits)})"
