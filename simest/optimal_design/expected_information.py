"""`information`: the standard errors, shrinkage and power that a design can be expected to give."""

import itertools
from functools import cached_property
from pathlib import Path
from statistics import NormalDist

import numpy as np

from simest.arrays import Bools, Floats
from simest.errors import StudyError, suggest
from simest.estimation.input_checks import NO_VARIANCE
from simest.model import Model, ModelSource
from simest.optimal_design.criteria import QUANTITY, quantity
from simest.optimal_design.first_order import first_order, moments
from simest.optimal_design.free_entries import FreeDesign
from simest.optimal_design.linearisation import linearise
from simest.optimal_design.prior_information import prior_information
from simest.optimal_design.weighted_trial import WeightedTrial, affordable, draw_weighted
from simest.study.config.model_registry import Models
from simest.study.config.resolver import Resolver
from simest.study.design.trial_design import Design, Protocol
from simest.study.factor_expressions import Scope

SUBJECTS = {"fo": 4000, "exact": 10_000}  # that are drawn, where anything is random
MOST_SUBJECTS = 1_000_000
LEAST_EIGENVALUE = {"fo": 1e-8, "exact": 1e-6}  # with a unit diagonal; below it lies the error of the derivatives
OVERFLOW = (
    "The design's information is not finite: some sample has almost no residual variance. "
    "Add an additive error, or move the sample to where the prediction is larger."
)


class Information:
    """The expected information on the estimated parameters. An eta or epsilon stands for its variance, as in a fit."""

    def __init__(
        self,
        model: Model,
        truth: Floats,
        matrix: Floats,
        method: str,
        subjects: int,
        shrinkage: dict[str, float],
        errors_mcse: Floats | None = None,
    ) -> None:
        self.model, self.truth, self.matrix = model, truth, matrix  # `truth` has the fixed parameters too
        self.names = tuple(itertools.compress(model.names, model.free))
        self.values = self._named(truth[model.free])
        self.method, self.subjects, self.shrinkage = method, subjects, shrinkage
        self.log_det = float(np.linalg.slogdet(matrix)[1])
        self.covariance_matrix = inverse(matrix)
        self.standard_errors = self._named(np.sqrt(self.covariance_matrix.diagonal()))
        self.standard_errors_mcse = self._named(np.zeros(len(matrix)) if errors_mcse is None else errors_mcse)

    def _named(self, numbers: Floats) -> dict[str, float]:
        return dict(zip(self.names, numbers.tolist(), strict=True))

    @cached_property
    def rse(self) -> dict[str, float]:
        """Each standard error in percent of the true value, or NaN where that is 0."""
        return {name: 100 * error / (abs(self.values[name]) or np.nan) for name, error in self.standard_errors.items()}

    def power(self, name: str, null: float = 0.0, alpha: float = 0.05) -> float:
        """Return the probability that a two-sided Wald test at the level `alpha` rejects `name` = `null`."""
        if name not in self.values:
            raise StudyError(f"'{name}' is no estimated parameter. {suggest(name, self.names)}")
        if not 0 < alpha < 1:
            raise StudyError(f"alpha is {alpha}. Give a level between 0 and 1, such as 0.05.")
        normal, shift = NormalDist(), (self.values[name] - null) / self.standard_errors[name]
        return normal.cdf(shift + normal.inv_cdf(alpha / 2)) + normal.cdf(-shift + normal.inv_cdf(alpha / 2))

    def derived(self, entry: object) -> tuple[float, float]:
        """Return the true value and the standard error of a quantity, written as under a study's `derived`."""
        (found,) = quantity(self.model, entry).estimates(self.truth[None], self.padded_covariance[None], [{}])
        return float(found[QUANTITY]), float(found[f"se_{QUANTITY}"])

    @property
    def padded_covariance(self) -> Floats:
        """The covariance matrix of all the model's parameters, with 0 for the fixed."""
        covariance = np.zeros((len(self.truth),) * 2)
        covariance[np.ix_(self.model.free, self.model.free)] = self.covariance_matrix
        return covariance

    def brief(self) -> str:
        """Return the standard errors in a line: in percent, except where the true value is 0."""
        return ", ".join(
            f"{name} {rse:.3g}%" if self.values[name] else f"{name} {self.standard_errors[name]:.3g}"
            for name, rse in self.rse.items()
        )

    def __repr__(self) -> str:
        return f"<Information: {self.method}, {self.subjects} subjects, log det {self.log_det:.4f}; SE {self.brief()}>"


