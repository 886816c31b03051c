"""An event table seen as each subject's course in time, into which rows can be put at any moment."""

import ctypes
from collections.abc import Collection
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from simest.arrays import Floats, Ints
from simest.data import Dataset
from simest.data.event_rules import DOSE_COLUMNS
from simest.kernels.binding import refuse_rows
from simest.kernels.cache import entry_point
from simest.simulation.insertion.rows import Insertion

type Moments = NDArray[np.complex128]  # subject + 1j * time, which numpy orders by subject and then by time


def moments(subjects: Ints, times: Floats) -> Moments:
    result = subjects.astype(np.complex128)
    result.imag = times
    return result


def subjects_of(own: Moments) -> Ints:
    return own.real.astype(np.int64)


class Timeline:
    """Of the table's other columns it keeps the `wanted`, which are in upper case."""

    def __init__(self, data: Dataset, wanted: Collection[str]) -> None:
        self.data, self._times = data, data.columns["TIME"]
        cells = {"TIME": 0.0, "EVID": 2.0, "MDV": 1.0} | {name: 0.0 for name in DOSE_COLUMNS if name in data.columns}
        kept = [*cells, *(name for name in data.columns if name.upper() in {*wanted, "CMT"} - {"DV"})]
        self._columns = {name: np.ascontiguousarray(data.columns[name]) for name in kept} | {"MDV": np.ones(len(data))}
        self._job = job = Insertion(row_count=len(data), column_count=len(self._columns), set_count=len(cells))
        job.point(offsets=np.ascontiguousarray(data.offsets, np.int64), cells=np.array([*cells.values()]))
        job.point(table=np.array([own.ctypes.data for own in self._columns.values()], np.int64))
        self._moments = moments(data.subject, self._times)
        cause = "TIME goes back, so an exposure's times would be ambiguous. Let TIME run on through the periods."
        refuse_rows(data, np.r_[False, self._moments[1:] < self._moments[:-1]], cause)
        self.first: Floats = self._times[data.offsets[:-1]]

    @cached_property
    def restarts(self) -> Moments:
        """The rows at which the states do not follow from the past: resets and steady states."""
        columns = self.data.columns
        return self._moments[(columns["EVID"] >= 3) | (self.data.dosed & (columns.get("SS", 0) > 0))]

    def corners(self, start: Floats, end: Floats) -> Moments:
        """Return the resets, the doses and the stated ends of infusions that lie within each subject's interval."""
        data, found = self.data, [self.restarts]
        rows = np.flatnonzero(data.dosed)
        subject, time = data.subject[rows], self._times[rows]
        extra, interval, amount, rate = (
            data.columns[name][rows] if name in data.columns else np.zeros(len(rows))
            for name in ("ADDL", "II", "AMT", "RATE")
        )
        step = np.where(interval > 0, interval, 1)
        for times in (time, time + amount / np.where(rate > 0, rate, np.inf))[: 1 + (rate > 0).any()]:
            low = np.ceil((start[subject] - times) / step).clip(0)
            counts = (np.floor((end[subject] - times) / step).clip(None, extra) - low + 1).clip(0).astype(np.int64)
            train = np.repeat(np.arange(len(rows)), counts)
            number = np.arange(len(train)) - (counts.cumsum() - counts - low)[train]
            found.append(moments(subject[train], times[train] + number * step[train]))
        own = np.concatenate(found)
        return own[(start[subjects_of(own)] < own.imag) & (own.imag < end[subjects_of(own)])]

    def with_rows_at(self, added: Moments, before: bool = False) -> tuple[Dataset, Ints]:
        """Return the table with a row at each of the ordered moments, and where those rows stand.

        They follow the table's own rows at the same time, unless they come `before`. Time passes under the covariates
        of the next row, so a new row takes those. A subject's rows end with its last new one.
        """
        data, job = self.data, self._job
        job.moment_count, job.capacity, job.subject_count = len(added), len(data) + len(added), 0
        table, places = np.empty((len(self._columns), job.capacity)), np.empty(len(added), np.int64)
        subjects, ends = np.empty(len(data.ids), np.int64), np.zeros(len(data.ids) + 1, np.int64)
        job.point(moments=np.ascontiguousarray(added).view(float), sources=np.empty(job.capacity, np.int64))
        job.point(columns=table, places=places, subjects=subjects, ends=ends)
        entry_point("simulation.insertion", "rows", "insert_rows")(ctypes.addressof(job), before)
        ids, offsets = data.ids[subjects[: job.subject_count]], ends[: job.subject_count + 1]
        columns = dict(zip(self._columns, table[:, : offsets[-1]], strict=True))
        columns["DV"] = columns["MDV"]  # no row is an observation, so any numbers do
        return Dataset(ids, offsets, columns, data.source), places
