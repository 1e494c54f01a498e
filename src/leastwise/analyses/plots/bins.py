"""Means within bins of the horizontal axis: in place of rows that are too many to draw, and to show calibration."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.canvas import BLUE, GREY, RED, Axes, label, legend
from ...core.interval_plots import Dots, Series
from ...dataset.reader import carried_key
from ...formula.design import observed_response
from ...inference.residuals import Residuals
from ...inference.solution import ETA, MEANS
from ...numerics.block import Block
from ...numerics.types import Array
from .rows import PlotRows, values_in

_SHARES = np.r_[0.004, np.arange(1, 25) / 25, 0.996]  # below each edge; the tails, where bends show, get a bin each
_BINS = len(_SHARES) + 1


@dataclass(frozen=True, eq=False)
class Binning:
    x: str | None  # a numeric predictor; None for the fitted values
    group: str | None = None  # a category, each of whose levels is binned apart
    curve: Series | None = None  # with one, the means are of partial residuals about it, and not of the response


def has_bins(rows: PlotRows) -> bool:
    """Means of bins would stray from a fit of anything but the mean, such as a quantile.

    Single events show little of their chance, so those are binned however few they are.
    """
    distribution = rows.model.distribution
    is_binary = bool(distribution and distribution.is_binary)
    return (rows.is_sample or is_binary) and rows.model.estimator.statistic == "mean"


def bin_means(rows: PlotRows, binnings: Sequence[Binning]) -> list[Dots]:
    """The weighted means of all rows, in one pass. The edges of the bins are quantiles of the random sample."""
    design = rows.model.design
    solution = rows.model.solution
    link = rows.model.estimator.link
    count = int(np.clip(rows.block.size // 25, 4, 25))
    shares = _SHARES if rows.is_sample else np.arange(1, count) / count

    def along(binning: Binning, block: Block) -> Array:
        return values_in(block, design, binning.x) if binning.x else link.mean(solution.linear_predictor(block))

    all_edges = [_edges(along(one, rows.block)[rows.random], shares) for one in binnings]

    def sums(binning: Binning, edges: Array, block: Block, seen: Residuals) -> Array:
        x = along(binning, block)
        if binning.curve:
            y = np.interp(x, binning.curve.x, binning.curve.estimate) + seen.raw
            masses = seen.block.masses
        else:
            y = block.plus_offset(block.response)
            masses = block.masses
        bins, size = np.searchsorted(edges, x, "right"), _BINS
        if binning.group:
            bins, size = (
                bins + _BINS * block.keys[carried_key(binning.group)],
                _BINS * len(design.levels[binning.group]),
            )
        known = np.isfinite(x + y)  # a predictor under impute() has gaps
        return np.array([np.bincount(bins[known], (masses * one)[known], size) for one in (1.0, x, y)])

    def summarise(block: Block) -> tuple[Array, ...]:
        seen = solution.residuals(block)
        return tuple(sums(binning, edges, block, seen) for binning, edges in zip(binnings, all_edges))

    return [_means(*totals) for totals in rows.dataset.reduce(summarise)]


def _edges(values: Array, shares: Array) -> Array:
    """A few distinct values get a bin each, however rare one of them is."""
    distinct = np.unique(values)
    return distinct[1:] if len(distinct) <= len(shares) + 1 else np.nanquantile(values, shares, method="nearest")


def _means(mass: Array, x: Array, y: Array) -> Dots:
    filled = np.flatnonzero(mass)
    return Dots(x=x[filled] / mass[filled], y=y[filled] / mass[filled], series=filled // _BINS)


def draw_calibration(axes: Axes, rows: PlotRows) -> None:
    """A bar is the range in which its bin's mean falls 95 times in 100, if the model is right and rows independent."""
    model = rows.model
    solution = model.solution
    link = model.estimator.link
    assert model.distribution
    bins = int(np.clip(solution.profile.n**0.5 / 1.5, 3, 20))
    edges = np.quantile(rows.seen.block.keys[ETA][rows.random], np.arange(1, bins) / bins, method="nearest")

    def summarise(block: Block) -> Array:
        working = solution.working(block)
        eta = working.keys[ETA]
        assert working.weights is not None
        precisions = np.where(working.weights > 0, working.weights, np.inf)  # of the working response
        variances = link.slope(eta) ** 2 / precisions * (1.0 if block.weights is None else block.weights)
        values = (1.0, working.keys[MEANS], observed_response(block), variances)
        return np.array([np.bincount(np.searchsorted(edges, eta), block.masses * each, bins) for each in values])

    sums = rows.dataset.reduce(summarise)
    mass = sums[0, sums[0] > 0]
    fitted, observed, variance = sums[1:, sums[0] > 0] / mass
    margin = 1.96 * np.sqrt(solution.goodness.variance * variance / mass)
    is_share = model.distribution.is_share
    low, high = np.clip([fitted - margin, fitted + margin], 0, 1 if is_share else None)
    bars = axes.vlines(fitted, low, high, color=GREY, alpha=0.35, linewidth=4)
    axes.axline((fitted[0], fitted[0]), slope=1, color=RED, linewidth=1.2)
    (dots,) = axes.plot(fitted, observed, "o", color=BLUE, markersize=5)
    noun = "probability" if is_share else "mean"
    label(axes, "Calibration", x=f"Fitted {noun}", y=f"Observed {'share' if is_share else noun}")
    legend(axes, [(dots, "A bin of rows"), (bars, "95% range if the model is right")])
