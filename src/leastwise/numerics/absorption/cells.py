"""The combinations of levels that occur in the rows, on which alone the dummies' cross-products depend."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TypeVar

import numpy as np

from ...core.lazy import lazy
from ..block import Block
from ..kernels.jit import bare_kernel, helper, numpy_form, python_allowance
from ..parallel import in_parallel
from ..types import Array
from .levels import Levels

T = TypeVar("T")

_MOST_WAITING = 1 << 22  # rows that are kept as they are, however few the cells
_MANY_CELLS = 100_000  # with fewer, a thread for each factor saves nothing
_RUN_CELLS = 15_000  # k runs take k² times as many, since each also costs time that threads cannot share
_MOST_RUNS = 64


@dataclass(frozen=True, eq=False, kw_only=True)
class Cells:
    """Distinct combinations, in order of their level of the major factor. Such a run of cells is a group."""

    sizes: tuple[int, ...]  # how many levels each factor has; all of them occur
    major: int  # the factor that is eliminated exactly
    codes: Array  # of shape (factors, cells)
    totals: Array  # of shape (1 or 2, cells): the counts of observations and, if there are weights, their sums
    starts: Array  # where each group begins, and last the number of cells
    _by_level: dict[tuple[int, int], Array] = field(default_factory=dict)

    @staticmethod
    def of(codes: Array, totals: Array, sizes: Sequence[int], major: int | None = None) -> "Cells":
        """Sort some combinations, and add up their repeats. By default the largest factor is the major one."""
        python_allowance.expect(codes.shape[1])
        major = int(np.argmax(sizes)) if major is None else major
        if (codes[major, 1:] < codes[major, :-1]).any():
            codes, totals = _sorted(codes, totals, major, sizes[major])
        rows = Cells(sizes=tuple(sizes), major=major, codes=codes, totals=totals, starts=_starts(codes[major]))
        return rows._pooled(range(len(sizes)))

    def __len__(self) -> int:
        return int(self.codes.shape[1])

    @property
    def counts(self) -> Array:
        return np.asarray(self.totals[0])

    @property
    def mass(self) -> Array:
        return np.asarray(self.totals[-1])

    @lazy
    def minors(self) -> list[int]:
        """The factors other than the major one, from the largest to the smallest."""
        others = (factor for factor in range(len(self.sizes)) if factor != self.major)
        return sorted(others, key=lambda factor: -self.sizes[factor])

    def by_level(self, factor: int, total: int) -> Array:
        """One of the totals, added up by the levels of a factor. The array is kept, and must not be changed."""
        if (factor, total) not in self._by_level:
            self._by_level[factor, total] = sum_by_code(self.codes[factor], self.totals[total], self.sizes[factor])
        return self._by_level[factor, total]

    def level_mass(self, factor: int) -> Array:
        return self.by_level(factor, len(self.totals) - 1)

    def components(self, first: int, second: int) -> Array:
        return components(self.codes[first], self.codes[second], self.sizes[first], self.sizes[second])

    def of_factors(self, factors: Sequence[int]) -> "Cells":
        """The combinations of only some factors."""
        return Cells.of(self.codes[list(factors)], self.totals, [self.sizes[factor] for factor in factors])

    def with_major(self, minors: Sequence[int]) -> "Cells":
        """The combinations of the major factor and some others."""
        return self if list(minors) == self.minors else self._pooled([self.major, *minors])

    def unweighted(self) -> "Cells":
        if len(self.totals) == 1:
            return self
        return Cells(sizes=self.sizes, major=self.major, codes=self.codes, totals=self.totals[:1], starts=self.starts)

    def _pooled(self, factors: Sequence[int]) -> "Cells":
        """The distinct combinations of some factors, among which is the major one."""
        sizes = tuple(self.sizes[factor] for factor in factors)
        chosen = np.array(factors)
        minors = chosen[chosen != self.major]
        most_distinct = min(int(np.diff(self.starts).max()), int(np.prod(sizes, dtype=float) / self.sizes[self.major]))
        room = 1 << max((2 * most_distinct + 1).bit_length(), 10)
        firsts = np.empty(len(self), np.int64)
        totals = np.empty_like(self.totals)
        degrees = np.empty(len(self.starts) - 1, np.int64)

        def pool(run: tuple[int, int]) -> slice:
            starts = self.starts[run[0] : run[1] + 1]
            own = degrees[run[0] : run[1]]
            _add_repeats(self.codes, minors, self.totals, starts, np.full(room, -1), firsts, totals, own)
            return slice(starts[0], starts[0] + own.sum())

        kept = in_parallel(pool, list(pairwise(even_runs(self.starts))))
        starts = np.r_[0, degrees.cumsum()]
        if starts[-1] == len(self) and list(factors) == list(range(len(self.sizes))):
            return self
        pooled = Cells(
            sizes=sizes,
            major=list(factors).index(self.major),
            codes=np.empty((len(chosen), starts[-1]), np.int32),
            totals=np.empty((len(totals), starts[-1])),
            starts=starts,
        )
        ends = np.cumsum([0, *(span.stop - span.start for span in kept)])

        def gather(run: int) -> None:
            target = slice(ends[run], ends[run + 1])
            pooled.totals[:, target] = totals[:, kept[run]]
            for factor, out in zip(factors, pooled.codes):
                self.codes[factor].take(firsts[kept[run]], out=out[target], mode="clip")

        in_parallel(gather, range(len(kept)))
        return pooled


def even_runs(starts: Array, least_cells: int = 1) -> Array:
    """The bounds of runs of groups that have about as many cells each. A power of 2 of them, for threads to share."""
    cells = int(starts[-1])
    most = max(min(math.isqrt(cells // _RUN_CELLS), cells // least_cells, _MOST_RUNS), 1)
    runs = 1 << most.bit_length() - 1
    return np.unique(starts.searchsorted(cells * np.arange(runs + 1) // runs)) if cells else np.zeros(2, int)


def _by_factor(function: Callable[[int], T], factors: int, cells: int) -> list[T]:
    return in_parallel(function, range(factors)) if cells > _MANY_CELLS else list(map(function, range(factors)))


def _starts(groups: Array) -> Array:
    return np.r_[0, np.flatnonzero(groups[1:] != groups[:-1]) + 1, len(groups)]


def _sorted(codes: Array, totals: Array, major: int, size: int) -> tuple[Array, Array]:
    """A stable counting sort by one factor, of `size` levels."""
    counts = np.bincount(codes[major], minlength=size)
    results = np.empty_like(codes), np.empty_like(totals)
    rows = [*zip(totals, results[1]), *zip(codes, results[0])]
    _by_factor(lambda i: _deal(codes[major], counts.cumsum() - counts, *rows[i]), len(rows), len(codes[major]))
    return results


@bare_kernel
def _deal(codes: Array, places: Array, values: Array, out: Array) -> None:
    """Write each value at the next place of its code."""
    for i in range(len(codes)):
        code = np.uint32(codes[i])
        out[np.uint64(places[code])] = values[i]
        places[code] += 1


@numpy_form(_deal, seconds=lambda codes, *_: 3e-8 * len(codes))
def _deal_by_numpy(codes: Array, places: Array, values: Array, out: Array) -> None:
    out[:] = values[codes.argsort(kind="stable")]


def sum_by_code(codes: Array, values: Array, size: int) -> Array:
    sums = np.zeros(size, values.dtype)
    _add_by_code(codes, values, sums)
    return sums


@bare_kernel
def _add_by_code(codes: Array, values: Array, sums: Array) -> None:
    for i in range(len(codes)):
        sums[np.uint32(codes[i])] += values[i]


@numpy_form(_add_by_code, seconds=lambda codes, *_: 4e-9 * len(codes))
def _add_by_code_by_numpy(codes: Array, values: Array, sums: Array) -> None:
    np.add.at(sums, codes, values)


@bare_kernel
def _add_repeats(
    codes: Array, minors: Array, totals: Array, starts: Array, slots: Array, firsts: Array, sums: Array, degrees: Array
) -> None:
    """From index `starts[0]` on, write the first cell of each distinct combination, and its sums of the totals.

    `slots` is a hash table of the current group's combinations. An entry from an earlier group counts as free.
    """
    mask = np.uint64(len(slots) - 1)
    count = starts[0]
    for group in range(len(degrees)):
        before = count
        for cell in range(np.uint64(starts[group]), np.uint64(starts[group + 1])):
            bits = np.uint64(0)
            for i in range(len(minors)):
                bits = (bits + np.uint64(codes[np.uint64(minors[i]), cell])) * np.uint64(0x9E3779B97F4A7C15)
            slot = bits >> np.uint64(32) & mask
            while slots[slot] >= before:
                other = np.uint64(firsts[np.uint64(slots[slot])])
                differences = 0
                for i in range(len(minors)):
                    differences |= codes[np.uint64(minors[i]), cell] ^ codes[np.uint64(minors[i]), other]
                if not differences:
                    break
                slot = (slot + np.uint64(1)) & mask
            is_new = slots[slot] < before
            if is_new:
                slots[slot] = count
                firsts[np.uint64(count)] = cell
                count += 1
            index = np.uint64(slots[slot])
            sums[0, index] = totals[0, cell] + (0.0 if is_new else sums[0, index])
            if len(totals) > 1:
                sums[1, index] = totals[1, cell] + (0.0 if is_new else sums[1, index])
        degrees[group] = count - before


@numpy_form(_add_repeats, seconds=lambda codes, *_: 5e-8 * codes.size)
def _add_repeats_by_numpy(
    codes: Array, minors: Array, totals: Array, starts: Array, slots: Array, firsts: Array, sums: Array, degrees: Array
) -> None:
    """Data so small is a single run."""
    keys = np.vstack([codes[minors], np.arange(len(degrees)).repeat(np.diff(starts))])
    order = np.lexsort(keys)
    distinct = np.r_[0, np.flatnonzero(np.diff(keys[:, order]).any(axis=0)) + 1]
    firsts[: len(distinct)] = order[distinct]
    sums[:, : len(distinct)] = np.add.reduceat(totals[:, order], distinct, axis=1)
    degrees[:] = np.bincount(keys[-1, distinct])


def components(first: Array, second: Array, first_size: int, second_size: int) -> Array:
    """For each level of the second of two factors, the lowest that some chain of cells connects it with.

    Within such a set of levels, effects can move from one factor to the other freely.
    """
    parents = np.arange(second_size, dtype=np.int32)
    _join(first, second, np.full(first_size, -1, np.int32), parents)
    return parents


def count_components(firsts: Array) -> int:
    return int(np.count_nonzero(firsts == np.arange(len(firsts))))


@helper
def _root(parents: Array, level: np.uint32) -> np.uint32:
    while parents[level] != level:
        parents[level] = parents[np.uint32(parents[level])]
        level = np.uint32(parents[level])
    return level


@bare_kernel
def _join(first: Array, second: Array, partners: Array, parents: Array) -> None:
    """Union-find over the second factor. `partners` holds, for each level of the first, one that it was seen with."""
    count = len(parents)
    for cell in range(len(first)):
        if count == 1:
            break
        if partners[first[cell]] < 0:
            partners[first[cell]] = second[cell]
            continue
        one = _root(parents, np.uint32(partners[first[cell]]))
        other = _root(parents, np.uint32(second[cell]))
        if one != other:
            parents[max(one, other)] = min(one, other)
            count -= 1
    for level in range(len(parents)):
        parents[level] = parents[parents[level]]


@numpy_form(_join, seconds=lambda first, *_: 5e-5 + 5e-8 * len(first))
def _join_by_numpy(first: Array, second: Array, partners: Array, parents: Array) -> None:
    partners[first] = second
    ends = np.array([partners[first], second])
    while (ends := ends[:, ends[0] != ends[1]]).size:
        np.minimum.at(parents, ends.max(axis=0), ends.min(axis=0))
        while ((higher := parents[parents]) != parents).any():
            parents[:] = higher
        ends = parents[ends]


def singleton_cells(cells: Cells) -> Array:
    """Which cells hold an observation that is alone in a level, at once or when others have gone (Correia, 2015)."""
    factors = len(cells.sizes)
    observations = _by_factor(lambda factor: cells.by_level(factor, 0).copy(), factors, len(cells))
    alone = [np.flatnonzero(own == 1) for own in observations]
    dropped = np.zeros(len(cells), bool)
    if not any(map(len, alone)):
        return dropped
    indices = np.arange(len(cells))
    # The sum of a level's cells names its last one.
    remaining = _by_factor(lambda own: sum_by_code(cells.codes[own], indices, cells.sizes[own]), factors, len(cells))
    while any(map(len, alone)):
        going = np.unique(np.concatenate([own[levels] for own, levels in zip(remaining, alone)]))
        dropped[going] = True
        for factor, levels in enumerate(cells.codes[:, going]):
            np.subtract.at(remaining[factor], levels, going)
            np.subtract.at(observations[factor], levels, 1.0)
            alone[factor] = levels[observations[factor][levels] == 1]
    return dropped


@dataclass(frozen=True, eq=False)
class LevelTotals:
    """One factor's margin of a table."""

    key: str  # the factor's name among a block's keys
    levels: Levels
    counts: Array
    mass: Array


