"""A loaded kernel with its working memory."""

import ctypes
import threading
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, cast

import numpy as np

from simest.arrays import Floats, Ints
from simest.errors import DataError
from simest.kernels.binding import Binding, Traits
from simest.kernels.cache import Library, cached_library, entry_point
from simest.kernels.codegen.cholesky_factors import list_effects
from simest.kernels.machine import Basis, Description, Machine, Solver
from simest.kernels.packing import Packed, extents_of, horizons_of, in_blocks, table_of, to_lanes
from simest.kernels.simd.memory import WIDTH, Struct, name_of, new_run
from simest.methods import METHODS, Method
from simest.model.structure import Structure

MOST_UNDER_WAY = 2000  # doses of a block that have entered but not finished, where each needs its own place


class Kernel:
    """One model, for one kind of dataset and one method. It holds memory that changes, so each thread has its own.

    With no method it can only `describe`, and is quicker at that and to compile.
    """

    def __init__(self, structure: Structure, traits: Traits, method: str | None) -> None:
        self.recipe = structure, traits, method
        self.library = _library(structure, traits, METHODS[method] if method else None)
        description = cast(Description, self.library.description)
        self.effects = list_effects(structure, dict(traits.occasions))
        self.effect_names = tuple(effect.name for effect in self.effects)
        self.parts = {name: slice(*ends) for name, ends in description["parts"].items()}
        self.timed_modes = description["timed_modes"]
        self.classes = np.array(structure.classes, dtype=float).reshape(len(structure.classes), -1)
        self.machine, self._full = m, full = _assemble(self.library, description)
        self.is_linear, self.has_kinks = not full.integrated_count, bool(full.time_slopes)
        self.step_size = (full.size + m.jet_count) * m.class_count
        self.values: Floats = np.zeros(m.published_size + 1)
        class_values = new_run(self.classes.size)
        class_values[:] = self.classes.reshape(-1, 1)
        m.point(values=self.values, published=new_run(m.published_size), class_values=class_values)
        self.optimiser: Any = None  # estimation keeps its own memory here
        self.by_trial = self.values[None]  # `values` as each trial that was last described left them
        self._longest = self._most_doses = -1
        self._packed: Packed | None = None
        self._table: list[Floats | None] = []  # keeps the columns alive

    def load(self, binding: Binding, values: Floats) -> None:
        """Make the machine ready for a dataset and the model's values."""
        m, packed = self.machine, binding.packed
        self.values[: len(values)] = values
        if packed is self._packed:
            return
        self._reserve(binding, packed.longest, min(packed.longest, WIDTH * packed.most_doses))  # lanes may be repacked
        self._packed = packed
        m.place(rows=packed.addresses[0], block_starts=packed.addresses[1])
        m.row_size, m.block_count, m.horizon = packed.rows.shape[1], len(packed.members), packed.horizon

    def _reserve(self, binding: Binding, longest: int, most_doses: int) -> None:
        m = self.machine
        if binding.steady_sum is not None and not self.is_linear:
            raise DataError(
                f"{binding.data.place(binding.steady_sum)}: SS = 2 adds steady states, which needs a linear model. "
                "Write the doses out with ADDL."
            )
        if longest > self._longest or most_doses > self._most_doses:
            self._longest, self._most_doses = (max(longest, self._longest), max(most_doses, self._most_doses))
            jets, population = (new_run(self._longest * m.jet_count, make=np.empty) for _ in range(2))
            m.point(
                jets=jets, population=population, described=new_run(self._longest * m.description_size, make=np.empty)
            )
            # A row adds its doses and their ends and, where doses vary, a timetable. Those also come when all is full.
            by_rows = (2 + self._full.doses_vary) * self._most_doses
            m.queue_size = by_rows + MOST_UNDER_WAY * self._full.doses_vary
            m.point(
                queue=new_run((m.queue_size + by_rows * self._full.doses_vary) * self._full.dose_size, make=np.empty)
            )

    def loadings(self, published: Floats) -> Floats:
        """Return the matrix that turns modes into etas, from a copy of `values`."""
        m = self.machine
        return published[m.parameter_count :][: len(self.effects) * m.mode_count].reshape(
            len(self.effects), m.mode_count
        )

    def describe(
        self, binding: Binding, values: Floats, modes: Floats, classes: Ints, more: Sequence[Floats] = ()
    ) -> Floats:
        """Return each row's `parts` as (entry, row), at the subjects' modes and classes.

        A kernel with no method can take `more` columns, which follow the model's own. One with a method can take a
        stack of trials, with a row of `values` for each.
        """
        m = self.machine
        if self.recipe[2]:
            self.load(binding, values[0] if values.ndim > 1 else values)
            members = binding.packed.members
            m.point(sources=binding.packed.source)
        else:
            members = self._load_table(binding, values, more)
        descriptions = np.empty((m.description_size, len(binding.data)))
        m.point(given_modes=to_lanes(members, modes), descriptions=descriptions)
        if m.mixture_count:
            m.point(given_classes=to_lanes(members, self.classes[classes]))
        m.row_count = len(binding.data)
        predict, address = entry_point("kernels", "solver.row_walk", "predict"), ctypes.addressof(m)
        if values.ndim == 1:
            predict(address, 0)
            self.by_trial = self.values[None]
            return descriptions
        self.by_trial, self._packed, first = np.empty((len(values), len(self.values))), None, 0
        for k, trial in enumerate(binding.packed.trials):
            self.values[: values.shape[1]] = values[k]
            m.block_count, m.horizon = first + len(trial.members), trial.horizon
            predict(address, first)
            self.by_trial[k], first = self.values, m.block_count
        return descriptions

    def _load_table(self, binding: Binding, values: Floats, more: Sequence[Floats]) -> Ints:
        """Make the machine ready to pack a dataset as it goes, and return the subjects by block and lane."""
        m, data = self.machine, binding.data
        counts, self.values[: len(values)] = np.diff(data.offsets), values
        members, longest = in_blocks(np.argsort(-counts, kind="stable"), data.bounds)[1], int(counts.max())
        self._reserve(binding, longest, longest)
        self._table, addresses = table_of(data, [*binding.columns.values(), *binding.occasions, *more])
        m.point(
            table=addresses,
            extents=extents_of(data, members),
            rows=new_run(longest, len(addresses), make=np.empty),
            sources=np.empty(longest * WIDTH, np.int64),
            block_starts=np.zeros(2, np.int64),
        )
        m.row_size = m.column_count = len(addresses)
        m.block_count, m.horizon = len(members), horizons_of(data)[0]
        return members


