"""The tests of a two-stage fit. Each is a Wald test in an auxiliary regression, under the fit's kind of errors."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...core.errors import listed
from ...core.front import options, spelt
from ...formula.design import Design
from ...inference.cluster_leverage import MappedRows
from ...inference.clustered import Clustered
from ...inference.covariance import Classical, Covariance, Vcov, Wald
from ...inference.few_clusters import BiasReduced, Jackknife
from ...inference.goodness import Goodness
from ...inference.heteroskedastic import POWERS, Heteroskedastic
from ...inference.solution import NO_STATE, Solution
from ...inference.tails import chi_square_upper
from ...model.finding import Finding, Verdict
from ...numerics.affine import evaluate
from ...numerics.block import Block, Rows
from ...numerics.factor import factorise
from ...numerics.moments import Profile
from ...numerics.rank import complement
from ...numerics.types import Array
from .instrumented import Instrumented, TwoStageState, with_instruments


@dataclass(frozen=True)
class ChiSquare:
    statistic: float
    df: int


@dataclass(frozen=True, eq=False)
class LastColumns:
    """The effects of an auxiliary regression's last columns, beyond the others."""

    basis: Array  # their whitened directions
    effects: Array
    vcov: Vcov

    @property
    def covariance(self) -> Array:
        return self.vcov.matrix(self.basis)

    @property
    def wald(self) -> Wald:
        """The test that they are zero. F is infinite if they make the fit exact."""
        if self.vcov.variance == 0:
            return Wald(np.inf, len(self.effects), self.vcov.errors.df)
        return self.vcov.wald(self.basis, self.effects)


@dataclass(frozen=True, eq=False)
class InstrumentTests:
    solution: Solution
    covariance: Covariance
    rows: Rows

    @property
    def columns(self) -> Instrumented:
        state = self.solution.state.innermost
        assert isinstance(state, TwoStageState)
        return state.columns

    def strength(self, design: Design) -> dict[str, Wald]:
        """The test of the instruments for each endogenous column, by its name."""
        return {design.names[column + 1]: self.first_stage(column) for column in self.columns.estimable}

    def first_stage(self, column: int) -> Wald:
        """The test that the instruments add nothing to the exogenous columns in predicting an endogenous one.

        Among several, it is of what the others leave of it (Sanderson and Windmeijer, 2016).
        """
        columns = self.columns
        if len(columns.estimable) == 1:
            return self.on_instruments(columns.columns([column]), like=column).wald
        others = [*columns.exogenous, *(other for other in columns.estimable if other != column)]
        coef = factorise(columns.second_stage.select([*others, column]), columns.intercept).coef
        test = self.on_instruments(columns.residual(column, others, coef), like=column).wald
        df = test.df - len(columns.estimable) + 1
        return Wald(test.f * test.df / df, df, test.df_resid)

    def endogeneity(self) -> Wald:
        """The test that the first stages' residuals add nothing to a least-squares fit (Wu, Hausman)."""
        columns = self.columns
        predictors = list(range(columns.layout.predictors))
        response = columns.layout.response()
        free = columns.independent(columns.endogenous)
        controls = columns.first_stage_residuals[:, [columns.endogenous.index(column) for column in free]]
        functions = np.concatenate([columns.columns(predictors), controls, columns.columns([response])], axis=1)
        return self._last(functions, like=[*predictors, *free, response], count=len(free)).wald

    def overidentification(self) -> ChiSquare:
        """Sargan's test, or Hansen's under robust errors, that the residuals are uncorrelated with all instruments.

        Both take the variance under that hypothesis, with no correction for the size of the sample.
        """
        columns = self.columns
        residual = columns.structural_residual(self.solution.coef)
        functions = np.concatenate([columns.columns(columns.regressors), residual], axis=1)
        auxiliary = self._solve(functions, like=[*columns.regressors, columns.layout.response()])
        assert auxiliary.factor
        excluded = auxiliary.factor.columns > len(columns.exogenous)
        df = int(excluded.sum()) - len(columns.estimable)
        if df == 0:
            return ChiSquare(np.nan, 0)
        n = self.solution.goodness.n
        effects = auxiliary.factor.effects
        if self.covariance.kind == "classical":
            return ChiSquare(n * float(effects @ effects) / self.solution.goodness.rss, df)
        used = [stage / np.linalg.norm(stage) for stage in map(columns.instrument_effects, columns.estimable)]
        surplus = complement(np.array(used)) @ np.eye(len(effects))[excluded]
        under_null = replace(
            auxiliary,
            coef=np.zeros_like(auxiliary.coef),
            goodness=replace(self.solution.goodness, df_model=1),  # which makes (n − 1) / df equal 1
            state=NO_STATE,
        )
        vcov = _uncorrected(self.covariance).estimate(under_null, self._rows_of(functions))
        clusters = min(vcov.errors.clusters or [np.inf])
        correction = clusters / (clusters - 1) if vcov.errors.kind == "cluster" else 1.0
        return ChiSquare(vcov.wald(surplus, surplus @ effects).f * df * correction, df)

    def on_instruments(self, response: Array, like: int) -> LastColumns:
        """Regress a function on the exogenous columns and then the instruments."""
        columns = self.columns
        functions = np.concatenate([columns.columns(columns.regressors), response], axis=1)
        return self._last(functions, like=[*columns.regressors, like], count=len(columns.instruments))

    def _last(self, functions: Array, like: Sequence[int], count: int) -> LastColumns:
        """Regress the last function on the others, and take the last `count` of those."""
        auxiliary = self._solve(functions, like)
        assert auxiliary.factor
        tested = auxiliary.factor.columns >= len(like) - count
        covariance = self.covariance if auxiliary.goodness.variance > 0 else Classical()
        vcov = covariance.estimate(auxiliary, self._rows_of(functions))
        return LastColumns(np.eye(len(tested))[tested], auxiliary.effects[tested], vcov)

    def _solve(self, functions: Array, like: Sequence[int]) -> Solution:
        moments = self.columns.moments_of(functions, like)
        factor = factorise(moments, self.columns.intercept)
        profile = Profile.of_moments(moments)
        state = self.solution.state
        df_model = len(factor.columns) + state.absorbed_parameters
        return Solution(
            coef=factor.coef,
            goodness=Goodness.of(profile, df_model=df_model, rss=factor.rss, centred=self.columns.intercept),
            profile=profile,
            moments=moments,
            factor=factor,
            state=state.around(NO_STATE),
        )

    def _rows_of(self, functions: Array) -> Rows:
        state = self.solution.state

        def apply(block: Block) -> Block:
            within = state.within(block)
            panels = list(evaluate(with_instruments(within), functions))
            return replace(within, panels=panels, low={}, offset=None, rounding=None)

        return MappedRows(self.rows, lambda block: [apply(block)])


