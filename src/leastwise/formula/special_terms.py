"""The parts of a formula that are more than columns: instruments, offsets, absorbed factors and lags.

Each is parsed into a type of its own, and whatever fits the formula has to claim it.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from ..core.errors import DataError
from ..data.columns import Column, Labels, as_labels
from ..data.keys import joint_fingerprints
from ..numerics.types import Array
from .categories import CATEGORIES, without_category
from .evaluate import Evaluator
from .expansion import TermLabels
from .functions import SHIFTS, is_basis, is_learnt, validate
from .syntax import (
    Call,
    Chain,
    Constant,
    Name,
    Node,
    children,
    constant,
    error_at,
    is_call,
    label_of,
    map_children,
    names_in,
    walk,
)

TWO_STAGES = "For instruments, write y ~ exogenous | endogenous ~ instruments, as in y ~ w | x ~ z."

MAX_STEPS = 1_000_000
MAX_RANGE = 1_000
_RANGE = re.compile(r"(?P<call>(?:lag|lead|diff)\(.+),\s*(?P<first>-?\d{1,4})\s*:\s*(?P<last>-?\d{1,4})\s*\)")
MAX_DEPTH = 4  # each nested difference doubles the columns
_NUMBER = re.compile(r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?")
_FRACTION = re.compile(r"[-+]?\d*[.,]\d*[1-9]0*(?:[eE]-\d+)?")
_GLANCE = 16  # names; unless the first few are numbers, the others are not looked at


@dataclass(frozen=True)
class Instruments:
    """The part `endogenous ~ excluded` of a formula. It is false if the formula has none."""

    endogenous: tuple[TermLabels, ...] = ()
    excluded: tuple[TermLabels, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.excluded)


@dataclass(frozen=True)
class Offset(Call):
    """The term `offset(x)`, whose coefficient is 1."""

    @property
    def value(self) -> Node:
        return self.arguments[0]


def absorbed_key(factor: int) -> str:
    """Where a block's keys hold the fingerprints of one factor's levels."""
    return f"absorbed {factor}"


@dataclass(frozen=True)
class Span:
    """An intercept, or a slope on one variable, for every combination of some categories."""

    categories: frozenset[str]
    slope: str | None

    def lies_in(self, other: "Span") -> bool:
        return self.categories <= other.categories and self.slope == other.slope


@dataclass(frozen=True)
class AbsorbedFactor:
    """A factor after '|', whose effects get no columns: one variable, or the combinations of several."""

    nodes: tuple[Node, ...]
    slopes: tuple[Node, ...] = ()  # the variables on which each level has a slope, beside its intercept

    def __str__(self) -> str:
        return ":".join(map(str, self.nodes)) + _in_brackets(map(str, self.slopes))

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(label_of(without_category(node)) for node in self.nodes)

    @property
    def name(self) -> str:
        return ":".join(self.labels)

    @property
    def title(self) -> str:
        """Its name, with any slopes."""
        return self.name + _in_brackets(map(label_of, self.slopes))

    @property
    def effect_names(self) -> tuple[str, ...]:
        """The names of its intercepts, and of each of its slopes."""
        return (self.name, *(f"{self.name}[{label_of(node)}]" for node in self.slopes))

    @property
    def spans(self) -> tuple[Span, ...]:
        """What each of `effect_names` spans."""
        return tuple(Span(frozenset(self.labels), slope) for slope in (None, *map(label_of, self.slopes)))

    @property
    def reads(self) -> tuple[str, ...]:
        """The data's columns behind its levels."""
        return tuple(dict.fromkeys(name for node in self.nodes for name in names_in(node)))

    def columns(self, evaluator: Evaluator) -> list[Column]:
        """The values of each variable, in the type in which they were read."""
        return [evaluator.column(without_category(node)) for node in self.nodes]

    def fingerprints(self, evaluator: Evaluator, fitting: bool) -> Array:
        """An int64 for each row, the same for the same level in any batch."""
        columns = self.columns(evaluator)
        if fitting:
            for node, column in zip(self.nodes, columns):
                _refuse_fractions(node, column, evaluator)
        return joint_fingerprints(columns)


def _in_brackets(slopes: Iterable[str]) -> str:
    inside = ", ".join(slopes)
    return inside and f"[{inside}]"


