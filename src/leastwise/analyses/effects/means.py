"""Adjusted means: predictions at chosen values, with other numbers at their means and other categories averaged."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...core.errors import Note, OptionError, Unsupported, listed, require_choice
from ...core.front import option, options, spelt
from ...core.lazy import lazy
from ...core.notation import number
from ...data.columns import Dates, Labels, as_floats
from ...dataset.opening import NewData
from ...formula.design import Design
from ...formula.evaluate import Evaluator
from ...formula.syntax import Name, names_in
from ...inference.contrasts import Contrasts
from ...model.fitted import FittedModel
from ...model.link import IDENTITY, Link
from ...numerics.block import Block
from ...numerics.moments import Moments, Profile
from ...numerics.types import Array
from ..back_transform import link_for, log_scale_note
from .estimates import Family, level_for, response_name, statistic_name, weighting
from .margins import Balanced, Cases, Margin, Observed, Population, margin_contrasts, model_products, over_rows
from .population import with_errors_of_population
from .predictors import At, Axis, Grid, Predictor, Predictors, axes_at
from .table import Estimates, table_of

_MINUTES_A_DAY = 1_440
_NO_SHARE = 1e-13  # the share of a reference level is a difference of others, and so is 0 only up to rounding


@dataclass(frozen=True, kw_only=True)
class Covariate:
    """The mean and the range of a numeric predictor over the training rows."""

    mean: float  # under the fit's weights
    low: float
    high: float
    two_valued: bool
    is_date: bool  # its values are then days since 1970

    @staticmethod
    def of(profile: Profile, column: int, is_date: bool = False) -> "Covariate":
        mean = float(profile.mean[column])
        low = float(profile.limits[0, column])
        high = float(-profile.limits[1, column])
        widest = (mean - low) * (high - mean) * profile.weight  # reached only when every value is at one end
        two_valued = profile.squares[column] > (1 - 1e-12) * widest > 0
        return Covariate(mean=mean, low=low, high=high, two_valued=two_valued, is_date=is_date)

    @property
    def is_indicator(self) -> bool:
        return self.two_valued and (self.low, self.high) == (0, 1)

    def shown(self, value: float) -> str:
        """A date is given to the minute, in UTC."""
        if not self.is_date:
            return number(value)
        return str(np.datetime_as_string(np.datetime64(round(value * _MINUTES_A_DAY), "m"), unit="auto"))


def covariates(model: FittedModel, names: Sequence[str], data: NewData | None) -> dict[str, Covariate]:
    """The covariates named. The fit has that of a column that is a term by itself, and the others take a pass.

    So do dates, if the rows are at hand, since the fit has them as numbers.
    """
    has_rows = model.dataset is not None or data is not None
    has_dates = any(note.code == "per_day" for note in model.notes)
    own = {} if has_dates and has_rows else _own_columns(model.design)
    found = {name: Covariate.of(model.solution.profile, own[name]) for name in names if name in own}
    others = [name for name in names if name not in own]

    if others:
        summaries = Observed(model, data).reduce(lambda cases: tuple(_summary(cases, name) for name in others))
        for name, (moments, n_dates) in zip(others, summaries):
            assert moments
            found[name] = Covariate.of(Profile.of_moments(moments), 0, is_date=n_dates > 0)
    return found


def _summary(cases: Cases, name: str) -> tuple[Moments | None, int]:
    """The moments of the rows that have a value, which under impute() are not all, and how many of them are dates."""
    column = Evaluator(cases.frame, cases.design.state).column(Name(name))
    values = as_floats(column)
    present = ~np.isnan(values)
    if not present.any():
        return None, 0
    weights = None if cases.mass is None else cases.mass[present]
    size = int(present.sum())
    moments = Moments.of(Block([values[present]], size, weights=weights), exact=False)
    return moments, size if isinstance(column, Dates) else 0


def checkable(model: FittedModel, axes: Iterable[Axis], data: NewData | None) -> list[str]:
    """The numbers among some axes, if the rows are at hand to tell whether their values are within range."""
    has_rows = model.dataset is not None or data is not None
    return [axis.name for axis in axes if has_rows and not axis.predictor.is_category]


def extrapolation(model: FittedModel, axes: Sequence[Axis], known: dict[str, Covariate]) -> list[Note]:
    """A note on chosen values beyond the training range, for the predictors whose range is at hand.

    An exposure has no estimated effect to extrapolate, so it may be set to 1 for a rate.
    """
    own = _own_columns(model.design)
    exposures = {name for node in model.design.formula.offsets for name in names_in(node)}
    exposures -= {name for term in model.design.terms for name in term.reads}
    beyond = []
    for axis in axes:
        if axis.name in exposures:
            continue
        if not axis.predictor.is_category and (axis.name in known or axis.name in own):
            covariate = known.get(axis.name) or Covariate.of(model.solution.profile, own[axis.name])
            values = as_floats(axis.column(np.arange(len(axis.values))))
            if values.min() < covariate.low or values.max() > covariate.high:
                beyond.append(axis.name)
    if not beyond:
        return []
    return [Note("extrapolation", f"Some values of {listed(beyond)} are beyond the range of the data.", warn=True)]


def _own_columns(design: Design) -> dict[str, int]:
    """The predictors that are terms as they stand, with their indices in a block."""
    own = {term.name: slots[0] - 1 for term, slots in design.slots if term.reads == {design.names[slots[0]]}}
    return own | {name: design.names.index(name) - 1 for name in map(str, design.formula.means) if name in design.names}


@dataclass(frozen=True, eq=False)
class Nest:
    """A category that enters the model only within others, and lacks some of its levels in some of theirs."""

    outer: tuple[str, ...]
    inner: str
    shares: Array  # of the training rows' weight, with an axis for each outer category and a last one for the inner

    def weights(self, cells: Grid, chosen: Sequence[str], proportional: bool) -> Array:
        """For each point of a grid of all its categories, the weight of the inner level within the outer ones."""
        occurs = np.asarray(self.shares > 0, float)
        if self.inner in chosen:
            has_one_home = occurs.reshape(-1, occurs.shape[-1]).sum(axis=0).max() == 1
            table = occurs if has_one_home else np.ones_like(occurs)
        else:
            sizes = self.shares if proportional else occurs
            totals = sizes.sum(axis=-1, keepdims=True)
            table = sizes / np.where(totals > 0, totals, 1)
        return np.asarray(table[_codes(cells, (*self.outer, self.inner))], float)


def _nests_of(predictors: Predictors, means: Array) -> list[Nest]:
    """The nested categories, as in h/k, found from the terms and the training means of their columns."""
    design = predictors.design
    names = {predictors.key(one): one.name for one in predictors.by_name.values() if one.is_category}
    terms = [term.labels for term in design.terms]
    nests = []
    for inner in names:
        companions = frozenset.intersection(*(term for term in terms if inner in term)) - {inner}
        outer = [label for label in names if label in companions]
        if not outer or not any(companions <= term and inner not in term for term in terms):
            continue
        shares = _shares(design, means, [*outer, inner])
        if shares is not None and shares.min() < _NO_SHARE:
            shares = np.where(shares < _NO_SHARE, 0.0, shares)
            nests.append(Nest(tuple(names[label] for label in outer), names[inner], shares))
    return nests


def _cell_weights(nests: Sequence[Nest], cells: Grid, chosen: Sequence[str], proportional: bool) -> Array:
    """For each point of a grid of all the nests' categories, its weight in a mean, up to a factor."""
    weights = np.prod([nest.weights(cells, chosen, proportional) for nest in nests], axis=0)
    if proportional:
        inner = {nest.inner for nest in nests}
        outermost = {nest.outer: nest.shares.sum(axis=-1) for nest in nests if inner.isdisjoint(nest.outer)}
        for names, shares in outermost.items():
            weights = weights * shares[_codes(cells, names)]
    return np.asarray(weights)


