"""Folds for cross-validation: what `cv=` asks for, which fold each row is in, and each fold's moments."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial, reduce
from itertools import accumulate
from numbers import Integral
from typing import TypeGuard

import numpy as np

from ...core.errors import DataError, Note, OptionError, Unsupported, counted, listed, require_count, require_seed
from ...core.front import option, options, spelt
from ...core.lazy import lazy
from ...data.columns import Batch, as_labels, is_missing, shown
from ...data.keys import key_of
from ...dataset.dataset import Dataset
from ...dataset.options import ColumnOption, RowOptions
from ...dataset.sample import Sample, Summariser, Survey, gather, moments_for, summarise, survey
from ...formula.design import Design
from ...formula.syntax import names_in
from ...model.penalty_path import Trainings
from ...numerics.block import Block, merge, scramble
from ...numerics.keyed_sums import KeyedSums
from ...numerics.moments import Moments
from ...numerics.order_statistics import quantiles
from ...numerics.types import Array

MOST_CELLS = 50_000_000  # in all folds' moments together, or in all their paths


@dataclass(frozen=True)
class Forward:
    """Folds for data in time order, as `cv=`: each is predicted from the rows before it, never from later ones.

    The n rows are taken in the order of `order=`, or else as they come. The last `folds` runs of n // (folds + 1)
    rows are tested in turn, as in scikit-learn's `TimeSeriesSplit`. Rows with the same time stay together, in the
    later run.

    Args:
        folds: How many runs to test, from 2 up.

    Examples:
        >>> fit = lw.fit("fatal ~ pop", "examples/fatalities.csv", order="year")
        >>> fit.cross_validate(cv=lw.Forward(6)).n  # every year but the first
        288
    """

    folds: int = 5

    def __post_init__(self) -> None:
        require_count("Forward's number of folds", self.folds, 2)


@dataclass(frozen=True)
class ForwardAtMost(Forward):
    """What a number of folds stands for when rows are in time order. There are fewer if the times are too few."""


@dataclass(frozen=True, eq=False)
class Splits:
    """Rows to train on and rows to test on, as positions in the source. They may overlap, and leave rows out."""

    training: list[Array]
    tested: list[Array]


FoldsOption = int | Forward | Splits | ColumnOption


class Folds(ABC):
    """Gives each row a fold from its position or its key alone, so that batches and machines do not matter."""

    count: int | None  # of those that are tested; None if only the rows can tell

    @abstractmethod
    def __call__(self, block: Block) -> Array: ...

    def tested(self, folds: Iterable[int]) -> list[int]:
        """The folds that are held out in turn."""
        return sorted(folds)

    def trains_for(self, tested: int, folds: Array) -> Array:
        """Which of the folds are fitted to predict one of them."""
        return np.asarray(folds != tested)

    def training_moments(self, by_fold: list[Moments]) -> list[Moments]:
        """The moments of each tested fold's training rows. They are merged, since a subtraction could cancel."""
        before = [None, *accumulate(by_fold[:-1], merge)]
        after = [None, *accumulate(by_fold[:0:-1], merge)][::-1]
        return list(map(merge, before, after))

    def split(self, block: Block) -> dict[int, Array]:
        """The rows of each fold."""
        folds = self(block)
        are_short = folds.min() >= 0 and folds.max() < 2**16  # NumPy sorts those by counting
        order = np.argsort(folds.astype(np.uint16) if are_short else folds, kind="stable")
        labels, starts = np.unique(folds[order], return_index=True)
        return dict(zip(labels.tolist(), np.split(order, starts[1:])))


