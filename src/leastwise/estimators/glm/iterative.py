"""A generalised linear model as the problem that the iterative solvers see, and the fit that one of them reaches.

The intercept is one more coordinate, since centring does not keep it at its best value as it does in least squares.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from ...core.errors import Note, Unsupported, counted
from ...core.front import options, spelt
from ...core.lazy import lazy
from ...dataset.dataset import MOST_HELD_CELLS
from ...formula.design import observed_response
from ...inference.goodness import NAN
from ...inference.solution import Convergence, Solution
from ...model import notes
from ...model.objective import column_penalties
from ...numerics.block import Block, Rows, join
from ...numerics.double import widen
from ...numerics.kernels.buffers import shifted
from ...numerics.kernels.descent import ADAGRAD_EPSILON, soft_threshold
from ...numerics.kernels.jit import loose_kernel, small_kernel
from ...numerics.types import Array
from ...solvers.driver import Run, Solver, Steps, drive
from ...solvers.epochs import Curvature, Schedule
from ...solvers.penalties import ElasticNet, Ridge
from ...solvers.problem import GramLoss, Point, Problem, Scaling
from .fitting import Setting
from .likelihood import FittedRows, Likelihood
from .state import goodness_of

_MOST_HALVINGS = 50


class _WithIntercept(Scaling):
    """Column −1 is the intercept's. The last of the means is unused."""

    def to_user(self, scaled: Array, intercept_error: Array | float = 0.0) -> Array:
        coef = np.zeros((*scaled.shape[:-1], len(self.mean)))
        coef[..., self.columns + 1] = scaled / self.scale
        coef[..., 0] -= coef[..., 1:] @ self.mean[:-1]
        return coef

    def to_wide(self, scaled: Array, intercept_error: float = 0.0) -> Array:
        return widen(self.to_user(scaled))

    def from_user(self, coef: Array) -> Array:
        centred = coef.copy()
        centred[..., 0] += coef[..., 1:] @ self.mean[:-1]
        return np.asarray(centred[..., self.columns + 1] * self.scale)


@dataclass(frozen=True, eq=False)
class _Deviance:
    """The mean deviance of some rows, as a function of scaled coefficients."""

    rows: Rows
    likelihood: Likelihood
    scaling: Scaling
    weight: float

    def mean(self, u: Array, summarise: Callable[[Array, FittedRows], Array]) -> Array:
        """Average over the blocks, given their scaled columns and their rows under these coefficients."""
        scaling, likelihood = self.scaling, self.likelihood

        def of_block(block: Block) -> Array:
            columns = _scaled_columns(block, scaling)
            return summarise(columns, likelihood.at(block, u @ columns, expected=False))

        return np.asarray(self.rows.reduce(of_block) / self.weight)

    def hessian(self, u: Array) -> Array:
        return self.mean(u, lambda x, fitted: x * (fitted.derivatives.information * fitted.block.masses) @ x.T)

    @lazy
    def gram(self) -> Array:
        return self.mean(np.zeros(len(self.scaling.columns)), lambda x, fitted: x * fitted.block.masses @ x.T)


def _scaled_columns(block: Block, scaling: Scaling) -> Array:
    return np.asarray(shifted(block, scaling.mean)[scaling.columns + 1] / scaling.scale[:, None])


