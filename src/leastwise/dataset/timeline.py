"""Where each row of a source lies in time, and which row lies so many steps before it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ..core.errors import DataError, OptionError, listed
from ..core.front import option
from ..core.time_steps import Step, Times, step_name
from ..data.columns import CellError, Column, Labels, Role, as_dates, as_labels, is_missing, shown
from ..data.keys import joint_fingerprints, numbered, sort_keys
from ..data.notation import ISO
from ..data.source import Source, read_whole
from ..formula.special_terms import Shift
from ..numerics.keyed_sums import HashTable
from ..numerics.types import Array

NO_ROW = -1


@dataclass(frozen=True, kw_only=True)
class Timeline:
    """The lagged columns of some rows, and what they go by. It stays as fitted if the errors get another order."""

    shifts: tuple[Shift, ...]
    order: str | None  # without one, a step is a row
    units: tuple[str, ...]  # the columns that together say which series a row is in
    step: Step | None = None  # learnt from the training rows

    @property
    def roles(self) -> dict[str, Role]:
        roles: dict[str, Role] = dict.fromkeys(self.units, "key")
        if self.order:
            roles[self.order] = "auto"
        return roles

    def derives(self, name: str) -> bool:
        return any(shift.name == name for shift in self.shifts)

    def origin(self, name: str) -> str:
        """The column of the data behind one that may be derived."""
        for shift in reversed(self.shifts):
            if shift.name == name:
                name = shift.column
        return name


@dataclass(frozen=True, eq=False, kw_only=True)
class Grid:
    """The rows that have a unit and a time, by cell: the unit's number × the periods + the period's rank."""

    size: int  # of the source
    rows: Array
    cells: Array
    periods: Array  # the distinct ones' numbers, sorted
    step: Step | None
    table: HashTable  # numbers the cells as `rows` does
    _found: dict[int, Array] = field(default_factory=dict)

    @staticmethod
    def of(source: Source, timeline: Timeline) -> "Grid":
        whole = read_whole(source, timeline.roles)
        left_out = np.zeros(whole.size, bool) if whole.blank is None else whole.blank
        for column in whole.columns.values():
            left_out = left_out | is_missing(column)
        rows = np.flatnonzero(~left_out)
        columns = {name: column[rows] if left_out.any() else column for name, column in whole.columns.items()}
        units = _unit_numbers([columns[name] for name in timeline.units], len(rows))
        step: Step | None
        if timeline.order and len(rows):
            numbers, step = _periods(columns[timeline.order], units, timeline, rows)
        else:
            numbers, step = _ranks_within(units), timeline.step
        periods = np.unique(numbers)
        cells = units * len(periods) + np.searchsorted(periods, numbers)
        table = HashTable.of(cells)
        if len(table.first_indices) < len(cells):
            raise _repeated(timeline, columns, rows, first_alike=table.first_indices[table.find(cells)])
        return Grid(size=whole.size, rows=rows, cells=cells, periods=periods, step=step, table=table)

    def earlier(self, offset: int) -> Array:
        """For each row of the source, the row of its unit that is `offset` steps earlier, or `NO_ROW`."""
        if offset not in self._found:
            found = np.full(self.size, NO_ROW, np.int32 if self.size < 2**31 else np.int64)
            if len(self.rows):
                ranks = self.cells % len(self.periods)
                wanted = HashTable.of(self.periods).find(self.periods - offset)[ranks]
                numbers = self.table.find(np.where(wanted < 0, -1, self.cells - ranks + wanted))
                found[self.rows] = np.where(numbers < 0, NO_ROW, self.rows[numbers])
            self._found[offset] = found
        return self._found[offset]

    def gaps(self) -> Array:
        """The number of steps between each two successive rows of a unit."""
        units, ranks = np.divmod(np.sort(self.cells), max(len(self.periods), 1))
        return np.asarray(np.diff(self.periods[ranks])[units[1:] == units[:-1]])


def local_days(column: Column) -> Array | None:
    """Days since 1970 by the column's own clock, if it holds dates or periods. It has no missing rows."""
    if (dates := as_dates(column)) is not None:
        return dates.local.days
    return sort_keys(column) if isinstance(column, Labels) and all(map(ISO.fullmatch, column.names)) else None


def order_keys(column: Column, name: str, where: Callable[[int], str], error: type[DataError] = DataError) -> Array:
    """Numbers that sort rows by the column of `order=`, which has no gaps. `where` names a row for an `error`."""
    try:
        keys = sort_keys(column)
    except CellError as bad_cell:
        raise error(str(bad_cell.located(shown(name), where(bad_cell.row)))) from None
    if keys is None:
        raise OptionError(
            f"{option('order')} takes numbers, dates or periods such as 2020Q1, but {shown(name)!r} is text."
        )
    return keys


def _unit_numbers(columns: list[Column], size: int) -> Array:
    return numbered(joint_fingerprints(columns))[0] if columns else np.zeros(size, np.int64)


def _ranks_within(units: Array) -> Array:
    order = np.argsort(units, kind="stable")
    ranks = np.empty(len(units), np.int64)
    ranks[order] = np.arange(len(units)) - np.searchsorted(units[order], units[order])
    return ranks


def _periods(column: Column, units: Array, timeline: Timeline, rows: Array) -> tuple[Array, Step]:
    """Each row's period, numbered so that neighbours differ by 1, and what a step is."""
    assert timeline.order
    name = shown(timeline.order)
    keys = order_keys(column, timeline.order, lambda row: f"row {rows[row] + 1}")
    values = np.unique(keys)
    ranks = np.searchsorted(values, keys)
    a_row_of_each = np.empty(len(values), int)
    a_row_of_each[ranks] = np.arange(len(ranks))
    times = Times(values, local_days(column[a_row_of_each]))
    if (fraction := times.first_fraction()) is not None:
        raise OptionError(
            f"For lags, {option('order')} takes whole numbers or dates, but {name!r} holds {fraction:.15g}. "
            "Number the periods 1, 2, 3 and so on."
        )
    step = timeline.step or (times.step(units, keys) if timeline.units else times.step())
    periods = times.periods(step)
    if periods is None:
        kinds = ("numbers", "dates") if step == "number" else ("dates", "numbers")
        raise DataError(f"The model's lags step along {kinds[0]}, but here {name!r} holds {kinds[1]}.")
    return periods[ranks], step


def _repeated(timeline: Timeline, columns: dict[str, Column], rows: Array, first_alike: Array) -> DataError:
    second = int(np.argmax(first_alike != np.arange(len(rows))))
    pair = listed(rows[[first_alike[second], second]] + 1)
    names = listed(repr(shown(name)) for name in columns)
    values = listed(f"{shown(name)} = {_label(column[second : second + 1])}" for name, column in columns.items())
    advice = "Remove one of them."
    if not timeline.units:
        advice = f"If the rows are of several units, name those with {option('panel')}."
    if timeline.step and timeline.step not in ("number", "date"):
        values = f"the {step_name(timeline.step)} of {values}"
    return DataError(f"Lags need one row for each {names}, but rows {pair} both have {values}. {advice}")


def _label(one_row: Column) -> str:
    labels = as_labels(one_row)
    return labels.names[int(labels.codes[0])]
