"""What an estimator finds, in the terms that covariances, tests and predictions need."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.errors import Note
from ..core.lazy import lazy
from ..core.result import Result
from ..numerics.affine import Whitener, predicted
from ..numerics.block import Block, Rows
from ..numerics.factor import Factor
from ..numerics.moments import Moments, Profile
from ..numerics.types import Array
from ..solvers.driver import History
from ..solvers.penalties import Penalty
from .dependence import Precision, PredictedEffects
from .goodness import Goodness
from .residuals import Residuals
from .variance_parameters import VarianceParameters

if TYPE_CHECKING:
    from ..numerics.absorption.cells import LevelTotals
    from ..numerics.absorption.within import Projection
    from .response import ResponseDistribution


@dataclass(frozen=True)
class Convergence:
    """How the estimates were found.

    Attributes:
        name: The solver's.
        iterations: How many it took; epochs, for a stochastic solver.
        converged: If not, a note on the fit says what to change.
        duality_gap: Under an L1 penalty, a bound on how far the objective is above its minimum, as a share of its
            value with no predictors.
    """

    name: str
    iterations: int
    converged: bool
    duality_gap: float | None = None


DIRECT = Convergence("direct", iterations=1, converged=True)
MEANS = "fitted means"  # among the keys of a block of working rows
ETA = "linear predictor"  # likewise, with any offset
PRIOR_WEIGHTS = "prior weights"  # likewise, if the rows were read with weights
_NO_SLOTS = np.empty(0, int)


class State:
    """What an estimator keeps besides its coefficients. Least squares keeps nothing, and others subclass this."""

    @property
    def absorbed_parameters(self) -> int:
        """How many free parameters were projected out. They count in the solution's `df_model`."""
        return 0

    @property
    def innermost(self) -> "State":
        """The state inside any absorption."""
        return self

    @property
    def absorbed_levels(self) -> tuple[int, ...]:
        """How many levels each absorbed factor has."""
        return ()

    def fixed_effects(self) -> Mapping[str, Mapping[Any, float]]:
        """For each absorbed factor, its effects by level."""
        return {}

    def effect_of_levels(self, keys: Sequence[int], columns: Sequence[Sequence[float]]) -> float:
        """The sum of one row's effects; NaN if a level is unseen, or if no rows connect the levels.

        `columns` are those that each grouping's random effects multiply.
        """
        return 0.0

    @property
    def satterthwaite(self) -> VarianceParameters | None:
        """The parameters of the errors' covariance, with their observed information; None if σ² is the only one."""
        return None

    @property
    def kenward_roger(self) -> VarianceParameters | None:
        """The same parameters, with their expected information and the adjusted covariance."""
        return None

    def variances(self, level: float) -> Result | None:
        """The estimates of those parameters, with intervals. They are printed with the fit, and are in its JSON."""
        return None

    def random_covariance(self) -> Mapping[str, Array]:
        """For each grouping, the covariance of one level's effects."""
        return {}

    def random_effects(self) -> Mapping[str, Result]:
        """For each grouping, the predicted effects of its levels."""
        return {}

    def predicted_effects(self) -> Sequence[PredictedEffects]:
        """The same effects, for each random term."""
        return ()

    @property
    def covariance_parts(self) -> Mapping[tuple[object, ...], bool]:
        """What the errors' covariance allows for, each with whether it is a variance, which cannot go below 0.

        One covariance is a special case of another if it has no part that the other lacks.
        """
        return {}

    @property
    def unit_keys(self) -> Mapping[str, str]:
        """For each grouping whose rows are correlated, by name, where a block's keys hold it. The finest is first."""
        return {}

    def precision(self, block: Block, rows: Rows) -> Precision:
        """The inverse of the errors' covariance in a block of some of the training `rows`."""
        raise NotImplementedError

    def unknown_variances(self, block: Block) -> Mapping[str, Array]:
        """For each column that the errors' variance goes by, which rows have a value that the fit has not seen."""
        return {}

    def new_levels(self, block: Block) -> Mapping[str, int]:
        """For each grouping, how many rows have a level that the fit has not seen."""
        return {}

    def prediction_error(
        self, block: Block, directions: Array, noise: Array | None
    ) -> tuple[Array, Array, Array] | None:
        """If effects add to the error of a prediction: its directions, its other variance over σ², and its df.

        `directions` are the whitened rows, and `noise` is the variance of their errors over σ², if that counts.
        """
        return None

    @property
    def why_no_leverage(self) -> str | None:
        """The reason, if the leverage of absorbed effects is out of reach."""
        return None

    @property
    def k_class_bread(self) -> Array | None:
        """The whitened bread of an estimator that keeps the factor of two stages, but has another κ than 1."""
        return None

    @property
    def unestimated(self) -> Array | None:
        """Unit rows: whitened directions in which no kind of standard error can be had."""
        return None

    def without_effects(self, rows: Rows, columns: Callable[[Block], Array]) -> Callable[[Block], Array]:
        """Given columns of values for the training rows' blocks, the same with any absorbed effects projected out."""
        return columns

    def cross_products_anew(self, rows: Rows, columns: Callable[[Block], Array]) -> Array:
        """The weighted cross-products of columns over some rows, less absorbed effects fitted to those rows alone."""
        return rows.reduce(lambda block: (values := columns(block)) * block.masses @ values.T)

    def within(self, block: Block) -> Block:
        """The block with any absorbed effects projected out. One that is projected already stays as it is."""
        return block

    def pending_effects(self, block: Block) -> "tuple[Projection, Array] | None":
        """What `within` would take out of the block, with its rows' codes, if a kernel can do so as it reads."""
        return None

    def around(self, inner: "State") -> "State":
        """The same absorption around another state, for an auxiliary regression on the within rows."""
        return inner

    def nested_parameters(self, rows: Rows, clusters: tuple[str, ...]) -> int:
        """How many absorbed parameters lie within clusters, and so cost clustered errors no degrees of freedom."""
        return 0

    def nested_keys(self, rows: Rows, clusters: tuple[str, ...]) -> Mapping[str, Callable[[Block], Array] | None]:
        """The absorbed factors that are nested in the clusters: by name among a block's keys, any slopes' variables."""
        return {}

    def crossing_levels(self, cluster: str) -> "list[LevelTotals]":
        """The totals by level of each absorbed factor that may cross the clusters."""
        return []

    def absorbed_basis(self, rows: Rows, clusters: tuple[str, ...]) -> Callable[[Block], Array] | None:
        """Lines to go under `Residuals.whitened`. With effects that are nested in the clusters, they span the model."""
        return None

    @property
    def is_reweighted(self) -> bool:
        """Whether the factor is that of `working` rows, whose weights are then their true precisions."""
        return False

    def working(self, block: Block, linear: Array) -> Block:
        """The rows of the last step of reweighted least squares, at a linear predictor that has no offset.

        Their keys have the fitted `MEANS` and `ETA`. A separated row has a weight of 0.
        """
        return block

    @property
    def response(self) -> "ResponseDistribution | None":
        """The distribution of the response, if the estimates minimise a deviance."""
        return None

    @property
    def classes(self) -> Sequence[str | float]:
        """The labels, if a probability is predicted for each class."""
        return ()

    @property
    def class_coef(self) -> Array:
        """Then a row for each class, with its intercept and its coefficient for each column."""
        raise NotImplementedError

    @property
    def infinite_slots(self) -> Array:
        """The slots whose coefficients have no finite estimate, because of separation."""
        return _NO_SLOTS

    def in_the_limit(self, block: Block, eta: Array) -> Array:
        """A linear predictor, made infinite in the rows that infinite coefficients decide."""
        return eta

    @property
    def separated_rows(self) -> Array | None:
        """None unless separated rows left the sample: those of unknown absorbed levels, and at these positions."""
        return None

    @property
    def has_plain_scores(self) -> bool:
        """Whether the scores are the within rows' own columns, whitened, times their weights and residuals."""
        return type(self).residuals is State.residuals

    def residuals(self, plain: Residuals) -> Residuals:
        """A block's residuals, scores and leverage, given those of least squares."""
        return plain

    def plus_effects(self, block: Block, linear: Array) -> Array:
        """A block's linear predictor without any offset, given [1 x]·coef."""
        return linear


