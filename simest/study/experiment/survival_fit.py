"""The entry under `fits` that compares two groups' times to an event, with no model."""

import math
from typing import override

from simest.data.dataset import Dataset
from simest.errors import DataError, StudyError
from simest.noncompartmental.ratio import treatments_of
from simest.study.config.experiment_spec import FitSpec
from simest.study.experiment.model_free import Analysis, ModelFree
from simest.study.transforms.data_transforms import Transform
from simest.survival import compare, first_events


class SurvivalFit(ModelFree):
    """The log-rank test and the hazard ratio, of the time to the first event."""

    keys = ("survival", "transforms", "truth", "store")
    estimands, extra_columns = ("hazard_ratio",), ("logrank_chi2", "logrank_p", "n_events")

    @override
    def _read(self, spec: FitSpec, transforms: list[Transform]) -> None:
        assert spec.survival
        self._spec, self.method_name, hazards = spec.survival, "survival", self.model.structure.hazards
        if not hazards:
            raise StudyError(f"{self._spec.place} needs events, and the model has none. Add a hazard under observe.")
        chosen = [key for key in hazards if self._spec.dvid in (None, key)]
        if len(chosen) != 1:
            known = ", ".join(f"{key:g}" for key in hazards if key is not None) or "leave it out"
            raise StudyError(f"{self._spec.place}.dvid must pick one of the model's hazards: {known}.")
        self._key = chosen[0]

    @override
    def check(self, data: Dataset) -> None:
        """The data are a few of the trial's subjects, and may lack a treatment by chance."""
        if not data.find(self._spec.treatment):
            self.analyse(data)

    @override
    def analyse(self, data: Dataset) -> list[Analysis]:
        rows, columns = data.endpoint_rows(self._key), data.columns
        if not rows.any():
            raise DataError(f"{data.source} has no row of the event. Give its endpoint a sample time.")
        spells = first_events(data.subject[rows], columns["TIME"][rows], columns["DV"][rows])
        groups = treatments_of(data, data.first_of(rows)[spells.subjects], self._spec.treatment, self._spec.reference)
        found = compare(spells.times, spells.events, groups.is_test)
        has_test, has_ratio = not math.isnan(found.chi_square), not math.isnan(found.hazard_ratio)
        row: dict[str, object] = {
            "hazard_ratio": found.hazard_ratio,
            "se_hazard_ratio": found.hazard_ratio * found.log_se,
            "logrank_chi2": found.chi_square,
            "logrank_p": found.p_value,
            "n_events": int(spells.events.sum()),
            "n_observations": len(spells.times),
            "status": "converged" if has_test else "failed",
            "converged": has_test,
            "covariance_status": "ok" if has_ratio else "failed",
            "message": "" if has_ratio else "A group has no event while the other is at risk.",
        }
        return [(row, {})]
