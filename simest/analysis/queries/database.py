"""A private DuckDB over one store."""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import batched, count
from string.templatelib import Template
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from simest.analysis.intervals import limit
from simest.analysis.queries.sql import all_of, render, translated
from simest.errors import StoreError
from simest.model import Formula
from simest.store import Store

if TYPE_CHECKING:
    import pandas as pd
    from duckdb import DuckDBPyConnection
    from numpy.typing import ArrayLike
    from pyarrow.dataset import Dataset, Scanner

MEMORY = "1536MB"  # past this DuckDB spills to a temporary folder
FIT_NUMBER = "fit number"  # a column that stands for the key, and is far cheaper to group by
_FILES_AT_ONCE, _MEASURES_AT_ONCE, _VALUES_AT_ONCE = 4, 32, 500_000


class Database:
    """`fits` as a table that can gain columns, and the larger tables as views that stream from the store."""

    def __init__(self, store: Store) -> None:
        import duckdb

        spill = tempfile.mkdtemp(prefix="simest-")
        offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        self.connection = duckdb.connect(config={**offline, "memory_limit": MEMORY, "temp_directory": spill})
        weakref.finalize(self, _release, self.connection, spill)
        self._location, self._serial = str(store.folder), count()
        self._columns: dict[str, list[str]] = {}
        with suppress(duckdb.InvalidInputException):  # in a notebook without ipywidgets there is no bar to turn off
            self.run(t"SET enable_progress_bar = false")
        self.run(t"SET preserve_insertion_order = false")
        self.run(t"SET python_enable_replacements = false; SET enable_external_access = false")
        # DuckDB takes an Arrow dataset to be tiny and would hold it in memory. This way a join holds its right side.
        self.run(t"SET disabled_optimizers = 'join_order,build_side_probe_side'")
        # stddev_samp raises on overflow, which one wild estimate can cause; covar_samp gives infinity.
        self.run(t"CREATE MACRO sd(x) AS sqrt(covar_samp(x, x))")
        self.run(t"CREATE MACRO correlation(x, y) AS covar_samp(x, y) / (sd(x + 0 * y) * sd(y + 0 * x))")
        self.run(t"CREATE MACRO finite(x) AS CASE WHEN isfinite(x) THEN x END")
        for table in store.tables:
            self.connection.register(f"stored_{table}", _paced(store.dataset(table)))
        if store.refits:
            self.connection.register("exact_refits", store.refits.dataset("fits").to_table())
        cleaned = [
            t"finite({field.name:name}) AS {field.name:name}" if field.type == "double" else t"{field.name:name}"
            for field in store.dataset("fits").schema
        ]
        self.run(t"CREATE TABLE fits AS SELECT {cleaned}, row_number() OVER () AS {FIT_NUMBER:name} FROM stored_fits")

    def run(self, sql: Template) -> list[tuple[Any, ...]]:
        """Execute a statement, and return its rows as tuples."""
        with self._within_memory():
            return self._execute(sql).fetchall()

    def frame(self, sql: Template) -> pd.DataFrame:
        """Return a query's rows."""
        with self._within_memory():
            return self._execute(sql).df()

    def _execute(self, sql: Template) -> DuckDBPyConnection:
        text = render(sql)
        if not text.startswith(("SELECT", "DESCRIBE")) or ";" in text:  # it may change a table
            self._columns.clear()
        return self.connection.execute(text)

    def batches[Item](self, items: Iterable[Item], table: str = "fits") -> Iterator[tuple[Item, ...]]:
        """Return some measures in batches that one query can hold. Of a small table, planning is most of a query."""
        rows = self.run(t"SELECT count(*) FROM fits")[0][0] if table == "fits" else _VALUES_AT_ONCE
        return batched(items, min(max(_VALUES_AT_ONCE // max(rows, 1), 1), _MEASURES_AT_ONCE), strict=False)

    @contextmanager
    def _within_memory(self) -> Iterator[None]:
        import duckdb

        try:
            yield
        except duckdb.OutOfMemoryException:
            raise StoreError(
                f"A summary of {self._location} needs more than {MEMORY}. Narrow it with `where` or `fit`."
            ) from None

    def columns(self, table: str) -> list[str]:
        """Return the names of a table's columns."""
        if table not in self._columns:
            self._columns[table] = self.connection.table(table).columns
        return list(self._columns[table])

    def add_column(self, name: str, value: Template, kind: Template = t"DOUBLE") -> None:
        """Give `fits` a column worked out from each row."""
        self.run(t"ALTER TABLE fits ADD COLUMN {name:name} {kind}; UPDATE fits SET {name:name} = {value}")
        self._rewrite(name, kind)

    def _rewrite(self, name: str, kind: Template) -> None:
        """Write a column anew. An UPDATE leaves its changes beside the table, at several times their size."""
        self.run(t"ALTER TABLE fits ALTER {name:name} TYPE {kind} USING {name:name}")

    def add_by_dataset(self, names: Sequence[str], query: Template, kind: Template = t"DOUBLE") -> None:
        """Give every fit of a dataset the same columns, from a query with one row per dataset."""
        for name in names:
            self.run(t"ALTER TABLE fits ADD COLUMN {name:name} {kind}")
        copies = [t"{name:name} = d.{name:name}" for name in names]
        self.run(
            t"UPDATE fits SET {copies} FROM ({query}) d "
            t"WHERE fits.scenario = d.scenario AND fits.replicate = d.replicate"
        )
        for name in names:
            self._rewrite(name, kind)

    def call(self, function: Callable[..., ArrayLike], arguments: Sequence[Template], strict: bool = True) -> Template:
        """Return SQL that applies a numpy function to columns. If `strict`, a missing input gives a missing result."""
        import numpy as np

        def apply(rows: pa.ChunkedArray) -> pa.Array:
            inputs = rows.combine_chunks().flatten().to_numpy(zero_copy_only=False).reshape(len(rows), len(arguments))
            with np.errstate(all="ignore"):
                result = np.broadcast_to(function(*inputs.T), len(rows)).astype(float)
            return pa.array(result, mask=~np.isfinite(result) | (strict & np.isnan(inputs).any(axis=1)))

        name = f"function_{next(self._serial)}"
        options: Any = {
            "parameters": ["DOUBLE[]"],
            "return_type": "DOUBLE",
            "type": "arrow",
            "null_handling": "special",
        }
        self.connection.create_function(name, apply, **options)
        doubles = [t"({argument})::DOUBLE" for argument in arguments]
        return t"{name:name}([{doubles}])"

    def value(
        self, formula: Formula, table: str, level: float, log: bool = False, given: Mapping[str, Template] | None = None
    ) -> Template:
        """Return SQL for a formula. `given` has SQL to put in place of some of its names."""
        columns = self.columns(table)
        arguments = {
            name: (given or {}).get(name, t"{name:name}" if name in columns else limit(name, level, log))
            for name in formula.names
        }
        strict = "missing(" not in str(formula.text).replace(" ", "")
        sql = translated(formula, arguments)
        if sql is None:
            listed = list(arguments.values())
            return self.call(lambda *values: formula(dict(zip(formula.names, values, strict=True))), listed, strict)
        known = all_of(t"({argument}) IS NOT NULL" for argument in arguments.values() if strict)
        return t"finite(CASE WHEN {known} THEN {sql} END)"


def _paced(dataset: Dataset) -> Dataset:
    """Return a dataset that is read a few files at a time. Left alone, Arrow reads ahead of DuckDB without limit."""
    from pyarrow.dataset import FileSystemDataset

    fragments, rest = list(dataset.get_fragments()), (dataset.schema, dataset.format, dataset.filesystem)

    class Paced(FileSystemDataset):  # type: ignore[misc]  # Arrow has no stubs
        def scanner(self, **options: object) -> SimpleNamespace:
            def scan(start: int) -> Scanner:
                return FileSystemDataset(fragments[start : start + _FILES_AT_ONCE], *rest).scanner(**options)

            starts = range(0, len(fragments), _FILES_AT_ONCE)
            batches = (batch for start in starts for batch in scan(start).to_table().to_batches())
            reader = pa.RecordBatchReader.from_batches(scan(0).projected_schema, batches)
            return SimpleNamespace(to_reader=lambda: reader)

    return Paced(fragments, *rest)


def _release(connection: DuckDBPyConnection, spill: str) -> None:
    connection.close()
    shutil.rmtree(spill, ignore_errors=True)
