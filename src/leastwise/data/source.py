"""What every source of rows can do: give its columns in batches, run a pass over them, or read them whole."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial, reduce
from types import MappingProxyType
from typing import TypeVar

import numpy as np

from ..core.errors import DataError, Note, listed, nearest
from ..core.lazy import lazy
from ..numerics.block import merge as merge_summaries
from ..numerics.kernels.jit import python_allowance
from ..numerics.parallel import ordered_map, serial_blas, shared_map
from ..numerics.types import Array
from .columns import (
    Batch,
    Column,
    Dates,
    Integers,
    Labels,
    Needs,
    Periods,
    Role,
    as_labels,
    fold,
    integers,
    is_argument,
    is_missing,
)
from .fingerprint import Checksums, Fingerprint, subjects_of, unreadable
from .options import File

T = TypeVar("T")
_UNSPLIT_ROWS = 10_000  # BLAS splits a longer sum among its threads, which moves its last bits
_MANY_ROWS = 200_000  # from here, a column's checksum is worth a thread
Merge = Callable[[T | None, T | None], T | None]  # of the summaries of neighbouring rows; None stands for no rows
KeySets = Mapping[tuple[str, ...], str]  # each set of keys that records have, and the first such record for messages

NO_KEY_SETS: KeySets = MappingProxyType({})
HEAD_ROWS = 8192
ALL_ROWS = 2**62  # as a batch's greatest size

_STATA_PREFIXES = {"i": "C({})", "c": "{}", "l": "lag({})", "f": "lead({})", "d": "diff({})"}


class Source(ABC):
    """Named columns that can be read any number of times. Nothing is read until a pass asks for it.

    Its `fingerprint` notices if they change. Files and Dask are checked in every pass. Columns in memory can change
    only between calls, so they are checked once by `watch`, and again whenever the source is `reopened`.
    """

    names: Sequence[str]
    title = "the data"
    size: int | None = None  # the number of rows, where it is known without reading them
    files: tuple[str, ...] = ()  # the real paths of the files that it opens
    options: File | None = None  # how the user named those files, and how to read them
    auxiliary: frozenset[str] = frozenset()  # columns that are not variables, such as a saved index
    coded: frozenset[str] = frozenset()  # categories whose levels have numeric codes, which the role "number" gives
    combined: Mapping[str, tuple[str, ...]] = MappingProxyType({})  # the columns behind each key such as "a:b"
    key_sets: KeySets = NO_KEY_SETS
    distributed = False
    is_at_hand = False  # whether its batches are views of arrays, and cost nothing to make
    spooled = False  # whether its rows are a database's, which passes read from a temporary copy
    typed = True  # whether a column of text was meant as text
    missing: tuple[str, ...] = ()  # the spellings of a missing value that the user named
    notes: tuple[Note, ...] = ()

    @abstractmethod
    def read(self, needs: Needs) -> Iterator[Batch]:
        """Batches of any size, in row order, with columns under the names asked for. They are not checked."""

    def reopen(self) -> "Source":
        """The source as it is now, with nothing remembered from earlier passes. Callers use `reopened`."""
        return self

    def reopened(self) -> "Source":
        """The source as it is now, for a later call, which fails if the columns have changed."""
        source = self.reopen()
        source.continue_from(self)
        return source

    @property
    def in_memory(self) -> bool:
        """Whether a pass finds the columns at hand, and need not read or compute them again."""
        return not (self.files or self.spooled or self.distributed)

    @lazy
    def fingerprint(self) -> Fingerprint:
        return Fingerprint()

    def watch(self, needs: Needs, sampled: Collection[str] = ()) -> None:
        """Remember columns that are in memory. Of those that are `sampled`, only some evenly spaced rows are read."""
        python_allowance.expect(self.size)
        if self.in_memory and (new := self.fingerprint.unknown(subjects_of(needs, sampled))):
            batch = next(self.read(needs))
            each = shared_map if batch.size > _MANY_ROWS else map
            for checksums in each(lambda subject: Checksums.of(batch, [subject]), new):
                self.fingerprint.check(checksums)

    def continue_from(self, earlier: "Source") -> None:
        """Take over the fingerprint of an earlier opening of the same data."""
        self.fingerprint = earlier.fingerprint
        for subject in list(self.fingerprint.values) if self.in_memory else ():
            try:
                batch = next(self.read({subject.name: subject.role}))
            except DataError as error:
                raise unreadable(error) from None
            self.fingerprint.check(Checksums.of(batch, [subject]))

    def fix_order(self) -> None:  # noqa: B027 (only Dask has anything to do)
        """From now on every pass gives each row its true position, and the same one."""

    def require_order(self) -> None:
        """Fix the order, and refuse unless the user can know it: values are to be matched with the rows by position."""
        self.fix_order()

    def describe_as(self, other: "Source") -> None:
        """Take over what another source says of itself, for one that is made from it."""
        self.title = other.title
        self.files = other.files
        self.spooled = other.spooled
        self.auxiliary = other.auxiliary
        self.coded = other.coded
        self.combined = dict(other.combined)
        self.key_sets = dict(other.key_sets)
        self.typed = other.typed
        self.missing = other.missing
        self.notes = other.notes

    @lazy
    def _by_folded(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for name in self.names:
            spellings.setdefault(fold(name), []).append(name)
        return spellings

    @lazy
    def _by_spelling(self) -> dict[str, str]:
        """Each name, by itself. It is empty if any name is repeated, which takes a closer look."""
        spellings = {name: name for name in self.names}
        return spellings if len(spellings) == len(self.names) else {}

    def has(self, name: str) -> bool:
        return name in self._by_spelling or fold(name) in self._by_folded

    def resolve(self, name: str) -> str:
        """The source's own spelling of a name: the same, or else the same but for case and spaces."""
        if name in self._by_spelling:
            return self._by_spelling[name]
        alike = self._by_folded.get(fold(name), [])
        found = [other for other in alike if other == name] or alike
        if len(found) == 1:
            return found[0]
        if found:
            numbers = listed(i + 1 for i, other in enumerate(self.names) if other in found)
            raise DataError(
                f"More than one column of {self.title} is named {name!r} (columns {numbers} of the header row). "
                "Rename or remove the duplicates."
            )
        own = [other for other in self.names if not is_argument(other)]
        spaced = [other for other in own if not other.isidentifier() and fold(name) in fold(other)]
        hint = f" Write the name in backticks: `{spaced[0]}`." if spaced else nearest(name, own)
        prefix, _, rest = name.partition(".")
        if prefix.lower() in _STATA_PREFIXES and rest in own:
            hint = f" For Stata's {name}, write {_STATA_PREFIXES[prefix.lower()].format(rest)}."
        advice = f"{hint} The columns are {listed(map(repr, own), 12)}.".lstrip()
        raise DataError.of(f"There is no column {name!r} in {self.title}", "", advice)

    def key_columns(self, names: Iterable[str]) -> tuple[str, ...]:
        """Some names, with a and b in place of a combined key "a:b"."""
        return tuple(part for name in names for part in self.combined.get(name, [name]))

    def others(self, names: Iterable[str]) -> list[str]:
        """The variables besides the named ones: what "." stands for in a formula."""
        apart = {self.resolve(name) for name in self.key_columns(names) if self.has(name)} | self.auxiliary
        return [name for name in self.names if name not in apart and not is_argument(name)]

    def batches(self, needs: Needs, most_rows: int) -> Iterator[Batch]:
        """Batches in row order, cut evenly so that none is empty or has more than `most_rows`."""
        python_allowance.expect(self.size)
        batches = self.read(needs)
        return cut(batches if self.in_memory else self.fingerprint.checked(batches, needs), most_rows)

    def head(self, needs: Needs) -> Batch | None:
        """The first rows, or None if there are none."""
        return next((batch.part(0, HEAD_ROWS) for batch in self.read(needs) if batch.size), None)

    def reduce(self, needs: Needs, most_rows: int, summarise: Callable[[Batch], T], merge: Merge[T]) -> T | None:
        """Summarise every batch and merge the results in row order."""
        is_short = self.size is not None and self.size <= min(most_rows, _UNSPLIT_ROWS)
        with nullcontext() if is_short else serial_blas():
            if self.is_at_hand:
                return reduce(merge, shared_map(summarise, list(self.batches(needs, most_rows))), None)
            if self.in_memory:
                return reduce(merge, ordered_map(summarise, self.batches(needs, most_rows)), None)
            return self._reduce_checked(needs, most_rows, summarise, merge)

    def _reduce_checked(
        self, needs: Needs, most_rows: int, summarise: Callable[[Batch], T], merge: Merge[T]
    ) -> T | None:
        """A pass over rows that are read anew. The thread that summarises a batch also takes its checksums."""
        python_allowance.expect(self.size)
        checksums_of = partial(Checksums.of, subjects=subjects_of(needs), pairing=not self.fingerprint.ordered)
        batches = cut(self.read(needs), most_rows)
        checksums = None
        total = None
        for own, summary in ordered_map(lambda batch: (checksums_of(batch), summarise(batch)), batches):
            checksums = merge_summaries(checksums, own)
            total = merge(total, summary)
        self.fingerprint.check(checksums)
        return total

    def count(self) -> int:
        """The number of rows, by a pass if need be. After this, every batch knows its true `start`."""
        if self.size is None:
            self.size = self.reduce({self.names[0]: "key"}, ALL_ROWS, lambda batch: batch.size, merge_summaries) or 0
        return self.size


