"""What the estimators of other losses than squared error share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass, fields, replace

import numpy as np

from ...core.errors import DataError, Note, listed
from ...core.front import option, options, spelt
from ...core.lazy import lazy
from ...core.notation import number, r_squared
from ...core.result import plain
from ...core.schema import COUNT, FLAG, NUMBER, Record, public_options, record
from ...dataset.dataset import Dataset, HeldBlocks, held_if_few
from ...dataset.sample import Sample
from ...formula.design import Design
from ...inference.abilities import Ability
from ...inference.covariance import Errors, Vcov
from ...inference.goodness import Goodness, LossGoodness
from ...inference.residuals import Residuals
from ...inference.solution import DIRECT, Convergence, Solution, State
from ...model import notes
from ...model.estimator import Estimator, Tests
from ...model.link import IDENTITY
from ...model.objective import Objective
from ...model.weighted import response_alone
from ...numerics.block import Block, Rows
from ...numerics.factor import factorise
from ...numerics.moments import Moments
from ...numerics.parallel import serial_blas
from ...numerics.types import Array
from ...solvers.robust.coordinates import Coordinates
from ...solvers.robust.losses import Huber, Quantile, RobustLoss


@dataclass(frozen=True, eq=False, kw_only=True)
class RobustState(State, ABC):
    """Arrays are in the whitened coordinates of least squares."""

    bread: Array
    flat: Array  # unit rows: directions in which the loss shows no curvature, and the bread is left at 0

    @abstractmethod
    def loss_slopes(self, seen: Residuals) -> Array:
        """The derivative of each observation's loss by its residual."""

    def robust_weights(self, weighted_residuals: Array) -> Array:
        """What each row counted for, from 0 to 1."""
        return np.ones_like(weighted_residuals)

    @property
    def unestimated(self) -> Array | None:
        return self.flat if len(self.flat) else None

    def residuals(self, plain: Residuals) -> Residuals:
        return RobustResiduals(**{field.name: getattr(plain, field.name) for field in fields(plain)}, state=self)


@dataclass(frozen=True, eq=False)
class RobustResiduals(Residuals):
    state: RobustState

    @lazy
    def scores(self) -> Array:
        return np.asarray(self.state.bread @ self.whitened * self.state.loss_slopes(self))

    @lazy
    def leverage(self) -> Array:
        return np.zeros(self.block.size)

    @lazy
    def robust_weights(self) -> Array:
        return self.state.robust_weights(self.weighted)


LOSS = public_options([Quantile, Huber])
_BATCH_SCALE = 4  # these passes have many small steps for each block, which larger blocks spread thinner
_WIDE = 50  # below this rank BLAS gains nothing from threads, and they would spin through the passes that follow
_ON_SQUARES = ("exact_fit", "constant_response", "uncentred")  # notes that speak of R² or the RSS


@dataclass(frozen=True)
class Robust(Estimator):
    """Least squares comes first. It finds the dependent columns, and gives the coordinates to work in."""

    link = IDENTITY
    saved_goodness = record(
        LossGoodness,
        n=COUNT,
        df_model=NUMBER,
        centred=FLAG,
        loss=NUMBER,
        null_loss=NUMBER,
        scale=NUMBER,
        dispersion=NUMBER,
    )

    loss: RobustLoss

    @property
    def remedies(self) -> dict[Ability, str]:
        for_least_squares = f"That needs least squares: fit the same terms without {option('loss')}."
        return dict.fromkeys(
            [Ability.RESIDUAL_CHECKS, Ability.NORMALITY_CHECK, Ability.INFLUENCE], for_least_squares
        ) | {
            Ability.PREDICTION_INTERVAL: "It assumes no shape for the errors. Ask for "
            f"{spelt(options(kind='confidence'), '--interval confidence')}, or fit the quantiles 0.025 and 0.975.",
            Ability.LEVERAGE: f"Use {options(errors='hc1')} or, for clusters, {options(errors='cluster')}.",
            Ability.WILD_BOOTSTRAP: f"Leave out {option('bootstrap')}.",
            Ability.UPDATE: "It needs the old rows. Fit all rows again.",
        }

    @property
    def criterion(self) -> str:
        return repr(self.loss)

    def statistics(self, design: Design, solution: Solution, tests: Tests) -> Record:
        goodness = solution.goodness
        return {
            "loss": LOSS.write(self.loss),
            "total_loss": goodness.total_loss,
            "pseudo_r_squared": goodness.pseudo_r_squared,
            "sigma": goodness.sigma,
        }

    def solve(self, sample: Sample) -> Solution:
        setting = Setting.of(sample)
        with serial_blas() if setting.coordinates.rank < _WIDE else nullcontext():
            return self.minimise(setting)

    @abstractmethod
    def minimise(self, setting: "Setting") -> Solution:
        """The estimates at which the loss is least."""


