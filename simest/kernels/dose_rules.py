"""Dosing by response, as one generated function that the walk calls between each row and the next.

It draws the row's observation, applies the rules if the row ends a visit, and scales the next row's dose.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from simest.arrays import Floats, Ints
from simest.data import EVENT_COLUMNS
from simest.kernels import machine
from simest.kernels.binding import Binding
from simest.kernels.cache import Library, cached_library
from simest.kernels.kernel import Kernel
from simest.kernels.machine import Machine
from simest.kernels.simd.memory import new_run
from simest.model import Formula
from simest.model.endpoints import Endpoint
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
    select,
    smaller,
    substitute,
    total,
    variable,
)
from simest.model.structure import Structure

# The columns that go with the rules. Beside them stand the other names that the rules use.
FIRST = "(first)"  # 1 on a subject's first row
VISIT = "(visit)"  # on the last row before a visit's decision, the number of the policy that makes it, from 1
AGE = "(age)"  # on a dose: 1 if the latest decision applies to it, 2 if the one before, and so on; 0 if none does
PLANNED = "(planned)"  # the amount from which a subject's rules start
SHARE = "(share)"  # a uniform random number. Each normal one is in a column named by its place
FACTOR = "(factor)"  # what each dose came to be multiplied by
DOSE = "DOSE"


@dataclass(frozen=True)
class Rule:
    when: str
    dose: str  # the new DOSE
    holds: bool
    stops: bool


@dataclass(frozen=True)
class Policy:
    """The first of the rules that applies at a visit is followed."""

    rules: tuple[Rule, ...]
    least: str
    most: str


def readings(structure: Structure) -> dict[str, tuple[float | None, bool]]:
    """Return the names of the endpoints' latest values, each with its DVID and whether it has residual error."""
    return {
        f"{name}{'' if key is None else f'{key:g}'}": (key, name == "DV")
        for key, endpoint in structure.endpoints.items()
        for name in ("DV", "IPRED")
        if name == "IPRED" or endpoint.kind in ("value", "binary", "ordinal")
    }


def describe_under_rules(
    kernel: Kernel,
    binding: Binding,
    policies: tuple[Policy, ...],
    columns: Mapping[str, Floats],
    *inputs: *tuple[Floats, Floats, Ints],
) -> tuple[Floats, Floats]:
    """Return what `Kernel.describe` does for the `inputs` under the doses that the rules give, and their `FACTOR`."""
    m, own, data = kernel.machine, [*binding.columns.values(), *binding.occasions], binding.data
    columns = {**columns, FACTOR: np.ones(len(data))}
    names = (*binding.columns, *[""] * len(binding.occasions), *columns)
    parts = tuple((name, part.start, part.stop) for name, part in kernel.parts.items())
    library = _library(kernel.recipe[0], policies, names, len(own), parts, max(int(columns[AGE].max()), 1))
    m.point(decisions=new_run(library.description["size"]), factors=columns[FACTOR])
    m.place(decide=library.address("decide"))
    m.has_rules = 1
    try:
        return kernel.describe(binding, *inputs, list(columns.values())), columns[FACTOR]
    finally:
        m.has_rules = 0


