"""NumPy, Arrow, pandas and Polars columns and Python objects, as columns of the type that they declare.

None of those libraries is imported until one of its objects is met. Text comes out as labels, whose meaning is
still to be decided.
"""

import datetime
import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.errors import DataError
from .columns import (
    LONG,
    Array,
    CellError,
    Column,
    Dates,
    Labels,
    Periods,
    as_labels,
    integers,
    number_label,
)
from .notation import MONTHS, Typed, is_plain

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa

_LIBRARIES = ("pandas", "polars", "pyarrow", "scipy", "dask", "_duckdb", "psycopg", "psycopg2")
_FREQUENCY = re.compile(r"\d*(?P<unit>[A-Za-z]+)(?:-(?P<end>[A-Z]+))?")  # of pandas' periods, such as M or Q-MAR
_CLOCK_UNITS = {"D": "D", "h": "h", "H": "h", "min": "m", "T": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_NUMBERS = {float, int, np.float64, np.int64, Decimal, type(None)}
_NESTED = {list, tuple, dict, set, np.ndarray, complex}
_CONTROL_BYTE = re.compile(rb"[\x00-\x1f]")


def library(value: object) -> str:
    """The top-level package that defines a value's type or its nearest known base. Imports nothing."""
    return _library_of(type(value))  # type: ignore[arg-type]


@lru_cache(maxsize=256)
def _library_of(kind: type) -> str:
    packages = (base.__module__.partition(".")[0] for base in kind.__mro__)
    return next((name for name in packages if name in _LIBRARIES), "")


def pandas_types(schema: "pa.Schema") -> dict[str, str]:
    """By column of an Arrow table that was made from a pandas frame, its type there: "category", "period[M]"."""
    return {
        column.get("field_name", column["name"]): (
            "category" if column["pandas_type"] == "categorical" else str(column["numpy_type"])
        )
        for column in (schema.pandas_metadata or {}).get("columns", [])
    }


def pandas_index(schema: "pa.Schema") -> frozenset[str]:
    """The columns of such a table that were the frame's index."""
    return frozenset(name for name in (schema.pandas_metadata or {}).get("index_columns", []) if isinstance(name, str))


def to_column(values: Any, name: str, pandas_type: str = "") -> Column:
    """Any library's column, with its numbers uncopied. An Arrow column may come with its entry in `pandas_types`."""
    if isinstance(values, np.ndarray):
        return from_numpy(values, name)
    if isinstance(values, list | tuple):
        return from_cells(values)
    if len(shape := getattr(values, "shape", ())) > 1:
        raise DataError(f"{name!r} must be one column, but has shape {shape}.")
    match library(values):
        case "pandas":
            return _from_pandas(values, name)
        case "polars":
            return _from_polars(values, name)
        case "pyarrow":
            return _from_typed_arrow(values, name, pandas_type)
    return from_numpy(np.asarray(values), name)


def from_numpy(values: Array, name: str) -> Column:
    if values.ndim != 1:
        raise DataError(f"Column {name!r} must be one-dimensional, but has shape {values.shape}.")
    if values.dtype.kind == "c":
        raise DataError(f"Column {name!r} is complex. Use its real and imaginary parts as separate columns.")
    if type(values) is not np.ndarray and isinstance(values, np.ma.MaskedArray):
        return _from_masked(values, name)
    match values.dtype.kind:
        case "f" | "i" | "u":
            return values
        case "b":
            return Labels.of_truth(values)
        case "M":
            return Dates(values)
        case "m":
            return _days(values)
    return from_cells(values.tolist())


def _days(durations: Array) -> Array:
    """Months and years have their average lengths."""
    if np.datetime_data(durations.dtype)[0] in "MY":
        durations = durations.astype("timedelta64[s]")
    return np.asarray(durations / np.timedelta64(1, "D"))


def _from_masked(values: "np.ma.MaskedArray[Any, Any]", name: str) -> Column:
    match values.dtype.kind:
        case "f":
            return values.filled(np.nan)
        case "i" | "u":
            return integers(values.data, np.ma.getmaskarray(values))
        case "M" | "m":
            return from_numpy(values.filled(values.dtype.type("NaT")), name)
    return from_cells(values.tolist())


def _from_pandas(values: "pd.Series | pd.Index | pd.api.extensions.ExtensionArray", name: str) -> Column:
    if isinstance(values.dtype, np.dtype):
        return from_numpy(values.to_numpy(), name)
    array = getattr(values, "array", values)
    kind = values.dtype.name
    if kind == "category":
        return Labels.of_codes(array.codes, map(_text, array.categories), declared=True)
    if kind.startswith("period"):
        return from_periods(integers(array.asi8, array.isna()), array.freqstr)
    if kind.startswith("Sparse"):
        return from_numpy(array.to_dense(), name)
    if kind.startswith("interval"):
        return from_cells(array.tolist())
    import pyarrow as pa

    return _from_typed_arrow(pa.array(values), name)


def _from_polars(series: "pl.Series", name: str) -> Column:
    if type(series.dtype).__name__ in ("Object", "Int128", "UInt128"):  # Arrow has no such types
        return from_cells(series.to_list())
    return _from_typed_arrow(series.to_arrow(), name)


def _from_typed_arrow(values: "pa.Array | pa.ChunkedArray", name: str, pandas_type: str = "") -> Column:
    """A dictionary of text, such as a Polars Categorical or an SQL ENUM, is a category even if it holds digits."""
    import pyarrow as pa

    kind = values.type
    if pandas_type.startswith("period[") and pa.types.is_integer(kind):  # Arrow knows them only with pandas loaded
        return from_periods(from_arrow(values, name), pandas_type.removeprefix("period[").removesuffix("]"))
    column = from_arrow(values, name, declared=pandas_type == "category")
    if not (pa.types.is_dictionary(kind) and isinstance(column, Labels)) or column.declared:
        return column
    if not column.names or not all(is_plain(level, ".") for level in column.names):
        return column
    order = np.argsort(np.array(column.names, float), kind="stable")
    return Labels(column.lookup(np.argsort(order), -1), tuple(column.names[i] for i in order), declared=True)


def from_arrow(values: "pa.Array | pa.ChunkedArray", name: str, declared: bool = False) -> Column:
    """An ordered dictionary is a category, and so is any column that the caller says is `declared` one."""
    import pyarrow as pa

    def is_text(kind: "pa.DataType") -> bool:
        return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))

    if was_text := is_text(values.type):
        values = values.dictionary_encode()
    if isinstance(values, pa.ChunkedArray):
        values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks(pa.system_memory_pool())
    if was_text:
        return Labels(_codes(values.indices), tuple(values.dictionary.to_numpy(zero_copy_only=False)), declared)
    if pa.types.is_dictionary(values.type):
        declared = declared or values.type.ordered
        if declared or is_text(values.type.value_type):
            return _from_dictionary(values, declared)
        values = values.dictionary_decode()
    column = _from_flat_arrow(values, name)
    if declared:
        labels = as_labels(column)
        return Labels(labels.codes, labels.names, declared=True)
    return column


