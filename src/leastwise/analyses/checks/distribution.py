"""Does the response follow its family? Its dispersion, its zeros, its calibration and its quantile residuals.

The estimates need only the mean to be right, so a fault of the variance or the shape is "ok" under robust errors.
"""

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from ...core.front import options
from ...formula.design import observed_response
from ...inference.residuals import Residuals
from ...inference.response import ResponseDistribution
from ...inference.solution import ETA, MEANS, PRIOR_WEIGHTS
from ...inference.tails import chi_square_upper, t_two_sided
from ...model.finding import Finding, Remedy, Verdict, all_clear, concluded, weigh
from ...numerics.block import Block, Rows
from ...numerics.order_statistics import quantiles
from ...numerics.types import Array
from .constant_variance import Spread
from .normality import SHAPIRO_ROWS, misfit, shapiro_wilk
from .subject import Additive, RowSample, Subject, skewness, standardised

DISPERSION = "Pearson's dispersion"
ZEROS = "Zeros against their expected number"
CALIBRATION = "Hosmer-Lemeshow"
QUANTILES = "Shapiro-Wilk"
_GROUPS = 10


@dataclass(frozen=True, eq=False)
class Scatter(Additive):
    """Sums of the Pearson residuals' powers."""

    fourths: float
    sandwich: Array  # for each watched slope, its HC2 variance over the classical one at a dispersion of 1

    @staticmethod
    def of(subject: Subject, seen: Residuals) -> "Scatter":
        squares = (subject.directions @ seen.scores) ** 2
        room = seen.one_minus_leverage if subject.has_leverage else subject.goodness.df_resid / subject.n
        return Scatter(seen.block.total(seen.weighted**4), squares @ np.nan_to_num(seen.counts / room))


def judge_dispersion(sample: RowSample, known: bool, scatter: Scatter, normal: Array) -> Finding:
    """Is the variance as large as the family says, and does it change as that says? `normal` is of the sample."""
    subject = sample.subject
    df = subject.goodness.df_resid
    estimate = subject.goodness.variance
    spread = Spread.of(sample, normal)
    ratios = np.append(scatter.sandwich, estimate) / (1.0 if known else estimate)
    ratio = float(ratios.max() if ratios.max() * ratios.min() ** 0.5 > 1 else ratios.min())
    p = evidence = np.nan
    if known:  # small counts give the statistic heavier tails than chi-squared has
        kurtosis = scatter.fourths * subject.n / subject.goodness.rss**2
        effective = 2 * df / max(kurtosis - 1, 2)
        p, evidence = (_two_sided(estimate * each, each) for each in (df, effective))
    found = Finding(DISPERSION, "ok", "", estimate, p, {"p_spread": spread.p, "variance_ratio": ratio})
    harm = np.log(ratio + 1e-300) / np.log(1.15 if ratio > 1 else 0.64)  # errors that are too large do less
    verdict = weigh("variance", np.fmin(evidence, spread.p) * (1 + known), harm, 1, 4 if ratio > 1 else np.inf)
    if verdict == "ok":
        return concluded(found, "ok", all_clear("a wrong variance", np.fmin(p, spread.p), harm < 1))
    fault = f"The residuals' spread {spread.pattern}, beyond what the family allows"
    if known and not spread.p < max(evidence - 0.01, 0):
        kind = "overdispersion" if estimate > 1 else "underdispersion"
        fault = f"There is {kind}: the variance is {estimate:.3g} times what the family allows"
    harm_done = f"so a standard error should be {ratio**0.5:.2g} times as large"
    return _unless_allowed_for(subject, found, verdict, fault, harm_done)


def _two_sided(chi_square: float, df: float) -> float:
    upper = chi_square_upper(chi_square, df)
    return 2 * min(upper, 1 - upper)


def _unless_allowed_for(subject: Subject, found: Finding, verdict: Verdict, fault: str, harm: str) -> Finding:
    if not subject.errors.robust:
        return concluded(found, verdict, f"{fault}, {harm}.", subject.advise_robust_errors())
    summary = f"{fault}. The {subject.errors.kind} errors allow for that"
    distribution = subject.distribution
    assert distribution
    if distribution.has_quantiles:
        summary += "; AIC does not"
    if distribution.family == "poisson" and distribution.is_count and found.test == DISPERSION and found.statistic > 1:
        summary += f". For the chances of single counts, use {options(family='negative-binomial')}"
    return replace(found, summary=f"{summary}.", details=found.details | {"allowed_for": True})


