"""Solving with absorbed effects, and what a fit keeps of them."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.errors import Note, counted, listed
from ..core.lazy import lazy
from ..core.schema import COUNT, FLAG, NUMBER, TEXT, Kind, array, optional, record, require, tuple_of
from ..data.columns import Labels
from ..data.keys import joint_fingerprints
from ..dataset.absorbed_levels import Level, LevelNames
from ..dataset.absorbed_sample import AbsorbedSample
from ..dataset.sample import Sample
from ..formula.design import Design
from ..formula.special_terms import AbsorbedFactor, absorbed_key
from ..inference.goodness import Goodness
from ..inference.residuals import Residuals
from ..inference.solution import Solution, State
from ..numerics.absorption.cells import LevelTotals
from ..numerics.absorption.graph import Graph, Rank, is_estimable
from ..numerics.absorption.levels import UNKNOWN, Levels, codes_of, offsets_of
from ..numerics.absorption.slopes import SlopeBasis, SlopeEffects
from ..numerics.absorption.within import Projection
from ..numerics.block import Block, Rows
from ..numerics.factor import Factor
from ..numerics.types import Array
from . import notes as general_notes
from .absorption import PROJECTED, Absorption, ColumnsOf, Nesting, WithinSample, columns_of

_MOST_SHOWN = 6


class LevelEffects(Mapping[Level, float]):
    """One factor's effects, in the order of its levels. A whole number may also be asked for as text."""

    def __init__(self, names: LevelNames, values: Array) -> None:
        order = names.order
        self._effects: dict[Level, float] = dict(zip(names.values(order), values[order].tolist()))

    def __getitem__(self, level: Level) -> float:
        if level in self._effects:
            return self._effects[level]
        try:
            return self._effects[_spelt_like(next(iter(self._effects)), level)]
        except (KeyError, ValueError):
            raise KeyError(level) from None

    def __iter__(self) -> Iterator[Level]:
        return iter(self._effects)

    def __len__(self) -> int:
        return len(self._effects)

    def __repr__(self) -> str:
        shown = [f"{level!r}: {self[level]!r}" for level, _ in zip(self, range(_MOST_SHOWN))]
        more = f", and {len(self) - _MOST_SHOWN:,} more" if len(self) > _MOST_SHOWN else ""
        return f"{{{', '.join(shown)}{more}}}"


def _spelt_like(example: Level, level: Level) -> Level:
    if not isinstance(example, tuple):
        return type(example)(str(level))
    parts = level if isinstance(level, tuple) else str(level).split(":")
    return tuple(type(like)(str(part)) for like, part in zip(example, parts, strict=True))


def normalised(absorption: Absorption, effects: Array) -> Array:
    """The same sums, with each later factor at 0 in its first level in each component that it forms with the first."""
    cells = absorption.graph.cells
    effects = effects.copy()
    of_first, *of_others = np.split(effects, absorption.projection.offsets[1:-1])
    for factor, own in enumerate(of_others, 1):
        components = cells.components(0, factor)
        order = absorption.names[factor].order
        present, first_indices = np.unique(components[order], return_index=True)
        bases = np.zeros(len(own))
        bases[present] = own[order[first_indices]]
        partners = np.empty(len(of_first), np.int32)
        partners[cells.codes[0]] = cells.codes[factor]
        own -= bases[components]
        of_first += bases[components[partners]]
    return effects


