"""Figure 6: whether the standard errors describe the real errors."""

from collections.abc import Mapping

import pandas as pd

from simest.analysis import Results
from simest.report import Page
from simest.report.papers.hui_lam import panels
from simest.report.papers.hui_lam.error_formulas import binned, stratified


def _on_log_scale(name: str, relative_se: str = "") -> tuple[str, str]:
    return f"log(true_{name} / {name})", relative_se or f"se_{name} / {name}"


def _of_cv(name: str, eta: str) -> tuple[str, str]:
    return _on_log_scale(name, f"se_{eta} * exp({eta}) / (2 * {name}**2)")  # CV^2 = exp(variance) - 1


# The truth less the estimate, and the SE, both on the scale on which the estimate is taken to be normal.
SCALES = {
    "TVCL1": _on_log_scale("TVCL1"),
    "TVCL2": _on_log_scale("TVCL2"),
    "CVCL": _of_cv("CVCL", "eta_CL"),
    "MIXP1": ("log(true_MIXP1 / (1 - true_MIXP1) * (1 - MIXP1) / MIXP1)", "se_MIXP1 / (MIXP1 * (1 - MIXP1))"),
    "TVV": _on_log_scale("TVV"),
    "CVV": _of_cv("CVV", "eta_V"),
    "TVka": _on_log_scale("TVka"),
    "CVka": _of_cv("CVka", "eta_ka"),
    "sigma": _on_log_scale("sigma", "se_eps / (2 * eps)"),
    "theta_COV": _on_log_scale("theta_COV"),
}


def add_standard_errors(page: Page, databases: Mapping[str, Results]) -> None:
    page.section(
        "Do the standard errors describe the errors?",
        "z is the true value less the estimate, in standard errors, on the logit scale for MIXP1 and the log scale for "
        "the rest. With right standard errors, 95% of z lie within 1.96 of 0 whatever their size.",
    )
    figure, axes = panels.dense_figure(2, 5, 1.6, "z = \N{PLUS-MINUS SIGN}1.96")
    frames = []
    for panel, (name, (gap, se)) in zip(axes.flat, SCALES.items(), strict=True):
        results = databases.get("covariate" if name == "theta_COV" else "plain")
        if name == "theta_COV" and "plain" in databases:
            databases["plain"].release()  # before the other is read
        panel.set_visible(results is not None)
        if results is not None:
            z = f"{gap} / ({se})"
            panels.bands(panel, table := binned(results, z, se, equal_counts=True))
            for limit in (-1.96, 1.96):
                panels.guide(panel, table["x"], limit + 0 * table["x"])
            panel.set_ylim(-10, 10)
            panels.label(
                panel,
                panels.WORDS[name],
                "SE of the logit" if name == "MIXP1" else "relative SE",
                "z (standard errors)",
            )
            frames.append(stratified(results, {name: f"100 * (abs({z}) <= 1.96)"}))
    page.figure(figure, "Figure 6. z against the size of the standard error.", "figure_6")
    table = pd.concat(frames)[["quantity", "attempted", "converged", "used", "mean", "mean_mcse"]]
    table = table.rename(columns={"mean": "coverage", "mean_mcse": "coverage_mcse"})
    page.table(table, "Share of z within 1.96 of 0 (%)", "standard_errors")
