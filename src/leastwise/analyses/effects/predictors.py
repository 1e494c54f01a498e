"""A model's predictors as a user names them, and grids of their values.

Each is a number or a category, however many terms it enters.
"""

import datetime
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from ...core.errors import OptionError, Unsupported, listed, nearest
from ...core.front import option
from ...core.lazy import lazy
from ...data.columns import Batch, Column, Dates, Labels, number_label
from ...formula.categories import LevelOrder, without_category, without_impute
from ...formula.design import Design
from ...formula.frame import Frame
from ...formula.functions import DATE_PARTS, ROUNDINGS, predictors_in
from ...formula.hypotheses import find_term
from ...formula.syntax import ARITHMETIC, Chain, Name, Node, children, is_call, names_in, walk
from ...formula.values import numbers_of
from ...numerics.types import Array

Value = str | float  # a level, a number, or a date as ISO text
Given = Value | bool | datetime.date | np.generic
At = Mapping[str, Given | Iterable[Given]]

_MOST_CELLS = 50_000_000  # of a contrast matrix
_MOST_ROWS = 200_000
_SEASONS = [name for name in DATE_PARTS if name != "year"]


@dataclass(frozen=True)
class Predictor:
    """A column of the data, or a category that the formula derives from columns, such as cut(age, ...)."""

    name: str
    levels: tuple[str, ...] | None = None  # None for a number
    derived_from: tuple[str, ...] = ()

    @property
    def is_category(self) -> bool:
        return self.levels is not None


