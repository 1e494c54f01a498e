"""A block of rows as a solution sees them: the start of every pass after the fit."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ..core.lazy import lazy
from ..numerics.affine import Whitener, residuals
from ..numerics.block import Block
from ..numerics.types import Array
from .goodness import Goodness

_FULL_LEVERAGE = 1 - 1e-10


@dataclass(frozen=True, eq=False)
class Residuals:
    """Values for one observation of each row. A sum over observations goes through `counts`.

    These are the definitions of least squares. An estimator whose own differ overrides them in a subclass.
    """

    block: Block
    coef: Array
    goodness: Goodness
    whitener: Whitener | None  # without one, as under a penalty, leverage is taken as 0
    leverage_of_effects: Callable[[Block], Array] | None = field(default=None, kw_only=True)  # for a weight of 1

    @lazy
    def raw(self) -> Array:
        return residuals(self.block, self.coef)

    @lazy
    def weights(self) -> Array:
        return np.ones(self.block.size) if self.block.weights is None else self.block.weights

    @lazy
    def counts(self) -> Array:
        return np.ones(self.block.size) if self.block.counts is None else self.block.counts

    @lazy
    def weighted(self) -> Array:
        """Pearson residuals, which have one variance if the weights are right."""
        return self.raw if self.block.weights is None else self.raw * np.sqrt(self.weights)

    @lazy
    def fitted(self) -> Array:
        """The fitted values, without any offset."""
        return np.asarray(self.block.response - self.raw)

    @lazy
    def robust_weights(self) -> Array:
        """What each row counted for, from 0 to 1."""
        return np.ones(self.block.size)

    @lazy
    def whitened(self) -> Array:
        """The unweighted rows, transposed so that each coordinate is together."""
        return self.whitener(self.block) if self.whitener else np.empty((0, self.block.size))

    @lazy
    def scores(self) -> Array:
        """Bread times score: each row's part in the error of the estimates, by whitened coordinate and then by row."""
        return np.asarray(self.whitened * (self.weights * self.raw))

    @lazy
    def column_leverage(self) -> Array:
        """The part of the leverage that comes from the model's columns."""
        return np.asarray(self.weights * np.einsum("ij,ij->j", self.whitened, self.whitened))

    @lazy
    def absorbed_leverage(self) -> Array:
        """The part that comes from absorbed effects. It is costly, and refused if they have too many levels."""
        if self.leverage_of_effects is None:
            return np.zeros(self.block.size)
        return np.asarray(self.weights * self.leverage_of_effects(self.block))

    @lazy
    def leverage(self) -> Array:
        leverage = self.column_leverage + self.absorbed_leverage
        return np.where(leverage > _FULL_LEVERAGE, 1.0, leverage)

    @lazy
    def one_minus_leverage(self) -> Array:
        """NaN for a row that the model fits exactly whatever its response."""
        return np.where(self.leverage < 1, 1 - self.leverage, np.nan)

    @lazy
    def standardized(self) -> Array:
        variance = self.goodness.variance or np.nan
        return np.asarray(self.weighted / np.sqrt(variance * self.one_minus_leverage))

    @lazy
    def studentized(self) -> Array:
        """Against the σ of the other rows; infinite if those are fitted exactly."""
        df = self.goodness.df_resid
        others = df - self.standardized**2
        others[others < 1e-13 * df] = 0.0
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(self.standardized * np.sqrt((df - 1) / others))

    @lazy
    def deleted(self) -> Array:
        """A row's weighted error when it is left out, over the σ of the other rows."""
        return np.asarray(self.studentized / np.sqrt(self.one_minus_leverage))

    @lazy
    def deviance(self) -> Array:
        """The signed root of each row's part in the deviance."""
        return self.weighted

    @lazy
    def normal(self) -> Array:
        """Residuals that are standard normal if the model is right."""
        return self.standardized

    @lazy
    def cooks(self) -> Array:
        parameters = self.goodness.df_model or 1
        return np.asarray(self.standardized**2 * self.leverage / self.one_minus_leverage / parameters)
