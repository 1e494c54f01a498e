"""Stochastic gradient descent."""

from dataclasses import dataclass

from ..errors import require_count
from .driver import Solver, Steps
from .epochs import epochs
from .problem import Point, Problem


@dataclass(frozen=True, kw_only=True)
class SGD(Solver):
    """A step for every `batch_size` shuffled rows, decaying from `step`, with the iterates averaged.

    An iteration is one epoch. It stops when the later half of the epochs changed the objective by less than
    the share `tol`.
    """

    name = "sgd"
    step: float | None = None
    batch_size: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("batch_size", self.batch_size, 1)

    def steps(self, problem: Problem, point: Point) -> Steps:
        def rate(epoch: int, size: int, row_norm: float, largest: float) -> float:
            stable = 1 / (2 * row_norm / size + largest * (1 - 1 / size))
            return float((self.step or stable) / (1 + epoch / 10) ** 0.5)

        return epochs(problem, point, self.batch_size, self.seed, rate, adaptive=False)
