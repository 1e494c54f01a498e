"""The rows that a fitted model is applied to: its training rows once more, or new ones."""

from collections.abc import Callable, Iterator, Mapping, Sized
from dataclasses import replace
from typing import TypeVar, cast

import numpy as np

from ..core.errors import DataError, require_choice
from ..data.opening import ColumnLike, is_record
from ..dataset.dataset import Dataset
from ..dataset.first_design import new_dataset, with_subset_settled
from ..dataset.opening import NewData, open_new_rows, open_observed_rows
from ..dataset.options import Arrays, ColumnOption, RowOptions, row_options
from ..formula.design import CLASSES
from ..formula.functions import decides_rows, is_learnt
from ..formula.special_terms import Shifted
from ..formula.syntax import LOGIC, Name, is_call, is_chain, outermost, walk
from ..formula.terms import parse_formula
from ..inference.cluster_leverage import MappedRows
from ..inference.solution import Solution
from ..numerics.block import Block, Rows
from .fitted import FittedModel

T = TypeVar("T")


def _rows_are_absent() -> DataError:
    return DataError(
        "This needs the training rows, which a loaded or updated model does not hold. Pass them as data= to check, "
        "cross_validate, influence, means, slopes, plot, report, test, weak_interval or with_errors; for fitted values "
        "or a score, use predict(data) or score(data)."
    )


class _AbsentRows:
    """Stands in for training rows that are out of reach, where they may not be needed."""

    def reduce(self, summarise: Callable[[Block], T]) -> T:
        raise _rows_are_absent()

    def blocks(self) -> Iterator[Block]:
        raise _rows_are_absent()


ABSENT_ROWS = _AbsentRows()


def training_rows(model: FittedModel, data: NewData | None = None) -> Dataset:
    """The model's own rows, or `data` in their place. A pass fails if they are not those that were fitted."""
    if data is not None:
        dataset = open_observed_rows(model.design.of_columns, data, None, model.options.for_other_data(), {}).reopened()
        return model.estimator.training_rows(_as_fitted(model, dataset), model.solution)
    if model.dataset is None:
        raise _rows_are_absent()
    return _as_fitted(model, model.dataset.reopened())


def _as_fitted(model: FittedModel, dataset: Dataset) -> Dataset:
    return dataset.with_precision(model.exact_columns).verified(model.of_columns.solution.profile)


def working_rows(solution: Solution, rows: Rows) -> Rows:
    """The rows of the least-squares problem behind a solution's factor. Separated rows are no part of it."""
    state = solution.state.innermost
    if not state.is_reweighted:
        return rows
    has_separated = len(state.infinite_slots) > 0

    def working(block: Block) -> list[Block]:
        block = solution.working(block)
        if not has_separated:
            return [block]
        index = np.flatnonzero(block.masses)
        return [block.take(index)] if len(index) else []

    return MappedRows(rows, working)


def rows_for_formula(rows: Dataset, text: str) -> Dataset:
    """The same rows for a new model, whose formula uses some of their columns."""
    rows.reduce(lambda block: block.size)  # a pass, to see that they have not changed
    formula = parse_formula(text)
    options = rows.options
    own, former = (
        {str(part): part for node in each.nodes for part in outermost(node, decides_rows) if not isinstance(part, Name)}
        for each in (formula, rows.design.formula)
    )
    settled = {*options.roles, *rows.reader.optional, *(() if own else formula.roles)}
    dropped = {name: role for name, role in rows.reader.needs.items() if name not in settled}
    options = replace(
        options,
        required=(*options.required, *dropped),
        required_numbers=options.required_numbers | {name for name, role in dropped.items() if role == "number"},
    )
    for spelling, part in former.items():  # a test that is no longer a term still leaves out its rows
        is_test = is_call(part, "ifelse") or is_chain(part, *LOGIC)
        if (
            is_test
            and spelling not in own
            and not any(is_learnt(one) or isinstance(one, Shifted) for one in walk(part))
        ):
            earlier = f"({options.subset}) & " if options.subset else ""
            options = replace(options, subset=f"{earlier}!is_missing({spelling})")
    dataset = new_dataset(formula, options, rows.source, classes=CLASSES in rows.design.levels)
    return dataset.with_design(replace(dataset.design, target=rows.design.target))


def rows_to_predict(
    model: FittedModel,
    new: NewData,
    weights: ColumnOption = None,
    unseen: str = "error",
    lenient: bool = False,
    interval: str | None = None,
    subset: ColumnOption = None,
) -> Dataset:
    """New rows, read as the fit read its own. `lenient` skips those whose unseen levels would be an error."""
    options, arrays = _new_options(model, weights, unseen, subset)
    if interval == "prediction":  # which needs each row's variance
        named = RowOptions(variance_by=model.options.variance_by, visits=model.options.visits).for_other_data()
        options = replace(options, variance_by=named.variance_by, visits=named.visits)
    table = _one_row(model, cast("Mapping[str, object]", new)) if is_record(new) else new
    rows = open_new_rows(model.design.of_columns, table, options, arrays)
    rows = read_as_fitted(model, with_subset_settled(rows), unseen)
    rows.source.require_order()
    return rows.with_reader(replace(rows.reader, skip_unseen=True)) if lenient else rows


def _one_row(model: FittedModel, record: Mapping[str, object]) -> NewData:
    for name in model.design.formula.predictors:
        if isinstance(value := record.get(name), Sized) and not isinstance(value, str | bytes):
            raise DataError(
                f"{name!r} is a column of values, but others are single ones. Give a value for each row in every "
                "column, or scalars alone for one record."
            )
    return [record]


def rows_to_score(
    model: FittedModel,
    new: NewData,
    y: ColumnLike | None,
    weights: ColumnOption = None,
    unseen: str = "error",
    subset: ColumnOption = None,
) -> Dataset:
    options, arrays = _new_options(model, weights, unseen, subset)
    rows = open_observed_rows(model.design.of_columns, new, y, options, arrays)
    return read_as_fitted(model, with_subset_settled(rows), unseen)


def _new_options(
    model: FittedModel, weights: ColumnOption, unseen: str, subset: ColumnOption
) -> tuple[RowOptions, Arrays]:
    require_choice("unseen", unseen, ["error", "nan", "average"])
    options, arrays = row_options(weights=weights, subset=subset)
    if weights is not None:
        options = replace(options, weight_unit=model.options.weight_unit)
    if model.options.timeline:
        options = replace(options, timeline=model.options.timeline)
    return options, arrays


def read_as_fitted(model: FittedModel, dataset: Dataset, unseen: str) -> Dataset:
    design = dataset.design.for_new_rows(model.of_columns.solution.profile.mean, unseen)
    reader = replace(dataset.reader, design=design, exact=model.exact_columns, skip_unseen=unseen == "nan")
    return model.estimator.new_rows(dataset.with_reader(reader), model.solution.state)
