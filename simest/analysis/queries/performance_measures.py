"""The performance measures of Morris, White and Crowther (2019), each with its Monte Carlo standard error.

Per kept fit: x is the estimate, t its true value, e = x - t, r = e / t, s the standard error, and h the half-width of
the t interval. Spreads are taken of e, not of x, which is the same for one true value and stays right when the truth
varies by dataset.
Relative measures and rates are in percent.
"""

from collections.abc import Collection, Mapping, Sequence
from string.templatelib import Template
from typing import TYPE_CHECKING, NamedTuple

from simest.analysis.intervals import DF, t_column
from simest.analysis.queries.database import Database
from simest.analysis.queries.groups import Groups
from simest.analysis.queries.sql import DATASET, aliased, among, stacked

if TYPE_CHECKING:
    import pandas as pd

type WithError = tuple[Template, Template]  # SQL for a measure and for its Monte Carlo SE
COUNTS = t"count(*) AS attempted, count(*) FILTER (converged) AS converged"


def mean(value: Template, scale: int = 1) -> WithError:
    """Return SQL for a mean and its Monte Carlo SE."""
    return t"{scale} * avg({value})", t"{scale} * sd({value}) / sqrt(count({value}))"


def rate(event: Template) -> WithError:
    """Return SQL for the percentage of rows where `event` holds, among those where it is known, and its binomial SE."""
    p = t"avg(({event})::INT)"
    return t"100 * {p}", t"100 * sqrt({p} * (1 - {p}) / count({event}))"


def _root_mean(square: Template, scale: int = 1) -> WithError:
    value, error = mean(square)
    return t"{scale} * sqrt({value})", t"CASE WHEN {value} = 0 THEN 0 ELSE {scale / 2} * {error} / sqrt({value}) END"


def _interval_rate(event: Template) -> WithError:
    """A selection that sometimes picks a fit with no covariance step has no rate: the rest would be a biased sample."""
    value, error = (t"CASE WHEN NOT bool_or(unknown) THEN {sql} END" for sql in rate(event))
    return value, error


def listed(measures: Mapping[str, Template | WithError]) -> list[Template]:
    """Return a select list in which a pair becomes NAME and NAME_mcse."""
    columns: dict[str, Template] = {}
    for name, sql in measures.items():
        columns |= {name: sql} if isinstance(sql, Template) else {name: sql[0], f"{name}_mcse": sql[1]}
    return aliased({name: t"finite({sql})" for name, sql in columns.items()})


_N = t"count(x)::DOUBLE"
_SE_RATIO = t"sqrt(avg(s * s)) / sd(e + 0 * s)"
# A chosen fit that does not estimate a parameter asserts a value for it: the one that it holds, or else
# no effect, which is right if the truth is 0, or is 1 and makes no difference.
_COVERS = (
    t"CASE WHEN dropped THEN abs(coalesce(x, rightly::INT * (t = 1)::INT) - t) <= 1e-9 * abs(t) ELSE abs(e) <= h END"
)
_MEASURES: dict[str, Template | WithError] = {
    "truth": t"avg(t)",
    "mean": mean(t"x"),
    "bias": mean(t"e"),
    "relative_bias": mean(t"r", 100),
    "rmse": _root_mean(t"e * e"),
    "relative_rmse": _root_mean(t"r * r", 100),
    "coverage": _interval_rate(_COVERS),
    DF: t"avg(df + 0 * s)",
    "relative_absolute_bias": mean(t"abs(r)", 100),
    "mse": mean(t"e * e"),
    "empirical_se": (t"sd(e)", t"sd(e) / sqrt(2 * greatest(count(e) - 1, 0))"),
    "model_se": _root_mean(t"s * s"),
    "model_se_error": (
        t"100 * ({_SE_RATIO} - 1)",
        t"100 * {_SE_RATIO} * sqrt(covar_samp(s * s, s * s) / (4 * count(s) * avg(s * s) ** 2)"
        t" + 1 / (2 * greatest(count(s) - 1, 0)))",
    ),
    "bias_eliminated_coverage": _interval_rate(t"CASE WHEN dropped THEN {_COVERS} ELSE abs(e - mean_e) <= h END"),
    "rejection": _interval_rate(t"CASE WHEN dropped THEN coalesce(x, 0) != 0 ELSE abs(x) >= h END"),
    "median": t"median(x)",
    "median_relative_error": t"100 * median(r)",
    "sd": t"sd(x)",
    "min": t"min(x)",
    "max": t"max(x)",
    "skewness": t"{_N} / (({_N} - 1) * ({_N} - 2)) * sum((x - mean_x) ** 3) / nullif(sd(x), 0) ** 3",
    "kurtosis": t"({_N} * ({_N} + 1) / ({_N} - 1) * sum((x - mean_x) ** 4) / nullif(sd(x), 0) ** 4"
    t" - 3 * ({_N} - 1) ** 2) / (({_N} - 2) * ({_N} - 3))",
}
_BRIEF = tuple(_MEASURES)[:8]


