"""What an integrator could step over: doses, pulses, switches and poles. Closed forms give the values."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.integrate import quad, solve_ivp
from scipy.special import wrightomega
from scipy.stats import norm

import simest

few = settings(max_examples=4, phases=[Phase.generate])
seeds = given(seed=st.integers(0, 2**32))


def predict(spec, subjects):
    """Return the observations of subjects given as (their columns, their rows). A row with an AMT or SS is a dose."""
    rows = [{"ID": k, "AMT": 0, **own, **row} for k, (own, rows) in enumerate(subjects, 1) for row in rows]
    result = simest.simulate(spec, pd.DataFrame(rows), seed=0)
    return result.DV[result.MDV == 0].to_numpy()


def drawn(seed, **ranges):
    """Return 11 subjects' columns, each log-uniform in its range."""
    rng = np.random.default_rng(seed)
    return [{name: np.exp(rng.uniform(*np.log(ends))) for name, ends in ranges.items()} for _ in range(11)]


def dose_then_sample(own):
    return own, [{"TIME": 0, "AMT": 60}, {"TIME": own["END"]}]


@few
@seeds
def test_a_dose_acts_however_far_off_the_next_row_is(seed):
    effect = "(b / 9) ** 4 / (1 + (b / 9) ** 4)"
    spec = {"ode": {"a": "-3 * K * a", "b": "K * (3 * a - b)", "c": f"-K * {effect} * c"}, "initial": {"c": 7}}
    subjects = drawn(seed, K=(0.05, 500), END=(2e3, 1e6))
    area = quad(lambda t: 1 - 1 / (1 + (10 * (np.exp(-t) - np.exp(-3 * t))) ** 4), 0, 30)[0]
    found = predict({**spec, "observe": "c"}, map(dose_then_sample, subjects))
    np.testing.assert_allclose(found, 7 * np.exp(-area), rtol=2e-5)


PULSES = {  # each with its area
    "box": ("1 if START <= TIME < START + WIDTH else 0", 1),
    "triangle": ("max(0, 1 - abs(TIME - START) / WIDTH)", 1),
    "parabola": ("1 if (TIME - START) ** 2 < WIDTH ** 2 else 0", 2),
    "floor": ("floor((TIME - START) / WIDTH / 100) == 0", 100),
    "bell": ("exp(-(TIME - START) ** 2 / (2 * WIDTH ** 2))", np.sqrt(2 * np.pi)),
    "gamma": ("((TIME - START) / WIDTH) ** 2.5 * exp((START - TIME) / WIDTH) if TIME > START else 0", 3.32335097),
    "half circle": ("sqrt(1 - ((TIME - START) / WIDTH) ** 2) if abs(TIME - START) < WIDTH else 0", np.pi / 2),
}


@pytest.mark.parametrize("name", PULSES)
@few
@seeds
def test_a_brief_pulse_of_time_is_not_missed(name, seed):
    text, area = PULSES[name]
    subjects = drawn(seed, START=(20, 400), WIDTH=(0.01, 0.6), END=(500, 5000))
    found = predict({"ode": {"a": f"({text}) * 40 / WIDTH"}, "observe": "a"}, map(dose_then_sample, subjects))
    np.testing.assert_allclose(found, 60 + 40 * area, rtol=3e-5)


@few
@seeds
def test_a_surge_once_a_period_is_counted_every_time(seed):
    subjects = [{**own, "END": 30 * own["P"]} for own in drawn(seed, P=(0.1, 700), PEAK=(0.01, 3))]
    spec = {"ode": {"a": f"cos({np.pi} * TIME / P - PEAK) ** 400 / P + sin({2 * np.pi} * TIME / P) / P"}}
    found = predict({**spec, "observe": "a"}, map(dose_then_sample, subjects))
    np.testing.assert_allclose(found, 60 + 30 * quad(lambda x: np.cos(np.pi * x) ** 400, -0.5, 0.5)[0], rtol=1e-4)


def test_sine_and_cosine_are_right_to_rounding():
    angles = np.concatenate([np.linspace(-7, 7, 200), np.pi / 2 * np.arange(-9, 9), np.geomspace(1e-9, 1e6, 50)])
    rows = [{"TIME": 0, "X": x, "DVID": k} for k in (1, 2) for x in angles]
    found = predict({"observe": {1: "sin(X)", 2: "cos(X)"}}, [({}, rows)])
    np.testing.assert_allclose(found, [*np.sin(angles), *np.cos(angles)], rtol=0, atol=1e-15)


