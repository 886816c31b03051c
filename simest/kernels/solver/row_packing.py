"""Copying a table's columns into lanes."""

from simest.kernels.machine import ADDL, EVID, MDV, SS
from simest.kernels.packing import Packing
from simest.kernels.simd.lanes import any_of, clear, compiled, numbers_at, numbers_of
from simest.kernels.simd.memory import WIDTH, Indices, Run


@compiled
def pack_blocks(p: Packing, block_count: int) -> None:
    """Pack every block, and count its rows with a dose and their additional doses."""
    for block in range(block_count):
        start = p.block_starts[block]
        rows, count = p.rows + start * p.column_count, p.block_starts[block + 1] - start
        extents = p.extents + 2 * block * WIDTH
        pack_block(p.table, p.column_count, p.row_count, extents, count, rows, p.sources + start * WIDTH)
        for r in range(count):
            row = rows + r * p.column_count
            if any_of((row[EVID] == 1.0) | (row[EVID] == 4.0)):
                most = 0.0
                for lane in range(WIDTH):
                    most = max(most, numbers_of(row)[ADDL * WIDTH + lane])
                p.doses[block] += 1
                p.repeats[block] += int(most)


@compiled
def pack_block(
    table: Indices, column_count: int, row_count: int, extents: Indices, count: int, rows: Run, sources: Indices
) -> None:
    """Fill `count` rows. `table` has each column's address or 0, and `extents` the lanes' first and last rows."""
    cells, size = numbers_of(rows), column_count * WIDTH
    clear(rows, count * column_count)
    for lane in range(WIDTH):
        first, length = extents[lane], extents[WIDTH + lane] - extents[lane] + 1
        for c in range(column_count):
            column = numbers_at(table[c], row_count)
            for r in range(count if table[c] else 0):
                cells[r * size + c * WIDTH + lane] = column[first + min(r, length - 1)]
        for r in range(count):
            sources[r * WIDTH + lane] = first + min(r, length - 1)
        for r in range(length, count):
            row = cells + (r * size + lane)
            row[MDV * WIDTH], row[EVID * WIDTH], row[SS * WIDTH] = 1.0, 2.0, 0.0
