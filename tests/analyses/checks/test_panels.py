"""Repeated measures, staggered treatment, and a lagged response beside unit effects."""

import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import ROOT, codes, note, printed

import leastwise as lw

TIME = {"order": "t", "panel": "id"}


def noise_panel(units, periods):
    unit, t = np.divmod(np.arange(units * periods), periods)
    y, x = np.random.default_rng(0).normal(size=(2, units * periods))
    return {"id": unit, "t": t, "y": y, "x": x}


def test_a_lagged_response_beside_unit_effects_is_warned_of_with_a_recipe_that_removes_the_bias():
    data = noise_panel(500, 5)
    with pytest.warns(lw.LeastwiseWarning, match="too low"):
        fit = lw.fit("y ~ lag(y) | id", data, **TIME)
    printed(fit.coef.round(3), [-0.225])
    (advised,) = re.findall('"(.*)"', note(fit, "dynamic_panel"))
    assert advised == "diff(y) ~ 1 | lag(diff(y)) ~ lag(y, 2)"
    mended = lw.fit(advised, data, cluster="id", **TIME)
    assert round(mended.coef[-1], 3) == 0.035 and "dynamic_panel" not in codes(mended)


@pytest.mark.parametrize(
    ("formula", "advised"),
    [
        ("y ~ x + lag(y) + C(id)", "diff(y) ~ diff(x) | lag(diff(y)) ~ lag(y, 2)"),
        ("y ~ lag(y, 1:2) | t + id", "diff(y) ~ 1 | t | lag(diff(y)) + lag(diff(y), 2) ~ lag(y, 2) + lag(y, 3)"),
        ("exp(y) ~ lag(exp(y)) | id", "diff(exp(y)) ~ 1 | diff(lag(exp(y))) ~ lag(lag(exp(y)))"),
    ],
)
def test_the_recipe_follows_the_formula(formula, advised):
    data = noise_panel(30, 6)
    assert f'"{advised}"' in note(lw.fit(formula, data, **TIME), "dynamic_panel")
    assert np.isfinite(lw.fit(advised, data, cluster="id", **TIME).coef).all()


@pytest.mark.parametrize(
    ("formula", "units", "periods"),
    [("y ~ lag(y) | id", 4, 200), ("y ~ lag(y) | t", 50, 5), ("y ~ lag(x) | id", 50, 5), ("y ~ lag(y)", 50, 5)],
)
def test_long_panels_and_other_lags_are_not_warned_of(formula, units, periods):
    assert "dynamic_panel" not in codes(lw.fit(formula, noise_panel(units, periods), **TIME))


def test_a_random_intercept_keeps_a_treatment_that_is_constant_within_units():
    data = {"id": np.repeat([1, 2, 3, 4], 3), "y": [2, 5, 9, 4, 3, 9, 11, 9, 20, 4, 13, 12], "tr": np.repeat([0, 1], 6)}
    effect = lw.fit("y ~ tr", data, cluster="id", errors="cr2")["tr"]
    assert (round(effect.estimate, 3), round(effect.std_error, 3)) == (6.167, 1.833)
    assert round(lw.fit("y ~ tr + (1 | id)", data)["tr"].estimate, 3) == 6.167


def test_the_check_fails_a_lagged_response_beside_unit_effects():
    checks = lw.fit("y ~ lag(y) | id", noise_panel(500, 5), **TIME).check()
    assert checks.serial_correlation.verdict == "fail"
    assert checks.remedy.formula == "diff(y) ~ 1 | lag(diff(y)) ~ lag(y, 2)"


@pytest.mark.parametrize("formula", ["y ~ d | id + t", "y ~ d + C(id) + C(t)"])
def test_a_staggered_start_is_named_even_in_eight_rows(formula):
    unit, t = np.divmod(np.arange(8), 4)
    checks = lw.fit(formula, {"id": unit, "t": t, "d": [0, 1, 1, 1, 0, 0, 0, 1], "y": [0, 1, 3, 5, 0, 0, 0, 1]}).check()
    assert checks.linearity.flagged and "starts at different times" in checks.advice
    assert "by cohort and period" in checks.advice and "subset" not in checks.advice


@pytest.mark.parametrize("units", [40, 4_000])
def test_a_growing_effect_fails_and_is_advised_effects_by_cohort(units):
    unit, t = np.divmod(np.arange(10 * units), 10)
    start = np.where(unit % 40 < 20, 2, 7)
    d = 1 * (t >= start)
    y = d * (t - start + 1) + 0.1 * np.random.default_rng(0).normal(size=len(t))
    data = {"id": unit, "t": t, "d": d, "y": y}
    checks = lw.fit("y ~ d | id + t", data, cluster="id").check()
    assert checks.linearity.verdict == "fail" and "Add a column first_period" in checks.advice
    assert '"y ~ staggered(first_period, t) | id + t"' in checks.advice
    data |= {"group": 1 * (start > 2), "s": start}
    remedy = lw.fit("y ~ d | id + t", data, cluster="id").check().remedy
    assert remedy.formula == "y ~ staggered(s, t) | id + t"
    assert abs(lw.fit(remedy.formula, data).effects()[0].estimate - 3) < 0.2
    assert lw.fit("y ~ d | id[t] + t", data, cluster="id").check().remedy.formula == remedy.formula


