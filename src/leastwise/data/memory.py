"""Sources that are already in memory: frames, dicts of columns, and matrices."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from ..errors import DataError
from .columns import Batch, CellError, Column, Labels, Needs, Role
from .convert import library, to_column
from .meaning import Style, decide
from .source import Source

T = TypeVar("T")
MATRIX = "(X)"  # the name under which `fit(X, y)` finds all predictors at once


def read_column(values: Any, name: str, role: Role) -> Column:
    try:
        column = to_column(values, name, role in ("label", "key"))
        if role != "label" and not isinstance(column, Labels):
            return column
        return decide(column, role, Style()).read(column)
    except CellError as error:
        raise DataError(error.message(name, f"row {error.row + 1}")) from None


def to_matrix(values: Any) -> Any:
    """Predictors as a 2-D array of real numbers, uncopied if they already are, or as a CSR matrix."""
    if not isinstance(values, np.ndarray) and library(values) == "scipy":
        matrix = (values.reshape(-1, 1) if values.ndim == 1 else values).tocsr()
        if matrix.dtype.kind == "c":
            raise DataError("X is complex. Use its real and imaginary parts as separate columns.")
        matrix = matrix.astype(float, copy=not matrix.has_canonical_format)
        matrix.sum_duplicates()
        return matrix
    try:
        matrix = np.ma.filled(values.astype(float), np.nan) if np.ma.isMaskedArray(values) else np.asarray(values)
    except ValueError as error:
        raise DataError(f"X must be a matrix with the same number of values in every row: {error}") from None
    if matrix.ndim not in (1, 2):
        raise DataError(f"X must have one row for each observation, but has shape {matrix.shape}.")
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.dtype.kind in "fiub":
        return matrix
    columns = [read_column(column, f"x{j + 1}", "number") for j, column in enumerate(matrix.T)]
    numbers = [c.lookup([n == "True" for n in c.names], np.nan) if isinstance(c, Labels) else c for c in columns]
    return np.array(numbers, float).reshape(matrix.shape[::-1]).T


def length(values: Any, name: str) -> int:
    shape = getattr(values, "shape", None)
    if isinstance(values, str | bytes | Mapping) or shape == () or not hasattr(values, "__len__"):
        raise DataError(f"{name!r} must have one value for each row, but is of type {type(values).__name__}.")
    return int(shape[0]) if shape else len(values)


class MemorySource(Source):
    """Anything that gives a column for a key. Columns are converted when a pass first asks for them."""

    def __init__(self, table: Any, keys: Sequence[Any] | None = None) -> None:
        self._table = table
        if keys is None:
            keys = table.column_names if library(table) == "pyarrow" else getattr(table, "columns", table)
        self.names = [str(key) for key in keys]
        self._keys = dict(zip(self.names, keys))
        self._columns: dict[tuple[str, Role], Column] = {}
        if isinstance(table, Mapping):
            sizes = {name: length(table[key], name) for name, key in self._keys.items()}
            self.size = next(iter(sizes.values()), 0)
            for name, size in sizes.items():
                if size != self.size:
                    raise DataError(
                        f"Columns must have one length, but {self.names[0].strip('()')!r} has {self.size:,} "
                        f"values and {name.strip('()')!r} has {size:,}."
                    )
        else:
            self.size = len(table)

    def reopen(self) -> Source:
        return MemorySource(self._table, self.names if isinstance(self._table, np.ndarray) else None)

    def column(self, name: str, role: Role) -> Column:
        if (name, role) not in self._columns:
            values = self._table[self._keys[self.resolve(name)]]
            column = to_matrix(values) if name == MATRIX else read_column(values, name.strip("()"), role)
            self._columns[name, role] = column
            if role == "auto" and not (isinstance(column, Labels) and column.boolean):
                self._columns[name, "label" if isinstance(column, Labels) else "number"] = column
        return self._columns[name, role]

    def _read(self, needs: Needs) -> Iterator[Batch]:
        yield Batch({name: self.column(name, role) for name, role in needs.items()}, self.count())


class ArraySource(Source):
    """Arrays of doubles of one length, which need no conversion."""

    def __init__(self, columns: dict[str, Column], size: int) -> None:
        self._columns, self.names, self.size = columns, list(columns), size

    def _read(self, needs: Needs) -> Iterator[Batch]:
        yield Batch({name: self._columns[self.resolve(name)] for name in needs}, self.count())


class Attached(Source):
    """A source with more columns beside it, such as weights given as an array."""

    def __init__(self, source: Source, columns: Mapping[str, Any]) -> None:
        self._source, self._given, self._extra = source, columns, MemorySource(columns)
        self.names, self.title, self.notes = [*source.names, *columns], source.title, source.notes
        self.distributed, self.typed, self.missing = source.distributed, source.typed, source.missing
        self.size = source.count()
        if self._extra.size != self.size:
            raise DataError(
                f"{self._extra.names[0].strip('()')} has {self._extra.size:,} values, "
                f"but {source.title} has {self.size:,} rows."
            )

    def reopen(self) -> Source:
        return Attached(self._source.reopen(), self._given)

    def _split(self, needs: Needs) -> tuple[Needs, Callable[[Batch], Batch]]:
        extra = {name: self._extra.column(name, role) for name, role in needs.items() if name in self._given}

        def attach(batch: Batch) -> Batch:
            rows = slice(batch.start, batch.start + batch.size)
            return replace(batch, columns=batch.columns | {name: column[rows] for name, column in extra.items()})

        own = {name: role for name, role in needs.items() if name not in extra}
        return own, attach

    def _read(self, needs: Needs) -> Iterator[Batch]:
        own, attach = self._split(needs)
        return map(attach, self._source._read(own))

    def reduce(
        self, needs: Needs, most_rows: int, summarise: Callable[[Batch], T], merge: Callable[[Any, Any], Any]
    ) -> T | None:
        own, attach = self._split(needs)
        return self._source.reduce(own, most_rows, lambda batch: summarise(attach(batch)), merge)
