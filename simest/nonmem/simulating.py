"""ICALL.EQ.4 blocks: they are honoured where they do what our simulation does anyway, and refused elsewhere."""

from collections.abc import Iterable

from simest.data import EVENT_COLUMNS
from simest.model.graph import ONE, Expr, ordered, variables
from simest.nonmem.likelihood import Endpoint, with_noise
from simest.nonmem.program import Program, kinds, prune
from simest.nonmem.rows import Rows
from simest.nonmem.stream import Line, Stream

_HARMLESS = ("SUBPROBLEMS", "NSUBPROBLEMS", "NSUBS", "ONLYSIMULATION", "PREDICTION", "NOPREDICTION", "TRUE", "OMITTED")
_DRAWING = ("REWIND", "NOREWIND", "RANMETHOD", "PARAFILE", "CLOCKSEED", "SOURCE_EPS", "SUPRESET", "NOSUPRESET")


def check_simulation(
    stream: Stream, fitting: Program, drawing: Program, keys: Iterable[str], rows: Rows, endpoint: Endpoint
) -> Endpoint:
    """Compare the code as it runs in estimation and in simulation. Return what the latter adds to the endpoint."""
    for option in stream.options("SIMULATION") + stream.options("SIMULATE") + stream.options("SIML"):
        if "NONP" in option.value.upper() or not (option.among((*_HARMLESS, *_DRAWING)) or not option.word):
            raise option.unsupported("SIMULATION")
    if "log_likelihood" in endpoint:  # such a model is never simulated
        return {}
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
    y, added = with_noise(drawing.values["Y"]), {}
    if "value" in endpoint and y is not with_noise(fitting.values["Y"]):
        raise refuse("Y")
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
        elif item.label[1] in EVENT_COLUMNS or not (limit := _limit_crossed(value, y)):
            raise refuse(name)
        elif "limit" not in endpoint and not stream.all("ESTIMATION") and value.args[1] is ONE:
            added = {"limit": limit, "censored": item}
        elif item not in variables([fitting.values["F_FLAG"]]) or limit is not endpoint.get("limit"):
            raise refuse(name)
    return added


def _limit_crossed(flag: Expr, y: Expr | None) -> Expr | None:
    """Return L if a flag is set by comparing the simulated Y with L alone."""
    tests = [n for n in ordered([flag]) if n.op in ("less", "at_most") and "epsilon" in kinds(n)]
    sides = {side for test in tests for side in test.args if with_noise(side) is not y}
    limit = sides.pop() if len(sides) == 1 and flag.op == "select" else None
    return limit if limit and kinds(limit) <= {"column"} else None
