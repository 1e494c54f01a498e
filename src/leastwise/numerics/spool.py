"""Rows dealt into buckets that each fit in memory, for shuffling or sorting more rows than do."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from .block import Block, Rows, scramble
from .summaries import Top
from .types import Array

BUCKET_CELLS = 1 << 22


def bucket_count(rows: int, width: int) -> int:
    return max(1, -(-rows * width // BUCKET_CELLS))


class Spool:
    """Records of one width. A single bucket stays in memory; more go to a temporary folder."""

    def __init__(self, chunks: Iterable[Array], buckets: int, deal: Callable[[Array], Array]) -> None:
        """`deal` gives the bucket of each record of a chunk. Within a bucket, records keep their order."""
        self.buckets = buckets
        if buckets == 1:
            self._only = np.ascontiguousarray(np.concatenate(list(chunks)))
            return
        self._folder = tempfile.TemporaryDirectory(prefix="leastwise-")
        for chunk in _gathered(chunks):
            self._width, places = chunk.shape[1], deal(chunk)
            order = np.argsort(places, kind="stable")
            ends = np.searchsorted(places[order], np.arange(1, buckets))
            for bucket, rows in enumerate(np.split(order, ends)):
                with open(self._path(bucket), "ab") as file:
                    file.write(np.ascontiguousarray(chunk[rows]).data)

    def _path(self, bucket: int) -> str:
        return os.path.join(self._folder.name, str(bucket))

    def read(self, bucket: int) -> Array:
        return self._only if self.buckets == 1 else np.fromfile(self._path(bucket)).reshape(-1, self._width)

    def close(self) -> None:
        if self.buckets > 1:
            self._folder.cleanup()


def _gathered(chunks: Iterable[Array]) -> Iterator[Array]:
    waiting: list[Array] = []
    for chunk in chunks:
        waiting.append(chunk)
        if sum(part.size for part in waiting) >= BUCKET_CELLS:
            yield np.concatenate(waiting)
            waiting = []
    if waiting:
        yield np.concatenate(waiting)


def in_order(rows: Rows, n: int, width: int, lines: Callable[[Block], Array]) -> Iterator[tuple[Array, Array]]:
    """`width` lines computed from each block, in runs sorted by the blocks' "order" key, with those keys."""
    buckets, bounds = bucket_count(n, width + 1), np.empty(0)
    if buckets > 1:

        def sample(block: Block) -> Top:
            keys = Block([block.keys["order"].astype(float)], block.size)
            return Top.of(keys, scramble(block.rows).astype(float), 100 * buckets)

        bounds = np.quantile(rows.reduce(sample).block.response, np.arange(1, buckets) / buckets)
    records = (np.c_[block.keys["order"], lines(block).T] for block in rows.blocks())
    spool = Spool(records, buckets, lambda chunk: np.searchsorted(bounds, chunk[:, 0]))
    try:
        for bucket in range(buckets):
            if len(chunk := spool.read(bucket)):
                chunk = chunk[np.argsort(chunk[:, 0], kind="stable")]
                yield chunk[:, 0], chunk[:, 1:].T
    finally:
        spool.close()
