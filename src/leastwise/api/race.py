"""`race`: several solvers on one problem."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from functools import partial

from ..analyses.race import Standings, run_race
from ..core.errors import OptionError, Unsupported, issue
from ..dataset.opening import DataOrY, FormulaOrX, open_dataset
from ..dataset.options import ColumnOption, row_options
from ..estimators.choice import FamilyOption, SolverOption, effective_penalty, estimator_of
from ..formula.terms import SpecialTerm
from ..inference.abilities import Ability
from ..model.estimator import Estimator
from ..solvers.by_name import SOLVERS
from ..solvers.driver import Solver
from ..solvers.gradient_methods import SGD, Newton
from ..solvers.penalties import Penalty
from .fit import Fit

Entry = SolverOption | tuple[SolverOption, Penalty | None]
_Choose = Callable[[Penalty | None, SolverOption], Estimator]


class Race(Standings):
    """Solvers on one problem, from `lw.race`. `race[name]` is one runner's `Fit`, with its trace.

    Attributes:
        formula: The model's.
        rows: One for each runner.
        notes: Remarks, such as that a runner did not converge.

    Examples:
        >>> race = lw.race("mpg ~ wt + hp", "examples/mtcars.csv")
        >>> race["newton"].solver.iterations
        1
        >>> race.plot("contours").savefig("paths.png")
    """

    def __getitem__(self, name: str) -> Fit:
        """One runner's fit, with its trace."""
        return Fit(self._models[name])


def race(
    formula: FormulaOrX,
    data: DataOrY = None,
    *,
    solvers: Sequence[Entry] | Mapping[str, Entry] | None = None,
    family: FamilyOption = None,
    link: str | None = None,
    penalty: Penalty | None = None,
    seed: int = 0,
    weights: ColumnOption = None,
    frequency: ColumnOption = None,
    subset: ColumnOption = None,
    intercept: bool | None = None,
) -> Race:
    """Run solvers side by side on one problem, and measure each against the minimum.

    Args:
        formula: As in `lw.fit`.
        data: As in `lw.fit`.
        solvers: A list, or a dict by label, of solvers, their names, or pairs (solver, penalty). By default, every
            solver that can minimise the problem.
        family: As in `lw.fit`. Under the logit, the default runners include Newton with a fixed Hessian.
        link: As in `lw.fit`.
        penalty: For the runners that do not bring their own.
        seed: For the default runners' shuffling.
        weights: As in `lw.fit`.
        frequency: As in `lw.fit`.
        subset: As in `lw.fit`.
        intercept: As in `lw.fit`.

    Returns:
        Each runner's iterations, time and gap, and its fit.

    Examples:
        >>> runners = {"plain": "gd", "momentum": lw.GradientDescent(momentum=0.8)}
        >>> race = lw.race("medv ~ .", "examples/boston.csv", solvers=runners)
        >>> min(race.rows, key=lambda row: row.iterations).name
        'momentum'
    """
    penalty = effective_penalty(penalty)
    options, arrays = row_options(weights=weights, frequency=frequency, subset=subset)
    choose = partial(estimator_of, loss=None, family=family, link=link)
    plain = choose(penalty, None)
    dataset = open_dataset(formula, data, intercept, options, arrays, plain.takes_events, plain.can(Ability.CLASSES))
    claimed = plain.special_terms & {SpecialTerm.OFFSET, SpecialTerm.TRIALS}
    dataset.design.formula.require_claimed([*claimed, SpecialTerm.LAGS], by="race")
    if solvers is None:
        solvers = _every_solver(choose, penalty, seed, dataset.source.distributed)
    standings = run_race(dataset, _entrants(choose, solvers, penalty))
    issue(standings.notes)
    return Race(**vars(standings))


def _every_solver(choose: _Choose, penalty: Penalty | None, seed: int, distributed: bool) -> dict[str, Entry]:
    candidates: dict[str, SolverOption] = {name: name for name in ("direct", *SOLVERS)} | {"sgd": SGD(seed=seed)}
    if distributed:
        del candidates["sgd"]
    if not choose(penalty, None).can(Ability.SQUARED_ERROR):
        candidates["newton hessian=fixed"] = Newton(hessian="fixed")
    entries: dict[str, Entry] = {}
    for name, solver in candidates.items():
        with suppress(Unsupported):
            choose(penalty, solver)
            entries[name] = solver
    return entries


def _entrants(
    choose: _Choose, solvers: Sequence[Entry] | Mapping[str, Entry], shared: Penalty | None
) -> dict[str, Estimator]:
    if not isinstance(solvers, Mapping | list | tuple) or not solvers:
        raise OptionError("solvers must be a list or a dict of at least one solver.")
    labelled = solvers.items() if isinstance(solvers, Mapping) else [("", entry) for entry in solvers]
    entrants: dict[str, Estimator] = {}
    for given_label, entry in labelled:
        if isinstance(entry, tuple) and len(entry) != 2:
            raise OptionError(f"A runner is a solver or a pair (solver, penalty), not {entry!r}.")
        solver, own = entry if isinstance(entry, tuple) else (entry, None)
        entrant = choose(own if isinstance(entry, tuple) else shared, solver)
        label = str(given_label or _label(entrant.arguments().get("solver"), effective_penalty(own)))
        entrants[f"{label} ({len(entrants) + 1})" if label in entrants else label] = entrant
    return entrants


def _label(solver: Solver | None, penalty: Penalty | None) -> str:
    label = " ".join([solver.name, *_changed_options(solver)]) if solver else "direct"
    return f"{label}, {type(penalty).__name__}({', '.join(_changed_options(penalty))})" if penalty else label


def _changed_options(options: Solver | Penalty) -> list[str]:
    values = {field: getattr(options, field.name) for field in fields(options) if field.name != "start" and field.repr}
    return [f"{field.name}={value}" for field, value in values.items() if value != field.default]
