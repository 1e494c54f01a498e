"""Elastic-net paths of a generalised linear model, for all rows and for each fold's training rows.

Each step minimises the penalty plus a quadratic approximation of the deviance (Lee, Sun and Saunders, 2014). The
approximation needs an exact gradient but only a rough curvature. So on tall data one information matrix serves many α
and all folds, and one read of the rows gives every fold's gradient. Wide and sparse columns are fitted fold by fold.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...core.errors import DataError
from ...core.notation import number
from ...dataset.sample import Sample, profile_of
from ...model.objective import column_penalties
from ...model.penalty_path import HeldOutError, Paths, PathSolver, Trainings, as_lasso
from ...numerics.block import Block, Rows
from ...numerics.kernels.buffers import shifted
from ...numerics.moments import Moments, Profile
from ...numerics.parallel import ordered_map, serial_blas
from ...numerics.types import Array
from ...solvers.coordinate_descent import GramSweeper, sweeper_for
from ...solvers.path import grid_below
from ...solvers.penalties import ElasticNet
from ...solvers.problem import ColumnLoss, GramLoss, Scaling
from .distributions import Distribution
from .fitting import Setting
from .likelihood import FittedRows, Likelihood
from .links import GlmLink

_INFINITE_ALPHA = 1e100
_MANY_CELLS = 1_000_000  # from here on, the default tolerance is the looser one
_MOST_STEPS = 100  # for one α
_LAST_MOVE = 0.05  # of η
_MOST_IDLE = 8  # long steps of unpenalised terms that gain next to nothing, as they do for ever under separation
_STALE_MOVE = 0.5  # of η, since the information was summed
_SLOW = 0.02  # a step that gains this share of what the one before it did needs a better curvature
_LEAST_ENTERING = 100  # columns that may join a working set at once


class _Evaluation(NamedTuple):
    """A fit's rows at some coefficients, for a total weight of 1."""

    deviance: float
    score: Array  # the negated gradient of half of that


@dataclass(eq=False, kw_only=True)
class _Fit:
    """The path of one set of training rows as it is being solved. Its coefficients are those of a `_Quadratic`."""

    name: str
    profile: Profile
    free: Array  # the slots that are not held at 0
    l1: Array  # by slot, for α = 1
    l2: Array
    positive: Array
    coef: Array
    null_deviance: float = 0.0  # at the overall mean
    gain: float = math.inf  # of the last step
    anchor: tuple[Array, float] | None = None  # the last point that was accepted, and its objective
    is_slow: bool = False
    idle_steps: int = 0

    def penalty_rise(self, alpha: float, start: Array, end: Array) -> float:
        return float(alpha * (self.l1 @ (np.abs(end) - np.abs(start)) + self.l2 @ ((end - start) * (end + start)) / 2))


class _Quadratic(ABC):
    """Approximates the deviance in coefficients of [1, x − centre], which are multiplied by `sizes`."""

    def __init__(self, likelihood: Likelihood, profile: Profile, centre: Array, intercept: bool) -> None:
        spread = profile.spread(intercept)[:-1]
        least, negated_greatest = profile.limits[:, :-1]
        self.likelihood = likelihood
        self.intercept = intercept
        self.centre = centre
        self.sizes = likelihood.unit / np.r_[1.0, np.where(spread > 0, spread, 1.0)]
        self._reach = np.r_[1.0, np.maximum(centre - least, -negated_greatest - centre)] * self.sizes / likelihood.unit

    @abstractmethod
    def evaluate(self, fits: Sequence[_Fit]) -> list[_Evaluation]: ...

    @abstractmethod
    def prepare(self, fits: Sequence[_Fit]) -> None:
        """Make the curvature fit for steps from where these fits are."""

    @abstractmethod
    def step(self, fit: _Fit, alpha: float, score: Array, tol: float) -> tuple[Array, float]:
        """The coefficients that minimise the approximation to within `tol`, and the curvature along the move there."""

    @abstractmethod
    def mean_information(self, fit: _Fit) -> float:
        """The curvature along the intercept, as last prepared."""

    def predict(self, fit: _Fit, alpha: float, earlier: Array, ahead: float) -> Array:
        """A start for the next α, further along the line from an earlier solution through the last by some share."""
        guess = fit.coef + ahead * (fit.coef - earlier)
        return np.where(guess * fit.coef > 0, guess, 0.0)

    def move(self, change: Array) -> float:
        """The most that one coefficient's change moves η, in units of the link."""
        return float((np.abs(change) * self._reach).max())

    def in_data_units(self, coefs: Array) -> Array:
        coefs = coefs * self.sizes
        coefs[:, 0] -= coefs[:, 1:] @ self.centre
        return coefs


