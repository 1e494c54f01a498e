"""Estimates for the population that a survey was drawn from."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

from ..core.errors import Unsupported
from ..core.front import option, options, spelt
from ..core.notation import r_squared
from ..core.schema import Kind, Record
from ..dataset.dataset import Dataset
from ..dataset.sample import Sample
from ..formula.design import Design
from ..inference.abilities import Ability
from ..inference.goodness import NAN
from ..inference.solution import Solution, State
from ..model.estimator import ESTIMATOR, Description, Tests, Wrapper

# What holds when a weight says how many people a row stands for, and nothing of its variance.
_KEPT = frozenset(
    {
        Ability.WEIGHTS,
        Ability.SAMPLING,
        Ability.PREDICTION,
        Ability.CONFIDENCE_INTERVAL,
        Ability.SMEARING,
        Ability.TESTS,
        Ability.RATIOS,
        Ability.SCORES,
        Ability.WEAK_INTERVAL,
        Ability.RESIDUAL_PLOTS,
        Ability.SAVING,
    }
)
_GROW_WITH_WEIGHTS = ("deviance", "null_deviance", "total_loss", "dispersion")


@dataclass(frozen=True)
class Surveyed(Wrapper):
    """Another estimator under sampling weights. Its estimates stand, but not what takes the weights for precisions."""

    name = "survey"
    title = "a survey's design"

    def __post_init__(self) -> None:
        if refusal := self.inner.refusal(Ability.SAMPLING):
            remedy = "They are for least squares, two-stage least squares and GLMs of one response, with no penalty."
            raise Unsupported(refusal.feature, refusal.setting, remedy)

    @property
    def abilities(self) -> frozenset[Ability]:
        return self.inner.abilities & _KEPT

    @property
    def remedies(self) -> dict[Ability, str]:
        confidence = spelt(options(kind="confidence"), "--interval confidence")
        return {
            Ability.FREQUENCIES: "Give each respondent a row.",
            Ability.PREDICTION_INTERVAL: f"For the interval of the mean, ask for {confidence}.",
            Ability.LIKELIHOOD_RATIO: "Its tests and intervals are Wald's.",
            Ability.LEVERAGE: f"Leave {option('errors')} out or, for a plot, draw 'residuals'.",
            Ability.WILD_BOOTSTRAP: f"Leave out {option('bootstrap')}.",
            Ability.STANDARDISED_RESIDUALS: "Plot 'residuals'.",
            Ability.UPDATE: "It needs the old rows. Fit all rows again.",
        }

    def sample(self, dataset: Dataset) -> Sample:
        return self.inner.sample(dataset.with_strata())

    def training_rows(self, dataset: Dataset, solution: Solution) -> Dataset:
        return self.inner.training_rows(dataset.with_strata(), solution)

    def new_rows(self, dataset: Dataset, state: State) -> Dataset:
        return self.inner.new_rows(dataset, state)

    def arguments(self) -> dict[str, Any]:
        return self.inner.arguments()

    def describe(self, design: Design, solution: Solution, tests: Tests) -> Description:
        goodness = solution.goodness
        name = "R-squared" if goodness.centred else "R-squared (uncentred)"
        line = f"{name} {r_squared(goodness.r_squared)}"
        if not self.inner.can(Ability.SUMS_OF_SQUARES):
            line = f"Pseudo R-squared {r_squared(goodness.pseudo_r_squared)}"
        return replace(self.inner.describe(design, solution, tests), goodness=[line], measures={})

    def statistics(self, design: Design, solution: Solution, tests: Tests) -> Record:
        inner = self.inner.statistics(design, solution, tests)
        undefined = {name: NAN for name in _GROW_WITH_WEIGHTS if name in inner}
        return {**inner, **undefined, "r_squared": solution.goodness.r_squared}

    saved_options: ClassVar = {"inner": ESTIMATOR}

    @property
    def saved_state(self) -> Kind:
        return self.inner.saved_state
