"""A model and its data as the records of a control stream and its table."""

import textwrap
from copy import replace

import numpy as np

from simest.data import EVENT_COLUMNS, Dataset
from simest.errors import DataError, ModelError, suggest
from simest.methods import METHODS
from simest.model import Model
from simest.model.endpoints import DV, Endpoint, Hazard
from simest.model.graph import (
    ONE,
    ZERO,
    Expr,
    apply,
    choose,
    equal,
    exp,
    larger,
    lift,
    log,
    ordered,
    select,
    sqrt,
    substitute,
    total,
    variable,
    variables,
)
from simest.model.structure import TIME
from simest.nonmem.dataset.data_items import Rows
from simest.nonmem.export.event_items import event_items
from simest.nonmem.export.fortran import Code, Labels
from simest.nonmem.export.hazard_states import DELTA, with_hazard_states
from simest.nonmem.export.initial_estimates import theta_records, theta_unit, variance_records
from simest.nonmem.export.prior_records import prior_records, theta_order
from simest.nonmem.export.sizes_record import sizes_record
from simest.nonmem.translate.dose_parameters import DOSING
from simest.nonmem.translate.model_times import switches_as_model_times
from simest.nonmem.translate.symbolic_run import kinds

_MIXNUM, _DOSTIM = variable("class", "MIXNUM"), variable("time", "DOSTIM")
_CONTR_ITEMS, _LARGEST_ID = 3, 1e14


