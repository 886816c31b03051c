"""What a study's draws follow from, and which changes to it would make stored rows wrong."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

from simest.documents import Document, listed
from simest.model.labels import gathered, unlabelled
from simest.study.packed_tables import is_packed
from simest.study.user_functions import rebound

_ORDERED = ("arms", "ode", "eta", "epsilon", "mixture")  # their order numbers the subjects, compartments or draws
_SIMULATED = ("model", "override", "design", "truth", "truth_from")
_FOR_FITTING = ("lower", "upper", "fixed", "prior")


def canonical(value: Any, key: str = "") -> object:
    """Return a document in which equal meanings compare equal, with a digest in place of each data file."""
    if is_packed(value):
        return {"sha256": value["sha256"]}
    if isinstance(value, Mapping):
        entries = {name: canonical(item, name) for name, item in value.items()}
        return entries | {"(order)": list(value)} if key in _ORDERED else entries
    if isinstance(value, list | tuple):
        return [canonical(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def digest(*content: object) -> int:
    """Return 64 bits that follow from the content alone."""
    text = json.dumps(canonical(content), sort_keys=True)
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "big")


def _without_labels(layer: Document) -> Document:
    """Return a study, a variant or a fit as it would be written with no label or unit in its models."""
    result = dict(layer)
    if layer.get("model"):
        result["model"] = unlabelled(layer["model"])
    if override := layer.get("override"):
        changes = [left for own in listed(override) if (left := unlabelled(own)) or not own]
        result["override"] = changes[0] if changes and isinstance(override, Mapping) else changes
        if not changes:
            del result["override"]
    return result


def simulated(document: Document) -> Document:
    """Return the part of a study or a variant that decides what is drawn."""
    document = _without_labels(document)
    result = {key: document[key] for key in _SIMULATED if document.get(key)}
    if "model" in result:
        model = {key: entries for key, entries in result["model"].items() if key not in ("estimation", "priors")}
        for key in {"theta", "eta", "epsilon"} & set(model):
            model[key] = {
                name: {field: value for field, value in entry.items() if field not in _FOR_FITTING}
                for name, entry in model[key].items()
            }
        result["model"] = model
    return result


def describe(spec: Document) -> Document:
    """Return, by place, what a study says of its rows. A study that only grows gains places and changes none."""
    spec = _without_labels(spec)
    keys = (*_SIMULATED, "simulate", "transforms", "derived", "statistics", "exposures", "store")
    places = {key: spec.get(key) for key in ("seed", *keys)}
    places |= {f"define.{name}": text for name, text in spec.get("define", {}).items()}
    places |= {f"fits.{name}": _without_labels(entry) for name, entry in spec["fits"].items()}
    kinds = {name: "levels" if isinstance(f, list) else next(iter(f)) for name, f in spec["factors"].items()}
    places["factors"] = kinds | {"(order of variants)": [name for name in kinds if kinds[name] == "variants"]}
    for name, factor in spec["factors"].items():
        if kinds[name] == "strata":  # a stratum's number is stored, so it must keep its edges
            edges = factor["strata"]
            places |= {f"factors.{name}.strata[{k}]": edges[k : k + 2] for k in range(len(edges) - 1)}
        for level, patch in factor["variants"].items() if kinds[name] == "variants" else ():
            place = f"factors.{name}.variants.{level}"
            places[place] = {key: change for key, change in _without_labels(patch).items() if key != "fits"}
            entries = {fit: patch.get("fits", {}).get(fit) for fit in spec["fits"]}
            places |= {f"{place}.fits.{fit}": own and (_without_labels(own) or None) for fit, own in entries.items()}
    return {place: rebound(canonical(value)) for place, value in places.items()}


def spelled_as(new: Any, old: Any, is_endpoint: bool = False) -> Any:
    """Return a study whose endpoints are `{value: X}` wherever the stored one's are.

    The draws follow from that spelling, and an endpoint with a label is otherwise read as a bare X.
    """
    if is_endpoint and old == {"value": new}:
        return old
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return [spelled_as(*pair) for pair in zip(new, old, strict=True)]
    if not (isinstance(new, dict) and isinstance(old, dict)):
        return new
    plain = gathered(new) if isinstance(old.get("observe"), dict) else new
    result = {key: spelled_as(own, old.get(key), is_endpoint or key == "observe") for key, own in plain.items()}
    return new if result == plain else result


def conflicts(stored: Document, wanted: Document) -> list[str]:
    """Return one line for each difference between two identities that makes the stored rows wrong."""
    stored = rebound(stored)
    return [line for place in wanted if place in stored for line in _differences(place, stored[place], wanted[place])]


def _differences(place: str, old: object, new: object) -> Iterator[str]:
    if old == new:
        return
    if old in (None, ...) and (new == {"method": "laplace"} or (new == "laplace" and place.endswith(".method"))):
        return  # whether the default was Laplace is for the rows to show
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        for key in {**old, **new}:
            yield from _differences(f"{place}.{key}", old.get(key, ...), new.get(key, ...))
    else:
        before, after = ("not given" if value in (None, ...) else f"{json.dumps(value):.200}" for value in (old, new))
        yield f"{place}: stored {before}, now {after}"
