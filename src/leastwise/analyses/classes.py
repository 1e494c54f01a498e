"""Predictions and scores of a fit that gives each class a probability."""

from dataclasses import dataclass

import numpy as np

from ..core.errors import Note, Unsupported, require_choice
from ..core.front import option
from ..core.notation import count, percentage
from ..core.page import Column, Part, Table
from ..core.result import Columns, Result, columns_of
from ..data.columns import Batch
from ..dataset.dataset import Dataset
from ..dataset.sample import left_out
from ..formula.design import CLASSES
from ..inference.abilities import Ability
from ..model.fitted import FittedModel
from ..model.link import IDENTITY, log_probabilities
from ..numerics.affine import evaluate
from ..numerics.block import Block
from ..numerics.double import widen
from ..numerics.summaries import RowValues
from ..numerics.types import Array
from .prediction import Caveats, Predictor, TrainingRange

_COLUMNS = [
    Column("Rows", "n", count),
    Column("Deviance", "deviance"),
    Column("Log loss", "log_loss"),
    Column("Accuracy", "accuracy", percentage),
]


def probabilities(class_coef: Array, block: Block) -> Array:
    """A row for each class, from a row of coefficients for each."""
    return np.exp(log_probabilities(evaluate(block, widen(class_coef))))


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassPredictor(Predictor):
    """Predicts each class's probability, or its linear predictor."""

    on: str

    @property
    def height(self) -> int:
        return len(self.solution.state.classes)

    def _stack(self, block: Block) -> tuple[Array, int]:
        coef = self.solution.state.class_coef
        return evaluate(block, widen(coef)) if self.on == "link" else probabilities(coef, block), 0

    def notes(self, model: FittedModel, caveats: Caveats | None) -> tuple[Note, ...]:
        return (*model.failures, *(caveats.notes if caveats else ()))


def class_predictor(model: FittedModel, rows: Dataset, back_transform: str | None, on: str) -> ClassPredictor:
    require_choice("on", on, ["response", "link"])
    _require_classes(model, back_transform)
    if on == "link" and len(model.solution.state.infinite_slots):
        raise Unsupported(option("on"), "a fit that has separation", "Its log odds are infinite. Leave it out.")
    return ClassPredictor(
        reader=rows.reader,
        solution=model.solution,
        vcov=model.vcov,
        training_range=TrainingRange.of(model.of_columns),
        interval=None,
        level=model.level,
        link=IDENTITY,
        on=on,
    )


def _require_classes(model: FittedModel, back_transform: str | None) -> None:
    model.require(Ability.CLASSES)
    if back_transform:
        raise Unsupported(option("back_transform"), model.estimator.title, "Leave it out.")


def predict_classes(
    model: FittedModel, rows: Dataset, back_transform: str | None, on: str
) -> tuple[Array, tuple[Note, ...]]:
    """A row for each row and a column for each class, and notes on the rows."""
    predictor = class_predictor(model, rows, back_transform, on)

    def summarise(batch: Batch) -> tuple[RowValues, Caveats]:
        stack, caveats = predictor(batch)
        return RowValues.of(batch.start + np.arange(batch.size), stack), caveats

    collected, caveats = rows.reduce_batches(summarise) or (None, None)
    return collected.values.T if collected else np.empty((0, predictor.height)), predictor.notes(model, caveats)


def fitted_classes(model: FittedModel, rows: Dataset) -> Array:
    """The probabilities, and each class's indicator less those. Both have a row for each row of the source."""
    coef = model.solution.state.class_coef

    def values(block: Block) -> Array:
        fitted = probabilities(coef, block)
        return np.vstack([fitted, (np.arange(len(coef))[:, None] == block.keys[CLASSES]) - fitted])

    return rows.by_row(values).reshape(2, len(coef), -1).transpose(0, 2, 1)


@dataclass(frozen=True, repr=False, kw_only=True)
class ClassScore(Result):
    """How well a multinomial fit predicts rows of known class.

    Attributes:
        n: How many rows were scored.
        deviance: Twice the negated log-likelihood of their classes.
        log_loss: The mean of the negated logarithm of the true class's probability, weighted if the rows are.
        accuracy: The share of them whose likeliest class is the true one, likewise.
        notes: Remarks, such as that rows were left out.
    """

    n: int
    deviance: float
    log_loss: float
    accuracy: float
    notes: tuple[Note, ...]

    def _title(self) -> str:
        return "Score"

    def _columns(self) -> Columns:
        return columns_of([self], *(column.field for column in _COLUMNS))

    def _parts(self) -> list[Part]:
        return [Table.of([self], _COLUMNS)]


def score_classes(model: FittedModel, rows: Dataset, back_transform: str | None) -> ClassScore:
    _require_classes(model, back_transform)
    coef = widen(model.solution.state.class_coef)

    def summarise(block: Block) -> Array:
        logs = log_probabilities(evaluate(block, coef))
        true = block.keys[CLASSES]
        values = np.array([np.ones(block.size), -logs[true, np.arange(block.size)], logs.argmax(axis=0) == true])
        return np.r_[block.observations, values @ block.masses]

    sums, tally = rows.reduce_with_tally(summarise)
    n, weight, loss, right = sums.tolist()
    notes = () if rows.expected else tuple(left_out(tally))  # the fit has already told of its own rows
    return ClassScore(n=int(n), deviance=2 * loss, log_loss=loss / weight, accuracy=right / weight, notes=notes)
