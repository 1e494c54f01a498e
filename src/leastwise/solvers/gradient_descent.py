"""Gradient descent."""

from dataclasses import dataclass

from .driver import Solver, Steps
from .problem import Point, Problem


@dataclass(frozen=True, kw_only=True)
class GradientDescent(Solver):
    """b ← b − η∇f + momentum·(the last move), then a proximal step under an L1 penalty.

    `step` is η; by default 1/L, which cannot diverge. It stops when the norm of the gradient, or with
    stop="step" of the move, is below `tol`. Slow where columns are strongly correlated.
    """

    name = "gd"
    step: float | None = None
    momentum: float = 0.0
    stop: str = "gradient"

    def steps(self, problem: Problem, point: Point) -> Steps:
        rate, before = problem.balance * (self.step or 1 / problem.lipschitz), point.coef
        while True:
            ahead = point.coef - rate * point.gradient
            if self.momentum:
                ahead += self.momentum * (point.coef - before)
            before, point = point.coef, problem.at(problem.proximal(ahead, rate))
            yield point
