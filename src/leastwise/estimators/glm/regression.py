"""The weighted regressions that a fit repeats, on its columns and any absorbed factors.

They find only coefficients and effects. Counting the effects' rank and naming their levels are left to the last one.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from ...dataset.absorbed_sample import LevelCoder, level_keys
from ...inference.cluster_leverage import MappedRows
from ...numerics.absorption.cells import Table, TableCount
from ...numerics.absorption.levels import Levels, offsets_of
from ...numerics.absorption.solver import EffectsSolver
from ...numerics.absorption.within import Columns, Projection
from ...numerics.affine import predicted
from ...numerics.block import Block, Rows
from ...numerics.double import dot, plus, widen
from ...numerics.factor import Factor, error_ratio, factorise
from ...numerics.moments import Moments
from ...numerics.types import Array
from .products import plain_predictor

Summary = tuple[Moments, TableCount | None]


@dataclass(frozen=True, eq=False)
class Point:
    """Coefficients and absorbed effects, or a change in them."""

    coef: Array  # double-double, by slot
    effects: Array = field(default_factory=lambda: np.empty(0))  # of all levels, in one run
    levels: tuple[Levels, ...] = ()

    def __call__(self, block: Block, plainly: bool = False) -> Array:
        """Each row's linear predictor, without any offset. It is faster `plainly`, unless its terms cancel."""
        linear = plain_predictor(block, self.coef[0]) if plainly else predicted(block, self.coef)
        if self.levels:
            starts = offsets_of([len(own) for own in self.levels])
            for start, codes in zip(starts, LevelCoder(self.levels)(block)):
                linear += self.effects[start:].take(codes)
        return linear

    def moved(self, change: "Point", share: float = 1.0) -> "Point":
        """`share` is a power of 2, or its negative, so that scaling is exact."""
        return Point(plus(self.coef, share * change.coef), self.effects + share * change.effects, self.levels)


@dataclass(frozen=True, eq=False)
class Regression:
    moments: Moments  # of the columns less any effects
    factor: Factor
    levels: tuple[Levels, ...] = ()
    projection: Projection | None = None

    def point(self, coef: Array | None = None) -> Point:
        """The estimates, or other coefficients with the effects that fit best beside them."""
        coef = self.factor.coef if coef is None else coef
        if self.projection is None:
            return Point(coef)
        return Point(coef, self.projection.effects(np.r_[-coef[0, 1:], 1.0]), self.levels)

    def restricted(self, weights: Array, values: Array) -> Point:
        """The best point at which weights·coef = values. The weights are independent, and estimable."""
        factor = self.factor
        excess = weights @ factor.coef[0] - values
        directions = weights @ factor.root
        norms = np.linalg.norm(directions, axis=1)
        norms[norms == 0] = 1.0
        correction = np.linalg.lstsq(directions / norms[:, None], excess / norms)[0]
        return self.point(plus(factor.coef, -dot(factor.basis.transpose(0, 2, 1), widen(correction * factor.scale))))


@dataclass(frozen=True, eq=False, kw_only=True)
class Regressors:
    """What a response is regressed on, beside the columns of its blocks."""

    intercept: bool
    exact: bool  # whether to sum in double-double from the start
    levels: tuple[Levels, ...] = ()

    def summarise(self, block: Block) -> Summary:
        cells = TableCount.of(block, level_keys(block, len(self.levels))) if self.levels else None
        return Moments.of(block, self.exact), cells

    def regress(self, rows: Rows, summary: Summary | None = None) -> Regression:
        """`summary` is that of these rows, if a pass has taken it already."""
        moments, cells = summary or rows.reduce(self.summarise)
        if cells:
            return self._regress_within(rows, moments, cells.table())
        factor = factorise(moments, self.intercept)
        if not self.exact and error_ratio(moments, factor, self.intercept, factor.rss) > 1:
            return replace(self, exact=True).regress(rows)
        return Regression(moments, factor)

    def _regress_within(self, rows: Rows, moments: Moments, table: Table) -> Regression:
        levels = table.levels
        has_all_levels = all(len(own) == len(every) for own, every in zip(levels, self.levels))
        codes = LevelCoder(levels) if has_all_levels else LevelCoder(levels).look_up
        within = Columns(rows=rows, of_block=_unchanged, codes=codes, moments=moments).within(
            EffectsSolver(table.cells)
        )
        projection = within.projection if has_all_levels else _widened(within.projection, levels, self.levels)
        return Regression(within.moments, factorise(within.moments, intercept=False), self.levels, projection)


def _unchanged(block: Block) -> Block:
    return block


def _widened(projection: Projection, levels: tuple[Levels, ...], every: tuple[Levels, ...]) -> Projection:
    """A projection on some levels, with effects of 0 for the others."""
    offsets = offsets_of([len(own) for own in every])
    index = [start + np.searchsorted(full.keys, own.keys) for start, full, own in zip(offsets, every, levels)]
    some = projection.table(np.arange(projection.offsets[-1]))
    table = np.zeros((len(some), offsets[-1], some.shape[2]))
    table[:, np.concatenate(index)] = some
    return Projection.of_table(offsets, table, projection.negligible, projection.slopes)


def mapped(rows: Rows, step: Callable[[Block], Block]) -> Rows:
    """The rows with each block transformed as it is read."""
    return MappedRows(rows, lambda block: [step(block)])


def selected(rows: Rows, keep: Callable[[Block], Array]) -> Rows:
    """The rows of a mask. There has to be one at least."""

    def select(block: Block) -> list[Block]:
        index = np.flatnonzero(keep(block))
        return [block] if len(index) == block.size else [block.take(index)] if len(index) else []

    return MappedRows(rows, select)
