"""Predictions for new rows: with intervals, or with a reason for each row that has none."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from ..core.errors import Note, counted, listed, require_choice, require_number
from ..core.notation import confidence_level
from ..core.page import Part
from ..core.result import Columns, Result, abridged, row_numbers
from ..data.columns import Batch
from ..data.options import File
from ..dataset.absorbed_levels import on_disconnected
from ..dataset.dataset import Dataset
from ..dataset.reader import Reader
from ..dataset.screening import Screened, lenient_batches, screen
from ..formula.design import Design, observed_response
from ..formula.frame import Frame
from ..inference.abilities import Ability
from ..inference.covariance import Vcov
from ..inference.solution import Solution
from ..inference.tails import t_critical
from ..model.fitted import Dependencies, FittedModel, read_only
from ..model.link import Link
from ..model.rows import training_rows
from ..numerics.block import Block
from ..numerics.kernels.buffers import shifted
from ..numerics.parallel import ordered_map, serial_blas
from ..numerics.summaries import RowValues
from ..numerics.types import Array
from .back_transform import link_for, log_scale_note

INTERVALS = {"confidence": Ability.CONFIDENCE_INTERVAL, "prediction": Ability.PREDICTION_INTERVAL}
_BY_SEPARATION = Note(
    "not_estimable",
    "Some new rows depend on terms that have no finite estimate. Their predictions are limits, such as exactly 0, and "
    "are arbitrary unless such rows were among those that the fit separated.",
    warn=True,
)
_LAGS_OF_NEW_ROWS = Note(
    "lags_of_new_rows", "Lags are taken from the new rows themselves, so a row needs its earlier periods beside it."
)


@dataclass(frozen=True, eq=False, repr=False)
class Interval(Result):
    """Predictions with their intervals, from `Fit.predict_interval`.

    Attributes:
        mean: The prediction for each new row.
        low: The lower end of its interval.
        high: The upper end.
        notes: Remarks, such as that a row lies outside the training range.
    """

    mean: Array
    low: Array
    high: Array
    notes: tuple[Note, ...]
    _heading: str

    def _title(self) -> str:
        return self._heading

    def _columns(self) -> dict[str, Array]:
        return {"row": row_numbers(len(self.mean)), "mean": self.mean, "low": self.low, "high": self.high}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Attempts(Result):
    """A prediction or a reason for each new row, from `Fit.try_predict`.

    Attributes:
        mean: The predictions; NaN where there is none.
        low: The lower ends of the intervals; None if none were asked for.
        high: The upper ends.
        reasons: For each row, why it has no prediction; None if it has one.
        notes: Remarks, such as how many rows have each reason.
    """

    mean: Array
    low: Array | None
    high: Array | None
    reasons: list[str | None]
    notes: tuple[Note, ...]

    def _columns(self) -> Columns:
        return {**self._numbers(), "reason": self.reasons}

    def _parts(self) -> list[Part]:
        return abridged(self._numbers())

    def _title(self) -> str:
        return "Predictions"

    def _numbers(self) -> dict[str, Array]:
        columns = {"row": row_numbers(len(self.mean)), "mean": self.mean, "low": self.low, "high": self.high}
        return {name: column for name, column in columns.items() if column is not None}


@dataclass(frozen=True, kw_only=True)
class Caveats:
    """How many new rows have no prediction, or a doubtful one."""

    unpredicted: int = 0
    disconnected: int = 0  # whose absorbed effects have no estimable sum
    extrapolated: int = 0
    overflowed: int = 0
    refused: Counter[str] = field(default_factory=Counter)  # by the reason that they were given
    averaged: Counter[str] = field(default_factory=Counter)  # by category, the rows with an unseen level
    new_levels: Counter[str] = field(default_factory=Counter)  # by grouping of random effects
    beyond_range: Counter[str] = field(default_factory=Counter)  # by predictor
    not_estimable: Counter[str] = field(default_factory=Counter)  # by the column that was left out of the fit

    def merge(self, other: "Caveats") -> "Caveats":
        return Caveats(
            unpredicted=self.unpredicted + other.unpredicted,
            disconnected=self.disconnected + other.disconnected,
            extrapolated=self.extrapolated + other.extrapolated,
            overflowed=self.overflowed + other.overflowed,
            refused=self.refused + other.refused,
            averaged=self.averaged + other.averaged,
            new_levels=self.new_levels + other.new_levels,
            beyond_range=self.beyond_range + other.beyond_range,
            not_estimable=self.not_estimable + other.not_estimable,
        )

    @property
    def notes(self) -> list[Note]:
        notes = []
        if self.unpredicted:
            message = f"No prediction for {counted(self.unpredicted, 'row')} with a missing or unseen value."
            notes.append(Note("unpredicted", message))
        if self.refused:
            reasons = listed((f"{reason} ({count:,})" for reason, count in self.refused.most_common()), most=5)
            notes.append(Note("refused", f"No prediction for {counted(self.refused.total(), 'row')}: {reasons}."))
        if self.disconnected:
            notes.append(on_disconnected(self.disconnected))
        if averaged := +self.averaged:
            counts = listed(f"{label} ({counted(count, 'row')})" for label, count in averaged.items())
            message = (
                f"Levels that the model has not seen get the average of the training levels, in {counts}. "
                "Intervals there leave out how much levels differ."
            )
            notes.append(Note("averaged", message))
        if new_levels := +self.new_levels:
            counts = listed(f"{name} ({counted(count, 'row')})" for name, count in new_levels.items())
            message = f"New levels of {counts} get the population's mean. Intervals there allow for how levels differ."
            notes.append(Note("new_levels", message, warn=True))
        if self.extrapolated:
            rows = counted(self.extrapolated, "row")
            message = f"Extrapolation in {rows}, beyond the training range of {listed(self.beyond_range)}."
            notes.append(Note("extrapolation", message, warn=True))
        if self.overflowed:
            message = f"No prediction for {counted(self.overflowed, 'row')} with values too large to compute with."
            notes.append(Note("overflow", f"{message} Look for a wrong unit, or a code for a gap.", warn=True))
        if broken := +self.not_estimable:
            message = (
                f"{listed(broken)} followed from other terms in training, but does not in "
                f"{counted(max(broken.values()), 'new row')}. The model knows nothing of its effect there, so those "
                "predictions are arbitrary."
            )
            notes.append(Note("not_estimable", message, warn=True))
        return notes


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingRange:
    """Where the training rows lay: between two limits in each column, and on the plane of each dependency."""

    design: Design
    low: Array  # for each slot, the intercept's first
    high: Array
    dependencies: Dependencies

    @staticmethod
    def of(model: FittedModel) -> "TrainingRange":
        limits = model.solution.profile.limits[:, : model.design.width]
        low = limits[0]
        high = -limits[1]
        slack = 1e-9 * np.abs(high - low)
        return TrainingRange(
            design=model.design,
            low=np.r_[1, low - slack],
            high=np.r_[1, high + slack],
            dependencies=Dependencies.of(model),
        )

    def caveats(self, block: Block, frame: Frame) -> Caveats:
        not_estimable = Counter({name: int(rows.sum()) for name, rows in self.dependencies.broken(block).items()})
        if block.sparse:
            return Caveats(not_estimable=not_estimable)
        columns = shifted(block, np.zeros(block.width))
        suspect = (columns.min(axis=1) < self.low) | (columns.max(axis=1) > self.high)
        outside = self.design.beyond_bounds(frame)
        if suspect.any():
            for name, j in self.design.range_slots.items():
                if suspect[j].any():
                    beyond = (columns[j] < self.low[j, None]) | (columns[j] > self.high[j, None])
                    outside[name] = np.logical_or.reduce(beyond)
        return Caveats(
            extrapolated=int(np.count_nonzero(np.logical_or.reduce(list(outside.values())))),
            beyond_range=Counter({name: int(rows.sum()) for name, rows in outside.items()}),
            not_estimable=not_estimable,
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Predictor:
    """Turns a batch into a stack of arrays: the predictions and, if an interval is wanted, its two ends."""

    reader: Reader
    solution: Solution
    vcov: Vcov
    training_range: TrainingRange
    interval: str | None
    level: float
    link: Link

    @staticmethod
    def of(
        model: FittedModel,
        rows: Dataset,
        interval: str | None,
        level: float,
        back_transform: str | None,
        on: str = "response",
    ) -> "Predictor":
        require_choice("kind", interval, ["prediction", "confidence", None])
        require_number("level", level, 0, 1, ends="()")
        model.require(Ability.PREDICTION)
        link = link_for(model, back_transform, on)
        if interval:
            model.require(INTERVALS[interval])
        return Predictor(
            reader=rows.reader,
            solution=model.solution,
            vcov=model.vcov,
            training_range=TrainingRange.of(model),
            interval=interval,
            level=level,
            link=link,
        )

    @property
    def height(self) -> int:
        """How many arrays a stack has."""
        return 3 if self.interval else 1

    def __call__(self, batch: Batch) -> tuple[Array, Caveats]:
        stack = np.full((self.height, batch.size), np.nan)
        frame = self.reader.frame(batch)
        caveats = Caveats(
            unpredicted=frame.tally.missing + frame.tally.weightless, disconnected=frame.tally.disconnected
        )
        if not frame.size:
            return stack, caveats
        block = self.reader.block(frame)
        stack[:, slice(None) if block.kept is None else block.kept], overflowed = self._stack(block)
        caveats = replace(caveats, overflowed=overflowed)
        averaged = Counter({label: int(rows.sum()) for label, rows in self.reader.design.averaged(frame).items()})
        caveats = replace(caveats, averaged=averaged, new_levels=Counter(self.solution.state.new_levels(block)))
        return stack, caveats.merge(self.training_range.caveats(block, frame))

    def notes(self, model: FittedModel, caveats: Caveats | None) -> tuple[Note, ...]:
        by_separation = []
        if caveats and +caveats.not_estimable and len(model.solution.state.innermost.infinite_slots):
            caveats = replace(caveats, not_estimable=Counter())
            by_separation.append(_BY_SEPARATION)
        notes = [*model.failures, *(caveats.notes if caveats else ()), *by_separation]
        if caveats and caveats.unpredicted and model.design.formula.shifts:
            notes.append(_LAGS_OF_NEW_ROWS)
        if model.design.log_response and self.link.is_linear:
            notes.append(log_scale_note(model, "Predictions are"))
        return tuple(notes)

    @np.errstate(over="ignore", invalid="ignore")
    def _stack(self, block: Block) -> tuple[Array, int]:
        """The stack of a block, and how many of its rows overflow."""
        eta = self.solution.linear_predictor(block)
        overflowed = int(np.count_nonzero(np.isnan(eta)))
        mean = self.link.mean(eta)
        if not self.interval:
            return mean[None], overflowed
        ends = np.where(np.isinf(eta), np.nan, eta) + np.outer([-1, 1], self.margin(block))
        ends = self.link.observed(ends) if self.interval == "prediction" else self.link.mean(ends)
        return np.vstack([mean, np.minimum(*ends), np.maximum(*ends)]), overflowed

    def margin(self, block: Block) -> Array:
        """How far each row's interval reaches on either side of its linear predictor."""
        assert self.solution.whitener
        directions = self.solution.whitener(block).T
        noise = None  # over σ²
        if self.interval == "prediction":
            profile = self.solution.profile
            noise = np.array(profile.n / profile.weight) if block.weights is None else 1 / block.weights
        df: Array | float = self.vcov.errors.df
        if with_effects := self.solution.state.prediction_error(block, directions, noise):
            directions, noise, own_df = with_effects
            df = np.minimum(own_df, df)
        elif self.vcov.satterthwaite:
            df = self.vcov.df(directions)
        std_error = self.vcov.std_errors(directions)
        if not np.isfinite(std_error).all():  # far from the data, the squares overflow
            sizes = np.abs(directions).max(axis=1, initial=1.0)
            std_error = sizes * self.vcov.std_errors(directions / sizes[:, None])
        if noise is not None:
            std_error = np.hypot(std_error, np.sqrt(self.vcov.variance * noise))
        return np.asarray(t_critical(self.level, df) * std_error)