def _codes(cells: Grid, names: Sequence[str]) -> tuple[Array, ...]:
    columns = cells.columns()
    return tuple(column.codes for name in names if isinstance(column := columns[name], Labels))


def _shares(design: Design, means: Array, labels: Sequence[str]) -> Array | None:
    """The share of each combination of some categories' levels; None if the columns' means do not tell.

    A reference level has no column. Its share is what the other levels leave of the table without that category.
    """
    if not labels:
        return np.ones(())
    for term, slots in design.slots:
        own = [part.label for part in term.parts]
        if set(own) != set(labels):
            continue
        table = np.zeros([len(design.levels[label]) for label in own])
        columns = means[slots.start - 1 : slots.stop - 1].reshape([len(part.values) for part in term.parts], order="F")
        table[tuple(slice(part.skip, None) for part in term.parts)] = columns
        for axis, part in enumerate(term.parts):
            if part.skip:
                margin = _shares(design, means, own[:axis] + own[axis + 1 :])
                if margin is None:
                    return None
                by_level = np.moveaxis(table, axis, 0)
                by_level[0] = margin - by_level[1:].sum(axis=0)
        return table.transpose([own.index(label) for label in labels])
    return None


@dataclass(frozen=True, eq=False)
class Reference:
    """What becomes of the predictors that a question about the `chosen` ones leaves open."""

    predictors: Predictors
    chosen: Sequence[str]
    column_means: Array  # over the training rows

    @lazy
    def averaged(self) -> list[Predictor]:
        return [
            one
            for one in self.predictors.by_name.values()
            if one.is_category
            and one.name not in self.chosen
            and (not one.derived_from or self.predictors.varies_freely(one, self.chosen))
        ]

    @lazy
    def held(self) -> list[Predictor]:
        """The columns that are held at their means."""
        settable = {*self.chosen, *(category.name for category in self.averaged)}
        pieces = (piece for product in model_products(self.predictors) for piece in product.pieces)
        needed = {name for piece in pieces for name in piece.inputs(settable)} - settable
        held = [one for one in self.predictors.by_name.values() if one.name in needed]
        for one in held:
            if not self.predictors.varies(one):
                raise OptionError(
                    f"{one.name} is text inside an expression, so it has no mean. Give it a value in {option('at')}."
                )
        return held

    def balanced(self) -> Balanced:
        return Balanced(self.predictors.design, Grid(tuple(map(Axis.of_levels, self.averaged))))

    def contrasts(self, grid: Grid, known: Mapping[str, Covariate], population: Population) -> Contrasts:
        at_means = (Axis(one, (known[one.name].mean,)) for one in self.held)
        margin = Margin(model_products(self.predictors), Grid((*grid.axes, *at_means)))
        settable = {*self.chosen, *(category.name for category in self.averaged)}
        nests = [
            nest for nest in _nests_of(self.predictors, self.column_means) if {nest.inner, *nest.outer} <= settable
        ]
        if nests:
            return self._over_nests(margin, nests, population)
        return margin_contrasts(self.predictors.design, [margin], population)[0]

    def _over_nests(self, margin: Margin, nests: Sequence[Nest], population: Population) -> Contrasts:
        """The terms that read nested categories are taken in each of their cells, and those that occur are averaged."""
        nested = {name for nest in nests for name in (nest.inner, *nest.outer)}
        inside = [product for product in margin.products if any(map(product.reads, nested))]
        outside = [product for product in margin.products if product not in inside]
        given = margin.grid.only([name for name in margin.grid.names if any(one.reads(name) for one in inside)])
        cells = Grid((*given.axes, *(Axis.of_levels(one) for one in self.averaged if one.name in nested)))
        margins = [Margin(outside, margin.grid), Margin(inside, cells)]
        rest, by_cell = margin_contrasts(self.predictors.design, margins, population)
        weights = _cell_weights(nests, cells, self.chosen, isinstance(population, Observed)).reshape(-1, given.size)
        weights[:, ~weights.any(axis=0)] = 1.0  # a combination that never occurs, which is then not estimable
        means = np.einsum("cg,cgj->gj", weights / weights.sum(axis=0), by_cell.matrix.reshape(*weights.shape, -1))
        return Contrasts(rest.matrix + means[margin.grid.indices_in(given)])


