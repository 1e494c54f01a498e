"""Covariances that allow for heteroskedasticity and for correlation over time (Newey and West, 1987).

Two scores get Bartlett's weight for their distance in periods. A period with no row has a score of 0.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Generic, TypeVar, cast

import numpy as np

from ..core.errors import DataError, Note, OptionError, counted
from ..core.front import option, options, spelt
from ..numerics.block import Rows, merge
from ..numerics.factor import Factor
from ..numerics.summaries import Windows, lagged_products
from ..numerics.types import Array
from .abilities import Ability
from .cluster_leverage import clustered_by, lone_directions
from .clustered import scores_by_cluster
from .covariance import Covariance, Errors, PrewhitenedErrors, Vcov
from .heteroskedastic import Heteroskedastic
from .series import PanelSeries, Periods, ScoreSeries, Units, without_gaps
from .solution import Solution

T = TypeVar("T")
FEW_PERIODS = 20
_BARTLETT_CONSTANT = 1.1447  # in the bandwidth that minimises the mean squared error (Andrews, 1991)
_NEAR_UNIT_ROOT = 0.97
_NOISE = 1e-13  # scores with this share of the largest variance are rounding, as along a dummy for a single row


@dataclass(frozen=True)
class NeweyWest(Covariance):
    """HAC errors of one series, with a given number of lags."""

    kind = "hac"
    needs = frozenset({Ability.SCORES})
    lags: int
    order: str | None  # the column's name, for messages

    def estimate(self, solution: Solution, rows: Rows) -> Vcov:
        series = ScoreSeries.of(solution, rows, self.order)
        lags = _lags(self.lags, series.span, series.span)
        _require_neighbours(series.shortest_step, lags)
        meat = _bartlett_meat(series.reduce(partial(_moving_sums, lags=lags), reach=lags + 1))
        return _vcov(solution, rows, Errors(self.kind, solution.goodness.df_resid, lags=lags), meat, series.notes)


@dataclass(frozen=True)
class PanelNeweyWest(Covariance):
    """HAC errors within each unit of a panel. Units are taken to be independent."""

    kind = "hac"
    needs = frozenset({Ability.SCORES})
    lags: int | None
    order: str | None  # the columns' names, for messages
    panel: str

    def estimate(self, solution: Solution, rows: Rows) -> Vcov:
        series = PanelSeries.of(rows, self.order, longest_steps=True)
        lags = _lags(self.lags, len(series.periods.times) if series.periods else series.span, series.span)
        rank = len(solution.effects)
        meat = np.zeros((rank, rank))
        shortest = np.inf
        for units in series.units(solution.goodness.n, rank, lambda block: solution.residuals(block).scores):
            steps = units.distances(1)
            if not steps.all():
                first, second = units.rows[np.argmin(steps) :][:2] + 1
                raise DataError(
                    f"HAC errors need one row for each {self.panel!r} and {self.order!r}, but rows {first:,} and "
                    f"{second:,} have the same. Remove one of them, or use {option('cluster')}."
                )
            meat += _meat_within_units(units, lags)
            shortest = steps.min(initial=shortest)
        _require_neighbours(shortest, lags, f"rows of one {self.panel!r}")
        return _vcov(solution, rows, Errors(self.kind, solution.goodness.df_resid, lags=lags), meat)


def _meat_within_units(units: Units, lags: int) -> Array:
    scores = units.values
    earlier = np.zeros_like(scores)
    for apart in range(1, lags + 1):
        weights = (1 - units.distances(apart) / (lags + 1)).clip(0)
        if not weights.any():
            break
        earlier[apart:] += weights[:, None] * scores[:-apart]
    lagged = scores.T @ earlier
    return np.asarray(scores.T @ scores + lagged + lagged.T)


@dataclass(frozen=True)
class DriscollKraay(Covariance):
    """HAC errors of each period's total score, so any correlation within a period too (Driscoll and Kraay, 1998)."""

    kind = "driscoll-kraay"
    needs = frozenset({Ability.SCORES})
    lags: int | None
    order: str  # the column's name, for messages

    def estimate(self, solution: Solution, rows: Rows) -> Vcov:
        periods = Periods.of(rows, self.order).in_longest_steps()
        count = len(periods.times)
        if count < 2:
            raise DataError(
                f"Driscoll-Kraay errors need at least two periods, but {self.order!r} has one value in the rows used."
            )
        lags = _lags(self.lags, count, periods.span)
        steps = np.diff(periods.numbers, prepend=-1)
        _require_neighbours(steps[1:].min(), lags)
        crossed = solution.state.absorbed_parameters > 0

        keys, sums = rows.reduce(lambda block: scores_by_cluster(solution, block, periods(block), crossed)).totals()
        scores = sums[: len(solution.effects)]
        runs = reduce(merge, (_moving_sums(run, lags) for run in without_gaps(scores, steps, reach=lags + 1)))
        notes = periods.notes
        if count < FEW_PERIODS:
            message = f"Below about {FEW_PERIODS}, Driscoll-Kraay errors tend to be too small."
            notes += (Note("few_periods", f"{self.order!r} has only {count} periods. {message}", warn=True),)
        errors = Errors(self.kind, df=count - 1, lags=lags)
        vcov = Vcov(errors=errors, variance=solution.goodness.variance, meat=_bartlett_meat(runs), notes=notes)
        return vcov.lacking(lone_directions(solution, clustered_by(rows, periods), self.order, keys, sums))


