"""Sums over rows that are neighbours in time, and the null distribution of the Durbin-Watson statistic.

That statistic is e'Ae/e'e, where A is the second-difference matrix. Under normal errors it is a ratio of quadratic
forms, whose weights are the eigenvalues of A on the space of residuals. Q is an orthonormal basis of the model.
"""

from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from ...inference.residuals import Residuals
from ...inference.series import PanelSeries
from ...numerics.block import Block, Rows, scramble
from ...numerics.kernels.gram import gram_of_columns
from ...numerics.parallel import row_dots
from ...numerics.spool import in_order
from ...numerics.summaries import RowValues, Windows
from ...numerics.types import Array
from .subject import WIDE, Additive, Subject

EXACT_ROWS = 2_000
_PROBES = 64


@dataclass(frozen=True, eq=False, kw_only=True)
class Differences(Additive):
    """Sums of the changes from each row to the next, in the residuals and in the model's basis."""

    residual_squares: float
    qaq: Array  # for a wide model, times `_probes`
    qaq_trace: float
    qaaq_trace: float

    @staticmethod
    def of(rank: int, columns: Array) -> "Differences":
        """Sum over every run of three rows."""
        steps = np.diff(columns[: rank + 1, :-1])
        earlier = steps[:rank]
        last = columns[:rank, -1] - columns[:rank, -2]  # the one step that is not an earlier one
        if rank > WIDE:
            qaq = earlier @ (earlier.T @ _probes(rank))
            trace = float(np.vdot(earlier, earlier))
        else:
            qaq = gram_of_columns(earlier)
            trace = float(qaq.trace())
        # ‖later − earlier‖², without the time that forming it takes. The two share all but their end rows.
        later_squares = trace - earlier[:, 0] @ earlier[:, 0] + last @ last
        with_later = row_dots(earlier[:, :-1], earlier[:, 1:]).sum() + earlier[:, -1] @ last
        return Differences(
            residual_squares=float(np.dot(steps[rank], steps[rank])),
            qaq=qaq,
            qaq_trace=trace,
            qaaq_trace=float(trace + later_squares - 2 * with_later),
        )


def _probes(rank: int) -> Array:
    """Fixed random signs. A matrix times them keeps its sum of squares to a fraction of a percent (Hutchinson)."""
    bits = scramble(np.arange(rank * _PROBES)).reshape(rank, _PROBES) >> np.uint64(63)
    return np.asarray((2.0 * bits - 1) / _PROBES**0.5)


@dataclass(frozen=True, eq=False, kw_only=True)
class LaggedResidual(Additive):
    """The products of the residual of the period before, which is taken as 0 where there is none."""

    with_basis: Array
    with_residual: float
    with_itself: float
    pairs: int
    pairs_across: int  # neighbours that share no cluster
    products_across: float  # of their residuals

    @staticmethod
    def of(rank: int, earlier: Array, later: Array) -> "LaggedResidual":
        """Sum over pairs of rows."""
        lagged = earlier[rank]
        across = np.all(earlier[rank + 1 :] != later[rank + 1 :], axis=0)
        return LaggedResidual(
            with_basis=np.einsum("ij,j->i", later[:rank], lagged),  # `@` would hold the GIL
            with_residual=float(later[rank] @ lagged),
            with_itself=float(lagged @ lagged),
            pairs=len(lagged),
            pairs_across=int(np.count_nonzero(across)),
            products_across=float((later[rank] * lagged) @ across),
        )

    @staticmethod
    def along(rank: int, columns: Array) -> "LaggedResidual":
        return LaggedResidual.of(rank, columns[:, :-1], columns[:, 1:])


@dataclass(frozen=True, eq=False, kw_only=True)
class Series(Additive):
    """The sums over a run of rows of one series."""

    triples: Windows[Differences]
    pairs: Windows[LaggedResidual]
    basis: RowValues | None  # the model's, if the rows are few

    @staticmethod
    def of(subject: Subject, columns: Array) -> "Series":
        rank = subject.rank
        return Series(
            triples=Windows.of(columns, 2, partial(Differences.of, rank)),
            pairs=Windows.of(columns, 1, partial(LaggedResidual.along, rank)),
            basis=RowValues.of(np.arange(columns.shape[1]), columns[:rank]) if subject.n <= EXACT_ROWS else None,
        )

    @property
    def differences(self) -> Differences:
        """The totals with each end repeated, as the matrix A has it."""
        return self.triples.padded(self.triples.head[:, :1], self.triples.tail[:, -1:])

    @property
    def lagged(self) -> LaggedResidual:
        assert self.pairs.total
        return self.pairs.total


