"""Covariates: drawn from distributions, resampled from a table, or computed from one another."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from simest.arrays import Floats, Ints
from simest.data.events import EVENT_COLUMNS
from simest.errors import StudyError, suggest
from simest.study.distributions import Distribution
from simest.study.quantities import Quantity, Scope, Vocabulary, check_name, in_order, listed, section
from simest.study.reshape import Runs
from simest.study.tables import unpack_table

RESERVED = (*EVENT_COLUMNS, "ID", "DVID", "ARM", "OCC")


class Population:
    """A table whose rows are drawn whole and with replacement, so that its columns keep their joint distribution."""

    def __init__(self, entry: Any, place: str, words: Vocabulary) -> None:
        given = section(entry, place, ("table", "columns", "where"))
        if "table" not in given:
            raise StudyError(f"{place} has no table. Add 'table:' with the path of a CSV file.")
        self._place, self._table = place, unpack_table(given["table"])
        every = [name for name in self._table if name.upper() not in RESERVED]
        self.names = [str(name) for name in listed(given.get("columns", every))]
        for name in self.names:
            if name not in every:
                raise StudyError(f"{place}.columns has '{name}', which is no covariate there. {suggest(name, every)}")
        self._where = words.plus(self._table).quantity(given.get("where", 1), f"{place}.where")
        self._rows = len(next(iter(self._table.values())))

    def draw(self, scope: Scope, count: int, rng: Generator) -> dict[str, Floats]:
        eligible = np.flatnonzero(np.broadcast_to(self._where({**scope, **self._table}), self._rows))
        if not len(eligible):
            raise StudyError(f"{self._place}.where holds for no row of the table. Widen it.")
        rows = eligible[rng.integers(len(eligible), size=count)]
        return {name: self._table[name][rows] for name in self.names}


class Covariates:
    """Gives each covariate a value in each cell: a subject's occasion, or a row of a data file.

    `entries` holds one mapping of definitions for all cells, or one for each occasion.
    """

    def __init__(self, entries: Sequence[Mapping[str, Any]], place: str, words: Vocabulary, given: Collection[str]):
        self.names = sorted({name for entry in entries for name in entry})
        self._definitions: dict[str, list[Quantity | Distribution]] = {}
        needs = {}
        for name in self.names:
            check_name(name, place)
            if name.upper() in RESERVED:
                raise StudyError(f"{place}.{name} is a column that the design fills itself. Choose another name.")
            texts = [entry.get(name) for entry in entries]
            if None in texts:
                raise StudyError(f"{place}.{name} is set on some occasions only. Set it on all, or give it a default.")
            # Within its own definition, a name means the factor or the column that the covariate replaces.
            own = words.plus({*given, *self.names} - ({name} - set(given)))
            self._definitions[name] = [
                Distribution(text, f"{place}.{name}", own)
                if isinstance(text, Mapping)
                else own.quantity(text, f"{place}.{name}")
                for text in (texts[:1] if all(text == texts[0] for text in texts) else texts)
            ]
            needs[name] = own.used - {name}
        self._order = in_order(needs, place)
        self._needs = needs
        self.random = any(isinstance(d, Distribution) for options in self._definitions.values() for d in options)

    def draw(self, scope: Scope, subjects: Runs, occasions: Runs, rng: Generator) -> dict[str, Floats]:
        """Return the covariates by cell. The arrays in `scope` are by cell too."""
        known = dict(scope)
        for name in self._order:
            options = []
            for definition in self._definitions[name]:
                if isinstance(definition, Distribution):
                    units = occasions if definition.per_occasion else subjects
                    first = {
                        used: _at(known[used], units.starts) for used in (*self._needs[name], name) if used in known
                    }
                    options.append(definition.draw(first, len(units.starts), rng)[units.index])
                else:
                    options.append(np.full(len(subjects.index), definition(known)))
            cells = np.arange(len(subjects.index))
            known[name] = options[0] if len(options) == 1 else np.array(options)[cells % len(options), cells]
        return {name: known[name] for name in self.names}


def _at(value: Any, cells: Ints) -> Any:
    return value[cells] if isinstance(value, np.ndarray) else value
