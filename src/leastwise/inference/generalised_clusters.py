"""Cluster-robust errors of a fit whose errors have covariance σ²V, where V joins no two clusters.

A cluster's score is X'V⁻¹r, and its leverage H is X'V⁻¹X in whitened coordinates. These are those of least squares on
rows that were decorrelated by V, so "cr2" and "cr3" adjust the score as they do there, by a power of I − H.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..core.errors import Unsupported
from ..core.front import options
from ..numerics.block import Rows
from ..numerics.types import Array
from .choice import CLUSTERED
from .clustered import FEW_CLUSTERS, on_few_clusters, require_clusters
from .covariance import Covariance, Errors, Vcov
from .satterthwaite import Satterthwaite
from .solution import Solution

# The rows fall into pieces, each within one cluster, whose plain cross-products add up to those under V⁻¹. From an
# array by piece, row and column, this gives a column of products for each piece. The residuals are the last column.
Products = Callable[[Array], Array]

_FULL_LEVERAGE = 1 - 1e-8
_MOST_CELLS = 1 << 27  # of the clusters' leverages


@dataclass(frozen=True)
class GeneralisedClustered(Covariance):
    """An estimator subclasses it with the pass that knows its V."""

    kind: str
    name: str  # of the column, for messages
    by_default: bool  # if so, few clusters get "cr2"

    @classmethod
    def of(cls, errors: str | None, clusters: tuple[str, ...], title: str) -> Self | None:
        """The clustered errors that the options ask for, if any. `title` names the estimator in a refusal."""
        if not clusters or errors not in (None, *CLUSTERED):
            return None
        if len(clusters) > 1:
            raise Unsupported("Two-way clusters", title, f"Give one column, as in {options(cluster=clusters[0])}.")
        return cls(errors or "cluster", clusters[0], by_default=errors is None)

    @abstractmethod
    def sums(self, solution: Solution, rows: Rows, products: Products, keys: Array | None) -> tuple[Array, Array]:
        """The clusters' sorted keys, and a column for each with the sums of its pieces' products.

        The pieces hold the whitened columns. Given `keys`, only those clusters are summed.
        """

    def estimate(self, solution: Solution, rows: Rows) -> Vcov:
        keys, sums = self.sums(solution, rows, _scores_and_traces, None)
        scores, traces = sums[:-1].T.copy(), sums[-1]
        rank = scores.shape[1]
        count = len(keys)
        require_clusters(count, self.name)
        kind = "cr2" if self.by_default and count < FEW_CLUSTERS else self.kind
        adjusted = traces > (_FULL_LEVERAGE if kind == "cluster" else -np.inf)
        if np.count_nonzero(adjusted) * rank**2 > _MOST_CELLS:
            raise Unsupported(
                f"{kind.upper()} errors", "so many clusters and terms", "Plain clustered ones will serve."
            )
        matrices = self.sums(solution, rows, _leverages, keys[adjusted])[1].T if adjusted.any() else np.empty(0)
        leverages, axes = np.linalg.eigh(matrices.reshape(np.count_nonzero(adjusted), rank, rank))
        lone = leverages > _FULL_LEVERAGE  # directions that one cluster alone decides
        left = np.where(lone, np.inf, 1 - leverages)

        def function_of_leverage(values: Array) -> Array:
            return np.asarray(axes * values[:, None] @ axes.mT)

        goodness = solution.goodness
        satterthwaite = None
        if kind == "cluster":
            scores *= np.sqrt(count / (count - 1) * (goodness.n - 1) / goodness.df_resid)
        elif kind == "cr3":
            scores = np.einsum("gab,gb->ga", function_of_leverage(1 / left), scores)
        else:
            scores = np.einsum("gab,gb->ga", function_of_leverage(left**-0.5), scores)
            own = function_of_leverage(leverages * ~lone)
            loadings = function_of_leverage(leverages * left**-0.5)
            satterthwaite = Satterthwaite(
                signs=-np.ones(rank),
                expected=own.sum(axis=0),
                own=own,
                loadings=loadings,
                self_pairs=-loadings @ loadings,
                influential=loadings[:0],
            ).shortened()
        return Vcov(
            errors=Errors(kind, df=count - 1, clusters=(count,)),
            variance=goodness.variance,
            meat=scores.T @ scores,
            satterthwaite=satterthwaite,
            notes=(on_few_clusters(self.name, count),) if kind == "cluster" and count < FEW_CLUSTERS else (),
        ).lacking(axes.mT[lone])


def _scores_and_traces(pieces: Array) -> Array:
    columns, residuals = pieces[..., :-1], pieces[..., -1]
    return np.vstack([np.einsum("nka,nk->an", columns, residuals), np.einsum("nka,nka->n", columns, columns)])


def _leverages(pieces: Array) -> Array:
    columns = pieces[..., :-1]
    if pieces.strides[0] == pieces.itemsize:  # matmul is slow where the pieces run side by side
        return np.asarray(np.einsum("nka,nkb->abn", columns, columns).reshape(-1, len(pieces)))
    return np.asarray((columns.mT @ columns).reshape(len(pieces), -1).T)
