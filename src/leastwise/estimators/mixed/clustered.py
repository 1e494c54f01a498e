"""The scores and leverages of a mixed fit's clusters, within which its levels have to lie."""

import numpy as np

from ...core.errors import Unsupported
from ...formula.random_terms import level_key
from ...inference.cluster_leverage import cluster_key
from ...inference.clustered import pair_key
from ...inference.generalised_clusters import GeneralisedClustered
from ...inference.solution import Solution
from ...numerics.block import Block, Rows
from ...numerics.keyed_sums import KeyedSums
from ...numerics.types import Array
from .state import state_of
from .sums import sums_by_key


class MixedClustered(GeneralisedClustered):
    def scores(self, solution: Solution, rows: Rows) -> tuple[Array, Array, Array]:
        state = state_of(solution)

        def summarise(block: Block) -> tuple[KeyedSums, ...]:
            parts = state.decorrelated(solution.residuals(block))
            columns, residuals = parts[:, :-1], parts[:, -1:]
            values = np.vstack([(columns * residuals).sum(axis=0), (columns**2).sum(axis=(0, 1))])
            clusters = cluster_key(block)
            sums = sums_by_key(clusters, values * block.masses)
            pairs = (pair_key(block.keys[level_key(i)], clusters) for i in range(len(state.groupings)))
            return sums, *(sums_by_key(own, np.ones((1, block.size))) for own in pairs)

        by_cluster, *by_pair = rows.reduce(summarise)
        for own, pairs in zip(state.groupings, by_pair):
            if pairs.unordered().shape[1] > len(own.index.keys):
                raise Unsupported(
                    f"Errors clustered by {self.name}",
                    f"random effects of {own.grouping.name}",
                    f"Its levels cross the clusters, which then are not independent. Cluster by a column within which "
                    f"each level lies, or fit C({own.grouping.name}) as a fixed term.",
                )
        keys, sums = by_cluster.totals()
        return keys, sums[:-1].T.copy(), sums[-1]

    def leverages(self, solution: Solution, rows: Rows, keys: Array) -> Array:
        state = state_of(solution)
        rank = len(solution.effects)
        step = max((1 << 22) // rank**2, 1)

        def summarise(block: Block) -> KeyedSums | None:
            wanted = np.flatnonzero(np.isin(cluster_key(block), keys))
            total = None
            for start in range(0, len(wanted), step):
                some = block.take(wanted[start : start + step])
                columns = state.decorrelated(solution.residuals(some))[:, :-1]
                products = np.einsum("kan,kbn->abn", columns * some.masses, columns)
                sums = sums_by_key(cluster_key(some), products.reshape(-1, some.size))
                total = total.merge(sums) if total else sums
            return total

        if not len(keys):
            return np.empty((0, rank, rank))
        (sums,) = rows.reduce(lambda block: (summarise(block),))
        assert sums
        return sums.totals()[1].T.reshape(-1, rank, rank)
