"""Variables that keep their value from one row to the next, as they do when no branch of an IF assigns them.

NM-TRAN zeroes such a variable if it is random. Otherwise a value that the data decide is worked out here and
becomes a column, and any other becomes one of the model's `previous` values.
"""

from collections.abc import Mapping

import numpy as np

from simest.arrays import Bools, Floats, Ints
from simest.errors import ModelError
from simest.model.endpoints import DV
from simest.model.graph import NAN, ONE, ZERO, Evaluator, Expr, lift, ordered, select, substitute, variable, variables
from simest.nonmem.dataset.data_items import Rows
from simest.nonmem.translate.symbolic_run import Program, kinds, prune, raise_refusals

MIXNUM = variable("mixture", "MIXNUM")
PREVIOUS = "previous "  # before a name, the key of what that variable hands on to the next row


def settle_unset(program: Program) -> None:
    """Give a variable that no branch assigns the value 0 if it is random, and otherwise that of the row before."""
    changes = {}
    for unset in variables([program.exits, *program.values.values()]):
        if unset.label[0] == "unset":
            name = unset.label[1]
            zeroed = (
                name in program.random and name not in program.recursive and unset in ordered([program.values[name]])
            )
            changes[unset] = ZERO if zeroed else variable("before", name)
    program.rewrite(changes)


def previous_values(program: Program, roots: list[Expr]) -> dict[Expr, Expr]:
    """Return what each previous value that the roots need, directly or not, hands on."""
    found: dict[Expr, Expr] = {}
    while new := [
        own for own in variables([*roots, *found.values()]) if own.label[0] == "previous" and own not in found
    ]:
        found |= {own: program.values[PREVIOUS + own.label[1]] for own in new}
    return found


def resolve_retained(program: Program, rows: Rows, needed: dict[str, Bools], classes: int) -> str:
    """Rid the values named in `needed` of all earlier rows. Each matters only on the rows given for it.

    Return the place and name of a variable that has become a column of earlier observations, if one has.
    """
    observing = ""
    while True:
        for own in previous_values(program, [program.values[key] for key in needed]):
            needed.setdefault(PREVIOUS + own.label[1], np.ones(len(rows.data), bool))
        used = variables(program.values[key] for key in needed)
        # An array's elements come after the counter that picks among them, and a loop's end after both.
        retained = sorted((own for own in used if own.label[0] == "before"), key=lambda own: "(" in own.label[1])
        if not (retained := retained or [own for own in used if own.label[0] == "overrun"]):
            return observing
        before = retained[0]
        name, reached, possible = before.label[1], np.zeros(len(rows.data), bool), False
        for key, relevant in needed.items():
            for number in range(1, classes + 1):
                (reach,) = substitute([_reach(program.values[key], before)], {MIXNUM: lift(number)})
                possible |= reach is not ZERO
                reached |= relevant & (rows.evaluate(reach) != 0)
        if not reached.any():  # other data might get there, and must then fail rather than get a made-up value
            program.rewrite({before: NAN if possible else ZERO})
        elif before.label[0] == "overrun":
            raise ModelError(name)
        elif name not in program.values:
            raise_refusals([variable("refused", f"{rows.data.source}: {name} is used, but never set. Define it.")])
        elif DV in variables(_sources(program, before).values()):
            kinetic = [
                program.values[key] for key in needed if key not in ("Y", "F_FLAG") and not key.startswith(PREVIOUS)
            ]
            if before not in variables(kinetic) and name not in program.between_rows:
                program.rewrite(_hand_on(program, rows, before, reached))
            else:
                observing = f"{program.lines[name]}: {name} keeps the DV of an earlier row"
                program.rewrite(_retain(program, rows, before, reached))
        else:
            program.rewrite(_retain(program, rows, before, reached))


def previous_data(program: Program, rows: Rows) -> dict[Expr, Floats]:
    """Return, on every row, each previous value of Y that the data alone decide."""
    kept = previous_values(program, [program.values["Y"], program.values["F_FLAG"]])
    plain = {
        own: final
        for own, final in kept.items()
        if kinds(*previous_values(program, [own]).values()) <= {"column", "previous"}
    }
    return dict(zip(plain, run_down(rows, list(plain), list(plain.values()))[0], strict=True))


def derived_columns(program: Program, rows: Rows) -> dict[str, Floats]:
    """Return, on every row, each variable that depends on the design alone. It is NaN until a subject's rows set it."""

    def is_known(used: Expr) -> bool:
        if used.label[0] == "before":
            return used.label[1] in finals
        return used.label[0] == "column" and used is not DV and used.label[1] not in rows.data.unusable

    finals = {name: value for name, value in program.values.items() if name in program.lines}
    uses = {name: variables([value]) for name, value in finals.items()}
    while unknown := [name for name in finals if not all(map(is_known, uses[name]))]:
        for name in unknown:
            del finals[name]
    group = _retained(list(finals.values()))
    ends = [finals[member.label[1]] for member in group]
    held = dict(zip(group, run_down(rows, group, ends)[0], strict=True)) if group else {}
    return {name: rows.evaluate(value, held) for name, value in finals.items() if name.isidentifier()}


