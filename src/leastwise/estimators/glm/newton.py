"""Newton's method on a deviance, with or without a penalty.

Each step regresses the working residuals, not the working response. That is iterative refinement: the error of a
regression is a share of its step, and so vanishes with it. A step that raises the objective is halved.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import ClassVar

import numpy as np

from ...core.lazy import lazy
from ...dataset.sample import Sample
from ...formula.design import observed_response
from ...inference.solution import Solution
from ...model.effects import AbsorbedState
from ...model.estimator import Restriction
from ...model.objective import scaled_problem
from ...model.weighted import solve_weighted, step_solver
from ...numerics.block import Block, Rows
from ...numerics.moments import Profile
from ...numerics.rank import complement
from ...numerics.types import Array
from ...solvers.coordinate_descent import CoordinateDescent
from ...solvers.penalties import ElasticNet, is_smooth
from ...solvers.problem import Problem
from ...solvers.robust.coordinates import Coordinates
from .likelihood import FittedRows, Likelihood
from .regression import Point, Regression, Regressors, Summary, mapped, selected
from .separation import Separation, separation_along

TOLERANCE = 1e-10  # of a step's size. The step is still taken, so it is the information that is this far off
_FLOOR = 1e-7  # below this size, steps that have stopped shrinking are rounding
_SMALL = 1e-5  # a step of this size changes the objective by little more than its rounding
_TAME = 1e3  # units of the link. If the terms of η add up to no more, plain precision keeps 13 digits of it
_MOST_HALVINGS = 60
_PATIENCE = 4  # steps before any search for separation


class NoMaximum(Exception):
    """The steps did not settle."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Step:
    """A point, with the change that a quadratic approximation there proposes."""

    origin: Point
    change: Point
    objective: float  # in units of the deviance
    deviance: float
    pearson: float  # if the weights are the expected ones
    size: float  # of the change, in units of the link
    regression: Regression | None = None  # behind the change; None under an elastic net
    solution: Solution | None = None  # behind it there
    count: int = 1  # of the steps that reached a maximum, if this is their last

    @property
    def target(self) -> Point:
        return self.origin.moved(self.change)

    @property
    def rank(self) -> int:
        return len(self.regression.factor.columns) if self.regression else 0


