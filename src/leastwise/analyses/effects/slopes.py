"""Average marginal effects: a number's exact slope, or a category's differences, averaged over the training rows."""

from collections.abc import Sequence

import numpy as np

from ...core.errors import Note, OptionError, Unsupported, listed
from ...core.front import option
from ...data.combined_keys import with_combined_keys
from ...data.source import Source
from ...dataset.opening import NewData
from ...formula.hypotheses import find_term
from ...inference.contrasts import Contrasts
from ...model.effect_errors import with_errors_of_effects
from ...model.fitted import FittedModel
from ...model.rows import training_rows
from ...numerics.types import Array
from ..back_transform import link_for, log_scale_note
from .estimates import Family, level_for, response_name, statistic_name, unused_name, weighting
from .margins import Margin, Observed, Product, derivative_products, model_products, over_rows
from .means import checkable, covariates, extrapolation
from .population import with_errors_of_population
from .predictors import At, Axis, Grid, Predictor, Predictors, Value, axes_at
from .table import Estimates, operand, table_of


def average_slopes(
    model: FittedModel,
    names: Sequence[str],
    *,
    by: Sequence[str] = (),
    at: At | None = None,
    on: str = "response",
    back_transform: str | None = None,
    level: float | None = None,
    data: NewData | None = None,
) -> Estimates:
    link = link_for(model, back_transform, on)
    needs_effects = bool(model.design.formula.absorbed) and not link.is_linear
    if needs_effects and back_transform:
        remedy = "They set the level of each row. Slopes on the log scale are relative changes."
        raise Unsupported("Slopes in the response's own units", "absorbed effects", remedy)
    predictors = Predictors(model.design)
    grid = Grid(tuple(axes_at(predictors, at).values()))
    groups = _groups(predictors, by, grid, training_rows(model, data).source) if by else {}
    focal = _focal(predictors, names, grid)
    if needs_effects:
        predictors.refuse_absorbed(predictors.by_name[name] for name in grid.names)
    numbers = [] if link.is_linear else [one.name for one in focal if not one.is_category]
    ranges = covariates(model, [*checkable(model, grid.axes, data), *numbers], data)
    switches = [name for name in numbers if ranges[name].is_indicator and name not in grid.names]
    steps = [Axis(one, (0.0, 1.0) if one.name in switches else one.levels or ()) for one in focal]
    prediction = model_products(predictors)
    margins = [_margin(predictors, axis, prediction, grid) for axis in steps]
    averages = over_rows(Observed(model, data), prediction, margins, link, groups)
    points = [group | point for point in grid.labels() for group in averages.groups]
    notes = [*extrapolation(model, grid.axes, ranges), *_on_steps(predictors, focal)]
    if not names and (left_out := _left_out(predictors)):
        notes.append(Note("no_slope", left_out))
    if model.design.log_response and not back_transform:
        notes.append(log_scale_note(model, "Slopes are"))
    response = response_name(model, unlogged=back_transform is not None, on=on)
    statistic = statistic_name(model, back_transform)
    subject = f"the {statistic} of {response}" if back_transform or statistic != "mean" else response
    contrasts = Contrasts(_effects(steps, [one.matrix for one in averages.contrasts], len(points)))
    within = f" of each {listed(groups)}" if by else ""
    setting = f", with {listed(grid.names)} set as shown" if grid.axes else ""
    details = [f"Averaged over the rows{within}{setting}"] if within or setting else []
    if gaps := [margin.needs for margin in margins if margin.needs and margin.needs not in grid.names]:
        details.append(f"The slope of {listed(gaps)} is averaged over the rows that have a value")
    if needs_effects:
        model, contrasts = with_errors_of_effects(model, training_rows(model, data), contrasts.matrix)
        if model.solution.state.innermost.separated_rows is not None:
            details.append("The separated rows, whose slopes are 0, are not in the average")
    if influence := averages.influence:
        model, contrasts, remarks = with_errors_of_population(
            Observed(model, data), contrasts, lambda cases: _effects(steps, influence(cases), len(points)), list(groups)
        )
        notes += remarks
    family = Family(
        model=model,
        kind="slopes",
        title=f"Average slopes of {subject}{weighting(model)}",
        response=response,
        contrasts=contrasts,
        labels=[labels for axis in steps for labels in _labels(axis, points)],
        compared=(*groups, *grid.names),
        groups_of_rows=tuple(groups),
        level=level_for(model, level),
        details=tuple(details),
        notes=tuple(notes),
    )
    return table_of(family)


