"""A design in which sample times, doses, covariates and shares are left free, and the plain designs that fill it."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, override

import numpy as np

from simest.arrays import Bools, Floats
from simest.data.stacks import Random
from simest.documents import Document
from simest.errors import StudyError
from simest.model import Model
from simest.sections import parse
from simest.study.design.design_spec import DesignSpec
from simest.study.design.free_spec import Free, is_free
from simest.study.design.regimen import Regimen, Row
from simest.study.design.samples import Sample
from simest.study.design.trial_design import Design, read_design
from simest.study.factor_expressions import Scope, Value, Vocabulary

MARK = "(free)"  # a column with the number, from 1, of the entry that a row is a candidate for
MOST_FREE = 200
SLACK = 1e-9
_SETTINGS = ("amount", "per_kg", "rate", "duration", "ii", "time")
type Path = tuple[str | int, ...]


@dataclass(frozen=True)
class Choice:
    """A value for each free time and each free setting, and the arms' sizes if any share is free."""

    times: tuple[float, ...]
    settings: tuple[float, ...]
    sizes: tuple[int, ...] = ()


class Candidates(Sample):
    """A free entry, taken at once at every time that the scope lists for it."""

    number: int = 0
    end: float = 0.0

    @property
    @override
    def random(self) -> bool:
        return True  # its rows must not be reused

    @property
    @override
    def marks(self) -> Row:
        return {MARK: self.number + 1.0}

    @override
    def latest(self, scope: Scope) -> Value:
        return self.end

    @override
    def times(self, scope: Scope, regimen: Regimen, subjects: int, rng: Random) -> list[Value]:
        return list(np.atleast_1d(scope[f"{MARK}{self.number}"]).tolist())


