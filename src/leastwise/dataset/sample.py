"""The estimation sample, from the first full pass: it counts the rows, confirms the levels and takes the moments.

The levels of the first rows are usually all there are, so a second pass is made only on meeting a new one.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import lru_cache, reduce
from typing import Generic, Protocol, Self, TypeVar

import numpy as np

from ..core.errors import DataError, Note, Unsupported, counted, listed
from ..core.front import spelt
from ..core.lazy import lazy
from ..data.columns import MATRIX, RESPONSE, Batch, Column, Dates, Needs
from ..data.fingerprint import Checksums, Fingerprint, Subject, sampling_step
from ..data.source import ALL_ROWS, Source
from ..formula.design import CLASSES, Design, matrix_formula
from ..formula.evaluate import Evaluator, advising_subset
from ..formula.frame import NONE_LEFT_OUT, Frame, Tally
from ..formula.levels import Seen, arrange, review, see
from ..numerics.block import Block, countable, merge
from ..numerics.moments import LARGEST, SMALLEST, Moments, Profile
from ..numerics.parallel import ordered_map, serial_blas
from ..numerics.types import Array
from .dataset import Dataset, no_rows
from .options import NO_OPTIONS, RowOptions
from .reader import Reader

MAX_COLUMNS = 5_000  # of a model that is fitted from its moments
MAX_CELLS = 200_000_000  # of a design that is built in memory
_EXACT_WORK = 2e7  # rows times columns squared: up to here, moments are in double-double from the start
_VERY_WIDE = 1_024  # columns
_LONG = 1 << 18  # rows, beyond which a batch saves little on its table, and leaves threads idle
_MANY_LEVELS = 500  # with more in the first rows, later rows are likely to bring others


class Summary(Protocol):
    """What the pass takes from each block: moments, or something that behaves as they do."""

    @property
    def n(self) -> int: ...

    @property
    def finite(self) -> bool: ...

    def merge(self, other: Self) -> Self: ...


S = TypeVar("S", bound=Summary)


@dataclass(frozen=True)
class Summariser(Generic[S]):
    of_block: Callable[[Block, bool], S]  # given a block, and `exact`
    exact: bool  # whether to sum in double-double
    batch_scale: int = 1  # how many times the usual rows a block should have
    is_kept: bool = False  # whether the blocks serve later passes, and so have that size even as views


@dataclass(frozen=True, kw_only=True)
class Survey(Generic[S]):
    dataset: Dataset  # read through the final design
    n: int
    tally: Tally
    notes: tuple[Note, ...]
    summary: S | None


def survey(dataset: Dataset, choose: Callable[[Design], Summariser[S] | None], extend: bool = False) -> Survey[S]:
    """Make the first pass. `choose` says what to take from the rows of a design, if anything.

    With `extend`, the design's levels keep their places, new ones are appended, and no rows is no error.
    """
    _watch(dataset)
    design = dataset.design
    inherited = extend or dataset.keeps_levels
    doubtful = any(len(levels) > _MANY_LEVELS or not levels for levels in design.levels.values())
    with nullcontext() if inherited or design.plain else advising_subset():
        found = _read(dataset, None if doubtful else choose(design))
    if not found.n:
        if not extend:
            raise no_rows(found.tally)
        return Survey(dataset=dataset, n=0, tally=found.tally, notes=(), summary=None)
    levels = arrange(design, found.levels)
    if inherited:
        levels = {label: tuple(dict.fromkeys((*design.levels[label], *levels[label]))) for label in levels}
    changed = levels != design.levels
    if changed:
        design = replace(design, levels=levels)
        dataset = dataset.with_design(design)
    notes = () if inherited else tuple(review(design, found.levels, found.n))
    if changed or doubtful:
        summariser = choose(design)
        found = _read(dataset, summariser) if summariser else replace(found, summary=None)
    dataset = replace(dataset, complete=dataset.source.in_memory and dataset.reader.plain and not found.tally.missing)
    return Survey(dataset=dataset, n=found.n, tally=found.tally, notes=notes, summary=found.summary)


def _watch(dataset: Dataset) -> None:
    """A checksum of columns in memory would take half as long as their moments, so it covers only what those miss.

    That is the keys, and the order of the rows, which shows in the response. In the quickest fits, those of a few plain
    columns, all of the response would add up to a tenth to the time, so a sample of it has to do.
    """
    reader = dataset.reader
    response = set(reader.design.formula.observed).difference(reader.hidden_from_moments)
    watched = {*response, *reader.hidden_from_moments}
    sampled = response if reader.plain and reader.design.width < 16 else ()
    dataset.source.watch({name: role for name, role in reader.needs.items() if name in watched}, sampled)


def summarise(dataset: Dataset, summariser: Summariser[S]) -> S | None:
    """One more pass of the same kind, over rows whose levels are known."""
    return _read(dataset, summariser).summary


@dataclass(frozen=True)
class _Found(Generic[S]):
    """What the pass finds in some rows."""

    tally: Tally = NONE_LEFT_OUT
    n: int = 0
    levels: dict[str, Seen] = field(default_factory=dict)
    summary: S | None = None

    def merge(self, other: "_Found[S]") -> "_Found[S]":
        return _Found(
            tally=self.tally.merge(other.tally),
            n=self.n + other.n,
            levels=merge(self.levels, other.levels),
            summary=merge(self.summary, other.summary),
        )


class _BatchSurvey(Generic[S]):
    """The work of the pass on one batch."""

    def __init__(self, reader: Reader, summariser: Summariser[S] | None, most_rows: int, all_rows: int | None) -> None:
        self.reader = reader
        self.summariser = summariser
        self.most_rows = most_rows
        self.all_rows = all_rows
        self.known = {label: frozenset(levels) for label, levels in reader.design.levels.items()}
        self.met_new_level = False  # from then on, the summaries are of no use

    def __call__(self, batch: Batch) -> _Found[S]:
        if found := self._in_place(batch):
            return found
        parts = (batch.part(first, first + self.most_rows) for first in range(0, batch.size, self.most_rows))
        if batch.size != self.all_rows or batch.size <= 2 * self.most_rows:
            return reduce(_Found.merge, map(self._row_by_row, parts))
        with serial_blas():  # the only batch would otherwise have a single thread
            return reduce(_Found.merge, ordered_map(self._row_by_row, parts))

    def _in_place(self, batch: Batch) -> _Found[S] | None:
        """Columns of doubles are summed where they lie. None if that shows that they have to be searched."""
        if not (
            self.summariser and self.reader.plain and (batch.size <= self.most_rows or _all_doubles(batch, self.reader))
        ):
            return None
        frame = self.reader.frame(batch, trust=True)
        if frame.kept is not None:
            return None
        found = self._summarised(frame, self.summariser, levels={})
        return found if found.summary and found.summary.finite else None

    def _row_by_row(self, batch: Batch) -> _Found[S]:
        design = self.reader.design
        frame = self.reader.frame(batch)
        if not frame.size:
            return _Found(frame.tally)
        levels = see(design, Evaluator(frame, design.state))
        if any(not seen.used <= self.known[label] for label, seen in levels.items()):
            self.met_new_level = True
        if self.summariser is None or self.met_new_level:
            counts = self.reader.counts(frame)
            n = frame.size if counts is None else countable(counts.sum())
            return _Found(frame.tally, n, levels)
        return self._summarised(frame, self.summariser, levels)

    def _summarised(self, frame: Frame, summariser: Summariser[S], levels: dict[str, Seen]) -> _Found[S]:
        summary = summariser.of_block(self.reader.block(frame), summariser.exact)
        return _Found(frame.tally, summary.n, levels, summary)


def _read(dataset: Dataset, summariser: Summariser[S] | None) -> _Found[S]:
    reader = dataset.reader
    scale = summariser.batch_scale if summariser else 1
    if not reader.plain:
        # Building columns has a cost for each batch, and more where the threads that parse a file wait for it.
        scale = max(scale, 9 if dataset.source.files else 3)
        if summariser and summariser.exact:
            reader = replace(reader, exact=True)
    rows = part_rows = dataset.batch_rows(scale)
    if reader.plain and dataset.source.size and not (summariser and summariser.is_kept):
        part_rows = max(scale * reader.batch_rows, rows // 4)  # so that any copies are a small share of X
        # Views take no room. Each batch's table does, so the widest are few, or one that BLAS shares out.
        scale *= 16 if reader.design.width > _VERY_WIDE else 4
        rows = max(min(scale * reader.batch_rows, _LONG), reader.long_batch_rows, dataset.rows_for_a_thread)
    work = _BatchSurvey(reader, summariser, most_rows=part_rows, all_rows=dataset.source.size)
    return dataset.reduce_batches(work, rows) or _Found()


def _all_doubles(batch: Batch, reader: Reader) -> bool:
    columns = [column for name, column in batch.columns.items() if name not in reader.hidden_from_moments]
    return all(
        column.dtype == float if isinstance(column, np.ndarray) else isinstance(column, Dates) for column in columns
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class Sample:
    """The rows that a fit uses, summarised by their moments or, if they are wide, held as columns."""

    design: Design
    options: RowOptions
    dataset: Dataset | None  # None once the rows are out of reach, as after an update
    summary: Moments | Block
    n_dropped: int = 0
    rows_checksum: int = 0  # of the positions of the rows that were left out
    notes: tuple[Note, ...] = ()
    as_read: Profile | None = None  # of the rows before they were reweighted or projected, if they have been
    absorbed_parameters: int = 0  # how many free effects were projected out

    @staticmethod
    def of(found: Survey[S], moments: Moments | None) -> "Sample":
        """The sample that the first pass found. Without moments, the columns are read into memory."""
        dataset = found.dataset
        sample = Sample(
            design=dataset.design,
            options=dataset.options,
            dataset=dataset,
            summary=moments or _columns(dataset, found.n),
            n_dropped=found.tally.missing + found.tally.weightless,
            rows_checksum=0 if dataset.source.distributed else found.tally.checksum,  # positions vary on Dask
            notes=notes_on_rows(found),
        )
        sample.refuse_extremes()
        return sample

    @property
    def moments(self) -> Moments | None:
        return self.summary if isinstance(self.summary, Moments) else None

    @property
    def block(self) -> Block | None:
        return self.summary if isinstance(self.summary, Block) else None

    @lazy
    def profile(self) -> Profile:
        return profile_of(self.summary)

    @property
    def can_refine(self) -> bool:
        return bool(self.dataset and self.moments and not self.moments.exact)

    def refined(self) -> "Sample":
        """The sample with its moments in double-double, from one more pass."""
        assert self.dataset
        if self.as_read:
            rows = self.dataset.with_precision(not self.design.plain)
            return replace(self, summary=rows.reduce(lambda block: Moments.of(block, exact=True)))
        moments = summarise(self.dataset, Summariser(Moments.of, exact=True))
        assert moments
        return replace(self, summary=moments)

    def refuse_extremes(self) -> None:
        """Refuse values whose weighted squares would overflow, or lose digits to underflow."""
        profile = self.profile
        if profile.ordinary and 1e-20 < profile.weight < 1e100:
            return
        sizes = np.abs(profile.limits).max(axis=0)
        weighted = sizes[(sizes > 0) & (sizes < LARGEST)] * np.sqrt(profile.weight)
        in_range = np.isfinite(profile.squares).all() and 1e-100 < profile.weight < 1e100 and all(weighted > 1e-140)
        refuse_extremes(self.design, sizes, bool(in_range))


def refuse_extremes(design: Design, sizes: Array, weighted_in_range: bool) -> None:
    """Refuse columns, by their greatest absolute values, or else weights, that cannot be squared."""
    in_range = (sizes < LARGEST) & ((sizes > SMALLEST) | (sizes == 0))
    if in_range.all() and weighted_in_range:
        return
    names = (*design.names[1:], design.response)
    culprit = "The weights are" if in_range.all() else f"{names[min(int(np.argmin(in_range)), len(names) - 1)]} is"
    raise DataError(f"{culprit} too far from 1 in size to square: the range is 1e-130 to 1e130. Change the units.")


def profile_of(summary: Moments | Block) -> Profile:
    if isinstance(summary, Moments):
        return Profile.of_moments(summary)
    with np.errstate(all="ignore"):
        return Profile.of_block(summary)


def gather(dataset: Dataset, penalised: bool = False, iterative: bool = False) -> Sample:
    """The first pass. A method that is penalised or iterative can work on columns that are too many for moments."""
    found = survey(dataset, lambda design: moments_for(dataset, design, penalised, iterative))
    return Sample.of(found, found.summary)


def moments_for(dataset: Dataset, design: Design, penalised: bool, iterative: bool) -> Summariser[Moments] | None:
    """How precisely to take the moments, or None to work on the columns."""
    width = design.width
    source = dataset.source
    if (penalised or (iterative and width > 1_000)) and not isinstance(given_matrix(dataset), np.ndarray | None):
        return None
    if penalised and width > 200:
        size = source.count()
        if width > (MAX_COLUMNS if source.distributed else min(size, MAX_COLUMNS)):
            return None
    if width > 1_000 and width > min(source.count(), MAX_COLUMNS):
        raise _too_wide(design, source.count())
    if source.size is None:
        return Summariser(Moments.of, exact=width <= 30)  # reading a narrow file takes longer than exact sums
    return Summariser(Moments.of, exact=source.size * (width + 2) ** 2 <= _EXACT_WORK)


def _too_wide(design: Design, size: int) -> DataError:
    widest = max(design.terms, key=lambda term: term.width)
    cause = f" ({widest.width:,} from {widest.name})" if widest.width > 1 else ""
    limit = f"the limit of {MAX_COLUMNS:,}" if design.width > MAX_COLUMNS else f"its {counted(size, 'row')}"
    return DataError(
        f"The model has {design.width:,} columns{cause}, more than {limit}. Use fewer terms, or add a penalty such "
        f"as {spelt('penalty=lw.Lasso(...)', '--lasso')}."
    )


def given_matrix(dataset: Dataset) -> Column | None:
    """X as the user gave it, if that was one matrix in memory."""
    if dataset.design.matrix_width is None or dataset.source.distributed:
        return None
    return next(dataset.source.batches({MATRIX: "number"}, ALL_ROWS)).columns[MATRIX]


def _columns(dataset: Dataset, n: int) -> Block:
    design = dataset.design
    if dataset.source.distributed:
        raise Unsupported(f"A model of {design.width:,} columns", "Dask", f"The limit is {MAX_COLUMNS:,}.")
    if design.matrix_width is None and design.width * max(min(n, dataset.source.count()), 1_000) > MAX_CELLS:
        raise DataError(
            f"The model has {design.width:,} columns in {counted(n, 'row')}; a formula this wide is limited to "
            f"{MAX_CELLS:,} cells. Use fewer terms, or pass a SciPy sparse matrix."
        )
    if CLASSES in design.levels and design.target is None:
        dataset = dataset.with_design(replace(design, target=0))
    return dataset.whole()


@lru_cache(maxsize=64)
def _matrix_reader(width: int, intercept: bool) -> Reader:
    design = Design(matrix_formula(intercept), {RESPONSE: "number", MATRIX: "number"}, matrix_width=width)
    return Reader(design, NO_OPTIONS)


def are_small(X: object, y: object) -> bool:
    """Whether these are a matrix and a vector of doubles that need no pass."""
    if type(X) is not np.ndarray or type(y) is not np.ndarray or X.ndim != 2 or not X.dtype == y.dtype == float:
        return False
    size, width = X.shape
    return y.shape == (size,) and 0 < size * (width + 2) ** 2 <= _EXACT_WORK and width <= 200


class SmallArrays(Source):
    """X and y as arrays of doubles, which need no conversion."""

    names = (MATRIX, RESPONSE)

    def __init__(self, X: Array, y: Array) -> None:
        self.X = X
        self.y = y
        self.size = len(y)
        self._sampled = y[:: sampling_step(len(y))].copy()  # which takes less time than its checksum

    @lazy
    def fingerprint(self) -> Fingerprint:
        subject = Subject(RESPONSE, "number", sampled=True)
        fingerprint = Fingerprint()
        fingerprint.check(Checksums.of(Batch({RESPONSE: self._sampled}, len(self.y)), [subject]))
        return fingerprint

    def read(self, needs: Needs) -> Iterator[Batch]:
        yield Batch({name: self.X if self.resolve(name) == MATRIX else self.y for name in needs}, len(self.y))


def gather_small(arrays: SmallArrays, intercept: bool, moments: Moments | None = None) -> Sample | None:
    """What `gather` gives for arrays that `are_small`, without the cost of setting up a pass. None if they have gaps.

    Fits in a loop would otherwise spend most of their time on that set-up.
    """
    X, y = arrays.X, arrays.y
    reader = _matrix_reader(X.shape[1], intercept)
    sample = Sample(
        design=reader.design,
        options=NO_OPTIONS,
        dataset=Dataset(arrays, reader),
        summary=moments or Moments.of(Block([X, y], len(y)), exact=True),
    )
    return sample if sample.profile.ordinary else None


def notes_on_rows(found: Survey[S]) -> tuple[Note, ...]:
    """All that the first pass has to say."""
    dataset = found.dataset
    return (*dataset.source.notes, *left_out(found.tally), *found.notes, *_on_options(dataset, found.tally))


def left_out(tally: Tally) -> list[Note]:
    """The notes on rows that were not used."""
    notes = []
    if tally.missing:
        unseen = tally.unseen.total()  # each of these rows is counted under one category only
        causes = []
        if tally.missing > unseen:
            causes.append(f"{counted(tally.missing - unseen, 'row')} with missing values in {_counts(tally.by_column)}")
        if unseen:
            causes.append(
                f"{counted(unseen, 'row')} with levels that the model has not seen in {_counts(tally.unseen)}"
            )
        notes.append(Note("dropped_rows", f"Dropped {', and '.join(causes)}.", warn=True))
    if tally.weightless:
        notes.append(Note("zero_weights", f"Dropped {counted(tally.weightless, 'row')} of weight 0."))
    if tally.excluded:
        notes.append(Note("subset", f"The subset leaves out {counted(tally.excluded, 'row')}."))
    return notes


def _counts(by_name: Counter[str]) -> str:
    return listed(f"{name} ({count:,})" for name, count in by_name.most_common())


def _on_options(dataset: Dataset, tally: Tally) -> list[Note]:
    options = dataset.options
    notes = []
    if options.subset and not tally.excluded:
        notes.append(Note("subset", "The subset leaves out no rows.", warn=True))
    if options.weight_unit != 1:
        message = (
            f"The weights were divided by {options.weight_unit:g} to keep their sums of squares in range. "
            "Sums of squares and sigma are for the divided weights; nothing else depends on their scale."
        )
        notes.append(Note("weights_rescaled", message))
    return notes