@dataclass(frozen=True, eq=False, kw_only=True)
class DevianceProblem(Problem):
    """Half the mean deviance, plus a penalty. Its `loss` has a curvature that steps can be sized by.

    For the logit that is X'X/4, which no Hessian exceeds (Böhning and Lindsay, 1988). Other links have no such bound,
    so it is the sum of the Hessians at the start and at the minimum.
    """

    deviance: _Deviance
    origin: Array  # where a solver starts by default
    n: int
    is_scaled: bool

    @staticmethod
    def of(setting: Setting, penalty: ElasticNet | None, best: Array, is_scaled: bool = True) -> "DevianceProblem":
        """`best` has the coefficients at the minimum."""
        design, profile, newton = setting.sample.design, setting.sample.profile, setting.newton
        likelihood = newton.likelihood
        spread = np.r_[1.0 * design.intercept, profile.spread(design.intercept)[:-1]]
        slots = setting.factor.columns if setting.factor else np.flatnonzero(spread)
        scaling = _WithIntercept(
            columns=slots - 1,
            mean=profile.mean * (design.intercept and is_scaled),
            scale=spread[slots] / likelihood.unit if is_scaled else np.ones(len(slots)),
            unit=1.0,
            null=1.0,
            intercept=design.intercept,
        )
        net = penalty or Ridge(0.0)
        l1, l2, positive = (np.r_[False, each][slots] for each in column_penalties(design, profile, net))
        deviance = _Deviance(newton.rows, likelihood, scaling, profile.weight)
        origin = np.zeros(len(slots))
        if design.intercept and is_scaled:
            origin[0] = setting.level * scaling.scale[0]
        if likelihood.link.name == "logit":
            curvature = deviance.gram / 4
        else:
            with np.errstate(all="ignore"):
                curvature = np.nan_to_num(deviance.hessian(origin)) + deviance.hessian(scaling.from_user(best))
        return DevianceProblem(
            loss=GramLoss(curvature, np.zeros(len(slots)), 1.0),
            scaling=scaling,
            l1=net.alpha * l1 / scaling.scale,
            l2=net.alpha * l2 / scaling.scale**2,
            positive=positive,
            deviance=deviance,
            origin=origin,
            n=profile.n,
            is_scaled=is_scaled,
        )

    @property
    def default_start(self) -> Array:
        return self.origin

    @property
    def visits(self) -> int:
        return self.n

    @lazy
    def preconditioner(self) -> Array:
        return np.asarray(1 / (1 + self.l2 * self.is_scaled / self.loss.largest_eigenvalue))

    @lazy
    def lipschitz(self) -> float:
        root = np.sqrt(self.preconditioner)
        return float(np.linalg.eigvalsh((self.loss.as_gram().gram + np.diag(self.l2)) * np.outer(root, root))[-1])

    @np.errstate(all="ignore")
    def loss_at(self, coef: Array) -> tuple[Array, Array]:
        sums = self.deviance.mean(coef, lambda x, rows: np.r_[rows.deviance, x @ (rows.scores * rows.block.masses)])
        return sums[0], sums[1:]

    def quadratic_at(self, point: Point) -> GramLoss:
        hessian = self.deviance.hessian(point.coef)
        return GramLoss(hessian, hessian @ point.coef + point.score, 1.0)

    def downhill(self, point: Point, coef: Array) -> Point:
        for _ in range(_MOST_HALVINGS):
            ahead = self.at(coef)
            if ahead.objective <= point.objective * (1 + 1e-12):
                break
            coef = (coef + point.coef) / 2
        return ahead

    def gap(self, point: Point) -> float:
        """There is no cheap duality gap, so this is the violation of the KKT conditions."""
        return self.gradient_norm(point)

    def excess(self, coef: Array, best: Point, intercept_error: float = 0.0) -> float:
        """Near the minimum the objectives' difference is rounding, and the trapezoid rule on the gradients is exact."""
        point = self.at(coef)
        if not point.objective - best.objective < 1e-11 * best.objective:
            return point.objective - best.objective
        smooth = (point.gradient + best.gradient) @ (coef - best.coef) / 2
        return float(smooth + self.l1 @ (np.abs(coef) - np.abs(best.coef)))

    def own_epochs(self, point: Point, batch_size: int, seed: int, schedule: Schedule, adaptive: bool) -> Steps:
        """As for least squares, later iterates count more in the running average."""
        block = join(list(self.deviance.rows.blocks()))
        matrix = np.ascontiguousarray(_scaled_columns(block, self.scaling).T)
        shares = block.masses / block.masses.mean()
        rows = np.array([observed_response(block), block.plus_offset(np.zeros(block.size)), shares])
        size = min(batch_size, block.size)
        curvature = Curvature(size, float(self.loss.as_gram().gram.trace()), self.loss.largest_eigenvalue)
        penalties = np.array([self.l1, self.l2, self.positive])
        random = np.random.default_rng(seed)
        coef, average = point.coef.copy(), point.coef
        squares = np.zeros(len(coef) * adaptive)
        for epoch in count():
            order = random.permutation(block.size)
            mean = _epoch(matrix, rows, order, size, schedule(epoch, curvature), penalties, coef, squares)
            average = average + (mean - average) * (4 / (epoch + 4))
            point = self.at(average)
            rate = self.preconditioner / self.lipschitz  # an average is never exactly zero, but a proximal step is
            yield point if self.smooth else self.at(self.proximal(average - rate * point.gradient, rate))


