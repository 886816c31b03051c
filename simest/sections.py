"""Parsing a document into frozen, typed sections, with errors that give the place, the cause and the remedy.

A validator does not know its place, so it starts its message with HERE, which `parse` fills in. A key whose value is
null counts as left out. Models and plain fits do without this module, since pydantic is slow to import.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    ModelWrapValidatorHandler,
    TypeAdapter,
    ValidationError,
    model_validator,
)
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema, ErrorDetails, core_schema

from simest.documents import Fault, flag, listed, mapping, number, without_nulls
from simest.errors import SimestError, StudyError

HERE = "<here>"
_UNSHOWN = ("", "value", "[key]")  # steps of a path that the user need not have written


class Placed:
    """Something that `parse` tells where it was written, for the errors that show only once it is used."""

    if TYPE_CHECKING:

        @property
        def place(self) -> str: ...

    else:
        place = HERE


class Section(BaseModel, Placed):
    """A mapping with known keys. Its validator is built on first use."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, arbitrary_types_allowed=True)
    shorthand: ClassVar[str | None] = None  # the key that a bare value stands for
    kinds: ClassVar[Mapping[str, tuple[str, ...]]] = {}  # exactly one is given, and then only the keys listed with it

    @classmethod
    @cache
    def known_keys(cls) -> tuple[str, ...]:
        return tuple(field.alias or name for name, field in cls.model_fields.items())

    @property
    def written(self) -> object:
        """The section as the document has it, from which identities and random streams follow."""
        return vars(self)["(written)"]

    @model_validator(mode="wrap")
    @classmethod
    def _read(cls, value: object, handler: ModelWrapValidatorHandler[Self]) -> Self:
        if isinstance(value, cls):
            return value
        whole = {cls.shorthand: value} if cls.shorthand and not isinstance(value, Mapping) else value
        given = mapping({} if whole is None else whole, HERE, SimestError, cls.known_keys())
        given = {key: entry for key, entry in given.items() if entry is not None}
        if cls.kinds:
            stated = [kind for kind in cls.kinds if kind in given]
            if len(stated) != 1:
                raise ValueError(f"{HERE} must have exactly one of these keys: {', '.join(cls.kinds)}.")
            for key in given:
                if key not in cls.kinds[stated[0]] and any(key in keys for keys in cls.kinds.values()):
                    raise ValueError(f"{HERE} has '{key}', which does not go with '{stated[0]}'. Remove one.")
        section = handler(given)
        vars(section)["(written)"] = value
        return section

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        result = handler(schema)
        whole = handler.resolve_ref_schema(result)
        if cls.shorthand and "properties" in whole:
            forms = [dict(whole), {"allOf": [whole["properties"][cls.shorthand], {"not": {"type": "object"}}]}]
            whole.clear()
            whole["anyOf"] = forms
        return result


@dataclass(frozen=True, eq=False)
class Written:
    """Annotates a field with the `form` that a file gives it, for JSON Schema, and any function that `reads` that."""

    form: Any
    reads: Callable[[Any], object] | None = None

    def __get_pydantic_core_schema__(self, source: object, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(self.reads) if self.reads else handler(source)

    def __get_pydantic_json_schema__(self, _: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        return handler(TypeAdapter(self.form).core_schema)


class _OrItsItem:
    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        array = handler(schema)
        return {"anyOf": [array, array["items"]]}


ANY_CASE = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)  # for a Literal
type Number = Annotated[float, BeforeValidator(lambda value: number(value, HERE, SimestError))]
type Flag = Annotated[bool, BeforeValidator(lambda value: flag(value, HERE, SimestError))]
type Text = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, int | float) else value)]
type Listed[Item] = Annotated[tuple[Item, ...], BeforeValidator(listed), _OrItsItem()]  # one item needs no list
type Named[Entry] = Annotated[dict[str, Entry], BeforeValidator(lambda value: without_nulls(value, HERE, SimestError))]


def default(value: object, key: str | None = None) -> Any:
    """Return a field whose default is written as in a file. `key` is its name there, if that is a Python keyword."""
    return Field(value, validate_default=True, alias=key)


def parse[Kind: Section](kind: type[Kind], value: object, place: str, fault: Fault = StudyError) -> Kind:
    """Return `value` as a section, or raise its first fault. `place` is empty for a whole document."""
    try:
        section = kind.model_validate(value)
    except ValidationError as error:
        raise fault(_worded(error.errors()[0], place)) from None
    for where, part in parts_of(section, place):
        vars(part)["place"] = where
    return section


def parse_own[Kind: Section](kind: type[Kind], document: Mapping[str, object]) -> Kind:
    """Parse those of a whole document's keys that this kind of section has."""
    return parse(kind, {key: document[key] for key in kind.known_keys() if key in document}, "")


_WITH_PLACES = Placed, dict, tuple


def parts_of(node: object, place: str = "") -> Iterator[tuple[str, Placed]]:
    """Yield all that has a place in a parsed value, from the outside in."""
    if isinstance(node, Placed):
        yield place, node
    steps: Iterable[tuple[Any, object]] = ()
    if isinstance(node, dict | tuple):
        steps = node.items() if isinstance(node, dict) else enumerate(node)
    elif isinstance(node, Section):
        steps = zip(node.known_keys(), map(vars(node).get, _attributes(type(node))), strict=True)
    for step, part in steps:
        if part is not None and isinstance(part, _WITH_PLACES):
            yield from parts_of(part, _inside(place, step))


@cache
def _attributes(kind: type[Section]) -> tuple[str, ...]:
    return tuple(kind.model_fields)


def _inside(place: str, step: str | int) -> str:
    return f"{place}[{step}]" if isinstance(step, int) else place if step in _UNSHOWN else f"{place}.{step}".lstrip(".")


def _worded(error: ErrorDetails, place: str) -> str:
    for step in error["loc"]:
        place = _inside(place, step)
    place, context = place or "The document", error.get("ctx", {})
    match error["type"]:
        case "value_error":
            message = str(context["error"])
            return message.replace(HERE, place, 1) if HERE in message else f"{place}: {message}"
        case "missing":
            return f"{place} is missing. Add it."
        case "literal_error":
            options = context["expected"].replace(" or ", ", ").replace("'", "")
            return f"{place} is {error['input']!r:.60}. Choose from: {options}."
        case "dict_type":
            return f"{place} must be a mapping, not {error['input']!r:.60}. Write it as 'key: value' lines."
    return f"{place} is {error['input']!r:.60}. {error['msg'].replace('Input should be', 'Make it')}."
