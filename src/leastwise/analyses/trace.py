"""How an iterative solver got to its estimates: its trace, and its path across the objective's contours."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np

from ..core.canvas import (
    BLUE,
    COLOURS,
    GREY,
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
)
from ..core.errors import OptionError, Unsupported, listed, require_choice
from ..core.result import Result
from ..dataset.opening import NewData
from ..dataset.sample import Sample
from ..formula.hypotheses import require_term
from ..inference.abilities import Ability
from ..model.fitted import FittedModel, read_only
from ..model.minimisation import minimum_of
from ..model.objective import Objective
from ..numerics.affine import evaluate
from ..numerics.double import widen
from ..numerics.types import Array
from ..solvers.driver import History
from ..solvers.problem import Problem
from .plots.fit import fitted_curves, label_data, rows_along
from .plots.rows import PlotRows

_GRID = 301
_FARTHEST = 20  # times the objective's excess at the start; a diverging path leaves the picture beyond that
_LARGEST = 1e150  # beyond this, the ticks of a logarithmic axis overflow


@dataclass(frozen=True, eq=False, repr=False)
class Trace(Result, History):
    """An iterative solver's run, as `fit.trace` gives it. A long run is thinned, but keeps its last iteration.

    Attributes:
        iteration: The number of each one that is kept, from 0 for the start; epochs, for a stochastic solver.
        objective: RSS/2n, or half the mean deviance, plus any penalty, in the data's units.
        gradient_norm: Of the scaled problem.
        step_norm: The length of the move to this iterate, in the scaled problem.
        seconds: Since the start.
        coef: A row for each iteration, in the order of the terms.

    Examples:
        >>> fit = lw.fit("mpg ~ wt", "examples/mtcars.csv", solver=lw.GradientDescent(step=0.5))
        >>> fit.trace.objective[:4].round(2)
        array([17.59,  7.66,  5.18,  4.56])
        >>> fit.trace.plot(kind="contours").savefig("path.png")
    """

    _model: FittedModel

    def _title(self) -> str:
        return f"Trace of {self._model.solution.convergence.name}: {self._model.design.title}"

    def _columns(self) -> dict[str, Array]:
        names = ("iteration", "objective", "gradient_norm", "step_norm", "seconds")
        by_term = {f"coef {term}": column for term, column in zip(self._model.terms, self.coef.T)}
        return {name: getattr(self, name) for name in names} | by_term

    def plot(
        self,
        data: NewData | None = None,
        *,
        kind: str = "convergence",
        of: Sequence[str] = (),
        ax: Axes | None = None,
    ) -> Figure:
        """Draw the run, also if it diverged.

        Args:
            data: The training rows, if the fit does not have them.
            kind: "convergence" has the objective, the norms and, for one predictor, the successive lines. "contours"
                has the path across the objective.
            of: For contours, the two coefficients on the axes; by default the first two slopes, or the intercept and
                the only one.
            ax: Matplotlib axes to draw the contours in.

        Returns:
            A Matplotlib figure.
        """
        if isinstance(data, str) and data in ("convergence", "contours"):
            raise OptionError(f"The first argument is the data. Write plot(kind={data!r}).")
        model = self._model
        if wants_contours(kind, of, ax):
            return contour_plot({model.solution.convergence.name: model}, of, ax)
        rows = _rows_of_one_curve(model, data)
        figure, all_axes = panels(3 if rows else 2, across=3, width=4.6, height=3.8)
        self._draw_objective(all_axes[0])
        self._draw_norms(all_axes[1])
        if rows:
            self._draw_lines(all_axes[2], rows)
        return figure

    @property
    def _unit(self) -> str:
        solver = self._model.estimator.arguments().get("solver")
        return "Epoch" if solver and solver.stochastic else "Iteration"

    def _by_iteration(self, axes: Axes, values: Array, colour: str) -> Artist:
        (line,) = axes.plot(self.iteration, values, color=colour, marker="o" if len(values) < 30 else "", markersize=4)
        axes.locator_params(axis="x", nbins=6, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
        return line

    def _draw_objective(self, axes: Axes) -> None:
        self._by_iteration(axes, self.objective.clip(max=_LARGEST), BLUE)
        if self.objective.max() > 30 * self.objective.min() > 0:
            axes.set_yscale("log")
        if self.iteration[-1] > 200:
            axes.set_xscale("symlog", linthresh=1)
            axes.set_xlim(left=0)
        label(axes, f"Objective under {self._model.solution.convergence.name}", x=self._unit, y="Objective")

    def _draw_norms(self, axes: Axes) -> None:
        gradient_norm = for_log_axis(self.gradient_norm)
        gradient = self._by_iteration(axes, gradient_norm, BLUE)
        step = self._by_iteration(axes, for_log_axis(self.step_norm), RED)
        if np.isfinite(gradient_norm).any():
            axes.set_yscale("log")
        legend(axes, [(gradient, "gradient"), (step, "step")])
        diverged = any(note.code == "diverged" for note in self._model.notes)
        label(axes, "Divergence" if diverged else "Convergence", x=self._unit, y="Norm (scaled)")

    def _draw_lines(self, axes: Axes, rows: PlotRows) -> None:
        """The first line, the last, and a few while they still moved visibly; of a diverging run, the first few."""
        from matplotlib import colormaps

        solution = self._model.solution
        assert solution.history and rows.axes
        name = rows.axes.x
        x = rows.spaced(name, rows.values(name), 200)
        block = rows_along(rows.model, name, x, {}).whole()
        lines = rows.model.estimator.link.mean(block.plus_offset(evaluate(block, widen(solution.history.coef))))
        chosen = np.arange(min(len(lines), 5)) if solution.diverged else _while_moving(lines)
        points(axes, rows.values(name), rows.response, rows.random, GREY)
        low, high = axes.get_ylim()
        entries = []
        for index, shade in zip(chosen, colormaps["viridis_r"](np.linspace(0.1, 1, len(chosen)))):
            (line,) = axes.plot(x, lines[index].clip(-_LARGEST, _LARGEST), color=shade, linewidth=1.6)
            entries.append((line, str(self.iteration[index])))
        if solution.diverged:  # the later lines would squash the data flat
            reach = 3 * (high - low)
            axes.set_ylim(*np.clip(axes.get_ylim(), low - reach, high + reach))
        legend(axes, entries, columns=2).set_title(self._unit)
        label_data(axes, rows, name, "Overshooting the fit" if solution.diverged else "Closing in on the fit")


def trace_of(model: FittedModel) -> Trace | None:
    history = model.solution.history
    if history is None:
        return None
    columns = {name: read_only(values) for name, values in vars(history).items()}
    return Trace(**(columns | {"coef": history.coef[:, model.design.shown]}), _model=model)


def for_log_axis(values: Array) -> Array:
    """The values with NaN for those that a logarithmic axis cannot show."""
    return np.where((values > 0) & (values < _LARGEST), values, np.nan)


def _rows_of_one_curve(model: FittedModel, data: NewData | None) -> PlotRows | None:
    """The rows to draw, if they are at hand and the fit is a curve along one predictor."""
    predictors = model.design.matrix_width or len(model.design.formula.predictors)
    if predictors != 1 or (model.dataset is None and data is None):
        return None
    if model.solution.diverged:  # it has no residuals by which to choose the rows, so take those of the minimum
        objective = _objective_of(model)
        if objective is None:
            return None
        model = replace(model, solution=minimum_of(objective))
    rows = PlotRows.of(model, data)
    return rows if fitted_curves(rows) else None


def _while_moving(lines: Array) -> Array:
    last = len(lines) - 1
    distance = np.abs(lines - lines[last]).max(axis=1)
    settled = max(int(np.argmax(distance <= 0.003 * distance.max())), 1)
    return np.unique(np.r_[0, np.geomspace(1, settled, 5).round().clip(max=last), last].astype(int))


def wants_contours(kind: str, of: Sequence[str], ax: Axes | None) -> bool:
    """Whether a trace's or a race's plot is to be of contours. It also checks that plot's arguments."""
    require_choice("kind", kind, ["convergence", "contours"])
    if kind != "contours" and (of or ax is not None):
        raise Unsupported("of= or ax=", "the convergence, which has several panels", "They go with kind='contours'.")
    return kind == "contours"


