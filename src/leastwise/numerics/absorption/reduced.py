"""The normal equations of the dummies, with the major factor eliminated.

That factor's block is diagonal, so its effects are the group means of what the others leave. What remains is
S = D'WD − C'M⁻¹C over the minor factors' levels. S is applied group by group, and only a few of its columns are formed.
"""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from ...core.lazy import lazy
from ..kernels.buffers import AHEAD, address_of, aligned
from ..kernels.jit import bare_kernel, helper, numpy_form
from ..kernels.lanes import LANES, REGISTER, Register, fma, load, prefetch, splat, store
from ..parallel import in_parallel, thread_count
from ..types import Array
from .cells import Cells, components, even_runs
from .levels import CACHED_LEVELS, offsets_of, spans_of, to_matrix, to_registers, zeroed_registers

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_CELLS_PER_LEVEL = 6  # in a run of groups; with fewer, adding up the runs' sums takes longer than threads save
_WIDEST_BORDER = 64
_CELLS_PER_EDGE = 6  # with fewer, the edges save too little
_MOST_PAIRS_PER_CELL = 20  # with more, listing them takes too long
_CELLS_PER_TABLE = 400_000  # of edges
_HEAVY = 1e-3  # the share of its group that a cell leaves to others
_FREE = -1
_NO_MEANS = np.empty((0, LANES))
_Arrays = tuple[Array, Array, Array, Array]  # those of `Groups`, for a kernel


