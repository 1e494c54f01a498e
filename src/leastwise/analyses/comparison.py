"""Models side by side, as in a paper, with information criteria that are on one scale."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise
from typing import Any, Generic, TypeVar

import numpy as np

from ..core.errors import DataError, Note, OptionError, listed, nearest
from ..core.notation import NOT_ESTIMABLE, confidence_level, count, f_test, fixed, is_defined, number, r_squared
from ..core.page import Page, Part, Table
from ..core.result import Columns, Result, columns_of
from ..data.columns import fold
from ..formula.categories import without_category
from ..formula.design import Design
from ..formula.hypotheses import find_term, no_such_term
from ..formula.special_terms import Span
from ..formula.syntax import Call, children, is_call, label_of
from ..inference.abilities import Ability
from ..inference.goodness import NAN
from ..model.fitted import FittedModel
from ..model.rows import training_rows
from ..numerics.block import Block
from ..numerics.types import Array
from .back_transform import logged_column
from .effects.table import Estimates
from .likelihood_ratio import is_restricted
from .nesting import (
    Models,
    NestedTest,
    Refits,
    column_keys,
    have_same_columns,
    how_rows_differ,
    refit_advice,
)
from .pooling import Pooled
from .score import Score
from .summary import TABLE_COLUMNS, Coefficient, coefficient_table, mean_effect, not_estimable_legend

F = TypeVar("F", bound=Result)  # `Fit`, which is defined above this layer
_RESPONSE = re.compile(r"(?:`[^`]*`|[^~])*")  # up to the first tilde that is not part of a name
_OF_LEVEL = re.compile(r"(?P<name>.+?)\[(?P<level>.*)\]")
_SHARES = {
    "R-squared": "r_squared",
    "Adjusted R-squared": "adj_r_squared",
    "Within R-squared": "within_r_squared",
    "Pseudo R-squared": "pseudo_r_squared",
}


@dataclass(frozen=True, repr=False, kw_only=True)
class Comparison(Result, Generic[F]):
    """Models side by side, from `lw.compare`.

    Attributes:
        names: The columns' headings.
        models: The fits, in the same order.
        show: "coefficients", "ratios", "slopes" or "effects".
        terms: The names of the rows that are shown.
        estimates: For each model, its rows among those.
        synonyms: For a coefficient that an earlier model names otherwise, as z:x for x:z, the name in `terms`.
        effects: For each factor that some model absorbs, whether each model has its effects, absorbed or as terms.
        response_means: For each model, over the rows that it used and with its weights.
        aic: For each model, on one scale: that of the plain response, if some take its logarithm. NaN unless all
            have the same rows.
        bic: Likewise.
        cross_validation: A score for each model on held-out rows; None without `cv`.
        tests: A test for each pair of neighbours that are nested and have the same rows.
        stars: Whether small p-values are marked.
        star_levels: The bounds on p for one star, two and so on.
        labels: What names are shown as.
        digits: Decimal places, or None for four significant digits.
        intervals: Whether confidence intervals stand in place of standard errors.
        column_groups: For each model, the heading above its own.
        rows: The user's own, by title.
        statistics: The rows chosen for below the estimates, with what to call each; None for all.
        caption: The user's title.
        footnotes: The user's paragraphs below the table.
        notes: Remarks on the comparison.

    Examples:
        >>> table = lw.compare([lw.fit(f, "examples/mtcars.csv") for f in ("mpg ~ wt", "log(mpg) ~ wt")])
        >>> [round(aic, 1) for aic in table.aic]
        [166.0, 156.4]
    """

    names: tuple[str, ...]
    models: tuple[F, ...]
    show: str
    terms: tuple[str, ...]
    estimates: tuple[tuple[Coefficient, ...], ...]
    synonyms: dict[str, str]
    effects: dict[str, tuple[bool, ...]]
    response_means: tuple[float, ...]
    aic: tuple[float, ...]
    bic: tuple[float, ...]
    cross_validation: tuple[Score, ...] | None
    tests: tuple[NestedTest, ...]
    stars: bool
    star_levels: tuple[float, ...]
    labels: dict[str, str]
    digits: int | None
    intervals: bool
    column_groups: tuple[str, ...]
    rows: dict[str, tuple[str | float | bool | None, ...]]
    statistics: dict[str, str] | None
    caption: str | None
    footnotes: tuple[str, ...]
    notes: tuple[Note, ...]
    _fitted: tuple[FittedModel, ...]

    def __post_init__(self) -> None:
        if self.statistics:
            self._footer()  # which refuses a title that it lacks

    def _title(self) -> str:
        return "Model comparison"

    def _page(self) -> Page:
        return super()._page().captioned(self.caption, self.footnotes)

    def _columns(self) -> Columns:
        columns = columns_of(list(chain(*self.estimates)), *TABLE_COLUMNS)
        return {"model": [name for name, rows in zip(self.names, self.estimates) for _ in rows], **columns}

    def _parts(self) -> list[Part]:
        by_model = [{row.term: row for row in rows} for rows in self.estimates]
        rows = []
        for term in self.terms:
            rows.append([self._label(term), *(self._estimate(own[term]) if term in own else "" for own in by_model)])
            rows.append(["", *(self._uncertainty(own[term]) if term in own else "" for own in by_model)])
        groups = ["", *self.column_groups] if any(self.column_groups) else []
        table = Table(["", *self.names], rows, [row for row in self._footer() if any(row[1:])], groups=groups)
        marked = (model for model, own in zip(self._fitted, self.estimates) if not all(row.estimable for row in own))
        legend = [self._legend()] if rows else []
        return [table, *legend, *dict.fromkeys(map(not_estimable_legend, marked)), *map(_written, self.tests)]

    def _legend(self) -> str:
        levels = listed(dict.fromkeys(confidence_level(fit.level) for fit in self._pooled_or_fitted()))
        sentences = [f"{f'{levels} confidence intervals' if self.intervals else 'Standard errors'} are in brackets."]
        if self.show == "ratios":
            kinds = dict.fromkeys(model.estimator.link.ratios.lower() for model in self._fitted)
            sentences.insert(0, f"Estimates are {listed(kinds)}.")
        if self.show == "slopes":
            sentences.insert(0, "Estimates are average marginal effects.")
        if self.stars:
            bounds = (f"{'*' * stars} p < {bound:g}" for stars, bound in enumerate(self.star_levels, 1))
            sentences.append(f"{', '.join(bounds)}.")
        return " ".join(sentences)

    def _pooled_or_fitted(self) -> list[Pooled | FittedModel]:
        return [fit if isinstance(fit, Pooled) else model for fit, model in zip(self.models, self._fitted)]

    def _footer(self) -> list[list[str]]:
        own = [[title, *map(self._cell, values)] for title, values in self.rows.items()]
        every = [*self._specification_rows(), *own, *self._statistic_rows()]
        if self.statistics is None:
            return every
        by_title = {fold(row[0]): row for row in every}
        for title in self.statistics:
            if fold(title) not in by_title:
                titles = [row[0] for row in every if any(row[1:])]
                raise OptionError(
                    f"The table has no row {title!r}.{nearest(title, titles)} It has {listed(map(repr, titles), 30)}."
                )
        unplaced = [row for row in own if fold(row[0]) not in map(fold, self.statistics)]
        return [*unplaced, *([shown, *by_title[fold(title)][1:]] for title, shown in self.statistics.items())]

    def _label(self, name: str) -> str:
        """An interaction with no label of its own takes those of its parts, and a level that of its category."""
        if name in self.labels:
            return self.labels[name]
        parts = re.split(r":(?![^\[]*\])", name)
        if len(parts) > 1:
            labelled = list(map(self._label, parts))
            return name if labelled == parts else " × ".join(labelled)
        found = _OF_LEVEL.fullmatch(name)
        return f"{self.labels[found['name']]}: {found['level']}" if found and found["name"] in self.labels else name

    def _cell(self, value: str | float | bool | None) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, float):
            return self._number(value)
        return "" if value is None else str(value)

    def _number(self, value: float) -> str:
        if self.digits is None:
            return number(value, 4)
        return fixed(round(value, self.digits) + 0.0, self.digits)

    def _share(self, value: float) -> str:
        return r_squared(value) if self.digits is None else fixed(value, max(self.digits, 2))

    def _estimate(self, row: Coefficient) -> str:
        if not row.estimable:  # its p-value says nothing of the term, so it earns no stars
            return self._number(row.estimate) + NOT_ESTIMABLE
        return self._number(row.estimate) + "*" * sum(row.p < bound for bound in self.star_levels)

    def _uncertainty(self, row: Coefficient) -> str:
        if not is_defined(row.std_error):
            return ""
        if self.intervals:
            return f"[{self._number(row.ci_low)}, {self._number(row.ci_high)}]"
        return f"({self._number(row.std_error)})"

    def _specification_rows(self) -> Iterator[list[str]]:
        models = self._fitted
        descriptions = [model.description for model in models]
        yield ["Response", *(self._label(_RESPONSE.findall(model.design.title)[0].strip()) for model in models)]
        for name, included in self.effects.items():
            yield [f"{self._label(name)} effects", *map(self._cell, included)]
        if any(description.loss for description in descriptions):
            has_family = any(model.distribution for model in models)
            title, usual = ("Family", "Gaussian, identity") if has_family else ("Loss", "squared")
            yield [title, *(description.loss or usual for description in descriptions)]
        if any(model.design.endogenous for model in models):
            yield ["Method", *(description.heading for description in descriptions)]
        yield ["Errors", *(model.vcov.errors.kind for model in models)]
        yield ["Clustered by", *(", ".join(map(self._label, model.options.clusters)) for model in models)]
        yield ["Clusters", *(" and ".join(map(count, model.vcov.errors.clusters or ())) for model in models)]
        yield ["Imputations", *(count(fit.n_imputations) if isinstance(fit, Pooled) else "" for fit in self.models)]
        stages = [{one["term"]: one["f"] for one in own.get("first_stage", ())} for own in self._own_statistics()]
        endogenous = list(dict.fromkeys(chain(*stages)))
        for term in endogenous:
            title = "First-stage F" if len(endogenous) == 1 else f"First-stage F, {self._label(term)}"
            yield [title, *(fixed(own[term], 1) if term in own else "" for own in stages)]

    def _own_statistics(self) -> list[Mapping[str, Any]]:
        """Pooled fits have none: those of one imputation are not theirs."""
        return [{} if isinstance(fit, Pooled) else fit.statistics for fit in self._pooled_or_fitted()]

    def _statistic_rows(self) -> Iterator[list[str]]:
        """A cell is blank where a model has no such statistic."""

        def row(title: str, values: Iterable[float | None], write: Callable[[float], str]) -> list[str]:
            return [title, *(write(value) if is_defined(value) else "" for value in values)]

        models = self._fitted
        yield row("Rows", (model.solution.goodness.n for model in models), count)
        yield row("Mean of response", self.response_means, self._number)
        statistics = self._own_statistics()
        for title, key in _SHARES.items():
            yield row(title, (own.get(key) for own in statistics), self._share)
        yield row("Sigma", (own.get("sigma") for own in statistics), self._number)
        measures = [model.description.measures if own else {} for model, own in zip(models, statistics)]
        for title in dict.fromkeys(chain(*measures)):
            yield row(title, (own.get(title) for own in measures), self._number)
        yield row("AIC", self.aic, partial(fixed, decimals=2))
        yield row("BIC", self.bic, partial(fixed, decimals=2))
        if scores := self.cross_validation:
            if len({model.distribution and model.distribution.variance_function for model in models}) == 1:
                yield row("Cross-validated deviance", (score.deviance for score in scores), self._number)
            yield row("Cross-validated log loss", (score.log_loss for score in scores), self._number)
            yield row("Cross-validated AUC", (score.auc for score in scores), self._number)
            yield row("Cross-validated calibration slope", (score.calibration_slope for score in scores), self._number)
            yield row("Cross-validated RMSE", (score.rmse for score in scores), self._number)
            yield row("Cross-validated MAE", (score.mae for score in scores), self._number)


def _written(test: NestedTest) -> str:
    outcome = f_test(f=test.f, df=test.df, df_resid=test.df_resid, p=test.p)
    basis = "likelihood ratio" if test.likelihood_ratio else f"{test.errors} errors"
    basis += " by REML" * test.reml + ", allowing for the boundary" * test.boundary
    return f"{test.larger} against {test.smaller}: {outcome} ({basis})"


def synonyms(models: Models) -> dict[str, str]:
    """For each coefficient that an earlier model names otherwise, as z:x for x:z, that first name."""
    first: dict[frozenset[str], str] = {}
    found = {}
    for model in models.values():
        for name, key in column_keys(model).items():
            if first.setdefault(key, name) != name:
                found[name] = first[key]
    return found


def effects_included(models: Models) -> dict[str, tuple[bool, ...]]:
    """For each factor that some model absorbs, whether each model has its effects, absorbed or as terms."""
    names: dict[Span, str] = {}
    for model in models.values():
        for factor in model.design.formula.absorbed:
            for span, name in zip(factor.spans, factor.effect_names):
                names.setdefault(span, name)
    spans = [list(_spans(model.design)) for model in models.values()]
    return {name: tuple(any(map(span.lies_in, own)) for own in spans) for span, name in names.items()}


def _spans(design: Design) -> Iterator[Span]:
    """The intercepts and slopes that a model has for every level, absorbed or as terms."""
    for factor in design.formula.absorbed:
        yield from factor.spans
    variables = design.formula.variables
    for term in (term for term in design.terms if term.has_category):
        categories = (label_of(without_category(variables[part.label])) for part in term.parts if part.is_category)
        numbers = [variables[part.label] for part in term.parts if not part.is_category]
        slope = ":".join(label_of(children(node)[0] if is_call(node, "I") else node) for node in numbers)
        yield Span(frozenset(categories), slope or None)


def estimates_of(
    model: FittedModel, table: Estimates | Pooled | None, first_names: Mapping[str, str]
) -> dict[str, Coefficient]:
    """A model's coefficients, or else the rows of its table of other estimates, by their names in a comparison."""
    rows = list(coefficient_table(model)) if table is None else []
    if rows and (found := mean_effect(model)):
        mean, parts = found
        rows = [*(row for row in rows if row.term not in parts), mean]
    if isinstance(table, Pooled):
        rows, table = list(table.coefficients), None
    for row in table or ():
        term, *contrast = row.labels.values() or ["Effect on the treated"]
        name = str(term) if contrast in ([], ["slope"]) else f"{term}[{contrast[0]}]"
        rows.append(
            Coefficient(name, row.estimate, row.std_error, row.t, row.p, row.ci_low, row.ci_high, row.estimable, row.df)
        )
    return {(name := first_names.get(row.term, row.term)): replace(row, term=name) for row in rows}


