"""Fits of several formulas or losses, to all the rows or to each group.

All groups come from one pass of sums where that can be, and otherwise they are fitted one by one.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ...core.errors import DataError, Note, listed
from ...data.columns import Batch, Labels, Needs, is_missing, shown
from ...data.fingerprint import DataChanged, data_changed
from ...data.keys import Codebook, Distinct, fit_int64, joint_fingerprints, sort_keys
from ...data.notation import ISO, PADDED
from ...data.source import Source, read_whole
from ...dataset.dataset import Dataset
from ...dataset.options import RowOptions
from ...dataset.reader import GROUP, Reader
from ...dataset.sample import Summariser, Survey, notes_on_rows, refuse_extremes, survey
from ...formula.design import Design
from ...formula.frame import Frame
from ...formula.functions import counts_rows
from ...model.fitted import FittedModel
from ...numerics.block import Block, Rows, merge
from ...numerics.kernels.lockstep import new_solved
from ...numerics.types import Array
from .estimates import NO_ROWS, Collection, Estimates, Key, crossed, name_at
from .group_errors import OneBlock, with_group_errors
from .plan import Held, Outcome, Plan, Restricted, combined, run_each, together, with_only
from .sums import MAX_WIDTH, GroupSums, counting_sort, lockstep_for, refuse_too_many_tables

STACKED_CELLS = 1 << 21  # of one block for `fit_stacked`
_BATCH_ROWS = 1 << 19  # of the pass that finds the groups
_BATCH_SCALE = 8  # the more rows of a group that a batch has, the fewer tables there are to pool
_NOTES_ON_ROWS = ("down_weighted", "full_leverage", "high_leverage")  # which name rows by their numbers


@dataclass(frozen=True, eq=False)
class Groups:
    """The groups of `by=`, in sorted order. A group is listed even if none of its rows can be used."""

    book: Codebook
    keys: list[Key]

    @staticmethod
    def of(seen: Distinct, dataset: Dataset) -> "Groups":
        typed = dataset.source.typed
        book = seen.codebook(digits_are_text=typed)
        columns = zip(dataset.options.by, book.values, seen.declared)
        keys = [Key.of(shown(name), _typed(values, typed and declared is None)) for name, values, declared in columns]
        return Groups(book, keys)

    @property
    def fingerprints(self) -> Array:
        return self.book.fingerprints

    def __len__(self) -> int:
        return len(self.fingerprints)

    def indices(self, fingerprints: Array) -> Array:
        """The index of each fingerprint's group."""
        indices = self.book.find(fingerprints)
        if indices.min(initial=0) < 0:
            raise data_changed("it has other groups")
        return indices


def _key_needs(reader: Reader) -> Needs:
    wanted = (*reader.options.by, *reader.options.conditions, reader.options.order)
    return {name: role for name, role in reader.needs.items() if name in wanted}


def keyed_rows(reader: Reader, batch: Batch) -> Frame:
    """The rows that the subset keeps and that have their group and their time, whatever else they miss."""
    options = RowOptions(subset=reader.options.subset, subset_arrays=reader.options.subset_arrays)
    return replace(reader, options=options).frame(with_only(batch, _key_needs(reader)))


def find_groups(dataset: Dataset) -> Groups | None:
    """Find the groups by a pass over their columns alone. None if no row has a group."""
    reader = dataset.reader
    by = dataset.options.by

    def summarise(batch: Batch) -> Distinct | None:
        frame = keyed_rows(reader, batch)
        return Distinct.of([frame.columns[name] for name in by]) if frame.size else None

    seen = dataset.source.reduce(_key_needs(reader), _BATCH_ROWS, summarise, merge)
    return Groups.of(seen, dataset) if seen else None


