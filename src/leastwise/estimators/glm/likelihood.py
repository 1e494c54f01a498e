"""The likelihood of some rows: what their responses are like, and its value and derivatives at a linear predictor."""

from dataclasses import dataclass

import numpy as np

from ...core.errors import DataError
from ...core.front import options
from ...core.lazy import lazy
from ...dataset.dataset import Dataset
from ...formula.design import OBSERVED, TRIALS, observed_response
from ...formula.frame import Frame
from ...inference.solution import ETA, MEANS, PRIOR_WEIGHTS
from ...model.weighted import with_response
from ...numerics.block import Block, Rows
from ...numerics.types import Array
from .distributions import Derivatives, Distribution
from .links import GlmLink

_LARGEST_RESIDUAL = 1e8  # in units of the link. A larger one would drown the sum of the others, so its weight is raised
_LEAST_WEIGHT = 1e-200


@dataclass(frozen=True)
class Likelihood:
    distribution: Distribution
    link: GlmLink
    unit: float = 1.0  # see `GlmLink.unit`

    @property
    def is_canonical(self) -> bool:
        return self.link.name == self.distribution.canonical_link

    @property
    def is_unbounded(self) -> bool:
        """Whether every η has a mean in the distribution's range."""
        return len(self.link.limits) > self.distribution.is_share

    def at(self, block: Block, linear: Array, expected: bool = True) -> "FittedRows":
        """`linear` is the linear predictor without any offset."""
        return FittedRows(self, block, linear, expected)

    def limits(self, block: Block) -> Array:
        """For each row, the sign of the infinite η that would fit it best, or 0 if there is none."""
        bounds = self.distribution.bounds(observed_response(block))
        return bounds if len(self.link.limits) == 2 else np.where(np.isin(bounds, self.link.limits), bounds, 0.0)


@dataclass(frozen=True, eq=False)
class FittedRows:
    """A block at a linear predictor. Where that is out of the link's range, the deviance is not finite."""

    likelihood: Likelihood
    block: Block
    linear: Array  # without any offset
    expected: bool  # whether the information is Fisher's, or the observed one that gives Newton's step

    @lazy
    def y(self) -> Array:
        return observed_response(self.block)

    @lazy
    def eta(self) -> Array:
        return self.block.plus_offset(self.linear)

    @lazy
    def deviance(self) -> float:
        with np.errstate(all="ignore"):
            return self.total(self.likelihood.distribution.deviances(self.likelihood.link, self.y, self.eta))

    @lazy
    def derivatives(self) -> Derivatives:
        """The information is made positive, which the observed one need not be."""
        likelihood = self.likelihood
        with np.errstate(all="ignore"):
            score, information = likelihood.distribution.derivatives(likelihood.link, self.y, self.eta, self.expected)
        least = np.abs(score) * (1 / (_LARGEST_RESIDUAL * likelihood.unit)) + _LEAST_WEIGHT
        return Derivatives(score, np.maximum(information, least))

    @lazy
    def scores(self) -> Array:
        """The first of the derivatives alone. Under these canonical links it is just the residual."""
        link = self.likelihood.link
        if self.likelihood.is_canonical and link.limits:
            return self.y - link.mean(self.eta)
        return self.derivatives.score

    @lazy
    def pearson(self) -> float:
        """Pearson's statistic, if the information is the expected one."""
        score, information = self.derivatives
        return self.total(score**2 / information)

    def total(self, values: Array) -> float:
        """The weighted sum of a value for each row."""
        return float(values.sum() if self.block.mass is None else values @ self.block.mass)

    def for_step(self) -> Block:
        """The rows whose weighted regression is the step toward the maximum: they have the working residuals."""
        score, information = self.derivatives
        return self.weighted(score / information, information)

    def working(self) -> Block:
        """The rows whose weighted regression is the point after that step: they have the working response."""
        score, information = self.derivatives
        return self.weighted(self.linear + score / information, information)

    def with_means(self, working: Block) -> Block:
        """Working rows, with the keys from which their residuals follow."""
        working.keys |= {MEANS: self.likelihood.link.mean(self.eta), ETA: self.eta}
        if self.block.weights is not None:
            working.keys[PRIOR_WEIGHTS] = self.block.weights
        return working

    def weighted(self, response: Array, information: Array) -> Block:
        block = with_response(self.block, response)
        block.weights = information if self.block.weights is None else information * self.block.weights
        block.keys = block.keys | {OBSERVED: self.y}
        return block


@dataclass(frozen=True, kw_only=True)
class Responses:
    """What the responses are like, before any fit."""

    mean: float  # weighted, of their positive parts
    are_whole: bool  # whether they are counts or, for shares, whether the successes and the trials are
    are_grouped: bool  # whether some row has both successes and failures, or is given as several trials

    @staticmethod
    def of(rows: Rows, dataset: Dataset, distribution: Distribution) -> "Responses":
        """Take a pass over `rows`. A response out of range is an error, for which `dataset` names the row."""

        def summarise(block: Block) -> Array:
            y = observed_response(block)
            counts = [y]
            grouped = False
            if distribution.is_share:
                trials = block.keys.get(TRIALS, block.weights)
                counts = [y] if trials is None else [y * trials, trials]
                grouped = bool(distribution.variance(y).any() or np.any(block.keys.get(TRIALS, 1) != 1))
            positive = np.maximum(y, 0)
            total, weight = (
                (positive.sum(), len(y)) if block.mass is None else (positive @ block.mass, block.mass.sum())
            )
            return np.array(
                [total, weight, not distribution.allows(y).all(), not all(map(_are_whole, counts)), grouped]
            )

        total, weight, out_of_range, fractional, grouped = rows.reduce(summarise).tolist()
        if out_of_range:
            _refuse_out_of_range(dataset, distribution)
        mean = total / weight
        if mean == 0 or (mean == 1 and distribution.is_share):
            value = "never above 0" if distribution.name == "gaussian" else "the same in every row used"
            raise DataError(f"{dataset.design.response} is {value}, so there is nothing to fit. Check the rows.")
        return Responses(mean=mean, are_whole=not fractional, are_grouped=bool(grouped))


def _are_whole(values: Array) -> bool:
    """Allowing for a share that was written with seven digits, and then multiplied by its trials."""
    whole = np.rint(values)
    return bool((values == whole).all() or (np.abs(values - whole) <= np.minimum(1e-6 * whole, 1e-3)).all())


def _refuse_out_of_range(dataset: Dataset, distribution: Distribution) -> None:
    response = dataset.design.response

    def refuse(frame: Frame, block: Block) -> int:
        y = observed_response(block)
        row = int(np.argmin(distribution.allows(y)))
        if distribution.allows(y)[row]:
            return 0
        advice = "Correct the value, or make it missing to leave the row out."
        if distribution.is_share:
            advice = f"For counts write cbind(successes, failures), and for a code write ({response} == {y[row]:g})."
        elif y[row] == 0:
            advice = f"For a response that can be 0, use {options(family='quasipoisson')}."
        finding = f"A {distribution.name} response must be {distribution.support}, but {response} is {y[row]:g}"
        raise DataError.of(finding, frame.where(row), advice)

    dataset.reduce_frames(refuse)


def log_constant(rows: Rows, distribution: Distribution) -> float:
    """The part of the log-likelihood that is not in the deviance."""

    def summarise(block: Block) -> float:
        weights = np.broadcast_to(1.0, block.size) if block.weights is None else block.weights
        constants = distribution.log_constants(observed_response(block), weights, block.keys.get(TRIALS, weights))
        return 0.0 if constants is None else block.total(constants)

    return rows.reduce(summarise)
