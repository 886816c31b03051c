"""The individual level. Its 24 million subjects are read once, a file at a time, into counts."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from simest.analysis import QUANTILES, Results
from simest.report import Page
from simest.report.papers.hui_lam.error_formulas import (
    CLASSIFICATION,
    DOFV_CUTS,
    FEWEST_DRAWN,
    FIT,
    RANGES,
    stratum_names,
)

type Column = NDArray[Any]  # with a value for each subject
PARAMETERS = ("CL", "V", "ka")
_CLASSES = ("probability_0", "true_FAST")
_STORED = ("ofv", "ofv_0", "ofv_1", *_CLASSES, *PARAMETERS, *(f"true_{name}" for name in PARAMETERS))
_TYPICAL = {"CL": ("TVCL1", "TVCL2"), "V": ("TVV", "TVV"), "ka": ("TVka", "TVka")}  # the lowest and the highest
_FACTORS = {
    "dOFV of the dataset": DOFV_CUTS,
    "dOFV of the subject": [-1, 0, 1, 3],
    "gap between its class OFVs": [2, 5, 10, 20],
}
_CL_ERROR, _CORRECT = "CL error (%)", "correctly classified (%)"
_BATCHES, _PROBABILITY_BINS = 10, 10
_BINS, _REACH = 4096, 10.0  # equal steps of asinh(value): 0.005 wide near 0, and 0.5% of the value beyond 2


class Tally:
    """The distribution of a value in the strata of another, in memory that does not grow with the subjects.

    The subjects of a dataset share its errors, so Monte Carlo SEs come from ten batches of whole datasets.
    """

    def __init__(self, cuts: Sequence[float] = (), percentiles: bool = True) -> None:
        self.cuts, self._sums = cuts, np.zeros((len(cuts) + 1, _BATCHES))
        self._counts = np.zeros((*self._sums.shape, _BINS if percentiles else 1), np.int64)

    def add(self, dataset: Column, values: Column, along: Column | float = 0.0) -> None:
        """Count some subjects. One whose value or stratum is unknown is left out."""
        cells = (dataset % _BATCHES).astype(np.uint8)
        for cut in self.cuts:
            cells += np.uint8(_BATCHES) * (along >= cut)
        if not (known := np.isfinite(values + along)).all():
            cells, values = cells[known], values[known]
        self._sums += np.bincount(cells, values, self._sums.size).reshape(self._sums.shape)
        bins = self._counts.shape[-1]
        place = ((np.arcsinh(values) + _REACH) * (bins / 2 / _REACH)).clip(0, bins - 1) if bins > 1 else 0 * cells
        places = cells.astype(np.intp) * bins + place.astype(np.intp)
        self._counts += np.bincount(places, minlength=self._counts.size).reshape(self._counts.shape)

    def table(self, pooled: bool = False) -> pd.DataFrame:
        """Return the count, mean and percentiles of each stratum that has a subject, or of all together."""
        strata, totals = (own.sum(axis=0, keepdims=True) if pooled else own for own in (self._counts, self._sums))
        rows = {}
        for stratum, (counts, sums) in enumerate(zip(strata, totals, strict=True)):
            if each := [_describe(own, total) for own, total in zip(counts, sums, strict=True) if own.any()]:
                whole, errors = _describe(counts.sum(axis=0), sums.sum()), pd.DataFrame(each).sem()
                rows[stratum] = {"n": counts.sum(), **whole, **errors.add_suffix("_mcse")}
        return pd.DataFrame.from_dict(rows, orient="index")


def _describe(counts: Column, total: float) -> dict[str, float]:
    ends = counts.cumsum()
    ranks = np.array(list(QUANTILES.values())) * (ends[-1] - 1) + 0.5
    bins = ends.searchsorted(ranks)
    values = np.sinh((bins + 1 - (ends[bins] - ranks) / counts[bins]) * (2 * _REACH / _BINS) - _REACH)
    return {"mean": total / ends[-1]} | (dict(zip(QUANTILES, values.tolist(), strict=True)) if len(counts) > 1 else {})


def _correct(columns: Mapping[str, Column]) -> Column:
    """Return 100 for a subject whose more probable class is the true one, and otherwise 0."""
    return np.asarray(np.float32(100) * ((columns["probability_0"] >= 0.5) == (columns["true_FAST"] == 0)))


class Classes:
    """How the subjects of the kept datasets are classified. A subject's `dataset` is a row of `datasets`."""

    def __init__(self, datasets: pd.DataFrame) -> None:
        self.datasets = datasets
        self.overconfidence = Tally(percentiles=False)  # the probability of the class chosen, less 100 if it is right
        self._calibration = np.zeros((3, len(datasets) * _PROBABILITY_BINS), np.float32)

    def add(self, dataset: Column, columns: Mapping[str, Column]) -> None:
        probability = columns["probability_0"]
        self.overconfidence.add(dataset, 50 + 100 * abs(probability - 0.5) - _correct(columns))
        bins = (probability * _PROBABILITY_BINS).astype(np.intp).clip(0, _PROBABILITY_BINS - 1)
        for row, weights in zip(
            self._calibration, (np.float32(1), probability, columns["true_FAST"] == 0), strict=True
        ):
            np.add.at(row, dataset * _PROBABILITY_BINS + bins, np.asarray(weights, np.float32))

    def calibration(self, chosen: Column | slice = slice(None)) -> pd.DataFrame:
        """Return the mean Pmix,1 and the true share of class 1, in bins of Pmix,1, over some of the datasets."""
        tallies = self._calibration.reshape(3, -1, _PROBABILITY_BINS)
        count, estimated, observed = tallies[:, chosen].sum(axis=1, dtype=float)
        table = pd.DataFrame({"n": count, "estimated": estimated, "observed": observed})[count >= FEWEST_DRAWN]
        return table.assign(estimated=table["estimated"] / table["n"], observed=table["observed"] / table["n"])


