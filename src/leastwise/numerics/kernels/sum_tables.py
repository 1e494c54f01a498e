"""Small tables of double-double sums, one for each group or window, built up a row at a time.

A table of `width` columns z = (1, x, y) holds Σ w·dd' for d = z − shift; only its upper triangle is meaningful. The
shift lies among the table's own values, so centring the sums later costs few digits. In memory a table is `width` + 1
pairs of vectors, high parts and then low, padded to whole registers and `pitch` bytes apart. The last pair holds the
shift. Helpers take tables and rows by address.
"""

import numpy as np

from ..double import add, add_product, multiply, two_sum
from ..types import Array
from .buffers import aligned
from .jit import helper
from .lanes import LANES, REGISTER, Register, lesser, load, peek, splat, store


def padded(width: int) -> int:
    return width + -width % LANES


def new_tables(count: int, width: int) -> Array:
    return aligned(count, width + 1, 2, padded(width), zeroed=True)


@helper
def _pitch(width: int) -> int:
    return (width + LANES - 1) // LANES * REGISTER


@helper
def shift_of(table: int, width: int) -> int:
    return table + 2 * width * _pitch(width)


@helper
def table_at(tables: Array, index: int) -> int:
    return tables.ctypes.data + index * tables.strides[0]


@helper
def _read(address: int, pitch: int) -> tuple[Register, Register]:
    return load(address), load(address + pitch)


@helper
def _spread(address: int, pitch: int) -> tuple[Register, Register]:
    """One number in every lane."""
    return splat(peek(address)), splat(peek(address + pitch))


@helper
def _write(address: int, pitch: int, high: Register, low: Register) -> None:
    store(address, high)
    store(address + pitch, low)


@helper
def _add_product(
    target: int, source: int, pitch: int, a: tuple[Register, Register], b: tuple[Register, Register]
) -> None:
    high, low = multiply(a[0], a[1], b[0], b[1])
    _write(target, pitch, *add(high, low, *_read(source, pitch)))


@helper
def clear(table: int, width: int) -> None:
    for address in range(table, shift_of(table, width), REGISTER):
        store(address, splat(0.0))


@helper
def copy_table(target: int, source: int, width: int) -> None:
    """Copy a table's sums, and not its shift."""
    for offset in range(0, shift_of(0, width), REGISTER):
        store(target + offset, load(source + offset))


@helper
def set_shift(tables: Array, index: int, first: int, second: int, third: int) -> None:
    """Shift a table to the median of three rows, which one outlier does not move. The ones are not shifted."""
    width = tables.shape[1] - 1
    shift = shift_of(table_at(tables, index), width)
    for offset in range(0, _pitch(width), REGISTER):
        a = load(first + offset)
        b = load(second + offset)
        store(shift + offset, _greater(lesser(a, b), lesser(_greater(a, b), load(third + offset))))
    tables[index, width, 0, 0] = 0.0


def shifts_by_numpy(rows: Array, width: int, intercept: bool) -> Array:
    """What `set_shift` gives, for rows of shape (tables, 3, parts, columns); or zeros, without an intercept."""
    return np.where(intercept & (np.arange(width) > 0), np.sort(rows[:, :, 0, :width], axis=1)[:, 1], 0.0)


@helper
def _greater(a: Register, b: Register) -> Register:
    return -lesser(-a, -b)


@helper
def add_row(
    target: int, source: int, width: int, row: int, has_low: bool, weight: float, shift: int, work: int
) -> None:
    """target = source + weight·dd'. A row may have its low parts after it. Overwrites two vectors at `work`."""
    pitch = _pitch(width)
    for offset in range(0, pitch, REGISTER):
        high, low = two_sum(load(row + offset), -load(shift + offset))
        if has_low:
            high, low = two_sum(high, low + load(row + pitch + offset))
        _write(work + offset, pitch, *multiply(high, low, splat(weight), splat(0.0)))
        for i in range(min(width, offset // 8 + LANES)):
            at = 2 * pitch * i + offset
            _add_product(target + at, source + at, pitch, _spread(work + 8 * i, pitch), (high, low))


@helper
def add_rows(table: int, width: int, rows: Array, masses: Array, start: int, stop: int, work: int) -> None:
    """`add_row` for neighbouring rows, whose products are first summed in registers. `work` has four vectors a row."""
    pitch = _pitch(width)
    end = work + 4 * pitch * (stop - start)
    for offset in range(0, pitch, REGISTER):
        shift = load(shift_of(table, width) + offset)
        for row in range(start, stop):
            at = work + 4 * pitch * (row - start) + offset
            high, low = two_sum(load(table_at(rows, row) + offset), -shift)
            if rows.shape[1] == 2:
                high, low = two_sum(high, low + load(table_at(rows, row) + pitch + offset))
            _write(at, pitch, high, low)
            if masses.size:
                high, low = multiply(high, low, splat(masses[row]), splat(0.0))
            _write(at + 2 * pitch, pitch, high, low)
        for i in range(min(width, offset // 8 + LANES)):
            high = low = splat(0.0)
            for at in range(work, end, 4 * pitch):
                weighted_high, weighted_low = _spread(at + 2 * pitch + 8 * i, pitch)
                high, low = add_product(high, low, weighted_high, weighted_low, *_read(at + offset, pitch))
            at = table + 2 * pitch * i + offset
            _write(at, pitch, *add(high, low, *_read(at, pitch)))


@helper
def add_tables(target: int, first: int, second: int, width: int) -> None:
    """target = first + second, for two tables with one shift, which the target takes too."""
    pitch = _pitch(width)
    for offset in range(0, pitch, REGISTER):
        for i in range(min(width, offset // 8 + LANES)):
            at = 2 * pitch * i + offset
            high, low = _read(first + at, pitch)
            _write(target + at, pitch, *add(high, low, *_read(second + at, pitch)))
        store(shift_of(target, width) + offset, load(shift_of(first, width) + offset))


@helper
def move_shift(table: int, width: int, shift: int, work: int) -> None:
    """Make a table's sums those about another shift, which is not stored. Overwrites four vectors at `work`.

    With δ the old shift less the new, s the table's old row 0 and s' its new one, row i gains δᵢ·s + s'ᵢ·δ.
    """
    pitch = _pitch(width)
    moved = work + 2 * pitch
    weight = _spread(table, pitch)
    for offset in range(0, pitch, REGISTER):
        delta = two_sum(load(shift_of(table, width) + offset), -load(shift + offset))
        _write(work + offset, pitch, *delta)
        sums = _read(table + offset, pitch)
        _add_product(moved + offset, table + offset, pitch, weight, delta)
        _write(table + offset, pitch, *_read(moved + offset, pitch))
        for i in range(1, min(width, offset // 8 + LANES)):
            at = table + 2 * pitch * i + offset
            _add_product(at, at, pitch, _spread(work + 8 * i, pitch), sums)
            _add_product(at, at, pitch, _spread(moved + 8 * i, pitch), delta)
