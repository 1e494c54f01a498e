"""Whether a model still predicts new responses: without bias, with errors of the old size, and within its intervals.

Each test allows for the error of the training estimates, which no number of new rows averages away.
"""

import math
from typing import NamedTuple

import numpy as np

from ...core.notation import number, percentage
from ...data.columns import Batch
from ...dataset.dataset import Dataset
from ...dataset.screening import Screened, screen_values
from ...formula.design import observed_response
from ...inference.abilities import Ability
from ...inference.goodness import NAN
from ...inference.tails import f_upper, t_critical, t_two_sided
from ...model.finding import Finding, Remedy, all_clear, weigh
from ...model.fitted import FittedModel
from ...numerics.block import Block, merge
from ...numerics.types import Array
from ..prediction import Predictor
from .sizes import Grouping, effective_count, groupings, has_relative_weights, squared_masses, training_size

_LEVEL = 0.95
_TESTS = {"bias": "mean error", "error_size": "mean loss", "coverage": "95% prediction intervals"}
_REFIT = Remedy("Fit the model again on recent rows.")


class _ErrorSums(NamedTuple):
    """Sums over some observations. With weights w, an error e is observed less predicted, and v is its variance."""

    n: int
    weighted: Array  # Σw times 1, e, e², v and the prediction
    twice_weighted: Array  # Σw² times 1, e, e² and v
    losses: Array  # the count of those that have a finite loss, Σloss and Σloss²
    intervals: Array  # the count of those that have one, and of those outside it
    groups: tuple[Array, ...]  # by grouping: Σw and Σwe in each bucket

    def merge(self, other: "_ErrorSums") -> "_ErrorSums":
        return _ErrorSums(*map(merge, self, other))


def judge_accuracy(model: FittedModel, rows: Dataset | None, why_not: str) -> dict[str, Finding]:
    if not model.can(Ability.PREDICTION):
        rows, why_not = None, str(model.refusal(Ability.PREDICTION))
    sums = _sums(model, rows) if rows else None
    if not (rows and sums):
        reason = "No row has both a prediction and a response." if rows else why_not
        return {name: Finding(test, "undefined", reason) for name, test in _TESTS.items()}
    grouped = list(zip(groupings(model, rows), sums.groups))
    correlated = [(own, buckets) for own, buckets in grouped if not own.is_absorbed]
    size = min([sums.n, *(effective_count(buckets[0]) for _, buckets in correlated)])
    df = min([model.solution.goodness.df_resid, *(own.trained_on for own, _ in correlated)])
    with np.errstate(all="ignore"):
        return {
            "bias": _bias(model, sums, grouped),
            "error_size": _error_size(model, sums, size, df),
            "coverage": _coverage(model, sums, size, df),
        }


def _training_errors(model: FittedModel) -> tuple[float, float]:
    """The mean of the training errors, and their variance at a weight of 1. NaN for what the model does not keep.

    The mean is not 0 for a quantile, under Huber's loss or with no intercept.
    """
    solution = model.solution
    variance = solution.goodness.variance
    has_squares = model.can(Ability.SUMS_OF_SQUARES) or model.options.is_survey  # which has them, but shows none
    if model.distribution or model.design.formula.random:
        return 0.0, variance
    if model.design.formula.absorbed:
        return (0.0, variance) if has_squares else (NAN, NAN)
    if solution.moments and not has_squares and solution.goodness.df_resid > 0:
        variance = solution.moments.residual_sum(solution.coef) / solution.goodness.df_resid
    return float(solution.profile.mean[-1] - solution.coef[0] @ np.r_[1, solution.profile.mean[:-1]]), variance


def _sums(model: FittedModel, rows: Dataset) -> _ErrorSums | None:
    reader = rows.reader
    solution = model.solution
    link = model.estimator.link
    distribution = model.distribution
    response = model.design.response
    grouped = groupings(model, rows)
    dispersion = _training_errors(model)[1]
    is_relative = has_relative_weights(model)
    if is_relative and not (distribution and distribution.known_dispersion):
        dispersion /= solution.profile.mean_weight
    has_variances = all(getattr(rows.options, own) == getattr(model.options, own) for own in ("variance_by", "visits"))
    has_intervals = has_variances and model.can(Ability.PREDICTION_INTERVAL)
    predictor = Predictor.of(model, rows, "prediction", _LEVEL, None) if has_intervals else None

    @np.errstate(all="ignore")
    def of_block(block: Block) -> _ErrorSums:
        y = observed_response(block)
        eta = solution.linear_predictor(block)
        mean = link.mean(eta)
        errors = y - mean
        ones = np.ones(block.size)
        weights = ones if block.weights is None else block.weights
        losses, variances = weights * errors**2, dispersion / weights
        if distribution:
            distribution.require_in_range(block, response)
            losses = np.where(np.isinf(eta), NAN, weights * distribution.deviances(y, eta))
            variances = np.nan_to_num(dispersion * link.slope(eta) ** 2 / solution.working(block).weights, posinf=0)
        if is_relative:  # a sampling weight says nothing of a row's variance
            variances = variances * weights
        margin = predictor.margin(block) if predictor else NAN * ones
        values = np.array([ones, errors, errors**2, variances, mean])
        return _ErrorSums(
            n=block.observations,
            weighted=values @ block.masses,
            twice_weighted=values[:-1] @ squared_masses(block),
            losses=np.array([block.total(np.where(np.isnan(losses), 0, losses**power)) for power in range(3)]),
            intervals=np.array([block.total(1.0 * own) for own in (margin > 0, (margin > 0) & (abs(errors) > margin))]),
            groups=tuple(own.sums(block, block.masses, block.masses * errors) for own in grouped),
        )

    def of_batch(batch: Batch) -> _ErrorSums | None:
        block = reader(screen_values(reader, Screened.of(batch)).batch)
        return of_block(block) if block else None

    return rows.reduce_batches(of_batch)


