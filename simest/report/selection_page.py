"""The page of one stepwise covariate selection."""

from typing import TYPE_CHECKING, Protocol

import pandas as pd

from simest.model.labels import Labels
from simest.report.figures import GREY, clipped, legend_of, new_figure, series_look, style
from simest.report.fit_page.contents import add_fit_facts, answer_thetas
from simest.report.page import Page
from simest.report.page_tables import shown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from simest.estimation import Fit
    from simest.study.covariate_selection.candidates import Relation
    from simest.study.covariate_selection.selection_spec import Scm

MAX_BARS = 30
_COLUMNS = {"dofv": "dOFV", "p": "P value", "form": "form afterwards"}


class Selection(Protocol):
    """What the page needs of the result of `simest.scm`."""

    last_fit: Fit
    settings: Scm
    candidates: list[Relation]
    relations: dict[tuple[str, str], str]
    estimates: dict[str, float]
    standard_errors: dict[str, float]
    notes: list[str]
    base_ofv: float

    @property
    def steps(self) -> pd.DataFrame: ...


def selection_page(selection: Selection) -> str:
    """Return the relations that were selected, their estimates, and every test on the way."""
    fit, spec, relations = selection.last_fit, selection.settings, selection.candidates
    labels, tests = fit.start_model.labels, selection.steps

    def named(parameter: str, covariate: str) -> str:
        return f"{labels.label(covariate)} on {labels.label(parameter)}"

    coefficients = {
        name: {"label": named(own.parameter, own.covariate) + f" ({name})" * (len(names) > 1)}
        for own in relations
        for names in own.coefficients
        for name in names
    }
    page = Page("Stepwise covariate selection", f"{len(tests):,} tests", labels=Labels(coefficients) | labels)
    page.warnings += map(page.labels.worded, selection.notes)
    chosen = [f"{named(*pair)} ({form.replace('_', ' ')})" for pair, form in selection.relations.items()]
    detail = f"The OFV goes from {selection.base_ofv:.3f} to {fit.ofv:.3f}. Relations tried: {len(relations)}."
    page.answer("Selected", "\n".join(chosen) or "No covariate", detail, fit.status != "converged", "tests")
    answer_thetas(page, fit, [name for name in selection.estimates if name in coefficients])
    add_fit_facts(page, fit)
    rules = {"forward": f"added at p < {spec.p_forward:g}", "backward": f"dropped at p > {spec.p_backward:g}"}
    steps = " and then ".join(text for way, text in rules.items() if spec.direction in (way, "both"))
    page.facts["Search"] = f"By likelihood-ratio tests, relations are {steps}, one at a time."
    page.section(
        "The final model",
        "Variabilities are variances. The standard errors take no account of the search, and a weak effect that is "
        "selected tends to be overestimated.",
    )
    rows = [(name, value, selection.standard_errors[name]) for name, value in selection.estimates.items()]
    page.table(pd.DataFrame(rows, columns=["parameter", "estimate", "se"]), "Parameter estimates", "estimates")
    if len(tests):
        tests = tests.assign(relation=list(map(named, tests["parameter"], tests["covariate"], strict=True)))
        tests["outcome"] = (
            tests["direction"].map({"forward": "added", "backward": "dropped"}).where(tests["chosen"], "")
        )
        page.section("The search", "dOFV is the OFV of the smaller model less that of the larger.")
        with style():
            first = tests[tests["step"] == tests["step"].iloc[0]].nlargest(MAX_BARS, "dofv")
            page.figure(_first_step(first), "The first step's tests, the strongest first.", "first_step")
        columns = ["step", "direction", "relation", "form", "ofv", "dofv", "df", "p", "status", "outcome"]
        page.table(tests[columns].rename(columns=_COLUMNS), "Every test", "tests")
    return page.render(None).decode()


def _first_step(tests: pd.DataFrame) -> Figure:
    names = [clipped(f"{name} (p = {shown(p, 2)})", 48) for name, p in zip(tests["relation"], tests["p"], strict=True)]
    figure, axes = new_figure(1, 1, 0.5 + 0.22 * len(names), 0.4 + 0.07 * max(map(len, names), default=0), legend=1)
    panel, tests = axes[0, 0], tests.reset_index()
    panel.hlines(tests.index, 0, tests["dofv"], GREY, linewidth=1)
    for k, (outcome, own) in enumerate(tests.groupby("outcome")):
        look = series_look(k) | {"linestyle": "none", "markersize": 6}
        panel.plot(own["dofv"], own.index, label=str(outcome).capitalize() or "Not changed", **look)
    panel.set_yticks(tests.index, names)
    panel.set(xlabel="dOFV", ylim=(len(names) - 0.4, -0.6))
    legend_of(figure)
    return figure
