"""Predicting one row at a time: quickly, and without the same warning at every call."""

import math
from collections.abc import Iterable
from typing import cast

import numpy as np

from ..core.errors import Note
from ..core.lazy import lazy
from ..data.opening import is_record
from ..dataset.opening import NewData
from ..formula.one_record import Record, RecordReader, Row
from ..model.fitted import FittedModel
from ..model.link import Link
from ..model.rows import rows_to_predict
from ..numerics.affine import RowFunction
from .back_transform import link_for
from .prediction import TrainingRange, predict


class Server:
    """It remembers which notes have been given. A record that might call for a new one is predicted as a batch."""

    def __init__(self, model: FittedModel) -> None:
        self.model = model
        self._told: set[str] = set()  # the codes of notes
        self._links: dict[tuple[str, ...], Link] = {}  # by options that have worked

    def predict(
        self, record: Record, back_transform: str | None, unseen: str, on: str = "response"
    ) -> tuple[float, list[Note]]:
        """One record's prediction, and the notes that no earlier row has had."""
        options = (str(back_transform), str(unseen), str(on))
        if options in self._links and not math.isnan(eta := self._quickly(record)):
            link = self._links[options]
            return (eta if link.is_linear else link.mean(np.array([eta])).item()), []
        rows = rows_to_predict(self.model, cast(NewData, record) if is_record(record) else [record], unseen=unseen)
        found = predict(self.model, rows, back_transform=back_transform, on=on)
        self._links[options] = link_for(self.model, back_transform, on)
        return found.mean.item(), self.untold(found.notes)

    def untold(self, notes: Iterable[Note]) -> list[Note]:
        """The notes of a kind that no earlier row has had. They count as told from now on."""
        new = [note for note in notes if note.code not in self._told]
        self._told.update(note.code for note in new)
        return new

    @lazy
    def _reader(self) -> RecordReader | None:
        model = self.model
        design = model.design
        needs_projection = design.formula.absorbed and self._range.dependencies.names
        is_separated = len(model.solution.state.innermost.infinite_slots) > 0
        if (
            design.matrix_width is not None
            or design.formula.shifts
            or design.formula.slope_nodes
            or design.untyped
            or needs_projection
            or is_separated
        ):
            return None
        return RecordReader(design, model.exact_columns)

    @lazy
    def _range(self) -> TrainingRange:
        return TrainingRange.of(self.model)

    @lazy
    def _function(self) -> RowFunction:
        return RowFunction(self.model.solution.coef)

    @lazy
    def _limits(self) -> dict[int, tuple[float, float]]:
        """The training range of each slot that can make a row an extrapolation."""
        watched = (slot for slots in self.model.design.range_slots.values() for slot in slots)
        return {slot: (self._range.low.item(slot), self._range.high.item(slot)) for slot in watched}

    def _quickly(self, record: Record) -> float:
        """NaN for a record that has to go the way of a batch."""
        row = self._reader(record) if self._reader else None
        if row is None or ("extrapolation" not in self._told and self._extrapolates(row)):
            return math.nan
        if self._range.dependencies.names and "not_estimable" not in self._told and self._breaks_dependency(row):
            return math.nan
        return (
            self._function(row.entries)
            + self.model.solution.state.effect_of_levels(row.levels, row.random)
            + row.offset
        )

    def _extrapolates(self, row: Row) -> bool:
        limits = self._limits
        if any(slot in limits and not limits[slot][0] <= value <= limits[slot][1] for slot, value, _ in row.entries):
            return True
        return any(beyond.item() for beyond in self.model.design.beyond_bounds(row.frame).values())

    def _breaks_dependency(self, row: Row) -> bool:
        dependencies = self._range.dependencies
        slots, values, _ = zip((0, 1.0, 0.0), *row.entries)
        return bool((np.abs(dependencies.aliases[:, slots] @ values) > dependencies.tolerances).any())
