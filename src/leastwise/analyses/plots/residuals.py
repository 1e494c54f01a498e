"""The plots for checking residuals: against the fit, against time, and about each predictor's effect."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ...core import canvas
from ...core.canvas import BLUE, GREY, RED, Axes, Figure, label, legend, literal, points, trend
from ...core.errors import OptionError
from ...dataset.dataset import Dataset
from ...dataset.timeline import local_days
from ...formula.frame import shown
from ...inference.abilities import Ability
from ...inference.series import PanelSeries
from ...model.fitted import FittedModel
from ...numerics.block import Block, merge
from ...numerics.spool import in_order
from ...numerics.summaries import Windows, lagged_products
from ...numerics.types import Array
from .bins import draw_calibration
from .rows import PlotRows, combination

NEEDS = {
    "residuals": Ability.RESIDUAL_PLOTS,
    "qq": Ability.STANDARDISED_RESIDUALS,
    "scale": Ability.STANDARDISED_RESIDUALS,
    "leverage": Ability.LEVERAGE,
}
_LABEL_OFFSETS = (2, -4, -9)  # upward, in points, so that the numbers of neighbouring rows do not overlap
_COOKS_CONTOURS = {0.5: ":", 1.0: "--"}
_BAND = "#e2e2e2"
_Z = 1.96  # for the range of independent residuals


def residual_kinds(model: FittedModel) -> list[str]:
    """A share's spread follows from its mean, so its calibration is drawn in the place of that."""
    kinds = [kind for kind, ability in NEEDS.items() if model.can(ability)]
    is_share = model.distribution and model.distribution.is_share
    return ["calibration" if kind == "scale" and is_share else kind for kind in kinds]


def kinds_over_time(rows: PlotRows) -> list[str]:
    options = rows.dataset.options
    return ["time", "acf"] if options.order and not (options.frequency or options.is_survey) else []


def residual_plot(rows: PlotRows, kind: str, ax: Axes | None = None) -> Figure:
    """One kind of plot of the residuals, or as "diagnostics" a panel for each kind that the fit has."""
    draw = {
        "residuals": _against_fitted,
        "qq": _normal_qq,
        "scale": _scale_location,
        "leverage": _against_leverage,
        "calibration": draw_calibration,
        "time": _against_time,
        "acf": _autocorrelations,
    }
    kinds = [*residual_kinds(rows.model), *kinds_over_time(rows)] if kind == "diagnostics" else [kind]
    figure, all_axes = canvas.panels(len(kinds), across=3 if len(kinds) == 3 else 2, ax=ax)
    for axes, each in zip(all_axes, kinds):
        draw[each](axes, rows)
    if rows.is_sample and kind not in ("acf", "calibration"):
        n = rows.model.solution.goodness.n
        canvas.footnote(all_axes, f"Blue: a random {rows.random.sum():,} rows. Grey: the reach of all {n:,}.")
    return figure


def partial_plot(rows: PlotRows, ax: Axes | None = None) -> Figure:
    if not rows.curves:
        raise OptionError("Partial residuals need a numeric predictor, and this model has none. Plot 'effects'.")
    figure, all_axes = canvas.small_multiples(len(rows.curves), ax)
    for axes, name in zip(all_axes, rows.curves):
        _partial_residuals(axes, rows, name)
    canvas.headline(all_axes, "Partial residuals: model dashed, trend solid")
    return figure


def _partial_residuals(axes: Axes, rows: PlotRows, name: str) -> None:
    solution = rows.model.solution
    slots = rows.model.design.curves[name][1]
    coef = solution.coef[0, slots]
    means = np.r_[1.0, solution.profile.mean][slots]
    effect = combination(rows.block, rows.model.design, slots, coef, -coef @ means)
    x = rows.values(name)
    y = effect + rows.seen.raw
    order = np.argsort(x)
    points(axes, x, y, rows.random)
    axes.plot(x[order], effect[order], color="#222222", linewidth=1.4, linestyle="--")
    trend(axes, x[rows.random], y[rows.random])
    label(axes, x=literal(rows.axis_title(name)), y="Effect + residual")
    if name in rows.dates:
        canvas.show_dates(axes)
    else:
        axes.locator_params(axis="x", nbins=5)


