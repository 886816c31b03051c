"""The `report:` key of a study, parsed. None of it changes a stored row."""

import pkgutil
import re
from collections.abc import Mapping
from functools import cached_property
from importlib.resources import files
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ValidationInfo, field_validator, model_validator

from simest.analysis.intervals import LIMITS
from simest.analysis.report_key.procedure_settings import MAX_ENTRIES, Bootstrap, Names, Sse, Vpc
from simest.documents import Document, listed, mapping, merged, number, plain
from simest.errors import StudyError, suggest
from simest.model import Formula
from simest.model.labels import Label, clean_label
from simest.sections import ANY_CASE, HERE, Flag, Listed, Named, Number, Placed, Section, Text, Written, default, parse

_PAGE_KEYS = ("title", "question", "module")  # a part takes every other key from the study that holds it


class PlacedFormula(Formula, Placed):
    """A formula of the settings, whose errors say where it was written."""

    place: str


def formula(text: object, place: str = HERE) -> PlacedFormula:
    """Parse a user's expression."""
    return PlacedFormula(text, place, StudyError)


def _share(value: float) -> float:
    if not 0 < value < 1:
        raise ValueError(f"{HERE} is {value:g}, which is not between 0 and 1. Write a share, such as 0.8 for 80%.")
    return value


def _rising(value: object, place: str = HERE) -> tuple[float, ...]:
    items = plain(value, place, StudyError)
    points = tuple(number(item, place, StudyError, infinite=True) for item in items) if isinstance(items, list) else ()
    if not 0 < len(points) <= MAX_ENTRIES or list(points) != sorted(set(points)):
        raise StudyError(f"{place} is {value!r:.60}. Write a list of at most {MAX_ENTRIES} rising numbers.")
    return points


def _columns[Entry](entries: dict[str, Entry]) -> dict[str, Entry]:
    """Refuse names that would not do for columns."""
    if len(entries) > MAX_ENTRIES:
        raise ValueError(f"{HERE} has more than {MAX_ENTRIES} entries. Split the report.")
    for name in entries:
        if not re.fullmatch(r"[A-Za-z]\w{0,59}", name, re.ASCII):
            raise ValueError(f"{HERE} has the name {name!r:.70}. Use a letter, then letters, digits and '_'.")
    if len({name.lower() for name in entries}) < len(entries):
        raise ValueError(f"{HERE} has names that differ only in case. Rename one.")
    return entries


def _module(name: str) -> str:
    """Refuse a name that is neither a Python file's nor a packaged module's, without importing any."""
    papers = files("simest") / "report" / "papers"
    known = [found.name for found in pkgutil.iter_modules([str(papers)])]
    known += [f"{own}.{found.name}" for own in known for found in pkgutil.iter_modules([str(papers / own)])]
    if not name.endswith(".py") and name not in known:
        raise ValueError(f"{HERE} is {name!r:.60}, which is not packaged and is no .py file. {suggest(name, known)}")
    return name


def names(value: object, place: str) -> tuple[str, ...]:
    """Return one name, or a list of them, as a tuple."""
    if len(items := listed(value)) > MAX_ENTRIES or any(not isinstance(item, str) for item in items):
        raise StudyError(f"{place} is {value!r:.60}. Write a name, or a list of at most {MAX_ENTRIES} names.")
    return tuple(dict.fromkeys(items))


def read_groups(value: object, place: str = HERE) -> dict[str, Cuts]:
    """Return the names to group by, each with its cuts."""
    given = value if isinstance(value, Mapping) else dict.fromkeys(names(value, place))
    return {
        str(name): cuts
        if cuts is None or (isinstance(cuts, int) and 2 <= cuts <= MAX_ENTRIES)
        else _rising(cuts, f"{place}.{name}")
        for name, cuts in given.items()
    }


def _labelled(of: object) -> object:
    if not of:
        raise ValueError(f"{HERE} is empty. Give a formula.")
    return of if isinstance(of, Mapping) else {text: text for text in names(of, HERE)}


