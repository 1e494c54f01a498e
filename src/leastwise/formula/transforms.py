"""Functions of one variable whose parameters are learnt from the training rows, or written out.

Here are `center`, `scale`, `impute`, `mean` and `poly`. Splines have a file of their own.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Self, TypeAlias, TypeVar

import numpy as np

from ..core.errors import DataError
from ..core.schema import require
from ..numerics.block import Block
from ..numerics.factor import factorise
from ..numerics.keyed_sums import KeyedSums
from ..numerics.moments import LARGEST, Moments
from ..numerics.types import Array
from .parameters import Misuse, Parameters
from .syntax import Call, Node, children, names_in
from .values import Arithmetic, high

T = TypeVar("T")
MAX_DEGREE = 50

# From one batch's values, and their frequencies if there are any, to a summary that `merge` can join with others.
Summarise: TypeAlias = Callable[[Array, Array | None], object]
# It yields a `Summarise` for each pass that it needs, is sent that pass's merged summary, and returns what it learnt.
Learning: TypeAlias = Generator[Summarise, Any, T]


@dataclass(frozen=True, kw_only=True)
class Transform(ABC):
    """A call such as poly(x, 3), with as many of its parameters as are known."""

    call: Call

    is_basis: ClassVar[bool] = False  # whether it may give several columns, and so has to be a whole term
    chooses_rows: ClassVar[bool] = False  # whether what it learns leaves rows out, so that it is learnt only once

    @classmethod
    @abstractmethod
    def of(cls, call: Call) -> Self:
        """The transform with the parameters that a call writes out. Raises `Misuse` if it is wrongly written."""

    @property
    @abstractmethod
    def ready(self) -> bool:
        """Whether it has all its parameters."""

    @property
    def width(self) -> int:
        """The number of columns, unless `column_labels` says otherwise."""
        return 1

    @property
    def column_labels(self) -> tuple[str, ...]:
        """What tells the columns of a basis apart in their names."""
        return tuple(str(number + 1) for number in range(self.width))

    @property
    def bounds(self) -> tuple[float, float] | None:
        """The values beyond which it extrapolates, if the range of its first column does not show that."""
        return None

    @abstractmethod
    def learn(self, first: Array) -> Learning[Self]:
        """Learn the parameters, in passes that all transforms share. `first` holds some of the first rows' values."""

    def apply(self, x: Array, arithmetic: Arithmetic) -> list[Array]:
        """The columns for some values. Both may be double-double. Only a transform of one number has this."""
        raise NotImplementedError

    def derivative(self, x: Array) -> list[Array]:
        """The derivative of each of those columns with respect to `x`."""
        raise NotImplementedError

    @abstractmethod
    def to_numbers(self) -> tuple[float, ...]:
        """What it learnt, for a saved model."""

    @abstractmethod
    def with_numbers(self, numbers: tuple[float, ...]) -> Self:
        """The inverse of `to_numbers`. They are finite, and it checks all else with `require`."""

    def require(self, is_sound: bool) -> None:
        require(is_sound, f"the state of {self.call} is wrong")


@dataclass(frozen=True, kw_only=True)
class _Powers:
    """The powers of u = (x − origin)/unit, which is near 0 and of a size near 1."""

    origin: float
    unit: float
    degree: int

    @staticmethod
    def near(first: Array, variable: Node, degree: int) -> "_Powers":
        if np.abs(first).max() > LARGEST:
            raise DataError(f"{variable} is too large to square: the limit is {LARGEST:g}. Change the units.")
        exponent = int(np.frexp(np.ptp(first) or 1.0)[1])
        return _Powers(origin=float(np.median(first)), unit=2.0**exponent, degree=degree)

    def moments(self, x: Array, counts: Array | None) -> Moments:
        """The moments of u, u², and so on, with u again as the response."""
        u = (x - self.origin) / self.unit
        powers = Arithmetic(exact=True).powers(u, self.degree)
        low = {j: power[1] for j, power in enumerate(powers) if power.ndim == 2}
        return Moments.of(Block([*map(high, powers), u], len(u), counts=counts, low=low), exact=True)


