"""Batches kept in a temporary file, so that a fit that makes many passes parses its files only once."""

import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from typing import IO, Any, TypeVar

from ..numerics.parallel import ordered_map, serial_blas
from .columns import Batch, Needs
from .source import Merge, Source, View, cut

T = TypeVar("T")
Extent = tuple[int, int]  # of one object in the spool: where it starts, and its length

_IN_MEMORY = 32 << 20  # bytes of a spool that need no file


class PickleSpool:
    """Objects in a temporary file that has no name, so that only this process reads it and nothing is left behind."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY, prefix="leastwise-")  # noqa: SIM115
        self._lock = threading.Lock()
        self.close = weakref.finalize(self, _discard, self._file)

    def store(self, value: object) -> Extent:
        data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        with self._lock:
            start = self._file.seek(0, 2)
            self._file.write(data)
            self._file.flush()
        return start, len(data)

    def load(self, extent: Extent) -> Any:
        with self._lock:
            self._file.seek(extent[0])
            data = self._file.read(extent[1])
        return pickle.loads(data)


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # closing flushes, which fails again on a disk that is full
        file.close()


@contextmanager
def parsed_once(source: Source) -> Iterator[Source]:
    """The source, whose first pass is replayed for as long as this lasts. Afterwards it reads its files again."""
    if source.in_memory or source.distributed:
        yield source
        return
    spool = PickleSpool()
    replayed = _Replayed(source, spool)
    try:
        yield replayed
    finally:
        replayed.spool = None
        spool.close()


class _Replayed(View):
    """If the spool cannot be written, as on a full disk, every pass parses the files."""

    def __init__(self, source: Source, spool: PickleSpool | None = None) -> None:
        super().__init__(source)
        self.names = source.names
        self.spool = spool
        self._needs: Needs | None = None  # of the pass that is in the spool
        self._extents: list[Extent] = []

    def reopen(self) -> Source:
        return _Replayed(self._source.reopen())

    def _split(self, needs: Needs) -> tuple[Needs, Callable[[Batch], Batch]]:
        return needs, lambda batch: batch

    def batches(self, needs: Needs, most_rows: int) -> Iterator[Batch]:
        if self.spool and needs == self._needs:
            return cut(map(self.spool.load, self._extents), most_rows)
        return self._source.batches(needs, most_rows)

    def reduce(self, needs: Needs, most_rows: int, summarise: Callable[[Batch], T], merge: Merge[T]) -> T | None:
        if self.spool and needs == self._needs:
            with serial_blas():
                return reduce(merge, ordered_map(summarise, self.batches(needs, most_rows)), None)
        if not self.spool or self._needs is not None:
            return self._source.reduce(needs, most_rows, summarise, merge)

        def merge_both(
            first: tuple[list[Extent], T | None] | None, second: tuple[list[Extent], T | None] | None
        ) -> tuple[list[Extent], T | None] | None:
            if first is None or second is None:
                return first or second
            return first[0] + second[0], merge(first[1], second[1])

        found = self._source.reduce(needs, most_rows, lambda batch: (self._store(batch), summarise(batch)), merge_both)
        self._extents, summary = found or ([], None)
        self._needs = needs
        return summary

    def _store(self, batch: Batch) -> list[Extent]:
        try:
            return [spool.store(batch)] if (spool := self.spool) else []
        except OSError:
            self.spool = None
            return []
