"""How numbers and names are written. A number that is None, NaN or infinite is undefined, as it is in JSON."""

import math
from typing import TypeGuard

UNDEFINED = "-"
NOT_ESTIMABLE = "(!)"  # beside a term that cannot be read alone
NOT_ESTIMABLE_LEGEND = (
    f"{NOT_ESTIMABLE} Cannot be read alone: the term is part of an exact dependency, so its estimate and its test "
    "would change if another of those terms were left out."
)


def is_defined(value: float | None) -> TypeGuard[float]:
    return value is not None and math.isfinite(value)


def number(value: float | None, digits: int = 6) -> str:
    """A number to so many significant digits, with no exponent on a large number below a billion."""
    if not is_defined(value):
        return UNDEFINED
    if 10**digits <= abs(value) < 1e9:
        return f"{value:.0f}"
    return f"{value + 0.0:.{digits}g}"  # adding 0.0 turns -0 into 0


def fixed(value: float | None, decimals: int) -> str:
    return f"{value:.{decimals}f}" if is_defined(value) else UNDEFINED


def scientific(value: float | None) -> str:
    return f"{value:.1e}" if is_defined(value) else UNDEFINED


def count(value: float | None) -> str:
    """Whole numbers with thousands marks; effective degrees of freedom with a fraction."""
    if not is_defined(value):
        return UNDEFINED
    return f"{value:,.0f}" if abs(value - round(value)) <= 0.005 * min(abs(value), 1) else f"{value:,.2f}"


def t_value(t: float | None) -> str:
    if is_defined(t) and abs(t) >= 1e6:
        return f"{t:.2e}"
    return fixed(t, 2)


def p_value(p: float | None) -> str:
    if not is_defined(p):
        return UNDEFINED
    if p < 1e-300:
        return "<1e-300"
    return scientific(p) if p < 0.001 else fixed(p, 4)


def f_test(*, f: float | None, df: int, df_resid: float, p: float | None) -> str:
    if not is_defined(f):
        return "undefined"
    if df_resid == math.inf and f is not None:
        return f"chi-squared {number(f * df, 5)} on {count(df)} df, p {p_value(p)}"
    return f"F {number(f, 5)} on {count(df)} and {count(df_resid)} df, p {p_value(p)}"


def _decimals_short_of(whole: float, value: float, choices: tuple[int, ...]) -> int:
    """The fewest decimals at which a value does not read as `whole`, unless it is."""
    for decimals in choices:
        if value == whole or round(value, decimals) != whole:
            return decimals
    return choices[-1]


def r_squared(value: float | None) -> str:
    if not is_defined(value):
        return UNDEFINED
    return fixed(value, _decimals_short_of(1, value, (4, 6, 9, 12, 15)))


def percentage(share: float) -> str:
    return fixed(100 * share, _decimals_short_of(100, 100 * share, (1, 2, 4, 8))) + "%"


def confidence_level(level: float) -> str:
    return f"{100 * level:.12g}%"


def printable(text: str) -> str:
    """Control characters spelt out, so that a name cannot break a line or steer a terminal."""
    if text.isprintable():
        return text
    return "".join(mark if mark.isprintable() else repr(mark)[1:-1] for mark in text)
