"""The score of a fit on rows that are held out from it.

Each fold is predicted by a fit that has not seen it. Any estimator can be fitted again to the rows. Where its abilities
allow, the same errors come faster from the leverage or from the folds' moments.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from ...core.errors import DataError, LeastwiseError, Note, OptionError, Unsupported, counted
from ...core.front import option, options, spelt
from ...data.columns import Argument, Batch
from ...data.memory import Attached
from ...dataset.dataset import Dataset
from ...dataset.first_design import new_dataset
from ...dataset.opening import NewData
from ...dataset.options import ColumnOption, row_options
from ...dataset.sample import Sample
from ...formula.syntax import is_call
from ...inference.abilities import Ability
from ...model.assembly import fit_model
from ...model.fitted import Dependencies, FittedModel
from ...model.rows import read_as_fitted, training_rows
from ...numerics.block import Block, merge
from ...numerics.types import Array
from ..back_transform import log_scale_note
from ..score import Losses, Score, Scoring, score_from
from .folds import (
    MOST_CELLS,
    DealtFolds,
    Dependence,
    FoldedSample,
    Folds,
    FoldsOption,
    Forward,
    ForwardAtMost,
    Splits,
    choose_folds,
    dependences,
    fold_sizes,
    is_random,
    settled_folds,
    split_into_folds,
)

MOST_REFITS = 2_000
_MANY_FOLDS = 50  # from here on, deleting a fold's rows from the whole fit is faster than a fit for each fold
_MOST_DELETED = 200  # rows in such a fold, since its work grows as their cube
_LEAST_REMAINDER = 1e-4  # the share of a direction that the other folds must hold, or deleting would cost digits
_ROLE = Argument("held out")  # a column that says what each row is for
_UNUSED, _TRAINED_ON, _TESTED = range(3)


def cross_validated_score(
    model: FittedModel,
    cv: FoldsOption,
    groups: ColumnOption,
    seed: int,
    order: ColumnOption = None,
    back_transform: str | None = None,
    data: NewData | None = None,
) -> Score:
    (score,), notes = _on_the_same_folds([model], cv, groups, seed, order, back_transform, data)
    return replace(score, notes=(*notes, *score.notes))


def cross_validated_scores(
    models: Mapping[str, FittedModel], cv: FoldsOption, groups: ColumnOption, seed: int
) -> tuple[tuple[Score, ...] | None, list[Note]]:
    """The scores of named models on the same folds, and notes on what keeps the scores from ranking them."""
    if cv is None:
        choose_folds(cv, groups, seed)  # which refuses groups
        return None, []
    scores, notes = _on_the_same_folds(list(models.values()), cv, groups, seed)
    notes += [
        replace(note, message=f"Model {name}: {note.message}")
        for name, score in zip(models, scores)
        for note in score.notes
        if note.code != "log_scale"
    ]
    if len({model.design.response for model in models.values()}) > 1:
        message = "Each cross-validated error is in the units of its own response, so they cannot rank these models."
        notes.append(Note("different_responses", message, warn=True))
    elif len({(score.n, model.rows_checksum) for score, model in zip(scores, models.values())}) > 1:
        message = "The cross-validated errors are not all of the same rows, so they may not rank these models fairly."
        notes.append(Note("different_rows", message, warn=True))
    return scores, notes


def _on_the_same_folds(
    models: Sequence[FittedModel],
    cv: FoldsOption,
    groups: ColumnOption,
    seed: int,
    order: ColumnOption = None,
    back_transform: str | None = None,
    data: NewData | None = None,
) -> tuple[tuple[Score, ...], list[Note]]:
    """Each model's score, and notes on the folds.

    A number of folds respects the first dependence among the rows under which every model can predict. A model with
    an effect for each period cannot predict later ones, nor one with an effect for each cluster new clusters.
    """
    plan, keys = choose_folds(cv, groups, seed)
    if cv is None or isinstance(plan, Splits):
        raise OptionError(
            f"cv must be a number of folds, fold labels, {spelt('lw.Forward(k)', 'forward:K')} or 'loo', not {cv!r}."
        )
    if order is not None and not (isinstance(plan, Forward) or is_random(plan, keys)):
        remedy = f"Use {spelt('cv=lw.Forward(5)', '--cv forward:5')}."
        raise Unsupported(option("order"), "folds that take no account of time", remedy)
    if back_transform == "mean":
        raise Unsupported(options(back_transform="mean"), "cross-validation", "Use 'median'.")
    for model in models:
        model.require(Ability.PREDICTION)
    if order is not None and is_random(plan, keys):
        plan = Dependence(in_time=True, column=None).plan(plan)
    datasets = [training_rows(model, data) for model in models]

    def scores(plan: DealtFolds | Forward | None, keys: ColumnOption, order: ColumnOption) -> tuple[Score, ...]:
        """Each model's score, or nothing if some model predicts no row."""
        keyed = (_with_fold_keys(rows, keys, order) for rows in datasets)
        found = [_score(model, rows, plan, back_transform) for model, rows in zip(models, keyed)]
        return tuple(filter(None, found)) if all(found) else ()

    declared = _dependences(models) if keys is None and not isinstance(plan, Forward) else []
    if is_random(plan, keys):
        for dependence in declared:
            if all(_can_respect(model, rows, dependence) for model, rows in zip(models, datasets)):
                own_keys, own_order = (None, dependence.column) if dependence.in_time else (dependence.column, None)
                if found := scores(dependence.plan(plan), own_keys, own_order):
                    ignored = [] if dependence == declared[0] else [_on_ignored(declared[0], plan)]
                    return found, [dependence.note, *ignored]
    if found := scores(plan, keys, order):
        return found, [_on_ignored(dependence, plan) for dependence in declared[:1]]
    raise DataError(
        "No held-out row can be predicted from the other folds: each has a level, or a direction of the columns, "
        "that they lack. Use other folds, or leave out the terms that tell the folds apart."
    )


