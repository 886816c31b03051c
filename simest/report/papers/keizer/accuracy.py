"""Bias and RMSE: Figures 2 to 6 and Table II."""

from math import hypot

import pandas as pd

from simest.report import NEGATIVE, POSITIVE, Basis, Page, Published
from simest.report.papers.claims import Estimate, claim, mean
from simest.report.papers.keizer.boxes import boxes
from simest.report.papers.keizer.part import METHODS, MIXTURES, Part, correlation, rmse, rmse_ratio

BALANCED = {"balanced_10": "10% missing", "balanced_50": "50% missing"}
CODINGS = {"nonrand_50": "men carry the effect", "nonrand_women_50": "women carry it (not scored)"}
NAMES = {"TVCL": "CL", "EFFECT": "the effect", "TVV": "V"}
_DOUBLED = "MIXconc's p rests on the half with a gap alone: with twice the subjects for MIXconc (part `doubled`)"
BENEATH = "The numbers beneath the boxes are RMSEs."


def add_random_gaps(page: Page, part: Part) -> None:
    page.section(
        "Gaps completely at random",
        "TVCL is the clearance at SEX = 0, and EFFECT multiplies it at SEX = 1. Complete is the fit of the same data "
        "before any value was hidden. Designs are named for their majority and the percentage missing. MIXjoint is "
        "by FOCE-I unless it says Laplace, which the paper used.",
    )
    for number, name in ((2, "TVCL"), (3, "EFFECT")):
        panels = {title: part.errors(name, design=design)[part.methods] for design, title in BALANCED.items()}
        caption = f"Figure {number}. Error in {NAMES[name]}, balanced design. {BENEATH}"
        page.figure(boxes(panels, f"error in {NAMES[name]} (%)"), caption, name=f"figure{number}")
    table = part.accuracy(list(NAMES), design=[*BALANCED, "sparse_10", "sparse_50"])
    page.csv("table2", table)
    page.heat(table, ["parameter", "design"], "method", "RMSE (%)", "Table II. Relative RMSE (%)", 0, 25)
    page.csv("accuracy", part.accuracy())
    table = part.accuracy(["TVCL", "EFFECT"])
    page.heat(table, ["parameter", "design"], "method", "bias (%)", "Relative bias (%) in every design", 0, 10)
    ratios = {}
    for design, title in BALANCED.items():
        for name, label in NAMES.items():
            for method in ("drop", "extra"):
                ratios[design, name, method] = rmse_ratio(part.errors(name, design=design), method, "mixjoint")
                text = f"RMSE of {label} is the same: {METHODS[method]} over MIXjoint, {title}"
                link = "figure3" if name == "EFFECT" else "figure2"
                claim(page, text, 1, ratios[design, name, method], "stated", times=part.times, link=link)
    page.answer(
        "Precision",
        f"With half the values missing, DROP's RMSE for CL is {ratios['balanced_50', 'TVCL', 'drop']:.2f} times "
        "MIXjoint's.",
        f"EXTRA's is {ratios['balanced_50', 'TVCL', 'extra']:.2f} times. Errors are Monte Carlo SEs.",
    )


def add_shares(page: Page, part: Part) -> None:
    page.section(
        "The mixing probability",
        "P_SEX is the probability of SEX = 1, and its true value is the share among all subjects. An estimate at a "
        "bound lies 1e-9 from it, so its logit is about 21: MIXconc's logit errors mostly count those fits.",
    )
    panels = {title: part.by_dataset("P_SEX", design=design)[MIXTURES] for design, title in BALANCED.items()}
    page.figure(
        boxes(panels, "estimated share of men", 0.5),
        f"Figure 4. Estimated probability, balanced design. {BENEATH}",
        "figure4",
    )
    rows = {
        (design, method): _share_row(part, method, design=design)
        for design in map(str, part.results.levels("design"))
        for method in MIXTURES
    }
    table = [{"design": design, "method": METHODS[method]} | _flat(row) for (design, method), row in rows.items()]
    page.table(pd.DataFrame(table), "The mixing probability in every design", "shares", folded=True)
    for design, title in BALANCED.items():
        text = f"MIXjoint's p beats the observed share: ratio of RMSEs less 1, {title}"
        ratio, own = rmse_ratio(panels[title] - 0.5, "mixjoint", "mixobs"), rows[design, "mixconc"]
        claim(page, text, NEGATIVE, Estimate(ratio.value - 1, ratio.mcse), "stated", times=part.times)
        claim(page, f"RMSE of MIXconc's p (0.289 if uniform), {title}", "nearly uniform", own["RMSE"], "stated")
        claim(page, f"MIXconc's p at a bound (%), {title}", "many fits", own["at bound (%)"], "stated")
        for method in MIXTURES[:3]:
            text = f"No correlation of p with the effect: {METHODS[method]}, {title}"
            claim(page, text, 0, rows[design, method]["correlation with EFFECT"], "stated", times=part.times)