def predict(
    model: FittedModel,
    rows: Dataset,
    interval: str | None = None,
    level: float = 0.95,
    back_transform: str | None = None,
    on: str = "response",
) -> Interval:
    """Predict all rows. Without an interval, both ends are the predictions."""
    predictor = Predictor.of(model, rows, interval, level, back_transform, on)

    def summarise(batch: Batch) -> tuple[RowValues, Caveats]:
        stack, caveats = predictor(batch)
        return RowValues.of(batch.start + np.arange(batch.size), stack), caveats

    collected, caveats = rows.reduce_batches(summarise) or (None, None)
    stack = collected.values if collected else np.empty((3, 0))
    heading = f"Predictions, with {confidence_level(level)} {interval} intervals" if interval else "Predictions"
    if interval == "prediction" and model.options.weights and not rows.options.weights:
        heading += " for rows of the mean weight"
    return Interval(
        mean=stack[0],
        low=stack[-2 if interval else 0],
        high=stack[-1],
        notes=predictor.notes(model, caveats),
        _heading=heading,
    )


def fitted_and_residuals(model: FittedModel, rows: Dataset) -> Array:
    """The fitted values and the residuals, stacked, with a value for each row of the source."""
    solution = model.solution
    link = link_for(model, None)

    def values(block: Block) -> Array:
        fitted = link.mean(solution.linear_predictor(block))
        residuals = solution.residuals(block).raw if link.is_linear else observed_response(block) - fitted
        return np.array([fitted, residuals])

    return rows.by_row(values)


