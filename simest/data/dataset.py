"""A checked event table, held as columns of floats."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from simest.arrays import Bools, Floats, Ints

if TYPE_CHECKING:
    import pandas as pd

    from simest.data.table import Table

_DOSE_NAMES = ("DOSE", "DOSES", "DOS", "DOSE_MG", "DOSEMG", "DOSAGE", "AMOUNT", "EXDOSE")


def is_dose(evid: Floats) -> Bools:
    return np.equal(evid, 1) | np.equal(evid, 4)


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Rows grouped by subject, in the order in which they act. The constructor checks nothing: `read_data` does.

    `columns` always has TIME, DV, EVID and MDV. AMT, CMT, RATE, II, ADDL and SS are optional, are never NaN, and
    count as 0 when absent. A row is an observation where MDV is 0, which implies EVID 0. NaN marks a missing
    covariate, and a DV that is yet to be simulated. Every column is contiguous float64 and is never written to.
    """

    ids: NDArray[Any]  # each subject's label
    offsets: Ints  # subject i has the rows offsets[i]:offsets[i + 1], and at least one
    columns: Mapping[str, Floats]
    source: str = "the data"
    lines: Ints | None = None  # each row's number in the source
    unusable: Mapping[str, str] = field(default_factory=dict)  # a column that is not numeric: the error for using it
    notes: tuple[str, ...] = ()  # what the reader skipped or assumed
    texts: Table | None = None  # the unusable columns, as they were read
    trials: Ints | None = None  # in a stack of trials, trial k has the subjects trials[k]:trials[k + 1]
    packed: dict[Any, Any] = field(default_factory=dict, init=False)  # forms that the kernels keep between fits

    def __len__(self) -> int:
        return int(self.offsets[-1])

    def __repr__(self) -> str:
        return f"<Dataset: {len(self.ids)} subjects, {self.observed.sum()} observations, {len(self)} rows>"

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "packed": {}}

    @cached_property
    def observed(self) -> Bools:
        """Which rows are observations."""
        return np.equal(self.columns["MDV"], 0)

    @cached_property
    def dosed(self) -> Bools:
        """Which rows are doses."""
        return is_dose(self.columns["EVID"])

    @cached_property
    def subject(self) -> Ints:
        """Each row's subject, counted from 0."""
        return np.arange(len(self.ids)).repeat(self.offsets[1:] - self.offsets[:-1])

    @property
    def bounds(self) -> Ints:
        """`trials`, also for a table that is one trial."""
        return np.array([0, len(self.ids)]) if self.trials is None else self.trials

    @property
    def row_bounds(self) -> Ints:
        return self.offsets[self.bounds]

    @property
    def unread_doses(self) -> str | None:
        """The column that seems to hold the doses, in a table without AMT."""
        return None if "AMT" in self.columns else next(filter(None, map(self.find, _DOSE_NAMES)), None)

    @cached_property
    def undosed(self) -> Bools:
        """Which subjects have an observation and no dose."""
        firsts = self.offsets[:-1]
        return np.logical_or.reduceat(self.observed, firsts) & ~np.logical_or.reduceat(self.dosed, firsts)

    def changes(self, column: Floats) -> Bools:
        """Return the rows on which a column differs from its subject's first row."""
        first = column[self.offsets[:-1]].repeat(self.offsets[1:] - self.offsets[:-1])
        differs = np.not_equal(column, first)
        return differs & ~(np.isnan(column) & np.isnan(first)) if differs.any() else differs

    def endpoint_rows(self, key: float | None) -> Bools:
        """Return the observations with this DVID, or all of them."""
        return self.observed if key is None else self.observed & (self.columns["DVID"] == key)

    def count_before(self, chosen: Bools) -> Ints:
        """Return how many of the chosen rows come before each row, within its subject."""
        counts = np.cumsum(chosen) - chosen
        return np.asarray(counts - counts[self.offsets[:-1]][self.subject])

    def first_of(self, chosen: Bools) -> Ints:
        """Return each subject's first chosen row, or the number of rows where it has none."""
        rows = np.append(np.flatnonzero(chosen), len(self))
        first = rows[np.searchsorted(rows, self.offsets[:-1])]
        return np.where(first < self.offsets[1:], first, len(self))

    def last_of(self, chosen: Bools) -> Ints:
        """Return each subject's last chosen row, or -1 where it has none."""
        return np.maximum.reduceat(np.where(chosen, np.arange(len(self)), -1), self.offsets[:-1])

    def name_subjects(self, chosen: Bools) -> str:
        """Return the first few of the chosen subjects' IDs, for a message."""
        ids = self.ids[chosen]
        return f"ID {', '.join(map(str, ids[:5]))}" + (f" and {len(ids) - 5:,} more" if len(ids) > 5 else "")

    def find(self, name: str) -> str | None:
        """Return the column's own spelling of `name`, which may be in any letter case."""
        if name in self.columns:
            return name
        return next((own for own in (*self.columns, *self.unusable) if own.upper() == name.upper()), None)

    def place(self, row: int) -> str:
        """Return where a row came from, for an error message."""
        return f"{self.source}, row {row + 1 if self.lines is None else self.lines[row]}"

    def with_columns(self, columns: Mapping[str, Floats]) -> Dataset:
        """Return the same rows with these columns added or replaced."""
        result = object.__new__(Dataset)  # it keeps what is known of the rows, and is far quicker than `replace`
        vars(result).update(vars(self), columns={**self.columns, **columns}, packed={})
        for name in ("observed", "dosed", "undosed") if "MDV" in columns or "EVID" in columns else ():
            vars(result).pop(name, None)
        return result

    def text(self, name: str) -> NDArray[np.str_] | None:
        """Return the cells of a column that is not numeric, while the rows can be traced to their source."""
        if self.texts is None or self.lines is None or self.texts.names.count(name) != 1:
            return None
        if isinstance(cells := self.texts.cells[self.texts.names.index(name)], np.ndarray):  # numbers, but infinite
            return None
        texts = [normalize("NFC", cell or "") for cell in cells.to_pylist()]  # labels that look alike are alike
        return np.array(texts, str)[np.searchsorted(self.texts.lines, self.lines)]

    def select(self, keep: Bools) -> Dataset:
        """Return the rows where `keep` holds. A subject left with no row is gone."""
        return self.take(np.flatnonzero(keep))

    def take(self, rows: Ints) -> Dataset:
        """Return these rows, which keep to the subjects' order and may repeat. A subject left with no row is gone."""
        counts = np.bincount(self.subject[rows], minlength=len(self.ids))
        return replace(
            self,
            ids=self.ids[counts > 0],
            offsets=np.concatenate([[0], np.cumsum(counts[counts > 0])]),
            columns={name: column[rows] for name, column in self.columns.items()},
            lines=None if self.lines is None else self.lines[rows],
            trials=None,
        )

    def to_frame(self, copy: bool = True) -> pd.DataFrame:
        """Return the table with its ID column. Without a `copy`, nothing else may use the dataset afterwards."""
        import pandas as pd

        return pd.DataFrame({"ID": self.ids.repeat(np.diff(self.offsets)), **self.columns}, copy=copy)
