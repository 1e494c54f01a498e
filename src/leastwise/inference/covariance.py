"""An estimated covariance, the standard errors and Wald tests that follow from it, and the classical estimates.

All is in a factor's whitened coordinates. There the bread is the identity, and least squares has covariance σ²I
however ill-conditioned the columns are. A linear function of the coefficients, a·b, is the direction T'a.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ..core.errors import Note
from ..core.lazy import lazy
from ..numerics.block import Rows
from ..numerics.types import Array
from .abilities import Ability
from .goodness import NAN
from .satterthwaite import Satterthwaite
from .solution import Solution
from .tails import f_upper
from .variance_parameters import VarianceParameters

_NOISE = 1e-13  # a robust variance this far below the largest is rounding
Lags = int | Literal["auto"] | None  # as given to `lags=`


@dataclass(frozen=True)
class Errors:
    """Which standard errors a fit has.

    Attributes:
        kind: As given to `errors=`; or "cluster", "nid" for a quantile fit, "posterior" or "none".
        df: The degrees of freedom of t. Under CR2 or with random effects each estimate has its own, up to this.
        clusters: How many there are, for each way of clustering.
        lags: How many the errors allow for.
    """

    kind: str
    df: float
    clusters: tuple[int, ...] | None = None
    lags: int | None = None

    @property
    def robust(self) -> bool:
        """Whether they are a sandwich of the rows' own scores, and so do not rest on the model's assumptions."""
        return self.kind not in ("classical", "kenward-roger", "nid", "posterior", "none")

    @property
    def lags_option(self) -> Lags:
        """What `lags=` takes to give these errors again."""
        return self.lags


@dataclass(frozen=True)
class PrewhitenedErrors(Errors):
    """The HAC errors of `lags="auto"`. Their `lags` were chosen for what an autoregression left of the scores."""

    prewhitened: bool = True

    @property
    def lags_option(self) -> Lags:
        return "auto"


@dataclass(frozen=True)
class Wald:
    """A Wald test in the form of an F test."""

    f: float
    df: int
    df_resid: float

    @property
    def p(self) -> float:
        return f_upper(self.f, self.df, self.df_resid)


@dataclass(frozen=True, eq=False, kw_only=True)
class Vcov:
    """The estimated covariance of the whitened coefficients."""

    errors: Errors
    variance: float  # σ²
    meat: Array | None = None  # the whitened covariance, where it is not σ²I
    huge_scores: Array | None = None  # rows whose outer products belong in the meat, but would drown the rest of it
    unestimated: Array | None = None  # unit rows: directions in which no residual shows the variance
    satterthwaite: Satterthwaite | VarianceParameters | None = None  # where the df depend on the direction
    notes: tuple[Note, ...] = ()

    def std_errors(self, directions: Array) -> Array:
        """The standard error along each row, or NaN if it has none. The variance itself might overflow."""
        norms: Array = np.sqrt(np.vecdot(directions, directions))
        if self.meat is None:
            return math.sqrt(self.variance) * norms
        units = directions / np.where(norms > 0, norms, 1.0)[:, None]
        variances = np.vecdot(units @ self.meat, units)
        if self.huge_scores is not None:
            variances += ((self.huge_scores @ units.T) ** 2).sum(axis=0)
        usable = ((variances >= self._noise) | (norms == 0)) & self._estimated(units)
        return norms * np.sqrt(np.where(usable, variances, NAN))

    def lacking(self, directions: Array | None) -> "Vcov":
        """This covariance, with no error for an estimate that has any part along these unit rows."""
        if directions is None or not len(directions):
            return self
        known = () if self.unestimated is None else (self.unestimated,)
        return replace(self, unestimated=np.vstack([*known, directions]))

    def between(self, bread: Array | None) -> "Vcov":
        """The sandwich of this meat and another bread than the identity."""
        if bread is None or self.meat is None:
            return self
        assert not isinstance(self.satterthwaite, VarianceParameters)
        lone = None if self.unestimated is None else self.unestimated @ bread
        return replace(
            self,
            meat=bread @ self.meat @ bread,
            huge_scores=None if self.huge_scores is None else self.huge_scores @ bread,
            unestimated=None if lone is None else lone / np.linalg.norm(lone, axis=1, keepdims=True),
            satterthwaite=self.satterthwaite and self.satterthwaite.between(bread),
        )

    def df(self, directions: Array) -> Array:
        """The degrees of freedom of t for the estimate along each row."""
        if self.satterthwaite:
            return self.satterthwaite.df(directions)
        return np.full(len(directions), float(self.errors.df))

    def matrix(self, directions: Array) -> Array:
        """The covariances among some directions; NaN in the row and column of one with no standard error."""
        weighted = directions * self.variance if self.meat is None else directions @ self.meat
        product = weighted @ directions.T
        if self.huge_scores is not None:
            scores = self.huge_scores @ directions.T
            product += scores.T @ scores
        undefined = np.isnan(self.std_errors(directions))
        return np.where(undefined | undefined[:, None], NAN, (product + product.T) / 2)

    def wald(self, basis: Array, values: Array, given: int = 0, hypotheses: Array | None = None) -> Wald:
        """Test that `values`, the estimates along the orthonormal rows of `basis`, are zero.

        The first `given` of them are taken to be zero, and only conditioned on. `hypotheses` are the rows as they
        were written, if they were.
        """
        restrictions = len(values) - given
        if not (restrictions and self.variance > 0):
            return Wald(NAN, restrictions, self.errors.df)
        if self.meat is None:
            statistic = float(values[given:] @ values[given:]) / self.variance
            tested = basis[given:]
        elif (root := self._cholesky(basis)) is None:
            return Wald(NAN, restrictions, self.errors.df)
        else:
            standardised = np.linalg.solve(root, values)[given:]
            statistic = float(standardised @ standardised)
            tested = np.linalg.solve(root, basis)[given:] if given else basis
        if not self.satterthwaite:
            return Wald(statistic / restrictions, restrictions, self.errors.df)
        if isinstance(self.satterthwaite, VarianceParameters):
            f, df_resid = self.satterthwaite.f_test(statistic, basis[given:], hypotheses)
            return Wald(f, restrictions, df_resid)
        return _hotelling(statistic, restrictions, self.satterthwaite.joint_df(tested))

    def _cholesky(self, basis: Array) -> Array | None:
        """A lower triangular root of the covariance along the basis; None if that lacks full rank."""
        assert self.meat is not None
        if not self._estimated(basis).all():
            return None
        covariance = basis @ self.meat @ basis.T
        if self.huge_scores is None:
            return np.linalg.cholesky(covariance) if np.linalg.eigvalsh(covariance)[0] > self._noise else None
        eigenvalues, eigenvectors = np.linalg.eigh(covariance)
        roots = np.vstack([self.huge_scores @ basis.T, (eigenvectors * np.sqrt(eigenvalues.clip(0))).T])
        root = np.linalg.qr(roots).R.T
        return root if np.linalg.svd(root, compute_uv=False)[-1] ** 2 > self._noise else None

    @lazy
    def _noise(self) -> float:
        assert self.meat is not None
        return _NOISE * max(self.variance * 1e-3, float(np.abs(self.meat).max(initial=0.0)))

    def _estimated(self, directions: Array) -> Array:
        if self.unestimated is None:
            return np.ones(len(directions), bool)
        overlap = np.abs(directions @ self.unestimated.T).max(axis=1)
        return np.asarray(overlap <= 1e-7 * np.linalg.norm(directions, axis=1))


def _hotelling(statistic: float, restrictions: int, df: float) -> Wald:
    """T² as an F test. It has none with more restrictions than the degrees of freedom can bear."""
    df_resid = df - restrictions + 1
    if not df_resid > 0:
        return Wald(NAN, restrictions, NAN)
    return Wald(statistic / restrictions * df_resid / df, restrictions, df_resid)


class Covariance(ABC):
    """A way to estimate a covariance. It works with every estimator that claims what it needs."""

    kind: str  # its name in `errors=`
    reads_rows = True

    @property
    def needs(self) -> frozenset[Ability]:
        return frozenset()

    def chosen_for(self, solution: Solution) -> tuple["Covariance | None", list[Note]]:
        """The covariance to use, or None for the estimator's own, and why, if that depends on the solution."""
        return self, []

    @abstractmethod
    def estimate(self, solution: Solution, rows: Rows) -> Vcov:
        """Estimate it from the training rows, whose blocks carry the keys of clusters and order."""


