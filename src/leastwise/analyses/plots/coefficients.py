"""The plot of the coefficients. Those that trace an effect through time are drawn as an event study."""

import math
from collections.abc import Sequence

import numpy as np

from ...core.canvas import Axes, Figure, footnote, headline, panels, shortened
from ...core.errors import OptionError
from ...core.interval_plots import Forest, Series, draw_forest, event_figure, signed, write_estimates
from ...core.notation import NOT_ESTIMABLE, confidence_level
from ...formula.coding import Part, Term, crossed
from ...formula.design import Design
from ...formula.hypotheses import no_such_term
from ...inference.contrasts import Contrasts
from ...model.fitted import FittedModel
from ...numerics.types import Array
from ..effects.means import Covariate
from ..effects.predictors import Predictors
from ..effects.table import series_of
from ..effects.treatment import has_effects, treatment_effects
from ..summary import Coefficient, coefficient_table
from .effects import with_level

_MOST_TERMS = 40
_LIKE_SCALES = 5  # columns whose standard deviations are within this factor can share an axis in their own units


def coefficient_plot(model: FittedModel, of: Sequence[str] = (), ax: Axes | None = None) -> Figure:
    design = model.design
    if not model.terms:
        raise OptionError("This model has no coefficients to plot. Add a term to the formula.")
    if not of and has_effects(model):
        return treatment_effects(model, by="time").plot(ax=ax)
    slopes = range(min(design.width, design.intercepts or 1), design.width + 1)
    slots = [slot for name in of for slot in slots_named(model, name)] or slopes
    if not design.by_class and (figure := _event_study(model, slots, ax)):
        return figure
    profile = model.solution.profile
    spreads = np.r_[1.0, profile.spread(centred=True)[:-1]]
    columns = (Covariate.of(profile, slot - 1) if slot else None for slot in slots)
    dummies = [bool(one and one.two_valued and (one.low, one.high) == (0, 1)) for one in columns]
    table = dict(enumerate(coefficient_table(model), start=0 if design.intercept else 1))
    return coefficient_figure([table[slot] for slot in slots], spreads[list(slots)], np.array(dummies), model.level, ax)


def slots_named(model: FittedModel, name: str) -> list[int]:
    slots = [0] if name == "Intercept" and model.design.intercept else model.design.slots_named(str(name))
    if not slots:
        raise OptionError(no_such_term(str(name), model.terms))
    return slots


def coefficient_figure(
    rows: Sequence[Coefficient], spreads: Array, dummies: Array, level: float, ax: Axes | None = None
) -> Figure:
    """Where the columns differ in scale, each coefficient is drawn times its column's standard deviation.

    Otherwise a coefficient per square foot would sit on zero beside one per bedroom, however strong it was. A
    dummy only ever moves from 0 to 1, and so is drawn as it is.
    """
    title = "Coefficients"
    if not all(math.isnan(row.ci_low) for row in rows):
        title += f", {confidence_level(level)} intervals"
    if len(rows) > _MOST_TERMS:
        title += f" ({_MOST_TERMS} of {len(rows):,})"
        strongest = _strongest(rows, spreads)
        rows = [rows[index] for index in strongest]
        spreads = spreads[strongest]
        dummies = dummies[strongest]

    estimates = np.array([row.estimate for row in rows])
    spreads = np.where(dummies, 1.0, spreads)
    scaled = "Effect of one standard deviation" + (" (dummies: of 0 to 1)" if dummies.any() else "")
    known = spreads[(spreads > 0) & ~np.isnan(estimates)]
    differ_in_scale = len(known) > 0 and known.max() > _LIKE_SCALES * known.min()
    units = np.where(differ_in_scale & (spreads != 0), spreads, 1.0)
    forest = Forest(
        names=[shortened(row.term, 28) + ("" if row.estimable else f" {NOT_ESTIMABLE}") for row in rows],
        estimate=units * estimates,
        low=units * [row.ci_low for row in rows],
        high=units * [row.ci_high for row in rows],
        x_name=scaled if differ_in_scale else "Estimate",
    )
    figure, (axes,) = panels(height=max(4.0, 1 + 0.2 * len(rows)), ax=ax)
    draw_forest(axes, forest)
    if differ_in_scale:
        write_estimates(axes, estimates, "Estimate for one unit")
    headline([axes], title)
    if not all(row.estimable for row in rows):
        footnote([axes], f"{NOT_ESTIMABLE} Part of an exact dependency, so it cannot be read alone.")
    return figure


def _strongest(rows: Sequence[Coefficient], spreads: Array) -> list[int]:
    """The indices of the rows with the largest t or, without one, the largest effect of a standard deviation."""
    sizes = [row.estimate * spread if math.isnan(row.t) else row.t for row, spread in zip(rows, spreads)]
    return sorted(np.argsort(-np.abs(np.nan_to_num(sizes)))[:_MOST_TERMS])


def _event_study(model: FittedModel, slots: Sequence[int], ax: Axes | None) -> Figure | None:
    """Draw the first term among some slots that is like C(years_since, ref=-1), and of which the rows say something.

    A margin of another of those terms is passed over: in treated * C(year, ref=2004), year is the controls' trend.
    """
    chosen = set(slots)
    terms = [(term, own) for term, own in model.design.slots if chosen.issuperset(own)]
    for term, own in terms:
        periods = _periods(model.design, term)
        if not periods or any(term.labels < other.labels for other, _ in terms):
            continue
        series, reference = _effects_by_period(model, term, periods, own)
        if np.isfinite(series.estimate).sum() > 1:
            treatment = ":".join(part.column_name(part.values[-1]) for part in term.parts if part is not periods)
            effect = f"Effect of {treatment}" if treatment else "Effect"
            x_name = f"{periods.title} (reference: {signed(reference)})"
            y_name = f"{effect} on {model.design.response}"
            return event_figure(series, reference, with_level(model, "Event study"), x_name, y_name, ax)
    return None


def _periods(design: Design, term: Term) -> Part | None:
    """A category of numbers with a chosen reference. They run from below 0, or else the model absorbs effects.

    Whatever it is multiplied by must be one number, or a category of two levels.
    """
    *others, widest = sorted(term.parts, key=lambda part: len(part.values))
    if not widest.is_category or len(widest.values) < 2 or not all(map(_is_one_difference, others)):
        return None
    times = Predictors(design).periods(widest.label)
    if times is None:
        return None
    return widest if design.formula.absorbed or (widest.skip and times.min() < 0) else None


def _is_one_difference(part: Part) -> bool:
    return len(part.values) == 1 or (part.skip == 0 and len(part.values) == 2)


def _effects_by_period(model: FittedModel, term: Term, periods: Part, slots: range) -> tuple[Series, float]:
    """Each period less the reference, and the reference. That has a coefficient too in treated:C(year, ref=2004)."""
    times = Predictors(model.design).periods(periods.label)
    assert times is not None
    at_each_period = np.eye(len(times))[periods.skip :]
    weights = [at_each_period if part is periods else _second_less_first(part, len(times)) for part in term.parts]
    effects = np.zeros((len(times), model.design.width + 2))
    effects[:, slots] = crossed(weights, len(times)).T
    effects -= effects[0]
    order = np.argsort(times)
    order = order[Contrasts(effects[order]).estimable(model.solution)]  # not a code for "never", such as -1000
    return series_of(model, times[order], Contrasts(effects[order])), float(times[0])


def _second_less_first(part: Part, periods: int) -> Array:
    """The weight of each of a part's columns, at every period. One that has a single column is that difference."""
    return np.outer([-1.0, 1.0] if len(part.values) == 2 else [1.0], np.ones(periods))
