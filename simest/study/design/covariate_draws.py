"""Covariates: drawn from distributions, resampled from a table, or computed from one another."""

from collections.abc import Collection, Mapping, Sequence
from typing import Annotated

import numpy as np

from simest.arrays import Floats
from simest.data import EVENT_COLUMNS
from simest.data.stacks import Random
from simest.errors import StudyError, suggest
from simest.sections import Listed, Section, Text, Written, default
from simest.study.design.distributions import Distribution
from simest.study.factor_expressions import Expression, Quantity, Real, Scope, Vocabulary, at, in_order
from simest.study.packed_tables import TableFile
from simest.study.reshape import Runs

RESERVED = (*EVENT_COLUMNS, "ID", "DVID", "ARM", "OCC")


def _covariate(entry: object) -> Quantity | Distribution:
    return Distribution.model_validate(entry) if isinstance(entry, Mapping) else Quantity(entry)


type Covariate = Annotated[Quantity | Distribution, Written(Expression | Distribution, _covariate)]


class PopulationSpec(Section):
    """A table whose rows are drawn whole and with replacement, so that its columns keep their joint distribution."""

    table: TableFile | None = None  # the design and an arm may each give a part of the entry
    columns: Listed[Text] | None = None
    where: Real = default(1)


class Population:
    def __init__(self, spec: PopulationSpec, words: Vocabulary) -> None:
        if (table := spec.table) is None:
            raise StudyError(f"{spec.place} has no table. Add 'table:' with the path of a CSV file.")
        every = [name for name in table.names if name.upper() not in RESERVED]
        self.names = every if spec.columns is None else list(spec.columns)
        table.refuse_text([*self.names, *spec.where.names], f"{spec.place}.table")
        for name in (name for name in self.names if name not in every):
            raise StudyError(f"{spec.place}.columns has '{name}', which is no covariate there. {suggest(name, every)}")
        words.plus(table.columns).check(spec.where)
        self._table, self._where = table, spec.where

    def draw(self, scope: Scope, count: int, rng: Random) -> dict[str, Floats]:
        eligible = np.flatnonzero(np.broadcast_to(self._where({**scope, **self._table.columns}), self._table.length))
        if not len(eligible):
            raise StudyError(f"{self._where.place} holds for no row of the table. Widen it.")
        rows = eligible[rng.integers(len(eligible), size=count)]
        return {name: self._table.columns[name][rows] for name in self.names}


class Covariates:
    """Gives each covariate a value in each cell: a subject's occasion, or a row of a data file.

    `entries` holds one mapping of definitions for all cells, or one for each occasion.
    """

    def __init__(
        self, entries: Sequence[Mapping[str, Covariate]], place: str, words: Vocabulary, given: Collection[str]
    ) -> None:
        self.names = sorted({name for entry in entries for name in entry})
        self._definitions: dict[str, list[Covariate]] = {}
        self._needs: dict[str, set[str]] = {}
        for name in self.names:
            if name.upper() in RESERVED:
                raise StudyError(f"{place}.{name} is a column that the design fills itself. Choose another name.")
            if any(name not in entry for entry in entries):
                raise StudyError(f"{place}.{name} is set on some occasions only. Set it on all, or give it a default.")
            options = [entry[name] for entry in entries]
            texts = [own.written if isinstance(own, Distribution) else own.text for own in options]
            self._definitions[name] = options[:1] if all(text == texts[0] for text in texts) else options
            # Within its own definition, a name means the factor or the column that the covariate replaces.
            own = words.plus({*given, *self.names} - ({name} - set(given)))
            own.check(*options)
            self._needs[name] = own.used - {name}
        self._order = in_order(self._needs, place)
        self.random = any(isinstance(d, Distribution) for options in self._definitions.values() for d in options)

    def draw(self, scope: Scope, subjects: Runs, occasions: Runs, rng: Random) -> dict[str, Floats]:
        """Return the covariates by cell. The arrays in `scope` are by cell too."""
        known, drawn = dict(scope), {}
        for name in self._order:
            options = []
            for definition in self._definitions[name]:
                if isinstance(definition, Distribution):
                    units = occasions if definition.per == "occasion" else subjects
                    first = {own: at(known[own], units.starts) for own in (*self._needs[name], name) if own in known}
                    options.append(definition.draw(first, len(units.starts), rng)[units.index])
                else:
                    options.append(np.full(len(subjects.index), definition(known)))
            cells = np.arange(len(subjects.index))
            drawn[name] = options[0] if len(options) == 1 else np.array(options)[cells % len(options), cells]
            known[name] = drawn[name]
        return {name: drawn[name] for name in self.names}
