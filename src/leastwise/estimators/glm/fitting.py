"""From a sample to the solution of a generalised linear model, around any separation."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...core.errors import DataError
from ...core.lazy import lazy
from ...dataset.absorbed_sample import AbsorbedSample, LevelCoder
from ...dataset.dataset import Dataset, HeldBlocks, held_if_few
from ...dataset.sample import Sample
from ...inference.goodness import NAN, Goodness
from ...inference.solution import Convergence, Solution
from ...model import notes
from ...model.effects import AbsorbedState
from ...model.objective import Objective
from ...model.weighted import response_alone, solve_weighted
from ...numerics.block import Block, Rows
from ...numerics.factor import Factor
from ...numerics.types import Array
from ...solvers.penalties import ElasticNet, Firth
from ...solvers.robust.coordinates import Coordinates
from .distributions import Distribution, NegativeBinomial
from .likelihood import Likelihood, Responses, log_constant
from .links import GlmLink
from .newton import TOLERANCE, FirthNewton, Newton, NoMaximum, PenalisedNewton, Step
from .quick_effects import approach
from .quick_start import quick_start
from .regression import Point, Regressors, mapped
from .separation import Separation, separation_along, without_constant_levels
from .state import DevianceGoodness, GlmState

_BLOCK_ROWS = 50_000  # these passes have many small steps for each block, which so many rows spread thin
_MOST_BATCHES = 8  # in one block
_ON_SQUARES = ("exact_fit", "constant_response", "uncentred", "unknown_df", "no_residual_df")  # codes of notes
_EDGE = 1e-7  # a mean this near a bound that its link can cross, as a share of the overall mean, is on it
_EXACT = 1e-26  # a share of the null deviance that is left by rounding alone
_NO_POSITIONS = np.empty(0, np.int64)


@dataclass(frozen=True, eq=False, kw_only=True)
class Setting:
    """A sample made ready for the passes of a fit."""

    sample: Sample
    penalty: ElasticNet | Firth | None
    responses: Responses
    newton: Newton  # of the kind that the penalty calls for
    factor: Factor | None  # of least squares, which finds the dependent columns; None if it has not been taken
    centred: bool  # whether the columns and effects span a constant

    @staticmethod
    def of(sample: Sample, distribution: Distribution, link: GlmLink, penalty: ElasticNet | Firth | None) -> "Setting":
        factor = None
        centred = sample.design.intercept or isinstance(sample, AbsorbedSample)
        method: Callable[..., Newton] = FirthNewton if penalty else Newton
        if isinstance(penalty, ElasticNet):
            method = partial(PenalisedNewton, sample=sample, penalty=penalty)
        elif not isinstance(sample, AbsorbedSample):
            objective = Objective.of(sample)
            sample, factor, centred = objective.sample, objective.factor, objective.centred
        assert sample.dataset
        exact = bool(sample.moments and sample.moments.exact)
        levels = sample.table.levels if isinstance(sample, AbsorbedSample) else ()
        regressors = Regressors(intercept=sample.design.intercept, exact=exact, levels=levels)
        dataset = sample.dataset.with_precision(exact and not sample.design.plain)
        rows = HeldBlocks([sample.block]) if sample.block else for_passes(dataset, sample.profile.n, regressors)
        responses = Responses.of(rows, dataset, distribution)
        newton = method(
            rows=rows,
            likelihood=Likelihood(distribution, link, link.unit(responses.mean)),
            regressors=regressors,
            profile=sample.profile,
            mean=responses.mean,
        )
        return Setting(
            sample=sample, penalty=penalty, responses=responses, newton=newton, factor=factor, centred=centred
        )

    @lazy
    def level(self) -> float:
        """The intercept that gives the overall mean at the mean offset."""
        newton = self.newton
        level = float(newton.likelihood.link.predictor(np.array([newton.mean])).item())
        if not self.sample.design.formula.offsets:
            return level
        offsets = newton.rows.reduce(lambda block: float(block.masses @ block.plus_offset(np.zeros(block.size))))
        return level - offsets / newton.profile.weight

    def without_constant_levels(self, positions: Array = _NO_POSITIONS) -> "Setting":
        """With absorbed effects, separated rows leave the sample: those at `positions`, and whole levels."""
        sample = self.sample
        likelihood = self.newton.likelihood
        if not (isinstance(sample, AbsorbedSample) and likelihood.link.limits):
            return self
        remaining = without_constant_levels(sample, self.newton.rows, likelihood, positions)
        if remaining is None:
            raise _all_separated(sample)
        if remaining is sample:
            return self
        return Setting.of(remaining, likelihood.distribution, likelihood.link, self.penalty)


def _all_separated(sample: Sample) -> DataError:
    return DataError(
        f"The terms and the absorbed effects predict {sample.design.response} perfectly in every row, so nothing has "
        "a finite estimate. Absorb fewer factors, or leave out the terms that give the response away."
    )


def for_passes(dataset: Dataset, n: int, regressors: Regressors) -> Rows:
    """The rows, held in memory if they are few or are there already, with the codes of any absorbed levels."""
    rows = replace(dataset, batch_scale=min(max(_BLOCK_ROWS // dataset.reader.batch_rows, 1), _MOST_BATCHES))
    if regressors.levels:
        rows = rows.counted().map(LevelCoder(regressors.levels).attach)
    return held_if_few(rows, 0 if dataset.complete else n)  # such blocks are views of the data, and take no room


@dataclass(frozen=True, eq=False, kw_only=True)
class Found:
    """The maximum on the rows that are not separated."""

    whole: Setting
    setting: Setting  # the same, unless separated rows have left a sample with absorbed effects
    newton: Newton  # on the rows that are not separated, and with any θ as estimated
    last: Step | None  # None if all rows are separated
    separations: tuple[Separation, ...]
    positions: Array | None = None  # as in `State.separated_rows`

    @property
    def n_separated(self) -> int:
        whole, left = self.whole.sample, self.setting.sample
        if isinstance(whole, AbsorbedSample) and isinstance(left, AbsorbedSample):
            return whole.profile.n + whole.n_singletons - left.profile.n - left.n_singletons
        return sum(separation.observations for separation in self.separations)

    @lazy
    def aliased(self) -> Array:
        """The slots that depend on others in all rows."""
        newton = self.whole.newton
        return (self.whole.factor or newton.regressors.regress(newton.rows).factor).aliased


def maximum_of(setting: Setting) -> Found:
    """The rows of each separation are set aside, and the steps start again on the others. No penalty leaves any."""
    if isinstance(setting.sample, AbsorbedSample):
        return _with_effects(setting)
    newton = setting.newton
    if setting.penalty:
        outcome = newton.maximise()
    else:
        assert setting.factor
        n_rows = newton.rows.reduce(lambda block: block.size) if setting.sample.options.frequency else newton.profile.n
        outcome = newton.maximise(quick_start(newton, setting.factor, n_rows), rank=len(setting.factor.columns))
    separations: list[Separation] = []
    while isinstance(outcome, Separation):
        separations.append(outcome)
        if outcome.is_complete:
            break
        newton = newton.without(outcome)
        outcome = newton.maximise()
    last = outcome if isinstance(outcome, Step) else None
    return Found(whole=setting, setting=setting, newton=newton, last=last, separations=tuple(separations))


def _with_effects(whole: Setting) -> Found:
    setting = whole.without_constant_levels()
    positions = _NO_POSITIONS
    separations: list[Separation] = []
    while isinstance(outcome := _maximum_with_effects(setting), Separation):
        if outcome.is_complete:
            raise _all_separated(whole.sample)
        separations.append(outcome)
        positions = np.union1d(positions, _positions_of(outcome, setting.newton.rows))
        setting = setting.without_constant_levels(positions)
    return Found(
        whole=whole,
        setting=setting,
        newton=setting.newton,
        last=outcome,
        separations=tuple(separations),
        positions=None if setting is whole else positions,
    )


def _maximum_with_effects(setting: Setting) -> Step | Separation:
    """Its last step is a whole solution. If that confirms where the quick steps stopped, no other is needed."""
    newton = setting.newton
    sample = setting.sample
    if setting.penalty:
        return newton.maximise()
    quick = approach(newton)
    if quick and quick.creeps:
        if found := separation_along(quick.change, newton.rows, newton.likelihood, newton.regressors):
            return found
    elif quick and (step := _whole_step(sample, newton, quick.point)).size <= TOLERANCE:
        return replace(step, count=quick.steps + 1)
    outcome = newton.maximise(quick.point if quick else None)
    if isinstance(outcome, Separation):
        return outcome
    return replace(_whole_step(sample, newton, outcome.target), count=outcome.count)


def _whole_step(sample: Sample, newton: Newton, point: Point) -> Step:
    """The regression of the working response under the expected information, with all that absorption keeps."""
    likelihood = newton.likelihood
    is_held = isinstance(newton.rows, HeldBlocks)

    def summarise(block: Block) -> tuple[float, float, list[Block]]:
        fitted = likelihood.at(block, point(block))
        working = fitted.with_means(fitted.working())
        return fitted.deviance, fitted.pearson, [working] if is_held else []

    deviance, pearson, held = newton.rows.reduce(summarise)
    if held:
        assert sample.dataset
        solution = solve_weighted(replace(sample, dataset=sample.dataset.holding(held)), lambda block: block)
    else:
        solution = solve_weighted(sample, lambda block: likelihood.at(block, point(block)).working())
    assert isinstance(solution.state, AbsorbedState)
    effects = solution.state.absorption.projection.effects(np.r_[-solution.coef[0, 1:], 1.0])
    change = Point(solution.coef, effects, point.levels).moved(point, -1.0)
    squares = newton.rows.reduce(lambda block: block.total(change(block, plainly=True) ** 2))
    size = math.sqrt(squares / sample.profile.n) / likelihood.unit
    return Step(
        origin=point,
        change=change,
        objective=deviance,
        deviance=deviance,
        pearson=pearson,
        size=size,
        solution=replace(solution, held=tuple(held)),
    )


def _positions_of(separation: Separation, rows: Rows) -> Array:
    return np.concatenate(rows.reduce(lambda block: [block.rows[separation.sides(block) != 0]]))


def with_theta(found: Found) -> Found:
    """From a Poisson fit to the negative binomial one, by the root of the profile likelihood's score for log θ."""
    from scipy.optimize import brentq

    poisson = found.last
    if poisson is None or _excess_variance(found.newton, poisson.target) <= 0:
        return found
    latest = found

    def score(log_theta: float) -> float:
        nonlocal latest
        assert latest.last
        distribution = NegativeBinomial(math.exp(log_theta))
        newton = replace(found.newton, likelihood=replace(found.newton.likelihood, distribution=distribution))
        last = newton.maximise(latest.last.target)
        if isinstance(last, Separation):
            raise NoMaximum
        latest = replace(found, newton=newton, last=replace(last, count=last.count + latest.last.count))
        return _sum_over_means(newton, last.target, distribution.theta_scores)

    start = poisson.target
    near = math.log(
        _sum_over_means(found.newton, start, lambda y, mean: mean**2) / _excess_variance(found.newton, start)
    )
    direction = math.copysign(1.0, score(near))
    while score(far := near + direction) * direction > 0:
        near = far
        if abs(near) > 200:
            raise NoMaximum
    score(brentq(score, near, far, xtol=1e-11))
    return latest


