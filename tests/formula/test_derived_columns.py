"""Functions that spare a step in pandas, against the columns that pandas makes."""

import json

import numpy as np
import pandas as pd
import pytest
from support import ROOT, close, note

import leastwise as lw


def table(n=90):
    random = np.random.default_rng(1)
    rows = pd.DataFrame({name: random.normal(size=n) for name in ("x", "z", "q1", "q2")})
    rows = rows.assign(g=random.choice(list("abcd"), n), h=random.choice([1, 2], n), w=random.uniform(1, 3, n))
    rows["y"] = rows.x + rows.z + random.normal(size=n)
    return rows.assign(m=rows.q1.mask(rows.index % 4 == 0), t=rows.g.mask(rows.index % 5 == 0))


ROWS = table()


def group_mean(rows, column, by):
    weights = rows.w.where(rows[column].notna())
    groups = [rows[name] for name in by]
    return (rows[column] * weights).groupby(groups).transform("sum") / weights.groupby(groups).transform("sum")


BY_HAND = {
    "is_missing(m)": ROWS.m.isna(),
    "is_missing(t)": ROWS.t.isna(),
    "ifelse(is_missing(m), 0, m)": ROWS.m.fillna(0),
    "ifelse(x > 0, log(x), m)": np.log(ROWS.x.where(ROWS.x > 0)).fillna(ROWS.m),
    "ifelse(m > 0, x, z)": ROWS.x.where(ROWS.m > 0, ROWS.z).where(ROWS.m.notna()),
    "ifelse(x > 1, NA, x)": ROWS.x.mask(ROWS.x > 1),
    "ifelse(is_missing(t), 'none', t)": ROWS.t.fillna("none"),
    "ifelse(x > 0, 'up', ifelse(z > 0, 'b', h))": np.where(ROWS.x > 0, "up", np.where(ROWS.z > 0, "b", ROWS.h)),
    "I(floor(x) + 2 * ceiling(q1) + asinh(q2))": np.floor(ROWS.x) + 2 * np.ceil(ROWS.q1) + np.arcsinh(ROWS.q2),
    "I(x - mean(x))": ROWS.x - np.average(ROWS.x, weights=ROWS.w),
    "mean(m, by=g)": group_mean(ROWS, "m", "g"),
    "mean(m, by=g:is_missing(m))": group_mean(ROWS, "m", "g").where(ROWS.m.notna()),
    "mean(x, by=t:h)": group_mean(ROWS, "x", "th"),
    "ifelse(is_missing(m), mean(m, by=g), m)": ROWS.m.fillna(group_mean(ROWS, "m", "g")),
}


@pytest.mark.parametrize("source", ["frame", "file", "dask"])
@pytest.mark.parametrize("term", BY_HAND)
def test_a_term_equals_its_column(term, source, tmp_path):
    data = ROWS
    if source == "file":
        data = tmp_path / "rows.csv"
        ROWS.to_csv(data, index=False)
    elif source == "dask":
        data = pytest.importorskip("dask.dataframe").from_pandas(ROWS, 2)
    rows = ROWS.assign(made=BY_HAND[term])
    expected = lw.fit("y ~ z + made", rows, weights="w")
    fit = lw.fit(f"y ~ z + {term}", data, weights="w")
    assert fit.n == expected.n
    close(fit.coef, expected.coef)
    fit.save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    close(loaded.predict(data), expected.predict(rows))
    if source == "frame":
        close([loaded.predict(record) for record in ROWS[:12].to_dict("records")], expected.predict(rows[:12]))
        close(lw.fit_many(f"y ~ z + {term}", data, by="h").n.sum(), expected.n)


def test_in_the_response_the_subset_the_weights_and_an_offset():
    rows = ROWS.assign(filled=ROWS.m.fillna(0), size=ROWS.m.abs().fillna(1))
    expected = lw.fit("filled ~ x + offset(filled / 2)", rows[rows.t.isna()], weights="size")
    filled = "ifelse(is_missing(m), 0, m)"
    options = {"subset": "is_missing(t)", "weights": "ifelse(is_missing(m), 1, abs(m))"}
    close(lw.fit(f"{filled} ~ x + offset({filled} / 2)", ROWS, **options).coef, expected.coef)
    close(lw.fit("y ~ x", ROWS, weights=options["weights"]).coef, lw.fit("y ~ x", rows, weights="size").coef)


def test_rounding_is_that_of_r():
    expected = json.loads((ROOT / "tests/reference/slopes_by.json").read_text())
    x = list(map(float.fromhex, expected["x"]))
    for digits, rounded in expected["rounded"].items():
        rows = {"x": x, "r": list(map(float.fromhex, rounded)), "y": np.arange(len(x))}
        assert lw.fit("y ~ 1", rows, subset=f"round(x, {digits}) == r").n == len(x)


def test_new_rows_need_only_their_group():
    fit = lw.fit("y ~ mean(x, by=g)", ROWS)
    close(fit.predict({"g": ["b"]}), [fit.coef @ [1, ROWS.x[ROWS.g == "b"].mean()]])
    new = {"g": ["b", "new"]}
    with pytest.raises(lw.DataError, match="g is 'new' in row 2"):
        fit.predict(new)
    assert np.isnan(fit.predict(new, unseen="nan")).tolist() == [False, True]
    found = fit.predict_interval(new, unseen="average")
    close(found.mean[1], fit.coef @ [1, ROWS.x.mean()])
    assert "(1 row)" in note(found, "averaged")


