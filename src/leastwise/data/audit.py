"""Faults that show only across a file's rows: a last row of totals, and levels that differ only in case."""

import re
from collections.abc import Callable

import numpy as np

from ..errors import DataError, listed
from .columns import Array, Batch, Labels, loosely
from .table import Piece, is_empty

_TOTAL = re.compile(r"(grand |overall |sub-?)?(totals?|sum|summe|gesamt|average|mean)\s*:?", re.IGNORECASE)


class Totals:
    """Follows one file's numeric columns, to tell whether its last row sums up the others."""

    def __init__(self) -> None:
        self._sums: dict[str, Array] = {}  # by column, over all rows so far: the sum and the count
        self._last: dict[str, float] = {}
        self._label, self._where = "", lambda: ""

    def add(self, batch: Batch, piece: Piece, where: Callable[[int], str]) -> None:
        filled = np.arange(batch.size) if batch.blank is None else np.flatnonzero(~batch.blank)
        if not len(filled):
            return
        for name, column in batch.columns.items():
            if not isinstance(column, Labels):
                total, count = column.sum(dtype=float), batch.size
                if total != total:
                    total, count = np.nansum(column), int(np.count_nonzero(~np.isnan(column)))
                self._sums[name] = self._sums.get(name, 0) + np.array([total, count])
                self._last[name] = float(column[filled[-1]])
        self._label = next((str(cell).strip() for cell in piece.last_cells if not is_empty(cell)), "")
        self._where = lambda: where(int(filled[-1]))

    def finish(self) -> None:
        sums: list[str] = []
        means: list[str] = []
        others: list[str] = []
        rows = 0
        for name, last in self._last.items():
            total, count = self._sums[name][0] - last, self._sums[name][1] - 1
            if np.isfinite(total) and count >= 2:
                rows = max(rows, count)
                if last and abs(last - total) <= 5e-5 * abs(last):
                    sums.append(name)
                else:
                    (means if abs(last - total / count) <= 5e-3 * abs(last) else others).append(name)
        labelled = bool(_TOTAL.fullmatch(self._label))
        # Small whole numbers, such as flags, add up by chance; so can the values of one short column.
        telling = [name for name in sums if abs(self._last[name]) > 9 or self._last[name] % 1]
        unlabelled = not others and bool(telling) and rows >= (4 if len(sums) > 1 else 8)
        if unlabelled or (labelled and (sums or means or not self._last)):
            reason = f"it is labelled {self._label!r}" if labelled else f"it holds the sum of {listed(sums)}"
            raise DataError(
                f"The last row, {self._where()}, looks like a total of the rows above it: {reason}. "
                "Remove it, or move it up if it really is data."
            )


class Spellings:
    """Remembers how each level of some columns is spelt."""

    def __init__(self, columns: list[str]) -> None:
        self._seen: dict[str, dict[str, str]] = {name: {} for name in columns}

    def add(self, batch: Batch, where: Callable[[int], str]) -> None:
        for name, seen in self._seen.items():
            column = batch.columns[name]
            if not isinstance(column, Labels) or len(seen) > 100_000:
                continue
            for code, level in enumerate(column.names):
                if (other := seen.setdefault(loosely(level), level)) != level:
                    raise DataError(
                        f"Column {name!r} has {level!r} in {where(column.first_row(code))}, and {other!r} before it: "
                        "levels that differ only in case, spacing or a full stop. Spell them alike, or keep them apart "
                        "with --keep-case (keep_case=True in lw.File)."
                    )
