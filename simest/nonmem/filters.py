"""What $DATA does to the rows, as formulas that can be applied again to simulated data."""

import math
import operator
from dataclasses import dataclass

from simest.nonmem.inputs import COMPARISONS, conditions, data_options, input_labels, parse_condition
from simest.nonmem.stream import Line, Stream

_SIGNS = {
    operator.eq: "==",
    operator.ne: "!=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.lt: "<",
    operator.le: "<=",
}


@dataclass(frozen=True)
class Filter:
    """`formula` holds on the rows that are left out. If not `numeric`, it is only a description."""

    formula: str
    columns: frozenset[str]
    numeric: bool
    line: Line


def read_filters(stream: Stream) -> list[Filter]:
    labels, settings = input_labels(stream), data_options(stream)[1]

    def as_filter(condition: str, line: Line) -> Filter:
        label, test, wanted = parse_condition(condition, line)
        name = labels.get(label.upper(), label)
        try:
            wanted, numeric = repr(float(wanted)), math.isfinite(float(wanted))
        except ValueError:
            numeric = False
        return Filter(f"{name} {_SIGNS[COMPARISONS[test]]} {wanted}", frozenset([name]), numeric, line)

    filters = [as_filter(*condition) for condition in conditions(settings, "IGNORE")]
    if accepted := [as_filter(*condition) for condition in conditions(settings, "ACCEPT")]:
        formula = f"not ({' or '.join(each.formula for each in accepted)})"
        columns = frozenset(name for each in accepted for name in each.columns)
        filters.append(Filter(formula, columns, all(each.numeric for each in accepted), accepted[0].line))
    others = [(key, option) for key in ("RECORDS", "TRANSLATE") for option in settings.get(key, [])]
    return filters + [
        Filter(f"{key}={option.value.upper()}", frozenset(), False, option.line) for key, option in others
    ]
