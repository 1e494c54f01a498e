"""Products with a few dozen long columns, as in every pass over the rows. BLAS is slow for that shape.

They are taken a run of rows at a time, four columns by four, in tiles whose sums stay in registers.
"""

from dataclasses import dataclass

import numpy as np

from ..block import Block
from ..double import for_kernel
from ..parallel import row_dots
from ..types import Array
from .buffers import (
    ADDRESS,
    NO_ROOTS,
    RUN_ROWS,
    STRIDE,
    column_lanes,
    fill_buffer,
    fill_roots,
    in_fours,
    new_buffer,
    new_limits,
    run_address,
    shifted,
)
from .jit import at_once, bare_kernel, helper, kernel, python_allowance, small_kernel
from .lanes import LANES, Register, add_totals, fma, load, prefetch, splat, store

Four = tuple[Register, Register, Register, Register]

BLAS_WIDTH = 512  # from here BLAS does the sums, since the table of them outgrows the caches


@helper
def four_zeros() -> Four:
    return splat(0.0), splat(0.0), splat(0.0), splat(0.0)


@helper
def load_four(address: int, pitch: int) -> Four:
    """The same rows of four columns that are `pitch` bytes apart."""
    return load(address), load(address + pitch), load(address + 2 * pitch), load(address + 3 * pitch)


@helper
def add_four_products(a: Register, b: Four, sums: Four) -> Four:
    return fma(a, b[0], sums[0]), fma(a, b[1], sums[1]), fma(a, b[2], sums[2]), fma(a, b[3], sums[3])


@helper
def _add_half_tile(
    left: int, right: int, pitch: int, count: int, corner: int, down: int, ahead: int, step: int
) -> None:
    sums0 = sums1 = four_zeros()
    for offset in range(0, 8 * count, 8 * LANES):
        four = load_four(right + offset, pitch)
        sums0 = add_four_products(load(left + offset), four, sums0)
        sums1 = add_four_products(load(left + offset + pitch), four, sums1)
        prefetch(ahead)
        ahead += step
    add_totals(corner, *sums0)
    add_totals(corner + down, *sums1)


@helper
def add_tile(
    left: int, right: int, pitch: int, count: int, corner: int, down: int, ahead: int, also: int, step: int
) -> None:
    """Add the products of four columns with four to a square of doubles. The sixteen sums stay in registers.

    Meanwhile memory is fetched from the addresses `ahead` and `also` on, `step` bytes for each register of rows.
    """
    if LANES < 8:  # such processors have sixteen registers in all
        _add_half_tile(left, right, pitch, count, corner, down, ahead, step)
        _add_half_tile(left + 2 * pitch, right, pitch, count, corner + 2 * down, down, also, step)
        return
    sums0 = sums1 = sums2 = sums3 = four_zeros()
    for offset in range(0, 8 * count, 8 * LANES):
        four = load_four(right + offset, pitch)
        sums0 = add_four_products(load(left + offset), four, sums0)
        sums1 = add_four_products(load(left + offset + pitch), four, sums1)
        sums2 = add_four_products(load(left + offset + 2 * pitch), four, sums2)
        sums3 = add_four_products(load(left + offset + 3 * pitch), four, sums3)
        prefetch(ahead)
        prefetch(also)
        ahead += step
        also += step
    add_totals(corner, *sums0)
    add_totals(corner + down, *sums1)
    add_totals(corner + 2 * down, *sums2)
    add_totals(corner + 3 * down, *sums3)


@helper
def add_diagonal_tile(
    columns: int, pitch: int, count: int, corner: int, down: int, ahead: int, also: int, step: int
) -> None:
    """As `add_tile`, for four columns with themselves. Only the upper triangle is summed."""
    zero = splat(0.0)
    sums0 = four_zeros()
    bb = bc = bd = cc = cd = dd = zero
    for offset in range(0, 8 * count, 8 * LANES):
        a, b, c, d = load_four(columns + offset, pitch)
        sums0 = add_four_products(a, (a, b, c, d), sums0)
        bb, bc, bd = fma(b, b, bb), fma(b, c, bc), fma(b, d, bd)
        cc, cd = fma(c, c, cc), fma(c, d, cd)
        dd = fma(d, d, dd)
        prefetch(ahead)
        prefetch(also)
        ahead += step
        also += step
    add_totals(corner, *sums0)
    add_totals(corner + down, zero, bb, bc, bd)
    add_totals(corner + 2 * down, zero, zero, cc, cd)
    add_totals(corner + 3 * down, zero, zero, zero, dd)


