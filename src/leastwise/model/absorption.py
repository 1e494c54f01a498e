"""A model's absorbed factors, and its columns' projection on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.errors import OptionError, listed
from ..core.front import option, options
from ..data.fingerprint import data_changed
from ..dataset.absorbed_levels import LevelNames, level_names
from ..dataset.absorbed_sample import CODES, AbsorbedSample, LevelCoder, all_columns, level_keys
from ..dataset.sample import Sample
from ..formula.design import INSTRUMENTS
from ..formula.special_terms import AbsorbedFactor, absorbed_key
from ..numerics.absorption.cells import TableCount, count_components
from ..numerics.absorption.graph import Graph, Rank, Redundancy, rank_of, rank_with_slopes
from ..numerics.absorption.levels import Levels, codes_of
from ..numerics.absorption.slopes import SlopeEffects, slopes_key
from ..numerics.absorption.within import Columns, Projection, block_of
from ..numerics.block import Block, Rows
from ..numerics.moments import Moments
from ..numerics.types import Array

PROJECTED = "projected"  # among the keys of a block whose columns have had the effects taken out; it holds the codes
ColumnsOf = Callable[[Block], Array]  # computes columns for a block's rows, stacked along the first axis


@dataclass(frozen=True, eq=False, kw_only=True)
class Absorption:
    factors: tuple[AbsorbedFactor, ...]
    levels: tuple[Levels, ...]
    names: tuple[LevelNames, ...]
    graph: Graph
    rank: Rank  # of the dummies
    slope_rank: Rank  # what any slopes add to it
    null_vector: Array  # see `Redundancy`
    null_slopes: tuple[SlopeEffects, ...]  # the rest of that vector
    n_singletons: int
    projection: Projection  # of the model's columns, the response, and any instruments
    rounding: Array  # of each projected column, as in `Block`
    squares: Array  # of each projected column

    @property
    def codes(self) -> LevelCoder:
        return LevelCoder(self.levels)

    @property
    def parameters(self) -> int:
        return self.rank.value + self.slope_rank.value

    def within(self, block: Block) -> Block:
        if PROJECTED in block.keys:
            return block
        codes = self.codes(block)
        columns = self.projection.within(all_columns(block), codes)
        width = block.width
        keys = block.keys | dict.fromkeys((CODES, PROJECTED), codes.T)
        if INSTRUMENTS in keys:
            keys[INSTRUMENTS] = columns[width:].T
        panels = [columns[: width - 1].T, columns[width - 1]] if width > 1 else list(columns[:width])
        return replace(block, panels=panels, low={}, keys=keys, rounding=self.rounding[:width])

    def without_effects(self, rows: Rows, columns: ColumnsOf) -> ColumnsOf:
        """Other values for the training rows, less their projection on the dummies. It takes three passes."""
        codes = self.codes

        def of_block(block: Block) -> Block:
            return block_of(columns(block), block)

        moments = rows.reduce(lambda block: Moments.of(of_block(block), exact=False))
        to_project = Columns(rows=rows, of_block=of_block, codes=codes, moments=moments)
        projection = to_project.within(self.graph.solver_of_all).projection
        return lambda block: projection.within(of_block(block), codes(block))

    def cross_products_anew(self, rows: Rows, columns: ColumnsOf) -> Array:
        """The cross-products of other values over some training rows, less their projection on those rows' dummies."""
        n_slopes = self.graph.n_slopes

        def of_block(block: Block) -> Block:
            return block_of(columns(block), block)

        def summarise(block: Block) -> tuple[Moments, TableCount]:
            return Moments.of(of_block(block), exact=False), _count_cells(block, n_slopes)

        moments, count = rows.reduce(summarise)
        table = count.table()
        graph = Graph.of(table, n_slopes)
        codes = LevelCoder(table.levels[: len(n_slopes)]).look_up
        to_project = Columns(rows=rows, of_block=of_block, codes=codes, moments=moments)
        return to_project.within(graph.solver_of_all).moments.cross

    def squares_in(self, block: Block) -> Array:
        """The weighted sum of squares of each projected column, over a block's rows."""
        return np.asarray(self.projection.within(all_columns(block), self.codes(block)) ** 2 @ block.masses)

    def recognise(self, rows: Rows) -> None:
        """Require rows given in place of the training rows to have their levels. A loaded model learns its cells."""
        n_slopes = self.graph.n_slopes
        count_cells = not self.graph.is_known

        def summarise(block: Block) -> tuple[Array, TableCount | None]:
            return self.squares_in(block), _count_cells(block, n_slopes) if count_cells else None

        squares, cells = rows.reduce(summarise)
        if not (np.abs(squares - self.squares) <= (1e-9 + self.rounding) * self.squares).all():
            raise data_changed(f"the values of {listed(factor.title for factor in self.factors)} differ")
        if cells:
            table = cells.table()
            if table.cells.sizes[: len(n_slopes)] != self.graph.sizes:
                raise data_changed("an absorbed factor has other levels")
            self.graph.learn(table)


def _count_cells(block: Block, n_slopes: tuple[int, ...]) -> TableCount:
    """The combinations of the factors' levels, and of the values of any slopes' variables."""
    variables = (block.keys[slopes_key(factor)].T for factor, count in enumerate(n_slopes) if count)
    bits = (values.view(np.int64) for own in variables for values in own)
    return TableCount.of(block, [*level_keys(block, len(n_slopes)), *bits])


