"""Projecting columns on the dummies: one pass for the sums by level, and one for what the effects leave."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from ...core.lazy import lazy
from ..affine import Whitener
from ..block import Block, Rows
from ..double import add_product, for_kernel, two_sum
from ..kernels.buffers import ADDRESS, AHEAD, STRIDE, address_of, aligned, as_columns, column_lanes, read_column
from ..kernels.jit import bare_kernel, helper, python_allowance
from ..kernels.lanes import LANES, REGISTER, fma, load, prefetch, splat, store, transpose
from ..moments import Moments, Profile
from ..parallel import in_parallel, serial_blas
from ..types import EPS, Array
from .levels import CACHED_LEVELS, offsets_of, spans_of, to_matrix, to_registers, zeroed_registers
from .slopes import SlopeEffects, SlopeSolver
from .solver import TOLERANCE, EffectsSolver

_MOST_WAITING = 1 << 24  # values that are kept as they are, however few the levels
_MOST_RUNS = 512
_ROWS_PER_LEVEL = 2  # with fewer, the sums of a block would take more room than they save
_READ_AHEAD = 128  # rows: among the look-ups of levels, the processor loses track of the columns

_ROUNDING = 256 * EPS  # what may be left of a column that the effects explain, as a share of its size as read
_LEAST_LEFT = 0.01  # the share of any combination of columns that leaves a difference of moments 14 digits
_RUN_LEVELS = 4_096  # that are summed at a time, so that rounding does not build up
_ALLOWED = 3e-11  # the error of any combination of projected columns, as a share of that combination


@dataclass(frozen=True, eq=False, kw_only=True)
class Projection:
    """The regression of each column on the dummies, and on any slopes."""

    offsets: Array  # of each factor's levels
    stages: tuple[Array, ...]  # registers that add up to the effects: a solution, and any correction to it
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
        return Projection(offsets=offsets, stages=tuple(map(to_registers, table)), negligible=negligible, slopes=slopes)

    def corrected(self, correction: Array, of_slopes: tuple[SlopeEffects, ...] = ()) -> "Projection":
        slopes = tuple(replace(own, table=own.table + more.table) for own, more in zip(self.slopes, of_slopes))
        return replace(self, stages=(*self.stages, correction), slopes=slopes)

    def for_correction(self) -> "Projection":
        """With a second stage of zeros, so that what is left is found as exactly as it will be once corrected."""
        return replace(self, stages=(*self.stages, zeroed_registers(self.offsets[-1], len(self.negligible))))

    def effects(self, combination: Array) -> Array:
        """The effects of a combination of the first columns."""
        return np.sum([np.einsum("lj,j", to_matrix(stage, len(combination)), combination) for stage in self.stages], 0)

    def table(self, levels: Array) -> Array:
        """The effects of some levels, of shape (stages, levels, columns)."""
        return np.array([to_matrix(stage[:, levels], len(self.negligible)) for stage in self.stages])

    def within(self, block: Block, codes: Array) -> Array:
        """The block's columns less their effects, as (columns, rows). They may be the first of the projection's."""
        if block.size < LANES or python_allowance.covers(5e-5 + 3e-8 * block.width * codes.size):
            within = self._within_by_numpy(block, codes)
        else:
            within = aligned(block.width, block.size + -block.size % 8 + 8)
            _subtract(block.layout, codes, self.tables, aligned(4 * LANES, LANES, zeroed=True), within)
            within = within[:, : block.size]
        for slopes in self.slopes:
            within -= slopes(block, codes)[: block.width]
        for j in np.flatnonzero(self.negligible[: block.width]):
            within[j, np.abs(within[j]) * np.sqrt(block.masses) <= self.negligible[j]] = 0.0
        return within

    @lazy
    def tables(self) -> Array:
        """For kernels: the `_tables` of each set of columns, stage after stage."""
        return np.concatenate([_tables(stage, self.offsets[:-1]) for stage in self.stages], axis=1)

    def _within_by_numpy(self, block: Block, codes: Array) -> Array:
        levels = codes + self.offsets[:-1, None]
        high, *terms = (to_matrix(stage.take(own, 1), block.width).T.copy() for stage in self.stages for own in levels)
        low = np.zeros_like(high)
        for term in terms:
            high, error = two_sum(high, term)
            low += error
        for column, part in block.low.items():
            low[column] -= part
        return np.asarray((as_columns(block) - high) - low)


def _tables(registers: Array, offsets: Array) -> Array:
    """By set of columns and by factor: the address of its first level, and whether to fetch its levels ahead."""
    sets, levels, _ = registers.shape
    tables = np.empty((sets, len(offsets), 2), np.int64)
    tables[:, :, 0] = registers.ctypes.data + REGISTER * (levels * np.arange(sets)[:, None] + offsets)
    tables[:, :, 1] = [abs(stop - start) > CACHED_LEVELS for start, stop in pairwise([*offsets.tolist(), levels])]
    return tables


@helper
def _fetch_ahead(address: int, codes: Array, factor: int, first: int) -> None:
    if first + AHEAD + LANES <= codes.shape[1]:
        for i in range(LANES):
            prefetch(address + REGISTER * codes[np.uint64(factor), np.uint64(first + AHEAD + i)])


@helper
def _read_within(
    layout: Array, codes: Array, effects: Array, index: int, first: int, squares: int, out: int, pitch: int
) -> None:
    """Store `LANES` rows of one set of columns, less their effects. Effects in two stages are added in double-double.

    `squares` is the address of room in which to turn rows into columns. Without any effects it has to hold zeros.
    """
    factors = len(codes)
    terms = effects.shape[1]
    high_rows = squares
    low_rows = high_rows + LANES * REGISTER
    high_columns = low_rows + LANES * REGISTER
    low_columns = high_columns + LANES * REGISTER
    for term in range(terms):
        factor = term if term < factors else term % factors
        base = effects[index, term, 0]
        if effects[index, term, 1]:
            _fetch_ahead(base, codes, factor, first)
        own = np.uint64(factor)
        if not term:
            for i in range(LANES):
                store(high_rows + REGISTER * i, load(base + REGISTER * codes[own, np.uint64(first + i)]))
                store(low_rows + REGISTER * i, splat(0.0))
        elif terms == factors:
            for i in range(LANES):
                effect = load(base + REGISTER * codes[own, np.uint64(first + i)])
                store(low_rows + REGISTER * i, load(low_rows + REGISTER * i) + effect)
        else:
            for i in range(LANES):
                effect = load(base + REGISTER * codes[own, np.uint64(first + i)])
                high, error = two_sum(load(high_rows + REGISTER * i), effect)
                store(high_rows + REGISTER * i, high)
                store(low_rows + REGISTER * i, load(low_rows + REGISTER * i) + error)
    if terms:
        transpose(high_rows, REGISTER, high_columns, REGISTER)
    if terms > 1:
        transpose(low_rows, REGISTER, low_columns, REGISTER)
    for lane in range(LANES):
        j: Any = np.uint64(LANES * index + lane)
        if LANES * index + lane >= len(layout):
            break
        prefetch(layout[j, ADDRESS] + (first + _READ_AHEAD) * layout[j, STRIDE])
        high, low = read_column(layout, j, first, LANES)
        within = (high - load(high_columns + REGISTER * lane)) + (low - load(low_columns + REGISTER * lane))
        store(out + (LANES * index + lane) * pitch, within)


@bare_kernel
def _subtract(layout: Array, codes: Array, effects: Array, squares: Array, out: Array) -> None:
    """Fill `out` with the columns less their effects. The last rows may overlap those before."""
    size = codes.shape[1]
    for index in range((len(layout) + LANES - 1) // LANES):
        for start in range(0, size, LANES):
            first = start if start + LANES < size else size - LANES
            _read_within(
                layout, codes, effects, index, first, address_of(squares), address_of(out) + 8 * first, out.strides[0]
            )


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
    tables, codes = (effects[0].tables, effects[1]) if effects else (np.empty((0, 0, 2), np.int64), clusters[None])
    matrix = for_kernel(whitener.matrix if leverage else whitener.matrix[:0])
    mass = None if block.mass is None else np.ascontiguousarray(block.mass, float)
    sums = zeroed_registers(count, width + 2 * leverage)
    columns = aligned(LANES * (len(sums) + 5), LANES, zeroed=True)
    linear = for_kernel(function), for_kernel(whitener.centre), matrix
    _add_scores(
        block.layout, codes, tables, linear, 0 if mass is None else mass.ctypes.data, clusters[None], columns, sums
    )
    rank = len(whitener.matrix)
    whitening = np.zeros((width + 2 * leverage, rank + 2 * leverage))
    whitening[:width, :rank] = whitener.matrix.T
    whitening[width:, rank:] = np.eye(2 * leverage)
    return np.asarray(to_matrix(sums, len(whitening)) @ whitening)


@bare_kernel
def _add_scores(
    layout: Array,
    codes: Array,
    effects: Array,
    linear: tuple[Array, ...],
    mass: int,
    clusters: Array,
    columns: Array,
    sums: Array,
) -> None:
    """`columns` is room for `LANES` rows of [1 x y], which become what is summed, and then for `_read_within`."""
    function, centre, matrix = linear
    size = clusters.shape[1]
    width = len(layout)
    own = address_of(columns)
    room = own + (len(sums) + 1) * LANES * REGISTER
    for start in range(0, size, LANES):
        first = start if start + LANES < size else size - LANES
        for index in range((width + LANES - 1) // LANES):
            _read_within(layout, codes, effects, index, first, room, own + REGISTER, REGISTER)
        high = splat(function[0, 0])
        low = splat(function[1, 0])
        store(own, splat(1.0))
        for j in range(width):
            values = load(own + REGISTER * (j + 1))
            high, low = add_product(high, low, values, splat(0.0), splat(function[0, j + 1]), splat(function[1, j + 1]))
            store(own + REGISTER * (j + 1), values - splat(centre[j]))
        lengths = splat(0.0)
        for k in range(len(matrix)):
            whitened = splat(0.0)
            for j in range(width):
                whitened = fma(splat(matrix[k, j]), load(own + REGISTER * j), whitened)
            lengths = fma(whitened, whitened, lengths)
        masses = load(mass + 8 * first) if mass else splat(1.0)
        factors = (high + low) * masses
        for j in range(width):
            store(own + REGISTER * j, load(own + REGISTER * j) * factors)
        store(own + REGISTER * width, lengths * masses)
        store(own + REGISTER * (width + 1), masses)
        for index in range(len(sums)):
            target = address_of(sums) + index * sums.strides[0]
            if sums.shape[1] > CACHED_LEVELS:
                _fetch_ahead(target, clusters, 0, first)
            transpose(own + index * LANES * REGISTER, REGISTER, room, REGISTER)
            _add_to_levels(room, clusters, 0, first, start - first, LANES, target)


@helper
def _add_to_levels(rows: int, codes: Array, factor: int, first: int, least: int, stop: int, sums: int) -> None:
    """Add the registers at `rows`, from `least` to before `stop`, to the levels of the rows from `first` on."""
    is_whole = least == 0 and stop >= LANES
    for i in range(LANES):
        if is_whole or least <= i < stop:
            address = sums + REGISTER * codes[np.uint64(factor), np.uint64(first + i)]
            store(address, load(address) + load(rows + REGISTER * i))


def _add_block(block: Block, codes: Array, sums: Array, offsets: Array, shift: Array) -> None:
    """Add the weighted, shifted columns to registers in which each factor's levels begin at its offset."""
    mass = None if block.mass is None else np.ascontiguousarray(block.mass, float)
    if python_allowance.covers(5e-5 + 1e-8 * block.width * codes.size):
        levels = codes + offsets[:, None]
        for j, column in enumerate(as_columns(block)):
            values = (column - shift[j] + block.low.get(j, 0.0)) * (1.0 if mass is None else mass)
            sums[j // LANES, :, j % LANES] += sum(np.bincount(own, values, sums.shape[1]) for own in levels)
        return
    squares = aligned(2 * LANES, LANES, zeroed=True)
    address = 0 if mass is None else mass.ctypes.data
    for first, tables in zip(range(0, block.width, LANES), _tables(sums, offsets)):
        columns = slice(first, first + LANES)
        _add_rows(block.layout[columns], for_kernel(shift[columns]), address, codes, tables, squares)


@dataclass(frozen=True, eq=False, kw_only=True)
class LevelSums:
    """The weighted sums of each column by level. Parts wait until they outweigh those, so merging is linear."""

    offsets: Array  # of each factor's levels
    shift: Array  # is taken from each column first
    runs: tuple[tuple[int, Array], ...] = ()  # the first of some consecutive levels, and registers of their sums
    waiting: tuple[tuple[Block, Array], ...] = ()  # rows, and their codes

    @staticmethod
    def of(block: Block, codes: Array, offsets: Array, shift: Array) -> "LevelSums":
        """A block whose levels lie close together is summed at once, in the thread that read it."""
        lowest = codes.min(axis=1)
        spans = (codes.max(axis=1) - lowest + 1).tolist()
        if sum(spans) * _ROWS_PER_LEVEL > block.size:
            return LevelSums(offsets=offsets, shift=shift, waiting=((block, codes),))
        sums = zeroed_registers(sum(spans), block.width)
        _add_block(block, codes, sums, offsets_of(spans)[:-1] - lowest, shift)
        runs = ((first, sums[:, span]) for first, span in zip(offsets[:-1] + lowest, spans_of(spans)))
        return LevelSums(offsets=offsets, shift=shift, runs=tuple(runs))

    def merge(self, other: "LevelSums") -> "LevelSums":
        both = replace(self, runs=self.runs + other.runs, waiting=self.waiting + other.waiting)
        held = sum(run.shape[1] for _, run in both.runs) + sum(block.size for block, _ in both.waiting)
        most = max(3 * self.offsets[-1], _MOST_WAITING // (len(self.shift) + 4))
        if held <= most and len(both.runs) <= _MOST_RUNS:
            return both
        return LevelSums(offsets=self.offsets, shift=self.shift, runs=((0, both.totals()),))

    def __reduce__(self) -> tuple[Callable[..., "LevelSums"], tuple[Array, Array, Array]]:
        """Only sums travel between processes, never rows."""
        return _of_matrix, (self.offsets, self.shift, to_matrix(self.totals(), len(self.shift)))

    def totals(self) -> Array:
        """The sums, as new registers."""
        size = int(self.offsets[-1])
        waiting = self.waiting
        parts = min(max(sum(block.size for block, _ in waiting) // (2 * _ROWS_PER_LEVEL * size), 1), len(waiting) or 1)

        def summed(part: int) -> Array:
            sums = zeroed_registers(size, len(self.shift))
            for block, codes in waiting[part * len(waiting) // parts : (part + 1) * len(waiting) // parts]:
                _add_block(block, codes, sums, self.offsets[:-1], self.shift)
            return sums

        sums, *others = in_parallel(summed, range(parts))
        for first, run in (*self.runs, *((0, other) for other in others)):
            sums[:, first : first + run.shape[1]] += run
        return sums


def sums_by_code(block: Block, codes: Array, count: int, shift: Array) -> Array:
    """A row for each code below `count`, with the weighted sums of the shifted columns."""
    sums = zeroed_registers(count, block.width)
    _add_block(block, codes[None], sums, np.zeros(1, int), shift)
    return to_matrix(sums, block.width)


def _of_matrix(offsets: Array, shift: Array, sums: Array) -> LevelSums:
    return LevelSums(offsets=offsets, shift=shift, runs=((0, to_registers(sums)),))


@bare_kernel
def _add_rows(layout: Array, shift: Array, mass: int, codes: Array, sums: Array, squares: Array) -> None:
    """Add up to `LANES` columns to their levels, turning them into rows in `squares`. `mass` is an address."""
    factors, size = codes.shape
    by_column = address_of(squares)
    by_row = by_column + LANES * REGISTER
    for first in range(0, size, LANES):
        masses = column_lanes(mass + 8 * first, 8, size - first) if mass else splat(1.0)
        for j in range(len(layout)):
            prefetch(layout[j, ADDRESS] + (first + _READ_AHEAD) * layout[j, STRIDE])
            high, low = read_column(layout, j, first, size - first)
            store(by_column + REGISTER * j, ((high - splat(shift[j])) + low) * masses)
        transpose(by_column, REGISTER, by_row, REGISTER)
        for factor in range(factors):
            if sums[factor, 1]:
                _fetch_ahead(sums[factor, 0], codes, factor, first)
            _add_to_levels(by_row, codes, factor, first, 0, size - first, sums[factor, 0])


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
        return projection.corrected(to_registers(effects), slopes)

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

        return np.vstack([to_matrix(sums.totals(), len(shift)) for sums in self.rows.reduce(summarise)])

    def _on_dummies(self, solver: EffectsSolver, profile: Profile, sizes: Array) -> tuple[Projection, Moments]:
        """If the effects take nearly all of some combination of the columns, the solution is corrected."""
        spreads = np.sqrt(profile.squares)
        offsets = offsets_of(solver.system.cells.sizes)
        effects = self._sums(self.of_block, offsets, profile.mean)
        sums = effects.copy()
        solver.solve(effects, spreads, to_adjust=sums)
        by_difference = None if self.moments.exact else _less_explained(self.moments, sums, effects)
        effects[:, : offsets[1]] += to_registers(profile.mean[None])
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
        sums = to_matrix(self._sums(self.of_block, offsets, profile.mean), len(profile.mean))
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
    runs = [slice(first, first + _RUN_LEVELS) for first in range(0, sums.shape[1], _RUN_LEVELS)]
    with serial_blas():
        by_sets = np.sum([effects[:, None, run].mT @ sums[:, run] for run in runs], axis=0)
    explained = np.hstack(list(np.hstack(list(by_sets))))[:width, :width]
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
