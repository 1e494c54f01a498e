"""The one objective, in scaled variables: ½‖y − Au‖² + Σ l1ⱼ|uⱼ| + ½Σ l2ⱼuⱼ², from the moments or the columns."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from ..core.lazy import lazy
from ..numerics.block import Block, Rows
from ..numerics.double import dot, plus, widen
from ..numerics.kernels.buffers import shifted
from ..numerics.kernels.descent import duality_gap, path_gaps
from ..numerics.kernels.jit import python_allowance
from ..numerics.kernels.tiles import few_products
from ..numerics.moments import Moments, Profile
from ..numerics.rank import nearly_singular
from ..numerics.types import Array, SparseColumns

LinearMap = Callable[[Array], Array]
Columns: TypeAlias = "Array | SparseColumns"

_LANCZOS_WIDTH = 300  # from here on, iterating for one eigenvalue is faster than finding all
_FEW_VECTORS = 16

_SLIGHT_PENALTY = 1e-9  # too little to tell dependent columns apart
_MOST_CHECKED = 2_000  # columns, for dependence


@dataclass(frozen=True, eq=False)
class Scaling:
    """The change of variables under which solvers need no tuning: centred columns and a response of unit size.

    A solver's coefficient uⱼ is bⱼ·scaleⱼ/unit, for the predictors in `columns`. The rest are zero.
    """

    columns: Array
    mean: Array  # of every predictor and the response; zeros without an intercept
    scale: Array  # of the chosen columns
    unit: float  # the response's scale
    null: float  # the scaled response's mean square: 1, or 0 if it is constant
    intercept: bool

    @staticmethod
    def of(profile: Profile, intercept: bool, columns: Array | None = None) -> "Scaling":
        spread = profile.spread(intercept)
        columns = np.flatnonzero(spread[:-1]) if columns is None else columns[spread[columns] > 0]
        unit = float(spread[-1])
        return Scaling(
            columns=columns,
            mean=profile.mean if intercept else np.zeros(len(profile.mean)),
            scale=spread[columns],
            unit=unit or 1.0,
            null=1.0 if unit > 0 else 0.0,
            intercept=intercept,
        )

    def scaled_response(self, response: Array) -> Array:
        return np.asarray((response - self.mean[-1]) * (self.null / self.unit))

    def to_user(self, scaled: Array, intercept_error: Array | float = 0.0) -> Array:
        """Coefficients in the data's units, the intercept first, for one vector or a row of each."""
        coef = np.zeros((*scaled.shape[:-1], len(self.mean)))
        uses_every_column = len(self.columns) == len(self.mean) - 1
        slopes = slice(1, None) if uses_every_column else self.columns + 1  # a slice is much faster
        coef[..., slopes] += scaled * (self.unit / self.scale)
        coef[..., 0] = self.mean[-1] - coef[..., 1:] @ self.mean[:-1] + intercept_error * self.unit
        return coef

    def to_wide(self, scaled: Array, intercept_error: float = 0.0) -> Array:
        """As `to_user`, in double-double, so that large means cancel exactly against the intercept."""
        coef = widen(self.to_user(scaled))
        coef[:, 0] = dot(widen(self.mean[None]), widen(np.r_[-coef[0, 1:], 1.0]))[:, 0]
        if intercept_error:
            coef[:, :1] = plus(coef[:, :1], widen(np.array([intercept_error * self.unit])))
        return coef

    def intercept_error(self, coef: Array) -> Array:
        """How far the intercept of such coefficients is above its best value, in the scaled response's units."""
        mean_fitted = coef[..., 0] + coef[..., self.columns + 1] @ self.mean[self.columns]
        return np.asarray((mean_fitted - self.mean[-1]) / self.unit)

    def from_user(self, coef: Array) -> Array:
        return np.asarray(coef[..., self.columns + 1] * (self.scale / self.unit))


