"""Keys: values that only tell rows apart or put them in order, such as clusters, groups and times.

A key is known by its 64-bit fingerprint, which needs no pass. `Distinct` collects the keys of some columns over a
pass, and its `Codebook` numbers them in sorted order and gives their values back.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

import numpy as np

from ..core.errors import DataError
from ..core.lazy import lazy
from ..numerics.block import scramble
from ..numerics.kernels.jit import helper, kernel, python_allowance
from ..numerics.keyed_sums import HashTable
from .columns import LONG, Array, Column, Dates, Integers, Labels, Periods, as_labels
from .meaning import Date, Number
from .notation import ISO, as_periods, is_plain, period_unit

_SEED = np.uint64(0x9E3779B97F4A7C15)
_WHOLE = re.compile("0|-?[1-9][0-9]{0,18}")
_BOUND = 2**63  # of int64
_MINUS = ord("-")
_ZERO = ord("0")


def fingerprints(column: Column) -> Array:
    """An int64 for each row, the same for equal values however they are stored, in any batch or process.

    A whole number that fits is its own fingerprint. Anything else is hashed by its label. Missing rows get 0.
    """
    if isinstance(column, Labels):
        return _name_fingerprints(column).take(column.codes)
    if isinstance(column, Dates):
        return fingerprints(as_labels(column))
    values = column.values if isinstance(column, Integers) else column
    if fit_int64(values):
        return np.asarray(values, np.int64)
    return fingerprints(Labels.of_numbers(values))


def joint_fingerprints(columns: Sequence[Column]) -> Array:
    """An int64 for each row's combination of values in one column or more."""
    combined = fingerprints(columns[0])
    for column in columns[1:]:
        combined = scramble(combined).view(np.int64) + fingerprints(column)
    return combined


def key_of(column: Column) -> Array:
    """The keys by which groups are dealt into folds. A seed's folds depend on them, so text has a standard hash."""
    if isinstance(column, np.ndarray) and fit_int64(column):
        return fingerprints(column)
    labels = as_labels(column)
    if "fold keys" not in labels.memo:
        keys = _name_fingerprints(labels)[:-1].copy()
        for code, name in enumerate(labels.names):
            if name != str(keys[code]):
                keys[code] = int.from_bytes(blake2b(name.encode(errors="replace"), digest_size=8).digest(), signed=True)
        labels.memo["fold keys"] = keys
    return labels.lookup(labels.memo["fold keys"], np.int64(0))


def sort_keys(column: Column) -> Array | None:
    """Numbers in the order of a column that has no missing rows; None for text, which has no order.

    Dates and periods are days since 1970, and whole numbers stay exact. A stray label among periods is a CellError.
    Numbers and dates have their order even where a formula reads them as labels, as in C(year).
    """
    if isinstance(column, Periods):
        return column.dates().days
    if not isinstance(column, Labels):
        return column.values if isinstance(column, Integers) else np.asarray(column)
    if all(is_plain(name, ".") for name in column.names):
        return sort_keys(Number(frozenset(), ".").read(column))
    if all(map(ISO.fullmatch, column.names)):
        return sort_keys(Date(frozenset(), None).read(column))
    return None


def fit_int64(values: Array) -> bool:
    """Whether all the values are whole numbers that int64 holds, and so are their own fingerprints."""
    if values.dtype.kind == "i":
        return True
    if values.dtype.kind == "u":
        return int(values.max(initial=0)) < _BOUND
    return bool(((values == np.rint(values)) & (np.abs(values) < np.float64(_BOUND))).all())


def numbered(keys: Array) -> tuple[Array, Array]:
    """Number int64 keys from 0 in order of appearance. Returns each row's number, and each number's first row."""
    keys = np.ascontiguousarray(keys, np.int64)
    if not len(keys):
        return keys, keys
    lowest = int(keys.min())
    span = int(keys.max()) - lowest + 1
    if python_allowance.seconds or span > 2 * len(keys):  # keys that lie closer together need no hashing
        table = HashTable.of(keys)
        return table.find(keys), table.first_indices
    numbers = np.empty(len(keys), np.int64)
    first_rows = np.empty(span, np.int64)
    count = _number_directly(keys, lowest, np.full(span, -1), numbers, first_rows)
    return numbers, first_rows[:count]


