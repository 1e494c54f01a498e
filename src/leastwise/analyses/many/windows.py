"""Windows of so many rows, a span of time or all so far, solved at a cost that does not depend on their length.

No row is ever subtracted, since one outlier would then spoil every later fit. Instead a run of windows shares a pivot:
a row that is in all of them. Each is the sum of a prefix, from the pivot on, and of a suffix of the rows before the
pivot. The prefix grows with the windows, and the suffixes are summed backwards once. When a window no longer reaches
behind the pivot, its last row becomes the next one. The sums are taken about rows that are in every window of the run.
"""

import math
import re
from dataclasses import dataclass
from datetime import timedelta
from itertools import accumulate
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ...core.errors import OptionError, counted, require_count
from ...core.front import spelt
from ...numerics.double import add, multiply, two_sum
from ...numerics.kernels.jit import bare_kernel, helper, python_allowance, small_kernel
from ...numerics.kernels.lanes import LANES
from ...numerics.kernels.lockstep import Lockstep, Solved, predict_row, seconds_to_solve, solve_by_numpy, solve_waiting
from ...numerics.kernels.sum_tables import (
    add_row,
    add_tables,
    clear,
    copy_table,
    new_tables,
    set_shift,
    shift_of,
    shifts_by_numpy,
    table_at,
)
from ...numerics.types import Array

_SPAN = re.compile(r"([1-9]\d{0,8}) ?(s|min|h|d|w|mo|q|y)")
_SECONDS = {"s": 1, "min": 60, "h": 3_600, "d": 86_400, "w": 604_800}
_MONTHS = {"mo": 1, "q": 3, "y": 12}
_STACK_BYTES = 1 << 19  # of suffixes that are kept at once, to stay in cache


@dataclass(frozen=True)
class Span:
    """The window that ends at time t is (t − span, t]."""

    count: int
    unit: str

    def __str__(self) -> str:
        return f"{self.count}{self.unit}"

    @property
    def follows_calendar(self) -> bool:
        """Whether it goes by the clock of the dates' own zone, so that a day may have 23 hours."""
        return self.unit not in ("s", "min", "h")

    def edges(self, instants: Array) -> Array:
        """Each t − span. From the last day of a month, months lead back to a last day."""
        if self.unit in _SECONDS:
            reach = (instants.max() - instants.min()) // np.timedelta64(1, "s") + 1  # further might overflow
            return np.asarray(instants - np.timedelta64(min(self.count * _SECONDS[self.unit], reach), "s"))
        months = instants.astype("datetime64[M]")
        days = instants.astype("datetime64[D]")
        earlier = months - min(self.count * _MONTHS[self.unit], int((months.max() - months.min()).astype(int)) + 1)
        same_day = earlier + (days - months)
        last_day = _last_day(earlier)
        day = np.where(days == _last_day(months), last_day, np.minimum(same_day, last_day))
        return np.asarray(day + (instants - days))


def _last_day(months: Array) -> Array:
    return np.asarray((months + 1).astype("datetime64[D]") - 1)


Window = int | Span | None  # None expands


def parse_window(window: int | str | timedelta | None) -> Window:
    if window is None:
        return None
    if isinstance(window, timedelta | np.timedelta64):
        return _span_of(window)
    if isinstance(window, Integral):
        require_count("window", window, 1)
        return int(window)
    if isinstance(window, str) and (found := _SPAN.fullmatch(window.strip().replace("D", "d").replace("W", "w"))):
        return Span(int(found[1]), found[2])
    raise OptionError(
        f"window must be a number of rows, a span such as '90d', or {spelt('None', 'all')} to expand, not {window!r}. "
        "A span's units are s, min, h, d, w, mo, q and y."
    )


