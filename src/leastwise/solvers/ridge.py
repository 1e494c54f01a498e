"""Ridge regression for many α or many responses at once: by its spectrum, or by conjugate gradients on its dual."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..core.lazy import lazy
from ..numerics.block import Block
from ..numerics.kernels.buffers import aligned, shifted
from ..numerics.kernels.descent import row_products_times, row_products_times_one
from ..numerics.kernels.jit import python_allowance
from ..numerics.kernels.lanes import LANES
from ..numerics.rank import IMAGE_TOLERANCE, eigen_range
from ..numerics.types import Array
from .problem import ColumnLoss, GramLoss, LinearMap, Scaling, SquaredLoss

MOST_VALUES = 3_000
_NEGLIGIBLE_PENALTY = 1e-14  # of the least one, for an unpenalised column
_VECTORS_AT_ONCE = 64

# Squaring columns of very different sizes loses the small ones. These are ratios of the largest to the smallest.
_EVEN_SCALES = 100  # up to which squaring is as good as a singular value decomposition
_USABLE_SCALES = 1e4  # up to which it will do where there is no other way

_LEAST_COMPLEMENT = 1e-12  # a leverage this close to 1 leaves the residual no digits

TOLERANCE = 1e-10  # of the dual residual, as a share of the response
_MOST_ITERATIONS = 2_000


@dataclass(frozen=True, eq=False, kw_only=True)
class Spectrum:
    """The singular value decomposition A·diag(prior_scale) = U·diag(√values)·V', where prior_scale = l2^(−½)."""

    loss: SquaredLoss
    prior_scale: Array
    values: Array
    projections: Array  # U'y
    left: Array | None = None  # U, for more columns than rows
    right: Array | None = None  # V, otherwise

    @staticmethod
    def of(loss: SquaredLoss, l2: Array) -> "Spectrum | None":
        """Decompose, or give None if both sides are too long. An unpenalised column gets a negligible penalty."""
        prior_scale = np.where(l2 > 0, l2, _NEGLIGIBLE_PENALTY * l2[l2 > 0].min(initial=1.0)) ** -0.5
        even = prior_scale.max(initial=1.0) <= _EVEN_SCALES * prior_scale.min(initial=np.inf)
        if isinstance(loss, ColumnLoss):
            if min(loss.matrix.shape) > MOST_VALUES:
                return None
            if loss.matrix.shape[0] < len(l2):
                return _of_wide(loss, prior_scale) if even or loss.sparse else _of_wide_uneven(loss, prior_scale)
        gram = loss.as_gram()
        return _of_tall(loss, gram, prior_scale) if even else _of_tall_uneven(loss, gram, prior_scale)

    def df(self, alpha: float) -> float:
        """The trace of the hat matrix."""
        return float((self.values / (self.values + alpha)).sum())

    def solve(self, alphas: Array) -> Array:
        """A row of coefficients for each α."""
        dual = self.projections / np.add.outer(alphas, self.values)
        if self.right is not None:
            return np.asarray((dual * np.sqrt(self.values)) @ self.right.T * self.prior_scale)
        assert self.left is not None and isinstance(self.loss, ColumnLoss)
        return np.asarray(self.loss.backward(dual @ self.left.T) * self.prior_scale**2)

    def variances(self, alpha: float, extra: Array) -> Array:
        """The diagonal of (A'A + α·l2)⁻¹, and then its quadratic form in one more vector. NaN where it cancels."""
        if self.right is not None and len(self.values) == len(extra):
            vectors = self.right.T * self.prior_scale
            return np.asarray(1 / (self.values + alpha) @ np.c_[vectors, vectors @ extra] ** 2)
        # With a null space, take from the prior's variance what the data explains of it (Woodbury).
        prior = np.r_[self.prior_scale**2, np.sum((self.prior_scale * extra) ** 2)]
        explained = np.zeros(len(extra) + 1)
        for first in range(0, len(self.values), _VECTORS_AT_ONCE):
            some = slice(first, first + _VECTORS_AT_ONCE)
            vectors = self._scaled_right_vectors(some) * self.prior_scale
            explained += 1 / (self.values[some] + alpha) @ np.c_[vectors, vectors @ extra] ** 2
        return np.where(prior - explained >= 1e-9 * prior, prior - explained, np.nan) / alpha

    def _scaled_right_vectors(self, some: slice) -> Array:
        """Some rows of diag(√values)·V'."""
        if self.right is not None:
            return np.asarray((self.right[:, some] * np.sqrt(self.values[some])).T)
        assert self.left is not None and isinstance(self.loss, ColumnLoss)
        return np.asarray(self.loss.backward(self.left.T[some]) * self.prior_scale)

    @lazy
    def unexplained(self) -> float:
        """The residual sum of squares without a penalty."""
        return max(self.loss.null - float(self.projections @ self.projections), 0.0)

    def most_evident(self, df: int, noise: float | None) -> tuple[float, bool]:
        """The α that maximises the marginal likelihood, and whether it is at an end.

        `noise` is σ² in the units of the loss. Without it, σ² is profiled out on `df` degrees of freedom.
        """
        from scipy.optimize import brentq

        def unfitted(log_alpha: float) -> Array:
            """The share of each projection that stays in the residual."""
            return np.asarray(1 / (1 + self.values / np.exp(log_alpha)))

        def penalised_rss(shares: Array) -> float:
            return self.unexplained + float(shares @ self.projections**2)

        def deviance(log_alpha: float) -> float:
            shares = unfitted(log_alpha)
            of_rss = penalised_rss(shares) / noise if noise else df * np.log(penalised_rss(shares))
            return float(of_rss - np.log(shares).sum())

        def derivative(log_alpha: float) -> float:
            shares = unfitted(log_alpha)
            of_rss = (shares * (1 - shares)) @ self.projections**2 / (noise or penalised_rss(shares) / df)
            return float(of_rss - (1 - shares).sum())

        if not (len(self.values) and self.loss.null and (noise or df > 0)):
            return 1.0, True
        grid = np.arange(np.log(self.values.min()) - 28, np.log(self.values.max()) + 14, 0.25)
        best = int(np.argmin([deviance(point) for point in grid]))
        if best in (0, len(grid) - 1) or derivative(grid[best - 1]) * derivative(grid[best + 1]) > 0:
            return float(np.exp(grid[best])), True
        return float(np.exp(brentq(derivative, grid[best - 1], grid[best + 1]))), False