def _refuse_fractions(node: Node, column: Column, evaluator: Evaluator) -> None:
    fractional = None if is_call(node, *CATEGORIES) else _fractional_rows(column)
    if fractional is not None and fractional.any():
        row = int(np.argmax(fractional))
        value = as_labels(column[row : row + 1])
        raise DataError(
            f"{node} is after '|', where factors are absorbed, but is {value.names[value.codes[0]]} in "
            f"{evaluator.frame.where(row)}. {TWO_STAGES} If each value is a level, write C({node})."
        )


def _fractional_rows(column: Column) -> Array | None:
    """A mask of the fractions, or None if the type rules them out. A text file's numbers come as labels here."""
    if isinstance(column, np.ndarray):
        return np.asarray(column != np.rint(column)) if column.dtype.kind == "f" else None
    if type(column) is not Labels or column.declared or not all(map(_NUMBER.fullmatch, column.names[:_GLANCE])):
        return None
    if "fractional" not in column.memo:
        has_mark = re.search("[.,]", "".join(column.names))
        column.memo["fractional"] = np.array([bool(_FRACTION.fullmatch(name)) for name in column.names if has_mark])
    return column.lookup(column.memo["fractional"], False) if column.memo["fractional"].any() else None


def absorbed_factors(text: str, part: Node) -> tuple[AbsorbedFactor, ...]:
    """Parse the factors of `a + b:c`, or of fixest's `a[x] + b^c`. A lone 0 stands for none."""
    if constant(part) == 0:
        return ()
    factors: dict[frozenset[str], AbsorbedFactor] = {}
    for summand in operands(part, "+"):
        *parts, last = operands(summand, ":", "^")
        last, *slopes = children(last) if is_call(last, "[") else [last]
        nodes = {label_of(without_category(node)): node for node in (*parts, *operands(last, ":", "^"))}
        for node in nodes.values():
            _check_factor(text, node)
        for node in slopes:
            _check_slope(text, node)
        factor = factors.get(frozenset(nodes), AbsorbedFactor(tuple(nodes.values())))
        distinct = {label_of(node): node for node in (*factor.slopes, *slopes)}
        factors[frozenset(nodes)] = replace(factor, slopes=tuple(distinct.values()))
    return tuple(factors.values())


def _check_slope(text: str, node: Node) -> None:
    is_number = not any(is_basis(part) or is_call(part, "offset", "impute", *CATEGORIES) for part in walk(node))
    if not (is_number and names_in(node)) or (isinstance(node, Chain) and node.operator != "^"):
        advice = "List columns of numbers, as in firm[year, year^2], with I() around other arithmetic."
        raise error_at(text, node.at, f"{node} cannot be the variable of an absorbed slope. {advice}")
    validate(text, node, in_formula=True)


def operands(node: Node, *operators: str) -> Iterator[Node]:
    if is_call(node, "") or (isinstance(node, Chain) and all(mark in operators for mark, _, _ in node.rest)):
        for child in children(node):
            yield from operands(child, *operators)
    else:
        yield node


def _check_factor(text: str, node: Node) -> None:
    is_one_column = (
        isinstance(node, Name | Call) and not is_call(node, "+", "-", "!", "[", "offset") and not is_basis(node)
    )
    if not (is_one_column and names_in(node)):
        advice = "List the factors to absorb, as in y ~ x | firm + state:year."
        raise error_at(text, node.at, f"{node} cannot be absorbed. {advice} {TWO_STAGES}")
    validate(text, node, whole_term=True, in_formula=True)
    for part in walk(node):
        if is_learnt(part):
            raise error_at(text, part.at, f"{part} cannot be absorbed. {TWO_STAGES}")


@dataclass(frozen=True, kw_only=True)
class Shift:
    """A derived column: `column` as it was `offset` steps earlier, or later if that is negative."""

    name: str
    column: str  # one of the data's, or another derived one
    offset: int


@dataclass(frozen=True)
class Shifted(Name):
    """The name of a derived column, in an expression."""

    source: Name = field(kw_only=True)
    offset: int = field(kw_only=True)

    def __str__(self) -> str:
        return self.name


def shifts_in(nodes: Iterable[Node]) -> tuple[Shift, ...]:
    """The columns that some expressions derive. Each comes after the one that it reads."""
    shifts: dict[str, Shift] = {}

    def add(node: Node) -> None:
        if isinstance(node, Shifted):
            add(node.source)
            shifts[node.name] = Shift(name=node.name, column=node.source.name, offset=node.offset)

    for node in nodes:
        for part in walk(node):
            add(part)
    return tuple(shifts.values())