@dataclass(frozen=True, eq=False)
class Predictors:
    design: Design

    @lazy
    def nodes(self) -> dict[str, Node]:
        """The expression behind each part of a term, by its label."""
        variables = self.design.formula.variables
        labels = (part.label for term in self.design.terms for part in term.parts)
        return {label: variables.get(label, Name(label)) for label in labels}

    def columns_in(self, node: Node) -> tuple[str, ...]:
        names = (name for name in predictors_in(node) if name != "pi" or name in self.design.roles)
        return tuple(dict.fromkeys(names))

    @lazy
    def in_numeric_terms(self) -> frozenset[str]:
        """The columns that some number in the model is computed from."""
        return frozenset(name for node in self._numeric for name in self.columns_in(node))

    @lazy
    def by_name(self) -> dict[str, Predictor]:
        """All predictors, in the formula's order. A column that is both a number and a category is the category."""
        found: dict[str, Predictor] = {}
        for label, node in (*self.nodes.items(), *(("", offset) for offset in self.design.formula.offsets)):
            if label in self.design.levels:
                category = self._category(label, node)
                found[category.name] = category
            for column in self.columns_in(node):
                found.setdefault(column, Predictor(column))
        return found

    @lazy
    def main(self) -> list[Predictor]:
        """The predictors with effects of their own: not offsets, nor absorbed, nor only feeding categories."""
        in_terms = {name for node in self.nodes.values() for name in self.columns_in(node)}
        numbers = in_terms & self.in_numeric_terms
        own = (one for one in self.by_name.values() if one.is_category or (one.name in numbers and self.varies(one)))
        return [one for one in own if not self.is_absorbed(one)]

    def varies(self, predictor: Predictor) -> bool:
        """Whether a column has a mean and a slope, which text has not."""
        return not predictor.is_category and self.design.roles.get(predictor.name) not in ("label", "key")

    def find(self, name: object) -> Predictor:
        """A predictor by its name, or by that of a term that reads it alone, such as C(g)."""
        if not isinstance(name, str):
            raise OptionError(f"A predictor is given by its name, not as a {type(name).__name__}.")
        names = list(self.by_name)
        if (index := find_term(name, names)) is not None:
            return self.by_name[names[index]]
        labels = list(self.nodes)
        if (index := find_term(name, labels)) is not None:
            columns = self.columns_in(self.nodes[labels[index]])
            if labels[index] in self.design.levels and columns:
                return self.by_name[columns[0]]
            raise OptionError(f"{name} is a term. Give the column that it is computed from: {listed(columns)}.")
        known = [predictor.name for predictor in self.main]
        advice = f"Its predictors are {listed(known, 12)}." if known else "It has none."
        raise OptionError(f"The model has no predictor {name!r}.{nearest(name, known)} {advice}")

    def focal(self, name: object) -> Predictor:
        """The predictor of this name. A column that is read only through one derived category stands for that."""
        predictor = self.find(name)
        if predictor.is_category or predictor.name in self.in_numeric_terms:
            return predictor
        derived = self.derived_from(predictor.name)
        if len(derived) > 1:
            names = listed(repr(category.name) for category in derived)
            raise OptionError(f"{predictor.name} enters the model only through categories. Name one of {names}.")
        return derived[0]

    def has_steps(self, predictor: Predictor) -> bool:
        """Whether a numeric term reads a column in steps, and so has no derivative."""
        return not predictor.is_category and predictor.name in self._in_steps

    @lazy
    def _in_steps(self) -> set[str]:
        return {name for node in self._numeric for name in _in_steps(node)}

    @lazy
    def with_gaps(self) -> set[str]:
        """The columns that a numeric term tests for gaps. They have a slope only in the rows that have a value."""
        tests = (part for node in self._numeric for part in walk(node) if is_call(part, "is_missing"))
        return {name for test in tests for name in predictors_in(test)}

    @property
    def _numeric(self) -> list[Node]:
        numbers = (node for label, node in self.nodes.items() if label not in self.design.levels)
        return [*numbers, *self.design.formula.offsets]

    def refuse_absorbed(self, varied: Iterable[Predictor]) -> None:
        """Changing such a column would also change the absorbed effect, of which the contrasts know nothing."""
        if absorbed := [one.name for one in varied if self.is_absorbed(one)]:
            raise Unsupported(
                f"The effect of {listed(absorbed)}",
                "a fit in which it is absorbed",
                "Fit it as a term, before the '|'.",
            )

    def is_absorbed(self, predictor: Predictor) -> bool:
        columns = {predictor.name, *predictor.derived_from}
        nodes = (node for factor in self.design.formula.absorbed for node in (*factor.nodes, *factor.slopes))
        return any(columns.intersection(names_in(node)) for node in nodes)

    def key(self, predictor: Predictor) -> str:
        """A number's column, or a category's label in the design."""
        labels = (label for label in self.design.levels if label in self.nodes)
        own = (label for label in labels if self._category(label, self.nodes[label]) == predictor)
        return next(own) if predictor.is_category else predictor.name

    def periods(self, label: str) -> Array | None:
        """The levels of a category as numbers, if they are numbers and ref= has moved one to the front."""
        numbers = numbers_of(Labels.encode(self.design.levels[label]))
        return np.array(numbers, float) if numbers and LevelOrder.of(self.nodes[label]).reference is not None else None

    def derived_from(self, column: str) -> list[Predictor]:
        return [predictor for predictor in self.by_name.values() if column in predictor.derived_from]

    def varies_freely(self, category: Predictor, fixed: Iterable[str]) -> bool:
        """Whether a derived category can take each level while the `fixed` columns and all other predictors stay.

        I(x > 0) cannot where x is also a term. The month can: any date has all twelve near it.
        """
        if set(fixed) & set(category.derived_from) or any(self.by_name[c].is_category for c in category.derived_from):
            return False
        seasonal = any(is_call(node, *_SEASONS) for node in walk(self.nodes[category.name]))
        return seasonal or not self.in_numeric_terms & set(category.derived_from)

    def _category(self, label: str, node: Node) -> Predictor:
        levels = tuple(self.design.levels[label])
        inner = without_category(without_impute(node))
        if isinstance(inner, Name):
            return Predictor(inner.name, levels)
        return Predictor(label, levels, derived_from=self.columns_in(node))


def _in_steps(node: Node, stepped: bool = False) -> list[str]:
    """The predictors that an expression reads through a test, a rounding or the calendar."""
    if is_call(node, "is_missing"):
        return []
    if isinstance(node, Name) or is_call(node, "mean"):
        return predictors_in(node) if stepped else []
    stepped |= is_call(node, *DATE_PARTS, *ROUNDINGS, "cut", "!") or (
        isinstance(node, Chain) and node.operator not in ARITHMETIC
    )
    test = children(node)[0] if is_call(node, "ifelse") else None
    return [name for part in children(node) for name in _in_steps(part, stepped or part is test)]


@dataclass(frozen=True)
class Axis:
    predictor: Predictor
    values: tuple[Value, ...]

    @staticmethod
    def of_levels(category: Predictor) -> "Axis":
        return Axis(category, category.levels or ())

    @property
    def name(self) -> str:
        return self.predictor.name

    def column(self, indices: Array) -> Column:
        """The values at some indices, as the formula reads them."""
        if self.predictor.levels is not None:
            code = {level: i for i, level in enumerate(self.predictor.levels)}
            return Labels(np.array([code[str(value)] for value in self.values])[indices], self.predictor.levels)
        if isinstance(self.values[0], str):
            return Dates(np.array(self.values, "datetime64[us]")[indices])
        return np.array(self.values)[indices]


