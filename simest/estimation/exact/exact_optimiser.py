"""Python's handle on the exact likelihood: its memory, its tolerances, and the search for its maximum."""

import ctypes
import math
from typing import NamedTuple, Self, override

import numpy as np

from simest.arrays import Floats
from simest.estimation.exact import quadrature
from simest.estimation.exact.lattice import generator_for, positions, width_for
from simest.estimation.exact.quadrature import Quadrature
from simest.estimation.optimiser import state
from simest.estimation.optimiser.driver import Optimiser, Point
from simest.kernels.binding import BOLUS, Binding, Traits
from simest.kernels.cache import entry_address
from simest.kernels.kernel import Kernel
from simest.kernels.machine import PROBABILITY, SCORES
from simest.kernels.simd.memory import WIDTH, new_run
from simest.model import Model
from simest.model.graph import ZERO, variables
from simest.model.structure import Structure

WORK = 20  # of a pass over the nodes, in passes of the approximation
TOLERABLE_ERROR, SCORE_ERROR = 0.5, 0.03
MOST_SUBJECTS = 400  # past this many, each subject keeps its tolerance, so that time grows as the data do


class Precision(NamedTuple):
    error: float  # that the OFV's should stay under
    nodes: int  # with which a subject begins
    width: float
    step_tolerance: float
    confirms: bool = False


def precisions(size: int, has_corners: bool) -> tuple[Precision, Precision]:
    """Return those for the way to the optimum and for its end, with so many etas."""
    width = width_for(size)
    if size > 4 or has_corners:  # the error falls slowly with the nodes, and so has to be estimated without bias
        nodes = 2 ** math.ceil(math.log2(16 * size + 16))
        error = 0.03 * min(size, 8)
        return Precision(1.5, nodes, 0.5 + 0.6 * (width - 0.5), 1e-4), Precision(error, 4 * nodes, width, 1e-5, True)
    error, rough, fine = ((0.02, 32, 32), (0.02, 32, 128), (0.02, 64, 256), (0.06, 128, 512))[size - 1]
    return Precision(1.5, rough, width if size == 1 else 0.75 * width, 1e-4), Precision(error, fine, width, 1e-5)


def _has_jumps(structure: Structure, traits: Traits) -> bool:
    """Return whether a bolus enters an observed state after a lag that varies with the etas."""
    read = variables([own for endpoint in structure.endpoints.values() for own in endpoint.expressions])
    return any(
        kind == BOLUS
        and structure.meanings[structure.states[at]] in read
        and "transit" not in structure.dosing[at]
        and any(used.label[0] == "eta" for used in variables([structure.dosing[at].get("lag", ZERO)]))
        for at, kind in traits.doses
    )


