"""`fit_many` and `rolling`: from arguments to many fits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import cast

import numpy as np

from ..analyses.many.estimates import Key, crossed
from ..analyses.many.fits import Fits
from ..analyses.many.group_errors import has_group_form
from ..analyses.many.groups import fit_models
from ..analyses.many.plan import Plan, Shared
from ..analyses.many.responses import ResponseMatrix, fit_responses, has_columns
from ..analyses.many.rolling import fit_windows, refuse_for_windows
from ..analyses.many.windows import Span, parse_window
from ..core.errors import OptionError, Unsupported, issue, require_choice, require_count, require_number
from ..core.front import option
from ..data.columns import RESPONSE, Argument
from ..data.opening import ColumnLike, MatrixLike, attach, open_beside
from ..data.source import Source
from ..dataset.first_design import formula_for, new_dataset
from ..dataset.opening import DataOrY, FormulaOrX, open_formula
from ..dataset.options import Arrays, ClusterOption, ColumnOption, RowOptions, frame_columns, row_options
from ..estimators.choice import DIRECT_LEAST_SQUARES, FamilyOption, estimator_for, estimator_of, for_survey
from ..formula.terms import Formula, mentioned
from ..inference.abilities import Ability
from ..inference.covariance import Lags
from ..model.assembly import covariance_for
from ..model.estimator import Estimator
from ..solvers.robust.losses import LossOption, Quantile, chosen_loss
from .fit import Fit

GroupOption = ColumnOption | Sequence[str | ColumnLike]
_MOST_KEYS = 10  # a longer list of text is the groups themselves, and not the names of columns


def fit_many(
    formula: FormulaOrX | Sequence[str],
    data: DataOrY | MatrixLike = None,
    *,
    by: GroupOption = None,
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
    family: FamilyOption = None,
    link: str | None = None,
    method: str | None = None,
    loss: LossOption | Sequence[LossOption] = None,
    level: float = 0.95,
    keep_singletons: bool = False,
) -> Fits[Fit]:
    """Fit a model to each group, several formulas or losses to one data set, or one design to many responses.

    Each fit has the numbers of `lw.fit` on its own rows, and drops only its own missing ones. Groups share one coding
    of levels and transforms. A fit that cannot be made is NaN with a reason, and stops nothing else.

    Args:
        formula: A formula, a list of them, or the predictors X.
        data: As for `lw.fit`. After X: a response, or a matrix or frame with a column for each response.
        by: The column that says which group a row is in, or a list of such columns; names or arrays.
        weights: Precision weights.
        sampling: A survey's weights, as for `lw.fit`. Each group is then a domain of the whole sample.
        strata: A survey's strata.
        frequency: How many identical rows each one stands for.
        subset: A condition such as "year >= 2000", or an array of booleans.
        intercept: For arrays, False leaves it out.
        errors: The kind of standard errors, as for `lw.fit`.
        cluster: One or two columns to cluster the errors by, within each fit.
        lags: For "hac" and "driscoll-kraay" errors.
        order: The rows' time, for those errors and for `lag` in a formula. Lags stay within groups.
        panel: The rows' unit, if a group holds several series. Lags and "hac" errors stay within a unit.
        family: As for `lw.fit`. Each fit chooses its own default errors.
        link: As for `lw.fit`.
        method: With instruments: "2sls", the default, or "liml".
        loss: As for `lw.fit`, or a list of losses to fit each of, such as `[lw.Quantile(0.1), lw.Quantile(0.9)]`.
        level: Of the confidence intervals.
        keep_singletons: With absorbed effects, keeps the rows that are alone in a level.

    Returns:
        The fits: formulas or responses in their own order, within each the losses, and within each the sorted groups.

    Examples:
        >>> fits = lw.fit_many("mpg ~ wt", "examples/mtcars.csv", by="cyl")
        >>> fits.labels, fits.coef[:, 1].round(2)
        ([4, 6, 8], array([-5.65, -2.78, -2.19]))
        >>> lw.fit_many(["mpg ~ wt", "hp ~ wt"], "examples/mtcars.csv").r_squared.round(2)
        array([0.75, 0.43])
        >>> lw.fit_many([1, 2, 3], np.array([[2, 9], [4, 6], [6, 3]])).coef
        array([[ 0.,  2.],
               [12., -3.]])
    """
    require_number("level", level, 0, 1, ends="()")
    require_choice("keep_singletons", keep_singletons, [True, False])
    options, arrays = row_options(
        weights=weights,
        sampling=sampling,
        strata=strata,
        frequency=frequency,
        subset=subset,
        cluster=cluster,
        order=order,
        panel=panel,
    )
    options, arrays = _with_groups(options, arrays, by)
    losses = list(loss) if isinstance(loss, list | tuple) else [cast(LossOption, loss)]
    loss_keys = [_loss_key(losses)] if isinstance(loss, list | tuple) else []

    def plans_of(parsed: Formula, source: Source) -> list[Plan]:
        estimators = [estimator_of(None, None, each, family, link) for each in losses]
        estimators = [estimator_for(parsed, each, keep_singletons, method=method) for each in estimators]
        return _plans(parsed, source, estimators, options, errors, lags, float(level))

    varied = bool(options.by or loss_keys)
    if isinstance(formula, str) or _is_list_of_text(formula):
        texts = [formula] if isinstance(formula, str) else list(cast(Sequence[str], formula))
        plans = [plan for each in _open_formulas(texts, data, intercept, options, arrays) for plan in plans_of(*each)]
        formula_keys = [] if isinstance(formula, str) and varied else [Key.of("formula", texts)]
        collection = fit_models(plans, crossed(formula_keys, loss_keys))
    elif has_columns(data) or not varied:
        responses = ResponseMatrix.of(data)
        parsed, source = open_formula(cast(FormulaOrX, formula), responses.first, intercept, options, arrays)
        key = Key.of("response", responses.labels)
        if varied:
            sources = (attach(source, {RESPONSE: column}) for column in responses.values.T)
            plans = [plan for each in sources for plan in plans_of(parsed, each)]
            collection = fit_models(plans, crossed([key], loss_keys))
        else:
            (plan,) = plans_of(parsed, attach(source, {RESPONSE: np.zeros(len(responses.values))}))
            collection = fit_responses(plan, responses.values, key)
    else:
        opened = open_formula(cast(FormulaOrX, formula), cast(DataOrY, data), intercept, options, arrays)
        collection = fit_models(plans_of(*opened), loss_keys)
    issue(collection.notes)
    return Fits(collection, Fit)


def rolling(
    formula: FormulaOrX,
    data: DataOrY = None,
    *,
    window: int | str | timedelta | None = None,
    order: ColumnOption = None,
    by: GroupOption = None,
    panel: ColumnOption = None,
    min_rows: int | None = None,
    weights: ColumnOption = None,
    frequency: ColumnOption = None,
    subset: ColumnOption = None,
    intercept: bool | None = None,
    errors: str | None = None,
    cluster: ClusterOption = None,
    level: float = 0.95,
) -> Fits[Fit]:
    """Fit a model to the window that ends at each row, and predict each row from the window before it.

    Each window has the numbers of a fresh `lw.fit`, whatever passed through earlier. Transforms that would learn from
    the future, such as `scale(x)`, are refused unless their parameters are written out.

    Args:
        formula: A formula, or the predictors X.
        data: As for `lw.fit`. After X, the response.
        window: A number of rows; a `timedelta` or a span such as "90d", which is (t − 90 days, t]; or None, for all
            rows so far. A span's units are s, min, h, d, w, mo, q and y.
        order: The rows' time. By default, the order of the data.
        by: A column, or a list of them, whose groups each have their own windows.
        panel: The rows' unit, if a window pools several series. Lags stay within a unit, and within `by`.
        min_rows: The fewest usable rows that a window is fitted with. By default the window, if that is a number of
            rows, and otherwise the number of terms.
        weights: Precision weights.
        frequency: How many identical rows each one stands for. A window still counts it as one row.
        subset: A condition, or an array of booleans. Other rows are in no window.
        intercept: For arrays, False leaves it out.
        errors: "classical", or "hc0" to "hc3", whose cost grows with the window.
        cluster: One or two columns to cluster the errors by, within each window. That cost grows too.
        level: Of the confidence intervals.

    Returns:
        A fit for each row of the data, in the data's order, with `forecast`.

    Examples:
        >>> data = {"x": [1, 2, 3, 4, 5], "y": [2, 4, 6, 9, 12]}
        >>> fits = lw.rolling("y ~ x", data, window=3)
        >>> fits.coef[:, 1]
        array([nan, nan, 2. , 2.5, 3. ])
        >>> fits.forecast.round(2)
        array([  nan,   nan,   nan,  8.  , 11.33])
    """
    require_number("level", level, 0, 1, ends="()")
    chosen = parse_window(window)
    if min_rows is not None:
        require_count("min_rows", min_rows, 1)
        if isinstance(chosen, int) and min_rows > chosen:
            raise OptionError(f"min_rows is {min_rows:,}, but a window holds only {chosen:,} rows. Lower it.")
    if isinstance(chosen, Span) and order is None:
        raise OptionError(f"A window of {chosen} needs the rows' dates: name their column with {option('order')}.")
    if panel is not None and order is None:
        raise OptionError(f"A window that pools units needs the rows' time: name its column with {option('order')}.")
    if _is_list_of_text(formula) or (not isinstance(formula, str) and getattr(data, "shape", ())[1:] > (1,)):
        raise Unsupported("rolling", "more than one formula and one response", "Call it once for each.")
    require_choice("rolling's errors", errors, ["classical", "hc0", "hc1", "hc2", "hc3", "cluster", None])
    options, arrays = row_options(
        weights=weights, frequency=frequency, subset=subset, cluster=cluster, order=order, panel=panel
    )
    options, arrays = _with_groups(options, arrays, by)
    parsed, source = open_formula(formula, data, intercept, options, arrays)
    refuse_for_windows(parsed)
    (plan,) = _plans(parsed, source, [DIRECT_LEAST_SQUARES], options, errors, None, float(level))
    collection = fit_windows(plan, chosen, None if min_rows is None else int(min_rows))
    issue(collection.notes)
    return Fits(collection, Fit)


def _plans(
    formula: Formula,
    source: Source,
    estimators: list[Estimator],
    options: RowOptions,
    errors: str | None,
    lags: Lags,
    level: float,
) -> list[Plan]:
    """A plan for each estimator."""
    if options.is_survey:
        estimators = list(map(for_survey, estimators))
        estimators[0].require_takes(formula, options)
    if estimators[0].can(Ability.CLASSES):
        raise Unsupported("Many fits", estimators[0].title, f"Fit each group with {option('subset')}.")
    covariances = [covariance_for(estimator, options, errors, lags) for estimator in estimators]
    dataset = new_dataset(formula, options, source, events=estimators[0].takes_events)
    dataset.source.watch(dataset.reader.needs)  # in full, since many fits keep no profiles
    return [
        Plan(dataset, estimator, covariance, level, estimator == DIRECT_LEAST_SQUARES and has_group_form(covariance))
        for estimator, covariance in zip(estimators, covariances)
    ]


def _loss_key(given: Sequence[LossOption]) -> Key:
    """The fits go by the losses as given. Tables show each by its name or, if all are quantiles, by its number."""
    losses = list(map(chosen_loss, given))
    if not losses or len(set(losses)) < len(losses):
        raise OptionError(f"loss= takes a list of different losses, each the label of its fit, not {list(given)!r}.")
    quantiles = [loss.q for loss in losses if isinstance(loss, Quantile)]
    if len(quantiles) == len(losses):
        key = Key.of("quantile", np.array(quantiles, float))
    else:
        key = Key.of("loss", [str(loss or "squared") for loss in losses])
    return replace(key, labels=np.fromiter(given, object, len(given)))


def _is_list_of_text(formula: object) -> bool:
    return isinstance(formula, list | tuple) and all(isinstance(item, str) for item in formula)


def _with_groups(options: RowOptions, arrays: Arrays, by: GroupOption) -> tuple[RowOptions, Arrays]:
    """A list holds columns, unless it is a column itself: its items are not all names or arrays, or they repeat."""
    if by is None:
        return options, arrays
    columns: list[str | ColumnLike] = frame_columns(by) or [cast(ColumnLike, by)]
    if isinstance(by, list | tuple) and len(by) <= _MOST_KEYS and all(hasattr(item, "__len__") for item in by):
        names = [item for item in by if isinstance(item, str)]
        if len(set(names)) == len(names):
            columns = list(by)
    arrays = dict(arrays)
    names = []
    for number, column in enumerate(columns, 1):
        if isinstance(column, str):
            names.append(column)
        else:
            names.append(Argument("by" if len(columns) == 1 else f"by {number}"))
            arrays[names[-1]] = column
    return replace(options, by=tuple(names)), arrays


def _open_formulas(
    texts: list[str], data: DataOrY | MatrixLike, intercept: bool | None, options: RowOptions, arrays: Arrays
) -> list[tuple[Formula, Source]]:
    """The formulas, all on one source, whose passes they share."""
    if not texts:
        raise OptionError("The list of formulas is empty.")
    if len(set(texts)) < len(texts):
        repeated = next(text for text in texts if texts.count(text) > 1)
        raise OptionError(f"The formula {repeated!r} is in the list twice. Each is the label of its fit.")
    if data is None or intercept is not None:
        open_formula(texts[0], cast(DataOrY, data), intercept, options, arrays)  # which says what is wrong
    wanted = dict.fromkeys(name for text in texts for side in mentioned(text) for name in side)
    source = Shared(open_beside(data, arrays, [*wanted, *options.roles], matrix=False))
    return [(formula_for(text, source, options), source) for text in texts]
