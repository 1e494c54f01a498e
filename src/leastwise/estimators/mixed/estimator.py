"""The linear mixed model: what it claims, what it says of its fits, and the way from its sample to its solution."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from ...core.errors import DataError, Note, counted
from ...core.front import option, options
from ...core.schema import FLAG
from ...dataset.absorbed_levels import level_names
from ...dataset.dataset import Dataset
from ...dataset.sample import Sample
from ...formula.design import Design
from ...formula.random_terms import level_key, random_columns
from ...formula.terms import SpecialTerm
from ...inference.abilities import Ability
from ...inference.covariance import Classical, Covariance
from ...inference.solution import Solution
from ...model.estimator import Description, Tests
from ...model.finding import Finding
from ...model.weighted import solve_weighted
from ...numerics.absorption.levels import Levels
from ...numerics.affine import evaluate
from ...numerics.block import Block, Rows
from ...numerics.double import dot, widen
from ...numerics.factor import Factor
from ...numerics.parallel import serial_blas
from ...numerics.types import EPS, Array
from ..by_likelihood import ByLikelihood
from .checks import normal_effects, unrelated_effects
from .optimum import Point, Search
from .state import SAVED_STATE, GroupingFit, LevelIndex, MixedClustered, MixedState, explained, state_of
from .sums import MixedSample, gather_mixed, sum_again
from .system import Columns, Spectrum, System

_IMPRECISE = 1e-7
_THREADED_SIZE = 2_000  # of the dense matrices
_FEW_ROWS = 5_000  # are fitted sooner than BLAS's threads can be limited
_COSTLY_SIZE = 300  # from which a step with all groupings costs more than a search with each alone
_USELESS = 1e-2
_FIX_THE_LARGEST = "Fit the grouping whose levels differ most as a fixed term, C(column)."


@dataclass(frozen=True)
class Mixed(ByLikelihood):
    """y = Xb + Zu + e, with normal effects u for each level of some groupings, and normal errors."""

    name = "mixed"
    default_covariance = Classical()
    special_terms = frozenset({SpecialTerm.OFFSET, SpecialTerm.RANDOM})
    saved_state = SAVED_STATE
    saved_options: ClassVar = {"reml": FLAG}

    @property
    def title(self) -> str:
        return "a mixed model" if self.reml else "a mixed model by maximum likelihood"

    @property
    def abilities(self) -> frozenset[Ability]:
        return super().abilities | {Ability.FREQUENCIES, Ability.RANDOM_EFFECTS}

    @property
    def remedies(self) -> dict[Ability, str]:
        return super().remedies | {
            Ability.SCORES: f"Its rows are not independent. Give {option('cluster')} the grouping factor instead.",
            Ability.SMEARING: f"Use {options(back_transform='median')}.",
        }

    def own_covariance(self, errors: str | None, clusters: tuple[str, ...]) -> Covariance | None:
        return MixedClustered.of(errors, clusters, self.title)

    def groups(self, design: Design) -> tuple[str, ...]:
        return tuple(dict.fromkeys(own.factor.reads[0] for own in design.groupings))

    def sample(self, dataset: Dataset) -> Sample:
        return gather_mixed(dataset)

    def solve(self, sample: Sample) -> Solution:
        """The search works on the whitened columns and the residuals of least squares, which have no units."""
        assert isinstance(sample, MixedSample)
        ordinary = solve_weighted(sample)
        if not ordinary.goodness.variance > 0:
            raise DataError(
                "The fixed terms fit every row exactly, so there are no variances to estimate. Use fewer terms."
            )
        if not ordinary.goodness.df_model:
            raise DataError("Every fixed term is 0 in these rows. Add an intercept.")
        system = System(sample.squares, sample.pairs)
        # BLAS's threads gain little on products of this size, and lose much when NumPy's and SciPy's wait in turn.
        is_large = system.coupling and system.coupling.size > _THREADED_SIZE
        with nullcontext() if is_large or ordinary.goodness.n <= _FEW_ROWS else serial_blas():
            return _solve(sample, ordinary, system, self.reml)

    def describe(self, design: Design, solution: Solution, tests: Tests) -> Description:
        groupings = (f"{name} ({counted(count, 'level')})" for name, count in state_of(solution).random_levels.items())
        covariances = solution.state.random_covariance()
        deviations = {
            f"SD of {term} by {own.name}": math.sqrt(variance)
            for own in design.groupings
            for term, variance in zip(own.names, covariances[own.name].diagonal())
        }
        return Description(
            heading=f"Mixed model by {self.method}",
            setting=[f"Random effects: {', '.join(groupings)}"],
            measures=deviations,
        )

    def statistics(self, design: Design, solution: Solution, tests: Tests) -> dict[str, Any]:
        return super().statistics(design, solution, tests) | {
            "groupings": [{"name": name, "levels": count} for name, count in state_of(solution).random_levels.items()],
            "random_covariance": solution.state.random_covariance(),
        }

    def own_checks(self, design: Design, solution: Solution, covariance: Covariance, rows: Rows) -> dict[str, Finding]:
        return {
            "random_effects": unrelated_effects(self, design, solution, rows),
            "effect_normality": normal_effects(solution),
        }


def _solve(sample: MixedSample, ordinary: Solution, system: System, restricted: bool) -> Solution:
    assert ordinary.factor
    search = Search(
        sample.design.groupings,
        system,
        _first_columns(sample, ordinary, system),
        ordinary.factor,
        partial(_columns_again, sample, system),
        ordinary.goodness.n,
        restricted,
    )
    is_costly = system.coupling and system.coupling.size > _COSTLY_SIZE
    point, error = search.best(_each_alone(sample, ordinary, restricted) if is_costly else ())
    if error > _USELESS:
        raise DataError(f"The variances are too far apart in size to be estimated. {_FIX_THE_LARGEST}")
    likelihood = point.likelihood
    factor = likelihood.factor(point.factor)
    goodness = likelihood.goodness(ordinary.goodness, factor)
    responses = likelihood.whitening.copy()
    responses[-1] *= math.sqrt(factor.rss)
    effects = [responses @ own for own in point.elimination.effects(point.columns)]
    state = MixedState(
        groupings=_grouping_fits(sample, point, effects),
        pairs=sample.pairs,
        variance=goodness.variance,
        total_weight=sample.profile.weight,
        mean_weight=sample.profile.weight / goodness.n,
        observed=point.satterthwaite(),
        expected=likelihood.kenward_roger(),
    )
    notes = [note for note in ordinary.notes if note.code != "uncentred"]
    notes += [note for own in state.components() for note in own.on_boundary(restricted)]
    if error > _IMPRECISE:
        message = f"The variances are so far apart in size that they keep only about {-math.log10(error):.0f} digits."
        notes.append(Note("imprecise", f"{message} {_FIX_THE_LARGEST}", warn=True))
    return replace(ordinary, coef=factor.coef, factor=factor, goodness=goodness, state=state, notes=tuple(notes))


def _each_alone(sample: MixedSample, ordinary: Solution, restricted: bool) -> list[Spectrum]:
    """Starting covariances: roughly each grouping's, as if it were the only one."""
    assert ordinary.factor
    spectra = []
    for grouping, squares, sums in zip(sample.design.groupings, sample.squares, sample.with_columns):
        system = System([squares], pairs=())
        columns = _first_columns(replace(sample, with_columns=(sums,)), ordinary, system)
        spectra += Search([grouping], system, columns, ordinary.factor, None, ordinary.goodness.n, restricted).rough()
    return spectra


