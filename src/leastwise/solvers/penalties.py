"""Penalties, as the user states them. All add α(ρ‖b‖₁ + (1 − ρ)/2 ‖b‖²) to half the mean squared residual."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

from ..core.errors import require_choice, require_number
from ..core.notation import number
from ..core.schema import public_options

Factors = Mapping[str, float] | Sequence[float] | None
Bounds = Mapping[str, tuple[float | None, float | None]]  # by coefficient or term: the least and the greatest value


@dataclass(frozen=True)
class ElasticNet:
    """A blend of the lasso and ridge: α·(ρ‖b‖₁ + (1 − ρ)‖b‖²/2), added to RSS/2n. The intercept is never penalised.

    Args:
        alpha: α, the strength. `lw.path` chooses it by cross-validation.
        l1_ratio: ρ: 1 is the lasso, and 0 is ridge.
        standardize: Penalise the coefficients of columns scaled to unit variance. Results are in the data's units.
        penalty_factor: A multiplier for some terms, by name, or a list of one for each column. 0 leaves a term
            unpenalised. They are rescaled to average 1.
        positive: Allow no negative slope. The intercept and the levels of categories stay free.

    Examples:
        >>> net = lw.ElasticNet(2, 0.5, penalty_factor={"wt": 0})
        >>> lw.fit("mpg ~ wt + hp", "examples/mtcars.csv", penalty=net).coef.round(3)
        array([37.285, -5.344,  0.   ])
    """

    alpha: float
    l1_ratio: float = 0.5
    _: KW_ONLY
    standardize: bool = True
    penalty_factor: Factors = None
    positive: bool = False

    def __post_init__(self) -> None:
        require_number("alpha", self.alpha, 0)
        require_number("l1_ratio", self.l1_ratio, 0, 1, ends="[]")
        require_choice("standardize", self.standardize, [True, False])
        require_choice("positive", self.positive, [True, False])


@dataclass(frozen=True)
class Ridge(ElasticNet):
    """The penalty α‖b‖²/2, added to RSS/2n. It shrinks all coefficients toward zero.

    Args:
        alpha: α, the strength. `lw.path(..., l1_ratio=0)` chooses it by cross-validation.
        standardize: As in `ElasticNet`.
        penalty_factor: As in `ElasticNet`.
        positive: As in `ElasticNet`.

    Examples:
        With one predictor, α = 1 halves the slope:

        >>> lw.fit("y ~ x", {"x": [1, 2, 3], "y": [2, 3, 7]}, penalty=lw.Ridge(1)).coef.round(6)
        array([1.5 , 1.25])
    """

    l1_ratio: float = field(default=0.0, init=False, repr=False)


@dataclass(frozen=True)
class Lasso(ElasticNet):
    """The penalty α‖b‖₁, added to RSS/2n. It sets some coefficients to exactly zero.

    Args:
        alpha: α, the strength. `lw.path` chooses it by cross-validation.
        standardize: As in `ElasticNet`.
        penalty_factor: As in `ElasticNet`.
        positive: As in `ElasticNet`.

    Examples:
        >>> fit = lw.fit("progression ~ .", "examples/diabetes.csv", penalty=lw.Lasso(20))
        >>> [row.term for row in fit.coefficients if row.estimate]
        ['Intercept', 'bmi', 'bp', 's5']
    """

    l1_ratio: float = field(default=1.0, init=False, repr=False)


@dataclass(frozen=True)
class GaussianPrior:
    """The prior b ~ N(0, σ²/λ) on unscaled columns. The estimate minimises ½Σr² + (λ/2)‖b‖², and has a posterior.

    The intercept and any absorbed effects have a flat prior.

    Args:
        lam: λ; 0 is maximum likelihood. By default, the value that maximises the evidence.
        noise: σ², the variance of the errors at a weight of 1, if it is known. Intervals are then normal, and not t.

    Examples:
        >>> fit = lw.fit("mpg ~ wt + hp", "examples/mtcars.csv", penalty=lw.GaussianPrior())
        >>> round(fit.penalty.lam, 2), fit.errors.kind
        (0.98, 'posterior')
    """

    lam: float | None = None
    noise: float | None = None

    def __post_init__(self) -> None:
        if self.lam is not None:
            require_number("lam", self.lam, 0)
        if self.noise is not None:
            require_number("noise", self.noise, 0, ends="()")


@dataclass(frozen=True)
class Firth:
    """Firth's penalty, for a logistic or Poisson fit. It reduces bias, and keeps estimates finite under separation.

    Examples:
        >>> lw.fit("am ~ wt", "examples/mtcars.csv", family="binomial", penalty=lw.Firth()).coef.round(2)
        array([ 9.8, -3.3])
    """


Penalty = ElasticNet | GaussianPrior


def is_smooth(penalty: Penalty | None) -> bool:
    """Whether the objective has no corners, so that one linear system solves it."""
    if not isinstance(penalty, ElasticNet):
        return True
    return penalty.alpha * penalty.l1_ratio == 0 and not penalty.positive


PENALTY = public_options([Ridge, Lasso, ElasticNet, GaussianPrior])  # in JSON, and in a saved model


def penalty_heading(penalty: Penalty) -> str:
    """The penalty and its settings, as the heading of a printed fit."""
    if isinstance(penalty, GaussianPrior):
        noise = f", noise variance {number(penalty.noise)}" if penalty.noise else ""
        return f"Gaussian prior (lambda {number(penalty.lam)}{noise})"
    if penalty.alpha == 0:
        return "Non-negative least squares"
    name = type(penalty).__name__
    details = [f"alpha {number(penalty.alpha)}"]
    if type(penalty) is ElasticNet:
        name = "Elastic net"
        details.append(f"l1_ratio {number(penalty.l1_ratio)}")
    if not penalty.standardize:
        details.append("unstandardised")
    if penalty.positive:
        details.append("non-negative")
    return f"{name} ({', '.join(details)})"