class ExactOptimiser(Optimiser):
    """It searches and evaluates by the kernel's approximation, until `integrate` is called."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        m, n = kernel.machine, kernel.machine.free_count
        size, columns = m.mode_count, 2 * m.mode_count + n + 4
        q = self.quadrature = Quadrature(node_size=quadrature.QUANTILES + 3 * size + n)
        q.origin = quadrature.PIVOT + size
        q.spreads, q.transport, q.components = q.origin + n, q.origin + 2 * n, q.origin + 2 * n * (1 + size)
        q.component_size = quadrature.CENTRE + size * (size + 1)
        q.rule_size = q.components + quadrature.MOST_COMPONENTS * q.component_size
        q.point(search=self.search, positions=positions(), generator=generator_for(size))
        q.point(nodes=new_run(quadrature.MOST_COMPONENTS * quadrature.MOST_VECTORS, q.node_size, make=np.empty))
        q.point(etas=new_run(size), solved=new_run(size), sums=new_run(columns**2), record=new_run(m.record_size))
        q.point(moved=np.zeros(size), stretch=np.zeros(size), means=np.zeros(columns + 4), matrix=np.zeros(columns**2))
        q.point(row_starts=np.zeros(2, np.int64))
        self.search.place(quadrature=ctypes.addressof(q))
        self.search.keeps_other_modes = 1
        timed = kernel.timed_modes
        self._order = np.array(sorted(range(size), key=lambda mode: mode not in timed), np.int64)
        q.point(order=self._order)
        q.timed_count, q.has_jumps = len(timed), bool(timed) and _has_jumps(*kernel.recipe[:2])
        q.point(following=np.zeros(2 * len(timed) * n))
        self.rough, self.fine = precisions(max(size, 1), bool(timed))

    @override
    def begin(self, model: Model, binding: Binding, threads: int | None, values: Floats | None = None) -> None:
        super().begin(model, binding, threads, values)
        self._approximate_workers = self._worker_count
        self.hire(model, threads, WORK)
        self._exact_workers = self._worker_count
        m, packed = self.kernel.machine, binding.packed
        places = (len(packed.members), m.class_count)
        self._rules = np.empty((*places, WIDTH, self.quadrature.rule_size))
        others = new_run(*places, state.OTHER_MODES, 1 + m.mode_count)
        self._uniforms = np.empty((*packed.members.shape, m.mode_count + 1))
        for own in self._threads:
            own.search.point(other_modes=others)
            own.quadrature.point(leader=self.search, rules=self._rules, uniforms=self._uniforms)
            own.quadrature.point(rows=new_run(packed.longest, packed.rows.shape[1]))
        self._others, self._growth = others, math.sqrt(max(self.search.subject_count / MOST_SUBJECTS, 1))
        self.shift_lattices(np.random.default_rng(0))
        self.leave_exact()

    @property
    def _threads(self) -> list[Self]:
        return [self, *self._workers[: self._exact_workers]]

    def shift_lattices(self, rng: np.random.Generator) -> None:
        """Give each subject a shift of its own, so that the errors cancel. It goes by ID, and not by place."""
        ids, members = self.binding.data.ids, self.binding.packed.members
        ranks = np.argsort(np.argsort(ids, kind="stable"))
        self._uniforms[:] = rng.random((len(ids), self._uniforms.shape[2]))[ranks[members]]

    def leave_exact(self) -> None:
        self.search.integration, self._worker_count = 0, self._approximate_workers

    @override
    def start(self, action: int, values: Floats, records: Floats | None = None) -> None:
        self.leave_exact()
        self._others[:] = math.inf
        super().start(action, values, records)

    @override
    def evaluate_at(self, values: Floats) -> None:
        super().evaluate_at(values)
        self.integrate(self.fine)

    def integrate(self, precision: Precision, task: int = state.ADAPT) -> None:
        """Make new rules around the modes that the approximation has just found, and accept their OFV."""
        search, count = self.search, self.search.subject_count
        if not self.kernel.machine.mode_count:
            return
        address, are_alike = entry_address("estimation", "exact.block_integrals", "integrate"), search.are_classes_alike
        for own in self._threads:
            own.search.place(integrate=address)
        self._configure(fewest=precision.nodes // WIDTH, width=precision.width, confirms=precision.confirms)
        self._configure(step_tolerance=precision.step_tolerance)
        search.integration, self._worker_count = task, self._exact_workers
        before = math.inf
        for tightening in (1, 0.4, 0.1) if task == state.ADAPT else (1,):
            self._configure(tolerance=tightening * precision.error * self._growth / math.sqrt(count))
            self.act(state.REEVALUATE)
            if not 1.8 * precision.error * self._growth < self.error < 0.8 * before:
                break
            before = self.error
        search.integration, search.are_classes_alike = state.HOLD, are_alike

    @override
    def act(self, action: int) -> None:
        if action != state.DIFFERENTIATE or not self.search.integration:
            super().act(action)
            return
        self._thin()
        super().act(action)
        self._configure(width=self.fine.width)

    def _thin(self) -> None:
        """Choose the fewest nodes that R needs. The standard errors are off by about as much as the scores then are.

        That is measured along the direction where it is worst, which is one that the data hardly determine.
        """
        search, fine = self.search, self._scores()
        is_free = (self.arrays["ends"] == state.INTERIOR) & fine.any(axis=0)
        fine, tolerance = fine[:, is_free], max(SCORE_ERROR, 5 * self.error / search.subject_count**0.5)
        units = np.linalg.norm(fine, axis=0)
        sizes, axes = np.linalg.eigh((fine / units).T @ (fine / units))
        whitening = axes / np.sqrt(sizes.clip(1e-12)) / units[:, None]
        nodes, width = max(self.rough.nodes // 2, quadrature.LEAST_NODES), self.rough.width
        width *= 0.85 if nodes < self.rough.nodes else 1
        search.integration = state.THIN
        while nodes < self.fine.nodes:
            self._configure(fewest=nodes // WIDTH, thinning=self.fine.nodes // nodes, width=width)
            super().act(state.REEVALUATE)
            gaps = np.nan_to_num((self._scores()[:, is_free] - fine) @ whitening, nan=1.0)
            if np.linalg.eigvalsh(gaps.T @ gaps).max(initial=0) < tolerance**2:
                break
            nodes, width = 2 * nodes, self.rough.width if nodes < self.rough.nodes else self.fine.width
        else:
            self._configure(thinning=1, width=self.fine.width)
        search.integration = state.HOLD

    def _scores(self) -> Floats:
        """Return the subjects' scores, with the part of each class's own likelihood alone."""
        records = self.binding.packed.by_subject(self.records[:, :, : SCORES + self.search.count])
        shares = records[:, :, PROBABILITY, None]
        return np.asarray((shares * np.where(shares > 0, records[:, :, SCORES:], 0)).sum(axis=1))

    def _configure(self, **settings: float) -> None:
        for own in self._threads:
            for name, value in settings.items():
                setattr(own.quadrature, name, value)

    @property
    def error(self) -> float:
        """The estimated numerical error of the OFV last integrated."""
        if not self.search.integration:
            return 0.0
        return float(np.linalg.norm(np.where(self._shares > 0, self._shares * self._rules[..., quadrature.ERROR], 0)))

    @property
    def _shares(self) -> Floats:
        """The probabilities by block, class and lane, and 0 in spare lanes."""
        return np.asarray(self.records[:, :, PROBABILITY] * self.binding.packed.present[:, None])

    @property
    def complete_information(self) -> Floats:
        """For the log of each parameter, its score's mean conditional variance: what knowing the etas would add."""
        q, shares = self.quadrature, self._shares
        rules, counted = self._rules[shares > 0], shares[shares > 0]
        spreads = rules[:, q.spreads : q.transport] * rules[:, q.origin : q.spreads] ** 2
        return np.asarray(counted @ spreads / self.search.subject_count)

    @override
    def point(self) -> Point:
        point = super().point()
        point.ofv_error = self.error
        point.is_imprecise = self.error > TOLERABLE_ERROR * self._growth
        return point

    def describe(self, values: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Return by subject and class the probability and, in prior SDs, the mean, the second moments and a draw."""
        size, packed = self.kernel.machine.mode_count, self.binding.packed
        descriptions = np.zeros((*self._rules.shape[:3], size + 2, size))
        for own in self._threads:
            own.quadrature.point(descriptions=descriptions)
        super().evaluate_at(values)
        self.integrate(self.fine, state.DESCRIBE)
        found = packed.by_subject(np.moveaxis(descriptions, 2, -1)) if size else np.zeros((len(packed.places), 1, 2, 0))
        back = np.argsort(self._order)
        found = found[..., back]
        return (
            packed.by_subject(self.records[:, :, PROBABILITY]),
            found[:, :, 0],
            found[:, :, 1 + back],
            found[:, :, -1],
        )
