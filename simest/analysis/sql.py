"""Names, values and formulas as SQL. A user's text reaches a query only through these."""

from collections.abc import Iterable, Mapping

from simest.model import Formula
from simest.model.graph import Expr, ordered

DATASET = "scenario, replicate"
_MAX_NODES, _MAX_TEXT = 200, 20_000

# NULL stands in for NaN, with numpy's answers. DuckDB sorts NaN last, so an order is judged by a difference; and it
# raises outside a function's domain.
_OPERATIONS = {
    "add": "({0} + {1})",
    "mul": "({0} * {1})",
    "neg": "(- {0})",
    "div": "({0} / {1})",
    "pow": "pow({0}, {1})",
    "exp": "exp({0})",
    "floor": "floor({0})",
    "log": "(CASE WHEN {0} > 0 THEN ln({0}) WHEN {0} = 0 THEN '-inf'::DOUBLE END)",
    "sqrt": "(CASE WHEN {0} >= 0 THEN sqrt({0}) END)",
    "less": "coalesce({0} - {1} < 0, false)::DOUBLE",
    "at_most": "coalesce({0} - {1} <= 0 OR ({0} = {1} AND isinf({0})), false)::DOUBLE",
    "equal": "coalesce({0} = {1} AND NOT isnan({0}), false)::DOUBLE",
    "select": "(CASE WHEN {0} = 0 THEN {2} ELSE {1} END)",
}


def quoted(name: str) -> str:
    """Return a name as an identifier."""
    return '"' + name.replace('"', '""') + '"'


def literal(value: str | float) -> str:
    """Return text or a number as a value."""
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else f"'{float(value)!r}'::DOUBLE"


def among(fits: Iterable[str]) -> str:
    """Return the condition that a row belongs to one of these fits, or to any if there is none."""
    return f"model IN ({listed})" if (listed := ", ".join(map(literal, fits))) else "true"


def translated(formula: Formula, arguments: Mapping[str, str]) -> str | None:
    """Return a formula over SQL for its names, or None if it has a function that DuckDB lacks or is very large."""
    nodes = ordered([formula.graph])
    texts: dict[Expr, str] = {}
    for node in nodes:
        if node.op == "const":
            texts[node] = literal(node.label)
        elif node.op == "var":
            texts[node] = f"({arguments[node.label[0]]})::DOUBLE"
        elif node.op in _OPERATIONS:
            texts[node] = _OPERATIONS[node.op].format(*(texts[arg] for arg in node.args))
        if node not in texts or len(texts[node]) > _MAX_TEXT or len(nodes) > _MAX_NODES:
            return None
    return texts[formula.graph]
