"""The plots of a fit and of its trace."""

import warnings
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import DataError, LeastwiseWarning, OptionError, require_choice
from ..numerics.affine import evaluate
from ..numerics.double import widen
from ..numerics.types import Array
from ..present.records import Lines, Scatter
from ..solvers.driver import History
from .fit import Fit
from .inputs import NO_USE, open_new
from .result import frozen
from .sample import Sample

if TYPE_CHECKING:
    from matplotlib.figure import Figure

KINDS = ["fit", "residuals", "qq", "scale", "leverage", "diagnostics", "partial", "coefficients"]


def _grid(sample: Sample, code: int = 0) -> tuple[Array, Any, str | None]:
    """Values along the one predictor, at one level if there is a category; the data that holds them; a label."""
    assert sample.axes
    design, (name, group) = sample.fit._design, sample.axes
    values = sample.values(name)[sample.block.keys[group] == code] if group else sample.values(name)
    grid = np.linspace(values.min(), values.max(), 200) if len(values) else np.empty(0)
    if not group:
        return grid, grid[:, None] if design.matrix_width else {name: grid}, None
    other, level = next(other for other in design.formula.predictors if other != name), design.levels[group][code]
    return grid, {name: grid, other: [level] * len(grid)}, f"{other} = {level}"


def _curve(sample: Sample, code: int) -> Lines:
    fit, (grid, new, label) = sample.fit, _grid(sample, code)
    with warnings.catch_warnings(action="ignore", category=LeastwiseWarning):
        if fit.errors.kind == "none" or not fit._whitener:
            return Lines(label, grid, fit.predict(new), [])
        # A weighted fit's prediction band would depend on each new row's weight.
        kinds = ["confidence"] if fit._design.use.weights else ["confidence", "prediction"]
        bands = [fit.predict_interval(new, kind, fit.level) for kind in kinds]
    return Lines(label, grid, bands[0].mean, [(band.low, band.high) for band in bands])


def _scatter(sample: Sample, curves: list[Lines]) -> Scatter:
    name, group = sample.axes if curves and sample.axes else ("Fitted", None)
    x = sample.values(name) if curves else sample.fitted
    y, groups = sample.block.plus_offset(sample.block.response), sample.block.keys[group] if group else None
    return Scatter(name, sample.fit._design.response, x, y, sample.random, groups, curves, sample.fit.level)


def _curves(sample: Sample) -> list[Lines]:
    if not sample.axes:
        return []
    group = sample.axes[1]
    try:
        return [_curve(sample, code) for code in range(len(sample.fit._design.levels[group]) if group else 1)]
    except DataError:  # a term has no value somewhere between the rows
        return []


def plot(fit: Fit, kind: str, data: Any, sample: Sample | None = None) -> "Figure":
    from ..present import fit_plots, residual_plots

    require_choice("kind", kind, KINDS)
    if kind == "coefficients":
        return fit_plots.coefficient_figure(fit.coefficients[fit._design.intercept :] or fit.coefficients, fit.level)
    if kind == "leverage" and not fit._lens.whitener:
        raise OptionError("Leverage is that of a least-squares fit. Fit the model without a penalty to plot it.")
    sample = sample or Sample(fit, data)
    if kind == "fit":
        return fit_plots.fit_figure(_scatter(sample, _curves(sample)))
    if kind == "partial":
        if not sample.curves:
            raise OptionError("Partial residuals need a numeric predictor, and this model has none.")
        return fit_plots.partial_figure(sample.partials())
    all_four = ["residuals", "qq", "scale", "leverage"][: 3 + bool(fit._lens.whitener)]
    return residual_plots.residual_figure(sample.cloud(), all_four if kind == "diagnostics" else [kind])


@dataclass(frozen=True, eq=False)
class Trace(History):
    """A solver's run by iteration, thinned if long. `coef` has a row for each, in the order of the terms."""

    _fit: Fit = field(repr=False)

    def plot(self, data: Any = None) -> "Figure":
        """The convergence and, for one predictor, the successive lines closing in on the fit."""
        from ..present.solver_plots import trace_figure

        fit, lines = self._fit, None
        alone = (fit._design.matrix_width or len(fit._design.formula.predictors)) == 1
        if (fit._rows or data is not None) and alone and np.isfinite(fit.rss):
            lines = _successive(Sample(fit, data))
        return trace_figure(fit.solver.name, self, lines)


def _successive(sample: Sample) -> Scatter | None:
    history = sample.fit._estimate.history
    if not (history and _curves(sample)):
        return None
    grid, new, _ = _grid(sample)
    block = open_new(sample.fit._design, new, None, False, NO_USE, {}).whole()
    values = block.plus_offset(evaluate(block, widen(history.coef)))
    distance, last = np.abs(values - values[-1]).max(axis=1), len(values) - 1
    moving = max(int(np.argmax(distance <= 0.003 * distance.max())), 1)
    chosen = np.unique(np.r_[0, np.geomspace(1, moving, 5).round().clip(max=last), last].astype(int))
    return _scatter(sample, [Lines(str(history.iteration[i]), grid, values[i], []) for i in chosen])


def trace_of(fit: Fit) -> Trace | None:
    if not (history := fit._estimate.history):
        return None
    lines = {name: frozen(values) for name, values in vars(history).items()}
    return Trace(**(lines | {"coef": history.coef[:, fit._shown]}), _fit=fit)
