"""Seeded simulations: each test holds its level on clean data, and finds the fault planted for it."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, signal, stats
from support import close, dataset, eight, planted

import leastwise as lw
from leastwise.analyses.checks import neighbours
from leastwise.analyses.checks.neighbours import chance_below_zero
from leastwise.numerics import spool

TESTS = ["linearity", "zero_mean", "independence", "constant_variance", "normality"]
RUNS = 400


def simulate(seed, n=80, fault=None, size=1.0):
    random = np.random.default_rng(seed)
    a, b, noise = random.uniform(0, 2, n), random.normal(size=n), random.normal(size=n)
    noise = {
        None: lambda: noise,
        "linearity": lambda: noise + 3 * size * (a - 1) ** 2,
        "zero_mean": lambda: noise + 2 * size,
        "independence": lambda: signal.lfilter([1], [1, -0.7 * size], noise),
        "constant_variance": lambda: noise * np.exp(1.2 * size * a),
        "normality": lambda: (np.exp(size * noise) - 1) / size,
    }[fault]()
    return {"a": a, "b": b, "y": 4 * a + b / 2 + noise}


def check(name, data):
    return lw.fit("y ~ 0 + a + b" if name == "zero_mean" else "y ~ a + b", data).check()[name]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "n"), [*((name, 80) for name in TESTS), ("independence", 2_100), ("normality", 5_100)]
)
def test_about_one_clean_data_set_in_twenty_is_rejected(name, n, monkeypatch):
    if name == "normality":
        monkeypatch.setattr(neighbours, "EXACT_ROWS", 0)
    rejected = sum(check(name, simulate(seed, n)).p < 0.05 for seed in range(RUNS))
    assert stats.binom.ppf(0.001, RUNS, 0.05) <= rejected <= stats.binom.ppf(0.999, RUNS, 0.05)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("linearity", "poly(a, 2)"),
        ("zero_mean", "intercept"),
        ("independence", "errors='hac'"),
        ("constant_variance", "errors='hc3'"),
        ("normality", "skewed"),
    ],
)
def test_a_planted_fault_is_found(name, advice):
    findings = [check(name, simulate(seed, 150, name)) for seed in range(30)]
    assert sum(found.flagged for found in findings) >= 27
    assert sum(advice in found.advice for found in findings) >= 20


@pytest.mark.slow
@pytest.mark.parametrize("name", TESTS)
def test_a_trivial_fault_in_many_rows_is_not_a_failure(name):
    found = check(name, simulate(0, 1_000_000, name, 0.02))
    assert found.p < 0.01 and found.verdict == "ok" and "too small to matter" in found.advice


def test_a_bend_in_one_of_many_predictors():
    X, y = planted(3_000, 30)
    assert lw.fit(X, y + 0.3 * X[:, 4] ** 2).check().linearity.bends == ["x5"]


def imhof(X, statistic):
    n = len(X)
    steps, residual_maker = np.diff(np.eye(n), axis=0), np.eye(n) - X @ np.linalg.pinv(X)
    weights = np.linalg.eigvalsh(residual_maker @ steps.T @ steps @ residual_maker)[X.shape[1] :] - statistic

    def integrand(u):
        return np.sin(np.arctan(weights * u).sum() / 2) / u * np.exp(-np.log1p((weights * u) ** 2).sum() / 4)

    return 0.5 - integrate.quad(integrand, 0, np.inf, epsabs=1e-12, epsrel=1e-12, limit=500)[0] / np.pi


@pytest.mark.parametrize("n", [12, 60, 500, 2_000])
@pytest.mark.slow
def test_durbin_watson_is_imhofs_integral(n, monkeypatch):
    data = simulate(n, n, "independence", 2 / n**0.5) | {"b": np.arange(n)}
    found = check("independence", data)
    close(found.p, imhof(np.c_[np.ones(n), data["a"], data["b"]], found.statistic), 1e-8)
    assert "exact" in found.test
    if n == 2_000:
        monkeypatch.setattr(neighbours, "EXACT_ROWS", 0)
        rough = check("independence", data)
        assert "beta approximation" in rough.test and abs(rough.p - found.p) < 1e-5


def test_a_far_tail_keeps_its_digits():
    weights = np.r_[np.full(100, 1.0), np.full(3, -0.5)]
    close(chance_below_zero(weights), stats.f.cdf(0.5 * 3 / 100, 100, 3), 1e-8)


def test_sorting_beyond_memory(monkeypatch, batch_rows):
    data = simulate(0, 3_000, "independence") | {"t": np.arange(3_000)}
    order = np.random.default_rng(0).permutation(3_000)
    plain = lw.fit("y ~ a + b", data, errors="hac", lags=30)
    monkeypatch.setattr(spool, "BUCKET_CELLS", 500)
    batch_rows(170)
    fit = lw.fit("y ~ a + b", {name: values[order] for name, values in data.items()}, errors="hac", lags=30, order="t")
    close(
        [*fit.std_error, fit.check().independence.statistic], [*plain.std_error, plain.check().independence.statistic]
    )


@pytest.mark.parametrize(
    ("formula", "verdict"),
    [
        ("y ~ a + a^2 + b + a:b", "ok"),
        ("y ~ a + near", "fail"),
        ("y ~ a + nearish", "caution"),
        ("y ~ a + I(a + b / 2)", "ok"),
        ("y ~ a + I(2 * a)", "fail"),
        ("y ~ 1", "undefined"),
    ],
)
def test_collinearity_verdicts(formula, verdict):
    data = simulate(0)
    data |= {"a": data["a"] + 50, "near": data["a"] + data["b"] / 50, "nearish": data["a"] + data["b"] / 8}
    assert lw.fit(formula, data).check().collinearity.verdict == verdict


def test_rows_are_named_as_the_user_numbers_them(batch_rows):
    batch_rows(9)
    data = simulate(0)
    data["a"][[3, 10]] = np.nan
    data["a"][41], data["y"][41] = 9, -50
    found = lw.fit("y ~ a + b", data).check().influence
    assert (found.rows, found.verdict) == ([42], "fail")


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ 1",
        "y ~ g",
        "y ~ 0 + x",
        "y ~ 0 + g",
        "y ~ poly(x, 5) + z",
        "y ~ poly(x, 5)",
        "y ~ poly(x, 7)",
        "y ~ 0 + I(0 * x)",
    ],
)
@pytest.mark.slow
def test_degenerate_models_are_checked_and_reported(formula, tmp_path):
    fit = lw.fit(formula, eight())
    record = fit.check().to_dict()
    assert all(record[name]["verdict"] in ("ok", "caution", "fail", "undefined") for name in TESTS)
    fit.report(tmp_path / "fit.html")


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_the_only_row_off_an_exact_line_is_named():
    fit = lw.fit("y ~ x", {"x": [1, 2, 3, 4, 5, 6, 7], "y": [2, 4, 6, 20, 10, 12, 14]})
    advice = fit.check().influence.advice
    assert "subset='row() != 4'" in advice


def test_a_row_that_decides_the_fit_is_not_excused_by_unequal_variance():
    random = np.random.default_rng(0)
    x = np.r_[np.exp(random.normal(size=60)), 60, 200]
    y = np.r_[x[:60] * np.exp(random.normal(size=60) / 2), 150, 100]
    influence = lw.fit("y ~ x", {"x": x, "y": y}).check().influence
    assert influence.max_cooks > 10 and influence.flagged


def test_a_row_that_the_fit_leans_on_is_named_beside_an_outlier():
    towns = pd.read_csv(dataset("boston"))
    towns.loc[5, "age"] = -999
    found = lw.fit("log(medv) ~ age + rm + log(lstat)", towns).check().influence
    assert "row 406" in found.summary
    assert "leans on row 6." in found.summary
