"""Files that programs write: Parquet and JSON Lines."""

import json
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any

from ..errors import DataError
from .convert import from_arrow
from .options import File
from .table import Piece, Plan, Table

_CELLS = 1 << 20  # in a piece of a Parquet file
_LINES = 1 << 12  # in a piece of a JSON Lines file


class ParquetTable(Table):
    def __init__(self, path: str, title: str, options: File, wanted: Collection[str]) -> None:
        super().__init__(path, title, options, wanted)
        with self._open() as file:
            self.size, schema = file.metadata.num_rows, file.schema_arrow
        self.names = [name for name in schema.names if not name.startswith("__index_level_")]
        described = (schema.pandas_metadata or {}).get("columns", [])
        self._declared = {column["name"] for column in described if column["pandas_type"] == "categorical"}

    @contextmanager
    def _open(self) -> Iterator[Any]:
        import pyarrow as pa
        from pyarrow import parquet

        try:
            with parquet.ParquetFile(self.path, buffer_size=1 << 18, pre_buffer=False) as file:
                yield file
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"Cannot read {self.title} as Parquet; it may be truncated. {error}") from None

    def pieces(self, plan: Plan, labels: Collection[str]) -> Iterator[Callable[[], Piece]]:
        def convert(batch: Any, done: float) -> Piece:
            columns = {name: from_arrow(batch[name], name, name in labels, name in self._declared) for name in plan}
            return Piece(columns, batch.num_rows, done)

        with self._open() as file:
            rows = 0
            for batch in file.iter_batches(max(256, _CELLS // (len(plan) + 8)), columns=list(plan)):
                rows += batch.num_rows
                yield partial(convert, batch, rows / file.metadata.num_rows)


class JsonLinesTable(Table):
    """One object on each line. The columns are the keys that the first lines use."""

    def __init__(self, path: str, title: str, options: File, wanted: Collection[str]) -> None:
        super().__init__(path, title, options, wanted)
        first = [self._parse(*line) for lines, _ in islice(self._chunks(), 1) for line in lines]
        self.names = list(dict.fromkeys(key for record in first for key in record))
        if not self.names:
            raise DataError(f"{title} is empty: it has no rows.")

    def _chunks(self) -> Iterator[tuple[list[tuple[int, str]], float]]:
        with self.open_text() as (text, done):
            lines = ((i + 1, line) for i, line in enumerate(text) if i >= self.options.skip and line.strip())
            while chunk := list(islice(lines, _LINES)):
                yield chunk, done()

    def _parse(self, number: int, line: str) -> dict[str, Any]:
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise DataError(
                f"The row on line {number} of {self.title} is not a whole JSON object: {line.strip()[:60]!r}. "
                "JSON Lines has one object on each line; the file may be truncated."
            )
        return record

    def pieces(self, plan: Plan, labels: Collection[str]) -> Iterator[Callable[[], Piece]]:
        def convert(lines: list[tuple[int, str]], done: float) -> Piece:
            rows = [[record.get(name) for name in self.names] for record in (self._parse(*line) for line in lines)]
            return self.piece_of_rows(rows, plan, done, lambda row: f"line {lines[row][0]}")

        for lines, done in self._chunks():
            yield partial(convert, lines, done)
