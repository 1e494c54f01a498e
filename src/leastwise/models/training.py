"""What a fit keeps of its rows: their moments or, for wide and sparse problems, the columns themselves."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from ..data.memory import MATRIX, ArraySource
from ..errors import DataError, Note, OptionError, counted, listed
from ..formula.design import CLASSES, RESPONSE, Design, Use, matrix_formula
from ..formula.rows import Reader, SourceRows
from ..formula.selection import Tally
from ..formula.survey import Measure, Survey, measure, survey
from ..lazy import lazy
from ..numerics.block import Block
from ..numerics.moments import Moments
from ..numerics.profile import LARGEST, SMALLEST, Profile

MAX_COLUMNS = 5_000  # of a model that is fitted from its moments
_EXACT_WORK = 2e7  # rows times columns squared: up to here, moments are in double-double from the start
MAX_CELLS = 200_000_000  # of a design that is built in memory


@dataclass(frozen=True, eq=False)
class Training:
    design: Design
    rows: SourceRows | None  # None once they are out of reach, as after an update
    moments: Moments | None
    block: Block | None
    dropped: int
    checksum: int  # of the positions of the rows that were left out
    notes: tuple[Note, ...]

    @staticmethod
    def of(found: Survey, moments: Moments | None) -> "Training":
        rows, tally = found.rows, found.tally
        notes = (*rows.source.notes, *left_out(tally), *found.notes)
        if rows.design.use.subset and not tally.excluded:
            notes += (Note("subset", "The subset leaves out no rows.", warn=True),)
        block = None if moments else _whole(rows, found.n)
        training = Training(rows.design, rows, moments, block, tally.missing + tally.weightless, tally.checksum, notes)
        training.refuse_extremes()
        return training

    @lazy
    def profile(self) -> Profile:
        if self.moments:
            return Profile.of_moments(self.moments)
        assert self.block
        with np.errstate(all="ignore"):
            return Profile.of_block(self.block)

    @property
    def can_sharpen(self) -> bool:
        return bool(self.rows and self.moments and not self.moments.exact)

    def sharpened(self) -> "Training":
        """With moments in double-double, from one more pass."""
        assert self.rows
        return replace(self, moments=measure(self.rows, Measure(exact=True)))

    def refuse_extremes(self) -> None:
        if self.profile.ordinary:
            return
        sizes = np.abs(self.profile.limits).max(axis=0)
        fine = (sizes < LARGEST) & ((sizes > SMALLEST) | (sizes == 0))
        if not (fine.all() and np.isfinite(self.profile.squares).all() and 1e-100 < self.profile.weight < 1e100):
            names, column = (*self.design.names[1:], self.design.response), int(np.argmin(fine))
            culprit = "The weights are" if fine.all() else f"{names[min(column, len(names) - 1)]} is"
            raise DataError(
                f"{culprit} too far from 1 in size to square: the range is 1e-130 to 1e130. Change the units."
            )


def left_out(tally: Tally) -> list[Note]:
    notes = []
    if tally.missing:
        columns = listed(f"{name} ({count:,})" for name, count in tally.by_column.most_common())
        cause = f"missing values in {columns}" if columns else "levels that the model has not seen"
        notes.append(Note("dropped_rows", f"Dropped {counted(tally.missing, 'row')} with {cause}.", warn=True))
    if tally.weightless:
        notes.append(Note("zero_weights", f"Dropped {counted(tally.weightless, 'row')} of weight 0."))
    if tally.excluded:
        notes.append(Note("subset", f"The subset leaves out {counted(tally.excluded, 'row')}."))
    return notes


def given_matrix(rows: SourceRows) -> Any:
    """X as the user gave it, if that was one matrix in memory."""
    if rows.design.matrix_width is None or rows.source.distributed:
        return None
    return next(rows.source.batches({MATRIX: "number"}, 2**62)).columns[MATRIX]


def choose_measure(rows: SourceRows, design: Design, penalised: bool, iterative: bool) -> Measure | None:
    """How precisely to take the moments, or None to work on the columns."""
    width, source = design.width, rows.source
    if (penalised or (iterative and width > 1_000)) and not isinstance(given_matrix(rows), np.ndarray | None):
        return None
    if width > 200 and (penalised or width > 1_000):
        size = source.count()
        if penalised and width > (MAX_COLUMNS if source.distributed else min(size, MAX_COLUMNS)):
            return None
        if width > min(size, MAX_COLUMNS):
            widest = max(design.terms, key=lambda term: term.width) if design.matrix_width is None else None
            cause = f" ({widest.width:,} from {widest.name})" if widest and widest.width > 1 else ""
            limit = f"the limit of {MAX_COLUMNS:,}" if width > MAX_COLUMNS else f"its {counted(size, 'row')}"
            raise DataError(
                f"The model has {width:,} columns{cause}, more than {limit}. Use fewer terms, or add a penalty such "
                "as --lasso (penalty=lw.Lasso(...))."
            )
    # Reading a file takes longer than summing a narrow one exactly.
    return Measure(exact=width <= 30 if source.size is None else source.size * (width + 2) ** 2 <= _EXACT_WORK)


@lru_cache(maxsize=64)
def _plain_reader(width: int, intercept: bool) -> Reader:
    return Reader(Design(matrix_formula(intercept), Use(), {RESPONSE: "number", MATRIX: "number"}, matrix_width=width))


def gather_small(X: Any, y: Any, intercept: bool) -> Training | None:
    """What `gather` gives for small arrays of doubles with no gaps, without the cost of setting up a pass.

    None for anything else. Fits in a loop would otherwise spend most of their time on that set-up.
    """
    if not (type(X) is type(y) is np.ndarray and X.ndim == 2 and X.dtype == y.dtype == float):
        return None
    size, width = X.shape
    if y.shape != (size,) or not 0 < size * (width + 2) ** 2 <= _EXACT_WORK or width > 200:
        return None
    rows = SourceRows(ArraySource({MATRIX: X, RESPONSE: y}, size), _plain_reader(width, intercept))
    training = Training(rows.design, rows, Moments.of(Block([X, y], size), True), None, 0, 0, ())
    return training if training.profile.ordinary else None


def gather(rows: SourceRows, penalised: bool, iterative: bool) -> Training:
    found = survey(rows, lambda design: choose_measure(rows, design, penalised, iterative))
    return Training.of(found, found.moments)


def _whole(rows: SourceRows, n: int) -> Block:
    design = rows.design
    if rows.source.distributed:
        raise OptionError(f"A model of {design.width:,} columns is too wide for Dask: the limit is {MAX_COLUMNS:,}.")
    if design.matrix_width is None and design.width * max(min(n, rows.source.count()), 1_000) > MAX_CELLS:
        raise DataError(
            f"The model has {design.width:,} columns in {counted(n, 'row')}; a formula this wide is limited to "
            f"{MAX_CELLS:,} cells. Use fewer terms, or pass a SciPy sparse matrix."
        )
    return (rows.reading(design=replace(design, target=0)) if CLASSES in design.levels else rows).whole()
