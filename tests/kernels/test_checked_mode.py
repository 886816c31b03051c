"""SIMEST_CHECKED=1 turns a bad index into an error, and memory that was never set into NaN."""

import os
import subprocess
import sys

SCRIPT = """
import numpy as np, simest
from simest.kernels.binding import bind
from simest.kernels.kernel import kernel_for
from simest.kernels.simd.memory import new_run

model = simest.load_model("oral1")
data = simest.read_data(simest.simulate(model, {"subjects": 3, "doses": [{"amount": 9}], "samples": [1]}, seed=1))
binding = bind(model.structure, data)
kernel = kernel_for(model.structure, binding.traits, model.method)
arguments = binding, model.values, np.zeros((3, 3)), np.zeros(3, int)
print(np.isfinite(kernel.describe(*arguments)[0]).all(), np.isnan(vars(kernel.machine)["_saved"]).all())
for name in ("state", "clock"):  # a generated function meets the first, and a compiled one the second
    whole = vars(kernel.machine)["_" + name]
    kernel.machine.point(**{name: new_run(len(whole) - 1)})
    try:
        kernel.describe(*arguments)
    except IndexError as error:
        print(error)
    kernel.machine.point(**{name: whole})
"""


def test_a_run_that_is_one_too_short_is_an_error_that_names_the_function():
    env = {**os.environ, "SIMEST_CHECKED": "1"}
    done = subprocess.run([sys.executable, "-c", SCRIPT], env=env, capture_output=True, text=True, check=True)
    sound, *errors = done.stdout.splitlines()
    assert sound == "True True"
    assert [error.rpartition("._")[2] for error in errors] == ["reset reached outside an array."] * 2
