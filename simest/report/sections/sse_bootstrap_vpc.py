"""The sections of a simulation and re-estimation and of a bootstrap."""

import re

import pandas as pd

from simest.analysis import Results
from simest.analysis.fit_messages import causes
from simest.analysis.intervals import wilson
from simest.analysis.psn_files import included_individuals
from simest.analysis.psn_results import bootstrap_results, cutoff_for, ofv_differences, sse_results
from simest.analysis.raw_results import raw_results, scored_fits
from simest.report.figures import COLOURS, GREY, clipped, legend_of, panel_grid
from simest.report.page import Page
from simest.report.page_tables import csv_bytes, shown
from simest.report.sections.findings import FAILURE_LIMIT

MAX_PANELS = 24
MAX_ALTERNATIVES = 6  # among the answers


def add_sse(page: Page, results: Results) -> None:
    assert results.settings.sse
    table, changes = sse_results(results), ofv_differences(results)
    centre = "Each dataset has its own truth" if results.spec.get("truth_from") else ""
    page.section(
        "Simulation and re-estimation",
        f"{centre or f'The truth is {results.settings.sse.values}'}. Estimates meet it by name. Each ± is one Monte "
        "Carlo standard error. sse_results.csv has every statistic.",
    )
    brief = ["model", "parameter", "used", "truth", "mean", "median", "sd", "relative_bias", "rse", "relative_rmse"]
    page.table(table[brief].rename(columns={"rse": "relative_bias_mcse"}), "Estimates against the truth")
    page.csv("sse_results", table)
    _add_raw_results(page, results)
    if len(changes):
        _answer_tests(page, changes)
        page.text(
            "dOFV is the OFV of the reference less that of the alternative. The percentage of datasets in which the "
            "larger model wins by more than the cut-off is a type I error if the smaller model is true, and otherwise "
            "a power. Between models of one size both directions are given. The cut-offs after 0 are those of a 5% "
            "test with 1 to 4 degrees of freedom."
        )
        if unlike := ", ".join(changes["alternative"][changes["unlike_data"] > 0].unique()):
            page.warnings.append(f"{unlike} and the reference saw different observations: OFVs cannot be compared.")
        page.table(changes, "Differences in OFV", name="sse_dofv")


def _answer_tests(page: Page, changes: pd.DataFrame) -> None:
    """State each alternative's power or type I error, at the cut-off for the parameters that it adds or drops."""
    for name, own in list(changes.groupby("alternative", sort=False))[:MAX_ALTERNATIVES]:
        df = int(own["df"].iloc[0])
        row = own[own["cutoff"] == cutoff_for(df or 1)].iloc[0].to_dict()
        pair = f"{page.labels.label(str(name))} against {page.labels.label(row['reference'])}"
        if not row["used"] or row["unlike_data"]:
            why = "The two fits saw different observations." if row["used"] else "No dataset has both fits kept."
            page.answer(f"Test of {pair}", "The OFVs cannot be compared", why, alert=True)
            continue
        rule = f"a 5% test with {df} degree{'s' * (df > 1)} of freedom, if the models are nested"
        for measure, topic in {"power": "Power", "type_I_error": "Type I error"}.items():
            if pd.isna(rate := row[measure]):
                continue
            low, high = (float(end.iloc[0]) for end in wilson(pd.Series([rate]), pd.Series([row["used"]])))
            winner = "the larger model" if df else "the reference" if measure == "power" else "the alternative"
            page.answer(
                f"{topic}, {pair}",
                f"{shown(rate)}% ({shown(round(low, 1))} to {shown(round(high, 1))}%)",
                f"In that share of {row['used']:,} datasets, the OFV of {winner} is lower by over {row['cutoff']:g}"
                f"{f': {rule}' if df else ''}. The range is a 95% Monte Carlo interval.",
                alert=measure == "type_I_error" and low > 5,
                link="sse_dofv",
            )


