"""Bounds on single coefficients."""

import json

import numpy as np
import pytest
from scipy.optimize import lsq_linear
from support import close, codes, command, dataset, eight, exact_fit, planted, x, y, z

import leastwise as lw


def random_problem(seed):
    random = np.random.default_rng(seed)
    X, response = planted(40, 6, seed)
    X = X @ (np.eye(6) + random.normal(size=(6, 6))) * random.uniform(0.1, 10, 6) + random.normal(size=6)
    low = np.where(random.random(7) < 0.6, random.normal(size=7) / 4, -np.inf)
    high = np.where(random.random(7) < 0.6, np.maximum(low, -0.2) + random.random(7), np.inf)
    names = ["Intercept", *(f"x{j}" for j in range(1, 7))]
    return X, response, random.uniform(0.2, 3, 40), low, high, dict(zip(names, zip(low, high)))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("alpha", [0, 0.3])
def test_the_minimum_is_scipy_s(seed, alpha):
    X, response, w, low, high, bounds = random_problem(seed)
    A = np.r_[np.c_[np.ones(40), X] * np.sqrt(w)[:, None], np.sqrt(alpha * w.sum()) * np.eye(7)[1:]]
    peer = lsq_linear(A, np.r_[response * np.sqrt(w), np.zeros(6)], (low, high), "bvls", tol=1e-15)
    fit = lw.fit(X, response, weights=w, bounds=bounds, penalty=lw.Ridge(alpha, standardize=False))
    close(fit.coef, peer.x, 1e-9, atol=1e-12)
    close(fit.rss, w @ (response - peer.x[0] - X @ peer.x[1:]) ** 2)
    assert fit.to_dict()["binding"] == [term for term, side in zip(fit.terms, peer.active_mask) if side]
    assert alpha or fit.df_resid == 40 - np.count_nonzero(peer.active_mask == 0)


@pytest.mark.parametrize("seed", range(8))
def test_an_elastic_net_meets_the_conditions_of_a_minimum(seed):
    X, response, _, low, high, bounds = random_problem(seed)
    fit = lw.fit(X, response, bounds=bounds, penalty=lw.ElasticNet(0.1, 0.7))
    spread = np.r_[0, X.std(axis=0)]

    def objective(b):
        penalty = 0.7 * np.abs(b * spread).sum() + 0.15 * ((b * spread) ** 2).sum()
        return np.mean((response - b[0] - X @ b[1:]) ** 2) / 2 + 0.1 * penalty

    steps = 1e-6 * np.r_[np.eye(7), -np.eye(7)]
    assert (fit.coef == fit.coef.clip(low, high)).all() and fit.solver.converged
    assert min(objective((fit.coef + step).clip(low, high)) for step in steps) >= objective(fit.coef) - 1e-14


def test_a_held_coefficient_costs_the_others_no_digits():
    t = 1e6 + x
    fit = lw.fit("y ~ t + t^2 + z", {"y": y.round() + z, "t": t, "z": z}, bounds={"z": (None, 0.5)})
    close(fit.coef, [*exact_fit([t.tolist(), (t * t).tolist()], (y.round() + z / 2).tolist())[0], 0.5], 1e-13)


def test_bounds_that_do_not_bind_leave_the_fit_and_its_errors():
    fit = lw.fit("y ~ x + z", eight(), bounds={"x": (0, None)}, errors="hc3")
    assert fit.coefficients == lw.fit("y ~ x + z", eight(), errors="hc3").coefficients
    assert "At a bound: none" in str(fit)
    falling = {"x": [20, 30], "z": [1, 2], "y": [-50, -90]}
    assert lw.fit("y ~ x + z", eight(), bounds={"x": (0, None)}).update(falling)["x"].estimate == 0


def test_a_bound_that_binds_leaves_no_errors():
    fit = lw.fit("y ~ x + z", eight(), bounds={"x": (None, 1.5)})
    assert "At a bound: x" in str(fit) and fit["x"].estimate == 1.5 and "binding" in codes(fit)
    assert np.isnan([*fit.std_error, fit.f, fit["z"].p, fit.slopes("z")[0].std_error]).all()
    for ask in (fit.anova, lambda: fit.predict_interval(eight()), lambda: fit.plot("leverage")):
        with pytest.raises(lw.OptionError, match="a bound that binds, as on x"):
            ask()
    assert "unbounded" in codes(fit.check())
    assert np.isnan(fit.with_errors("hc1").std_error).all()


def test_absorbed_effects_equal_dummies_and_are_saved(tmp_path):
    options = {"bounds": {"x": (None, 1.5)}, "weights": "z"}
    dummies = lw.fit("y ~ x + z + g", eight(), **options)
    lw.fit("y ~ x + z | g", eight(), **options).save(tmp_path / "model.json")
    fit = lw.load(tmp_path / "model.json")
    close([*fit.coef, fit.sigma, *fit.predict(eight())], [*dummies.coef[1:3], dummies.sigma, *dummies.fitted])
    assert fit.to_dict()["binding"] == ["x"] and np.isnan(fit.std_error).all()


def test_each_fold_keeps_the_bounds():
    fit = lw.fit("y ~ 0 + x", eight(), bounds={"x": (None, 1.5)})
    close(fit.cross_validate("loo").mse, np.mean((y - 1.5 * x) ** 2))


def test_positive_is_a_bound_on_every_slope():
    X, response = planted(40, 5, 3)
    fit = lw.fit(X, response, penalty=lw.Ridge(0, positive=True), bounds={"x1": (None, 0.01)})
    peer = lsq_linear(np.c_[np.ones(40), X], response, ([-np.inf, *[0] * 5], [np.inf, 0.01, *[np.inf] * 4]), "bvls")
    close(fit.coef, peer.x, atol=1e-14)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": {"xx": (0, 1)}}, "no term 'xx'"),
        ({"bounds": {"x": (2, 1)}}, "at least 2 and at most 1"),
        ({"bounds": {"x": 0}}, r"must be \(low, high\)"),
        ({"bounds": {"x": (np.nan, 1)}}, r"must be \(low, high\)"),
        ({"bounds": (0, 1)}, "must map terms"),
        ({"bounds": {"g": (1, 2), "g[b]": (None, 0)}}, r"No value of g\[b\]"),
        ({"bounds": {"z": (0, 1)}}, "depend on each other"),
        ({"bounds": {"x": (0, 1)}, "family": "gamma"}, "cannot be used with"),
        ({"bounds": {"x": (0, 1)}, "solver": "gd"}, "cannot be used with solver"),
        ({"bounds": {"x": (0, 1)}, "penalty": lw.GaussianPrior()}, "a Gaussian prior"),
    ],
)
def test_bad_bounds_are_refused(options, message):
    with pytest.raises(lw.OptionError, match=message):
        lw.fit("y ~ x + g + z + twice", eight(twice=2 * z), **options)


def test_the_command_takes_bounds():
    arguments = ["fit", dataset("mtcars"), "mpg ~ wt + hp", "--json", "--bounds"]
    printed = json.loads(command(*arguments, "wt=-3,", "--bounds", "hp=,0").stdout)
    assert printed["bounds"] == {"wt": [-3, None], "hp": [None, 0]} and printed["binding"] == ["wt"]
    assert "--bounds takes each term once" in command(*arguments, "wt=0").stderr
