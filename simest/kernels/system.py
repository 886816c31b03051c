"""A model's states, split into a linear system that is solved exactly and a remainder that is integrated."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from simest.kernels.binding import BOLUS, Traits
from simest.model.endpoints import Endpoint
from simest.model.graph import ONE, ZERO, Evaluator, Expr, affine, ordered, variable, variables
from simest.model.structure import TIME, Structure

UNIT = variable("source", "unit")


def inflow(state: Expr) -> Expr:
    """Return the source that holds the rate of infusion into a state."""
    return variable("source", "inflow", state.label[1])


@dataclass(frozen=True)
class System:
    """Infusion rates and constant terms are `sources`: linear states that never change, so x' = A x covers them."""

    sources: list[Expr]
    linear: list[Expr]  # the sources first
    matrix: dict[tuple[Expr, Expr], Expr]  # A's entries by (to, from), without the zeros
    slopes: dict[Expr, Expr]  # of the integrated states
    upstream: dict[Expr, set[Expr]]  # each state with all that feed it
    delicate: list[Expr]  # the integrated states that are observed with no additive error to hide their small values


def _closure(feeds: Mapping[Expr, Iterable[Expr]], starts: Iterable[Expr]) -> set[Expr]:
    found, waiting = set(), list(starts)
    while waiting:
        if (state := waiting.pop()) not in found:
            found.add(state)
            waiting += feeds.get(state, ())
    return found


def _states_in(expressions: Iterable[Expr]) -> list[Expr]:
    return [used for used in variables(expressions) if used.label[0] in ("state", "source")]


def _is_scale_free(structure: Structure, endpoint: Endpoint) -> bool:
    """Return whether a residual may be relative to its prediction: on a log scale, or with no noise at empty states."""
    absent = dict(zip(structure.sigma.names, structure.sigma.absent, strict=True))
    fixed = {name for name, is_fixed in zip(structure.thetas, structure.theta_fixed, strict=True) if is_fixed}
    noise = [coefficient for epsilon, coefficient in endpoint.noise.items() if not absent[epsilon.label[1]]]
    # A fixed theta's value is not part of the structure, and may be 0.
    at_empty = Evaluator(noise)(lambda kind, *name: float(kind != "state" and fixed.isdisjoint(name)))
    has_log = any(part.op == "log" and _states_in([part]) for part in ordered([endpoint.mean]))
    return endpoint.kind == "value" and (has_log or not any(abs(size) > 0 for size in at_empty))


def split(structure: Structure, traits: Traits) -> System:
    """Return the system of the states that the observations depend on."""
    states = [structure.meanings[name] for name in structure.states]
    slopes = dict(zip(states, structure.slopes, strict=True))
    for state in {states[index]: None for index, kind in traits.doses if kind != BOLUS}:
        slopes[state] += inflow(state)
    feeds = {state: _states_in([slope]) for state, slope in slopes.items()}
    needed = _closure(feeds, _states_in(e for endpoint in structure.endpoints.values() for e in endpoint.expressions))
    states = [state for state in states if state in needed]

    forms = {state: affine(slopes[state], needed) for state in states}
    by_transit = {structure.meanings[structure.states[i]] for i, _ in traits.doses if "transit" in structure.dosing[i]}
    awkward = {s for s, form in forms.items() if form is None or TIME in variables(form.values()) or s in by_transit}
    linear = [state for state in states if not awkward & _closure(feeds, [state])]
    matrix = {
        (state, UNIT if origin is ONE else origin): rate
        for state in linear
        for origin, rate in (forms[state] or {}).items()
        if rate is not ZERO
    }
    sources = [inflow(state) for state in states if inflow(state) in needed]
    sources += [UNIT] if any(origin is UNIT for _, origin in matrix) else []
    feeds |= {state: [origin for to, origin in matrix if to is state] for state in linear}
    upstream = {state: _closure(feeds, [state]) for state in (*sources, *states)}
    integrated = {state: slopes[state] for state in states if state not in linear}
    read = _states_in(own.mean for own in structure.endpoints.values() if _is_scale_free(structure, own))
    return System(sources, sources + linear, matrix, integrated, upstream, [s for s in integrated if s in read])