def plan_of_group(plan: Plan, groups: Groups, index: int) -> Plan:
    """The plan for one group's rows, which keep the coding of all the rows."""
    dataset = plan.dataset
    fingerprint = int(groups.fingerprints[index])
    by = dataset.options.by

    def choose(batch: Batch) -> Array:
        columns = [batch.columns[name] for name in by]
        chosen: Array = joint_fingerprints(columns) == fingerprint
        for column in columns:
            chosen &= ~is_missing(column)
        return chosen

    source = Restricted(dataset.source, {name: dataset.reader.needs[name] for name in by}, choose)
    return plan.on(as_one_of_many(dataset, source))


def as_one_of_many(dataset: Dataset, source: Source) -> Dataset:
    """The rows of one group or window, which need their group's column no longer."""
    reader = replace(dataset.reader, options=replace(dataset.options, by=()))
    return Dataset(source, reader, keeps_levels=True)


def _typed(values: Array, is_text: bool) -> Array:
    """Give keys that were read as labels their types back: truth values, dates, and numbers not meant as text."""
    if values.dtype.kind == "M":
        return whole_days(values)
    if values.dtype != object:
        return values.astype(np.int64) if fit_int64(values) else values
    labels = Labels.encode(values.tolist())
    if labels.boolean:
        return np.asarray(values == "True")
    typed = values
    if all(map(ISO.fullmatch, labels.names)):
        with suppress(ValueError):  # such as a 30 February
            typed = values.astype("datetime64[us]")
    elif not is_text and not any(map(PADDED.match, labels.names)) and (numbers := sort_keys(labels)) is not None:
        typed = numbers
    return values if typed is values or len(np.unique(typed)) < len(labels.names) else _typed(typed, is_text)


def whole_days(instants: Array) -> Array:
    """Instants as dates if none has a time of day, and otherwise to the microsecond if that loses nothing."""
    for unit in ("datetime64[D]", "datetime64[us]"):
        rounded = instants.astype(unit)
        if (rounded == instants).all():
            return rounded
    return instants


def _surveyed(plan: Plan) -> Survey[GroupSums] | DataError:
    """A plan's first pass, which settles the coding that all groups share."""
    try:
        return survey(plan.dataset, partial(_summariser, plan))
    except DataChanged:
        raise
    except DataError as error:
        return error


def _fit_groups(plan: Plan, found: Survey[GroupSums] | DataError, groups: Groups) -> Outcome:
    if isinstance(found, DataError):
        return plan.failed(found, fits=len(groups))
    notes = notes_on_rows(found)
    if found.summary is None:
        return combined(_one_by_one(plan, groups), partial(name_at, groups.keys), known=notes)
    outcome = solve_groups(plan, found.summary, groups, plan.dataset.with_precision(not plan.dataset.design.plain))
    return replace(outcome, notes=(*notes, *outcome.notes))


def _one_by_one(plan: Plan, groups: Groups) -> list[Outcome]:
    """The model's columns are read into memory once, and each group is then a small source of its own."""
    dataset = plan.dataset
    options = dataset.options
    # A survey's domain needs the rest of the sample, and row() the rows' positions.
    if options.is_survey or (options.weights_expression and counts_rows(options.weights_expression)):
        return run_each([plan_of_group(plan, groups, index) for index in range(len(groups))])
    whole = read_whole(dataset.source, dataset.reader.needs)
    frame = keyed_rows(dataset.reader, whole)
    indices = groups.indices(joint_fingerprints([frame.columns[name] for name in options.by]))
    destinations, bounds = counting_sort(indices, len(groups))
    members = np.empty(frame.size, np.int64)
    members[destinations] = np.arange(frame.size) if frame.kept is None else frame.kept
    unfiltered = dataset.with_reader(replace(dataset.reader, options=replace(options, subset=None)))
    sources = (Held(dataset.source, whole, rows) for rows in np.split(members, bounds[1:-1]))
    outcomes = (plan.on(as_one_of_many(unfiltered, source)).outcome() for source in sources)
    return [replace(each, notes=tuple(map(_numbered_within, each.notes))) for each in outcomes]


def _numbered_within(note: Note) -> Note:
    if note.code not in _NOTES_ON_ROWS:
        return note
    return replace(note, message=f"{note.message} Rows are numbered within the group.")


