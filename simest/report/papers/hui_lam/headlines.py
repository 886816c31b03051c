"""The results that the paper states in its text, and the findings at the top of the page."""

from collections.abc import Mapping
from functools import cache, partial
from math import hypot
from typing import NamedTuple

import pandas as pd

from simest.analysis import Results
from simest.report import NEGATIVE, POSITIVE, Basis, Page, Published, published_text, verdict
from simest.report.papers import claims
from simest.report.papers.claims import Estimate
from simest.report.papers.hui_lam.detection import detected
from simest.report.papers.hui_lam.error_formulas import (
    CHANGES,
    DEFAULT,
    DI_CUTS,
    DOFV_CUTS,
    FEWEST_DRAWN,
    FIT,
    SMALL_DOFV_LARGE_DI,
    error,
    overall,
    stratified,
)
from simest.report.papers.hui_lam.selection import ALL_FOUR
from simest.report.papers.hui_lam.subjects import Classes


class Headline(NamedTuple):
    """A statistic of a formula, over the kept datasets that meet `where`."""

    formula: str
    statistic: str
    where: str | None
    paper: Published
    link: str
    rounding: float = 0.0
    basis: Basis = "assumed"


type Measured = dict[str, Estimate]
_CORNER, _THETA = "at small dOFV and large DI (%)", "ln_theta_COV - ln_theta_COV_NoMix"
_WELL_CLASSIFIED, _DISPARITY = "Datasets with %CC of 80 or more (%)", "Median DI error (points)"
_WITH, _WITHOUT = (f"Covariate detected at 0.05, {how} the mixture (%)" for how in ("with", "without"))
_OVERCONFIDENT = "Pmix is overconfident: probability of the class chosen less the share correct (points)"
_WORST = {
    f"Errors are worst at small dOFV and large DI: median |{name} error| there, less the worst elsewhere (%)": name
    for name in ("TVCL1", "TVCL2", "CVCL")
}
MEAN_GAP = "ln theta_COV, Mix less NoMix: mean"
_TABLE = "table_1_0.05"
HEADLINES = {
    "plain": {
        _DISPARITY: Headline(error("DI"), "median", None, POSITIVE, "figure_3"),
        "Median CVCL error where true CVCL is over 45% (%)": Headline(
            error("CVCL"), "median", "true_CVCL > 0.45", -12, "figure_3", 1
        ),
        _WELL_CLASSIFIED: Headline("100 * (correctly_classified >= 80)", "mean", None, 80, "figure_3", 1),
        **{
            f"{name} error at estimated DI over 95%, percentile {end[1:]} (%)": Headline(
                error(name), end, "DI > 95", at, "figure_4", 1
            )
            for name, ends in (("TVCL1", (-49, 17)), ("TVCL2", (-16, 36)))
            for end, at in zip(("q2.5", "q97.5"), ends, strict=True)
        },
        **{
            f"Median {name} error {_CORNER}": Headline(error(name), "median", SMALL_DOFV_LARGE_DI, sign, "figure_5")
            for name, sign in (("TVCL1", NEGATIVE), ("TVCL2", POSITIVE), ("CVCL", NEGATIVE))
        },
    },
    "covariate": {
        _WITH: Headline(detected("with", 0.05), "mean", ALL_FOUR, 92.1, _TABLE, 0.1, "used"),
        _WITHOUT: Headline(detected("without", 0.05), "mean", ALL_FOUR, 89.4, _TABLE, 0.1, "used"),
        "Omitting the mixture lowers detection at 0.001: change (points)": Headline(
            f"{detected('without', 0.001)} - {detected('with', 0.001)}", "mean", ALL_FOUR, NEGATIVE, "table_1_0.001"
        ),
        MEAN_GAP: Headline(_THETA, "mean", ALL_FOUR, -0.006, _TABLE, 0.001),
        "ln theta_COV, Mix less NoMix: percentile 2.5": Headline(_THETA, "q2.5", ALL_FOUR, -0.118, _TABLE, 0.001),
        "ln theta_COV, Mix less NoMix: percentile 97.5": Headline(_THETA, "q97.5", ALL_FOUR, 0.091, _TABLE, 0.001),
    },
}
# Each database's datasets, their subjects, and the percentage kept, as published.
_SIZES = {"plain": (177_147, 18_316_469, 73.0), "covariate": (59_049, 6_097_251, 42.0)}
_KEPT_FOUR_TIMES = 15_571
_PAPERS_KEPT = {"plain": 0.73 * 177_147, "covariate": _KEPT_FOUR_TIMES}
_NONMEMS_LOSS = (
    "unexplained. The share counts the estimator's failures, so it sets NONMEM against simest. No reading of the "
    "strata gives the paper's, and NONMEM's runs cannot be repeated here."
)


