"""Setting aside the new rows that cannot be read through a design, with their reasons, so that none stops the rest."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..core.errors import DataError
from ..data.columns import MATRIX, Batch, CellError, Column, Labels, is_missing
from ..data.meaning import MISSING, Style, decide
from ..data.options import File
from ..formula.evaluate import Evaluator, NotFinite
from ..formula.frame import shown
from ..formula.functions import own_columns
from ..numerics.types import Array
from .dataset import Dataset
from .reader import Reader

_NO_REASON = np.array(None, object)


@dataclass(frozen=True, eq=False)
class Screened:
    """A batch, and for each of its rows the first reason found to set it aside, or None."""

    whole: Batch
    reasons: Array

    @staticmethod
    def of(batch: Batch) -> "Screened":
        screened = Screened(batch, np.full(batch.size, None, object))
        if batch.blank is not None:
            screened.set_aside(batch.blank, "the row is blank")
        return screened

    @property
    def is_aside(self) -> Array:
        return self.reasons.astype(bool)

    @property
    def batch(self) -> Batch:
        """The batch as a reader should see it, with the rows that are set aside made blank."""
        return replace(self.whole, blank=self.is_aside)

    def set_aside(self, rows: Array, reason: str | Array) -> None:
        """Give some rows, by mask or index, one reason or one each. An earlier reason stands."""
        earlier = self.reasons[rows]
        self.reasons[rows] = np.where(earlier.astype(bool), earlier, reason)


def screen(reader: Reader, screened: Screened) -> Screened:
    """Set aside all further rows that the reader would refuse or drop. It has to skip unseen levels."""
    screen_values(reader, screened)
    frame = reader.frame(screened.batch)
    dropped = ~screened.is_aside
    dropped[slice(None) if frame.kept is None else frame.kept] = False
    if dropped.any():
        _unseen_levels(reader, screened, dropped)
    return screened


def screen_values(reader: Reader, screened: Screened) -> Screened:
    """Set aside the rows that lack a value, or have one that cannot be used."""
    _missing_and_infinite(reader, screened)
    _refused(reader, screened, 0, screened.whole.size)
    return screened


def _missing_and_infinite(reader: Reader, screened: Screened) -> None:
    for name, column in screened.whole.columns.items():
        if name not in reader.needs or name == MATRIX:
            continue
        if name not in reader.optional:
            screened.set_aside(is_missing(column), f"{shown(name)} is missing")
        if isinstance(column, np.ndarray):
            screened.set_aside(np.isinf(column), f"{shown(name)} is infinite")
            if name == reader.options.weights:
                screened.set_aside(column == 0, "its weight is 0")


def _refused(reader: Reader, screened: Screened, first: int, stop: int) -> None:
    """Set aside the rows of a run that the reader refuses. Halving finds those that an error does not list."""
    part = replace(screened.whole.part(first, stop), blank=screened.reasons[first:stop].astype(bool))
    try:
        reader(part)
    except NotFinite as error:
        screened.set_aside(first + error.rows, f"{error.expression} has no finite value")
        _refused(reader, screened, first, stop)
    except DataError as error:
        if stop - first == 1:
            screened.set_aside(np.array([first]), error.finding or str(error))
            return
        _refused(reader, screened, first, (first + stop) // 2)
        _refused(reader, screened, (first + stop) // 2, stop)


def _unseen_levels(reader: Reader, screened: Screened, dropped: Array) -> None:
    """Give reasons to the rows that the reader drops though they have their values."""
    design = reader.design
    frame = Reader(design, reader.options, response=False).frame(replace(screened.whole, blank=~dropped))
    rows = np.arange(frame.size) if frame.kept is None else frame.kept
    evaluator = Evaluator(frame, design.state)
    for label in design.categories(response=False):
        unseen = design.codes(evaluator, label, strict=False) < 0
        labels = design.category(evaluator, label)[unseen]
        reasons = [f"{label} has the unseen level {name!r}" for name in labels.names]
        screened.set_aside(rows[unseen], labels.lookup(np.array(reasons, object), _NO_REASON))
    for mean in design.formula.means:
        if set(own_columns(mean)) <= frame.columns.keys():
            unseen = replace(evaluator, skips_unseen=True).missing(mean)
            screened.set_aside(rows[unseen], f"{mean} has not seen its group")
    if design.formula.absorbed:
        screened.set_aside(
            rows, "its absorbed levels are unseen, or the training rows do not connect them or give them no slope"
        )
    screened.set_aside(dropped, "a term has no value")


def lenient_batches(rows: Dataset, file: File | None) -> Iterator[Screened]:
    """The batches, in which a cell that is no number costs only its row.

    From the first such cell on, numbers are read as text and converted here, which is slower.
    """
    done = 0
    try:
        for batch in rows.batches():
            done = batch.start + batch.size
            yield Screened.of(batch)
        return
    except DataError:  # one that is not about a cell comes again below
        pass
    source = rows.source
    needs = rows.reader.needs
    numeric = [name for name, role in needs.items() if role == "number" and source.resolve(name) not in source.coded]
    style = Style(
        MISSING | set(source.missing), decimal=file.decimal if file else None, dates=file.dates if file else None
    )
    for batch in source.batches({**needs, **dict.fromkeys(numeric, "key")}, rows.reader.batch_rows):
        if batch.start + batch.size > done:
            screened = Screened.of(batch.part(max(done - batch.start, 0), batch.size))
            columns = screened.whole.columns
            converted = {name: _as_numbers(name, columns[name], style, screened) for name in numeric}
            yield replace(screened, whole=replace(screened.whole, columns=columns | converted))


def _as_numbers(name: str, column: Column, style: Style, screened: Screened) -> Column:
    """Read text as numbers, and set aside the rows whose cells cannot be read."""
    if not isinstance(column, Labels):
        return column
    used, codes = np.unique(column.codes, return_inverse=True)
    cells = Labels.of_codes(codes, (None if code < 0 else column.names[code] for code in used))
    meaning = decide(cells, "number", style)

    def unreadable(texts: tuple[str, ...]) -> list[str]:
        try:
            meaning.read(Labels.encode(texts))
        except CellError:
            middle = len(texts) // 2
            return unreadable(texts[:middle]) + unreadable(texts[middle:]) if middle else list(texts)
        return []

    bad = set(unreadable(cells.names))
    reasons = [f"{shown(name)} has the unreadable {text[:60]!r}" if text in bad else None for text in cells.names]
    screened.set_aside(np.arange(len(cells)), cells.lookup(np.array(reasons, object), _NO_REASON))
    return meaning.read(cells.renamed(None if text in bad else text for text in cells.names))
