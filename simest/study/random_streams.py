"""Random numbers that follow from the seed, the scenario, the replicate and their purpose, and from nothing else."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from simest.data.stacks import Generators
from simest.study.identity import digest

FACTORS, TRUTH, DESIGN, OBSERVATIONS = range(4)  # every other purpose is the digest of what draws from it


class Streams:
    """One Philox generator, moved to the start of a stream on request, which is far cheaper than seeding a new one."""

    def __init__(self, seed: int) -> None:
        self._bits = np.random.Philox(0)
        self._generator = np.random.Generator(self._bits)
        self._state = cast(Any, self._bits.state)
        self._state["state"] = {name: own.tolist() for name, own in self._state["state"].items()}  # quicker to set
        self._state["buffer"] = self._state["buffer"].tolist()
        self._many: list[np.random.Generator] = []
        self._key, self._counter = self._state["state"]["key"], self._state["state"]["counter"]
        self._key[0] = digest("seed", seed)

    def aim(self, scenario: int, replicate: int) -> None:
        self._key[1], self._counter[2] = scenario, replicate

    def start(self, purpose: int) -> np.random.Generator:
        """Return the generator at the start of this replicate's stream for a purpose. The next call moves it."""
        self._counter[3] = purpose
        self._bits.state = self._state
        return self._generator

    def start_each(self, purpose: int, aims: Sequence[tuple[int, int]]) -> Generators:
        """Do the same for several scenarios and replicates at once."""
        self._many += [np.random.Generator(np.random.Philox(0)) for _ in range(len(aims) - len(self._many))]
        self._counter[3] = purpose
        for generator, aim in zip(self._many, aims, strict=False):
            self.aim(*aim)
            generator.bit_generator.state = self._state
        return Generators(self._many[: len(aims)])
