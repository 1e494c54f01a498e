"""Making a problem ready to solve: its λ, its factor, and moments precise enough for it."""

from dataclasses import dataclass, replace

import numpy as np

from ..errors import Note, OptionError
from ..numerics.factor import Factor, distance_to_constant, factorise
from ..numerics.precision import error_ratio
from ..numerics.types import Array
from ..solvers.penalties import GaussianPrior, Penalty, is_smooth
from ..solvers.problem import Problem
from ..solvers.spectrum import MOST_VALUES, Spectrum
from . import remarks
from .posing import as_elastic_net, penalty_factors, pose
from .training import Training


@dataclass(frozen=True, eq=False)
class Setting:
    """A problem made ready: the rows at the precision that it needs and, if it is smooth, its factor."""

    training: Training
    penalty: Penalty | None
    factor: Factor | None
    ridge: Array | None
    centred: bool
    notes: tuple[Note, ...]

    def problem(self) -> Problem:
        """Dependent columns are left out, as the direct method leaves them out."""
        columns = self.factor.columns[self.factor.columns > 0] - 1 if self.factor else None
        return pose(self.training, self.penalty, columns)


def prepare(training: Training, penalty: Penalty | None) -> Setting:
    moments, intercept, notes = training.moments, training.design.intercept, []
    if isinstance(penalty, GaussianPrior) and penalty.lam is None:
        penalty, note = _most_evident(training)
        notes.append(note)
    factor = ridge = None
    centred, doubt = intercept, 0.0
    if moments and is_smooth(penalty):
        ridge = _ridge(training, penalty) if penalty else None
        factor = factorise(moments, intercept, ridge)
        doubt = error_ratio(moments, factor, intercept, moments.residual_sum(factor.coef) if penalty else factor.rss)
    if moments and not intercept:
        distance = distance_to_constant(moments)
        centred, doubt = distance < 1e-9, np.inf if 0 < distance < 1e-9 and training.can_sharpen else doubt
        centred = centred and (distance == 0 or not moments.exact)
    elif not intercept:  # without moments, only a constant column shows that the model spans a constant
        centred = bool(((training.profile.spread(True) == 0) & (training.profile.mean != 0))[:-1].any())
    if doubt > 1 and training.can_sharpen:
        sharper = prepare(training.sharpened(), penalty)
        return replace(sharper, notes=(*notes, *sharper.notes))
    if doubt > 100:
        notes.append(remarks.imprecise(doubt, training.rows is not None))
    return Setting(training, penalty, factor, ridge, centred, tuple(notes))


def _ridge(training: Training, penalty: Penalty) -> Array:
    """What an L2 penalty adds to the diagonal of X'WX."""
    profile, net = training.profile, as_elastic_net(penalty, training.profile.n)
    factors = penalty_factors(training.design, net.penalty_factor)
    sizes = profile.spread(training.design.intercept)[:-1] ** 2 if net.standardize else np.ones(training.design.width)
    return np.asarray(profile.weight * net.alpha * sizes * (1.0 if factors is None else factors))


def _most_evident(training: Training) -> tuple[GaussianPrior, Note]:
    problem, n = pose(training, GaussianPrior()), training.profile.n
    if not (spectrum := Spectrum.of(problem.loss, problem.l2)):
        raise OptionError(
            f"The evidence needs at most {MOST_VALUES:,} rows or columns, and sparse columns of like scale. "
            "Give lam, or choose a ridge penalty with lw.path."
        )
    alpha, at_end = spectrum.most_evident(n - training.design.intercept)
    message = f"lambda = {alpha * n:.6g} maximises the evidence."
    if at_end:
        message = f"The evidence has no peak: it rises toward lambda = {alpha * n:.3g}, the end of the search."
    return GaussianPrior(alpha * n), Note("evidence", message, warn=at_end)
