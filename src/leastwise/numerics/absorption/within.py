"""Projecting columns on the dummies: one pass for the sums by level, and one for what the effects leave."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ...core.lazy import lazy
from ..affine import Whitener
from ..block import Block, Rows
from ..double import add_product, for_kernel, two_sum
from ..kernels.buffers import ADDRESS, LOW_ADDRESS, STRIDE, address_of, aligned, as_columns, column_lanes
from ..kernels.jit import bare_kernel, helper, python_allowance
from ..kernels.lanes import LANES, REGISTER, fma, load, prefetch, splat, store, transpose
from ..moments import Moments, Profile
from ..parallel import in_parallel, serial_blas
from ..types import EPS, Array
from .levels import CACHED_LEVELS, offsets_of, padded, spans_of, zeroed_rows
from .slopes import SlopeEffects, SlopeSolver
from .solver import TOLERANCE, EffectsSolver

_MOST_WAITING = 1 << 24  # values that are kept as they are, however few the levels
_MOST_RUNS = 512
_ROWS_PER_LEVEL = 2  # with fewer, the sums of a block would take more room than they save
_TILE = 64  # rows that go through each step of a kernel together, while the next are fetched
_STRIP = 8 * _TILE  # the bytes of one column of them

_ROUNDING = 256 * EPS  # what may be left of a column that the effects explain, as a share of its size as read
_LEAST_LEFT = 0.01  # the share of any combination of columns that leaves a difference of moments 14 digits
_RUN_LEVELS = 4_096  # that are summed at a time, so that rounding does not build up
_ALLOWED = 3e-11  # the error of any combination of projected columns, as a share of that combination


@dataclass(frozen=True, eq=False, kw_only=True)
class Projection:
    """The regression of each column on the dummies, and on any slopes."""

    offsets: Array  # of each factor's levels
    stages: tuple[Array, ...]  # padded rows that add up to the effects: a solution, and any correction to it
    negligible: Array  # for a column that the effects explain, a bound on the norm of the rounding left; else 0
    slopes: tuple[SlopeEffects, ...] = ()  # of each factor that has any

    def __reduce__(self) -> tuple[Callable[..., "Projection"], tuple[object, ...]]:
        """Travel without the spare lanes, whose number depends on the processor."""
        return Projection.of_table, (
            self.offsets,
            self.table(np.arange(self.offsets[-1])),
            self.negligible,
            self.slopes,
        )

    @staticmethod
    def of_table(offsets: Array, table: Array, negligible: Array, slopes: tuple[SlopeEffects, ...]) -> "Projection":
        return Projection(offsets=offsets, stages=tuple(map(padded, table)), negligible=negligible, slopes=slopes)

    def corrected(self, correction: Array, of_slopes: tuple[SlopeEffects, ...] = ()) -> "Projection":
        slopes = tuple(replace(own, table=own.table + more.table) for own, more in zip(self.slopes, of_slopes))
        return replace(self, stages=(*self.stages, correction), slopes=slopes)

    def for_correction(self) -> "Projection":
        """With a second stage of zeros, so that what is left is found as exactly as it will be once corrected."""
        return replace(self, stages=(*self.stages, zeroed_rows(self.offsets[-1], len(self.negligible))))

    def effects(self, combination: Array) -> Array:
        """The effects of a combination of the first columns."""
        return np.sum([np.einsum("lj,j", stage[:, : len(combination)], combination) for stage in self.stages], 0)

    def table(self, levels: Array) -> Array:
        """The effects of some levels, of shape (stages, levels, columns)."""
        return np.array([stage[levels, : len(self.negligible)] for stage in self.stages])

    def within(self, block: Block, codes: Array) -> Array:
        """The block's columns less their effects, as (columns, rows). They may be the first of the projection's."""
        if block.size < LANES or python_allowance.covers(5e-5 + 3e-8 * block.width * codes.size):
            within = self._within_by_numpy(block, codes)
        else:
            within = aligned(block.width, block.size + -block.size % 8 + 8)
            _subtract(block.layout, codes, self.tables, aligned(4 * LANES, _TILE, zeroed=True), within)
            within = within[:, : block.size]
        for slopes in self.slopes:
            within -= slopes(block, codes)[: block.width]
        for j in np.flatnonzero(self.negligible[: block.width]):
            within[j, np.abs(within[j]) * np.sqrt(block.masses) <= self.negligible[j]] = 0.0
        return within

    @lazy
    def tables(self) -> Array:
        """For kernels: the `_tables` of stage after stage."""
        return np.concatenate([_tables(stage, self.offsets[:-1]) for stage in self.stages])

    def _within_by_numpy(self, block: Block, codes: Array) -> Array:
        levels = codes + self.offsets[:-1, None]
        high, *terms = (stage.take(own, 0).T[: block.width].copy() for stage in self.stages for own in levels)
        low = np.zeros_like(high)
        for term in terms:
            high, error = two_sum(high, term)
            low += error
        for column, part in block.low.items():
            low[column] -= part
        return np.asarray((as_columns(block) - high) - low)


def _tables(rows: Array, offsets: Array) -> Array:
    """For each factor: the address of its first level, the bytes to a level, and whether to fetch its levels ahead."""
    pitch = 8 * rows.shape[1]
    spans = pairwise([*offsets.tolist(), len(rows)])
    return np.array(
        [(rows.ctypes.data + pitch * start, pitch, abs(stop - start) > CACHED_LEVELS) for start, stop in spans]
    )


@helper
def _level(table: int, pitch: int, ahead: int, codes: Array, factor: int, row: int) -> int:
    """The address of a row's level. That of a row further `ahead`, if any, is fetched."""
    if ahead:
        prefetch(table + pitch * codes[np.uint64(factor), np.uint64(row + ahead)])
    return table + pitch * codes[np.uint64(factor), np.uint64(row)]


