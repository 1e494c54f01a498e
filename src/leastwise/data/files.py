"""A file, a glob, a folder, standard input or the result of a query, as a source."""

import copy
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from ..core.errors import DataError, listed
from ..numerics.kernels.jit import python_allowance
from ..numerics.parallel import ordered_map, progress
from .audit import CountryCodes, Spellings, Sum, Totals, column_sums, late_codes, refuse_error_cells
from .columns import Batch, CellError, Column, Labels, Needs, Role
from .formats import open_table
from .formats.file import DataFile, rereadable
from .formats.table import Grid, Piece, Pieces, Request, Table
from .meaning import MISSING, Meaning, Style, Text, decide, doubts, is_open
from .notation import WHOLE, Typed, decimal_mark, read_number
from .options import File
from .paths import Found, find
from .source import Source, fold

_MOST_THREADS = 8  # each holds a piece in memory
Meanings = Mapping[str, Meaning]


class BadCell(NamedTuple):
    error: CellError
    column: str


class Part:
    """One file of a source, with the columns that its folders' names add."""

    def __init__(self, table: Table, partition: Mapping[str, str | None]) -> None:
        self.table = table
        self.title = table.file.title
        stored = set(map(fold, self.table.names))
        self._partition = {  # a folder's name declares no type, so its digits are a number
            key: Typed(value) if value and WHOLE.fullmatch(value) else value
            for key, value in partition.items()
            if fold(key) not in stored
        }
        self.names = [*self.table.names, *self._partition]

    def spellings(self, names: Mapping[str, str]) -> dict[str, str]:
        """From the first file's spellings of some columns to this one's."""
        exact = set(self.names)
        if exact.issuperset(names.values()):
            return dict(names)
        folded = {fold(name): name for name in reversed(self.names)}
        return {asked: name if name in exact else folded[fold(name)] for asked, name in names.items()}

    def pieces(self, plan: Mapping[str, Request]) -> Pieces:
        stored = {name: request for name, request in plan.items() if name not in self._partition}
        with closing(self.table.pieces(stored)) as tasks:
            for task in tasks:
                yield partial(self._with_partition, task) if self._partition else task

    def _with_partition(self, task: Callable[[], Piece]) -> Piece:
        piece = task()
        first_row = np.zeros(piece.size, int)
        constants = {key: Labels.encode([value])[first_row] for key, value in self._partition.items()}
        return replace(piece, columns=piece.columns | constants)

    def style(self) -> Style:
        options = self.table.file.options
        missing = MISSING.union(options.na)
        na_is_a_label = options.keep_na or not isinstance(self.table, Grid)
        return Style(
            missing=missing,
            missing_labels=frozenset(["", *options.na]) if na_is_a_label else missing,
            typed=not isinstance(self.table, Grid),
            decimal=options.decimal,
            dates=options.dates,
            decimal_elsewhere=cache(self._decimal_mark),
            point_is_usual=self.table.delimiter != ";",
        )

    def _decimal_mark(self) -> str | None:
        return decimal_mark(read_number(cell.strip()) for cell in self.table.sample_text())

    def where(self, piece: Piece, rows_before: int, row: int) -> str:
        place = f" ({self.table.place(piece.row(row).line)})" if piece.row else ""
        return f"row {rows_before + row + 1} of {self.title}{place}"

    def located(self, bad: BadCell, piece: Piece, rows_before: int) -> DataError:
        error = bad.error
        if isinstance(self.table, Grid) and piece.row and error.stray_text is not None:
            advice = self.table.advice_on_stray(error, piece.row(error.row), is_first=rows_before + error.row == 0)
            error = CellError(error.row, error.what, advice)
        return error.located(bad.column, self.where(piece, rows_before, error.row), in_memory=not self.table.file.path)


def real_files(options: File) -> list[str]:
    """The files that would be read, without opening any. "-" gives /dev/stdin; a path that names nothing, none."""
    try:
        return [found.path for found in find(options)]
    except DataError:
        return []


