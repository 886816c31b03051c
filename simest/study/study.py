"""A study: a checked description of what to simulate and fit, and how often."""

import itertools
import json
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simest import display
from simest.documents import Document, listed, read_yaml, without_nulls
from simest.errors import SimestError, StudyError, suggest
from simest.keywords import UNSTATED, checks_keys, keywords_of, stated
from simest.sections import parse_own
from simest.study.config.experiment_spec import NO_METHOD, ExperimentSpec, Overridden
from simest.study.config.model_registry import Models
from simest.study.config.patches import patched
from simest.study.config.resolver import Resolver, as_json, locate
from simest.study.config.study_file import Label, Sampling, Sweep, check_labels
from simest.study.experiment.dry_run_checks import check_data, check_values, located, probes
from simest.study.experiment.experiment_setup import Experiment
from simest.study.experiment.stored_columns import Layout, Types, parameter_kinds, table_types
from simest.study.experiment.study_notes import idle_parameters, twin_fits
from simest.study.grid import Grid, Scenario
from simest.study.identity import describe, digest, simulated, spelled_as
from simest.study.user_functions import Functions, rebound

if TYPE_CHECKING:
    import pyarrow as pa

    from simest.data import DataSource
    from simest.model import ModelSource

MAX_CHOICES, MAX_FITS, PROBES = 2000, 200, 400
_DEFAULTS: Document = {"seed": 0, "replicates": 100, "sample": 1, "simulate": True, "fits": {"full": {}}}
type Choice = tuple[int, ...]  # a variant of each factor that has them


