"""How delimited text is written: its delimiter and its header, found from its first lines, and its quotes."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np

from ..source import fold
from .file import LONGEST_LINE
from .table import HEADER_SEARCH, Row, filled, header_score, is_empty, is_number

_SAMPLE = 30  # rows below the header, which show whether it fits them


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    runs: bool = False  # whether any run of spaces and tabs is one delimiter

    def normalised(self, text: str) -> str:
        """Whole lines, which a CSV parser can split. Quoted cells keep their spaces."""
        if not self.runs:
            return text
        if '"' in text:
            return re.sub(r"^ +| +$", "", text.replace("\t", " "), flags=re.MULTILINE)
        return "\n".join([" ".join(line.split()) for line in text.split("\n")])

    def rows(self, lines: Iterable[str], first_line: int) -> Iterator[Row]:
        """Each row of normalised lines, with the line on which it begins."""
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)
        line = first_line
        for cells in reader:
            yield Row(cells, line)
            line = first_line + reader.line_num


SPACES = Dialect(" ", runs=True)
COMMON = [Dialect(delimiter) for delimiter in ",;\t|"]


@dataclass(frozen=True)
class Header:
    dialect: Dialect
    cells: list[object]
    lines: int  # from the top of the text to the end of the header
    below: list[Row]  # the first few rows that are not blank
    score: tuple[int, int]
    rows_start_quoted: bool = False
    is_given: bool = False  # whether the cells are the option `names`

    @property
    def extra_cells(self) -> int | None:
        """By how many cells the rows are longer than the header, if they all agree."""
        widths = {len(row.cells) for row in self.below} or {len(self.cells)}
        return widths.pop() - len(self.cells) if len(widths) == 1 else None

    @property
    def fits(self) -> bool:
        fewest = 0 if self.is_given else self.fewest_cells
        aligned = all(len(row.cells) >= fewest and not filled(row.cells[len(self.cells) :]) for row in self.below)
        return aligned or self.is_comment or self.lacks_row_names

    @property
    def fewest_cells(self) -> int:
        """The cells that a row must have: it may lack the last columns if they are unnamed, or named for remarks."""
        if self.is_given:
            shortest = min((len(row.cells) for row in self.below), default=0)
            if shortest > 1 and not any(is_number(cell) for row in self.below for cell in row.cells[shortest:]):
                return min(shortest, len(self.cells))
        return max((i + 1 for i, cell in enumerate(self.cells) if not is_empty(cell)), default=0)

    @property
    def is_comment(self) -> bool:
        """Whether it is written "# x y", as NumPy and gnuplot do."""
        return self.dialect.runs and self.cells[0] == "#" and self.extra_cells == -1

    @property
    def lacks_row_names(self) -> bool:
        """Whether each row starts with a name that has no cell in the header, as R's write.table leaves it."""
        if self.extra_cells != 1 or all(is_empty(row.cells[-1]) for row in self.below):
            return False
        names = [str(row.cells[0]) for row in self.below]
        if len(set(names)) < len(names):
            return False
        if self.dialect.delimiter in " \t":
            return all(name.isdecimal() for name in names) or not any(map(is_number, names))
        return self.rows_start_quoted  # between commas, the extra cell may be the fraction after a decimal comma


def find_header(top: str, dialects: list[Dialect], wanted: frozenset[str], names: list[str]) -> Header | None:
    """The header, under the dialect that shows the wanted names best. With `names`, the text need not have one."""
    headers = [header for dialect in dialects if (header := _header_under(dialect, top, wanted, names))]
    best = max((header for header in headers if not header.dialect.runs), key=lambda h: h.score, default=None)
    spaced = next((header for header in headers if header.dialect.runs), None)
    if best is None or spaced is None:
        return best or spaced
    # Names and titles hold spaces too, so white space has to do better than a delimiter.
    if len(best.cells) > 1 and best.dialect.delimiter != "\t":
        return spaced if spaced.score[0] > best.score[0] and spaced.fits else best
    return spaced if _merit(spaced) > _merit(best) else best


def _merit(header: Header) -> tuple[int, bool]:
    matches, _ = header.score
    several = len(header.cells) > 1 or matches > 0
    return matches, header.fits and several