type Cuts = int | tuple[float, ...] | None  # a count of equal groups, the cut points, or a choice left to us
type Expression = Annotated[PlacedFormula, Written(float | str, formula)]
type Grouping = Annotated[dict[str, Cuts], Written(str | list[str] | dict[str, Cuts], read_groups)]
type Share = Annotated[Number, AfterValidator(_share)]
type Levels = Named[Annotated[object, Written(float | str)]]  # a level of each of some factors
type Labelled = Annotated[dict[str, str], Written(str | Label, lambda entry: clean_label(entry, HERE, StudyError))]
type Columns[Entry] = Annotated[Named[Entry], AfterValidator(_columns)]


class Quantity(Section):
    """A formula over a row's columns, or over those of another fit to the same dataset."""

    shorthand = "value"
    formula: Expression = default(..., key="value")
    fit: Text | None = None


class Comparison(Section):
    """A likelihood-ratio test. At the levels in `calibrate` or `null_at`, the reduced model is true."""

    full: Text
    reduced: Text
    alpha: Share = 0.05
    df: Number | None = None
    cutoff: Number | None = None
    calibrate: Levels = default({})
    null_at: Levels = default({})

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.full == self.reduced:
            raise ValueError(f"{HERE} compares '{self.full}' with itself. Name two different fits.")
        if self.df is not None and self.df <= 0:
            raise ValueError(f"{HERE}.df is {self.df:g}. Give the number of parameters that the full model adds.")
        if self.calibrate and self.cutoff is not None:
            raise ValueError(f"{HERE} has both 'cutoff' and 'calibrate'. Keep one.")
        return self


class Selection(Section):
    """A rule that picks one fit per dataset: the lowest `by` among some fits, or the winner of a test."""

    among: Names = ()
    by: Annotated[Literal["aic", "bic"], ANY_CASE] = "aic"
    test: Text | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.model_fields_set != {"test"} and (self.test is not None or len(self.among) < 2):
            raise ValueError(
                f"{HERE} needs either 'test', or 'among' with two or more fits and 'by: aic' or 'by: bic'."
            )
        return self


class Criterion(Section):
    """What a trial must show. `level` and `scale` shape the intervals that `lower_X` and `upper_X` stand for."""

    shorthand = "pass"
    condition: Expression | None = default(None, key="pass")
    interval: Names = ()
    within: Annotated[tuple[float, ...], Written(tuple[float, float], _rising)] = ()
    relative: Flag = False
    fits: Names = default((), key="fit")
    level: Share = 0.95  # the report's, unless it is given
    scale: Literal["natural", "log"] = "natural"
    alpha: Share | None = None
    null_at: Levels = default({})

    @model_validator(mode="after")
    def _check(self) -> Self:
        bounded = self.condition is None or {"interval", "within", "relative"} & self.model_fields_set
        if bounded and not (len(self.within) == 2 and self.interval and all(map(str.isidentifier, self.interval))):
            raise ValueError(f"{HERE} needs names under 'interval' and two limits, such as 'within: [0.8, 1.25]'.")
        return self

    @cached_property
    def formula(self) -> Formula:
        """All that must hold."""
        clauses = [self.condition.text] if self.condition else []
        for name in self.interval:
            low, high = (max(min(limit, 1e300), -1e300) for limit in self.within)
            clauses += [f"{low} <= {end}{name}{f' / {name}' * self.relative} <= {high}" for end in LIMITS]
        return formula(" and ".join(f"({clause})" for clause in clauses), self.place)

    @property
    def log(self) -> bool:
        return self.scale == "log"

    @property
    def wording(self) -> str:
        clauses = [str(self.condition.text)] if self.condition else []
        if self.interval:
            clauses.append(
                f"the {100 * self.level:g}% interval{' (made on the log scale)' * self.log} of "
                f"{'each of ' * (len(self.interval) > 1)}{', '.join(self.interval)} lies within "
                f"{self.within[0]:g} to {self.within[1]:g}{' times its estimate' * self.relative}"
            )
        return " and ".join(clauses)


class Power(Section):
    """The factor that sets the size of the trial, and the power asked of it."""

    over: Text | None = None
    target: Share = 0.8
    methods: Listed[Literal["parametric", "mapped"]] = ()
    stratify: Text | None = None