@kernel
def _few_products(columns: Array, vectors: Array, out: Array) -> None:
    """Add columns @ vectors.T to `out`. The vectors are padded with zeros, to whole registers and to fours."""
    size = columns.shape[1]
    pitch = vectors.strides[0]
    for j in range(columns.shape[0]):
        column = columns.ctypes.data + j * columns.strides[0]
        for first in range(0, vectors.shape[0], 4):
            start = vectors.ctypes.data + first * pitch
            sums = four_zeros()
            for i in range(0, size, LANES):
                four = load_four(start + 8 * i, pitch)
                sums = add_four_products(column_lanes(column + 8 * i, 8, size - i), four, sums)
                prefetch(column + 2 * columns.strides[0] + 8 * i)
            add_totals(out.ctypes.data + j * out.strides[0] + 8 * first, *sums)


def few_products(vectors: Array, columns: Array) -> Array:
    """vectors @ columns.T in one read of the columns, each contiguous. BLAS is slower for so few vectors."""
    if python_allowance.covers(1e-9 * columns.size):
        return np.asarray(vectors @ columns.T)
    count, size = vectors.shape
    padded = new_buffer(in_fours(count), size)
    padded[:count, :size] = vectors
    out = np.zeros((len(columns), len(padded)))
    _few_products(columns, padded, out)
    return np.ascontiguousarray(out.T[:count])


def is_tall(columns: int, size: int) -> bool:
    """Whether tiles beat BLAS by enough to be worth a kernel. Without AVX-512 they do not."""
    is_large = LANES == 8 and 8 <= columns < BLAS_WIDTH and size >= RUN_ROWS and columns * size >= 50_000
    return is_large and not python_allowance.covers(2e-9 * columns * size)


def shifted_sums(block: Block, shift: Array) -> Array:
    """For each column of d = Z − shift: Σwd, Σwd² and Σw·d·(d of the last column)."""
    if not is_tall(block.width, block.size):
        mass = block.masses
        columns = shifted(block, shift)[1:]
        squares = row_dots(columns, columns if block.mass is None else columns * mass)
        return np.array([row_dots(columns, mass), squares, row_dots(columns, mass * columns[-1])])
    mass = NO_ROOTS if block.mass is None else for_kernel(block.mass)
    buffer = new_buffer(1 + block.width, RUN_ROWS)
    sums = np.zeros((block.width, 4))
    _add_shifted_sums(block.layout, np.array(shift), mass, block.size, buffer, new_limits(block.width), sums)
    return sums.T[:3]


@bare_kernel
def _add_shifted_sums(
    layout: Array, shift: Array, mass: Array, size: int, buffer: Array, limits: Array, sums: Array
) -> None:
    pitch = buffer.strides[0]
    last = buffer.ctypes.data + layout.shape[0] * pitch
    for start in range(0, size, RUN_ROWS):
        count = min(RUN_ROWS, size - start)
        fill_buffer(layout, mass[:0], shift, start, count, buffer, limits)
        fill_roots(mass, start, count, buffer)
        for j in range(layout.shape[0]):
            plain = squares = with_last = splat(0.0)
            for offset in range(0, 8 * count, 8 * LANES):
                values = load(buffer.ctypes.data + (1 + j) * pitch + offset)
                weighted = values * load(buffer.ctypes.data + offset)
                plain = plain + weighted
                squares = fma(weighted, values, squares)
                with_last = fma(weighted, load(last + offset), with_last)
            add_totals(sums.ctypes.data + j * sums.strides[0], plain, squares, with_last, splat(0.0))


def triangular_times_rows(matrix: Array, block: Block, shift: Array) -> Array:
    """matrix @ `shifted(block, shift)`, or its first columns if the matrix is narrower. Trailing zeros cost nothing."""
    if not is_tall(len(matrix), block.size):
        return np.asarray(matrix @ shifted(block, shift)[: matrix.shape[1]])
    lengths = np.maximum.accumulate(matrix.shape[1] - np.argmax(matrix[:, ::-1] != 0, axis=1))
    layout = block.layout[: matrix.shape[1] - 1]
    buffer = new_buffer(matrix.shape[1], RUN_ROWS)
    out = np.empty((len(matrix), block.size))
    _times_rows(matrix, lengths, layout, np.array(shift), buffer, new_limits(len(layout)), out)
    return out


