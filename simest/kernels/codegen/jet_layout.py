"""Where a solver keeps each quantity with its derivatives, and which derivatives those are."""

import itertools
from collections.abc import Iterable, Mapping

from simest.kernels import machine
from simest.kernels.codegen.llvm_program import Pace, Program
from simest.kernels.codegen.problem import Problem, cell
from simest.kernels.codegen.state_system import inflow, states_in
from simest.kernels.machine import Machine
from simest.kernels.simd.memory import Routine
from simest.model.calculus import Calculus, Index, Jet, Order
from simest.model.graph import ZERO, Expr, substitute, total, variable, variables
from simest.model.structure import TIME

Amounts = Mapping[Expr, Expr]


class Layout:
    """Which derivatives each state, and time itself, carries."""

    def __init__(self, problem: Problem, order: Order) -> None:
        system, doses = problem.system, problem.doses
        timing = problem.directions_in(part for dose in doses.values() for part in (dose.lag, dose.duration))

        def of_doses(parts: list[Expr]) -> set[int]:
            return problem.directions_in(parts) | (timing if TIME in variables(parts) else set())

        in_matrix, own = {}, {}
        for state in system.upstream:
            in_matrix[state] = problem.directions_in(rate for (to, _), rate in system.matrix.items() if to is state)
            own[state] = in_matrix[state] | problem.directions_in(
                [system.slopes.get(state, ZERO), problem.initial.get(state, ZERO)]
            )
            own[state] |= problem.directions_in([system.previous[state].value] if state in system.previous else [])
            for target, dose in doses.items():
                own[state] |= of_doses([dose.size, *dose.transit]) if state in (target, inflow(target)) else set()

        def gathered(directions: Mapping[Expr, set[int]], states: Iterable[Expr]) -> set[int]:
            return {m for state in states for origin in system.upstream[state] for m in directions[origin]}

        self.dose = order.indices(of_doses([part for dose in doses.values() for part in (dose.size, *dose.transit)]))
        moves = [(s, problem.directions_in([s.level]) | gathered(own, states_in([s.level]))) for s in system.switches]
        corners = timing.union(*(directions for switch, directions in moves if switch.is_jump))
        self.has_kinks = any(m < order.inner for m in corners)
        timing = timing.union(*(directions for _, directions in moves))
        own = {state: directions | (set() if state in system.sources else timing) for state, directions in own.items()}

        self.states = {state: order.indices(gathered(own, [state])) for state in system.linear}
        self.integrated = order.indices(gathered(own, system.slopes))
        self.states |= dict.fromkeys(system.slopes, self.integrated)
        self.matrix = {state: order.indices(gathered(in_matrix, [state])) for state in system.linear}
        self.previous = {name: order.indices(gathered(own, [name])) for name in system.previous}
        self.time = order.indices(timing)
        ends = list(itertools.accumulate(map(len, self.states.values()), initial=0))
        self.starts = dict(zip(self.states, ends, strict=False))
        self.source_size, self.linear_size, self.size = ends[len(system.sources)], ends[len(system.linear)], ends[-1]


class Frame:
    """The variables through which the solver's algorithms talk to its generated functions. See `machine.Machine`."""

    def __init__(self, program: Program, time_size: int, switch_count: int) -> None:
        (self.signal,) = program.section(Machine.signal)
        (self.separated,), (self.norm,) = program.section(Machine.separated), program.section(Machine.norm)
        (self.stiffness,), (self.negatives,) = program.section(Machine.stiffness), program.section(Machine.negatives)
        (self.longest,), (self.released,) = program.section(Machine.longest), program.section(Machine.released)
        (self.at_risk,), (self.outflow,) = program.section(Machine.at_risk), program.section(Machine.outflow)
        self.span, self.offset, self.now, self.gap = (
            program.section(field, time_size) for field in (Machine.span, Machine.offset, Machine.now, Machine.gap)
        )
        self.held = program.section(Machine.held, switch_count)


class Jets:
    """One solver's variables. Its functions are defined under the prefix `name`."""

    def __init__(self, problem: Problem, order: Order, name: str, frame: Frame) -> None:
        self.problem, self.order, self.name, self.frame = problem, order, name, frame
        self.system, self.layout = problem.system, Layout(problem, order)
        self.calculus = Calculus.along(problem.marks)
        self._jets: dict[Expr, Jet] = {}
        self.state, self.visible = self.states("state"), self.states("visible")
        self.span, self.offset, self.now = (
            self._declare(dict(zip(self.layout.time, slots, strict=False)))
            for slots in (frame.span, frame.offset, frame.now)
        )
        self.previous = {
            name: self._declare({index: problem.program.slot() for index in indices})
            for name, indices in self.layout.previous.items()
        }
        self.entries = {key: problem.marked(rate) for key, rate in self.system.matrix.items()}
        self.has_transit = any(dose.transit for dose in problem.doses.values())

    def at_row(self, expression: Expr) -> Expr:
        """Return a marked expression at a row's time and states."""
        amounts = {state: (self.state if state in self.system.slopes else self.visible)[state] for state in self.state}
        return substitute([expression], {**amounts, **self.previous, TIME: cell(machine.TIME)})[0]

    def define(self, routine: Routine, outputs: Amounts, hoist: Pace = Pace.ROW) -> None:
        self.problem.program.define(routine, outputs, hoist, self.name)

    def stored(self, region: str, start: int, indices: list[Index]) -> Expr:
        return self._declare({index: variable(region, at) for at, index in enumerate(indices, start)})

    def states(self, region: str, only_integrated: bool = False) -> dict[Expr, Expr]:
        layout, shift = self.layout, self.layout.linear_size if only_integrated else 0
        states = self.system.slopes if only_integrated else layout.states
        return {state: self.stored(region, layout.starts[state] - shift, layout.states[state]) for state in states}

    def store(self, places: Amounts, values: Amounts) -> dict[Expr, Expr]:
        """Return the outputs that put each value, with its derivatives, in the jet of the same key."""
        outputs: dict[Expr, Expr] = {}
        for key, value in values.items():
            jet = self._jets[places[key]]
            outputs |= {jet[index]: entry for index, entry in self.calculus.jet(value, jet).items()}
        return outputs

    def linear_slope(self, state: Expr, amounts: Amounts) -> Expr:
        return total(self.entries.get((state, origin), ZERO) * amount for origin, amount in amounts.items())

    def _declare(self, jet: Jet) -> Expr:
        self._jets[jet[()]] = jet
        return self.calculus.declare(jet)
