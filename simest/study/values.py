"""Parameter values: stated as expressions, read from a table, or drawn around given ones."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.random import Generator

from simest.arrays import Floats
from simest.errors import ModelError, StudyError, suggest
from simest.model import Model, variance_of
from simest.model.parameters import check_cv
from simest.study.quantities import Quantity, Scope, Vocabulary, choice, one_of, section
from simest.study.tables import unpack_table

MAX_REDRAWS = 1000


def covariance_name(model: Model, a: str, b: str) -> str | None:
    return next((name for name in (f"cov_{a}_{b}", f"cov_{b}_{a}") if name in model.index), None)


def pairs(model: Model) -> dict[str, tuple[str, str]]:
    """Return the two variances that each covariance joins."""
    shapes = (model.structure.omega, model.structure.sigma)
    return {f"cov_{s.names[i]}_{s.names[j]}": (s.names[i], s.names[j]) for s in shapes for i, j in s.pairs}


class Assignments:
    """Values for some of a model's parameters, written as in the model but with expressions for numbers."""

    def __init__(self, entries: Any, place: str, words: Vocabulary, model: Model) -> None:
        self._model = model
        self._direct: dict[str, tuple[str, Quantity]] = {}
        self._correlations: dict[str, tuple[str, str, Quantity]] = {}
        for name, entry in section(entries, place).items():
            where = f"{place}.{name}"
            if name not in model.index:
                raise StudyError(f"{where} is no parameter of the model. {suggest(name, model.names)}")
            if name in model.etas or name in model.epsilons:
                self._read_spread(name, entry, where, words)
            else:
                text = section(entry, where, ("value",)).get("value") if isinstance(entry, Mapping) else entry
                self._direct[name] = ("var", words.quantity(text, where))
        self.names = {*self._direct, *self._correlations}

    def _read_spread(self, name: str, entry: Any, place: str, words: Vocabulary) -> None:
        if not isinstance(entry, Mapping):
            raise StudyError(f"{place} is {entry!r:.40}: is that a variance or an SD? Write {{var: x}} or {{sd: x}}.")
        spreads = ("var", "sd", "cv") if name in self._model.etas else ("var", "sd")
        given = section(entry, place, (*spreads, "corr"))
        if set(given) != {"corr"}:
            spread = one_of(given, place, spreads)
            self._direct[name] = (spread, words.quantity(given[spread], f"{place}.{spread}", 0, 1e100))
        for other, text in section(given.get("corr"), f"{place}.corr").items():
            covariance = covariance_name(self._model, name, other)
            if covariance is None:
                raise StudyError(
                    f"{place}.corr.{other}: the model has no such correlation. "
                    f"Declare it there, or under override, as corr: {{{other}: 0}}."
                )
            self._correlations[covariance] = (name, other, words.quantity(text, f"{place}.corr.{other}", -1, 1))

    def __call__(self, scope: Scope, base: Mapping[str, float]) -> dict[str, float]:
        """Return `base` with these values."""
        for size in (size for spread, size in self._direct.values() if spread == "cv"):
            check_cv(size(scope), size.place, StudyError)
        values = {**base, **{name: variance_of(spread, size(scope)) for name, (spread, size) in self._direct.items()}}
        for name, (a, b, correlation) in self._correlations.items():
            first, second = (values.get(own, self._model.values[self._model.index[own]]) for own in (a, b))
            values[name] = correlation(scope) * (first * second) ** 0.5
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
    """Values that differ by replicate: the rows of a table, or normal draws with a covariance matrix.

    Columns meet parameters by name. Other columns are ignored, and so are those of parameters that are `held`.
    """

    def __init__(self, entry: Any, place: str, model: Model, held: Iterable[str] = ()) -> None:
        kind = one_of(section(entry, place, ("table", "covariance", "rows", "where")), place, ("table", "covariance"))
        given = section(entry, place, (kind, "rows", "where") if kind == "table" else (kind,))
        self.place, self._model, table = place, model, unpack_table(given[kind])
        self.names = [name for name in model.names if name in table and name not in held]
        if not self.names:
            raise StudyError(f"{place}.{kind} has no column named after a parameter. Use: {', '.join(model.names)}.")
        self._table = np.array([table[name] for name in self.names]).T
        self._root = self._factorise(list(table)) if kind == "covariance" else None
        rows = choice(given.get("rows", "ordered"), f"{place}.rows", ("ordered", "random"))
        if self._root is None:
            where = Vocabulary(table).quantity(given.get("where", 1), f"{place}.where")(table)
            self._table = self._table[(where != 0) & np.isfinite(self._table).all(axis=1)]
            if not len(self._table):
                raise StudyError(f"{place}.table has no complete row that meets 'where'. Check both.")
        self.rows = len(self._table) if self._root is None and rows == "ordered" else None

    def _factorise(self, columns: list[str]) -> Floats:
        fault = f"{self.place}.covariance must be square, symmetric and positive semi-definite, with named columns."
        if len(self._table) != len(columns):
            raise StudyError(fault)
        matrix = np.nan_to_num(self._table[[columns.index(name) for name in self.names]])
        sd = np.sqrt(np.where(np.diag(matrix) > 0, np.diag(matrix), 1))
        correlation = matrix / sd / sd[:, None]
        spectrum, axes = np.linalg.eigh(correlation)
        if not np.allclose(correlation, correlation.T, atol=1e-4) or spectrum[0] < -1e-4:
            raise StudyError(fault)
        return (sd * (np.diag(matrix) > 0))[:, None] * (axes * np.sqrt(spectrum.clip(0))) @ axes.T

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