def _dependences(models: Sequence[FittedModel]) -> list[Dependence]:
    """The dependences that any of the models declares, first those that they estimate, and then time."""
    modelled = [Dependence(False, name) for model in models for name in model.estimator.groups(model.design)]
    found = []
    for model in models:
        found += dependences(model.options, serial=bool(model.design.formula.shifts) or model.vcov.errors.kind == "hac")
    return list(dict.fromkeys([*modelled, *sorted(found, key=lambda one: not (one.in_time and one.column))]))


def _can_respect(model: FittedModel, rows: Dataset, dependence: Dependence) -> bool:
    """Whether the rows have the dependence's column, and the model does not absorb that."""
    column = dependence.column
    if column is None:
        return True
    return rows.source.has(column) and all(column not in factor.labels for factor in model.design.formula.absorbed)


def _with_fold_keys(rows: Dataset, keys: ColumnOption, order: ColumnOption) -> Dataset:
    given, arrays = row_options(folds=keys, order=order)
    return rows.with_keys(rows.options.clusters, given.order or rows.options.order, arrays, folds=given.folds)


def _on_ignored(dependence: Dependence, plan: DealtFolds | Forward | None) -> Note:
    """The note that the folds ignore a dependence. Without a plan, rows were left out one by one."""
    cause = "the model cannot be scored on those" if plan else f"for those, use {options(cv=10)}"
    if dependence.in_time:
        message = f"This score does not judge forecasts, which takes folds that {dependence.rule}: {cause}."
        return Note("folds_ignore_time", message, warn=True)
    message = f"This score is for new rows of known groups. New groups take folds that {dependence.rule}: {cause}."
    return Note("folds_split_clusters", message)


def _score(
    model: FittedModel, rows: Dataset, plan: DealtFolds | Forward | None, back_transform: str | None
) -> Score | None:
    """One model's score, or None if no held-out row can be predicted."""
    found = _held_out(model, rows, plan, Scoring.of(model, back_transform, keeps_records=True))
    if found.losses is None:
        return None
    notes = [replace(note, message=f"In a fold: {note.message}") for note in found.failures]
    if unscored := found.n_tested - found.losses.moments.n:
        lost = counted(unscored, "row")
        message = f"Left out {lost} that the other folds cannot predict, as when they lack the row's level."
        notes.append(Note("unscored", message, warn=True))
    if model.design.log_response and not back_transform:
        remedy = spelt("fit.cross_validate(back_transform='median')", "leastwise score --back-transform on other rows")
        notes.append(log_scale_note(model, "Scores are", f"use {remedy}"))
    return score_from(model, found.losses, notes)


