"""A control stream translated into a model and its data."""

import re
from copy import replace
from pathlib import Path
from typing import Any

import numpy as np

from simest.arrays import Bools
from simest.data import Dataset
from simest.data.reader import DataSource
from simest.errors import ModelError
from simest.methods import METHODS, Method
from simest.model import Model
from simest.model.endpoints import DV
from simest.model.graph import NAN, ZERO, Expr, affine, select, substitute, variable, variables
from simest.model.structure import TIME
from simest.nonmem.dataset.data_items import Rows
from simest.nonmem.dataset.nmtran_data import read_inputs
from simest.nonmem.loaded import Loaded
from simest.nonmem.records.abbreviated_code import Statement, read_statements
from simest.nonmem.records.control_stream import Line, Stream, read_stream
from simest.nonmem.records.data_record import read_filters
from simest.nonmem.records.estimation_record import Estimation, choose_options, read_estimation
from simest.nonmem.records.ext_file import take_estimates
from simest.nonmem.records.input_record import SIGNED_CMT
from simest.nonmem.records.msfi_record import inherit_parameters
from simest.nonmem.records.parameter_records import Parameter, make_definite, read_thetas, read_variances
from simest.nonmem.records.prior_record import Prior, take_priors
from simest.nonmem.translate.advans import read_system
from simest.nonmem.translate.code_records import ESTIMATING, SIMULATING, Parts, run_code
from simest.nonmem.translate.dose_parameters import DOSING
from simest.nonmem.translate.endpoint_columns import endpoint_columns
from simest.nonmem.translate.hazard_idiom import as_hazard
from simest.nonmem.translate.idle_statements import check_infn
from simest.nonmem.translate.level_two import condition_on_group
from simest.nonmem.translate.mixed_endpoints import by_dvid
from simest.nonmem.translate.model_text import Names, graphs_in, numbered, theta_section, variance_section, write_out
from simest.nonmem.translate.model_times import check_announced
from simest.nonmem.translate.retained_values import (
    PREVIOUS,
    derived_columns,
    previous_data,
    previous_values,
    resolve_retained,
)
from simest.nonmem.translate.simulation_block import check_simulation, unsupported_option
from simest.nonmem.translate.switched_compartments import with_switches
from simest.nonmem.translate.symbolic_run import Program, kinds, raise_refusals
from simest.nonmem.translate.variances_as_thetas import variances_as_thetas
from simest.nonmem.translate.y_as_endpoint import (
    NO_YLO,
    NO_YUP,
    Endpoint,
    Probe,
    first_order,
    logarithm,
    read_endpoint,
    residual_variance,
    with_noise,
    written_out,
)


