"""The generated functions that move a model's states and their derivatives through time and doses."""

import itertools
from collections import Counter
from collections.abc import Iterable

import numpy as np

from simest.kernels.codegen.dose_functions import Dosing
from simest.kernels.codegen.eigensystem import (
    MOST_STATES,
    Eigensystem,
    blocks_of,
    decompose,
    fastest_outflow,
    spectral_bound,
)
from simest.kernels.codegen.jet_layout import Amounts, Frame, Jets
from simest.kernels.codegen.llvm_program import Pace
from simest.kernels.codegen.problem import IS_OBSERVED, Problem
from simest.kernels.codegen.slope_functions import Slopes
from simest.kernels.codegen.state_system import UNIT, states_in
from simest.kernels.codegen.symbolic_matrices import magnitude
from simest.kernels.machine import Basis, Solver
from simest.kernels.simd.memory import name_of
from simest.model.calculus import Order, with_derivatives_of
from simest.model.graph import ONE, ZERO, Expr, less, select, total

# Rounding errors in a closed form grow as 1 / gap for each derivative, so higher orders need wider gaps.
LEAST_GAP = {1: 1e-4, 2: 2e-3, 3: 1e-2}
USUAL_RUNGS = 10


class Dynamics(Jets):
    """Defines one solver's functions."""

    def __init__(self, problem: Problem, order: Order, name: str, frame: Frame) -> None:
        super().__init__(problem, order, name, frame)
        self.eigen = decompose(self.system, self.entries, problem.slowest, LEAST_GAP[order.highest])
        self.matrix_varies = any(problem.program.pace(rate) == Pace.ROW for rate in self.entries.values())

    def define_all(self) -> Solver:
        """Define the functions, and return the numbers that go with them."""
        system, layout = self.system, self.layout
        outputs = {
            self.frame.norm: spectral_bound(blocks_of(system), self.entries),
            self.frame.separated: self.eigen.separated if self.eigen else ZERO,
        }
        is_large = len(system.linear) - len(system.sources) > MOST_STATES
        if is_large:
            outputs[self.frame.outflow] = self._define_uniformised()
        self.define(Solver.refresh, outputs, Pace.MODE)
        dosing, slopes = Dosing(self), Slopes(self)
        dosing.define()
        self._define_changes(Solver.amounts, None, dosing.delivered)
        self._define_remember()
        running = self.states("sum")
        sums = {s: self.state[s] + self.offset * self.linear_slope(s, running) for s in system.linear}
        self.define(Solver.taylor, self.store(running, sums))
        if self.eigen:
            self._define_changes(Solver.eigenbasis, self.eigen, dosing.delivered)
            self._define_closed_form(self.eigen)
        if system.slopes:
            slopes.define()

        s, integrated, products = Solver(), list(system.slopes), self._products()
        s.source_size, s.linear_size, s.size = layout.source_size, layout.linear_size, layout.size
        s.time_size = len(layout.time)
        s.time_slopes = layout.has_kinks * sum(len(i) == 1 and i[0] < self.order.inner for i in layout.time)
        s.dose_size, s.has_transit = dosing.size, self.has_transit
        s.doses_vary, s.rates_vary = dosing.varies, dosing.rates_vary
        s.linear_count, s.product_count = len(system.linear), len(products)
        s.taylor_terms = 8 + max((len(system.upstream[state]) for state in system.linear), default=0)
        if is_large:
            product = len(products) / layout.linear_size  # about a product's cost, in terms of the series
            s.ladder_cost = round(len(system.linear) * (s.taylor_terms + USUAL_RUNGS * product))
            s.climb_cost = round(s.taylor_terms + USUAL_RUNGS / 3 * product)
        s.has_closed_form, s.matrix_varies = self.eigen is not None, self.matrix_varies
        s.integrated_count, s.jet_size = len(integrated), len(layout.integrated)
        s.controlled = sum(len(i) <= 1 and all(m < self.order.inner for m in i) for i in layout.integrated)
        s.delicate_count, s.drug_count, s.switch_count = len(system.delicate), len(system.drug), len(system.switches)
        s.is_driven, s.reads_time, s.hazard_count = system.is_driven, system.reads_time, len(system.accrued)
        s.previous_count, s.cap_count = len(system.previous), len(slopes.caps)
        s.point(
            starts=np.array([layout.starts[state] for state in system.linear]),
            products=np.array(products),
            delicate=np.array([integrated.index(state) for state in system.delicate]),
            drug=np.array([integrated.index(state) for state in system.drug]),
            capped=np.array([integrated.index(state) for state, _ in slopes.caps]),
            switch_kinds=np.array(slopes.kinds),
        )
        return s

    def _define_uniformised(self) -> Expr:
        """Define a term of the series of uniformisation, and return the rate by which it shifts the matrix."""
        outflow, running = fastest_outflow(blocks_of(self.system), self.entries), self.states("sum")
        shift, offset = (with_derivatives_of(ZERO, x) for x in (outflow, self.offset))
        entries = self.entries | {(s, s): self.entries.get((s, s), ZERO) + shift for s in self.system.linear}
        flows = {
            s: total(entries[s, j] * x for j, x in running.items() if (s, j) in entries) for s in self.system.linear
        }
        self.define(Solver.uniformised, self.store(running, {s: self.state[s] + offset * x for s, x in flows.items()}))
        return outflow

    def _define_remember(self) -> None:
        values = {
            name: select(
                ONE if own.every_row else IS_OBSERVED, self.at_row(self.problem.marked(own.value)), self.previous[name]
            )
            for name, own in self.system.previous.items()
        }
        self.define(Solver.remember, self.store(self.previous, values), Pace.MODE)

    def _in_basis(self, eigen: Eigensystem | None, amounts: Amounts) -> dict[Expr, Expr]:
        heights = {
            mode: total(eigen.left.get((mode, state), ZERO) * amount for state, amount in amounts.items())
            for mode in self.system.linear
            if eigen
        }
        return {state: heights.get(state, amounts.get(state, ZERO)) for state in self.state}

    def _to_amounts(self, eigen: Eigensystem, heights: Amounts, states: Iterable[Expr]) -> dict[Expr, Expr]:
        """Return amounts from heights. Where those cancel, as before a dose has arrived, the amount is exactly 0."""
        amounts = {}
        for state in states:
            terms = [eigen.right[state, mode] * heights[mode] for mode in heights if (state, mode) in eigen.right]
            amounts[state] = amount = total(terms)
            if len(terms) > 1:
                rounding = 2e-15 * total(map(magnitude, terms))
                amounts[state] = with_derivatives_of(amount, select(less(magnitude(amount), rounding), 0, amount))
        return amounts

    def _define_closed_form(self, eigen: Eigensystem) -> None:
        system, heights = self.system, {state: self.state[state] for state in self.system.linear}
        moved = eigen.moved(heights, self.offset)
        observed = [part for endpoint in self.problem.structure.endpoints.values() for part in endpoint.expressions]
        observed += [own.value for own in system.previous.values()]

        def shown(readers: Iterable[Expr]) -> dict[Expr, Expr]:
            return self.store(
                self.visible, self._to_amounts(eigen, moved, [s for s in states_in(readers) if s in heights])
            )

        self.define(Solver.advance, self.store(self.state, moved) | shown(observed))
        if system.slopes:
            # The rates of the switches' margins need whatever feeds the states in them.
            tested = set().union(*(system.upstream[s] for s in states_in(switch.level for switch in system.switches)))
            self.define(Solver.peek, shown([*system.slopes.values(), *(s for s in heights if s in tested)]))
        if self.matrix_varies:
            self.define(Solver.to_amounts, self.store(self.state, self._to_amounts(eigen, heights, heights)))
            self.define(Solver.to_eigenbasis, self.store(self.state, self._in_basis(eigen, self.state)))

    def _define_changes(self, basis: Basis, eigen: Eigensystem | None, delivered: Amounts) -> None:
        """Define the functions of a `machine.Basis`."""
        signal, program, owner = self.frame.signal, self.problem.program, f"{self.name}.{name_of(basis)}"
        initial = {state: self.at_row(self.problem.marked(value)) for state, value in self.problem.initial.items()}
        start = {s: select(signal, value, self.state[s]) for s, value in self._in_basis(eigen, initial).items()}
        start = {s: value for s, value in start.items() if s not in self.system.accrued}  # a reset undoes no risk
        program.define(Basis.begin, self.store(self.state, start), Pace.ROW, owner)
        for routine, change in ((Basis.supply, {UNIT: signal}), (Basis.deliver, delivered)):
            added = {s: self.state[s] + x for s, x in self._in_basis(eigen, change).items() if x is not ZERO}
            program.define(routine, self.store(self.state, added), Pace.ROW, owner)

    def _products(self) -> list[tuple[int, int, int, int]]:
        """Return Leibniz's rule for a matrix of jets, stored as one state per column, times a state."""
        layout, linear, table = self.layout, self.system.linear, []
        places = {s: {index: at for at, index in enumerate(layout.states[s], layout.starts[s])} for s in linear}
        for state in linear:
            in_matrix = set(layout.matrix[state])
            for index, result in places[state].items():
                parts = [part for n in range(len(index) + 1) for part in itertools.combinations(index, n)]
                for part, coefficient in Counter(part for part in parts if part in in_matrix).items():
                    rest = tuple(sorted((Counter(index) - Counter(part)).elements()))
                    table += [
                        (result, column * layout.linear_size + places[state][part], places[origin][rest], coefficient)
                        for column, origin in enumerate(linear)
                        if origin in self.system.upstream[state] and rest in places[origin]
                    ]
        return table