@small_kernel(seconds=lambda matrix, *_: 2e-5 * matrix.size, kind=loose_kernel)  # as if for several epochs
def _epoch(
    matrix: Array,
    rows: Array,
    order: Array,
    batch: int,
    step: float,
    penalties: Array,
    coef: Array,
    squares: Array,
) -> Array:
    """Take a proximal step for each batch of rows, under the logit. Returns the mean iterate.

    `rows` has the responses, the offsets and the weights, and `penalties` has l1, l2 and the bounds. Overwrites coef
    and, for AdaGrad, the sums of squared gradients.
    """
    total = np.zeros(coef.size)
    score = np.zeros(coef.size)
    steps = 0
    for start in range(0, order.size, batch):
        for i in order[start : start + batch]:
            eta = rows[1, i]
            for j in range(coef.size):
                eta += matrix[i, j] * coef[j]
            residual = rows[0, i] - 1 / (1 + np.exp(-eta))
            for j in range(coef.size):
                score[j] += matrix[i, j] * residual * rows[2, i] / batch
        share = min(batch, order.size - start) / batch
        for j in range(coef.size):
            rate = step
            if squares.size:
                squares[j] += score[j] ** 2
                rate /= math.sqrt(squares[j]) + ADAGRAD_EPSILON
            moved = soft_threshold(coef[j] + rate * score[j], rate * share * penalties[0, j], penalties[2, j] > 0)
            coef[j] = moved / (1 + rate * share * penalties[1, j])
            total[j] += coef[j]
            score[j] = 0.0
        steps += 1
    return total / steps


def require_finite(setting: Setting, best: Solution) -> None:
    """Refuse a problem that the solvers have no minimum of, or no matrix for."""
    if setting.sample.block:
        raise Unsupported("An iterative solver", "a family on wide or sparse columns", "Use the default one.")
    if len(best.state.infinite_slots):
        remedy = "It has no minimum to reach. Add a penalty, or use the default solver to see which terms are at fault."
        raise Unsupported("An iterative solver", "a fit that has separation", remedy)


def solved_by(solver: Solver, setting: Setting, penalty: ElasticNet | None, best: Solution) -> Solution:
    """The solver's estimates in place of those at the minimum, or none if it did not get there."""
    require_finite(setting, best)
    sample = setting.sample
    assert sample.dataset
    if solver.stochastic and (
        sample.dataset.source.distributed or sample.profile.n * sample.design.width > MOST_HELD_CELLS
    ):
        raise Unsupported("A stochastic solver", "a family on Dask or on so many rows", "Use the default one.")
    problem = DevianceProblem.of(setting, penalty, best.coef[0], solver.centres)
    # An unscaled problem already is what a textbook's iteration works on.
    run = drive(solver if solver.centres else replace(solver, scale=True), problem)  # type: ignore[call-arg]
    lowest = problem.at(problem.scaling.from_user(best.coef[0]))
    excess = run.point.objective - lowest.objective
    converged = run.status == "converged" and excess <= 0.01 * lowest.objective + 1e-12
    goodness = goodness_of(best)
    solution = replace(best, convergence=Convergence(solver.name, run.iterations, converged), history=run.history)
    if not converged:
        failure = _on_failure(solver, run, 2 / problem.lipschitz if solver.name == "gd" else None)
        goodness = replace(goodness, deviance=NAN, pearson=NAN, dispersion=NAN, likelihood=NAN)
        return replace(solution, coef=best.coef * NAN, factor=None, goodness=goodness, notes=(failure,))
    rise = (run.point.squares - lowest.squares) * sample.profile.weight / (goodness.dispersion or 1.0)
    goodness = replace(
        goodness, deviance=run.point.squares * sample.profile.weight, likelihood=goodness.likelihood - rise / 2
    )
    remarks = [notes.approximate(solver, math.sqrt(rise))] if rise > 1e-4 and not penalty else []
    return replace(solution, coef=run.coef, goodness=goodness, notes=(*best.notes, *remarks))


def _on_failure(solver: Solver, run: Run, step_limit: float | None) -> Note:
    if run.status == "diverged":
        return notes.diverged(solver, run.iterations, step_limit)
    remedy = f"Raise {spelt('max_iter', '--max-iter')}" if run.status == "limit" else f"Lower {spelt('tol', '--tol')}"
    remedy = "Use a smaller step" if run.oscillating else remedy
    finding = f"{solver.name} did not converge in {counted(run.iterations, 'iteration')}, so there are no estimates."
    return Note("not_converged", f"{finding} Its trace has the last values. {remedy}, or use the default solver.", True)


def require_takes(solver: Solver, likelihood: Likelihood, kind: str) -> None:
    """Refuse a solver's options that have no meaning for this family and link, which `kind` names."""
    if getattr(solver, "hessian", None) == "fixed" and likelihood.link.name != "logit":
        raise Unsupported(options(hessian="fixed"), kind, "Only the logit's Hessian has a bound. Leave it out.")
    if solver.stochastic and likelihood.link.name != "logit":
        raise Unsupported("A stochastic solver", kind, "Only the logit bounds each row's pull. Use gd.")
    if solver.stochastic and not solver.centres:
        raise Unsupported("A stochastic solver on unscaled columns", kind, "Let it scale them.")