@dataclass(frozen=True, eq=False, kw_only=True)
class AbsorbedState(State):
    absorption: Absorption
    inner: State
    coef: Array  # by slot
    within_r_squared: float
    saved_effects: Array | None = None  # a loaded model has no cells to normalise them by
    saved_slopes: tuple[Array, ...] = ()

    @lazy
    def effects(self) -> Array:
        """For every level: the effects of the response, less those of the columns times their coefficients."""
        if self.saved_effects is not None:
            return self.saved_effects
        effects, slopes = self._unnormalised
        effects = effects.copy()
        by_factor = np.split(effects, self.absorption.projection.offsets[1:-1])
        for own in slopes:
            by_factor[own.basis.factor] += own.basis.in_own_units(own.table[:, :, 0])[0]
        return normalised(self.absorption, effects)

    @lazy
    def slopes(self) -> tuple[Array, ...]:
        """For each factor that has any, its slopes as (slopes, levels). One that is not free is NaN."""
        solver = self.absorption.graph.sloped
        if self.saved_slopes or not solver:
            return self.saved_slopes
        slopes = (own.basis.in_own_units(own.table[:, :, 0])[1:] for own in self._unnormalised[1])
        return tuple(np.where(scales > 0, own, np.nan) for own, scales in zip(slopes, solver.by_basis(solver.scales)))

    @lazy
    def _unnormalised(self) -> tuple[Array, tuple[SlopeEffects, ...]]:
        """The effects with each slope measured from its level's mean, so that no digits cancel in their sum."""
        projection = self.absorption.projection
        combination = np.r_[-self.coef[1:], 1.0]
        return projection.effects(combination), tuple(own.times(combination) for own in projection.slopes)

    def fixed_effects(self) -> dict[str, LevelEffects]:
        absorption = self.absorption
        intercepts = np.split(self.effects, absorption.projection.offsets[1:-1])
        slopes = iter(self.slopes)
        return {
            name: LevelEffects(names, values)
            for factor, names, own in zip(absorption.factors, absorption.names, intercepts)
            for name, values in zip(factor.effect_names, [own, *(next(slopes) if factor.slopes else ())])
        }

    @property
    def absorbed_parameters(self) -> int:
        return self.absorption.parameters

    @property
    def innermost(self) -> State:
        return self.inner.innermost

    @property
    def why_no_leverage(self) -> str | None:
        return self.absorption.graph.why_no_leverage

    @property
    def absorbed_levels(self) -> tuple[int, ...]:
        return self.absorption.graph.sizes

    def effect_of_levels(self, keys: Sequence[int], columns: Sequence[Sequence[float]]) -> float:
        absorption = self.absorption
        codes = codes_of(absorption.levels, [np.array([key]) for key in keys])
        if codes.min() == UNKNOWN or not is_estimable(absorption.null_vector, self.absorbed_levels, codes).item():
            return math.nan
        return float(self.effects[codes[:, 0] + absorption.projection.offsets[:-1]].sum())

    def within(self, block: Block) -> Block:
        return self.absorption.within(block)

    def pending_effects(self, block: Block) -> tuple[Projection, Array] | None:
        projection = self.absorption.projection
        return None if PROJECTED in block.keys or projection.slopes else (projection, self.absorption.codes(block))

    def without_effects(self, rows: Rows, columns: ColumnsOf) -> ColumnsOf:
        return self.absorption.without_effects(rows, columns)

    def cross_products_anew(self, rows: Rows, columns: ColumnsOf) -> Array:
        return self.absorption.cross_products_anew(rows, columns)

    def projected_as(self, other: State, rows: Rows, coef: Array) -> "AbsorbedState":
        """The same factors with the projection of another fit to the training rows, and other coefficients."""
        assert isinstance(other, AbsorbedState)
        projection = replace(other.absorption.projection, negligible=self.absorption.projection.negligible)
        absorption = replace(self.absorption, projection=projection)
        absorption = replace(absorption, squares=rows.reduce(absorption.squares_in))
        return replace(self, absorption=absorption, coef=coef)

    def around(self, inner: State) -> State:
        return replace(self, inner=inner)

    def nested_parameters(self, rows: Rows, clusters: tuple[str, ...]) -> int:
        return Nesting.of(self.absorption, rows, clusters).parameters

    def nested_keys(self, rows: Rows, clusters: tuple[str, ...]) -> dict[str, ColumnsOf | None]:
        codes = self.absorption.codes
        bases = {own.basis.factor: own.basis for own in self.absorption.projection.slopes}

        def slopes_of(basis: SlopeBasis) -> ColumnsOf:
            return lambda block: basis(block, codes(block))

        nested = Nesting.of(self.absorption, rows, clusters).outside_basis
        return {absorbed_key(factor): slopes_of(bases[factor]) if factor in bases else None for factor in nested}

    def crossing_levels(self, cluster: str) -> list[LevelTotals]:
        absorption = self.absorption
        cells = absorption.graph.cells
        return [
            LevelTotals(absorbed_key(i), absorption.levels[i], cells.by_level(i, 0), cells.level_mass(i))
            for i, factor in enumerate(absorption.factors)
            if cluster not in factor.labels
        ]

    def absorbed_basis(self, rows: Rows, clusters: tuple[str, ...]) -> ColumnsOf | None:
        return Nesting.of(self.absorption, rows, clusters).basis()

    @property
    def has_plain_scores(self) -> bool:
        return self.inner.has_plain_scores

    def residuals(self, plain: Residuals) -> Residuals:
        return self.inner.residuals(replace(plain, leverage_of_effects=self._leverage))

    def plus_effects(self, block: Block, linear: Array) -> Array:
        if PROJECTED in block.keys:
            return linear
        projection = self.absorption.projection
        codes = self.absorption.codes(block)
        effects, slopes = self._unnormalised if projection.slopes else (self.effects, ())
        of_slopes = sum(own(block, codes)[0] for own in slopes)
        return np.asarray(linear + effects[codes + projection.offsets[:-1, None]].sum(axis=0) + of_slopes)

    def _leverage(self, block: Block) -> Array:
        return self.absorption.graph.unit_leverage(block, self.absorption.codes(block))


