"""How a study's scenarios are laid out on the page: one by one if they are few, or else by factor."""

import re
from collections.abc import Callable
from functools import cached_property

import pandas as pd

from simest.analysis import Results
from simest.analysis.study_outline import Level
from simest.report.page_tables import Row

MAX_SCENARIOS = 64  # listed one by one
MAX_LEVELS = 16  # of a numeric factor, listed one by one
MAX_PARAMETERS = 16
MAX_CSV_ROWS = 200_000
Table = Callable[..., pd.DataFrame]


class Layout:
    """The rows of the page's tables, and their labels."""

    def __init__(self, results: Results) -> None:
        self.results, self.name = results, results.labels.label
        count = t"SELECT count(DISTINCT scenario), list(DISTINCT model) FROM fits"
        scenarios, stored = results.database.run(count)[0]
        self.scenarios: int = scenarios
        self.fits = [fit for fit in dict.fromkeys([*results.names.fits, *sorted(stored)]) if fit in stored]
        counts = [t"0", *(t"count(DISTINCT {column:name})" for column in results.factors)]
        levels = results.database.run(t"SELECT {counts} FROM fits")[0][1:]
        self.levels = {column: count for column, count in zip(results.factors, levels, strict=True) if count > 1}
        self.by_factor = self.scenarios > MAX_SCENARIOS and bool(self.levels)
        self.heading = "factor level" if self.by_factor else "scenario"
        self.keys = [self.heading, *(["model"] if len(self.fits) > 1 else [])]

    @cached_property
    def parameters(self) -> list[str]:
        """The estimands that the page shows: those asked for, or the first that are estimated and have a true value."""
        results, fixed = self.results, self.results.outline.fixed
        declared, columns = results.names.parameters, results.names.own["fits"]
        estimated = [
            name
            for name, fits in results.estimands.items()
            if f"true_{name}" in columns and any(name not in fixed.get(fit, ()) for fit in fits if fit in declared)
        ]
        order = [name for fit in sorted(declared) for name in declared[fit]] + estimated  # however the fits are listed
        estimated.sort(key=order.index)
        return [name for name in results.settings.parameters if name in results.estimands] or estimated[:MAX_PARAMETERS]

    def rows(self, table: Table, by_scenario: pd.DataFrame | None = None, **options: object) -> pd.DataFrame:
        """Return one of the results' tables with a label under `heading`, reusing `by_scenario` if it serves."""
        if not self.by_factor:
            frame = table(**options) if by_scenario is None else by_scenario
            return frame.assign(scenario=self.labels(frame))
        frames = []
        for column, count in self.levels.items():
            cut = count > MAX_LEVELS and self.results.names.own["fits"][column]
            frame = table(by={column: 8 if cut else None}, **options)
            levels = [self.level(column, value) for value in frame.pop(column)]
            factor = column.partition("_")[2]
            labels = {"factor": factor, "level": levels, self.heading: [self.at(factor, level) for level in levels]}
            frames.append(pd.concat([pd.DataFrame(labels), frame], axis=1))
        return pd.concat(frames, ignore_index=True)

    def labels(self, frame: pd.DataFrame) -> list[str]:
        """Return each row's factor levels in words."""
        columns = [column for column in self.levels if column in frame]
        rows = frame[columns].to_dict(orient="records") if columns else [{}] * len(frame)
        return [self.label(row) or "all" for row in rows]

    def label(self, levels: Row) -> str:
        """Return the levels of the factors that vary, in words."""
        varied = {column: value for column, value in levels.items() if column in self.levels}
        return ", ".join(self.at(column.partition("_")[2], self.level(column, own)) for column, own in varied.items())

    def at(self, factor: str, level: str) -> str:
        """Return a factor's level in words."""
        labels = self.results.labels
        if level in labels.entries:  # a variant's label speaks for itself
            return self.name(level)
        if factor in labels.entries and factor == self.results.outline.size:
            return self.sized(factor, level)
        if factor in labels.entries:
            return f"{self.name(factor)} = {level} {labels.unit(factor)}".rstrip()
        return f"{factor}={level}"

    def worded(self, text: str) -> str:
        """Return a message with labels in place of the estimands and factors that it names."""
        known = {*self.results.estimands, *self.results.outline.levels}
        if size := self.results.outline.size:
            at = rf"(?<= at ){re.escape(size)} = (\d[\d,]*(?:\.\d+)?)\b"
            text = re.sub(at, lambda found: self.sized(size, found[1]), text)
        return re.sub(r"\w+", lambda word: self.name(word[0]) if word[0] in known else word[0], text)

    def sized(self, factor: str, amount: str) -> str:
        """Return an amount of the factor that sets a trial's size, such as '24 subjects' or 'N = 24'."""
        name, unit = self.name(factor), self.results.labels.unit(factor)
        if name != factor == self.results.outline.size and name[1:].islower() and not unit:
            return f"{amount} {name.lower()}"
        return f"{name} {amount} {unit}".strip() if amount.startswith("over") else f"{name} = {amount} {unit}".strip()

    def level(self, column: str, value: Level) -> str:
        """Return a level in words; a stratum is its range."""
        if isinstance(value, str) or pd.isna(value):
            return value if isinstance(value, str) else "unset"
        edges = self.results.outline.strata.get(column.removeprefix("stratum_"), ())
        if column.startswith("stratum_") and int(value) + 1 < len(edges):
            return "\N{EN DASH}".join(f"{edge:.15g}" for edge in edges[int(value) : int(value) + 2])
        return f"{value:.15g}"

    @property
    def intervals(self) -> str:
        """How the intervals of estimates are made, in words."""
        has_own = "residual_df" in self.results.names.own["fits"]
        return (
            self.results.settings.intervals + " An analysis without a model has its own degrees of freedom." * has_own
        )

    def fits_csv(self, rows_per_fit: int) -> bool:
        """Whether a table by scenario is small enough to write."""
        return self.scenarios * len(self.fits) * rows_per_fit <= MAX_CSV_ROWS

    def where(self, row: Row) -> str:
        """Return a row's place, such as ' (N=20, fit full)', or nothing if the study has just one."""
        places = [row[self.heading]] if self.levels else []
        places += [f"fit {self.name(row['model'])}"] if len(self.fits) > 1 else []
        return f" ({', '.join(places)})" if places else ""
