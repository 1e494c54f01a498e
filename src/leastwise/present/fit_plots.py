"""Plots of what a model says: its curve, its coefficients and each predictor's effect."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from .canvas import BLUE, COLOURS, GREY, RED, label, legend, literal, panels, points, trend
from .records import Partial, Scatter

MOST_TERMS = 40


def fit_figure(scatter: Scatter) -> Figure:
    figure, (axes,) = panels()
    grouped = scatter.groups is not None
    points(axes, scatter.x, scatter.y, scatter.random, np.array(COLOURS)[scatter.groups] if grouped else BLUE)
    label(
        axes,
        "Data and fit" if scatter.curves else "Observed against fitted",
        literal(scatter.x_name),
        literal(scatter.y_name),
    )
    if not scatter.curves:
        axes.axline((scatter.x.mean(),) * 2, slope=1, color=RED, linewidth=1.4)
        return figure
    handles, names = [], []
    for curve, colour in zip(scatter.curves, COLOURS if grouped else [RED]):
        handles += axes.plot(curve.x, curve.y, color=colour, linewidth=2)
        names.append(curve.label or "fit")
        for band, kind, alpha in zip(curve.bands[: 1 if grouped else 2], ("confidence", "prediction"), (0.22, 0.09)):
            area = axes.fill_between(curve.x, *band, color=colour, alpha=alpha, linewidth=0)
            handles, names = (
                handles + [area] * (not grouped),
                names + [f"{100 * scatter.level:g}% {kind}"] * (not grouped),
            )
    legend(axes, handles, names)
    return figure


def coefficient_figure(rows: Sequence[Any], level: float) -> Figure:
    """`rows` are those of the coefficient table. Of very many, the clearest or else the largest are shown."""
    title = "Coefficients" + (f", {100 * level:g}% intervals" if any(row.ci_low == row.ci_low for row in rows) else "")
    if len(rows) > MOST_TERMS:
        sizes = np.nan_to_num([abs(row.t if row.t == row.t else row.estimate) for row in rows])
        title, rows = (
            f"{title} ({MOST_TERMS} of {len(rows):,})",
            [rows[i] for i in np.sort(np.argsort(-sizes)[:MOST_TERMS])],
        )
    figure, (axes,) = panels(size=(5.4, max(4.0, 1 + 0.2 * len(rows))))
    places = np.arange(len(rows))
    axes.axvline(0, color=GREY, linewidth=1)
    axes.hlines(places, [row.ci_low for row in rows], [row.ci_high for row in rows], color=BLUE, linewidth=2)
    axes.plot([row.estimate for row in rows], places, "o", color=BLUE, markersize=5)
    axes.set_yticks(places, [literal(row.term, 28) for row in rows])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.locator_params(axis="x", nbins=5)
    label(axes, title, "Estimate", "")
    return figure


def partial_figure(partials: list[Partial]) -> Figure:
    figure, all_axes = panels(
        len(partials), 2 if len(partials) in (2, 4) else 3, (5.4, 4.0) if len(partials) < 3 else (3.8, 3.0)
    )
    for axes, partial in zip(all_axes, partials):
        order = np.argsort(partial.x)
        points(axes, partial.x, partial.y, partial.random)
        axes.plot(partial.x[order], partial.effect[order], color="#222222", linewidth=1.4, linestyle="--")
        trend(axes, partial.x[partial.random], partial.y[partial.random])
        axes.locator_params(axis="x", nbins=5)
        label(axes, "", literal(partial.name), "Effect + residual")
    figure.suptitle("Partial residuals: model dashed, trend solid", x=0.02, ha="left", fontweight="bold", fontsize=11)
    return figure
