"""Each predictor's effect, and each pair's interaction: adjusted means, with the rows' residuals about them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from ...core.canvas import Axes, Figure
from ...core.errors import OptionError, Unsupported, listed
from ...core.interval_plots import Dots, EffectPanel, Series, effects_figure
from ...core.lazy import lazy
from ...core.notation import confidence_level, number
from ...dataset.opening import NewData
from ...formula.design import CLASSES
from ...inference.contrasts import Contrasts
from ...model.fitted import FittedModel
from ...model.link import IDENTITY, Link
from ...numerics.types import Array
from ..effects.margins import model_products
from ..effects.means import Covariate, Reference, covariates
from ..effects.predictors import Axis, Grid, Predictor, Predictors
from ..effects.table import MOST_SERIES, series_of
from .bins import Binning, bin_means, has_bins
from .rows import MOST_PANELS, PlotRows

Subject = tuple[Predictor, ...]  # of one panel: the predictor on its axis, and perhaps another that gives its lines

MOST_COLUMNS = 1_000  # of a model whose effects are drawn


def effect_plot(
    rows: PlotRows, data: NewData | None, subjects: Sequence[Subject], title: str, ax: Axes | None
) -> Figure:
    return effects_figure(EffectPanels(rows, data).of(subjects), with_level(rows.model, title), ax)


def with_level(model: FittedModel, title: str) -> str:
    return title if model.vcov.errors.kind == "none" else f"{title}, {confidence_level(model.level)} intervals"


def effect_subjects(model: FittedModel, names: Sequence[str] = ()) -> list[Subject]:
    """The predictors named, or else the strongest, in the formula's order."""
    predictors = _predictors(model)
    if names:
        return [(_drawable(predictors, name),) for name in names]
    strength = np.zeros(model.design.width + 2)
    strength[:-1][model.design.shown] = np.nan_to_num(np.abs(model.standardized_coef))
    largest = dict.fromkeys(predictors.by_name, 0.0)
    for product in model_products(predictors):
        for name in {name for piece in product.pieces for name in piece.inputs(largest)}:
            largest[name] = max(largest[name], strength[product.slots].max())
    strongest = sorted(predictors.main, key=lambda one: -largest[one.name])[:MOST_PANELS]
    return [(one,) for one in predictors.main if one in strongest]


def interaction_subjects(model: FittedModel, names: Sequence[str] = ()) -> list[Subject]:
    """The two named, or else pairs that share a term. A number goes on the axis, or else the longer category."""
    predictors = _predictors(model)
    if names:
        pair = tuple(dict.fromkeys(_drawable(predictors, name) for name in names))
        if len(pair) != 2:
            raise OptionError(f"An interaction plot takes two predictors, not {listed(names)}.")
        if len(pair[1].levels or ()) > MOST_SERIES:
            raise OptionError(
                f"The second predictor gives the lines, so it can have at most {MOST_SERIES} levels. Name it first."
            )
        return [pair]
    pairs: dict[Subject, None] = {}
    main = {one.name: one for one in predictors.main}
    for product in model_products(predictors):
        read = {name for piece in product.pieces for name in piece.inputs(main)}
        if len(read) > 1:
            pairs |= dict.fromkeys(map(_oriented, combinations([main[name] for name in main if name in read], 2)))
    return [pair for pair in pairs if len(pair[1].levels or ()) <= MOST_SERIES][:MOST_PANELS]


def group_subjects(model: FittedModel) -> list[Subject]:
    """One panel, if the model's only predictors are one or two categories. Otherwise none."""
    design = model.design
    if not design.levels or design.formula.absorbed or design.width > MOST_COLUMNS:
        return []
    predictors = Predictors(design)
    if predictors.in_numeric_terms or not 1 <= len(predictors.main) <= 2:
        return []
    subject = _oriented(tuple(predictors.main))
    return [subject] if all(len(one.levels or ()) <= MOST_SERIES for one in subject[1:]) else []


def carried(model: FittedModel, subjects: Sequence[Subject]) -> list[str]:
    """What the rows to draw have to keep for these panels."""
    predictors = Predictors(model.design)
    return [predictors.key(one) for subject in subjects for one in subject]


def _predictors(model: FittedModel) -> Predictors:
    if model.design.width > MOST_COLUMNS:
        raise Unsupported("Plots of effects", f"over {MOST_COLUMNS:,} columns", "Plot 'partial' or 'coefficients'.")
    return Predictors(model.design)


