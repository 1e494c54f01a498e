"""Contrast matrices: the model's columns, or their derivatives, averaged with some predictors set to chosen values.

A term is the product of pieces that the chosen values decide and pieces that vary over a population: the training
rows, or every combination of levels counted once. Only the second kind is averaged, once for all terms and points that
share it. A model without any reads no rows. Arrays of model columns are transposed, with one column in each row.
"""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

import numpy as np

from ...core.errors import DataError, OptionError, listed
from ...core.front import option
from ...core.lazy import lazy
from ...data.columns import Batch, Column, Labels, RowIndex, as_labels, is_missing
from ...data.keys import Distinct, joint_fingerprints
from ...dataset.opening import NewData
from ...formula.categories import with_missing_level
from ...formula.coding import Part, crossed
from ...formula.derivative import variable_derivative
from ...formula.design import Design
from ...formula.evaluate import Evaluator
from ...formula.frame import Frame
from ...formula.syntax import Name, Node
from ...inference.contrasts import Contrasts
from ...inference.solution import Solution
from ...model.effect_errors import sums_by_level
from ...model.fitted import FittedModel
from ...model.link import Link
from ...model.rows import training_rows
from ...numerics.block import Block
from ...numerics.types import Array
from .predictors import Grid, Predictors, Value, require_small

T = TypeVar("T")
_LARGEST_COLUMN = 1e150  # its square has to be a double
_MOST_GROUPS = 1_000


@dataclass(frozen=True)
class Piece:
    """One part of a term, or its derivative."""

    part: Part
    node: Node = field(compare=False)
    columns: tuple[str, ...]  # of the data
    along: str | None = None  # the column that it is differentiated by

    @property
    def is_one(self) -> bool:
        """Whether this is the derivative of a column by itself."""
        return self.along is not None and isinstance(self.node, Name)

    def inputs(self, settable: Collection[str]) -> frozenset[str]:
        """The predictors that decide its value. A derived category that is `settable` no longer follows its columns."""
        if self.is_one:
            return frozenset()
        is_set = self.part.is_category and self.part.label in settable
        return frozenset([self.part.label] if is_set else self.columns)

    def evaluate(self, design: Design, frame: Frame) -> Array:
        """The piece's model columns in the rows of a frame."""
        if self.is_one:
            return np.ones((1, frame.size))
        evaluator = Evaluator(frame, design.state)
        label = self.part.label
        try:
            if self.part.is_category:
                chosen = None if isinstance(self.node, Name) else frame.columns.get(label)
                return self.part.dummies(chosen.codes if isinstance(chosen, Labels) else design.codes(evaluator, label))
            columns = (
                variable_derivative(evaluator, self.node, self.along) if self.along else evaluator.columns(self.node)
            )
        except DataError:
            lacking = "slope in some rows, or" if self.along else "value"
            raise OptionError(
                f"{label} has no {lacking} where {listed(self.columns)} is set or held. Choose values at "
                f"which it has one with {option('at')}."
            ) from None
        return columns[0][None] if len(columns) == 1 else np.array(columns)


@dataclass(frozen=True)
class Product:
    """A product of pieces, which adds to neighbouring columns of a contrast matrix. The first piece varies fastest."""

    slots: range
    pieces: tuple[Piece, ...]

    def reads(self, name: str) -> bool:
        return any(name in piece.inputs([name]) for piece in self.pieces)


def model_products(predictors: Predictors) -> list[Product]:
    """The products of a prediction: the intercept, the terms, and any offsets, which go to the contrast's constant."""
    design = predictors.design

    def piece(part: Part, node: Node) -> Piece:
        return Piece(part, node, predictors.columns_in(node))

    products = [Product(range(1), ())]
    for term, slots in design.slots:
        products.append(Product(slots, tuple(piece(part, predictors.nodes[part.label]) for part in term.parts)))
    constant = range(design.width + 1, design.width + 2)
    for node in design.formula.offsets:
        products.append(Product(constant, (piece(Part(str(node), str(node), ("",)), node),)))
    return products


def derivative_products(products: Sequence[Product], column: str) -> list[Product]:
    """The derivative of a sum of products. A category that is derived from the column is flat between its steps."""
    return [
        Product(product.slots, (*product.pieces[:i], replace(piece, along=column), *product.pieces[i + 1 :]))
        for product in products
        for i, piece in enumerate(product.pieces)
        if not piece.part.is_category and column in piece.columns
    ]


