"""What `simest sse`, `bootstrap` and `vpc` share: their common options, each in PsN's spelling as well."""

import argparse
import hashlib
from pathlib import Path
from typing import Any


class Parser(argparse.ArgumentParser):
    """Takes `--two-words`, `--two_words` and `-two_words`. An option that is not given is left out."""

    def __init__(self, command: str, description: str, samples: int) -> None:
        epilog = "Each option can be spelled as in PsN too, such as -samples=500 or -stratify_on=SEX."
        super().__init__(
            f"simest {command}", description=description, epilog=epilog, argument_default=argparse.SUPPRESS
        )
        self.add_argument("model", metavar="MODEL", nargs="?", help="a control stream, model file or packaged name")
        self.add_argument("data", metavar="DATA", nargs="?", help="an event table; a control stream's own if left out")
        self.option("samples", f"the number of datasets ({samples})", type=int, metavar="N")
        self.option("seed", "a number or any text (0)", type=_seed)
        self.option("threads workers", "Ray actors; 0 runs in this process", dest="workers", type=int, metavar="N")
        self.option("directory dir out", f"the store; repeat it to resume ({command}_dirN)", dest="out", metavar="DIR")
        self.option("estimates lst", "take the values in a NONMEM run's .ext file", type=_ext, metavar="FILE")
        self.option("method", "in place of the model's own", type=str.lower, choices=("fo", "foce", "focei", "laplace"))

    def option(self, names: str, purpose: str, **details: Any) -> None:
        first = names.split()[0]
        details.setdefault("dest", first.replace("-", "_"))
        shown = f"--{first.replace('_', '-')}"
        others = {dashes + form for name in names.split() for dashes in ("-", "--") for form in _forms(name)}
        self.add_argument(shown, help=purpose, **details)
        self.add_argument(*sorted(others - {shown}), help=argparse.SUPPRESS, **details)

    def read(self, arguments: list[str]) -> dict[str, Any]:
        given = vars(self.parse_intermixed_args(arguments))
        if "model" not in given and "recompute" not in given:
            self.error("give a MODEL")
        return given


def words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def numbers(text: str) -> list[float]:
    return [float(word) for word in words(text)]


def keep_formula(text: str) -> str:
    from simest.analysis.raw_results import psn_formula

    return psn_formula(text)


def recompute(place: str, **settings: Any) -> None:
    """Write the report of a store again. As in PsN, the store may be named by its raw results."""
    from simest.report import write_report

    store = str(Path(place).resolve().parents[1]) if place.endswith(".csv") else place
    print(f"Report: {write_report(store, **settings)}")


def _forms(name: str) -> set[str]:
    return {name, name.replace("_", "-"), name.replace("-", "_")}


def _seed(text: str) -> int:
    return int(text) if text.isdecimal() else int.from_bytes(hashlib.sha256(text.encode()).digest()[:4])


def _ext(text: str) -> str:
    return text[: -len(".lst")] + ".ext" if text.endswith(".lst") else text
