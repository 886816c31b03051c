"""The results of a study, as tables."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial, reduce, wraps
from operator import or_
from os import PathLike
from string.templatelib import Template
from typing import TYPE_CHECKING, Concatenate

import simest
from simest import display
from simest.analysis.queries.database import Database
from simest.analysis.queries.dropped_estimands import dropped_where
from simest.analysis.queries.groups import Groups, joined, make_group, plain_group
from simest.analysis.queries.method_bias import method_bias
from simest.analysis.queries.pass_rates import choices, passes, rejections
from simest.analysis.queries.performance_measures import Estimand, convergence, performance, precision_gain
from simest.analysis.queries.scored_columns import link_tables, narrowest_view, score_fits
from simest.analysis.queries.shrinkage import stored_shrinkage
from simest.analysis.queries.sql import among
from simest.analysis.queries.stratified import distributions
from simest.analysis.report_key.name_checks import Names, check_names
from simest.analysis.report_key.settings import Summary, formula, inherited, names, read_groups, read_settings
from simest.analysis.study_outline import Level, Outline, model_labels, relation_labels
from simest.analysis.subject_tables import SubjectTables
from simest.documents import Document
from simest.errors import StoreError, StudyError, suggest
from simest.keywords import UNSTATED, checks_keys, checks_keywords, keywords_of, stated
from simest.model.labels import Labels
from simest.sections import parse
from simest.store import Store, open_store
from simest.store.store import REFITS

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from numpy.typing import ArrayLike
    from pandas import DataFrame

    from simest.analysis.sample_size.sizing import Sizing
    from simest.analysis.sample_size.validity import Validity

type By = str | Sequence[str] | Mapping[str, int | Sequence[float] | None] | None


@checks_keys("report")
def open_results(
    location: str | PathLike[str],
    *,
    title: str | None = UNSTATED,
    question: str | None = UNSTATED,
    labels: Document | None = UNSTATED,
    module: str | None = UNSTATED,
    keep: str | None = UNSTATED,
    keep_together: str | Sequence[str] | None = UNSTATED,
    level: float | None = UNSTATED,
    df: str | float | None = UNSTATED,
    figures: str | Sequence[str] | None = UNSTATED,
    standard: bool | None = UNSTATED,
    parameters: str | Sequence[str] | None = UNSTATED,
    quantities: Document | None = UNSTATED,
    subject_quantities: Document | None = UNSTATED,
    tests: Document | None = UNSTATED,
    selections: Document | None = UNSTATED,
    criteria: Document | None = UNSTATED,
    power: Document | None = UNSTATED,
    summaries: Document | None = UNSTATED,
    targets: Document | None = UNSTATED,
    subgroups: By = UNSTATED,
    notes: str | Sequence[str] | None = UNSTATED,
    sse: Document | None = UNSTATED,
    bootstrap: Document | None = UNSTATED,
    vpc: Document | None = UNSTATED,
) -> Results:
    """Open a study's folder or S3 URI. Keywords update those of its `report:` key, as in `keep="all"`.

    >>> study = {"model": "oral1", "design": "rich", "factors": {"N": [12]}, "replicates": 2}
    >>> _ = simest.run(study, "two", report=False)
    >>> simest.open_results("two", keep="all").convergence()["used"].tolist()
    [2]
    """
    settings = stated(locals(), "location")
    return Results(open_store(location), {}, [settings])


def _over_parts[**Arguments](
    method: Callable[Concatenate[Results, Arguments], DataFrame],
) -> Callable[Concatenate[Results, Arguments], DataFrame]:
    """Let a study with parts answer with its parts' tables, stacked under a column `part`."""

    @wraps(method)
    def stacked(self: Results, /, *args: Arguments.args, **keywords: Arguments.kwargs) -> DataFrame:
        if not self.parts:
            return method(self, *args, **keywords)
        frame = joined(method(part, *args, **keywords).assign(part=name) for name, part in self.parts.items())
        return frame[["part", *frame.columns.drop("part")]]

    return checks_keywords(stacked)