def _bias(model: FittedModel, sums: _ErrorSums, grouped: list[tuple[Grouping, Array]]) -> Finding:
    """A t test of the mean error, by rows and by groups. Its variance is the model's, or the rows' own if larger."""
    weight = sums.weighted[0]
    _, bias, squares, variance, predicted = sums.weighted / weight
    usual, _ = _training_errors(model)
    if math.isnan(usual):
        return Finding(_TESTS["bias"], "undefined", "The model does not keep the mean of its training errors.")
    if math.isnan(bias):
        return Finding(_TESTS["bias"], "undefined", "Some rows have values too large to compute with.")
    profile = model.solution.profile
    size = weight**2 / sums.twice_weighted[0]
    of_model = sums.twice_weighted[3] / weight**2
    for grouping, (weights, _) in grouped:
        if grouping.is_absorbed:  # the error of a level's effect is shared by its new rows
            of_model += variance * grouping.trained_on / profile.n / effective_count(weights)
    units = [(size, training_size(profile, size / sums.n), sums.twice_weighted[:3] @ [bias**2, -2 * bias, 1])]
    for grouping, (weights, errors) in grouped:
        if not grouping.is_absorbed:
            units.append((effective_count(weights), grouping.trained_on, ((errors - bias * weights) ** 2).sum()))
    if min(count for count, _, _ in units) < 1.5:
        return Finding(_TESTS["bias"], "undefined", "It needs more rows, from more than one group.", float(bias))
    p = 0.0
    for count, trained_on, spread in units:
        error = np.sqrt(np.fmax(of_model, spread / weight**2 * count / (count - 1)) * (1 + count / trained_on))
        df = np.fmin(min(count, max(trained_on, 2)) - 1, model.solution.goodness.df_resid or NAN)
        p = max(p, float(np.nan_to_num(t_two_sided((bias - usual) / error, df), nan=1.0)))

    # An exact fit has errors of rounding alone. A rare event or a small count can be far off within one SD.
    effect = abs(bias - usual) / (
        np.sqrt(np.fmax(variance, squares - bias**2)) + 1e-9 * abs(profile.limits[:, -1]).max()
    )
    if distribution := model.distribution:
        effect = max(
            effect, 2 * abs(bias) / (min(predicted, 1 - predicted) if distribution.is_share else abs(predicted))
        )
    verdict = weigh("bias", p, effect, 0.2, 0.5)
    means = (
        f"{model.design.response} averages {number(predicted + bias, 4)}, against a predicted {number(predicted, 4)}."
    )
    outcome = f"Predictions are too {'low' if bias > usual else 'high'}."
    summary = f"{all_clear('bias', p, effect < 0.2) if verdict == 'ok' else outcome} {means}"
    return Finding(_TESTS["bias"], verdict, summary, float(bias), p, remedy=None if verdict == "ok" else _REFIT)


def _error_size(model: FittedModel, sums: _ErrorSums, size: float, df: float) -> Finding:
    """A test of the logarithm of the mean loss, which takes the losses' tails to be no lighter than a normal's."""
    goodness = model.solution.goodness
    count, total, squares = sums.losses
    if model.design.formula.random:
        return Finding(_TESTS["error_size"], "undefined", "It depends on which levels are new. See the coverage.")
    usual = goodness.total_loss / np.float64(goodness.df_resid) if model.distribution else _training_errors(model)[1]
    if not (usual > 0 and df > 0 and min(size, count) > 1.5):
        return Finding(_TESTS["error_size"], "undefined", "It needs more rows, and a fit with residuals to compare.")
    if has_relative_weights(model):
        usual *= sums.weighted[0] / sums.n / model.solution.profile.mean_weight
    ratio = float(total / count / (usual * goodness.n / goodness.df_resid))  # new errors include the estimates'
    is_binary = model.distribution and model.distribution.is_binary  # whose deviance can grow only so far
    if is_binary:  # with few events, the fit rests on few of its rows
        df = min(df, goodness.total_loss / 4)
    relative_variance = np.fmax(count * squares / total**2 - 1, 2)
    t = np.log(ratio) / np.sqrt(relative_variance * (1 / size + 1 / df))
    p = float(t_two_sided(t, min(size - 1, df))) / 2 if ratio > 1 else 1.0
    verdict = weigh("errors", p, ratio, *((1.1, 1.3) if is_binary else (1.3, 2)))
    loss = "deviance" if model.distribution else "squared error"
    summary = f"The mean {loss} is {number(ratio, 3)} times what the training rows led to expect."
    return Finding(_TESTS["error_size"], verdict, summary, ratio, p, remedy=None if verdict == "ok" else _REFIT)


def _coverage(model: FittedModel, sums: _ErrorSums, size: float, df: float) -> Finding:
    """A binomial test of the misses, against their rate if σ were as far above its estimate as chance allows."""
    count, misses = sums.intervals.tolist()
    if not (count and df > 0):
        return Finding(_TESTS["coverage"], "undefined", "The fit has no prediction intervals for these rows.")
    share = misses / count
    allowed = float(t_two_sided(t_critical(_LEVEL, df) * math.exp(-2.5 / math.sqrt(df)), math.inf))
    size = min(size, count)
    outside, rest = share * size, (1 - share) * size + 1
    p = f_upper(outside * (1 - allowed) / (rest * allowed), 2 * rest, 2 * outside) if misses else 1.0
    verdict = weigh("errors", p, share, 0.1, 0.2)
    summary = f"They hold {percentage(1 - share)} of the responses."
    return Finding(_TESTS["coverage"], verdict, summary, 1 - share, p, remedy=None if verdict == "ok" else _REFIT)
