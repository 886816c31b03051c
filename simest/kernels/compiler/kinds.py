"""The types of compiled code, and values of them."""

import struct
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, get_type_hints

from simest.kernels.simd.memory import CHECKED, WIDTH, Indices, Lanes, Mask, Numbers, Routine, Run, Struct


@dataclass(frozen=True, eq=False)
class Kind:
    name: str
    llvm: str
    element: Kind | None = None  # of a pointer
    record: type[Struct] | None = None


NOTHING, ROUTINE = Kind("None", "void"), Kind("Routine", "ptr")
BOOL, INT, FLOAT = Kind("bool", "i1"), Kind("int", "i64"), Kind("float", "double")
LANES, MASK = Kind("Lanes", f"<{WIDTH} x double>"), Kind("Mask", f"<{WIDTH} x i1>")
POINTER = "{ptr, ptr, ptr}" if CHECKED else "ptr"  # in checked mode, with the two ends of its array
RUN, NUMBERS, INDICES = Kind("Run", POINTER, LANES), Kind("Numbers", POINTER, FLOAT), Kind("Indices", POINTER, INT)
WIDENING = (BOOL, INT, FLOAT, LANES)  # each converts to the later ones

_KINDS: dict[object, Kind] = {type(None): NOTHING, Routine: ROUTINE, bool: BOOL, int: INT, float: FLOAT}
_KINDS |= {Lanes: LANES, Mask: MASK, Run: RUN, Numbers: NUMBERS, Indices: INDICES}


class Value(NamedTuple):
    kind: Kind
    text: str  # a register or a literal
    known: Any = None  # the number, if it is a constant

    def __str__(self) -> str:
        return f"{self.kind.llvm} {self.text}"


def kind_of(annotation: Any) -> Kind:
    if annotation not in _KINDS:
        if not (isinstance(annotation, type) and issubclass(annotation, Struct)):
            raise TypeError(f"compiled code has no type {annotation}")
        _KINDS[annotation] = Kind(annotation.__name__, "ptr", record=annotation)
    return _KINDS[annotation]


@cache
def kinds_in(annotated: Any) -> dict[str, Kind]:
    """Return the kinds of a structure's fields, or of a function's arguments and `return`."""
    return {name: kind_of(annotation) for name, annotation in get_type_hints(annotated, include_extras=True).items()}


def widest(*kinds: Kind) -> Kind:
    """Return the kind that can hold all of these."""
    if len(set(kinds)) == 1:
        return kinds[0]
    if not set(kinds) <= set(WIDENING):
        raise TypeError(f"{' and '.join(kind.name for kind in kinds)} have no type in common")
    return max(kinds, key=WIDENING.index)


def constant(number: object) -> Value:
    match number:
        case bool():
            return Value(BOOL, str(number).lower(), number)
        case int():
            return Value(INT, str(int(number)), number)
        case float():
            return Value(FLOAT, f"0x{struct.pack('>d', number).hex()}", number)
    raise TypeError(f"{number!r} is not a number")