def count_zeros(distribution: ResponseDistribution, seen: Residuals) -> Array:
    """How many there are, how many are expected, and the variance of that."""
    chances = distribution.zero_chances(seen.block)
    return np.array([observed_response(seen.block) == 0, chances, chances * (1 - chances)]) @ seen.counts


def judge_zeros(subject: Subject, sums: Array) -> Finding:
    observed, expected, variance = sums.tolist()
    z = (observed - expected) / (variance + 0.25) ** 0.5  # so that one zero where none is expected is no proof
    tail = float(t_two_sided(z, np.inf)) / 2
    p = tail if z > 0 else 1 - tail
    found = Finding(ZEROS, "ok", "", z, p, {"observed": int(observed), "expected": expected})
    harm = min((observed - expected) / (0.02 * subject.n), (observed / (expected + 1e-9) - 1) / 0.15)
    verdict = weigh("zeros", p, harm, small=1, large=3)
    if verdict == "ok":
        return concluded(found, verdict, all_clear("excess zeros", p, harm < 1))
    fault = f"There are {observed:,.0f} zeros where the model expects {expected:,.0f}"
    return _unless_allowed_for(subject, found, verdict, fault, "so its standard errors and AIC may be off")


def judge_calibration(subject: Subject, rows: Rows, inflation: float, remedy: Remedy) -> Finding:
    """Do events come as often as predicted, in each tenth of the rows by their fitted probability?

    `inflation` is how much more the residuals' sums vary than those of independent trials would.
    """
    edges = quantiles(rows, lambda block: block.keys[ETA], [Fraction(k, _GROUPS) for k in range(1, _GROUPS)])

    def summarise(block: Block) -> Array:
        groups = np.searchsorted(edges, block.keys[ETA])
        masses = block.keys.get(PRIOR_WEIGHTS, 1.0) * (np.ones(block.size) if block.counts is None else block.counts)
        values = (1.0, observed_response(block), block.keys[MEANS])
        return np.array([np.bincount(groups, masses * each, _GROUPS) for each in values])

    sums = rows.reduce(summarise)
    trials, observed, expected = sums[:, sums[0] > 0]
    if len(trials) < 3:
        return Finding(CALIBRATION, "undefined", "The fitted probabilities take too few values to test.")
    variances = expected * (1 - expected / trials)
    gaps = (observed - expected) ** 2
    statistic = float((gaps / np.maximum(variances, 1e-300)).sum())
    df = len(trials) - 2
    worst = int(np.argmax(gaps / (variances + 1)))
    shares = {"observed": (observed / trials).tolist(), "predicted": (expected / trials).tolist()}
    found = Finding(CALIBRATION, "ok", "", statistic, chi_square_upper(statistic, df), shares)
    steady = float((gaps / (variances + 0.5)).sum()) / inflation  # one event where none is expected is no proof
    size = (max(steady - df, 0) * inflation / (variances.sum() + 0.5)) ** 0.5  # of the typical gap, in log odds
    verdict = weigh("calibration", chi_square_upper(steady, df), size, small=0.15, large=0.3)
    if verdict == "ok":
        return concluded(found, verdict, all_clear("miscalibration", found.p, size < 0.15))
    predicted, seen = (f"{100 * shares[name][worst]:.3g}%" for name in ("predicted", "observed"))
    return concluded(found, verdict, f"Where the model predicts {predicted}, events come at {seen}.", remedy)


def judge_quantiles(sample: RowSample, normal: Array) -> Finding:
    """Are the quantile residuals normal? Their spread is left to the check of dispersion."""
    subject = sample.subject
    normal = normal[np.isfinite(normal)][:SHAPIRO_ROWS]
    if len(normal) < 8 or not np.ptp(normal) > 1e-9:
        return Finding(QUANTILES, "undefined", "There are too few different residuals to test.")
    statistic, p = shapiro_wilk(normal)
    found = Finding(QUANTILES, "ok", "", statistic, p, {"skewness": float(skewness(normal))})
    off, narrower = misfit(standardised(normal))
    harm = max(off / 0.3, abs(narrower) * 3)
    verdict = weigh("normality", p, harm, small=1, large=np.inf)
    if verdict == "ok":
        return concluded(found, verdict, all_clear("a wrong shape of distribution", p, harm < 1))
    fault = "The response's distribution has another shape than its family's"
    return _unless_allowed_for(subject, found, verdict, fault, "so the standard errors and AIC may be off")
