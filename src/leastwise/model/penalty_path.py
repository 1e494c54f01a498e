"""What a path over α needs to know of whatever is minimised, and that for squared error."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..core.errors import Note, Unsupported
from ..core.front import options
from ..dataset.sample import Sample
from ..numerics.block import Block
from ..numerics.double import widen
from ..numerics.moments import Moments
from ..numerics.parallel import ordered_map, serial_blas
from ..numerics.types import Array
from ..solvers.path import automatic_grid, solve_path
from ..solvers.penalties import ElasticNet, Lasso
from ..solvers.problem import GramLoss
from ..solvers.ridge import MOST_VALUES, Spectrum, leave_one_out
from .notes import FRAGILE
from .objective import unit_problem

# For all rows and then for each fold: a row of coefficients in the data's units for each α, and a gap for each.
Paths = list[tuple[Array, Array]]


@dataclass(frozen=True, eq=False)
class Trainings:
    """The rows that predict each fold."""

    sets: Sequence[Moments | Callable[[], Block]]  # their moments or, if they are wide, a way to copy them
    membership: Callable[[Block], Array]  # with moments: a mask of a block's rows for each


class HeldOutError(ABC):
    """What a held-out row costs each of several models. `coefs` has a row for each, with the intercept first."""

    title: str

    @abstractmethod
    def of_rows(self, block: Block, coefs: Array) -> Array:
        """The errors, with a column for each model."""

    def mean_from_moments(self, moments: Moments, coefs: Array) -> Array | None:
        """The mean errors; None if they need the rows."""
        return None


class SquaredError(HeldOutError):
    title = "Mean squared error"

    def of_rows(self, block: Block, coefs: Array) -> Array:
        return np.asarray((block.predictors @ coefs[:, 1:].T + coefs[:, 0] - block.response[:, None]) ** 2)

    def mean_from_moments(self, moments: Moments, coefs: Array) -> Array:
        """All at once in doubles, and again by `residual_sum` where those cancel."""
        combinations = np.c_[-coefs[:, 1:], np.ones(len(coefs))]
        about_mean = np.vecdot(combinations @ moments.cross, combinations)
        bias = combinations @ moments.mean - coefs[:, 0]
        errors = about_mean / moments.weight + bias**2
        uncancelled = (np.abs(combinations) @ np.sqrt(np.abs(moments.cross.diagonal()))) ** 2
        for i in np.flatnonzero(about_mean < 1e-6 * uncancelled):
            errors[i] = moments.residual_sum(widen(coefs[i])) / moments.weight
        return np.asarray(errors)


class PathSolver(ABC):
    """Solves a penalty that has α = 1 for each of many α."""

    error: HeldOutError
    family: str | None = None  # with its link, in words

    @abstractmethod
    def automatic_grid(self) -> Array: ...

    @abstractmethod
    def solve(self, alphas: Array) -> Paths: ...

    def leave_one_out(self, alphas: Array) -> tuple[Callable[[Block], Array], float]:
        """A block's exact leave-one-out residuals, with a row for each α, and the unit that they are in."""
        raise Unsupported(options(cv="loo"), "a family", "It is exact only for least squares. Give a number of folds.")

    def notes(self, least_alpha: float) -> list[Note]:
        return []


class SquaredErrorPath(PathSolver):
    error = SquaredError()

    def __init__(self, sample: Sample, trainings: Trainings | None, penalty: ElasticNet, tol: float | None) -> None:
        self._sample = sample
        self._sets = trainings.sets if trainings else ()
        self._penalty = penalty
        self._problem = unit_problem(sample.design, sample.summary, penalty, sample.profile)
        self._tol = tol or (1e-10 if isinstance(self._problem.loss, GramLoss) else 5e-7)

    def automatic_grid(self) -> Array:
        sample = self._sample
        net = self._penalty
        lasso_problem = self._problem
        if net.l1_ratio < 1:
            lasso_problem = unit_problem(sample.design, sample.summary, as_lasso(net), sample.profile)
        return automatic_grid(self._problem, lasso_problem, net.l1_ratio, wide=sample.profile.n < sample.design.width)

    def solve(self, alphas: Array) -> Paths:
        def solve(rows: Moments | Callable[[], Block] | None) -> tuple[Array, Array]:
            problem = self._problem
            if rows is not None:
                problem = unit_problem(self._sample.design, rows() if callable(rows) else rows, self._penalty)
            scaled, gaps = solve_path(problem, alphas, self._tol)
            return problem.scaling.to_user(scaled), gaps.clip(0)

        with serial_blas():
            return list(ordered_map(solve, [None, *self._sets]))

    def leave_one_out(self, alphas: Array) -> tuple[Callable[[Block], Array], float]:
        problem = self._problem
        spectrum = Spectrum.of(problem.loss, problem.l2)
        if spectrum is None:
            setting = f"more than {MOST_VALUES:,} rows and columns, or sparse columns of unlike scales"
            raise Unsupported(options(cv="loo"), setting, "Give a number of folds.")
        return leave_one_out(spectrum, problem.scaling, alphas, self._sample.profile.weight), problem.scaling.unit

    def notes(self, least_alpha: float) -> list[Note]:
        return [FRAGILE] if self._problem.times(least_alpha).fragile else []


def as_lasso(net: ElasticNet) -> Lasso:
    return Lasso(1.0, standardize=net.standardize, penalty_factor=net.penalty_factor, positive=net.positive)