class Summary(Section):
    """The distributions of some quantities, within groups."""

    of: Annotated[Named[Expression], BeforeValidator(_labelled), Written(str | list[str] | dict[str, str | float])]
    by: Grouping = default({})
    table: Literal["fits", "subjects", "observations"] = "fits"
    where: Expression | None = None
    fits: Names = default((), key="fit")

    @property
    def formulas(self) -> list[Formula]:
        return [*self.of.values(), *([self.where] if self.where else [])]


class Settings(Section):
    """What the report shows, and which fits it uses."""

    title: Text = ""
    question: Text = ""
    labels: Named[Labelled] = default({})
    module: Annotated[str, BeforeValidator(lambda name: str(name)), AfterValidator(_module)] | None = None
    keep: Expression = default("converged")
    keep_together: Names = ()
    level: Share = 0.95
    df: Expression | None = None
    figures: Listed[Literal["forest", "loop", "zip"]] = ("forest", "loop", "zip")
    standard: Flag = True
    parameters: Names = ()
    quantities: Columns[Quantity] = default({})
    subject_quantities: Columns[Quantity] = default({})
    tests: Columns[Comparison] = default({})
    selections: Columns[Selection] = default({})
    criteria: Columns[Criterion] = default({})
    power: Power = default({})
    summaries: Columns[Summary] = default({})
    targets: Columns[Expression] = default({})
    subgroups: Grouping = default({})
    notes: Names = ()
    sse: Sse | None = None
    bootstrap: Bootstrap | None = None
    vpc: Vpc | None = None

    @field_validator("criteria")
    @classmethod
    def _inherit_level(cls, criteria: dict[str, Criterion], info: ValidationInfo) -> dict[str, Criterion]:
        level = {"level": info.data.get("level")}
        return {
            k: own if "level" in own.model_fields_set else own.model_copy(update=level) for k, own in criteria.items()
        }

    @property
    def document(self) -> Document:
        """The settings as they were written."""
        return mapping(self.written, self.place, StudyError)

    @property
    def keep_text(self) -> str:
        return str(self.keep.text)

    @property
    def keep_formula(self) -> Formula:
        return formula(1) if self.keep.text == "all" else self.keep

    @property
    def is_normal(self) -> bool:
        """Whether intervals use the normal distribution, and not t."""
        return self.df is not None and self.df.text == "normal"

    @property
    def intervals(self) -> str:
        """How the intervals of estimates are made, in words."""
        if self.is_normal:
            return "Intervals use the normal distribution."
        rule = self.df.text if self.df else "a fit's subjects less its estimated thetas"
        return f"Intervals use the t distribution, whose degrees of freedom are {rule}."

    def candidates(self, selection: str) -> tuple[str, ...]:
        """Return the fits among which a selection picks."""
        rule = self.selections[selection]
        return rule.among if rule.test is None else (self.tests[rule.test].full, self.tests[rule.test].reduced)

    def alpha(self, name: str) -> float:
        """Return the type I error that a criterion may have: its own, or the largest of its tests' and intervals'."""
        criterion = self.criteria[name]
        used, text = criterion.formula.names, str(criterion.formula.text)
        rates = [test.alpha for own, test in self.tests.items() if any(each.endswith(f"_{own}") for each in used)]
        if not rates or any(each.startswith(LIMITS) for each in used):
            sides = 2 if re.search(r"\b(or|not|se_\w+)\b", text) else 1
            rates.append(sides * (1 - criterion.level) / 2)
        return criterion.alpha or max(rates)


def read_settings(*layers: object) -> Settings:
    """Parse `report:` mappings, of which each updates the ones before. `true` and `false` hold no settings."""
    given = (mapping(layer, "report", StudyError) for layer in layers if not (layer is None or isinstance(layer, bool)))
    document: object = {}
    for layer in given:
        document = overlaid(document, layer)
    return parse(Settings, plain(document, "report", StudyError), "report")


def inherited(layer: Document) -> Document:
    """Return the settings that a study passes on to its parts."""
    return {key: value for key, value in layer.items() if key not in _PAGE_KEYS}


def overlaid(base: object, changes: object) -> object:
    """Return `base` with `changes`, mapping by mapping. Under `by`, null is a value, and removes nothing."""
    return merged(base, changes, overlaid, by=_joined, subgroups=_joined)


def _joined(old: object, new: object) -> object:
    return old | new if isinstance(old, dict) and isinstance(new, dict) else new
