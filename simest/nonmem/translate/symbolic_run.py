"""Abbreviated code run on symbols, so that each variable ends up as one expression graph.

Besides the model's own variables the graphs hold ("before", name), a variable's value on the previous row;
("previous", name), the same where the model itself keeps it;
("unset", name), what it has where no branch of an IF assigns it; ("SIGMA" | "OMEGA", i, j); ("refused", message),
which is an error only if the likelihood turns out to depend on it; and ("overrun", message), which is one only if it
does so on some row of the data.
"""

import ast
import copy
import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import reduce

from simest.errors import ModelError
from simest.model import Formula
from simest.model.endpoints import DV
from simest.model.graph import (
    NAN,
    ONE,
    ZERO,
    Expr,
    absolute,
    apply,
    choose,
    exp,
    larger,
    less,
    log,
    ordered,
    select,
    smaller,
    sqrt,
    substitute,
    variable,
    variables,
)
from simest.nonmem.records.abbreviated_code import Assignment, Choice, Command, Loop, Statement, targets, walk
from simest.nonmem.records.control_stream import Line

MAX_STEPS, MAX_TURNS = 20_000, 50
RANDOM = ("eta", "epsilon", "state", "previous")
_SMALL = 2.8e-103  # what NONMEM's protected functions put in place of zero


def _truncate(x: Expr) -> Expr:
    return select(less(x, 0), -apply("floor", -x), apply("floor", x))


def _arctangent(x: Expr) -> Expr:
    """Each step adds the tangent of the error, and so cubes it: from 0.072 to under 1e-30."""
    angle = math.pi / 2 * x / (1 + absolute(x))
    for _ in range(3):
        sine, cosine = apply("sin", angle), apply("cos", angle)
        angle += (x * cosine - sine) / (cosine + x * sine)
    return angle


def _arcsine(x: Expr) -> Expr:
    return 2 * _arctangent(x / (1 + sqrt(1 - x * x)))


_FUNCTIONS: dict[str, Callable[..., Expr]] = {
    "EXP": exp,
    "LOG": log,
    "LOG10": lambda x: log(x) / math.log(10),
    "SQRT": sqrt,
    "ABS": absolute,
    "INT": _truncate,
    "MOD": lambda x, y: x - y * _truncate(x / y),
    "MIN": lambda *values: reduce(smaller, values),
    "MAX": lambda *values: reduce(larger, values),
    "COS": lambda x: apply("cos", x),
    "SIN": lambda x: apply("sin", x),
    "TAN": lambda x: apply("sin", x) / apply("cos", x),
    "ATAN": _arctangent,
    "ASIN": _arcsine,
    "ACOS": lambda x: math.pi / 2 - _arcsine(x),
    "TANH": lambda x: 1 - 2 / (exp(2 * x) + 1),
    "GAMLN": lambda x: apply("lgamma", x),
    "PHI": lambda x: exp(apply("log_normal_cdf", x)),
    "PEXP": lambda x: exp(smaller(x, 100)),
    "PLOG": lambda x: log(larger(x, _SMALL)),
    "PLOG10": lambda x: log(larger(x, _SMALL)) / math.log(10),
    "PSQRT": lambda x: sqrt(larger(x, 0)),
    "PNP": lambda x: larger(x, _SMALL),
    "PZR": lambda x: select(less(absolute(x), _SMALL), _SMALL, x),
    "PDZ": lambda x: 1 / select(less(absolute(x), _SMALL), _SMALL, x),
}


def kinds(*roots: Expr) -> set[str]:
    """Return the kinds of variable that the expressions use."""
    return {used.label[0] for used in variables(roots)}


def refused(line: Line, message: str) -> Expr:
    return variable("refused", str(line.refusal(message)))


