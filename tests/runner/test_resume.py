import errno
import json
import os

import duckdb
import pandas as pd
import pyarrow.parquet as pq
import pytest

import simest
from scripts.fault_drill import plain_rows
from simest.runner.trial import Trial
from simest.store import open_store
from simest.store.folder import Folder
from simest.store.lease import Lease
from simest.study import Replicator
from tests.runner.conftest import files

pytestmark = pytest.mark.usefixtures("small_parts")
QUICK = {"starts": 1, "covariance": False}
WIDER = QUICK | {"override": {"theta": {"EXTRA": {"value": 1, "fixed": True}}, "define": {"V": "EXTRA*TVV*exp(eta_V)"}}}


def test_stored_rows_are_those_of_the_replicator(make_study, fill, tmp_path):
    study = make_study()
    direct = Replicator(study).run([(study.scenario(k), range(9), ["a"]) for k in range(2)])
    fill(study, tmp_path)
    for table, rows in direct.items():
        assert open_store(tmp_path).dataset(table).to_table().equals(rows)
    assert len(pd.read_parquet(tmp_path / "fits")) == 18
    query = "select model, count(*) from read_parquet(?) group by model"
    assert duckdb.execute(query, [f"{tmp_path}/subjects/**/*.parquet"]).fetchall() == [("a", 9 * (6 + 8))]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({}, {}),
        ({}, {"replicates": 13}),
        ({}, {"factors": {"N": [7, 8, 6]}}),
        ({}, {"fits": {"b": WIDER, "a": QUICK}}),
        ({"sample": 0.5}, {}),
        ({"sample": 0.5, "replicates": 4}, {"fits": {"a": QUICK, "b": WIDER}, "factors": {"N": [6, 7, 8]}}),
    ],
)
def test_a_grown_study_fits_only_what_is_new_and_equals_a_fresh_one(make_study, fill, tmp_path, fitted, first, second):
    fill(make_study(**first), tmp_path / "grown")
    study = make_study(**second)
    fill(study, tmp_path / "grown")
    assert len(fitted) == len(set(fitted)) == study.fit_count
    assert plain_rows(tmp_path / "grown") == plain_rows(fill(study, tmp_path / "fresh"))
    assert open_store(tmp_path / "grown").progress() == (study.fit_count, study.fit_count, True)
    for table in ("fits", "subjects"):
        assert len({pq.read_schema(path) for path in (tmp_path / "grown" / table).rglob("*.parquet")}) == 1


def test_a_smaller_study_deletes_nothing(make_study, fill, tmp_path):
    before = plain_rows(fill(make_study(), tmp_path))
    assert plain_rows(fill(make_study(replicates=2, factors={"N": [8]}), tmp_path)) == before
    assert open_store(tmp_path).progress() == (18, 18, True)


def test_a_deleted_part_is_made_again_after_growth(make_study, fill, tmp_path):
    fill(make_study(replicates=4), tmp_path)
    oldest = next((tmp_path / "fits").rglob("*.parquet"))
    whole = plain_rows(fill(make_study(), tmp_path))
    oldest.unlink()
    assert not open_store(tmp_path).progress().complete
    assert plain_rows(fill(make_study(), tmp_path)) == whole


@pytest.mark.parametrize("grown", [False, True])
def test_a_disk_that_fills_at_any_write_stops_the_run_and_it_resumes(make_study, fill, tmp_path, monkeypatch, grown):
    study = make_study(fits={"a": QUICK, "b": WIDER}, replicates=4)
    expected, replace = plain_rows(fill(study, tmp_path / "whole")), os.replace
    for room in range(100):
        out, writes = tmp_path / str(room), iter(range(room))
        if grown:
            fill(make_study(replicates=3), out)

        def cramped(source, target, writes=writes, out=out):
            if str(target).startswith(str(out)) and next(writes, None) is None:
                raise OSError(errno.ENOSPC, "full")
            replace(source, target)

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", cramped)
            try:
                fill(study, out)
                break
            except simest.StoreError as error:
                message = str(error)
        assert os.strerror(errno.ENOSPC) in message
        if (out / "manifest.json").exists():
            store = open_store(out)
            fits, subjects = (store.dataset(table).to_table() for table in ("fits", "subjects"))
            assert len(subjects) == sum(fits["n_subjects"].to_pylist())
        assert plain_rows(fill(study, out)) == expected
    assert 8 < room < 99


def test_an_interrupted_run_shows_and_keeps_its_finished_fits(make_study, fill, interrupt, tmp_path, fitted):
    interrupt(make_study(), tmp_path, after=1)
    results = simest.open_results(tmp_path)
    assert results.store.progress() == (18, 1, False)
    assert (len(results.subjects), results.convergence()["attempted"].sum()) == (6, 1)
    fill(make_study(), tmp_path)
    assert len(fitted) == len(set(fitted)) == 18
    assert results.fits["ofv"][0] in set(pd.read_parquet(tmp_path / "fits")["ofv"])


@pytest.mark.parametrize("second", [{"replicates": 12}, {"fits": {"a": QUICK, "b": WIDER}}])
def test_an_interrupted_run_grows_without_losing_a_fit(make_study, fill, interrupt, tmp_path, fitted, second):
    interrupt(make_study(), tmp_path / "grown", after=1)
    study = make_study(**second)
    fill(study, tmp_path / "grown")
    assert len(fitted) == len(set(fitted)) == study.fit_count
    assert plain_rows(tmp_path / "grown") == plain_rows(fill(study, tmp_path / "fresh"))


