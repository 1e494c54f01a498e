"""Does each residual resemble the one before? Three tests that take the rows in order of time.

Durbin-Watson has an exact p-value, which allows for the design. Breusch-Godfrey, of order 1, also holds with a lagged
response and within a panel's units. Sargan-Bhargava asks whether the fit is only that of series which wander apart.
"""

from dataclasses import replace

import numpy as np

from ...core.front import option
from ...dataset.options import is_named
from ...formula.time_advice import in_differences
from ...inference.tails import chi_square_upper, t_two_sided
from ...model.finding import Finding, Remedy, all_clear, concluded, weigh
from .neighbours import Differences, LaggedResidual, Neighbours, Series, beta_tails, exact_tails
from .subject import WIDE, RowSample, Subject, autocorrelation, overruled

DURBIN_WATSON = "Durbin-Watson"
BREUSCH_GODFREY = "Breusch-Godfrey"
SARGAN_BHARGAVA = "Sargan-Bhargava"
_SMALL = 0.1  # correlations at which the 95% interval of a mean covers 92%, and 85%
_LARGE = 0.3
_MOST_MISSED = 0.4  # of the variance of a sum of residuals, for errors to count as allowing for their correlation
_FEWEST_EFFECTIVE_ROWS = 15  # for HAC errors to be reliable
_NOISE = 1e-10  # of the lagged residual's sum of squares

# A series counts as persistent below this Durbin-Watson statistic, which is an autocorrelation of 0.65. Few rows could
# never reject a unit root, and the bound keeps them from failing for that alone.
_PERSISTENT = 0.7


def judge(sample: RowSample, sums: Neighbours) -> dict[str, Finding]:
    """For a panel, `panels` gives the verdict, unless the terms hold a lag of the response."""
    subject = sample.subject
    if isinstance(sums, LaggedResidual):
        return {"serial_correlation": _breusch_godfrey(subject, sums)}
    differences = sums.differences
    exact = _durbin_watson(sample, sums, differences)
    serial = _breusch_godfrey(subject, sums.lagged)
    if not subject.next_lag and serial.verdict != "undefined":
        serial = concluded(serial, exact.verdict, exact.summary if exact.correlated else serial.summary, exact.remedy)
    if seasonal := _seasonal(sample):
        exact = replace(exact, remedy=exact.remedy and seasonal.remedy)
        serial = overruled(serial, seasonal)
    findings = {"independence": exact, "serial_correlation": serial, "spurious": _spurious(sample, differences)}
    assumed = {"assumes_row_order": not subject.in_time_order}
    return {name: replace(found, details=found.details | assumed) for name, found in findings.items()}


def _durbin_watson(sample: RowSample, series: Series, differences: Differences) -> Finding:
    subject = sample.subject
    statistic = differences.residual_squares / subject.goodness.rss
    if series.basis:
        lower, upper = exact_tails(series.basis.values, statistic)
    else:
        lower, upper = beta_tails(statistic, subject.n, subject.rank, differences)
    two_sided = min(1.0, 2 * min(lower, upper))
    test = f"{DURBIN_WATSON} ({'exact' if series.basis else 'beta approximation'})"
    found = Finding(test, "ok", "", statistic, lower, {"p_two_sided": two_sided, "correlated": False})
    if subject.next_lag:
        summary = "Durbin-Watson is not valid when the terms hold a lag of the response. See serial correlation."
        return replace(found, verdict="undefined", summary=summary)
    expected = (2 * (subject.n - 1) - differences.qaq_trace) / subject.goodness.df_resid
    correlation = (expected - statistic) / expected
    p = min(lower / 0.8, upper / 0.2)  # positive correlation does the harm, so it gets most of the level
    squares = sample.seen.weighted**2 / subject.goodness.mse
    p **= 1 / max(np.mean(squares[1:] * squares[:-1]) / (np.mean(squares) ** 2 + 1e-300), 1)  # huge rows may adjoin
    verdict = weigh("time", p, abs(correlation), _SMALL, _LARGE)
    if verdict == "ok":
        summary = all_clear("correlation between neighbouring rows", two_sided, abs(correlation) < _SMALL)
        return replace(found, summary=summary)
    if _is_from_sorting(sample, correlation):
        summary = "The rows are sorted by the response, which makes neighbours alike."
        return replace(found, summary=f"{summary} If they have an order in time, name it with {option('order')}.")
    found = replace(found, details=found.details | {"correlated": True})
    alike = "similar" if correlation > 0 else "opposite"
    summary = f"Rows that are next to each other have {alike} errors (correlation {correlation:.2f})."
    if _allowed_for(subject, series.lagged, correlation):
        return replace(found, summary=f"{summary} The {subject.errors.kind} errors allow for that.")
    if subject.errors.lags is not None:
        summary += f" That is more than these {subject.errors.kind} errors cover."
    elif subject.errors.clusters:
        summary += " That reaches across the clusters."
    remedy = _changes(sample) if _is_too_persistent(subject.n, correlation) else _hac_errors(sample)
    return _if_in_time_order(subject, replace(found, verdict=verdict, summary=summary, remedy=remedy))


