"""The rows to draw, gathered in one pass: a random sample, and one row from every other part of the picture."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...core.lazy import lazy
from ...data.columns import Dates, Periods
from ...dataset.dataset import Dataset
from ...dataset.opening import NewData
from ...dataset.reader import carried_key
from ...formula.design import Design
from ...formula.syntax import Call, Name, Node, walk
from ...inference.abilities import Ability
from ...inference.residuals import Residuals
from ...inference.solution import ETA, Solution
from ...model.fitted import FittedModel
from ...model.rows import training_rows
from ...numerics.affine import evaluate
from ...numerics.block import Block, join, scramble
from ...numerics.double import widen
from ...numerics.keyed_sums import KeyedSums
from ...numerics.summaries import Firsts, Top
from ...numerics.types import Array

MOST_RANDOM_ROWS = 4_000
MOST_PANELS = 9
_MOST_GROUPS = 8
_LOGS = ("log", "log2", "log10")


@dataclass(frozen=True)
class SimpleAxes:
    """The one numeric predictor of a model that has no others, except perhaps one category of a few levels."""

    x: str
    group: str | None = None


def simple_axes(design: Design) -> SimpleAxes | None:
    if design.formula.absorbed:
        return None
    if design.matrix_width is not None:
        return SimpleAxes("x1") if design.width == 1 else None
    names = [name for name in replace(design.formula, by_level=False).predictors if name in design.roles]
    numeric = [name for name in names if design.roles[name] == "number"]
    if len(numeric) != 1 or len(names) > 2:
        return None
    if len(names) == 1:
        return SimpleAxes(numeric[0])
    categories = {part for term in design.terms for part in term.parts if part.skip is not None}
    labels = [part.label for part in categories if part.title in names and part.title not in numeric]
    return SimpleAxes(numeric[0], labels[0]) if labels and len(design.levels[labels[0]]) <= _MOST_GROUPS else None


@dataclass(frozen=True, eq=False, kw_only=True)
class PlotRows:
    """The rows of a fit that are drawn. Only those of the random sample are smoothed."""

    model: FittedModel
    dataset: Dataset  # all the rows
    block: Block
    seen: Residuals
    random: Array  # which rows of the block are in the random sample
    histogram: KeyedSums  # of the normal residuals of all rows
    curves: list[str]  # the numeric predictors that get a panel
    axes: SimpleAxes | None
    dates: dict[str, Dates | Periods]  # the first values of those predictors that are dates

    @staticmethod
    def of(model: FittedModel, data: NewData | None, carry: Collection[str] = (), of: Sequence[str] = ()) -> "PlotRows":
        """`carry` are further columns and categories to keep. `of` chooses the predictors that get a panel."""
        model.require(Ability.RESIDUAL_PLOTS)
        solution = model.solution
        curves = list(of) or _strongest_curves(model)
        axes = simple_axes(model.design)
        rows = training_rows(model, data)
        if model.design.matrix_width is None:
            on_axes = [axes.x, axes.group] if axes else []
            wanted = (*curves, *filter(None, on_axes), *carry)
            rows = rows.with_reader(replace(rows.reader, carry=tuple(dict.fromkeys(wanted))))
        most = min(MOST_RANDOM_ROWS, max(200, 4_000_000 // (model.design.width + 1)))
        histogram, random, notable = rows.reduce(lambda block: _choose(block, solution, most))
        block = join([part.block for part in (random, *notable)])
        block = block.take(np.unique(block.rows, return_index=True)[1])
        return PlotRows(
            model=model,
            dataset=rows,
            block=block,
            seen=_residuals(solution, block),
            random=np.isin(block.rows, random.block.rows),
            histogram=histogram,
            curves=curves,
            axes=axes,
            dates=_dates_among(rows, rows.reader.carry),
        )

    @lazy
    def fitted(self) -> Array:
        """The linear predictor."""
        return self.model.solution.linear_predictor(self.block)

    @property
    def is_sample(self) -> bool:
        return not self.random.all()

    def values(self, name: str) -> Array:
        return values_in(self.block, self.model.design, name)

    @property
    def response(self) -> Array:
        return self.block.plus_offset(self.block.response)

    def is_logged(self, name: str) -> bool:
        """Whether a predictor gets a logarithmic axis: the terms take only its logarithm, and it spans decades."""
        nodes = [node for variable in self.model.design.formula.term_variables.values() for node in walk(variable)]
        logs = sum(
            isinstance(node, Call) and node.function in _LOGS and _is_name(node.arguments[0], name) for node in nodes
        )
        if not logs or logs < sum(_is_name(node, name) for node in nodes):
            return False
        values = self.values(name)
        return bool(0 < 100 * values.min() <= values.max())

    def spaced(self, name: str, values: Array, count: int) -> Array:
        """Points that are evenly spaced on a predictor's axis, over the range of some of its values."""
        return (np.geomspace if self.is_logged(name) else np.linspace)(values.min(), values.max(), count)

    def axis_title(self, name: str) -> str:
        """Times that have a zone are drawn in UTC, and say so."""
        column = self.dates.get(name)
        zoned = isinstance(column, Dates) and column.offsets is not None
        return f"{name} (UTC)" if zoned else name

    def ranks(self) -> Array:
        """Each normal residual's rank among all rows. In a sample, it is the middle of its bin's ranks."""
        if self.random.sum() == self.model.solution.goodness.n:
            return np.argsort(np.argsort(np.nan_to_num(self.seen.normal))) + 0.5
        bins, (counts,) = self.histogram.totals()
        return np.asarray(np.interp(_histogram_bins(self.seen), bins, np.cumsum(counts) - counts / 2))