def _share_row(part: Part, method: str, **levels: str) -> dict[str, Estimate]:
    def column(name: str) -> pd.Series[float]:
        return part.by_dataset(name, **levels)[method]

    share = column("P_SEX").dropna()
    error, logit = share - column("true_P_SEX"), column("logit_P") - column("true_logit_P")
    return {
        "bias": mean(error),
        "RMSE": rmse(error),
        "logit bias": mean(logit),
        "logit RMSE": rmse(logit),
        "at bound (%)": mean(100.0 * ((share - 0.5).abs() > 0.4999)),
        "correlation with EFFECT": correlation(share, column("EFFECT")),
    }


def _flat(row: dict[str, Estimate]) -> dict[str, float]:
    return {key: value for name, own in row.items() for key, value in own.columns(name).items()}


def add_nonrandom_gaps(page: Page, part: Part, information: Part | None) -> None:
    page.section(
        "Gaps that depend on the value",
        "Men lack the value three times as often as women. The paper codes men as 0, which gives the effect to women, "
        "but names the effect after men. Only if men carry it is MIXobs's bias in CL positive, as the paper has it, "
        "so that coding is inferred, and it alone is scored. The effect is the paper's 1.25.",
    )
    errors = {
        (design, name): part.errors(name, design=design)[part.methods]
        for design in CODINGS
        for name in ("TVCL", "EFFECT")
    }
    panels = {f"Error in {NAMES[name]}: {CODINGS[design]}": own for (design, name), own in errors.items()}
    page.figure(boxes(panels, "error (%)"), f"Figure 5. Non-random gaps. {BENEATH}", "figure5")
    table = part.accuracy(["TVCL", "EFFECT", "P_SEX"], design=list(CODINGS))
    page.table(table, "Non-random gaps", "nonrandom", folded=True)
    ours = _nonrandom(part, "mixjoint_laplace")
    stronger = _nonrandom(information, "mixjoint", setting="effect_2") if information else {}
    for text, paper in _NONRANDOM.items():
        trials = {"With an effect of 2 (part `information`)": stronger[text]} if stronger else {}
        basis: Basis = "used" if text == _BIAS else "assumed"
        rounding = float(text in (_BIAS, _RMSE))
        claim(page, f"NonRand: {text}", paper, ours[text], basis, times=part.times, rounding=rounding, trials=trials)
    if stronger:
        rows = [
            {"result": text} | ours[text].columns("effect 1.25") | stronger[text].columns("effect 2") for text in ours
        ]
        page.table(pd.DataFrame(rows), "Non-random gaps, with the stated effect and a stronger one", "stronger_effect")
    page.answer(
        "Non-random gaps",
        f"MIXobs's bias in CL is {ours[_BIAS]:+.1f}%, and MIXjoint's share of men averages {ours[_SHARE]:.3f}.",
        "The true share is 0.5. The paper gives +10% with an RMSE of 8%, though no RMSE is smaller than its bias.",
    )


_BIAS, _RMSE, _SHARE = "MIXobs's bias in CL (%)", "MIXobs's RMSE for CL (%)", "MIXjoint's mean p, of a true 0.5"
_NONRANDOM: dict[str, Published | str] = {
    _BIAS: 10,
    _RMSE: 8,
    "DROP's bias in CL (%)": "low",
    "EXTRA's bias in CL (%)": "low",
    "bias in CL, MIXconc less MIXobs (points)": NEGATIVE,
    "bias in CL, MIXjoint less MIXobs (points)": NEGATIVE,
    "MIXobs's bias in the effect (%)": 0,
    _SHARE: 0.5,
    "bias of MIXconc's p": POSITIVE,
}


