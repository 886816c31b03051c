"""A model: its equations, its values and its defaults for fitting."""

import math
from collections.abc import Mapping
from functools import cached_property, partial
from itertools import pairwise
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from simest import display
from simest.arrays import Floats
from simest.documents import Rule, flag, mapping, merged, plain
from simest.errors import ModelError, suggest
from simest.methods import METHODS
from simest.model.graph import Evaluator, variables
from simest.model.labels import KEYS, Label, Labels, clean_label, gathered, outliving
from simest.model.model_file import COVARIANCES, Epsilon, Estimation, Eta, Refusals, Sections, Theta
from simest.model.parameters import SPREADS, clean_random, clean_theta, read_covariance
from simest.model.priors import read_priors
from simest.model.structure import Equations, Structure

NAMED_SECTIONS = tuple(key for key in Sections.__annotations__ if key != "observe")
MAX_STARTS = 1000
_STRUCTURES: WeakValueDictionary[str, Structure] = WeakValueDictionary()


class Model:
    """An immutable, checked model. `load_model` makes one."""

    def __init__(self, spec: Mapping[str, Any]) -> None:
        full = _clean(spec)
        self.spec = {key: section for key, section in full.items() if section != {}}
        self.estimation, self.labels = full["estimation"], Labels(full["labels"])
        self.refusals: Mapping[str, str] = full["refuse"]
        omega, omega_values = read_covariance(full["eta"], "eta")
        sigma, sigma_values = read_covariance(full["epsilon"], "epsilon")
        thetas = full["theta"].values()
        equations = Equations(
            {name: "fixed" in entry for name, entry in full["theta"].items()},
            {name: entry.get("same_as", name) for name, entry in full["eta"].items()},
            {name: entry["per"] for name, entry in full["eta"].items() if "per" in entry},
            omega,
            sigma,
            *(full[section] for section in ("mixture", "define", "ode", "initial", "dosing", "observe")),
            previous=full["previous"],
            priors=read_priors(full["priors"], full["theta"], (omega, sigma)),
        )
        self.structure = _STRUCTURES.get(repr(equations)) or Structure(equations)
        _STRUCTURES[self.structure.key] = self.structure
        self.thetas, self.etas, self.epsilons = self.structure.thetas, omega.names, sigma.names
        self.mixtures, self.defined = tuple(self.structure.mixtures), tuple(self.structure.defined)
        self.states, self.classes = self.structure.states, self.structure.classes
        self.columns = tuple(self.structure.column_places)
        self.names = (*self.thetas, *omega.parameters, *sigma.parameters)
        self.values = np.concatenate([[entry["value"] for entry in thetas], omega_values, sigma_values])
        self.free = np.array([*("fixed" not in entry for entry in thetas), *omega.free, *sigma.free], dtype=bool)
        floors = [0.0 if k < len(s.names) else -np.inf for s in (omega, sigma) for k in range(len(s.parameters))]
        self.lower = np.array([*(entry.get("lower", -np.inf) for entry in thetas), *floors])
        self.upper = np.array([*(entry.get("upper", np.inf) for entry in thetas), *[np.inf] * len(floors)])
        self.estimated = self.free  # but see `within`
        for array in (self.values, self.free, self.lower, self.upper):
            array.flags.writeable = False
        first_sigma = len(self.thetas) + len(omega_values)
        self.omega_slice, self.sigma_slice = slice(len(self.thetas), first_sigma), slice(first_sigma, len(self.names))
        self.index = {name: index for index, name in enumerate(self.names)}
        self.pairs = [  # where each covariance and its two variances stand among the values
            (part.start + len(shape.names) + k, part.start + i, part.start + j)
            for shape, part in ((omega, self.omega_slice), (sigma, self.sigma_slice))
            for k, (i, j) in enumerate(shape.pairs)
        ]
        self._absent = [
            self.index[n] for s in (omega, sigma) for n, gone in zip(s.names, s.absent, strict=True) if gone
        ]
        self._check_probabilities(self.values)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.spec,)

    def __repr__(self) -> str:
        return f"<Model: {', '.join(f'{n}={v:.4g}' for n, v in zip(self.names, self.values, strict=True))}>"

    def _repr_html_(self) -> str:
        return display.model_html(self)

    @cached_property
    def needs_laplace(self) -> bool:
        return any(endpoint.needs_laplace for endpoint in self.structure.endpoints.values())

    @property
    def has_two_classes(self) -> bool:
        """Whether it has one mixture variable, with two values, that no column records."""
        return len(self.classes) == 2 and all(own.observed is None for own in self.structure.mixtures.values())

    @cached_property
    def method(self) -> str:
        """The default method: the stated one, or FOCE-I wherever it applies, or else the exact likelihood."""
        return str(self.estimation.get("method", "exact" if self.needs_laplace else "focei"))

    def method_or_default(self, stated: str | None) -> str:
        """Return the method of a fit, unless none is stated and the model refuses to choose."""
        if not stated and "method" not in self.estimation and "default_method" in self.refusals:
            raise ModelError(self.refusals["default_method"])
        return stated or self.method

    def replace(self, **sections: Any) -> Model:
        """Return a model with these entries changed, added or, where given as None, dropped."""
        return Model(merge(self.spec, plain(sections, "the change", ModelError)))

    __replace__ = replace

    def within(self, bounds: Mapping[str, tuple[float, float]]) -> Model:
        """Return the model with other bounds on some thetas, for searches alone: its `spec` stays as it is.

        Bounds that meet hold a theta there, and unlike `fixed` they need no compilation.
        """
        twin, lower, upper = object.__new__(Model), self.lower.copy(), self.upper.copy()
        for name, ends in bounds.items():
            lower[self.index[name]], upper[self.index[name]] = ends
        vars(twin).update(vars(self), lower=lower, upper=upper, estimated=self.free & (lower < upper))
        return twin

    def values_with(self, changes: Mapping[str, float]) -> Floats:
        """Return the values with these changed. A changed variance keeps its correlations."""
        values = self.values.copy()
        for name, value in changes.items():
            if name not in self.index:
                raise ModelError(f"The model has no parameter '{name}'. {suggest(name, self.names)}")
            values[self.index[name]] = value
        for at, i, j in self.pairs:
            if self.names[at] not in changes:
                values[at] = self._correlation(i, j) * np.sqrt(abs(values[i] * values[j]))
        return values

    def with_values(self, changes: Mapping[str, float]) -> Model:
        """Return the model at other values, named as in results."""
        values = self.values_with(changes).tolist()
        spec = plain(self.spec, "the model", ModelError)
        for section, names, key in (
            ("theta", self.thetas, "value"),
            ("eta", self.etas, "var"),
            ("epsilon", self.epsilons, "var"),
        ):
            for name in names:
                spec[section][name][key] = values[self.index[name]]
        for at, i, j in self.pairs:
            section_spec = spec["eta" if at < self.sigma_slice.start else "epsilon"]
            section_spec[self.names[i]].get("corr", {}).pop(self.names[j], None)
            scale = (values[i] * values[j]) ** 0.5 if min(values[i], values[j]) > 0 else np.inf
            section_spec[self.names[j]].setdefault("corr", {})[self.names[i]] = values[at] / scale
        return Model(spec)

    def at(self, values: Floats | None) -> tuple[Model, Floats]:
        """Return a model whose equations suit `values`, and the values. An effect fixed at 0 may gain a variance."""
        if values is None:
            return self, self.values
        if self._absent and values[self._absent].any():
            return self.with_values(dict(zip(self.names, values.tolist(), strict=True))), values
        return self, values

    def check_values(self, values: Floats) -> None:
        """Raise unless `values` lie within the bounds and give proper variances and probabilities."""
        if values.shape != self.values.shape:
            raise ModelError(f"values has {values.size} numbers. Give one for each of {', '.join(self.names)}.")
        limits = zip(self.lower.tolist(), values.tolist(), self.upper.tolist(), strict=True)
        if not all(inside := [low <= value <= high and math.isfinite(value) for low, value, high in limits]):
            k = inside.index(False)
            bounds = f"{self.lower[k]:g} to {self.upper[k]:g}"
            raise ModelError(f"{self.names[k]} is {values[k]:g}, outside its bounds {bounds}. Change one of them.")
        shapes = (("eta", self.structure.omega, self.omega_slice), ("epsilon", self.structure.sigma, self.sigma_slice))
        for section, shape, part in shapes:
            if shape.pairs and shape.smallest_eigenvalue(values[part]) < -1e-9:
                raise ModelError(f"{section}: the matrix is not positive definite. Make its covariances smaller.")
        self._check_probabilities(values)

    def _correlation(self, i: int, j: int) -> float:
        section = self.spec["eta" if i < self.sigma_slice.start else "epsilon"]
        a, b = self.names[i], self.names[j]
        return float(section[b].get("corr", {}).get(a, section[a].get("corr", {}).get(b)))

    @cached_property
    def _plain_probabilities(self) -> dict[str, Evaluator]:
        """Those that thetas alone decide. The others are checked against the data."""
        return {
            name: Evaluator(mixture.probabilities)
            for name, mixture in self.structure.mixtures.items()
            if all(used.label[0] == "theta" for used in variables(mixture.probabilities))
        }

    def _check_probabilities(self, values: Floats) -> None:
        for name, evaluate in self._plain_probabilities.items():
            shares = evaluate(lambda _, theta: values[self.index[theta]])
            if not (min(shares) >= 0 and abs(sum(shares) - 1) < 1e-6):
                shown = ", ".join(f"{share:g}" for share in shares)
                raise ModelError(f"mixture.{name}.probabilities are {shown}. Make them 0 or more, with a sum of 1.")


