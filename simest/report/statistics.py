"""The section on the user's own per-fit statistics."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from simest.analysis.sql import literal
from simest.report.layout import Layout
from simest.report.page import Page


def add_statistics(page: Page, layout: Layout) -> None:
    """Add each statistic's distribution, and warn of any that raised an exception."""
    results = layout.results
    names = [name for name in _statistics(results.spec) if name in results.names.own["fits"]]
    if not names:
        return
    for name in names:
        mark = literal(f"statistics.{name}: ")
        count, example = results.database.run(
            f"SELECT count(*), min(split_part(split_part(message, {mark}, 2), ' statistics.', 1)) "
            f"FROM stored_fits WHERE contains(message, {mark})"
        )[0]
        if count:
            page.warnings.append(f"The statistic {name} is missing for {count:,} of the fits: {example}")

    def distributions(by: Any = None) -> pd.DataFrame:
        return results.stratify(names, by=results.factors if by is None else by)

    rows = layout.rows(distributions)
    shown = [*layout.keys, "quantity", "attempted", "used", "mean", "mean_mcse", "sd", "median", "q2.5", "q97.5"]
    page.section("Your statistics", "Over the fits that are kept. qP is the Pth percentile.")
    page.table(rows[shown], "Distribution of each statistic", "statistics")


def _statistics(study: Mapping[str, Any]) -> list[str]:
    """Return the names under `statistics`, in the study, its fits and its variants."""
    factors = (entry for entry in (study.get("factors") or {}).values() if isinstance(entry, Mapping))
    inner = [
        *(study.get("fits") or {}).values(),
        *(own for entry in factors for own in entry.get("variants", {}).values()),
    ]
    names = [*(study.get("statistics") or ()), *(name for entry in inner if entry for name in _statistics(entry))]
    return list(dict.fromkeys(names))