def test_an_interrupted_run_is_not_replaced_by_another_study(make_study, fill, interrupt, tmp_path):
    interrupt(make_study(), tmp_path, after=1)
    with pytest.raises(simest.StoreError, match="seed: stored 0, now 5"):
        fill(make_study(seed=5), tmp_path)
    assert open_store(fill(make_study(factors={"N": [8]}), tmp_path)).progress() == (10, 10, True)


def test_a_changed_study_is_refused_with_the_difference(make_study, fill, tmp_path):
    before = files(fill(make_study(), tmp_path))
    with pytest.raises(simest.StoreError, match="seed: stored 0, now 5"):
        fill(make_study(seed=5), tmp_path)
    assert files(tmp_path) == before


def test_a_fit_that_was_left_out_cannot_return_changed(make_study, fill, tmp_path):
    fill(make_study(), tmp_path)
    fill(make_study(fits={"b": QUICK}), tmp_path)
    with pytest.raises(simest.StoreError, match=r"fits\.a\.starts: stored 1, now 2"):
        fill(make_study(fits={"a": QUICK | {"starts": 2}}), tmp_path)


def test_a_newer_format_is_refused_and_left_untouched(make_study, fill, tmp_path):
    (tmp_path / "manifest.json").write_text(json.dumps({"format": 2}))
    for use in (lambda: fill(make_study(), tmp_path), lambda: open_store(tmp_path)):
        with pytest.raises(simest.StoreError, match=r"format 2.*Upgrade simest"):
            use()
    assert [path.name for path in tmp_path.iterdir()] == ["manifest.json"]


def test_someone_elses_tables_are_left_alone(make_study, fill, tmp_path):
    (tmp_path / "fits").mkdir()
    (tmp_path / "fits" / "mine.parquet").write_text("precious")
    with pytest.raises(simest.StoreError, match="no manifest"):
        fill(make_study(), tmp_path)


def test_a_second_run_on_one_output_is_refused(make_study, fill, tmp_path):
    with Lease(Folder(tmp_path)), pytest.raises(simest.StoreError, match="Another run"):
        fill(make_study(), tmp_path)
    assert files(tmp_path) == {}


def test_each_part_of_a_study_has_its_own_store(make_study, fill, tmp_path):
    store = open_store(fill(make_study(parts={"low": {}, "high": {"truth": {"TVCL": 9}}}), tmp_path))
    assert list(store.parts) == ["low", "high"]
    assert store.progress() == (36, 36, True)
    assert set(pd.read_parquet(tmp_path / "high" / "fits")["true_TVCL"]) == {9}
    with pytest.raises(simest.StoreError, match="in parts"):
        fill(make_study(), tmp_path)


def test_a_dry_run_counts_and_writes_nothing(make_study, fill, tmp_path, capsys):
    before = files(fill(make_study(), tmp_path))
    fill(make_study(replicates=1000), tmp_path, dry_run=True)
    assert "2,000 fits in 2 scenarios; 18 are stored and 1,982 are to run" in capsys.readouterr().out
    assert files(tmp_path) == before


def test_a_store_on_s3_grows_like_one_on_disk(make_study, fill, tmp_path, s3, monkeypatch):
    study = make_study(fits={"a": QUICK, "b": WIDER})
    fill(make_study(replicates=3), "s3://results/grown")
    assert plain_rows(fill(study, "s3://results/grown")) == plain_rows(fill(study, tmp_path))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistyped")
    with pytest.raises(simest.StoreError, match="bucket and keys"):
        fill(study, "s3://results/grown")


def test_on_s3_a_stopped_run_shows_its_fits_and_can_be_overwritten(make_study, fill, interrupt, s3):
    out = "s3://results/stopped"
    interrupt(make_study(), out, after=1)
    assert len(simest.open_results(out).subjects) == 6
    assert open_store(fill(make_study(seed=2, replicates=1), out, overwrite=True)).progress() == (2, 2, True)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"workers": 0}, "100.0 seconds with 1 worker."),
        ({"workers": 2}, "56.0 seconds with 2 workers"),  # with Ray's start
        ({"workers": None}, "25.8 seconds with 8 workers"),  # the driver fits for the 5 s that Ray takes to start
        ({"workers": 40}, "26.8 seconds with 40 workers"),  # a second thread is no second core
    ],
)
def test_a_dry_run_counts_the_cores_that_would_work(make_study, fill, tmp_path, monkeypatch, capsys, options, expected):
    monkeypatch.setattr("simest.runner.dry_run.trial_of", lambda *_: Trial(0.5, 0, 100, 1, {}))
    monkeypatch.setattr("simest.runner.dry_run._ray_seconds", lambda _: 6)
    monkeypatch.setattr("os.process_cpu_count", lambda: 8)
    monkeypatch.setattr("simest.runner.cluster.local_cpus", lambda: 8)
    monkeypatch.setattr("psutil.cpu_count", lambda logical: 4)
    fill(make_study(replicates=100), tmp_path, dry_run=True, **options)
    assert expected in capsys.readouterr().out
