"""Print the tables of docs/nonmem-agreement.md. From the checkout: python -m scripts.agreement REFERENCE_FOLDER"""

import argparse
from pathlib import Path

from tests.nonmem_gaps import ESTIMATED, PREDICTED, Comparison, WholeStudy


def print_table(header: str, rows: list[list[object]]) -> None:
    columns = header.split(", ")
    for row in (columns, ["---"] * len(columns), *rows):
        print(f"| {' | '.join(map(str, row))} |")
    print()


def small(gap: float | None) -> str:
    return "-" if gap is None else f"{gap:.0e}"


def case_row(case: Comparison) -> list[object]:
    ofv = case.facts["ofv"]
    errors = f"{max(map(abs, case.error_gaps().values())):.1%}" if case.facts["standard_errors"] else "-"
    return [
        f"`{case.name}`",
        case.facts["method"],
        f"{ofv:.3f}",
        small(abs(case.at_final.ofv - ofv)),
        f"{case.fitted.ofv - ofv:+.4f}",
        case.fitted.status,
        small(case.eta_gap()),
        small(max(case.row_gaps().values(), default=None)),
        errors,
    ]


def study_row(shared: Path, name: str) -> list[object]:
    excess = WholeStudy(shared, name).excess
    counts = [(excess <= 0.01).sum(), (excess <= 0.1).sum(), (excess < -0.1).sum()]
    return [f"`{name}`", len(excess), *counts, f"{excess.max():+.3f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder that holds nonmem/")
    shared = parser.parse_args().folder
    print_table(
        "case, method, NONMEM's OFV, OFV gap, fit, status, ETAs, rows, SEs",
        [case_row(Comparison(shared, name)) for name in ESTIMATED],
    )
    print_table(
        "case, largest gap", [[f"`{name}`", small(Comparison(shared, name).prediction_gap())] for name in PREDICTED]
    )
    print_table(
        "study, datasets, at most 0.01 above, at most 0.1 above, over 0.1 below, worst",
        [study_row(shared, name) for name in ("study_sparse", "study_datasim")],
    )


if __name__ == "__main__":
    main()