@dataclass(frozen=True, eq=False)
class GramLoss:
    """½‖y − Au‖², from A'A, A'y and y'y. No step depends on the number of rows."""

    gram: Array
    target: Array
    null: float

    @staticmethod
    def of(moments: Moments, scaling: Scaling) -> "GramLoss":
        cross = moments.cross if scaling.intercept else moments.about_zero()[0, 1:, 1:]
        columns = scaling.columns
        root_weight = moments.weight**0.5
        norms = scaling.scale * root_weight
        return GramLoss(
            gram=cross[np.ix_(columns, columns)] / np.outer(norms, norms),
            target=cross[-1, columns] / norms * (scaling.null / scaling.unit / root_weight),
            null=scaling.null,
        )

    def times(self, direction: Array) -> Array:
        return np.asarray(self.gram @ direction)

    def at(self, u: Array) -> tuple[Array, Array]:
        """‖r‖² and A'r, for one vector or a row of each."""
        score = self.target - u @ self.gram
        return np.maximum(self.null - np.vecdot(u, self.target + score), 0.0), score

    @lazy
    def largest_eigenvalue(self) -> float:
        """The largest eigenvalue of A'A."""
        if len(self.gram) > _LANCZOS_WIDTH:
            return largest_eigenvalue_of(self.times, len(self.gram))
        return float(np.linalg.eigvalsh(self.gram).max(initial=1.0))

    def solver(self, diagonal: Array) -> LinearMap:
        """Solves (A'A + diag)x = b, factoring once. A singular matrix gets the least ridge that it needs."""
        if python_allowance.covers(1e-9 * len(diagonal) ** 3):  # SciPy is slow to load
            with suppress(np.linalg.LinAlgError):
                inverse = np.linalg.inv(np.linalg.cholesky(self.gram + np.diag(diagonal)))
                return lambda right: inverse.T @ (inverse @ right)
        from scipy.linalg import lapack

        for ridge in (0.0, 1e-14, 1e-12, 1e-10, 1e-6):
            matrix = self.gram + np.diag(diagonal + ridge)
            cholesky, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
            if not failed:
                break
        return lambda right: lapack.dpotrs(cholesky, right, lower=True)[0]

    def part(self, columns: Array) -> "GramLoss":
        return GramLoss(gram=self.gram.take(columns, 0).take(columns, 1), target=self.target[columns], null=self.null)

    def as_gram(self) -> "GramLoss":
        return self


@dataclass(frozen=True, eq=False)
class ColumnLoss:
    """½‖y − Au‖² for A = M − root·shift', with the roots of weights that sum to 1. A sparse M stays sparse."""

    matrix: Columns  # M: dense and already centred, or in compressed columns
    shift: Array
    root: Array
    response: Array
    null: float

    @staticmethod
    def of(block: Block, scaling: Scaling) -> "ColumnLoss":
        mass = block.masses
        root = np.sqrt(mass / mass.sum())
        matrix, shift = _sparse_columns(block, scaling, root) if block.sparse else _dense_columns(block, scaling, root)
        response = (block.response - scaling.mean[-1]) * root * (scaling.null / scaling.unit)
        return ColumnLoss(matrix=matrix, shift=shift, root=root, response=response, null=scaling.null)

    @property
    def sparse(self) -> bool:
        return not isinstance(self.matrix, np.ndarray)

    def forward(self, u: Array) -> Array:
        """Au, for one vector or a row of each."""
        return np.asarray((self.matrix @ u.T).T - np.multiply.outer(u @ self.shift, self.root))

    def backward(self, r: Array) -> Array:
        """A'r, for one vector or a row of each."""
        if isinstance(self.matrix, np.ndarray):
            few = r.ndim == 2 and 1 < len(r) <= _FEW_VECTORS and self.matrix.strides[0] == self.matrix.itemsize
            return few_products(r, self.matrix.T) if few else np.asarray(r @ self.matrix)
        return np.ascontiguousarray((self.matrix.T @ r.T).T - np.multiply.outer(r @ self.root, self.shift))

    @lazy
    def target(self) -> Array:
        return self.backward(self.response)

    def times(self, direction: Array) -> Array:
        return self.backward(self.forward(direction))

    def at(self, u: Array) -> tuple[Array, Array]:
        residual = self.response - self.forward(u)
        return np.vecdot(residual, residual), self.backward(residual)

    @lazy
    def largest_eigenvalue(self) -> float:
        """The largest eigenvalue of A'A; for one or two columns, a bound on it."""
        return largest_eigenvalue_of(self.times, len(self.shift)) if len(self.shift) > 2 else 2.0

    def solver(self, diagonal: Array) -> LinearMap:
        """Solves (A'A + diag)x = b by conjugate gradients, which need no p×p matrix."""
        from scipy.sparse.linalg import LinearOperator, cg

        shape = (len(diagonal), len(diagonal))
        matrix = LinearOperator(shape, lambda x: self.times(x) + diagonal * x, dtype=float)
        jacobi = LinearOperator(shape, lambda x: x / (1 + diagonal), dtype=float)
        return lambda right: cg(matrix, right, rtol=1e-13, maxiter=5_000, M=jacobi)[0]

    def part(self, columns: Array) -> "ColumnLoss":
        return replace(self, matrix=self.matrix[:, columns], shift=self.shift[columns])

    def as_gram(self) -> GramLoss:
        gram = self.matrix.T @ self.matrix
        if not isinstance(gram, np.ndarray):
            gram = gram.toarray() - np.outer(self.shift, self.shift)
        return GramLoss(gram=gram, target=self.target, null=self.null)


