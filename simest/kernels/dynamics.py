"""The generated functions that move a model's states and their derivatives through time and doses."""

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from simest.kernels import machine
from simest.kernels.calculus import Calculus, Index, Jet, Order, with_derivatives_of
from simest.kernels.eigen import Modes, blocks_of, decompose, magnitude, spectral_bound
from simest.kernels.problem import Problem, cell
from simest.kernels.program import Pace
from simest.kernels.special import log_gamma
from simest.kernels.system import UNIT, inflow
from simest.model.graph import (
    NAN,
    ONE,
    ZERO,
    Expr,
    apply,
    choose,
    equal,
    exp,
    larger,
    less,
    log,
    select,
    sqrt,
    substitute,
    total,
    variable,
    variables,
)
from simest.model.structure import TIME

# Rounding errors in a closed form grow as 1 / gap for each derivative, so higher orders need wider gaps.
LEAST_GAP = {2: 2e-3, 3: 1e-2}
Amounts = Mapping[Expr, Expr]


class Layout:
    """Which derivatives each state, and time itself, carries."""

    def __init__(self, problem: Problem, order: Order) -> None:
        system, doses = problem.system, problem.doses
        timing = problem.directions_in(part for dose in doses.values() for part in (dose.lag, dose.duration))
        in_matrix, own = {}, {}
        for state in system.upstream:
            in_matrix[state] = problem.directions_in(rate for (to, _), rate in system.matrix.items() if to is state)
            parts = [system.slopes.get(state, ZERO), problem.initial.get(state, ZERO)]
            for target, dose in doses.items():
                parts += [dose.size, *dose.transit] if state in (target, inflow(target)) else []
            own[state] = (
                in_matrix[state] | problem.directions_in(parts) | (set() if state in system.sources else timing)
            )

        def gathered(directions: Mapping[Expr, set[int]], states: Iterable[Expr]) -> list[Index]:
            return order.indices(
                {m for state in states for origin in system.upstream[state] for m in directions[origin]}
            )

        self.states = {state: gathered(own, [state]) for state in system.linear}
        self.integrated = gathered(own, system.slopes)
        self.states |= dict.fromkeys(system.slopes, self.integrated)
        self.matrix = {state: gathered(in_matrix, [state]) for state in system.linear}
        self.time = order.indices(timing)
        self.dose = order.indices(
            problem.directions_in(p for dose in doses.values() for p in (dose.size, *dose.transit))
        )
        ends = list(itertools.accumulate(map(len, self.states.values()), initial=0))
        self.starts = dict(zip(self.states, ends, strict=False))
        self.source_size, self.linear_size, self.size = ends[len(system.sources)], ends[len(system.linear)], ends[-1]


