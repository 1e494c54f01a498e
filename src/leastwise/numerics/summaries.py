"""Mergeable summaries that are more than sums: by key, over neighbouring rows, and chosen rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .block import Block, join, merge
from .types import Array


@dataclass(frozen=True, eq=False)
class KeyedSums:
    """Sums of vectors by key. Parts are added up only when they have doubled, so merging stays linear."""

    parts: tuple[tuple[Array, Array], ...]  # distinct keys, and one line of sums for each element of the vector

    @staticmethod
    def of(keys: Array, lines: Array) -> "KeyedSums":
        distinct, places = np.unique(keys, return_inverse=True)
        return KeyedSums(((distinct, np.array([np.bincount(places, line, len(distinct)) for line in lines])),))

    def merge(self, other: "KeyedSums") -> "KeyedSums":
        both = KeyedSums(self.parts + other.parts)
        sizes = [len(keys) for keys, _ in both.parts]
        return KeyedSums((both.totals(),)) if sum(sizes) >= 2 * max(sizes) else both

    def totals(self) -> tuple[Array, Array]:
        if len(self.parts) == 1:
            return self.parts[0]
        keys, lines = zip(*self.parts)
        return KeyedSums.of(np.concatenate(keys), np.hstack(lines)).parts[0]


@dataclass(frozen=True, eq=False)
class Windows:
    """A sum over every run of `reach` + 1 neighbouring rows. The rows at each end are kept for merging."""

    add_up: Callable[[Array], Any]  # over all whole runs in some lines, which have a column for each row
    reach: int
    total: Any
    head: Array
    tail: Array

    @staticmethod
    def of(lines: Array, reach: int, add_up: Callable[[Array], Any]) -> "Windows":
        size = lines.shape[1]
        total = add_up(lines) if size > reach else None
        return Windows(add_up, reach, total, lines[:, :reach].copy(), lines[:, max(size - reach, 0) :].copy())

    def merge(self, other: "Windows") -> "Windows":
        def of(left: Array, right: Array) -> Windows:
            return Windows.of(np.hstack([left, right]), self.reach, self.add_up)

        seam = of(self.tail, other.head)
        head = self.head if self.head.shape[1] == self.reach else seam.head
        tail = other.tail if other.tail.shape[1] == self.reach else seam.tail
        return Windows(self.add_up, self.reach, merge(merge(self.total, seam.total), other.total), head, tail)

    def padded(self, before: Array, after: Array) -> Any:
        """The total, with made-up rows beyond each end."""
        first, last = (Windows.of(lines, self.reach, self.add_up) for lines in (before, after))
        return first.merge(self).merge(last).total


@dataclass(frozen=True, eq=False)
class Top:
    """The rows with the highest scores, highest first. Of equal scores the earlier row wins."""

    most: int
    scores: Array
    block: Block

    @staticmethod
    def of(block: Block, scores: Array, most: int) -> "Top":
        cut = np.partition(scores, -most)[-most] if len(scores) > most else -np.inf
        chosen = np.flatnonzero(scores >= cut)
        chosen = chosen[np.argsort(-scores[chosen], kind="stable")[:most]]
        return Top(most, scores[chosen], block.take(chosen))

    def merge(self, other: "Top") -> "Top":
        better = other.scores > (self.scores[-1] if len(self.scores) == self.most else -np.inf)
        if not better.any():
            return self
        both = join([self.block, other.block.take(np.flatnonzero(better))])
        return Top.of(both, np.r_[self.scores, other.scores[better]], self.most)


@dataclass(frozen=True, eq=False)
class Firsts:
    """The first row that has each key."""

    keys: Array
    block: Block

    @staticmethod
    def of(block: Block, keys: Array) -> "Firsts":
        distinct, places = np.unique(keys, return_index=True)
        return Firsts(distinct, block.take(places))

    def merge(self, other: "Firsts") -> "Firsts":
        if not (new := np.flatnonzero(~np.isin(other.keys, self.keys))).size:
            return self
        return Firsts(np.r_[self.keys, other.keys[new]], join([self.block, other.block.take(new)]))
