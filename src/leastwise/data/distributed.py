"""Dask collections, and globs read on a cluster. Rows stay where they are: only summaries travel.

Two computations of a frame need not agree. Dask joins small files into partitions according to the columns that are
selected, a merge orders its rows by those partitions, and a shuffle leaves them in the order in which they arrive. So
the columns of a row always come from one computation of one graph. Positions are counted for each selection of columns,
and a frame whose order could vary is first fixed.
"""

import re
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial, reduce
from itertools import accumulate
from operator import call
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from dask.base import get_scheduler, persist
from dask.core import get_dependencies
from dask.delayed import Delayed, delayed
from dask.utils import key_split

from ..core.errors import DataError, OptionError
from ..numerics.block import merge as merge_summaries
from ..numerics.kernels.jit import python_allowance
from ..numerics.parallel import alone
from .columns import MATRIX, Batch, Column, Needs, Role, is_argument, shown
from .convert import library
from .files import FileSource
from .fingerprint import Checksums, data_changed, subjects_of
from .meaning import Meaning, Text
from .memory import Meanings, MemorySource, name_of, names_beside
from .source import ALL_ROWS, HEAD_ROWS, Merge, Source, cut

if TYPE_CHECKING:
    import dask.array as da
    import dask.dataframe as dd
    import pandas as pd
    from distributed import Client

T = TypeVar("T")
Partition = Any  # one file's source, or a frame or a dict of arrays; delayed until it reaches a task
Compute = Callable[[Delayed], Any]

_FAN_IN = 4  # summaries that one task merges
_PATIENCE = 20  # seconds that a cluster may be without workers, as while one restarts

# By the names of its tasks, since an array that was made from a frame has no other record of its origin.
_SHUFFLING = re.compile(r"split-\w*shuffle|shuffle-partition|shuffle-transfer|hash-join-transfer")
_MERGING = re.compile("blockwisemerge|broadcastjoin")


class _Order(IntEnum):
    """What the order of a collection's rows depends on."""

    FIXED = 0
    BY_PARTITIONS = 1  # after a merge
    BY_CHANCE = 2  # after a shuffle


def _order_of(collection: Any) -> _Order:
    graph = dict(collection.__dask_graph__())
    tasks = {key_split(key): key for key in graph}
    if any(map(_SHUFFLING.search, tasks)):
        return _Order.BY_CHANCE
    # A merge that was persisted keeps its name, but no longer has inputs.
    merges = (name for name in tasks if _MERGING.search(name))
    has_inputs = any(key_split(key) != name for name in merges for key in get_dependencies(graph, tasks[name]))
    return _Order.BY_PARTITIONS if has_inputs else _Order.FIXED


def _no_order() -> DataError:
    return DataError(
        "After a shuffle, such as a merge or set_index, Dask may give the rows in another order each time, so they "
        "cannot be matched with other values by position. Fix their order first: frame = frame.persist()."
    )


def computed(values: Any) -> Any:
    """A Dask collection in memory, to be matched with other rows by position."""
    if _order_of(values):
        raise _no_order()
    return values.compute()


@contextmanager
def _naming_partition(number: int) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"In partition {number}: {error}") from None


@dataclass(frozen=True)
class _Reading:
    """How each partition is to be read."""

    needs: Needs
    meanings: Meanings
    most_rows: int
    arguments: tuple[str, ...]  # the names that are of type Argument, which a dict loses between workers

    def read(self, partition: Partition, number: int, start: int = 0) -> Iterator[Batch]:
        if isinstance(partition, Source):
            for batch in partition.read(self.needs):
                yield replace(batch, start=start + batch.start)
            return
        if isinstance(partition, dict):
            marked = {name: name for name in self.arguments}
            partition = {marked.get(name, name): values for name, values in partition.items()}
        with _naming_partition(number):
            for batch in MemorySource(partition, self.meanings).read(self.needs):
                yield replace(batch, start=start + batch.start, origin=f"partition {number}")

    def first_batch(self, partition: Partition, number: int) -> Batch | None:
        return next(cut(self.read(partition, number), self.most_rows), None)

    def size(self, partition: Partition, number: int) -> int:
        return sum(batch.size for batch in self.read(partition, number))

    def all_batches(self, partition: Partition, number: int) -> list[Batch]:
        return list(cut(self.read(partition, number), self.most_rows))


class _Done(NamedTuple):
    """What a pass found in some neighbouring partitions."""

    summary: Any
    sizes: list[int]
    checksums: Checksums | None