@helper
def _table(tables: Array, term: int, column: int, remaining: int) -> tuple[int, int, int]:
    """The first arguments of `_level`, for the register that begins with some column."""
    is_fetched = tables[term, 2] and remaining >= 2 * _TILE
    return tables[term, 0] + 8 * column, tables[term, 1], _TILE if is_fetched else 0


@helper
def _read_less(layout: Array, j: int, first: int, count: int, high: int, low: int, out: int) -> None:
    """Store some rows of a column, less the strips at the addresses `high` and `low`."""
    stride = layout[j, STRIDE]
    source = layout[j, ADDRESS] + first * stride
    of_low = layout[j, LOW_ADDRESS]
    if count == _TILE and stride == 8 and not of_low:  # the usual case, which the compiler unrolls
        for i in range(0, _STRIP, REGISTER):
            if i % 64 == 0:
                prefetch(source + i + 2 * _STRIP)
            store(out + i, (load(source + i) - load(high + i)) - load(low + i))
        return
    for i in range(0, count, LANES):
        prefetch(source + (i + 2 * _TILE) * stride)
        rest = column_lanes(of_low + 8 * (first + i), 8, count - i) if of_low else splat(0.0)
        values = column_lanes(source + i * stride, stride, count - i)
        store(out + 8 * i, (values - load(high + 8 * i)) + (rest - load(low + 8 * i)))