def _span_of(duration: timedelta | np.timedelta64) -> Span:
    """A duration in the largest unit that divides it, so that whole days follow the calendar as "90d" does."""
    exact = np.timedelta64(duration)
    if np.datetime_data(exact.dtype)[0] not in ("Y", "M", "generic"):
        seconds = float(exact / np.timedelta64(1, "s"))
        for unit in ("d", "h", "min", "s"):
            if seconds > 0 and seconds % _SECONDS[unit] == 0:
                return Span(int(seconds // _SECONDS[unit]), unit)
    raise OptionError(f"window must be a positive whole number of seconds, or a span such as '3mo', not {duration!r}.")


def described(window: Window) -> str:
    if window is None:
        return "expanding windows"
    return f"windows of {counted(window, 'row') if isinstance(window, int) else window}"


@dataclass(frozen=True, eq=False, kw_only=True)
class Bounds:
    """The window of each of some rows that are sorted by group and time, as indices among those rows."""

    starts: Array  # of its window
    stops: Array
    previous: Array  # the last row of its group with an earlier time, or -1
    has_ties: bool

    @staticmethod
    def of(window: Window, times: Array, clock: Array, group_bounds: Array) -> "Bounds":
        """`times` are numbers, and `clock` the dates that a span goes by. Groups start and end at their bounds."""
        size = len(times)
        previous = np.empty(size, np.int64)
        stops = np.empty(size, np.int64)
        has_ties = _find_ties(times, group_bounds, previous, stops)
        starts = np.repeat(group_bounds[:-1], np.diff(group_bounds))
        if isinstance(window, Span):
            _find_starts(clock.view(np.int64), window.edges(clock).view(np.int64), starts)
        elif window is not None:
            stops = np.arange(1, size + 1)
            np.maximum(starts, stops - min(window, size), out=starts)
        return Bounds(starts=starts, stops=stops, previous=previous, has_ties=has_ties)


@small_kernel(seconds=lambda times, *_: 1e-6 * len(times))
def _find_ties(times: Array, group_bounds: Array, previous: Array, stops: Array) -> bool:
    """Fill in the row before each run of equal times, and the one after it. Returns whether any has several rows."""
    has_ties = False
    for group in range(len(group_bounds) - 1):
        first = group_bounds[group]
        while first < group_bounds[group + 1]:
            stop = first + 1
            while stop < group_bounds[group + 1] and times[stop] == times[first]:
                stop += 1
                has_ties = True
            for row in range(first, stop):
                previous[row] = first - 1 if first > group_bounds[group] else -1
                stops[row] = stop
            first = stop
    return has_ties


@small_kernel(seconds=lambda clock, *_: 1e-6 * len(clock))
def _find_starts(clock: Array, edges: Array, starts: Array) -> None:
    """Move each start on from that of its group, to the first row that is later than its edge."""
    start = 0
    for row in range(len(clock)):
        start = max(start, starts[row])
        while start < row and clock[start] <= edges[row]:
            start += 1
        starts[row] = start


class Series(NamedTuple):
    """Rows in order of group and time. Every array but `usable` has an entry for each."""

    matrix: Array  # NaN where a row cannot be predicted
    masses: Array  # empty without weights
    usable: Array  # the rows that can be fitted
    starts: Array  # of its window, among the usable rows
    stops: Array
    previous: Array  # the row whose window predicts it, or -1
    positions: Array  # in the source


def solve_windows(
    series: Series, rows: range, min_rows: int, lockstep: Lockstep, solved: Solved, forecast: Array
) -> None:
    """Solve the windows that end at some of the rows, and forecast from them. Results go to the rows' positions."""
    width = len(lockstep.rounding)
    if python_allowance.covers(2 * seconds_to_solve(len(rows), width)):
        ends = rows.start + np.flatnonzero((series.stops - series.starts)[rows.start : rows.stop] >= min_rows)
        return _slide_by_numpy(series, ends, lockstep, solved, forecast) if len(ends) else None
    longest = int((series.stops[rows.start : rows.stop] - series.starts[rows.start : rows.stop]).max())
    running = new_tables(2, width)
    depth = max(math.isqrt(longest), min(longest, _STACK_BYTES // running[0].nbytes), 1)
    stacks = _Stacks(running, checkpoints=new_tables(longest // depth + 1, width), suffixes=new_tables(depth, width))
    _slide(series, rows.start, rows.stop, min_rows, stacks, lockstep, np.empty(LANES, np.int64), solved, forecast)


class _Stacks(NamedTuple):
    """Sums of a window's suffixes. Of long ones only some are kept, and the others are summed again when due."""

    running: Array  # the prefix with the shift, and room to work
    checkpoints: Array
    suffixes: Array  # from one checkpoint on, each a row longer


@helper
def _add_usable(target: int, source: int, matrix: Array, masses: Array, row: int, running: Array) -> None:
    width = running.shape[1] - 1
    mass = masses[row] if masses.size else 1.0
    shift = shift_of(table_at(running, 0), width)
    add_row(target, source, width, table_at(matrix, row), matrix.shape[1] == 2, mass, shift, table_at(running, 1))


@bare_kernel
def _begin_run(series: Series, start: int, pivot: int, intercept: bool, stacks: _Stacks) -> None:
    """Choose the shift, clear the prefix and sum the checkpoints."""
    matrix = series.matrix
    masses = series.masses
    usable = series.usable
    running = stacks.running
    checkpoints = stacks.checkpoints
    width = running.shape[1] - 1
    depth = len(stacks.suffixes)
    if intercept:
        first = table_at(matrix, usable[max(pivot - 2, start)])
        second = table_at(matrix, usable[max(pivot - 1, start)])
        set_shift(running, 0, first, second, table_at(matrix, usable[pivot]))
    clear(table_at(running, 0), width)
    for level in range(1, (pivot - start) // depth + 1):
        target = table_at(checkpoints, level)
        source = table_at(checkpoints, level - 1)
        for row in range(pivot - level * depth, pivot - (level - 1) * depth):
            _add_usable(target, source, matrix, masses, usable[row], running)
            source = target


@bare_kernel
def _sum_suffixes(series: Series, start: int, pivot: int, stacks: _Stacks) -> int:
    """Sum back to `start`, from the last checkpoint that does not reach before it. Returns where that one starts."""
    matrix = series.matrix
    masses = series.masses
    usable = series.usable
    running = stacks.running
    suffixes = stacks.suffixes
    level = (pivot - start) // len(suffixes)
    base = pivot - level * len(suffixes)
    copy_table(table_at(suffixes, 0), table_at(stacks.checkpoints, level), running.shape[1] - 1)
    for more in range(1, base - start + 1):
        _add_usable(
            table_at(suffixes, more), table_at(suffixes, more - 1), matrix, masses, usable[base - more], running
        )
    return base


@bare_kernel
def _solve_and_forecast(
    series: Series, ends: Array, count: int, lockstep: Lockstep, solved: Solved, forecast: Array
) -> None:
    """Solve the waiting windows, which end at these rows, and forecast from them."""
    solve_waiting(lockstep, count, solved)
    matrix = series.matrix
    previous = series.previous
    positions = series.positions
    cells = lockstep.cells
    columns = lockstep.columns
    for lane in range(count):
        row = ends[lane] + 1
        while row < len(previous) and previous[row] == ends[lane]:
            forecast[positions[row]] = predict_row(cells, columns, lane, matrix, row)
            row += 1


@bare_kernel
def _slide(
    series: Series,
    first: int,
    last: int,
    min_rows: int,
    stacks: _Stacks,
    lockstep: Lockstep,
    ends: Array,
    solved: Solved,
    forecast: Array,
) -> None:
    matrix = series.matrix
    masses = series.masses
    running = stacks.running
    width = running.shape[1] - 1
    prefix = table_at(running, 0)
    pivot = -1
    reached = 0  # where the prefix stops
    base = -1  # where the first of the suffixes starts
    waiting = 0
    for end in range(first, last):
        start = series.starts[end]
        stop = series.stops[end]
        if stop - start < min_rows:
            continue
        if start >= pivot:
            pivot = reached = stop - 1
            base = -1
            _begin_run(series, start, pivot, lockstep.intercept, stacks)
        if start > base:
            base = _sum_suffixes(series, start, pivot, stacks)
        for row in range(reached, stop):
            _add_usable(prefix, prefix, matrix, masses, series.usable[row], running)
        reached = stop
        add_tables(table_at(lockstep.waiting, waiting), prefix, table_at(stacks.suffixes, base - start), width)
        lockstep.fits[waiting] = series.positions[end]
        ends[waiting] = end
        waiting += 1
        if waiting == LANES:
            _solve_and_forecast(series, ends, waiting, lockstep, solved, forecast)
            waiting = 0
    _solve_and_forecast(series, ends, waiting, lockstep, solved, forecast)


@np.errstate(all="ignore")
def _slide_by_numpy(series: Series, ends: Array, lockstep: Lockstep, solved: Solved, forecast: Array) -> None:
    """As `_slide`, for all the windows that end at these rows at once."""
    width = len(lockstep.rounding)
    starts = series.starts[ends]
    stops = series.stops[ends]
    _, *each = accumulate(zip(starts, stops), lambda pivot, span: pivot if span[0] < pivot else span[1] - 1, initial=-1)
    pivots, firsts, runs = np.unique(each, return_index=True, return_inverse=True)
    nearest = np.maximum(pivots[:, None] - np.arange(3), starts[firsts, None])
    shifts = shifts_by_numpy(series.matrix[series.usable[nearest]], width, lockstep.intercept)
    prefixes = _partial_sums(series, shifts, pivots, 1, runs, counts=stops - pivots[runs])
    suffixes = _partial_sums(series, shifts, pivots - 1, -1, runs, counts=pivots[runs] - starts)
    tables = new_tables(len(ends), width)
    i, j = np.triu_indices(width)
    tables[:, i, 0, j], tables[:, i, 1, j] = add(*prefixes, *suffixes)
    tables[:, width, 0, :width] = shifts[runs]
    lockstep = solve_by_numpy(lockstep, tables, series.positions[ends], solved)
    rows: Any = np.flatnonzero(np.isin(series.previous, ends))
    lanes: Any = ends.searchsorted(series.previous[rows])
    forecast[series.positions[rows]] = predict_row(lockstep.cells, lockstep.columns, lanes, series.matrix, rows)


def _partial_sums(series: Series, shifts: Array, origins: Array, direction: int, runs: Array, counts: Array) -> Array:
    """For each window, the upper triangle of the sums over so many rows from its run's origin, in double-double."""
    lengths = np.zeros(len(origins), int)
    np.maximum.at(lengths, runs, counts + 1)  # each run starts with the sum of no rows
    owners = np.repeat(np.arange(len(origins)), lengths)
    offsets = lengths.cumsum() - lengths
    depths = np.arange(len(owners)) - offsets[owners]
    rows = series.usable[origins[owners] + direction * np.maximum(depths - 1, 0)]
    high, *leftover = series.matrix[rows, :, : shifts.shape[1]].transpose(1, 0, 2)
    high, low = two_sum(high, -shifts[owners])
    values = np.array(two_sum(high, low + sum(leftover)))
    masses = (depths > 0) * (series.masses[rows] if series.masses.size else 1.0)
    i, j = np.triu_indices(shifts.shape[1])
    weighted = np.array(multiply(values[0], values[1], masses[:, None], 0.0))[..., i]
    sums = np.array(multiply(weighted[0], weighted[1], *values[..., j]))
    steps = 2 ** np.arange(int(counts.max()).bit_length())
    for step, phase in [*zip(steps, 0 * steps), *zip(steps[::-1], steps[::-1])]:  # Brent and Kung's scan
        at = np.flatnonzero((depths % (2 * step) == phase) & (depths > step))
        sums[:, at] = add(*sums[:, at], *sums[:, at - step])
    return sums[:, offsets[runs] + counts]
