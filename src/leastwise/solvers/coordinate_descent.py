"""Coordinate descent to a given duality gap: on a Gram matrix, on compressed columns, or on a working set of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count

import numpy as np

from ..core.lazy import lazy
from ..numerics.kernels.descent import (
    column_sweeps,
    duality_gap,
    extrapolate,
    gram_path,
    gram_sweeps,
    sweeps_before_newton,
)
from ..numerics.kernels.jit import python_allowance
from ..numerics.types import Array
from .driver import Solver, Steps, StoppingRule
from .problem import ColumnLoss, GramLoss, LinearMap, Point, Problem, SquaredLoss

_MOST_ROUNDS = 2_000
_MOST_HELD = 50  # coefficients that one Newton step may stop at zero
_SWEEPS_PER_EXTRAPOLATION = 6

_LEAST_ALPHA = 1e-300  # stands for 0 in a divisor
_NEAR_BOUND = 0.98  # a column whose score is this share of its bound joins the set, as it may soon pass it

_SWEEPS_PER_NEWTON_STEP = 10
_TOL_ON_THE_WAY = 1e-4  # for an α that only leads to the wanted one


@dataclass(frozen=True, kw_only=True)
class CoordinateDescent(Solver):
    """Minimises over one coefficient at a time. It is the default under an L1 penalty.

    An iteration is one sweep or, on wide and sparse data, one working set. Under an L1 penalty every tenth
    sweep ends with a Newton step on the non-zero coefficients.

    Args:
        start: As in `GradientDescent`.
        tol: The duality gap to reach, as a share of the null objective: 1e-11, or 1e-9 on wide and sparse data.
        max_iter: By default 100,000 sweeps, or 100 working sets.

    Examples:
        >>> rough = lw.CoordinateDescent(tol=1e-4)
        >>> fit = lw.fit("progression ~ .", "examples/diabetes.csv", penalty=lw.Lasso(1), solver=rough)
        >>> fit.solver.duality_gap < 1e-4
        True
    """

    name = "cd"

    def default_rule(self, problem: Problem) -> StoppingRule:
        if isinstance(problem.loss, GramLoss):
            return StoppingRule(criterion="gap", tol=1e-11, max_iter=100_000)
        return StoppingRule(criterion="gap", tol=1e-9, max_iter=100)

    def steps(self, problem: Problem, point: Point) -> Steps:
        if isinstance(problem.loss, GramLoss):
            return _sweeps(problem, point)
        return _working_sets(problem, point, tol=max(self.tol or self.default_rule(problem).tol, 1e-14))


def _sweeps(problem: Problem, point: Point) -> Steps:
    for sweep in count(1):
        sweeper = GramSweeper(problem.quadratic_at(point).as_gram(), problem.positive)
        coef = point.coef.copy()
        sweeper.sweep(coef, problem.l1, problem.l2, tol=0.0, max_sweeps=1)
        if not problem.smooth and sweep % _SWEEPS_PER_NEWTON_STEP == 0:
            sweeper.newton(coef, problem.l1, problem.l2)
        point = problem.downhill(point, coef)
        yield point


def _working_sets(problem: Problem, point: Point, tol: float) -> Steps:
    """A cold start far down the path is slow, so halve α, from where the first column would enter down to 1."""
    alpha = 1.0
    if not point.coef.any():
        penalised = problem.l1 > 0
        alpha = float((np.abs(point.score[penalised]) / problem.l1[penalised]).max(initial=1.0))
    while True:
        start = WarmStart(alphas=np.array([alpha]), coefs=point.coef[None], score=point.score)
        alpha = max(alpha / 2, 1.0)
        wanted = tol if alpha == 1 else max(tol, _TOL_ON_THE_WAY)
        for found in rounds(problem, np.array([alpha]), start, wanted):
            point = problem.at(found.coefs[0].copy())
            yield point
            if alpha > 1 and found.gaps[0] < 100 * wanted:
                break


@dataclass(frozen=True, eq=False)
class GramSweeper:
    """Sweeps on the Gram matrix, and a Newton step on the support once they have cost as much. Overwrites u."""

    loss: GramLoss
    positive: Array

    def minimise(self, u: Array, l1: Array, l2: Array, tol: float) -> None:
        if python_allowance.covers(1e-4):  # in Python a sweep costs more, and a warm start mostly has the right support
            self.newton(u, l1, l2)
            rss, score = self.loss.at(u)
            if duality_gap(u, score, float(rss), l1, l2, self.positive) <= tol:
                return
        for _ in range(_MOST_ROUNDS):
            if self.sweep(u, l1, l2, tol, max_sweeps=sweeps_before_newton(u)) <= tol:
                return
            self.newton(u, l1, l2)

    def minimise_along(self, alphas: Array, coefs: Array, l1: Array, l2: Array, tol: float) -> None:
        """A row of `coefs` for l1 and l2 times each α, starting from row 0. Only Newton steps hold up other threads."""
        loss = self.loss
        sweep_from = partial(gram_path, loss.gram, loss.target, loss.null, l1, l2, self.positive, tol, alphas)
        i = sweep_from(0, coefs)
        while i < len(alphas):
            self.newton(coefs[i], alphas[i] * l1, alphas[i] * l2)
            self.minimise(coefs[i], alphas[i] * l1, alphas[i] * l2, tol)
            i = sweep_from(i + 1, coefs)

    def sweep(self, u: Array, l1: Array, l2: Array, tol: float, max_sweeps: int) -> float:
        """Sweep until the duality gap is within `tol`, and return the gap."""
        loss = self.loss
        return gram_sweeps(loss.gram, loss.target, loss.null, l1, l2, self.positive, tol, max_sweeps, u)

    def newton(self, u: Array, l1: Array, l2: Array) -> None:
        """Minimise over the non-zero coefficients with their signs held, unless rounding makes that worse."""
        support = np.flatnonzero(u)
        if not len(support):
            return
        loss = self.loss.part(support)
        l1, l2 = l1[support], l2[support]
        start = u[support]
        signs = np.sign(start)
        _, score = loss.at(start)
        downhill = score - l2 * start - l1 * signs
        solve = loss.solver(l2 + 1e-13)
        end = _walk_within_signs(start, start + solve(downhill), solve, bounded=(l1 > 0) | self.positive[support])
        move = end - start
        change = move @ (loss.times(move) + l2 * move) / 2 - downhill @ move + l1 @ (np.abs(end) - signs * end)
        if change <= 0:
            u[support] = end


def _walk_within_signs(start: Array, minimum: Array, solve: LinearMap, bounded: Array) -> Array:
    """Go from `start` toward a quadratic's minimum. A bounded coefficient that reaches zero on the way stays there.

    `solve` multiplies by the inverse Hessian. Holding a coefficient at zero takes one outer product from that, whose
    vector is kept as a row of `held`. Overwrites `bounded`.
    """
    signs = np.sign(start)
    position = start
    held = np.empty((0, len(start)))
    while len(held) < _MOST_HELD:
        crossing = np.flatnonzero(bounded & (minimum * signs < 0))
        if not crossing.size:
            return np.asarray(minimum * (position != 0))
        shares = position[crossing] / (position[crossing] - minimum[crossing])
        first = crossing[shares.argmin()]
        position = position + shares.min() * (minimum - position)
        position[first] = 0.0
        bounded[first] = False
        inverse_column = solve(np.eye(1, len(start), first)[0]) - held[:, first] @ held
        pivot = inverse_column[first]
        if not pivot > 0:
            break
        minimum = minimum - inverse_column * (minimum[first] / pivot)
        held = np.vstack([held, inverse_column / pivot**0.5])
    return position


@dataclass(frozen=True, eq=False)
class ColumnSweeper:
    """Sweeps on compressed columns, with Anderson extrapolation (Bertrand and Massias, 2021).

    Its residuals are y − Mu, without the centring (see `ColumnLoss`).
    """

    loss: ColumnLoss
    positive: Array

    def minimise(self, u: Array, l1: Array, l2: Array, tol: float) -> None:
        loss = self.loss
        iterates = np.empty((_SWEEPS_PER_EXTRAPOLATION + 1, len(u)))
        residuals = np.empty((_SWEEPS_PER_EXTRAPOLATION + 1, len(loss.response)))
        iterates[0] = u
        residuals[0] = loss.response - loss.matrix @ u
        for _ in range(_MOST_ROUNDS):
            column_sweeps(*self._compressed, loss.shift, l1, l2, self.positive, iterates, residuals)
            u[:] = iterates[-1]
            centred = residuals[-1] + loss.root * (loss.shift @ u)
            if duality_gap(u, loss.backward(centred), centred @ centred, l1, l2, self.positive) <= tol:
                return
            iterates[0], residuals[0] = self._restart(iterates[1:], residuals[-1], l1, l2)

    def _restart(self, iterates: Array, last_residual: Array, l1: Array, l2: Array) -> tuple[Array, Array]:
        """The extrapolated limit of the iterates if it is better than the last of them, and its residual."""
        last = iterates[-1]
        moves = np.diff(iterates, axis=0)
        weights = np.linalg.lstsq(moves @ moves.T, np.ones(len(moves)))[0]
        if weights.sum():
            limit = weights @ iterates[1:] / weights.sum()
            limit *= limit * last > 0  # no sign may change
            residual = self.loss.response - self.loss.matrix @ limit
            if self._objective(limit, residual, l1, l2) < self._objective(last, last_residual, l1, l2):
                return limit, residual
        return last, last_residual

    def _objective(self, u: Array, residual: Array, l1: Array, l2: Array) -> float:
        rss = residual @ residual - (self.loss.shift @ u) ** 2
        return float(rss / 2 + l1 @ np.abs(u) + (l2 * u) @ u / 2)

    @lazy
    def _compressed(self) -> tuple[Array, Array, Array]:
        """Where each column starts, and the row and value of each entry."""
        from scipy.sparse import csc_array

        matrix = csc_array(self.loss.matrix)
        return matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data


def sweeper_for(loss: SquaredLoss, positive: Array) -> GramSweeper | ColumnSweeper:
    """A sweeper on the Gram matrix, unless that would be much larger than the columns."""
    if isinstance(loss, GramLoss):
        return GramSweeper(loss, positive)
    width = loss.matrix.shape[1]
    stored = loss.matrix.size  # of a sparse matrix, its non-zeros
    if width**2 <= 4 * stored or width <= 500:
        return GramSweeper(loss.as_gram(), positive)
    return ColumnSweeper(loss, positive)


@dataclass(frozen=True, eq=False)
class WarmStart:
    """Up to two earlier α with their solutions, and A'r at the last."""

    alphas: Array
    coefs: Array
    score: Array