class Classical(Covariance):
    """σ² times the bread."""

    kind = "classical"

    def estimate(self, solution: Solution, rows: Rows) -> Vcov:
        if not solution.convergence.converged:
            return no_errors(solution)
        if solution.factor is None and solution.unit_variances is None:
            return no_errors(solution, Note("no_errors", "The problem is too wide for standard errors to be computed."))
        notes: tuple[Note, ...] = ()
        if solution.unit_variances is not None and np.isnan(solution.unit_variances).any():
            message = "Some posterior standard deviations are too far below the prior's to compute."
            notes = (Note("undefined_errors", f"{message} Rescale large columns.", warn=True),)
        goodness = solution.goodness
        bread = solution.state.innermost.k_class_bread
        return Vcov(
            errors=Errors(self.kind, goodness.df_resid),
            variance=goodness.variance,
            meat=None if bread is None else goodness.variance * bread,
            satterthwaite=solution.state.satterthwaite,
            notes=notes,
        )


class KenwardRoger(Covariance):
    """The model's own covariance, widened because its variance parameters are estimates."""

    kind = "kenward-roger"
    needs = frozenset({Ability.KENWARD_ROGER})
    reads_rows = False

    def estimate(self, solution: Solution, rows: Rows) -> Vcov:
        parameters = solution.state.kenward_roger
        assert parameters and parameters.adjusted is not None
        goodness = solution.goodness
        return Vcov(
            errors=Errors(self.kind, goodness.df_resid),
            variance=goodness.variance,
            meat=goodness.variance * parameters.adjusted,
            satterthwaite=parameters,
        )


@dataclass(frozen=True)
class Posterior(Classical):
    """σ² times a bread that holds a Gaussian prior. If σ² is known, the posterior is normal."""

    kind = "posterior"
    noise: float | None = None

    def estimate(self, solution: Solution, rows: Rows) -> Vcov:
        vcov = super().estimate(solution, rows)
        if self.noise is None or vcov.errors.kind == "none":
            return vcov
        return replace(vcov, errors=Errors(self.kind, math.inf), variance=self.noise)


class NoErrors(Covariance):
    """No covariance, for estimates that have no useful standard errors, such as the lasso's."""

    kind = "none"

    def estimate(self, solution: Solution, rows: Rows) -> Vcov:
        return no_errors(solution)


def no_errors(solution: Solution, *notes: Note) -> Vcov:
    return Vcov(errors=Errors("none", solution.goodness.df_resid), variance=NAN, notes=notes)
