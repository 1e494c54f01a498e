"""A sum of squares with any penalty, made ready to minimise: as a factor, or as the problem that a solver sees."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..core.errors import Note, OptionError, Unsupported
from ..core.front import options, spelt
from ..dataset.sample import MAX_COLUMNS, Sample, profile_of
from ..formula.design import Design
from ..formula.hypotheses import no_such_term
from ..numerics.block import Block
from ..numerics.factor import Factor, distance_to_constant, error_ratio, factorise
from ..numerics.moments import Moments, Profile
from ..numerics.types import Array
from ..solvers.penalties import ElasticNet, Factors, GaussianPrior, Penalty, Ridge, is_smooth
from ..solvers.problem import ColumnLoss, GramLoss, Problem, Scaling, SquaredLoss
from ..solvers.ridge import MOST_VALUES, Spectrum
from . import notes


def scaled_problem(sample: Sample, penalty: Penalty | None, columns: Array | None = None) -> Problem:
    net = _as_elastic_net(penalty, sample.profile)
    return unit_problem(sample.design, sample.summary, net, sample.profile, columns, sample.as_read).times(net.alpha)


def unit_problem(
    design: Design,
    summary: Moments | Block,
    net: ElasticNet,
    profile: Profile | None = None,
    columns: Array | None = None,
    as_read: Profile | None = None,
) -> Problem:
    """The problem for this kind of penalty with α = 1, on all columns that vary or on some of them.

    If the rows were reweighted or projected, the penalty is scaled by their profile `as_read`.
    """
    profile = profile or profile_of(summary)
    scaling = Scaling.of(profile, design.intercept, columns)
    as_read = as_read or profile
    penalties = _column_penalties(design, as_read, net, scaling.columns, scaling.scale)
    l1, l2 = np.array(penalties) * (as_read.weight / profile.weight)
    positive = _bounded_columns(design)[scaling.columns] if net.positive else np.zeros(len(l1), bool)
    # Scaling the response changes the L1 weights, but not the L2.
    return Problem(loss=_loss(summary, scaling), scaling=scaling, l1=l1 / scaling.unit, l2=l2, positive=positive)


def ridge_diagonal(sample: Sample, penalty: Penalty) -> Array:
    """What a smooth penalty adds to the diagonal of X'WX."""
    net = _as_elastic_net(penalty, sample.profile)
    as_read = sample.as_read or sample.profile
    _, l2 = _column_penalties(sample.design, as_read, net, np.arange(sample.design.width), 1.0)
    with np.errstate(over="ignore", invalid="ignore"):
        diagonal = as_read.weight * net.alpha * l2
    if not np.isfinite(diagonal).all():
        raise OptionError(f"A penalty of {net.alpha:g} is too large to compute with. Use a smaller one.")
    return diagonal


def column_penalties(design: Design, profile: Profile, net: ElasticNet) -> tuple[Array, Array, Array]:
    """For each column in the data's units: its L1 and L2 weights for α = 1, and whether it may not be negative."""
    positive = _bounded_columns(design) if net.positive else np.zeros(design.width, bool)
    return *_column_penalties(design, profile, net, np.arange(design.width), 1.0), positive


def _column_penalties(
    design: Design, profile: Profile, net: ElasticNet, columns: Array, scale: Array | float
) -> tuple[Array, Array]:
    """The L1 and the L2 weights, for α = 1, on the coefficients of some columns that are divided by `scale`."""
    has_constant = design.intercept or bool(design.formula.absorbed)
    penalised_scale = profile.spread(has_constant)[columns] if net.standardize else 1.0
    size = penalised_scale / scale
    factors = _penalty_factors(design, net.penalty_factor)[columns]
    return net.l1_ratio * factors * size, (1 - net.l1_ratio) * factors * size**2


def _bounded_columns(design: Design) -> Array:
    """The columns that `positive` bounds: slopes, but not dummies, whose signs depend on the reference level."""
    bounded = np.ones(design.width + 1, bool)
    for term, slots in design.slots if design.levels else ():
        categories = [part for part in term.parts if part.is_category]
        if len(categories) == len(term.parts):
            bounded[slots] = False
        elif any(part.skip for part in categories):
            raise Unsupported(
                options(positive=True),
                f"{term.name}, whose coefficients are differences from the slope of a reference level",
                f"Give each level its own slope, by keeping {term.name} and leaving out the other terms of "
                f"{':'.join(part.title for part in term.parts if not part.is_category)}.",
            )
    return bounded[1:]


def _as_elastic_net(penalty: Penalty | None, profile: Profile) -> ElasticNet:
    """A prior whose λ is still to be chosen gets α = 1."""
    if isinstance(penalty, GaussianPrior):
        return Ridge(
            1.0 if penalty.lam is None else penalty.lam / _lambda_over_alpha(penalty, profile), standardize=False
        )
    return penalty or Ridge(0.0)


def _lambda_over_alpha(prior: GaussianPrior, profile: Profile) -> float:
    """Only a known σ² gives the weights a scale. Without one they are taken to average 1."""
    return profile.weight if prior.noise else profile.n


def prior_precision(prior: GaussianPrior, profile: Profile) -> float:
    """What a prior adds to the diagonal of X'WX: σ² over the variance that it gives a coefficient."""
    return profile.weight * _as_elastic_net(prior, profile).alpha


