"""Joining a model to a dataset: the checks that need both, and the traits on which the generated code depends."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np

from simest.arrays import Bools, Floats, Ints
from simest.data import Dataset
from simest.errors import DataError, ModelError, suggest
from simest.kernels.packing import Packed, pack
from simest.model.endpoints import place_of
from simest.model.structure import LIMITS, Structure

BOLUS, GIVEN_RATE, MODELLED_RATE, MODELLED_DURATION = "bolus", "infusion", "rate", "duration"


class Traits(NamedTuple):
    varying: tuple[str, ...]  # the model's columns that change within a subject
    occasions: tuple[tuple[str, int], ...]  # each occasion column, with the most occasions of any subject
    doses: tuple[tuple[int, str], ...]  # each state that is dosed, with the kind of dose
    has_rates: bool  # without a RATE column, a modelled rate or duration applies to every dose


@dataclass(eq=False)
class Binding:
    traits: Traits
    columns: dict[str, Floats]  # under the model's names
    occasions: list[Floats]  # each row's occasion within its subject, from 0
    data: Dataset
    groups: list[Floats]
    steady_sum: int | None  # a row with SS = 2
    causes: Sequence[Ints] = ()  # of a stack: for each of its traits, the rows that have it
    memo: dict[object, object] = field(default_factory=dict)

    @cached_property
    def packed(self) -> Packed:
        return pack(self.data, [*self.columns.values(), *self.occasions], self.groups)

    @cached_property
    def baseline(self) -> dict[str, Floats]:
        """The columns and TIME at each subject's first row."""
        first = self.data.offsets[:-1]
        return {name: column[first] for name, column in {**self.columns, "TIME": self.data.columns["TIME"]}.items()}

    @cached_property
    def typical(self) -> list[bool]:
        """Which trials of a stack would have its traits alone, and so its kernel."""
        bounds = self.data.row_bounds
        found = [np.diff(rows.searchsorted(bounds)) > 0 for rows in self.causes]
        return cast(list[bool], (np.all(found, axis=0) & (self.steady_sum is None)).tolist())

    def with_observations(self, observations: Floats) -> Binding:
        """Return the binding of the same rows with another DV."""
        data = self.data.with_columns({"DV": observations})
        return Binding(self.traits, self.columns, self.occasions, data, self.groups, self.steady_sum, self.causes)

    def share(self, structure: Structure, trials: Sequence[Dataset]) -> None:
        """Give each typical trial of this stack its part, so that it needs no binding or packing of its own."""
        edges = pairwise(zip(self.data.bounds.tolist(), self.data.row_bounds.tolist(), strict=True))
        for data, is_typical, packed, ((first, start), (last, stop)) in zip(
            trials, self.typical, self.packed.trials, edges, strict=True
        ):
            if is_typical:
                data.packed[structure] = own = Binding(
                    self.traits,
                    {name: column[start:stop] for name, column in self.columns.items()},
                    [ranks[start:stop] for ranks in self.occasions],
                    data.with_columns({}),
                    [group[first:last] for group in self.groups],
                    None,
                    memo=self.memo.copy(),
                )
                own.packed = packed
                own.baseline = {name: column[first:last] for name, column in self.baseline.items()}

    def with_rows(self, data: Dataset, rows: Ints) -> Binding:
        """Return the binding of `data`, which was made from these rows, for the same kernel."""
        found = {name: data.find(name) for name in self.columns}
        columns = {name: data.columns[own] if own else self.columns[name][rows] for name, own in found.items()}
        groups = [group[self.data.subject[rows[data.offsets[:-1]]]] for group in self.groups]
        return Binding(self.traits, columns, [ranks[rows] for ranks in self.occasions], data, groups, self.steady_sum)

    def endpoint_rows(self, key: float | None) -> Bools:
        return self.data.observed if key is None else self.data.observed & (self.columns["DVID"] == key)


def bind(structure: Structure, data: Dataset) -> Binding:
    """Return the checked union of the two, which the dataset keeps."""
    if structure not in data.packed:
        # A twin without the store of packed forms avoids a reference cycle, which would delay freeing the arrays.
        binding = _bind(structure, data.with_columns({}))
        for other in data.packed.values():
            if "packed" in vars(other) and _packs_alike(binding, other):
                vars(binding)["packed"] = other.packed
        data.packed[structure] = binding
    return cast(Binding, data.packed[structure])


def _packs_alike(a: Binding, b: Binding) -> bool:
    """Return whether two models of one dataset read the same columns, in the same order."""
    return not (a.groups or b.groups) and (list(a.columns), a.traits.occasions) == (list(b.columns), b.traits.occasions)


def refuse_rows(data: Dataset, faulty: Bools, cause: str) -> None:
    if np.count_nonzero(faulty):
        raise _fault(data, int(faulty.argmax()), cause)


def _fault(data: Dataset, row: int, cause: str) -> DataError:
    return DataError(f"{data.place(row)} (ID {data.ids[data.subject[row]]}): {cause}")


def improper_hazard(structure: Structure) -> str:
    """Return the cause for a row that the hazards could not be integrated up to. One such hazard spoils them all."""
    places = " or ".join(f"{place_of(key)}.hazard" for key in structure.hazards)
    return (
        f"{places} is negative, or has no finite integral, at some time up to this row. "
        "Keep it at 0 or more, as with BASE * exp(EFFECT), and check the states that it uses."
    )