@few
@seeds
def test_time_above_a_threshold_that_the_peak_barely_passes(seed):
    subjects = [
        {**own, "LEVEL": 30 * (1 - own["GAP"])} for own in drawn(seed, K=(0.1, 9), GAP=(1e-5, 0.9), END=(99, 999))
    ]
    spec = {"ode": {"a": "-2 * K * a", "b": "K * (2 * a - b)", "c": "b > LEVEL"}, "observe": "c"}
    expected = [2 * np.arctanh(np.sqrt(own["GAP"])) / own["K"] for own in subjects]
    np.testing.assert_allclose(predict(spec, map(dose_then_sample, subjects)), expected, rtol=1e-6, atol=1e-7)


@few
@seeds
def test_a_state_slides_along_a_switch_whose_sides_both_lead_into_it(seed):
    """Elimination at a constant rate while anything is left: once the body is empty, it keeps pace with absorption."""
    out = "(RATE0 if b > 0 else 0)"
    spec = {"ode": {"a": "-K * a", "b": f"K * a - {out}", "c": out}, "observe": "c"}
    subjects = drawn(seed, K=(0.2, 3), RATE0=(5, 90), END=(0.1, 200))
    expected = [min(own["RATE0"] * own["END"], 60 * -np.expm1(-own["K"] * own["END"])) for own in subjects]
    np.testing.assert_allclose(predict(spec, map(dose_then_sample, subjects)), expected, rtol=1e-5)


@few
@seeds
def test_saturated_elimination_stops_at_empty(seed):
    subjects = drawn(seed, VM=(2, 40), KM=(1e-8, 1), END=(1, 300))
    found = predict({"ode": {"a": "-VM * a / (KM + a)"}, "observe": "a"}, map(dose_then_sample, subjects))
    expected = [s["KM"] * wrightomega(np.log(60 / s["KM"]) + (60 - s["VM"] * s["END"]) / s["KM"]) for s in subjects]
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("slope", "limit"), [("-VM * a ** 2 / (KM ** 2 + a ** 2)", 0), ("VM * (90 - a) / (KM + 90 - a)", 90)]
)
def test_other_saturated_flows_stop_too(slope, limit):
    subjects = drawn(3, VM=(2, 40), KM=(1e-3, 1e-2), END=(50, 300))
    found = predict({"ode": {"a": slope}, "observe": "a"}, map(dose_then_sample, subjects))
    np.testing.assert_allclose(found, limit, atol=1e-3)


@few
@seeds
def test_saturation_stops_at_a_cap(seed):
    subjects = drawn(seed, VM=(2, 40), KM=(1e-9, 1), END=(0.1, 300), CAP=(70, 400))
    spec = {"ode": {"a": "VM * (CAP - a) / (KM + CAP - a)"}, "observe": "a"}
    vm, km, end, cap = pd.DataFrame(subjects).to_numpy().T
    expected = cap - km * wrightomega(np.log((cap - 60) / km) + (cap - 60 - vm * end) / km)
    np.testing.assert_allclose(predict(spec, map(dose_then_sample, subjects)), expected, rtol=1e-6)


@few
@seeds
@pytest.mark.parametrize(
    ("ode", "limit"),
    [
        ({"a": "VM * (1 - a / 85) ** 2 / ((KM / 85) ** 2 + (1 - a / 85) ** 2)"}, 85),
        ({"a": "-VM * (a - 25) / (KM + a - 25)"}, 25),
        ({"a": "VM * (85 - a) / (KM + 85 - a) - 0.01 * a"}, 85),
        ({"a": "VM * (110 - a - b) / (KM + 110 - a - b)", "b": "VM * (110 - a - b) / (KM + 110 - a - b)"}, 85),
    ],
)
def test_other_flows_stop_at_their_caps(ode, limit, seed):
    subjects = drawn(seed, VM=(2, 40), KM=(1e-8, 1e-4), END=(50, 300))
    found = predict({"ode": ode, "observe": "a"}, map(dose_then_sample, subjects))
    np.testing.assert_allclose(found, limit, rtol=1e-5)


def test_a_divisor_whose_root_is_harmless_is_passed():
    subjects = drawn(5, K=(0.5, 2))
    duration = quad(lambda a: np.expm1((a - 50) / 9) / (a - 50), 31, 60, points=[50])[0]
    spec = {"ode": {"a": "-K * (a - 50) / (exp((a - 50) / 9) - 1)"}, "observe": "a"}
    found = predict(spec, [dose_then_sample(own | {"END": duration / own["K"]}) for own in subjects])
    np.testing.assert_allclose(found, 31, rtol=1e-6)


