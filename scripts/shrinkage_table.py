"""Print the columns of Savic and Karlsson's Table II for the NONMEM reference runs on real patients' data.

python -m scripts.shrinkage_table ../shared
"""

import argparse
from pathlib import Path

import simest
from simest.analysis import shrinkage_table
from tests.nonmem_cases import Case

# Each case's eta on clearance. The theophylline model has an elimination rate in its place.
CLEARANCE = {"pheno": "eta1", "theoph_focei": "", "warfarin": "eta2", "warfarin_lag": "eta2", "warfarin_pkpd": "eta1"}


def main() -> None:
    parser = argparse.ArgumentParser(description="Table II's columns, at NONMEM's final estimates.")
    parser.add_argument("shared", type=Path, help="the folder that holds nonmem/")
    shared = parser.parse_args().shared
    cases = {name: Case(shared, name) for name in CLEARANCE}
    fits = {name: simest.evaluate(case.model("final"), case.data) for name, case in cases.items()}
    print(shrinkage_table(fits, CLEARANCE).to_string(index=False, float_format="{:.1f}".format))


if __name__ == "__main__":
    main()
