"""A subject's scores from its nodes, and how the nodes follow the parameters while a rule is held.

With g the inner objective, the score is the conditional mean of dg/dθ. With rich data that varies far more between
nodes than between subjects. So it is regressed on dg/du and (u - pivot) dg/du - 2, whose means are known to be 0. The
residual is the derivative along nodes that are moved and stretched by the coefficients, so a rule that is held and
moved in that way has the regression's scores as its exact gradient.
"""

from simest.estimation.exact.jumps import timed_control
from simest.estimation.exact.nodes import component_count, node_of, vector_count
from simest.estimation.exact.quadrature import PIVOT, QUANTILES, SHARE, Quadrature
from simest.estimation.exact.small_matrices import cholesky, solve
from simest.estimation.optimiser.quasi_newton import dot
from simest.estimation.optimiser.state import HOLD, LOGARITHM, THIN
from simest.kernels.simd.lanes import clear, compiled, copy_numbers, exp, first_lane, inlined, lane_sum, log, splat
from simest.kernels.simd.memory import WIDTH, Numbers

RIDGE = 1e-3  # against variances of 4 or more


@inlined
def _parameter(q: Quadrature, k: int) -> float:
    return float(first_lane(q.search.machine.parameters[q.leader.places[k]]))


@compiled
def move_nodes(q: Quadrature) -> float:
    """Set `moved` and `stretch` for the present parameters, and return the log of the nodes' change in volume."""
    size, origin, volume = q.search.machine.mode_count, q.rule + q.origin, 0.0
    for i in range(size):
        q.moved[i], q.stretch[i] = q.rule[PIVOT + i], 0.0
    for k in range(q.leader.count):
        now, along = _parameter(q, k), q.rule + (q.transport + 2 * size * k)
        if q.task < HOLD:
            origin[k] = now
        elif now != origin[k]:
            is_logged = q.leader.kinds[k] == LOGARITHM
            change = origin[k] * first_lane(log(now / origin[k])) if is_logged else now - origin[k]
            for i in range(size):
                q.stretch[i] += along[i] * change
                q.moved[i] += along[size + i] * change
    for i in range(size):
        volume += q.stretch[i]
        q.stretch[i] = first_lane(exp(q.stretch[i]))
    return volume


@compiled
def set_scores(q: Quadrature, scores: Numbers) -> None:
    """Set the scores, which lie in one lane of a record. A new rule also learns how to move."""
    controls, count = 2 * q.search.machine.mode_count, q.leader.count
    _set_means(q, controls, controls + count)
    if q.has_jumps and q.task != HOLD:
        _impose_following(q, controls, count)
    is_regressed = q.task != HOLD and cholesky(q.matrix, controls) > 0.0
    for k in range(count):
        along, own = q.rule + (q.transport + controls * k), q.matrix + (controls + k) * controls
        if q.task == HOLD:
            rate = q.rule[q.origin + k] / _parameter(q, k) if q.leader.kinds[k] == LOGARITHM else 1.0
            scores[k * WIDTH] = q.means[controls + k] + rate * dot(along, q.means, controls)
            continue
        solve(q.matrix, own, controls)
        for j in range(controls):
            own[j] = -own[j] if is_regressed else 0.0
        scores[k * WIDTH] = q.means[controls + k] + dot(own, q.means, controls)
        if q.task != THIN:
            copy_numbers(own, along, controls)
            q.rule[q.spreads + k] = _mean_square(q, QUANTILES + 3 * controls // 2 + k) - q.means[controls + k] ** 2


@compiled
def _impose_following(q: Quadrature, controls: int, count: int) -> None:
    """Fix the coefficients of the control variates that a jump robs of their mean of 0, and regress on the others."""
    timed = 2 * q.timed_count
    for k in range(count):
        own = q.matrix + (controls + k) * controls
        for j in range(timed):
            at = timed_control(q, j)
            for i in range(controls):
                own[i] += q.following[k * timed + j] * q.matrix[max(i, at) * controls + min(i, at)]
        for j in range(timed):
            own[timed_control(q, j)] = -q.following[k * timed + j]
    for j in range(timed):
        at = timed_control(q, j)
        for i in range(controls):
            q.matrix[max(i, at) * controls + min(i, at)] = 1.0 if i == at else 0.0


@compiled
def _mean_square(q: Quadrature, entry: int) -> float:
    total = splat(0.0)
    for c in range(component_count(q)):
        for vector in range(vector_count(q, c)):
            node = node_of(q, c, vector)
            total += node[SHARE] * node[entry] * node[entry]
    return float(lane_sum(total))


@compiled
def _set_means(q: Quadrature, controls: int, count: int) -> None:
    """Set the means of the control variates and scores and, for a regression, their covariances with the former."""
    columns = 0 if q.task == HOLD else controls
    products = q.sums + count
    clear(q.sums, count * (1 + columns))
    for c in range(component_count(q)):
        for vector in range(vector_count(q, c)):
            node = node_of(q, c, vector)
            entries, share = node + (QUANTILES + controls // 2), node[SHARE]
            for i in range(count):
                weighted = share * entries[i]
                q.sums[i] += weighted
                for j in range(min(i + 1, columns)):
                    products[i * columns + j] += weighted * entries[j]
    for i in range(count):
        q.means[i] = lane_sum(q.sums[i])
        for j in range(min(i + 1, columns)):
            covariance = lane_sum(products[i * columns + j]) - q.means[i] * q.means[j]
            q.matrix[i * columns + j] = covariance * (1.0 + 1e-10) + RIDGE if i == j else covariance
