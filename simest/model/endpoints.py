"""The `observe` section: how a row's DV is distributed."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field
from typing import Any

from simest.documents import mapping, number
from simest.errors import ModelError
from simest.model.graph import (
    NAN,
    ONE,
    ZERO,
    Expr,
    affine,
    apply,
    choose,
    less,
    log,
    select,
    total,
    variable,
    variables,
)

DV = variable("column", "DV")
Bind = Callable[[object, str], Expr]
_KINDS = {
    "value": ("limit", "censored", "scale"),
    "binary": (),
    "ordinal": (),
    "count": ("dispersion",),
    "log_likelihood": (),
}


@dataclass(frozen=True)
class Endpoint:
    """A normal observation, `mean` plus its `noise`, or one with a `log_likelihood` of its own."""

    kind: str
    mean: Expr
    noise: Mapping[Expr, Expr] = field(default_factory=dict)  # each epsilon's coefficient
    logged: bool = False  # the mean and noise describe log(DV)
    limit: Expr = ZERO
    censored: Expr = ZERO
    log_likelihood: Expr = ZERO
    variance: Expr = NAN  # of a discrete observation, for residuals
    shape: tuple[Expr, ...] = ()  # what a discrete draw needs: the probabilities, or a count's dispersion

    @property
    def needs_laplace(self) -> bool:
        return self.kind != "value" or self.censored is not ZERO

    @property
    def expressions(self) -> list[Expr]:
        return [self.mean, *self.noise.values(), self.limit, self.censored, self.log_likelihood, *self.shape]


def read_endpoints(section: Any, bind: Bind, epsilons: Container[Expr]) -> dict[float | None, Endpoint]:
    """Return the endpoints by DVID, or the only one under None."""
    if not isinstance(section, Mapping) or any(key in _KINDS for key in section):
        return {None: _endpoint(section, "observe", bind, epsilons)}
    if not section:
        raise ModelError("observe is empty. Give an expression such as 'central / V * (1 + eps)'.")
    return {
        number(key, "A key of observe, which must be a DVID,", ModelError): _endpoint(
            entry, f"observe.{key}", bind, epsilons
        )
        for key, entry in section.items()
    }


def _endpoint(entry: Any, place: str, bind: Bind, epsilons: Container[Expr]) -> Endpoint:
    given = entry if isinstance(entry, Mapping) else {"value": entry}
    kind = next((kind for kind in _KINDS if kind in given), "value")
    given = mapping(given, place, ModelError, (kind, *_KINDS[kind]))

    def part(key: str, text: object = None) -> Expr:
        result = bind(given[key] if text is None else text, f"{place}.{key}")
        if any(name in epsilons for name in variables([result])):
            raise ModelError(f"{place}.{key} uses an epsilon. Only the value of a continuous endpoint can.")
        return result

    if kind == "value":
        form = affine(bind(given.get("value"), place), epsilons)
        if form is None:
            raise ModelError(
                f"{place} is not linear in the epsilons. For F * exp(eps), write {{value: log(F) + eps, scale: log}}."
            )
        if given.get("scale", "linear") not in ("linear", "log"):
            raise ModelError(f"{place}.scale is {given['scale']!r:.40}. Write linear or log.")
        if "censored" in given and "limit" not in given:
            raise ModelError(f"{place} marks censored rows but has no limit. Add 'limit:' with a number or a column.")
        limit = part("limit") if "limit" in given else ZERO
        censored = part("censored") if "censored" in given else less(DV, limit) if "limit" in given else ZERO
        return Endpoint(kind, form.pop(ONE), form, given.get("scale") == "log", limit, censored)
    if kind == "log_likelihood":
        return Endpoint(kind, NAN, log_likelihood=part(kind))
    if kind == "count":
        return _count(part(kind), part("dispersion") if "dispersion" in given else ZERO)
    if kind == "binary":
        return _categorical(kind, [1 - part(kind), part(kind)])
    if not isinstance(given[kind], list) or len(given[kind]) < 2:
        raise ModelError(f"{place}.ordinal must list the probabilities of DV = 0, 1, ... Give two or more.")
    return _categorical(kind, [part(kind, text) for text in given[kind]])


def _categorical(kind: str, probabilities: list[Expr]) -> Endpoint:
    mean = total(p * k for k, p in enumerate(probabilities))
    variance = total(p * (k - mean) * (k - mean) for k, p in enumerate(probabilities))
    chance = choose(DV, dict(enumerate(probabilities)))
    return Endpoint(kind, mean, log_likelihood=log(chance), variance=variance, shape=tuple(probabilities))


def _count(mean: Expr, dispersion: Expr) -> Endpoint:
    """Poisson, or negative binomial with variance mean + dispersion * mean**2."""
    shared = select(DV, DV * log(mean), 0) - apply("lgamma", DV + 1)
    own = -mean
    if dispersion is not ZERO:
        size = 1 / dispersion
        own = apply("lgamma", DV + size) - apply("lgamma", size) + DV * log(dispersion)
        own -= (DV + size) * log(1 + dispersion * mean)
    return Endpoint(
        "count", mean, log_likelihood=shared + own, variance=mean * (1 + dispersion * mean), shape=(dispersion,)
    )
