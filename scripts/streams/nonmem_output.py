"""What NONMEM left beside a stream of the corpus."""

import re
from dataclasses import dataclass, field
from pathlib import Path

# The OFV of SAEM, BAYES and NUTS is another quantity, and $DESIGN has none.
_COMPARABLE = re.compile(r"TABLE NO\.\s+\d+: (First Order|Laplacian|Iterative|.*Importance)(?!.*(OPTIMALITY|Design))")


@dataclass(frozen=True)
class Run:
    stream: Path
    estimates: Path | None
    ofv: float
    errors: dict[str, tuple[float, float]] = field(default_factory=dict)  # each estimate with its standard error


def find_run(path: Path) -> Run | None:
    """Return NONMEM's result at its final estimates, or else at a listing's initial ones."""
    if re.search(r"(?im)^\s*\$(SIM|DESIGN)", path.read_text("latin-1")):  # its data are not kept
        return None
    for ext in (path.with_suffix(".ext"), path.with_suffix("") / f"{path.stem}.ext"):
        if ext.is_file():
            return _from_ext(path, ext)
    for listing in (path.with_suffix(".lst"), *sorted(path.parent.glob("Output_simulated*.lst"))):
        text = listing.read_text("latin-1") if listing.is_file() else ""
        first = re.search(r"(?:ITERATION NO\.:\s+0\s+OBJECTIVE VALUE:|#OBJV:\*+)\s+(-?[\d.E+]+)", text)
        if first and len(re.findall(r"(?im)^\s*\$EST", text)) == 1 and not re.search("#METH: (Stoch|MCMC|NUTS)", text):
            return Run(listing, None, float(first[1]))
    return None


def _from_ext(path: Path, ext: Path) -> Run | None:
    table = "TABLE NO." + ext.read_text("latin-1").rpartition("TABLE NO.")[2]
    rows = {cells[0]: cells[1:] for line in table.splitlines() if (cells := line.split())}
    if "-1000000000" not in rows or not _COMPARABLE.match(table):
        return None
    cells = zip(rows["ITERATION"][:-1], rows["-1000000000"], rows.get("-1000000001", ()), strict=False)
    errors = {name: (float(value), float(error)) for name, value, error in cells if 0 < float(error) < 1e10}
    return Run(path, ext, float(rows["-1000000000"][-1]), errors)