def _objective_of(model: FittedModel) -> Objective | None:
    """The sum of squares that a model minimised; None for another criterion, and for wide or sparse columns."""
    moments = model.solution.moments
    if moments is None or not model.can(Ability.SQUARED_ERROR):
        return None
    sample = Sample(
        design=model.design, options=model.options, dataset=None, summary=moments, as_read=model.solution.profile
    )
    return Objective.of(sample, model.solution.penalty)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Plane:
    """The objective over two coefficients, in the data's units, with other slopes held at their optimum.

    An intercept that is not one of the two is at its best value for each point.
    """

    optimum: Array
    gradient: Array  # of the smooth part, at the optimum
    hessian: Array
    l1: Array
    lowest: Array  # that each coefficient may be

    @staticmethod
    def of(problem: Problem, best: Array, slots: Array) -> _Plane:
        """`best` has the optimum's coefficient for every slot."""
        scaling = problem.scaling
        slopes = np.flatnonzero(slots)
        indices = np.searchsorted(scaling.columns, slots[slopes] - 1)
        scale = scaling.scale[indices]
        gram = problem.loss.part(indices).as_gram().gram + np.diag(problem.l2[indices])
        hessian = np.zeros((2, 2))
        hessian[np.ix_(slopes, slopes)] = gram * np.outer(scale, scale)
        if 0 in slots:
            means = np.r_[1.0, scaling.mean][slots]
            hessian += np.outer(means, means)
        gradient = np.zeros(2)
        gradient[slopes] = problem.at(scaling.from_user(best)).gradient[indices] * scale * scaling.unit
        l1 = np.zeros(2)
        l1[slopes] = problem.l1[indices] * scale * scaling.unit
        lowest = np.full(2, -np.inf)
        lowest[slopes[problem.positive[indices]]] = 0.0
        return _Plane(optimum=best[slots], gradient=gradient, hessian=hessian, l1=l1, lowest=lowest)

    def excess(self, points: Array) -> Array:
        """The objective less its minimum, at points whose last axis holds the two coefficients."""
        away = points - self.optimum
        quadratic = np.vecdot(away @ self.hessian, away) / 2
        excess = quadratic + away @ self.gradient + (np.abs(points) - np.abs(self.optimum)) @ self.l1
        return np.where((points >= self.lowest).all(axis=-1), excess, np.nan)

    def until_lost(self, path: Array) -> Array:
        """A diverging path is cut two steps after it has run away."""
        with np.errstate(all="ignore"):
            excess = self.excess(path)
        last_near = np.flatnonzero(excess <= _FARTHEST * excess[0]).max(initial=0)
        return path[: last_near + 3]

    def window(self, paths: Sequence[Array]) -> Array:
        """Grid lines for each axis, around the optimum and all of the paths but what has run away."""
        at_start = max(float(self.excess(path[0])) for path in paths) or 1.0
        with np.errstate(all="ignore"):
            near = np.vstack([self.optimum, *(path[self.excess(path) <= _FARTHEST * at_start] for path in paths)])
        low = near.min(axis=0)
        high = near.max(axis=0)
        margin = np.maximum(0.2 * (high - low), 0.4 * np.sqrt(2 * at_start / self.hessian.diagonal()))
        return np.linspace(low - margin, high + margin, _GRID).T

    def draw(self, axes: Axes, paths: Mapping[str, Array]) -> None:
        """Draw the paths over contours, each of which is half as far above the minimum as the one outside it."""
        x, y = self.window(list(paths.values()))
        excess = self.excess(np.stack(np.meshgrid(x, y), axis=-1))
        axes.grid(False)
        axes.contour(x, y, excess, np.nanmax(excess) * 0.5 ** np.arange(12, 0, -1), colors="#c4c4c4", linewidths=0.8)
        frame = np.array([x[[0, -1]], y[[0, -1]]]).T
        far = 1e4 * (frame[1] - frame[0])  # Matplotlib cannot draw a line to a point much farther out
        entries = []
        for (name, path), colour in zip(paths.items(), cycle(COLOURS)):
            near = path.clip(frame[0] - far, frame[1] + far)
            (line,) = axes.plot(*near.T, color=colour, linewidth=1.2, marker="o", markersize=3)
            (start,) = axes.plot(*near[0], "o", markersize=8, markerfacecolor="none", color="black")
            entries.append((line, name))
        (minimum,) = axes.plot(*self.optimum, "*", markersize=12, color="black")
        axes.set(xlim=frame[:, 0], ylim=frame[:, 1])
        legend(axes, [*entries, (start, "start"), (minimum, "minimum")], outside=True)