@helper
def _store_four(address: int, registers: Four) -> None:
    store(address, registers[0])
    store(address + 8 * LANES, registers[1])
    store(address + 16 * LANES, registers[2])
    store(address + 24 * LANES, registers[3])


@bare_kernel
def _times_rows(
    matrix: Array, lengths: Array, layout: Array, shift: Array, buffer: Array, limits: Array, out: Array
) -> None:
    """Four columns of the result by four registers at a time. The last run and the last four overlap those before."""
    columns, size = out.shape
    down = out.strides[0]
    for first_row in range(0, size, RUN_ROWS):
        start = first_row if first_row + RUN_ROWS < size else size - RUN_ROWS
        fill_buffer(layout, buffer[0, :0], shift, start, RUN_ROWS, buffer, limits)
        for i in range(0, RUN_ROWS, 4 * LANES):
            for first_column in range(0, columns, 4):
                k = first_column if first_column + 4 < columns else columns - 4
                sums0 = sums1 = sums2 = sums3 = four_zeros()
                for j in range(lengths[k + 3]):
                    column = np.uint64(j)  # unsigned, so that indexing has no test for a negative
                    rows = load_four(buffer.ctypes.data + j * buffer.strides[0] + 8 * i, 8 * LANES)
                    sums0 = add_four_products(splat(matrix[k, column]), rows, sums0)
                    sums1 = add_four_products(splat(matrix[k + 1, column]), rows, sums1)
                    sums2 = add_four_products(splat(matrix[k + 2, column]), rows, sums2)
                    sums3 = add_four_products(splat(matrix[k + 3, column]), rows, sums3)
                corner = out.ctypes.data + k * down + 8 * (start + i)
                _store_four(corner, sums0)
                _store_four(corner + down, sums1)
                _store_four(corner + 2 * down, sums2)
                _store_four(corner + 3 * down, sums3)


def squared_lengths(matrix: Array, block: Block, shift: Array) -> Array:
    """For each row, the sum of the squares of `triangular_times_rows`, which is never stored."""
    if python_allowance.covers(2e-9 * len(matrix) * block.size):
        return np.asarray(np.square(triangular_times_rows(matrix, block, shift)).sum(axis=0))
    out = np.empty(block.size + 4 * LANES)
    ends = matrix.shape[1] - (matrix[:, ::-1] != 0).argmax(axis=1)
    buffer = new_buffer(1 + block.width, RUN_ROWS)
    _squared_lengths(block.layout, np.array(shift), block.size, matrix, ends, buffer, new_limits(block.width), out)
    return out[: block.size]


@bare_kernel
def _squared_lengths(
    layout: Array, shift: Array, size: int, matrix: Array, ends: Array, buffer: Array, limits: Array, out: Array
) -> None:
    for start in range(0, size, RUN_ROWS):
        count = min(RUN_ROWS, size - start)
        fill_buffer(layout, shift[:0], shift, start, count, buffer, limits)
        for i in range(0, count, 4 * LANES):
            rows = buffer.ctypes.data + 8 * i
            a, b, c, d = four_zeros()
            for k in range(matrix.shape[0]):
                z = four_zeros()
                ahead = run_address(layout, min(k, len(layout) - 1), start + RUN_ROWS, RUN_ROWS) + 8 * i
                for offset in range(0, 32 * LANES, 64):
                    prefetch(ahead + offset)
                for j in range(ends[k]):
                    z = add_four_products(splat(matrix[k, j]), load_four(rows + j * buffer.strides[0], 8 * LANES), z)
                a, b, c, d = fma(z[0], z[0], a), fma(z[1], z[1], b), fma(z[2], z[2], c), fma(z[3], z[3], d)
            _store_four(out.ctypes.data + 8 * (start + i), (a, b, c, d))


