"""The structures through which the generic algorithms reach a model's generated functions and their memory."""

from collections.abc import Callable
from typing import TypedDict, cast

from simest.data import EVENT_COLUMNS
from simest.kernels.simd.memory import Indices, Numbers, Routine, Run, Struct, Values, generated, struct

# A packed row starts with these columns. The model's covariates follow.
TIME, DV, EVID, MDV, CMT, AMT, RATE, II, ADDL, SS = range(len(EVENT_COLUMNS))

# A pending dose, or a train of them, starts with these entries. The jets of its time, duration and size follow.
LEFT = 0  # how many are still to come
GIVEN = 1
INTERVAL = 2
SIGN = 3  # 1 to give the amount or start the infusion, -1 to stop it, 0 for a timetable of doses yet to be worked out
LAG = 4
TARGET = 5  # the CMT number
INFUSED = 6
TAIL = 7  # how long a transit dose keeps arriving; 0 for other doses
SPREAD = 8  # the SD of its arrival times
ROW = 9  # where its row stands among all rows
FOLLOWS = 10  # its rate is the model's, and follows the covariates while it runs
DUE = 11

BENDS, JUMPS, SLIDES = range(3)  # what the slopes do at a switch. With SLIDES they jump, and may lead back into it
SLIDING = 0.5  # the value of a comparison while the states slide along it
INSTANT = 1e-11  # switches are told apart to this share of the time

# A block's record, one per class, starts with these entries. See `subject_objective.Subjects`.
OFV, INNER, WEIGHT, PROBABILITY, SCORES = range(5)

FINEST_TOLERANCE = 1e-6  # per step, relative; the result comes from the formula of higher order, and is more accurate
PREDICTION_TOLERANCE = 1e-7  # a simulation or a table of residuals takes one pass, where a fit takes hundreds
KINK_OFFSET, KINK_STIFFNESS = 1e-8, 1e12  # where a pinned mode is held, and how hard
RUNGS = 64  # of the ladder of matrix exponentials
CONSTANT_INFUSION_PERIOD = 24.0  # a constant infusion is a train of touching ones, and any length gives the same


@struct
class Basis(Struct):
    """Changes to the state, where `signal` is not 0, in amounts or in the linear system's eigenbasis."""

    begin: Routine = generated("state")  # set the initial amounts
    supply: Routine = generated("state")  # add `signal` to the source of the constant terms
    deliver: Routine = generated("dose", "state")  # add `signal` times the dose


@struct
class Solver(Struct):
    """A model's dynamics, carrying one set of derivatives. A state holds jets: sources, linear, then integrated."""

    source_size: int
    linear_size: int
    size: int
    time_size: int  # more than 1 where doses arrive at times that depend on parameters
    time_slopes: int  # how many first derivatives by the etas' directions follow the value in such a jet
    dose_size: int
    doses_vary: int  # a dose's size, duration or transit can change between its row and its entry
    rates_vary: int  # a modelled rate can change while its infusion runs
    linear_count: int
    starts: Indices  # where each linear state's jet begins
    products: Indices  # rows of (result, entry of the matrix, entry of the state, coefficient), by result
    product_count: int
    taylor_terms: int
    ladder_cost: int  # of building it, in calls of `uniformised`; 0 for a system too small to have that
    climb_cost: int  # of using it for one span
    integrated_count: int
    jet_size: int  # of each integrated state
    controlled: int  # how many entries of such a jet are under error control while the tolerance is rough
    delicate: Indices  # the integrated states whose relative error shows in the likelihood, however small they get
    delicate_count: int
    drug: Indices  # the integrated states that have the doses' unit
    drug_count: int
    capped: Indices  # for each cap, its integrated state. See `slope_functions.caps_in`
    cap_count: int
    hazard_count: int  # the last of the integrated states are the hazards' integrals
    previous_count: int
    switch_count: int
    switch_kinds: Indices
    is_driven: int  # integrated states read linear ones
    reads_time: int
    has_closed_form: int
    has_transit: int
    matrix_varies: int
    watched: Indices  # the columns that `refresh` reads
    watched_count: int
    amounts: Basis
    eigenbasis: Basis
    prepare: Routine = generated()  # what changes with the etas
    refresh: Routine = generated("row")  # what changes with covariates
    to_eigenbasis: Routine = generated("state")
    to_amounts: Routine = generated("state")
    advance: Routine = generated("state", "visible")  # by `offset`, in closed form
    peek: Routine = generated("state", "visible")  # the same, leaving the state as it is
    taylor: Routine = generated("state", "sum")  # sum = state + offset A sum
    uniformised: Routine = generated("state", "sum")  # the same with A + outflow I, and no derivatives of `offset`
    slope: Routine = generated("visible", "integrated", "result")  # span times the rates of change at `now`
    jacobian: Routine = generated("visible", "integrated", "result")
    beyond_caps: Routine = generated("visible", "integrated", "result")  # each capped state less its cap
    transit: Routine = generated("dose", "result")  # add the input from the dose `signal` intervals before the next
    limit_step: Routine = generated()  # set `longest`, from `now`
    slide: Routine = generated("visible", "integrated", "result")  # keep to the switches that are SLIDING
    margins: Routine = generated("visible", "integrated", "transit", "result")  # two per switch, rates, true values
    margin_jet: Routine = generated("visible", "integrated", "transit", "result")  # of margin number `signal`
    dose: Routine = generated("row", "dose")
    enter: Routine = generated("row", "own", "dose")  # work it out anew, at its time and this row's covariates
    retime: Routine = generated("row", "own", "dose")  # give an infusion this row's rate from `now` on, and its new end
    remember: Routine = generated("row", "visible", "state")  # hand the row's values on as `previous` ones
    observe: Routine = generated("row", "visible", "state", "jets", "population")  # add the row to the sums
    describe: Routine = generated("row", "visible", "state", "result", "population")  # the row's mean and so on


