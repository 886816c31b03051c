"""The page of an optimised design: its times on the model's curves, and its predictions against the simulation."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from simest.analysis.design_comparison import OPTIMUM, START, TOLERATED_FAILURES, Comparison
from simest.model.labels import Labels
from simest.report.figures import COLOURS, GREY, add_legend, clipped, new_figure, style
from simest.report.page import Page
from simest.report.page_tables import shown, with_error

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PANELS = 8
WINDOWS = "windows"
_COLOURS = {OPTIMUM: COLOURS[0], START: COLOURS[1]}
_MARKS = {OPTIMUM: "o", START: "s"}
_TINTS = {OPTIMUM: "#b3d5e8", START: "#f2cfb3"}


@dataclass(frozen=True)
class DesignStory:
    """All that the page shows. `files` and `times` are by design: the start, the optimum and its windows."""

    criterion: str
    labels: Labels
    subjects: int
    efficiency: float  # predicted, of the optimum over the start
    window_efficiency: float
    notes: Sequence[str]
    facts: Mapping[str, str]
    arms: Sequence[str]
    files: Mapping[str, str]
    curves: pd.DataFrame
    times: Mapping[str, pd.DataFrame]
    predicted: pd.DataFrame
    further: pd.DataFrame | None
    proof: Comparison | None


def findings(story: DesignStory) -> list[tuple[str, str, str, bool]]:
    """Return the topic, headline and detail of each answer, and whether it is a warning."""
    proof, subjects = story.proof, story.subjects
    if math.isfinite(story.efficiency):
        gain = (f"{story.efficiency:.3g} times as efficient as the start", _saved(subjects, story.efficiency), False)
    else:
        gain = (
            "The start cannot identify the model",
            "The optimum can, so there is nothing to compare it with.",
            False,
        )
    answers = [("Predicted", *gain)]
    if proof is None:
        return [*answers, ("Simulated", "Not simulated", "The prediction can be far off for a sparse design.", True)]
    if math.isfinite(proof.efficiency):
        value, error = with_error(proof.efficiency, proof.efficiency_mcse)
        is_worse = proof.winner == START
        answers += [
            ("Simulated", f"{value} ± {error} times as efficient", _saved(subjects, proof.efficiency), is_worse)
        ]
    off, failing = proof.mispredicted, {k: share for k, share in proof.failures.items() if share > TOLERATED_FAILURES}
    faults = [f"{share:.0%} of the {design}'s fits did not converge." for design, share in failing.items()]
    faults += [
        f"In the {design}, the simulated SE over the predicted is "
        + ", ".join(
            f"{shown(ratio, 2)} for {story.labels.label(name)}"
            for name, ratio in zip(own["parameter"], own["ratio"], strict=True)
        )
        + "."
        for design, own in off.groupby("design", sort=False)
    ]
    if faults:
        answers.append(("The prediction", "It fails here: go by the simulation", " ".join(faults), True))
    else:
        ratios = proof.parameters["ratio"]
        detail = f"The simulated SEs are {shown(ratios.min(), 2)} to {shown(ratios.max(), 2)} times the predicted."
        answers.append(("The prediction", "The simulation does not contradict it", detail, False))
    if proof.winner == START:
        return [
            *answers,
            ("Use", "Keep the starting design", "It did better in simulation, so design.yaml holds it.", True),
        ]
    is_clear = not proof.efficiency - 2 * proof.efficiency_mcse < 1
    detail = "It is in design.yaml." + " The simulation does not tell it from the start." * (not is_clear)
    return [*answers, ("Use", "The optimum", detail, False)]


def _saved(subjects: int, efficiency: float) -> str:
    needed = math.ceil(subjects / max(efficiency, 1e-9) - 1e-6)
    if needed == subjects:
        return f"The optimum needs the same {subjects:,} subjects as the start."
    change = f"saves {subjects - needed:,}" if needed <= subjects else f"costs {needed - subjects:,} more"
    return f"The optimum does with {needed:,} subjects what the start does with {subjects:,}, and so {change}."


def design_page(story: DesignStory) -> Page:
    fits = f" · {story.proof.fits['attempted'].sum():,} fits" if story.proof else ""
    page = Page("The optimised design", f"{story.criterion} · {story.subjects:,} subjects{fits}", labels=story.labels)
    page.warnings += story.notes
    page.facts |= story.facts
    if times := _times_in_words(story):
        page.answer(*times, link="samples")
    for answer in findings(story):
        page.answer(*answer)
    with style():
        page.section("The samples")
        caption = "The median and the middle 90% of the subjects' curves under the optimum, and the samples' times."
        if story.files[WINDOWS] != story.files[OPTIMUM]:
            caption += f" Spread evenly over the bars, they keep {story.window_efficiency:.0%} of the efficiency."
        page.figure(_curves(story), caption, "samples")
        for name, text in story.files.items():
            page.listing(f"{name}.yaml", text[:20_000], folded=name != OPTIMUM)
        _add_precision(page, story)
    if story.further is not None and len(story.further) > 1:
        text = "Each row adds a sample to every list that has a free one, and chooses all times anew. Its subjects "
        page.section("What a further sample buys", f"{text}would then do what {story.subjects:,} do now.")
        page.table(story.further.drop(columns="design"), "By the first-order information", "further_samples")
    return page


def _times_in_words(story: DesignStory) -> tuple[str, str, str] | None:
    """Return the answer that names the times to use, if they are few."""
    chosen = story.proof.winner if story.proof else OPTIMUM
    unit, lines = story.labels.unit("TIME"), dict[str, list[str]]()
    for design in (OPTIMUM, START):
        lists: list[Any] = list(story.times[design].groupby(["arm", "endpoint"])) if design in story.times else []
        for (arm, endpoint), own in lists:
            name = ", ".join([*story.arms[arm : arm + 1], *[f"DVID {endpoint:g}"] * bool(endpoint)])
            times = ", ".join(shown(time, 4) for time in sorted(own["time"]))
            lines.setdefault(design, []).append(f"{name}: " * bool(name) + f"{times} {unit}".strip())
    if not 0 < len(headline := "\n".join(lines.pop(chosen, []))) < 300:
        return None
    detail = "".join(f"The {design} has {'; '.join(own)}." for design, own in lines.items())
    return f"Sampling times of the {chosen}", headline, detail


def _add_precision(page: Page, story: DesignStory) -> None:
    rows = story.proof.parameters if story.proof else story.predicted
    percent = 100 / rows["value"].abs().where(rows["value"] != 0)
    errors = (name for name in ("predicted_se", "empirical_se", "empirical_se_mcse") if name in rows)
    rows = rows.assign(**{name.replace("_se", "_rse"): rows[name] * percent for name in errors})
    text = "Variabilities are variances. Each ± is one Monte Carlo SE."
    page.section("Precision", text)
    caption = "Predicted RSEs (bars)" + " and simulated ones (dots, with 95% Monte Carlo intervals)" * bool(story.proof)
    if rows["predicted_rse"].notna().any():
        page.figure(_precision(rows.dropna(subset="predicted_rse"), story.labels), f"{caption}.", "precision")
    page.csv("standard_errors", rows)
    measures = ("predicted_rse", "empirical_rse", "ratio", "relative_bias", "coverage")
    columns = ["parameter", "design", "value", *(own + end for own in measures for end in ("", "_mcse"))]
    order = rows["parameter"].map({name: k for k, name in enumerate(rows["parameter"].unique())})
    page.table(rows.iloc[order.argsort(kind="stable")].filter(columns), "By parameter", "precision")
    if story.proof:
        page.table(story.proof.fits, "How the fits ended. Those at a boundary count as converged.", "fits")


def _curves(story: DesignStory) -> Figure:
    panels: list[Any] = list(story.curves.groupby(["arm", "endpoint"]))[:MOST_PANELS]
    columns = min(len(panels), 2)
    figure, axes = new_figure(-(-len(panels) // columns), columns, legend=1)
    for spare in axes.flat[len(panels) :]:
        spare.set_visible(False)
    for ((arm, endpoint), curve), panel in zip(panels, axes.flat, strict=False):
        panel.fill_between(curve["time"], curve["low"], curve["high"], color=GREY, alpha=0.18, linewidth=0)
        panel.plot(curve["time"], curve["median"], color="#333b45")
        low, high = panel.get_ylim()
        levels = {OPTIMUM: low - 0.06 * (high - low), START: low - 0.17 * (high - low)}
        for name, all_times in story.times.items():
            times = all_times[(all_times["arm"] == arm) & (all_times["endpoint"] == endpoint)]
            design = OPTIMUM if name == WINDOWS else name
            colour, level = _COLOURS[design], levels[design]
            panel.hlines([level] * len(times), times["low"], times["high"], _TINTS[design], linewidth=6, zorder=1)
            if name == WINDOWS:
                continue
            panel.plot(times["time"], [level] * len(times), _MARKS[design], color=colour)
            if name == OPTIMUM:
                heights = np.interp(times["time"], curve["time"], curve["median"])
                panel.plot(times["time"], heights, "o", color=colour, markersize=6)
            resolution = 0.004 * (curve["time"].max() or 1)
            for _, own in times.groupby((times["time"].diff() > resolution).cumsum()):
                if len(own) > 1:
                    mark = f"\N{MULTIPLICATION SIGN}{len(own)}"
                    panel.annotate(mark, (own["time"].mean(), level), (3, 3), textcoords="offset points", color=colour)
        names = [*story.arms[arm : arm + 1], *[f"DVID {endpoint:g}"] * bool(endpoint)]
        panel.set(title=clipped(", ".join(names), 50), ylim=(low - 0.24 * (high - low), high))
        observed = story.labels.with_unit(story.labels.endpoint(endpoint or None), "Prediction")
        panel.set(xlabel=clipped(story.labels.with_unit("TIME", "Time"), 50), ylabel=clipped(observed, 36))
        panel.set_yticks([tick for tick in panel.get_yticks() if low <= tick <= high])
    add_legend(figure, [name for name in _COLOURS if name in story.times], shapes=True, linestyle="none")
    return figure


def _precision(rows: pd.DataFrame, labels: Labels) -> Figure:
    names = list(rows["parameter"].unique())
    texts = [clipped(labels.label(name), 40) for name in names]
    figure, axes = new_figure(height=0.4 + 0.34 * len(names), left=0.4 + 0.07 * max(map(len, texts)), legend=1)
    panel, designs = axes[0, 0], [name for name in _COLOURS if name in set(rows["design"])]
    for k, design in enumerate(designs):
        own = rows[rows["design"] == design]
        places = np.array([names.index(name) for name in own["parameter"]]) + 0.36 * (k - (len(designs) - 1) / 2)
        panel.barh(places, own["predicted_rse"], 0.33, color=_TINTS[design])
        if "empirical_rse" in own:
            errors = 1.96 * own["empirical_rse_mcse"].astype(float)
            panel.errorbar(
                own["empirical_rse"].astype(float), places, xerr=errors, fmt=_MARKS[design], color=_COLOURS[design]
            )
    panel.set_yticks(range(len(names)), texts)
    panel.set(xlabel="Relative standard error (%)", ylim=(len(names) - 0.5, -0.5))
    if panel.get_xlim()[1] > 30 * rows["predicted_rse"].median():
        panel.set_xscale("log")
    add_legend(figure, designs, shapes=True, linestyle="-")
    return figure
