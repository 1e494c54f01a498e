"""The wild cluster bootstrap of one linear hypothesis, with the null imposed (Cameron, Gelbach and Miller, 2008).

A draw flips the signs of whole clusters' restricted residuals and fits again. Those residuals are linear in how far
the hypothesis lies from the estimate, and a draw's estimate and scores are linear in its signs. So one pass for sums by
cluster serves every draw and every hypothesised value (Roodman, MacKinnon, Nielsen and Webb, 2019).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..core.errors import OptionError
from ..numerics.affine import predicted
from ..numerics.block import Block, Rows
from ..numerics.double import dot, widen
from ..numerics.keyed_sums import KeyedSums
from ..numerics.types import Array
from .cluster_leverage import ModelBasis, cluster_key
from .clustered import products_by_cluster
from .solution import Solution

MOST_DRAWS = 10_000_000
MOST_SIGNS = 2_000_000_000  # draws times clusters
_CHUNK_CELLS = 1 << 15
_TIE = 1 - 1e-10
_GRID = np.r_[0.0, np.geomspace(0.25, 1e6, 90)]  # of |t|, on which an end of the interval is bracketed


@dataclass(frozen=True, eq=False, kw_only=True)
class ClusterSums:
    """The sums by cluster that every draw needs.

    With x the rows along the tested direction, the restricted residuals are e + δx, if the null is δ too low.
    Each array has a row for each cluster. Those with a first axis of 2 are for e, and then for x.
    """

    scores: Array  # Σ w x e, and Σ w x x
    moves: Array  # how they move the fit's coordinates
    loadings: Array  # how those coordinates move the cluster's score

    @staticmethod
    def of(solution: Solution, rows: Rows, cluster: str, direction: Array) -> "ClusterSums":
        """Sum by cluster in one pass, for a whitened direction of length 1."""
        assert solution.factor
        basis = ModelBasis.of(solution, rows, cluster)
        along = dot(solution.factor.basis.mT, widen(solution.factor.scale * direction))  # x, as a function of a row
        functions = (np.c_[-solution.coef, [1.0, 0.0]], np.c_[along, [0.0, 0.0]])  # the residual first

        def summarise(block: Block) -> tuple[KeyedSums, ...]:
            seen = solution.residuals(block)
            keys = cluster_key(block)
            if basis.crossing is None:
                return tuple(products_by_cluster(solution, seen, keys, function) for function in functions)
            weighted = basis(seen) * block.masses
            return tuple(KeyedSums.of(keys, weighted * predicted(seen.block, function)) for function in functions)

        moves = np.array([sums.totals()[1].T for sums in basis.in_pieces(rows).reduce(summarise)])
        return ClusterSums(scores=moves[:, :, : len(direction)] @ direction, moves=moves, loadings=moves[1])


@dataclass(frozen=True, eq=False, kw_only=True)
class WildBootstrap:
    """The draws. Where the data's statistic is t, a draw's is (a + bt) / √(c + 2dt + et²), whatever their scale."""

    coefficients: Array  # a to e, each with a value for each draw
    std_error: float  # the unit of t, with no such factor
    exhaustive: bool  # whether the draws are all the patterns of signs

    @staticmethod
    def of(sums: ClusterSums, draws: int, seed: int) -> "WildBootstrap":
        clusters = len(sums.loadings)
        std_error = float(np.linalg.norm(sums.scores[0]))
        units = np.array([1 / std_error, 1.0])
        scores = sums.scores * units[:, None]
        moves = sums.moves * units[:, None, None]
        exhaustive = clusters < 64 and 2**clusters <= draws
        chunks = []
        for signs in _all_signs(clusters) if exhaustive else _random_signs(clusters, draws, seed):
            fixed, varying = signs * scores[:, None] - signs @ moves @ sums.loadings.T
            estimates = scores @ signs.T
            variances = [np.vecdot(fixed, fixed), np.vecdot(fixed, varying), np.vecdot(varying, varying)]
            chunk = np.array([*estimates, *variances])
            chunk[:, np.abs(signs.sum(axis=1)) == clusters] = [[0], [1], [1], [0], [0]]  # the data itself, exactly
            chunks.append(chunk)
        return WildBootstrap(coefficients=np.hstack(chunks), std_error=std_error, exhaustive=exhaustive)

    @property
    def draws(self) -> int:
        return int(self.coefficients.shape[1])

    def p(self, excess: float) -> float:
        """The two-sided p of an estimate that is so far above the null. The data count as one more random draw."""
        t = float(np.clip(excess / self.std_error, -1e60, 1e60))
        itself = not self.exhaustive
        return (_count_as_extreme(self.coefficients, t) + itself) / (self.draws + itself)

    def reach(self, level: float, side: int) -> float:
        """How far above (side 1) or below (−1) the estimate the furthest value that is not rejected lies."""

        def accepted(distance: float) -> bool:
            return self.p(-side * distance) > round(1 - level, 12)

        grid = _GRID * self.std_error
        last = next(i for i in reversed(range(len(grid))) if not i or accepted(grid[i]))
        if last == len(grid) - 1:
            return math.inf
        inside, outside = grid[last : last + 2]
        for _ in range(40):
            middle = (inside + outside) / 2
            if accepted(middle):
                inside = middle
            else:
                outside = middle
        return float(inside)


def refuse_too_many(draws: int, clusters: int) -> None:
    most = min(MOST_DRAWS, MOST_SIGNS // clusters)
    if draws > most:
        raise OptionError(f"With {clusters:,} clusters, the bootstrap is limited to {most:,} draws, not {draws:,}.")


def _all_signs(clusters: int) -> Iterator[Array]:
    step = _CHUNK_CELLS // clusters
    for first in range(0, 2**clusters, step):
        patterns = np.arange(first, min(first + step, 2**clusters))
        yield 1.0 - 2.0 * ((patterns[:, None] >> np.arange(clusters)) & 1)


def _random_signs(clusters: int, draws: int, seed: int) -> Iterator[Array]:
    random = np.random.default_rng(seed)
    step = max(8, _CHUNK_CELLS // clusters)
    for first in range(0, draws, step):
        yield 1.0 - 2.0 * random.integers(2, size=(min(step, draws - first), clusters), dtype=bool)


def _count_as_extreme(coefficients: Array, t: float) -> int:
    """How many draws have a statistic at least as far from 0 as t."""
    estimates = coefficients[0] + t * coefficients[1]
    variances = coefficients[2] + t * (2 * coefficients[3] + t * coefficients[4])
    return int(np.count_nonzero(estimates * estimates >= _TIE * t * t * variances))
