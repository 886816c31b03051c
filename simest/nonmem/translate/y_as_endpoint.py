"""Y and F_FLAG, recognised as one of our endpoints. Each recognition is confirmed by computing both forms."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from simest.arrays import Floats
from simest.model.calculus import STEPWISE, Calculus
from simest.model.endpoints import DV
from simest.model.graph import (
    ONE,
    ZERO,
    Expr,
    affine,
    apply,
    equal,
    exp,
    less,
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
from simest.nonmem.dataset.data_items import Rows
from simest.nonmem.records.control_stream import Line
from simest.nonmem.records.parameter_records import Parameter, as_matrix
from simest.nonmem.translate.symbolic_run import kinds, map_outcomes, prune

MAX_CATEGORIES, NO_LIMIT = 30, -1e30
_NOT_ELEMENTARY = {*STEPWISE, "lgamma", "log_normal_cdf"} - {"less", "at_most"}
NO_YLO, NO_YUP = lift(-1e300), lift(1e300)
Endpoint = dict[str, Any]  # as under `observe`, with graphs for the expressions


class Probe:
    """Computes expressions on the observation rows, at arbitrary parameters and amounts."""

    def __init__(
        self, rows: Rows, thetas: list[Parameter], epsilons: list[Parameter], classes: int, known: Mapping[Expr, Floats]
    ) -> None:
        self.rows, self._classes, self._known = rows, classes, known
        self._values = {variable("theta", index): theta.value for index, theta in enumerate(thetas)}
        self._values |= {variable("SIGMA", *cell): value for cell, value in np.ndenumerate(as_matrix(epsilons))}
        self._fixed = {used for used in self._values if used.label[0] == "SIGMA" and epsilons[used.label[1]].fixed}

    def __call__(self, expression: Expr) -> Floats:
        others, size = {}, len(self.rows.data)
        for used in variables([expression]):
            kind, rng = used.label[0], np.random.default_rng(abs(used.rank))
            if used in self._known:
                others[used] = self._known[used]
            elif kind == "mixture":
                others[used] = rng.integers(1, self._classes + 1, size).astype(float)
            elif kind in ("state", "previous"):
                others[used] = rng.lognormal(0, 4, size)
            elif kind != "column":
                others[used] = self._values.get(used, 0.1) * rng.uniform(1 if used in self._fixed else 0.95, 1, size)
        return self.rows.evaluate(expression, others)[self.rows.data.observed]

    def agree(self, first: Expr, second: Expr, where: Expr = ONE) -> bool:
        a, b = self(first), self(second)
        compared = (self(where) != 0) & (np.isfinite(a) | np.isfinite(b))
        return bool(compared.any() and np.allclose(a[compared], b[compared], rtol=1e-9, atol=1e-12))


def with_noise(y: Expr) -> Expr | None:
    """Return the branches of Y that are normal observations."""
    return prune(y, lambda outcome: "epsilon" in kinds(outcome))


def first_order(y: Expr, line: Line) -> dict[Expr, Expr]:
    """Return Y at zero, under ONE, and its slope in each epsilon there: all that NONMEM's objective uses."""
    epsilons = [used for used in variables([y]) if used.label[0] == "epsilon"]
    if (form := affine(y, epsilons)) is not None:
        return form
    if any(part.op in _NOT_ELEMENTARY and "epsilon" in kinds(part) for part in ordered([y])):
        raise line.refusal("Y depends on an EPS through rounding, an equality or a special function. Make it smooth.")
    calculus = Calculus.along(epsilons)
    slopes = [calculus.derivative(y, k) for k in range(len(epsilons))]
    parts = substitute([y, *slopes], dict.fromkeys(epsilons, ZERO))
    return dict(zip([ONE, *epsilons], parts, strict=True))


def logarithm(y: Expr) -> Expr | None:
    """Return log(Y) if that is linear in the epsilons, as for F * EXP(EPS(1))."""
    logs: dict[Expr, Expr] = {}
    for n in ordered([y]):
        if "epsilon" not in kinds(n):
            logs[n] = log(n)
        elif n.op == "exp":
            logs[n] = n.args[0]
        elif n.op in ("mul", "div", "select") and all(arg in logs for arg in n.args):
            a, b = (logs[arg] for arg in n.args[-2:])
            logs[n] = a + b if n.op == "mul" else a - b if n.op == "div" else select(n.args[0], a, b)
    epsilons = [used for used in variables([y]) if used.label[0] == "epsilon"]
    return logs[y] if y in logs and affine(logs[y], epsilons) else None