def information(
    model: ModelSource, design: object, *, method: str | None = None, simulated: int | None = None, seed: int = 0
) -> Information:
    """Return the expected information of a design, written as in a study, at the model's values.

    `method` is "fo", the default for normal data, or "exact", the default for all others. About `simulated` subjects
    are drawn, by the `seed`, for the exact method and for whatever is random in the design.

    >>> design = {"subjects": 40, "doses": [{"amount": 500}], "samples": [0.5, 2, 8, 24]}
    >>> round(information("oral1", design).rse["TVCL"])
    6
    """
    if simulated is not None:
        check_whole(simulated, "simulated", 1, MOST_SUBJECTS)
    truth, free, _ = read_inputs(model, design, seed)
    return expected(truth, free.plain(free.guess), {}, truth.values, method, simulated, seed)


def check_whole(value: object, name: str, least: int, most: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not least <= value <= most:
        raise StudyError(f"{name} is {value!r:.40}. Give a whole number from {least} to {most:,}.")


def read_inputs(
    model: ModelSource, design: object, seed: int, truth_from: object = None
) -> tuple[Model, FreeDesign, object]:
    """Return the model, the design and the source of truths, with every file that they name read."""
    check_whole(seed, "seed", 0, 2**63)
    models = Models()
    document = Resolver(Path(), {}, models).document({"model": model, "design": design, "truth_from": truth_from})
    if document.get("model") is None or document.get("design") is None:
        raise StudyError("A model and a design are needed. Give both.")
    truth = models.get(document["model"])
    if not truth.free.any():
        raise StudyError("Every parameter of the model is fixed, so there is nothing to learn. Free one.")
    return truth, FreeDesign(document["design"], truth), document.get("truth_from")


def obstacle(model: Model, design: Design) -> str | None:
    """Return why there is no first-order information, if there is none."""
    if kinds := {endpoint.kind for endpoint in model.structure.endpoints.values()} - {"value", "binary", "count"}:
        return f"The model has an endpoint of the kind {min(kinds)}"
    return "The model has a mixture" if model.mixtures else "The design has dose rules" if design.adapts_doses else None


def default_method(model: Model, design: Design) -> str:
    return "exact" if model.needs_laplace or obstacle(model, design) else "fo"


def expected(
    model: Model,
    design: Design,
    scope: Scope,
    values: Floats,
    method: str | None = None,
    simulated: int | None = None,
    seed: int = 0,
) -> Information:
    """Return the information of a parsed design at these values."""
    method = default_method(model, design) if method is None else str(method).lower()
    if method not in SUBJECTS:
        raise StudyError(f"method is '{method:.40}'. Choose from: {', '.join(SUBJECTS)}.")
    if method == "fo" and (cause := obstacle(model, design)):
        raise StudyError(f"{cause}, so there is no first-order information. Use method='exact'.")
    rng, is_protocol = np.random.default_rng(seed), isinstance(design, Protocol)
    needs_draws = method == "exact" or (isinstance(design, Protocol) and design.is_random)
    count = affordable(design, scope, simulated or SUBJECTS[method]) if needs_draws else 1
    if is_protocol:
        cohorts = [draw_weighted(design, scope, rng, count)]
    else:  # a data file is taken whole, as often as it takes
        cohorts = [draw_weighted(design, scope, rng, 1) for _ in range(count)]
    weights = np.concatenate([cohort.weights for cohort in cohorts]) / len(cohorts)
    if method == "fo":
        matrix, shrinkage = _first_order(model, cohorts[0], values)
    else:
        from simest.optimal_design.simulated_scores import simulated_scores

        scored = [simulated_scores(model, cohort, values, rng) for cohort in cohorts]
        scores = np.vstack([own.scores for own in scored])
        matrix = scores.T @ (weights[:, None] * scores)
        squares = {name: np.concatenate([own.shrunk[name] for own in scored]) ** 2 for name in scored[0].shrunk}
        shrinkage = {name: 1 - float(np.average(own, weights=weights)) ** 0.5 for name, own in squares.items()}
    matrix = matrix + prior_information(model, values)[np.ix_(model.free, model.free)]
    check_identified(matrix, list(itertools.compress(model.names, model.free)), method)
    errors = _monte_carlo_errors(inverse(matrix), scores, weights) if method == "exact" else None
    return Information(model, values, matrix, method, sum(design.sizes(scope)), shrinkage, errors)


@np.errstate(all="ignore")
def _first_order(model: Model, cohort: WeightedTrial, values: Floats) -> tuple[Floats, dict[str, float]]:
    data = cohort.trial.actual
    linear = linearise(model, data, values)
    refuse_unusable(cohort, linear.variances, ~np.isfinite(linear.features).all(axis=1))
    sums = moments(linear, linear.features, data.subject[data.observed], len(data.ids))
    try:
        matrix, variances = first_order(linear, sums, cohort.weights)
    except np.linalg.LinAlgError:
        raise StudyError(OVERFLOW) from None
    order, prior = np.argsort(linear.roles.order), linear.omega.diagonal()
    shrinkage = {name: 1 - float(variances[k] / prior[k]) ** 0.5 for k, name in enumerate(linear.effects) if prior[k]}
    return matrix[np.ix_(order, order)], shrinkage


def refuse_unusable(cohort: WeightedTrial, variances: Floats, unusable: Bools) -> None:
    """Refuse a design with an observation at which the model cannot be linearised."""
    if unusable.any():
        data, row = cohort.trial.actual, int(unusable.argmax())
        cause = "the model gives no finite value. Check it for a division by 0 or a log of 0, or move the sample."
        cause = NO_VARIANCE.replace("Set MDV to 1, take", "Take") if variances[row] == 0 else cause
        raise StudyError(f"design has a sample at time {data.columns['TIME'][data.observed][row]:g}, where {cause}")


def inverse(matrix: Floats) -> Floats:
    scales = np.outer(*[matrix.diagonal() ** -0.5] * 2)
    return np.asarray(np.linalg.inv(matrix * scales) * scales)


def unidentified(matrix: Floats, names: list[str], least: float) -> tuple[list[str], list[str]]:
    """Return the parameters on which there is no information, and those that cannot be told apart."""
    informed = matrix.diagonal() > 0
    scales = matrix.diagonal()[informed] ** -0.5
    spectrum, axes = np.linalg.eigh(matrix[np.ix_(informed, informed)] * np.outer(scales, scales))
    tangled = (axes[:, spectrum < least] ** 2).sum(axis=1) > 1e-4
    return np.array(names)[~informed].tolist(), np.array(names)[informed][tangled].tolist()


class Unidentified(StudyError):
    """A design whose information is singular."""


def check_identified(matrix: Floats, names: list[str], method: str) -> None:
    if not np.isfinite(matrix).all():
        raise StudyError(OVERFLOW)
    unseen, tangled = unidentified(matrix, names, LEAST_EIGENVALUE[method])
    faults = [f"says nothing of {', '.join(unseen)}"] * bool(unseen)
    faults += [f"cannot tell {', '.join(tangled)} apart"] * bool(tangled)
    if faults:
        raise Unidentified(
            f"The design {', and '.join(faults)}. Add samples at other times or of another endpoint, vary the dose or "
            "the covariate, or fix a parameter."
            + " What shapes only the etas' distribution needs method='exact'."
            * (method == "fo" and bool(unseen))
        )


def _monte_carlo_errors(covariance: Floats, scores: Floats, weights: Floats) -> Floats:
    """Return those of the standard errors. A variance is the weighted sum of the squares of covariance @ score."""
    squares = (scores @ covariance) ** 2
    deviations = weights[:, None] * (squares - np.average(squares, axis=0, weights=weights))
    return np.asarray(np.linalg.norm(deviations, axis=0) / (2 * np.sqrt(covariance.diagonal())))
