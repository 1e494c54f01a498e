"""All of a classifier's ridge regressions on a large sparse matrix, which share all but their responses."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ...dataset.sample import Sample
from ...formula.design import CLASSES
from ...inference.abilities import Ability
from ...inference.goodness import NAN, Goodness
from ...inference.solution import Solution
from ...model import notes
from ...model.estimator import Estimator
from ...model.objective import scaled_problem
from ...numerics.block import Block
from ...numerics.kernels.lanes import LANES
from ...numerics.moments import Profile
from ...numerics.parallel import ordered_map, serial_blas
from ...numerics.types import Array
from ...solvers.penalties import ElasticNet, is_smooth
from ...solvers.problem import ColumnLoss, Problem
from ...solvers.ridge import dual_ridge

_SMALL = 200  # rows or columns, up to which the regressions are cheap one by one
_LEAST_PENALTY = 1e-9  # on a scaled column; under it, dividing by the penalty would cost too many digits


def solved_together(estimator: Estimator, sample: Sample, targets: Sequence[int]) -> list[Solution] | None:
    """A solution for each target, or None where the regressions are to be fitted one by one.

    Their effective degrees of freedom are left undefined, since those take a decomposition of the matrix.
    """
    block = sample.block
    arguments = estimator.arguments()
    penalty = arguments.get("penalty")
    if not (estimator.can(Ability.SQUARED_ERROR) and isinstance(penalty, ElasticNet)):
        return None
    if "solver" in arguments or not is_smooth(penalty):
        return None
    if block is None or not block.sparse or min(block.size, sample.design.width) <= _SMALL:
        return None
    problem = scaled_problem(sample, penalty)
    loss = problem.loss
    if not isinstance(loss, ColumnLoss) or problem.l2.min(initial=np.inf) < _LEAST_PENALTY or not len(problem.l2):
        return None
    responses = [sample.design.class_response(target, block.keys[CLASSES]) for target in targets]
    are_complementary = sample.design.intercept and len(targets) > 1
    with serial_blas():
        solutions = _solutions(sample, penalty, problem, loss, np.array(responses), are_complementary)
    if solutions is None:
        return None
    remarks = tuple(notes.on_solution(sample.design, solutions[0]))
    return [replace(solution, notes=remarks) for solution in solutions]


def _solutions(
    sample: Sample, penalty: ElasticNet, problem: Problem, loss: ColumnLoss, responses: Array, are_complementary: bool
) -> list[Solution] | None:
    """A solution for each row of `responses`. They stay in their own units, which an L2 penalty does not depend on.

    If they are complementary, their centred values add up to 0, and so do their residuals.
    """
    block = sample.block
    assert block
    intercept = sample.design.intercept
    profiles = _profiles(sample.profile, block, responses)
    means = np.array([[profile.mean[-1] if intercept else 0.0] for profile in profiles])
    centred = (responses - means) * loss.root
    free = centred[:-1] if are_complementary else centred
    runs = (free[first : first + LANES] for first in range(0, len(free), LANES))
    found = [
        run for run in ordered_map(partial(dual_ridge, loss, problem.l2, centred=intercept), runs) if run is not None
    ]
    if sum(map(len, found)) < len(free):
        return None
    dual = np.vstack(found)
    if are_complementary:
        dual = np.vstack([dual, -dual.sum(axis=0)])
    coefs = loss.backward(dual) / problem.l2

    def solution(profile: Profile, coef: Array, residuals: Array) -> Solution:
        scaling = replace(problem.scaling, mean=profile.mean * intercept, unit=1.0)
        rss = float(residuals @ residuals) * profile.weight
        goodness = Goodness.of(profile, df_model=NAN, rss=rss, centred=intercept)
        return Solution(
            coef=scaling.to_wide(coef), goodness=goodness, profile=profile, moments=None, factor=None, penalty=penalty
        )

    return list(map(solution, profiles, coefs, dual))


def _profiles(profile: Profile, block: Block, responses: Array) -> list[Profile]:
    """The profile of the same predictors with each of the responses."""
    means = responses @ block.masses / profile.weight
    deviations = responses - means[:, None]
    weighted = deviations * block.masses
    squares = np.vecdot(weighted, deviations)
    products = weighted @ block.predictors - np.outer(weighted.sum(axis=1), profile.mean[:-1])
    return [
        replace(
            profile,
            mean=np.r_[profile.mean[:-1], means[i]],
            squares=np.r_[profile.squares[:-1], squares[i]],
            with_response=np.r_[products[i], squares[i]],
            limits=np.c_[profile.limits[:, :-1], [response.min(), -response.max()]],
        )
        for i, response in enumerate(responses)
    ]