@dataclass(frozen=True, eq=False)
class Round:
    """A row for each α. Later rounds overwrite `coefs`."""

    coefs: Array
    gaps: Array
    scores: Array  # A'r


def rounds(problem: Problem, alphas: Array, start: WarmStart, tol: float) -> Iterator[Round]:
    """Ever better solutions of `problem` times each α.

    Each round solves on a working set, and then checks every column for all α in one product with the data. By the
    KKT conditions a coefficient stays zero while its score is within the bound α·l1, so the columns with the highest
    ratio of score to bound join the set.
    """
    loss = problem.loss
    assert isinstance(loss, ColumnLoss)
    known = len(start.alphas)
    path_alphas = np.r_[start.alphas, alphas]
    coefs = np.vstack([start.coefs, np.zeros((len(alphas), len(start.score)))])
    unbounded = problem.l1 == 0
    chosen = start.coefs[-1] != 0
    with np.errstate(divide="ignore", invalid="ignore"):
        inverse_l1 = np.where(unbounded, 0.0, 1 / problem.l1)
    last_alpha = max(start.alphas[-1], _LEAST_ALPHA)
    kkt_ratio = problem.score_size(start.score) * inverse_l1 / last_alpha
    # Along a path, scores fall about as α does, so the columns near the bound are those that may enter.
    threshold = min(alphas[-1] / last_alpha, 1.0) ** 1.5
    first_round = True
    while True:
        chosen[_entering(kkt_ratio, threshold, chosen, coefs, several=len(alphas) > 1)] = True
        columns = np.flatnonzero(chosen | unbounded)
        subproblem = problem.part(columns)
        if len(columns):
            local = coefs[:, columns].copy(order="C")
            _solve_in_turn(subproblem, path_alphas, local, known, tol, afresh=first_round)
            coefs[known:, columns] = local[known:]
        assert isinstance(subproblem.loss, ColumnLoss)
        residuals = loss.response - subproblem.loss.forward(coefs[known:, columns])
        scores = loss.backward(residuals)
        gaps = problem.gaps(alphas, coefs[known:], scores, np.vecdot(residuals, residuals))
        yield Round(coefs=coefs[known:], gaps=gaps, scores=scores)
        kkt_ratio = (problem.score_size(scores) / alphas[:, None].clip(_LEAST_ALPHA)).max(axis=0) * inverse_l1
        threshold = _NEAR_BOUND
        first_round = False


def _entering(kkt_ratio: Array, threshold: float, chosen: Array, coefs: Array, several: bool) -> Array:
    """The likeliest columns outside the set: up to half as many as are in use or, for several α, as many."""
    in_use = int(np.count_nonzero(coefs.any(axis=0)))
    most = max(100, in_use if several else in_use // 2)
    candidates = np.flatnonzero((kkt_ratio > threshold) & ~chosen)
    return candidates[np.argsort(-kkt_ratio[candidates])[:most]]


def _solve_in_turn(problem: Problem, alphas: Array, coefs: Array, known: int, tol: float, afresh: bool) -> None:
    """Overwrite the rows of `coefs` after the first `known`. Each starts from itself, or from the two before it."""
    sweeper = sweeper_for(problem.loss, problem.positive)
    for i in range(known, len(alphas)):
        if afresh:
            extrapolate(alphas, coefs, i)
        sweeper.minimise(coefs[i], alphas[i] * problem.l1, alphas[i] * problem.l2, tol / 4)