def terms_to_show(
    models: Models, every: list[str], keep: str | Sequence[str] | None, drop: str | Sequence[str]
) -> list[str]:
    """Those of `every` that are asked for, each by its own name or by that of its term."""
    first_names = synonyms(models)

    def matching(wanted: str | Sequence[str]) -> list[str]:
        found = []
        for name in [wanted] if isinstance(wanted, str) else wanted:
            own = [model.design.names[j] for model in models.values() for j in model.design.slots_named(name)]
            own += [term for term in every if term == name or term.startswith(f"{name}[")]
            if not own and not any(find_term(name, model.terms) is not None for model in models.values()):
                raise OptionError(no_such_term(name, every))
            found += [first_names.get(term, term) for term in own]
        return [term for term in dict.fromkeys(found) if term in every]

    hidden = matching(drop)
    return [term for term in (every if keep is None else matching(keep)) if term not in hidden]


def response_mean(model: FittedModel) -> float:
    """The profile's mean lacks any offset and counts separated rows. So with either it takes the rows, or is NaN."""
    solution = model.solution
    has_separated = solution.profile.n != solution.goodness.n
    if model.can(Ability.CLASSES):
        return NAN
    if not (model.design.formula.offsets or has_separated):
        return float(solution.profile.mean[-1])

    def sums(block: Block) -> Array:
        masses = block.masses * (solution.working(block).masses > 0) if has_separated else block.masses
        return np.array([masses @ block.plus_offset(block.response), masses.sum()])

    try:
        total, weight = training_rows(model).reduce(sums)
    except DataError:
        return NAN
    return float(total / weight)


