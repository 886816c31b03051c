"""Compiled functions give what Python gives when it runs the same source."""

import ctypes
import json
import math
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simest.kernels.cache import Library
from simest.kernels.compiler.modules import modules_for
from simest.kernels.compiler.object_code import object_files
from simest.kernels.simd.memory import WIDTH, new_run

SOURCE = """
import numpy as np
from simest.kernels.simd.lanes import *
from simest.kernels.simd.memory import Indices, Numbers, Run, Struct, struct
from compiled_library import doubled, halved

STEPS, GRID = (3, -1, 4), np.array([[0.5, 1.5, 2.5], [3.5, 4.5, 5.5]])

@struct
class Case(Struct):
    i: int
    j: int
    x: float
    y: float
    whole: Indices
    real: Numbers
    lanes: Run

@compiled
def integers(c: Case) -> None:
    i, j, out = c.i, c.j, c.whole
    if j:
        out[0], out[1] = i // j, i % j
    out[2], out[3], out[4], out[5] = i & j, i | j, i ^ j, ~i
    out[6], out[7], out[8], out[9] = i >> 2, i << 3, abs(i) - -j, i**2
    out[10], out[11], out[12] = i and j, i or j or 7, not i
    out[13], out[14], out[15] = i in (0, j, 3), i not in (1, -j), -5 < i <= j
    out[16], out[17] = min(i, j, 2), (i > 0) + (j > 0)
    out[18] = STEPS[abs(i) % len(STEPS)]

@compiled
def floats(c: Case) -> None:
    x, y, out = c.x, c.y, c.real
    out[0], out[1], out[2], out[3] = x + y * c.i, -x, abs(x), c.i / 4
    out[4], out[5], out[6] = min(x, y), max(x, y), max(c.i, x, 0.5)
    out[7], out[8], out[9], out[10] = x < y, x != y, x == y, x >= y
    out[11], out[12], out[13] = x and y, 1 if x else y, bool(y)
    out[14] = int(x) if abs(x) < 1e15 else GRID[1, abs(c.j) % 3]
    x, y = (y, x) if x > y else (x, -y)
    out[15] = out[16] = x - y
    out[16] *= doubled(c.j) + halved(x)

@compiled
def loops(c: Case) -> None:
    total, k = 0, -1
    for k in range(c.i):
        if k % 3 == 1:
            continue
        if k > c.j:
            break
        total += k / 2
    c.real[0], c.whole[0] = total, k
    for k in range(c.i, c.j, -2):
        for step in (1, c.x, 2.5):
            c.real[1] += step * k
        k = 100
    while c.i > 0:
        c.i -= 7
        c.whole[1] += c.i
        if c.i == c.j:
            return
    c.whole[2] = _countdown(abs(c.j))

@compiled
def _countdown(n: int) -> int:
    return n + _countdown(n - 1) if n else 0

@compiled
def on_lanes(c: Case) -> None:
    a, b = c.lanes[0], (c.lanes + 1)[0]
    kept = (a < b) | ~(b >= c.x) & (a != 0.0)
    total = 0.0
    total += where(kept, a, c.i)
    c.lanes[2], c.lanes[3], c.lanes[4] = total, larger(a, b) - abs(a) / 2, c.x
    c.real[0], c.real[1], c.whole[0] = first_lane(b), numbers_of(c.lanes)[1], any_of(kept)
"""
LIBRARY = """
from simest.kernels.simd.lanes import compiled, inlined

@inlined
def doubled(n: int) -> int:
    return _plus(n, n)

@compiled
def _plus(a: int, b: int) -> int:
    return a + b

@compiled
def halved(x: float) -> float:
    return x / 2
"""
small, anything = st.integers(-40, 40), st.floats() | st.sampled_from([0.0, 1.0, math.nan])


def imported(folder, name, source):
    (folder / f"{name}.py").write_text(source)
    sys.path.insert(0, str(folder))
    try:
        return __import__(name)
    finally:
        sys.path.remove(str(folder))


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compiled")
    imported(folder, "compiled_library", LIBRARY)
    module = imported(folder, "compiled_sample", SOURCE)
    objects = object_files(modules_for(module.integers), optimise=True)
    return module, Library(json.dumps([{}, [*map(len, objects)]]).encode() + b"\n" + b"".join(objects))


def run(sample, name, lanes=(), **numbers):
    module, library = sample
    case, whole, real, run = module.Case(**numbers), np.zeros(20, np.int64), np.zeros(20), new_run(5)
    run[: len(lanes)] = np.reshape(lanes, (-1, WIDTH))
    case.point(whole=whole, real=real, lanes=run)
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(library.address(f"compiled_sample.{name}"))(ctypes.addressof(case))
    return whole, real, run


@pytest.mark.parametrize("name", ["integers", "floats", "loops"])
@given(i=small, j=small, x=anything, y=anything)
def test_numbers_behave_as_in_python(sample, name, i, j, x, y):
    plain = type("Case", (), {"i": i, "j": j, "x": x, "y": y, "whole": [0] * 20, "real": [0.0] * 20})
    getattr(sample[0], name)(plain)
    whole, real, _ = run(sample, name, i=i, j=j, x=x, y=y)
    assert whole.tolist() == plain.whole
    np.testing.assert_array_equal(real, np.array(plain.real, float))


@given(st.lists(st.floats(-9, 9) | st.just(math.nan), min_size=2 * WIDTH, max_size=2 * WIDTH), small, st.floats(-9, 9))
def test_lanes_behave_as_arrays_do(sample, numbers, i, x):
    a, b = np.reshape(numbers, (2, WIDTH))
    whole, real, lanes = run(sample, "on_lanes", [a, b], i=i, x=x)
    kept = (a < b) | ~(b >= x) & (a != 0.0)
    np.testing.assert_array_equal(lanes[2:], [np.where(kept, a, i), np.where(a < b, b, a) - abs(a) / 2, [x] * WIDTH])
    np.testing.assert_array_equal([*real[:2], whole[0]], [b[0], a[1], kept.any()])


@pytest.mark.parametrize(
    ("number", "line", "message"),
    [
        (1, "out[0] = x", "float cannot stand for int"),
        (2, "out[0] = [1]", r"\[1\] cannot be compiled"),
        (3, "out = 1", "Indices and int have no type in common"),
        (4, "print(x)", "print is not compiled"),
        (5, "x = x // 2", "FloorDiv is not defined for float and int"),
        (6, "assert x", "this statement cannot be compiled"),
    ],
)
def test_what_cannot_be_compiled_is_refused_with_its_line(tmp_path, number, line, message):
    head = "from simest.kernels.simd.lanes import compiled\nfrom simest.kernels.simd.memory import Indices\n@compiled\n"
    module = imported(tmp_path, f"refused_{number}", f"{head}def f(x: float, out: Indices) -> None:\n    {line}\n")
    with pytest.raises(SyntaxError, match=message) as raised:
        modules_for(module.f)
    assert (raised.value.filename, raised.value.lineno) == (module.__file__, 5)


def test_object_files_do_not_depend_on_the_number_of_processes(sample, monkeypatch):
    texts = modules_for(sample[0].integers)
    alone = object_files(texts, optimise=True)
    monkeypatch.setattr("simest.kernels.compiler.object_code.TEXT_PER_PROCESS", 1)
    assert object_files(texts, optimise=True) == alone
