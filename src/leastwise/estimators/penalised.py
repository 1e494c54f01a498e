"""Ridge, the lasso, the elastic net, and the posterior under a Gaussian prior."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ..core.errors import Unsupported
from ..core.front import spelt
from ..core.notation import number
from ..core.schema import Record, optional
from ..dataset.dataset import Dataset
from ..dataset.sample import Sample, gather
from ..formula.design import Design
from ..formula.terms import SpecialTerm
from ..inference.abilities import Ability
from ..inference.covariance import Covariance, NoErrors, Posterior
from ..inference.goodness import NAN, Goodness
from ..inference.solution import Solution
from ..model import notes
from ..model.effects import solve_within_effects
from ..model.estimator import Description, Estimator, Tests
from ..model.link import IDENTITY
from ..model.objective import prior_precision, scaled_problem
from ..model.weighted import solve_weighted
from ..numerics.types import Array
from ..solvers.by_name import SOLVER
from ..solvers.driver import Solver
from ..solvers.penalties import PENALTY, GaussianPrior, Penalty, penalty_heading
from ..solvers.problem import Problem
from ..solvers.ridge import Spectrum
from .least_squares import LeastSquares

_ABILITIES = frozenset(
    {
        Ability.WEIGHTS,
        Ability.FREQUENCIES,
        Ability.PREDICTION,
        Ability.SAVING,
        Ability.SMEARING,
        Ability.SUMS_OF_SQUARES,
        Ability.SQUARED_ERROR,
        Ability.LIKELIHOOD,
        Ability.RESIDUAL_PLOTS,
        Ability.STANDARDISED_RESIDUALS,
        Ability.UPDATE,
    }
)
_OF_POSTERIOR = frozenset({Ability.CONFIDENCE_INTERVAL, Ability.PREDICTION_INTERVAL})
_ON_NO_SIGMA = ("no_residual_df", "exact_fit")  # the notes that σ cannot be estimated


@dataclass(frozen=True)
class Penalised(Estimator):
    """Minimises half the mean squared residual plus a penalty. Without a solver, the penalty has to be smooth."""

    name = "penalised"
    criterion = "squared error"
    link = IDENTITY
    special_terms = frozenset({SpecialTerm.OFFSET, SpecialTerm.ABSORBED, SpecialTerm.SLOPES})

    penalty: Penalty
    solver: Solver | None = None

    saved_options: ClassVar = {"penalty": PENALTY, "solver": optional(SOLVER)}

    @property
    def abilities(self) -> frozenset[Ability]:
        return _ABILITIES | _OF_POSTERIOR if isinstance(self.penalty, GaussianPrior) else _ABILITIES

    @property
    def remedies(self) -> dict[Ability, str]:
        no_tests = "A penalty biases the estimates toward 0. Fit with no penalty for that."
        no_intervals = f"For intervals, fit with {spelt('penalty=lw.GaussianPrior()', '--prior auto')}."
        return dict.fromkeys(Ability, no_tests) | dict.fromkeys(_OF_POSTERIOR, no_intervals)

    @property
    def direct(self) -> Estimator:
        return LeastSquares()

    @property
    def _effective(self) -> Penalty | None:
        """A prior whose λ is 0 penalises nothing, and is here only for its known σ²."""
        return None if isinstance(self.penalty, GaussianPrior) and self.penalty.lam == 0 else self.penalty

    def sample(self, dataset: Dataset) -> Sample:
        return gather(dataset, penalised=self._effective is not None, iterative=self.solver is not None)

    @property
    def default_covariance(self) -> Covariance:
        return Posterior(self.penalty.noise) if isinstance(self.penalty, GaussianPrior) else NoErrors()

    def solve(self, sample: Sample) -> Solution:
        if not isinstance(self.penalty, GaussianPrior):
            return solve_weighted(sample, penalty=self.penalty, solver=self.solver)
        if self.penalty.noise and sample.options.weight_unit != 1:
            raise Unsupported("A known noise variance", "weights so far from 1", "Divide both by the same number.")
        solution = solve_within_effects(sample, self._posterior)
        if self.penalty.noise:
            return replace(solution, notes=tuple(note for note in solution.notes if note.code not in _ON_NO_SIGMA))
        if not _is_saturated(solution.goodness, sample.design):
            return solution
        solution = replace(solution, goodness=replace(solution.goodness, df_model=solution.goodness.n))
        return replace(solution, notes=(*solution.notes, notes.no_residual_df(solution.goodness.n)))

    def _posterior(self, sample: Sample) -> Solution:
        solution = solve_weighted(sample, penalty=self._effective, solver=self.solver)
        if solution.factor or solution.diverged or not solution.penalty:
            return solution
        problem = scaled_problem(sample, solution.penalty)
        spectrum = Spectrum.of(problem.loss, problem.l2) if len(problem.l2) else None
        if spectrum is None:
            return solution
        variances = _unit_variances(problem, spectrum) / sample.profile.weight
        return replace(solution, unit_variances=variances, log_determinant=float(np.log1p(spectrum.values).sum()))

    def describe(self, design: Design, solution: Solution, tests: Tests) -> Description:
        heading = penalty_heading(solution.penalty or self.penalty)
        evidence = _log_evidence(design, solution)
        if math.isnan(evidence):
            return Description(heading=heading)
        line = f"Log evidence {number(evidence)}"
        return Description(heading=heading, goodness=[line], measures={"Log evidence": evidence})

    def statistics(self, design: Design, solution: Solution, tests: Tests) -> Record:
        return {"log_evidence": _log_evidence(design, solution)} if isinstance(self.penalty, GaussianPrior) else {}


def _log_evidence(design: Design, solution: Solution) -> float:
    """The log density of the response with the slopes integrated out, at the known σ² or else the most evident one.

    A flat prior gives the response's mean no density, so with an intercept this is the density of n − 1 orthonormal
    contrasts of the response. Each absorbed effect takes one more.
    """
    prior = solution.penalty
    if not (isinstance(prior, GaussianPrior) and solution.convergence.converged):
        return NAN
    profile = solution.profile
    precision = prior_precision(prior, profile)
    log_determinant = solution.log_determinant
    if (factor := solution.factor) and not len(factor.aliased):
        log_determinant = -float(np.log(precision * factor.scale[factor.columns > 0] ** 2).sum())
    flat = design.intercept + solution.state.absorbed_parameters
    df = profile.n - flat
    slopes = solution.coef[0, 1:]
    squares = solution.goodness.rss + precision * float(slopes @ slopes)
    variance = prior.noise or (squares / df if solution.goodness.df_resid > 0 else 0.0)
    if log_determinant is None or not variance:
        return NAN
    of_weights = profile.log_weight - flat * math.log(profile.mean_weight)
    return (of_weights - df * math.log(2 * math.pi * variance) - log_determinant - squares / variance) / 2


def _is_saturated(goodness: Goodness, design: Design) -> bool:
    """Whether σ would rest on a fraction of one degree of freedom, and the posterior shrink with that fraction.

    With more columns than rows it does not: several rows still show the variance of the prior, σ²/λ.
    """
    return goodness.df_resid < 1 and (goodness.n == 1 or goodness.n >= design.width + design.intercept)


def _unit_variances(problem: Problem, spectrum: Spectrum) -> Array:
    """The posterior variances for σ = 1 and a total weight of 1, without forming the p×p matrix."""
    scaling = problem.scaling
    *slopes, at_means = spectrum.variances(1.0, scaling.mean[scaling.columns] / scaling.scale)
    prior_variance = 1 / (problem.l2[0] * scaling.scale[0] ** 2)
    constants = np.delete(scaling.mean[:-1], scaling.columns)  # only the prior tells them from the intercept
    variances = np.full(len(scaling.mean), prior_variance)
    variances[0] = 1 + at_means + constants @ constants * prior_variance
    variances[scaling.columns + 1] = slopes / scaling.scale**2
    return variances
