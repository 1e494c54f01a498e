"""The linear mixed model."""

import math
from dataclasses import dataclass
from typing import ClassVar

from ...core.errors import counted
from ...core.front import option, options
from ...core.schema import FLAG, Record
from ...dataset.dataset import Dataset
from ...dataset.sample import Sample
from ...formula.design import Design
from ...formula.terms import SpecialTerm
from ...inference.abilities import Ability
from ...inference.covariance import Classical, Covariance
from ...inference.solution import Solution
from ...model.estimator import Description, Tests
from ...model.finding import Finding
from ...numerics.block import Rows
from ..by_likelihood import ByLikelihood
from .checks import normal_effects, unrelated_effects
from .clustered import MixedClustered
from .fitting import solve_mixed
from .state import SAVED_STATE, state_of
from .sums import MixedSample, gather_mixed


@dataclass(frozen=True)
class Mixed(ByLikelihood):
    """y = Xb + Zu + e, with normal effects u for each level of some groupings, and normal errors."""

    name = "mixed"
    default_covariance = Classical()
    special_terms = frozenset({SpecialTerm.OFFSET, SpecialTerm.RANDOM})
    saved_state = SAVED_STATE
    saved_options: ClassVar = {"reml": FLAG}

    @property
    def title(self) -> str:
        return "a mixed model" if self.reml else "a mixed model by maximum likelihood"

    @property
    def abilities(self) -> frozenset[Ability]:
        return super().abilities | {Ability.FREQUENCIES, Ability.RANDOM_EFFECTS}

    @property
    def remedies(self) -> dict[Ability, str]:
        return super().remedies | {
            Ability.SCORES: f"Its rows are not independent. Give {option('cluster')} the grouping factor instead.",
            Ability.SMEARING: f"Use {options(back_transform='median')}.",
        }

    def own_covariance(self, errors: str | None, clusters: tuple[str, ...]) -> Covariance | None:
        return MixedClustered.of(errors, clusters, self.title)

    def groups(self, design: Design) -> tuple[str, ...]:
        return tuple(dict.fromkeys(own.factor.reads[0] for own in design.groupings))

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
            heading=f"Mixed model by {self.method}",
            setting=[f"Random effects: {', '.join(groupings)}"],
            measures=deviations,
        )

    def statistics(self, design: Design, solution: Solution, tests: Tests) -> Record:
        return super().statistics(design, solution, tests) | {
            "groupings": [{"name": name, "levels": count} for name, count in state_of(solution).random_levels.items()],
            "random_covariance": solution.state.random_covariance(),
        }

    def own_checks(self, design: Design, solution: Solution, covariance: Covariance, rows: Rows) -> dict[str, Finding]:
        return {
            "random_effects": unrelated_effects(self, design, solution, rows),
            "effect_normality": normal_effects(solution),
        }
