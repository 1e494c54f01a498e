"""A trained classifier as users see it: its predictions, its table and its plots."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace

import numpy as np

from ...core.canvas import BLUE, GREY, RED, Artist, Axes, Figure, footnote, label, legend, literal, panels
from ...core.errors import Note, Unsupported, issue, require_choice
from ...core.front import options
from ...core.notation import number
from ...core.page import Page, Part, Table
from ...core.result import Columns, Result
from ...data.columns import Batch
from ...data.opening import ColumnLike
from ...dataset.classes import Label
from ...dataset.dataset import Dataset
from ...dataset.opening import NewData
from ...formula.design import CLASSES
from ...inference.solution import Convergence
from ...model.rows import rows_to_predict, rows_to_score, training_rows
from ...model.saved import write_file
from ...numerics.affine import evaluate
from ...numerics.block import scramble
from ...numerics.summaries import RowValues, Top
from ...numerics.types import Array
from ..classes import probabilities
from ..wording import solver_lines
from .training import (
    CLASSIFIER,
    UNCLASSIFIED,
    Accuracy,
    ClassifierModel,
    confusion_columns,
    confusion_table,
    share_right,
)

_MOST_DRAWN = 2_000  # rows
_MOST_NAMED_CELLS = 20  # classes that are named in a confusion matrix
_MOST_NAMED_STRIPS = 30  # and in a plot of scores


@dataclass(frozen=True, eq=False, repr=False)
class TrainedClassifier(Result):
    """All of an `lw.Classifier` but the public form of its regressions."""

    _model: ClassifierModel

    @property
    def method(self) -> str:
        """It is "centroid", "indicator" or "logistic"."""
        return self._model.method

    @property
    def classes(self) -> list[Label]:
        """The labels, in the order of the confusion matrix."""
        return self._model.classes

    @property
    def centroids(self) -> Array | None:
        """Each class's mean fitted value; None for the other methods."""
        return self._model.centroids

    @property
    def train(self) -> Accuracy:
        """How well it does on the training rows."""
        return self._model.train

    @property
    def test(self) -> Accuracy | None:
        """How well it does on the other rows; None without `train_fraction`."""
        return self._model.test

    @property
    def accuracy(self) -> float:
        """On the test rows if there was a split, and otherwise on the training rows."""
        return (self.test or self.train).accuracy

    @property
    def confusion(self) -> Array:
        """On the same rows as `accuracy`: true classes down, predicted ones across."""
        return (self.test or self.train).confusion

    @property
    def notes(self) -> tuple[Note, ...]:
        """Remarks on the classifier, each with a stable `code` and a `message`."""
        return self._model.notes

    def predict(self, new: NewData, *, unseen: str = "error") -> Array:
        """Classify new rows.

        Args:
            new: Data with the predictors' columns; X for a classifier of arrays.
            unseen: At a level that the model has not seen, "error" stops and "nan" gives None.

        Returns:
            A label for each row, with None where a predictor is missing.

        Examples:
            >>> model = lw.classify("species ~ petal_width", "examples/iris.csv")
            >>> model.predict({"petal_width": [0.2, 2.1]}).tolist()
            ['setosa', 'virginica']
        """
        codes = self._model.rule.of_rows(rows_to_predict(self._model.regressions[0], new, unseen=unseen))
        labels = [*self.classes, None] if UNCLASSIFIED in codes else self.classes
        return np.array(labels)[codes]

    def predict_proba(self, new: NewData, *, unseen: str = "error") -> Array:
        """Give each class its probability, under the logistic method.

        Args:
            new: As in `predict`.
            unseen: As in `predict`.

        Returns:
            A row for each row and a column for each of `classes`, with NaN where a predictor is missing.

        Examples:
            >>> model = lw.classify("species ~ sepal_width", "examples/iris.csv", method="logistic")
            >>> model.predict_proba({"sepal_width": [3.0]}).round(2)
            array([[0.21, 0.34, 0.45]])
        """
        if self.method != "logistic":
            raise Unsupported("Probabilities", f"the {self.method} method", f"Use {options(method='logistic')}.")
        rows = rows_to_predict(self._model.regressions[0], new, unseen=unseen)
        reader, coef = rows.reader, self._model.rule.coefs[0]

        def summarise(batch: Batch) -> RowValues:
            values = np.full((len(coef), batch.size), np.nan)
            if block := reader(batch):
                values[:, block.rows - batch.start] = probabilities(coef, block)
            return RowValues.of(batch.start + np.arange(batch.size), values)

        collected = rows.reduce_batches(summarise)
        return collected.values.T if collected else np.empty((0, len(coef)))

    def score(self, new: NewData, y: ColumnLike | None = None, *, unseen: str = "error") -> Accuracy:
        """Count how many rows of known class are classified rightly.

        Args:
            new: Rows with their classes.
            y: The classes, when `new` is X.
            unseen: As in `predict`.

        Returns:
            The accuracy and the confusion matrix.

        Examples:
            >>> model = lw.classify("species ~ petal_width", "examples/iris.csv")
            >>> model.score("examples/iris.csv").accuracy
            0.96
        """
        rows = rows_to_score(self._model.regressions[0], new, y, unseen=unseen)
        accuracy = self._model.rule.accuracy(rows, self.classes)
        issue(accuracy.notes)
        return accuracy

    def plot(self, kind: str = "confusion", data: NewData | None = None, *, ax: Axes | None = None) -> Figure:
        """Draw how the rows are classified.

        Args:
            kind: "confusion" is the confusion matrix. "scores" has each row's fitted value by its true class, with
                the centroids and the boundaries; under the other methods, the true class's lead over the next.
            data: Rows with their classes, to draw instead. By default the matrix is `confusion`, and the scores are
                those of the training rows.
            ax: Matplotlib axes to draw in.

        Returns:
            A Matplotlib figure.

        Examples:
            >>> lw.classify("species ~ .", "examples/iris.csv").plot("scores").savefig("scores.png")
        """
        require_choice("kind", kind, ["confusion", "scores"])
        if kind == "scores":
            regression = self._model.regressions[0]
            rows = training_rows(regression) if data is None else rows_to_score(regression, data, None)
            return _score_figure(self._model, rows, ax)
        if data is not None:
            return _confusion_figure(self.score(data), "given rows", ax)
        return _confusion_figure(self.test or self.train, "test rows" if self.test else "training rows", ax)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the classifier as JSON, for `lw.load`. The file holds no training rows.

        Args:
            path: The file to write.

        Examples:
            >>> lw.classify("species ~ .", "examples/iris.csv").save("model.json")
        """
        write_file(CLASSIFIER.write(self._model), path, inputs=self._model.regressions[0].files)

    @property
    def _worst_run(self) -> Convergence:
        runs = (regression.solution.convergence for regression in self._model.regressions)
        return min(runs, key=lambda run: (run.converged, -run.iterations))

    def _record(self) -> dict[str, object]:
        regressions = self._model.regressions
        names = ("accuracy", "confusion", "method", "classes", "centroids", "train", "test", "notes")
        return {
            "formula": regressions[0].design.title,
            **{name: getattr(self, name) for name in names},
            "terms": regressions[0].terms,
            "coef": [regression.coef for regression in regressions],
            "solver": self._worst_run,
        }

    def _title(self) -> str:
        return f"Classifier ({self.method} method): {self._model.regressions[0].design.title}"

    def _columns(self) -> Columns:
        return confusion_columns(self.test or self.train)

    def _parts(self) -> list[Part]:
        parts: list[Part] = [*solver_lines(self._worst_run), share_right(self.train, "training row")]
        if self.test:
            parts.append(share_right(self.test, "test row"))
        parts.append(confusion_table(self.test or self.train))
        if self.centroids is not None:
            rows = [[str(name), number(centroid)] for name, centroid in zip(self.classes, self.centroids)]
            parts.append(Table(["Class", "Centroid"], rows))
        return parts

    def _page(self) -> Page:
        notes = (*self.notes, *(self.test.notes if self.test else ()))
        return replace(super()._page(), notes=list(dict.fromkeys(note.message for note in notes)))


def classifier_model_of(classifier: TrainedClassifier) -> ClassifierModel:
    return classifier._model


def _confusion_figure(accuracy: Accuracy, rows: str, ax: Axes | None) -> Figure:
    """`rows` says which were classified, such as "test rows"."""
    confusion = accuracy.confusion
    figure, (axes,) = panels(width=5.0, height=4.4, ax=ax)
    axes.grid(False)
    axes.imshow(confusion, cmap="Blues", vmin=0)
    if len(confusion) <= _MOST_NAMED_CELLS:
        names = [literal(name, 20) for name in accuracy.classes]
        axes.set_xticks(range(len(names)), names, rotation=30, ha="right")
        axes.set_yticks(range(len(names)), names)
        for (true, predicted), n in np.ndenumerate(confusion):
            on_light = RED if n and true != predicted else "black"
            colour = "white" if n > 0.6 * confusion.max() else on_light
            axes.text(predicted, true, f"{n:,}", ha="center", va="center", color=colour)
    label(axes, f"Confusion matrix, {rows}", x="Predicted", y="True")
    return figure


def _score_figure(model: ClassifierModel, rows: Dataset, ax: Axes | None) -> Figure:
    """The scores that decide a random sample of the rows, in a strip for each true class."""
    block = rows.reduce(lambda block: Top.of(block, scramble(block.rows).astype(float), _MOST_DRAWN)).block
    true = block.keys[CLASSES]
    right = model.rule(block) == true
    scores, boundaries = _scores(evaluate(block, model.rule.coefs), true, model.centroids)
    strips = np.arange(len(model.classes))
    figure, (axes,) = panels(width=7.0, height=min(2.0 + 0.5 * len(strips), 9.0), ax=ax)
    height = true + np.random.default_rng(0).uniform(-0.25, 0.25, block.size)
    entries: list[tuple[Artist, str]] = [
        (axes.scatter(scores[right], height[right], s=18, c=BLUE, alpha=0.5, linewidths=0), "right"),
        (axes.scatter(scores[~right], height[~right], s=26, c=RED, marker="x", linewidths=1.3), "wrong"),
    ]
    if model.centroids is not None:
        entries.append((axes.vlines(model.centroids, strips - 0.35, strips + 0.35, "black", linewidth=2), "centroid"))
    entries.append((axes.vlines(boundaries, -0.5, len(strips) - 0.5, GREY, "dashed", linewidth=1.2), "boundary"))
    if len(strips) <= _MOST_NAMED_STRIPS:
        axes.set_yticks(strips, [literal(name, 20) for name in model.classes])
    axes.set_ylim(len(strips) - 0.5, -0.5)
    legend(axes, entries, outside=True)
    score = "Fitted value of the true class, less the best other" if model.centroids is None else "Fitted value"
    if model.method == "logistic":
        score = "Log odds of the true class against the best other"
    label(axes, "Scores by class", x=score, y="True class")
    if block.size == _MOST_DRAWN:
        footnote([axes], f"A random {block.size:,} of the rows")
    return figure


def _scores(fitted: Array, true: Array, centroids: Array | None) -> tuple[Array, Array]:
    """Each row's score, and the boundaries between classes. Without centroids, a score is the true class's lead."""
    if centroids is None:
        own = np.arange(len(fitted))[:, None] == true
        return fitted[true, np.arange(len(true))] - np.where(own, -np.inf, fitted).max(axis=0), np.zeros(1)
    in_order = np.sort(centroids)
    return fitted[0], (in_order[:-1] + in_order[1:]) / 2
