"""What all results share. Printing, JSON, data frames, HTML, Markdown, LaTeX and Word are written once, here."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, is_dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import Note, OptionError, require_choice
from .notation import count, number
from .page import Page, Part, Table, Texts, as_docx, as_html, as_latex, as_markdown, as_text

Json = dict[str, Any]
DataFrame = Any  # of pandas, Polars or Arrow, none of which has to be installed
Columns = Mapping[str, Any]  # a list or an array for each name

_ROWS_AT_EACH_END = 5
_MOST_COLUMNS = 7


class Result:
    """A table with a title, details and notes.

    A subclass is a frozen dataclass with `repr=False`. Its public fields are its JSON, and its field `notes`, if it has
    one, is printed last. It defines `_title` and `_columns`, and `_parts` unless the default suits it.
    """

    def _title(self) -> str:
        raise NotImplementedError

    def _columns(self) -> Columns:
        """The whole table, unformatted, as `to_frame` gives it."""
        raise NotImplementedError

    def _parts(self) -> Sequence[Part]:
        """The lines and tables under the title. By default, the first and last rows of `_columns`."""
        return abridged(self._columns())

    def _record(self) -> Mapping[str, object]:
        """The keys and values of the JSON. By default, the public fields."""
        names = getattr(self, "__dataclass_fields__", ())
        return {name: getattr(self, name) for name in names if not name.startswith("_")}

    def _page(self) -> Page:
        return Page(self._title(), self._parts(), [note.message for note in getattr(self, "notes", ())])

    def to_dict(self) -> Json:
        """The result as strict JSON at full precision, with None for what is undefined."""
        return {name: plain(value) for name, value in self._record().items()}

    def to_frame(self, library: str | None = None) -> DataFrame:
        """The whole table in "pandas", "polars" or "pyarrow"; by default, the first that is installed."""
        return frame_of(self._columns(), library)

    def to_markdown(self, *, caption: str | None = None, footnotes: Texts = ()) -> str:
        """What is printed under the title, as Markdown.

        Args:
            caption: A line to put above.
            footnotes: Paragraphs to put below.

        Returns:
            The text.
        """
        return as_markdown(self._page().captioned(caption, footnotes))

    def to_html(self, *, caption: str | None = None, footnotes: Texts = ()) -> str:
        """What is printed, as HTML.

        Args:
            caption: What to put in the title's place.
            footnotes: Paragraphs to put below.

        Returns:
            A fragment, and not a whole page.
        """
        return as_html(self._page().captioned(caption, footnotes))

    def to_latex(self, *, caption: str | None = None, footnotes: Texts = ()) -> str:
        """What is printed under the title, as LaTeX. Numbers align on their decimal points.

        Args:
            caption: Makes it a whole `table` environment, with this caption.
            footnotes: Paragraphs to put below.

        Returns:
            Text that needs no package.
        """
        return as_latex(self._page().captioned(caption, footnotes))

    def to_docx(self, path: str | os.PathLike[str], *, caption: str | None = None, footnotes: Texts = ()) -> None:
        """Write what is printed to a file that opens in Word.

        Args:
            path: A name that ends in .docx.
            caption: What to put in the title's place.
            footnotes: Paragraphs to put below.
        """
        from .writing import atomically

        if not os.fspath(path).lower().endswith(".docx"):
            raise OptionError(f"The name of a Word file ends in .docx, and {os.fspath(path)} does not.")
        with atomically(path) as file:
            file.write(as_docx(self._page().captioned(caption, footnotes)))

    def __getitem__(self, name: str) -> Any:
        return {**self._record(), **vars(self)}[name]

    def __repr__(self) -> str:
        return as_text(self._page())

    def _repr_html_(self) -> str:
        return self.to_html()


def page_of(result: Result) -> Page:
    return result._page()


def abridged(columns: Columns) -> list[Part]:
    """The first and last rows of a long table of numbers. Its first column numbers the rows."""
    header = list(columns)[:_MOST_COLUMNS]
    names, *numbers = (columns[name] for name in header)
    size = len(names)
    is_long = size > 4 * _ROWS_AT_EACH_END
    shown = np.r_[:_ROWS_AT_EACH_END, size - _ROWS_AT_EACH_END : size] if is_long else range(size)
    rows = [[count(names[i]), *(number(column[i]) for column in numbers)] for i in shown]
    if is_long:
        rows.insert(_ROWS_AT_EACH_END, ["..." for _ in header])
    if is_long or len(columns) > len(header):
        return [Table(header, rows), f"to_frame() has all {size:,} rows and {len(columns):,} columns."]
    return [Table(header, rows)]


def row_numbers(size: int) -> NDArray[np.int64]:
    """The numbers of so many rows, from 1, as in messages and plots."""
    return np.arange(1, size + 1)


def plain(value: object) -> Any:
    """A value as JSON holds it."""
    if isinstance(value, np.ndarray) and value.dtype.kind == "f" and np.isfinite(value).all():
        return value.tolist()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, Note | Result):
        return value.to_dict()
    if is_dataclass(value) and not isinstance(value, type):
        return plain(asdict(value))
    return value


def columns_of(rows: Sequence[object], *names: str) -> dict[str, list[object]]:
    """Dataclasses as columns: those named, or else one for each field."""
    return {name: [getattr(row, name) for row in rows] for name in names or vars(rows[0])}


def frame_of(columns: Columns, library: str | None) -> DataFrame:
    """A data frame in the library named, or else in the first that is installed."""
    libraries = ["pandas", "polars", "pyarrow"]
    require_choice("library", library, [*libraries, None])
    library = library or next(filter(find_spec, libraries))
    if not find_spec(library):
        raise OptionError(f"{library} is not installed. Install it, or pass library='pyarrow'.")
    module = import_module(library)
    return module.table(columns) if library == "pyarrow" else module.DataFrame(columns)
