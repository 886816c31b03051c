"""A fit's records by subject, with the etas and their moments, in one compiled pass."""

from simest.kernels.machine import MDV, OFV, PROBABILITY, WEIGHT
from simest.kernels.simd.lanes import compiled, first_lane, log, numbers_at, sqrt
from simest.kernels.simd.memory import WIDTH, Indices, Numbers, Struct, struct

# A subject's row begins with these. Its etas follow, and then each class's record up to the modes' covariances.
BEST_CLASS, IS_INFORMATIVE, SUBJECT_OFV, ETAS = range(4)
# The last rows of the table hold these for each eta. The first also counts the informative subjects.
MEANS, SQUARES, VARIANCES, SHRINKAGE = range(-4, 0)
NAN = float("nan")


@struct
class SubjectTable(Struct):
    subject_count: int
    class_count: int
    record_size: int
    first_mode: int
    mode_count: int
    eta_count: int
    row_size: int
    width: int  # of the table
    block_count: int
    table: int  # these four are addresses
    records: int
    rows: int
    loadings: int  # followed by the modes' signs
    block_starts: Indices
    places: Indices


@compiled
def tabulate(t: SubjectTable, _: int) -> None:
    table, size = numbers_at(t.table, (t.subject_count - MEANS) * t.width), t.mode_count
    loadings = numbers_at(t.loadings, (t.eta_count + 1) * size)
    records = numbers_at(t.records, t.block_count * t.class_count * t.record_size * WIDTH)
    rows = numbers_at(t.rows, t.block_starts[t.block_count] * t.row_size * WIDTH)
    for subject in range(t.subject_count):
        row, block, lane = table + subject * t.width, t.places[subject] // WIDTH, t.places[subject] % WIDTH
        best = row + (ETAS + t.eta_count)
        row[BEST_CLASS] = row[IS_INFORMATIVE] = 0.0
        for group in range(t.class_count):
            own = row + (ETAS + t.eta_count + group * (t.first_mode + size * (size + 3) // 2))
            source = records + ((block * t.class_count + group) * t.record_size * WIDTH + lane)
            _copy_record(t, source, own, loadings + t.eta_count * size)
            if own[PROBABILITY] > best[PROBABILITY]:
                best, row[BEST_CLASS] = own, group
        row[SUBJECT_OFV] = best[OFV]
        if t.class_count > 1:
            row[SUBJECT_OFV] += 2.0 * first_lane(log(best[PROBABILITY] / best[WEIGHT]))
        for k in range(t.eta_count):
            row[ETAS + k] = 0.0
            for i in range(size):
                row[ETAS + k] += loadings[k * size + i] * best[t.first_mode + i]
        for r in range(t.block_starts[block], t.block_starts[block + 1]):
            if rows[(r * t.row_size + MDV) * WIDTH + lane] == 0.0:
                row[IS_INFORMATIVE] = 1.0
                break
    _add_moments(t, table, loadings)


@compiled
def _copy_record(t: SubjectTable, source: Numbers, target: Numbers, signs: Numbers) -> None:
    """Turn the modes to go with positive SDs."""
    for k in range(t.first_mode):
        target[k] = source[k * WIDTH]
    for i in range(t.mode_count):
        target[t.first_mode + i] = signs[i] * source[(t.first_mode + i) * WIDTH]
        for j in range(i + 1):
            k = t.first_mode + t.mode_count + i * (i + 1) // 2 + j
            target[k] = signs[i] * signs[j] * source[k * WIDTH]


@compiled
def _add_moments(t: SubjectTable, table: Numbers, loadings: Numbers) -> None:
    end, count = table + (t.subject_count - MEANS) * t.width, 0.0
    for subject in range(t.subject_count):
        count += table[subject * t.width + IS_INFORMATIVE]
    end[MEANS * t.width + IS_INFORMATIVE] = count
    for k in range(t.eta_count):
        mean = squares = variance = 0.0
        for subject in range(t.subject_count):
            mean += table[subject * t.width + IS_INFORMATIVE] * table[subject * t.width + ETAS + k]
        mean /= count
        for subject in range(t.subject_count):
            squares += table[subject * t.width + IS_INFORMATIVE] * (table[subject * t.width + ETAS + k] - mean) ** 2
        for i in range(t.mode_count):
            variance += loadings[k * t.mode_count + i] ** 2
        variance, own = NAN if variance == 0.0 else variance, end + (ETAS + k)
        own[MEANS * t.width], own[SQUARES * t.width], own[VARIANCES * t.width] = mean, squares, variance
        own[SHRINKAGE * t.width] = 100.0 * (1.0 - first_lane(sqrt(squares / (count - 1.0) / variance)))
