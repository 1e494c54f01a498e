"""Cross-products of `[1, Z - shift]` over a block, in double or in double-double precision.

Rows are copied a run at a time into a buffer that stays in cache, one line of it for each column, already
shifted and multiplied by the root of their weight. Line 0 holds those roots. Only the upper triangle of a
result is meaningful.
"""

from typing import Any

import numpy as np

from .block import Block
from .double import add, multiply, two_sum
from .jit import helper, kernel
from .lanes import LANES, fma, gather, lane, lesser, load, peek, prefetch, splat, store, total
from .types import Array

BLAS_WIDTH = 320  # from here on, `syrk` beats the kernel below
_NO_ROOTS = np.empty(0)


@helper
def column_lanes(address: int, stride: int, left: int) -> Any:
    """The next rows of a column of which `left` remain. Spare lanes repeat the last row."""
    if left < LANES:
        return gather(address, stride, left - 1)
    return load(address) if stride == 8 else gather(address, stride, LANES)


@helper
def _lay_roots(roots: Array, start: int, count: int, buffer: Array) -> None:
    for i in range(count):
        buffer[0, i] = roots[start + i] if roots.size else 1.0
    for i in range(count, count + -count % LANES):
        buffer[0, i] = 0.0


@helper
def _widen_limits(limits: Array, j: int, least: Any, negated: Any) -> None:
    at = limits.ctypes.data + j * 16 * LANES
    store(at, lesser(least, load(at)))
    store(at + 8 * LANES, lesser(negated, load(at + 8 * LANES)))