def _stamps(found: list[Found], options: File) -> list[tuple[int, int]]:
    """Each file's time of change and size."""
    try:
        statuses = [os.stat(rereadable(each.path, options)) for each in found]
    except OSError as error:
        raise DataError(f"Cannot read {error.filename or found[0].title}: {error.strerror}.") from None
    return [(status.st_mtime_ns, status.st_size) for status in statuses]


class TableSource(Source):
    """Tables with the same columns, one after another. What a column means is decided once for them all."""

    def __init__(self, parts: list[Part]) -> None:
        self._meanings: dict[tuple[str, Role], Meaning] = {}
        self.parts = parts
        first = parts[0]
        for part in parts[1:]:
            _require_alike(first, part)
        self.title = first.title
        self.names = first.names
        self.auxiliary = first.table.auxiliary
        self.coded = first.table.coded
        self.spooled = first.table.spooled
        self.key_sets = {keys: where for part in parts[::-1] for keys, where in part.table.key_sets.items()}
        self.notes = tuple(dict.fromkeys(note for part in parts for note in part.table.notes))[:3]
        self.typed = not isinstance(first.table, Grid)
        sizes = [part.table.size for part in parts]
        self.size = None if None in sizes else sum(size or 0 for size in sizes)

    def _decide(self, needs: Needs) -> dict[str, Meaning]:
        """Settle each column's meaning, reading no further than it takes."""
        unsettled = {name: role for name, role in needs.items() if (name, role) not in self._meanings}
        for part in self.parts:
            if unsettled:
                unsettled = self._learn(part, unsettled)
        for name, role in needs.items():  # later passes ask for the role that "auto" turned out to be
            if role == "auto" and (meaning := self._meanings.get((name, role))):
                self._meanings.setdefault((name, "label" if isinstance(meaning, Text) else "number"), meaning)
        style = self.parts[0].style()
        return {
            name: self._meanings.get((name, role)) or decide(np.empty(0), role, style) for name, role in needs.items()
        }

    def _learn(self, part: Part, needs: Needs) -> dict[str, Role]:
        """Learn meanings from one file, and return the columns that it leaves unsettled."""
        unsettled = dict(needs)
        style = part.style()
        own = part.spellings({name: self.resolve(name) for name in needs})
        rows_before = 0
        with closing(part.pieces({own[name]: Request(role) for name, role in needs.items()})) as tasks:
            while unsettled and (task := next(tasks, None)):
                piece = task()
                for name, role in list(unsettled.items()):
                    try:
                        if self._settles(name, role, piece.columns[own[name]], style):
                            del unsettled[name]
                    except CellError as error:
                        raise part.located(BadCell(error, name), piece, rows_before) from None
                rows_before += piece.size
        return unsettled

    def _settles(self, name: str, role: Role, sample: Column, style: Style) -> bool:
        """Remember what a sample shows of a column's meaning, and say whether that is final."""
        meaning = decide(sample, role, style)
        settled = not is_open(meaning, sample)
        if settled or (name, role) not in self._meanings or not _is_void(sample, meaning):
            self._meanings[name, role] = meaning
        return settled

    def read(self, needs: Needs) -> Iterator[Batch]:
        meanings = self._decide(needs)
        report = progress.get()
        spellings = Spellings([] if self.options and self.options.keep_case else list(needs), bool(self.files))
        start = 0
        for number, part in enumerate(self.parts):
            for batch, done in self._read_part(part, needs, meanings, spellings):
                share = (number + done) / len(self.parts)
                python_allowance.expect((start + batch.size) / (share or 1))
                if report:
                    report(share)
                yield replace(batch, start=start)
                start += batch.size
        self.size = start

    def _read_part(
        self, part: Part, needs: Needs, meanings: Meanings, spellings: Spellings
    ) -> Iterator[tuple[Batch, float]]:
        own = part.spellings({name: self.resolve(name) for name in needs})
        tasks = part.pieces(_plan(own, needs, meanings))
        keeps_totals = part.table.file.options.keep_totals
        totals = Totals(part.table) if isinstance(part.table, Grid) and not keeps_totals else None
        countries = CountryCodes(part.table)
        rows_before = 0
        interpret = partial(_interpret, own, meanings, totals is not None)
        # Nothing is read ahead of the first piece, which is all that `head` takes.
        first = map(interpret, islice(tasks, 1 if part is self.parts[0] else 0))
        for piece, columns, sums in chain(first, ordered_map(interpret, tasks, _MOST_THREADS)):
            if isinstance(columns, BadCell):
                raise part.located(columns, piece, rows_before)
            batch = Batch(
                columns,
                piece.size,
                origin=part.title,
                origin_start=rows_before,
                blank=piece.blank,
            )
            where = partial(part.where, piece, rows_before)
            written = {name: piece.columns[own[name]] for name in needs}
            found = doubts(meanings, columns) | spellings.doubts(batch, where) | countries.doubts(written, where)
            if isinstance(part.table, Grid):
                refuse_error_cells(batch, where)
                found |= late_codes(meanings, written, where)
            if totals and piece.row:
                totals.add(batch, sums, piece.row, where)
            yield replace(batch, doubts=found), piece.done
            rows_before += piece.size
        if totals:
            totals.finish()


