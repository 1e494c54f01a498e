"""What every source of rows can do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import reduce
from typing import Any, TypeVar

from ..errors import DataError, Note, listed, nearest
from ..lazy import lazy
from .columns import Batch, Needs
from .parallel import ordered_map, serial_blas

T = TypeVar("T")


def fold(name: str) -> str:
    """A column name without the differences that people do not mean."""
    return " ".join(name.split()).casefold()


class Source(ABC):
    """Named columns that can be read any number of times. Nothing is read until a pass asks for it."""

    names: Sequence[str]
    title = "the data"
    size: int | None = None  # the number of rows, where it is known without reading them
    distributed = False
    typed = True  # whether a column of text was meant as text
    missing: tuple[str, ...] = ()  # the spellings of a missing value that the user named
    notes: tuple[Note, ...] = ()

    @abstractmethod
    def _read(self, needs: Needs) -> Iterator[Batch]:
        """Batches of any size, in row order, with columns under the names asked for."""

    def reopen(self) -> "Source":
        """The source as it is now, with nothing remembered from earlier passes."""
        return self

    @lazy
    def _by_folded(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for name in self.names:
            spellings.setdefault(fold(name), []).append(name)
        return spellings

    def has(self, name: str) -> bool:
        return fold(name) in self._by_folded

    def resolve(self, name: str) -> str:
        """The source's own spelling of a name: the same, or else the same but for case and spaces."""
        found = self._by_folded.get(fold(name), [])
        found = [other for other in found if other == name] or found
        if len(found) == 1:
            return found[0]
        if found:
            places = listed(i + 1 for i, other in enumerate(self.names) if other in found)
            raise DataError(
                f"More than one column of {self.title} is named {name!r} (columns {places} of the header row). "
                "Rename or remove the duplicates."
            )
        spaced = [other for other in self.names if not other.isidentifier() and fold(name) in fold(other)]
        hint = f" Write the name in backticks: `{spaced[0]}`." if spaced else nearest(name, self.names)
        raise DataError(
            f"There is no column {name!r} in {self.title}.{hint} The columns are {listed(map(repr, self.names), 12)}."
        )

    def batches(self, needs: Needs, most_rows: int) -> Iterator[Batch]:
        for batch in self._read(needs):
            parts = -(-batch.size // most_rows)
            for part in range(parts):
                yield batch.part(part * batch.size // parts, (part + 1) * batch.size // parts)

    def head(self, needs: Needs) -> Batch | None:
        """The first rows, or None if there are none."""
        return next((batch.part(0, 8192) for batch in self._read(needs) if batch.size), None)

    def reduce(
        self, needs: Needs, most_rows: int, summarise: Callable[[Batch], T], merge: Callable[[Any, Any], Any]
    ) -> T | None:
        """Summarise every batch and merge the results in row order. `merge` takes None for no rows."""
        single = self.size is not None and self.size <= most_rows
        with nullcontext() if single else serial_blas():
            return reduce(merge, ordered_map(summarise, self.batches(needs, most_rows)), None)

    def count(self) -> int:
        """The number of rows, by a pass if need be. After this, every batch knows its true `start`."""
        if self.size is None:
            needs: Needs = {self.names[0]: "key"}
            self.size = self.reduce(needs, 2**62, lambda batch: batch.size, lambda a, b: (a or 0) + (b or 0)) or 0
        return self.size
