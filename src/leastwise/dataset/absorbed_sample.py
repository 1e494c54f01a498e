"""The sample of a model with absorbed factors: its rows without singletons, and the table of their levels."""

from dataclasses import dataclass, fields, replace

import numpy as np

from ..core.errors import DataError, Note, counted, listed
from ..core.front import options
from ..data.fingerprint import data_changed
from ..formula.design import INSTRUMENTS, Design
from ..formula.frame import Tally, checksum_of
from ..formula.special_terms import TWO_STAGES, absorbed_key
from ..numerics.absorption.cells import Table, TableCount, singleton_cells
from ..numerics.absorption.levels import UNKNOWN, Levels, codes_of
from ..numerics.block import Block, merge
from ..numerics.moments import Moments
from ..numerics.parallel import in_parallel
from ..numerics.types import Array
from .absorbed_levels import without_singletons
from .dataset import Dataset, HeldBlocks
from .first_design import relearnt
from .sample import Sample, Summariser, Survey, moments_for, survey

CODES = "level codes"  # among the keys of a block that is held or projected: a column for each factor

# These passes do little to each row, so the cost of each block tells. Blocks have this many times the usual rows.
_SCALE = 3
_LEAST_SCALE = 7  # of blocks that are held
_MOST_SCALE = 16
_BLOCKS = 16  # wanted, for threads to share
_MOST_HELD_CELLS = 1 << 27  # blocks are views of the data, unless rows were dropped or columns converted


@dataclass(frozen=True, eq=False)
class LevelCoder:
    levels: tuple[Levels, ...]

    def __call__(self, block: Block) -> Array:
        """A row of codes for each factor. Readers let only known levels through, unless the data has changed."""
        if CODES in block.keys:
            return np.ascontiguousarray(block.keys[CODES].T)
        codes = self.look_up(block)
        if codes.min() == UNKNOWN:
            raise data_changed("an absorbed factor has other levels")
        return codes

    def look_up(self, block: Block) -> Array:
        """The codes from the keys, whatever codes the block has, and `UNKNOWN` for other levels."""
        return codes_of(self.levels, level_keys(block, len(self.levels)))

    def attach(self, block: Block) -> Block:
        """The block with its codes among its keys, so that later passes need not look them up."""
        return replace(block, keys=block.keys | {CODES: self(block).T})


@dataclass(frozen=True, eq=False, kw_only=True)
class AbsorbedSample(Sample):
    table: Table
    n_singletons: int
    keeps_singletons: bool
    all_moments: Moments  # of `all_columns`

    @property
    def rows(self) -> Dataset:
        """The dataset, for the passes of a projection."""
        assert self.dataset
        rows = self.dataset.with_precision(self.all_moments.exact and not self.design.plain)
        return replace(rows, batch_scale=_SCALE)


def all_columns(block: Block) -> Block:
    """The model's columns, the response, and then any instruments."""
    if INSTRUMENTS not in block.keys:
        return block
    instruments = block.keys[INSTRUMENTS]
    rounding = None if block.rounding is None else np.pad(block.rounding, (0, instruments.shape[1]))
    return replace(block, panels=[*block.panels, instruments], rounding=rounding)


def level_keys(block: Block, factors: int) -> list[Array]:
    return [block.keys[absorbed_key(factor)] for factor in range(factors)]


