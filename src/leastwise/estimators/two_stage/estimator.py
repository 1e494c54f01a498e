"""Two-stage least squares."""

from dataclasses import asdict, dataclass, replace
from typing import ClassVar

import numpy as np

from ...core.errors import DataError, Note, counted, listed
from ...core.front import option
from ...core.schema import Kind, Record
from ...dataset.sample import Sample
from ...formula.coding import Part
from ...formula.design import Design
from ...formula.syntax import Call
from ...formula.terms import SpecialTerm, rewritten
from ...inference.abilities import Ability
from ...inference.covariance import Classical, Covariance
from ...inference.goodness import NAN, Goodness
from ...inference.hac import Prewhitened
from ...inference.solution import Solution
from ...model import notes
from ...model.absorption import WithinSample
from ...model.effects import solve_within_effects
from ...model.estimator import Description, Estimator, Tests
from ...model.finding import Finding
from ...model.link import IDENTITY
from ...model.objective import Objective
from ...numerics.block import Rows
from ...numerics.factor import Factor, error_ratio
from ...numerics.moments import Moments, Profile
from ..least_squares import LeastSquares
from .anderson_rubin import accepted_values
from .diagnostics import WEAK_F, InstrumentTests, endogeneity, overidentification, weak_advice, weak_instruments
from .instrumented import Instrumented, TwoStageState, with_instruments


@dataclass(frozen=True)
class TwoStage(Estimator):
    """Least squares on X̂, what the instruments predict of the columns. The residuals are those of X itself."""

    name = "two-stage"
    link = IDENTITY
    state_type: ClassVar[type[TwoStageState]] = TwoStageState
    default_covariance = Classical()
    special_terms = frozenset({SpecialTerm.INSTRUMENTS, SpecialTerm.OFFSET, SpecialTerm.ABSORBED, SpecialTerm.SLOPES})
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
            Ability.SCORES,
            Ability.LEVERAGE,
            Ability.NORMALITY_CHECK,
            Ability.RESIDUAL_PLOTS,
            Ability.STANDARDISED_RESIDUALS,
            Ability.WEAK_INTERVAL,
        }
    )

    @property
    def remedies(self) -> dict[Ability, str]:
        correlated = "That needs residuals that are uncorrelated with every predictor, and two-stage ones are not."
        return {
            Ability.RESIDUAL_CHECKS: correlated,
            Ability.INFLUENCE: correlated,
            Ability.WILD_BOOTSTRAP: f"Leave out {option('bootstrap')}.",
            Ability.UPDATE: "It needs the old rows. Fit all rows again.",
        }

    @property
    def saved_state(self) -> Kind:
        return self.state_type.saved()

    def solve(self, sample: Sample) -> Solution:
        return solve_within_effects(sample, self._solve)

    def _solve(self, sample: Sample) -> Solution:
        design = sample.design
        structural = Objective.of(sample)  # which says whether X alone needs exact sums, and spans a constant
        sample = structural.sample
        columns = Instrumented.of(_moments_with_instruments(sample), design)
        factor = columns.factor
        observed = columns.moments.select(columns.layout.regression())
        error = max(
            error_ratio(columns.reduced_form_moments, columns.reduced_form, design.intercept, columns.reduced_form.rss),
            error_ratio(columns.second_stage, factor, design.intercept, observed.residual_sum(factor.coef)),
        )
        if error > 1 and sample.can_refine:
            return self._solve(sample.refined())
        assert structural.factor
        _require_identified(design, columns, factor, structural.factor)
        state = self.state_type(columns)
        rss = observed.residual_sum(state.coef) if structural.factor.rss else 0.0
        goodness = Goodness.of(sample.profile, df_model=len(factor.columns), rss=rss, centred=structural.centred)
        solution = Solution(
            coef=state.coef,
            goodness=replace(goodness, log_weight=NAN),  # it has no likelihood of y alone
            profile=sample.profile,
            moments=columns.second_stage,
            factor=factor,
            state=state,
        )
        remarks = [
            *structural.notes,
            *notes.idle_instruments(design, _idle(columns)),
            *notes.on_solution(design, solution),
        ]
        return replace(solution, notes=tuple(remarks))

    def describe(self, design: Design, solution: Solution, tests: Tests) -> Description:
        kind = " (Sanderson-Windmeijer)" if len(tests) > 1 else ""
        return Description(
            heading="Two-stage least squares",
            setting=[f"Instruments: {listed(design.instrument_names)}"],
            tests={f"First stage of {name}{kind}": test for name, test in tests.items()},
        )

    def statistics(self, design: Design, solution: Solution, tests: Tests) -> Record:
        stages = [{"term": name, **asdict(test), "p": test.p} for name, test in tests.items()]
        return {"instruments": design.instrument_names, "first_stage": stages}

    def own_tests(
        self, design: Design, solution: Solution, covariance: Covariance, rows: Rows
    ) -> tuple[Tests, list[Note]]:
        """The strength of the instruments, by endogenous column."""
        strength = InstrumentTests(solution, covariance, rows).strength(design)
        if not any(test.f < WEAK_F for test in strength.values()):
            return strength, []
        return strength, [Note("weak_instruments", weak_advice(strength, "method" in self.arguments()), warn=True)]

    def own_checks(self, design: Design, solution: Solution, covariance: Covariance, rows: Rows) -> dict[str, Finding]:
        tests = InstrumentTests(solution, covariance, rows)
        surplus = tests.overidentification()
        weak = weak_instruments(tests.strength(design), covariance.kind, "method" in self.arguments())
        if weak.flagged and len(design.endogenous) == 1 and not isinstance(covariance, Prewhitened):
            values = accepted_values(tests, design.names[-1], level=0.95).in_words
            weak = replace(weak, summary=f"{weak.summary} Values in the Anderson-Rubin 95% set: {values}.")
        return {
            "weak_instruments": weak,
            "endogeneity": endogeneity(tests.endogeneity(), covariance.kind),
            "overidentification": overidentification(surplus.statistic, surplus.df, covariance.kind),
        }

    def auxiliary_regressions(self, design: Design) -> dict[str, tuple[str, Estimator]]:
        """The first stages. A column of a basis, such as poly(x, 2)[1], cannot be a response and has none."""
        formula = design.formula
        cells = [cell for term in design.terms for cell in term.cells()]
        responses = {design.names[slot]: _expression(design, cells[slot - 1]) for slot in design.endogenous}
        terms = [*formula.exogenous, *formula.instruments.excluded]
        return {
            name: (rewritten(formula, terms, response=response), LeastSquares())
            for name, response in responses.items()
            if response
        }


