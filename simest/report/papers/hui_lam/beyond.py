"""What the paper leaves open: what its censoring, its single local search and FOCE-I each do to its results."""

from collections.abc import Mapping

import pandas as pd
from scipy.special import chdtri

from simest.analysis import Results
from simest.report import Page
from simest.report.papers.claims import paired
from simest.report.papers.hui_lam import headlines
from simest.report.papers.hui_lam.error_formulas import CLASSIFICATION, CLEARANCE_ERRORS, FIT, RANGES, errors

SEVERAL = "MixSeveral"
LOWER = 0.1  # the fall in OFV that marks another optimum


def kept_by_disparity(results: Results) -> pd.DataFrame:
    """Return the percentage of datasets that are kept, by fifths of the range of the true DI."""
    return results.sql(
        t"SELECT least(floor(true_DI / 20), 4)::INT * 20 AS low, count(*) AS datasets, "
        t"100 * avg(kept::INT) AS kept FROM fits WHERE model = {FIT} AND true_DI >= 0 GROUP BY 1 ORDER BY 1"
    )


def add_censoring(page: Page, databases: Mapping[str, tuple[Results, headlines.Measured, pd.DataFrame]]) -> None:
    """Add the headlines again, over every fit that has an OFV. Each database brings them as kept, and its shares."""
    page.section(
        "What the censoring does",
        "The paper's results over the kept fits, and over all fits that gave an OFV. The two share most datasets, so "
        "their difference is more certain than the two errors suggest.",
    )
    rows = [
        {"result": text} | kept[text].columns("kept") | own.columns("all")
        for name, (results, kept, _) in databases.items()
        for text, own in headlines.measure(name, results.replace(keep="all")).items()
    ]
    page.table(pd.DataFrame(rows), "Kept fits against all fits", "censoring")
    table = pd.concat(shares.assign(database=name) for name, (_, _, shares) in databases.items())
    table["true DI (%)"] = [f"{low} to {low + 20}" for low in table["low"]]
    table["kept_mcse"] = (table["kept"] * (100 - table["kept"]) / table["datasets"]) ** 0.5
    columns = ["database", "true DI (%)", "datasets", "kept", "kept_mcse"]
    page.table(table[columns], "Share kept (%), by true disparity", "kept_by_disparity")


def add_exact(page: Page, results: Results) -> None:
    """Add the errors and the detection rates by FOCE-I and by the exact likelihood, on the same datasets."""
    page.section(
        "By the exact likelihood",
        "A sample of the datasets with a covariate. Errors are means over the datasets whose two mixture fits are both "
        "kept, and rates are over all. What both methods share is about mixtures; a difference is FOCE-I's.",
    )
    results = results.replace(keep_together=[])
    measures = errors("DI", "CVCL", "TVCL1", "TVV", "TVka", "sigma") | {"%CC": CLASSIFICATION["%CC"]}
    columns = [t"{results.formula(formula)} AS {name:name}" for name, formula in measures.items()]
    rows = results.sql(t"SELECT scenario, replicate, model, ofv, kept, {columns} FROM fits")

    def wide(values: pd.Series) -> pd.DataFrame:
        table = rows.assign(value=values).pivot(index=["scenario", "replicate"], columns="model", values="value")
        return table.reindex(columns=list(results.parameters)).astype(float)

    ofv, methods = wide(rows["ofv"]), ("", "Exact")
    sides = {name: wide(rows[name].where(rows["kept"])) for name in measures}
    sides["kept (%)"] = wide(100.0 * rows["kept"])
    pairs = {name: (own[FIT], own[f"{FIT}Exact"]) for name, own in sides.items()}
    approximate, exact = (ofv[f"NoMix{method}"] - ofv[f"Mix{method}"] for method in methods)
    pairs["dOFV"] = approximate, exact
    for how, fit in (("with", "Mix"), ("without", "NoMix")):
        falls = (ofv[f"{fit}NoCov{method}"] - ofv[f"{fit}{method}"] for method in methods)
        approximate, exact = ((100.0 * (fall > chdtri(1, 0.05))).where(fall.notna()) for fall in falls)
        pairs[f"covariate detected at 0.05, {how} the mixture (%)"] = approximate, exact
    page.table(paired(pairs), "The same datasets by both methods", "methods")


def add_starts(page: Page, results: Results) -> None:
    """Add the errors after one search from the truth and after the best of several, on the same datasets."""
    starts = results.spec["fits"][SEVERAL].get("starts", "several")
    page.section(
        "One start against several",
        f"On a sample of the datasets without a covariate, {FIT} is one local search from the truth and {SEVERAL} the "
        f"best of {starts} starts. A bias that came from stopping at a local optimum would shrink with more starts.",
    )
    measures = CLEARANCE_ERRORS | {"%CC": CLASSIFICATION["%CC"]}
    single = {f"single_{k}": {"value": formula, "fit": FIT} for k, formula in enumerate(measures.values())}
    changes = {f"datasets whose OFV falls by over {LOWER} (%)": f"100 * (ofv_Mix - ofv > {LOWER})"}
    changes |= {name: f"{formula} - single_{k}" for k, (name, formula) in enumerate(measures.items())}
    changes["size of the DI error (points)"] = "abs(DI - true_DI) - abs(single_DI - true_DI)"
    single["single_DI"] = {"value": "DI", "fit": FIT}
    sides, changed = [], []
    for name, rule in (("kept", results.settings.keep_text), ("all", "all")):
        own = results.replace(keep=rule, keep_together=[FIT, "NoMix", SEVERAL], quantities=single)
        sides.append(own.stratify(measures, fit=[FIT, SEVERAL]).assign(fits=name))
        changed.append(own.stratify(changes, fit=SEVERAL).assign(fits=name))
    lead = ["fits", "quantity", "attempted", "converged", "used"]
    table = pd.concat(changed)[[*lead, "mean", "mean_mcse"]]
    page.table(table, "Mean change from one start to several, dataset by dataset", "starts_change")
    table = pd.concat(sides)[[*lead[:2], "model", *lead[2:], "median", "median_mcse", *RANGES[2:4]]]
    page.table(table, "Bias and 95% range after each search", "starts")
