"""Noticing that data has changed between two passes, by a checksum of each column that was read."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import DataError, counted, listed
from ..numerics.block import merge
from ..numerics.kernels.jit import helper, kernel, python_allowance
from .columns import Array, Batch, Column, Dates, Integers, Labels, Needs, Role, shown
from .keys import fingerprints

_SAMPLED_ROWS = 4_096
_NO_ROWS = np.empty(0, np.uint64)
_MAGNITUDE = np.uint64(2**63 - 1)  # the bits of a double but for its sign
_INFINITY = np.uint64(0x7FF << 52)
_ODD = np.uint64(0xBF58476D1CE4E5B9)
_BASE = 0xD1342543DE82EF95
_RUN = 256  # cells that the kernel takes at once
_POWERS = np.uint64(_BASE) ** np.arange(_RUN + 1, dtype=np.uint64)


class DataChanged(DataError):
    """The rows are not those that an earlier pass read."""


def data_changed(cause: str) -> DataChanged:
    return DataChanged(f"The data has changed since the fit: {cause}. Fit the model again, or pass the original data.")


def unreadable(error: DataError) -> DataError:
    """The error for rows that an earlier pass read without trouble."""
    return error if isinstance(error, DataChanged) else DataChanged(f"The data has changed since the fit. {error}")


class Checksum(NamedTuple):
    """Sums of the hashes of a column's cells. They do not depend on how the rows were cut into batches."""

    cells: int
    values: int  # the same in any order
    order: int  # with each hash times `_BASE` to the power of its position

    def merge(self, later: "Checksum") -> "Checksum":
        return Checksum(
            cells=self.cells + later.cells,
            values=(self.values + later.values) % 2**64,
            order=(self.order + pow(_BASE, self.cells, 2**64) * later.order) % 2**64,
        )


class Subject(NamedTuple):
    """What a checksum is taken of."""

    name: str
    role: Role
    sampled: bool = False  # only of evenly spaced rows


@dataclass(frozen=True, eq=False)
class Checksums:
    """The checksums of some neighbouring rows."""

    rows: int
    columns: Mapping[Subject, Checksum]
    pairing: Checksum | None = None  # of whole rows, for a source that may give them in any order

    @staticmethod
    def of(batch: Batch, subjects: Iterable[Subject], pairing: bool = False) -> "Checksums":
        rows = np.zeros(batch.size, np.uint64) if pairing else _NO_ROWS
        columns = {subject: _checksum(batch.columns[subject.name], subject, rows) for subject in subjects}
        return Checksums(batch.size, columns, _sum_words(rows, False, _NO_ROWS) if pairing else None)

    def merge(self, later: "Checksums") -> "Checksums":
        return Checksums(
            rows=self.rows + later.rows,
            columns={subject: sums.merge(later.columns[subject]) for subject, sums in self.columns.items()},
            pairing=self.pairing.merge(later.pairing) if self.pairing and later.pairing else None,
        )


def subjects_of(needs: Needs, sampled: Collection[str] = ()) -> list[Subject]:
    return [Subject(name, role, name in sampled) for name, role in needs.items()]


class Fingerprint:
    """What a source's columns were when each was first read in full."""

    def __init__(self) -> None:
        self.ordered = True  # whether the rows have to come in the same order each time
        self.rows: int | None = None
        self.values: dict[Subject, int] = {}
        self.orders: dict[Subject, int] = {}
        self._pairings: dict[Hashable, int] = {}

    def unknown(self, subjects: Iterable[Subject]) -> list[Subject]:
        """Those that have no checksum yet, either of their own or of the whole column."""
        known = self.values
        return [each for each in subjects if each not in known and Subject(each.name, each.role) not in known]

    def check(self, found: Checksums | None) -> None:
        """Compare a whole pass with what is known, and remember the columns that are new. None is no rows."""
        found = found or Checksums(0, {})
        if self.rows not in (None, found.rows):
            raise data_changed(f"it has {counted(found.rows, 'row')}, not {self.rows:,}")
        columns = found.columns.items()
        if names := {shown(each.name) for each, sums in columns if self.values.get(each, sums.values) != sums.values}:
            raise data_changed(f"the values of {listed(sorted(names))} differ")
        names = {shown(each.name) for each, sums in columns if self.orders.get(each, sums.order) != sums.order}
        if names and self.ordered:
            raise data_changed(f"the values of {listed(sorted(names))} differ in their order")
        pairing = found.pairing
        if pairing and self._pairings.setdefault(tuple(found.columns), pairing.values) != pairing.values:
            raise data_changed("its values are paired into other rows")
        self.rows = found.rows
        for subject, sums in columns:
            self.values.setdefault(subject, sums.values)
            self.orders.setdefault(subject, sums.order)

    def checked(self, batches: Iterable[Batch], needs: Needs) -> Iterator[Batch]:
        """The batches of a pass, which fails at its end if they are not those of earlier passes."""
        subjects = subjects_of(needs)
        total = None
        for batch in batches:
            if batch.size:
                total = merge(total, Checksums.of(batch, subjects, pairing=not self.ordered))
                yield batch
        self.check(total)