def residual_variance(form: Mapping[Expr, Expr], epsilons: list[Parameter]) -> Expr:
    """Return the variance of a first-order form, in terms of SIGMA."""
    slopes = [form.get(variable("epsilon", i), ZERO) for i in range(len(epsilons))]
    cells = np.argwhere(np.tril(as_matrix(epsilons) != 0) | np.eye(len(epsilons), dtype=bool)).tolist()
    return total((1 if i == j else 2) * slopes[i] * slopes[j] * variable("SIGMA", i, j) for i, j in cells)


def read_endpoint(y: Expr, flag: Expr, epsilons: list[Parameter], probe: Probe, line: Line) -> Endpoint:
    """Return the endpoint that gives the same objective function as Y."""
    noisy = with_noise(y)
    if noisy is None:
        return {"value": y} if flag is ZERO else _discrete(_log_likelihood(y, flag), probe)
    form = first_order(y if flag is ZERO else noisy, line)
    value = total(key * part for key, part in form.items())
    if flag is ZERO:
        return {"value": y if affine(y, form.keys() - {ONE}) else value}
    if limit := _limit(y, flag, form[ONE], sqrt(residual_variance(form, epsilons)), probe):
        censorable = _censorable(y, flag, (limit - form[ONE]) / sqrt(residual_variance(form, epsilons)), probe)
        # Some data hold the limit in DV, where a simulation would not find it.
        if DV in variables([limit]) and len(levels := np.unique(probe(limit)[probe(flag) != 0])) == 1:
            limit = limit if DV in variables([flag]) else lift(float(levels[0]))
        limit = select(censorable, limit, NO_LIMIT)
        return {"value": value, "limit": limit, **censoring(flag, limit, probe)}
    return written_out(y, flag, NO_YLO, NO_YUP, epsilons, line)


def written_out(y: Expr, flag: Expr, lower: Expr, upper: Expr, epsilons: list[Parameter], line: Line) -> Endpoint:
    """Return Y as a log-likelihood. A normal observation is conditioned on lying between YLO and YUP."""
    form = first_order(y, line)
    variance, residual = residual_variance(form, epsilons), DV - form[ONE]

    def exceeds(bound: Expr) -> Expr:
        if bound in (NO_YLO, NO_YUP):
            return ZERO if bound is NO_YUP else ONE
        return exp(apply("log_normal_cdf", (form[ONE] - bound) / sqrt(variance)))

    inside = (map_outcomes(lower, exceeds) or ONE) - (map_outcomes(upper, exceeds) or ZERO)
    if lower is not NO_YLO and upper is not NO_YUP:  # where YLO is the greater, it lies outside them
        inside += less(upper, lower)
    normal = -0.5 * (log(variance) + residual * residual / variance) - _log_likelihood(inside, ONE)
    return {"log_likelihood": select(flag, _log_likelihood(form[ONE], flag), normal)}


def censoring(flag: Expr, limit: Expr, probe: Probe) -> Endpoint:
    """Mark censored rows by DV or by a plain column, so that a simulation can mark them anew."""
    used, flag = variables([flag]), select(flag, 1, 0)
    if DV in used:
        return {} if probe.agree(flag, less(DV, limit)) else {"censored": flag}
    plain = (column for column in used if (probe(column) >= 0).all())  # to us a negative mark means above the limit
    column = next((column for column in plain if probe.agree(flag, select(column, 1, 0))), None)
    return {"censored": column or probe.rows.add("CENSORED", probe.rows.evaluate(flag))}