def estimates(database: Database, name: str, fits: Sequence[str], select: Template, level: float) -> Template:
    """Return a query with x, t, e, r, s and h for one estimand, and the columns in `select`."""
    columns = database.columns("fits")
    true, error = (t"{own:name}" if own in columns else t"NULL::DOUBLE" for own in (f"true_{name}", f"se_{name}"))
    return (
        t"SELECT *, x - t AS e, finite((x - t) / t) AS r, q * s AS h FROM (SELECT {select}, converged, "
        t"CASE WHEN kept THEN {name:name}::DOUBLE END AS x, {true} AS t, {t_column(level):name} AS q, {DF:name} AS df, "
        t"CASE WHEN kept AND {name:name} IS NOT NULL THEN {error} END AS s FROM fits WHERE {among(fits)})"
    )


class Estimand(NamedTuple):
    """`dropped` holds where a selection picked a fit that does not estimate it, and `rightly` where that is true."""

    name: str
    fits: Sequence[str]
    dropped: Template
    rightly: Template


def performance(
    database: Database, estimands: Sequence[Estimand], groups: Groups, level: float, brief: bool
) -> pd.DataFrame:
    """Return the measures of some estimands by group. `brief` keeps to bias, RMSE and coverage, which take one pass."""
    selected = t"chosen IS NOT NULL" if "chosen" in database.columns("fits") else t"false"
    queries = []
    for name, fits, dropped, rightly in estimands:
        unknown = t"kept AND {selected} AND NOT {dropped} AND covariance_status = 'skipped'"
        select = t"{groups.select}, kept AND {dropped} AS dropped, {rightly} AS rightly, {unknown} AS unknown"
        queries.append(estimates(database, name, fits, select, level))
    rows = stacked(queries)
    if not brief:
        centres = t"SELECT item, {groups.keys}, avg(x) AS mean_x, avg(e) AS mean_e FROM r GROUP BY ALL"
        same = t"r.item = c.item AND {groups.same('r', 'c')}"
        rows = t"WITH r AS ({rows}) SELECT r.*, mean_x, mean_e FROM r JOIN ({centres}) c ON {same}"
    measures = {key: _MEASURES[key] for key in (_BRIEF if brief else _MEASURES)}
    return database.frame(
        t"SELECT {groups.keys}, [{[own.name for own in estimands]}][item + 1] AS parameter, {COUNTS}, "
        t"count(x) AS used, count(s) FILTER (NOT dropped) AS with_se, count(*) FILTER (dropped) AS dropped, "
        t"{listed(measures)} FROM ({rows}) GROUP BY item, {groups.keys} ORDER BY item"
    )


def precision_gain(
    database: Database, name: str, fits: Sequence[str], reference: str, groups: Groups, level: float
) -> pd.DataFrame:
    """Return each fit's gain in precision over `reference`, on the datasets where both are kept."""
    own = estimates(database, name, fits, t"{groups.select}, {DATASET}", level)
    other = estimates(database, name, [reference], DATASET, level)
    ratio = t"covar_samp(a, a) / covar_samp(b, b)"
    unexplained = t"greatest(1 - covar_samp(a, b) ** 2 / (covar_samp(a, a) * covar_samp(b, b)), 0)"
    gain = t"100 * ({ratio} - 1)", t"200 * {ratio} * sqrt({unexplained} / greatest(count(a) - 1, 0))"
    return database.frame(
        t"SELECT {groups.keys}, {name} AS parameter, {reference} AS reference, {COUNTS}, "
        t"count(a) AS used, {listed({'precision_gain': gain})} FROM (SELECT {groups.keys}, "
        t"o.converged AND p.converged AS converged, p.e + 0 * o.e AS a, o.e + 0 * p.e AS b "
        t"FROM ({own}) o JOIN ({other}) p USING ({DATASET})) GROUP BY {groups.keys}"
    )


def convergence(database: Database, groups: Groups, stored: Collection[str]) -> pd.DataFrame:
    """Return how the fits ended, and their mean OFV and shrinkage, by group."""
    statuses = aliased(
        {status: t"count(*) FILTER (status = {status})" for status in ("boundary", "singular", "failed")}
    )
    averaged = [name for name in stored if name == "ofv" or name.startswith("shrinkage_")]
    measures = {
        "convergence": rate(t"fits.converged"),
        "covariance_success": rate(t"CASE WHEN covariance_status != 'skipped' THEN covariance_ok END"),
        **{name: mean(t"CASE WHEN kept THEN fits.{name:name} END") for name in averaged},
    }
    return database.frame(
        t"SELECT {groups.select}, {COUNTS}, count(*) FILTER (kept) AS used, {statuses}, {listed(measures)} "
        t"FROM fits GROUP BY ALL"
    )