def _axis_names(model: FittedModel) -> tuple[str, str]:
    """What to call the linear predictor, and the residuals that should be normal."""
    if model.distribution is None:
        return "Fitted", "Standardised residual"
    return "Linear predictor", "Quantile residual" if model.distribution.has_quantiles else "Deviance residual"


def _against_fitted(axes: Axes, rows: PlotRows) -> None:
    x_name, y_name = _axis_names(rows.model)
    residual, y_name = (rows.seen.normal, y_name) if rows.model.distribution else (rows.seen.weighted, "Residual")
    if rows.model.options.is_survey:  # whose weights say nothing of a row's variance
        residual, y_name = rows.seen.raw, "Working residual" if rows.model.distribution else y_name
    axes.axhline(0, color=GREY, linewidth=1)
    _numbered_points(axes, rows, rows.fitted, residual, size=np.abs(residual))
    trend(axes, rows.fitted[rows.random], residual[rows.random])
    label(axes, "Residuals against fitted", x=x_name, y=y_name)


def _normal_qq(axes: Axes, rows: PlotRows) -> None:
    from scipy.special import ndtri

    quantile = ndtri(rows.ranks() / (rows.model.solution.goodness.n or np.nan))
    axes.axline((0, 0), slope=1, color=GREY, linewidth=1)
    _numbered_points(axes, rows, quantile, rows.seen.normal, size=np.abs(rows.seen.normal))
    label(axes, "Normal Q-Q", x="Normal quantile", y=_axis_names(rows.model)[1])


def _scale_location(axes: Axes, rows: PlotRows) -> None:
    x_name, y_name = _axis_names(rows.model)
    scale = np.sqrt(np.abs(rows.seen.normal))
    _numbered_points(axes, rows, rows.fitted, scale, size=scale)
    trend(axes, rows.fitted[rows.random], scale[rows.random])
    label(axes, "Scale-location", x=x_name, y=f"√|{y_name.lower()}|")


def _against_leverage(axes: Axes, rows: PlotRows) -> None:
    axes.axhline(0, color=GREY, linewidth=1)
    _numbered_points(axes, rows, rows.seen.leverage, rows.seen.standardized, size=rows.seen.cooks)
    axes.set(xlim=(0, axes.get_xlim()[1]), ylim=axes.get_ylim())  # fixed, since the contours run off to infinity
    _cooks_contours(axes, rows.model.solution.goodness.df_model)
    axes.locator_params(axis="x", nbins=6)
    label(axes, "Residuals against leverage", x="Leverage", y="Standardised residual")


def _cooks_contours(axes: Axes, rank: float) -> None:
    """The contours that come into view. At standardised residual r and leverage h, D is r²h / (rank (1 − h))."""
    right = axes.get_xlim()[1]
    in_view = np.abs(axes.get_ylim()).max()
    leverage = np.linspace(right / 100, min(right, 0.999), 100)
    entries = []
    for distance, style in _COOKS_CONTOURS.items():
        residual = np.sqrt(distance * rank * (1 - leverage) / leverage)
        if residual[-1] < in_view:
            (upper,) = axes.plot(leverage, residual, style, color=RED, linewidth=1)
            axes.plot(leverage, -residual, style, color=RED, linewidth=1)
            entries.append((upper, f"Cook's distance {distance:g}"))
    if entries:
        legend(axes, entries)


def _numbered_points(axes: Axes, rows: PlotRows, x: Array, y: Array, size: Array) -> None:
    """The points, with the row numbers of the three of greatest size."""
    points(axes, x, y, rows.random)
    axes.margins(0.06)
    for index, offset in zip(np.argsort(-np.nan_to_num(size)), _LABEL_OFFSETS):
        if np.isfinite(x[index] + y[index]):
            canvas.name_point(axes, str(rows.block.rows[index] + 1), x[index], y[index], offset)


