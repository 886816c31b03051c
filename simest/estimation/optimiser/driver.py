"""Python's handle on the compiled search: its memory, its bounds, and copies of the points that it reaches."""

import ctypes
import math
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, Self

import numpy as np

from simest.arrays import Floats, Ints
from simest.estimation.optimiser import state
from simest.estimation.optimiser.state import Search, ThreadPool
from simest.estimation.optimiser.subject_table import ETAS, MEANS, SubjectTable
from simest.estimation.optimiser.thread_pool import useful_threads, with_threads
from simest.kernels.binding import Binding
from simest.kernels.cache import entry_point
from simest.kernels.kernel import Kernel
from simest.kernels.packing import Packed
from simest.kernels.simd.memory import WIDTH, address_of, new_run
from simest.model import Model

INSIDE = 1e-9  # a bound on the linear scale is kept this far off, in shares of the range: a class must stay possible
LEAST_START = 1e-30  # a theta that starts below this is searched on the linear scale: its logarithm would not move
_VECTORS = ("lower", "upper", "x", "gradient", "trial_x", "trial_gradient", "step")


@dataclass(slots=True)
class Point:
    """Where a search ended."""

    ofv: float
    outcome: int
    published: Floats  # see `Machine.publish`
    records: Floats  # (block, class, entry, lane)
    x: Floats
    ends: Ints
    dependence: Floats
    is_on_boundary: bool
    is_suspect: bool
    are_classes_alike: bool
    is_at_jump: bool
    classes: tuple[float, float, float]  # see `Search.smallest_class` and the next two
    ofv_error: float = math.nan  # of the exact likelihood
    is_imprecise: bool = False  # that error could not be brought under control
    has_flipped: bool = False  # it was reached from the other side of a flip-flop


class Optimiser:
    """One per kernel."""

    def __init__(self, kernel: Kernel) -> None:
        m, n = kernel.machine, kernel.machine.free_count
        self.kernel, self.search = kernel, Search(count=n)
        offset_count = 8 + 4 * min(m.mode_count, state.MOST_AXES)
        self._act = entry_point("estimation.optimiser", "entry_point", "act")
        self.arrays: dict[str, Any] = {
            **{name: np.zeros(n) for name in (*_VECTORS, "origin", "moved", "turned", "scale", "work", "incumbent")},
            **{name: np.zeros((n, n)) for name in ("hessian", "products", "factor", "vectors", "incumbent_hessian")},
            **{name: np.zeros(n, np.int64) for name in ("places", "kinds", "pinned", "ends", "withheld")},
            **{name: new_run(m.mode_count) for name in ("anchor", "direction", "known")},
            "units": np.ones(n),
            "dependence": np.zeros((m.mode_count, m.mode_count)),
            "lost": np.zeros(m.parameter_count, np.int64),
            **{name: np.zeros((m.parameter_count, m.parameter_count)) for name in ("spread", "covariance")},
            "sums": new_run(n * n),
            "scores": new_run(n),
            "penalty": new_run(1 + 2 * n),
            "offsets": 1.5 * np.random.default_rng(0).standard_normal((offset_count, m.mode_count)),
            "sentinels": np.zeros(WIDTH, np.int64),
            "sentinel_starts": np.zeros(2, np.int64),
            "sentinel_record": new_run(m.record_size),
        }
        self._pool = ThreadPool()
        self._pool.point(machine=m)
        self.search.point(machine=m, pool=self._pool, **self.arrays)
        self.search.offset_count = offset_count
        self._address, self._blocks, self._cells = ctypes.addressof(self.search), 0, 0
        self._setting: tuple[Model, bytes] | None = None
        self._records: dict[object, Floats] = {}
        self._workers: list[Self] = []

    @classmethod
    def of(cls, kernel: Kernel) -> Self:
        if not isinstance(kernel.optimiser, cls):
            kernel.optimiser = cls(kernel)
        return kernel.optimiser

    def begin(self, model: Model, binding: Binding, threads: int | None, values: Floats | None = None) -> None:
        """Take up a dataset, with at most so many threads, for a search from `values` or the model's own."""
        search, packed, m = self.search, binding.packed, self.kernel.machine
        self.set_bounds(model, model.values if values is None else values)
        self.arrays["units"].fill(1.0)
        if len(packed.members) > self._blocks:
            self._blocks = len(packed.members)
            accepted, trial = (new_run(self._blocks, m.class_count, m.record_size) for _ in range(2))
            search.point(accepted=accepted, trial=trial)
            self._records = {search.accepted: accepted, search.trial: trial}
        self.binding = binding
        self._take_up(packed)
        search.subject_count = len(packed.places)
        search.evaluations, search.incumbent_ofv, search.tether_precision = 0, math.inf, 0.0
        search.expects_other_modes = 0
        self.hire(model, threads, 1)

    def _take_up(self, packed: Packed) -> None:
        self.search.place(present=packed.addresses[2])
        if (cells := packed.longest * packed.rows.shape[1]) > self._cells:
            self._cells = cells
            self.search.point(sentinel_rows=new_run(cells, make=np.empty))

    def tether(self, place: int, mean: float, sd: float) -> None:
        """Add ((value - mean) / sd)^2 to the OFV for one of the model's parameters, until the next `begin`."""
        self.search.tethered, self.search.tether_mean, self.search.tether_precision = place, mean, sd**-2

    def hire(self: Self, model: Model, threads: int | None, passes: int) -> None:
        """Make ready as many workers as tasks of this size can keep busy."""
        binding, packed = self.binding, self.binding.packed
        self._worker_count = 0 if threads == 1 else useful_threads(self.kernel, packed, threads, passes) - 1
        for rank in range(self._worker_count):
            if rank == len(self._workers):
                self._workers.append(type(self)(Kernel(*self.kernel.recipe)))
            worker = self._workers[rank]
            worker.kernel.load(binding, model.values)
            worker.search.point(pool=self._pool)
            worker._take_up(packed)
            worker.search.rank = rank

    @property
    def records(self) -> Floats:
        return self._records[self.search.accepted][: self.kernel.machine.block_count]

    def start(self, action: int, values: Floats, records: Floats | None = None) -> None:
        """Evaluate at `values`, or descend from them. The modes begin at 0 or at those in `records`."""
        self.kernel.load(self.binding, values)
        self.search.has_ebes = records is not None
        if records is not None:
            self.records[:] = records
        self.act(action)

    def evaluate_at(self, values: Floats) -> None:
        """Evaluate afresh, with each EBE at the lowest mode that its restarts find."""
        self.start(state.EVALUATE, values)
        self.act(state.RESTART_EBES)

    def act(self, action: int) -> None:
        self.search.budget = self.search.evaluations + 300 + 40 * self.search.count
        if self._worker_count and action < state.SERVE:
            workers = [partial(self._act, own._address, state.SERVE) for own in self._workers[: self._worker_count]]
            with_threads(self._pool, partial(self._act, self._address, action), workers)
        else:
            self._act(self._address, action)

    def restore(self, point: Point) -> None:
        """Go back to a point that was reached earlier."""
        self.arrays["x"][:], self.records[:], self.search.ofv = point.x, point.records, point.ofv
        self.search.is_from_zero = 0

    def shift(self, step: Floats) -> None:
        """Move the accepted point, within the bounds and by no more than each parameter's scale."""
        arrays = self.arrays
        step = step / max(1.0, 2 * abs(step / arrays["scale"]).max())
        arrays["x"][:] = (arrays["x"] + step).clip(arrays["lower"], arrays["upper"])

    def set_incumbent(self, point: Point | None) -> None:
        """Let descents stop once they are bound for the present `point`, or with None for the last one named."""
        if point is not None:
            self.arrays["incumbent"][:], self.arrays["incumbent_hessian"][:] = point.x, self.arrays["hessian"]
            self._incumbent_ofv = point.ofv if point.outcome == state.SETTLED else math.inf
        self.search.incumbent_ofv = self._incumbent_ofv

    def records_at(self, etas: Floats) -> Floats:
        """Return records that hold these etas as their modes, at the values last evaluated."""
        m, records = self.kernel.machine, self.records.copy()
        modes = etas @ np.linalg.pinv(self.kernel.loadings(self.kernel.values)).T
        records[:, :, m.record_modes : m.record_modes + m.mode_count] = self.binding.packed.to_lanes(modes)[:, None]
        return records

    def point(self) -> Point:
        search = self.search
        return Point(
            search.ofv,
            search.outcome,
            self.kernel.values.copy(),
            self.records.copy(),
            self.arrays["x"].copy(),
            self.arrays["ends"].copy(),
            self.arrays["dependence"].copy(),
            bool(search.is_on_boundary),
            bool(search.is_suspect),
            bool(search.are_classes_alike),
            bool(search.is_at_jump),
            (search.smallest_class, search.overlap, search.misshape),
        )

    def set_bounds(self, model: Model, values: Floats) -> None:
        """Choose each parameter's scale and limits, for a search that starts at `values`."""
        if (setting := (model, (values > LEAST_START).tobytes())) == self._setting:
            return
        self._setting = setting
        for name, own in zip(("places", "kinds", "lower", "upper"), _bounds(*setting), strict=True):
            self.arrays[name][:] = own


