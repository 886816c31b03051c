"""Time every feature through every interface, and rank the cases by their distance from what the work needs.

    python -m scripts.survey [--full] [--only PATTERN] [--seed S] [--top N] [--csv FILE] [--source CHECKOUT]

Run it twice: the first run fills the cache of machine code. docs/speed.md says how the need is measured.
"""

import argparse
import os
import re
import sys
import tempfile
from pathlib import Path

import pandas as pd

import scripts

LIMIT = 3

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--only", default="", metavar="PATTERN", help="a regular expression for the names of the cases")
parser.add_argument("--full", action="store_true", help="larger inputs, peak memory of calls, and a Ray job")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--top", type=int, default=30, help="how many cases to print")
parser.add_argument("--csv", type=Path, default=Path("survey.csv"), help="the file for all of them (survey.csv)")
parser.add_argument("--source", type=Path, default=Path(__file__).parents[2], help="the checkout of simest to time")
args = parser.parse_args()

scripts.__path__ = list(scripts.__path__)  # these scripts, whichever simest they time
sys.path.insert(0, source := str(args.source.resolve()))
os.environ["PYTHONPATH"] = source


def main() -> None:
    from scripts.clock import compiled_clock
    from scripts.survey.commands import command_cases
    from scripts.survey.functions import fit_cases, reading_cases
    from scripts.survey.measuring import Bench, Timing
    from scripts.survey.tools import tool_cases

    timings: list[Timing] = []
    failures = []
    with compiled_clock() as clock, tempfile.TemporaryDirectory() as folder:
        bench = Bench(args.seed, Path(folder), clock, args.full)
        for cases in (fit_cases, reading_cases, tool_cases, command_cases):
            for name, case in cases(bench):
                if re.search(args.only, name):
                    print(name, file=sys.stderr)
                    try:
                        timings += case(name)
                    except Exception as error:  # an older checkout may lack a feature
                        failures.append(f"{name} failed: {type(error).__name__}: {error}")
    if timings:
        table = pd.DataFrame(timings)
        table.insert(4, "distance", table["ms"] / table["need_ms"])
        table = table.sort_values("distance", ascending=False)
        table.to_csv(args.csv, index=False, float_format="%.4g")
        print(table.head(args.top).to_string(index=False, float_format="{:,.2f}".format, na_rep=""))
        median, over = table["distance"].median(), (table["distance"] > LIMIT).sum()
        print(f"{len(table)} cases; median distance {median:.2f}; {over} over {LIMIT}. All are in {args.csv}.")
    if failures or not timings:
        sys.exit("\n".join(failures) or f"No case has '{args.only}' in its name.")


main()
