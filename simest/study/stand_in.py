"""Rows of a study's design, in place of the data that a control stream needs to be translated."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from simest.data import Dataset
from simest.study.grid import Factor
from simest.study.plan import Plan
from simest.study.quantities import section
from simest.study.rehearsal import SUBJECTS, probes
from simest.study.streams import DESIGN, Streams

_ANY_MODEL = {"ode": {f"A{n}": f"-A{n}" for n in range(1, 41)}, "observe": "A1"}


def stand_in_data(study: Mapping[str, Any]) -> Dataset:
    """Return a small trial at the first level of each factor. The study's variants must have been applied."""
    factors = [Factor(name, entry) for name, entry in section(study.get("factors"), "factors").items()]
    keys = {"model": _ANY_MODEL, "design": _unnamed(study["design"]), "define": study.get("define"), "fits": {}}
    plan = Plan(keys, [factor.name for factor in factors], {})
    data = plan.design.draw(plan.scope(next(probes(factors, 1))), Streams(0).start(DESIGN), SUBJECTS).actual
    return data.with_columns({"DV": np.where(data.observed, 1.0, np.nan)})


def _unnamed(entry: Any) -> Any:
    """Return a design without the states that its doses name, since the model is not known yet."""
    if isinstance(entry, Mapping):
        return {key: _unnamed(own) for key, own in entry.items() if not (key == "cmt" and isinstance(own, str))}
    return [_unnamed(own) for own in entry] if isinstance(entry, list) else entry