def robust_weights(model: FittedModel) -> Array:
    """What each row of the source counted for in a robust fit."""
    model.require(Ability.ROBUST_WEIGHTS)
    solution = model.solution
    rows = training_rows(model)
    return read_only(rows.by_row(lambda block: solution.residuals(block).robust_weights))


def attempt(predictor: Predictor, screened: Screened) -> tuple[Array, Caveats]:
    """Predict the rows that can be predicted. The others get their reasons in `screened`."""
    reader = predictor.reader
    screen(reader, screened)
    dependencies = predictor.training_range.dependencies
    if dependencies.names and (block := reader(screened.batch)):
        for name, rows in dependencies.broken(block).items():
            screened.set_aside(block.rows[rows] - block.start, f"the effect of {name} is not estimable")
    options = reader.options
    if (options.variance_by or options.visits) and (block := reader(screened.batch)):
        for name, rows in predictor.solution.state.unknown_variances(block).items():
            screened.set_aside(block.rows[rows] - block.start, f"the model has no variance for its {name}")
    stack, caveats = predictor(screened.batch)
    if caveats.overflowed:
        screened.set_aside(np.isnan(stack[0]), "its values are too large to compute with")
    return stack, replace(caveats, overflowed=0).merge(refusals(screened))


def refusals(screened: Screened) -> Caveats:
    return Caveats(refused=Counter(screened.reasons[screened.is_aside].tolist()))


def try_predict(model: FittedModel, rows: Dataset, predictor: Predictor, file: File | None) -> Attempts:
    def work(screened: Screened) -> tuple[Array, Caveats, Array]:
        return *attempt(predictor, screened), screened.reasons

    with serial_blas():
        parts = list(ordered_map(work, lenient_batches(rows, file)))
    stack = np.hstack([np.empty((predictor.height, 0)), *(stack for stack, _, _ in parts)])
    return Attempts(
        mean=stack[0],
        low=stack[1] if predictor.interval else None,
        high=stack[2] if predictor.interval else None,
        reasons=[reason for _, _, reasons in parts for reason in reasons],
        notes=predictor.notes(model, reduce(Caveats.merge, (caveats for _, caveats, _ in parts), Caveats())),
    )
