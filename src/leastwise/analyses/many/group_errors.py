"""Robust and clustered standard errors for every group, in one more pass.

A row's influence is inv(X'WX)·x times its weighted residual. The diagonal of a sandwich is a sum of squared influences,
so each group keeps one number for each term, and no meat. The definitions are those of `inference`,
which itself takes over the groups whose clusters call for more than that.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from ...core.errors import Note
from ...data.fingerprint import data_changed
from ...dataset.reader import GROUP
from ...inference.clustered import FEW_CLUSTERS, Clustered
from ...inference.covariance import Covariance
from ...inference.few_clusters import ClusteredByDefault
from ...inference.goodness import NAN, Goodness
from ...inference.heteroskedastic import POWERS, Heteroskedastic
from ...inference.solution import Solution
from ...numerics.block import Block, Rows, join, scramble
from ...numerics.double import add, add_product, multiply, two_sum
from ...numerics.factor import factorise
from ...numerics.kernels.jit import helper, kernel, numpy_form
from ...numerics.keyed_sums import HashTable, KeyedSums
from ...numerics.moments import Moments, Profile
from ...numerics.types import Array
from .estimates import ONE_CLUSTER, UNDEFINED_ERRORS, Estimates
from .sums import lay_out, new_matrix

T = TypeVar("T")
_HIGH_LEVERAGE = 0.99
_FULL_LEVERAGE = 1e-26  # 1 − leverage, in double-double, below which it is rounding
_NOISE = 1e-13  # a robust variance this far below the largest, both over the classical ones, is rounding


def has_group_form(covariance: Covariance | None) -> bool:
    return covariance is None or type(covariance) in (Heteroskedastic, Clustered, ClusteredByDefault)


@dataclass(frozen=True, eq=False)
class Influence:
    """The influence of each row on its own group's coefficients."""

    groups: HashTable  # from a fingerprint to an index among the fits
    triangles: Array  # as in `Solved`
    power: int  # of 1 − leverage, which divides each squared residual

    def __call__(self, block: Block) -> tuple[Array, Array, Array]:
        """Each row's group, its leverage, and a column of influences for each slot."""
        groups = self.groups.find(block.keys[GROUP])
        if groups.min() < 0:
            raise data_changed("it has other groups")
        matrix = new_matrix(block.size, block.width + 1, has_low=bool(block.low))
        lay_out(block, np.arange(block.size), matrix)
        weights = np.ones(block.size) if block.weights is None else np.ascontiguousarray(block.weights)
        leverage = np.empty(block.size)
        influences = np.zeros((block.size, block.width))
        _influences(matrix, weights, groups, self.triangles, self.power, leverage, influences)
        return groups, leverage, influences.T


@dataclass(frozen=True, eq=False)
class OneBlock:
    """Rows that are held in memory as a single block."""

    block: Block

    def reduce(self, summarise: Callable[[Block], T]) -> T:
        return summarise(self.block)

    def blocks(self) -> Iterator[Block]:
        yield self.block


def with_group_errors(
    estimates: Estimates, covariance: Covariance, rows: Rows, fingerprints: Array, triangles: Array
) -> tuple[Estimates, list[Note]]:
    """Replace the classical errors, except where there are no residuals to learn from."""
    influence = Influence(HashTable.of(fingerprints), triangles, POWERS.get(covariance.kind, 0))
    df_resid = np.maximum(estimates.df[:, 0], 1)
    if not isinstance(covariance, Clustered):
        variances = _heteroskedastic(rows, influence, estimates.n)
        if covariance.kind == "hc1":
            variances *= (estimates.n / df_resid)[:, None]
        return _with_reasons(estimates, _std_errors(variances, estimates.std_error)), []
    variances, clusters, has_lone = _clustered(rows, influence, len(covariance.names), estimates.n)
    std_error = _std_errors(variances * ((estimates.n - 1) / df_resid)[:, None], estimates.std_error)
    has_residuals = estimates.sigma > 0
    df = np.where(has_residuals[:, None], clusters[:, None] - 1, estimates.df)
    few = (clusters > 1) & (clusters < FEW_CLUSTERS)
    cr2 = np.zeros(len(estimates), bool)
    singly = has_residuals & (clusters > 1) & (has_lone | (few & isinstance(covariance, ClusteredByDefault)))
    if singly.any():
        df = np.broadcast_to(df, std_error.shape).astype(float)
        intercept = variances.shape[1] == len(estimates.terms)
        for group, block in _blocks_of(rows, influence.groups, singly):
            std_error[group], df[group], cr2[group] = _errors_of_one(covariance, block, intercept)
        std_error[np.isnan(estimates.std_error)] = NAN
    estimates = _with_reasons(replace(estimates, df=df, instead=np.where(cr2, "cr2", "")), std_error)
    estimates.reasons[(clusters == 1) & has_residuals] = ONE_CLUSTER
    if not (few & has_residuals & ~cr2).any():
        return estimates, []
    message = f"Some fits have fewer than {FEW_CLUSTERS} clusters, so their clustered errors tend to be too small."
    return estimates, [Note("few_clusters", message, warn=True)]


