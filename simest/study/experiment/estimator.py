"""One entry under `fits`: its model, its data, where its search starts and what is true for it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from simest.arrays import Floats
from simest.data.dataset import Dataset
from simest.documents import Document, without_nulls
from simest.errors import StudyError
from simest.methods import METHODS
from simest.model import Model, clean_options
from simest.study.config.experiment_spec import ExperimentSpec, FitSpec
from simest.study.config.model_registry import Models
from simest.study.covariate_selection.selected_fit import SelectedFit
from simest.study.covariate_selection.stepwise_search import Search
from simest.study.experiment.chained_fits import Chain
from simest.study.experiment.stated_gaps import stated_gaps
from simest.study.factor_expressions import Scope, Vocabulary
from simest.study.identity import digest
from simest.study.parameters.derived_quantities import Derived
from simest.study.parameters.parameter_values import (
    Assignments,
    Source,
    Uncertainty,
    checked,
    covariance_name,
    pairs,
    perturbed,
)
from simest.study.random_streams import Streams
from simest.study.transforms.data_transforms import LIMIT, Censor, Context, Transform
from simest.study.transforms.transform_steps import OwnTransform, Step, steps_of
from simest.study.user_functions import Functions, UserFunction

if TYPE_CHECKING:
    from simest.estimation import Fit
    from simest.estimation.missing import Gap


@dataclass(frozen=True)
class Start:
    """Where one fit starts, what orders its classes, and its `true_` columns."""

    values: Floats
    order_like: Floats | None
    truth: dict[str, float]


class Estimator:
    def __init__(
        self,
        name: str,
        study: ExperimentSpec,
        truth: Model,
        dosed: Collection[str],
        words: Vocabulary,
        models: Models,
        functions: Functions,
        earlier: Estimator | None = None,
    ) -> None:
        """`dosed` holds the states that the design doses by name, and `earlier` is the fit that this one follows."""
        spec = study.fits[name]
        self.name, self.place, self.estimates, self._true_model = name, spec.place, spec.estimate, truth
        options = {"method": spec.method, "starts": spec.starts, "covariance": spec.covariance}
        self.options = clean_options(options, spec.place)
        entries = study.transforms + spec.transforms
        transforms = [entry for entry in entries if isinstance(entry, Transform)]
        self.transform_words = words.plus()
        self.transform_words.check(*transforms)
        model = models.get(spec.model or models.keep(truth), spec.override, f"{spec.place}.override")
        if earlier and earlier.widest is not earlier.model:
            raise StudyError(f"{spec.place} follows {earlier.place}, whose model differs by dataset. Follow another.")
        self.chain: Chain | None = Chain(spec, model, earlier.model, earlier.chain) if earlier else None
        model = self.chain.model if self.chain else model
        self.model: Model = _with_limits(model, [own.censor for own in transforms if own.censor])
        model = self.model
        self.method = METHODS[self.options.get("method", model.method)]
        self.method_name = self.method.name
        self.steps = steps_of(entries, functions, _rates(model))
        self._follow_states(dosed)
        self.widest: Model = model  # with every parameter that missing covariates or a selection can add
        self.gaps: tuple[Gap, ...] | None = None
        if spec.missing is not None and study.design:
            self._handle(stated_gaps(spec, model, study.design, transforms))
        self.parameter_count = int(self.widest.free.sum())
        self.selection = None
        if spec.scm:
            if spec.missing is not None or not spec.estimate:
                raise StudyError(f"{spec.place} has scm, which goes with neither missing nor estimate: false.")
            template = study.design.data if study.design else None
            self.selection = SelectedFit(spec.scm, model, truth if study.simulate else None, template)
            self.widest = self.selection.model

        self.store = study.store.changed_by(spec.store)
        statistics = study.statistics | spec.statistics
        self.statistics = {key: UserFunction(entry, functions) for key, entry in statistics.items()}
        own = [step.apply.function for step in self.steps if isinstance(step.apply, OwnTransform)]
        self.functions = [*own, *self.statistics.values()]
        self.derived, self._true_derived = (Derived(study.derived | spec.derived, words, m) for m in (model, truth))

        self._needs_own_derived = not set(self.derived.names) <= set(self._true_derived.names)

        self._words = words.plus({*truth.names, *(f"true_{name}" for name in truth.names)} - words.known)
        self._own_truth = Assignments(spec.truth, self._words, self.widest)
        self._matches = self._match()
        words.check(spec.perturb)
        self._read_starts(spec)

    def _handle(self, gaps: list[Gap]) -> None:
        from simest.estimation.missing import rewritten, without_gaps

        self.gaps = tuple(gap for gap in gaps if gap.method != "drop")
        self.widest = rewritten(self.model, self.gaps)
        if dropped := [gap.column for gap in gaps if gap.method == "drop"]:
            chain = digest(self.steps[-1].chain if self.steps else 0, "drop", dropped)
            self.steps.append(Step(lambda data, _: without_gaps(data, dropped), 0, chain))

    def _read_starts(self, spec: FitSpec) -> None:
        model, source, is_other = self.model, spec.start_from, spec.model is not None
        self._start, self._perturb = Assignments(spec.start, self._words, model), spec.perturb
        fixed = {name for name, free in zip(model.names, model.free, strict=True) if not free}
        self.start_table = Uncertainty(source, model, fixed) if isinstance(source, Source) else None
        from_truth = source == "truth" if isinstance(source, str) else not is_other
        own = self._start.names | _stated(model, spec.override) | (fixed if is_other else set())
        # A covariance starts at its true value only together with both of its variances.
        own |= {name for name, pair in pairs(model).items() if own & set(pair)}
        self._inherited = [name for name in model.names if from_truth and name not in own]
        self.random_start = bool(self._perturb or self.start_table)
        self._stream = digest("start", self.name)

    def _match(self) -> dict[str, str | None]:
        """Return the true parameter that each one meets. None stands for a covariance that is truly zero."""
        truth = self._true_model
        matches: dict[str, str | None] = {name: name for name in self.model.names if name in truth.index}
        for name, (a, b) in pairs(self.model).items():
            if a in truth.index and b in truth.index:
                matches[name] = covariance_name(truth, a, b)
        return matches

    def _follow_states(self, states: Collection[str]) -> None:
        """Renumber CMT where the design doses a state by name and this model has it in another position."""
        for state in sorted(set(states) - set(self.model.states)):
            raise StudyError(f"{self.place} has no state '{state}', which the design doses. Give cmt as a number.")
        moves = {self._true_model.states.index(name) + 1: self.model.states.index(name) + 1 for name in sorted(states)}
        if any(old != new for old, new in moves.items()):

            def renumber(data: Dataset, _: Context) -> Dataset:
                old = data.columns["CMT"]
                return data.with_columns({"CMT": np.select([old == k for k in moves], list(moves.values()), old)})

            # It comes first, since appended data already have this model's numbers.
            steps = [replace(step, chain=digest(step.chain, moves)) for step in self.steps]
            self.steps = [Step(renumber, 0, digest(moves)), *steps]

    def start(
        self, scope: Scope, values: Floats, truth: Mapping[str, float], replicate: int, streams: Streams
    ) -> Start:
        """Return the start for true `values`, which `truth` holds by name."""
        model, known = self.model, scope
        if self._words.used:
            known = {**truth, **{f"true_{name}": value for name, value in truth.items()}, **scope}
        own = {name: truth[true] if true else 0.0 for name, true in self._matches.items()}
        if self._own_truth.names:
            own = self._own_truth(known, own)
        changes = self._start(known, {name: own[name] for name in self._inherited if name in own})
        if self.start_table:
            start = self.start_table(changes, replicate, streams.start(self._stream))
        else:
            start = model.values_with(changes)
            if model is not self._true_model or not (start == values).all():
                checked(model, start, f"{self.place}, at its start")
        if self._perturb:
            start = perturbed(model, start, self._perturb.number(scope), streams.start(self._stream + 1), self.place)
        order_like = None
        if len(model.classes) > 1 and self.estimates:
            order_like = np.array([own.get(name, value) for name, value in zip(model.names, start, strict=True)])
        true = {**(self.selection.truths(truth) if self.selection else {}), **truth, **own}
        if (
            self._needs_own_derived
        ):  # what the simulating model cannot give comes from this model, at its own true values
            own_values = np.array([own.get(name, np.nan) for name in model.names])
            true |= zip(self.derived.names, self.derived.at(own_values, scope), strict=True)
        if self._true_derived.names:
            true |= zip(self._true_derived.names, self._true_derived.at(values, scope), strict=True)
        return Start(start, order_like, {f"true_{name}": value for name, value in true.items()})

    def derived_estimates(self, results: Sequence[Fit], scopes: Sequence[Scope]) -> list[dict[str, float]]:
        values, covariances = [result.values for result in results], [result.covariance_matrix for result in results]
        for k, result in enumerate(results if self.widest is not self.model else ()):
            own = [result.names.index(name) for name in self.model.names]
            values[k], covariances[k] = values[k][own], covariances[k][np.ix_(own, own)]
        return self.derived.estimates(np.array(values), np.array(covariances), scopes)

    def starting_model(self, data: Dataset, start: Start) -> Model:
        """Return the model that is fitted to these data, at its starting values."""
        from simest.estimation.missing import handled

        model, _, (values,) = handled(self.model, data, self.gaps or (), start.values)
        assert values is not None
        return model.with_values(dict(zip(model.names, values.tolist(), strict=True)))

    def true_names(self) -> list[str]:
        names = [*self.widest.names, *self._true_model.names, *self.derived.names, *self._true_derived.names]
        return names + (self.selection.columns if self.selection else [])

    def check(self, data: Dataset) -> None:
        from simest import estimation

        data = self.chain.with_stand_ins(data) if self.chain else data
        estimation.check(self.model, data, method=self.options.get("method"), missing=self.gaps)
        if self.selection:
            Search(self.selection.candidates, data)

    def run(self, data: Dataset, start: Start) -> Fit:
        from simest import estimation

        options = {**self.options, "missing": self.gaps, "values": start.values, "threads": 1}  # workers fill the CPUs
        if self.selection:
            return self.selection.run(data, start.values, start.order_like, **self.options, threads=1)
        if self.estimates:
            return estimation.fit(self.model, data, order_like=start.order_like, **options)
        return estimation.evaluate(self.model, data, **options)


def _with_limits(model: Model, censors: Iterable[Censor]) -> Model:
    """Return the model with the limit and flag of each M3 transform, unless it has a limit of its own."""
    for censor in (censor for censor in censors if censor.method == "m3"):
        endpoints, observe = model.structure.endpoints, model.spec["observe"]
        entries = {None: observe} if None in endpoints else dict(observe)
        for (key, entry), (dvid, endpoint) in zip(list(entries.items()), endpoints.items(), strict=True):
            entry = entry if isinstance(entry, Mapping) else {"value": entry}
            if (dvid is None or censor.dvid in (None, dvid)) and endpoint.is_normal and "limit" not in entry:
                entries[key] = {**entry, "limit": LIMIT, "censored": censor.flag}
        model = model.replace(observe=entries.get(None, entries))
    return model


def _rates(model: Model) -> dict[int, float]:
    """Return, by CMT, the RATE that asks for the model's own rate or duration."""
    dosing = enumerate(model.structure.dosing, 1)
    return {k: code for k, own in dosing for kind, code in (("rate", -1.0), ("duration", -2.0)) if kind in own}


def _stated(model: Model, overrides: Iterable[Document]) -> set[str]:
    """Return the parameters to which the overrides give a value."""
    names: set[str] = set()
    for override in overrides:
        for key in ("theta", "eta", "epsilon"):
            for name, entry in without_nulls(override.get(key), key, StudyError).items():
                entry = entry if isinstance(entry, Mapping) else {"value": entry}
                names |= {name} if {"value", "var", "sd", "cv"} & set(entry) else set()
                names |= {covariance_name(model, name, other) or "" for other in entry.get("corr") or {}}
    return names