@dataclass(frozen=True, eq=False)
class ForwardFolds(Folds):
    """Runs of rows in time. Fold 0 is only trained on."""

    count: int
    starts: tuple[float, ...]  # the first time of each tested fold

    @staticmethod
    def times(block: Block) -> Array:
        return np.asarray(block.keys.get("order", block.rows), float)

    def __call__(self, block: Block) -> Array:
        return np.searchsorted(self.starts, self.times(block), side="right")

    def tested(self, folds: Iterable[int]) -> list[int]:
        return sorted(folds)[1:]

    def trains_for(self, tested: int, folds: Array) -> Array:
        return folds < tested

    def training_moments(self, by_fold: list[Moments]) -> list[Moments]:
        return list(accumulate(by_fold[:-1], merge))


@dataclass(frozen=True, eq=False)
class DealtFolds(Folds):
    """Rows or groups that are dealt at random, or that come with their folds."""

    count: int | None  # None if the keys are the folds
    seed: int
    assigned: tuple[Array, Array] | None = None  # sorted keys, and the fold of each
    at_most: bool = False  # whether fewer groups than `count` give a fold each, and no error

    @staticmethod
    def keys(block: Block) -> Array:
        """Rows with the same key stay together."""
        return block.keys.get("fold", block.rows)

    def __call__(self, block: Block) -> Array:
        keys = self.keys(block)
        if self.assigned:
            known_keys, their_folds = self.assigned
            return np.asarray(their_folds[np.searchsorted(known_keys, keys)])
        if self.count is None:
            return keys
        if "fold" in block.keys:
            return (scramble(keys, self.seed) % np.uint64(self.count)).astype(int)
        # Each run of as many rows as folds is dealt round from a random start, which keeps folds equal in size.
        start = (scramble(keys // self.count, self.seed) >> np.uint64(8)).astype(int)
        return np.asarray((keys + start) % self.count)

    def balanced(self, keys: Array, sizes: Array) -> "DealtFolds":
        """Assign some keys in a seeded order, the largest first, each to the emptiest fold."""
        assert self.count
        order = np.lexsort((scramble(keys, self.seed), -sizes))
        folds = np.empty(len(keys), int)
        if sizes.min() == sizes.max():
            folds[order] = np.arange(len(keys)) % self.count
        else:
            fold_sizes = np.zeros(self.count)
            for i in order:
                folds[i] = fold_sizes.argmin()
                fold_sizes[folds[i]] += sizes[i]
        return replace(self, assigned=(keys, folds))


FoldPlan = DealtFolds | Forward | Splits  # what `cv=` asks for, before any row is read


def is_leave_one_out(cv: FoldsOption) -> bool:
    return isinstance(cv, str) and cv == "loo"


def choose_folds(cv: FoldsOption, groups: ColumnOption, seed: int) -> tuple[FoldPlan | None, ColumnOption]:
    """The folds, and the column or array that their keys come from. None for no folds, or for leave-one-out."""
    if cv is None or is_leave_one_out(cv):
        if groups is not None:
            setting = options(cv=cv) if cv else "no folds"
            raise Unsupported(option("groups"), setting, f"It needs a number of folds, such as {options(cv=10)}.")
        return None, None
    require_seed(seed)
    if isinstance(cv, Integral | int) and int(cv) >= 2:
        require_count("cv", cv, 2)
        return DealtFolds(int(cv), seed), groups
    if isinstance(cv, Forward | Splits):
        if groups is not None:
            raise Unsupported(option("groups"), "forward folds", f"They go by time, which {option('order')} names.")
        return cv, None
    if isinstance(cv, Integral | int) or not hasattr(cv, "__len__"):
        raise OptionError(
            "cv must be a number of folds from 2 up, or a fold label for each row, or "
            f"{spelt('lw.Forward(k)', 'forward:K')}, not {cv!r}."
        )
    if groups is not None:
        raise Unsupported(option("groups"), "a fold label for each row", "Leave one out.")
    return DealtFolds(None, seed), cv


def is_random(plan: FoldPlan | None, keys: ColumnOption) -> TypeGuard[DealtFolds]:
    """Whether only a number of folds was given, which leaves their kind open."""
    return isinstance(plan, DealtFolds) and keys is None


@dataclass(frozen=True)
class Dependence:
    """A way in which rows are not independent. Random folds would flatter a model, so a number of folds respects it."""

    in_time: bool  # or else in groups
    column: str | None  # of the time or the groups; None for the order of the rows

    def plan(self, random: DealtFolds) -> ForwardAtMost | DealtFolds:
        assert random.count
        return ForwardAtMost(random.count) if self.in_time else replace(random, at_most=True)

    @property
    def rule(self) -> str:
        """What its folds do, to follow "the folds"."""
        if not self.in_time:
            return f"keep each {shown(str(self.column))} whole"
        return "predict rows from earlier ones" + (f", by {shown(self.column)}" if self.column else "")

    @property
    def note(self) -> Note:
        return Note("forward_folds" if self.in_time else "grouped_folds", f"The folds {self.rule}.")


def dependences(declared: RowOptions, serial: bool) -> list[Dependence]:
    """The dependences that a fit declares, the one to respect first. `serial` is for lags or HAC errors."""
    groups = [Dependence(False, name) for name in dict.fromkeys([*declared.clusters, declared.panel]) if name]
    if declared.order or (serial and not groups):
        return [Dependence(True, declared.order), *groups]
    return groups


def settled_folds(dataset: Dataset, plan: DealtFolds | Forward) -> Folds:
    """The folds that `split_into_folds` would come to, for rows whose levels are known."""
    first: Folds = plan if isinstance(plan, DealtFolds) else _forward_folds(dataset, plan)
    return _amended(dataset, first, fold_sizes(dataset, first), has_dropped=False)


def fold_sizes(dataset: Dataset, folds: Folds) -> dict[int, int]:
    def count(block: Block) -> dict[int, int]:
        counts = np.ones(block.size) if block.counts is None else block.counts
        return {fold: int(counts[rows].sum()) for fold, rows in folds.split(block).items()}

    return dataset.reduce(count)


def _forward_folds(dataset: Dataset, plan: Forward) -> ForwardFolds:
    n = dataset.reduce(lambda block: block.observations)
    at_most = isinstance(plan, ForwardAtMost)
    count = max(1, min(plan.folds, n - 1)) if at_most else plan.folds
    size = n // (count + 1)
    if not size:
        raise OptionError(
            f"Going forward in {count} folds needs at least {count + 1} rows, and there are {n}. Use fewer folds."
        )
    ranks = [0, *range(n - count * size, n, size)]
    first, *starts = quantiles(dataset, ForwardFolds.times, [Fraction(rank, n - 1) for rank in ranks])
    if at_most:
        starts = sorted(set(starts) - {first})
    if not starts:
        raise OptionError(f"Nearly all rows have the same time, so folds cannot go forward. Give {option('groups')}.")
    return ForwardFolds(len(starts), tuple(starts))


def _amended(dataset: Dataset, folds: Folds, sizes: dict[int, int], has_dropped: bool) -> Folds:
    """Folds that were dealt unevenly are dealt again. Others that came out empty are refused."""
    if not isinstance(folds, DealtFolds):
        if len(folds.tested(sizes)) != folds.count:
            raise OptionError(
                f"One of {folds.count} forward folds is empty, since rows with the same time stay together. "
                "Use fewer folds."
            )
        return folds
    if folds.count is None:
        if has_dropped:
            _refuse_empty_folds(dataset, set(sizes))
        if len(sizes) < 2:
            raise DataError("All rows have the same fold label. Cross-validation needs at least two folds.")
        return folds
    if len(sizes) == folds.count and 2 * min(sizes.values()) >= max(sizes.values()):
        return folds
    return _balanced(dataset, folds, folds.count)


def _balanced(dataset: Dataset, folds: DealtFolds, count: int) -> Folds:
    keys, (sizes,) = dataset.reduce(lambda block: KeyedSums.of(folds.keys(block), np.ones((1, block.size)))).totals()
    if folds.at_most and 2 <= len(keys) < count:
        return replace(folds, count=len(keys)).balanced(keys, sizes)
    if len(keys) < count:
        units = counted(len(keys), "group" if dataset.options.folds else "row")
        raise OptionError(f"{options(cv=count)} asks for more folds than the {units}. Use fewer folds.")
    return folds.balanced(keys, sizes)


def _refuse_empty_folds(dataset: Dataset, used: set[int]) -> None:
    name = str(dataset.options.folds)

    def unused_labels(batch: Batch) -> list[str]:
        column = batch.columns[name][~is_missing(batch.columns[name])]
        keys, first_rows = np.unique(key_of(column), return_index=True)
        unused = [row for key, row in zip(keys.tolist(), first_rows) if key not in used]
        labels = as_labels(column)
        return [labels.names[labels.codes[row]] for row in unused]

    if empty := dataset.source.reduce({name: dataset.reader.needs[name]}, 1 << 20, unused_labels, merge):
        raise DataError(f"Fold {listed(sorted(set(empty)))} is empty once unusable rows are dropped. Relabel its rows.")


@dataclass(frozen=True, eq=False)
class FoldMoments:
    by_fold: dict[int, Moments]

    def merge(self, other: "FoldMoments") -> "FoldMoments":
        return FoldMoments(merge(self.by_fold, other.by_fold))

    @property
    def n(self) -> int:
        return sum(moments.n for moments in self.by_fold.values())

    @property
    def finite(self) -> bool:
        return all(moments.finite for moments in self.by_fold.values())

    @property
    def in_order(self) -> list[Moments]:
        return [self.by_fold[label] for label in sorted(self.by_fold)]

    def whole(self) -> Moments:
        return reduce(Moments.merge, self.in_order)


@dataclass(frozen=True, eq=False)
class FoldedSample:
    """A sample with its folds. Fits come from the folds' moments where there are any, and otherwise from the rows."""

    sample: Sample
    folds: Folds | Splits
    moments: FoldMoments | None

    @lazy
    def _block(self) -> Block:
        assert self.sample.dataset
        return self.sample.block or self.sample.dataset.whole()

    def training_moments(self) -> list[Moments]:
        """For each tested fold, the moments of the rows that predict it."""
        assert self.moments and isinstance(self.folds, Folds)
        return self.folds.training_moments(self.moments.in_order)

    def tested_moments(self) -> list[Moments]:
        assert self.moments and isinstance(self.folds, Folds)
        return [self.moments.by_fold[fold] for fold in self.folds.tested(self.moments.by_fold)]

    def trainings(self) -> Trainings:
        folds = self.folds
        tested = folds.tested(self.moments.by_fold) if self.moments and isinstance(folds, Folds) else []

        def membership(block: Block) -> Array:
            assert isinstance(folds, Folds)
            by_row = folds(block)
            return np.array([folds.trains_for(fold, by_row) for fold in tested])

        return Trainings(self.training_sets(), membership)

    def tested_sums(self, summarise: Callable[[int, Block], Array]) -> list[Array]:
        """Sums over each tested fold, from one pass. `summarise` is given the fold's index and some of its rows."""
        folds = self.folds
        assert self.moments and self.sample.dataset and isinstance(folds, Folds)
        indices = {fold: index for index, fold in enumerate(folds.tested(self.moments.by_fold))}

        def of_block(block: Block) -> dict[int, Array]:
            parts = folds.split(block).items()
            return {fold: summarise(indices[fold], block.take(rows)) for fold, rows in parts if fold in indices}

        sums = replace(self.sample.dataset, batch_scale=8).reduce(of_block)
        return [sums[fold] for fold in indices]

    def training_sets(self) -> list[Moments | Callable[[], Block]]:
        """For each tested fold, its training moments or a way to its training rows, which are copied only in use."""
        if self.moments:
            return list(self.training_moments())
        block = self._block
        folds = self.folds
        if isinstance(folds, Splits):
            return [partial(block.take, self._indices(rows)) for rows in folds.training]
        by_row = folds(block)

        def training_rows(tested: int) -> Block:
            return block.take(np.flatnonzero(folds.trains_for(tested, by_row)))

        return [partial(training_rows, fold) for fold in folds.tested(np.unique(by_row).tolist())]

    def tested_rows(self) -> Iterable[Block]:
        if isinstance(self.folds, Splits):
            return (self._block.take(self._indices(rows)) for rows in self.folds.tested)
        by_fold = self.folds.split(self._block)
        return (self._block.take(by_fold[fold]) for fold in self.folds.tested(by_fold))

    def _indices(self, positions: Array) -> Array:
        """Where rows of the source are in the block. Dropped rows are left out, and repeated ones stay so."""
        indices = np.searchsorted(self._block.rows, positions[np.isin(positions, self._block.rows)])
        if not len(indices):
            raise DataError("A split has no usable rows to train on or to test on. Use fewer or larger splits.")
        return indices


def split_into_folds(dataset: Dataset, plan: FoldPlan, penalised: bool) -> FoldedSample:
    """The first pass over the rows, which also takes each fold's moments unless the columns are too many."""
    formula = dataset.design.formula
    for mean in formula.means:
        if set(names_in(mean.arguments[0])) & set(names_in(formula.response)):
            remedy = "Every fold would see its own responses in it. Use cross_validate, which learns it for each fold."
            raise Unsupported(str(mean), "folds that share their columns", remedy)
    dataset = dataset.counted()
    if isinstance(plan, Splits):
        return FoldedSample(gather(dataset, penalised), plan, None)
    first: Folds = plan if isinstance(plan, DealtFolds) else _forward_folds(_surveyed(dataset), plan)
    found = survey(dataset, partial(_fold_summariser, dataset, first, penalised))
    dataset = found.dataset
    sample = Sample.of(found, found.summary.whole() if found.summary else None)
    if found.summary:
        sizes = {fold: moments.n for fold, moments in found.summary.by_fold.items()}
    else:
        sizes = fold_sizes(dataset, first)
    folds = _amended(dataset, first, sizes, has_dropped=bool(sample.n_dropped or found.tally.excluded))
    if folds is first or not found.summary:
        return FoldedSample(sample, folds, found.summary)
    summariser = _fold_summariser(dataset, folds, penalised, dataset.design)
    return FoldedSample(sample, folds, summarise(dataset, summariser) if summariser else None)


def _surveyed(dataset: Dataset) -> Dataset:
    """The dataset with all its levels, so that every row can be read."""
    found: Survey[Moments] = survey(dataset, lambda _: None)
    return found.dataset


def _fold_summariser(dataset: Dataset, folds: Folds, penalised: bool, design: Design) -> Summariser[FoldMoments] | None:
    count = folds.count or 10
    if penalised and count * 100 * design.width > MOST_CELLS and count > 100:
        raise _too_many(count, design.width)
    whole = moments_for(dataset, design, penalised, iterative=False)
    if whole is None or (penalised and count * design.width**2 > MOST_CELLS and not dataset.source.distributed):
        return None
    return Summariser(partial(_fold_moments, folds), exact=whole.exact or not penalised, batch_scale=8)


def _fold_moments(folds: Folds, block: Block, exact: bool) -> FoldMoments:
    rows_by_fold = folds.split(block)
    if len(rows_by_fold) * block.width**2 > MOST_CELLS:
        raise _too_many(len(rows_by_fold), block.width - 1)
    return FoldMoments({fold: Moments.of_rows(block, rows, exact) for fold, rows in rows_by_fold.items()})


def _too_many(folds: int, width: int) -> OptionError:
    return OptionError(f"{folds:,} folds of {width:,} columns are too many to hold. Use fewer folds: {options(cv=10)}.")
