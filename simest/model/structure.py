"""A model's equations as expression graphs: everything about it but its values.

Variables are labelled ("theta" | "eta" | "epsilon" | "mixture" | "state" | "column", name), and ("time", "TIME").
"""

import itertools
import keyword
import math
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from graphlib import CycleError, TopologicalSorter

from simest.documents import flag, mapping, number
from simest.errors import ModelError, suggest
from simest.model import graph
from simest.model.endpoints import DV, Hazard, read_endpoints
from simest.model.formula import Formula
from simest.model.graph import ONE, ZERO, Expr, choose, equal, select, variable, variables
from simest.model.model_file import Dosing, MixtureVariable
from simest.model.parameters import Covariance
from simest.model.previous_values import read_previous
from simest.model.priors import InverseWishart, Normal

TIME = variable("time", "TIME")
LIMITS = {"theta": 200, "eta": 80, "epsilon": 20, "mixture": 8, "define": 2000, "ode": 40, "previous": 60}
MAX_CLASSES = 256


@dataclass(frozen=True)
class Mixture:
    values: tuple[float, ...]
    probabilities: tuple[Expr, ...]
    observed: str | None  # the column that holds the value where it is known
    weight: Expr  # a subject's prior weight for the value that the variable has


@dataclass(frozen=True)
class Equations:
    """A model's sections without its values. The expressions are still as they were written."""

    theta: Mapping[str, bool]  # whether each is fixed
    eta: Mapping[str, str]  # the eta whose variance each has
    occasions: Mapping[str, str]  # the column of each eta for IOV
    omega: Covariance
    sigma: Covariance
    mixture: Mapping[str, object]
    define: Mapping[str, object]
    ode: Mapping[str, object]
    initial: Mapping[str, object]
    dosing: Mapping[str, object]
    observe: object
    previous: Mapping[str, object] = field(kw_only=True)
    priors: tuple[Normal | InverseWishart, ...] = field(kw_only=True)

    @property
    def names(self) -> dict[str, Collection[str]]:
        """The names that each section declares."""
        effects: dict[str, Collection[str]] = {"theta": self.theta, "eta": self.eta, "epsilon": self.sigma.names}
        return effects | {"mixture": self.mixture, "define": self.define, "ode": self.ode, "previous": self.previous}