def _scratch(size: Callable[[Solver], int]) -> Run:
    """Declare working memory, by its size for the full solver."""
    return cast(Run, size)


@struct
class Machine(Struct):
    """One kernel at work on one dataset."""

    lean: Solver  # derivatives by the etas
    full: Solver  # those for the outer gradient as well
    splits: int  # whether the two differ
    nodes: Solver  # first derivatives alone, for the exact likelihood
    parameter_count: int
    free_count: int
    mode_count: int
    mixture_count: int
    class_count: int
    class_values: Run
    jet_count: int  # per row, from the full solver's `observe`
    description_size: int
    record_size: int
    record_modes: int  # where a record has the modes, and the derivatives of the class's weight
    record_weights: int
    needs_population: int  # variances are those at eta = 0
    is_first_order: int
    is_laplace: int
    factorise: Routine = generated("values")  # set `parameters`
    publish: Routine = generated("result")  # values, the etas' loadings, the modes' signs, the values' derivatives
    penalise: Routine = generated("result")  # the priors' part of the OFV, its gradient, and its Hessian's diagonal
    setup: Routine = generated("first")  # what changes with the parameters
    anticipate: Routine = generated("record")  # a Newton step on the quadratic model that the record holds
    newton: Routine = generated()
    invert: Routine = generated()
    accumulate: Routine = generated("row", "jets", "population")
    conclude: Routine = generated("record")
    integrand: Routine = generated("result")  # after a walk of `nodes`, the inner objective and its gradient
    weigh: Routine = generated("record")  # the class's weight and its derivatives

    frame: Run  # the runs down to `held` lie within it
    parameters: Run  # thetas, and Cholesky factors in place of variances and covariances
    classes: Run
    modes: Run  # the etas, in units that make their prior standard normal
    slowest: Run  # a rate too slow to show within the data's times
    weight: Run
    inner: Run
    step: Run
    decrement: Run
    gap: Run  # the jet of the nearest kink: a dose event's time less an observation's, relative to its delay
    pin: Run  # 1 or -1 to hold the mode just on that side of the kink
    gap_after: Run  # the Newton step
    blend: Run
    is_exact: Run
    signal: Run
    span: Run
    offset: Run
    now: Run
    separated: Run
    norm: Run
    outflow: Run  # the highest rate at which a linear state empties; infinite unless the states are compartments
    stiffness: Run
    negatives: Run  # how many of the slopes' divisors are negative
    longest: Run
    at_risk: Run  # 0 where the hazards are not to be integrated
    released: Run  # not 0 to take the switches as they are, in place of `held`
    held: Run

    values: Numbers  # see `publish`
    published: Run
    published_size: int

    horizon: float  # the length of time that the data cover
    rows: Run
    row_size: int
    block_starts: Indices
    block_count: int
    jets: Run
    population: Run

    scratch: Run  # all the runs that are declared so, end to end. A walk needs nothing of what they hold
    scratch_size: int
    basis: Basis
    in_eigenbasis: int
    is_stiff: int
    tolerance: float  # of the integrator
    rung_count: int
    terms_spent: int  # what uniformisation has cost beyond the ladder, since the matrix changed
    pending: int
    queue_size: int  # the most that can be pending
    row: Run  # the one that the walk is on its way to
    state: Run = _scratch(lambda s: s.size)
    visible: Run = _scratch(lambda s: s.size)  # the amounts of the linear states that anything reads
    clock: Run = _scratch(lambda s: s.time_size)
    goal: Run = _scratch(lambda s: s.time_size)
    queue: Run
    saved: Run = _scratch(lambda s: s.size)
    spare: Run = _scratch(lambda s: s.size)
    series: Run = _scratch(lambda s: s.linear_size + 2 * s.time_size)
    ladder: Run = _scratch(lambda s: RUNGS * s.linear_count * s.linear_size)
    stages: Run = _scratch(lambda s: 10 * s.integrated_count * s.jet_size)
    peaks: Run = _scratch(lambda s: s.integrated_count * s.jet_size)
    expected: Run = _scratch(lambda s: s.integrated_count)  # a size that each will reach, if it starts from 0
    excess: Run = _scratch(lambda s: 2 * s.cap_count)  # over the caps, at a step's start and then at its end
    matrix: Run = _scratch(lambda s: s.integrated_count**2)
    pace: Run = _scratch(lambda s: 1)  # the integrator's next step
    largest: Run = _scratch(lambda s: 1)  # the largest amount so far
    age: Run = _scratch(lambda s: 1)  # the time since the last dose, reset or change of covariates

    margins: Run = _scratch(lambda s: 10 * s.switch_count)  # at a step's start, and then at its end
    slack: Run = _scratch(lambda s: 2 * s.switch_count)  # so that rounding does not undo a crossing
    swiftest: Run = _scratch(lambda s: s.switch_count)  # the highest rate of each switch's margins
    slid: Run = _scratch(lambda s: s.switch_count)  # 1 where the states last left a switch by sliding off it
    hit: Run = _scratch(lambda s: 2)  # the margin at which the integrator stopped, or -1, and its rate about there
    target: Run = _scratch(lambda s: s.time_size)  # the goal, beyond the switches
    shift: Run = _scratch(lambda s: s.time_size)
    arrivals: Run = _scratch(lambda s: s.integrated_count * s.jet_size)  # the rates out of the transit chains

    origin: Run = _scratch(lambda s: s.time_size)  # for steady state: the time at which each interval ends
    changes: Run = _scratch(lambda s: s.integrated_count * s.jet_size)
    monodromy: Run = _scratch(lambda s: 2 * s.integrated_count**2)  # of one interval, and room for its factors

    given_modes: Run  # for `predict`
    given_classes: Run
    described: Run  # one block's rows
    sources: Indices  # the dataset's row in each lane of each packed row
    row_count: int
    descriptions: Numbers  # by entry, and then by the dataset's row
    table: Indices  # if `column_count` is not 0, blocks are packed as they come. The columns' addresses, or 0 for none
    column_count: int
    extents: Indices  # by block: each lane's first row in the table, and then each lane's last
    has_rules: int  # doses follow the response. See `dose_rules`
    decide: Routine = generated("row", "result", "next")  # note a described row, and set the dose of the next
    decisions: Run  # the frame of `decide`
    factors: Numbers  # the last column, as `decide` leaves it


class Description(TypedDict):
    """What is stored beside a kernel's machine code."""

    machine: Values
    solvers: dict[str, Values]  # by their fields of the machine
    functions: list[str]  # each is the path to its field, as in `full.amounts.begin`
    sections: dict[str, tuple[int, int]]  # where each begins and ends in the frame
    frame_size: int
    parts: dict[str, list[int]]  # the same, in a row's description
    timed_modes: list[int]
