"""The record of a fitted model, and the numbers that follow from it without any rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.errors import Note, Unsupported
from ..core.front import spelt
from ..core.lazy import lazy
from ..core.result import Result
from ..dataset.dataset import Dataset
from ..dataset.options import RowOptions
from ..formula.by_class import ClassDesign
from ..formula.design import Design
from ..inference.abilities import Ability
from ..inference.contrasts import JointTests
from ..inference.covariance import Vcov, Wald
from ..inference.goodness import NAN
from ..inference.solution import Solution, State
from ..numerics.affine import evaluate
from ..numerics.block import Block
from ..numerics.double import widen
from ..numerics.factor import factorise
from ..numerics.rank import complement
from ..numerics.types import Array
from .estimator import Description, Estimator, Tests
from .notes import FAILURES, tied_slots

if TYPE_CHECKING:
    from ..inference.response import ResponseDistribution

_NEED_COVARIANCE = (Ability.CONFIDENCE_INTERVAL, Ability.PREDICTION_INTERVAL, Ability.TESTS)
_NEED_ESTIMATES = (Ability.PREDICTION, Ability.SMEARING, Ability.RESIDUAL_PLOTS, *_NEED_COVARIANCE)
_STATISTICS = {
    Ability.SUMS_OF_SQUARES: ("rss", "mse", "sigma", "r_squared", "adj_r_squared", "total_loss"),
    Ability.LIKELIHOOD: ("log_likelihood", "aic", "bic"),
}


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedModel:
    """A fit with its design and errors. Its arrays follow `terms`, are read-only, and hold NaN where undefined."""

    design: Design
    options: RowOptions
    estimator: Estimator
    solution: Solution
    vcov: Vcov
    dataset: Dataset | None  # None for a model that was loaded, updated or pickled
    n_dropped: int
    rows_checksum: int  # of the positions of the rows that were left out
    level: float  # of the confidence intervals
    sample_notes: tuple[Note, ...]
    smearing: float | None = None  # as saved; with rows at hand it is computed on demand
    own_tests: Tests = field(default_factory=dict)  # those of `Estimator.own_tests`
    auxiliary_fits: Mapping[str, "FittedModel"] | None = None  # as saved; with rows at hand they are fitted on demand

    def __getstate__(self) -> dict[str, object]:
        """A pickled or copied model leaves its rows behind, as a saved one does."""
        return {each.name: getattr(self, each.name) for each in fields(self)} | {"dataset": None}

    @property
    def notes(self) -> tuple[Note, ...]:
        return self.sample_notes + self.solution.notes + self.vcov.notes

    @property
    def failures(self) -> list[Note]:
        """The notes that have to go with any later use of the estimates."""
        return [note for note in self.notes if note.code in FAILURES]

    @property
    def files(self) -> tuple[str, ...]:
        """The files that the training rows are read from."""
        return self.dataset.source.files if self.dataset else ()

    @property
    def exact_columns(self) -> bool:
        """Whether powers and products were formed in double-double, as later passes must then form them."""
        moments = self.solution.moments
        return bool(moments and moments.exact and not self.design.plain)

    @property
    def terms(self) -> list[str]:
        return list(self.design.names[self.design.shown])

    @property
    def df_resid(self) -> float:
        """A survey's are those of its design."""
        return self.vcov.errors.df if self.vcov.errors.kind == "design" else self.solution.goodness.df_resid

    @lazy
    def of_columns(self) -> "FittedModel":
        """The model as far as it reads rows and knows their range. It differs only where coefficients go by class."""
        design = self.design
        if not isinstance(design, ClassDesign):
            return self
        factor = self.solution.factor
        if factor:
            slots = design.first_slots
            own = np.isin(factor.aliased, np.setdiff1d(slots, self.solution.state.infinite_slots))
            factor = replace(
                factor, aliased=design.column_slots[factor.aliased[own]], aliases=factor.aliases[own][:, slots]
            )
        solution = replace(self.solution, profile=design.profile_by_column(self.solution.profile), factor=factor)
        return replace(self, design=design.of_columns, solution=solution)

    def can(self, ability: Ability) -> bool:
        return self.refusal(ability) is None

    def require(self, ability: Ability) -> None:
        """Every analysis starts with this, for each thing that it takes for granted."""
        if refusal := self.refusal(ability):
            raise refusal

    def refusal(self, ability: Ability) -> Unsupported | None:
        """Why this fit lacks an ability: its estimator has not claimed it, or this solution falls short."""
        if refusal := self.estimator.refusal(ability) or self.estimator.shortfall(self.solution, ability):
            return refusal
        solution = self.solution
        if solution.diverged and ability in _NEED_ESTIMATES:
            if any(note.code == "not_converged" for note in self.notes):
                return Unsupported(ability.value, "a solver that did not converge", "Use the default one.")
            return Unsupported(ability.value, "a solver that diverged", "Fit again with a smaller step.")
        if ability in _NEED_COVARIANCE and (
            self.vcov.errors.kind == "none" or not (solution.factor and (solution.moments or self.design.by_class))
        ):
            remedy = "They need a fit that converged, on data that is neither wide nor sparse."
            return Unsupported(ability.value, "a fit that has no covariance matrix", remedy)
        if ability in (Ability.LEVERAGE, Ability.INFLUENCE) and (reason := solution.state.why_no_leverage):
            return Unsupported(ability.value, "so many absorbed effects", reason)
        return None

    @lazy
    def statistics(self) -> dict[str, Any]:
        """How well it fits, by JSON key, with NaN for what the estimator has not claimed. Then the estimator's own."""
        goodness = self.solution.goodness
        general = {
            name: getattr(goodness, name) if self.estimator.can(ability) else NAN
            for ability, names in _STATISTICS.items()
            for name in names
        }
        return {
            "estimator": self.estimator.name,
            **general,
            **self.estimator.statistics(self.design, self.solution, self.own_tests),
        }

    @lazy
    def variances(self) -> Result | None:
        """The estimated parameters of the errors' covariance, if it has any besides σ²."""
        return self.solution.state.variances(self.level)

    def for_population(self) -> "FittedModel":
        """The model that predicts with no level's random effects, and so reads no levels."""
        if not self.can(Ability.RANDOM_EFFECTS):
            raise Unsupported(spelt("random=False", "--no-random"), self.estimator.title, "It has no random effects.")
        return replace(self, design=replace(self.design, formula=replace(self.design.formula, by_level=False)))

    @property
    def distribution(self) -> "ResponseDistribution | None":
        """The distribution of the response, if the fit has a deviance."""
        return self.solution.state.innermost.response

    @property
    def description(self) -> Description:
        return self.estimator.describe(self.design, self.solution, self.own_tests)

    def by_term(self, values: Array) -> Array:
        """Given a value for each slot, those of the model's terms, with NaN for a dependent or separated one."""
        factor = self.solution.unpenalised_factor
        if factor and len(factor.aliased):
            values = values.copy()
            values[factor.aliased] = NAN
            values[self.solution.state.innermost.infinite_slots] = NAN
        return read_only(values[self.design.shown])

    @lazy
    def coef(self) -> Array:
        return self.by_term(self.solution.coef[0])

    @lazy
    def std_error(self) -> Array:
        solution = self.solution
        if solution.factor and self.vcov.meat is not None:
            return self.by_term(self.vcov.std_errors(solution.factor.root))
        if solution.factor:
            for_unit_noise = solution.factor.norms
        elif solution.unit_variances is not None:
            for_unit_noise = np.sqrt(solution.unit_variances)
        else:
            for_unit_noise = np.full(self.design.width + 1, NAN)
        return self.by_term(math.sqrt(self.vcov.variance) * for_unit_noise)

    @lazy
    def standardized_coef(self) -> Array:
        spread = self.solution.profile.spread(centred=True)
        # Behind a link the coefficients are not in the response's units, so its spread says nothing of them.
        of_response = (spread[-1] or NAN) if self.estimator.link.is_linear and not self.design.by_class else 1.0
        of_columns = np.r_[NAN, spread[:-1]]
        of_columns[: self.design.intercepts] = NAN
        return self.by_term(self.solution.coef[0] * of_columns / of_response)

    @lazy
    def estimable(self) -> Array:
        """False for each coefficient that takes part in an exact dependency among the columns."""
        factor = self.solution.unpenalised_factor
        tied = tied_slots(factor) if factor else np.zeros(self.design.width + 1, bool)
        return read_only(~tied[self.design.shown])

    @lazy
    def joint_tests(self) -> JointTests | None:
        """The tests of several coefficients at once; None if this fit has no tests."""
        factor = self.solution.factor
        if not (factor and self.can(Ability.TESTS)):
            return None
        moments = self.solution.moments
        is_generalised = self.solution.state.satterthwaite and not len(factor.aliased)
        ordinary = factorise(moments, self.design.intercept) if moments and is_generalised else None
        return JointTests(factor, self.solution.effects, self.vcov, ordinary)

    @lazy
    def overall_test(self) -> Wald:
        """The test that all slopes are zero. Under separation there is none, since it would miss the largest."""
        tests = self.joint_tests
        if tests is None or len(self.solution.state.innermost.infinite_slots):
            return Wald(NAN, 0, NAN)
        if self.design.by_class and (
            len(self.solution.state.infinite_slots) or self.solution.goodness.centred != self.design.intercept
        ):
            return Wald(NAN, 0, NAN)
        if self.solution.goodness.centred and not (self.design.intercept or self.solution.state.absorbed_parameters):
            constant = self.solution.profile.mean[None, :-1] @ tests.factor.root[1:]
            return tests.along(complement(constant)).wald
        return tests.along(
            np.eye(len(tests.effects))[np.count_nonzero(tests.factor.columns < self.design.intercepts) :]
        ).wald


