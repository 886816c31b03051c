"""The standard sections on criteria, tests, sample size and model selection."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from simest.analysis.queries.pass_rates import POWER, TYPE_I
from simest.analysis.sample_size.sizing import Sizing
from simest.analysis.sample_size.validity import inflated
from simest.report.figures import COLOURS, GREY, add_legend, clipped, legend_columns, legend_of, new_figure, series_look
from simest.report.page import Page
from simest.report.page_tables import COUNTS, Row, shown
from simest.report.sections.findings import percent
from simest.report.sections.scenario_layout import Layout

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_ANSWERS, MAX_CURVE_SETS = 4, 2_000
_TITLES = {frozenset([TYPE_I]): "Type I error", frozenset([POWER, TYPE_I]): "Power and type I error"}
_METHODS = {"simulation": "direct simulation", "parametric": "parametric estimation", "mapped": "mapped power"}


def add_power(page: Page, layout: Layout, lead: bool) -> None:
    """Add how often each criterion and test passes, and the size that gives the power asked."""
    results, settings = layout.results, layout.results.settings
    if not (settings.criteria or settings.tests):
        return
    whole = results.power() if layout.fits_csv(len(settings.criteria) + len(settings.tests)) else None
    rows = layout.rows(results.power, whole)
    page.section(
        _TITLES.get(frozenset(rows["measure"]), "Power"),
        "A trial whose fit is not kept, or lacks a standard error that is needed, does not pass. "
        + layout.intervals * bool(settings.criteria),
    )
    page.csv(*(("power", whole) if whole is not None else ("power_by_factor", rows)))
    size = (results.validity.size or "N").removeprefix("factor_")
    sets = layout.scenarios / layout.levels.get(f"factor_{size}", 1)
    curves = [own for own in results.sizings if len(own.curve.sizes) > 1] if sets <= MAX_CURVE_SETS else []
    for k, name in enumerate((*settings.criteria, *settings.tests)):
        own, rates = [sizing for sizing in curves if sizing.outcome == name], rows[rows["outcome"] == name]
        page.text(_definition(layout, name))
        powers, errors = (
            rates[rates["measure"] == measure].sort_values("model", kind="stable") for measure in (POWER, TYPE_I)
        )
        if lead and k < MAX_ANSWERS and len(powers):
            _answer_size(page, layout, name, own, size) if own else _answer_power(page, layout, name, powers)
        if lead and k < MAX_ANSWERS and len(errors):
            _answer_type_i(page, layout, name, errors)
        if own:
            drawn = own[: len(COLOURS)]
            caption = f"Power to pass {layout.name(name)}{_shared(layout, own)}, with 95% Monte Carlo bands."
            caption += " The level line is the power asked."
            caption += f" These are the first {len(drawn)} of {len(own)} curves." if len(own) > len(drawn) else ""
            labels = [
                f"{label} (invalid)".strip() if sizing.fault else label
                for sizing, label in zip(drawn, _labels(layout, own), strict=False)
            ]
            figure = _power_figure(drawn, labels, page.labels.with_unit(size), settings.power.target)
            page.figure(figure, caption, f"power_{name}")
        for measure, table in rates.groupby("measure"):
            _add_rates(page, layout, name, str(measure), table)
    if curves:
        sizes = results.sample_size()
        page.csv("sample_size", sizes)
        page.csv("power_curves", results.power_curves())
        sizes = sizes.assign(scenario=layout.labels(sizes), note=sizes["note"].map(layout.worded, na_action="ignore"))
        keys = [key for key in ("outcome", "model", "scenario", "method") if sizes[key].nunique() > 1] or ["outcome"]
        caption = f"{layout.name(size)} for {100 * settings.power.target:g}% power, with its 95% Monte Carlo interval"
        page.table(sizes[[*keys, "size", "size_low", "size_high", "largest", "used", "note"]], caption)
        if sizes[["size", "size_high"]].isna().any(axis=None):
            page.text("A dash is past the largest size that was tried, unless a note gives another cause.")
    if fitted := [sizing for sizing in curves if sizing.noncentrality][:4]:
        page.figure(
            _diagnostic_figure(fitted, [f"{layout.name(own.outcome)} {layout.label(own.factors)}" for own in fitted]),
            "Check of the parametric method: the dOFVs' distribution, less the noncentral chi-square fitted to them. "
            "A line that leaves the band means that its power curve should not be trusted.",
            "noncentrality",
        )


def _add_rates(page: Page, layout: Layout, name: str, measure: str, rates: pd.DataFrame) -> None:
    labels = {"rate": f"{measure} (%)", "rate_of_used": "among used (%)", "dofv": "mean dOFV"}
    labels |= {f"{column}_mcse": f"{label}_mcse" for column, label in labels.items()}
    extra = ["dofv", "dofv_mcse", "cutoff", "negative_dofv"] if name in layout.results.settings.tests else []
    keys = layout.keys if rates["model"].nunique() > 1 else layout.keys[:1]
    table = rates[[*keys, "rate", "rate_mcse", "rate_of_used", "rate_of_used_mcse", "passed", *COUNTS, *extra]]
    caption = f"How often a trial passes {layout.name(name)}" + " where it should not" * (measure == TYPE_I)
    page.table(table.rename(columns=labels), caption)


def add_selections(page: Page, layout: Layout) -> None:
    """Add how often each rule picks each fit."""
    results = layout.results
    if not results.settings.selections:
        return
    whole = results.selections() if layout.fits_csv(1) else None
    rows = layout.rows(results.selections, whole)
    page.section(
        "Model selection",
        "Each rule's chosen fits are also scored below, as a model of their own. Its coverage counts every dataset: a "
        "fit that drops a parameter misses it, unless the effect is truly absent. Its bias and RMSE are those of the "
        "datasets whose chosen fit has a value for the parameter.",
    )
    page.csv(*(("selections", whole) if whole is not None else ("selections_by_factor", rows)))
    page.heat(rows, [layout.heading, "model"], "chosen", "rate", "How often each fit is chosen (%)", 0, -100)


def _definition(layout: Layout, name: str) -> str:
    settings, named = layout.results.settings, layout.name
    if criterion := settings.criteria.get(name):

        def in_words(word: re.Match[str]) -> str:
            prefix, _, rest = word[0].partition("_")
            if prefix == "significant" and rest in settings.tests:
                return f"it passes {named(rest)}"
            if prefix in ("lower", "upper") and rest in layout.results.estimands:
                return f"the {prefix} {100 * criterion.level:g}% limit of {named(rest)}"
            return layout.worded(word[0]) if word[0].isalpha() else named(word[0])

        return f"A trial passes {named(name)} when {re.sub(r'\w+', in_words, criterion.wording)}."
    test = settings.tests[name]
    cutoff = f"the chi-square cut-off at alpha {test.alpha:g}" if test.cutoff is None else f"{test.cutoff:g}"
    if test.calibrate:
        null = ", ".join(f"{named(factor)} is {level}" for factor, level in test.calibrate.items())
        cutoff = f"the value that {100 * test.alpha:g}% of datasets exceed when {null}"
    fits = f"the OFV of {named(test.full)} is below that of {named(test.reduced)}"
    return f"A trial passes {named(name)} when {fits} by more than {cutoff}."


def _labels(layout: Layout, curves: Sequence[Sizing]) -> list[str]:
    """Return what tells each curve from the others."""
    common = _common(curves)
    levels = [{name: level for name, level in own.factors.items() if name not in common} for own in curves]
    words = [
        (layout.label(varied), layout.name(own.model), _METHODS[own.method])
        for own, varied in zip(curves, levels, strict=True)
    ]
    telling = [k for k in range(3) if len({word[k] for word in words}) > 1]
    return [", ".join(word[k] for k in telling) for word in words]


def _common(curves: Sequence[Sizing]) -> Row:
    return {
        name: level for name, level in curves[0].factors.items() if all(own.factors[name] == level for own in curves)
    }


def _shared(layout: Layout, curves: Sequence[Sizing]) -> str:
    """Return the levels that all the curves have, as the end of a phrase."""
    return f" ({text})" if (text := layout.label(_common(curves))) else ""


def _needed(layout: Layout, sizing: Sizing, size: str, target: float) -> str:
    (needed, low, high), curve = sizing.curve.needed(target), sizing.curve
    if sizing.fault:
        return f"no size, as {layout.worded(sizing.fault)}"
    if np.isnan(needed):
        return f"{layout.sized(size, f'over {curve.sizes[-1]:,.12g}')}, where power is {shown(100 * curve.power[-1])}%"
    if needed == curve.sizes[0]:
        return f"{layout.sized(size, f'{needed:,.12g}')} or fewer"
    lower = f"{low:,.12g} or fewer" if low == curve.sizes[0] else f"{low:,.12g}"
    upper = f"over {curve.sizes[-1]:,.12g}" if np.isnan(high) else f"{high:,.12g}"
    return f"{layout.sized(size, f'{needed:,.12g}')} ({lower} to {upper})"


def _answer_size(page: Page, layout: Layout, name: str, curves: Sequence[Sizing], size: str) -> None:
    """Lead with the valid fit that needs the fewest, at the first level of the other factors that has an answer."""
    target, levels = layout.results.settings.power.target, list(dict.fromkeys(layout.label(c.factors) for c in curves))

    def rank(sizing: Sizing) -> tuple[float | str, ...]:
        needed, place = sizing.needed(target)[0], levels.index(layout.label(sizing.factors))
        merit = np.nan_to_num(needed), -sizing.curve.power[-1], sizing.model
        return bool(sizing.fault), bool(np.isnan(needed)), place, list(_METHODS).index(sizing.method), *merit

    best = (ranked := sorted(curves, key=rank))[0]
    labels, found = _labels(layout, ranked), not np.isnan(best.needed(target)[0])
    said = [_needed(layout, own, size, target) for own in ranked]
    notes = [
        layout.worded(own.note)
        if not own.fault and own.note and ("trust" in own.note or own.method == "mapped")
        else ""
        for own in ranked
    ]
    headline = "None: no method is valid" if best.fault else " · ".join(filter(None, [said[0], labels[0]]))
    others = [
        f"For {label or layout.name(best.model)}: {text}. {note}".strip()
        for label, text, note in zip(labels, said, notes, strict=True)
    ][not best.fault :]
    others = others[:5] + ([f"The table below has {len(others) - 5} more."] if len(others) > 5 else [])
    ending = "Ranges are 95% Monte Carlo intervals. " * found + _definition(layout, name)
    topic = f"Size for {100 * target:g}% power to pass {layout.name(name)}{_shared(layout, curves)}"
    page.answer(topic, headline, "\n".join(filter(None, [notes[0], *others, ending])), not found, f"power_{name}")


def _answer_power(page: Page, layout: Layout, name: str, rates: pd.DataFrame) -> None:
    """Lead with the highest power among the methods that the study does not show to be invalid."""
    valid, faults = [], {}
    for row in rates.to_dict(orient="records"):
        if found := [own.text for own in layout.results.validity.faults(name, row["model"], row) if own.is_grave]:
            faults[row["model"]] = f"The fit {layout.name(row['model'])} is left out: {layout.worded(found[-1])}."
        else:
            valid.append(row)
    headline, detail = "None: no method is valid", list(faults.values())[:5]
    if valid:
        best, worst = (pick(valid, key=lambda row: row["rate"]) for pick in (max, min))
        headline = percent(best, "rate") + layout.where(best)
        detail[:0] = [f"That is the highest. The lowest is {percent(worst, 'rate')}{layout.where(worst)}."] * (
            len(valid) > 1
        )
    page.answer(f"Chance to pass {layout.name(name)}", headline, " ".join(detail), alert=not valid)


def _answer_type_i(page: Page, layout: Layout, name: str, rates: pd.DataFrame) -> None:
    high, worst = rates[inflated(rates)], rates.loc[rates["rate"].idxmax()].to_dict()
    rest = rates[~rates["model"].isin(high["model"])]
    detail = f"The highest is {percent(worst, 'rate')}{layout.where(worst)}, where {worst['alpha']:.3g}% is allowed."
    if len(rest):
        whose = f" for {', '.join(map(layout.name, rest['model'].unique()))}" * (len(high) > 0)
        detail += f" Monte Carlo error cannot exclude one as high as {shown(rest['rate_high'].max())}%{whose}."
    if len(high):
        headline = "Too high" + f" for {', '.join(map(layout.name, high['model'].unique()))}" * (
            rates["model"].nunique() > 1
        )
    else:
        headline = "Up to " * (len(rates) > 1) + percent(worst, "rate")
    page.answer(f"Type I error of {layout.name(name)}", headline, detail, alert=len(high) > 0)


def _power_figure(curves: Sequence[Sizing], labels: Sequence[str], size: str, target: float) -> Figure:
    columns = legend_columns(labels, 3)
    figure, axes = new_figure(height=3.1, legend=-(-len(curves) // columns))
    panel = axes[0, 0]
    for k, sizing in enumerate(curves):
        look, colour = series_look(k), COLOURS[k]
        curve, needed = sizing.curve.filled(), sizing.needed(target)[0]
        panel.fill_between(curve.sizes, 100 * curve.low, 100 * curve.high, color=colour, alpha=0.15, linewidth=0)
        panel.plot(curve.sizes, 100 * curve.power, **look | {"marker": ""})
        if sizing.method == "simulation":
            panel.plot(sizing.curve.sizes, 100 * sizing.curve.power, **look | {"linestyle": "none"})
        if needed > curve.sizes[0]:
            panel.plot([needed, needed], [0, 100 * target], ":", color=colour, linewidth=1)
    panel.axhline(100 * target, color=GREY, linewidth=1)
    panel.set(xlabel=size, ylabel="Power (%)", ylim=(0, 102))
    panel.set_yticks(range(0, 101, 20))
    panel.locator_params(axis="x", nbins=10, integer=True, steps=[1, 2, 5, 10])
    add_legend(figure, [label or "Power, with its 95% Monte Carlo band" for label in labels], columns, shapes=True)
    return figure


def _diagnostic_figure(curves: Sequence[Sizing], labels: Sequence[str]) -> Figure:
    figure, axes = new_figure(1, max(len(curves), 2), 1.9, legend=1)
    for panel, sizing, label in zip(axes[0], curves, labels, strict=False):
        if fitted := sizing.noncentrality:
            grid = np.linspace(0, 1, 201)
            panel.axhspan(
                -fitted.allowed, fitted.allowed, color=GREY, alpha=0.2, linewidth=0, label="Allowed by chance"
            )
            panel.plot(
                grid, np.searchsorted(fitted.shares, grid, side="right") / len(fitted.shares) - grid, label="The dOFVs"
            )
            panel.set(title=clipped(label, 100 // len(axes[0])), xlabel="Fitted CDF")
    for panel in axes[0, len(curves) :]:
        panel.remove()
    axes[0, 0].set_ylabel("Empirical less fitted")
    legend_of(figure)
    return figure
