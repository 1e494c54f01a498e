"""Newton's method."""

from dataclasses import dataclass

from .driver import Solver, Steps
from .problem import Point, Problem


@dataclass(frozen=True, kw_only=True)
class Newton(Solver):
    """b ← b − step·(H + damping·I)⁻¹∇f, with the Hessian H factored once.

    With the defaults it arrives in one step. `damping` changes the route, not the answer.
    """

    name = "newton"
    step: float = 1.0
    damping: float = 0.0
    stop: str = "gradient"

    def steps(self, problem: Problem, point: Point) -> Steps:
        solve = problem.loss.solver(problem.l2 + self.damping)
        while True:
            point = problem.at(point.coef - self.step * solve(point.gradient))
            yield point
