"""Plots of estimates with their intervals: along a predictor, or one above another. NaN is left undrawn."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from . import canvas
from .canvas import BLUE, COLOURS, GREY, RED, Array, Artist, Axes, Figure, label, literal
from .notation import number

_CURVE_POINTS = 12  # from here on, estimates along a number are drawn as a curve
_MOST_TICKS = 30
_TICK_CHARACTERS = 13  # that fit in an inch, written level
_UNEVEN = 5  # a gap this many times the smallest, as before a code for "never", would squeeze the others
_MOST_PERIOD_TICKS = 16
_SLOT = 0.6  # of the distance between levels, shared by the series


@dataclass(frozen=True, eq=False, kw_only=True)
class Series:
    """Estimates and their intervals along a predictor. The levels of a category are at 0, 1, 2 and so on."""

    label: str | None = None
    x: Array
    estimate: Array
    low: Array
    high: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Dots:
    """Observations, partial residuals, or the means of bins of either."""

    x: Array
    y: Array
    random: Array | None = None  # which are in the random sample; None for the means of bins
    series: Array | None = None  # the one that each belongs to, if there are several


@dataclass(frozen=True, eq=False, kw_only=True)
class EffectPanel:
    """Series along one predictor, perhaps over the rows themselves."""

    x_name: str
    y_name: str
    series: Sequence[Series]
    levels: Sequence[str] | None = None  # if the predictor is a category
    x_is_date: bool = False
    x_is_log: bool = False
    dots: Dots | None = None
    zero_line: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class Forest:
    """Named estimates with their intervals. Ratios go on a logarithmic axis, where 1 means no effect."""

    names: Sequence[str]
    estimate: Array
    low: Array
    high: Array
    are_ratios: bool = False
    x_name: str


def effects_figure(effects: Sequence[EffectPanel], title: str, ax: Axes | None = None) -> Figure:
    figure, all_axes = canvas.small_multiples(len(effects), ax)
    for axes, panel in zip(all_axes, effects):
        _draw_panel(axes, panel)
    canvas.headline(all_axes, title)
    return figure


def _draw_panel(axes: Axes, panel: EffectPanel) -> None:
    if panel.x_is_log:
        axes.set_xscale("log")
    if panel.zero_line:
        axes.axhline(0, color=GREY, linewidth=1)
    alone = RED if panel.dots else BLUE
    colours = [COLOURS[i % len(COLOURS)] for i in range(len(panel.series))] if panel.series[1:] else [alone]
    shifts = _shifts(panel)
    if panel.dots:
        _draw_dots(axes, panel, panel.dots, shifts)
    artists = [_draw_series(axes, panel, *each) for each in zip(panel.series, colours, shifts)]
    label(axes, x=literal(panel.x_name), y=literal(panel.y_name))
    if panel.levels is not None:
        _mark_levels(axes, panel.levels)
    elif panel.x_is_date:
        canvas.show_dates(axes)
    elif not panel.x_is_log:
        axes.locator_params(axis="x", nbins=6)
    if len(artists) > 1:
        canvas.legend(axes, [(artist, series.label or "") for artist, series in zip(artists, panel.series)])


def _is_curve(panel: EffectPanel) -> bool:
    return panel.levels is None and max(len(series.x) for series in panel.series) >= _CURVE_POINTS


def _shifts(panel: EffectPanel) -> list[float]:
    """How far each series is moved sideways, so that their intervals do not hide each other."""
    count = len(panel.series)
    gaps = np.diff(np.unique(panel.series[0].x))
    unit = 0.0 if _is_curve(panel) else gaps.min() if len(gaps) else 1.0
    step = unit * (_SLOT / count if panel.dots else min(0.07, _SLOT / count))
    return [step * (i - (count - 1) / 2) for i in range(count)]


def _draw_dots(axes: Axes, panel: EffectPanel, dots: Dots, shifts: Sequence[float]) -> None:
    series = np.zeros(len(dots.x), int) if dots.series is None else dots.series
    if dots.random is None:
        draw_bins(axes, dots)
        return
    x = dots.x + np.array(shifts)[series]
    if panel.levels is not None:
        x = x + np.random.default_rng(0).uniform(-0.3, 0.3, len(x)) * _SLOT / len(shifts)
    canvas.points(axes, x, dots.y, dots.random, np.array(COLOURS)[series], faint=True)
    if panel.levels is None and dots.series is None:
        canvas.trend(axes, x[dots.random], dots.y[dots.random], colour="#444444", style=":")


def draw_bins(axes: Axes, bins: Dots) -> Artist:
    colours = BLUE if bins.series is None else np.array(COLOURS)[bins.series]
    return axes.scatter(bins.x, bins.y, s=30, c=colours, edgecolors="white", linewidths=0.7, zorder=3)


def _draw_series(axes: Axes, panel: EffectPanel, series: Series, colour: str, shift: float) -> Artist:
    x = series.x + shift
    if _is_curve(panel):
        axes.fill_between(x, series.low, series.high, color=colour, alpha=0.2, linewidth=0)
        return axes.plot(x, series.estimate, color=colour, linewidth=2)[0]
    joined = panel.levels is None or len(panel.series) > 1
    axes.vlines(x, series.low, series.high, color=colour, linewidth=2, zorder=3)
    axes.plot(np.r_[x, x], np.r_[series.low, series.high], "_", color=colour, markersize=11, markeredgewidth=1.6)
    style = "o-" if joined else "o"
    return axes.plot(x, series.estimate, style, color=colour, linewidth=1.2, markersize=5, zorder=3)[0]


def _mark_levels(axes: Axes, levels: Sequence[str]) -> None:
    ticks = range(0, len(levels), -(-len(levels) // _MOST_TICKS))
    names = [literal(levels[tick], 18) for tick in ticks]
    inches = axes.bbox.width / axes.figure.dpi
    if (max(map(len, names)) + 1) * len(names) > _TICK_CHARACTERS * inches:
        axes.set_xticks(ticks, names, rotation=45, ha="right", rotation_mode="anchor", fontsize=8.5)
    else:
        axes.set_xticks(ticks, names)
    axes.set_xlim(-0.5, len(levels) - 0.5)
    axes.xaxis.grid(False)


def event_figure(
    series: Series, reference: float | None, title: str, x_name: str, y_name: str, ax: Axes | None = None
) -> Figure:
    """An event study. The period that the others are measured from is drawn hollow."""
    figure, (axes,) = canvas.panels(ax=ax)
    times = series.x
    gaps = np.diff(times)
    x = np.arange(len(times)) if len(gaps) and gaps.max() > _UNEVEN * gaps.min() else times
    index = int(np.searchsorted(times, reference or 0))
    axes.axhline(0, color=GREY, linewidth=1)
    # The event is at 0 if the periods count from it, and otherwise just after the reference.
    first_after = int(np.searchsorted(times, 0)) if times[0] < 0 else index + 1
    if first_after < len(times):
        axes.axvline((x[first_after - 1] + x[first_after]) / 2, color=GREY, linewidth=1, linestyle="--")
    axes.vlines(x, series.low, series.high, color=BLUE, linewidth=2)
    axes.plot(x, series.estimate, "o-", color=BLUE, linewidth=0.8, markersize=5)
    if reference is not None:
        axes.plot(x[index], 0, "o", color=BLUE, markerfacecolor="white", markersize=7)
    stride = -(-len(x) // (_MOST_PERIOD_TICKS if np.abs(times).max() < 100 else _MOST_PERIOD_TICKS // 2))
    ticks = slice(index % stride, None, stride)
    axes.set_xticks(x[ticks], [signed(time) for time in times[ticks]])
    label(axes, title, x=literal(x_name, 80), y=literal(y_name, 80))
    return figure


def signed(value: float) -> str:
    """A number with the minus sign that an axis has."""
    return number(value).replace("-", "−")


def forest_figure(forest: Forest, title: str, ax: Axes | None = None) -> Figure:
    count = len(forest.names)
    figure, (axes,) = canvas.panels(height=max(2.4, 1.2 + 0.24 * count), width=6.0, ax=ax)
    draw_forest(axes, forest)
    write_estimates(axes, forest.estimate, "")
    canvas.headline([axes], title)
    return figure


def draw_forest(axes: Axes, forest: Forest) -> None:
    ticks = np.arange(len(forest.names))
    axes.set_xscale("log" if forest.are_ratios else "linear")
    axes.axvline(1.0 if forest.are_ratios else 0.0, color=GREY, linewidth=1)
    ends = np.array([forest.low, forest.high], float)
    if forest.are_ratios:
        ends[ends == 0] = np.nan  # it has underflowed, and would upset the axis
    axes.hlines(ticks, ends[0], ends[1], color=BLUE, linewidth=2)
    axes.plot(forest.estimate, ticks, "o", color=BLUE, markersize=5)
    axes.set_yticks(ticks, [literal(name) for name in forest.names])
    axes.set_ylim(len(ticks) - 0.4, -0.6)
    if forest.are_ratios:
        _label_log_axis(axes)
    else:
        axes.locator_params(axis="x", nbins=5)
    label(axes, x=literal(forest.x_name, 60))


def _label_log_axis(axes: Axes) -> None:
    """Write plain numbers, at places that suit how many powers of ten there are."""
    from matplotlib.ticker import LogLocator, MaxNLocator

    low, high = axes.get_xlim()
    steps = LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,), numticks=6)
    axes.xaxis.set_major_locator(MaxNLocator(5) if high < 6 * low else steps)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()


def write_estimates(axes: Axes, estimates: Array, title: str) -> None:
    """Write the estimates down the right side, where one that is small in the axis's units can still be read."""
    side = axes.secondary_yaxis("right")
    side.set_yticks(range(len(estimates)), [number(one, 3) for one in estimates])
    side.set_ylabel(title, color=GREY)
    side.tick_params(length=0, labelcolor=GREY)
    side.spines["right"].set_visible(False)
