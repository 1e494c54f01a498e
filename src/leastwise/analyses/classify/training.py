"""Training a classifier: its regressions, the rule that picks each row's class, and how often that is right."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...core.errors import DataError, Note, OptionError, counted, listed
from ...core.front import options
from ...core.notation import count, percentage
from ...core.page import Part, Table
from ...core.result import Columns, Result
from ...core.schema import TEXT, UNCHECKED, array, optional, record, require, tuple_of
from ...data.columns import Argument, Batch
from ...data.memory import Attached
from ...data.source import Source
from ...dataset.classes import Label, class_labels
from ...dataset.dataset import Dataset
from ...dataset.first_design import new_dataset
from ...dataset.options import RowOptions
from ...dataset.reader import Reader
from ...dataset.sample import Sample, Survey, left_out, survey
from ...formula.design import CLASSES
from ...inference.abilities import Ability
from ...model.assembly import fit_model, model_of_solution
from ...model.estimator import Estimator
from ...model.fitted import FittedModel
from ...model.saved import FIT, NOTES
from ...numerics.affine import evaluate
from ...numerics.block import Block, scramble
from ...numerics.double import widen
from ...numerics.moments import Moments
from ...numerics.summaries import RowValues
from ...numerics.types import Array
from .sparse_ridge import solved_together

METHODS = ("centroid", "indicator", "logistic")
UNCLASSIFIED = -1
_IN_TRAINING = Argument("training")
_ON_REGRESSION = {"exact_fit", "uncentred", "approximate"}  # codes of notes that mean nothing for a classifier
_ON_ROWS = {"dropped_rows", "zero_weights", "subset"}  # a split tells of these itself


@dataclass(frozen=True, eq=False, repr=False)
class Accuracy(Result):
    """How often a classifier is right on some rows.

    Attributes:
        classes: The labels, in the order of the matrix.
        confusion: Counts, with a row for each true class and a column for each predicted one.
        notes: Remarks, such as that rows were left out.
    """

    classes: list[Label]
    confusion: Array
    notes: tuple[Note, ...] = ()

    @property
    def n(self) -> int:
        """How many rows were classified."""
        return int(self.confusion.sum())

    @property
    def accuracy(self) -> float:
        """The share of them that is right."""
        return float(self.confusion.trace() / self.n)

    def _record(self) -> dict[str, object]:
        return {"n": self.n, "accuracy": self.accuracy, **super()._record()}

    def _title(self) -> str:
        return "Classification score"

    def _columns(self) -> Columns:
        return confusion_columns(self)

    def _parts(self) -> list[Part]:
        return [share_right(self, "row"), confusion_table(self)]


def share_right(accuracy: Accuracy, kind_of_row: str) -> str:
    return f"Accuracy {percentage(accuracy.accuracy)} on {counted(accuracy.n, kind_of_row)}"


def confusion_table(accuracy: Accuracy) -> Table:
    names = [str(name) for name in accuracy.classes]
    rows = [[name, *map(count, counts)] for name, counts in zip(names, accuracy.confusion)]
    return Table(["True \\ predicted", *names], rows)


def confusion_columns(accuracy: Accuracy) -> Columns:
    """The confusion matrix with a row for each true and predicted class."""
    classes = accuracy.classes
    true = [label for label in classes for _ in classes]
    return {"true": true, "predicted": classes * len(classes), "n": accuracy.confusion.ravel()}


@dataclass(frozen=True, eq=False)
class Rule:
    """Picks the nearest centroid or, without centroids, the largest fitted value."""

    coefs: Array  # double-double, a row for each regression
    centroids: Array | None

    @staticmethod
    def of(models: Sequence[FittedModel], centroids: Array | None = None) -> "Rule":
        if any(model.solution.diverged for model in models):
            raise OptionError("The solver diverged or stopped short, so there is no classifier. Use the default one.")
        return Rule(np.stack([model.solution.coef for model in models], axis=1), centroids)

    @staticmethod
    def likeliest(model: FittedModel) -> "Rule":
        """The rule of a logistic fit. With one linear predictor, that is the second class's, and the first has 0."""
        if model.can(Ability.CLASSES):
            return Rule(widen(model.solution.state.class_coef), None)
        second = Rule.of([model]).coefs
        return Rule(np.concatenate([np.zeros_like(second), second], axis=1), None)

    def __call__(self, block: Block) -> Array:
        """Each row's class, as its index among the classes."""
        apart = block.sparse and self.coefs.shape[1] == 2  # SciPy takes less time over two vectors one by one
        fitted = np.vstack([evaluate(block, part) for part in np.split(self.coefs, 1 + apart, axis=1)])
        if self.centroids is None:
            return np.asarray(fitted.argmax(axis=0))
        return np.asarray(np.abs(fitted - self.centroids[:, None]).argmin(axis=0))

    def of_batch(self, reader: Reader, batch: Batch) -> Array:
        """The class of every row of a batch, with UNCLASSIFIED where a predictor is missing."""
        codes = np.full(batch.size, UNCLASSIFIED)
        if block := reader(batch):
            codes[block.rows - batch.start] = self(block)
        return codes

    def of_rows(self, rows: Dataset) -> Array:
        reader = rows.reader

        def summarise(batch: Batch) -> RowValues:
            return RowValues.of(batch.start + np.arange(batch.size), self.of_batch(reader, batch))

        collected = rows.reduce_batches(summarise)
        return collected.values if collected else np.empty(0, int)

    def accuracy(self, rows: Dataset, classes: list[Label]) -> Accuracy:
        table, tally = rows.reduce_with_tally(self.confusion)
        return Accuracy(classes, table, tuple(note for note in left_out(tally) if note.warn))

    def confusion(self, block: Block) -> Array:
        """Counts of a block's rows, by true and predicted class."""
        size = self.coefs.shape[1] if self.centroids is None else len(self.centroids)
        cells = np.bincount(block.keys[CLASSES] * size + self(block), block.counts, size * size)
        return cells.reshape(size, size).astype(int)


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassifierModel:
    method: str
    classes: list[Label]
    centroids: Array | None
    regressions: tuple[FittedModel, ...]
    train: Accuracy
    test: Accuracy | None
    notes: tuple[Note, ...]

    @property
    def rule(self) -> Rule:
        if self.method == "logistic":
            return Rule.likeliest(self.regressions[0])
        return Rule.of(self.regressions, self.centroids)


