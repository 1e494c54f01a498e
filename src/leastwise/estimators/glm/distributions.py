"""The distributions of a response. Each says only what is particular to it: its range, variance and deviance."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from ...core.errors import require_choice, require_number
from ...core.notation import number
from ...inference.goodness import NAN
from ...numerics.moments import Profile
from ...numerics.types import Array
from .links import GlmLink

_LEAST_MEAN = 1e-150  # stands in for a mean that underflows, so that its square does not
_FEW = 5_000  # values, which take Python less time than importing SciPy does


class Derivatives(NamedTuple):
    """The derivatives of each row's log-likelihood by η, for a weight and a dispersion of 1."""

    score: Array
    information: Array  # the negated second derivative, or its expectation


@dataclass(frozen=True)
class Distribution(ABC):
    """An exponential dispersion family, or just a relation of the variance to the mean."""

    name: ClassVar[str]  # as given to `family=`
    title: ClassVar[str]
    links: ClassVar[tuple[str, ...]]  # the default first
    canonical_link: ClassVar[str | None] = None  # under which the observed information is the expected
    support: ClassVar[str] = "0 or more"  # the range of the response, in words
    free_dispersion: ClassVar[bool] = True  # if not, it is 1
    has_likelihood: ClassVar[bool] = False
    is_share: ClassVar[bool] = False  # whether the response is successes over trials
    extra_parameters: ClassVar[int] = 0  # that AIC counts beside the coefficients

    @abstractmethod
    def variance(self, mean: Array) -> Array:
        """For a weight and a dispersion of 1."""

    @abstractmethod
    def deviances(self, link: GlmLink, y: Array, eta: Array) -> Array:
        """The unit deviances at a linear predictor; NaN where that gives a mean out of range."""

    @abstractmethod
    def derivatives(self, link: GlmLink, y: Array, eta: Array, expected: bool) -> Derivatives: ...

    def allows(self, y: Array) -> Array:
        """Which responses are in its range."""
        return y >= 0

    def bounds(self, y: Array) -> Array:
        """-1 for a response that is fitted the better the nearer its mean is to 0, 1 likewise for 1, and else 0."""
        return -1.0 * (y <= 0)

    def log_constants(self, y: Array, weights: Array, trials: Array) -> Array | None:
        """Each observation's part of the log-likelihood that is not in the deviance; None if there is none."""
        return None

    def log_likelihood(self, deviance: float, constant: float, profile: Profile) -> float:
        """The log-likelihood, given the sum of the rows' `log_constants`."""
        return constant - deviance / 2 if self.has_likelihood else NAN


class _PositiveMean(Distribution):
    """The variance is a power of the mean, unless a subclass has another."""

    power: float

    @abstractmethod
    def unit_deviance(self, y: Array, mean: Array) -> Array:
        """Twice the log-likelihood that each row loses by not being its own mean, for a weight of 1."""

    def variance(self, mean: Array) -> Array:
        return np.asarray(mean**self.power)

    def variance_slope(self, mean: Array) -> Array:
        return np.asarray(self.power * mean ** (self.power - 1))

    def deviances(self, link: GlmLink, y: Array, eta: Array) -> Array:
        return self.unit_deviance(y, _positive_mean(link, eta))

    def derivatives(self, link: GlmLink, y: Array, eta: Array, expected: bool) -> Derivatives:
        mean = _positive_mean(link, eta)
        slope = mean if link.name == "log" else link.slope(eta)
        variance = self.variance(mean)
        ratio = slope / variance
        score = (y - mean) * ratio
        information = slope * ratio
        if expected or link.name == self.canonical_link:
            return Derivatives(score, information)
        return Derivatives(score, information - score * (link.bend(eta) - ratio * self.variance_slope(mean)))


def _positive_mean(link: GlmLink, eta: Array) -> Array:
    mean = link.mean(eta)
    return np.maximum(mean, _LEAST_MEAN) if link.limits else np.where(mean > 0, mean, NAN)


def xlogy(x: Array, y: Array) -> Array:
    """x·log(y), and 0 where x is."""
    return np.asarray(x * np.log(np.where(x == 0, 1.0, y)))


def log_gamma(values: Array) -> Array:
    if len(values) <= _FEW:
        return np.fromiter(map(math.lgamma, values.tolist()), float)
    from scipy.special import gammaln

    return np.asarray(gammaln(values))


