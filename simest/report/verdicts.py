"""One rule for setting a result of ours beside a published one."""

import math
from collections.abc import Sequence
from typing import Literal

Published = float | tuple[float, float]  # a value, or the range in which a claim puts it
Basis = Literal["stated", "assumed", "used"]  # of a result's inputs; `used` if the result itself served to infer one
UNEXPLAINED, CHANCE = "unexplained", "within chance"
FALSE_DISCOVERIES = 0.05
POSITIVE, NEGATIVE = (0.0, math.inf), (-math.inf, 0.0)
SPAN, NEAR = 2.0, 0.1
RULE = (
    "A published value agrees when ours is within 2 combined standard errors of it, after its rounding; is close when "
    "ours is otherwise within 10% of it; and differs if not. A published range or direction agrees when ours lies "
    "inside it by 2 standard errors, differs when outside by as much, and is otherwise undecided. A result with "
    "no spread, such as a rate of 0, cannot differ on that alone. Where the paper gives only words, ours is shown "
    "beside them without a verdict. Of many comparisons some differ by chance: a difference with no cause shown is "
    "within chance unless it passes Benjamini and Hochberg's test at 5% over all of them, and is then unexplained."
)


def verdict(paper: Published | str, ours: float, mcse: float, paper_se: float = 0.0, rounding: float = 0.0) -> str:
    """Return `agrees`, `close`, `differs`, `undecided`, `shown` or `not measured`, by RULE.

    `rounding` is the paper's last printed unit, such as 0.1 for 92.1. An unknown `mcse` (NaN) allows nothing.
    """
    if not math.isfinite(ours):
        return "not measured"
    if isinstance(paper, str):
        return "shown"
    margin = SPAN * math.hypot(mcse if math.isfinite(mcse) else 0.0, paper_se)
    apart = "undecided" if mcse == 0 else "differs"  # replicates that are all alike say nothing of their spread
    if isinstance(paper, tuple):
        inside = min(ours - paper[0], paper[1] - ours) + rounding / 2
        return "agrees" if inside >= margin else apart if inside < -margin else "undecided"
    gap = abs(ours - paper)
    return "agrees" if gap <= margin + rounding / 2 else "close" if gap <= NEAR * abs(paper) else apart


def p_value(paper: Published | str, ours: float, mcse: float, paper_se: float = 0.0, rounding: float = 0.0) -> float:
    """Return the chance that Monte Carlo errors alone give so wide a gap, or NaN if no error is known."""
    error = math.hypot(mcse if math.isfinite(mcse) else 0.0, paper_se)
    if isinstance(paper, str) or not (math.isfinite(ours) and error > 0):
        return math.nan
    low, high = paper if isinstance(paper, tuple) else (paper, paper)
    return math.erfc(max(max(low - ours, ours - high) - rounding / 2, 0) / error / math.sqrt(2))


def discovery_limit(p_values: Sequence[float]) -> float:
    """Return the largest p that stands out among these, by Benjamini and Hochberg's step-up rule, or else 0."""
    known = sorted(p for p in p_values if not math.isnan(p))
    return max((p for rank, p in enumerate(known, 1) if p <= FALSE_DISCOVERIES * rank / len(known)), default=0.0)


def published_text(paper: Published | str) -> str:
    """Return a published value or range as it is shown."""
    if isinstance(paper, str):
        return paper
    if not isinstance(paper, tuple):
        return f"{paper:g}"
    low, high = paper
    return (
        f"at most {high:g}" if math.isinf(low) else f"at least {low:g}" if math.isinf(high) else f"{low:g} to {high:g}"
    )
