"""What a mixed fit keeps: its covariances and predicted effects, and the predictions and errors that follow."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from ...core.errors import Unsupported
from ...core.lazy import lazy
from ...core.schema import COUNT, NUMBER, TEXT, array, record, require, tuple_of
from ...data.columns import Labels
from ...data.keys import joint_fingerprints
from ...dataset.absorbed_levels import LevelNames
from ...formula.design import Design, Grouping
from ...formula.random_terms import level_key, random_columns
from ...inference.cluster_leverage import cluster_key
from ...inference.clustered import pair_key
from ...inference.dependence import Precision, PredictedEffects
from ...inference.generalised_clusters import GeneralisedClustered, Products
from ...inference.residuals import Residuals
from ...inference.solution import Solution, State
from ...inference.variance_parameters import VarianceParameters
from ...model.saved import VARIANCE_PARAMETERS
from ...numerics.absorption.levels import UNKNOWN, Levels, codes_of
from ...numerics.affine import residuals
from ...numerics.block import Block, Rows, merge
from ...numerics.keyed_sums import KeyedSums
from ...numerics.types import Array
from .results import ByGrouping, Components, RandomEffects, Variances, labels_at, random_effects_of, variances_of
from .sums import Pairs
from .system import Elimination, Spectrum, System

_MOST_CELLS = 1 << 22  # of the leverages that are formed at once


@dataclass(frozen=True, eq=False)
class LevelIndex:
    """Finds levels by their fingerprints."""

    keys: Array

    def codes(self, keys: Array) -> Array:
        """Each key's level, or `UNKNOWN`."""
        order, levels = self._sorted
        found = codes_of([levels], [keys])[0]
        return np.where(levels.keys[found] == keys, order[found], UNKNOWN)

    @lazy
    def _sorted(self) -> tuple[Array, Levels]:
        order = np.argsort(self.keys, kind="stable")
        return order, Levels(self.keys[order])


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupingFit:
    """One grouping's part of the fit, in the coordinates of its standardised columns."""

    grouping: Grouping
    index: LevelIndex
    names: LevelNames
    standardiser: Array
    spectrum: Spectrum
    derivatives: Array  # of the covariance over σ², by each of the model's variance parameters
    variance_df: Array  # for each of its own columns: how many levels' worth of evidence its variance has
    squares: Array  # Z'WZ, by level
    effects: Array  # by effect, response and level. The responses are the whitened columns, and last the residuals

    def rows(self, block: Block, number: int) -> tuple[Array, Array]:
        """A block's standardised columns, and its levels. All are unknown in a block that is read without them."""
        keys = block.keys.get(level_key(number))
        levels = np.full(block.size, UNKNOWN) if keys is None else self.index.codes(keys)
        return self.standardiser @ random_columns(block, number), levels

    def sensitivity(self, columns: Array, levels: Array, covariance: Array) -> tuple[Array, Array]:
        """How the error of predicting z'b depends on the variance parameters, if there were no other grouping.

        First are the derivatives of its variance. Second is what it gains because they are estimates with this
        covariance. That counts twice, since the rest is also too small by as much (Prasad and Rao, 1990).
        """
        squares = np.moveaxis(self.squares[..., levels] * (levels != UNKNOWN), 2, 0)
        shrinkage = np.linalg.inv(np.eye(len(columns)) + squares @ self.derivatives[-1])
        unexplained = np.einsum("nab,bn->an", shrinkage, columns)
        changes = self.derivatives[:-1] @ unexplained
        weighted = np.tensordot(covariance[:-1, :-1], changes, 1)
        from_estimation = np.einsum("nab,jan,jbn->n", shrinkage @ squares, changes, weighted)
        return np.pad((changes * unexplained).sum(axis=1), [(0, 1), (0, 0)]), from_estimation

    @lazy
    def predicted(self) -> Array:
        """The effects of its own columns, by effect and level."""
        return np.asarray(self.standardiser.T @ self.effects[:, -1])

    @lazy
    def by_key(self) -> dict[int, list[float]]:
        return dict(zip(self.index.keys.tolist(), self.predicted.T.tolist()))


def explained(columns: Array, effects: Array, levels: Array) -> Array:
    """z'b in each row, for the effects of several responses."""
    return np.asarray(sum(own.take(levels, axis=1) * column for column, own in zip(columns, effects)))


@dataclass(frozen=True, eq=False)
class _ConditionalResiduals(Residuals):
    """What the predicted effects leave."""

    state: "MixedState" = field(kw_only=True)

    @lazy
    def raw(self) -> Array:
        return np.asarray(
            residuals(self.block, self.coef) - self.state.plus_effects(self.block, np.zeros(self.block.size))
        )

    @lazy
    def column_leverage(self) -> Array:
        """The share of a row's fitted value that is its own response, through the coefficients and the effects."""
        return np.asarray(self.weights * self.state.fitted_variances(self.block, self.whitened))