def _excess_variance(newton: Newton, point: Point) -> float:
    """Twice the score for 1/θ at the Poisson fit. Unless it is positive, θ is infinite."""
    excess = _sum_over_means(newton, point, lambda y, mean: (y - mean) ** 2 - y)
    return excess if excess > 1e-9 * newton.mean * newton.profile.weight else 0.0


def _sum_over_means(newton: Newton, point: Point, values: Callable[[Array, Array], Array]) -> float:
    """The weighted sum of a function of each row's response and mean."""
    likelihood = newton.likelihood

    def summarise(block: Block) -> float:
        fitted = likelihood.at(block, point(block))
        return fitted.total(values(fitted.y, likelihood.link.mean(fitted.eta)))

    return newton.rows.reduce(summarise)


def solution_of(found: Found) -> Solution:
    """The solution, with the notes on its columns."""
    sample = found.setting.sample
    if found.last is None:
        solution = _without_estimates(found)
        deviance = pearson = 0.0
    else:
        _refuse_edge(found.newton, found.last.target)
        last = _with_expected_information(found, found.last)
        solution = _last_regression(found, last)
        deviance, pearson = last.deviance, last.pearson
    state = _state(found, solution)
    remarks = [note for note in solution.notes if note.code not in _ON_SQUARES]
    if len(state.infinite):
        factor = found.setting.factor
        remarks = [note for note in remarks if note.code != "aliased" or (len(found.aliased) and not factor)]
        remarks += [notes.aliased(sample.design, factor)] if factor and len(factor.aliased) else []
    goodness = _goodness(found, solution, max(deviance, 0.0), pearson)
    if goodness.dispersion == 0:
        remarks.append(notes.EXACT_FIT)
    return replace(
        solution,
        goodness=goodness,
        profile=sample.profile,
        convergence=Convergence("direct", found.last.count if found.last else 0, converged=True),
        history=None,
        state=solution.state.around(state),
        notes=tuple(remarks),
    )


