"""Delimited text: CSV, TSV, and columns apart by white space.

The text is cut into chunks of whole rows, which are parsed in parallel (see `fast_csv`). Python's `csv` module
parses the first chunk, and any that holds something unexpected: it takes ragged rows, and knows each row's line.
"""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from ...core.errors import DataError, Note, counted
from ...core.front import option
from ..columns import file_option
from .dialect import COMMON, SPACES, Dialect, Quotes, find_header
from .fast_csv import parse_quickly
from .file import DataFile
from .table import Ending, Grid, Piece, Pieces, Plan, Row, filled, is_number

FIRST_CHUNK = 1 << 16  # bytes
CHUNK = 1 << 22


@dataclass(frozen=True)
class Chunk:
    data: bytes  # whole rows, from `DataFile.open_lines`
    first_line: int
    newlines: int
    done: float  # the share of the file read so far
    unclosed: int | None  # the line of a quote that does not close


class DelimitedTable(Grid):
    def __init__(self, file: DataFile) -> None:
        super().__init__(file)
        with file.open_text() as (text, _):
            top = text.read(FIRST_CHUNK) + text.readline()
            ends_by_newline = text.newlines in ("\n", "\r\n")
        header = find_header(top, self.dialects(), file.wanted, list(file.options.names))
        if header is None:
            raise file.empty()
        self._dialect = header.dialect
        # Reading bytes does not drop a byte order mark, so there has to be a line above the rows to take it.
        self._undecoded = file.is_utf8 and ends_by_newline and file.options.skip + header.lines > 0
        self.start = file.options.skip + header.lines + 1
        self.delimiter = header.dialect.delimiter
        cells = header.cells[1:] if header.is_comment else header.cells
        self.require_header(cells)
        if header.lacks_row_names and not file.options.names:
            cells = [None, *cells]
            message = f"The header of {file.title} is one cell short, so its first column was taken for row names."
            self.notes = (Note("row_names", message),)
        self.set_header(cells)
        self.set_extent()
        self._fewest_cells = header.fewest_cells + len(cells) - len(header.cells)
        if self.stop is not None and file.compressed:
            with file.open_bytes() as (stream, _):  # damage shows only in the checksum at the end
                while stream.read(CHUNK):
                    pass

    def dialects(self) -> list[Dialect]:
        delimiter = self.file.options.delimiter
        return [Dialect(delimiter)] if delimiter else [*COMMON, SPACES]

    def rows(self, from_line: int = 0) -> Iterator[Row]:
        first_line = max(from_line, self.start)
        with self.file.open_text() as (text, _):
            lines = islice(text, first_line - self.file.options.skip - 1, None)
            yield from self._split(map(self._dialect.normalised, lines), first_line)

    def _split(self, lines: Iterator[str], first_line: int) -> Iterator[Row]:
        """An empty line is no row, unless the table has one column."""
        line = first_line
        try:
            for row in self._dialect.rows(lines, first_line):
                if len(row.cells) > 1 or len(self.names) == 1 or filled(row.cells):
                    yield row
                line = row.line + 1
        except csv.Error:
            raise self._unclosed_quote(line) from None

    def _unclosed_quote(self, line: int) -> DataError:
        return DataError(
            f"A quoted cell on line {line} of {self.file.title} does not close, or is longer than "
            f"{csv.field_size_limit():,} characters. The file may be truncated; otherwise mend that quote."
        )

    def _chunks(self) -> Iterator[Chunk]:
        quotes = Quotes(self.delimiter)
        decoded = self.file.decoded
        with self.file.open_lines(self._undecoded) as (read, done):
            for _ in range(self.start - self.file.options.skip - 1):
                read(0)
            line = self.start
            size = FIRST_CHUNK
            while (self.stop is None or line < self.stop) and (data := read(size)):
                if self.stop is not None and line + _count_lines(data) >= self.stop:
                    data = b"".join(islice(io.BytesIO(data), self.stop - line))
                unclosed = None
                if self._dialect.runs or not quotes.come_in_pairs(data):
                    text, quote = quotes.complete(self._dialect.normalised(decoded(data)), lambda: decoded(read(0)))
                    unclosed = None if quote is None else line + text.count("\n", 0, quote)
                    data = text.encode()
                chunk = Chunk(data, line, _count_lines(data), done(), unclosed)
                yield chunk
                line += chunk.newlines
                size = CHUNK

    def _rows_of(self, chunk: Chunk) -> Iterator[Row]:
        """A chunk's rows, each as long as the header."""
        if chunk.unclosed is not None:
            raise self._unclosed_quote(chunk.unclosed)
        text = self._dialect.normalised(self.file.decoded(chunk.data))
        for row in self._split(io.StringIO(text), chunk.first_line):
            yield row if len(row.cells) == len(self.names) else self._fitted_to_header(row)

    def _fitted_to_header(self, row: Row) -> Row:
        """Only empty cells past the last name, and remarks, may be dropped or added."""
        width = len(self.names)
        lacks_named = len(row.cells) < self._fewest_cells
        if not filled(row.cells[width:]) and not (lacks_named and filled(row.cells)):
            return Row([*row.cells, *[""] * width][:width], row.line)
        header = f"{option('names')} gives" if self.file.options.names else "the header has"
        raise DataError(
            f"The row on line {row.line} of {self.file.title} has {counted(len(row.cells), 'cell')}, but {header} "
            f"{width}: {self.delimiter.join(map(str, row.cells))[:60]!r}. {self._advice_on_width(row)}"
        )

    def _advice_on_width(self, row: Row) -> str:
        ending = Ending(self, row.line)
        if len(row.cells) == len(self.names) + 1 and self._dialect.runs and not is_number(row.cells[-1]):
            naming = file_option(names=",".join([*self.names, "remark"]), skip=self.start - 1)
            advice = f"If the last word is a remark, give it a column with {naming}. Put quotes around other spaces."
        elif len(row.cells) > len(self.names):
            advice = f"Put quotes around cells that contain {self.delimiter!r}, or give every column a name."
        elif ending.is_last_row:
            advice = "The file looks truncated there: copy it again."
        else:
            advice = "Complete or remove that line."
        if ending.is_last_row:
            return f"{advice} If that line is a note, pass over it with {ending.option()}."
        return ending.if_second_table() or f"{advice} {ending.if_notes() or ''}".rstrip()

    def sample_text(self) -> Iterator[str]:
        for chunk in islice(self._chunks(), 1):
            yield from (str(cell) for row in islice(self._rows_of(chunk), 200) for cell in row.cells)

    def pieces(self, plan: Plan) -> Pieces:
        for chunk in self._chunks():
            yield partial(self._parse, chunk, plan)

    def _parse(self, chunk: Chunk, plan: Plan) -> Piece:
        # Small files are spared the import of Arrow.
        if chunk.first_line > self.start and chunk.unclosed is None and not self.file.options.strip_flags:
            if np.frombuffer(chunk.data, np.uint8).max(initial=0) > 127:
                self.file.decoded(chunk.data)  # neither parser checks the encoding
            parsed = parse_quickly(chunk.data, chunk.newlines, self.delimiter, self.names, plan)
            if parsed is not None:
                size = len(next(iter(parsed.values())))
                return Piece(parsed, size, chunk.done, row=partial(self._row_at, chunk, size))
        return self.piece_of(list(self._rows_of(chunk)), plan, chunk.done)

    def _row_at(self, chunk: Chunk, size: int, i: int) -> Row:
        """The search for totals asks for the last rows on every pass, so those above are not parsed if possible."""
        data = chunk.data.rstrip(b"\r\n")
        if _count_lines(data) + 1 != size:  # some lines are empty, or some rows span several
            return next(islice(self._rows_of(chunk), i, None))
        line = self.file.decoded(data.rsplit(b"\n", size - i)[i - size])
        return next(self._split(iter([line]), chunk.first_line + i))


class SpacedTable(DelimitedTable):
    """Columns apart by runs of spaces and tabs, where the first rows would suggest a delimiter."""

    def dialects(self) -> list[Dialect]:
        return [SPACES]


def _count_lines(data: bytes) -> int:
    # NumPy counts several times as fast as bytes.count, and lets other threads run meanwhile.
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
