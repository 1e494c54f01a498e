"""The columns of each term: how its categories are coded, their names, and their values."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from math import prod
from typing import Any, TypeAlias

import numpy as np

from ..numerics.block import Block, Dummies
from ..numerics.types import Array
from .categories import without_category
from .evaluate import State
from .expansion import TermLabels, numbered
from .functions import is_basis
from .syntax import Name, label_of, names_in
from .terms import Formula
from .values import Arithmetic, high

Levels: TypeAlias = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Part:
    """One variable of a term. It has a column for each of its `values`; that of a plain number is ""."""

    label: str
    title: str
    values: tuple[str, ...]
    skip: int | None = None  # for a category: 1 if its reference level has no column, and otherwise 0

    @property
    def is_category(self) -> bool:
        return self.skip is not None

    def dummies(self, codes: Array) -> Array:
        """A category's columns, one in each row, from the indices of its levels."""
        return np.asarray(codes == (self.skip or 0) + np.arange(len(self.values))[:, None], float)

    def column_name(self, value: str) -> str:
        return f"{self.title}[{value}]" if value or self.is_category else self.title


Cell: TypeAlias = tuple[tuple[Part, str], ...]  # one column of a term: the value of each part


@dataclass(frozen=True)
class Term:
    parts: tuple[Part, ...]
    reads: frozenset[str]  # the data's columns behind it

    @property
    def name(self) -> str:
        return ":".join([part.title for part in self.parts])

    @property
    def labels(self) -> frozenset[str]:
        """The labels of its variables."""
        return frozenset(part.label for part in self.parts)

    @property
    def width(self) -> int:
        return prod([len(part.values) for part in self.parts])

    @property
    def has_category(self) -> bool:
        return any(part.is_category for part in self.parts)

    def cells(self) -> list[Cell]:
        """The first part varies fastest, as in R."""
        reverse = itertools.product(*([(part, value) for value in part.values] for part in reversed(self.parts)))
        return [cell[::-1] for cell in reverse]

    def shift(self, codes: Mapping[str, Any]) -> tuple[Any, Any]:
        """How far the levels of a row, or of each row, move its columns; and whether none is a dropped reference."""
        shift, present, step = 0, True, 1
        for part in self.parts:
            if part.skip is not None:
                shift = shift + step * (codes[part.label] - part.skip)
                present = present & (codes[part.label] >= part.skip)
            step *= len(part.values)
        return shift, present

    def column_names(self) -> list[str]:
        first, *others = self.parts
        names = [first.column_name(value) for value in first.values]
        for part in others:
            names = [f"{name}:{part.column_name(value)}" for value in part.values for name in names]
        return names


def code_terms(
    formula: Formula, wanted: Sequence[TermLabels], levels: Levels, state: State | None = None
) -> tuple[Term, ...]:
    """Code some terms. A category drops its reference level if an earlier term spans the rest of its own."""
    parts = _whole_parts(formula, levels, state or {})
    earlier: dict[frozenset[str], list[frozenset[str]]] = defaultdict(list)  # by numeric variables: the categories
    has_constant = formula.intercept or bool(formula.absorbed)
    earlier[frozenset()] += _absorbed_categories(formula, levels)
    terms = []
    for labels in wanted:
        categories = frozenset(label for label in labels if label in levels)
        alike = earlier[frozenset(labels) - categories]
        if len(labels) == len(categories) == 1:
            spanned = set(categories) if has_constant else set()
            has_constant = True
        else:
            spanned = {label for label in categories if any(categories - {label} <= other for other in alike)}
        alike.append(categories)
        whole = (parts[label] for label in labels)
        coded = tuple(replace(one, values=one.values[1:], skip=1) if one.label in spanned else one for one in whole)
        reads = frozenset(name for label in labels for name in names_in(formula.variables[label]))
        terms.append(Term(coded, reads))
    return _told_apart(terms, formula)


@lru_cache(maxsize=64)
def plain_terms(formula: Formula) -> tuple[Term, ...]:
    """The terms of a formula that learns nothing from the rows, which every fit of it shares."""
    return code_terms(formula, formula.terms, {})


def _absorbed_categories(formula: Formula, levels: Levels) -> Iterator[frozenset[str]]:
    """For each absorbed factor, the categories among the terms that it spans."""
    for factor in formula.absorbed:
        yield frozenset(
            label
            for label, node in formula.variables.items()
            if label in levels and label_of(without_category(node)) in factor.labels
        )


