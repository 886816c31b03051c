"""Random parameters and regimens, over a fixed set of structures, against the slow solver.

The parameters are data columns, so one compiled structure meets other values in every lane.
"""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import simest
from tests.slow_solver import SlowSolver

ORAL = {"a": "-K1 * a", "b": "K1 * a - K2 * b"}
LINEAR = {
    "one compartment": {"ode": {"a": "-K1 * a"}},
    "oral": {"ode": ORAL},
    "two compartments": {"ode": {**ORAL, "b": "K1 * a - (K2 + K3) * b + K4 * c", "c": "K3 * b - K4 * c"}},
    "three compartments": {
        "ode": {
            **ORAL,
            "b": "K1 * a - (K2 + K3 + K5) * b + K4 * c + K6 * d",
            "c": "K3 * b - K4 * c",
            "d": "K5 * b - K6 * d",
        }
    },
    "metabolite": {"ode": {**ORAL, "c": "0.6 * K2 * b - K3 * c", "d": "K4 * (b - d)"}},
    "production": {"ode": {**ORAL, "b": "7 * K3 + K1 * a - K2 * b"}, "initial": {"b": "5 * BIO"}},
    "cycle": {"ode": {"a": "K3 * c - (K1 + K4) * a", "b": "K1 * a - (K2 + K5) * b", "c": "K2 * b - K3 * c"}},
    "identical chain": {"ode": {"a": "-K1 * a", "b": "K1 * (a - b)", "c": "K1 * (b - c)", "d": "K1 * c - K2 * d"}},
    "chain into two compartments": {
        "ode": {
            "a": "-K1 * a",
            "b": "K1 * (a - b)",
            "c": "K1 * (b - c)",
            "d": "K1 * c - (K2 + K3) * d + K4 * e",
            "e": "K3 * d - K4 * e",
        }
    },
    "chain between other rates": {
        "ode": {"a": "-K2 * a", "b": "K2 * a - K1 * b", "c": "K1 * (b - c) + K5 * a", "d": "K1 * c + K6 * b - K3 * d"}
    },
    "equal rates apart": {"ode": {"a": "-K1 * a", "b": "K1 * a - K2 * b", "c": "K2 * b - K1 * c"}},
    "six in a row": {
        "ode": {
            "a": "K2 * b - (K1 + K6) * a",
            **{
                y: f"K1 * {x} + K2 * {z} - (K1 + K2 + K{3 + k}) * {y}"
                for k, (x, y, z) in enumerate(["abc", "bcd", "cde", "def"])
            },
            "f": "K1 * e - (K2 + K3) * f",
        }
    },
}
NONLINEAR = {
    "saturable": {"ode": {**ORAL, "b": "K1 * a - K2 * b - 20 * K3 * b / (10 * K4 + b)"}},
    "turnover": {"ode": {**ORAL, "c": "K3 * (50 * (1 - b / (20 * K4 + b)) - c)"}, "initial": {"c": 50}},
    "rhythm": {"ode": {**ORAL, "b": "K1 * a - K2 * (1 + exp(-K3 * TIME)) * b"}},
    "target mediated": {
        "ode": {
            "a": "-K1 * a - 1000 * K2 * a * b + K3 * c",
            "b": "K4 * (10 - b) - 1000 * K2 * a * b + K3 * c",
            "c": "1000 * K2 * a * b - (K3 + K5) * c",
        },
        "initial": {"b": 10},
    },
    "transit": {
        "ode": ORAL,
        "dosing": {"a": {"transit": "10 * K3", "transit_time": "DUR", "lag": "LAG", "bioavailability": "BIO"}},
    },
}
DOSING = {"lag": "LAG", "bioavailability": "BIO", "duration": "DUR", "rate": "SPEED"}
NO_EVENT = {"EVID": 0, "AMT": 0, "RATE": 0, "II": 0, "ADDL": 0, "SS": 0, "CMT": 1, "DVID": 1}


def complete(spec):
    states = list(spec["ode"])
    return {"dosing": dict.fromkeys(states[:2], DOSING), **spec, "observe": dict(enumerate(states, 1))}


