"""What compiled functions are written with, so that formulas for one subject run on many.

Such a function has annotated arguments, assignments, `if`, `while`, and `for` over a range or a tuple. Numbers behave
as in Python, but integers have 64 bits and nothing raises. Lanes support + - * / and comparisons, with each other and
with numbers. A comparison of lanes gives a mask, for & | ~, `where` and `any_of`. A variable has one type: the widest
of bool, int, float and lanes that it is given. Globals are constants, and may be tuples or arrays of numbers.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from simest.kernels.simd import vector_arithmetic as vectors
from simest.kernels.simd.memory import WIDTH, Lanes, Mask, Numbers, Routine, Run

IS_INLINED: dict[Callable[..., Any], bool] = {}  # of every compiled function


def compiled[F: Callable[..., Any]](function: F) -> F:
    IS_INLINED[function] = False
    return function


def inlined[F: Callable[..., Any]](function: F) -> F:
    """Compile a function into each of its callers. Without this, only those in its own module can take it in."""
    IS_INLINED[function] = True
    return function


@dataclass(frozen=True)
class Primitive:
    """A function that is given as LLVM instructions."""

    name: str
    arguments: tuple[object, ...]
    result: object
    emit: Callable[..., ir.Value]

    def __call__(self, *arguments: Lanes) -> Lanes:
        raise TypeError(f"Only compiled code can call {self.name}.")


def _lane_sum(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    parts = [builder.extract_element(x, ir.IntType(64)(lane)) for lane in range(WIDTH)]
    while len(parts) > 1:
        parts = [builder.fadd(a, b) for a, b in zip(parts[: len(parts) // 2], parts[len(parts) // 2 :], strict=True)]
    return parts[0]


def _any_of(builder: ir.IRBuilder, mask: ir.Value) -> ir.Value:
    return builder.icmp_unsigned("!=", builder.bitcast(mask, ir.IntType(WIDTH)), ir.IntType(WIDTH)(0))


exp, log, sqrt, floor = (
    Primitive(name, (Lanes,), Lanes, vectors.ARITHMETIC[name]) for name in ("exp", "log", "sqrt", "floor")
)
rough_power = Primitive("rough_power", (Lanes, Lanes), Lanes, vectors.rough_power)
where = Primitive("where", (Mask, Lanes, Lanes), Lanes, ir.IRBuilder.select)
any_of: Callable[[Mask], bool] = Primitive("any_of", (Mask,), bool, _any_of)
first_lane = Primitive("first_lane", (Lanes,), float, lambda builder, x: builder.extract_element(x, ir.IntType(64)(0)))
lane_sum = Primitive("lane_sum", (Lanes,), float, _lane_sum)


def call(routine: Routine, *arguments: object) -> None:
    """Call the function at an address: a generated one on runs, or any other that returns nothing of use."""
    raise TypeError("Only compiled code can call an address.")


def numbers_at(address: int, count: int) -> Numbers:
    """Return the pointer to `count` floats at an address."""
    raise TypeError("Only compiled code has pointers.")


def numbers_of(run: Run) -> Numbers:
    """Return the pointer to a run's floats, lane by lane."""
    raise TypeError("Only compiled code has pointers.")


@inlined
def splat(x: Lanes) -> Lanes:
    return x


@inlined
def larger(a: Lanes, b: Lanes) -> Lanes:
    return where(a < b, b, a)


@inlined
def smaller(a: Lanes, b: Lanes) -> Lanes:
    return where(b < a, b, a)


@inlined
def copy(source: Run, target: Run, count: int) -> None:
    for k in range(count):
        target[k] = source[k]


@inlined
def copy_numbers(source: Numbers, target: Numbers, count: int) -> None:
    for k in range(count):
        target[k] = source[k]


@inlined
def clear(target: Run, count: int) -> None:
    for k in range(count):
        target[k] = 0.0
