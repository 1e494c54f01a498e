"""Least squares from moments: eliminate the columns in order, and say how far the result can be trusted.

Coefficients always have a slot for the intercept, first; it is zero in a model without one.
"""

from dataclasses import dataclass

import numpy as np

from ..lazy import lazy
from .double import add_multiple, divide, plus, times, widen
from .jit import kernel
from .moments import Moments
from .types import EPS, Array

_LAPACK_WIDTH = 200  # from here on, moments in plain precision are factored in plain precision


@kernel
def _eliminate(table: Array, size: Array, spread: Array, independent: Array) -> None:
    """Symmetric Gaussian elimination in double-double, in place, skipping dependent columns.

    Afterwards the diagonal holds each column's residual sum of squares on the independent columns before it,
    and the row to its left holds the negated coefficients of that regression. A column is dependent when
    rounding the inputs (`size`, their uncentred norms) or this arithmetic (`spread`) explains what is left.
    """
    width = table.shape[1]
    for i in range(1, width):
        rounding, arithmetic = size[i], spread[i]
        for j in range(1, i):
            rounding += abs(table[0, i, j]) * size[j]
            arithmetic += abs(table[0, i, j]) * spread[j]
        rounding, arithmetic = 4 * EPS * rounding, 16 * EPS * arithmetic
        independent[i] = table[0, i, i] > rounding * rounding + arithmetic * arithmetic
        for j in range(i + 1, width):
            fh = fl = 0.0
            if independent[i]:
                fh, fl = divide(-table[0, i, j], -table[1, i, j], table[0, i, i], table[1, i, i])
                add_multiple(table, j, 0, i, fh, fl, i)
                add_multiple(table, j, j, width, fh, fl, i)
            table[0, j, i], table[1, j, i] = fh, fl


def _eliminate_plainly(table: Array, size: Array, spread: Array, independent: Array) -> bool:
    """The same result by LAPACK. Returns False, and changes nothing, unless the columns are clearly independent."""
    from scipy.linalg import lapack

    used = np.flatnonzero(spread[:-1] > 8 * EPS * size[:-1])
    used = np.r_[used, len(spread) - 1]
    grid = np.ix_(used, used)
    root, failed = lapack.dpotrf(table[0][grid].T, lower=True, overwrite_a=True)
    if failed or (root.diagonal() < 1e-6 * spread[used] + 1e-13 * size[used]).any():
        return False
    pivot = root.diagonal().copy()
    effects = root[-1] * pivot
    inverse = lapack.dtrtri(root, lower=True, overwrite_c=True)[0] * pivot[:, None]
    constant = inverse @ table[0, used, 0] + inverse @ table[1, used, 0]
    table[1, 1:] = table[0, 1:, 1:] = 0.0
    table[0][grid] = inverse
    table[0, used, 0], table[0, used, -1], table[0, used, used] = constant, effects, pivot**2
    independent[used] = True
    return True


@dataclass(frozen=True, eq=False)
class Factor:
    """A solved problem, in terms of an orthogonal basis of the model's columns.

    Basis function i is what is left of column `columns[i]` after regressing it on the columns before it. Times
    `scale`, these are orthonormal over the weighted rows: the "whitened" coordinates of all inference.
    """

    coef: Array  # double-double; zero for a dependent column
    columns: Array  # the independent columns
    basis: Array  # double-double, one row of coefficients for each of them
    scale: Array
    effects: Array  # the response in whitened coordinates
    aliased: Array  # the dependent columns
    aliases: Array  # for each of them, a combination of columns that is zero in every row
    rss: float

    @lazy
    def root(self) -> Array:
        """T, with one row for each coefficient, such that coef = T·effects and inv(X'WX) = TT'."""
        return self.basis[0].T * self.scale

    @lazy
    def norms(self) -> Array:
        """The roots of the diagonal of inv(X'WX)."""
        return np.sqrt(np.einsum("ij,ij->i", self.root, self.root))


def factorise(moments: Moments, intercept: bool, ridge: Array | None = None) -> Factor:
    """Regress the last column on the others, with `ridge` added to the diagonal of X'WX."""
    table = moments.table.copy() if intercept else moments.about_zero()
    return _factorise(table, intercept, ridge, plain=bool(moments.noise.any()))


