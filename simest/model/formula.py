"""Users' expressions: Python arithmetic, parsed against an allow-list and never executed."""

import ast
import math
import operator
import threading
import warnings
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

from simest.documents import Fault
from simest.errors import ModelError, suggest
from simest.model import graph
from simest.model.graph import Evaluator, Expr, apply, equal, less, lift, select

MAX_LENGTH = 20_000
_FILTERS = threading.Lock()  # of warnings, which all threads share

_ARITHMETIC: dict[type, Callable[..., Expr]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: lambda a, b: apply("pow", a, b),
    ast.USub: operator.neg,
    ast.UAdd: lambda a: a,
    ast.Not: lambda a: equal(a, 0),
    ast.And: lambda a, b: select(a, select(b, 1, 0), 0),
    ast.Or: lambda a, b: select(a, 1, select(b, 1, 0)),
    ast.Lt: less,
    ast.Gt: lambda a, b: less(b, a),
    ast.LtE: lambda a, b: apply("at_most", a, b),
    ast.GtE: lambda a, b: apply("at_most", b, a),
    ast.Eq: equal,
    ast.NotEq: lambda a, b: 1 - equal(a, b),
}
_FUNCTIONS: dict[str, Callable[[Expr], Expr]] = {
    "exp": graph.exp,
    "log": graph.log,
    "sqrt": graph.sqrt,
    "abs": graph.absolute,
    "sin": lambda x: apply("sin", x),
    "cos": lambda x: apply("cos", x),
    "floor": lambda x: apply("floor", x),
    "lgamma": lambda x: apply("lgamma", x),
    "normal_cdf": lambda x: graph.exp(apply("log_normal_cdf", x)),
    "log_normal_cdf": lambda x: apply("log_normal_cdf", x),
    "missing": graph.missing,
}
_REDUCTIONS = {"min": graph.smaller, "max": graph.larger}
_REMEDIES = {  # by the characters that betray another language's habit
    "^": "Write powers as **.",
    "&|~": "Write 'and', 'or' and 'not'.",
    "'": "Expressions are over numbers, and take no text.",
    "": "Use arithmetic, comparisons and 'a if c else b'.",
}


class Formula:
    """One parsed expression. Call it with a mapping from its `names` to numbers or arrays."""

    def __init__(self, text: object, place: str = "the expression", fault: Fault = ModelError) -> None:
        self.text, self.place, self._fault = text, place, fault
        self._names: dict[str, None] = {}
        if isinstance(text, bool) or not isinstance(text, str | int | float) or len(str(text)) > MAX_LENGTH:
            raise fault(
                f"{place} is {text!r:.60}. Write a number, or an expression of at most {MAX_LENGTH:,} characters."
            )
        try:
            with _FILTERS, warnings.catch_warnings(action="ignore"):
                tree = ast.parse(" ".join(str(text).split()), mode="eval")
            self.graph = lift(text) if isinstance(text, float) and math.isfinite(text) else self._build(tree.body)
        except SyntaxError as error:
            raise fault(
                f"{place} cannot be read: {error.msg} in {text!r:.80}. Write it as Python arithmetic."
            ) from None
        except RecursionError, MemoryError, OverflowError:
            raise fault(f"{place} is too deeply nested or too large. Split it into named parts.") from None
        self.names = tuple(self._names)
        self._evaluate = Evaluator([self.graph])

    def __call__(self, values: Mapping[str, Any]) -> Any:
        return self._evaluate(values.__getitem__)[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return Formula, (self.text, self.place, self._fault)

    def __repr__(self) -> str:
        return f"Formula({self.text!r})"

    def bind(self, meaning: Callable[[str], Expr]) -> Expr:
        """Return the graph with each name replaced by its meaning."""
        return graph.substitute([self.graph], {graph.variable(name): meaning(name) for name in self.names})[0]

    def _build(self, tree: ast.expr) -> Expr:
        match tree:
            case ast.Constant(value=int() | float() as value):
                return lift(value)
            case ast.Name(id=name):
                self._names[name] = None
                return graph.variable(name)
            case ast.BinOp(op=op) if type(op) in _ARITHMETIC:
                return _ARITHMETIC[type(op)](self._build(tree.left), self._build(tree.right))
            case ast.UnaryOp(op=op) if type(op) in _ARITHMETIC:
                return _ARITHMETIC[type(op)](self._build(tree.operand))
            case ast.BoolOp(op=op):
                return reduce(_ARITHMETIC[type(op)], map(self._build, tree.values))
            case ast.Compare(ops=ops) if all(type(op) in _ARITHMETIC for op in ops):
                sides = [self._build(side) for side in (tree.left, *tree.comparators)]
                return reduce(operator.mul, (_ARITHMETIC[type(op)](*sides[k : k + 2]) for k, op in enumerate(ops)))
            case ast.IfExp():
                return select(self._build(tree.test), self._build(tree.body), self._build(tree.orelse))
            case ast.Call(func=ast.Name(id=name), keywords=[]):
                return self._call(name, [self._build(arg) for arg in tree.args])
        text = ast.unparse(tree)
        remedy = next(remedy for marks, remedy in _REMEDIES.items() if not marks or set(marks) & set(text))
        raise self._fault(f"{self.place} has {text!r:.60}, which an expression cannot hold. {remedy}")

    def _call(self, name: str, args: list[Expr]) -> Expr:
        if name in _FUNCTIONS and len(args) == 1:
            return _FUNCTIONS[name](args[0])
        if name in _REDUCTIONS and len(args) > 1:
            return reduce(_REDUCTIONS[name], args)
        if name in _FUNCTIONS or name in _REDUCTIONS:
            wanted = "one" if name in _FUNCTIONS else "two or more"
            raise self._fault(f"{self.place} calls {name} with {len(args)} arguments. Give it {wanted}.")
        raise self._fault(
            f"{self.place} calls the unknown function '{name}'. {suggest(name, _FUNCTIONS | _REDUCTIONS)}"
        )
