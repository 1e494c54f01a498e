"""What the stochastic methods share: shuffled passes over the rows, and averaging."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count

import numpy as np

from ..numerics.block import Panel
from ..numerics.kernels.descent import dense_steps, sparse_steps, squared_row_norms
from ..numerics.spool import Spool, bucket_count
from ..numerics.types import Array, SparseRows
from .driver import Steps
from .problem import Point, Problem, TrainingRows


@dataclass(frozen=True)
class Curvature:
    """What bounds a stable step."""

    batch_size: int
    of_row: float  # the mean of ‖row‖²
    of_loss: float  # the largest eigenvalue over all rows; 0 for batches of one row, where it plays no part


Schedule = Callable[[int, Curvature], float]  # the step size in an epoch


@dataclass(frozen=True, eq=False)
class _Bucket:
    """Rows in memory, in the data's units."""

    matrix: Panel  # columns after the predictors are ignored
    response: Array
    mass: Array


@dataclass(frozen=True, eq=False)
class _Visits:
    """A bucket, ready for an epoch. A row that would overshoot is visited several times, sharing its weight."""

    matrix: Panel
    response: Array  # scaled
    mass: Array  # of one visit; all rows average 1
    rows: Array  # the row of each visit
    penalty_share: Array | float  # borne by each visit; for sparse rows, one for each column


def epochs(problem: Problem, point: Point, batch_size: int, seed: int, schedule: Schedule, adaptive: bool) -> Steps:
    """The running average of the iterates, later ones counting more, after each pass over the rows."""
    if own := problem.own_epochs(point, batch_size, seed, schedule, adaptive):
        yield from own
    assert problem.training is not None
    random = np.random.default_rng(seed)
    descent = _Descent(problem, problem.training, point.coef, batch_size, adaptive)
    average = point.coef
    with _buckets(problem.training, descent.width, random) as loaders:
        only = descent.plan(loaders[0]()) if len(loaders) == 1 else None
        for epoch in count():
            shuffled = (only or descent.plan(loaders[i]()) for i in random.permutation(len(loaders)))
            mean_iterate = descent.run_epoch(shuffled, schedule(epoch, descent.curvature), random)
            average = average + (mean_iterate - average) * (4 / (epoch + 4))
            yield _with_exact_zeros(problem, problem.at(average))


def _with_exact_zeros(problem: Problem, point: Point) -> Point:
    """An average is never exactly zero, but a proximal step from it is."""
    if problem.smooth:
        return point
    rate = problem.preconditioner / problem.lipschitz
    return problem.at(problem.proximal(point.coef - rate * point.gradient, rate))


@contextmanager
def _buckets(training: TrainingRows, width: int, random: np.random.Generator) -> Iterator[list[Callable[[], _Bucket]]]:
    """Ways to load each part of the rows. Parts are dealt at random, so a sorted file does no harm."""
    whole = training.whole
    if whole is not None:
        yield [lambda: _Bucket(matrix=whole.predictors, response=whole.response, mass=whole.masses)]
        return
    buckets = bucket_count(training.n, width + 2)
    records = (np.column_stack([*block.dense_panels, block.masses]) for block in training.rows.blocks())
    with closing(Spool(records, buckets, lambda chunk: random.integers(buckets, size=len(chunk)))) as spool:
        yield [partial(_read_bucket, spool, bucket) for bucket in range(buckets)]


def _read_bucket(spool: Spool, bucket: int) -> _Bucket:
    records = spool.read(bucket)
    return _Bucket(matrix=records, response=records[:, -2], mass=records[:, -1])


