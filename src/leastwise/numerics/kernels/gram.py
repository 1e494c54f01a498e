"""Weighted cross-products of `[1, Z - shift]` over a block, in double or in double-double precision.

Rows are copied a run at a time into a buffer that stays in cache. There are three ways to sum them: in
register tiles, the fastest for most widths; by BLAS, the fastest for very wide blocks; and in double-double.
"""

from dataclasses import dataclass

import numpy as np

from ..block import Block, Dummies
from ..double import add, for_kernel
from ..types import Array
from .buffers import (
    ADDRESS,
    NO_ROOTS,
    RUN_ROWS,
    STRIDE,
    address_of,
    as_columns,
    begin_block,
    copy_picked,
    fill_buffer,
    in_fours,
    least_of_lanes,
    new_buffer,
    new_limits,
    run_address,
    shift_by_numpy,
    shift_rows,
    shifted,
)
from .exact_gram import is_long, sum_by_slices, sum_compensated, sum_on_offsets
from .jit import bare_kernel, helper, python_allowance
from .lanes import LANES, REGISTER, load, peek, splat, store
from .tiles import BLAS_WIDTH, add_diagonal_tile, add_tile, is_tall

_BLAS_RUN_ROWS = 2048
_ROWS_PER_FOLD = 4096
_BAND = 64  # columns that stay in the second-level cache while all others are multiplied with them
_MANY_LEVELS = 32  # from here, a category's products are quicker as sums by level
_NARROW_WIDTH = 16  # up to here, a run of half the rows stays in the first-level cache together with its source


@dataclass(eq=False, slots=True)
class CrossProducts:
    table: Array  # double-double; only the upper triangle is meaningful
    shift: Array
    limits: Array  # each column's minimum, and its maximum negated


def cross_products(block: Block, exact: bool) -> CrossProducts:
    """The sums about a rough centre, in double-double if `exact`."""
    size = block.size
    width = block.width + 1
    if python_allowance.covers((10 if exact else 1) * _seconds_by_numpy(block)):
        return _by_numpy(block, exact)
    dummies = None if exact else block.dummies
    if dummies and dummies.panel.shape[1] >= _MANY_LEVELS and any(own is dummies.panel for own in block.panels[:-1]):
        return _with_category(block, dummies)
    roots = NO_ROOTS if block.mass is None else np.sqrt(block.mass)
    table = np.zeros((2, width, width))
    layout = block.layout
    shift, limits = _shift_and_limits(block)
    if not exact:
        table = _sum_plainly(layout, roots, shift, size, limits)
    elif is_long(size, width):
        padded = in_fours(width)
        run = 16 * LANES if width <= _NARROW_WIDTH else RUN_ROWS  # the error grows with the square of a lane's rows
        buffer = new_buffer(2 * padded, run)
        sum_on_offsets(layout, roots, shift, size, buffer, limits, np.zeros(2 * padded + 8), table)
    else:
        sum_compensated(layout, roots, shift, size, new_buffer(2 * width, min(size, RUN_ROWS)), limits, table)
    return CrossProducts(table=table, shift=shift, limits=_over_lanes(limits))


