"""A model written in a kernel's variables, with the few directions along which everything is differentiated."""

from collections.abc import Iterable
from dataclasses import dataclass

from simest.data import EVENT_COLUMNS
from simest.kernels import machine
from simest.kernels.binding import BOLUS, GIVEN_RATE, MODELLED_DURATION, MODELLED_RATE, Traits
from simest.kernels.codegen.cholesky_factors import factor_matrix, list_effects, to_factors, to_variances
from simest.kernels.codegen.llvm_program import Pace, Program
from simest.kernels.codegen.minimum_cut import narrowest
from simest.kernels.codegen.special_functions import expand
from simest.kernels.codegen.state_system import split
from simest.kernels.codegen.symbolic_matrices import dot, times, transposed
from simest.kernels.machine import Machine
from simest.model.calculus import Calculus, dependents, mark, smooth_operands
from simest.model.endpoints import DV, Endpoint
from simest.model.graph import (
    NAN,
    ONE,
    ZERO,
    Expr,
    choose,
    equal,
    less,
    lift,
    select,
    sqrt,
    substitute,
    variable,
)
from simest.model.structure import Structure

INNER_COST, OUTER_COST = 3, 1  # of a direction that moves with the etas, and of one that does not


def cell(column: int) -> Expr:
    return variable("row", column)


IS_OBSERVED = equal(cell(machine.MDV), 0)


@dataclass(frozen=True)
class Dose:
    """What a dose row means for one state."""

    lag: Expr
    infused: Expr
    follows: Expr  # whether the rate is the model's
    size: Expr  # the amount of a bolus, or the rate of an infusion
    duration: Expr
    transit: tuple[Expr, ...]  # the count and the mean time, or nothing


