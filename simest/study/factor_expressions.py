"""The numbers in a study, each of which may be an expression of the factors."""

import keyword
import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from simest.arrays import Bools, Floats, Ints
from simest.errors import StudyError, suggest
from simest.model import Formula
from simest.sections import HERE, Named, Placed, Written, parts_of

type Value = float | Floats  # one number, or one for each subject, occasion or row
type Scope = Mapping[str, Value]  # what each name stands for
type Expression = float | str


class Quantity(Placed):
    """An expression whose value must be finite and lie in a range."""

    open_names = False  # whether it may use names that are known only once there are data

    def __init__(self, text: object, low: float = -math.inf, high: float = math.inf, place: str = HERE) -> None:
        self.text, self.low, self.high, vars(self)["place"] = text, low, high, place
        self.names: tuple[str, ...] = ()
        self._constant: Value | None
        # A design can list thousands of plain numbers, which need no parser.
        if (isinstance(text, float) and math.isfinite(text)) or (type(text) is int and abs(text) < 2**53):
            self._constant = self._checked(text)
        else:
            self.names = self.formula.names
            self._constant = None if self.names else self._checked(self.formula({}))

    @cached_property
    def formula(self) -> Formula:
        return Formula(self.text, self.place, StudyError)

    def __call__(self, scope: Scope) -> Value:
        if self._constant is not None:
            return self._constant
        return self._checked(scope[self.names[0]] if self.names == (self.text,) else self.formula(scope))

    def number(self, scope: Scope) -> float:
        """Return the value where no name stands for an array."""
        return float(self(scope))

    def rounded(self, scope: Scope) -> int:
        return math.floor(self.number(scope) + 0.5)

    def _checked(self, value: Value) -> Value:
        if isinstance(value, np.ndarray) and value.ndim:
            good = np.isfinite(value) & (self.low <= value) & (value <= self.high)
            if good.all():
                return value
            value = value[~good][0]
        elif math.isfinite(value := float(value)) and self.low <= value <= self.high:
            return value
        wanted = "a finite number" if self.low == -math.inf else f"{self.low:g} or more"
        wanted = f"from {self.low:g} to {self.high:,.10g}" if self.high < math.inf else wanted
        raise StudyError(f"{self.place} comes to {value:g}. Make it {wanted}.")


def at(value: Value, places: Ints | Bools) -> Value:
    return value[places] if isinstance(value, np.ndarray) else value


def within(low: float = -math.inf, high: float = math.inf, kind: type[Quantity] = Quantity) -> Written:
    """Annotate a field as a quantity with this range."""
    return Written(Expression, lambda text: kind(text, low, high))


type Real = Annotated[Quantity, within()]
type Size = Annotated[Quantity, within(0)]
type Share = Annotated[Quantity, within(0, 1)]


class Vocabulary:
    """The names that expressions may use at one place. It notes the ones that they do use."""

    def __init__(self, names: Iterable[str] = (), outer: Vocabulary | None = None) -> None:
        self._own, self._outer = set(names), outer
        self.known: set[str] = self._own | (outer.known if outer else set())
        self.used: set[str] = set()

    def plus(self, names: Iterable[str] = ()) -> Vocabulary:
        return Vocabulary(names, self)

    def note(self, names: Iterable[str]) -> None:
        names = set(names)
        self.used |= names
        if self._outer:
            self._outer.note(names - self._own)

    def check(self, *parsed: object) -> None:
        """Note the names that the quantities in these sections use, and refuse one that has no value here."""
        for quantity in (part for _, part in parts_of(parsed) if isinstance(part, Quantity) and part.names):
            for name in () if quantity.open_names else quantity.names:
                if name not in self.known:
                    hint = suggest(name, sorted(self.known))
                    raise StudyError(f"{quantity.place} uses '{name}', which has no value there. {hint}")
            self.note(self.known.intersection(quantity.names))

    def quantity(self, text: object, place: str) -> Quantity:
        """Return an expression that stands in no study file."""
        self.check(quantity := Quantity(text, place=place))
        return quantity


def usable_name(name: str) -> str:
    """Refuse a name that an expression could not refer to."""
    if not (name.isidentifier() and name.isascii()) or keyword.iskeyword(name):
        raise StudyError(f"{HERE} has the name {name!r:.60}. Use letters, digits and _, starting with a letter.")
    return name


def _usable_names[Entry](entries: dict[str, Entry]) -> dict[str, Entry]:
    return {usable_name(name): entry for name, entry in entries.items()}


type Variables[Entry] = Annotated[Named[Entry], AfterValidator(_usable_names)]


def in_order(needs: Mapping[str, Iterable[str]], place: str) -> list[str]:
    """Return the names so that each follows those it needs, whatever order they were written in."""
    graph = {name: sorted(set(needs[name]) & set(needs)) for name in sorted(needs)}
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise StudyError(f"{place}.{cycle[0]} is in a cycle: {' uses '.join(cycle)}. Break the cycle.") from None


class Definitions:
    """The names under `define`, which join the numeric factors in every scope."""

    def __init__(self, quantities: Mapping[str, Quantity], factors: Iterable[str]) -> None:
        self.words = Vocabulary([*factors, *quantities])
        self.words.check(quantities)
        order = in_order({name: quantity.names for name, quantity in quantities.items()}, "define")
        self._quantities = {name: quantities[name] for name in order}

    def scope(self, factors: Mapping[str, float]) -> dict[str, float]:
        scope = dict(factors)
        for name, quantity in self._quantities.items():
            scope[name] = quantity.number(scope)
        return scope