@dataclass(frozen=True, eq=False, kw_only=True)
class _SavedSlopes:
    """One factor's slopes. The levels are the last axis of each array."""

    effects: Array
    basis: Array
    null_vector: Array
    column_effects: Array  # by column, slope and level

    def take(self, levels: Array) -> "_SavedSlopes":
        return _SavedSlopes(**{name: values[..., levels] for name, values in vars(self).items()})

    def in_basis(self, factor: int, by_column: Array) -> SlopeEffects:
        return SlopeEffects(SlopeBasis(factor, self.basis), np.moveaxis(by_column, 0, 2))


@dataclass(frozen=True, eq=False, kw_only=True)
class _SavedFactor:
    """One absorbed factor. Its levels are saved by name, so the file depends on no hash."""

    levels: Sequence[Sequence[str]]  # for each of the factor's variables
    effects: Array
    null_vector: Array
    column_effects: Array  # by stage, level and column
    slopes: _SavedSlopes | None

    @staticmethod
    def all_of(state: AbsorbedState) -> Iterator["_SavedFactor"]:
        absorption = state.absorption
        slopes = {
            own.basis.factor: _SavedSlopes(
                effects=effects,
                basis=own.basis.mixes,
                null_vector=null.table[:, :, 0],
                column_effects=np.moveaxis(own.table, 2, 0),
            )
            for own, null, effects in zip(absorption.projection.slopes, absorption.null_slopes, state.slopes)
        }
        for factor, (names, offset) in enumerate(zip(absorption.names, absorption.projection.offsets)):
            levels = offset + names.order
            yield _SavedFactor(
                levels=names.labels(names.order),
                effects=state.effects[levels],
                null_vector=absorption.null_vector[levels],
                column_effects=absorption.projection.table(levels),
                slopes=slopes[factor].take(names.order) if factor in slopes else None,
            )

    def by_key(self, factor: AbsorbedFactor) -> tuple[Levels, LevelNames, Array]:
        """Its levels and their names in the order of their keys, and where in this record each of those stands."""
        variables = [Labels.encode(labels) for labels in self.levels]
        lengths = [len(variable) for variable in variables]
        size = len(self.effects)
        require(size and lengths == [size] * len(factor.nodes), f"the levels of {factor.name} do not match its effects")
        count = len(factor.slopes)
        shape = (2, count, count + 1, size) if count else None
        require(
            shape == (self.slopes and self.slopes.basis.shape), f"the slopes of {factor.name} are not its formula's"
        )
        keys = joint_fingerprints(variables)
        order = np.argsort(keys)
        keys = keys[order]
        require((keys[1:] != keys[:-1]).all(), f"a level of {factor.name} is repeated")
        names = tuple(np.array(own.names, object)[own.codes[order]] for own in variables)
        return Levels(keys), LevelNames(names, np.argsort(order)), order