@dataclass(frozen=True, eq=False)
class Table:
    """A sparse contingency table."""

    levels: tuple[Levels, ...]
    cells: Cells

    def of_cells(self, kept: Array) -> "Table":
        """The table of only some cells, and the levels that occur in them."""
        cells = self.cells
        gone = np.flatnonzero(~kept)
        codes = np.empty((len(cells.codes), len(cells) - len(gone)), np.int32)

        def recode(factor: int) -> Levels:
            counts = cells.by_level(factor, 0) - sum_by_code(
                cells.codes[factor, gone], cells.counts[gone], cells.sizes[factor]
            )
            used = Levels(np.flatnonzero(counts))
            used.write_codes(cells.codes[factor][kept], codes[factor])
            return Levels(self.levels[factor].keys[used.keys])

        levels = tuple(_by_factor(recode, len(codes), len(cells)))
        totals = np.array([own[kept] for own in cells.totals])
        sizes = tuple(map(len, levels))
        starts = _starts(codes[cells.major])
        return Table(levels, Cells(sizes=sizes, major=cells.major, codes=codes, totals=totals, starts=starts))


@dataclass(frozen=True, eq=False)
class _KeyedRows:
    keys: Sequence[Array]  # for each factor
    totals: Sequence[Array | None]  # as in `Cells`; None for ones

    def by_run(self) -> "_KeyedRows":
        """Pool each run of rows that have the same keys, if that halves them."""
        size = len(self.keys[0])
        is_first = np.zeros(size, bool)
        is_first[0] = True
        for keys in self.keys:
            is_first[1:] |= keys[1:] != keys[:-1]
        if 2 * np.count_nonzero(is_first) > size:
            return self
        firsts = np.flatnonzero(is_first)
        totals = [np.diff(firsts, append=size) if own is None else np.add.reduceat(own, firsts) for own in self.totals]
        return _KeyedRows([keys[firsts] for keys in self.keys], totals)


