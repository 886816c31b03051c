"""Adds to the stored rows what the settings define: which fits are kept, tests, quantities, selections, criteria."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from simest.analysis.checks import TEST_COLUMNS, Names, has_truth
from simest.analysis.database import FIT_NUMBER, Database, z_value
from simest.analysis.settings import Comparison, Quantity, Selection, Settings, Summary
from simest.analysis.sql import DATASET, among, literal, quoted

WHOLE = '"every fit is stored"'  # false for a dataset of a partial store that lacks a fit which the settings compare


def score_fits(database: Database, settings: Settings, factors: Sequence[str]) -> None:
    """Extend the table `fits`. `factors` are the columns that tell scenarios apart."""
    database.add_column("covariance_ok", "coalesce(covariance_status = 'ok', false)", "BOOLEAN")
    database.add_column("at_boundary", "status = 'boundary'", "BOOLEAN")
    database.add_column("aic", "ofv + 2 * n_parameters")
    database.add_column("bic", "ofv + ln(nullif(n_observations, 0)) * n_parameters")
    keep = database.value(settings.keep, "fits", settings.level)
    database.add_column("kept", f"coalesce({keep} != 0, false) AND ofv IS NOT NULL", "BOOLEAN")
    if together := settings.keep_together:
        database.run(
            f"UPDATE fits SET kept = false FROM (SELECT {DATASET} FROM fits GROUP BY ALL "
            f"HAVING count(*) FILTER (kept AND {among(together)}) < {len(together)}) d "
            "WHERE fits.scenario = d.scenario AND fits.replicate = d.replicate"
        )
    _mark_whole(database, settings)
    for name, test in settings.tests.items():
        _add_test(database, name, test, factors)
    for name, quantity in settings.quantities.items():
        for column, value in _values(database, name, quantity, "fits", settings).items():
            if quantity.fit is None:
                database.add_column(column, value)
            else:
                rows = f"FROM fits WHERE kept AND {among([quantity.fit])}"
                database.add_by_dataset([column], f"SELECT {DATASET}, {value} AS {quoted(column)} {rows}")
    if settings.selections:
        database.add_column("chosen", "NULL", "VARCHAR")
    for name, selection in settings.selections.items():
        _add_selection(database, name, selection, settings.tests)
    for name, criterion in settings.criteria.items():
        value = database.value(criterion.formula, "fits", criterion.level, criterion.log)
        database.add_column(f"pass_{name}", f"CASE WHEN kept AND {among(criterion.fits)} THEN ({value} != 0)::INT END")


def link_tables(database: Database, settings: Settings, known: Names) -> None:
    """Make the views `subjects` and `observations`, in which each row also has the columns of its fit."""
    for table in [table for table in known.own if table != "fits"]:
        borrowed = ", ".join(f"f.{quoted(old)} AS {quoted(new)}" for new, old in known.borrowed(table).items())
        source = "coalesce(f.chosen, f.model)" if settings.selections else "f.model"
        query = (
            f"SELECT t.* REPLACE (f.model AS model), {borrowed}, f.{quoted(FIT_NUMBER)} FROM stored_{table} t "
            f"JOIN fits f ON t.scenario = f.scenario AND t.replicate = f.replicate AND t.model = {source}"
        )
        quantities = settings.subject_quantities if table == "subjects" else {}
        for step, (name, quantity) in enumerate(quantities.items()):
            database.run(f"CREATE OR REPLACE VIEW {(view := f'subjects_{step}')} AS {query}")
            values = _values(database, name, quantity, view, settings)
            listed = ", ".join(f"{value} AS {quoted(column)}" for column, value in values.items())
            query = f"SELECT *, {listed} FROM {view}"
            if quantity.fit is not None:
                other = f"SELECT {DATASET}, ID, {listed} FROM {view} WHERE kept AND {among([quantity.fit])}"
                query = f"SELECT * FROM {view} LEFT JOIN ({other}) USING ({DATASET}, ID)"
        database.run(f"CREATE OR REPLACE VIEW {table} AS {query}")


def narrowest_view(settings: Settings, summary: Summary) -> str:
    """Return a summary's table without the subject quantities after the last that it uses, as each may cost a join."""
    formulas = [*summary.of.values(), *([summary.where] if summary.where else [])]
    used = {name for formula in formulas for name in formula.names} | set(re.findall(r"\w+", " ".join(summary.by)))
    quantities = list(settings.subject_quantities) if summary.table == "subjects" else []
    count = max((k + 1 for k, name in enumerate(quantities) if {name, f"true_{name}"} & used), default=0)
    return summary.table if count == len(quantities) else f"subjects_{count}"


def _values(database: Database, name: str, quantity: Quantity, table: str, settings: Settings) -> dict[str, str]:
    """Return SQL for a quantity, and for its true value where that follows."""
    siblings = settings.quantities if table == "fits" else settings.subject_quantities
    values = {name: database.value(quantity.formula, table, settings.level)}
    if has_truth(quantity, database.columns(table)) and f"true_{name}" not in siblings:
        values[f"true_{name}"] = database.value(quantity.formula, table, settings.level, true=True)
    return values