@dataclass(frozen=True, eq=False, kw_only=True)
class Newton:
    """Maximum likelihood."""

    most_steps: ClassVar[int] = 200
    seeks_separation: ClassVar[bool] = True

    rows: Rows
    likelihood: Likelihood
    regressors: Regressors
    profile: Profile  # of the columns as they are read
    mean: float  # of the responses
    restriction: tuple[Array, Array] | None = None  # weights and values, if weights·coef has to equal those

    def maximise(self, start: Point | None = None, rank: int = 0) -> Step | Separation:
        """The last step, or a separation that the steps ran into.

        `rank` is that of the columns. Weights that vanish can hide one of them, and that is no convergence.
        """
        if start:
            with suppress(NoMaximum):  # a poor start may lie where the weights have vanished
                return self._maximise(start, rank)
        return self._maximise(None, rank)

    def _maximise(self, start: Point | None, rank: int) -> Step | Separation:
        previous = math.inf
        for count, step in enumerate(islice(self.steps(start), self.most_steps), start=1):
            rank = max(rank, step.rank)
            rate = step.size / previous
            if step.size <= TOLERANCE * (1 - rate) or previous <= step.size < _FLOOR:
                if step.rank < rank:
                    break
                return replace(step, count=count)
            if self.seeks_separation and count > _PATIENCE and rate > 0.3 and step.size > _FLOOR:
                for direction in (step.change, step.origin):
                    if found := separation_along(direction, self.rows, self.likelihood, self.regressors):
                        return found
            previous = step.size or 1e-300
        raise NoMaximum

    def least_objective(self) -> float:
        """The objective's lower limit, which it has under separation too."""
        objectives: list[float] = []
        for step in islice(self.steps(None), self.most_steps):
            objectives.append(step.objective)
            has_settled = objectives[1:] and objectives[-2] - step.objective <= 1e-14 * abs(objectives[0])
            if has_settled or step.size <= TOLERANCE:
                return min(objectives)
        raise NoMaximum

    def steps(self, start: Point | None) -> Iterator[Step]:
        step = (start and self.step_at(start)) or self._first_step()
        while step:
            yield step
            step = self._halving(step.origin, step.change, step.objective if step.size > _SMALL else math.inf)
        raise NoMaximum

    def step_at(self, point: Point, ceiling: float = math.inf, expected: bool = False) -> Step | None:
        """None if the objective is above the ceiling there, or has no value."""
        likelihood = self.likelihood
        regressors = self.regressors
        cancels = (
            np.abs(point.coef[0]) @ np.r_[1.0, np.abs(self.profile.limits[:, :-1]).max(axis=0)]
            > _TAME * likelihood.unit
        )
        plainly = not (regressors.exact or cancels)

        def fitted(block: Block) -> FittedRows:
            return likelihood.at(block, point(block, plainly), expected)

        def summarise(block: Block) -> tuple[float, float, Summary | None]:
            rows = fitted(block)
            if not rows.deviance <= ceiling + 1e-9 * abs(ceiling) or math.isinf(rows.deviance):
                return math.nan, math.nan, None
            return rows.deviance, rows.pearson, regressors.summarise(rows.for_step())

        with np.errstate(all="ignore"):
            deviance, pearson, summary = self.rows.reduce(summarise)
        if not (_is_below(deviance, ceiling) and summary and summary[0].finite):
            return None
        regression = regressors.regress(mapped(self.rows, lambda block: fitted(block).for_step()), summary)
        change = self._solve(regression, is_step=True)
        return Step(
            origin=point,
            change=change,
            objective=deviance,
            deviance=deviance,
            pearson=pearson,
            size=self._size(point, change, regression),
            regression=regression,
        )

    def _solve(self, regression: Regression, is_step: bool) -> Point:
        if self.restriction is None:
            return regression.point()
        weights, values = self.restriction
        return regression.restricted(weights, values * (not is_step))

    def _start(self, own_share: float) -> Point:
        """The regression of means that lie between the overall one and each row's own response."""
        guess = Guess(self.likelihood, self.mean, own_share)
        return self._solve(self.regressors.regress(mapped(self.rows, guess)), is_step=False)

    def _first_step(self) -> Step | None:
        """A link of limited range may have no mean at the first guess. The overall mean is then the way in."""
        guess = self._start(own_share=0.5)
        if step := self.step_at(guess):
            return step
        level = self._start(own_share=0.0)
        return self._halving(level, guess.moved(level, -1.0), math.inf)

    def _halving(self, origin: Point, change: Point, ceiling: float) -> Step | None:
        shares = (0.5**halvings for halvings in range(_MOST_HALVINGS))
        return next(filter(None, (self.step_at(origin.moved(change, share), ceiling) for share in shares)), None)

    def _size(self, point: Point, change: Point, regression: Regression | None) -> float:
        """The most that one coefficient or effect moves η, or the root mean square of the whole move if larger."""
        unit = self.likelihood.unit
        slopes = change.coef[0, 1:]
        moves = np.abs(slopes) * self._reach / (unit + np.abs(point.coef[0, 1:]) * self._reach)
        size = max(moves.max(initial=0.0), np.abs(change.effects).max(initial=0.0) / unit)
        if regression is None:
            return float(max(size, abs(change.coef[0, 0]) / (unit + abs(point.coef[0, 0]))))
        moments = regression.moments
        mean_move = change.coef[0, 0] + slopes @ moments.mean[:-1]
        squares = max(slopes @ moments.cross[:-1, :-1] @ slopes, 0.0) / moments.weight + mean_move**2
        return float(max(size, math.sqrt(squares) / unit))

    @lazy
    def _reach(self) -> Array:
        """How far each column goes from its mean."""
        least, negated_greatest = self.profile.limits[:, :-1]
        return np.asarray(np.maximum(self.profile.mean[:-1] - least, -negated_greatest - self.profile.mean[:-1]))

    def without(self, separation: Separation) -> "Newton":
        """The same problem on the rows that are not separated."""
        return replace(self, rows=selected(self.rows, lambda block: separation.sides(block) == 0))


def _is_below(objective: float, ceiling: float) -> bool:
    return math.isfinite(objective) and objective <= ceiling + 1e-13 * abs(ceiling)


@dataclass(frozen=True)
class Guess:
    """Turns a block into the working rows of a first guess at its means."""

    likelihood: Likelihood
    mean: float
    own_share: float

    def __call__(self, block: Block) -> Block:
        fitted = self.likelihood.at(block, self.linear(block))
        return fitted.working() if self.own_share else fitted.weighted(fitted.linear, np.ones(block.size))

    def linear(self, block: Block) -> Array:
        means = self.mean + self.own_share * (np.maximum(observed_response(block), 0) - self.mean)
        eta = self.likelihood.link.predictor(means)
        return eta if block.offset is None else eta - block.offset