def on_one_likelihood(models: Models, refits: Refits) -> tuple[list[FittedModel | None], list[Note]]:
    """The fits whose AICs compare. Those by REML do so only with each other, and if their fixed terms are the same."""
    fits = list(models.values())
    restricted = [name for name, model in models.items() if is_restricted(model)]
    if not restricted or (len(restricted) == len(fits) and all(have_same_columns(*pair) for pair in pairwise(fits))):
        return [*fits], []
    if lacking := [name for name in restricted if not refits(name)]:
        message = f"AIC and BIC are left out for {listed(lacking)}: REML's cannot rank these models. {refit_advice()}"
        return list(map(refits, models)), [Note("no_refit", message)]
    message = (
        f"Refitted {listed(restricted)} by maximum likelihood (ML) for AIC, BIC and any test of fixed terms, which "
        "REML cannot compare. The estimates shown are REML's."
    )
    return list(map(refits, models)), [Note("refitted_by_ml", message)]


def jacobians(models: Models) -> tuple[list[float], list[Note]]:
    """What to add to each AIC to put it on the scale of the plain response. NaN where AICs cannot be compared."""
    if any(how_rows_differ(*pair) for pair in pairwise(models.values())):
        message = "The models do not all have the same rows and weights, so AIC and BIC cannot rank them."
        return [NAN] * len(models), [Note("different_rows", message)]
    if len({model.estimator.is_discrete for model in models.values() if model.can(Ability.LIKELIHOOD)}) > 1:
        message = "AIC and BIC are left out: some models take the response as discrete, and others as continuous."
        return [NAN] * len(models), [Note("different_responses", message)]
    if len({model.design.response for model in models.values()}) == 1:
        return [0.0] * len(models), []
    if not any(model.can(Ability.SUMS_OF_SQUARES) or model.variances for model in models.values()):
        message = "The responses differ, so pseudo R-squared cannot rank these models."
        return [NAN] * len(models), [Note("different_responses", message, warn=True)]
    shifts = [_jacobian(model) for model in models.values()]
    responses = {_plain_response(model) for model in models.values()}
    if len(responses) > 1 or any(map(math.isnan, shifts)):
        message = "The responses differ, so AIC and BIC cannot rank these models, and R-squared cannot either."
        return [NAN] * len(models), [Note("different_responses", message, warn=True)]
    message = f"AIC and BIC include the Jacobian, which puts all on the scale of {responses.pop()}."
    return shifts, [Note("jacobian", f"{message} R-squared is not comparable.")]