def _whole_parts(formula: Formula, levels: Levels, state: State) -> dict[str, Part]:
    """Each variable with all its columns, by label. `C(g)` goes by the title g, unless g is a variable too."""
    titles = {
        label: label if without_category(node) is node else label_of(without_category(node))
        for label, node in formula.variables.items()
    }
    uses = Counter(titles.values())
    parts = {}
    for label, node in formula.variables.items():
        title = titles[label]
        if label in levels:
            title = label if uses[title] > 1 and title in levels else title
            parts[label] = Part(label, title, tuple(levels[label]), skip=0)
        elif is_basis(node):
            parts[label] = Part(label, title, state.get(label, formula.transforms[label]).column_labels)
        else:
            parts[label] = Part(label, title, ("",))
    return parts


def _told_apart(terms: list[Term], formula: Formula) -> tuple[Term, ...]:
    """Number any numeric column of the data that is named like another term or its column, such as `g[b]`."""

    def is_column(term: Term) -> bool:
        is_alone = len(term.parts) == 1 and not term.has_category
        return is_alone and isinstance(formula.variables[term.parts[0].label], Name)

    if all(label.isidentifier() and label != "Intercept" for label in formula.variables):
        return tuple(terms)
    taken = {name for term in terms if not is_column(term) for name in (term.name, *term.column_names())}
    categories = {term.name for term in terms if len(term.parts) == 1 and term.has_category}  # x + C(x) is clear
    if formula.intercept:
        taken.add("Intercept")
    renamed = []
    for term in terms:
        if is_column(term) and term.name in taken and term.name not in categories:
            title = numbered(term.name, {*taken, *formula.variables})
            term = replace(term, parts=(replace(term.parts[0], title=title),))
        renamed.append(term)
    return tuple(renamed)


def unique_names(terms: Sequence[Term]) -> tuple[str, ...]:
    """The terms' column names. Any that odd levels have made alike are numbered."""
    names = [name for term in terms for name in term.column_names()]
    if len(set(names)) == len(names):
        return tuple(names)
    taken = set(names)
    unique: dict[str, None] = {}
    for name in names:
        name = numbered(name, taken) if name in unique else name
        taken.add(name)
        unique[name] = None
    return tuple(unique)


@dataclass(frozen=True, kw_only=True)
class TermColumns:
    """The values of a formula's variables in some rows, from which the terms' columns follow."""

    numbers: Mapping[str, list[Array]]  # by label: the columns of each numeric variable
    codes: Mapping[str, Array]  # by label: each row's index among a category's levels
    shares: Mapping[str, Array]  # by label: what each level counts for in a row whose index is after the last
    arithmetic: Arithmetic

    def add_to(self, block: Block, terms: Sequence[Term]) -> None:
        """Add the terms' columns to a block that has none yet."""
        width = 0
        for term in terms:
            if not term.has_category:
                for index, product in self.products(term):
                    assert product is not None
                    append_column(block, width + index, product)
            elif term.width:
                self._scatter(block, term, width)
            width += term.width

    def products(self, term: Term) -> list[tuple[int, Array | None]]:
        """The products of a term's numeric parts, each with its column when all categories are at their first value.

        None is the product of no parts.
        """
        products: list[tuple[int, Array | None]] = [(0, None)]
        step = 1
        for part in term.parts:
            if not part.is_category:
                products = [
                    (index + step * i, column if so_far is None else self.arithmetic.multiply(so_far, column))
                    for i, column in enumerate(self.numbers[part.label])
                    for index, so_far in products
                ]
            step *= len(part.values)
        return products

    def _scatter(self, block: Block, term: Term, first: int) -> None:
        """Add a term with categories: in each row, only the columns of that row's levels are not zero."""
        averaged = np.zeros(block.size, bool)  # the rows in which any category is the average of its levels
        for label in self.shares.keys() & term.labels:
            averaged |= self.codes[label] == len(self.shares[label])
        shift, present = term.shift(self.codes)
        rows = (present & ~averaged).nonzero()[0]
        cells = shift[rows] * np.int64(block.size) + rows
        products = self.products(term)
        precision = max(1 if product is None else product.ndim for _, product in products)
        columns = np.zeros((precision, term.width, block.size))
        for index, product in products:
            entries = [1.0] if product is None else np.atleast_2d(product).take(rows, axis=1)
            for part, values in zip(columns, entries):
                part[index:].reshape(-1)[cells] = values
        if averaged.any():
            columns[0][:, averaged] = self._averaged_columns(term, averaged)
        block.panels.append(columns[0].T)
        is_widest = term.width > (block.dummies.panel.shape[1] if block.dummies else 0)
        if is_widest and products[0][1] is None and not averaged.any():
            block.dummies = Dummies(block.panels[-1], np.where(present, shift, term.width))
        if precision == 2:
            block.low.update(enumerate(columns[1], start=first))

    def _averaged_columns(self, term: Term, rows: Array) -> Array:
        """A term's columns in rows where a category is averaged: it has its levels' shares in place of dummies."""
        factors = []
        for part in term.parts:
            if part.skip is None:
                factor = np.array([high(column)[rows] for column in self.numbers[part.label]])
            else:
                codes = self.codes[part.label][rows]
                factor = part.dummies(codes)
                if (shares := self.shares.get(part.label)) is not None:
                    factor[:, codes == len(shares)] = shares[part.skip :, None]
            factors.append(factor)
        return crossed(factors, int(rows.sum()))


