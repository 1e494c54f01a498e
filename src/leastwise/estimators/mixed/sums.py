"""The cross-products of [Z X y], by level and by pair of levels: all that a mixed model needs from the rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from itertools import combinations

import numpy as np

from ...core.errors import DataError
from ...data.keys import numbered
from ...dataset.dataset import Dataset
from ...dataset.sample import Sample, Summariser, moments_for, survey
from ...formula.design import Design, Grouping
from ...formula.random_terms import level_key, random_columns
from ...inference.clustered import pair_key
from ...numerics.absorption.within import sums_by_code
from ...numerics.block import Block, merge
from ...numerics.kernels.buffers import shifted
from ...numerics.keyed_sums import KeyedSums
from ...numerics.moments import Moments
from ...numerics.types import Array

_DEPENDENT = 1e-12  # the share of a random column's squares that the others have to leave


def _outer_products(left: Array, right: Array, block: Block) -> Array:
    """Each column on the left times each on the right, times the rows' masses."""
    weighted = left if block.mass is None else left * block.mass
    return np.asarray((weighted[:, None] * right).reshape(-1, block.size))


@dataclass(frozen=True, eq=False)
class PairSums:
    """Sums for each pair of keys that occurs. Parts wait until they have doubled, so merging is linear."""

    parts: tuple[tuple[Array, Array], ...]  # the two keys and the sums, with a column for each pair

    def merge(self, other: "PairSums") -> "PairSums":
        merged = PairSums(self.parts + other.parts)
        sizes = [keys.shape[1] for keys, _ in merged.parts]
        return PairSums((merged.totals(),)) if sum(sizes) >= max(2 * max(sizes), 1 << 20) else merged

    def totals(self) -> tuple[Array, Array]:
        keys, sums = (np.hstack(arrays) for arrays in zip(*self.parts))
        distinct, codes = np.unique(pair_key(*keys), return_inverse=True)
        examples = np.empty(len(distinct), int)
        examples[codes] = np.arange(len(codes))
        return keys[:, examples], np.array([np.bincount(codes, own) for own in sums])


@dataclass(frozen=True, eq=False)
class Origin:
    """Rough means, about which the columns are summed so that a distant origin costs no digits."""

    fixed: Array  # of [X y]
    random: tuple[Array, ...]  # by grouping; 0 for a column whose origin is part of the model

    @staticmethod
    def of(dataset: Dataset) -> "Origin":
        """The means of the first block."""
        design = dataset.design
        block = next(dataset.with_reader(replace(dataset.reader, skip_unseen=True)).blocks(), None)
        if block is None:
            return Origin(np.zeros(design.width + 1), tuple(np.zeros(len(own.names)) for own in design.groupings))
        with np.errstate(all="ignore"):
            means = [np.mean(random_columns(block, i), axis=1) for i in range(len(design.groupings))]
            return Origin(
                fixed=shifted(block, np.zeros(block.width))[1:].mean(axis=1),
                random=tuple(mean * own.beside_intercept.any(axis=1) for mean, own in zip(means, design.groupings)),
            )


def _level_sums(block: Block, grouping: int, origin: Origin) -> KeyedSums:
    """Z'W[Z 1 X y] about the origin. The columns are read where they lie, once for each column of Z."""
    keys = block.keys[level_key(grouping)]
    random = random_columns(block, grouping)
    low = {column + len(random) + 1: values for column, values in block.low.items()}
    rows = Block([*random, np.broadcast_to(1.0, block.size), *block.panels], block.size, low=low)
    shift = np.r_[origin.random[grouping], 0.0, origin.fixed]
    numbers, first_rows = numbered(keys)
    codes = numbers.astype(np.int32)
    sums = []
    for column, mean in zip(random, shift):
        weights = column - mean
        if block.mass is not None:
            weights *= block.mass
        sums.append(sums_by_code(replace(rows, weights=weights), codes, len(first_rows), shift))
    return KeyedSums.of_distinct(keys[first_rows], np.hstack(sums))


@dataclass(frozen=True, eq=False)
class _Summary:
    moments: Moments
    by_level: tuple[KeyedSums, ...]  # by grouping: Z'W[Z 1 X y]
    by_pair: tuple[PairSums, ...]

    @staticmethod
    def of(block: Block, exact: bool, origin: Origin) -> "_Summary":
        keys = [block.keys[level_key(i)] for i in range(len(origin.random))]
        with np.errstate(all="ignore"):  # a gap shows in the moments, and then the block is read again
            by_level = (_level_sums(block, i, origin) for i in range(len(keys)))
            random = [random_columns(block, i) - mean[:, None] for i, mean in enumerate(origin.random) if keys[1:]]
            by_pair = (
                PairSums(((np.array([keys[i], keys[j]]), _outer_products(random[i], random[j], block)),))
                for i, j in combinations(range(len(keys)), 2)
            )
            return _Summary(Moments.of(block, exact), tuple(by_level), tuple(by_pair))

    @property
    def n(self) -> int:
        return self.moments.n

    @property
    def finite(self) -> bool:
        return self.moments.finite

    def merge(self, other: "_Summary") -> "_Summary":
        return _Summary(
            self.moments.merge(other.moments), merge(self.by_level, other.by_level), merge(self.by_pair, other.by_pair)
        )