def _is_name(node: Node, name: str) -> bool:
    return isinstance(node, Name) and node.name == name


def values_in(block: Block, design: Design, name: str) -> Array:
    """The values of a numeric predictor, or the codes of a category that was carried."""
    if carried_key(name) in block.keys:
        return block.keys[carried_key(name)]
    return combination(block, design, design.curves[name][1], np.ones(1), 0.0)


def combination(block: Block, design: Design, slots: list[int], weights: Array, constant: float) -> Array:
    """A linear function of the model's columns."""
    function = np.zeros((1, design.width + 1))
    function[0, 0] = constant
    function[0, slots] = weights
    return np.asarray(evaluate(block, widen(function))[0])


def _residuals(solution: Solution, block: Block) -> Residuals:
    """Where the leverage of absorbed effects is out of reach, every row is standardised by its average."""
    seen = solution.residuals(block)
    if not solution.state.why_no_leverage:
        return seen
    average = solution.state.absorbed_parameters / solution.goodness.n
    return replace(seen, leverage_of_effects=lambda _: average / seen.weights)


def _dates_among(rows: Dataset, names: Collection[str]) -> dict[str, Dates | Periods]:
    """A column has one type in all rows, so the first few tell."""
    needs = {name: role for name, role in rows.reader.needs.items() if name in names}
    first = rows.source.head(needs) if needs else None
    if first is None:
        return {}
    return {name: column for name, column in first.columns.items() if isinstance(column, Dates | Periods)}


def _strongest_curves(model: FittedModel) -> list[str]:
    """The numeric predictors with the largest standardised coefficients, in the formula's order."""
    curves = model.design.curves
    strength = np.zeros(model.design.width + 1)
    strength[model.design.shown] = np.nan_to_num(np.abs(model.standardized_coef))
    strongest = sorted(curves, key=lambda name: -strength[curves[name][1]].max())[:MOST_PANELS]
    return [name for name in curves if name in strongest]


def _choose(block: Block, solution: Solution, most: int) -> tuple[KeyedSums, Top, tuple[Top | Firsts, ...]]:
    """The histogram; the random rows; and the most extreme ones, with one from each cell of a grid over each plot."""
    seen = _residuals(solution, block)
    goodness = solution.goodness
    fineness = 0.3 * most**0.5
    by_residual = _cells(seen.normal, fineness) << 32
    by_fitted = _cells(_standard_fitted(solution, block, seen), fineness)
    by_leverage = _cells(seen.leverage * goodness.n / (goodness.df_model or 1), fineness)
    histogram = KeyedSums.of(_histogram_bins(seen), (seen.counts * (seen.weights > 0))[None])
    extreme = (Top.of(block, np.nan_to_num(size), 3) for size in (np.abs(seen.standardized), seen.cooks))
    in_cells = (Firsts.of(block, by_residual + across) for across in (by_fitted, by_leverage))
    return histogram, Top.of(block, scramble(block.rows).astype(float), most), (*extreme, *in_cells)


def _standard_fitted(solution: Solution, block: Block, seen: Residuals) -> Array:
    """The fitted values in units of about their spread. A link's own units are that already."""
    if ETA in seen.block.keys:
        return seen.block.keys[ETA]
    goodness = solution.goodness
    explained = solution.profile.squares[-1] if np.isnan(goodness.explained) else abs(goodness.explained)
    spread = (explained / solution.profile.weight) ** 0.5 or 1.0
    return np.asarray((block.response - seen.raw - solution.profile.mean[-1]) / spread)


def _cells(values: Array, fineness: float) -> Array:
    """Values in standard units, cut into cells that widen far from zero."""
    return np.asarray(np.floor(np.arcsinh(np.nan_to_num(values) / 3) * fineness), np.int64)


def _histogram_bins(seen: Residuals) -> Array:
    return _cells(seen.normal, 1_000)
