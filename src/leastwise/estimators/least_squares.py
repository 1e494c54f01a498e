"""Ordinary and weighted least squares."""

from dataclasses import dataclass
from typing import ClassVar

from ..core.schema import optional
from ..dataset.dataset import Dataset
from ..dataset.sample import Sample, gather
from ..formula.design import Design
from ..formula.terms import SpecialTerm
from ..inference.abilities import Ability
from ..inference.covariance import Classical
from ..inference.solution import Solution
from ..model.estimator import Description, Estimator, Tests
from ..model.link import IDENTITY
from ..model.weighted import solve_weighted
from ..solvers.by_name import SOLVER
from ..solvers.driver import Solver


@dataclass(frozen=True)
class LeastSquares(Estimator):
    """Minimises Σw(y − Xb)²: by factoring the moments, or with an iterative solver."""

    name = "least-squares"
    criterion = "squared error"
    link = IDENTITY
    default_covariance = Classical()
    special_terms = frozenset({SpecialTerm.OFFSET, SpecialTerm.ABSORBED, SpecialTerm.SLOPES})
    abilities = frozenset(
        {
            Ability.WEIGHTS,
            Ability.FREQUENCIES,
            Ability.SAMPLING,
            Ability.PREDICTION,
            Ability.SAVING,
            Ability.CONFIDENCE_INTERVAL,
            Ability.PREDICTION_INTERVAL,
            Ability.SMEARING,
            Ability.TESTS,
            Ability.SUMS_OF_SQUARES,
            Ability.SQUARED_ERROR,
            Ability.LIKELIHOOD,
            Ability.SCORES,
            Ability.LEVERAGE,
            Ability.WILD_BOOTSTRAP,
            Ability.INFLUENCE,
            Ability.RESIDUAL_CHECKS,
            Ability.NORMALITY_CHECK,
            Ability.RESIDUAL_PLOTS,
            Ability.STANDARDISED_RESIDUALS,
            Ability.UPDATE,
        }
    )

    solver: Solver | None = None

    saved_options: ClassVar = {"solver": optional(SOLVER)}

    @property
    def remedies(self) -> dict[Ability, str]:
        return {Ability.ROBUST_WEIGHTS: "It down-weights no rows. Fit with loss=lw.Huber() for that."}

    @property
    def direct(self) -> Estimator:
        return LeastSquares()

    def sample(self, dataset: Dataset) -> Sample:
        return gather(dataset, iterative=self.solver is not None)

    def solve(self, sample: Sample) -> Solution:
        return solve_weighted(sample, solver=self.solver)

    def describe(self, design: Design, solution: Solution, tests: Tests) -> Description:
        return Description(heading="Least squares")
