"""Arrow tables as CSV or Parquet. NaN is written as a missing value, and text stays text in a spreadsheet."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import IO

import pyarrow as pa
from pyarrow import compute, csv

from ..core.errors import OptionError
from ..core.writing import atomically
from ..numerics.parallel import ordered_map

_FORMATS = {".parquet": "parquet", ".pq": "parquet", ".jsonl": "json", ".ndjson": "json", ".csv": "csv"}
_FORMULA_START = r"^([=@\t\r]|[-+].*[^0-9.eE+-]|[-+].*[^eE][-+])"  # a spreadsheet would run it; a number is safe


def format_of(path: str | os.PathLike[str], default: str = "csv") -> str | None:
    """The format that a path's ending asks for, or None if we do not write it."""
    ending = os.path.splitext(path)[1].lower()
    return default if ending in ("", ".txt") else _FORMATS.get(ending)


def write_parquet(first: pa.Table, others: Iterator[pa.Table], file: IO[bytes]) -> None:
    """Write tables in the types of the first: whole numbers come as doubles in a batch that has gaps."""
    from pyarrow.parquet import ParquetWriter

    with ParquetWriter(file, first.schema) as writer:
        for table in chain([first], others):
            writer.write_table(pa.table(list(map(_without_nan, table.columns)), table.column_names).cast(first.schema))


def csv_header(names: Sequence[str]) -> bytes:
    if all(name.isidentifier() for name in names):
        return f"{','.join(names)}\n".encode()
    return csv_rows(pa.table([[name] for name in names], list(names)))


def csv_rows(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    cells = pa.table([_inert(_without_nan(column)) for column in table.columns], table.column_names)
    csv.write_csv(cells, sink, csv.WriteOptions(include_header=False))
    return bytes(sink.getvalue())


def _without_nan(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return compute.if_else(compute.is_nan(column), None, column) if pa.types.is_floating(column.type) else column


def _inert(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pa.types.is_string(column.type):
        return column
    return compute.replace_substring_regex(column, _FORMULA_START, r"'\1")


def is_parquet(path: str | os.PathLike[str]) -> bool:
    kind = format_of(path)
    if kind not in ("parquet", "csv"):
        raise OptionError(f"The table is written as .csv or .parquet, not as {os.fspath(path)}.")
    return kind == "parquet"


def write_tables(tables: Iterator[pa.Table], output: str | os.PathLike[str] | IO[bytes], inputs: Iterable[str]) -> None:
    """Write one or more tables of one schema, as one file."""
    if not isinstance(output, str | os.PathLike):
        _write_csv(next(tables), tables, output)
        return
    write = write_parquet if is_parquet(output) else _write_csv
    with atomically(output, inputs) as file:
        write(next(tables), tables, file)


def _write_csv(first: pa.Table, others: Iterator[pa.Table], file: IO[bytes]) -> None:
    file.write(csv_header(first.column_names))
    file.writelines(ordered_map(csv_rows, chain([first], others)))
