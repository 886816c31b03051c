"""The lesson of Hui and Lam (2021) for a user's own fit with two classes."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

import simest
from simest.arrays import Floats
from simest.errors import SimestError
from simest.report.page import Page

if TYPE_CHECKING:
    from simest.estimation import Fit

SMALL_DOFV, LARGE_DI = 30, 80  # under the first, the paper finds that a large DI goes with large errors
SECONDS = 3  # for the refits
FEWEST = 20  # refits that give a range


def add_mixture(page: Page, fit: Fit) -> None:
    """Add the mixture's dOFV and DI, and the errors and classification that simulation at its estimates leads to."""
    if not (fit.start_model.has_two_classes and fit.is_estimated and fit.converged):
        return
    try:
        check = simest.check_mixture(fit, seconds=SECONDS)
    except SimestError as error:  # such as a likelihood that cannot be simulated
        page.section("How far to trust the mixture", f"This could not be worked out. {error}")
        return
    index = f", and the disparity index (DI) of {page.labels.label(check.quantity)} is {check.disparity:.0f}%" * bool(
        check.quantity
    )
    headline, count = f"dOFV is {check.dofv:.1f}{index}", len(check.correct)
    detail = f"Expect about {np.median(check.correct):.0f}% of subjects to be in the right class. " if count else ""
    is_weak = not check.dofv >= SMALL_DOFV
    if is_weak:
        detail += "At so small a dOFV, the classes are often less distinct than they are estimated to be"
        detail += ", most of all when DI is this large." if check.disparity >= LARGE_DI else "."
    page.answer("Mixture", headline, detail, is_weak, link="mixture")
    page.section(
        "How far to trust the mixture",
        f"{headline}. dOFV is how much the OFV rises without the mixture, and DI the area under one class's weighted "
        f"density and not the other's. Of {check.attempted} datasets simulated at the estimates, with these subjects, "
        f"doses and times, {count} were refitted to convergence. They take the estimates to be true. Fits tend to "
        "overestimate the disparity, so where dOFV is small the real errors are larger than these.",
    )
    if count < FEWEST:
        page.text("That is too few for a range. For more, call simest.check_mixture(fit), or run simest sse.")
        return
    free = np.flatnonzero(fit.start_model.free)
    rows = [_row(fit.names[k], fit.values[k], check.estimates[:, k]) for k in free]
    rows += [_row("DI (%)", check.disparity, check.disparities)] * bool(check.quantity)
    rows += [
        _row("subjects in the right class (%)", np.nan, check.correct),
        _row("probability given to the class chosen (%)", np.nan, check.confidence),
    ]
    page.table(pd.DataFrame(rows), "What the refits give", "mixture")


def _row(name: str, truth: float, values: Floats) -> dict[str, object]:
    low, median, high = (
        np.quantile(values[np.isfinite(values)], [0.025, 0.5, 0.975]) if np.isfinite(values).any() else [np.nan] * 3
    )
    row = {"quantity": name, "this fit": truth, "median": median, "2.5%": low, "97.5%": high}
    return row | {"median error (%)": 100 * (median / truth - 1) if truth else np.nan}