@dataclass(frozen=True, kw_only=True)
class Centre(Transform):
    """x less its mean."""

    mean: float = math.nan
    spread: float = math.nan  # the sample standard deviation

    @classmethod
    def of(cls, call: Call) -> Self:
        usage = "center() takes one value, as in center(x), or center(x, 5) to subtract 5 and not the mean."
        mean = Parameters(call, usage, by_position=("center",)).number("center")
        return cls(call=call) if mean is None else cls(call=call, mean=mean)

    @property
    def ready(self) -> bool:
        return not math.isnan(self.mean)

    def learn(self, first: Array) -> Learning[Self]:
        powers = _Powers.near(first, self.call.arguments[0], degree=1)
        moments: Moments = yield powers.moments
        variance = moments.cross[0, 0] / max(moments.n - 1, 1)
        mean = powers.origin + powers.unit * moments.mean[0]
        return replace(self, mean=float(mean), spread=float(powers.unit * variance**0.5))

    def apply(self, x: Array, arithmetic: Arithmetic) -> list[Array]:
        return [arithmetic.add(x, np.full(x.shape[-1], -self.mean))]

    def derivative(self, x: Array) -> list[Array]:
        return [np.ones_like(x)]

    def to_numbers(self) -> tuple[float, ...]:
        return self.mean, self.spread

    def with_numbers(self, numbers: tuple[float, ...]) -> Self:
        self.require(len(numbers) == 2)
        return replace(self, mean=numbers[0], spread=numbers[1])


@dataclass(frozen=True, kw_only=True)
class Scale(Centre):
    """x less its mean, over its standard deviation."""

    @classmethod
    def of(cls, call: Call) -> Self:
        usage = "scale() takes one value, as in scale(x), or scale(x, center=5, scale=2) for (x - 5)/2."
        given = Parameters(call, usage, by_position=("center", "scale"))
        mean = given.number("center")
        spread = given.number("scale")
        if mean is None and spread is None:
            return cls(call=call)
        if mean is None or spread is None or spread <= 0:
            raise Misuse(usage)
        return cls(call=call, mean=mean, spread=spread)

    def learn(self, first: Array) -> Learning[Self]:
        learnt = yield from super().learn(first)
        if not learnt.spread:
            raise DataError(f"{self.call} is undefined: {self.call.arguments[0]} is the same in every row used.")
        return learnt

    def apply(self, x: Array, arithmetic: Arithmetic) -> list[Array]:
        return [high(centred) / self.spread for centred in super().apply(x, arithmetic)]

    def derivative(self, x: Array) -> list[Array]:
        return [np.full_like(x, 1 / self.spread)]

    def with_numbers(self, numbers: tuple[float, ...]) -> Self:
        restored = super().with_numbers(numbers)
        self.require(restored.spread > 0)
        return restored


@dataclass(frozen=True, kw_only=True)
class Impute(Transform):
    """x with its training mean in the gaps and, if the training rows had gaps, a column that marks them.

    A category has nothing to learn here. Its gaps become a level, as `categories.with_missing_level` says.
    """

    mean: float = math.nan
    has_indicator: bool = False

    is_basis: ClassVar[bool] = True

    @classmethod
    def of(cls, call: Call) -> Self:
        Parameters(call, "impute() takes one value, as in impute(x), impute(log(x)) or impute(C(g)).")
        return cls(call=call)

    @property
    def ready(self) -> bool:
        return not math.isnan(self.mean)

    @property
    def column_labels(self) -> tuple[str, ...]:
        return ("", "missing") if self.has_indicator else ("",)

    def learn(self, first: Array) -> Learning[Self]:
        if not len(first):  # a category has no numbers
            return replace(self, mean=0.0)
        present = first[~np.isnan(first)]
        powers = _Powers.near(present if len(present) else np.zeros(1), self.call.arguments[0], degree=1)

        def summarise(x: Array, counts: Array | None) -> tuple[Moments | None, int]:
            gaps = np.isnan(x)
            if gaps.all():
                return None, len(x)
            return powers.moments(x[~gaps], None if counts is None else counts[~gaps]), int(gaps.sum())

        moments, n_missing = yield summarise
        if moments is None:
            raise DataError(f"{self.call} has no mean to fill in: {self.call.arguments[0]} is missing in every row.")
        return replace(self, mean=float(powers.origin + powers.unit * moments.mean[0]), has_indicator=n_missing > 0)

    def apply(self, x: Array, arithmetic: Arithmetic) -> list[Array]:
        gaps = np.isnan(high(x))
        filled = np.where(gaps, self.mean, high(x))
        return [filled, gaps.astype(float)] if self.has_indicator else [filled]

    def derivative(self, x: Array) -> list[Array]:
        return [np.ones_like(x), np.zeros_like(x)] if self.has_indicator else [np.ones_like(x)]

    def to_numbers(self) -> tuple[float, ...]:
        return self.mean, float(self.has_indicator)

    def with_numbers(self, numbers: tuple[float, ...]) -> Self:
        self.require(len(numbers) == 2 and numbers[1] in (0, 1))
        return replace(self, mean=numbers[0], has_indicator=bool(numbers[1]))