@dataclass(frozen=True, eq=False)
class _HeldOut:
    """The errors of some held-out rows."""

    losses: Losses | None  # of the rows that could be predicted
    n_tested: int  # with those that could not
    failures: tuple[Note, ...] = ()  # of the fits

    @staticmethod
    def of(block: Block, values: Array, scoring: Scoring) -> "_HeldOut":
        """Summarise a block's `Scoring.values`, which are NaN in a row that cannot be predicted."""
        known = np.flatnonzero(~np.isnan(values))
        if len(known) == block.size:
            return _HeldOut(scoring(block, values), block.observations)
        return _HeldOut(scoring(block.take(known), values[known]) if len(known) else None, block.observations)

    def merge(self, other: "_HeldOut") -> "_HeldOut":
        failures = {note.code: note for note in (*other.failures, *self.failures)}
        return _HeldOut(merge(self.losses, other.losses), self.n_tested + other.n_tested, tuple(failures.values()))


def _held_out(model: FittedModel, rows: Dataset, plan: DealtFolds | Forward | None, scoring: Scoring) -> _HeldOut:
    """The errors of all rows, by the fastest route that is exact. Without a plan, each row is left out in turn."""
    has_leverage = model.estimator.can(Ability.INFLUENCE) and model.solution.whitener
    if plan is None and not scoring.distribution and has_leverage and not model.design.formula.means:
        return _by_leverage(model, rows, scoring)
    plan = plan or _one_fold_each(model)
    if _is_fitted_from_moments(model):
        if isinstance(plan, DealtFolds) and (found := _by_deletion(model, rows, plan, scoring)):
            return found
        count = plan.folds if isinstance(plan, Forward) else plan.count or 10
        if count * (model.design.width + 100) ** 2 <= MOST_CELLS:
            folded = split_into_folds(replace(rows, keeps_levels=True), plan, model.solution.penalty is not None)
            if folded.moments:
                return _from_moments(model, rows, folded, scoring)
    refits = _refits(model, rows, settled_folds(rows, plan), scoring, may_skip=isinstance(plan, ForwardAtMost))
    return reduce(_HeldOut.merge, refits)


def _is_fitted_from_moments(model: FittedModel) -> bool:
    """Whether the estimator needs no rows, and the columns do not depend on which rows are fitted."""
    solver = model.estimator.arguments().get("solver")
    if model.solution.moments is None or not model.can(Ability.UPDATE) or (solver and solver.stochastic):
        return False
    formula = model.design.formula

    def keeps_its_span(label: str) -> bool:
        is_alone = all(term == (label,) for term in formula.terms if label in term)
        return is_alone and label in formula.variables and is_call(formula.variables[label], "poly", "center", "scale")

    if model.solution.penalty or not formula.intercept:
        return not formula.learnt
    nested = (label for label in formula.learnt for other in formula.variables if label in other and label != other)
    return all(map(keeps_its_span, formula.learnt)) and not any(nested)


def _one_fold_each(model: FittedModel) -> DealtFolds:
    n = model.solution.profile.n  # with any separated rows
    if n > MOST_REFITS or model.options.frequency:
        setting = "frequencies" if model.options.frequency else f"more than {MOST_REFITS:,} rows"
        remedy = f"This model would be fitted again for each row. Give a number of folds, such as {options(cv=10)}."
        raise Unsupported(options(cv="loo"), setting, remedy)
    return DealtFolds(n, seed=0)


def _by_leverage(model: FittedModel, rows: Dataset, scoring: Scoring) -> _HeldOut:
    """A row's error when it is left out is its residual over one minus its leverage."""
    solution = model.solution
    if reason := solution.state.why_no_leverage:
        remedy = f"{reason} Give a number of folds, such as {options(cv=10)}."
        raise Unsupported(options(cv="loo"), "so many absorbed effects", remedy)

    def of_block(block: Block) -> _HeldOut:
        residuals = solution.residuals(block)
        return _HeldOut.of(block, residuals.raw / residuals.one_minus_leverage, scoring)

    return rows.reduce(of_block)


def _by_deletion(model: FittedModel, rows: Dataset, plan: DealtFolds, scoring: Scoring) -> _HeldOut | None:
    """The errors of many small folds, or None where this would not be both fast and accurate.

    With H a fold's block of the hat matrix and e its residuals, its errors when it is left out are (I − H)⁻¹e.
    """
    solution = model.solution
    estimator = model.estimator
    n = solution.goodness.n
    if not (model.can(Ability.SQUARED_ERROR) and model.can(Ability.INFLUENCE) and estimator == estimator.direct):
        return None
    if (plan.count or 0) < max(_MANY_FOLDS, n / _MOST_DELETED):
        return None
    if not solution.whitener or rows.source.distributed or n * (model.design.width + 100) > MOST_CELLS / 5:
        return None
    block = rows.whole()
    residuals = solution.residuals(block)
    root = np.sqrt(block.masses)
    whitened = (residuals.whitened * root).T
    errors = residuals.raw * root
    for fold in settled_folds(rows, plan).split(block).values():
        if len(fold) > 2 * _MOST_DELETED:
            return None
        remainders, directions = np.linalg.eigh(np.eye(len(fold)) - whitened[fold] @ whitened[fold].T)
        if remainders[0] < _LEAST_REMAINDER:
            return None
        errors[fold] = directions @ (errors[fold] @ directions / remainders)
    return _HeldOut.of(block, errors / root, scoring)


