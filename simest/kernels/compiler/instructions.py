"""The LLVM text of one function, with Python's arithmetic on numbers and its like on lanes."""

import ast
import itertools
import operator
from collections.abc import Callable
from typing import Any

from simest.kernels.compiler.kinds import (
    BOOL,
    FLOAT,
    INT,
    LANES,
    MASK,
    NOTHING,
    WIDENING,
    Kind,
    Value,
    constant,
    widest,
)
from simest.kernels.simd.memory import WIDTH

type Block = list[str]  # its label, and then its instructions

# By operator: what it does to constants, and its instructions for integers and for floats.
_OPERATORS: dict[type[ast.AST], tuple[Callable[[Any, Any], Any], str, str]] = {
    ast.Add: (operator.add, "add nsw", "fadd"),
    ast.Sub: (operator.sub, "sub nsw", "fsub"),
    ast.Mult: (operator.mul, "mul nsw", "fmul"),
    ast.Div: (operator.truediv, "", "fdiv"),
    ast.FloorDiv: (operator.floordiv, "sdiv", ""),
    ast.Mod: (operator.mod, "srem", ""),
    ast.Pow: (operator.pow, "", ""),
    ast.LShift: (operator.lshift, "shl", ""),
    ast.RShift: (operator.rshift, "ashr", ""),
    ast.BitAnd: (operator.and_, "and", ""),
    ast.BitOr: (operator.or_, "or", ""),
    ast.BitXor: (operator.xor, "xor", ""),
    ast.Lt: (operator.lt, "icmp slt", "fcmp olt"),
    ast.LtE: (operator.le, "icmp sle", "fcmp ole"),
    ast.Gt: (operator.gt, "icmp sgt", "fcmp ogt"),
    ast.GtE: (operator.ge, "icmp sge", "fcmp oge"),
    ast.Eq: (operator.eq, "icmp eq", "fcmp oeq"),
    ast.NotEq: (operator.ne, "icmp ne", "fcmp une"),
}
_BITWISE = (ast.BitAnd, ast.BitOr, ast.BitXor)
_FUSED = (ast.Add, ast.Sub, ast.Mult)  # on lanes, as in generated functions