@dataclass(frozen=True, kw_only=True)
class GroupMean(Transform):
    """The weighted mean of x over the training rows that have it: in a row's group, or in all.

    It learns from records of x and its group's fingerprint. New rows need only the group.
    """

    groups: Array = field(default_factory=partial(np.empty, 0, np.int64), compare=False)  # sorted
    means: Array = field(default_factory=partial(np.empty, 0), compare=False)
    empty: Array = field(default_factory=partial(np.empty, 0, np.int64), compare=False)  # groups in which no row has x
    overall: float = math.nan
    unseen: float = math.nan  # what any other group gets

    @classmethod
    def of(cls, call: Call) -> Self:
        usage = "Write mean(x), mean(x, by=g) or mean(x, by=a:b), with no quotes."
        Parameters(call, usage, by_name=("by",))
        if not all(map(names_in, children(call))):
            raise Misuse(usage)
        return cls(call=call)

    @property
    def ready(self) -> bool:
        return not math.isnan(self.overall)

    def learn(self, first: Array) -> Learning[Self]:
        """A second pass takes out the rounding of the first, so that a group of equal values has exactly that mean."""
        learnt = replace(self, groups=self.groups[:0], unseen=0.0)
        for _ in range(2):
            sums: KeyedSums = yield learnt._deviations
            seen, (mass, deviations) = sums.totals()
            if not mass.any():
                raise DataError(f"{self.call} is undefined: {self.call.arguments[0]} is missing in every row used.")
            groups = seen[mass > 0]
            means = learnt.of_groups(groups) + deviations[mass > 0] / mass[mass > 0]
            learnt = replace(learnt, groups=groups, means=means, empty=np.union1d(self.empty, seen[mass == 0]))
        return replace(learnt, overall=float(np.average(means, weights=mass[mass > 0])), unseen=math.nan)

    def _deviations(self, rows: Array, mass: Array | None) -> KeyedSums:
        groups = np.ascontiguousarray(rows["group"])
        sums = np.array([np.ones(len(rows)), rows["x"] - self.of_groups(groups)]) * (1.0 if mass is None else mass)
        return KeyedSums.of(groups, np.where(np.isnan(rows["x"]), 0.0, sums))

    def of_groups(self, groups: Array) -> Array:
        if not len(self.groups):
            return np.full(len(groups), self.unseen)
        index = np.searchsorted(self.groups, groups).clip(max=len(self.groups) - 1)
        return np.where(self.groups[index] == groups, self.means[index], self.unseen)

    def to_numbers(self) -> tuple[float, ...]:
        """A fingerprint is saved in two halves, since a double cannot hold all of it."""
        keys = np.r_[self.groups, self.empty]
        return (
            self.overall,
            len(self.means),
            *self.means.tolist(),
            *np.c_[keys >> 32, keys & 0xFFFFFFFF].ravel().tolist(),
        )

    def with_numbers(self, numbers: tuple[float, ...]) -> Self:
        self.require(len(numbers) > 1 and 0 < 3 * numbers[1] <= len(numbers) - 2)
        count = int(numbers[1])
        means, halves = np.split(np.array(numbers[2:]), [count])
        self.require(len(halves) % 2 == 0 and np.abs(halves).max() < 2**32)
        groups, empty = np.split(halves[::2].astype(np.int64) << 32 | halves[1::2].astype(np.int64), [count])
        self.require(bool((groups[1:] > groups[:-1]).all()))
        return replace(self, overall=numbers[0], groups=groups, means=means, empty=empty)


