import numpy as np
import pandas as pd
import pytest

import simest
from simest.errors import ModelError

NAMED = {"PRIOR": "NWPRI PLEV=0.999", "THETAP": "3 FIX 18 FIX", "THETAPV": "0.25 FIX 4 FIX"}
COUNTED = {"PRIOR": "NWPRI NTHETA=2 NETA=1 NTHP=2 NETP=0", "THETA": "(0, 2) (0, 20) 3 FIX 18 FIX"}


@pytest.mark.parametrize("records", [NAMED, COUNTED | {"OMEGA": "0.09\n$OMEGA BLOCK(2) FIX 0.25 0 4"}])
def test_a_diagonal_prior_adds_its_squared_distances(write_stream, records):
    plain = simest.evaluate(write_stream()).ofv
    assert len(simest.load_model(write_stream(**records)).names) == 4
    assert simest.evaluate(write_stream(**records)).ofv - plain == pytest.approx(4 + 1)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"OMEGAP": "0.1 FIX"}, "degrees of freedom for each"),
        ({"PRIOR": "NWPRI NPEXP=2"}, "NPEXP=2 is not supported"),
        ({"PRIOR": "TNPRI (PROBLEM 2)"}, "only as NWPRI"),
        ({"THETAP": "3 FIX"}, "one mean and one variance"),
        ({"PRIOR": None}, r"needs \$PRIOR"),
    ],
)
def test_any_other_prior_is_refused_by_name_and_line(translate, changes, cause):
    with pytest.raises(ModelError, match=rf"line \d+: .*{cause}"):
        translate(**NAMED | changes)


JOINT = {"THETAPV": "BLOCK(2) FIX 0.25 0.3 4", "OMEGAP": "0.2 FIX", "OMEGAPD": "7 FIX"}
JOINT |= {"SIGMAP": "0.01 FIX", "SIGMAPD": "3 FIX"}
JOINT_COUNTED = {
    "PRIOR": "NWPRI NTHETA=2 NETA=1 NEPS=1 NTHP=2 NETP=1 NEPP=1",
    "THETA": "(0, 2) (0, 20) 3 FIX 18 FIX 7 FIX 3 FIX",
    "OMEGA": "0.09\n$OMEGA BLOCK(2) FIX 0.25 0.3 4\n$OMEGA 0.2 FIX",
    "SIGMA": "0.04 0.01 FIX",
}


@pytest.mark.parametrize("records", [NAMED | JOINT, JOINT_COUNTED])
def test_correlated_priors_and_those_on_variances_add_their_penalties(write_stream, records):
    plain, excess = simest.evaluate(write_stream()).ofv, np.array([-1, 2])
    penalty = excess @ np.linalg.solve([[0.25, 0.3], [0.3, 4]], excess)
    penalty += 7 * (0.2 / 0.09 + np.log(0.09)) + 3 * (0.01 / 0.04 + np.log(0.04))
    assert simest.evaluate(write_stream(**records)).ofv - plain == pytest.approx(penalty)


def test_priors_are_exported_with_their_thetas_first(tmp_path):
    spec = {
        "theta": {"A": 1.0, "B": {"value": 3e6, "prior": {"mean": 2e6, "sd": 5e5}}, "C": 0.5, "D": 2.0},
        "eta": {"U": {"var": 0.2}, "W": {"var": 0.3, "corr": {"U": 0.4}}, "X": {"var": 0.1}},
        "epsilon": {"E": {"var": 0.5}},
        "priors": {
            "pair": {"of": ["D", "C"], "mean": [1.5, 0.1], "covariance": [[0.3], [0.05, 0.2]]},
            "block": {"of": ["U", "W"], "mode": [[0.1], [0.02, 0.4]], "degrees": 7},
            "noise": {"of": ["E"], "mode": [[0.3]], "degrees": 3},
        },
        "observe": "A + U + (B / 1e6 + W) * TIME + (C + X) * TIME**2 + D * TIME**3 + E",
    }
    data = pd.DataFrame({"ID": [1, 1, 2, 2], "TIME": [0, 1, 0.5, 1], "DV": [1.2, 6, 3.5, 7]})
    simest.write_nonmem(spec, data, tmp_path / "run.mod")
    assert "$THETAP 2 FIX\n$THETAP 1.5 FIX\n$THETAP 0.1 FIX" in (tmp_path / "run.mod").read_text()
    assert simest.evaluate(tmp_path / "run.mod").ofv == pytest.approx(simest.evaluate(spec, data).ofv, abs=1e-8)
    spec["priors"] = {"last": {"of": ["X"], "mode": [[0.1]], "degrees": 3}}
    with pytest.raises(ModelError, match="List those effects first"):
        simest.write_nonmem(spec, data, tmp_path / "other.mod")
