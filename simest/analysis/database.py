"""A private DuckDB over one store. Users' formulas run in numpy, and their names reach SQL only quoted."""

import math
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

from simest.analysis.checks import LIMITS
from simest.errors import StoreError
from simest.model import Formula

if TYPE_CHECKING:
    import pandas as pd

MEMORY = "1536MB"  # past this DuckDB spills to a temporary folder
DATASET = "scenario, replicate"


def quoted(name: str) -> str:
    """Return a name as an SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def literal(value: Any) -> str:
    """Return text or a number as an SQL value."""
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else f"'{float(value)!r}'::DOUBLE"


def among(fits: Iterable[str]) -> str:
    """Return the condition that a row belongs to one of these fits, or to any if there is none."""
    return f"model IN ({listed})" if (listed := ", ".join(map(literal, fits))) else "true"


def z_value(level: float) -> float:
    """Return the half-width, in standard errors, of a two-sided normal interval."""
    return NormalDist().inv_cdf(0.5 + level / 2)


class Database:
    """`fits` as a table that can gain columns, and the larger tables as views that stream from the store."""

    def __init__(self, store: Any) -> None:
        import duckdb

        spill = tempfile.mkdtemp(prefix="simest-")
        offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        self.connection = duckdb.connect(config={**offline, "memory_limit": MEMORY, "temp_directory": spill})
        weakref.finalize(self, _release, self.connection, spill)
        self._location, self._serial = store.location, count()
        self.run("SET enable_progress_bar = false; SET preserve_insertion_order = false")
        self.run("SET python_enable_replacements = false; SET enable_external_access = false")
        # stddev_samp raises on overflow, which one wild estimate can cause; covar_samp gives infinity.
        self.run("CREATE MACRO sd(x) AS sqrt(covar_samp(x, x))")
        self.run("CREATE MACRO finite(x) AS CASE WHEN isfinite(x) THEN x END")
        for table in store.tables:
            self.connection.register(f"stored_{table}", store.dataset(table))
        cleaned = (
            f"finite({quoted(field.name)}) AS {quoted(field.name)}" if field.type == "double" else quoted(field.name)
            for field in store.dataset("fits").schema
        )
        self.run(f"CREATE TABLE fits AS SELECT {', '.join(cleaned)} FROM stored_fits")

    def run(self, sql: str) -> list[Any]:
        """Execute a statement, and return its rows as tuples."""
        with self._within_memory():
            return self.connection.execute(sql).fetchall()

    def frame(self, sql: str) -> "pd.DataFrame":
        """Return a query's rows."""
        with self._within_memory():
            return self.connection.execute(sql).df()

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
        return [row[0] for row in self.run(f"DESCRIBE {table}")]

    def add_column(self, name: str, value: str, kind: str = "DOUBLE") -> None:
        """Give `fits` a column worked out from each row."""
        self.run(f"ALTER TABLE fits ADD COLUMN {quoted(name)} {kind}; UPDATE fits SET {quoted(name)} = {value}")

    def add_by_dataset(self, names: Sequence[str], query: str, kind: str = "DOUBLE") -> None:
        """Give every fit of a dataset the same columns, from a query with one row per dataset."""
        for name in names:
            self.run(f"ALTER TABLE fits ADD COLUMN {quoted(name)} {kind}")
        self.run(
            f"UPDATE fits SET {', '.join(f'{quoted(name)} = d.{quoted(name)}' for name in names)} FROM ({query}) d "
            "WHERE fits.scenario = d.scenario AND fits.replicate = d.replicate"
        )

    def call(self, function: Callable[..., Any], arguments: Sequence[str], strict: bool = True) -> str:
        """Return SQL that applies a numpy function to columns. If `strict`, a missing input gives a missing result."""
        import numpy as np
        import pyarrow as pa

        def apply(rows: Any) -> Any:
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
        return f"{name}([{', '.join(f'({argument})::DOUBLE' for argument in arguments)}])"

    def value(self, formula: Formula, table: str, level: float, log: bool = False, true: bool = False) -> str:
        """Return SQL for a formula. With `true`, each estimate in it is replaced by its true value."""
        if not formula.names:
            return literal(constant) if math.isfinite(constant := float(formula({}))) else "NULL::DOUBLE"
        columns = self.columns(table)
        names = [f"true_{name}" if true and f"true_{name}" in columns else name for name in formula.names]
        arguments = [quoted(name) if name in columns else _limit(name, z_value(level), log) for name in names]
        if str(formula.text).strip() == formula.names[0]:
            return f"finite({arguments[0]}::DOUBLE)"
        return self.call(
            lambda *values: formula(dict(zip(formula.names, values, strict=True))),
            arguments,
            strict="missing(" not in str(formula.text).replace(" ", ""),
        )


def _limit(name: str, z: float, log: bool) -> str:
    """Return SQL for lower_X or upper_X. On the log scale the delta method gives SE(log X) = SE(X) / X."""
    estimate, error = quoted(name[6:]), quoted(f"se_{name[6:]}")
    step = f"{literal(-z if name.startswith(LIMITS[0]) else z)} * {error}"
    if log:
        return f"(CASE WHEN {estimate} > 0 THEN {estimate} * exp(least({step} / {estimate}, 600) + 0 * {error}) END)"
    return f"({estimate} + {step})"


def _release(connection: Any, spill: str) -> None:
    connection.close()
    shutil.rmtree(spill, ignore_errors=True)