class Instructions:
    def __init__(self, symbol: str) -> None:
        self.symbol, self._numbers = symbol, itertools.count()
        self.blocks: list[Block] = []
        self.start = self.block = self.new_block()  # the first holds the variables
        self.globals: dict[str, str] = {}  # the text of what must stand beside the function, by its name

    def new_block(self) -> Block:
        self.blocks.append([f"b{len(self.blocks)}"])
        return self.blocks[-1]

    def emit(self, kind: Kind, instruction: str) -> Value:
        register = f"%v{next(self._numbers)}"
        self.block.append(instruction if kind is NOTHING else f"{register} = {instruction}")
        return Value(kind, register)

    def allocate(self, kind: Kind, count: int = 1) -> str:
        """Return the address of room on the stack."""
        address = f"%v{next(self._numbers)}"
        self.start.insert(1, f"{address} = alloca {kind.llvm}, i64 {count}")
        return address

    def jump(self, target: Block) -> None:
        self.block.append(f"br label %{target[0]}")

    def branch(self, condition: Value, yes: Block, no: Block) -> None:
        self.block.append(f"br {self.truth(condition)}, label %{yes[0]}, label %{no[0]}")

    def merge(self, ends: list[tuple[Block, Value]]) -> Value:
        """Lead open blocks into a new one, and return the value of whichever came."""
        kind, after, sources = widest(*(value.kind for _, value in ends)), self.new_block(), []
        for self.block, value in ends:
            sources.append(f"[{self.convert(value, kind).text}, %{self.block[0]}]")
            self.jump(after)
        self.block = after
        return self.emit(kind, f"phi {kind.llvm} {', '.join(sources)}")

    def convert(self, value: Value, kind: Kind) -> Value:
        if value.kind is kind:
            return value
        if widest(value.kind, kind) is not kind:
            raise TypeError(f"{value.kind.name} cannot stand for {kind.name}")
        if kind is not LANES:
            if value.known is not None:
                return constant((int if kind is INT else float)(value.known))
            instruction = "zext" if kind is INT else "uitofp" if value.kind is BOOL else "sitofp"
            return self.emit(kind, f"{instruction} {value} to {kind.llvm}")
        number = self.convert(value, FLOAT)
        if number.known is not None:
            return Value(LANES, f"splat ({number})")
        first = self.emit(LANES, f"insertelement {LANES.llvm} poison, {number}, i64 0")
        return self.emit(LANES, f"shufflevector {first}, {LANES.llvm} poison, <{WIDTH} x i32> zeroinitializer")

    def truth(self, value: Value) -> Value:
        if value.kind not in WIDENING[:-1]:
            raise TypeError(f"{value.kind.name} is neither true nor false")
        return value if value.kind is BOOL else self.apply(ast.NotEq, value, constant(0))

    def select(self, condition: Value, a: Value, b: Value) -> Value:
        kind = widest(a.kind, b.kind)
        return self.emit(kind, f"select {condition}, {self.convert(a, kind)}, {self.convert(b, kind)}")

    def apply(self, symbol: type[ast.AST], a: Value, b: Value) -> Value:
        """Return the result of a binary operator or a comparison."""
        fold, on_integers, on_floats = _OPERATORS[symbol]
        if a.known is not None and b.known is not None:
            return constant(fold(a.known, b.known))
        if symbol is ast.Pow and b.known == 2:
            return self.apply(ast.Mult, a, self.convert(a, widest(a.kind, b.kind)))
        kind = widest(a.kind, b.kind, *() if symbol in _BITWISE else (FLOAT if symbol is ast.Div else INT,))
        instruction = on_floats if kind in (FLOAT, LANES) else on_integers
        if not instruction or kind not in (*WIDENING, MASK):
            raise TypeError(f"{symbol.__name__} is not defined for {a.kind.name} and {b.kind.name}")
        a, b = self.convert(a, kind), self.convert(b, kind)
        if issubclass(symbol, ast.cmpop):
            return self.emit(MASK if kind is LANES else BOOL, f"{instruction} {a}, {b.text}")
        result = self.emit(kind, f"{instruction}{' contract' * (kind is LANES and symbol in _FUSED)} {a}, {b.text}")
        if symbol not in (ast.FloorDiv, ast.Mod):
            return result
        # The machine rounds a quotient toward 0, and Python rounds it down.
        rest = self.emit(INT, f"srem {a}, {b.text}")
        signs_differ = self.apply(ast.Lt, self.apply(ast.BitXor, rest, b), constant(0))
        lowered = self.apply(ast.Add, result, b if symbol is ast.Mod else constant(-1))
        return self.select(self.apply(ast.BitAnd, self.truth(rest), signs_differ), lowered, result)

    def negate(self, value: Value) -> Value:
        if value.known is not None:
            return constant(-value.known)
        if value.kind in (FLOAT, LANES):
            return self.emit(value.kind, f"fneg {value}")
        return self.apply(ast.Sub, constant(0), value)

    def invert(self, value: Value) -> Value:
        ones = Value(MASK, "splat (i1 true)") if value.kind is MASK else constant(-1)
        return self.apply(ast.BitXor, value, ones)

    def magnitude(self, value: Value) -> Value:
        if value.kind not in (FLOAT, LANES):
            return self.select(self.apply(ast.Lt, value, constant(0)), self.negate(value), value)
        return self.call(f"llvm.fabs.{'f64' if value.kind is FLOAT else f'v{WIDTH}f64'}", value.kind, value)

    def call(self, symbol: str, result: Kind, *arguments: Value) -> Value:
        """Call a function by name. Where its module does not define it, the declaration stands."""
        kinds = ", ".join(argument.kind.llvm for argument in arguments)
        self.globals[symbol] = f"declare {result.llvm} @{symbol}({kinds}) nonlazybind nounwind"
        return self.emit(result, f"call {result.llvm} @{symbol}({', '.join(map(str, arguments))})")

    def body(self) -> str:
        return "\n".join(f"{label}:\n  " + "\n  ".join(lines) for label, *lines in self.blocks)
