"""Puts the page of one fit together."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from simest.errors import SimestError
from simest.fit_table import HIGH_SHRINKAGE, fit_table
from simest.methods import METHODS
from simest.report.figures import style
from simest.report.fit_page.effects import MAX_PANELS, Effects, labels_of
from simest.report.fit_page.mixture import add_mixture
from simest.report.fit_page.observations import Observations
from simest.report.page import Page
from simest.report.page_tables import percent_with_error, shown
from simest.report.sections.study_in_words import method_in_words
from simest.store.folder import Folder

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from simest.estimation import Fit

HIGH_RSE = 50  # percent


@dataclass(frozen=True)
class Plot:
    """A figure that is yet to be drawn."""

    name: str
    section: str
    caption: str
    draw: Callable[[], Figure]
    folded: bool = False


def write_fit_page(fit: Fit, path: str | os.PathLike[str], draws: bool = False, files: str | None = None) -> None:
    """Write a Fit's findings, tables and plots as one HTML file. With `draws`, the plots of etas leave out the EBEs.

    Its SVG, PNG and CSV downloads are inside it, or else in the folder beside it that `files` names.
    """
    labels, source = labels_of(fit), Path(fit.data.source).name
    page = Page("Goodness of fit", "" if source == "the data" else source, labels=labels)
    add_fit_facts(page, fit)
    page.warnings += fit.data.notes
    _add_estimates(page, fit)
    add_mixture(page, fit)
    endpoints, effects, section = Observations.of(fit), Effects(fit, draws), ""
    with style():
        for plot in plots(endpoints, effects) if np.isfinite(fit.ofv) else ():
            if plot.section != section:
                page.section(section := plot.section, _effects_text(effects) if plot.name == "etas" else "")
            page.figure(plot.draw(), plot.caption, plot.name, plot.folded)
            if plot.name == "covariates":
                table = effects.relations.assign(covariate=effects.relations["covariate"].map(labels.label))
                page.table(table, "Correlations of etas with covariates", "covariate_correlations", folded=True)
    for own in endpoints if np.isfinite(fit.ofv) else ():
        _answer_npde(page, own, len(endpoints))
    try:
        Path(path).write_bytes(page.render(files))
    except OSError as error:
        raise SimestError(f"{path} cannot be written: {error.strerror}. Choose another place.") from None
    if files:
        Folder(Path(path).parent / files).replace_files(page.files)


def add_fit_facts(page: Page, fit: Fit) -> None:
    """Say how a fit was made, and to what."""
    page.facts["Method"] = f"By {method_in_words(fit.method)}; covariance step: {fit.covariance_status}."
    page.facts["Data"] = f"{fit.n_observations:,} observations of {fit.n_subjects:,} subjects."
    if any(map(page.labels.unit, page.labels.entries)):
        page.facts["Units"] = "Those that the model states. The data are taken to be in them."


def answer_thetas(page: Page, fit: Fit, names: Iterable[str]) -> None:
    """Lead with those of some thetas that have a standard error."""
    halves = {name: 1.96 * fit.standard_errors.get(name, np.nan) for name in names}
    rows = [(name, (x := fit.estimates[name]), x - half, x + half) for name, half in halves.items() if half > 0]
    if rows:
        page.answer_estimates("Estimates (± 1.96 standard errors)", rows, "estimates")


def plots(endpoints: list[Observations], effects: Effects) -> Iterator[Plot]:
    """Yield the plots that suit a fit, in the page's order. NPDE are simulated only once they are reached."""
    for own in endpoints:
        section = ": ".join(filter(None, ["Predictions and residuals", own.name]))
        suffix = _suffix(own, len(endpoints))
        if own.is_hazard:
            if own.columns["DV"].max() == 1:  # there are events, and each has a known time
                caption = "Cox-Snell residuals of the events. With etas in the hazard, shrinkage bends the line."
                yield Plot(f"residuals{suffix}", section, caption, own.event_plot)
            continue
        if own.pairs:
            caption = (
                f"Epsilon shrinkage, 1 - RMS(IWRES), is starred over {HIGH_SHRINKAGE}%, where IPRED flatters the model."
            )
            if own.is_continuous and np.isnan(own.columns["CWRES"]).any():
                caption += " Censored rows have no residual, which biases the rest: judge by the NPDE."
            yield Plot(f"residuals{suffix}", section, f"Observations and residuals. {caption}", own.residual_plot)
        if own.is_continuous:
            count = len(np.unique(own.subject))
            caption = "Each subject's observations and predictions."
            caption += f" These are {len(own.shown)} of {count:,}, evenly from the best fitted to the worst." * (
                count > len(own.shown)
            )
            yield Plot(f"individuals{suffix}", section, caption, own.individual_plot)
            if (own.columns["IPRED"] > 0).mean() > 0.8:
                caption, draw = "The same on a log axis", partial(own.individual_plot, log=True)
                yield Plot(f"individuals{suffix}_log", section, caption, draw, folded=True)
        if np.isfinite(own.npde).any():
            caption = "Normalised prediction distribution errors. They come from simulations, so shrinkage has no part."
            yield Plot(f"npde{suffix}", section, caption, own.npde_plot)
    if effects.varied:
        section, most = "Random effects", f"at most {MAX_PANELS}, the most correlated among the draws"
        yield Plot(
            "etas", section, "Each eta against the normal distribution, with its estimated SD.", effects.normal_plot
        )
        if len(effects.varied) > 1:
            yield Plot("eta_pairs", section, f"Pairs of etas: {most}.", effects.pair_plot)
        if effects.covariates:
            caption = f"Etas against covariates at each subject's first row: {most}."
            yield Plot("covariates", section, caption, effects.covariate_plot)


