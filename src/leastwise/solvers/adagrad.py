"""AdaGrad."""

from dataclasses import dataclass

import numpy as np

from .driver import Solver, Steps
from .epochs import epochs
from .problem import Point, Problem
from .row_steps import TINY


@dataclass(frozen=True, kw_only=True)
class AdaGrad(Solver):
    """G ← G + g²; b ← b − step·g/(√G + ε): each coefficient finds its own step size.

    It uses all rows for each step, or with `batch_size` that many shuffled ones, as `SGD` does.
    """

    name = "adagrad"
    step: float | None = None
    batch_size: int | None = None
    seed: int = 0
    stop: str = "gradient"

    def steps(self, problem: Problem, point: Point) -> Steps:
        if self.batch_size:
            step = self.step or len(point.coef) ** -0.5
            yield from epochs(problem, point, self.batch_size, self.seed, lambda *_: step, adaptive=True)
        squares = np.zeros(len(point.coef))
        while True:
            squares += point.gradient**2
            rate = (self.step or 1.0) / (np.sqrt(squares) + TINY)
            point = problem.at(problem.proximal(point.coef - rate * point.gradient, rate))
            yield point
