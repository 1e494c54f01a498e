"""What the reader of a format offers, and what tables that are laid out by hand have in common."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import NamedTuple

import numpy as np

from ...core.errors import DataError, Note
from ..columns import Array, CellError, Column, Role, file_option
from ..convert import from_cells
from ..meaning import Meaning
from ..notation import FLAGGED, advice_on_flags, read_number
from ..source import NO_KEY_SETS, KeySets, fold
from .file import DataFile

HEADER_SEARCH = 100  # lines
_NEARBY = 12  # rows looked at on each side of a faulty one


class Request(NamedTuple):
    """How a column is going to be used. Most formats can ignore it."""

    role: Role
    meaning: Meaning | None = None  # None until the first rows have shown it


class Row(NamedTuple):
    cells: Sequence[object]
    line: int  # in the file, from 1


@dataclass(frozen=True, eq=False)
class Piece:
    """Some rows of a file, as columns of the types that the file declares."""

    columns: dict[str, Column]
    size: int
    done: float  # the share of the file read so far
    row: Callable[[int], Row] | None = None  # a row as it is written; may be slow
    blank: Array | None = None  # which rows have nothing in any cell


Plan = Mapping[str, Request]
Pieces = Generator[Callable[[], Piece], None, None]


class Table(ABC):
    """One file. A format sets `names` when it is opened, and implements `pieces`."""

    names: list[str]
    auxiliary: frozenset[str] = frozenset()  # columns that are no predictors unless named, such as a saved index
    coded: frozenset[str] = frozenset()  # columns of numbers with value labels, which can be read as either
    key_sets: KeySets = NO_KEY_SETS
    size: int | None = None
    notes: tuple[Note, ...] = ()
    spooled = False  # whether it is a copy of a database's rows, made when it was opened
    delimiter = ""
    line_name = "line"

    def __init__(self, file: DataFile) -> None:
        self.file = file

    @abstractmethod
    def pieces(self, plan: Plan) -> Pieces:
        """Tasks, in row order, that give the columns of the plan. They may run in any thread."""

    def sample_text(self) -> Iterator[str]:
        """Text cells from the first rows of all columns, which show how the file writes numbers."""
        return iter(())

    def place(self, line: int) -> str:
        return f"{self.line_name} {line}"

    def column_of(self, name: str, cells: Sequence[object], rows: Callable[[int], Row]) -> Column:
        """A column from Python objects. `rows` locates a cell that cannot be read."""
        try:
            return from_cells(cells)
        except CellError as error:
            where = f"{self.place(rows(error.row).line)} of {self.file.title}"
            raise error.located(name, where) from None


def is_empty(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def is_number(cell: object) -> bool:
    return isinstance(cell, int | float) or (isinstance(cell, str) and read_number(cell.strip()) is not None)


def filled(cells: Sequence[object]) -> list[object]:
    return [cell for cell in cells if not is_empty(cell)]


def header_score(cells: Sequence[object], wanted: frozenset[str]) -> tuple[int, int]:
    """The header is the first row that has most of the wanted names and, of those, most distinct cells."""
    names = {fold(str(cell)) for cell in filled(cells)}
    return len(names & wanted), len(names)


class Grid(Table):
    """A table in text or in a worksheet: a header, rows, and whatever lies around them."""

    start: int  # the first line below the header and any subheader
    stop: int | None = None  # the first line that the options `rows` and `footer` leave out

    @abstractmethod
    def rows(self, from_line: int = 0) -> Iterator[Row]:
        """The rows from `start` on, whatever their length, and whatever `stop` is."""

    def set_header(self, cells: Sequence[object]) -> None:
        """A column with no name, such as a saved index, is named by its position."""
        self.names = [
            f"(column {i + 1})" if is_empty(cell) else " ".join(str(cell).split()) for i, cell in enumerate(cells)
        ]
        self.auxiliary = frozenset(name for name, cell in zip(self.names, cells) if is_empty(cell))

    def require_header(self, cells: Sequence[object]) -> None:
        """Refuse the best candidate for a header if it is plainly a row of data."""
        written = filled(cells)
        matches, _ = header_score(cells, self.file.wanted)
        if self.file.wanted and not matches and 2 * sum(map(is_number, written)) >= len(written):
            raise DataError(
                f"{self.file.title} seems to have no header row: it holds {', '.join(map(str, written))[:60]!r} "
                f"where names should be. Name its {len(cells)} columns, as in {file_option(names='a,b,c')}."
            )

    def written_rows(self, from_line: int = 0) -> Iterator[Row]:
        return (row for row in self.rows(from_line) if filled(row.cells))

    def set_extent(self) -> None:
        """Move `start` past the subheader, and set `stop` by the options `rows` and `footer`."""
        options = self.file.options
        top = enumerate(islice(self.written_rows(), 2), 1)
        of_qualtrics = next((count for count, row in top if str(row.cells[0]).startswith('{"ImportId"')), 0)
        if subheader := options.subheader or of_qualtrics:
            first = next(islice(self.written_rows(), subheader, None), None)
            if first is None:
                raise DataError(f"{self.file.title} has no rows below its header and the {subheader:,} after it.")
            self.start = first.line
        left_out: list[int] = []
        if options.rows is not None:
            left_out += (row.line for row in islice(self.rows(), options.rows, options.rows + 1))
        if options.footer:
            left_out += deque((row.line for row in self.written_rows()), maxlen=options.footer)
        self.stop = min(left_out, default=None)

    def piece_of(self, rows: Sequence[Row], names: Collection[str], done: float) -> Piece:
        """The named columns of some rows, which are as long as the header."""
        positions = {name: i for i, name in enumerate(self.names)}
        columns = {}
        for name in names:
            cells = [row.cells[positions[name]] for row in rows]
            if self.file.options.strip_flags:
                cells = [flagged[1] if (flagged := FLAGGED.fullmatch(str(cell).strip())) else cell for cell in cells]
            columns[name] = self.column_of(name, cells, rows.__getitem__)
        blank = np.array([all(map(is_empty, row.cells)) for row in rows], bool)
        return Piece(columns, len(rows), done, row=rows.__getitem__, blank=blank if blank.any() else None)

    def advice_on_stray(self, error: CellError, row: Row, is_first: bool) -> str:
        """A word among numbers may belong to a row that is no data at all."""
        options = self.file.options
        if FLAGGED.fullmatch(error.stray_text or ""):
            return advice_on_flags()
        if is_first:
            wordy = takewhile(lambda row: not any(map(is_number, row.cells)), self.written_rows())
            if not (count := len(list(islice(wordy, _NEARBY)))):
                return error.advice
            if options.names:
                return f"{error.advice} If that row is a header, pass over it with {file_option(skip=row.line)}."
            skipping = file_option(subheader=options.subheader + count)
            return f"If units or questions lie under the header, pass over them with {skipping}. {error.advice}"
        ending = Ending(self, row.line)
        if second_table := ending.if_second_table():
            return second_table  # the usual advice, to read the word as missing, would pool the two tables
        if "total" in (error.stray_text or "").casefold():
            return f"{error.advice} If that is a row of totals, leave it out with {ending.option()}."
        return f"{error.advice} {ending.if_notes() or ''}".rstrip()


class Ending:
    """Advice for when a faulty row shows that a table has ended: in notes, in totals or in a second table."""

    def __init__(self, grid: Grid, line: int) -> None:
        self._grid = grid
        self._line = line
        self._rest = list(islice(grid.written_rows(line), _NEARBY + 1))

    @property
    def is_last_row(self) -> bool:
        return len(self._rest) == 1

    def option(self) -> str:
        """The option that leaves all this out."""
        if len(self._rest) <= _NEARBY:
            return file_option(footer=len(self._rest))
        count, _ = self._above()
        return file_option(rows=count)

    def if_notes(self) -> str | None:
        written = [filled(row.cells) for row in self._rest]
        if len(written) > _NEARBY or any(len(cells) > 1 or is_number(cells[0]) for cells in written):
            return None
        return f"If the table ends above it, pass over the notes with {self.option()}."

    def if_second_table(self) -> str | None:
        """A second table starts with names, perhaps below titles, and has a gap above it or the same header."""
        header = next((row for row in self._rest if len(filled(row.cells)) > 1), None)
        if header is None or any(map(is_number, header.cells)):
            return None
        count, above = self._above()
        start = self._line
        while above and len(filled(above[-1].cells)) <= 1:
            title = above.pop()
            count -= 1
            if filled(title.cells):
                start = title.line
        if not above:
            return None
        option = file_option(rows=count)
        if header.line > above[-1].line + 1:
            return f"A second table seems to start on {self._grid.place(start)}. Read only the first with {option}."
        matches, _ = header_score(header.cells, self._grid.file.wanted)
        if matches:
            return f"That row seems to repeat the header: remove it, or read only the rows above with {option}."
        return None

    def _above(self) -> tuple[int, list[Row]]:
        """How many rows lie above, and the last few of them."""
        nearest: deque[Row] = deque(maxlen=_NEARBY)
        count = 0
        for row in self._grid.rows():
            if row.line >= self._line:
                break
            nearest.append(row)
            count += 1
        return count, list(nearest)
