"""The fitted distribution of each response, and the residuals that are measured by it."""

import math
from dataclasses import dataclass

import numpy as np

from ...core.errors import DataError
from ...core.lazy import lazy
from ...formula.design import TRIALS, observed_response
from ...inference.residuals import Residuals
from ...inference.response import ResponseDistribution
from ...inference.solution import ETA, MEANS, PRIOR_WEIGHTS
from ...numerics.block import Block, scramble
from ...numerics.types import Array
from .distributions import Binomial, Distribution, Gamma, Gaussian, NegativeBinomial, Poisson, xlogy
from .likelihood import Likelihood, Responses

_SEED = 29  # all data gets the same draws, and none of this seed's first thousand is extreme
_LEAST_TAIL = 1e-300

# Only links that give a mean for every η are proposed, since a fit with another may have no maximum.
_OTHER_LINKS_OF_SHARES = {
    "logit": (None, "cloglog"),
    "probit": (None, "cloglog"),
    "cloglog": ("logit", None),
    "log": ("logit", None),
    "identity": ("logit", "logit"),
}


@dataclass(frozen=True, kw_only=True)
class FittedDistribution(ResponseDistribution):
    likelihood: Likelihood

    @staticmethod
    def of(likelihood: Likelihood, responses: Responses) -> "FittedDistribution":
        family = likelihood.distribution
        link = likelihood.link.name
        is_discrete = not family.free_dispersion and responses.are_whole
        other = None if link == "log" else "log"
        return FittedDistribution(
            likelihood=likelihood,
            family=family.name,
            variance_function=_variance_function(family),
            is_share=family.is_share,
            is_binary=family.is_share and not responses.are_grouped,
            is_count=is_discrete and not family.is_share,
            has_quantiles=is_discrete or (family.has_likelihood and family.free_dispersion),
            known_dispersion=not family.free_dispersion,
            other_links=_OTHER_LINKS_OF_SHARES[link] if family.is_share else (other, other),
        )

    def require_in_range(self, block: Block, name: str) -> None:
        family = self.likelihood.distribution
        y = observed_response(block)
        if len(outside := np.flatnonzero(~family.allows(y))):
            row = outside[0]
            raise DataError(
                f"A {family.name} response must be {family.support}, but {name} is {y[row]:g} in row "
                f"{block.rows[row] + 1:,}. Correct the value, or make it missing to leave the row out."
            )

    @np.errstate(all="ignore")
    def deviances(self, y: Array, eta: Array) -> Array:
        link = self.likelihood.link
        deviances = np.maximum(self.likelihood.distribution.deviances(link, y, eta), 0.0)
        is_certain = np.isinf(eta)
        return np.where(is_certain, np.where(link.mean(eta) == y, 0.0, np.inf), deviances)

    def log_losses(self, y: Array, eta: Array) -> Array:
        if self.is_share:
            return self.deviances(y, eta) / 2 - xlogy(y, y) - xlogy(1 - y, 1 - y)
        ones = np.ones(len(y))
        constants = self.likelihood.distribution.log_constants(y, ones, ones) if self.is_count else None
        if constants is None:
            return ones * np.nan
        return np.where(y == np.rint(y), self.deviances(y, eta) / 2 - constants, np.nan)

    @np.errstate(all="ignore")
    def logits(self, eta: Array) -> Array:
        log_mean, log_complement = self.likelihood.link.log_shares(eta)
        return np.where(np.isinf(eta), eta, log_mean - log_complement)

    def zero_chances(self, block: Block) -> Array:
        return np.asarray(np.exp(-self.deviances(np.zeros(block.size), block.keys[ETA]) / 2))

    def tails(self, block: Block, dispersion: float) -> tuple[Array, Array]:
        """For each working row, the probabilities of a smaller response and of a larger one."""
        from scipy import special

        family = self.likelihood.distribution
        y = observed_response(block)
        mean = block.keys[MEANS]
        precision = block.keys.get(PRIOR_WEIGHTS, 1.0) / dispersion
        if isinstance(family, Gaussian):
            z = (y - mean) * np.sqrt(precision)
            return special.ndtr(z), special.ndtr(-z)
        if isinstance(family, Gamma):
            return special.gammainc(precision, precision * y / mean), special.gammaincc(precision, precision * y / mean)
        if isinstance(family, Binomial):
            trials = self._trials(block)
            successes = np.rint(y * trials)
            failures = trials - successes
            below = special.betainc(failures + 1, np.maximum(successes, 1), 1 - mean)
            above = special.betainc(successes + 1, np.maximum(failures, 1), mean)
            return below * (successes > 0), above * (failures > 0)
        if isinstance(family, NegativeBinomial) and math.isfinite(family.theta):
            share = mean / (mean + family.theta)
            below = special.betaincc(np.maximum(y, 1), family.theta, share)
            return below * (y > 0), special.betainc(y + 1, family.theta, share)
        return special.gammaincc(np.maximum(y, 1), mean) * (y > 0), special.gammainc(y + 1, mean)

    def _trials(self, block: Block) -> Array:
        """The weights of a share are its trials. Those of a 0/1 response only say what each row counts for."""
        ones = np.ones(block.size)
        return ones if self.is_binary else np.rint(block.keys.get(TRIALS, block.keys.get(PRIOR_WEIGHTS, ones)))


