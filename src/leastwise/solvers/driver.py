"""The loop around every iterative method: when to stop, whether it diverged, and the trace."""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from time import perf_counter
from typing import ClassVar

import numpy as np

from ..errors import OptionError, require_choice, require_count, require_number
from ..numerics.types import Array
from .problem import Point, Problem

Steps = Generator[Point, None, None]


@dataclass(frozen=True, kw_only=True)
class Solver(ABC):
    """A method only proposes iterates. Norms and step sizes are those of the scaled problem."""

    name: ClassVar[str]
    start: Sequence[float] | None = None  # coefficients in the data's units, in the order of the terms
    tol: float | None = None
    max_iter: int | None = None

    def __post_init__(self) -> None:
        for option, low in (("max_iter", 1), ("batch_size", 1), ("seed", 0)):
            if (value := getattr(self, option, None)) is not None:
                require_count(option, value, low)
        for option, ends in (("tol", "[)"), ("step", "()"), ("damping", "[)")):
            if (value := getattr(self, option, None)) is not None:
                require_number(option, value, 0, ends=ends)
        require_number("momentum", getattr(self, "momentum", 0), 0, 1)
        require_choice("stop", getattr(self, "stop", "step"), ["gradient", "step"])

    @property
    def stochastic(self) -> bool:
        return getattr(self, "batch_size", None) is not None

    def rule(self, problem: Problem) -> tuple[str, float, int]:
        """What is measured to stop, and the default tolerance and iteration limit."""
        if self.stochastic:
            assert problem.feed
            return "progress", 1e-4, min(max(50, 10**8 // problem.feed.n), 50_000)
        return getattr(self, "stop", "gradient"), 1e-11, 100_000

    @abstractmethod
    def steps(self, problem: Problem, point: Point) -> Steps: ...


@dataclass(frozen=True, eq=False)
class History:
    """A run by iteration, from 0 for the start. Long runs are thinned; the last iteration is always there.

    The objective and the coefficients are in the data's units, and the norms are of the scaled problem.
    """

    iteration: Array
    objective: Array
    gradient_norm: Array
    step_norm: Array
    seconds: Array
    coef: Array


@dataclass(frozen=True, eq=False)
class Run:
    point: Point
    status: str  # "converged", "limit" or "diverged"
    history: History


def _start(solver: Solver, problem: Problem) -> Array:
    scaling = problem.scaling
    if solver.start is None:
        return np.zeros(len(scaling.columns))
    width = len(scaling.mean) - (not scaling.intercept)
    try:
        start = np.nan_to_num(np.array(solver.start, float), posinf=np.nan, neginf=np.nan)
    except (TypeError, ValueError):
        start = np.empty(0)
    if start.shape != (width,) or np.isnan(start).any():
        raise OptionError(f"start must hold {width} finite numbers: one for each term, any intercept first.")
    return problem.proximal(scaling.from_user(start if scaling.intercept else np.r_[0.0, start]), 0.0)


def drive(solver: Solver, problem: Problem) -> Run:
    rule, tol, limit = solver.rule(problem)
    tol, limit = tol if solver.tol is None else solver.tol, solver.max_iter or limit
    began, point = perf_counter(), problem.at(_start(solver, problem))
    records = [(0, point.objective, problem.slope(point), 0.0, 0.0, point.coef)]
    objectives, ceiling = [point.objective], point.objective + 1
    thinning = 1 + min(max(0.02, len(point.coef) / 50_000), 1.0)
    status, count = "" if len(point.coef) else "converged", 0
    with np.errstate(all="ignore"), closing(solver.steps(problem, point)) as steps:
        while not status:
            previous, point, count = point, next(steps), count + 1
            move = point.coef - previous.coef
            slope, step = problem.slope(point), math.sqrt(move @ move)
            if rule == "progress":  # as the gap falls at least as fast as 1/count, this bounds what is left of it
                objectives.append(point.objective)
                recent = objectives[count // 2 :: 1 + count // 64]
                measure = (max(recent) - point.objective) / (point.objective + 1e-6) if count >= 4 else np.inf
                measure = max(measure, point.objective / (min(recent) + 1e-6) - 1)
            else:
                measure = problem.gap(point) if rule == "gap" else slope if rule == "gradient" else step
            if not point.objective < 1e8 * ceiling or not math.isfinite(slope):
                status = "diverged"
            elif measure < tol:
                status = "converged"
            elif count == limit:
                status = "diverged" if point.objective > 10 * ceiling else "limit"
            if status or count >= int(thinning * records[-1][0]):
                records.append((count, point.objective, slope, step, perf_counter() - began, point.coef))
        counts, values, slopes, moves, seconds, coefs = map(np.array, zip(*records))
        scaling = problem.scaling
        return Run(
            point, status, History(counts, values * scaling.unit**2, slopes, moves, seconds, scaling.to_user(coefs))
        )
