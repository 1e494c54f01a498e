"""Separation: a direction along which the likelihood rises for ever, so that some estimates are infinite.

Such a direction moves some rows toward the bound that their response is on, and leaves every other row where it is.
Newton's steps turn toward one if there is one. A step is only a candidate: what it does to the other rows is
regressed away, and what is left has to move every suspect row outward still. So a finding rests on a direction that
can be checked, as with a linear programme (Konis, 2007), but takes only passes, and works with absorbed effects.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ...dataset.absorbed_levels import without_singletons
from ...dataset.absorbed_sample import CODES, AbsorbedSample, level_keys
from ...dataset.dataset import HeldBlocks
from ...model.weighted import with_response
from ...numerics.absorption.cells import Cells, Table, TableCount
from ...numerics.absorption.levels import UNKNOWN, Levels, codes_of
from ...numerics.block import Block, Rows
from ...numerics.moments import Moments
from ...numerics.types import EPS, Array
from .likelihood import Likelihood
from .regression import Point, Regressors, mapped, selected

CLEAR = 1e-2  # a candidate moves the other rows by less than this share of its largest move
_EXACT = 1e-6  # and a finding by less than this share of its least


@dataclass(frozen=True, eq=False, kw_only=True)
class Separation:
    direction: Point
    threshold: float  # between the moves of the separated rows and the rounding of the others
    observations: int  # that are separated
    is_complete: bool  # whether all are

    def sides(self, block: Block) -> Array:
        """The sign of each row's infinite η, or 0."""
        moves = self.direction(block)
        return np.asarray(np.sign(moves) * (np.abs(moves) > self.threshold))


@dataclass(frozen=True)
class _Largest:
    values: Array

    def merge(self, other: "_Largest") -> "_Largest":
        return _Largest(np.maximum(self.values, other.values))


def separation_along(candidate: Point, rows: Rows, likelihood: Likelihood, regressors: Regressors) -> Separation | None:
    """The separation in a direction that is next to the candidate, if there is any."""

    def largest_moves(block: Block) -> _Largest:
        moves = candidate(block)
        outward = likelihood.limits(block) * moves
        return _Largest(np.array([outward.max(), np.abs(moves[outward <= 0]).max(initial=0.0)]))

    largest, others = rows.reduce(largest_moves).values
    if not others < CLEAR * largest:
        return None
    cut = math.sqrt(max(others, EPS * largest) * largest)

    def is_suspect(block: Block) -> Array:
        return np.asarray(likelihood.limits(block) * candidate(block) > cut)

    def count(block: Block) -> Array:
        return np.array([block.total(1.0 * is_suspect(block)), block.observations])

    suspects, observations = rows.reduce(count)
    direction = candidate
    if suspects < observations:
        rest = selected(rows, lambda block: ~is_suspect(block))
        unwanted = regressors.regress(mapped(rest, lambda block: with_response(block, candidate(block))))
        direction = candidate.moved(unwanted.point(), -1.0)

    def extremes(block: Block) -> _Largest:
        moves = direction(block)
        suspect = is_suspect(block)
        outward = (likelihood.limits(block) * moves)[suspect]
        return _Largest(np.array([-outward.min(initial=np.inf), np.abs(moves[~suspect]).max(initial=0.0)]))

    negated_least, rounding = rows.reduce(extremes).values
    least = -negated_least
    if not (least > cut / 2 and rounding < _EXACT * least):
        return None
    return Separation(
        direction=direction,
        threshold=math.sqrt(least * max(rounding, EPS * largest)),
        observations=int(suspects),
        is_complete=suspects == observations,
    )


def without_constant_levels(
    sample: AbsorbedSample, rows: Rows, likelihood: Likelihood, positions: Array
) -> AbsorbedSample | None:
    """Leave out the levels whose responses are all on one bound, and any singletons that this makes.

    `rows` are the sample's. Those at `positions` in the source go too. None if no rows are left.
    """
    factors = len(sample.table.levels)
    is_held = isinstance(rows, HeldBlocks)
    if len(positions):
        rows = selected(rows, lambda block: ~np.isin(block.rows, positions))

    def count(block: Block) -> TableCount:
        signed = Block([], block.size, weights=likelihood.limits(block), counts=block.counts)
        return TableCount.of(signed, level_keys(block, factors))

    table = rows.reduce(count).table()
    is_used, singletons = _informative_levels(table.cells, sample.keeps_singletons)
    if not is_used[0].any():
        return None
    if all(own.all() for own in is_used) and not len(positions):
        return sample
    assert sample.dataset
    levels = tuple(Levels(own.keys[used]) for own, used in zip(table.levels, is_used))
    no_cells = replace(table.cells, codes=np.empty((factors, 0), np.int32), totals=np.empty((1, 0)), _by_level={})

    def remaining(block: Block) -> list[Block]:
        is_left = codes_of(levels, level_keys(block, factors)).min(axis=0) != UNKNOWN
        keys = {name: key for name, key in block.keys.items() if name != CODES}
        return [replace(block, keys=keys).take(np.flatnonzero(is_left))] if is_left.any() else []

    dataset = without_singletons(sample.dataset, levels, positions).holding(rows.reduce(remaining) if is_held else ())
    exact = sample.all_moments.exact
    moments = dataset.with_precision(exact and not sample.design.plain).reduce(lambda block: Moments.of(block, exact))
    return replace(
        sample,
        dataset=dataset,
        summary=moments,
        all_moments=moments,
        table=Table(levels, no_cells),  # each regression counts the cells under its own weights
        n_singletons=sample.n_singletons + singletons,
    )


def _informative_levels(cells: Cells, keeps_singletons: bool) -> tuple[list[Array], int]:
    """Which levels of each factor stay, and how many go as singletons. A cell's mass is the sum of its rows' limits."""
    factors = range(len(cells.sizes))
    totals = [np.array([cells.by_level(factor, total) for total in (0, 1)]) for factor in factors]
    is_kept = np.ones(len(cells), bool)
    singletons = 0
    has_changed = True
    while has_changed:
        has_changed = False
        for factor in factors:
            sizes, limits = totals[factor]
            is_constant = (np.abs(limits) == sizes) & (sizes > 0)
            is_alone = (sizes == 1) & ~is_constant & (not keeps_singletons)
            singletons += int(np.count_nonzero(is_alone))
            if (goes := is_constant | is_alone).any():
                has_changed = True
                index = np.flatnonzero(goes[cells.codes[factor]] & is_kept)
                is_kept[index] = False
                for own, codes in zip(totals, cells.codes[:, index]):
                    own -= [np.bincount(codes, lost, own.shape[1]) for lost in cells.totals[:, index]]
    return [sizes > 0 for sizes, _ in totals], singletons
