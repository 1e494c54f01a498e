"""Least squares from moments: eliminate the columns in order, and judge whether the sums were precise enough.

Coefficients always have a slot for the intercept, first; it is zero in a model without one.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..core.lazy import lazy
from .double import add_multiple, divide, plus, times, widen
from .kernels.jit import at_once, helper, rare_kernel, small_kernel
from .moments import Moments
from .types import EPS, Array

_NO_COLUMNS = np.empty(0, int)
_LAPACK_WIDTH = 200  # from here on, moments in plain precision are factored in plain precision

COEFFICIENT_TOLERANCE = 5e-11  # of each coefficient, or of its standard error if that is larger
VARIANCE_TOLERANCE = 1e-10  # of each variance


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
        return row_norms(self.root)


def row_norms(root: Array) -> Array:
    return np.sqrt(np.vecdot(root, root))


def factorise(moments: Moments, intercept: bool, ridge: Array | None = None) -> Factor:
    """Regress the last column on the others, with `ridge` added to the diagonal of X'WX."""
    table = moments.table.copy() if intercept else moments.about_zero()
    return _factorise(table, moments, intercept, ridge)


def distance_to_constant(moments: Moments) -> float:
    """The share of a column of ones that the predictors leave unexplained; 0 if they add up to an intercept."""
    table = moments.about_zero()
    weight = np.repeat(table[:, 0, :1], table.shape[1] - 1, axis=1)
    table[:, 0, -1] = 1.0, 0.0  # the ones take the response's place
    table[:, 1:, -1] = table[:, -1, 1:] = times(table[:, 0, 1:], weight)
    return _factorise(table, moments, intercept=False, ridge=None).rss / moments.weight


def _factorise(table: Array, moments: Moments, intercept: bool, ridge: Array | None) -> Factor:
    """Eliminate a table that was made from these moments, overwriting it."""
    width = table.shape[1] - 1  # the number of coefficients, and the response's index
    size = np.empty(width + 1)
    spread = np.empty(width + 1)
    independent = np.zeros(width + 1, bool)
    eliminate_intercept(table, intercept, size, spread)
    rounding = np.zeros(width + 1)
    if moments.rounding is not None:
        rounding[1:] = moments.rounding * size[1:]
    if ridge is not None:
        slopes = np.arange(1, width)
        table[:, slopes, slopes] = plus(table[:, slopes, slopes], widen(ridge))
    if width < _LAPACK_WIDTH or moments.exact or not _eliminate_by_lapack(table, size, spread, rounding, independent):
        eliminate(table, size, spread, rounding, independent)
    independent[0] = intercept
    rss = max(table.item(0, width, width), 0.0)
    # Huge coefficients that cancel can make real noise look like rounding, so an exact fit must also be close.
    if not independent[width] and rss <= (1e-7 * spread[width]) ** 2 + (4 * EPS * size[width]) ** 2:
        rss = 0.0
    factor = _read_factor(table, independent[:width].nonzero()[0], rss)
    if len(factor.columns) == width - 1 + intercept:
        return factor
    aliased = (~independent[1:width]).nonzero()[0] + 1
    column_errors = np.maximum(16 * EPS * size, rounding)
    return replace(factor, aliased=aliased, aliases=_aliases(table, aliased, column_errors, factor.norms, intercept))


def _read_factor(table: Array, columns: Array, rss: float) -> Factor:
    """The factor of an eliminated table with these independent columns, without its aliases."""
    width = table.shape[1] - 1
    rank = len(columns)
    basis = np.zeros((2, rank, width))
    scale = np.empty(rank)
    effects = np.empty(rank)
    coef = np.empty((2, width))
    read_solution(table, columns, basis, scale, effects, coef)
    return Factor(
        coef=coef,
        columns=columns,
        basis=basis,
        scale=scale,
        effects=effects,
        aliased=_NO_COLUMNS,
        aliases=np.empty((0, width)),
        rss=rss,
    )


