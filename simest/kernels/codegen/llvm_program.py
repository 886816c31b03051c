"""Generated functions: their shared frame, the hoisting of what changes rarely, and their LLVM text.

A variable is labelled (region, index): lane vector `index` of the run that the function receives as `region`.
Every function's first run is the frame.
"""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum

from llvmlite import ir

from simest.kernels.machine import Machine
from simest.kernels.simd.memory import CHECKED, Routine, Run, name_of, regions_of
from simest.kernels.simd.vector_arithmetic import ARITHMETIC, FLOATS, TRUTHS, floats
from simest.model.graph import Expr, ordered, variable

_COMPARISONS = {"less": "<", "at_most": "<=", "equal": "=="}
_TRANSPARENT = ("mark", "surrogate")
# LLVM's time grows faster than a function's length, so one of more than so many steps is compiled in pieces.
LONGEST_FUNCTION, PIECE = 5000, 1500
type Action = tuple[Expr, Expr | None]  # a value to compute, or to store in a place
type Runs = Mapping[str, ir.Value]


class Pace(IntEnum):
    """How often a value changes."""

    NEVER = 0
    SUBJECT = 1  # with the parameters, the class or the subject
    MODE = 2  # with the etas
    ROW = 3  # with a row's covariates
    ALWAYS = 4


@dataclass
class Function:
    regions: tuple[str, ...]  # the runs after the frame
    outputs: dict[Expr, Expr]  # what to store in each variable; every input is read as it was on entry
    hoist: Pace  # values that change no more often than this are read from the frame


def symbol(routine: Routine, owner: str = "") -> str:
    """Return a function's name, where `owner` is the path from the machine to the structure that holds it."""
    return f"{owner}.{name_of(routine)}".lstrip(".")


