"""The plots of a mixed model's predicted effects: in order of size, and against the normal curve."""

import numpy as np

from ...core import canvas
from ...core.canvas import BLUE, GREY, Axes, Figure, label, literal, points
from ...core.interval_plots import Forest, draw_forest
from ...core.notation import confidence_level
from ...inference.abilities import Ability
from ...inference.dependence import PredictedEffects
from ...inference.tails import t_critical
from ...model.fitted import FittedModel

KINDS = ["random-effects", "random-qq"]
_MOST_NAMED = 40  # levels
_MOST_INTERVALS = 150
_MOST_POINTS = 4_000


def random_effects_plot(model: FittedModel, kind: str, ax: Axes | None = None) -> Figure:
    """A panel for each random term."""
    model.require(Ability.RANDOM_EFFECTS)
    terms = model.solution.state.predicted_effects()
    named = [len(own.estimate) for own in terms if len(own.estimate) <= _MOST_NAMED and kind == "random-effects"]
    figure, all_axes = canvas.panels(len(terms), height=max(4.0, 1.2 + 0.17 * max(named, default=0)), ax=ax)
    for axes, effects in zip(all_axes, terms):
        title = literal(f"{effects.term} by {effects.group}")
        if np.isnan(effects.standardised).all():
            axes.text(0.5, 0.5, "The variance is 0.", ha="center", color=GREY, transform=axes.transAxes)
            axes.set(xticks=[], yticks=[])
        elif kind == "random-qq":
            _normal_qq(axes, effects)
        else:
            _in_order(axes, effects, model.level)
        canvas.headline([axes], title)
    return figure


def _in_order(axes: Axes, effects: PredictedEffects, level: float) -> None:
    count = len(effects.estimate)
    ranks = canvas.evenly(count, _MOST_INTERVALS)
    shown = np.argsort(-effects.estimate)[ranks]
    estimate = effects.estimate[shown]
    margin = t_critical(level, np.inf) * effects.std_error[shown]
    low, high = estimate - margin, estimate + margin
    x_name = f"Predicted effect, with {confidence_level(level)} interval"
    if count <= _MOST_NAMED:
        draw_forest(axes, Forest(names=effects.labels(shown), estimate=estimate, low=low, high=high, x_name=x_name))
        axes.tick_params(axis="y", labelsize=8.5)
        return
    axes.axvline(0, color=GREY, linewidth=1)
    axes.hlines(ranks + 1, low, high, color=BLUE, linewidth=0.8, alpha=0.5)
    axes.plot(estimate, ranks + 1, "o", color=BLUE, markersize=2.5)
    axes.invert_yaxis()
    label(axes, x=x_name, y="Rank" if len(ranks) == count else f"Rank ({len(ranks)} of {count:,} levels are shown)")


def _normal_qq(axes: Axes, effects: PredictedEffects) -> None:
    from scipy.special import ndtri

    order = np.argsort(effects.standardised)[: np.count_nonzero(~np.isnan(effects.standardised))]
    ranks = canvas.evenly(len(order), _MOST_POINTS)
    x = ndtri((ranks + 0.5) / len(order))
    y = effects.standardised[order[ranks]]
    axes.axline((0, 0), slope=1, color=GREY, linewidth=1)
    points(axes, x, y, np.ones(len(x), bool))
    axes.margins(0.06)
    for end, name in zip((0, -1), effects.labels(order[[0, -1]])):
        canvas.name_point(axes, name, x[end], y[end], upward=-2)
    label(axes, x="Normal quantile", y="Standardised effect")
