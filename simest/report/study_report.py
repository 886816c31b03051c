"""Puts a study's report together, and writes it into its store."""

import re
from os import PathLike
from pathlib import Path

import yaml

from simest.analysis import Results, open_results
from simest.analysis.predictive import has_values
from simest.analysis.report_key.name_checks import module_file
from simest.keywords import keywords_of
from simest.report.figures import style
from simest.report.modules import add_module
from simest.report.page import Page
from simest.report.sections.bias_and_coverage import add_accuracy
from simest.report.sections.bias_of_method import add_method_bias
from simest.report.sections.convergence import add_convergence
from simest.report.sections.exposure import add_exposures
from simest.report.sections.power_and_selection import add_power, add_selections
from simest.report.sections.predictive_check import add_vpc
from simest.report.sections.scenario_layout import Layout
from simest.report.sections.sse_bootstrap_vpc import add_bootstrap, add_sse
from simest.report.sections.stepwise_selection import add_stepwise_selection
from simest.report.sections.study_in_words import add_facts
from simest.report.sections.survival_check import add_survival_check
from simest.report.sections.user_statistics import add_statistics
from simest.store import open_store

MAX_LEADING_PARTS = 2  # with more parts than this, their findings on estimation stay out of the top of the page
MAX_LISTING = 50_000


@keywords_of(open_results)
def write_report(
    location: str | PathLike[str], *, modules: str | PathLike[str] | None = None, **settings: object
) -> str:
    """Write `report/index.html` and its CSV files, from the store alone, and return where the page is.

    Keywords update those of the study's `report:` key, as in `keep="converged and covariance_ok"`. A Python file
    that the study names as its `module` is run only from a folder that you give as `modules`.
    """
    results = Results(open_store(location), {}, [settings])
    store, progress = results.store, results.store.progress()
    title = results.settings.title or results.spec.get("title") or re.split(r"[/\\]", str(store.folder).rstrip("/"))[-1]
    page = Page(str(title), f"{progress.stored:,} fits", results.settings.question)
    if not progress.complete:
        page.warnings.append(
            f"This report is partial: {progress.stored:,} of {progress.expected:,} fits are stored. "
            "Run the study again to finish it."
        )
    page.warnings += _notes(results)
    add_results(page, results, modules, "module" in settings)
    _add_record(page, results)
    store.replace_files("report", {**page.files, "index.html": page.render()})
    return store.url("report/index.html")


def add_results(page: Page, results: Results, modules: str | PathLike[str] | None, is_callers: bool) -> None:
    """Add the modules' sections and the standard ones. `is_callers` says that the caller named the module."""
    with style():
        led = set()  # the parts whose answers a module gives
        for name, part in {"": results, **results.parts}.items():
            page.part, page.labels = name, part.labels
            if _add_module(page, part, modules, not name and is_callers):
                led.add(name)
        page.part = ""
        page.add_comparison()
        for name, part in (results.parts or {"": results}).items():
            page.part, page.labels = name, part.labels
            if part.settings.standard:
                _add_standard(page, part, led.isdisjoint(("", name)), len(results.parts) <= MAX_LEADING_PARTS)
            if results.parts:
                part.release()  # before the next part takes its own
    page.part, page.labels = "", results.labels


def _notes(results: Results) -> list[str]:
    """Return the study's notes, then its parts'. One that only some parts have is led by their names."""
    owners: dict[str, list[str]] = {}
    for name, part in results.parts.items():
        for note in (note for note in part.settings.notes if note not in results.settings.notes):
            owners.setdefault(note, []).append(name)
    notes = (note if len(own) == len(results.parts) else f"{', '.join(own)}: {note}" for note, own in owners.items())
    return list(dict.fromkeys([*results.settings.notes, *notes]))


def _add_module(page: Page, results: Results, folder: str | PathLike[str] | None, is_callers: bool) -> bool:
    """Add a module's sections, if there is one to run. A store may be a stranger's, so it alone runs no file."""
    name = results.settings.module
    if not (name and results.store.progress().stored):
        return False
    if name.endswith(".py") and folder is None and not is_callers:
        page.warnings.append(
            f"The study's module {name} was not run. To add its sections, give the study file's folder: "
            "simest report DIR --modules FOLDER."
        )
        return False
    add_module(page, results, name, module_file(results.settings, Path(folder or ""), anywhere=is_callers))
    return True


def _add_standard(page: Page, results: Results, lead: bool, few: bool) -> None:
    """Add the standard sections. They give the page its answers, unless a module does."""
    if not results.store.progress().stored:
        page.section("No results", "No fit is stored yet.")
        return
    layout = Layout(results)
    is_unfitted = set(layout.fits) <= set(results.outline.unfitted)
    if not page.part:
        scenarios = f"{layout.scenarios:,} scenario{'s' * (layout.scenarios != 1)}"
        page.subtitle += f" · {scenarios}"
        if is_unfitted:
            page.subtitle = (
                f"{results.database.run(t'SELECT sum(n_subjects) FROM fits')[0][0] or 0:,} subjects · {scenarios}"
            )
    if results.settings.vpc:
        page.subtitle = page.subtitle if page.part else f"{results.store.progress().stored:,} simulations"
        if has_values(results, results.settings.vpc):
            add_vpc(page, results)
        if results.settings.vpc.events:
            add_survival_check(page, results)
        return
    if results.settings.bootstrap:
        add_bootstrap(page, results)
        add_convergence(page, layout, lead and few)
        return
    if results.settings.sse:
        add_sse(page, results)
    add_exposures(page, layout, lead)
    add_power(page, layout, lead)
    add_selections(page, layout)
    add_stepwise_selection(page, layout)
    add_statistics(page, layout)
    if results.settings.summaries:
        page.section("Stratified summaries", "The counts are of fits, and n is of values.")
    for name, summary in results.settings.summaries.items():
        table = results.distributions(summary)
        page.csv(f"strata_{name}", table)
        page.table(table.filter(regex=r"^(?!q(0\.5|5|25|75|95|99\.5)(_mcse)?$|q[\d.]+_mcse$)"), name)
    if is_unfitted and not results.convergence(by=[])["failed"].any():
        return
    add_accuracy(page, layout, lead and few)
    add_method_bias(page, layout, lead and few)
    add_convergence(page, layout, lead and few)


def _add_record(page: Page, results: Results) -> None:
    versions = ", ".join(f"{name} {version}" for name, version in results.store.manifest.get("versions", {}).items())
    page.section("The study", f"Run with {versions}." if versions else "")
    add_facts(page, results)
    study = _readable({**results.spec, "report": results.settings.document})
    text = yaml.safe_dump(study, sort_keys=False, default_flow_style=None, allow_unicode=True, width=110)
    page.listing("As resolved", text if len(text) <= MAX_LISTING else f"{text[:MAX_LISTING]}\n...")


def _readable(value: object) -> object:
    """Return a spec without the contents of its data files, which may be patients' records."""
    if isinstance(value, dict):
        return {key: _readable(item) for key, item in value.items() if key != "packed"}
    return [_readable(item) for item in value] if isinstance(value, list) else value
