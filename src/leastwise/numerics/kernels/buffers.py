"""Copying a run of a block's rows into a buffer that stays in cache, one column after another.

Column 0 of a buffer holds the roots of the rows' weights. The block's columns follow, shifted and multiplied by those
roots, `pitch` bytes apart. Each one's minimum and negated maximum are taken on the way, lane by lane, into `limits`.
Addresses and strides are in bytes, 8 to a double.
"""

import math

import numpy as np

from ..block import Block
from ..types import Array
from .jit import bare_kernel, helper, kernel, python_allowance
from .lanes import (
    LANES,
    REGISTER,
    Register,
    gather,
    lane,
    lesser,
    load,
    peek,
    prefetch,
    splat,
    store,
    transpose_picked,
    transpose_shifted,
)

# The columns of `Block.layout`.
ADDRESS = 0
STRIDE = 1
LOW_ADDRESS = 2

NO_ROOTS = np.empty(0)
RUN_ROWS = 256  # that are copied at a time, so that the buffer stays in cache
AHEAD = 16  # how many look-ups early a register in a large table is fetched into the cache
_SHIFT_ROWS = 32
_COARSE = 2.0**48  # adding this many times a spread rounds to about a sixteenth of it


def aligned(*shape: int, zeroed: bool = False) -> Array:
    """An array of doubles that starts on a cache line, so that no register straddles two."""
    size = math.prod(shape)
    memory = np.zeros(size + 8) if zeroed else np.empty(size + 8)
    skip = -memory.ctypes.data % 64 // 8
    return memory[skip : skip + size].reshape(shape)


def new_buffer(columns: int, rows: int) -> Array:
    """Zeros of shape (columns, rows and a little more). A spare register keeps the columns from aliasing in cache."""
    length = rows + -rows % 8 + LANES
    if rows < 128:  # not worth the time to align
        return np.zeros((columns, length))
    return aligned(columns, length, zeroed=True)


def new_limits(columns: int) -> Array:
    """Room for `limits`, for a caller of `fill_buffer` that does not read them."""
    return np.zeros((columns, 2, LANES))


def in_fours(count: int) -> int:
    """Round up to whole tiles, which have four columns."""
    return count + -count % 4


@helper
def address_of(values: Array) -> int:
    """An array's address as a signed number, like those in a layout."""
    return np.int64(values.ctypes.data)  # type: ignore[return-value]


@helper
def at(registers: Array, index: int) -> int:
    """The address of one register in an array of shape (any, `LANES`)."""
    return registers.ctypes.data + REGISTER * np.int64(index)  # type: ignore[return-value]


@helper
def column_lanes(address: int, stride: int, remaining: int) -> Register:
    """The next rows of a column. Spare lanes repeat the last row."""
    if remaining < LANES:
        return gather(address, stride, remaining - 1)
    return load(address) if stride == 8 else gather(address, stride, LANES)


@helper
def read_column(layout: Array, column: int, row: int, remaining: int) -> tuple[Register, Register]:
    """The high and low parts of a block's column, from some row on."""
    stride = layout[column, STRIDE]
    high = column_lanes(layout[column, ADDRESS] + row * stride, stride, remaining)
    if layout[column, LOW_ADDRESS]:
        return high, column_lanes(layout[column, LOW_ADDRESS] + 8 * row, 8, remaining)
    return high, splat(0.0)


@helper
def fill_roots(roots: Array, start: int, count: int, buffer: Array) -> None:
    """Fill column 0, with zeros up to a whole register. They cancel whatever the other columns have there."""
    for i in range(0, count, LANES):
        values = column_lanes(roots.ctypes.data + 8 * (start + i), 8, count - i) if roots.size else splat(1.0)
        store(buffer.ctypes.data + 8 * i, values)
    for i in range(count, count + -count % LANES):
        buffer[0, i] = 0.0


@helper
def widen_limits(limits: Array, column: int, least: Register, negated_greatest: Register) -> None:
    address = limits.ctypes.data + column * 16 * LANES
    store(address, lesser(least, load(address)))
    store(address + 8 * LANES, lesser(negated_greatest, load(address + 8 * LANES)))