class Structure:
    """The checked equations. Models that differ only in their values share one."""

    def __init__(self, spec: Equations) -> None:
        self.key, self.omega, self.sigma, self.priors = repr(spec), spec.omega, spec.sigma, spec.priors
        self.thetas, self.theta_fixed = tuple(spec.theta), tuple(spec.theta.values())
        self.sources, self.occasions, self.states = spec.eta, spec.occasions, tuple(spec.ode)
        self.column_places = {column: f"eta.{name}.per" for name, column in self.occasions.items()}
        self.meanings = self._declare(spec)
        self.defined = self._define(spec.define)

        self.slopes = [self._bind(text, f"ode.{name}", without=("epsilon",)) for name, text in spec.ode.items()]
        self.initial = [
            self._bind(spec.initial.get(name, 0), f"initial.{name}", without=("epsilon", "state"))
            for name in self.states
        ]
        for section, entries in (("initial", spec.initial), ("dosing", spec.dosing)):
            for name in entries:
                if name not in self.states:
                    raise ModelError(f"{section}.{name} is not a state under ode. {suggest(name, self.states)}")
        self.dosing = [self._dosing(spec.dosing.get(name, {}), f"dosing.{name}") for name in self.states]
        self.previous = {
            self.meanings[name]: read_previous(entry, f"previous.{name}", partial(self._bind, without=("epsilon",)))
            for name, entry in spec.previous.items()
        }
        self.remembers_observations = DV in variables(own.value for own in self.previous.values())
        self.mixtures = {name: self._mixture(name, entry) for name, entry in spec.mixture.items()}
        if math.prod(len(mixture.values) for mixture in self.mixtures.values()) > MAX_CLASSES:
            raise ModelError(f"mixture multiplies into more than {MAX_CLASSES} classes. Use fewer variables or values.")
        self.classes = tuple(itertools.product(*(mixture.values for mixture in self.mixtures.values())))
        self.weight = math.prod((mixture.weight for mixture in self.mixtures.values()), start=ONE)
        self.endpoints = read_endpoints(spec.observe, self._bind, {self.meanings[name] for name in spec.sigma.names})
        self.hazards = {key: own for key, own in self.endpoints.items() if isinstance(own, Hazard)}
        if None not in self.endpoints:
            self.column_places.setdefault("DVID", "observe")

    @cached_property
    def expressions(self) -> list[Expr]:
        """Everything that a simulation or fit computes."""
        return [
            *self.slopes,
            *self.initial,
            *(own.value for own in self.previous.values()),
            *(expression for options in self.dosing for expression in options.values()),
            *(expression for endpoint in self.endpoints.values() for expression in endpoint.expressions),
            self.weight,
        ]

    @cached_property
    def may_be_missing(self) -> set[str]:
        """The columns whose missing values the model deals with itself."""
        tests = [n.args[0] for n in graph.ordered(self.expressions) if n.op == "equal" and n.args[0] is n.args[1]]
        return {used.label[1] for used in variables(tests) if used.label[0] == "column"}

    @cached_property
    def class_columns(self) -> set[str]:
        """The columns on which the classes' probabilities depend."""
        return {used.label[1] for used in variables([self.weight]) if used.label[0] == "column"}

    @cached_property
    def individual(self) -> dict[str, Expr]:
        """The definitions that have a value before any state or observation does."""
        return {
            name: expression
            for name, expression in self.defined.items()
            if not any(v.label[0] in ("state", "epsilon") or v.label[1] == "DV" for v in variables([expression]))
        }

    def _declare(self, spec: Equations) -> dict[str, Expr]:
        meanings = {"TIME": TIME}
        places: dict[str, str] = {}
        for section, names in spec.names.items():
            if len(names) > LIMITS[section]:
                raise ModelError(f"{section} has {len(names)} entries. The limit is {LIMITS[section]}.")
            for name in names:
                if not name.isidentifier() or keyword.iskeyword(name) or unicodedata.normalize("NFKC", name) != name:
                    raise ModelError(f"{section}.{name} is no usable name. Use letters, digits and _, and no keyword.")
                if name in ("TIME", "DV"):
                    raise ModelError(f"{section}.{name} hides the data's {name}. Choose another name.")
                if (first := places.setdefault(name.lower(), f"{section}.{name}")) != f"{section}.{name}":
                    raise ModelError(f"{section}.{name} has the name of {first}, letter case aside. Rename one.")
                if section != "define":
                    meanings[name] = variable("state" if section in ("ode", "previous") else section, name)
        for shape in (self.omega, self.sigma):
            for name in shape.parameters[len(shape.names) :]:
                if name.lower() in places:
                    raise ModelError(f"{places[name.lower()]} has the name of the covariance {name}. Rename it.")
                places[name.lower()] = name
        return meanings

    def _define(self, section: Mapping[str, object]) -> dict[str, Expr]:
        formulas = {name: Formula(text, f"define.{name}") for name, text in section.items()}
        needs = {name: [used for used in formula.names if used in formulas] for name, formula in formulas.items()}
        try:
            for name in TopologicalSorter(needs).static_order():
                self.meanings[name] = self._resolve(formulas[name])
        except CycleError as error:
            cycle = error.args[1][::-1]
            raise ModelError(f"define.{cycle[0]} is in a cycle: {' uses '.join(cycle)}. Break the cycle.") from None
        return {name: self.meanings[name] for name in formulas}

    def _resolve(self, formula: Formula) -> Expr:
        for name in formula.names:
            if name not in self.meanings and name != "DV":
                self.column_places.setdefault(name, formula.place)
        return formula.bind(lambda name: self.meanings.get(name) or variable("column", name))

    def _bind(self, text: object, place: str, without: tuple[str, ...] = ()) -> Expr:
        expression = self._resolve(Formula(text, place))
        for used in variables([expression]):
            kind, name = used.label
            if kind in without:
                raise ModelError(f"{place} depends on the {kind} '{name}', which has no value there. Take it out.")
        return expression

    def _dosing(self, entry: object, place: str) -> dict[str, Expr]:
        given = mapping(entry, place, ModelError, Dosing.__annotations__)
        if ("transit" in given) != ("transit_time" in given):
            raise ModelError(f"{place} needs both transit (the count) and transit_time (the mean time). Add the other.")
        return {key: self._bind(text, f"{place}.{key}", without=("epsilon", "state")) for key, text in given.items()}

    def _mixture(self, name: str, entry: object) -> Mixture:
        place = f"mixture.{name}"
        given = mapping(entry, place, ModelError, MixtureVariable.__annotations__)
        texts = given.get("probabilities")
        if not isinstance(texts, list) or len(texts) < 2:
            raise ModelError(f"{place}.probabilities must list two or more. Write, say, [P, 1 - P].")
        probabilities = [
            self._bind(text, f"{place}.probabilities", ("epsilon", "state", "eta", "time")) for text in texts
        ]
        if self.meanings[name] in variables(probabilities):
            raise ModelError(f"{place}.probabilities depend on {name} itself. Take it out.")
        listed = given.get("values", list(range(len(texts))))
        values = (
            tuple(number(value, f"{place}.values", ModelError) for value in listed) if isinstance(listed, list) else ()
        )
        if not len(values) == len(set(values)) == len(texts):
            raise ModelError(f"{place}.values must differ and match the probabilities. Give {len(texts)} numbers.")
        weight = choose(self.meanings[name], dict(zip(values, probabilities, strict=True)))
        observed = None if given.get("observed") is None else str(given["observed"])
        if observed is not None:
            self.column_places.setdefault(observed, f"{place}.observed")
            known = variable("column", observed)
            stated = weight if flag(given.get("joint", False), f"{place}.joint", ModelError) else ONE
            weight = select(graph.missing(known), weight, select(equal(known, self.meanings[name]), stated, ZERO))
        return Mixture(values, tuple(probabilities), observed, weight)
