"""One pass through the code records, in the order in which PREDPP calls them."""

import ast
import re
from dataclasses import dataclass

import numpy as np

from simest.arrays import Bools
from simest.model.graph import ONE, ZERO, Expr, choose, lift, select, substitute, variable, variables
from simest.model.structure import TIME
from simest.nonmem.dataset.data_items import Rows
from simest.nonmem.records.abbreviated_code import Assignment, Statement, targets
from simest.nonmem.records.abbreviated_record import read_declarations
from simest.nonmem.records.control_stream import Stream
from simest.nonmem.records.parameter_records import Parameter, as_matrix
from simest.nonmem.translate.advans import System
from simest.nonmem.translate.dose_parameters import read_dosing
from simest.nonmem.translate.idle_statements import check_commands
from simest.nonmem.translate.model_times import model_times, run_pk
from simest.nonmem.translate.retained_values import MIXNUM, PREVIOUS, settle_unset
from simest.nonmem.translate.symbolic_run import MAX_TURNS, Program, kinds, refused
from simest.nonmem.translate.y_as_endpoint import NO_YLO, NO_YUP

ESTIMATING, SIMULATING = 2, 4  # values of ICALL
_BETWEEN_ROWS = lift(-2)  # the CALLFL under which $PK is called as an additional or lagged dose enters
_SKIPPED = "without $ERROR "
# Setting these, or anything with a subscript that we do not read, would change NONMEM's result and not ours.
_UNSUPPORTED = re.compile(r"[XT]SCALE|CT[LU][OPW]|I_SS|ISSMOD|RPTO|SKIP_|IERPRD|PRED_IGNORE_DATA|MDVI[123]|.*\)")


@dataclass(frozen=True)
class Parts:
    """A stream with each record read."""

    stream: Stream
    code: dict[str, list[Statement]]
    thetas: list[Parameter]
    etas: list[Parameter]
    epsilons: list[Parameter]
    system: System | None
    rows: Rows


def run_code(parts: Parts, icall: int, flag: int) -> tuple[Program, dict[str, Bools]]:
    """Return the program's final values and, for those that make up the model, the rows on which each matters.

    Those are Y, F_FLAG, YLO, YUP, P(k), MTIME(i), and for each compartment 'ode n', 'initial n', 'lag n' and so on.
    """
    rows, stream = parts.rows, parts.stream
    program = Program(_given(parts, icall), set().union(*map(targets, parts.code.values())), read_declarations(stream))
    program.turns = min(int(np.bincount(rows.data.subject, rows.data.dosed).max()), MAX_TURNS)
    program.values |= {"F_FLAG": lift(flag), "YLO": NO_YLO, "YUP": NO_YUP}
    needed = _run_mix(program, parts) if stream.all("MIX") else {}
    if parts.system:
        needed |= _run_kinetics(program, parts, parts.system)
    entering = dict(program.values)
    program.run(parts.code["ERROR" if parts.system else "PRED"])
    if "Y" not in program.values:
        raise stream.first("ERROR" if parts.system else "PRED").refusal("the code never sets Y. Define it.")
    if program.values.get("CALLFL") is ONE and program.lines["CALLFL"] in stream.lines("ERROR"):
        raise program.lines["CALLFL"].refusal("CALLFL=1 in $ERROR is not supported. Remove it.")
    count = len(parts.system.names) if parts.system else 0
    read = {f"{array}({n})" for array in ("DADT", "A_0") for n in range(1, count + 1)} | needed.keys()
    read.update(model_times(program.lines) if parts.system else ())
    for name, line in program.lines.items():
        is_own = name.partition("(")[0] in ("P", "COM", *program.declared)
        if _UNSUPPORTED.fullmatch(name) and name not in read and not is_own:
            raise line.refusal(f"setting {name} is not supported. Write the model without it.")
    check_commands(program, stream, icall == SIMULATING)
    skipped = sorted(targets(parts.code["ERROR"])) if program.values.get("CALLFL") is ZERO else []
    program.values |= {_SKIPPED + name: entering.get(name, variable("before", name)) for name in skipped}
    settle_unset(program)
    read_later = set(variables(value for key, value in program.values.items() if not key.startswith(_SKIPPED)))
    for name in skipped:  # $ERROR is called for observations only, so other rows hand on what $PK left
        left = program.values.pop(_SKIPPED + name)
        if variable("before", name) in read_later and name in program.values:
            program.values[name] = select(variable("column", "EVID"), left, program.values[name])
    program.values["EXIT"] = program.exits
    return program, needed | dict.fromkeys(("Y", "F_FLAG", "YLO", "YUP", "EXIT"), rows.data.observed)


