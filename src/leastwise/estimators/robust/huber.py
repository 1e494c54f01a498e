"""Huber's M-estimator (Huber, 1973), with the scale and the standard errors of Venables and Ripley (2002)."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from ...core.errors import DataError, Note, counted, listed
from ...core.front import option, options
from ...core.notation import number
from ...core.result import plain
from ...core.schema import NUMBER, Kind, array, optional, record
from ...dataset.dataset import Dataset
from ...dataset.sample import Sample, gather
from ...formula.design import Design
from ...formula.terms import SpecialTerm
from ...inference.abilities import Ability
from ...inference.covariance import Classical, Covariance, NoErrors, Vcov
from ...inference.goodness import NAN, LossGoodness
from ...inference.residuals import Residuals
from ...inference.solution import Convergence, Solution
from ...model.effects import AbsorbedState
from ...model.estimator import Description, Estimator, Tests
from ...model.weighted import response_alone, solve_weighted, step_solver, with_response
from ...numerics.block import Block, Rows
from ...numerics.moments import Moments, Profile
from ...numerics.order_statistics import quantiles
from ...numerics.rank import pseudo_inverse
from ...numerics.types import Array
from ...solvers.penalties import PENALTY, ElasticNet, penalty_heading
from ...solvers.robust.coordinates import Coordinates
from ...solvers.robust.huber import MAD_OF_NORMAL, NO_CURVATURE, Clipping, clip, least_loss_of_constant, minimise_huber
from ...solvers.robust.losses import Huber
from .common import LOSS, Robust, RobustState, Setting, constant_coordinates, loss_line, not_on_squares

_SMALL_K = 0.5  # from here up, the quadratic part holds a good share of the rows, however few they are
_TOLERANCE = 1e-11  # the root mean square move of the fitted values at which reweighting stops, in scales
_MOST_REWEIGHTINGS = 2_000
_CLIPPED_WEIGHT = 1e-12  # stands in for 0, which would leave a level whose rows are all clipped with no effect
_ABILITIES = frozenset(
    {
        Ability.WEIGHTS,
        Ability.FREQUENCIES,
        Ability.PREDICTION,
        Ability.SAVING,
        Ability.SMEARING,
        Ability.RESIDUAL_PLOTS,
        Ability.STANDARDISED_RESIDUALS,
        Ability.ROBUST_WEIGHTS,
    }
)
_WITHOUT_PENALTY = frozenset({Ability.CONFIDENCE_INTERVAL, Ability.TESTS, Ability.SCORES})


@dataclass(frozen=True)
class HuberRegression(Robust):
    """Weights are precisions: the loss is that of each residual times the root of its weight."""

    name = "Huber"
    special_terms = frozenset({SpecialTerm.OFFSET, SpecialTerm.ABSORBED})

    loss: Huber
    penalty: ElasticNet | None = None

    @property
    def abilities(self) -> frozenset[Ability]:
        return _ABILITIES if self.penalty else _ABILITIES | _WITHOUT_PENALTY

    @property
    def title(self) -> str:
        return "a penalised Huber fit" if self.penalty else "a Huber fit"

    @property
    def direct(self) -> Estimator:
        return HuberRegression(self.loss)

    def describe(self, design: Design, solution: Solution, tests: Tests) -> Description:
        goodness = solution.goodness
        return Description(
            heading=f"Huber regression (k {number(self.loss.k)})",
            loss=f"Huber (k {number(self.loss.k)})",
            setting=[f"Penalty: {penalty_heading(self.penalty)}"] if self.penalty else [],
            goodness=[f"{loss_line(goodness)}; scale {number(plain(goodness.sigma))}"],
        )

    def solve(self, sample: Sample) -> Solution:
        if self.penalty or sample.design.formula.absorbed:
            return self._by_reweighting(sample)
        return super().solve(sample)

    def minimise(self, setting: Setting) -> Solution:
        coordinates = setting.coordinates
        outcome = minimise_huber(setting.rows, coordinates, self.loss.k)
        coef = outcome.point.coef
        scale = outcome.point.scale
        mean_fit = float(coef[0] @ np.r_[1.0, coordinates.profile.mean[:-1]])
        goodness = LossGoodness(
            n=coordinates.profile.n,
            df_model=coordinates.rank,
            centred=setting.centred,
            loss=outcome.clipping.loss if scale else NAN,
            null_loss=_null_loss(setting.responses, setting.constant, setting.centred, self.loss.k * scale, mean_fit),
            scale=scale,
            dispersion=scale**2,
        )
        state = self._state(outcome.clipping, goodness, zero=0.0 if scale else coordinates.weighted_rounding(coef))
        convergence = Convergence("huber", outcome.steps, outcome.converged)
        remarks = _remarks(outcome.clipping, state, goodness, convergence)
        if len(state.flat) and scale:
            remarks.append(_not_unique(setting.without_errors(state.flat)))
        return setting.solution(coef, goodness, state, remarks, convergence)

    def _by_reweighting(self, sample: Sample) -> Solution:
        """The way for penalties and absorbed effects. It is sure, but takes dozens of least-squares fits."""
        assert sample.dataset
        rows = sample.dataset
        n = sample.profile.n
        k = self.loss.k
        first = solve_weighted(sample, None, self.penalty, step_solver(self.penalty))
        last = first
        steps = 0
        while True:
            scale = _mad_scale(rows, last, sample.profile)
            before = last
            solver = step_solver(self.penalty, before.coef[0, sample.design.shown])
            last = solve_weighted(sample, partial(_down_weight, before, k * scale), self.penalty, solver)
            steps += 1
            converged = rows.reduce(partial(_squared_move, before, last)) <= n * (_TOLERANCE * scale) ** 2
            if converged or steps == _MOST_REWEIGHTINGS:
                break
        threshold = k * scale
        responses = rows.map(response_alone)
        constant = constant_coordinates(responses.reduce(lambda block: Moments.of(block, exact=True)))
        clipping = rows.map(partial(_residuals_alone, last)).reduce(
            lambda block: clip(block, constant, constant.origin, threshold)[0]
        )
        goodness = LossGoodness(
            n=n,
            df_model=last.goodness.df_model,
            centred=first.goodness.centred,
            loss=clipping.loss,
            null_loss=_null_loss(responses, constant, first.goodness.centred, threshold, sample.profile.mean.item(-1)),
            scale=scale,
            dispersion=scale**2,
        )
        if self.penalty:
            solution = replace(last, moments=first.moments, factor=None, history=None)
            curvature = np.empty((0, 0))
        else:
            solution, curvature = _with_curvature(sample, first, last, threshold)
        state = self._state(replace(clipping, curvature=curvature), goodness, zero=0.0)
        convergence = Convergence("huber", steps, converged and last.convergence.converged)
        return replace(
            solution,
            goodness=goodness,
            profile=sample.profile,
            convergence=convergence,
            state=solution.state.around(state),
            notes=(*not_on_squares(first.notes), *_remarks(clipping, state, goodness, convergence)),
        )

    def sample(self, dataset: Dataset) -> Sample:
        return gather(dataset, penalised=self.penalty is not None)

    def _state(self, clipping: Clipping, goodness: LossGoodness, zero: float) -> "HuberState":
        bread, flat = pseudo_inverse(clipping.curvature, below=NO_CURVATURE)
        has_errors = goodness.scale and not self.penalty
        if has_errors:
            _require_quadratic_rows(self.loss.k, goodness.n - clipping.clipped, int(goodness.df_model))
        return HuberState(
            bread=bread,
            flat=flat,
            threshold=self.loss.k * goodness.scale,
            zero=zero,
            variance=_variance(clipping, goodness.n, int(goodness.df_model)) if has_errors else NAN,
        )

    @property
    def default_covariance(self) -> Covariance:
        return NoErrors() if self.penalty else HuberClassical()

    saved_options: ClassVar = {"loss": LOSS, "penalty": optional(PENALTY)}

    @property
    def saved_state(self) -> Kind:
        return record(
            HuberState,
            bread=array("rank", "rank"),
            flat=array(-1, "rank"),
            threshold=NUMBER,
            zero=NUMBER,
            variance=NUMBER,
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class HuberState(RobustState):
    threshold: float  # k times the scale
    zero: float  # if the scale is 0, a residual up to this size is on the plane
    variance: float  # takes the place of σ² in classical errors

    def loss_slopes(self, seen: Residuals) -> Array:
        return np.asarray(np.sqrt(seen.weights) * seen.weighted.clip(-self.threshold, self.threshold))

    def robust_weights(self, weighted_residuals: Array) -> Array:
        sizes = np.abs(weighted_residuals)
        clipped = sizes > self.threshold + self.zero
        return np.asarray(np.divide(self.threshold, sizes, out=np.ones_like(sizes), where=clipped))


class HuberClassical(Classical):
    """The bread of least squares, which holds if all errors have one distribution."""

    def estimate(self, solution: Solution, rows: Rows) -> Vcov:
        state = solution.state.innermost
        assert isinstance(state, HuberState)
        vcov = super().estimate(solution, rows)
        return replace(vcov, variance=state.variance) if solution.convergence.converged else vcov


def _require_quadratic_rows(k: float, inside: float, rank: int) -> None:
    """The errors take the density of the residuals from the number of rows within k scales of the fit.

    As k shrinks, the fit comes to pass through `rank` rows. Unless many more are inside, the errors shrink with k.
    """
    needed = 3 * rank + 5
    if k < _SMALL_K and inside < needed:
        raise DataError(
            f"Huber's k of {k:g} leaves {counted(round(inside), 'row')} with full weight, and standard errors need "
            f"{needed:,}. Use a k of {_SMALL_K} or more, or fit the median with {options(loss='absolute')}."
        )


def _variance(clipping: Clipping, n: int, rank: int) -> float:
    """Σψ²/(n − p) over the squared mean of ψ', with Huber's correction for small samples."""
    inside = 1 - clipping.clipped / n
    if n <= rank or not inside:
        return NAN
    correction = 1 + rank * (1 - inside) / ((n - 1) * inside)
    return clipping.squares / (n - rank) * (correction / inside) ** 2


def _null_loss(responses: Rows, constant: Coordinates, centred: bool, threshold: float, start: float) -> float:
    """The loss of the best constant or, if the model spans none, of 0."""
    if not threshold:
        return NAN
    if centred:
        return least_loss_of_constant(responses, constant, threshold, start)
    return responses.reduce(lambda block: clip(block, constant, constant.origin, threshold)[0].loss)


def _mad_scale(rows: Rows, solution: Solution, profile: Profile) -> float:
    scale = quantiles(rows, lambda block: np.abs(solution.residuals(block).weighted), [0.5])[0] / MAD_OF_NORMAL
    if not scale > 1e-9 * (profile.squares[-1] / profile.n) ** 0.5:
        raise DataError(
            "More than half of the rows lie exactly on this fit, so Huber's scale is 0. Use fewer terms or absorbed "
            f"effects, or leave out {option('loss')}."
        )
    return float(scale)


def _down_weight(solution: Solution, threshold: float, block: Block) -> Block:
    seen = solution.residuals(block)
    return replace(block, weights=seen.weights * threshold / np.maximum(np.abs(seen.weighted), threshold))


def _squared_move(before: Solution, after: Solution, block: Block) -> float:
    return block.total((after.residuals(block).weighted - before.residuals(block).weighted) ** 2)


def _residuals_alone(solution: Solution, block: Block) -> Block:
    return replace(block, panels=[solution.residuals(block).raw], low={}, rounding=None, keys={})


def _with_curvature(sample: Sample, first: Solution, last: Solution, threshold: float) -> tuple[Solution, Array]:
    """A fit with absorbed effects in the coordinates of least squares, which is `first`, and the loss's curvature.

    The curvature comes from the rows that are not clipped, so the effects are projected out under those rows' weights.
    The fitted values stand in for the response there: any projection keeps them, and so keeps the effects.
    """

    def unclipped(block: Block) -> Array:
        return np.abs(last.residuals(block).weighted) <= threshold

    def working(block: Block) -> Block:
        seen = last.residuals(block)
        weights = seen.weights * np.where(unclipped(block), 1.0, _CLIPPED_WEIGHT)
        return replace(with_response(block, block.response - seen.raw), weights=weights)

    assert sample.dataset and first.moments and first.factor and isinstance(first.state, AbsorbedState)
    state = first.state.projected_as(solve_weighted(sample, working).state, sample.dataset, last.coef[0])
    coordinates = Coordinates.of(first.moments, first.factor)
    curvature = sample.dataset.reduce(
        lambda block: coordinates.gram(state.within(block), block.masses * unclipped(block))
    )
    return replace(first, coef=last.coef, factor=coordinates.factor_at(last.coef), state=state), curvature


def _remarks(clipping: Clipping, state: HuberState, goodness: LossGoodness, convergence: Convergence) -> list[Note]:
    remarks = [] if goodness.scale or goodness.df_resid <= 0 else [_ZERO_SCALE]
    if clipping.clipped:
        remarks.append(_down_weighted(clipping, state, goodness.n))
    if not convergence.converged:
        remarks.append(_not_converged(convergence.iterations))
    return remarks


_ZERO_SCALE = Note(
    "zero_scale",
    "More than half of the rows lie exactly on this fit, so the scale is 0, any other rows count for nothing, and "
    "there are no standard errors. If the response has few distinct values, least squares may suit it better.",
    warn=True,
)


def _down_weighted(clipping: Clipping, state: HuberState, n: int) -> Note:
    largest = zip(clipping.largest.block.rows, state.robust_weights(clipping.largest.scores))
    named = [f"{row + 1} ({weight:.2g})" for row, weight in largest if weight < 1]
    message = (
        f"Down-weighted {clipping.clipped:,.0f} of {counted(n, 'row')}. The lowest "
        f"{'weights are in rows' if named[1:] else 'weight is in row'} {listed(named)}."
    )
    return Note("down_weighted", message)


def _not_unique(names: str) -> Note:
    message = (
        f"The solution is not unique: every row that bears on {names} is down-weighted, so a range of values has "
        "the same loss. Look at those rows, or merge their level with another."
    )
    return Note("not_unique", message, warn=True)


def _not_converged(steps: int) -> Note:
    message = (
        f"Huber's estimate and its scale did not settle in {counted(steps, 'step')}; these are their last values, not "
        f"the solution. Use a larger k, or {options(loss='absolute')}."
    )
    return Note("not_converged", message, warn=True)
