"""What mixed models and generalised least squares share: coefficients whose errors' covariance is itself estimated."""

from dataclasses import dataclass, field
from typing import Any, cast

from ..core.front import spelt
from ..formula.design import Design
from ..inference.abilities import Ability
from ..inference.generalised import GeneralisedGoodness
from ..inference.solution import Solution
from ..model.estimator import Estimator, Tests
from ..model.link import IDENTITY
from ..model.saved import GENERALISED_GOODNESS


@dataclass(frozen=True)
class ByLikelihood(Estimator):
    """y = Xb + e, where e is normal, and the parameters of its covariance maximise the likelihood or REML's."""

    link = IDENTITY
    saved_goodness = GENERALISED_GOODNESS

    reml: bool = field(default=True, kw_only=True)

    @property
    def abilities(self) -> frozenset[Ability]:
        return frozenset(
            {
                Ability.WEIGHTS,
                Ability.PREDICTION,
                Ability.CONFIDENCE_INTERVAL,
                Ability.PREDICTION_INTERVAL,
                Ability.TESTS,
                Ability.LIKELIHOOD,
                Ability.CORRELATED_CHECKS,
                Ability.RESIDUAL_PLOTS,
                Ability.STANDARDISED_RESIDUALS,
                Ability.SAVING,
                *([Ability.KENWARD_ROGER] if self.reml else []),
            }
        )

    @property
    def remedies(self) -> dict[Ability, str]:
        return {
            Ability.KENWARD_ROGER: f"They are for REML. Leave out {spelt('reml=False', '--no-reml')}.",
            Ability.UPDATE: "Fit all rows again.",
        }

    @property
    def method(self) -> str:
        return "REML" if self.reml else "maximum likelihood"

    @property
    def criterion(self) -> str:
        return "restricted likelihood" if self.reml else "likelihood"

    def arguments(self) -> dict[str, Any]:
        return {} if self.reml else {"reml": False}

    def statistics(self, design: Design, solution: Solution, tests: Tests) -> dict[str, Any]:
        goodness = cast(GeneralisedGoodness, solution.goodness)
        return {"sigma": goodness.sigma, "reml": self.reml, "parameters": goodness.parameters}
