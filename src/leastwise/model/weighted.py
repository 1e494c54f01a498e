"""One step of reweighted least squares, with any penalty and any absorbed effects.

Least squares takes one such step. An estimator that repeats it, each time with other weights or another response,
gets penalties and absorbed effects with no code of its own.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ..dataset.absorbed_sample import AbsorbedSample, level_keys
from ..dataset.sample import Sample
from ..inference.solution import Solution
from ..numerics.absorption.cells import TableCount
from ..numerics.block import Block
from ..numerics.moments import Moments
from ..numerics.types import Array
from ..solvers.coordinate_descent import CoordinateDescent
from ..solvers.driver import Solver
from ..solvers.penalties import ElasticNet, Penalty, is_smooth
from . import notes
from .effects import solve_within_effects
from .minimisation import minimise
from .objective import Objective

Working = Callable[[Block], Block]  # gives the rows their working weights and their working response


def solve_weighted(
    sample: Sample, working: Working | None = None, penalty: Penalty | None = None, solver: Solver | None = None
) -> Solution:
    """Minimise Σw(y − Xb − effects)²/2 over the total weight as read, plus the penalty.

    A penalty is scaled by the columns as they were read, so it means the same at every step.
    """
    if working:
        sample = _reweighted(sample, working)
    return solve_within_effects(sample, partial(_solve, penalty=penalty, solver=solver))


def with_response(block: Block, response: Array) -> Block:
    """The same rows with a working response."""
    low = {column: part for column, part in block.low.items() if column < block.width - 1}
    return replace(block, panels=[*block.predictor_panels, response], low=low)


def response_alone(block: Block) -> Block:
    """The rows of the model that has no columns."""
    return replace(block, panels=[block.response], low={}, rounding=None)


def step_solver(penalty: ElasticNet | None, start: Array | None = None) -> Solver | None:
    """The solver of one step. It goes to all digits, since reweighting stops on how far a step moves."""
    return None if is_smooth(penalty) else CoordinateDescent(start=None if start is None else start.tolist(), tol=1e-14)


def _solve(sample: Sample, penalty: Penalty | None, solver: Solver | None) -> Solution:
    solution = minimise(Objective.of(sample, penalty), solver)
    more = notes.on_solution(sample.design, solution)
    return replace(solution, notes=(*solution.notes, *more)) if more else solution


def _reweighted(sample: Sample, working: Working) -> Sample:
    """The sample of the working rows, from one pass."""
    sample = replace(sample, as_read=sample.profile)
    assert sample.dataset
    if sample.block:
        return replace(sample, dataset=sample.dataset.map(working), summary=working(sample.block))
    exact = bool(sample.moments and sample.moments.exact)
    rows = sample.dataset.with_precision(exact and not sample.design.plain).map(working)
    if not isinstance(sample, AbsorbedSample):
        return replace(sample, dataset=rows, summary=rows.reduce(lambda block: Moments.of(block, exact)))
    factors = len(sample.table.levels)
    moments, cells = rows.reduce(
        lambda block: (Moments.of(block, exact), TableCount.of(block, level_keys(block, factors)))
    )
    summary = moments.select(np.arange(sample.design.width + 1))
    return replace(sample, dataset=rows, summary=summary, all_moments=moments, table=cells.table())