def measure(database: str, results: Results) -> Measured:
    """Return each headline of a database."""
    found, rows = {}, cache(partial(overall, results))
    for name, headline in HEADLINES[database].items():
        row = rows(headline.formula, headline.where)
        found[name] = Estimate(row[headline.statistic], row[f"{headline.statistic}_mcse"])
    return found


def patterns(results: Results, people: Classes) -> Measured:
    """Return the two patterns of the plain database that are no single statistic: both are positive in the paper."""
    found = {}
    for text, name in _WORST.items():
        table = stratified(results, f"abs({error(name)})", {"dOFV": DOFV_CUTS, "DI": DI_CUTS})
        table = table[table["n"] >= FEWEST_DRAWN]
        corner = (table["dOFV"].cat.codes == 0) & (table["DI"].cat.codes == 2)
        own, other = (
            table[rows].nlargest(1, "median").sum(numeric_only=True, min_count=1) for rows in (corner, ~corner)
        )
        found[text] = Estimate(own["median"] - other["median"], hypot(own["median_mcse"], other["median_mcse"]))
    row = people.overconfidence.table().iloc[0]
    return found | {_OVERCONFIDENT: Estimate(row["mean"], row["mean_mcse"])}


def _published(database: str, name: str) -> Headline:
    link = "figure_5" if name in _WORST else "figure_3"
    return HEADLINES[database].get(name, Headline("", "", None, POSITIVE, link))


def claim(page: Page, database: str, counts: pd.Series, readings: Mapping[str, Measured], gap_trials: Measured) -> None:
    """Set a database's headlines beside the paper's, and lead the page with the chief ones."""
    ours = readings[DEFAULT]
    times = counts["four" if database == "covariate" else "two"] / _PAPERS_KEPT[database]
    for name, estimate in ours.items():
        own = _published(database, name)
        trials = {CHANGES[reading]: found[name] for reading, found in readings.items() if reading != DEFAULT}
        trials = gap_trials | trials if name == MEAN_GAP else trials
        claims.claim(
            page, name, own.paper, estimate, own.basis, trials=trials, link=own.link, times=times, rounding=own.rounding
        )
    if database == "plain":
        slow, fast, spread = (ours[f"Median {name} error {_CORNER}"] for name in _WORST.values())
        page.answer(
            "Classes that look distinct, but barely lower the OFV",
            f"The slow class's clearance is off by {slow}%, the fast one's by {fast}%, and their CV by {spread}%",
            f"Median errors where dOFV is under {DOFV_CUTS[0]} and the estimated disparity {DI_CUTS[-1]}% or more.",
            link="figure_5",
        )
        detail = "The disparity index (DI) says how distinct the two classes are, from 0 to 100%."
        page.answer("Disparity", f"Its median error is {ours[_DISPARITY]} points", detail, link="figure_3")
    else:
        headline = f"{ours[_WITH]}% with the mixture, and {ours[_WITHOUT]}% without"
        page.answer("Covariate detection at 0.05", headline, "These rates served to infer the strata.", link=_TABLE)


def _median_di_error(results: Results, where: str | None = None) -> Estimate:
    row = overall(results, error("DI"), where)
    return Estimate(row["median"], row["median_mcse"])


def near_limit(plain: Results) -> Measured:
    """Return the error in DI where the true DI is small, as a trial of the paper's limit."""
    change = "Ours is at a true DI of 0, and the paper's lowest bin is not known. Under 20% (part `plain`)"
    return {change: _median_di_error(plain, "true_DI < 20")}


def claim_limit(page: Page, results: Results, trials: Measured) -> None:
    """Set the error in DI where the classes are one and the same beside the paper's limit."""
    text = "Median DI error as true DI approaches 0 (points)"
    claims.claim(page, text, 80, _median_di_error(results), rounding=1, trials=trials, link="figure_3")


