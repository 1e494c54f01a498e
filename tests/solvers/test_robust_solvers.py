"""The solvers of the quantile and Huber losses on awkward data, against linear programming and their definitions."""

import numpy as np
import pytest
from scipy.optimize import linprog
from support import close, codes

import leastwise as lw
from leastwise.solvers.robust import huber, quantile


def awkward(seed, n):
    """Continuous, discrete, heavy-tailed or rare columns; a response of as many kinds; and weights, or none."""
    random = np.random.default_rng(seed)
    rare = np.arange(n)[:, None] // 4 == np.arange(2)
    X = [
        random.normal(size=(n, 3)),
        random.integers(3, size=(n, 3)).astype(float),
        random.standard_cauchy((n, 3)),
        np.c_[random.normal(size=n), rare],
    ][seed % 4]
    mean = X @ [1, -2, 0]
    y = [
        mean + random.standard_cauchy(n),
        mean + random.integers(4, size=n),
        random.poisson(0.8, n).astype(float),
        mean + random.normal(size=n) * np.exp(2 * X[:, 0].clip(-2, 2)),
        0.1 * mean + 0.1 * random.integers(3, size=n),
    ][seed % 5]
    weights = [np.ones(n), random.exponential(size=n), random.integers(1, 4, n).astype(float)][seed % 3]
    return X, y, weights, float(random.choice([0.5, 0.5, 0.25, 0.9, 0.01, 0.9999]))


def with_ones(X):
    return np.c_[np.ones(len(X)), X]


@pytest.mark.parametrize("seed", range(60))
def test_the_minimum_is_that_of_the_linear_programme(seed):
    X, y, weights, q = awkward(seed, n=60)
    A = with_ones(X)
    dual = linprog(-y, A_eq=A.T, b_eq=np.zeros(4), bounds=np.outer(weights, [q - 1, q]))
    fit = lw.fit(X, y, weights=weights, loss=lw.Quantile(q))
    residuals = y - A @ fit.coef
    close([weights @ np.maximum(q * residuals, (q - 1) * residuals), fit.total_loss], [-dual.fun] * 2, 1e-10, 1e-13)


@pytest.mark.parametrize("seed", range(30))
def test_uniqueness_and_the_choice_among_minima(seed):
    random = np.random.default_rng(seed)
    n = 12
    X = random.integers(3, size=(n, 2)).astype(float)
    y = random.integers(4, size=n).astype(float)
    fit = lw.fit(X, y, loss="absolute")
    minima = {
        "A_eq": np.c_[with_ones(X), np.eye(n), -np.eye(n)],
        "b_eq": y,
        "A_ub": [np.r_[0, 0, 0, np.full(2 * n, 0.5)]],
        "b_ub": [fit.total_loss + 1e-10],
        "bounds": [(None, None)] * 3 + [(0, None)] * 2 * n,
    }
    direction = np.r_[random.normal(size=3), np.zeros(2 * n)]
    extent = -linprog(direction, **minima).fun - linprog(-direction, **minima).fun
    assert ("not_unique" in codes(fit)) == (extent > 1e-6)
    order = random.permutation(n)
    close(lw.fit(X[order] * 3 + 7, y[order], loss="absolute").coef[1:] * 3, fit.coef[1:], 1e-12, 1e-14)


@pytest.mark.parametrize("standard_errors", [4.0, 1.0], ids=["usual", "too narrow"])
@pytest.mark.parametrize("seed", range(10))
def test_a_band_gives_the_answer_of_all_rows(seed, standard_errors, monkeypatch):
    X, y, weights, q = awkward(seed, n=6_000)
    whole = lw.fit(X, y, weights=weights, loss=lw.Quantile(q))
    monkeypatch.setattr(quantile, "FEW_ROWS", 0)
    monkeypatch.setattr(quantile, "STANDARD_ERRORS", standard_errors)
    fit = lw.fit(X, y, weights=weights, loss=lw.Quantile(q))
    close([*fit.coef, fit.total_loss], [*whole.coef, whole.total_loss], 1e-12, 1e-14)
    close(fit.std_error, whole.std_error, 1e-8)
    assert fit.notes == whole.notes


@pytest.mark.parametrize("n", [50, 6_000])
@pytest.mark.parametrize("seed", range(20))
def test_huber_satisfies_both_equations(seed, n, monkeypatch):
    monkeypatch.setattr(huber, "FEW_ROWS", 1_000)
    X, y, weights, _ = awkward(seed, n)
    fit = lw.fit(X, y, weights=weights, loss=lw.Huber())
    A = with_ones(X) * np.sqrt(weights)[:, None]
    residuals = y * np.sqrt(weights) - A @ fit.coef
    close(np.median(np.abs(residuals)) / 0.6745, fit.sigma, 1e-10, 1e-14)
    scores = np.linalg.qr(A).Q.T @ residuals.clip(-1.345 * fit.sigma, 1.345 * fit.sigma)
    assert np.abs(scores).max() <= 1e-10 * fit.sigma * n**0.5


@pytest.mark.parametrize("loss", [lw.Quantile(0.3), lw.Huber()], ids=repr)
def test_raw_powers_of_a_year_fit_as_orthogonal_ones_do(loss):
    random = np.random.default_rng(0)
    data = {"t": random.uniform(1950, 1960, 500), "y": random.normal(size=500)}
    raw = lw.fit("y ~ t + t^2 + t^3 + t^4", data, loss=loss)
    orthogonal = lw.fit("y ~ poly(t, 4)", data, loss=loss)
    close(raw.fitted, orthogonal.fitted, 0, 1e-9)
    close([raw.f, raw.coefficients[-1].t], [orthogonal.f, orthogonal.coefficients[-1].t], 1e-8)


def test_a_plane_through_many_tied_rows_takes_few_simplex_steps(monkeypatch):
    random = np.random.default_rng(0)
    X = random.normal(size=(20_000, 10))
    y = np.round(random.normal(size=20_000))
    steps = []
    entering = quantile.Programme._entering
    monkeypatch.setattr(quantile.Programme, "_entering", lambda *arguments: steps.append(1) or entering(*arguments))
    fit = lw.fit(X, y, loss="absolute")
    assert not fit.coef.any()
    assert len(steps) < 100