def _bind(structure: Structure, data: Dataset) -> Binding:
    columns = {name: _column(structure, data, name) for name in structure.column_places}
    varying, causes = [], list[Bools]()
    for name, column in columns.items():
        if name not in structure.may_be_missing:
            needed = data.observed if name == "DVID" and structure.column_places[name] == "observe" else True
            refuse_rows(
                data,
                np.isnan(column) & needed,
                f"{name} is missing, and {structure.column_places[name]} uses it. Fill it in, or choose how to "
                "handle it with missing=drop, extra, mixobs, mixconc or mixjoint.",
            )
        changed = data.changes(column)
        if changed.any():
            varying.append(name)
            causes.append(changed)
            if name in structure.class_columns:
                cause = f"{name} changes within the subject, whose class depends on it. Give one value per subject."
                refuse_rows(data, changed, cause)
    groups = []
    for name, mixture in structure.mixtures.items():
        if mixture.observed is not None:
            known = columns[mixture.observed]
            cause = f"{mixture.observed} is none of mixture.{name}.values. Correct it, or list it there."
            refuse_rows(data, ~(np.isnan(known) | np.isin(known, mixture.values)), cause)
            groups.append(known[data.offsets[:-1]])
    if None not in structure.endpoints:
        unknown = data.observed & ~np.isin(columns["DVID"], np.array(list(structure.endpoints)))
        refuse_rows(data, unknown, "its DVID has no entry under observe. Add one, or set MDV to 1.")

    occasions = {name: _ranks(data, columns[name]) for name in structure.occasions.values()}
    counts = {name: int(ranks.max()) + 1 for name, ranks in occasions.items()}
    if sum(counts.get(structure.occasions.get(eta, ""), 1) for eta in structure.sources) > LIMITS["eta"]:
        raise DataError(f"{data.source}: the occasions make more than {LIMITS['eta']} etas. Merge some occasions.")
    doses = _doses(structure, data)
    traits = Traits(tuple(varying), tuple(counts.items()), tuple(doses), "RATE" in data.columns)
    sums = np.flatnonzero(data.columns["SS"] == 2).tolist() if "SS" in data.columns else []
    binding = Binding(traits, columns, list(occasions.values()), data, groups, sums[0] if sums else None)
    if data.trials is not None:
        causes += [data.observed, *(ranks == counts[name] - 1 for name, ranks in occasions.items())]
        binding.causes = [*map(np.flatnonzero, causes), *doses.values()]
    return binding


def _column(structure: Structure, data: Dataset, name: str) -> Floats:
    own = data.find(name)
    if own is not None and own in data.unusable:
        raise DataError(data.unusable[own])
    if own is not None:
        return data.columns[own]
    if name == "ID" and data.ids.dtype.kind in "iuf":
        return data.ids[data.subject].astype(float)
    raise ModelError(
        f"{structure.column_places[name]} uses '{name}', which is neither defined nor a column of {data.source}. "
        + suggest(name, [*data.columns, *structure.meanings])
    )


def _ranks(data: Dataset, column: Floats) -> Floats:
    """Return each value's rank among the distinct values of its subject."""
    steps = column[1:] - column[:-1]
    steps[data.offsets[1:-1] - 1] = 0
    order = slice(None) if (steps >= 0).all() else np.lexsort([column, data.subject])
    counts = np.concatenate([[0], np.cumsum(np.diff(column[order]) != 0)])
    ranks = np.empty(len(column))
    ranks[order] = counts - counts[data.offsets[:-1]][data.subject]
    return ranks


def _doses(structure: Structure, data: Dataset) -> dict[tuple[int, str], Ints]:
    """Return the rows of each state that is dosed and each kind of dose."""
    if not structure.states:
        return {}
    dosed = np.flatnonzero(data.dosed)
    by_state = {0: dosed} if len(dosed) else {}
    if (targets := data.columns.get("CMT")) is not None:
        refuse_rows(data, targets < 0, "a negative CMT turns a compartment off, which is not supported. Use EVID 3.")
        cause = f"the dose's CMT is above the model's {len(structure.states)} states. They count in the order of ode."
        refuse_rows(data, data.dosed & (targets > len(structure.states)), cause)
        states = np.maximum(targets[dosed], 1).astype(np.int64) - 1
        by_state = {state: dosed[states == state] for state in np.bincount(states).nonzero()[0].tolist()}
    rates, doses = data.columns.get("RATE"), {}
    for state, here in by_state.items():
        options, name = structure.dosing[state], structure.states[state]
        if rates is None:
            modelled = [kind for kind in (MODELLED_RATE, MODELLED_DURATION) if kind in options]
            if len(modelled) + ("transit" in options) > 1:
                raise ModelError(f"dosing.{name} has more than one of rate, duration and transit. Keep one.")
            doses[state, modelled[0] if modelled else BOLUS] = here
            continue
        own = rates[here]
        for kind, chosen in (
            (BOLUS, own == 0),
            (GIVEN_RATE, own > 0),
            (MODELLED_RATE, own == -1),
            (MODELLED_DURATION, own == -2),
        ):
            if len(rows := here[chosen]):
                doses[state, kind] = rows
                if kind in (MODELLED_RATE, MODELLED_DURATION) and kind not in options:
                    raise _fault(data, rows[0], f"its RATE asks for a modelled {kind}. Add dosing.{name}.{kind}.")
                if kind != BOLUS and "transit" in options:
                    raise _fault(data, rows[0], f"an infusion cannot enter {name} by transit. Set RATE to 0.")
    return doses
