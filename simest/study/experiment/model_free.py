"""The entries under `fits` that fit no model: the simulation by itself, and non-compartmental analysis."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import ClassVar, override

import numpy as np

from simest.arrays import Bools, Floats
from simest.data.dataset import Dataset
from simest.errors import DataError, StudyError, suggest
from simest.model import Model
from simest.model.graph import variables
from simest.noncompartmental.measures import measures_of
from simest.noncompartmental.profiles import FLAGS, profiles_of
from simest.noncompartmental.ratio import Ratio, ratios_of, treatments_of
from simest.study.config.experiment_spec import NO_METHOD, ExperimentSpec, FitSpec, NcaSpec
from simest.study.config.model_registry import Models
from simest.study.experiment.estimator import Estimator, Start
from simest.study.factor_expressions import Quantity, Scope, Vocabulary
from simest.study.random_streams import Streams
from simest.study.transforms.data_transforms import Transform
from simest.study.user_functions import Functions

RESIDUAL_DF = "residual_df"
type Analysis = tuple[dict[str, object], dict[str, Floats]]  # a trial's columns of `fits` and of `subjects`


class ModelFree(Estimator):
    """It has an estimator's data and true values, and searches for nothing."""

    keys: ClassVar[tuple[str, ...]]  # that its entry may have
    estimands: tuple[str, ...] = ()  # columns of `fits`, each with a standard error
    extra_columns: tuple[str, ...] = ()
    subject_columns: tuple[str, ...] = ()
    takes_stacks = False

    def __init__(
        self,
        name: str,
        study: ExperimentSpec,
        truth: Model,
        dosed: Collection[str],
        words: Vocabulary,
        models: Models,
        functions: Functions,
        earlier: None = None,
    ) -> None:
        spec = study.fits[name]
        for key in sorted(spec.model_fields_set - {*self.keys}):
            raise StudyError(f"{spec.place} fits no model, so it has no use for '{key}'. Remove that.")
        bare = spec.model_copy(update={"method": None, "estimate": False, "truth": {}})
        transforms = study.transforms if "transforms" in self.keys else ()
        own = study.model_copy(update={"fits": {name: bare}, "statistics": {}, "transforms": transforms})
        super().__init__(name, own, truth, dosed, words, models, functions)
        self._read(spec, [entry for entry in transforms + spec.transforms if isinstance(entry, Transform)])
        self._stated: dict[str, Quantity] = {}
        for key, entry in spec.truth.items():
            if key not in self.estimands or entry.value is None:
                raise StudyError(f"{entry.place} is no value of this analysis. {suggest(key, self.estimands)}")
            self._stated[key] = entry.value
        self._words.check(self._stated)

    def _read(self, spec: FitSpec, transforms: list[Transform]) -> None:
        """Take the entry's own keys, and name the columns."""

    @override
    def start(
        self, scope: Scope, values: Floats, truth: Mapping[str, float], replicate: int, streams: Streams
    ) -> Start:
        start = super().start(scope, values, truth, replicate, streams)
        known = {**truth, **{f"true_{name}": value for name, value in truth.items()}, **scope}
        return replace(start, truth=start.truth | {f"true_{k}": own.number(known) for k, own in self._stated.items()})

    @override
    def true_names(self) -> list[str]:
        return [*super().true_names(), *self._stated]

    @override
    def check(self, data: Dataset) -> None:
        self.analyse(data)

    def analyse(self, data: Dataset) -> list[Analysis]:
        """Return the analysis of each trial."""
        raise NotImplementedError


class NoFit(ModelFree):
    """It stores the simulated subjects as they are."""

    keys = ("method", "store")

    @override
    def _read(self, spec: FitSpec, transforms: list[Transform]) -> None:
        self.method_name = NO_METHOD

    @override
    def analyse(self, data: Dataset) -> list[Analysis]:
        return [({"status": "simulated", "converged": True}, {})]