class Program:
    """The functions of one kernel. `machine` gathers the numbers that go with them."""

    def __init__(self) -> None:
        self.functions: dict[str, Function] = {}
        self.machine = Machine()
        self.sections: dict[str, tuple[int, int]] = {}
        self.size = 0
        self._paces: dict[Expr, Pace] = {}
        self._slots: dict[Expr, Expr] = {}

    def section(self, field: Run, size: int = 1, pace: Pace = Pace.ALWAYS) -> list[Expr]:
        """Reserve the part of the frame to which a field of the machine points."""
        self.sections[name_of(field)] = self.size, self.size + size
        return [self.slot(pace) for _ in range(size)]

    def slot(self, pace: Pace = Pace.ALWAYS) -> Expr:
        result = variable("frame", self.size)
        self._paces[result] = pace
        self.size += 1
        return result

    def pace(self, expression: Expr) -> Pace:
        if expression in self._paces:
            return self._paces[expression]
        for current in ordered([expression], self._paces):
            if current.op == "var":
                self._paces[current] = {"first": Pace.SUBJECT, "row": Pace.ROW}.get(current.label[0], Pace.ALWAYS)
            else:
                self._paces[current] = max((self._paces[arg] for arg in _operands(current)), default=Pace.NEVER)
        return self._paces[expression]

    def define(self, routine: Routine, outputs: Mapping[Expr, Expr], hoist: Pace = Pace.MODE, owner: str = "") -> None:
        self.functions[symbol(routine, owner)] = Function(regions_of(routine), dict(outputs), hoist)

    def hoist(self, stage: str, pace: Pace, users: Iterable[str]) -> None:
        """Have the function `stage` store every value of this pace that `users` read from the frame."""
        for user in users:
            for needed in self._steps(self.functions[user]):
                if self._is_hoisted(needed, self.functions[user]) and self.pace(needed) == pace:
                    if needed not in self._slots:
                        self._slots[needed] = self.slot()
                    self.functions[stage].outputs[self._slots[needed]] = needed

    def inputs(self, name: str, region: str) -> list[int]:
        """Return where in `region` a function reads."""
        return sorted(n.label[1] for n in self._steps(self.functions[name]) if n.op == "var" and n.label[0] == region)

    def text(self) -> str:
        module = ir.Module()
        for name, function in self.functions.items():
            self._emit(module, name, function)
        return str(module)

    def _is_hoisted(self, current: Expr, function: Function) -> bool:
        free = current.op in ("neg", *_TRANSPARENT) or (current.op == "var" and current.label[0] == "frame")
        return not free and Pace.NEVER < self.pace(current) <= function.hoist

    def _steps(self, function: Function, roots: Iterable[Expr] | None = None, done: Iterable[Expr] = ()) -> list[Expr]:
        """Return what the function loads or computes for `roots`, operands first."""
        steps, seen = [], set()
        stack = [(root, False) for root in (function.outputs.values() if roots is None else roots)]
        while stack:
            current, ready = stack.pop()
            if ready:
                steps.append(current)
            elif current not in seen and current not in done:
                seen.add(current)
                stack.append((current, True))
                if not self._is_hoisted(current, function):
                    stack.extend((operand, False) for operand in _operands(current))
        return steps

    def _emit(self, module: ir.Module, name: str, function: Function) -> None:
        regions = ("frame", *function.regions)
        pointers = [FLOATS.as_pointer()] * len(regions)
        kind = ir.FunctionType(ir.IntType(1), pointers * 2) if CHECKED else ir.FunctionType(ir.VoidType(), pointers)
        emitted = ir.Function(module, kind, name)
        emitted.attributes.add("nounwind")
        builder, runs = ir.IRBuilder(emitted.append_basic_block()), dict(zip(regions, emitted.args, strict=False))
        actions, lengths = self._actions(function), dict[str, int]()
        if len(actions) > LONGEST_FUNCTION:
            self._emit_pieces(builder, runs, function, actions, lengths)
        else:
            self._emit_actions(builder, runs, function, actions, {}, lengths)
        if not CHECKED:
            builder.ret_void()
            return
        builder.ret(ir.IntType(1)(0))
        # See `pointers.Access.call_address`. The lengths are known only now, so the check is put in front.
        body, is_short = emitted.blocks[0], ir.IntType(1)(0)
        builder.position_at_end(emitted.insert_basic_block(0))
        for region, end in zip(regions, emitted.args[len(regions) :], strict=True):
            if region in lengths:
                needed = builder.gep(runs[region], [ir.IntType(64)(lengths[region])])
                is_short = builder.or_(is_short, builder.icmp_unsigned(">", needed, end))
        with builder.if_then(is_short):
            builder.ret(is_short)
        builder.branch(body)

    def _actions(self, function: Function) -> list[Action]:
        actions, done, read = list[Action](), set[Expr](), set(self._steps(function))
        for place, expression in function.outputs.items():
            steps = self._steps(function, [place, expression] if place in read else [expression], done)
            done.update(steps)
            actions += [(step, None) for step in steps] + [(expression, place)] * (expression is not place)
        return actions

    def _emit_pieces(
        self, builder: ir.IRBuilder, runs: Runs, function: Function, actions: list[Action], lengths: dict[str, int]
    ) -> None:
        """Emit calls of short functions, which hand values on through a run on the stack."""
        pieces = list(itertools.batched(actions, PIECE, strict=False))
        uses = [
            dict.fromkeys(
                used
                for step, place in piece
                for used in ((step,) if place else () if self._is_hoisted(step, function) else _operands(step))
            )
            for piece in pieces
        ]
        last = {used: number for number, own in enumerate(uses) for used in own}
        slots, free, size, emitted = dict[Expr, Expr](), list[Expr](), 0, []
        for number, piece in enumerate(pieces):
            kind = ir.FunctionType(ir.VoidType(), [FLOATS.as_pointer()] * (len(runs) + 1))
            emitted.append(part := ir.Function(builder.module, kind, f"{builder.function.name}.{number}"))
            part.linkage = "internal"
            part.attributes.add("nounwind")
            own, handed = ir.IRBuilder(part.append_basic_block()), {x: slots[x] for x in uses[number] if x in slots}
            work: list[Action] = []
            for step, place in piece:
                work.append((step, place))
                if place is None and last.get(step, 0) > number and step.op != "const":
                    slots[step] = free.pop() if free else variable("handed", (size := size + 1) - 1)
                    work.append((step, slots[step]))
            self._emit_actions(
                own, dict(zip((*runs, "handed"), part.args, strict=True)), function, work, handed, lengths
            )
            own.ret_void()
            free += [slot for used, slot in handed.items() if last[used] == number]
        memory = builder.alloca(FLOATS, max(size, 1))
        for part in emitted:
            builder.call(part, [*runs.values(), memory])

    def _emit_actions(
        self,
        builder: ir.IRBuilder,
        runs: Runs,
        function: Function,
        actions: list[Action],
        handed: Mapping[Expr, Expr],
        lengths: dict[str, int],
    ) -> None:
        """`handed` says where earlier pieces left their values. `lengths` gathers how much of each run is used."""
        values: dict[Expr, ir.Value] = {}

        def address(place: Expr) -> ir.Value:
            region, index = place.label
            lengths[region] = max(lengths.get(region, 0), index + 1)
            return builder.gep(runs[region], [ir.IntType(64)(index)], inbounds=True)

        def known(current: Expr) -> ir.Value:
            if current not in values:
                values[current] = builder.load(address(handed[current])) if current in handed else compute(current)
            return values[current]

        def number(current: Expr) -> ir.Value:
            value = known(current)
            return builder.select(value, floats(1), floats(0)) if value.type == TRUTHS else value

        def compute(current: Expr) -> ir.Value:
            if self._is_hoisted(current, function):
                return builder.load(address(self._slots[current]))
            if current.op == "var":
                return builder.load(address(current))
            if current.op == "const":
                return floats(current.label)
            if current.op in _TRANSPARENT:
                return known(current.args[0])
            if current.op == "select":
                condition = known(current.args[0])
                if condition.type != TRUTHS:
                    condition = builder.fcmp_unordered("!=", condition, floats(0))
                return builder.select(condition, *map(number, current.args[1:]))
            if current.op in _COMPARISONS:
                return builder.fcmp_ordered(_COMPARISONS[current.op], *map(number, current.args))
            return ARITHMETIC[current.op](builder, *map(number, current.args))

        for step, place in actions:
            if place is None:
                values[step] = compute(step)
            else:
                builder.store(number(step), address(place))


def _operands(current: Expr) -> tuple[Expr, ...]:
    return current.args[:1] if current.op == "surrogate" else current.args