def add_readings(page: Page, measured: Mapping[str, Mapping[str, Measured]]) -> None:
    """Add the headlines of each database under every reading of the strata."""
    page.section(
        "Under other readings of the lost strata",
        "The independent and the coupled strata are both fitted to Table 1 at 0.05. In the coupled ones theta_COV is a "
        "power of rCL, which the paper does not describe. The wide ones were assumed, and fitted to nothing.",
    )
    rows = []
    for database, readings in measured.items():
        for name in readings[DEFAULT]:
            own = _published(database, name)
            row: dict[str, object] = {"result": name, "paper": published_text(own.paper)}
            for reading, found in readings.items():
                row |= found[name].columns(reading)
            holds = sum(verdict(own.paper, *found[name]) == "agrees" for found in readings.values())
            rows.append(row | {"direction holds in": f"{holds} of {len(readings)}" * isinstance(own.paper, tuple)})
    page.table(pd.DataFrame(rows), "The paper's results under each reading", "readings")


def totals(database: str, results: Results) -> pd.Series:
    """Return a database's counts of datasets, of those kept, and of subjects."""
    four = t"count(*) FILTER (kept AND {ALL_FOUR:name} = 1)" if database == "covariate" else t"0"
    return results.sql(
        t"SELECT count(*) AS datasets, count(*) FILTER (kept) AS two, {four} AS four, sum(n_subjects) AS subjects, "
        t"avg(n_subjects) AS size, coalesce(sd(n_subjects), 0) AS spread FROM fits WHERE model = {FIT}"
    ).iloc[0]


def _share(counts: pd.Series, column: str) -> Estimate:
    share, count = 100 * counts[column] / counts["datasets"], counts["datasets"]
    return Estimate(share, max((share * (100 - share) / count) ** 0.5, claims.least_error(count)))


def add_databases(page: Page, databases: Mapping[str, Mapping[str, pd.Series]], keep: str) -> None:
    """Add each database's size under each reading, from its `totals`, and how much of it the rule `keep` keeps."""
    page.section(
        "The databases",
        "Hui KH, Lam TN. CPT Pharmacometrics Syst Pharmacol 2021;10:1564, doi 10.1002/psp4.12726. Its supplements "
        "could not be found. The strata of CVCL, rCL and theta_COV are inferred from its Table 1 at 0.05, which "
        "therefore counts as used and not as agreement. The sample times and the other ranges but N's are assumed. "
        "Class 1 has the lower clearance.",
    )
    page.text(
        "TVCL1 and TVCL2 are the classes' typical clearances, rCL their ratio, CVCL the coefficient of variation "
        "within a class, MIXP1 the share of class 1, and theta_COV the factor on clearance per SD of the covariate. "
        "Pmix,1 is a subject's probability of class 1, and %CC the share of subjects classified correctly. Mix and "
        "NoMix are the fits with and without the mixture."
    )
    rows = []
    for name, every in databases.items():
        datasets, subjects, percentage = _SIZES[name]
        count = every[DEFAULT]["datasets"]
        size, times = Estimate(every[DEFAULT]["size"], every[DEFAULT]["spread"] / count**0.5), count / datasets
        text, paper = f"Mean number of subjects, {name} database", round(subjects / datasets, 2)
        claims.claim(page, text, paper, size, "used", times=times, rounding=0.01, link="databases")
        rules = [("both fits", "two", percentage, 1.0)]
        rules += [("all four fits", "four", round(100 * _KEPT_FOUR_TIMES / datasets, 1), 0.1)] * (name == "covariate")
        for rule, column, paper, rounding in rules:
            shares = {reading: _share(counts, column) for reading, counts in every.items()}
            trials = {CHANGES[reading]: own for reading, own in shares.items() if reading != DEFAULT}
            text = f"Datasets kept for {rule}, {name} database (%)"
            claims.claim(
                page,
                text,
                paper,
                shares[DEFAULT],
                trials=trials,
                otherwise=_NONMEMS_LOSS,
                link="databases",
                times=times,
                rounding=rounding,
            )
            rows += [
                {"database": name, "needing": rule, "reading": reading, "datasets": int(every[reading]["datasets"])}
                | share.columns("kept (%)")
                | {"paper (%)": paper}
                for reading, share in shares.items()
            ]
    page.table(pd.DataFrame(rows), f"Datasets, and those whose fits meet the rule '{keep}'", "databases")
