"""The expressions of a compiled function."""

import ast
import builtins
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from simest.kernels.compiler.instructions import Block
from simest.kernels.compiler.kinds import BOOL, FLOAT, INT, NUMBERS, RUN, Value, constant, kind_of, kinds_in
from simest.kernels.compiler.pointers import Access, Place
from simest.kernels.simd import lanes
from simest.kernels.simd.lanes import IS_INLINED, Primitive

type Function = Callable[..., Any]


def symbol_of(function: Function) -> str:
    return f"lanes.{function.name}" if isinstance(function, Primitive) else f"{function.__module__}.{function.__name__}"


class Expressions(Access):
    def __init__(self, function: Function) -> None:
        super().__init__(symbol_of(function))
        self.function = function
        self.variables: dict[str, Place] = {}
        self.callees: dict[Function, None] = {}

    def value(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant(number):
                return constant(number)
            case ast.Name(name) if name not in self.function.__code__.co_varnames:
                return constant(self.named(node))
            case ast.Name() | ast.Attribute() | ast.Subscript():
                return self.load(self.place(node))
            case ast.BinOp(left, symbol, right):
                return self.combine(symbol, self.value(left), self.value(right))
            case ast.UnaryOp(ast.USub(), operand):
                return self.negate(self.value(operand))
            case ast.UnaryOp(ast.Invert(), operand):
                return self.invert(self.value(operand))
            case ast.UnaryOp(ast.Not(), operand):
                return self.apply(ast.BitXor, self.truth(self.value(operand)), constant(True))
            case ast.BoolOp(symbol, operands):
                return self._first_to_decide(operands, isinstance(symbol, ast.Or))
            case ast.Compare(left, [ast.In() | ast.NotIn() as symbol], [ast.Tuple(options)]):
                sought = self.value(left)
                matches = [self.apply(ast.Eq, sought, self.value(option)) for option in options]
                found = reduce(lambda a, b: self.apply(ast.BitOr, a, b), matches)
                return self.apply(ast.BitXor, found, constant(isinstance(symbol, ast.NotIn)))
            case ast.Compare(left, symbols, others):
                return self._compare(left, symbols, others)
            case ast.IfExp(condition, first, second):
                blocks = self.new_block(), self.new_block()
                self.branch(self.value(condition), *blocks)
                ends = []
                for self.block, own in zip(blocks, (first, second), strict=True):
                    value = self.value(own)
                    ends.append((self.block, value))
                return self.merge(ends)
            case ast.Call(callee, arguments, []):
                return self._call(self.named(callee), arguments)
        raise TypeError(f"{ast.unparse(node)} cannot be compiled")

    def place(self, node: ast.expr) -> Place:
        match node:
            case ast.Name(name) if name in self.variables:
                return self.variables[name]
            case ast.Attribute(record, name):
                return self.field(self.value(record), name)
            case ast.Subscript(ast.Name(name) as table, index) if name not in self.function.__code__.co_varnames:
                numbers, at = np.array(self.named(table)), constant(0)
                for size, own in zip(numbers.shape, getattr(index, "elts", [index]), strict=True):
                    at = self.apply(ast.Add, self.apply(ast.Mult, at, constant(size)), self.value(own))
                return self.element(self.table(f"{self.function.__module__}.{name}", numbers), at)
            case ast.Subscript(pointer, index):
                return self.element(self.value(pointer), self.value(index))
        raise TypeError(f"{ast.unparse(node)} has not been given a value")

    def named(self, node: ast.expr) -> Any:
        """Return the global that a node names."""
        if isinstance(node, ast.Name):
            for names in (self.function.__globals__, vars(builtins)):
                if node.id in names:
                    return names[node.id]
        raise TypeError(f"{ast.unparse(node)} is not a global name")

    def combine(self, symbol: ast.operator, a: Value, b: Value) -> Value:
        return self.offset(a, b) if a.kind.element and isinstance(symbol, ast.Add) else self.apply(type(symbol), a, b)

    def _leave_if(self, value: Value, truth: bool, ends: list[tuple[Block, Value]]) -> None:
        """Make the value one of the `ends` if it has that truth, and else go on."""
        leaving, staying = self.new_block(), self.new_block()
        self.branch(value, *(leaving, staying) if truth else (staying, leaving))
        ends.append((leaving, value))
        self.block = staying

    def _first_to_decide(self, operands: list[ast.expr], truth: bool) -> Value:
        ends: list[tuple[Block, Value]] = []
        for operand in operands[:-1]:
            self._leave_if(self.value(operand), truth, ends)
        last = self.value(operands[-1])
        return self.merge([*ends, (self.block, last)])

    def _compare(self, first: ast.expr, symbols: list[ast.cmpop], others: list[ast.expr]) -> Value:
        ends: list[tuple[Block, Value]] = []
        left, result = self.value(first), None
        for symbol, other in zip(symbols, others, strict=True):
            if result is not None:
                self._leave_if(result, False, ends)
            right = self.value(other)
            left, result = right, self.apply(type(symbol), left, right)
        assert result is not None
        return self.merge([*ends, (self.block, result)]) if ends else result

    def _call(self, callee: Function, nodes: list[ast.expr]) -> Value:
        if callee is len:
            return constant(len(self.named(*nodes)))
        arguments = [self.value(node) for node in nodes]
        match callee:
            case builtins.abs:
                return self.magnitude(*arguments)
            case builtins.min | builtins.max:
                symbol = ast.Lt if callee is min else ast.Gt
                return reduce(lambda a, b: self.select(self.truth(self.apply(symbol, b, a)), b, a), arguments)
            case builtins.bool:
                return self.truth(*arguments)
            case builtins.int if arguments[0].kind is FLOAT:
                return self.emit(INT, f"freeze {self.emit(INT, f'fptosi {arguments[0]} to i64')}")
            case builtins.int | builtins.float:
                return self.convert(arguments[0], kind_of(callee))
            case lanes.call:
                return self.call_address(*arguments)
            case lanes.numbers_at:
                return self.numbers_at(*arguments)
            case lanes.numbers_of:
                return Value(NUMBERS, self.convert(arguments[0], RUN).text)
            case Primitive():
                *kinds, result = map(kind_of, (*callee.arguments, callee.result))
            case _ if callee in IS_INLINED:
                *kinds, result = kinds_in(callee).values()
            case _:
                raise TypeError(f"{callee.__name__} is not compiled")
        if len(arguments) != len(kinds):
            raise TypeError(f"{symbol_of(callee)} takes {len(kinds)} arguments")
        self.callees[callee] = None
        given = (
            self.truth(a) if kind is BOOL else self.convert(a, kind) for a, kind in zip(arguments, kinds, strict=True)
        )
        return self.call(symbol_of(callee), result, *given)