def _in_steps() -> str:
    return f"It enters in steps, through a test, a rounding or the calendar. Compare its means with {option('at')}."


def _left_out(predictors: Predictors) -> str:
    stepped = [one.name for one in predictors.main if predictors.has_steps(one)]
    return f"Left out: {listed(stepped)}. {_in_steps()}" if stepped else ""


def _focal(predictors: Predictors, names: Sequence[str], grid: Grid) -> list[Predictor]:
    """The predictors named, or else all. A category that is set has no differences."""
    if not names:
        focal = [one for one in predictors.main if not (one.is_category and one.name in grid.names)]
        focal = [one for one in focal if len(one.levels or ()) != 1 and not predictors.has_steps(one)]
        if not focal:
            raise OptionError(f"The model has no predictor left to take a slope of. {_left_out(predictors)}".strip())
        return focal
    focal = list(dict.fromkeys(map(predictors.focal, names)))
    predictors.refuse_absorbed(focal)
    for one in focal:
        if predictors.has_steps(one):
            raise OptionError(f"{one.name} has no slope. {_in_steps()}")
        if one.is_category and one.name in grid.names:
            raise Unsupported(
                f"The differences between levels of {one.name}",
                f"a value of {one.name} in {option('at')}",
                "Leave that value out.",
            )
        if len(one.levels or ()) < 2 and not predictors.varies(one):
            raise OptionError(f"{one.name} has no slope: it is not a number, and the model has no levels to compare.")
    return focal


def _groups(predictors: Predictors, by: Sequence[str], grid: Grid, source: Source) -> dict[str, str]:
    """The predictors or other columns that group the rows, each with its key in the design."""
    groups = {}
    for name in with_combined_keys(source, by).key_columns(by):
        if find_term(name, [*predictors.by_name, *predictors.design.levels]) is None:
            groups[name] = name
        else:
            predictor = predictors.find(name)
            groups[predictor.name] = predictors.key(predictor)
    if both := groups.keys() & grid.names:
        remedy = (
            f"{option('by')} averages over the rows that have a value, and {option('at')} gives it to all. Use one."
        )
        raise Unsupported(f"Slopes by {listed(both)}", f"a value of it in {option('at')}", remedy)
    return groups


def _margin(predictors: Predictors, steps: Axis, prediction: Sequence[Product], grid: Grid) -> Margin:
    """The predictions at a predictor's `steps` or, if it has none, their derivative."""
    name = steps.name
    if steps.values:
        return Margin([product for product in prediction if product.reads(name)], Grid((*grid.axes, steps)))
    needs = name if name in predictors.with_gaps else None
    return Margin(derivative_products(prediction, name), grid, is_slope=True, needs=needs)


def _effects(steps: Sequence[Axis], averages: Sequence[Array], points: int) -> Array:
    """For each predictor in turn, the rows of its average slopes, or else those of each later step less the first."""
    effects = []
    for axis, rows in zip(steps, averages):
        later = np.arange(points, len(rows))
        effects.append(rows[later] - rows[later % points] if axis.values else rows)
    return np.vstack(effects)


def _labels(steps: Axis, points: Sequence[dict[str, Value]]) -> list[dict[str, Value]]:
    values = [operand(value if isinstance(value, str) else f"{value:g}") for value in steps.values]
    contrasts = [f"{other} - {values[0]}" for other in values[1:]] or ["slope"]
    term_heading = unused_name("term", list(points[0]))
    contrast_heading = unused_name("contrast", list(points[0]))
    return [{term_heading: steps.name, contrast_heading: name, **point} for name in contrasts for point in points]


def _on_steps(predictors: Predictors, focal: Sequence[Predictor]) -> list[Note]:
    notes = []
    for number in focal:
        if not number.is_category and (steps := predictors.derived_from(number.name)):
            message = f"The slope of {number.name} leaves out the steps of {listed(step.name for step in steps)}."
            notes.append(Note("steps_left_out", message))
    return notes
