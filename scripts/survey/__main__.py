"""Time every feature through every interface, and rank the cases by their distance from what the work needs.

    python -m scripts.survey [--seed S] [--top N] [--csv FILE] [PATTERN]

PATTERN is a regular expression for the names of the cases to run. docs/speed.md says how the need is measured.
"""

import argparse
import re
import tempfile
from itertools import chain
from pathlib import Path

import pandas as pd

from scripts.clock import compiled_clock
from scripts.survey.commands import command_timings
from scripts.survey.functions import fit_timings, reading_timings

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("pattern", nargs="?", default="")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--top", type=int, default=25, help="how many cases to print")
parser.add_argument("--csv", type=Path, help="a file for all of them")
args = parser.parse_args()

with compiled_clock() as clock, tempfile.TemporaryDirectory() as folder:
    setting = (re.compile(args.pattern), args.seed, Path(folder), clock)
    table = pd.DataFrame(chain(fit_timings(*setting), reading_timings(*setting), command_timings(*setting)))
table.insert(4, "distance", table["ms"] / table["need_ms"])
table = table.sort_values("distance", ascending=False)
if args.csv:
    table.to_csv(args.csv, index=False)
print(table.head(args.top).to_string(index=False, float_format="{:,.2f}".format))
print(f"{len(table)} cases; median distance {table['distance'].median():.2f}; {(table['distance'] > 3).sum()} over 3")
