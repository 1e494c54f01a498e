"""Dask collections, and globs read on a cluster. Rows stay where they are: only summaries travel."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce
from itertools import accumulate
from typing import Any, TypeVar

from ..errors import DataError, OptionError, missing_extra
from .columns import Batch, Needs
from .convert import library
from .files import FileSource
from .memory import MATRIX, MemorySource
from .parallel import alone
from .source import Source

T = TypeVar("T")
_FAN_IN = 4


def _batches(part: Any, number: int, start: int, needs: Needs, most_rows: int) -> Iterator[Batch]:
    if isinstance(part, Source):
        yield from (replace(batch, start=start + batch.start) for batch in part.batches(needs, most_rows))
        return
    try:
        for batch in MemorySource(part).batches(needs, most_rows):
            yield replace(batch, start=start + batch.start, origin=f"partition {number}")
    except DataError as error:
        raise DataError(f"In partition {number}: {error}") from None


def _summarise(job: Any, part: Any, number: int, start: int) -> tuple[Any, list[int]]:
    needs, most_rows, summarise, merge = job()
    token, summary, size = alone.set(True), None, 0
    try:
        for batch in _batches(part, number, start, needs, most_rows):
            summary, size = merge(summary, summarise(batch)), size + batch.size
    finally:
        alone.reset(token)
    return summary, [size]


def _combine(merge: Callable[[Any, Any], Any], *results: tuple[Any, list[int]]) -> tuple[Any, list[int]]:
    return reduce(merge, (summary for summary, _ in results)), [size for _, sizes in results for size in sizes]


def _first_rows(part: Any, number: int, needs: Needs) -> Batch | None:
    return next(_batches(part, number, 0, needs, 8192), None)


def _all_rows(part: Any, number: int, needs: Needs) -> list[Batch]:
    return list(_batches(part, number, 0, needs, 2**62))


class DaskSource(Source):
    """Partitions, each a frame, a dict of arrays or one file, that a Dask scheduler works through."""

    distributed = True

    def __init__(
        self, names: Sequence[str], parts: Callable[[Needs], Sequence[Any]], address: str | None = None
    ) -> None:
        self.names, self._parts, self._address = names, parts, address
        self._sizes: list[int] | None = None

    @staticmethod
    def of_frame(frame: Any) -> "DaskSource":
        keys = {str(key): key for key in frame.columns}
        source = DaskSource(
            [str(key) for key in frame.columns],
            lambda needs: frame[list({keys[source.resolve(name)]: 0 for name in needs})].to_delayed(),
        )
        return source

    @staticmethod
    def of_arrays(columns: Mapping[str, Any]) -> "DaskSource":
        """A matrix and vectors beside it, cut into the same runs of rows."""
        import dask
        import dask.array as da

        def sized(values: Any) -> Any:
            if library(values) == "dask" and not isinstance(values, da.Array):
                return values.to_dask_array(lengths=True)
            array = da.asarray(values)
            return array.compute_chunk_sizes() if array.shape[0] != array.shape[0] else array

        arrays = {name: sized(values) for name, values in columns.items()}
        matrix, blocks = arrays[MATRIX], {}
        for name, array in arrays.items():
            if len(array) != len(matrix):
                raise DataError(f"{name.strip('()')} has {len(array):,} values, but X has {len(matrix):,} rows.")
            blocks[name] = array.rechunk((matrix.chunks[0], *array.shape[1:])).to_delayed().ravel()
        return DaskSource(
            list(columns),
            lambda needs: [dask.delayed({name: blocks[name][i] for name in needs}) for i in range(matrix.numblocks[0])],
        )

    @staticmethod
    def of_files(files: FileSource) -> "DaskSource":
        source = DaskSource(files.names, files.split, files.options.scheduler)
        source.title, source.notes, source.typed = files.title, files.notes, files.typed
        source.missing = files.missing
        return source

    @contextmanager
    def _dask(self) -> Iterator[tuple[Any, Callable[[Any], Any]]]:
        """Dask's `delayed`, and a way to compute its results on the chosen scheduler."""
        try:
            import dask
            import distributed
        except ImportError:
            if self._address:
                raise OptionError(missing_extra("dask", "Running on a scheduler")) from None
        if not self._address:
            yield dask.delayed, lambda task: task.compute()
            return
        try:
            client = distributed.Client(self._address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise OptionError(f"Cannot reach a Dask scheduler at {self._address!r}: {error}") from None
        with client:
            if not client.nthreads():
                raise OptionError(f"The Dask scheduler at {self._address!r} has no workers. Start one first.")
            yield dask.delayed, lambda task: client.compute(task).result()

    def head(self, needs: Needs) -> Batch | None:
        with self._dask() as (delayed, compute):
            heads = (
                compute(delayed(partial(_first_rows, needs=needs))(part, i))
                for i, part in enumerate(self._parts(needs))
            )
            return next(filter(None, heads), None)

    def _read(self, needs: Needs) -> Iterator[Batch]:
        start = 0
        with self._dask() as (delayed, compute):
            for number, part in enumerate(self._parts(needs)):
                for batch in compute(delayed(partial(_all_rows, needs=needs))(part, number)):
                    yield replace(batch, start=start)
                    start += batch.size

    def reduce(
        self, needs: Needs, most_rows: int, summarise: Callable[[Batch], T], merge: Callable[[Any, Any], Any]
    ) -> T | None:
        """Until one pass has counted the partitions' rows, every partition's batches start at 0."""
        parts = self._parts(needs)
        starts = list(accumulate(self._sizes or [0] * len(parts), initial=0))
        with self._dask() as (delayed, compute):
            job = delayed(lambda: (needs, most_rows, summarise, merge), traverse=False)  # sent once, not per task
            tasks = [delayed(_summarise)(job, part, i, starts[i]) for i, part in enumerate(parts)]
            while len(tasks) > 1:
                tasks = [delayed(_combine)(merge, *tasks[i : i + _FAN_IN]) for i in range(0, len(tasks), _FAN_IN)]
            summary: T | None
            summary, self._sizes = compute(tasks[0])
        self.size = sum(self._sizes)
        return summary
