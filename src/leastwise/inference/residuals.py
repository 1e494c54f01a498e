"""A block of rows as a fitted model sees them: the start of every pass after the fit."""

from dataclasses import dataclass

import numpy as np

from ..lazy import lazy
from ..numerics.affine import Whitener, residuals
from ..numerics.block import Block
from ..numerics.types import Array
from .goodness import Goodness

_FULL_LEVERAGE = 1 - 1e-10


@dataclass(frozen=True, eq=False)
class Lens:
    """What a pass needs of a fit. Without a whitener, as for a penalised fit, leverage is taken as 0."""

    coef: Array
    goodness: Goodness
    whitener: Whitener | None

    def __call__(self, block: Block) -> "Residuals":
        return Residuals(self, block)


@dataclass(frozen=True, eq=False)
class Residuals:
    """Values for one observation of each row. A sum over observations goes through `counts`."""

    lens: Lens
    block: Block

    @lazy
    def raw(self) -> Array:
        return residuals(self.block, self.lens.coef)

    @lazy
    def weights(self) -> Array:
        return np.ones(self.block.size) if self.block.weights is None else self.block.weights

    @lazy
    def counts(self) -> Array:
        return np.ones(self.block.size) if self.block.counts is None else self.block.counts

    @lazy
    def weighted(self) -> Array:
        return self.raw if self.block.weights is None else self.raw * np.sqrt(self.weights)

    @lazy
    def fitted(self) -> Array:
        """Without any offset."""
        return np.asarray(self.block.response - self.raw)

    @lazy
    def whitened(self) -> Array:
        """The unweighted rows, a line for each coordinate."""
        return self.lens.whitener(self.block) if self.lens.whitener else np.empty((0, self.block.size))

    @lazy
    def leverage(self) -> Array:
        leverage = self.weights * np.einsum("ij,ij->j", self.whitened, self.whitened)
        return np.where(leverage > _FULL_LEVERAGE, 1.0, leverage)

    @lazy
    def room(self) -> Array:
        """1 − leverage; NaN for a row that the model fits exactly whatever its response."""
        return np.where(self.leverage < 1, 1 - self.leverage, np.nan)

    @lazy
    def standardized(self) -> Array:
        return np.asarray(self.weighted / np.sqrt((self.lens.goodness.variance or np.nan) * self.room))

    @lazy
    def studentized(self) -> Array:
        """Against the σ of the other rows; infinite if those are fitted exactly."""
        df = self.lens.goodness.df_resid
        left = df - self.standardized**2
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(self.standardized * np.sqrt((df - 1) / np.where(left < 1e-13 * df, 0.0, left)))

    @lazy
    def cooks(self) -> Array:
        return np.asarray(self.standardized**2 * self.leverage / self.room / (self.lens.goodness.df_model or 1))