@dataclass(frozen=True, eq=False, kw_only=True)
class MixedState(State):
    groupings: Sequence[GroupingFit]
    pairs: Sequence[Pairs]
    variance: float  # σ²
    total_weight: float
    mean_weight: float
    observed: VarianceParameters  # for Satterthwaite's method
    expected: VarianceParameters  # for Kenward and Roger's, and for intervals

    @property
    def satterthwaite(self) -> VarianceParameters:
        return self.observed

    @property
    def kenward_roger(self) -> VarianceParameters:
        return self.expected

    @property
    def random_levels(self) -> dict[str, int]:
        return {own.grouping.name: len(own.index.keys) for own in self.groupings}

    @property
    def covariance_parts(self) -> dict[tuple[object, ...], bool]:
        parts: dict[tuple[object, ...], bool] = {}
        for own in self.groupings:
            factor = frozenset(own.grouping.factor.labels), len(own.index.keys)
            for block in own.grouping.blocks:
                pairs = combinations_with_replacement((own.grouping.names[i] for i in block), 2)
                parts |= {(*factor, frozenset(pair)): pair[0] == pair[1] for pair in pairs}
        return parts

    @property
    def unit_keys(self) -> dict[str, str]:
        finest_first = sorted(enumerate(self.groupings), key=lambda each: -len(each[1].index.keys))
        return {own.grouping.name: level_key(i) for i, own in finest_first}

    def precision(self, block: Block, rows: Rows) -> Precision:
        """V is W⁻¹ + FF', where F has a column for each standardised effect, so Woodbury's identity inverts it."""
        from scipy import sparse
        from scipy.sparse.linalg import splu

        columns = []
        for own, (values, levels) in zip(self.groupings, self._rows(block)):
            codes = np.unique(levels, return_inverse=True)[1]
            columns += [
                sparse.csc_array((each, (np.arange(block.size), codes))) for each in own.spectrum.root.T @ values
            ]
        loadings = sparse.hstack(columns, "csr")
        weights = (np.ones(block.size) if block.weights is None else block.weights)[:, None]
        weighted = loadings * weights
        system = (sparse.eye_array(loadings.shape[1]) + loadings.T @ weighted).tocsc()
        solve = splu(system, "MMD_AT_PLUS_A", diag_pivot_thresh=0.0).solve

        def times(values: Array) -> Array:
            return np.asarray(weights * values - weighted @ solve(weighted.T @ values))

        def draws(count: int) -> Array:
            noise, effects = np.split(np.random.default_rng(0).normal(size=(sum(loadings.shape), count)), [block.size])
            return times(noise / np.sqrt(weights) + loadings @ effects)

        return Precision(times, draws)

    def fitted_variances(self, block: Block, whitened: Array) -> Array:
        """The variance of the error in each training row's fitted value, over σ²."""
        columns, levels = zip(*self._rows(block))
        of_columns = (self._less_effects(block, whitened) ** 2).sum(axis=0)
        return np.asarray(of_columns + self._elimination.conditional_variances(columns, levels))

    def predicted_effects(self) -> list[PredictedEffects]:
        """A prediction's variance is that of the effect, less that of its own error."""
        terms = []
        for own, components in zip(self.groupings, self.components()):
            effects = self._random_effects(own)
            of_columns = (np.tensordot(own.standardiser.T, own.effects[:, :-1], 1) ** 2).sum(axis=1)[:, own.names.order]
            for j, term in enumerate(effects.terms):
                variance = self.variance * components.covariance[j, j]
                spread = variance - effects.std_error[:, j] ** 2 - self.variance * of_columns[j]
                standardised = effects.estimate[:, j] / np.sqrt(np.where(spread > 1e-9 * variance, spread, np.nan))
                found = effects.estimate[:, j], effects.std_error[:, j], standardised
                terms.append(PredictedEffects(effects.group, term, *found, partial(labels_at, effects.levels)))
        return terms

    def plus_effects(self, block: Block, linear: Array) -> Array:
        for own, (columns, levels) in zip(self.groupings, self._rows(block)):
            linear = linear + explained(columns * (levels != UNKNOWN), own.effects[:, -1:], levels)[0]
        return linear

    def effect_of_levels(self, keys: Sequence[int], columns: Sequence[Sequence[float]]) -> float:
        total = 0.0
        for own, key, values in zip(self.groupings, keys, columns):
            effects = own.by_key.get(key, [math.nan])
            total += sum([value * effect for value, effect in zip(values, effects)])
        return total

    def new_levels(self, block: Block) -> dict[str, int]:
        read = ((own, block.keys.get(level_key(i))) for i, own in enumerate(self.groupings))
        return {
            own.grouping.name: int(np.count_nonzero(own.index.codes(keys) == UNKNOWN))
            for own, keys in read
            if keys is not None
        }

    def residuals(self, plain: Residuals) -> Residuals:
        return _ConditionalResiduals(plain.block, plain.coef, plain.goodness, plain.whitener, state=self)

    def _less_effects(self, block: Block, whitened: Array) -> Array:
        """The whitened columns less their own predicted effects, where the levels are known."""
        for own, (columns, levels) in zip(self.groupings, self._rows(block)):
            whitened = whitened - explained(columns * (levels != UNKNOWN), own.effects[:, :-1], levels)
        return whitened

    def decorrelated(self, seen: Residuals) -> Array:
        """Versions of the whitened columns and the residuals, whose weighted products add up to those under V⁻¹.

        The first is less the predicted effects. The others are the standardised effects, shared out among the rows of
        their level. Unlike the products with V⁻¹X itself, these do not cancel where the levels differ greatly.
        """
        parts = [np.vstack([self._less_effects(seen.block, seen.whitened), seen.raw])[None]]
        for own, (columns, levels) in zip(self.groupings, self._rows(seen.block)):
            totals = np.trace(own.squares[..., levels])
            shares = (columns**2).sum(axis=0) / np.where(totals > 0, totals, 1.0)
            standardised = np.tensordot(np.linalg.pinv(own.spectrum.root), own.effects[..., levels], 1)
            parts.append(standardised * np.sqrt(shares))
        return np.concatenate(parts)

    def prediction_error(
        self, block: Block, directions: Array, noise: Array | None
    ) -> tuple[Array, Array, Array] | None:
        """A known level adds the error of its predicted effects, and a new one their whole variance."""
        if noise is None and level_key(0) not in block.keys:
            return None
        rows = list(self._rows(block))
        directions = self._less_effects(block, directions.T).T
        known = [columns * (levels != UNKNOWN) for columns, levels in rows]
        variance = self._elimination.conditional_variances(known, [levels for _, levels in rows])
        variance += 0.0 if noise is None else noise
        gradients = self.expected.gradients(directions)
        for own, (columns, levels) in zip(self.groupings, rows):
            new = columns * (levels == UNKNOWN)
            changes, from_estimation = own.sensitivity(columns, levels, self.expected.covariance)
            gradients += changes
            variance += (own.derivatives[-1] @ new * new).sum(axis=0) + 2 * from_estimation
        total = np.vecdot(directions, directions) + variance
        gradients[-1] = total  # σ² scales all of it
        # A sum of mean squares has at least the df of the least known, whatever the formula says of a variance near 0.
        fewest = min(own.variance_df.min() for own in self.groupings)
        return directions, variance, np.fmax(self.expected.df_of_variances(total, gradients), fewest)

    def random_covariance(self) -> ByGrouping[Array]:
        return ByGrouping({own.grouping.name: self.variance * own.covariance for own in self.components()})

    def variances(self, level: float) -> Variances:
        return variances_of(self.components(), self.variance, 1 / self.mean_weight, self.expected, level)

    def random_effects(self) -> ByGrouping[RandomEffects]:
        return ByGrouping({own.grouping.name: self._random_effects(own) for own in self.groupings})

    def components(self) -> list[Components]:
        """Each grouping's covariance, in the units of its own columns."""
        return [
            Components(
                grouping=own.grouping,
                root=own.standardiser.T @ own.spectrum.root,
                derivatives=own.standardiser.T @ own.derivatives @ own.standardiser,
                variance_df=own.variance_df,
                in_mean_row=np.tensordot(own.derivatives, own.squares.sum(axis=2)) / self.total_weight,
            )
            for own in self.groupings
        ]

    def _random_effects(self, own: GroupingFit) -> RandomEffects:
        count = len(own.index.keys)
        levels = [np.arange(count) * (other is own) for other in self.groupings]
        variances = []
        for unit in own.standardiser.T:
            columns = [
                np.outer(unit if other is own else np.zeros(len(other.squares)), np.ones(count))
                for other in self.groupings
            ]
            variances.append(self._elimination.conditional_variances(columns, levels))
        return random_effects_of(
            own.grouping, own.names, own.predicted.T, np.sqrt(self.variance * np.array(variances).T)
        )

    def _rows(self, block: Block) -> Iterator[tuple[Array, Array]]:
        return (own.rows(block, i) for i, own in enumerate(self.groupings))

    @lazy
    def _elimination(self) -> Elimination:
        system = System([own.squares for own in self.groupings], self.pairs)
        return Elimination.of(system, [own.spectrum for own in self.groupings])


