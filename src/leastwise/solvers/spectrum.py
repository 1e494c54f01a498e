"""A ridge problem in the eigenvectors of its penalty: every α at once, for paths, evidence and leverage."""

from dataclasses import dataclass

import numpy as np

from ..lazy import lazy
from ..numerics.types import Array
from .losses import ColumnLoss, GramLoss, Loss

MOST_VALUES = 3_000


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The singular value decomposition A·diag(stretch) = U·diag(√values)·V', where stretch = l2^(−½)."""

    loss: Loss
    stretch: Array
    values: Array
    projections: Array  # U'y
    left: Array | None  # U, for more columns than rows
    right: Array | None  # V, otherwise

    @staticmethod
    def of(loss: Loss, l2: Array) -> "Spectrum | None":
        """None if both sides of the matrix are too long. An unpenalised column gets a negligible penalty."""
        stretch = np.where(l2 > 0, l2, 1e-14 * l2[l2 > 0].min(initial=1.0)) ** -0.5
        even = stretch.max(initial=1.0) <= 100 * stretch.min(initial=np.inf)
        if isinstance(loss, ColumnLoss):
            if min(loss.matrix.shape) > MOST_VALUES:
                return None
            if loss.matrix.shape[0] < len(l2):
                return _wide(loss, stretch, bool(even))
        gram = loss if isinstance(loss, GramLoss) else loss.as_gram()
        values, vectors = np.linalg.eigh(gram.gram * (np.outer(stretch, stretch) if even else 1.0))
        real = values > 1e-15 * len(values) * values.max(initial=0.0)
        values, right = values[real], vectors[:, real]
        projections = (gram.target * (stretch if even else 1.0)) @ right / np.sqrt(values)
        if not even:  # squaring very uneven columns would lose the small ones, so decompose a root
            right, sizes, turn = _graded_svd((right * np.sqrt(values)).T, stretch)
            values, projections = sizes**2, turn @ projections
        return Spectrum(loss, stretch, values, projections, None, right)

    def df(self, alpha: float) -> float:
        """The trace of the hat matrix."""
        return float((self.values / (self.values + alpha)).sum())

    def solve(self, alphas: Array) -> Array:
        """A row of coefficients for each α."""
        shrunk = self.projections / np.add.outer(alphas, self.values)
        if self.right is not None:
            return np.asarray((shrunk * np.sqrt(self.values)) @ self.right.T * self.stretch)
        assert self.left is not None and isinstance(self.loss, ColumnLoss)
        return np.asarray(self.loss.backward(shrunk @ self.left.T) * self.stretch**2)

    def variances(self, alpha: float, extra: Array) -> Array:
        """The diagonal of (A'A + α·l2)⁻¹, and then its quadratic form in one more vector. NaN where it cancels."""
        if self.right is not None and len(self.values) == len(extra):
            lines = self.right.T * self.stretch
            return np.asarray(1 / (self.values + alpha) @ np.c_[lines, lines @ extra] ** 2)
        seen, prior = np.zeros(len(extra) + 1), np.r_[self.stretch**2, np.sum((self.stretch * extra) ** 2)]
        for first in range(0, len(self.values), 64):
            some = slice(first, first + 64)
            if self.right is not None:
                lines = (self.right[:, some] * np.sqrt(self.values[some])).T
            else:
                assert self.left is not None and isinstance(self.loss, ColumnLoss)
                lines = self.loss.backward(self.left.T[some]) * self.stretch
            lines = lines * self.stretch
            seen += 1 / (self.values[some] + alpha) @ np.c_[lines, lines @ extra] ** 2
        return np.where(prior - seen >= 1e-9 * prior, prior - seen, np.nan) / alpha

    @lazy
    def unexplained(self) -> float:
        return max(self.loss.null - float(self.projections @ self.projections), 0.0)

    def most_evident(self, df: int) -> tuple[float, bool]:
        """The α that maximises the marginal likelihood with σ² profiled out, and whether it is at an end."""
        from scipy.optimize import brentq

        def parts(log_alpha: float) -> tuple[Array, float]:
            left = 1 / (1 + self.values / np.exp(log_alpha))
            return left, self.unexplained + float(left @ self.projections**2)

        def deviance(log_alpha: float) -> float:
            left, squares = parts(log_alpha)
            return float(df * np.log(squares) - np.log(left).sum())

        def slope(log_alpha: float) -> float:
            left, squares = parts(log_alpha)
            return float(df * (left * (1 - left)) @ self.projections**2 / squares - (1 - left).sum())

        if not (len(self.values) and self.loss.null):
            return 1.0, True
        grid = np.arange(np.log(self.values.min()) - 28, np.log(self.values.max()) + 14, 0.25)
        best = int(np.argmin([deviance(point) for point in grid]))
        if best in (0, len(grid) - 1) or slope(grid[best - 1]) * slope(grid[best + 1]) > 0:
            return float(np.exp(grid[best])), True
        return float(np.exp(brentq(slope, grid[best - 1], grid[best + 1]))), False


def _graded_svd(matrix: Array, stretch: Array) -> tuple[Array, Array, Array]:
    """V, the singular values and U' of matrix·diag(stretch). Largest columns go first, which keeps small values."""
    order = np.argsort(-stretch, kind="stable")
    right, sizes, turn = np.linalg.svd((matrix * stretch).T[order], full_matrices=False)
    return right[np.argsort(order)], sizes, turn


def _wide(loss: ColumnLoss, stretch: Array, even: bool) -> Spectrum | None:
    if not even and not loss.sparse:
        right, sizes, turn = _graded_svd(loss.matrix, stretch)
        real = np.linalg.norm(turn @ loss.matrix, axis=1) > 1e-7
        return Spectrum(loss, stretch, sizes[real] ** 2, turn[real] @ loss.response, turn[real].T, right[:, real])
    if stretch.max() > 1e4 * stretch.min():
        return None
    stretched = loss.matrix * stretch
    kernel = stretched @ stretched.T
    if loss.sparse:
        shift = loss.shift * stretch
        cross = np.outer(stretched @ shift - loss.root * (shift @ shift) / 2, loss.root)
        kernel = kernel.toarray() - cross - cross.T
    values, left = np.linalg.eigh(kernel)
    real = values > 1e-15 * len(values) * values[-1]
    return Spectrum(loss, stretch, values[real], loss.response @ left[:, real], left[:, real], None)
