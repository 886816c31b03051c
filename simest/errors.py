"""Errors that a user can act on. Each message gives the place, the cause and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches

# What the field writes, and our name for it.
_SYNONYMS = {"amt": "amount", "ppe": "parametric", "omega": "eta", "sigma": "epsilon", "init": "value", "ln": "log"}


class SimestError(ValueError):
    """Bad input. The command line prints these without a traceback."""


class ModelError(SimestError):
    """A fault in a model."""


class DataError(SimestError):
    """A fault in an event table."""


class StudyError(SimestError):
    """A fault in a study or in the way it was run."""


class StoreError(SimestError):
    """A results folder that cannot be read or written."""


def suggest(name: object, known: Iterable[object]) -> str:
    """Return the sentence that follows an unknown name: our word for it, the nearest known one, or all of them."""
    spelled = {str(option).lower(): str(option) for option in known}
    if (synonym := _SYNONYMS.get(str(name).lower())) and synonym in spelled:
        return f"Did you mean '{spelled[synonym]}'?"
    if close := get_close_matches(str(name).lower(), spelled, n=1):
        return f"Did you mean '{spelled[close[0]]}'?"
    return f"Choose from: {', '.join(list(spelled.values())[:30])}." if spelled else "None is available here."
