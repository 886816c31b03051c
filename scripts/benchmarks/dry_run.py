"""Set the dry run's estimate of time beside the real run's: python -m scripts.benchmarks.dry_run [--cold] [STUDY ...]

A study is a packaged name, with any overrides in the same word, as in "paediatric workers=2". Each is tried with a
warm cache. The first, or with --cold each, is also tried with an empty one, which the dry run and the run do not share.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SMALL = ["quickstart", "target_attainment", "bioequivalence", "interaction", "dose_finding", "paediatric"]
SECONDS = {"seconds": 1, "minutes": 60, "hours": 3_600, "days": 86_400}
FACTOR = 1.5


def run(study: str, cache: Path | None, *flags: str) -> tuple[float, str]:
    """Return a command's seconds, and what it printed."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "simest", "run", *f"study={study}".split(), f"out={out}", *flags]
        settings, began = os.environ | ({"SIMEST_CACHE": str(cache)} if cache else {}), time.perf_counter()
        printed = subprocess.run(command, env=settings, capture_output=True, text=True, check=True).stdout
        return time.perf_counter() - began, printed


def compare(study: str, is_cold: bool) -> float:
    with tempfile.TemporaryDirectory() as caches:
        for_trial, for_run = (Path(caches, name) if is_cold else None for name in ("trial", "run"))
        waited, printed = run(study, for_trial, "--dry-run")
        number, unit = re.findall(rf"(?:Estimated time{'|With compiling' * is_cold}): ([\d,.]+) (\w+)", printed)[-1]
        estimate, actual = float(number.replace(",", "")) * SECONDS[unit], run(study, for_run)[0]
    ratio, cache = estimate / actual, "empty" if is_cold else "warm"
    print(f"{study:27} {cache:7}{waited:8.1f}{estimate:10.1f}{actual:8.1f}{ratio:7.2f}", flush=True)
    return max(ratio, 1 / ratio)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("studies", nargs="*", default=SMALL)
    parser.add_argument("--cold", action="store_true")
    given, factors = parser.parse_args(), []
    print(f"{'study':27} {'cache':7}{'dry run':>8}{'estimate':>10}{'actual':>8}{'ratio':>7}  (seconds)")
    for number, study in enumerate(given.studies):
        factors += [compare(study, is_cold) for is_cold in ([True, False] if given.cold or not number else [False])]
    print(f"The worst estimate is out by a factor of {max(factors):.2f} (limit {FACTOR}).")


if __name__ == "__main__":
    main()
