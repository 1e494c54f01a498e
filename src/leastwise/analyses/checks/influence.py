"""Does the fit rest on a few rows? What leaving them out would do, with no refit (Belsley, Kuh and Welsch)."""

from dataclasses import dataclass

import numpy as np

from ...core.errors import listed
from ...dataset.options import is_named
from ...inference.residuals import Residuals
from ...inference.tails import f_upper
from ...model.finding import LEVELS, Finding, Remedy, Verdict, weigh
from ...numerics.block import Block
from ...numerics.factor import Factor
from ...numerics.summaries import RowValues, Top
from ...numerics.types import Array
from .constant_variance import Spread
from .subject import RowSample, Subject

_DOMINANT = 4.0  # a Cook's distance at which one row decides the fit, whatever its variance
TEST = "Cook's distance"
_MOST_NAMED = 20
_MOST_REMOTE = 8
_GROSS_DRAG = 4.5  # unequal variance alone seldom lets a few rows move the fit by so many standard errors


def measures(factor: Factor, seen: Residuals) -> Array:
    """Leverage, studentised residuals, Cook's distance and DFFITS, and then DFBETAS for each coefficient."""
    with np.errstate(invalid="ignore"):
        dffits = seen.deleted * np.sqrt(seen.leverage)
        dfbetas = (factor.root / factor.norms[:, None]) @ seen.whitened * (seen.deleted * np.sqrt(seen.weights))
    return np.vstack([seen.leverage, seen.studentized, seen.cooks, dffits, dfbetas])


Extremes = tuple[Top, Top, RowValues]  # the rows of largest Cook's distance, of largest residual, and of leverage 1


