"""A source read through a design: the rows that estimators, covariances and checks work on."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple, TypeVar

from ..core.errors import DataError, Unsupported, counted, listed
from ..core.front import option
from ..data.columns import Batch
from ..data.combined_keys import with_combined_keys
from ..data.fingerprint import data_changed, unreadable
from ..data.opening import attach
from ..data.source import ALL_ROWS, Source
from ..formula.design import Design
from ..formula.frame import NONE_LEFT_OUT, Frame, Tally
from ..numerics.block import Block, join, merge
from ..numerics.moments import Profile, sums_about
from ..numerics.parallel import serial_blas, shared_map
from ..numerics.summaries import RowValues
from ..numerics.types import Array
from .options import Arrays, RowOptions
from .reader import MissingKey, Reader
from .strata import Draws, LoneStratum, Strata

T = TypeVar("T")

_ENOUGH_BATCHES = 32
MOST_HELD_CELLS = 1 << 24  # of blocks that are kept in memory between passes


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows that can be read any number of times. Each method that changes how they are read gives a new dataset."""

    source: Source
    reader: Reader
    expected: Profile | None = None  # if given, a pass fails unless the rows still have this profile
    steps: tuple[Callable[[Block], Block], ...] = ()  # applied to every block, in order
    keeps_levels: bool = False  # whether the design's levels stand even where these rows lack some, as in a group
    complete: bool = False  # whether these are plain columns in memory that have no gap, which spares a search
    batch_scale: int = 1  # how many times the usual rows a block of `reduce` has
    held: tuple[Block, ...] = ()  # if the blocks are at hand already, `reduce` and `blocks` read these

    def __post_init__(self) -> None:
        if self.source.distributed and self.options.order:
            raise Unsupported(option("order"), "Dask", "Sort the rows beforehand, and leave it out.")

    @property
    def design(self) -> Design:
        return self.reader.design

    @property
    def options(self) -> RowOptions:
        return self.reader.options

    def with_reader(self, reader: Reader) -> "Dataset":
        return replace(self, reader=reader, held=())

    def with_design(self, design: Design) -> "Dataset":
        return replace(self, reader=replace(self.reader, design=design), complete=False, held=())

    def with_precision(self, exact: bool) -> "Dataset":
        """The same rows. With `exact`, powers and products are formed in double-double."""
        return self if exact == self.reader.exact else replace(self, reader=replace(self.reader, exact=exact))

    def with_keys(
        self,
        clusters: tuple[str, ...],
        order: str | None,
        arrays: Arrays,
        folds: str | None = None,
        panel: str | None = None,
    ) -> "Dataset":
        """The same rows, with other columns for their clusters, their order, their folds and, if given, their units."""
        options = self.options.with_keys(clusters, order, folds, panel)
        source = attach(with_combined_keys(self.source, options.keys), arrays)
        new = [name for name in options.keys if name in arrays or name not in self.reader.needs]
        for name in new:
            source.resolve(name)
        added = (*self.reader.added_keys, *new)
        reader = replace(self.reader, options=options, added_keys=added)
        source.watch({name: reader.needs[name] for name in new})
        rows = replace(self, source=source, reader=reader, held=())
        if reader.strata and (clusters != self.options.clusters or arrays.keys() & set(clusters)):
            return rows.with_reader(replace(reader, strata=None)).with_strata()
        return rows

    def with_strata(self, as_domain: bool = True) -> "Dataset":
        """A survey's rows, whose blocks tell how they were drawn. One group is a domain, or else a sample by itself."""
        if self.reader.strata and as_domain:
            return self
        options = self.options
        draws = self.reduce_batches(lambda batch: Draws.of(replace(batch, blank=None) if as_domain else batch, options))
        return self.with_reader(replace(self.reader, strata=Strata.of(draws) if draws else None))

    def map(self, step: Callable[[Block], Block]) -> "Dataset":
        """The rows with every block transformed."""
        return replace(self, steps=(*self.steps, step))

    def holding(self, blocks: Sequence[Block]) -> "Dataset":
        """The dataset, with blocks that were made from its own in their place. With none, it stays as it is."""
        return replace(self, held=tuple(blocks), steps=(), expected=None) if blocks else self

    def verified(self, profile: Profile) -> "Dataset":
        """The rows, whose passes now fail unless they have a fit's profile, which is all that a saved model keeps."""
        return replace(self, expected=profile)

    def reopened(self) -> "Dataset":
        """The rows as they are now, for a later call. It fails, at the latest in a pass, if they have changed."""
        source = self.source.reopened()
        if source.distributed:
            source.count()
        return replace(self, source=source, complete=False, held=())

    def counted(self) -> "Dataset":
        """The dataset, with each row at the same position in every pass. On a cluster that can take a pass."""
        self.source.fix_order()
        return self

    def reduce(self, summarise: Callable[[Block], T]) -> T:
        """A pass: summarise every block, perhaps in parallel or elsewhere, and merge the results in row order."""
        if self.held:
            return HeldBlocks(list(self.held)).reduce(lambda block: summarise(_transformed(block, self.steps)))
        return self.reduce_with_tally(summarise)[0]

    def reduce_with_tally(self, summarise: Callable[[Block], T]) -> tuple[T, Tally]:
        """A pass, and the rows that were left out of it."""
        return self._reduce(lambda frame, block: summarise(block))

    def reduce_frames(self, summarise: Callable[[Frame, Block], T]) -> T:
        """A pass that also sees the named columns behind each block."""
        return self._reduce(summarise)[0]

    def _reduce(self, summarise: Callable[[Frame, Block], T]) -> tuple[T, Tally]:
        reader = self.reader  # the closure goes to the workers, and must not take the source with it
        expected = self.expected
        steps = self.steps
        trust = self.complete and reader.plain

        def summarise_batch(batch: Batch) -> tuple[T | None, Tally, _Sums | None]:
            frame = reader.frame(batch, trust)
            if not frame.size:
                return None, frame.tally, None
            block = reader.block(frame)
            sums = _Sums.of(block, expected) if expected else None
            return summarise(frame, _transformed(block, steps)), frame.tally, sums

        try:
            found = self.reduce_batches(summarise_batch)
        except DataError as error:
            if expected is None or isinstance(error, MissingKey | LoneStratum):
                raise
            raise unreadable(error) from None
        summary, tally, sums = found or (None, NONE_LEFT_OUT, None)
        if expected and sums:
            sums.require_match(expected, self.design)
        if summary is None:
            raise data_changed(f"it has 0 usable rows, not {expected.n:,}") if expected else no_rows(tally)
        return summary, tally

    def reduce_batches(self, summarise: Callable[[Batch], T], most_rows: int | None = None) -> T | None:
        """A pass over the named columns. None if there are no rows."""
        return self.source.reduce(self.reader.needs, most_rows or self.batch_rows(self.batch_scale), summarise, merge)

    def batch_rows(self, scale: int) -> int:
        """The rows of a batch: `scale` times the usual number, or more for large data in memory."""
        return max(scale * self.reader.batch_rows, min(self.rows_for_a_thread, self.reader.long_batch_rows))

    @property
    def rows_for_a_thread(self) -> int:
        """How long a batch in memory can be, and leave others for many cores. It is the same however many there are."""
        return -(-(self.source.size or 0) // _ENOUGH_BATCHES) if self.source.in_memory else 0

    def collect(self, values: Callable[[Block], Array]) -> RowValues:
        """Values for each row that is used. Their last axis runs over a block's rows."""
        return self.counted().reduce(lambda block: RowValues.of(block.rows, values(block)))

    def by_row(self, values: Callable[[Block], Array]) -> Array:
        """Values for each row of the source, as the user has them, with NaN for the rows that are not used."""
        self.source.require_order()
        return self.collect(values).by_row(self.source.count())

    def batches(self) -> Iterator[Batch]:
        return self.source.batches(self.reader.needs, self.reader.batch_rows)

    def blocks(self) -> Iterator[Block]:
        """The blocks in row order, in this process."""
        sums = None
        for block in self.held or filter(None, map(self.reader, self.batches())):
            sums = merge(sums, _Sums.of(block, self.expected)) if self.expected else None
            yield _transformed(block, self.steps)
        if self.expected and sums:
            sums.require_match(self.expected, self.design)

    def whole(self, trust: bool = False) -> Block:
        """All rows as one block, uncopied if the source is one batch in memory. `trust` is as for `Reader.frame`."""
        frames = (self.reader.frame(batch, trust) for batch in self.source.batches(self.reader.needs, ALL_ROWS))
        block = join([self.reader.block(frame) for frame in frames if frame.size])
        if self.expected:
            _Sums.of(block, self.expected).require_match(self.expected, self.design)
        return _transformed(block, self.steps)


class _Sums(NamedTuple):
    """Sums over some rows, taken about the means of the profile that they should have."""

    n: int
    weight: float
    sums: Array

    @staticmethod
    def of(block: Block, expected: Profile) -> "_Sums":
        weight = block.size if block.mass is None else float(block.mass.sum())
        return _Sums(block.observations, weight, sums_about(block, expected.mean))

    def merge(self, other: "_Sums") -> "_Sums":
        return _Sums(self.n + other.n, self.weight + other.weight, self.sums + other.sums)

    def require_match(self, expected: Profile, design: Design) -> None:
        if self.n != expected.n:
            raise data_changed(f"it has {counted(self.n, 'usable row')}, not {expected.n:,}")
        if abs(self.weight - expected.weight) > 1e-12 * expected.weight:
            raise data_changed("the weights differ")
        columns = expected.changed(self.sums)
        if columns.size:
            names = (*design.names[1:], design.response)
            raise data_changed(f"the values of {listed(names[j] for j in columns)} differ")


def _transformed(block: Block, steps: tuple[Callable[[Block], Block], ...]) -> Block:
    for step in steps:
        block = step(block)
    return block


def no_rows(tally: Tally) -> DataError:
    causes = [f"{name!r} is missing in {counted(count, 'row')}" for name, count in tally.by_column.most_common(5)]
    causes += [f"{name} has an unseen level in {counted(count, 'row')}" for name, count in tally.unseen.most_common(5)]
    if tally.weightless:
        causes.append(f"the weight is 0 in {counted(tally.weightless, 'row')}")
    if tally.excluded:
        causes.append(f"the subset leaves out {counted(tally.excluded, 'row')}")
    return DataError(f"No rows are left to use: {listed(causes) or 'there are none'}.")


@dataclass(frozen=True, eq=False)
class HeldBlocks:
    """Blocks kept in memory, for an estimator that makes many passes."""

    held: list[Block]

    def reduce(self, summarise: Callable[[Block], T]) -> T:
        with serial_blas() if self.held[1:] else nullcontext():
            return reduce(merge, shared_map(summarise, self.held))

    def blocks(self) -> Iterator[Block]:
        return iter(self.held)

    def map(self, step: Callable[[Block], Block]) -> "HeldBlocks":
        return HeldBlocks(list(map(step, self.held)))


def held_if_few(rows: Dataset, n: int) -> Dataset | HeldBlocks:
    """Keep the blocks of up to `n` rows in memory, unless they are too large or on a cluster."""
    if rows.source.distributed or n * (rows.design.width + 1) > MOST_HELD_CELLS:
        return rows
    return HeldBlocks(rows.reduce(lambda block: [block]))
