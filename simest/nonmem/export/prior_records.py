"""A model's priors written as $PRIOR NWPRI, which covers the first thetas and the first blocks."""

import textwrap

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import block_diag

from simest.errors import ModelError
from simest.model import Model
from simest.model.priors import InverseWishart, Normal
from simest.nonmem.export.initial_estimates import spell, theta_unit


def theta_order(model: Model) -> list[str]:
    """Return the thetas, those with a prior first."""
    first = [name for prior in model.structure.priors if isinstance(prior, Normal) for name in prior.names]
    return list(dict.fromkeys([*first, *model.thetas]))


def prior_records(model: Model, etas: list[str], epsilons: list[str]) -> list[str]:
    """Return the records, given the effects in the stream's order."""
    lines, priors = [], model.structure.priors
    if normal := [prior for prior in priors if isinstance(prior, Normal)]:
        units = np.array([theta_unit(model.spec["theta"][name]) for prior in normal for name in prior.names])
        lines += [f"$THETAP {spell(mean)} FIX" for mean in np.concatenate([prior.mean for prior in normal]) / units]
        covariance = block_diag(*(np.linalg.inv(prior.precision) for prior in normal))
        lines += _block("THETAPV", covariance / np.outer(units, units))
    for record, names in (("OMEGAP", etas), ("SIGMAP", epsilons)):
        own = [prior for prior in priors if isinstance(prior, InverseWishart) and prior.names[0] in names]
        own.sort(key=lambda prior: names.index(prior.names[0]))
        if (covered := [name for prior in own for name in prior.names]) != names[: len(covered)]:
            raise ModelError(
                f"The prior on {', '.join(covered)} cannot be exported, as NONMEM's covers the first blocks. List "
                "those effects first and in this order, and of those that vary by occasion give only one a prior."
            )
        lines += [line for prior in own for line in _block(record, prior.mode)]
        lines += [f"${record}D {spell(prior.degrees)} FIX" for prior in own]
    return lines


def _block(record: str, matrix: ArrayLike) -> list[str]:
    rows = [" ".join(map(spell, row[: i + 1])) for i, row in enumerate(np.asarray(matrix).tolist())]
    wrapped = [part for row in rows for part in textwrap.wrap(row, 100, break_on_hyphens=False)]
    return [f"${record} BLOCK({len(rows)}) FIX", *wrapped]
