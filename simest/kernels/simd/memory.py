"""The memory that Python and compiled code share: runs of lanes, and structures that point to them."""

import ctypes
import math
import os
from collections.abc import Callable
from typing import Annotated, Any, Protocol, Self, cast, get_type_hints
from weakref import WeakValueDictionary

import llvmlite.binding as llvm
import numpy as np
from numpy.typing import NDArray

from simest.arrays import Floats

CPU_NAME, CPU_FEATURES = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
# Subjects per vector. Twice the width of 256-bit and 128-bit registers hides the latency of their arithmetic.
WIDTH = int(os.environ.get("SIMEST_LANES", 8 if "+avx2" in CPU_FEATURES else 4))
CHECKED = os.environ.get("SIMEST_CHECKED", "0") not in ("", "0")  # check every index, and fill unset memory with NaN

type Lanes = Annotated[Any, "one float per subject"]
type Mask = Annotated[Any, "one truth value per subject"]


class Pointer(Protocol):
    def __getitem__(self, index: int) -> Any: ...
    def __setitem__(self, index: int, value: Any) -> None: ...
    def __add__(self, offset: int) -> Self: ...


class Run(Pointer, Protocol):
    """A pointer to lanes."""


class Numbers(Pointer, Protocol):
    """A pointer to floats."""


class Indices(Pointer, Protocol):
    """A pointer to integers."""


class Routine(Protocol):
    """A generated function of runs. See `lanes.call`."""


type Field = Pointer | Routine | Struct  # as an attribute of its class, such as `Machine.newton`, it names the field
type Values = dict[str, int | list[int]]
type Array = NDArray[np.float64] | NDArray[np.int64]

_NOTES: dict[object, object] = {}
_ARRAYS: WeakValueDictionary[int, Array] = WeakValueDictionary()  # in checked mode, by address


class Struct(ctypes.Structure):
    """A record that compiled code reads and writes by field name. Declare one with `@struct`."""

    def place(self, **addresses: int) -> None:
        """Set pointer fields to memory that the caller keeps alive."""
        for name, address in addresses.items():
            getattr(type(self), name).__set__(self, address)
            if CHECKED and hasattr(self, f"{name}_end"):
                setattr(self, f"{name}_start", address)
                setattr(self, f"{name}_end", address + _ARRAYS[address].nbytes)

    def point(self, **targets: Array | Struct) -> None:
        """Set pointer fields to arrays or other structures, and keep those alive."""
        for name, target in targets.items():
            vars(self)["_" + name] = target
            self.place(**{name: ctypes.addressof(target) if isinstance(target, Struct) else address_of(target)})

    def stored(self) -> Values:
        """Return the integers and the indices that have been set, in a form for JSON."""
        kinds = get_type_hints(type(self))
        indices = {name: vars(self).get("_" + name) for name, kind in kinds.items() if kind is Indices}
        numbers: Values = {name: getattr(self, name) for name, kind in kinds.items() if kind is int}
        return numbers | {name: array.tolist() for name, array in indices.items() if array is not None}

    @classmethod
    def restored(cls, values: Values) -> Self:
        record = cls(**{name: value for name, value in values.items() if isinstance(value, int)})
        record.point(**{name: np.array(value, np.int64) for name, value in values.items() if isinstance(value, list)})
        return record

    @classmethod
    def notes(cls) -> dict[str, object]:
        """Return what stands after the = of each field that has one."""
        return {
            name: _NOTES[field]
            for name, field in vars(cls).items()
            if isinstance(field, ctypes.CField) and field in _NOTES
        }


def struct[S: type[Struct]](cls: S) -> S:
    """Give a Struct one 8-byte field per annotation. In checked mode a pointer has two more, for its array's ends."""
    kinds = get_type_hints(cls)
    notes = {name: vars(cls)[name] for name in kinds if name in vars(cls)}
    cls._fields_ = [
        (name + part, ctypes.c_double if kind is float else ctypes.c_int64)
        for name, kind in kinds.items()
        for part in (("", "_start", "_end") if CHECKED and kind in (Run, Numbers, Indices) else ("",))
    ]
    _NOTES.update({vars(cls)[name]: note for name, note in notes.items()})
    return cls


def generated(*regions: str) -> Routine:
    """Declare a generated function, by the runs that it takes after the frame."""
    return cast(Routine, regions)


def regions_of(routine: Routine) -> tuple[str, ...]:
    return cast(tuple[str, ...], _NOTES[routine])


def name_of(field: Field) -> str:
    assert isinstance(field, ctypes.CField)
    return field.name


def address_of(array: Array) -> int:
    if CHECKED:
        _ARRAYS[array.ctypes.data] = array
    return array.ctypes.data


def new_run(*shape: int, make: Callable[[int], Floats] = np.zeros) -> Floats:
    """Return lanes of the given shape, aligned as vectors must be."""
    size = math.prod(shape) * WIDTH
    spare = np.full(size + WIDTH, np.nan) if CHECKED and make is np.empty else make(size + WIDTH)
    start = -spare.ctypes.data // 8 % WIDTH
    return spare[start : start + size].reshape(*shape, WIDTH)


FAULT_HANDLER = "simest.report_fault"
FAULTS: list[str] = []  # in checked mode, the first function that has reached outside an array
_SPARE = new_run(1)


def _report_fault(function: bytes) -> int:
    """Note a bad access, and return an address at which it does no harm."""
    FAULTS[:] = FAULTS or [function.decode()]
    return _SPARE.ctypes.data


_HANDLER = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)(_report_fault)
llvm.add_symbol(FAULT_HANDLER, ctypes.cast(_HANDLER, ctypes.c_void_p).value)