def add_bootstrap(page: Page, results: Results) -> None:
    original = results.settings.bootstrap
    assert original
    table, fits, level = bootstrap_results(results), scored_fits(results), f"{100 * results.settings.level:g}%"
    parameters, kept = table[table["parameter"] != "ofv"], fits[fits["kept"]]
    ratios = (parameters["se"] / parameters["covariance_step_se"]).dropna()
    boundary, detail = int(fits["at_boundary"].sum()), []
    if len(ratios):
        detail += [
            f"Bootstrap SEs are {shown(ratios.min())} to {shown(ratios.max())} times those of the covariance step."
        ]
    if len(widths := ((parameters["upper"] - parameters["lower"]) / parameters["estimate"].abs()).dropna()):
        row = parameters.loc[widths.idxmax()].to_dict()
        limits = f"{shown(row['estimate'])} ({shown(row['lower'])} to {shown(row['upper'])})"
        detail[:0] = [f"The widest {level} interval is that of {page.labels.with_unit(row['parameter'])}: {limits}."]
    if original.status == "boundary":
        detail += ["The fit to the original data ended on a boundary."]
    if boundary:
        effect = (
            "a limit may be the bound itself" if kept["at_boundary"].any() else "leaving them out narrows the limits"
        )
        detail += [f"{page.labels.worded(causes(results.store, ['boundary'])[0].message)} With such fits, {effect}."]
    thetas = {name for fit in results.outline.fits for name in results.outline.estimated(fit, "theta")}
    if len(bounded := parameters[parameters["parameter"].isin(thetas)].dropna(subset=["lower", "upper"])):
        rows = bounded[["parameter", "estimate", "lower", "upper"]].itertuples(index=False)
        page.answer_estimates(f"Estimates, with {level} percentile limits", list(rows), "bootstrap")
    page.answer(
        "Bootstrap",
        f"{len(kept):,} of {len(fits):,} resamples are used" + f"; {boundary:,} ended on a boundary" * (boundary > 0),
        " ".join(detail),
        alert=len(kept) < 0.9 * len(fits) or 100 * boundary > FAILURE_LIMIT * len(fits),
    )
    page.section(
        "Bootstrap",
        f"The estimate is from the original data, and lower and upper are the {level} percentile limits. A limit that "
        "needs more resamples is left empty. bootstrap_results.csv has other percentiles, and normal limits."
        + " BCa limits allow for bias and skewness, and need more resamples."
        * bool(original.accelerations),
    )
    page.table(table.filter(regex=r"^(?!percentile_|normal_|attempted|converged)"), "Estimates and their uncertainty")
    page.csv("bootstrap_results", table)
    first: dict[str, object] = {name[5:]: fits[name].iloc[0] for name in fits if name.startswith("true_")}
    first |= {f"se_{name}": error for name, error in original.standard_errors.items()}
    first |= {"ofv": original.ofv, "converged": True, "at_boundary": original.status == "boundary"}
    first |= {"covariance_ok": bool(original.standard_errors), "covariance_status": "run"}
    _add_raw_results(page, results, first)
    page.files["included_individuals1.csv"] = included_individuals(results)
    if len(kept) > 1 and len(parameters):
        drawn = parameters.head(MAX_PANELS)
        figure, panels = panel_grid(len(drawn), 3, 1.6, gap=0.7)
        for panel, row in zip(panels, drawn.to_dict(orient="records"), strict=False):
            panel.hist(kept[row["parameter"]].astype(float).round(12), bins=30, color=COLOURS[5], label="Resamples")
            panel.axvline(row["estimate"], color=COLOURS[1], label="Original estimate")
            for limit in (row["lower"], row["upper"]):
                panel.axvline(limit, color=GREY, linestyle="--", label=f"{level} limits")
            panel.set(xlabel=clipped(page.labels.with_unit(row["parameter"]), 44), ylabel="Resamples")
        legend_of(figure)
        page.figure(figure, "How each estimate varies over the resamples. Variabilities are variances.", "bootstrap")


def _add_raw_results(page: Page, results: Results, original: dict[str, object] | None = None) -> None:
    table, structure = raw_results(results, original)
    page.files[page.csv("raw_results", table).removesuffix(".csv") + "_structure"] = structure.encode()
    procedure = results.settings.bootstrap or results.settings.sse
    assert procedure
    header, _, body = csv_bytes(raw_results(results, original, procedure.comments)[0]).partition(b"\n")
    page.files["raw_results_psn.csv"] = (
        header + b"\n" + re.sub(rb"(?<=,)(?=[,\n])", b"NA", body)
    )  # PsN skips an empty cell