def _assemble(library: Library, description: Description) -> tuple[Machine, Solver]:
    """Return a machine with its functions and working memory, and its full solver."""
    m, solvers = Machine.restored(description["machine"]), {}
    owners: dict[str, Struct] = {"": m}
    for name, numbers in description["solvers"].items():
        owners[name] = solvers[name] = Solver.restored(numbers)
        for basis in map(name_of, (Solver.amounts, Solver.eigenbasis)):
            owners[f"{name}.{basis}"] = Basis()
            solvers[name].point(**{basis: owners[f"{name}.{basis}"]})
    for function in description["functions"]:
        owner, _, name = function.rpartition(".")
        owners[owner].place(**{name: library.address(function)})
    full, frame = solvers["full"], new_run(description["frame_size"])
    m.point(full=full, lean=solvers.get("lean", full), nodes=solvers.get("nodes", full), frame=frame)
    m.point(**{name: frame[start:end] for name, (start, end) in description["sections"].items()})
    sizes = {name: size(full) for name, size in Machine.notes().items() if callable(size)}
    m.scratch_size = sum(sizes.values())
    scratch = new_run(m.scratch_size)
    m.point(scratch=scratch)
    for name, size in sizes.items():
        m.point(**{name: scratch[:size]})
        scratch = scratch[size:]
    return m, full


@lru_cache(maxsize=256)
def _library(structure: Structure, traits: Traits, method: Method | None) -> Library:
    def generate() -> tuple[list[str], dict[str, object]]:
        from simest.kernels.codegen.build import build, build_predictor

        text, description = build(structure, traits, method) if method else build_predictor(structure, traits)
        return text, dict(description)

    return cached_library(repr((structure.key, tuple(traits), method)), ("model", "kernels"), generate)


class _Kernels(threading.local):
    def __init__(self) -> None:
        self.get: Callable[[Structure, Traits, str | None], Kernel] = lru_cache(maxsize=64)(Kernel)


_kernels = _Kernels()


def kernel_for(structure: Structure, traits: Traits, method: str | None) -> Kernel:
    """Return this thread's kernel, compiling it if no process has."""
    return _kernels.get(structure, traits, method)
