"""The result of a fit. Everything beyond the estimates is worked out on first use."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

import simest
from simest import display
from simest.arrays import Bools, Floats, Ints
from simest.errors import ModelError
from simest.estimation.covariance import Uncertainty
from simest.estimation.curves import curve_columns, densified
from simest.estimation.exact.conditional import Conditional, conditional
from simest.estimation.modes_from_zero import FromZero, from_zero
from simest.estimation.optimiser.driver import Optimiser, Point, table_of
from simest.estimation.optimiser.subject_table import (
    BEST_CLASS,
    ETAS,
    IS_INFORMATIVE,
    MEANS,
    SHRINKAGE,
    SQUARES,
    SUBJECT_OFV,
    VARIANCES,
)
from simest.estimation.profile import limits
from simest.estimation.weighted_residuals import Residuals, shrinkage_of
from simest.fit_table import fit_table
from simest.kernels.binding import Binding, bind
from simest.kernels.individual import individual_values
from simest.kernels.kernel import Kernel, kernel_for
from simest.kernels.machine import OFV, PROBABILITY
from simest.keywords import checks_keywords
from simest.methods import METHODS
from simest.model import Model

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from simest.nonmem import Loaded

_SCALARS = ("ofv", "status", "converged", "message", "method", "covariance_status", "covariance_message")
_COUNTS = ("condition_number", "n_subjects", "n_observations", "evaluations")


class Fit:
    """Estimates and diagnostics. An eta or epsilon stands for its variance, and a covariance is `cov_A_B`."""

    is_estimated = True  # not so the result of `evaluate`
    stream: Loaded | None = None  # what a control stream says beyond its model, for simulating from this fit

    def __init__(
        self,
        model: Model,
        optimiser: Optimiser,
        method: str,
        point: Point,
        status: str,
        message: str,
        errors: Uncertainty,
    ) -> None:
        kernel = optimiser.kernel
        self.method, self.ofv, self.status, self.message = method, point.ofv, status, message
        self.ofv_error = point.ofv_error  # the exact OFV's estimated numerical error; NaN under an approximation
        self.converged = status in ("converged", "boundary")
        self.covariance_status, self.covariance_message = errors.status, errors.reason
        self.condition_number = errors.condition  # of the estimates' correlation matrix
        self.names, self.values = model.names, point.published[: len(model.names)]
        self.effects, self.evaluations = kernel.effect_names, optimiser.search.evaluations
        self.start_model, self.binding, self.data = model, optimiser.binding, optimiser.binding.data
        self.effect_list, self.loadings = kernel.effects, kernel.loadings(point.published)
        self._published = point.published
        self._records, self._first_mode, self._covariance = point.records, kernel.machine.record_modes, errors.matrix

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={value:.4g}" for name, value in self.estimates.items())
        return f"<Fit: {self.status}, OFV {self.ofv:.3f}; {shown}>"

    def __getstate__(self) -> dict[str, object]:
        """Leave out what is laid out in this process's memory, or in this CPU's lanes."""
        state = {**vars(self), "_table": self._table}
        return {name: value for name, value in state.items() if name not in ("binding", "_records", "residuals")}

    @cached_property
    def binding(self) -> Binding:
        return bind(self.start_model.structure, self.data)

    @property
    def kernel(self) -> Kernel:
        return kernel_for(self.start_model.structure, self.binding.traits, self.method)

    # The population

    @cached_property
    def model(self) -> Model:
        """The model at the estimates."""
        try:
            return self.start_model.with_values(self.estimates)
        except ModelError:  # a correlation of 1, to rounding
            weakened = {self.names[at]: self.values[at] * (1 - 1e-12) for at, _, _ in self.start_model.pairs}
            return self.start_model.with_values(self.estimates | weakened)

    @cached_property
    def estimates(self) -> dict[str, float]:
        return dict(zip(self.names, self.values.tolist(), strict=True))

    @cached_property
    def covariance_matrix(self) -> Floats:
        return np.full((len(self.names),) * 2, np.nan) if self._covariance is None else self._covariance

    @cached_property
    def errors(self) -> Floats:
        return np.sqrt(abs(self.covariance_matrix.diagonal()))

    @cached_property
    def standard_errors(self) -> dict[str, float]:
        return dict(zip(self.names, self.errors.tolist(), strict=True))

    def profile(self, name: str, level: float = 0.95) -> tuple[float, float]:
        """Return the limits of a parameter's profile likelihood interval. One that the data do not set is its bound."""
        return limits(self, name, level)

    @cached_property
    def from_zero(self) -> FromZero:
        """The OFV if each EBE is searched for from 0 alone, as in NONMEM, and the subjects that make it differ."""
        return from_zero(self, self.subject_ofv)

    # The subjects, in the order of `data.ids`

    @cached_property
    def _table(self) -> Floats:
        """See `subject_table`."""
        records, published, first = self._records, self._published, self._first_mode
        if METHODS[self.method].is_first_order and math.isfinite(self.ofv):  # its post hoc EBEs are FOCE's
            kernel = kernel_for(self.start_model.structure, self.binding.traits, "foce")
            optimiser = Optimiser.of(kernel)
            optimiser.begin(self.start_model, self.binding, None)
            optimiser.evaluate_at(self.values)
            post_hoc, published = optimiser.records[:, :, kernel.machine.record_modes :], kernel.values
            records = np.concatenate([records[:, :, :first], post_hoc], axis=2)
        return table_of(self.binding.packed, records, first, published[len(self.names) :], *self.loadings.shape)

    @cached_property
    def _by_class(self) -> Floats:
        own = self._table[:MEANS, ETAS + len(self.effects) :]
        return own.reshape(len(own), len(self.start_model.classes) or 1, -1)

    @cached_property
    def class_ofv(self) -> Floats:
        return self._by_class[:, :, OFV]

    @cached_property
    def class_probabilities(self) -> Floats:
        return self._by_class[:, :, PROBABILITY]

    @cached_property
    def best_class(self) -> Ints:
        return self._table[:MEANS, BEST_CLASS].astype(np.int64)

    @cached_property
    def _best(self) -> Floats:
        by_class = self._by_class
        return by_class[np.arange(len(by_class)), self.best_class] if self.start_model.mixtures else by_class[:, 0]

    @cached_property
    def subject_ofv(self) -> Floats:
        return self._table[:MEANS, SUBJECT_OFV]

    @cached_property
    def modes(self) -> Floats:
        """The etas in units that make their prior standard normal: etas = modes @ loadings.T."""
        return self._best[:, self._first_mode :][:, : self.loadings.shape[1]]

    @cached_property
    def etas(self) -> Floats:
        """The modes of each subject's most probable class."""
        return self._table[:MEANS, ETAS : ETAS + len(self.effects)]

    def _spread_of(self, records: Floats) -> Floats:
        size = self.loadings.shape[1]
        high, low = np.maximum.outer(range(size), range(size)), np.minimum.outer(range(size), range(size))
        return records[:, self._first_mode + size + (high * (high + 1) // 2 + low).astype(int)]

    @cached_property
    def eta_covariances(self) -> Floats:
        """Each subject's conditional covariance matrix, NONMEM's ETC."""
        return self.loadings @ self._spread_of(self._best) @ self.loadings.T

    @cached_property
    def _conditional(self) -> Conditional:
        return conditional(self.start_model, self.binding, self.values, np.random.default_rng(0))

    @cached_property
    def conditional_means(self) -> Floats:
        """The means of each subject's etas given its data, by the exact likelihood under any method."""
        return self._conditional.means

    @cached_property
    def conditional_sds(self) -> Floats:
        """Their SDs."""
        return np.sqrt(self._conditional.covariances.diagonal(axis1=1, axis2=2).clip(0))

    @property
    def conditional_columns(self) -> dict[str, Floats]:
        """Both, as the subjects' tables name them."""
        moments = {"mean": self.conditional_means, "sd": self.conditional_sds}
        return {f"{key}_{name}": own[:, k] for key, own in moments.items() for k, name in enumerate(self.effects)}

    def draw_etas(self, rng: np.random.Generator) -> Floats:
        """Return a draw from each subject's conditional distribution, which an approximation takes to be normal."""
        if not math.isfinite(self.ofv):
            return np.full_like(self.etas, np.nan)
        if METHODS[self.method].is_exact:
            return conditional(self.start_model, self.binding, self.values, rng).draws
        count, size = self.modes.shape
        classes = (rng.random((count, 1)) >= self.class_probabilities.cumsum(axis=1)[:, :-1]).sum(axis=1)
        records = self._by_class[np.arange(count), classes]
        spread = np.linalg.cholesky(self._spread_of(records)) @ rng.standard_normal((count, size, 1))
        return (records[:, self._first_mode :][:, :size] + spread[:, :, 0]) @ self.loadings.T

    @cached_property
    def individual(self) -> dict[str, Floats]:
        return individual_values(
            self.start_model, self.binding, self.values, self.effect_list, self.etas, self.best_class
        )

    @cached_property
    def informative(self) -> Bools:
        """Which subjects have an observation. Only they count toward shrinkage and ETABAR."""
        return self._table[:MEANS, IS_INFORMATIVE] > 0

    @cached_property
    def n_subjects(self) -> int:
        return int(self._table[MEANS, IS_INFORMATIVE])

    @cached_property
    def n_observations(self) -> int:
        return int(np.count_nonzero(self.data.observed))

    # Shrinkage, in percent on the SD scale, and ETABAR

    def _moment(self, row: int) -> Floats:
        return self._table[row, ETAS : ETAS + len(self.effects)]

    @cached_property
    def eta_shrinkage(self) -> Floats:
        return self._moment(SHRINKAGE)

    @cached_property
    def ebv_shrinkage(self) -> Floats:
        conditional = self.eta_covariances[self.informative].diagonal(axis1=1, axis2=2).mean(axis=0)
        return shrinkage_of((1 - conditional / self._moment(VARIANCES)).clip(0))

    @cached_property
    def etabar(self) -> Floats:
        return self._moment(MEANS)

    @cached_property
    def etabar_se(self) -> Floats:
        return np.sqrt(self._moment(SQUARES)) / self.n_subjects

    @cached_property
    def etabar_p(self) -> Floats:
        pairs = zip(self.etabar, self.etabar_se, strict=True)
        return np.array([math.erfc(abs(mean) / se / math.sqrt(2)) if se else math.nan for mean, se in pairs])

    @cached_property
    def epsilon_shrinkage(self) -> Floats:
        return self.residuals.shrinkage(self.data.observed)

    @cached_property
    def shrinkage(self) -> dict[str, float]:
        names = (*self.effects, *self.start_model.epsilons)
        return dict(zip(names, [*self.eta_shrinkage.tolist(), *self.epsilon_shrinkage.tolist()], strict=True))

    # The rows

    @cached_property
    def residuals(self) -> Residuals:
        return Residuals(self.start_model, self.binding, self.method, self.values, self.modes, self.best_class)

    @cached_property
    def row_arrays(self) -> dict[str, Floats | Ints]:
        """ROW (from 0), PRED, IPRED and IWRES of the observations."""
        own, rows = self.residuals, self.data.observed.nonzero()[0]
        return {"ROW": rows, "PRED": own.population[rows], "IPRED": own.individual[rows], "IWRES": own.weighted[rows]}

    @cached_property
    def cwres(self) -> Floats:
        return self.residuals.conditional()[self.data.observed]

    @cached_property
    def npde(self) -> Floats:
        """Of the same rows as `cwres`, from 1,000 simulations at the estimates."""
        from simest.estimation.npde import npde

        return npde(self.model, self.binding) if math.isfinite(self.ofv) else np.full(self.n_observations, np.nan)

    # For people

    def summary(self) -> str:
        """Return the status, the estimates and the diagnostics, as `simest fit` prints them."""
        return display.Text(fit_table(self))

    @checks_keywords
    def plot(self, kind: str | None = None, *, log: bool = False) -> Figure:
        """Return a figure: `residuals` (the default), `individuals`, `npde`, `etas`, `eta_pairs` or `covariates`."""
        return simest.plot(self, kind, log=log)

    def _repr_html_(self) -> str:
        return display.fit_html(self)

    @cached_property
    def covariance(self) -> pd.DataFrame:
        """`covariance_matrix`, with the parameters' names."""
        return _frame(dict(zip(self.names, self.covariance_matrix.T, strict=True)), self.names)

    @cached_property
    def correlation(self) -> pd.DataFrame:
        return self.covariance / np.outer(self.errors, self.errors)

    def curves(self, ids: Sequence[object] | Floats, dvid: float | None = None) -> pd.DataFrame:
        """Return ID, TIME, PRED, IPRED and the RESETS so far of some subjects, at and between their observations."""
        data, rows = densified(self.binding, np.flatnonzero(np.isin(self.data.ids, np.asarray(ids))), dvid)
        binding = bind(self.start_model.structure, data)
        own = Residuals(self.start_model, binding, self.method, self.values, self.modes, self.best_class)
        return _frame(curve_columns(data, rows, own))

    @cached_property
    def parameters(self) -> pd.DataFrame:
        with np.errstate(all="ignore"):
            columns = {"estimate": self.values, "se": self.errors, "rse": 100 * self.errors / abs(self.values)}
        shrinkage = [self.shrinkage.get(name, math.nan) for name in self.names]
        return _frame({**columns, "fixed": ~self.start_model.estimated, "shrinkage": shrinkage}, self.names)

    @cached_property
    def subjects(self) -> pd.DataFrame:
        columns = {"ID": self.data.ids, "ofv": self.subject_ofv, **dict(zip(self.effects, self.etas.T, strict=True))}
        if METHODS[self.method].is_exact and math.isfinite(self.ofv):
            columns |= self.conditional_columns
        if self.start_model.mixtures:
            columns["class"] = self.best_class
            for k in range(len(self.start_model.classes)):
                columns |= {f"probability_{k}": self.class_probabilities[:, k], f"ofv_{k}": self.class_ofv[:, k]}
        return _frame({**columns, **{name: own for name, own in self.individual.items() if name not in columns}})

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The observation rows, with PRED, IPRED, IWRES and CWRES."""
        given = {"ID": self.data.ids[self.data.subject], **self.data.columns}
        columns = {name: column[self.data.observed] for name, column in given.items()}
        computed = {name: self.row_arrays[name] for name in ("PRED", "IPRED", "IWRES")}
        return _frame({**columns, **computed, "CWRES": self.cwres})

    @cached_property
    def by_class(self) -> pd.DataFrame:
        """ETABAR and shrinkage within each class, over the subjects for whom it is the most probable."""
        records, variances = [], (self.loadings**2).sum(axis=1)
        for k in range(len(self.start_model.classes)):
            if (own := self.informative & (self.best_class == k)).sum() > 1:
                with np.errstate(all="ignore"):
                    shrinkage = shrinkage_of(self.etas[own].var(axis=0, ddof=1) / variances)
                etas = zip(self.effects, self.etas[own].mean(axis=0), shrinkage, strict=True)
                shrinkage = self.residuals.shrinkage(own[self.data.subject])
                epsilons = ((name, math.nan, x) for name, x in zip(self.start_model.epsilons, shrinkage, strict=True))
                records += [
                    {"class": k, "subjects": int(own.sum()), "name": name, "etabar": mean, "shrinkage": share}
                    for name, mean, share in (*etas, *epsilons)
                ]
        return _frame(records)

    def to_dict(self) -> dict[str, Any]:
        """Return the population's results as plain values, with None for what is not known."""
        names = (*_SCALARS, *_COUNTS, "estimates", "standard_errors", "shrinkage")
        result = {name: getattr(self, name) for name in names}
        for name in ("ebv_shrinkage", "etabar", "etabar_p"):
            result[name] = dict(zip(self.effects, getattr(self, name).tolist(), strict=True))
        result["from_zero"] = {"ofv": self.from_zero.ofv, "subjects": list(self.from_zero.subjects)}
        return {name: _known(value) for name, value in result.items()}


def _known(value: object) -> object:
    if isinstance(value, dict):
        return {key: _known(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _frame(content: Mapping[str, object] | Sequence[object], index: Sequence[str] | None = None) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame(content, index=index)