def _with_reasons(estimates: Estimates, std_error: Array) -> Estimates:
    reasons = estimates.reasons.copy()
    reasons[np.isnan(std_error).any(axis=1) & ~reasons.astype(bool)] = UNDEFINED_ERRORS
    return replace(estimates, std_error=std_error, reasons=reasons)


def _blocks_of(rows: Rows, groups: HashTable, wanted: Array) -> Iterator[tuple[int, Block]]:
    """Each wanted group with its rows, which one pass reads into memory."""

    def summarise(block: Block) -> list[Block]:
        return [block.take(np.flatnonzero(wanted[groups.find(block.keys[GROUP])]))]

    held = join(rows.reduce(summarise))
    owners = groups.find(held.keys[GROUP])
    order = np.argsort(owners, kind="stable")
    present, starts = np.unique(owners[order], return_index=True)
    return zip(present.tolist(), map(held.take, np.split(order, starts[1:])))


def _errors_of_one(covariance: Covariance, block: Block, intercept: bool) -> tuple[Array, Array, bool]:
    """One group's standard errors and degrees of freedom as a single fit has them, and whether they are CR2."""
    moments = Moments.of(block, exact=True)
    factor = factorise(moments, intercept)
    profile = Profile.of_moments(moments)
    goodness = Goodness.of(profile, df_model=len(factor.columns), rss=factor.rss, centred=intercept)
    solution = Solution(coef=factor.coef, goodness=goodness, profile=profile, moments=moments, factor=factor)
    vcov = covariance.estimate(solution, OneBlock(block))
    terms = factor.root if intercept else factor.root[1:]
    return vcov.std_errors(terms), vcov.df(terms), vcov.errors.kind == "cr2"


def _std_errors(variances: Array, classical: Array) -> Array:
    variances = variances[:, variances.shape[1] - classical.shape[1] :]  # less the slot of an absent intercept
    with np.errstate(all="ignore"):
        ratios = variances / classical**2
        noise = _NOISE * np.fmax.reduce(ratios, axis=1, initial=1e-3, keepdims=True)
        return np.where(classical > 0, np.sqrt(np.where(ratios >= noise, variances, NAN)), classical)


def _heteroskedastic(rows: Rows, influence: Influence, n: Array) -> Array:
    def summarise(block: Block) -> KeyedSums:
        groups, _, influences = influence(block)
        return KeyedSums.of(groups, _counted(block, influences**2))

    groups, sums = rows.reduce(summarise).totals()
    return _by_group(groups, sums, n)


def _clustered(rows: Rows, influence: Influence, ways: int, n: Array) -> tuple[Array, Array, Array]:
    """By group: the variances, the lesser number of clusters, and whether a term might rest on one cluster alone."""

    def summarise(block: Block) -> tuple[KeyedSums, ...]:
        groups, leverage, influences = influence(block)
        cells = [_within(groups, block.keys[f"cluster {way}"]) for way in range(ways)]
        if ways == 2:
            cells.append(_within(cells[0], block.keys["cluster 1"]))
        columns = _counted(block, np.vstack([np.ones(block.size), groups, leverage, influences]))
        return tuple(KeyedSums.of(cell, columns) for cell in cells)

    variances = []
    counts = []
    has_lone = np.zeros(len(n), bool)
    for cells in rows.reduce(summarise):
        sums = cells.unordered()
        groups = np.rint(sums[1] / sums[0]).astype(np.int64)  # a cell's mean group is its group
        has_lone[groups[sums[2] > _HIGH_LEVERAGE]] = True
        count = np.bincount(groups, minlength=len(n))
        correction = count / np.where(count > 1, count - 1, NAN)
        variances.append(_by_group(groups, sums[3:] ** 2, n) * correction[:, None])
        counts.append(count)
    total = variances[0] if ways == 1 else variances[0] + variances[1] - variances[2]
    return total, np.min(counts[:ways], axis=0), has_lone


def _within(outer: Array, inner: Array) -> Array:
    return np.asarray(scramble(outer).view(np.int64) + inner)


def _counted(block: Block, columns: Array) -> Array:
    return columns if block.counts is None else columns * block.counts


def _by_group(groups: Array, columns: Array, n: Array) -> Array:
    return np.column_stack([np.bincount(groups, column, len(n)) for column in columns])