def _aliases(table: Array, aliased: Array, column_errors: Array, norms: Array, intercept: bool) -> Array:
    """Each dependent column less its regression on those before it, without what rounding alone put there."""
    width = table.shape[1] - 1
    slots = np.arange(width)
    aliases: Array = table[0, aliased, :width] * (slots < aliased[:, None]) + (slots == aliased[:, None])
    rounding = np.abs(aliases) @ column_errors[:width]
    aliases[np.abs(aliases) < np.outer(rounding, norms)] = 0.0
    aliases[:, 0] = 0.0
    if intercept:
        constant = -aliases[:, 1:] @ table[0, 0, 1:width]
        aliases[:, 0] = np.where(np.abs(constant) * table[0, 0, 0] ** 0.5 > rounding, constant, 0.0)
    return aliases


@rare_kernel(seconds=lambda table, *_: 3e-6 * table.shape[1])
def eliminate_intercept(table: Array, intercept: bool, size: Array, spread: Array) -> None:
    """Put the negated means down column 0, or zeros without an intercept. Fills `size` and `spread`."""
    size[0] = spread[0] = 0.0
    for i in range(1, table.shape[1]):
        table[0, i, 0], table[1, i, 0] = -table[0, 0, i] * intercept, -table[1, 0, i] * intercept
        spread[i] = np.sqrt(abs(table[0, i, i]))
        size[i] = np.sqrt(spread[i] * spread[i] + table[0, 0, 0] * table[0, i, 0] * table[0, i, 0])


@small_kernel(seconds=lambda table, *_: 1.5e-4 * table.shape[1] + 2e-8 * table.shape[1] ** 3)
def eliminate(table: Array, size: Array, spread: Array, rounding: Array, independent: Array) -> None:
    """Eliminate in double-double, skipping dependent columns. Fills `independent`.

    Row and column 0 stand for the intercept. Afterwards the diagonal holds each column's residual sum of squares on
    the independent columns before it, and the row to its left holds the negated coefficients of that regression.
    `size` is each column's uncentred norm, and `spread` its norm in the table. `rounding` bounds the norm of what a
    type coarser than a double has rounded away from it.

    A column is dependent when the rounding of the inputs, or of this arithmetic, explains what is left of it.
    The response is held to the rounding of doubles, since what is left of it is a result.
    """
    width = table.shape[1]
    for i in range(1, width):
        combined_size = size[i]
        combined_spread = spread[i]
        combined_rounding = rounding[i]
        for j in range(1, i):
            combined_size += abs(table[0, i, j]) * size[j]
            combined_spread += abs(table[0, i, j]) * spread[j]
            combined_rounding += abs(table[0, i, j]) * rounding[j]
        input_error = 4 * EPS * combined_size
        if i < width - 1 and combined_rounding > input_error:
            input_error = combined_rounding
        arithmetic_error = 16 * EPS * combined_spread
        independent[i] = table[0, i, i] > input_error * input_error + arithmetic_error * arithmetic_error
        for j in at_once(i + 1, width):
            high = low = 0.0  # the negated slope of column j on what is left of column i
            if independent[i]:
                high, low = divide(-table[0, i, j], -table[1, i, j], table[0, i, i], table[1, i, i])
                add_multiple(table, j, 0, i, high, low, i)
                add_multiple(table, j, j, width, high, low, i)
            table[0, j, i], table[1, j, i] = high, low


def _eliminate_by_lapack(table: Array, size: Array, spread: Array, rounding: Array, independent: Array) -> bool:
    """As `eliminate`, in plain precision. Unless the columns are clearly independent, do nothing and return False."""
    from scipy.linalg import lapack

    varying = np.flatnonzero(spread[:-1] > 8 * EPS * size[:-1])
    used = np.r_[varying, len(spread) - 1]
    grid = np.ix_(used, used)
    cholesky, failed = lapack.dpotrf(table[0][grid].T, lower=True, overwrite_a=True)
    pivots = cholesky.diagonal().copy()
    if failed or (pivots < 1e-6 * spread[used] + 1e-13 * size[used]).any():
        return False
    with_response = cholesky[-1] * pivots
    negated_slopes = lapack.dtrtri(cholesky, lower=True, overwrite_c=True)[0] * pivots[:, None]
    if rounding.any() and (pivots <= np.abs(negated_slopes) @ rounding[used])[:-1].any():
        return False
    negated_intercepts = negated_slopes @ table[0, used, 0] + negated_slopes @ table[1, used, 0]
    table[1, 1:] = table[0, 1:, 1:] = 0.0
    table[0][grid] = negated_slopes
    table[0, used, 0] = negated_intercepts
    table[0, used, -1] = with_response
    table[0, used, used] = pivots**2
    independent[used] = True
    return True