class _Information(NamedTuple):
    matrix: Array  # over its first entry
    mean: float  # that entry
    coef: Array  # at which it was summed


class _Lockstep(_Quadratic):
    """Tall rows, read once for all fits. The first fit is that of all rows, and lends folds its information."""

    def __init__(self, setting: Setting, fits: Callable[[_Quadratic], list[_Fit]], trainings: Trainings | None) -> None:
        profile = setting.sample.profile
        intercept = setting.sample.design.intercept
        super().__init__(setting.newton.likelihood, profile, profile.mean[:-1] * intercept, intercept)
        self.fits = fits(self)
        self._rows: Rows = setting.newton.rows
        self._membership = trainings.membership if trainings else None
        self._information: dict[_Fit, _Information] = {}
        self._scores: dict[_Fit, dict[float, Array]] = {fit: {} for fit in self.fits}  # after the last step, by α
        self._lender = {fit: self.fits[0] if _resembles(fit.profile, profile) else fit for fit in self.fits}

    def _pass(self, fits: Sequence[_Fit], summarise: Callable[[Array, FittedRows, Array], Array]) -> Array:
        """Sum over the blocks, given their [1, x − centre], their rows under each fit and their masses in each."""
        coefs = np.array([fit.coef for fit in fits]) * self.sizes
        index = [self.fits.index(fit) for fit in fits]
        likelihood, centre, membership = self.likelihood, np.r_[self.centre, 0.0], self._membership

        def of_block(block: Block) -> Array:
            columns = shifted(block, centre)[:-1]
            masses = np.ones((1, block.size), bool)
            if membership:
                masses = np.vstack([masses, membership(block)])[index]
            with np.errstate(all="ignore"):
                fitted = likelihood.at(block, coefs @ columns, expected=False)
                return summarise(columns, fitted, masses * block.masses)

        return self._rows.reduce(of_block)

    def evaluate(self, fits: Sequence[_Fit]) -> list[_Evaluation]:
        sums = self._pass(fits, _deviances_and_scores) / [[fit.profile.weight] for fit in fits]
        return [_Evaluation(each[0], each[1:] * self.sizes) for each in sums]

    def prepare(self, fits: Sequence[_Fit]) -> None:
        for fit in fits:
            lender = self._lender[fit]
            if self._distance(fit.coef, lender.coef, lender) > _STALE_MOVE / 2 or (
                fit.is_slow and self._staleness(lender) < _LAST_MOVE
            ):
                self._lender[fit] = fit
        stale = [self._lender[fit] for fit in fits if fit.is_slow or self._staleness(self._lender[fit]) > _STALE_MOVE]
        if stale := list(dict.fromkeys(stale)):
            for fit, matrix in zip(stale, self._pass(stale, _informations) * np.outer(self.sizes, self.sizes)):
                self._information[fit] = _Information(
                    matrix / matrix[0, 0], matrix[0, 0] / fit.profile.weight, fit.coef
                )

    def _staleness(self, fit: _Fit) -> float:
        return self._distance(fit.coef, self._information[fit].coef, fit) if fit in self._information else math.inf

    def _distance(self, first: Array, second: Array, fit: _Fit) -> float:
        change = first - second
        squares = change @ self._information[fit].matrix @ change if fit in self._information else 0.0
        return max(self.move(change), math.sqrt(abs(squares)))

    def mean_information(self, fit: _Fit) -> float:
        return self._information[self._lender[fit]].mean

    def step(self, fit: _Fit, alpha: float, score: Array, tol: float) -> tuple[Array, float]:
        matrix, mean, _ = self._information[self._lender[fit]]
        free = fit.free
        gram = matrix if len(free) == len(matrix) else matrix[np.ix_(free, free)]
        own = fit.coef[free]
        target = gram @ own + score[free] / mean
        loss = GramLoss(gram, target, null=1 + own @ (target + score[free] / mean))
        weight = alpha / mean
        GramSweeper(loss, fit.positive[free]).minimise(own, weight * fit.l1[free], weight * fit.l2[free], tol / mean)
        coef = np.zeros(len(matrix))
        coef[free] = own
        change = coef - fit.coef
        fall = mean * matrix @ change
        self._scores[fit].pop(alpha, None)
        self._scores[fit][alpha] = score - fall
        return coef, float(fall @ change)

    def predict(self, fit: _Fit, alpha: float, earlier: Array, ahead: float) -> Array:
        """The score goes on along a line too. A step from there, which reads no rows, lets in the right columns."""
        *_, before, last = self._scores[fit].values()
        fit.coef = fit.coef + ahead * (fit.coef - earlier)
        return self.step(fit, alpha, last + ahead * (last - before), 1e-9 * fit.null_deviance)[0]