@dataclass(frozen=True)
class Average:
    """The mean of a product of pieces, with some predictors set to each point of a grid in turn."""

    pieces: tuple[Piece, ...]
    grid: Grid


@dataclass(frozen=True, eq=False)
class Cases:
    """Some rows, in which predictors can be set to one value. Pieces that this leaves alone are computed once."""

    design: Design
    frame: Frame
    block: Block | None = None  # of training rows
    _unchanged: dict[Piece, Array] = field(default_factory=dict)
    _stacked: dict[tuple[str, ...], tuple["_Columns", list[Product]]] = field(default_factory=dict)

    @property
    def mass(self) -> Array | None:
        return self.block.mass if self.block else None

    def evaluate(self, piece: Piece, setting: Mapping[str, Column]) -> Array:
        """A piece's model columns, with each predictor in `setting` given its one value in every row."""
        changed = [name for name in (*piece.columns, piece.part.label) if name in setting]
        if not changed:
            if piece not in self._unchanged:
                self._unchanged[piece] = piece.evaluate(self.design, self.frame)
            return self._unchanged[piece]
        first = np.zeros(self.frame.size, int)
        return piece.evaluate(self.design, _with_columns(self.frame, {name: setting[name][first] for name in changed}))

    def columns(self, products: Sequence[Product], setting: Mapping[str, Column]) -> "_Columns":
        """The columns of a sum of products. A product that the setting decides is computed for one row."""
        parts = []
        for product in products:
            if setting and all(piece.inputs(setting) <= setting.keys() for piece in product.pieces):
                one_row = Frame(Batch(dict(setting), 1))
                values = crossed([piece.evaluate(self.design, one_row) for piece in product.pieces], 1)
            else:
                values = crossed([self.evaluate(piece, setting) for piece in product.pieces], self.frame.size)
            parts.append((np.array(product.slots, int), values))
        return _Columns(parts, self.design.width + 2, self.frame.size)

    def prediction(self, products: Sequence[Product], setting: Mapping[str, Column]) -> "_Columns":
        """`columns` of the whole model. The unchanged ones are kept while the same predictors are set."""
        names = tuple(setting)
        if names not in self._stacked:
            self._stacked.clear()
            changed = [product for product in products if any(map(product.reads, names))]
            others = [product for product in products if product not in changed]
            self._stacked[names] = self.columns(others, {}).stacked(), changed
        unchanged, changed = self._stacked[names]
        return replace(unchanged, parts=[*unchanged.parts, *self.columns(changed, setting).parts])

    def levels(self, name: str, label: str) -> Labels:
        """Each row's level of the category that has this label in the design, or else its value in a column."""
        if label in self.design.levels:
            codes = self.design.codes(Evaluator(self.frame, self.design.state), label)
            return Labels(codes, tuple(self.design.levels[label]), declared=True)
        return with_missing_level(as_labels(self.frame.columns[name]))

    def sums(self, average: Average) -> Array:
        """The sum over the rows of each column of a product, with a row for every point of its grid."""
        sums = []
        for setting in _settings(average.grid):
            *others, last = (self.evaluate(piece, setting) for piece in average.pieces)
            others += [] if self.mass is None else [self.mass[None]]
            sums.append(np.ravel(last @ crossed(others, self.frame.size).T if others else last.sum(axis=1)))
        return np.array(sums)


@dataclass(frozen=True, eq=False)
class _Columns:
    """The model's columns in some rows, as a sum of parts, so that the columns that are 0 or constant cost nothing."""

    parts: list[tuple[Array, Array]]  # slots, and their values in each row or else the one value of all rows
    width: int
    size: int

    def stacked(self) -> "_Columns":
        slots, values = zip(*self.parts)
        return replace(self, parts=[(np.concatenate(slots), np.concatenate(values))])

    def times(self, coef: Array) -> Array:
        return sum((np.dot(coef[slots], values) for slots, values in self.parts), np.zeros(self.size))

    def sums(self, weights: Array, rows: RowIndex) -> Array:
        """Each column's weighted sum over some rows."""
        sums = np.zeros(self.width)
        weights = weights[rows]
        for slots, values in self.parts:
            is_constant = values.shape[1] == 1
            np.add.at(sums, slots, values[:, 0] * weights.sum() if is_constant else np.dot(values[:, rows], weights))
        return sums

    def dense(self) -> Array:
        columns = np.zeros((self.width, self.size))
        for slots, values in self.parts:
            for slot, column in zip(slots, values):
                columns[slot] += column
        return columns


