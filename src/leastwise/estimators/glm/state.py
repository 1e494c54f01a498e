"""What a generalised linear fit keeps: its likelihood, its deviance, any separation, and the errors that it implies."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...core.errors import Note
from ...core.front import options
from ...core.lazy import lazy
from ...core.notation import number
from ...core.schema import (
    COUNT,
    FLAG,
    NUMBER,
    TEXT,
    UNBOUNDED,
    Kind,
    Record,
    array,
    indices,
    optional,
    public_options,
    record,
)
from ...inference.covariance import Classical, Covariance, Errors, Vcov, no_errors
from ...inference.goodness import NAN, Goodness
from ...inference.heteroskedastic import Heteroskedastic
from ...inference.residuals import Residuals
from ...inference.solution import MEANS, Solution, State
from ...inference.tails import f_upper
from ...numerics.affine import evaluate
from ...numerics.block import Block, Rows
from ...numerics.types import Array
from .distributions import FAMILIES, Distribution, NegativeBinomial, Tweedie
from .likelihood import Likelihood, Responses
from .links import LINKS
from .response import DevianceResiduals, FittedDistribution

PENALTY_BIASES = "A penalty biases the estimates toward 0. Fit with no penalty for that."
_OVERDISPERSION_LEVEL = 0.01


@dataclass(frozen=True, kw_only=True)
class DevianceGoodness(Goodness):
    """`n` and `df_model` are those of the rows that are not separated, from which the errors come."""

    rss: float = NAN
    explained: float = NAN
    log_weight: float = NAN
    deviance: float
    null_deviance: float  # of the best constant, or of the offset alone if the columns span none
    pearson: float  # Pearson's statistic
    dispersion: float  # 1, or Pearson's estimate
    likelihood: float  # its logarithm; NaN if there is none
    parameters: float  # that AIC counts: infinite coefficients too, and any dispersion or θ
    observations: int  # that BIC counts: separated ones too

    @property
    def variance(self) -> float:
        return self.dispersion

    @property
    def sigma(self) -> float:
        return NAN

    @property
    def total_loss(self) -> float:
        return self.deviance

    @property
    def pseudo_r_squared(self) -> float:
        return 1 - self.deviance / self.null_deviance if self.null_deviance > 0 else NAN

    @property
    def log_likelihood(self) -> float:
        return self.likelihood

    @property
    def aic(self) -> float:
        return 2 * self.parameters - 2 * self.likelihood

    @property
    def bic(self) -> float:
        return math.log(self.observations) * self.parameters - 2 * self.likelihood

    def statistics(self, known_dispersion: bool) -> Record:
        """Its keys in a fit's JSON."""
        return {
            "deviance": self.deviance,
            "null_deviance": self.null_deviance,
            "total_loss": self.deviance,
            "pseudo_r_squared": self.pseudo_r_squared,
            "dispersion": self.dispersion,
            "known_dispersion": known_dispersion,
            "parameters": self.parameters,
        }


@dataclass(frozen=True, eq=False, kw_only=True)
class GlmState(State):
    likelihood: Likelihood  # with any θ as estimated
    responses: Responses
    n_separated: int = 0
    directions: Array  # of separation, in the order in which they were found: double-double, by direction and slot
    thresholds: Array  # for each, the size from which a row's move along it is not rounding
    infinite: Array  # the slots that have no finite estimate
    positions: Array | None = None  # see `separated_rows`

    @property
    def is_reweighted(self) -> bool:
        return True

    @property
    def infinite_slots(self) -> Array:
        return self.infinite

    @property
    def separated_rows(self) -> Array | None:
        return self.positions

    def sides(self, block: Block) -> Array:
        """The sign of each row's infinite linear predictor, or 0. The first direction that moves a row decides."""
        sides = np.zeros(block.size)
        if not len(self.thresholds):
            return sides
        for moves, threshold in zip(evaluate(block, self.directions)[::-1], self.thresholds[::-1]):
            sides = np.where(np.abs(moves) > threshold, np.sign(moves), sides)
        return sides

    def in_the_limit(self, block: Block, eta: Array) -> Array:
        sides = self.sides(block)
        return np.where(sides == 0, eta, np.copysign(np.inf, sides))

    def working(self, block: Block, linear: Array) -> Block:
        fitted = self.likelihood.at(block, linear)
        working = fitted.with_means(fitted.working())
        if not len(self.thresholds) or self.positions is not None:
            return working
        is_finite = self.sides(block) == 0
        keys = working.keys | {MEANS: np.where(is_finite, working.keys[MEANS], fitted.y)}
        working = fitted.weighted(np.where(is_finite, working.response, linear), fitted.derivatives[1] * is_finite)
        return replace(working, keys=keys)

    @lazy
    def _distribution(self) -> FittedDistribution:
        return FittedDistribution.of(self.likelihood, self.responses)

    @property
    def response(self) -> FittedDistribution:
        return self._distribution

    @property
    def has_plain_scores(self) -> bool:
        return True

    def residuals(self, plain: Residuals) -> Residuals:
        return DevianceResiduals(
            plain.block,
            plain.coef,
            plain.goodness,
            plain.whitener,
            leverage_of_effects=plain.leverage_of_effects,
            distribution=self.response,
        )


