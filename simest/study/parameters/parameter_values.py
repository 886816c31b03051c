"""Parameter values: stated as expressions, read from a table, or drawn around given ones."""

from collections.abc import Callable, Collection, Mapping
from typing import Annotated, ClassVar, Literal

import numpy as np
from numpy.random import Generator

from simest.arrays import Floats
from simest.errors import ModelError, StudyError, suggest
from simest.model import Model, variance_of
from simest.model.parameters import MAX_CV, check_cv
from simest.sections import ANY_CASE, Named, Section, default
from simest.study.factor_expressions import Quantity, Real, Scope, Vocabulary, within
from simest.study.packed_tables import TableFile

MAX_REDRAWS = 1000
type Spread = Annotated[Quantity, within(0, 1e100)]


class Assignment(Section):
    """A theta's value, or the `var`, `sd` or `cv` of an eta or epsilon and its correlations with others."""

    shorthand = "value"

    value: Real | None = None
    var: Spread | None = None
    sd: Spread | None = None
    cv: Spread | None = None
    corr: Named[Annotated[Quantity, within(-1, 1)]] = default({})


class Source(Section):
    """Values that differ by replicate: the rows of a `table`, or normal draws with a `covariance` matrix."""

    kinds: ClassVar = {"table": ("rows", "where"), "covariance": ()}

    table: TableFile | None = None
    covariance: TableFile | None = None
    rows: Annotated[Literal["ordered", "random"], ANY_CASE] = "ordered"
    where: Real = default(1)


def covariance_name(model: Model, a: str, b: str) -> str | None:
    return next((name for name in (f"cov_{a}_{b}", f"cov_{b}_{a}") if name in model.index), None)


def pairs(model: Model) -> dict[str, tuple[str, str]]:
    """Return the two variances that each covariance joins."""
    return {model.names[at]: (model.names[i], model.names[j]) for at, i, j in model.pairs}


class Assignments:
    """Values for some of a model's parameters, written as in the model but with expressions for numbers."""

    def __init__(self, entries: Mapping[str, Assignment], words: Vocabulary, model: Model) -> None:
        self._model = model
        self._direct: dict[str, tuple[str, Quantity]] = {}
        self._correlations: dict[str, tuple[str, str, Quantity]] = {}
        for name, entry in entries.items():
            if name not in model.index:
                raise StudyError(f"{entry.place} is no parameter of the model. {suggest(name, model.names)}")
            if name in model.etas or name in model.epsilons:
                self._read_spread(name, entry)
            elif entry.value and entry.model_fields_set == {"value"}:
                self._direct[name] = ("var", entry.value)
            else:
                raise StudyError(f"{entry.place} is no eta or epsilon. Give it just a number or an expression.")
        words.check(entries)
        self.names = {*self._direct, *self._correlations}

    def _read_spread(self, name: str, entry: Assignment) -> None:
        if entry.value:
            raise StudyError(
                f"{entry.place} is {entry.value.text!r:.40}: is that a variance or an SD? "
                "Write {var: x} or {sd: x}."
            )
        sizes = {"var": entry.var, "sd": entry.sd} | ({"cv": entry.cv} if name in self._model.etas else {})
        stated = [(spread, size) for spread, size in sizes.items() if size]
        if entry.model_fields_set != {"corr"}:
            if len(stated) != 1 or (entry.cv and "cv" not in sizes):
                raise StudyError(f"{entry.place} must have exactly one of these keys: {', '.join(sizes)}.")
            self._direct[name] = stated[0]
        for other, correlation in entry.corr.items():
            if (covariance := covariance_name(self._model, name, other)) is None:
                raise StudyError(
                    f"{correlation.place}: the model has no such correlation. "
                    f"Declare it there, or under override, as corr: {{{other}: 0}}."
                )
            self._correlations[covariance] = (name, other, correlation)

    def __call__(self, scope: Scope, base: Mapping[str, float]) -> dict[str, float]:
        """Return `base` with these values."""
        values = dict(base)
        for name, (spread, quantity) in self._direct.items():
            size = quantity.number(scope)
            if spread == "cv" and size >= MAX_CV:
                check_cv(size, quantity.place, StudyError)
            values[name] = variance_of(spread, size)
        for name, (a, b, correlation) in self._correlations.items():
            first, second = (values.get(own, self._model.values[self._model.index[own]]) for own in (a, b))
            values[name] = correlation.number(scope) * (first * second) ** 0.5
        return values


def checked(model: Model, values: Floats, place: str) -> Floats:
    try:
        model.check_values(values)
    except ModelError as error:
        raise StudyError(f"{place}: {error}") from None
    return values


