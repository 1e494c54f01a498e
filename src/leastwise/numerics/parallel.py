"""Threads: an ordered map with bounded memory, under which BLAS runs on one thread.

`@` and `np.vecdot` keep the GIL whenever their result is small, however long its sums are. So a task that sums over
rows uses `np.dot` or `row_dots`, which let other threads run.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import chain, islice
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from ..core.errors import OptionError
from .kernels.jit import python_allowance
from .types import Array

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

A = TypeVar("A")
T = TypeVar("T")

_LONG_ROW = 10_000  # whose product outweighs a call from Python

# Once glibc has freed a block this large, it keeps smaller ones for reuse. Otherwise it hands each batch's memory
# back to the system, and faulting it in again takes a fifth of a pass over a file. No page of this one is touched.
bytes(30 << 20)

# Told what share of a pass is done, whenever a file source knows.
progress: ContextVar[Callable[[float], None] | None] = ContextVar("progress", default=None)
# Set where something else, such as Dask, already runs a task on every core.
alone: ContextVar[bool] = ContextVar("alone", default=False)


def thread_count() -> int:
    if alone.get() or python_allowance.seconds:
        return 1
    if chosen := os.environ.get("LEASTWISE_THREADS"):
        if not chosen.isdecimal() or not int(chosen):
            raise OptionError(f"LEASTWISE_THREADS must be a whole number of at least 1, not {chosen!r}.")
        return int(chosen)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def row_dots(first: Array, second: Array) -> Array:
    """`np.vecdot`, without holding the GIL over long rows."""
    if first.shape[-1] < _LONG_ROW:
        return np.asarray(np.vecdot(first, second))
    first, second = np.broadcast_arrays(first, second)
    shape = first.shape[:-1]
    return np.reshape([np.dot(first[index], second[index]) for index in np.ndindex(shape)], shape)


@cache
def _blas(with_scipy: bool) -> "ThreadpoolController":
    """The BLAS libraries that are loaded. SciPy brings its own, so they are sought again once it is imported."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """BLAS's thread count is global, so the first pass to start lowers it and the last to end restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.restore: Callable[[], None] = lambda: None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self.lock:
            if not self.users:
                self.restore = _blas("scipy.linalg" in sys.modules).limit(limits=1).restore_original_limits
            self.users += 1
        try:
            yield
        finally:
            with self.lock:
                self.users -= 1
                if not self.users:
                    self.restore()

    def after_fork(self) -> None:
        """The threads that were in a pass do not exist in the child."""
        if self.users:
            self.restore()
        self.lock = threading.Lock()
        self.users = 0


serial_blas = _SerialBlas()


@cache
def _helpers(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count, "leastwise")


def in_parallel(function: Callable[[A], T], items: Sequence[A]) -> list[T]:
    return list(shared_map(function, items))


def shared_map(function: Callable[[A], T], items: Sequence[A]) -> Iterator[T]:
    """`ordered_map` for items at hand, which may be too quick to start threads for.

    Standing helpers share them with the caller, who takes the next one not begun instead of waiting for a result.
    """
    if len(items) < 2 or (threads := thread_count()) == 1:
        yield from map(function, items)
        return
    pending: dict[int, Future[T]] = {}
    try:
        for turn in range(len(items)):
            for later in range(turn + len(pending), min(turn + 2 * threads, len(items))):
                pending[later] = _helpers(threads - 1).submit(copy_context().run, function, items[later])
            for later, future in pending.items():
                if not pending[turn].done() and future.cancel():
                    pending[later] = future = Future()
                    try:
                        future.set_result(function(items[later]))
                    except Exception as error:  # to be raised in its turn
                        future.set_exception(error)
            yield pending.pop(turn).result()
    finally:
        for future in pending.values():
            future.cancel()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=serial_blas.after_fork)
    os.register_at_fork(after_in_child=_helpers.cache_clear)


def ordered_map(function: Callable[[A], T], items: Iterable[A], most_threads: int = 64) -> Iterator[T]:
    """`map` on a thread for each core. Only a few items are taken ahead of the results."""
    items = iter(items)
    while python_allowance.seconds and (some := list(islice(items, 1))):
        yield function(some[0])
    first = list(islice(items, 2))
    if len(first) < 2 or (threads := min(thread_count(), most_threads)) == 1:
        yield from map(function, chain(first, items))
        return
    pending: deque[Future[T]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in chain(first, items):
            pending.append(pool.submit(function, item))
            if len(pending) > threads + max(threads // 2, 1):  # room to go on past a slow item
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
