"""Sources that are already in memory: frames, dicts of columns, and the matrix of `fit(X, y)`."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ..core.errors import DataError
from .columns import (
    MATRIX,
    Argument,
    Array,
    Batch,
    CellError,
    Column,
    Doubt,
    Labels,
    Needs,
    Role,
    as_floats,
    fold,
    is_argument,
    shown,
)
from .convert import from_numpy, library, pandas_index, pandas_types, to_column
from .meaning import Meaning, Style, decide, is_open, word_spelt_twice
from .source import Extended, Source

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    from scipy.sparse import csr_array, sparray

T = TypeVar("T")
Meanings = Mapping[str, Meaning]

_STYLE = Style()
_COMPLEX = "X is complex. Use its real and imaginary parts as separate columns."


def length(values: Any, name: str) -> int:
    """The number of rows in a column or a matrix."""
    shape = getattr(values, "shape", None)
    if shape:
        return int(shape[0])
    if shape == () or isinstance(values, str | bytes | Mapping) or not hasattr(values, "__len__"):
        raise DataError(f"{shown(name)!r} must have one value for each row, but is of type {type(values).__name__}.")
    return len(values)


def _common_length(columns: Mapping[Any, Any], keys: Mapping[str, Any]) -> int:
    sizes = {name: length(columns[key], name) for name, key in keys.items()}
    first = next(iter(sizes), "")
    for name, size in sizes.items():
        if size != sizes[first]:
            raise DataError(
                f"Columns must have one length, but {shown(first)!r} has {sizes[first]:,} values and "
                f"{shown(name)!r} has {size:,}."
            )
    return sizes.get(first, 0)


def name_of(key: object) -> str:
    """A column's name, from its key in a frame or a dict."""
    return key if isinstance(key, Argument) else str(key)


def _located(error: CellError, name: str) -> DataError:
    return error.located(shown(name), f"row {error.row + 1}", in_memory=True)


class MemorySource(Source):
    """Anything that gives a column for a key. Columns are converted when a pass first asks for them."""

    is_at_hand = True

    def __init__(self, table: Any, meanings: Meanings | None = None) -> None:
        """`meanings` are those already decided, when the table is one part of a larger one."""
        self._table = table
        self._meanings = meanings or {}
        self._pandas_types: dict[str, str] = {}
        self._columns: dict[tuple[str, Role], Column] = {}
        self._doubts: dict[tuple[str, Role], Doubt] = {}
        is_mapping = isinstance(table, Mapping)
        if is_mapping:
            keys = list(table)
        elif isinstance(table, np.ndarray):
            keys = list(table.dtype.names or ())
        elif library(table) == "pyarrow":
            keys = table.column_names
            self._pandas_types = pandas_types(table.schema)
            self.auxiliary = pandas_index(table.schema)
        else:
            keys = list(table.columns)
        self.names = [name_of(key) for key in keys]
        self._keys = dict(zip(self.names, keys))
        self.size = _common_length(table, self._keys) if is_mapping else len(table)

    def reopen(self) -> Source:
        return MemorySource(self._table)

    def read(self, needs: Needs) -> Iterator[Batch]:
        columns = {name: self._column(name, role) for name, role in needs.items()}
        doubts = {name: doubt for (name, role), doubt in self._doubts.items() if needs.get(name) == role}
        yield Batch(columns, self.count(), doubts=doubts)

    def meaning(self, name: str, role: Role) -> tuple[Meaning, bool]:
        """What a column means, and whether further rows could still change that."""
        try:
            stored = self._stored(self.resolve(name))
            meaning = decide(stored, role, _STYLE)
        except CellError as error:
            raise _located(error, name) from None
        return meaning, is_open(meaning, stored)

    def _column(self, name: str, role: Role) -> Column:
        if (name, role) not in self._columns:
            column, doubt = self._convert(name, role)
            roles: list[Role] = [role]
            if role == "auto" and not (isinstance(column, Labels) and column.boolean):
                roles.append("label" if isinstance(column, Labels) else "number")  # as the next pass will ask
            for alike in roles:
                self._columns[name, alike] = column
                if doubt:
                    self._doubts[name, alike] = doubt
        return self._columns[name, role]

    def _convert(self, name: str, role: Role) -> tuple[Column, Doubt | None]:
        own = self.resolve(name)
        if own == MATRIX and is_argument(own):
            return to_matrix(self._table[own]), None
        try:
            stored = self._stored(own)
            if isinstance(stored, np.ndarray) and role != "label" and name not in self._meanings:
                return stored, None
            meaning = self._meanings.get(name) or decide(stored, role, _STYLE)
            column = meaning.read(stored)
        except CellError as error:
            raise _located(error, own) from None
        if isinstance(column, Labels):
            return column, word_spelt_twice(shown(own), column)
        return column, meaning.doubt(shown(own), column)

    def _stored(self, own: str) -> Column:
        return to_column(self._table[self._keys[own]], shown(own), self._pandas_types.get(own, ""))


class PandasSource(MemorySource):
    """The named levels of a frame's index, such as firm and date, are columns too, though "." leaves them out."""

    def __init__(self, frame: "pd.DataFrame") -> None:
        super().__init__(frame)
        named = [name for name in frame.index.names if isinstance(name, str)]
        levels = [name for name in named if fold(name) not in map(fold, self.names)]
        self.auxiliary = frozenset(levels)
        self.names = [*self.names, *levels]

    def reopen(self) -> Source:
        return PandasSource(self._table)

    def _stored(self, own: str) -> Column:
        if own in self.auxiliary:
            return to_column(self._table.index.get_level_values(own).to_series(), own)
        return super()._stored(own)


