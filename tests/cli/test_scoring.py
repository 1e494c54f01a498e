"""The commands that judge a model, against the same calls in Python."""

import json

import numpy as np
import pandas as pd
import pytest
from support import close, command, dataset

import leastwise as lw

CARS = dataset("mtcars")


def record(*arguments):
    done = command(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_show_and_score(tmp_path):
    fit = lw.fit("log(mpg) ~ wt + C(carb)", CARS, subset="carb < 6")
    fit.save(tmp_path / "model.json")
    assert record("show", tmp_path / "model.json") == fit.to_dict()
    found = record("score", tmp_path / "model.json", CARS, "--unseen", "average", "--back-transform", "median")
    assert found == fit.score(CARS, unseen="average", back_transform="median").to_dict() and found["n"] == 32


def test_score_takes_a_classifier(tmp_path):
    classifier = lw.classify("species ~ .", dataset("iris"))
    classifier.save(tmp_path / "model.json")
    assert record("score", tmp_path / "model.json", dataset("iris"))["accuracy"] == classifier.accuracy


def test_every_command_that_takes_folds_takes_forward_ones():
    expected = lw.fit("mpg ~ wt", CARS, order="qsec").cross_validate(lw.Forward(3)).mse
    folds = ["--cv", "forward:3", "--order", "qsec"]
    close(record("fit", CARS, "mpg ~ wt", *folds)["cross_validation"]["mse"], expected)
    close(record("compare", CARS, "mpg ~ wt", "mpg ~ hp", *folds)["cross_validation"][0]["mse"], expected)
    close(record("path", CARS, "mpg ~ wt", "--alphas", "0", *folds)["cv_mean"], [expected])


@pytest.mark.parametrize("source", ["frame", "file", "dask"])
@pytest.mark.parametrize("subset", ["row() > 20", "day >= 2022", "day > '2021-12-31'", "part == 'test'"])
def test_a_subset_is_scored_as_its_rows_alone(subset, source, tmp_path):
    cars = pd.read_csv(CARS).assign(day=pd.date_range("2002-06-30", periods=32, freq="365D"))
    cars["part"] = ["train"] * 20 + ["test"] * 12
    cars.loc[25, "wt"] = None
    cars.to_csv(tmp_path / "cars.csv", index=False)
    fit = lw.fit("mpg ~ wt", cars, subset="part == 'train'")
    held_out = cars[20:].dropna()
    expected = np.average((held_out.mpg - fit.coef[0] - fit.coef[1] * held_out.wt) ** 2, weights=held_out.hp)
    if source == "file":
        fit.save(tmp_path / "model.json")
        found = record("score", tmp_path / "model.json", tmp_path / "cars.csv", "--subset", subset, "--weights", "hp")
    else:
        rows = pytest.importorskip("dask.dataframe").from_pandas(cars, npartitions=3) if source == "dask" else cars
        found = fit.score(rows, subset=subset, weights="hp").to_dict()
    close([found["n"], found["mse"]], [11, expected])


def test_arrays_are_scored_by_a_mask():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(30, 2)), random.normal(size=30)
    fit = lw.fit(X, y)
    close(fit.score(X, y, subset=y > 0).mse, np.mean(fit.residuals[y > 0] ** 2))
    with pytest.raises(lw.LeastwiseError, match="subset"):
        fit.score(X, y, subset=y > 9)


def test_a_subset_is_monitored_as_its_rows_alone():
    towns = pd.read_csv(dataset("boston")).assign(month=np.arange(506) // 100)
    towns.loc[[3, 4, 450], "rm"] = None
    fit = lw.fit("medv ~ rm + lstat", towns, subset="month < 4")
    assert str(fit.monitor(towns, subset="month >= 4")) == str(fit.monitor(towns[400:]))
