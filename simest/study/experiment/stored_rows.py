"""From fits to the rows that are stored, and from many rows to Arrow tables."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from simest.arrays import Floats, Ints
from simest.data.dataset import Dataset
from simest.study.experiment.stored_columns import KEY, Layout, Types

if TYPE_CHECKING:
    import pyarrow as pa

    from simest.estimation import Fit
    from simest.simulation import Prediction

Row = dict[str, Any]
MAX_MESSAGE = 1000


@lru_cache(maxsize=4096)
def _named(prefix: str, names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"{prefix}{name}" for name in names)


def failure(message: str) -> Row:
    return {"status": "failed", "converged": False, "covariance_status": "skipped", "message": message[:MAX_MESSAGE]}


def fit_row(fit: Fit, layout: Layout) -> Row:
    row = {
        "status": fit.status,
        "converged": bool(fit.converged),
        "ofv": fit.ofv,
        "ofv_error": fit.ofv_error,
        "covariance_status": fit.covariance_status,
        "message": fit.message,
        "n_subjects": fit.n_subjects,
        "n_observations": fit.n_observations,
        "evaluations": fit.evaluations,
        "condition_number": fit.condition_number,
    }
    row.update(zip(fit.names, fit.values.tolist(), strict=True))
    row.update(zip(_named("se_", fit.names), fit.errors.tolist(), strict=True))
    for prefix, attribute in layout.by_effect.items():
        row.update(zip(_named(prefix, fit.effects), getattr(fit, attribute).tolist(), strict=True))
    return row


def classification_rates(found: Ints, true: Ints, count: int) -> list[float]:
    """Return in % the share of subjects in their true class, then each class's PPV, then each one's TPR."""
    table = np.bincount(true * count + found, minlength=count * count).reshape(count, count)
    hits = [int(table.trace()), *table.diagonal().tolist() * 2]
    totals = [len(true), *table.sum(axis=0).tolist(), *table.sum(axis=1).tolist()]
    return [100 * hit / total if total else np.nan for hit, total in zip(hits, totals, strict=True)]


def covariate_columns(data: Dataset, layout: Layout) -> Row:
    firsts, columns = data.offsets[:-1], data.columns
    return {name: columns[name].take(firsts) for name in layout.covariates if name in columns}


def subject_columns(fit: Fit, data: Dataset, individual: Row, layout: Layout) -> Row:
    columns = covariate_columns(data, layout)
    columns["ofv"] = fit.subject_ofv
    columns.update(zip(fit.effects, fit.etas.T, strict=True))
    if layout.moments:
        columns.update(fit.conditional_columns)
    columns.update(individual)
    if len(fit.start_model.classes) > 1:
        classes = tuple(map(str, range(fit.class_ofv.shape[1])))
        columns["class"] = fit.best_class
        columns.update(zip(_named("ofv_", classes), fit.class_ofv.T, strict=True))
        columns.update(zip(_named("probability_", classes), fit.class_probabilities.T, strict=True))
    return columns


@dataclass
class Truth:
    """What the simulator knows of the subjects of a trial, or of a stack of them."""

    prediction: Prediction | None  # none of observed data
    data: Dataset
    _columns: dict[Layout, Row] = field(default_factory=dict)

    def columns(self, layout: Layout) -> Row:
        """Return those that a fit stores."""
        if layout not in self._columns:
            columns: Row = {f"true_{name}": _first(self.data, name) for name in layout.true_covariates}
            if own := self.prediction:
                columns["true_class"] = own.effects.classes
                columns.update(zip(_named("true_", own.bound.kernel.effect_names), own.etas.T, strict=True))
                if layout.true_individual:
                    columns |= {f"true_{name}": column for name, column in own.individual.items()}
            self._columns[layout] = {name: columns[name] for name in layout.subjects if name in columns}
        return self._columns[layout]


def true_columns(truth: Truth, subjects: slice, exposures: Row, origin: Floats | None, layout: Layout) -> Row:
    """Return what the simulator knows of the fitted subjects. `origin` is their number in `subjects`, or NaN."""
    columns = {name: column[subjects] for name, column in truth.columns(layout).items()} | exposures
    if origin is None:
        return columns
    absent, index = np.isnan(origin), np.nan_to_num(origin).astype(np.int64)
    return {name: np.where(absent, np.nan, columns[name][index]) for name in layout.subjects if name in columns}


def observation_columns(fit: Fit, data: Dataset, layout: Layout) -> Row:
    rows = fit.row_arrays["ROW"].astype(np.int64)
    columns: Row = {name: data.columns[name][rows] for name in layout.observations if name in data.columns}
    columns |= {"ID": data.ids[data.subject[rows]], **fit.row_arrays}
    return columns | {"CWRES": fit.cwres} if "CWRES" in layout.observations else columns


def _first(data: Dataset, name: str) -> Floats:
    return data.columns[name][data.offsets[:-1]]


class Rows:
    """Collects a batch: one row for each fit, and a block of rows for its subjects and its observations."""

    def __init__(self, types: Mapping[str, Types]) -> None:
        self._types = types
        self._fits: list[Row] = []
        self._blocks: dict[str, list[tuple[int, Row]]] = {table: [] for table in types if table != "fits"}

    def add(self, row: Row, blocks: Mapping[str, Row]) -> None:
        for table, columns in blocks.items():
            self._blocks[table].append((len(self._fits), columns))
        self._fits.append(row)

    def tables(self) -> dict[str, pa.Table]:
        import pyarrow as pa

        types, count = self._types["fits"], len(self._fits)
        numeric = [name for name, kind in types.items() if kind not in ("string", "bool")]
        cells = chain.from_iterable(map(row.get, numeric, repeat(np.nan)) for row in self._fits)
        matrix = np.fromiter(cells, float, count * len(numeric)).reshape(count, len(numeric)).T.copy()
        matrix[np.isinf(matrix)] = np.nan
        numbers = dict(zip(numeric, matrix, strict=True))
        fits = {
            name: _numbers(numbers[name], kind)
            if name in numbers
            else pa.array([r.get(name) for r in self._fits], kind)
            for name, kind in types.items()
        }
        tables = {"fits": pa.table(fits)}
        for table, blocks in self._blocks.items():
            lengths = [len(block["ID"]) for _, block in blocks]
            owners: Ints = np.repeat(np.array([owner for owner, _ in blocks], dtype=np.int64), lengths)
            blank = np.full(max(lengths, default=0), np.nan)
            rows, blanks = [block for _, block in blocks], [blank[:n] for n in lengths]
            columns = {name: fits[name].take(owners) for name in KEY}
            for name, kind in list(self._types[table].items())[len(KEY) :]:
                parts = list(map(dict.get, rows, repeat(name), blanks))
                if kind == "string":
                    columns[name] = pa.array([str(label) for part in parts for label in part], kind)
                else:
                    columns[name] = _numbers(np.concatenate(parts) if parts else blank, kind)
            tables[table] = pa.table(columns)
        return tables


def _numbers(values: Any, kind: str) -> pa.Array:
    """Return an Arrow array with nulls for NaN, which DuckDB would average and sort as a value."""
    import pyarrow as pa

    absent = np.isnan(values)
    with np.errstate(all="ignore"):
        return pa.array(values.astype(kind, copy=False), mask=absent if absent.any() else None)
