"""What a mixed model assumes of its effects: that they are unrelated to the predictors, and normal."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from ...core.errors import DataError, Unsupported, listed
from ...core.front import options, quoted, spelt
from ...dataset.opening import open_dataset
from ...dataset.options import row_options
from ...formula.design import Design
from ...formula.random_terms import level_key, random_columns
from ...formula.terms import rewritten
from ...inference.dependence import whole_units
from ...inference.solution import Solution
from ...model.assembly import covariance_for, fit_model
from ...model.estimator import Estimator
from ...model.finding import Finding, Remedy, all_clear, weigh
from ...model.fitted import FittedModel
from ...numerics.affine import residuals
from ...numerics.block import Block, Rows
from ...numerics.rank import column_span
from ...numerics.types import Array
from .state import state_of

_MUNDLAK = "Mundlak's test"
_TOO_FEW = Finding(_MUNDLAK, "undefined", "There are too few levels to compare the slopes within and between them.")
_MOST_ROWS = 100_000
_FEWEST_LEVELS = 8  # for their shape to show


def unrelated_effects(estimator: Estimator, design: Design, solution: Solution, rows: Rows) -> Finding:
    """Hausman's question in Mundlak's (1978) form: add each level's means of the columns, and test those.

    If the effects go with the predictors, differences between levels tell another story than those within them.
    """
    block = whole_units(rows, next(iter(solution.state.unit_keys.values())), _MOST_ROWS)
    columns = solution.residuals(block).whitened.T
    codes = [np.unique(block.keys[level_key(i)], return_inverse=True)[1] for i in range(len(design.groupings))]
    span = column_span(columns)
    means = []
    too_few = False
    for own in codes:
        masses = np.bincount(own, block.masses)
        by_level = np.array([np.bincount(own, column * block.masses) / masses for column in columns.T])
        means.append(_beyond(by_level.T[own], span))
        if means[-1].shape[1] > max(len(masses) - 3, 0):  # they would fit nearly every level, and leave no effects
            too_few = True
            means[-1] = columns[:, :0]
        else:
            span = np.hstack([span, column_span(means[-1], beside=span)]) if means[-1].size else span
    if not any(own.size for own in means):
        if too_few:
            return _TOO_FEW
        return Finding(
            _MUNDLAK, "undefined", "No predictor varies both within and between levels, so there is nothing to compare."
        )
    try:
        model = _with_means(estimator, design, solution, block, np.hstack([columns, *means]), codes)
    except (DataError, Unsupported):
        model = None
    tests = model.joint_tests if model else None
    ends = 1 + columns.shape[1] + np.cumsum([0, *(own.shape[1] for own in means)])
    test = tests.partial(range(ends[0], ends[-1])).wald if tests else None
    if not (model and tests and test and test.p >= 0):
        return _TOO_FEW
    assert solution.factor
    slopes = [slot for slot in solution.factor.columns.tolist() if slot]
    directions = solution.factor.root[slopes] / solution.factor.norms[slopes, None]
    shifts = np.abs(directions @ np.nan_to_num(model.coef[: columns.shape[1]])) / solution.goodness.sigma
    shift = float(shifts.max(initial=0.0))
    found = Finding(
        _MUNDLAK,
        weigh("effects", test.p, shift, small=0.5, large=1),
        "",
        test.f,
        test.p,
        {"df": test.df, "df_resid": test.df_resid, "errors": model.vcov.errors.kind},
    )
    if not found.flagged:
        return replace(
            found, summary=all_clear("a link between the random effects and the predictors", test.p, shift < 0.5)
        )
    by_grouping = [tests.partial(range(*own)).wald.p if own[1] > own[0] else np.nan for own in pairwise(ends)]
    factor = design.groupings[int(np.nanargmin(by_grouping))].factor
    summary = (
        f"The effects of {factor.name} go with the predictors, so the slopes within its levels differ from those "
        f"between them. The estimate of {design.names[slopes[int(shifts.argmax())]]} mixes the two."
    )
    formula = rewritten(replace(design.formula, random=(), absorbed=(factor,)), design.formula.terms)
    changes = {
        "cluster": factor.reads[0],
        "errors": "cr2" if state_of(solution).random_levels[factor.name] < 50 else "cluster",
    }
    text = f"For the slopes within levels, fit {quoted(formula)} with {options(**changes)}."
    text += f" Leave out {spelt('reml=False', '--no-reml')}." * ("reml" in estimator.arguments())
    return replace(found, summary=summary, remedy=Remedy(text, formula, {**changes, "reml": True}))


def _beyond(columns: Array, span: Array) -> Array:
    """As many combinations of the columns as add to an orthonormal span. They keep their part along it."""
    columns = columns / np.linalg.norm(columns, axis=0).max()
    _, sizes, axes = np.linalg.svd(columns - span @ (span.T @ columns), full_matrices=False)
    return np.asarray(columns @ axes[sizes > 1e-7].T)


def _with_means(
    estimator: Estimator, design: Design, solution: Solution, block: Block, columns: Array, codes: list[Array]
) -> FittedModel:
    """The same random effects beside other columns, fitted to the residuals. Crossed groupings have no clusters."""
    data = {f"x{j}": column for j, column in enumerate(columns.T)}
    terms = ["0", *data]
    for i, grouping in enumerate(design.groupings):
        data |= {f"g{i}": codes[i]} | {f"z{i}_{j}": np.array(own) for j, own in enumerate(random_columns(block, i))}
        for own in grouping.blocks:
            names = ["1" if grouping.beside_intercept[:, j].any() else f"z{i}_{j}" for j in own]
            terms.append(f"({' + '.join(['0', *names])} | g{i})")
    outermost = min(codes, key=np.max)
    is_nested = all(len(np.unique(own * block.size + outermost)) == own.max() + 1 for own in codes)
    rows, arrays = row_options(weights=block.weights, frequency=block.counts, cluster=outermost if is_nested else None)
    data["y"] = residuals(block, solution.coef)
    dataset = open_dataset(f"y ~ {' + '.join(terms)}", data, None, rows, arrays)
    return fit_model(estimator, estimator.sample(dataset), covariance_for(estimator, rows, None, None))


def normal_effects(solution: Solution) -> Finding:
    """Their shape matters little to the coefficients, so the verdict is at most a caution."""
    from scipy.stats import shapiro

    test = "Shapiro-Wilk of the predicted effects"
    tested = []
    for own in solution.state.predicted_effects():
        values = own.standardised[np.isfinite(own.standardised)]
        if len(values) >= _FEWEST_LEVELS and np.ptp(values) > 0:
            statistic, p = shapiro(values[:: -(-len(values) // 5_000)])
            tested.append((float(p), float(statistic), own))
    if not tested:
        return Finding(test, "undefined", f"No random effect varies over {_FEWEST_LEVELS} levels or more.")
    p, statistic, worst = min(tested, key=lambda each: each[0])
    p = min(p * len(tested), 1.0)
    if weigh("normality", p, 1 - statistic, small=0.03, large=np.inf) == "ok":
        return Finding(test, "ok", all_clear("non-normal random effects", p, statistic > 0.97), statistic, p)
    sizes = np.nan_to_num(np.abs(worst.standardised))
    farthest = [index for index in np.argsort(-sizes)[:3] if sizes[index] > 0.75 * sizes.max()]
    summary = (
        f"The effects of {worst.term} by {worst.group} are not normal, so the intervals of their variance and of new "
        "levels are off."
    )
    remedy = Remedy(
        f"Check the data of {listed(worst.labels(np.array(farthest)))}, or add a term that explains how levels differ."
    )
    return Finding(test, "caution", summary, statistic, p, remedy=remedy)