def translate(path: Path, estimates: Path | None, method: str | None, source: DataSource | None) -> Loaded:
    """Return the model and the data of the stream at `path`."""
    stream = read_stream(path)
    asked = read_estimation(stream)
    estimated = stream
    if stream.all("MSFI"):
        estimates, estimated = inherit_parameters(stream, estimates)
    check_infn(stream)
    thetas, etas, epsilons = read_thetas(stream), read_variances(stream, "OMEGA"), read_variances(stream, "SIGMA")
    priors = take_priors(stream, thetas, etas, epsilons)
    if etas and all(eta.fixed and eta.value == 1e6 for eta in etas):
        raise etas[0].line.refusal(
            "1.0E+06 FIXED for every eta (unconstrained etas) is not supported. Fit each ID alone."
        )
    if estimates is not None:
        take_estimates(estimates, estimated, thetas, etas, epsilons)
    for variances in (etas, epsilons):
        make_definite(variances, estimates is not None, stream.notes)
    system = None if stream.all("PRED") else read_system(stream)
    for option in [] if system else stream.options("SUBROUTINES"):
        if option.word.upper() != "OTHER":
            raise option.unsupported("SUBROUTINES")
    compartments = system.names if system else []
    code = {name: read_statements(stream, name, compartments) for name in ("MIX", "PK", "DES", "ERROR", "PRED")}
    inputs = read_inputs(stream, source)
    rows = Rows(inputs.data, inputs.columns)
    if _is_of_one_subject(stream, asked, code, rows):
        etas, epsilons = [], etas
    parts = Parts(stream, code, thetas, etas, epsilons, system and with_switches(system, rows, stream), rows)

    program, needed = run_code(parts, ESTIMATING, asked.flag)
    untouched, classes = replace(program, values=dict(program.values)), sum(key.startswith("P(") for key in needed) or 1
    keys, observing = list(needed), resolve_retained(program, parts.rows, needed, classes)
    if "ERR(" in program.lines["Y"].text.upper() and not epsilons:
        raise program.lines["Y"].refusal("ERR without $SIGMA is supported only for one subject's data. Add $SIGMA.")
    raise_refusals(program.values[key] for key in needed)
    check_announced(program, parts.rows, needed)
    _note_long_lags(parts, program, needed)
    for key in keys:
        if not key.startswith(("ode", "Y", "F_FLAG", "EXIT")) and "previous" in kinds(program.values[key]):
            raise stream.first("PK").refusal(
                "A_0, MTIME and the dosing parameters cannot use an earlier row's prediction. Write that input in $DES."
            )
    noisy, line = with_noise(program.values["Y"]), program.lines["Y"]
    variance = residual_variance(first_order(noisy, line), epsilons) if noisy else ZERO
    interacts, has_etas = _moves_with_etas(program, variance, etas), any(eta.value for eta in etas)
    is_grouped, weights_move = condition_on_group(parts, program)
    endpoint = _endpoint(parts, program, classes, bool(observing) or is_grouped)
    unhonoured, dropping, obstacle = "", None, ""
    try:
        drawing = run_code(parts, SIMULATING, asked.flag)[0]
        added, dropping, obstacle = check_simulation(stream, untouched, drawing, keys, parts.rows, endpoint)
        endpoint |= added
        if "log_likelihood" in endpoint and not observing:
            endpoint = _hazard(parts, program, untouched, drawing, endpoint)
    except ModelError as error:  # NONMEM's own estimation does not run that code either
        unhonoured = str(error) * ("log_likelihood" not in endpoint)  # such a model is never simulated
    options, no_default = choose_options(stream, asked, method, set(endpoint) != {"value"}, interacts, has_etas)
    chosen, apart = METHODS[str(options.get("method", "exact" if no_default else "focei"))], None
    hides_sd = interacts and has_etas and "log_likelihood" in endpoint and not chosen.has_interaction
    if hides_sd:
        apart = by_dvid(program, rows, endpoint["log_likelihood"])
    if mismatch := _mismatch(line, chosen, weights_move and has_etas, hides_sd and not apart):
        if method is not None:
            raise ModelError(mismatch)
        options, no_default = {key: value for key, value in options.items() if key != "method"}, mismatch
    stream.notes += [no_default] * bool(no_default)
    if noisy and "value" in endpoint and not affine(noisy, [variable("epsilon", k) for k in range(len(epsilons))]):
        if not is_grouped and (logged := logarithm(noisy)):
            endpoint["logged"] = logged
        else:
            obstacle = (
                f"{line}: neither Y nor LOG(Y) is linear in EPS, so it cannot be simulated as NONMEM would. "
                "Write F*(1+EPS(1)) for F*EXP(EPS(1)), which is fitted alike."
            )
        stream.notes.append(
            f"{line}: Y is not linear in EPS, and is fitted to first order as in NONMEM. "
            "To simulate it as NONMEM does, give the stream itself and not its translation."
        )
    if DV in variables(graphs_in(endpoint.get("limit"))):
        obstacle = f"{line}: the limit is taken from DV, so it cannot be simulated. Give it a column of its own."
    if bounding := program.lines.get("YLO") or program.lines.get("YUP"):
        obstacle = f"{bounding}: YLO and YUP can be fitted but not simulated. Simulate from a stream without them."
    elif "log_likelihood" in endpoint:
        obstacle = (
            f"{line}: Y is a likelihood that can be fitted but not simulated. Write it as binary, ordered or Poisson "
            "probabilities, or for M3 as PHI((LOQ-IPRED)/W) with the SD of the other rows as W."
        )
    if (
        "value" in endpoint
        and not is_grouped
        and DV in variables(previous_values(program, [endpoint["value"]]).values())
    ):
        stream.notes.append(f"{line}: Y uses an earlier DV. In a simulation that is the simulated one, not the file's.")
    if refusal := unsupported_option(stream):
        obstacle = refusal
        stream.notes.append(f"{refusal} The model is read without it, and the stream itself cannot be simulated.")
    if observing:
        obstacle = f"{observing}, so the model can be fitted to these data, but neither simulated nor used on others."
        unhonoured = unhonoured or obstacle * ("value" in endpoint)  # a log-likelihood is simulated nowhere
        stream.notes.append(obstacle)
    derived = derived_columns(untouched, parts.rows)
    picking = endpoint_columns(endpoint["value"], parts.rows) if "value" in endpoint else ()
    spec, data, code_values = _describe(parts, program, apart or endpoint, classes)
    data = data.with_columns({"DVID": rows.columns["DVID"]}) if apart else data
    exact = spec.pop("logged", None)
    if any(list(spec[prior.kind])[k].endswith("_unit") for prior in priors for k in prior.members):
        raise stream.first("PRIOR").refusal("a prior on a variance that the code reads is not supported. Remove it.")
    if priors:  # NONMEM too takes the standard errors from R then
        spec["priors"], options["covariance"] = _named_priors(priors, spec), "r"
    try:
        model = Model({**spec, "estimation": options, "refuse": {"default_method": no_default or None}})
    except ModelError as error:
        raise ModelError(f"{path}, once translated: {error}") from None
    unhonoured = dropping.refusal if dropping else unhonoured
    if unhonoured and not (dropping or observing):
        stream.notes.append(f"{unhonoured} The model can be fitted, but not simulated.")
    data = replace(data, notes=tuple(dict.fromkeys([*data.notes, *stream.notes])))
    dropped_below = dropping.limit if dropping and not obstacle else None
    return Loaded(
        model,
        data,
        filters=tuple(read_filters(stream, inputs.columns.get("CMT") == SIGNED_CMT)),
        logged=exact,
        obstacle=unhonoured or obstacle,
        whole=not unhonoured,
        needs_observed=obstacle * bool(observing),
        dropped_below=dropped_below,
        labels=inputs.columns,
        derived=derived,
        assigned=frozenset(program.assigned),
        evaluates_only=asked.evaluates_only,
        dropped=inputs.dropped,
        endpoint_columns=picking,
        comments=_comments(parts, spec),
        code=code_values,
        code_columns=parts.rows.columns,
    )


