"""`bs(x, df)` and `ns(x, df)`: B-splines and natural cubic splines, with the columns of R's `splines` package."""

from collections import Counter
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import ClassVar, Self

import numpy as np

from ..core.errors import DataError
from ..core.lazy import lazy
from ..numerics.order_statistics import Censuses, QuantileSearch
from ..numerics.types import Array
from .parameters import Misuse, Parameters
from .syntax import Call, Items
from .transforms import Learning, Transform
from .values import Arithmetic, high

MAX_DF = 200
MAX_SPLINE_DEGREE = 10
BOUNDARY = "Boundary.knots"


@dataclass(frozen=True, kw_only=True)
class BasisSpline(Transform):
    """All B-splines but the first, which the intercept makes up for. Beyond the boundary, the end pieces go on."""

    degree: int
    n_knots: int
    knots: tuple[float, ...] = ()  # the interior ones
    boundary: tuple[float, float] | None = None

    is_basis: ClassVar[bool] = True

    @classmethod
    def of(cls, call: Call) -> Self:
        given = Parameters(call, _usage(call), by_position=("df",), by_name=("knots", "degree", BOUNDARY))
        degree = given.count("degree", 1, MAX_SPLINE_DEGREE) or 3
        return cls._with_knots(call, given, degree, least_df=degree)

    @classmethod
    def _with_knots(cls, call: Call, given: Parameters, degree: int, least_df: int) -> Self:
        """The spline of a call's df or knots. `least_df` is the number of columns when there is no interior knot."""
        if "df" in given and "knots" in given:
            raise Misuse(f"Give either the df or knots=, since each settles the other. {_usage(call)}")
        knots = tuple(sorted(given.numbers("knots")))
        df = given.count("df", least_df, MAX_DF) or least_df + len(knots)
        if df > MAX_DF:
            raise Misuse(f"A spline is limited to {MAX_DF} columns.")
        spline = cls(call=call, degree=degree, n_knots=df - least_df, knots=knots)
        if spline._has_crowded_knots:
            raise Misuse(f"knots= can repeat a value {degree} times at most.")
        ends = given.numbers(BOUNDARY)
        if not ends:
            return spline
        spline = replace(spline, boundary=(ends[0], ends[-1]))
        if len(ends) != 2 or not spline._is_sound:
            raise Misuse(f"{BOUNDARY}= takes two numbers in rising order, with every knot between them.")
        return spline

    @property
    def ready(self) -> bool:
        return self.boundary is not None and len(self.knots) == self.n_knots

    @property
    def width(self) -> int:
        return self.n_knots + self.degree

    @property
    def bounds(self) -> tuple[float, float]:
        assert self.boundary
        return self.boundary

    def learn(self, first: Array) -> Learning[Self]:
        """Take the range of x as the boundary, and evenly spaced quantiles within it as the knots."""
        pieces = 1 if self.knots else self.n_knots + 1
        search = QuantileSearch(tuple(Fraction(k, pieces) for k in range(pieces + 1)))
        while not search.done:
            search = search.narrowed((yield partial(self._summarise, search)))
        if not search.n:
            raise DataError(f"{self.call} has no row between its {BOUNDARY}.")
        least, *quantiles, most = search.quantiles
        learnt = replace(self, knots=self.knots or tuple(quantiles), boundary=self.boundary or (least, most))
        if not learnt._is_sound:
            raise learnt._unsound(written_out=bool(self.knots))
        return learnt

    def _summarise(self, search: QuantileSearch, x: Array, counts: Array | None) -> Censuses:
        if self.boundary is None:
            return search.summarise(x, counts)
        within = (x >= self.boundary[0]) & (x <= self.boundary[1])
        return search.summarise(x[within], None if counts is None else counts[within])

    @property
    def _has_crowded_knots(self) -> bool:
        """Whether so many coincide that the curve would break there."""
        return max(Counter(self.knots).values(), default=0) > self.degree

    @property
    def _is_sound(self) -> bool:
        least, most = self.bounds
        return least < most and all(least < knot < most for knot in self.knots) and not self._has_crowded_knots

    def _unsound(self, written_out: bool) -> DataError:
        variable = self.call.arguments[0]
        least, most = self.bounds
        if least == most:
            return DataError(f"{self.call} is undefined: {variable} is the same in every row used.")
        if written_out:
            extent = f"runs from {least:g} to {most:g} in the rows used"
            return DataError(f"{self.call} needs its knots inside the range of {variable}, which {extent}.")
        usable = sorted({knot for knot in self.knots if least < knot < most}) or [(least + most) / 2]
        example = f"{self.call.function}({variable}, knots={Items(tuple(usable), 0)})"
        return DataError(
            f"{self.call} puts its knots at quantiles, but {variable} has so many ties that they coincide. "
            f"Lower the df, or choose the knots, as in {example}."
        )

    def apply(self, x: Array, arithmetic: Arithmetic) -> list[Array]:
        return list(self._evaluate(high(x), self._combinations).T)

    def derivative(self, x: Array) -> list[Array]:
        return list(self._evaluate(x, self._combinations, order=1).T)

    @lazy
    def _combinations(self) -> Array:
        """For each B-spline, its weight in each column."""
        return self._all_but_first()

    def _all_but_first(self) -> Array:
        return np.ascontiguousarray(np.eye(self.n_knots + self.degree + 1)[:, 1:])

    def _evaluate(self, x: Array, combinations: Array, order: int = 0) -> Array:
        """A row for each x: combinations of the B-splines, or of their derivatives of some order."""
        from scipy.interpolate import BSpline

        least, most = self.bounds
        knots = np.r_[[least] * (self.degree + 1), self.knots, [most] * (self.degree + 1)]
        return np.asarray(BSpline.construct_fast(knots, combinations, self.degree)(x, order))

    def to_numbers(self) -> tuple[float, ...]:
        least, most = self.bounds
        return least, *self.knots, most

    def with_numbers(self, numbers: tuple[float, ...]) -> Self:
        self.require(len(numbers) == self.n_knots + 2 and list(numbers) == sorted(numbers))
        restored = replace(self, knots=numbers[1:-1], boundary=(numbers[0], numbers[-1]))
        self.require(restored._is_sound)
        return restored


