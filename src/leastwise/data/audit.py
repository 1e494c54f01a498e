"""Faults that show only across a file's rows: a row of totals, and labels that are slips or ambiguous."""

import math
import re
from collections import deque
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from ..core.errors import DataError, listed
from ..core.lazy import lazy
from .columns import Batch, Column, Doubt, Labels, file_option, in_formula, loosely
from .formats.table import Ending, Grid, Row, Table, filled
from .meaning import MOST_SPELLINGS, Meaning, Number, may_have_slips
from .notation import PADDED

_LAST_ROWS = 4  # among which one may hold totals
_TOTAL = re.compile(r"(grand |overall |sub-?)?(totals?|sum|summe|gesamt|(?P<mean>average|mean))\s*:?", re.IGNORECASE)
_SHEET_ERROR = re.compile(r"#(DIV/0|VALUE|REF|NUM|NULL|SPILL|CALC)!|#NAME\?|Err:\d{3}")
_ERROR_MARK = re.compile("[#:]")  # one search of all labels is far quicker than one of each
# ISO 3166's countries, and the usual regions, as a first letter and then each second one.
# PM is left out: it is far more often the afternoon.
_COUNTRY_LETTERS = (
    "ADEFGILMNOQRSTUWXZ BABDEFGHIJLMNOQRSTVWYZ CACDFGHIKLMNORUVWXYZ DEJKMOZ ECEGHLRSTU FIJKMOR GABDEFGHILMNPQRSTUWY "
    "HKMNRTU IDELMNOQRST JEMOP KEGHIMNPRWYZ LABCIKRSTUVY MACDEFGHKLMNOPQRSTUVWXYZ NCEFGILOPRUZ OCM PAEFGHKLNRSTWY QA "
    "REOSUW SABCDEGHIJKLMNORSTVXYZ TCDFGHJKLMNORTVWZ UAGKMSYZ VACEGINU WFS XK YET ZAMW"
)
_COUNTRIES = frozenset(letters[0] + second for letters in _COUNTRY_LETTERS.split() for second in letters[1:])
# Answers, degrees and genotypes that are countries too, and so are no sign of countries by themselves.
_OTHER_CODES = frozenset(
    ["NO", "SI", "BA", "BS", "MA", "MS", "MD", "AG", "AT", "CC", "CG", "GG", "GT", "TC", "TG", "TT"]
)


class Sum(NamedTuple):
    total: float = 0.0
    size: int = 0

    def plus(self, total: float, size: int) -> "Sum":
        return Sum(self.total + total, self.size + size)

    def equals(self, value: float) -> bool:
        return abs(value - self.total) < 5e-5 * abs(value)

    def is_most_of(self, value: float) -> bool:
        """Whether a value could be the total, if it also counts cells that are withheld, or was rounded."""
        return value != 0 and 0.5 < self.total / value < 1.02

    def is_near_mean(self, value: float) -> bool:
        return abs(value - self.total / self.size) <= 5e-3 * abs(value)

    def has_mean(self, value: float) -> bool:
        """Whether a value is the mean to the last digit that it shows, if it shows enough to tell."""
        last_digit = 10.0 ** min(0, int(Decimal(repr(value)).normalize().as_tuple().exponent))
        return abs(value - self.total / self.size) <= min(last_digit, 0.05 * abs(value)) + 1e-9 * abs(value)


@np.errstate(over="ignore", invalid="ignore")
def column_sums(columns: Mapping[str, Column]) -> dict[str, Sum]:
    """The sum of the values that are present in each numeric column."""
    sums = {}
    for name, column in columns.items():
        if isinstance(column, np.ndarray):
            total = float(column.sum(dtype=float))
            present = column[~np.isnan(column)] if math.isnan(total) else column
            sums[name] = Sum(total if present is column else float(present.sum(dtype=float)), len(present))
    return sums


class LastRow(NamedTuple):
    values: dict[str, float]  # of the numeric columns in use, where they are not missing
    written: Callable[[], Row]
    where: Callable[[], str]


