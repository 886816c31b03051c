"""Moving nodes so that the doses keep their times, where the integrand jumps as a dose passes a sample.

The jump moves with the parameters, which no slope at a node shows. Along nodes that move with it there is none to see.
"""

from simest.estimation.exact.quadrature import Quadrature
from simest.estimation.exact.small_matrices import cholesky, solve
from simest.kernels.machine import EVID, LAG
from simest.kernels.simd.lanes import any_of, call, compiled, first_lane, floor, inlined, lane_sum, where
from simest.kernels.simd.memory import WIDTH, Lanes, Run

PROBES = 16  # points about the pivot, for each eta that moves an event
NUDGE = 1e-6


@inlined
def timed_control(q: Quadrature, j: int) -> int:
    """Return the place among the control variates of the j-th that belongs to such an eta."""
    return int(q.order[j // 2]) + j % 2 * q.search.machine.mode_count


@compiled
def follow_jumps(q: Quadrature) -> None:
    """Set `following` by least squares, which leave nothing over where the etas add to a function of the lag."""
    m, columns, count = q.search.machine, 2 * q.timed_count, q.leader.count
    for k in range(columns * (columns + count)):
        q.matrix[k] = 0.0
    for r in range(q.row_starts[1]):
        row = q.rows + r * m.row_size
        if any_of((row[EVID] == 1.0) | (row[EVID] == 4.0)):
            for vector in range(q.timed_count * PROBES // WIDTH):
                _set_slopes(q, row, vector)
                for i in range(columns + count):
                    for j in range(min(i + 1, columns)):
                        product = q.nodes[i] * q.nodes[j]
                        q.matrix[i * columns + j] += lane_sum(where(product == product, product, 0.0))
    for j in range(columns):
        q.matrix[j * (columns + 1)] += 1e-9 * q.matrix[j * (columns + 1)] + 1e-100
    is_sound = cholesky(q.matrix, columns) > 0.0
    for k in range(count):
        own = q.matrix + (columns + k) * columns
        solve(q.matrix, own, columns)
        for j in range(columns):
            q.following[k * columns + j] = -own[j] if is_sound else 0.0
    call(m.setup, m.frame, q.rows)


@compiled
def _set_slopes(q: Quadrature, row: Run, vector: int) -> None:
    """Put in `nodes` the lag's slopes by the stretch and the move of each timed eta, and by each parameter."""
    m = q.search.machine
    for i in range(m.mode_count):
        x = q.positions[vector] * q.generator[i] + q.shift[i]
        m.modes[q.order[i]] = q.moved[q.order[i]] + (x - floor(x) - 0.5)
    lag = _lag(q, row)
    for i in range(q.timed_count):
        mode, before = q.order[i], m.modes[q.order[i]]
        m.modes[mode] = before + NUDGE
        slope = (_lag(q, row) - lag) / NUDGE
        m.modes[mode], q.nodes[2 * i], q.nodes[2 * i + 1] = before, (before - q.moved[mode]) * slope, slope
    for k in range(q.leader.count):
        place = q.leader.places[k]
        before = m.parameters[place]
        nudge = NUDGE * max(abs(first_lane(before)), 1e-3 * q.leader.units[k])
        m.parameters[place] = before + nudge
        q.nodes[2 * q.timed_count + k] = (_lag(q, row) - lag) / nudge
        m.parameters[place] = before


@compiled
def _lag(q: Quadrature, row: Run) -> Lanes:
    m = q.search.machine
    call(m.setup, m.frame, q.rows)
    call(m.nodes.prepare, m.frame)
    call(m.nodes.refresh, m.frame, row)
    call(m.nodes.dose, m.frame, row, m.queue)
    return m.queue[LAG]
