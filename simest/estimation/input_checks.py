"""What must hold of a model and its data before a likelihood can be computed."""

import numpy as np

from simest.arrays import Floats
from simest.data import Dataset
from simest.errors import DataError, ModelError
from simest.estimation.missing import Missing, handled
from simest.kernels.binding import Binding, bind, refuse_rows
from simest.kernels.individual import class_weights
from simest.kernels.undosed import needs_dose, refuse_unread_doses
from simest.methods import METHODS
from simest.model import Model, clean_options
from simest.model.endpoints import place_of
from simest.model.graph import ZERO, Evaluator, substitute, variable

NO_VARIANCE = (
    "the residual variance is 0, since the prediction is 0 and the error is proportional. This happens before a dose "
    "has arrived. Set MDV to 1, take the sample later, or add an additive error."
)


def check(model: Model, data: Dataset, method: str | None = None, missing: Missing | None = None) -> None:
    """Raise if the model cannot be fitted to the data. Nothing is compiled."""
    if missing is not None:
        model, data, _ = handled(model, data, missing, None)
    method = model.method_or_default(clean_options({"method": method}, "fit").get("method"))
    binding = checked_binding(model, data, method)
    _check_variances(model, binding)


def checked_binding(model: Model, data: Dataset, method: str) -> Binding:
    if model.needs_laplace and not (METHODS[method].is_laplace or METHODS[method].is_exact):
        raise ModelError(f"Censored and discrete observations cannot be fitted by {method}. Use exact or laplace.")
    binding = bind(model.structure, data)
    if "observations" not in binding.memo:
        refuse_unread_doses(model.structure, data)
        _check_observations(model, binding)
        binding.memo["observations"] = True
    return binding


def missing_doses(model: Model, data: Dataset) -> str:
    """Return a warning if the model can only predict 0 for some subjects, as they have no dose."""
    if not (needs_dose(model.structure) and (undosed := data.undosed).any()):
        return ""
    return (
        f"{data.source}: there are samples but no dose for {data.name_subjects(undosed)}, so the model predicts 0 "
        "there and their DV counts as residual error. Add their doses, or set MDV to 1."
    )


def _check_observations(model: Model, binding: Binding) -> None:
    data, values = binding.data, binding.data.columns["DV"]
    if not data.observed.any():
        raise DataError(f"{data.source} has no observations. Give rows with a DV, and with EVID and MDV 0.")
    if not binding.traits.doses and needs_dose(model.structure):
        raise DataError(f"{data.source} has no dose, so the model predicts 0 throughout. Give doses in a column AMT.")
    for key, endpoint in model.structure.endpoints.items():
        rows = binding.endpoint_rows(key)
        if endpoint.censored is not ZERO:
            (censored,) = Evaluator([endpoint.censored])(lambda _, name: {**binding.columns, "DV": values}.get(name, 0))
            rows = rows & (censored == 0)
        refuse_rows(data, rows & np.isnan(values), "the observation has no DV. Give one, or simulate the table first.")
        if endpoint.is_normal and not endpoint.noise:
            raise ModelError("observe has no epsilon, so there is no likelihood. Write, say, 'C * (1 + eps)'.")
        if endpoint.logged:
            refuse_rows(data, rows & (values <= 0), "DV is not above 0, so it has no log. Censor it, or set MDV to 1.")
        if (most := endpoint.highest) is not None:
            cause = f"DV is not a whole number from 0 to {most:g}, as a {endpoint.kind} endpoint needs. Recode it."
            refuse_rows(data, rows & ((values < 0) | (values > most) | (values != np.floor(values))), cause)
    _check_events(model, binding)
    if model.structure.class_columns:
        class_weights(model, binding, model.values)


def _check_events(model: Model, binding: Binding) -> None:
    data, hazards = binding.data, model.structure.hazards
    for key, hazard in hazards.items():
        rows, place = binding.endpoint_rows(key), place_of(key)
        events, times = rows & (data.columns["DV"] > 0), data.columns["TIME"]
        cause = "the event lies before time 0, from which a subject is at risk. Count TIME from the start of the risk."
        refuse_rows(data, events & (times < 0), cause)
        if not hazard.repeated:
            cause = f"the subject has had its event of {place}. Remove this row, or add 'repeated: true' there."
            refuse_rows(data, rows & (data.count_before(events) > 0), cause)
        for other in (k for k, own in hazards.items() if hazard.terminal and own.terminal and not own.interval):
            is_followed = data.last_of(binding.endpoint_rows(other)) >= 0
            cause = (
                f"this event competes with that of {place_of(other)}, for which the subject has no row. "
                "Add one at this TIME, with DV 0."
            )
            refuse_rows(data, events & ~is_followed[data.subject] & is_followed.any(), cause)


def _check_variances(model: Model, binding: Binding) -> None:
    """Refuse observations that have no variance because no dose has had time to act."""
    structure, data = model.structure, binding.data
    times, firsts, dosed = data.columns["TIME"], data.offsets[:-1], data.dosed
    starts = np.where(data.columns.get("SS", 0) > 0, -np.inf, times)
    first_dose = np.minimum.reduceat(np.where(dosed, starts, np.inf), firsts)[data.subject]
    doses_before = data.count_before(dosed) + dosed
    early = (doses_before == 0) | (times == first_dose) & (doses_before == 1) if structure.states else data.observed
    empty = {variable("state", name): ZERO for name in structure.states}
    if structure.previous or any(x is not ZERO for x in (*structure.initial, *substitute(structure.slopes, empty))):
        return
    targets = np.maximum(data.columns.get("CMT", np.ones(len(data))), 1)[
        np.maximum.accumulate(dosed * np.arange(len(data)))
    ]

    def value_of(kind: str, name: str) -> object:
        if kind == "state":
            return (doses_before > 0) * (targets == structure.states.index(name) + 1) * 1.0
        if kind in ("column", "time"):
            return binding.columns[name] if name in binding.columns else data.columns[name]
        return (
            model.values[model.index[name]]
            if kind == "theta"
            else structure.mixtures[name].values[0]
            if kind == "mixture"
            else 0.0
        )

    for key, endpoint in structure.endpoints.items():
        if endpoint.is_normal and endpoint.censored is ZERO:
            variances = [model.values[model.index[epsilon.label[1]]] for epsilon in endpoint.noise]
            terms: list[Floats] = Evaluator(endpoint.noise.values())(value_of)
            variance = sum(term**2 * own for term, own in zip(terms, variances, strict=True))
            refuse_rows(data, early & binding.endpoint_rows(key) & (variance == 0), NO_VARIANCE)
