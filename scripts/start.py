"""Set up a virtual environment in the checkout, and run simest or its tests in it.

python scripts/start.py run [simest run's arguments]
python scripts/start.py test [pytest's arguments]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = Path(os.environ.get("SIMEST_VENV", ROOT / ".venv"))
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def main(arguments: list[str]) -> int:
    if not arguments:
        sys.exit(__doc__)
    if not (3, 11) <= sys.version_info[:2] <= (3, 13):
        sys.exit("simest needs Python 3.11, 3.12 or 3.13. Run this script with one of them.")
    is_test = arguments[0] == "test"
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    print(f"Installing simest in {ENVIRONMENT}", flush=True)
    install = [
        "pip",
        "install",
        "--quiet",
        "--constraint",
        "constraints.txt",
        "--editable",
        ".[dev]" if is_test else ".",
    ]
    if failure := subprocess.call([PYTHON, "-m", *install], cwd=ROOT):
        return failure
    if is_test:
        return subprocess.call([PYTHON, "-m", "pytest", *arguments[1:]], cwd=ROOT)
    return subprocess.call([PYTHON, "-m", "simest", *arguments])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
