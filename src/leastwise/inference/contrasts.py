"""Linear functions of the coefficients: their values, standard errors, estimability and joint tests."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.errors import OptionError
from ..numerics.affine import evaluate
from ..numerics.block import Block
from ..numerics.double import dot, widen
from ..numerics.factor import Factor
from ..numerics.rank import DIRECTION_TOLERANCE, complement, independent_rows
from ..numerics.types import EPS, Array
from .covariance import Vcov, Wald
from .goodness import NAN
from .solution import Solution


@dataclass(frozen=True, eq=False)
class Contrasts:
    """A row for each function: its weight on each slot, the intercept's first, and then a constant."""

    matrix: Array
    further: Array | None = None  # more coordinates, for functions of absorbed effects or of a population too

    @property
    def weights(self) -> Array:
        return self.matrix[:, :-1]

    def differences(self, first: Array, second: Array) -> "Contrasts":
        """The rows at the first indices less those at the second."""
        more = self.further
        return Contrasts(self.matrix[first] - self.matrix[second], None if more is None else more[first] - more[second])

    def values(self, solution: Solution) -> Array:
        return np.asarray(dot(widen(self.matrix), np.c_[solution.coef, [1.0, 0.0]])[0])

    def rounding(self, solution: Solution) -> Array:
        """How far the values can be off because the weights were rounded to doubles."""
        return np.asarray(EPS * (np.abs(self.weights) @ np.abs(solution.coef[0])))

    def directions(self, factor: Factor) -> Array:
        """The rows in whitened coordinates, summed in double-double since a mean far from the origin cancels."""
        no_constant = np.zeros((*factor.basis.shape[:2], 1))
        functions = np.concatenate([no_constant, factor.basis], axis=2)
        directions: Array = evaluate(Block([self.weights], len(self.matrix)), functions).T * factor.scale
        return directions if self.further is None else np.hstack([directions, self.further])

    def broken_aliases(self, solution: Solution) -> Array:
        """Whether each row's value changes along each exact dependency among the columns."""
        factor = solution.unpenalised_factor
        if factor is None or not len(factor.aliased):
            return np.zeros((len(self.matrix), 0), bool)
        slopes = slice(self.weights.shape[1] - 1)
        at_intercept = np.abs(self.weights[:, :1])
        centred = self.weights - self.weights[:, :1] * np.r_[1.0, solution.profile.mean[slopes]]
        sizes = np.abs(centred) + at_intercept * np.r_[0.0, solution.profile.spread(centred=True)[slopes]]
        tolerance = (DIRECTION_TOLERANCE * sizes + 64 * EPS * np.abs(self.weights)) @ np.abs(factor.aliases.T)
        return np.asarray(np.abs(self.weights @ factor.aliases.T) > tolerance)

    def need_level(self, solution: Solution) -> Array:
        """Which rows depend on the level of the response, in a model that absorbed it."""
        return np.asarray((self.weights[:, 0] != 0) & (solution.state.absorbed_parameters > 0))

    def estimable(self, solution: Solution) -> Array:
        return np.asarray(~self.broken_aliases(solution).any(axis=1) & ~self.need_level(solution))

    def estimate(self, solution: Solution, vcov: Vcov) -> "Estimated":
        estimable = self.estimable(solution)
        directions = self.directions(solution.factor) if solution.factor else None
        std_error = NAN if directions is None else vcov.std_errors(directions)
        df = vcov.errors.df if directions is None else vcov.df(directions)
        return Estimated(
            value=np.where(estimable, self.values(solution), NAN),
            std_error=np.where(estimable, std_error, NAN),
            df=np.where(estimable, df, NAN),
            estimable=estimable,
            directions=directions,
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimated:
    """The estimates of some contrasts. One that is not estimable has NaN."""

    value: Array
    std_error: Array
    df: Array
    estimable: Array
    directions: Array | None  # None for a fit with no factor


@dataclass(frozen=True)
class TermTest:
    sum_of_squares: float  # what the model would lose under the hypothesis
    wald: Wald


@dataclass(frozen=True, eq=False)
class JointTests:
    """Wald tests of terms in an analysis of variance, and of any linear hypotheses."""

    factor: Factor
    effects: Array  # the estimates in whitened coordinates
    vcov: Vcov
    ordinary: Factor | None = None  # of least squares, if `factor` is of generalised least squares

    def along(self, basis: Array, given: int = 0, hypotheses: Array | None = None) -> TermTest:
        """Test the part of the fit along some orthonormal directions, taking that along the first `given` as 0."""
        values = basis @ self.effects
        return TermTest(float(values[given:] @ values[given:]), self.vcov.wald(basis, values, given, hypotheses))

    def sequential(self, columns: Sequence[int]) -> TermTest:
        """Test what some columns add to those before them."""
        if self.ordinary:
            return self._by_design(columns, later=self.factor.columns[self.factor.columns > max(columns)].tolist())
        index = np.flatnonzero(np.isin(self.factor.columns, columns))
        basis = np.zeros((len(index), len(self.effects)))
        basis[np.arange(len(index)), index] = 1.0
        return self.along(basis)

    def partial(self, columns: Sequence[int], without: Sequence[int] = ()) -> TermTest:
        """Test what some columns add to all the others, in a model that lacks the columns `without`."""
        if self.ordinary and without:
            return self._by_design(columns, later=without)
        if self.ordinary:
            return self.combinations(np.eye(len(self.factor.root))[list(columns)])
        absent = self._span_lost(without)
        lost = _orthonormal(self._span_lost([*without, *columns]))
        if len(absent) and len(self.factor.aliased):
            absent = _orthonormal(absent)
            lost = np.vstack([absent, complement(absent @ lost.T) @ lost])
        return self.along(lost, given=len(absent))

    def combinations(self, weights: Array) -> TermTest:
        """Test that independent combinations of the coefficients are zero."""
        directions = weights @ self.factor.root
        return self.along(_orthonormal(directions), hypotheses=directions)

    def hypotheses(self, weights: Array, excess: Array) -> Wald:
        """Test that `excess`, the estimated weights·b less its value under the hypotheses, is zero."""
        sizes = np.abs(weights).max(axis=1)
        weights = weights / sizes[:, None]
        excess = excess / sizes
        kept = independent_rows(weights)
        _refuse_contradictions(weights, excess, kept)
        directions = weights[kept] @ self.factor.root
        basis, triangle = np.linalg.qr(directions.T)
        return self.vcov.wald(basis.T, np.linalg.solve(triangle.T, excess[kept]), hypotheses=directions)

    def _by_design(self, columns: Sequence[int], later: Sequence[int]) -> TermTest:
        """Test the hypothesis that least squares tests for columns that come before the `later` ones.

        So what is tested depends on the design, and not on estimated variances, as in SAS and lmerTest.
        """
        assert self.ordinary
        slots = self.factor.columns
        stages = np.isin(slots, columns) + 2 * np.isin(slots, later)
        order = np.argsort(stages, kind="stable")
        triangle = np.linalg.qr(np.linalg.inv(self.ordinary.root[slots])[:, order]).R
        weights = np.zeros((len(columns), len(self.factor.root)))
        weights[:, slots[order]] = (triangle / triangle.diagonal()[:, None])[stages[order] == 1]
        return self.combinations(weights)

    def _span_lost(self, columns: Sequence[int]) -> Array:
        """Directions that span what the model loses without some columns."""
        directions = self.factor.root[list(columns)]
        aliases = self.factor.aliases[:, list(columns)]
        return complement(aliases[aliases.any(axis=1)]) @ directions if aliases.any() else directions


def _refuse_contradictions(weights: Array, excess: Array, kept: list[int]) -> None:
    """A hypothesis whose left side follows from the others must have a right side that does too."""
    largest = np.abs(weights).max(axis=0)
    balanced = weights / np.where(largest > 0, largest, 1.0)
    for i in sorted(set(range(len(weights))) - set(kept)):
        mix = np.linalg.lstsq(balanced[kept].T, balanced[i])[0]
        size = np.abs(mix) @ np.abs(excess[kept]) + abs(excess[i])
        if abs(mix @ excess[kept] - excess[i]) > DIRECTION_TOLERANCE * size:
            raise OptionError(f"Hypothesis {i + 1} contradicts those before it. Leave it out.")


def _orthonormal(rows: Array) -> Array:
    return np.linalg.qr(rows.T)[0].T