@dataclass(frozen=True)
class Binomial(Distribution):
    """The share of successes in as many trials as a row's weight."""

    name = "binomial"
    title = "Binomial"
    links = ("logit", "probit", "cloglog", "log", "identity")
    canonical_link = "logit"
    support = "from 0 to 1"
    free_dispersion: ClassVar[bool] = False
    has_likelihood: ClassVar[bool] = True
    is_share = True

    def variance(self, mean: Array) -> Array:
        return mean * (1 - mean)

    def allows(self, y: Array) -> Array:
        return (y >= 0) & (y <= 1)

    def bounds(self, y: Array) -> Array:
        return 1.0 * (y == 1) - (y == 0)

    def log_constants(self, y: Array, weights: Array, trials: Array) -> Array:
        ways = log_gamma(trials + 1) - log_gamma(trials * y + 1) - log_gamma(trials * (1 - y) + 1)
        return weights * (ways / trials + _negated_entropy(y))

    # These go by the link's own forms, which keep their digits where the mean is next to 1.

    def deviances(self, link: GlmLink, y: Array, eta: Array) -> Array:
        log_mean, log_complement = link.log_shares(eta)
        saturated = _negated_entropy(y) if self.variance(y).any() else 0.0
        return np.asarray(2 * (saturated - y * log_mean - (1 - y) * log_complement))

    def derivatives(self, link: GlmLink, y: Array, eta: Array, expected: bool) -> Derivatives:
        rising, falling = link.hazards(eta)
        of_successes = y * rising
        of_failures = (1 - y) * falling
        score = of_successes - of_failures
        if expected or link.name == self.canonical_link:
            return Derivatives(score, rising * falling)
        return Derivatives(score, of_successes * rising + of_failures * falling - score * link.bend(eta))


def _negated_entropy(share: Array) -> Array:
    return xlogy(share, share) + xlogy(1 - share, 1 - share)


@dataclass(frozen=True)
class QuasiBinomial(Binomial):
    name = "quasibinomial"
    title = "Quasi-binomial"
    free_dispersion = True
    has_likelihood = False


@dataclass(frozen=True)
class Poisson(_PositiveMean):
    """Counts, or any response that is not negative and whose variance grows with its mean."""

    name = "poisson"
    title = "Poisson"
    links = ("log", "identity", "sqrt")
    canonical_link = "log"
    free_dispersion: ClassVar[bool] = False
    has_likelihood: ClassVar[bool] = True
    power = 1

    def unit_deviance(self, y: Array, mean: Array) -> Array:
        return 2 * (xlogy(y, y / mean) - (y - mean))

    def log_constants(self, y: Array, weights: Array, trials: Array) -> Array:
        index: Array | slice = slice(None)
        if y.min(initial=0) >= 0 and y.max(initial=0) < len(y) and ((whole := y.astype(int)) == y).all():
            y, index = np.arange(y.max() + 1), whole  # small counts repeat, so each is worked out once
        return np.asarray(weights * (xlogy(y, y) - y - log_gamma(y + 1))[index])

    def derivatives(self, link: GlmLink, y: Array, eta: Array, expected: bool) -> Derivatives:
        if link.name != self.canonical_link:
            return super().derivatives(link, y, eta, expected)
        mean = _positive_mean(link, eta)
        return Derivatives(y - mean, mean)


@dataclass(frozen=True)
class QuasiPoisson(Poisson):
    name = "quasipoisson"
    title = "Quasi-Poisson"
    free_dispersion = True
    has_likelihood = False


@dataclass(frozen=True)
class NegativeBinomial(_PositiveMean):
    """Counts of variance μ + μ²/θ. With an infinite θ, which is where a fit starts, they are Poisson."""

    name = "negative-binomial"
    title = "Negative binomial"
    links = ("log", "identity", "sqrt")
    free_dispersion = False
    has_likelihood = True
    extra_parameters = 1

    theta: float = math.inf

    def variance(self, mean: Array) -> Array:
        return mean * (1 + mean / self.theta)

    def variance_slope(self, mean: Array) -> Array:
        return 1 + 2 * mean / self.theta

    def unit_deviance(self, y: Array, mean: Array) -> Array:
        if math.isinf(self.theta):
            return Poisson().unit_deviance(y, mean)
        return 2 * (xlogy(y, y / mean) - (y + self.theta) * np.log1p((y - mean) / (mean + self.theta)))

    def log_constants(self, y: Array, weights: Array, trials: Array) -> Array:
        of_poisson = Poisson().log_constants(y, weights, trials)
        if math.isinf(self.theta):
            return of_poisson
        from scipy.special import betaln

        theta = self.theta
        ways = -betaln(y + 1, theta) - np.log(y + theta)
        return np.asarray(weights * (ways + xlogy(y, y / (y + theta)) - theta * np.log1p(y / theta)))

    def theta_scores(self, y: Array, mean: Array) -> Array:
        """The derivative of each log-likelihood by log θ, in terms that do not cancel when θ is large."""
        theta = self.theta
        excess = (y - mean) / (mean + theta)
        remainders = _digamma_less_log(y + theta) - _digamma_less_log(np.array([theta]))
        return np.asarray(theta * (remainders + np.log1p(excess) - excess))


