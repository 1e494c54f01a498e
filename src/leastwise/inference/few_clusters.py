"""Clustered errors that are corrected for few clusters: CR2 and CR3 (Bell and McCaffrey, 2002).

CR2 is unbiased if the errors are independent and of one variance. Under that working model the residuals have
covariance (I − H)(I − H)'. Each cluster's are multiplied by the inverse root of its own block of it. Absorbed effects
are treated as by Pustejovsky and Tipton (2018).
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ..core.errors import OptionError
from ..core.front import options
from ..numerics.block import Block, Rows, merge
from ..numerics.keyed_sums import KeyedSums
from ..numerics.types import Array
from .abilities import Ability
from .cluster_leverage import ClusterRows, ModelBasis, Spectra, cluster_blocks, cluster_key
from .clustered import FEW_CLUSTERS, Clustered, key_tally, pair_key, require_clusters
from .covariance import Covariance, Errors, Vcov
from .satterthwaite import Satterthwaite, triangular_factor
from .solution import Solution

MOST_CELLS = 30_000_000  # of one stack behind the degrees of freedom
MOST_LEVELS = 300  # of absorbed effects in one cluster, where weights vary within them
_INFLUENTIAL = 1e-3  # an eigenvalue of a cluster's block


@dataclass(frozen=True)
class ClusteredByDefault(Clustered):
    """One way of clustering with no kind named: CR2 for few clusters, if the model is within its limits."""

    def estimate(self, solution: Solution, rows: Rows) -> Vcov:
        plain = super().estimate(solution, rows)
        if plain.errors.df + 1 < FEW_CLUSTERS:
            with suppress(OptionError):
                return BiasReduced(self.names[0]).estimate(solution, rows)
        return plain


@dataclass(frozen=True)
class Jackknife(Covariance):
    """CR3: the sum of squared changes in the estimates, Z'(I − H)⁻¹e, as each cluster is left out."""

    kind = "cr3"
    needs = frozenset({Ability.SCORES, Ability.LEVERAGE})
    name: str  # of the column, for messages

    def estimate(self, solution: Solution, rows: Rows) -> Vcov:
        (sizes,) = rows.reduce(lambda block: key_tally(cluster_key(block))).unordered()
        require_clusters(len(sizes), self.name)
        rank = len(solution.effects)
        meat = np.zeros((rank, rank))
        lone = []
        basis = ModelBasis.of(solution, rows, self.name, sizes)
        for whitened, residuals, spectra in cluster_blocks(solution, rows, basis):
            changes = (whitened.mT @ spectra.power_times(-1, residuals))[:, :, 0]
            meat += changes.T @ changes
            lone.append(spectra.exact_directions(whitened))
        errors = Errors(self.kind, df=len(sizes) - 1, clusters=(len(sizes),))
        return Vcov(errors=errors, variance=solution.goodness.variance, meat=meat).lacking(np.vstack(lone))


@dataclass(frozen=True, eq=False, kw_only=True)
class _Clusters:
    """A stack of clusters. The residuals of any two have covariance `factors` · diag(`signs`) · `factors`'."""

    whitened: Array  # in a unit that the weights' scale does not change
    weighted: Array  # the whitened rows times their weights
    residuals: Array
    within: Array  # what is added to that covariance within a cluster
    factors: Array
    signs: Array


