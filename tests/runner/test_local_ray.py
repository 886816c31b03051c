import ipaddress
import os
import subprocess
import sys
import time
from contextlib import suppress

import filelock
import pandas as pd
import psutil

from scripts.fault_drill import plain_rows
from scripts.testbed import SIMEST, wait_for


def test_a_sweep_over_workers_gives_identical_rows_on_loopback_and_leaves_no_process(tmp_path):
    (tmp_path / "study.yaml").write_text(
        "model: oral1\nreplicates: 150\nfits: {a: {starts: 1, covariance: false}}\nfactors: {N: [6, 8]}\n"
        "design: {subjects: N, doses: [{time: 0, amount: 500}], samples: [0.5, 1, 2, 4, 8, 24]}\n"
    )
    command = [*SIMEST, "run", "study.yaml", "-m", "workers=0,1,2", "report=false"]
    driver = psutil.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True)
    processes, addresses = {}, set()
    while driver.poll() is None:
        with suppress(psutil.Error):
            for process in (driver, *driver.children(recursive=True)):
                processes[process] = process.name()
                addresses |= {end.ip for link in process.net_connections() for end in (link.laddr, link.raddr) if end}
        time.sleep(0.2)
    assert driver.returncode == 0, driver.stderr.read()
    assert list(processes.values()).count("raylet") == 1
    assert addresses
    assert all(ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback for address in addresses)
    assert not [name for process, name in processes.items() if alive(process)]
    outs = [tmp_path / "results" / "study" / f"workers-{count}" for count in range(3)]
    assert plain_rows(outs[0]) == plain_rows(outs[1]) == plain_rows(outs[2])
    assert len({tuple(sorted(path.name for path in out.rglob("*.parquet"))) for out in outs}) == 1


def alive(process):
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def test_a_killed_driver_takes_its_ray_with_it():
    hold = "from simest.runner.cluster import connect\nwith connect('local'):\n    print(flush=True); input()"
    driver = psutil.Popen([sys.executable, "-c", hold], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    driver.stdout.readline()
    family = driver.children(recursive=True)
    assert "raylet" in {process.name() for process in family}
    assert not any("dashboard.py" in " ".join(process.cmdline()) for process in family if alive(process))
    driver.kill()
    driver.wait()
    wait_for(lambda: not any(map(alive, family)), "Ray to end", seconds=30)


def test_a_replicate_that_kills_or_hangs_its_worker_is_recorded_and_the_rest_go_on(
    make_study, fill, tmp_path, monkeypatch
):
    def sabotage(ofvs):
        def statistic(fit):
            if fit.ofv == ofvs[0]:
                os._exit(1)
            if fit.ofv == ofvs[1]:
                time.sleep(600)
            return 1

        return statistic

    monkeypatch.setattr("simest.runner.pool.CUTOFF_SECONDS", 1)
    sound = pd.read_parquet(fill(make_study(), tmp_path / "sound") / "fits")
    study = make_study(statistics={"one": sabotage([float(sound["ofv"][k]) for k in (0, 13)])})
    rows = pd.read_parquet(fill(study, tmp_path / "poisoned", workers=2, timeout=2) / "fits")
    assert list(rows["status"][[0, 13]]) == ["failed", "failed"]
    assert "died" in rows["message"][0]
    assert "hung" in rows["message"][13]
    pd.testing.assert_frame_equal(
        rows[sound.columns].drop([0, 13]), sound.drop([0, 13]), check_dtype=False, check_exact=True
    )


OWN_SCRIPT = """
import os
import simest
from helpers import halved

def drop_some(data, rng):
    return data[data.ID <= rng.integers(4, 7)]

study = simest.Study(
    model="oral1",
    factors={"N": [8]},
    design="rich",
    transforms=[drop_some],
    statistics={"half": halved, "process": lambda fit: os.getpid(), "nice": lambda fit: os.nice(0)},
    replicates=12,
)
for workers in (0, 2):
    simest.run(study, f"workers{workers}", workers=workers, report=False)
"""


def test_a_user_s_transform_and_statistic_give_the_same_rows_on_ray(tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "helpers.py").write_text("def halved(fit):\n    return fit.estimates['TVCL'] / 2\n")
    (tmp_path / "code" / "own.py").write_text(OWN_SCRIPT)
    subprocess.run([sys.executable, tmp_path / "code" / "own.py"], cwd=tmp_path, check=True)
    here, there = (pd.read_parquet(tmp_path / f"workers{count}" / "fits") for count in (0, 2))
    assert set(there.process).isdisjoint(here.process)
    assert set(there.n_subjects) == {4, 5, 6}
    assert there.half.tolist() == (there.TVCL / 2).tolist()
    pd.testing.assert_frame_equal(here.drop(columns="process"), there.drop(columns="process"), check_exact=True)


def test_a_small_study_does_not_start_ray(make_study, fill, tmp_path, monkeypatch):
    monkeypatch.setattr("simest.runner.executor.Executor._start", None)
    assert len(pd.read_parquet(fill(make_study(), tmp_path, workers=None) / "fits")) == 18


def test_compiling_does_not_count_as_a_hang(make_study, fill, tmp_path, monkeypatch):
    lock, attempts = str(tmp_path / "lock"), tmp_path / "attempts"

    def waits_for_a_compiler(fit):
        with attempts.open("a") as file:
            file.write(".")
        from simest.kernels import cache

        with cache.while_compiling(), suppress(filelock.Timeout):
            filelock.FileLock(lock).acquire(timeout=5)
        return 1

    monkeypatch.setattr("simest.runner.pool.CUTOFF_SECONDS", 1)
    study = make_study(factors={"N": [6]}, replicates=1, statistics={"one": waits_for_a_compiler})
    with filelock.FileLock(lock):
        rows = pd.read_parquet(fill(study, tmp_path / "out", workers=1, timeout=2) / "fits")
    assert (list(rows["one"]), attempts.read_text()) == ([1], ".")
