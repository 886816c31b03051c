"""The first-order standard errors of a study's scenarios, for its report and its dry run."""

from contextlib import suppress

import numpy as np

from simest.errors import SimestError
from simest.optimal_design.expected_information import Information, Unidentified, default_method, expected
from simest.study import Scenario, Study
from simest.study.experiment.estimator import Estimator
from simest.study.experiment.experiment_setup import Experiment
from simest.study.random_streams import Streams

MOST_SCENARIOS = 64  # as many as a report lists one by one
MOST_PRINTED = 12
SUBJECTS = 1000  # that are drawn, where the design is random
type Predictions = dict[str, dict[str, dict[str, float]]]  # by scenario, fit and parameter


def predicted_errors(study: Study) -> Predictions:
    """Return them for each fit of the true model to its normal data, as simulated at one truth."""
    predictions: Predictions = {}
    for scenario in map(study.scenario, range(study.scenario_count * (study.scenario_count <= MOST_SCENARIOS))):
        with suppress(SimestError):  # the fits report what is wrong
            if found := _predict(study, scenario):
                information, scope, fits = found
                predictions[scenario.id] = {fit.name: _with_derived(information, fit, scope) for fit in fits}
    return predictions


def preview(study: Study) -> list[str]:
    """Return a line for each of the first scenarios, with its relative standard errors."""
    lines = []
    for scenario in map(study.scenario, range(min(study.scenario_count, MOST_PRINTED))):
        levels = (
            f"{name}={own:g}" if isinstance(own, float) else f"{name}={own}" for name, own in _levels(study, scenario)
        )
        label = f"{text}: " if (text := ", ".join(levels)) else ""
        try:
            if found := _predict(study, scenario):
                lines.append(f"  {label}{found[0].brief()}")
        except Unidentified as error:
            lines.append(f"  {label}{error}")
        except SimestError:  # the trial of some fits, which follows, reports it
            continue
    which = f", in the first {MOST_PRINTED} scenarios" * (study.scenario_count > MOST_PRINTED)
    return [f"Predicted standard errors (first order{which}):", *lines] if lines else []


def _levels(study: Study, scenario: Scenario) -> list[tuple[str, object]]:
    return list(study.describe(scenario).items())


def _predict(study: Study, scenario: Scenario) -> tuple[Information, dict[str, float], list[Estimator]] | None:
    experiment = study.experiment(scenario)[0]
    fits = [fit for fit in experiment.fits.values() if _fits_the_truth(experiment, fit)]
    is_one_truth = not (experiment.uncertainty or any(factor.strata for factor in study.factors.values()))
    is_normal = default_method(experiment.model, experiment.design) == "fo"
    if not (fits and is_one_truth and experiment.simulates and is_normal):
        return None
    numbers = {name: float(own) for name, own in _levels(study, scenario) if isinstance(own, int | float)}
    setting = experiment.setting(numbers, 0, Streams(study.seed))
    information = expected(experiment.model, experiment.design, setting.scope, setting.values, "fo", SUBJECTS)
    return information, setting.scope, fits


def _fits_the_truth(experiment: Experiment, fit: Estimator) -> bool:
    is_same = fit.widest.structure is experiment.model.structure
    return bool(is_same and fit.estimates and not (fit.steps or fit.chain or fit.selection) and fit.model.free.any())


def _with_derived(information: Information, fit: Estimator, scope: dict[str, float]) -> dict[str, float]:
    (derived,) = fit.derived.estimates(information.truth[None], information.padded_covariance[None], [scope])
    errors = {name: float(derived.get(f"se_{name}", np.nan)) for name in fit.derived.names}
    return information.standard_errors | {name: error for name, error in errors.items() if np.isfinite(error)}
