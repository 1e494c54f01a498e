"""A query on a DB-API connection, and a table in a SQLite or DuckDB file.

A query need not give the same rows twice, or in the same order. So it is run once, when it is opened and in the
caller's thread, and every pass reads a temporary copy of its result.
"""

import secrets
import sqlite3
from abc import abstractmethod
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import DataError, LeastwiseError, OptionError, listed, missing_extra, nearest
from ..columns import Array, CellError, Column, file_option, fold
from ..convert import library, to_column
from ..options import File, Query
from ..replay import PickleSpool
from .file import DataFile
from .table import Piece, Pieces, Plan, Table

_CELLS = 1 << 18  # in a batch
_FEWEST_ROWS = 1 << 10
Batches = Generator[Sequence[Any], None, None]  # each is a list of columns


class QueryResult(Table):
    """Each column of each batch is spooled by itself, so that a pass reads only those that it uses."""

    spooled = True
    size: int

    def __init__(self, query: Query) -> None:
        super().__init__(DataFile("", "the query", File(""), frozenset()))
        try:
            self._run(query)
        except LeastwiseError:
            raise
        except Exception as error:  # drivers share no class of errors
            raise DataError(f"The query failed: {str(error).strip() or type(error).__name__}") from error

    def _run(self, query: Query) -> None:
        self.size = 0
        self._spool = PickleSpool()
        self._batches: list[tuple[int, Array]] = []  # the size of each, and the extents of its columns
        self._unreadable: dict[str, DataError] = {}  # a column of lists, say, is a fault only if it is used
        is_duckdb = library(query.connection) == "_duckdb"
        with closing(self._from_duckdb(query) if is_duckdb else self._from_cursor(query)) as batches:
            for columns in batches:
                self._store(columns)

    def _from_cursor(self, query: Query) -> Batches:
        cursor = _streaming_cursor(query.connection)
        try:
            cursor.execute(query.sql, *([] if query.parameters is None else [query.parameters]))
            rows = cursor.fetchmany(_FEWEST_ROWS)  # before which psycopg2 does not know the columns
            self._set_names(cursor.description)
            while rows:
                if isinstance(rows[0], Mapping):  # as the connection's row factory may make them
                    rows = [[row[name] for name in self.names] for row in rows]
                yield list(zip(*rows))
                rows = cursor.fetchmany(self._batch_rows)
        finally:
            with suppress(Exception):  # after a query that failed, this may fail too, and would hide the cause
                cursor.close()

    def _from_duckdb(self, query: Query) -> Batches:
        """DuckDB's cursor is a new connection, which would not see the user's temporary tables or transaction."""
        relation = query.connection.sql(query.sql, params=query.parameters)
        self._set_names(None if relation is None else relation.description)
        with relation.to_arrow_reader(self._batch_rows) as reader:
            yield from (batch.columns for batch in reader if batch.num_rows)

    def _set_names(self, description: Sequence[Sequence[object]] | None) -> None:
        if not description:
            raise DataError("The query gives no table. Write one that does, such as a SELECT.")
        self.names = [str(column[0]) for column in description]
        self._batch_rows = max(_FEWEST_ROWS, _CELLS // len(self.names))

    def _store(self, columns: Sequence[Any]) -> None:
        converted = (self._column(name, values) for name, values in zip(self.names, columns, strict=True))
        try:
            extents = np.array([self._spool.store(column) for column in converted])
        except OSError as error:
            raise DataError(
                f"Cannot keep the rows of {self.file.title} in a temporary file: {error.strerror or error}. "
                "Free some space, or set TMPDIR to a folder that has more."
            ) from None
        self._batches.append((len(columns[0]), extents))
        self.size += len(columns[0])

    def _column(self, name: str, values: Any) -> Column | None:
        try:
            return None if name in self._unreadable else to_column(values, name)
        except CellError as error:
            self._unreadable[name] = error.located(name, f"row {self.size + error.row + 1} of {self.file.title}")
        except DataError as error:
            self._unreadable[name] = error
        return None

    def pieces(self, plan: Plan) -> Pieces:
        for name in plan:
            if name in self._unreadable:
                raise self._unreadable[name]
        indices = {name: self.names.index(name) for name in plan}
        for number in range(len(self._batches)):
            yield partial(self._piece, number, indices)

    def _piece(self, number: int, indices: Mapping[str, int]) -> Piece:
        size, extents = self._batches[number]
        columns = {name: self._spool.load(extents[index]) for name, index in indices.items()}
        return Piece(columns, size, done=(number + 1) / len(self._batches))


def _streaming_cursor(connection: Any) -> Any:
    """With PostgreSQL, only a cursor that has a name leaves the rows on the server until they are fetched."""
    cursor = connection.cursor()
    if library(cursor) not in ("psycopg", "psycopg2"):
        return cursor
    cursor.close()
    return connection.cursor(f"leastwise_{secrets.token_hex(6)}", withhold=connection.autocommit)


class DatabaseFile(QueryResult):
    """One table or view. The user's name for it only chooses among those of the file's catalogue."""

    catalogue: str  # the query that gives the schema and name of each
    other_format: str  # that also ends in .db

    @abstractmethod
    def connect(self, path: str) -> Any:
        """A connection that cannot write."""

    def __init__(self, file: DataFile) -> None:
        self.file = file
        try:
            with closing(self.connect(file.unpacked())) as connection:
                found = connection.execute(self.catalogue).fetchall()
                tables = {".".join(parts).removeprefix("main."): parts for parts in sorted(found)}
                quoted = ('"' + part.replace('"', '""') + '"' for part in tables[self._chosen(list(tables))])
                self._run(Query(connection, f"select * from {'.'.join(quoted)}"))
        except LeastwiseError:
            raise
        except Exception as error:
            raise DataError(
                f"Cannot read {file.title}: {str(error).strip().rstrip('.')}. If it is in use, or a view reads other "
                f"files, give lw.Query your own connection. If it is not {file.format}, try "
                f"{file_option(format=self.other_format)}."
            ) from None

    def _chosen(self, tables: list[str]) -> str:
        title = self.file.title
        wanted = self.file.options.table
        if not tables:
            raise DataError(f"{title} is empty: it has no tables.")
        matches = [name for name in tables if wanted is None or fold(name) == fold(wanted)]
        if wanted in tables or len(matches) == 1:
            return wanted if wanted in tables else matches[0]
        names = listed(map(repr, tables), 40)
        if wanted is None:
            raise DataError(f"{title} has the tables {names}. Choose one, as in {file_option(table=tables[0])}.")
        raise DataError(f"There is no table {wanted!r} in {title}.{nearest(wanted, tables)} It has {names}.")


class SqliteTable(DatabaseFile):
    catalogue = "select 'main', name from sqlite_master where type in ('table', 'view') and name not glob 'sqlite_*'"
    other_format = "duckdb"

    def connect(self, path: str) -> sqlite3.Connection:
        return sqlite3.connect(f"{Path(path).as_uri()}?mode=ro", uri=True)


class DuckdbTable(DatabaseFile):
    catalogue = "select table_schema, table_name from information_schema.tables"
    other_format = "sqlite"

    def connect(self, path: str) -> Any:
        if not find_spec("duckdb"):
            raise OptionError(missing_extra("duckdb", "Reading a DuckDB file"))
        import duckdb

        # A view in somebody else's file could otherwise read any other file, or the network.
        return duckdb.connect(path, read_only=True, config={"enable_external_access": False})