def _summariser(plan: Plan, design: Design) -> Summariser[GroupSums] | None:
    if not plan.from_sums or design.width > MAX_WIDTH:
        return None
    intercept = design.intercept
    return Summariser(lambda block, exact: GroupSums.of(block, intercept), exact=True, batch_scale=_BATCH_SCALE)


def solve_groups(plan: Plan, sums: GroupSums, groups: Groups, rows: Rows) -> Outcome:
    """Solve every group from its sums. `rows` are those that were summed, for errors that need a second pass."""
    design = plan.dataset.design
    if plan.covariance:
        refuse_too_many_tables(len(groups), sums.width)  # the second pass needs each group's factor
    n = np.zeros(len(groups), np.int64)
    solved = new_solved(n, sums.width, design.intercept, triangles=plan.covariance is not None)
    lockstep = lockstep_for(design, sums.rounding)
    for tables in sums.totals():
        refuse_extremes(design, sums.sizes, tables.finite)
        tables.solve(lockstep, groups.indices(tables.keys), solved)
    estimates = Estimates.of_solved(design, solved, unsolved=n == 0, reason=NO_ROWS)
    if plan.covariance is None:
        return Outcome(estimates)
    estimates, notes = with_group_errors(estimates, plan.covariance, rows, groups.fingerprints, solved.triangles)
    return Outcome(estimates, tuple(notes))


def fit_models(plans: Sequence[Plan], keys: list[Key]) -> Collection:
    """Fit every plan, by groups if there are any. The keys have a code for each plan."""
    first = plans[0]
    dataset = first.dataset
    by = dataset.options.by
    titles = list(dict.fromkeys(plan.dataset.design.title for plan in plans))
    title = titles[0] if len(titles) == 1 else f"{len(titles):,} formulas"
    loss, *other_losses = dict.fromkeys(plan.estimator.arguments().get("loss") for plan in plans)
    if loss and not other_losses:
        title += f", with loss {loss!r}"
    groups = None
    name_of_plan = partial(name_at, keys)
    if by:
        jobs: list[Callable[[], Any]] = [partial(_surveyed, plan) for plan in plans]
        jobs.append(partial(find_groups, dataset))
        *surveys, groups = together(dataset.source, jobs)
        if all(isinstance(found, DataError) for found in surveys):
            raise surveys[0]
        plans = [
            plan if isinstance(found, DataError) else plan.on(found.dataset) for plan, found in zip(plans, surveys)
        ]
        outcomes = together(dataset.source, [partial(_fit_groups, *each, groups) for each in zip(plans, surveys)])
        keys = crossed(keys, groups.keys)
        title += f", by {listed(key.name for key in groups.keys)}"
    else:
        outcomes = run_each(plans)
    outcome = outcomes[0] if by and len(outcomes) == 1 else combined(outcomes, name_of_plan)
    return Collection(
        kind="group" if by else "model",
        title=title,
        keys=keys,
        by=len(by),
        estimates=outcome.estimates,
        errors=", ".join(dict.fromkeys(plan.errors for plan in plans)),
        level=first.level,
        notes=(*outcome.notes, *outcome.estimates.notes("fit")),
        files=dataset.source.files,
        refit=partial(_refit, plans, groups),
        models=len(plans),
    )


def _refit(plans: Sequence[Plan], groups: Groups | None, index: int) -> FittedModel:
    if groups is None:
        return plans[index].refit()
    return plan_of_group(plans[index // len(groups)], groups, index % len(groups)).refit()


def fit_stacked(plan: Plan, block: Block, fits: Array, count: int) -> Outcome:
    """Fits that share rows, as groups of one block that repeats those rows. `fits` numbers each row's fit."""
    block.keys[GROUP] = fits
    sums = GroupSums.of(block, plan.dataset.design.intercept)
    return solve_groups(plan, sums, Groups(Codebook(np.arange(count), ()), keys=[]), OneBlock(block))