def _from_dictionary(values: "pa.DictionaryArray", declared: bool) -> Labels:
    """Names that are distinct text, as a CSV's are, need no look one by one: a key column may have millions."""
    import pyarrow as pa

    names = values.dictionary
    if pa.types.is_string(names.type) and not names.null_count and len(names.unique()) == len(names):
        return Labels(_codes(values.indices), tuple(names.to_numpy(zero_copy_only=False)), declared)
    return Labels.of_codes(_codes(values.indices), map(_text, names.to_pylist()), declared)


def _codes(indices: "pa.Array") -> Array:
    if indices.null_count:
        indices = indices.cast("int32").fill_null(-1)
    return np.asarray(indices.to_numpy(), np.int32)


def _from_flat_arrow(values: "pa.Array", name: str) -> Column:
    import pyarrow as pa

    kind = values.type
    if pa.types.is_boolean(kind):
        return Labels(_codes(values.cast("int32")), ("False", "True"))
    if pa.types.is_integer(kind) and values.null_count:
        return integers(values.fill_null(0).to_numpy(), values.is_null().to_numpy(zero_copy_only=False))
    if pa.types.is_timestamp(kind) and kind.tz not in (None, "UTC"):
        return _from_zoned(values, name)
    if pa.types.is_decimal(kind) or pa.types.is_null(kind):
        floats = values.cast("string").cast("float64").to_numpy(zero_copy_only=False)  # text rounds correctly
        return from_cells(values.to_pylist()) if (np.abs(floats) >= LONG).any() else floats
    if pa.types.is_nested(kind) or pa.types.is_interval(kind):
        raise DataError(f"Column {name!r} has type {kind}. Convert it to numbers, dates or text first.")
    if pa.types.is_primitive(kind) and not pa.types.is_time(kind):
        return from_numpy(values.to_numpy(zero_copy_only=False), name)
    if getattr(kind, "extension_name", "").startswith("pandas."):
        return _from_pandas(values.to_pandas(), name)
    return from_cells(values.to_pylist())  # UUIDs, bytes and times of day