@dataclass(frozen=True, kw_only=True)
class Polynomial(Transform):
    """Polynomials that are orthonormal over the training rows, as in R, or plain powers.

    In u = (x − origin)/unit, the monic ones follow p[j+1] = (u − shifts[j])·p[j] − norms[j]/norms[j−1]·p[j−1].
    """

    degree: int
    raw: bool
    origin: float = 0.0
    unit: float = 1.0
    shifts: tuple[float, ...] = ()
    norms: tuple[float, ...] = ()  # each p[j]'s sum of squares, from the constant's on

    is_basis: ClassVar[bool] = True

    @classmethod
    def of(cls, call: Call) -> Self:
        usage = "Write poly(x, 2), or poly(x, 2, raw=True) for plain powers."
        given = Parameters(call, usage, by_position=("degree",), by_name=("raw",))
        degree = given.count("degree", 1, MAX_DEGREE)
        if degree is None:
            raise Misuse(usage)
        return cls(call=call, degree=degree, raw=given.flag("raw", default=False))

    @property
    def ready(self) -> bool:
        return self.raw or bool(self.norms)

    @property
    def width(self) -> int:
        return self.degree

    def learn(self, first: Array) -> Learning[Self]:
        powers = _Powers.near(first, self.call.arguments[0], self.degree)
        moments: Moments = yield powers.moments
        factor = factorise(moments, intercept=True)
        if len(factor.aliased):
            smallest: list[float] = yield lambda x, _: np.unique(x)[: MAX_DEGREE + 1].tolist()  # enough of them
            raise self._too_high(len(set(smallest)), allowed=int(factor.aliased[0]) - 1)
        shifts = -np.diff(np.r_[0.0, factor.basis[0].diagonal(-1)])
        norms = factor.scale**-2
        return replace(
            self, origin=powers.origin, unit=powers.unit, shifts=tuple(shifts.tolist()), norms=tuple(norms.tolist())
        )

    def _too_high(self, distinct: int, allowed: int) -> DataError:
        variable = self.call.arguments[0]
        if distinct <= self.degree:
            cause = f"needs more distinct values of {variable} than its degree."
            return DataError(f"{self.call} {cause} These rows allow degree {allowed} at most.")
        return DataError(
            f"{self.call} cannot be computed: over these rows, rounding leaves the higher powers of {variable} "
            f"indistinguishable from the lower. They allow degree {allowed} at most. For a curve this flexible, "
            f"use a spline, such as ns({variable}, {self.degree})."
        )

    def apply(self, x: Array, arithmetic: Arithmetic) -> list[Array]:
        if self.raw:
            return arithmetic.powers(x, self.degree)
        return self._normalised(self._monic(self._standardised(high(x)))[1:])

    def derivative(self, x: Array) -> list[Array]:
        if self.raw:
            return [power * x ** (power - 1) for power in range(1, self.degree + 1)]
        u = self._standardised(x)
        monic = self._monic(u)
        slopes = [np.zeros_like(u), np.ones_like(u)]
        for j in range(1, self.degree):
            slopes.append(monic[j] + self._next(j, u, slopes))
        return self._normalised([slope / self.unit for slope in slopes[1:]])

    def _standardised(self, x: Array) -> Array:
        return (x - self.origin) / self.unit

    def _monic(self, u: Array) -> list[Array]:
        monic = [np.ones_like(u), u - self.shifts[0]]
        for j in range(1, self.degree):
            monic.append(self._next(j, u, monic))
        return monic

    def _next(self, j: int, u: Array, earlier: list[Array]) -> Array:
        return (u - self.shifts[j]) * earlier[j] - self.norms[j] / self.norms[j - 1] * earlier[j - 1]

    def _normalised(self, columns: list[Array]) -> list[Array]:
        return [column / norm**0.5 for column, norm in zip(columns, self.norms[1:])]

    def to_numbers(self) -> tuple[float, ...]:
        return self.origin, self.unit, *self.shifts, *self.norms

    def with_numbers(self, numbers: tuple[float, ...]) -> Self:
        self.require(len(numbers) == 2 * self.degree + 3)
        origin, unit = numbers[:2]
        shifts = numbers[2 : 2 + self.degree]
        norms = numbers[2 + self.degree :]
        self.require(min(unit, *norms) > 0)
        return replace(self, origin=origin, unit=unit, shifts=shifts, norms=norms)