class Subjects(Classes):
    """Their individual errors too, in % of the true value, and the clearances of the two datasets of Figure 1."""

    def __init__(self, datasets: pd.DataFrame) -> None:
        super().__init__(datasets)
        self._points = {
            name: np.geomspace(datasets[f"low_{name}"].quantile(0.02), datasets[f"high_{name}"].quantile(0.98), 25)
            for name in PARAMETERS
        }
        self.errors = {name: Tally(points[2:-1:2].tolist()) for name, points in self._points.items()}
        self.strata = {
            (quantity, factor): Tally(cuts, quantity == _CL_ERROR)
            for quantity in (_CL_ERROR, _CORRECT)
            for factor, cuts in _FACTORS.items()
        }
        ordinary = abs(datasets["n_subjects"] - 40) / 2 + 30 * abs(datasets["MIXP1"] - 0.5)
        self.examples = [int((abs(datasets["true_DI"] - disparity) + ordinary).argmin()) for disparity in (45, 90)]
        self.clearances: dict[int, tuple[Column, Column]] = {}  # of each example, with the mixture and without

    def add(self, dataset: Column, columns: Mapping[str, Column]) -> None:
        super().add(dataset, columns)
        errors = {name: 100 * (columns[name] / columns[f"true_{name}"] - 1) for name in PARAMETERS}
        for name, tally in self.errors.items():
            tally.add(dataset, errors[name], columns[f"true_{name}"])
        values, gap = {_CL_ERROR: errors["CL"], _CORRECT: _correct(columns)}, abs(columns["ofv_1"] - columns["ofv_0"])
        factors = self.datasets["dOFV"].to_numpy(np.float32)[dataset], columns["ofv_NoMix"] - columns["ofv"], gap
        along = dict(zip(_FACTORS, factors, strict=True))
        for (quantity, factor), tally in self.strata.items():
            tally.add(dataset, values[quantity], along[factor])
        for number in self.examples:
            if (own := dataset == number).any():
                self.clearances[number] = columns["CL"][own], columns["CL_NoMix"][own]

    def against_truth(self, name: str) -> pd.DataFrame:
        """Return the percentiles of an individual error in bins of the true value, which are equal in its log."""
        table = self.errors[name].table()
        table["x"] = self._points[name][1::2][table.index]
        return table[table["n"] >= FEWEST_DRAWN]


