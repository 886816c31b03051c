"""The closed form of a small linear system: its eigenvalues and eigenvectors, as expressions.

The matrix is triangular by blocks of states that exchange with one another, so each block has its own eigenvalues.
"""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

from simest.kernels.codegen.state_system import System
from simest.kernels.codegen.symbolic_matrices import Matrix, cofactor, determinant, magnitude
from simest.model.calculus import with_derivatives_of
from simest.model.graph import INFINITY, ONE, ZERO, Expr, exp, larger, less, select, sqrt, total

MOST_STATES, LARGEST_BLOCK = 6, 3
Entries = Mapping[tuple[Expr, Expr], Expr]
Vector = dict[Expr, Expr]


@dataclass(frozen=True)
class Eigensystem:
    """x(t) = right exp((diag(rates) + links) t) left x(0). Each eigenmode is named after a state of its block."""

    rates: Vector
    links: Entries  # by (to, from), between the eigenmodes of a chain whose states all have one rate
    right: dict[tuple[Expr, Expr], Expr]  # by (state, mode)
    left: dict[tuple[Expr, Expr], Expr]  # by (mode, state)
    separated: Expr  # whether the rates lie far enough apart for the formulas to keep their digits

    def moved(self, heights: Vector, time: Expr) -> Vector:
        """Return the eigenmodes' heights after a time. The links' exponential is a polynomial."""
        sums = term = heights
        for power in range(1, len(heights)):
            step = time * (1 / power)
            term = {i: step * total(self.links.get((i, j), ZERO) * x for j, x in term.items()) for i in heights}
            sums = {mode: sums[mode] + term[mode] for mode in heights}
        return {mode: height * exp(self.rates[mode] * time) for mode, height in sums.items()}


def blocks_of(system: System) -> list[list[Expr]]:
    """Return the blocks, each after those that feed it."""
    blocks: dict[frozenset[Expr], list[Expr]] = {}
    for state in system.linear:
        blocks.setdefault(frozenset(system.upstream[state]), []).append(state)
    return [blocks[key] for key in sorted(blocks, key=len)]


def spectral_bound(blocks: list[list[Expr]], entries: Entries) -> Expr:
    """Return an upper bound on the eigenvalues' magnitudes."""
    return reduce(larger, (total(magnitude(entries.get((i, j), ZERO)) for j in b) for b in blocks for i in b), ZERO)


def fastest_outflow(blocks: list[list[Expr]], entries: Entries) -> Expr:
    """Return the largest rate of loss, or infinity if a block's states can grow or have a negative flow."""
    fastest, faults = ZERO, []
    for block in blocks:
        for j in block:
            loss, flows = -entries.get((j, j), ZERO), [entries[i, j] for i in block if i is not j and (i, j) in entries]
            faults += [less(loss * (1 + 1e-12), total(flows)), *(less(flow, 0) for flow in flows)]
            fastest = larger(fastest, loss)
    return select(total(faults), INFINITY, fastest)


def decompose(system: System, entries: Entries, slowest: Expr, least_gap: float) -> Eigensystem | None:
    """Return the eigenmodes, or None if the system is too large or has rates that always coincide outside a chain."""
    blocks = blocks_of(system)
    if not 0 < len(system.linear) - len(system.sources) <= MOST_STATES or max(map(len, blocks)) > LARGEST_BLOCK:
        return None
    rates: dict[Expr, Expr] = {}
    checks = []
    for block in blocks:
        own, sound = _eigenvalues([[entries.get((i, j), ZERO) for j in block] for i in block])
        rates |= dict(zip(block, own, strict=True))
        checks.append(sound)

    upstream, singles = system.upstream, {block[0] for block in blocks if len(block) == 1}
    twins = [(a, b) for a in rates for b in rates if a is not b and b in upstream[a] and rates[a] is rates[b]]
    for later, earlier in twins:
        between = (state for state in upstream[later] if earlier in upstream[state])
        if any(state not in singles or rates[state] is not rates[later] for state in between):
            return None
    for mode, rate in rates.items():
        linked = [o for o in system.linear if rates[o] is not rate and (o in upstream[mode] or mode in upstream[o])]
        gaps = (magnitude(rate - rates[o]) / (magnitude(rate) + magnitude(rates[o]) + slowest) for o in linked)
        checks.append(less(least_gap, math.prod(map(_softened, gaps), start=ONE)))

    links = {pair: entries[pair] for pair in twins if pair in entries}
    columns, rows = {}, {}
    for block in blocks:
        for mode in block:
            columns[mode], rows[mode], sound = _within(block, mode, rates, entries)
            checks.append(sound)
    _extend(columns, blocks, rates, entries, links)
    _extend(rows, blocks[::-1], rates, _transposed(entries), _transposed(links))
    right = {(state, mode): x for mode, column in columns.items() for state, x in column.items()}
    left = {(mode, state): x for mode, row in rows.items() for state, x in row.items()}
    return Eigensystem(rates, links, right, left, math.prod(checks, start=ONE))