def _variance_function(family: Distribution) -> str:
    if isinstance(family, NegativeBinomial):
        return repr(family) if math.isfinite(family.theta) else "poisson"
    return "poisson" if isinstance(family, Poisson) else "binomial" if family.is_share else repr(family)


@dataclass(frozen=True, eq=False, kw_only=True)
class DevianceResiduals(Residuals):
    """Those of the working rows. Deletion is by one step of Newton's method, as in R. A separated row has NaN."""

    distribution: FittedDistribution

    @lazy
    def deviance(self) -> Array:
        keys = self.block.keys
        y = observed_response(self.block)
        sizes = np.sqrt(self.distribution.deviances(y, keys[ETA]) * keys.get(PRIOR_WEIGHTS, 1.0))
        return np.where(self.weights > 0, np.copysign(sizes, y - keys[MEANS]), np.nan)

    @lazy
    def normal(self) -> Array:
        """Quantile residuals (Dunn and Smyth, 1996). A count's is drawn within its step, by the row's position."""
        from scipy.special import ndtri

        if not self.distribution.has_quantiles:
            return np.asarray(self.deviance / np.sqrt((self.goodness.variance or np.nan) * self.one_minus_leverage))
        below, above = self.distribution.tails(self.block, self.goodness.variance or np.nan)
        if self.distribution.known_dispersion:
            step = np.maximum(1 - below - above, 0.0)
            uniform = (scramble(self.block.rows, _SEED) >> np.uint64(11)) * 2.0**-53
            below, above = below + uniform * step, above + (1 - uniform) * step
        sizes = -ndtri(np.maximum(np.minimum(below, above), _LEAST_TAIL))
        return np.where(self.weights > 0, np.copysign(sizes, below - above), np.nan)

    @lazy
    def studentized(self) -> Array:
        """The root of the fall in deviance without the row (Williams, 1987)."""
        fall = self.deviance**2 + self.leverage * self.weighted**2 / self.one_minus_leverage
        is_scaled = self.distribution.family not in ("binomial", "poisson")
        return np.asarray(np.copysign(np.sqrt(fall), self.deviance) / (self._deleted_sigma if is_scaled else 1.0))

    @lazy
    def deleted(self) -> Array:
        return np.asarray(self.deviance / self.one_minus_leverage / self._deleted_sigma)

    @lazy
    def _deleted_sigma(self) -> Array:
        others = self.goodness.total_loss - self.deviance**2 / self.one_minus_leverage
        df = self.goodness.df_resid - 1
        return np.asarray(np.sqrt(np.where(others > 0, others, np.nan) / (df if df > 0 else np.nan)))
