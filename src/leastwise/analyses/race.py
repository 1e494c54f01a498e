"""Several solvers on one problem, each measured against the minimum, with the race's table and plot."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle
from time import perf_counter

import numpy as np

from ..core.canvas import COLOURS, Axes, Figure, label, legend, panels
from ..core.errors import Note
from ..core.notation import count, fixed, scientific
from ..core.page import Column, Part, Table
from ..core.result import Columns, Result, columns_of
from ..dataset.dataset import Dataset
from ..dataset.sample import Sample, gather
from ..inference.abilities import Ability
from ..model.assembly import fit_model
from ..model.estimator import Estimator
from ..model.fitted import FittedModel
from ..model.minimisation import minimise, minimum_of
from ..model.objective import Objective
from ..numerics.types import Array
from .trace import contour_plot, for_log_axis, wants_contours

_COLUMNS = [
    Column("Solver", "name", str),
    Column("Iterations", "iterations", count),
    Column("Seconds", "seconds", partial(fixed, decimals=4)),
    Column("Gap", "gap", scientific),
    Column("Distance", "distance", scientific),
    Column("Converged", "converged", lambda converged: "yes" if converged else "NO"),
]
_LEGEND = "Gap: the objective less its minimum. Distance: from the optimum, relative to its length."


class _Minimum:
    """The minimum that an entrant is measured against. It is all that a race knows of what is minimised."""

    def __init__(self, entrant: Estimator, sample: Sample) -> None:
        solver = entrant.arguments().get("solver")
        self.sample = sample
        self._centres = True
        # Neither a second pass for precision nor the loading of kernels is part of the race.
        if entrant.can(Ability.SQUARED_ERROR):
            objective = Objective.of(sample, entrant.arguments().get("penalty"))
            self._problem, best = objective.problem(), minimum_of(objective).coef[0]
            self.sample = objective.sample
            self._centres = solver is None or solver.centres
            if solver:
                minimise(objective, replace(solver, max_iter=1))
        else:
            self._problem, best = entrant.problem(sample)
            if solver:
                replace(entrant, solver=replace(solver, max_iter=1)).solve(sample)  # type: ignore[call-arg]
        self._optimum = self._problem.at(self._problem.scaling.from_user(best))
        self.value = self._optimum.objective * self._problem.scaling.unit**2

    def measure(self, coefs: Array) -> tuple[Array, float]:
        """Each iterate's objective less the minimum, and the last one's relative distance from the optimum."""
        scaling = self._problem.scaling
        optimum = self._optimum
        with np.errstate(all="ignore"):
            iterates = scaling.from_user(coefs)
            intercept_errors = np.zeros(len(coefs)) if self._centres else scaling.intercept_error(coefs)
            excesses = [self._problem.excess(coef, optimum, error) for coef, error in zip(iterates, intercept_errors)]
            away = np.r_[iterates[-1] - optimum.coef, intercept_errors[-1]]
            distance = np.linalg.norm(away) / (np.linalg.norm(optimum.coef) or 1.0)
            return np.array(excesses).clip(0) * scaling.unit**2, float(distance)


@dataclass(frozen=True)
class Runner:
    """How one solver did in a race.

    Attributes:
        name: Its label.
        iterations: How many it took; epochs, if it is stochastic.
        seconds: Its time, after the pass over the rows that all share.
        converged: Whether it reached the minimum.
        objective: Where it ended.
        gap: That objective less the minimum under its own penalty.
        distance: Of its scaled coefficients from the optimum, relative to the optimum's length.
    """

    name: str
    iterations: int
    seconds: float
    converged: bool
    objective: float
    gap: float
    distance: float


@dataclass(frozen=True, eq=False, repr=False)
class Standings(Result):
    """The numbers, table and plot of a `Race`, which describes the fields."""

    formula: str
    rows: tuple[Runner, ...]
    notes: tuple[Note, ...]
    _models: dict[str, FittedModel]
    _progress: dict[str, tuple[Array, Array, Array]]  # the iterations, the seconds and the gaps along the way

    def _title(self) -> str:
        return f"Race: {self.formula}"

    def _columns(self) -> Columns:
        return columns_of(self.rows)

    def _parts(self) -> list[Part]:
        return [Table.of(self.rows, _COLUMNS), _LEGEND]

    def plot(self, kind: str = "convergence", *, of: Sequence[str] = (), ax: Axes | None = None) -> Figure:
        """Draw the runners' progress.

        Args:
            kind: "convergence" has the gap to the minimum against iterations and against time. "contours" has the
                paths across the objective.
            of: For contours, the two coefficients on the axes; by default the first two slopes, or the intercept and
                the only one.
            ax: Matplotlib axes to draw the contours in.

        Returns:
            A Matplotlib figure.
        """
        if wants_contours(kind, of, ax):
            return contour_plot(self._models, of, ax)
        figure, (by_iteration, by_time) = panels(2, width=5.6, height=4.4)
        floor = 1e-24 * (max(gaps[0] for *_, gaps in self._progress.values()) or 1.0)  # where a gap of 0 is drawn
        entries = []
        names = sorted(self._models, key=lambda name: not self._models[name].solution.history)  # as on the contours
        for name, colour in zip(names, cycle(COLOURS)):
            iteration, seconds, gaps = self._progress[name]
            gap = for_log_axis(np.maximum(gaps, floor))
            for axes, x in ((by_iteration, iteration), (by_time, for_log_axis(seconds))):
                (line,) = axes.plot(x, gap, color=colour, marker="o", markersize=5, markevery=[-1], linewidth=1.6)
            entries.append((line, name))
        by_iteration.set_xscale("symlog", linthresh=1, linscale=0.5)
        by_iteration.set(yscale="log", xlim=(0, None))
        by_time.set(xscale="log", yscale="log", ylim=by_iteration.get_ylim())
        label(by_iteration, "Gap by iteration", x="Iterations (epochs, if stochastic)", y="Objective less its minimum")
        label(by_time, "Gap by time", x="Seconds")
        legend(by_time, entries, outside=True)
        return figure


def run_race(dataset: Dataset, entrants: Mapping[str, Estimator]) -> Standings:
    """Fit each entrant in turn, after one pass over the rows that all share."""
    sample = gather(
        dataset,
        penalised=all("penalty" in entrant.arguments() for entrant in entrants.values()),
        iterative=all("solver" in entrant.arguments() for entrant in entrants.values()),
    )
    notes = list(sample.notes)
    runners = []
    models = {}
    progress = {}
    for name, entrant in entrants.items():
        minimum = _Minimum(entrant, sample)
        sample = minimum.sample
        began = perf_counter()
        models[name] = fit_model(entrant, sample)
        elapsed = perf_counter() - began
        solution = models[name].solution
        history = solution.history
        iteration, seconds = (history.iteration, history.seconds) if history else (np.ones(1), np.array([elapsed]))
        gaps, distance = minimum.measure(history.coef if history else solution.coef[:1])
        progress[name] = iteration, seconds, gaps
        ended, gap = solution.convergence, float(gaps[-1])
        runners.append(
            Runner(name, ended.iterations, float(seconds[-1]), ended.converged, minimum.value + gap, gap, distance)
        )
        notes += [Note(note.code, f"{name}: {note.message}") for note in models[name].failures]
    return Standings(sample.design.title, tuple(runners), tuple(notes), models, progress)
