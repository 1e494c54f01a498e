"""The fixed list of functions, and the check that an expression uses them properly."""

import math
import re
from collections.abc import Callable, Container
from typing import NamedTuple

import numpy as np

from ..core.errors import listed, nearest
from ..core.front import option
from ..data.columns import MICROSECONDS_A_DAY, Dates, Periods
from ..numerics.types import Array
from .categories import CATEGORIES, Bins, LevelOrder, without_impute
from .parameters import Misuse, Parameters
from .splines import BasisSpline, NaturalSpline
from .staggered import STAGGERED, Staggered
from .syntax import Call, Chain, Items, Name, Node, children, error_at, is_call, is_chain, is_comparison, walk
from .transforms import Centre, GroupMean, Impute, Polynomial, Scale, Transform
from .values import FixedLabels, Value, WrongType, as_numbers, high

Elementwise = Callable[[Array], Array]


class Smooth(NamedTuple):
    value: Elementwise
    derivative: Elementwise
    domain: str = ""  # the condition on its argument under which it is finite


ELEMENTWISE = {
    "log": Smooth(np.log, lambda x: 1 / x, "> 0"),
    "log2": Smooth(np.log2, lambda x: 1 / (x * math.log(2)), "> 0"),
    "log10": Smooth(np.log10, lambda x: 1 / (x * math.log(10)), "> 0"),
    "log1p": Smooth(np.log1p, lambda x: 1 / (1 + x), "> -1"),
    "exp": Smooth(np.exp, np.exp),
    "sqrt": Smooth(np.sqrt, lambda x: 0.5 / np.sqrt(x), ">= 0"),
    "abs": Smooth(np.abs, np.sign),
    "sin": Smooth(np.sin, np.cos),
    "cos": Smooth(np.cos, lambda x: -np.sin(x)),
    "asinh": Smooth(np.arcsinh, lambda x: 1 / np.hypot(x, 1)),
}
INVERSES: dict[str, Elementwise] = {"log": np.exp, "log2": np.exp2, "log10": lambda x: 10.0**x, "log1p": np.expm1}
EXTREMES: dict[str, np.ufunc] = {"pmin": np.minimum, "pmax": np.maximum}
ROUNDINGS = ("floor", "ceiling", "round")
SHIFTS = ("lag", "lead", "diff")
TRANSFORMS: dict[str, type[Transform]] = {
    "poly": Polynomial,
    "ns": NaturalSpline,
    "bs": BasisSpline,
    "center": Centre,
    "scale": Scale,
    "impute": Impute,
    "mean": GroupMean,
    STAGGERED: Staggered,
}

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
# The parts of a date that are categories: their levels, the length of each, and the number that the
# first level stands for. A weekday is no number, since every tool numbers the days differently.
_CYCLES = {
    "quarter": (("Q1", "Q2", "Q3", "Q4"), "3M", 1),
    "month": (_MONTHS, "M", 1),
    "weekday": (_WEEKDAYS, "D", None),
    "hour": (tuple(map(str, range(24))), "h", 0),
}
DATE_PARTS = ("year", *_CYCLES)
_MOST_DAYS = 1e8  # that microseconds can hold

_FUNCTIONS = ("I", *CATEGORIES, "cut", *TRANSFORMS, *ELEMENTWISE, *ROUNDINGS, *EXTREMES, *DATE_PARTS, *SHIFTS)
_FUNCTIONS += ("ifelse", "is_missing", "matches", "offset", "tidy")
# For a function that does not take just one value: how many at least and at most, and in words.
_ARITY = {
    **{name: (2, math.inf, f"two values or more, as in {name}(x, 0)") for name in EXTREMES},
    **dict.fromkeys(["row", "NA"], (0, 0, "no value")),
    "ifelse": (3, 3, "a test and two values, as in ifelse(x > 0, a, b)"),
}
_BARE_DATE = re.compile(r"\d{4}( - |/)\d\d?\1\d\d?|\d\d?( - |/)\d\d?\2\d{4}")
_LIST_PLACES = "A list can only follow 'in', as in g in ['a', 'b'], or be a parameter, as in cut(x, [0, 5, 10])."

