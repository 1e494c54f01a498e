"""What plots are drawn from."""

from dataclasses import dataclass

from ..numerics.types import Array


@dataclass(frozen=True, eq=False)
class Cloud:
    """Residuals of a random sample of rows and of enough others to show the outline of all."""

    rows: Array  # numbered from 1
    random: Array  # which are in the random sample; only those are smoothed
    fitted: Array
    residual: Array
    standardized: Array
    quantile: Array  # of the normal distribution, at the row's rank among all rows
    leverage: Array
    cooks: Array
    rank: float
    sampled_from: int | None


@dataclass(frozen=True, eq=False)
class Partial:
    name: str
    x: Array
    effect: Array
    y: Array  # the effect plus the residual
    random: Array


@dataclass(frozen=True, eq=False)
class Lines:
    label: str | None
    x: Array
    y: Array
    bands: list[tuple[Array, Array]]  # confidence and then prediction, if there are any


@dataclass(frozen=True, eq=False)
class Scatter:
    """Points with curves through them; with no curves, observed values against fitted ones."""

    x_name: str
    y_name: str
    x: Array
    y: Array
    random: Array
    groups: Array | None  # each point's curve
    curves: list[Lines]
    level: float