def test_a_column_that_is_constant_in_groups_is_exactly_its_mean():
    rows = ROWS.assign(c=ROWS.groupby("g").x.transform("first"))
    with pytest.warns(lw.LeastwiseWarning):
        assert np.isnan(lw.fit("y ~ x + I(c - mean(c, by=g))", rows, weights="w").coef[2])


def test_each_fold_learns_its_own_means():
    rows = ROWS[:24]
    formula = "y ~ x + mean(y, by=h)"
    errors = [rows.y[i] - lw.fit(formula, rows.drop(i)).predict(rows.loc[[i]])[0] for i in rows.index]
    close(lw.fit(formula, rows).cross_validate("loo").rmse, np.sqrt(np.mean(np.square(errors))))
    with pytest.raises(lw.OptionError, match="its own responses"):
        lw.path(formula, rows, cv=3)


def test_a_groups_mean_is_a_predictor_of_its_own():
    rows = ROWS.assign(between=ROWS.groupby("g").x.transform("mean"))
    fit = lw.fit("y ~ I(x - mean(x, by=g)) + mean(x, by=g) * C(h)", ROWS)
    expected = lw.fit("y ~ I(x - between) + between * C(h)", rows)
    close(fit.slopes()["estimate"], expected.slopes()["estimate"])
    close(fit.means("h")["std_error"], expected.means("h")["std_error"])


def test_slopes_follow_the_branch_and_leave_out_gaps():
    fit = lw.fit("y ~ ifelse(h == 1, x, 2 * x) + ifelse(is_missing(m), 0, m) + is_missing(m) + floor(z)", ROWS)
    close(fit.slopes("x", "m")["estimate"], [fit.coef[1] * ROWS.h.mean(), fit.coef[2]])
    for name in "hz":
        with pytest.raises(lw.OptionError, match="in steps"):
            fit.slopes(name)


@pytest.mark.parametrize(
    ("short", "spelt_out"),
    [
        ("matches('Q?')", "q1 + q2"),
        (". - matches('q*') - matches('[gtm]')", "x + z + h + w"),
        ("x * matches('q*')", "x * (q1 + q2)"),
        ("matches('q*')^2", "q1 * q2"),
        ("mean(matches('q*'), by=g) - q1", "mean(q2, by=g)"),
        ("z | x ~ matches('q*')", "z | x ~ q1 + q2"),
        ("impute(.) - matches('[qwhxz]*') - g", "impute(m) + impute(t)"),
        ("impute(. - matches('[qwhxzg]*'))", "impute(m) + impute(t)"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_several_columns_at_once(short, spelt_out, tmp_path):
    expected = lw.fit(f"y ~ {spelt_out}", ROWS)
    lw.fit(f"y ~ {short}", ROWS).save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    assert loaded.terms == expected.terms
    close(loaded.predict(ROWS.assign(q3=1.0)), expected.predict(ROWS))


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        ("matches('^q')", "finds no column"),
        ("matches(q)", "in quotes"),
        ("pmax(matches('q*'), 0)", "only among the terms"),
        ("lag(matches('q*'))", "cannot be inside"),
        ("ifelse(x > 0, 1)", "a test and two values"),
        ("ifelse(x, 1, 0)", "true or false"),
        ("ifelse(x > 0, scale(m), 0)", "decides which rows"),
        ("mean(x, by='g')", "no quotes"),
        ("mean(ifelse(x > 99, x, NA))", "missing in every row"),
        ("round(x, 0.5)", "whole number"),
    ],
)
def test_refusals(terms, words):
    with pytest.raises(lw.LeastwiseError, match=words):
        lw.fit(f"y ~ {terms}", ROWS)


@pytest.mark.parametrize("idle", ["impute(m)", "ifelse(m > 0, q1, q2)", "I(m > 0 | q2 > 0)", "mean(m, by=t)"])
def test_a_model_without_a_term_keeps_the_same_rows(idle):
    formula = f"y ~ x + z + {idle}"
    chosen = lw.select(formula, ROWS, criterion="bic").best()
    assert chosen.terms == ["Intercept", "x", "z"] and chosen.n == lw.fit(formula, ROWS).n


def test_a_model_of_steps_alone_says_why_it_has_no_slopes():
    with pytest.raises(lw.OptionError, match=r"Left out: x\. It enters in steps"):
        lw.fit("y ~ floor(x)", ROWS).slopes()


def test_a_step_in_an_offset_has_no_slope():
    with pytest.raises(lw.OptionError, match="in steps"):
        lw.fit("y ~ x + offset(ifelse(x > 0, z, 0))", ROWS).slopes("x")


def test_dates_in_a_branch_and_gaps_in_any_type():
    day = pd.Series(pd.date_range("2020-01-01", periods=90)).mask(ROWS.index % 3 == 0)
    rows = ROWS.assign(day=day, days=(day - pd.Timestamp("2020-01-01")).dt.days.fillna(0), gap=day.isna())
    fit = lw.fit("y ~ I(ifelse(is_missing(day), '2020-01-01', day) - '2020-01-01') + is_missing(day)", rows)
    close(fit.coef, lw.fit("y ~ days + gap", rows).coef)


def test_a_group_with_no_value_is_left_out_of_all_that_is_learnt(tmp_path):
    rows = ROWS.assign(m=ROWS.m.mask(ROWS.g == "a"))
    formula = "y ~ ifelse(is_missing(m), mean(m, by=g), m) + scale(z) + mean(x, by=h)"
    fit = lw.fit(formula, rows)
    close(fit.coef, lw.fit(formula, rows[rows.g != "a"]).coef)
    fit.save(tmp_path / "model.json")
    assert np.isnan(lw.load(tmp_path / "model.json").predict(rows)).tolist() == (rows.g == "a").tolist()
