"""A replicate's rows are the same, bit for bit, whichever others it is made with."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simest.data import read_data
from simest.data.stacks import Generators, stacked, unstacked
from simest.kernels.packing import pack
from simest.study import Replicator, Study, batches
from simest.study.design.distributions import Distribution

WEIGHTED = {
    "extends": "oral1",
    "theta": {"POWER": 0.5},
    "define": {"CL": "TVCL * (WT / 70)**POWER * exp(eta_CL)"},
}
DOSED = {"subjects": "N", "doses": [{"amount": 500}], "samples": [0.5, 2, 6, 24]}
WT = {"lognormal": {"median": 70, "cv": 0.3}, "min": 50, "max": 95}
CROSSOVER = {
    order: {"occasions": [{"covariates": {"TRT": k}}, {"start": 100, "reset": True, "covariates": {"TRT": 1 - k}}]}
    for k, order in enumerate(("RT", "TR"))
}
STUDIES = {
    "covariates, windows and arms": {
        "model": WEIGHTED,
        "design": {
            "subjects": "N",
            "covariates": {"WT": WT, "RACE": {"categorical": [0.2, 0.8]}, "X": {"gamma": {"skewness": "WT / 70"}}},
            "arms": {"low": {}, "high": {"doses": [{"amount": {"per_kg": 9}, "ii": 6, "addl": 2}]}},
            "doses": [{"amount": {"per_kg": 5}}],
            "samples": [{"between": [0.2, 1]}, {"time": 3, "window": 1}, 6, 20],
            "dropout": {"hazard": 0.01},
        },
        "derived": {"CL_50": {"value": "CL", "at": {"WT": 50}}, "SCALED": "N * TVV / TVCL"},
        "fits": {"full": {}, "thinned": {"transforms": [{"thin": {"keep": 3}}], "store": {"observations": True}}},
    },
    "a truth and a size for each dataset": {
        "model": "hui_lam",
        "factors": {"N": {"strata": [1, 9, 20]}, "R": {"strata": [2, 3]}},
        "truth": {"rCL": "R"},
        "design": DOSED,
        "fits": {"full": {"starts": 1}},
        "store": {"classification": True, "draws": True},
    },
    "a covariate that varies in some datasets only": {
        "model": WEIGHTED,
        "design": DOSED
        | {
            "covariates": {"HEAVY": {"bernoulli": 0.05, "per": "occasion"}, "WT": "70 + 20 * HEAVY"},
            "occasions": [{}, {"start": 48}],
        },
    },
    "datasets that are refused": {
        "model": WEIGHTED,
        "design": DOSED | {"covariates": {"WT": {"normal": {"mean": 70, "sd": 45}}}},
    },
    "an integrated model, on the rows of a file": {
        "model": "saturable",
        "design": {
            "subjects": "N",
            "data": pd.DataFrame(
                {
                    "ID": np.repeat([1, 2, 3], 4),
                    "TIME": [0, 1, 4, 9, 0, 2, 5, 30, 0, 1, 3, 12],
                    "AMT": [500, 0, 0, 0] * 3,
                }
            ).assign(DV=1.0),
        },
        "fits": {"full": {"estimate": False, "starts": 1}},
    },
    "a fit that follows another": {
        "model": "oral1",
        "design": DOSED,
        "fits": {"second": {"after": "first", "take": "starts"}, "first": {"starts": 1}},
    },
    "a crossover by NCA": {
        "model": "oral1",
        "design": DOSED | {"arms": CROSSOVER, "samples": [0.5, 1, 2, 3, 4, 6, 8, 12, 24], "dropout": {"hazard": 0.01}},
        "fits": {
            "ratios": {"nca": {"treatment": "TRT", "measures": ["AUCLST", "AUCIFO"]}},
            "means": {"nca": {}, "transforms": [{"censor": {"limit": 1, "method": "drop"}}]},
        },
    },
}


@pytest.mark.parametrize("keys", STUDIES.values(), ids=STUDIES)
def test_rows_do_not_depend_on_the_batch(keys, monkeypatch):
    study = Study(**{"factors": {"N": [5, 11]}, "replicates": 7, "seed": 3} | keys)
    requests = [(study.scenario(k), range(7), study.fit_names) for k in range(study.scenario_count)]
    replicator = Replicator(study)
    alone = [replicator.run([(scenario, [k], names)]) for scenario, numbers, names in requests for k in numbers]
    expected = {table: pa.concat_tables(own[table] for own in alone) for table in alone[0]}
    assert any(expected["fits"]["converged"].to_pylist())
    for most in (256, 4):
        monkeypatch.setattr(batches, "MOST_REPLICATES", most)
        for table, rows in Replicator(study).run(requests).items():
            pd.testing.assert_frame_equal(rows.to_pandas(), expected[table].to_pandas(), check_exact=True)


def test_small_trials_are_not_simulated_one_by_one(monkeypatch):
    study = Study(factors={"N": [9]}, replicates=6, **STUDIES["covariates, windows and arms"])
    monkeypatch.setattr("simest.study.design.trial.Trial.observe", None)
    assert len(Replicator(study).run([(study.scenario(0), range(6), ["full"])])["fits"]) == 6


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.lists(st.integers(1, 5), min_size=1, max_size=19), min_size=2, max_size=4))
def test_a_stack_packs_each_trial_as_it_is_packed_alone(trials):
    def table(lengths):
        ids, rng = np.repeat(np.arange(len(lengths)), lengths), np.random.default_rng(lengths)
        dosed = rng.random(len(ids)) < 0.4
        columns = {"TIME": np.arange(len(ids)), "AMT": 9 * dosed, "II": 0.1 * dosed, "ADDL": 2 * dosed, "DV": 1.0}
        return read_data(pd.DataFrame({"ID": ids, **columns, "X": rng.random(len(ids))}))

    stack = stacked(tables := [table(lengths) for lengths in trials])
    for data, part, packed in zip(tables, unstacked(stack), pack(stack, [stack.columns["X"]], []).trials, strict=True):
        pd.testing.assert_frame_equal(part.to_frame(), data.to_frame())
        alone = pack(data, [data.columns["X"]], [])
        np.testing.assert_array_equal(packed.rows[:, -1], data.columns["X"][packed.source])
        for name in vars(alone).keys() - {"addresses", "stack_rows", "first_row"}:
            np.testing.assert_array_equal(getattr(packed, name), getattr(alone, name), name)


def test_a_trial_draws_again_only_while_its_own_values_are_outside():
    distribution = Distribution.model_validate({"normal": {"mean": 0, "sd": 1}, "min": -1})
    together, apart = ([np.random.default_rng(seed) for seed in range(6)] for _ in range(2))
    drawn = distribution.draw({}, 18, Generators(together))
    assert drawn.tolist() == [value for rng in apart for value in distribution.draw({}, 3, rng)]
    assert [rng.random() for rng in together] == [rng.random() for rng in apart]