def _settings(grid: Grid) -> list[dict[str, Column]]:
    """Each point of a grid, as columns of one row."""
    columns = grid.columns()
    return [{name: column[i : i + 1] for name, column in columns.items()} for i in range(grid.size)]


def _with_columns(frame: Frame, columns: Mapping[str, Column]) -> Frame:
    changed = copy(frame)
    changed.columns = {**frame.columns, **columns}
    return changed


@dataclass(frozen=True, eq=False)
class Balanced:
    """All combinations of some categories' levels. A term needs only those of its own categories."""

    design: Design
    levels: Grid

    @property
    def categories(self) -> Sequence[str]:
        return self.levels.names

    def averages(self, wanted: Sequence[Average]) -> Mapping[Average, Array]:
        found = {}
        for average in wanted:
            cells = self.levels.only({name for piece in average.pieces for name in piece.inputs(self.categories)})
            found[average] = Cases(self.design, cells.frame()).sums(average) / cells.size
        return found


@dataclass(frozen=True, eq=False)
class Observed:
    """The training rows. Each counts for its weight times its frequency."""

    model: FittedModel
    data: NewData | None
    categories: Sequence[str] = ()

    def averages(self, wanted: Sequence[Average]) -> Mapping[Average, Array]:
        found = {average: mean for average in wanted if (mean := self._from_fit(average)) is not None}
        others = [average for average in wanted if average not in found]
        if others:
            sums = self.reduce(lambda cases: tuple(cases.sums(average) for average in others))
            found.update((one, total / self.model.solution.profile.weight) for one, total in zip(others, sums))
        return found

    def _from_fit(self, average: Average) -> Array | None:
        """An average that needs no pass, because it is the mean of one of the fit's own terms."""
        if average.grid.axes or any(piece.along for piece in average.pieces):
            return None
        parts = tuple(piece.part for piece in average.pieces)
        for term, slots in self.model.design.slots:
            if term.parts == parts:
                return self.model.solution.profile.mean[None, slots.start - 1 : slots.stop - 1]
        return None

    def reduce(self, summarise: Callable[[Cases], T], keys: Sequence[str] = ()) -> T:
        """One pass, which also reads some `keys`, and fails if the rows are not those that were fitted."""
        design = self.model.design  # the closure goes to the workers, and must not take the rows with it
        derived = [name for name in self.categories if name not in design.roles]

        def summarise_rows(frame: Frame, block: Block) -> T:
            columns = {name: Cases(design, frame).levels(name, name) for name in derived}
            if design.matrix_width is not None:
                columns.update(zip(design.names[1:], block.dense_panels[0].T))
            return summarise(Cases(design, _with_columns(frame, columns), block))

        rows = training_rows(self.model, self.data)
        known = {*rows.reader.needs, *design.levels, *design.names}
        if new := tuple(name for name in keys if name not in known):
            for name in new:
                rows.source.resolve(name)
            rows = rows.with_reader(replace(rows.reader, kept=new))
        return rows.reduce_frames(summarise_rows)


# Its `categories` are the derived ones that keep their own levels when their columns are set.
Population = Balanced | Observed


@dataclass(frozen=True)
class Margin:
    """The average of a sum of products, at each point of a grid."""

    products: Sequence[Product]
    grid: Grid
    is_slope: bool = False  # whether the products are a derivative
    needs: str | None = None  # a column without which a row is left out of the average


def margin_contrasts(design: Design, margins: Sequence[Margin], population: Population) -> list[Contrasts]:
    """A contrast for each point of each margin, all from one pass over the population."""
    require_small(sum(margin.grid.size for margin in margins), design.width)
    splits = [[_Split.of(product, margin.grid, population) for product in margin.products] for margin in margins]
    wanted = dict.fromkeys(split.varying for some in splits for split in some if split.varying.pieces)
    averages = population.averages(list(wanted))
    return [_contrasts(design, margin.grid, some, averages) for margin, some in zip(margins, splits)]


@dataclass(frozen=True)
class _Split:
    product: Product
    decided: tuple[Piece, ...]
    varying: Average

    @staticmethod
    def of(product: Product, grid: Grid, population: Population) -> "_Split":
        chosen = set(grid.names)
        settable = chosen.union(population.categories)
        decided = tuple(piece for piece in product.pieces if piece.inputs(settable) <= chosen)
        varying = tuple(piece for piece in product.pieces if piece not in decided)
        inputs = {name for piece in varying for name in piece.inputs(settable)}
        return _Split(product, decided, Average(varying, grid.only(inputs)))

    def slots(self) -> Array:
        """The slot of each column of the decided pieces crossed with the varying ones."""
        pieces = self.product.pieces
        slots = np.array([self.product.slots.start])
        widths = [len(piece.part.values) for piece in pieces]
        for index in map(pieces.index, (*self.decided, *self.varying.pieces)):
            slots = (math.prod(widths[:index]) * np.arange(widths[index])[:, None] + slots).ravel()
        return slots


