"""The NONMEM reference runs, each written in our language from the description in its case.json."""

import json
import math

import pandas as pd

import simest

ORAL = {"depot": "-KA * depot", "central": "KA * depot - CL / V * central"}
BOLUS = {"central": "-CL / V * central"}
PROPORTIONAL = "central / V * (1 + eps1)"
THEOPHYLLINE = {
    "define": {
        "KA": "t1 * exp(eta1)",
        "V": "t2 * exp(eta2)",
        "K": "t3 * exp(eta3)",
        "F": "320 / V * KA / (KA - K) * (exp(-K * TIME) - exp(-KA * TIME))",
    },
    "observe": "F * (1 + eps1) + eps2",
}
WARFARIN = {"KA": "exp(t1 + eta1)", "CL": "exp(t2 + eta2)", "V": "exp(t3 + eta3)", "C": "central / V"}
FIXED = {"CL": "t1", "V": "t2", "KA": "t3"}
EQUATIONS = {
    "pheno": {
        "define": {"CL": "t1 * WGT * exp(eta1)", "V": "t2 * WGT * (1 + t3 * (APGR < 5)) * exp(eta2)"},
        "ode": BOLUS,
        "observe": PROPORTIONAL,
    },
    "pheno_foce": {"define": {"CL": "t1 * exp(eta1)", "V": "t2 * exp(eta2)"}, "ode": BOLUS, "observe": PROPORTIONAL},
    "theoph_fo": THEOPHYLLINE,
    "theoph_focei": THEOPHYLLINE,
    "theoph_laplace": THEOPHYLLINE,
    "wang2007": {"observe": "10 * exp(-t1 * exp(eta1) * TIME) * (1 + eps1)"},
    "warfarin": {"define": WARFARIN, "ode": ORAL, "observe": "C + sqrt((t4 * C)**2 + t5**2) * eps1"},
    "warfarin_lag": {
        "define": WARFARIN,
        "ode": ORAL,
        "dosing": {"depot": {"lag": "exp(t4 + eta4)"}},
        "observe": "C + t5 * C * eps1 + t6 * eps2",
    },
    "warfarin_pkpd": {
        "define": {
            "KTR": "exp(t1)",
            "KA": "exp(t2)",
            "CL": "exp(t3 + eta1)",
            "V": "exp(t4 + eta2)",
            "EMAX": "1 / (1 + exp(-t7))",
            "EC50": "exp(t8 + eta3)",
            "KOUT": "exp(t9 + eta4)",
            "E0": "exp(t10 + eta5)",
            "C": "central / V",
        },
        "ode": {
            "gut": "-KTR * gut",
            "depot": "KTR * gut - KA * depot",
            "central": ORAL["central"],
            "effect": "KOUT * (E0 * (1 - EMAX * C / (EC50 + C)) - effect)",
        },
        "initial": {"effect": "E0"},
        "observe": {1: "C + sqrt((t5 * C)**2 + t6**2) * eps1", 2: "effect + t11 * eps1"},
    },
    "mox_iov": {
        "define": {
            "CL": "t1 * exp(eta1 + eta4 * (VISI == 3) + eta5 * (VISI == 8))",
            "V": "t2 * exp(eta2)",
            "KA": "t3 * exp(eta3 + eta6 * (VISI == 3) + eta7 * (VISI == 8))",
            "C": "central / V",
        },
        "ode": ORAL,
        "dosing": {"depot": {"lag": "t4"}},
        "observe": "log(C if C > 0 else 0.025) + eps1",
    },
    "iv_2cpt": {
        "define": {"CL": "t1 * exp(eta1)", "V": "t2 * exp(eta2)"},
        "ode": {"a": "-(CL + t3) * a / V + t3 * b / t4", "b": "t3 * a / V - t3 * b / t4"},
        "observe": "1000 * a / V * (1 + eps2) + eps1",
    },
    "oral_2cpt": {
        "define": {name: f"t{k} * exp(eta{k})" for k, name in enumerate(["KA", "V", "CL", "VP", "Q"], 1)},
        "ode": {
            **ORAL,
            "central": "KA * depot - (CL + Q) * central / V + Q * b / VP",
            "b": "Q * (central / V - b / VP)",
        },
        "observe": PROPORTIONAL + " + eps2",
    },
    "propofol_3cpt": {
        "define": {
            name: f"t{k} * (WT / 70)**{1 if k < 4 else 0.75} * exp(eta{k})"
            for k, name in enumerate(["V", "V2", "V3", "CL", "Q2", "Q3"], 1)
        },
        "ode": {
            "central": "-(CL + Q2 + Q3) * central / V + Q2 * b / V2 + Q3 * c / V3",
            "b": "Q2 * (central / V - b / V2)",
            "c": "Q3 * (central / V - c / V3)",
        },
        "observe": PROPORTIONAL,
    },
    "transit": {
        "define": {"CL": "t1 * exp(eta1)", "V": "t2 * exp(eta2)", "KA": "t3"},
        "ode": ORAL,
        "dosing": {"depot": {"transit": "t5", "transit_time": "t4"}},
        "observe": PROPORTIONAL,
    },
    "emax": {"observe": "t1 * exp(eta1) - t2 * TIME / (t3 + TIME) + eps1"},
    "m3_censored": {
        "define": {"CL": "t1 * exp(eta1)", "V": "t2 * exp(eta2)", "KA": "t3 * exp(eta3)"},
        "ode": ORAL,
        "observe": {"value": "central / V * (1 + t4 * eps1)", "limit": 2, "censored": "CENS"},
    },
    "mixture": {
        "mixture": {"FAST": {"probabilities": ["t4", "1 - t4"]}},
        "define": {"CL": "(t2 if FAST else t1) * exp(eta1)", "V": "t3"},
        "ode": BOLUS,
        "observe": PROPORTIONAL,
    },
    "events": {
        "define": FIXED,
        "ode": ORAL,
        "dosing": {"central": {"lag": "LAGT", "bioavailability": "BIOAV", "duration": "DUR2"}},
        "observe": "1000 * central / V",
    },
    "time_varying": {"define": {**FIXED, "CL": "t1 * (WT / 70)**0.75"}, "ode": ORAL, "observe": "1000 * central / V"},
}
METHODS = {"FO": "fo", "FOCE": "foce", "FOCE-I": "focei", "Laplace-I": "laplace"}
SHARED_VARIANCES = {"mox_iov": {"eta5": "eta4", "eta7": "eta6"}}