def _is_of_one_subject(stream: Stream, asked: Estimation, code: dict[str, list[Statement]], rows: Rows) -> bool:
    """Return whether $OMEGA holds the variances of ERR, and every observation is independent of the others."""
    text = "".join(line.text.upper() for name in code for line in stream.lines(name))
    has_only_err = re.search(r"\bERR\s*\(", text) and not re.search(r"\b(ETA|EPS|OMEGA)\s*\(", text)
    is_one = stream.all("PRED") or len(rows.data.ids) == 1  # PREDPP would run several IDs together
    grouped = {"L1", "L2"} & rows.items.keys() or any("L1" in x.text.upper().split() for x in stream.lines("INPUT"))
    return bool(has_only_err and is_one and not (stream.all("SIGMA") or grouped or asked.flag))


def _moves_with_etas(program: Program, root: Expr, etas: list[Parameter]) -> bool:
    used = variables([root, *previous_values(program, [root]).values()])
    return any(own.label[0] == "state" or (own.label[0] == "eta" and etas[own.label[1]].value) for own in used)


def _mismatch(line: Line, method: Method, weights_move: bool, is_written_out: bool) -> str:
    """Return the refusal of a method whose approximation would not be NONMEM's, though the likelihood is."""
    cause = "an L2 group whose SDs depend on the etas in different ways" if weights_move else ""
    cause = (
        cause or "an SD that depends on the etas, beside a likelihood that DVID does not tell apart," * is_written_out
    )
    if cause and not (method.has_interaction and (method.is_laplace or method.is_exact)):
        return f"{line}: {cause} is not supported under {method.label}. Choose method=laplace or exact."
    return ""