def state_of(solution: Solution) -> GlmState:
    state = solution.state.innermost
    assert isinstance(state, GlmState)
    return state


def goodness_of(solution: Solution) -> DevianceGoodness:
    assert isinstance(solution.goodness, DevianceGoodness)
    return solution.goodness


@dataclass(frozen=True)
class InverseInformation(Classical):
    """The dispersion over the expected information. Where the dispersion is known, the statistics are normal."""

    known_dispersion: bool = True

    def estimate(self, solution: Solution, rows: Rows) -> Vcov:
        if not (solution.goodness.n and solution.convergence.converged):
            return no_errors(solution)
        vcov = super().estimate(solution, rows)
        return replace(vcov, errors=Errors(self.kind, math.inf)) if self.known_dispersion else vcov


class SafeByDefault(Covariance):
    """Classical errors, unless the responses show that their dispersion is not the 1 which those assume."""

    kind = "classical"

    def chosen_for(self, solution: Solution) -> tuple[Covariance | None, list[Note]]:
        doubt = _doubt(solution)
        if doubt is None:
            return None, []
        code, finding = doubt
        kind = "hc1" if solution.state.why_no_leverage else "hc3"
        message = (
            f"{finding}, so the errors are robust. For those that assume none, pass {options(errors='classical')}."
        )
        if code == "not_whole":
            message = f"{finding}, so the errors are robust and there is no likelihood."
        return Heteroskedastic(kind), [Note(code, message)]

    def estimate(self, solution: Solution, rows: Rows) -> Vcov:
        return (self.chosen_for(solution)[0] or InverseInformation()).estimate(solution, rows)


def _doubt(solution: Solution) -> tuple[str, str] | None:
    """Why a dispersion of 1 cannot be trusted, as a note's code and its finding. Single trials cannot show that."""
    state = state_of(solution)
    goodness = goodness_of(solution)
    is_share = state.likelihood.distribution.is_share
    if not state.responses.are_whole:
        return "not_whole", f"The {'successes or trials' if is_share else 'responses'} are not whole numbers"
    if (is_share and not state.responses.are_grouped) or goodness.df_resid <= 0:
        return None
    dispersion = goodness.pearson / goodness.df_resid
    if f_upper(dispersion, goodness.df_resid, math.inf) < _OVERDISPERSION_LEVEL:
        return "overdispersed", f"There is overdispersion (Pearson's estimate is {number(dispersion, 3)}, not 1)"
    return None


# In a saved model.

FAMILY = public_options([*map(type, FAMILIES.values()), Tweedie], without=["theta"])
LINK_NAME = TEXT.where(lambda name: name in LINKS, "its link is unknown")
GOODNESS = record(
    DevianceGoodness,
    n=COUNT,
    df_model=NUMBER,
    centred=FLAG,
    deviance=NUMBER,
    null_deviance=NUMBER,
    pearson=NUMBER,
    dispersion=NUMBER,
    log_likelihood=NUMBER.named("likelihood"),
    parameters=NUMBER,
    observations=COUNT,
)


def theta_of(distribution: Distribution) -> float:
    return distribution.theta if isinstance(distribution, NegativeBinomial) else NAN


def saved_state(family: Distribution, link: str) -> Kind:
    def make(theta: float, unit: float, **others: Any) -> GlmState:
        distribution = NegativeBinomial(theta) if isinstance(family, NegativeBinomial) else family
        return GlmState(likelihood=Likelihood(distribution, LINKS[link], unit), **others)

    return record(
        make,
        theta=UNBOUNDED.of(lambda state: theta_of(state.likelihood.distribution)),
        unit=NUMBER.of("likelihood.unit"),
        responses=record(Responses, mean=NUMBER, are_whole=FLAG, are_grouped=FLAG),
        n_separated=COUNT,
        thresholds=array("directions"),
        directions=array(2, "directions", "slots"),
        infinite=indices("infinite", below="slots"),
        positions=optional(indices("positions")),
    )