def _against_time(axes: Axes, rows: PlotRows) -> None:
    """One whole series is a line. Otherwise the rows are points, with the mean of each period or a smooth curve."""
    order = rows.dataset.options.order
    assert order
    times = rows.block.keys["order"].astype(float)
    residual = rows.seen.weighted
    axes.axhline(0, color=GREY, linewidth=1)
    periods, indices, counts = np.unique(times, return_inverse=True, return_counts=True)
    means = np.bincount(indices, residual) / counts
    if rows.is_sample:
        points(axes, times, residual, rows.random)
        trend(axes, times[rows.random], residual[rows.random])
    elif len(periods) == len(times):
        axes.plot(periods, means, color=BLUE, linewidth=1.2)
    else:
        points(axes, times, residual, rows.random, faint=True)
        (line,) = axes.plot(periods, means, color=RED, linewidth=1.6)
        legend(axes, [(line, "Mean of the period")])
    label(axes, "Residuals over time", x=literal(shown(order)), y="Residual")
    first = next(frame for frame in map(rows.dataset.reader.frame, rows.dataset.batches()) if frame.size)
    if local_days(first.columns[order]) is not None:
        canvas.show_dates(axes)
    elif (periods == np.rint(periods)).all():
        axes.locator_params(axis="x", integer=True)


def _autocorrelations(axes: Axes, rows: PlotRows) -> None:
    from matplotlib.patches import Patch

    solution = rows.model.solution
    estimate = _within_units if rows.dataset.options.panel else _of_one_series
    n = solution.goodness.n
    correlations, noise, scope = estimate(rows.dataset, n, lambda block: solution.residuals(block).weighted[None])
    lags = np.arange(1, len(correlations) + 1)
    axes.bar(lags, 2 * noise, width=1, bottom=-noise, color=_BAND, linewidth=0)
    axes.axhline(0, color=GREY, linewidth=1)
    axes.vlines(lags, 0, correlations, color=BLUE, linewidth=1.6)
    axes.plot(lags, correlations, "o", color=BLUE, markersize=4)
    axes.set(xlim=(0.5, max(len(lags), 1) + 0.5), ylim=(-1, 1))
    axes.locator_params(axis="x", integer=True)
    label(axes, literal(f"Autocorrelation {scope}".strip(), 48), x="Lag", y="Correlation of residuals")
    legend(axes, [(Patch(color=_BAND), "95% range for independent residuals")])


# The correlations at lags 1, 2 and so on; the bounds of independent residuals, 95 times in 100; and what they are of.
_Correlogram = tuple[Array, Array, str]


def _of_one_series(rows: Dataset, n: int, residuals: Callable[[Block], Array]) -> _Correlogram:
    """The correlogram of one series, in which rows of the same time are averaged."""
    most = _most_lags(n)
    windows = None
    periods = 0
    for times, values in in_order(rows, n, 1, residuals):
        _, indices, counts = np.unique(times, return_inverse=True, return_counts=True)
        means = np.bincount(indices, values[0]) / counts
        windows = merge(windows, Windows.of(means[None], most, partial(lagged_products, most)))
        periods += len(means)
    assert windows
    squares, *products = windows.padded(np.zeros((1, most)), np.empty((1, 0)))[: _most_lags(periods) + 1]
    noise = np.full(len(products), _Z / math.sqrt(periods))
    return np.array(products) / (squares or np.nan), noise, "" if periods == n else "of each period's mean"


def _within_units(rows: Dataset, n: int, residuals: Callable[[Block], Array]) -> _Correlogram:
    """Each lag is scaled by its own pairs. Scaled by all rows, a short panel's would seem to die away."""
    assert rows.options.order and rows.options.panel
    series = PanelSeries.of(rows, shown(rows.options.order))
    most = _most_lags(series.span)
    sums = np.zeros((4, most + 1))
    for units in series.units(n, 1, residuals):
        for apart in range(1, most + 1):
            distances = units.distances(apart)
            near = np.flatnonzero(distances <= most)
            earlier = units.values[near, 0]
            later = units.values[near + apart, 0]
            for total, values in zip(sums, (None, earlier * later, earlier**2, later**2)):
                total += np.bincount(distances[near].astype(int), values, most + 1)
    pairs, products, earlier_squares, later_squares = np.where(sums[2:].all(axis=0), sums, np.nan)[:, 1:]
    correlations = products / np.sqrt(earlier_squares) / np.sqrt(later_squares)
    return correlations, _Z / np.sqrt(pairs), f"within each {shown(rows.options.panel)}"


def _most_lags(periods: int) -> int:
    return min(int(10 * math.log10(periods)), periods - 1)