def draw_rates(rng, least):
    """Some rates coincide, exactly or nearly."""
    rates = np.exp(rng.uniform(np.log(least), np.log(4), 6))
    if rng.random() < 0.4:
        rates[rng.random(6) < 0.7] = rates[0]
        rates *= 1 + rng.choice([0, 0, 1e-12, 1e-8, 1e-5, 1e-3]) * rng.standard_normal(6)
    return {f"K{k + 1}": rate for k, rate in enumerate(rates)}


def draw_dose(rng, targets, kinds, steady):
    dose = {"EVID": rng.choice([1, 1, 1, 4]), "AMT": rng.uniform(10, 100), "CMT": rng.choice(targets)}
    dose |= {"RATE": rng.choice(kinds), "ADDL": rng.choice([0, 0, 1, 4]), "SS": rng.choice(steady)}
    dose["II"] = rng.uniform(4, 12) if dose["ADDL"] or dose["SS"] else 0
    if dose["SS"] and dose["RATE"] > 0 and rng.random() < 0.3:
        dose |= {"AMT": 0, "II": 0, "ADDL": 0, "SS": 1}
    return dose


def draw_subject(rng, spec, steady, least):
    states = list(spec["ode"])
    by_transit = "transit" in spec["dosing"]["a"]
    targets, kinds = ([1], [0]) if by_transit else (range(1, len(spec["dosing"]) + 1), [0, 0, 7.0, -1, -2])
    own = {"LAG": rng.choice([0, rng.uniform(0, 3), rng.uniform(3, 20)]), "BIO": rng.uniform(0.3, 1.2)}
    own |= {"DUR": rng.uniform(0.2, 3 if by_transit else 15), "SPEED": rng.uniform(3, 50), **draw_rates(rng, least)}
    rows, time = [], rng.choice([0, rng.uniform(0, 50)])
    for k in range(rng.integers(2, 12)):
        event = {}
        if k == 0 or rng.random() < 0.25:
            event = draw_dose(rng, targets, kinds, steady)
        elif rng.random() < 0.1:
            event = {"EVID": rng.choice([2, 3])}
        if event.get("EVID") in (3, 4) and rng.random() < 0.5:
            time = 0
        if rng.random() < 0.2:
            own |= draw_rates(rng, least) | ({"K3": own["K3"]} if by_transit else {})
        if event:
            rows.append({**NO_EVENT, **own, **event, "TIME": time})
        rows += [{**NO_EVENT, **own, "TIME": time, "DVID": j + 1} for j in range(len(states))]
        time += rng.exponential(3)
    return rows


def every_kind_of_dose(spec):
    """A subject that gives every table the same traits, so that each structure is compiled once."""
    kinds = [0] if "transit" in spec["dosing"]["a"] else [0, 7.0, -1, -2]
    doses = [(target + 1, kind) for target in range(len(spec["dosing"])) for kind in kinds]
    own = {"LAG": 0, "BIO": 1, "DUR": 1, "SPEED": 5}
    first, second = ({**NO_EVENT, **own, **{f"K{k}": rate for k in range(1, 7)}} for rate in (1, 2))
    rows = [{**first, "TIME": 0, "EVID": 1, "AMT": 1, "CMT": target, "RATE": kind} for target, kind in doses]
    return [*rows, {**second, **({"K3": 1} if len(kinds) == 1 else {}), "TIME": 1}]


def solve(spec, subjects):
    """Return the package's predictions for each subject's observation rows."""
    table = pd.DataFrame([{"ID": k + 1, **row} for k, rows in enumerate(subjects) for row in rows])
    result = simest.simulate(spec, table, seed=0)
    return [rows["DV"].to_numpy() for _, rows in result[result["EVID"] == 0].groupby("ID")]


def assert_agreement(spec, solver, subjects, tolerance):
    for rows, ours in zip(subjects, solve(spec, [*subjects, every_kind_of_dose(spec)]), strict=False):
        amounts = solver.solve(rows)
        expected = [x[row["DVID"] - 1] for x, row in zip(amounts, rows, strict=True) if row["EVID"] == 0]
        shown = pd.DataFrame(rows).query("DVID == 1").to_string()
        np.testing.assert_allclose(
            ours, expected, rtol=tolerance, atol=tolerance * max(1, amounts.max() / 100), err_msg=shown
        )