def _of_tall(loss: SquaredLoss, gram: GramLoss, prior_scale: Array) -> Spectrum:
    values, right = eigen_range(gram.gram * np.outer(prior_scale, prior_scale))
    projections = (gram.target * prior_scale) @ right / np.sqrt(values)
    return Spectrum(loss=loss, prior_scale=prior_scale, values=values, projections=projections, right=right)


def _of_tall_uneven(loss: SquaredLoss, gram: GramLoss, prior_scale: Array) -> Spectrum:
    """Take a square root of A'A first, and scale that."""
    values, vectors = eigen_range(gram.gram)
    projections = gram.target @ vectors / np.sqrt(values)
    right, singular_values, left_rows = _graded_svd((vectors * np.sqrt(values)).T, prior_scale)
    return Spectrum(
        loss=loss,
        prior_scale=prior_scale,
        values=singular_values**2,
        projections=left_rows @ projections,
        right=right,
    )


def _of_wide(loss: ColumnLoss, prior_scale: Array) -> Spectrum | None:
    """The spectrum from the products of the rows."""
    if prior_scale.max() > _USABLE_SCALES * prior_scale.min():
        return None
    scaled = loss.matrix * prior_scale
    row_products = scaled @ scaled.T
    if loss.sparse:
        shift = loss.shift * prior_scale
        centring = np.outer(scaled @ shift - loss.root * (shift @ shift) / 2, loss.root)
        row_products = row_products.toarray() - centring - centring.T
    values, left = eigen_range(row_products)
    return Spectrum(loss=loss, prior_scale=prior_scale, values=values, projections=loss.response @ left, left=left)


def _of_wide_uneven(loss: ColumnLoss, prior_scale: Array) -> Spectrum:
    right, singular_values, left_rows = _graded_svd(loss.matrix, prior_scale)
    # A small singular value may be real here, so the rank is judged on the columns before their scaling.
    kept = np.linalg.norm(left_rows @ loss.matrix, axis=1) > IMAGE_TOLERANCE
    return Spectrum(
        loss=loss,
        prior_scale=prior_scale,
        values=singular_values[kept] ** 2,
        projections=left_rows[kept] @ loss.response,
        left=left_rows[kept].T,
        right=right[:, kept],
    )


