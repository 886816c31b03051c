"""Hui and Lam (2021): how well a mixture of two clearances is estimated, and its subjects classified."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import pandas as pd

from simest.analysis import Results
from simest.report import Page
from simest.report.papers.claims import note_reduced_run
from simest.report.papers.hui_lam import (
    beyond,
    detection,
    headlines,
    lookup,
    performance,
    selection,
    standard_errors,
    subjects,
)
from simest.report.papers.hui_lam.error_formulas import DEFAULT, READINGS
from simest.report.papers.hui_lam.examples import add_examples
from simest.report.papers.hui_lam.lookup import LookUp, look_up

__all__ = ["LookUp", "add", "look_up"]
FULL = {
    "plain": 354_294,
    "covariate": 236_196,
    "limit": 1_968,
    "coupled_plain": 11_810,
    "coupled_covariate": 47_240,
    "wide_plain": 5_904,
    "wide_covariate": 11_808,
    "exact": 1_888,
    "starts": 1_770,
}


def add(page: Page, results: Results) -> None:
    """Add the paper's figures, tables and claims, for those parts that have a kept dataset.

    The fits of one large part are in memory at a time.
    """
    note_reduced_run(page, results, FULL)

    def part(name: str) -> Results | None:
        own, needed = results.parts.get(name), t"true" if name == "exact" else t"kept"  # its rates are over all fits
        if own is None or (own.store.progress().stored and own.sql(t"SELECT 1 FROM fits WHERE {needed} LIMIT 1").size):
            return own
        page.warnings.append(f"No dataset of the part '{name}' is kept, so the paper's sections leave it out.")
        return None

    found = {name: database for name in ("covariate", "plain") if (database := _read(name, part))}
    near_limit = headlines.near_limit(found["plain"].results) if "plain" in found else {}
    if found:
        _add_databases(page, dict(reversed(found.items())))
    if limit := part("limit"):
        headlines.claim_limit(page, limit, near_limit)
    for name, add_section in (("exact", beyond.add_exact), ("starts", beyond.add_starts)):
        if own := part(name):
            add_section(page, own)
            own.release()


class _Database(NamedTuple):
    """What the sections need of one of the paper's two databases. The mappings are by reading of the strata."""

    results: Results
    people: subjects.Subjects
    by_disparity: pd.DataFrame
    measured: dict[str, headlines.Measured]
    totals: dict[str, pd.Series]
    datasets: dict[str, pd.DataFrame]  # of those with a covariate


def _read(name: str, part: Callable[[str], Results | None]) -> _Database | None:
    if not (default := part(name)):
        return None
    database = _Database(default, subjects.read(default), beyond.kept_by_disparity(default), {}, {}, {})
    for reading, lead in READINGS.items():
        if own := default if reading == DEFAULT else part(lead + name):
            database.measured[reading] = headlines.measure(name, own)
            database.totals[reading] = headlines.totals(name, own)
            if name == "plain":
                classes = database.people if own is default else subjects.read_classes(own)
                database.measured[reading] |= headlines.patterns(own, classes)
            else:
                database.datasets[reading] = selection.datasets(own)
            if (name, reading) != ("plain", DEFAULT):  # which is the next to be used
                own.release()
    return database


def _add_databases(page: Page, databases: Mapping[str, _Database]) -> None:
    defaults = {name: own.results for name, own in databases.items()}
    rule = next(iter(defaults.values())).settings.keep_text
    headlines.add_databases(page, {name: own.totals for name, own in databases.items()}, rule)
    if plain := databases.get("plain"):
        _add_plain(page, plain.results, plain.people)
    standard_errors.add_standard_errors(page, defaults)
    if covariate := databases.get("covariate"):
        page.section("With a covariate", "The same analyses, of the database with a covariate on clearance.")
        performance.add_unstratified(page, covariate.results, covariate.people, "covariate")
        performance.add_single_factors(page, covariate.results, "covariate")
        detection.add_detection(page, covariate.datasets[DEFAULT])
    for default in defaults.values():
        default.release()
    headlines.add_readings(page, {name: own.measured for name, own in databases.items()})
    for name, own in databases.items():
        trials = detection.gap_trials(own.datasets[DEFAULT]) if own.datasets else {}
        headlines.claim(page, name, own.totals[DEFAULT], own.measured, trials)
    if covariate:
        detection.add_trials(page, covariate.datasets)
    kept = {name: (own.results, own.measured[DEFAULT], own.by_disparity) for name, own in databases.items()}
    beyond.add_censoring(page, kept)


def _add_plain(page: Page, results: Results, people: subjects.Subjects) -> None:
    if results.settings.quantities["DI"].formula({"overlap": 0.25, "MIXP1": 0.3}) == 50:
        lookup.add_form(page, results)
    else:
        page.warnings.append(
            "This store's DI is not the paper's distinct area, 1 - 2 O, so its results by DI cannot be compared with "
            "the paper's, and the look-up is left out. Run the study into a new folder."
        )
    add_examples(page, results, people)
    page.section("All kept datasets", "Estimates against true values, in the database without a covariate.")
    performance.add_unstratified(page, results, people, "plain")
    page.section("By one factor", "The strata are of estimates, which a modeller has, and their cut points are ours.")
    performance.add_by_disparity(page, results, people)
    performance.add_single_factors(page, results, "plain")
    subjects.add_strata(page, people)
    page.section("By several factors")
    performance.add_by_three_factors(page, results, people)