def _suffix(own: Observations, endpoints: int) -> str:
    return f"_{own.dvid:g}" if endpoints > 1 else ""


def _effects_text(effects: Effects) -> str:
    how = f"{effects.count} each" + ", from its normal approximation" * (not METHODS[effects.fit.method].is_exact)
    return (
        f"Where shrinkage is starred, over {HIGH_SHRINKAGE}%, EBEs can hide a relation or invent one. Draws from each "
        f"subject's conditional distribution ({how}) "
        "keep the model's spread, and shrinkage gives them no false relation. But the higher it is, the more they echo "
        "the model and the fainter a true relation is: test one by its OFV."
    )


def _add_estimates(page: Page, fit: Fit) -> None:
    labels, table = page.labels, fit.parameters
    error = f" ± {fit.ofv_error:.2g}" if fit.ofv_error > 0 else ""
    status = fit.status.capitalize() if fit.is_estimated or not fit.converged else "Not estimated"
    page.answer(
        "Fit",
        f"{status}, with an OFV of {fit.ofv:.3f}{error}",
        labels.worded(fit.message),
        fit.status in ("failed", "singular", "boundary"),
    )
    answer_thetas(page, fit, fit.start_model.thetas)
    if len(known := table["rse"][~table["fixed"]].dropna()):
        worst, value = str(known.idxmax()), percent_with_error(float(f"{known.max():.2g}"), np.nan)[0]
        headline, detail = (
            f"The median RSE is {shown(round(known.median()))}%",
            f"The least precise is {labels.label(worst)}, at {value}%.",
        )
        page.answer("Precision", headline, detail, known.max() > HIGH_RSE, "estimates")
    if shrinkage := {name: value for name, value in fit.shrinkage.items() if np.isfinite(value)}:
        high = [labels.label(name) for name, value in shrinkage.items() if value > HIGH_SHRINKAGE]
        headline = f"Over {HIGH_SHRINKAGE}% in {', '.join(high)}" if high else f"Under {HIGH_SHRINKAGE}% throughout"
        detail = (
            f"The highest is {max(shrinkage.values()):z.0f}%."
            + " Trust NPDE and draws over IPRED and EBEs." * bool(high)
        )
        page.answer("Shrinkage", headline, detail, bool(high), "etas")
    page.section("Estimates", "Variabilities are variances. RSE is the standard error in percent of the estimate.")
    names = {"rse": "RSE (%)", "shrinkage": "shrinkage (%)"}
    frame = table.rename(columns=names).rename_axis("parameter").reset_index()
    frame["fixed"] = frame["fixed"].map({True: "fixed", False: None})
    if not labels.entries.keys().isdisjoint(fit.names):
        frame.insert(1, "name", pd.Series(fit.names))
    page.table(frame.dropna(axis=1, how="all"), "Parameter estimates", "estimates")
    page.listing("As text, with intervals, CVs and ETABAR", fit_table(fit))


def _answer_npde(page: Page, own: Observations, endpoints: int) -> None:
    if (count := len(values := own.npde[np.isfinite(own.npde)])) < 3:
        return
    mean, variance, errors = values.mean(), values.var(ddof=1), (count**-0.5, (2 / (count - 1)) ** 0.5)
    page.answer(
        ": ".join(filter(None, ["NPDE", own.name])),
        f"Mean {mean:z.2f} ± {errors[0]:.2f}, variance {variance:.2f} ± {errors[1]:.2f}",
        "A right model gives 0 and 1, within about twice these standard errors.",
        abs(mean) > 2.5 * errors[0] or abs(variance - 1) > 2.5 * errors[1],
        f"npde{_suffix(own, endpoints)}",
    )
