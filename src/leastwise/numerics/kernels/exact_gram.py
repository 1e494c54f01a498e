"""Adding the cross-products of `[1, Z - shift]` to a table, in double-double.

The second half of each buffer holds the low parts of the columns.
"""

from itertools import product

import numpy as np

from ..double import add, add_product, multiply, two_sum
from ..types import Array
from .buffers import (
    LOW_ADDRESS,
    RUN_ROWS,
    address_of,
    column_lanes,
    fill_buffer,
    fill_roots,
    read_column,
    run_address,
    widen_limits,
)
from .jit import bare_kernel, helper
from .lanes import LANES, Register, add_totals, fma, lane, lesser, load, prefetch, splat, store, total
from .roundoff import Part

_OFFSET = 3.125  # times a bound on a sum: the sum plus this is never more than twice what it was before


def is_long(size: int, width: int) -> bool:
    """Whether a block is worth summing on offsets, and has enough runs that this loses no digits."""
    return size >= 64 * RUN_ROWS and size * width**2 > 4e6


@helper
def _weighted(value: Part, leftover: Part, shift: Part, root: Part, zero: Part) -> tuple[Part, Part]:
    high, low = two_sum(value, -shift)
    high, low = two_sum(high, low + leftover)
    return multiply(high, low, root, zero)


@helper
def _fill(layout: Array, roots: Array, shift: Array, start: int, count: int, buffer: Array, limits: Array) -> None:
    """As `fill_buffer`, with nothing rounded away."""
    base = buffer.ctypes.data
    pitch = buffer.strides[0]
    to_low = buffer.shape[0] // 2 * pitch
    fill_roots(roots, start, count, buffer)
    for j in range(layout.shape[0]):
        column = base + (j + 1) * pitch
        least = negated_greatest = splat(np.inf)
        for i in range(0, count, LANES):
            values, leftover = read_column(layout, j, start + i, count - i)
            least = lesser(values, least)
            negated_greatest = lesser(-values, negated_greatest)
            high, low = _weighted(values, leftover, splat(shift[j]), load(base + 8 * i), splat(0.0))
            store(column + 8 * i, high)
            store(column + 8 * i + to_low, low)
        widen_limits(limits, j, least, negated_greatest)


@bare_kernel
def sum_compensated(
    layout: Array, roots: Array, shift: Array, size: int, buffer: Array, limits: Array, table: Array
) -> None:
    """Sum with exact products and compensated additions: along each lane of a run, and then across the lanes."""
    width = table.shape[1]
    run = buffer.shape[1] - LANES
    base = buffer.ctypes.data
    pitch = buffer.strides[0]
    to_low = width * pitch
    for start in range(0, size, run):
        count = run if start + run < size else size - start
        _fill(layout, roots, shift, start, count, buffer, limits)
        for i in range(width):
            for j in range(i, width):
                high = low = splat(0.0)
                for address in range(base, base + 8 * count, 8 * LANES):
                    a = address + i * pitch
                    b = address + j * pitch
                    high, low = add_product(high, low, load(a), load(a + to_low), load(b), load(b + to_low))
                sum_high = 0.0
                sum_low = total(low)
                for index in range(LANES):
                    sum_high, rounding = two_sum(sum_high, lane(high, index))
                    sum_low += rounding
                table[0, i, j], table[1, i, j] = add(table[0, i, j], table[1, i, j], sum_high, sum_low)


def sum_by_slices(columns: Array, leftovers: Array, roots: tuple[Array, Array] | None, shift: Array) -> Array:
    """The table by BLAS, for columns of shape (..., columns, rows) whose first is ones (after Ozaki and others).

    Each column is cut into slices of so few bits that their products add up exactly, and a remainder too small to tell.
    """
    high, low = two_sum(columns, -shift)
    high, low = two_sum(high, low + leftovers)
    if roots is not None:
        high, low = multiply(high, low, *roots)
    bits = (53 - columns.shape[-1].bit_length()) // 2
    offset = np.ldexp(1.5, np.frexp(np.abs(high).max(axis=-1, keepdims=True))[1] + 52)
    slices = []
    for _ in range(3):
        offset = offset / 2**bits
        slices.append(high + offset - offset)
        high, low = two_sum(high - slices[-1], low)
    table = 0.0, 0.0
    for a, b in product([high, *slices[::-1]], repeat=2):
        table = add(*table, a @ b.mT, 0.0)
    return np.array(table)