class Dynamics:
    """Defines one solver's functions, under the prefix `name`."""

    def __init__(self, problem: Problem, order: Order, name: str, frame: Mapping[str, list[Expr]]) -> None:
        self.problem, self.order, self.name, self.frame = problem, order, name, frame
        self.system, self.layout = problem.system, Layout(problem, order)
        self.calculus = Calculus.along(problem.marks)
        self._jets: dict[Expr, Jet] = {}
        self.state, self.visible = self._states("state"), self._states("visible")
        (self.signal,) = frame["signal"]
        self.span, self.offset, self.now = (
            self._declare(dict(zip(self.layout.time, frame[key], strict=False))) for key in ("span", "offset", "now")
        )
        self.entries = {key: problem.marked(rate) for key, rate in self.system.matrix.items()}
        self.modes = decompose(self.system, self.entries, problem.slowest, LEAST_GAP[order.highest])
        self.matrix_varies = any(problem.program.pace(rate) == Pace.ROW for rate in self.entries.values())

    def at_row(self, expression: Expr) -> Expr:
        """Return a marked expression at a row's time and states."""
        amounts = {state: (self.state if state in self.system.slopes else self.visible)[state] for state in self.state}
        return substitute([expression], {**amounts, TIME: cell(machine.TIME)})[0]

    def define(self) -> dict[str, Any]:
        """Define the functions, and return the numbers that a Solver needs beside them."""
        system, layout = self.system, self.layout
        bound = spectral_bound(blocks_of(system), self.entries)
        outputs = {
            self.frame["norm"][0]: bound,
            self.frame["separated"][0]: self.modes.separated if self.modes else ZERO,
        }
        self._define("refresh", "row", outputs, Pace.MODE)
        dose_size = self._define_doses()
        running = self._states("sum")
        sums = {s: self.state[s] + self.offset * self._apply(self.entries, s, running) for s in system.linear}
        self._define("taylor", "state sum", self._store(running, sums))
        if self.modes:
            self._define_closed_form(self.modes)
        if system.slopes:
            self._define_slopes()
        products = self._products()
        return {
            "source_size": layout.source_size,
            "linear_size": layout.linear_size,
            "size": layout.size,
            "time_size": len(layout.time),
            "time_slopes": sum(len(index) == 1 and index[0] < self.order.inner for index in layout.time),
            "dose_size": dose_size,
            "linear_count": len(system.linear),
            "starts": [layout.starts[state] for state in system.linear],
            "products": products,
            "product_count": len(products),
            "taylor_terms": 8 + max((len(system.upstream[state]) for state in system.linear), default=0),
            "integrated_count": len(system.slopes),
            "jet_size": len(layout.integrated),
            "controlled": sum(
                len(index) <= 1 and all(m < self.order.inner for m in index) for index in layout.integrated
            ),
            "delicate": [list(system.slopes).index(state) for state in system.delicate],
            "delicate_count": len(system.delicate),
            "has_closed_form": int(self.modes is not None),
            "has_transit": int(any(dose.transit for dose in self.problem.doses.values())),
            "matrix_varies": int(self.matrix_varies),
        }

    def _define(self, name: str, regions: str, outputs: Amounts, hoist: Pace = Pace.ROW) -> None:
        self.problem.program.define(f"{self.name}.{name}", regions, outputs, hoist)

    def _declare(self, jet: Jet) -> Expr:
        self._jets[jet[()]] = jet
        return self.calculus.declare(jet)

    def _stored(self, region: str, start: int, indices: list[Index]) -> Expr:
        return self._declare({index: variable(region, at) for at, index in enumerate(indices, start)})

    def _states(self, region: str, only_integrated: bool = False) -> dict[Expr, Expr]:
        layout, shift = self.layout, self.layout.linear_size if only_integrated else 0
        states = self.system.slopes if only_integrated else layout.states
        return {state: self._stored(region, layout.starts[state] - shift, layout.states[state]) for state in states}

    def _store(self, places: Amounts, values: Amounts) -> dict[Expr, Expr]:
        """Return the outputs that put each value, with its derivatives, in the jet of the same key."""
        outputs: dict[Expr, Expr] = {}
        for key, value in values.items():
            jet = self._jets[places[key]]
            outputs |= {jet[index]: entry for index, entry in self.calculus.jet(value, jet).items()}
        return outputs

    def _apply(self, matrix: Mapping[tuple[Expr, Expr], Expr], row: Expr, vector: Amounts) -> Expr:
        return total(matrix.get((row, key), ZERO) * value for key, value in vector.items())

    def _in_basis(self, modes: Modes | None, amounts: Amounts) -> dict[Expr, Expr]:
        changed = {mode: self._apply(modes.left, mode, amounts) for mode in self.system.linear} if modes else {}
        return {state: changed.get(state, amounts.get(state, ZERO)) for state in self.state}

    def _to_amounts(self, modes: Modes, heights: Amounts, states: Iterable[Expr]) -> dict[Expr, Expr]:
        """Return amounts from modes. Where the modes cancel, as before a dose has arrived, the amount is exactly 0."""
        amounts = {}
        for state in states:
            terms = [modes.right[state, mode] * heights[mode] for mode in heights if (state, mode) in modes.right]
            amounts[state] = amount = total(terms)
            if len(terms) > 1:
                rounding = 2e-15 * total(map(magnitude, terms))
                amounts[state] = with_derivatives_of(amount, select(less(magnitude(amount), rounding), 0, amount))
        return amounts

    def _define_closed_form(self, modes: Modes) -> None:
        system, heights = self.system, {state: self.state[state] for state in self.system.linear}
        moved = modes.moved(heights, self.offset)
        observed = [part for endpoint in self.problem.structure.endpoints.values() for part in endpoint.expressions]

        def shown(readers: Iterable[Expr]) -> dict[Expr, Expr]:
            return self._store(
                self.visible, self._to_amounts(modes, moved, [s for s in variables(readers) if s in heights])
            )

        self._define("advance", "state visible", self._store(self.state, moved) | shown(observed))
        if system.slopes:
            self._define("peek", "state visible", shown(system.slopes.values()))
        if self.matrix_varies:
            self._define("to_amounts", "state", self._store(self.state, self._to_amounts(modes, heights, heights)))
            self._define("to_modes", "state", self._store(self.state, self._in_basis(modes, self.state)))

    def _define_doses(self) -> int:
        problem, layout, time = self.problem, self.layout, self.layout.time
        numbers = {problem.structure.meanings[name]: k + 1.0 for k, name in enumerate(problem.structure.states)}
        has_transit = any(dose.transit for dose in problem.doses.values())
        shapes = [time, time, *[layout.dose] * (4 if has_transit else 1)]
        starts = list(itertools.accumulate(map(len, shapes), initial=machine.DUE))
        jets = [self._stored("dose", start, shape) for start, shape in zip(starts, shapes, strict=False)]
        field = [variable("dose", k) for k in range(machine.DUE)]

        options = {}
        for state, dose in problem.doses.items():
            lag, infused, size, duration, *transit = (
                self.at_row(problem.marked(part))
                for part in (dose.lag, dose.infused, dose.size, dose.duration, *dose.transit)
            )
            count, rate = (transit[0], (transit[0] + 1) / transit[1]) if transit else (ZERO, ONE)
            is_sound = less(-1, count) * less(0, rate)  # otherwise the dose arrives as NaN, and so shows
            spread = select(is_sound, sqrt(count + 1) / rate, 1e300) if transit else ZERO
            tail = (count + 36) * magnitude(1 / rate) + 9 * spread if transit else ZERO
            rate = select(is_sound, rate, NAN)
            scale = log(rate) - log_gamma(count + 1) if transit else ZERO
            options[numbers[state]] = [
                lag,
                infused,
                tail,
                spread,
                cell(machine.TIME) + lag,
                duration,
                size,
                count,
                rate,
                scale,
            ]
        target = larger(cell(machine.CMT), 1)
        unseen = [ZERO] * 4 + [cell(machine.TIME)] + [ZERO] * 5  # a dose into a state that nothing depends on
        if len(options) < len(dict(problem.traits.doses)) or not options:
            options[0.0] = unseen
        chosen = [choose(target, {number: parts[k] for number, parts in options.items()}) for k in range(len(unseen))]
        outputs = dict(
            zip([field[k] for k in (machine.LAG, machine.INFUSED, machine.TAIL, machine.SPREAD)], chosen, strict=False)
        )
        outputs |= self._store({jet: jet for jet in jets}, dict(zip(jets, chosen[4:], strict=False)))
        self._define("dose", "row dose", {field[machine.TARGET]: target, **outputs}, Pace.MODE)

        given = {}
        for state, dose in problem.doses.items():
            share = self.signal * equal(field[machine.TARGET], numbers[state])
            infused = dose.infused if dose.infused.op == "const" else field[machine.INFUSED]
            for place, part in ((inflow(state), infused), (state, ZERO if dose.transit else 1 - infused)):
                given[place] = select(share * part, self.signal * jets[2], 0)
        initial = {state: self.at_row(problem.marked(value)) for state, value in problem.initial.items()}
        for basis, modes in [("amounts", None), *([("modes", self.modes)] if self.modes else [])]:
            start = {
                s: select(self.signal, value, self.state[s]) for s, value in self._in_basis(modes, initial).items()
            }
            self._define(f"{basis}.begin", "state", self._store(self.state, start))
            for name, regions, change in (("supply", "state", {UNIT: self.signal}), ("deliver", "dose state", given)):
                added = {s: self.state[s] + x for s, x in self._in_basis(modes, change).items() if x is not ZERO}
                self._define(f"{basis}.{name}", regions, self._store(self.state, added))

        if has_transit:
            due, _, size, count, rate, scale = jets
            age = (self.now - due + self.signal * field[machine.INTERVAL]) * rate
            arriving = self.span * size * exp(scale + count * log(age) - age)
            result = self._states("result", only_integrated=True)
            added = {
                state: result[state]
                + select(
                    self.signal * equal(field[machine.TARGET], numbers[state]),
                    select(apply("at_most", age, 0), 0, arriving),
                    0,
                )
                for state, dose in problem.doses.items()
                if dose.transit
            }
            self._define("transit", "dose result", self._store(result, added))
        return starts[-1]

    def _define_slopes(self) -> None:
        own = self._states("integrated", only_integrated=True)
        marked = [self.problem.marked(slope) for slope in self.system.slopes.values()]
        slopes = dict(zip(own, substitute(marked, {**self.visible, **own, TIME: self.now}), strict=True))
        by_state = Calculus.along(own.values())
        jacobian = {(i, j): self.span * by_state.derivative(slopes[i], k) for i in own for k, j in enumerate(own)}
        # Unlike a row sum, this estimate of the largest eigenvalue does not depend on the states' units.
        stiffness = ZERO
        for i in own:
            exchanges = (sqrt(magnitude(jacobian[i, j] * jacobian[j, i])) for j in own if j is not i)
            stiffness = larger(magnitude(jacobian[i, i]) + total(exchanges), stiffness)
        outputs = self._store(
            self._states("result", True), {state: self.span * slope for state, slope in slopes.items()}
        )
        self._define("slope", "visible integrated result", {**outputs, self.frame["stiffness"][0]: stiffness})
        outputs = {variable("result", k): entry for k, entry in enumerate(jacobian.values())}
        self._define("jacobian", "visible integrated result", outputs)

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