def _digamma_less_log(values: Array) -> Array:
    from scipy.special import digamma

    square = values**-2.0
    series = -0.5 / values - square * (1 / 12 - square * (1 / 120 - square * (1 / 252 - square / 240)))
    return np.where(values > 50, series, digamma(values) - np.log(values))


@dataclass(frozen=True)
class Tweedie(_PositiveMean):
    """A response whose variance is proportional to a power of its mean, for `family=`. The link is the logarithm.

    Args:
        power: At least 1. Between 1 and 2 the response may be exactly 0, as the cost of claims is.

    Examples:
        >>> lw.fit("carb ~ hp", "examples/mtcars.csv", family=lw.Tweedie(1.5)).coef.round(4)
        array([0.1386, 0.0056])
    """

    name = "tweedie"
    links = ("log",)

    power: float

    def __post_init__(self) -> None:
        require_number("power", self.power, 1)

    @property
    def title(self) -> str:  # type: ignore[override]
        return f"Tweedie ({number(self.power)})"

    @property
    def support(self) -> str:  # type: ignore[override]
        return "0 or more" if self.power < 2 else "above 0"

    def unit_deviance(self, y: Array, mean: Array) -> Array:
        ratio = y / mean
        first = ratio * _box_cox(np.where(y > 0, ratio, 1.0), 1 - self.power)
        return np.asarray(2 * mean ** (2 - self.power) * (first - _box_cox(ratio, 2 - self.power)))

    def allows(self, y: Array) -> Array:
        return y >= 0 if self.power < 2 else y > 0


@np.errstate(divide="ignore")
def _box_cox(values: Array, power: float) -> Array:
    logs = np.log(values)
    return np.asarray(np.expm1(power * logs) / power if power else logs)


@dataclass(frozen=True)
class Gamma(_PositiveMean):
    """A positive response whose standard deviation is proportional to its mean."""

    name = "gamma"
    title = "Gamma"
    links = ("log", "inverse", "identity")
    canonical_link = "inverse"
    support = "above 0"
    has_likelihood = True
    extra_parameters = 1
    power = 2

    def unit_deviance(self, y: Array, mean: Array) -> Array:
        return np.asarray(2 * ((y - mean) / mean - np.log(y / mean)))

    def allows(self, y: Array) -> Array:
        return y > 0

    def log_constants(self, y: Array, weights: Array, trials: Array) -> Array:
        return np.asarray(-weights * np.log(y))

    def log_likelihood(self, deviance: float, constant: float, profile: Profile) -> float:
        """At the shape that is the total weight over the deviance, as in R. That is near the most likely shape."""
        if not deviance > 0:
            return NAN
        shape = profile.weight / deviance
        return constant + profile.weight * (shape * math.log(shape) - shape - math.lgamma(shape) - 0.5)


@dataclass(frozen=True)
class Gaussian(_PositiveMean):
    """Errors of one variance about a positive mean. With the identity link it is least squares, and not fitted here."""

    name = "gaussian"
    title = "Gaussian"
    links = ("identity", "log", "inverse")
    has_likelihood = True
    extra_parameters = 1
    power = 0

    def unit_deviance(self, y: Array, mean: Array) -> Array:
        return (y - mean) ** 2

    def allows(self, y: Array) -> Array:
        return np.ones(len(y), bool)

    def log_likelihood(self, deviance: float, constant: float, profile: Profile) -> float:
        if not deviance > 0:
            return NAN
        return (profile.log_weight - profile.n * (math.log(2 * math.pi * deviance / profile.n) + 1)) / 2


FamilyOption = str | Distribution | None
FAMILIES: dict[str, Distribution] = {
    family.name: family
    for family in (Binomial(), QuasiBinomial(), Poisson(), QuasiPoisson(), NegativeBinomial(), Gamma(), Gaussian())
}


def distribution_of(family: FamilyOption) -> Distribution:
    """The one that `family=` names."""
    if isinstance(family, Distribution):
        return family
    name = "gaussian" if family is None else family.lower() if isinstance(family, str) else family
    require_choice("family", name, [*FAMILIES, "multinomial"])  # which is chosen before this
    return FAMILIES[name]
