"""The measures of each profile, under CDISC's codes."""

from collections.abc import Collection

import numpy as np

from simest.arrays import Bools, Floats, Ints
from simest.noncompartmental.profiles import Profiles

MEASURES = ("CMAX", "TMAX", "AUCLST", "LAMZ", "LAMZHL", "AUCIFO", "AUCPEO", "LAMZNPT", "R2ADJ", "TLST", "CLST", "C0")
TERMINAL = frozenset(("LAMZ", "LAMZHL", "AUCIFO", "AUCPEO", "LAMZNPT", "R2ADJ"))
FEWEST_POINTS, AS_GOOD = 3, 1e-4  # of a terminal fit; the second is in adjusted R2
BOLUS_SHARE = 0.9


def measures_of(
    profiles: Profiles, is_bolus: Bools | bool | None, wanted: Collection[str] = MEASURES
) -> dict[str, Floats]:
    """Return at least the `wanted` measures, by profile. One that a profile cannot give is NaN."""
    times, values, each = profiles.times, profiles.values, np.arange(len(profiles.times))
    peak = np.nan_to_num(values, nan=-1).argmax(axis=1)
    is_bolus = (_looks_like_bolus(profiles, peak) if is_bolus is None else is_bolus) & ~profiles.is_infused
    result = {"CMAX": values[each, peak], "TMAX": times[each, peak]}
    with np.errstate(all="ignore"):
        times, values = _from_time_0(profiles, is_bolus)
        is_positive = values > 0
        last = np.where(is_positive, np.arange(values.shape[1]), 0).max(axis=1)
        area = _area(times, values, last)
        end, height = (np.where(is_positive.any(axis=1), own[each, last], np.nan) for own in (times, values))
        result["AUCLST"] = area
        if TERMINAL.intersection(wanted):
            peak_time = times[each, np.nan_to_num(values, nan=-1).argmax(axis=1)]
            is_usable = is_positive & (times > peak_time[:, None])
            slope, points, fit = _terminal(times - end[:, None], np.log(values / height[:, None]), is_usable)
            whole = area + height / slope
            result |= {"LAMZ": slope, "LAMZHL": np.log(2) / slope, "AUCIFO": whole}
            result |= {"AUCPEO": 100 * (1 - area / whole), "LAMZNPT": points, "R2ADJ": fit}
    return result | {"TLST": end, "CLST": height, "C0": values[:, 0]}


def _looks_like_bolus(profiles: Profiles, peak: Ints) -> bool:
    """Whether nearly every profile is at its highest at its first sample after the dose."""
    is_telling = (profiles.times > 0).sum(axis=1) > 1
    return bool(is_telling.any() and (peak <= (profiles.times == 0).sum(axis=1))[is_telling].mean() >= BOLUS_SHARE)


def _from_time_0(profiles: Profiles, is_bolus: Bools) -> tuple[Floats, Floats]:
    """Return the samples, led by one more at time 0: the one measured there, or else what the route implies."""
    times, values = (np.pad(own, ((0, 0), (1, 2)), constant_values=np.nan) for own in (profiles.times, profiles.values))
    each, first = np.arange(len(times)), 1 + (times == 0).sum(axis=1)
    (t1, t2), (c1, c2) = ((own[each, first], own[each, first + 1]) for own in (times, values))
    extended = np.where((c1 > c2) & (c2 > 0) & (t2 > t1), c1 * (c1 / c2) ** (t1 / (t2 - t1)), c1)
    measured = values[each, first - 1]
    before_bolus = is_bolus & ((profiles.is_predose & (first == 2)) | (measured < c1))
    implied = np.where(is_bolus, extended, np.where(profiles.is_repeated, np.nanmin(values, axis=1), 0))
    times[:, 0] = 0
    return times, np.where(times == 0, np.where(np.isnan(measured) | before_bolus, implied, measured)[:, None], values)


def _area(times: Floats, values: Floats, last: Ints) -> Floats:
    """Linear up and logarithmic down, to the last positive sample."""
    a, b = values[:, :-1], values[:, 1:]
    means = np.where((b < a) & (b > 0), (a - b) / np.log1p((a - b) / b), (a + b) / 2)
    areas = np.where(np.arange(a.shape[1]) < last[:, None], means * np.diff(times), 0)
    return areas.cumsum(axis=1)[:, -1]  # a sum's rounding would depend on the padding, and so on other profiles


def _terminal(x: Floats, y: Floats, is_usable: Bools) -> tuple[Floats, Floats, Floats]:
    """Return the rate, the points and the adjusted R2 of the longest falling line that is as good as the best."""
    n, sx, sy, sxx, sxy, syy = (
        np.where(is_usable, term, 0)[:, ::-1].cumsum(axis=1)[:, ::-1] for term in (1.0, x, y, x * x, x * y, y * y)
    )
    sxx, sxy, syy = sxx - sx * sx / n, sxy - sx * sy / n, syy - sy * sy / n
    fit = 1 - (1 - sxy * sxy / (sxx * syy)) * (n - 1) / (n - 2)
    fit = np.where(is_usable & (n >= FEWEST_POINTS) & np.isfinite(fit), fit, -np.inf)
    is_good = (sxy < 0) & (fit > fit.max(axis=1, keepdims=True) - AS_GOOD)
    at = np.arange(len(x)), is_good.argmax(axis=1)
    rate, points, adjusted = (np.where(is_good[at], own[at], np.nan) for own in (-sxy / sxx, n, fit))
    return rate, points, adjusted