SquaredLoss = GramLoss | ColumnLoss


def _used_columns(block: Block, scaling: Scaling) -> Array | slice:
    """A slice if all are used, so that nothing is copied."""
    return scaling.columns if len(scaling.columns) < block.width - 1 else slice(None)


def _dense_columns(block: Block, scaling: Scaling, root: Array) -> tuple[Array, Array]:
    """M and its shift, which is zero."""
    columns = shifted(block, scaling.mean)[1:-1][_used_columns(block, scaling)]
    if block.mass is not None:
        columns *= root * block.size**0.5
    columns *= (block.size**-0.5 / scaling.scale)[:, None]
    return columns.T, np.zeros(len(columns))


def _sparse_columns(block: Block, scaling: Scaling, root: Array) -> tuple[SparseColumns, Array]:
    """M and its shift."""
    from scipy import sparse

    matrix = block.sparse_panel.tocsc()[:, _used_columns(block, scaling)]
    mean = scaling.mean[scaling.columns]
    # A mean far above the spread would cancel in every product. Such a column has hardly any zeros to lose.
    subtracted = np.where(np.abs(mean) > 10 * scaling.scale, mean, 0.0)
    if subtracted.any():
        matrix = matrix - sparse.csc_array(np.ones((block.size, 1))) @ sparse.csc_array(subtracted[None])
    values = matrix.data * root[matrix.indices] / np.repeat(scaling.scale, np.diff(matrix.indptr))
    return sparse.csc_array((values, matrix.indices, matrix.indptr), matrix.shape), (mean - subtracted) / scaling.scale


def largest_eigenvalue_of(times: LinearMap, width: int) -> float:
    """A symmetric map's largest eigenvalue by Lanczos iteration, raised by more than that method's error."""
    from scipy.sparse.linalg import LinearOperator, eigsh

    operator = LinearOperator((width, width), times, dtype=float)
    start = np.cos(np.arange(width))  # fixed, so that results repeat
    return 1.001 * float(eigsh(operator, 1, v0=start, tol=1e-4, return_eigenvectors=False)[0])


@dataclass(eq=False, slots=True)  # not frozen: that would take a tenth of the time of a small iteration
class Point:
    """An iterate, with what one product with the data tells of it."""

    coef: Array
    squares: float  # ‖r‖²
    score: Array  # A'r
    gradient: Array  # of the smooth part
    objective: float
    intercept_error: float = 0.0  # the mean of fitted less observed; centring makes it 0, except in unscaled descent

    def with_intercept_error(self, error: float) -> "Point":
        """This point, with the intercept moved from its best value. The columns are centred, so A'r stays."""
        squared = error * error
        return replace(
            self, squares=self.squares + squared, objective=self.objective + squared / 2, intercept_error=error
        )

    def distance(self, other: "Point") -> float:
        move = self.coef - other.coef
        return math.hypot(math.sqrt(move @ move), self.intercept_error - other.intercept_error)


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """The rows, for stochastic methods: a way to read them, and all of them if they are one matrix already."""

    rows: Rows
    whole: Block | None
    n: int
    weight: float