@lru_cache(maxsize=256)
def _bounds(model: Model, are_positive: bytes) -> tuple[Floats, ...]:
    """Return the free parameters' places, scales, and limits on those scales."""
    rows, thetas = [], len(model.thetas)
    columns = (own.tolist() for own in (model.free, model.lower, model.upper, model.values))
    for place, (is_free, lower, upper, value) in enumerate(zip(*columns, strict=True)):
        if not is_free:
            continue
        if place >= thetas:
            rows.append((place, state.DEVIATION if lower == 0 else state.LOADING, -math.inf, math.inf))
        elif lower >= 0 and upper > 1 and are_positive[place]:
            rows.append((place, state.LOGARITHM, math.log(lower) if lower else -700, min(math.log(upper), 700)))
        else:
            margin = INSIDE * min(upper - lower, max(abs(value), 1))
            at_zero = margin if upper - lower <= 1 else LEAST_START  # the unit, and so what is small, is not known
            rows.append(
                (place, state.LINEAR, lower + margin if lower else at_zero, upper - margin if upper else -at_zero)
            )
    return tuple(np.array(rows, float).reshape(-1, 4).T)


def table_of(packed: Packed, records: Floats, first_mode: int, loadings: Floats, etas: int, modes: int) -> Floats:
    """Return records as a `subject_table`. The `loadings` are flat, and the modes' signs follow them."""
    (blocks, classes, size, _), count = records.shape, len(packed.places)
    width = ETAS + etas + classes * (first_mode + modes * (modes + 3) // 2)
    table = np.zeros((count - MEANS, width))
    sizes = count, classes, size, first_mode, modes, etas, packed.rows.shape[1], width, blocks
    own = SubjectTable(*sizes, table.ctypes.data, records.ctypes.data, packed.addresses[0], loadings.ctypes.data)
    own.place(block_starts=packed.addresses[1], places=address_of(packed.places))
    entry_point("estimation.optimiser", "subject_table", "tabulate")(ctypes.addressof(own), 0)
    return table
