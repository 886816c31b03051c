"""The closed form of a small linear system: its eigenvalues and eigenvectors, as expressions.

The matrix is triangular by blocks of states that exchange with one another, so each block has its own eigenvalues.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

from simest.kernels.calculus import with_derivatives_of
from simest.kernels.matrices import Matrix, cofactor, determinant
from simest.kernels.system import System
from simest.model.graph import ONE, ZERO, Expr, larger, less, node, select, sqrt, total

MOST_STATES, LARGEST_BLOCK = 6, 3
Entries = Mapping[tuple[Expr, Expr], Expr]


@dataclass(frozen=True)
class Modes:
    """x(t) = right diag(exp(rates t)) left x(0). Each mode goes by the name of one state of its block."""

    rates: dict[Expr, Expr]
    right: dict[tuple[Expr, Expr], Expr]  # by (state, mode)
    left: dict[tuple[Expr, Expr], Expr]  # by (mode, state)
    separated: Expr  # whether the rates lie far enough apart for the formulas to keep their digits


def magnitude(x: Expr) -> Expr:
    """Return |x|, for uses that need no derivative."""
    return ZERO if x is ZERO else node("abs", (x,))


def blocks_of(system: System) -> list[list[Expr]]:
    """Return the blocks, each after those that feed it."""
    blocks: dict[frozenset[Expr], list[Expr]] = {}
    for state in system.linear:
        blocks.setdefault(frozenset(system.upstream[state]), []).append(state)
    return [blocks[key] for key in sorted(blocks, key=len)]


def spectral_bound(blocks: list[list[Expr]], entries: Entries) -> Expr:
    """Return an upper bound on the eigenvalues' magnitudes."""
    return reduce(larger, (total(magnitude(entries.get((i, j), ZERO)) for j in b) for b in blocks for i in b), ZERO)


def decompose(system: System, entries: Entries, slowest: Expr, least_gap: float) -> Modes | None:
    """Return the modes, or None if the system is too large or has rates that always coincide."""
    blocks = blocks_of(system)
    if not 0 < len(system.linear) - len(system.sources) <= MOST_STATES or max(map(len, blocks)) > LARGEST_BLOCK:
        return None
    rates: dict[Expr, Expr] = {}
    right: dict[tuple[Expr, Expr], Expr] = {}
    left: dict[tuple[Expr, Expr], Expr] = {}
    checks = []
    for block in blocks:
        own, sound = _eigenvalues([[entries.get((i, j), ZERO) for j in block] for i in block])
        rates |= dict(zip(block, own, strict=True))
        checks.append(sound)

    for block in blocks:
        for mode in block:
            rate = rates[mode]
            linked = [
                o for o in system.linear if o is not mode and (o in system.upstream[mode] or mode in system.upstream[o])
            ]
            if any(rates[other] is rate for other in linked):
                return None
            gaps = (magnitude(rate - rates[o]) / (magnitude(rate) + magnitude(rates[o]) + slowest) for o in linked)
            checks.append(less(least_gap, math.prod((_softened(gap) for gap in gaps), start=ONE)))

            def resolve(states: list[Expr], mode: Expr = mode, rate: Expr = rate) -> tuple[Matrix, Expr]:
                """Return the adjugate of (rate - A) on a block, and 1 over the product of the gaps to its rates."""
                shifted = [[(rate if i is j else ZERO) - entries.get((i, j), ZERO) for j in states] for i in states]
                adjugate = [[cofactor(shifted, j, i) for j in range(len(states))] for i in range(len(states))]
                return adjugate, 1 / math.prod((rate - rates[o] for o in states if o is not mode), start=ONE)

            adjugate, scale = resolve(block)
            column = {state: ONE if i == 0 else adjugate[i][0] * (1 / adjugate[0][0]) for i, state in enumerate(block)}
            row = {state: adjugate[0][j] * scale for j, state in enumerate(block)}
            for other in block[1:]:  # the first state must take part in the mode, since the others are scaled by it
                checks.append(less(1e-4 * magnitude(rate), magnitude(rate - entries.get((other, other), ZERO))))
            if len(block) == LARGEST_BLOCK:
                size = math.prod(magnitude(rate) + magnitude(entries.get((o, o), ZERO)) for o in block[1:])
                checks.append(less(1e-6 * size, magnitude(adjugate[0][0])))
            for later in (b for b in blocks if b is not block and mode in system.upstream[b[0]]):
                adjugate, scale = resolve(later)
                inflows = [total(entries.get((i, j), ZERO) * x for j, x in column.items()) for i in later]
                column |= {
                    s: total(a * x for a, x in zip(adjugate[i], inflows, strict=True)) * scale
                    for i, s in enumerate(later)
                }
            for earlier in (b for b in reversed(blocks) if b is not block and b[0] in system.upstream[mode]):
                adjugate, scale = resolve(earlier)
                outflows = [total(x * entries.get((i, j), ZERO) for i, x in row.items()) for j in earlier]
                row |= {
                    s: total(a[j] * x for a, x in zip(adjugate, outflows, strict=True)) * scale
                    for j, s in enumerate(earlier)
                }
            right |= {(state, mode): x for state, x in column.items()}
            left |= {(mode, state): x for state, x in row.items()}
    return Modes(rates, right, left, math.prod(checks, start=ONE))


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
