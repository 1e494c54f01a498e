"""Ordinary inputs that must not give a misleading number, lose data, or end in advice that cannot be followed."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import LeaveOneOut, cross_val_score
from support import close, codes, dataset, eight, note, planted, y, z

import leastwise as lw
from leastwise.sklearn import RegressorCV


def test_a_predictor_that_is_constant_within_ids_is_marked():
    random = np.random.default_rng(0)
    ids = np.repeat(np.arange(200), 3)
    data = {"id": ids, "w": random.normal(size=200)[ids], "x": random.normal(size=600), "y": random.normal(size=600)}
    fit = lw.fit("y ~ x + w + C(id)", data)
    assert [fit[term].estimable for term in ("x", "w", "id[1]")] == [True, False, False]
    assert len(note(fit, "aliased")) < 400 and "belong to w and id" in note(fit, "aliased")


@pytest.mark.parametrize(("weight", "unit"), [(1e-100, 1e-120), (1e-60, 1e-125), (1e-200, 1.0), (1e150, 1e100)])
@pytest.mark.parametrize("errors", ["classical", "hc3"])
def test_the_scale_of_the_weights_never_matters(weight, unit, errors, tmp_path):
    plain = lw.fit("y ~ x", eight(), weights="z", errors=errors)
    data = eight(y=y * unit, z=z * weight)
    fit = lw.fit("y ~ x", data, weights="z", errors=errors)
    close([*fit.coef, *fit.std_error], np.r_[plain.coef, plain.std_error] * unit, 1e-11)
    close(fit.r_squared, plain.r_squared, 1e-12)
    assert codes(fit) == ["weights_rescaled"]
    fit.save(tmp_path / "model.json")
    close(lw.load(tmp_path / "model.json").update(data, errors="classical").coef, fit.coef, 1e-11)


@pytest.mark.parametrize("shape", [(3000, 5), (40, 600)])
def test_a_pickled_path_holds_no_rows(shape):
    X, response = planted(*shape)
    path = lw.path(X, response, cv=3, alphas=[1, 0.5, 0.1])
    for holder in (path, RegressorCV(cv=3, alphas=[1, 0.5, 0.1]).fit(X, response)):
        stored = pickle.dumps(holder)
        assert not any(value.tobytes() in stored for value in np.median(X[:-1], axis=0))
    close(pickle.loads(pickle.dumps(path)).best("1se").coef, path.best("1se").coef, 0)


def test_a_fit_never_writes_over_its_data(tmp_path):
    path = tmp_path / "data.csv"
    pd.DataFrame(eight()).to_csv(path, index=False)
    (tmp_path / "link").symlink_to(path)
    before = path.read_bytes()
    fit = lw.fit("y ~ x", str(tmp_path / "d*.csv"))
    loaded = pickle.loads(pickle.dumps(fit))
    for write in (fit.report, fit.save, lambda target: loaded.report(target, data=path)):
        with pytest.raises(lw.OptionError, match="overwrite"):
            write(tmp_path / "link")
    assert path.read_bytes() == before


def test_a_degree_by_leave_one_out():
    cars = pd.read_csv(dataset("mtcars"))
    choice = lw.choose_degree("mpg ~ hp + wt", cars, "hp", max_degree=3, cv="loo")
    for degree, error in zip(choice.degrees, choice.cv_mean):
        X = np.c_[np.vander(cars.hp / 100, degree + 1)[:, :-1], cars.wt]
        scores = cross_val_score(LinearRegression(), X, cars.mpg, cv=LeaveOneOut(), scoring="neg_mean_squared_error")
        close(error, -scores.mean())


def test_too_many_folds_are_refused_before_any_work():
    with pytest.raises(lw.OptionError, match="20,000 folds"):
        lw.path(*planted(20_000, 100), cv=20_000)


def test_a_descent_that_oscillates_is_told_to_take_smaller_steps():
    fit = lw.fit("y ~ x", eight(), solver=lw.GradientDescent(step=2.0, max_iter=50))
    assert "smaller step" in note(fit, "not_converged") and "max_iter" not in note(fit, "not_converged")
    assert lw.fit("y ~ x", eight(), solver=lw.GradientDescent(step=1.5, max_iter=50)).solver.converged


def test_a_remainder_is_not_taken_for_a_name():
    with pytest.raises(lw.FormulaError, match=r"x - 4 \* floor\(x / 4\)"):
        lw.fit("y ~ x", eight(), subset="x % 4 != 0")
    assert lw.fit("y ~ x", eight(), subset="x - 4 * floor(x / 4) != 0").n == np.count_nonzero(eight()["x"] % 4)