def _lags(asked: int | None, periods: int, span: int) -> int:
    """The lags that were asked for; by default, the fourth root of the number of periods that have rows."""
    if asked is None:
        return min(int(periods**0.25), periods - 1)
    if asked >= span:
        raise OptionError(f"lags must be below the number of periods, {span:,}, not {asked:,}.")
    return int(asked)


def _require_neighbours(shortest_step: float, lags: int, rows: str = "rows") -> None:
    if 0 < lags < shortest_step:
        remedy = f"Give {options(lags=int(shortest_step))} or more," if shortest_step < np.inf else "Use other errors,"
        raise DataError(
            f"No two {rows} are within {counted(lags, 'period')} of each other, so these errors would allow for no "
            f"correlation over time. {remedy} or number the periods 1, 2, 3 and so on."
        )


def _vcov(solution: Solution, rows: Rows, errors: Errors, meat: Array, notes: tuple[Note, ...] = ()) -> Vcov:
    """The covariance, with no error for what rests on a single row. Without absorbed effects, the meat shows any."""
    vcov = Vcov(errors=errors, variance=solution.goodness.variance, meat=meat, notes=notes)
    values = np.linalg.eigvalsh(meat)
    if solution.state.absorbed_parameters or (values <= 1e-8 * values.max(initial=vcov.variance)).any():
        return vcov.lacking(Heteroskedastic("hc0").estimate(solution, rows).unestimated)
    return vcov


def _moving_sums(scores: Array, lags: int) -> Windows[Array]:
    """Bartlett's weights are the overlaps of runs of lags + 1 periods, so the meat is a sum over such runs."""

    def products(some: Array) -> Array:
        running = np.cumsum(np.c_[np.zeros(len(some)), some], axis=1)
        moving = running[:, lags + 1 :] - running[:, : -lags - 1]
        return np.asarray(moving @ moving.T)

    return Windows.of(scores, lags, products)


def _bartlett_meat(runs: Windows[Array]) -> Array:
    beyond = np.zeros((len(runs.head), runs.lags))
    return runs.padded(beyond, beyond) / (runs.lags + 1)