@dataclass(frozen=True)
class BiasReduced(Covariance):
    """CR2, with the degrees of freedom of Satterthwaite."""

    kind = "cr2"
    needs = frozenset({Ability.SCORES, Ability.LEVERAGE})
    name: str  # of the column, for messages

    def estimate(self, solution: Solution, rows: Rows) -> Vcov:
        tally, weighted = rows.reduce(lambda block: (key_tally(cluster_key(block)), block.weights is not None))
        keys, (sizes,) = tally.totals()
        require_clusters(len(keys), self.name)
        rank = len(solution.effects)
        _refuse_too_wide(len(keys), rank, rank)
        errors = Errors(self.kind, df=len(keys) - 1, clusters=(len(keys),))
        meat = np.zeros((rank, rank))
        if not rank:  # absorbed effects have left no term to estimate
            return Vcov(errors=errors, variance=solution.goodness.variance, meat=meat)
        satterthwaite = None
        lone = []
        basis = ModelBasis.of(solution, rows, self.name, sizes)
        for clusters in self._clusters(solution, rows, basis, keys, bool(weighted)):
            _refuse_too_wide(len(keys), rank, len(clusters.signs))
            blocks = clusters.within + (clusters.factors * clusters.signs) @ clusters.factors.mT
            spectra = Spectra.of(blocks, solution)
            adjusted = spectra.power_times(-0.5, clusters.weighted)
            scores = (adjusted.mT @ clusters.residuals)[:, :, 0]
            meat += scores.T @ scores
            satterthwaite = merge(satterthwaite, _satterthwaite(clusters, spectra, adjusted))
            lone.append(spectra.exact_directions(clusters.whitened))
        vcov = Vcov(errors=errors, variance=solution.goodness.variance, meat=meat, satterthwaite=satterthwaite)
        return vcov.lacking(np.vstack(lone))

    def _clusters(
        self, solution: Solution, rows: Rows, basis: ModelBasis, keys: Array, weighted: bool
    ) -> Iterator[_Clusters]:
        are_precisions = solution.state.innermost.is_reweighted  # then the rows times their roots have one variance
        weighted = weighted and not are_precisions
        nested = solution.state.nested_keys(rows, (self.name,)) if weighted else {}
        dummies = NestedDummies.where_weights_vary(rows, nested, keys)

        def summarise(block: Block) -> ClusterRows:
            seen = solution.residuals(block)
            columns = basis(seen)
            if weighted:
                columns = np.vstack([columns, dummies(block)])
                columns = np.vstack([columns, columns * seen.weights])
            columns = np.vstack([columns, seen.raw])
            return ClusterRows.of(block, columns * np.sqrt(seen.weights) if are_precisions else columns)

        stacks = list(basis.in_pieces(rows).reduce(summarise).stacks())
        rank = len(solution.effects)
        return _weighted(stacks, rank, dummies.width) if weighted else _unweighted(stacks, rank)


def _unweighted(stacks: list[Array], rank: int) -> Iterator[_Clusters]:
    """Unpack the columns [U e], where H = UU'. Nested effects drop out, since U and e are orthogonal to them."""
    for stack in stacks:
        yield _Clusters(
            whitened=stack[:, :, :rank],
            weighted=stack[:, :, :rank],
            residuals=stack[:, :, -1:],
            within=np.eye(stack.shape[1]),
            factors=stack[:, :, :-1],
            signs=-np.ones(stack.shape[2] - 1),
        )


def _weighted(stacks: list[Array], rank: int, dummies: int) -> Iterator[_Clusters]:
    """Unpack the columns [U D WU WD e], where I − H = M − UU'W, and M takes out the nested effects D.

    With V = MWU and U'W²U = R'R, (I − H)(I − H)' = MM' + (UR' − VR⁻¹)(UR' − VR⁻¹)' − (VR⁻¹)(VR⁻¹)'.
    """
    half = stacks[0].shape[2] // 2
    width = half - dummies
    roots = [triangular_factor(stack[:, :, half : half + width].reshape(-1, width)) for stack in stacks]
    root = triangular_factor(np.vstack(roots))
    for stack in stacks:
        basis, nested, weighted_basis, weighted_nested, residuals = np.split(stack, [width, half, half + width, -1], 2)
        inverse = np.linalg.pinv(nested.mT @ weighted_nested, rtol=1e-12, hermitian=True)
        maker = np.eye(stack.shape[1]) - nested @ inverse @ weighted_nested.mT
        negative = maker @ weighted_basis @ np.linalg.inv(root)
        yield _Clusters(
            whitened=basis[:, :, :rank] * np.abs(root.diagonal()).min(),
            weighted=weighted_basis[:, :, :rank],
            residuals=residuals,
            within=maker @ maker.mT,
            factors=np.concatenate([basis @ root.T - negative, negative], axis=2),
            signs=np.repeat([1.0, -1.0], width),
        )


