"""What Python and the compiled search share."""

from simest.kernels.machine import Machine
from simest.kernels.simd.memory import Indices, Numbers, Routine, Run, Struct, struct

# What `entry_point.act` can be asked to do. All but the first three begin at the point last accepted.
EVALUATE, BEGIN, DESCEND, RESUME, RECHECK_EBES, RESTART_EBES, DIFFERENTIATE = range(7)
REEVALUATE, REFINE = 7, 8  # for the exact likelihood
SERVE = 9  # in a pool, under another search
# The covariance step's three forms, which follow DIFFERENTIATE.
SANDWICH, BY_R, BY_S = range(10, 13)
# What is done to every block in one pass.
COLD_EBES, WARM_EBES, RESTART_AT_ZERO, RESTART_WIDELY, SCREEN_ALL, SCREEN_SENTINELS, SHUT_DOWN = range(7)
# The same for the exact likelihood. ADAPT makes new rules, and DESCRIBE also finds the conditional moments and a draw.
# HOLD keeps the rules, which makes the OFV smooth. THIN keeps a share of their nodes, for differences of the gradient.
ADAPT, DESCRIBE, HOLD, THIN, TASK_COUNT = range(7, 12)
MOST_AXES = 6  # along which the EBEs are restarted; further etas share them
OTHER_MODES = 3  # that are remembered for each subject, beside its EBE
LEAST_EIGENVALUE = 2e-6  # of a matrix scaled to a unit diagonal; differences of the gradient resolve nothing smaller
FADED = 1e-4  # an SD is on its bound where its square times the sum of its squared scores is less
# How a descent ended. Beyond an edge the OFV is not finite.
SETTLED, STALLED, EXHAUSTED, NOT_FINITE, MERGED, AT_POLE, AT_EDGE = range(7)
# The scale on which a free parameter is searched. SDs may change sign, so that 0 is no wall for them.
LINEAR, LOGARITHM, DEVIATION, LOADING = range(4)
# Where a parameter ended. One is held if its bounds meet.
INTERIOR, AT_BOUND, NO_EFFECT, AGAINST_EDGE, HELD = range(5)
# Why a standard error is withheld.
BELOW_R, BELOW_OFV = 1, 2


@struct
class ThreadPool(Struct):
    """What a search shares with the threads that help it."""

    size: int  # without the leader
    acquire: Routine  # (lock, 1)
    release: Routine  # (lock)
    begun: Indices  # by rank, the lock that the leader releases to begin a task, and the one on which it awaits the end
    ended: Indices
    turn: int  # the lock on the next three
    next_block: int
    improved: int
    unconfirmed: int
    task: int
    machine: Machine  # the leader's, as are the rest
    accepted: Run
    trial: Run
    has_ebes: int
    tolerance: float


@struct
class Search(Struct):
    machine: Machine
    pool: ThreadPool
    rank: int  # among the pool's workers
    present: Run  # by block: 1 in the lanes that hold a subject
    subject_count: int
    informative_count: int  # of those with an observation, as of the last DIFFERENTIATE
    accepted: Run  # the records, by block and class, at `x`
    trial: Run
    has_ebes: int  # whether `accepted` holds modes from which to begin
    is_from_zero: int  # whether the last action found them from 0, at `x`
    sums: Run  # of the subjects' scores and their products
    scores: Run
    anchor: Run  # one entry per mode, as are the next two
    direction: Run
    known: Run
    offsets: Numbers  # further starts for the modes
    offset_count: int
    expects_other_modes: int  # so that there is no point in screening for them
    sentinels: Indices  # by lane, the place of a subject who is screened for other modes
    sentinel_rows: Run
    sentinel_starts: Indices
    sentinel_record: Run
    keeps_other_modes: int
    other_modes: Run  # by block, class and mode: the inner objective, or infinity for none, and then the place
    integration: int  # the task that gives the exact OFV, or 0 for the approximate one
    integrate: Routine  # (scratch, scratch, quadrature, record's place * TASK_COUNT + task), compiled on its own
    quadrature: int

    count: int  # of free parameters; the vectors and matrices below have this size
    places: Indices  # among all parameters
    kinds: Indices
    lower: Numbers
    upper: Numbers
    penalty: Run  # see `Machine.penalise`
    tethered: int  # among all parameters, the one that a profile pulls toward a value, if that pull has a precision
    tether_mean: float
    tether_precision: float
    origin: Numbers  # where the descent began
    x: Numbers
    gradient: Numbers
    trial_x: Numbers
    trial_gradient: Numbers
    step: Numbers
    moved: Numbers  # the last step, and the change that it made to the gradient
    turned: Numbers
    units: Numbers  # the size of an ordinary value: 1, unless the scores show it to be far larger
    scale: Numbers
    work: Numbers
    pinned: Indices
    ends: Indices
    hessian: Numbers
    products: Numbers  # the sum of the scores' outer products
    factor: Numbers
    vectors: Numbers
    lost: Indices  # by all parameters, as are the rows of the next two: which have no standard error
    spread: Numbers
    covariance: Numbers
    withheld: Indices  # by free parameter: 0, or why its standard error is not to be trusted
    withheld_count: int
    least: float
    condition: float
    incumbent: Numbers  # a known optimum, its Hessian, and its OFV: a descent that is bound for it can stop
    incumbent_hessian: Numbers
    incumbent_ofv: float

    ofv: float
    tolerance: float  # on each subject's Newton decrement
    accuracy: float  # the tolerance that the accepted point had
    outcome: int
    is_suspect: int  # the scores are collinear
    is_on_boundary: int
    are_classes_alike: int
    smallest_class: float  # the sum of its subjects' probabilities
    overlap: float  # of the classes: 0 if each subject's is certain, and 1 if the data say nothing of it
    misshape: float  # how far the modes within a class are from normal, as a normal deviate
    improved: int  # lanes in which the last restarts found a lower mode
    unconfirmed: int  # lanes in which they did not find the mode in use again
    dependence: Numbers  # by pair of modes, the score statistic for a correlation that the model lacks
    has_hessian: int  # these five belong to `refine`
    has_secant: int
    enough_gain: float
    trusted_gain: float
    fall: float
    evaluations: int
    budget: int
    jumps: int  # trial points that were higher though the slope there was downhill, since the OFV last fell by much
    is_at_jump: int
    is_near_edge: int  # a short step has given no finite OFV, since the OFV last fell by much
    leaps: int  # how many more jumps of the OFV a descent may climb