def _loss(summary: Moments | Block, scaling: Scaling) -> SquaredLoss:
    if isinstance(summary, Moments):
        return GramLoss.of(summary, scaling)
    loss = ColumnLoss.of(summary, scaling)
    tall = summary.width - 1 <= min(summary.size, MAX_COLUMNS)
    return loss.as_gram() if tall and not summary.sparse else loss


def _penalty_factors(design: Design, given: Factors) -> Array:
    """One for each column, scaled to average 1 as in glmnet."""
    if given is None:
        return np.ones(design.width)
    try:
        factors = _factors_by_term(design, given) if isinstance(given, Mapping) else np.array(given, float)
    except OptionError:
        raise
    except (TypeError, ValueError):
        factors = np.empty(0)
    if factors.shape != (design.width,) or not (np.isfinite(factors).all() and factors.any() and factors.min() >= 0):
        raise OptionError(
            f"penalty_factor must map terms to numbers, or hold one for each of the {design.width} columns. "
            "None may be negative, and not all may be 0."
        )
    return np.asarray(factors / factors.mean())


def _factors_by_term(design: Design, given: Mapping[str, float]) -> Array:
    factors = np.ones(design.width + 1)
    for name, value in given.items():
        slots = design.slots_named(str(name))
        if not slots:
            raise OptionError(f"penalty_factor: {no_such_term(str(name), design.names[1:])}")
        factors[slots] = value
    return factors[1:]


_NEARLY_CONSTANT = 1e-9  # a share of a column of ones that plain sums cannot tell from none


@dataclass(frozen=True, eq=False, kw_only=True)
class Objective:
    sample: Sample
    penalty: Penalty | None
    factor: Factor | None  # of the normal equations; None without moments, or if the penalty has corners
    ridge: Array | None  # what the penalty adds to their diagonal
    centred: bool  # whether the columns span a constant
    notes: tuple[Note, ...]

    @staticmethod
    def of(sample: Sample, penalty: Penalty | None = None) -> "Objective":
        """The objective of a sample, whose moments are summed again in double-double if they turn out too rough.

        A prior's λ is chosen by the evidence, if it was left open.
        """
        if isinstance(penalty, GaussianPrior) and penalty.lam is None:
            prior, note = _most_evident(sample, penalty)
            objective = Objective.of(sample, prior)
            return replace(objective, notes=(note, *objective.notes))
        moments = sample.moments
        intercept = sample.design.intercept
        factor = None
        ridge = None
        error = 0.0  # that the sums leave, over what is allowed
        if moments and is_smooth(penalty):
            ridge = ridge_diagonal(sample, penalty) if penalty else None
            factor = factorise(moments, intercept, ridge)
            rss = moments.residual_sum(factor.coef) if penalty else factor.rss
            error = error_ratio(moments, factor, intercept, rss)
        centred = intercept or _spans_constant(sample)
        if (error > 1 or centred is None) and sample.can_refine:
            return Objective.of(sample.refined(), penalty)
        return Objective(
            sample=sample,
            penalty=penalty,
            factor=factor,
            ridge=ridge,
            centred=centred is not False,
            notes=(notes.imprecise(error, has_rows=sample.dataset is not None),) if error > 100 else (),
        )

    def problem(self) -> Problem:
        """The problem that a solver sees. Dependent columns are left out, as the factor leaves them out."""
        columns = self.factor.columns[self.factor.columns > 0] - 1 if self.factor else None
        return scaled_problem(self.sample, self.penalty, columns)


def _most_evident(sample: Sample, prior: GaussianPrior) -> tuple[GaussianPrior, Note]:
    """The prior that maximises the marginal likelihood."""
    problem = scaled_problem(sample, prior)
    spectrum = Spectrum.of(problem.loss, problem.l2)
    if spectrum is None:
        raise OptionError(
            f"The evidence needs at most {MOST_VALUES:,} rows or columns, and sparse columns of like scale. "
            f"Give lambda a value, or choose a ridge penalty with {spelt('lw.path', 'leastwise path')}."
        )
    df = sample.profile.n - sample.design.intercept - sample.absorbed_parameters
    noise = prior.noise and prior.noise / (sample.profile.weight * problem.scaling.unit**2)
    alpha, at_end = spectrum.most_evident(df, noise)
    lam = alpha * _lambda_over_alpha(prior, sample.profile)
    message = f"lambda = {lam:.6g} maximises the evidence."
    if at_end:
        message = f"The evidence has no peak: it rises toward lambda = {lam:.3g}, the end of the search."
    return replace(prior, lam=lam), Note("evidence", message, warn=at_end)


def _spans_constant(sample: Sample) -> bool | None:
    """Whether the columns of a model with no intercept span a constant; None if the moments are too rough to tell."""
    if sample.moments is None:  # then only a constant column shows it
        profile = sample.profile
        return bool(np.any((profile.spread(centred=True)[:-1] == 0) & (profile.mean[:-1] != 0)))
    distance = distance_to_constant(sample.moments)
    return None if 0 < distance < _NEARLY_CONSTANT and not sample.moments.exact else distance == 0
