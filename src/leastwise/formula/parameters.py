"""The constants of a formula: numbers, levels and times, and the parameters of calls, such as the 3 in poly(x, 3)."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.errors import listed
from ..data.columns import MICROSECONDS_A_DAY, number_label
from ..data.notation import read_date, read_period
from .syntax import Call, Constant, Name, Node, Scalar, constant, constants

_YEAR = re.compile(r"[12]\d{3}", re.ASCII)
_WHOLE = re.compile(r"[-+]?\d{1,28}", re.ASCII)


class Time(NamedTuple):
    """An instant, or a month, quarter or year, in days since 1970."""

    start: float
    end: float | None = None  # the first instant after it; None if it is an instant itself
    zoned: bool = False  # whether it names its own time zone


def read_time(text: str, years: bool = False) -> Time | None:
    """The time that a text spells; None for other text, and if either its day or its month could come first."""
    if date := read_date(text):
        if date.ambiguous or date.dmy is None:
            return None
        return Time(date.dmy / MICROSECONDS_A_DAY, zoned=date.offset is not None)
    if period := read_period(text):
        return _months(period.start.astype("datetime64[M]"), 3 if period.unit == "quarter" else 1)
    if years and _YEAR.fullmatch(text):
        return _months(np.datetime64(text, "M"), 12)
    return None


def _months(first: np.datetime64, count: int) -> Time:
    start, end = np.array([first, first + count]).astype("datetime64[D]").astype(int)
    return Time(float(start), float(end))


def read_number(text: str) -> float | int | None:
    """The number that a text spells, with all the digits of a whole one. True and False are 1 and 0."""
    if _WHOLE.fullmatch(text):
        return int(text)
    try:
        return float({"False": "0", "True": "1"}.get(text, text))
    except ValueError:
        return None


def level_of(value: Scalar) -> str:
    """A constant, spelt as a column's levels are."""
    return number_label(value) if isinstance(value, float) else str(value)


class Misuse(Exception):
    """A function is called wrongly. Whoever has the formula's text points at the place."""


class Parameters:
    """What follows a call's first argument. One that is left out reads as None, as empty, or as its default."""

    def __init__(self, call: Call, usage: str, by_position: Sequence[str] = (), by_name: Sequence[str] = ()) -> None:
        allowed = (*by_position, *by_name)
        keys = [*by_position[: len(call.arguments) - 1], *(key for key, _ in call.options)]
        if not 1 <= len(call.arguments) <= 1 + len(by_position):
            raise Misuse(usage)
        if not set(keys) <= set(allowed) or len(set(keys)) < len(keys):
            raise Misuse(f"{call.function}() takes {listed(f'{key}=' for key in allowed)}, once. {usage}")
        self._given: dict[str, Node] = dict(zip(by_position, call.arguments[1:])) | dict(call.options)

    def __contains__(self, key: str) -> bool:
        return key in self._given

    def count(self, key: str, low: int, high: int) -> int | None:
        if key not in self:
            return None
        value = constant(self._given[key])
        if not isinstance(value, float) or not value.is_integer() or not low <= value <= high:
            raise Misuse(f"The {key} has to be a whole number from {low} to {high}.")
        return int(value)

    def flag(self, key: str, default: bool) -> bool:
        node = self._given.get(key, Constant(default, 0))
        value = {"T": True, "F": False}.get(node.name) if isinstance(node, Name) else constant(node)
        if not isinstance(value, bool):
            raise Misuse(f"{key}= takes True or False.")
        return value

    def number(self, key: str) -> float | None:
        """A number, or a date as its days since 1970."""
        return _as_number(key, constant(self._given[key])) if key in self else None

    def values(self, key: str) -> tuple[Scalar, ...]:
        """A list of constants. A single constant is a list of one."""
        values = constants(self._given[key]) if key in self else ()
        if key in self and not values:
            raise Misuse(f"{key}= takes a list, such as [1, 2] or ['a', 'b'].")
        return values

    def numbers(self, key: str, infinite: bool = False) -> tuple[float, ...]:
        numbers = tuple(_as_number(key, value) for value in self.values(key))
        if not infinite and not all(map(math.isfinite, numbers)):
            raise Misuse(f"{key}= takes finite numbers.")
        return numbers

    def level(self, key: str) -> str | None:
        """The name of a level. A word needs no quotes."""
        if key not in self:
            return None
        node = self._given[key]
        value = node.name if isinstance(node, Name) else constant(node)
        if value is None:
            raise Misuse(f"{key}= takes a level, such as {key}='b' or {key}=4.")
        return level_of(value)

    def levels(self, key: str) -> tuple[str, ...]:
        levels = tuple(map(level_of, self.values(key)))
        if len(set(levels)) < len(levels):
            raise Misuse(f"{key}= lists a value twice.")
        return levels


def _as_number(key: str, value: Scalar | None) -> float:
    if isinstance(value, str) and (time := read_time(value)):
        return time.start
    if value is None or isinstance(value, str | bool):
        raise Misuse(f"{key}= takes numbers, or dates such as '2020-01-31'.")
    return float(value)