def _with_expected_information(found: Found, last: Step) -> Step:
    newton = found.newton
    sample = found.setting.sample
    if isinstance(sample, AbsorbedSample) and not found.setting.penalty:
        return last if last.solution else _whole_step(sample, newton, last.target)
    if newton.likelihood.is_canonical:
        return last
    step = newton.step_at(last.target, expected=True)
    if step is None:
        raise NoMaximum
    return step


def _last_regression(found: Found, last: Step) -> Solution:
    """The regression of the working response at the maximum, whose factor is the inverse information."""
    sample = found.setting.sample
    point = last.target
    if last.solution:
        if not last.solution.convergence.converged:
            raise NoMaximum
        return last.solution
    assert last.regression
    moments, factor = last.regression.moments, last.regression.factor
    solution = Solution(
        coef=point.coef,
        goodness=_plain_goodness(moments.n, len(factor.columns)),
        profile=sample.profile,
        moments=moments,
        factor=Coordinates.of(moments, factor).factor_at(point.coef),
    )
    return replace(solution, notes=tuple(notes.on_solution(sample.design, solution)))


def _plain_goodness(n: int, rank: int) -> Goodness:
    return Goodness(n=n, df_model=rank, rss=NAN, explained=NAN, centred=True, log_weight=NAN)