def _contrasts(design: Design, grid: Grid, splits: Sequence[_Split], averages: Mapping[Average, Array]) -> Contrasts:
    frame = grid.frame()
    columns = np.zeros((design.width + 2, grid.size))
    for split in splits:
        factors = [piece.evaluate(design, frame) for piece in split.decided]
        if split.varying.pieces:
            factors.append(averages[split.varying][grid.indices_in(split.varying.grid)].T)
        with np.errstate(over="ignore", invalid="ignore"):
            columns[split.slots()] += crossed(factors, grid.size)
    if (np.abs(columns) > _LARGEST_COLUMN).any():
        raise OptionError(f"The values of {option('at')} are too large to compute with. Choose some nearer the data.")
    return Contrasts(columns.T)


@dataclass(frozen=True, eq=False)
class Averages:
    """Margins that were averaged over the training rows. Each has a value for each group at each point."""

    contrasts: list[Contrasts]  # by margin
    groups: list[dict[str, Value]]  # their labels
    influence: Callable[[Cases], list[Array]] | None  # by margin: what each row adds to each value; None if all agree


def over_rows(
    rows: Observed, prediction: Sequence[Product], margins: Sequence[Margin], link: Link, by: Mapping[str, str]
) -> Averages:
    """Average the margins, in one pass at most."""
    solution = rows.model.solution
    by_row = _RowByRow(prediction, solution, link, by)
    if not link.is_linear or by or any(margin.needs for margin in margins):
        return by_row.averages(rows, margins)
    contrasts = margin_contrasts(rows.model.design, margins, rows)
    if not any(_Split.of(one, margin.grid, rows).varying.pieces for margin in margins for one in margin.products):
        return Averages(contrasts, [{}], None)
    means = [one.values(solution)[:, None] for one in contrasts]
    masses = [np.full(one.shape, solution.profile.weight) for one in means]
    return Averages(contrasts, [{}], partial(by_row.influence, margins, [0], means, masses))


