"""The report of `study=keizer`: five ways to handle a missing covariate (Keizer and others 2012)."""

from functools import partial

from simest.analysis import Results
from simest.report import Page
from simest.report.papers.claims import note_reduced_run
from simest.report.papers.keizer import accuracy, decisions, exact, stand_ins
from simest.report.papers.keizer.part import Part

FULL = {
    "designs": 14_000,
    "exact": 4_200,
    "information": 9_000,
    "doubled": 1_600,
    "errors": 36_000,
    "structure": 3_600,
    "comedication": 1_800,
    "efavirenz": 700,
    "nevirapine": 700,
}


def add(page: Page, results: Results) -> None:
    """Add the sections of each part that has been run to its end."""
    note_reduced_run(page, results, FULL)
    parts = {name: Part(own) for name, own in results.parts.items() if own.store.progress().complete}
    if designs := parts.get("designs"):
        accuracy.add_random_gaps(page, designs)
        accuracy.add_shares(page, designs)
        accuracy.add_nonrandom_gaps(page, designs, parts.get("information"))
    for name, add_section in (
        ("errors", decisions.add_error_rates),
        ("structure", decisions.add_structure),
        ("information", partial(accuracy.add_information, doubled=parts.get("doubled"))),
        ("comedication", accuracy.add_comedication),
        ("efavirenz", stand_ins.add_efavirenz),
        ("nevirapine", stand_ins.add_nevirapine),
        ("exact", exact.add_exact),
    ):
        if name in parts:
            add_section(page, parts[name])
