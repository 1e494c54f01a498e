"""Faults that show only across a file's rows: a row of totals, and levels that differ only in case."""

import re
from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np

from ..errors import DataError, listed
from .columns import Array, Batch, Labels, loosely
from .table import FOOTER, Piece, is_empty

_TOTAL = re.compile(r"(grand |overall |sub-?)?(totals?|sum|summe|gesamt|average|mean)\s*:?", re.IGNORECASE)


class Totals:
    """Follows one file's numeric columns, to tell whether one of its last rows sums up those above."""

    def __init__(self) -> None:
        self._sums: dict[str, Array] = {}  # by column, over all rows so far: the sum and the count
        self._last: deque[tuple[dict[str, float], str, Callable[[], str]]] = deque(maxlen=FOOTER)

    def add(self, batch: Batch, piece: Piece, where: Callable[[int], str]) -> None:
        numeric = {name: column for name, column in batch.columns.items() if not isinstance(column, Labels)}
        for name, column in numeric.items():
            total, count = column.sum(dtype=float), batch.size
            if total != total:
                total, count = np.nansum(column), int(np.count_nonzero(~np.isnan(column)))
            self._sums[name] = self._sums.get(name, 0) + np.array([total, count])
        filled = np.arange(batch.size) if batch.blank is None else np.flatnonzero(~batch.blank)
        for row, cells in zip(filled[-FOOTER:].tolist(), piece.last_rows):
            label = next((str(cell).strip() for cell in cells if not is_empty(cell)), "")
            values = {name: float(column[row]) for name, column in numeric.items() if column[row] == column[row]}
            self._last.append((values, label, partial(where, row)))

    def finish(self) -> None:
        is_last = True  # of the rows that hold numbers
        for values, label, where in reversed(self._last):
            for name, value in values.items():
                self._sums[name] = self._sums[name] - [value, 1] if np.isfinite(value) else np.zeros(2)
            if reason := self._evidence(values, label, is_last):
                raise DataError(
                    f"Near the end, {where()} looks like a total of the rows above it: {reason}. "
                    "Remove it, or move it up if it really is data."
                )
            is_last = is_last and not values

    def _evidence(self, values: dict[str, float], label: str, is_last: bool) -> str | None:
        above = {name: self._sums[name] for name in values if self._sums[name][1] >= 2}
        sums = [name for name, (total, _) in above.items() if abs(values[name] - total) < 5e-5 * abs(values[name])]
        means = [
            name
            for name, (total, count) in above.items()
            if abs(values[name] - total / count) <= 5e-3 * abs(values[name])
        ]
        if _TOTAL.fullmatch(label) and (sums or means or not self._sums):
            return f"it is labelled {label!r}"
        # Small whole numbers, such as flags, add up by chance; so can the values of one short column.
        telling = any(abs(values[name]) > 9 or values[name] % 1 for name in sums)
        enough = max((count for _, count in above.values()), default=0) >= (4 if len(sums) > 1 else 8)
        if is_last and telling and enough and {*sums, *means} == set(above):
            return f"it holds the sum of {listed(sums)}"
        return None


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
