"""The values that an expression can have, with their arithmetic and their comparisons.

Numbers are a float64 vector, or a double-double pair of them: where exact arithmetic is asked for, and for whole
numbers that are too long for a double.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import TypeAlias, cast

import numpy as np
from numpy.typing import DTypeLike

from ..core.errors import listed
from ..data.columns import LONG, Column, Dates, Integers, Labels, Periods, as_labels
from ..numerics.double import plus, times, widen
from ..numerics.types import Array
from .parameters import Time, read_number, read_time
from .syntax import Scalar

Value: TypeAlias = Array | Labels | Dates | str


class WrongType(Exception):
    """A value cannot be used in this way. The message lacks its subject, which is the expression."""


@dataclass(frozen=True, eq=False, kw_only=True)
class FixedLabels(Labels):
    """Labels whose names are all that there can be, such as the months."""

    first_number: int | None = None  # if the names also stand for consecutive numbers


def high(value: Array) -> Array:
    return value if value.ndim == 1 else value[0]


def wide(value: Array) -> Array:
    return widen(value) if value.ndim == 1 else value


@dataclass(frozen=True)
class Arithmetic:
    exact: bool = False

    def add(self, a: Array, b: Array) -> Array:
        return plus(wide(a), wide(b)) if self.exact or a.ndim + b.ndim > 2 else a + b

    def multiply(self, a: Array, b: Array) -> Array:
        return times(wide(a), wide(b)) if self.exact or a.ndim + b.ndim > 2 else a * b

    def combine(self, mark: str, a: Array, b: Array) -> Array:
        """A sum, a difference, a product, or a quotient, which is always in doubles."""
        if mark in "+-":
            return self.add(a, b if mark == "+" else -b)
        return self.multiply(a, b) if mark == "*" else high(a) / high(b)

    def powers(self, base: Array, degree: int) -> list[Array]:
        """The first power, the second, and so on up to `degree`."""
        powers = [base]
        for _ in range(degree - 1):
            powers.append(self.multiply(powers[-1], base))
        return powers


def of_column(column: Column) -> Value:
    """A column as a value, with every digit of its whole numbers."""
    if isinstance(column, Labels | Dates):
        return column
    values = np.asarray(column.values if isinstance(column, Integers) else column)
    if values.dtype.kind not in "iu" or -LONG < int(values.min(initial=0)) <= int(values.max(initial=0)) < LONG:
        return np.asarray(values, float)
    last_bits = values & 0xFFFF
    return plus(widen((values - last_bits).astype(float)), widen(last_bits.astype(float)))


def of_scalars(numbers: Sequence[float | int]) -> Array:
    """Numbers as an array, with every digit of the whole ones."""
    rounded = np.array(numbers, float)
    rest = [float(number - int(float(number))) if isinstance(number, int) else 0.0 for number in numbers]
    return np.array([rounded, rest]) if any(rest) else rounded


def numbers_of(labels: Labels) -> list[float] | None:
    """The names as numbers, with every digit of whole ones, if they all are numbers or truth values."""
    numbers = list(takewhile(lambda number: number is not None, map(read_number, labels.names)))
    return cast(list[float], numbers) if len(numbers) == len(labels.names) else None


def either_text(masks: Sequence[Array], values: Sequence[Value]) -> Labels | None:
    """Labels from a value for the rows of each mask; None unless some is text. A category keeps its order."""
    has_text = any(
        isinstance(one, str) or (isinstance(one, Labels) and not (one.names and one.boolean)) for one in values
    )
    if not has_text or any(isinstance(value, Dates) for value in values):
        return None
    codes = np.full(len(masks[0]), -1)
    names: list[str] = []
    for rows, value in sorted(zip(masks, values), key=lambda pair: isinstance(pair[1], str)):
        column = high(value) if isinstance(value, np.ndarray) else value
        labels = Labels.encode([column]) if isinstance(column, str) else as_labels(column)
        codes[rows] = len(names) + labels.codes
        names += labels.names
    declared = [isinstance(value, Labels) and value.declared for value in values if not isinstance(value, str)]
    return Labels.of_codes(codes, names, declared=bool(declared) and all(declared))


def as_numbers(value: Value, local: bool = False) -> Array:
    """A value as numbers. Dates and periods are days since 1970: in UTC, or by their own clock if `local`."""
    if isinstance(value, np.ndarray):
        return value
    if isinstance(value, Periods):
        return value.dates().days
    if isinstance(value, Dates):
        return value.local.days if local else value.days
    if isinstance(value, FixedLabels) and value.first_number is not None:
        return np.asarray(value.codes + value.first_number, float)
    if isinstance(value, Labels) and value.value_codes and value.value_codes.keys() >= set(value.names):
        return value.lookup([value.value_codes[name] for name in value.names], np.nan)
    if isinstance(value, Labels) and (numbers := numbers_of(value)) is not None:
        return of_scalars([*numbers, np.nan]).take(value.codes, axis=-1)
    example = value if isinstance(value, str) else next(name for name in value.names if read_number(name) is None)
    raise WrongType(f"is text, such as {example!r}, but is used here as a number.")


_OPERATORS: dict[str, Callable[[Array, Array | float], Array]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_MIRRORED = {"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_EQUALITY = ("==", "!=")


@dataclass(frozen=True, kw_only=True)
class Comparer:
    """Compares values in their own types: long integers, float32, dates, periods and ordered levels."""

    local: bool  # whether dates go by their own zone's clock
    dtype: DTypeLike | None  # the floating type to round both sides to, if any

    def compare(self, mark: str, left: Value, right: Value | tuple[Scalar, ...]) -> Array:
        """True or false for each row; for two texts, only once."""
        if isinstance(right, tuple):
            return self._is_among(left, right) ^ (mark == "not in")
        if isinstance(left, str) and isinstance(right, str):
            return self._with_text(mark, Labels.encode([left]), right)
        if isinstance(left, str):
            return self.compare(_MIRRORED[mark], right, left)
        if isinstance(right, str):
            return self._with_text(mark, left, right)
        if isinstance(left, Labels) and isinstance(right, Labels) and not type(left) is type(right) is Periods:
            return _compare_labels(mark, left, right)
        return self._compare_numbers(mark, as_numbers(left, self.local), as_numbers(right, self.local))

    def _is_among(self, value: Value, items: Sequence[Scalar]) -> Array:
        found = []
        texts = [item for item in items if isinstance(item, str)]
        if isinstance(value, Labels) and not isinstance(value, Periods | FixedLabels):
            wanted = set(texts)
            found.append(value.lookup([name in wanted for name in value.names], False))
        else:
            found.extend(self.compare("==", value, text) for text in texts)
        if numbers := [item for item in items if not isinstance(item, str)]:
            found.append(np.isin(self._pairs(as_numbers(value, self.local)), self._pairs(of_scalars(numbers))))
        return np.asarray(np.logical_or.reduce(found))

    def rounded(self, numbers: Array) -> Array:
        if self.dtype is None:
            return numbers
        with np.errstate(over="ignore"):
            return high(numbers).astype(self.dtype, copy=False)

    def _pairs(self, numbers: Array) -> Array:
        """One sortable value for each double-double."""
        rounded, rest = wide(self.rounded(numbers))
        return np.asarray(rounded + 1j * rest)

    def _compare_numbers(self, mark: str, left: Array, right: Array) -> Array:
        compare = _OPERATORS[mark]
        left = self.rounded(left)
        right = self.rounded(right)
        if left.ndim == right.ndim == 1:
            return compare(left, right)
        left = wide(left)
        right = wide(right)
        return np.where(left[0] == right[0], compare(left[1], right[1]), compare(left[0], right[0]))

    def _with_text(self, mark: str, value: Array | Labels | Dates, text: str) -> Array:
        if isinstance(value, Periods):
            return _compare_periods(mark, value, text)
        if isinstance(value, Labels):
            if isinstance(value, FixedLabels) and text not in value.names:
                raise WrongType(f"compares with {text!r}, which is not one of {listed(value.names, 24)}.")
            return _compare_labels(mark, value, Labels.encode([text]))
        if time := read_time(text, years=isinstance(value, Dates)):
            return _compare_times(mark, high(as_numbers(value, local=not time.zoned)), time)
        number = read_number(text)
        if number is None:
            raise WrongType("compares numbers with text. Write a date as 'YYYY-MM-DD'.")
        return self._compare_numbers(mark, as_numbers(value), of_scalars([number]))


def _compare_times(mark: str, days: Array, time: Time) -> Array:
    """Compare days with an instant, or with a month, quarter or year, which equals each of its instants."""
    if time.end is None:
        return _OPERATORS[mark](days, time.start)
    return _OPERATORS[mark](np.where((days >= time.start) & (days < time.end), time.start, days), time.start)


def _compare_periods(mark: str, periods: Periods, text: str) -> Array:
    time = read_time(text.partition("/")[0] if periods.unit == "week" else text, years=True)
    if time is None and mark in _EQUALITY:
        return _compare_labels(mark, periods, Labels.encode([text]))
    if time is None:
        raise WrongType(f"compares {periods.unit}s with {text!r}. Write that as '2020-01', '2020Q1' or '2020-01-31'.")
    if mark in _EQUALITY:  # a stray label is simply unequal
        return periods.lookup(_compare_times(mark, Dates(periods.starts).days, time), False)
    return _compare_times(mark, as_numbers(periods), time)


def _compare_labels(mark: str, left: Labels, right: Labels) -> Array:
    """Compare labels in their declared order, or else by code point."""
    declared = next((side.names for side in (left, right) if side.declared), None)
    names = {*left.names, *right.names}
    order = declared if declared and mark not in _EQUALITY else sorted(names)
    if unknown := sorted(names - set(order)):
        raise WrongType(f"goes by the order of the levels {listed(order)}, and {unknown[0]!r} is not one.")
    rank = {name: index for index, name in enumerate(order)}
    left_ranks, right_ranks = (side.lookup([rank[name] for name in side.names], -1) for side in (left, right))
    return _OPERATORS[mark](left_ranks, right_ranks)