def few(count):
    return settings(max_examples=count, phases=[Phase.generate])


@pytest.mark.parametrize("name", LINEAR)
@pytest.mark.parametrize("steady", [[0], [0, 1, 1, 2]], ids=["plain", "steady"])
@few(3)
@given(seed=st.integers(0, 2**32))
def test_linear_systems_are_exact(name, steady, seed):
    rng, spec = np.random.default_rng(seed), complete(LINEAR[name])
    subjects = [draw_subject(rng, spec, steady, 0.2 if any(steady) else 0.01) for _ in range(9)]
    assert_agreement(spec, SlowSolver(spec, linear=True), subjects, 1e-7)


@pytest.mark.parametrize("name", NONLINEAR)
@few(2)
@given(seed=st.integers(0, 2**32))
def test_integrated_systems_are_accurate(name, seed):
    rng, spec = np.random.default_rng(seed), complete(NONLINEAR[name])
    subjects = [draw_subject(rng, spec, [0], 0.05) for _ in range(9)]
    assert_agreement(spec, SlowSolver(spec, linear=False), subjects, 1e-4)


@pytest.mark.parametrize("name", ["saturable", "turnover", "transit", "target mediated"])
@few(1)
@given(seed=st.integers(0, 2**32))
def test_integrated_systems_reach_the_steady_state_of_repeated_dosing(name, seed):
    rng, spec = np.random.default_rng(seed), complete(NONLINEAR[name])
    subjects = [draw_subject(rng, spec, [0, 1], 0.4) for _ in range(5)]
    assert_agreement(spec, SlowSolver(spec, linear=False, washout=50), subjects, 1e-4)


@pytest.mark.parametrize("name", ["oral", "three compartments", "production"])
@few(5)
@given(seed=st.integers(0, 2**32))
def test_closed_forms_agree_with_the_integrator(name, seed):
    rng, spec = np.random.default_rng(seed), complete(LINEAR[name])
    disguised = {**spec, "ode": {state: re.sub("K1", "(K1 + 1e-300 * a)", text) for state, text in spec["ode"].items()}}
    subjects = [*(draw_subject(rng, spec, [0, 1], 0.1) for _ in range(20)), every_kind_of_dose(spec)]
    exact, integrated = (np.concatenate(solve(model, subjects)) for model in (spec, disguised))
    np.testing.assert_allclose(integrated, exact, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["three compartments", "cycle", "saturable", "target mediated", "transit"])
def test_a_subjects_predictions_do_not_depend_on_its_neighbours(name):
    """The lanes of a block share the choice of formula, so the agreement is to the solver's tolerance."""
    rng, spec = np.random.default_rng(1), complete((LINEAR | NONLINEAR)[name])
    subjects = [draw_subject(rng, spec, [0, 0, 1], 0.2) for _ in range(20)]
    together = solve(spec, [*subjects, every_kind_of_dose(spec)])
    for rows, expected in zip(subjects, together, strict=False):
        np.testing.assert_allclose(solve(spec, [rows, every_kind_of_dose(spec)])[0], expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("name", ["oral", "saturable"])
@few(4)
@given(seed=st.integers(0, 2**32))
def test_events_that_fall_on_one_time_keep_their_order(name, seed):
    """Whole numbers throughout: lagged doses, further doses and the ends of infusions all meet rows."""
    rng, spec = np.random.default_rng(seed), complete((LINEAR | NONLINEAR)[name])
    subjects = [draw_subject(rng, spec, [0, 0, 1], 0.5) for _ in range(6)]
    for row in (row for rows in subjects for row in rows):
        row.update({key: float(np.ceil(row[key] / 2)) * 2 for key in ("TIME", "II", "LAG", "DUR")})
    assert_agreement(spec, SlowSolver(spec, linear=name in LINEAR, washout=50), subjects, 1e-4)