@dataclass
class Program:
    """What each name stands for so far. Subscripted names are spelled as in the code: 'THETA(1)', 'DADT(2)'."""

    given: dict[str, Expr]  # data items, parameters and reserved variables
    assigned: set[str]  # every name that some statement assigns
    declared: Mapping[str, bool]  # whether each variable of $ABBREVIATED DECLARE is an integer
    values: dict[str, Expr] = field(default_factory=dict)
    lines: dict[str, Line] = field(default_factory=dict)  # where each was last assigned
    random: set[str] = field(default_factory=set)
    recursive: set[str] = field(default_factory=set)  # names that can build on their own earlier value
    between_rows: set[str] = field(default_factory=set)  # names that are not assigned just once for each row
    commands: list[Command] = field(default_factory=list)  # those that can be reached
    exits: Expr = ZERO  # holds where an EXIT statement is reached
    used: set[str] = field(default_factory=set)  # names that were read
    turns: int = 0  # how far a loop is written out if the data decide its count: the most doses that a subject has
    _is_random: dict[Expr, bool] = field(default_factory=dict)
    _steps: int = 0

    def get(self, name: str) -> Expr | None:
        return self.values.get(name) or self.given.get(name)

    def rewrite(self, replacements: Mapping[Expr, Expr]) -> None:
        self.exits, *rest = substitute([self.exits, *self.values.values()], replacements)
        self.values = dict(zip(self.values, rest, strict=True))

    def run(self, statements: Iterable[Statement], reached: Expr = ONE) -> None:
        for statement in statements:
            self._steps += 1
            if self._steps > MAX_STEPS:
                raise statement.line.refusal(f"the loops run over {MAX_STEPS:,} statements. Check that they end.")
            match statement:
                case Assignment():
                    self._assign(statement)
                case Choice():
                    self._choose(statement, reached)
                case Loop():
                    self._repeat(statement, reached)
                case Command(line, text) if text.startswith("EXIT") and not text.startswith("EXIT0"):
                    self.exits, self.lines["EXIT"] = select(reached, 1, self.exits), line
                case Command():
                    self.commands.append(statement)

    def _assign(self, statement: Assignment) -> None:
        name, line, value = statement.target, statement.line, self._evaluate(statement.value, statement.line)
        if self.declared.get(name.partition("(")[0]):
            value = _truncate(value)
        if indices := [self._evaluate(subscript, line) for subscript in statement.subscripts]:
            if not all(index.op == "const" for index in indices):
                self._assign_somewhere(statement, indices)
                return
            name = _element(name, indices)
        earlier, self.values[name], self.lines[name] = self.values.get(name, ZERO), value, line
        for new in ordered([value], self._is_random):
            own = new.op == "var" and new.label[0] in RANDOM
            self._is_random[new] = own or any(self._is_random[arg] for arg in new.args)
        if self._is_random[value] and name not in self.random:
            # One that was read, or set for a new subject, before it became random keeps its value like any other.
            if name in self.used or self.given["NEWIND"] in variables([earlier]):
                self.recursive.add(name)
            self.random.add(name)
        if any(isinstance(part, ast.Name) and part.id == name for part in ast.walk(statement.value)):
            self.recursive.add(name)

    def _assign_somewhere(self, statement: Assignment, indices: list[Expr]) -> None:
        """Set the element of a declared array that the data pick, among as many as a loop over the doses can read."""
        name, line = statement.target, statement.line
        if not (self.turns and name in self.declared and len(indices) == 1 and _follows_design(indices[0])):
            self._spoil({name}, line, f"setting {name}(...) at a subscript that varies is not supported.")
            return
        for k in range(1, self.turns + 2):
            test = ast.Compare(statement.subscripts[0], [ast.Eq()], [ast.Constant(k)])
            self._choose(Choice(line, [(test, [Assignment(line, f"{name}({k})", statement.value)])]), ONE)

    def _repeat(self, loop: Loop, reached: Expr) -> None:
        """Write out a loop with a fixed count, or over the doses. Any other matters only if what it sets is used."""
        while (test := self._evaluate(loop.test, loop.line)).op == "const":
            if test is ZERO:
                return
            self.run(loop.body or [Command(loop.line, "CONTINUE")], reached)
        cause = f"DO WHILE is supported only with a fixed count, or a turn for each of up to {MAX_TURNS} dose rows."
        unsupported = refused(loop.line, f"{cause} Write the model without it.")
        is_plain = all(isinstance(own, Assignment | Choice) for own in walk(loop.body))
        if not (self.turns and is_plain and _follows_design(test)):
            self.run(loop.body, select(unsupported, reached, 0))
            self._spoil(targets(loop.body), loop.line, cause)
            for fault in (used for used in variables([test]) if used.label[0] == "refused"):  # it is the first cause
                self.rewrite({unsupported: fault})
        elif loop.turn < self.turns:
            rest = copy.replace(loop, turn=loop.turn + 1)
            self._choose(Choice(loop.line, [(loop.test, [*loop.body, rest])]), reached)
        else:
            overrun, changed = variable("overrun", unsupported.label[1]), targets(loop.body)
            for name, value in self.values.items():
                if name in changed or name.partition("(")[0] in changed:
                    self.values[name] = select(test, overrun, value)

    def _spoil(self, names: set[str], line: Line, cause: str) -> None:
        """Make it an error to use these variables, or any element of these arrays."""
        message = f"{cause} Write the model without it."
        if names & {"DADT", "A_0", "MTIME"}:  # where an element that is not set has a meaning too
            raise line.refusal(message)
        for name in sorted(names | {own for own in self.values if own.partition("(")[0] in names}):
            self.values[name], self.lines[name] = refused(line, message), line

    def _choose(self, choice: Choice, reached: Expr) -> None:
        before, outcomes = self.values, []
        for test, body in choice.branches:
            self.values = dict(before)
            condition = ONE if test is None else self._evaluate(test, choice.line)
            if condition is not ZERO:
                self.run(body, select(condition, reached, 0))
                outcomes.append((condition, self.values))
                if condition.op == "const":
                    break
                reached = select(condition, 0, reached)
        self.values = dict(before)
        for name in {name: None for _, after in outcomes for name in after if after[name] is not before.get(name)}:
            value = old = before.get(name) or self.given.get(name) or variable("unset", name)
            for condition, after in reversed(outcomes):
                value = select(condition, after.get(name, old), value)
            self.values[name] = value

    def _evaluate(self, tree: ast.expr, line: Line) -> Expr:
        parts: dict[str, Expr] = {}
        outer = self

        class Calls(ast.NodeTransformer):
            def visit_Call(self, call: ast.Call) -> ast.Name:
                parts[name := f"call{len(parts)}"] = outer._call(call, line)
                return ast.Name(name)

            def visit_BinOp(self, part: ast.BinOp) -> ast.AST:
                if isinstance(part.op, ast.Div) and outer._is_integer(part.left) and outer._is_integer(part.right):
                    raise line.refusal("the division of two integer variables is not supported. Use INT(1.0*I/J).")
                return self.generic_visit(part)

        try:
            text = ast.unparse(Calls().visit(copy.deepcopy(tree)))
        except RecursionError:
            raise line.refusal("the expression is nested too deeply. Split it into named parts.") from None
        return Formula(text, f"{line}: the expression").bind(lambda name: parts.get(name) or self._read(name, line))

    def _is_integer(self, tree: ast.expr) -> bool:
        if isinstance(tree, ast.BinOp):
            return self._is_integer(tree.left) and self._is_integer(tree.right)
        return isinstance(tree, ast.Name) and self.declared.get(tree.id, False)

    def _read(self, name: str, line: Line) -> Expr:
        self.used.add(name)
        if (value := self.get(name)) is not None:
            return value
        if name in self.assigned:
            return variable("before", name)
        return refused(
            line, f"{name} has no value here: it is not defined, is dropped, or is not supported. Define it."
        )

    def _call(self, call: ast.Call, line: Line) -> Expr:
        if not isinstance(call.func, ast.Name) or call.keywords:
            raise line.refusal(f"'{ast.unparse(call):.60}' lacks an operator. Correct it.")
        name = call.func.id
        plain = name if name in _FUNCTIONS else re.sub(r"^D|^A(?=LOG|M[AIO]|INT)|1$", "", name)  # DEXP, ALOG, DMAX1
        function = _FUNCTIONS.get(plain)
        plain_subscript = len(call.args) == 1 and ast.unparse(call.args[0]) not in self.declared
        if function is None and plain_subscript and (labelled := self.get(ast.unparse(call))):
            return labelled
        args = [self._evaluate(arg, line) for arg in call.args]
        if function is not None:
            if len(args) < 2 if plain in ("MIN", "MAX") else len(args) != 1 + (plain == "MOD"):
                raise line.refusal(f"{name} is given {len(args)} arguments. Correct the call.")
            return function(*args)
        args *= 2 if name in ("OMEGA", "SIGMA") and len(args) == 1 else 1
        if all(arg.op == "const" and arg.label % 1 == 0 for arg in args):
            return self._read(_element(name, args), line)
        found = (re.fullmatch(rf"{name}\((\d+)\)", own) for own in (*self.given, *self.values))
        elements = {float(own[1]): self._read(own[0], line) for own in found if own}
        if len(args) > 1 or not elements:
            return refused(line, f"{name}(...) is not supported. Write the model without it.")
        return choose(apply("floor", args[0]), elements, NAN)