def contour_plot(models: Mapping[str, FittedModel], of: Sequence[str], ax: Axes | None) -> Figure:
    """Draw a path for each model that has a trace, on the objective of the first."""
    histories = {name: model.solution.history for name, model in models.items() if model.solution.history}
    if not histories:
        raise Unsupported("Contours", "the direct solver", "It leaves no path to draw. Choose another solver.")
    first = models[next(iter(histories))]
    if not first.can(Ability.SQUARED_ERROR):
        raise Unsupported("Contours", first.estimator.title, "Plot the convergence instead.")
    objective = _objective_of(first)
    if objective is None:
        raise Unsupported("Contours", "wide or sparse columns", "Plot the convergence instead.")
    problem = objective.problem()
    slots = _two_slots(first, problem, of)
    plane = _Plane.of(problem, minimum_of(objective).coef[0], slots)
    paths = {name: history.coef[:, slots] for name, history in histories.items()}
    paths |= {name: plane.until_lost(path) for name, path in paths.items() if models[name].solution.diverged}
    figure, (axes,) = panels(width=7.0, height=4.6, ax=ax)
    plane.draw(axes, paths)
    x, y = (literal(first.design.names[slot]) for slot in slots)
    label(axes, "Paths on the objective's contours", x=x, y=y)
    caveats = []
    if len(problem.scaling.columns) > np.count_nonzero(slots):
        caveats.append("The contours hold the other slopes at their optimum.")
    if any(models[name].solution.penalty != first.solution.penalty for name in histories):
        caveats.append("The contours have the penalty of the first path.")
    if caveats:
        footnote([axes], "\n".join(caveats))
    return figure


def _two_slots(model: FittedModel, problem: Problem, of: Sequence[str]) -> Array:
    """The coefficients named for the axes; by default the first two slopes or, with only one, the intercept and it."""
    design = model.design
    slopes = (problem.scaling.columns + 1).tolist()
    moving = [0, *slopes] if design.intercept else slopes
    if len(moving) < 2:
        raise OptionError("Contours need two coefficients, and this model has fewer. Plot the convergence instead.")
    if not of:
        return np.array(slopes[:2] if len(slopes) > 1 else moving)
    slots = [require_term(name, model.terms) + (not design.intercept) for name in ([of] if isinstance(of, str) else of)]
    if len(slots) != 2 or slots[0] == slots[1] or not set(slots) <= set(moving):
        known = listed(design.names[slot] for slot in moving)
        raise OptionError(f"of= names two coefficients for the axes, from those that the solver moves: {known}.")
    return np.array(slots)