@dataclass(frozen=True, eq=False, kw_only=True)
class Powers:
    """The next two powers, beyond their `degrees`, of some columns of `[first, block - shift]` once standardised."""

    block: Block
    shift: Array
    first: Array
    indices: Array  # which of those columns
    variances: Array
    degrees: Array

    def values(self) -> Array:
        """The powers, in the shape (chosen columns, 2, rows)."""
        columns = shifted(self.block, self.shift)
        columns[0] = self.first
        powers = np.empty((len(self.indices), 2, self.block.size))
        _next_powers(columns, self.indices, self.variances, self.degrees, powers)
        return powers

    def products(self, others: Block, mass: Array | None) -> tuple[Array, Array]:
        """The weighted products of each pair of powers with the columns of `others`, and within the pair.

        The powers are formed a run of rows at a time, and never leave the cache.
        """
        pairs = len(self.indices)
        with_others = np.zeros((in_fours(2 * pairs), in_fours(others.width)))
        within_pairs = np.zeros((pairs, 4))
        powers = new_buffer(len(with_others), RUN_ROWS)
        _add_power_products(
            self.block.layout,
            np.array(self.shift),
            np.array(self.first),
            self.indices,
            self.variances,
            self.degrees,
            others.layout,
            NO_ROOTS if mass is None else for_kernel(mass),
            new_buffer(1 + self.block.width, RUN_ROWS),
            new_limits(self.block.width),
            powers.reshape(-1, 2, powers.shape[1]),
            new_buffer(1 + with_others.shape[1], RUN_ROWS),
            with_others,
            within_pairs,
        )
        return with_others[: 2 * pairs, : others.width].reshape(pairs, 2, -1), within_pairs.reshape(pairs, 2, 2)


@small_kernel(seconds=lambda _, indices, *others: 1e-5 * indices.size + 2e-9 * others[-1].size)
def _next_powers(columns: Array, indices: Array, variances: Array, degrees: Array, powers: Array) -> None:
    for k in range(indices.size):
        scale = 1 / np.sqrt(variances[k]) if variances[k] > 0 else 0.0
        column = columns[indices[k]]
        lower = powers[k, 0]
        higher = powers[k, 1]
        for i in at_once(0, column.size):
            value = column[i] * scale
            lower[i] = value * value
            higher[i] = value * value * value
        for _ in range(1, degrees[k]):
            for i in at_once(0, column.size):
                lower[i] = higher[i]
                higher[i] *= column[i] * scale


@helper
def _add_pair_products(pair: int, pitch: int, mass: int, count: int, square: int) -> None:
    lower_squares = products = higher_squares = splat(0.0)
    for offset in range(0, 8 * count, 8 * LANES):
        lower = load(pair + offset)
        higher = load(pair + pitch + offset)
        weighted = lower * load(mass + offset)
        lower_squares = fma(weighted, lower, lower_squares)
        products = fma(weighted, higher, products)
        higher_squares = fma(higher * load(mass + offset), higher, higher_squares)
    add_totals(square, lower_squares, products, products, higher_squares)


@bare_kernel
def _add_power_products(
    layout: Array,
    shift: Array,
    first: Array,
    indices: Array,
    variances: Array,
    degrees: Array,
    others: Array,
    mass: Array,
    columns: Array,
    limits: Array,
    powers: Array,
    weighted: Array,
    with_others: Array,
    within_pairs: Array,
) -> None:
    """`columns`, `powers` and `weighted` are buffers for a run. The last holds its mass, and the others times that."""
    pitch = columns.strides[0]
    down = with_others.strides[0]
    run_mass = weighted.ctypes.data
    for start in range(0, first.size, RUN_ROWS):
        count = min(RUN_ROWS, first.size - start)
        fill_buffer(layout, mass[:0], shift, start, count, columns, limits)
        fill_roots(first, start, count, columns)
        _next_powers(columns, indices, variances, degrees, powers)
        fill_roots(mass, start, count, weighted)
        for j in range(len(others)):
            stride = others[j, STRIDE]
            for i in range(0, count, LANES):
                source = others[j, ADDRESS] + (start + i) * stride
                values = column_lanes(source, stride, count - i)
                store(run_mass + (1 + j) * pitch + 8 * i, values * load(run_mass + 8 * i))
                prefetch(source + RUN_ROWS * stride)
        for k in range(indices.size):
            pair = powers.ctypes.data + 2 * k * pitch
            _add_pair_products(pair, pitch, run_mass, count, within_pairs.ctypes.data + k * within_pairs.strides[0])
        for i in range(0, with_others.shape[0], 4):
            four = powers.ctypes.data + i * pitch
            for j in range(0, with_others.shape[1], 4):
                corner = with_others.ctypes.data + i * down + 8 * j
                add_tile(four, run_mass + (1 + j) * pitch, pitch, count, corner, down, four, four, 0)
