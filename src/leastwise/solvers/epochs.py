"""What the stochastic methods share: shuffled passes over the rows, and averaging."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from ..numerics.spool import Spool, bucket_count
from ..numerics.types import Array
from .driver import Steps
from .problem import Feed, Point, Problem
from .row_steps import dense_norms, dense_steps, sparse_steps

Rate = Callable[[int, int, float, float], float]  # of the epoch, the batch size, the mean ‖row‖² and L


@dataclass(frozen=True, eq=False)
class _Chunk:
    """Rows in memory. One that would overshoot is visited several times, each with a share of its weight."""

    matrix: Any
    response: Array
    mass: Array
    visits: Array
    share: Array | float  # of the penalty, borne by each visit; for sparse rows, one for each column


@contextmanager
def _buckets(feed: Feed, width: int, random: np.random.Generator) -> Iterator[list[Callable[[], Any]]]:
    """Ways to load each part of the rows. Parts are dealt at random, so a sorted file does no harm."""
    if whole := feed.whole:
        yield [lambda: (whole.predictors, whole.response, whole.masses)]
        return
    buckets = bucket_count(feed.n, width + 2)
    records = (np.column_stack([*block.dense_panels, block.masses]) for block in feed.rows.blocks())
    spool = Spool(records, buckets, lambda chunk: random.integers(buckets, size=len(chunk)))

    def loader(bucket: int) -> Callable[[], Any]:
        return lambda: (rows := spool.read(bucket), rows[:, -2], rows[:, -1])

    try:
        yield [loader(bucket) for bucket in range(buckets)]
    finally:
        spool.close()


def epochs(problem: Problem, point: Point, batch_size: int, seed: int, rate: Rate, adaptive: bool) -> Steps:
    """The running average of the iterates, later ones counting more, after each pass over the rows."""
    scaling, feed, random = problem.scaling, problem.feed, np.random.default_rng(seed)
    assert feed
    columns, width = scaling.columns, len(scaling.mean) - 1
    sparse, batch_size = bool(feed.whole and feed.whole.sparse), min(int(batch_size), feed.n)

    def spread_out(values: Array) -> Array:
        full = np.zeros(width + sparse)  # sparse rows are not centred, so they carry an intercept, last
        full[columns] = values
        return full

    inverse, u, centre = spread_out(1 / scaling.scale), spread_out(point.coef), scaling.mean[:-1].copy()
    l1, l2, squares = spread_out(problem.l1), spread_out(problem.l2), np.zeros(len(u) * adaptive)
    lopsided = float(np.sum((centre * inverse[:width]) ** 2) + scaling.intercept) if sparse else 0.0
    row_norm, largest = len(columns) + lopsided, problem.loss.largest + lopsided if batch_size > 1 else 0.0
    if sparse:
        inverse[-1], u[-1] = scaling.intercept, -(centre * inverse[:-1]) @ u[:-1]

    def prepare(matrix: Any, response: Array, mass: Array) -> _Chunk:
        mass = mass * (feed.n / feed.weight if feed.whole is None else len(mass) / feed.weight)
        norms = matrix.power(2) @ inverse[:-1] ** 2 + inverse[-1] if sparse else dense_norms(matrix, centre, inverse)
        repeats = np.maximum(np.ceil(mass * norms / (2 * row_norm)), 1).astype(int)
        response = (response - scaling.mean[-1]) * (scaling.null / scaling.unit)
        mass, visits = mass / repeats, np.repeat(np.arange(len(mass)), repeats)
        if sparse:
            touches = np.repeat(repeats, np.diff(matrix.indptr))
            share = np.r_[mass[visits].sum() / np.bincount(matrix.indices, touches, width).clip(1), 0.0]
        else:
            share = mass[visits].mean() if len(visits) else 0.0
        return _Chunk(matrix, response, mass, visits, share)

    def visit(chunk: _Chunk, step: float, total: Array) -> int:
        matrix, order = chunk.matrix, random.permutation(chunk.visits)
        common = (chunk.response, chunk.mass, order, inverse, batch_size, step)
        state = (l1 * chunk.share, l2 * chunk.share, problem.positive, u, squares, total)
        if sparse:
            sparse_steps(matrix.indptr, matrix.indices, matrix.data, *common, *state)
        else:
            dense_steps(matrix, centre, *common, *state)
        return -(-len(order) // batch_size)

    average = point.coef
    with _buckets(feed, width, random) as loaders:
        only = prepare(*loaders[0]()) if len(loaders) == 1 else None
        for epoch in count():
            step, total = rate(epoch, batch_size, row_norm, largest), np.zeros(len(u))
            steps = sum(visit(only or prepare(*loaders[i]()), step, total) for i in random.permutation(len(loaders)))
            average = average + (total[columns] / steps - average) * (4 / (epoch + 4))
            point = problem.at(average)
            if not problem.smooth:  # an average is never exactly zero, but a proximal step from it is
                safe = problem.balance / problem.lipschitz
                point = problem.at(problem.proximal(average - safe * point.gradient, safe))
            yield point