@dataclass(frozen=True, eq=False)
class TableCount:
    """The table of some rows. Rows wait until they outnumber the cells, so merging takes linear time."""

    tables: tuple[Table, ...]
    waiting: tuple[_KeyedRows, ...]
    is_held: bool = False  # whether the rows stay in memory anyway, so that they may wait to the end

    @staticmethod
    def of(block: Block, keys: Sequence[Array], is_held: bool = False) -> "TableCount":
        totals = [block.counts] if block.weights is None else [block.counts, block.mass]
        return TableCount((), (_KeyedRows(keys, totals).by_run(),), is_held)

    def merge(self, other: "TableCount") -> "TableCount":
        both = TableCount(self.tables + other.tables, self.waiting + other.waiting, self.is_held)
        sizes = [len(table.cells) for table in both.tables]
        largest = max(sizes, default=0)
        others = sum(sizes) - largest + sum(len(rows.keys[0]) for rows in both.waiting)
        return TableCount((both.table(),), ()) if others > max(largest, _MOST_WAITING) and not self.is_held else both

    def __reduce__(self) -> tuple[type["TableCount"], tuple[tuple[Table], tuple[()]]]:
        """Only cells travel between processes, never rows."""
        return TableCount, ((self.table(),), ())

    def table(self) -> Table:
        if len(self.tables) == 1 and not self.waiting:
            return self.tables[0]
        parts = [*([*table.cells.totals] for table in self.tables), *(rows.totals for rows in self.waiting)]
        sizes = [*(len(table.cells) for table in self.tables), *(len(rows.keys[0]) for rows in self.waiting)]
        ends = np.cumsum(sizes)
        totals = np.empty((len(parts[0]), ends[-1]))
        for part, size, end in zip(parts, sizes, ends):
            for total, values in zip(totals, part):
                total[end - size : end] = 1.0 if values is None else values
        factors = len(self.tables[0].levels if self.tables else self.waiting[0].keys)
        codes = np.empty((factors, ends[-1]), np.int32)
        levels = _by_factor(lambda factor: self._code(factor, np.split(codes[factor], ends[:-1])), factors, ends[-1])
        return Table(tuple(levels), Cells.of(codes, totals, [len(own) for own in levels]))

    def _code(self, factor: int, codes: list[Array]) -> Levels:
        """Find one factor's levels, and write the codes of each table and then of each run of waiting rows."""
        known = [table.levels[factor].keys for table in self.tables]
        levels = Levels.of([*known, *(rows.keys[factor] for rows in self.waiting)])
        for table, keys, out in zip(self.tables, known, codes):
            renumbered = np.empty(len(keys), np.int32)
            levels.write_codes(keys, renumbered)
            out[:] = renumbered[table.cells.codes[factor]]
        for rows, out in zip(self.waiting, codes[len(self.tables) :]):
            levels.write_codes(rows.keys[factor], out)
        return levels