def _drawable(predictors: Predictors, name: str) -> Predictor:
    predictor = predictors.focal(name)
    predictors.refuse_absorbed([predictor])
    if not (predictor.is_category or predictors.varies(predictor)):
        raise OptionError(f"{predictor.name} is text inside an expression, so it has no axis. Make it a term too.")
    return predictor


def _oriented(subject: Subject) -> Subject:
    return tuple(sorted(subject, key=lambda one: -len(one.levels) if one.levels else -np.inf))


@dataclass(frozen=True, eq=False)
class EffectPanels:
    rows: PlotRows
    data: NewData | None

    @property
    def model(self) -> FittedModel:
        return self.rows.model

    def of(self, subjects: Sequence[Subject]) -> list[EffectPanel]:
        """A panel for each. In large data, the partial residuals along one number give way to the means of bins."""
        found = {subject: self._panel(subject) for subject in subjects}
        panels = {subject: panel for subject, (panel, _) in found.items()}
        numbers = [subject for subject in panels if len(subject) == 1 and not subject[0].is_category]
        if numbers and has_bins(self.rows):
            binnings = [Binning(subject[0].name, curve=panels[subject].series[0]) for subject in numbers]
            for subject, bins in zip(numbers, bin_means(self.rows, binnings)):
                panels[subject] = replace(panels[subject], dots=bins)
        return [self._through(link, panels[subject]) for subject, (_, link) in found.items()]

    def _through(self, link: Link, panel: EffectPanel) -> EffectPanel:
        """A panel of the linear predictor, on the scale of a link's mean.

        A residual is carried over by the link's slope, so that the points still average to the curve.
        """
        distribution = self.model.distribution
        dots = panel.dots
        if dots and dots.random is not None and distribution and distribution.is_binary:
            dots = None
        if link.is_linear:
            return replace(panel, dots=dots)
        if dots:
            if dots.random is None:
                eta = np.interp(dots.x, panel.series[0].x, panel.series[0].estimate)
            else:
                eta = dots.y - self.rows.seen.raw
            y = link.mean(eta) + link.slope(eta) * (dots.y - eta)
            is_share = distribution and distribution.is_share and not link.of_differences
            dots = replace(dots, y=y.clip(0, 1) if is_share else y)
        series = []
        for one in panel.series:
            low, high = np.sort([link.mean(one.low), link.mean(one.high)], axis=0)
            series.append(replace(one, estimate=link.mean(one.estimate), low=low, high=high))
        return replace(panel, series=series, dots=dots)

    def _panel(self, subject: Subject) -> tuple[EffectPanel, Link]:
        """A panel of the linear predictor, and the link to draw it through.

        Where the model leaves the level of the response open, as absorbed effects do, it shows the changes.
        """
        along, *across = subject
        lines = [self._line_axis(one) for one in across]
        axis, contrasts = self._curve(along, lines)
        origin = np.zeros(contrasts.matrix.shape[1])
        y_name = self.model.design.response
        link = self.model.estimator.link
        if not contrasts.estimable(self.model.solution).any():
            start = Axis(along, along.levels[:1] if along.levels else (self._known[along.name].mean,))
            origin = self._contrasts(start, lines).matrix[0]
            y_name = f"Change in {y_name if link.is_linear else 'the linear predictor'}"
            if link.of_differences:
                y_name = f"Ratio of {self.model.design.response}"
            link = link.of_differences or IDENTITY
        elif self.model.design.formula.offsets and not link.is_linear:
            y_name += ", at the mean offset"
        elif self.model.distribution and self.model.distribution.is_binary:
            classes = self.model.design.levels.get(CLASSES)
            y_name = f"Probability of {y_name}" + (f" = {classes[1]}" if classes else "")
        panel = EffectPanel(
            x_name=self.rows.axis_title(along.name),
            y_name=y_name,
            series=self._series(axis, lines, Contrasts(contrasts.matrix - origin)),
            levels=list(map(str, axis.values)) if along.is_category else None,
            x_is_date=along.name in self.rows.dates,
            x_is_log=not along.is_category and self.rows.is_logged(along.name),
            dots=self._dots(axis, lines, origin) if all(one.is_category for one in across) else None,
        )
        return panel, link

    @lazy
    def _predictors(self) -> Predictors:
        return Predictors(self.model.design)

    @lazy
    def _known(self) -> dict[str, Covariate]:
        return covariates(self.model, [one.name for one in self._reference(()).held], self.data)

    def _reference(self, chosen: Sequence[str]) -> Reference:
        return Reference(self._predictors, chosen, self.model.solution.profile.mean)

    def _values(self, predictor: Predictor) -> Array:
        """A predictor's value in each row that is drawn; for a category, the index of its level."""
        return self.rows.values(self._predictors.key(predictor))

    def _contrasts(self, axis: Axis, lines: Sequence[Axis]) -> Contrasts:
        grid = Grid((axis, *lines))
        reference = self._reference(grid.names)
        return reference.contrasts(grid, self._known, reference.balanced())

    def _curve(self, along: Predictor, lines: Sequence[Axis]) -> tuple[Axis, Contrasts]:
        """A category's levels; or evenly spaced points, and more where the rows are dense."""
        if along.levels is not None:
            periods = self._predictors.periods(self._predictors.key(along))
            order = range(len(along.levels)) if periods is None else np.argsort(periods)
            axis = Axis(along, tuple(along.levels[index] for index in order))
            return axis, self._contrasts(axis, lines)
        values = _present(self._values(along))
        observed = np.quantile(values, np.linspace(0, 1, 50), method="nearest")
        axis = _number_axis(along, np.r_[observed, self.rows.spaced(along.name, values, 100)])
        try:
            return axis, self._contrasts(axis, lines)
        except OptionError:  # a term has no value somewhere between the rows
            axis = _number_axis(along, observed)
            return axis, self._contrasts(axis, lines)

    def _line_axis(self, predictor: Predictor) -> Axis:
        """A number gives a line for a low, a middling and a high value."""
        if predictor.is_category:
            return Axis.of_levels(predictor)
        values = _present(self._values(predictor)[self.rows.random])
        typical = np.quantile(values, [0.1, 0.5, 0.9], method="nearest")
        return _number_axis(predictor, typical if np.ptp(typical) else np.r_[values.min(), values.max()])

    def _series(self, axis: Axis, lines: Sequence[Axis], contrasts: Contrasts) -> list[Series]:
        x = np.arange(len(axis.values)) if axis.predictor.is_category else np.array(axis.values)
        by_line = np.split(contrasts.matrix, len(contrasts.matrix) // len(x))
        series = [series_of(self.model, x, Contrasts(matrix)) for matrix in by_line]
        return [self._one_line(one, axis.predictor, lines[0], i) for i, one in enumerate(series)] if lines else series

    def _one_line(self, series: Series, along: Predictor, lines: Axis, index: int) -> Series:
        """Name a series. The curve of a level reaches only as far as that level's rows do."""
        value = lines.values[index]
        if lines.name in self.rows.dates and not isinstance(value, str):
            value = str(np.datetime64(int(value // 1), "D"))
        series = replace(series, label=f"{lines.name} = {value if isinstance(value, str) else number(value, 4)}")
        if along.is_category or not lines.predictor.is_category:
            return series
        own = _present(self._values(along)[self._values(lines.predictor) == index])
        if not len(own) or not np.ptp(own):
            return series
        beyond = np.where((series.x < own.min()) | (series.x > own.max()), np.nan, 0.0)
        return replace(series, estimate=series.estimate + beyond, low=series.low + beyond, high=series.high + beyond)

    def _dots(self, axis: Axis, lines: Sequence[Axis], origin: Array) -> Dots:
        """Each row's residual, added to the adjusted mean at its own values."""
        along = axis.predictor
        x = self._values(along)
        if along.levels is None:
            axis = _number_axis(along, x)
            indices = np.searchsorted(np.array(axis.values), x)
        else:
            x = indices = np.array([axis.values.index(level) for level in along.levels])[x]
        series = self._values(lines[0].predictor) if lines else None
        matrix = self._contrasts(axis, lines).matrix[indices if series is None else indices + len(axis.values) * series]
        contrasts = Contrasts(matrix - origin)
        means = np.where(contrasts.estimable(self.model.solution), contrasts.values(self.model.solution), np.nan)
        return Dots(x=x, y=means + self.rows.seen.raw, random=self.rows.random, series=series)


def _present(values: Array) -> Array:
    """A predictor under impute() has gaps."""
    return np.asarray(values[~np.isnan(values)])


def _number_axis(predictor: Predictor, values: Array) -> Axis:
    return Axis(predictor, tuple(np.unique(values).tolist()))
