"""The covariance of the estimates, and Wald tests under it.

All is in a factor's whitened coordinates, where least squares has covariance σ²I however ill-conditioned the
columns are. A linear function of the coefficients, a·b, is the direction T'a there.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..lazy import lazy
from ..numerics.types import Array
from .goodness import NAN
from .tails import f_upper

_NOISE = 1e-13  # a robust variance this far below the largest is rounding


@dataclass(frozen=True)
class Errors:
    """Which standard errors a fit has."""

    kind: str  # "classical", "hc0" to "hc3", "cluster", "hac", "posterior" or "none"
    df: float  # of the t distribution
    clusters: tuple[int, ...] | None = None
    lags: int | None = None

    @property
    def robust(self) -> bool:
        return self.kind not in ("classical", "posterior", "none")


@dataclass(frozen=True)
class Wald:
    f: float
    df: int
    df_resid: float

    @property
    def p(self) -> float:
        return f_upper(self.f, self.df, self.df_resid)


@dataclass(frozen=True, eq=False)
class Covariance:
    errors: Errors
    variance: float  # σ²
    middle: Array | None = None  # the whitened covariance, where it is not σ²I
    blind: Array | None = None  # unit rows: directions in which nothing shows the variance

    @lazy
    def _floor(self) -> float:
        assert self.middle is not None
        return _NOISE * max(self.variance * 1e-3, float(np.abs(self.middle).max(initial=0.0)))

    def _sees(self, directions: Array) -> Array:
        if self.blind is None:
            return np.ones(len(directions), bool)
        return np.asarray(np.abs(directions @ self.blind.T).max(axis=1) <= 1e-7 * np.linalg.norm(directions, axis=1))

    def deviations(self, directions: Array) -> Array:
        """The standard error along each row; NaN where there is no usable estimate. Its square might overflow."""
        norms: Array = np.sqrt(np.vecdot(directions, directions))
        if self.middle is None:
            return math.sqrt(self.variance) * norms
        units = directions / np.where(norms > 0, norms, 1.0)[:, None]
        found = np.vecdot(units @ self.middle, units)
        return norms * np.sqrt(np.where(((found >= self._floor) | (norms == 0)) & self._sees(units), found, NAN))

    def matrix(self, directions: Array) -> Array:
        weighted = directions * self.variance if self.middle is None else directions @ self.middle
        mask = self.deviations(directions) * 0.0
        product = weighted @ directions.T
        return np.asarray((product + product.T) / 2 + mask + mask[:, None])

    def wald(self, basis: Array, values: Array, given: int = 0) -> Wald:
        """Test that `values`, the estimates along the orthonormal rows of `basis`, are zero.

        The first `given` of them are taken to be zero, and only conditioned on.
        """
        count, statistic = len(values) - given, NAN
        if count and self.variance > 0:
            if self.middle is None:
                statistic = float(values[given:] @ values[given:]) / self.variance
            elif self._sees(basis).all():
                inner = basis @ self.middle @ basis.T
                if np.linalg.eigvalsh(inner)[0] > self._floor:
                    whitened = np.linalg.solve(np.linalg.cholesky(inner), values)[given:]
                    statistic = float(whitened @ whitened)
        return Wald(statistic / max(count, 1), count, self.errors.df)


def complement(rows: Array) -> Array:
    """Orthonormal rows that span all that is perpendicular to the given ones."""
    _, sizes, basis = np.linalg.svd(rows)
    return np.asarray(basis[np.count_nonzero(sizes > 1e-9 * sizes.max(initial=0.0)) :])
