"""Is the noise equally large everywhere?

The printed statistic is Koenker's form of the Breusch-Pagan test: n·R² from regressing the squared residuals on the
predictors, without weights. It misses noise that grows on both sides of a predictor, which is what harms a slope's
error most, and it takes patterns of leverage for faults. So the verdict comes from `Spread`.
"""

from dataclasses import dataclass, replace

import numpy as np

from ...inference.goodness import NAN
from ...inference.residuals import Residuals
from ...inference.tails import chi_square_upper
from ...model.finding import Finding, Remedy, Verdict, all_clear, concluded, weigh
from ...numerics.block import Block
from ...numerics.kernels.buffers import shifted
from ...numerics.rank import Regression, regress
from ...numerics.types import Array
from .subject import WIDE, Additive, RowSample, Subject, skewness, standardised

TEST = "Breusch-Pagan (studentised)"


@dataclass(frozen=True, eq=False)
class Sums(Additive):
    """The sums of the Breusch-Pagan regression, whose response is the squared residuals over their mean, less 1."""

    total: float
    with_regressors: Array
    gram: Array | None  # None where the regressors are orthonormal


def summarise(subject: Subject, block: Block, seen: Residuals) -> Sums:
    response = seen.weighted**2 / subject.goodness.mse - 1
    counted = response * seen.counts
    if subject.absorbed:  # the variance is set against the predictors' own values, not what the effects leave
        regressors = shifted(block, subject.solution.profile.mean)[:-1]
    elif subject.goodness.centred and not subject.options.weights:
        return Sums(float(counted @ response), np.dot(seen.whitened, counted), None)  # `@` would hold the GIL
    else:
        predictors = seen.fitted - subject.moments.mean[-1] if subject.rank > WIDE else seen.whitened
        regressors = np.vstack([np.ones(block.size), predictors])
    return Sums(float(counted @ response), regressors @ counted, (regressors * seen.counts) @ regressors.T)


def breusch_pagan(subject: Subject, sums: Sums) -> Finding:
    """The statistic alone. `judge` gives the verdict."""
    test = TEST
    if sums.gram is None:
        found = Regression(float(sums.with_regressors @ sums.with_regressors), subject.rank)
    else:
        found = regress(sums.gram, sums.with_regressors, sums.gram.diagonal())
        if subject.rank > WIDE and not subject.absorbed:
            test = f"{test} on the fitted values"
    if found.rank < 2:
        return Finding(TEST, "undefined", "There is no predictor for it to vary with.")
    if sums.total < 1e-20 * subject.n or subject.goodness.df_resid < 2:
        return Finding(TEST, "undefined", "The residuals' sizes cannot differ here.")
    statistic = subject.n * found.explained / sums.total
    return Finding(test, "ok", "", statistic, chi_square_upper(statistic, found.rank - 1))


@dataclass(frozen=True, kw_only=True)
class Spread:
    """The strongest link between the residuals' absolute size and any one variable (Glejser, 1969).

    The variables are each column, each row's absolute weight in each slope, the fitted values and the weights.
    """

    p: float = NAN  # corrected for their number
    pattern: str = ""  # in words
    variation: float = 0.0  # of the residuals' spread along that variable, as a share of its mean
    variance_ratio: float = 1.0  # of the slope concerned: its true variance over the classical one

    @staticmethod
    def of(sample: RowSample, scaled: Array) -> "Spread":
        """`scaled` are the sample's residuals at unit variance. Rows where they are NaN are left out."""
        subject = sample.subject
        used = np.flatnonzero(np.isfinite(scaled))
        sizes = np.abs(scaled[used])
        df = len(used) * subject.goodness.df_resid / subject.n - 1  # a pair's two residuals are one piece of evidence
        if df < 2 or not sizes.std() > 1e-9 * sizes.mean():
            return Spread()
        names = [subject.design.names[slot] for slot in subject.watched]
        pulls = subject.directions @ sample.whitened
        is_exogenous = "linearity" not in subject.inapplicable
        others = {}
        if is_exogenous and (names[1:] or subject.absorbed):
            others["the fitted values"] = sample.block.response - sample.seen.raw
        if subject.options.weights:
            others["the weights"] = np.log(sample.seen.weights)
        signed = standardised(sample.columns if is_exogenous else pulls).clip(-2, 2)  # a long tail would cost power
        variables = np.vstack([np.abs(pulls), signed, *others.values()])
        if not len(variables):
            return Spread()
        variables = _standardise(variables if len(used) == len(scaled) else variables[:, used])
        correlations = variables @ standardised(sizes) / len(used)
        correlations[: len(names)] = correlations[: len(names)].clip(0)
        p = _upper_tails(correlations, df, np.vecdot(variables**2, variables) / len(used) * skewness(sizes))
        p[len(names) :] *= 2
        best = int(p.argmin())
        patterns = [f"grows toward both ends of {name}" for name in names]
        patterns += [f"changes with {name}" for name in (*names, *others)]
        ratio = 1.0
        if best < 2 * len(names):
            if len(np.unique(sample.columns[best % len(names)])) == 2:
                best = best % len(names) + len(names)  # a dummy has no middle
            weights = sample.stands_for[used]
            in_slope = np.average(sizes**2, weights=weights * pulls[best % len(names), used] ** 2 + 1e-300)
            ratio = float(in_slope / np.average(sizes**2, weights=weights))
        return Spread(
            p=min(float(p.min()) * len(p), 1.0),
            pattern=patterns[best],
            variation=float(abs(correlations[p.argmin()]) * sizes.std() / sizes.mean()),
            variance_ratio=ratio,
        )

    @property
    def harm(self) -> float:
        """To prediction intervals or to a slope's interval. From 1 it matters, and at 2.5 coverage is near 85%."""
        return max(self.variation / 0.1, abs(np.log(max(self.variance_ratio, 1e-9))) / np.log(1.25))

    @property
    def verdict(self) -> Verdict:
        return weigh("variance", self.p, self.harm, small=1, large=2.5)