def gather_absorbed(dataset: Dataset, keep_singletons: bool) -> AbsorbedSample:
    """Take the sample in one pass. If there are singletons, leave them out and take it again."""
    found = _survey(dataset, count_cells=True)
    assert found.summary and found.summary.cells
    table = found.summary.cells.table()
    singletons = np.zeros(0, bool) if keep_singletons else singleton_cells(table.cells)
    n_singletons = int(np.count_nonzero(singletons))
    notes: tuple[Note, ...] = ()
    if n_singletons:
        if singletons.all():
            raise _all_singletons(dataset.design)
        table = table.of_cells(~singletons)
        dataset = relearnt(without_singletons(found.dataset, table.levels))
        found = _held_again(found, dataset, table) if found.summary.blocks else _survey(dataset, count_cells=False)
        notes = (_on_singletons(n_singletons),)
    assert found.summary
    moments = found.summary.moments
    held = in_parallel(LevelCoder(table.levels).attach, found.summary.blocks)
    found = replace(found, dataset=found.dataset.holding(held))
    sample = Sample.of(found, moments.select(np.arange(found.dataset.design.width + 1)))
    if not moments.finite:
        raise DataError("An instrument is too far from 1 in size to square. Change its units.")
    common = {field.name: getattr(sample, field.name) for field in fields(sample)}
    common["notes"] += notes
    return AbsorbedSample(
        **common, table=table, n_singletons=n_singletons, keeps_singletons=keep_singletons, all_moments=moments
    )


@dataclass(frozen=True, eq=False)
class _Summary:
    moments: Moments
    cells: TableCount | None
    blocks: list[Block]  # if they are to be held for the later passes

    @property
    def n(self) -> int:
        return self.moments.n

    @property
    def finite(self) -> bool:
        return self.moments.finite

    def merge(self, other: "_Summary") -> "_Summary":
        return _Summary(self.moments.merge(other.moments), merge(self.cells, other.cells), self.blocks + other.blocks)


def _survey(dataset: Dataset, count_cells: bool) -> Survey[_Summary]:
    factors = len(dataset.design.formula.absorbed)

    size = dataset.source.size if dataset.source.in_memory else None
    holds = bool(size and dataset.design.plain and size * (dataset.design.width + 1) <= _MOST_HELD_CELLS)
    scale = min(max(size // (_BLOCKS * dataset.reader.batch_rows), _LEAST_SCALE), _MOST_SCALE) if size and holds else 1

    def summarise(block: Block, exact: bool) -> _Summary:
        cells = TableCount.of(block, level_keys(block, factors), holds) if count_cells else None
        return _Summary(Moments.of(all_columns(block), exact), cells, [block] if holds else [])

    def choose(design: Design) -> Summariser[_Summary]:
        usual = moments_for(dataset, design, penalised=False, iterative=False)
        assert usual
        return Summariser(summarise, exact=usual.exact, batch_scale=scale, is_kept=holds)

    return survey(dataset, choose)


def _held_again(found: Survey[_Summary], dataset: Dataset, table: Table) -> Survey[_Summary]:
    """What `_survey` would find in the dataset without singletons, from the blocks that are held."""
    assert found.summary
    exact = found.summary.moments.exact
    coder = LevelCoder(table.levels)

    def summarise(block: Block) -> tuple[_Summary | None, Tally]:
        codes = coder.look_up(block)
        is_known = codes.min(axis=0) != UNKNOWN
        gone = np.flatnonzero(~is_known)
        positions = block.start + (gone if block.kept is None else block.kept[gone])
        tally = Tally(singletons=len(gone), checksum=checksum_of(positions))
        if len(gone) == block.size:
            return None, tally
        if len(gone):
            kept = np.flatnonzero(is_known)
            block = block.take(kept)
            codes = codes.take(kept, axis=1)
        block = replace(block, keys=block.keys | {CODES: codes.T})
        return _Summary(Moments.of(all_columns(block), exact), None, [block]), tally

    summary, tally = HeldBlocks(found.summary.blocks).reduce(summarise)
    assert summary
    return replace(found, dataset=dataset, n=summary.n, tally=found.tally.merge(tally), summary=summary)


def _on_singletons(count: int) -> Note:
    message = (
        f"Dropped {counted(count, 'singleton')}: a row that is alone in an absorbed level says nothing of the slopes. "
        f"To keep them, pass {options(keep_singletons=True)}."
    )
    return Note("singletons", message)


def _all_singletons(design: Design) -> DataError:
    names = [factor.name for factor in design.formula.absorbed]
    return DataError(
        f"Every row is a singleton: the absorbed effects of {listed(names)} fit each one exactly, and leave nothing to "
        f"estimate from. Was {names[-1]} meant as an instrument? {TWO_STAGES}"
    )