@kernel
def begin_block(layout: Array, size: int, shift: Array, limits: Array) -> None:
    """Choose each column's shift, and clear its limits.

    The shift is the mean of a few evenly spaced rows. It is exact for a constant column, which then leaves zeros. It is
    rounded to a few bits of their spread, so that whole numbers keep short mantissas, and their products are exact.
    """
    count = size if size < _SHIFT_ROWS else _SHIFT_ROWS
    for j in range(layout.shape[0]):
        first = peek(layout[j, ADDRESS])
        excess = spread = 0.0
        for i in range(count):
            difference = peek(layout[j, ADDRESS] + i * size // count * layout[j, STRIDE]) - first
            excess += difference
            spread += abs(difference)
        coarse = _COARSE * spread / count
        shift[j] = first + (excess / count + coarse - coarse)
        for i in range(LANES):
            limits[j, 0, i] = limits[j, 1, i] = np.inf


@kernel
def least_of_lanes(by_lane: Array, limits: Array) -> None:
    """Reduce limits that were taken lane by lane to one pair for each column."""
    for j in range(by_lane.shape[0]):
        for side in range(2):
            limits[side, j] = np.inf
            for i in range(LANES):
                if by_lane[j, side, i] < limits[side, j]:
                    limits[side, j] = by_lane[j, side, i]


@helper
def run_address(layout: Array, j: int, start: int, run: int) -> int:
    """Where column j's `run` doubles from row `start` lie or, in a row-major matrix, its share of those rows."""
    apart = layout[j, ADDRESS] - layout[0, ADDRESS]
    share = apart * (run - 1) if 0 <= apart < layout[j, STRIDE] else 0
    return layout[j, ADDRESS] + start * layout[j, STRIDE] + share


@helper
def _adjacent_columns(layout: Array, first: int) -> int:
    """How many columns, from `first` on, lie side by side in a row-major matrix."""
    count = 1
    for k in range(first + 1, layout.shape[0]):
        if layout[k, ADDRESS] != layout[first, ADDRESS] + 8 * count or layout[k, STRIDE] != layout[first, STRIDE]:
            break
        count += 1
    return count


@helper
def _rows_ahead(buffer: Array, run: int) -> int:
    """Where to prefetch while filling: half of the next run, if the columns are too few for their sums to hide it."""
    return run if len(buffer) <= 32 else 0


@helper
def _fill_strip(source: int, stride: int, first: int, rows: int, shift: Array, buffer: Array, limits: Array) -> None:
    """Fill `LANES` columns, from the block's column `first` on, whose rows are one register each at `source`."""
    pitch = buffer.strides[0]
    roots = address_of(buffer)
    target = roots + (first + 1) * pitch
    centre = load(address_of(shift) + 8 * first)
    least = negated_greatest = splat(np.inf)
    ahead = source + _rows_ahead(buffer, rows) * stride
    for i in range(0, rows, LANES):
        for row in range(0, LANES, 2):
            prefetch(ahead + (i + row) // 2 * stride)
        for row in range(LANES):
            values = load(source + i * stride + row * stride)
            least = lesser(values, least)
            negated_greatest = lesser(-values, negated_greatest)
        transpose_shifted(source + i * stride, stride, centre, load(roots + 8 * i), target + 8 * i, pitch)
    for k in range(LANES):
        widen_limits(limits, first + k, splat(lane(least, k)), splat(lane(negated_greatest, k)))


@helper
def _fill_column(
    source: int, stride: int | None, column: int, first: int, stop: int, shift: Array, buffer: Array, limits: Array
) -> None:
    """Fill some rows of one column. Without a stride, they are whole registers that lie side by side."""
    roots = address_of(buffer)
    target = roots + (column + 1) * buffer.strides[0]
    centre = splat(shift[column])
    least = negated_greatest = splat(np.inf)
    ahead = source + _rows_ahead(buffer, stop) * (8 if stride is None else stride)
    for i in range(first, stop, LANES):
        prefetch(ahead + 4 * i)
        values = load(source + 8 * i) if stride is None else column_lanes(source + i * stride, stride, stop - i)
        least = lesser(values, least)
        negated_greatest = lesser(-values, negated_greatest)
        store(target + 8 * i, (values - centre) * load(roots + 8 * i))
    widen_limits(limits, column, least, negated_greatest)


@bare_kernel
def fill_buffer(
    layout: Array, roots: Array, shift: Array, start: int, count: int, buffer: Array, limits: Array
) -> None:
    """Fill the buffer with `count` rows from `start`, and zeros up to a whole register. Updates `limits`."""
    fill_roots(roots, start, count, buffer)
    whole = count - count % LANES  # the rows that fill whole registers
    j = 0
    while j < layout.shape[0]:
        stride = layout[j, STRIDE]
        adjacent = _adjacent_columns(layout, j)
        filled = 0  # rows
        if adjacent >= LANES:
            filled = whole
            for k in range(0, adjacent, LANES):
                first = j + min(k, adjacent - LANES)  # the last strip may overlap
                _fill_strip(layout[first, ADDRESS] + start * stride, stride, first, whole, shift, buffer, limits)
        elif adjacent == 1 and stride == 8:
            filled = whole
            _fill_column(layout[j, ADDRESS] + 8 * start, None, j, 0, whole, shift, buffer, limits)
        for k in range(j, j + adjacent if filled < count else j):
            _fill_column(layout[k, ADDRESS] + start * stride, stride, k, filled, count, shift, buffer, limits)
        j += adjacent


@bare_kernel
def copy_picked(layout: Array, picked: Array, buffer: Array) -> None:
    """Copy the rows with these numbers into the buffer as they are. `fill_buffer` can then work on them in place."""
    pitch = buffer.strides[0]
    j = 0
    while j < layout.shape[0]:
        source = layout[j, ADDRESS]
        stride = layout[j, STRIDE]
        adjacent = _adjacent_columns(layout, j)
        transposed = picked.size - picked.size % LANES if adjacent >= LANES else 0
        for i in range(0, transposed, LANES):
            for first in range(0, adjacent, LANES):
                k = min(first, adjacent - LANES)  # the last square may overlap
                target = address_of(buffer) + (j + k + 1) * pitch + 8 * i
                transpose_picked(source + 8 * k, stride, address_of(picked) + 8 * i, target, pitch)
        for k in range(adjacent):
            for i in range(transposed, picked.size):
                buffer[j + k + 1, i] = peek(source + 8 * k + picked[i] * stride)
        j += adjacent


def shift_rows(size: int) -> Array:
    """The rows from which `begin_block` takes the shift."""
    count = min(size, _SHIFT_ROWS)
    return np.arange(count) * size // count


def as_columns(block: Block) -> Array:
    """A copy of the block, by NumPy, of shape (columns, rows)."""
    return np.ascontiguousarray(np.vstack([panel.T for panel in block.dense_panels]))


def shift_by_numpy(columns: Array) -> Array:
    """The shift that `begin_block` chooses, from the result of `as_columns`."""
    rows = shift_rows(columns.shape[1])
    differences = columns[:, rows] - columns[:, :1]
    coarse = _COARSE * np.abs(differences).cumsum(axis=1)[:, -1] / len(rows)
    return np.asarray(columns[:, 0] + (differences.cumsum(axis=1)[:, -1] / len(rows) + coarse - coarse))


def shifted(block: Block, shift: Array) -> Array:
    """`[1, Z - shift]` without weights, of shape (1 + columns, rows)."""
    buffer = np.empty((block.width + 1, block.size + LANES))
    if not block.width:
        buffer[0] = 1.0
    elif python_allowance.covers(2e-5 + 1e-9 * buffer.size):
        buffer[0] = 1.0
        with np.errstate(all="ignore"):
            buffer[1:, : block.size] = as_columns(block) - shift[: block.width, None]
    else:
        limits = new_limits(block.width)
        fill_buffer(block.layout, NO_ROOTS, np.array(shift[: block.width]), 0, block.size, buffer, limits)
    return buffer[:, : block.size]