@few
@seeds
def test_a_steady_state_that_takes_years_is_found(seed):
    spec = {"ode": {"a": "-0.3 * a", "b": "KOUT * (a / (4 + a) - b)"}, "initial": {"b": 1}, "observe": "b"}
    subjects = drawn(seed, KOUT=(1e-7, 0.05))
    found = predict(spec, [(own, [{"TIME": 5, "AMT": 25, "II": 8, "SS": 1}, {"TIME": 5}]) for own in subjects])

    def periodic(k):
        made = quad(lambda t: k * np.exp(k * (t - 8)) / (1 + 4 / 25 * -np.expm1(-2.4) * np.exp(0.3 * t)), 0, 8)[0]
        return made / -np.expm1(-8 * k)

    np.testing.assert_allclose(found, [periodic(own["KOUT"]) for own in subjects], rtol=2e-5)


def test_steady_state_without_input_is_where_the_equations_come_to_rest():
    """From a small start, growth must lead to the capacity and not back to 0."""
    spec = {"ode": {"a": "K * a * (1 - a / 700)"}, "initial": {"a": 0.01}, "observe": "a"}
    found = predict(spec, [(own, [{"TIME": 0, "SS": 1}, {"TIME": 3}]) for own in drawn(1, K=(1e-6, 1))])
    np.testing.assert_allclose(found, 700, rtol=1e-5)
    linear = {"ode": {"a": "6 - 0.2 * a"}, "observe": "a"}
    assert predict(linear, [({}, [{"TIME": 0, "SS": 1}, {"TIME": 3}])]) == pytest.approx([30])


@few
@seeds
def test_steady_state_under_a_clock_is_that_of_a_long_run_of_doses(seed):
    spec = {"ode": {"a": "-K * (1 + 0.8 * cos(0.3 * TIME)) * a"}, "observe": "a"}
    subjects = drawn(seed, K=(0.003, 0.3), START=(0.1, 300))
    found = predict(
        spec, [(s, [{"TIME": s["START"], "AMT": 5, "II": 7, "SS": 1}, {"TIME": s["START"]}]) for s in subjects]
    )
    ages = 7.0 * np.arange(3000)
    expected = [
        5 * np.exp(-s["K"] * (ages + 0.8 / 0.3 * (np.sin(0.3 * s["START"]) - np.sin(0.3 * (s["START"] - ages))))).sum()
        for s in subjects
    ]
    np.testing.assert_allclose(found, expected, rtol=3e-5)


ENTRIES = {
    "bolus": {"bioavailability": "X * (1 + AMT / 100)"},
    "duration": {"bioavailability": "X", "duration": "9 * X"},
    "rate": {"rate": "4 * X", "bioavailability": "exp(-TIME / 30)"},
    "transit": {"transit": "3 * X", "transit_time": "4 / X"},
}


@pytest.mark.parametrize("name", ENTRIES)
@pytest.mark.parametrize("steady", [0, 1])
def test_a_later_dose_is_worked_out_as_it_enters(name, steady):
    """Against the same doses on rows of their own, at their times of entry and with the covariate of then."""
    spec = {"ode": {"a": "-0.1 * a"}, "dosing": {"a": {**ENTRIES[name], "lag": "LAG"}}, "observe": "a"}
    samples = [{"TIME": t, "X": x} for t, x in [(1, 1.0), (4, 0.7), (16, 1.6), (17, 0.4), (400, 1.1)]]
    first = {"TIME": 0, "AMT": 30, "II": 5, "SS": steady, "X": 1.0, "LAG": 0.5}
    written = [
        {"TIME": t, "AMT": 30, "X": next(row["X"] for row in samples if row["TIME"] >= t)}
        for t in 0.5 + 5 * np.arange(1, 79)
    ]
    rows = sorted([first, *samples, *written], key=lambda row: row["TIME"])
    found = predict(spec, [({"LAG": 0}, [{**first, "ADDL": 78}, *samples]), ({"LAG": 0}, rows)])
    np.testing.assert_allclose(found[:5], found[5:], rtol=1e-5)


