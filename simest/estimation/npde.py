"""Normalised prediction distribution errors (Brendel et al. 2006): each observation's rank among simulated ones."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from statistics import NormalDist

import numpy as np
from numpy.random import Generator

from simest.arrays import Floats, Ints
from simest.data import Dataset
from simest.data.stacks import stacked
from simest.errors import ModelError
from simest.kernels.binding import Binding
from simest.model import Model
from simest.model.graph import ZERO, Evaluator
from simest.simulation import draw
from simest.simulation.simulated_dataset import MANY_ROWS

SAMPLES, SAMPLES_PER_ROW = 1000, 5  # the second is per observation of the longest subject, whose covariance they give
MOST_NUMBERS = 10_000_000  # held at once. Larger data take several passes.
_KINDS = ("value", "binary", "ordinal", "count")
_SIMULATIONS, _TIES = (np.random.SeedSequence(0, spawn_key=(k,)) for k in (1, 2))  # apart from any seed of a user's


def npde(model: Model, binding: Binding) -> Floats:
    """Return the NPDE of each observation, under the model's values.

    The observed dataset is treated exactly as each simulated one is, so its ranks are uniform if the model is true.
    """
    for endpoint in model.structure.endpoints.values():
        if endpoint.kind not in _KINDS:
            raise ModelError(f"NPDE rank simulated observations, which a {endpoint.kind} lacks. Use other diagnostics.")
    data, ties = binding.data, np.random.default_rng(_TIES)
    rows = np.flatnonzero(data.observed)
    counts = np.bincount(data.subject[rows])
    samples = max(SAMPLES, SAMPLES_PER_ROW * int(counts.max()))
    quantiles = np.array([NormalDist().inv_cdf((rank + 0.5) / (samples + 1)) for rank in range(samples + 1)])
    passes, result = (counts.cumsum() - 1) * samples // MOST_NUMBERS, np.empty(len(data))
    for turn in np.unique(passes[counts > 0]):
        own = rows[passes[data.subject[rows]] == turn]
        values = _datasets(model, binding, own, samples)
        _spread_ties(values, quantiles, ties)
        sizes = counts[data.subject[own]]
        for size in np.unique(sizes):
            alike = np.flatnonzero(sizes == size).reshape(-1, size)
            errors = _decorrelated(values[alike])
            result[own[alike]] = quantiles[(errors < errors[:, :, :1]).sum(axis=2)]
    return result[rows]


def _datasets(model: Model, binding: Binding, rows: Ints, samples: int) -> Floats:
    """Return these rows' values as (row, dataset), the observed dataset first. A censored value is infinite."""
    data, rng = binding.data, np.random.default_rng(_SIMULATIONS)
    endpoints = [(own, binding.endpoint_rows(key)[rows]) for key, own in model.structure.endpoints.items()]
    tests = [(Evaluator([own.censored]), among) for own, among in endpoints if own.censored is not ZERO]
    values, sides = np.empty((samples + 1, len(rows))), np.zeros((samples + 1, len(rows)), np.int8)
    for k, drawn in enumerate(chain([{"DV": data.columns["DV"]}], _drawn(model, data, samples, rng))):
        values[k] = drawn["DV"][rows]
        for test, among in tests:
            known = {name: drawn.get(data.find(name) or name, own)[rows] for name, own in binding.columns.items()}
            known |= {"DV": values[k], "TIME": data.columns["TIME"][rows]}
            sides[k] += (among * np.sign(test(lambda _, name, known=known: known[name])[0])).astype(np.int8)
    for endpoint, among in endpoints:
        if endpoint.logged:
            with np.errstate(all="ignore"):
                values[:, among] = np.log(values[:, among])
    values[sides > 0], values[sides < 0] = -np.inf, np.inf
    return np.ascontiguousarray(values.T)


def _drawn(model: Model, data: Dataset, count: int, rng: Generator) -> Iterator[dict[str, Floats]]:
    """Yield the drawn columns of so many datasets. Small ones are drawn many to a table."""
    copies = min(max((MANY_ROWS - 1) // len(data), 1), count)
    table = replace(stacked([data] * copies), trials=None) if copies > 1 else data
    for first in range(0, count, copies):
        columns = {name: own.reshape(copies, -1) for name, own in draw(model, table, rng).columns.items()}
        for k in range(min(copies, count - first)):
            yield {name: own[k] for name, own in columns.items()}


def _spread_ties(values: Floats, quantiles: Floats, rng: Generator) -> None:
    """Replace each row that is censored or discrete in some dataset by its normal scores, ties in random order."""
    ordered = np.sort(values, axis=1)
    tied = np.flatnonzero((ordered[:, 1:] == ordered[:, :-1]).any(axis=1) | np.isinf(ordered[:, [0, -1]]).any(axis=1))
    order = np.lexsort([rng.random((len(tied), len(quantiles))), values[tied]])
    values[tied[:, None], order] = quantiles


def _decorrelated(values: Floats) -> Floats:
    """Whiten (subject, row, dataset) by the symmetric root of each subject's correlations, which knows no units."""
    scaled = (values - values.mean(axis=2, keepdims=True)) / values.std(axis=2, keepdims=True)
    eigenvalues, vectors = np.linalg.eigh(scaled @ scaled.transpose(0, 2, 1) / values.shape[2])
    root = (vectors / np.sqrt(eigenvalues.clip(1e-14))[:, None]) @ vectors.transpose(0, 2, 1)
    return np.asarray(root @ scaled)
