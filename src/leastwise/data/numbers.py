"""Numbers as people write them: decimal commas, thousands marks, currency signs and percentages."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_EXPONENT = r"(?:[eE][+-]?\d+)?"
_PLAIN = re.compile(rf"[+-]?(?:(?:\d+\.?\d*|\.\d+){_EXPONENT}|(?i:inf|infinity))", re.ASCII)
_DECORATED = re.compile(
    r"(?P<open>\()?\s*(?P<sign>[-+−–])?\s*(?P<before>[$€£¥₹₩₽]|R\$|US\$)?\s*(?P<late>[-−–(])?"
    rf"(?P<body>[.,]?[0-9][0-9.,'’\s]*?{_EXPONENT})\s*(?P<after>[$€£¥₹₩₽%])?\s*(?P<close>[-)])?"
)


def _body(point: str, group: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{group}'’\s]\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    return re.compile(rf"(?:(?:\d+|{grouped})(?:{point}\d*)?|{point}\d+){_EXPONENT}")


_BODIES = {".": _body(r"\.", ","), ",": _body(",", r"\.")}


class Typed(str):
    """The text of a cell that was stored as a number, so that its point is beyond doubt."""


class Reading(NamedTuple):
    """What a cell is worth under each decimal mark; None under a mark that does not fit it."""

    point: float | None
    comma: float | None
    unit: str = ""


def read_number(text: str) -> Reading | None:
    """The readings of a cell, or None if it is no number."""
    if isinstance(text, Typed):
        return Reading(float(text), float(text))
    if _PLAIN.fullmatch(text):
        value = float(text)
        if "." not in text:
            return Reading(value, value)
        if text[-4:-3] != ".":
            return Reading(value, None)
    found = _DECORATED.fullmatch(text) if len(text) < 60 else None
    if not found:
        return None
    minus = [mark for mark in found.group("open", "sign", "late", "close") if mark and mark not in "+)"]
    if len(minus) > 1 or ("(" in minus) != (found["close"] == ")"):
        return None

    def under(mark: str) -> float | None:
        if not _BODIES[mark].fullmatch(found["body"]):
            return None
        digits = re.sub(rf"[^\deE+\-{mark}]", "", found["body"]).replace(",", ".")
        return float(digits) * (-1 if minus else 1) / (100 if found["after"] == "%" else 1)

    reading = Reading(under("."), under(","), found["before"] or found["after"] or "")
    return None if reading.point is None and reading.comma is None else reading


def is_plain(text: str, decimal: str | None) -> bool:
    """Whether a CSV parser that knows only the decimal mark reads this cell."""
    if decimal != "." and "." in text:
        return False
    return bool(_PLAIN.fullmatch(text.replace(",", ".") if decimal == "," else text))


def decimal_mark(readings: Iterable[Reading | None]) -> str | None:
    """The mark that most of the cells which allow only one of them allow."""
    votes = sum((reading.comma is None) - (reading.point is None) for reading in readings if reading)
    return "." if votes > 0 else "," if votes < 0 else None
