"""From whatever the user passes as data to a source."""

import os
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from decimal import Decimal
from importlib.util import find_spec
from typing import Any, Protocol, TypeAlias

import numpy as np

from ..core.errors import DataError, OptionError, missing_extra
from .columns import MATRIX, RESPONSE, Array, shown
from .combined_keys import with_combined_keys
from .convert import library
from .memory import Attached, LazyFrameSource, MemorySource, PandasSource
from .options import File, Query
from .source import Source


class ArrayProvider(Protocol):
    """A NumPy or Dask array, a pandas, Polars or Dask series, or an Arrow array."""

    def __array__(self) -> Array: ...


class SparseMatrix(Protocol):
    """A sparse matrix or array of SciPy's."""

    def tocsr(self) -> object: ...


class DataFrame(Protocol):
    """A pandas, Polars or Dask frame, lazy or not, or an Arrow table."""

    @property
    def columns(self) -> object: ...


class ArrowStream(Protocol):
    """Any table that can hand itself to Arrow."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


# One value for each row.
ColumnLike: TypeAlias = ArrayProvider | Sequence[object]
# The X of `fit(X, y)`.
MatrixLike: TypeAlias = ArrayProvider | SparseMatrix | Sequence[object]
# Named columns: a path or glob, a query, a frame, a dict of columns, a list of records, or a structured array.
Data: TypeAlias = (
    str
    | os.PathLike[str]
    | File
    | Query
    | DataFrame
    | ArrowStream
    | Mapping[Any, ColumnLike]
    | Sequence[Mapping[Any, object]]
    | Array
)


def is_table(data: object) -> bool:
    """Whether the data has named columns, as opposed to being a matrix."""
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    if isinstance(data, list | tuple):
        return bool(data) and isinstance(data[0], Mapping)
    if isinstance(data, str | os.PathLike | File | Query | Source):
        return True
    if isinstance(data, Mapping):
        return library(data) != "scipy"  # a DOK matrix is a dict
    return hasattr(type(data), "columns") or hasattr(type(data), "schema")


def is_record(data: object) -> bool:
    """Whether the data is one row, as a dict of scalars, and not a dict of columns."""
    if type(data) is not dict and not (isinstance(data, Mapping) and is_table(data)):
        return False
    return any(map(_is_scalar, data.values()))


def _is_scalar(value: object) -> bool:
    return isinstance(value, (float, int, str, np.generic, date, Decimal)) or value is None


def open_source(data: Any, wanted: Collection[str] = ()) -> Source:
    """`wanted` are names that the data should have; in a file, they show which row is the header."""
    if isinstance(data, Source):
        return data
    if isinstance(data, str | os.PathLike | File):
        return _open_files(data if isinstance(data, File) else File(data), wanted)
    if isinstance(data, Query):
        from .files import Part, TableSource
        from .formats.databases import QueryResult

        return TableSource([Part(QueryResult(data), {})])
    if not is_table(data):
        hint = " To predict for one row of a frame, pass row.to_dict()." if hasattr(data, "to_dict") else ""
        if hasattr(data, "cursor"):
            hint = " For a database, pass lw.Query(connection, 'select * from orders')."
        raise DataError(
            f"Cannot take named columns from data of type {type(data).__name__}. Give a path, a dict of columns "
            f"or a data frame; for arrays, call fit(X, y).{hint}"
        )
    if isinstance(data, np.ndarray | Mapping):
        return MemorySource(data)
    if isinstance(data, list | tuple):
        return _open_records(data)
    package = library(data)
    if package == "dask":
        from .distributed import DaskFrame

        return DaskFrame(data, {})
    if package == "polars" and hasattr(data, "collect"):
        return LazyFrameSource(data)
    if package == "pandas":
        return PandasSource(data)
    if package == "polars" or (package == "pyarrow" and hasattr(data, "column_names")):
        return MemorySource(data)
    if not hasattr(data, "__arrow_c_stream__"):
        raise DataError(f"Cannot read a {type(data).__name__}. Convert it to pandas, Polars or Arrow first.")
    import pyarrow as pa

    return MemorySource(pa.table(data))


def _open_files(options: File, wanted: Collection[str]) -> Source:
    from .files import FileSource

    files = FileSource(options, wanted)
    if not options.scheduler:
        return files
    if not find_spec("distributed"):
        raise OptionError(missing_extra("dask", "Running on a scheduler"))
    from .distributed import DaskFiles

    return DaskFiles(files)


def _open_records(records: Sequence[Mapping[Any, object]]) -> Source:
    key_sets: dict[tuple[Any, ...], int] = {}
    for row, record in enumerate(records, 1):
        if not isinstance(record, Mapping):
            raise DataError(f"Every record must be a dict, but row {row} is a {type(record).__name__}.")
        key_sets.setdefault(tuple(record), row)
    keys = dict.fromkeys(key for own in key_sets for key in own)
    source = MemorySource({key: [record.get(key) for record in records] for key in keys})
    source.key_sets = {own: f"Record {row}" for own, row in key_sets.items()}
    return source


def open_beside(data: Any, arrays: Mapping[str, Any], wanted: Collection[str], matrix: bool) -> Source:
    """The data or, if `matrix`, the predictors X, with arrays as further columns, each under its `Argument`."""
    if RESPONSE in arrays:
        arrays = {**arrays, RESPONSE: _as_vector(arrays[RESPONSE])}
    package = library(data) if arrays or matrix else ""
    if package == "pandas":
        _refuse_other_order(data, arrays)
    if package == "dask" and (matrix or is_table(data)):
        return with_combined_keys(_open_dask(data, arrays, matrix), wanted)
    if matrix:
        return MemorySource({MATRIX: data, **_computed(arrays)})
    return attach(with_combined_keys(open_source(data, wanted), wanted), arrays)


def attach(source: Source, arrays: Mapping[str, Any]) -> Source:
    """A source with arrays as further columns, matched to its rows by position."""
    if not arrays:
        return source
    source.require_order()
    return Attached(source, _computed(arrays))


def _open_dask(data: Any, arrays: Mapping[str, Any], matrix: bool) -> Source:
    from .distributed import DaskArrays, DaskFrame

    if matrix:
        return DaskArrays({MATRIX: data, **arrays})
    frame = DaskFrame(data, arrays)
    return attach(frame, {name: values for name, values in arrays.items() if name not in frame.beside})


def _computed(arrays: Mapping[str, Any]) -> dict[str, Any]:
    return {name: in_memory(values) for name, values in arrays.items()}


def in_memory(values: Any) -> Any:
    """The values, computed if they are a Dask collection, for rows that are not partitioned as it is."""
    if isinstance(values, np.ndarray) or library(values) != "dask":
        return values
    from .distributed import computed

    return computed(values)


def _as_vector(y: Any) -> Any:
    """A response given as a matrix or a frame of one column, as that column."""
    if isinstance(y, np.ndarray):
        if y.ndim == 2 and y.shape[1] == 1:
            return y[:, 0] if np.ma.isMaskedArray(y) else np.asarray(y)[:, 0]
        return y
    if isinstance(y, list) and y and all(isinstance(row, list) and len(row) == 1 for row in y):
        return [row[0] for row in y]
    if len(getattr(y, "shape", ())) == 2 and is_table(y) and y.shape[1] == 1:
        return y[getattr(y, "column_names", y.columns)[0]]
    if getattr(y, "ndim", 1) == 2 and y.shape[1] == 1:
        return y.toarray()[:, 0] if library(y) == "scipy" else y[:, 0]
    return y


def _refuse_other_order(frame: Any, arrays: Mapping[str, Any]) -> None:
    """Rows are matched by position, which is not what someone who relies on pandas' index expects."""
    for name, values in arrays.items():
        if library(values) == "pandas" and hasattr(values, "index") and len(values) == len(frame):
            index = values.index
            if not index.equals(frame.index) and index.is_unique and index.isin(frame.index).all():
                raise DataError(
                    f"{shown(name)} has the data's index in another order. Reorder it, or pass its .to_numpy() to "
                    "match rows by position."
                )
