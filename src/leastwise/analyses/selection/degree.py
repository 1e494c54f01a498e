"""Choosing a polynomial's degree by cross-validating least squares, with the table and the plot of the errors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...core.canvas import Axes, Figure, literal, panels
from ...core.errors import Note, OptionError
from ...core.notation import number
from ...core.page import Part, Table
from ...core.result import Columns, Result
from ...data.source import Source
from ...dataset.first_design import new_dataset
from ...dataset.options import RowOptions
from ...dataset.sample import Sample
from ...formula.design import Design
from ...formula.terms import Formula, parse_formula, rewritten
from ...inference.abilities import Ability
from ...model.assembly import fit_model
from ...model.estimator import Estimator
from ...model.fitted import FittedModel
from ...model.penalty_path import SquaredError
from ...numerics.block import Block
from ...numerics.factor import Factor, factorise
from ...numerics.moments import Moments
from ...numerics.types import Array
from .error_curve import ChosenModels, ErrorCurve
from .folds import FoldPlan, split_into_folds


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DegreeSearch(Result):
    """The numbers, table and plot of a `DegreeChoice`, which describes the fields."""

    formula: str
    variable: str
    degrees: Array
    train_mse: Array
    cv_mean: Array
    cv_se: Array
    degree_min: int
    degree_1se: int
    notes: tuple[Note, ...]
    _curve: ErrorCurve
    _chosen: ChosenModels

    def _model(self, rule: str) -> FittedModel:
        return self._chosen[rule]

    def _title(self) -> str:
        return f"Degree of {self.variable} in {self.formula}"

    def _columns(self) -> Columns:
        return {"degree": self.degrees, "cv_mean": self.cv_mean, "cv_se": self.cv_se, "train_mse": self.train_mse}

    def _parts(self) -> list[Part]:
        rows = [
            [str(degree), number(self.train_mse[i]), *self._curve.cells(i)] for i, degree in enumerate(self.degrees)
        ]
        return [Table(["Degree", "Training error", "CV error", "Std. error", ""], rows)]

    def plot(self, *, ax: Axes | None = None) -> Figure:
        """Draw the training and the validation error against the degree.

        Args:
            ax: Matplotlib axes to draw in.

        Returns:
            A Matplotlib figure.
        """
        figure, (axes,) = panels(ax=ax)
        self._curve.draw(axes, f"Degree of {literal(self.variable)}", self.train_mse)
        if self.cv_mean.max() > 30 * self.cv_mean.min() > 0:
            axes.set_yscale("log")
            axes.set_ylim(bottom=max(self.train_mse.min(), self.cv_mean.min() / 100) / 2)
        axes.set_xticks(self.degrees)
        return figure


def search_degrees(
    estimator: Estimator,
    formula: Formula,
    options: RowOptions,
    source: Source,
    *,
    variable: str,
    max_degree: int,
    folds: FoldPlan | None,
    fold_notes: Sequence[Note],
) -> DegreeSearch:
    """Fit every degree from the moments of the highest. Without folds, each row is left out in turn."""
    estimator.require(Ability.SQUARED_ERROR)
    estimator.require(Ability.INFLUENCE)  # which a penalty rules out
    highest = _highest_degree(formula, variable, options, source, max_degree)
    degrees = np.arange(1, highest + 1)
    dataset = new_dataset(_with_degree(formula, variable, highest), options, source)
    source.watch(dataset.reader.needs)  # for the fit of the chosen degree
    folded = split_into_folds(dataset, folds, penalised=False) if folds else None
    sample = folded.sample if folded else estimator.sample(dataset)
    if not folded and sample.can_refine:
        sample = sample.refined()
    design = sample.design
    columns = _columns_by_degree(design, f"poly({formula.variables[variable]}, {highest})", degrees)

    def factors(moments: Moments) -> list[Factor]:
        return [factorise(moments.select(own), design.intercept) for own in columns]

    if folded:
        coefs = [np.array([own.coef[0] for own in factors(moments)]) for moments in folded.training_moments()]
        curve = ErrorCurve.of(degrees, folded, coefs, SquaredError())
    else:
        curve = _leave_one_out(estimator, sample, degrees, columns)

    def chosen(rule: str) -> FittedModel:
        own = _with_degree(formula, variable, int(curve.choice(rule)))
        return fit_model(estimator, estimator.sample(new_dataset(own, replace(options, folds=None), source.reopened())))

    assert sample.moments
    return DegreeSearch(
        formula=formula.text,
        variable=variable,
        degrees=degrees,
        train_mse=np.array([own.rss for own in factors(sample.moments)]) / sample.moments.weight,
        cv_mean=curve.mean,
        cv_se=curve.std_error,
        degree_min=int(curve.choice("min")),
        degree_1se=int(curve.choice("1se")),
        notes=(*sample.notes, *fold_notes),
        _curve=curve,
        _chosen=ChosenModels(chosen),
    )


def _highest_degree(formula: Formula, variable: str, options: RowOptions, source: Source, most: int) -> int:
    """The highest degree, up to `most`, that the variable has enough distinct values for."""
    if variable not in formula.variables:
        raise OptionError(f"{variable!r} is not a variable of {formula.text!r}. Write it plainly, as in 'y ~ x + z'.")
    alone = new_dataset(parse_formula(f"{formula.response} ~ {formula.variables[variable]}"), options, source)
    if alone.design.levels or alone.design.width > 1:
        raise OptionError(f"{variable!r} has to be one numeric variable to take a degree.")
    distinct = alone.reduce(lambda block: dict.fromkeys(np.unique(block.panels[0])[: most + 1].tolist(), 1))
    return max(1, min(most, len(distinct) - 1))


def _with_degree(formula: Formula, variable: str, degree: int) -> Formula:
    polynomial = {variable: f"poly({formula.variables[variable]}, {degree})"} if degree > 1 else {}
    return parse_formula(rewritten(formula, formula.terms, replacements=polynomial))


def _columns_by_degree(design: Design, polynomial: str, degrees: Array) -> list[Array]:
    """For each degree, what to select from the moments. Higher powers become columns of zeros, so keep their slots."""
    cells = [cell for term in design.terms for cell in term.cells()]
    powers = np.array(
        [max((int(value) for part, value in cell if part.label == polynomial), default=1) for cell in cells]
    )
    return [
        np.r_[np.where(powers <= degree, np.arange(len(powers)), -1), design.layout.response()] for degree in degrees
    ]


def _leave_one_out(estimator: Estimator, sample: Sample, degrees: Array, columns_by_degree: list[Array]) -> ErrorCurve:
    """A row's error when it is left out is its residual over one minus its leverage."""
    assert sample.moments and sample.dataset
    solutions = [estimator.solve(replace(sample, summary=sample.moments.select(own))) for own in columns_by_degree]
    unit = sample.profile.spread(sample.design.intercept)[-1] or 1.0  # fourth powers of the response could overflow

    def errors(block: Block) -> Array:
        residuals = (solution.residuals(block) for solution in solutions)
        return np.array([each.raw / each.one_minus_leverage / unit for each in residuals])

    exact = replace(sample, dataset=sample.dataset.with_precision(True))
    return ErrorCurve.leaving_one_out(degrees, exact, errors, unit)
