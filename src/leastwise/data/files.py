"""A file, a glob of files or standard input, as a source."""

import atexit
import copy
import glob
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from functools import cache, partial

import numpy as np

from ..errors import DataError, listed, nearest
from .audit import Spellings, Totals
from .columns import Batch, CellError, Column, Labels, Needs, Role
from .delimited import DelimitedTable
from .meaning import MISSING, Meaning, Style, Text, decide, is_open
from .numbers import decimal_mark, read_number
from .options import File
from .parallel import ordered_map, progress
from .records import JsonLinesTable, ParquetTable
from .sheets import SheetTable
from .source import Source, fold
from .table import COMPRESSED, Piece, Table

_READERS: dict[str, Callable[..., Table]] = {
    **dict.fromkeys(["parquet", "pq"], ParquetTable),
    **dict.fromkeys(["jsonl", "ndjson", "json"], JsonLinesTable),
    **dict.fromkeys(["xlsx", "xlsm"], SheetTable),
}
_UNREADABLE = {"xls", "xlsb", "ods", "numbers", "zip", "dta", "sav", "sas7bdat", "rds", "feather", "pkl", "zst"}


@cache
def _spool(path: str) -> str:
    """A copy of what can be read only once, such as standard input, kept until the process ends."""
    descriptor, name = tempfile.mkstemp(prefix="leastwise-")
    atexit.register(os.remove, name)
    with open(descriptor, "wb") as out, sys.stdin.buffer if path == "-" else open(path, "rb") as stream:
        shutil.copyfileobj(stream, out)
    return name


def _find(path: str) -> list[tuple[str, str]]:
    """The files behind a path, and what to call each."""
    if path == "-":
        return [(_spool(path), "standard input")]
    full = os.path.expanduser(path)
    if os.path.isdir(full):
        raise DataError(f"{path} is a folder. Name its files with a glob, such as {os.path.join(path, '*.csv')!r}.")
    if os.path.exists(full):
        return [(os.path.abspath(full) if os.path.isfile(full) else _spool(full), path)]
    found = [name for name in glob.glob(full, recursive=True) if os.path.isfile(name)]
    if not found:
        hint = nearest(path, glob.glob(os.path.join(glob.escape(os.path.dirname(full)), "*")))
        raise DataError(f"There is no file {path!r}.{hint}")
    found.sort(key=lambda name: [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)])
    return [(os.path.abspath(name), name) for name in found]


def _open(path: str, title: str, options: File, wanted: Collection[str]) -> Table:
    stem, ending = os.path.splitext(path.lower())
    kind = options.format or (os.path.splitext(stem)[1] if ending in COMPRESSED else ending)[1:]
    if kind in _UNREADABLE:
        raise DataError(f"Cannot read .{kind} files such as {title}. Save it as CSV, Parquet or .xlsx.")
    return _READERS.get(kind, DelimitedTable)(path, title, options, wanted)


def _stamps(paths: list[tuple[str, str]]) -> list[tuple[int, int]]:
    try:
        return [((status := os.stat(path)).st_mtime_ns, status.st_size) for path, _ in paths]
    except OSError as error:
        raise DataError(f"Cannot read {error.filename}: {error.strerror}.") from None


