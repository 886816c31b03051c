"""Expression graphs. Equal expressions are one object, and zeros and ones drop out as a graph is built."""

import math
import operator
import struct
import threading
import zlib
from collections.abc import Callable, Container, Hashable, Iterable, Mapping
from importlib import import_module
from typing import Any, Union
from weakref import WeakValueDictionary

import numpy as np

Operand = Union["Expr", float]

# What each operation means. A comparison is worth 0 or 1, and a condition holds when it is not 0.
OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "mul": np.multiply,
    "neg": np.negative,
    "div": np.divide,
    "pow": np.power,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "sin": np.sin,
    "cos": np.cos,
    "floor": np.floor,
    "lgamma": lambda x: import_module("scipy.special").gammaln(x),
    "log_normal_cdf": lambda x: import_module("scipy.special").log_ndtr(x),
    "less": lambda a, b: np.less(a, b) * 1.0,
    "at_most": lambda a, b: np.less_equal(a, b) * 1.0,
    "equal": lambda a, b: np.equal(a, b) * 1.0,
    "select": lambda condition, yes, no: np.asarray(np.where(condition, yes, no))[()],
}


class Expr:
    """An operation on `args`. `label` is a constant's value or a variable's identity."""

    __slots__ = ("__weakref__", "args", "label", "op", "rank")
    op: str
    args: tuple[Expr, ...]
    label: Any
    rank: int  # a hash of the content: it orders operands alike in every process, and so fixes the rounding

    def __add__(self, other: Operand) -> Expr:
        return add(self, lift(other))

    def __mul__(self, other: Operand) -> Expr:
        return multiply(self, lift(other))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Expr:
        return self.args[0] if self.op == "neg" else apply("neg", self)

    def __sub__(self, other: Operand) -> Expr:
        return self + -lift(other)

    def __rsub__(self, other: Operand) -> Expr:
        return -self + other

    def __truediv__(self, other: Operand) -> Expr:
        return divide(self, lift(other))

    def __rtruediv__(self, other: Operand) -> Expr:
        return divide(lift(other), self)

    def __repr__(self) -> str:
        return f"<{self.op} {self.label!r}>"


_KNOWN: WeakValueDictionary[Hashable, Expr] = WeakValueDictionary()
_ADDING = threading.Lock()


def node(op: str, args: tuple[Expr, ...] = (), label: Hashable = None) -> Expr:
    """Return the one node with this content, unsimplified."""
    key = (op, args, struct.pack("d", label) if op == "const" else label)
    found = _KNOWN.get(key)
    if found is None:
        found = Expr()
        found.op, found.args, found.label = op, args, label
        found.rank = hash((zlib.crc32(f"{op}{label!r}".encode()), *(arg.rank for arg in args)))
        with _ADDING:  # another thread may have made the same
            found = _KNOWN.setdefault(key, found)
    return found


def lift(value: Operand) -> Expr:
    return value if isinstance(value, Expr) else node("const", (), float(value) + 0.0)


def variable(*label: Hashable) -> Expr:
    return node("var", (), label)


ZERO, ONE, NAN, INFINITY = lift(0), lift(1), lift(math.nan), lift(math.inf)


def apply(op: str, *operands: Operand) -> Expr:
    """Return an operation's node, or its value if the operands are constants."""
    args = tuple(map(lift, operands))
    if op in OPERATIONS and all(arg.op == "const" for arg in args):
        with np.errstate(all="ignore"):
            return lift(OPERATIONS[op](*(arg.label for arg in args)))
    return node(op, args)


def add(a: Expr, b: Expr) -> Expr:
    if a is ZERO or b is ZERO:
        return b if a is ZERO else a
    if a is b:
        return a * 2.0
    if a.op == "neg" and b.op == "neg":
        return -(a.args[0] + b.args[0])
    if (a.op == "neg" and a.args[0] is b) or (b.op == "neg" and b.args[0] is a):
        return ZERO
    return apply("add", a, b) if a.rank < b.rank else apply("add", b, a)


def multiply(a: Expr, b: Expr) -> Expr:
    if a is ZERO or b is ZERO:
        return ZERO
    if b.op == "const" or (a.op != "const" and b.rank < a.rank):
        a, b = b, a
    if a is ONE or b is ONE:
        return b if a is ONE else a
    if a.op == "neg" or (a.op == "const" and a.label < 0):
        return -(-a * b)
    if b.op == "neg":
        return -(a * b.args[0])
    if a.op == "const" and b.op == "mul" and b.args[0].op == "const":
        return (a * b.args[0]) * b.args[1]
    return apply("mul", a, b)


def divide(a: Expr, b: Expr) -> Expr:
    if b is ONE or (a is ZERO and b is not ZERO):
        return a
    return -(a / b.args[0]) if b.op == "neg" else apply("div", a, b)


def select(condition: Expr, yes: Operand, no: Operand) -> Expr:
    if condition.op == "const" or lift(yes) is lift(no):
        return lift(no if condition is ZERO else yes)
    return apply("select", condition, yes, no)


def less(a: Operand, b: Operand) -> Expr:
    return apply("less", a, b)


def equal(a: Operand, b: Operand) -> Expr:
    return apply("equal", a, b)


def missing(x: Expr) -> Expr:
    return 1 - equal(x, x)


def exp(x: Operand) -> Expr:
    return apply("exp", x)