@dataclass(frozen=True, eq=False, kw_only=True)
class WithinSample(Sample):
    absorption: Absorption

    @staticmethod
    def of_sample(sample: AbsorbedSample) -> "WithinSample":
        table = sample.table
        rows = sample.rows
        n_slopes = tuple(len(factor.slopes) for factor in sample.design.formula.absorbed)
        with_slopes = rows.reduce(lambda block: _count_cells(block, n_slopes)).table() if any(n_slopes) else table
        graph = Graph.of(with_slopes, n_slopes)
        within = columns_of(sample).within(graph.solver_of_all)
        assert within.moments.rounding is not None
        redundancy = Redundancy(graph.solver)
        rank = redundancy.rank()
        whole = rank_with_slopes(graph.sloped, rank) if graph.sloped else rank
        null_vector, null_slopes = graph.sloped.null_vector() if graph.sloped else (redundancy.null_vector(), ())
        absorption = Absorption(
            factors=sample.design.formula.absorbed,
            levels=table.levels,
            names=level_names(rows, table.levels),
            graph=graph,
            rank=rank,
            slope_rank=Rank(whole.value - rank.value, whole.exact),
            null_vector=null_vector.ravel(),
            null_slopes=null_slopes,
            n_singletons=sample.n_singletons,
            projection=within.projection,
            rounding=within.moments.rounding,
            squares=within.moments.cross.diagonal().copy(),
        )
        return WithinSample(
            design=sample.design,
            options=sample.options,
            dataset=rows.map(absorption.within),
            summary=within.moments.select(np.arange(sample.design.width + 1)),
            as_read=sample.as_read or sample.profile,
            absorbed_parameters=absorption.parameters,
            absorption=absorption,
        )

    @property
    def instrument_rounding(self) -> Array:
        """Each instrument's relative rounding, which is large if the effects nearly explain it."""
        return self.absorption.rounding[self.design.width + 1 :]


def columns_of(sample: AbsorbedSample) -> Columns:
    codes = LevelCoder(sample.table.levels)
    return Columns(rows=sample.rows, of_block=all_columns, codes=codes, moments=sample.all_moments)


MOST_LINES = 1_000  # of a basis of the effects that cross clusters
MOST_ENTRIES = 200_000_000  # those columns times the cells
_FIRST_ROWS = 16_384

_Pair = tuple[int, int]  # a factor, and a way of clustering


@dataclass(frozen=True, eq=False)
class Nesting:
    absorption: Absorption
    nested: frozenset[int]

    @staticmethod
    def of(absorption: Absorption, rows: Rows, clusters: Sequence[str]) -> "Nesting":
        """The first rows and the names settle most cases. The others take a pass."""
        factors = absorption.factors
        pairs = [(factor, way) for factor in range(len(factors)) for way in range(len(clusters))]
        first = next(rows.blocks())
        possible = [pair for pair in pairs if _is_nested(*(keys[:_FIRST_ROWS] for keys in _keys_of(first, pair)))]
        nested = {factor for factor, way in possible if clusters[way] in factors[factor].labels}
        if open_pairs := [(factor, way) for factor, way in possible if factor not in nested]:
            counts = rows.reduce(lambda block: {p: TableCount.of(block, _keys_of(block, p)) for p in open_pairs})
            tables = ((factor, count.table()) for (factor, _), count in counts.items())
            nested.update(factor for factor, table in tables if len(table.cells) == len(table.levels[0]))
        return Nesting(absorption, frozenset(nested))

    @property
    def crossing(self) -> list[int]:
        return [factor for factor in range(len(self.absorption.factors)) if factor not in self.nested]

    @property
    def parameters(self) -> int:
        """All but those of the crossing factors by themselves, which include a constant. Slopes are left out."""
        absorption = self.absorption
        crossing = self.crossing
        if not self.nested:
            return 0
        sizes = absorption.graph.sizes
        shares_only_a_constant = absorption.rank == Rank(sum(sizes) - len(sizes) + 1)  # as any subset then does
        if len(crossing) <= 1 or shares_only_a_constant:
            return absorption.rank.value - (sum(sizes[factor] - 1 for factor in crossing) + 1)
        cells = absorption.graph.cells
        if len(crossing) > 2:
            return absorption.rank.value - rank_of(cells.of_factors(crossing)).value
        redundant = count_components(cells.components(*crossing))
        return absorption.rank.value - (sum(sizes[factor] for factor in crossing) - redundant)

    @property
    def outside_basis(self) -> list[int]:
        """The factors that `basis` leaves out."""
        if not self.crossing:
            return sorted(self.nested)
        return sorted(self.nested & {self.absorption.graph.major})

    @property
    def in_basis(self) -> list[int]:
        return [factor for factor in range(len(self.absorption.factors)) if factor not in self.outside_basis]

    def basis(self) -> ColumnsOf | None:
        """Orthonormal columns that span the dummies, along with the factors outside it."""
        if not self.crossing:
            return None
        graph = self.absorption.graph
        count = sum(map(graph.n_effects, self.in_basis))
        most = min(MOST_LINES, MOST_ENTRIES // len(graph.cells))
        if count > most:
            names = listed(self.absorption.factors[factor].title for factor in self.in_basis)
            raise OptionError(
                f"cr2, cr3 and the wild bootstrap need a dummy for each of the {count:,} levels of {names}, and with "
                f"these rows the limit is {most:,}. Use {options(errors='cluster')}, with no {option('bootstrap')}."
            )
        codes = self.absorption.codes
        with_major = not self.outside_basis
        return lambda block: graph.whitened(block, codes(block), with_major)


def _keys_of(block: Block, pair: _Pair) -> list[Array]:
    return [block.keys[absorbed_key(pair[0])], block.keys[f"cluster {pair[1]}"]]


def _is_nested(keys: Array, clusters: Array) -> bool:
    levels = Levels.of([keys])
    (codes,) = codes_of([levels], [keys])
    homes = np.empty(len(levels), clusters.dtype)
    homes[codes] = clusters
    return bool((homes[codes] == clusters).all())