def _scorer(fit: FittedModel, scoring: Scoring) -> Callable[[Block], _HeldOut]:
    """Scores rows under a fit. One that breaks a dependency of the fit's columns, as a new level does, has no error."""
    solution = fit.solution
    dependencies = Dependencies.of(fit)

    def score(block: Block) -> _HeldOut:
        values = scoring.values(solution, block)
        for broken in dependencies.broken(block).values():
            values = np.where(broken & np.isfinite(values), np.nan, values)  # separation does predict a row
        return _HeldOut.of(block, values, scoring)

    return score


def _from_moments(model: FittedModel, rows: Dataset, folded: FoldedSample, scoring: Scoring) -> _HeldOut:
    """Fit each fold from the moments of the others, and score all folds in one more pass."""
    folds = folded.folds
    assert folded.moments and isinstance(folds, Folds)
    fits = [
        fit_model(model.estimator, Sample(design=rows.design, options=rows.options, dataset=None, summary=moments))
        for moments in folded.training_moments()
    ]
    scorers = {fold: _scorer(fit, scoring) for fold, fit in zip(folds.tested(folded.moments.by_fold), fits)}

    def of_block(block: Block) -> _HeldOut:
        found = (scorers[fold](block.take(part)) for fold, part in folds.split(block).items() if fold in scorers)
        return reduce(_HeldOut.merge, found, _HeldOut(None, 0))

    return reduce(_HeldOut.merge, (_HeldOut(None, 0, tuple(fit.failures)) for fit in fits), rows.reduce(of_block))


def _refits(model: FittedModel, rows: Dataset, folds: Folds, scoring: Scoring, may_skip: bool) -> Iterator[_HeldOut]:
    """Fit the rows again for each fold. Each fit learns its own levels, knots and means; lags are those of all rows.

    With `may_skip`, a fold before the last goes unscored if its earlier rows are too few to fit.
    """
    placed = rows.collect(folds)
    sizes = fold_sizes(rows, folds)
    tested = folds.tested(sizes)
    if len(tested) > MOST_REFITS:
        raise OptionError(f"{len(tested):,} folds are too many to fit one by one. Use fewer folds: {options(cv=10)}.")
    # Rows outside the fit's own subset have no role, so that condition need not be kept.
    training = replace(rows.options, subset=f"`{_ROLE}` == {_TRAINED_ON}", folds=None)
    for number, fold in enumerate(tested, start=1):
        roles = np.full(rows.source.count(), _UNUSED, np.int8)
        roles[placed.rows[folds.trains_for(fold, placed.values)]] = _TRAINED_ON
        roles[placed.rows[placed.values == fold]] = _TESTED
        try:
            source = Attached(rows.source, {_ROLE: roles})
            dataset = new_dataset(rows.design.formula, training, source, events=model.estimator.takes_events)
            fit = fit_model(model.estimator, model.estimator.sample(dataset))
        except LeastwiseError as error:
            if may_skip and number < len(tested):
                yield _HeldOut(None, sizes[fold])
                continue
            kind = OptionError if isinstance(error, Unsupported) else type(error)
            raise kind(f"The rows that should predict fold {number} cannot be fitted. {error}") from None
        yield _HeldOut(_tested_errors(fit, dataset, scoring), sizes[fold], tuple(fit.failures))


def _tested_errors(fit: FittedModel, dataset: Dataset, scoring: Scoring) -> Losses | None:
    """The errors of the rows whose role is to be tested, read as the fit reads new rows."""
    only_tested = replace(fit.options, subset=f"`{_ROLE}` == {_TESTED}")
    tested = Dataset(dataset.source, replace(dataset.reader, design=fit.design, options=only_tested))
    tested = read_as_fitted(fit, tested, unseen="nan")
    reader = tested.reader
    score = _scorer(fit, scoring)

    def of_batch(batch: Batch) -> Losses | None:
        block = reader(batch)
        return score(block).losses if block else None

    return tested.reduce_batches(of_batch)