@dataclass(frozen=True, eq=False)
class Split:
    """A source with a column that marks the rows to train on."""

    source: Source
    train: RowOptions
    test: RowOptions
    notes: list[Note]  # on rows that are in neither part

    @staticmethod
    def of(dataset: Dataset, fraction: float, seed: int) -> "Split":
        """In each class, the training rows are those whose positions hash lowest."""
        found: Survey[Moments] = survey(dataset, lambda _: None)
        in_training = np.zeros(dataset.source.count(), np.int8)
        classes = found.dataset.collect(lambda block: block.keys[CLASSES])
        for code in range(len(found.dataset.design.class_codes)):
            rows = classes.rows[classes.values == code]
            wanted = max(1, int(fraction * len(rows) + 0.5))
            in_training[rows[np.argsort(scramble(rows, seed))[:wanted]]] = 1
        if in_training.sum() == len(classes.rows):
            asked = options(train_fraction=fraction)
            raise DataError(f"{asked} leaves none of the {len(classes.rows):,} rows to test on. Lower it.")
        given = dataset.options
        subset = f"({given.subset}) & " if given.subset else ""
        return Split(
            source=Attached(dataset.source, {_IN_TRAINING: in_training}),
            train=replace(given, subset=f"{subset}`{_IN_TRAINING}` == 1"),
            test=replace(given, subset=f"{subset}`{_IN_TRAINING}` == 0"),
            notes=left_out(found.tally),
        )


def train_classifier(
    dataset: Dataset, method: str, estimator: Estimator, other: Callable[[], Estimator], split: Split | None
) -> ClassifierModel:
    """`other` makes a second estimator, if one is needed.

    For the centroid method that has the default solver, and fits the indicators that check the classes' order. For the
    logistic method it is multinomial, whereas `estimator` is binomial.
    """
    if split:
        dataset = new_dataset(dataset.design.formula, split.train, split.source, classes=True)
    if method == "logistic":
        regressions: tuple[FittedModel, ...] = (_logistic(dataset, estimator, other),)
        trained = regressions[0].dataset
        rule = Rule.likeliest(regressions[0])
    else:
        estimator.require(Ability.SQUARED_ERROR)
        sample = estimator.sample(dataset)
        trained = sample.dataset
        size = len(sample.design.class_codes)
        regressions = _regressions(estimator, sample, [size] if method == "centroid" else range(size))
        rule = Rule.of(regressions)
    assert trained
    classes = class_labels(trained)
    rows = trained.with_precision(regressions[0].exact_columns)
    if method == "centroid":
        rule = replace(rule, centroids=_centroids(rows, regressions[0]))
    held = sample.block if method != "logistic" else None
    train = Accuracy(classes, rule.confusion(held) if held and held.sparse else rows.reduce(rule.confusion))
    test = None
    notes = list(dict.fromkeys(n for model in regressions for n in model.notes if n.code not in _ON_REGRESSION))
    if split:
        test = rule.accuracy(rows.with_reader(replace(rows.reader, options=split.test, skip_unseen=True)), classes)
        notes = [*split.notes, *(note for note in notes if note.code not in _ON_ROWS)]
    if rule.centroids is not None and len(classes) > 2:
        notes += _on_order(sample, other(), rule.centroids, train)
    return ClassifierModel(
        method=method,
        classes=classes,
        centroids=rule.centroids,
        regressions=regressions,
        train=train,
        test=test,
        notes=tuple(notes),
    )


