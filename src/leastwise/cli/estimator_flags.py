"""The flags that choose an estimator: its penalty or prior, its solver and its loss."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import leastwise as lw

from ..core.errors import OptionError, Unsupported, listed, require_choice
from ..core.front import option
from .flags import Seed, flag, parse_number, parse_numbers

if TYPE_CHECKING:
    from ..solvers.driver import Solver
    from ..solvers.penalties import Penalty


Standardize = Annotated[bool, Option("--standardize/--no-standardize", help="Penalise columns scaled to variance 1.")]
PenaltyFactors = Annotated[list[str] | None, flag("TERM=X", "Multiply a term's penalty; 0 frees it. Repeatable.")]
Positive = Annotated[bool, Option("--positive", help="Allow no negative coefficient.")]

KINDS = ("ridge", "lasso", "elastic_net", "prior")
_NEEDS_ALPHA = "--penalty-factor, --positive and --no-standardize go with --ridge, --lasso or --elastic-net."


@dataclass(frozen=True)
class PenaltyFlags:
    ridge: Annotated[float | None, flag("ALPHA", "An L2 penalty.")] = None
    lasso: Annotated[float | None, flag("ALPHA", "An L1 penalty.")] = None
    elastic_net: Annotated[float | None, flag("ALPHA", "Both, blended by --l1-ratio.")] = None
    l1_ratio: Annotated[float | None, flag("R", "The L1 share of --elastic-net (default 0.5).")] = None
    prior: Annotated[str | None, flag("LAMBDA", "A Gaussian prior; 'auto' maximises the evidence.")] = None
    noise: Annotated[float | None, flag("VARIANCE", "With --prior: the errors' variance, if it is known.")] = None
    standardize: Standardize = True
    penalty_factor: PenaltyFactors = None
    positive: Positive = False

    def penalty(self) -> "lw.ElasticNet | lw.GaussianPrior":
        """The penalty or prior. With no flag it is a ridge of size 0, which can carry the bound of --positive."""
        self._refuse_conflicts()
        if self.prior is not None:
            return lw.GaussianPrior(None if self.prior == "auto" else parse_number("--prior", self.prior), self.noise)
        shape = shape_options(self.standardize, self.penalty_factor, self.positive)
        if self.elastic_net is not None:
            return lw.ElasticNet(self.elastic_net, 0.5 if self.l1_ratio is None else self.l1_ratio, **shape)
        if self.lasso is not None:
            return lw.Lasso(self.lasso, **shape)
        return lw.Ridge(self.ridge or 0.0, **shape)

    def _refuse_conflicts(self) -> None:
        given = [kind for kind in KINDS if getattr(self, kind) is not None]
        if len(given) > 1:
            raise OptionError(f"Give one penalty, not {listed(map(option, given))}.")
        if self.l1_ratio is not None and self.elastic_net is None:
            raise OptionError("--l1-ratio goes with --elastic-net.")
        shapes_a_prior = self.prior is not None and (self.penalty_factor or self.positive)
        if shapes_a_prior or (not given and (self.penalty_factor or not self.standardize)):
            raise OptionError(_NEEDS_ALPHA)


def shape_options(standardize: bool, penalty_factors: list[str] | None, positive: bool) -> dict[str, Any]:
    """The options that ridge, the lasso, the elastic net and their paths share."""
    pairs = (text.rpartition("=") for text in penalty_factors or ())
    factors = {term.strip(): parse_number("--penalty-factor TERM=", value) for term, _, value in pairs}
    return {"standardize": standardize, "penalty_factor": factors or None, "positive": positive}


BoundsFlag = Annotated[list[str] | None, flag("TERM=LOW,HIGH", "Bound a coefficient, as in price=,0. Repeatable.")]


def parse_bounds(texts: list[str] | None) -> dict[str, tuple[float | None, float | None]] | None:
    """The value of `bounds=` that the texts of --bounds stand for."""
    bounds = {}
    for text in texts or ():
        term, _, pair = map(str.strip, text.rpartition("="))
        if not term or term in bounds or pair.count(",") != 1:
            raise OptionError(f"--bounds takes each term once, as in price=-2,0 or price=,0; not {text!r}.")
        low, high = (parse_number("--bounds", end) if end.strip() else None for end in pair.split(","))
        bounds[term] = low, high
    return bounds or None


@dataclass(frozen=True)
class SolverFlags:
    solver: Annotated[str | None, flag("NAME", "direct, gd, sgd, adagrad, newton or cd.")] = None
    step: Annotated[float | None, flag("X", "Step size; by default on scaled columns.")] = None
    momentum: Annotated[float | None, flag("X", "For gd, from 0 to below 1.")] = None
    scale: Annotated[
        bool | None,
        Option("--scale/--no-scale", help="Unscaled, gd, sgd and adagrad run as in a textbook.", show_default=False),
    ] = None
    damping: Annotated[float | None, flag("X", "For newton: added to the Hessian's diagonal.")] = None
    hessian: Annotated[str | None, flag("KIND", "For newton on a logit: exact, or fixed at X'X/4.")] = None
    batch_size: Annotated[int | None, flag("N", "Rows in each step of sgd or adagrad.")] = None
    stop: Annotated[str | None, flag("RULE", "gradient or step.")] = None
    tol: Annotated[float | None, flag("X", "Tolerance for stopping.")] = None
    max_iter: Annotated[int | None, flag("N", "The most iterations, or epochs.")] = None
    start: Annotated[str | None, flag("B0,B1,...", "Coefficients to start from.")] = None
    seed: Seed = 0

    def solver_for(self, penalty: "Penalty") -> "Solver | str | None":
        """The solver that the flags ask for. Settings with no --solver are for the penalty's default one."""
        from ..estimators.choice import default_solver, effective_penalty

        settings = {name: value for name, value in asdict(self).items() if value is not None}
        name = settings.pop("solver", None)
        del settings["seed"]
        if self.start:
            settings["start"] = parse_numbers("--start", self.start)
        if not name and not settings:
            return None
        return make_solver(name or default_solver(effective_penalty(penalty)), settings, self.seed)


