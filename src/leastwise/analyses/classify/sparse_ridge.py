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
from ...model.objective import ridge_diagonal, scaled_problem
from ...numerics.block import Block
from ...numerics.kernels.jit import loose_kernel
from ...numerics.kernels.lanes import LANES
from ...numerics.moments import Profile
from ...numerics.parallel import ordered_map, serial_blas
from ...numerics.types import Array
from ...solvers.penalties import ElasticNet, is_smooth
from ...solvers.problem import ColumnLoss, Scaling
from ...solvers.ridge import TOLERANCE, dual_ridge

_SMALL = 200  # rows or columns, up to which the regressions are cheap one by one
_LEAST_PENALTY = 1e-9  # on a scaled column; under it, dividing by the penalty would cost too many digits
_MOST_SWEEPS = 60
_RUN = 32  # neighbouring rows that a sweep takes together, so that memory is read in long stretches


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
    intercept = sample.design.intercept
    responses = np.array([sample.design.class_response(target, block.keys[CLASSES]) for target in targets])
    free = len(targets) - (intercept and len(targets) > 1)  # indicators add up to 1, so the last follows from the rest

    def completed(rows: Array) -> Array:
        return rows if free == len(targets) else np.vstack([rows, -rows.sum(axis=0)])

    with serial_blas():
        means = responses @ block.masses / sample.profile.weight
        centred = (responses - means[:, None] * intercept)[:free]
        found = _by_sweeps(sample, block, penalty, centred) or _by_conjugate_gradients(sample, penalty, centred)
        if found is None:
            return None
        weighted = (responses - means[:, None])[:free] * block.masses
        products = weighted @ block.predictors - np.outer(weighted.sum(axis=1), sample.profile.mean[:-1])
        profiles = map(partial(_profile, sample.profile, block), responses, means, completed(products))
        scaling = Scaling.of(sample.profile, intercept)

        def solution(profile: Profile, coef: Array, residuals: Array) -> Solution:
            unscaled = replace(scaling, mean=profile.mean * intercept, scale=np.ones(len(scaling.scale)), unit=1.0)
            goodness = Goodness.of(profile, df_model=NAN, rss=float(residuals @ residuals), centred=intercept)
            wide = unscaled.to_wide(coef[scaling.columns])
            return Solution(coef=wide, goodness=goodness, profile=profile, moments=None, factor=None, penalty=penalty)

        solutions = list(map(solution, profiles, *map(completed, found)))
    remarks = tuple(notes.on_solution(sample.design, solutions[0]))
    return [replace(solution, notes=remarks) for solution in solutions]


def _profile(profile: Profile, block: Block, response: Array, mean: float, products: Array) -> Profile:
    """The profile of the same predictors with another response, given its mean and its centred products with them."""
    squares = block.masses @ (response - mean) ** 2
    return replace(
        profile,
        mean=np.r_[profile.mean[:-1], mean],
        squares=np.r_[profile.squares[:-1], squares],
        with_response=np.r_[products, squares],
        limits=np.c_[profile.limits[:, :-1], [response.min(), -response.max()]],
    )


def _by_conjugate_gradients(sample: Sample, penalty: ElasticNet, responses: Array) -> tuple[Array, Array] | None:
    """For each centred response, a row of slopes and one of residuals times the roots of the masses; or None."""
    problem = scaled_problem(sample, penalty)
    loss = problem.loss
    if not isinstance(loss, ColumnLoss) or problem.l2.min(initial=np.inf) < _LEAST_PENALTY or not len(problem.l2):
        return None
    runs = (responses[first : first + LANES] * loss.root for first in range(0, len(responses), LANES))
    solve = partial(dual_ridge, loss, problem.l2, centred=sample.design.intercept)
    found = [run for run in ordered_map(solve, runs) if run is not None]
    if sum(map(len, found)) < len(responses):
        return None
    dual = np.vstack(found)
    coefs = np.zeros((len(responses), sample.design.width))
    coefs[:, problem.scaling.columns] = loss.backward(dual) / (problem.l2 * problem.scaling.scale)
    return coefs, dual * sample.profile.weight**0.5


def _by_sweeps(sample: Sample, block: Block, penalty: ElasticNet, responses: Array) -> tuple[Array, Array] | None:
    """The same by coordinate descent on the dual, which reads the rows where they lie. None where it would be slower.

    Frequent columns do not slow it, as they do conjugate gradients, but a weak penalty does. It needs about twenty
    sweeps if the penalty is as large as a row's squared length, as is usual for text.
    """
    profile = sample.profile
    ridge = ridge_diagonal(sample, penalty)
    if not (sample.design.intercept and 0 < ridge.min() == ridge.max()):  # uncentred neighbours are too alike
        return None
    mean = profile.mean[:-1]
    # A row's mean squared length over the penalty. It is not centred, so that a large mean cannot cancel either.
    length = profile.weight * np.sum(profile.spread(centred=False)[:-1] ** 2) / (ridge[0] * block.size)
    if length > 2 or (length < 0.5 and len(responses) > 4):
        return None
    matrix = block.sparse_panel
    shares = block.masses / ridge[0]
    rows = (matrix.data, matrix.indices, matrix.indptr, shares, matrix @ mean, float(mean @ mean))

    def solve(response: Array) -> tuple[Array, Array] | None:
        random = np.random.default_rng(0)  # in any fixed order, it takes many times as long
        residuals, uncentred = np.zeros(block.size), np.zeros(len(mean))
        wanted = TOLERANCE**2 * (shares @ response**2)
        for _ in range(_MOST_SWEEPS):
            order = (random.permutation(np.arange(0, block.size, _RUN))[:, None] + np.arange(_RUN)).ravel()
            if _sweep(*rows, order[order < block.size], response, residuals, uncentred) <= wanted:
                return uncentred - (shares @ residuals) * mean, residuals * np.sqrt(block.masses)
        return None

    found = [fit for fit in ordered_map(solve, responses) if fit]
    if len(found) < len(responses):
        return None
    return np.array([coef for coef, _ in found]), np.array([residuals for _, residuals in found])


@loose_kernel
def _sweep(
    values: Array, columns: Array, starts: Array, shares: Array, with_mean: Array, mean_square: float,
    order: Array, response: Array, residuals: Array, uncentred: Array,
) -> float:  # fmt: skip
    """Set each row's residual e so that e + (x − m)·b = y, and give the weighted squares of the misfits that were met.

    The slopes b = Σ share·e·(x − m) are held as `uncentred` − total·m. `with_mean` is x·m, and `mean_square` m·m.
    """
    total = along_mean = misfits = 0.0
    for i in range(len(order)):
        total += shares[i] * residuals[i]
        along_mean += shares[i] * residuals[i] * with_mean[i]
    for i in order:
        entries = range(np.uint64(starts[i]), np.uint64(starts[i + 1]))  # unsigned, which spares a test of each sign
        product = square = 0.0
        for k in entries:
            product += values[k] * uncentred[np.uint64(columns[k])]
            square += values[k] * values[k]
        misfit = response[i] - residuals[i] - (product - along_mean - total * (with_mean[i] - mean_square))
        misfits += shares[i] * misfit * misfit
        change = misfit / (1 + shares[i] * (square - 2 * with_mean[i] + mean_square))
        residuals[i] += change
        step = shares[i] * change
        total += step
        along_mean += step * with_mean[i]
        for k in entries:
            uncentred[np.uint64(columns[k])] += step * values[k]
    return misfits