def log(x: Operand) -> Expr:
    return apply("log", x)


def sqrt(x: Operand) -> Expr:
    return apply("sqrt", x)


def absolute(x: Expr) -> Expr:
    return select(less(x, 0), -x, x)


def smaller(a: Operand, b: Operand) -> Expr:
    return select(less(b, a), b, a)


def larger(a: Operand, b: Operand) -> Expr:
    return select(less(a, b), b, a)


def total(terms: Iterable[Operand]) -> Expr:
    return sum(terms, ZERO)  # type: ignore[return-value]


def choose(key: Expr, options: Mapping[float, Expr], otherwise: Expr | None = None) -> Expr:
    """Return the option that `key` equals. Without `otherwise`, the last one stands for every other key."""
    pairs = list(options.items())
    result = pairs.pop()[1] if otherwise is None else otherwise
    for value, option in reversed(pairs):
        result = select(equal(key, value), option, result)
    return result


def ordered(roots: Iterable[Expr], skip: Container[Expr] = ()) -> list[Expr]:
    """Return the nodes under `roots`, operands first, leaving out those in `skip` and whatever only they use."""
    result, seen = [], set()
    stack = [(root, False) for root in roots][::-1]
    while stack:
        current, ready = stack.pop()
        if ready:
            result.append(current)
        elif current not in seen and current not in skip:
            seen.add(current)
            stack.append((current, True))
            stack.extend((arg, False) for arg in reversed(current.args))
    return result


def variables(roots: Iterable[Expr]) -> list[Expr]:
    return [current for current in ordered(roots) if current.op == "var"]


_BUILDERS: dict[str, Callable[..., Expr]] = {
    "add": add,
    "mul": multiply,
    "div": divide,
    "neg": Expr.__neg__,
    "select": select,
}


def rebuild(old: Expr, args: Iterable[Expr]) -> Expr:
    """Return `old`'s operation on other operands."""
    args = tuple(args)
    if args == old.args:
        return old
    if old.op in _BUILDERS:
        return _BUILDERS[old.op](*args)
    return apply(old.op, *args) if old.label is None else node(old.op, args, old.label)


def substitute(roots: Iterable[Expr], replacements: Mapping[Expr, Expr]) -> list[Expr]:
    roots, done = list(roots), dict(replacements)
    for current in ordered(roots, replacements):
        done[current] = rebuild(current, (done[arg] for arg in current.args))
    return [done[root] for root in roots]


def affine(expression: Expr, unknowns: Container[Expr]) -> dict[Expr, Expr] | None:
    """Return each unknown's coefficient, with the constant term under ONE, or None if the form is not affine."""
    forms: dict[Expr, dict[Expr, Expr]] = {}  # only for the nodes that use an unknown
    for current in ordered([expression]):
        uses = [arg in forms for arg in current.args]
        if current in unknowns:
            forms[current] = {current: ONE}
        elif any(uses):
            scaled = current.op == "mul" and not all(uses)
            if not (current.op in ("add", "neg") or scaled or (current.op, uses) == ("div", [True, False])):
                if current.op != "select" or uses[0]:
                    return None
                uses = [False, True, True]
            elif current.op == "add":
                uses = [True, True]
            parts = [forms.get(arg, {ONE: arg}) if used else {} for arg, used in zip(current.args, uses, strict=True)]
            forms[current] = {
                key: rebuild(
                    current,
                    (part.get(key, ZERO) if part else arg for arg, part in zip(current.args, parts, strict=True)),
                )
                for key in {key: None for part in parts for key in part}
            }
    return {ONE: ZERO, **forms.get(expression, {ONE: expression})}


# A computed operand is numpy's. Its operators give what numpy's functions do, and ten times sooner on a scalar.
_SIGNS = {"add": "+", "mul": "*", "neg": "-", "div": "/"}
_STEPS: dict[str, Callable[..., Any]] = OPERATIONS | {
    "+": operator.add,
    "*": operator.mul,
    "-": operator.neg,
    "/": operator.truediv,
}


def _step_of(current: Expr) -> str:
    return _SIGNS.get(current.op, current.op) if any(arg.args for arg in current.args) else current.op


class Evaluator:
    """Computes expressions with numpy, from numbers or arrays given for their variables."""

    def __init__(self, roots: Iterable[Expr]) -> None:
        roots = list(roots)
        nodes = ordered(roots)
        place = {current: index for index, current in enumerate(nodes)}
        self._start = [current.label if current.op == "const" else None for current in nodes]
        self._inputs = [(place[current], current.label) for current in nodes if current.op == "var"]
        self._steps = [(place[n], _step_of(n), [place[arg] for arg in n.args]) for n in nodes if n.args]
        self._outputs = [place[root] for root in roots]

    def __call__(self, value_of: Callable[..., Any]) -> list[Any]:
        """Return each expression's value, where `value_of(*label)` gives a variable's."""
        values = self._start.copy()
        for index, label in self._inputs:
            values[index] = value_of(*label)
        if self._steps:
            with np.errstate(all="ignore"):
                for index, op, args in self._steps:
                    if len(args) == 2:
                        values[index] = _STEPS[op](values[args[0]], values[args[1]])
                    else:
                        values[index] = _STEPS[op](*[values[arg] for arg in args])
        return [values[index] for index in self._outputs]
