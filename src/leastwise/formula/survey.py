"""The first full pass: it counts the rows, confirms the levels and takes the moments.

The levels of the first rows are usually all there are, so a second pass is made only on meeting a new one.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from ..data.columns import Batch
from ..errors import DataError, Note, counted, listed
from ..numerics.block import Block, merge
from ..numerics.moments import Moments
from .design import Design
from .evaluate import Evaluator
from .levels import Seen, arrange, review, see
from .rows import SourceRows
from .selection import NONE_LEFT_OUT, Tally

T = TypeVar("T")


@dataclass(frozen=True)
class Measure:
    """What to take from each block: moments, or something that has `n`, `finite` and `merge` as they do."""

    exact: bool
    take: Callable[[Block, bool], Any] = Moments.of
    scale: int = 1  # how many times the usual rows a block should have


@dataclass(frozen=True)
class Survey:
    rows: SourceRows  # read through the final design
    n: int
    tally: Tally
    notes: list[Note]
    moments: Any


def survey(rows: SourceRows, choose: Callable[[Design], Measure | None], extend: bool = False) -> Survey:
    """With `extend`, the design's levels keep their places, new ones are appended, and no rows is no error."""
    design = rows.design
    doubtful = any(len(levels) > 500 or not levels for levels in design.levels.values())
    tally, n, seen, moments = _pass(rows, None if doubtful else choose(design))
    if not n and extend:
        return Survey(rows, 0, tally, [], None)
    if not n:
        raise no_rows(tally)
    levels = arrange(design, seen)
    if extend:
        levels = {label: tuple(dict.fromkeys((*design.levels[label], *levels[label]))) for label in levels}
    if changed := levels != design.levels:
        design = replace(design, levels=levels)
        rows = rows.reading(design=design)
    notes = [] if extend else review(design, n)
    if changed or doubtful:
        chosen = choose(design)
        moments = chosen and measure(rows, chosen)
    return Survey(rows, n, tally, notes, moments)


def measure(rows: SourceRows, chosen: Measure) -> Any:
    return _pass(rows, chosen)[3]


def tallied(rows: SourceRows, summarise: Callable[[Block], T]) -> tuple[T, Tally]:
    """A summary of the rows, and what was left out of it."""
    reader = rows.reader

    def with_tally(batch: Batch) -> tuple[T | None, Tally]:
        frame = reader.frame(batch)
        return summarise(reader.block(frame)) if frame.size else None, frame.tally

    summary, tally = rows.reduce_batches(with_tally) or (None, NONE_LEFT_OUT)
    if summary is None:
        raise no_rows(tally)
    return summary, tally


def no_rows(tally: Tally) -> DataError:
    causes = [f"{name!r} is missing in {counted(count, 'row')}" for name, count in tally.by_column.most_common(5)]
    if tally.weightless:
        causes.append(f"the weight is 0 in {counted(tally.weightless, 'row')}")
    if tally.excluded:
        causes.append(f"the subset leaves out {counted(tally.excluded, 'row')}")
    return DataError(f"No rows are left to use: {listed(causes) or 'there are none'}.")


def _pass(rows: SourceRows, chosen: Measure | None) -> tuple[Tally, int, dict[str, Seen], Any]:
    design = rows.design
    scale = max(chosen.scale if chosen else 1, 1 if design.plain else 3)  # building columns has a cost for each batch
    most_rows = scale * rows.reader.batch_rows
    reader = replace(rows.reader, exact=True) if chosen and chosen.exact and not design.plain else rows.reader
    known = {label: frozenset(levels) for label, levels in design.levels.items()}
    outgrown = []  # once a new level turns up, the moments are of no use

    def carefully(batch: Batch) -> tuple[Any, ...]:
        frame = reader.frame(batch)
        if not frame.size:
            return frame.tally, 0, None, None
        seen = see(design, Evaluator(frame, design.state))
        if any(not found.used <= known[label] for label, found in seen.items()):
            outgrown.append(True)
        if chosen is None or outgrown:
            frequency = design.use.frequency
            return (frame.tally, int(frame.weights(frequency, True).sum()) if frequency else frame.size, seen, None)
        moments = chosen.take(reader.block(frame), chosen.exact)
        return frame.tally, moments.n, seen, moments

    def summarise(batch: Batch) -> Any:
        """Columns of doubles are summed where they lie, and searched only if the sums are not finite."""
        if chosen and design.plain and (batch.size <= most_rows or _all_doubles(batch)):
            frame = reader.frame(batch, trust=True)
            if frame.kept is None and (moments := chosen.take(reader.block(frame), chosen.exact)).finite:
                return frame.tally, moments.n, {}, moments
        return reduce(merge, (carefully(batch.part(i, i + most_rows)) for i in range(0, batch.size, most_rows)))

    scale = 16 if design.plain and rows.source.size else scale
    tally, n, seen, moments = rows.reduce_batches(summarise, scale) or (NONE_LEFT_OUT, 0, None, None)
    return tally, n, seen or {}, moments


def _all_doubles(batch: Batch) -> bool:
    return all(isinstance(column, np.ndarray) and column.dtype == float for column in batch.columns.values())