@dataclass(frozen=True, eq=False)
class Codebook:
    """Distinct keys, each with its index as its code."""

    fingerprints: Array
    values: tuple[Array, ...]  # for each column: numbers, datetime64, or text as objects

    @lazy
    def _table(self) -> HashTable:
        return HashTable.of(self.fingerprints)

    def find(self, fingerprints: Array) -> Array:
        """The code of each fingerprint; -1 for one that is not in the book."""
        return self._table.find(fingerprints)

    def at(self, codes: Array) -> "Codebook":
        return Codebook(self.fingerprints[codes], tuple(values[codes] for values in self.values))


@dataclass(frozen=True, eq=False)
class Distinct:
    """The combinations of values in some rows. Parts are united only when they have doubled, so merging is linear."""

    parts: tuple[Codebook, ...]
    declared: tuple[tuple[str, ...] | None, ...]  # for each column that is a category: its levels, if parts agree

    @staticmethod
    def of(columns: Sequence[Column]) -> "Distinct":
        """Find the keys in one batch's columns, which have some rows and no missing values."""
        keys = joint_fingerprints(columns)
        is_one_text = len(columns) == 1 and isinstance(columns[0], Labels)  # its codes show a hash that two share
        _, first = numbered(as_labels(columns[0]).codes if is_one_text else keys)
        part = Codebook(keys[first], tuple(_values(column[first]) for column in columns))
        declared = (column.names if isinstance(column, Labels) and column.declared else None for column in columns)
        return Distinct((part,), tuple(declared))

    def merge(self, other: "Distinct") -> "Distinct":
        parts = self.parts + other.parts
        sizes = [len(part.fingerprints) for part in parts]
        declared = tuple(
            own if own is theirs or own == theirs else () for own, theirs in zip(self.declared, other.declared)
        )
        return Distinct((_united(parts),) if sum(sizes) >= 2 * max(sizes) else parts, declared)

    def codebook(self, digits_are_text: bool = False) -> Codebook:
        """The keys in their declared order, or else by value or date, or else by code point."""
        book = _united(self.parts)
        ranks = list(book.values)
        for i, (values, declared) in enumerate(zip(book.values, self.declared)):
            if values.dtype == object:
                names = tuple(values.tolist())
                labels = Labels.encode(names) if len(ranks) > 1 else Labels(np.arange(len(names)), names)
                ranks[i] = _text_ranks(labels, declared, by_value=declared is not None or not digits_are_text)
        return book.at(np.lexsort(ranks[::-1]))


def spelt_out(values: Array) -> Array:
    """A codebook's values as text objects, spelt as the levels of a category are."""
    if values.dtype == object:
        return values
    if values.dtype.kind in "iu":
        return np.array(list(map(str, values.tolist())), object)
    return _values(as_labels(Dates(values) if values.dtype.kind == "M" else values))


def _values(column: Column) -> Array:
    if isinstance(column, Labels) and len(column) < len(column.names):
        return np.array([column.names[code] for code in column.codes.tolist()], object)
    if isinstance(column, Labels):
        return np.array(column.names, object)[column.codes]
    if isinstance(column, Dates):
        return column.instants
    return column.values if isinstance(column, Integers) else np.asarray(column)


def _united(parts: Sequence[Codebook]) -> Codebook:
    whole = Codebook(
        np.concatenate([part.fingerprints for part in parts]),
        tuple(map(_concatenated, zip(*(part.values for part in parts)))),
    )
    numbers, first = numbered(whole.fingerprints)
    for values in whole.values if len(first) < len(numbers) else ():
        if values.dtype == object and (clashes := np.flatnonzero(values[first[numbers]] != values)).size:
            pair = f"{values[first[numbers[clashes[0]]]]!r} and {values[clashes[0]]!r}"
            raise DataError(f"The keys {pair} have the same 64-bit hash, by rare chance. Rename one of them.")
    return whole.at(first)


