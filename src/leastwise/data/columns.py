"""The columns that every source hands on, and batches of them."""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# What a reader of a column wants: numbers, labels, whichever the values suggest, or only to tell values apart.
Role = Literal["number", "label", "auto", "key"]
Needs = Mapping[str, Role]


@dataclass(frozen=True, eq=False)
class Labels:
    """Text or categories: a code for each row, -1 where the value is missing. Some names may be unused."""

    codes: Array
    names: tuple[str, ...]
    declared: bool = False  # whether the order of the names was chosen by the user

    @staticmethod
    def encode(values: Iterable[str | None]) -> "Labels":
        index: dict[str, int] = {}
        codes = [-1 if value is None else index.setdefault(value, len(index)) for value in values]
        return Labels(np.array(codes, np.int32), tuple(index))

    @staticmethod
    def of_numbers(values: Array) -> "Labels":
        distinct, codes = np.unique(values, return_inverse=True)
        return Labels(codes, ()).renamed(None if v != v else number_label(v) for v in distinct)

    @staticmethod
    def of_truth(values: Array) -> "Labels":
        return Labels(values.astype(np.int32), ("False", "True"))

    def __getitem__(self, rows: Any) -> "Labels":
        return Labels(self.codes[rows], self.names, self.declared)

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def boolean(self) -> bool:
        return all(name in ("False", "True") for name in self.names)

    def lookup(self, values: Any, missing: Any) -> Array:
        """Each row's entry in a list that runs parallel to the names."""
        table: Array = np.append(values, missing) if len(values) else np.array([missing])
        return table.take(self.codes)

    def renamed(self, names: Iterable[str | None]) -> "Labels":
        """Equal names become one, and None becomes missing."""
        new = Labels.encode(names)
        return Labels(self.lookup(new.codes, np.int32(-1)), new.names, self.declared)

    def tally(self) -> Array:
        """How many rows hold each name."""
        return np.bincount(self.codes + 1, minlength=len(self.names) + 1)[1:]

    def first_row(self, code: int) -> int:
        return int(np.argmax(self.codes == code))


Column = Any  # Labels; a vector of any real dtype with NaN for missing; or, for `fit(X, y)`, a matrix


def number_label(value: Any) -> str:
    """One spelling for a number used as a label, whether it was stored as 4 or 4.0."""
    return str(int(value)) if abs(value) < 1e19 and value == int(value) else str(value)


def loosely(level: str) -> str:
    """A level without the differences that are usually slips: case, letter width, spacing and a final full stop."""
    return " ".join(unicodedata.normalize("NFKC", level).casefold().split()).removesuffix(".")


def is_missing(column: Column) -> Array:
    return column.codes < 0 if isinstance(column, Labels) else np.isnan(column)


@dataclass(frozen=True, eq=False)
class Batch:
    columns: dict[str, Column]
    size: int
    start: int = 0  # the position of the first row in the whole source
    origin: str = ""  # the file or partition, for messages
    origin_start: int = 0  # the position of the first row in that
    blank: Array | None = None  # rows with nothing in any cell: they keep their place but are not data

    def where(self, row: int) -> str:
        """A row as the user counts it: from 1, below the header."""
        return f"row {self.origin_start + row + 1}" + (f" of {self.origin}" if self.origin else "")

    def part(self, first: int, stop: int) -> "Batch":
        if first == 0 and stop >= self.size:
            return self
        return replace(
            self,
            columns={name: column[first:stop] for name, column in self.columns.items()},
            size=min(stop, self.size) - first,
            start=self.start + first,
            origin_start=self.origin_start + first,
            blank=None if self.blank is None else self.blank[first:stop],
        )


class CellError(Exception):
    """A cell that cannot be read. Whoever knows where its row is turns this into a DataError."""

    def __init__(self, row: int, what: str, advice: str) -> None:
        super().__init__(row, what, advice)
        self.row, self.what, self.advice = row, what, advice

    def message(self, column: str, where: str) -> str:
        advice = self.advice.replace("<column>", column if column.isidentifier() else f"`{column}`")
        return f"Column {column!r} {self.what} in {where}. {advice}"