def read_only(values: Array) -> Array:
    values.setflags(write=False)
    return values


@dataclass(frozen=True, eq=False, kw_only=True)
class Dependencies:
    names: list[str]  # of the columns that were left out of the fit
    aliases: Array  # for each, a combination of the slots that is 0 in the training rows
    tolerances: Array  # how far from 0 rounding can take it
    state: State

    @staticmethod
    def of(model: FittedModel) -> "Dependencies":
        design = model.design
        factor = model.solution.unpenalised_factor
        aliased = factor.aliased.tolist() if factor else []
        aliases = factor.aliases if factor and aliased else np.empty((0, design.width + 1))
        limits = model.solution.profile.limits[:, : design.width]
        rounding = 1e-13 * np.r_[1, np.abs(limits).max(axis=0)] + 1e-7 * np.r_[0, -limits.sum(axis=0)]
        return Dependencies(
            names=[design.names[j] for j in aliased],
            aliases=aliases,
            tolerances=np.abs(aliases) @ rounding,
            state=model.solution.state,
        )

    def broken(self, block: Block) -> dict[str, Array]:
        """For each column that was left out, the rows in which it does not follow from the others."""
        if not self.names:
            return {}
        distances = np.abs(evaluate(self.state.within(block), widen(self.aliases)))
        return dict(zip(self.names, distances > self.tolerances[:, None]))
