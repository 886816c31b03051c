"""Try to read each stream of the corpus and, with --ofv, compare the OFV with NONMEM's where its output is there.

    python -m scripts.streams.check CHECKOUTS [--ofv [--errors]] [--only PATTERN]

CHECKOUTS holds each repository of addresses.csv at its commit, as OWNER+NAME. A stream whose data are not public is
read with a few made-up rows, which tests its code but not its $DATA. --errors compares the standard errors too. The
time is CPU time, and with an empty cache nearly all of it is compiling.
"""

import argparse
import csv
import math
import re
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import simest
from scripts.streams.choose import ADDRESSES
from scripts.streams.nonmem_output import Run, find_run
from simest.data import Dataset, read_data
from simest.estimation import Fit
from simest.nonmem import load
from simest.nonmem.records.control_stream import read_stream
from simest.nonmem.records.data_record import data_options
from simest.nonmem.records.input_record import read_items

_MADE_UP = {"TIME": [0, 1, 2, 4], "AMT": [1, 0, 0, 0], "EVID": [1, 0, 0, 0], "MDV": [1, 0, 0, 0], "DV": [0, 1, 0, 1]}
_MADE_UP |= {name: [0] * 4 for name in ("RATE", "SS", "II", "ADDL", "CMT", "PCMT", "BLQ", "BQL", "CENS")}


class Finding(NamedTuple):
    outcome: str
    detail: str
    gap: float | None = None  # in the OFV
    seconds: float = 0


def data_of(path: Path, checkout: Path) -> Path | Dataset | None:
    """Return made-up rows if the stream's file is missing. One of that name beside it is linked in its place."""
    stream = read_stream(path)
    own = data_options(stream)[0]
    if (
        not own.is_file()
        and own.resolve().is_relative_to(checkout)
        and (beside := path.with_name(own.name or "-")).is_file()
    ):
        own.parent.mkdir(parents=True, exist_ok=True)
        own.symlink_to(beside)
    if own.is_file():
        return None
    if (below := (path.with_suffix("") / stream.options("DATA")[0].word).resolve()).is_file():
        return below  # bbr runs a stream in a folder of its name
    code = " ".join(line.text for name in ("PK", "ERROR", "PRED") for line in stream.lines(name)).upper()
    tested = {name: [float(value)] * 4 for name, value in reversed(re.findall(r"(\w+)\.EQ\.(\d{2,})", code))}
    names = ["TIME", *(item.name for item in read_items(stream) if not item.dropped and item.name[:3] != "DAT")]
    columns = {name: np.tile((tested | _MADE_UP).get(name, [1] * 4), 2) for name in names}
    if "AMT" not in columns and "EVID" in columns:
        columns["EVID"] = 2 * columns["EVID"]
    return read_data(pd.DataFrame(columns | {"ID": np.repeat([1, 2], 4)}))


def error_gap(fit: Fit, run: Run) -> str:
    """Return the largest relative gap in a standard error. Parameters are matched by their values."""
    gaps = {}
    for name, (value, error) in run.errors.items():
        alike = [own for own, estimate in fit.estimates.items() if math.isclose(estimate, value, rel_tol=2e-6)]
        if ours := [fit.standard_errors[own] for own in alike if fit.standard_errors.get(own, 0) > 0]:
            gaps[name] = ours[0] / error - 1
    worst = max(gaps, key=lambda name: abs(gaps[name]), default="")
    return f"; {len(gaps)} of {len(run.errors)} SEs" + (f", up to {gaps[worst]:+.1%} off ({worst})" if worst else "")


def check(path: Path, checkout: Path, compares: bool, with_errors: bool) -> Finding:
    try:
        data = data_of(path, checkout)
        loaded = load(path, data=data)
    except simest.SimestError as error:
        return Finding("refused", str(error))
    outcome = "read" + " but for its simulation code" * (not loaded.whole)
    outcome += " but for its method" * bool(loaded.model.refusals) + ", with made-up rows" * isinstance(data, Dataset)
    try:
        if not (run := find_run(path)) or isinstance(data := data_of(run.stream, checkout), Dataset):
            return Finding(outcome, "")
        if not compares:
            return Finding(outcome, "NONMEM's output is there" + ", with standard errors" * bool(run.errors))
        loaded, start = load(run.stream, estimates=run.estimates, data=data), time.process_time()
        with_errors &= bool(run.errors)
        covariance = loaded.model.spec["estimation"].get("covariance", True) if with_errors else False
        fit = simest.evaluate(loaded.model, loaded.data, starts=1, covariance=covariance)  # NONMEM searches from 0
    except simest.SimestError as error:
        return Finding(outcome, f"not evaluated: {error}")
    gap, seconds = fit.ofv - run.ofv, time.process_time() - start
    detail = f"OFV {gap:+.3f} from NONMEM's, by {fit.method}, in {seconds:.1f} s"
    return Finding(outcome, detail + (error_gap(fit, run) if with_errors else ""), gap, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkouts", type=Path)
    parser.add_argument("--ofv", action="store_true")
    parser.add_argument("--errors", action="store_true")
    parser.add_argument("--only", default="")
    options, found = parser.parse_args(), dict[Path, Finding]()
    with ADDRESSES.open() as file:
        for row in csv.DictReader(file):
            checkout = options.checkouts.resolve() / row["repository"].replace("/", "+")
            if re.search(options.only, str(path := checkout / row["path"])):
                own = found[path] = check(path, checkout, options.ofv, options.errors)
                print(own.outcome, path, own.detail.replace(str(path), ""), sep="\t", flush=True)
    counts = Counter(own.outcome for own in found.values())
    print(f"{len(found) - counts['refused']} of {len(found)} are read: {dict(counts)}")
    if gaps := [own.gap for own in found.values() if own.gap is not None]:
        print(f"{sum(abs(gap) < 0.1 for gap in gaps)} of {len(gaps)} OFVs are within 0.1. The slowest:")
        for path in sorted(found, key=lambda path: -found[path].seconds)[:5]:
            print(f"{found[path].seconds:.1f} s", path, sep="\t")


if __name__ == "__main__":
    main()