def make_solver(name: str, settings: Mapping[str, Any], seed: int) -> "Solver | str":
    """A solver by its name. `seed` goes to one that takes a seed, unless the settings have their own."""
    from ..solvers.by_name import SOLVERS

    require_choice("The solver", name, ["direct", *SOLVERS])
    accepted = set() if name == "direct" else {field.name for field in fields(SOLVERS[name])}
    unknown = [option(f"no_{key}" if settings[key] is False else key) for key in settings if key not in accepted]
    if unknown:
        raise Unsupported(listed(unknown), f"the {name} solver", "Name another with --solver.")
    if name == "direct":
        return name
    if "seed" in accepted:
        settings = {"seed": seed, **settings}
    return SOLVERS[name](**settings)


_SPELLINGS = "squared, absolute, quantile:Q, huber or huber:K"
_HELP = f"What to minimise: {_SPELLINGS}. Commas give several, as in quantile:0.1,0.5,0.9."

LossFlag = Annotated[str | None, flag("LOSS", _HELP, "--loss")]


def parse_losses(text: str | None) -> "list[lw.Quantile | lw.Huber | None]":
    """The losses between commas, with None for squared error. A bare number is of the kind before it."""
    losses = []
    kind = ""
    for item in map(str.strip, ("squared" if text is None else text).lower().split(",")):
        if item[:1].isalpha():
            kind = item.partition(":")[0]
        losses.append(_parse_loss(item if item[:1].isalpha() or not kind else f"{kind}:{item}"))
    return losses


def _parse_loss(text: str) -> "lw.Quantile | lw.Huber | None":
    name, colon, value = text.partition(":")
    if name == "quantile" and colon:
        return lw.Quantile(parse_number("--loss quantile:", value))
    if name == "huber":
        return lw.Huber(parse_number("--loss huber:", value)) if colon else lw.Huber()
    if name in ("squared", "absolute") and not colon:
        return lw.Quantile(0.5) if name == "absolute" else None
    raise OptionError(f"--loss takes {_SPELLINGS}, as in --loss quantile:0.9, not {text!r}.")