@pytest.mark.parametrize("treatment", ["d", "I(t >= s & s < 99)"])
def test_the_advice_finds_a_start_that_is_missing_for_controls_and_the_period_in_any_place(treatment, tmp_path):
    unit, t = np.divmod(np.arange(600), 10)
    start = np.array([2, 7, np.nan if treatment == "d" else 99])[unit % 3]
    y = (t >= start) * (t + 1) + 0.1 * np.random.default_rng(0).normal(size=600)
    pd.DataFrame({"id": unit, "t": t, "d": 1 * (t >= start), "y": y, "s": start}).to_csv(path := tmp_path / "rows.csv")
    remedy = lw.fit(f"y ~ {treatment} | t + id", path, cluster="id").check().remedy
    assert remedy.formula == "y ~ staggered(s, t) | t + id"
    assert lw.fit(remedy.formula, path, cluster="id").check().linearity.verdict == "ok"


@pytest.mark.parametrize("treated", [lambda d: (d["id"] < 20) & (d["t"] > 2), lambda d: d["x"] > 0])
def test_a_common_start_and_a_treatment_that_comes_and_goes_are_not_staggered(treated):
    data = noise_panel(40, 6)
    assert "staggered" not in lw.fit("y ~ d | id + t", data | {"d": 1 * treated(data)}).check().linearity.details


def schools():
    """Ten classes of four pupils in each of 30 schools, of which half are treated."""
    random = np.random.default_rng(0)
    row = random.permutation(1_200)
    school = row // 40
    y = random.normal(size=30)[school] + random.normal(size=1_200)
    return {"school": [f"s{each}" for each in school], "class": row // 4, "treated": school % 2, "y": y}


@pytest.mark.parametrize("options", [{}, {"errors": "hc3"}, {"cluster": "class"}], ids=str)
@pytest.mark.parametrize("source", ["frame", "file", "dask"])
@pytest.mark.slow
def test_groups_are_found_among_the_columns_that_the_model_does_not_use(options, source, tmp_path):
    data = pd.DataFrame(schools())
    data.to_csv(tmp_path / "schools.csv", index=False)
    data = {"frame": data, "file": tmp_path / "schools.csv", "dask": dd.from_pandas(data, 3)}[source]
    checks = lw.fit("y ~ treated", data, **options).check()
    advised = (None, {"cluster": "school", "errors": "cr2"}) if options else ("y ~ treated + (1 | school)", {})
    assert checks.independence.verdict == "fail" and (checks.remedy.formula, checks.remedy.options) == advised


def test_shocks_to_each_period_are_advised_a_second_way_of_clustering():
    data = noise_panel(30, 20)
    x_shocks, y_shocks = np.random.default_rng(1).normal(size=(2, 20))[:, data["t"]]
    data |= {"x": data["x"] + x_shocks, "y": data["y"] + y_shocks}
    assert lw.fit("y ~ x", data, cluster="id").check().remedy.options["cluster"] == ["id", "t"]


def test_a_predictor_that_is_left_out_is_not_taken_for_a_group():
    data = noise_panel(30, 20)
    assert "groups" not in lw.fit("I(y + t) ~ x", data).check().independence.details
    assert "groups" not in lw.fit("y ~ x", data | {"y": data["y"] + data["t"]}).check().independence.details


def test_the_column_that_the_response_was_made_from_is_not_taken_for_a_group():
    x, noise = np.random.default_rng(0).normal(size=(2, 2000))
    wage = np.exp(4 + x / 2 + noise).round() + 1
    checks = lw.fit("log_wage ~ x", {"log_wage": np.log(wage), "wage": wage, "x": x}).check()
    assert "groups" not in checks.independence.details


def test_a_count_with_few_common_values_is_not_taken_for_a_group():
    data = lw.File(ROOT / "examples/housing.xlsx", na="ask agent")
    checks = lw.fit("price ~ `lot size` + bathrooms + stories + aircon", data).check()
    assert "groups" not in checks.independence.details and checks.remedy.formula.startswith("log(price) ~")


def test_unused_columns_that_cannot_be_read_do_not_stop_the_checks():
    data = pd.DataFrame(noise_panel(10, 5)).assign(tags=[[1, 2]] * 50, notes=[{"a": 1}, None] * 25)
    assert lw.fit("y ~ x", data).check().linearity.p > 0


@pytest.mark.parametrize("in_file", [False, True])
def test_a_measurement_with_fractions_is_not_taken_for_a_group(in_file, tmp_path):
    data = pd.DataFrame(schools())
    data = data[["y", "treated"]].assign(budget=data.school.str[1:].astype(int) * 7 % 30 + 0.25)
    data.to_csv(tmp_path / "schools.csv", index=False)
    checks = lw.fit("y ~ treated", tmp_path / "schools.csv" if in_file else data).check()
    assert "groups" not in checks.independence.details