@dataclass(frozen=True, eq=False, kw_only=True)
class FirthNewton(Newton):
    """Maximises the log-likelihood plus half the log-determinant of the information (Firth, 1993).

    The link is canonical. The gradient is then that of rows which have gained half their leverage in successes and,
    if there are any, in failures. The information of those rows bounds the curvature, so convergence is steady.
    Under a restriction the penalty stays that of all columns (Heinze and Schemper, 2002).
    """

    most_steps = 2_000
    seeks_separation = False

    def step_at(self, point: Point, ceiling: float = math.inf, expected: bool = False) -> Step | None:
        plain = Newton.step_at(self, point)
        if plain is None:
            return None
        assert plain.regression
        factor = plain.regression.factor
        objective = plain.deviance + 2 * float(np.log(factor.scale).sum())
        if not _is_below(objective, ceiling) or plain.rank < self._rank:
            return None
        whitener = Coordinates.of(plain.regression.moments, factor).whitener
        likelihood = self.likelihood

        def augmented(block: Block) -> Block:
            fitted = likelihood.at(block, point(block))
            score, information = fitted.derivatives
            leverage = information * (whitener(block) ** 2).sum(axis=0)  # over the row's weight
            information = information * (1 + leverage * likelihood.distribution.is_share)
            return fitted.weighted((score + leverage * likelihood.link.bend(fitted.eta) / 2) / information, information)

        regression = self.regressors.regress(mapped(self.rows, augmented))
        change = self._solve(regression, is_step=True)
        return replace(plain, change=change, objective=objective, size=self._size(point, change, regression))

    @lazy
    def _rank(self) -> int:
        return len(self.regressors.regress(self.rows).factor.columns)


@dataclass(frozen=True, eq=False, kw_only=True)
class PenalisedNewton(Newton):
    """Minimises half the mean deviance plus an elastic net, as glmnet does."""

    seeks_separation = False

    sample: Sample
    penalty: ElasticNet

    def step_at(self, point: Point, ceiling: float = math.inf, expected: bool = False) -> Step | None:
        likelihood = self.likelihood

        def summarise(block: Block) -> Array:
            fitted = likelihood.at(block, point(block))
            return np.array([fitted.deviance, fitted.pearson])

        with np.errstate(all="ignore"):
            deviance, pearson = self.rows.reduce(summarise).tolist()
        objective = deviance + self._penalty_at(point)
        if not _is_below(objective, ceiling):
            return None
        solver = step_solver(self.penalty, point.coef[0, self.sample.design.shown])
        solution = solve_weighted(
            self.sample, lambda block: likelihood.at(block, point(block), expected).working(), self.penalty, solver
        )
        change = point_of(solution).moved(point, -1.0)
        return Step(
            origin=point,
            change=change,
            objective=objective,
            deviance=deviance,
            pearson=pearson,
            size=self._size(point, change, None),
            solution=solution,
        )

    def _start(self, own_share: float) -> Point:
        guess = Guess(self.likelihood, self.mean, own_share)
        solver = None if is_smooth(self.penalty) else CoordinateDescent()
        return point_of(solve_weighted(self.sample, guess, self.penalty, solver))

    def _penalty_at(self, point: Point) -> float:
        problem = self._problem
        scaled = problem.scaling.from_user(point.coef[0])
        value = 2 * problem.l1 @ np.abs(scaled) + problem.l2 @ scaled**2
        return float(value * problem.scaling.unit**2 * self.profile.weight)

    @lazy
    def _problem(self) -> Problem:
        return scaled_problem(self.sample, self.penalty)


def restricted_deviances(aliases: Array, least: Callable[[Array, Array], float]) -> Restriction:
    """Fits under the estimable part of any restrictions, given the `least` deviance under estimable ones."""

    def least_deviance(weights: Array, values: Array) -> tuple[float, int]:
        along_aliases = aliases @ weights.T
        if along_aliases.any():
            estimable = complement(along_aliases[along_aliases.any(axis=1)])
            weights, values = estimable @ weights, estimable @ values
        try:
            return least(weights, values), len(values)
        except NoMaximum:
            return math.nan, len(values)

    return least_deviance


def point_of(solution: Solution) -> Point:
    state = solution.state
    if isinstance(state, AbsorbedState):
        return Point(solution.coef, state.effects, state.absorption.levels)
    return Point(solution.coef)
