"""How far our results lie from NONMEM's, for the tests and for the table in the docs."""

import math
import re
from functools import cached_property

import numpy as np
import pandas as pd

import simest
from tests.nonmem_cases import EQUATIONS, Case

PREDICTED = ["events", "time_varying"]
ESTIMATED = [name for name in EQUATIONS if name not in PREDICTED]
KINDS = {"sandwich R^-1 S R^-1": "sandwich", "R^-1": "r", "S^-1": "s"}


def our_name(nonmem_name):
    """THETA2 is t2, OMEGA2_2 is eta2, and OMEGA(2,1) is cov_eta1_eta2."""
    prefix = {"T": "t", "O": "eta", "S": "eps"}[nonmem_name[0]]
    i, j = (re.findall(r"\d+", nonmem_name) * 2)[:2]
    return f"{prefix}{i}" if i == j else f"cov_{prefix}{j}_{prefix}{i}"


def largest_gap(ours, theirs):
    """In units of max(1, |value|). A NaN on either side is an infinite gap."""
    theirs = np.asarray(theirs, dtype=float)
    assert np.shape(ours) == theirs.shape
    return float(np.nan_to_num(abs(np.asarray(ours) - theirs) / np.maximum(1, abs(theirs)), nan=np.inf).max())


def predictions(model, table):
    """The noise-free value at each observation row of a model without random effects."""
    simulated = simest.simulate(model, table, seed=0)
    return simulated["DV"][simulated["MDV"] == 0].to_numpy()


class Comparison(Case):
    @cached_property
    def at_final(self):
        """Our result at NONMEM's estimates. Where subjects have several modes, the search begins at NONMEM's."""
        errors = self.facts["standard_errors"]
        covariance = KINDS[errors["covariance_matrix"]] if errors else False
        etas = self.table("subjects") if self.name == "warfarin_lag" else None
        return simest.evaluate(self.model("final"), self.data, etas=etas, covariance=covariance)

    @cached_property
    def fitted(self):
        return simest.fit(self.model("initial"), self.data)

    def eta_gap(self):
        subjects = self.table("subjects")
        if subjects is None or "ETA1" not in subjects:
            return None
        return largest_gap(self.at_final.etas, subjects.filter(regex="^ETA"))

    def row_gaps(self):
        rows = self.table("rows")
        columns = [name for name in ("PRED", "IPRED", "IWRES", "CWRES") if rows is not None and name in rows]
        return {name: largest_gap(self.at_final.rows[name], rows[name]) for name in columns}

    def error_gaps(self, errors=None, fit=None):
        """Relative gaps in the standard errors, by parameter."""
        errors, fit = errors or self.facts["standard_errors"], fit or self.at_final
        theirs = {f"THETA{k + 1}": se for k, se in enumerate(errors["theta"])}
        for section in ("omega", "sigma"):
            for i, row in enumerate(errors.get(section) or []):
                theirs |= {f"{section.upper()}{i + 1}_{j + 1}": se for j, se in enumerate(row[: i + 1])}
        return {our_name(name): fit.standard_errors[our_name(name)] / se - 1 for name, se in theirs.items() if se}

    def eta_shrinkage_as_printed(self):
        """Convert our shrinkage, whose divisor is n - 1, to the convention of the NONMEM version."""
        fit, version = self.at_final, self.facts["nonmem_version"]
        ratio = 1 - fit.eta_shrinkage / 100
        if version >= "7.5.1":
            ratio *= math.sqrt(1 - 1 / fit.n_subjects)
        if version >= "7.6":
            ratio = np.sqrt(ratio**2 + fit.etabar**2 / np.diag(self.facts["final"]["omega"]))
        return (100 * (1 - ratio)).clip(0)

    def prediction_gap(self):
        """Relative. Dose rows have predictions too, so each row is followed by a sample at its time."""
        table = pd.read_csv(self.folder / "data.csv")
        samples = table.assign(
            **{name: 0 for name in ("EVID", "MDV", "AMT", "SS", "II", "ADDL", "RATE") if name in table}
        )
        both = pd.concat([table.assign(MDV=1, EVID=table.EVID.replace(0, 2)), samples]).sort_index(kind="stable")
        return largest_gap(predictions(self.model("final"), both), self.table("rows")["PRED"])


class WholeStudy:
    """Many datasets of one design, each of which NONMEM fitted."""

    def __init__(self, shared, name):
        folder = shared / "nonmem" / name
        self.model = simest.load_model(folder / "model.yaml")
        results = pd.read_csv(folder / "nonmem.csv", index_col="DATASET").dropna()
        self.ofv = results.pop("OBJ")
        model = self.model
        names = {f"t{k + 1}": name for k, name in enumerate(model.thetas)} | {"eps1": model.epsilons[0]}
        for i, first in enumerate(model.etas, 1):
            names |= {f"cov_eta{i}_eta{j}": f"cov_{first}_{second}" for j, second in enumerate(model.etas, 1)}
            names[f"eta{i}"] = first
        self.estimates = results.rename(columns=lambda name: names[our_name(name)])[list(model.names)]
        tables = dict(list(pd.read_parquet(folder / "data.parquet").groupby("DATASET")))
        self.data = [simest.read_data(tables[number]) for number in results.index]

    @cached_property
    def fits(self):
        return [simest.fit(self.model, data, covariance=False) for data in self.data]

    @property
    def excess(self):
        return np.array([fit.ofv for fit in self.fits]) - self.ofv.to_numpy()
