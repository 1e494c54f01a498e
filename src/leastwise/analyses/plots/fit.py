"""The plot of the data with the fitted curve."""

from dataclasses import dataclass, replace

import numpy as np

from ...core.canvas import (
    BLUE,
    COLOURS,
    RED,
    Artist,
    Axes,
    Figure,
    footnote,
    label,
    legend,
    literal,
    panels,
    points,
    show_dates,
)
from ...core.errors import DataError
from ...core.interval_plots import draw_bins, effects_figure
from ...core.notation import confidence_level
from ...dataset.dataset import Dataset
from ...dataset.opening import NewData
from ...inference.abilities import Ability
from ...model.fitted import FittedModel
from ...model.rows import rows_to_predict
from ...numerics.types import Array
from ..effects.estimates import statistic_name
from ..prediction import INTERVALS, predict
from .bins import Binning, bin_means, has_bins
from .effects import EffectPanels, group_subjects, with_level
from .residuals import residual_plot
from .rows import PlotRows, SimpleAxes

_OPACITY = {"confidence": 0.22, "prediction": 0.09}


@dataclass(frozen=True, eq=False)
class Curve:
    label: str
    x: Array
    y: Array
    bands: dict[str, tuple[Array, Array]]  # the low and high ends, by the kind of interval


def fit_plot(rows: PlotRows, data: NewData | None, ax: Axes | None = None) -> Figure:
    """Draw the response against the one predictor or, if there are more, against the fitted values.

    `rows` have to carry the categories of `group_subjects`.
    """
    model = rows.model
    if subjects := group_subjects(model):
        (panel,) = EffectPanels(rows, data).of(subjects)
        if panel.dots and model.design.formula.random:  # whose residuals leave out each level's effects
            panel = replace(panel, dots=replace(panel.dots, y=rows.response))
        return effects_figure([panel], with_level(model, f"Data and {statistic_name(model)}s"), ax)
    curves = fitted_curves(rows)
    if not curves and model.distribution and model.distribution.is_binary:
        return residual_plot(rows, "calibration", ax)
    figure, (axes,) = panels(ax=ax)
    if not (curves and rows.axes):
        fitted = model.estimator.link.mean(rows.fitted)
        _draw_rows(axes, rows, fitted, Binning(None))
        axes.axline((fitted.mean(), fitted.mean()), slope=1, color=RED, linewidth=1.4)
        label(axes, "Observed against fitted", x="Fitted", y=literal(model.design.response))
        return figure
    name = rows.axes.x
    if rows.is_logged(name):
        axes.set_xscale("log")
    _draw_rows(axes, rows, rows.values(name), Binning(name, rows.axes.group))
    entries: list[tuple[Artist, str]] = []
    for curve, colour in zip(curves, COLOURS if rows.axes.group else [RED]):
        entries.append((axes.plot(curve.x, curve.y, color=colour, linewidth=2)[0], curve.label))
        for kind, (low, high) in curve.bands.items():
            band = axes.fill_between(curve.x, low, high, color=colour, alpha=_OPACITY[kind], linewidth=0)
            if not rows.axes.group:
                entries.append((band, f"{confidence_level(model.level)} {kind}"))
    legend(axes, entries)
    label_data(axes, rows, name, "Data and fit")
    return figure


def label_data(axes: Axes, rows: PlotRows, name: str, title: str) -> None:
    """Label a plot of the response against a predictor."""
    label(axes, title, x=literal(rows.axis_title(name)), y=literal(rows.model.design.response))
    if name in rows.dates:
        show_dates(axes)


def _draw_rows(axes: Axes, rows: PlotRows, x: Array, binning: Binning) -> None:
    if not has_bins(rows):
        colour = np.array(COLOURS)[rows.values(binning.group)] if binning.group else BLUE
        points(axes, x, rows.response, rows.random, colour)
        return
    points(axes, x, rows.response, np.zeros(len(x), bool))
    draw_bins(axes, bin_means(rows, [binning])[0])
    grey = "a sample, and the extremes" if rows.is_sample else "the rows"
    footnote([axes], f"Dots: the means of all rows, in bins. Grey: {grey}.")


def fitted_curves(rows: PlotRows) -> list[Curve]:
    """A curve for each group; none if the model has more predictors than a plot has axes."""
    axes = rows.axes
    if axes is None:
        return []
    groups = len(rows.model.design.levels[axes.group]) if axes.group else 1
    model = rows.model.for_population() if rows.model.can(Ability.RANDOM_EFFECTS) else rows.model
    try:
        return [_fitted_curve(model, rows, axes, group) for group in range(groups)]
    except DataError:  # a term has no value somewhere between the rows
        return []


def _fitted_curve(model: FittedModel, rows: PlotRows, axes: SimpleAxes, group: int) -> Curve:
    values = rows.values(axes.x)
    name, level = "fit", {}
    if axes.group:
        values = values[rows.values(axes.group) == group]
        column = next(other for other in replace(model.design.formula, by_level=False).predictors if other != axes.x)
        level = {column: model.design.levels[axes.group][group]}
        name = f"{column} = {level[column]}"
    x = rows.spaced(axes.x, values, 200) if len(values) else np.empty(0)
    new = rows_along(model, axes.x, x, level)
    kinds = [kind for kind, ability in INTERVALS.items() if model.can(ability)]
    options = model.options
    # The prediction bands of groups would hide each other, and rows of unequal variance each have their own.
    if axes.group or options.weights or options.variance_by or options.visits:
        kinds = kinds[:1]
    intervals = {kind: predict(model, new, kind, model.level) for kind in kinds}
    return Curve(name, x, predict(model, new).mean, {kind: (own.low, own.high) for kind, own in intervals.items()})


def rows_along(model: FittedModel, name: str, x: Array, level: dict[str, str]) -> Dataset:
    """Points along the one predictor, at a level of any category. A lagged column is given, and not derived."""
    columns: dict[str, Array | list[str]] = {name: x}
    columns.update((column, [value] * len(x)) for column, value in level.items())
    untimed = replace(model, options=replace(model.options, timeline=None))
    return rows_to_predict(untimed, x[:, None] if model.design.matrix_width else columns)
