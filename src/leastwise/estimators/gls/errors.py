"""The standard errors of generalised least squares: the model's own, and those that are robust to its being wrong."""

from dataclasses import replace

import numpy as np

from ...core.errors import Unsupported
from ...inference.covariance import Classical, Vcov
from ...inference.generalised_clusters import GeneralisedClustered, Products
from ...inference.solution import Solution
from ...numerics import block as blocks
from ...numerics.block import merge
from ...numerics.keyed_sums import KeyedSums
from ...numerics.types import Array
from .layout import by_pattern
from .state import state_of
from .structures import Rows

_MOST_CELLS = 1 << 22  # of the products that are formed at once


class ModelBased(Classical):
    """The classical errors, of which the level of a random walk has none."""

    def estimate(self, solution: Solution, rows: blocks.Rows) -> Vcov:
        vcov = super().estimate(solution, rows)
        levels = solution.state.unestimated
        return vcov if levels is None else replace(vcov, meat=vcov.variance * np.eye(levels.shape[1])).lacking(levels)


class ByCluster(GeneralisedClustered):
    def sums(
        self, solution: Solution, rows: blocks.Rows, products: Products, keys: Array | None
    ) -> tuple[Array, Array]:
        state = state_of(solution)
        layout = state.layout

        def summarise(run: Rows) -> tuple[KeyedSums | None]:
            if (np.diff(run.clusters) != 0)[~run.starts[1:]].any():
                raise Unsupported(
                    f"Errors clustered by {self.name}",
                    f"correlations within {layout.panel}",
                    "Its units cross the clusters. Cluster by the units, or by a column within which each lies.",
                )
            total = None
            for pattern, pieces in by_pattern(state.covariance.structure, run):
                own = state.covariance.whitening(pattern)
                clusters = run.clusters[pieces.rows[:, 0]]
                wanted = np.arange(len(clusters)) if keys is None else np.flatnonzero(np.isin(clusters, keys))
                step = max(_MOST_CELLS // run.values.shape[1] ** 2, 1)
                for some in (wanted[start : start + step] for start in range(0, len(wanted), step)):
                    values = own.inverse[own.given :] @ pieces.values[some]
                    values[..., -1] *= np.sqrt(solution.goodness.rss)
                    total = merge(total, KeyedSums.of(clusters[some], products(values)))
            return (total,)

        (sums,) = layout.reduce(rows, layout.periods(rows), solution, summarise)
        assert sums
        return sums.totals()
