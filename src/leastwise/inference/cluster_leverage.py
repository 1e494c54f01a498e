"""The clusters' blocks of the hat matrix H, and the estimates that rest on one cluster alone.

If a combination of the model's columns is 0 outside one cluster, the fit is exact along it whatever the response. No
residual shows that cluster's own error there, so an estimate that it moves can have no clustered standard error.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain
from typing import TypeVar, cast

import numpy as np

from ..core.errors import OptionError
from ..core.front import options
from ..numerics.absorption.cells import LevelTotals, TableCount
from ..numerics.absorption.levels import codes_of
from ..numerics.block import Block, Rows, merge
from ..numerics.keyed_sums import KeyedSums
from ..numerics.parallel import serial_blas
from ..numerics.types import EPS, Array
from .heteroskedastic import hat_rounding
from .residuals import Residuals
from .satterthwaite import triangular_factor
from .solution import Solution

T = TypeVar("T")
MOST_HELD = 200_000_000  # numbers in the clusters' rows of the dummies that cross them
MOST_WORK = 100_000_000_000  # rows times the square of the number of those dummies
_CHUNK_CELLS = 1 << 20
_PIECE_ROWS = 8_192
_FEW_REFITS = 4
_MARGIN = 1.1
_MANY_ROWS = 20_000
_NARROW = 32  # columns
_EXACT = 1e-10  # an eigenvalue of I − H that is rounding


def cluster_key(block: Block, way: int = 0) -> Array:
    return block.keys[f"cluster {way}"]


@dataclass(frozen=True)
class MappedRows:
    """Rows in which each block is replaced by any number of others."""

    rows: Rows
    step: Callable[[Block], Iterable[Block]]

    def reduce(self, summarise: Callable[[Block], T]) -> T:
        step = self.step  # the closure goes to the workers, and must not take the rows with it
        return cast(T, self.rows.reduce(lambda block: reduce(merge, map(summarise, step(block)), None)))

    def blocks(self) -> Iterator[Block]:
        return chain.from_iterable(map(self.step, self.rows.blocks()))


def clustered_by(rows: Rows, key: Callable[[Block], Array]) -> Rows:
    """The rows with another key as their first way of clustering."""
    return MappedRows(rows, lambda block: [replace(block, keys=block.keys | {"cluster 0": key(block)})])


def _of_clusters(rows: Rows, keys: Array, invert: bool = False) -> Rows:
    def select(block: Block) -> list[Block]:
        index = np.flatnonzero(np.isin(cluster_key(block), keys, invert=invert))
        return [block.take(index)] if len(index) else []

    return MappedRows(rows, select)


@dataclass(frozen=True, eq=False)
class ModelBasis:
    """The whitened rows, and under them a basis for the absorbed effects that are not nested in the clusters."""

    crossing: Callable[[Block], Array] | None

    @staticmethod
    def of(solution: Solution, rows: Rows, cluster: str, sizes: Array | None = None) -> "ModelBasis":
        """Given the sizes of the clusters whose blocks are wanted, a basis that is too costly for them is refused."""
        crossing = solution.state.absorbed_basis(rows, (cluster,))
        if crossing is not None and sizes is not None:
            width = len(crossing(next(rows.blocks()).take(np.arange(1))))
            if np.minimum(sizes, width).sum() * width > MOST_HELD or sizes.sum() * width**2 > MOST_WORK:
                raise OptionError(
                    f"cr2 and cr3 are too costly for {sizes.sum():,.0f} rows with {width:,} absorbed effects that "
                    f"cross the clusters of {cluster!r}. Use {options(errors='cluster')}."
                )
        return ModelBasis(crossing)

    def __call__(self, seen: Residuals) -> Array:
        return seen.whitened if self.crossing is None else np.vstack([seen.whitened, self.crossing(seen.block)])

    def in_pieces(self, rows: Rows) -> Rows:
        """The rows in blocks small enough to hold the basis, for which the reader's have made no room."""

        def pieces(block: Block) -> Iterator[Block]:
            return map(block.take, np.array_split(np.arange(block.size), -(-block.size // _PIECE_ROWS)))

        return rows if self.crossing is None else MappedRows(rows, pieces)


@dataclass(frozen=True, eq=False)
class _Part:
    keys: Array
    rows: Array


@dataclass(frozen=True, eq=False)
class ClusterRows:
    """Each cluster's rows, up to a rotation, which changes nothing that is computed from its block of H.

    A cluster with more rows than columns is replaced by its triangular factor, so no matrix has a cluster's size. In
    a merge, parts are united only when they have doubled.
    """

    parts: tuple[_Part, ...]

    @staticmethod
    def of(block: Block, columns: Array) -> "ClusterRows":
        """Summarise a block. A row that stands for c equal ones rotates into √c times itself and zeros."""
        rows = columns.T if block.counts is None else (columns * np.sqrt(block.counts)).T
        return ClusterRows((_shortened(_Part(cluster_key(block), rows)),))

    def merge(self, other: "ClusterRows") -> "ClusterRows":
        parts = self.parts + other.parts
        sizes = [len(part.keys) for part in parts]
        return ClusterRows((_shortened(_joined(parts)),) if sum(sizes) >= 2 * max(sizes) else parts)

    def stacks(self) -> Iterator[Array]:
        """All clusters, in arrays of clusters × rows × columns."""
        for _, stack in _by_size(_shortened(_joined(self.parts))):
            step = max(1, _CHUNK_CELLS // stack.shape[2] ** 2)
            for first in range(0, len(stack), step):
                yield stack[first : first + step]


def _joined(parts: Sequence[_Part]) -> _Part:
    return _Part(np.concatenate([part.keys for part in parts]), np.concatenate([part.rows for part in parts]))


def _shortened(part: _Part) -> _Part:
    width = part.rows.shape[1]
    parts = []
    for keys, stack in _by_size(part):
        short = triangular_factor(stack) if stack.shape[1] > width else stack
        parts.append(_Part(np.repeat(keys, short.shape[1]), short.reshape(-1, width)))
    return _joined(parts)


def _by_size(part: _Part) -> Iterator[tuple[Array, Array]]:
    """The keys and the rows of the clusters of each size."""
    order = np.argsort(part.keys, kind="stable")
    keys = part.keys[order]
    starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
    sizes = np.diff(starts, append=len(keys))
    for size in np.unique(sizes):
        firsts = starts[sizes == size]
        yield keys[firsts], part.rows[order[firsts[:, None] + np.arange(size)]]


@dataclass(frozen=True, eq=False)
class Spectra:
    """The eigensystems of a stack of blocks of I − H. Along an eigenvalue of 0 the fit is exact, whatever y is."""

    values: Array
    vectors: Array
    exact: Array  # which values are 0, as far as rounding can tell

    @staticmethod
    def of(blocks: Array, solution: Solution) -> "Spectra":
        values, vectors = np.linalg.eigh(blocks)
        tolerance = max(_EXACT, 100 * hat_rounding(solution))
        return Spectra(values, vectors, exact=values < tolerance * np.maximum(values[:, -1:], 1.0))

    def power_times(self, power: float, columns: Array) -> Array:
        """A power of each block times its columns. A negative power is that of the pseudo-inverse."""
        powers = np.where(self.exact, 0.0, np.where(self.exact, 1.0, self.values) ** power)
        return np.asarray(self.vectors @ (powers[:, :, None] * (self.vectors.mT @ columns)))

    def exact_directions(self, whitened: Array) -> Array:
        """Unit rows: the directions of the estimates that rest on one cluster alone."""
        clusters, index = np.nonzero(self.exact)
        directions = np.einsum("crk,cr->ck", whitened[clusters], self.vectors[clusters, :, index])
        sizes = np.linalg.norm(directions, axis=1)
        return np.asarray(directions[sizes > 1e-6] / sizes[sizes > 1e-6, None])


def cluster_blocks(solution: Solution, rows: Rows, basis: ModelBasis) -> Iterator[tuple[Array, Array, Spectra]]:
    """For stacks of clusters: their weighted whitened rows, their weighted residuals, and their blocks of I − H."""

    def summarise(block: Block) -> ClusterRows:
        seen = solution.residuals(block)
        return ClusterRows.of(block, np.vstack([basis(seen), seen.raw]) * np.sqrt(seen.weights))

    for stack in basis.in_pieces(rows).reduce(summarise).stacks():
        spanning = stack[:, :, :-1]
        spectra = Spectra.of(np.eye(stack.shape[1]) - spanning @ spanning.mT, solution)
        yield stack[:, :, : len(solution.effects)], stack[:, :, -1:], spectra


def leverage_columns(seen: Residuals) -> Array:
    """Each row's part in the trace of its cluster's block of H, without any absorbed effects; and its mass."""
    masses = seen.block.masses
    return np.array([np.einsum("ij,ij->j", seen.whitened, seen.whitened) * masses, masses])


def self_products(columns: Array) -> Array:
    """For a few columns, BLAS's threads save nothing, and then keep cores busy while they wait for more."""
    with serial_blas() if len(columns) <= _NARROW and columns.size > _MANY_ROWS else nullcontext():
        return np.asarray(columns @ columns.T)


def lone_directions(solution: Solution, rows: Rows, cluster: str, keys: Array, sums: Array) -> Array | None:
    """Unit rows: the whitened directions that could not be estimated without some one cluster.

    `sums` has a column for each of the clusters' `keys`: its scores and then, if and only if absorbed effects may cross
    the clusters, its `leverage_columns`. Most fits are cleared by these, and need no further pass.
    """
    scores, leverage = np.split(sums, [len(solution.effects)])
    crossed = len(leverage) > 0
    if not crossed:
        if _spanned_without_any_one(scores, solution.goodness.variance):
            return None
        keys, leverage = rows.reduce(
            lambda block: KeyedSums.of(cluster_key(block), leverage_columns(solution.residuals(block)))
        ).totals()
    # A cluster has leverage 1 along a lone direction, less its share of the absorbed levels that cross it. Along an
    # ordinary direction it has about one over the number of clusters.
    least = min(0.05 + 1.25 / len(keys), 0.4) if crossed else 0.99
    traces, masses = leverage
    dominated = []
    for factor in solution.state.crossing_levels(cluster) if crossed else ():
        doubtful = keys[_may_hide(solution, leverage[0], masses, factor.mass.min(), least)]
        if len(doubtful):
            own_rows = rows if 2 * len(doubtful) > len(keys) else _of_clusters(rows, doubtful)
            dominated.append(_Dominated.of(own_rows, factor, least))
            traces = np.maximum(traces, leverage[0] * dominated[-1].greatest_stretch(keys))
    suspects = _concentrated(solution, rows, np.sort(keys[traces > least]), least, dominated)
    if not len(suspects):
        return None
    if not crossed or len(suspects) > _FEW_REFITS:
        with suppress(OptionError):  # the effects have too many levels for a basis
            basis = ModelBasis.of(solution, rows, cluster, np.full(len(suspects), solution.goodness.n / len(keys)))
            blocks = cluster_blocks(solution, _of_clusters(rows, suspects), basis)
            return np.vstack([spectra.exact_directions(whitened) for whitened, _, spectra in blocks])
    return _lost_in_refits(solution, rows, suspects, len(keys))


def _may_hide(solution: Solution, traces: Array, masses: Array, lightest: float, least: float) -> Array:
    """For each cluster, whether its share of some level could be so large as to make up for its small leverage."""
    others = 1 - masses / lightest  # the least share of a level that a cluster leaves to others
    if (moments := solution.moments) and moments.weight == moments.n and not moments.log_weight:
        others = np.maximum(others, 1 / (1 + masses))  # with no weights, they have one observation at least
    return np.asarray((others < _MARGIN * least) & (_MARGIN * traces > others))


@dataclass(frozen=True, eq=False)
class _Dominated:
    """One factor's levels, of which some may belong nearly, but not wholly, to one cluster.

    If a cluster has the share s of a level, the effect takes up to s of its leverage there. So with each row's leverage
    stretched by 1 / (1 − s), a lone direction has 1 at least. `stretches` are for the threshold `least` instead.
    """

    factor: LevelTotals
    owners: Array  # by level: the key of the cluster that dominates it, if one does
    stretches: Array  # by level: 1 if none does

    @staticmethod
    def of(rows: Rows, factor: LevelTotals, least: float) -> "_Dominated":
        key = factor.key
        table = rows.reduce(lambda block: TableCount.of(block, [block.keys[key], cluster_key(block)])).table()
        cells = table.cells
        levels = factor.levels.keys.searchsorted(table.levels[0].keys)[cells.codes[0]]
        others = np.maximum(1 - cells.mass / factor.mass[levels], EPS)
        heavy = np.flatnonzero((others < _MARGIN * least) & (cells.counts < factor.counts[levels]))
        owners = np.zeros(len(factor.levels), np.int64)
        owners[levels[heavy]] = table.levels[1].keys[cells.codes[1, heavy]]
        stretches = np.ones(len(factor.levels))
        stretches[levels[heavy]] = _MARGIN * least / others[heavy]
        return _Dominated(factor, owners, stretches)

    def greatest_stretch(self, clusters: Array) -> Array:
        heavy = self.stretches > 1
        order = np.argsort(clusters, kind="stable")
        greatest = np.ones(len(clusters))
        np.maximum.at(greatest, order[clusters[order].searchsorted(self.owners[heavy])], self.stretches[heavy])
        return greatest

    def stretch(self, block: Block) -> Array:
        (codes,) = codes_of([self.factor.levels], [block.keys[self.factor.key]])
        return np.where(self.owners[codes] == cluster_key(block), self.stretches[codes], 1.0)


def _spanned_without_any_one(scores: Array, variance: float) -> bool:
    """Whether the scores have full rank without any one cluster's. Along a lone direction, all others are 0."""
    squares, axes = np.linalg.eigh(self_products(scores))
    if (squares <= 1e-8 * squares.max(initial=variance)).any():
        return False
    if np.einsum("ij,ij->j", scores, scores).max() < squares.min(initial=np.inf) / 2:
        return True
    standardised = (axes / np.sqrt(squares)).T @ scores
    return bool(np.einsum("ij,ij->j", standardised, standardised).max() < 1 - 1e-6)


def _concentrated(solution: Solution, rows: Rows, keys: Array, least: float, dominated: list[_Dominated]) -> Array:
    """The clusters whose leverage is above `least` along a single direction; all, if that is too costly to find."""
    if not 0 < len(keys) * len(solution.effects) ** 2 <= _CHUNK_CELLS:
        return keys

    def summarise(block: Block) -> dict[int, Array]:
        order = np.argsort(cluster_key(block))
        present, starts = np.unique(cluster_key(block)[order], return_index=True)
        stretch = np.max([levels.stretch(block) for levels in dominated], axis=0, initial=1.0)
        weighted = (solution.residuals(block).whitened * np.sqrt(stretch * block.masses)).take(order, axis=1)
        return {key: part @ part.T for key, part in zip(present.tolist(), np.split(weighted, starts[1:], axis=1))}

    products = _of_clusters(rows, keys).reduce(summarise)
    return np.asarray(keys[np.linalg.eigvalsh([products[key] for key in keys.tolist()])[:, -1] > least])


def _lost_in_refits(solution: Solution, rows: Rows, suspects: Array, clusters: int) -> Array:
    """The directions that are lost without any one suspect. If none is lost without all of them, one refit shows it."""
    if len(suspects) < clusters:
        others = _of_clusters(rows, suspects, invert=True)
        products = solution.state.cross_products_anew(others, lambda block: solution.residuals(block).whitened)
        left, axes = np.linalg.eigh(products)
        lost: Array = axes.T[left < _EXACT]
        if len(suspects) == 1 or not len(lost):
            return lost
    return np.vstack([_lost_in_refits(solution, rows, half, clusters) for half in np.array_split(suspects, 2)])
