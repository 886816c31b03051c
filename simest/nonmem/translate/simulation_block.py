"""ICALL.EQ.4 blocks: they are honoured where they do what our simulation does anyway, and refused elsewhere."""

from collections.abc import Collection
from typing import NamedTuple

from simest.data import EVENT_COLUMNS
from simest.model.graph import ONE, ZERO, Expr, ordered, substitute, variables
from simest.nonmem.dataset.data_items import Rows
from simest.nonmem.records.control_stream import Line, Stream
from simest.nonmem.translate.symbolic_run import Program, kinds, prune
from simest.nonmem.translate.y_as_endpoint import Endpoint, with_noise

_HARMLESS = ("SUBPROBLEMS", "NSUBPROBLEMS", "NSUBS", "ONLYSIMULATION", "PREDICTION", "NOPREDICTION", "TRUE", "OMITTED")
_DRAWING = ("REWIND", "NOREWIND", "RANMETHOD", "PARAFILE", "CLOCKSEED", "SOURCE_EPS", "SUPRESET", "NOSUPRESET")
_DERIVATIVES = ("REQUESTFIRST", "REQUESTSECOND")


class Dropping(NamedTuple):
    """Code that sets MDV where the simulated value is below a number or a column. Only `sse` can do so."""

    refusal: str
    limit: float | str


def unsupported_option(stream: Stream) -> str:
    """Return the refusal of an option of $SIMULATION. It says how to draw from the model, and is no part of that."""
    for option in stream.options("SIMULATION"):
        is_known = option.among((*_HARMLESS, *_DRAWING, *_DERIVATIVES)) or not option.word
        if option.value.upper().startswith("PRI") or "NONP" in option.value.upper() or not is_known:
            return str(option.unsupported("SIMULATION"))
    return ""


def check_simulation(
    stream: Stream, fitting: Program, drawing: Program, keys: Collection[str], rows: Rows, endpoint: Endpoint
) -> tuple[Endpoint, Dropping | None, str]:
    """Compare the code as it runs in estimation and in simulation.

    Return what the latter adds to the endpoint, the values that it drops, and the refusal of a data item that it sets
    only for a table. That one leaves the model whole, but another model might be fitted to the table.
    """
    if "log_likelihood" in endpoint:  # such a model is never simulated
        return {}, None, ""
    changed = [name for name, value in drawing.values.items() if value is not fitting.values.get(name)]

    def refuse(name: str) -> Exception:
        roots = set(ordered([drawing.values[name]]))
        causes = (own for own in changed if own in drawing.lines and drawing.values[own] in roots)
        cause = next((own for own in causes if drawing.lines[own] != fitting.lines.get(own)), name)
        line: Line = drawing.lines.get(cause) or fitting.lines["Y"]
        return line.refusal(
            f"changing {cause} under ICALL.EQ.4 is not supported. Remove the block, and describe the change in a study."
        )

    for key in keys:
        if key in changed and key not in ("Y", "F_FLAG"):
            raise refuse(key)
    y, added, dropping = with_noise(drawing.values["Y"]) or drawing.values["Y"], {}, None
    tabled, used = "", variables([rows.clock, rows.items["ID"], *(fitting.values[key] for key in keys)])
    # A Y that is cut off at some value has the same noisy branch, under a test of the noise itself.
    fitted = with_noise(fitting.values["Y"]) or fitting.values["Y"]
    if "value" in endpoint and (y is not fitted or _is_cut_off(drawing.values["Y"], endpoint)):
        if "Y" in changed:
            raise refuse("Y")
        raise fitting.lines["Y"].refusal("a simulated Y cannot be cut off. Remove that, and cut off the values after.")
    for name in filter(rows.items.__contains__, changed):
        value, item = drawing.values[name], rows.items[name]
        if value is item:
            continue
        if item.label[1] == "DV" and "value" not in endpoint:
            stream.notes.append(f"{drawing.lines[name]}: DV is simulated from the likelihood in Y, not by this code.")
        elif item.label[1] == "DV":
            other = prune(value, lambda outcome: outcome is not y and not kinds(outcome) <= {"column"})
            if value is not y and value is not drawing.values["Y"] and (other or "limit" not in endpoint):
                raise refuse(name)
        elif not (limit := _limit_crossed(value, y)):
            if item.label[1] in EVENT_COLUMNS or item in used:
                raise refuse(name)
            stream.notes.append(f"{drawing.lines[name]}: {name} is not simulated; the model does not use it.")
            tabled = str(refuse(name))
        elif item.label[1] in EVENT_COLUMNS:
            plain = limit.op in ("const", "var") and "limit" not in endpoint and _marks_low_values(value, y, item)
            if item.label[1] != "MDV" or not plain:
                raise refuse(name)
            dropping = Dropping(str(refuse(name)), limit.label if limit.op == "const" else limit.label[1])
        elif "limit" not in endpoint and not stream.all("ESTIMATION") and _marks_low_values(value, y, item):
            added = {"limit": limit, "censored": item}
        else:  # the flag must be the one that M3 reads, and be raised below its limit
            (low,) = substitute([fitting.values["F_FLAG"]], {item: _where(value, y, below=True)})
            if low is fitting.values["F_FLAG"] or not _is_own_limit(limit, endpoint) or not rows.evaluate(low).any():
                raise refuse(name)
    return added, dropping, tabled


def _noisy_tests(root: Expr) -> list[Expr]:
    return [n for n in ordered([root]) if n.op in ("less", "at_most") and "epsilon" in kinds(n)]


def _is_own_limit(limit: Expr, endpoint: Endpoint) -> bool:
    own = endpoint.get("limit")
    return own is not None and (limit is own or prune(own, lambda outcome: outcome is limit) is not None)


def _is_cut_off(y: Expr, endpoint: Endpoint) -> bool:
    """Return whether Y is replaced where it passes some value, other than by the censoring of M3."""
    return any(not any(_is_own_limit(side, endpoint) for side in test.args) for test in _noisy_tests(y))


def _limit_crossed(flag: Expr, y: Expr | None) -> Expr | None:
    """Return L if a flag is set by comparing the simulated Y with L alone."""
    sides = {side for test in _noisy_tests(flag) for side in test.args if with_noise(side) is not y}
    limit = sides.pop() if len(sides) == 1 and flag.op == "select" else None
    return limit if limit and kinds(limit) <= {"column"} else None


def _where(flag: Expr, y: Expr | None, below: bool) -> Expr:
    """Return the flag's value where Y is below its limit, or else above it."""
    outcomes = {test: ONE if (with_noise(test.args[0]) is y) == below else ZERO for test in _noisy_tests(flag)}
    return substitute([flag], outcomes)[0]


def _marks_low_values(flag: Expr, y: Expr | None, item: Expr) -> bool:
    return _where(flag, y, below=True) is ONE and _where(flag, y, below=False) in (ZERO, item)
