"""The solutions for a whole grid of α."""

from itertools import islice

import numpy as np

from ..numerics.types import Array
from .losses import ColumnLoss, GramLoss
from .problem import Problem
from .spectrum import Spectrum
from .sweeps import duality_gap
from .working_set import OnGram, extrapolated, method_for, rounds

GRID_SIZE = 100


def unpenalised_start(problem: Problem) -> Array:
    """The solution for infinite α: a fit of the unpenalised columns alone."""
    start, free = np.zeros(len(problem.l1)), np.flatnonzero(problem.l1 + problem.l2 == 0)
    if len(free):
        part = np.zeros(len(free))
        method_for(problem.loss.part(free), problem.positive).settle(part, part * 0, part * 0, 1e-14)
        start[free] = part
    return start


def automatic_grid(problem: Problem, lasso: Problem, l1_ratio: float, wide: bool) -> Array:
    """As glmnet's: down from where the first column enters. `lasso` is the same problem with l1_ratio 1.

    That grid is in the response's units and an L2 weight is not, so it is stretched where it would not take the
    L2 part down to slight or, for ridge, start it from overwhelming.
    """
    pull, penalised = lasso.loss.at(unpenalised_start(lasso))[1], lasso.l1 > 0
    entry = ((pull if lasso.positive else np.abs(pull))[penalised] / lasso.l1[penalised]).max(initial=0.0)
    top, depth = (entry or 1.0) / max(l1_ratio, 1e-3), 1e-2 if wide else 1e-4
    bottom, l2 = top * depth, problem.l2[problem.l2 > 0]
    if l2.size and bottom * l2.max() > (1.0 if wide else 0.05):
        bottom = depth / l2.max()
    if l2.size and not l1_ratio:
        top = max(top, 100 / l2.min())
    return np.geomspace(top, bottom, GRID_SIZE)


def solve_path(problem: Problem, alphas: Array, tol: float) -> tuple[Array, Array]:
    """Scaled coefficients and gaps, for `problem` times each α, largest first."""
    loss, solved = problem.loss, np.zeros((len(alphas), len(problem.l1)))
    if not solved.size:
        return solved, np.zeros(len(alphas))
    spectrum = Spectrum.of(loss, problem.l2) if problem.smooth else None
    if spectrum:
        solved[:] = spectrum.solve(alphas)
    if isinstance(loss, GramLoss):
        method, start = OnGram(loss, problem.positive), unpenalised_start(problem)
        for i, alpha in enumerate(alphas):
            if not spectrum:
                solved[i] = extrapolated(alphas[:i], solved[:i], alpha) if i else start
            method.settle(solved[i], alpha * problem.l1, alpha * problem.l2, tol / 4)
    elif not spectrum:
        return solved, _by_working_sets(problem, loss, alphas, tol, solved)
    elif not problem.l2.all():  # the spectrum gave those columns a tiny penalty, which costs digits
        for i, alpha in enumerate(alphas):
            solved[i] -= loss.solver(alpha * problem.l2)(problem.times(alpha).at(solved[i]).gradient)
    squares, pulls = loss.at(solved)
    gaps = [
        2 * duality_gap(u, pull, total, alpha * problem.l1, alpha * problem.l2, problem.positive)
        for u, pull, total, alpha in zip(solved, pulls, squares, alphas)
    ]
    return solved, np.array(gaps)


def _by_working_sets(problem: Problem, loss: ColumnLoss, alphas: Array, tol: float, solved: Array) -> Array:
    """A dense check costs one read of the data however many α it covers, so several are solved between checks."""
    gaps, start, together = np.zeros(len(alphas)), unpenalised_start(problem), 1 if loss.sparse else 8
    before, pull = (alphas[:1], start[None]), loss.at(start)[1]
    for first in range(0, len(alphas), together):
        some = slice(first, first + together)
        for coefs, left, pulls in islice(rounds(problem, alphas[some], before, pull, tol), 60):
            solved[some], gaps[some], pull = coefs, left, pulls[-1]
            if gaps[some].max() < tol:
                break
        before = alphas[: some.stop][-2:], solved[: some.stop][-2:]
    return gaps
