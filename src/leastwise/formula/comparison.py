"""Comparisons, each in the type of what is compared: long integers, float32, dates, periods and ordered levels."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from ..core.errors import listed
from ..data.columns import Dates, Labels, Periods
from ..numerics.types import Array
from .parameters import Time, read_number, read_time
from .syntax import Scalar
from .values import FixedLabels, Value, WrongType, as_numbers, high, of_scalars, wide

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