def _loaded_state(
    *,
    design: Design,
    factors: Sequence[_SavedFactor],
    rank: int,
    rank_is_exact: bool,
    slope_rank: int,
    slope_rank_is_exact: bool,
    n_singletons: int,
    negligible: Array,
    rounding: Array,
    squares: Array,
    **of_state: Any,
) -> AbsorbedState:
    absorbed = design.formula.absorbed
    require(absorbed and len(factors) == len(absorbed), "the absorbed factors are not those of the formula")
    require(len(squares) == design.width + 1 + len(design.instrument_names), "its columns are not its formula's")
    levels, names, orders = zip(*(own.by_key(factor) for own, factor in zip(factors, absorbed)))
    sizes = tuple(map(len, levels))
    offsets = offsets_of(sizes)
    order = np.concatenate([offset + own for offset, own in zip(offsets, orders)])
    stages = np.concatenate([own.column_effects for own in factors], axis=1)[:, order]
    require(len(stages) and max(sizes) <= rank <= sum(sizes), "a count is out of range")
    slopes = {i: own.slopes.take(orders[i]) for i, own in enumerate(factors) if own.slopes}
    of_columns = tuple(own.in_basis(i, own.column_effects) for i, own in slopes.items())
    absorption = Absorption(
        factors=absorbed,
        levels=levels,
        names=names,
        graph=Graph(sizes, tuple(len(factor.slopes) for factor in absorbed)),
        rank=Rank(rank, rank_is_exact),
        slope_rank=Rank(slope_rank, slope_rank_is_exact),
        null_vector=np.concatenate([own.null_vector for own in factors])[order],
        null_slopes=tuple(own.in_basis(i, own.null_vector[None]) for i, own in slopes.items()),
        n_singletons=n_singletons,
        projection=Projection.of_table(offsets, stages, negligible, of_columns),
        rounding=rounding,
        squares=squares,
    )
    effects = np.concatenate([own.effects for own in factors])[order]
    saved_slopes = tuple(own.effects for own in slopes.values())
    return AbsorbedState(absorption=absorption, saved_effects=effects, saved_slopes=saved_slopes, **of_state)


def saved_effects(inner: Kind) -> Kind:
    """The fields of absorbed effects around those of another state."""
    slopes = record(
        _SavedSlopes,
        effects=array("slopes", "levels"),
        basis=array(2, "slopes", -1, "levels"),
        null_vector=array("slopes", "levels"),
        column_effects=array("projected", "slopes", "levels"),
    )
    factor = record(
        _SavedFactor,
        levels=tuple_of(tuple_of(TEXT)),
        effects=array("levels"),
        null_vector=array("levels"),
        column_effects=array(-1, "levels", "projected"),
        slopes=optional(slopes),
    )
    return record(
        _loaded_state,
        ["design"],
        negligible=array("projected").of("absorption.projection.negligible"),
        rounding=array("projected").of("absorption.rounding"),
        squares=array("projected").of("absorption.squares"),
        factors=tuple_of(factor).of(_SavedFactor.all_of),
        rank=COUNT.of("absorption.rank.value"),
        rank_is_exact=FLAG.of("absorption.rank.exact"),
        slope_rank=COUNT.of("absorption.slope_rank.value"),
        slope_rank_is_exact=FLAG.of("absorption.slope_rank.exact"),
        n_singletons=COUNT.of("absorption.n_singletons"),
        coef=array("slots"),
        within_r_squared=NUMBER,
        inner=inner,
    )


# What the inner estimator says of the within rows, and is said again here of the whole model.
_RESTATED = {
    "aliased",
    "few_digits",
    "no_residual_df",
    "constant_response",
    "exact_fit",
    "uncentred",
    "constant_column",
}