def _summarise(
    reading: _Reading, summarise: Callable[[Batch], T], merge: Merge[T], partition: Partition, number: int, start: int
) -> _Done:
    summary = checksums = None
    python_allowance.end()  # or a partition's last bits would depend on which worker had it, and when
    token = alone.set(True)
    try:
        for whole in cut(reading.read(partition, number, start), ALL_ROWS):
            checksums = merge_summaries(checksums, Checksums.of(whole, subjects_of(reading.needs), pairing=True))
            for batch in cut([whole], reading.most_rows):
                summary = merge(summary, summarise(batch))
    finally:
        alone.reset(token)
    return _Done(summary, [checksums.rows if checksums else 0], checksums)


def _combine(merge: Merge[T], *parts: _Done) -> _Done:
    return _Done(
        summary=reduce(merge, (part.summary for part in parts)),
        sizes=[size for part in parts for size in part.sizes],
        checksums=reduce(merge_summaries, (part.checksums for part in parts)),
    )


def _meanings_in(partition: Partition, number: int, needs: Needs) -> dict[str, tuple[Meaning, bool]]:
    with _naming_partition(number):
        source = MemorySource(partition)
        return {name: source.meaning(name, role) for name, role in needs.items()} if source.size else {}


def _side_by_side(frame: "pd.DataFrame", *beside: "pd.Series", names: Sequence[str]) -> dict[str, "pd.Series"]:
    columns = {name_of(key): frame[key] for key in frame.columns}
    for name, series in zip(names, beside):
        if not series.index.equals(frame.index):
            raise DataError(f"{shown(name)} does not have the data's rows. Make it a column of the frame.")
        columns[name] = series
    return columns


def _is_empty(column: Column) -> bool:
    return isinstance(column, np.ndarray) and column.ndim == 1 and bool(np.isnan(column).all())


def _is_numeric(values: Any) -> bool:
    return isinstance(dtype := getattr(values, "dtype", None), np.dtype) and dtype.kind in "fiumM"


