"""The compiled entry point of the exact likelihood: it puts a block's integrals in place of the approximate ones."""

from simest.estimation.exact.adaptation import adapt, add_mode, add_plateau, place, set_moments
from simest.estimation.exact.jumps import follow_jumps
from simest.estimation.exact.nodes import component_count, component_of, fill_all, node_of, vector_count, weigh
from simest.estimation.exact.quadrature import CENTRE, COMPONENT_COUNT, ERROR, MASS, RESHIFTS, SHARE, Quadrature
from simest.estimation.exact.scores import move_nodes, set_scores
from simest.estimation.optimiser.ebe import INFINITY, enter_class
from simest.estimation.optimiser.ebe_restarts import other_modes_of
from simest.estimation.optimiser.quasi_newton import dot
from simest.estimation.optimiser.state import DESCRIBE, HOLD, OTHER_MODES, TASK_COUNT
from simest.kernels.machine import INNER, OFV, PROBABILITY, SCORES, WEIGHT
from simest.kernels.simd.lanes import any_of, call, clear, compiled, copy, inlined, numbers_of, where
from simest.kernels.simd.memory import WIDTH, Numbers, Run
from simest.kernels.solver.row_walk import walk


@compiled
def integrate(q: Quadrature, order: int) -> None:
    """Fill the trial record of one class of a block. `order` holds its place among the records, and the task."""
    s, m, at, q.task = q.search, q.search.machine, order // TASK_COUNT, order % TASK_COUNT
    block, group = at // m.class_count, at % m.class_count
    old, new = s.accepted + at * m.record_size, s.trial + at * m.record_size
    copy(old, new, m.record_size)
    enter_class(s, block, group)
    call(m.weigh, m.frame, new)
    if q.task < HOLD:
        _begin_rules(q, at, old)
    new[OFV], new[PROBABILITY] = INFINITY, 1.0
    clear(new + SCORES, q.leader.count)

    rows, starts, tolerance = m.rows, m.block_starts, m.tolerance
    q.row_starts[1] = starts[block + 1] - starts[block]
    m.rows, m.block_starts, m.tolerance = q.rows, q.row_starts, q.step_tolerance
    for lane in range(WIDTH):
        record = numbers_of(new) + lane
        if numbers_of(s.present + block)[lane] > 0.0 and record[WEIGHT * WIDTH] != 0.0:
            source = numbers_of(rows + starts[block] * m.row_size) + lane
            for k in range(q.row_starts[1] * m.row_size):
                q.rows[k] = source[k * WIDTH]
            call(m.setup, m.frame, q.rows)
            _choose_rule(q, at, lane)
            q.shift = q.uniforms + (block * WIDTH + lane) * (m.mode_count + 1)
            _integrate_subject(q, record, numbers_of(old) + lane)
            if q.task == DESCRIBE:
                _describe(q, q.descriptions + (at * WIDTH + lane) * m.mode_count * (m.mode_count + 2))
    m.rows, m.block_starts, m.tolerance = rows, starts, tolerance


@inlined
def _choose_rule(q: Quadrature, at: int, lane: int) -> None:
    q.rule = q.rules + (at * WIDTH + lane) * q.rule_size


@compiled
def _integrate_subject(q: Quadrature, record: Numbers, approximate: Numbers) -> None:
    volume = move_nodes(q)
    if q.has_jumps and q.task != HOLD:
        follow_jumps(q)
    if q.task < HOLD:
        add_plateau(q)
        probability = approximate[PROBABILITY * WIDTH]
        record[OFV * WIDTH] = adapt(q, probability if abs(approximate[OFV * WIDTH]) + probability < INFINITY else 1.0)
    else:
        fill_all(q)
        record[OFV * WIDTH] = weigh(q) - 2.0 * volume
    set_scores(q, record + SCORES * WIDTH)


@compiled
def _begin_rules(q: Quadrature, at: int, record: Run) -> None:
    """Give each rule a component at the EBE, and one at each other mode that the restarts met."""
    s, m = q.search, q.search.machine
    for lane in range(WIDTH):
        _choose_rule(q, at, lane)
        q.rule[COMPONENT_COUNT] = q.rule[ERROR] = q.rule[RESHIFTS] = 0.0
        add_mode(q, numbers_of(record + m.record_modes) + lane, 0.0)
    for k in range(OTHER_MODES):
        other = other_modes_of(s, at, k)
        height = other[0] - record[INNER]
        if any_of(height < 40.0):
            for i in range(m.mode_count):
                m.modes[i] = where(height < 40.0, other[1 + i], record[m.record_modes + i])
            m.pin[0] = 0.0
            walk(m, m.full, at // m.class_count, m.jets, False)
            call(m.newton, m.frame)
            call(m.invert, m.frame)
            call(m.conclude, m.frame, q.record)
            copy(m.modes, q.record + m.record_modes, m.mode_count)
            q.record[0] = height
            for lane in range(WIDTH):
                if numbers_of(q.record)[lane] < 40.0:
                    _choose_rule(q, at, lane)
                    add_mode(q, numbers_of(q.record + m.record_modes) + lane, numbers_of(q.record)[lane])


@compiled
def _describe(q: Quadrature, mean: Numbers) -> None:
    """Add up the conditional mean and second moments, and draw one node by its share."""
    size, left = q.search.machine.mode_count, q.shift[q.search.machine.mode_count]
    moments, drawn = mean + size, mean + size * (size + 1)
    for c in range(component_count(q)):
        own = component_of(q, c)
        factor = own + (CENTRE + size)
        set_moments(q, c)
        for i in range(size):
            q.moved[i] = own[CENTRE + i] + dot(factor + i * size, q.means, i + 1)
            mean[i] += own[MASS] * q.moved[i]
            for j in range(i + 1):
                entry = q.moved[i] * q.moved[j]
                for k in range(i + 1):
                    entry += factor[i * size + k] * dot(q.matrix + k * size, factor + j * size, j + 1)
                moments[j * size + i] = moments[i * size + j] = moments[i * size + j] + own[MASS] * entry
        for vector in range(vector_count(q, c)):
            for lane in range(WIDTH):
                node = numbers_of(node_of(q, c, vector)) + lane
                if 0.0 <= left < node[SHARE * WIDTH]:
                    place(q, c, node, drawn)
                left -= node[SHARE * WIDTH]
