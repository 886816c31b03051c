"""How well a mixture's classes stand apart, and how normal each looks."""

from simest.estimation.optimiser.ebe import INFINITY
from simest.estimation.optimiser.scaling import root
from simest.estimation.optimiser.state import Search
from simest.kernels.machine import PROBABILITY
from simest.kernels.simd.lanes import compiled, inlined, lane_sum, splat, where
from simest.kernels.simd.memory import Lanes


@compiled
def describe_classes(s: Search) -> None:
    """Set `smallest_class`, `overlap` and `misshape` at the accepted point."""
    m, count = s.machine, s.subject_count
    sure = sizes = 0.0
    s.smallest_class, s.misshape = INFINITY, 0.0
    for group in range(m.class_count):
        shares = squares = splat(0.0)
        for block in range(m.block_count):
            shares += _share(s, block, group)
            squares += _share(s, block, group) * _share(s, block, group)
        size = lane_sum(shares)
        sure, sizes, s.smallest_class = sure + lane_sum(squares), sizes + size * size, min(s.smallest_class, size)
        for i in range(m.mode_count if size > 1.0 else 0):
            s.misshape = max(s.misshape, _misshape(s, group, i, size))
    s.overlap = (count - sure) / max(count - sizes / count, 1e-9)


@inlined
def _share(s: Search, block: int, group: int) -> Lanes:
    return s.present[block] * s.accepted[(block * s.machine.class_count + group) * s.machine.record_size + PROBABILITY]


@compiled
def _misshape(s: Search, group: int, i: int, size: float) -> float:
    """Return the greater normal deviate of the skewness and the kurtosis of one mode in a class."""
    m, mean = s.machine, 0.0
    second = third = fourth = splat(0.0)
    for is_centred in range(2):
        first = second = third = fourth = splat(0.0)
        for block in range(m.block_count):
            share, record = _share(s, block, group), s.accepted + (block * m.class_count + group) * m.record_size
            u = where(share > 0.0, record[m.record_modes + i] - mean, 0.0)
            first, second = first + share * u, second + share * u * u
            third, fourth = third + share * u * u * u, fourth + share * u * u * u * u
        mean = mean if is_centred else lane_sum(first) / size
    variance = lane_sum(second) / size
    if variance < 1e-12:  # the class does not have this eta
        return 0.0
    skewness, kurtosis = lane_sum(third) / (size * variance * root(variance)), lane_sum(fourth) / (size * variance**2)
    return float(max(abs(skewness) * root(size / 6.0), abs(kurtosis - 3.0) * root(size / 24.0)))
