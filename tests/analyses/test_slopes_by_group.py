"""Slopes within groups of rows, and the differences of indicators, beside R and differences of predictions."""

import json

import numpy as np
import pandas as pd
import pytest
from support import ROOT, close

import leastwise as lw

R = json.loads((ROOT / "tests/reference/slopes_by.json").read_text())
CARS = pd.read_csv(ROOT / "examples/mtcars.csv")


def agree(table, expected):
    close(table["estimate"], expected["estimate"], rtol=1e-7)
    close(table["std_error"], expected["std_error"], rtol=1e-7)


@pytest.mark.parametrize("source", ["frame", "file", "dask"])
def test_a_logit_by_a_column_outside_the_model(source):
    data = {"frame": CARS, "file": ROOT / "examples/mtcars.csv"}.get(source)
    if source == "dask":
        data = pytest.importorskip("dask.dataframe").from_pandas(CARS.sort_values("cyl"), 3)
    fit = lw.fit("vs ~ wt + am", data, family="binomial")
    agree(fit.slopes("wt", by="cyl"), R["slope"])
    table = fit.slopes("am", by="cyl")
    agree(table, R["difference"])
    assert table["cyl"] == ["4", "6", "8"] and set(table["contrast"]) == {"1 - 0"}


def test_a_linear_model_by_its_own_category(tmp_path):
    lw.fit("mpg ~ wt * C(cyl) + hp", CARS).save(tmp_path / "model.json")
    table = lw.load(tmp_path / "model.json").slopes("wt", by="cyl", data=CARS)
    agree(table, R["trends"])
    close(table.pairs()[0].estimate, R["trends"]["estimate"][0] - R["trends"]["estimate"][1], rtol=1e-7)
    assert table.plot().axes[0].get_xlabel() == "cyl"


def test_weights_set_values_and_combined_groups():
    fit = lw.fit("carb ~ wt * hp + C(vs)", CARS, family="poisson", weights="drat")
    table = fit.slopes("vs", by="am:gear", at={"hp": [100, 200]})
    for row in table:
        own = CARS[(CARS.am == int(row["am"])) & (CARS.gear == int(row["gear"]))].assign(hp=row["hp"])
        close(row.estimate, np.average(fit.predict(own.assign(vs=1)) - fit.predict(own.assign(vs=0)), weights=own.drat))
    assert len(table) == 8


def test_absorbed_effects_equal_dummies():
    options = {"family": "poisson", "errors": "hc0"}
    absorbed = lw.fit("carb ~ wt + am | cyl", CARS, **options).slopes("wt", "am", by="gear")
    dummies = lw.fit("carb ~ wt + am + C(cyl)", CARS, **options).slopes("wt", "am", by="gear")
    agree(absorbed, dummies)


def test_an_indicator_keeps_its_slope_on_a_linear_scale():
    fit = lw.fit("vs ~ wt + am", CARS, family="binomial")
    (row,) = fit.slopes("am", on="link")
    assert row["contrast"] == "slope"
    close(row.estimate, fit["am"].estimate)


def test_refusals():
    fit = lw.fit("mpg ~ wt * C(cyl)", CARS)
    with pytest.raises(lw.OptionError, match="Use one"):
        fit.slopes("wt", by="cyl", at={"cyl": 4})
    with pytest.raises(lw.DataError, match="^There is no column 'cyls'"):
        fit.slopes("wt", by="cyls")


def test_rows_that_miss_their_group_are_a_group():
    cars = CARS.assign(make=CARS.am.map({1: "manual"}))
    fit = lw.fit("mpg ~ wt + wt^2", cars)
    table = fit.slopes("wt", by="make")
    assert table["make"] == ["(missing)", "manual"]
    close(table["estimate"], fit.coef[1] + 2 * fit.coef[2] * cars.groupby("am").wt.mean())
