"""The generated functions of the integrated states: their rates of change, and the margins of their switches."""

from simest.kernels import machine
from simest.kernels.codegen.jet_layout import Amounts, Jets
from simest.kernels.codegen.switches import longest_step
from simest.kernels.codegen.symbolic_matrices import magnitude
from simest.kernels.machine import Solver
from simest.model.calculus import Calculus, dependents
from simest.model.graph import (
    NAN,
    ONE,
    ZERO,
    Expr,
    affine,
    choose,
    equal,
    larger,
    less,
    ordered,
    select,
    sqrt,
    substitute,
    total,
    variable,
)
from simest.model.structure import TIME

ROUNDED_ZERO = -1e-14  # a hazard below this is negative, and leaves the states without a value


def caps_in(slopes: Amounts, own: Amounts) -> list[tuple[Expr, Expr]]:
    """Return the levels at which a flow may saturate, each as a state and its excess over the level.

    They are the roots of the differences within divisors, such as `KM + CAP - a`. `own` has the states' variables.
    """
    varying, unknowns = dependents(slopes.values(), own.values()), set(own.values())
    stack = [n.args[1] for n in ordered(slopes.values()) if n.op == "div" and n.args[1] in varying]
    caps, seen = [], set()
    while stack:
        if (level := stack.pop()) in seen:
            continue
        seen.add(level)
        if (form := affine(level, unknowns)) is None:
            stack += [arg for arg in level.args if arg in varying]
        elif _subtracts(level):
            for state, amount in own.items():
                if amount in form and (len(form) > 2 or form[ONE] is not ZERO):
                    caps.append((state, level * (1 / form[amount])))
    return caps


def _subtracts(expression: Expr) -> bool:
    powers = {n for n in ordered([expression]) if n.op == "exp"}
    return any(n.op == "neg" or (n.op == "const" and n.label < 0) for n in ordered([expression], powers))


