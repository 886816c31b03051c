"""New rows at given moments, merged into each subject's own."""

from simest.kernels.simd.lanes import compiled, numbers_at
from simest.kernels.simd.memory import Indices, Numbers, Struct, struct


@struct
class Insertion(Struct):
    """See `Timeline.with_rows_at`."""

    offsets: Indices  # the table's
    table: Indices  # the address of each of its columns, the first of which is TIME
    row_count: int
    column_count: int
    set_count: int  # of the first columns, in which a new row has its own value
    cells: Numbers  # those values
    moments: Numbers  # each one's subject and time
    moment_count: int
    # The result, with room for `capacity` rows.
    capacity: int
    columns: Numbers
    sources: Indices  # the row that each one copies
    places: Indices  # of the new rows
    subjects: Indices
    ends: Indices  # of those subjects' rows
    subject_count: int


@compiled
def insert_rows(job: Insertion, comes_before: int) -> None:
    times, count, row, end, subject = numbers_at(job.table[0], job.row_count), 0, 0, 0, -1
    for k in range(job.moment_count):
        if int(job.moments[2 * k]) != subject:
            subject = int(job.moments[2 * k])
            row, end = job.offsets[subject], job.offsets[subject + 1]
            job.subjects[job.subject_count] = subject
            job.subject_count += 1
        time = job.moments[2 * k + 1]
        while row < end and (times[row] < time or (times[row] == time and not comes_before)):
            job.sources[count] = row
            count += 1
            row += 1
        job.sources[count], job.places[k] = min(row, end - 1), count
        count += 1
        job.ends[job.subject_count] = count
    for c in range(job.column_count):
        old, new = numbers_at(job.table[c], job.row_count), job.columns + c * job.capacity
        for r in range(count):
            new[r] = old[job.sources[r]]
        for k in range(job.moment_count if c < job.set_count else 0):
            new[job.places[k]] = job.cells[c] if c else job.moments[2 * k + 1]
