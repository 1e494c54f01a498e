"""What the plots of a fit show, gathered in one pass: a random sample of rows, and all the extreme ones."""

import warnings
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import DataError, LeastwiseWarning, OptionError, require_choice
from ..formula.selection import shown
from ..numerics.affine import evaluate
from ..numerics.block import Block, join, scramble
from ..numerics.double import widen
from ..numerics.summaries import Top
from ..numerics.types import Array
from ..present.records import Cloud, Lines, Partial, Scatter
from ..solvers.driver import History
from .fit import Fit
from .result import frozen
from .revisit import Revisit, revisit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SAMPLE, EXTREMES, PANELS = 4_000, 150, 9
KINDS = ["fit", "residuals", "qq", "scale", "leverage", "diagnostics", "partial", "coefficients"]


class Sample:
    """The rows to draw, as the fit sees them."""

    def __init__(self, fit: Fit, data: Any) -> None:
        if np.isnan(fit._estimate.coef[0, 0]):
            raise OptionError("The solver diverged, so there is no fit to draw. Its trace can be plotted.")
        self.fit, design, lens = fit, fit._design, fit._lens
        size = np.nan_to_num(np.abs(np.r_[[0.0] * (not design.intercept), fit.standardized_coef]))
        strongest = sorted(design.curves, key=lambda name: -size[design.curves[name][1]].max())[:PANELS]
        self.curves = [name for name in design.curves if name in strongest]
        self.axes = self._axes()
        carry = () if design.matrix_width is not None else (*self.curves, *filter(None, self.axes or ()))
        most = min(SAMPLE, max(500, 20_000_000 // (design.width + 1)))

        def summarise(block: Block) -> tuple[Top, ...]:
            seen = lens(block)
            standardized = np.nan_to_num(seen.standardized)
            extremes = (
                standardized,
                -standardized,
                seen.leverage,
                np.nan_to_num(seen.cooks),
                seen.fitted,
                -seen.fitted,
            )
            return Top.of(block, scramble(block.rows).astype(float), most), *(
                Top.of(block, v, EXTREMES) for v in extremes
            )

        rows = revisit(fit, data).rows.reading(carry=carry)
        tops = Revisit(rows, fit._profile).reduce(summarise)
        block = join([top.block for top in tops])
        self.block = block.take(np.unique(block.rows, return_index=True)[1])
        self.seen, self.random = lens(self.block), np.isin(self.block.rows, tops[0].block.rows)
        self.tail = np.isin(self.block.rows, np.r_[tops[1].block.rows, tops[2].block.rows])
        self.offset = 0.0 if self.block.offset is None else self.block.offset

    def _axes(self) -> tuple[str, str | None] | None:
        """The one numeric predictor and perhaps one category, if the model has no others."""
        design = self.fit._design
        if design.matrix_width is not None:
            return ("x1", None) if design.width == 1 else None
        names = [name for name in design.formula.predictors if name in design.roles]
        numeric = [name for name in names if design.roles[name] == "number"]
        others = [name for name in names if name not in numeric]
        groups = [label for label in design.levels if design.formula.variables.get(label) and design.places(label)]
        own = [label for label in groups if any(name in label for name in others) and len(design.levels[label]) <= 8]
        if len(numeric) == 1 and not others:
            return numeric[0], None
        plain = len(others) == len(own) == 1 and (
            own[0] == others[0] or (design.roles[others[0]] == "label" and others[0] in design.formula.only_labels)
        )
        return (numeric[0], own[0]) if len(numeric) == 1 and plain else None

    def _values(self, name: str) -> Array:
        if name in self.block.keys:
            return self.block.keys[name]
        return self._combined(self.fit._design.curves[name][1], np.ones(1), 0.0)

    def _combined(self, places: list[int], weights: Array, constant: float) -> Array:
        function = np.zeros((1, self.fit._design.width + 1))
        function[0, places], function[0, 0] = weights, constant
        return np.asarray(evaluate(self.block, widen(function))[0])

    def cloud(self) -> Cloud:
        from scipy.special import ndtri

        seen, n = self.seen, self.fit.n
        # A sampled row stands for many, and an extreme one for itself; that gives each its place among all n.
        stands_for, inner = seen.counts * self.tail, self.random & ~self.tail
        if inner.any():
            stands_for[inner] = seen.counts[inner] * (n - stands_for.sum()) / seen.counts[inner].sum()
        order, quantile = np.argsort(np.nan_to_num(seen.standardized)), np.empty(self.block.size)
        quantile[order] = ndtri((np.cumsum(stands_for[order]) - stands_for[order] / 2) / n)
        quantile[stands_for == 0] = np.nan
        whole = self.block.observations == n
        lines = (seen.fitted + self.offset, seen.weighted, seen.standardized, quantile, seen.leverage, seen.cooks)
        return Cloud(
            self.block.rows + 1, self.random, *lines, self.fit._estimate.goodness.df_model, None if whole else n
        )

    def partials(self) -> list[Partial]:
        found, coef, mean = [], self.fit._estimate.coef[0], np.r_[1.0, self.fit._profile.mean]
        for name in self.curves:
            places = self.fit._design.curves[name][1]
            effect = self._combined(places, coef[places], -coef[places] @ mean[places])
            found.append(Partial(name, self._values(name), effect, effect + self.seen.raw, self.random))
        return found

    def grid(self, level: str | None = None) -> tuple[Array, Any]:
        """Values along the one predictor, and the data that holds them."""
        assert self.axes
        name, group = self.axes
        design, values = self.fit._design, self._values(name)
        if group:
            values = values[self.block.keys[group] == design.levels[group].index(str(level))]
        grid = np.linspace(values.min(), values.max(), 200) if len(values) else np.empty(0)
        others = {other: [level] * len(grid) for other in design.formula.predictors if group and other != name}
        return grid, grid[:, None] if design.matrix_width else {**others, name: grid}

    def scatter(self) -> Scatter:
        fit, observed = self.fit, self.block.response + self.offset
        if not self.axes:
            return Scatter(
                "Fitted", fit._design.response, self.seen.fitted + self.offset, observed, None, [], fit.level
            )
        name, group = self.axes
        curves = []
        for level in fit._design.levels[group] if group else [None]:
            grid, new = self.grid(level)
            with warnings.catch_warnings(action="ignore", category=LeastwiseWarning):
                if fit.errors.kind == "none" or not fit._whitener:
                    curves.append(Lines(level, grid, fit.predict(new), []))
                    continue
                bands = [fit.predict_interval(new, kind, fit.level) for kind in ("confidence", "prediction")]
            curves.append(Lines(level, grid, bands[0].mean, [(band.low, band.high) for band in bands]))
        groups = self.block.keys[group] if group else None
        return Scatter(shown(name), fit._design.response, self._values(name), observed, groups, curves, fit.level)


def plot(fit: Fit, kind: str, data: Any, sample: Sample | None = None) -> "Figure":
    from ..present import fit_plots, residual_plots

    require_choice("kind", kind, KINDS)
    if kind == "coefficients":
        return fit_plots.coefficient_figure(fit.coefficients[fit._design.intercept :] or fit.coefficients, fit.level)
    if kind == "leverage" and not fit._lens.whitener:
        raise OptionError("Leverage is that of a least-squares fit. Fit the model without a penalty to plot it.")
    sample = sample or Sample(fit, data)
    if kind == "fit":
        return fit_plots.fit_figure(sample.scatter())
    if kind == "partial":
        if not sample.curves:
            raise OptionError("Partial residuals need a numeric predictor, and this model has none.")
        return fit_plots.partial_figure(sample.partials())
    kinds = (
        [kind] if kind != "diagnostics" else ["residuals", "qq", "scale", "leverage"][: 3 + bool(fit._lens.whitener)]
    )
    return residual_plots.residual_figure(sample.cloud(), kinds)


@dataclass(frozen=True, eq=False)
class Trace(History):
    """A solver's run by iteration, thinned if long. `coef` has a row for each, in the order of the terms."""

    _fit: Fit = field(repr=False)

    def plot(self, data: Any = None) -> "Figure":
        """The convergence and, for one predictor, the successive lines closing in on the fit."""
        from ..present.solver_plots import trace_figure

        fit, lines = self._fit, None
        if (fit._rows or data is not None) and len(fit._design.formula.predictors) == 1 and np.isfinite(fit.rss):
            lines = _successive(fit, Sample(fit, data))
        return trace_figure(fit.solver.name, self, lines)


def _successive(fit: Fit, sample: Sample) -> Scatter | None:
    from .inputs import NO_USE, open_new

    history = fit._estimate.history
    if not (sample.axes and history):
        return None
    grid, new = sample.grid()
    try:
        block = open_new(fit._design, new, None, False, NO_USE, {}).whole()
    except DataError:  # a term has no value somewhere between the rows
        return None
    values = evaluate(block, widen(history.coef)) + (0.0 if block.offset is None else block.offset)
    distance = np.abs(values - values[-1]).max(axis=1)
    moving = max(int(np.argmax(distance <= 0.003 * distance.max())), 1)
    chosen = np.unique(
        np.r_[0, np.geomspace(1, moving, 5).round().clip(max=len(values) - 1), len(values) - 1].astype(int)
    )
    curves = [Lines(str(history.iteration[i]), grid, values[i], []) for i in chosen]
    observed = sample.block.response + sample.offset
    return Scatter(
        shown(sample.axes[0]), fit._design.response, sample._values(sample.axes[0]), observed, None, curves, fit.level
    )


def trace_of(fit: Fit) -> Trace | None:
    if not (history := fit._estimate.history):
        return None
    lines = {name: frozen(values) for name, values in vars(history).items()}
    return Trace(**(lines | {"coef": history.coef[:, fit._shown]}), _fit=fit)