@helper
def _add_on_offset(
    high: Register, low: Register, a_high: Register, a_low: Register, b: int, to_low: int
) -> tuple[Register, Register]:
    """Add a product to a sum so much larger that what it gains is exact. The other factor is at address b."""
    b_high = load(b)
    raised = fma(a_high, b_high, high)
    rounding = fma(a_high, b_high, high - raised)
    return raised, low + fma(a_high, load(b + to_low), fma(a_low, b_high, rounding))


@helper
def _weigh_column(column: int, to_low: int, leftovers: int, shift: float, roots: int, count: int) -> float:
    """Shift and weigh a column of raw values in place, and give its norm. `leftovers` is an address, or 0."""
    squares = splat(0.0)
    for i in range(0, count, LANES):
        leftover = column_lanes(leftovers + 8 * i, 8, count - i) if leftovers else splat(0.0)
        high, low = _weighted(load(column + 8 * i), leftover, splat(shift), load(roots + 8 * i), splat(0.0))
        store(column + 8 * i, high)
        store(column + 8 * i + to_low, low)
        squares = fma(high, high, squares)
    return float(np.sqrt(total(squares)))


@bare_kernel
def sum_on_offsets(
    layout: Array, roots: Array, shift: Array, size: int, buffer: Array, limits: Array, scratch: Array, table: Array
) -> None:
    """Sum in half the operations, one column against four at a time (after Rump, Ogita and Oishi's extraction).

    Each sum over a run starts from an offset above the product of its columns' norms, which bounds it. Its high parts
    are then multiples of one unit, and add exactly. The error of a run is several times that of compensated
    addition, but over 64 runs that of adding them to the table is as large.
    """
    width = table.shape[1]
    columns = buffer.shape[0] // 2
    norms = scratch[:columns]
    no_shift = scratch[columns : 2 * columns]
    totals = scratch[2 * columns :]  # four high parts, then four low parts
    run = buffer.shape[1] - LANES
    base = address_of(buffer)
    pitch = buffer.strides[0]
    to_low = columns * pitch
    for start in range(0, size, run):
        count = run if start + run < size else size - start
        fill_buffer(layout, roots[:0], no_shift, start, count, buffer, limits)
        fill_roots(roots, start, count, buffer)
        squares = splat(0.0)
        for address in range(base, base + 8 * count, 8 * LANES):
            squares = fma(load(address), load(address), squares)
        norms[0] = np.sqrt(total(squares))
        for j in range(width - 1):
            leftovers = layout[j, LOW_ADDRESS] + 8 * start if layout[j, LOW_ADDRESS] else 0
            norms[j + 1] = _weigh_column(base + (j + 1) * pitch, to_low, leftovers, shift[j], base, count)
        fetched = 0
        for j in range(0, columns, 4):
            for i in range(j + 4 if j + 4 < width else width):
                # The first sums also fetch a column each of the next run.
                ahead = run_address(layout, fetched, start + run, run) - base if fetched < width - 1 else 0
                fetched += 1
                offset0 = splat(_OFFSET * norms[i] * norms[j])
                offset1 = splat(_OFFSET * norms[i] * norms[j + 1])
                offset2 = splat(_OFFSET * norms[i] * norms[j + 2])
                offset3 = splat(_OFFSET * norms[i] * norms[j + 3])
                high0, high1, high2, high3 = offset0, offset1, offset2, offset3
                low0 = low1 = low2 = low3 = splat(0.0)
                for address in range(base, base + 8 * count, 8 * LANES):
                    a_high, a_low = load(address + i * pitch), load(address + i * pitch + to_low)
                    b = address + j * pitch
                    high0, low0 = _add_on_offset(high0, low0, a_high, a_low, b, to_low)
                    high1, low1 = _add_on_offset(high1, low1, a_high, a_low, b + pitch, to_low)
                    high2, low2 = _add_on_offset(high2, low2, a_high, a_low, b + 2 * pitch, to_low)
                    high3, low3 = _add_on_offset(high3, low3, a_high, a_low, b + 3 * pitch, to_low)
                    prefetch(address + ahead)
                for k in range(8):
                    totals[k] = 0.0
                add_totals(totals.ctypes.data, high0 - offset0, high1 - offset1, high2 - offset2, high3 - offset3)
                add_totals(totals.ctypes.data + 32, low0, low1, low2, low3)
                for k in range(j if j > i else i, j + 4 if j + 4 < width else width):
                    run_high, run_low = totals[k - j], totals[k - j + 4]
                    table[0, i, k], table[1, i, k] = add(table[0, i, k], table[1, i, k], run_high, run_low)