class Totals:
    """Follows one file's numeric columns, to tell whether one of its last rows sums up those above."""

    def __init__(self, table: Grid) -> None:
        self._table = table
        self._sums: dict[str, Sum] = {}
        self._last: deque[LastRow] = deque(maxlen=_LAST_ROWS)

    def add(
        self, batch: Batch, sums: Mapping[str, Sum], written: Callable[[int], Row], where: Callable[[int], str]
    ) -> None:
        """Take in the next batch, with its `column_sums`."""
        for name, more in sums.items():
            self._sums[name] = self._sums.get(name, Sum()).plus(*more)
        rows = np.arange(batch.size) if batch.blank is None else np.flatnonzero(~batch.blank)
        last = {name: np.asarray(batch.columns[name][rows[-_LAST_ROWS:]], float).tolist() for name in sums}
        for i, row in enumerate(rows[-_LAST_ROWS:].tolist()):
            values = {name: cells[i] for name, cells in last.items() if not math.isnan(cells[i])}
            self._last.append(LastRow(values, partial(written, row), partial(where, row)))

    def finish(self) -> None:
        is_last = True  # of the rows that hold numbers
        for row in reversed(self._last):
            for name, value in row.values.items():
                self._sums[name] = self._sums[name].plus(-value, -1) if np.isfinite(value) else Sum()
            if reason := self._evidence(row, is_last):
                option = Ending(self._table, row.written().line).option()
                raise DataError(
                    f"Near the end, {row.where()} looks like a total of the rows above it: {reason}. Leave it out "
                    f"with {option}, or read it as data with {file_option(keep_totals=True)}."
                )
            is_last = is_last and not row.values

    def _evidence(self, row: LastRow, is_last: bool) -> str | None:
        values = row.values
        above = {name: self._sums[name] for name in values if self._sums[name].size >= 2}
        sums = [name for name in above if above[name].equals(values[name])]
        means = [name for name in above if above[name].has_mean(values[name])]
        all_agree = bool(above) and {*sums, *means} == set(above)
        # A grand total below subtotals is half of the sum, and the total of a rate is a weighted mean.
        hinted = any(above[name].equals(2 * values[name]) or above[name].is_near_mean(values[name]) for name in above)
        hinted |= any(above[name].is_most_of(values[name]) for name in above)
        if sums or means or hinted:  # only then is the row's text worth fetching
            label = _TOTAL.fullmatch(str(filled(row.written().cells)[0]).strip())
            if label and (sums or not label["mean"] or (all_agree and not self._is_level(row.written()))):
                return f"it is labelled {label[0]!r}"
        # Small whole numbers, such as flags, add up by chance; so can the values of one short column.
        telling = any(abs(values[name]) > 9 or values[name] % 1 for name in sums)
        enough = max((column.size for column in above.values()), default=0) >= (4 if len(sums) > 1 else 8)
        if is_last and telling and enough and all_agree:
            return f"it holds the sum of {listed(sums)}"
        return None

    def _is_level(self, row: Row) -> bool:
        """Whether the word that starts a row, such as "Average", is in another row too."""
        word = filled(row.cells)[0]
        return any(word in other.cells for other in self._table.rows() if other.line != row.line)