@helper
def _remainder(triangles: Array, group: int, i: int, matrix: Array, row: int) -> tuple[float, float]:
    """What the columns before column i leave of it, in one row."""
    first = i * (i + 1) // 2
    has_low = matrix.shape[1] == 2
    high = matrix[row, 0, i]
    low = matrix[row, 1, i] if has_low else 0.0
    for j in range(i):
        value_low = matrix[row, 1, j] if has_low else 0.0
        slope_high = triangles[group, first + j, 0]
        high, low = add_product(high, low, slope_high, triangles[group, first + j, 1], matrix[row, 0, j], value_low)
    return two_sum(high, low)


@helper
def _inverse_squares(triangles: Array, group: int, i: int) -> tuple[float, float]:
    diagonal = i * (i + 3) // 2
    return triangles[group, diagonal, 0], triangles[group, diagonal, 1]


@helper
def _unit_variance(triangles: Array, group: int, j: int, slots: int) -> float:
    variance = _inverse_squares(triangles, group, j)[0]
    for i in range(j + 1, slots):
        slope = triangles[group, i * (i + 1) // 2 + j, 0]
        variance += slope * _inverse_squares(triangles, group, i)[0] * slope
    return variance


@helper
def _one_minus_leverage(triangles: Array, group: int, slots: int, matrix: Array, row: int, weight: float) -> float:
    """1 − leverage, summed in double-double so that it keeps its digits."""
    rest_high, rest_low = 1.0, 0.0
    for i in range(slots):
        high, low = _remainder(triangles, group, i, matrix, row)
        high, low = multiply(high, low, *multiply(high, low, *_inverse_squares(triangles, group, i)))
        rest_high, rest_low = add(rest_high, rest_low, *multiply(high, low, -weight, 0.0))
    return rest_high


@helper
def _project(triangles: Array, group: int, matrix: Array, row: int, weight: float, leverage: Array, out: Array) -> None:
    """Set a row's leverage, and its row of `out` to inv(X'WX)·x."""
    leverage[row] = 0.0
    for i in range(out.shape[1]):
        high, low = _remainder(triangles, group, i, matrix, row)
        share = multiply(high, low, *_inverse_squares(triangles, group, i))[0]
        leverage[row] += weight * high * share
        out[row, i] = share
        for j in range(i):
            out[row, j] += share * triangles[group, i * (i + 1) // 2 + j, 0]


@kernel
def _influences(
    matrix: Array, weights: Array, groups: Array, triangles: Array, power: int, leverage: Array, out: Array
) -> None:
    """Fill `leverage`, and `out`, which starts as zeros. An influence is NaN where it rests on a row of leverage 1."""
    slots = out.shape[1]
    for row in range(len(groups)):
        group = groups[row]
        weight = weights[row]
        _project(triangles, group, matrix, row, weight, leverage, out)
        rest = 1 - leverage[row]
        if leverage[row] > _HIGH_LEVERAGE:
            rest = _one_minus_leverage(triangles, group, slots, matrix, row, weight)
        if rest < _FULL_LEVERAGE:
            for j in range(slots):
                rests_on_row = weight * out[row, j] ** 2 > 1e-14 * _unit_variance(triangles, group, j, slots)
                out[row, j] = np.nan if rests_on_row else 0.0
            continue
        score = weight * _remainder(triangles, group, slots, matrix, row)[0]
        if power:
            score /= rest if power == 2 else np.sqrt(rest)
        for j in range(slots):
            out[row, j] *= score


@numpy_form(_influences, seconds=lambda *arguments: arguments[-1].shape[1] * 2e-8 * (arguments[-1].size + 10_000))
def _influences_of_all_rows(
    matrix: Array, weights: Any, groups: Any, triangles: Array, power: int, leverage: Array, out: Array
) -> None:
    slots = out.shape[1]
    rows: Any = slice(None)
    _project(triangles, groups, matrix, rows, weights, leverage, out)
    rest = 1 - leverage
    rows_near_1: Any = np.flatnonzero(leverage > _HIGH_LEVERAGE)
    if len(rows_near_1):
        own = groups[rows_near_1]
        rest[rows_near_1] = _one_minus_leverage(triangles, own, slots, matrix, rows_near_1, weights[rows_near_1])
    scores = weights * _remainder(triangles, groups, slots, matrix, rows)[0] / rest ** (power / 2)
    for j, column in enumerate(out.T):
        rests_on_row = weights * column**2 > 1e-14 * _unit_variance(triangles, groups, j, slots)
        column[:] = np.where(rest < _FULL_LEVERAGE, np.where(rests_on_row, np.nan, 0.0), column * scores)