def _deviate(outcome: Expr) -> Expr | None:
    """Return z if this is PHI(z)."""
    if outcome.op == "add" and ONE in outcome.args and (tail := _deviate(-outcome.args[outcome.args[0] is ONE])):
        return -tail  # 1 - PHI(z) is PHI(-z)
    if outcome.op == "add":  # a guard against log(0) that is too small to matter
        small, large = sorted(outcome.args, key=lambda arg: arg.op != "const")
        outcome = large if small.op == "const" and small.label <= 1e-20 else outcome
    return outcome.args[0].args[0] if outcome.op == "exp" and outcome.args[0].op == "log_normal_cdf" else None


def _censorable(y: Expr, flag: Expr, expected: Expr, probe: Probe) -> Expr:
    """Return a condition on the rows that the M3 code is written for. Those of another endpoint have no limit."""
    flagged, result = probe(flag) != 0, ONE
    for column in variables([flag]):
        mark = NO_LIMIT if column is DV else [*probe(column)[flagged], 1.0][0]
        if column is DV or probe.agree(select(flag, 1, 0), equal(column, mark)):
            (possible,) = substitute([flag], {column: lift(mark)})
            if probe(possible).any() and not probe(possible).all():
                result = possible
    other = ~np.isclose(probe(map_outcomes(y, _deviate) or expected), probe(expected), rtol=1e-6, equal_nan=True)
    if (other & (probe(result) != 0)).any():
        rows = np.ones(len(probe.rows.data))
        rows[probe.rows.data.observed] = ~other & (probe(result) != 0)
        return probe.rows.add("CENSORABLE", rows)
    return result


def _limit(y: Expr, flag: Expr, mean: Expr, sd: Expr, probe: Probe) -> Expr | None:
    """Return L if Y is PHI((L - mean) / sd) on just the flagged rows, as in the M3 method."""

    def bound(z: Expr) -> Expr | None:
        top = z.args[0] if z.op == "div" else z.args[0].args[0] if z.op == "neg" and z.args[0].op == "div" else z
        fixed = [arg for arg in top.args if top.op == "add" and kinds(arg) <= {"column"}]
        return None if not fixed else -fixed[0] if z.op == "neg" else fixed[0]

    z = map_outcomes(y, _deviate)
    limit = z and map_outcomes(z, bound)
    marks = map_outcomes(y, lambda outcome: lift(1 if _deviate(outcome) else 0 if "epsilon" in kinds(outcome) else -1))
    if not (z and limit and marks and kinds(flag) <= {"column"} and probe.agree(marks, flag)):
        return None
    return limit if probe.agree(z, (limit - mean) / sd, flag if probe(flag).any() else ONE) else None


def _log_likelihood(y: Expr, flag: Expr) -> Expr:
    logged = map_outcomes(y, lambda outcome: outcome.args[0] if outcome.op == "exp" else log(outcome))
    return select(equal(flag, 2) if kinds(flag) or flag is not ONE else ZERO, -0.5 * y, logged or y)


def _discrete(log_likelihood: Expr, probe: Probe) -> Endpoint:
    """Recognise categories and Poisson counts, which can be simulated."""

    def chance(count: int) -> Expr:
        (at,) = substitute([log_likelihood], {DV: lift(count)})
        return map_outcomes(at, lambda outcome: outcome.args[0] if outcome.op == "log" else exp(outcome)) or at

    seen = probe(DV)
    if len(seen) and (seen >= 0).all() and (seen == np.floor(seen)).all():
        mean = -substitute([log_likelihood], {DV: ZERO})[0]
        poisson = (count * log(mean) - mean - math.lgamma(count + 1) for count in range(1, 4))
        if all(probe.agree(exp(term), chance(k)) for k, term in enumerate(poisson, 1)) and probe.agree(
            DV * log(mean) - mean - apply("lgamma", DV + 1), log_likelihood
        ):
            return {"count": mean}
        for low in range(int(min(seen.min(), 1)) + 1):
            chances, sums = [ZERO] * low, np.zeros(len(seen))
            while len(chances) < MAX_CATEGORIES and not (sums > 1 + 1e-9).any():
                chances.append(chance(len(chances)))
                sums = sums + probe(chances[-1])
                if len(chances) > max(seen.max(), low + 1) and np.allclose(sums, 1, rtol=1e-9, atol=1e-12):
                    return {"binary": chances[1]} if len(chances) == 2 else {"ordinal": chances}
    return {"log_likelihood": log_likelihood}
