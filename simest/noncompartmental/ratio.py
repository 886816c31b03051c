"""The ratio of two treatments' geometric means, by the usual analysis of variance of the logarithms."""

import math
from typing import NamedTuple

import numpy as np

from simest.arrays import Bools, Floats, Ints
from simest.data import Dataset
from simest.errors import DataError, suggest

TINY = 1e-9  # a sum of squares of indicators that is only rounding


class Ratio(NamedTuple):
    """Test over reference. All is NaN where the data cannot give it."""

    estimate: float = math.nan
    log_se: float = math.nan
    df: float = math.nan


class Treatments(NamedTuple):
    """By profile."""

    is_test: Bools
    subject: Ints
    period: Floats
    trial: Ints  # in a stack


def treatments_of(data: Dataset, rows: Ints, column: str, reference: float | str | None = None) -> Treatments:
    """Return what the profiles with these rows were given. The reference is by default the first in sorted order."""
    if (name := data.find(column)) is None:
        raise DataError(f"{data.source} has no column '{column}' of treatments. {suggest(column, data.columns)}")
    cells = data.columns[name] if name in data.columns else data.text(name)
    if cells is None:
        raise DataError(data.unusable[name])
    given = cells[rows]
    if (is_blank := np.isnan(given) if given.dtype.kind == "f" else given == "").any():
        raise DataError(f"{data.place(rows[is_blank.argmax()])}: {name} is missing. Fill it in.")
    levels = np.unique(given).tolist()
    if len(levels) != 2 or reference not in (None, *levels):
        shown = ", ".join(map(str, levels[:10]))
        raise DataError(f"{data.source}: {name} has the values {shown}. Keep two, of which one is the reference.")
    subject = data.subject[rows]
    period = (np.arange(len(rows)) - subject.searchsorted(subject)).astype(float)
    if (occasion := data.find("OCC") or data.find("PERIOD") or "") in data.columns:
        period = np.nan_to_num(data.columns[occasion][rows])
    is_test, trial = (
        given != (levels[0] if reference is None else reference),
        data.bounds.searchsorted(subject, "right") - 1,
    )
    if not np.bincount(2 * trial + is_test, minlength=2 * len(data.bounds) - 2).all():
        raise DataError(f"{data.source} has a trial with one value of {name}. Give it both.")
    return Treatments(is_test, subject, period, trial)


def ratios_of(values: Floats, treatments: Treatments) -> list[Ratio]:
    """Return each trial's. It is a crossover, with fixed effects of subject and period, if any subject has both
    treatments. Parallel groups have one variance, of subjects' means.
    """
    is_test, subject, period, trial = treatments
    is_first, known = np.r_[True, subject[1:] != subject[:-1]], values > 0
    subject, count = is_first.cumsum() - 1, int(trial[-1]) + 1

    def total(column: Floats | Bools) -> Floats:
        return np.asarray(np.bincount(trial, column, count), float)

    tests, sizes = np.bincount(subject, is_test), np.bincount(subject, known)
    is_crossover = total(((tests > 0) & (tests < np.bincount(subject)))[subject]) > 0
    is_within = is_crossover[trial] & known
    stands_in = ~is_crossover[trial] & is_first & (sizes > 0)[subject]  # for its subject

    def centred(column: Floats | Bools) -> Floats:
        means = (np.bincount(subject, column * known) / sizes.clip(1))[subject]
        return np.asarray((column - means) * is_within + means * stands_in)

    df = np.where(is_crossover, total(known) - total(is_first & (sizes > 0)[subject]), total(stands_in))
    plain = [centred(np.log(np.where(known, values, 1))), centred(is_test)]
    columns = [*plain, stands_in * 1.0, *(centred(period == own) * is_within for own in np.unique(period))]
    rank = np.zeros(count)
    while len(columns) > 2:  # Gram-Schmidt, in which an effect that a trial lacks changes nothing of it
        effect = columns.pop()
        norm = total(effect * effect)
        rank, norm = rank + (norm > TINY), np.where(norm > TINY, norm, np.inf)
        columns = [column - effect * (total(column * effect) / norm)[trial] for column in columns]
    # Where all had one sequence, the periods cannot be told apart.
    is_confounded = is_crossover & (total(columns[1] ** 2) < TINY)
    y, test = np.where(is_confounded[trial], plain, columns)
    df, norm = df - np.where(is_confounded, 0, rank) - 1, total(test * test)
    with np.errstate(all="ignore"):
        difference = total(test * y) / norm
        error = np.sqrt(total((y - difference[trial] * test) ** 2) / df / norm)
        found = np.where((norm >= TINY) & (df >= 1), [np.exp(difference), error, df], np.nan)
    return [Ratio(*own) for own in found.T.tolist()]
