"""What is stored of each fit. Where numpy's calls would cost more than the arithmetic, it serves many fits at once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from simest.arrays import Floats
from simest.data.dataset import Dataset
from simest.study.experiment.estimator import Estimator, Start
from simest.study.experiment.stored_columns import Layout
from simest.study.experiment.stored_rows import (
    MAX_MESSAGE,
    Row,
    classification_rates,
    failure,
    fit_row,
    observation_columns,
    subject_columns,
)
from simest.study.identity import digest
from simest.study.replicate import Replicate
from simest.study.stored_failures import RESULTS, explain, users_code

if TYPE_CHECKING:
    from simest.estimation import Fit

_DRAWS, _STATISTICS = digest("conditional draws"), digest("statistics")


@dataclass(slots=True, eq=False)
class Entry:
    """One fit of one replicate. Its row is filled in as far as the fit gets."""

    replicate: Replicate
    row: Row
    blocks: dict[str, Row] = field(default_factory=dict)  # its rows for the other tables
    data: Dataset = field(init=False)
    origin: Floats | None = field(init=False)  # see `Replicate.data_for`
    start: Start = field(init=False)
    result: Fit = field(init=False)

    def fail(self, error: Exception) -> None:
        self.row |= failure(explain(error))


def score(fit: Estimator, layout: Layout, entries: Sequence[Entry]) -> None:
    """Fill in the rows of entries that have a result."""
    from simest.estimation.individuals import individuals_of

    for entry in entries:
        entry.row |= fit_row(entry.result, layout)
        if fit.widest is not fit.model:  # a covariate with no gap in this dataset adds nothing
            entry.row["n_parameters"] = int(entry.result.start_model.estimated.sum())
        if fit.selection:
            entry.row |= fit.selection.states(entry.result)
    finite = [entry for entry in entries if -np.inf < entry.result.ofv < np.inf]
    if fit.derived.names and finite:
        found = fit.derived_estimates([own.result for own in finite], [own.replicate.setting.scope for own in finite])
        for entry, columns in zip(finite, found, strict=True):
            entry.row |= columns
    individuals = individuals_of([own.result for own in finite]) if layout.subjects and layout.individual else {}
    for entry in finite:
        try:
            _describe(fit, layout, entry)
            entry.blocks = _blocks(layout, entry, individuals.get(entry.result, {}))
        except RESULTS as error:
            entry.fail(error)


def _describe(fit: Estimator, layout: Layout, entry: Entry) -> None:
    replicate, row, result = entry.replicate, entry.row, entry.result
    if layout.epsilon_shrinkage:
        row.update(zip((f"shrinkage_{name}" for name in fit.model.epsilons), result.epsilon_shrinkage, strict=True))
    if layout.classification and replicate.truth.prediction:
        found, true = result.best_class, replicate.truth.prediction.effects.classes[replicate.subjects]
        if entry.origin is not None:
            simulated = ~np.isnan(entry.origin)
            found, true = found[simulated], true[entry.origin[simulated].astype(np.int64)]
        row.update(zip(layout.classification, classification_rates(found, true, len(fit.model.classes)), strict=True))
    for name, statistic in fit.statistics.items():
        try:
            setting, rng = replicate.setting, replicate.streams.start(_STATISTICS)
            with users_code():
                row[name] = statistic.number(result, rng=rng, factors=dict(setting.scope), truth=dict(setting.truth))
        except RESULTS as error:  # the fit itself stands
            row["message"] = f"{row['message'] or ''} statistics.{name}: {explain(error)}".strip()[:MAX_MESSAGE]


def _blocks(layout: Layout, entry: Entry, individual: Row) -> dict[str, Row]:
    blocks, result, data = {}, entry.result, entry.data
    if layout.subjects:
        columns = subject_columns(result, data, individual, layout) | entry.replicate.true_columns(entry.origin, layout)
        if layout.draws:
            draws = result.draw_etas(entry.replicate.streams.start(_DRAWS))
            columns.update(zip((f"draw_{name}" for name in result.effects), draws.T, strict=True))
        blocks["subjects"] = {name: columns[name] for name in layout.subjects if name in columns} | {"ID": data.ids}
    if layout.observations:
        columns = observation_columns(result, data, layout)
        blocks["observations"] = {name: columns[name] for name in (*layout.observations, "ID") if name in columns}
    return blocks
