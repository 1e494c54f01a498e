"""From a call's options to an estimator."""

from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias

from ..core.errors import OptionError, Unsupported, require_choice
from ..core.front import option, options, spelt
from ..dataset.options import RowOptions
from ..formula.terms import Formula, SpecialTerm
from ..inference.abilities import Ability
from ..model.estimator import Estimator
from ..solvers.by_name import SOLVERS
from ..solvers.coordinate_descent import CoordinateDescent
from ..solvers.driver import Solver
from ..solvers.gradient_methods import Newton
from ..solvers.penalties import Bounds, ElasticNet, Firth, GaussianPrior, Penalty, is_smooth
from ..solvers.robust.losses import Huber, LossOption, Quantile, chosen_loss
from .absorbed import Absorbed
from .least_squares import LeastSquares
from .penalised import Penalised

if TYPE_CHECKING:
    from .glm.distributions import Distribution

FamilyOption: TypeAlias = "str | Distribution | None"
SolverOption = Solver | type[Solver] | str | None

DIRECT_LEAST_SQUARES = LeastSquares()


def estimator_of(
    penalty: Penalty | Firth | None,
    solver: SolverOption,
    loss: LossOption,
    family: FamilyOption = None,
    link: str | None = None,
) -> Estimator:
    """The estimator that the options of `lw.fit` choose."""
    loss = chosen_loss(loss)
    if (family is not None or link is not None or isinstance(penalty, Firth)) and (
        glm := _generalised(family, link, penalty, solver, loss)
    ):
        return glm
    assert not isinstance(penalty, Firth)
    if loss is None:
        return choose_estimator(penalty, solver)
    from .robust.huber import HuberRegression
    from .robust.quantile import QuantileRegression

    penalty = effective_penalty(penalty)
    remedy = "Leave out one or the other."
    if solver not in (None, "direct"):
        raise Unsupported(option("solver"), option("loss"), f"Solvers are for squared error. {remedy}")
    if isinstance(loss, Huber) and not isinstance(penalty, GaussianPrior):
        return HuberRegression(loss, penalty)
    if penalty:
        raise Unsupported(f"penalty={penalty!r}", f"loss={loss!r}", remedy)
    assert isinstance(loss, Quantile)
    return QuantileRegression(loss)


def _generalised(
    family: FamilyOption, link: str | None, penalty: Penalty | Firth | None, solver: SolverOption, loss: LossOption
) -> Estimator | None:
    """The generalised linear model; None if the family and the link are those of least squares."""
    from .glm.estimator import glm_of
    from .glm.multinomial import multinomial_of

    penalty = penalty if isinstance(penalty, Firth) else effective_penalty(penalty)
    taken = None if isinstance(penalty, GaussianPrior) else penalty
    net = taken if isinstance(taken, ElasticNet) else None
    chosen = None if solver in (None, "direct") else choose_estimator(net, solver).solver
    is_multinomial = str(family).lower() == "multinomial"
    glm = multinomial_of(link, taken) if is_multinomial else glm_of(family, link, taken, chosen)
    if glm and isinstance(penalty, GaussianPrior):
        raise Unsupported("A Gaussian prior", glm.title, "Use a ridge penalty.")
    if glm and loss:
        raise Unsupported(option("loss"), glm.title, "Its loss is the deviance.")
    if glm and chosen and is_multinomial:
        raise Unsupported(option("solver"), glm.title, "Leave it out.")
    return glm


def choose_estimator(penalty: Penalty | None = None, solver: SolverOption = None) -> LeastSquares | Penalised:
    if penalty is None and solver is None:
        return DIRECT_LEAST_SQUARES
    penalty = effective_penalty(penalty)
    chosen = _solver(default_solver(penalty) if solver is None else solver)
    name = chosen.name if chosen else "direct"
    if not can_minimise(name, penalty):
        remedy = f"Use {options(solver='cd')}; gd, sgd and adagrad can too."
        raise Unsupported(f"The {name} solver", "a penalty that has an L1 part or a bound", remedy)
    return Penalised(penalty, chosen) if penalty else LeastSquares(chosen)


