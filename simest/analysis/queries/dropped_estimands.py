"""Where a selection leaves a parameter out."""

from string.templatelib import Template

from simest.analysis.queries.database import Database
from simest.analysis.queries.null_scenarios import reduced_is_true
from simest.analysis.queries.sql import any_of
from simest.analysis.report_key.name_checks import Names
from simest.analysis.report_key.settings import Settings
from simest.analysis.study_outline import Outline
from simest.study.covariate_selection.selected_fit import INCLUDED


def dropped_where(
    database: Database, settings: Settings, known: Names, study: Outline, name: str
) -> tuple[Template, Template]:
    """Return where a selection has passed over the fits that estimate `name`, and where it was right to."""
    declared, fixed, dropped, rightly = known.parameters, study.fixed, [], []
    for selection in settings.selections if f"se_{name}" in known.own["fits"] else ():
        fits = settings.candidates(selection)
        if giving := [fit for fit in fits if name in declared[fit] and name not in fixed[fit]]:
            dropped.append(t"model = {selection} AND (chosen NOT IN ({giving}) OR {name:name} IS NULL)")
            rightly += [
                t"chosen = {fit} AND scenario IN ({reduced_is_true(database, full, fit, study)})"
                for fit in fits
                for full in giving
                if name not in declared[fit]
            ]
    if relation := study.coefficients.get(name):  # a stepwise selection stores 0 for what it leaves out
        dropped.append(t"{INCLUDED + relation:name} IS NOT NULL AND {name:name} = 0")
    return any_of(dropped), any_of(rightly)
