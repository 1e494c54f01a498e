"""A fitted classifier, and how well it does."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.columns import Batch
from ..errors import Note, OptionError, issue
from ..formula.design import CLASSES, Design
from ..formula.rows import SourceRows
from ..formula.survey import tallied
from ..lazy import lazy
from ..numerics.affine import evaluate
from ..numerics.block import Block
from ..numerics.types import Array
from .fit import Fit
from .prediction import new_rows
from .result import Result
from .training import left_out

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LABEL_TYPES: dict[str, Any] = {"text": str, "whole": int, "number": float, "truth": "True".__eq__}


@dataclass(frozen=True, eq=False)
class Rule:
    """From a block to each row's class: the nearest centroid, or without centroids the largest fitted value."""

    coefs: Array  # double-double, a row for each regression
    centroids: Array | None

    def __call__(self, block: Block) -> Array:
        values = evaluate(block, self.coefs)
        if self.centroids is None:
            return np.asarray(values.argmax(axis=0))
        return np.asarray(np.abs(values - self.centroids[:, None]).argmin(axis=0))

    def confusion(self, block: Block, count: int) -> Array:
        cells = np.bincount(block.keys[CLASSES] * count + self(block), block.counts, count * count)
        return cells.reshape(count, count).astype(int)


@dataclass(frozen=True, eq=False, repr=False)
class Accuracy(Result):
    """`confusion` has a row for each true class and a column for each predicted one."""

    _kind = "accuracy"
    classes: list[Any]
    confusion: Array
    notes: tuple[Note, ...] = ()

    @property
    def n(self) -> int:
        return int(self.confusion.sum())

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / self.n)

    def _record(self) -> dict[str, Any]:
        return {"n": self.n, "accuracy": self.accuracy, **super()._record()}


@dataclass(frozen=True, eq=False, repr=False)
class Classifier(Result):
    """The result of `lw.classify`. `fits` holds its regression, or one for each class; `test` needs a split."""

    _kind = "classifier"
    method: str
    classes: list[Any]
    centroids: Array | None
    fits: tuple[Fit, ...]
    train: Accuracy
    test: Accuracy | None
    notes: tuple[Note, ...]

    @property
    def accuracy(self) -> float:
        """On the test rows if there was a split, and otherwise on the training rows."""
        return (self.test or self.train).accuracy

    @property
    def confusion(self) -> Array:
        return (self.test or self.train).confusion

    def predict(self, new: Any, *, unseen: str = "error") -> Array:
        """A label for each row of `new`; None where a predictor is missing."""
        rows, rule = new_rows(self.fits[0], new, None, False, None, unseen), self._rule
        reader = rows.reader
        codes = rows.reduce_batches(lambda batch: [class_codes(rule, reader(batch), batch)]) or [np.empty(0, int)]
        codes = np.concatenate(codes)
        return np.array([*self.classes, None] if (codes < 0).any() else self.classes)[codes]

    def score(self, new: Any, y: Any = None, *, unseen: str = "error") -> Accuracy:
        """The accuracy and the confusion matrix on new rows."""
        found = accuracy_on(new_rows(self.fits[0], new, y, True, None, unseen), self._rule, self.classes)
        issue(found.notes)
        return found

    def plot(self) -> "Figure":
        """The confusion matrix."""
        from ..present.selection_plots import confusion_figure

        return confusion_figure(self.classes, self.confusion, "test rows" if self.test else "training rows")

    def save(self, path: str | os.PathLike[str]) -> None:
        from .saving import classifier_record, save

        save(path, classifier_record(self))

    @property
    def _design(self) -> Design:
        return self.fits[0]._design

    @lazy
    def _rule(self) -> Rule:
        return rule_of(self.fits, self.centroids)

    def _record(self) -> dict[str, Any]:
        solver = min((fit.solver for fit in self.fits), key=lambda run: (run.converged, -run.iterations))
        own = {name: value for name, value in super()._record().items() if name != "fits"}
        coefficients = {"terms": self.fits[0].terms, "coef": [fit.coef for fit in self.fits]}
        summary = {"formula": self._design.title, "accuracy": self.accuracy, "confusion": self.confusion}
        return summary | own | coefficients | {"solver": solver}


def rule_of(fits: tuple[Fit, ...], centroids: Array | None) -> Rule:
    coefs = np.stack([fit._estimate.coef for fit in fits], axis=1)
    if np.isnan(coefs).any():
        raise OptionError("The solver diverged, so there is no classifier. Use a smaller step, or the default.")
    return Rule(coefs, centroids)


def class_codes(rule: Rule, block: Block | None, batch: Batch) -> Array:
    """For every row of a batch; -1 where it cannot be classified."""
    codes = np.full(batch.size, -1)
    if block:
        codes[block.rows - batch.start] = rule(block)
    return codes


def accuracy_on(rows: SourceRows, rule: Rule, classes: list[Any]) -> Accuracy:
    confusion, tally = tallied(rows, lambda block: rule.confusion(block, len(classes)))
    return Accuracy(classes, confusion, tuple(note for note in left_out(tally) if note.warn))