def _resembles(part: Profile, whole: Profile) -> bool:
    """Whether some rows spread about as all do in every column, as they do not if they lack most of a rare level."""
    return bool(np.allclose(part.spread(True)[:-1], whole.spread(True)[:-1], rtol=0.05, atol=0.0))


def _weighted(values: Array, masses: Array) -> Array:
    """A row of no mass counts for nothing, even if its mean is out of range."""
    products: Array = values * masses
    return products if math.isfinite(products.sum()) else np.where(masses > 0, products, 0.0)


def _deviances(fitted: FittedRows) -> Array:
    likelihood = fitted.likelihood
    return likelihood.distribution.deviances(likelihood.link, fitted.y, fitted.eta)


def _deviances_and_scores(columns: Array, fitted: FittedRows, masses: Array) -> Array:
    deviances = _weighted(_deviances(fitted), masses).sum(axis=1)
    return np.column_stack([deviances, _weighted(fitted.scores, masses) @ columns.T])


def _informations(columns: Array, fitted: FittedRows, masses: Array) -> Array:
    weighted = (columns * root for root in np.sqrt(_weighted(fitted.derivatives.information, masses)))
    return np.array([each @ each.T for each in weighted])


class _WorkingSets(_Quadratic):
    """Wide or sparse rows of one fit. A step moves only the columns that are in use, or whose scores call them in."""

    def __init__(self, likelihood: Likelihood, block: Block, profile: Profile, intercept: bool) -> None:
        scaling = Scaling.of(profile, intercept)
        loss = ColumnLoss.of(replace(block, weights=None, counts=None), scaling)
        centre = scaling.mean[:-1].copy()
        centre[scaling.columns] -= loss.shift * scaling.scale  # sparse columns stay uncentred
        super().__init__(likelihood, profile, centre, intercept)
        self._block = block
        self._shares = block.masses / profile.weight
        self._slots = scaling.columns + 1
        self._matrix = loss.matrix * math.sqrt(block.size)

    def evaluate(self, fits: Sequence[_Fit]) -> list[_Evaluation]:
        (fit,) = fits
        unit = self.likelihood.unit
        linear = unit * (fit.coef[0] + self._matrix @ fit.coef[self._slots])
        self._fitted = self.likelihood.at(self._block, linear, expected=False)
        scores = unit * self._shares * self._fitted.derivatives.score
        score = np.zeros(len(fit.coef))
        score[0] = scores.sum()
        score[self._slots] = scores @ self._matrix
        return [_Evaluation(self._fitted.deviance / fit.profile.weight, score)]

    def prepare(self, fits: Sequence[_Fit]) -> None:
        self._mean = float(self._shares @ self._fitted.derivatives.information) * self.likelihood.unit**2

    def mean_information(self, fit: _Fit) -> float:
        return self._mean

    def step(self, fit: _Fit, alpha: float, score: Array, tol: float) -> tuple[Array, float]:
        chosen = self._working_set(fit, alpha, score)
        slots = self._slots[chosen]
        mean = self.mean_information(fit)
        loss, means, norms = self._reweighted(chosen, fit.coef[slots], mean)
        l1, l2 = alpha / mean * fit.l1[slots] / norms, alpha / mean * fit.l2[slots] / norms**2
        start = fit.coef[slots] * norms
        end = start.copy()
        if l1.any() or fit.positive.any():
            sweeper_for(loss, fit.positive[slots]).minimise(end, l1, l2, tol / mean)
        elif len(slots):
            end += loss.solver(l2)(loss.at(start)[1] - l2 * start)
        coef = fit.coef.copy()
        coef[slots] = end / norms
        level = self.intercept * score[0] / mean
        coef[0] += level - means @ ((end - start) / norms)
        moves = loss.forward(end - start)
        return coef, float(mean * (moves @ moves + level**2))

    def _working_set(self, fit: _Fit, alpha: float, score: Array) -> Array:
        """Among the columns that vary."""
        slots = self._slots
        if alpha == _INFINITE_ALPHA:
            return np.flatnonzero((fit.l1 + fit.l2)[slots] == 0)
        held = (fit.coef[slots] != 0) | (fit.l1[slots] == 0)
        excess = np.where(fit.positive, score, np.abs(score))[slots] - alpha * fit.l1[slots]
        entering = np.flatnonzero(~held & (excess > 0))
        held[entering[np.argsort(-excess[entering])[: max(_LEAST_ENTERING, np.count_nonzero(held))]]] = True
        return np.flatnonzero(held)

    def _reweighted(self, chosen: Array, coef: Array, mean: float) -> tuple[ColumnLoss, Array, Array]:
        """Least squares on the working rows, with the columns' weighted means, and their norms about those."""
        unit = self.likelihood.unit
        scores, information = self._fitted.derivatives
        root = np.sqrt(self._shares * information / mean) * unit
        matrix = self._matrix[:, chosen] if len(chosen) < len(self._slots) else self._matrix
        means = (root**2 @ matrix) * self.intercept
        if isinstance(matrix, np.ndarray):
            matrix = (matrix - means) * root[:, None]
            norms = np.maximum(np.linalg.norm(matrix, axis=0), 1e-100)
            matrix /= norms
            shift = np.zeros(len(means))
        else:
            norms = np.sqrt(np.maximum(root**2 @ matrix.power(2) - means**2, 1e-14 * means**2 + 1e-200))
            values = matrix.data * root[matrix.indices] / np.repeat(norms, np.diff(matrix.indptr))
            matrix = type(matrix)((values, matrix.indices, matrix.indptr), matrix.shape)
            shift = means / norms
        loss = ColumnLoss(matrix=matrix, shift=shift, root=root, response=root, null=1.0)
        residuals = root * scores / information / unit
        response = loss.forward(coef * norms) + residuals - root * (root @ residuals * self.intercept)
        return replace(loss, response=response, null=float(response @ response)), means, norms


