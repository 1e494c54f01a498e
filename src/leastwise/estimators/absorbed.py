"""Absorbed fixed effects."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

from ..core.errors import counted
from ..core.schema import FLAG, Kind, Record
from ..dataset.absorbed_levels import only_estimable, without_singletons
from ..dataset.absorbed_sample import gather_absorbed
from ..dataset.dataset import Dataset
from ..dataset.sample import Sample
from ..formula.design import Design
from ..inference.abilities import Ability
from ..inference.goodness import NAN
from ..inference.solution import Solution, State
from ..model.effects import AbsorbedState, saved_effects
from ..model.estimator import ESTIMATOR, Description, Tests, Wrapper

_NO_INTERVALS = (
    "The effects have no standard errors. Predict without intervals, or enter the factors as terms: C(column)."
)
_LOST = {
    Ability.CONFIDENCE_INTERVAL: _NO_INTERVALS,
    Ability.PREDICTION_INTERVAL: _NO_INTERVALS,
    Ability.UPDATE: "It needs the old rows. Fit all rows again.",
}


@dataclass(frozen=True)
class Absorbed(Wrapper):
    """Another estimator, with an effect for each level of some factors. That one has to claim the special term."""

    name = "fixed-effects"
    title = "absorbed effects"

    keep_singletons: bool = False

    @property
    def abilities(self) -> frozenset[Ability]:
        return self.inner.abilities.difference(_LOST)

    @property
    def remedies(self) -> dict[Ability, str]:
        return _LOST

    def sample(self, dataset: Dataset) -> Sample:
        return gather_absorbed(dataset, self.keep_singletons)

    def training_rows(self, dataset: Dataset, solution: Solution) -> Dataset:
        state = solution.state
        assert isinstance(state, AbsorbedState)
        separated = state.innermost.separated_rows
        if state.absorption.n_singletons or separated is not None:
            dataset = without_singletons(dataset, state.absorption.levels, separated)
        state.absorption.recognise(dataset.map(solution.working))
        return dataset

    def new_rows(self, dataset: Dataset, state: State) -> Dataset:
        assert isinstance(state, AbsorbedState)
        absorption = state.absorption
        return only_estimable(dataset, absorption.levels, absorption.null_vector, absorption.null_slopes)

    def arguments(self) -> dict[str, Any]:
        return self.inner.arguments() | ({"keep_singletons": True} if self.keep_singletons else {})

    def describe(self, design: Design, solution: Solution, tests: Tests) -> Description:
        inner = self.inner.describe(design, solution, tests)
        sizes = zip(design.formula.absorbed, solution.state.absorbed_levels)
        factors = ", ".join(f"{factor.title} ({counted(size, 'level')})" for factor, size in sizes)
        return replace(inner, setting=[*inner.setting, f"Absorbed: {factors}"])

    def statistics(self, design: Design, solution: Solution, tests: Tests) -> Record:
        state = solution.state
        assert isinstance(state, AbsorbedState)
        sizes = zip(design.formula.absorbed, state.absorbed_levels)
        return {
            **self.inner.statistics(design, solution, tests),
            "absorbed": [{"name": factor.title, "levels": size} for factor, size in sizes],
            "within_r_squared": state.within_r_squared if self.can(Ability.SUMS_OF_SQUARES) else NAN,
            "n_singletons": state.absorption.n_singletons,
        }

    saved_options: ClassVar = {"inner": ESTIMATOR, "keep_singletons": FLAG}

    @property
    def saved_state(self) -> Kind:
        return saved_effects(self.inner.saved_state)
