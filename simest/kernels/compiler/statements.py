"""The statements of a compiled function, and its whole definition."""

import ast
from collections.abc import Callable

from simest.kernels.compiler.expressions import Expressions, Function
from simest.kernels.compiler.instructions import Block
from simest.kernels.compiler.kinds import INT, NOTHING, ROUTINE, Kind, Value, constant, kinds_in, widest
from simest.kernels.compiler.pointers import Place
from simest.kernels.simd.lanes import IS_INLINED


class _Widened(Exception):
    """A variable has been given a wider value than it was taken to hold, so the translation must begin again."""


def translate(function: Function, node: ast.FunctionDef) -> Definition:
    kinds: dict[str, Kind] = {}
    while True:
        try:
            return Definition(function, node, kinds)
        except _Widened:
            continue


class Definition(Expressions):
    def __init__(self, function: Function, node: ast.FunctionDef, kinds: dict[str, Kind]) -> None:
        """`kinds` has what is known of the variables, and gathers more."""
        super().__init__(function)
        self._kinds, self._loops = kinds, list[tuple[Block, Block]]()
        *arguments, (_, self._result) = kinds_in(function).items()
        self.block = first = self.new_block()
        for name, kind in arguments:
            self._assign(ast.Name(name), Value(kind, f"%.{name}"))
        self._run(node.body)
        self.emit(NOTHING, "ret void" if self._result is NOTHING else "unreachable")
        self.block = self.start
        self.jump(first)

        listed = ", ".join(f"{kind.llvm} %.{name}" for name, kind in arguments)
        attributes = "alwaysinline nounwind" if IS_INLINED[function] else "nounwind"
        self.text = f"{self._result.llvm} @{self.symbol}({listed}) {attributes} {{\n{self.body()}\n}}"

    def _run(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            try:
                self._statement(statement)
            except TypeError as error:
                place = (self.function.__code__.co_filename, statement.lineno, statement.col_offset + 1, None)
                raise SyntaxError(str(error), place) from None

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(ast.Constant()) | ast.Pass():
                pass
            case ast.Expr(expression):
                self.value(expression)
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(sources)):
                for target, value in zip(targets, [self.value(source) for source in sources], strict=True):
                    self._assign(target, value)
            case ast.Assign([ast.Tuple()] as targets, ast.IfExp(condition, one, other)):
                if_so, if_not = (ast.copy_location(ast.Assign(list(targets), own), node) for own in (one, other))
                self._statement(ast.If(condition, [if_so], [if_not]))
            case ast.Assign(targets, source):
                value = self.value(source)
                for target in targets:
                    self._assign(target, value)
            case ast.AnnAssign(target, _, ast.expr() as source):
                self._assign(target, self.value(source))
            case ast.AugAssign(ast.Name() as target, symbol, source):
                self._assign(target, self.combine(symbol, self.value(target), self.value(source)))
            case ast.AugAssign(target, symbol, source):
                place = self.place(target)
                self.store(place, self.combine(symbol, self.load(place), self.value(source)))
            case ast.If(condition, first, second):
                yes, no, after = self.new_block(), self.new_block(), self.new_block()
                self.branch(self.value(condition), yes, no)
                for self.block, statements in ((yes, first), (no, second)):
                    self._run(statements)
                    self.jump(after)
                self.block = after
            case ast.While(condition, body, []):
                self._loop(lambda: self.value(condition), lambda: self._run(body))
            case ast.For(target, ast.Call(callee, limits, []), body, []) if self.named(callee) is range:
                self._count([self.convert(self.value(limit), INT) for limit in limits], target, body, lambda k: k)
            case ast.For(target, ast.Tuple(items), body, []):
                self._count([constant(len(items))], target, body, self._stack([self.value(item) for item in items]))
            case ast.Break() | ast.Continue():
                self.jump(self._loops[-1][isinstance(node, ast.Break)])
                self.block = self.new_block()
            case ast.Return(result):
                self.emit(NOTHING, f"ret {self.convert(self.value(result), self._result)}" if result else "ret void")
                self.block = self.new_block()
            case _:
                raise TypeError("this statement cannot be compiled")

    def _assign(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            kind = self._kinds[target.id] = widest(self._kinds.get(target.id, value.kind), value.kind)
            if target.id not in self.variables:
                self.variables[target.id] = place = Place(kind, self.allocate(kind))
                self.start.append(f"store {kind.llvm} zeroinitializer, ptr {place.address}")
            elif self.variables[target.id].kind is not kind:
                raise _Widened
        self.store(self.place(target), value)

    def _loop(self, goes_on: Callable[[], Value], work: Callable[[], None]) -> None:
        test, inside, after = self.new_block(), self.new_block(), self.new_block()
        self.jump(test)
        self.block = test
        self.branch(goes_on(), inside, after)
        self.block = inside
        self._loops.append((test, after))
        work()
        self._loops.pop()
        self.jump(test)
        self.block = after

    def _count(
        self, limits: list[Value], target: ast.expr, body: list[ast.stmt], item: Callable[[Value], Value]
    ) -> None:
        """Run the body for the item at each number of a range."""
        start, stop, step = (constant(0), *limits, constant(1)) if len(limits) == 1 else (*limits, constant(1))[:3]
        if not step.known:
            raise TypeError("the step of a range must be a constant")
        counter = Place(INT, self.allocate(INT))

        def work() -> None:
            number = self.load(counter)
            self.store(counter, self.apply(ast.Add, number, step))
            self._assign(target, item(number))
            self._run(body)

        self.store(counter, start)
        self._loop(lambda: self.apply(ast.Lt if step.known > 0 else ast.Gt, self.load(counter), stop), work)

    def _stack(self, values: list[Value]) -> Callable[[Value], Value]:
        """Put values on the stack, and return the function that reads one by its number."""
        kind = widest(*(value.kind for value in values))
        first = self.allocate(kind, len(values))

        def place(number: Value) -> Place:
            return Place(kind, self.emit(ROUTINE, f"getelementptr {kind.llvm}, ptr {first}, {number}").text)

        for k, value in enumerate(values):
            self.store(place(constant(k)), value)
        return lambda number: self.load(place(number))
