"""Choose public control streams, without trying to read any, and add their addresses to the corpus.

    python -m scripts.streams.choose CLONES

CLONES holds a git clone of each repository, as OWNER+NAME. No stream is copied into this project.
"""

import csv
import hashlib
import re
import subprocess
import sys
from pathlib import Path

ADDRESSES = Path(__file__).with_name("addresses.csv")
MOST = 50  # from one repository
ALIKE = 0.6  # the share of their lines of code that makes two streams near-copies


def git(clone: Path, *arguments: str) -> str:
    return subprocess.run(["git", "-C", clone, *arguments], capture_output=True, check=False).stdout.decode("latin-1")


def code_lines(text: str) -> frozenset[str]:
    """Return the lines without their comments, spaces and numbers, and without the records that only name things."""
    text = re.sub(r"(?ims)^\s*\$(PRO|INP|DAT|TAB|THE|OME|SIG).*?(?=^\s*\$|\Z)", "", re.sub(";.*", "", text))
    return frozenset(re.sub(r"[\d.\s]+", "", line) for line in text.upper().splitlines()) - {""}


def choose(clones: Path, old: list[list[str]]) -> list[tuple[str, str, str]]:
    """Return each new stream's repository, commit and path. A repository's streams are tried in the order of a hash."""
    chosen, used = [], {name.replace("/", "+") for name, _, _ in old}
    seen = [code_lines(git(clones / name.replace("/", "+"), "show", f"{commit}:{path}")) for name, commit, path in old]
    for clone in sorted(clone for clone in clones.iterdir() if clone.name not in used):
        commit, first = git(clone, "rev-parse", "HEAD").strip(), len(seen)
        found = git(clone, "grep", "-zIliE", r"^\s*\$(PK|PRED)\b", commit, "--", ":(icase)*.mod", ":(icase)*.ctl")
        paths = [name.partition(":")[2] for name in found.split("\0") if name and name.isascii()]
        for path in sorted(paths, key=lambda path: hashlib.sha256(path.encode()).digest()):
            text = git(clone, "show", f"{commit}:{path}")
            whole = all(re.search(rf"(?im)^\s*\${name}", text) for name in ("PRO", "INP", "DAT", "THE"))
            whole &= not re.search(r"(?im)^\s*\$(INP|DAT)\w*\s+\.\.\.", text)  # a template, to be filled in
            own = code_lines(text)
            if whole and len(seen) - first < MOST and all(len(own & old) < ALIKE * len(own | old) for old in seen):
                seen.append(own)
                chosen.append((clone.name.replace("+", "/"), commit, path))
    return chosen


if __name__ == "__main__":
    with ADDRESSES.open("r+", newline="") as file:
        new = choose(Path(sys.argv[1]), list(csv.reader(file))[1:])
        csv.writer(file, lineterminator="\n").writerows(new)
