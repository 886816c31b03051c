"""Small models and event tables that several test modules share."""

import numpy as np
import pandas as pd

import simest

ORAL = {
    "theta": {name: {"value": value, "lower": 0} for name, value in {"TVCL": 4, "TVV": 30, "TVKA": 1.2}.items()},
    "eta": {"eta_CL": {"var": 0.09}, "eta_V": {"var": 0.05}, "eta_KA": {"var": 0.2}},
    "epsilon": {"eps": {"var": 0.02}},
    "define": {"CL": "TVCL * exp(eta_CL)", "V": "TVV * exp(eta_V)", "KA": "TVKA * exp(eta_KA)", "C": "central / V"},
    "ode": {"depot": "-KA * depot", "central": "KA * depot - CL / V * central"},
    "observe": "C * (1 + eps)",
}
MIXTURE = {
    "extends": ORAL,
    "theta": {
        "TVCL": None,
        "CL0": {"value": 2, "lower": 0},
        "CL1": {"value": 6, "lower": 0},
        "P": {"value": 0.3, "lower": 0, "upper": 1},
    },
    "mixture": {"FAST": {"probabilities": ["P", "1 - P"]}},
    "define": {"CL": "(CL1 if FAST else CL0) * exp(eta_CL)"},
}
SAMPLES = (0.5, 1, 2, 4, 8, 16)


def oral(**changes):
    return simest.load_model({"extends": ORAL, **changes})


def table(subjects, samples=SAMPLES, **dose):
    """For each subject, a dose of 100 at time 0 and then the samples. Keywords are columns of the dose row."""
    dose = {"AMT": 100, "EVID": 1, **dose}
    rows = [{"TIME": 0.0, **dose}, *({"TIME": time, **dict.fromkeys(dose, 0)} for time in samples)]
    return pd.DataFrame([{"ID": k + 1, **row} for k in range(subjects) for row in rows])


def trial(model, subjects=30, seed=1, samples=SAMPLES, **dose):
    return simest.simulate(model, table(subjects, samples, **dose), seed=seed)


def observations(frame):
    """Each subject's observation rows."""
    return [rows for _, rows in frame[frame["MDV"] == 0].groupby("ID")]


def concentration(times, eta, clearance=4):
    """That of ORAL after a dose of 100, by Bateman's formula."""
    cl, v, ka = np.array([clearance, 30, 1.2]) * np.exp(eta[:3])
    times = np.asarray(times)
    return 100 / v * ka / (ka - cl / v) * (np.exp(-cl / v * times) - np.exp(-ka * times))