def adjusted_means(
    model: FittedModel,
    names: Sequence[str],
    *,
    by: Sequence[str] = (),
    at: At | None = None,
    weights: str | None = None,
    on: str = "response",
    back_transform: str | None = None,
    level: float | None = None,
    data: NewData | None = None,
) -> Estimates:
    require_choice("weights", weights, ["equal", "proportional", "population", None])
    weights = weights or ("population" if model.options.is_survey else "equal")
    link = link_for(model, back_transform, on)
    predictors = Predictors(model.design)
    given = axes_at(predictors, at)
    named = [_named(predictors, name, given) for name in (*names, *by)]
    if len(set(named)) < len(named):
        raise OptionError(f"A predictor is named twice among {listed([*names, *by])}. Name it once.")
    chosen = list(dict.fromkeys([*(one.name for one in named), *given]))
    reference = Reference(predictors, chosen, model.solution.profile.mean)
    open_numbers = [one for one in named if not one.is_category and one.name not in given]
    needed = [one.name for one in (*(() if weights == "population" else reference.held), *open_numbers)]
    known = covariates(model, [*needed, *checkable(model, given.values(), data)], data)
    grid = Grid(tuple(given.get(name) or _whole_axis(predictors.by_name[name], known) for name in chosen))
    compared = tuple(chosen[: len(names)] or given)
    predictors.refuse_absorbed(predictors.by_name[name] for name in compared)
    notes = [*extrapolation(model, grid.axes, known), *_on_interactions(reference, compared)]
    if model.design.log_response and not back_transform:
        notes.append(log_scale_note(model, "Means are"))
    response = response_name(model, unlogged=back_transform is not None, on=on)
    statistic = statistic_name(model, back_transform)
    if weights == "population":
        margin = Margin(model_products(predictors), grid)
        model, contrasts, remarks = _predictive_margins(Observed(model, data), margin, link)
        notes += remarks
        averages_rows = True
        details: tuple[str, ...] = (
            "Each is the average prediction for the rows, with their other predictors as they are",
        )
        link = IDENTITY
    else:
        population: Population = reference.balanced()
        if weights == "proportional":
            population = Observed(model, data, categories=[one.name for one in reference.averaged])
        contrasts = reference.contrasts(grid, known, population)
        averages_rows = bool(reference.held or (reference.averaged and weights == "proportional"))
        details = _details(reference, known, weights, not link.is_linear)
    family = Family(
        model=model,
        kind="means",
        title=f"Adjusted {statistic}s of {response}{weighting(model) if averages_rows else ''}",
        response=response,
        statistic=statistic,
        contrasts=contrasts,
        labels=grid.labels(),
        compared=compared,
        level=level_for(model, level),
        details=details,
        notes=tuple(notes),
        link=link,
    )
    return table_of(family)