def solve_within_effects(sample: Sample, solve: Callable[[Sample], Solution]) -> Solution:
    """Solve on the columns with any absorbed factors' dummies projected out (Frisch, Waugh and Lovell)."""
    if not isinstance(sample, AbsorbedSample):
        return solve(sample)
    within = WithinSample.of_sample(sample)
    inner = solve(within)
    state = AbsorbedState(
        absorption=within.absorption, inner=inner.state, coef=inner.coef[0], within_r_squared=inner.goodness.r_squared
    )
    df_model = inner.goodness.df_model + state.absorbed_parameters
    goodness = Goodness.of(sample.profile, df_model=df_model, rss=inner.goodness.rss, centred=True)
    goodness = replace(goodness, log_weight=inner.goodness.log_weight)
    solution = replace(inner, goodness=goodness, profile=sample.profile, state=state)
    return replace(solution, notes=_on_solution(sample, within.absorption, solution))


def _on_solution(sample: AbsorbedSample, absorption: Absorption, solution: Solution) -> tuple[Note, ...]:
    factor = solution.unpenalised_factor
    explained = absorption.squares[: sample.design.width] == 0
    return (
        *(note for note in solution.notes if note.code not in _RESTATED),
        *(_on_explained(sample, absorption, np.flatnonzero(explained)) if explained.any() else ()),
        *(_on_aliases(sample, factor, explained) if factor else ()),
        *_on_rank(absorption),
        *(note for note in general_notes.on_solution(sample.design, solution) if note.code != "aliased"),
    )


def _on_explained(sample: AbsorbedSample, absorption: Absorption, columns: Array) -> list[Note]:
    shares = columns_of(sample).shares_explained(absorption.graph.solver)
    by_cause: dict[str, list[str]] = {}
    for column in columns:
        by_cause.setdefault(_cause(absorption, shares[:, column]), []).append(sample.design.names[column + 1])
    causes = "; ".join(f"{listed(names)}, {cause}" for cause, names in by_cause.items())
    return [Note("aliased", f"Not estimable, and left out: {causes}.", warn=True)]


def _cause(absorption: Absorption, shares: Array) -> str:
    """`shares` are those of a column that each factor explains by itself."""
    names = [factor.name for factor in absorption.factors]
    if np.isnan(shares[0]):
        return f"constant in these rows and so absorbed by {names[0]}"
    alone = [name for name, share in zip(names, shares) if share > 1 - 1e-10]
    effects = [name for factor in absorption.factors for name in factor.effect_names]
    if alone or len(effects) == 1:
        return f"absorbed by {(alone or names)[0]}, within whose levels nothing varies"
    titles = [factor.title for factor in absorption.factors]
    return f"absorbed by {listed(titles)}{' together' if titles[1:] else ''}"


def _on_aliases(sample: AbsorbedSample, factor: Factor, explained: Array) -> list[Note]:
    """Dependencies that take other columns as well as effects."""
    joint = ~explained[factor.aliased - 1]
    if not joint.any():
        return []
    note = general_notes.aliased(
        sample.design, replace(factor, aliased=factor.aliased[joint], aliases=factor.aliases[joint])
    )
    names = listed(own.title for own in sample.design.formula.absorbed)
    return [replace(note, message=f"{note.message} The sides may differ by effects of {names}.")]


def _on_rank(absorption: Absorption) -> list[Note]:
    names = listed(factor.name for factor in absorption.factors)
    if not (absorption.rank.exact and absorption.slope_rank.exact):
        titles = listed(factor.title for factor in absorption.factors)
        message = (
            f"The effects of {titles} have at most {absorption.parameters:,} free parameters; they overlap in too many "
            "ways to count exactly. If there are fewer, the standard errors are slightly too large."
        )
        return [Note("rank_bound", message)]
    redundant = sum(absorption.graph.sizes) - absorption.rank.value
    if redundant < len(absorption.factors):
        return []
    if len(absorption.factors) == 2:
        cause = f"The levels of {names} fall into {redundant:,} sets that no row connects."
    else:
        cause = f"The effects of {names} have {counted(redundant, 'redundant level')}."
    consequence = "The degrees of freedom allow for that, but not every two effects of a factor can be compared."
    return [Note("disconnected", f"{cause} {consequence}")]
