"""The sentences at the top of a report on parameter estimation."""

import pandas as pd

from simest.analysis.intervals import wilson
from simest.analysis.sample_size.validity import inflated
from simest.report.page import Page
from simest.report.page_tables import COUNTS, WILD_PERCENT, Row, percent_with_error, shown
from simest.report.sections.scenario_layout import Layout

RMSE_LIMITS = {"theta": 30, "derived": 30, "eta": 50, "epsilon": 50}  # percent
BIAS_LIMIT = 10  # percent
COVERAGE_SLACK = 3  # points under the nominal level
FAILURE_LIMIT = 5  # percent of fits that do not converge, or that end on a boundary
LEAST_USED = 80  # percent of a design's fits, for its RMSE to count


def percent(row: Row, measure: str) -> str:
    """Return a measure in percent with its Monte Carlo SE."""
    value, error = percent_with_error(row[measure], row[f"{measure}_mcse"])
    return f"{value}%\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}{error}" if error else f"{value}%"


def _rough(value: float, digits: int = 3) -> str:
    return f"over {WILD_PERCENT:,}" if value > WILD_PERCENT else shown(value, digits)


def judged(layout: Layout, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows without those of the tests' reduced models, which are wrong on purpose.

    They are in the order of the fits' names, so that no tie goes to the fit that is listed first.
    """
    tests = layout.results.settings.tests.values()
    own = rows[~rows["model"].isin({test.reduced for test in tests} - {test.full for test in tests})]
    return (own if len(own) and not layout.results.settings.sse else rows).sort_values(
        ["model", "parameter"], kind="stable"
    )


def _leading_fit(layout: Layout, rows: pd.DataFrame) -> str:
    """Return the fit with the most parameters scored or, of several, the most precise.

    One with too high a type I error comes last, as does a selection, which scores some parameters in some datasets.
    """
    rates = layout.results.validity.rates
    last = [*layout.results.settings.selections, *(rates["model"][inflated(rates)] if len(rates) else ())]
    fits = rows.groupby("model")["relative_rmse"].agg(["count", "mean"])
    fits = fits.assign(last=fits.index.isin(last))
    return str(fits.sort_values(["last", "count", "mean"], ascending=[True, False, True]).index[0])


def smallest_design(page: Page, layout: Layout, rows: pd.DataFrame) -> None:
    """Name the scenario with the fewest observations that meets the customary bars for precision."""
    results, fit = layout.results, _leading_fit(layout, rows)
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
    limit = f"{layout.name(hardest['parameter'][best])}, at {percent(hardest.loc[best].to_dict(), 'relative_rmse')}"
    topic = (
        f"Smallest design with RMSE under {RMSE_LIMITS['theta']}% for thetas and {RMSE_LIMITS['eta']}% for variances"
    )
    topic += f", by the fit {layout.name(fit)}" * (len(layout.fits) > 1)
    if len(enough):
        others = f"The bar is met in {len(enough)} of the {layout.scenarios} scenarios."
        detail = f"It takes {observations[best]:,.0f} observations, and its nearest to the bar is {limit}. {others}"
        page.answer(topic, best, detail)
    else:
        if hardest["excess"][best] < 1:
            limit = f"its fits, of which {hardest['used'][best]:,} of {hardest['attempted'][best]:,} can be used"
        page.answer(topic, "None of these", f"The nearest is {best}, held back by {limit}.", alert=True)


def precision(page: Page, layout: Layout, rows: pd.DataFrame) -> None:
    """Say which scenario, or which factor, does most for the leading fit's precision."""
    rows = rows.dropna(subset="relative_rmse")
    if rows.empty:
        return
    first = _leading_fit(layout, rows)
    own = rows[rows["model"] == first]
    typical = own.groupby(layout.heading, sort=False)["relative_rmse"].median()
    best, worst = (own.loc[pick].to_dict() for pick in (own["relative_rmse"].idxmin(), own["relative_rmse"].idxmax()))
    topic = f"Precision of the fit {layout.name(first)}" if len(layout.fits) > 1 else "Precision"
    hardest = f"The least precise is {layout.name(worst['parameter'])}, at {percent(worst, 'relative_rmse')}"
    hardest += f"{layout.where(worst)}."
    if len(typical) == 1:
        detail = f"The most precise is {layout.name(best['parameter'])}, at {percent(best, 'relative_rmse')}. {hardest}"
        page.answer(
            topic,
            f"The median parameter has a relative RMSE of {_rough(typical.iloc[0], 2)}%",
            detail,
            link="relative_rmse",
        )
        return
    headline = f"Most precise: {typical.idxmin()}"
    if layout.by_factor:
        factors = own.drop_duplicates(layout.heading).set_index(layout.heading)["factor"]
        strongest = typical.groupby(factors).agg(lambda values: values.max() - values.min()).idxmax()
        typical, headline = typical[factors == strongest], f"{layout.name(str(strongest))} matters most"
    span = f"{_rough(typical.min())}% with {typical.idxmin()}, and {_rough(typical.max())}% with {typical.idxmax()}"
    page.answer(topic, headline, f"The median parameter's relative RMSE is {span}. {hardest}", link="relative_rmse")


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
    detail = (
        f"The {which} is in {layout.name(worst['parameter'])}: {percent(worst, 'relative_bias')}{layout.where(worst)}."
    )
    if not len(biased) and (reach := (size + margin).max()) >= BIAS_LIMIT:
        detail += f" Monte Carlo error cannot exclude a bias of {_rough(reach, 2)}%."
    if worst["dropped"]:
        detail += f" That is among the datasets whose chosen fit has it: {worst['dropped']:,} dropped it."
    page.answer("Bias", headline, detail, alert=len(biased) > 0 or size.max() > 2 * BIAS_LIMIT, link="relative_bias")


def coverage(page: Page, layout: Layout, rows: pd.DataFrame) -> None:
    """Name the parameters whose intervals miss the truth too often, and say how low a coverage the study allows."""
    from scipy.special import bdtr

    rows, level = rows.dropna(subset="coverage"), layout.results.settings.level
    if rows.empty:
        return
    count, bar = rows["with_se"] + rows["dropped"], 100 * level - COVERAGE_SLACK
    floor, low = wilson(rows["coverage"], count)[0].min(), rows["coverage"] < bar
    chance = bdtr((rows["coverage"] * count / 100).round(), count, level)  # of so few, were the intervals right
    short = rows[low & (chance < 0.025 / len(rows))]  # by Bonferroni, since the lowest of many is picked
    doubtful = rows[low & (chance < 0.025)]
    if len(short):
        headline = f"Too low for {_listed(layout, short)}"
    elif len(doubtful):
        headline = f"Possibly too low for {_listed(layout, doubtful)}"
    else:
        headline = (
            f"At least {bar:g}% throughout" if floor >= bar else f"Undecided: it may be as low as {shown(floor, 2)}%"
        )
    named = next(own for own in (short, doubtful, rows) if len(own))
    worst = rows.loc[named["coverage"].idxmin()].to_dict()
    detail = (
        f"The median is {shown(rows['coverage'].median())}%. The lowest{' of those' * (len(named) < len(rows))} is for "
        f"{layout.name(worst['parameter'])}: {percent(worst, 'coverage')}{layout.where(worst)}. "
        f"Monte Carlo error cannot exclude a coverage of {shown(floor, 2)}%."
    )
    if (lacking := 100 * (1 - count / rows[["used"]].assign(count=count).max(axis=1)).max()) > FAILURE_LIMIT:
        detail += f" Up to {lacking:.0f}% of the fits used give no interval, and are not counted."
    page.answer(f"Coverage of {100 * level:g}% intervals", headline, detail, alert=len(doubtful) > 0, link="coverage")


def convergence(page: Page, layout: Layout, pooled: pd.DataFrame, rows: pd.DataFrame) -> None:
    """Say how many fits converged, how many ended on a boundary, and how many the summaries use."""
    real = pooled[~pooled["model"].isin(list(layout.results.settings.selections))]
    attempted, converged, used, boundary = (int(real[count].sum()) for count in (*COUNTS, "boundary"))
    rows = rows.assign(on_boundary=100 * rows["boundary"] / rows["attempted"]).sort_values("model", kind="stable")
    worst, most = (rows.loc[pick].to_dict() for pick in (rows["convergence"].idxmin(), rows["on_boundary"].idxmax()))
    headline = f"{converged - boundary:,} of {attempted:,} fits converged"
    headline += f" inside their bounds, and {boundary:,} ended on a boundary" * (boundary > 0)
    detail = f"The summaries use {used:,} fits (keep: {layout.results.settings.keep_text})."
    if len(rows) > 1 and converged < attempted:
        detail += f" The lowest rate of convergence is {percent(worst, 'convergence')}{layout.where(worst)}."
    if len(rows) > 1 and boundary:
        detail += f" Up to {shown(most['on_boundary'], 2)}% end on a boundary{layout.where(most)}."
    alert = max(100 - worst["convergence"], most["on_boundary"]) > FAILURE_LIMIT or used == 0
    page.answer("Convergence", headline, detail, alert)


def _listed(layout: Layout, rows: pd.DataFrame) -> str:
    """Return the rows' parameters, and their fits unless those are all the fits."""
    names = [layout.name(name) for name in layout.parameters if name in set(rows["parameter"])]
    fits = [layout.name(fit) for fit in rows["model"].unique()]
    text = ", ".join(names) if len(names) <= 4 else f"{', '.join(names[:3])} and {len(names) - 3} more"
    return text if len(fits) == len(layout.fits) else f"{text} (fit {', '.join(fits)})"