@lru_cache(maxsize=64)
def _library(
    structure: Structure,
    policies: tuple[Policy, ...],
    names: tuple[str, ...],
    own: int,
    parts: tuple[tuple[str, int, int], ...],
    depth: int,
) -> Library:
    """The first `own` of the `names` are the model's columns. The last `depth` decisions are remembered."""

    def generate() -> tuple[list[str], dict[str, object]]:
        from simest.kernels.codegen.llvm_program import Pace, Program
        from simest.kernels.codegen.special_functions import expand

        program = Program()
        at = {name: place for place, name in enumerate(names, len(EVENT_COLUMNS))}
        cells = {name: variable("row", place) for name, place in at.items()}
        described = {name: [variable("result", k) for k in range(*ends)] for name, *ends in parts}
        outputs: dict[Expr, Expr] = {}

        def remembered(start: Expr) -> tuple[Expr, Expr]:
            slot = program.slot()
            return slot, select(cells[FIRST], start, slot)

        known = dict(cells)
        for name, (key, has_error) in readings(structure).items():
            slot, last = remembered(NAN)
            is_own = equal(variable("row", machine.MDV), 0) * (ONE if key is None else equal(cells["DVID"], key))
            value = _reading(structure.endpoints[key], described, cells, has_error)
            outputs[slot] = known[name] = select(is_own, value, last)
        (dose_slot, known[DOSE]), (stop_slot, is_stopped) = remembered(cells[PLANNED]), remembered(ZERO)
        options = {k + 1.0: _decision(policy, known) for k, policy in enumerate(policies)}
        dose, holds, stops = (
            choose(cells[VISIT], {k: option[part] for k, option in options.items()}, otherwise)
            for part, otherwise in enumerate((known[DOSE], ZERO, ZERO))
        )
        outputs |= {dose_slot: dose, stop_slot: larger(is_stopped, stops)}
        newer, factors = select(holds + outputs[stop_slot], 0, dose / cells[PLANNED]), {}
        for age in range(depth):
            slot, last = remembered(ONE)
            outputs[slot] = factors[age + 1.0] = select(cells[VISIT], newer, last)
            newer = last
        outputs |= _scaled(choose(variable("next", at[AGE]), factors, ONE), names[:own], at[FACTOR])
        expanded = expand(outputs.values(), ("row", "next", "result", "frame"))
        program.define(Machine.decide, dict(zip(outputs, expanded, strict=True)), Pace.NEVER)
        return program.texts(), {"size": program.size}

    return cached_library(repr((structure.key, policies, names, own, parts, depth)), ("model", "kernels"), generate)


def _reading(endpoint: Endpoint, described: dict[str, list[Expr]], cells: dict[str, Expr], has_error: bool) -> Expr:
    (value,) = described["mean"]
    if has_error and not endpoint.is_normal:
        chances = described["shape"][: len(endpoint.shape)]
        return total(
            apply("at_most", total(chances[:k]), cells[SHARE] * total(chances)) for k in range(1, len(chances))
        )
    if has_error:
        value += total(size * cells[f"({k})"] for k, size in enumerate(described["noise"]))
    return exp(value) if endpoint.logged else value


def _decision(policy: Policy, known: Mapping[str, Expr]) -> tuple[Expr, Expr, Expr]:
    """Return the new dose, and whether it is held and whether stopped."""

    def read(text: str) -> Expr:
        return Formula(text).bind(known.__getitem__)

    dose, holds, stops = known[DOSE], ZERO, ZERO
    for rule in reversed(policy.rules):
        when = read(rule.when)
        changed = (
            known[DOSE]
            if rule.dose == DOSE
            else smaller(larger(read(rule.dose), read(policy.least)), read(policy.most))
        )
        dose, holds, stops = (
            select(when, changed, dose),
            select(when, rule.holds, holds),
            select(when, rule.stops, stops),
        )
    return dose, holds, stops


def _scaled(factor: Expr, columns: tuple[str, ...], place: int) -> dict[Expr, Expr]:
    """Return the next row with its dose scaled, also in the copies of its event columns that the model reads."""
    amount, rate, evid = (variable("next", column) for column in (machine.AMT, machine.RATE, machine.EVID))
    new = {amount: amount * factor, rate: select(less(0, rate), rate * factor, rate), evid: select(factor, evid, 2)}
    copies = {
        variable("next", at): substitute([variable("next", EVENT_COLUMNS.index(name.upper()))], new)[0]
        for at, name in enumerate(columns, len(EVENT_COLUMNS))
        if name.upper() in EVENT_COLUMNS
    }
    return new | copies | {variable("next", place): factor}
