"""The types of column that every source hands on, their names, and batches of them.

A column's type is decided once, where it is read, and travels with it. Numbers are plain NumPy vectors in the dtype
that the source stored, so that float32 keeps its rounding and int64 its digits; NaN is a missing number.
"""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypeAlias, Union

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ..core.errors import DataError
from ..core.front import options, spelt
from ..core.lazy import lazy

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Array = NDArray[Any]
RowIndex = slice | Array  # a run of rows, their positions, or a mask

# What a reader of a column wants: numbers, labels, whichever the values suggest, or only to tell values apart.
Role = Literal["number", "label", "auto", "key"]
Needs = Mapping[str, Role]
PeriodUnit = Literal["week", "month", "quarter"]

LONG = 2**53  # from here on, a double cannot hold every whole number
MICROSECONDS_A_DAY = 86_400e6


class Argument(str):
    """The name of a column that came as an array, such as `weights=w`, and is not one of the data's own.

    It is spelt in brackets, as saved models and JSON have it. Only its type marks it: the data may use brackets too.
    """

    option: str

    def __new__(cls, option: str) -> Self:
        name = super().__new__(cls, f"({option})")
        name.option = option
        return name

    def __getnewargs__(self) -> tuple[str]:
        return (self.option,)


MATRIX = Argument("X")  # all the predictors of `fit(X, y)`, as one column
RESPONSE = Argument("y")

_OPTIONS = ("X", "y", "weights", "frequency", "subset", "cluster", "cluster 2", "order", "folds", "training")
_BY_SPELLING = {str(name): name for name in map(Argument, _OPTIONS)}


def is_argument(name: str) -> bool:
    return isinstance(name, Argument)


def restored(name: str) -> str:
    """A name from a model file that tells an argument only by its spelling."""
    return _BY_SPELLING.get(name, name)


def shown(name: str) -> str:
    """A column's name in a message. Those given as arrays go by their argument's name."""
    return name.option if isinstance(name, Argument) else name


def fold(name: str) -> str:
    """A column's name without the differences that people do not mean."""
    return " ".join(name.split()).casefold()


@dataclass(eq=False)
class CellError(Exception):
    """A cell that cannot be read. Whoever knows where its row is turns this into a DataError."""

    row: int
    what: str
    advice: str
    advice_in_memory: str | None = None  # if `advice` takes an option that only files have
    stray_text: str | None = None  # the cell, if it is unlike the rest of its column

    @staticmethod
    def stray(row: int, kind: str, text: str, more: str = "") -> "CellError":
        in_file = f"Correct it, or read it as missing with {file_option(na=text)}. {more}".rstrip()
        in_memory = f"Correct it, or make it missing. {more}".rstrip()
        return CellError(row, f"holds {kind}, but has {text[:60]!r}", in_file, in_memory, text)

    def located(self, column: str, where: str, in_memory: bool = False) -> DataError:
        advice = (in_memory and self.advice_in_memory) or self.advice
        return DataError.of(f"Column {column!r} {self.what}", where, advice.replace("<column>", in_formula(column)))


class Doubt(NamedTuple):
    """A second way in which a column could be meant. A prediction goes ahead; a fit has to settle it, or refuse."""

    # "codes" are whole numbers that may be a category; "late codes" show that only after the first rows.
    kind: Literal["codes", "late codes", "century", "spelling", "missing"]
    refusal: str = ""


def file_option(**values: object) -> str:
    """An option for reading a file, ready to paste: `lw.File(path, na='?')` or `--na '?'`."""
    return spelt(f"lw.File(path, {options(**values)})", options(**values))


def in_formula(name: str) -> str:
    """A column's name as a formula has to spell it."""
    return name if name.isidentifier() else f"`{name}`"


@dataclass(frozen=True, eq=False)
class Integers:
    """Whole numbers, some of them missing and some too long for a double, such as IDs. Make them with `integers`."""

    values: Array  # int64 or uint64; 0 where missing
    missing: Array

    def __getitem__(self, rows: RowIndex) -> "Integers":
        return Integers(self.values[rows], self.missing[rows])

    def __len__(self) -> int:
        return len(self.values)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.where(self.missing, np.nan, self.values)


