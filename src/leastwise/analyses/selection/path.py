"""A penalty's solutions over a grid of α, with their cross-validated errors, their table and their plot."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...core.canvas import COLOURS, Axes, Figure, label, legend, panels, shortened
from ...core.errors import Note, OptionError, counted, require_choice
from ...core.front import options
from ...core.notation import count, number
from ...core.page import Part, Table
from ...core.result import Columns, Result
from ...dataset.dataset import Dataset
from ...dataset.sample import gather
from ...model.assembly import fit_model
from ...model.estimator import Estimator
from ...model.fitted import FittedModel, read_only
from ...numerics.types import Array
from ...solvers.penalties import ElasticNet
from .error_curve import ChosenModels, ErrorCurve
from .folds import FoldPlan, split_into_folds

_FURTHER_DEPTH = 1e-4  # by which the automatic grid is stretched, if the error is still falling at its end
_PRINTED_ALPHAS = 12
_MOST_DRAWN = 300  # coefficients


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PenaltyPath(Result):
    """The numbers, table and plot of an `lw.Path`, which describes the fields."""

    formula: str
    family: str | None
    l1_ratio: float
    n: int
    terms: list[str]
    alphas: Array
    coefs: Array
    nonzero: Array
    gaps: Array
    cv_mean: Array | None
    cv_se: Array | None
    alpha_min: float | None
    alpha_1se: float | None
    notes: tuple[Note, ...]
    _spreads: Array  # of the slopes' columns
    _curve: ErrorCurve | None
    _chosen: ChosenModels | None

    def _model(self, rule: str) -> FittedModel:
        if self._chosen is None:
            raise OptionError(f"This path was not cross-validated, so it has no best alpha. Pass {options(cv=10)}.")
        return self._chosen[rule]

    def _title(self) -> str:
        penalty = {0.0: "Ridge", 1.0: "Lasso"}.get(self.l1_ratio, f"Elastic net (l1_ratio {self.l1_ratio:g})")
        return f"{penalty} path{f' ({self.family})' if self.family else ''}: {self.formula}"

    def _columns(self) -> Columns:
        columns = {"alpha": self.alphas, "nonzero": self.nonzero, "gap": self.gaps}
        if self._curve:
            columns |= {"cv_mean": self._curve.mean, "cv_se": self._curve.std_error}
        return columns | {f"coef {term}": column for term, column in zip(self.terms, self.coefs.T)}

    def _parts(self) -> list[Part]:
        """The table has evenly spaced points, the last, and those that cross-validation chose."""
        size = len(self.alphas)
        chosen = [i for i, alpha in enumerate(self.alphas) if alpha in (self.alpha_min, self.alpha_1se)]
        shown = sorted({*range(0, size, math.ceil(size / _PRINTED_ALPHAS)), size - 1, *chosen})
        gap = number(np.nan_to_num(self.gaps).max(), 2)
        kind = "gap" if self.family else "duality gap"
        summary = f"{counted(self.n, 'row')}; {len(shown)} of {counted(size, 'alpha')} shown; largest {kind} {gap}"
        rows = [[number(self.alphas[i], 4), count(self.nonzero[i])] for i in shown]
        if self._curve is None:
            return [summary, Table(["Alpha", "Non-zero"], rows)]
        rows = [row + self._curve.cells(i) for row, i in zip(rows, shown)]
        table = Table(["Alpha", "Non-zero", "CV deviance" if self.family else "CV error", "Std. error", ""], rows)
        return [summary, table, f"alpha_min {number(self.alpha_min)}; alpha_1se {number(self.alpha_1se)}"]

    def plot(self, kind: str | None = None, *, ax: Axes | None = None) -> Figure:
        """Draw the path.

        Args:
            kind: The "coefficients" against α, or the "cv" curve; by default both.
            ax: Matplotlib axes to draw one kind in.

        Returns:
            A Matplotlib figure.
        """
        curve = self._curve
        require_choice("kind", kind, ["coefficients", None, "cv"] if curve else ["coefficients", None])
        figure, all_axes = panels(2 if kind is None and curve else 1, width=5.8, height=4.2, ax=ax)
        if kind != "cv":
            self._draw_coefficients(all_axes[0])
        if kind != "coefficients" and curve:
            curve.draw(all_axes[-1], "alpha")
        if self.alphas.max() > 0:
            for axes in all_axes:
                axes.set_xscale("log", nonpositive="mask")
        return figure

    def _draw_coefficients(self, axes: Axes) -> None:
        """The largest are named and in colour, and the others are grey."""
        slopes = slice(-len(self._spreads), None)
        effects = self.coefs[:, slopes] * self._spreads
        sizes = np.abs(effects).mean(axis=0)
        ranked = np.argsort(-sizes)[: np.clip(np.count_nonzero(sizes), 1, _MOST_DRAWN)]
        unnamed = ranked[len(COLOURS) :]
        if len(unnamed):
            axes.plot(self.alphas, effects[:, unnamed], color="#c4c4c4", linewidth=0.7)
        entries = []
        for column, colour in zip(ranked, COLOURS):
            (line,) = axes.plot(self.alphas, effects[:, column], color=colour)
            entries.append((line, shortened(self.terms[slopes][column], 32)))
        if self._curve:
            self._curve.mark_choices(axes)
        legend(axes, entries, outside=True)
        label(axes, "Coefficient paths", x="alpha", y="Effect of one standard deviation")


def penalty_path(
    dataset: Dataset,
    estimator_with: Callable[[ElasticNet], Estimator],
    penalty: ElasticNet,
    *,
    alphas: Array | None,
    folds: FoldPlan | None,
    loo: bool,
    tol: float | None,
    fold_notes: Sequence[Note],
) -> PenaltyPath:
    """Solve `penalty`, which has α = 1, for each α. Cross-validate over `folds`, or with `loo` by leave-one-out."""
    method = estimator_with(penalty).path_solver
    folded = split_into_folds(dataset, folds, penalised=True) if folds else None
    sample = folded.sample if folded else gather(dataset, penalised=True)
    design = sample.design
    if not design.width:
        raise OptionError("A path needs at least one term to penalise.")
    solver = method(sample, folded.trainings() if folded else None, penalty, tol)
    grid = solver.automatic_grid() if alphas is None else alphas

    def validate(grid: Array) -> tuple[Array, Array, float, ErrorCurve | None]:
        """The coefficients and gaps of all rows, the worst gap of any fold, and the errors."""
        curve = ErrorCurve.leaving_one_out(grid, sample, *solver.leave_one_out(grid)) if loo else None
        (coefs, gaps), *by_fold = solver.solve(grid)
        if folded:
            curve = ErrorCurve.of(grid, folded, [fold_coefs for fold_coefs, _ in by_fold], solver.error)
        worst_gap = max(float(each.max()) for each in (gaps, *(fold_gaps for _, fold_gaps in by_fold)))
        return coefs, gaps, worst_gap, curve

    coefs, gaps, worst_gap, curve = validate(grid)
    if alphas is None and sample.moments and sample.profile.n > design.width and _is_still_falling(curve):
        grid = np.geomspace(grid[0], grid[-1] * _FURTHER_DEPTH, len(grid))
        coefs, gaps, worst_gap, curve = validate(grid)
    notes = [*sample.notes, *_on_gaps(worst_gap, tol or 1e-6), *solver.notes(grid[-1]), *_on_grid_end(curve)]

    def chosen(rule: str) -> FittedModel:
        assert curve
        estimator = estimator_with(replace(penalty, alpha=curve.choice(rule)))
        return fit_model(estimator.started_at(coefs[curve.index(rule), design.shown].tolist()), sample)

    return PenaltyPath(
        formula=design.title,
        family=solver.family,
        l1_ratio=float(penalty.l1_ratio),
        n=sample.profile.n,
        terms=list(design.names[design.shown]),
        alphas=read_only(grid),
        coefs=read_only(coefs[:, design.shown]),
        nonzero=np.count_nonzero(coefs[:, 1:], axis=1),
        gaps=gaps,
        cv_mean=curve.mean if curve else None,
        cv_se=curve.std_error if curve else None,
        alpha_min=curve.choice("min") if curve else None,
        alpha_1se=curve.choice("1se") if curve else None,
        notes=(*notes, *fold_notes),
        _spreads=sample.profile.spread(design.intercept)[:-1],
        _curve=curve,
        _chosen=ChosenModels(chosen) if curve else None,
    )


def _on_gaps(worst: float, allowed: float) -> list[Note]:
    if not worst > allowed:
        return []
    message = f"Some points did not converge: the largest duality gap is {worst:.2g} of the null objective."
    return [Note("not_converged", f"{message} Leave out the smallest alphas.", warn=True)]


def _is_still_falling(curve: ErrorCurve | None) -> bool:
    """Whether the last α has the least error, by a clear step."""
    return bool(curve and curve.choice("min") == curve.settings[-1] and curve.mean[-1] < 0.99 * curve.mean[-2])


def _on_grid_end(curve: ErrorCurve | None) -> list[Note]:
    if not (curve and len(curve.settings) > 1 and curve.choice("min") == curve.settings[-1] > 0):
        return []
    message = "The least error is at the smallest alpha tried: a smaller one may do better."
    return [Note("grid_end", message, warn=_is_still_falling(curve))]
