"""From contrasts to estimates: their tests and intervals, the notes on those that lack them, and their layout."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from ...core.errors import Note, Unsupported, counted, listed, require_number
from ...core.front import option, options, spelt
from ...core.notation import count, is_defined, number
from ...core.page import Column, Part, Table
from ...core.result import Columns, Result
from ...formula.hypotheses import parse_function
from ...inference.abilities import Ability
from ...inference.contrasts import Contrasts, Estimated
from ...inference.covariance import Errors
from ...inference.goodness import NAN
from ...inference.multiple_comparisons import adjust_p, dunnett, tukey
from ...inference.tails import t_critical, t_two_sided
from ...model.fitted import FittedModel
from ...model.link import IDENTITY, Link
from ...numerics.types import Array
from ..back_transform import logged_column
from ..hypotheses import coefficient_names, refuse_inestimable
from ..wording import inference_columns, standard_errors_line, t_on
from .predictors import Value

NUMBERS = ("estimate", "std_error", "df", "t", "p", "ci_low", "ci_high", "estimable")
_VISIBLE_ROUNDING = 1e-7  # of an estimate or its error: the table shows six digits


@dataclass(frozen=True, eq=False, kw_only=True)
class Family:
    """Contrasts that are reported together, with all that is needed to word them and to compare them."""

    model: FittedModel
    kind: str
    title: str
    response: str  # its name, in the units of the estimates
    statistic: str = "mean"  # of the response, as `statistic_name` gives it
    contrasts: Contrasts
    labels: Sequence[Mapping[str, Value]]  # for each contrast
    compared: tuple[str, ...] = ()  # the labels that differ within a group; the others tell the groups apart
    groups_of_rows: tuple[str, ...] = ()  # the labels that say which rows a slope is averaged over
    level: float
    details: tuple[str, ...] = ()
    notes: tuple[Note, ...] = ()
    link: Link = IDENTITY  # from the contrasts to the estimates
    adjust: str = "none"
    members: Sequence[tuple[int, int]] = ()  # for pairs: the indices of the two rows that each compares

    def groups(self) -> list[list[int]]:
        """The indices of the contrasts in each group."""
        groups: dict[tuple[Value, ...], list[int]] = {}
        for index, labels in enumerate(self.labels):
            key = tuple(value for name, value in labels.items() if name not in self.compared)
            groups.setdefault(key, []).append(index)
        return list(groups.values())


def level_for(model: FittedModel, level: float | None) -> float:
    if level is None:
        return model.level
    require_number("level", level, 0, 1, ends="()")
    return level


def statistic_name(model: FittedModel, back_transform: str | None = None) -> str:
    """What a prediction is of the response."""
    statistic = model.estimator.statistic
    return back_transform if back_transform and statistic == "mean" else statistic


def weighting(model: FittedModel) -> str:
    """The end of a title, for a table that averages over the training rows."""
    return ", over weighted rows" if model.options.weights else ""


def response_name(model: FittedModel, unlogged: bool, on: str = "response") -> str:
    if on == "link" and not model.estimator.link.is_linear:
        return f"{model.design.response}, on the scale of the link"
    logged = logged_column(model.design) if unlogged else None
    return logged.column if logged else model.design.response


def unused_name(name: str, taken: Sequence[str]) -> str:
    """A name for a column of the table that no predictor has."""
    while name in taken:
        name += "_"
    return name


@dataclass(frozen=True, repr=False, kw_only=True)
class Estimate(Result):
    """The result of `Fit.estimate`, or one row of means, pairs or slopes. NaN stands for what is undefined.

    Attributes:
        labels: What it is an estimate of, such as {"dose": "high"}. Each can also be read as `row["dose"]`.
        estimate: Its value.
        std_error: Under the fit's errors.
        df: Of the t distribution.
        t: The estimate over its standard error; if it was back-transformed, on the log scale.
        p: Two-sided, and for pairs adjusted.
        ci_low: The lower end of the interval.
        ci_high: The upper end.
        estimable: False if the rows leave it open, as they do the mean of an empty cell.
        level: Of the interval.
        errors: Which standard errors these are.
        notes: Remarks on the result of `Fit.estimate`. Those on a row of a table are the table's.
    """

    labels: Mapping[str, Value]
    estimate: float
    std_error: float
    df: float
    t: float
    p: float
    ci_low: float
    ci_high: float
    estimable: bool
    level: float
    errors: Errors
    notes: tuple[Note, ...] = ()

    def __getitem__(self, name: str) -> Any:
        cells = cells_of(self)
        return cells[name] if name in cells else super().__getitem__(name)

    def _title(self) -> str:
        return "Estimate"

    def _columns(self) -> Columns:
        return {name: [value] for name, value in cells_of(self).items()}

    def _parts(self) -> list[Part]:
        return [*errors_line([self]), printed_table([self])]


def cells_of(row: Estimate) -> dict[str, Value]:
    """The labels and the numbers, by column."""
    labels = dict(zip(column_names(row.labels), row.labels.values()))
    return labels | {name: getattr(row, name) for name in NUMBERS}


def column_names(labels: Iterable[str]) -> list[str]:
    """A predictor that is named like a column of numbers, such as t, gets a trailing underscore."""
    names = list(labels)
    return [unused_name(name, [*names, *NUMBERS]) if name in NUMBERS else name for name in names]


def printed_table(rows: Sequence[Estimate], tests: bool = True) -> Table:
    """A table of means is printed without `tests`, since whether each is 0 is seldom the question."""
    first = rows[0]
    columns = inference_columns(first.errors, first.level, tests)
    if columns and len(_degrees_of_freedom(rows)) > 1:
        columns.insert(1, Column("df", "df", count))
    headings = column_names(first.labels) or ["Mean"]

    def cells(row: Estimate) -> list[str]:
        labels = [value if isinstance(value, str) else number(value) for value in row.labels.values()]
        estimate = number(row.estimate) if row.estimable else "not estimable"
        return [*(labels or ["overall"]), estimate, *(column.cell(row) for column in columns)]

    header = [*headings, "Estimate", *(column.heading for column in columns)]
    return Table(header, list(map(cells, rows)), name_columns=len(headings))


def errors_line(rows: Sequence[Estimate]) -> list[str]:
    distinct = _degrees_of_freedom(rows)
    return standard_errors_line(rows[0].errors, t_on(*distinct.values()) if len(distinct) == 1 else "")


def _degrees_of_freedom(rows: Sequence[Estimate]) -> dict[str, float]:
    """The degrees of freedom that differ in print."""
    return {count(row.df): row.df for row in rows if is_defined(row.std_error)}


def rows_of(family: Family) -> tuple[tuple[Estimate, ...], tuple[Note, ...]]:
    model = family.model
    found = family.contrasts.estimate(model.solution, model.vcov)
    testable = (found.std_error > 0) & model.estimator.can(Ability.TESTS)
    t = found.value / np.where(testable, found.std_error, NAN)
    p, critical, remarks = _tests(family, found, t)
    value, std_error = found.value, found.std_error
    low, high = value - critical * std_error, value + critical * std_error
    if not (link := family.link).is_linear:
        ends = link.mean(np.array([low, high]))
        low, high = np.minimum(*ends), np.maximum(*ends)
        value, std_error = link.mean(value), np.abs(link.slope(value)) * std_error
    columns = (value, std_error, found.df, t, p, low, high, found.estimable)
    rows = tuple(
        Estimate(labels=labels, level=family.level, errors=model.vcov.errors, **dict(zip(NUMBERS, numbers)))
        for labels, *numbers in zip(family.labels, *(column.tolist() for column in columns))
    )
    of_model = (*model.failures, *(note for note in model.notes if note.code == "selected"))
    return rows, (*of_model, *family.notes, *remarks, *_on_missing_numbers(family, found), *_on_rounding(family, found))


def _tests(family: Family, found: Estimated, t: Array) -> tuple[Array, Array, list[Note]]:
    """The p-values, how many standard errors each interval reaches, and any note.

    Each group is adjusted on its own, for those of its comparisons that have a standard error.
    """
    p = t_two_sided(t, found.df)
    critical = t_critical(family.level, found.df)
    approximate = False
    for group in family.groups() if family.adjust != "none" else ():
        rows = np.array(group)[found.std_error[group] > 0]
        if len(rows) < 2:
            continue
        if family.adjust == "tukey":
            largest = tukey(len({member for row in rows for member in family.members[row]}))
        elif family.adjust == "dunnett":
            assert found.directions is not None
            largest = dunnett(family.model.vcov.matrix(found.directions[rows] / found.std_error[rows, None]))
        else:
            p[rows] = adjust_p(p[rows], family.adjust)
            critical[rows] = t_critical(1 - (1 - family.level) / len(rows), found.df[rows])
            continue
        p[rows] = largest.p(t[rows], found.df[rows])
        critical[rows] = largest.critical(family.level, found.df[rows])
        approximate |= largest.approximate
    message = "The groups' means are correlated, so Dunnett's adjustment is Hsu's approximation to it."
    return p, critical, [Note("approximate_adjustment", message)] if approximate else []


def _on_missing_numbers(family: Family, found: Estimated) -> list[Note]:
    model = family.model
    notes = []
    broken = family.contrasts.broken_aliases(model.solution)
    if broken.any():
        assert model.solution.factor
        terms = listed(model.design.names[j] for j in model.solution.factor.aliased[broken.any(axis=0)])
        rows = _described(family, np.asarray(broken.any(axis=1)))
        message = (
            f"Not estimable: {rows}. The data cannot tell {terms} from other terms, as when a combination of levels "
            f"never occurs. Choose levels that occur with {option('at')}."
        )
        if len(model.solution.state.innermost.infinite_slots):
            message = f"Not estimable: {rows}, because of separation. See the fit's note on that."
        notes.append(Note("not_estimable", message, warn=True))
    if family.contrasts.need_level(model.solution).any():
        remedy = spelt("pairs()", "--pairs")
        if family.kind == "pairs" or not (family.link.is_linear or family.link.of_differences):
            remedy = f"{options(on='link')} with {remedy}"
        message = f"Absorbed effects leave the means themselves unknown, but not how they compare. Use {remedy}."
        notes.append(Note("absorbed_level", message))
    undefined = found.estimable & np.isnan(found.std_error)
    if found.directions is None or model.vcov.errors.kind == "none":
        notes.append(Note("no_errors", "This fit has no covariance matrix, so there are no errors or intervals."))
    elif undefined.any():
        message = f"The {model.vcov.errors.kind} errors of {_described(family, undefined)} cannot be estimated."
        notes.append(Note("undefined_errors", message, warn=True))
    return notes


def _on_rounding(family: Family, found: Estimated) -> list[Note]:
    size = np.fmax(np.abs(found.value), found.std_error)
    lost = family.contrasts.rounding(family.model.solution) > _VISIBLE_ROUNDING * size
    if not (family.model.exact_columns and (lost & (found.std_error > 0)).any()):
        return []
    message = (
        "The terms cancel so heavily that rounding may show in these estimates. Centre the predictors that have "
        "powers or products, with center(x) or poly(x, 2)."
    )
    return [Note("cancellation", message, warn=True)]


def _described(family: Family, chosen: Array) -> str:
    rows = [" ".join(map(str, labels.values())) for labels in compress(family.labels, chosen)]
    return listed(rows) if len(rows) <= 4 and all(rows) else counted(len(rows), "row")


def estimate_expression(model: FittedModel, text: str, level: float | None = None) -> Estimate:
    """A smooth function of the coefficients. By the delta method, its tangent at the estimates stands in for it."""
    if model.solution.diverged:
        raise Unsupported("Estimates", "a solver that diverged", "Fit again with a smaller step.")
    function = parse_function(text, coefficient_names(model.design))
    factor = model.solution.unpenalised_factor
    if factor and len(factor.aliased):
        elsewhere = Contrasts(function.tangent(_another_solution(model, factor.aliases))[None])
        refuse_inestimable(model, [text], elsewhere, "estimated")
    family = Family(
        model=model,
        kind="estimate",
        title="Estimate",
        response=model.design.response,
        contrasts=Contrasts(function.tangent(model.solution.coef)[None]),
        labels=[{"expression": text}],
        level=level_for(model, level),
    )
    (row,), notes = rows_of(family)
    return replace(row, notes=notes)


def _another_solution(model: FittedModel, aliases: Array) -> Array:
    """Other coefficients that fit as well. Those that were set to 0 can hide a dependency from a gradient."""
    coef = model.solution.coef.copy()
    sizes = np.where(aliases != 0, np.abs(coef[0]), 0.0).max(axis=1) / np.abs(aliases).max(axis=1)
    coef[0] += (np.where(sizes > 0, sizes, 1.0) / np.arange(17, 17 + len(aliases))) @ aliases
    return coef