class Spellings:
    """Follows the labels of a source's files, to find two that are one label spelt in two ways."""

    def __init__(self, columns: list[str], is_file: bool) -> None:
        self._is_file = is_file
        self._labels: dict[str, set[str]] = {name: set() for name in columns}
        self._first_spelling: dict[str, dict[str, str]] = {name: {} for name in columns}

    def doubts(self, batch: Batch, where: Callable[[int], str]) -> dict[str, Doubt]:
        doubts = {}
        for name, known in list(self._labels.items()):
            column = batch.columns[name]
            if not isinstance(column, Labels):
                continue
            if not may_have_slips(column) or len(known) > MOST_SPELLINGS:
                del self._labels[name]
                continue
            if known.issuperset(column.names) or "".join(column.names).isdigit():
                continue
            new = [label for label in column.names if label not in known]
            known.update(new)
            for label, loose in zip(new, loosely(new)):
                if (other := self._first_spelling[name].setdefault(loose, label)) != label:
                    doubts[name] = Doubt(
                        "spelling",
                        f"Column {name!r} has {label!r} in {where(column.first_row(column.names.index(label)))}, and "
                        f"{other!r} before it: they differ only in case, spacing or a full stop. "
                        f"Spell them alike{self._remedy(name)}.",
                    )
                    break
        return doubts

    def _remedy(self, name: str) -> str:
        if not self._is_file:
            return " in the query"
        return (
            f", or pass {file_option(keep_case=True)}: that keeps them apart, unless you write tidy({in_formula(name)})"
        )


class CountryCodes:
    """Finds an NA that stands among the codes of countries or regions in one file, and so may not be missing."""

    def __init__(self, table: Table) -> None:
        options = table.file.options
        self._table = table
        self._is_open = isinstance(table, Grid) and not options.keep_na and "NA" not in options.na

    def doubts(self, written: Mapping[str, Column], where: Callable[[int], str]) -> dict[str, Doubt]:
        """`written` are the columns before their missing values are taken out."""
        doubts = {}
        for name, column in written.items() if self._is_open else ():
            if not isinstance(column, Labels) or len(column.names) > 2 * len(_COUNTRIES):
                continue
            cells = [cell.strip() for cell in column.names]
            others = set(cells) - {"", "NA"}
            codes = others & _COUNTRIES
            if "NA" in cells and codes - _OTHER_CODES and len(codes) >= 0.9 * len(others) and not self._only_na_is_bare:
                doubts[name] = Doubt(
                    "missing",
                    f"Column {name!r} has NA in {where(column.first_row(cells.index('NA')))}, among codes such as "
                    f"{min(codes)}. If it is Namibia or North America, read the file with {file_option(keep_na=True)}; "
                    f"if it is a missing value, with {file_option(na='NA')}.",
                )
        return doubts

    @lazy
    def _only_na_is_bare(self) -> bool:
        """Whether codes are in quotes and NA never is, which is how R marks a missing one."""
        if not self._table.delimiter:
            return False
        with self._table.file.open_text() as (stream, _):
            chunks = iter(lambda: stream.read(1 << 20) + stream.readline(), "")
            first = next(chunks, "")
            return bool(re.search('"[A-Z][A-Z]"', first)) and not any('"NA"' in text for text in chain([first], chunks))


def late_codes(
    meanings: Mapping[str, Meaning], written: Mapping[str, Column], where: Callable[[int], str]
) -> dict[str, Doubt]:
    """Find leading zeros in the columns whose first rows had none, and so were taken for quantities."""
    doubts = {}
    for name, meaning in meanings.items():
        column = written[name]
        if not (isinstance(meaning, Number) and meaning.digits and isinstance(column, Labels)):
            continue
        for cell in filter(PADDED.match, column.names):
            doubts[name] = Doubt(
                "late codes",
                f"Column {name!r} has {cell!r} in {where(column.first_row(column.names.index(cell)))}, with a leading "
                f"zero as a code would. Write C({in_formula(name)}) for a category, or I({in_formula(name)}) for a "
                "slope.",
            )
            break
    return doubts


def refuse_error_cells(batch: Batch, where: Callable[[int], str]) -> None:
    """Refuse a spreadsheet's error among labels, where it would pass for a level. Among numbers it is a stray word."""
    for name, column in batch.columns.items():
        if isinstance(column, Labels) and _ERROR_MARK.search("".join(column.names)):
            for error in filter(_SHEET_ERROR.fullmatch, column.names):
                raise DataError(
                    f"Column {name!r} has {error!r} in {where(column.first_row(column.names.index(error)))}. That is "
                    f"a spreadsheet error: mend its formula, or read it as missing with {file_option(na=error)}."
                )
