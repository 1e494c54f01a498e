"""Which solver goes with which penalty."""

from typing import Any

from ..errors import OptionError, require_choice
from ..solvers.adagrad import AdaGrad
from ..solvers.coordinate_descent import CoordinateDescent
from ..solvers.driver import Solver
from ..solvers.gradient_descent import GradientDescent
from ..solvers.newton import Newton
from ..solvers.penalties import ElasticNet, GaussianPrior, Penalty, is_smooth
from ..solvers.sgd import SGD

SOLVERS: dict[str, Any] = {kind.name: kind for kind in (GradientDescent, SGD, AdaGrad, Newton, CoordinateDescent)}


def choose_penalty(penalty: Any) -> Penalty | None:
    """A penalty of size 0 is none."""
    if penalty is not None and not isinstance(penalty, Penalty):
        raise OptionError(
            "penalty must be lw.Ridge(alpha), lw.Lasso(alpha), lw.ElasticNet(alpha, l1_ratio) or "
            f"lw.GaussianPrior(lam), not {penalty!r}."
        )
    if isinstance(penalty, GaussianPrior) and penalty.lam == 0:
        return None
    return None if isinstance(penalty, ElasticNet) and not (penalty.alpha or penalty.positive) else penalty


def can_minimise(name: str, penalty: Penalty | None) -> bool:
    return is_smooth(penalty) or name not in ("direct", "newton")


def choose_solver(solver: Any, penalty: Penalty | None) -> Solver | None:
    """None is the direct method."""
    if solver is None:
        return None if is_smooth(penalty) else CoordinateDescent()
    if isinstance(solver, type) and issubclass(solver, Solver):
        solver = solver()
    if not isinstance(solver, Solver):
        require_choice("solver", solver, ["direct", *SOLVERS])
        solver = SOLVERS[solver]() if solver != "direct" else None
    if not can_minimise(name := solver.name if solver else "direct", penalty):
        raise OptionError(
            f"The {name} solver cannot minimise an objective with an L1 part or a bound. Use solver='cd' "
            "(--solver cd); gd, sgd and adagrad can too."
        )
    chosen: Solver | None = solver
    return chosen
