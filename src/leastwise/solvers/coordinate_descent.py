"""Coordinate descent."""

from dataclasses import dataclass
from itertools import count

import numpy as np

from .driver import Solver, Steps
from .losses import GramLoss
from .problem import Point, Problem
from .working_set import OnGram, rounds


@dataclass(frozen=True, kw_only=True)
class CoordinateDescent(Solver):
    """Minimises over one coefficient at a time, until the duality gap is below the share `tol` of the null objective.

    An iteration is one sweep or, on wide and sparse data, one working set. Under an L1 penalty every tenth
    sweep ends with a Newton step on the non-zero coefficients.
    """

    name = "cd"

    def rule(self, problem: Problem) -> tuple[str, float, int]:
        if isinstance(problem.loss, GramLoss):
            return "gap", 1e-11, 100_000
        return "gap", 1e-9, 100

    def steps(self, problem: Problem, point: Point) -> Steps:
        if isinstance(problem.loss, GramLoss):
            method = OnGram(problem.loss, problem.positive)
            for sweep in count(1):
                coef = point.coef.copy()
                method.sweep(coef, problem.l1, problem.l2, 0.0, 1)
                if not problem.smooth and sweep % 10 == 0:
                    method.newton(coef, problem.l1, problem.l2)
                point = problem.at(coef)
                yield point
        # A cold start far down the path is slow, so halve α from where the first column would enter.
        tol, alpha, penalised = max(self.tol or self.rule(problem)[1], 1e-14), 1.0, problem.l1 > 0
        if not point.coef.any():
            alpha = float((np.abs(point.pull[penalised]) / problem.l1[penalised]).max(initial=1.0))
        while True:
            before, alpha = (np.array([alpha]), point.coef[None]), max(alpha / 2, 1.0)
            wanted = tol if alpha == 1 else max(tol, 1e-4)
            for solved, gaps, _ in rounds(problem, np.array([alpha]), before, point.pull, wanted):
                point = problem.at(solved[0].copy())
                yield point
                if alpha > 1 and gaps[0] < 100 * wanted:
                    break
