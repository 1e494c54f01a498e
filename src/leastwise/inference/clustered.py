"""Cluster-robust covariance, one way or two (Liang and Zeger, 1986; Cameron, Gelbach and Miller, 2011)."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..core.errors import DataError, Note
from ..numerics.absorption.levels import Levels, codes_of
from ..numerics.absorption.within import score_sums
from ..numerics.affine import predicted
from ..numerics.block import Block, Rows
from ..numerics.kernels.jit import python_allowance
from ..numerics.keyed_sums import KeyedSums
from ..numerics.types import Array
from .abilities import Ability
from .cluster_leverage import cluster_key, clustered_by, leverage_columns, lone_directions, self_products
from .covariance import Covariance, Errors, Vcov
from .residuals import Residuals
from .solution import Solution

FEW_CLUSTERS = 30
_GOLDEN = np.int64(-0x61C8864680B583EB)  # 2**64 over the golden ratio, whose small multiples stay far apart
_MANY_ROWS = 4_096  # with fewer, the time is not worth saving
_WIDEST_LEVERAGE = 64  # columns; beyond, BLAS whitens the rows faster


@dataclass(frozen=True)
class Clustered(Covariance):
    """The sandwich of the clusters' scores. Two ways are the sum of each, less that of their intersection."""

    kind = "cluster"
    needs = frozenset({Ability.SCORES})
    names: tuple[str, ...]  # of the columns, for messages

    def estimate(self, solution: Solution, rows: Rows) -> Vcov:
        ways = len(self.names)
        goodness = solution.goodness
        nested = solution.state.nested_parameters(rows, self.names)
        crossed = solution.state.absorbed_parameters > (nested + 1 if ways == 1 else 0)  # the 1 is the constant

        def summarise(block: Block) -> tuple[KeyedSums, ...]:
            keys = [cluster_key(block, way) for way in range(ways)]
            if ways == 1:
                return (scores_by_cluster(solution, block, keys[0], crossed),)
            seen = solution.residuals(block)
            own = seen.block if solution.state.has_plain_scores else block
            of_pairs = KeyedSums.of(pair_key(*keys), _counted_scores(seen))
            return *(scores_by_cluster(solution, own, key, crossed) for key in keys), of_pairs

        rank = len(solution.effects)
        sums = [each.in_any_order() for each in rows.reduce(summarise)]
        scores = [totals[:rank] for _, totals in sums]
        counts = tuple(each.shape[1] for each in scores[:ways])
        fewest, name = min(zip(counts, self.names))
        require_clusters(fewest, name)
        meats = [self_products(each) * (each.shape[1] / (each.shape[1] - 1)) for each in scores]
        meat = meats[0] if ways == 1 else meats[0] + meats[1] - meats[2]
        vcov = Vcov(
            errors=Errors(self.kind, df=fewest - 1, clusters=counts),
            variance=goodness.variance,
            meat=meat * ((goodness.n - 1) / (goodness.df_resid + nested)),
            notes=(on_few_clusters(name, fewest),) if fewest < FEW_CLUSTERS else (),
        )
        for way, name in enumerate(self.names):
            one_way = clustered_by(rows, partial(cluster_key, way=way))
            vcov = vcov.lacking(lone_directions(solution, one_way, name, *sums[way]))
        return vcov


def on_few_clusters(name: str, count: int) -> Note:
    message = f"{name!r} has only {count} clusters. Below about {FEW_CLUSTERS}, clustered errors tend to be too small."
    return Note("few_clusters", message, warn=True)


def require_clusters(count: int, name: str) -> None:
    if count < 2:
        raise DataError(f"Clustered errors need at least two clusters, but {name!r} has one value in the rows used.")


def pair_key(first: Array, second: Array) -> Array:
    """A key for each pair of keys."""
    return np.asarray(first * _GOLDEN + second)


def key_tally(keys: Array) -> KeyedSums:
    """How many rows have each key."""
    return KeyedSums.of(keys, np.ones((1, len(keys))))


def scores_by_cluster(solution: Solution, block: Block, keys: Array, leverage: bool = False) -> KeyedSums:
    """The sums of the scores, and after them, if wanted, those of the `leverage_columns`."""
    if sums := _in_one_sweep(solution, block, keys, np.c_[-solution.coef, [1.0, 0.0]], leverage):
        return sums
    seen = solution.residuals(block)
    scores = _counted_scores(seen)
    return KeyedSums.of(keys, np.vstack([scores, leverage_columns(seen)]) if leverage else scores)


def products_by_cluster(solution: Solution, seen: Residuals, keys: Array, function: Array) -> KeyedSums:
    """The weighted sums of the whitened rows times a double-double function of [1 x y]."""
    sums = _in_one_sweep(solution, seen.block, keys, function, leverage=False)
    return sums or KeyedSums.of(keys, seen.whitened * (predicted(seen.block, function) * seen.block.masses))


def _counted_scores(seen: Residuals) -> Array:
    return seen.scores if seen.block.counts is None else seen.scores * seen.block.counts


def _in_one_sweep(solution: Solution, block: Block, keys: Array, function: Array, leverage: bool) -> KeyedSums | None:
    """None for few rows, and for scores, columns or precision that the kernel is not made for."""
    whitener = None if solution.penalty else solution.whitener
    if block.size < _MANY_ROWS or python_allowance.seconds or block.sparse or block.low:
        return None
    if not (solution.state.has_plain_scores and whitener and whitener.matrix is not None):
        return None
    if leverage and block.width > _WIDEST_LEVERAGE:
        return None
    block = solution.working(block)
    clusters = Levels.of([keys])
    (codes,) = codes_of([clusters], [keys])
    pending = solution.state.pending_effects(block)
    block = block if pending else solution.state.within(block)
    sums = score_sums(block, pending, function, whitener, codes, len(clusters), leverage)
    return KeyedSums.of_distinct(clusters.keys, sums)