class FreeDesign:
    """`samples`, `settings` and `shares` hold the free entries by their paths. An entry may stand for several times."""

    def __init__(self, document: Document, model: Model) -> None:
        self.document, self.model = document, model
        self.samples: dict[Path, Free] = {}
        self.settings: dict[Path, Free] = {}
        self.shares: dict[Path, Free] = {}
        self.schedules: dict[Path, list[object]] = {}  # each list that holds a free sample
        _rewritten(document, self._note)
        self.entries = list(self.samples.values())
        self.owners = [k for k, entry in enumerate(self.entries) for _ in range(entry.count)]  # of each free time
        if len(self.owners) + len(self.settings) > MOST_FREE:
            raise StudyError(f"design has over {MOST_FREE} free values. Fix some, or let arms share their samples.")
        paths = list(self.samples)
        self._lists = [_list_of(paths[owner]) for owner in self.owners]

    def _note(self, entry: Mapping[str, Any], path: Path) -> list[object]:
        free = parse(Free, entry, place := _place(path))
        if free.low < 0 and _keys(path)[-1] != "covariates":
            raise StudyError(f"{place} starts at {free.low:g}, and cannot be negative. Make it 0 or more.")
        keys = _keys(path)
        if keys[-1] == "samples":
            self.samples[path] = free
            whole: Any = self.document
            for step in _list_of(path):
                whole = whole[step]
            self.schedules[_list_of(path)] = whole if isinstance(whole, list) else [whole]
            return []
        if free.count > 1 or free.spacing:
            raise StudyError(f"{place} has a count or a spacing, which only a sample can. Remove it.")
        if path[0] == "arms" and path[2:] == ("share",):
            if free.high > 1 or free.listed is not None:
                raise StudyError(f"{place} must be free between two shares from 0 to 1, as in {{free: [0.1, 0.9]}}.")
            self.shares[path] = free
        elif keys[-1] == "covariates" or ("doses" in keys and keys[-1] in _SETTINGS):
            self.settings[path] = free
        else:
            raise StudyError(
                f"{place} cannot be free. Free a whole sample, a share, a covariate, "
                f"or a dose's {', '.join(_SETTINGS)}."
            )
        return [0]

    @property
    def is_free(self) -> bool:
        return bool(self.samples or self.settings or self.shares)

    def filled(self, choice: Choice, samples: Iterable[object] | None = None) -> Document:
        """Return the plain design for a choice. `samples` may give another form to each of its times."""
        forms = list(choice.times if samples is None else samples)
        values: dict[Path, list[object]] = {path: [] for path in self.samples}
        for schedule in self.schedules:  # its free places take their times in rising order
            own = [j for j, path in enumerate(self._lists) if path == schedule]
            for place, j in zip(own, sorted(own, key=choice.times.__getitem__), strict=True):
                values[list(self.samples)[self.owners[place]]].append(forms[j])
        values |= {path: [value] for path, value in zip(self.settings, choice.settings, strict=True)}
        return self._written(values, choice.sizes)

    def _written(self, values: Mapping[Path, list[object]], sizes: tuple[int, ...]) -> Document:
        document: Document = _rewritten(self.document, lambda _, path: values.get(path, [0]))
        for arm, size in zip(document["arms"].values(), sizes, strict=True) if sizes else ():
            del arm["share"]
            arm["subjects"] = size
        return document

    def plain(self, choice: Choice, samples: Iterable[object] | None = None) -> Design:
        return read_design(parse(DesignSpec, self.filled(choice, samples), "design"), Vocabulary(), self.model)

    @cached_property
    def probe(self) -> Design:
        """The design that takes candidate times and the settings from `scope`, and has a subject in every arm."""
        values: dict[Path, list[object]] = {
            path: [Candidates.model_construct(number=k, end=entry.high)]
            for k, (path, entry) in enumerate(self.samples.items())
        }
        values |= {path: [f"free_setting_{k}"] for k, path in enumerate(self.settings)}
        document = self._written(values, (1,) * len(self.guess.sizes))
        if self.shares:
            del document["subjects"]
        words = Vocabulary(self.scope([], self.guess.settings))
        return read_design(parse(DesignSpec, document, "design"), words, self.model)

    def scope(self, grids: Iterable[Floats], settings: Iterable[float]) -> dict[str, Value]:
        scope: dict[str, Value] = {f"{MARK}{k}": grid for k, grid in enumerate(grids)}
        return scope | {f"free_setting_{k}": value for k, value in enumerate(settings)}

    # The least spacing

    @cached_property
    def gaps(self) -> Floats:
        """The least distance between each two free times."""
        spacings = np.array([self.entries[owner].spacing for owner in self.owners])
        together = np.array([[a == b for b in self._lists] for a in self._lists]).reshape(len(spacings), len(spacings))
        return np.asarray(np.maximum.outer(spacings, spacings) * together * (1 - np.eye(len(spacings))))

    @cached_property
    def fixed_times(self) -> list[Floats]:
        """For each free time, the fixed ones in its list."""
        times = [[s.get("time") if isinstance(s, Mapping) else s for s in self.schedules[own]] for own in self._lists]
        return [np.array([time for time in own if isinstance(time, int | float)], float) for own in times]

    def allowed(self, j: int, candidates: Floats, times: Floats) -> Bools:
        """Return which candidates for the j-th time keep their distance. A time that is NaN is not placed yet."""
        column, spacing = candidates[:, None], self.entries[self.owners[j]].spacing
        near = (abs(column - times) < self.gaps[j] - SLACK).any(axis=1)
        return np.asarray(~(near | (abs(column - self.fixed_times[j]) < spacing - SLACK).any(axis=1)))

    def keeps_spacing(self, times: Floats) -> bool:
        return all(self.allowed(j, times[j : j + 1], times)[0] for j in range(len(times)))

    @cached_property
    def packed(self) -> Floats:
        """Times that keep the spacing: each as early as it can be, and first those that must be earliest."""
        entries, times = [self.entries[owner] for owner in self.owners], np.full(len(self.owners), np.nan)
        for j in sorted(range(len(entries)), key=lambda j: (entries[j].high, entries[j].low)):
            entry = entries[j]
            ends = np.concatenate([[entry.low], times + self.gaps[j], self.fixed_times[j] + entry.spacing]).round(12)
            options = ends[(entry.low <= ends) & (ends <= entry.high)] if entry.listed is None else entry.listed
            if not len(options := options[self.allowed(j, options, times)]):
                raise StudyError(
                    f"{entry.place} finds no room from {entry.low:g} to {entry.high:g} at a spacing of "
                    f"{self.gaps[j].max(initial=entry.spacing):g}. Widen its bounds, or lower the spacing or the count."
                )
            times[j] = options.min()
        return times

    # The arms' sizes

    @cached_property
    def size_bounds(self) -> tuple[int, list[tuple[int, int]]]:
        """The number of subjects, and each arm's least and greatest."""
        total, arms = self.document.get("subjects"), self.document["arms"]
        shares: list[Any] = [
            self.shares.get(("arms", name, "share"), arm.get("share") if isinstance(arm, Mapping) else None)
            for name, arm in arms.items()
        ]
        if not isinstance(total, int) or not all(isinstance(share, Free | int | float) for share in shares):
            raise StudyError("design has a free share. Give it a whole number of subjects, and every arm a share.")
        ends = [(share.low, share.high) if isinstance(share, Free) else (share, share) for share in shares]
        least, most = (sum(side) for side in zip(*ends, strict=True))
        if not least - SLACK <= 1 <= most + SLACK:
            raise StudyError(f"design.arms have shares that add up to {least:g} to {most:g}. Let them add up to 1.")
        for inwards in (True, False):  # a bound gives way only where whole subjects cannot keep it
            down, up = (math.ceil, math.floor) if inwards else (math.floor, math.ceil)
            bounds = [(down(round(low * total, 6)), up(round(high * total, 6))) for low, high in ends]
            bounds = [(min(pair), max(pair)) for pair in bounds]
            if sum(low for low, _ in bounds) <= total <= sum(high for _, high in bounds):
                break
        return total, bounds

    def _first_sizes(self) -> tuple[int, ...]:
        total, bounds = self.size_bounds
        low, high = np.array(bounds).T
        entries = [self.shares.get(("arms", name, "share")) for name in self.document["arms"]]
        wanted = np.array([total * (own.guess[0] if own and own.guess else 1 / len(low)) for own in entries])
        sizes = np.clip(wanted.round().astype(int), low, high)
        while excess := sizes.sum() - total:
            room = sizes - low if excess > 0 else high - sizes
            arm = np.where(room > 0, np.sign(excess) * (sizes - wanted), -np.inf).argmax()
            sizes[arm] -= np.sign(excess) * min(room[arm], max(abs(excess) // len(low), 1))
        return tuple(sizes.tolist())

    @cached_property
    def guess(self) -> Choice:
        """The starting design. Values without a `guess` are spread evenly between their bounds."""
        times = _spread(self.entries, [_list_of(path) for path in self.samples])
        choice = Choice(times, _spread(self.settings.values(), [path[-1] for path in self.settings]))
        if self.gaps.any() or any(entry.spacing for entry in self.entries):
            packed = tuple(self.packed.tolist())
            if not (self.keeps_spacing(np.array(times)) or all(entry.guess for entry in self.entries)):
                choice = replace(choice, times=packed)
        return replace(choice, sizes=self._first_sizes()) if self.shares else choice


def _spread(entries: Iterable[Free], groups: Iterable[object]) -> tuple[float, ...]:
    slots = [(entry, k, group) for entry, group in zip(entries, groups, strict=True) for k in range(entry.count)]
    kinds = [None if entry.guess else (group, entry.low, entry.high) for entry, _, group in slots]
    return tuple(
        entry.guess[k] if entry.guess else entry.at((kinds[:j].count(kinds[j]) + 1) / (kinds.count(kinds[j]) + 1))
        for j, (entry, k, _) in enumerate(slots)
    )


def _keys(path: Path) -> list[str]:
    """Return the steps that are keys of a design, and not places in lists, DVIDs, or names of arms and covariates."""
    keys, is_name = list[str](), False
    for step in path:
        if not is_name and isinstance(step, str) and step.isidentifier():
            keys.append(step)
        is_name = not is_name and step in ("arms", "covariates")
    return keys


def moves_events(path: Path) -> bool:
    """Whether the setting at a path decides when a dose is given or an infusion ends."""
    return _keys(path)[-1] in ("rate", "duration", "ii", "time")


def _list_of(path: Path) -> Path:
    return path[:-1] if isinstance(path[-1], int) else path


def _place(path: Path) -> str:
    return "design" + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)


def _rewritten(node: Any, fill: Callable[[Mapping[str, Any], Path], list[object]], path: Path = ()) -> Any:
    """Return a copy in which each free entry has given way to what `fill` lists for it."""

    def filled(entry: Any, step: str | int) -> list[object] | None:
        return fill(entry, (*path, step)) if is_free(entry) and step not in ("arms", "covariates") else None

    if isinstance(node, list):
        lists = ((filled(entry, k), entry, k) for k, entry in enumerate(node))
        return [x for own, entry, k in lists for x in ([_rewritten(entry, fill, (*path, k))] if own is None else own)]
    if not isinstance(node, Mapping) or _keys(path)[-1:] in (["data"], ["population"]):
        return node
    result = {}
    for key, entry in node.items():
        own = filled(entry, key)
        result[key] = _rewritten(entry, fill, (*path, key)) if own is None else own
        if own and "samples" not in _keys((*path, key)):
            result[key] = own[0]
    return result
