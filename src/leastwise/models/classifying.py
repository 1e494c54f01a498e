"""Classification by regression."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..data.columns import Labels, number_label
from ..data.memory import Attached
from ..errors import DataError, Note, OptionError, issue, listed, require_choice, require_count, require_number
from ..formula.design import CLASSES, Design
from ..formula.evaluate import numbers_of
from ..formula.rows import SourceRows
from ..formula.survey import survey
from ..formula.syntax import Name
from ..numerics.affine import predicted
from ..numerics.block import Block, scramble
from ..numerics.types import Array
from ..solvers.driver import Solver
from ..solvers.penalties import Penalty
from .choices import choose_penalty, choose_solver
from .classifier import LABEL_TYPES, Classifier, accuracy_on, rule_of
from .fit import Fit
from .fitting import finish
from .inputs import open_model, rows_of, with_use
from .setting import prepare
from .training import Training, gather, left_out

_TRAINING = "(training)"


def classify(
    formula: Any,
    data: Any = None,
    *,
    method: str = "centroid",
    penalty: Penalty | None = None,
    solver: Solver | str | None = None,
    train_fraction: float | None = None,
    seed: int = 0,
    weights: Any = None,
    frequency: Any = None,
    subset: Any = None,
    intercept: bool | None = None,
) -> Classifier:
    """Classify by regression: `classify("species ~ .", data)` or `classify(X, labels)`.

    method: "centroid" regresses the classes' codes and picks the nearest class mean, so it needs ordered classes;
    "indicator" regresses a 0/1 column for each class and picks the largest.
    train_fraction: fit on this share of each class, drawn with `seed`, and test on the rest.
    """
    require_choice("method", method, ["centroid", "indicator"])
    require_count("seed", seed, 0)
    penalty = choose_penalty(penalty)
    chosen = choose_solver(solver, penalty)
    parsed, use, source = open_model(formula, data, intercept, weights=weights, frequency=frequency, subset=subset)
    if parsed.offsets:
        raise OptionError("A classifier takes no offset().")
    rows, held_out, notes = rows_of(parsed, use, source, classes=True), None, []
    if train_fraction is not None:
        require_number("train_fraction", train_fraction, 0, 1, ends="()")
        found = survey(rows, lambda _: None)
        source, notes = (Attached(source, {_TRAINING: _split(found.rows, train_fraction, seed)}), left_out(found.tally))
        mask = f"({use.subset}) & `{_TRAINING}` == " if use.subset else f"`{_TRAINING}` == "
        rows, held_out = rows_of(parsed, replace(use, subset=f"{mask}1"), source, classes=True), f"{mask}0"
    training = gather(rows, penalty is not None, chosen is not None)
    assert training.rows
    rows, design = training.rows, training.design
    classes, count = _labels(rows), len(design.class_codes)
    targets = [count] if method == "centroid" else range(count)
    fits = tuple(finish(prepare(_for_target(training, target), penalty), chosen) for target in targets)
    rows = rows.reading(exact=fits[0]._exact)
    centroids = _centroids(rows, rule_of(fits, None).coefs[:, 0]) if method == "centroid" else None
    rule = rule_of(fits, centroids)
    train, test = replace(accuracy_on(rows, rule, classes), notes=()), None
    if held_out:
        tested = rows.reading(design=with_use(design, replace(use, subset=held_out)), skip_unseen=True)
        test = accuracy_on(tested, rule, classes)
    passed_over = {
        "exact_fit",
        "uncentred",
        "approximate",
        *(("dropped_rows", "zero_weights", "subset") if held_out else ()),
    }
    notes += [note for note in dict.fromkeys(n for fit in fits for n in fit.notes) if note.code not in passed_over]
    if centroids is not None and count > 2:
        notes += _order_note(training, classes, centroids, train.accuracy, penalty)
    issue(notes)
    return Classifier(method, classes, centroids, fits, train, test, tuple(notes))


def _split(rows: SourceRows, fraction: float, seed: int) -> Array:
    """1 for the rows to train on: in each class, those whose positions hash lowest."""
    size = rows.source.count()
    places, codes = np.hstack(rows.reduce(lambda block: [np.array([block.rows, block.keys[CLASSES]])]))
    mask = np.zeros(size, np.int8)
    for code in range(len(rows.design.class_codes)):
        own = places[codes == code]
        mask[own[np.argsort(scramble(own, seed))[: max(1, int(fraction * len(own) + 0.5))]]] = 1
    if mask.sum() == len(places):
        raise DataError(f"train_fraction={fraction} leaves none of the {len(places):,} rows to test on. Lower it.")
    return mask


def _labels(rows: SourceRows) -> list[Any]:
    """The classes as the user has them: text, numbers or truth values."""
    levels, response = rows.design.levels[CLASSES], rows.design.formula.response
    numbers, kind = numbers_of(Labels.encode(levels)), "text"
    if set(levels) == {"False", "True"}:
        kind = "truth"
    elif numbers and np.isfinite(numbers).all():
        head = rows.source.head({response.name: "key"}) if isinstance(response, Name) and rows.source.typed else None
        if not (head and isinstance(next(iter(head.columns.values())), Labels)):
            canonical = [number_label(number) for number in numbers] == list(levels)
            kind = (
                "text"
                if len(set(numbers)) < len(numbers)
                else "whole"
                if canonical and "." not in "".join(levels)
                else "number"
            )
    return [LABEL_TYPES[kind](level) for level in levels]


def _for_target(training: Training, target: int) -> Training:
    """With one of the responses."""
    design: Design = replace(training.design, target=target)
    assert training.rows
    moments, block, width = training.moments, training.block, design.width
    if block:
        block = replace(block, panels=[*block.panels[:-1], design.class_response(target, block.keys[CLASSES])])
    moments = moments and moments.select([*range(width), width + target])
    return replace(training, design=design, rows=training.rows.reading(design=design), moments=moments, block=block)


def _centroids(rows: SourceRows, coef: Array) -> Array:
    count = len(rows.design.class_codes)

    def summarise(block: Block) -> Array:
        mass = block.masses
        return np.array(
            [np.bincount(block.keys[CLASSES], line, count) for line in (mass * predicted(block, coef), mass)]
        )

    sums, masses = rows.reduce(summarise)
    return np.asarray(sums / masses)


def _order_note(
    training: Training, classes: list[Any], centroids: Array, accuracy: float, penalty: Penalty | None
) -> list[Note]:
    """Ordered classes have centroids that rise with their codes, and gain little from a regression each."""
    assert training.rows
    order = np.argsort(training.design.class_codes)
    codes, ordered = training.design.class_codes[order], centroids[order]
    rises, overall = np.diff(ordered) / np.diff(codes), np.ptp(ordered) / np.ptp(codes)
    if rises.min() <= 0.4 * overall:
        pair = (repr(classes[i]) for i in order[rises.argmin() :][:2])
        cause = f"the centroids of {listed(pair)} are {'out of order' if rises.min() <= 0 else 'too close'}"
    elif accuracy < 0.9 and len(classes) <= 30:
        fits: tuple[Fit, ...] = tuple(
            finish(prepare(_for_target(training, target), penalty), choose_solver(None, penalty))
            for target in range(len(classes))
        )
        if (rival := accuracy_on(training.rows, rule_of(fits, None), classes).accuracy) < accuracy + 0.1:
            return []
        cause = f"it gets {accuracy:.0%} of the training rows right, and the indicator method {rival:.0%}"
    else:
        return []
    message = f"The centroid method needs classes that are in order along one direction, and these are not: {cause}."
    return [Note("class_order", f"{message} Use method='indicator' (--method indicator).", warn=True)]
