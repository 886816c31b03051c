"""Whether Ray would end some work sooner than this process does. A run and its dry run both ask here."""

import os
from typing import NamedTuple

import psutil

MOST_THREADS = 4  # the Python between compiled calls leaves no room for more
USEFUL_SPEEDUP = 1.25  # threads that give less only wait for each other
RAY_START, RAY_START_CPU, RAY_STOP = 5.0, 6.0, 1.0  # seconds
LONG_SECONDS = 150.0  # beside which Ray's start is nothing, and its isolation of crashes is worth having
MARGIN = 0.9
SECOND_THREAD = 0.2  # what a core's second hardware thread adds, as a share of the first


class Work(NamedTuple):
    """What some fits take on one core, and how many times as fast this process makes them."""

    seconds: float
    speedup: float

    @property
    def here(self) -> float:
        return self.seconds / self.speedup

    def on_ray(self, cores: float) -> float:
        """Return the time if Ray is started now, and this process fits on with the CPU that the start leaves it."""
        meanwhile = min(self.speedup * RAY_START, max(cores * RAY_START - RAY_START_CPU, 0))
        return RAY_START + max(self.seconds - meanwhile, 0) / cores + RAY_STOP

    def is_for_ray(self, datasets: int) -> bool:
        if self.here > LONG_SECONDS:
            return True
        # The first look is at the most CPUs that there can be: Ray, which knows a container's quota, is slow to import.
        if self.on_ray(cores_of(min(os.process_cpu_count() or 1, datasets))) > MARGIN * self.here:
            return False
        from simest.runner.cluster import local_cpus

        return self.on_ray(cores_of(min(local_cpus(), datasets))) < MARGIN * self.here


def most_threads() -> int:
    return min(os.process_cpu_count() or 1, MOST_THREADS)


def cores_of(busy: int, on_cluster: bool = False) -> float:
    """Return how many times as fast as one worker so many are, each on a CPU."""
    cores = psutil.cpu_count(logical=False) or busy
    if on_cluster:  # its CPUs are hardware threads, and Ray fills them all
        cores = max(busy * cores // (os.cpu_count() or 1), 1)
    return min(busy, cores) + SECOND_THREAD * max(busy - cores, 0)