def _graded_svd(matrix: Array, scale: Array) -> tuple[Array, Array, Array]:
    """V, the singular values and U' of matrix·diag(scale). Largest columns go first, which keeps small values."""
    order = np.argsort(-scale, kind="stable")
    right, singular_values, left_rows = np.linalg.svd((matrix * scale).T[order], full_matrices=False)
    return right[np.argsort(order)], singular_values, left_rows


def leave_one_out(spectrum: Spectrum, scaling: Scaling, alphas: Array, weight: float) -> Callable[[Block], Array]:
    """A function that gives ridge's exact leave-one-out errors of the scaled response, as (alphas, rows).

    A row's error is its residual over one minus its leverage. Column scales and n·α stay as they are for all rows.
    """
    shrinkage = spectrum.values / np.add.outer(alphas, spectrum.values)

    def errors(block: Block) -> Array:
        share = (np.ones(block.size) if block.weights is None else block.weights) / weight  # of one observation
        mass = share if block.counts is None else share * block.counts
        components = _components(block, mass, spectrum, scaling)
        residuals = scaling.scaled_response(block.response) - (shrinkage * spectrum.projections) @ components
        complement = 1 - share * (scaling.intercept + shrinkage @ components**2)
        return np.asarray(residuals / np.where(complement > _LEAST_COMPLEMENT, complement, np.nan))

    return errors


def _components(block: Block, mass: Array, spectrum: Spectrum, scaling: Scaling) -> Array:
    """The rows' principal components, scaled to unit mean square, as (components, rows)."""
    if spectrum.left is not None:
        return np.asarray(spectrum.left.T / np.sqrt(mass))
    assert spectrum.right is not None
    loadings = (spectrum.right * (spectrum.prior_scale / scaling.scale)[:, None] / np.sqrt(spectrum.values)).T
    columns = scaling.columns
    if block.sparse:
        return np.asarray((block.predictors[:, columns] @ loadings.T - loadings @ scaling.mean[columns]).T)
    return np.asarray(loadings @ shifted(block, scaling.mean)[columns + 1])


def dual_ridge(loss: ColumnLoss, l2: Array, responses: Array, centred: bool) -> Array | None:
    """Solve (A·diag(1/l2)·A' + I)r = y for the residuals r of up to `LANES` responses, a row for each.

    The coefficients are then A'r / l2. The responses advance in step, each in a lane of the same registers, so one
    read of the matrix serves them all. None if they do not converge.
    """
    matrix = loss.matrix
    assert not isinstance(matrix, np.ndarray)
    count, size = responses.shape
    width = 1 if count == 1 else LANES
    add_products = row_products_times_one if width == 1 else row_products_times
    variances = 1 / l2
    roots = np.repeat(loss.root[:, None], width, axis=1)
    image = aligned(size, width)

    def times(direction: Array) -> Array:
        image[:] = direction
        if python_allowance.covers(1e-4 + 2e-9 * matrix.nnz * width):
            image[:] += matrix @ (variances[:, None] * (matrix.T @ direction))
        else:
            add_products(matrix.data, matrix.indices, matrix.indptr, variances, direction, image)
        if centred:  # A is M with the means projected out, and every direction is orthogonal to them already
            image[:] -= roots * (loss.root @ image)
        return image

    right = np.zeros((size, width))
    right[:, :count] = responses.T
    solved = _conjugate_gradients(times, right)
    return None if solved is None else solved.T[:count]


def _conjugate_gradients(times: LinearMap, right: Array) -> Array | None:
    """Solve a positive definite system for each column of `right` by itself."""
    remainder = right.copy()
    solution = np.zeros_like(remainder)
    direction = aligned(*right.shape)
    direction[:] = remainder
    squares = _column_dots(remainder, remainder)
    wanted = TOLERANCE**2 * squares
    for _ in range(_MOST_ITERATIONS):
        going = squares > wanted
        if not going.any():
            return solution
        image = times(direction)
        step = np.divide(squares, _column_dots(direction, image), out=np.zeros(len(going)), where=going)
        solution += step * direction
        remainder -= step * image
        previous = squares
        squares = _column_dots(remainder, remainder)
        direction *= np.divide(squares, previous, out=np.zeros(len(going)), where=going)
        direction += remainder
    return None


def _column_dots(a: Array, b: Array) -> Array:
    return np.asarray((a.T @ b).diagonal())
