"""Which rows a model uses, and what each counts for."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import numpy as np

from ..core.errors import DataError, counted
from ..data.columns import MATRIX, Batch, Column, Dates, Integers, Labels, as_floats, is_missing, restored
from ..data.columns import shown as shown_name
from ..numerics.block import scramble
from ..numerics.types import Array

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Reason = Literal["missing", "weightless", "excluded", "singletons", "disconnected"]


@dataclass(frozen=True, kw_only=True)
class Tally:
    """The rows that were left out, and why."""

    missing: int = 0  # with a missing value, or a level that the model has not seen
    weightless: int = 0
    excluded: int = 0  # by the subset
    singletons: int = 0  # alone in a level of an absorbed effect
    disconnected: int = 0
    by_column: Counter[str] = field(default_factory=Counter)  # missing values
    unseen: Counter[str] = field(default_factory=Counter)  # by category
    checksum: int = 0  # of their positions, to tell whether two fits used the same rows

    def merge(self, other: "Tally") -> "Tally":
        if self is NONE_LEFT_OUT or other is NONE_LEFT_OUT:
            return other if self is NONE_LEFT_OUT else self
        sums = {name: count + getattr(other, name) for name, count in vars(self).items()}
        return Tally(**sums | {"checksum": sums["checksum"] % 2**48})


NONE_LEFT_OUT = Tally()


def checksum_of(positions: Array) -> int:
    return int(scramble(positions).sum()) % 2**48


def shown(name: str) -> str:
    """A column's name for a message, when it has been through a formula's text and so has only its spelling."""
    return shown_name(restored(name))


class Frame:
    """The rows of a batch that are still in use."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.columns = batch.columns
        self.size = batch.size
        self.kept: Array | None = None  # their indices in the batch; None for all
        self.tally = NONE_LEFT_OUT
        if batch.blank is not None:
            self._keep(~batch.blank)

    @property
    def matrix(self) -> "Array | csr_array":
        """The X of `fit(X, y)`."""
        return self.columns[MATRIX]

    def where(self, row: int) -> str:
        return self.batch.where(row if self.kept is None else int(self.kept[row]))

    def _keep(self, keep: Array) -> None:
        index = keep.nonzero()[0]
        self.columns = {name: column[index] for name, column in self.columns.items()}
        self.kept = index if self.kept is None else self.kept[index]
        self.size = len(index)

    def drop(self, rows: Array, reason: Reason, by_column: Counter[str] | None = None) -> None:
        """Leave out the rows of a mask, counted under one of the fields of a tally."""
        count = int(np.count_nonzero(rows))
        if not count:
            return
        indices = self.batch.start + (rows.nonzero()[0] if self.kept is None else self.kept[rows])
        dropped = Tally(
            **{reason: count}, by_column=by_column or Counter(), unseen=Counter(), checksum=checksum_of(indices)
        )
        self.tally = self.tally.merge(dropped)
        self._keep(~rows)

    def drop_missing(self, names: Iterable[str]) -> list[str]:
        """Leave out the rows that miss any of some columns, and return the columns that may still hold an infinity."""
        gaps = {name: gap for name in names if (gap := _gaps(self.columns[name])) is not None}
        if gaps:
            by_column = Counter({shown(name): int(np.count_nonzero(gap)) for name, gap in gaps.items()})
            self.drop(np.logical_or.reduce(list(gaps.values())), "missing", +by_column)
        return list(gaps)

    def drop_unseen(self, rows: Array, category: str) -> None:
        """Leave out the rows of a mask, whose level of a category the model does not know."""
        if count := int(np.count_nonzero(rows)):
            self.drop(rows, "missing")
            self.tally = self.tally.merge(Tally(unseen=Counter({category: count})))

    def refuse_infinity(self, names: Iterable[str]) -> None:
        for name in names:
            indices = _infinite_indices(self.columns[name])
            if len(indices):
                title = f"x{indices[0, 1] + 1}" if indices.shape[1] == 2 else shown(name)
                advice = "Correct the value, or make it missing to leave the row out."
                raise DataError.of(f"Column {title!r} is infinite", self.where(int(indices[0, 0])), advice)

    def weights(self, name: str, whole: bool) -> Array:
        """A column of weights, or of counts if `whole`."""
        values = as_floats(self.columns[name])
        bad = (values < 0) | (values != np.rint(values)) if whole else values < 0
        if bad.any():
            row = int(np.argmax(bad))
            rule = "Frequencies must be whole numbers, 0 or more" if whole else "Weights cannot be negative"
            where = f"{self.where(row)} ({counted(bad.sum(), 'such row')} nearby)"
            finding = f"{rule}, but {shown(name)!r} is {values[row]:g}"
            raise DataError.of(finding, where, "To leave a row out, give it weight 0.")
        return values


def _gaps(column: Column) -> Array | None:
    """Which rows are missing; None if every value is there and finite."""
    if isinstance(column, np.ndarray):
        if column.dtype.kind != "f" or np.isfinite(column).all():
            return None
        gaps: Array = np.isnan(column)
        return gaps if gaps.ndim == 1 else np.asarray(gaps.any(axis=1))
    if isinstance(column, Labels | Dates | Integers):
        gaps = is_missing(column)
        return gaps if gaps.any() else None
    if np.isfinite(column.data).all():
        return None
    entries = column.tocoo()
    return np.bincount(entries.row[np.isnan(entries.data)], minlength=column.shape[0]) > 0


def _infinite_indices(column: Column) -> Array:
    """For each infinite value: its row and, in a matrix, its column."""
    if isinstance(column, np.ndarray):
        return np.argwhere(np.isinf(column))
    if isinstance(column, Labels | Dates | Integers):
        return np.empty((0, 1), int)
    entries = column.tocoo()
    return np.asarray(np.c_[entries.row, entries.col][np.isinf(entries.data)])