def _transposed(entries: Entries) -> Entries:
    return {(j, i): entry for (i, j), entry in entries.items()}


def _resolve(block: list[Expr], mode: Expr, rates: Vector, entries: Entries) -> tuple[Matrix, Expr]:
    """Return the adjugate of (rate - A) on a block, and 1 over the product of the gaps to its rates."""
    shifted = [[(rates[mode] if i is j else ZERO) - entries.get((i, j), ZERO) for j in block] for i in block]
    adjugate = [[cofactor(shifted, j, i) for j in range(len(block))] for i in range(len(block))]
    return adjugate, 1 / math.prod((rates[mode] - rates[o] for o in block if o is not mode), start=ONE)


def _within(block: list[Expr], mode: Expr, rates: Vector, entries: Entries) -> tuple[Vector, Vector, Expr]:
    """Return a mode's right and left eigenvectors on its own block, and whether they are sound."""
    rate, (adjugate, scale) = rates[mode], _resolve(block, mode, rates, entries)
    column = {state: ONE if i == 0 else adjugate[i][0] * (1 / adjugate[0][0]) for i, state in enumerate(block)}
    row = {state: adjugate[0][j] * scale for j, state in enumerate(block)}
    # The first state must take part in the mode, since the others are scaled by it.
    checks = [less(1e-4 * magnitude(rate), magnitude(rate - entries.get((o, o), ZERO))) for o in block[1:]]
    if len(block) == LARGEST_BLOCK:
        size = math.prod(magnitude(rate) + magnitude(entries.get((o, o), ZERO)) for o in block[1:])
        checks.append(less(1e-6 * size, magnitude(adjugate[0][0])))
    return column, row, math.prod(checks, start=ONE)


def _extend(vectors: dict[Expr, Vector], blocks: list[list[Expr]], rates: Vector, a: Entries, links: Entries) -> None:
    """Continue each mode's vector through the blocks that it feeds, so that A vectors = vectors (rates + links)."""
    for at in reversed(range(len(blocks))):
        for mode, block in itertools.product(blocks[at], blocks[at + 1 :]):
            vector = vectors[mode]
            inflows = [
                total(a.get((i, j), ZERO) * x for j, x in vector.items())
                - total(vectors[to].get(i, ZERO) * link for (to, origin), link in links.items() if origin is mode)
                for i in block
            ]
            if rates[block[0]] is not rates[mode] and any(inflow is not ZERO for inflow in inflows):
                adjugate, scale = _resolve(block, mode, rates, a)
                for state, weights in zip(block, adjugate, strict=True):
                    vector[state] = total(w * x for w, x in zip(weights, inflows, strict=True)) * scale


def _softened(gap: Expr) -> Expr:
    """Return a relative gap, or 1 for one so wide that it costs no digits."""
    return select(less(0.25, gap), 1, gap)


def _eigenvalues(a: Matrix) -> tuple[list[Expr], Expr]:
    """Return a block's eigenvalues, and whether they are real and were found."""
    trace, product = total(a[i][i] for i in range(len(a))), determinant(a)
    if len(a) == 1:
        return [trace], ONE
    if len(a) == 2:
        return _quadratic_roots(trace, product, (a[0][0] - a[1][1]) * (a[0][0] - a[1][1]) + 4 * a[0][1] * a[1][0])
    minors = total(cofactor(a, i, i) for i in range(3))

    def cubic(x: Expr) -> tuple[Expr, Expr]:
        return ((x - trace) * x + minors) * x - product, (3 * x - 2 * trace) * x + minors

    fastest = trace  # below every root, from where Laguerre's method rises to the lowest
    for _ in range(5):
        value, slope = cubic(fastest)
        fastest -= 3 * value / (slope + sqrt(larger(4 * slope * slope - 12 * value * (3 * fastest - trace), 0)))
    start = fastest = with_derivatives_of(ZERO, fastest)
    for _ in range(2):  # two Newton steps at a root make its first three derivatives exact
        value, slope = cubic(fastest)
        fastest -= value * (1 / slope)
    rest = product * (1 / fastest)
    both = (minors - rest) * (1 / fastest)
    others, sound = _quadratic_roots(both, rest, both * both - 4 * rest)
    return [fastest, *others], sound * less(magnitude(fastest - start), 1e-9 * magnitude(fastest))


def _quadratic_roots(both: Expr, product: Expr, discriminant: Expr) -> tuple[list[Expr], Expr]:
    lower = 0.5 * (both - sqrt(discriminant))
    return [lower, product * (1 / lower)], less(0, discriminant) * less(both, 0)