def _solve(quadratic: _Quadratic, fits: list[_Fit], alpha: float, tol: float) -> None:
    """Move each fit to its minimum for one α. A step that raises the objective is halved."""
    pending = fits
    for _ in range(_MOST_STEPS):
        scores = {}
        for fit, (deviance, score) in zip(pending, quadratic.evaluate(pending)):
            anchor, ceiling = fit.anchor or (fit.coef, math.inf)
            if math.isfinite(deviance) and deviance / 2 + fit.penalty_rise(alpha, anchor, fit.coef) <= ceiling:
                fit.anchor = fit.coef, deviance / 2 * (1 + 1e-12)
                fit.null_deviance = fit.null_deviance or deviance
                scores[fit] = score
            else:
                fit.coef = (anchor + fit.coef) / 2
                fit.is_slow = True
        quadratic.prepare(list(scores))
        done = [fit for fit, score in scores.items() if _takes_last_step(quadratic, fit, alpha, score, tol)]
        if not (pending := [fit for fit in pending if fit not in done]):
            return
        if separated := [fit for fit in pending if fit.idle_steps > _MOST_IDLE]:
            pending = separated
            break
    where = "with no penalised term" if alpha == _INFINITE_ALPHA else f"at alpha {number(alpha)}"
    raise DataError(
        f"The fit of {pending[0].name} did not converge {where}. The response may never vary there, or be predicted "
        "perfectly by terms that have little or no penalty. Penalise those more, or use other folds."
    )


