"""Time the writing of each kind of page: python -m scripts.benchmarks.pages

Each figure is the CPU time of the second of two writings, so imports and compiling are left out.
"""

import tempfile
import time
from functools import partial
from pathlib import Path

import simest
from simest.report import write_fit_page, write_report

DESIGN = {
    "subjects": 60,
    "covariates": {"WT": {"uniform": [50, 90]}},
    "doses": [{"amount": 500}],
    "samples": [0.5, 1, 2, 4, 8, 24],
}


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, fit = Path(name), simest.fit("oral1", simest.simulate("oral1", DESIGN, seed=1))
        simest.run(
            simest.Study.from_file("quickstart").replace(replicates=20), folder / "study", workers=0, report=False
        )
        simest.vpc(fit, samples=200, out=folder / "vpc", workers=0, report=False)
        pages = {kind: partial(write_report, folder / kind) for kind in ("study", "vpc")}
        fits = {"fit": fit, "mixture": simest.fit("mixture", simest.simulate("mixture", DESIGN, seed=1))}
        pages |= {kind: partial(write_fit_page, own, folder / "fit.html") for kind, own in fits.items()}
        for kind, write in pages.items():
            write()
            start = time.process_time()
            write()
            print(f"{kind:8} {time.process_time() - start:.2f} s")


if __name__ == "__main__":
    main()
