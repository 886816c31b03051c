"""The distribution of any quantity within groups, for fits, subjects or observations."""

from collections.abc import Sequence
from string.templatelib import Template
from typing import TYPE_CHECKING

from simest.analysis.queries.database import FIT_NUMBER, Database
from simest.analysis.queries.groups import Groups
from simest.analysis.queries.performance_measures import COUNTS, listed, mean
from simest.analysis.queries.sql import stacked

if TYPE_CHECKING:
    import pandas as pd

QUANTILES = {"median": 0.5, "q0.5": 0.005, "q2.5": 0.025, "q5": 0.05, "q25": 0.25}
QUANTILES |= {"q75": 0.75, "q95": 0.95, "q97.5": 0.975, "q99.5": 0.995}
_ITEM = "#"  # no group can have this name, since it is no formula
PERCENTILES = ("q5", "q25", "median", "q75", "q95")


def distributions(
    database: Database, of: Sequence[tuple[str, Template]], table: str, rows: Template, groups: Groups
) -> pd.DataFrame:
    """Return for each labelled value its counts, mean, SD and quantiles over the kept fits among `rows`.

    Attempted, converged and used count fits, and `n` counts values. Subjects of one dataset share their fit's
    errors, so the mean's SE is that of a ratio of sums over datasets. A quantile's SE is sqrt(p (1 - p) / n) times the
    slope of the quantile function, widened by the same design effect as the mean's.
    """
    values = stacked(
        t"SELECT {groups.select}, {FIT_NUMBER:name} AS fit, converged, CASE WHEN kept THEN {value} END AS v "
        t"FROM {table:name} WHERE {rows}"
        for _, value in of
    )
    keys = t"item, {groups.keys}"
    steps = [min(0.1, min(p, 1 - p) / 2) for p in QUANTILES.values()]
    points = [p + side * step for p, step in zip(QUANTILES.values(), steps, strict=True) for side in (0, -1, 1)]
    spreads = t"sd(v) AS spread, quantile_cont(v, [{points}]) AS q"
    if table == "fits":
        means = t"count(v) AS used, count(v) AS n, {listed({'mean': mean(t'v')})}"
        joined = t"SELECT {keys}, {COUNTS}, {means}, {spreads} FROM ({values}) GROUP BY {keys}"
    else:
        joined = (
            t"SELECT m.*, spread, q FROM ({_means_over_datasets(values, keys)}) m "
            t"JOIN (SELECT {keys}, {spreads} FROM ({values}) GROUP BY ALL) s "
            t"ON m.item = s.item AND {groups.same('m', 's')}"
        )
    unit = t"CASE WHEN spread = 0 THEN 0 ELSE mean_mcse / spread END"
    quantiles = {
        name: (t"q[{3 * k + 1}]", t"(q[{3 * k + 3}] - q[{3 * k + 2}]) * {(p * (1 - p)) ** 0.5 / (2 * step)} * {unit}")
        for k, ((name, p), step) in enumerate(zip(QUANTILES.items(), steps, strict=True))
    }
    frame = database.frame(t"SELECT * EXCLUDE (spread, q), {listed({'sd': t'spread', **quantiles})} FROM ({joined})")
    items = frame.pop("item")
    frame.insert(len(groups.groups), "quantity", items.map(lambda k: of[k][0]))
    frame = groups.label(frame.assign(**{_ITEM: items}))
    return frame.sort_values(_ITEM, kind="stable").drop(columns=_ITEM)


def _means_over_datasets(values: Template, keys: Template) -> Template:
    by_fit = t"SELECT {keys}, bool_and(converged) AS converged, sum(v) AS total, nullif(count(v), 0) AS size"
    ratio = t"(sum(total) / sum(size))"
    residual = (
        t"covar_samp(total, total) - 2 * {ratio} * covar_samp(total, size) + {ratio} ** 2 * covar_samp(size, size)"
    )
    error = t"CASE WHEN count(size) > 1 THEN sqrt(greatest({residual}, 0) / count(size)) / avg(size) END"
    return (
        t"SELECT {keys}, {COUNTS}, count(size) AS used, coalesce(sum(size), 0)::BIGINT AS n, "
        t"{listed({'mean': (ratio, error)})} FROM ({by_fit} FROM ({values}) GROUP BY {keys}, fit) GROUP BY {keys}"
    )
