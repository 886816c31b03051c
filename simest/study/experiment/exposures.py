"""The `exposures` of a study: what each simulated subject truly had, measured on its whole course in time."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

import numpy as np

from simest.arrays import Floats
from simest.errors import StudyError, suggest
from simest.model import Model
from simest.model.graph import variables
from simest.sections import parts_of
from simest.study.config.exposure_spec import ExposureSpec
from simest.study.factor_expressions import Quantity, Scope, Vocabulary

if TYPE_CHECKING:
    from simest.simulation import Prediction
    from simest.simulation.known_subjects import KnownSubjects

AT_ONCE = 4096  # subjects: enough to outweigh the cost of a call, with added rows that stay a few megabytes
MOST = 100


class Exposures:
    """A name in a quantity is the model's, or else a covariate, or else a factor. A time uses the last two."""

    def __init__(
        self, entries: Mapping[str, ExposureSpec], words: Vocabulary, model: Model, covariates: Collection[str]
    ) -> None:
        if len(entries) > MOST:
            raise StudyError(f"exposures has {len(entries)} entries. The limit is {MOST}.")
        used_before = set(words.used)
        self.entries, self._timing, meanings = entries, words.plus(covariates), model.structure.meanings
        self._timing.check(*((entry.start, entry.to, entry.at) for entry in entries.values()))
        self._factors: set[str] = set()
        for quantity in (own for entry in entries.values() for own in entry.expressions):
            for name in quantity.names:
                if name in meanings:
                    refuse_noise(model, name, quantity.place)
                elif name in words.known - {*covariates}:
                    self._factors.add(name)
                elif name not in covariates:
                    hint = suggest(name, [*meanings, *covariates, *sorted(words.known)])
                    raise StudyError(f"{quantity.place} uses '{name}', which is not in the model or the study. {hint}")
        words.note(self._factors)
        self.own_factors = words.used - used_before  # such as a MIC, which changes no subject
        self._covariates = sorted(self._timing.used & {*covariates})

    @property
    def names(self) -> dict[str, set[str]]:
        """The names that each exposure uses."""
        parts = {name: (part for _, part in parts_of(entry)) for name, entry in self.entries.items()}
        return {
            key: {n for part in own if isinstance(part, Quantity) for n in part.names} for key, own in parts.items()
        }

    def check(self, scope: Scope) -> None:
        """Refuse an empty interval, as far as the factors decide it."""
        for entry in self.entries.values():
            if all(name in scope for time in (entry.start, entry.to, entry.at) if time for name in time.names):
                entry.interval(scope, 1)

    def of(self, truth: Prediction, scope: Scope) -> dict[str, Floats]:
        """Return each exposure by subject."""
        if not self.entries:
            return {}
        from simest.simulation.known_subjects import KnownSubjects

        known = KnownSubjects.of(truth)
        data, found = known.data, []
        for first in range(0, len(data.ids), AT_ONCE):
            rows = data.take(np.arange(data.offsets[first], data.offsets[min(first + AT_ONCE, len(data.ids))]))
            rows = rows.with_columns({name: np.full(len(rows), scope[name]) for name in self._factors})
            found.append(self._measured(KnownSubjects(known.model, known.values, rows), scope))
        return {name: np.concatenate([own[name] for own in found]) for name in self.entries}

    def _measured(self, subjects: KnownSubjects, scope: Scope) -> dict[str, Floats]:
        from simest.simulation.exposure import Course

        data, result = subjects.data, {}
        scope = {**scope, **{name: data.columns[name][data.offsets[:-1]] for name in self._covariates}}
        peaks: dict[object, tuple[Floats, Floats]] = {}
        for name, entry in self.entries.items():
            course = Course(subjects, *(own.formula for own in entry.expressions))
            start, end = entry.interval(scope, len(data.ids))
            match entry.kind:
                case "trough":
                    result[name] = course.trough(end)
                case "auc":
                    result[name] = course.integral(start, end)
                case "time_above":
                    result[name] = course.time_above(start, end)
                case "percent_above":
                    result[name] = 100 * (course.time_above(start, end) / (end - start))
                case "cmin":
                    result[name] = course.extreme(start, end, -1)[0]
                case kind:
                    if (key := (entry.expressions[0].text, start.tobytes(), end.tobytes())) not in peaks:
                        peaks[key] = course.extreme(start, end, 1)
                    result[name] = peaks[key][kind == "tmax"]
        return result


def refuse_noise(model: Model, name: str, place: str) -> None:
    """Refuse a name of the model that has a value only together with an observation."""
    for kind, own in (used.label for used in variables([model.structure.meanings[name]])):
        if kind == "epsilon" or own == "DV":
            cause = "is an epsilon" if own == name else f"depends on {own}"
            raise StudyError(f"{place} uses '{name}', which {cause}. Use a quantity without residual error.")