def redrawn(model: Model, draw: Callable[[], Floats], place: str) -> Floats:
    """Return the first draw that the model allows."""
    for _ in range(MAX_REDRAWS):
        try:
            model.check_values(values := draw())
        except ModelError as error:
            fault = error
        else:
            return values
    raise StudyError(f"{place} gave no usable values in {MAX_REDRAWS} draws. In the last, {fault}")


def perturbed(model: Model, values: Floats, size: float, rng: Generator, place: str) -> Floats:
    """Return the free values, each moved by up to `size` times itself. Correlations stay as they are."""

    def draw() -> Floats:
        factors = np.where(model.free, 1 + size * (2 * rng.random(len(values)) - 1), 1)
        for name, (a, b) in pairs(model).items():
            factors[model.index[name]] = np.sqrt(factors[model.index[a]] * factors[model.index[b]])
        return np.clip(values * factors, (values + model.lower) / 2, (values + model.upper) / 2)

    return redrawn(model, draw, place)


class Uncertainty:
    """A source's values for one model.

    Columns meet parameters by name, in any letter case. Those of no parameter, or of a `held` one, are ignored.
    """

    def __init__(self, source: Source, model: Model, held: Collection[str] = ()) -> None:
        table, place = source.table or source.covariance, f"{source.place}.{'table' if source.table else 'covariance'}"
        assert table
        self.place, self._model, columns = source.place, model, table.columns
        wanted = {name: table.find(name) for name in model.names if name not in held}
        table.refuse_text([*wanted.values(), *source.where.names], place)
        self.names = [name for name, own in wanted.items() if own in columns]
        if not self.names:
            raise StudyError(f"{place} has no column named after a parameter. Use: {', '.join(model.names)}.")
        self._table = np.array([columns[wanted[name]] for name in self.names]).T
        self._root = self._factorise(table.names, wanted) if source.covariance else None
        if source.table:
            Vocabulary(columns).check(source.where)
            self._table = self._table[(source.where(columns) != 0) & np.isfinite(self._table).all(axis=1)]
            if not len(self._table):
                raise StudyError(f"{place} has no complete row that meets 'where'. Check both.")
        self.rows = len(self._table) if source.table and source.rows == "ordered" else None

    def _factorise(self, columns: list[str], spelled: Mapping[str, str]) -> Floats:
        fault = f"{self.place}.covariance must be square, symmetric and positive semi-definite, with named columns."
        if len(self._table) != len(columns):
            raise StudyError(fault)
        matrix = np.nan_to_num(self._table[[columns.index(spelled[name]) for name in self.names]])
        sd = np.sqrt(np.where(np.diag(matrix) > 0, np.diag(matrix), 1))
        correlation = matrix / sd / sd[:, None]
        spectrum, axes = np.linalg.eigh(correlation)
        if not np.allclose(correlation, correlation.T, atol=1e-4) or spectrum[0] < -1e-4:
            raise StudyError(fault)
        return np.asarray((sd * (np.diag(matrix) > 0))[:, None] * (axes * np.sqrt(spectrum.clip(0))) @ axes.T)

    def __call__(self, centre: Mapping[str, float], replicate: int, rng: Generator) -> Floats:
        """Return the model's values for one replicate. Parameters without a column stay at `centre`."""

        def vector(row: Floats) -> Floats:
            return self._model.values_with({**centre, **dict(zip(self.names, row.tolist(), strict=True))})

        if (root := self._root) is not None:
            mean = self._model.values_with(centre)[[self._model.index[name] for name in self.names]]
            return redrawn(self._model, lambda: vector(mean + root @ rng.standard_normal(len(mean))), self.place)
        row = int(rng.integers(len(self._table))) if self.rows is None else replicate
        if row >= len(self._table):
            raise StudyError(
                f"{self.place}.table has {len(self._table)} usable rows, one for each replicate. "
                "Lower replicates, or add 'rows: random'."
            )
        return checked(self._model, vector(self._table[row]), f"{self.place}.table, usable row {row + 1}")

    def check(self, centre: Mapping[str, float], replicates: int, rng: Generator) -> None:
        """Raise if any replicate would get values that the model refuses."""
        if self._root is not None:
            self(centre, 0, rng)
            return
        if self.rows is not None:
            self(centre, replicates - 1, rng)
        for row, values in enumerate(self._table[: None if self.rows is None else replicates].tolist()):
            vector = self._model.values_with({**centre, **dict(zip(self.names, values, strict=True))})
            checked(self._model, vector, f"{self.place}.table, usable row {row + 1}")
