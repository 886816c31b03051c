"""The individual parameters of many fits, at the cost in calls of one."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from simest.arrays import Floats
from simest.estimation.result import Fit
from simest.kernels.individual import all_individual_values


def individuals_of(fits: Sequence[Fit]) -> dict[Fit, dict[str, Floats]]:
    """Return each one's `individual`."""
    groups, found = defaultdict(list), {}
    for fit in fits:
        groups[fit.start_model.structure, fit.binding.traits.occasions].append(fit)
    for group in groups.values():
        model, etas, last = group[0].start_model, [fit.etas for fit in group], 0
        columns = all_individual_values(
            model,
            [fit.binding for fit in group],
            np.array([fit.values for fit in group]),
            group[0].effect_list,
            np.concatenate(etas),
            np.concatenate([fit.best_class for fit in group]) if model.mixtures else np.empty(0, np.int64),
        ).items()
        for fit, own in zip(group, etas, strict=True):
            first, last = last, last + len(own)
            found[fit] = {name: column[first:last] for name, column in columns}
    return found