class FileSource(Source):
    def __init__(self, options: File, wanted: Collection[str], paths: list[tuple[str, str]] | None = None) -> None:
        """`wanted` are names that the header should hold; they show which row it is."""
        self.options, self._wanted, self.title = options, wanted, os.fspath(options.path)
        self._paths = paths or _find(self.title)
        self._stamps = _stamps(self._paths)
        self.tables = [_open(path, title, options, wanted) for path, title in self._paths]
        first = self.tables[0]
        self.names, self.notes = first.names, getattr(first, "notes", ())
        self.title = first.title if len(self.tables) == 1 else self.title
        self.typed, self.missing = not first.by_hand, tuple(options.na)
        self._meanings: dict[tuple[str, Role], Meaning] = {}
        for table in self.tables[1:]:
            if odd := set(map(fold, first.names)) ^ set(map(fold, table.names)):
                cause = f"only one of their header rows has {listed(map(repr, sorted(odd)))}"
            elif table.delimiter != first.delimiter:
                cause = "they differ in format or delimiter"
            else:
                continue
            raise DataError(f"{first.title} and {table.title} disagree: {cause}. Narrow the glob, or save them alike.")
        if None not in (sizes := [table.size for table in self.tables]):
            self.size = sum(filter(None, sizes))

    def reopen(self) -> Source:
        return self if _stamps(self._paths) == self._stamps else FileSource(self.options, self._wanted, self._paths)

    def split(self, needs: Needs) -> list["FileSource"]:
        """A source for each file, all of which read these columns alike."""
        self._decide(needs)
        parts = [copy.copy(self) for _ in self.tables]
        for part, table in zip(parts, self.tables):
            part.tables, part.size = [table], table.size
        return parts

    def _spelling(self, table: Table, name: str) -> str:
        own = self.resolve(name)
        return (
            own
            if table.names is self.names or own in table.names
            else next(other for other in table.names if fold(other) == fold(own))
        )

    def _style(self, table: Table) -> Style:
        missing = MISSING.union(self.options.na)
        in_labels = missing if table.by_hand and not self.options.keep_na else frozenset(["", *self.options.na])
        elsewhere = cache(lambda: decimal_mark(read_number(cell.strip()) for cell in table.sample_text()))
        return Style(missing, in_labels, self.options.decimal, self.options.dates, elsewhere, table.delimiter != ";")

    def _decide(self, needs: Needs) -> dict[str, Meaning]:
        """Settle each column's meaning, reading no further than it takes."""
        unsettled = {name: role for name, role in needs.items() if (name, role) not in self._meanings}
        for table in self.tables if unsettled else ():
            style, start = self._style(table), 0
            own = {name: self._spelling(table, name) for name in unsettled}
            labels = {own[name] for name, role in unsettled.items() if role in ("label", "key")}
            with closing(table.pieces(dict.fromkeys(own.values()), labels)) as tasks:  # type: ignore[type-var]
                while unsettled and (task := next(tasks, None)):
                    piece = task()
                    for name, role in list(unsettled.items()):
                        column = piece.columns[own[name]]
                        try:
                            meaning = decide(column, role, style)
                        except CellError as error:
                            raise _located(error, name, table, piece, start) from None
                        if not is_open(meaning, column):
                            del unsettled[name]
                        elif (name, role) in self._meanings and _is_void(column, meaning):
                            continue
                        self._meanings[name, role] = meaning
                        if role == "auto":
                            self._meanings.setdefault(
                                (name, "label" if isinstance(meaning, Text) else "number"), meaning
                            )
                    start += piece.size
            if not unsettled:
                break
        nothing = np.empty(0)
        style = self._style(self.tables[0])
        return {name: self._meanings.get((name, role)) or decide(nothing, role, style) for name, role in needs.items()}

    def _read(self, needs: Needs, threads: int = 8) -> Iterator[Batch]:
        meanings, start, report = self._decide(needs), 0, progress.get()
        spellings = Spellings([] if self.options.keep_case else [n for n, role in needs.items() if role != "key"])
        for number, table in enumerate(self.tables):
            own = {name: self._spelling(table, name) for name in needs}
            plan: dict[str, Meaning | None] = {}
            for name, meaning in meanings.items():  # a column wanted in two ways is left as text
                plan[own[name]] = meaning if plan.get(own[name], meaning) == meaning else None
            labels = {own[name] for name, meaning in meanings.items() if isinstance(meaning, Text)}
            totals, first = Totals(), 0
            for piece, columns in ordered_map(partial(_interpret, own, meanings), table.pieces(plan, labels), threads):
                if isinstance(columns, tuple):
                    raise _located(*columns, table, piece, first)
                batch = Batch(columns, piece.size, start, table.title, first, piece.blank)
                where = partial(_where, table, piece, first)
                spellings.add(batch, where)
                if table.by_hand:
                    totals.add(batch, piece, where)
                if report:
                    report((number + piece.done) / len(self.tables))
                yield batch
                start, first = start + piece.size, first + piece.size
            totals.finish()
        self.size = start

    def head(self, needs: Needs) -> Batch | None:
        return next((batch.part(0, 8192) for batch in self._read(needs, threads=1) if batch.size), None)


def _is_void(column: Column, meaning: Meaning) -> bool:
    return not isinstance(column, Labels) or all(name.strip() in meaning.missing for name in column.names)


def _interpret(
    own: dict[str, str], meanings: dict[str, Meaning], task: Callable[[], Piece]
) -> tuple[Piece, dict[str, Column] | tuple[CellError, str]]:
    """A piece and its columns, or its first bad cell: only the caller knows how many rows came before."""
    piece, columns, errors = task(), {}, []
    for name, meaning in meanings.items():
        try:
            columns[name] = meaning.read(piece.columns[own[name]])
        except CellError as error:
            errors.append((error, name))
    return piece, min(errors, key=lambda error: error[0].row) if errors else columns


def _where(table: Table, piece: Piece, first: int, row: int) -> str:
    return f"row {first + row + 1} of {table.title}" + (f" ({piece.place(row)})" if piece.place else "")


def _located(error: CellError, name: str, table: Table, piece: Piece, first: int) -> DataError:
    message = error.message(name, _where(table, piece, first, error.row))
    if table.by_hand and error.what.startswith("holds"):
        if error.what.casefold().endswith(repr(name).casefold()):
            message += " That row seems to repeat the header: remove it."
        elif first + error.row == 0:
            message += " If that is a row of units under the header, remove it."
        elif "total" in error.what.casefold():
            message += " If that is a row of totals, remove it."
    return DataError(message)