@rare_kernel(seconds=lambda table, *_: 4e-6 * table.shape[1])
def read_solution(table: Array, columns: Array, basis: Array, scale: Array, effects: Array, coef: Array) -> None:
    """Fill those fields of a `Factor` from an eliminated table. `basis` starts as zeros."""
    response = table.shape[1] - 1
    for j in range(response):
        coef[0, j], coef[1, j] = 0.0 - table[0, response, j], 0.0 - table[1, response, j]  # never a negative zero
    for k in range(columns.size):
        i = columns[k]
        scale[k] = 1 / np.sqrt(table[0, i, i])
        effects[k] = table[0, i, response] * scale[k]
        if i == 0:  # row 0 holds means, not sums
            effects[k] *= table[0, 0, 0]
        for j in at_once(0, i):
            basis[0, k, j], basis[1, k, j] = table[0, i, j], table[1, i, j]
        basis[0, k, i] = 1.0


def error_ratio(moments: Moments, factor: Factor, intercept: bool, rss: float) -> float:
    """The likely error that summing the moments left, over its tolerance. Up to 1 is negligible."""
    if (not rss or len(factor.aliased)) and not moments.exact:
        constant = moments.limits[0] == -moments.limits[1]
        if not (constant[factor.aliased - 1].all() and (rss or constant[-1])):
            return np.inf  # plain sums cannot tell a small remainder from none
    return likely_error(moments.table, moments.noise, intercept, factor.coef, factor.norms, rss, moments.n)


@helper
def _error_scale(table: Array, noise: Array, intercept: bool, j: int) -> float:
    """sⱼ², such that cross-product ij is off by about ε·sᵢsⱼ. Even exact sums leave ε times the squares."""
    squares = abs(table[0, j, j])
    if not intercept:
        squares += table[0, 0, 0] * table[0, 0, j] * table[0, 0, j]
    uncentring = squares if noise[j - 1] and not intercept else 0.0
    return uncentring + noise[j - 1] + EPS * squares


@rare_kernel(seconds=lambda table, *_: 5e-6 * table.shape[1])
def likely_error(table: Array, noise: Array, intercept: bool, coef: Array, norms: Array, rss: float, n: int) -> float:
    """`error_ratio`, to first order in the errors of the cross-products. `norms` are the standard errors for σ = 1."""
    response = norms.size
    inflation = 0.0  # ε times this is the largest relative error on the diagonal of inv(X'WX)
    rss_error = 0.0  # and ε times this is the error of the residual sum of squares
    for j in range(1, response):
        scale = _error_scale(table, noise, intercept, j)
        rss_error += scale * (coef[0, j] * coef[0, j])
        if norms[j] * norms[j] * scale > inflation:
            inflation = norms[j] * norms[j] * scale
    rss_error += _error_scale(table, noise, intercept, response)
    if not rss:
        return EPS * inflation / VARIANCE_TOLERANCE
    weakest = np.inf  # the least |t|·σ
    for j in range(response):
        if norms[j] and abs(coef[0, j]) < weakest * norms[j]:
            weakest = abs(coef[0, j]) / norms[j]
    sigma = np.sqrt(rss / n)
    of_coef = np.sqrt(inflation) * np.sqrt(rss_error) / (weakest if weakest > sigma else sigma) / COEFFICIENT_TOLERANCE
    of_variance = (inflation if inflation > rss_error / rss else rss_error / rss) / VARIANCE_TOLERANCE
    return EPS * (of_coef if of_coef > of_variance else of_variance)
