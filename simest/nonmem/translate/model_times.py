"""Model event times: MPAST(i) is whether the running time has reached MTIME(i)."""

import re
from collections.abc import Iterable
from functools import partial

import numpy as np

from simest.arrays import Floats
from simest.model.graph import ONE, ZERO, Expr, affine, apply, less, ordered, select, substitute, variable, variables
from simest.model.structure import TIME
from simest.nonmem.dataset.data_items import Rows
from simest.nonmem.records.abbreviated_code import Statement
from simest.nonmem.translate.symbolic_run import Program, kinds, prune, refused


def model_times(names: Iterable[str]) -> list[str]:
    return sorted(name for name in names if re.fullmatch(r"MTIME\([1-9]\d*\)", name))


def run_pk(program: Program, code: list[Statement], rows: Rows) -> list[str]:
    """Run $PK, and return the names of the model times that it sets. Later records can read their MPAST."""
    flags = {name: variable("past", name) for name in model_times(program.assigned)}
    program.given |= {name.replace("MTIME", "MPAST"): flag for name, flag in flags.items()}
    program.values["MTDIFF"] = ZERO
    program.run(code)
    names = model_times(program.values)
    # A model time has no effect on the doses that a steady state stands for.
    now = select(variable("column", "SS"), rows.clock, TIME) if rows.column("SS").any() else TIME
    meanings = dict.fromkeys(flags.values(), ZERO)
    for name in names:
        time = program.values[name]
        if "past" in kinds(time):
            raise program.lines[name].refusal(f"{name} depends on MPAST, which is not supported. Test T in $DES.")
        reached = apply("at_most", time, now)
        meanings[flags[name]] = select(less(0, time), reached, 1) if (rows.column("TIME") < 0).any() else reached
    if names:
        _refuse_counting_calls(program)
        program.rewrite(meanings)
        program.given = dict(zip(program.given, substitute(program.given.values(), meanings), strict=True))
    return names


def switches_as_model_times(slopes: list[Expr], rows: Rows) -> tuple[list[Expr], dict[str, Expr]]:
    """Return the slopes with MPAST for each comparison of the time with a constant, and what $PK must set for that.

    NONMEM's solver stops at a model time and differentiates by it. It does neither for an IF on T.
    """
    if rows.column("SS").any() or (rows.column("TIME") < 0).any():  # where a model time is no such comparison
        return slopes, {}
    numbers, changes = dict[Expr, int](), {}
    for test in ordered(slopes):
        form = affine(test.args[0] - test.args[1], [TIME]) if test.op in ("less", "at_most") else None
        if form and TIME in form and form[TIME].op == "const" and form[TIME] is not ZERO:
            time = form[ONE] / -form[TIME].label
            if "state" not in kinds(time):
                past = variable("past", numbers.setdefault(time, len(numbers) + 1))
                changes[test] = past if form[TIME].label < 0 else 1 - past
    moving = {"MTDIFF": ONE} if kinds(*numbers) & {"column", "eta"} else {}  # an eta may be an occasion's
    return substitute(slopes, changes), {f"MTIME({k})": time for time, k in numbers.items()} | moving


def _refuse_counting_calls(program: Program) -> None:
    """NONMEM calls $PK once more at each model time, so what builds on the call before does not go by rows."""
    changes = {}
    for name, value in program.values.items():
        own = {variable("before", name), variable("unset", name)}
        fresh = prune(value, partial(_is_other, own)) or ZERO
        for used in variables([fresh]):
            if used in own or (used.label[0] == "before" and used.label[1] not in program.recursive):
                changes[used] = refused(
                    program.lines[name],
                    f"{name} builds on the previous call of $PK, which is not supported with MTIME. "
                    "Work it out from the row's own data, or test T in $DES.",
                )
    program.rewrite(changes)


def _is_other(own: set[Expr], outcome: Expr) -> bool:
    return outcome not in own


def check_announced(program: Program, rows: Rows, needed: Iterable[str]) -> None:
    """Refuse a model time that moves on a row whose MTDIFF does not tell NONMEM so."""

    def on_rows(root: Expr) -> Floats:
        others = [used for used in variables([root]) if used.label[0] != "column"]
        return rows.evaluate(root, {used: 1.0 if used.label[0] == "mixture" else 0.37 for used in others})

    for name in model_times(needed):
        times = on_rows(program.values[name])
        moved = ~np.isclose(times, np.roll(times, 1), rtol=1e-12, atol=0, equal_nan=True) & ~rows.starts
        if (silent := moved & (on_rows(program.values["MTDIFF"]) == 0)).any():
            raise program.lines[name].refusal(
                f"{name} changes at {rows.data.place(int(silent.argmax()))}, where MTDIFF is 0. Set MTDIFF = 1 there."
            )
