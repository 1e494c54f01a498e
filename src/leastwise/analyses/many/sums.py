"""Tables of sums of products: rows laid out as they take them, as (1, x, y), and one table for each group."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain

import numpy as np

from ...core.errors import DataError
from ...core.front import option
from ...data.keys import numbered
from ...dataset.reader import GROUP
from ...formula.design import Design
from ...numerics.block import Block, coarser, countable
from ...numerics.kernels.buffers import aligned, as_columns, read_column
from ...numerics.kernels.exact_gram import sum_by_slices
from ...numerics.kernels.jit import helper, kernel, numpy_form, python_allowance
from ...numerics.kernels.lanes import LANES, REGISTER, fma, lesser, load, magnitude, prefetch, splat, store, transpose
from ...numerics.kernels.lockstep import Lockstep, Solved, new_lockstep, seconds_to_solve, solve_by_numpy, solve_waiting
from ...numerics.kernels.sum_tables import (
    add_rows,
    add_tables,
    clear,
    move_shift,
    new_tables,
    padded,
    set_shift,
    shift_of,
    shifts_by_numpy,
    table_at,
)
from ...numerics.keyed_sums import HashTable
from ...numerics.types import Array
from .estimates import categorical_slots

MAX_WIDTH = 200  # columns, of a model whose every group or window has a table
_AHEAD = 4 * LANES  # rows whose destinations are fetched before they are written
_RUN_BYTES = 1 << 19
_MOST_BYTES = 4e9  # of a table for every group at once
_ROWS_AT_ONCE = 16


def new_matrix(size: int, width: int, has_low: bool) -> Array:
    return aligned(size, 2 if has_low else 1, padded(width))


def lay_out(block: Block, destinations: Array, matrix: Array) -> Array:
    """Copy a block's rows to their destinations. Returns each column's greatest absolute value."""
    if python_allowance.covers(1e-8 * block.size * block.width):
        columns = as_columns(block)
        rows = np.zeros((block.size, *matrix.shape[1:]))
        rows[:, 0, 0] = 1.0
        rows[:, 0, 1 : 1 + block.width] = columns.T
        for j, low in block.low.items():
            rows[:, 1, 1 + j] = low
        matrix[destinations] = rows
        return np.asarray(np.fmax.reduce(np.abs(columns), axis=1, initial=0.0))
    negated_sizes = np.zeros((block.width, LANES))
    _lay_out(block.layout, destinations, matrix, aligned(2, 2, LANES, LANES), negated_sizes)
    return np.asarray(-negated_sizes.min(axis=1))


def counting_sort(numbers: Array, count: int) -> tuple[Array, Array]:
    """Each row's index in a stable sort by its number below `count`, and where each number's rows start and end."""
    destinations = np.empty(len(numbers), np.int64)
    bounds = np.zeros(count + 2, np.int64)
    _counting_sort(numbers, bounds, destinations)
    return destinations, bounds[:-1]


def lockstep_for(design: Design, rounding: Array | None) -> Lockstep:
    """Room to solve several tables of a design at once. `rounding` is that of a block."""
    width = design.width + 2
    by_column = np.zeros(width)
    if rounding is not None:
        by_column[1:] = rounding
    return new_lockstep(design.intercept, by_column, categorical_slots(design))


@kernel
def _counting_sort(numbers: Array, bounds: Array, destinations: Array) -> None:
    for number in numbers:
        bounds[np.uint64(number + 2)] += 1
    for index in range(1, len(bounds)):
        bounds[index] += bounds[index - 1]
    for i in range(len(numbers)):
        slot = np.uint64(numbers[i] + 1)
        destinations[i] = bounds[slot]
        bounds[slot] += 1


@numpy_form(_counting_sort, seconds=lambda numbers, *_: 1e-7 * len(numbers))
def _stable_sort(numbers: Array, bounds: Array, destinations: Array) -> None:
    destinations[numbers.argsort(kind="stable")] = np.arange(len(numbers))
    bounds[1:] = np.bincount(numbers, minlength=len(bounds) - 1).cumsum()


@kernel
def _lay_out(layout: Array, destinations: Array, matrix: Array, squares: Array, negated_sizes: Array) -> None:
    """Copy a square of rows and columns at a time. `squares` holds its high and low parts, by column and by row."""
    size = len(destinations)
    by_column = squares.ctypes.data
    by_row = by_column + squares.strides[0]
    to_low = squares.strides[1]
    for start in range(0, size, LANES):
        for first in range(0, matrix.shape[2], LANES):
            for k in range(LANES):
                column = first + k - 1
                high = splat(1.0 if column < 0 else 0.0)
                low = splat(0.0)
                if 0 <= column < len(layout):
                    high, low = read_column(layout, column, start, size - start)
                    sizes = negated_sizes.ctypes.data + column * REGISTER
                    store(sizes, lesser(-magnitude(high), load(sizes)))
                store(by_column + k * REGISTER, high)
                store(by_column + k * REGISTER + to_low, low)
            for part in range(matrix.shape[1]):
                transpose(by_column + part * to_low, REGISTER, by_row, REGISTER)
                corner = matrix.ctypes.data + part * matrix.strides[1] + 8 * first
                for i in range(start, min(start + LANES, size)):
                    prefetch(corner + destinations[min(i + _AHEAD, size - 1)] * matrix.strides[0])
                    store(corner + destinations[i] * matrix.strides[0], load(by_row + (i - start) * REGISTER))


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupTables:
    keys: Array  # distinct
    n: Array
    packed: Array  # a row for each key: the entries of its table that `_entries` lists
    finite: bool

    def solve(self, lockstep: Lockstep, indices: Array, solved: Solved) -> None:
        """Solve each group into its index among the fits."""
        solved.n[indices] = self.n
        width = len(lockstep.rounding)
        if python_allowance.covers(seconds_to_solve(len(indices), width)):
            tables = new_tables(len(indices), width)
            tables.reshape(len(tables), lockstep.waiting[0].size)[:, _entries(width)] = self.packed
            solve_by_numpy(lockstep, tables, indices, solved)
        else:
            _solve_groups(self.packed, _entries(width), indices, lockstep, solved)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Rows:
    """Rows that are sorted by group, and not yet summed."""

    keys: Array  # distinct
    n: Array
    bounds: Array  # where each group's rows start, and the last one's end
    matrix: Array
    masses: Array  # empty without weights

    def tables(self, width: int, intercept: bool, groups: slice = slice(None)) -> GroupTables:
        start, stop, _ = groups.indices(len(self.keys))
        entries = _entries(width)
        packed = np.empty((stop - start, len(entries)))
        work = aligned(_ROWS_AT_ONCE, 4, padded(width))
        bounds = self.bounds[start : stop + 1]
        finite = _sum_groups(self.matrix, self.masses, bounds, intercept, new_tables(1, width), work, entries, packed)
        return GroupTables(keys=self.keys[groups], n=self.n[groups], packed=packed, finite=finite)


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupSums:
    """A table for each group, as a summary that merges in linear time, and in a few times the memory of those tables.

    Tables wait until they have doubled before they are pooled. Where groups have so few rows in a batch that their
    tables would be the larger, the rows wait instead, until they take half the memory of those tables.
    """

    tables: tuple[GroupTables, ...]
    rows: tuple[_Rows, ...]
    patience: int  # how many bytes of rows may wait before their groups are counted again
    intercept: bool
    width: int  # of (1, x, y)
    n: int
    finite: bool
    sizes: Array  # each column's greatest absolute value
    rounding: Array | None  # as in `Block`

    @staticmethod
    def of(block: Block, intercept: bool) -> "GroupSums":
        width = block.width + 1
        keys = block.keys[GROUP]
        numbers, first_indices = numbered(keys)
        count = len(first_indices)
        destinations, bounds = counting_sort(numbers, count)
        matrix = new_matrix(block.size, width, has_low=bool(block.low))
        sizes = lay_out(block, destinations, matrix)
        masses = np.empty(0 if block.mass is None else block.size)
        if block.mass is not None:
            masses[destinations] = block.mass
        n = np.diff(bounds) if block.counts is None else np.bincount(numbers, block.counts, count).astype(np.int64)
        rows = _Rows(keys=keys[first_indices], n=n, bounds=bounds, matrix=matrix, masses=masses)
        waits = python_allowance.seconds or matrix.nbytes < count * _entries(width).nbytes  # pooling needs a kernel
        tables = None if waits else rows.tables(width, intercept)
        return GroupSums(
            tables=(tables,) if tables else (),
            rows=() if tables else (rows,),
            patience=0,
            intercept=intercept,
            width=width,
            n=block.observations,
            finite=tables.finite if tables else bool(np.isfinite(matrix).all()),
            sizes=sizes,
            rounding=block.rounding,
        )

    def merge(self, other: "GroupSums") -> "GroupSums":
        both = replace(
            self,
            tables=self.tables + other.tables,
            rows=self.rows + other.rows,
            patience=max(self.patience, other.patience),
            n=countable(self.n + other.n),
            finite=self.finite and other.finite,
            sizes=np.maximum(self.sizes, other.sizes),
            rounding=coarser(self.rounding, other.rounding),
        )
        counts = [len(part.keys) for part in both.tables]
        if counts and sum(counts) >= 2 * max(counts):
            both = replace(both, tables=(replace(both, rows=())._pooled(),))
        waiting = sum(part.matrix.nbytes for part in both.rows)
        if waiting <= both.patience or python_allowance.seconds:
            return both
        _, first_indices = numbered(_all_keys(both.tables, both.rows))
        enough = len(first_indices) * _entries(self.width).nbytes // 2
        if waiting < enough:
            return replace(both, patience=max(enough, waiting + waiting // 4))
        return replace(both, tables=(both._pooled(),), rows=(), patience=enough)

    def totals(self) -> Iterator[GroupTables]:
        """Each group's table, once. Groups that have only waiting rows come a few at a time, to bound the memory."""
        if not self.rows:
            yield self.tables[0] if len(self.tables) == 1 else self._pooled()
            return
        runs = self._summed(_joined(self.rows, self.width))
        if not self.tables:
            yield from runs
            return
        pooled = replace(self, rows=())._pooled()
        known = HashTable.of(pooled.keys)
        work = new_tables(3, self.width)
        for run in runs:
            indices = known.find(run.keys)
            new = indices < 0
            _pool(run.packed[~new], indices[~new], pooled.n, work, _entries(self.width), pooled.packed)
            pooled.n[indices[~new]] += run.n[~new]
            yield replace(run, keys=run.keys[new], n=run.n[new], packed=run.packed[new])
        yield pooled

    def _summed(self, rows: _Rows) -> Iterator[GroupTables]:
        room = _RUN_BYTES * (16 if python_allowance.seconds else 1)
        run = LANES * max(room // (LANES * _entries(self.width).nbytes), 1)
        for first in range(0, len(rows.keys), run):
            yield rows.tables(self.width, self.intercept, slice(first, first + run))

    def _pooled(self) -> GroupTables:
        rows = [_joined(self.rows, self.width)] if self.rows else []
        keys = _all_keys(self.tables, rows)
        numbers, first_indices = numbered(keys)
        refuse_too_many_tables(len(first_indices), self.width)
        entries = _entries(self.width)
        n = np.zeros(len(first_indices), np.int64)
        packed = np.empty((len(n), len(entries)))
        work = new_tables(3, self.width)
        finite = True
        for part in chain(self.tables, *map(self._summed, rows)):
            own, numbers = np.split(numbers, [len(part.keys)])
            _pool(part.packed, own, n, work, entries, packed)
            n[own] += part.n
            finite &= part.finite
        return GroupTables(keys=keys[first_indices], n=n, packed=packed, finite=finite)


def refuse_too_many_tables(groups: int, width: int) -> None:
    if (needed := groups * _entries(width).nbytes) > _MOST_BYTES:
        raise DataError(
            f"The sums of {groups:,} groups of {width - 2:,} columns would take {needed / 1e9:,.1f} GB, and the limit "
            f"is {_MOST_BYTES / 1e9:g} GB. Fit some of the groups at a time, with {option('subset')}."
        )


@lru_cache(maxsize=16)
def _entries(width: int) -> Array:
    """Where in a table its upper triangle and its shift lie, the total weight first."""
    used = np.zeros((width + 1, 2, padded(width)), bool)
    used[:width, :, :width] = np.triu(np.ones((width, width), bool))[:, None]
    used[width, 0, 1:width] = True
    return np.flatnonzero(used).astype(np.uint64)


def _all_keys(tables: Sequence[GroupTables], rows: Sequence[_Rows]) -> Array:
    return np.concatenate([part.keys for part in tables] + [part.keys for part in rows])


def _joined(parts: Sequence[_Rows], width: int) -> _Rows:
    if len(parts) == 1:
        return parts[0]
    keys = np.concatenate([part.keys for part in parts])
    numbers, first_indices = numbered(keys)
    lengths = np.concatenate([np.diff(part.bounds) for part in parts])
    destinations, bounds = counting_sort(np.repeat(numbers, lengths), len(first_indices))
    matrix = new_matrix(len(destinations), width, has_low=any(part.matrix.shape[1] == 2 for part in parts))
    matrix[:, 1:] = 0.0  # for any part without low parts
    masses = np.empty(len(destinations) if parts[0].masses.size else 0)
    for part, own in zip(parts, np.split(destinations, np.cumsum([len(part.matrix) for part in parts]))):
        matrix[own, : part.matrix.shape[1]] = part.matrix
        if masses.size:
            masses[own] = part.masses
    n = np.bincount(numbers, np.concatenate([part.n for part in parts])).astype(np.int64)
    return _Rows(keys=keys[first_indices], n=n, bounds=bounds, matrix=matrix, masses=masses)


@helper
def _pack(flat: Array, table: int, entries: Array, packed: Array, group: int) -> None:
    for e in range(len(entries)):
        packed[group, e] = flat[table, entries[e]]


@helper
def _unpack(flat: Array, table: int, entries: Array, packed: Array, group: int) -> None:
    for e in range(len(entries)):
        flat[table, entries[e]] = packed[group, e]


@kernel
def _sum_groups(
    matrix: Array,
    masses: Array,
    bounds: Array,
    intercept: bool,
    tables: Array,
    work: Array,
    entries: Array,
    packed: Array,
) -> bool:
    """Sum rows that are sorted by group. Returns whether all sums are finite."""
    width = tables.shape[1] - 1
    flat = tables.reshape(len(tables), -1)
    table = table_at(tables, 0)
    finite = True
    for group in range(len(packed)):
        start = bounds[group]
        stop = bounds[group + 1]
        if intercept:
            middle = table_at(matrix, (start + stop) // 2)
            set_shift(tables, 0, table_at(matrix, start), middle, table_at(matrix, stop - 1))
        clear(table, width)
        for first in range(start, stop, len(work)):
            add_rows(table, width, matrix, masses, first, min(first + len(work), stop), work.ctypes.data)
        _pack(flat, 0, entries, packed, group)
        for j in range(width):
            finite &= tables[0, j, 0, j] < np.inf
    return finite


def _roots(values: Array) -> tuple[Array, Array]:
    """Square roots in double-double."""
    high = np.sqrt(values)
    return high, fma(-high, high, values) / (2 * high)


@numpy_form(_sum_groups, seconds=lambda matrix, *others: 3e-8 * matrix.size + 2e-7 * others[-1].size)
def _sum_groups_by_slices(
    matrix: Array, masses: Array, bounds: Array, intercept: bool, room: Array, _: Array, entries: Array, packed: Array
) -> bool:
    """Groups with the same number of rows are summed together."""
    width = room.shape[1] - 1
    tables = new_tables(len(packed), width)
    lengths = np.diff(bounds)
    for length in set(lengths.tolist()):
        groups = np.flatnonzero(lengths == length)
        rows = bounds[groups, None] + np.arange(length)
        shifts = shifts_by_numpy(matrix[rows[:, [0, length // 2, -1]]], width, intercept)
        high, *low = matrix[rows, :, :width].transpose(2, 0, 3, 1)
        roots = _roots(masses[rows][:, None]) if masses.size else None
        sums = sum_by_slices(high, np.asarray(sum(low)), roots, shifts[..., None])
        tables[groups, :width, :, :width] = sums.transpose(1, 2, 0, 3)
        tables[groups, width, 0, :width] = shifts
    packed[:] = tables.reshape(len(tables), -1)[:, entries]
    return bool(np.isfinite(packed).all())


@kernel
def _pool(part: Array, numbers: Array, n: Array, tables: Array, entries: Array, packed: Array) -> None:
    """Add a part's tables to those of the same groups, which are empty where `n` is 0. The heavier shift stays."""
    width = tables.shape[1] - 1
    flat = tables.reshape(len(tables), -1)
    for i in range(len(numbers)):
        group = numbers[i]
        if not n[group]:
            for e in range(len(entries)):
                packed[group, e] = part[i, e]
            continue
        heavier = 0 if packed[group, 0] >= part[i, 0] else 1
        _unpack(flat, 0, entries, packed, group)
        _unpack(flat, 1, entries, part, i)
        kept = table_at(tables, heavier)
        moved = table_at(tables, 1 - heavier)
        move_shift(moved, width, shift_of(kept, width), table_at(tables, 2))
        add_tables(kept, kept, moved, width)
        _pack(flat, heavier, entries, packed, group)


@kernel
def _solve_groups(packed: Array, entries: Array, indices: Array, lockstep: Lockstep, solved: Solved) -> None:
    flat = lockstep.waiting.reshape(LANES, -1)
    for start in range(0, len(packed), LANES):
        count = min(LANES, len(packed) - start)
        for lane in range(count):
            _unpack(flat, lane, entries, packed, start + lane)
            lockstep.fits[lane] = indices[start + lane]
        solve_waiting(lockstep, count, solved)