def integers(values: Array, missing: Array) -> "Array | Integers":
    """Whole numbers with gaps, in the simplest type that holds them exactly."""
    if not missing.any():
        return values
    column = Integers(np.where(missing, 0, values), missing)
    return column if int(column.values.max()) >= LONG or int(column.values.min()) <= -LONG else np.asarray(column)


@dataclass(frozen=True, eq=False)
class Dates:
    """Dates and times. As numbers, they are days since 1970 in UTC."""

    instants: Array  # datetime64 of any unit, in UTC; NaT where missing
    offsets: Array | None = None  # timedelta64: how far each row's own zone is ahead of UTC; None if there is no zone

    def __getitem__(self, rows: RowIndex) -> "Dates":
        return Dates(self.instants[rows], None if self.offsets is None else self.offsets[rows])

    def __len__(self) -> int:
        return len(self.instants)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return self.days.copy() if copy else self.days

    @lazy
    def days(self) -> Array:
        microseconds = self.instants.astype("datetime64[us]", copy=False)
        return np.where(np.isnat(microseconds), np.nan, microseconds.view(np.int64) / MICROSECONDS_A_DAY)

    @property
    def local(self) -> "Dates":
        """What the calendar and clock read in the column's own zone. Months, weekdays and bare dates go by this."""
        return self if self.offsets is None else Dates(self.instants + self.offsets)


@dataclass(frozen=True, eq=False)
class Labels:
    """Text or categories: a code for each row, -1 where the value is missing. Some names may be unused."""

    codes: Array
    names: tuple[str, ...]
    declared: bool = False  # whether the source declares a category, with the names in its order
    value_codes: Mapping[str, float] | None = field(default=None, kw_only=True)  # by name, if names are value labels
    # What has been worked out for each name. All parts of a column share it, so that the work is done once.
    memo: dict[str, Array] = field(default_factory=dict, repr=False, kw_only=True)

    @staticmethod
    def encode(values: Iterable[str | None]) -> "Labels":
        index: dict[str, int] = {}
        codes = [-1 if value is None else index.setdefault(value, len(index)) for value in values]
        return Labels(np.array(codes, np.int32), tuple(index))

    @staticmethod
    def of_codes(codes: Array, names: Iterable[str | None], declared: bool = False) -> "Labels":
        """Labels from codes into some names. Equal names become one, and None becomes missing."""
        distinct = Labels.encode(names)
        if len(distinct.names) == len(distinct.codes):
            return Labels(codes.astype(np.int32), distinct.names, declared)
        return Labels(np.append(distinct.codes, np.int32(-1)).take(codes), distinct.names, declared)

    @staticmethod
    def of_numbers(values: Array) -> "Labels":
        distinct, codes = np.unique(values, return_inverse=True)
        return Labels.of_codes(codes, (None if value != value else number_label(value) for value in distinct))

    @staticmethod
    def of_truth(values: Array) -> "Labels":
        return Labels(values.astype(np.int32), ("False", "True"))

    def __getitem__(self, rows: RowIndex) -> "Labels":
        return Labels(self.codes[rows], self.names, self.declared, value_codes=self.value_codes, memo=self.memo)

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def boolean(self) -> bool:
        return all(name in ("False", "True") for name in self.names)

    def lookup(self, values: Sequence[object] | Array, missing: ArrayLike) -> Array:
        """Each row's entry in a list that runs parallel to the names."""
        table = np.append(np.asarray(values), missing) if len(values) else np.array([missing])
        return table.take(self.codes)

    def renamed(self, names: Iterable[str | None]) -> "Labels":
        return replace(Labels.of_codes(self.codes, names, self.declared), value_codes=self.value_codes)

    def tally(self) -> Array:
        """How many rows hold each name."""
        return np.bincount(self.codes + 1, minlength=len(self.names) + 1)[1:]

    def first_row(self, code: int) -> int:
        return int(np.argmax(self.codes == code))


@dataclass(frozen=True, eq=False, kw_only=True)
class Periods(Labels):
    """Months, quarters or weeks. They are labels, and each also stands for the day on which it starts."""

    starts: Array  # datetime64[D] for each name; NaT for a stray one, such as "unknown"
    unit: PeriodUnit

    def __getitem__(self, rows: RowIndex) -> "Periods":
        return replace(self, codes=self.codes[rows])

    def dates(self) -> Dates:
        starts = self.lookup(self.starts, np.datetime64("NaT", "D"))
        stray = np.isnat(starts) & (self.codes >= 0)
        if stray.any():
            row = int(np.argmax(stray))
            raise CellError.stray(row, f"{self.unit}s", self.names[self.codes[row]])
        return Dates(starts)


