"""A dataset in lanes: like subjects side by side in blocks, and shorter ones padded with rows that do nothing.

In a stack, each trial has the blocks that it would have alone, since a block's lanes share their solver's steps.
"""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from simest.arrays import Bools, Floats, Ints
from simest.data import EVENT_COLUMNS, Dataset
from simest.kernels.cache import entry_point
from simest.kernels.simd.memory import CHECKED, WIDTH, Indices, Run, Struct, address_of, new_run, struct


@struct
class Packing(Struct):
    """See `solver.row_packing`."""

    table: Indices
    column_count: int
    row_count: int
    extents: Indices
    block_starts: Indices
    rows: Run
    sources: Indices
    doses: Indices
    repeats: Indices


@dataclass(eq=False)
class Packed:
    rows: Floats  # (row, column, lane), one block after another
    block_starts: Ints
    members: Ints  # (block, lane): the subject there; spare lanes repeat the last one
    present: Floats  # (block, lane): 0 in spare lanes
    places: Ints  # each subject's block * WIDTH + lane
    stack_rows: Ints  # (row, lane): the row there, in the table that was packed
    first_row: int  # of this trial in that table
    steps: int  # the rows and additional doses of all blocks
    longest: int
    most_doses: int
    horizon: float
    addresses: tuple[int, ...]  # of the rows, the blocks' starts and `present`
    trials: Sequence[Packed] = ()  # of a stack

    @cached_property
    def source(self) -> Ints:
        """(row, lane): the dataset's row there."""
        return self.stack_rows - self.first_row if self.first_row else self.stack_rows

    def to_lanes(self, by_subject: Floats) -> Floats:
        """Return (subject, item) values as (block, item, lane)."""
        return to_lanes(self.members, by_subject)

    def by_subject(self, lanes: Floats) -> Floats:
        """Return (block, ..., lane) values as (subject, ...)."""
        flat = lanes.reshape(len(lanes), -1, WIDTH).transpose(0, 2, 1).reshape(-1, *lanes.shape[1:-1])
        return flat.take(self.places, axis=0)


def to_lanes(members: Ints, by_subject: Floats) -> Floats:
    result = new_run(len(members), by_subject.shape[1], make=np.empty)
    result[:] = by_subject.take(members, axis=0).transpose(0, 2, 1)
    return result


def horizons_of(data: Dataset) -> list[float]:
    """Return the span of each trial's times."""
    times, firsts = data.columns["TIME"], data.row_bounds[:-1]
    return [span or 1.0 for span in (np.maximum.reduceat(times, firsts) - np.minimum.reduceat(times, firsts)).tolist()]


def in_blocks(order: Ints, bounds: Ints) -> tuple[Bools, Ints, Ints]:
    """Return which lanes are no spare ones, the subject in each, and the trials' bounds among the blocks."""
    counts = (bounds[1:] - bounds[:-1] + (WIDTH - 1)) // WIDTH
    blocks = np.concatenate([[0], counts.cumsum()])
    shifts = (bounds[:-1] - WIDTH * blocks[:-1]).repeat(counts)[:, None]
    positions = np.arange(blocks[-1] * WIDTH).reshape(-1, WIDTH) + shifts
    last = bounds[1:].repeat(counts)[:, None] - 1
    return positions <= last, order[np.minimum(positions, last)], blocks


def table_of(data: Dataset, covariates: Sequence[Floats]) -> tuple[list[Floats | None], Ints]:
    """Return the event columns and the covariates, which the caller must keep alive, and their addresses."""
    columns = [*map(data.columns.get, EVENT_COLUMNS), *covariates]
    table = [None if own is None else np.ascontiguousarray(own, float) for own in columns]
    return table, np.array([0 if own is None else own.ctypes.data for own in table], np.int64)


def extents_of(data: Dataset, members: Ints) -> Ints:
    """Return (block, first or last, lane) rows."""
    extents = np.empty((len(members), 2, WIDTH), np.int64)
    extents[:, 0], extents[:, 1] = data.offsets[members], data.offsets[1:][members] - 1
    return extents


