"""Solving a penalised problem on the few columns that matter, and checking the rest."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..lazy import lazy
from ..numerics.types import Array
from .losses import ColumnLoss, GramLoss, Loss
from .problem import Problem
from .sweeps import column_sweeps, duality_gap, gram_sweeps

_HISTORY = 6  # sweeps between extrapolations
_ROUNDS = 2_000


@dataclass(frozen=True, eq=False)
class OnGram:
    """Sweeps on the Gram matrix, and a Newton step on the support once they have cost as much as one."""

    loss: GramLoss
    positive: bool

    def sweep(self, u: Array, l1: Array, l2: Array, tol: float, most: int) -> float:
        return gram_sweeps(self.loss.gram, self.loss.target, self.loss.null, l1, l2, self.positive, tol, most, u)

    def newton(self, u: Array, l1: Array, l2: Array) -> None:
        """Minimise with the signs held. A coefficient that reaches zero on the way stays there."""
        support = np.flatnonzero(u)
        if not len(support):
            return
        part, l1, l2, start = self.loss.part(support), l1[support], l2[support], u[support]
        solve, signs, bounded = part.solver(l2 + 1e-13), np.sign(start), (l1 > 0) | self.positive
        slope = part.at(start)[1] - l2 * start - l1 * signs
        now, goal, held = start, start + solve(slope), np.empty((0, len(support)))
        while len(held) < 50 and (crossing := np.flatnonzero(bounded & (goal * signs < 0))).size:
            shares = now[crossing] / (now[crossing] - goal[crossing])
            first = crossing[shares.argmin()]
            now = now + shares.min() * (goal - now)
            now[first], bounded[first] = 0.0, False
            # Holding it at zero changes the inverse Hessian by one outer product.
            line = solve(np.eye(1, len(support), first)[0]) - held[:, first] @ held
            if not line[first] > 0:
                break
            goal, held = (goal - line * (goal[first] / line[first]), np.vstack([held, line / line[first] ** 0.5]))
        else:
            now = now if len(held) == 50 else goal * (now != 0)
        move = now - start
        if move @ (part.times(move) + l2 * move) / 2 - slope @ move + l1 @ (np.abs(now) - signs * now) <= 0:
            u[support] = now

    def settle(self, u: Array, l1: Array, l2: Array, tol: float) -> None:
        for _ in range(_ROUNDS):
            support = int(np.count_nonzero(u)) + 1
            budget = min(max(3, support**2 // (60 * len(u)), 10**6 // (support * len(u))), 50)
            if self.sweep(u, l1, l2, tol, budget) <= tol:
                return
            self.newton(u, l1, l2)


@dataclass(frozen=True, eq=False)
class OnColumns:
    """Sweeps on compressed columns, with Anderson extrapolation (Bertrand and Massias, 2021)."""

    loss: ColumnLoss
    positive: bool

    @lazy
    def _pattern(self) -> tuple[Array, Array, Array]:
        from scipy.sparse import csc_array

        matrix = csc_array(self.loss.matrix)
        return matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data

    def settle(self, u: Array, l1: Array, l2: Array, tol: float) -> None:
        loss = self.loss
        iterates, residuals = np.empty((_HISTORY + 1, len(u))), np.empty((_HISTORY + 1, len(loss.response)))

        def objective(coef: Array, residual: Array) -> float:
            squares = residual @ residual - (loss.shift @ coef) ** 2
            return float(squares / 2 + l1 @ np.abs(coef) + (l2 * coef) @ coef / 2)

        iterates[0], residuals[0] = u, loss.response - loss.matrix @ u
        for _ in range(_ROUNDS):
            column_sweeps(*self._pattern, loss.shift, l1, l2, self.positive, iterates, residuals)
            u[:] = iterates[0] = iterates[-1]
            residual = residuals[-1] + loss.root * (loss.shift @ u)
            if duality_gap(u, loss.backward(residual), residual @ residual, l1, l2, self.positive) <= tol:
                return
            moves = np.diff(iterates[1:], axis=0)
            mix = np.linalg.lstsq(moves @ moves.T, np.ones(len(moves)))[0]
            residuals[0] = residuals[-1]
            if mix.sum():
                leap = mix @ iterates[2:] / mix.sum()
                leap *= leap * u > 0
                after = loss.response - loss.matrix @ leap
                if objective(leap, after) < objective(u, residuals[-1]):
                    iterates[0], residuals[0] = leap, after


def method_for(loss: Loss, positive: bool) -> OnGram | OnColumns:
    if isinstance(loss, GramLoss):
        return OnGram(loss, positive)
    rows, width = loss.matrix.shape
    small = width**2 <= 4 * (loss.matrix.nnz if loss.sparse else rows * width) or width <= 500
    return OnGram(loss.as_gram(), positive) if small else OnColumns(loss, positive)


def extrapolated(alphas: Array, solved: Array, alpha: float) -> Array:
    """A start for the next α. While the support holds, the lasso's path is a straight line."""
    if len(alphas) < 2 or alphas[-1] == alphas[-2]:
        return np.array(solved[-1])
    guess = solved[-1] + (solved[-1] - solved[-2]) * min((alpha - alphas[-1]) / (alphas[-1] - alphas[-2]), 1.0)
    return np.asarray(guess * (guess * solved[-1] > 0))


