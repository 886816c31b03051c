"""Time fits of three real datasets beside nlmixr2's, from NONMEM's starting values.

    python -m scripts.real_data [CASE ...]

Both make one start and no covariance step, and neither time includes compilation.
"""

import sys
from functools import partial
from pathlib import Path

import pandas as pd

import simest
from scripts.benchmark import SHARED, best_of_six, has_nlmixr2, run_r
from tests.nonmem_cases import Case


def main(names: list[str]) -> None:
    rows, with_peer = [], has_nlmixr2()
    for name in names:
        case = Case(SHARED, name)
        ms, fit = best_of_six(partial(simest.fit, case.model("initial"), case.data, starts=1, covariance=False))
        rows.append({"case": name, "ms": ms, "OFV": fit.ofv})
        if with_peer:
            peer = run_r(Path(__file__).with_suffix(".R"), name, case.folder / "data.csv").iloc[0]
            rows[-1] |= {"nlmixr2 ms": peer["cpu_ms"], "nlmixr2 OFV": peer["ofv"], "ratio": peer["cpu_ms"] / ms}
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.3f}".format))


if __name__ == "__main__":
    main(sys.argv[1:] or ["pheno", "warfarin", "warfarin_pkpd"])