def _with_category(block: Block, dummies: Dummies) -> CrossProducts:
    """As `cross_products`, where the products with a category's dummies are the other columns' sums by level."""
    count = dummies.panel.shape[1]
    position = [panel is dummies.panel for panel in block.panels].index(True)
    others = Block(block.panels[:position] + block.panels[position + 1 :], block.size, weights=block.mass)
    among_others = cross_products(others, exact=False)
    sums = np.zeros((2, count + 1, LANES * (others.width // LANES + 1)))
    _sum_by_level(others.layout, block.masses, among_others.shift, dummies.levels, np.zeros(sums.shape[1:]), sums)
    sums = sums[:, :count, : others.width + 1]

    first = Block(block.panels[:position], block.size).width
    own = 1 + first + np.arange(count)
    rest = np.delete(np.arange(block.width + 1), own)
    table = np.zeros((2, block.width + 1, block.width + 1))
    table[:, rest[:, None], rest] = among_others.table
    table[:, own[:, None], rest] = sums
    table[:, rest, own[:, None]] = sums
    table[:, own, own] = sums[:, :, 0]
    sizes = np.bincount(dummies.levels, minlength=count)[:count]
    limits = np.array([1.0 * (sizes == block.size), -1.0 * (sizes > 0)])
    return CrossProducts(
        table=table,
        shift=np.insert(among_others.shift, [first] * count, 0.0),
        limits=np.insert(among_others.limits, [first] * count, limits, axis=1),
    )


@bare_kernel
def _sum_by_level(layout: Array, masses: Array, shift: Array, levels: Array, partial: Array, table: Array) -> None:
    """Add each row of `[1, Z - shift]`, times its mass, to its level's row of a double-double table."""
    for start in range(0, len(levels), _ROWS_PER_FOLD):
        stop = min(start + _ROWS_PER_FOLD, len(levels))
        for row in range(start, stop):
            partial[np.uint64(levels[row]), 0] += masses[row]
        for j in range(len(layout)):
            address, stride, centre = layout[j, ADDRESS], layout[j, STRIDE], shift[j]
            for row in range(start, stop):
                partial[np.uint64(levels[row]), 1 + j] += masses[row] * (peek(address + row * stride) - centre)
        _fold(partial, table)


def shifted_gram(block: Block, shift: Array, factors: Array = NO_ROOTS) -> Array:
    """The Gram matrix of `[1, Z - shift]` in plain precision, with each row times its factor instead of its weight."""
    if python_allowance.covers(_seconds_by_numpy(block)):
        columns = shifted(block, shift) * (factors if factors.size else 1.0)
        return np.asarray(columns @ columns.T)
    table = _sum_plainly(block.layout, for_kernel(factors), np.array(shift), block.size, new_limits(block.width))
    return np.triu(table[0]) + np.triu(table[0], 1).T


def gram_of_columns(columns: Array, factors: Array | None = None) -> Array:
    """The Gram matrix of an array of shape (columns, rows), with each row times its factor."""
    count, size = columns.shape
    if is_tall(count, size):
        return shifted_gram(Block([columns.T], size), np.zeros(count), NO_ROOTS if factors is None else factors)[1:, 1:]
    scaled = columns if factors is None else columns * factors
    return np.asarray(np.dot(scaled, scaled.T) if scaled.flags.forc else scaled @ scaled.T)  # np.dot would copy it


def can_pick(block: Block) -> bool:
    """Whether `picked_cross_products` is the faster way: for a row-major matrix that is summed in tiles."""
    if python_allowance.seconds or block.sparse or block.panels[0].ndim == 1 or block.width + 1 >= BLAS_WIDTH:
        return False
    return bool(block.panels[0].strides[1] == 8 and block.panels[0].shape[1] >= LANES)


def picked_cross_products(block: Block, picked: Array) -> CrossProducts:
    """The bits of `cross_products(block.take(picked), exact=False)`, with the rows read where they lie."""
    picked = np.ascontiguousarray(picked, np.int64)
    width = block.width + 1
    roots = NO_ROOTS if block.mass is None else np.sqrt(block.mass[picked])
    layout = block.layout
    shift, limits = _shift_and_limits(block.take(picked[shift_rows(len(picked))]))
    buffer = _tile_buffer(width, len(picked))
    buffer_layout = Block([buffer[1:width].T], buffer.shape[1]).layout
    addresses = layout[0, ADDRESS] + picked * layout[0, STRIDE]
    partial = np.zeros((len(buffer), len(buffer)))
    table = np.zeros((2, *partial.shape))
    _sum_picked_in_tiles(layout, picked, addresses, roots, shift, buffer, buffer_layout, limits, partial, table)
    return CrossProducts(table=np.ascontiguousarray(table[:, :width, :width]), shift=shift, limits=_over_lanes(limits))


def _shift_and_limits(block: Block) -> tuple[Array, Array]:
    shift = np.empty(block.width)
    limits = np.empty((block.width, 2, LANES))
    begin_block(block.layout, block.size, shift, limits)
    return shift, limits


def _over_lanes(by_lane: Array) -> Array:
    limits = np.empty((2, len(by_lane)))
    least_of_lanes(by_lane, limits)
    return limits


def _tile_buffer(width: int, size: int) -> Array:
    run = RUN_ROWS // 2 if width <= _NARROW_WIDTH else RUN_ROWS
    return new_buffer(in_fours(width), min(size, run))


def _seconds_by_numpy(block: Block) -> float:
    return 5e-5 + block.size * block.width * (8e-9 + 5e-11 * block.width)


@np.errstate(all="ignore")
def _by_numpy(block: Block, exact: bool) -> CrossProducts:
    columns = as_columns(block)
    shift = shift_by_numpy(columns)
    limits = np.fmin.reduce(columns, axis=1, initial=np.inf), -np.fmax.reduce(columns, axis=1, initial=-np.inf)
    roots = None if block.mass is None else np.sqrt(block.mass)
    columns = np.vstack([np.ones(block.size), columns])
    centre = np.r_[0.0, shift][:, None]
    if exact:
        leftovers = np.zeros(columns.shape)
        for j, low in block.low.items():
            leftovers[1 + j] = low
        table = sum_by_slices(columns, leftovers, None if roots is None else (roots, 0 * roots), centre)
    else:
        columns -= centre
        columns *= 1.0 if roots is None else roots
        table = np.zeros((2, len(columns), len(columns)))
        for run in np.split(columns, range(_BLAS_RUN_ROWS // 4, block.size, _BLAS_RUN_ROWS // 4), axis=1):
            table[:] = add(table[0], table[1], run @ run.T, 0.0)
    return CrossProducts(table=table, shift=shift, limits=np.array(limits))


@bare_kernel
def _fold(partial: Array, table: Array) -> None:
    """Move a running sum into a double-double table of its shape, before its error grows."""
    for i in range(0, partial.size, LANES):
        running = partial.ctypes.data + 8 * i
        high = table.ctypes.data + 8 * i
        low = high + table.strides[0]
        sums = add(load(high), load(low), load(running), splat(0.0))
        store(high, sums[0])
        store(low, sums[1])
        store(running, splat(0.0))


@helper
def _is_time_to_fold(buffer: Array, done: int, size: int) -> bool:
    """A narrow table is folded after each run. That costs little, and gains a digit where rows repeat."""
    return len(buffer) <= _NARROW_WIDTH or done % _ROWS_PER_FOLD == 0 or done == size


def _sum_plainly(layout: Array, roots: Array, shift: Array, size: int, limits: Array) -> Array:
    width = len(layout) + 1
    padded = in_fours(width)
    table = np.zeros((2, padded, padded))
    partial = np.zeros((padded, padded))
    if width < BLAS_WIDTH:
        buffer = _tile_buffer(width, size)
        _sum_in_tiles(layout, roots, shift, size, buffer, limits, np.empty(width - 1, np.int64), partial, table)
    else:
        buffer = new_buffer(padded, min(size, _BLAS_RUN_ROWS))
        for start in range(0, size, _BLAS_RUN_ROWS):
            count = min(_BLAS_RUN_ROWS, size - start)
            fill_buffer(layout, roots, shift, start, count, buffer, limits)
            columns = buffer[:, :count]
            _fold(np.matmul(columns, columns.T, out=partial), table)
    return np.ascontiguousarray(table[:, :width, :width])


@bare_kernel
def _sum_in_tiles(
    layout: Array,
    roots: Array,
    shift: Array,
    size: int,
    buffer: Array,
    limits: Array,
    upcoming: Array,
    partial: Array,
    table: Array,
) -> None:
    """Add the products to `table`. `upcoming` is room for an address in each column.

    `table + partial` is always the sum so far. `partial` starts and ends as zeros.
    """
    run = buffer.shape[1] - LANES
    for start in range(0, size, run):
        count = run if start + run < size else size - start
        fill_buffer(layout, roots, shift, start, count, buffer, limits)
        for j in range(upcoming.size):
            upcoming[j] = run_address(layout, j, start + run, run)
        _add_tiles(buffer, count, upcoming, partial)
        if _is_time_to_fold(buffer, start + count, size):
            _fold(partial, table)


@bare_kernel
def _sum_picked_in_tiles(
    layout: Array,
    picked: Array,
    addresses: Array,
    roots: Array,
    shift: Array,
    buffer: Array,
    buffer_layout: Array,
    limits: Array,
    partial: Array,
    table: Array,
) -> None:
    """As `_sum_in_tiles`, for the rows numbered in `picked`. `addresses` and `roots` have an entry for each."""
    run = buffer.shape[1] - LANES
    for start in range(0, picked.size, run):
        stop = min(start + run, picked.size)
        copy_picked(layout, picked[start:stop], buffer)
        fill_buffer(buffer_layout, roots[start:stop], shift, 0, stop - start, buffer, limits)
        _add_tiles(buffer, stop - start, addresses[stop : stop + run], partial)
        if _is_time_to_fold(buffer, stop, picked.size):
            _fold(partial, table)


@bare_kernel
def _add_tiles(buffer: Array, count: int, upcoming: Array, partial: Array) -> None:
    """Add the buffer's products to `partial`, in tiles of four columns by four whose sixteen sums stay in registers.

    Each tile also fetches two pieces of the columns at the `upcoming` addresses, so that memory is busy while we
    multiply. The pieces are as small as the number of tiles allows, since a burst of requests would stall the sums.
    """
    columns = buffer.shape[0]
    base = address_of(buffer)
    pitch = buffer.strides[0]
    down = partial.strides[0]
    pieces = max(columns // 4 * (columns // 4 + 1) // max(upcoming.size, 1), 1)  # of each column
    step = (REGISTER + pieces - 1) // pieces
    piece_bytes = step * (count // LANES)
    fetched = 0
    for first in range(0, columns, _BAND):
        stop = min(first + _BAND, columns)
        for i in range(0, stop, 4):
            for j in range(max(i, first), stop, 4):
                ahead = _piece(upcoming, fetched, pieces, piece_bytes, base)
                also = _piece(upcoming, fetched + 1, pieces, piece_bytes, base)
                fetched += 2
                corner = partial.ctypes.data + i * down + 8 * j
                if i == j:
                    add_diagonal_tile(base + i * pitch, pitch, count, corner, down, ahead, also, step)
                else:
                    add_tile(base + i * pitch, base + j * pitch, pitch, count, corner, down, ahead, also, step)


@helper
def _piece(upcoming: Array, index: int, pieces: int, piece_bytes: int, otherwise: int) -> int:
    column = index // pieces
    return upcoming[column] + index % pieces * piece_bytes if column < upcoming.size else otherwise