def sampling_step(rows: int) -> int:
    """How far apart the rows of a sampled column are."""
    return rows // _SAMPLED_ROWS + 1


def _checksum(column: Column, subject: Subject, rows: Array) -> Checksum:
    """Equal values have equal checksums however they are stored, since that can vary with the other columns read."""
    if not isinstance(column, np.ndarray | Labels | Dates | Integers):
        column = column.data  # a sparse matrix
    if subject.sampled:
        column = column[:: sampling_step(len(column))]
    if isinstance(column, np.ndarray) and subject.role == "key" and column.dtype.kind == "f":
        column = np.where(np.isnan(column), 0, column)  # the fingerprint of a missing key, without a search
    is_key = isinstance(column, Labels) or (subject.role == "key" and not isinstance(column, Dates))
    cells = np.ascontiguousarray(fingerprints(column)) if is_key else np.ascontiguousarray(column, float)
    words = cells.reshape(-1).view(np.uint64)
    words.flags.writeable = False  # as some sources' are, so that the kernel is compiled once
    return _sum_words(words, not is_key, rows if len(rows) == len(words) else _NO_ROWS)


def _sum_words(words: Array, are_doubles: bool, rows: Array) -> Checksum:
    """The checksum of some 64-bit words. Each word's hash is also stirred into its entry of `rows`, if any."""
    if not python_allowance.covers(3e-5 + 1e-8 * len(words)):
        values, order = _sum_hashes(words, are_doubles, rows)
        return Checksum(len(words), int(values), int(order))
    hashes = _hash(words, are_doubles)
    if len(rows):
        rows[:] = rows * _ODD + hashes
    powers = np.outer(_POWERS[_RUN] ** np.arange(len(words) // _RUN + 1, dtype=np.uint64), _POWERS[:_RUN])
    return Checksum(len(words), int(hashes.sum()), int(hashes @ powers.ravel()[: len(words)]))


@helper
def _hash(word: Array, is_double: bool) -> Array:
    """Hash a word, or an array of them. Every NaN counts as a missing key does, and -0.0 as 0.0."""
    if is_double:
        magnitude = word & _MAGNITUDE
        is_zero = magnitude == np.uint64(0)
        word = word * np.uint64((magnitude <= _INFINITY) & ~is_zero) + np.uint64(is_zero)
    mixed = (word ^ (word >> np.uint64(32))) * _ODD
    return mixed ^ (mixed >> np.uint64(29))


@kernel
def _sum_hashes(words: Array, are_doubles: bool, rows: Array) -> tuple[np.uint64, np.uint64]:
    values: Any = np.uint64(0)
    order: Any = np.uint64(0)
    power: Any = np.uint64(1)
    for start in range(0, len(words), _RUN):
        run = words[start : start + _RUN]
        within: Any = np.uint64(0)
        for i in range(len(run)):
            hashed = _hash(run[i], are_doubles)
            values += hashed
            within += hashed * _POWERS[i]
        order += power * within
        power *= _POWERS[_RUN]
    for i in range(len(rows)):
        rows[i] = rows[i] * _ODD + _hash(words[i], are_doubles)
    return values, order
