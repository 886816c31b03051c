"""What the manual's pages take for granted: the files that they name, and what their fragments are part of."""

from pathlib import Path

import simest
from simest.documents import CONF

DESIGN = {
    "subjects": 20,
    "covariates": {"WT": {"uniform": [50, 90]}, "SEX": {"bernoulli": 0.5}, "STUDY": {"bernoulli": 0.5}},
    "doses": [{"amount": 500}],
    "samples": [0.5, 1, 2, 4, 8, 24],
}
STUDY = {"model": "oral1", "factors": {"N": [10, 20]}, "design": DESIGN | {"subjects": "N"}, "replicates": 4}
STREAM = """$PROBLEM
$INPUT ID TIME AMT DV WT SEX STUDY TAD
$DATA trial.csv IGNORE=@
$SUBROUTINES ADVAN2 TRANS2
$PK
CL = THETA(1) * EXP(ETA(1))
V = THETA(2) * EXP(ETA(2))
KA = THETA(3) * EXP(ETA(3))
S2 = V
$ERROR
Y = F * (1 + EPS(1))
$THETA (0, 6.5) (0, 45) (0, 1.6)
$OMEGA 0.15 0.15 0.15
$SIGMA 0.04
$ESTIMATION METHOD=1 INTERACTION
"""
ESTIMATES = """TABLE NO.     1: First Order Conditional Estimation with Interaction
 ITERATION THETA1 THETA2 THETA3 SIGMA(1,1) OMEGA(1,1) OMEGA(2,1) OMEGA(2,2) OMEGA(3,1) OMEGA(3,2) OMEGA(3,3) OBJ
 -1000000000 6.0 44.0 1.5 0.04 0.14 0.0 0.16 0.0 0.0 0.12 100.0
"""


def write_trial():
    data = simest.simulate("oral1", DESIGN, seed=1).assign(TAD=lambda rows: rows.TIME)
    for name in ("trial.csv", "study.csv", "data.csv"):
        data[["ID", "TIME", "AMT", "DV", "WT", "SEX", "STUDY", "TAD"]].to_csv(name, index=False, na_rep=".")
    Path("run1.mod").write_text(STREAM)
    Path("run1.ext").write_text(ESTIMATES)
    Path("model.yaml").write_bytes((CONF / "models" / "oral1.yaml").read_bytes())


def write_alternatives():
    for name in ("run2.mod", "run3.mod"):
        Path(name).write_text(STREAM.replace("(0, 1.6)", "(1.6 FIX)"))


def write_results():
    simest.run(simest.Study(**STUDY), out="results", workers=0, report=False)


def write_designs():
    Path("design").mkdir()
    for name, count in (("small", 10), ("large", 20)):
        Path(f"design/{name}.yaml").write_text(f"{{subjects: {count}, doses: [{{amount: 500}}], samples: [1, 4, 24]}}")


GIVEN = {
    "commands.md": [write_designs],
    "data.md": [write_trial],
    "from-nonmem.md": [write_trial],
    "fitting.md": [write_trial],
    "psn-tools.md": [write_trial, write_alternatives],
    "reports.md": [write_trial, write_results],
}