def declare_shifts(text: str, node: Node, among_terms: bool = False, depth: int = 0) -> Node:
    """Rewrite lags, leads and differences to read derived columns. Among terms, a range becomes a sum of terms.

    Only columns are shifted, by whoever knows the rows' order. The lag of an expression is that expression of the
    lagged columns, so `lag(log(x))` takes no logarithm of a row that nothing uses.
    """
    if not (isinstance(node, Call) and node.function in SHIFTS):
        joins_terms = is_call(node, "", "+", "-") or (isinstance(node, Chain) and node.operator != "^")
        return map_children(node, lambda child: declare_shifts(text, child, among_terms and joins_terms, depth))
    if depth >= MAX_DEPTH:
        raise error_at(text, node.at, f"Lags and differences can be nested {MAX_DEPTH} deep at most.")
    steps = _steps_argument(text, node)
    inner = declare_shifts(text, node.arguments[0], depth=depth + 1)
    for part in walk(inner):
        if is_learnt(part) or is_basis(part) or is_call(part, "offset", *CATEGORIES) or "." in names_in(part):
            advice = f"Put {node.function}() innermost, around a column, as in scale({node.function}(x))."
            raise error_at(text, part.at, f"{part} cannot be inside {node.function}(). {advice}")
    if not isinstance(steps, Chain):
        return _one_shift(node, inner, _whole_steps(text, steps))
    if not among_terms:
        raise error_at(text, steps.at, "A range of steps gives several terms, so it has to stand among the terms.")
    first, *others = (
        _one_shift(replace(node, arguments=(node.arguments[0], Constant(float(k), node.at)), options=()), inner, k)
        for k in _range_of_steps(text, steps)
    )
    terms = Chain(first, tuple(("+", other, node.at) for other in others)) if others else first
    return Call("", (terms,), (), node.at)


def lags_in_range(name: str) -> list[str]:
    """The terms that a name such as `lag(x, 1:3)` stands for; none if it is no such range."""
    found = _RANGE.fullmatch(name.strip())
    if not found:
        return []
    first, last = sorted([int(found["first"]), int(found["last"])])
    return [f"{found['call']}, {steps})" for steps in range(first, last + 1)]


def _steps_argument(text: str, call: Call) -> Node:
    given = [*call.arguments[1:], *(value for _, value in call.options)]
    if not call.arguments or len(given) > 1 or any(key != "k" for key, _ in call.options):
        raise error_at(text, call.at, f"Write {call.function}(x), {call.function}(x, 2) or {call.function}(x, 1:3).")
    return given[0] if given else Constant(1.0, call.at)


def _whole_steps(text: str, node: Node) -> int:
    steps = constant(node)
    if not isinstance(steps, float) or not steps.is_integer() or abs(steps) > MAX_STEPS:
        raise error_at(text, node.at, f"The steps have to be a whole number up to {MAX_STEPS:,}, or a range like 1:3.")
    return int(steps)


def _range_of_steps(text: str, node: Chain) -> range:
    if node.operator != ":" or len(node.rest) > 1:
        raise error_at(text, node.at, "The steps have to be a whole number, or a range like 1:3.")
    first = _whole_steps(text, node.first)
    last = _whole_steps(text, node.rest[0][1])
    if abs(last - first) >= MAX_RANGE:
        raise error_at(text, node.at, f"A range is limited to {MAX_RANGE:,} steps.")
    return range(first, last + 1) if first <= last else range(first, last - 1, -1)


def _one_shift(call: Call, inner: Node, steps: int) -> Node:
    offset = -steps if call.function == "lead" else steps
    if call.function != "diff" and isinstance(inner, Name) and offset:
        return Shifted(str(call), call.at, source=inner, offset=offset)

    def shifted(column: Name) -> Name:
        name = f"lag({column})" if offset == 1 else f"lag({column}, {offset})"
        return Shifted(name, column.at, source=column, offset=offset) if offset else column

    value = _map_columns(inner, shifted)
    if call.function == "diff":
        value = Chain(inner, (("-", value, call.at),))
    return Call("I", (value,), (), call.at, spelling=str(call))


def _map_columns(node: Node, change: Callable[[Name], Name]) -> Node:
    if isinstance(node, Name):
        return change(node)
    changed = map_children(node, lambda child: _map_columns(child, change))
    return replace(changed, spelling=None) if isinstance(changed, Call) else changed