def _takes_last_step(quadratic: _Quadratic, fit: _Fit, alpha: float, score: Array, tol: float) -> bool:
    """Take a step, and say whether it was small enough to stop at."""
    allowed = tol * fit.null_deviance / 2
    coef, curvature = quadratic.step(fit, alpha, score, max(allowed / 4, 1e-13 * quadratic.mean_information(fit)))
    change = coef - fit.coef
    gain = max(score @ change - curvature / 2 - fit.penalty_rise(alpha, fit.coef, coef), 0.0)
    is_last = gain <= allowed and quadratic.move(change) < _LAST_MOVE
    if gain < 1e-6 * fit.null_deviance and quadratic.move(change * (alpha * (fit.l1 + fit.l2) == 0)) > 5 * _LAST_MOVE:
        fit.idle_steps += 1
    fit.is_slow = not is_last and gain > _SLOW * fit.gain
    fit.coef, fit.gain = coef, gain
    return is_last


def _follow(quadratic: _Quadratic, fits: list[_Fit], alphas: Array, tol: float) -> Paths:
    """Each fit's coefficients and gaps, from its solution for an infinite α."""
    coefs = np.zeros((len(fits), len(alphas), len(quadratic.sizes)))
    gaps = np.zeros(coefs.shape[:2])
    starts = [fit.coef for fit in fits]
    for i, alpha in enumerate(alphas):
        ahead = 0.0
        if i > 1 and alphas[i - 1] != alphas[i - 2]:
            ahead = min((alpha - alphas[i - 1]) / (alphas[i - 1] - alphas[i - 2]), 1.0)
        for fit, own in zip(fits, coefs):
            fit.anchor, fit.gain, fit.idle_steps = (fit.coef, math.inf), math.inf, 0
            if ahead:
                fit.coef = quadratic.predict(fit, alpha, own[i - 2], ahead)
        _solve(quadratic, fits, alpha, tol)
        coefs[:, i] = [fit.coef for fit in fits]
        gaps[:, i] = [2 * fit.gain / (fit.null_deviance or 1.0) for fit in fits]
    for fit, start in zip(fits, starts):  # for another grid
        fit.coef = start
    return list(zip(map(quadratic.in_data_units, coefs), gaps))