# What to write in place of the functions of Stata, R and pandas.
_CATEGORY = "For a category, write C(g). For an event study, write C(time, ref=-1) or treated:C(year, ref=2004)."
_FOREIGN = {
    "i": _CATEGORY,
    "as.factor": _CATEGORY,
    "relevel": "For another reference level, write C(g, ref='b').",
    "cbind": "It can only be the whole response, as in cbind(k, n - k) ~ x.",
    "sunab": "For treatment that starts at different times, write staggered(first_year, year).",
    **dict.fromkeys(["is.na", "isna", "isnan", "missing"], "Write is_missing(x)."),
    **dict.fromkeys(["where", "cond"], "Write ifelse(x > 0, a, b)."),
    **dict.fromkeys(["tolower", "lower", "toupper", "upper"], "To join levels that differ in case, write tidy(g)."),
    "ave": "Write mean(x, by=g).",
    "starts_with": "Write matches('q*').",
    "ln": "The natural logarithm is log(x).",
    "s": "For a smooth curve, write a spline of a chosen size, as in ns(x, 5).",
    "Error": "There are no error strata. Add blocks as a term, or cluster on them.",
    "l": "Write lag(x).",
    "d": "Write diff(x).",
}


def transform_of(node: Node) -> Transform | None:
    """The transform that a node calls, with the parameters that it writes out; None if it calls none."""
    if isinstance(node, Call) and node.function in TRANSFORMS:
        return TRANSFORMS[node.function].of(node)
    return None


def is_basis(node: Node) -> bool:
    """Whether a node gives several columns, and so has to be a whole term."""
    return isinstance(node, Call) and node.function in TRANSFORMS and TRANSFORMS[node.function].is_basis


def is_learnt(node: Node) -> bool:
    """Whether a call needs to know something of the training rows. One that is wrongly written does not."""
    try:
        transform = transform_of(node)
    except Misuse:
        return False
    return transform is not None and not transform.ready


def decides_rows(node: Node, state: Container[str] = ()) -> bool:
    """Whether an expression settles for itself in which rows it has a value, whatever its columns miss.

    A test cannot do so while it has something to learn, since that is learnt from the rows that are used.
    """
    if is_chain(node, "&", "|") or is_call(node, "ifelse"):
        test = node.arguments[0] if isinstance(node, Call) else node
        return not any(is_learnt(part) and str(part) not in state for part in walk(test))
    return is_call(node, "cut", "impute", "is_missing", "mean", STAGGERED)


def key_operands(node: Node) -> tuple[Node, ...]:
    """The operands of which it matters only whether they are there, or which are equal."""
    return children(node)[is_call(node, "mean") :] if is_call(node, "mean", "is_missing") else ()


def own_columns(node: Node) -> list[str]:
    """The columns that an expression reads in its own row. Those that `mean` averages serve only to learn it."""
    if isinstance(node, Name):
        return [node.name]
    return [name for part in children(node)[is_call(node, "mean") :] for name in own_columns(part)]


def predictors_in(node: Node) -> list[str]:
    """What an expression can be varied by. A group's mean is a predictor of its own, as a column of them would be."""
    if isinstance(node, Name):
        return [node.name]
    if is_call(node, "mean"):
        return [str(node)] if own_columns(node) else []
    return [name for part in children(node) for name in predictors_in(part)]


def rounded(call: Call, x: Array) -> Array:
    """One of the `ROUNDINGS`. As in R, `round` takes the nearer double, and between two as near the even digit."""
    if call.function != "round":
        return np.asarray(np.floor(x) if call.function == "floor" else np.ceil(x))
    digits = _digits(call)
    unit = 10.0 ** abs(digits)
    scaled = x * unit if digits > 0 else x / unit
    down, up = (whole / unit if digits > 0 else whole * unit for whole in (np.floor(scaled), np.ceil(scaled)))
    nearer = np.where((x - down < up - x) | ((x - down == up - x) & (np.floor(scaled) % 2 == 0)), down, up)
    has_no_more_digits = (digits > 0) & (digits + (np.frexp(x)[1] - 0.5) * math.log10(2) > 15)
    return np.where(has_no_more_digits, x, nearer)


def _digits(call: Call) -> int:
    usage = "Write round(x), round(x, 2) for two decimals, or round(x, -1) for tens."
    return Parameters(call, usage, by_position=("digits",)).count("digits", -22, 22) or 0


def date_part(part: str, dates: Value) -> Array | FixedLabels:
    """The year as a number, or another of the `DATE_PARTS` as a category in calendar order."""
    clock = _wall_clock(dates)
    if part == "year":
        return 1970.0 + clock.astype("datetime64[Y]").view(np.int64)
    levels, unit, first_number = _CYCLES[part]
    since_1970 = clock.astype(f"datetime64[{unit}]").view(np.int64)
    start = _WEEKDAYS.index("Thu") if part == "weekday" else 0
    return FixedLabels((start + since_1970) % len(levels), levels, declared=True, first_number=first_number)


