"""The linear mixed model."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, cast

from ...core.errors import counted
from ...core.front import option, options, spelt
from ...core.schema import FLAG, Kind, Record
from ...dataset.dataset import Dataset
from ...dataset.sample import Sample
from ...formula.design import Design
from ...formula.terms import SpecialTerm
from ...inference.abilities import Ability
from ...inference.covariance import Classical, Covariance
from ...inference.generalised import GeneralisedGoodness
from ...inference.solution import Solution
from ...model.estimator import Description, Estimator, Tests
from ...model.finding import Finding
from ...model.link import IDENTITY
from ...model.saved import GENERALISED_GOODNESS
from ...numerics.block import Rows
from .checks import normal_effects, unrelated_effects
from .clustered import MixedClustered
from .fitting import solve_mixed
from .state import SAVED_STATE, state_of
from .sums import MixedSample, gather_mixed


@dataclass(frozen=True)
class Mixed(Estimator):
    """y = Xb + Zu + e, with normal effects u for each level of some groupings, and normal errors."""

    name = "mixed"
    link = IDENTITY
    default_covariance = Classical()
    special_terms = frozenset({SpecialTerm.OFFSET, SpecialTerm.RANDOM})

    reml: bool = True

    @property
    def title(self) -> str:
        return "a mixed model" if self.reml else "a mixed model by maximum likelihood"

    @property
    def abilities(self) -> frozenset[Ability]:
        return frozenset(
            {
                Ability.WEIGHTS,
                Ability.FREQUENCIES,
                Ability.PREDICTION,
                Ability.CONFIDENCE_INTERVAL,
                Ability.PREDICTION_INTERVAL,
                Ability.TESTS,
                Ability.LIKELIHOOD,
                Ability.RANDOM_EFFECTS,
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
            Ability.SCORES: f"Its rows are not independent. Give {option('cluster')} the grouping factor instead.",
            Ability.KENWARD_ROGER: f"They are for REML. Leave out {spelt('reml=False', '--no-reml')}.",
            Ability.SMEARING: f"Use {options(back_transform='median')}.",
            Ability.UPDATE: "Fit all rows again.",
        }

    def own_covariance(self, errors: str | None, clusters: tuple[str, ...]) -> Covariance | None:
        return MixedClustered.of(errors, clusters, self.title)

    @property
    def criterion(self) -> str:
        return "restricted likelihood" if self.reml else "likelihood"

    def groups(self, design: Design) -> tuple[str, ...]:
        return tuple(dict.fromkeys(own.factor.reads[0] for own in design.groupings))

    def arguments(self) -> dict[str, Any]:
        return {} if self.reml else {"reml": False}

    def sample(self, dataset: Dataset) -> Sample:
        return gather_mixed(dataset)

    def solve(self, sample: Sample) -> Solution:
        assert isinstance(sample, MixedSample)
        return solve_mixed(sample, self.reml)

    def describe(self, design: Design, solution: Solution, tests: Tests) -> Description:
        groupings = (f"{name} ({counted(count, 'level')})" for name, count in state_of(solution).random_levels.items())
        covariances = solution.state.random_covariance()
        deviations = {
            f"SD of {term} by {own.name}": math.sqrt(variance)
            for own in design.groupings
            for term, variance in zip(own.names, covariances[own.name].diagonal())
        }
        return Description(
            heading=f"Mixed model by {'REML' if self.reml else 'maximum likelihood'}",
            setting=[f"Random effects: {', '.join(groupings)}"],
            measures=deviations,
        )

    def statistics(self, design: Design, solution: Solution, tests: Tests) -> Record:
        return {
            "sigma": solution.goodness.sigma,
            "reml": self.reml,
            "parameters": cast(GeneralisedGoodness, solution.goodness).parameters,
            "groupings": [{"name": name, "levels": count} for name, count in state_of(solution).random_levels.items()],
            "random_covariance": solution.state.random_covariance(),
        }

    def own_checks(self, design: Design, solution: Solution, covariance: Covariance, rows: Rows) -> dict[str, Finding]:
        return {
            "random_effects": unrelated_effects(self, design, solution, rows),
            "effect_normality": normal_effects(solution),
        }

    saved_options: ClassVar = {"reml": FLAG}

    @property
    def saved_state(self) -> Kind:
        return SAVED_STATE

    @property
    def saved_goodness(self) -> Kind:
        return GENERALISED_GOODNESS