def _uncorrected(covariance: Covariance) -> Covariance:
    """The covariance of the same family that does not correct for leverage."""
    if covariance.kind in POWERS:
        return Heteroskedastic("hc0")
    if isinstance(covariance, BiasReduced | Jackknife):
        return Clustered((covariance.name,))
    return covariance


WEAK_F = 10.0  # Staiger and Stock's rule


def weak_instruments(first_stages: Mapping[str, Wald], errors: str, is_liml: bool) -> Finding:
    """The check of the instruments' strength. Among several endogenous columns, the weakest counts."""
    test = f"{'Sanderson-Windmeijer' if len(first_stages) > 1 else 'First-stage'} F ({errors} errors)"
    details: dict[str, object] = {"f_by_term": {name: stage.f for name, stage in first_stages.items()}}
    if undefined := [name for name, stage in first_stages.items() if math.isnan(stage.f)]:
        advice = f"The {errors} covariance lacks the rank to test the instruments of {listed(undefined)}."
        return Finding(test, "undefined", advice, details=details)
    weakest = min(first_stages.values(), key=lambda stage: stage.f)
    verdict: Verdict = "ok"
    advice = f"The instruments predict {listed(first_stages)} well enough: F is at least {WEAK_F:g}."
    if weakest.f < WEAK_F:
        verdict = "fail"
        advice = weak_advice(first_stages, is_liml)
    details |= {"df": weakest.df, "df_resid": weakest.df_resid}
    return Finding(test, verdict, advice, statistic=weakest.f, p=weakest.p, details=details)


def weak_advice(first_stages: Mapping[str, Wald], is_liml: bool) -> str:
    weak = [name for name, stage in first_stages.items() if stage.f < WEAK_F]
    harm = (
        "intervals may be too narrow" if is_liml else "estimates lean toward least squares and intervals are too narrow"
    )
    remedy = "Find stronger instruments."
    if len(first_stages) == 1:
        call = spelt(f"weak_interval({weak[0]!r})", f"fit {options(weak_interval=weak[0])}")
        remedy = f"Use {call}, which holds however weak they are."
    if not is_liml:
        remedy += f" With spare instruments, {options(method='liml')} leans less."
    return f"The instruments are weak for {listed(weak)} (F below {WEAK_F:g}), so {harm}. {remedy}"


def endogeneity(control_function: Wald, errors: str) -> Finding:
    """Either outcome leaves the two-stage fit valid. The question is whether it was needed."""
    test = "Wu-Hausman F" if errors == "classical" else f"Control-function F ({errors} errors)"
    if not math.isfinite(control_function.f):
        return Finding(test, "undefined", "The first stages leave too little unexplained to test.")
    p = control_function.p
    advice = "Least squares gives different estimates, so the instruments are needed."
    if p >= 0.05:
        advice = "No sign of endogeneity: least squares agrees within noise, and has smaller errors."
    details = {"df": control_function.df, "df_resid": control_function.df_resid}
    return Finding(test, "ok", advice, statistic=control_function.f, p=p, details=details)


def overidentification(statistic: float, df: int, errors: str) -> Finding:
    test = "Sargan" if errors == "classical" else f"Hansen's J ({errors} errors)"
    if df == 0:
        advice = "There are no more instruments than endogenous terms, so their validity cannot be tested."
        return Finding(test, "undefined", advice, details={"df": 0})
    if math.isnan(statistic):
        return Finding(test, "undefined", "The covariance lacks the rank for this test.", details={"df": df})
    p = chi_square_upper(statistic, df)
    verdict: Verdict = "ok"
    advice = "The instruments agree with each other. That cannot show that all of them are valid."
    if p < 0.03:  # its share of the allowance for false alarms over all checks
        verdict = "fail" if p < 0.006 else "caution"
        advice = "The instruments disagree, so one may affect the response directly. Compare fits that use each alone."
    return Finding(test, verdict, advice, statistic=statistic, p=p, details={"df": df})