@dataclass(frozen=True)
class Grid:
    """Every combination of the axes' values, the first varying fastest. With no axes there is one point."""

    axes: tuple[Axis, ...] = ()

    @property
    def names(self) -> list[str]:
        return [axis.name for axis in self.axes]

    @property
    def size(self) -> int:
        return math.prod(len(axis.values) for axis in self.axes)

    def only(self, names: Collection[str]) -> "Grid":
        return Grid(tuple(axis for axis in self.axes if axis.name in names))

    def indices(self) -> dict[str, Array]:
        """Each point's index along each axis."""
        points = np.arange(self.size)
        indices = {}
        for axis in self.axes:
            points, indices[axis.name] = np.divmod(points, len(axis.values))
        return indices

    def indices_in(self, smaller: "Grid") -> Array:
        """For each point, the one that it matches in a grid of some of the axes."""
        indices = self.indices()
        matches = np.zeros(self.size, int)
        for axis in reversed(smaller.axes):
            matches = matches * len(axis.values) + indices[axis.name]
        return matches

    def columns(self) -> dict[str, Column]:
        indices = self.indices()
        return {axis.name: axis.column(indices[axis.name]) for axis in self.axes}

    def frame(self) -> Frame:
        return Frame(Batch(self.columns(), self.size))

    def labels(self) -> list[dict[str, Value]]:
        indices = self.indices()
        return [{axis.name: axis.values[indices[axis.name][i]] for axis in self.axes} for i in range(self.size)]


def require_small(rows: int, width: int) -> None:
    most = min(_MOST_ROWS, _MOST_CELLS // (width + 2))
    if rows > most:
        raise OptionError(
            f"The table would have {rows:,} rows; for this model the limit is {most:,}. "
            f"Choose some levels with {option('at')}."
        )


def axes_at(predictors: Predictors, at: At | None) -> dict[str, Axis]:
    """The axes that the argument `at` gives, by predictor."""
    if at is None:
        return {}
    if not isinstance(at, Mapping):
        raise OptionError(f"at= takes values by predictor, such as {{'age': [30, 60]}}, not a {type(at).__name__}.")
    axes = {}
    for name, given in at.items():
        several = isinstance(given, Iterable) and not isinstance(given, str) and getattr(given, "ndim", 1) > 0
        values: Sequence[object] = list(given) if several and isinstance(given, Iterable) else [given]
        if not values:
            raise OptionError(f"{option('at')} gives no values for {name}. Give at least one.")
        predictor = predictors.find(name)
        if not predictor.is_category and not predictors.varies(predictor):
            predictor = Predictor(predictor.name, levels=tuple(dict.fromkeys(map(str, values))))
        read = _level if predictor.is_category else _number_or_date
        axis = axes[predictor.name] = Axis(predictor, tuple(dict.fromkeys(read(predictor, one) for one in values)))
        if len({isinstance(value, str) for value in axis.values}) > 1:
            raise OptionError(f"{option('at')} mixes numbers and dates for {axis.name}. Give one kind.")
    return axes


def spellings(given: object) -> list[str]:
    """The levels that a value may stand for: 4.0 and "4.0" also for "4"."""
    try:
        return [str(given), number_label(float(str(given)))]
    except ValueError:
        return [str(given)]


def _level(category: Predictor, given: object) -> Value:
    levels = category.levels or ()
    for spelling in spellings(given):
        if spelling in levels:
            return spelling
    raise OptionError(f"{category.name} has no level {str(given)!r}. It has {listed(map(repr, levels))}.")


def _number_or_date(predictor: Predictor, given: object) -> Value:
    try:
        if isinstance(given, datetime.date | np.datetime64) or (isinstance(given, str) and given[4:8:3] == "--"):
            instant = np.array(given, "datetime64[us]")
            if not np.isnat(instant):
                return str(np.datetime_as_string(instant, unit="auto"))
        elif isinstance(given, Real | str | np.bool_) and math.isfinite(float(given)):
            return float(given)
    except ValueError:
        pass
    raise OptionError(
        f"{option('at')} takes finite numbers for {predictor.name}, or dates as 'YYYY-MM-DD', not {given!r}."
    )
