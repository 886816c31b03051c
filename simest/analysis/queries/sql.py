"""SQL as template strings. A user's text reaches a query only through `render`."""

from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from string.templatelib import Template

from simest.model import Formula
from simest.model.graph import Expr, ordered

DATASET = t"scenario, replicate"
_MAX_NODES, _MAX_TEXT = 200, 20_000

# NULL stands in for NaN, with numpy's answers. DuckDB sorts NaN last, so an order is judged by a difference; and it
# raises outside a function's domain.
_OPERATIONS: dict[str, Callable[..., Template]] = {
    "add": lambda a, b: t"({a} + {b})",
    "mul": lambda a, b: t"({a} * {b})",
    "neg": lambda a: t"(- {a})",
    "div": lambda a, b: t"({a} / {b})",
    "pow": lambda a, b: t"pow({a}, {b})",
    "exp": lambda a: t"exp({a})",
    "floor": lambda a: t"floor({a})",
    "log": lambda a: t"(CASE WHEN {a} > 0 THEN ln({a}) WHEN {a} = 0 THEN '-inf'::DOUBLE END)",
    "sqrt": lambda a: t"(CASE WHEN {a} >= 0 THEN sqrt({a}) END)",
    "less": lambda a, b: t"coalesce({a} - {b} < 0, false)::DOUBLE",
    "sin": lambda a: t"(CASE WHEN isfinite({a}) THEN sin({a}) END)",
    "cos": lambda a: t"(CASE WHEN isfinite({a}) THEN cos({a}) END)",
    "at_most": lambda a, b: t"coalesce({a} - {b} <= 0 OR ({a} = {b} AND isinf({a})), false)::DOUBLE",
    "equal": lambda a, b: t"coalesce({a} = {b} AND NOT isnan({a}), false)::DOUBLE",
    "select": lambda a, b, c: t"(CASE WHEN {a} = 0 THEN {c} ELSE {b} END)",
}


def render(query: Template) -> str:
    """Return a template's SQL.

    Text and numbers become values, `{text:name}` becomes an identifier, a template stays SQL, and the items of a list
    are joined by commas.
    """
    return "".join(part if isinstance(part, str) else _spelled(part.value, part.format_spec) for part in query)


def _spelled(value: object, role: str) -> str:
    match value:
        case Template():
            return render(value)
        case list() | tuple():
            return ", ".join(_spelled(item, role) for item in value)
        case str():
            quote = {"": "'", "name": '"'}[role]
            return quote + value.replace(quote, 2 * quote) + quote
        case Integral():
            return f"({int(value)})"
        case Real():
            return f"'{float(value)!r}'::DOUBLE"
    raise TypeError(f"{value!r} has no spelling in SQL.")


def all_of(conditions: Iterable[Template]) -> Template:
    """Return the condition that each of these holds."""
    return sum((t" AND ({condition})" for condition in conditions), t"(true") + t")"


def any_of(conditions: Iterable[Template]) -> Template:
    """Return the condition that one of these holds."""
    return sum((t" OR ({condition})" for condition in conditions), t"(false") + t")"


def stacked(queries: Iterable[Template]) -> Template:
    """Return the rows of one query or more, with a column `item` that numbers the queries."""
    first, *rest = (t"SELECT {k} AS item, * FROM ({query})" for k, query in enumerate(queries))
    return sum((t" UNION ALL {query}" for query in rest), first)


def aliased(columns: Mapping[str, Template]) -> list[Template]:
    """Return a select list."""
    return [t"{value} AS {name:name}" for name, value in columns.items()]


def among(fits: Iterable[str]) -> Template:
    """Return the condition that a row belongs to one of these fits, or to any if there is none."""
    return t"model IN ({listed})" if (listed := list(fits)) else t"true"


def at_levels(levels: Mapping[str, object]) -> Template:
    """Return the condition that each factor is at its level."""
    return all_of(t"{f'factor_{factor}':name} = {level}" for factor, level in levels.items())


def translated(formula: Formula, arguments: Mapping[str, Template]) -> Template | None:
    """Return a formula over SQL for its names, or None if it has a function that DuckDB lacks or is very large."""
    nodes = ordered([formula.graph])
    done: dict[Expr, Template] = {}
    for node in nodes:
        if node.op == "const":
            done[node] = t"{float(node.label)}"
        elif node.op == "var":
            done[node] = t"({arguments[node.label[0]]})::DOUBLE"
        elif node.op in _OPERATIONS:
            done[node] = _OPERATIONS[node.op](*(done[arg] for arg in node.args))
        if node not in done or len(nodes) > _MAX_NODES or len(render(done[node])) > _MAX_TEXT:
            return None
    return done[formula.graph]