def _moments_with_instruments(sample: Sample) -> Moments:
    assert sample.dataset and sample.moments
    exact = sample.moments.exact
    rows = sample.dataset.with_precision(exact and not sample.design.plain)
    moments = rows.reduce(lambda block: Moments.of(with_instruments(block), exact))
    if not moments.finite or not np.isfinite(Profile.of_moments(moments).squares).all():
        raise DataError("An instrument is too far from 1 in size to square. Change its units.")
    if isinstance(sample, WithinSample):
        assert moments.rounding is not None
        rounding = moments.rounding.copy()
        rounding[sample.design.width : -1] = sample.instrument_rounding
        return replace(moments, rounding=rounding)
    return moments


def _idle(columns: Instrumented) -> list[int]:
    """The instruments, counted from 0, that the exogenous columns and the other instruments determine."""
    useful = columns.independent(columns.instruments)
    return [i for i, column in enumerate(columns.instruments) if column not in useful]


def _require_identified(design: Design, columns: Instrumented, second_stage: Factor, structural: Factor) -> None:
    endogenous = [design.names[slot] for slot in design.endogenous if slot not in structural.aliased]
    idle = [design.instrument_names[i] for i in _idle(columns)]
    useful = len(design.instrument_names) - len(idle)
    if useful < len(endogenous):
        cause = f" ({listed(idle)} adds nothing to the other columns in these rows)" if idle else ""
        raise DataError(
            f"Too few instruments: {counted(len(endogenous), 'endogenous column')} ({listed(endogenous)}) against "
            f"{counted(useful, 'instrument')}{cause}. Add instruments after the second '~', one for each at least."
        )
    if lost := [design.names[slot] for slot in second_stage.aliased if slot not in structural.aliased]:
        raise DataError(
            f"The instruments do not identify {listed(lost)}: they predict nothing of it that the other terms do not. "
            "Use an instrument that moves it."
        )


def _expression(design: Design, cell: tuple[tuple[Part, str], ...]) -> str | None:
    """One column of a term, as a formula writes it."""
    factors = []
    for part, value in cell:
        node = design.formula.variables[part.label]
        if part.skip is None and value:
            return None
        if part.skip is None:
            factors.append(str(node))
            continue
        inner = node.arguments[0] if isinstance(node, Call) and node.function in ("C", "factor") else node
        factors.append(f"({inner} == {value if value in ('True', 'False') else repr(value)})")
    return factors[0] if len(factors) == 1 and cell[0][0].skip is None else f"I({' * '.join(factors)})"
