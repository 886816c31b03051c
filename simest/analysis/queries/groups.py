"""Turns the names that a user groups by into SQL, and the groups back into ordered labels."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from string.templatelib import Template
from typing import TYPE_CHECKING

from simest.analysis.queries.database import Database
from simest.analysis.queries.sql import aliased, all_of
from simest.analysis.report_key.name_checks import group_column
from simest.analysis.report_key.settings import Cuts, formula

if TYPE_CHECKING:
    import pandas as pd

MAX_LEVELS = 20  # a number with more distinct values than this is cut into quintiles


@dataclass(frozen=True)
class Group:
    """One column of a result: its SQL, and the labels of its bins if it is cut."""

    name: str
    sql: Template
    labels: tuple[str, ...] = ()


class Groups:
    """Some grouping columns. In SQL they are g0, g1 and so on, so that no user's name meets a measure's."""

    def __init__(self, groups: Sequence[Group], orders: Mapping[str, Sequence[object]]) -> None:
        self.groups, self._orders = list({group.name: group for group in groups}.values()), orders
        self.names = [group.name for group in self.groups]
        self._aliases = [f"g{k}" for k in range(len(self.groups))]
        self.keys = t"{self._aliases:name}"
        self.select = aliased({alias: group.sql for alias, group in zip(self._aliases, self.groups, strict=True)})

    def same(self, left: str, right: str) -> Template:
        """Return the condition that joins two tables on their groups, a missing value being a group too."""
        return all_of(t"{left:name}.{key:name} IS NOT DISTINCT FROM {right:name}.{key:name}" for key in self._aliases)

    def label(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return a query's rows with the groups named, and sorted as the study lists them."""
        import pandas as pd

        def rank(column: pd.Series) -> pd.Series:
            order = self._orders.get(self.names[int(str(column.name)[1:])])
            return column if order is None else column.map({level: k for k, level in enumerate(order)})

        keys = self._aliases
        ranked = [key for key, name in zip(keys, self.names, strict=True) if name != "scenario"]
        frame = frame.sort_values(ranked + [key for key in keys if key not in ranked], key=rank, kind="stable")
        for key, group in zip(keys, self.groups, strict=True):
            if group.labels:
                frame[key] = pd.Categorical.from_codes(frame[key].fillna(-1).astype(int), group.labels, ordered=True)
        names = [f"by_{name}" if name in frame else name for name in self.names]
        return frame.rename(columns=dict(zip(keys, names, strict=True))).reset_index(drop=True)


def joined(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Return the rows of some tables as one."""
    import pandas as pd

    listed = list(frames)
    return pd.concat([frame for frame in listed if len(frame)] or listed[:1] or [pd.DataFrame()], ignore_index=True)


def plain_group(column: str) -> Group:
    """Return the group of a column's own values."""
    return Group(column, t"{column:name}")


def make_group(database: Database, name: str, cuts: Cuts, table: str, rows: Template, level: float) -> Group:
    """Return the group for a factor, a column or a formula. Equal groups are cut among the `rows` that hold."""
    columns = database.columns(table)
    column = group_column(name, columns)
    if cuts is None and column in columns:
        if column.startswith("stratum_") or (column.startswith("factor_") and f"stratum_{column[7:]}" not in columns):
            return plain_group(column)
        if database.run(t"DESCRIBE SELECT {column:name} FROM {table:name}")[0][1] not in ("DOUBLE", "FLOAT"):
            return plain_group(column)
    value = database.value(formula(name, f"The grouping by '{name}'"), table, level)
    if cuts is None:
        distinct = t"SELECT DISTINCT {value} FROM {table:name} WHERE {rows} LIMIT {MAX_LEVELS + 1}"
        if len(database.run(distinct)) <= MAX_LEVELS:
            return Group(name, value)
        cuts = 5
    if isinstance(cuts, int):
        shares = [k / cuts for k in range(1, cuts)]
        found = database.run(t"SELECT quantile_cont({value}, [{shares}]) FROM {table:name} WHERE {rows}")[0][0]
        cuts = tuple(sorted(set(found or [0.0])))
    digits = next((d for d in range(3, 17) if len({f"{cut:.{d}g}" for cut in cuts}) == len(cuts)), 17)
    shown = [f"{float(f'{cut:.{digits}g}'):.{max(digits, 6)}g}" for cut in cuts]
    labels = (f"under {shown[0]}", *(f"{low} to {high}" for low, high in pairwise(shown)), f"{shown[-1]} or more")
    return Group(name, sum((t" + ({value} >= {cut})::INT" for cut in cuts), t"0"), labels)
