"""A design and its row options, in a saved model. The formula is parsed again, and has to give the saved terms."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, get_args

from ..core.schema import COUNT, FLAG, NUMBER, TEXT, UNCHECKED, array, mapping_of, optional, record, require, tuple_of
from ..core.time_steps import UNITS
from ..data.columns import MATRIX, RESPONSE, Role, is_argument, restored
from ..dataset.options import RowOptions
from ..dataset.timeline import Timeline
from ..formula.by_class import ClassDesign
from ..formula.design import CLASSES, Design, matrix_formula
from ..formula.special_terms import MAX_STEPS, Shift
from ..formula.syntax import Name
from ..formula.terms import parse_formula
from ..numerics.types import Array
from .fitted import FittedModel


def _roles(model: FittedModel) -> dict[str, Role]:
    return {**model.options.roles, **model.design.roles}


def _are_in_order(shifts: tuple[Shift, ...]) -> bool:
    return all(shift.column != later.name for index, shift in enumerate(shifts) for later in shifts[index:])


def _is_step(step: object) -> bool:
    return step in (*UNITS, None) or (type(step) is int and 0 < step < 2**62)


def _marked(value: Any, arguments: tuple[str, ...]) -> Any:
    """Columns' names, or options that hold some, with those of the columns that were given as arrays marked so."""
    if isinstance(value, Timeline):
        return replace(value, order=_marked(value.order, arguments), units=_marked(value.units, arguments))
    if isinstance(value, tuple):
        return tuple(_marked(name, arguments) for name in value)
    return restored(value) if value in arguments else value


def _design_and_options(
    *,
    formula: str,
    dot: tuple[str, ...],
    intercept: bool,
    use: Mapping[str, Any],
    roles: Mapping[str, Role],
    arguments: tuple[str, ...],
    state: Mapping[str, Array],
    terms: tuple[str, ...],
    **others: Any,
) -> tuple[Design, RowOptions]:
    parsed = parse_formula(formula, dot) if others["matrix_width"] is None else matrix_formula(intercept)
    if isinstance(parsed.response, Name) and parsed.response.name == RESPONSE and RESPONSE in arguments:
        parsed = replace(parsed, response=Name(RESPONSE))
    transforms = dict(parsed.transforms)
    for call in parsed.learnt:
        numbers = tuple(state[call].tolist())
        require(all(map(math.isfinite, numbers)), f"the state of {call} is wrong")
        transforms[call] = transforms[call].with_numbers(numbers)
    roles = {_marked(name, arguments): role for name, role in roles.items()}
    design = Design(formula=parsed, roles=roles, state=transforms, **others)
    named = {option: value if option == "subset" else _marked(value, arguments) for option, value in use.items()}
    numbers_required = frozenset(name for name in named["required"] if roles.get(name) == "number")
    options = RowOptions(
        **named, required_numbers=numbers_required, subset_arrays=frozenset(filter(is_argument, roles))
    )
    require({*options.roles, *parsed.predictors} <= {*roles, "pi"}, "a column has no role")
    design = ClassDesign.of(design, design.by_class) if design.by_class else design
    _check(design, terms)
    return design, options


def _check(design: Design, terms: tuple[str, ...]) -> None:
    """A saved term may lack the number that tells two equal names apart."""
    names_agree = all(saved in (name, name.rpartition(".")[0]) for name, saved in zip(design.names, terms))
    require(design.width + 1 == len(terms) and names_agree, "its terms are not those of its formula")
    require({*design.levels} <= {*design.formula.variables, CLASSES} - {MATRIX}, "it has levels of no variable")
    classes = len(design.levels.get(CLASSES, ()))
    require(design.target in (range(classes + 1) if classes else [None]), "its target is out of range")


_SHIFT = record(
    Shift,
    name=TEXT,
    column=TEXT,
    offset=COUNT.where(lambda steps: abs(steps) <= MAX_STEPS, "a lag is out of range"),
)
_TIMELINE = record(
    Timeline,
    shifts=tuple_of(_SHIFT).where(_are_in_order, "its lags are out of order"),
    order=optional(TEXT),
    units=tuple_of(TEXT),
    step=UNCHECKED.where(_is_step, "its lags have an unknown step"),
)
_ROW_OPTIONS = record(
    dict,
    weights=optional(TEXT),
    weights_are_expression=FLAG.of(lambda options: bool(options.weights_are_expression)),
    is_survey=FLAG,
    strata=optional(TEXT),
    frequency=optional(TEXT),
    subset=optional(TEXT),
    clusters=tuple_of(TEXT),
    order=optional(TEXT),
    panel=optional(TEXT),
    variance_by=optional(TEXT),
    visits=optional(TEXT),
    timeline=optional(_TIMELINE),
    folds=optional(TEXT),
    required=tuple_of(TEXT),
    weight_unit=NUMBER.where(lambda unit: unit > 0, "the unit of its weights is out of range"),
)

# It is written from a fitted model, and read as its design and its options.
DESIGN = record(
    _design_and_options,
    ["terms"],
    formula=TEXT.of("design.formula.text"),
    dot=tuple_of(TEXT).of("design.formula.dot"),
    intercept=FLAG.of("design.intercept"),
    matrix_width=optional(COUNT).of("design.matrix_width"),
    missing=tuple_of(TEXT).of("design.missing"),
    target=optional(COUNT).of("design.target"),
    by_class=tuple_of(TEXT).of("design.by_class"),
    use=_ROW_OPTIONS.of("options"),
    roles=mapping_of(TEXT.where(lambda role: role in get_args(Role), "a column has an unknown role")).of(_roles),
    arguments=tuple_of(TEXT).of(lambda model: filter(is_argument, _roles(model))),
    untyped=tuple_of(TEXT).of("design.untyped"),
    cuts_drop_rows=FLAG.of("design.cuts_drop_rows"),
    levels=mapping_of(tuple_of(TEXT)).of("design.levels"),
    state=mapping_of(array(-1)).of(
        lambda model: {call: model.design.state[call].to_numbers() for call in model.design.learnt}
    ),
)
