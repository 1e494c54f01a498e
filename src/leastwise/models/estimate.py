"""Finding the coefficients: by factoring the moments, or by running a solver."""

from dataclasses import dataclass

import numpy as np

from ..errors import Note
from ..inference.goodness import NAN, Goodness
from ..numerics.factor import Factor
from ..numerics.types import EPS, Array
from ..solvers.coordinate_descent import CoordinateDescent
from ..solvers.driver import History, Run, Solver, drive
from ..solvers.losses import GramLoss
from ..solvers.newton import Newton
from ..solvers.penalties import GaussianPrior, Penalty
from ..solvers.problem import Point, Problem
from ..solvers.spectrum import Spectrum
from . import remarks
from .posing import with_rows
from .setting import Setting, prepare
from .training import Training


@dataclass(frozen=True)
class Convergence:
    name: str
    iterations: int
    converged: bool
    duality_gap: float | None = None  # under an L1 penalty, as a share of the null objective


@dataclass(frozen=True, eq=False)
class Estimate:
    coef: Array  # double-double
    goodness: Goodness
    penalty: Penalty | None  # with λ filled in, if the evidence chose it
    convergence: Convergence
    factor: Factor | None = None  # of least squares, or of a ridge system
    history: History | None = None
    unit_variances: Array | None = None  # of a posterior that has no factor, for σ = 1


def estimate(setting: Setting, solver: Solver | None) -> tuple[Estimate, list[Note]]:
    factor, penalty, training = setting.factor, setting.penalty, setting.training
    if solver is None and factor:
        rss = factor.rss if penalty is None else _rss(training, factor.coef)
        return Estimate(factor.coef, _goodness(setting, rss, None), penalty, Convergence("direct", 1, True), factor), []
    problem = setting.problem()
    if solver and solver.stochastic:
        problem = with_rows(problem, training, solver.name)
    # Without a factor, the direct method is Newton's step by conjugate gradients.
    run = drive(solver or Newton(tol=1e-12, max_iter=5), problem)
    point, count, name = run.point, int(run.history.iteration[-1]), solver.name if solver else "direct"
    if run.status == "diverged":
        goodness = Goodness(training.profile.n, NAN, NAN, NAN, setting.centred, training.profile.log_weight)
        nothing = np.full((2, training.design.width + 1), NAN)
        found = Estimate(nothing, goodness, penalty, Convergence(name, count, False), None, run.history)
        return found, [remarks.diverged(name, count, solver)]
    coef = problem.scaling.to_wide(point.coef)
    doubts = [remarks.FRAGILE] if not factor and problem.fragile else []
    if training.moments:
        rss = _rss(training, coef)
        if not (factor or training.moments.exact) and rss < 1e9 * EPS * _total(setting):
            if training.can_sharpen:
                return estimate(prepare(training.sharpened(), penalty), solver)
            doubts.append(remarks.imprecise(1e10 * EPS * _total(setting) / (rss or 1e-300), has_rows=False))
    else:
        rss = point.squares * training.profile.weight * problem.scaling.unit**2
    if factor and penalty is None and not factor.rss and rss <= 1e-14 * _total(setting):
        rss = 0.0
    goodness = _goodness(setting, rss, (problem, point.coef))
    converged, notes = _judge(run, problem, factor, goodness, name, solver)
    gap = None if problem.smooth else max(problem.gap(point), 0.0)
    variances = _unit_variances(problem, training) if isinstance(penalty, GaussianPrior) and not factor else None
    convergence, history = Convergence(name, count, converged, gap), run.history if solver else None
    return Estimate(coef, goodness, penalty, convergence, factor, history, variances), notes + doubts


def _reference(run: Run, problem: Problem, factor: Factor | None) -> Point:
    """The minimum or, without a factor, a point that a surer method reaches from where the run stopped."""
    if factor:
        return problem.at(problem.scaling.from_user(factor.coef[0]))
    if problem.gap(run.point) < 1e-7:
        return run.point
    start = problem.scaling.to_user(run.point.coef)[int(not problem.scaling.intercept) :].tolist()
    surer = (
        Newton(start=start, max_iter=1) if problem.smooth else CoordinateDescent(start=start, tol=1e-5, max_iter=200)
    )
    return drive(surer, problem).point


def _judge(
    run: Run, problem: Problem, factor: Factor | None, goodness: Goodness, name: str, solver: Solver | None
) -> tuple[bool, list[Note]]:
    """A stopping rule can be met far from the minimum, in a long flat valley."""
    if run.status == "limit":
        return False, [remarks.out_of_iterations(name, int(run.history.iteration[-1]), solver)]
    best = _reference(run, problem, factor)
    excess = problem.excess(run.point.coef, best)
    if excess > 0.01 * best.objective + 1e-5:
        return False, [remarks.stalled(name, excess / max(best.objective, 1e-300))]
    distance = (max(excess, 0.0) / run.point.objective * goodness.df_resid) ** 0.5 if goodness.variance > 0 else 0.0
    return True, [remarks.approximate(name, distance)] if factor and distance > 0.01 else []


def _rss(training: Training, coef: Array) -> float:
    assert training.moments
    return training.moments.residual_sum(coef)


def _total(setting: Setting) -> float:
    profile = setting.training.profile
    if not setting.centred:
        return float(profile.squares[-1] + profile.weight * profile.mean[-1] ** 2)
    return (
        float(profile.squares[-1]) if profile.squares[-1] > profile.weight * (4 * EPS * profile.mean[-1]) ** 2 else 0.0
    )


def _goodness(setting: Setting, rss: float, solved: tuple[Problem, Array] | None) -> Goodness:
    factor, training, total = setting.factor, setting.training, _total(setting)
    explained, intercept = total - rss, training.design.intercept
    if factor and setting.ridge is None:
        df: float = len(factor.columns)
        if solved is None and total and setting.centred == intercept:  # more digits for a small R²
            explained = float(factor.effects[intercept:] @ factor.effects[intercept:])
    elif factor and setting.ridge is not None:
        df = len(factor.columns) - float(setting.ridge @ factor.norms[1:] ** 2)
    else:
        assert solved
        df = intercept + _active_df(*solved, training.profile.n - intercept)
    return Goodness(training.profile.n, df, rss, explained, setting.centred, training.profile.log_weight)


def _active_df(problem: Problem, coef: Array, most: int) -> float:
    """The trace of the hat matrix on the columns that are in use."""
    active = np.arange(len(coef)) if problem.smooth else np.flatnonzero(coef)
    if problem.l2[active].any():
        spectrum = Spectrum.of(problem.loss.part(active), problem.l2[active])
        return spectrum.df(1.0) if spectrum else NAN
    if isinstance(problem.loss, GramLoss) and len(active):
        return int(np.linalg.matrix_rank(problem.loss.part(active).gram, hermitian=True))
    return min(len(active), most)


def _unit_variances(problem: Problem, training: Training) -> Array | None:
    scaling, weight = problem.scaling, training.profile.weight
    if not (len(scaling.columns) and (spectrum := Spectrum.of(problem.loss, problem.l2))):
        return None
    found = spectrum.variances(1.0, scaling.mean[scaling.columns] / scaling.scale)
    variances = np.full(len(scaling.mean), 1 / (problem.l2[0] * scaling.scale[0] ** 2))  # the prior's
    constants = np.delete(scaling.mean[:-1], scaling.columns)  # only the prior tells them from the intercept
    variances[0] = 1 + found[-1] + constants @ constants * variances[0]
    variances[scaling.columns + 1] = found[:-1] / scaling.scale**2
    return variances / weight
