"""Fitting in the driver's threads, and the move from there to Ray."""

import threading
import time
from types import SimpleNamespace

import pandas as pd
import pytest

import simest
from scripts.fault_drill import plain_rows
from simest.runner import crew, pace
from simest.runner.pace import Work
from simest.runner.pool import Pool
from simest.runner.trial import _spread
from simest.runner.worker import Worker


@pytest.fixture
def eager(monkeypatch):
    """Three threads from the start, which stay."""
    for name, value in {"most_threads": lambda: 3, "LOOK_SECONDS": 0.001, "USEFUL_SPEEDUP": 0}.items():
        monkeypatch.setattr(crew, name, value)


def before_each_batch(monkeypatch, action):
    """Actors import the module afresh, so this reaches only the driver's workers."""
    run = Worker.run

    def changed(*arguments):
        action()
        return run(*arguments)

    monkeypatch.setattr(Worker, "run", changed)


def test_threads_give_the_rows_of_one_worker(make_study, fill, tmp_path, monkeypatch, eager, small_parts):
    study, threads = make_study(replicates=60, fits={"a": {}, "b": {"method": "fo"}}), set()
    alone = plain_rows(fill(study, tmp_path / "alone"))
    before_each_batch(monkeypatch, lambda: threads.add(threading.current_thread()))
    monkeypatch.setattr(Work, "is_for_ray", lambda *_: False)
    assert plain_rows(fill(study, tmp_path / "threads", workers=None)) == alone
    assert len(threads) == 3
    assert not any(thread.is_alive() for thread in threads)


def test_a_threads_error_ends_the_run(make_study, fill, tmp_path, monkeypatch, eager):
    def fail():
        raise simest.StoreError("The disk is full.")

    before_each_batch(monkeypatch, fail)
    with pytest.raises(simest.StoreError, match="disk is full"):
        fill(make_study(), tmp_path, workers=None)


def test_a_users_function_stays_on_the_main_thread(make_study, fill, tmp_path, eager):
    study = make_study(statistics={"main": lambda fit: float(threading.current_thread() is threading.main_thread())})
    assert set(pd.read_parquet(fill(study, tmp_path, workers=None) / "fits")["main"]) == {1}


def test_the_driver_fits_until_actors_take_over(make_study, fill, tmp_path, monkeypatch, eager, fitted):
    study, settle, served = make_study(replicates=400), Pool._settle, []
    alone = plain_rows(fill(study, tmp_path / "alone"))
    fitted.clear()
    monkeypatch.setattr(Pool, "_settle", lambda *given: (served.append(given[1].batch), settle(*given)))
    monkeypatch.setattr("simest.runner.executor.Executor._is_for_ray", lambda *_: len(fitted) > 2)
    monkeypatch.setattr("simest.runner.scheduler.Scheduler._size", lambda *_: 4)

    def dawdle():
        deadline = time.monotonic() + 1
        while not served and time.monotonic() < deadline:
            time.sleep(0.05)

    before_each_batch(monkeypatch, dawdle)
    assert plain_rows(fill(study, tmp_path / "both", workers=None)) == alone
    on_ray = sum(batch.stop - batch.start for batch in served if batch and not batch.pieces)
    assert len(fitted) > 12
    assert 0 < on_ray == 800 - len(fitted)


def test_a_batch_that_hangs_in_the_driver_goes_to_ray(make_study, fill, tmp_path, monkeypatch):
    alone, stuck = plain_rows(fill(make_study(), tmp_path / "alone")), threading.Lock()
    monkeypatch.setattr(crew, "CUTOFF_SECONDS", 0)
    before_each_batch(monkeypatch, lambda: stuck.acquire(blocking=False) and threading.Event().wait())
    assert plain_rows(fill(make_study(), tmp_path / "hung", workers=None, timeout=1)) == alone


@pytest.mark.parametrize(
    ("cpus", "seconds", "speedup", "datasets", "expected"),
    [
        (2, 3, 1.7, 6000, False),
        (2, 100, 1.9, 10**5, False),  # the threads already fill the machine
        (2, 100, 1.0, 10**5, True),
        (1, 100, 1.0, 10**5, False),
        (1, 1000, 1.0, 10**5, True),  # for the isolation, at a cost under 1%
        (32, 15, 3.5, 10**5, False),  # done before Ray could start
        (32, 100, 3.5, 10**5, True),
        (32, 100, 3.9, 4, False),
    ],
)
def test_ray_is_started_only_where_it_pays(monkeypatch, cpus, seconds, speedup, datasets, expected):
    for name in ("os.process_cpu_count", "simest.runner.cluster.local_cpus", "psutil.cpu_count"):
        monkeypatch.setattr(name, lambda **_: cpus)
    assert pace.Work(seconds, speedup).is_for_ray(datasets) == expected


@pytest.mark.parametrize(
    ("wall", "cpu", "may_wait", "expected"),
    [(2, 3, False, (30, 1.5)), (20, 2, False, (20, 1)), (20, 2, True, (200, 1)), (0.1, 0.1, True, None)],
)
def test_speed_leaves_out_compiling_and_a_busy_machine(monkeypatch, wall, cpu, may_wait, expected):
    walls, cpus = iter([0, 50, 50 + wall]), iter([0, 40, 40 + cpu])
    monkeypatch.setattr(crew, "time", SimpleNamespace(monotonic=walls.__next__, process_time=cpus.__next__))
    scheduler = SimpleNamespace(done=0)
    speed = crew.Speed(scheduler, SimpleNamespace(last=45), may_wait)
    for scheduler.done in (1, 101):
        speed.look()
    assert speed.of(1000) == expected


@pytest.mark.parametrize("count", [1, 2, 3, 15, 64, 1000])
def test_a_trial_can_reach_every_scenario_once(count):
    assert sorted(_spread(count)) == list(range(count))