def _retained(roots: list[Expr]) -> list[Expr]:
    return [used for used in variables(roots) if used.label[0] == "before"]


def _reach(root: Expr, target: Expr) -> Expr:
    """Return a condition on the data that holds wherever `root` may depend on `target`."""
    reach: dict[Expr, Expr] = {}
    known: dict[Expr, bool] = {}
    for current in ordered([root]):
        own = current.op != "var" or current.label[0] in ("column", "mixture")
        known[current] = own and all(known[arg] for arg in current.args)
        if current.op == "select" and known[current.args[0]]:
            reach[current] = select(current.args[0], reach[current.args[1]], reach[current.args[2]])
        else:
            reach[current] = ONE if current is target else ZERO
            for arg in current.args:
                reach[current] = select(reach[arg], 1, reach[current])
    return reach[root]


def _sources(program: Program, before: Expr) -> dict[Expr, Expr]:
    """Return the final value of a retained variable, and of each that it builds on."""
    group = [before]
    for member in group:
        group += [other for other in _retained([program.values.get(member.label[1], ZERO)]) if other not in group]
    return {member: program.values.get(member.label[1], ZERO) for member in group}


def _retain(program: Program, rows: Rows, before: Expr, reached: Bools) -> dict[Expr, Expr]:
    name = before.label[1]
    final, sources = program.values[name], _sources(program, before)
    group, finals = list(sources), list(sources.values())
    raise_refusals(finals)

    def check(values: Floats) -> Floats:
        _refuse_unset(program, rows, name, np.isnan(values) & reached)
        return np.nan_to_num(values)

    stem = name.replace("(", "_").replace(")", "")
    if kinds(*finals) <= {"column", "before"}:
        earlier, own = (values[0] for values in run_down(rows, group, finals))
        replacements = {before: rows.add(f"{stem}_BEFORE", check(earlier))}
        return replacements | ({final: rows.add(stem, np.nan_to_num(own))} if final.args else {})
    # The value is a formula of the parameters, taken with the data of the row that last assigned it.
    formula, kept = prune(final, lambda outcome: outcome is not before), _reach(final, before)
    plain = formula and kinds(formula) <= {"column", "theta", "eta", "mixture"} and kinds(kept) <= {"column"}
    if not formula or not plain or (rows.evaluate(kept) != 0)[rows.position == 0].all():
        return _hand_on(program, rows, before, reached)
    index = rows.add("ROW", np.arange(len(rows.data)))
    source = check(run_down(rows, [before], [select(kept, before, index)])[0][0]).astype(int)
    held = {}
    for used in variables([formula]):
        if used.label[0] == "column" and ((values := rows.column(used.label[1]))[source] != values)[reached].any():
            held[used] = rows.add(f"{used.label[1]}_FOR_{stem}", values[source])
    return {before: substitute([formula], held)[0]}


def _hand_on(program: Program, rows: Rows, before: Expr, reached: Bools) -> dict[Expr, Expr]:
    """Make a variable one of the model's previous values."""
    name = before.label[1]
    line, final = program.lines[name], program.values[name]
    if name in program.between_rows or "epsilon" in kinds(final):
        raise line.refusal(
            f"{name} keeps a value from the solver's last step, a call under CALLFL or an EPS, which is not supported. "
            "Assign it on every row, or give it a compartment whose DADT is 0 while it is to be held."
        )
    (kept,) = substitute([_reach(final, before)], {MIXNUM: ONE})
    unset = np.isnan(run_down(rows, [before], [select(kept, before, 0)])[0][0])
    _refuse_unset(program, rows, name, unset & reached)
    program.values[PREVIOUS + name] = final
    return {before: variable("previous", name)}


def _refuse_unset(program: Program, rows: Rows, name: str, unset: Bools) -> None:
    if unset.any():
        raise program.lines[name].refusal(
            f"{name} has no value yet at {rows.data.place(int(unset.argmax()))}, where NONMEM would use one left "
            "over from another subject. Set it under IF (NEWIND.NE.2), or put it in the data."
        )


def run_down(
    rows: Rows, group: list[Expr], finals: list[Expr], others: Mapping[Expr, Floats | float] | None = None
) -> tuple[Floats, Floats]:
    """Return each variable's value before and after each row, stepping through all subjects at once."""
    earlier, own = np.full((2, len(group), len(rows.data)), np.nan)
    known = {**(others or {}), **dict(zip(group, earlier, strict=True))}
    evaluate, order = Evaluator(finals), np.argsort(rows.position, kind="stable")
    for step, at in enumerate(np.split(order, np.cumsum(np.bincount(rows.position))[:-1])):
        if step:
            earlier[:, at] = own[:, at - 1]

        def value_of(*label: str, at: Ints = at) -> Floats | float:
            values = rows.column(label[1]) if label[0] == "column" else known[variable(*label)]
            return values[at] if isinstance(values, np.ndarray) else values

        for values, result in zip(own, evaluate(value_of), strict=True):
            values[at] = result
    return earlier, own
