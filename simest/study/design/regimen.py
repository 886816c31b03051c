"""An occasion's doses as planned, and how they meet its samples."""

from functools import cached_property

import numpy as np

from simest.arrays import Floats
from simest.study.factor_expressions import Value

type Row = dict[str, Value]  # by column

ADDED = "(added)"  # a column that marks the rows which only continue an ADDL train
TIE = 1e-9  # times that differ by less, relatively, were planned as one: 3 * 0.7 is below 2.1


class Regimen:
    """Each of `trains` is a dose's row, with its ADDL further doses. The occasion lasts until `end`."""

    def __init__(self, trains: list[Row], end: Value, subjects: int) -> None:
        self.trains, self.end, self._subjects = _ended_by_steady_states(trains), end, subjects
        self.is_even = True  # no subject's sample has met a dose that another's has not

    @cached_property
    def _columns(self) -> list[Floats]:
        """The first time, the interval and the number of further doses, each as (subject, train)."""
        first, interval, extra = (
            stacked([train.get(name, 0.0) for train in self.trains], self._subjects) for name in ("TIME", "II", "ADDL")
        )
        return [first, np.where(interval > 0, interval, 1), extra]

    def interval_of(self, time: Value) -> tuple[Floats, Floats]:
        """Return the ends of the dosing interval that holds a time. A dose at that very time ends it."""
        first, interval, extra = self._columns
        given = np.ceil((np.reshape(time, (-1, 1)) * (1 - TIE) - first) / interval).clip(0, extra + 1)
        last = np.where(given > 0, first + (given - 1) * interval, 0).max(axis=1, initial=0)
        following = np.where(given <= extra, first + given * interval, np.inf).min(axis=1, initial=np.inf)
        return last, np.minimum(following, self.end)

    def rows(self, samples: list[Value], spelled_out: bool) -> list[Row]:
        """Return the doses' rows: one for every dose if `spelled_out`, or else as few as keep the troughs.

        In an event table an ADDL dose comes before a row at the same time. So a train starts anew, on a row that can
        follow the sample, wherever it meets one of the times in `samples`.
        """
        if not any("ADDL" in train or np.any(train["TIME"]) for train in self.trains):
            return self.trains
        times = stacked(samples, self._subjects)
        first, ordered = self._columns[0], np.sort(times, axis=None)
        is_near = ordered.searchsorted(first * (1 - 2 * TIE)) != ordered.searchsorted(first * (1 + 2 * TIE), "right")
        rows, self.is_even = [], True
        for train, may_meet in zip(self.trains, is_near.any(axis=0).tolist(), strict=True):
            if "ADDL" in train or may_meet:
                meetings = _meetings(train, times)
                self.is_even &= all(np.all(time) or not np.any(time) for time in meetings.values())
                rows += _split(train, meetings, spelled_out)
            else:
                rows.append(train)
        return rows


def stacked(values: list[Value], subjects: int) -> Floats:
    """Return a column's values as (subject, row), with one subject for all if they do not differ."""
    if np.ndarray not in map(type, values):
        return np.array([values], float)
    result = np.empty((subjects, len(values)))
    for k, value in enumerate(values):
        result[:, k] = value
    return result


def _ended_by_steady_states(trains: list[Row]) -> list[Row]:
    """Return the trains without the doses that a later SS 1 replaces, which a row of their own would bring back."""
    result = list(trains)
    for j, steady in enumerate(trains):
        for k, train in enumerate(result if "SS" in steady else ()):
            if k != j and "ADDL" in train and "II" in train:
                gap = steady["TIME"] - train["TIME"]
                ends = (steady["SS"] == 1) & ((gap > 0) | ((gap == 0) & (j > k)))
                before = np.maximum(np.ceil(gap * (1 - TIE) / np.maximum(train["II"], 1e-100)) - 1, 0)
                result[k] = train | {"ADDL": np.where(ends, np.minimum(train["ADDL"], before), train["ADDL"])[()]}
    return result


def _meetings(train: Row, samples: Floats) -> dict[int, Value]:
    """Return, for each of a train's doses that meets a sample, that sample's time, or 0 for subjects with none."""
    first, interval, extra = (np.reshape(train.get(name, 0.0), (-1, 1)) for name in ("TIME", "II", "ADDL"))
    nearest = np.rint((samples - first) / np.where(interval > 0, interval, np.inf)).clip(0, extra)
    meets = abs(first + nearest * interval - samples) <= TIE * samples
    if not meets.any():
        return {}
    doses, places = np.unique(nearest[meets], return_inverse=True)
    times = np.zeros((len(doses), len(meets)))
    np.maximum.at(times, (places, meets.nonzero()[0]), np.broadcast_to(samples, meets.shape)[meets])
    return dict(zip(map(int, doses), times if len(meets) > 1 else times[:, 0], strict=True))


def _split(train: Row, meetings: dict[int, Value], spelled_out: bool) -> list[Row]:
    extra = train.get("ADDL", 0.0)
    count = int(np.max(extra)) + 1
    starts = range(count) if spelled_out else sorted({0, *meetings})
    rows = []
    for k, stop in zip(starts, [*starts[1:], count], strict=True):
        time = train["TIME"] + k * train.get("II", 0)
        row = train | {"TIME": np.maximum(time, meetings[k]) if k in meetings else time}
        if len(starts) > 1:
            row |= {"AMT": train["AMT"] * (k <= extra), "ADDL": np.clip(extra - k, 0, stop - k - 1)}
            row |= {"SS": 0.0} if k and "SS" in train else {}
            row["II"] = train["II"] * ((row["ADDL"] > 0) | (row.get("SS", 0) > 0))
        rows.append(row | {ADDED: 1.0} if k and not spelled_out else row)
    return rows
