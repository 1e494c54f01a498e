"""What a comparison shows, and which models it tests."""

import pickle

import numpy as np
import pandas as pd
import pytest
from support import close, codes, command, dataset, eight

import leastwise as lw

CARS = dataset("mtcars")


def test_effects_count_whether_they_are_absorbed_crossed_or_terms():
    formulas = ["wt | cyl + am", "wt + C(am) | cyl", "wt | am:cyl", "wt | cyl:am", "wt + am + wt:C(cyl)"]
    table = lw.compare([lw.fit(f"mpg ~ {formula}", CARS) for formula in formulas])
    rows = [line.split() for line in str(table).splitlines() if line.split()[1:2] == ["effects"]]
    assert rows == [
        ["cyl", "effects", "yes", "yes", "yes", "yes", "no"],
        ["am", "effects", "yes", "yes", "yes", "yes", "no"],
        ["am:cyl", "effects", "no", "no", "yes", "yes", "no"],
    ]


def test_an_interaction_is_one_row_in_either_order():
    fits = [lw.fit(formula, eight()) for formula in ("y ~ x * z", "y ~ z * x")]
    assert lw.compare(fits).terms == ("Intercept", "x", "z", "x:z")
    table = lw.compare(fits, keep="z:x", labels={"z:x": "Both"})
    assert table.to_frame("pyarrow")["term"].to_pylist() == ["x:z", "x:z"]
    _, first, second = next(line for line in str(table).splitlines() if line.startswith("Both")).split()
    assert first == second


def test_models_without_rows_are_nested_in_either_order():
    fits = [pickle.loads(pickle.dumps(lw.fit(formula, CARS))) for formula in ("mpg ~ wt * hp", "mpg ~ hp * wt + qsec")]
    close(lw.compare(fits).tests[0].p, fits[1]["qsec"].p)


def cells(table):
    """The printed rows that have a title, by it."""
    rows = (line[2:-2].split(" | ") for line in table.to_markdown().splitlines() if line.startswith("| "))
    return {title: values for title, *values in rows if title}


@pytest.mark.parametrize(
    ("formula", "options", "expected"),
    [
        ("log(mpg) ~ wt | cyl", {"weights": "hp"}, lambda cars: np.average(np.log(cars.mpg), weights=cars.hp)),
        ("mpg ~ wt + (1 | cyl)", {"subset": "am == 1"}, lambda cars: cars.mpg[cars.am == 1].mean()),
        ("carb ~ wt + offset(log(hp))", {"family": "poisson"}, lambda cars: cars.carb.mean()),
        ("cbind(carb, 10 - carb) ~ wt", {"family": "binomial"}, lambda cars: cars.carb.mean() / 10),
        ("vs ~ wt + C(carb)", {"family": "binomial"}, lambda cars: cars.vs[cars.carb.isin([2, 4])].mean()),
        ("vs ~ wt | carb", {"family": "binomial"}, lambda cars: cars.vs[cars.carb.isin([2, 4])].mean()),
    ],
)
def test_the_mean_of_the_response_is_over_the_rows_that_are_counted(formula, options, expected):
    close(lw.compare(lw.fit(formula, CARS, **options)).response_means, [expected(pd.read_csv(CARS))])


def test_ratios_stand_in_for_coefficients():
    fit = lw.fit("y ~ x", {"x": [0] * 4 + [1] * 4, "y": [0, 0, 0, 1, 0, 1, 1, 1]}, family="binomial")
    table = lw.compare(fit, show="ratios", intervals=True, drop="Intercept", digits=2)
    low, high = 9 * np.exp(np.array([-1, 1]) * 1.959964 * np.sqrt(8 / 3))  # Woolf's interval
    assert cells(table)["x"] == ["9.00"]
    assert f"[{low:.2f}, {high:.2f}]" in str(table) and "odds ratios. 95% confidence intervals" in str(table)
    close(table.to_frame("pandas")["estimate"], [9])
    with pytest.raises(lw.OptionError, match="cannot be used with"):
        lw.compare(fit, lw.fit("mpg ~ wt", CARS), show="ratios")