@kernel
def _rough_centre(layout: Array, size: int, shift: Array) -> None:
    """The mean of a few rows. It is exact for a constant column, which then leaves exact zeros."""
    count = size if size < 32 else 32
    for j in range(layout.shape[0]):
        first, excess = peek(layout[j, 0]), 0.0
        for i in range(count):
            excess += peek(layout[j, 0] + i * size // count * layout[j, 1]) - first
        shift[j] = first + excess / count


@kernel
def _lay(layout: Array, roots: Array, shift: Array, start: int, count: int, buffer: Array, limits: Array) -> None:
    """Fill the buffer from row `start`, with zeros up to a whole register. Updates `limits`."""
    _lay_roots(roots, start, count, buffer)
    base, pitch = buffer.ctypes.data, buffer.strides[0]
    # Columns that are interleaved in memory are read a few rows at a time, while those are in cache.
    run = count if layout[0, 1] == 8 else 32
    for first in range(0, count, run):
        stop = first + run if first + run < count else count
        for j in range(layout.shape[0]):
            stride, centre = layout[j, 1], splat(shift[j])
            source, line = layout[j, 0] + start * stride, base + (j + 1) * pitch
            least = negated = splat(np.inf)
            for i in range(first, stop, LANES):
                z = column_lanes(source + i * stride, stride, count - i)
                least, negated = lesser(z, least), lesser(-z, negated)
                store(line + 8 * i, (z - centre) * load(base + 8 * i))
            _widen_limits(limits, j, least, negated)


@helper
def _four_products(a: Any, b: Any, sums: Any) -> Any:
    return fma(a, b[0], sums[0]), fma(a, b[1], sums[1]), fma(a, b[2], sums[2]), fma(a, b[3], sums[3])


@helper
def _add_four(partial: Array, i: int, j: int, sums: Any) -> None:
    partial[i, j] += total(sums[0])
    partial[i, j + 1] += total(sums[1])
    partial[i, j + 2] += total(sums[2])
    partial[i, j + 3] += total(sums[3])


@kernel
def _fold(partial: Array, table: Array) -> None:
    """Move the upper triangle of a running sum into the double-double table, before its error grows."""
    for i in range(np.uint64(table.shape[1])):
        for j in range(i, np.uint64(table.shape[1])):
            table[0, i, j], table[1, i, j] = add(table[0, i, j], table[1, i, j], partial[i, j], 0.0)
            partial[i, j] = 0.0


@kernel
def _fused(
    layout: Array, roots: Array, shift: Array, size: int, buffer: Array, limits: Array, partial: Array, table: Array
) -> None:
    """Sum the products in tiles of four columns by four, whose sixteen sums stay in registers."""
    run, base, pitch = buffer.shape[1] - LANES, buffer.ctypes.data, buffer.strides[0]
    zeros = (splat(0.0), splat(0.0), splat(0.0), splat(0.0))
    for start in range(0, size, run):
        count = run if start + run < size else size - start
        _lay(layout, roots, shift, start, count, buffer, limits)
        # While multiplying, fetch the next run of a row-major matrix, or of the first column.
        ahead = layout[0, 0] + (start + run) * layout[0, 1]
        tiles = buffer.shape[0] // 4 * (buffer.shape[0] // 4 + 1) // 2
        pace = layout[0, 1] * LANES // tiles + 1
        for i in range(0, buffer.shape[0], 4):
            for j in range(i, buffer.shape[0], 4):
                s0 = s1 = s2 = s3 = zeros
                for at in range(base, base + 8 * count, 8 * LANES):
                    left, right = at + i * pitch, at + j * pitch
                    b = load(right), load(right + pitch), load(right + 2 * pitch), load(right + 3 * pitch)
                    s0 = _four_products(load(left), b, s0)
                    s1 = _four_products(load(left + pitch), b, s1)
                    s2 = _four_products(load(left + 2 * pitch), b, s2)
                    s3 = _four_products(load(left + 3 * pitch), b, s3)
                    prefetch(ahead)
                    ahead += pace
                _add_four(partial, i, j, s0)
                _add_four(partial, i + 1, j, s1)
                _add_four(partial, i + 2, j, s2)
                _add_four(partial, i + 3, j, s3)
        if start // run % 16 == 15 or start + count == size:
            _fold(partial, table)


@kernel
def _exact(layout: Array, roots: Array, shift: Array, size: int, buffer: Array, limits: Array, table: Array) -> None:
    """The same sums with exact products and compensated additions (Ogita, Rump and Oishi's Dot2).

    The second half of the buffer holds the low parts.
    """
    width, run, base, pitch = table.shape[1], buffer.shape[1] - LANES, buffer.ctypes.data, buffer.strides[0]
    to_low, zero = width * pitch, splat(0.0)
    for start in range(0, size, run):
        count = run if start + run < size else size - start
        _lay_roots(roots, start, count, buffer)
        for j in range(width - 1):
            for i in range(0, count, LANES):
                z = column_lanes(layout[j, 0] + (start + i) * layout[j, 1], layout[j, 1], count - i)
                rest = column_lanes(layout[j, 2] + (start + i) * 8, 8, count - i) if layout[j, 2] else zero
                _widen_limits(limits, j, z, -z)
                high, low = two_sum(z, splat(-shift[j]))
                high, low = two_sum(high, low + rest)
                high, low = multiply(high, low, load(base + 8 * i), zero)
                store(base + (j + 1) * pitch + 8 * i, high)
                store(base + (j + 1) * pitch + 8 * i + to_low, low)
        for i in range(width):
            for j in range(i, width):
                high = low = zero
                for at in range(base, base + 8 * count, 8 * LANES):
                    a, b = at + i * pitch, at + j * pitch
                    ph, pl = multiply(load(a), load(a + to_low), load(b), load(b + to_low))
                    high, error = two_sum(high, ph)
                    low = low + (error + pl)
                sum_high, sum_low = 0.0, total(low)
                for index in range(LANES):
                    sum_high, lost = two_sum(sum_high, lane(high, index))
                    sum_low += lost
                table[0, i, j], table[1, i, j] = add(table[0, i, j], table[1, i, j], sum_high, sum_low)


def _buffer(lines: int, rows: int) -> Array:
    """Zeroed lines that start on cache lines, with one spare register each so that they do not alias."""
    length = rows + -rows % 8 + LANES
    memory = np.zeros(lines * length + 8)
    skip = -memory.ctypes.data % 64 // 8
    return memory[skip : skip + lines * length].reshape(lines, length)


def cross_products(block: Block, exact: bool) -> tuple[Array, Array, Array]:
    """The double-double table of cross-products, the shift, and each column's minimum and negated maximum."""
    layout, size, width = block.layout, block.size, block.width + 1
    roots = _NO_ROOTS if block.mass is None else np.sqrt(block.mass)
    table, shift, limits = (np.zeros((2, width, width)), np.empty(width - 1), np.full((width - 1, 2, LANES), np.inf))
    _rough_centre(layout, size, shift)
    if exact:
        _exact(layout, roots, shift, size, _buffer(2 * width, min(size, 256)), limits, table)
    elif width < BLAS_WIDTH:
        lines = width + -width % 4
        buffer = _buffer(lines, min(size, 256))
        _fused(layout, roots, shift, size, buffer, limits, np.zeros((lines, lines)), table)
    else:
        run = min(size, 2048)
        buffer, partial = _buffer(width, run), np.empty((width, width))
        for start in range(0, size, run):
            count = min(run, size - start)
            _lay(layout, roots, shift, start, count, buffer, limits)
            _fold(np.matmul(buffer[:, :count], buffer[:, :count].T, out=partial), table)
    return table, shift, limits.min(axis=2).T


def shifted(block: Block, shift: Array) -> Array:
    """`[1, Z - shift]` transposed, unweighted: one line for each column."""
    buffer = np.empty((block.width + 1, block.size + LANES))
    if block.width:
        limits = np.zeros((block.width, 2, LANES))
        _lay(block.layout, _NO_ROOTS, np.array(shift[: block.width]), 0, block.size, buffer, limits)
    else:
        buffer[0] = 1.0
    return buffer[:, : block.size]