def _hazard(parts: Parts, program: Program, fitting: Program, drawing: Program, endpoint: Endpoint) -> Endpoint:
    """Return the endpoint as a hazard if it is one, and the simulation code leaves the equations as they are."""
    equations = [key for key in fitting.values if " " in key and not key.startswith(PREVIOUS)]
    is_unchanged = all(drawing.values.get(key) is fitting.values[key] for key in equations)
    if not (is_unchanged and (hazard := as_hazard(parts, program, endpoint["log_likelihood"]))):
        return endpoint
    parts.stream.notes.append(
        f"{program.lines['Y']}: Y is read as the hazard of {'repeated events' if hazard['repeated'] else 'one event'}, "
        "as in these data. A simulation draws exact times from it, and runs no ICALL.EQ.4 code."
    )
    return hazard


def _note_long_lags(parts: Parts, program: Program, needed: dict[str, Bools]) -> None:
    rows, thetas = parts.rows, {variable("theta", k): theta.value for k, theta in enumerate(parts.thetas)}
    for key in (key for key in needed if key.startswith("lag ")):
        typical = {used: thetas.get(used, used.label[0] == "mixture") for used in variables([program.values[key]])}
        steady = needed[key] & (rows.column("SS") > 0) & (rows.column("II") > 0)
        if (long := steady & (rows.evaluate(program.values[key], typical) > rows.column("II"))).any():
            parts.stream.notes.append(
                f"{rows.data.place(int(long.argmax()))}: the lag is longer than II, which NONMEM's steady state does "
                "not allow for. Here it is that of a long run of doses, so the results differ."
            )


def _named_priors(priors: list[Prior], spec: dict[str, Any]) -> dict[str, object]:
    named = [([list(spec[prior.kind])[k] for k in prior.members], prior) for prior in priors]
    return {f"{prior.kind}s_from_{names[0]}": {"of": names, **prior.entry} for names, prior in named}


def _comments(parts: Parts, spec: dict[str, Any]) -> dict[str, str]:
    found = {}
    for key, group in (("epsilon", parts.epsilons), ("eta", parts.etas), ("theta", parts.thetas)):
        names = list(spec[key])
        for name, own in zip(names, group, strict=True):
            found[name] = own.label
            found |= {f"cov_{names[j]}_{name}": label for j, label in own.covariance_labels.items()}
    return {name: label for name, label in found.items() if label}


def _endpoint(parts: Parts, program: Program, classes: int, observing: bool) -> Endpoint:
    probe = Probe(parts.rows, parts.thetas, parts.epsilons, classes, previous_data(program, parts.rows))
    y, line = program.values["Y"], program.lines["Y"]
    flag, lower, upper = (program.values[name] for name in ("F_FLAG", "YLO", "YUP"))
    noisy = with_noise(y) is not None
    if not noisy and flag is ZERO and (parts.stream.all("ESTIMATION") or not parts.stream.all("SIMULATION")):
        raise line.refusal("Y has no EPS. Add one, or declare Y a likelihood with LIKELIHOOD or F_FLAG.")
    if (noisy and (lower, upper) != (NO_YLO, NO_YUP)) or (observing and flag is not ZERO):
        endpoint = written_out(y, flag, lower, upper, parts.epsilons, line)
    else:
        endpoint = read_endpoint(y, flag, parts.epsilons, probe, line)
    if "value" in endpoint and DV in variables([endpoint["value"]]):
        parts.stream.notes.append(f"{line}: Y uses DV, so the model can be fitted but is no basis for a simulation.")
    if program.values["EXIT"] is not ZERO:  # the search backs away from a point that gives no number
        key = next(iter(endpoint))
        if key == "ordinal":
            raise program.lines["EXIT"].refusal("EXIT is not supported with ordered categories. Remove it.")
        endpoint[key] += select(program.values["EXIT"], NAN, 0)
    return endpoint


