"""What Python and the compiled quadrature share.

A *rule* integrates one class of one subject. It has a component for each mode of the conditional density, and each
component is a shifted lattice, mapped to the etas by logistic quantiles and then by its centre and factor.
"""

from simest.estimation.optimiser.state import OTHER_MODES, Search
from simest.kernels.simd.memory import WIDTH, Indices, Numbers, Run, Struct, struct

# A node starts with these entries. Its quantiles follow, then two control variates per eta, then the scores.
SHARE, FACTOR, CONTROL, VALUE, QUANTILES = range(5)
# A component starts with these entries. Its centre and its lower triangular factor follow.
VECTORS, PRIORITY, DETERMINANT, MASS, VARIANCE, CENTRE = range(6)
# A rule starts with these entries. See `Quadrature` for the rest.
COMPONENT_COUNT, ERROR, RESHIFTS, PIVOT = range(4)

MOST_COMPONENTS = OTHER_MODES + 4
LEAST_NODES, MOST_NODES = 32, 2**15  # of one component
LEAST_VECTORS, MOST_VECTORS = max(LEAST_NODES // WIDTH, 4), MOST_NODES // WIDTH


@struct
class Quadrature(Struct):
    """One thread's memory. The lanes hold nodes of one subject."""

    search: Search
    leader: Search  # the one that knows the parameters' places and scales
    task: int
    tolerance: float  # on a subject's OFV, if it has `fewest` vectors of nodes
    step_tolerance: float  # of the integrator
    fewest: int
    thinning: int
    confirms: int  # whether the nodes that shaped a rule are set aside for new ones, which their luck cannot bias
    order: Indices  # of the modes in a component. Those that move an event come first, to lay its corners along an axis
    timed_count: int
    has_jumps: int  # as such an eta takes a dose past a sample
    following: Numbers  # by parameter, the stretch and the move of each of those etas that keep the doses' times
    width: float  # of the logistic quantiles
    positions: Run  # along the lattice, in an order that makes each power of two a lattice of its own
    generator: Numbers
    uniforms: Numbers  # by subject: the lattice's shift along each eta, and one number for a draw

    rules: Numbers  # by block, class and lane
    rule_size: int
    origin: int  # where a rule has the parameters for which it was made,
    spreads: int  # the conditional variances of their scores,
    transport: int  # how its nodes are stretched and moved as each of those changes,
    components: int  # and its components
    component_size: int
    descriptions: Numbers  # in the order of `rules`: the conditional mean, the second moments and a draw

    rule: Numbers  # the subject's own
    shift: Numbers
    rows: Run  # the subject's rows in every lane, as a block of their own
    row_starts: Indices
    record: Run  # scratch
    nodes: Run  # by component
    node_size: int
    etas: Run
    solved: Run
    sums: Run
    moved: Numbers  # the pivot, and the stretch about it, at the present parameters
    stretch: Numbers
    means: Numbers
    matrix: Numbers
