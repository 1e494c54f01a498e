"""Against exact rational arithmetic, on problems that defeat double precision."""

from fractions import Fraction

import numpy as np
import pytest
from support import close, codes, exact_fit, planted

import leastwise as lw


@pytest.mark.parametrize(("low", "high", "degree"), [(-9, -3, 10), (0, 20, 5), (1990, 2025, 4)])
def test_raw_polynomials_keep_thirteen_digits(low, high, degree):
    random = np.random.default_rng(degree)
    x = random.uniform(low, high, 80)
    y = np.sin(x) + random.normal(size=80) / 100
    coef, error = exact_fit([[Fraction(v) ** k for v in x] for k in range(1, degree + 1)], y)
    fit = lw.fit(f"y ~ poly(x, {degree}, raw=True)", {"x": x, "y": y})
    close([fit.coef, fit.std_error], [coef, error], 1e-13)


@pytest.mark.parametrize("lengthen", [np.tile, np.repeat])
def test_repeated_rows_keep_twelve_digits(lengthen):
    """Rounding errors do not average out when the same rows come again and again."""
    x = np.arange(21.0)
    y = np.polyval(np.ones(6), x) + np.random.default_rng(0).integers(-5_000, 5_000, 21)
    coef, _ = exact_fit([(x**k).tolist() for k in range(1, 6)], y)
    fit = lw.fit("y ~ poly(x, 5, raw=True)", {"x": lengthen(x, 47_619), "y": lengthen(y, 47_619)})
    close(fit.coef, coef, 1e-12)


def hard(kind, n):
    X, y = planted(n, 12, seed=3, noise=1e-9 if kind == "nearly perfect" else 1.0)
    if kind == "collinear":
        X[:, 1] = X[:, 0] + 1e-8 * X[:, 1]
    if kind == "mildly collinear":
        X[:, 1] = X[:, 0] + 3e-3 * X[:, 1]
    if kind == "timestamps":
        X[:, 0] = 1.75e12 + np.arange(n) * 7.3
        X[:, 1] = X[:, 0] + X[:, 1]
    if kind == "outlier first":
        X[0] += 1e7
    return X, y


@pytest.mark.parametrize(
    "kind", ["easy", "nearly perfect", "collinear", "mildly collinear", "timestamps", "outlier first"]
)
@pytest.mark.slow
def test_large_hard_fits(kind):
    X, y = hard(kind, 110_000)  # too many rows to start in double-double
    coef, error = exact_fit(X.T.tolist(), y.tolist())
    fit = lw.fit(X, y)
    close(fit.coef, coef, 1e-10)
    close(fit.std_error, error, 1e-8)
    assert "imprecise" not in codes(fit)


def test_a_large_fit_tells_a_dependent_column_from_a_close_one():
    X, y = planted(50_000, 30)
    X[:, 5], X[:, 6] = X[:, 0] + X[:, 1], X[:, 2] + 1e-10 * X[:, 6]
    assert np.flatnonzero(np.isnan(lw.fit(X, y).coef)).tolist() == [6]


def test_a_wide_fit_agrees_with_lapack():
    X, y = planted(1_500, 600)
    X[:, 7] = 3.0
    design = np.c_[np.ones(1_500), np.delete(X, 7, 1)]
    coef, rss, *_ = np.linalg.lstsq(design, y)
    fit = lw.fit(X, y)
    close(np.delete(fit.coef, 8), coef)
    close(np.delete(fit.std_error, 8), np.sqrt(rss / 900 * np.diag(np.linalg.inv(design.T @ design))))


def test_later_passes_keep_their_digits_on_powers_of_a_year():
    random = np.random.default_rng(1)
    data = {"year": random.uniform(2000, 2025, 300), "y": random.normal(size=300)}
    raw, orthogonal = (lw.fit(f"y ~ poly(year, 4{option})", data, errors="hc3") for option in (", raw=True", ""))
    close(raw.influence().leverage, orthogonal.influence().leverage)
    close(raw.predict_interval(data).high, orthogonal.predict_interval(data).high)
    close([raw.f, raw.coefficients[4].t], [orthogonal.f, orthogonal.coefficients[4].t])


@pytest.mark.parametrize("noise", [0, 1, 10**2, 10**4, 10**6])
def test_a_quintic_under_rising_noise_as_in_wampler(noise, batch_rows):
    # A sixth difference sends any quintic to zero, so sums of them are exactly the residuals, and every coefficient 1.
    x = np.arange(21)
    residuals = noise * np.convolve(np.random.default_rng(0).integers(-99, 99, 15), [1, -6, 15, -20, 15, -6, 1])
    data = {"x": x, "y": np.vander(x, 6).sum(axis=1) + residuals}
    _, error = exact_fit(np.vander(x, 6, increasing=True).T[1:].tolist(), data["y"].tolist())
    for rows in (21, 4):
        batch_rows(rows)
        fit = lw.fit("y ~ poly(x, 5, raw=True)", data)
        close([fit.coef, fit.std_error], [np.ones(6), error], 1e-14)
        close(fit.rss, sum(value**2 for value in residuals.tolist()), 1e-14)


@pytest.mark.parametrize("seed", range(3))
def test_sixteen_years_of_trending_series_as_in_longley(seed):
    random = np.random.default_rng(seed)
    year = np.arange(1947.0, 1963.0)
    trends = np.outer(year - 1900, [2, 20_000, 60, 30, 1_500]) * (1 + random.normal(size=(16, 5)) / 1_000)
    X = np.c_[trends.round(1), year]
    y = (-3.5e6 + X @ [15, -0.04, -2, -1, -0.05, 1_830] + 300 * random.normal(size=16)).round()
    assert np.linalg.cond(np.c_[np.ones(16), X]) > 4e9  # Longley's is 4.9e9
    fit = lw.fit(X, y)
    close([fit.coef, fit.std_error], exact_fit(X.T.tolist(), y.tolist()), 1e-14)


def test_a_tenth_degree_in_small_batches_as_in_filip(batch_rows):
    random = np.random.default_rng(0)
    x = np.sort(random.uniform(-8.8, -3.1, 82))
    y = (0.85 + 0.06 * np.tanh(2 * (x + 6.5)) + random.normal(size=82) / 300).round(4)
    assert np.linalg.cond(np.vander(x, 11)) > 1e15  # Filip's is 1.8e15
    batch_rows(5)
    fit = lw.fit("y ~ poly(x, 10, raw=True)", {"x": x, "y": y})
    close([fit.coef, fit.std_error], exact_fit([[Fraction(v) ** k for v in x] for k in range(1, 11)], y), 1e-13)