@pytest.mark.parametrize("steady", [0, 1])
def test_a_running_infusion_takes_the_modelled_rate_of_each_row(steady):
    """At steady state, 20 hours' infusions that start every 8 have 4, 12 and 20 hours to go."""
    spec = {"ode": {"a": "-0.1 * a"}, "dosing": {"a": {"rate": "R"}}, "observe": "a"}
    rows = [{"TIME": 0, "AMT": 60, "II": 8, "SS": steady, "R": 3}, {"TIME": 2, "R": 3}, {"TIME": 15, "R": 6}]
    early, late = predict(spec, [({}, rows)])
    lasting = np.array([1, 5, 9] if steady else [9])
    assert late == pytest.approx(early * np.exp(-1.3) + (60 * np.expm1(0.1 * lasting) * np.exp(-1.3)).sum())


@pytest.mark.parametrize("shape", [0.35, 0.8, 1.4])
def test_a_slope_may_be_infinite_at_time_zero(shape):
    spec = {"ode": {"h": "S * 0.02 * (0.02 * TIME) ** (S - 1)"}, "observe": "h"}
    found = predict(spec, [({"S": shape}, [{"TIME": t} for t in (0, 7, 300)])])
    np.testing.assert_allclose(found, (0.02 * np.array([0, 7, 300])) ** shape, rtol=1e-4)


def test_a_negative_flag_censors_from_above():
    spec = {
        "theta": {"M": 4},
        "epsilon": {"e": {"sd": 0.5}},
        "observe": {"value": "M + e", "limit": "DV", "censored": "C"},
    }
    table = pd.DataFrame({"ID": 1, "TIME": [0, 1, 2], "DV": [4.6, 3.7, 4.0], "C": [-1, 1, 0]})
    assert simest.evaluate(spec, table).ofv == pytest.approx(-2 * (norm.logsf(1.2) + norm.logcdf(-0.6)) + np.log(0.25))


def test_rows_with_mdv_100_or_101_play_no_part():
    rows = [{"TIME": 0, "AMT": 8, "K": 0.1, "MDV": 1}, {"TIME": 2, "K": 9, "MDV": 101}, {"TIME": 3, "K": 0.1, "MDV": 0}]
    assert predict({"ode": {"a": "-K * a"}, "observe": "a"}, [({}, rows)]) == pytest.approx([8 * np.exp(-0.3)])


@pytest.mark.parametrize("method", ["focei", "laplace"])
def test_a_switch_that_moves_with_an_eta_is_fitted_like_a_duration(method):
    common = {
        "theta": {"K": {"value": 0.2, "lower": 0}, "TVD": {"value": 3.1, "lower": 0}},
        "eta": {"e": {"var": 0.05}, "g": {"var": 0.02}},
        "epsilon": {"r": {"sd": 0.1}},
        "define": {"D": "TVD * exp(g)"},
        "observe": "a * (1 + r)",
    }
    dosed = common | {"ode": {"a": "-K * exp(e) * a"}, "dosing": {"a": {"duration": "D"}}}
    switched = common | {"ode": {"a": "(TIME < D) * 50 / D - K * exp(e) * a"}}
    table = simest.simulate(dosed, {"subjects": 24, "doses": [{"amount": 50}], "samples": [0.6, 1.4, 6, 9, 14]}, seed=2)
    right = simest.fit(dosed, table, method=method)
    found = simest.fit(switched, table.assign(AMT=0, EVID=2 * table.EVID), method=method)
    assert found.ofv == pytest.approx(right.ofv, abs=5e-3)
    assert found.standard_errors["TVD"] == pytest.approx(right.standard_errors["TVD"], rel=0.01)


@few
@seeds
def test_fast_binding_agrees_with_scipy(seed):
    ode = {
        "drug": "-0.05 * drug - KON * drug * target + KOFF * bound",
        "target": "2 - 0.25 * target - KON * drug * target + KOFF * bound",
        "bound": "KON * drug * target - (KOFF + 0.1) * bound",
    }
    subjects = drawn(seed, KON=(1, 1e4), KOFF=(0.1, 100), END=(1, 100))
    found = predict({"ode": ode, "initial": {"target": 8}, "observe": "target"}, map(dose_then_sample, subjects))

    def slopes(_, amounts, own):
        drug, target, bound = amounts
        binding = own["KON"] * drug * target - own["KOFF"] * bound
        return [-0.05 * drug - binding, 2 - 0.25 * target - binding, binding - 0.1 * bound]

    runs = [solve_ivp(slopes, (0, s["END"]), [60, 8, 0], "LSODA", args=[s], rtol=1e-10, atol=1e-14) for s in subjects]
    np.testing.assert_allclose(found, [run.y[1, -1] for run in runs], rtol=1e-5)