@helper
def _read_within(layout: Array, codes: Array, effects: Array, first: int, room: int, out: int, pitch: int) -> None:
    """Store a tile of the columns, less their effects. Effects in two stages are added in double-double.

    `room` is the address of `4 * LANES` strips, at first zeros, in which to turn rows into columns.
    """
    factors, size = codes.shape
    count = min(size - first, _TILE)
    terms = len(effects)
    high_rows = room
    low_rows = high_rows + LANES * _STRIP
    high_columns = low_rows + LANES * _STRIP
    low_columns = high_columns + LANES * _STRIP
    for column in range(0, len(layout), LANES):
        for term in range(terms):
            factor = term if term < factors else term % factors
            table, step, ahead = _table(effects, term, column, size - first)
            for i in range(count):
                effect = load(_level(table, step, ahead, codes, factor, first + i))
                if term and terms > factors:
                    high, effect = two_sum(load(high_rows + REGISTER * i), effect)
                    store(high_rows + REGISTER * i, high)
                target = (low_rows if term else high_rows) + REGISTER * i
                store(target, load(target) + effect if term > 1 else effect)
        for i in range(0, count if terms else 0, LANES):
            transpose(high_rows + REGISTER * i, REGISTER, high_columns + 8 * i, _STRIP)
            if terms > 1:
                transpose(low_rows + REGISTER * i, REGISTER, low_columns + 8 * i, _STRIP)
        for j in range(column, min(column + LANES, len(layout))):
            own = _STRIP * (j - column)
            _read_less(layout, j, first, count, high_columns + own, low_columns + own, out + j * pitch)


@bare_kernel
def _subtract(layout: Array, codes: Array, effects: Array, room: Array, out: Array) -> None:
    """Fill `out` with the columns less their effects, up to a whole register."""
    for first in range(0, codes.shape[1], _TILE):
        _read_within(layout, codes, effects, first, address_of(room), address_of(out) + 8 * first, out.strides[0])


def score_sums(
    block: Block,
    effects: tuple[Projection, Array] | None,
    function: Array,
    whitener: Whitener,
    clusters: Array,
    count: int,
    leverage: bool,
) -> Array:
    """A row for each cluster, with the weighted sums of its whitened rows times a double-double function of [1 x y].

    With `leverage`, the weighted sum of those rows' squares and their mass follow. Any `effects`, given with the rows'
    codes, are taken out as the columns are read, so nothing of the block's size is written. Whitening is linear, so it
    is done after the sum.
    """
    assert whitener.matrix is not None
    width = block.width
    tables, codes = (effects[0].tables, effects[1]) if effects else (np.empty((0, 3), np.int64), clusters[None])
    matrix = for_kernel(whitener.matrix if leverage else whitener.matrix[:0])
    mass = None if block.mass is None else np.ascontiguousarray(block.mass, float)
    sums = zeroed_rows(count, width + 2 * leverage)
    strips = aligned(sums.shape[1] + 5 + 4 * LANES, _TILE, zeroed=True)
    linear = for_kernel(function), for_kernel(whitener.centre), matrix
    address = 0 if mass is None else mass.ctypes.data
    _add_scores(block.layout, codes, tables, linear, address, clusters[None], strips, _tables(sums, np.zeros(1, int)))
    rank = len(whitener.matrix)
    whitening = np.zeros((width + 2 * leverage, rank + 2 * leverage))
    whitening[:width, :rank] = whitener.matrix.T
    whitening[width:, rank:] = np.eye(2 * leverage)
    return np.asarray(sums[:, : len(whitening)] @ whitening)