class DaskSource(Source):
    """Partitions, each a frame, a dict of arrays or one file, that a Dask scheduler works through."""

    distributed = True
    _text: frozenset[str] = frozenset()  # the columns whose type does not yet say what they mean
    _address: str | None = None

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._meanings: dict[tuple[str, Role], Meaning] = {}
        self._sizes: dict[tuple[str, ...], list[int]] = {}  # of the partitions, by `_selection`
        self._needs_positions = False
        self.fingerprint.ordered = False

    @abstractmethod
    def _partitions(self, needs: Needs) -> Sequence[Partition]:
        """The partitions in row order, with at least these columns."""

    def _selection(self, needs: Needs) -> tuple[str, ...]:
        """The same for any two needs that are sure to give the same partitions."""
        return ()

    def count(self) -> int:
        self._needs_positions = True
        if self.size is None:
            self.size = sum(self._counted({self.names[0]: "key"}))
        return self.size

    def _counted(self, needs: Needs) -> list[int]:
        """The sizes of the partitions that these columns come in, by a pass if need be."""
        selection = self._selection(needs)
        if selection not in self._sizes:
            with self._scheduler() as compute:
                size = delayed(self._reading(needs, ALL_ROWS, compute).size)
                sizes = [size(partition, i) for i, partition in enumerate(self._partitions(needs))]
                self._sizes[selection] = compute(delayed(list)(sizes))
        return self._sizes[selection]

    def fix_order(self) -> None:
        self.fingerprint.ordered = self._needs_positions = True

    def require_order(self) -> None:
        self.fingerprint.ordered = True  # the pass that follows may need only the order, and no count

    def head(self, needs: Needs) -> Batch | None:
        head = self._first_batch(needs)
        columns = head.columns if head else {}
        # Dask takes a column's dtype from the first partition, where text that is all null passes for numbers.
        empty = {self.resolve(name) for name, column in columns.items() if needs[name] == "auto" and _is_empty(column)}
        if empty <= self._text or self.files:
            return head
        self._text |= empty
        return self._first_batch(needs)

    def _first_batch(self, needs: Needs) -> Batch | None:
        with self._scheduler() as compute:
            first_batch = delayed(self._reading(needs, HEAD_ROWS, compute).first_batch)
            heads = (compute(first_batch(partition, i)) for i, partition in enumerate(self._partitions(needs)))
            return next(filter(None, heads), None)

    def read(self, needs: Needs) -> Iterator[Batch]:
        with self._scheduler() as compute:
            all_batches = delayed(self._reading(needs, ALL_ROWS, compute).all_batches)
            start = 0
            for number, partition in enumerate(self._partitions(needs)):
                for batch in compute(all_batches(partition, number)):
                    yield replace(batch, start=start)
                    start += batch.size

    def reduce(self, needs: Needs, most_rows: int, summarise: Callable[[Batch], T], merge: Merge[T]) -> T | None:
        """Unless positions were asked for, every partition's batches start at 0 until one pass has counted them."""
        selection = self._selection(needs)
        sizes = self._counted(needs) if self._needs_positions else self._sizes.get(selection)
        with self._scheduler() as compute:
            partitions = self._partitions(needs)
            starts = list(accumulate(sizes or [0] * len(partitions), initial=0))
            work = partial(_summarise, self._reading(needs, most_rows, compute), summarise, merge)
            job = delayed(work, traverse=False)  # sent once, not with each task
            tasks = [delayed(call)(job, partition, i, starts[i]) for i, partition in enumerate(partitions)]
            while len(tasks) > 1:
                tasks = [delayed(_combine)(merge, *tasks[i : i + _FAN_IN]) for i in range(0, len(tasks), _FAN_IN)]
            done: _Done = compute(tasks[0])
        self.fingerprint.check(done.checksums)
        if self.fingerprint.ordered and sizes and done.sizes != sizes:
            raise data_changed("its partitions have other sizes")
        self._sizes[selection] = done.sizes
        self.size = sum(done.sizes)
        summary: T | None = done.summary
        return summary

    def _reading(self, needs: Needs, most_rows: int, compute: Compute) -> _Reading:
        """Text means the same in every partition: what it means in the first that settles it."""
        text = {name: role for name, role in needs.items() if self._text and self.resolve(name) in self._text}
        unsettled = {name: role for name, role in text.items() if (name, role) not in self._meanings}
        for number, partition in enumerate(self._partitions(unsettled) if unsettled else ()):
            found = compute(delayed(partial(_meanings_in, needs=dict(unsettled)))(partition, number))
            for name, (meaning, is_open) in found.items():
                if not is_open:
                    self._remember(name, unsettled.pop(name), meaning)
            if not unsettled:
                break
        meanings = {name: self._meanings[name, role] for name, role in text.items() if (name, role) in self._meanings}
        return _Reading(needs, meanings, most_rows, arguments=tuple(filter(is_argument, self.names)))

    def _remember(self, name: str, role: Role, meaning: Meaning) -> None:
        self._meanings[name, role] = meaning
        if role == "auto":  # the next pass will ask for what this one finds
            self._meanings[name, "label" if isinstance(meaning, Text) else "number"] = meaning

    @contextmanager
    def _scheduler(self) -> Iterator[Compute]:
        """A way to compute tasks: at the chosen address, or else wherever Dask is set to."""
        if not self._address:
            client: Any = getattr(get_scheduler(), "__self__", None)
            yield partial(_on_cluster, client) if hasattr(client, "nthreads") else lambda task: task.compute()
            return
        from distributed import Client

        try:
            client = Client(self._address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise OptionError(f"Cannot reach a Dask scheduler at {self._address!r}: {error}") from None
        with client:
            if not client.nthreads():
                raise _no_workers(client)
            yield partial(_on_cluster, client)


def _on_cluster(client: "Client", task: Delayed) -> Any:
    """Compute a task. Dask itself would wait for ever if the last worker had gone."""
    from distributed import KilledWorker

    future = client.compute(task)
    is_adaptive = getattr(client.cluster, "_adaptive", None)  # such a cluster starts workers once there are tasks
    last_worker = time.monotonic()
    while True:
        try:
            return future.result(timeout=1)
        except KilledWorker:
            raise DataError(
                "Dask's workers died on one partition again and again, probably for lack of memory. "
                "Use smaller partitions."
            ) from None
        except TimeoutError:
            if future.done():
                return future.result()
        if is_adaptive or client.nthreads():
            last_worker = time.monotonic()
        elif time.monotonic() - last_worker > _PATIENCE:
            future.cancel()
            raise _no_workers(client)


def _no_workers(client: "Client") -> OptionError:
    return OptionError(f"The Dask scheduler at {client.scheduler.address!r} has no workers. Start one, and try again.")


class DaskFiles(DaskSource):
    """Files that the workers of a cluster read, one for each task."""

    def __init__(self, files: FileSource) -> None:
        super().__init__(files.names)
        self.describe_as(files)
        self._address = files.options.scheduler
        self._files = files

    def _partitions(self, needs: Needs) -> Sequence[Partition]:
        return self._files.split(needs)


class DaskArrays(DaskSource):
    """A matrix and vectors beside it, cut into the same runs of rows."""

    def __init__(self, columns: Mapping[str, Any]) -> None:
        super().__init__(list(columns))
        order = max(_order_of(values) for values in columns.values() if library(values) == "dask")
        if order == _Order.BY_CHANCE or (order and len(columns) > 1):
            raise _no_order()
        arrays = {name: _sized_array(values) for name, values in columns.items()}
        matrix = arrays[MATRIX]
        self._blocks = {}
        for name, array in arrays.items():
            if len(array) != len(matrix):
                raise DataError(f"{shown(name)} has {len(array):,} values, but X has {len(matrix):,} rows.")
            self._blocks[name] = array.rechunk((matrix.chunks[0], *array.shape[1:])).to_delayed().ravel()
        self._text = frozenset(name for name, array in arrays.items() if name != MATRIX and not _is_numeric(array))
        self._sizes[()] = list(matrix.chunks[0])

    def _partitions(self, needs: Needs) -> Sequence[Partition]:
        wanted = [name for name in self._blocks if name in needs] or [MATRIX]
        return [delayed(dict(zip(wanted, blocks))) for blocks in zip(*(self._blocks[name] for name in wanted))]


def _sized_array(values: Any) -> "da.Array":
    """The sizes come from the array's own graph, since a frame's other computations may have other partitions."""
    import dask.array as da

    array = values.to_dask_array() if hasattr(values, "to_dask_array") else da.asarray(values)
    return array.compute_chunk_sizes() if np.isnan(array.shape[0]) else array


class DaskFrame(DaskSource):
    """A frame, and series that are partitioned as it is."""

    def __init__(self, frame: "dd.DataFrame", beside: Mapping[str, Any]) -> None:
        """The source takes only those columns `beside` the frame that one graph can compute with it."""
        self._order = _order_of(frame)
        self.beside = {name: values for name, values in beside.items() if self._can_join(frame, values)}
        self._frame = frame.copy()  # assigning a column would alter it
        self._keys = {name_of(key): key for key in frame.columns}
        super().__init__(names_beside([name_of(key) for key in frame.columns], self.beside))
        text = {name_of(key) for key, dtype in frame.dtypes.items() if dtype.kind not in "fiumMb"}
        self._text = frozenset(text | {name for name, series in self.beside.items() if not _is_numeric(series)})
        self._graphs: dict[tuple[str, ...], Sequence[Partition]] = {}  # by `_selection`
        self._is_fixed = False  # whether all columns come from one graph, whichever are asked for

    def _can_join(self, frame: "dd.DataFrame", values: Any) -> bool:
        from dask.dataframe.dask_expr._expr import are_co_aligned

        if getattr(values, "divisions", None) != frame.divisions:
            return False
        return are_co_aligned(frame.expr, values.expr) or not (self._order or _order_of(values))

    def _selection(self, needs: Needs) -> tuple[str, ...]:
        wanted = set(self.names if self._is_fixed else map(self.resolve, needs))
        return tuple(name for name in self.names if name in wanted) or (self.names[0],)

    def _partitions(self, needs: Needs) -> Sequence[Partition]:
        selection = self._selection(needs)
        if selection not in self._graphs:
            self._graphs[selection] = self._graph(selection)
        return self._graphs[selection]

    def _graph(self, selection: tuple[str, ...]) -> Sequence[Partition]:
        import dask.dataframe as dd

        own = [self._keys[name] for name in selection if name not in self.beside]
        frame = self._frame if self._is_fixed else self._frame[own or list(self._frame.columns[:1])]
        beside = {name: self.beside[name] for name in selection if name in self.beside}
        must_hold = self._is_fixed and self._order == _Order.BY_CHANCE
        if not beside:
            return list((frame.persist() if must_hold else frame).to_delayed())
        joint = dd.map_partitions(
            partial(_side_by_side, names=list(beside)),
            frame,
            *beside.values(),
            meta={},  # the partitions are only taken as they are
            align_dataframes=False,
            enforce_metadata=False,
        )
        # The optimiser could give each input partitions or a shuffle of its own. `simplify` only drops unused columns.
        parts = (joint if self._order else joint.simplify()).to_delayed(optimize_graph=False)
        return list(persist(*parts) if must_hold else parts)

    def fix_order(self) -> None:
        super().fix_order()
        self._fix_graph()

    def require_order(self) -> None:
        if self._order == _Order.BY_CHANCE or (self._order and self.beside):
            raise _no_order()
        super().require_order()
        self._fix_graph()

    def _fix_graph(self) -> None:
        """With all its columns, a merged frame has the order that `compute` gives it. A shuffled one is persisted."""
        if self._order and not self._is_fixed:
            self._is_fixed = True
            self._graphs.clear()
            self._sizes.clear()
            self.fingerprint.orders.clear()
