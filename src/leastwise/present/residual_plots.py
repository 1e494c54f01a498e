"""The four plots for checking residuals."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..numerics.types import Array
from .canvas import GREY, RED, label, panels, points, trend
from .records import Cloud


def _named_points(axes: Any, cloud: Cloud, x: Array, y: Array, notable: Array) -> None:
    """The points, with the row numbers of the three most notable."""
    points(axes, x, y, cloud.random)
    axes.margins(0.06)
    for i, lift in zip(np.argsort(-np.nan_to_num(notable))[:3], (2, -4, -9)):
        if np.isfinite(x[i] + y[i]):
            left = x[i] > (np.nanmin(x) + np.nanmax(x)) / 2
            place = {"xytext": (-5 if left else 5, lift), "ha": "right" if left else "left"}
            axes.annotate(str(cloud.rows[i]), (x[i], y[i]), textcoords="offset points", fontsize=8, **place)


def _residuals(axes: Any, cloud: Cloud) -> None:
    axes.axhline(0, color=GREY, linewidth=1)
    _named_points(axes, cloud, cloud.fitted, cloud.residual, np.abs(cloud.residual))
    trend(axes, cloud.fitted[cloud.random], cloud.residual[cloud.random])
    label(axes, "Residuals against fitted", "Fitted", "Residual")


def _qq(axes: Any, cloud: Cloud) -> None:
    axes.axline((0, 0), slope=1, color=GREY, linewidth=1)
    _named_points(axes, cloud, cloud.quantile, cloud.standardized, np.abs(cloud.standardized))
    label(axes, "Normal Q-Q", "Normal quantile", "Standardised residual")


def _scale(axes: Any, cloud: Cloud) -> None:
    size = np.sqrt(np.abs(cloud.standardized))
    _named_points(axes, cloud, cloud.fitted, size, size)
    trend(axes, cloud.fitted[cloud.random], size[cloud.random])
    label(axes, "Scale-location", "Fitted", "√|standardised residual|")


def _leverage(axes: Any, cloud: Cloud) -> None:
    axes.axhline(0, color=GREY, linewidth=1)
    _named_points(axes, cloud, cloud.leverage, cloud.standardized, cloud.cooks)
    right, (bottom, top) = axes.get_xlim()[1], axes.get_ylim()
    leverage = np.linspace(right / 100, min(right, 0.999), 100)
    for distance, style in ((0.5, ":"), (1.0, "--")):
        edge = np.sqrt(distance * cloud.rank * (1 - leverage) / leverage)
        if edge[-1] < max(top, -bottom):
            axes.plot(leverage, edge, style, color=RED, linewidth=1, label=f"Cook's distance {distance:g}")
            axes.plot(leverage, -edge, style, color=RED, linewidth=1)
            axes.legend(fontsize=9, framealpha=0.85, edgecolor="none")
    axes.set(xlim=(0, right), ylim=(bottom, top))
    axes.locator_params(axis="x", nbins=6)
    label(axes, "Residuals against leverage", "Leverage", "Standardised residual")


def residual_figure(cloud: Cloud, kinds: list[str]) -> Figure:
    figure, all_axes = panels(len(kinds), 3 if len(kinds) == 3 else 2)
    for axes, kind in zip(all_axes, kinds):
        {"residuals": _residuals, "qq": _qq, "scale": _scale, "leverage": _leverage}[kind](axes, cloud)
    if cloud.sampled_from:
        caption = f"Blue: a random {cloud.random.sum():,} rows. Grey: the reach of all {cloud.sampled_from:,}."
        figure.supxlabel(caption, fontsize=8, color=GREY)
    return figure