class View(Source):
    """Another source, whose batches are altered as they are read."""

    def __init__(self, source: Source) -> None:
        """The subclass sets `names`."""
        self._source = source
        self.describe_as(source)
        self.options = source.options
        self.size = source.size
        self.distributed = source.distributed

    @abstractmethod
    def _split(self, needs: Needs) -> tuple[Needs, Callable[[Batch], Batch]]:
        """What to ask of the other source, and the function that turns one of its batches into one of this."""

    def read(self, needs: Needs) -> Iterator[Batch]:
        own, alter = self._split(needs)
        return map(alter, self._source.read(own))

    def batches(self, needs: Needs, most_rows: int) -> Iterator[Batch]:
        own, alter = self._split(needs)
        return map(alter, self._source.batches(own, most_rows))

    def reduce(self, needs: Needs, most_rows: int, summarise: Callable[[Batch], T], merge: Merge[T]) -> T | None:
        own, alter = self._split(needs)
        return self._source.reduce(own, most_rows, lambda batch: summarise(alter(batch)), merge)

    def count(self) -> int:
        self.size = self._source.count()
        return self.size

    def watch(self, needs: Needs, sampled: Collection[str] = ()) -> None:
        self._source.watch({name: role for name, role in needs.items() if self._source.has(name)}, sampled)

    def continue_from(self, earlier: Source) -> None:
        assert isinstance(earlier, View)
        self._source.continue_from(earlier._source)

    def fix_order(self) -> None:
        self._source.fix_order()

    def require_order(self) -> None:
        self._source.require_order()