def _functions(factor: Factor) -> tuple[Array, Array]:
    """A factor's basis and its residuals, as double-double functions of [1 X y], and what scales them to norm 1."""
    basis = np.pad(factor.basis, [(0, 0), (0, 0), (0, 1)])
    residuals = np.c_[-factor.coef, [1.0, 0.0]]
    return np.concatenate([basis, residuals[:, None]], axis=1), np.r_[factor.scale, factor.rss**-0.5][:, None]


def _first_columns(sample: MixedSample, ordinary: Solution, system: System) -> Columns:
    """The whitened columns and the scaled residuals, from the sums of the first pass."""
    assert ordinary.factor and ordinary.moments
    functions, scale = _functions(ordinary.factor)
    change = functions[0].copy()
    change[:, 0] = dot(functions, widen(np.r_[1.0, sample.origin]))[0]
    change *= scale
    profile = sample.profile
    sizes = np.sqrt(np.r_[profile.weight, profile.squares + profile.weight * (profile.mean - sample.origin) ** 2])
    cancelled = np.abs(change) @ sizes
    noise = EPS * cancelled ** (1 if ordinary.moments.exact else 2)
    return system.columns(np.eye(len(change)), [change @ own for own in sample.with_columns], noise)


def _columns_again(sample: MixedSample, system: System, factor: Factor, effects: Sequence[Array]) -> Columns:
    """A factor's columns from one more pass, in which each row loses these effects before it is summed."""
    functions, scale = _functions(factor)
    groupings = list(zip(sample.standardisers, effects, map(LevelIndex, sample.keys)))
    assert sample.dataset

    def columns(block: Block) -> Array:
        values = evaluate(block, functions) * scale
        for i, (standardiser, own, index) in enumerate(groupings):
            values -= explained(standardiser @ random_columns(block, i), own, index.codes(block.keys[level_key(i)]))
        return values

    rows = sample.dataset.with_precision(not sample.design.plain)
    products, sums = sum_again(rows, sample.standardisers, columns)
    return system.columns(products, sums, EPS * products.diagonal(), base=effects)


def _grouping_fits(sample: MixedSample, point: Point, effects: Sequence[Array]) -> list[GroupingFit]:
    assert sample.dataset
    parameters = point.parameters
    expected = point.likelihood.expected(point.likelihood.restricted)
    fits = []
    for i, names in enumerate(level_names(sample.dataset, [Levels(keys) for keys in sample.keys])):
        spectrum = point.elimination.spectra[i]
        own = np.flatnonzero(parameters.grouping == i)
        derivatives = np.zeros((len(expected), *spectrum.axes.shape))
        derivatives[own] = spectrum.axes @ parameters.directions[i] @ spectrum.axes.T
        derivatives[-1] = spectrum.with_variances(spectrum.variances)
        # Along the direction E of a column's variance, tr(PE)² / tr(PEPE) counts the levels that inform it.
        columns = np.linalg.solve(sample.standardisers[i], spectrum.axes)
        columns /= np.abs(columns).max(axis=1, keepdims=True)
        directions = columns[:, parameters.row[own]] * columns[:, parameters.column[own]]
        variance_df = (directions @ expected[own, -1]) ** 2 / np.vecdot(
            directions @ expected[np.ix_(own, own)], directions
        )
        fits.append(
            GroupingFit(
                grouping=parameters.groupings[i],
                index=LevelIndex(sample.keys[i]),
                names=names,
                standardiser=sample.standardisers[i],
                spectrum=spectrum,
                derivatives=derivatives,
                variance_df=variance_df,
                squares=sample.squares[i],
                effects=effects[i],
            )
        )
    return fits