NO_STATE = State()


@dataclass(frozen=True, eq=False, kw_only=True)
class Solution:
    coef: Array  # double-double, with a slot for the intercept first; NaN after a divergence
    goodness: Goodness
    profile: Profile  # of the rows as they are read
    moments: Moments | None  # of the columns behind the factor; None for wide and sparse ones
    factor: Factor | None  # the bread, of least squares or of a ridge system
    convergence: Convergence = DIRECT
    history: History | None = None  # of an iterative solver
    penalty: Penalty | None = None  # with λ filled in, if the evidence chose it
    unit_variances: Array | None = None  # of a posterior that has no factor, for σ = 1
    log_determinant: float | None = None  # likewise: of I + X'WX/λ, for the evidence
    state: State = NO_STATE
    notes: tuple[Note, ...] = ()
    held: tuple[Block, ...] = ()  # the working rows, if solving left them at hand; no model keeps them

    @property
    def diverged(self) -> bool:
        return bool(np.isnan(self.coef[0, 0]))

    @property
    def unpenalised_factor(self) -> Factor | None:
        """The factor, where it is that of the columns alone: its aliases and leverage then mean what they say."""
        return None if self.penalty else self.factor

    @lazy
    def whitener(self) -> Whitener | None:
        if not (self.factor and self.moments):
            return None
        columns = Profile.of_moments(self.moments)
        return Whitener.of(self.factor, columns.mean, np.sqrt(columns.squares))

    @lazy
    def effects(self) -> Array:
        """The estimates in whitened coordinates."""
        factor = self.factor
        assert factor
        away = (self.coef[0] - factor.coef[0])[factor.columns]
        if not away.any():
            return factor.effects
        return np.asarray(factor.effects + np.linalg.solve(factor.root[factor.columns], away))

    def residuals(self, block: Block) -> Residuals:
        whitener = None if self.penalty else self.whitener
        rows = self.state.within(self.working(block))
        return self.state.residuals(Residuals(rows, self.coef, self.goodness, whitener))

    def errors(self, block: Block) -> Array:
        """Each row's response less its linear predictor. Under least squares that is its residual."""
        if not self.state.innermost.is_reweighted:
            return self.residuals(block).raw
        return np.asarray(block.plus_offset(block.response) - self.linear_predictor(block))

    def working(self, block: Block) -> Block:
        """The rows of the least-squares problem behind the factor. Rows that are those already stay as they are."""
        state = self.state.innermost
        if not state.is_reweighted or MEANS in block.keys:
            return block
        return state.working(block, self.state.plus_effects(block, predicted(block, self.coef)))

    def linear_predictor(self, block: Block) -> Array:
        """The linear predictor of each row, with any offset and any absorbed effects."""
        eta = block.plus_offset(self.state.plus_effects(block, predicted(block, self.coef)))
        state = self.state.innermost
        return state.in_the_limit(self.state.within(block), eta) if len(state.infinite_slots) else eta