class FileSource(TableSource):
    options: File

    def __init__(self, options: File, wanted: Collection[str], found: list[Found] | None = None) -> None:
        """`wanted` are names that the header should hold; they show which row it is."""
        self.options = options
        self._wanted = wanted
        self._found = found or find(options)
        self._stamps = _stamps(self._found, options)
        super().__init__([self._open(each) for each in self._found])
        self.files = tuple(each.path for each in self._found)
        self.missing = tuple(options.na)
        if len(self.parts) > 1:
            self.title = os.fspath(options.path)

    def _open(self, found: Found) -> Part:
        options = replace(self.options, format=found.format) if found.format else self.options
        file = DataFile(rereadable(found.path, options), found.title, options, frozenset(map(fold, self._wanted)))
        return Part(open_table(file), found.partition)

    def reopen(self) -> Source:
        is_unchanged = self.spooled or _stamps(self._found, self.options) == self._stamps
        return self if is_unchanged else FileSource(self.options, self._wanted, self._found)

    def split(self, needs: Needs) -> list["FileSource"]:
        """A source for each file, all of which read these columns alike."""
        self._decide(needs)
        sources = [copy.copy(self) for _ in self.parts]
        for source, part in zip(sources, self.parts):
            source.parts = [part]
            source.size = part.table.size
        return sources


def _require_alike(first: Part, other: Part) -> None:
    if odd := set(map(fold, first.names)) ^ set(map(fold, other.names)):
        cause = f"only one of their header rows has {listed(map(repr, sorted(odd)))}"
    elif other.table.delimiter != first.table.delimiter:
        cause = "they differ in format or delimiter"
    else:
        return
    raise DataError(f"{first.title} and {other.title} disagree: {cause}. Narrow the glob, or save them alike.")


def _plan(own: Mapping[str, str], needs: Needs, meanings: Meanings) -> dict[str, Request]:
    """What to ask of a file, under its own names. A column that is wanted in two ways is left as text."""
    plan: dict[str, Request] = {}
    for name, role in needs.items():
        request = Request(role, meanings[name])
        earlier = plan.setdefault(own[name], request)
        if earlier.meaning != request.meaning:
            plan[own[name]] = Request(role)
    return plan


def _is_void(column: Column, meaning: Meaning) -> bool:
    return not isinstance(column, Labels) or all(name.strip() in meaning.missing for name in column.names)


def _interpret(
    own: Mapping[str, str], meanings: Meanings, summed: bool, task: Callable[[], Piece]
) -> tuple[Piece, dict[str, Column] | BadCell, dict[str, Sum]]:
    """A piece with its columns and any sums, or its first bad cell, which only the caller can locate."""
    piece = task()
    columns = {}
    bad_cells = []
    for name, meaning in meanings.items():
        try:
            columns[name] = meaning.read(piece.columns[own[name]])
        except CellError as error:
            bad_cells.append(BadCell(error, name))
    if bad_cells:
        return piece, min(bad_cells, key=lambda bad: bad.error.row), {}
    return piece, columns, column_sums(columns) if summed else {}
