"""Rearranging an event table's rows and subjects."""

from dataclasses import dataclass, replace

import numpy as np

from simest.arrays import Bools, Floats, Ints
from simest.data.dataset import Dataset
from simest.data.event_rules import EVENT_COLUMNS
from simest.errors import StudyError, suggest

ORIGIN = "(origin)"  # while data are transformed, this column holds each row's subject in the simulated dataset


@dataclass(frozen=True)
class Runs:
    """Consecutive cells in groups: where each group starts, and each cell's group."""

    starts: Ints
    index: Ints

    @classmethod
    def even(cls, count: int, length: int) -> Runs:
        return cls(np.arange(0, count * length, length), np.arange(count * length) // length)

    @classmethod
    def subjects(cls, data: Dataset) -> Runs:
        return cls(data.offsets[:-1], data.subject)

    @classmethod
    def occasions(cls, data: Dataset, place: str) -> Runs:
        occasion = column(data, "OCC", place)
        new = np.concatenate([[True], occasion[1:] != occasion[:-1]])
        new[data.offsets[:-1]] = True
        return cls(np.flatnonzero(new), np.cumsum(new) - 1)


def spelling(data: Dataset, name: str, place: str) -> str:
    """Return the name that a numeric column has in the data."""
    own = data.find(name)
    if own is None or own == ORIGIN:
        raise StudyError(f"{place} needs '{name}', which the data lack. {suggest(name, set(data.columns) - {ORIGIN})}")
    if own in data.unusable:
        raise StudyError(f"{place}: {data.unusable[own]}")
    return own


def column(data: Dataset, name: str, place: str) -> Floats:
    return data.columns[spelling(data, name, place)]


def without_columns(data: Dataset, *names: str) -> Dataset:
    return replace(data, columns={name: values for name, values in data.columns.items() if name not in names})


def rows_of(data: Dataset, subjects: Ints) -> tuple[Ints, Ints]:
    """Return the rows of these subjects, in this order, and the subjects' offsets among them."""
    lengths = np.diff(data.offsets)[subjects]
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    return np.arange(offsets[-1]) + np.repeat(data.offsets[subjects] - offsets[:-1], lengths), offsets


def take_subjects(data: Dataset, subjects: Ints) -> Dataset:
    """Return these subjects, in this order and numbered from 1, so that one taken twice is two subjects."""
    rows, offsets = rows_of(data, subjects)
    columns = {name: values[rows] for name, values in data.columns.items()}
    return replace(data, ids=np.arange(1, len(subjects) + 1), offsets=offsets, columns=columns, lines=None)


def without_observations(data: Dataset, unwanted: Bools) -> Dataset:
    """Return the data without these observations, and with the same predictions for the others.

    A subject's first row sets the starting time, and a row's covariates hold over the interval that ends at it.
    So those rows, and the last before a covariate changes, stay as events of EVID 2.
    """
    unwanted = unwanted & data.observed
    if not unwanted.any():
        return data
    needed = np.zeros(len(data), dtype=bool)
    for name, values in data.columns.items():
        if name not in (*EVENT_COLUMNS, "DVID", ORIGIN):
            needed[:-1] |= (values[:-1] != values[1:]) & ~(np.isnan(values[:-1]) & np.isnan(values[1:]))
    needed[data.offsets[1:] - 1] = False
    needed[data.offsets[:-1]] = True
    if (needed & unwanted).any():
        blank = {"DV": np.nan, "MDV": 1.0, "EVID": 2.0}
        data = data.with_columns({name: np.where(unwanted, value, data.columns[name]) for name, value in blank.items()})
    return data.select(needed | ~unwanted)


def joined(first: Dataset, second: Dataset) -> Dataset:
    """Return the subjects of both. Those of the second get new IDs, and a column that one lacks is missing there."""
    own = {first.find(name) or name: values for name, values in second.columns.items()}
    columns = {
        name: np.concatenate(
            [
                part[name] if name in part else np.full(length, 0.0 if name in EVENT_COLUMNS else np.nan)
                for part, length in ((first.columns, len(first)), (own, len(second)))
            ]
        )
        for name in {**first.columns, **own}
    }
    numbers = np.arange(1, len(second.ids) + 1)
    if first.ids.dtype.kind in "iuf":
        ids = np.concatenate([first.ids, first.ids.max() + numbers])
    else:
        ids = np.array([*first.ids, *(f"appended {len(first.ids) + k}" for k in numbers)])
    offsets = np.concatenate([first.offsets, len(first) + second.offsets[1:]])
    return replace(first, ids=ids, offsets=offsets, columns=columns, lines=None)
