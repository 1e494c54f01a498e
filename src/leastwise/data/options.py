"""How to read a file or a query, and the formats that can be read."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from ..core.errors import OptionError, require_choice, require_count


@dataclass(frozen=True)
class Format:
    title: str  # for messages
    reader: str  # the module and class of its `Table`, which is imported on first use
    endings: str  # of a file's name, apart by spaces
    signature: bytes | None = None  # a pattern that such files start with; it serves only to explain a failure


# By the name that `format=` takes. A file with any other ending is taken for CSV.
FORMATS = {
    "csv": Format("delimited text", "delimited.DelimitedTable", "csv tsv txt dat"),
    "spaces": Format("text in columns", "delimited.SpacedTable", ""),
    "json": Format("JSON", "json_records.JsonTable", "json", rb"\s*\[\s*\{"),
    "jsonl": Format("JSON Lines", "json_records.JsonTable", "jsonl ndjson", rb'\s*\{\s*"'),
    "parquet": Format("Parquet", "arrow.ParquetTable", "parquet pq parq", rb"PAR1"),
    "arrow": Format("Arrow IPC", "arrow.IpcTable", "arrow arrows feather ipc", rb"ARROW1|\xff{4}"),
    "ods": Format("an OpenDocument workbook", "workbooks.OdsTable", "ods", rb"PK.{28}mimetype"),
    "xlsx": Format("an Excel workbook", "workbooks.XlsxTable", "xlsx xlsm", rb"PK.{28}(\[Content|_rels|docProps|xl/)"),
    "xls": Format("an Excel 97 workbook", "workbooks.XlsTable", "xls", rb"\xd0\xcf\x11\xe0"),
    "dta": Format("a Stata file", "readstat.StataTable", "dta", rb"<stata_dta>|[n-s][\x01\x02]\x01"),
    "sav": Format("an SPSS file", "readstat.SavTable", "sav zsav", rb"\$FL[23]"),
    "por": Format("an SPSS portable file", "readstat.PortableTable", "por", rb".{40}ASCII SPSS PORT FILE"),
    "sas7bdat": Format("a SAS data set", "readstat.SasTable", "sas7bdat", rb"\0{12}\xc2\xea\x81\x60"),
    "xpt": Format("a SAS transport file", "readstat.XportTable", "xpt xport", rb"HEADER RECORD\*{7}LIB"),
    "sqlite": Format("a SQLite database", "databases.SqliteTable", "sqlite sqlite3 db db3", rb"SQLite format 3"),
    "duckdb": Format("a DuckDB database", "databases.DuckdbTable", "duckdb ddb", rb".{8}DUCK"),
}
BY_ENDING = {ending: name for name, kind in FORMATS.items() for ending in kind.endings.split()}
UNREADABLE = frozenset(["xlsb", "numbers", "rds", "rda", "rdata", "pkl", "pickle", "7z", "rar", "tar", "tgz"])


@dataclass(frozen=True)
class File:
    """A file with options for reading it. Use it wherever data is taken.

    Args:
        path: A file, a glob, a folder of Parquet parts, or "-" for standard input. The options apply to each file.
        delimiter: The character between cells; by default, what the file shows.
        decimal: "." or ","; by default, what the file shows.
        skip: Lines to pass over. The header is looked for in the next 100.
        encoding: Of the text; by default UTF-8, or what a Stata, SPSS or SAS file declares. It is never guessed.
        na: Further spellings of a missing value. A model keeps them for the files that it reads later.
        sheet: A worksheet's name, or its number from 1; by default, the one visible sheet with the formula's columns.
        table: The name of a table or view in a SQLite or DuckDB file, if it has several.
        dates: "dmy" or "mdy", for dates whose day and month could be either way round.
        keep_case: Let levels that differ only in case, spacing or a full stop be different levels.
        keep_na: In a column of labels, read "NA" and the like as labels.
        format: Such as "csv", "spaces", "json", "parquet", "xlsx" or "dta"; by default, what the name's ending says.
        scheduler: The address of a `dask.distributed` cluster whose workers read the files.
        rows: In text or a workbook, read only so many rows below the header, as when a second table follows.
        footer: In text or a workbook, rows to pass over at the end, not counting blank ones. It costs one more pass.
        names: For text or a workbook with no header, the columns' names: a list, or one string with commas.
            Rows may lack the last ones, if those are for remarks and hold no numbers.
        keep_totals: Read a last row as data although it looks like a total of the others.
        keep_codes: Read the numbers that a Stata or SPSS file stores, and not their value labels.
        subheader: In text or a workbook, rows to pass over between the header and the data, such as units.
        strip_flags: In text or a workbook from Eurostat, read "2.0 e" as 2.0, and ":" as missing.

    Examples:
        >>> houses = lw.File("examples/housing.xlsx", na="ask agent")
        >>> lw.fit("price ~ `lot size`", houses).n_dropped
        3
    """

    path: str | os.PathLike[str]
    _: KW_ONLY
    delimiter: str | None = None
    decimal: str | None = None
    skip: int = 0
    encoding: str | None = None
    na: str | Sequence[str] = ()
    sheet: str | int | None = None
    table: str | None = None
    dates: str | None = None
    keep_case: bool = False
    keep_na: bool = False
    format: str | None = None
    scheduler: str | None = None
    rows: int | None = None
    footer: int = 0
    names: str | Sequence[str] = ()
    keep_totals: bool = False
    keep_codes: bool = False
    subheader: int = 0
    strip_flags: bool = False

    def __post_init__(self) -> None:
        if self.delimiter in ("\\t", "tab"):
            object.__setattr__(self, "delimiter", "\t")
        object.__setattr__(self, "na", _texts(self.na))
        names = self.names.split(",") if isinstance(self.names, str) else self.names
        object.__setattr__(self, "names", () if self.names == "" else _texts(names))
        if not isinstance(self.path, str | os.PathLike) or "\0" in str(self.path):
            raise OptionError(f"path must be the name of a file, not {self.path!r}.")
        if not isinstance(self.table, str | None):
            raise OptionError(f"table must be the name of a table, not {self.table!r}.")
        _require_delimiter(self.delimiter)
        _require_encoding(self.encoding)
        require_choice("decimal", self.decimal, [".", ",", None])
        require_choice("dates", self.dates, ["dmy", "mdy", None])
        require_choice("format", self.format, [*FORMATS, None])
        require_count("skip", self.skip, 0)
        require_count("footer", self.footer, 0)
        require_count("subheader", self.subheader, 0)
        if self.rows is not None:
            require_count("rows", self.rows, 1)


@dataclass(frozen=True)
class Query:
    """The rows of an SQL query. Use it wherever data is taken.

    Each call that is given it runs it once, and keeps the result in a temporary file for as long as the fit lives. The
    connection is never committed, rolled back or closed.

    Args:
        connection: An open DB-API connection, such as one of sqlite3, duckdb or psycopg.
        sql: The query.
        parameters: Values for its placeholders, which are written in the driver's style.

    Examples:
        >>> import sqlite3
        >>> rows = "select column1 as x, column2 as y from (values (1, 3), (2, 5), (3, 7), (4, 0)) where x < ?"
        >>> lw.fit("y ~ x", lw.Query(sqlite3.connect(":memory:"), rows, [4])).coef.round(9).tolist()
        [1.0, 2.0]
    """

    connection: Any = field(repr=False)  # which may show a password
    sql: str
    parameters: Sequence[object] | Mapping[str, object] | None = None

    def __post_init__(self) -> None:
        if not callable(getattr(self.connection, "cursor", None)):
            raise OptionError(
                f"Query takes an open DB-API connection first, not a {type(self.connection).__name__}. Make one as "
                "with sqlite3.connect(path), or with raw_connection() of a SQLAlchemy engine."
            )
        if not isinstance(self.sql, str):
            raise OptionError(f"Query takes its SQL as text, not as a {type(self.sql).__name__}.")


def _texts(values: object) -> tuple[str, ...]:
    if values is None:
        return ()
    return (str(values),) if isinstance(values, str) or not isinstance(values, Iterable) else tuple(map(str, values))


def _require_delimiter(mark: str | None) -> None:
    if mark is not None and not (isinstance(mark, str) and len(mark) == 1 and mark.isascii() and mark not in '"\r\n\0'):
        raise OptionError(f"delimiter must be one ASCII character, such as ';' or '\\t', not {mark!r}.")


def _require_encoding(encoding: str | None) -> None:
    try:
        "a".encode(encoding or "utf-8")
    except (LookupError, TypeError, ValueError):
        raise OptionError(f"There is no encoding {encoding!r}. Try utf-8, utf-16 or cp1252.") from None