@dataclass(frozen=True, eq=False)
class Problem:
    loss: SquaredLoss
    scaling: Scaling
    l1: Array
    l2: Array
    positive: Array  # whether each coefficient is bounded below by 0
    training: TrainingRows | None = None

    def times(self, alpha: float) -> "Problem":
        return replace(self, l1=alpha * self.l1, l2=alpha * self.l2)

    def with_rows(self, rows: Rows, *, whole: Block | None, n: int, weight: float) -> "Problem":
        """The same problem with its n rows, for stochastic methods. `whole` is all of them, if they are one matrix."""
        return replace(self, training=TrainingRows(rows=rows, whole=whole, n=n, weight=weight))

    def part(self, columns: Array) -> "Problem":
        """The problem on some columns, with the other coefficients held at zero."""
        scaling = replace(self.scaling, columns=self.scaling.columns[columns], scale=self.scaling.scale[columns])
        return replace(
            self,
            loss=self.loss.part(columns),
            scaling=scaling,
            l1=self.l1[columns],
            l2=self.l2[columns],
            positive=self.positive[columns],
        )

    @lazy
    def bounded(self) -> bool:
        return bool(self.positive.any())

    @lazy
    def smooth(self) -> bool:
        return not (self.bounded or self.l1.any())

    # A problem whose loss is not a sum of squares overrides these.

    @property
    def default_start(self) -> Array:
        return np.zeros(len(self.l1))

    @property
    def visits(self) -> int:
        """How many rows an epoch visits."""
        assert self.training is not None
        return self.training.n

    def loss_at(self, coef: Array) -> tuple[Array, Array]:
        """Twice the loss, and its negated gradient."""
        return self.loss.at(coef)

    def quadratic_at(self, point: Point) -> SquaredLoss:
        """The sum of squares that has the loss's gradient and Hessian at a point."""
        return self.loss

    def downhill(self, point: Point, coef: Array) -> Point:
        """The point at `coef`, or one nearer to `point` if the quadratic that led there was too far off."""
        return self.at(coef)

    def own_epochs(
        self, point: Point, batch_size: int, seed: int, schedule: Callable[..., float], adaptive: bool
    ) -> Iterator[Point] | None:
        """The iterates of a stochastic method, unless they are those of least squares."""
        return None

    def at(self, coef: Array) -> Point:
        squares, score = self.loss_at(coef)
        ridge_gradient = self.l2 * coef
        objective = (squares + ridge_gradient @ coef) / 2
        if not self.smooth:
            objective += self.l1 @ np.abs(coef)
        gradient = ridge_gradient - score
        return Point(coef=coef, squares=float(squares), score=score, gradient=gradient, objective=float(objective))

    def proximal(self, coef: Array, rate: float | Array) -> Array:
        """Soft thresholding after a step of some rate, and the bound at zero if there is one."""
        if self.smooth:
            return coef
        threshold = rate * self.l1
        above: Array = np.maximum(coef - threshold, 0.0)
        below: Array = np.minimum(coef + threshold, 0.0)
        return above + (np.where(self.positive, 0.0, below) if self.bounded else below)

    def score_size(self, score: Array) -> Array:
        """What must exceed its L1 weight for a coefficient to leave zero."""
        return np.where(self.positive, score, np.abs(score)) if self.bounded else np.abs(score)

    @lazy
    def preconditioner(self) -> Array:
        """Relative step sizes that even out an uneven L2 penalty. They are 1 under an even one."""
        return np.asarray((1 + self.l2.min(initial=np.inf)) / (1 + self.l2))

    @lazy
    def lipschitz(self) -> float:
        """A bound L on the curvature, under the preconditioner."""
        return self.loss.largest_eigenvalue + float((self.l2 * self.preconditioner).max(initial=0.0))

    @property
    def fragile(self) -> bool:
        """Whether the columns that are hardly penalised are dependent, as far as double precision can tell."""
        weak = np.flatnonzero(self.l1 + self.l2 < _SLIGHT_PENALTY)
        return 1 < len(weak) <= _MOST_CHECKED and nearly_singular(self.loss.part(weak).as_gram().gram)

    def gradient_norm(self, point: Point) -> float:
        """The norm of the gradient or, at a corner, of the smallest subgradient."""
        gradient = point.gradient
        if not self.smooth:
            gradient = np.where(point.coef, gradient + self.l1 * np.sign(point.coef), self.proximal(-gradient, 1.0))
        return math.hypot(math.sqrt(gradient @ gradient), point.intercept_error)

    def gap(self, point: Point) -> float:
        """The duality gap, as a share of the objective at zero."""
        of_intercept = point.intercept_error**2
        squares = point.squares - of_intercept
        return 2 * duality_gap(point.coef, point.score, squares, self.l1, self.l2, self.positive) + of_intercept

    def gaps(self, alphas: Array, coefs: Array, scores: Array, squares: Array) -> Array:
        """`gap` for this problem times each α, from a row of coefficients, A'r and ‖r‖² for each."""
        return 2 * path_gaps(alphas, coefs, scores, squares, self.l1, self.l2, self.positive)

    def excess(self, coef: Array, best: Point, intercept_error: float = 0.0) -> float:
        """The objective less that at another point, without the cancellation of subtracting them."""
        step = coef - best.coef
        quadratic = step @ (self.loss.times(step) + self.l2 * step) / 2 + intercept_error * intercept_error / 2
        return float(quadratic + best.gradient @ step + self.l1 @ (np.abs(coef) - np.abs(best.coef)))
