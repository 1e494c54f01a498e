"""A first design: column types and levels from the first rows, and the state of transforms from all."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..core.errors import DataError, Note
from ..core.front import options
from ..data.columns import MATRIX, Batch, Column, Dates, Periods, Role, as_labels, is_argument, shown
from ..data.source import Source, settled_roles
from ..formula.categories import CATEGORIES, without_impute
from ..formula.date_doubts import check_dates, notes_on_dates, with_years_quoted
from ..formula.design import CLASSES, Design
from ..formula.evaluate import Evaluator, State, advising_subset
from ..formula.frame import NONE_LEFT_OUT, Frame
from ..formula.functions import counts_rows, is_learnt
from ..formula.levels import arrange, codes_as_category, see
from ..formula.syntax import Name, Node, children, constants, is_call, walk
from ..formula.terms import Formula, absorbed_in_products, mentioned, parse_formula, refuse_mistakes
from ..formula.transforms import GroupMean, Learning, Summarise, Transform
from ..formula.values import high
from .cohorts import check_cohorts
from .dataset import Dataset, no_rows
from .lags import with_shifts
from .options import RowOptions
from .reader import Reader, possible_categories


def formula_for(text: str, source: Source, options: RowOptions) -> Formula:
    """Parse a formula for a source. "." leaves out the response, and columns of weights, folds or groups."""
    left, right = mentioned(text)
    spelling = {source.resolve(name): name for name in left + right if name != "." and _is_column(name, source)}
    if "." not in right:
        return parse_formula(text)
    apart = (*left, options.weights, options.frequency, options.folds, *options.by, *options.of_design)
    others = source.others(name for name in apart if name)
    return parse_formula(text, tuple(spelling.get(name, name) for name in others))


def _is_column(name: str, source: Source) -> bool:
    return name != "pi" or source.has(name)


def new_dataset(
    formula: Formula, options: RowOptions, source: Source, classes: bool = False, events: bool = False
) -> Dataset:
    """The rows for a new model, with the first rows' levels until `survey` confirms them.

    `classes` is to classify. With `events`, a response that is a category or a code is 1 at its second level, else 0.
    """
    refuse_mistakes(formula)
    options = options.settled_by(source)
    if formula.shifts:
        source, options = with_shifts(source, formula, options)
    _number_rows(source, (*formula.nodes, *_conditions(options)))
    if options.subset:
        options = replace(options, subset_arrays=frozenset(filter(is_argument, source.names)))
    asked = _roles_to_ask(formula, options, source, classes or (events and bool(formula.ordered_response)))
    head = source.head(asked)
    if head is None:
        raise DataError(f"There are no rows in {source.title}.")
    if codes := _codes_as_terms(formula, options, asked, head):
        asked.update(dict.fromkeys(codes, "label"))
        head = source.head(asked) or head
    roles = settled_roles(asked, head)
    has_dates = any(isinstance(column, Dates | Periods) for column in head.columns.values())
    if has_dates:
        formula, options = _with_years_quoted(formula, options, head)
    is_event = events and isinstance(formula.response, Name) and roles.get(formula.response.name) == "label"
    if not (classes or is_event):
        _refuse_text_response(formula, roles, head)
        if formula.ordered_response:
            raise DataError(f"The response {formula.response} is read as a number, so it takes no order of levels.")
    design = Design(
        formula,
        roles,
        levels={CLASSES: ()} if classes or is_event else {},
        target=1 if is_event else None,
        matrix_width=_matrix_width(head),
        missing=source.missing,
    )
    if options.weights:
        columns = Reader(design, options).frame(head).columns if options.weights_expression else head.columns
        if (unit := _weight_unit(columns, options.weights)) != options.weight_unit:
            options = replace(options, weight_unit=unit)
    if events and not is_event and _is_coded_event(Dataset(source, Reader(design, options)), head):
        design = replace(design, levels={CLASSES: ()}, target=1)
    reader = Reader(design, options)
    if reader.plain and not has_dates and "label" not in roles.values() and "auto" not in roles.values():
        return Dataset(source, reader)
    check_dates((*formula.nodes, *_conditions(options)), head.columns)
    doubts = (*notes_on_dates(formula, head.columns), *(codes_as_category(Name(name)) for name in codes))
    unlearnt = Dataset(source, Reader(replace(design, levels={}, doubts=doubts), options))
    with advising_subset():
        state = _learn_state(unlearnt, head)
        if len(state) > 1 and any(isinstance(mean, GroupMean) and len(mean.empty) for mean in state.values()):
            state = _learn_state(unlearnt.with_design(replace(unlearnt.design, state=state)), head)  # on fewer rows
        design = replace(design, state=state, doubts=doubts)
        design = _with_levels(design, Reader(design, options).frame(head))
        if design.staggered:
            remarks = check_cohorts(Dataset(source, Reader(design, options)))
            design = replace(design, doubts=(*design.doubts, *design.staggered.notes, *remarks))
        return Dataset(source, Reader(design, options))


def _is_coded_event(dataset: Dataset, head: Batch) -> bool:
    """Whether the response has just two values, such as 1 and 2, that are not shares. It may take a pass."""
    reader = dataset.reader  # the closure goes to the workers, and must not take the source with it
    response = reader.design.formula.response
    if not (isinstance(response, Name) and isinstance(first := head.columns.get(response.name), np.ndarray)):
        return False
    if 0 <= np.fmin.reduce(first) < np.fmax.reduce(first) <= 1:
        return False

    def some_values(batch: Batch) -> list[float]:
        return list(np.unique(Evaluator(reader.frame(batch), {}).numbers(response))[:3])

    values = set(dataset.reduce_batches(some_values) or ())
    return len(values) == 2 and not 0 <= min(values) < max(values) <= 1


def _conditions(options: RowOptions) -> list[Node]:
    return [node for node in (options.condition, options.weights_expression) if node]


def _number_rows(source: Source, expressions: Iterable[Node]) -> None:
    """If an expression calls row(), a distributed source has to learn where each of its parts starts."""
    if source.distributed and any(map(counts_rows, expressions)):
        source.require_order()
        source.count()


def _with_years_quoted(formula: Formula, options: RowOptions, head: Batch) -> tuple[Formula, RowOptions]:
    if (text := with_years_quoted(formula.text, formula.nodes, head.columns)) != formula.text:
        formula = parse_formula(text, formula.dot)
    return formula, _conditions_with_years_quoted(options, head)


def _conditions_with_years_quoted(options: RowOptions, head: Batch) -> RowOptions:
    if options.subset and options.condition:
        options = replace(options, subset=with_years_quoted(options.subset, [options.condition], head.columns))
    if options.weights and options.weights_expression:
        options = replace(
            options, weights=with_years_quoted(options.weights, [options.weights_expression], head.columns)
        )
    return options


def with_subset_settled(rows: Dataset) -> Dataset:
    """Rows of a learnt design, whose subset is a new one. Its columns and dates are read as a new model's would be."""
    source = rows.source
    if not rows.options.condition or (head := source.head(rows.reader.needs)) is None:
        return rows
    _number_rows(source, [rows.options.condition])
    options = _conditions_with_years_quoted(rows.options, head)
    check_dates(_conditions(options), head.columns)
    design = replace(rows.design, roles={**rows.design.roles, **settled_roles(rows.reader.needs, head)})
    return rows.with_reader(replace(rows.reader, design=design, options=options))


