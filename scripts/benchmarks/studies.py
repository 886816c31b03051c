"""Time a worker on a small sample of each packaged study: ms per fit, and the share of that in compiled code.

python -m scripts.benchmarks.studies [--seed N] [--against CHECKOUT] [STUDY ...]

A worker is timed from the requests to the Arrow tables, after a like sample has compiled its models. Writing them
is left out. Each checkout runs its own study files. A study in parts weighs each part by its number of fits.
"""

import argparse
import json
import math
import os
import random
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from simest.documents import CONF, read_yaml
from simest.errors import StudyError
from simest.study import Replicator, Request, Study

MOST_SCENARIOS = 6  # of a study with many replicates; one with few has as many as it takes
# About how many fits each study or part is given. They are counts, so that two checkouts do the same work.
FITS = defaultdict(lambda: 48, quickstart=600, paediatric=600, dose_finding=400, interaction=300, bioequivalence=200)
FITS |= {"target_attainment": 4, "oncology": 36, "hui_lam.plain": 300, "hui_lam.covariate": 300}
FITS |= {"savic_karlsson.exact": 4, "savic_karlsson.structure": 12, "keizer.errors": 136, "keizer.information": 96}


class Timing(NamedTuple):
    name: str
    fit_count: int  # of the whole study or part
    ms: float
    compiled_ms: float


def packaged(names: list[str], seed: int) -> Iterator[tuple[str, Study]]:
    """Yield each study that has no parts, and each part of the others."""
    for file in sorted((CONF / "study").glob("*.yaml")):
        if not names or file.stem in names:
            study = Study.from_mapping(read_yaml(file, StudyError) | {"seed": seed}, file.parent)
            yield from [(f"{file.stem}.{name}", part) for name, part in study.parts.items()] or [(file.stem, study)]


def sample(study: Study, fits: int, seed: int) -> list[Request]:
    """Return requests for about so many fits, of scenarios that are spread over the grid."""
    datasets = math.ceil(fits / len(study.fit_names))
    count = min(study.scenario_count, max(1, min(MOST_SCENARIOS, datasets // 4), datasets // study.replicates))
    rng, numbers = random.Random(seed), range(min(study.replicates, math.ceil(datasets / count)))
    edges = [study.scenario_count * k // count for k in range(count + 1)]
    return [(study.scenario(rng.randrange(*edges[k : k + 2])), numbers, study.fit_names) for k in range(count)]


def timings(names: list[str], seed: int, compiled: list[float]) -> Iterator[Timing]:
    for name, study in packaged(names, seed):
        replicator, requests = Replicator(study), sample(study, FITS[name], seed)
        replicator.run([(scenario, [k + len(numbers) for k in numbers], fits) for scenario, numbers, fits in requests])
        began, compiled[0] = time.thread_time(), 0.0
        scale = 1000 / len(replicator.run(requests)["fits"])
        yield Timing(name, study.fit_count, scale * (time.thread_time() - began), scale * compiled[0])


def by_study(parts: list[Timing]) -> dict[str, tuple[float, float]]:
    """Return the ms per fit, in all and in compiled code, of each study and then of each of its parts."""
    groups = defaultdict(list)
    for part in parts:
        for name in dict.fromkeys([part.name.partition(".")[0], part.name]):
            groups[name].append(part)
    return {
        name: (sum(p.fit_count * p.ms for p in own) / total, sum(p.fit_count * p.compiled_ms for p in own) / total)
        for name, own in groups.items()
        for total in [sum(p.fit_count for p in own)]
    }


def elsewhere(checkout: Path, names: list[str], seed: int) -> list[Timing]:
    command = [sys.executable, __file__, "--json", "--seed", str(seed), *names]
    found = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(checkout.resolve())})
    return [Timing(*own) for own in json.loads(found)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("studies", nargs="*", metavar="STUDY")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="time this checkout too")
    parser.add_argument("--json", action="store_true", help="print each part's timing as JSON, with no compiled share")
    given = parser.parse_args()
    clock: Any = nullcontext([0.0])
    if not given.json:  # an older checkout has no clock
        from scripts.clock import compiled_clock

        clock = compiled_clock()
    with clock as compiled:
        own = list(timings(given.studies, given.seed, compiled))
    if given.json:
        print(json.dumps(own))
        return
    older = by_study(elsewhere(given.against, given.studies, given.seed)) if given.against else {}
    print(f"{'study':32}{'ms per fit':>11}{'compiled':>10}" + f"{'older, ms':>11}{'speed-up':>10}" * bool(older))
    for name, (ms, compiled_ms) in by_study(own).items():
        beside = f"{older[name][0]:11.2f}{older[name][0] / ms:10.1f}" if name in older else ""
        print(f"{'  ' * ('.' in name) + name:32}{ms:11.2f}{compiled_ms / ms:10.0%}{beside}")


if __name__ == "__main__":
    main()