def _seasonal(sample: RowSample) -> Finding | None:
    """A correlation 2 to 12 periods apart, as seasons leave. It takes a series that the sample holds whole."""
    subject = sample.subject
    residuals = sample.seen.weighted / subject.goodness.sigma
    is_covered = subject.errors.lags is not None or subject.errors.clusters or subject.next_lag
    if is_covered or _has_tied_times(sample) or not subject.in_time_order or not 24 <= subject.n == len(residuals):
        return None
    products = {lag: residuals[lag:] * residuals[:-lag] for lag in range(2, min(subject.n // 6, 12) + 1)}
    lag = max(products, key=lambda lag: products[lag].sum())
    correlation = float(products[lag].sum() / (residuals @ residuals))
    t = products[lag].sum() / (np.linalg.norm(products[lag]) + 1e-300)
    p = float(t_two_sided(t, subject.goodness.df_resid)) * len(products)
    verdict = weigh("time", p, correlation, _SMALL, _LARGE)
    if verdict == "ok" or correlation < autocorrelation(residuals):
        return None
    summary = f"Rows that are {lag} periods apart have similar errors (correlation {correlation:.2f}), as seasons do."
    details = {"season": lag, "season_correlation": correlation, "p_season": p}
    return Finding("", verdict, summary, details=details, remedy=seasonal_remedy(subject, lag, _can_lag(sample)))


def seasonal_remedy(subject: Subject, lag: int, can_lag: bool) -> Remedy:
    """With the earlier values as terms the slopes stay, and the errors are unrelated. HAC errors cover less."""
    formula = subject.design.formula
    if formula.plain and not (subject.design.levels or subject.design.from_arrays) and can_lag:
        earlier = " + ".join(f"lag({node}, {lag})" for node in (formula.response, *formula.variables.values()))
        return subject.advise("Fit {}.", subject.formula_with(earlier))
    return subject.advise("Use {}.", errors="hac", lags=min(4 * lag, subject.n // 4))


def _is_from_sorting(sample: RowSample, correlation: float) -> bool:
    """Whether the rows are sorted by the response, and the residuals have no more than the 1 - R² that this forces."""
    subject = sample.subject
    steps = np.diff(sample.block.plus_offset(sample.block.response))
    if subject.in_time_order or not ((steps >= 0).all() or (steps <= 0).all()):
        return False
    return bool(correlation - (1 - subject.goodness.r_squared) < max(_SMALL, 3 / subject.n**0.5))


def _if_in_time_order(subject: Subject, found: Finding) -> Finding:
    """Rows may be sorted by anything, so unless the user has named their time, a pattern is at most a caution."""
    if subject.in_time_order or not found.remedy:
        return found
    text = f"If the rows are in time order, {found.remedy.text[0].lower()}{found.remedy.text[1:]}"
    return replace(found, verdict="caution", remedy=replace(found.remedy, text=text))


def _is_too_persistent(n: int, correlation: float) -> bool:
    return correlation > 0.7 and n * (1 - correlation) / (1 + correlation) < _FEWEST_EFFECTIVE_ROWS


def _allowed_for(subject: Subject, lagged: LaggedResidual, correlation: float) -> bool:
    """Whether the fit's errors cover the correlation, judged as if the residuals were a first-order autoregression."""
    errors = subject.errors
    size = min(abs(correlation), 1 - 1e-6)
    if errors.lags is not None and _is_too_persistent(subject.n, correlation):
        return False
    if errors.lags_option == "auto" or errors.kind == "driscoll-kraay":
        return True
    if errors.lags is not None:  # what Bartlett's weights miss of the long-run variance
        return 2 * size * (1 - size ** (errors.lags + 1)) / ((errors.lags + 1) * (1 - size**2)) < _MOST_MISSED
    if errors.clusters is None:
        return False
    pairs = lagged.pairs_across
    across = abs(lagged.products_across) / (max(pairs, 1) * subject.goodness.mse)
    share_missed = 2 * (pairs / subject.n) * across / (1 - size**2)
    within_noise = across * pairs**0.5 < 3 and pairs >= 3
    return (within_noise or share_missed < _MOST_MISSED) and pairs < 0.9 * subject.n


def _has_tied_times(sample: RowSample) -> bool:
    return "order" in sample.block.keys and not np.diff(sample.block.keys["order"]).all()


def _can_lag(sample: RowSample) -> bool:
    """Whether a formula with lag() or diff() would run: any times are untied, and are dates or step by 1."""
    keys = sample.block.keys
    if not sample.subject.takes_lags or _has_tied_times(sample):
        return False
    if "order" not in keys or "day" in keys:
        return True
    return bool((keys["order"] % 1 == 0).all() and np.gcd.reduce(np.diff(keys["order"]).astype(np.int64)) == 1)


def _hac_errors(sample: RowSample) -> Remedy:
    if _has_tied_times(sample):
        return sample.subject.advise("Use {}.", errors="driscoll-kraay")
    return sample.subject.advise("Use {}.", errors="hac", lags="auto")


def _changes(sample: RowSample) -> Remedy:
    subject = sample.subject
    if subject.distribution:
        return Remedy("Add terms for the trend and the seasons, since no errors are safe here.")
    formula = in_differences(subject.design, subject.options.order)
    if not (subject.in_time_order or subject.takes_lags):
        return Remedy(f"Name the time with {option('order')} and any units with {option('panel')}, and check again.")
    if formula is None or not _can_lag(sample):
        return Remedy("Fit the changes of each variable from one period to the next, since no errors are safe here.")
    return subject.advise("Fit the changes: {}.", formula, errors="hac", lags="auto")


def _breusch_godfrey(subject: Subject, lagged: LaggedResidual) -> Finding:
    panel = subject.options.panel
    within = f" within each {panel if is_named(panel) else 'unit'}" if panel else ""
    unexplained = lagged.with_itself - float(lagged.with_basis @ lagged.with_basis)
    if not lagged.pairs:
        return Finding(BREUSCH_GODFREY, "undefined", f"No two rows{within} are in neighbouring periods.")
    if not unexplained > _NOISE * lagged.with_itself:
        return Finding(BREUSCH_GODFREY, "undefined", "The model's terms already span the lagged residual.")
    slope = lagged.with_residual / unexplained
    statistic = subject.n * slope * lagged.with_residual / subject.goodness.rss
    p = chi_square_upper(statistic, 1)
    summary = all_clear(f"serial correlation{within}", p, abs(slope) < _SMALL)
    found = Finding(BREUSCH_GODFREY, "ok", summary, statistic, p, {"autocorrelation": slope})
    verdict = weigh("time", p, abs(slope), _SMALL, _LARGE)
    if verdict == "ok" or not subject.next_lag:
        return found
    summary = (
        f"Each residual carries over {slope:.2f} of the one before{within}. "
        "With a lagged response that biases the estimates, whatever the errors."
    )
    text = subject.formula_with(subject.next_lag)
    return replace(found, verdict=verdict, summary=summary, remedy=subject.advise("Add one more lag: fit {}.", text))


def critical_value(n: int, trending: int) -> float:
    """Independent random walks, `trending` of them predictors, give a lower statistic about 99 times in 100."""
    return min((45 + 12 * trending) / n, _PERSISTENT)


def _spurious(sample: RowSample, differences: Differences) -> Finding:
    """Regress one random walk on others, and the Durbin-Watson statistic falls as 1/n (Phillips, 1986).

    A real relation leaves residuals that return to zero, and a statistic that does not shrink. So the statistic tests
    for a unit root in the residuals (Sargan and Bhargava, 1983), and the fit fails unless that is rejected.
    """
    subject = sample.subject
    statistic = differences.residual_squares / subject.goodness.rss
    if subject.rank > WIDE and statistic < _PERSISTENT:
        return Finding(SARGAN_BHARGAVA, "undefined", f"This check is limited to {WIDE:,} columns.")
    trending = _trending(subject, differences) if subject.rank <= WIDE else 0
    critical = critical_value(subject.n, trending)
    summary = "The residuals keep returning to zero, which those of unrelated trending series do not."
    found = Finding(SARGAN_BHARGAVA, "ok", summary, statistic, details={"critical": critical})
    if statistic >= critical:
        return found
    if not trending:
        return replace(found, summary="The residuals wander, but no predictor does, so the fit is not a chance one.")
    summary = "The residuals wander, and so does a predictor. Unrelated series like these fit well by chance."
    return _if_in_time_order(subject, replace(found, verdict="fail", summary=summary, remedy=_changes(sample)))


def _trending(subject: Subject, differences: Differences) -> int:
    """How many combinations of the predictors are persistent. The eigenvalues of Q'AQ are their own statistics."""
    persistent = np.count_nonzero(np.linalg.eigvalsh(differences.qaq) < _PERSISTENT)
    return max(int(persistent) - subject.goodness.centred, 0)