def _nonrandom(part: Part, joint: str, **levels: str) -> dict[str, Estimate]:
    """Return the results in _NONRANDOM, and the SD that the paper may have called an RMSE."""
    clearance, effect = (part.errors(name, design="nonrand_50", **levels) for name in ("TVCL", "EFFECT"))
    shares, observed = part.by_dataset("P_SEX", design="nonrand_50", **levels), clearance["mixobs"]
    values = [mean(observed), rmse(observed), mean(clearance["drop"]), mean(clearance["extra"])]
    values += [mean(clearance[method] - observed) for method in ("mixconc", joint)]
    values += [mean(effect["mixobs"]), mean(shares[joint]), mean(shares["mixconc"] - 0.5)]
    return dict(zip(_NONRANDOM, values, strict=True)) | {"SD of MIXobs's CL (%)": rmse(observed - observed.mean())}


def add_information(page: Page, part: Part, doubled: Part | None) -> None:
    page.section("More and less informative data", "Each setting changes one thing in the main design.")
    page.csv("information", part.accuracy())
    for measure, span in (("bias (%)", 10), ("RMSE (%)", 25)):
        table = part.accuracy(["TVCL", "EFFECT"])
        page.heat(table, ["parameter", "setting", "design"], "method", measure, f"Relative {measure}", 0, span)
    table = [
        {"setting": setting, "design": design, "method": METHODS[method]}
        | _flat(_share_row(part, method, design=design, setting=setting))
        for setting in map(str, part.results.levels("setting"))
        for design in map(str, part.results.levels("design"))
        for method in MIXTURES[:3]
    ]
    page.table(pd.DataFrame(table), "The mixing probability in every setting", "information_shares", folded=True)
    shares = part.errors("P_SEX", design="balanced_50", setting="effect_2")
    text = "Effect of 2: RMSE of p, MIXconc over MIXjoint, 50% missing"
    trials, times = {}, part.times
    if doubled:
        shares, times = doubled.errors("P_SEX", N=100), doubled.times
        own, joint = rmse(doubled.errors("P_SEX", N=200)["mixconc"]), rmse(shares["mixjoint"])
        ratio = own.value / joint.value
        trials[_DOUBLED] = Estimate(ratio, ratio * hypot(own.mcse / own.value, joint.mcse / joint.value))
    claim(page, text, 1, rmse_ratio(shares, "mixconc", "mixjoint"), "stated", times=times, trials=trials)
    clearance = part.errors("TVCL", design="nonrand_50", setting="no_effect")
    text = "No effect, NonRand: MIXobs's bias in CL, less the complete fit's (%)"
    claim(page, text, 0, mean(clearance["mixobs"] - clearance["complete"]), "stated", times=part.times)


def add_comedication(page: Page, part: Part) -> None:
    page.section(
        "A covariate that changes with time",
        "BASELINE is the chance of a gap on an occasion without co-medication. Under MNAR it is three times as high "
        "with it. DROP leaves out the occasion, not the subject.",
    )
    panels = {
        f"{'Random' if mechanism == 'MCAR' else 'Non-random'} gaps, {rate:.0%} at baseline": part.errors(
            "EFFECT", mechanism=mechanism, BASELINE=rate
        )[part.methods]
        for mechanism in part.results.levels("mechanism")
        for rate in part.results.levels("BASELINE")
    }
    figure = boxes(panels, "error in the effect (%)", columns=len(part.results.levels("BASELINE")))
    page.figure(figure, f"Figure 6. Co-medication by occasion. {BENEATH}", "figure6")
    page.csv("comedication", part.accuracy())
    for mechanism in part.results.levels("mechanism"):
        errors = part.errors("EFFECT", mechanism=mechanism, BASELINE=max(part.results.levels("BASELINE")))
        for method in ("drop", "extra"):
            text = f"Co-medication, {mechanism}, most gaps: bias in the effect (%), {METHODS[method]}"
            claim(page, text, "no relevant bias", mean(errors[method]))