def read_classes(results: Results) -> Classes:
    """Return how the kept mixture fits classify their subjects."""
    people = Classes(_datasets(results))
    for dataset, _, own in _files(results, people.datasets, FIT, _CLASSES):
        people.add(dataset, own)
    return people


def read(results: Results) -> Subjects:
    """Return the subjects of the kept mixture fits, each joined to its own row under the fit without a mixture."""
    people = Subjects(datasets := _datasets(results))
    ends = datasets["n_subjects"].to_numpy(np.int64).cumsum()
    starts, pooled = np.append(0, ends[:-1]), np.full((2, ends[-1]), np.nan, np.float32)
    for dataset, rank, own in _files(results, datasets, "NoMix", ("ofv", "CL")):
        pooled[:, starts[dataset] + rank] = own["ofv"], own["CL"]
    for dataset, rank, own in _files(results, datasets, FIT, _STORED):
        ofv, clearance = pooled[:, starts[dataset] + rank]
        people.add(dataset, own | {"ofv_NoMix": ofv, "CL_NoMix": clearance})
    return people


def _datasets(results: Results) -> pd.DataFrame:
    """Return the kept mixture fits, with limits that hold most of each parameter's true individual values."""
    limits = [
        t"{f'true_{typical}':name} * exp({sds} * sqrt({f'true_eta_{name}':name})) AS {f'{end}_{name}':name}"
        for name, typicals in _TYPICAL.items()
        for typical, sds, end in zip(typicals, (-1.5, 1.5), ("low", "high"), strict=True)
    ]
    return results.sql(
        t"SELECT scenario, replicate, n_subjects, dOFV, DI, true_DI, MIXP1, {list(CLASSIFICATION.values()):name}, "
        t"{limits} FROM fits WHERE kept AND model = {FIT} ORDER BY scenario, replicate"
    )


def _files(
    results: Results, datasets: pd.DataFrame, fit: str, names: Sequence[str]
) -> Iterator[tuple[Column, Column, dict[str, Column]]]:
    """Yield for each file its kept subjects' dataset, place within it, and columns. A fit's rows are adjacent."""
    keys = zip(datasets["scenario"].tolist(), datasets["replicate"].tolist(), strict=True)
    numbers, stored = {key: k for k, key in enumerate(keys)}, results.store.dataset("subjects")
    own = pc.field("model") == fit  # a running study's latest rows hold every fit in one fragment
    for fragment in stored.get_fragments(own):
        table = fragment.to_table(stored.schema, ["scenario", "replicate", *names], own, use_threads=False)
        if not len(table):
            continue
        scenario, replicate = table["scenario"], table["replicate"].to_numpy()
        changes = pc.not_equal(scenario[1:], scenario[:-1]).to_numpy() | (replicate[1:] != replicate[:-1])
        firsts = np.flatnonzero(np.concatenate([[True], changes]))
        keys = zip(scenario.take(firsts).to_pylist(), replicate[firsts].tolist(), strict=True)
        sizes = np.diff(firsts, append=len(table))
        dataset = np.repeat([numbers.get(key, -1) for key in keys], sizes)
        rank, kept = np.arange(len(table)) - np.repeat(firsts, sizes), dataset >= 0
        yield dataset[kept], rank[kept], {name: table[name].to_numpy()[kept] for name in names}


def add_strata(page: Page, people: Subjects) -> None:
    """Add the subjects' errors and classification, by their own OFVs and by their dataset's dOFV."""
    frames = []
    for (quantity, factor), tally in people.strata.items():
        table, labels = tally.table(), stratum_names(tally.cuts)
        strata = [labels[k] for k in table.index]
        table = table.reindex(columns=["n", "mean", "mean_mcse", "median", "median_mcse", *RANGES])
        lead = pd.DataFrame({"quantity": quantity, "factor": factor, "stratum": strata})
        frames.append(lead.join(table.reset_index(drop=True)))
    caption = f"The subjects of {len(people.datasets):,} datasets, by one factor"
    page.table(pd.concat(frames, ignore_index=True), caption, "subjects_by_factor", folded=True)
