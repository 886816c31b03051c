"""Assembling a model's kernel: all of its generated functions, and the description that the algorithms need."""

import copy
import gc
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from simest.kernels.binding import Traits
from simest.kernels.codegen.dynamics import Dynamics
from simest.kernels.codegen.integrand import define_integrand, timed_modes
from simest.kernels.codegen.jet_layout import Frame, Layout
from simest.kernels.codegen.llvm_program import Pace, Program, symbol
from simest.kernels.codegen.prior_penalty import define_penalty
from simest.kernels.codegen.problem import Problem
from simest.kernels.codegen.row_likelihood import Likelihood, define_describe
from simest.kernels.codegen.subject_objective import Subjects
from simest.kernels.codegen.symbolic_matrices import run_of
from simest.kernels.machine import Description, Machine, Solver
from simest.kernels.simd.memory import Routine, Values
from simest.methods import Method
from simest.model.calculus import Order
from simest.model.graph import Expr
from simest.model.structure import Structure

WORTH_SPLITTING = 1.4  # a second solver, without the outer derivatives, pays when those make the state this much larger


@contextmanager
def _growing_graph() -> Iterator[None]:
    """Spare the garbage collector its searches of a growing graph, which has no cycles, and let it go after."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        run_of.cache_clear()
        if was_enabled:
            gc.enable()


@_growing_graph()
def build(structure: Structure, traits: Traits, method: Method) -> tuple[list[str], Description]:
    """Return the kernel's LLVM modules and its description."""
    if method.is_exact and all(not endpoint.is_normal for endpoint in structure.endpoints.values()):
        method = copy.replace(method, is_laplace=True)  # FOCE has no poles, but is a fair start only with normal rows
    program = Program()
    problem = Problem(structure, traits, program)
    orders = {
        "full": Order(problem.inner, 3 if method.is_laplace else 2, True),
        "lean": Order(problem.inner, 2, False),
    }
    layout = Layout(problem, orders["full"])
    if not problem.modes or layout.size <= WORTH_SPLITTING * Layout(problem, orders["lean"]).size:
        del orders["lean"]
    if method.is_exact:
        orders["nodes"] = Order(problem.inner, 1, True)
    frame = Frame(program, len(layout.time), len(problem.system.switches))
    solvers = {name: Dynamics(problem, order, name, frame) for name, order in orders.items()}

    likelihood = Likelihood(solvers["full"], method)
    subjects = Subjects(likelihood, method, dict(zip(layout.time, frame.gap, strict=True)))
    subjects.define()
    define_penalty(problem)
    parts = define_describe(solvers.get("lean", solvers["full"]), subjects.loadings)
    if method.is_exact:
        define_integrand(likelihood)
    readers = {
        "full": [Machine.newton, Machine.invert, Machine.accumulate, Machine.conclude],
        "lean": [Machine.newton],
        "nodes": [Machine.integrand],
    }
    numbers = {}
    for name, dynamics in solvers.items():
        solver = dynamics.define_all()
        likelihood.define_observe(dynamics, keeps_jets=name == "full")
        numbers[name] = _hoisted(solver, dynamics, likelihood.cleared(dynamics), readers[name])

    m = program.machine
    m.jet_count, m.splits, m.needs_population = likelihood.jet_count, "lean" in solvers, likelihood.needs_population
    m.is_first_order, m.is_laplace = method.is_first_order, method.is_laplace
    return _finished(problem, numbers, parts, timed_modes(problem, layout))


def build_predictor(structure: Structure, traits: Traits) -> tuple[list[str], Description]:
    """Return the same for a kernel that can only describe rows, and carries no derivatives."""
    program = Program()
    problem, order = Problem(structure, traits, program, has_derivatives=False), Order(0, 1, False)
    dynamics = Dynamics(problem, order, "full", Frame(program, 1, len(problem.system.switches)))
    program.define(Machine.setup, {}, Pace.NEVER)
    parts = define_describe(dynamics, None)
    return _finished(problem, {"full": _hoisted(dynamics.define_all(), dynamics, {}, [])}, parts, [])


def _hoisted(solver: Solver, dynamics: Dynamics, cleared: dict[Expr, Expr], readers: list[Routine]) -> Values:
    """Move what changes rarely out of a solver's functions and its `readers`, and return its numbers."""
    program, name = dynamics.problem.program, dynamics.name
    own = [function for function in program.functions if function.startswith(f"{name}.")]
    program.hoist(symbol(Solver.refresh, name), Pace.ROW, own)
    initial = {state: own.initial for state, own in dynamics.system.previous.items()}
    dynamics.define(Solver.prepare, cleared | dynamics.store(dynamics.previous, initial), Pace.SUBJECT)
    program.hoist(symbol(Solver.prepare, name), Pace.MODE, [*own, *map(symbol, readers)])
    watched = program.inputs(symbol(Solver.refresh, name), "row")
    solver.point(watched=np.array(watched))
    solver.watched_count = len(watched)
    return solver.stored()


def _finished(
    problem: Problem, numbers: dict[str, Values], parts: dict[str, list[int]], timed: list[int]
) -> tuple[list[str], Description]:
    structure, program, m = problem.structure, problem.program, problem.program.machine
    program.hoist(symbol(Machine.setup), Pace.SUBJECT, list(program.functions))
    m.parameter_count, m.free_count, m.mode_count = len(problem.parameters), len(problem.free), len(problem.modes)
    m.mixture_count, m.class_count = len(structure.mixtures), len(structure.classes)
    m.description_size = parts["slopes"][1]
    return program.texts(), Description(
        machine=m.stored(),
        solvers=numbers,
        functions=list(program.functions),
        sections=program.sections,
        frame_size=program.size,
        parts=parts,
        timed_modes=timed,
    )