class DeviancePath(PathSolver):
    """Solves paths of half the mean deviance plus a penalty, which is glmnet's objective."""

    def __init__(
        self,
        sample: Sample,
        trainings: Trainings | None,
        penalty: ElasticNet,
        tol: float | None,
        *,
        distribution: Distribution,
        link: GlmLink,
    ) -> None:
        setting = Setting.of(sample, distribution, link, penalty)
        is_small = sample.moments and sample.profile.n * sample.design.width < _MANY_CELLS
        self.family = f"{distribution.name}, {link.name} link"
        self.error = _Deviance(setting.newton.likelihood)
        self._setting = setting
        self._penalty = penalty
        self._tol = tol or (1e-12 if is_small else 5e-7)
        self._quadratic: _Quadratic
        sets = trainings.sets if trainings else []
        summarised = [each for each in sets if isinstance(each, Moments)]
        self._apart = [each for each in sets if callable(each)]  # the folds that are not solved in lockstep
        with serial_blas():
            if sample.block:
                self._quadratic, self._fits = self._on_columns(sample.block, 0)
                return
            profiles = [sample.profile, *map(profile_of, summarised)]
            lockstep = _Lockstep(
                setting,
                lambda quadratic: [self._fit(quadratic, profile, fold) for fold, profile in enumerate(profiles)],
                trainings if summarised else None,
            )
            self._quadratic, self._fits = lockstep, lockstep.fits
            _solve(lockstep, lockstep.fits, _INFINITE_ALPHA, 1e-14)

    def _on_columns(self, block: Block, fold: int) -> tuple[_Quadratic, list[_Fit]]:
        profile = profile_of(block)
        quadratic = _WorkingSets(self._setting.newton.likelihood, block, profile, self._setting.sample.design.intercept)
        fits = [self._fit(quadratic, profile, fold)]
        _solve(quadratic, fits, _INFINITE_ALPHA, 1e-14)
        return quadratic, fits

    def _fit(self, quadratic: _Quadratic, profile: Profile, fold: int) -> _Fit:
        """A fit at the overall mean. Each fold scales its penalty by its own columns."""
        design = self._setting.sample.design
        sizes = quadratic.sizes
        l1, l2, positive = (np.r_[False, each] for each in column_penalties(design, profile, self._penalty))
        coef = np.zeros(len(sizes))
        coef[0] = self._setting.level / sizes[0] if design.intercept else 0.0
        return _Fit(
            name=f"the rows that predict fold {fold}" if fold else "all rows",
            profile=profile,
            free=np.flatnonzero(np.r_[design.intercept, profile.spread(design.intercept)[:-1]]),
            l1=l1 * sizes,
            l2=l2 * sizes**2,
            positive=positive,
            coef=coef,
        )

    def automatic_grid(self) -> Array:
        fit = self._fits[0]
        sample = self._setting.sample
        net = self._penalty
        ((_, score),) = self._quadratic.evaluate([fit])
        l1 = column_penalties(sample.design, fit.profile, as_lasso(net))[0]
        l1 = np.r_[0.0, l1] * self._quadratic.sizes
        entering = np.intersect1d(fit.free, np.flatnonzero(l1))
        first_entry = (np.where(fit.positive, score, np.abs(score))[entering] / l1[entering]).max(initial=0.0)
        l2 = fit.l2[fit.free] / self._quadratic.mean_information(fit)
        return grid_below(first_entry * (1 + 1e-9), l2, net.l1_ratio, wide=sample.profile.n < sample.design.width)

    def solve(self, alphas: Array) -> Paths:
        def solve(fold: int) -> Paths:
            started = self._on_columns(self._apart[fold - 1](), fold) if fold else (self._quadratic, self._fits)
            return _follow(*started, alphas, self._tol)

        with serial_blas():
            return [path for paths in ordered_map(solve, range(1 + len(self._apart))) for path in paths]


@dataclass(frozen=True)
class _Deviance(HeldOutError):
    title = "Mean deviance"

    likelihood: Likelihood

    @np.errstate(all="ignore")
    def of_rows(self, block: Block, coefs: Array) -> Array:
        """A mean that is out of the link's range costs an infinite deviance."""
        linear = block.predictors @ coefs[:, 1:].T + coefs[:, 0]
        deviances = _deviances(self.likelihood.at(block, linear.T)).T
        return np.where(np.isnan(deviances), np.inf, deviances)
