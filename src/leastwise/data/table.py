"""What the readers of all file formats share: pieces of raw columns, and finding the header."""

import bz2
import gzip
import io
import lzma
import os
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from ..errors import DataError
from .columns import Array, CellError, Column
from .convert import from_cells
from .meaning import Meaning
from .options import File
from .source import fold

COMPRESSED: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma}
HEADER_SEARCH = 100  # lines
FOOTER = 4  # rows, among which one may hold totals
Plan = Mapping[str, Meaning | None]  # by column: its meaning, where that is already known


@dataclass(frozen=True, eq=False)
class Piece:
    """Some rows of a file, before their meaning is applied."""

    columns: dict[str, Column]
    size: int
    done: float  # the share of the file read so far
    place: Callable[[int], str] | None = None  # a row's line in the file, for messages
    blank: Array | None = None
    last_rows: Sequence[Sequence[Any]] = ()  # all cells of the last few rows that are not blank


class Table(ABC):
    """One file."""

    names: list[str]
    delimiter = ""
    size: int | None = None
    by_hand = False  # whether people edit this format, and so might add a row of totals

    def __init__(self, path: str, title: str, options: File, wanted: Collection[str]) -> None:
        self.path, self.title, self.options, self.wanted = (path, title, options, {fold(name) for name in wanted})

    @abstractmethod
    def pieces(self, plan: Plan, labels: Collection[str]) -> Iterator[Callable[[], Piece]]:
        """Tasks, in row order, that may run in any thread. `labels` are the columns wanted as labels."""

    def sample_text(self) -> Iterator[str]:
        """Text cells from the first rows of all columns, which show how the file writes numbers."""
        return iter(())

    @contextmanager
    def open_text(self) -> Iterator[tuple[IO[str], Callable[[], float]]]:
        """The text with every kind of line end as a newline, and the share of the file read so far."""
        utf8 = self.options.encoding.lower().replace("-", "").replace("_", "") == "utf8"
        encoding = "utf-8-sig" if utf8 else self.options.encoding
        try:
            with open(self.path, "rb") as raw:
                total = os.fstat(raw.fileno()).st_size or 1
                codec = COMPRESSED.get(os.path.splitext(self.path)[1].lower())
                with io.TextIOWrapper(codec.open(raw) if codec else raw, encoding) as text:
                    yield text, lambda: raw.tell() / total
        except UnicodeError:
            raise DataError(
                f"{self.title} is not {self.options.encoding} text. Name its encoding with --encoding (encoding= in "
                "lw.File): spreadsheets often save cp1252 or utf-16."
            ) from None
        except EOFError:
            raise DataError(f"{self.title} is truncated: its compressed data ends early. Copy it again.") from None
        except (OSError, zlib.error, lzma.LZMAError) as error:
            raise DataError(f"Cannot read {self.title}: {getattr(error, 'strerror', None) or error}.") from None

    def header_score(self, cells: Sequence[Any]) -> tuple[int, int]:
        """The header is the first row that has most of the formula's names and, of those, most cells filled."""
        names = {fold(str(cell)) for cell in cells if cell is not None} - {""}
        return len(names & self.wanted), len(names)

    def piece_of_rows(
        self, rows: Sequence[Sequence[Any]], columns: Collection[str], done: float, place: Callable[[int], str]
    ) -> Piece:
        """From rows of Python objects, each as long as the header."""
        blank = [all(map(is_empty, row)) for row in rows]
        last = [row for row, empty in zip(rows, blank) if not empty][-FOOTER:]
        index, converted = {name: i for i, name in enumerate(self.names)}, {}
        for name in columns:
            try:
                converted[name] = from_cells([row[index[name]] for row in rows])
            except CellError as error:
                raise DataError(error.message(name, f"{place(error.row)} of {self.title}")) from None
        return Piece(converted, len(rows), done, place, np.array(blank) if any(blank) else None, last)


def is_empty(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def header_names(cells: Sequence[Any]) -> list[str]:
    """A column with no name, such as a saved index, gets one in brackets, which `.` passes over."""
    return [f"(column {i + 1})" if is_empty(cell) else " ".join(str(cell).split()) for i, cell in enumerate(cells)]