@dataclass(frozen=True, kw_only=True)
class NaturalSpline(BasisSpline):
    """The cubic splines that have no curvature at the boundary, and go straight beyond it."""

    @classmethod
    def of(cls, call: Call) -> Self:
        given = Parameters(call, _usage(call), by_position=("df",), by_name=("knots", BOUNDARY))
        return cls._with_knots(call, given, degree=3, least_df=1)

    @property
    def width(self) -> int:
        return self.n_knots + 1

    @lazy
    def _combinations(self) -> Array:
        splines = self._all_but_first()
        curvatures = self._evaluate(np.array(self.bounds), splines, order=2)
        rotation = np.linalg.qr(curvatures.T, mode="complete").Q
        return np.ascontiguousarray(splines @ rotation[:, 2:])

    def apply(self, x: Array, arithmetic: Arithmetic) -> list[Array]:
        x = high(x)
        nearest = np.clip(x, *self.bounds)
        columns = self._evaluate(nearest, self._combinations)
        beyond = np.flatnonzero(x != nearest)
        if len(beyond):
            slopes = self._evaluate(nearest[beyond], self._combinations, order=1)
            columns[beyond] += (x - nearest)[beyond, None] * slopes
        return list(columns.T)

    def derivative(self, x: Array) -> list[Array]:
        return super().derivative(np.clip(x, *self.bounds))


def _usage(call: Call) -> str:
    return f"Write {call.function}(x, 4) for 4 columns, or {call.function}(x, knots=[10, 20])."
