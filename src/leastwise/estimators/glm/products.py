"""A block's columns times a vector, either way round, in plain precision and with the columns where they lie."""

import numpy as np

from ...numerics.block import Block
from ...numerics.double import for_kernel
from ...numerics.kernels.buffers import ADDRESS, STRIDE, address_of, as_columns, column_lanes
from ...numerics.kernels.jit import bare_kernel, helper, loose_kernel, python_allowance
from ...numerics.kernels.lanes import LANES, Register, fma, lesser, load, prefetch, splat, store, total
from ...numerics.types import Array

_FEW_ROWS = 32
_ABSENT = np.empty(0)
_RUN_ROWS = 2048  # that stay in the first-level cache while every column is added to them


def plain_predictor(block: Block, coef: Array) -> Array:
    """[1 x]·coef."""
    if _is_matrix(block):
        linear: Array = block.panels[0] @ coef[1:]
        linear += coef[0]
        return linear
    if _is_small(block):
        return np.asarray(coef[0] + coef[1:] @ as_columns(block)[:-1])
    out = np.full(block.size + LANES, coef[0])
    _add_multiples(block.layout[:-1], np.array(coef[1:]), block.size, out)
    return out[: block.size]


def plain_sums(block: Block, values: Array) -> Array:
    """values·[1 x]."""
    sums = np.empty(block.width)
    sums[0] = values.sum()
    if _is_matrix(block):
        matrix = block.panels[0]
        sums[1:] = np.dot(values, matrix) if isinstance(matrix, np.ndarray) and matrix.flags.forc else values @ matrix
    elif _is_small(block):
        sums[1:] = as_columns(block)[:-1] @ values
    else:
        _dot_columns(block.layout[:-1], np.concatenate([values, np.zeros(LANES)]), block.size, sums[1:])
    return sums


def canonical_sums(block: Block, y: Array, coef: Array, is_logit: bool) -> Array | None:
    """The weighted sums of y − μ times [1 x] under the logit or the log link; None unless rows lie side by side.

    Each row is then read once, and not once for η and again for the sums.
    """
    matrix = block.panels[0]
    if not (_is_matrix(block) and not block.sparse and matrix.flags.c_contiguous) or _is_small(block):
        return None
    sums = np.zeros(block.width)
    offset, mass = (_ABSENT if each is None else for_kernel(each) for each in (block.offset, block.mass))
    _add_canonical_sums(matrix, for_kernel(y), offset, mass, np.array(coef), is_logit, sums)
    return sums


@loose_kernel
def _add_canonical_sums(
    matrix: Array, y: Array, offset: Array, mass: Array, coef: Array, is_logit: bool, sums: Array
) -> None:
    """A few rows at a time, so that their exponentials are taken together while the next rows are fetched."""
    size, width = matrix.shape
    slopes = coef[1:]
    of_slopes = sums[1:]
    scores = np.zeros(_FEW_ROWS)
    for start in range(0, size, _FEW_ROWS):
        rows = matrix[start : start + _FEW_ROWS]
        ahead = address_of(matrix) + 8 * width * (start + _FEW_ROWS)
        for i in range(len(rows)):
            for line in range(8 * width * i, 8 * width * (i + 1), 64):
                prefetch(ahead + line)
            eta = coef[0] + (offset[start + i] if len(offset) else 0.0)
            for j in range(width):
                eta += rows[i, j] * slopes[j]
            scores[i] = eta
        for i in range(0, _FEW_ROWS, LANES):
            odds = _exponential(load(address_of(scores) + 8 * i))
            store(address_of(scores) + 8 * i, odds / (splat(1.0) + odds) if is_logit else odds)
        for i in range(len(rows)):
            score = (y[start + i] - scores[i]) * (mass[start + i] if len(mass) else 1.0)
            sums[0] += score
            for j in range(width):
                of_slopes[j] += score * rows[i, j]


@helper
def _exponential(x: Register) -> Register:
    """To 14 digits for x within ±64, where it is clipped: Taylor's series at x / 128, squared seven times."""
    small = -lesser(splat(0.5), -lesser(splat(0.5), x * splat(1 / 128)))
    value: Register = splat(1.0)
    for power in range(15, 0, -1):
        value = fma(value, small * splat(1 / power), splat(1.0))
    for _ in range(7):
        value = value * value
    return value


def _is_small(block: Block) -> bool:
    return python_allowance.covers(2e-5 + 2e-9 * block.size * block.width)


def _is_matrix(block: Block) -> bool:
    """Whether the columns are one matrix that is sparse, or that BLAS can read."""
    return len(block.panels) == 2 and block.panels[0].ndim == 2 and (block.sparse or 8 in block.panels[0].strides)


@bare_kernel
def _add_multiples(layout: Array, coef: Array, size: int, out: Array) -> None:
    for start in range(0, size, _RUN_ROWS):
        for j in range(len(layout)):
            factor = splat(coef[j])
            stride = layout[j, STRIDE]
            for i in range(start, min(start + _RUN_ROWS, size), LANES):
                address = address_of(out) + 8 * i
                column = column_lanes(layout[j, ADDRESS] + i * stride, stride, size - i)
                store(address, fma(factor, column, load(address)))


@bare_kernel
def _dot_columns(layout: Array, values: Array, size: int, sums: Array) -> None:
    """`values` end in a register of zeros, which cancel what spare lanes read."""
    for j in range(len(layout)):
        stride = layout[j, STRIDE]
        products = splat(0.0)
        for i in range(0, size, LANES):
            column = column_lanes(layout[j, ADDRESS] + i * stride, stride, size - i)
            products = fma(column, load(address_of(values) + 8 * i), products)
        sums[j] = total(products)