Neighbours = Series | LaggedResidual  # the second for a panel, where they are taken within units


def why_no_neighbours(subject: Subject) -> str | None:
    if subject.options.frequency:
        return "Rows with frequencies have no order."
    return "There are too few rows to test." if subject.goodness.df_resid < 2 else None


def summarise(subject: Subject, seen: Residuals) -> Series:
    """Sum over rows that are in order as they come. Others are left to `summarise_sorted`."""
    return Series.of(subject, _columns_of(subject, seen))


def summarise_sorted(subject: Subject, rows: Rows) -> Neighbours:
    width = subject.rank + 1 + len(subject.errors.clusters or ())

    def columns(block: Block) -> Array:
        return _columns_of(subject, subject.solution.residuals(block))

    if not subject.options.panel:
        return reduce(Series.merge, (Series.of(subject, run) for _, run in in_order(rows, subject.n, width, columns)))
    sums = []
    for units in PanelSeries.of(rows, subject.options.order).units(subject.n, width, columns):
        earlier = np.flatnonzero(units.distances(1) == 1)
        sums.append(LaggedResidual.of(subject.rank, units.values[earlier].T, units.values[earlier + 1].T))
    return reduce(LaggedResidual.merge, sums)


def _columns_of(subject: Subject, seen: Residuals) -> Array:
    """The weighted whitened rows, the weighted residuals, and a number for each cluster that a row is in."""
    ways = range(len(subject.errors.clusters or ()))
    clusters = [scramble(seen.block.keys[f"cluster {way}"]) >> np.uint64(11) for way in ways]
    columns = np.vstack([seen.whitened, seen.raw, *clusters])
    if seen.block.weights is not None:
        columns[: subject.rank + 1] *= np.sqrt(seen.weights)
    return columns


def exact_tails(basis: Array, statistic: float) -> tuple[float, float]:
    """The chances of a lower statistic and of a higher one. `basis` is the transpose of Q."""
    residual_basis = np.linalg.qr(basis.T, mode="complete").Q[:, len(basis) :]
    differences = np.diff(residual_basis, axis=0)
    weights = np.linalg.eigvalsh(differences.T @ differences) - statistic
    return chance_below_zero(weights), chance_below_zero(-weights)


def beta_tails(statistic: float, n: int, rank: int, differences: Differences) -> tuple[float, float]:
    """Durbin and Watson's approximation: a beta distribution on (0, 4) with the exact mean and variance."""
    from scipy.special import betainc

    df = n - rank
    eigenvalue_sum = 2 * (n - 1) - differences.qaq_trace
    eigenvalue_squares = 2 * (3 * n - 4) - 2 * differences.qaaq_trace + np.vdot(differences.qaq, differences.qaq)
    mean = eigenvalue_sum / df
    variance = 2 * (eigenvalue_squares - eigenvalue_sum**2 / df) / (df * (df + 2))
    concentration = mean * (4 - mean) / variance - 1
    a = concentration * mean / 4
    b = concentration * (1 - mean / 4)
    return float(betainc(a, b, statistic / 4)), float(betainc(b, a, 1 - statistic / 4))


def chance_below_zero(weights: Array) -> float:
    """P(Σ wᵢ zᵢ² < 0) by Imhof's integral, moved to cross the saddle point so that a far tail keeps its digits."""
    if weights.min() >= 0 or weights.max() <= 0:
        return float(weights.max() <= 0)
    if weights.sum() < 0:
        return 1 - chance_below_zero(-weights)
    candidates = 0.5 / weights.min() / (1 + np.exp(np.linspace(-12, 12, 193)))
    heights = -0.5 * np.log1p(-2 * np.outer(candidates, weights)).sum(axis=1) - np.log(-candidates)
    saddle = candidates[heights.argmin()]
    width = (2 * ((weights / (1 - 2 * saddle * weights)) ** 2).sum() + saddle**-2) ** -0.5
    grid, step = np.linspace(0, 45, 901, retstep=True)  # the trapezoid rule in t = width·sinh(u)
    points = saddle + 1j * width * np.sinh(grid)
    integrand = np.exp(-0.5 * np.log(1 - 2 * np.outer(points, weights)).sum(axis=1)) / -points
    terms = integrand.real * width * np.cosh(grid)
    return float((terms.sum() - terms[0] / 2) * step / np.pi)
