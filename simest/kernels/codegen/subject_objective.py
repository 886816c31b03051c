"""From a subject's sums to its Newton step, its objective and that objective's exact gradient.

With u the modes, phi(u) the directions, J = dphi/du and l the summed rows, the inner objective is l + u'u. The OFV adds
log|M| at its minimum, where M is I + J' H J for FOCE and half the inner objective's Hessian L for Laplace.
"""

import itertools
from collections.abc import Mapping

from simest.kernels import machine
from simest.kernels.codegen.llvm_program import Pace
from simest.kernels.codegen.row_likelihood import Likelihood
from simest.kernels.codegen.symbolic_matrices import (
    Factors,
    Matrix,
    Vector,
    dot,
    long_dot,
    magnitude,
    sandwich,
    times,
    transposed,
)
from simest.kernels.machine import Machine
from simest.methods import Method
from simest.model.calculus import Calculus, Index
from simest.model.graph import NAN, ONE, ZERO, Expr, less, log, select, total, variable

# Far from the mode a proportional error makes the objective exponential, and exact Newton steps crawl.
FAR = 100.0


class Subjects:
    def __init__(self, likelihood: Likelihood, method: Method, gap: Mapping[Index, Expr]) -> None:
        self.likelihood, self.method, self.problem = likelihood, method, likelihood.problem
        problem, program = self.problem, self.problem.program
        self.modes, self.inner = problem.modes, range(problem.inner)
        self.calculus = Calculus.along([*self.modes, *problem.free])
        # Rows of J' and, for each inner direction, its second derivatives by the modes.
        self.loadings = [[self._by(problem.directions[a], i) for a in self.inner] for i in range(len(self.modes))]
        self.bends: list[dict[tuple[int, int], Expr]] = []
        for column in transposed(self.loadings, len(self.inner)):
            moving = [i for i, entry in enumerate(column) if entry is not ZERO]
            self.bends.append({(i, j): self._by(column[min(i, j)], max(i, j)) for i in moving for j in moving})
        self.step = program.section(Machine.step, len(self.modes))
        (self.value,), (self.decrement,) = program.section(Machine.inner), program.section(Machine.decrement)
        (self.pin,), (self.gap_after,), self.gap = program.section(Machine.pin), program.section(Machine.gap_after), gap
        self.sums, self.information = self._with_pin()

    def _with_pin(self) -> tuple[dict[Index, Expr], dict[Index, Expr]]:
        """Return the sums with a stiff spring added, in the lanes whose mode is pinned to a kink.

        Where a dose's arrival or end meets an observation the objective has a corner, and a mode can rest in it. The
        spring makes that an ordinary minimum, for Newton's method and for the outer gradient. It is no part of M.
        """
        sums, information = dict(self.likelihood.sums), dict(self.likelihood.information)
        if any((a,) in self.gap for a in self.inner):
            stiffness = select(self.pin, machine.KINK_STIFFNESS, 0)
            force = stiffness * (self.gap[()] - machine.KINK_OFFSET * self.pin)
            for index in [index for index in sums if index and index in self.gap]:
                sums[index] += force * self.gap[index]
                if len(index) == 2:
                    curvature = stiffness * self.gap[index[:1]] * self.gap[index[1:]]
                    sums[index] += curvature
                    if index in information:
                        information[index] += 0.5 * curvature
        return sums, information

    def define(self) -> None:
        likelihood, program, size = self.likelihood, self.problem.program, range(len(self.modes))
        gradient = self._gradient([self.sums[(a,)] for a in self.inner])
        (blend,), (is_exact,) = program.section(Machine.blend), program.section(Machine.is_exact)
        factors, usable = self._newton_factors(gradient, self.sums, self.information, blend)
        step = [-entry for entry in factors.solve(gradient)]
        stored = factors.with_entries([program.slot() for _ in factors.entries])
        outputs = dict(zip([*self.step, *stored.entries], [*step, *factors.entries], strict=True))
        value, outputs[is_exact] = likelihood.value + dot(self.modes, self.modes), usable
        moved = times(transposed(self.loadings, len(self.inner)), step)
        outputs[self.gap_after] = self.gap[()] + dot([self.gap.get((a,), ZERO) for a in self.inner], moved)
        program.define(Machine.newton, {**outputs, self.value: value, self.decrement: -dot(gradient, step)})

        exact = [[0.5 * entry for entry in row] for row in self._hessian(likelihood.sums)]
        own = Factors.of(exact if self.method.is_laplace else self._information(likelihood.information))
        inverse = weights = own.inverse()
        outputs = dict(likelihood.cleared_light)
        if self.method.is_first_order:  # the linearised model's mode is one Gauss-Newton step from 0
            step = [-0.5 * entry for entry in own.solve(gradient)]
            weights = [[inverse[i][j] + step[i] * step[j] for j in size] for i in size]
            outputs |= dict(zip(self.step, step, strict=True))
        kept = {entry: program.slot() for matrix in (inverse, weights) for row in matrix for entry in row}
        log_determinant = program.slot()
        products = (own.scales[k : k + 6] for k in range(0, len(size), 6))
        logs = total(log(list(itertools.accumulate(part, Expr.__mul__))[-1]) for part in products)
        outputs |= {log_determinant: select(own.definite, -logs, NAN), **{slot: entry for entry, slot in kept.items()}}
        in_directions = sandwich(transposed(self.loadings, len(self.inner)), weights)
        outputs |= {likelihood.weights[a][b]: in_directions[a][b] for a in self.inner for b in self.inner}
        program.define(Machine.invert, outputs)
        inverse, weights = ([[kept[entry] for entry in row] for row in matrix] for matrix in (inverse, weights))
        self._define_conclusion(gradient, stored, weights, inverse, log_determinant)

    def _by(self, expression: Expr, variable: int) -> Expr:
        return ZERO if expression is ZERO else self.calculus.derivative(expression, variable)

    def _square(self, sums: Mapping[Index, Expr]) -> Matrix:
        return [[sums[min(a, b), max(a, b)] for b in self.inner] for a in self.inner]

    def _gradient(self, slopes: Vector) -> list[Expr]:
        return [dot(row, slopes) + 2 * mode for row, mode in zip(self.loadings, self.modes, strict=True)]

    def _information(self, information: Mapping[Index, Expr]) -> Matrix:
        product = sandwich(self.loadings, self._square(information))
        return [[entry + (i == j) for j, entry in enumerate(row)] for i, row in enumerate(product)]

    def _hessian(self, sums: Mapping[Index, Expr]) -> Matrix:
        product = sandwich(self.loadings, self._square(sums))
        for a, bend in enumerate(self.bends):
            for (i, j), entry in bend.items():
                product[i][j] += sums[(a,)] * entry
        return [[entry + 2 * (i == j) for j, entry in enumerate(row)] for i, row in enumerate(product)]

    def _newton_factors(
        self, gradient: Vector, sums: Mapping[Index, Expr], information: Mapping[Index, Expr], blend: Expr = ZERO
    ) -> tuple[Factors, Expr]:
        """Return the exact Hessian plus `blend` times Fisher's, or Fisher's alone, and whether it is the former.

        Fisher's stands in where the other is not positive definite or the mode is far.
        """
        expected = self._information(information)
        rows = zip(self._hessian(sums), expected, strict=True)
        exact = Factors.of([[a + 2 * blend * b for a, b in zip(*pair, strict=True)] for pair in rows])
        fisher = Factors.of(expected)
        fisher = Factors(fisher.lower, [0.5 * scale for scale in fisher.scales])
        usable = exact.definite * less(dot(gradient, fisher.solve(gradient)), FAR)
        chosen = [select(usable, a, b) for a, b in zip(exact.entries, fisher.entries, strict=True)]
        return exact.with_entries(chosen), usable

    def _define_conclusion(
        self, gradient: Vector, newton: Factors, weights: Matrix, inverse: Matrix, log_determinant: Expr
    ) -> None:
        likelihood, problem, sums = self.likelihood, self.problem, self.sums
        size, directions, is_laplace = range(len(self.modes)), likelihood.directions, self.method.is_laplace

        def pair(a: int, m: int, sums: Mapping[Index, Expr] = sums) -> Expr:
            return sums[min(a, m), max(a, m)]

        # d log|M| = sum of by_direction d phi + by_loading d J, and for Laplace the change in the bends too.
        middle = self._square(likelihood.sums if is_laplace else likelihood.information)
        pulled = transposed([[long_dot(own, row) for own in middle] for row in self.loadings], len(self.inner))
        by_loading = [
            [
                (1 if is_laplace else 2) * long_dot(own, row) if loadings[a] is not ZERO else ZERO
                for own, loadings in zip(weights, self.loadings, strict=True)
            ]
            for a, row in enumerate(pulled)
        ]
        by_direction = [likelihood.tilts[(m,)] for m in range(len(directions))]
        if is_laplace:
            traces = [total(weights[i][j] * entry for (i, j), entry in bend.items()) for bend in self.bends]
            by_direction = [
                x + 0.5 * total(traces[a] * pair(a, m, likelihood.sums) for a in self.inner)
                for m, x in enumerate(by_direction)
            ]

        def change(k: int, by_direction: Vector, by_loading: Matrix) -> Expr:
            result = dot(by_direction, [self._by(direction, k) for direction in directions])
            for a in self.inner:
                result += dot(by_loading[a], [self._by(row[a], k) for row in self.loadings])
                if is_laplace:
                    result += (
                        0.5
                        * likelihood.sums[(a,)]
                        * total(weights[i][j] * self._by(entry, k) for (i, j), entry in self.bends[a].items())
                    )
            return result

        # The mode moves with the parameters, which adds -v' d(gradient). The last Newton step, too small to take,
        # corrects the objective and v to first order.
        c = [ZERO if self.method.is_first_order else change(i, by_direction, by_loading) for i in size]
        v = [solved - step for solved, step in zip(newton.solve(c), self.step, strict=True)]
        moved = times(transposed(self.loadings, len(self.inner)), v)
        by_direction = [
            x + sums[(m,)] - total(moved[a] * pair(a, m) for a in self.inner) for m, x in enumerate(by_direction)
        ]
        by_loading = [[x - sums[(a,)] * v[i] for i, x in enumerate(row)] for a, row in enumerate(by_loading)]
        free = range(len(size), len(size) + len(problem.free))
        value = self.value + 0.5 * dot(gradient, self.step)
        weight = problem.bound(problem.structure.weight)
        problem.program.define(Machine.setup, {problem.program.section(Machine.weight)[0]: weight}, Pace.NEVER)

        tilt = dot(c, self.step)  # it has no limit next to a singular M, where a first order tells nothing
        record = [value + select(less(1, magnitude(tilt)), 0, tilt) + log_determinant, value, weight, ONE]
        record += [change(k, by_direction, by_loading) for k in free]
        assert len(record) == machine.SCORES + len(free)
        problem.program.machine.record_weights = len(record)
        record += [self._by(weight, k) for k in free] if problem.structure.mixtures else []
        problem.program.machine.record_modes = len(record)
        record += [mode + step for mode, step in zip(self.modes, self.step, strict=True)]
        record += [inverse[i][j] for i in size for j in range(i + 1)]

        def remember(entry: Expr) -> Expr:
            record.append(entry)
            return variable("record", len(record) - 1)

        old = {
            index: ZERO if entry is ZERO else remember(entry)
            for index, entry in sums.items()
            if index and index[0] in self.inner
        }
        information = {index: ZERO if entry is ZERO else remember(entry) for index, entry in self.information.items()}
        shifts = [direction - remember(direction) for direction in directions]
        slopes = [old[(a,)] + total(old[min(a, m), max(a, m)] * x for m, x in enumerate(shifts)) for a in self.inner]
        gradient = self._gradient(slopes)
        step = [-entry for entry in self._newton_factors([ZERO] * len(size), old, information)[0].solve(gradient)]
        outputs = {**dict(zip(self.step, step, strict=True)), self.decrement: -dot(gradient, step)}
        problem.program.define(Machine.anticipate, outputs, Pace.SUBJECT)
        problem.program.define(Machine.conclude, {variable("record", k): entry for k, entry in enumerate(record)})
        problem.program.machine.record_size = len(record)
