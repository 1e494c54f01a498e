"""Dates as people write them, as days since 1970."""

import re
from datetime import datetime, timedelta
from typing import NamedTuple

MICROSECONDS_A_DAY = 86_400e6
ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?")

_MONTHS = "january february march april may june july august september october november december"
_MONTH = {name[:length]: i + 1 for i, name in enumerate(_MONTHS.split()) for length in (3, 4, None)}
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<mark>[-/.]|\.? )(?P<b>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?"
    r"(?:[-/.]|[.,]? )(?P<c>\d{1,4})"
    r"(?:(?:t|,? +)(?P<h>\d{1,2}):(?P<m>\d\d)(?::(?P<s>\d\d(?:[.,]\d+)?))?\s*(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?:(?P<zone>[+-]\d\d):?(?P<zone_minutes>\d\d)?)?)?",
    re.ASCII,
)


class Reading(NamedTuple):
    """A cell's value if the day comes first, and if the month does; None under an order that does not fit."""

    dmy: float | None
    mdy: float | None


def read_date(text: str) -> Reading | None:
    """The readings of a cell, or None if it is no date. A time with no zone is taken as UTC."""
    found = _DATE.fullmatch(text.lower()) if len(text) < 60 else None
    if not found:
        return None
    a, b, c = found.group("a", "b", "c")
    if len(a) == 4 and a.isdigit():
        value = _days(a, b, c, found)
        reading = Reading(value, value)
    elif len(c) not in (2, 4):
        return None
    elif not (a + b).isdigit() or found["mark"] == ".":  # dots are written only where the day comes first
        value = _days(c, b, a, found) if a.isdigit() else _days(c, a, b, found)
        reading = Reading(value, value)
    else:
        reading = Reading(_days(c, b, a, found), _days(c, a, b, found))
    return None if reading == (None, None) else reading


def _days(year: str, month: str, day: str, time: re.Match[str]) -> float | None:
    hour = int(time["h"] or 0)
    if time["half"]:
        hour = hour % 12 + 12 * (time["half"] == "pm")
    try:
        full_year = int(year) if len(year) == 4 else 1969 + (int(year) - 69) % 100  # POSIX's two-digit years
        moment = datetime(full_year, _MONTH.get(month) or int(month), int(day), hour, int(time["m"] or 0))
    except ValueError:
        return None
    zone = time["zone"] or "+0"
    since = moment - datetime(1970, 1, 1) + timedelta(seconds=float((time["s"] or "0").replace(",", ".")))
    since -= timedelta(hours=int(zone), minutes=int(zone[0] + (time["zone_minutes"] or "0")))
    return since // timedelta(microseconds=1) / MICROSECONDS_A_DAY
