"""The page of a model's likelihood profiles."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from simest.report.figures import COLOURS, GREY, clipped, legend_of, new_figure, style
from simest.report.fit_page.contents import add_fit_facts
from simest.report.page import Page

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from simest.estimation import Fit
    from simest.estimation.profile import Profile

PANELS = 12  # in one figure


def profile_page(
    name: str, fit: Fit, profiles: Sequence[Profile], rows: Sequence[Mapping[str, object]], rise: float
) -> str:
    """`rows` are those of llp_results.csv."""
    labels = fit.start_model.labels
    page = Page(f"Likelihood profiles of {name}", f"Limits where the OFV has risen by {rise:.3g}", labels=labels)
    page.warnings += [labels.worded(own.doubt) for own in profiles if own.doubt]
    limits = [(own.name, own.estimate, own.lower, own.upper) for own in profiles]
    page.answer_estimates(
        f"Estimates, with {100 * math.erf(math.sqrt(rise / 2)):.3g}% profile limits", limits, "profiles"
    )
    add_fit_facts(page, fit)
    page.facts["Profiles"] = "Each parameter is held at a series of values, and the others are estimated anew."
    page.section(
        "Limits",
        "Variabilities are variances. The normal limits are those from the standard errors. The interval ratio is the "
        "way to the upper limit over that to the lower, which is 1 for a parabola.",
    )
    page.table(table := pd.DataFrame(rows), "Profile likelihood limits")
    with style():
        for first in range(0, len(profiles), PANELS):
            drawn = profiles[first : first + PANELS]
            figure, axes = new_figure(math.ceil(len(drawn) / 3), 3, height=1.8, legend=1)
            for panel, own, upper in zip(axes.flat, drawn, table["normal_upper"][first:], strict=False):
                _draw(panel, own, upper - own.estimate, rise)
                panel.set_xlabel(clipped(labels.with_unit(own.name), 36))
            for panel in axes.flat[len(drawn) :]:
                panel.set_visible(False)
            for panel in axes[:, 0]:
                panel.set_ylabel("Rise of the OFV")
            legend_of(figure)
            page.figure(figure, "Each profile, beside the parabola that its standard error implies.", "profiles")
    return page.render(None).decode()


def _draw(panel: Axes, own: Profile, normal_half: float, rise: float) -> None:
    """The signed root of the rise is nearly straight, so the curve is interpolated in that."""
    values, rises = np.transpose([point for point in own.points if point[1] < 3 * rise])
    limits = [limit for limit in (own.lower, own.upper) if math.isfinite(limit)]
    near = abs(values - own.estimate) <= 10 * max((abs(x - own.estimate) for x in limits), default=math.inf)
    values, rises = values[near], rises[near]
    grid, roots = np.linspace(values[0], values[-1], 200), np.sign(values - own.estimate) * np.sqrt(rises.clip(0))
    panel.plot(grid, rise * ((grid - own.estimate) / normal_half) ** 2, color=GREY, linewidth=1, label="From the SE")
    panel.plot(grid, np.interp(grid, values, roots) ** 2, color=COLOURS[0], label="Profile")
    panel.plot(values, rises, "o", color=COLOURS[0], markersize=3)
    panel.axhline(rise, color=GREY, linestyle="--", linewidth=1, label="Cut-off")
    panel.vlines(limits, 0, rise, color=COLOURS[0], linestyle=":", linewidth=1, label="Limits")
    panel.set(ylim=(min(rises.min(), 0) - 0.05 * rise, 1.6 * rise))