@dataclass(frozen=True, eq=False)
class Pairs:
    """Z'WZ between two groupings, for each pair of their levels that occurs."""

    groupings: tuple[int, ...]
    levels: Array  # of shape (2, pairs)
    sums: Array  # of shape (columns of the first, columns of the second, pairs)


@dataclass(frozen=True, eq=False, kw_only=True)
class MixedSample(Sample):
    """Each grouping's columns are standardised, so that nothing later depends on their units. Levels run last."""

    origin: Array  # of the columns [X y] in `with_columns`
    keys: tuple[Array, ...]  # by grouping: its levels' fingerprints, sorted
    standardisers: tuple[Array, ...]  # by grouping: the matrix that standardises its columns
    squares: tuple[Array, ...]  # by grouping: Z'WZ
    with_columns: tuple[Array, ...]  # by grouping: Z'W[1 X y]
    pairs: tuple[Pairs, ...]


def gather_mixed(dataset: Dataset) -> MixedSample:
    """Take the sample in one pass."""
    origins = []

    def choose(design: Design) -> Summariser[_Summary]:
        usual = moments_for(dataset, design, penalised=False, iterative=False)
        assert usual
        origins.append(origin := Origin.of(dataset.with_design(design)))
        return Summariser(lambda block, exact: _Summary.of(block, exact, origin), exact=usual.exact)

    found = survey(dataset, choose)
    assert found.summary
    sample = Sample.of(found, found.summary.moments)
    origin = origins[-1]
    keys, scalers, standardisers, squares, with_columns = [], [], [], [], []
    for grouping, mean, by_level in zip(sample.design.groupings, origin.random, found.summary.by_level):
        width = len(mean)
        levels, sums = by_level.totals()
        sums = sums.reshape(width, -1, len(levels))
        scaler = _scaler(grouping, sums[:, :width].sum(axis=2) / found.n)
        keys.append(levels)
        scalers.append(scaler)
        standardisers.append(scaler @ (np.eye(width) - mean[:, None] * grouping.beside_intercept))
        squares.append(_transformed(sums[:, :width], scaler, scaler))
        with_columns.append(np.tensordot(scaler, sums[:, width:], 1))
    pairs = []
    for (i, j), by_pair in zip(combinations(range(len(keys)), 2), found.summary.by_pair):
        both, sums = by_pair.totals()
        levels = np.array([np.searchsorted(keys[i], both[0]), np.searchsorted(keys[j], both[1])])
        sums = sums.reshape(len(scalers[i]), len(scalers[j]), -1)
        pairs.append(Pairs((i, j), levels, _transformed(sums, scalers[i], scalers[j])))
    return MixedSample(
        **{field.name: getattr(sample, field.name) for field in fields(sample)},
        origin=origin.fixed,
        keys=tuple(keys),
        standardisers=tuple(standardisers),
        squares=tuple(squares),
        with_columns=tuple(with_columns),
        pairs=tuple(pairs),
    )


def _transformed(sums: Array, left: Array, right: Array) -> Array:
    return np.asarray(right @ np.tensordot(left, sums, 1))


def _scaler(grouping: Grouping, mean_squares: Array) -> Array:
    """The matrix that makes each set of correlated columns orthonormal, which leaves the model as it is."""
    if not np.isfinite(mean_squares).all():
        raise DataError(f"A column with random effects of {grouping.name} is too large to square. Change its units.")
    scaler = np.zeros_like(mean_squares)
    for block in grouping.blocks:
        for column in block:
            left = np.eye(len(scaler))[column] - scaler[block].T @ (scaler[block] @ mean_squares[column])
            squares = left @ mean_squares @ left
            if not squares > _DEPENDENT * mean_squares[column, column]:
                cause = "follows from the columns before it" if column > block[0] else "is 0"
                raise DataError(
                    f"The variance of {grouping.names[column]} by {grouping.name} cannot be estimated: in these rows "
                    f"it {cause}. Leave it out of the random effects."
                )
            scaler[column] = left / np.sqrt(squares)
    return scaler


def sum_again(
    rows: Dataset, standardisers: Sequence[Array], columns: Callable[[Block], Array]
) -> tuple[Array, list[Array]]:
    """One more pass, for other columns E: E'WE and, for each grouping, Z'WE."""

    def summarise(block: Block) -> tuple[Array, tuple[KeyedSums, ...]]:
        values = columns(block)
        random = (matrix @ random_columns(block, i) for i, matrix in enumerate(standardisers))
        by_level = (
            KeyedSums.of(block.keys[level_key(i)], _outer_products(own, values, block)) for i, own in enumerate(random)
        )
        return values * block.masses @ values.T, tuple(by_level)

    products, by_level = rows.reduce(summarise)
    sums = (own.totals()[1].reshape(len(matrix), len(products), -1) for own, matrix in zip(by_level, standardisers))
    return products, list(sums)
