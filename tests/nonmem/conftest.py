import numpy as np
import pytest

from simest.model.graph import Evaluator
from simest.nonmem import read_nonmem

RECORDS = {
    "PROBLEM": "made up",
    "INPUT": "ID TIME AMT DV WT",
    "DATA": "data.csv IGNORE=@",
    "SUBROUTINES": "ADVAN1 TRANS2",
    "MODEL": None,
    "PK": "CL = THETA(1) * EXP(ETA(1))\nV = THETA(2)\nS1 = V",
    "DES": None,
    "ERROR": "Y = F + F * EPS(1)",
    "THETA": "(0, 2) ; TVCL\n(0, 20) ; TVV",
    "OMEGA": "0.09",
    "SIGMA": "0.04",
    "ESTIMATION": "METHOD=1 INTER",
}
ROWS = "ID,TIME,AMT,DV,WT\n1,0,100,.,70\n1,1,.,4.4,70\n1,8,.,2.1,72\n2,0,50,.,90\n2,2,.,2.2,90\n2,12,.,0.9,90\n"


@pytest.fixture(scope="session")
def write_stream(tmp_path_factory):
    """Write a one-compartment stream with the given records changed, added or, where None, left out."""
    folder = tmp_path_factory.mktemp("streams")

    def write(rows=ROWS, **changes):
        unused = dict.fromkeys(("SUBROUTINES", "PK", "ERROR")) if "PRED" in changes else {}
        records = RECORDS | unused | changes
        (folder / "data.csv").write_text(rows)
        text = "".join(f"${name} {body}\n" for name, body in records.items() if body is not None)
        (folder / "run.mod").write_text(text, encoding="utf-8")
        return folder / "run.mod"

    return write


@pytest.fixture(scope="session")
def translate(write_stream):
    return lambda *rows, **changes: read_nonmem(write_stream(*rows, **changes))


@pytest.fixture(scope="session")
def compute():
    """Compute one of a model's graphs on every row, with effects at zero and amounts as given."""

    def on_rows(graph, model, data, **given):
        def value_of(kind, name):
            if name in given:
                return given[name]
            if kind == "theta":
                return model.values[model.index[name]]
            return data.columns[name] if kind in ("column", "time") else 0.0

        return np.broadcast_to(Evaluator([graph])(value_of)[0], len(data))

    return on_rows