def summarise(seen: Residuals) -> Extremes:
    full = seen.block.rows[seen.leverage == 1]
    return (
        Top.of(seen.block, np.fmax(seen.cooks, 0), _MOST_NAMED),
        Top.of(seen.block, np.fmax(np.abs(seen.studentized), 0), _MOST_NAMED),
        RowValues.of(full, full + 1),
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class Outliers:
    """Rows that the others do not predict. They are left out one by one, so none hides another (Rosner, 1983)."""

    rows: Array  # positions in the source
    p: float  # Bonferroni's, for the clearest
    shift: Array  # what they add to the estimates, in whitened coordinates
    sigma: float  # of the other rows
    most_leverage: float

    @property
    def drag(self) -> float:
        """The most that they move any combination of the estimates, in standard errors."""
        return float(np.linalg.norm(self.shift / self.sigma))

    def explain_spread(self, sample: RowSample) -> bool:
        """Gross outliers pass for unequal variance, and the reverse. It is the variance if that shows without them."""
        others = sample.without(self.rows)
        residuals, freedom = others.refitted()
        p = Spread.of(others, residuals / np.sqrt(freedom)).p
        if self.drag < _GROSS_DRAG:
            return p > 0.3 and self.p < 1e-4
        return p > (0.1 if self.drag < 1.5 * _GROSS_DRAG else 0.02)

    @staticmethod
    def of(sample: RowSample, extremes: Extremes) -> "Outliers | None":
        """Rows that drag the fit along have small residuals, so a second search is among those of high leverage."""
        found = [Outliers._search(sample.subject, extremes[1].block, in_turn=False)]
        if extremes[0].scores[0] > 0.1:
            remote = Top.of(sample.block, sample.seen.column_leverage, _MOST_REMOTE)
            dragging = Outliers._search(sample.subject, remote.block, in_turn=True)
            found += [dragging] if dragging and dragging.drag > _GROSS_DRAG else []
        return min(filter(None, found), key=lambda outliers: outliers.sigma, default=None)

    @staticmethod
    def _search(subject: Subject, block: Block, in_turn: bool) -> "Outliers | None":
        """Leave out the worst row and test it; or leave out the rows in turn, and test all that are out together."""
        seen = subject.solution.residuals(block)
        whitened = seen.whitened * np.sqrt(seen.weights)
        covariance = np.diag(1 - seen.absorbed_leverage) - whitened.T @ whitened  # of these residuals, over σ²
        remaining = covariance.copy()
        residuals = seen.weighted.copy()
        rss = whole = subject.goodness.rss
        df = subject.goodness.df_resid
        left_out: list[int] = []
        found: list[tuple[int, float, float]] = []  # how many are out, the p-value, and σ without them
        for _ in range(min(block.size, max(int(df) // 5, 1)) if df >= 2 else 0):
            gains = residuals**2 / np.where(remaining.diagonal() > 1e-9, remaining.diagonal(), np.inf)
            row = int(np.argmax(gains > 0 if in_turn else gains))
            if not gains[row] > 1e-12 * whole:
                break
            left_out.append(row)
            variance = max(rss - gains[row], 1e-15 * whole) / (df - 1)
            if in_turn:
                p = block.size * f_upper((whole - rss + gains[row]) / len(left_out) / variance, len(left_out), df - 1)
            else:
                p = subject.n * min(len(left_out), 2) * f_upper(gains[row] / variance, 1, df - 1)
            if p < LEVELS["outliers"]:
                found.append((len(left_out), p, variance**0.5))
            slopes = remaining[row] / remaining[row, row]
            residuals -= slopes * residuals[row]
            remaining -= np.outer(slopes, remaining[row])
            if not subject.absorbed:  # the effects' part in the covariance is not known, and a row might count twice
                rss = variance * (df - 1)
                df -= 1
        if not found:
            return None
        count, _, sigma = min(found, key=lambda step: step[1]) if in_turn else found[-1]
        chosen = np.array(left_out[:count])
        inverse = np.linalg.inv(covariance[np.ix_(chosen, chosen)])
        t = np.abs(inverse @ seen.weighted[chosen]) / np.sqrt(inverse.diagonal()) / sigma
        chosen = chosen[t >= min(2.5, t.max())]  # a sound row may have gone out before them
        return Outliers(
            rows=seen.block.rows[chosen],
            p=min(p for _, p, _ in found),
            shift=whitened[:, chosen] @ np.linalg.solve(covariance[np.ix_(chosen, chosen)], seen.weighted[chosen]),
            sigma=sigma,
            most_leverage=float(seen.leverage[chosen].max()),
        )


def judge(subject: Subject, extremes: Extremes, outliers: Outliers | None, unequal: bool) -> Finding:
    """Under the model, a row of great influence does no harm. So only outliers count, by how far they move the fit."""
    by_cooks, _, full_leverage = extremes
    largest = float(by_cooks.scores[0])
    influential = (by_cooks.block.rows[by_cooks.scores > 0.5] + 1).tolist()
    full = full_leverage.values.tolist()
    outlying = (outliers.rows + 1).tolist() if outliers else []
    details = {"max_cooks": largest, "rows": list(dict.fromkeys(influential + full)), "outliers": outlying}
    summary = "No single row moves the fit much."
    if influential:
        summary = f"The fit leans on {_rows(influential)}, but with no clear sign of a wrong value."
    if full:
        summary += f" A term rests on {_rows(full)} alone, which cannot be checked."
    if not outliers:
        return Finding(TEST, "ok", summary, details=details)
    details["rows"] = list(dict.fromkeys(influential + outlying + full))
    far = far_from_fit(outlying)
    if unequal and largest > _DOMINANT and not subject.errors.robust:
        return Finding(TEST, "caution", f"{far}, and the fit leans on {_rows(influential)}.", details=details)
    others = [row for row in influential if row not in outlying]
    leaning = f" The fit leans on {_rows(others)}." if others else ""
    if unequal:
        return Finding(TEST, "ok", f"{far}, as can happen where the variance is large.{leaning}", details=details)
    moves = np.abs(subject.directions @ outliers.shift if subject.watched else outliers.shift) / outliers.sigma
    move = float(moves.max(initial=0.0))
    widening = subject.goodness.sigma / outliers.sigma
    verdict = weigh("outliers", outliers.p, max(move, (widening - 1) / 0.2), small=1, large=2)
    if verdict == "ok":
        return Finding(TEST, verdict, f"{far}, but that moves the estimates little.{leaning}", details=details)
    harm = f"moves an estimate by {move:.3g} standard errors" if move >= 1 else "widens every interval"
    return Finding(TEST, verdict, f"{far}, which {harm}.", details=details, remedy=_remedy(subject, outliers, verdict))


def far_from_fit(numbers: list[int]) -> str:
    return f"The response is far from the fit in {_rows(numbers)}"


def _rows(numbers: list[int]) -> str:
    return f"{'rows' if len(numbers) > 1 else 'row'} {listed(numbers)}"


def _remedy(subject: Subject, outliers: Outliers, verdict: Verdict) -> Remedy:
    """Many outliers are the noise itself, and call for Huber's loss. But that is no guard against a wild predictor."""
    are_many = len(outliers.rows) >= (_MOST_NAMED if verdict == "fail" else 4)
    if are_many and subject.takes_loss and outliers.most_leverage < 0.5:
        return subject.advise_loss("To let outliers count for less, use {}.", "huber")
    return advise_leaving_out(subject, sorted((outliers.rows + 1).tolist()))


def advise_leaving_out(subject: Subject, numbers: list[int]) -> Remedy:
    words = f"Check the values, and compare a fit without {'them' if numbers[1:] else 'it'}"
    if not all(map(is_named, subject.options.conditions)):
        return Remedy(f"{words}.")
    conditions = [f"({subject.options.subset})"] if subject.options.subset else []
    conditions.append(f"row() not in {numbers}" if numbers[1:] else f"row() != {numbers[0]}")
    return subject.advise(words + ": {}.", subset=" & ".join(conditions))