def _follows_design(root: Expr) -> bool:
    return kinds(root) <= {"column", "before", "unset"} and DV not in variables([root])


def _element(array: str, indices: list[Expr]) -> str:
    return f"{array}({','.join(f'{_truncate(index).label:g}' for index in indices)})"


def raise_refusals(roots: Iterable[Expr]) -> None:
    for used in variables(roots):
        if used.label[0] == "refused":
            raise ModelError(used.label[1])


def prune(tree: Expr, keep: Callable[[Expr], bool]) -> Expr | None:
    """Return a tree of IF branches with only the outcomes that `keep` accepts, or None if there are none."""
    return map_outcomes(tree, lambda outcome: outcome if keep(outcome) else None)


def map_outcomes(tree: Expr, change: Callable[[Expr], Expr | None]) -> Expr | None:
    """Return a tree of IF branches with each outcome changed. Where one becomes None, the other branch stands in."""
    wanted, done = {tree}, dict[Expr, Expr | None]()
    nodes = ordered([tree])
    for current in reversed(nodes):
        if current in wanted and current.op == "select":
            wanted.update(current.args[1:])
    for current in filter(wanted.__contains__, nodes):
        if current.op == "select":
            yes, no = done[current.args[1]], done[current.args[2]]
            done[current] = select(current.args[0], yes, no) if yes and no else yes or no
        else:
            done[current] = change(current)
    return done[tree]
