"""Small matrices of expressions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from simest.model.graph import ONE, ZERO, Expr, less, node, total

Vector = Sequence[Expr]
Matrix = Sequence[Vector]
LOOPED = 14  # from so many products on, a loop takes less code, and no more time
LARGE = 24  # in a matrix of this size, even the short sums are loops


def magnitude(x: Expr) -> Expr:
    """Return |x|, for uses that need no derivative."""
    return ZERO if x is ZERO else node("abs", (x,))


def dot(a: Vector, b: Vector) -> Expr:
    return total(x * y for x, y in zip(a, b, strict=True) if x is not ZERO and y is not ZERO)


def long_dot(a: Vector, b: Vector, size: int = 0) -> Expr:
    """Return `dot`, as a loop if it is long. It has no derivative, and pays where its vectors serve many times.

    A vector is a `run` node, of its last entry and the run before that. So a vector that grows is stored only once.
    `size` is that of the matrix.
    """
    used = [k for k, (x, y) in enumerate(zip(a, b, strict=True)) if x is not ZERO and y is not ZERO]
    if len(used) < (LOOPED if size < LARGE else 3) or 2 * len(used) < used[-1] - used[0]:
        return total(a[k] * b[k] for k in used)
    end = used[-1] + 1
    return node("dot", (run_of(tuple(a[:end])), run_of(tuple(b[:end]))), (used[0], end - used[0]))


@lru_cache(maxsize=4096)
def run_of(entries: tuple[Expr, ...]) -> Expr:
    run = node("run", entries[:1])
    for entry in entries[1:]:
        run = node("run", (entry, run))
    return run


def times(matrix: Matrix, vector: Vector) -> list[Expr]:
    return [dot(row, vector) for row in matrix]


def transposed(matrix: Matrix, columns: int) -> list[list[Expr]]:
    return [[row[j] for row in matrix] for j in range(columns)]


def mirrored(lower: Matrix) -> list[list[Expr]]:
    """Return the symmetric matrix with this lower triangle."""
    return [[*row[: i + 1], *(below[i] for below in lower[i + 1 :])] for i, row in enumerate(lower)]


def sandwich(outer: Matrix, middle: Matrix) -> list[list[Expr]]:
    """Return outer @ middle @ outer.T for a symmetric `middle`, with each pair of equal entries computed once."""
    halves, size = [[long_dot(own, row) for own in middle] for row in outer], range(len(outer))
    return mirrored([[long_dot(outer[i], halves[j]) for j in range(i + 1)] for i in size])


def determinant(matrix: Matrix) -> Expr:
    return total(entry * cofactor(matrix, 0, j) for j, entry in enumerate(matrix[0])) if matrix else ONE


def cofactor(matrix: Matrix, i: int, j: int) -> Expr:
    minor = [[entry for c, entry in enumerate(row) if c != j] for r, row in enumerate(matrix) if r != i]
    return -determinant(minor) if (i + j) % 2 else determinant(minor)


@dataclass(frozen=True)
class Factors:
    """A symmetric matrix as L D L'. `lower` has L's entries left of its unit diagonal, and `scales` is 1 / D."""

    lower: Matrix
    scales: Vector

    @classmethod
    def of(cls, matrix: Matrix) -> Factors:
        lower: list[list[Expr]] = []
        scales: list[Expr] = []
        for i, row in enumerate(matrix):
            scaled: list[Expr] = []
            for j in range(i):
                scaled.append(row[j] - long_dot(scaled, lower[j], len(matrix)))
            lower.append([entry * scale for entry, scale in zip(scaled, scales, strict=True)])
            scales.append(1 / (row[i] - long_dot(scaled, lower[i], len(matrix))))
        return cls(lower, scales)

    @property
    def entries(self) -> list[Expr]:
        return [*(entry for row in self.lower for entry in row), *self.scales]

    def with_entries(self, entries: Vector) -> Factors:
        rest = iter(entries)
        return Factors([[next(rest) for _ in row] for row in self.lower], list(rest))

    @property
    def definite(self) -> Expr:
        return math.prod((less(0, scale) for scale in self.scales), start=ONE)

    def solve(self, right: Vector) -> list[Expr]:
        result: list[Expr] = []
        for row, value in zip(self.lower, right, strict=True):
            result.append(value - long_dot(row, result))
        for i in reversed(range(len(result))):
            later = total(self.lower[j][i] * result[j] for j in range(i + 1, len(result)))
            result[i] = result[i] * self.scales[i] - later
        return result

    def inverse(self) -> list[list[Expr]]:
        """Return W' W / D, where W is the inverse of L."""
        columns, size = [], len(self.scales)
        for j in range(size):
            column = [*[ZERO] * j, ONE]
            for row in self.lower[j + 1 :]:
                column.append(-long_dot(row, column, size))
            columns.append(column)
        scaled = [[entry * scale for entry, scale in zip(own, self.scales, strict=True)][::-1] for own in columns]
        return mirrored(
            [[long_dot(own, other[::-1], size) for other in columns[: i + 1]] for i, own in enumerate(scaled)]
        )