def _codes_as_terms(formula: Formula, options: RowOptions, asked: Mapping[str, Role], head: Batch) -> list[str]:
    """The columns of whole numbers that are written as codes are, and that the model can take as categories."""
    codes = [name for name, doubt in head.doubts.items() if doubt.kind == "codes" and asked[name] == "auto"]
    return [name for name in codes if name in possible_categories(formula, options)]


def _roles_to_ask(formula: Formula, options: RowOptions, source: Source, classes: bool) -> dict[str, Role]:
    roles = dict(options.roles)
    for name, role in formula.roles.items():
        roles[name] = role if roles.get(name, "key") == "key" else "auto"
    if source.coded:
        labels = _used_as_labels(formula, options)
        for name, role in roles.items():
            if role == "auto" and name not in labels and source.has(name) and source.resolve(name) in source.coded:
                roles[name] = "number"
    if classes and isinstance(formula.response, Name):
        roles[formula.response.name] = "label"
    return {name: role for name, role in roles.items() if _is_column(name, source)}


def _used_as_labels(formula: Formula, options: RowOptions) -> set[str]:
    """The columns that are a term by themselves, are made a category, or are compared with text."""
    variables = list(formula.variables.values())
    labels = list(map(without_impute, variables))
    for expression in (formula.response, *variables, *_conditions(options)):
        for node in walk(expression):
            has_text = any(isinstance(value, str) for part in children(node) for value in constants(part))
            if has_text or is_call(node, *CATEGORIES):
                labels.extend(children(node))
    return {node.name for node in labels if isinstance(node, Name)}


def _matrix_width(head: Batch) -> int | None:
    shape: tuple[int, ...] = getattr(head.columns.get(MATRIX), "shape", ())
    return shape[1] if len(shape) == 2 else None


def _refuse_text_response(formula: Formula, roles: dict[str, Role], head: Batch) -> None:
    response = formula.response
    if isinstance(response, Name) and roles.get(response.name) == "label":
        names = as_labels(head.columns[response.name]).names
        example = f", such as {names[0]!r}" if names else ""
        raise DataError(
            f"The response {shown(response.name)!r} is text or categories{example}. "
            f"To model its probability, pass {options(family='binomial')}; to predict a class, use classify."
        )