class _Descent:
    """The iterate that the kernels move, with an entry for every predictor.

    Sparse rows are not centred, which would fill them in, so they carry an intercept as one more entry.
    """

    def __init__(self, problem: Problem, training: TrainingRows, start: Array, batch_size: int, adaptive: bool) -> None:
        self._problem = problem
        self._training = training
        self._sparse = training.whole is not None and training.whole.sparse
        self._centre = problem.scaling.mean[:-1].copy()
        self.width = len(self._centre)
        self._inverse_scale = self._for_every_column(1 / problem.scaling.scale)
        self._l1 = self._for_every_column(problem.l1)
        self._l2 = self._for_every_column(problem.l2)
        self._positive = self._for_every_column(problem.positive)
        self._u = self._for_every_column(start)
        self._gradient_squares = np.zeros(len(self._u) if adaptive else 0)
        uncentred = 0.0  # what the means and the intercept add to the curvature
        if self._sparse:
            scaled_means = self._centre * self._inverse_scale[:-1]
            self._inverse_scale[-1] = problem.scaling.intercept
            self._u[-1] = -scaled_means @ self._u[:-1]
            uncentred = float(np.sum(scaled_means**2) + problem.scaling.intercept)
        batch_size = min(int(batch_size), training.n)
        self.curvature = Curvature(
            batch_size=batch_size,
            of_row=len(start) + uncentred,
            of_loss=problem.loss.largest_eigenvalue + uncentred if batch_size > 1 else 0.0,
        )

    def plan(self, bucket: _Bucket) -> _Visits:
        training = self._training
        rows = training.n if training.whole is None else len(bucket.mass)
        mass = bucket.mass * (rows / training.weight)
        repeats = np.maximum(np.ceil(mass * self._row_norms(bucket.matrix) / (2 * self.curvature.of_row)), 1)
        repeats = repeats.astype(int)
        mass /= repeats
        visited = np.repeat(np.arange(len(mass)), repeats)
        penalty_share: Array | float
        if self._sparse:
            penalty_share = _share_by_column(bucket.matrix, repeats, total_mass=mass[visited].sum())
        else:
            penalty_share = mass[visited].mean() if len(visited) else 0.0
        return _Visits(
            matrix=bucket.matrix,
            response=self._problem.scaling.scaled_response(bucket.response),
            mass=mass,
            rows=visited,
            penalty_share=penalty_share,
        )

    def run_epoch(self, buckets: Iterator[_Visits], step: float, random: np.random.Generator) -> Array:
        """Visit all rows in random order. Returns the mean of the iterates, for the problem's columns."""
        iterate_sum = np.zeros(len(self._u))
        steps = 0
        for visits in buckets:
            self._visit(visits, random.permutation(visits.rows), step, iterate_sum)
            steps += -(-len(visits.rows) // self.curvature.batch_size)
            del visits  # so that only one bucket is in memory while the next is loaded
        return iterate_sum[self._problem.scaling.columns] / steps

    def _visit(self, visits: _Visits, order: Array, step: float, iterate_sum: Array) -> None:
        matrix = visits.matrix
        if isinstance(matrix, np.ndarray):
            take_steps = partial(dense_steps, matrix, self._centre)
        else:
            take_steps = partial(sparse_steps, matrix.indptr, matrix.indices, matrix.data)
        take_steps(
            response=visits.response,
            mass=visits.mass,
            order=order,
            inverse_scale=self._inverse_scale,
            batch=self.curvature.batch_size,
            step=step,
            l1=self._l1 * visits.penalty_share,
            l2=self._l2 * visits.penalty_share,
            positive=self._positive,
            u=self._u,
            gradient_squares=self._gradient_squares,
            iterate_sum=iterate_sum,
        )

    def _row_norms(self, matrix: Panel) -> Array:
        if isinstance(matrix, np.ndarray):
            return squared_row_norms(matrix, self._centre, self._inverse_scale)
        return matrix.power(2) @ self._inverse_scale[:-1] ** 2 + self._inverse_scale[-1]

    def _for_every_column(self, values: Array) -> Array:
        full = np.zeros(self.width + 1 if self._sparse else self.width, values.dtype)
        full[self._problem.scaling.columns] = values
        return full


def _share_by_column(matrix: SparseRows, repeats: Array, total_mass: float) -> Array:
    """A sparse column is penalised only when a visit touches it. The intercept, last, never is."""
    visits_by_entry = np.repeat(repeats, np.diff(matrix.indptr))
    touches = np.bincount(matrix.indices, visits_by_entry, matrix.shape[1])
    return np.r_[total_mass / touches.clip(1), 0.0]