@bare_kernel
def _add_scores(
    layout: Array,
    codes: Array,
    effects: Array,
    linear: tuple[Array, ...],
    mass: int,
    clusters: Array,
    strips: Array,
    sums: Array,
) -> None:
    """`strips` are room for `_read_within`, for three running sums, and for [1 x y], which become what is summed."""
    function, centre, matrix = linear
    size = clusters.shape[1]
    width = len(layout)
    room = address_of(strips)
    highs = room + 4 * LANES * _STRIP
    lows = highs + _STRIP
    lengths = lows + _STRIP
    own = lengths + _STRIP
    for first in range(0, size, _TILE):
        _read_within(layout, codes, effects, first, room, own + _STRIP, _STRIP)
        for i in range(0, _STRIP, REGISTER):
            store(highs + i, splat(function[0, 0]))
            store(lows + i, splat(function[1, 0]))
            store(lengths + i, splat(0.0))
            store(own + i, splat(1.0))
        for j in range(1, width + 1):
            by_high = splat(function[0, j])
            by_low = splat(function[1, j])
            shift = splat(centre[j - 1])
            for i in range(0, _STRIP, REGISTER):
                values = load(own + _STRIP * j + i)
                high, low = add_product(load(highs + i), load(lows + i), values, splat(0.0), by_high, by_low)
                store(highs + i, high)
                store(lows + i, low)
                store(own + _STRIP * j + i, values - shift)
        for k in range(len(matrix)):
            for i in range(0, _STRIP, 4 * REGISTER):
                a = b = c = d = splat(0.0)
                for j in range(width):
                    entry = splat(matrix[k, j])
                    column = own + _STRIP * j + i
                    a = fma(entry, load(column), a)
                    b = fma(entry, load(column + REGISTER), b)
                    c = fma(entry, load(column + 2 * REGISTER), c)
                    d = fma(entry, load(column + 3 * REGISTER), d)
                for part, whitened in enumerate((a, b, c, d)):
                    store(lengths + i + REGISTER * part, fma(whitened, whitened, load(lengths + i + REGISTER * part)))
        for i in range(0, min(8 * (size - first), _STRIP), REGISTER):
            masses = column_lanes(mass + 8 * first + i, 8, size - first - i // 8) if mass else splat(1.0)
            store(highs + i, (load(highs + i) + load(lows + i)) * masses)
            store(own + _STRIP * width + i, load(lengths + i) * masses)
            store(own + _STRIP * (width + 1) + i, masses)
        for j in range(width):
            _multiply(own + _STRIP * j, highs)
        for column in range(0, sums[0, 1] // 8, LANES):
            _add_to_levels(own + _STRIP * column, room, clusters, first, sums, column)


@helper
def _multiply(strip: int, factors: int) -> None:
    for i in range(0, _STRIP, REGISTER):
        store(strip + i, load(strip + i) * load(factors + i))


@helper
def _add_to_levels(strips: int, rows: int, codes: Array, first: int, sums: Array, column: int) -> None:
    """Add `LANES` strips to their levels' sums, from some column on. `rows` is room in which to turn them."""
    factors, size = codes.shape
    for i in range(0, _TILE, LANES):
        transpose(strips + 8 * i, _STRIP, rows + REGISTER * i, REGISTER)
    for factor in range(factors):
        table, step, ahead = _table(sums, factor, column, size - first)
        for start in range(_TILE // 4):  # neighbours often share a level, and would wait for each other's sums
            for quarter in range(4):
                i = start + _TILE // 4 * quarter
                if first + i < size:
                    address = _level(table, step, ahead, codes, factor, first + i)
                    store(address, load(address) + load(rows + REGISTER * i))


def _add_block(block: Block, codes: Array, sums: Array, offsets: Array, shift: Array) -> None:
    """Add the weighted, shifted columns to padded rows in which each factor's levels begin at its offset."""
    mass = None if block.mass is None else np.ascontiguousarray(block.mass, float)
    if python_allowance.covers(5e-5 + 1e-8 * block.width * codes.size):
        levels = codes + offsets[:, None]
        for j, column in enumerate(as_columns(block)):
            values = (column - shift[j] + block.low.get(j, 0.0)) * (1.0 if mass is None else mass)
            sums[:, j] += sum(np.bincount(own, values, len(sums)) for own in levels)
        return
    strips = aligned(2 * LANES + 2 + block.width, _TILE, zeroed=True)
    strips[2 * LANES + 2 :] = shift[: block.width, None]
    _add_rows(block.layout, 0 if mass is None else mass.ctypes.data, codes, _tables(sums, offsets), strips)


@dataclass(frozen=True, eq=False, kw_only=True)
class LevelSums:
    """The weighted sums of each column by level. Parts wait until they outweigh those, so merging is linear."""

    offsets: Array  # of each factor's levels
    shift: Array  # is taken from each column first
    runs: tuple[tuple[int, Array], ...] = ()  # the first of some consecutive levels, and padded rows of their sums
    waiting: tuple[tuple[Block, Array], ...] = ()  # rows, and their codes

    @staticmethod
    def of(block: Block, codes: Array, offsets: Array, shift: Array) -> "LevelSums":
        """A block whose levels lie close together is summed at once, in the thread that read it."""
        lowest = codes.min(axis=1)
        spans = (codes.max(axis=1) - lowest + 1).tolist()
        if sum(spans) * _ROWS_PER_LEVEL > block.size:
            return LevelSums(offsets=offsets, shift=shift, waiting=((block, codes),))
        sums = zeroed_rows(sum(spans), block.width)
        _add_block(block, codes, sums, offsets_of(spans)[:-1] - lowest, shift)
        runs = ((first, sums[span]) for first, span in zip(offsets[:-1] + lowest, spans_of(spans)))
        return LevelSums(offsets=offsets, shift=shift, runs=tuple(runs))

    def merge(self, other: "LevelSums") -> "LevelSums":
        both = replace(self, runs=self.runs + other.runs, waiting=self.waiting + other.waiting)
        held = sum(len(run) for _, run in both.runs) + sum(block.size for block, _ in both.waiting)
        most = max(3 * self.offsets[-1], _MOST_WAITING // (len(self.shift) + 4))
        if held <= most and len(both.runs) <= _MOST_RUNS:
            return both
        return LevelSums(offsets=self.offsets, shift=self.shift, runs=((0, both.totals()),))

    def __reduce__(self) -> tuple[Callable[..., "LevelSums"], tuple[Array, Array, Array]]:
        """Only sums travel between processes, never rows."""
        return _of_matrix, (self.offsets, self.shift, self.totals()[:, : len(self.shift)])

    def totals(self) -> Array:
        """The sums, as new padded rows."""
        size = int(self.offsets[-1])
        waiting = self.waiting
        parts = min(max(sum(block.size for block, _ in waiting) // (2 * _ROWS_PER_LEVEL * size), 1), len(waiting) or 1)

        def summed(part: int) -> Array:
            sums = zeroed_rows(size, len(self.shift))
            for block, codes in waiting[part * len(waiting) // parts : (part + 1) * len(waiting) // parts]:
                _add_block(block, codes, sums, self.offsets[:-1], self.shift)
            return sums

        sums, *others = in_parallel(summed, range(parts))
        for first, run in (*self.runs, *((0, other) for other in others)):
            sums[first : first + len(run)] += run
        return sums


def sums_by_code(block: Block, codes: Array, count: int, shift: Array) -> Array:
    """A row for each code below `count`, with the weighted sums of the shifted columns."""
    sums = zeroed_rows(count, block.width)
    _add_block(block, codes[None], sums, np.zeros(1, int), shift)
    return sums[:, : block.width]


def _of_matrix(offsets: Array, shift: Array, sums: Array) -> LevelSums:
    return LevelSums(offsets=offsets, shift=shift, runs=((0, padded(sums)),))


@bare_kernel
def _add_rows(layout: Array, mass: int, codes: Array, sums: Array, strips: Array) -> None:
    """`mass` is an address. `strips` are room for columns, for rows and for masses, then zeros, and then the shifts."""
    size = codes.shape[1]
    columns = address_of(strips)
    rows = columns + LANES * _STRIP
    masses = rows + LANES * _STRIP
    zeros = masses + _STRIP
    for first in range(0, size, _TILE):
        count = min(size - first, _TILE)
        for i in range(0, count if mass else 0, LANES):
            store(masses + 8 * i, column_lanes(mass + 8 * (first + i), 8, count - i))
        for column in range(0, len(layout), LANES):
            for j in range(column, min(column + LANES, len(layout))):
                own = columns + _STRIP * (j - column)
                _read_less(layout, j, first, count, zeros + _STRIP * (j + 1), zeros, own)
                if mass:
                    _multiply(own, masses)
            for i in range(_STRIP * (len(layout) - column), _STRIP * LANES, REGISTER):  # spare lanes stay 0
                store(columns + i, splat(0.0))
            _add_to_levels(columns, rows, codes, first, sums, column)


@dataclass(frozen=True, eq=False)
class Within:
    projection: Projection
    moments: Moments  # of the projected columns; their `rounding` allows for their sizes before projection


@dataclass(frozen=True, eq=False, kw_only=True)
class Columns:
    """Some columns of some rows, with the rows' levels."""

    rows: Rows
    of_block: Callable[[Block], Block]
    codes: Callable[[Block], Array]
    moments: Moments

    def within(self, solver: EffectsSolver | SlopeSolver) -> Within:
        """Project out the effects. A column of which they leave only rounding becomes 0."""
        profile = Profile.of_moments(self.moments)
        sizes = np.sqrt(profile.weight) * profile.spread(centred=False)
        if isinstance(solver, SlopeSolver):
            projection = self._on_slopes(solver, profile)
            moments = self._moments_of(projection)
        else:
            projection, moments = self._on_dummies(solver, profile, sizes)
        rounding = sizes * np.maximum(_ROUNDING, 0.0 if self.moments.rounding is None else self.moments.rounding)
        norms = _norms(moments)
        explained = norms <= rounding
        shares = np.divide(rounding, norms, out=np.zeros_like(norms), where=~explained)
        moments = replace(moments, rounding=shares).select(np.where(explained, -1, np.arange(len(norms))))
        return Within(replace(projection, negligible=np.where(explained, 2 * rounding, 0.0)), moments)

    def _on_slopes(self, solver: SlopeSolver, profile: Profile) -> Projection:
        """The solver's cross-products are rounded, so its solution is always corrected from what it leaves."""
        offsets = offsets_of(solver.sizes)
        spreads = np.sqrt(profile.squares)
        effects, slopes = solver.solve(self._sums_with_slopes(self.of_block, solver, profile.mean), spreads, TOLERANCE)
        effects[: offsets[1]] += profile.mean
        projection = Projection.of_table(offsets, effects[None], np.zeros(len(spreads)), slopes)
        left = self._sums_with_slopes(self._projected(projection.for_correction()), solver, np.zeros(len(spreads)))
        effects, slopes = solver.solve(left, spreads, EPS)
        return projection.corrected(padded(effects), slopes)

    def _sums_with_slopes(self, of_block: Callable[[Block], Block], solver: SlopeSolver, shift: Array) -> Array:
        """A row of sums for each effect. Those of a slope are its factor's, with its basis among the weights."""
        codes_of_block = self.codes  # a closure goes to the workers, and must not take the rows with it
        bases = solver.bases
        sizes = solver.sizes

        def summarise(rows: Block) -> tuple[LevelSums, ...]:
            block = of_block(rows)
            codes = codes_of_block(rows)
            sums = [LevelSums.of(block, codes, offsets_of(sizes), shift)]
            for basis in bases:
                own = slice(basis.factor, basis.factor + 1)
                for values in basis(rows, codes):
                    weighted = replace(block, weights=values * block.masses, counts=None)
                    sums.append(LevelSums.of(weighted, codes[own], offsets_of(sizes[own]), shift))
            return tuple(sums)

        return np.vstack([sums.totals()[:, : len(shift)] for sums in self.rows.reduce(summarise)])

    def _on_dummies(self, solver: EffectsSolver, profile: Profile, sizes: Array) -> tuple[Projection, Moments]:
        """If the effects take nearly all of some combination of the columns, the solution is corrected."""
        spreads = np.sqrt(profile.squares)
        offsets = offsets_of(solver.system.cells.sizes)
        effects = self._sums(self.of_block, offsets, profile.mean)
        sums = effects.copy()
        solver.solve(effects, spreads, to_adjust=sums)
        by_difference = None if self.moments.exact else _less_explained(self.moments, sums, effects)
        effects[: offsets[1]] += padded(profile.mean[None])
        projection = Projection(offsets=offsets, stages=(effects,), negligible=np.zeros(len(sizes)))
        moments = by_difference or self._moments_of(projection)
        if _is_rough(moments, errors=TOLERANCE * spreads + EPS * sizes):
            correction = self._sums(self._projected(projection.for_correction()), offsets, np.zeros(len(sizes)))
            solver.solve(correction, _norms(moments), tolerance=EPS)
            projection = projection.corrected(correction)
            moments = self._moments_of(projection)
        return projection, moments

    def shares_explained(self, solver: EffectsSolver) -> Array:
        """The R² of each column on each factor by itself, as (factors, columns); NaN for a constant one."""
        cells = solver.system.cells
        profile = Profile.of_moments(self.moments)
        offsets = offsets_of(cells.sizes)
        sums = self._sums(self.of_block, offsets, profile.mean)[:, : len(profile.mean)]
        between = [(1 / cells.level_mass(factor)) @ own**2 for factor, own in enumerate(np.split(sums, offsets[1:-1]))]
        return np.asarray(between / np.where(profile.spread(centred=True) > 0, profile.squares, np.nan))

    def _sums(self, of_block: Callable[[Block], Block], offsets: Array, shift: Array) -> Array:
        codes = self.codes  # a closure goes to the workers, and must not take the rows with it
        return self.rows.reduce(lambda block: LevelSums.of(of_block(block), codes(block), offsets, shift)).totals()

    def _projected(self, projection: Projection) -> Callable[[Block], Block]:
        of_block = self.of_block
        codes = self.codes
        return lambda block: block_of(projection.within(of_block(block), codes(block)), block)

    def _moments_of(self, projection: Projection) -> Moments:
        projected = self._projected(projection)
        exact = self.moments.exact
        return self.rows.reduce(lambda block: Moments.of(projected(block), exact))


def block_of(columns: Array, rows: Block) -> Block:
    """An array of shape (columns, rows) as a block, with the weights and keys of some rows."""
    return Block([columns.T], rows.size, weights=rows.weights, counts=rows.counts, keys=rows.keys)


def _less_explained(moments: Moments, sums: Array, effects: Array) -> Moments | None:
    """The projected columns' moments with no pass, unless so little is left of them that digits would cancel.

    `sums` are adjusted by the solver, so that the error of the effects counts only by its square.
    """
    width = len(moments.mean)
    runs = [slice(first, first + _RUN_LEVELS) for first in range(0, len(sums), _RUN_LEVELS)]
    with serial_blas():
        explained = np.sum([np.dot(effects[run].T, sums[run]) for run in runs], axis=0)[:width, :width]
    cross = moments.cross - (explained + explained.T) / 2
    norms = np.sqrt(moments.cross.diagonal())
    if not norms.all() or np.linalg.eigvalsh(cross / norms / norms[:, None])[0] < _LEAST_LEFT:
        return None
    table = np.zeros_like(moments.table)
    table[:, 0, 0] = moments.table[:, 0, 0]
    table[0, 1:, 1:] = cross
    return replace(moments, table=table, limits=np.array([-norms, -norms]))  # of limits, only that they differ is used


def _norms(moments: Moments) -> Array:
    return np.asarray(np.sqrt(np.abs(moments.cross.diagonal()) + moments.weight * moments.mean**2))


def _is_rough(moments: Moments, errors: Array) -> bool:
    """Whether some combination of the projected columns is too small beside the likely errors of those columns."""
    used = np.flatnonzero(errors)
    units = errors[used] / _ALLOWED
    scaled = moments.cross[np.ix_(used, used)] / units / units[:, None]
    return bool((np.linalg.eigvalsh(scaled) < 1).any())