def clean_options(options: Any, place: str) -> dict[str, Any]:
    """Return checked options for fitting, without those that are None."""
    given = mapping(options, place, ModelError, Estimation.__annotations__)
    given = {key: value for key, value in given.items() if value is not None}
    if "method" in given:
        given["method"] = str(given["method"]).lower().replace("-", "")
        if given["method"] not in METHODS:
            raise ModelError(f"{place}.method is '{options['method']}'. Choose from: {', '.join(METHODS)}.")
    starts = given.get("starts", 1)
    if isinstance(starts, bool) or not isinstance(starts, int | np.integer) or not 1 <= starts <= MAX_STARTS:
        raise ModelError(f"{place}.starts is {starts!r:.40}. Give a whole number from 1 to {MAX_STARTS}, or none.")
    if "covariance" in given:
        kind = str(given["covariance"]).lower()
        wording = f"{place}.covariance, unless it is {', '.join(COVARIANCES)},"
        given["covariance"] = kind if kind in COVARIANCES else flag(given["covariance"], wording, ModelError)
    return given


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return `base` with `changes`: a mapping updates a mapping, None drops an entry, anything else replaces it."""
    rules: dict[str, Rule] = dict.fromkeys(NAMED_SECTIONS, partial(merged, rest=_merge_entry))
    rules |= {"theta": partial(merged, rest=_merge_theta), "eta": _merge_random, "epsilon": _merge_random}
    _check_commas(changes)
    changes = gathered(dict(changes))
    return dict(merged(outliving(base, changes), changes, **rules))


def _check_commas(changes: Mapping[str, Any]) -> None:
    """Refuse what YAML makes of `{label: Volume, central}`: a key with no value, which a merge would skip."""
    for section, kind in (("theta", Theta), ("eta", Eta), ("epsilon", Epsilon), ("labels", Label)):
        for name, entry in entries.items() if isinstance(entries := changes.get(section), Mapping) else ():
            for before, key in pairwise(entry) if isinstance(entry, Mapping) else ():
                if before in KEYS and entry[key] is None and key not in kind.__optional_keys__:
                    raise ModelError(f"A comma ends the {before} of {section}.{name} before '{key}'. Put it in quotes.")


def _merge_entry(old: object, new: object) -> object:
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        if "same_as" in new or "same_as" in old:
            return new
        if any(key in new for key in SPREADS):
            old = {key: value for key, value in old.items() if key not in SPREADS}
    return merged(old, new)


def _merge_theta(old: object, new: object) -> object:
    return merged(old, new if isinstance(new, Mapping) else {"value": new})


def _merge_random(old: object, new: object) -> object:
    """An effect that is dropped takes its correlations with it."""
    entries = merged(old, new, _merge_entry)
    if not (isinstance(old, Mapping) and isinstance(new, Mapping)):
        return entries
    gone = {"corr": {name: None for name, entry in new.items() if entry is None}}
    return {
        name: merged(entry, gone, merged)
        if isinstance(entry, Mapping) and isinstance(entry.get("corr"), Mapping)
        else entry
        for name, entry in entries.items()
    }


def _clean(spec: Mapping[str, Any]) -> dict[str, Any]:
    given = gathered(mapping(spec, "The model", ModelError, (*NAMED_SECTIONS, "observe")), whole=True)
    if given.get("observe") is None:
        raise ModelError("The model has no 'observe'. Add one, such as 'observe: central / V * (1 + eps)'.")
    full: dict[str, Any] = {}
    for section in NAMED_SECTIONS:
        entries = mapping({} if given.get(section) is None else given[section], section, ModelError)
        full[section] = {str(name): entry for name, entry in entries.items()}
    full["theta"] = {name: clean_theta(entry, f"theta.{name}") for name, entry in full["theta"].items()}
    for section in ("eta", "epsilon"):
        full[section] = {n: clean_random(e, f"{section}.{n}", section == "eta") for n, e in full[section].items()}
    full["labels"] = {name: clean_label(entry, f"labels.{name}") for name, entry in full["labels"].items()}
    full["estimation"] = clean_options(full["estimation"], "estimation")
    refusals = mapping(full["refuse"], "refuse", ModelError, Refusals.__annotations__)
    full["refuse"] = {use: str(message) for use, message in refusals.items() if message}
    observe = given["observe"]
    full["observe"] = {str(key): entry for key, entry in observe.items()} if isinstance(observe, Mapping) else observe
    return full