def pack(data: Dataset, covariates: list[Floats], groups: list[Floats]) -> Packed:
    """Return the event columns and `covariates` in lanes. Subjects equal in `groups` and in length stay together."""
    counts, bounds = data.offsets[1:] - data.offsets[:-1], data.bounds
    trial = np.arange(len(bounds) - 1).repeat(bounds[1:] - bounds[:-1])
    is_present, members, blocks = in_blocks(np.lexsort([-counts, *groups, trial]), bounds)
    places, present = np.empty(len(counts), np.int64), new_run(len(members), make=np.empty)
    places[members[is_present]], present[:] = np.flatnonzero(is_present), is_present
    lengths = np.maximum.reduceat(counts[members].ravel(), np.arange(0, members.size, WIDTH))
    starts = np.concatenate([[0], lengths.cumsum()])

    table, addresses = table_of(data, covariates)
    rows, source = new_run(int(starts[-1]), len(table), make=np.empty), np.empty((starts[-1], WIDTH), np.int64)
    doses, repeats = np.zeros((2, len(members)), np.int64)
    job = Packing(column_count=len(table), row_count=len(data))
    job.point(table=addresses, extents=extents_of(data, members), block_starts=starts, rows=rows, sources=source)
    job.point(doses=doses, repeats=repeats)
    entry_point("kernels", "solver.row_packing", "pack_blocks")(ctypes.addressof(job), len(members))

    steps = np.add.reduceat(lengths + repeats, blocks[:-1]).tolist()
    longest, most_doses = (np.maximum.reduceat(own, blocks[:-1]).tolist() for own in (lengths, doses))
    horizons = horizons_of(data)
    sizes = sum(steps), max(longest), max(most_doses), max(horizons)
    own = address_of(rows), address_of(starts), address_of(present)
    whole = Packed(rows, starts, members, present, places, source, 0, *sizes, own)
    if data.trials is not None:
        whole.trials = _trials(whole, data, trial, blocks, list(zip(steps, longest, most_doses, horizons, strict=True)))
    return whole


def _copied(run: Floats) -> Floats:
    result = new_run(*run.shape[:-1])
    result[:] = run
    return result


def _trials(
    whole: Packed, data: Dataset, trial: Ints, blocks: Ints, sizes: list[tuple[int, int, int, float]]
) -> list[Packed]:
    """Return each trial of a stack as it would be packed alone. `trial` is each subject's."""
    bounds, counts = data.bounds, blocks[1:] - blocks[:-1]
    members, places = whole.members - bounds[:-1].repeat(counts)[:, None], whole.places - WIDTH * blocks[trial]
    owner = np.arange(len(counts)).repeat(counts + 1)  # a trial's starts include its end
    starts = whole.block_starts[np.arange(len(owner)) - owner] - whole.block_starts[blocks[owner]]
    (rows_at, _, present_at), starts_at, result = whole.addresses, address_of(starts), []
    edges = zip(
        blocks.tolist(), whole.block_starts[blocks].tolist(), bounds.tolist(), data.row_bounds.tolist(), strict=True
    )
    for k, ((block, row, subject, first), (block_end, row_end, subject_end, _)) in enumerate(pairwise(edges)):
        rows, own, present = (
            whole.rows[row:row_end],
            starts[block + k : block_end + k + 1],
            whole.present[block:block_end],
        )
        addresses = rows_at + row * rows.strides[0], starts_at + 8 * (block + k), present_at + 8 * WIDTH * block
        if CHECKED:  # an array's end is known by its start, which the first trial would share with the stack
            rows, present = _copied(rows), _copied(present)
            addresses = address_of(rows), address_of(own), address_of(present)
        lanes = members[block:block_end], present, places[subject:subject_end], whole.stack_rows[row:row_end]
        result.append(Packed(rows, own, *lanes, first, *sizes[k], addresses))
    return result