class Results:
    """One snapshot of a store. Each method returns a DataFrame; `by=None` means by scenario, and `by=[]` pools all."""

    def __init__(self, store: Store, parent: Document, overrides: Sequence[Document]) -> None:
        """The settings are those of a part's `parent`, then the study's own, then each of the caller's `overrides`."""
        self.store, self.spec, self._parent, self._overrides = store, store.manifest["study"], parent, overrides
        self.settings = read_settings(parent, self.spec.get("report"), *overrides)
        passed_on = inherited(self.settings.document), [inherited(layer) for layer in overrides]
        self.parts = {name: Results(part, *passed_on) for name, part in store.parts.items()}

    def __repr__(self) -> str:
        expected, stored, complete = self.store.progress()
        size = f"{stored:,} fits" if complete else f"partial, {stored:,} of {expected:,} fits"
        return f"<Results at {self.store.folder}: {size}>"

    def __reduce__(self) -> tuple[type[Results], tuple[Store, Document, Sequence[Document]]]:
        return Results, (self.store, self._parent, self._overrides)  # a copy opens a database of its own

    def _repr_html_(self) -> str:
        rows = self.findings()[["topic", "headline", "detail"]].to_numpy().tolist()
        return display.lead(repr(self)[1:-1]) + display.table(("Topic", "Answer", "Detail"), rows)

    def findings(self) -> DataFrame:
        """Return the answers at the top of the page, in words."""
        return simest.findings(self)

    @checks_keywords
    def plot(self, kind: str | None = None, *, log: bool = False) -> Figure:
        """Return a figure of the page, by default the first: `power`, `forest`, `loop`, `zip`, `vpc`, and so on."""
        return simest.plot(self, kind, log=log)

    @keywords_of(open_results)
    def replace(self, **settings: object) -> Results:
        """Return the same snapshot under other report settings, as in `keep="all"`."""
        return Results(self.store, self._parent, [*self._overrides, settings])

    __replace__ = replace

    @cached_property
    def fits(self) -> DataFrame:
        """The stored fits, one row per scenario, replicate and model."""
        return self.table("fits")

    @cached_property
    def subjects(self) -> DataFrame:
        """The stored subjects, all in memory. For a large study use `stratify` or `sql`."""
        return self.table("subjects")

    @_over_parts
    def table(self, name: str) -> DataFrame:
        """Return a stored table (`fits`, `subjects`, `observations` or `exact_refits`) in the order of its key."""
        if name == REFITS:
            return Results(self.store.refits, {}, []).fits if self.store.refits else joined(())
        if name not in self.store.tables:
            raise StoreError(f"{self.store.folder} has no table '{name}'. {suggest(name, self.store.tables)}")
        key = ["scenario", "replicate", "model"]
        rows = self.store.dataset(name).to_table().sort_by([(column, "ascending") for column in key])
        return rows.select(key + [column for column in rows.column_names if column not in key]).to_pandas()

    @_over_parts
    def summary(self, by: By = None, parameters: Sequence[str] | None = None, brief: bool = False) -> DataFrame:
        """Return the performance measures of every estimand. `brief` keeps to bias, RMSE and coverage."""
        groups, level = self.groups(by), self.settings.level
        dropped = partial(dropped_where, self.database, self.settings, self.names, self.outline)
        chosen = [Estimand(name, fits, *dropped(name)) for name, fits in self._chosen(parameters).items()]
        frames = [performance(self.database, own, groups, level, brief) for own in self.database.batches(chosen)]
        return self._labelled(groups, frames)

    @_over_parts
    def precision_gain(self, reference: str | None = None, by: By = None) -> DataFrame:
        """Return each fit's gain in precision over a reference, by default the first fit."""
        groups, first = self.groups(by), reference or self.names.fits[0]
        self.names.check_fits([first], "reference")
        shared = {name: [fit for fit in fits if fit != first] for name, fits in self.estimands.items() if first in fits}
        frames = [
            precision_gain(self.database, n, fits, first, groups, self.settings.level)
            for n, fits in shared.items()
            if fits
        ]
        return self._labelled(groups, frames)

    @_over_parts
    def method_bias(self, by: By = None, parameters: Sequence[str] | None = None) -> DataFrame:
        """Return how much of each bias is the method's, from the datasets that were also fitted exactly."""
        groups, level = self.groups(by), self.settings.level
        refitted = self.store.refits.manifest["tables"]["fits"] if self.store.refits else {}
        chosen = {name: fits for name, fits in self._chosen(parameters).items() if name in refitted}
        return self._labelled(groups, [method_bias(self.database, *own, groups, level) for own in chosen.items()])

    @_over_parts
    def convergence(self, by: By = None) -> DataFrame:
        """Return how the fits ended, with their mean OFV and shrinkage."""
        groups = self.groups(by)
        return groups.label(convergence(self.database, groups, self.store.dataset("fits").schema.names))

    @_over_parts
    def shrinkage(self, by: By = None, clearance: str = "eta_CL") -> DataFrame:
        """Return the fits' mean size, and their least, greatest and clearance's eta shrinkage."""
        kinds, stored = self.parameters, self.store.dataset("fits").schema.names
        return stored_shrinkage(self.database, kinds, stored, self.groups(by), clearance)

    @_over_parts
    def power(self, by: By = None) -> DataFrame:
        """Return how often each criterion and test passes. `measure` says if that is a power or a type I error."""
        groups, criteria, tests = self.groups(by), self.settings.criteria, self.settings.tests
        frames = [
            passes(self.database, name, criterion, groups, self.settings.alpha(name))
            for name, criterion in criteria.items()
        ]
        frames += [rejections(self.database, name, test, groups) for name, test in tests.items()]
        return joined(map(groups.label, frames))

    @_over_parts
    def selections(self, by: By = None) -> DataFrame:
        """Return how often each selection picks each of its fits."""
        groups, frames = self.groups(by), []
        for name in self.settings.selections:
            frames += [choices(self.database, name, fit, groups) for fit in self.settings.candidates(name)]
        return self._labelled(groups, frames)

    @cached_property
    def validity(self) -> Validity:
        """What the study shows against the method behind each test and criterion."""
        from simest.analysis.sample_size.validity import Validity

        size = (over := self.settings.power.over or self.outline.size) and f"factor_{over}"
        by = [column for column in self.factors if column != size] + ([size] if size else [])
        return Validity(self.database, self.settings, self.power(by=by), self.groups(by), size)

    @cached_property
    def sizings(self) -> list[Sizing]:
        """Every power curve."""
        from simest.analysis.sample_size.sizing import sizings

        return sizings(self.database, self.settings, self.validity)

    @_over_parts
    def sample_size(self) -> DataFrame:
        """Return the size that gives the power asked, for each outcome and method."""
        from simest.analysis.sample_size.sizing import sample_sizes

        return sample_sizes(self.sizings, self.settings.power.target)

    @_over_parts
    def power_curves(self) -> DataFrame:
        """Return power against size, with its 95% Monte Carlo band, for each outcome and method."""
        from simest.analysis.sample_size.sizing import curve_points

        return curve_points(self.sizings)

    @_over_parts
    def stratify(
        self,
        of: str | Sequence[str] | Mapping[str, str],
        by: By = (),
        table: str = "fits",
        where: str | None = None,
        fit: str | Sequence[str] | None = None,
    ) -> DataFrame:
        """Return the distribution of the formulas `of` (one, a list, or a mapping from labels) within groups.

        `by` holds factors, columns or formulas, or maps each to its cut points or to a count of equal groups.
        """
        arguments = {"of": of, "by": by, "table": table, "where": where, "fit": fit}
        return self.distributions(parse(Summary, arguments, "stratify"))

    @_over_parts
    def exposures(self, by: By = None) -> DataFrame:
        """Return the distribution of each exposure, by default by the factors that bear on it and by subgroup."""
        return joined(self._subject_tables(by).exposures(self.names.own["subjects"]))

    @_over_parts
    def attainment(self, by: By = None) -> DataFrame:
        """Return the percentage of subjects who attain each of the report's `targets`, by factor and subgroup."""
        return joined(self._subject_tables(by).attainment(self.settings.targets))

    def _subject_tables(self, by: By) -> SubjectTables:
        subgroups = self.settings.subgroups or dict.fromkeys({"ARM"} & set(self.names.own["subjects"]))
        groups = dict.fromkeys(self.factors) | subgroups if by is None else read_groups(by, "by")
        return SubjectTables(self.distributions, self.outline, groups, may_pool=by is None)

    def distributions(self, summary: Summary) -> DataFrame:
        """Return one of the settings' `summaries`."""
        self.names.check_summary(summary, summary.place)
        database, level, rows = self.database, self.settings.level, among(summary.fits)
        table = narrowest_view(self.settings, summary)
        if summary.where is not None:
            rows += t" AND {database.value(summary.where, table, level)} != 0"
        groups = self.groups(summary.by, summary.table, t"kept AND {rows}")
        values = {label: database.value(expression, table, level) for label, expression in summary.of.items()}
        batches = database.batches(values.items(), table)
        return joined(distributions(database, own, table, rows, groups) for own in batches)

    @_over_parts
    def sql(self, query: str | Template) -> DataFrame:
        """Run a DuckDB query over `fits`, `subjects` and `observations`, with the columns that the settings add.

        In a template string, `{value}` is quoted as a value and `{text:name}` as the name of a column.
        """
        import duckdb

        try:
            return self.database.frame(Template(query) if isinstance(query, str) else query)
        except (duckdb.ProgrammingError, duckdb.DataError) as error:
            raise StudyError(f"The query cannot be run. {error}") from None

    def formula(self, text: str, table: str = "fits") -> Template:
        """Return a formula as SQL, to put in a template string for `sql`."""
        self.names.check(parsed := formula(text, "The formula"), table=table)
        return self.database.value(parsed, table, self.settings.level)

    def define(self, name: str, function: Callable[..., ArrayLike], *arguments: str) -> None:
        """Add a quantity to `fits`: a numpy function of some formulas. Every later summary can use it."""
        values = [self.formula(argument) for argument in arguments]
        self.names.add(name, f"define({name!r})")
        self.database.add_column(name, self.database.call(function, values))
        link_tables(self.database, self.settings, self.names)
        vars(self).pop("estimands", None)

    @cached_property
    def outline(self) -> Outline:
        """The study's fits and factors."""
        if self.parts:
            raise StudyError(f"This study has parts. Use one of them, as in .parts[{next(iter(self.parts))!r}].")
        return Outline.of(self.spec)

    @cached_property
    def labels(self) -> Labels:
        """The labels and units of the models, and over them those of the settings."""
        inner = (part.labels for part in self.parts.values())
        given = reduce(or_, inner, model_labels(self.spec)) | Labels(self.settings.labels)
        return relation_labels(self.spec, given) | given

    @cached_property
    def names(self) -> Names:
        """The columns and fits that formulas can use."""
        return check_names(self.settings, self.outline, self.store.manifest["tables"])

    @cached_property
    def factors(self) -> list[str]:
        """The columns that tell scenarios apart: each factor's stratum, or its level."""
        columns = self.store.manifest["tables"]["fits"]
        levels = [name for name in columns if name.startswith("factor_") and f"se_{name}" not in columns]
        return [stratum if (stratum := f"stratum_{name[7:]}") in columns else name for name in levels]

    @cached_property
    def parameters(self) -> dict[str, dict[str, str]]:
        """Each fit's parameters, with their kinds: theta, eta, epsilon, covariance or derived."""
        return {fit: dict(self.outline.parameters[fit]) for fit in self.outline.fits}

    def levels(self, factor: str) -> list[Level]:
        """Return a factor's values, or the names of its variants, as the study lists them."""
        return self.outline.levels[factor]

    @cached_property
    def database(self) -> Database:
        """The scored tables."""
        known, database = self.names, Database(self.store)
        score_fits(database, self.settings, self.factors, self.outline)
        link_tables(database, self.settings, known)
        return database

    @cached_property
    def estimands(self) -> dict[str, list[str]]:
        """Each parameter and derived quantity, with the fits that have it."""
        candidates, declared = self.names.estimands(), {fit: list(own) for fit, own in self.outline.parameters.items()}
        counts = [t"model", *(t"count({name:name})" for name in candidates)]
        rows = self.database.run(t"SELECT {counts} FROM fits GROUP BY model ORDER BY model")
        for own in self.settings.selections:
            declared[own] = [name for fit in self.settings.candidates(own) for name in declared[fit]]
        having = {
            name: [fit for fit, *found in rows if found[k] or name in declared.get(fit, ())]
            for k, name in enumerate(candidates)
        }
        return {name: fits for name, fits in having.items() if fits}

    def release(self) -> None:
        """Free the memory of the scored tables. They are made again, without what `define` added, when needed."""
        for name in ("database", "validity", "names", "estimands"):
            vars(self).pop(name, None)

    def groups(self, by: By, table: str = "fits", rows: Template = t"kept") -> Groups:
        """Return the grouping for `by`, which always ends with the model."""
        if by is None:
            groups = [plain_group(column) for column in ("scenario", *self.factors)]
        else:
            self.names.check_groups(cuts := read_groups(by, "by"), "by", table)
            groups = [make_group(self.database, *item, table, rows, self.settings.level) for item in cuts.items()]
        study = self.outline
        orders = {f"factor_{name}": own for name, own in study.levels.items() if own and name not in study.numeric}
        return Groups([*groups, plain_group("model")], {**orders, "model": self.names.fits})

    def _chosen(self, parameters: Sequence[str] | None) -> dict[str, list[str]]:
        for name in (asked := names(parameters, "parameters")):
            if name not in self.names.estimands():
                raise StudyError(f"parameters names '{name}', which is not estimated. {suggest(name, self.estimands)}")
        return {name: self.estimands[name] for name in asked or self.estimands if name in self.estimands}

    def _labelled(self, groups: Groups, frames: Sequence[DataFrame]) -> DataFrame:
        return groups.label(joined(frames)) if frames else joined(())