def _describe(
    parts: Parts, program: Program, endpoint: Endpoint, classes: int
) -> tuple[dict[str, Any], Dataset, dict[str, Expr]]:
    """Return the model, its data, and the code's variables in terms of the model's."""
    rows, system = parts.rows, parts.system
    names = Names([*rows.data.columns, *rows.data.unusable, *_columns(graphs_in([endpoint, *program.values.values()]))])
    thetas = names.of_parameters(parts.thetas, "THETA")
    etas, epsilons = names.of_parameters(parts.etas, "ETA"), names.of_parameters(parts.epsilons, "EPS")
    states = [names.claim(name, f"A{n}") for n, name in enumerate([*system.names, *system.added] if system else [], 1)]
    order = list(range(1, len(states) + 1))
    if system and "CMT" not in rows.columns:  # without CMT, a dose enters the first state
        order.sort(key=lambda n: n != system.dosed)
    elif system and system.dosed != 1:
        default = (rows.column("CMT") == 0) & rows.data.dosed
        rows.columns["CMT"] = np.where(default, system.dosed, rows.column("CMT"))

    def section(key: str) -> dict[str, Expr]:
        return {states[n - 1]: program.values[f"{key} {n}"] for n in order if f"{key} {n}" in program.values}

    roots = graphs_in([endpoint, *map(section, ("ode", "initial", *DOSING))])
    kept = previous_values(program, roots)
    changes = variances_as_thetas(
        parts, [*roots, *kept.values()], {"theta": thetas, "eta": etas, "epsilon": epsilons}, names
    )
    # In $PK, TIME stands still between rows. In our equations it runs on, so there it has to be a column.
    if rows.clock not in variables(graphs_in([section(key) for key in ("ode", *DOSING)])):
        changes[rows.clock] = TIME
    program.rewrite(changes)
    endpoint = _substituted(endpoint, changes)
    earlier = {own: names.claim("previous_" + re.sub(r"\W", "", own.label[1])) for own in kept}
    dosing = {state: {key: section(key)[state] for key in DOSING if state in section(key)} for state in states}
    logged = {"logged": endpoint.pop("logged")} if "logged" in endpoint else {}
    sections: dict[str, Any] = {
        **logged,
        "ode": section("ode"),
        "initial": section("initial"),
        "dosing": {state: entry for state, entry in dosing.items() if entry},
        "previous": {name: _previous(program, own.label[1]) for own, name in earlier.items()},
        "observe": endpoint["value"] if set(endpoint) == {"value"} else endpoint,
    }
    if classes > 1:
        shares = [program.values[f"P({k})"] for k in range(1, classes + 1)]
        sections["mixture"] = {names.claim("MIXNUM"): {"probabilities": shares, "values": [*range(1, classes + 1)]}}
    leaves = (
        numbered("theta", thetas) | numbered("eta", etas) | numbered("epsilon", epsilons) | numbered("state", states)
    )
    leaves |= earlier | {variable("mixture", "MIXNUM"): name for name in sections.get("mixture", ())}
    define, written = write_out(sections, leaves, program.values, names)
    spec = {
        "theta": theta_section(parts.thetas, thetas),
        "eta": variance_section(parts.etas, etas),
        "epsilon": variance_section(parts.epsilons, epsilons),
        "define": define,
    }
    named = {name: value for name, value in program.values.items() if name.isidentifier()}
    values = substitute(named.values(), {leaf: variable(leaf.label[0], name) for leaf, name in leaves.items()})
    return spec | written, rows.dataset(graphs_in(sections)), dict(zip(named, values, strict=True))


def _substituted(part: Any, changes: dict[Expr, Expr]) -> Any:
    """Return nested mappings and lists with their graphs changed, and without the options that are off."""
    if isinstance(part, dict):
        return {key: _substituted(item, changes) for key, item in part.items() if item is not False}
    if isinstance(part, list):
        return substitute(part, changes)
    return substitute([part], changes)[0] if isinstance(part, Expr) else part


def _previous(program: Program, name: str) -> dict[str, object]:
    """A variable of the code has no initial value, since a stream that would use one is refused."""
    initial = NAN if name in program.lines else ZERO
    return {"value": program.values[PREVIOUS + name], "initial": initial, "every_row": not name.startswith("L2_")}


def _columns(roots: list[Expr]) -> list[str]:
    return [used.label[1] for used in variables(roots) if used.label[0] == "column"]
