import numpy as np
import pandas as pd
import pytest

STREAM = """$PROBLEM bolus
$INPUT ID TIME AMT DV SEX TYPE
$DATA data.csv IGNORE=@ {filters}
$SUBROUTINES ADVAN1 TRANS2
$PK
{pk}
CL = THETA(1) * EXP(ETA(1))
V = THETA(2)
S1 = V
$ERROR
{error}
$THETA (0, 2) ; TVCL
(0, 20) ; TVV
$OMEGA {omega}
$SIGMA {sigma}
$ESTIMATION METHOD={method}
{more}
"""
PARTS = {"filters": "", "pk": "", "error": "Y = F + F * EPS(1)", "omega": "0.09 ; IIV", "sigma": "0.04", "more": ""}
TIMES = [1, 4, 12, 24]


@pytest.fixture
def trial(tmp_path):
    """Thirty subjects from the stream's model, by its closed form. TYPE is 2 below 0.5."""
    rng, rows = np.random.default_rng(5), []
    for subject in range(1, 31):
        rate, sex = 0.1 * np.exp(0.3 * rng.standard_normal()), int(subject > 20)
        values = 5 * np.exp(-rate * np.array(TIMES)) * (1 + 0.2 * rng.standard_normal(4))
        rows += [(subject, 0, 100, 0, sex, 0)]
        rows += [(subject, t, 0, y, sex, 1 + (y < 0.5)) for t, y in zip(TIMES, values, strict=True)]
    frame = pd.DataFrame(rows, columns=["ID", "TIME", "AMT", "DV", "SEX", "TYPE"])
    frame.to_csv(tmp_path / "data.csv", index=False)
    return frame


@pytest.fixture
def stream(tmp_path, trial, monkeypatch):
    """Write a stream into the working folder, beside the trial's data."""
    monkeypatch.chdir(tmp_path)

    def write(name="run1", method="1 INTER", **parts):
        (tmp_path / f"{name}.mod").write_text(STREAM.format(method=method, **PARTS | parts))
        return f"{name}.mod"

    return write


@pytest.fixture
def m3():
    error = (
        "W = F * 0.2\nIF (TYPE.EQ.2) THEN\nF_FLAG = 1\nY = PHI((0.5 - F) / W)\nELSE\nF_FLAG = 0\n"
        "Y = F + W * EPS(1)\nENDIF"
    )
    return {"error": error, "sigma": "1 FIX", "method": "1 INTER LAPLACE"}