def _concatenated(parts: Sequence[Array]) -> Array:
    """Join one column's values, which batches may store in different types, without rounding any."""
    if len({part.dtype for part in parts}) == 1 or all(part.dtype.kind == "M" for part in parts):
        return np.concatenate(parts)
    if all(part.dtype.kind in "iuf" and fit_int64(part) for part in parts):
        return np.concatenate([part.astype(np.int64) for part in parts])
    if all(part.dtype == float or (part.dtype.kind in "iu" and np.abs(part).max() < LONG) for part in parts):
        return np.concatenate(parts)
    return np.concatenate([spelt_out(part) for part in parts])


def _text_ranks(labels: Labels, declared: Sequence[str] | None, by_value: bool) -> Array:
    names = labels.names
    if declared:
        indices = {name: index for index, name in enumerate(declared)}
        return labels.lookup([indices[name] for name in names], -1)
    order = np.array(sorted(range(len(names)), key=names.__getitem__))
    if unit := period_unit(names):
        order = order[np.argsort(as_periods(labels, unit).starts[order], kind="stable")]
    elif by_value and all(is_plain(name, ".") for name in names):
        order = np.lexsort([_name_fingerprints(labels)[:-1], np.array(names, float)])  # long integers tie as doubles
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    return ranks[labels.codes]


def _name_fingerprints(column: Labels) -> Array:
    """The fingerprint of each name, and last that of a missing value."""
    if "fingerprints" not in column.memo:
        names = column.names
        text = "".join(names)
        sized = names if text.isascii() else (name.encode(errors="surrogatepass") for name in names)
        lengths = np.fromiter(map(len, sized), np.int64, len(names))
        keys = np.zeros(len(names) + 1, np.int64)
        characters = np.frombuffer(text.encode(errors="surrogatepass"), np.uint8)
        if python_allowance.covers(5e-7 * len(names) + 1e-5 * lengths.max(initial=0)):
            keys[:-1] = _hash_all_by_numpy(names, characters, lengths)
        else:
            _hash_all(characters, lengths, keys)
        column.memo["fingerprints"] = keys
    return column.memo["fingerprints"]


def _hash_all_by_numpy(names: Sequence[str], text: Array, lengths: Array) -> Array:
    starts = lengths.cumsum() - lengths
    bits = np.full(len(names), _SEED)
    for i in range(lengths.max(initial=0)):
        longer = np.flatnonzero(lengths > i)
        bits[longer] = _stir(bits[longer], text[starts[longer] + i])
    keys = bits.view(np.int64)
    for i, name in enumerate(names):
        if _WHOLE.fullmatch(name) and -_BOUND <= int(name) < _BOUND:
            keys[i] = int(name)
    return keys


@kernel
def _hash_all(text: Array, lengths: Array, keys: Array) -> None:
    start = 0
    for i in range(len(lengths)):
        name = text[start : start + lengths[i]]
        is_whole, value = _whole_number(name)
        keys[i] = value if is_whole else _hash(name)
        start += lengths[i]


@helper
def _whole_number(name: Array) -> tuple[bool, np.int64]:
    """Whether the bytes are an int64 as Python prints one, and its value."""
    negative = len(name) > 1 and name[0] == _MINUS
    digits = name[1:] if negative else name
    if not 0 < len(digits) <= 19 or (digits[0] == _ZERO and len(name) > 1):
        return False, np.int64(0)
    size = np.uint64(0)
    for digit in digits:
        if not _ZERO <= digit <= _ZERO + 9:
            return False, np.int64(0)
        size = np.uint64(10) * size + np.uint64(digit - _ZERO)
    fits = size <= np.uint64(_BOUND - 1) + np.uint64(negative)
    return bool(fits), np.int64(np.uint64(0) - size if negative else size)


@helper
def _hash(name: Array) -> np.int64:
    bits = _SEED
    for byte in name:
        bits = _stir(bits, byte)
    return np.int64(bits)


@helper
def _stir(bits: Any, byte: Any) -> Any:
    """Stir a byte into all 64 bits, by a step that loses nothing."""
    bits = (bits ^ np.uint64(byte)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(32))


@kernel
def _number_directly(keys: Array, lowest: int, table: Array, numbers: Array, first_rows: Array) -> int:
    count = 0
    for i in range(len(keys)):
        slot = np.uint64(keys[i] - lowest)
        if table[slot] < 0:
            table[slot] = count
            first_rows[count] = i
            count += 1
        numbers[i] = table[slot]
    return count