def _logistic(dataset: Dataset, binomial: Estimator, multinomial: Callable[[], Estimator]) -> FittedModel:
    """Two separated classes get the multinomial form too, since that keeps a finite point on the way to infinity."""
    found: Survey[Moments] = survey(dataset, lambda _: None)
    design = found.dataset.design
    if len(design.levels[CLASSES]) == 2:
        model = fit_model(binomial, binomial.sample(found.dataset.with_design(replace(design, target=1))))
        if not len(model.solution.state.infinite_slots):
            return model
    estimator = multinomial()
    return fit_model(estimator, estimator.sample(found.dataset))


def _regressions(estimator: Estimator, sample: Sample, targets: Sequence[int]) -> tuple[FittedModel, ...]:
    samples = (_with_target(sample, target) for target in targets)
    if solutions := solved_together(estimator, sample, targets):
        return tuple(model_of_solution(estimator, own, solution) for own, solution in zip(samples, solutions))
    return tuple(fit_model(estimator, own) for own in samples)


def _with_target(sample: Sample, target: int) -> Sample:
    """The sample with only one of its responses."""
    assert sample.dataset
    design = replace(sample.design, target=target)
    summary = sample.summary
    if isinstance(summary, Moments):
        summary = summary.select(sample.design.layout.regression(target))
    else:
        summary = replace(summary, panels=[*summary.panels[:-1], design.class_response(target, summary.keys[CLASSES])])
    return replace(sample, design=design, dataset=sample.dataset.with_design(design), summary=summary)


def _centroids(rows: Dataset, regression: FittedModel) -> Array:
    """The mean fitted value in each class."""
    count = len(rows.design.class_codes)
    solution = regression.solution

    def summarise(block: Block) -> Array:
        classes = block.keys[CLASSES]
        totals = np.bincount(classes, block.masses * solution.linear_predictor(block), count)
        return np.array([totals, np.bincount(classes, block.masses, count)])

    totals, masses = rows.reduce(summarise)
    return np.asarray(totals / masses)


def _on_order(sample: Sample, estimator: Estimator, centroids: Array, train: Accuracy) -> list[Note]:
    """Ordered classes have centroids that rise with their codes, and gain little from a regression each."""
    assert sample.dataset
    classes = train.classes
    order = np.argsort(sample.design.class_codes)
    codes = sample.design.class_codes[order]
    rises = np.diff(centroids[order]) / np.diff(codes)
    if rises.min() <= 0.4 * np.ptp(centroids) / np.ptp(codes):
        pair = listed(repr(classes[i]) for i in order[rises.argmin() :][:2])
        cause = f"the centroids of {pair} are {'out of order' if rises.min() <= 0 else 'too close'}"
    elif train.accuracy < 0.9 and len(classes) <= 30:
        indicators = _regressions(estimator, sample, range(len(classes)))
        rival = Rule.of(indicators).accuracy(sample.dataset, classes).accuracy
        if rival < train.accuracy + 0.1:
            return []
        cause = f"it gets {train.accuracy:.0%} of the training rows right, and the indicator method {rival:.0%}"
    else:
        return []
    message = f"The centroid method needs classes that are in order along one direction, and these are not: {cause}."
    return [Note("class_order", f"{message} Use {options(method='indicator')}.", warn=True)]


def _loaded(
    *,
    kind: str,
    method: str,
    classes: tuple[Label, ...],
    train: dict[str, Any],
    test: dict[str, Any] | None,
    **others: Any,
) -> ClassifierModel:
    def accuracy(saved: dict[str, Any]) -> Accuracy:
        require(len(saved["confusion"]) == len(classes), "it has the wrong number of classes")
        return Accuracy(list(classes), saved["confusion"].astype(int), saved["notes"])

    model = ClassifierModel(
        method=method, classes=list(classes), train=accuracy(train), test=accuracy(test) if test else None, **others
    )
    regressions = model.regressions
    require((method == "centroid") == (model.centroids is not None), "its centroids do not go with its method")
    require(
        len(regressions) == (len(classes) if method == "indicator" else 1), "it has the wrong number of regressions"
    )
    for regression in regressions:
        same_classes = len(regression.design.levels[CLASSES]) == len(classes)
        require(same_classes and regression.terms == regressions[0].terms, "its regressions differ")
    return model


_ACCURACY = record(dict, confusion=array("classes", "classes"), notes=NOTES)
CLASSIFIER = record(
    _loaded,
    kind=TEXT.of(lambda model: "classifier"),
    method=TEXT.where(lambda method: method in METHODS, "its method is unknown"),
    classes=tuple_of(UNCHECKED.where(lambda label: isinstance(label, Label), "a class has the wrong type")),
    centroids=optional(array("classes")),
    fits=tuple_of(FIT).named("regressions"),
    train=_ACCURACY,
    test=optional(_ACCURACY),
    notes=NOTES,
)
