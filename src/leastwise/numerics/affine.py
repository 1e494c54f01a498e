"""Linear functions of a block's columns: fitted values, residuals and whitened rows."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from .block import Block
from .double import add_product, dot, for_kernel, widen
from .factor import Factor
from .kernels.buffers import as_columns, read_column
from .kernels.jit import bare_kernel, python_allowance
from .kernels.lanes import LANES, splat, store
from .kernels.roundoff import halves
from .kernels.tiles import triangular_times_rows
from .types import Array

# Whitening in plain precision loses about as many digits as the root of the largest variance inflation factor has.
_LARGEST_ROOT_INFLATION = 1e4

Entry: TypeAlias = tuple[int, float, float]  # a slot, and the high and low parts of its value


def evaluate(block: Block, functions: Array) -> Array:
    """Evaluate double-double functions of `[1, first columns]`, as (functions, rows). Cancellation costs nothing."""
    if block.sparse:
        return _evaluate_sparse(block, functions[0])
    out = np.empty((functions.shape[1], block.size + LANES))
    if python_allowance.covers(functions.shape[2] * (4e-5 + 2e-8 * out.size)):
        out[:, : block.size] = _evaluate_by_numpy(block, functions)
    else:
        _evaluate(block.layout, block.size, for_kernel(functions), out)
    return out[:, : block.size]


def predicted(block: Block, coef: Array) -> Array:
    """[1 x]·coef, with no offset."""
    return evaluate(block, coef[:, None])[0]


def residuals(block: Block, coef: Array) -> Array:
    return predicted(block, np.c_[-coef, [1.0, 0.0]])


@bare_kernel
def _evaluate(layout: Array, size: int, functions: Array, out: Array) -> None:
    """Fill `out` with compensated dot products, rounded once. Each function needs room for one more register."""
    for i in range(0, size, LANES):
        for f in range(functions.shape[1]):
            high, low = splat(functions[0, f, 0]), splat(functions[1, f, 0])
            for j in range(functions.shape[2] - 1):
                if functions[0, f, j + 1]:
                    value_high, value_low = read_column(layout, j, i, size - i)
                    coef_high, coef_low = splat(functions[0, f, j + 1]), splat(functions[1, f, j + 1])
                    high, low = add_product(high, low, value_high, value_low, coef_high, coef_low)
            store(out.ctypes.data + f * out.strides[0] + 8 * i, high + low)


@np.errstate(all="ignore")
def _evaluate_by_numpy(block: Block, functions: Array) -> Array:
    """The sums of `_evaluate`, in the same order."""
    sums = np.repeat(functions[:, :, :1], block.size, axis=2)
    for j, column in enumerate(as_columns(block)[: functions.shape[2] - 1]):
        used = np.flatnonzero(functions[0, :, j + 1])
        coef_high, coef_low = functions[:, used, j + 1, None]
        high, low = sums[:, used]
        sums[:, used] = add_product(high, low, column, block.low.get(j, 0.0), coef_high, coef_low)
    return np.asarray(sums[0] + sums[1])


def _evaluate_sparse(block: Block, functions: Array) -> Array:
    matrix = block.sparse_panel
    first_dense = matrix.shape[1] + 1
    values = functions[:, :1] + (matrix @ functions[:, 1:first_dense].T).T
    for coef, column in zip(functions.T[first_dense:], block.panels[1:]):
        values += np.outer(coef, column)
    return np.asarray(values)


@dataclass(frozen=True, eq=False)
class Whitener:
    """Maps rows to a factor's whitened coordinates: in doubles about the means, unless that would lose digits."""

    factor: Factor
    centre: Array
    matrix: Array | None  # of [1, x − centre]; None where double-double is needed

    @staticmethod
    def of(factor: Factor, mean: Array, spread: Array) -> "Whitener":
        """`mean` and `spread` (the centred norm) are those of the predictors and the response."""
        root_inflation = factor.norms[1:] * spread[:-1]
        if root_inflation.max(initial=0.0) > _LARGEST_ROOT_INFLATION:
            return Whitener(factor, centre=mean, matrix=None)
        matrix = factor.root.T.copy()
        matrix[:, 0] = dot(factor.basis, widen(np.r_[1.0, mean[:-1]]))[0] * factor.scale
        return Whitener(factor, centre=mean, matrix=matrix)

    def __call__(self, block: Block) -> Array:
        """The whitened rows, of shape (coordinates, rows). Weights are not applied."""
        if self.matrix is None:
            return evaluate(block, self.factor.basis) * self.factor.scale[:, None]
        return triangular_times_rows(self.matrix, block, self.centre)


class RowFunction:
    """[1 x]·coef for one row, in plain Python, since calling a kernel costs more than the sum.

    It is rounded once. That is what `evaluate` gives too, unless about 16 digits cancel.
    """

    def __init__(self, coef: Array) -> None:
        """`coef` is double-double, with the intercept's slot first."""
        upper, lower = halves(coef[0])
        self._parts = list(zip(upper.tolist(), lower.tolist(), coef[1].tolist()))

    def __call__(self, entries: list[Entry]) -> float:
        """Slots that are not listed are 0. NaN if a value is too large to split."""
        products = list(self._parts[0])
        for slot, high, low in entries:
            coef_upper, coef_lower, coef_low = self._parts[slot]
            upper, lower = halves(high)
            products += upper * coef_upper, upper * coef_lower, lower * coef_upper, lower * coef_lower
            products.append(high * coef_low + low * (coef_upper + coef_lower))
        return math.fsum(products) if math.isfinite(sum(products)) else math.nan
