"""NumPy, Arrow, pandas and Polars columns and Python objects, as vectors of numbers or as labels."""

import datetime
from collections.abc import Sequence
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..errors import DataError
from .columns import CellError, Column, Labels, number_label
from .dates import MICROSECONDS_A_DAY
from .numbers import Typed


def library(value: object) -> str:
    """The top-level package that defines a value's type or its nearest known base. Imports nothing."""
    packages = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return next((name for name in packages if name in ("pandas", "polars", "pyarrow", "scipy", "dask")), "")


def to_column(values: Any, name: str, as_labels: bool) -> Column:
    """Numbers are not copied. Dates become days since 1970, or ISO text if `as_labels`."""
    if not isinstance(values, np.ndarray):
        package = library(values)
        if len(shape := getattr(values, "shape", ())) > 1:
            raise DataError(f"{name!r} must be one column, but has shape {shape}.")
        if package == "pyarrow":
            return from_arrow(values, name, as_labels)
        if package == "polars" and values.dtype.is_object():
            return from_cells(values.to_list())
        if package == "polars":
            return from_arrow(values.to_arrow(), name, as_labels)
        if package == "pandas" and not isinstance(values.dtype, np.dtype):
            return _from_extension(values, name, as_labels)
        if isinstance(values, list | tuple):
            return from_cells(values)
        values = values.to_numpy() if package == "pandas" else np.asarray(values)
    if values.ndim != 1:
        raise DataError(f"Column {name!r} must be one-dimensional, but has shape {values.shape}.")
    if np.ma.isMaskedArray(values):
        return from_cells(values.tolist())
    if values.dtype.kind in "fiu":
        return values
    if values.dtype.kind == "b":
        return Labels.of_truth(values)
    if values.dtype.kind in "mM":
        return _from_times(values, as_labels)
    if values.dtype.kind == "c":
        raise DataError(f"Column {name!r} is complex. Use its real and imaginary parts as separate columns.")
    return from_cells(values.tolist())


def _from_extension(series: Any, name: str, as_labels: bool) -> Column:
    import pyarrow as pa

    if series.dtype.name == "category":
        series = series.array if hasattr(series, "array") else series
        return Labels(series.codes.astype(np.int32), (), True).renamed(map(_text, series.categories))
    if series.dtype.name.startswith(("Sparse", "period", "interval")):
        return from_cells(series.tolist())
    return from_arrow(pa.array(series), name, as_labels)


def _from_times(values: Any, as_labels: bool) -> Column:
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "D")
    micro = values.astype("datetime64[us]")
    if as_labels:
        distinct, codes = np.unique(micro, return_inverse=True)
        return Labels(codes, ()).renamed(map(_text, distinct.tolist()))
    return np.where(np.isnat(micro), np.nan, micro.view(np.int64) / MICROSECONDS_A_DAY)


def from_arrow(values: Any, name: str, as_labels: bool, declared: bool = False) -> Column:
    import pyarrow as pa

    types, kind = pa.types, values.type
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        values = values.dictionary_encode()
    if isinstance(values, pa.ChunkedArray):
        values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks(pa.system_memory_pool())
    if types.is_dictionary(values.type):
        indices = values.indices.cast(pa.int32()).fill_null(-1) if values.null_count else values.indices
        codes = indices.to_numpy().astype(np.int32, copy=False)
        return Labels(codes, (), declared or values.type.ordered).renamed(map(_text, values.dictionary.to_pylist()))
    if types.is_boolean(kind):
        return Labels(values.cast(pa.int32()).fill_null(-1).to_numpy(), ("False", "True"))
    if types.is_integer(kind) and as_labels and values.null_count:  # doubles would merge long IDs
        return from_arrow(values.cast(pa.string()), name, as_labels)
    if types.is_decimal(kind) or types.is_null(kind):
        values = values.cast(pa.string()).cast(pa.float64())  # through text, which rounds correctly
    elif types.is_time(kind) or not (types.is_integer(kind) or types.is_floating(kind) or types.is_temporal(kind)):
        raise DataError(f"Column {name!r} has type {kind}. Convert it to numbers, dates or text first.")
    return to_column(values.to_numpy(zero_copy_only=False), name, as_labels)


def _is_null(value: Any) -> bool:
    return value is None or type(value).__name__ in ("NAType", "NaTType") or (_is_number(value) and value != value)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real | Decimal) and not isinstance(value, bool)


def _text(value: Any) -> str | None:
    if isinstance(value, str):
        return str(value)
    if _is_null(value):
        return None
    if _is_number(value):
        return Typed(number_label(value if isinstance(value, Integral) else float(value)))
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, datetime.timedelta):
        return Typed(number_label(value / datetime.timedelta(days=1)))
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def from_cells(values: Sequence[Any]) -> Column:
    """Python objects: numbers if they all are, and otherwise text, whose meaning is still to be decided."""
    kinds = set(map(type, values))
    if kinds <= {str, type(None)} and str in kinds:
        return Labels.encode(values)
    if kinds <= {float, type(None)} or (kinds <= {int, float} and all(abs(v) < 2**53 for v in values)):
        return np.array(values, float)
    if nested := kinds & {list, tuple, dict, set, np.ndarray, complex}:
        row = next(i for i, value in enumerate(values) if type(value) in nested)
        raise CellError(row, f"has a {type(values[row]).__name__}", "Give each value a column of its own.")
    return Labels.encode(map(_text, values))