class Extended(View):
    """Another source with further columns, which are matched with its rows by position."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.fix_order()
        self.count()


def cut(batches: Iterable[Batch], most_rows: int) -> Iterator[Batch]:
    """The same rows, cut evenly so that no batch is empty or has more than `most_rows`."""
    for batch in batches:
        parts = -(-batch.size // most_rows)
        if parts > 2:
            parts = min(parts + -parts % (2 if parts < 16 else 4), batch.size)  # so that threads finish together
        for part in range(parts):
            yield batch.part(part * batch.size // parts, (part + 1) * batch.size // parts)


def read_whole(source: Source, needs: Needs) -> Batch:
    """All rows as one batch. The source's own columns are not copied if it is one batch already."""
    if "auto" in needs.values() and (head := source.head(needs)):
        needs = settled_roles(needs, head)
    batches = list(source.batches(needs or {source.names[0]: "key"}, ALL_ROWS))
    blank = [np.zeros(batch.size, bool) if batch.blank is None else batch.blank for batch in batches]
    return Batch(
        columns={name: _joined([batch.columns[name] for batch in batches]) for name in needs},
        size=sum(batch.size for batch in batches),
        blank=np.concatenate(blank) if any(part.any() for part in blank) else None,
        doubts={name: note for batch in batches for name, note in batch.doubts.items()},
    )


