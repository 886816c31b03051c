"""Experiment 3 and Figures 3 and 4: correlations that EBEs invent or hide, and what conditional draws show."""

import pandas as pd

from simest.analysis import Results
from simest.report import COLOURS, NEGATIVE, POSITIVE, Page, mark_shrinkage, new_figure, scatter
from simest.report.papers.claims import Estimate, claim
from simest.report.papers.savic_karlsson import _series as series

TRUE_CORRELATION = 0.75
EMAX, KA_V, KA_CL, HIDDEN = "EMAX and EC50", "KA and V", "KA and CL", "CL and V"
PAIRS = {
    EMAX: ("emax", "eta_EMAX", "eta_EC50"),
    KA_V: ("absorption", "eta_KA", "eta_V"),
    KA_CL: ("absorption", "eta_KA", "eta_CL"),
    HIDDEN: ("hidden", "eta_CL", "eta_V"),
}
# Two etas that move the prediction the same way share the credit for a residual, so their EBEs rise together.
# EMAX and EC50 act in opposite ways, as do KA and V early on. KA and CL both lower late concentrations.
SIGNS = {EMAX: NEGATIVE, KA_V: NEGATIVE, KA_CL: POSITIVE}
SOURCES = {"truth": "true_", "modes": "", "draws": "draw_"}


def add(page: Page, results: Results) -> None:
    rows = pd.concat([_datasets(results, pair) for pair in PAIRS], ignore_index=True)
    table = series.averaged(rows, ["pair", "remove", "samples"], ["shrinkage", *SOURCES])
    page.section(
        "Correlations are induced and hidden",
        f"CL and V have a true correlation of {TRUE_CORRELATION}, which the model that gives the EBEs lacks. The other "
        "pairs have none. A conditional draw fills in what the data leave open from the model, so draws remove a "
        "correlation that the model rightly lacks, but weaken one that it wrongly lacks.",
    )
    _add_examples(page, results, rows)
    figure, axes = new_figure(2, len(PAIRS), 2.1)
    for panels, pair in zip(axes.T, PAIRS, strict=True):
        for panel, source in zip(panels, ("modes", "draws"), strict=True):
            for (remove, own), colour in zip(table[table["pair"] == pair].groupby("remove"), COLOURS, strict=False):
                series.curve(panel, own, "shrinkage", source, label=remove, color=colour)
            label, truth = "Correlation" if pair == EMAX else "", TRUE_CORRELATION * (pair == HIDDEN)
            series.shrinkage_axis(panel, f"{pair}: {source}", "Mean eta shrinkage (%)", label, truth)
            panel.set_ylim(-1.05, 1.05)
    series.legend(axes[0, 0])
    page.figure(
        series.in_symbols(figure),
        "Figure 4. Correlations by the samples removed, of modes as in the paper, and of draws.",
        "figure4",
    )
    page.table(table, "Correlations of the true etas, the modes and the draws", "correlations", folded=True)
    _add_claims(page, rows, table)


def _datasets(results: Results, pair: str) -> pd.DataFrame:
    case, a, b = PAIRS[pair]
    # In `subjects`, true_ETA is the subject's own value.
    correlations = [t"corr({[prefix + a, prefix + b]:name}) AS {source:name}" for source, prefix in SOURCES.items()]
    return results.sql(
        t"SELECT {series.DATASET}, {pair} AS pair, factor_remove AS remove, factor_KEEP AS samples, "
        t"({f'shrinkage_{a}':name} + {f'shrinkage_{b}':name}) / 2 AS shrinkage, {correlations} "
        t"FROM subjects WHERE kept AND factor_case = {case} GROUP BY ALL"
    )


def _add_examples(page: Page, results: Results, rows: pd.DataFrame) -> None:
    figure, axes = new_figure(2, 5, 1.6, legend=1, gap=0.95)
    for panels, pair in zip(axes, (EMAX, HIDDEN), strict=True):
        own, (_, a, b) = rows[(rows["pair"] == pair) & (rows["remove"] == "earliest")], PAIRS[pair]
        counts = series.spread(own["samples"], 3)
        shown = [("truth", count) for count in counts[:1]] + [("modes", count) for count in counts]
        for panel, (source, count) in zip(panels, shown + [("draws", count) for count in counts[-1:]], strict=False):
            subjects = series.example(results, "subjects", own[own["samples"] == count])
            x, y = (subjects[SOURCES[source] + eta].to_numpy(float) for eta in (a, b))
            scatter(panel, x, y, a, b if source == "truth" else "")
            panel.set(xlim=(-1.1, 1.1), ylim=(-1.1, 1.1), xticks=(-1, 0, 1), yticks=(-1, 0, 1))
            if source == "truth":
                mark_shrinkage(panel, "True etas")
            else:
                shrinkages = (subjects[f"shrinkage_{eta}"].iloc[0] for eta in (a, b))
                mark_shrinkage(panel, f"{source.capitalize()}, {series.samples(count)}", *shrinkages)
    page.figure(
        series.in_symbols(figure),
        "Figure 3. An induced correlation above and a hidden one below, as the earliest samples go.",
        "figure3",
    )


def _add_claims(page: Page, rows: pd.DataFrame, table: pd.DataFrame) -> None:
    for pair, sign in SIGNS.items():
        own = rows[rows["pair"] == pair]
        text = f"3. Induced correlation of {pair} at the fewest random samples (sign derived: the text gives none)"
        series.claim(page, text, sign, series.sparsest(own[own["remove"] == "random"])["modes"])
        for limit in series.VISIBLE:
            onsets = series.onset(own, own["modes"].abs(), limit)
            series.show_onset(page, f"the induced correlation of {pair} reaches {limit}", onsets)
    by_sign = table[table["pair"] == KA_V].dropna(subset="modes").sort_values("modes")
    for name, sign, ends in (("lowest", NEGATIVE, by_sign[:1]), ("highest", POSITIVE, by_sign[-1:])):
        for end in ends.itertuples():
            text = f"3. The sign depends on the design: the {name} correlation of {KA_V}"
            claim(page, text, sign, Estimate(float(end.modes), float(end.modes_mcse)), times=1)
    hidden = rows[rows["pair"] == HIDDEN]
    for remove, own in hidden.groupby("remove"):
        text = f"3. Correlation of {HIDDEN}, fewest less most samples ({remove} removal)"
        change = "One sample at a shared time makes both EBEs functions of one number. With two as the fewest"
        trials = {change: series.change(own[own["samples"] >= 2], "modes")}
        series.claim(page, text, NEGATIVE, series.change(own, "modes"), trials)
    for limit in series.VISIBLE:
        onsets = series.onset(hidden, TRUE_CORRELATION - hidden["modes"], limit)
        series.show_onset(page, f"the correlation of {HIDDEN} has lost {limit}", onsets)
    induced = table[table["pair"] != HIDDEN]
    worst = {source: induced[source].abs().max() for source in ("modes", "draws")}
    page.answer(
        "Modes and draws",
        f"Modes invent correlations of up to {worst['modes']:.2f} in size; draws, up to {worst['draws']:.2f}",
        f"A true {TRUE_CORRELATION} that the model lacks falls as low as "
        f"{table[table['pair'] == HIDDEN]['modes'].min():.2f} in the modes and "
        f"{table[table['pair'] == HIDDEN]['draws'].min():.2f} in the draws.",
    )