@dataclass(frozen=True, eq=False, kw_only=True)
class Groups:
    """Groups of cells, as the matrix S that they make. Its vectors are one set of registers, a row to a level."""

    starts: Array  # of each group's cells, and last their number
    members: Array  # each cell's level of each minor factor, of shape (minor factors, cells)
    mass: Array  # of each cell
    group_mass: Array
    size: int  # how many levels there are

    @staticmethod
    def of(cells: Cells) -> "Groups":
        minors = cells.minors
        offsets = offsets_of([cells.sizes[factor] for factor in minors]).tolist()
        members = cells.codes[minors[0]][None] if len(minors) == 1 else np.empty((len(minors), len(cells)), np.int32)
        for factor, offset, out in zip(minors, offsets, members) if len(minors) > 1 else ():
            np.add(cells.codes[factor], offset, out=out)
        group_mass = cells.level_mass(cells.major)
        return Groups(starts=cells.starts, members=members, mass=cells.mass, group_mass=group_mass, size=offsets[-1])

    def movers(self) -> "Groups":
        """The groups that have several cells; the others add nothing to S. In order of size, loops are predictable."""
        degrees = np.diff(self.starts)
        if degrees.min() > 1:
            return self
        movers = np.flatnonzero(degrees > 1)
        movers = movers[np.minimum(degrees[movers], 255).astype(np.uint8).argsort(kind="stable")]
        starts = np.r_[0, np.cumsum(degrees[movers])]
        kept = np.arange(starts[-1]) + (self.starts[movers] - starts[:-1]).repeat(degrees[movers])
        members = self.members.take(kept, axis=1)
        return Groups(
            starts=starts, members=members, mass=self.mass[kept], group_mass=self.group_mass[movers], size=self.size
        )

    def times(self, values: Array, means: Array = _NO_MEANS, first: int = 0, rivals: int = 1) -> Array:
        """S times the values. The threads are shared among `rivals` such products.

        Given padded rows of `means` by group, this turns their register from column `first` on into the major effects
        that go with the values, and returns the sums by level of the fitted values.
        """
        bounds = self._bounds
        runs = len(bounds) - 1
        sums = aligned(runs, self.size, LANES)
        step = -(-runs // max(thread_count() // rivals, 1))
        arrays = self.starts, self.members, self.mass, self.group_mass
        in_parallel(
            lambda i: _sweep(arrays, bounds[i : i + step + 1], values, means, first, sums[i:]), range(0, runs, step)
        )
        for later in sums[1:]:
            sums[0] += later
        return np.asarray(sums[0])

    @lazy
    def _bounds(self) -> Array:
        """Each run of groups has sums of its own, so the order of additions does not depend on the threads."""
        return even_runs(self.starts, _CELLS_PER_LEVEL * self.size)

    @lazy
    def diagonal(self) -> Array:
        """Each cell's mass times the share of its group that is at other levels, summed by level."""
        diagonal = np.zeros(self.size)
        for codes in self.members:
            _add_diagonal(self.starts, codes, self.mass, np.zeros(self.size), diagonal)
        return diagonal

    def means(self) -> "csr_array":
        """A sparse row for each group, with its means of the minor dummies."""
        from scipy.sparse import csr_array

        factors = len(self.members)
        shares = self.mass / self.group_mass.repeat(np.diff(self.starts))
        entries = (shares.repeat(factors), self.members.T.flatten(), factors * self.starts)
        means = csr_array(entries, shape=(len(self.group_mass), self.size))
        means.sum_duplicates()
        return means

    def matrix(self, diagonal: Array) -> "csr_array":
        """S as a sparse matrix. Its diagonal would lose digits here, so it is given."""
        from scipy.sparse import csr_array, diags_array

        factors, cells = self.members.shape
        entries = (np.sqrt(self.mass).repeat(factors), self.members.T.flatten(), factors * np.arange(cells + 1))
        dummies = csr_array(entries, shape=(cells, self.size))
        means = self.means()
        matrix = dummies.T @ dummies - means.T @ (diags_array(self.group_mass) @ means)
        return csr_array(matrix - diags_array(matrix.diagonal()) + diags_array(diagonal))

    def as_edges(self) -> "Groups":
        """For one minor factor: the same S in far fewer cells if many groups join the same levels, or else these.

        A group of mass M joins each two of its cells, of masses a and b, by an edge of weight ab / M. So a group of two
        cells of mass 2w stands for an edge of weight w.
        """
        degrees = np.diff(self.starts)
        if (degrees * (degrees - 1)).sum() > 2 * _MOST_PAIRS_PER_CELL * len(self.mass):
            return self

        def edges_of(run: tuple[int, int]) -> tuple[Array, Array] | None:
            starts = self.starts[run[0] : run[1] + 1]
            most = int(starts[-1] - starts[0]) // _CELLS_PER_EDGE
            keys = np.full(2 << most.bit_length(), _FREE, np.int64)
            weights = np.zeros(len(keys))
            if not _add_edges(starts, self.members[0], self.mass, self.group_mass[run[0] :], most, keys, weights):
                return None
            used = np.flatnonzero(keys != _FREE)
            return keys[used], weights[used]

        runs = in_parallel(edges_of, list(pairwise(even_runs(self.starts, _CELLS_PER_TABLE))))
        if None in runs:
            return self
        keys, weights = map(np.concatenate, zip(*runs))
        keys, index = np.unique(keys, return_inverse=True)
        weights = np.bincount(index, weights)
        return Groups(
            starts=2 * np.arange(len(keys) + 1),
            members=keys.view(np.int32)[None],
            mass=np.repeat(2 * weights, 2),
            group_mass=4 * weights,
            size=self.size,
        )


@helper
def _cell_value(members: Array, factors: int, cell: int, values: int) -> Register:
    value: Register = load(values + REGISTER * members[0, cell])
    for factor in range(1, factors):
        value = value + load(values + REGISTER * members[np.uint64(factor), cell])
    return value


@helper
def _sweep_group(
    members: Array, factors: int, mass: Array, first: Any, stop: Any, values: int, scale: float, mean: int, sums: int
) -> None:
    """Values are measured from that of the group's first cell, so what they share leaves no rounding."""
    origin = _cell_value(members, factors, first, values)
    shift = splat(0.0)
    for cell in range(first, stop):
        shift = fma(splat(mass[cell]), _cell_value(members, factors, cell, values) - origin, shift)
    shift = shift * splat(scale)
    if mean:
        shift = shift - load(mean)
        store(mean, -(origin + shift))
    for cell in range(first, stop):
        amount = splat(mass[cell]) * ((_cell_value(members, factors, cell, values) - origin) - shift)
        for factor in range(factors):
            address = sums + REGISTER * members[np.uint64(factor), cell]
            store(address, load(address) + amount)


@helper
def _fetch_ahead(members: Array, first: Any, stop: Any, values: int, sums: int) -> None:
    if np.int64(stop) + AHEAD <= members.shape[1]:
        for cell in range(first, stop):
            ahead = REGISTER * members[0, cell + np.uint64(AHEAD)]
            prefetch(values + ahead)
            prefetch(sums + ahead)


@helper
def _sweep_edges(groups: _Arrays, group: int, last: int, values: int, is_large: bool, sums: int) -> int:
    """Sweep groups for as long as they have two cells, as most do in a thin graph. Gives the first that is left."""
    starts, members, mass, group_mass = groups
    first = np.uint64(starts[group])
    while group < last and starts[np.uint64(group + 1)] == np.int64(first) + 2:
        second = first + np.uint64(1)
        if is_large:
            _fetch_ahead(members, first, first + np.uint64(2), values, sums)
        one = REGISTER * members[0, first]
        other = REGISTER * members[0, second]
        weight = mass[first] * (mass[second] / group_mass[np.uint64(group)])
        flow = splat(weight) * (load(values + one) - load(values + other))
        store(sums + one, load(sums + one) + flow)
        store(sums + other, load(sums + other) - flow)
        first += np.uint64(2)
        group += 1
    return group


@bare_kernel
def _sweep(groups: _Arrays, bounds: Array, values: Array, means: Array, column: int, sums: Array) -> None:
    """`Groups.times` for the runs between some `bounds`, each into its own `sums`."""
    starts, members, mass, group_mass = groups
    factors = len(members)
    source = address_of(values)
    is_large = len(values) > CACHED_LEVELS
    has_edges = factors == 1 and not len(means)
    for run in range(len(bounds) - 1):
        target = address_of(sums) + run * sums.strides[0]
        for level in range(len(values)):
            store(target + REGISTER * level, splat(0.0))
        group = bounds[run]
        last = bounds[run + 1]
        while group < last:
            first = np.uint64(starts[np.uint64(group)])
            stop = np.uint64(starts[np.uint64(group + 1)])
            if has_edges and stop - first == np.uint64(2):
                group = _sweep_edges(groups, group, last, source, is_large, target)
                continue
            if is_large:
                _fetch_ahead(members, first, stop, source, target)
            mean = address_of(means) + means.strides[0] * group + 8 * column if len(means) else 0
            scale = 1 / group_mass[np.uint64(group)]
            group += 1
            if factors == 1:  # a constant lets the compiler unroll the loops over factors
                _sweep_group(members, 1, mass, first, stop, source, scale, mean, target)
            elif factors == 2:
                _sweep_group(members, 2, mass, first, stop, source, scale, mean, target)
            else:
                _sweep_group(members, factors, mass, first, stop, source, scale, mean, target)


@numpy_form(_sweep, seconds=lambda groups, *_: 5e-5 + 2e-8 * groups[1].size)
def _sweep_by_numpy(groups: _Arrays, bounds: Array, values: Array, means: Array, column: int, sums: Array) -> None:
    """Data so small is a single run."""
    starts, members, mass, group_mass = groups
    means = means[:, column : column + LANES]
    lanes = np.flatnonzero(values.any(axis=0) | means.any(axis=0))
    degrees = np.diff(starts)
    cells = values.T[lanes].take(members, axis=1).sum(axis=1)
    origins = cells[:, starts[:-1]]
    cells -= origins.repeat(degrees, axis=1)
    shifts = np.add.reduceat(cells * mass, starts[:-1], axis=1) / group_mass
    if len(means):
        shifts -= means.T[lanes]
        means.T[lanes] = -(origins + shifts)
    sums[0] = 0.0
    for lane, amounts in zip(lanes, mass * (cells - shifts.repeat(degrees, axis=1))):
        sums[0, :, lane] = sum(np.bincount(levels, amounts, len(values)) for levels in members)


@bare_kernel
def _add_diagonal(starts: Array, codes: Array, mass: Array, in_group: Array, diagonal: Array) -> None:
    """The others' mass is a difference, but for a level so heavy that this would lose digits. `in_group` is zeros."""
    for group in range(len(starts) - 1):
        cells = range(np.uint64(starts[group]), np.uint64(starts[group + 1]))
        total = 0.0
        for cell in cells:
            total += mass[cell]
            in_group[np.uint32(codes[cell])] += mass[cell]
        inverse = 1 / total
        for cell in cells:
            level = np.uint32(codes[cell])
            own = in_group[level]  # 0 if the level has had its turn
            in_group[level] = 0.0
            others = total - own
            if others < _HEAVY * total:
                others = 0.0
                for other in cells:
                    others += mass[other] if codes[other] != codes[cell] else 0.0
            diagonal[level] += own * (others * inverse)


@numpy_form(_add_diagonal, seconds=lambda starts, codes, *_: 1e-4 + 8e-8 * len(codes))
def _add_diagonal_by_numpy(starts: Array, codes: Array, mass: Array, in_group: Array, diagonal: Array) -> None:
    def of_group(values: Array) -> Array:
        return np.add.reduceat(values, starts[:-1]).repeat(np.diff(starts))

    groups = np.arange(len(starts) - 1).repeat(np.diff(starts))
    _, pairs = np.unique(groups * len(diagonal) + codes, return_inverse=True)
    totals = of_group(mass)
    others = totals - np.bincount(pairs, mass)[pairs]
    is_heavy = others < _HEAVY * totals
    others = np.where(is_heavy, of_group(mass * ~is_heavy), others)
    diagonal += np.bincount(codes, mass * (others / totals), len(diagonal))


@bare_kernel
def _add_edges(
    starts: Array, codes: Array, mass: Array, group_mass: Array, most: int, keys: Array, weights: Array
) -> bool:
    """Add up the edges in a hash table, whose keys hold both ends. False as soon as there are more than `most`."""
    mask = np.uint64(len(keys) - 1)
    count = 0
    for group in range(len(starts) - 1):
        first = np.uint64(starts[group])
        for one in range(first, np.uint64(starts[group + 1])):
            share = mass[one] / group_mass[group]
            for other in range(first, one):
                key = np.int64(min(codes[one], codes[other])) << 32 | max(codes[one], codes[other])
                slot = (np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32) & mask
                while keys[slot] != key:
                    if keys[slot] == _FREE:
                        count += 1
                        if count > most:
                            return False
                        keys[slot] = key
                    else:
                        slot = (slot + np.uint64(1)) & mask
                weights[slot] += share * mass[other]
    return True


class ReducedSystem:
    """The system S, with the levels of the minor factors in one run, from the largest factor to the smallest.

    Factors of few levels, such as years, are its border, and their columns are held as a dense matrix. The others are
    its core. Without the border's factors the cells are often far fewer, since most workers stay at one firm.
    """

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        sizes = [cells.sizes[factor] for factor in cells.minors]
        self.spans = spans_of(sizes)
        self.size = sum(sizes)
        widest = min(_WIDEST_BORDER, 2 * len(cells) // max(self.size, 1))
        self._core = cells.minors[:1] + [
            factor for factor, span in zip(cells.minors[1:], self.spans[1:]) if self.size - span.start > widest
        ]

    @lazy
    def groups(self) -> Groups:
        return Groups.of(self.cells)

    @lazy
    def pairs(self) -> list[Groups]:
        """For each factor of the core, its own block of S."""
        return [Groups.of(self.cells.with_major([factor])).movers() for factor in self._core]

    @lazy
    def edges(self) -> list[Groups]:
        """The `pairs`, perhaps in fewer cells."""
        return [pair.as_edges() for pair in self.pairs]

    @lazy
    def core(self) -> Groups:
        if len(self._core) == 1:
            return self.pairs[0]
        is_all = self._core == self.cells.minors
        return (self.groups if is_all else Groups.of(self.cells.with_major(self._core))).movers()

    @lazy
    def border(self) -> Array:
        """The last columns of S."""
        width = self.size - self.core.size
        if not width:
            return np.empty((self.size, 0))
        units = to_registers(np.eye(self.size, width, -self.core.size))
        return to_matrix(np.array([self.groups.times(own) for own in units]), width)

    @lazy
    def diagonal(self) -> Array:
        of_border = np.maximum(self.border[self.core.size :].diagonal(), 0.0)
        return np.concatenate([self.core.diagonal, of_border])

    @lazy
    def firsts(self) -> Array:
        """For each level, the first in its component with the major factor. S sends what is constant in each to 0."""
        cells = self.cells
        core = self.core
        owners = np.arange(len(core.group_mass), dtype=np.int32).repeat(np.diff(core.starts))
        ends = [(owners, levels - span.start.item()) for levels, span in zip(core.members, self.spans)]
        ends += [(cells.codes[cells.major], cells.codes[factor]) for factor in cells.minors[len(ends) :]]
        groups = cells.sizes[cells.major]
        return np.concatenate(
            [span.start + components(*own, groups, span.stop - span.start) for own, span in zip(ends, self.spans)]
        )

    def zeros(self) -> Array:
        return np.asarray(zeroed_registers(self.size)[0])

    def times(self, values: Array, core: Groups | None = None, rivals: int = 1) -> Array:
        """S times the values. `core` may be the same matrix as the system's own, in other cells."""
        core = core or self.core
        of_core = core.times(values[: core.size], rivals=rivals)
        if core.size == self.size:
            return of_core
        product = np.matmul(self.border, values[core.size :], out=aligned(self.size, LANES))
        product[: core.size] += of_core
        product[core.size :] = self.border.T @ values
        return np.asarray(product)

    def balance(self, sums: Array) -> None:
        """Make sums add to zero in each component, as they would but for rounding. Otherwise there is no solution."""
        by_component = partial(np.bincount, self.firsts)
        totals = by_component(self.diagonal)[self.firsts]
        shares = np.divide(self.diagonal, totals, out=np.ones(self.size), where=totals > 0)
        for column in sums.T:
            column -= shares * by_component(column)[self.firsts]