class Study:
    """Takes the keys of a study file, and refuses whatever would fail before anything runs.

    >>> design = {"subjects": "N", "doses": [{"amount": 500}], "samples": [1, 4, 12]}
    >>> Study(model="oral1", factors={"N": [20, 40]}, design=design, replicates=50).fit_count
    100
    """

    @checks_keys("The study")
    def __init__(
        self,
        *,
        title: str | None = UNSTATED,
        model: ModelSource | None = UNSTATED,
        override: Document | Sequence[Document] | None = UNSTATED,
        factors: Document | None = UNSTATED,
        define: Document | None = UNSTATED,
        design: Document | DataSource | None = UNSTATED,
        truth: Document | None = UNSTATED,
        truth_from: Document | None = UNSTATED,
        simulate: bool | None = UNSTATED,
        transforms: Sequence[Document | Callable[..., object]] | None = UNSTATED,
        fits: Document | None = UNSTATED,
        derived: Document | None = UNSTATED,
        statistics: Document | None = UNSTATED,
        exposures: Document | None = UNSTATED,
        store: Document | None = UNSTATED,
        replicates: int | None = UNSTATED,
        seed: int | None = UNSTATED,
        sample: float | None = UNSTATED,
        exact_share: float | None = UNSTATED,
        report: Document | bool | None = UNSTATED,
        parts: Document | None = UNSTATED,
        only: str | Sequence[str] | None = UNSTATED,
    ) -> None:
        self._read(stated(locals(), "self"), Path(), {})
        self.require_functions()

    @classmethod
    def from_mapping(cls, mapping: Mapping[str, Any], folder: str | os.PathLike[str] | None = None) -> Study:
        """Return the study with these keys, whose paths are relative to `folder`."""
        study = cls._of(mapping, Path(folder or ""), {})
        study.require_functions()
        return study

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Study:
        """Return the study in a YAML file, or the packaged one of that name."""
        file = locate(path, Path(), "study")
        return cls.from_mapping(read_yaml(file, StudyError), file.parent)

    @classmethod
    def from_spec(cls, spec: Mapping[str, Any]) -> Study:
        """Return a stored study. It lacks its Python functions, so it rebuilds only the fits that need none."""
        return cls._of(_written(spec), Path(), {})

    @classmethod
    def _of(cls, keys: Mapping[str, Any], folder: Path, functions: Functions) -> Study:
        study = cls.__new__(cls)
        study._read(keys, folder, functions)
        return study

    @keywords_of(__init__)
    def replace(self, **keys: Any) -> Study:
        """Return the study with these keys replaced whole."""
        kept = {key: value for key, value in _written(self.spec).items() if key not in keys}
        text = json.dumps(kept)
        study = self._of(kept | keys, Path(), {k: f for k, f in self._functions.items() if json.dumps(k) in text})
        study.folder = study.folder if "report" in keys else self.folder  # where the report's module lies
        return study

    __replace__ = replace

    def restore(self, spec: Mapping[str, Any]) -> Study:
        """Return a stored study with this one's Python functions. The caller runs only the fits that have theirs."""
        study = self._of(rebound(_written(spec), self.spec), Path(), self._functions)
        study._absent = []
        return study

    def continuing(self, stored: Document) -> Study:
        """Return the study as a stored one spells it, where they differ only by what a label made them write."""
        if (spec := spelled_as(self.spec, stored)) is self.spec:
            return self
        study = self._of(_written(spec), Path(), self._functions)
        study.folder = self.folder
        return study

    def _read(self, keys: Mapping[str, Any], folder: Path, functions: Functions) -> None:
        models = Models()
        self._parse(Resolver(folder, functions, models).document(keys), folder, functions, models)

    def _parse(self, resolved: Document, folder: Path, functions: Functions, models: Models) -> None:
        self.folder = folder  # what its paths were relative to
        self._functions, self._models = functions, models
        self._experiments: dict[Choice, tuple[Experiment, dict[str, Layout]]] = {}
        self.parts: dict[str, Study] = {}
        self.notes: list[str] = []
        document = without_nulls(resolved, "The study", StudyError)
        if "parts" in document or "only" in document:
            self._parse_parts(document)
            return
        sweep = parse_own(Sweep, document)
        self.seed, self.replicates, self.factors = sweep.seed, sweep.replicates, sweep.factors
        self.exact_share = sweep.exact_share
        self.spec = spec = _DEFAULTS | document | sweep.model_dump(include={*Sampling.known_keys()})
        fits = spec["fits"] or {"simulation": {"method": NO_METHOD}}
        spec["fits"] = {name: without_nulls(entry, f"fits.{name}", StudyError) for name, entry in fits.items()}
        if len(fits) > MAX_FITS:
            raise StudyError(f"fits has {len(fits)} entries. The limit is {MAX_FITS}.")
        check_labels(spec["fits"], "fits")
        self.fit_names = tuple(spec["fits"])
        self._varied = {name: factor for name, factor in self.factors.items() if factor.variants}
        self._numeric = {name: factor for name, factor in self.factors.items() if not factor.variants}
        patches = (patch for factor in self._varied.values() for patch in factor.variants.values())
        if "model" in spec and not any("model" in patch for patch in patches):  # else those are owed the override too
            spec["model"] = models.keep(models.get(spec["model"], parse_own(Overridden, spec).override))
            spec.pop("override", None)
        self.grid = Grid(self.factors, digest(simulated(spec)), sweep.sample, self.seed)
        spec["factors"] = {name: factor.document for name, factor in self.factors.items()}
        self.grid_size, self.scenario_count = self.grid.size, self.grid.count
        self.fit_count = self.scenario_count * self.replicates * len(self.fit_names)
        self._validate()

    def _parse_parts(self, document: Document) -> None:
        parts = without_nulls(document.pop("parts", None), "parts", StudyError)
        check_labels(parts, "parts")
        chosen = [str(name) for name in listed(document.pop("only", list(parts)))]
        for name in chosen:
            if name not in parts:
                raise StudyError(f"only names '{name}', which is not under parts. {suggest(name, parts)}")
        if not chosen:
            raise StudyError("parts and only leave nothing to run. Name a part.")
        self.spec = {key: document.pop(key) for key in ("title", "report") if key in document}
        shared = {key: document[key] for key in Sampling.known_keys() if key in document}
        if "sample" in shared:
            self.spec["sample"] = _share(shared)
        for name in (name for name in parts if name in chosen):
            try:
                if "sample" in self.spec:
                    shared["sample"] = self.spec["sample"] * _share(parts[name])
                self.parts[name] = part = Study.__new__(Study)
                part._parse(
                    as_json(patched(document, parts[name]) | shared, ""), self.folder, self._functions, self._models
                )
            except SimestError as error:
                raise type(error)(f"parts.{name}: {error}") from None
            self.notes += [f"parts.{name}: {note}" for note in self.parts[name].notes]
        self.spec["parts"] = {name: part.spec for name, part in self.parts.items()}
        for total in ("fit_count", "scenario_count", "grid_size"):
            setattr(self, total, sum(getattr(part, total) for part in self.parts.values()))

    def _validate(self) -> None:
        """Parse every choice of variants and try it. The checks that need the estimator imported come last."""
        count = math.prod(len(factor.variants) for factor in self._varied.values())
        if count > MAX_CHOICES:
            raise StudyError(f"The variants make {count:,} combinations, and the limit is {MAX_CHOICES:,}. Use parts.")
        points = list(probes(self._numeric, max(8, PROBES // count)))
        chosen = {choice: self._experiment(choice) for choice in self._choices()}
        experiments, trials = list(chosen.values()), {}
        self._check_use(experiments)
        self.notes += [*idle_parameters(experiments), *twin_fits(experiments)]
        for choice, experiment in chosen.items():
            with self._under(choice):
                trials[choice] = check_values(experiment, points, self.replicates)
        self._occasions: dict[str, int] = {}
        for choice, experiment in chosen.items():
            with self._under(choice):
                for setting, data in trials[choice]:
                    for name, effects in check_data(experiment, setting, data).items():
                        self._occasions[name] = max(effects, self._occasions.get(name, 0))
        self._experiments = {choice: self._laid_out(experiment) for choice, experiment in chosen.items()}
        self._describe_columns(experiments)

    def _describe_columns(self, experiments: list[Experiment]) -> None:
        layouts = [layout for _, layouts in self._experiments.values() for layout in layouts.values()]
        text_ids = any(experiment.design.text_ids for experiment in experiments)
        self.types: dict[str, Types] = table_types(self.factors, layouts, experiments[0].spec.store.precision, text_ids)
        self.parameters: dict[str, dict[str, str]] = {name: {} for name in self.fit_names}
        self.fixed: dict[str, list[str]] = {}
        for name, kinds in self.parameters.items():
            fits = [experiment.fits[name] for experiment in experiments]
            for fit in fits:
                kinds |= parameter_kinds(fit)
            free = {
                own for fit in fits for own in itertools.compress(fit.widest.names, fit.widest.free & fit.estimates)
            }
            self.fixed[name] = [own for own, kind in kinds.items() if own not in free and kind != "derived"]
        methods = {name: sorted({own.fits[name].method_name for own in experiments}) for name in self.fit_names}
        self.spec["columns"] = {"parameters": self.parameters, "fixed": self.fixed, "methods": methods}
        if idle := set(self._numeric).intersection(*(own.exposures.own_factors for own in experiments)):
            used = experiments[0].exposures.names
            self.spec["columns"]["idle_factors"] = {name: sorted(idle - own) for name, own in used.items()}
        fits = [fit for experiment in experiments for fit in experiment.fits.values()]
        if relations := [own for fit in fits if fit.selection for own in fit.selection.candidates.relations]:
            names = {name: own.name for own in relations for names in own.coefficients for name in names}
            self.spec["columns"]["coefficients"] = names
        self._absent = [function for fit in fits for function in fit.functions if not function.available]

    def _check_use(self, experiments: list[Experiment]) -> None:
        """Refuse a derived quantity that no model gives, and a factor that was evidently meant to set a parameter."""
        fits = [fit for experiment in experiments for fit in experiment.fits.values()]
        given = {name for fit in fits for name in fit.derived.names}
        for fault in (fault for fit in fits for name, fault in fit.derived.faults.items() if name not in given):
            raise StudyError(fault)
        used = set().union(*(experiment.words.used for experiment in experiments))
        for name in self._numeric:
            if name not in used and any(name in experiment.model.index for experiment in experiments):
                raise StudyError(
                    f"factors.{name} changes nothing, though a parameter has its name. Use it under truth."
                )
            if name not in used and not self._functions:
                self.notes.append(f"No expression uses factors.{name}, so its levels differ only by chance.")

    def _choices(self) -> Iterator[Choice]:
        return itertools.product(*(range(len(factor.variants)) for factor in self._varied.values()))

    @contextmanager
    def _under(self, choice: Choice) -> Iterator[None]:
        try:
            yield
        except SimestError as error:
            where = {name: factor.labels[k] for (name, factor), k in zip(self._varied.items(), choice, strict=True)}
            raise located(error, where) from None

    def _experiment(self, choice: Choice) -> Experiment:
        document = self.spec
        for factor, k in zip(self._varied.values(), choice, strict=True):
            document = patched(document, factor.variants[str(factor.labels[k])])
        with self._under(choice):
            if tuple(document.get("fits", ())) != self.fit_names:
                raise StudyError("A variant can change the entries under fits, but not add or remove any. Use parts.")
            return Experiment(parse_own(ExperimentSpec, document), list(self._numeric), self._models, self._functions)

    def _laid_out(self, experiment: Experiment) -> tuple[Experiment, dict[str, Layout]]:
        return experiment, {name: Layout(experiment, fit, self._occasions) for name, fit in experiment.fits.items()}

    def experiment(self, scenario: Scenario) -> tuple[Experiment, dict[str, Layout]]:
        """Return the parsed study under a scenario's variants, and what each of its fits stores."""
        choice = tuple(k for name, k in zip(self.factors, scenario.levels, strict=True) if name in self._varied)
        if choice not in self._experiments:
            self._experiments[choice] = self._laid_out(self._experiment(choice))
        return self._experiments[choice]

    def one_scenario_per_experiment(self) -> Iterator[Scenario]:
        for choice in self._choices():
            levels = dict(zip(self._varied, choice, strict=True))
            yield self.grid.with_levels([levels.get(name, 0) for name in self.factors])

    def scenario(self, position: int) -> Scenario:
        """Return one of the `scenario_count` scenarios. Positions shift when a study grows, and ids do not."""
        return self.grid.scenario(position)

    def scenario_ids(self, start: int, stop: int) -> list[str]:
        return self.grid.ids(start, stop)

    def find(self, scenario_id: str) -> Scenario | None:
        """Return the grid's scenario with this id, whether or not `sample` takes it."""
        return self.grid.find(scenario_id)

    def describe(self, scenario: Scenario) -> dict[str, Label]:
        """Return each factor's level: a number, a stratum's two edges or a variant's name."""
        return {name: f.labels[k] for (name, f), k in zip(self.factors.items(), scenario.levels, strict=True)}

    def require_functions(self) -> None:
        for study in self.parts.values() or [self]:
            for function in study._absent:
                raise function.absent()

    @property
    def functions(self) -> list[Callable[..., object]]:
        """The user's own transforms and statistics."""
        return list(self._functions.values())

    @cached_property
    def identity(self) -> Document:
        """All that stored rows depend on, by place. `conflicts` compares two."""
        return {} if self.parts else describe(self.spec)

    @property
    def schemas(self) -> dict[str, pa.Schema]:
        import pyarrow as pa

        return {table: pa.schema(types.items()) for table, types in self.types.items()}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_experiments": {}, "_models": Models()}

    def __repr__(self) -> str:
        return f"<Study: {self.scenario_count:,} scenarios, {self.fit_count:,} fits>"

    def _repr_html_(self) -> str:
        rows: list[tuple[str, object]] = [(f"Part {name}", repr(part)[8:-1]) for name, part in self.parts.items()]
        if not self.parts:
            rows += [(f"Factor {name}", ", ".join(map(str, f.labels[:20]))) for name, f in self.factors.items()]
            rows += [("Fits", ", ".join(self.fit_names)), ("Replicates", self.replicates), ("Seed", self.seed)]
        heading = f"{self.spec.get('title', 'Study')}: {repr(self)[8:-1]}"
        return display.lead(heading) + display.table(
            ("Key", "Value"), [*rows, *(("Note", note) for note in self.notes)]
        )


def _written(spec: Mapping[str, Any]) -> Document:
    """Return a spec without what validation added to it."""
    parts = {"parts": {name: _written(part) for name, part in spec["parts"].items()}} if "parts" in spec else {}
    for part in parts.get("parts", {}).values():
        part["sample"] /= spec.get("sample", 1)
    return {key: value for key, value in spec.items() if key != "columns"} | parts


def _share(document: Document) -> float:
    return parse_own(Sampling, {"sample": document.get("sample")}).sample
