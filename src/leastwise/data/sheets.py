"""Excel workbooks."""

import warnings
from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import islice
from typing import Any

from ..errors import DataError, Note, listed
from .options import File
from .table import HEADER_SEARCH, Piece, Plan, Table, header_names, is_empty

_PIECE = 1 << 14  # rows


class SheetTable(Table):
    """One worksheet. It is held in memory: a sheet is limited to about a million rows, and slow to parse."""

    by_hand = True

    def __init__(self, path: str, title: str, options: File, wanted: Collection[str]) -> None:
        super().__init__(path, title, options, wanted)
        import openpyxl

        try:
            with open(path, "rb") as file, warnings.catch_warnings(action="ignore", category=UserWarning):
                self._load(openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets)
        except DataError:
            raise
        except Exception as error:  # the zip and XML layers raise many kinds
            raise DataError(
                f"Cannot read {title} as an Excel workbook ({error}). It may be truncated or protected by a "
                "password: save it again as .xlsx."
            ) from None

    def _load(self, sheets: list[Any]) -> None:
        chosen, titles = self.options.sheet, [sheet.title for sheet in sheets]
        if chosen is not None:
            named = [sheet for sheet in sheets if sheet.title.strip().casefold() == str(chosen).strip().casefold()]
            sheets = named or [sheet for i, sheet in enumerate(sheets) if str(i + 1) == str(chosen)]
            if not sheets:
                raise DataError(f"{self.title} has no sheet {chosen!r}. Its sheets are {listed(map(repr, titles))}.")
        headers = []
        for sheet in sheets:
            sheet.reset_dimensions()  # some writers record them wrongly
            top = enumerate(islice(sheet.values, self.options.skip, self.options.skip + HEADER_SEARCH))
            scores = [(self.header_score(cells), -i) for i, cells in top]
            if scores and (best := max(scores))[0][1]:
                headers.append((best[0][0], sheet, self.options.skip - best[1]))
        if not headers:
            raise DataError(f"{self.title} is empty: it has no header and no rows.")
        found, sheet, self._header = max(headers, key=lambda header: header[0])
        self.notes: tuple[Note, ...] = ()
        if sum(header[0] == found for header in headers) > 1:
            message = f"More than one sheet has these columns; read {sheet.title!r}. Choose another with --sheet."
            self.notes = (Note("sheet", message, warn=True),)
        header, *rows = islice(sheet.values, self._header, None)
        while rows and all(map(is_empty, rows[-1])):
            rows.pop()
        width = max(map(len, [header, *rows]))
        header, *self._rows = ((*row, *[None] * (width - len(row))) for row in [header, *rows])
        self.names, self.size = header_names(header), len(rows)

    def sample_text(self) -> Iterator[str]:
        return (cell for row in self._rows[:200] for cell in row if isinstance(cell, str))

    def pieces(self, plan: Plan, labels: Collection[str]) -> Iterator[Callable[[], Piece]]:
        for first in range(0, len(self._rows), _PIECE):
            place = partial(_sheet_row, self._header + 2 + first)
            yield partial(self.piece_of_rows, self._rows[first : first + _PIECE], plan, first / len(self._rows), place)


def _sheet_row(first: int, row: int) -> str:
    return f"sheet row {first + row}"