class Case:
    def __init__(self, shared, name):
        self.name, self.folder = name, shared / "nonmem" / name
        self.facts = json.loads((self.folder / "case.json").read_text())
        self.data = simest.read_data(self.folder / "data.csv")

    def table(self, name):
        path = self.folder / f"{name}.csv"
        return pd.read_csv(path) if path.exists() else None

    def model(self, point):
        """Return the model at NONMEM's "initial" or "final" values."""
        values, initial = self.facts[point], self.facts["initial"] or {}
        thetas = {}
        for k, value in enumerate(values["theta"]):
            own = initial["theta"][k] if initial else {}
            thetas[f"t{k + 1}"] = {key: own.get(key) for key in ("lower", "upper", "fixed")}
            thetas[f"t{k + 1}"]["value"] = value["value"] if isinstance(value, dict) else value
        etas = random_effects("eta", values["omega"], initial.get("omega_structure") == "fixed")
        etas |= {eta: {"same_as": other} for eta, other in SHARED_VARIANCES.get(self.name, {}).items()}
        epsilons = random_effects("eps", values["sigma"], initial.get("sigma_structure") == "fixed")
        estimation = {"method": METHODS.get(self.facts["method"])}
        spec = {"theta": thetas, "eta": etas, "epsilon": epsilons, "estimation": estimation}
        return simest.load_model({**spec, **EQUATIONS[self.name]})


def random_effects(prefix, matrix, fixed):
    return {
        f"{prefix}{i + 1}": {
            "var": row[i],
            "fixed": fixed or row[i] == 0,
            "corr": {f"{prefix}{j + 1}": row[j] / math.sqrt(row[i] * matrix[j][j]) for j in range(i) if row[j]},
        }
        for i, row in enumerate(matrix)
    }
