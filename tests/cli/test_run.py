import os
import re
import subprocess
import sys

import pandas as pd
import pytest
import yaml

from simest.cli import main

STUDY = """
model: oral1
factors: {N: [6, 8]}
design: {subjects: N, doses: [{time: 0, amount: 500}], samples: [0.5, 1, 2, 4, 8, 24]}
fits: {a: {starts: 1, covariance: false}}
replicates: 010
report: {keep: converged}
"""


@pytest.fixture
def simest(tmp_path, monkeypatch, capsys):
    """Runs a command beside study.yaml, and returns its status and what it printed."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "study.yaml").write_text(STUDY)

    def command(*arguments):
        status, printed = main(list(arguments)), capsys.readouterr()
        return status, printed.err if status else printed.out

    return command


@pytest.fixture
def composed(simest):
    def compose(*arguments):
        status, text = simest("run", *arguments, "--cfg", "job")
        assert status == 0, text
        return list(yaml.safe_load_all(text))

    return compose


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("design.arms={a:{subjects:2},b:{subjects:2}}", "add up to 4 subjects"),
        ("design.doses.0.time=1", "before a dose has arrived"),
        ("report.criteria.c={interval:AUC,within:[0.8,1.25]}", "criteria.c uses 'AUC'"),
    ],
)
def test_an_impossible_trial_is_refused_before_anything_is_stored(simest, tmp_path, override, cause):
    status, text = simest("run", "study.yaml", override)
    assert status == 1
    assert cause in text
    assert not (tmp_path / "results").exists()


def test_overrides_need_no_prefix_even_for_keys_that_the_file_lacks(composed):
    (job,) = composed(
        "study.yaml", "factors.N=[10,20]", "seed=4", "+fits.b.method=fo", "~fits.a", "design.doses.0.time=1"
    )
    assert (job["factors"], job["seed"], job["fits"]) == ({"N": [10, 20]}, 4, {"b": {"method": "fo"}})
    assert job["design"]["doses"] == [{"time": 1, "amount": 500}]
    assert (job["replicates"], job["out"], job["workers"]) == (10, "results/study", None)


def test_a_key_of_a_named_model_can_be_overridden(composed):
    assert composed("study.yaml", "model.theta.TVCL=3")[0]["model"] == {"extends": "oral1", "theta": {"TVCL": 3}}


def test_interpolation_sees_the_overrides(composed):
    assert composed("study.yaml", "out=run ${seed} (new)", "seed=7")[0]["out"] == "run 7 (new)"


def test_a_defaults_list_composes_packaged_groups_and_the_users_own(composed, tmp_path):
    (tmp_path / "design").mkdir()
    for name, subjects in (("small", 5), ("large", 50)):
        (tmp_path / "design" / f"{name}.yaml").write_text(f"subjects: {subjects}")
    (tmp_path / "mine.yaml").write_text("defaults: [/models@model: oral2, /design: small]\nreplicates: 3")
    (job,) = composed("mine.yaml")
    assert ("observe" in job["model"], job["design"], job["replicates"]) == (True, {"subjects": 5}, 3)
    assert composed("mine.yaml", "design=large")[0]["design"] == {"subjects": 50}


def test_each_job_of_a_sweep_has_its_own_folder(composed):
    jobs = composed("study.yaml", "seed=range(1,3)", "-m", "model=oral1,oral2", "out=sweep")
    assert [job["out"] for job in jobs] == [f"sweep/seed-{s}_model-oral{m}" for s in (1, 2) for m in (1, 2)]
    assert len({job["out"] for job in composed("study.yaml", "-m", "title='a/b','a:b'")}) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("rn", "Did you mean 'run'"),
        ("run absent.yaml", "absent.yaml cannot be read"),
        ("run study=absent", "neither a file nor a packaged study"),
        ("run study.yaml study=quickstart", "Give one of them"),
        ("run study.yaml replicate=3", "Did you mean 'replicates'"),
        ("run study.yaml worker=3", "Did you mean 'workers'"),
        ("run study.yaml workers=-1", "whole number"),
        ("run study.yaml seed=1,2", "Add -m"),
        ("run study.yaml -m seed=range(1,1000000000)", "1,000 jobs"),
        ("run study.yaml truth.TVCL=exp(1)", "in quotes"),
        ("run study.yaml replicates.x=1", "Override the whole value"),
        ("run study.yaml ~absent", "not there"),
        ("run study.yaml title=${absent}", "cannot be composed"),
        ("run study.yaml out=study.yaml", "StoreError"),
        ("run study.yaml design.subjects=M", "'M'"),
        ("report nowhere", "holds no results"),
        ("status nowhere", "holds no results"),
    ],
)
def test_bad_input_is_explained_and_writes_nothing(simest, tmp_path, arguments, message):
    status, text = simest(*arguments.split())
    assert status == 1
    assert message in text
    assert [path.name for path in tmp_path.iterdir()] == ["study.yaml"]


@pytest.mark.parametrize("arguments", [["--help"], ["run", "--help"], ["run", "study.yaml", "replicate=3"]])
def test_help_and_config_errors_import_nothing_heavy(simest, arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "simest", *arguments], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "simest.cli" in imported
    assert not imported & {"ray", "llvmlite", "pandas", "pyarrow", "scipy", "duckdb", "matplotlib"}


def test_run_report_status_and_replay(simest, tmp_path):
    assert simest("run", "study.yaml", "out=out", "report=false")[0] == 0
    assert not (tmp_path / "out" / "report").exists()
    assert yaml.safe_load((tmp_path / "out" / "manifest.json").read_text())["study"]["report"] == {"keep": "converged"}
    assert "20 of 20 fits stored (100%), complete" in simest("status", "out")[1]
    assert simest("run", "study.yaml", "out=out", "factors.N=[8]")[1].strip().endswith("index.html")

    row = pd.read_parquet(tmp_path / "out" / "fits").query("factor_N == 6").iloc[3]
    status, text = simest("replay", "out", row["scenario"], str(row["replicate"]))
    assert (status, text.count(f"OFV {row['ofv']:.6f}")) == (0, 2)
    assert pd.read_csv(next((tmp_path / "replay").glob("*.csv")))["ID"].nunique() == 6
    assert "no scenario" in simest("replay", "out", "s0", "0")[1]

    assert simest("run", "study.yaml", "out=out", "replicates=12", "report=false")[0] == 0
    min((tmp_path / "out" / "fits").rglob("*.parquet"), key=lambda path: path.stat().st_size).unlink()
    assert "20 of 24 fits stored (83%), partial" in simest("status", "out")[1]
    assert "partial" in simest("report", "out")[1]


def test_a_reader_that_has_left_gives_no_traceback():
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([sys.executable, "-m", "simest", "--help"], stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, "")


def test_overrides_reach_numbered_keys_and_replace_a_list_by_a_mapping(composed, tmp_path):
    (tmp_path / "mine.yaml").write_text("design: {samples: {1: [1], 2: [2]}, doses: [1, 2]}\nfactors: {N: [6], M: [1]}")
    (job,) = composed("mine.yaml", "design.samples.1=[3]", "~design.doses.0", "factors={N:{strata:[1,2]}}")
    assert job["design"] == {"samples": {"1": [3], "2": [2]}, "doses": [2]}
    assert job["factors"] == {"N": {"strata": [1, 2]}, "M": [1]}


def test_a_new_study_runs_also_with_its_commented_lines_and_replaces_no_file(simest, tmp_path):
    assert simest("new")[0] == 1
    assert (tmp_path / "study.yaml").read_text() == STUDY
    assert simest("new", "mine")[0] == 0
    assert simest("run", "mine.yaml", "replicates=2")[0] == 0
    text, count = re.subn(r"(?m)^( *)# (\w+: [\[{])", r"\1\2", (tmp_path / "mine.yaml").read_text())
    (tmp_path / "mine.yaml").write_text(text)
    assert count == 3
    assert "a different study" in simest("run", "mine.yaml", "replicates=1")[1]
    assert simest("run", "mine.yaml", "replicates=1", "overwrite=true", "report=false")[0] == 0
    assert set(pd.read_parquet(tmp_path / "results" / "mine" / "fits")["true_TVCL"]) == {4}


def test_a_study_file_cannot_set_overwrite(simest, tmp_path):
    (tmp_path / "study.yaml").write_text(f"{STUDY}overwrite: true")
    assert "on the command line" in simest("run", "study.yaml")[1]
