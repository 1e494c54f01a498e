"""CSV and TSV files.

The text is cut into chunks of whole rows. Arrow parses them in parallel. The first chunk, and any in which
Arrow meets something unexpected, is parsed by the `csv` module instead, which knows every row's line.
"""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import islice
from typing import IO, Any

import numpy as np

from ..errors import DataError, counted
from .columns import Labels, is_missing
from .convert import from_arrow
from .meaning import Date, Meaning, Number
from .options import File
from .table import FOOTER, HEADER_SEARCH, Piece, Plan, Table, header_names, is_empty

FIRST_CHUNK, CHUNK = 1 << 16, 1 << 22  # characters
_LONGEST_ROW = 1 << 24


class DelimitedTable(Table):
    by_hand = True

    def __init__(self, path: str, title: str, options: File, wanted: Collection[str]) -> None:
        super().__init__(path, title, options, wanted)
        with self.open_text() as (text, _):
            for _line in islice(text, options.skip):
                pass
            top = text.read(FIRST_CHUNK) + text.readline(_LONGEST_ROW)
        if "\0" in top:
            raise DataError(
                f"{title} has NUL bytes, so it is not {options.encoding} text. Name its --format or its --encoding."
            )
        best = None
        for delimiter in options.delimiter or ",;\t|":
            reader = csv.reader(io.StringIO(top), delimiter=delimiter, skipinitialspace=True)
            try:
                for cells in islice(reader, HEADER_SEARCH):
                    if (score := self.header_score(cells))[1] and (best is None or score > best):
                        best, self.delimiter, self.names = score, delimiter, header_names(cells)
                        self._header_lines = options.skip + reader.line_num
                    if best and best[0] and score < best and self.delimiter == delimiter and score[1] >= best[1] > 1:
                        break  # the data has begun
            except csv.Error:
                continue  # a quote that never closes under this delimiter
        if best is None:
            raise DataError(f"{title} is empty: it has no header and no rows.")

    def _chunks(self) -> Iterator[tuple[str, int, float]]:
        """Whole rows of text, the number of lines before them, and the share of the file read."""
        with self.open_text() as (text, done):
            for _ in range(self._header_lines):
                text.readline()
            line, size = self._header_lines, FIRST_CHUNK
            while chunk := text.read(size):
                chunk = self._complete(chunk + text.readline(), text)
                yield chunk, line, done()
                # NumPy counts several times as fast as str.count, and lets other threads run meanwhile.
                line, size = line + int(np.count_nonzero(np.frombuffer(chunk.encode(), np.uint8) == ord("\n"))), CHUNK

    def _complete(self, chunk: str, text: IO[str]) -> str:
        """Read on, if the chunk ends inside a quoted cell."""
        if '"' not in chunk or chunk.count('"') % 2 == 0:
            return chunk
        closing = re.findall(rf'(?:^|(?<={re.escape(self.delimiter)})) *"(?:[^"]++|"")*+("|\Z)', chunk, re.M)
        if all(closing):
            return chunk
        more, quotes, length = [], 1, 0
        while quotes % 2 and length < _LONGEST_ROW and (line := text.readline()):
            more.append(line)
            quotes, length = quotes + line.count('"'), length + len(line)
        return chunk + "".join(more)

    def _rows(self, chunk: str, before: int) -> tuple[list[list[str]], list[int]]:
        """The rows of a chunk, and the line on which each begins."""
        rows: list[list[str]] = []
        lines: list[int] = []
        width, line = len(self.names), before + 1
        end = "\0end"  # a quote that never closes swallows this
        chunk = chunk if chunk.endswith("\n") else chunk + "\n"
        reader = csv.reader(io.StringIO(chunk + end), delimiter=self.delimiter, skipinitialspace=True)
        try:
            for cells in reader:
                if cells == [end]:
                    return rows, lines
                if cells and cells[-1].endswith(end):
                    break
                if width == 1 or len(cells) > 1 or not all(map(is_empty, cells)):
                    if len(cells) != width:
                        cells = self._fit_to_header(cells, line, before + chunk.count("\n"))
                    rows.append(cells)
                    lines.append(line)
                line = before + reader.line_num + 1
        except csv.Error:
            pass
        raise DataError(
            f"A quoted cell in the row on line {line} of {self.title} does not close, or is longer than "
            f"{csv.field_size_limit():,} characters. The file may be truncated; otherwise mend that quote."
        )

    def _fit_to_header(self, cells: list[str], line: int, last_line: int) -> list[str]:
        width = len(self.names)
        unnamed = all(name.startswith("(column ") for name in self.names[len(cells) :])
        if all(map(is_empty, cells[width:])) and (unnamed or all(map(is_empty, cells))):
            return (cells + [""] * width)[:width]
        if len(cells) > width:
            advice = f"Put quotes around cells that contain {self.delimiter!r}, or give every column a name."
        elif line == last_line:
            advice = "The file looks truncated there, or ends with a note: copy it again, or remove that line."
        else:
            advice = "Complete or remove that line."
        raise DataError(
            f"The row on line {line} of {self.title} has {counted(len(cells), 'cell')}, but the header has {width}: "
            f"{self.delimiter.join(cells)[:60]!r}. {advice}"
        )

    def sample_text(self) -> Iterator[str]:
        for chunk, before, _ in islice(self._chunks(), 1):
            yield from (cell for row in self._rows(chunk, before)[0][:200] for cell in row)

    def pieces(self, plan: Plan, labels: Collection[str]) -> Iterator[Callable[[], Piece]]:
        for chunk, before, done in self._chunks():
            quick = before > self._header_lines and len(self.names) > 1 and plan
            yield partial(self._quickly if quick else self._carefully, chunk, before, done, plan)

    def _carefully(self, chunk: str, before: int, done: float, plan: Plan) -> Piece:
        rows, lines = self._rows(chunk, before)
        return self.piece_of_rows(rows, plan, done, lambda row: f"line {lines[row]}")

    def _quickly(self, chunk: str, before: int, done: float, plan: Plan) -> Piece:
        import pyarrow as pa
        from pyarrow import csv as arrow_csv

        meanings = [meaning for meaning in plan.values() if meaning]
        decimal = next((m.decimal for m in meanings if isinstance(m, Number) and m.decimal), ".")
        index = {name: str(i) for i, name in enumerate(self.names)}
        data, block_size = chunk.encode(), max(1 << 19, 2048 * len(self.names))  # small enough to stay in cache
        if '"' in chunk and (f'{self.delimiter} "' in chunk or chunk.count('"') % 2):
            return self._carefully(chunk, before, done, plan)
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(data),
                arrow_csv.ReadOptions(
                    use_threads=False, block_size=block_size, column_names=list(map(str, range(len(self.names))))
                ),
                arrow_csv.ParseOptions(delimiter=self.delimiter, newlines_in_values='"' in chunk),
                arrow_csv.ConvertOptions(
                    check_utf8=False,
                    column_types={
                        index[name]: _arrow_type(meaning, decimal, self.delimiter) for name, meaning in plan.items()
                    },
                    include_columns=[index[name] for name in plan],
                    null_values=list(meanings[0].missing) if meanings else [""],
                    decimal_point=decimal,
                ),
                pa.system_memory_pool(),  # the default one reserves 1 GB of address space
            )
        except pa.ArrowInvalid:
            return self._carefully(chunk, before, done, plan)
        columns = {name: from_arrow(table[index[name]], name, False) for name in plan}
        empty = np.ones(table.num_rows, bool)
        for column in columns.values():
            if isinstance(column, Labels):
                empty &= column.lookup([is_empty(name) for name in column.names], True)
            else:
                empty &= is_missing(column)
            if not empty.any():
                break
        else:  # only the other columns can tell whether these rows are blank
            return self._carefully(chunk, before, done, plan)
        ending = [line for line in chunk[-(1 << 16) :].split("\n") if line][-FOOTER:]
        last = [line.replace('"', "").split(self.delimiter) for line in ending]
        return Piece(columns, table.num_rows, done, lambda row: f"line {self._rows(chunk, before)[1][row]}", None, last)


def _arrow_type(meaning: Meaning | None, decimal: str, delimiter: str) -> Any:
    import pyarrow as pa

    if isinstance(meaning, Number) and meaning.plain and meaning.decimal in (decimal, None):
        return pa.float64() if meaning.decimal or (decimal == "." and delimiter == ",") else pa.int64()
    if isinstance(meaning, Date) and meaning.plain:
        return pa.timestamp("us")
    return pa.dictionary(pa.int32(), pa.string())
