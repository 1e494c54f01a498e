"""Degrees of freedom from how much a cluster-robust covariance varies (Pustejovsky and Tipton, 2018).

The covariance is Σ s_g s_g', over the clusters' adjusted scores. Under the working model these are normal, with
Cov(s_g, s_h) = P_gh. A Wishart distribution with the same mean and total variance has, along q directions in which
Σ P_gg = I, q(q + 1) / Σ_gh (tr(P_gh²) + tr(P_gh)²) degrees of freedom. For q = 1 that is Satterthwaite's formula.

Between clusters, P_gh = F_g' J F_h for a diagonal J of signs. The double sum then depends on a stack of matrices, one
for each cluster, only through its cross-products, so a tall stack can be replaced by its triangular factor.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..numerics.types import Array

_CHUNK_CELLS = 1 << 21


@dataclass(frozen=True, eq=False, kw_only=True)
class Satterthwaite:
    """What the degrees of freedom need. The last axis of every array but `signs` is the whitened coordinates."""

    signs: Array  # J
    expected: Array  # Σ P_gg
    own: Array  # the stack of P_gg
    loadings: Array  # the stack of F_g
    self_pairs: Array  # the stack of F_g' J F_g, which the sum over all pairs of `loadings` includes wrongly
    influential: Array  # F_g of the clusters kept out of those two stacks, whose self-pairs would drown the rest

    def merge(self, other: "Satterthwaite") -> "Satterthwaite":
        return Satterthwaite(
            signs=self.signs,
            expected=self.expected + other.expected,
            own=np.concatenate([self.own, other.own]),
            loadings=np.concatenate([self.loadings, other.loadings]),
            self_pairs=np.concatenate([self.self_pairs, other.self_pairs]),
            influential=np.concatenate([self.influential, other.influential]),
        ).shortened()

    def shortened(self) -> "Satterthwaite":
        return replace(
            self, own=_shortened(self.own), loadings=_shortened(self.loadings), self_pairs=_shortened(self.self_pairs)
        )

    def between(self, bread: Array) -> "Satterthwaite":
        """The same for scores that are multiplied by a symmetric matrix."""
        squares = {name: bread @ getattr(self, name) @ bread for name in ("expected", "own", "self_pairs")}
        return replace(self, **squares, loadings=self.loadings @ bread, influential=self.influential @ bread)

    def df(self, directions: Array) -> Array:
        """The degrees of freedom of the estimate along each row, taken alone."""
        cells = self.own.size + self.loadings.size + self.loadings.shape[1] ** 2 * self.loadings.shape[2]
        step = max(1, _CHUNK_CELLS * len(self.expected) // max(cells, 1))
        sizes = np.abs(directions).max(axis=1, keepdims=True)
        with np.errstate(invalid="ignore", divide="ignore"):
            units = directions / sizes
            chunks = [self._single_df(units[first : first + step]) for first in range(0, len(units), step)]
        return np.concatenate([np.empty(0), *chunks])

    def joint_df(self, directions: Array) -> float:
        """The degrees of freedom of Hotelling's T² for all rows together."""
        eigenvalues, eigenvectors = np.linalg.eigh(directions @ self.expected @ directions.T)
        if not eigenvalues[0] > 0:
            return float("nan")
        standard = directions.T @ (eigenvectors / np.sqrt(eigenvalues))
        loadings = self.loadings @ standard
        variance = _spread(standard.T @ self.own @ standard)
        variance += self._spread_of_all_pairs(loadings) - _spread(standard.T @ self.self_pairs @ standard)
        for cluster in self.influential @ standard:
            variance += 2 * _spread((cluster.T * self.signs) @ loadings)
            loadings = np.concatenate([loadings, cluster[None]])
        return len(directions) * (len(directions) + 1) / variance

    def _single_df(self, directions: Array) -> Array:
        """`joint_df` of each row, all at once."""

        def squares(stack: Array) -> Array:
            return np.asarray((np.einsum("gsd,ds->dg", stack @ directions.T, directions) ** 2).sum(axis=1))

        loadings = np.ascontiguousarray((self.loadings @ directions.T).transpose(2, 0, 1))
        all_pairs = (loadings.mT @ loadings) ** 2 @ self.signs @ self.signs
        variance = squares(self.own) + all_pairs - squares(self.self_pairs)
        for cluster in self.influential @ directions.T:
            variance += 2 * (np.vecdot(loadings, (cluster.T * self.signs)[:, None]) ** 2).sum(axis=1)
            loadings = np.concatenate([loadings, cluster.T[:, None]], axis=1)
        return np.asarray(np.vecdot(directions @ self.expected, directions) ** 2 / variance)

    def _spread_of_all_pairs(self, loadings: Array) -> float:
        """`_spread` of F_g' J F_h over all g and h, without forming them."""
        clusters, width, count = loadings.shape
        flat = loadings.reshape(clusters, width * count)
        total = 0.0
        for i, sign in enumerate(self.signs):
            products = (loadings[:, i].T @ flat).reshape(count, width, count)
            total += sign * float((products * (products + products.T)).sum(axis=(0, 2)) @ self.signs)
        return total


def _spread(stack: Array) -> float:
    """Σ tr(P²) + tr(P)² over a stack of square matrices."""
    return float((stack * stack.mT).sum() + (np.trace(stack, axis1=1, axis2=2) ** 2).sum())


def _shortened(stack: Array) -> Array:
    """A stack with the same cross-products, and at most twice as many matrices as each has elements."""
    elements = stack.shape[1] * stack.shape[2]
    if len(stack) <= 2 * elements:
        return stack
    return triangular_factor(stack.reshape(-1, elements)).reshape(-1, *stack.shape[1:])


def triangular_factor(rows: Array) -> Array:
    """R of QR, for a matrix or a stack of them."""
    return np.asarray(np.linalg.qr(rows, mode="r"))
