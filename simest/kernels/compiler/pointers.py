"""Instructions that reach memory. In checked mode a pointer carries its array's ends, and each access is tested."""

from typing import NamedTuple

import numpy as np

from simest.kernels.compiler.instructions import Instructions
from simest.kernels.compiler.kinds import (
    BOOL,
    FLOAT,
    INT,
    NOTHING,
    NUMBERS,
    POINTER,
    ROUTINE,
    RUN,
    Kind,
    Value,
    constant,
    kinds_in,
)
from simest.kernels.simd.memory import CHECKED, FAULT_HANDLER

ADDRESS, START, END = range(3)

# An address for which `is_bad` holds is reported, and replaced by that of spare memory.
_GUARD = f"""
declare ptr @{FAULT_HANDLER}(ptr) cold nonlazybind nounwind
define internal ptr @guard(i1 %is_bad, ptr %address, ptr %name) nounwind {{
  br i1 %is_bad, label %bad, label %good
bad:
  %spare = call ptr @{FAULT_HANDLER}(ptr %name)
  ret ptr %spare
good:
  ret ptr %address
}}"""


class Place(NamedTuple):
    kind: Kind
    address: str
    family: str = ""  # places of different families never overlap, which lets LLVM keep their values in registers

    @property
    def tag(self) -> str:
        node = f'!{{!"{self.family}", !{{!"simest"}}}}'
        return f", !tbaa !{{{node}, {node}, i64 0}}" if self.family else ""


class Access(Instructions):
    def load(self, place: Place) -> Value:
        return self.emit(place.kind, f"load {place.kind.llvm}, ptr {place.address}{place.tag}")

    def store(self, place: Place, value: Value) -> None:
        self.emit(NOTHING, f"store {self.convert(value, place.kind)}, ptr {place.address}{place.tag}")

    def field(self, record: Value, name: str) -> Place:
        declared = record.kind.record
        if declared is None or name not in kinds_in(declared):
            raise TypeError(f"{record.kind.name} has no field {name}")
        address = self.emit(ROUTINE, f"getelementptr inbounds i8, {record}, i64 {getattr(declared, name).offset}")
        return Place(kinds_in(declared)[name], address.text, f"{record.kind.name}.{name}")

    def offset(self, pointer: Value, count: Value) -> Value:
        if pointer.kind.element is None:
            raise TypeError(f"{pointer.kind.name} is not a pointer")
        step = f"{pointer.kind.element.llvm}, {self._part(pointer, ADDRESS)}, {self.convert(count, INT)}"
        moved = self.emit(ROUTINE, f"getelementptr {step}")
        if CHECKED:
            return self.emit(pointer.kind, f"insertvalue {pointer}, {moved}, {ADDRESS}")
        return Value(pointer.kind, moved.text)

    def element(self, pointer: Value, index: Value) -> Place:
        moved = self.offset(pointer, index)
        address, kind = self._part(moved, ADDRESS), pointer.kind.element
        if CHECKED:
            above = self.emit(BOOL, f"icmp uge {address}, {self._part(moved, END).text}")
            address = self._guard(self.emit(BOOL, f"or {self._is_below(moved)}, {above.text}"), address)
        assert kind is not None
        return Place(kind, address.text, "integers" if kind is INT else "floats")

    def array(self, kind: Kind, address: str, count: Value) -> Value:
        """Return the pointer to `count` elements at an address."""
        if not CHECKED:
            return Value(kind, address)
        pointer = Value(kind, "poison")
        for part in (ADDRESS, START):
            pointer = self.emit(kind, f"insertvalue {pointer}, ptr {address}, {part}")
        return self.emit(kind, f"insertvalue {pointer}, {self._part(self.offset(pointer, count), ADDRESS)}, {END}")

    def numbers_at(self, address: Value, count: Value) -> Value:
        return self.array(NUMBERS, self.emit(ROUTINE, f"inttoptr {self.convert(address, INT)} to ptr").text, count)

    def table(self, name: str, numbers: np.ndarray) -> Value:
        """Return the pointer to a constant array."""
        kind = FLOAT if numbers.dtype.kind == "f" else INT
        entries = ", ".join(str(self.convert(constant(number), kind)) for number in numbers.ravel().tolist())
        self.globals[name] = f"@{name} = private constant [{numbers.size} x {kind.llvm}] [{entries}]"
        return self.array(Kind(name, POINTER, kind), f"@{name}", constant(numbers.size))

    def call_address(self, routine: Value, *arguments: Value) -> Value:
        """In checked mode, a generated function takes the runs' ends too, and says whether any run is too short."""
        target = self.convert(routine, ROUTINE).text
        if not (CHECKED and all(argument.kind is RUN for argument in arguments)):
            return self.emit(NOTHING, f"call void {target}({', '.join(map(str, arguments))}) nounwind")
        is_bad = self.emit(BOOL, f"icmp eq ptr {target}, null")
        for run in arguments:
            is_bad = self.emit(BOOL, f"or {is_bad}, {self._is_below(run).text}")
        parts = ", ".join(str(self._part(run, part)) for part in (ADDRESS, END) for run in arguments)
        refused, self_checked = self.new_block(), self.new_block()
        self.branch(is_bad, refused, self_checked)
        self.block = self_checked
        is_short = self.emit(BOOL, f"call i1 {target}({parts})")
        self._guard(self.merge([(refused, constant(True)), (self_checked, is_short)]), Value(ROUTINE, "null"))
        return Value(NOTHING, "")

    def _part(self, pointer: Value, part: int) -> Value:
        return self.emit(ROUTINE, f"extractvalue {pointer}, {part}") if CHECKED else Value(ROUTINE, pointer.text)

    def _is_below(self, pointer: Value) -> Value:
        return self.emit(BOOL, f"icmp ult {self._part(pointer, ADDRESS)}, {self._part(pointer, START).text}")

    def _guard(self, is_bad: Value, address: Value) -> Value:
        name = f"{self.symbol}.name"
        self.globals["guard"] = _GUARD
        self.globals[name] = f'@{name} = private constant [{len(self.symbol) + 1} x i8] c"{self.symbol}\\00"'
        return self.emit(ROUTINE, f"call ptr @guard({is_bad}, {address}, ptr @{name})")
