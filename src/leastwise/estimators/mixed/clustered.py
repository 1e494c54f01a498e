"""The scores and leverages of a mixed fit's clusters, within which its levels have to lie."""

from functools import reduce

import numpy as np

from ...core.errors import Unsupported
from ...formula.random_terms import level_key
from ...inference.cluster_leverage import cluster_key
from ...inference.clustered import pair_key
from ...inference.generalised_clusters import GeneralisedClustered, Products
from ...inference.solution import Solution
from ...numerics.block import Block, Rows, merge
from ...numerics.keyed_sums import KeyedSums
from ...numerics.types import Array
from .state import state_of
from .sums import sums_by_key

_MOST_CELLS = 1 << 22  # of the leverages that are formed at once


class MixedClustered(GeneralisedClustered):
    def sums(self, solution: Solution, rows: Rows, products: Products, keys: Array | None) -> tuple[Array, Array]:
        state = state_of(solution)
        step = max(_MOST_CELLS // len(solution.effects) ** 2, 1)

        def of_rows(block: Block) -> KeyedSums:
            pieces = state.decorrelated(solution.residuals(block)).transpose(2, 0, 1)
            return sums_by_key(cluster_key(block), products(pieces) * block.masses)

        def summarise(block: Block) -> tuple[KeyedSums | None, ...]:
            clusters = cluster_key(block)
            if keys is None:
                pairs = (pair_key(block.keys[level_key(i)], clusters) for i in range(len(state.groupings)))
                return of_rows(block), *(sums_by_key(own, np.ones((1, block.size))) for own in pairs)
            wanted = np.flatnonzero(np.isin(clusters, keys))
            runs = (block.take(wanted[start : start + step]) for start in range(0, len(wanted), step))
            return (reduce(merge, map(of_rows, runs), None),)

        by_cluster, *by_pair = rows.reduce(summarise)
        for own, pairs in zip(state.groupings, by_pair):
            if pairs and pairs.unordered().shape[1] > len(own.index.keys):
                raise Unsupported(
                    f"Errors clustered by {self.name}",
                    f"random effects of {own.grouping.name}",
                    f"Its levels cross the clusters, which then are not independent. Cluster by a column within which "
                    f"each level lies, or fit C({own.grouping.name}) as a fixed term.",
                )
        assert by_cluster
        return by_cluster.totals()
