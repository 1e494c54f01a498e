"""What is assumed of a new row: its weight, and the keys that it leaves out."""

import json

import numpy as np
import pytest
from support import close, codes, eight, x, z

import leastwise as lw
from leastwise.analyses.export import Answerer, Request
from leastwise.api.fit import model_of

NEW = {"x": [4.0]}


def ends(interval):
    return np.r_[interval.low, interval.high]


@pytest.mark.parametrize("weight", [100, 1e-3, 1e200])
def test_equal_weights_give_the_interval_of_no_weights(weight):
    fit = lw.fit("y ~ x", eight(w=np.full(8, weight)), weights="w")
    close(ends(fit.predict_interval(NEW)), [8.485, 9.522], rtol=0, atol=5e-4)


def test_a_new_row_has_the_mean_weight_unless_it_is_given_one(tmp_path):
    fit = lw.fit("y ~ x", eight(), weights="z", frequency="x")
    fit.save(tmp_path / "model.json")
    expected = ends(fit.predict_interval(NEW, weights=[np.average(z, weights=x)]))
    for model in (fit, lw.load(tmp_path / "model.json")):
        close(ends(model.predict_interval(NEW)), expected)
        close(ends(model.try_predict(NEW, "prediction")), expected)
    assert np.ptp(ends(fit.predict_interval(NEW, weights=[1]))) > np.ptp(expected)
    assert "mean weight" in str(fit.predict_interval(NEW))


@pytest.mark.parametrize("key", ["szie", "Size", "size_"])
def test_a_misspelt_key_is_not_imputed(key):
    fit = lw.fit("y ~ impute(size) + z", eight(size=x))
    with pytest.raises(lw.DataError, match=f"Record 2 has the key '{key}' but no 'size'"):
        fit.predict([{"size": 8, "z": 6}, {key: 8, "z": 6}])
    line = json.dumps({key: 8, "z": 6}).encode()
    with pytest.raises(lw.DataError, match=f"Line 1: It has the key '{key}' but no 'size'"):
        list(Answerer(model_of(fit), Request(), tell=list).answers([line]))
    (answer,) = Answerer(model_of(fit), Request(keep_going=True), tell=list).answers([line])
    assert json.loads(answer)["prediction"] is None


def test_a_misspelt_key_in_a_file_is_not_imputed(tmp_path):
    fit = lw.fit("y ~ impute(size) + z", eight(size=x))
    file = tmp_path / "new.jsonl"
    file.write_text('{"size": 8, "z": 6, "y": 1}\n{"szie": 8, "z": 6, "y": 2}\n')
    for use in (fit.predict, fit.score, lambda data: lw.fit(fit.formula, data)):
        with pytest.raises(lw.DataError, match=r"Line 2 of .*new.jsonl has the key 'szie' but no 'size'"):
            use(file)


def test_a_key_that_other_records_have_beside_the_imputed_one_is_not_misspelt():
    fit = lw.fit("y ~ impute(age) + z", eight(age=x))
    close(fit.predict([{"age": 8, "wage": 1, "z": 6}, {"wage": 7, "z": 6}]), [16.972, 10.008], rtol=0, atol=5e-4)


def test_an_imputed_key_may_be_left_out_beside_keys_that_are_not_like_it():
    fit = lw.fit("y ~ impute(size) + z", eight(size=x))
    close(fit.predict([{"size": 8, "z": 6}, {"id": 7, "z": 6}]), [16.972, 10.008], rtol=0, atol=5e-4)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_huge_values_are_predicted_or_said_to_overflow():
    fit = lw.fit("y ~ x", eight())
    found = fit.predict_interval({"x": [1e200, 1e308]})
    close([found.low[0], found.high[0]], [1e200 * fit["x"].ci_low, 1e200 * fit["x"].ci_high])
    assert np.isnan([found.mean[1], found.low[1]]).all() and "overflow" in codes(found)
    assert fit.try_predict({"x": [1, 1e308]}).reasons == [None, "its values are too large to compute with"]


def test_a_slope_for_each_level_has_a_training_range():
    fit = lw.fit("y ~ g + x:g", eight())
    assert "extrapolation" not in codes(fit.predict_interval(eight()))
    assert "range of x" in fit.predict_interval({"x": [40, 2], "g": ["b", "a"]}).notes[0].message
    with pytest.warns(lw.LeastwiseWarning, match="range of x"):
        fit.predict({"x": 40, "g": "b"})