def _factorise(table: Array, intercept: bool, ridge: Array | None, plain: bool) -> Factor:
    width, weight = table.shape[1], table[0, 0, 0]
    table[:, 1:, 0] = -table[:, 0, 1:] if intercept else 0.0
    spread = np.sqrt(np.abs(table[0].diagonal()))
    size = np.hypot(spread, weight**0.5 * table[0, :, 0])
    spread[0], offsets = 0.0, table[0, :, 0].copy()
    if ridge is not None:
        inner = np.arange(1, width - 1)
        table[:, inner, inner] = plus(table[:, inner, inner], widen(ridge))
    independent = np.zeros(width, bool)
    if not (plain and width >= _LAPACK_WIDTH and _eliminate_plainly(table, size, spread, independent)):
        _eliminate(table, size, spread, independent)
    rss = max(float(table[0, -1, -1]), 0.0)
    # Huge coefficients that cancel can make real noise look like rounding, so an exact fit must also be close.
    if not independent[-1] and rss <= (1e-7 * spread[-1]) ** 2 + (4 * EPS * size[-1]) ** 2:
        rss = 0.0
    independent[0] = intercept
    table[0, 0, -1] *= weight
    columns = independent[:-1].nonzero()[0]
    aliased = (~independent[1:-1]).nonzero()[0] + 1
    scale = table[0].diagonal()[columns] ** -0.5
    effects = table[0, columns, -1] * scale
    functions = table[:, :-1, :-1] * np.tri(width - 1, k=-1, dtype=bool)
    functions[0].flat[::width] = 1.0
    basis = functions if len(columns) == width - 1 else functions.take(columns, axis=1)
    factor = Factor(0.0 - table[:, -1, :-1], columns, basis, scale, effects, aliased, functions[0, aliased], rss)
    if len(aliased):  # leave out of each dependency what rounding alone put there
        aliases = factor.aliases
        rounding = 16 * EPS * (np.abs(aliases[:, 1:]) @ size[1:-1])
        aliases[np.abs(aliases) < np.outer(rounding, factor.norms)] = 0.0
        constant = aliases[:, 1:] @ offsets[1:-1]
        aliases[:, 0] = np.where(np.abs(constant) * weight**0.5 > rounding, constant, 0.0)
    return factor


def distance_to_constant(moments: Moments) -> float:
    """The share of a column of ones that the predictors leave unexplained; 0 if they add up to an intercept."""
    table = moments.about_zero()
    weight = np.repeat(table[:, 0, :1], table.shape[1] - 1, axis=1)
    table[:, 0, -1] = 1.0, 0.0
    table[:, 1:, -1] = table[:, -1, 1:] = times(table[:, 0, 1:], weight)
    return _factorise(table, False, None, plain=bool(moments.noise.any())).rss / moments.weight


def error_ratio(moments: Moments, factor: Factor, intercept: bool, rss: float) -> float:
    """The likely error that summing the moments left, over what is allowed. Up to 1 is negligible.

    Cross-product ij is off by about ε·sᵢsⱼ, where s² is the noise. Allowed are 5e-11 of each coefficient (or of
    its standard error, if that is larger) and 1e-10 of each variance.
    """
    squares = np.abs(moments.cross.diagonal()) + (0.0 if intercept else moments.weight * moments.mean**2)
    plain = bool(moments.noise.any())
    noise = np.sqrt((moments.noise if intercept or not plain else np.maximum(moments.noise, squares)) + EPS * squares)
    constant = moments.limits[0] == -moments.limits[1]
    if not rss or len(factor.aliased):
        if plain and not (constant[factor.aliased - 1].all() and (rss or constant[-1])):
            return np.inf  # plain sums cannot tell a small remainder from none
    inflation = float((factor.norms[1:] * noise[:-1]).max(initial=0.0))
    if not rss:
        return EPS * inflation**2 / 1e-10
    reach = float(np.hypot(np.linalg.norm(factor.coef[0, 1:] * noise[:-1]), noise[-1]))
    sizes = np.abs(factor.coef[0, factor.columns]) / factor.norms[factor.columns]
    least = max(float(sizes.min(initial=np.inf)), (rss / moments.n) ** 0.5)
    return EPS * max(inflation * reach / least / 5e-11, inflation**2 / 1e-10, reach**2 / rss / 1e-10)