def _given(parts: Parts, icall: int) -> dict[str, Expr]:
    given = {
        **parts.rows.items,
        "ICALL": lift(icall),
        "NPDE_MODE": ZERO,
    }
    given |= dict.fromkeys(("COMACT", "BAYES_EXTRA"), ZERO)  # like NPDE_MODE, not 0 only in calls that write output
    given |= {f"TEMPLT({label})": item for label, item in parts.rows.items.items()}  # as $MIX reads the first row
    spellings = {"THETA": parts.thetas, "ETA": parts.etas, "EPS": parts.epsilons, "ERR": parts.epsilons}
    for name, parameters in spellings.items():
        for index, parameter in enumerate(parameters):
            meaning = variable(name.lower() if "ETA" in name else "epsilon", index)
            given |= {
                f"{name}({key})": meaning for key in (parameter.label.upper(), index + 1) if not str(key).isdigit()
            }
            given[f"{name}({index + 1})"] = meaning
    for name, parameters in (("OMEGA", parts.etas), ("SIGMA", parts.epsilons)):
        for i, row in enumerate(as_matrix(parameters)):
            for j in range(i + 1):
                cell = variable(name, i, j) if i == j or row[j] else ZERO
                given[f"{name}({i + 1},{j + 1})"] = given[f"{name}({j + 1},{i + 1})"] = cell
    return given


def _run_mix(program: Program, parts: Parts) -> dict[str, Bools]:
    program.run(parts.code["MIX"])
    count = program.values.get("NSPOP", ZERO)
    keys = [f"P({k + 1})" for k in range(int(count.label))] if count.op == "const" and 1 <= count.label <= 99 else []
    if not keys or not all(key in program.values for key in keys):
        raise parts.stream.first("MIX").refusal("$MIX needs a constant NSPOP and a P(k) for each class. Define them.")
    program.given["MIXNUM"] = MIXNUM if len(keys) > 1 else ONE
    program.given["MIXP"] = choose(program.given["MIXNUM"], {k: program.values[key] for k, key in enumerate(keys, 1)})
    program.given |= {f"MIX{key}": program.values[key] for key in keys}
    return dict.fromkeys(keys, parts.rows.position == 0)


def _run_kinetics(program: Program, parts: Parts, system: System) -> dict[str, Bools]:
    rows, numbers = parts.rows, range(1, len(system.names) + 1)
    compartment = rows.column("CMT")
    held = _held_items(parts)
    program.given |= held
    dose_time = refused(
        parts.stream.first("PK"), "DOSTIM is supported only in Fn, Rn and Dn. Write the rest without it."
    )
    program.given["DOSTIM"] = dose_time
    program.given |= _earlier_amounts(program, parts, system)
    times = run_pk(program, parts.code["PK"], rows)
    code = (line.text.upper() for name in parts.code for line in parts.stream.lines(name))
    times = times if any("MPAST" in text for text in code) else []  # they only make NONMEM's solver stop
    needed = dict.fromkeys(times, np.ones(len(compartment), bool))
    program.given |= {label: rows.items[label] for label in held}
    calling = program.values.pop("CALLFL", None)
    if calling is not _BETWEEN_ROWS:
        program.rewrite({dose_time: ZERO})
    elif rows.column("ADDL").any() or any(re.fullmatch(r"ALAG\d+", name) for name in program.values):
        _refuse_kept_doses(program)
    for n in numbers:
        needed |= read_dosing(program, rows, system, n, calling is _BETWEEN_ROWS)
        if value := program.get(f"A_0({n})"):
            program.values[f"initial {n}"] = substitute([value], {rows.items["A_0FLG"]: ONE})[0]
            needed[f"initial {n}"] = rows.starts
    amounts = system.amounts
    program.given |= {f"A({n})": amount for n, amount in amounts.items()} | {"T": program.given.get("T", TIME)}
    observed = [system.observed, *(int(n) for n in np.unique(compartment[rows.data.observed]) if n)]
    scaled: dict[float, Expr] = {n: amounts[n] / (system.scale(program, n) or ONE) for n in observed}
    default = scaled.pop(system.observed if (compartment[rows.data.observed] == 0).any() else observed[-1])
    program.run(parts.code["DES"])
    moved = (np.diff(rows.column("TIME"), prepend=0) > 0) & ~rows.starts | (rows.column("SS") > 0)
    for n, slope in system.slopes(program).items():
        program.values[f"ode {n}"], needed[f"ode {n}"] = slope, moved
        if n in system.off and n not in system.switches and substitute([slope], {amounts[n]: ZERO})[0] is not ZERO:
            raise system.line.refusal(f"INITIALOFF is not supported for compartment {n}, which has input. Remove it.")
    if not times and rows.column("SS").any() and TIME in variables(program.values[f"ode {n}"] for n in numbers):
        parts.stream.notes.append(
            f"{parts.stream.first('DES')}: while NONMEM finds a steady state, its T runs from 0 to II. Here T is the "
            "time in the data, so the results differ unless the equations are the same at both times."
        )
    program.between_rows = targets(parts.code["DES"]) | (
        targets(parts.code["PK"]) if calling not in (None, lift(-1)) else set()
    )
    if calling in (ZERO, ONE) and (not held or "before" in kinds(*program.values.values())):
        used = variables([*(program.values[key] for key in needed), default, *scaled.values()])
        _check_constant(
            program, parts, [own for own in used if all(own is not s.column for s in system.switches.values())]
        )
    program.given["F"] = choose(variable("column", "CMT"), scaled, default)
    return needed


