"""`Fit`, the public face of a fitted model."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, TypeVar, cast, overload

from ..analyses.prediction import (
    Attempts,
    Interval,
    Predictor,
    fitted_and_residuals,
    predict,
    robust_weights,
    try_predict,
)
from ..analyses.serving import Server
from ..analyses.summary import TABLE_COLUMNS, Coefficient, coefficient_table, covariance_matrix, fit_parts, fit_record
from ..core.errors import Note, OptionError, issue, require_choice
from ..core.lazy import lazy
from ..core.page import Part
from ..core.result import Columns, Result, columns_of
from ..core.writing import atomically
from ..data.opening import ColumnLike, is_record, open_source
from ..data.options import File, Query
from ..dataset.absorbed_levels import Level
from ..dataset.opening import NewData
from ..dataset.options import ClusterOption, ColumnOption
from ..formula.hypotheses import require_term
from ..inference.abilities import Ability
from ..inference.covariance import Errors, Lags
from ..inference.goodness import NAN
from ..inference.solution import Convergence
from ..model.assembly import auxiliary_fits, with_errors
from ..model.fitted import FittedModel, read_only
from ..model.rows import rows_to_predict, rows_to_score, training_rows
from ..numerics.types import Array
from ..solvers.penalties import Firth, Penalty
from ..solvers.robust.losses import RobustLoss

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from ..analyses.anova import Anova
    from ..analyses.bootstrap import BootstrapTest
    from ..analyses.checks.diagnosis import Checks, Influence
    from ..analyses.classes import ClassScore
    from ..analyses.effects.estimates import Estimate
    from ..analyses.effects.predictors import At
    from ..analyses.effects.table import Estimates
    from ..analyses.effects.treatment import Effects
    from ..analyses.hypotheses import JointTest
    from ..analyses.inverse import Inverse
    from ..analyses.monitoring import Monitoring
    from ..analyses.score import Score
    from ..analyses.selection.folds import FoldsOption
    from ..analyses.trace import Trace
    from ..estimators.mixed.results import RandomEffects, Variances
    from ..estimators.two_stage.anderson_rubin import WeakInterval
    from ..model.variances import ErrorVariances

T = TypeVar("T")
R = TypeVar("R", bound=Result)
Scalar = str | float | date | None


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Result):
    """A fitted model, from `lw.fit`.

    It prints as a table, and `fit["wt"]` is one row of that. Arrays are in the order of `terms`, with NaN for what is
    undefined.

    A fit refers to its data without copying it, and a method that reads the rows again first makes sure that they have
    not changed. A loaded, updated or pickled fit has no rows, so pass them as `data=`: for arrays, `data=(X, y)`. That
    needs any weights to have come from the data's columns.

    Examples:
        >>> fit = lw.fit("mpg ~ wt + hp", "examples/mtcars.csv")
        >>> fit.n, round(fit.r_squared, 3)
        (32, 0.827)
        >>> dict(zip(fit.terms, fit.coef.round(3).tolist()))
        {'Intercept': 37.227, 'wt': -3.878, 'hp': -0.032}
    """

    _model: FittedModel

    @property
    def formula(self) -> str:
        """The formula as it was given; "y ~ X" for arrays."""
        return self._model.design.title

    @property
    def terms(self) -> list[str]:
        """The coefficients' names, any intercept first."""
        return self._model.terms

    @property
    def coef(self) -> Array:
        """The estimates; NaN for a column that the others determine."""
        return self._model.coef

    @property
    def std_error(self) -> Array:
        """Standard errors, or under a `GaussianPrior` posterior standard deviations."""
        return self._model.std_error

    @lazy
    def vcov(self) -> Array:
        """The covariance matrix of the estimates."""
        return covariance_matrix(self._model)

    @property
    def standardized_coef(self) -> Array:
        """The change for one standard deviation of each column: in those of the response, or on a link's scale."""
        return self._model.standardized_coef

    @lazy
    def coefficients(self) -> tuple[Coefficient, ...]:
        """The rows of the table."""
        return coefficient_table(self._model)

    @property
    def n(self) -> int:
        """How many observations were used."""
        return self._model.solution.goodness.n

    @property
    def n_dropped(self) -> int:
        """How many rows were dropped for a missing value or a weight of 0."""
        return self._model.n_dropped

    @property
    def df_resid(self) -> float:
        """The residual degrees of freedom; under a penalty, the effective ones, and for a survey its design's."""
        return self._model.df_resid

    @property
    def rss(self) -> float:
        """The weighted residual sum of squares."""
        return float(self._model.statistics["rss"])

    @property
    def mse(self) -> float:
        """`rss` / `n`."""
        return float(self._model.statistics["mse"])

    @property
    def sigma(self) -> float:
        """The residual standard deviation: the root of `rss` / `df_resid`. Under `Huber`, its robust scale."""
        return float(self._model.statistics["sigma"])

    @property
    def r_squared(self) -> float:
        """The share of the response's sum of squares that is explained: about its mean, if there is an intercept."""
        return float(self._model.statistics["r_squared"])

    @property
    def adj_r_squared(self) -> float:
        """R², adjusted for the number of parameters."""
        return float(self._model.statistics["adj_r_squared"])

    @property
    def loss(self) -> RobustLoss | None:
        """The `Quantile` or `Huber` loss that was minimised; None for squared error."""
        return self._model.estimator.arguments().get("loss")

    @property
    def total_loss(self) -> float:
        """The loss at the estimates, summed over the observations; for squared error, `rss`."""
        return float(self._model.statistics["total_loss"])

    @property
    def pseudo_r_squared(self) -> float:
        """With a `family` or a `loss`, the share of the best constant's deviance or loss that the terms remove."""
        return float(self._model.statistics.get("pseudo_r_squared", NAN))

    @property
    def deviance(self) -> float:
        """Twice the log-likelihood that the fit loses beside a perfect one; for least squares, `rss`."""
        return float(self._model.statistics.get("deviance", self.rss))

    @property
    def null_deviance(self) -> float:
        """With a `family`, the deviance of the best constant beside any offset."""
        return float(self._model.statistics.get("null_deviance", NAN))

    @property
    def dispersion(self) -> float:
        """With a `family`, what multiplies its variance: 1 for counts and successes, and else Pearson's estimate."""
        return float(self._model.statistics.get("dispersion", NAN))

    @property
    def theta(self) -> float:
        """The shape of a negative binomial fit, whose variance is μ + μ²/θ. It may be infinite."""
        return float(self._model.statistics.get("theta", NAN))

    @property
    def classes(self) -> list[str | float]:
        """A multinomial fit's labels, in the order of the columns of `predict` and `fitted`; otherwise empty."""
        return list(self._model.solution.state.classes)

    @property
    def n_separated(self) -> int:
        """How many observations are predicted perfectly. They are not among the `n`."""
        return int(self._model.statistics.get("n_separated", 0))

    @property
    def within_r_squared(self) -> float:
        """The share that the terms explain of what absorbed effects leave; NaN if there are none."""
        return float(self._model.statistics.get("within_r_squared", NAN))

    @property
    def n_singletons(self) -> int:
        """How many rows were dropped for being alone in a level of an absorbed factor."""
        return int(self._model.statistics.get("n_singletons", 0))

    @lazy
    def fixed_effects(self) -> Mapping[str, Mapping[Level, float]]:
        """For each absorbed factor, its effects by level. The first factor's hold the constant.

        Every later factor is 0 at its first level, in each set of levels that it and the first factor connect.
        Absorbed slopes are under names such as "firm[year]".
        """
        return self._model.solution.state.fixed_effects()

    @lazy
    def random_effects(self) -> Mapping[str, RandomEffects]:
        """For each grouping factor, the predicted effects of its levels, with their errors.

        Examples:
            >>> fit = lw.fit("mpg ~ wt + (1 | cyl)", "examples/mtcars.csv")
            >>> fit.random_effects["cyl"][8].round(2)
            array([-2.23])
        """
        return cast("Mapping[str, RandomEffects]", self._model.solution.state.random_effects())

    @lazy
    def random_covariance(self) -> Mapping[str, Array]:
        """For each grouping factor, the covariance matrix of one level's random effects."""
        return self._model.solution.state.random_covariance()

    @property
    def variances(self) -> Variances | ErrorVariances:
        """The variances and correlations of a mixed model or of GLS, with intervals at the fit's `level`."""
        from ..estimators.mixed.results import Variances
        from ..model.variances import ErrorVariances

        if self._model.variances is None:
            self._model.require(Ability.RANDOM_EFFECTS)
        return cast(Variances | ErrorVariances, self._model.variances)

    @property
    def log_likelihood(self) -> float:
        """The log-likelihood at the estimates, under normal errors or the `family`."""
        return float(self._model.statistics["log_likelihood"])

    @property
    def log_evidence(self) -> float:
        """Under a `GaussianPrior`, the log density of the response with the coefficients integrated out; else NaN."""
        return float(self._model.statistics.get("log_evidence", NAN))

    @property
    def aic(self) -> float:
        """Akaike's criterion, with σ counted as a parameter."""
        return float(self._model.statistics["aic"])

    @property
    def bic(self) -> float:
        """Schwarz's criterion, with σ counted as a parameter."""
        return float(self._model.statistics["bic"])

    @property
    def f(self) -> float:
        """The F statistic for all slopes being zero, under the fit's errors."""
        return self._model.overall_test.f

    @property
    def f_p(self) -> float:
        """The p-value of `f`."""
        return self._model.overall_test.p

    @property
    def errors(self) -> Errors:
        """The kind of standard errors, and the degrees of freedom of their t distribution."""
        return self._model.vcov.errors

    @property
    def level(self) -> float:
        """The coverage of the table's confidence intervals."""
        return self._model.level

    @property
    def penalty(self) -> Penalty | Firth | None:
        """The penalty as it was fitted. A prior's `lam` is filled in if the evidence chose it."""
        return self._model.solution.penalty or self._model.estimator.arguments().get("penalty")

    @property
    def solver(self) -> Convergence:
        """Which solver ran, for how long, and whether it converged."""
        return self._model.solution.convergence

    @lazy
    def trace(self) -> Trace | None:
        """How an iterative solver got here; None for the direct one."""
        from ..analyses.trace import trace_of

        return trace_of(self._model)

    @lazy
    def first_stage(self) -> dict[str, Fit]:
        """For a two-stage fit: the regression of each endogenous column on the instruments and the exogenous terms."""
        return {name: Fit(stage) for name, stage in auxiliary_fits(self._model).items()}

    @property
    def notes(self) -> tuple[Note, ...]:
        """Remarks on the fit, each with a stable `code` and a `message`."""
        return self._model.notes

    @property
    def fitted(self) -> Array:
        """One value for each input row, NaN where it was dropped."""
        return self._by_row[0]

    @property
    def residuals(self) -> Array:
        """The response less the fitted value, unweighted, for each input row."""
        return self._by_row[1]

    @lazy
    def robust_weights(self) -> Array:
        """For a `Huber` fit, what each input row counted for, from 0 to 1; NaN where it was dropped."""
        return robust_weights(self._model)

    def __getitem__(self, term: str) -> Coefficient:
        """One row of the table."""
        return self.coefficients[require_term(term, self.terms)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.terms)

    def with_errors(
        self,
        errors: str | None = None,
        *,
        cluster: ClusterOption = None,
        lags: Lags = None,
        order: ColumnOption = None,
        panel: ColumnOption = None,
        data: NewData | None = None,
    ) -> Fit:
        """The same estimates with other standard errors. Nothing is solved again.

        The rows stay the same, so a cluster or order column may not be missing in any of them.

        Args:
            errors: As in `lw.fit`.
            cluster: As in `lw.fit`. For "cluster", "cr2" and "cr3", by default the fit's own.
            lags: As in `lw.fit`.
            order: As in `lw.fit`. The formula's lags stay as they were fitted.
            panel: As in `lw.fit`.
            data: The training rows, if the fit does not have them.

        Returns:
            A new fit. This one is unchanged.

        Examples:
            >>> fit = lw.fit("mpg ~ wt + hp", "examples/mtcars.csv")
            >>> fit.std_error.round(3)
            array([1.599, 0.633, 0.009])
            >>> fit.with_errors("hc3").std_error.round(3)
            array([2.23 , 0.769, 0.009])
        """
        model = with_errors(self._model, errors, cluster, lags, order, panel, data)
        issue(model.vcov.notes)
        return Fit(model)

    @overload
    def predict(
        self,
        new: Mapping[str, Scalar],
        *,
        on: str = "response",
        back_transform: str | None = None,
        unseen: str = "error",
        random: bool = True,
    ) -> float: ...

    @overload
    def predict(
        self,
        new: NewData,
        *,
        on: str = "response",
        back_transform: str | None = None,
        unseen: str = "error",
        random: bool = True,
    ) -> Array: ...

    def predict(
        self,
        new: NewData | Mapping[str, Scalar],
        *,
        on: str = "response",
        back_transform: str | None = None,
        unseen: str = "error",
        random: bool = True,
    ) -> Array | float:
        """Predict the response for new rows, or for one record.

        Predictions of a single row give each kind of warning only once. A multinomial fit gives a probability for
        each of its `classes`.

        Args:
            new: Data of any kind that `lw.fit` takes, with the predictors' columns; X for a fit of arrays; or one
                record, as a dict of scalars.
            on: With a `family`, "link" gives the linear predictor, such as the log odds, in place of the mean.
            back_transform: "median" or "mean", to undo a logarithm of the response.
            unseen: At a level that the model has not seen, "error" stops, "nan" predicts NaN, and "average" takes
                the average of the levels, by their shares of the training rows. A new level of a random effect
                always gets the population's mean.
            random: In a mixed model, False leaves out the levels' effects, and needs no column of levels.

        Returns:
            One value for each row, NaN where a predictor is missing. For a record, one number.

        Examples:
            >>> fit = lw.fit("mpg ~ wt + hp", "examples/mtcars.csv")
            >>> fit.predict({"wt": [2.5, 3.5], "hp": [100, 180]}).round(2)
            array([24.36, 17.94])
            >>> round(fit.predict({"wt": 2.5, "hp": 100}), 2)
            24.36
        """
        if random is not True:
            return self._with_random(random).predict(
                cast(NewData, new), on=on, back_transform=back_transform, unseen=unseen
            )
        if self._model.estimator.can(Ability.CLASSES):
            rows = rows_to_predict(self._model, cast(NewData, new), unseen=unseen)
            from ..analyses.classes import predict_classes

            table, remarks = predict_classes(self._model, rows, back_transform, on)
            issue(self._server.untold(remarks) if len(table) == 1 else remarks)
            return table[0] if is_record(new) else table
        if is_record(new):
            prediction, notes = self._server.predict(cast("Mapping[str, object]", new), back_transform, unseen, on)
            issue(notes)
            return prediction
        rows = rows_to_predict(self._model, cast(NewData, new), unseen=unseen)
        predictions = predict(self._model, rows, back_transform=back_transform, on=on)
        self._warn_of(predictions)
        return predictions.mean

    def try_predict(
        self,
        new: NewData,
        kind: str | None = None,
        level: float = 0.95,
        *,
        weights: ColumnOption = None,
        on: str = "response",
        back_transform: str | None = None,
        unseen: str = "nan",
        random: bool = True,
    ) -> Attempts:
        """Predict the rows that can be predicted, and say why each of the others cannot.

        A missing or infinite value, text among numbers, an unseen level, a term such as log(-1), or a combination
        that the training rows say nothing of costs only its own row. A column that is absent is still an error.

        Args:
            new: As in `predict`.
            kind: "prediction" or "confidence" adds an interval, as in `predict_interval`.
            level: The interval's coverage.
            weights: As in `predict_interval`.
            on: As in `predict`.
            back_transform: As in `predict`.
            unseen: "average" predicts at an unseen level, as in `predict`.
            random: As in `predict`.

        Returns:
            The array `mean`, with NaN where there is no prediction, and the list `reasons`.

        Examples:
            >>> fit = lw.fit("mpg ~ log(wt) + C(cyl)", "examples/mtcars.csv")
            >>> fit.try_predict({"wt": [2.5, 0, None, 3], "cyl": [4, 4, 4, 5]}).reasons
            [None, 'log(wt) has no finite value', 'wt is missing', "C(cyl) has the unseen level '5'"]
        """
        model = self._with_random(random)._model
        rows = rows_to_predict(model, new, weights, unseen, lenient=True, interval=kind)
        predictor = Predictor.of(model, rows, kind, level, back_transform, on)
        attempts = try_predict(model, rows, predictor, new if isinstance(new, File) else None)
        self._warn_of(attempts)
        return attempts

    def predict_interval(
        self,
        new: NewData,
        kind: str = "prediction",
        level: float = 0.95,
        *,
        weights: ColumnOption = None,
        on: str = "response",
        back_transform: str | None = None,
        unseen: str = "error",
        random: bool = True,
    ) -> Interval:
        """Predict with an interval.

        Args:
            new: As in `predict`.
            kind: "prediction" for one new observation, or "confidence" for the mean of many.
            level: The interval's coverage.
            weights: The new rows' precision weights, for a prediction interval; by default the training rows' mean.
            on: As in `predict`.
            back_transform: As in `predict`.
            unseen: As in `predict`.
            random: As in `predict`. With False, a confidence interval is for the population's mean, and a prediction
                interval for a row of a new level.

        Returns:
            The arrays `mean`, `low` and `high`.

        Examples:
            >>> fit = lw.fit("mpg ~ wt + hp", "examples/mtcars.csv")
            >>> interval = fit.predict_interval({"wt": [3.0], "hp": [150]})
            >>> interval.low.round(1), interval.high.round(1)
            (array([15.4]), array([26.2]))
        """
        model = self._with_random(random)._model
        rows = rows_to_predict(model, new, weights, unseen, interval=kind)
        predictions = predict(model, rows, kind or "", level, back_transform, on)
        self._warn_of(predictions)
        return predictions

    def inverse(
        self,
        y: float | Sequence[float],
        of: str | None = None,
        *,
        at: Mapping[str, Scalar] | None = None,
        kind: str | None = None,
        level: float | None = None,
        weights: float | None = None,
        back_transform: str | None = None,
        random: bool = True,
    ) -> Inverse:
        """Find the value of a predictor that gives a response, as from a calibration curve, with an interval.

        Args:
            y: The response. Several values are replicates of one sample, and give one answer.
            of: The predictor to solve for; by default, the one that `at` leaves open.
            at: A value for each of the other predictors.
            kind: "prediction" if `y` was measured, or "confidence" if it is the mean response, as for an ED50. The
                first is the default where the fit has prediction intervals.
            level: The interval's coverage; by default, the fit's.
            weights: The weight of one reading. A fit's own expression of x or y, such as "1 / x^2", needs none.
            back_transform: "median" takes `y` in the units of a response whose logarithm was fitted.
            random: As in `predict`.

        Returns:
            The `estimate`, with `ci_low` and `ci_high`.

        Examples:
            >>> found = lw.fit("mpg ~ wt", "examples/mtcars.csv").inverse(y=25)
            >>> round(found.estimate, 2), round(found.ci_low, 2), round(found.ci_high, 2)
            (2.3, 1.03, 3.48)
        """
        from ..analyses.inverse import invert

        return _issued(invert(self._with_random(random)._model, y, of, at, kind, level, weights, back_transform))

    def monitor(
        self,
        new: NewData,
        y: ColumnLike | None = None,
        *,
        weights: ColumnOption = None,
        subset: ColumnOption = None,
        random: bool = True,
    ) -> Monitoring:
        """Test whether new rows are like the training rows, and whether the model still predicts them.

        Args:
            new: The rows. Without the response, only their predictors are judged.
            y: The response, when `new` is X.
            weights: The rows' weights, if they lack the fit's column of them.
            subset: As in `score`.
            random: As in `predict`.

        Returns:
            A finding with a verdict for each check, and the worst `verdict`.

        Examples:
            >>> fit = lw.fit("unemp ~ consumption", "examples/us_macro.csv", subset="row() <= 100")
            >>> fit.monitor("examples/us_macro.csv", subset="row() > 100").drift.drifted
            ['consumption']
        """
        from ..analyses.monitoring import monitor

        return _issued(monitor(self._with_random(random)._model, new, y, weights, subset))

    def score(
        self,
        new: NewData | None = None,
        y: ColumnLike | None = None,
        *,
        weights: ColumnOption = None,
        subset: ColumnOption = None,
        back_transform: str | None = None,
        unseen: str = "error",
    ) -> Score | ClassScore:
        """Measure the errors of prediction.

        Args:
            new: Rows with the response. By default the training rows are scored, under the fit's own weights.
            y: The response, when `new` is X.
            weights: For the new rows. They are not weighted unless this says so.
            subset: Which of the new rows to score, as in `lw.fit`. The fit's own subset does not apply to them.
            back_transform: "median" or "mean", to score on the scale of a response whose logarithm was fitted.
            unseen: As in `predict`.

        Returns:
            MAE, MSE, RMSE, RSS and R². A family adds its deviance and log loss, and a binomial one AUC and calibration.

        Examples:
            >>> fit = lw.fit("medv ~ rm + lstat", "examples/boston.csv", subset="row() <= 400")
            >>> round(fit.score().rmse, 2), round(fit.score("examples/boston.csv", subset="row() > 400").rmse, 2)
            (5.45, 6.32)
        """
        from ..analyses.classes import score_classes
        from ..analyses.score import score

        if new is None and not (weights is y is subset is None):
            raise OptionError("The training rows are scored under the fit's own weights and subset. Pass data first.")
        model = self._model
        rows = training_rows(model) if new is None else rows_to_score(model, new, y, weights, unseen, subset)
        return _issued((score_classes if self.classes else score)(model, rows, back_transform))

    def cross_validate(
        self,
        cv: FoldsOption = 10,
        groups: ColumnOption = None,
        seed: int = 0,
        *,
        order: ColumnOption = None,
        back_transform: str | None = None,
        data: NewData | None = None,
    ) -> Score:
        """Score each of the fit's rows by a fit of the same kind that has not seen it.

        The errors of all folds are pooled, under the fit's weights. A row that the other folds cannot predict, such
        as the only one of its level, is left out and counted in a note. A penalty keeps its size.

        Args:
            cv: A number of folds; `lw.Forward(k)` for data in time order; a fold label for each row, or a column of
                them; or "loo", to leave out each row in turn. A number of folds keeps the groups of random effects or
                of correlated errors whole. Without those it goes forward in time if the fit has an `order`, keeps its
                clusters or panel units whole if not, and is otherwise random.
            groups: A column or an array. Rows with the same value stay in one fold.
            seed: Decides the random folds. They are those of `lw.path` with the same seed.
            order: The rows' time, for forward folds. By default it is the fit's `order`, or else the order of the rows.
            back_transform: "median" undoes a logarithm of the response before scoring.
            data: The training rows, for a model that was loaded.

        Returns:
            A score, as from `score`.

        Examples:
            >>> fit = lw.fit("mpg ~ wt + hp", "examples/mtcars.csv")
            >>> round(fit.score().rmse, 2), round(fit.cross_validate(cv="loo").rmse, 2)
            (2.47, 2.78)
        """
        from ..analyses.selection.cross_validation import cross_validated_score

        return _issued(cross_validated_score(self._model, cv, groups, seed, order, back_transform, data))

    def check(self, data: NewData | None = None, *, order: ColumnOption = None) -> Checks:
        """Test the model's assumptions, and say what to try where one fails.

        Args:
            data: The training rows, if the fit does not have them.
            order: The column that puts the rows in order of time, for the tests that depend on it.

        Returns:
            A finding for each assumption, with a verdict and advice.

        Examples:
            >>> lw.fit("mpg ~ wt + hp", "examples/mtcars.csv").check().linearity.verdict
            'fail'
            >>> lw.fit("mpg ~ wt * hp", "examples/mtcars.csv").check().linearity.verdict
            'ok'
        """
        from ..analyses.checks.diagnosis import check

        return _issued(check(self._model, data, order))

    def influence(self, data: NewData | None = None) -> Influence:
        """Measure how much each row moves the fit.

        Args:
            data: The training rows, if the fit does not have them.

        Returns:
            Leverage, studentised residuals, Cook's distance, DFFITS and DFBETAS for each input row.

        Examples:
            >>> fit = lw.fit("mpg ~ wt + hp", "examples/mtcars.csv")
            >>> cooks = fit.influence().cooks
            >>> int(cooks.argmax()), float(cooks.max().round(3))
            (16, 0.424)
        """
        from ..analyses.checks.diagnosis import influence_of

        return _issued(influence_of(self._model, data))

    def anova(self, type: int = 2, *, data: NewData | None = None) -> Anova:
        """Test each term as a whole, under the fit's errors. With a `family` and classical errors, by likelihood ratio.

        Args:
            type: What a term is tested after: those before it (1), all that do not contain it (2), or all others (3).
            data: The training rows, for likelihood-ratio tests, if the fit does not have them.

        Returns:
            An F test for each term.

        Examples:
            >>> fit = lw.fit("mpg ~ wt + C(cyl)", "examples/mtcars.csv")
            >>> [(row.term, round(row.p, 4)) for row in fit.anova().rows[:-1]]
            [('wt', 0.0002), ('cyl', 0.0028)]
        """
        from ..analyses.anova import anova

        table = anova(self._model, type, data)
        issue(note for note in table.notes if note not in self.notes)
        return table

    @overload
    def test(self, *hypotheses: str | Sequence[str]) -> JointTest: ...

    @overload
    def test(
        self, *hypotheses: str | Sequence[str], bootstrap: int, seed: int = 0, data: NewData | None = None
    ) -> BootstrapTest: ...

    def test(
        self, *hypotheses: str | Sequence[str], bootstrap: int | None = None, seed: int = 0, data: NewData | None = None
    ) -> JointTest | BootstrapTest:
        """Test linear hypotheses about the coefficients, all at once.

        Args:
            *hypotheses: Equations in the terms' names, such as "wt = 0" and "hp = 2 * disp". A reference level counts
                as 0. A term's name alone, such as "region", says that all its coefficients are 0.
            bootstrap: Test one hypothesis by so many draws of the wild cluster bootstrap. The fit must be clustered.
            seed: For the bootstrap's draws.
            data: The training rows, for the bootstrap, if the fit does not have them.

        Returns:
            A Wald test under the fit's errors; or the bootstrap's p-value, with an interval.

        Examples:
            >>> fit = lw.fit("mpg ~ wt + hp", "examples/mtcars.csv")
            >>> test = fit.test("wt = -4", "hp = -0.03")
            >>> test.df, round(test.p, 3)
            (2, 0.977)
        """
        from ..analyses.bootstrap import bootstrap_test
        from ..analyses.hypotheses import joint_test

        if bootstrap is None:
            return _issued(joint_test(self._model, unpacked(hypotheses)))
        return _issued(bootstrap_test(self._model, unpacked(hypotheses), bootstrap, seed, data))

    def estimate(self, expression: str, *, level: float | None = None) -> Estimate:
        """Estimate a smooth function of the coefficients, with its standard error by the delta method.

        Args:
            expression: Arithmetic on the terms' names, with functions such as log, exp and sqrt. A term whose name is
                itself arithmetic, such as hp^2, goes in backticks. A reference level counts as 0.
            level: The interval's coverage; by default, the fit's.

        Returns:
            One row, with `estimate`, `std_error`, `t`, `p`, `ci_low` and `ci_high`.

        Examples:
            >>> fit = lw.fit("mpg ~ hp + hp^2", "examples/mtcars.csv")
            >>> lowest = fit.estimate("-hp / (2 * `hp^2`)")
            >>> round(lowest.estimate), round(lowest.std_error)
            (253, 21)
        """
        from ..analyses.effects.estimates import estimate_expression

        return _issued(estimate_expression(self._model, expression, level))

    def ratios(self, *, level: float | None = None, profile: bool = False, data: NewData | None = None) -> Estimates:
        """The exponential of each coefficient: an odds ratio under the logit link, and a rate ratio under the log.

        Args:
            level: The intervals' coverage; by default, the fit's.
            profile: Give the intervals of `profile_intervals`.
            data: The training rows, for those intervals, if the fit does not have them.

        Returns:
            A table like that of `means`, with a row for each coefficient.

        Examples:
            >>> fit = lw.fit("am ~ hp", "examples/mtcars.csv", family="binomial")
            >>> round(fit.ratios()[1].estimate, 4)
            0.9919
        """
        from ..analyses.effects.ratios import ratios

        return _issued(ratios(self._model, level, profile, data))

    def profile_intervals(self, *, level: float | None = None, data: NewData | None = None) -> Estimates:
        """The coefficients of a fit with a `family`, with the values that likelihood-ratio tests accept for each.

        These are better than the table's intervals when events are few or an effect is large. Each takes several fits.

        Args:
            level: The intervals' coverage; by default, the fit's.
            data: The training rows, if the fit does not have them.

        Returns:
            A table like that of `means`, with a row for each coefficient.

        Examples:
            >>> row = lw.fit("am ~ wt", "examples/mtcars.csv", family="binomial").profile_intervals()[1]
            >>> round(row.ci_low, 2), round(row.ci_high, 2)
            (-7.7, -1.83)
        """
        from ..analyses.effects.ratios import profile_intervals

        return _issued(profile_intervals(self._model, level, data))

    def weak_interval(self, term: str, *, level: float | None = None, data: NewData | None = None) -> WeakInterval:
        """Anderson and Rubin's confidence set for an endogenous term, which holds however weak the instruments are.

        Args:
            term: The fit's one endogenous column.
            level: The set's coverage; by default, the fit's.
            data: The training rows, if the fit has robust errors and does not have them.

        Returns:
            The set, under the fit's errors. It may be unbounded, in pieces or empty: see its `shape`.

        Examples:
            >>> fit = lw.fit("log(packs) ~ 1 | log(price) ~ tax", "examples/cigarettes.csv", subset="year == 1995")
            >>> fit.weak_interval("log(price)").shape
            'interval'
        """
        from ..estimators.two_stage.anderson_rubin import weak_interval

        return _issued(weak_interval(self._model, term, level, data))

    def effects(self, by: str | None = None, *, level: float | None = None) -> Effects:
        """The effects of a treatment that the formula gives as `staggered(first_period, period)`.

        Args:
            by: "time" for the event study, or "cohort". By default, one row: the mean effect on the treated.
            level: The intervals' coverage; by default, the fit's.

        Returns:
            A table like that of `means`. An event study also tests the effects `before` the start.

        Examples:
            >>> fit = lw.fit("log(violent) ~ staggered(first_year, year) | state + year", "examples/guns.csv")
            >>> fit.effects(by="cohort")["cohort"][:3]
            [1982, 1986, 1987]
        """
        from ..analyses.effects.treatment import treatment_effects

        return _issued(treatment_effects(self._model, by, level))

    def means(
        self,
        *predictors: str | Sequence[str],
        by: str | Sequence[str] = (),
        at: At | None = None,
        weights: str | None = None,
        on: str = "response",
        back_transform: str | None = None,
        level: float | None = None,
        data: NewData | None = None,
    ) -> Estimates:
        """The adjusted mean at each level, with numbers at their means and other categories averaged over.

        Args:
            *predictors: Those whose levels to show, by their columns' names. With none, the overall mean.
            by: More predictors to show. `pairs` compares within each of their levels.
            at: Values to use for some predictors, such as {"age": [30, 60]}. A number needs them to be shown, unless
                it takes only two.
            weights: How the other categories are averaged: "equal", the default, or "proportional" to how often they
                occur. Or "population", a survey's default: the mean of the rows' own predictions at each level.
            on: With a `family`, "link" gives those of the linear predictor, such as the log odds.
            back_transform: For a log response, "median" or "mean" gives its own units. Pairs are then ratios.
            level: The intervals' coverage; by default, the fit's.
            data: The training rows, if they are needed and the fit does not have them.

        Returns:
            A table with a row for each combination of levels, the first predictor varying fastest.

        Examples:
            >>> fit = lw.fit("mpg ~ C(cyl) + wt", "examples/mtcars.csv")
            >>> [(row["cyl"], round(row.estimate, 1)) for row in fit.means("cyl")]
            [('4', 23.7), ('6', 19.4), ('8', 17.6)]
        """
        from ..analyses.effects.means import adjusted_means

        means = adjusted_means(
            self._model,
            unpacked(predictors),
            by=unpacked([by or ()]),
            at=at,
            weights=weights,
            on=on,
            back_transform=back_transform,
            level=level,
            data=data,
        )
        return _issued(means)

    def slopes(
        self,
        *predictors: str | Sequence[str],
        by: str | Sequence[str] = (),
        at: At | None = None,
        on: str = "response",
        back_transform: str | None = None,
        level: float | None = None,
        data: NewData | None = None,
    ) -> Estimates:
        """Average marginal effects: what a predictor is worth through all its terms, averaged over the rows.

        Args:
            *predictors: By their columns' names; by default, all.
            by: Columns, in the model or not, within each of whose groups the rows are averaged.
            at: Values that some predictors are set to in every row, one after another, such as {"sex": ["f", "m"]}.
            on: With a `family`, "link" gives those of the linear predictor, such as the log odds.
            back_transform: For a log response, "median" or "mean" gives slopes in its own units.
            level: The intervals' coverage; by default, the fit's.
            data: The training rows, if they are needed and the fit does not have them.

        Returns:
            A table with the exact derivative for each number, and for a category each level less the first. Through a
            link, a number that is only 0 or 1 gets the difference too.

        Examples:
            >>> fit = lw.fit("mpg ~ wt * C(am)", "examples/mtcars.csv")
            >>> [round(row.estimate, 2) for row in fit.slopes("wt", at={"am": [0, 1]})]
            [-3.79, -9.08]
        """
        from ..analyses.effects.slopes import average_slopes

        names: list[str] = unpacked(predictors)
        slopes = average_slopes(
            self._model, names, by=unpacked([by]), at=at, on=on, back_transform=back_transform, level=level, data=data
        )
        return _issued(slopes)

    def plot(
        self, kind: str = "fit", data: NewData | None = None, *, of: str | Sequence[str] = (), ax: Axes | None = None
    ) -> Figure:
        """Draw the fit, its residuals or its terms.

        Args:
            kind: The "fit". Of the residuals: "residuals", "qq", "scale", "leverage", with a `family` "calibration"
                and, with `order`, "time" and "acf" (their autocorrelation); or several as "diagnostics".
                Of the terms: "effects", "interactions", "partial" (partial residuals) or "coefficients", which is an
                event study for a term such as C(years_since, ref=-1).
                Of a mixed model's predicted effects: "random-effects" and "random-qq".
                Under a `GaussianPrior`: "posterior", which shows each coefficient's as the rows arrive.
            data: The training rows, if the fit does not have them.
            of: Which predictors or terms to draw, in a plot of the terms.
            ax: Matplotlib axes to draw in, for a plot of one panel.

        Returns:
            A Matplotlib figure.

        Examples:
            >>> fit = lw.fit("mpg ~ wt + ns(hp, 3)", "examples/mtcars.csv")
            >>> fit.plot("effects", of="hp").savefig("effect.png")
        """
        from ..analyses.plots import plot

        return plot(self._model, kind, data, unpacked([of or ()]), ax)

    def report(self, path: str | os.PathLike[str], data: NewData | None = None, *, command: str | None = None) -> None:
        """Write the table, the checks and the plots as one HTML page that needs no network.

        Args:
            path: The file to write.
            data: The training rows, if the fit does not have them.
            command: What the page shows for reproducing the fit; by default, the call to `lw.fit`.

        Examples:
            >>> lw.fit("mpg ~ wt", "examples/mtcars.csv").report("fit.html")
        """
        from ..analyses.report import report

        if isinstance(data, Query):  # run it once, for all parts of the report
            data = cast(NewData, open_source(data))
        inputs = (
            self._model.files if data is None else (*self._model.files, *training_rows(self._model, data).source.files)
        )
        with atomically(path, inputs) as file:
            file.write(report(self._model, data, command).encode(errors="replace"))

    def update(
        self,
        new: NewData,
        y: ColumnLike | None = None,
        *,
        weights: ColumnOption = None,
        frequency: ColumnOption = None,
        errors: str | None = None,
    ) -> Fit:
        """Add rows to a fit without reading the old ones again.

        Args:
            new: The further rows.
            y: Their response, when `new` is X.
            weights: Their weights, if the fit's were given as an array.
            frequency: Their frequencies, likewise.
            errors: Robust errors need the old rows, so a fit that has them must be given "classical".

        Returns:
            The fit of all rows so far. This one is unchanged.

        Examples:
            >>> fit = lw.fit("y ~ x", {"x": [1, 2, 3], "y": [2, 3, 7]})
            >>> fit.update({"x": [4, 5], "y": [8, 11]}).coef.round(6)
            array([-0.7,  2.3])
        """
        from ..model.update import update

        model = update(self._model, new, y, weights, frequency, errors)
        issue(model.notes)
        return Fit(model)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, for `lw.load`. The file holds no training rows.

        Args:
            path: The file to write. An old one is replaced only once the new one is whole.

        Examples:
            >>> lw.fit("mpg ~ wt", "examples/mtcars.csv").save("model.json")
        """
        from ..analyses.saving import save_fit

        save_fit(self._model, path)

    def __getstate__(self) -> dict[str, FittedModel]:
        """A pickled or copied fit leaves its rows behind, as a saved one does."""
        return {"_model": copy(self._model)}

    @lazy
    def _server(self) -> Server:
        return Server(self._model)

    @lazy
    def _population(self) -> Fit:
        return Fit(self._model.for_population())

    def _with_random(self, random: bool) -> Fit:
        require_choice("random", random, [True, False])
        return self if random else self._population

    def _warn_of(self, predictions: Interval | Attempts) -> None:
        issue(self._server.untold(predictions.notes) if len(predictions.mean) == 1 else predictions.notes)

    def _title(self) -> str:
        return f"{self._model.description.heading}: {self.formula}"

    def _columns(self) -> Columns:
        return columns_of(self.coefficients, *TABLE_COLUMNS)

    def _parts(self) -> list[Part]:
        return fit_parts(self._model)

    def _record(self) -> dict[str, object]:
        return fit_record(self._model)

    @lazy
    def _by_row(self) -> tuple[Array, Array]:
        from ..analyses.classes import fitted_classes

        by_row = fitted_classes if self.classes else fitted_and_residuals
        fitted, residuals = read_only(by_row(self._model, training_rows(self._model)))
        return fitted, residuals


def _issued(result: R) -> R:
    """Warn of a result's notes on its way to the user."""
    issue(vars(result)["notes"])
    return result


def model_of(fit: Fit) -> FittedModel:
    """The model inside a fit, for the other public functions, which take fits."""
    return fit._model


def unpacked(arguments: Sequence[T | Sequence[T]]) -> list[T]:
    """Several arguments may also come as one list."""
    only_a_list = len(arguments) == 1 and isinstance(arguments[0], list | tuple)
    return list(cast(Sequence[T], arguments[0] if only_a_list else arguments))
