import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import close, codes, command, dataset, note

import leastwise as lw
from leastwise.analyses.classify import sparse_ridge

IRIS = pd.read_csv(dataset("iris"))
X, CODES = IRIS.iloc[:, :4].to_numpy(), np.repeat([0, 1, 2], 50)
A = np.c_[np.ones(150), X]


def test_the_centroid_method():
    fitted = A @ np.linalg.lstsq(A, CODES)[0]
    centroids = fitted.reshape(3, 50).mean(axis=1)
    predicted = np.abs(fitted[:, None] - centroids).argmin(axis=1)
    model = lw.classify("species ~ .", dataset("iris"))
    close(model.centroids, centroids)
    assert model.predict(IRIS).tolist() == IRIS.species.unique()[predicted].tolist()
    assert model.confusion.tolist() == pd.crosstab(CODES, predicted).to_numpy().tolist()
    assert model.accuracy == np.mean(predicted == CODES) and not model.notes


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
def test_the_indicator_method(hold):
    coef = np.linalg.solve(A.T @ A + np.diag([0, 2, 2, 2, 2]), A.T @ np.eye(3)[CODES])
    model = lw.classify(hold(X), CODES, method="indicator", penalty=lw.GaussianPrior(2))
    close([fit.coef for fit in model.fits], coef.T)
    assert model.predict(hold(X)).tolist() == (A @ coef).argmax(axis=1).tolist()


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize(
    ("intercept", "penalty", "unused"), [(True, 1, "dual_ridge"), (True, 0.01, "_sweep"), (False, 1, "_sweep")]
)
def test_a_large_sparse_matrix_gives_the_exact_ridge(classes, intercept, penalty, unused, monkeypatch):
    monkeypatch.delattr(sparse_ridge, unused)
    random = np.random.default_rng(classes)
    labels = np.sort(random.integers(classes, size=650))
    words = random.random((650, 700)) * (random.random((650, 700)) < 3 / np.arange(1, 701)) / 3
    words[:, 5], words[:, 6], words[7] = 0, 0.1, np.eye(700)[6] * 0.1  # an empty column, a constant one, a bare row
    weights = random.uniform(0.5, 2, 650)
    ridge = lw.Ridge(penalty / weights.sum(), standardize=False)
    options = {"method": "indicator", "penalty": ridge, "weights": weights, "intercept": intercept}
    model = lw.classify(sparse.csr_array(words), labels, **options)
    rows = np.c_[np.ones((650, int(intercept))), words]
    indicators = np.eye(classes)[labels]
    diagonal = np.diag([0] * intercept + [penalty] * 700)
    coef = np.linalg.solve(rows.T * weights @ rows + diagonal, rows.T * weights @ indicators)
    close([fit.coef for fit in model.fits], coef.T, 0, atol=1e-8)  # it stops at 1e-10 of a response's norm
    close([fit.rss for fit in model.fits], weights @ (indicators - rows @ coef) ** 2, 1e-9)
    assert model.accuracy == np.mean((rows @ coef).argmax(axis=1) == labels)


@pytest.mark.slow
def test_iris_over_a_hundred_splits():
    options = {"penalty": lw.GaussianPrior(1), "solver": "gd", "train_fraction": 0.33}
    models = [lw.classify("species ~ .", IRIS, seed=seed, **options) for seed in range(100)]
    assert np.mean([model.test.accuracy for model in models]) >= 0.95
    assert {tuple(model.train.confusion.sum(axis=1)) for model in models} == {(17, 17, 17)}
    assert {model.test.n for model in models} == {99}
    assert lw.classify("species ~ .", dataset("iris"), seed=7, **options).to_dict() == models[7].to_dict()


@pytest.mark.parametrize("labels", [[10, 20, 35], [0.5, 1.5, 2.0], ["1", "2", "3"], [False, True, True]])
def test_labels_come_back_as_they_were_given(labels):
    given = np.array(labels)[CODES]
    predicted = lw.classify(X, given).predict(X)
    assert predicted.dtype.kind == given.dtype.kind and np.mean(predicted == given) > 0.9


def test_a_missing_predictor_has_no_label():
    assert lw.classify(X, IRIS.species).predict(np.array([X[0], X[1] * np.nan])).tolist() == ["setosa", None]


def test_classes_out_of_order_are_noted():
    labels = np.array(list("acb"))[CODES]
    assert "indicator" in note(lw.classify(X, labels), "class_order")
    assert "class_order" not in codes(lw.classify(X, labels, method="indicator"))


def test_bad_input():
    for formula, options, message in (
        ("species ~ .", {"subset": "species == 'setosa'"}, "1 class"),
        ("species ~ .", {"train_fraction": 1}, "below 1"),
        ("I(sepal_length * petal_length) ~ petal_width", {}, "use fit"),
    ):
        with pytest.raises(lw.LeastwiseError, match=message):
            lw.classify(formula, IRIS, **options)


@pytest.mark.parametrize(
    ("name", "formula", "family", "penalty"),
    [
        ("mtcars", "am ~ wt + hp", "binomial", None),
        ("mtcars", "am ~ wt + hp", "binomial", lw.Lasso(0.05)),
        ("mtcars", "am ~ wt + qsec + gear", "multinomial", None),  # which is separated
        ("iris", "species ~ .", "multinomial", None),
        ("iris", "species ~ .", "multinomial", lw.Ridge(0.01)),
    ],
)
def test_the_logistic_method_picks_the_likeliest_class_of_its_fit(name, formula, family, penalty, tmp_path):
    data = dataset(name)
    model = lw.classify(formula, data, method="logistic", penalty=penalty)
    chances = lw.fit(formula, data, family=family, penalty=penalty).fitted
    chances = chances if chances.ndim == 2 else np.c_[1 - chances, chances]
    model.save(tmp_path / "model.json")
    for each in (model, lw.load(tmp_path / "model.json")):
        close(each.predict_proba(data), chances, 0, 1e-12)
        assert each.predict(data).tolist() == [model.classes[i] for i in chances.argmax(axis=1)]
        assert each.score(data).accuracy == model.accuracy
    lines = command("predict", tmp_path / "model.json", data, "--json").stdout.splitlines()
    assert [json.loads(line)["prediction"] for line in lines] == model.predict(data).tolist()


def test_the_logistic_method_from_the_command_with_a_split():
    flags = ["--method", "logistic", "--ridge", 0.01, "--train-fraction", 0.5, "--json"]
    record = json.loads(command("classify", dataset("iris"), "species ~ .", *flags).stdout)
    assert (record["method"], record["test"]["n"]) == ("logistic", 75) and record["accuracy"] > 0.9
    with pytest.raises(lw.OptionError, match="Probabilities cannot be used with the centroid method"):
        lw.classify("species ~ .", dataset("iris")).predict_proba(dataset("iris"))