def taken(column: Column, rows: Array) -> Column:
    """Some rows of a column, and a missing value for each negative position."""
    values = column[rows]
    absent = rows < 0
    if isinstance(values, Labels):
        return replace(values, codes=np.where(absent, -1, values.codes).astype(values.codes.dtype))
    if isinstance(values, Dates):
        return replace(values, instants=np.where(absent, np.datetime64("NaT"), values.instants))
    if isinstance(values, Integers):
        return integers(values.values, values.missing | absent)
    return np.where(absent, np.nan, values) if values.dtype.kind == "f" else integers(values, absent)


def settled_roles(asked: Needs, head: Batch) -> dict[str, Role]:
    """The roles, with "auto" replaced by what the first rows show a column to be."""
    roles = dict(asked)
    for name, column in head.columns.items():
        if roles[name] == "auto" and not (isinstance(column, Labels) and column.boolean):
            roles[name] = "label" if isinstance(column, Labels) else "number"
    return roles


def _joined(parts: Sequence[Column]) -> Column:
    """Join parts of a column. One in which every value is missing may have come as numbers, whatever the others are."""
    if len(parts) < 2:
        return parts[0] if parts else np.empty(0)
    if any(isinstance(part, Labels) for part in parts):
        return _joined_labels([as_labels(part) for part in parts])
    arrays = [part for part in parts if isinstance(part, np.ndarray)]
    if len(arrays) == len(parts) and len({array.dtype for array in arrays}) == 1:
        return np.concatenate(arrays)
    if all(map(_is_whole, parts)):
        return _joined_integers(parts)
    if all(isinstance(part, Dates) or is_missing(part).all() for part in parts):
        return _joined_dates(parts)
    return np.concatenate([np.asarray(part) for part in parts])


def _joined_labels(parts: Sequence[Labels]) -> Labels:
    lists = list(dict.fromkeys(part.names for part in parts))
    starts = dict(zip(lists, np.cumsum([0, *map(len, lists)])))
    codes = np.concatenate([np.where(part.codes < 0, -1, part.codes + starts[part.names]) for part in parts])
    declared = len(lists) == 1 and parts[0].declared
    labels = Labels.of_codes(codes, (name for names in lists for name in names), declared)
    periods = [part for part in parts if isinstance(part, Periods)]
    if not periods:
        return replace(labels, value_codes=parts[0].value_codes)
    start_of = {name: start for part in periods for name, start in zip(part.names, part.starts)}
    days = np.array([start_of.get(name) for name in labels.names], "datetime64[D]")
    return Periods(labels.codes, labels.names, declared, starts=days, unit=periods[0].unit)


def _joined_dates(columns: Sequence[Column]) -> Dates:
    parts = [part if isinstance(part, Dates) else Dates(np.full(len(part), "NaT", "M8[D]")) for part in columns]
    instants = np.concatenate([part.instants for part in parts])
    if all(part.offsets is None for part in parts):
        return Dates(instants)
    offsets = [np.zeros(len(part), "timedelta64[s]") if part.offsets is None else part.offsets for part in parts]
    return Dates(instants, np.concatenate(offsets))


def _is_whole(part: Column) -> bool:
    if isinstance(part, Dates | Labels):
        return False
    if isinstance(part, Integers) or part.dtype.kind in "iu":
        return True
    present = part[~np.isnan(part)]
    return bool(((present == np.rint(present)) & (np.abs(present) <= 2**53)).all())


def _joined_integers(parts: Sequence[Column]) -> Column:
    """Join whole numbers exactly, though some parts came as doubles for the sake of their gaps."""
    values = [part.values if isinstance(part, Integers) else np.nan_to_num(np.asarray(part)) for part in parts]
    kind = np.uint64 if any(part.dtype == np.uint64 for part in values) else np.int64
    return integers(
        np.concatenate([part.astype(kind) for part in values]), np.concatenate(list(map(is_missing, parts)))
    )
