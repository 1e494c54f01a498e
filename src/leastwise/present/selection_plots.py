"""Plots for choosing and judging a model: penalty paths, cross-validation curves and confusion matrices."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..numerics.types import Array
from .canvas import BLUE, COLOURS, GREY, RED, label, legend, literal, panels


def _mark_choices(axes: Any, best: float, simple: float) -> list[Any]:
    return [
        axes.axvline(value, color=GREY, linestyle=style, linewidth=1.2)
        for value, style in ((best, "--"), (simple, ":"))
    ]


def _curve(axes: Any, x: Array, mean: Array, error: Array, choices: tuple[float, float], name: str) -> None:
    axes.fill_between(x, mean - error, mean + error, color=BLUE, alpha=0.18, linewidth=0)
    axes.plot(x, mean, color=BLUE, marker="o", markersize=3 if len(x) > 20 else 5)
    legend(axes, _mark_choices(axes, *choices), [f"least error: {choices[0]:.4g}", f"within one SE: {choices[1]:.4g}"])
    label(axes, "Cross-validation", name, "Mean squared error ± SE")


def path_figure(path: Any, standardized: Array, names: Sequence[str], kind: str | None) -> Figure:
    kinds = [kind] if kind else ["coefficients", "cv"][: 1 + (path.cv_mean is not None)]
    figure, all_axes = panels(len(kinds), size=(5.8, 4.2))
    for axes, kind in zip(all_axes, kinds):
        if kind == "cv":
            _curve(axes, path.alphas, path.cv_mean, path.cv_se, (path.alpha_min, path.alpha_1se), "alpha")
        else:
            sizes = np.abs(standardized).mean(axis=0)
            ranked = np.argsort(-sizes)[: np.clip(np.count_nonzero(sizes), 1, 300)]
            named, others = ranked[: len(COLOURS)], ranked[len(COLOURS) :]
            if len(others):
                axes.plot(path.alphas, standardized[:, others], color="#c4c4c4", linewidth=0.7)
            handles = [axes.plot(path.alphas, standardized[:, j], color=colour)[0] for j, colour in zip(named, COLOURS)]
            if path.alpha_min is not None:
                _mark_choices(axes, path.alpha_min, path.alpha_1se)
            legend(axes, handles, [names[j][:24] for j in named], loc="upper left", bbox_to_anchor=(1, 1))
            label(axes, "Coefficient paths", "alpha", "Effect of one standard deviation")
        if path.alphas.max() > 0:
            axes.set_xscale("log", nonpositive="mask")
    return figure


def degree_figure(choice: Any) -> Figure:
    figure, (axes,) = panels()
    _curve(
        axes,
        choice.degrees,
        choice.cv_mean,
        choice.cv_se,
        (choice.degree_min, choice.degree_1se),
        f"Degree of {literal(choice.variable)}",
    )
    if choice.cv_mean.max() > 30 * choice.cv_mean.min() > 0:
        axes.set_yscale("log")
        axes.set_ylim(bottom=choice.cv_mean.min() / 2)
    axes.set_xticks(choice.degrees)
    return figure


def confusion_figure(classes: Sequence[Any], confusion: Array, rows: str) -> Figure:
    figure, (axes,) = panels(size=(5.0, 4.4))
    axes.grid(False)
    axes.imshow(confusion, cmap="Blues", vmin=0)
    if len(classes) <= 20:
        names, places = [literal(name, 20) for name in classes], range(len(classes))
        axes.set_xticks(places, names, rotation=30, ha="right")
        axes.set_yticks(places, names)
        for (i, j), count in np.ndenumerate(confusion):
            colour = "white" if count > 0.6 * confusion.max() else RED if count and i != j else "black"
            axes.text(j, i, f"{count:,}", ha="center", va="center", color=colour)
    label(axes, f"Confusion matrix, {rows}", "Predicted", "True")
    return figure