@dataclass(frozen=True, eq=False)
class _RowByRow:
    """Margins that are averaged row by row: through a link that is not linear, or over some of the rows.

    Each is replaced by its tangent at the estimates: a contrast with the same value, whose variance is that of the
    delta method. With absorbed effects under a link each row goes on, as `with_errors_of_effects` takes it.
    """

    prediction: Sequence[Product]  # the whole model's products
    solution: Solution
    link: Link
    by: Mapping[str, str]  # the columns that group the rows, each with its label in the design if it is a category

    def averages(self, rows: Observed, margins: Sequence[Margin]) -> Averages:
        require_small(sum(margin.grid.size for margin in margins), rows.model.design.width)
        distinct, sums = rows.reduce(partial(self._sums, margins), keys=list(self.by))
        keys = [0]
        labels: list[dict[str, Value]] = [{}]
        if distinct:
            book = distinct.codebook()
            keys = book.fingerprints.tolist()
            labels = [dict(zip(self.by, values)) for values in zip(*book.values)]
        _require_few(self.by, len(keys))
        by_margin = [np.stack(by_group, axis=1) for by_group in zip(*(sums[key] for key in keys))]
        masses = [one[..., 0] for one in by_margin]
        with np.errstate(invalid="ignore"):  # a group may have no row with a value
            tangents = [one[..., 1:] / one[..., :1] for one in by_margin]
        means = [one[..., : len(self.coef)] @ self.coef for one in tangents]
        influence = partial(self.influence, margins, keys, means, masses)
        return Averages([Contrasts(np.vstack(one)) for one in tangents], labels, influence)

    def influence(
        self, margins: Sequence[Margin], keys: list[int], means: list[Array], masses: list[Array], cases: Cases
    ) -> list[Array]:
        """Each row's share of its group, times its distance from the mean. `means` are by margin, point and group."""
        columns = self._group_columns(cases)
        within = np.array(keys)[:, None] == (joint_fingerprints(columns) if columns else 0)
        found = []
        for margin, mean, total in zip(margins, means, masses):
            settings = _settings(margin.grid)
            mass = within * np.array([_mass(cases, margin, setting) for setting in settings])[:, None]
            values = np.array([self._values(cases, margin, setting) for setting in settings])[:, None]
            with np.errstate(invalid="ignore"):
                found.append(np.vstack(np.nan_to_num(mass / total[..., None] * (values - mean[..., None]))))
        return found

    def _values(self, cases: Cases, margin: Margin, setting: Mapping[str, Column]) -> Array:
        """Each row's response or slope."""
        assert cases.block
        own = cases.columns(margin.products, setting).times(self.coef)
        if self.link.is_linear:
            return own
        eta = self._linear_predictor(cases.block, cases.prediction(self.prediction, setting))
        return self.link.slope(eta) * own if margin.is_slope else self.link.mean(eta)

    def _group_columns(self, cases: Cases) -> list[Labels]:
        return [cases.levels(name, label) for name, label in self.by.items()]

    def _sums(self, margins: Sequence[Margin], cases: Cases) -> tuple[Distinct | None, dict[int, tuple[Array, ...]]]:
        """By each group's fingerprint, for each margin and point: the group's mass, and then its summed tangent."""
        columns = self._group_columns(cases)
        groups: dict[int, RowIndex] = {0: slice(None)}
        if columns:
            keys = joint_fingerprints(columns)
            distinct = np.unique(keys).tolist()
            _require_few(self.by, len(distinct))
            groups = {key: np.flatnonzero(keys == key) for key in distinct}
        sums = [
            np.stack([self._tangents(cases, margin, point, groups.values()) for point in _settings(margin.grid)], 1)
            for margin in margins
        ]
        return Distinct.of(columns) if columns else None, dict(zip(groups, zip(*sums)))

    @lazy
    def coef(self) -> Array:
        """The coefficients and then 1, for an offset."""
        return np.append(self.solution.coef[0], 1.0)

    def _tangents(
        self, cases: Cases, margin: Margin, setting: Mapping[str, Column], groups: Iterable[RowIndex]
    ) -> list[Array]:
        """For each group its mass, and the tangent to its summed response or slope."""
        assert cases.block
        mass = _mass(cases, margin, setting)
        own = cases.columns(margin.products, setting) if margin.is_slope or self.link.is_linear else None
        if own is not None and self.link.is_linear:
            return [np.r_[mass[rows].sum(), own.sums(mass, rows)] for rows in groups]
        columns = cases.prediction(self.prediction, setting)
        eta = self._linear_predictor(cases.block, columns)
        slopes = self.link.slope(eta) * mass
        if own is None:
            values = self.link.mean(eta) * mass
            by_eta = slopes
        else:
            eta_slopes = own.times(self.coef)
            values = slopes * eta_slopes
            by_eta = self.link.curvature(eta) * mass * eta_slopes
        state = self.solution.state
        tangents = []
        for rows in groups:
            gradient = (columns.sums(by_eta, rows) + (0.0 if own is None else own.sums(slopes, rows)))[:-1]
            tangent = np.r_[mass[rows].sum(), gradient, values[rows].sum() - gradient @ self.coef[:-1]]
            if state.absorbed_parameters:
                within = np.zeros(len(eta))
                within[rows] = by_eta[rows]
                tangent = np.r_[tangent, sums_by_level(state, cases.block, within)]
            tangents.append(tangent)
        return tangents

    def _linear_predictor(self, block: Block, columns: _Columns) -> Array:
        """With each row's absorbed effects. A separated row stays so, unless the setting moves it back."""
        state = self.solution.state
        eta = columns.times(self.coef)
        if state.absorbed_parameters:
            return state.plus_effects(block, eta)
        if not len(state.infinite_slots):
            return eta
        limits = state.in_the_limit(Block([columns.dense()[1:].T], block.size), eta)
        return np.where(limits == state.in_the_limit(block, eta), limits, eta)


def _mass(cases: Cases, margin: Margin, setting: Mapping[str, Column]) -> Array:
    """What each row counts for in a margin."""
    assert cases.block
    if margin.needs and margin.needs not in setting:
        return np.asarray(cases.block.masses * ~is_missing(cases.frame.columns[margin.needs]))
    return cases.block.masses


def _require_few(by: Iterable[str], groups: int) -> None:
    if groups > _MOST_GROUPS:
        raise OptionError(
            f"{listed(by)} makes over {_MOST_GROUPS:,} groups. For slopes along a number, use {option('at')}."
        )
