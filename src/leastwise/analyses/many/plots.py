"""The plot of many fits: a panel for each term."""

from collections.abc import Sequence

import numpy as np

from ...core.canvas import Axes, Figure, evenly, headline, panels
from ...core.errors import OptionError
from ...core.interval_plots import EffectPanel, Forest, Series, draw_forest, effects_figure
from ...core.notation import confidence_level
from ...formula.hypotheses import require_term
from ...numerics.types import Array
from .estimates import Collection, Key

_MOST_PANELS = 9
_MOST_NAMED = 50  # fits in a forest plot; more are drawn in order of size, without names
_MOST_SERIES = 6
_MOST_POINTS = 3_000  # of a series; a longer one is thinned evenly


def plot_fits(collection: Collection, of: str | Sequence[str] | None, ax: Axes | None) -> Figure:
    terms = collection.estimates.terms
    columns = _chosen_columns(terms, of)
    title = f"Estimates with {confidence_level(collection.level)} intervals"
    if len(columns) > _MOST_PANELS:
        title += f" ({_MOST_PANELS} of {len(columns):,} terms)"
        columns = columns[:_MOST_PANELS]
    if along := _axis_of(collection):
        others = [key for key in collection.keys[collection.kind == "window" :] if key is not along]
        runs = _runs(collection, along, others)
        if len(runs) > _MOST_SERIES:
            title += f" ({_MOST_SERIES} of {len(runs):,} series)"
        return _courses_figure([_course(collection, j, along, others, runs[:_MOST_SERIES]) for j in columns], title, ax)
    if len(collection) > _MOST_NAMED:
        return _courses_figure([_ranked(collection, j) for j in columns], title, ax)
    return _forests_figure([_forest(collection, j) for j in columns], title, ax)


def _chosen_columns(terms: Sequence[str], of: str | Sequence[str] | None) -> list[int]:
    if not terms:
        raise OptionError("These fits have no terms to draw.")
    if not of:
        return [j for j, term in enumerate(terms) if term != "Intercept"] or [0]
    return [require_term(name, terms) for name in ([of] if isinstance(of, str) else of)]


def _axis_of(collection: Collection) -> Key | None:
    """The key that the fits lie along, if one is a time or a quantile."""
    keys = collection.keys
    if collection.kind == "window":
        return keys[-1] if len(keys) > 1 + collection.by else keys[0]
    quantiles = [key for key in keys[: len(keys) - collection.by] if key.name == "quantile"]
    return next(iter(quantiles + [key for key in keys if key.values.dtype.kind == "M"]), None)


def _runs(collection: Collection, along: Key, others: Sequence[Key]) -> list[Array]:
    """The fits of each series, in order along the axis."""
    indices = np.flatnonzero(along.codes >= 0)
    indices = indices[np.argsort(along.values[along.codes[indices]], kind="stable")]
    if not others:
        return [indices]
    ranks = [np.unique(key.values.astype(str), return_inverse=True)[1][key.codes[indices]] for key in others]
    series = np.unique(np.column_stack(ranks), axis=0, return_inverse=True)[1].ravel()
    runs = np.split(indices[np.argsort(series, kind="stable")], np.cumsum(np.bincount(series))[:-1])
    return sorted(runs, key=lambda run: [key.codes[run[0]] for key in others])


def _course(collection: Collection, j: int, along: Key, others: Sequence[Key], runs: Sequence[Array]) -> EffectPanel:
    is_date = along.values.dtype.kind == "M"
    series = []
    for whole in runs:
        run = whole[evenly(len(whole), _MOST_POINTS)]
        x = along.values[along.codes[run]]
        x = (x - np.datetime64("1970-01-01")) / np.timedelta64(1, "D") if is_date else x.astype(float)
        series.append(_series(collection, j, run, x, _name(others, run[0])))
    term = collection.estimates.terms[j]
    return EffectPanel(x_name=along.name, y_name=term, series=series, x_is_date=is_date, zero_line=True)


def _ranked(collection: Collection, j: int) -> EffectPanel:
    estimates = collection.estimates
    known = np.flatnonzero(estimates.estimable[:, j] & ~np.isnan(estimates.coef[:, j]))
    ranks = evenly(len(known), _MOST_POINTS)
    indices = known[np.argsort(estimates.coef[known, j])][ranks]
    series = _series(collection, j, indices, ranks + 1.0, label=None)
    return EffectPanel(x_name="Fits, in order of size", y_name=estimates.terms[j], series=[series], zero_line=True)


def _forest(collection: Collection, j: int) -> Forest:
    indices = np.arange(len(collection))
    series = _series(collection, j, indices, indices, label=None)
    names = [_name(collection.keys, index) for index in range(len(collection))]
    term = collection.estimates.terms[j]
    return Forest(names=names, estimate=series.estimate, low=series.low, high=series.high, x_name=term)


def _series(collection: Collection, j: int, indices: Array, x: Array, label: str | None) -> Series:
    """A term that is part of a dependency is not drawn."""
    some = collection.estimates.part(indices)
    estimate = np.where(some.estimable[:, j], some.coef[:, j], np.nan)
    margin = some.margins(collection.level)[:, j]
    return Series(label=label, x=x, estimate=estimate, low=estimate - margin, high=estimate + margin)


def _name(keys: Sequence[Key], index: int) -> str:
    return ", ".join(str(key.values[key.codes[index]]) for key in keys)


def _forests_figure(forests: Sequence[Forest], title: str, ax: Axes | None = None) -> Figure:
    height = max(2.4, 1.2 + 0.2 * len(forests[0].names))
    figure, all_axes = panels(len(forests), across=3, width=4.2 if forests[1:] else 5.4, height=height, ax=ax)
    for axes, forest in zip(all_axes, forests):
        draw_forest(axes, forest)
    headline(all_axes, title)
    return figure


def _courses_figure(courses: Sequence[EffectPanel], title: str, ax: Axes | None = None) -> Figure:
    """Estimates along time, quantiles or ranks."""
    figure = effects_figure(courses, title, ax)
    for axes, course in zip([ax] if ax else figure.axes, courses):
        _cut_off_widest_bands(axes, course)
    return figure


def _cut_off_widest_bands(axes: Axes, course: EffectPanel) -> None:
    """The first windows of a series have few rows, and their intervals would dwarf all else. Every estimate shows."""
    estimates = np.concatenate([series.estimate for series in course.series])
    margins = np.concatenate([series.high - series.estimate for series in course.series])
    if not np.isfinite(margins).any():
        return
    reach = np.fmin(margins, 3 * np.nanmedian(margins))
    low = min(np.nanmin(estimates - reach), 0.0)
    high = max(np.nanmax(estimates + reach), 0.0)
    if high > low:
        axes.set_ylim(low - 0.05 * (high - low), high + 0.05 * (high - low))