def _with_levels(design: Design, frame: Frame) -> Design:
    evaluator = Evaluator(frame, design.state)
    categories: dict[str, Sequence[str]] = dict(design.levels)
    for label, node in design.formula.variables.items():
        is_category = design.matrix_width is None and evaluator.is_category(node)
        if is_category and not (design.from_arrays and evaluator.category(node).boolean):  # there, those are dummies
            categories[label] = ()
    doubts = design.doubts
    for label in absorbed_in_products(design.formula, categories):
        categories[label] = ()
        message = f"{label} is absorbed, so it is a category in the other terms too. For its numbers, write I({label})."
        doubts += (Note("absorbed_as_category", message),)
    design = replace(design, levels=categories, doubts=doubts)
    return replace(design, levels=arrange(design, see(design, evaluator)))


def _weight_unit(columns: Mapping[str, Column], weights: str) -> float:
    """What to divide the weights by: 1, unless the weighted squares would leave the range of doubles."""

    def magnitude(values: object) -> float:
        if not isinstance(values, np.ndarray) or values.dtype.kind != "f":
            return 0.0
        return float(np.log10(np.abs(values[:100][np.isfinite(values[:100])]).max(initial=0.0) or 1.0))

    column = columns[weights]
    if isinstance(column, np.ndarray) and len(column) and 1e-10 < float(column[0]) < 1e10:
        return 1.0  # the usual case, at a glance
    weight = magnitude(column)
    if abs(weight) < 10:
        return 1.0
    squares = [2 * magnitude(column) for name, column in columns.items() if name != weights]
    in_range = abs(weight) < 90 and all(abs(weight + square) < 260 for square in squares)
    return 1.0 if in_range else 10.0 ** int(weight)


def relearnt(dataset: Dataset) -> Dataset:
    """The dataset with its transforms learnt again, for when more rows have been left out since they were."""
    design = dataset.design
    if not design.learnt:
        return dataset
    return dataset.with_design(replace(design, state=_learn_state(dataset, next(dataset.batches()))))


def _learn_state(dataset: Dataset, head: Batch) -> State:
    """Learn the transforms' parameters. They share their passes, but one inside another has to finish first."""
    transforms = dataset.design.formula.transforms
    state = {text: transform for text, transform in transforms.items() if transform.ready}
    state |= {text: transform for text, transform in dataset.design.state.items() if transform.chooses_rows}
    # A mean is learnt again from what it was, since it no longer sees the groups that it left out.
    transforms = transforms | {text: mean for text, mean in dataset.design.state.items() if isinstance(mean, GroupMean)}
    while len(state) < len(transforms):
        first = Evaluator(_first_frame(dataset, head), state)
        learners = {
            text: transform.learn(first.argument(transform.call))
            for text, transform in transforms.items()
            if text not in state and _can_start(transform, state)
        }
        state = state | _run_together(learners, dataset, state)
    return state


def _can_start(transform: Transform, state: State) -> bool:
    return all(str(node) in state for part in children(transform.call) for node in walk(part) if is_learnt(node))


def _first_frame(dataset: Dataset, head: Batch) -> Frame:
    """Some of the first rows that are used; at least one."""
    if (frame := dataset.reader.frame(head)).size:
        return frame
    tally = NONE_LEFT_OUT
    for frame in map(dataset.reader.frame, dataset.batches()):
        if frame.size:
            return frame
        tally = tally.merge(frame.tally)
    raise no_rows(tally)


def _run_together(learners: Mapping[str, Learning[Transform]], dataset: Dataset, state: State) -> dict[str, Transform]:
    learnt: dict[str, Transform] = {}
    summaries: Mapping[str, object] = dict.fromkeys(learners)  # None starts a learner
    while summaries:
        requests = {}
        for text, summary in summaries.items():
            try:
                requests[text] = learners[text].send(summary)
            except StopIteration as finished:
                learnt[text] = finished.value
        summaries = _one_pass(requests, dataset, state) if requests else {}
    return learnt


def _one_pass(requests: Mapping[str, Summarise], dataset: Dataset, state: State) -> dict[str, object]:
    reader = dataset.reader  # the closure goes to the workers, and must not take the source with it
    transforms = reader.design.formula.transforms

    def summarise(batch: Batch) -> dict[str, object] | None:
        frame = reader.frame(batch)
        if not frame.size:
            return None
        evaluator = Evaluator(frame, state, exact=True)
        summaries = {}
        for text, request in requests.items():
            call = transforms[text].call
            counts = reader.masses(frame) if call.function == "mean" else reader.counts(frame)
            summaries[text] = request(high(evaluator.argument(call)), counts)
        return summaries

    summaries = dataset.reduce_batches(summarise)
    assert summaries is not None
    return summaries