class LazyFrameSource(Source):
    """A Polars query. Only the columns that are asked for are collected, and they are then kept."""

    def __init__(self, query: "pl.LazyFrame") -> None:
        self._query = query
        self._collected: MemorySource | None = None
        self.names = self._run(query.collect_schema).names()

    def read(self, needs: Needs) -> Iterator[Batch]:
        import polars as pl

        wanted = [self.resolve(name) for name in needs]
        held = self._collected.names if self._collected else []
        if not wanted:
            yield Batch({}, self.count())
            return
        if self._collected is None or not set(wanted) <= set(held):
            # All are collected again, because a query need not give its rows in the same order twice.
            indices = [self.names.index(name) for name in dict.fromkeys([*held, *wanted])]
            self._collected = MemorySource(self._run(self._query.select(pl.nth(indices)).collect))
            self.size = self._collected.size
        yield from self._collected.read(needs)

    def count(self) -> int:
        import polars as pl

        if self.size is None:
            self.size = int(self._run(self._query.select(pl.len()).collect).item())
        return self.size

    @staticmethod
    def _run(step: Callable[[], T]) -> T:
        import polars as pl

        try:
            return step()
        except pl.exceptions.PolarsError as error:
            raise DataError(f"Polars could not collect the LazyFrame: {error}") from error


def names_beside(own: Sequence[str], given: Mapping[str, object]) -> list[str]:
    """The names of a source's columns and of further ones, which must not hide any of them."""
    for name in own:
        if name in given and not is_argument(name):
            raise DataError(f"The data has a column named {name!r}, which stands for an array here. Rename the column.")
    return [*(name for name in own if name not in given), *given]


class Attached(Extended):
    """A source with more columns beside it, such as weights given as an array."""

    def __init__(self, source: Source, columns: Mapping[str, Any]) -> None:
        self._given = columns
        self._extra = MemorySource(columns)
        self.names = names_beside(source.names, columns)
        super().__init__(source)
        if self._extra.size != self.size:
            raise DataError(
                f"{shown(self._extra.names[0])} has {self._extra.size:,} values, "
                f"but {source.title} has {self.size:,} rows."
            )

    def reopen(self) -> Source:
        return Attached(self._source.reopen(), self._given)

    def watch(self, needs: Needs, sampled: Collection[str] = ()) -> None:
        super().watch({name: role for name, role in needs.items() if name not in self._given}, sampled)
        self._extra.watch({name: role for name, role in needs.items() if name in self._given}, sampled)

    def continue_from(self, earlier: Source) -> None:
        assert isinstance(earlier, Attached)
        super().continue_from(earlier)
        self._extra.continue_from(earlier._extra)

    def _split(self, needs: Needs) -> tuple[Needs, Callable[[Batch], Batch]]:
        own = {name: role for name, role in needs.items() if name not in self._given}
        extra = next(self._extra.read({name: role for name, role in needs.items() if name in self._given}))

        def attach(batch: Batch) -> Batch:
            beside = extra.part(batch.start, batch.start + batch.size)
            return replace(batch, columns=batch.columns | beside.columns, doubts={**batch.doubts, **beside.doubts})

        return own, attach


def to_matrix(values: Any) -> "Array | csr_array":
    """A 2-D array of real numbers, uncopied if it already is one, or a CSR matrix of floats."""
    if not isinstance(values, np.ndarray) and library(values) == "scipy":
        return _to_csr(values)
    try:
        matrix = _unmasked(values) if np.ma.isMaskedArray(values) else np.asarray(values)
    except ValueError as error:
        raise DataError(f"X must be a matrix with the same number of values in every row: {error}") from None
    if matrix.ndim not in (1, 2):
        raise DataError(f"X must have one row for each observation, but has shape {matrix.shape}.")
    if matrix.ndim == 1:
        matrix = matrix[:, None]
    if matrix.dtype.kind in "fiub":
        return matrix
    columns = [_to_floats(cells, f"x{j + 1}") for j, cells in enumerate(matrix.T)]
    return np.array(columns, float).reshape(matrix.shape[::-1]).T


def _to_csr(values: "sparray") -> "csr_array":
    matrix = (values.reshape(-1, 1) if values.ndim == 1 else values).tocsr()
    if matrix.dtype.kind == "c":
        raise DataError(_COMPLEX)
    dtype = np.float32 if matrix.dtype == np.float32 else float  # which keeps its rounding known
    matrix = matrix.astype(dtype, copy=not matrix.has_canonical_format)
    matrix.sum_duplicates()
    return matrix


def _unmasked(values: "np.ma.MaskedArray[Any, Any]") -> Array:
    if values.dtype.kind == "c":
        raise DataError(_COMPLEX)
    return np.asarray(np.ma.filled(values if values.dtype.kind == "f" else values.astype(float), np.nan))


def _to_floats(cells: Array, name: str) -> Array:
    try:
        column = from_numpy(cells, name)
        return as_floats(decide(column, "number", _STYLE).read(column))
    except CellError as error:
        raise _located(error, name) from None
