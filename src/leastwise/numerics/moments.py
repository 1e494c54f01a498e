"""Weighted means and centred cross-products: all that most of regression needs from the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.lazy import lazy
from .block import Block, Panel, coarser, countable, log_weight
from .double import add, add_multiple, divide, dot, multiply, plus, two_sum
from .kernels.gram import CrossProducts, can_pick, cross_products, picked_cross_products
from .kernels.jit import at_once, kernel, rare_kernel, small_kernel
from .kernels.tiles import shifted_sums
from .types import EPS, Array

# Sizes whose squares neither overflow nor lose digits to underflow.
SMALLEST = 1e-130
LARGEST = 1e130

FAINT = 1e-12  # a spread this far below the mean is in the last few digits


@dataclass(frozen=True, eq=False)
class Moments:
    """The moments of k columns, the response last. Those of two sets of rows merge exactly."""

    table: Array  # double-double, k+1 square: total weight at [0, 0], means in row 0, cross-products below
    n: int
    log_weight: float  # the sum of the logs of the weights, for the likelihood
    noise: Array  # the sums of squares that were added up in plain double precision; they bound the error
    limits: Array  # each column's minimum, and its maximum negated
    rounding: Array | None = None  # as in `Block`

    @staticmethod
    def of(block: Block, exact: bool) -> "Moments":
        sums = _sparse_cross_products(block) if block.sparse and not exact else cross_products(block, exact)
        return Moments._of_sums(sums, block, exact)

    @staticmethod
    def of_rows(block: Block, rows: Array, exact: bool) -> "Moments":
        """As `Moments.of(block.take(rows), exact)`, without the copy where that is faster."""
        if exact or not can_pick(block):
            return Moments.of(block.take(rows), exact)
        weighting = Block([], block.size, weights=block.weights, counts=block.counts, rounding=block.rounding)
        return Moments._of_sums(picked_cross_products(block, rows), weighting.take(rows), exact)

    @staticmethod
    def _of_sums(sums: CrossProducts, block: Block, exact: bool) -> "Moments":
        """The block's columns are not read again."""
        noise = np.zeros(len(sums.shift)) if exact else sums.table[0].diagonal()[1:].copy()
        centre_sums(sums.table, sums.shift)
        return Moments(
            sums.table,
            n=block.observations,
            log_weight=log_weight(block),
            noise=noise,
            limits=sums.limits,
            rounding=block.rounding,
        )

    def merge(self, other: "Moments") -> "Moments":
        table = plus(self.table, other.table)
        _pool(self.table, other.table, table)
        return Moments(
            table,
            n=countable(self.n + other.n),
            log_weight=self.log_weight + other.log_weight,
            noise=self.noise + other.noise,
            limits=np.minimum(self.limits, other.limits),
            rounding=coarser(self.rounding, other.rounding),
        )

    @property
    def weight(self) -> float:
        return float(self.table.item(0))

    @property
    def mean(self) -> Array:
        return self.table[0, 0, 1:]

    @property
    def cross(self) -> Array:
        return self.table[0, 1:, 1:]

    @property
    def exact(self) -> bool:
        """Whether every sum was taken in double-double."""
        return not np.count_nonzero(self.noise)

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.table[0].diagonal()).all())

    def about_zero(self) -> Array:
        """The table with cross-products about zero in place of centred ones."""
        table = self.table.copy()
        _add_outer(table, table[0, 0, 0], table[1, 0, 0])
        return table

    def select(self, columns: Sequence[int] | Array) -> "Moments":
        """The moments of some columns. Column -1 stands for a column of zeros."""
        index = np.asarray(columns, int)
        slots = np.r_[0, index + 1]
        present = np.r_[True, index >= 0]
        return replace(
            self,
            table=np.ascontiguousarray(self.table[:, slots][:, :, slots] * np.outer(present, present)),
            noise=self.noise[index] * present[1:],
            limits=self.limits[:, index] * present[1:],
            rounding=None if self.rounding is None else self.rounding[index] * present[1:],
        )

    def residual_sum(self, coef: Array) -> float:
        """Σ w (y − [1 x]·coef)² for double-double coefficients."""
        combination = np.c_[-coef, [1.0, 0.0]]
        products = dot(self.table[:, :, 1:], combination[:, 1:])
        mean_residual = plus(products[:, :1], combination[:, :1])[0, 0]
        centred_squares = dot(products[:, None, 1:], combination[:, 1:])[0, 0]
        return float(max(centred_squares, 0.0) + self.weight * mean_residual**2)