def _refuse_kept_doses(program: Program) -> None:
    """Under CALLFL=-2, $PK sees a lagged or additional dose as it enters, when no row stands for it."""
    changes: dict[Expr, Expr] = {}
    for name, line in program.lines.items():
        used = set(variables([program.values.get(name, ZERO)]))
        kept = used & {variable("before", name), variable("unset", name)}
        is_zeroed = name in program.random and name not in program.recursive
        if kept and not is_zeroed and not used.isdisjoint(variable("column", item) for item in ("AMT", "RATE", "II")):
            cause = f"{name} keeps what a dose sets, which is not supported under CALLFL=-2 with lags or ADDL."
            changes |= dict.fromkeys(kept, refused(line, f"{cause} Give each dose a row at the time when it enters."))
    program.rewrite(changes)


def _earlier_amounts(program: Program, parts: Parts, system: System) -> dict[str, Expr]:
    """Return what A(n) is in $PK: the amount after the row before, unless something happens between the rows."""
    timed = any(re.fullmatch(r"ALAG\d+|MTIME.*|CALLFL", name) for name in targets(parts.code["PK"]))
    if timed or parts.rows.column("ADDL").any() or parts.rows.column("RATE").any():
        cause = "A(n) in $PK is not supported with infusions, ADDL, lags, MTIME or CALLFL. Use it in $DES or $ERROR."
        return {f"A({n})": refused(parts.stream.first("PK"), cause) for n in system.amounts}
    program.values |= {f"{PREVIOUS}A({n})": amount for n, amount in system.amounts.items()}
    return {f"A({n})": variable("previous", f"A({n})") for n in system.amounts}


def _held_items(parts: Parts) -> dict[str, Expr]:
    """Under CALLFL=1, return a column of each subject's first value for the items that change, as $PK sees no other."""
    rows, held = parts.rows, {}
    calling = [own.value for own in parts.code["PK"] if isinstance(own, Assignment) and own.target == "CALLFL"]
    if list(map(ast.unparse, calling)) == ["1.0"] and not (rows.starts & (rows.position > 0)).any():
        for label, item in rows.items.items():
            if label != "A_0FLG" and (values := rows.columns.get(item.label[1])) is not None:
                first = values[rows.data.offsets[rows.data.subject]]
                if not np.array_equal(first, values, equal_nan=True):
                    held[label] = rows.add(f"FIRST_{label}", first)
    return held


def _check_constant(program: Program, parts: Parts, read: list[Expr]) -> None:
    """Calling $PK less often changes nothing if the data that it reads do not change within a subject."""
    for used in read:
        if used.label[0] == "column":
            values = parts.rows.column(used.label[1])
            if (np.diff(values, prepend=0) != 0)[parts.rows.position > 0].any():
                raise program.lines["CALLFL"].refusal(
                    f"CALLFL is not supported where {used.label[1]} changes within a subject. Remove it."
                )