@dataclass(frozen=True)
class Prewhitened(Covariance):
    """HAC errors that choose their own lags (Newey and West, 1994), after prewhitening (Andrews and Monahan, 1992).

    A first-order vector autoregression, uₜ = A uₜ₋₁ + vₜ, takes most of the persistence out of the scores. Bartlett's
    weights go to the innovations v, and (I − A)⁻¹ puts the persistence back. Each step is one pass over the series.
    """

    kind = "hac"
    needs = frozenset({Ability.SCORES})
    order: str | None  # the column's name, for messages
    required: bool  # if not, a series that is too short for the autoregression gets Newey and West's rule of thumb

    def estimate(self, solution: Solution, rows: Rows) -> Vcov:
        assert solution.factor
        n = solution.goodness.n
        rank = len(solution.effects)
        if n < rank + 3:
            if not self.required:
                return NeweyWest(min(int(4 * (n / 100) ** (2 / 9)), n - 1), self.order).estimate(solution, rows)
            raise DataError(
                f"{options(lags='auto')} needs at least {rank + 3:,} rows for this model, which has {n:,}. "
                "Give a number of lags."
            )
        series = ScoreSeries.of(solution, rows, self.order)
        _require_neighbours(series.shortest_step, 1)
        products = series.reduce(lambda scores: Windows.of(scores, 1, _normal_equations), reach=2)
        earlier_squares, with_earlier = cast(tuple[Array, Array], products.total)
        transition = with_earlier @ np.linalg.pinv(earlier_squares, _NOISE, hermitian=True)
        lags = _chosen_lags(series, transition, _sum_of_slopes(solution.factor))
        runs = _over_innovations(series, transition, partial(_moving_sums, lags=lags), lags)
        recolour = np.linalg.inv(np.eye(rank) - transition)
        errors = PrewhitenedErrors(self.kind, solution.goodness.df_resid, lags=lags)
        meat = recolour @ _bartlett_meat(runs) @ recolour.T
        return _vcov(solution, rows, errors, meat, (*series.notes, *_on_persistence(transition)))


def _normal_equations(scores: Array) -> tuple[Array, Array]:
    earlier = scores[:, :-1]
    return earlier @ earlier.T, scores[:, 1:] @ earlier.T


def _sum_of_slopes(factor: Factor) -> Array:
    """The whitened direction that adds up the scores of the columns as they are, but for the intercept's."""
    counted = (factor.columns > 0) | (len(factor.columns) == 1)
    return np.linalg.solve(factor.root[factor.columns], counted.astype(float))


def _chosen_lags(series: ScoreSeries, transition: Array, direction: Array) -> int:
    """Choose the lags from the first few autocovariances of the innovations along one direction."""
    n = series.solution.goodness.n
    pilot = int(3 * (n / 100) ** (2 / 9))

    def summarise(innovations: Array) -> Windows[Array]:
        return Windows.of(direction[None] @ innovations, pilot, partial(lagged_products, pilot))

    products = _over_innovations(series, transition, summarise, pilot)
    autocovariances = products.padded(np.zeros((1, pilot)), np.empty((1, 0)))
    long_run = autocovariances[0] + 2 * autocovariances[1:].sum()
    first_moment = 2 * np.arange(pilot + 1) @ autocovariances
    return int(_BARTLETT_CONSTANT * np.cbrt((first_moment / long_run) ** 2 * n)) if long_run else 0


@dataclass(frozen=True, eq=False, kw_only=True)
class _Innovations(Generic[T]):
    """A summary of the innovations in a run of periods. The first period's waits for the run before it."""

    transition: Array
    summarise: Callable[[Array], T]
    first: Array  # the scores at each end
    last: Array
    summary: T

    def merge(self, other: "_Innovations[T]") -> "_Innovations[T]":
        seam = self.summarise(other.first - self.transition @ self.last)
        return replace(self, last=other.last, summary=merge(merge(self.summary, seam), other.summary))


def _over_innovations(series: ScoreSeries, transition: Array, summarise: Callable[[Array], T], lags: int) -> T:
    def of_scores(scores: Array) -> _Innovations[T]:
        return _Innovations(
            transition=transition,
            summarise=summarise,
            first=scores[:, :1].copy(),
            last=scores[:, -1:].copy(),
            summary=summarise(scores[:, 1:] - transition @ scores[:, :-1]),
        )

    return series.reduce(of_scores, reach=lags + 2).summary  # an innovation reaches one period into a gap


def _on_persistence(transition: Array) -> list[Note]:
    root = np.abs(np.linalg.eigvals(transition)).max(initial=0.0)
    if root < _NEAR_UNIT_ROOT:
        return []
    message = (
        f"The residuals are so persistent (an autoregressive root of {root:.3f}) that no HAC errors are reliable. "
        f"See whether the regression is spurious: {spelt('fit.check()', 'leastwise check')}."
    )
    return [Note("near_unit_root", message, warn=True)]