def _standardise(variables: Array) -> Array:
    """Standardise each variable in place. One that is constant but for rounding becomes 0."""
    sizes = np.vecdot(variables, variables)
    variables -= variables.mean(axis=1, keepdims=True)
    squares = np.vecdot(variables, variables)
    variables *= np.sqrt(variables.shape[1] / np.where(squares > 1e-20 * sizes, squares, np.inf))[:, None]
    return variables


def _upper_tails(correlations: Array, df: float, skewnesses: Array) -> Array:
    """The chance of each correlation's size under permutation, by a gamma curve with the same skewness."""
    from scipy.special import gammaincc

    skew = np.maximum(np.sign(correlations) * skewnesses / df**0.5, 0.01)
    shape = 4 / skew**2
    return np.asarray(gammaincc(shape, shape + np.abs(correlations) * np.sqrt(df * shape)))


def judge(sample: RowSample, found: Finding, spread: Spread, response_kind: str | None) -> Finding:
    subject = sample.subject
    found = replace(found, details={"p_spread": spread.p, "variance_ratio": spread.variance_ratio})
    verdict = spread.verdict
    summary = f"The residuals' spread {spread.pattern}"
    if response_kind == "binary" and subject.watched:
        verdict = "fail" if verdict == "fail" else "caution"
        summary = "The response is binary (0/1) and its spread changes with its mean"
    elif verdict == "ok":
        clear = all_clear("unequal variance", found.p, spread.harm < 1)
        return found if found.verdict == "undefined" else replace(found, summary=clear)
    elif response_kind == "count":
        summary = f"The response is a count, and the residuals' spread {spread.pattern}"
    kind = subject.errors.kind
    if kind in ("hc0", "hc1") and subject.has_leverage and _shrinkage(sample) < 0.75:
        summary += f", and {kind} errors are too small when so few rows carry a slope."
        return concluded(found, verdict, summary, subject.advise_robust_errors())
    return unless_robust(subject, found, verdict, summary, subject.advise_robust_errors())


def unless_robust(subject: Subject, test: Finding, verdict: Verdict, fault: str, remedy: Remedy) -> Finding:
    """The outcome of unequal variance, which robust errors allow for."""
    if subject.errors.robust:
        allowed = f"The {subject.errors.kind} errors allow for that; prediction intervals do not."
        return concluded(test, "ok", f"{fault}. {allowed}")
    return concluded(test, verdict, f"{fault}, so the standard errors and prediction intervals are off.", remedy)


def _shrinkage(sample: RowSample) -> float:
    """The least share of a slope's HC3 variance that the fit's own errors give it."""
    subject = sample.subject
    scores = subject.directions @ sample.seen.scores / sample.seen.one_minus_leverage
    hc3 = np.nan_to_num(scores**2) @ sample.stands_for
    return float(np.fmin.reduce(subject.vcov.std_errors(subject.directions) ** 2 / (hc3 + 1e-300), initial=1.0))