def test_slopes_stand_in_for_coefficients():
    linear = lw.fit("vs ~ mpg + C(am)", CARS)
    logit = lw.fit("vs ~ mpg + C(am)", CARS, family="binomial")
    table = lw.compare(linear, logit, show="slopes", keep=["am", "mpg"], drop="Intercept", labels={"am": "Manual"})
    assert list(cells(table))[:2] == ["Manual: 1 - 0", "mpg"]
    close([row.estimate for row in table.estimates[0]], linear.coef[[2, 1]])
    close(table.estimates[1][1].estimate, logit.coef[1] * np.mean(logit.fitted * (1 - logit.fitted)))
    with pytest.raises(lw.OptionError, match="a loaded or updated model"):
        lw.compare(pickle.loads(pickle.dumps(logit)), show="slopes")


def test_the_mean_effect_of_a_staggered_treatment_is_one_row():
    unit, year = np.divmod(np.arange(30), 5)
    first = np.array([2, 2, 3, 3, 9, 9])[unit]
    data = {"y": unit + year**2 + 3.0 * (year >= first), "first": first, "year": year, "unit": unit}
    table = lw.compare(lw.fit("y ~ staggered(first, year) | unit + year", data), show="effects")
    assert table.terms == ("Effect on the treated",)
    close(table.estimates[0][0].estimate, 3)


def test_the_rows_below_the_estimates_are_the_users_to_choose():
    fits = [lw.fit(formula, CARS) for formula in ("mpg ~ wt", "hp ~ wt")]
    own = {"Controls": np.array([False, True]), "Year": [1974, None]}
    table = lw.compare(fits, rows=own, statistics={"rows": "Cars", "Year": "Year"}, keep=[], tests=False)
    assert list(cells(table).items()) == [("Controls", ["no", "yes"]), ("Cars", ["32", "32"]), ("Year", ["1974", ""])]
    assert not table.notes  # none on AIC, which is not shown
    with pytest.raises(lw.OptionError, match="no row 'R squared'. Did you mean 'R-squared'"):
        lw.compare(fits, statistics=["R squared"])
    for bad in ({"rows": {"Controls": "no"}}, {"column_groups": ["All"]}):
        with pytest.raises(lw.OptionError, match="needs 2 values"):
            lw.compare(fits, **bad)


@pytest.mark.parametrize(
    ("terms", "options"),
    [(" + (1 | g)", {}), ("", {"correlation": "compound", "panel": "g"}), (" | g", {}), (" | g", {"family": "gamma"})],
)
def test_no_test_joins_fits_whose_grouping_was_reassigned(terms, options):
    x, y, z = np.random.default_rng(0).uniform(size=(3, 36))
    block, within = np.divmod(np.arange(36), 6)
    data = {"x": x, "z": z, "y": y + block + within, "g": block.copy()}
    smaller = lw.fit(f"y ~ z{terms}", data, **options)
    assert len(lw.compare(smaller, lw.fit(f"y ~ x + z{terms}", pd.DataFrame(data), **options)).tests) == 1
    assert "not_nested" in codes(lw.compare(smaller, lw.fit(f"y ~ x + z{terms}", data | {"g": within}, **options)))
    data["g"][:] = within
    assert "not_nested" in codes(lw.compare(smaller, lw.fit(f"y ~ x + z{terms}", data, **options)))


def test_the_methods_are_named_where_there_are_instruments_and_the_command_s_is_for_those():
    table = command("compare", CARS, "mpg ~ wt", "mpg ~ 1 | wt ~ disp + drat", "--method", "liml").stdout
    assert ["Method", "Least", "squares", "LIML"] in [line.split() for line in table.splitlines()]


def test_a_table_without_estimates_has_no_legend_and_one_rule():
    text = str(lw.compare([lw.fit(formula, eight()) for formula in ("y ~ x", "y ~ z")], keep=[]))
    assert "brackets" not in text and text.count("\n--") == 1


def test_penalised_fits_are_not_said_to_be_unnested():
    fits = [lw.fit(formula, eight(), penalty=lw.GaussianPrior(1)) for formula in ("y ~ x", "y ~ x + z")]
    assert codes(lw.compare(fits)) == ["untested"]