# An array is a vector of any real dtype. The predictors of `fit(X, y)` are one column too: a matrix, dense or sparse.
Column: TypeAlias = Union[Array, Integers, Dates, Labels, "csr_array"]


def is_missing(column: Column) -> Array:
    """For each row of a vector, whether it has no value."""
    if isinstance(column, Labels):
        return column.codes < 0
    if isinstance(column, Dates):
        return np.isnat(column.instants)
    if isinstance(column, Integers):
        return column.missing
    return np.isnan(column)


def as_floats(column: Column) -> Array:
    """A column as doubles, NaN where missing. Dates and periods are days since 1970. Only the label "True" is 1."""
    if isinstance(column, Periods):
        return column.dates().days
    if isinstance(column, Labels):
        return column.lookup([float(name == "True") for name in column.names], np.nan)
    return np.asarray(column, float)


def as_dates(column: Column) -> Dates | None:
    """The dates of a column of dates or periods; None for any other. A stray label among periods is a CellError."""
    if isinstance(column, Periods):
        return column.dates()
    return column if isinstance(column, Dates) else None


def as_labels(column: Column) -> Labels:
    """Each value as a label, spelt alike however it was stored. Dates are ISO text, in UTC."""
    if isinstance(column, Labels):
        return column
    if isinstance(column, Dates):
        distinct, codes = np.unique(column.instants, return_inverse=True)
        return Labels.of_codes(codes, _date_labels(distinct))
    if isinstance(column, Integers):
        present = Labels.of_numbers(column.values[~column.missing])
        codes = np.full(len(column), -1, np.int32)
        codes[~column.missing] = present.codes
        return Labels(codes, present.names)
    return Labels.of_numbers(column)


def rounding(column: Column) -> float:
    """The spacing, relative to 1, of a floating type narrower than a double; 0 for any other column."""
    dtype = getattr(column, "dtype", None)
    if dtype is not None and dtype.itemsize < 8 and dtype.kind == "f":
        return float(np.finfo(dtype).eps)
    return 0.0


def number_label(value: float | np.number[Any]) -> str:
    """One spelling for a number used as a label, whether it was stored as 4 or 4.0."""
    is_whole = isinstance(value, int | np.integer) or (abs(float(value)) < 1e19 and value == int(value))
    return str(int(value)) if is_whole else str(value)


def _date_labels(instants: Array) -> list[str | None]:
    microseconds = instants.astype("datetime64[us]")
    texts = np.datetime_as_string(microseconds).tolist()
    for finer in np.flatnonzero(microseconds != instants):
        texts[finer] = str(instants[finer])
    return [
        None if text == "NaT" else text.replace("T", " ").removesuffix(".000000").removesuffix(" 00:00:00")
        for text in texts
    ]


def loosely(levels: Sequence[str]) -> list[str]:
    """Levels without the differences that are usually slips: case, letter width, spacing and a final full stop."""
    text = "\0".join(levels)  # one call for all is far quicker than one for each
    if text.count("\0") >= len(levels):
        return list(levels)
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return f"{text}\0".replace(".\0", "\0").split("\0")[:-1]


@dataclass(frozen=True, eq=False)
class Batch:
    """Some neighbouring rows of a source."""

    columns: dict[str, Column]
    size: int
    start: int = 0  # the position of the first row in the whole source
    origin: str = ""  # the file or partition, for messages
    origin_start: int = 0  # the position of the first row in that
    blank: Array | None = None  # rows with nothing in any cell: they keep their place but are not data
    doubts: Mapping[str, Doubt] = field(default_factory=dict)  # by column

    def where(self, row: int) -> str:
        """A row as the user counts it: from 1, below the header."""
        place = f"row {self.origin_start + row + 1}"
        return f"{place} of {self.origin}" if self.origin else place

    def part(self, first: int, stop: int) -> "Batch":
        if first == 0 and stop >= self.size:
            return self
        return replace(
            self,
            columns={name: column[first:stop] for name, column in self.columns.items()},
            size=min(stop, self.size) - first,
            start=self.start + first,
            origin_start=self.origin_start + first,
            blank=None if self.blank is None else self.blank[first:stop],
        )
