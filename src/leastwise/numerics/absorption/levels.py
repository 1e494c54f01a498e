"""The levels of factors: numbered in the order of their int64 keys, and with values stored by level."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ...core.lazy import lazy
from ..kernels.buffers import aligned
from ..kernels.jit import bare_kernel, numpy_form
from ..kernels.lanes import LANES
from ..keyed_sums import HashTable
from ..types import Array

UNKNOWN = -1  # the code of a key that is not a level
CACHED_LEVELS = 12_000  # so few registers stay in the cache, and fetching them ahead only takes time


@dataclass(frozen=True, eq=False)
class Levels:
    """One factor's levels. Keys that lie close together are looked up by position, and others by hashing."""

    keys: Array  # distinct and rising

    @staticmethod
    def of(parts: Sequence[Array]) -> "Levels":
        """The distinct keys in some arrays."""
        low = min(int(part.min()) for part in parts)
        span = max(int(part.max()) for part in parts) - low + 1
        if not _is_dense(span, sum(map(len, parts))):
            keys = np.concatenate(parts)
            return Levels(np.sort(keys[HashTable.of(keys).first_indices]))
        present = np.zeros(span, bool)
        for part in parts:
            _mark(_read_only(part), low, present)
        return Levels(np.flatnonzero(present) + low)

    def __len__(self) -> int:
        return len(self.keys)

    def __getstate__(self) -> dict[str, Array]:
        """The table for look-ups is larger than the keys, and quickly made again."""
        return {"keys": self.keys}

    def write_codes(self, keys: Array, codes: Array) -> None:
        table = self._table
        if isinstance(table, HashTable):
            codes[:] = table.find(keys)
        else:
            _look_up(_read_only(keys), int(self.keys[0]), table, codes)

    @lazy
    def _table(self) -> Array | HashTable:
        span = int(self.keys[-1]) - int(self.keys[0]) + 1
        if not _is_dense(span, len(self)):
            return HashTable.of(self.keys)
        table = np.full(span + 1, UNKNOWN, np.int32)
        table[self.keys - self.keys[0]] = np.arange(len(self))
        return table


def codes_of(levels: Sequence[Levels], keys: Sequence[Array]) -> Array:
    """The codes of some keys, in a row for each factor."""
    codes = np.empty((len(levels), len(keys[0])), np.int32)
    for factor, own_keys, out in zip(levels, keys, codes, strict=True):
        factor.write_codes(own_keys, out)
    return codes


def offsets_of(sizes: Sequence[int]) -> Array:
    """Where each factor's levels begin when all are numbered in one run, and last how many there are."""
    return np.cumsum([0, *sizes])


def spans_of(sizes: Sequence[int]) -> list[slice]:
    """Each factor's slice of the levels, when all are numbered in one run."""
    return [slice(start, stop) for start, stop in pairwise(offsets_of(sizes))]


def _is_dense(span: int, count: int) -> bool:
    return span <= 12 * count + 4096


def _read_only(keys: Array) -> Array:
    """A contiguous, read-only view, so that a kernel is compiled for one type."""
    view = np.ascontiguousarray(keys, np.int64).view()
    view.flags.writeable = False
    return view


@bare_kernel
def _mark(keys: Array, low: int, present: Array) -> None:
    for i in range(len(keys)):
        present[np.uint64(keys[i] - low)] = True


@numpy_form(_mark, seconds=lambda keys, *_: 3e-9 * len(keys))
def _mark_by_numpy(keys: Array, low: int, present: Array) -> None:
    present[keys - low] = True


@bare_kernel
def _look_up(keys: Array, low: int, table: Array, codes: Array) -> None:
    """The table's last entry is for every key outside its range."""
    last = np.uint64(len(table) - 1)
    for i in range(len(keys)):
        index = np.uint64(keys[i] - low)
        codes[i] = table[index if index < last else last]


@numpy_form(_look_up, seconds=lambda keys, *_: 5e-9 * len(keys))
def _look_up_by_numpy(keys: Array, low: int, table: Array, codes: Array) -> None:
    codes[:] = table[np.minimum((keys - low).view(np.uint64), len(table) - 1)]


def zeroed_rows(levels: int, columns: int) -> Array:
    """Zeros with a row of whole registers for each level, so that one look-up in memory finds all its columns."""
    return aligned(levels, columns + -columns % LANES, zeroed=True)


def padded(matrix: Array) -> Array:
    """A copy, laid out as `zeroed_rows`."""
    rows = zeroed_rows(*matrix.shape)
    rows[:, : matrix.shape[1]] = matrix
    return rows


def zeroed_registers(levels: int, columns: int = LANES) -> Array:
    """Zeros of shape (sets of `LANES` columns, levels, `LANES`), so that one instruction serves a set of a level."""
    return aligned(-(-columns // LANES), levels, LANES, zeroed=True)


def to_registers(matrix: Array) -> Array:
    """Convert a matrix with a row for each level."""
    registers = zeroed_registers(*matrix.shape)
    for first, own in zip(range(0, matrix.shape[1], LANES), registers):
        columns = matrix[:, first : first + LANES]
        own[:, : columns.shape[1]] = columns
    return registers


def to_matrix(registers: Array, columns: int) -> Array:
    return np.asarray(registers[0] if len(registers) == 1 else np.hstack(list(registers)))[:, :columns]
