"""What the robust solvers work on: whitened coordinates, and the rows that they hold in memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from ...core.lazy import lazy
from ...numerics.affine import Whitener
from ...numerics.block import Block, Rows, join, scramble
from ...numerics.double import dot, for_kernel, plus, widen
from ...numerics.factor import Factor
from ...numerics.kernels.gram import gram_of_columns, shifted_gram
from ...numerics.kernels.tiles import squared_lengths
from ...numerics.moments import Moments, Profile
from ...numerics.types import EPS, Array

_LARGEST_ROOT_INFLATION = 30

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Coordinates:
    """Whitened coordinates for taking steps, and double-double coefficients for knowing where one is.

    A step is found in plain precision, where whitening makes it independent of units and offsets. It is added to
    coefficients in double-double, and residuals are taken afresh from those, so the steps' errors do not pile up.
    """

    factor: Factor  # of least squares
    profile: Profile
    whitener: Whitener

    @staticmethod
    def of(moments: Moments, factor: Factor) -> "Coordinates":
        profile = Profile.of_moments(moments)
        return Coordinates(factor, profile, Whitener.of(factor, profile.mean, np.sqrt(profile.squares)))

    @property
    def rank(self) -> int:
        return len(self.factor.columns)

    @property
    def origin(self) -> Array:
        return np.zeros_like(self.factor.coef)

    def moved(self, coef: Array, step: Array) -> Array:
        """Coefficients after a step in whitened coordinates."""
        return plus(coef, dot(self._to_coef, widen(step * self.factor.scale)))

    def factor_at(self, coef: Array) -> Factor:
        """The factor with other estimates, which it also holds in whitened coordinates."""
        columns = self.factor.columns
        effects = np.zeros(self.rank)
        for _ in range(3):
            coef_left = self.moved(coef, -effects)[0]
            effects = effects + np.linalg.solve(self.factor.root[columns], coef_left[columns])
        return replace(self.factor, coef=coef, effects=effects)

    def gram(self, block: Block, weights: Array) -> Array:
        """Σ weight·zz' over the whitened rows z."""
        if self.matrix is None:
            return gram_of_columns(self.whitener(block), np.sqrt(weights))
        return np.asarray(
            self.matrix @ shifted_gram(block, self.profile.mean, np.sqrt(weights))[:-1, :-1] @ self.matrix.T
        )

    def squares(self, block: Block) -> Array:
        """z'z for each row: its leverage, for a mass of 1."""
        if self.matrix is None:
            whitened = self.whitener(block)
            return np.asarray(np.einsum("ij,ij->j", whitened, whitened))
        return squared_lengths(self.matrix, block, self.profile.mean)

    def size(self, coef: Array) -> float:
        """A bound on the terms that add up to a fitted value."""
        return float(np.abs(coef[0]) @ self.column_sizes)

    def rounding(self, coef: Array) -> float:
        """A residual this small may be due to nothing but the rounding of the data to doubles."""
        return 8 * EPS * self.size(coef)

    def weighted_rounding(self, coef: Array) -> float:
        """`rounding`, for a residual times the root of a typical weight."""
        return self.rounding(coef) * float(np.exp(self.profile.log_weight / self.profile.n / 2))

    @lazy
    def column_sizes(self) -> Array:
        """The largest magnitude in each slot's column."""
        return np.r_[1.0, np.abs(self.profile.limits[:, :-1]).max(axis=0)]

    @lazy
    def matrix(self) -> Array | None:
        """The whitening matrix, if rows can be summed first and whitened after. That loses digits to collinearity."""
        root_inflation = self.factor.norms[1:] * np.sqrt(self.profile.squares[:-1])
        if self.whitener.matrix is None or root_inflation.max(initial=0.0) > _LARGEST_ROOT_INFLATION:
            return None
        return for_kernel(self.whitener.matrix)

    @lazy
    def _to_coef(self) -> Array:
        return for_kernel(self.factor.basis.transpose(0, 2, 1))


@dataclass(frozen=True, eq=False)
class HeldRows:
    """One block as `Rows`."""

    block: Block

    def reduce(self, summarise: Callable[[Block], T]) -> T:
        return summarise(self.block)

    def blocks(self) -> Iterator[Block]:
        yield self.block


@dataclass(frozen=True, eq=False)
class Picked:
    """Rows picked out in a pass. If they come to more than `most`, only their number is kept."""

    parts: tuple[Block, ...]
    size: int
    most: float

    @staticmethod
    def of(block: Block, most: float = np.inf) -> "Picked":
        return Picked((block,) if 0 < block.size <= most else (), block.size, most)

    def merge(self, other: "Picked") -> "Picked":
        size = self.size + other.size
        return Picked(self.parts + other.parts if size <= self.most else (), size, self.most)

    @property
    def too_many(self) -> bool:
        return self.size > self.most

    def joined(self) -> Block:
        return join(self.parts)


def all_rows(rows: Rows) -> Block:
    return rows.reduce(Picked.of).joined()


def uniform(block: Block, seed: int) -> Array:
    """A random number from 0 to 1 for each row, which depends on its position alone."""
    return np.asarray((scramble(block.rows, seed) >> np.uint64(11)).view(np.int64) * 2.0**-53)


def subsample(rows: Rows, coordinates: Coordinates, size: int) -> Block:
    """About `size` rows, each with a count that makes up for those left out.

    Half are drawn in proportion to their mass and half to their leverage, so a level with few rows is kept whole.
    """
    profile = coordinates.profile

    def draw(block: Block) -> Picked:
        share = (coordinates.squares(block) / coordinates.rank + 1 / profile.weight) / 2
        if block.mass is not None:
            share *= block.mass
        one_in = np.ceil(1 / (size * share))
        chosen = np.flatnonzero(uniform(block, seed=1) * one_in < 1)
        drawn = block.take(chosen)
        return Picked.of(replace(drawn, counts=one_in[chosen] * (1.0 if drawn.counts is None else drawn.counts)))

    return rows.reduce(draw).joined()
