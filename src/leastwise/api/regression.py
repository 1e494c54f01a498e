"""`fit`: from arguments to a fitted model."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import replace
from typing import cast

from ..core.errors import issue, require_choice, require_number
from ..data.replay import parsed_once
from ..dataset.opening import DataOrY, FormulaOrX, open_dataset
from ..dataset.options import NO_OPTIONS, ClusterOption, ColumnOption, row_options
from ..dataset.sample import SmallArrays, are_small, gather_small
from ..estimators.choice import (
    DIRECT_LEAST_SQUARES,
    FamilyOption,
    SolverOption,
    estimator_for,
    estimator_of,
    for_survey,
    with_bounds,
    with_covariance_structure,
)
from ..inference.abilities import Ability
from ..inference.covariance import Lags
from ..model.assembly import covariance_for, fit_model
from ..numerics.small_problem import solve_small
from ..numerics.types import Array
from ..solvers.penalties import Bounds, Firth, Penalty
from ..solvers.robust.losses import LossOption
from .fit import Fit
from .small_fit import SmallFit


def fit(
    formula: FormulaOrX,
    data: DataOrY = None,
    *,
    weights: ColumnOption = None,
    sampling: ColumnOption = None,
    strata: ColumnOption = None,
    frequency: ColumnOption = None,
    subset: ColumnOption = None,
    intercept: bool | None = None,
    errors: str | None = None,
    cluster: ClusterOption = None,
    lags: Lags = None,
    order: ColumnOption = None,
    panel: ColumnOption = None,
    correlation: str | None = None,
    variance_by: ColumnOption = None,
    family: FamilyOption = None,
    link: str | None = None,
    method: str | None = None,
    loss: LossOption = None,
    penalty: Penalty | Firth | None = None,
    bounds: Bounds | None = None,
    solver: SolverOption = None,
    reml: bool = True,
    level: float = 0.95,
    keep_singletons: bool = False,
) -> Fit:
    """Fit a linear model: `fit("y ~ x + g", data)` or `fit(X, y)`.

    Args:
        formula: As in R: "y ~ x + poly(z, 2) + g". Absorbed effects follow a bar, as in "y ~ x | firm + year", and
            so do instruments, as in "y ~ w | price ~ tax". Random effects are as in lme4: "y ~ x + (1 + x | g)".
            Or X: an array or a SciPy sparse matrix, whose terms are
            `x1`, `x2` and so on, or a frame, whose columns name its terms and whose booleans are 0 and 1.
        data: A path, a glob, an `lw.File`, an `lw.Query`, a dict of columns, a list of dicts, or a pandas, Polars,
            Arrow or Dask frame. After X, it is y.
        weights: Precision weights: a column's name, an expression such as "1 / sd^2", or an array. Rows of weight 0
            are dropped. A survey's weights go in `sampling`.
        sampling: A survey's weights: how many of the population each row stands for. The errors are then "design",
            from any `strata` and `cluster`, and a `subset` is a domain of the whole sample.
        strata: The column of a survey's strata. Its clusters nest in them.
        frequency: How many identical rows each stands for: a column's name or an array.
        subset: The rows to use: a condition such as "year >= 2000", or an array of booleans.
        intercept: For X and y, False leaves it out. In a formula, write "0 +".
        errors: "classical"; "hc0" to "hc3" for unequal variance; "hac" or "driscoll-kraay" for correlation over
            time; with `cluster`, "cluster", "cr2" or "cr3". One way of under 30 clusters gets "cr2" by default.
            With random effects, "classical" has Satterthwaite's degrees of freedom, and there is "kenward-roger".
        cluster: One or two columns within whose groups the errors may be correlated. "a:b" combines two as one.
        lags: How many periods apart "hac" and "driscoll-kraay" allow correlation. For "hac" on one series the
            default, "auto", prewhitens the scores and chooses the lags, as R's `sandwich::NeweyWest` does.
        order: The column of each row's time: for `lag`, `lead` and `diff` in the formula, errors, checks and plots.
        panel: The column of each row's unit, such as its firm. Lags, "hac" errors and checks stay within a unit.
        correlation: For generalised least squares, how the errors of one `panel` unit are correlated: "ar1", which
            decays with the steps in `order` and may also be of a single series; "compound", equally in any two rows;
            or "unstructured", with any variances and correlations for the visits in `order`.
        variance_by: For generalised least squares, a column of groups whose errors have variances of their own.
        family: For a generalised linear model: "binomial", "poisson", "quasibinomial", "quasipoisson",
            "negative-binomial", "gamma", `lw.Tweedie(power)` or "gaussian". A binomial response is 0 or 1, two
            levels of which the second is the event, `cbind(successes, failures)`, or a share with its trials as
            `weights`. If counts are overdispersed or not whole, the default errors are "hc3".
        link: "logit" (a binomial's default), "probit", "cloglog", "log" (that of the others), "identity" (a
            Gaussian's), "inverse" or "sqrt".
        method: With instruments: "2sls", the default, or "liml", which leans less when they are many or weak.
        loss: What to minimise in place of squared error: `lw.Quantile(q)`, "absolute" for the median, or
            `lw.Huber(k)`, which resists outliers.
        penalty: An `lw.Ridge`, `lw.Lasso`, `lw.ElasticNet` or `lw.GaussianPrior`; or with a `family`, `lw.Firth()`.
        bounds: The least and the greatest value of some coefficients or terms, as in {"price": (None, 0)}. Where one
            binds, there are no standard errors.
        solver: "direct", "gd", "sgd", "adagrad", "newton" or "cd", or one with options, such as `lw.SGD(seed=1)`.
            The default is "direct", or "cd" under an L1 penalty.
        reml: With random effects, `correlation` or `variance_by`, False estimates the variances by maximum
            likelihood, and not by REML.
        level: Of the confidence intervals.
        keep_singletons: With absorbed effects, keep the rows that are alone in a level.

    Returns:
        The fitted model. Print it for its table.

    Examples:
        >>> fit = lw.fit("mpg ~ wt + C(cyl)", "examples/mtcars.csv", errors="hc3")
        >>> fit.terms
        ['Intercept', 'wt', 'cyl[6]', 'cyl[8]']
        >>> round(fit["wt"].estimate, 3), round(fit["wt"].std_error, 3)
        (-3.206, 0.755)
        >>> lw.fit(np.array([[1.0], [2.0], [3.0]]), [2, 3, 7]).coef.round(6)
        array([-1. ,  2.5])
    """
    require_number("level", level, 0, 1, ends="()")
    estimator = estimator_of(penalty, solver, loss, family, link)
    if bounds is not None:
        estimator = with_bounds(estimator, bounds)
    options, arrays = row_options(
        weights=weights,
        sampling=sampling,
        strata=strata,
        frequency=frequency,
        subset=subset,
        cluster=cluster,
        order=order,
        panel=panel,
        variance_by=variance_by,
    )
    sample = None
    takes_all_rows = options is NO_OPTIONS and keep_singletons is False and reml is True and correlation is None
    classes = estimator.can(Ability.CLASSES)
    if (
        takes_all_rows
        and method is None
        and not (classes or estimator.takes_events)
        and (intercept is None or isinstance(intercept, bool))
        and are_small(formula, data)
    ):
        X, y = cast(Array, formula), cast(Array, data)
        covariance = covariance_for(estimator, options, errors, lags)
        is_plain = estimator is DIRECT_LEAST_SQUARES and covariance is None and intercept is not False
        if is_plain and (solved := solve_small(X, y)):
            return SmallFit(SmallArrays(X, y), solved, float(level))
        sample = gather_small(SmallArrays(X, y), intercept is not False)
    if sample is None:
        dataset = open_dataset(formula, data, intercept, options, arrays, estimator.takes_events, classes)
        require_choice("keep_singletons", keep_singletons, [True, False])
        require_choice("reml", reml, [True, False])
        if correlation is not None or variance_by is not None:
            estimator = with_covariance_structure(estimator, correlation, options, bool(reml))
        estimator = estimator_for(dataset.design.formula, estimator, keep_singletons, bool(reml), method)
        if options.is_survey:
            estimator = for_survey(estimator)
        covariance = covariance_for(estimator, options, errors, lags)
        estimator.require_takes(dataset.design.formula, options)
        with parsed_once(dataset.source) if estimator.makes_many_passes else nullcontext(dataset.source) as source:
            sample = estimator.sample(dataset if source is dataset.source else replace(dataset, source=source))
            model = fit_model(estimator, sample, covariance, float(level))
    else:
        model = fit_model(estimator, sample, covariance, float(level))
    issue(model.notes)
    return Fit(model)
