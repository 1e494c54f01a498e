"""`staggered(first, period)`: a category with a level for each cohort in each period (Sun and Abraham, 2021).

A cohort is the units whose treatment starts in the same period. Each is compared with the controls, which are never
seen treated. The reference level holds the controls, and each cohort in its last period before the start.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from ..core.errors import DataError, Note, listed
from ..core.lazy import lazy
from ..core.schema import require
from ..data.columns import MICROSECONDS_A_DAY, Dates, as_labels, number_label
from ..numerics.types import Array
from .parameters import Misuse
from .syntax import Call, Items
from .transforms import Learning, Transform
from .values import FixedLabels

STAGGERED = "staggered"
_MOST_CELLS = 50_000
_NEVER = float(np.finfo(float).max)  # a first period that a saved model can hold, as it cannot infinity


class Cell(NamedTuple):
    first: float  # the period in which the cohort's treatment starts
    period: float

    @property
    def is_treated(self) -> bool:
        return self.period >= self.first


def timing(first: Array, period: Array, dated: bool) -> Array:
    """What `Staggered` is applied to: a record for each row. `dated` says that the numbers are days since 1970."""
    first = np.where(np.isnan(first) | (first == np.inf), _NEVER, first)
    fields = [("first", float), ("period", float), ("dated", bool)]
    return np.rec.fromarrays([first, period, np.full(len(period), dated)], dtype=fields)


@dataclass(frozen=True)
class _Seen:
    """The cells that some rows are in."""

    cells: frozenset[Cell]

    def __post_init__(self) -> None:
        if len(self.cells) > _MOST_CELLS:
            raise DataError(f"staggered() has over {_MOST_CELLS:,} pairs of cohort and period. Use longer periods.")

    @staticmethod
    def of(rows: Array, counts: Array | None) -> "_Seen":
        pairs = np.unique(rows["first"] + 1j * rows["period"])  # as complex numbers, pairs sort quickly
        return _Seen(frozenset(map(Cell, pairs.real.tolist(), pairs.imag.tolist())))

    def merge(self, other: "_Seen") -> "_Seen":
        return _Seen(self.cells | other.cells)


@dataclass(frozen=True, kw_only=True)
class Staggered(Transform):
    """Which cells have an effect of their own. A row has no value if its effect cannot be told from the others."""

    seen: tuple[Cell, ...] = ()  # in the training rows, sorted
    dated: bool = False

    chooses_rows: ClassVar[bool] = True

    @classmethod
    def of(cls, call: Call) -> Self:
        if len(call.arguments) != 2 or call.options or isinstance(call.arguments[1], Items):
            raise Misuse("Give each unit's first treated period, and the row's period: staggered(first_year, year).")
        return cls(call=call)

    @property
    def ready(self) -> bool:
        return bool(self.seen)

    def learn(self, first: Array) -> Learning[Self]:
        found: _Seen = yield _Seen.of
        start, period = self.call.arguments
        if any(cell.first == 0 for cell in found.cells) and any(cell.period == 0 for cell in found.cells):
            raise DataError(
                f"{start} is 0 in some rows, and 0 is also a value of {period}, so it could mean never treated or "
                f"treated from {period} 0. Make it missing for units that are never treated. If 0 is a start, write "
                f"staggered({start} + 1000, {period} + 1000)."
            )
        cells = {Cell(cell.first or _NEVER, cell.period) for cell in found.cells}
        learnt = replace(self, seen=tuple(sorted(cells)), dated=bool(first["dated"][0]))
        if not any(cell.is_treated for cell in learnt.cells):
            raise DataError(
                f"{self.call} has no effect to estimate. That takes units that are seen before and after their "
                f"{start}, and others that are still untreated then. Give {start} in the units of {period}, and in "
                "all of a unit's rows, those before the start too."
            )
        return learnt

    @lazy
    def _last_start(self) -> float:
        """If every cohort is seen treated, the start of the last, which is the control until then. Else infinity."""
        treated = {cell.first for cell in self.seen if cell.is_treated}
        untreated = {cell.first for cell in self.seen if not cell.is_treated}
        return max(untreated, default=np.inf) if untreated <= treated else np.inf

    @lazy
    def _treated_cohorts(self) -> frozenset[float]:
        return frozenset(cell.first for cell in self.seen if cell.is_treated and cell.period < self._last_start)

    @lazy
    def _controlled_periods(self) -> frozenset[float]:
        """The periods in which some control is seen."""
        controls = (cell for cell in self.seen if cell.first not in self._treated_cohorts)
        return frozenset(cell.period for cell in controls if cell.period < min(cell.first, self._last_start))

    @lazy
    def _lost_periods(self) -> frozenset[float]:
        """The periods with treated rows and no control, whose effects cannot be told from the periods' own."""
        return frozenset(cell.period for cell in self.seen if cell.is_treated) - self._controlled_periods

    @lazy
    def references(self) -> dict[float, float]:
        """For each cohort, the period that it is measured from: its last before the start that has a control."""
        before = (cell for cell in self.seen if not cell.is_treated and cell.period in self._controlled_periods)
        return {first: period for first, period in before if first in self._treated_cohorts}

    @lazy
    def cells(self) -> dict[Cell, str]:
        """The cells that have an effect, each with the name of its level."""
        return {
            Cell(first, period): f"{self.label(first)} in {self.label(period)}"
            for first, period in self.seen
            if self.references.get(first, period) != period and period not in self._lost_periods
        }

    @lazy
    def periods(self) -> Array:
        return np.unique([cell.period for cell in self.seen])

    def time(self, cell: Cell) -> float:
        """The time since the start: in the periods' own units or, for dates, in the periods that the rows have."""
        if self.dated:
            return float(np.searchsorted(self.periods, cell.period) - np.searchsorted(self.periods, cell.first))
        return round(cell.period - cell.first, 9)

    def label(self, period: float) -> str:
        if not self.dated:
            return number_label(period)
        return as_labels(Dates(np.array([round(period * MICROSECONDS_A_DAY)], "datetime64[us]"))).names[0]

    @lazy
    def _table(self) -> tuple[Array, Array]:
        """The treated cohorts, and by cohort and period the code of each cell's level, or -1 if it has none."""
        cohorts = np.array(sorted(self._treated_cohorts))
        codes = np.full((len(cohorts), len(self.periods)), -1)
        coded = dict.fromkeys(self.references.items(), 0) | {cell: i for i, cell in enumerate(self.cells, 1)}
        firsts, periods = np.array(list(coded)).T
        codes[np.searchsorted(cohorts, firsts), np.searchsorted(self.periods, periods)] = list(coded.values())
        return cohorts, codes

    def cohorts(self, rows: Array) -> Array:
        """Each row's index among the treated cohorts, or -1."""
        return _index(self._table[0], rows["first"])

    def labels(self, rows: Array) -> FixedLabels:
        cohort = self.cohorts(rows)
        period = _index(self.periods, rows["period"])
        is_untreated = np.where(rows["first"] == 0, 0 not in self.periods, rows["period"] < rows["first"])
        of_control = np.where(is_untreated & ~np.isin(rows["period"], list(self._lost_periods)), 0, -1)
        of_treated = np.where(period < 0, -1, self._table[1][cohort, period])
        codes = np.where(cohort < 0, of_control, of_treated)
        return FixedLabels(codes, ("reference", *self.cells.values()), declared=True)

    @property
    def notes(self) -> list[Note]:
        start, period = self.call.arguments
        notes = []
        if always := sorted(self._treated_cohorts - self.references.keys()):
            message = f"Left out the units whose {start} is {listed(map(self.label, always))}"
            notes.append(Note("always_treated", f"{message}: they cannot be compared before the start.", warn=True))
        if self._lost_periods:
            message = (
                f"Left out {period} {listed(map(self.label, sorted(self._lost_periods)))}: no control is seen then."
            )
            if self._last_start < np.inf:
                message += " Every unit is treated in the end, so the controls are those that start last, in "
                message += f"{self.label(self._last_start)}."
            notes.append(Note("no_controls", message, warn=True))
        return notes

    def to_numbers(self) -> tuple[float, ...]:
        return float(self.dated), *(number for cell in self.seen for number in cell)

    def with_numbers(self, numbers: tuple[float, ...]) -> Self:
        cells = tuple(sorted(map(Cell, numbers[1::2], numbers[2::2])))
        restored = replace(self, seen=cells, dated=bool(numbers[0]))
        require(len(numbers) % 2 and restored.cells, f"the state of {self.call} is wrong")
        return restored


def _index(known: Array, values: Array) -> Array:
    """Each value's index in a sorted array, or -1."""
    index = np.searchsorted(known, values).clip(max=len(known) - 1)
    return np.where(known[index] == values, index, -1)
