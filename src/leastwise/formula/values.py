"""The values that an expression can have, and arithmetic on those that are numbers.

Numbers are a float64 vector, or a double-double pair of them: where exact arithmetic is asked for, and for whole
numbers that are too long for a double.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import TypeAlias, cast

import numpy as np

from ..data.columns import LONG, Column, Dates, Integers, Labels, Periods, as_labels
from ..numerics.double import plus, times, widen
from ..numerics.types import Array
from .parameters import read_number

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