class Export:
    def __init__(self, model: Model, data: Dataset) -> None:
        model, data = with_hazard_states(model, data)
        self.model, self.structure, self.rows, self.labels = model, model.structure, Rows(data, {}), Labels()
        self.changes: dict[Expr, Expr] = {}  # from our variables to what NONMEM has
        self.calling: list[str] = []  # what must come first in $PK
        self.copies: dict[str, list[str]] = {name: [] for name in model.etas}
        self.carried = {key: self.labels.claim("OLDHAZ") for key in self.structure.hazards}  # each one's last integral
        if "previous" in model.spec:
            raise ModelError("A model with previous cannot be exported. Remove that section, or keep the stream.")
        for name in self.structure.column_places:
            if (own := data.find(name)) is None:
                place = self.structure.column_places[name]
                raise DataError(f"{place} uses '{name}', which {data.source} lacks. {suggest(name, data.columns)}")
            self.rows.columns[name] = self.rows.column(own)
        for name in model.thetas:
            if (unit := theta_unit(model.spec["theta"][name])) != 1:
                self.changes[variable("theta", name)] = unit * variable("theta", name)
        for index, name in enumerate(model.mixtures):
            values: dict[float, Expr] = {number: lift(own[index]) for number, own in enumerate(model.classes, 1)}
            self.changes[variable("mixture", name)] = choose(_MIXNUM, values)
        for name, source in self.structure.sources.items():
            if name != source:
                self.copies[source].append(name)
        for name, column in self.structure.occasions.items():
            self._spell_out_occasions(name, column)
        for node in ordered(self.structure.expressions):
            if node.op == "equal" and node.args[0] is node.args[1] and kinds(node) == {"column"}:
                self.changes[node] = self.rows.add("KNOWN", self.rows.evaluate(node))

    def write(self, file: str, method: str) -> tuple[list[str], Dataset]:
        model, structure = self.model, self.structure
        omega, etas = variance_records("OMEGA", structure.omega, model.values[model.omega_slice], self.copies)
        sigma, epsilons = variance_records("SIGMA", structure.sigma, model.values[model.sigma_slice], {})
        records = self._equations(epsilons)
        roots = substitute([value for record in records.values() for value in record.values()], self.changes)
        records = {name: {target: roots.pop(0) for target in record} for name, record in records.items()}
        order, priors = theta_order(model), prior_records(model, etas, epsilons)
        thetas = theta_records({name: model.spec["theta"][name] for name in order}) or ["$THETA 1 FIX ; UNUSED"]
        if not etas:  # NONMEM takes no population without an eta
            omega, etas = ["$OMEGA 0 FIX ; NO_ETA"], [""]
            records["PK" if model.states else "PRED"][self.labels.claim("ZERO_ETA")] = variable("eta", "")
        events, known = self._events(records)
        known |= {variable("past", k): f"MPAST({k})" for k in range(1, len(records.get("PK", ())) + 1)}
        known |= {variable("past", label): label for label in self.carried.values()}
        groups = {"theta": ("THETA", order), "eta": ("ETA", etas), "epsilon": ("EPS", epsilons)}
        for kind, (word, names) in (groups | {"state": ("A", model.states)}).items():
            known |= {variable(kind, name): f"{word}({number})" for number, name in enumerate(names, 1)}
        known |= {
            variable("SIGMA", i, j): f"SIGMA({i + 1},{j + 1})" for i in range(len(epsilons)) for j in range(i + 1)
        }
        known |= {_MIXNUM: "MIXNUM", _DOSTIM: "DOSTIM", TIME: "TIME"}

        lines = ["$PROBLEM Written by simest", *textwrap.wrap(" ".join(["$INPUT ID", *events.columns]), 100)]
        lines.append(f'$DATA "{file}" IGNORE=@')
        if model.states:
            lines += ["$SUBROUTINES ADVAN13 TOL=10 ATOL=14", "$MODEL"]
            lines += [
                f"  COMP=({self.labels.claim(name)}{' DEFDOSE' * (name == model.states[0])})" for name in model.states
            ]
        items = [used for used in variables(records.get("MIX", {}).values()) if used.label[0] == "column"]
        if items:
            lines.append(f"$CONTR DATA=({','.join(known[used] for used in items[:_CONTR_ITEMS])})")
        code = self._code(records, known, {used: f"TEMPLT({known[used]})" for used in items[_CONTR_ITEMS:]})
        lines += [*["$PRIOR NWPRI"] * bool(priors), *code, *thetas, *omega, *sigma, *priors]
        chosen = METHODS[method]
        search = METHODS["laplace" if model.needs_laplace else "focei"] if chosen.is_exact else chosen
        words = search.nonmem if epsilons else "METHOD=1 LAPLACIAN -2LL"
        lines.append(f"$ESTIMATION {words} MAXEVAL=9999 NSIG=3 SIGL=9 NOABORT PRINT=5")
        if chosen.is_exact and model.etas:  # it starts at the approximation's estimates, and inherits its options
            lines.append(f"$ESTIMATION {chosen.nonmem}")
        if covariance := model.estimation.get("covariance", True):
            lines.append("$COVARIANCE" + {"r": " MATRIX=R", "s": " MATRIX=S"}.get(covariance, ""))
        return sizes_record(model, events, code, len(etas), "LAPLACIAN" in words) + lines, events

    def _spell_out_occasions(self, name: str, column: str) -> None:
        """Give each of a subject's occasions an eta of its own."""
        data = self.rows.data
        _, rank = np.unique(np.c_[data.subject, self.rows.column(column)], axis=0, return_inverse=True)
        rank = rank.ravel()
        rank = rank - np.minimum.reduceat(rank, data.offsets[:-1])[data.subject] + 1
        occasion = self.rows.add(f"NTH_{column}", rank)
        self.copies[name] = [f"{name}_{number}" for number in range(2, rank.max() + 1)]
        effects = enumerate([name, *self.copies[name]], 1)
        self.changes[variable("eta", name)] = total(equal(occasion, k) * variable("eta", own) for k, own in effects)

    def _equations(self, epsilons: list[str]) -> dict[str, dict[str, Expr]]:
        """Return what each code record must assign."""
        structure, records = self.structure, dict[str, dict[str, Expr]]()
        if self.model.mixtures:
            if any(entry.get("joint") for entry in self.model.spec["mixture"].values()):
                raise ModelError("A joint mixture cannot be exported, as $MIX must sum to 1. Set joint: false.")
            records["MIX"] = {"NSPOP": lift(len(self.model.classes))}
            for number, values in enumerate(self.model.classes, 1):
                at = {
                    variable("mixture", name): lift(own) for name, own in zip(self.model.mixtures, values, strict=True)
                }
                records["MIX"][f"P({number})"] = substitute([structure.weight], at)[0]
        if structure.states:
            records |= {"PK": {}, "DES": {}}
        slopes, times = switches_as_model_times(structure.slopes, self.rows)
        own_count = len(slopes) - len(structure.hazards)
        slopes = [*slopes[:own_count], *substitute(slopes[own_count:], {TIME: TIME + DELTA})]
        for n, (slope, start, dosing) in enumerate(zip(slopes, structure.initial, structure.dosing, strict=True), 1):
            own = {f"{DOSING[key]}{n}": value for key, value in self._at_entry(dosing).items() if key in DOSING}
            if "transit" in dosing:
                slope, own = slope + self._transit_input(n, dosing), {f"F{n}": ZERO}
            records["PK"] |= own | ({} if start is ZERO else {f"A_0({n})": start})
            records["DES"][f"DADT({n})"] = slope
        if times:
            records["PK"] |= times
        forms = {key: self._observation(endpoint, epsilons) for key, endpoint in structure.endpoints.items()}
        carried = {}
        for (key, hazard), state in zip(structure.hazards.items(), structure.states[own_count:], strict=True):
            accrued, before = variable("state", state), variable("past", self.carried[key])
            forms[key] = lift(2), -2 * _event_log_likelihood(hazard, accrued - before)
            is_own = equal(variable("column", "MDV"), 0) * (
                1 if key is None else equal(variable("column", "DVID"), key)
            )
            carried[self.carried[key]] = select(is_own, accrued, before)
        flag, y = (
            choose(variable("column", "DVID"), {key or 0: form[k] for key, form in forms.items()}) for k in (0, 1)
        )
        flagged = {"F_FLAG": flag} if epsilons and flag is not ZERO else {}
        return records | {"ERROR" if structure.states else "PRED": {**flagged, "Y": y, **carried}}

    def _at_entry(self, dosing: dict[str, Expr]) -> dict[str, Expr]:
        """Have $PK called as a later dose enters, if that dose's own time or items matter."""
        taken = {key: value for key, value in dosing.items() if key != "lag"}
        own = {TIME, *(variable("column", name) for name in EVENT_COLUMNS)}
        if own.isdisjoint(variables(taken.values())) or not ("lag" in dosing or self.rows.column("ADDL").any()):
            return dosing
        self.calling = ["  CALLFL = -2"]
        return dosing | dict(
            zip(taken, substitute(taken.values(), {TIME: select(_DOSTIM, _DOSTIM, TIME)}), strict=True)
        )

    def _observation(self, endpoint: Endpoint, epsilons: list[str]) -> tuple[Expr, Expr]:
        """Return F_FLAG and Y."""
        if not endpoint.is_normal:
            return lift(2), -2 * endpoint.log_likelihood
        y = endpoint.mean + total(slope * epsilon for epsilon, slope in endpoint.noise.items())
        if endpoint.logged:  # scaling the residual of log(DV) by DV adds the 2 log(DV) that our OFV has
            y = DV + DV * (y - log(larger(DV, 1e-100)))
        if endpoint.censored is ZERO:
            return ZERO, y
        slopes = [endpoint.noise.get(variable("epsilon", name), ZERO) for name in epsilons]
        shape = self.structure.sigma
        cells = [sorted(epsilons.index(shape.names[k]) for k in pair) for pair in shape.pairs]
        cells += [[i, i] for i in range(len(epsilons))]
        variance = total((1 if i == j else 2) * slopes[i] * slopes[j] * variable("SIGMA", i, j) for j, i in cells)
        limit, censored = log(endpoint.limit) if endpoint.logged else endpoint.limit, endpoint.censored
        distance = (limit - endpoint.mean) / sqrt(variance)
        chance = exp(apply("log_normal_cdf", distance))
        if not kinds(censored) <= {"column"} or (self.rows.evaluate(censored) < 0).any():
            chance = select(apply("less", censored, 0), exp(apply("log_normal_cdf", -distance)), chance)
        return select(censored, 1, 0), select(censored, chance, y)

    def _transit_input(self, number: int, dosing: dict[str, Expr]) -> Expr:
        """Return the gamma-shaped input from a subject's only dose."""
        rows, data = self.rows, self.rows.data
        doses = (rows.column("AMT") > 0) & (rows.column("CMT").clip(1) == number)
        repeated = sum(rows.column(name)[doses].any() for name in ("ADDL", "SS", "RATE"))
        if (
            repeated
            or np.bincount(data.subject[doses], minlength=1).max() > 1
            or (rows.starts & (rows.position > 0)).any()
        ):
            raise ModelError(
                "Transit input is exported only for one bolus per subject. Use such data, or a chain of states."
            )
        amount, time = (
            rows.add(label, np.bincount(data.subject, rows.column(name) * doses)[data.subject])
            for label, name in (("DOSE_SIZE", "AMT"), ("DOSE_TIME", "TIME"))
        )
        count, since = dosing["transit"], TIME - time - dosing.get("lag", ZERO)
        rate = (count + 1) / dosing["transit_time"]
        scaled = rate * larger(since, 1e-30)
        density = rate * exp(count * log(scaled) - scaled - apply("lgamma", count + 1))
        return select(apply("less", 0, since), dosing.get("bioavailability", ONE) * amount * density, 0)

    def _events(self, records: dict[str, dict[str, Expr]]) -> tuple[Dataset, dict[Expr, str]]:
        """Return the table to write, and the label of each column that the code reads."""
        rows, data, labels = self.rows, self.rows.data, dict[Expr, str]()
        columns = event_items(self.model, rows)
        kinetic = variables(value for name in ("PK", "DES") for value in records.get(name, {}).values())
        for used in variables(value for record in records.values() for value in record.values()):
            if used.label[0] != "column":
                continue
            name, values = used.label[1], rows.column(used.label[1])
            empty = np.isnan(values) & (data.observed | (used in kinetic))
            if empty.any() and name != "DV" and name not in self.structure.may_be_missing:
                raise DataError(
                    f"{data.place(int(empty.argmax()))}: {name} is missing, which NONMEM reads as 0. Fill it in."
                )
            as_it_is = name in EVENT_COLUMNS and name in columns and np.array_equal(columns[name], values, True)
            labels[used] = name if as_it_is else self.labels.claim(name)
            columns[labels[used]] = values
        exact = data.ids.dtype.kind in "iuf" and (data.ids % 1 == 0).all() and (abs(data.ids) < _LARGEST_ID).all()
        return replace(data, ids=data.ids if exact else np.arange(1, len(data.ids) + 1), columns=columns), labels

    def _code(self, records: dict[str, dict[str, Expr]], known: dict[Expr, str], in_mix: dict[Expr, str]) -> list[str]:
        defined = self.structure.defined
        wishes = dict(zip(substitute(defined.values(), self.changes), defined, strict=True))
        lines: list[str] = []
        for name, values in records.items():
            code = Code(known | {"DES": {TIME: "T"}, "MIX": in_mix}.get(name, {}), wishes, self.labels)
            if name == "PK":  # $DES cannot use an ETA, so all that stays constant between rows is computed here
                constants = _constant_parts([*records["DES"].values()], known)
                errors = [part for part in _constant_parts([*records["ERROR"].values()], known) if part in wishes]
                shared = code.name(dict.fromkeys([*constants, *errors]))
            code.assign(values)
            known = known | shared if name == "PK" else known
            starts = [f"  IF (NEWIND.NE.2) {label} = 0" for label in self.carried.values() if name == "ERROR"]
            lines += [f"${name}", *self.calling * (name == "PK"), *starts, *(f"  {line}" for line in code.lines)]
        return lines


def _event_log_likelihood(hazard: Hazard, accrued: Expr) -> Expr:
    """NONMEM works out both sides of a choice, so neither may take the log of 0."""
    rate = larger(substitute([hazard.rate], {TIME: TIME + DELTA})[0], 1e-100)
    between = log(larger(1 - exp(-accrued), 1e-100))
    return select(equal(DV, hazard.SINCE_LAST_ROW), between, DV * log(rate) - accrued)


def _constant_parts(roots: list[Expr], known: dict[Expr, str]) -> list[Expr]:
    """Return the largest parts of the expressions that use no amount, time or epsilon."""
    nodes, moving = ordered(roots), set[Expr]()
    for node in nodes:
        own = node is DV or (node.op == "var" and node.label[0] in ("state", "time", "epsilon", "SIGMA", "past"))
        if own or not moving.isdisjoint(node.args):
            moving.add(node)
    parts = [*roots, *(arg for node in nodes if node in moving for arg in node.args)]
    parts = [part.args[0] if part.op == "neg" else part for part in parts]
    return [
        part
        for part in parts
        if part not in moving and (part.args or known.get(part, "").startswith(("ETA(", "MIXNUM")))
    ]
