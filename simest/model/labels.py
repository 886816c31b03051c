"""The words and units under which pages show a model's names. They have no bearing on any result."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypedDict

from simest.documents import Document, Fault, mapping
from simest.errors import ModelError

MAX_LENGTH = 80


class Label(TypedDict, total=False):
    """What pages show in place of a name."""

    label: str
    unit: str


KEYS = ("label", "unit")
_COLUMNS = ("DV", "TIME", "AMT")  # a message that names one means the column of the data


@dataclass(frozen=True)
class Labels:
    """Each name's `label` and `unit`. The observations are `DV`, and those of one endpoint `DV 2` for DVID 2."""

    entries: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    def __or__(self, other: Labels) -> Labels:
        names = {**self.entries, **other.entries}
        return Labels({name: {**self.entries.get(name, {}), **other.entries.get(name, {})} for name in names})

    def label(self, name: str, default: str | None = None) -> str:
        """Return the label, or else `default`, or else the name. An occasion's eta takes its label from the model's.

        >>> Labels({"kappa": {"label": "Variability between periods"}}).label("kappa_2")
        'Variability between periods, 2'
        """
        stem, _, occasion = name.rpartition("_")
        shared = self.entries.get(stem, {}).get("label") if occasion.isdigit() else None
        return self.entries.get(name, {}).get("label") or default or (f"{shared}, {occasion}" if shared else name)

    def unit(self, name: str) -> str:
        return self.entries.get(name, {}).get("unit", "")

    def with_unit(self, name: str, default: str | None = None) -> str:
        """Return the label with its unit, as an axis has it.

        >>> Labels({"TVCL": {"label": "Clearance", "unit": "L/h"}}).with_unit("TVCL")
        'Clearance (L/h)'
        """
        return self.label(name, default) + (f" ({unit})" if (unit := self.unit(name)) else "")

    def worded(self, text: str) -> str:
        """Return a message with labels in place of names. A name that reads as a word is replaced only in a list.

        >>> Labels({"TVV": {"label": "Volume"}, "bound": {"label": "Binding"}}).worded("At a bound: TVV, bound.")
        'At a bound: Volume, Binding.'
        """

        def replaced(found: re.Match[str]) -> str:
            is_listed = text.endswith((": ", ", "), 0, found.start()) and text.startswith((",", "."), found.end())
            is_word = re.fullmatch(r"A|[A-Za-z][a-z]+|a", name := found[0])
            return name if name in _COLUMNS or (is_word and not is_listed) else self.label(name)

        return re.sub(r"\w+", replaced, text)

    def endpoint(self, dvid: float | None) -> str:
        """Return the name under which an endpoint is labelled."""
        return name if dvid is not None and (name := _endpoint_name(dvid)) in self.entries else "DV"


def _endpoint_name(dvid: object) -> str:
    return f"DV {str(dvid).removesuffix('.0')}"


def clean_label(entry: object, place: str, fault: Fault = ModelError) -> dict[str, str]:
    """Return an entry under `labels` in its one canonical form. Bare text is a label."""
    given = mapping(entry if isinstance(entry, Mapping) else {"label": entry}, place, fault, KEYS)
    for key, text in given.items():
        if text is not None and (type(text) not in (str, int, float) or len(str(text)) > MAX_LENGTH):
            raise fault(f"The {key} of {place} is {text!r:.40}. Give text of up to {MAX_LENGTH} characters, in quotes.")
    return {key: " ".join(str(text).split()) for key, text in given.items() if text is not None}


def gathered(sections: Document, whole: bool = False) -> Document:
    """Return a model, or changes to one, with each `label` and `unit` of a parameter or endpoint moved to `labels`.

    An entry of changes that has nothing else is dropped. In a `whole` model it stays, to be refused for what it lacks.
    """
    result, found = dict(sections), dict[str, Any]()

    def taken(entries: Mapping[Any, Any], names: Mapping[Any, str], is_endpoint: bool) -> dict[Any, Any]:
        left = {}
        for key, entry in entries.items():
            if isinstance(entry, Mapping) and (own := {word: entry[word] for word in KEYS if word in entry}):
                found[names[key]] = own
                if not (entry := {word: item for word, item in entry.items() if word not in KEYS}) and not whole:
                    continue
                entry = entry["value"] if is_endpoint and list(entry) == ["value"] else entry
            left[key] = entry
        return left

    for section in ("theta", "eta", "epsilon"):
        if isinstance(entries := result.get(section), Mapping) and entries:
            result[section] = taken(entries, {name: str(name) for name in entries}, False)
    if isinstance(observe := result.get("observe"), Mapping) and observe:
        if all(str(key).lstrip("+-")[:1].isdigit() for key in observe):
            observe = taken(observe, {key: _endpoint_name(key) for key in observe}, True) or None
        else:
            observe = taken({"DV": observe}, {"DV": "DV"}, True).get("DV")
        result["observe"] = observe
        if observe is None:
            del result["observe"]
    if not (found or result.get("labels")):
        return sections
    stated = mapping(result.get("labels") or {}, "labels", ModelError)
    stated = {name: {"label": own} if isinstance(own, str) else own for name, own in stated.items()}
    for name, own in found.items():
        stated[name] = clean_label(stated.get(name), f"labels.{name}") | own
    return {key: entries for key, entries in result.items() if entries != {}} | {"labels": stated}


def outliving(base: Mapping[str, Any], changes: Document) -> Document:
    """Return a model without the labels of what these changes drop, or of the observations that they replace."""
    sections = (changes.get(section) for section in ("theta", "eta", "epsilon"))
    gone = {name for own in sections if isinstance(own, Mapping) for name, entry in own.items() if entry is None}
    labels = base.get("labels", {})
    gone |= {name for name in labels if "observe" in changes and name.partition(" ")[0] == "DV"}
    return {**base, "labels": {name: entry for name, entry in labels.items() if name not in gone}}


def unlabelled(sections: Document) -> Document:
    """Return a model, or changes to one, as it would be written with no label or unit."""
    return {key: entries for key, entries in gathered(sections).items() if key != "labels"}
