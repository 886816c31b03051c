"""Generated functions: their shared frame, and the hoisting of what changes rarely.

A variable is labelled (region, index): lane vector `index` of the run that the function receives as `region`.
Every function's first run is the frame.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum

from simest.kernels.codegen.llvm_text import TRANSPARENT, Action, Modules, Places, operands
from simest.kernels.machine import Machine
from simest.kernels.simd.memory import Routine, Run, name_of, regions_of
from simest.model.graph import Expr, ordered, variable

_FREE = ("neg", "run", *TRANSPARENT)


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
    reads: tuple[list[Expr], list[Expr]] | None = None  # see `Program._reads`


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
                self._paces[current] = max(map(self._paces.__getitem__, operands(current)), default=Pace.NEVER)
        return self._paces[expression]

    def define(self, routine: Routine, outputs: Mapping[Expr, Expr], hoist: Pace = Pace.MODE, owner: str = "") -> None:
        self.functions[symbol(routine, owner)] = Function(regions_of(routine), dict(outputs), hoist)

    def hoist(self, stage: str, pace: Pace, users: Iterable[str]) -> None:
        """Have the function `stage` store every value of this pace that `users` read from the frame."""
        for user in users:
            for needed in self._reads(self.functions[user])[1]:
                if self.pace(needed) == pace:
                    if needed not in self._slots:
                        self._slots[needed] = self.slot()
                    self.functions[stage].outputs[self._slots[needed]] = needed
        self.functions[stage].reads = None

    def inputs(self, name: str, region: str) -> list[int]:
        """Return where in `region` a function reads."""
        steps = self._reads(self.functions[name])[0]
        return sorted(n.label[1] for n in steps if n.op == "var" and n.label[0] == region)

    def texts(self) -> list[str]:
        """Return the LLVM modules. The frame grows by the working memory that they need."""
        modules, scratch = Modules(), self.size
        for name, function in self.functions.items():
            steps, hoisted = self._reads(function)
            loaded = {step: step for step in steps if step.op == "var"} | {x: self._slots[x] for x in hoisted}
            starts, entries, end = _lay_out([step for step in steps if step.op == "run"], scratch)
            actions, self.size = _actions(function.outputs, loaded, entries), max(self.size, end)
            modules.add(name, ("frame", *function.regions), actions, loaded | starts)
        return modules.texts()

    def _reads(self, function: Function) -> tuple[list[Expr], list[Expr]]:
        """Return what the function loads or computes, and which of that it takes from the frame."""
        if function.reads is None:
            steps, hoisted = list(dict.fromkeys(function.outputs.values())), []
            seen = set(steps)
            for current in steps:
                free = current.op in _FREE or (current.op == "var" and current.label[0] == "frame")
                if not free and Pace.NEVER < self.pace(current) <= function.hoist:
                    hoisted.append(current)
                    continue
                for operand in operands(current):
                    if operand not in seen:
                        seen.add(operand)
                        steps.append(operand)
            function.reads = steps, hoisted
        return function.reads


def _lay_out(runs: list[Expr], end: int) -> tuple[dict[Expr, Expr], dict[Expr, list[Expr]], int]:
    """Find room in the frame for the vectors of `symbolic_matrices.long_dot`, from `end` on.

    Return where each run starts, the places of its last entry, and the new end. A run shares a longer one's room.
    """
    starts, entries = dict[Expr, Expr](), defaultdict[Expr, list[Expr]](list)
    extended = {run.args[1] for run in runs if len(run.args) == 2}
    for run in (run for run in runs if run not in extended):
        chain, start = [run], variable("frame", end)
        while len(chain[-1].args) == 2:
            chain.append(chain[-1].args[1])
        for part in reversed(chain):
            starts[part] = start
            entries[part].append(variable("frame", end))
            end += 1
    return starts, entries, end


def _actions(outputs: Mapping[Expr, Expr], loaded: Places, entries: Mapping[Expr, list[Expr]]) -> list[Action]:
    """Return the steps for each output in turn, operands first. A place that is read is so before it is written."""
    actions, done = list[Action](), set[Expr]()
    for place, expression in outputs.items():
        stack = [(root, False) for root in ([place, expression] if place in loaded else [expression])]
        while stack:
            current, ready = stack.pop()
            if ready and current.op == "run":
                actions += [(current.args[0], entry) for entry in entries[current]]
            elif ready:
                actions.append((current, None))
            elif current not in done:
                done.add(current)
                stack.append((current, True))
                if current not in loaded:
                    stack += [(operand, False) for operand in operands(current) if operand not in done]
        actions += [(expression, place)] * (expression is not place)
    return actions