def loss_line(goodness: Goodness) -> str:
    """The line below the table of a printed fit."""
    name = "pseudo R-squared" if goodness.centred else "pseudo R-squared (uncentred)"
    return f"Loss {number(plain(goodness.total_loss))}; {name} {r_squared(plain(goodness.pseudo_r_squared))}"


@dataclass(frozen=True, eq=False, kw_only=True)
class Setting:
    """A sample made ready for the passes of a robust fit."""

    sample: Sample
    rows: Dataset | HeldBlocks
    coordinates: Coordinates
    centred: bool
    notes: tuple[Note, ...]

    @staticmethod
    def of(sample: Sample) -> "Setting":
        objective = Objective.of(sample)
        sample = objective.sample
        assert sample.dataset and sample.moments and objective.factor
        if not len(objective.factor.columns):
            raise DataError("Every column of this model is 0 in these rows, so there is nothing to fit. Add a term.")
        rows = sample.dataset.with_precision(sample.moments.exact and not sample.design.plain).counted()
        return Setting(
            sample=sample,
            rows=held_if_few(replace(rows, batch_scale=_BATCH_SCALE).map(_dense), sample.profile.n),
            coordinates=Coordinates.of(sample.moments, objective.factor),
            centred=objective.centred,
            notes=objective.notes,
        )

    @property
    def responses(self) -> Rows:
        """The rows of the model that has a constant alone."""
        return self.rows.map(response_alone)

    @property
    def constant(self) -> Coordinates:
        """The coordinates of the model that has a constant alone."""
        assert self.sample.moments
        return constant_coordinates(self.sample.moments.select([self.sample.design.layout.response()]))

    def solution(
        self,
        coef: Array,
        goodness: LossGoodness,
        state: RobustState,
        remarks: list[Note],
        convergence: Convergence = DIRECT,
    ) -> Solution:
        solution = Solution(
            coef=coef,
            goodness=goodness,
            profile=self.sample.profile,
            moments=self.sample.moments,
            factor=self.coordinates.factor_at(coef),
            convergence=convergence,
            state=state,
        )
        general = not_on_squares(notes.on_solution(self.sample.design, solution))
        return replace(solution, notes=(*self.notes, *general, *remarks))

    def without_errors(self, flat: Array) -> str:
        """The coefficients that a change along some flat directions would move, for a message."""
        design = self.sample.design
        factor = self.coordinates.factor
        vcov = Vcov(errors=Errors("none", 0), variance=1.0, meat=np.eye(self.coordinates.rank), unestimated=flat)
        return listed(design.names[slot] for slot in np.flatnonzero(np.isnan(vcov.std_errors(factor.root))))


def constant_coordinates(response: Moments) -> Coordinates:
    """The coordinates of the model that has a constant alone, from the moments of the response."""
    return Coordinates.of(response, factorise(response, intercept=True))


def not_on_squares(remarks: Iterable[Note]) -> list[Note]:
    return [note for note in remarks if note.code not in _ON_SQUARES]


def _dense(block: Block) -> Block:
    """A dense block without keys, which the solvers have no use for."""
    return replace(block, panels=block.dense_panels, keys={})
