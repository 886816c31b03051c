"""A misspelt keyword argument gets the same kind of message as any other bad input."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from functools import wraps
from typing import Any

from simest.documents import Document, mapping
from simest.errors import SimestError, StudyError, suggest

UNSTATED: Any = ...  # the default of a keyword whose None means something


class KeywordError(SimestError, TypeError):
    """A call with a keyword that its function does not take."""


def checks_keywords[**Arguments, Result](function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Return a function that refuses an unknown keyword by name, and offers the nearest."""
    parameters = _signature(function).parameters
    if hasattr(function, "place_of_keys") or any(own.kind is own.VAR_KEYWORD for own in parameters.values()):
        return function
    known = [name for name in parameters if name != "self"]

    @wraps(function)
    def checked(*args: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        for name in keywords:
            if name not in known:
                raise KeywordError(f"{function.__name__}() has no option '{name}'. {suggest(name, known)}")
        return function(*args, **keywords)

    return checked


def checks_keys[**Arguments, Result](
    place: str,
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Do the same for keywords that are the keys of a study file at `place`, with the error that the file would get."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        known = [name for name in _signature(function).parameters if name != "self"]

        @wraps(function)
        def checked(*args: Arguments.args, **keywords: Arguments.kwargs) -> Result:
            mapping(keywords, place, StudyError, known)
            return function(*args, **keywords)

        vars(checked)["place_of_keys"] = place
        return checked

    return decorate


def keywords_of[Function: Callable[..., object]](source: Callable[..., object]) -> Callable[[Function], Function]:
    """Show, in the signature of a function that passes its last parameter on, the keywords that `source` takes."""

    def decorate(function: Function) -> Function:
        own, other = _signature(function), _signature(source)
        passed = [each for each in other.parameters.values() if each.kind is each.KEYWORD_ONLY]
        vars(function)["__signature__"] = own.replace(parameters=[*list(own.parameters.values())[:-1], *passed])
        return function

    return decorate


def stated(arguments: Document, *others: str) -> Document:
    """Return those of a function's `locals()` that the caller gave, without some `others`."""
    return {name: value for name, value in arguments.items() if value is not UNSTATED and name not in others}


def _signature(function: Callable[..., object]) -> inspect.Signature:
    return inspect.signature(function, annotation_format=Format.STRING)  # some types are imported for checking alone