def on_evidence(models: Models) -> list[Note]:
    """An evidence is the density of what the flat terms leave of the response, so others make it another number."""

    def subject(model: FittedModel) -> tuple[object, ...]:
        design = model.design
        return design.response, design.intercept, {span for factor in design.formula.absorbed for span in factor.spans}

    weighed = (model for model in models.values() if is_defined(model.statistics.get("log_evidence")))
    if not any(how_rows_differ(one, other) or subject(one) != subject(other) for one, other in pairwise(weighed)):
        return []
    message = "The evidence ranks only models with the same rows, response, intercept and absorbed effects."
    return [Note("different_evidence", f"{message} These differ.", warn=True)]


def _plain_response(model: FittedModel) -> str:
    if logged := logged_column(model.design):
        return logged.column
    node = model.design.formula.response
    return label_of(node.arguments[0] if model.design.log_response and isinstance(node, Call) else node)


def _jacobian(model: FittedModel) -> float:
    """−2 Σ log |d log(y) / dy|."""
    design = model.design
    if not design.log_response:
        return 0.0
    profile = model.solution.profile
    if not (model.options.weights or design.formula.offsets):
        total = float(profile.mean[-1] * profile.n)
    elif model.dataset:
        total = training_rows(model).reduce(lambda block: block.total(block.plus_offset(block.response)))
    else:
        return NAN
    logged = logged_column(design)
    scale = abs(logged.scale) if logged else 1.0
    return 2 * (design.log_base * total + profile.n * math.log(design.log_base / scale))