def _without_estimates(found: Found) -> Solution:
    """The solution of no rows, in which every column is 0."""
    design = found.setting.sample.design
    slots = design.width + 1
    aliased = np.arange(slots)[design.shown]
    factor = Factor(
        coef=np.zeros((2, slots)),
        columns=_NO_POSITIONS,
        basis=np.empty((2, 0, slots)),
        scale=np.empty(0),
        effects=np.empty(0),
        aliased=aliased,
        aliases=np.eye(slots)[aliased],
        rss=0.0,
    )
    profile = found.setting.sample.profile
    return Solution(coef=factor.coef, goodness=_plain_goodness(0, 0), profile=profile, moments=None, factor=factor)


def _refuse_edge(newton: Newton, point: Point) -> None:
    """Where a link can take the mean out of range, the likelihood may be greatest on the edge of that range."""
    likelihood = newton.likelihood
    distribution = likelihood.distribution
    if likelihood.is_unbounded:
        return
    nearness = _EDGE * newton.mean

    def count(block: Block) -> int:
        fitted = likelihood.at(block, point(block))
        is_crossable = distribution.bounds(fitted.y) != likelihood.limits(block)
        return int(np.count_nonzero(is_crossable & (np.abs(likelihood.link.mean(fitted.eta) - fitted.y) < nearness)))

    if newton.rows.reduce(count):
        raise NoMaximum


def _state(found: Found, solution: Solution) -> GlmState:
    factor = solution.unpenalised_factor
    slots = solution.coef.shape[1]
    infinite = _NO_POSITIONS
    if factor and len(factor.aliased) and found.n_separated:
        infinite = np.flatnonzero(factor.aliases[~np.isin(factor.aliased, found.aliased)].any(axis=0))
    separations = found.separations if len(infinite) else ()
    return GlmState(
        likelihood=found.newton.likelihood,
        responses=found.setting.responses,
        n_separated=found.n_separated,
        directions=np.array([each.direction.coef for each in separations]).reshape(-1, 2, slots).transpose(1, 0, 2),
        thresholds=np.array([each.threshold for each in separations]),
        infinite=infinite,
        positions=found.positions,
    )


def _goodness(found: Found, solution: Solution, deviance: float, pearson: float) -> DevianceGoodness:
    setting = found.setting
    profile = setting.sample.profile
    distribution = found.newton.likelihood.distribution
    n = solution.goodness.n
    df_model = solution.goodness.df_model
    dispersion = 1.0 if n else NAN
    if distribution.free_dispersion:
        dispersion = pearson / (n - df_model) if n > df_model else NAN
    null_deviance = _null_deviance(setting, found.newton.likelihood)
    if distribution.free_dispersion and n > df_model and pearson <= _EXACT * null_deviance:
        deviance = dispersion = 0.0
    likelihood = NAN
    if distribution.has_likelihood and (distribution.free_dispersion or setting.responses.are_whole):
        is_binary = distribution.is_share and not setting.responses.are_grouped
        constant = 0.0 if is_binary else log_constant(setting.newton.rows, distribution)
        likelihood = distribution.log_likelihood(deviance, constant, profile)
    return DevianceGoodness(
        n=n,
        df_model=df_model,
        centred=setting.centred,
        deviance=deviance,
        null_deviance=null_deviance,
        pearson=pearson,
        dispersion=dispersion,
        likelihood=likelihood,
        parameters=(len(setting.factor.columns) if setting.factor else df_model) + distribution.extra_parameters,
        observations=profile.n,
    )


def _null_deviance(setting: Setting, likelihood: Likelihood) -> float:
    """NaN if the link has no mean for a model of the offset alone."""
    newton = setting.newton
    has_closed_form = not setting.sample.design.formula.offsets and setting.sample.profile.limits[0, -1] >= 0
    if setting.centred and not has_closed_form:
        profile = replace(newton.profile, mean=newton.profile.mean[-1:], limits=newton.profile.limits[:, -1:])
        constant = Newton(
            rows=mapped(newton.rows, response_alone),
            likelihood=likelihood,
            regressors=Regressors(intercept=True, exact=newton.regressors.exact),
            profile=profile,
            mean=newton.mean,
        )
        try:
            return constant.least_objective()
        except NoMaximum:
            return NAN
    eta = likelihood.link.predictor(np.array([newton.mean])) if setting.centred else np.zeros(1)
    return newton.rows.reduce(lambda block: likelihood.at(block, eta).deviance)
