"""Several solvers on one problem."""

from collections.abc import Mapping, Sequence
from dataclasses import MISSING, dataclass, fields, replace
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import Note, OptionError, issue
from ..numerics.types import Array
from ..solvers.coordinate_descent import CoordinateDescent
from ..solvers.driver import Solver
from ..solvers.penalties import Penalty, is_smooth
from ..solvers.sgd import SGD
from .choices import SOLVERS, can_minimise, choose_penalty, choose_solver
from .estimate import estimate
from .fit import Fit
from .fitting import finish
from .inputs import open_model, rows_of
from .result import Result, frame_of
from .setting import prepare
from .training import Training, gather

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Runner:
    name: str
    iterations: int
    seconds: float  # after the pass over the rows that all share
    converged: bool
    objective: float
    gap: float  # the objective less its minimum
    distance: float  # of the scaled coefficients from the optimum, relative to its length


@dataclass(frozen=True, eq=False, repr=False)
class Race(Result):
    _kind = "race"
    formula: str
    rows: tuple[Runner, ...]
    notes: tuple[Note, ...]
    _fits: dict[str, Fit]
    _curves: dict[str, Array]  # lines of iterations, seconds and gaps

    def __getitem__(self, name: str) -> Fit:
        """One runner's fit, with its trace."""
        return self._fits[name]

    def to_frame(self, library: str | None = None) -> Any:
        return frame_of(self.rows, library)

    def plot(self) -> "Figure":
        """The gap to the optimum against iterations and against time."""
        from ..present.solver_plots import race_figure

        return race_figure(self._curves)


def _label(solver: Solver | None, penalty: Penalty | None) -> str:
    def changed(options: Any) -> list[str]:
        kept = [f for f in fields(options) if f.name != "start" and f.repr]
        values = [
            (f, getattr(options, f.name)) for f in kept if f.default is MISSING or f.default != getattr(options, f.name)
        ]
        return [f"{f.name}={value}" for f, value in values]

    label = " ".join([solver.name, *changed(solver)]) if solver else "direct"
    return label + (f", {type(penalty).__name__}({', '.join(changed(penalty))})" if penalty else "")


def race(
    formula: Any,
    data: Any = None,
    *,
    solvers: Sequence[Any] | Mapping[str, Any] | None = None,
    penalty: Penalty | None = None,
    seed: int = 0,
    weights: Any = None,
    frequency: Any = None,
    subset: Any = None,
    intercept: bool | None = None,
) -> Race:
    """Run every solver that can minimise the problem, or those in `solvers`.

    solvers: a list, or a dict by label, of solvers, their names, or pairs (solver, penalty). Each runner is
    measured against the optimum under its own penalty. `seed` is for the default runners.
    """
    shared = choose_penalty(penalty)
    rows = rows_of(*open_model(formula, data, intercept, weights=weights, frequency=frequency, subset=subset))
    if solvers is None:
        names = [name for name in ("direct", *SOLVERS) if can_minimise(name, shared)]
        solvers = {name: SGD(seed=seed) if name == "sgd" else name for name in names}
        if rows.source.distributed:
            del solvers["sgd"]
    if not isinstance(solvers, Mapping | list | tuple) or not solvers:
        raise OptionError("solvers must be a list or a dict of at least one solver.")
    entries: dict[str, tuple[Solver | None, Penalty | None]] = {}
    for label, entry in solvers.items() if isinstance(solvers, Mapping) else ((None, entry) for entry in solvers):
        paired = isinstance(entry, tuple) and len(entry) == 2
        own = choose_penalty(entry[1]) if paired else shared
        solver = choose_solver(entry[0] if paired else entry, own)
        label = str(label or _label(solver, own if paired else None))
        entries[label if label not in entries else f"{label} ({len(entries) + 1})"] = solver, own
    penalised = all(own for _, own in entries.values())
    training = prepare(gather(rows, penalised, all(solver for solver, _ in entries.values())), shared).training
    runs = {label: _run(label, training, *entry) for label, entry in entries.items()}
    fits = {label: fit for label, (_, fit, _) in runs.items()}
    failures = [(label, note) for label, fit in fits.items() for note in fit._failures]
    notes = (*training.notes, *(Note(note.code, f"{label}: {note.message}") for label, note in failures))
    issue(notes)
    curves = {label: curve for label, (_, _, curve) in runs.items()}
    return Race(training.design.title, tuple(runner for runner, _, _ in runs.values()), notes, fits, curves)


def _run(label: str, training: Training, solver: Solver | None, penalty: Penalty | None) -> tuple[Runner, Fit, Array]:
    setting = prepare(training, penalty)
    problem = setting.problem()
    scaling, exact = (problem.scaling, None if is_smooth(penalty) else CoordinateDescent(tol=1e-14, max_iter=2_000))
    best = problem.at(scaling.from_user(estimate(setting, exact)[0].coef[0]))
    if solver:  # loading kernels is no part of the race
        estimate(setting, replace(solver, max_iter=1))
    began = perf_counter()
    fit = finish(setting if solver else prepare(training, setting.penalty), solver)
    seconds, history = perf_counter() - began, fit._estimate.history
    steps = (history.iteration, history.seconds, history.coef) if history else ([1], [seconds], fit._estimate.coef[:1])
    with np.errstate(all="ignore"):
        scaled = scaling.from_user(steps[2])
        gaps = np.array([problem.excess(coef, best) for coef in scaled]).clip(0) * scaling.unit**2
        distance = float(np.linalg.norm(scaled[-1] - best.coef) / (np.linalg.norm(best.coef) or 1.0))
    objective = best.objective * scaling.unit**2 + float(gaps[-1])
    runner = Runner(
        label, fit.solver.iterations, float(steps[1][-1]), fit.solver.converged, objective, float(gaps[-1]), distance
    )
    return runner, fit, np.array([steps[0], steps[1], gaps])
