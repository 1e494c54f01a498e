"""Dates in a formula: years that are written as numbers, and uses of dates that cannot be meant."""

import re
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from ..core.errors import DataError, Note
from ..data.columns import Column, Dates, Integers, Periods, is_missing
from .functions import DATE_PARTS, EXTREMES
from .parameters import read_time
from .syntax import Call, Chain, Items, Name, Node, children, constant, constants, is_call, is_comparison, walk
from .terms import Formula

Columns = Mapping[str, Column]  # some of the first rows

_YEARS = frozenset(range(1500, 2201))
_NEAR_YEARS = frozenset(range(1900, 2101))  # in arithmetic, where 1825 may well be five years' days
_MOST_DAYS = 100_000  # since 1970; a larger number is a date's digits, such as 20210131
_WRITTEN = re.compile(r"[\d.][\d.eE+]*|[\[c][^])]*.")  # a number, or a list


def with_years_quoted(text: str, expressions: Iterable[Node], first: Columns) -> str:
    """Rewrite `day >= 2021` as `day >= '2021'`, so that a saved model says what was fitted."""
    years = {
        other.at: other
        for expression in expressions
        for node in walk(expression)
        if is_comparison(node) and any(_is_dates(operand, first) for operand in children(node))
        for other in children(node)
        if not isinstance(other, Call) and any(value in _YEARS for value in constants(other))
    }
    for at, node in sorted(years.items(), reverse=True):
        quoted = tuple(str(int(value)) if value in _YEARS else value for value in constants(node))
        if written := _WRITTEN.match(text, at):
            spelling = str(Items(quoted, at)) if isinstance(node, Items) else repr(quoted[0])
            text = text[:at] + spelling + text[written.end() :]
    return text


def check_dates(expressions: Iterable[Node], first: Columns) -> None:
    """Refuse dates beside a number that is no count of days, and numbers where dates are called for."""
    for node in (node for expression in expressions if not isinstance(expression, Name) for node in walk(expression)):
        if isinstance(node, Call) and node.function in DATE_PARTS:
            _require_dates(node, first)
        elif isinstance(node, Chain) or is_call(node, *EXTREMES):
            _refuse_mixture(node, first)


def notes_on_dates(formula: Formula, first: Columns) -> Iterator[Note]:
    """How a column of dates or periods is read as a term."""
    for label, node in formula.variables.items():
        column = first.get(node.name) if isinstance(node, Name) else None
        if isinstance(column, Periods) and (known := column.starts[~np.isnat(column.starts)]).size:
            trend = f"I(({node} - '{known.min()}') / 365.25)"
            message = f"{node} holds {column.unit}s, and each is a category. For a trend per year, write {trend}."
            yield Note("periods_as_categories", message)
        elif isinstance(column, Dates) and label in formula.term_variables and not is_missing(column).all():
            trend = f"I(({node} - '{np.nanmin(column.instants).astype('datetime64[D]')}') / 365.25)"
            message = f"{node} holds dates, so its coefficient is per day, counted from 1970. Per year, write {trend}."
            yield Note("per_day", message)


def _is_dates(node: Node, first: Columns) -> bool:
    return isinstance(node, Name) and isinstance(first.get(node.name), Dates | Periods)


def _gives_dates(node: Node, first: Columns) -> bool:
    """Whether an expression is dates, perhaps moved by some days. A difference of two dates is not."""
    if is_call(node, "", *EXTREMES):
        return any(_gives_dates(operand, first) for operand in children(node))
    if isinstance(node, Chain) and node.operator in ("+", "-"):
        steps = [constant(operand) for _, operand, _ in node.rest]
        return _gives_dates(node.first, first) and all(isinstance(days, float) and days < min(_YEARS) for days in steps)
    return _is_dates(node, first)


def _require_dates(call: Call, first: Columns) -> None:
    if not any(_is_dates(part, first) for part in walk(call)):
        argument = call.arguments[0]
        raise DataError(
            f"{call} needs dates, such as 2020-01-31, but {argument} holds none. "
            f"If its values already are the {call.function}s, write {argument} or C({argument})."
        )


def _refuse_mixture(node: Node, first: Columns) -> None:
    """Refuse a mixture of dates and numbers among the operands of a comparison, a sum, pmin or pmax."""
    if isinstance(node, Chain) and node.operator in ("*", "/", "^"):
        return
    values = [value for operand in children(node) for value in constants(operand)]
    numbers = [value for value in values if isinstance(value, float | int)]
    doubtful = [number for number in numbers if number in _NEAR_YEARS or abs(number) >= _MOST_DAYS]
    has_date = any(isinstance(value, str) and read_time(value) for value in values)
    for operand in children(node):
        if doubtful and _gives_dates(operand, first):
            raise DataError(
                f"{operand} holds dates, so {node} would take {doubtful[0]:.15g} for a number of days. "
                f"Write a date in quotes, such as '2021-01-31', or use year({operand})."
            )
        column = first.get(operand.name) if isinstance(operand, Name) else None
        if has_date and isinstance(column, np.ndarray | Integers) and not is_missing(column).all():
            raise DataError(
                f"{operand} holds numbers, but {node} needs dates. In place of {operand}, write ({operand} - 25569) "
                f"if they are a spreadsheet's serial numbers, or I({operand}) if they are days since 1970."
            )