def _satterthwaite(clusters: _Clusters, spectra: Spectra, adjusted: Array) -> Satterthwaite:
    own = clusters.weighted.mT @ spectra.power_times(0, clusters.weighted)
    loadings = clusters.factors.mT @ adjusted
    influential = ((spectra.values < _INFLUENTIAL) & ~spectra.exact).any(axis=1)
    ordinary = loadings[~influential]
    return Satterthwaite(
        signs=clusters.signs,
        expected=own.sum(axis=0),
        own=own,
        loadings=ordinary,
        self_pairs=(ordinary.mT * clusters.signs) @ ordinary,
        influential=loadings[influential],
    ).shortened()


def _refuse_too_wide(clusters: int, rank: int, factors: int) -> None:
    if min(clusters, 2 * factors * rank) * factors * rank > MOST_CELLS:
        raise OptionError(
            f"The degrees of freedom of cr2 are too costly for {rank:,} coefficients and {clusters:,} clusters. "
            f"Absorb categories, as in 'y ~ x | g', or use {options(errors='cr3')}."
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class _Factor:
    key: str  # its name among a block's keys
    levels: Array  # sorted
    columns: Array  # each level's first
    slopes: Callable[[Block], Array] | None  # the variables, which take the next columns


@dataclass(frozen=True, eq=False)
class NestedDummies:
    """The dummies and slopes of absorbed levels that lie within clusters. Each cluster uses the same columns."""

    factors: tuple[_Factor, ...] = ()
    width: int = 0

    @staticmethod
    def where_weights_vary(
        rows: Rows, nested: Mapping[str, Callable[[Block], Array] | None], clusters: Array
    ) -> "NestedDummies":
        """The dummies of the factors that are `nested`; none if each level has one weight. `clusters` are sorted."""
        if not nested:
            return NestedDummies()

        keys = list(nested)

        def summarise(block: Block) -> tuple[tuple[KeyedSums, KeyedSums], ...]:
            assert block.weights is not None
            weight_bits = block.weights.astype(float).view(np.int64)
            homes = np.array([np.searchsorted(clusters, cluster_key(block)), np.ones(block.size)])
            levels = (block.keys[key] for key in keys)
            return tuple((KeyedSums.of(level, homes), key_tally(pair_key(level, weight_bits))) for level in levels)

        factors = []
        used = np.zeros(len(clusters), int)  # columns, by cluster
        weights_vary = False
        for key, (by_level, by_weight) in zip(keys, rows.reduce(summarise)):
            levels, (home_sums, sizes) = by_level.totals()
            homes = np.rint(home_sums / sizes).astype(int)
            slopes = nested[key]
            width = 1 + (len(slopes(next(rows.blocks()))) if slopes else 0)
            columns = used[homes] + width * _ranks_among_equals(homes)
            factors.append(_Factor(key=key, levels=levels, columns=columns, slopes=slopes))
            used += width * np.bincount(homes, minlength=len(clusters))
            weights_vary |= by_weight.unordered().shape[1] > len(levels)
        if not weights_vary:
            return NestedDummies()
        if used.max() > MOST_LEVELS:
            raise OptionError(
                f"With weights that vary within absorbed levels, cr2 is limited to {MOST_LEVELS} levels in a cluster, "
                f"but one has {used.max():,}. Use {options(errors='cr3')}."
            )
        return NestedDummies(tuple(factors), int(used.max()))

    def __call__(self, block: Block) -> Array:
        dummies = np.zeros((self.width, block.size))
        for factor in self.factors:
            firsts = factor.columns[np.searchsorted(factor.levels, block.keys[factor.key])]
            for j, values in enumerate([1.0, *(factor.slopes(block) if factor.slopes else ())]):
                dummies[firsts + j, np.arange(block.size)] = values
        return dummies


def _ranks_among_equals(values: Array) -> Array:
    order = np.argsort(values, kind="stable")
    ranks = np.empty(len(values), int)
    ranks[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return ranks