def crossed(factors: Sequence[Array], size: int) -> Array:
    """All products of one column from each factor, the first varying fastest. Each row of an array is a column."""
    if not factors:
        return np.ones((1, size))
    return reduce(lambda columns, factor: (factor[:, None] * columns).reshape(-1, size), factors)


def append_column(block: Block, column: int, values: Array) -> None:
    block.panels.append(high(values))
    if values.ndim == 2:
        block.low[column] = values[1]


# A sum of products, each of some variables' values: numbers, and dummies for any level but the first.
_Product: TypeAlias = frozenset[tuple[str, str]]
_Polynomial: TypeAlias = list[tuple[_Product, float]]


def to_sum_coding(terms: Sequence[Term], levels: Levels, formula: Formula) -> Array:
    """The matrix that turns coefficients into those of the same model under sum-to-zero coding.

    Both codings are written out in one basis of products, and one is regressed on the other. The products that
    absorbed effects span, such as the constant, are left out of the basis, since those effects take them up.
    """
    cells = [cell for term in terms for cell in term.cells()]
    constant: _Polynomial = [(frozenset(), float(formula.intercept))]
    treatment = [constant, *(_expanded(cell, levels, sum_coded=False) for cell in cells)]
    sum_coded = [constant, *(_expanded(cell, levels, sum_coded=True) for cell in cells)]
    products = dict.fromkeys(found for column in (*treatment, *sum_coded) for found, _ in column)
    absorbed = list(_absorbed_categories(formula, levels))
    free = (found for found in products if not any({label for label, _ in found} <= factor for factor in absorbed))
    basis = {found: row for row, found in enumerate(free)}
    change: Array = np.linalg.lstsq(_in_basis(sum_coded, basis), _in_basis(treatment, basis))[0]
    return np.where(abs(change) < 1e-12, 0.0, change)


def _expanded(cell: Cell, levels: Levels, sum_coded: bool) -> _Polynomial:
    expanded: _Polynomial = [(frozenset(), 1.0)]
    for part, value in cell:
        factor = _dummy(part.label, value, levels) if part.is_category else [(frozenset([(part.label, value)]), 1.0)]
        if sum_coded and part.skip:
            factor += [(found, -amount) for found, amount in _dummy(part.label, levels[part.label][0], levels)]
        expanded = [(left | right, a * b) for left, a in expanded for right, b in factor]
    return expanded


def _dummy(label: str, level: str, levels: Levels) -> _Polynomial:
    first, *others = levels[label]
    if level != first:
        return [(frozenset([(label, level)]), 1.0)]
    return [(frozenset(), 1.0), *((frozenset([(label, other)]), -1.0) for other in others)]


def _in_basis(columns: Sequence[_Polynomial], basis: Mapping[_Product, int]) -> Array:
    matrix = np.zeros((len(basis), len(columns)))
    for j, column in enumerate(columns):
        for found, amount in column:
            if found in basis:
                matrix[basis[found], j] += amount
    return matrix
