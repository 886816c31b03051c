"""Hui and Lam (2021): how well a mixture of two clearances is estimated, and its subjects classified."""

from collections.abc import Callable, Mapping
from itertools import product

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
    """Add the paper's figures, tables and claims, for those parts that have a kept dataset."""
    note_reduced_run(page, results, FULL)

    def part(name: str) -> Results | None:
        own, needed = results.parts.get(name), t"true" if name == "exact" else t"kept"  # its rates are over all fits
        if own is None or (own.store.progress().stored and own.sql(t"SELECT 1 FROM fits WHERE {needed} LIMIT 1").size):
            return own
        page.warnings.append(f"No dataset of the part '{name}' is kept, so the paper's sections leave it out.")
        return None

    defaults = {name: own for name in ("plain", "covariate") if (own := part(name))}
    if defaults:
        _add_databases(page, defaults, part)
    if limit := part("limit"):
        headlines.claim_limit(page, limit, defaults.get("plain"))
        limit.release()
    for name, add_section in (("exact", beyond.add_exact), ("starts", beyond.add_starts)):
        if own := part(name):
            add_section(page, own)
            own.release()


def _add_databases(page: Page, defaults: Mapping[str, Results], part: Callable[[str], Results | None]) -> None:
    measured: dict[str, dict[str, headlines.Measured]] = {name: {} for name in defaults}
    totals: dict[str, dict[str, pd.Series]] = {name: {} for name in defaults}
    datasets, people = {}, {name: subjects.read(own) for name, own in defaults.items()}
    for (name, default), (reading, lead) in product(defaults.items(), READINGS.items()):
        if own := default if reading == DEFAULT else part(lead + name):
            measured[name][reading], totals[name][reading] = headlines.measure(name, own), headlines.totals(name, own)
            if name == "plain":
                classes = people[name] if own is default else subjects.read_classes(own)
                measured[name][reading] |= headlines.patterns(own, classes)
            else:
                datasets[reading] = selection.datasets(own)
            if own is not default:
                own.release()
    headlines.add_databases(page, totals, next(iter(defaults.values())).settings.keep_text)
    if plain := defaults.get("plain"):
        _add_plain(page, plain, people["plain"])
    if covariate := defaults.get("covariate"):
        page.section("With a covariate", "The same analyses, of the database with a covariate on clearance.")
        performance.add_unstratified(page, covariate, people["covariate"], "covariate")
        performance.add_single_factors(page, covariate, "covariate")
        detection.add_detection(page, datasets[DEFAULT])
    standard_errors.add_standard_errors(page, defaults)
    headlines.add_readings(page, measured)
    for name, own in defaults.items():
        headlines.claim(page, name, own, measured[name], detection.gap_trials(datasets[DEFAULT]) if datasets else {})
    if datasets:
        detection.add_trials(page, datasets)
    beyond.add_censoring(page, defaults, {name: readings[DEFAULT] for name, readings in measured.items()})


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
