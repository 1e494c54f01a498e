"""Are the residuals normal? Shapiro-Wilk up to 5,000 rows, and Jarque-Bera beyond.

Their shape matters little to the coefficients, so the verdict goes by what it does to prediction intervals.
"""

from typing import Any

import numpy as np

from ...core.front import options
from ...inference.residuals import Residuals
from ...inference.tails import chi_square_upper
from ...model.finding import Finding, Remedy, Verdict, all_clear, weigh
from ...numerics.summaries import RowValues
from ...numerics.types import Array
from .subject import RowSample, Subject, autocorrelation

TEST = "Shapiro-Wilk"
SHAPIRO_ROWS = 5_000
DISTORTED = "Unequal variance distorts the residuals' shape, so it cannot be judged."
LOOK_AT_PLOTS = Remedy("Look in the residual plots for outliers, or for a category that the model lacks.")
_FEW_DF = 30  # below this, skewness reaches the p-values too
Sums = tuple[Array, RowValues | None]  # of the first four powers; and, if they are few, the residuals and counts


def summarise(subject: Subject, seen: Residuals) -> Sums:
    residuals = seen.weighted / subject.goodness.sigma
    squares = residuals * residuals
    power_sums = np.array([residuals, squares, squares * residuals, squares * squares]) @ seen.counts
    if subject.n > SHAPIRO_ROWS:
        return power_sums, None
    return power_sums, RowValues.of(seen.block.rows, np.array([residuals, seen.counts]))


def shapiro_wilk(values: Array) -> tuple[float, float]:
    """The statistic and its p-value, which holds for no more than the first `SHAPIRO_ROWS`."""
    from scipy.stats import shapiro

    statistic, p = shapiro(values[:SHAPIRO_ROWS])
    return float(statistic), float(p)


def misfit(scaled: Array, **weighting: Any) -> tuple[float, float]:
    """Of values of variance 1: how far a limit of the normal 95% interval is off, and by what share their middle half
    is narrower than the normal curve's. `weighting` is for `np.quantile`."""
    low, lower, upper, high = np.quantile(scaled, [0.025, 0.25, 0.75, 0.975], **weighting)
    return max(abs(low + 1.96), abs(high - 1.96)), 1 - (upper - lower) / 1.349


def harm_to_intervals(scaled: Array, **weighting: Any) -> float:
    """At 1, a limit is off by a quarter of its reach, or the middle half is a third too narrow."""
    off, narrower = misfit(scaled, **weighting)
    return max(off / 0.5, narrower * 3)


def shape_of(skewness: float, excess_kurtosis: float) -> tuple[bool, str]:
    """Whether the skew is the greater fault, and that fault in words."""
    if skewness**2 > abs(excess_kurtosis) / 3:
        return True, f"are skewed ({skewness:.2f})"
    return False, f"have {'heavy' if excess_kurtosis > 0 else 'light'} tails"


def response_kind(sample: RowSample) -> str | None:
    """Whether the response is "binary" or a "count", which is whole numbers that reach down to 0 or 1."""
    profile = sample.subject.solution.profile
    least, most, mean = profile.limits[0, -1], -profile.limits[1, -1], profile.mean[-1]
    if profile.squares[-1] / profile.weight > (1 - 1e-9) * (mean - least) * (most - mean):  # the Bhatia-Davis bound
        return "binary"
    values = sample.block.plus_offset(sample.block.response)
    return "count" if 0 <= values.min() <= 1 and (values == np.rint(values)).all() else None


def judge(sample: RowSample, sums: Sums, kind: str | None, unequal: bool, logarithm: Remedy | None) -> Finding:
    """`unequal` is whether the variance was found to change. `logarithm` is given if a logged response fits better."""
    subject = sample.subject
    power_sums, collected = sums
    mean, second, third, fourth = power_sums / subject.n
    variance = second - mean**2
    if subject.n < 3 or subject.goodness.df_resid < 2 or variance < 1e-12:
        return Finding(TEST, "undefined", "There are too few different residuals to test.")
    skewness = float((third - 3 * mean * second + 2 * mean**3) / variance**1.5)
    excess_kurtosis = float((fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2 - 3)
    if collected:
        residuals, counts = collected.values
        test = TEST
        statistic, p = shapiro_wilk(np.repeat(residuals, counts.astype(int)))
    else:
        test = "Jarque-Bera"
        statistic = subject.n * (skewness**2 + excess_kurtosis**2 / 4) / 6
        p = chi_square_upper(statistic, 2)
    verdict, summary, remedy = _assess(sample, p, skewness, excess_kurtosis, bool(unequal or logarithm))
    if kind == "binary":
        verdict, remedy = "undefined", None
        summary = (
            "The response is binary (0/1), so the residuals cannot be normal and prediction intervals do not hold."
        )
        summary += _other_family(subject, "binomial")
    elif remedy and unequal and not logarithm:
        verdict, remedy = "undefined", None
        summary = DISTORTED + (_other_family(subject, "poisson") if kind == "count" else "")
    elif remedy and logarithm:
        summary += " The response's logarithm fits better."
    elif remedy and kind == "count":
        summary = f"The response is a count. {summary}"
        remedy = Remedy("Do not use them." + _other_family(subject, "poisson"))
    details = {"skewness": skewness, "excess_kurtosis": excess_kurtosis, "response_kind": kind}
    return Finding(test, verdict, summary, statistic, p, details, remedy and (logarithm or remedy))


def _other_family(subject: Subject, family: str) -> str:
    """A sentence that points to the generalised linear model, if these terms can have one."""
    least, negated_most = subject.solution.profile.limits[:, -1]
    if not subject.takes_loss or subject.set_aside or (family == "binomial" and (least, negated_most) != (0, -1)):
        return ""
    return f" For predictions that stay in range, fit with {options(family=family)}."


def _assess(
    sample: RowSample, p: float, skewness: float, excess_kurtosis: float, has_cause: bool
) -> tuple[Verdict, str, Remedy | None]:
    """With `has_cause`, the shape is a sign of another fault, and counts at any size."""
    subject = sample.subject
    scaled = subject.scaled(sample.seen)
    used = np.isfinite(scaled)
    scaled = scaled[used]
    harm = harm_to_intervals(scaled, weights=sample.stands_for[used], method="inverted_cdf")
    evidence = p
    if p < 0.05 and np.ptp(scaled) > 0:
        # Unequal leverage gives raw residuals heavy tails. Few df, clusters and serial correlation repeat each one.
        carried = max(autocorrelation(scaled), 0) ** 3
        independent = min(subject.goodness.df_resid, *(subject.errors.clusters or ()), subject.n) / subject.n
        evidence = max(p, shapiro_wilk(scaled)[1] ** min(independent, (1 - carried) / (1 + carried)))
    is_skewed, shape = shape_of(skewness, excess_kurtosis)
    verdict = weigh("normality", evidence, harm, small=0 if has_cause else 1, large=2 if is_skewed else np.inf)
    if verdict == "ok":
        return verdict, all_clear("non-normal residuals", p, harm < 1), None
    remedy = LOOK_AT_PLOTS
    if is_skewed and subject.takes_loss:
        remedy = subject.advise_loss("For the typical response in place of the mean, use {}.", "absolute")
    elif excess_kurtosis > 0 and subject.takes_loss:
        remedy = subject.advise_loss("For more precise estimates, use {}.", "huber")
    reaches_tests = is_skewed and subject.goodness.df_resid < _FEW_DF
    harmed = "p-values and prediction intervals" if reaches_tests else "prediction intervals"
    return verdict, f"The residuals {shape}, so {harmed} are off.", remedy
