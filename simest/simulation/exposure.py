"""A quantity's course in each subject: its integral, its extremes and its time above a threshold, free of any grid."""

import numpy as np

from simest.arrays import Floats, Ints
from simest.model import Formula
from simest.simulation.known_subjects import KnownSubjects
from simest.simulation.timeline import Moments, Timeline, moments, subjects_of

INSTANT = 1e-10  # "just before" a time is earlier by this share of it, which the solver tells apart
SCAN = np.linspace(0, 1, 17) ** 2  # of the time between two corners, since most happens soon after a dose
ZOOM = np.linspace(0, 1, 9)  # of a bracket, which shrinks to the best point's neighbours
FLAT, TIED, MOST_ZOOMS = 1e-8, 1e-7, 20  # the first two are relative to a peak's height
_VALUE, _THRESHOLD, _TOTAL, _INSIDE = "exposure_of_", "exposure_threshold_", "exposure_total_", "exposure_inside_"


class Course:
    """An interval takes in the doses at its start, and leaves out those at its end."""

    def __init__(self, subjects: KnownSubjects, quantity: Formula, threshold: Formula | None = None) -> None:
        formulas = {_VALUE: quantity} | ({_THRESHOLD: threshold} if threshold else {})
        self._subjects, self._define = subjects, tuple((name, own.text) for name, own in formulas.items())
        model, used = subjects.model, [name for own in formulas.values() for name in own.names]
        wanted = {name.upper() for name in (*used, *model.columns, *model.structure.sources, *model.mixtures)}
        self._timeline, self._everyone = Timeline(subjects.data, wanted), np.arange(len(subjects.data.ids))

    def trough(self, time: Floats) -> Floats:
        """Return the value just before any dose at this time."""
        return self._at(moments(self._everyone, np.maximum(_just_before(time), self._timeline.first)), before=True)

    def integral(self, start: Floats, end: Floats) -> Floats:
        return self._accumulated(_VALUE, start, end)

    def time_above(self, start: Floats, end: Floats) -> Floats:
        return self._accumulated(f"({_VALUE} > {_THRESHOLD})", start, end).clip(0, end - start)

    def extreme(self, start: Floats, end: Floats, sign: int) -> tuple[Floats, Floats]:
        """Return the highest value, or the lowest if `sign` is -1, and the first time at which it is reached.

        A scan between the corners brackets the peaks, and those that may be the highest are narrowed down.
        """
        scan = self._scan(*self._within(start, end))
        subject, heights = subjects_of(scan), sign * self._at(scan)
        is_first = np.r_[True, subject[1:] != subject[:-1]]
        firsts = np.flatnonzero(is_first)
        highest, is_last = np.maximum.reduceat(heights, firsts), np.roll(is_first, -1)
        peaks = np.flatnonzero(
            (is_first | (heights > np.roll(heights, 1))) & (is_last | (heights >= np.roll(heights, -1)))
        )
        left, right, top = peaks - ~is_first[peaks], peaks + ~is_last[peaks], heights[peaks]
        # A peak after a lag can be far narrower than the scan, so only the rounding of a plateau is passed over.
        is_kept = (top - np.minimum(heights[left], heights[right]) > FLAT * abs(top)) | (top >= highest[subject[peaks]])
        subject = subject[peaks[is_kept]]
        times, heights = self._narrowed(subject, scan.imag[left[is_kept]], scan.imag[right[is_kept]], sign)
        best, first = np.where(np.isnan(highest), np.nan, -np.inf), np.full(len(firsts), np.nan)
        np.maximum.at(best, subject, heights)
        tied = heights >= (best - TIED * abs(best))[subject]
        np.fmin.at(first, subject[tied], times[tied])
        return sign * best, first

    def _within(self, start: Floats, end: Floats) -> tuple[Floats, Floats]:
        """A subject's course begins at its first row."""
        return np.maximum(start, self._timeline.first), np.maximum(end, self._timeline.first)

    def _at(self, own: Moments, before: bool = False) -> Floats:
        rows, places = self._timeline.with_rows_at(own, before)
        return np.asarray(self._subjects.evaluate([_VALUE], rows, self._define, are_own=True)[0].take(places))

    def _accumulated(self, rate: str, start: Floats, end: Floats) -> Floats:
        """Integrate as one more state. Outside the interval it decays, so that it has a steady state."""
        (start, end), restarts = self._within(start, end), self._timeline.restarts
        edges = [moments(self._everyone, start), moments(self._everyone, end)]
        edges.append(restarts[restarts.imag < end[subjects_of(restarts)]])
        rows, _ = self._timeline.with_rows_at(_merged(edges), before=True)
        times = rows.columns["TIME"]
        inside = (times > start[rows.subject]) & (times > np.roll(times, 1))
        slope = ((_TOTAL, f"{rate} if {_INSIDE} else -{_TOTAL}"),)
        marked = rows.with_columns({_INSIDE: inside.astype(float)})
        (totals,) = self._subjects.evaluate([_TOTAL], marked, self._define, slope)
        return np.add.reduceat(np.where(inside, np.diff(totals, prepend=0), 0), rows.offsets[:-1])

    def _scan(self, start: Floats, end: Floats) -> Moments:
        """Return ordered moments from each corner to just before the next. An end has a close neighbour."""
        corners = _merged([moments(self._everyone, start), self._timeline.corners(start, end)])
        subject, low = subjects_of(corners), corners.imag
        high = np.where(np.r_[subject[1:] != subject[:-1], True], end[subject], np.roll(low, -1))
        shares = np.r_[0, 1e-7, SCAN[1:-1], 1 - 1e-7, 1]
        return _spread(subject, low, np.maximum(_just_before(high), low), shares).ravel()

    def _narrowed(self, subject: Ints, low: Floats, high: Floats, sign: int) -> tuple[Floats, Floats]:
        """Return the time and height of the peak in each bracket. It may be smooth, a corner or a jump."""
        times, heights, open_ = np.empty(len(low)), np.empty(len(low)), np.arange(len(low))
        for _ in range(MOST_ZOOMS if len(low) else 0):
            points = _spread(subject[open_], low, high, ZOOM)
            values = sign * self._at(points.ravel()).reshape(points.shape)
            rows, best = np.arange(len(points)), values.argmax(axis=1)
            sides = np.maximum(best - 1, 0), np.minimum(best + 1, len(ZOOM) - 1)
            (low, high), (early, late) = ([own[rows, side] for side in sides] for own in (points.imag, values))
            heights[open_] = top = values[rows, best]
            bend = np.where((best > 0) & (best < len(ZOOM) - 1), 2 * top - early - late, np.inf)
            # The vertex of the parabola through the best point and its neighbours.
            times[open_] = points.imag[rows, best] + (high - low) / 4 * (late - early) / np.maximum(bend, 1e-300)
            is_open = (top - np.minimum(early, late) > FLAT * abs(top)) & (high - low > INSTANT * abs(high))
            open_, low, high = open_[is_open], low[is_open], high[is_open]
            if not len(open_):
                break
        return times, heights


def _merged(parts: list[Moments]) -> Moments:
    """Return the distinct moments in order. A stable sort is quick on parts that are in order themselves."""
    merged = np.sort(np.concatenate(parts), kind="stable")
    return merged[np.r_[True, merged[1:] != merged[:-1]]]


def _just_before(time: Floats) -> Floats:
    return time - INSTANT * abs(time)


def _spread(subject: Ints, low: Floats, high: Floats, shares: Floats) -> Moments:
    """Return (bracket, point). Rounding takes no point past its bracket's end."""
    times = shares[:, None] * (high - low)  # the long axis comes last, which numpy runs through far sooner
    times += low
    result = np.empty((len(low), len(shares)), np.complex128)
    result.real.T[:], result.imag.T[:] = subject, np.minimum(times, high, out=times)
    return result