def _mark_whole(database: Database, settings: Settings) -> None:
    compared = {
        *settings.keep_together,
        *(fit for test in settings.tests.values() for fit in (test.full, test.reduced)),
        *(fit for selection in settings.selections.values() for fit in selection.among),
        *(quantity.fit for quantity in settings.quantities.values() if quantity.fit is not None),
    }
    if compared:
        query = (
            f"SELECT {DATASET}, count(*) FILTER ({among(compared)}) = {len(compared)} AS {WHOLE} FROM fits GROUP BY ALL"
        )
        database.add_by_dataset([WHOLE.strip('"')], query, "BOOLEAN")
    else:
        database.add_column(WHOLE.strip('"'), "true", "BOOLEAN")


def _once_each(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Return `function` applied only to the distinct values of its argument."""
    import numpy as np

    def apply(values: Any) -> Any:
        distinct, index = np.unique(values, return_inverse=True)
        return function(distinct)[index]

    return apply


def _add_test(database: Database, name: str, test: Comparison, factors: Sequence[str]) -> None:
    from scipy.special import chdtrc, chdtri

    df = "f.n_parameters - r.n_parameters" if test.df is None else literal(test.df)
    pairs = (
        f"SELECT {', '.join(f'f.{quoted(column)}' for column in ('scenario', 'replicate', *factors))}, "
        f"r.ofv - f.ofv AS dofv, {df} AS df FROM fits f JOIN fits r USING ({DATASET}) "
        f"WHERE f.model = {literal(test.full)} AND r.model = {literal(test.reduced)} AND f.kept AND r.kept"
    )
    p = database.call(chdtrc, ["df", "greatest(dofv, 0)"])
    low = high = "cutoff"
    if test.calibrate:
        # Each dataset meets the null datasets that share its other factors, so that the cut-off follows N.
        null = {f"factor_{factor}": level for factor, level in test.calibrate.items()}
        is_null = " AND ".join(f"{quoted(column)} = {literal(level)}" for column, level in null.items())
        others = ", ".join(quoted(column) for column in factors if column not in null) or "NULL"
        nulls = f"count(*) FILTER ({is_null}) OVER (PARTITION BY {others}"
        cutoff = f"quantile_disc(dofv, {1 - test.alpha!r}) FILTER ({is_null}) OVER (PARTITION BY {others})"
        p = f"finite({nulls} ORDER BY dofv DESC) / {nulls}))"
        # The order statistics that bound the true quantile with 95% confidence.
        slack = f"{z_value(0.95)!r} * sqrt({test.alpha * (1 - test.alpha)!r} / {nulls}))"
        pairs = f"SELECT *, {slack} AS slack FROM ({pairs})"
        over = f"OVER (PARTITION BY {others})"
        low = f"coalesce(max(dofv) FILTER ({is_null} AND p >= {test.alpha!r} + slack) {over}, 0)"
        high = f"coalesce(min(dofv) FILTER ({is_null} AND p <= {test.alpha!r} - slack) {over}, 'inf'::DOUBLE)"
    elif test.cutoff is not None:
        cutoff = literal(test.cutoff)
    else:
        cutoff = database.call(_once_each(lambda df: chdtri(df, test.alpha)), ["df"])
    columns = [prefix + name for prefix in TEST_COLUMNS]
    values = zip(("dofv", "df", "cutoff", "p", "(dofv > cutoff)::INT", low, high), columns, strict=True)
    database.add_by_dataset(
        columns,
        f"SELECT {DATASET}, {', '.join(f'{value} AS {quoted(column)}' for value, column in values)} "
        f"FROM (SELECT *, {cutoff} AS cutoff, {p} AS p FROM ({pairs}))",
    )


def _add_selection(database: Database, name: str, selection: Selection, tests: Mapping[str, Comparison]) -> None:
    """Copy the row of the fit that each dataset picks, as a fit of its own."""
    if selection.test is None:
        position = f"list_position([{', '.join(map(literal, selection.among))}], model)"
        kept = "kept"
        rows = (
            f"{among(selection.among)} QUALIFY row_number() OVER "
            f"(PARTITION BY {DATASET} ORDER BY kept DESC, {selection.by} NULLS LAST, {position}) = 1"
        )
    else:
        test, significant = tests[selection.test], quoted(f"significant_{selection.test}")
        kept = f"{significant} IS NOT NULL"
        rows = f"model = CASE WHEN {significant} = 1 THEN {literal(test.full)} ELSE {literal(test.reduced)} END"
    database.run(
        f"INSERT INTO fits SELECT * REPLACE ({literal(name)} AS model, model AS chosen, {kept} AS kept) "
        f"FROM fits WHERE {WHOLE} AND {rows}"
    )
