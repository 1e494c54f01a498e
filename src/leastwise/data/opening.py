"""From whatever the user passes as data to a source."""

import os
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ..errors import DataError
from .convert import library
from .memory import MemorySource
from .options import File
from .source import Source


def is_table(data: Any) -> bool:
    """Whether the data has named columns, as opposed to being a matrix."""
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    if isinstance(data, list):
        return bool(data) and isinstance(data[0], Mapping)
    if isinstance(data, str | os.PathLike | File | Mapping | Source):
        return True
    return any(hasattr(type(data), name) for name in ("columns", "schema"))


def open_source(data: Any, wanted: Collection[str] = ()) -> Source:
    """`wanted` are names that the data should have; in a file, they show which row is the header."""
    if isinstance(data, Source):
        return data
    if isinstance(data, str | os.PathLike | File):
        from .files import FileSource

        files = FileSource(data if isinstance(data, File) else File(data), wanted)
        if not files.options.scheduler:
            return files
        from .distributed import DaskSource

        return DaskSource.of_files(files)
    if not is_table(data):
        raise DataError(
            f"Cannot take named columns from data of type {type(data).__name__}. Give a path, a dict of columns "
            "or a data frame; for arrays, call fit(X, y)."
        )
    if isinstance(data, np.ndarray):
        return MemorySource(data, data.dtype.names)
    if isinstance(data, list):
        return MemorySource({key: [row.get(key) for row in data] for key in {k: 0 for row in data for k in row}})
    package = library(data)
    if package == "dask":
        from .distributed import DaskSource

        return DaskSource.of_frame(data)
    if package == "polars" and hasattr(data, "collect"):
        return MemorySource(data.collect())
    if isinstance(data, Mapping) or package in ("pandas", "polars") or hasattr(data, "column_names"):
        return MemorySource(data)
    if not hasattr(data, "__arrow_c_stream__"):
        raise DataError(f"Cannot read a {type(data).__name__}. Convert it to pandas, Polars or Arrow first.")
    import pyarrow as pa

    return MemorySource(pa.table(data))