def _from_zoned(values: "pa.TimestampArray", name: str) -> Dates:
    import pyarrow as pa
    from pyarrow import compute

    try:
        local = compute.local_timestamp(values).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid as error:
        raise DataError(
            f"Column {name!r} has a time zone that is not known here ({error}). Convert it to UTC."
        ) from None
    instants = values.to_numpy(zero_copy_only=False)
    return Dates(instants, local - instants)


def from_periods(ordinals: Column, frequency: str) -> Column:
    """Periods as pandas counts them, from 1970, and spells them. Years are numbers, and days and hours are dates."""
    found = _FREQUENCY.fullmatch(frequency)
    assert found
    unit, end = found.group("unit", "end")
    if unit in ("Y", "A"):
        return 1970 + np.asarray(ordinals, float)
    counted = as_labels(ordinals)
    counts = np.array(list(map(int, counted.names)), np.int64)
    if unit == "M":
        starts = counts.astype("datetime64[M]")
        return Periods(counted.codes, tuple(map(str, starts)), starts=starts.astype("datetime64[D]"), unit="month")
    if unit == "Q":
        starts = (3 * counts + MONTHS[(end or "dec").lower()] - 12).astype("datetime64[M]")
        names = tuple(f"{1970 + count // 4}Q{count % 4 + 1}" for count in counts)
        return Periods(counted.codes, names, starts=starts.astype("datetime64[D]"), unit="quarter")
    if unit == "W":  # the week that ends on Sunday 4 January 1970 is number 1
        starts = (7 * counts + _WEEKDAYS.index(end or "SUN") - 10).astype("datetime64[D]")
        return Periods(counted.codes, tuple(f"{day}/{day + 6}" for day in starts), starts=starts, unit="week")
    if unit == "B":
        times = np.busday_offset(np.datetime64("1970-01-01"), counts)
    else:
        times = counts.astype(f"datetime64[{_CLOCK_UNITS.get(unit, unit)}]")
    return counted.renamed(str(time).replace("T", " ") + (":00" if unit in "hH" else "") for time in times)


def from_cells(values: Sequence[Any]) -> Column:
    """Python objects: numbers if doubles hold them all exactly, and otherwise text."""
    kinds = set(map(type, values))
    if str in kinds and kinds <= {str, type(None)}:
        return Labels.encode(values)
    if kinds <= {float, type(None)}:
        return np.array(values, float)
    if kinds <= _NUMBERS:
        with suppress(OverflowError):
            floats = np.array(values, float)
            if not (np.abs(floats) >= LONG).any():
                return floats
    if kinds - {type(None)} == {np.float32}:
        return np.array(values, np.float32)
    if kinds & _NESTED:
        row = next(i for i, value in enumerate(values) if type(value) in _NESTED)
        raise CellError(row, f"has a {type(values[row]).__name__}", "Give each value a column of its own.")
    if any(kind.__name__ == "Period" for kind in kinds):
        frequencies = {getattr(value, "freqstr", None) for value in values if _text(value) is not None}
        if len(frequencies) == 1:
            gaps = np.array([_text(value) is None for value in values])
            ordinals = np.array([getattr(value, "ordinal", 0) for value in values])
            return from_periods(integers(ordinals, gaps), str(frequencies.pop()))
    return Labels.encode(map(_text, values))


def _text(value: object) -> str | None:
    """A cell as a label; None if it is missing."""
    if isinstance(value, str):
        return str(value)
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, np.timedelta64):
        return _number_text(_days(np.asarray(value)).item())
    if isinstance(value, Real | Decimal) and not isinstance(value, bool):
        return _number_text(value)
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, datetime.timedelta):
        return Typed(number_label(value / datetime.timedelta(days=1)))
    if isinstance(value, bytes):
        return f"0x{value.hex()}" if _CONTROL_BYTE.search(value) else value.decode(errors="backslashreplace")
    return str(value)


def _number_text(value: Real | Decimal) -> Typed | None:
    if value != value:
        return None
    if isinstance(value, Integral):
        return Typed(int(value))
    if isinstance(value, Decimal) and value.is_finite() and value.adjusted() < 40 and value == int(value):
        return Typed(int(value))
    return Typed(number_label(float(value)))
