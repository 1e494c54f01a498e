"""The value of an expression on some rows."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from functools import reduce
from typing import TypeAlias, TypeVar, cast

import numpy as np

from ..core.errors import DataError
from ..core.front import option, options, spelt
from ..data.columns import CellError, Column, Dates, Labels, Periods, as_labels, is_missing, loosely
from ..data.keys import joint_fingerprints
from ..numerics.types import Array
from .categories import CATEGORIES, Bins, with_missing_level, without_category, without_impute
from .frame import Frame
from .functions import (
    DATE_PARTS,
    ELEMENTWISE,
    EXTREMES,
    ROUNDINGS,
    TRANSFORMS,
    date_part,
    decides_rows,
    is_basis,
    rounded,
)
from .parameters import read_time
from .staggered import STAGGERED, Staggered, timing
from .syntax import Call, Chain, Constant, Items, Name, Node, children, constant, constants, is_call, names_in
from .transforms import MAX_DEGREE, GroupMean, Transform
from .values import Arithmetic, Comparer, Value, WrongType, as_numbers, either_text, high, of_column, of_scalars, wide

T = TypeVar("T")
State: TypeAlias = Mapping[str, Transform]  # by their calls' text, the transforms with all their parameters

# The three truth values, numbered so that "and" is a minimum and "or" a maximum.
FALSE, UNKNOWN, TRUE = np.int8(0), np.int8(1), np.int8(2)


class NotFinite(DataError):
    """An expression has no finite value in some row."""

    condition: str | None = None  # that holds where it has one, if that is known
    expression: str
    rows: Array  # all in which it has none, as indices in the batch


@contextmanager
def advising_subset() -> Iterator[None]:
    """Add the advice to leave rows out with `subset=`, which only a first reading of the rows takes."""
    try:
        yield
    except NotFinite as error:
        subset = f'{spelt("subset=", "--subset ")}"{error.condition}"' if error.condition else option("subset")
        raise DataError(f"{error} Or leave all such rows out with {subset}.") from None


@dataclass(frozen=True)
class Evaluator:
    """Computes expressions on a frame. Only `missing` and `verdict` expect rows with missing values."""

    frame: Frame
    state: State
    exact: bool = False  # whether sums and products are double-double
    local: bool = False  # whether dates, as numbers, go by their own zone's clock
    skips_unseen: bool = False  # whether `missing` counts the groups that a mean has not seen

    @property
    def arithmetic(self) -> Arithmetic:
        return Arithmetic(self.exact)

    def is_category(self, node: Node) -> bool:
        """Whether a whole term's variable has levels, and not numbers."""
        if is_call(node, "impute"):
            return isinstance(self._with_gaps(without_impute(node)), Labels)
        return not is_basis(node) and isinstance(self.column(node), Labels)

    def columns(self, node: Node) -> list[Array]:
        """The columns of a variable that is no category: one, or the several of a polynomial or a spline."""
        if not (isinstance(node, Call) and is_basis(node)):
            return [self.numbers(node)]
        with np.errstate(all="ignore"):
            return [self._finite(node, self._as_asked(column)) for column in self._transformed(node)]

    def column(self, node: Node) -> Column:
        """A column in the type in which it was read, or the value of an expression."""
        if isinstance(node, Name) and node.name in self.frame.columns:
            return self.frame.columns[node.name]
        value = self._in_doubles.value(node)
        return value if isinstance(value, Labels | Dates) else high(self._as_numbers(node, value))

    def labels(self, node: Node) -> Labels:
        return as_labels(self.column(node))

    def category(self, node: Node) -> Labels:
        """The levels of a variable that is known to be a category."""
        inner = without_category(without_impute(node))
        if not is_call(node, "impute"):
            return self.labels(inner)
        return with_missing_level(self.labels(inner) if isinstance(inner, Name) else as_labels(self._with_gaps(inner)))

    def _with_gaps(self, node: Node) -> Array | Labels:
        """The value of an expression in every row, missing where it has none."""
        present = ~self.missing(node)
        evaluator = self.on(present, node)._in_doubles
        value = evaluator.value(node)
        if isinstance(value, Labels):
            codes = np.full(self.frame.size, -1)
            codes[present] = value.codes
            return Labels(codes, value.names, value.declared)
        numbers = np.full(self.frame.size, np.nan)
        numbers[present] = high(evaluator._finite(node, evaluator._as_numbers(node, value)))
        return numbers

    def numbers(self, node: Node) -> Array:
        """An expression's values as doubles or, only if the evaluator is exact, perhaps double-doubles."""
        if isinstance(node, Name) and isinstance(column := self.frame.columns.get(node.name), np.ndarray):
            return np.asarray(column, float)
        return self._as_asked(self._operand(node))

    def successes_and_trials(self, node: Node) -> tuple[Array, Array]:
        """The counts of a response that is written cbind(successes, failures)."""
        successes, failures = (self._in_doubles.numbers(part) for part in children(node))
        for part, counts in zip(children(node), (successes, failures)):
            if counts.min(initial=0) < 0:
                row = int(np.argmax(counts < 0))
                finding = f"Successes and failures cannot be negative, but {part} is {counts[row]:g}"
                raise DataError.of(finding, self.frame.where(row), "Correct the row, or make it missing.")
        return successes, successes + failures

    def _truth(self, node: Node) -> Array:
        value = self._in_doubles.value(node)
        if isinstance(value, Labels) and value.names == ("False", "True"):
            return np.asarray(value.codes == 1)
        numbers = high(self._as_numbers(node, value))
        if ((numbers != 0) & (numbers != 1)).any():
            raise DataError(f"{node} has to be true or false in every row. Write a comparison, such as x > 0.")
        return np.asarray(numbers == 1)

    def transform(self, call: Call) -> Transform:
        return self.state.get(str(call)) or TRANSFORMS[call.function].of(call)

    def in_zone_for(self, node: Node) -> "Evaluator":
        """The evaluator for a node's operands. Beside a date written with no zone, dates go by their own clock."""
        parts = (*children(node), *(value for _, value in node.options)) if isinstance(node, Call) else children(node)
        texts = (value for part in parts for value in constants(part) if isinstance(value, str))
        times = list(filter(None, map(read_time, texts)))
        return replace(self, local=not any(time.zoned for time in times)) if times else self

    def value(self, node: Node) -> Value:
        if isinstance(node, Name):
            if (column := self.frame.columns.get(node.name)) is not None:
                return of_column(column)
            mean = self.state.get(node.name)  # only a group's mean, as a predictor, and pi need no column
            return self.value(mean.call) if mean else self._repeated(np.pi)
        if isinstance(node, Constant):
            return node.value if isinstance(node.value, str) else self._repeated(node.value)
        assert not isinstance(node, Items)
        with np.errstate(all="ignore"):
            evaluator = self.in_zone_for(node)
            value = evaluator._chain(node) if isinstance(node, Chain) else evaluator._call(node)
        return self._finite(node, value) if isinstance(value, np.ndarray) else value

    def missing(self, node: Node) -> Array:
        """The rows in which an expression has no value."""
        if isinstance(node, Name) and node.name in self.frame.columns:
            return is_missing(self.frame.columns[node.name])
        if isinstance(node, Chain) and decides_rows(node, self.state):
            return np.asarray(self.verdict(node) == UNKNOWN)
        if is_call(node, "impute", "is_missing", "NA"):
            return np.full(self.frame.size, is_call(node, "NA"))
        if is_call(node, "mean") and str(node) in self.frame.columns:  # it has been set, as a predictor
            return np.zeros(self.frame.size, bool)
        if is_call(node, "ifelse") and decides_rows(node, self.state):
            missing = np.ones(self.frame.size, bool)
            for rows, part, branch in self.branches(node):
                missing[rows] = part.missing(branch)
            return missing
        needed = children(node)[is_call(node, "mean", STAGGERED) :]  # their first values may have gaps
        missing = reduce(np.logical_or, map(self.missing, needed), np.zeros(self.frame.size, bool))
        if is_call(node, "cut") or (is_call(node, STAGGERED) and str(node) in self.state):
            present = ~missing
            missing[present] = self.on(present, node).labels(node).codes < 0
        mean = self.state.get(str(node)) if is_call(node, "mean") else None
        if isinstance(mean, GroupMean) and (self.skips_unseen or len(mean.empty)):
            groups = self.groups(mean.call)
            missing |= np.isnan(mean.of_groups(groups)) if self.skips_unseen else np.isin(groups, mean.empty)
        return missing

    def verdict(self, node: Node) -> Array:
        """FALSE, UNKNOWN or TRUE for each row. As in R and SQL, a missing value matters only if it could decide."""
        if isinstance(node, Call) and node.function in ("", "I", "!"):
            inner = self.verdict(node.arguments[0])
            return TRUE - inner if node.function == "!" else inner
        if isinstance(node, Chain) and node.operator in ("&", "|"):
            return self._joined_verdict(node)
        present = ~self.missing(node)
        if present.all():
            return TRUE * self._truth(node)
        verdict = np.full(self.frame.size, UNKNOWN)
        verdict[present] = TRUE * self.on(present, node)._truth(node)
        return verdict

    def _joined_verdict(self, node: Chain) -> Array:
        join = np.minimum if node.operator == "&" else np.maximum
        verdict = self.verdict(node.first)
        for _, operand, _ in node.rest:
            try:
                verdict = join(verdict, self.verdict(operand))
            except DataError:  # that is no fault in rows that are already decided, as in x > 0 & log(x) > 1
                undecided = verdict != (FALSE if node.operator == "&" else TRUE)
                if undecided.all():
                    raise
                verdict[undecided] = join(verdict[undecided], self.on(undecided, operand).verdict(operand))
        return verdict

    def branches(self, call: Node) -> list[tuple[Array, "Evaluator", Node]]:
        """For each branch of `ifelse`: a mask of the rows that take it, an evaluator on those, and the branch."""
        test, *branches = children(call)
        verdict = self.verdict(test)
        masks = (verdict == TRUE, verdict == FALSE)
        return [(rows, self.on(rows, branch), branch) for rows, branch in zip(masks, branches)]

    def on(self, rows: Array, node: Node) -> "Evaluator":
        """An evaluator for one expression, on the rows of a mask."""
        if rows.all():
            return self
        part = copy(self.frame)
        part.columns = {name: part.columns[name] for name in (*names_in(node), *self.state) if name in part.columns}
        part.drop(~rows, "missing")
        return replace(self, frame=part)

    @property
    def _in_doubles(self) -> "Evaluator":
        """The evaluator for conditions and categories, which have to be the same in a pass of either precision."""
        return replace(self, exact=False) if self.exact else self

    def _as_asked(self, numbers: Array) -> Array:
        return numbers if self.exact else high(numbers)

    def _repeated(self, number: float | int) -> Array:
        return of_scalars([number]).repeat(self.frame.size, axis=-1)

    def _operand(self, node: Node) -> Array:
        """An expression's values as numbers, with every digit of long whole ones."""
        return self._as_numbers(node, self.value(node))

    def number_or_date(self, node: Node) -> Array:
        """An operand that may be a date written as text, as in a sum or in pmin and pmax."""
        text = constant(node)
        time = read_time(text) if isinstance(text, str) else None
        return self._repeated(time.start) if time else self._operand(node)

    def _as_numbers(self, node: Node, value: Value) -> Array:
        return value if isinstance(value, np.ndarray) else self._naming(node, lambda: as_numbers(value, self.local))

    def _naming(self, node: Node, work: Callable[[], T]) -> T:
        """Do some work on an expression's values. Its errors are told where they arose."""
        try:
            return work()
        except WrongType as error:
            raise DataError(f"{node} {error}") from None
        except CellError as error:
            raise error.located(names_in(node)[0], self.frame.where(error.row)) from None

    def _finite(self, node: Node, value: Array) -> Array:
        if np.isfinite(value).all():
            return value
        rows = np.flatnonzero(~np.isfinite(np.atleast_2d(value)).all(axis=0))
        row = int(rows[0])
        cause = ""
        if isinstance(node, Call) and not is_call(node, "ifelse", "mean", "NA"):
            cause = f", where {node.arguments[0]} is {high(self.number_or_date(node.arguments[0]))[row]:g}"
        advice = "Correct the value, make it missing, or change the term."
        error = NotFinite.of(f"{node} has no finite value", self.frame.where(row), advice, cause)
        error.condition = _domain(node)
        error.expression = str(node)
        error.rows = rows if self.frame.kept is None else self.frame.kept[rows]
        raise error

    def _chain(self, node: Chain) -> Value:
        if node.operator in ("&", "|"):
            return Labels.of_truth(self.verdict(node) == TRUE)
        if node.operator == "^":
            return self._power(*children(node))
        if node.operator not in ("+", "-", "*", "/"):
            return Labels.of_truth(np.broadcast_to(self._in_doubles._comparison(node), self.frame.size))
        read = self.number_or_date if node.operator in ("+", "-") else self._operand
        result = read(node.first)
        for mark, operand, _ in node.rest:
            result = self.arithmetic.combine(mark, result, read(operand))
        return result

    def _power(self, base: Node, exponent: Node) -> Array:
        degree = constant(exponent)
        if isinstance(degree, float) and degree.is_integer() and 1 <= degree <= MAX_DEGREE:
            return self.arithmetic.powers(self._operand(base), int(degree))[-1]
        return np.asarray(high(self._operand(base)) ** high(self._operand(exponent)))

    def _comparison(self, node: Chain) -> Array:
        mark, other, _ = node.rest[0]
        comparer = self._comparer(children(node))
        left = self.value(node.first)
        right = other.values if isinstance(other, Items) else self.value(other)
        return self._naming(node, lambda: comparer.compare(mark, left, right))

    def _comparer(self, sides: Iterable[Node]) -> Comparer:
        """How to compare some sides. Against a constant, floats compare in the widest type that stores them."""
        reads = list(filter(None, map(names_in, sides)))
        columns = [self.frame.columns.get(name) for name in reads[0]] if len(reads) == 1 else []
        floats = [column.dtype for column in columns if isinstance(column, np.ndarray) and column.dtype.kind == "f"]
        return Comparer(local=self.local, dtype=np.result_type(*floats) if len(floats) == len(columns) > 0 else None)

    def _call(self, node: Call) -> Value:
        name = node.function
        if name == "row":
            indices = np.arange(self.frame.size) if self.frame.kept is None else self.frame.kept
            return np.asarray(self.frame.batch.start + indices + 1, float)
        if name == "NA":
            return self._repeated(np.nan)
        if name == "ifelse":
            return self._chosen(node)
        if name == "mean":
            return self._mean(node)
        argument = node.arguments[0]
        if name == "is_missing":
            return Labels.of_truth(self.missing(argument))
        if name == "tidy":
            labels = self.labels(argument)
            return Labels.of_codes(labels.codes, loosely([level.strip() for level in labels.names]))
        if name in ROUNDINGS:
            return rounded(node, self._in_doubles.numbers(argument))
        if name in ("", "I"):
            return self.value(argument)
        if name in CATEGORIES:
            return self.labels(argument)
        if name == "!":
            return Labels.of_truth(~self._truth(argument))
        if name == "cut":
            values = high(self._in_doubles.numbers(argument))
            return Bins.of(node).labels(self._comparer([argument]).rounded(values))
        if name in DATE_PARTS:
            dates = replace(self, exact=False, local=True).value(argument)
            return self._naming(argument, lambda: date_part(name, dates))
        if name in ELEMENTWISE:
            return ELEMENTWISE[name].value(high(self._operand(argument)))
        if name in EXTREMES:
            return reduce(EXTREMES[name], (high(self.number_or_date(value)) for value in node.arguments))
        if name == STAGGERED:
            return cast(Staggered, self.transform(node)).labels(self.argument(node))
        if name in TRANSFORMS:
            return self._transformed(node)[0]
        return -self._operand(argument) if name == "-" else self._operand(argument)

    def _chosen(self, call: Call) -> Array | Labels:
        """The value of `ifelse`. A branch is computed only where it is taken. If either is text, so is the result."""
        taken = self.branches(call)
        values = [part.value(branch) for _, part, branch in taken]
        if (text := either_text([rows for rows, _, _ in taken], values)) is not None:
            return text
        numbers = np.full((2, self.frame.size), np.nan)
        for (rows, part, branch), value in zip(taken, values):
            numbers[:, rows] = wide(value if isinstance(value, np.ndarray) else part.number_or_date(branch))
        return numbers if numbers[1].any() else numbers[0]

    def groups(self, call: Call) -> Array:
        """The fingerprint of each row's group, for `mean`."""
        by = [self.column(node) for node in children(call)[1:]]
        return joint_fingerprints(by) if by else np.zeros(self.frame.size, np.int64)

    def _mean(self, call: Call) -> Array:
        if str(call) in self.frame.columns:  # it has been set, as a predictor
            return self.numbers(Name(str(call)))
        means = cast(GroupMean, self.transform(call)).of_groups(self.groups(call))
        if np.isnan(means).any():
            row = int(np.argmax(np.isnan(means)))
            by = ((node, self.labels(node)) for node in children(call)[1:])
            group = " and ".join(f"{node} is {labels.names[labels.codes[row]]!r}" for node, labels in by)
            raise DataError.of(
                f"{call} has no value where {group}",
                self.frame.where(row),
                detail=", a group that the model has not seen",
                advice=f"To pass over such rows, pass {options(unseen='nan')}. To give them the overall mean, pass "
                f"{options(unseen='average')}.",
            )
        return means

    def _transformed(self, call: Call) -> list[Array]:
        values = self.argument(call)
        if values.shape[-1] != self.frame.size:  # truth values or text, where the training rows had numbers
            values = self._as_numbers(call.arguments[0], self._with_gaps(call.arguments[0]))
        return self.transform(call).apply(values, self.arithmetic)

    def argument(self, call: Call) -> Array:
        """The numbers that a transform is applied to. Those of `impute` have gaps, and a category has none."""
        if call.function == "impute":
            values = self._with_gaps(call.arguments[0])
            return np.empty(0) if isinstance(values, Labels) else values
        if call.function == "mean":
            x = high(self._as_numbers(call.arguments[0], self._with_gaps(call.arguments[0])))
            present = ~self.missing(call)  # a branch that is not taken may lack its group
            groups = np.zeros(len(x), np.int64)
            groups[present] = self.on(present, call).groups(call)
            return np.rec.fromarrays([np.where(present, x, np.nan), groups], dtype=[("x", float), ("group", np.int64)])
        if call.function == STAGGERED:
            start, period = call.arguments
            first = self.value(start) if isinstance(start, Name) else self._with_gaps(start)
            periods = self._in_doubles.value(period)
            dated = isinstance(periods, Dates | Periods)
            return timing(high(self._as_numbers(start, first)), high(self._as_numbers(period, periods)), dated)
        return self.in_zone_for(call).numbers(call.arguments[0])


def _domain(node: Node) -> str | None:
    """A condition for `subset=` under which an expression is finite, if there is a plain one."""
    if isinstance(node, Call) and node.function in ELEMENTWISE:
        bound = ELEMENTWISE[node.function].domain
    else:
        bound = "!= 0" if isinstance(node, Chain) and node.marks == ["/"] else ""
    return f"{children(node)[-1]} {bound}" if bound and type(children(node)[-1]) is Name else None