def _sparse_cross_products(block: Block) -> CrossProducts:
    """As `cross_products`, with no shift, so that zeros cost nothing."""
    from scipy import sparse

    rows = sparse.hstack([np.ones((block.size, 1)), block.sparse_panel, np.column_stack(block.panels[1:])], "csr")
    weighted = rows if block.mass is None else rows.multiply(block.mass[:, None])
    table = np.zeros((2, block.width + 1, block.width + 1))
    table[0] = (rows.T @ weighted).toarray()
    limits = np.array([rows.min(axis=0).toarray().ravel(), -rows.max(axis=0).toarray().ravel()])
    return CrossProducts(table=table, shift=np.zeros(block.width), limits=limits[:, 1:])


@small_kernel(seconds=lambda table, *_: 1e-4 + 3e-8 * table.size)
def _add_outer(table: Array, by_high: float, by_low: float) -> None:
    """Add a multiple of vv' to the cross-products, where v is row 0, and mirror the upper triangle."""
    width = table.shape[1]
    for i in at_once(1, width):
        high, low = multiply(by_high, by_low, table[0, 0, i], table[1, 0, i])
        high, low = two_sum(high, low)
        add_multiple(table, i, i, width, high, low, 0)
    for i in range(1, width):
        for j in at_once(i + 1, width):
            table[0, j, i], table[1, j, i] = table[0, i, j], table[1, i, j]


@small_kernel(seconds=lambda *_: 1e-4)
def centre_sums(table: Array, shift: Array) -> None:
    """Turn sums about `shift` into means and sums about the means, in place."""
    weight_high, weight_low = table[0, 0, 0], table[1, 0, 0]
    high, low = divide(-1.0, 0.0, weight_high, weight_low)
    _add_outer(table, high, low)
    means = table[:, 0, 1:]
    for j in at_once(0, shift.size):
        high, low = divide(means[0, j], means[1, j], weight_high, weight_low)
        means[0, j], means[1, j] = add(high, low, shift[j], 0.0)


@small_kernel(seconds=lambda *_: 1e-4)
def _pool(a: Array, b: Array, pooled: Array) -> None:
    """Complete `pooled = a + b` to the moments of both (Chan, Golub and LeVeque).

    With d the difference of the means and s the second part's share of the weight, the cross-products gain
    s·(weight of a)·dd', and the mean is that of a plus s·d.
    """
    share_high, share_low = divide(b[0, 0, 0], b[1, 0, 0], pooled[0, 0, 0], pooled[1, 0, 0])
    for j in at_once(1, a.shape[1]):
        pooled[0, 0, j], pooled[1, 0, j] = add(b[0, 0, j], b[1, 0, j], -a[0, 0, j], -a[1, 0, j])
    high, low = multiply(share_high, share_low, a[0, 0, 0], a[1, 0, 0])
    _add_outer(pooled, high, low)
    for j in at_once(1, a.shape[1]):
        high, low = multiply(share_high, share_low, pooled[0, 0, j], pooled[1, 0, j])
        pooled[0, 0, j], pooled[1, 0, j] = add(a[0, 0, j], a[1, 0, j], high, low)


@rare_kernel(seconds=lambda mean, *_: 2e-6 * mean.size)
def all_ordinary(mean: Array, squares: Array, weight: float) -> bool:
    for j in range(mean.size):
        spread = np.sqrt(squares[j] / weight)
        if not (FAINT * abs(mean[j]) + SMALLEST < spread < 1e-20 * LARGEST):
            return False
    return 1e-100 < weight < 1e100


