"""The plots of a fit, by kind."""

from collections.abc import Sequence

from ...core.canvas import Axes, Figure
from ...core.errors import OptionError, Unsupported, listed, require_choice
from ...core.front import option, spelt
from ...dataset.opening import NewData
from ...model.fitted import FittedModel
from . import random_effects
from .coefficients import coefficient_plot
from .effects import Subject, carried, effect_plot, effect_subjects, group_subjects, interaction_subjects
from .fit import fit_plot
from .posterior import posterior_plot
from .residuals import NEEDS, kinds_over_time, partial_plot, residual_plot
from .rows import PlotRows

_RESIDUAL_KINDS = ["residuals", "qq", "scale", "leverage", "calibration", "time", "acf", "diagnostics"]
_KINDS_OF_TERMS = ["partial", "coefficients", "effects", "interactions", "posterior"]
KINDS = ["fit", *_RESIDUAL_KINDS, *_KINDS_OF_TERMS, *random_effects.KINDS]


def plot(model: FittedModel, kind: str, data: NewData | None, of: Sequence[str] = (), ax: Axes | None = None) -> Figure:
    if kind in ("trace", "contours"):
        raise OptionError("An iterative solver's run is drawn by fit.trace.plot() or fit.trace.plot(kind='contours').")
    require_choice("kind", kind, KINDS)
    if of and kind not in _KINDS_OF_TERMS:
        raise Unsupported(
            "of=", f"the plot {kind!r}", f"It chooses what is drawn in {listed(map(repr, _KINDS_OF_TERMS))}."
        )
    if kind == "coefficients":
        return coefficient_plot(model, of, ax)
    if kind == "posterior":
        return posterior_plot(model, data, of, ax)
    if kind in random_effects.KINDS:
        return random_effects.random_effects_plot(model, kind, ax)
    if kind == "partial":
        return partial_plot(PlotRows.of(model, data, of=[_curve(model, name) for name in of]), ax)
    if kind == "fit":
        return fit_plot(PlotRows.of(model, data, carried(model, group_subjects(model))), data, ax)
    if kind in ("effects", "interactions"):
        subjects = _subjects(model, kind, of)
        return effect_plot(PlotRows.of(model, data, carried(model, subjects)), data, subjects, kind.capitalize(), ax)
    if model.options.is_survey and kind in ("calibration", "time", "acf"):  # their bands are of a simple sample
        raise Unsupported(f"The plot {kind!r}", model.estimator.title, "Plot 'fit' or 'residuals'.")
    if kind in NEEDS:
        model.require(NEEDS[kind])
    if kind == "calibration" and not model.distribution:
        raise Unsupported("The plot 'calibration'", f"a fit that has no {option('family')}", "Plot 'fit'.")
    rows = PlotRows.of(model, data)
    if kind in ("time", "acf") and kind not in kinds_over_time(rows):
        raise Unsupported(
            f"The plot {kind!r}", "a fit that lacks one time for each row", f"Fit with {option('order')}."
        )
    return residual_plot(rows, kind, ax)


def _subjects(model: FittedModel, kind: str, of: Sequence[str]) -> list[Subject]:
    subjects = effect_subjects(model, of) if kind == "effects" else interaction_subjects(model, of)
    if not subjects and kind == "effects":
        raise OptionError("This model has no predictors, so there are no effects to draw.")
    if not subjects:
        raise OptionError(
            "This model has no interaction of few enough levels to draw. "
            + spelt("Name two predictors with of=.", "Use --plot-kind effects.")
        )
    return subjects


def _curve(model: FittedModel, name: str) -> str:
    if name not in model.design.curves:
        known = listed(model.design.curves) or "there are none"
        raise OptionError(f"Partial residuals are of numeric predictors that have a term of their own: {known}.")
    return name