def _predictive_margins(rows: Observed, margin: Margin, link: Link) -> tuple[FittedModel, Contrasts, list[Note]]:
    """The mean of the rows' predicted responses at each point of a grid (Graubard and Korn, 1999)."""
    if rows.model.design.formula.absorbed and not link.is_linear:
        remedy = "Enter the factors as terms: C(column)."
        raise Unsupported("Means of the population", "absorbed effects behind a link", remedy)
    averages = over_rows(rows, margin.products, [margin], link, by={})
    (means,) = averages.contrasts
    if influence := averages.influence:
        return with_errors_of_population(rows, means, lambda cases: influence(cases)[0])
    return rows.model, means, []


def _named(predictors: Predictors, name: str, given: Mapping[str, Axis]) -> Predictor:
    predictor = predictors.find(name)
    return predictor if predictor.name in given else predictors.focal(name)


def _whole_axis(predictor: Predictor, known: Mapping[str, Covariate]) -> Axis:
    if predictor.is_category:
        return Axis.of_levels(predictor)
    covariate = known[predictor.name]
    if covariate.two_valued:
        return Axis(predictor, (covariate.low, covariate.high))
    name = predictor.name
    ends = [covariate.shown(end) if covariate.is_date else f"{end:g}" for end in (covariate.low, covariate.high)]
    in_python = ", ".join(map(repr, ends) if covariate.is_date else ends)
    at = spelt(f"at={{{name!r}: [{in_python}]}}", options(at=f"{name}={','.join(ends)}"))
    raise OptionError(
        f"{name} is a number in this model, so it has no levels. Choose values with {at}, or fit it as a category "
        f"with C({name})."
    )


def _details(reference: Reference, known: Mapping[str, Covariate], weights: str, has_link: bool) -> tuple[str, ...]:
    details = []
    if reference.held:
        values = listed(f"{one.name} = {known[one.name].shown(known[one.name].mean)}" for one in reference.held)
        details.append(f"Held at the mean: {values}")
    if reference.averaged:
        details.append(f"Averaged over {listed(one.name for one in reference.averaged)}, with {weights} weights")
    if has_link:
        scale = "log scale" if reference.predictors.design.log_response else "scale of the linear predictor"
        details.append(f"Averages, tests and intervals are taken on the {scale}")
    return tuple(details)


def _on_interactions(reference: Reference, compared: Sequence[str]) -> list[Note]:
    products = [one for one in model_products(reference.predictors) if any(map(one.reads, compared))]
    others = [one.name for one in (*reference.averaged, *reference.held) if any(p.reads(one.name) for p in products)]
    if not others:
        return []
    advice = f"To see how, use {option('by')} or {option('at')}."
    message = f"The model lets the effect of {listed(compared)} depend on {listed(others)}. {advice}"
    return [Note("interaction", message)]