@dataclass(frozen=True, eq=False)
class Profile:
    """The part of the moments that grows only with the number of columns. The response is last."""

    n: int
    weight: float
    log_weight: float
    mean: Array
    squares: Array  # centred
    with_response: Array  # centred cross-products
    limits: Array  # each column's minimum, and its maximum negated

    @staticmethod
    def of_moments(moments: Moments) -> "Profile":
        cross = moments.cross
        return Profile(
            n=moments.n,
            weight=moments.weight,
            log_weight=moments.log_weight,
            mean=moments.mean,
            squares=np.maximum(cross.diagonal(), 0.0),
            with_response=cross[-1],
            limits=moments.limits,
        )

    @staticmethod
    def of_block(block: Block) -> "Profile":
        """Profile a block by the corrected two-pass method: sums about rough means, less what those means missed."""
        predictors = block.predictors
        mass = block.masses
        weight = float(mass.sum())
        limits = np.c_[_limits(predictors), _limits(block.response)]
        constant = limits[0] == -limits[1]
        rough_mean = np.where(constant, limits[0], np.r_[mass @ predictors, mass @ block.response] / weight)
        sums, squares, with_response = sums_about(block, rough_mean)
        correction = sums / weight
        return Profile(
            n=block.observations,
            weight=weight,
            log_weight=log_weight(block),
            mean=rough_mean + correction,
            squares=np.maximum(squares - sums * correction, 0.0),
            with_response=with_response - sums * correction[-1],
            limits=limits,
        )

    @property
    def mean_weight(self) -> float:
        return self.weight / self.n

    @lazy
    def ordinary(self) -> bool:
        """Whether every column is finite, of a usual size and clearly not constant."""
        return all_ordinary(self.mean, self.squares, self.weight)

    def spread(self, centred: bool) -> Array:
        """Population standard deviations, or root mean squares; 0 where only rounding tells values apart."""
        deviation = np.sqrt(self.squares / self.weight)
        if not centred:
            return np.asarray(np.hypot(deviation, self.mean))
        return np.where(deviation > 4 * EPS * np.abs(self.mean), deviation, 0.0)

    def changed(self, sums: Array) -> Array:
        """Which columns disagree with `sums_about` the means, by more than rounding."""
        norm = np.sqrt(self.squares)
        root_weight = self.weight**0.5
        slack = 1e-11 * norm + 16 * EPS * root_weight * np.abs(self.mean)  # of each column, as a norm
        expected = [np.zeros_like(norm), self.squares, self.with_response]
        allowed = [slack * root_weight, slack * (2 * norm + slack), slack * (norm + slack)[-1] + slack[-1] * norm]
        differs = ~(np.abs(sums - expected) <= allowed)
        on_their_own = differs[:2].any(axis=0)
        # A changed response changes every cross-product with it, so those count only if nothing else differs.
        return np.flatnonzero(on_their_own if on_their_own.any() else differs[2])


def _limits(panel: Panel) -> Array:
    if isinstance(panel, np.ndarray):
        return np.array([panel.min(axis=0), -panel.max(axis=0)])
    limits = np.empty((2, panel.shape[1]))
    _column_limits(panel.data, panel.indices, panel.shape[0], limits)
    return limits


def sums_about(block: Block, centre: Array) -> Array:
    """For each column of d = Z − centre: Σwd, Σwd² and Σw·d·(d of the response)."""
    if block.sparse:
        return _sparse_sums_about(block, centre)
    return shifted_sums(block, centre)


def _sparse_sums_about(block: Block, centre: Array) -> Array:
    matrix = block.sparse_panel
    mass = block.masses
    response = block.response - centre[-1]
    stored = np.zeros((matrix.shape[1], 6))
    _stored_sums(matrix.data, matrix.indices, matrix.indptr, centre, mass, response, stored)
    sums, squares, with_response, weight, weighted_response, counts = stored.T
    at_zeros = np.where(counts < block.size, -centre[:-1], 0.0)  # each zero's deviation
    weight_at_zeros = mass.sum() - weight
    response_squares = mass @ response**2
    return np.array(
        [
            np.r_[sums + weight_at_zeros * at_zeros, mass @ response],
            np.r_[squares + weight_at_zeros * at_zeros**2, response_squares],
            np.r_[with_response + (mass @ response - weighted_response) * at_zeros, response_squares],
        ]
    )


@kernel
def _column_limits(values: Array, columns: Array, size: int, limits: Array) -> None:
    """Fill `limits` with each column's minimum and negated maximum, over `size` rows with their zeros."""
    counts = np.zeros(limits.shape[1], np.int64)
    limits[:] = np.inf
    for k in range(len(values)):
        j = columns[k]
        counts[j] += 1
        limits[0, j] = min(limits[0, j], values[k])
        limits[1, j] = min(limits[1, j], -values[k])
    for j in range(len(counts)):
        if counts[j] < size:
            limits[0, j] = min(limits[0, j], 0.0)
            limits[1, j] = min(limits[1, j], -0.0)


@kernel
def _stored_sums(
    values: Array, columns: Array, starts: Array, centre: Array, mass: Array, response: Array, sums: Array
) -> None:
    """Over the stored entries of compressed rows, with d = value − centre, add to each column's row of `sums`:

    Σw·d, Σw·d², Σw·y·d, and then Σw, Σw·y and the count, from which the part of the zeros follows.
    """
    for i in range(len(mass)):
        weighted_response = mass[i] * response[i]
        for k in range(starts[i], starts[i + 1]):
            j = columns[k]
            deviation = values[k] - centre[j]
            sums[j, 0] += mass[i] * deviation
            sums[j, 1] += mass[i] * (deviation * deviation)
            sums[j, 2] += weighted_response * deviation
            sums[j, 3] += mass[i]
            sums[j, 4] += weighted_response
            sums[j, 5] += 1.0
