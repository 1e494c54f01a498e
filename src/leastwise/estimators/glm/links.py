"""The links of generalised linear models. An infinite linear predictor, as under separation, gives the limit."""

import math
from abc import abstractmethod
from typing import ClassVar

import numpy as np

from ...model.link import Identity, Link
from ...numerics.types import Array

_FAR = 700.0  # beyond this, an exponential leaves the range of doubles


class GlmLink(Link):
    """A link that can be fitted. The methods on shares are for a mean between 0 and 1."""

    name: ClassVar[str]
    limits: ClassVar[tuple[int, ...]] = ()  # -1 if the mean tends to 0 as η falls, and 1 if it tends to 1 as η rises

    @abstractmethod
    def predictor(self, mean: Array) -> Array:
        """The inverse of `mean`."""

    @abstractmethod
    def bend(self, eta: Array) -> Array | float:
        """The curvature over the slope."""

    def curvature(self, eta: Array) -> Array:
        return np.asarray(self.slope(eta) * self.bend(np.nan_to_num(eta, nan=np.nan, posinf=_FAR, neginf=-_FAR)))

    def unit(self, mean: float) -> float:
        """The size of a large change of η, for responses of about this mean. It makes tolerances free of units."""
        return 1.0 if self.limits else abs(self.predictor(np.array([mean])).item())

    def log_shares(self, eta: Array) -> tuple[Array, Array]:
        """log μ and log(1 − μ)."""
        mean = self.mean(eta)
        return np.log(mean), np.log1p(-mean)

    def hazards(self, eta: Array) -> tuple[Array, Array]:
        """The slope over μ, and the slope over 1 − μ."""
        mean = self.mean(eta)
        slope = self.slope(eta)
        return slope / mean, slope / (1 - mean)


class Logit(GlmLink):
    name = "logit"
    ratios = "Odds ratios"
    limits = (-1, 1)

    def predictor(self, mean: Array) -> Array:
        return np.asarray(np.log(mean / (1 - mean)))

    @np.errstate(over="ignore")
    def mean(self, eta: Array) -> Array:
        return np.asarray(1 / (1 + np.exp(-eta)))

    def slope(self, eta: Array) -> Array:
        odds = np.exp(-np.abs(eta))
        return np.asarray(odds / (1 + odds) ** 2)

    def bend(self, eta: Array) -> Array:
        return np.asarray(-np.tanh(eta / 2))

    def log_shares(self, eta: Array) -> tuple[Array, Array]:
        common = np.log1p(np.exp(-np.abs(eta)))
        return np.minimum(eta, 0) - common, np.minimum(-eta, 0) - common

    def hazards(self, eta: Array) -> tuple[Array, Array]:
        odds = np.exp(np.minimum(eta, _FAR))
        complement = 1 / (1 + odds)
        return complement, odds * complement


class Probit(GlmLink):
    name = "probit"
    limits = (-1, 1)

    def predictor(self, mean: Array) -> Array:
        from scipy.special import ndtri

        return np.asarray(ndtri(mean))

    def mean(self, eta: Array) -> Array:
        from scipy.special import ndtr

        return np.asarray(ndtr(eta))

    def slope(self, eta: Array) -> Array:
        return np.asarray(np.exp(-(eta**2) / 2) / math.sqrt(2 * math.pi))

    def bend(self, eta: Array) -> Array:
        return -eta

    def log_shares(self, eta: Array) -> tuple[Array, Array]:
        from scipy.special import log_ndtr

        return log_ndtr(eta), log_ndtr(-eta)

    def hazards(self, eta: Array) -> tuple[Array, Array]:
        from scipy.special import erfcx

        scaled = eta / math.sqrt(2)
        return math.sqrt(2 / math.pi) / erfcx(-scaled), math.sqrt(2 / math.pi) / erfcx(scaled)


class Cloglog(GlmLink):
    """The complementary log-log: η is the logarithm of a cumulative hazard."""

    name = "cloglog"
    ratios = "Hazard ratios"
    limits = (-1, 1)

    def predictor(self, mean: Array) -> Array:
        return np.asarray(np.log(-np.log1p(-mean)))

    def mean(self, eta: Array) -> Array:
        return np.asarray(-np.expm1(-np.exp(np.minimum(eta, _FAR))))

    def slope(self, eta: Array) -> Array:
        hazard = np.exp(np.minimum(eta, _FAR))
        return np.asarray(hazard * np.exp(-hazard))

    def bend(self, eta: Array) -> Array:
        return np.asarray(-np.expm1(np.minimum(eta, _FAR)))

    def log_shares(self, eta: Array) -> tuple[Array, Array]:
        hazard = np.exp(eta.clip(-_FAR, _FAR))
        return np.log(-np.expm1(-hazard)) + np.minimum(eta + _FAR, 0), -hazard

    def hazards(self, eta: Array) -> tuple[Array, Array]:
        hazard = np.exp(eta.clip(-_FAR, _FAR))
        return hazard / np.expm1(hazard), hazard


class Log(GlmLink):
    name = "log"
    ratios = "Ratios of means"
    limits = (-1,)

    def predictor(self, mean: Array) -> Array:
        return np.log(mean)

    @np.errstate(over="ignore")
    def mean(self, eta: Array) -> Array:
        return np.exp(eta)

    def slope(self, eta: Array) -> Array:
        return self.mean(eta)

    def bend(self, eta: Array) -> float:
        return 1.0

    @property
    def of_differences(self) -> Link:
        return self

    def log_shares(self, eta: Array) -> tuple[Array, Array]:
        return eta, np.log(-np.expm1(eta))

    def hazards(self, eta: Array) -> tuple[Array, Array]:
        return np.ones_like(eta), 1 / np.expm1(-eta)


class Linear(Identity, GlmLink):
    name = "identity"

    def predictor(self, mean: Array) -> Array:
        return mean

    def bend(self, eta: Array) -> float:
        return 0.0


class Inverse(GlmLink):
    """It gives no mean unless η is positive."""

    name = "inverse"

    def predictor(self, mean: Array) -> Array:
        return 1 / mean

    def mean(self, eta: Array) -> Array:
        return 1 / np.where(eta > 0, eta, np.nan)

    def slope(self, eta: Array) -> Array:
        return -(self.mean(eta) ** 2)

    def bend(self, eta: Array) -> Array:
        return -2 * self.mean(eta)


class SquareRoot(GlmLink):
    """It gives no mean if η is negative."""

    name = "sqrt"

    def predictor(self, mean: Array) -> Array:
        return np.sqrt(mean)

    def mean(self, eta: Array) -> Array:
        return np.where(eta >= 0, eta**2, np.nan)

    def slope(self, eta: Array) -> Array:
        return 2 * eta

    def bend(self, eta: Array) -> Array:
        return 1 / eta


LINKS: dict[str, GlmLink] = {
    link.name: link for link in (Logit(), Probit(), Cloglog(), Log(), Linear(), Inverse(), SquareRoot())
}
