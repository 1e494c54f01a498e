"""Numbering keys, and summing vectors by key, for anything from a few folds to millions of clusters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .kernels.jit import helper, kernel, numpy_form, python_allowance
from .types import Array

_GLANCE = 1024  # keys; if hardly any of the first few repeat, adding up one block would save nothing
_WAITING_CELLS = 1 << 23
_WAITING_PARTS = 512


@dataclass(frozen=True, eq=False)
class HashTable:
    """Numbers int64 keys from 0, in order of first appearance."""

    slots: Array  # a power of two of rows: a key, and its number plus one; 0 marks a free slot
    first_indices: Array  # by number: where the key first appeared

    @staticmethod
    def of(keys: Array) -> "HashTable":
        if len(keys) and python_allowance.covers(1e-7 * len(keys)):
            distinct, firsts = np.unique(keys, return_index=True)
            return _SortedTable(np.array([distinct, firsts.argsort().argsort()]), np.sort(firsts))
        keys = np.ascontiguousarray(keys)
        first_indices = np.empty(len(keys), np.int64)
        slots = np.zeros((1024, 2), np.int64)
        count, done = _insert(slots, keys, first_indices, 0, 0)
        while done < len(keys):
            slots = np.zeros((4 * len(slots), 2), np.int64)
            _insert(slots, keys[first_indices[:count]], np.empty(count, np.int64), 0, 0)
            count, done = _insert(slots, keys, first_indices, count, done)
        return HashTable(slots, first_indices[:count].copy())

    def find(self, keys: Array) -> Array:
        numbers = np.empty(len(keys), np.int64)
        _find(self.slots, np.ascontiguousarray(keys), numbers)
        return numbers


class _SortedTable(HashTable):
    """The form that needs no kernel. Its `slots` are the keys in rising order, and under them their numbers."""

    def find(self, keys: Array) -> Array:
        known, numbers = self.slots
        indices = known[:-1].searchsorted(keys)
        return np.where(known[indices] == keys, numbers[indices], -1)


@helper
def _slot(slots: Array, key: int) -> int:
    """Where a key is, or would go: multiplicative hashing, then linear probing."""
    mask = len(slots) - 1
    bits = np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    slot = np.int64(bits >> np.uint64(24)) & mask
    while slots[slot, 1] and slots[slot, 0] != key:
        slot = (slot + 1) & mask
    return slot  # type: ignore[return-value]


@kernel
def _insert(slots: Array, keys: Array, first_indices: Array, count: int, start: int) -> tuple[int, int]:
    """Add keys from `start` until the table is half full. Returns the number of distinct keys, and of those done."""
    for i in range(start, len(keys)):
        slot = _slot(slots, keys[i])
        if not slots[slot, 1]:
            if 2 * count >= len(slots):
                return count, i
            first_indices[count] = i
            count += 1
            slots[slot, 0] = keys[i]
            slots[slot, 1] = count
    return count, len(keys)


@kernel
def _find(slots: Array, keys: Array, numbers: Array) -> None:
    for i in range(len(keys)):
        numbers[i] = slots[_slot(slots, keys[i]), 1] - 1


@dataclass(frozen=True, eq=False)
class _Part:
    keys: Array
    sums: Array  # a row for each key
    distinct: bool  # whether the keys are known to be


@dataclass(frozen=True, eq=False)
class KeyedSums:
    """Parts wait until they have doubled before they are added up, so merging stays linear in time and memory."""

    parts: tuple[_Part, ...]

    @staticmethod
    def of(keys: Array, columns: Array) -> "KeyedSums":
        """`columns` has the shape (elements of the vector, keys). It may be kept without a copy."""
        part = _Part(keys, columns.T, distinct=False)
        first = np.sort(keys[:_GLANCE])
        repeats = np.count_nonzero(first[1:] == first[:-1])
        return KeyedSums((_added_up([part]) if repeats > len(first) // 50 else part,))

    @staticmethod
    def of_distinct(keys: Array, sums: Array) -> "KeyedSums":
        """`sums` has a row for each key."""
        return KeyedSums((_Part(keys, sums, distinct=True),))

    def merge(self, other: "KeyedSums") -> "KeyedSums":
        parts = self.parts + other.parts
        sizes = [part.sums.size for part in parts]
        if sum(sizes) >= max(2 * max(sizes), _WAITING_CELLS) or len(parts) > _WAITING_PARTS:
            return KeyedSums((_added_up(parts),))
        return KeyedSums(parts)

    def totals(self) -> tuple[Array, Array]:
        """The distinct keys, sorted, and their sums, of shape (elements of the vector, keys)."""
        whole = _added_up(self.parts)
        order = np.argsort(whole.keys)
        return whole.keys[order], whole.sums[order].T

    def in_any_order(self) -> tuple[Array, Array]:
        """As `totals`, without the sorting."""
        whole = _added_up(self.parts)
        return whole.keys, whole.sums.T

    def unordered(self) -> Array:
        return self.in_any_order()[1]


def _added_up(parts: Sequence[_Part]) -> _Part:
    if len(parts) == 1 and parts[0].distinct:
        return parts[0]
    if all(part.keys.dtype == np.int64 for part in parts):
        lowest = min(int(part.keys.min()) for part in parts)
        span = max(int(part.keys.max()) for part in parts) - lowest + 1
        if span <= 2 * sum(len(part.keys) for part in parts):
            sums, used = _sums_by_index(parts, [part.keys for part in parts], lowest, span)
            return _Part(lowest + np.flatnonzero(used), sums if used.all() else sums[used], distinct=True)
    keys = np.concatenate([part.keys for part in parts])
    if _all_differ(keys):
        return _Part(keys, np.hstack([part.sums.T for part in parts]).T, distinct=True)
    distinct, indices = _numbered(keys)
    ends = np.cumsum([len(part.keys) for part in parts[:-1]], dtype=int)
    return _Part(distinct, _sums_by_index(parts, np.split(indices, ends), 0, len(distinct))[0], distinct=True)


def _all_differ(keys: Array) -> bool:
    """Whether no key repeats. Sorting shows that sooner than hashing, and a few keys often show that some do."""
    for some in (keys[: 16 * _GLANCE], keys):
        ordered = np.sort(some)
        if (ordered[1:] == ordered[:-1]).any():
            return False
    return True


def _numbered(keys: Array) -> tuple[Array, Array]:
    """The distinct keys, and the index of each key among them."""
    if keys.dtype != np.int64:
        return np.unique(keys, return_inverse=True)
    table = HashTable.of(keys)
    return keys[table.first_indices], table.find(keys)


def _sums_by_index(parts: Sequence[_Part], indices: Sequence[Array], lowest: int, span: int) -> tuple[Array, Array]:
    """The sums at the indices from `lowest` on, and which of those are used."""
    sums = np.zeros((span, parts[0].sums.shape[1]))
    used = np.zeros(span, bool)
    for part, own in zip(parts, indices):
        _add_at(np.ascontiguousarray(own), lowest, np.asarray(part.sums, float), sums, used)
    return sums, used


@kernel
def _add_at(indices: Array, lowest: int, vectors: Array, sums: Array, used: Array) -> None:
    for i in range(len(indices)):
        index = indices[i] - lowest
        used[index] = True
        for j in range(vectors.shape[1]):
            sums[index, j] += vectors[i, j]


@numpy_form(_add_at, seconds=lambda indices, lowest, vectors, *_: 1e-8 * vectors.size)
def _add_at_by_numpy(indices: Array, lowest: int, vectors: Array, sums: Array, used: Array) -> None:
    used[indices - lowest] = True
    np.add.at(sums, indices - lowest, vectors)
