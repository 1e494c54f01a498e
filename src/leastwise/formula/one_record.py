"""One record of scalars as a row of the design, without the cost of opening a source and setting up a pass.

Expressions and products are still computed by the code that serves batches, so the numbers are the same.
"""

import math
from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache
from typing import NamedTuple, TypeGuard

import numpy as np

from ..core.errors import DataError
from ..data.columns import LONG, Batch, Column, as_floats, is_missing
from ..data.memory import MemorySource
from ..numerics.affine import Entry
from ..numerics.types import Array
from .coding import Term, TermColumns
from .design import Design
from .evaluate import Evaluator
from .frame import Frame
from .functions import is_basis, own_columns
from .syntax import Call, Name, Node, is_call

Record = Mapping[str, object]

_NUMBERS = frozenset([float, int, np.float64, np.int64])
_REMEMBERED = 16_384  # values of categories, and cells that are not numbers


class _Unusual(Exception):
    """The record needs the checks and the messages of a batch."""


class Row(NamedTuple):
    entries: list[Entry]  # of the design's columns, but for dummies that are 0
    offset: float
    levels: list[int]  # each factor's fingerprint
    random: list[list[float]]  # each grouping's columns
    frame: Frame  # with the columns that numeric expressions read


class RecordReader:
    """Turns records into rows of a design that has named columns and no lags."""

    def __init__(self, design: Design, exact: bool) -> None:
        self.design = design
        self.exact = exact
        variables = design.formula.term_variables
        self._plain = [(slots.start, min(term.reads)) for term, slots in design.slots if self._is_plain(term)]
        self._other_terms = [(slots.start, term) for term, slots in design.slots if not self._is_plain(term)]
        slopes = (term for grouping in design.groupings for term in grouping.terms if term and not self._is_plain(term))
        others = (*(term for _, term in self._other_terms), *slopes)
        labels = {part.label for term in others for part in term.parts} | set(design.categories(False))
        self._categories = {label: self._reads(variables[label]) for label in labels if label in design.levels}
        numeric = {label: variables[label] for label in labels if label not in design.levels}
        self._numeric = {label: self._values_of(label, node) for label, node in numeric.items()}
        nodes = (*numeric.values(), *design.formula.offsets)
        self._required = {name for node in nodes if not is_call(node, "impute") for name in self._reads(node)}
        self._numeric_reads = list({name for node in nodes for name in self._reads(node)})
        self._code = lru_cache(_REMEMBERED, typed=True)(self._read_code)
        self._factors = [factor.reads for factor in design.formula.factors]
        self._fingerprint = lru_cache(_REMEMBERED, typed=True)(self._read_fingerprint)
        self._cell = lru_cache(_REMEMBERED, typed=True)(self._read_cell)

    def __call__(self, record: Record) -> Row | None:
        """The record's row; None if anything in it is amiss or missing."""
        try:
            return self._read(record)
        except (_Unusual, DataError, KeyError, TypeError):  # the last is for a value that cannot be hashed
            return None

    def _is_plain(self, term: Term) -> bool:
        node = self.design.formula.variables[term.parts[0].label]
        is_number = isinstance(node, Name) and self.design.roles.get(node.name) == "number"
        return is_number and len(term.parts) == 1 and not term.has_category

    def _values_of(self, label: str, node: Node) -> Callable[[Evaluator], list[Array]]:
        """A function for a variable's columns. A basis of plain numbers skips the checks: overflow shows later."""
        if not (isinstance(node, Call) and is_basis(node)):
            return lambda evaluator: [evaluator.numbers(node)]
        transform = self.design.state[label]
        name = node.arguments[0].name if isinstance(node.arguments[0], Name) else ""

        def columns(evaluator: Evaluator) -> list[Array]:
            column = evaluator.frame.columns.get(name)
            if not (isinstance(column, np.ndarray) and column.dtype == float):
                return evaluator.columns(node)
            with np.errstate(all="ignore"):
                return transform.apply(column, evaluator.arithmetic)

        return columns

    def _reads(self, node: Node) -> list[str]:
        return [name for name in dict.fromkeys(own_columns(node)) if name in self.design.roles]

    def _read(self, record: Record) -> Row:
        design = self.design
        entries = [(slot, self._number(name, record[name]), 0.0) for slot, name in self._plain]
        columns = {name: self._column(name, record[name], name in self._required) for name in self._numeric_reads}
        evaluator = Evaluator(Frame(Batch(columns, 1)), design.state, self.exact)
        numbers = {label: values(evaluator) for label, values in self._numeric.items()}
        codes = {
            label: self._code(label, *[record[name] for name in names]) for label, names in self._categories.items()
        }
        variables = TermColumns(numbers=numbers, codes={}, shares={}, arithmetic=evaluator.arithmetic)
        for first, term in self._other_terms:
            cell, present = term.shift(codes)
            if present:
                entries += [_entry(first + cell + index, product) for index, product in variables.products(term)]
        offset = sum([evaluator.numbers(node).item(0) for node in design.formula.offsets])
        levels = [self._fingerprint(i, *[record[name] for name in names]) for i, names in enumerate(self._factors)]
        random = [
            [value for term in grouping.terms for value in self._random_columns(term, record, variables, codes)]
            for grouping in design.groupings
        ]
        return Row(entries, offset, levels, random, evaluator.frame)

    def _random_columns(
        self, term: Term | None, record: Record, variables: TermColumns, codes: Mapping[str, int]
    ) -> list[float]:
        if term is None:
            return [1.0]
        if self._is_plain(term):
            return [self._number(name, record[name]) for name in term.reads]
        values = [0.0] * term.width
        cell, present = term.shift(codes)
        for index, product in variables.products(term) if present else ():
            values[cell + index] = 1.0 if product is None else product.item(0)
        return values

    def _number(self, name: str, value: object) -> float:
        if _is_double(value):
            return value
        return float(as_floats(self._column(name, value, required=True))[0])

    def _column(self, name: str, value: object, required: bool) -> Column:
        if _is_double(value) and self.design.roles[name] == "number":
            return np.array([value], float)
        column = self._cell(name, None if value != value else value)
        if required and is_missing(column)[0]:
            raise _Unusual
        return column

    def _read_cell(self, name: str, value: Hashable) -> Column:
        if getattr(value, "tzinfo", None) or (isinstance(value, float | np.floating) and math.isinf(value)):
            raise _Unusual  # times in different zones can be equal, and yet be on different days
        return next(MemorySource({name: [value]}).read({name: self.design.roles[name]})).columns[name]

    def _evaluator(self, names: list[str], values: tuple[Hashable, ...], required: bool) -> Evaluator:
        columns = {name: self._column(name, value, required) for name, value in zip(names, values)}
        return Evaluator(Frame(Batch(columns, 1)), self.design.state)

    def _read_fingerprint(self, index: int, *values: Hashable) -> int:
        factor = self.design.formula.factors[index]
        return int(factor.fingerprints(self._evaluator(list(factor.reads), values, required=True), fitting=False)[0])

    def _read_code(self, label: str, *values: Hashable) -> int:
        required = not is_call(self.design.formula.variables[label], "impute", "is_missing")
        return int(self.design.codes(self._evaluator(self._categories[label], values, required), label)[0])


def _is_double(value: object) -> TypeGuard[float]:
    """Whether it is a finite number that a double holds as it is."""
    return type(value) in _NUMBERS and -LONG < value < LONG  # type: ignore[operator]


def _entry(slot: int, product: Array | None) -> Entry:
    if product is None:
        return slot, 1.0, 0.0
    return slot, product.item(0), product.item(1) if product.ndim == 2 else 0.0
