"""A block of numeric rows, and the protocol for a pass over all blocks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from ..core.errors import DataError
from ..core.lazy import lazy
from .types import Array, SparseRows

T = TypeVar("T")
Panel: TypeAlias = "Array | SparseRows"

MOST_OBSERVATIONS = 2**53 - 1  # beyond this a double skips whole numbers


class Dummies(NamedTuple):
    """A category's panel of zeros and ones, and which of its columns has each row's one: its width, if none has."""

    panel: Array
    levels: Array


@dataclass(eq=False)
class Block:
    """Some rows of `[X y]`, as panels side by side. Nothing is copied to make one.

    A panel is a float64 vector or matrix of any strides; the first may be a SciPy CSR matrix instead.
    """

    panels: list[Panel]
    size: int
    start: int = 0  # where in the source the batch behind this block begins
    kept: Array | None = None  # which rows of that batch these are; None for all
    weights: Array | None = None
    counts: Array | None = None  # how many observations each row stands for
    offset: Array | None = None  # already subtracted from the response
    low: dict[int, Array] = field(default_factory=dict)  # by column: what rounding to float64 left over
    keys: dict[str, Array] = field(default_factory=dict)  # clusters, order and the like
    rounding: Array | None = None  # by column: the epsilon of a coarser type that held it, such as float32, or 0
    dummies: Dummies | None = None  # of the widest category; they hold only while that very panel is among `panels`

    @lazy
    def width(self) -> int:
        return sum([1 if panel.ndim == 1 else panel.shape[1] for panel in self.panels])

    @property
    def sparse(self) -> bool:
        return bool(self.panels) and not isinstance(self.panels[0], np.ndarray)

    @property
    def sparse_panel(self) -> SparseRows:
        """The first panel of a sparse block."""
        return self.panels[0]

    @property
    def rows(self) -> Array:
        """Each row's position in the source, from 0."""
        return self.start + (np.arange(self.size) if self.kept is None else self.kept)

    @property
    def response(self) -> Array:
        last: Array = self.panels[-1]
        return last if last.ndim == 1 else last[:, -1]

    @property
    def predictor_panels(self) -> list[Panel]:
        """The panels without the response, which may be the last column of a matrix."""
        *others, last = self.panels
        return others if last.ndim == 1 else [*others, last[:, :-1]]

    @property
    def predictors(self) -> Panel:
        """All panels but the response as one matrix, uncopied if they already are one."""
        if len(self.panels) == 2 and self.panels[0].ndim == 2:
            return self.panels[0]
        return np.column_stack([np.empty((self.size, 0)), *self.panels[:-1]])

    @property
    def observations(self) -> int:
        return self.size if self.counts is None else countable(self.counts.sum(dtype=float))

    @lazy
    def mass(self) -> Array | None:
        """Weight times count: what each row counts for in a sum of squares."""
        if self.weights is None:
            return self.counts
        if self.counts is None:
            return self.weights
        return self.weights * self.counts

    @property
    def masses(self) -> Array:
        """`mass`, as ones where there is none."""
        return np.ones(self.size) if self.mass is None else self.mass

    def plus_offset(self, values: Array) -> Array:
        return values if self.offset is None else values + self.offset

    def total(self, values: Array) -> float:
        """Add up a value for each row, counting a row as often as its frequency."""
        return float(values.sum() if self.counts is None else np.dot(values, self.counts))

    @lazy
    def dense_panels(self) -> list[Array]:
        return [self.sparse_panel.toarray(), *self.panels[1:]] if self.sparse else self.panels

    @lazy
    def layout(self) -> Array:
        """For kernels, by column: its address, its stride, and the address of its low part or 0."""
        entries: list[int] = []
        for panel in self.dense_panels:
            address = panel.ctypes.data
            if panel.ndim == 1:
                entries += address, panel.strides[0], 0
                continue
            down, across = panel.strides
            for j in range(panel.shape[1]):
                entries += address + j * across, down, 0
        layout = np.array(entries, np.int64).reshape(-1, 3)
        for column, low in self.low.items():
            layout[column, 2] = low.ctypes.data
        return layout

    def take(self, index: Array) -> "Block":
        """A copy of some rows."""

        def some(values: Array | None) -> Array | None:
            return None if values is None else values[index]

        return Block(
            panels=[panel[index] for panel in self.panels],
            size=len(index),
            start=self.start,
            kept=index if self.kept is None else self.kept[index],
            weights=some(self.weights),
            counts=some(self.counts),
            offset=some(self.offset),
            low={column: low[index] for column, low in self.low.items()},
            keys={name: key[index] for name, key in self.keys.items()},
            rounding=self.rounding,
        )


def countable(observations: float) -> int:
    """A number of observations, if it is small enough to have been added up exactly."""
    if observations > MOST_OBSERVATIONS:
        raise DataError(
            f"The frequencies add up to more than {MOST_OBSERVATIONS:,} observations, too many to count exactly. "
            "If they are not counts of repeated rows, give them as weights instead."
        )
    return int(observations)


def log_weight(block: Block) -> float:
    return 0.0 if block.weights is None else block.total(np.log(block.weights))


def join(blocks: Sequence[Block]) -> Block:
    """The rows of several blocks as one. A single block is not copied."""
    if len(blocks) == 1:
        return blocks[0]
    return Block(
        panels=[_stacked(panels) for panels in zip(*(block.panels for block in blocks))],
        size=sum(block.size for block in blocks),
        kept=np.concatenate([block.rows for block in blocks]),
        weights=_joined_if_present([block.weights for block in blocks]),
        counts=_joined_if_present([block.counts for block in blocks]),
        offset=_joined_if_present([block.offset for block in blocks]),
        low={column: np.concatenate([block.low[column] for block in blocks]) for column in blocks[0].low},
        keys={name: np.concatenate([block.keys[name] for block in blocks]) for name in blocks[0].keys},
        rounding=reduce(coarser, [block.rounding for block in blocks]),
    )


def coarser(first: Array | None, second: Array | None) -> Array | None:
    """The `rounding` of two sets of rows together."""
    if first is None:
        return second
    if second is None:
        return first
    return np.maximum(first, second)


def _stacked(panels: Sequence[Panel]) -> Panel:
    if isinstance(panels[0], np.ndarray):
        return np.concatenate(panels)
    from scipy import sparse

    return sparse.vstack(panels, "csr")


def _joined_if_present(parts: Sequence[Array | None]) -> Array | None:
    present = [part for part in parts if part is not None]
    return np.concatenate(present) if present else None


class Rows(Protocol):
    """Rows that can be read any number of times, a block at a time. Blocks are never empty."""

    def reduce(self, summarise: Callable[[Block], T]) -> T:
        """Summarise every block, perhaps in parallel or elsewhere, and `merge` the results in row order."""

    def blocks(self) -> Iterator[Block]:
        """The blocks in row order, in this process."""


def merge(first: Any, second: Any) -> Any:
    """The summary of two neighbouring runs of rows. Neither is changed, since a task may be run again.

    None is the summary of no rows. Tuples and dicts merge item by item, lists join, numbers and arrays add.
    """
    if first is None:
        return second
    if second is None:
        return first
    if hasattr(first, "merge"):
        return first.merge(second)
    if isinstance(first, tuple):
        return tuple(merge(a, b) for a, b in zip(first, second, strict=True))
    if isinstance(first, dict):
        return {key: merge(first.get(key), second.get(key)) for key in first | second}
    return first + second


def scramble(values: Array, seed: int = 0) -> Array:
    """SplitMix64 of integers: random bits that depend on neither batches nor threads."""
    bits = values.astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
