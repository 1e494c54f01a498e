"""Least squares with an intercept on small arrays, in one call of compiled code.

It runs the kernels of any other fit, in their order. Calling each from Python would take longer than they do.
"""

import math
from typing import NamedTuple

import numpy as np

from .factor import eliminate, eliminate_intercept, likely_error, read_solution, row_norms
from .kernels.buffers import ADDRESS, LOW_ADDRESS, RUN_ROWS, STRIDE, begin_block, least_of_lanes
from .kernels.exact_gram import is_long, sum_compensated
from .kernels.jit import bare_kernel, kernel, python_allowance
from .kernels.lanes import LANES
from .moments import Moments, all_ordinary, centre_sums
from .types import Array


class SmallSolution(NamedTuple):
    coef: Array
    std_error: Array  # classical
    table: Array  # this and the limits are as in `Moments`
    limits: Array

    def moments(self, n: int) -> Moments:
        return Moments(self.table, n=n, log_weight=0.0, noise=np.zeros(self.limits.shape[1]), limits=self.limits)


def solve_small(X: Array, y: Array) -> SmallSolution | None:
    """The fit, or None if there is anything to remark on, such as a gap, a dependent column or an exact fit."""
    size, predictors = X.shape
    slots = predictors + 1
    if size <= slots or is_long(size, slots + 1) or python_allowance.covers(0.15):  # only a loop repays the kernel
        return None
    layout = np.empty((slots, 3), np.int64)
    table = np.zeros((2, slots + 1, slots + 1))
    limits = np.empty((2, slots))
    coef = np.empty((2, slots))
    root_transposed = np.empty((slots, slots))
    _lay_out(X, y, layout)
    rss = _solve(layout, size, table, limits, coef, root_transposed)
    if not rss:
        return None
    std_error = math.sqrt(rss / (size - slots)) * row_norms(root_transposed.T)
    return SmallSolution(coef[0], std_error, table, limits)


@bare_kernel
def _lay_out(X: Array, y: Array, layout: Array) -> None:
    """As `Block.layout`. This alone is compiled again for each order of array."""
    for j in range(layout.shape[0]):
        in_matrix = j < X.shape[1]
        layout[j, ADDRESS] = np.int64(X.ctypes.data) + j * X.strides[1] if in_matrix else np.int64(y.ctypes.data)
        layout[j, STRIDE] = X.strides[0] if in_matrix else y.strides[0]
        layout[j, LOW_ADDRESS] = 0


@kernel
def _solve(layout: Array, size: int, table: Array, limits: Array, coef: Array, root_transposed: Array) -> float:
    """Fill the arrays and return the RSS, or 0 if the problem is out of the ordinary."""
    slots = layout.shape[0]
    width = slots + 1
    run = size + -size % 8 if size < RUN_ROWS else RUN_ROWS
    shift = np.empty(slots)
    lane_limits = np.empty((slots, 2, LANES))
    begin_block(layout, size, shift, lane_limits)
    sum_compensated(layout, np.empty(0), shift, size, np.zeros((2 * width, run + LANES)), lane_limits, table)
    least_of_lanes(lane_limits, limits)
    centre_sums(table, shift)

    squares = np.empty(slots)
    columns = np.empty(slots, np.int64)
    for j in range(slots):
        squares[j] = table[0, j + 1, j + 1]
        columns[j] = j
    if not all_ordinary(table[0, 0, 1:], squares, table[0, 0, 0]):
        return 0.0

    eliminated = table.copy()
    sizes = np.empty(width)
    spreads = np.empty(width)
    zeros = np.zeros(width)
    independent = np.empty(width, np.bool_)
    eliminate_intercept(eliminated, True, sizes, spreads)
    eliminate(eliminated, sizes, spreads, zeros, independent)
    for j in range(1, width):
        if not independent[j]:
            return 0.0

    basis = np.zeros((2, slots, slots))
    scale = np.empty(slots)
    read_solution(eliminated, columns, basis, scale, np.empty(slots), coef)
    norms = np.empty(slots)
    for j in range(slots):
        variance = 0.0
        for i in range(slots):
            root_transposed[i, j] = basis[0, i, j] * scale[i]
            variance += root_transposed[i, j] * root_transposed[i, j]
        norms[j] = np.sqrt(variance)
    rss = eliminated[0, slots, slots]
    return rss if likely_error(table, zeros, True, coef, norms, rss, size) <= 1 else 0.0
