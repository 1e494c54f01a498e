"""From training rows and a penalty to the problem that a solver sees."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..errors import OptionError
from ..formula.design import Design
from ..formula.hypotheses import no_such_term
from ..numerics.block import Block
from ..numerics.moments import Moments
from ..numerics.profile import Profile
from ..numerics.types import Array
from ..solvers.losses import ColumnLoss, GramLoss, Loss
from ..solvers.penalties import ElasticNet, Factors, GaussianPrior, Penalty, Ridge
from ..solvers.problem import Feed, Problem
from ..solvers.scaling import Scaling
from .training import MAX_COLUMNS, Training, given_matrix


def penalty_factors(design: Design, given: Factors) -> Array | None:
    """One for each column, scaled to average 1 as in glmnet."""
    if given is None:
        return None
    try:
        if isinstance(given, Mapping):
            factors = np.ones(design.width + 1)
            for name, value in given.items():
                if not (places := design.places(str(name))):
                    raise OptionError(f"penalty_factor: {no_such_term(str(name), design.names[1:])}")
                factors[places] = value
            factors = factors[1:]
        else:
            factors = np.array(given, float)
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


def as_elastic_net(penalty: Penalty | None, n: int) -> ElasticNet:
    """A prior whose λ is still to be chosen gets α = 1."""
    if isinstance(penalty, GaussianPrior):
        return Ridge(1.0 if penalty.lam is None else penalty.lam / n, standardize=False)
    return penalty or Ridge(0.0)


def unit_problem(
    design: Design, data: Moments | Block, profile: Profile, shape: ElasticNet, columns: Array | None = None
) -> Problem:
    """The problem for a penalty of this shape with α = 1."""
    scaling = Scaling.of(profile, design.intercept, columns)
    loss: Loss
    if isinstance(data, Moments):
        loss = GramLoss.of(data, scaling)
    else:
        loss = ColumnLoss.of(data, scaling)
        if not data.sparse and design.width <= min(data.size, MAX_COLUMNS):
            loss = loss.as_gram()
    factors = penalty_factors(design, shape.penalty_factor)
    return Problem.of(loss, scaling, shape.l1_ratio, shape.standardize, factors, shape.positive)


def pose(training: Training, penalty: Penalty | None, columns: Array | None = None) -> Problem:
    data, net = training.moments or training.block, as_elastic_net(penalty, training.profile.n)
    assert data
    return unit_problem(training.design, data, training.profile, net, columns).times(net.alpha)


def with_rows(problem: Problem, training: Training, name: str) -> Problem:
    """Give a stochastic method the rows: where they lie, if they are one matrix stored row by row."""
    rows, design = training.rows, training.design
    if rows is None:
        raise OptionError(f"The stochastic solver {name} needs the old rows, so it cannot update. Fit all rows again.")
    if rows.source.distributed:
        raise OptionError(f"The stochastic solver {name} does not run on Dask. Use gd, newton, cd or the default.")
    matrix, whole = given_matrix(rows), None
    if matrix.dtype == float and matrix.flags.c_contiguous if isinstance(matrix, np.ndarray) else matrix is not None:
        whole = training.block or rows.whole(trust=not (training.dropped or design.use.subset))
    count = rows.source.count() - training.dropped if design.use.frequency else training.profile.n
    return replace(problem, feed=Feed(rows, whole, count, training.profile.weight))