class Problem:
    """`marked` gives any of the model's expressions in terms of `marks`, which stand for `directions`."""

    def __init__(self, structure: Structure, traits: Traits, program: Program, has_derivatives: bool = True) -> None:
        self.structure, self.traits, self.program = structure, traits, program
        self.system = split(structure, traits)
        self._declare_inputs()
        self.doses = {
            structure.meanings[structure.states[index]]: self._dose(index)
            for index in dict(traits.doses)
            if structure.meanings[structure.states[index]] in self.system.upstream
        }
        states = [structure.meanings[name] for name in structure.states]
        self.initial = {
            s: value for s, value in zip(states, structure.initial, strict=True) if s in self.system.upstream
        }
        self.mean = self.by_endpoint({key: e.mean if e.is_normal else ZERO for key, e in structure.endpoints.items()})
        self.deviation = self.by_endpoint({key: self._deviation(e) for key, e in structure.endpoints.items()})
        self._choose_directions(
            [
                *self.system.matrix.values(),
                *self.system.slopes.values(),
                *(switch.level for switch in self.system.switches),
                *self.initial.values(),
                *(own.value for own in self.system.previous.values()),
                *(part for dose in self.doses.values() for part in (dose.lag, dose.size, dose.duration, *dose.transit)),
                self.mean,
                self.deviation,
                *(part for e in structure.endpoints.values() for part in (e.limit, e.log_likelihood)),
            ]
            * has_derivatives
        )

    def bound(self, expression: Expr) -> Expr:
        """Return an expression in the kernel's variables. States and TIME stay as they are."""
        return expand(substitute([expression], self._meanings), ("first", "row", "time"))[0]

    def marked(self, expression: Expr) -> Expr:
        return substitute([self.bound(expression)], dict(zip(self.directions, self.marks, strict=True)))[0]

    def directions_in(self, expressions: Iterable[Expr]) -> set[int]:
        """Return the directions along which the model's expressions vary, their states aside."""
        reached = [*{self.marked(expression) for expression in expressions}]
        seen = set(reached)
        for current in reached:
            reached += (new := set(smooth_operands(current)) - seen)
            seen |= new
        return {m for m, leaf in enumerate(self.marks) if leaf in seen}

    def by_endpoint(self, options: dict[float | None, Expr]) -> Expr:
        if None in options:
            return options[None]
        return choose(variable("column", "DVID"), {key: option for key, option in options.items() if key is not None})

    def noise(self, endpoint: Endpoint) -> list[Expr]:
        """Return the endpoint's coefficients on independent standard normal variables."""
        coefficients = [endpoint.noise.get(self.structure.meanings[name], ZERO) for name in self.structure.sigma.names]
        return times(transposed(self._sigma_factor, len(coefficients)), coefficients)

    def _deviation(self, endpoint: Endpoint) -> Expr:
        """Return the SD of the residual, or its negative."""
        if not endpoint.is_normal:
            return ONE
        terms = [term for term in self.noise(endpoint) if term is not ZERO]
        return terms[0] if len(terms) == 1 else sqrt(dot(terms, terms))

    def _declare_inputs(self) -> None:
        structure, program = self.structure, self.program
        omega, sigma, thetas = structure.omega, structure.sigma, len(structure.thetas)
        omega_part = slice(thetas, thetas + len(omega.parameters))
        sigma_part = slice(omega_part.stop, omega_part.stop + len(sigma.parameters))
        self.parameters = program.section(Machine.parameters, sigma_part.stop, Pace.SUBJECT)
        is_free = [*(not fixed for fixed in structure.theta_fixed), *omega.free, *sigma.free]
        self.free = [parameter for parameter, free in zip(self.parameters, is_free, strict=True) if free]
        self._sigma_factor = factor_matrix(sigma, self.parameters[sigma_part])
        omega_factor = factor_matrix(omega, self.parameters[omega_part])

        effects = list_effects(structure, dict(self.traits.occasions))
        keys = list(
            {(j, e.copy): None for e in effects for j, x in enumerate(omega_factor[e.variance]) if x is not ZERO}
        )
        loadings = [[omega_factor[e.variance][j] if copy == e.copy else ZERO for j, copy in keys] for e in effects]
        self.modes = program.section(Machine.modes, len(keys), Pace.MODE)
        classes = program.section(Machine.classes, len(structure.mixtures), Pace.SUBJECT)
        (self.slowest,) = program.section(Machine.slowest, 1, Pace.SUBJECT)

        names = [*structure.column_places, *(("occasion", column) for column, _ in self.traits.occasions)]
        at = {name: index for index, name in enumerate(names, len(EVENT_COLUMNS))}
        self._meanings = {DV: cell(machine.DV)}
        for name in structure.column_places:
            self._meanings[variable("column", name)] = variable(
                "row" if name in self.traits.varying else "first", at[name]
            )
        own = [at[name] for name in structure.column_places if name.upper() in EVENT_COLUMNS]
        self.event_cells = [cell(k) for k in (*range(len(EVENT_COLUMNS)), *own)]  # the others are covariates
        named = [*zip(structure.thetas, self.parameters, strict=False), *zip(structure.mixtures, classes, strict=True)]
        self._meanings |= {structure.meanings[name]: meaning for name, meaning in named}
        for eta in structure.sources:
            copies = {
                float(e.copy): dot(row, self.modes) for e, row in zip(effects, loadings, strict=True) if e.eta == eta
            }
            occasion = cell(at["occasion", structure.occasions[eta]]) if eta in structure.occasions else ZERO
            self._meanings[structure.meanings[eta]] = choose(occasion, copies)

        values = [variable("values", k) for k in range(len(self.parameters))]
        factors = [*values[:thetas], *to_factors(omega, values[omega_part]), *to_factors(sigma, values[sigma_part])]
        program.define(Machine.factorise, dict(zip(self.parameters, factors, strict=True)), Pace.NEVER)
        natural = [*self.parameters[:thetas], *to_variances(omega, self.parameters[omega_part])]
        natural += to_variances(sigma, self.parameters[sigma_part])
        self.natural = dict(zip((*structure.thetas, *omega.parameters, *sigma.parameters), natural, strict=True))
        calculus = Calculus.along(self.free)
        signs = [select(less(omega_factor[j][j], 0), -1, 1) for j, _ in keys]  # a search lets SDs turn negative
        published = [*natural, *(x * sign for row in loadings for x, sign in zip(row, signs, strict=True)), *signs]
        published += [calculus.derivative(value, k) for value in natural for k in range(len(self.free))]
        program.machine.published_size = len(published)
        outputs = {variable("result", k): entry for k, entry in enumerate(published) if entry is not ZERO}
        program.define(Machine.publish, outputs, Pace.NEVER)

    def _dose(self, index: int) -> Dose:
        options, rate = self.structure.dosing[index], cell(machine.RATE)
        amount = options.get("bioavailability", ONE) * cell(machine.AMT)
        # Steady state with no amount is a constant infusion: one that lasts for the whole of each interval.
        lasting = equal(cell(machine.AMT), 0) * less(0, cell(machine.SS)) * equal(cell(machine.II), 0)
        size = duration = infused = follows = None
        for kind in (kind for state, kind in self.traits.doses if state == index):
            if kind == BOLUS:
                applies, own_size, own_duration = equal(rate, 0), amount, ZERO
            elif kind == MODELLED_DURATION:
                applies, own_size, own_duration = equal(rate, -2), amount / options[kind], options[kind]
            else:
                applies, own_size = (
                    (less(0, rate), rate) if kind == GIVEN_RATE else (equal(rate, -1), options[MODELLED_RATE])
                )
                own_duration = select(lasting, machine.CONSTANT_INFUSION_PERIOD, amount / own_size)
            own_size = select(less(own_duration, 0), NAN, own_size)
            own_infused = ZERO if kind == BOLUS else ONE
            size = select(applies, own_size, size or own_size)
            duration = select(applies, own_duration, duration or own_duration)
            infused = select(applies, own_infused, infused or own_infused)
            follows = select(applies, kind == MODELLED_RATE, follows or lift(kind == MODELLED_RATE))
        transit = (options["transit"], options["transit_time"]) if "transit" in options else ()
        lag = select(lasting, 0, options.get("lag", ZERO))
        return Dose(lag, infused or ZERO, follows or ZERO, size or ZERO, duration or ZERO, transit)

    def _choose_directions(self, expressions: list[Expr]) -> None:
        roots = [self.bound(expression) for expression in expressions]
        inner = dependents(roots, self.modes)

        def cost(current: Expr) -> float:
            return (
                float("inf")
                if self.program.pace(current) > Pace.MODE
                else INNER_COST
                if current in inner
                else OUTER_COST
            )

        cut = narrowest(roots, [*self.free, *self.modes], cost)
        self.directions = sorted(cut, key=lambda direction: direction not in inner)
        self.inner = sum(direction in inner for direction in cut)
        self.marks = [mark(direction, m) for m, direction in enumerate(self.directions)]