class Slopes:
    """`kinds` says of each switch whether the slopes bend or jump there, and whether the states can slide along it."""

    def __init__(self, jets: Jets) -> None:
        self.jets, self.switches = jets, jets.system.switches
        self.own = jets.states("integrated", only_integrated=True)
        self.slopes = {state: self._inside(slope) for state, slope in jets.system.held_slopes.items()}
        self.levels = [self._inside(switch.level) for switch in self.switches]
        self.tests = [self._inside(switch.test) for switch in self.switches]
        # What each comparison adds to the slopes, where that acts back on the comparison.
        self.pushes: dict[int, dict[Expr, Expr]] = {}
        for k, switch in enumerate(self.switches):
            if switch.is_jump and not switch.is_floor:
                on, off = (substitute(self.slopes.values(), {switch.held: value}) for value in (ONE, ZERO))
                push = {state: a - b for state, a, b in zip(self.own, on, off, strict=True)}
                if self._rates(ZERO, push).derivative(self.levels[k], 0) is not ZERO:
                    self.pushes[k] = push
        self.kinds = [
            machine.SLIDES if k in self.pushes else machine.JUMPS if switch.is_jump else machine.BENDS
            for k, switch in enumerate(self.switches)
        ]
        self.held = {
            switch.held: equal(slot, 1) if k in self.pushes else slot
            for k, (switch, slot) in enumerate(zip(self.switches, jets.frame.held, strict=True))
        }
        self.caps = caps_in(self.slopes, self.own)

    def define(self) -> None:
        self._define_slopes()
        jets, frame = self.jets, self.jets.frame
        if jets.system.reads_time:
            instant = machine.INSTANT * (magnitude(jets.now) + magnitude(jets.span))
            longest = longest_step(self._held([*self.slopes.values(), *self.levels]), jets.now, instant)
            jets.define(Solver.limit_step, {frame.longest: longest})
        if self.caps:
            excesses = self._held([excess for _, excess in self.caps])
            jets.define(Solver.beyond_caps, {variable("result", k): entry for k, entry in enumerate(excesses)})
        if self.switches:
            self._define_margins()
        if self.pushes:
            result = jets.states("result", only_integrated=True)
            sliding = dict(zip(result, self._held(list(self._sliding(jets.span, result).values())), strict=True))
            jets.define(Solver.slide, jets.store(result, sliding))

    def _inside(self, expression: Expr) -> Expr:
        meanings = {**self.jets.visible, **self.own, **self.jets.previous, TIME: self.jets.now}
        return substitute([self.jets.problem.marked(expression)], meanings)[0]

    def _held(self, expressions: list[Expr]) -> list[Expr]:
        return substitute(expressions, self.held)

    def _rates(self, span: Expr, slopes: Amounts) -> Calculus:
        """Return differentiation along a motion: of time and the linear states by `span`, of the others by `slopes`."""
        jets, calculus = self.jets, Calculus()
        calculus.seed(jets.now, 0, span)
        for state in jets.system.linear:
            calculus.seed(jets.visible[state], 0, span * jets.linear_slope(state, jets.visible))
        for state, slope in slopes.items():
            calculus.seed(self.own[state], 0, slope)
        return calculus

    def _share(self, k: int, span: Expr, slopes: Amounts) -> Expr:
        """Return how much of its push keeps a switch's level constant, times `span`."""
        drift = self._rates(span, slopes).derivative(self.levels[k], 0)
        return -drift * (1 / self._rates(ZERO, self.pushes[k]).derivative(self.levels[k], 0))

    def _sliding(self, span: Expr, slopes: Amounts) -> Amounts:
        """Return Filippov's slopes: where both sides of a switch lead into it, the mixture that stays on it."""
        for k, push in self.pushes.items():
            share, slides = self._share(k, span, slopes), equal(self.jets.frame.held[k], machine.SLIDING)
            slopes = {state: slope + select(slides, share * push[state], 0) for state, slope in slopes.items()}
        return slopes

    def _define_slopes(self) -> None:
        jets, frame, own = self.jets, self.jets.frame, self.own
        meanings: dict[Expr, Expr] = {}
        for switch, test in zip(self.switches, self.tests, strict=True):
            meanings[switch.held] = select(frame.released, substitute([test], meanings)[0], self.held[switch.held])
        slopes = dict(zip(own, substitute(self.slopes.values(), meanings), strict=True))
        for state in jets.system.accrued:
            slopes[state] = select(frame.at_risk, select(less(slopes[state], ROUNDED_ZERO), NAN, slopes[state]), 0)
        by_state = Calculus.along(own.values())
        jacobian = {(i, j): jets.span * by_state.derivative(slopes[i], k) for i in own for k, j in enumerate(own)}
        # Unlike a row sum, this estimate of the largest eigenvalue does not depend on the states' units.
        stiffness = ZERO
        for i in own:
            exchanges = (sqrt(magnitude(jacobian[i, j] * jacobian[j, i])) for j in own if j is not i)
            stiffness = larger(magnitude(jacobian[i, i]) + total(exchanges), stiffness)
        varying = dependents(slopes.values(), own.values())
        divisors = {n.args[1]: None for n in ordered(slopes.values()) if n.op == "div" and n.args[1] in varying}
        outputs = jets.store(jets.states("result", True), {state: jets.span * x for state, x in slopes.items()})
        outputs |= {frame.stiffness: stiffness, frame.negatives: total(less(divisor, 0) for divisor in divisors)}
        jets.define(Solver.slope, outputs)
        outputs = {variable("result", k): entry for k, entry in enumerate(jacobian.values())}
        jets.define(Solver.jacobian, outputs)

    def _define_margins(self) -> None:
        jets, frame = self.jets, self.jets.frame
        slopes: Amounts = self.slopes
        if jets.has_transit:
            slopes = {state: slopes[state] + x for state, x in jets.states("transit", True).items()}
        margins: list[Expr] = []
        for k, switch in enumerate(self.switches):
            pair = switch.margins(self.levels[k], frame.held[k])
            if k in self.pushes:
                share, slides = self._share(k, ONE, slopes), equal(frame.held[k], machine.SLIDING)
                pair = select(slides, share, pair[0]), select(slides, 1 - share, pair[1])
            margins += pair
        motion = self._rates(ONE, self._sliding(ONE, slopes))
        entries = self._held([*margins, *(motion.derivative(margin, 0) for margin in margins), *self.tests])
        jets.define(Solver.margins, {variable("result", k): entry for k, entry in enumerate(entries)})
        chosen = choose(frame.signal, {float(k): entries[k] for k in range(len(margins))})
        jet = jets.calculus.jet(chosen, jets.layout.time)
        jets.define(Solver.margin_jet, {variable("result", k): entry for k, entry in enumerate(jet.values())})