def state_of(solution: Solution) -> MixedState:
    assert isinstance(solution.state, MixedState)
    return solution.state


class MixedClustered(GeneralisedClustered):
    """Each level has to lie within one cluster."""

    def sums(self, solution: Solution, rows: Rows, products: Products, keys: Array | None) -> tuple[Array, Array]:
        state = state_of(solution)
        step = max(_MOST_CELLS // len(solution.effects) ** 2, 1)

        def of_rows(block: Block) -> KeyedSums:
            pieces = state.decorrelated(solution.residuals(block)).transpose(2, 0, 1)
            return KeyedSums.of(cluster_key(block), products(pieces) * block.masses)

        def summarise(block: Block) -> tuple[KeyedSums | None, ...]:
            clusters = cluster_key(block)
            if keys is None:
                pairs = (pair_key(block.keys[level_key(i)], clusters) for i in range(len(state.groupings)))
                return of_rows(block), *(KeyedSums.of(own, np.ones((1, block.size))) for own in pairs)
            wanted = np.flatnonzero(np.isin(clusters, keys))
            runs = (block.take(wanted[start : start + step]) for start in range(0, len(wanted), step))
            return (reduce(merge, map(of_rows, runs), None),)

        by_cluster, *by_pair = rows.reduce(summarise)
        for own, pairs in zip(state.groupings, by_pair):
            if pairs and pairs.unordered().shape[1] > len(own.index.keys):
                raise Unsupported(
                    f"Errors clustered by {self.name}",
                    f"random effects of {own.grouping.name}",
                    f"Its levels cross the clusters, which then are not independent. Cluster by a column within which "
                    f"each level lies, or fit C({own.grouping.name}) as a fixed term.",
                )
        assert by_cluster
        return by_cluster.totals()


def _loaded_grouping(grouping: Grouping, levels: Sequence[Sequence[str]], order: Array, **others: Any) -> GroupingFit:
    """Levels are saved by name, so the file depends on no hash."""
    variables = [Labels.encode(labels) for labels in levels]
    width, _, count = others["effects"].shape
    matches = [len(own) for own in variables] == [count] * len(grouping.factor.nodes) and width == len(grouping.names)
    require(matches and np.array_equal(np.sort(order), np.arange(count)), f"the effects of {grouping.name} are amiss")
    keys = joint_fingerprints(variables)
    require(len(np.unique(keys)) == count, f"a level of {grouping.name} is repeated")
    names = LevelNames(tuple(np.array(own, object) for own in levels), order.astype(int))
    return GroupingFit(grouping=grouping, index=LevelIndex(keys), names=names, **others)


def _loaded_state(
    *, design: Design, groupings: Sequence[dict[str, Any]], pairs: Sequence[Pairs], **others: Any
) -> MixedState:
    require(len(groupings) == len(design.groupings) > 0, "the groupings are not those of the formula")
    fits = [_loaded_grouping(grouping, **saved) for grouping, saved in zip(design.groupings, groupings)]
    require(
        all(own.effects.shape[1] == others["expected"].derivatives.shape[1] + 1 for own in fits), "an array is amiss"
    )
    require(len(pairs) == math.comb(len(fits), 2), "the pairs of levels are not those of the formula")
    for pair in pairs:
        for grouping, levels, width in zip(pair.groupings, pair.levels, pair.sums.shape[:2], strict=True):
            own = fits[grouping].squares
            require(0 <= levels.min() <= levels.max() < own.shape[2] and width == len(own), "a level is out of range")
    return MixedState(groupings=fits, pairs=pairs, **others)


_GROUPING = record(
    dict,
    levels=tuple_of(tuple_of(TEXT)).of(lambda own: own.names.labels(np.arange(len(own.index.keys)))),
    order=array("levels").of("names.order"),
    standardiser=array("effects", "effects"),
    spectrum=record(Spectrum, axes=array("effects", "effects"), variances=array("effects")),
    derivatives=array("parameters", "effects", "effects"),
    variance_df=array("effects"),
    squares=array("effects", "effects", "levels"),
    effects=array("effects", -1, "levels"),
)
_PAIRS = record(
    lambda groupings, levels, sums: Pairs(groupings, levels.astype(int), sums),
    groupings=tuple_of(COUNT),
    levels=array(2, "pairs"),
    sums=array(-1, -1, "pairs"),
)
SAVED_STATE = record(
    _loaded_state,
    ["design"],
    variance=NUMBER,
    total_weight=NUMBER,
    mean_weight=NUMBER,
    observed=VARIANCE_PARAMETERS,
    expected=VARIANCE_PARAMETERS,
    groupings=tuple_of(_GROUPING),
    pairs=tuple_of(_PAIRS),
)