class NcaFit(ModelFree):
    """Geometric means of the measures or, with a treatment, the ratios that the two one-sided tests judge."""

    keys, takes_stacks = ("nca", "transforms", "truth", "store"), True

    @override
    def _read(self, spec: FitSpec, transforms: list[Transform]) -> None:
        self._spec = own = spec.nca or NcaSpec()
        self.method_name, self.extra_columns = "nca", (RESIDUAL_DF,)
        self._flags = (*FLAGS, *(each.censor.flag for each in transforms if each.censor))
        self._groups = ("_reference", "_test") if own.treatment else ("",)
        self.estimands = tuple(name + "_ratio" * bool(own.treatment) for name in own.measures)
        self.subject_columns = tuple(f"nca_{name}{group}" for name in own.measures for group in self._groups)
        means = (
            end.mean for key, end in self.model.structure.endpoints.items() if key is None or own.dvid in (None, key)
        )
        read = {used.label[1] for used in variables(means) if used.label[0] == "state"}
        self._observed = [
            number
            for number, (state, dosing) in enumerate(
                zip(self.model.states, self.model.structure.dosing, strict=True), 1
            )
            if state in read and dosing.keys() <= {"bioavailability"}
        ]

    def _is_bolus(self, data: Dataset) -> Bools:
        """A trial's doses are boluses if they all enter, at once, a state that is observed."""
        if self._spec.route or "CMT" not in data.columns:
            return np.full(
                len(data.bounds) - 1, self._spec.route == "bolus" if self._spec.route else 1 in self._observed
            )
        is_other = data.dosed & ~np.isin(data.columns["CMT"].clip(1), self._observed)
        return ~np.logical_or.reduceat(is_other, data.row_bounds[:-1])

    @override
    def check(self, data: Dataset) -> None:
        """The data are a few of the trial's subjects, and may lack a treatment by chance."""
        profiles_of(data, self._spec.dvid)
        if self._spec.treatment and not data.find(self._spec.treatment):
            self.analyse(data)

    @override
    def analyse(self, data: Dataset) -> list[Analysis]:
        spec, profiles = self._spec, profiles_of(data, self._spec.dvid, self._flags)
        subject, count, bounds = data.subject[profiles.rows], len(data.ids), data.bounds
        if not (sizes := np.diff(edges := subject.searchsorted(bounds))).all():
            raise DataError(f"{data.source} has a trial with no sample from a dose on. Check TIME and DV.")
        found = measures_of(profiles, self._is_bolus(data).repeat(sizes), spec.measures)
        treatments = treatments_of(data, profiles.rows, spec.treatment, spec.reference) if spec.treatment else None
        groups: list[Bools | bool] = [~treatments.is_test, treatments.is_test] if treatments else [True]
        subjects, ratios, trials = {}, [], [slice(*ends) for ends in pairwise(bounds.tolist())]
        for name in spec.measures:
            for label, group in zip(self._groups, groups, strict=True):
                known = group & (found[name] > 0)
                with np.errstate(all="ignore"):
                    sums = np.bincount(subject[known], np.log(found[name][known]), count)
                    subjects[f"nca_{name}{label}"] = means = np.exp(sums / np.bincount(subject[known], None, count))
            ratios.append(
                ratios_of(found[name], treatments) if treatments else [_geometric_mean(means[k]) for k in trials]
            )
        samples = np.add.reduceat(np.count_nonzero(~np.isnan(profiles.times), axis=1), edges[:-1]).tolist()
        return [
            (self._row(own) | {"n_observations": n}, {name: column[trial] for name, column in subjects.items()})
            for trial, n, *own in zip(trials, samples, *ratios, strict=True)
        ]

    def _row(self, ratios: list[Ratio]) -> dict[str, object]:
        row, dfs, lacking = dict[str, object](), [], []
        for name, estimand, result in zip(self._spec.measures, self.estimands, ratios, strict=True):
            row |= {estimand: result.estimate, f"se_{estimand}": result.estimate * result.log_se}
            dfs += [result.df] if result.df > 0 else []
            lacking += [] if result.df > 0 else [name]
        row |= {
            "status": "converged" if dfs else "failed",
            "converged": bool(dfs),
            RESIDUAL_DF: min(dfs, default=math.nan),
        }
        row |= {"covariance_status": "ok" if not lacking else "partial" if dfs else "failed"}
        return row | {"message": f"Too few profiles give {', '.join(lacking)}." if lacking else ""}


def _geometric_mean(values: Floats) -> Ratio:
    logs = np.log(values[values > 0])
    if len(logs) < 2:
        return Ratio()
    return Ratio(math.exp(logs.mean()), float(logs.std(ddof=1)) / math.sqrt(len(logs)), len(logs) - 1)
