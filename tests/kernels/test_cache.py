"""Compiled code on disk, shared between processes."""

import json
import os
import subprocess
import sys

import pytest

import simest
from simest.errors import SimestError
from simest.kernels import cache
from tests.trials import ORAL, oral, trial

EVALUATE = """
import json, sys, simest
print(simest.evaluate(json.loads(sys.argv[1]), sys.argv[2]).ofv)
"""


def launch(script, *arguments, **environment):
    command = [sys.executable, "-c", script, json.dumps(ORAL), *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env={**os.environ, **environment})


@pytest.fixture
def path(tmp_path):
    trial(ORAL, 13).to_csv(tmp_path / "data.csv", index=False)
    return tmp_path / "data.csv"


def test_processes_compile_one_model_into_one_cache_at_once(path, tmp_path):
    expected = simest.evaluate(ORAL, path).ofv
    processes = [launch(EVALUATE, path, SIMEST_CACHE=str(tmp_path / "cache")) for _ in range(4)]
    assert [float(process.communicate(timeout=180)[0]) for process in processes] == [expected] * 4
    assert list((tmp_path / "cache").glob("*.kernel"))
    assert not list((tmp_path / "cache").glob("*.tmp"))


def test_damaged_files_in_the_cache_are_compiled_again(path, tmp_path):
    first = launch(EVALUATE, path, SIMEST_CACHE=str(tmp_path / "cache")).communicate(timeout=180)[0]
    whole = {file: file.read_bytes() for file in (tmp_path / "cache").iterdir()}
    for file, content in whole.items():
        file.write_bytes(content[: len(content) // 2])
    assert launch(EVALUATE, path, SIMEST_CACHE=str(tmp_path / "cache")).communicate(timeout=180)[0] == first != ""
    assert all(file.stat().st_size > 0.9 * len(content) for file, content in whole.items() if content)


def test_another_lane_width_gives_the_same_objective(path):
    lanes = "from simest.kernels.simd.memory import WIDTH; print(WIDTH)"
    ofv, width = launch(EVALUATE + lanes, path, SIMEST_LANES="4").communicate(timeout=180)[0].split()
    assert (float(ofv), width) == (pytest.approx(simest.evaluate(ORAL, path).ofv, abs=1e-6), "4")


def test_changed_values_and_bounds_compile_nothing(path, monkeypatch):
    before = simest.evaluate(ORAL, path)
    monkeypatch.setattr(cache, "Library", None)
    after = simest.evaluate(oral(theta={"TVCL": {"value": 5, "upper": 50}}, eta={"eta_V": {"sd": 0.4}}), path)
    assert after.kernel.library is before.kernel.library
    assert after.ofv != before.ofv


def test_a_cache_that_cannot_be_written_is_refused_with_the_remedy(path, monkeypatch):
    monkeypatch.setenv("SIMEST_CACHE", str(path / "under a file"))
    with pytest.raises(SimestError, match="Set SIMEST_CACHE"):
        simest.evaluate(oral(observe="C * (1.0625 + eps)"), path)


EMIT = """
import json, sys
import llvmlite.binding as llvm
import simest
from simest.kernels.binding import bind
from simest.kernels.codegen.build import build
from simest.methods import METHODS
from simest.kernels.compiler.object_code import target_machine
llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
structure = simest.load_model(json.loads(sys.argv[1])).structure
(text,), _ = build(structure, bind(structure, simest.read_data(sys.argv[2])).traits, METHODS["focei"])
for triple, cpu in json.loads(sys.argv[3]):
    print(target_machine(triple, cpu, "").emit_object(llvm.parse_assembly(text))[:4].hex())
"""


def test_object_code_is_emitted_for_windows_and_for_arm(path):
    """LLVM ends the process where a code model does not suit the system. In Windows, llvmlite asks it for ELF."""
    elf, mach = "7f454c46", "cffaedfe"
    systems = {
        ("x86_64-pc-windows-msvc-elf", "haswell"): elf,
        ("arm64-apple-darwin", "apple-m1"): mach,
        ("aarch64-unknown-linux-gnu", "neoverse-n1"): elf,
    }
    process = launch(EMIT, path, json.dumps(list(systems)), SIMEST_LANES="4")
    assert process.communicate(timeout=180)[0].split() == list(systems.values())