def _wall_clock(value: Value) -> Array:
    """What the calendar and clock read in the dates' own zone, as datetime64. Numbers are days since 1970."""
    if isinstance(value, Periods):
        return value.dates().instants
    if isinstance(value, Dates):
        return value.local.instants
    days = high(as_numbers(value))
    if np.abs(days).max(initial=0) > _MOST_DAYS:
        raise WrongType("is too large for a date, which is days since 1970.")
    return np.rint(days * MICROSECONDS_A_DAY).astype(np.int64).view("datetime64[us]")


def counts_rows(expression: Node) -> bool:
    """Whether an expression uses `row()`, for which batches must know their positions in the source."""
    return any(is_call(node, "row") for node in walk(expression))


def validate(text: str, expression: Node, whole_term: bool = False, in_formula: bool = False) -> None:
    """Refuse what cannot be computed. Bases, `C` and `offset` are allowed only as a whole term."""
    if isinstance(expression, Items):
        raise error_at(text, expression.at, _LIST_PLACES)
    for node in walk(expression):
        if isinstance(node, Name) and node.name == ".":
            raise error_at(text, node.at, f"{node} stands for several columns only among the terms, as in y ~ {node}.")
        if in_formula and is_call(node, "row"):
            raise error_at(text, node.at, f"row() can be used only in {option('subset')}.")
        if isinstance(node, Chain):
            _check_chain(text, node)
        if isinstance(node, Call):
            is_outermost = node is expression or (is_call(node, *CATEGORIES) and node is without_impute(expression))
            try:
                _check_call(node, whole_term and is_outermost)
            except Misuse as misuse:
                raise error_at(text, node.at, str(misuse)) from None


def _check_chain(text: str, chain: Chain) -> None:
    mark, operand, at = chain.rest[0]
    if mark == ":":
        raise error_at(text, at, "':' joins terms. To multiply here, write '*'.")
    is_membership = mark in ("in", "not in")
    if is_comparison(chain) and len(chain.rest) > 1:
        raise error_at(text, chain.rest[1][2], "Comparisons do not chain. Join two of them with '&'.")
    if is_membership and not isinstance(operand, Items):
        raise error_at(text, operand.at, "'in' takes a list, as in g in ['a', 'b']. Put an odd name in backticks.")
    for child in (chain.first,) if is_membership else children(chain):
        if isinstance(child, Items):
            raise error_at(text, child.at, _LIST_PLACES)
    if _BARE_DATE.fullmatch(str(chain)):
        raise error_at(text, chain.at, "This would be arithmetic. Put a date in quotes, as in '2020-01-31'.")


def _check_call(call: Call, whole_term: bool) -> None:
    name = call.function
    if name == "[":
        raise Misuse("Square brackets give slopes to an absorbed factor. Put a name with symbols in backticks.")
    if name not in ("", "+", "-", "!", "row", "NA", *_FUNCTIONS):
        if advice := _FOREIGN.get("l" if name.endswith(".shift") else name):
            raise Misuse(f"There is no function {name!r}. {advice}")
        known = listed(_FUNCTIONS, len(_FUNCTIONS))
        raise Misuse(f"There is no function {name!r}.{nearest(name, _FUNCTIONS)} The functions are {known}.")
    if name in SHIFTS:
        raise Misuse(f"{name}() can be used only in the formula.")
    if name == "impute" and not whole_term:
        raise Misuse("impute() has to be a term of its own. Put it outermost, as in impute(log(x)).")
    if (name in ("offset", STAGGERED, *CATEGORIES) or is_basis(call)) and not whole_term:
        raise Misuse(f"{name}() has to be a term of its own, on the right of '~'.")
    values = children(call) if name in ("ifelse", "mean", *EXTREMES) else call.arguments[:1]
    if any(isinstance(value, Items) for value in values):
        raise Misuse(_LIST_PLACES)
    for part in walk(call) if name in ("cut", "ifelse", "is_missing", "mean") else ():
        if is_learnt(part) and (name == "cut" or not is_call(part, "mean")):
            raise Misuse(f"{name}() decides which rows are used, so it cannot take {part}, which is learnt from those.")
    readers = {**dict.fromkeys(CATEGORIES, LevelOrder.of), "cut": Bins.of, "round": _digits}
    if read_parameters := transform_of if name in TRANSFORMS else readers.get(name):
        read_parameters(call)
    elif call.options:
        raise Misuse(f"{name}() takes no options.")
    else:
        least, most, values_taken = _ARITY.get(name, (1, 1, "one value"))
        if not least <= len(call.arguments) <= most:
            raise Misuse(f"{name}() takes {values_taken}.")