def with_bounds(chosen: Estimator, bounds: Bounds) -> Estimator:
    """Least squares or an elastic net, with bounds on some coefficients."""
    from .bounded import Bounded

    penalty = chosen.arguments().get("penalty")
    if isinstance(penalty, GaussianPrior):
        raise Unsupported(option("bounds"), "a Gaussian prior", "Use a ridge penalty.")
    if not chosen.can(Ability.SQUARED_ERROR):
        raise Unsupported(option("bounds"), chosen.title, "They are for squared error.")
    if chosen != choose_estimator(penalty):
        raise Unsupported(option("bounds"), option("solver"), "They are met exactly: leave it out.")
    bounded = Bounded(bounds, penalty)
    return bounded if bounded.bounds else chosen


def with_covariance_structure(chosen: Estimator, correlation: str | None, rows: RowOptions, reml: bool) -> Estimator:
    """Generalised least squares, for `correlation=` or `variance_by=`."""
    from .gls.estimator import GeneralisedLeastSquares

    if chosen != DIRECT_LEAST_SQUARES:
        remedy = f"It is for plain least squares. {option('cluster')} allows for such errors in most models."
        setting = option("solver") if isinstance(chosen, LeastSquares) else chosen.title
        raise Unsupported(option("correlation" if correlation else "variance_by"), setting, remedy)
    return GeneralisedLeastSquares.of(correlation, rows, reml)


def estimator_for(
    formula: Formula, chosen: Estimator, keep_singletons: bool = False, reml: bool = True, method: str | None = None
) -> Estimator:
    """The estimator that the options chose, or the one that the parts of a formula after '|' call for."""
    require_choice("method", method, ["2sls", "liml", None])
    if method and not formula.instruments:
        raise Unsupported(option("method"), "a formula that has no instruments", "Write them as in y ~ w | x ~ z.")
    estimator = chosen
    if formula.instruments and chosen == DIRECT_LEAST_SQUARES:
        from .two_stage.estimator import TwoStage
        from .two_stage.liml import Liml

        estimator = Liml() if method == "liml" else TwoStage()
    if formula.random and chosen == DIRECT_LEAST_SQUARES:
        from .mixed.estimator import Mixed

        estimator = Mixed(reml=reml)
    elif formula.random and isinstance(chosen, LeastSquares):
        raise Unsupported(option("solver"), "random effects", "Leave it out.")
    elif not (reml or formula.random or "reml" in chosen.arguments()):
        remedy = f"It is for random effects, {option('correlation')} and {option('variance_by')}. Leave it out."
        raise Unsupported(spelt("reml=False", "--no-reml"), "this formula", remedy)
    formula.require_claimed({*estimator.special_terms, SpecialTerm.LAGS}, estimator.title)
    if formula.absorbed:
        return Absorbed(estimator, keep_singletons)
    if keep_singletons:
        raise OptionError(
            f"{option('keep_singletons')} is for absorbed effects, as in 'y ~ x | firm', and this formula has none."
        )
    return estimator


def for_survey(estimator: Estimator) -> Estimator:
    """The estimator under a survey's design. Rows alone in an absorbed level stay, as part of the population."""
    from .survey import Surveyed

    return Surveyed(replace(estimator, keep_singletons=True) if isinstance(estimator, Absorbed) else estimator)


def effective_penalty(penalty: Penalty | None) -> Penalty | None:
    """A penalty of size 0 is none."""
    if isinstance(penalty, GaussianPrior):
        return None if penalty == GaussianPrior(0) else penalty
    if isinstance(penalty, ElasticNet):
        return penalty if penalty.alpha or penalty.positive else None
    if penalty is not None:
        raise OptionError(
            "penalty must be lw.Ridge(alpha), lw.Lasso(alpha), lw.ElasticNet(alpha, l1_ratio) or "
            f"lw.GaussianPrior(lam), not {penalty!r}."
        )
    return None


def default_solver(penalty: Penalty | None) -> str:
    return "direct" if is_smooth(penalty) else CoordinateDescent.name


def can_minimise(solver: str, penalty: Penalty | None) -> bool:
    return is_smooth(penalty) or solver not in ("direct", Newton.name)


def _solver(given: Solver | type[Solver] | str) -> Solver | None:
    """The solver that an option names; None for the direct method."""
    if isinstance(given, Solver):
        return given
    if isinstance(given, type) and issubclass(given, Solver):
        return given()
    require_choice("solver", given, ["direct", *SOLVERS])
    return None if given == "direct" else SOLVERS[given]()