def _header_under(dialect: Dialect, top: str, wanted: frozenset[str], names: list[str]) -> Header | None:
    rows: list[Row] = []
    with suppress(csv.Error):  # a quote that never closes under this dialect
        for row in islice(dialect.rows(io.StringIO(dialect.normalised(top)), 1), HEADER_SEARCH + _SAMPLE):
            rows.append(row)
    written = [row for row in rows if filled(row.cells)]
    if not written:
        return None
    if names:
        width = len(written[0].cells)
        score = (2 if width == len(names) else 1 < width < len(names), width)
        has_header = [fold(str(cell)) for cell in written[0].cells] == list(map(fold, names[:width]))
        header_lines, below = (written[0].line, written[1:]) if has_header else (0, written)
        return Header(dialect, list(names), header_lines, below[:_SAMPLE], score, is_given=True)
    lines = top.split("\n")
    best: Header | None = None
    for i, row in enumerate(written[:HEADER_SEARCH]):
        below = written[i + 1 : i + 1 + _SAMPLE]
        header = Header(
            dialect,
            list(row.cells),
            lines=row.line + sum(str(cell).count("\n") for cell in row.cells),
            below=below,
            score=header_score(row.cells, wanted),
            rows_start_quoted=all(lines[later.line - 1].startswith('"') for later in below),
        )
        if best is None or _rank(header) > _rank(best):
            best = header
        elif best.score[0] and header.score < best.score and header.score[1] >= best.score[1] > 1 and not dialect.runs:
            break  # the data has begun
    return best


def _rank(header: Header) -> tuple[int, int]:
    """Between spaces, a title has more cells than the header, so it is the fit to the rows that tells them apart."""
    return _merit(header) if header.dialect.runs else header.score


_QUOTED = r'"[^"]*+(?:""[^"]*+)*+"'
_QUOTED_IN_A_LINE = r'"[^"\n]*+(?:""[^"\n]*+)*+"'


class Quotes:
    """Where quoted cells begin and end, so that the text can be cut between rows.

    Counting quotes will not do. A quote opens a cell only at the cell's start; elsewhere, as in 5" pipe, it is text.
    """

    def __init__(self, delimiter: str) -> None:
        self._delimiter = delimiter
        mark = re.escape(delimiter)
        # Text may follow the closing quote, as in "Big" Al, but not on a later line: two stray quotes look like
        # that, and would swallow the rows between them.
        cell = rf"{_QUOTED}(?= *(?:[{mark}\n]|\Z))|{_QUOTED_IN_A_LINE}"
        self._cell = re.compile(cell)
        # Stops at a faulty quote, and at one after a space, which takes a longer look back than a pattern can.
        self._sound = re.compile(rf'(?:[^"]++|(?<![^{mark}\n])(?:{cell})|(?<=[^{mark}\n ])")*+')

    def unclosed(self, text: str) -> int | None:
        """The position of the first quote that opens a cell which does not close properly within the text."""
        if self.come_in_pairs(text.encode()):
            return None
        position = 0
        while (position := text.find('"', position)) >= 0:
            sound = self._sound.match(text, position)
            if sound and sound.end() > position:
                position = sound.end()
            elif not self._starts_cell(text, position):
                position += 1
            elif cell := self._cell.match(text, position):
                position = cell.end()
            else:
                return position
        return None

    def come_in_pairs(self, lines: bytes) -> bool:
        """Whether quotes start and end cells in turn, as a CSV writer leaves them. Much faster than the patterns."""
        if b'"' not in lines:
            return True
        characters = np.frombuffer(lines, np.uint8)
        quotes = np.flatnonzero(characters == ord('"'))
        is_edge = np.zeros(256, bool)
        is_edge[list(f'{self._delimiter}\r\n"'.encode())] = True  # a doubled quote ends a stretch and starts the next
        before_opening = characters.take(quotes[::2] - 1, mode="clip")  # at either end, that is the quote itself
        after_closing = characters.take(quotes[1::2] + 1, mode="clip")
        return len(quotes) % 2 == 0 and bool(is_edge[before_opening].all() and is_edge[after_closing].all())

    def _starts_cell(self, text: str, position: int) -> bool:
        while position and text[position - 1] == " " != self._delimiter:
            position -= 1
        return position == 0 or text[position - 1] in (self._delimiter, "\n")

    def complete(self, text: str, next_line: Callable[[], str]) -> tuple[str, int | None]:
        """Whole lines of text, with more of them if they end inside a cell; and any quote left unclosed."""
        parts = []
        while (start := self.unclosed(text)) is not None:
            parts.append(text[:start])
            text = text[start:]
            rest = "" if re.match(_QUOTED, text) else _lines_to_a_quote(next_line)
            if not rest or len(text) > LONGEST_LINE:
                sound = "".join(parts)
                return sound + text, len(sound)
            text += rest
        return "".join([*parts, text]), None


def _lines_to_a_quote(next_line: Callable[[], str]) -> str:
    """Up to the next line that could close a cell; nothing if there is none."""
    lines = []
    length = 0
    while length < LONGEST_LINE and (line := next_line()):
        lines.append(line)
        if '"' in line.replace('""', ""):
            return "".join(lines)
        length += len(line)
    return ""