def rounds(
    problem: Problem, alphas: Array, before: tuple[Array, Array], pull: Array, tol: float
) -> Iterator[tuple[Array, Array, Array]]:
    """Ever better solutions of `problem` times each α, with their gaps and their A'r.

    `before` are up to two earlier α and their solutions, and `pull` is A'r at the last. Each round solves on a
    working set and then checks every column for all α in one product with the data.
    """
    loss, positive, (known, solved) = problem.loss, problem.positive, before
    free, chosen, first = problem.l1 == 0, solved[-1] != 0, len(known)
    alphas, solved = np.r_[known, alphas], np.vstack([solved, np.zeros((len(alphas), len(pull)))])
    with np.errstate(divide="ignore", invalid="ignore"):
        reach = np.where(free, 0.0, 1 / problem.l1)
    # Along a path, |A'r| falls about as α does, so the columns near the bound are those that may enter.
    urgency = (pull if positive else np.abs(pull)) * reach / max(alphas[first - 1], 1e-300)
    bar, fresh = min(alphas[-1] / max(alphas[first - 1], 1e-300), 1.0) ** 1.5, True
    while True:
        room = max(100, np.count_nonzero(solved.any(axis=0)) * (2 if len(alphas) > first + 1 else 1) // 2)
        entering = np.flatnonzero((urgency > bar) & ~chosen)
        chosen[entering[np.argsort(-urgency[entering])[:room]]] = True
        columns = np.flatnonzero(chosen | free)
        part = loss.part(columns)
        if len(columns):
            method, local = method_for(part, positive), solved[:, columns].copy(order="C")
            for i in range(first, len(alphas)):
                if fresh:
                    local[i] = extrapolated(alphas[:i], local[:i], alphas[i])
                method.settle(local[i], alphas[i] * problem.l1[columns], alphas[i] * problem.l2[columns], tol / 4)
            solved[first:, columns] = local[first:]
        assert isinstance(part, ColumnLoss) and isinstance(loss, ColumnLoss)
        residuals = loss.response - part.forward(solved[first:, columns])
        pulls, squares = loss.backward(residuals), np.vecdot(residuals, residuals)
        gaps = [
            2 * duality_gap(u, line, total, alpha * problem.l1, alpha * problem.l2, positive)
            for u, line, total, alpha in zip(solved[first:], pulls, squares, alphas[first:])
        ]
        yield solved[first:], np.array(gaps), pulls
        urgency = ((pulls if positive else np.abs(pulls)) / alphas[first:, None].clip(1e-300)).max(axis=0) * reach
        bar, fresh = 0.98, False
