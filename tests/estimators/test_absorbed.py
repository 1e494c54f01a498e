"""Absorbed effects against R: lm with dummies, and fixest."""

import json
import pickle
import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, close, codes, command, dataset, eight, exact_fit, note

import leastwise as lw
from leastwise.model.saved import checksum
from leastwise.numerics.absorption import cells as table
from leastwise.numerics.absorption import graph, solver
from leastwise.numerics.absorption import graph as redundancy
from leastwise.numerics.absorption import within as sums
from leastwise.numerics.absorption.reduced import Groups
from leastwise.numerics.kernels.jit import python_allowance

R = json.loads((ROOT / "tests/reference/panels.json").read_text())
JOBS = pd.read_csv(dataset("jobs"))
FULL = R["cases"][3]
D = pd.DataFrame(
    {
        "id": [1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4],
        "t": [1, 2, 3] * 4,
        "x": [1, 3, 4, 2, 2, 5, 6, 4, 9, 3, 7, 8],
        "y": [2, 5, 9, 4, 3, 9, 11, 9, 20, 4, 13, 12],
        "z": [0, 1, 3, 1, 0, 2, 4, 1, 5, 2, 3, 6],
    }
)
APART = D.assign(t=D.t + 3 * (D.id > 2))
STRAGGLERS = pd.concat(
    [D, pd.DataFrame({"id": [5, 5, 6, 6], "t": [3, 4, 4, 5], "x": [2, 6, 1, 7], "y": [8, 1, 3, 30]})]
)
TWO_WAY = "y ~ x | id + t"
pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")


def over(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: f"{case['formula']}, {case.get('weights')}")


def fitted(case, data=JOBS, **options):
    return lw.fit(case["formula"], data, weights=case.get("weights"), **options)


def used(values):
    return values[~np.isnan(values)]


def slope(fit, estimate, std_error):
    close([fit["x"].estimate, fit["x"].std_error], [estimate, std_error], rtol=3e-9)


@over(R["cases"])
def test_equals_lm_with_dummies(case):
    fit = fitted(case)
    assert (fit.n, fit.n_singletons, fit.df_resid) == (case["n"], case["n_singletons"], case["df_resid"])
    close(fit.coef, case["coef"], 1e-11)
    close(fit.std_error, case["classical"], 1e-11)
    for name in ("r_squared", "adj_r_squared", "within_r_squared", "aic", "f"):
        close(getattr(fit, name), case[name], 1e-11)
    close(used(fit.fitted), case["fitted"])
    close([row.f for row in fit.anova().rows[:-1]], case["term_f"])
    close(fit.test("x = 0").f, case["term_f"][0])
    close(used(fit.influence().leverage), case["leverage"])
    checks = fit.check()
    close(checks.linearity.statistic, case["reset"], 1e-8)
    if "breusch_pagan" in case:
        close(checks.constant_variance.statistic, case["breusch_pagan"])


@over(R["cases"])
def test_robust_errors_count_the_effects_and_their_leverage(case):
    for kind in {"hc1", "hc2", "hc3"} & set(case):
        close(fitted(case, errors=kind).std_error, case[kind], 1e-10)


@over([case for case in R["cases"] if "cluster" in case])
def test_clustered_errors_equal_fixest(case):
    fit = fitted(case)
    for name, expected in case["cluster"].items():
        close(fit.with_errors("cluster", cluster=name).std_error, expected)
    close(fitted(case, cluster=["team", "year"]).std_error, case["two_way"])
    close(fitted(case, cluster=JOBS.worker.to_numpy() * 7, errors="cluster").std_error, case["cluster"]["worker"])


def test_small_panels():
    slope(lw.fit(TWO_WAY, D), 1.897058824, 0.454647283)
    clustered = lw.fit(TWO_WAY, D, cluster="id", errors="cluster")
    close([clustered["x"].std_error, clustered["x"].p], [0.285529597, 0.00694785], 1e-6)
    close(lw.fit(TWO_WAY, D, errors="hc3").std_error, [0.7886237], 1e-7)
    one_way = lw.fit("y ~ x | id", D, cluster="id", errors="cluster")
    slope(one_way, 2.008928571, 0.152718890)
    close([one_way.r_squared, one_way.adj_r_squared, one_way.within_r_squared], [0.959594643, 0.936505868, 0.926247804])
    weighted = lw.fit(TWO_WAY, D, weights=[1, 2, 3, 1, 1, 2, 4, 1, 1, 2, 2, 1])
    slope(weighted, 1.761566216, 0.434516212)
    close(weighted.within_r_squared, 0.766743345)


def test_singletons_go_in_turn_unless_kept():
    fit = lw.fit(TWO_WAY, STRAGGLERS)
    assert (fit.n, fit.n_singletons, fit.n_dropped, codes(fit)) == (12, 4, 0, ["singletons"])
    slope(fit, 1.897058824, 0.454647283)
    assert np.isnan(fit.residuals[12:]).all()
    kept = lw.fit(TWO_WAY, STRAGGLERS, keep_singletons=True, errors="hc3")
    assert (kept.n, kept.n_singletons, kept.df_resid) == (16, 0, 5)
    close(kept.std_error, [0.7886237], 1e-7)
    close(kept.residuals[12:], np.zeros(4), atol=1e-12)


def test_singletons_are_found_among_the_rows_that_are_used():
    data = pd.concat([D, pd.DataFrame({"id": 5, "t": [1, 2, 3, 3], "x": [1, np.nan, 2, 4], "y": [7, 1, 2, 99]})])
    fit = lw.fit(TWO_WAY, data.assign(w=[1] * 14 + [0, 1]), weights="w", subset="y < 50")
    assert (fit.n, fit.n_singletons, fit.n_dropped) == (12, 1, 2)


def test_a_category_that_only_singletons_have_gets_no_column():
    fit = lw.fit("y ~ x + g | id + t", STRAGGLERS.assign(g=list("aabbbaabaaab" + "cccc")))
    assert fit.terms == ["x", "g[b]"]


def test_frequencies_are_repeated_rows():
    counts = np.array([1, 2, 1, 3, 1, 1, 2, 1, 1, 1, 2, 1, 1, 1, 1, 2])
    repeated = STRAGGLERS.iloc[np.repeat(np.arange(16), counts)]
    for options in ({}, {"errors": "hc3"}, {"cluster": "id"}):
        fit = lw.fit(TWO_WAY, STRAGGLERS, frequency=counts, **options)
        expected = lw.fit(TWO_WAY, repeated, **options)
        assert (fit.n, fit.n_singletons, fit.df_resid) == (expected.n, expected.n_singletons, expected.df_resid)
        close(fit.std_error, expected.std_error)


def test_when_every_row_is_a_singleton():
    with pytest.raises(lw.DataError, match=r"Every row is a singleton.*Was z meant as an instrument\?"):
        lw.fit("y ~ x | z", eight())


def test_a_panel_that_is_not_connected():
    fit = lw.fit(TWO_WAY, APART)
    slope(fit, 1.9375, 0.509032988)
    assert fit.df_resid == 3
    assert "2 sets" in note(fit, "disconnected")
    assert fit.fixed_effects["t"][1] == fit.fixed_effects["t"][4] == 0
    new = {"x": [2, 2], "id": [1, 1], "t": [2, 5], "y": [3, 3]}
    with pytest.warns(lw.LeastwiseWarning, match="1 row whose absorbed levels.*not estimable"):
        close(fit.predict(new), [3.35416667, np.nan], 1e-8)
    score = fit.score(new)
    assert (score.n, codes(score)) == (1, ["not_estimable"])


def test_with_three_factors_only_estimable_sums_are_predicted():
    fit = lw.fit("y ~ x | age + year + cohort", JOBS)
    new = pd.DataFrame({"x": 1.0, "year": 2003, "cohort": 1962, "age": [41, 42]})
    dummies = lw.fit("y ~ x + C(age) + C(year) + C(cohort)", JOBS)
    close(fit.predict(new), [dummies.predict(new)[0], np.nan])


def test_a_predictor_that_the_effects_explain_is_not_estimable():
    data = D.drop([2, 3]).assign(s=lambda d: 1e6 * (d.id / 7 + d.t / 3), u=lambda d: d.id / 3, one=0.1)
    fit = lw.fit("y ~ s + x + u + one | id + t", data)
    slope(fit, 1.917322835, 0.560937278)
    assert [row.estimable for row in fit.coefficients] == [False, True, False, False]
    assert np.isnan(fit.coef[[0, 2, 3]]).all()
    for words in ("s, absorbed by id and t together", "u, absorbed by id,", "one, constant"):
        assert words in note(fit, "aliased")
    with pytest.warns(lw.LeastwiseWarning, match="u followed from other terms in training, but does not in 1 new row"):
        fit.predict(data.assign(u=np.r_[1.0, data.u[1:]]))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_predictors_that_differ_only_by_effects(dtype):
    data = JOBS.assign(x=JOBS.x.astype(dtype), v=(JOBS.x + 100 * np.sqrt(JOBS.worker) + JOBS.year / 7).astype(dtype))
    fit = lw.fit("y ~ x + z + g + v | worker + firm + year", data)
    assert np.isnan(fit["v"].estimate)
    assert not fit["x"].estimable
    assert "may differ by effects of worker, firm and year" in note(fit, "aliased")
    close(fit["z"].estimate, FULL["coef"][1], 1e-6)


def test_a_response_that_the_effects_explain():
    fit = lw.fit(TWO_WAY, D.assign(y=D.id / 7 + D.t / 3))
    assert (fit.rss, fit.coef[0], codes(fit)) == (0, 0, ["exact_fit"])
    close(fit.score(D.assign(y=D.id / 7 + D.t / 3 + 2)).mae, 2)


def test_compare_tests_added_effects_as_anova_does():
    pairs = [("x", "x | firm"), ("x | firm", "x + z | firm + year"), ("x | g", "x | g:year")]
    for pair, expected in zip(pairs, R["effect_tests"], strict=True):
        (test,) = lw.compare(*(lw.fit(f"y ~ {side}", JOBS) for side in pair)).tests
        close([test.f, test.df], expected)


def test_compare_makes_no_test_that_overlooks_effects():
    apart = lw.compare(lw.fit("y ~ x | year", JOBS), lw.fit("y ~ x + z | firm", JOBS))
    assert (list(apart.tests), codes(apart)) == ([], ["not_nested"])
    robust = lw.compare(lw.fit("y ~ x | firm", JOBS), lw.fit("y ~ x + z | firm + year", JOBS, errors="hc1"))
    assert (list(robust.tests), codes(robust)) == ([], ["untested_effects"])


@pytest.mark.parametrize("recoded", [D.id // 2, D.index // 2, D.index % 4], ids=["coarser", "finer", "regrouped"])
def test_compare_does_not_take_a_recoded_factor_for_the_same(recoded):
    comparison = lw.compare(lw.fit("y ~ x | id", D), lw.fit("y ~ x + z + I(z^2) | id", D.assign(id=recoded)))
    assert (list(comparison.tests), codes(comparison)) == ([], ["not_nested"])


def test_compare_tests_terms_beside_the_same_effects_under_other_names():
    smaller = lw.fit("y ~ x | id", D)
    larger = lw.fit("y ~ x + z | id", D.assign(id=[f"unit {9 - unit}" for unit in D.id]))
    (test,) = lw.compare(smaller, larger).tests
    close(test.f, (smaller.rss - larger.rss) / larger.sigma**2)


@pytest.mark.parametrize("weights", [None, "x"])
@pytest.mark.parametrize("formula", ["y ~ 1 | id", "y ~ I(2 * id) | id + t"])
@pytest.mark.parametrize(
    "options",
    [
        {"errors": "hc3"},
        {"errors": "cr2", "cluster": "id"},
        {"errors": "cr2", "cluster": "t"},
        {"errors": "cr3", "cluster": "id"},
        {"errors": "cr3", "cluster": "t"},
        {"errors": "hac"},
        {"errors": "hac", "lags": "auto"},
        {"errors": "hac", "order": "t", "panel": "id"},
        {"errors": "driscoll-kraay", "order": "t"},
    ],
    ids=str,
)
def test_every_kind_of_errors_takes_a_fit_with_nothing_to_estimate(options, formula, weights, tmp_path):
    fit = lw.fit(formula, D, weights=weights, **options)
    assert fit.errors.kind == options["errors"]
    assert np.isnan(fit.std_error).all()
    fit.save(tmp_path / "model.json")
    assert str(lw.load(tmp_path / "model.json")) == str(fit)


def test_effects_alone(tmp_path):
    fit = lw.fit("y ~ 1 | id", D, cluster="t")
    assert fit.terms == []
    fit.report(tmp_path / "report.html")
    with pytest.raises(lw.OptionError, match="no coefficients to plot"):
        fit.plot("coefficients")
    close(list(fit.fixed_effects["id"].values()), D.groupby("id").y.mean())


@pytest.mark.parametrize("seconds", [0.0, 100.0], ids=["compiled", "by NumPy"])
@pytest.mark.parametrize("size", [1e4, 1e8, 1e11])
def test_large_effects_cost_no_digits(size, seconds, monkeypatch):
    monkeypatch.setattr(python_allowance, "seconds", seconds)
    random = np.random.default_rng(0)
    data = pd.DataFrame({"a": np.arange(60) % 10, "b": random.integers(4, size=60)})
    for name in "xy":
        data[name] = size * (np.sin(data.a) + np.cos(data.b)) + random.normal(size=60)
    dummies = [
        (data[name] == level).astype(float) for name, levels in (("a", 10), ("b", 4)) for level in range(1, levels)
    ]
    coef, std_error = exact_fit([*dummies, data.x], data.y)
    fit = lw.fit("y ~ x | a + b", data)
    close([fit.coef[0], fit.std_error[0]], [coef[-1], std_error[-1]], 1e-12)


def test_fixed_effects_are_the_coefficients_of_dummies():
    effects = lw.fit("y ~ x | firm + year", JOBS).fixed_effects
    dummies = lw.fit("y ~ 0 + firm + C(year) + x", JOBS)
    assert list(effects["firm"]) == sorted(set(JOBS.firm))
    assert list(effects["year"]) == list(range(2001, 2007))
    close([*effects["firm"].values(), *effects["year"].values()], np.insert(dummies.coef[:-1], 12, 0))
    assert effects["year"]["2003"] == effects["year"][2003]
    assert 1999 not in effects["year"]
    means = lw.fit("y ~ 1 | g^year", JOBS).fixed_effects["g:year"]
    expected = JOBS.groupby(["g", "year"]).y.mean()
    assert list(means) == list(expected.index)
    close(list(means.values()), expected)
    assert means["a:2002"] == means["a", 2002]


@pytest.mark.parametrize(
    "recode",
    [
        lambda id: id * 2**60 - 2**62,
        lambda id: id.astype(float),
        lambda id: "é" + id.astype(str),
        lambda id: id.astype("category"),
        lambda id: pd.to_datetime(id, unit="D"),
    ],
)
def test_keys_of_any_type(recode, tmp_path):
    data = D.assign(id=recode(D.id))
    fit = lw.fit(TWO_WAY, data)
    slope(fit, 1.897058824, 0.454647283)
    fit.save(tmp_path / "model.json")
    close(lw.load(tmp_path / "model.json").predict(data), lw.fit("y ~ x + C(id) + C(t)", D).fitted)


def test_an_unseen_level_is_an_error_or_nan():
    fit = lw.fit(TWO_WAY, STRAGGLERS)
    new = {"x": [1, 1, 1, 1], "id": [1, 6, None, 1], "t": [1, 1, 1, 9]}
    with pytest.raises(lw.DataError, match=r"id is '6' in row 2.*unseen='nan'"):
        fit.predict(new)
    close(fit.predict(new, unseen="nan"), [fit.fitted[0], np.nan, np.nan, np.nan])


def test_an_offset():
    fit = lw.fit("y ~ x + offset(2 * x) | id + t", D)
    close(fit.coef, [1.897058824 - 2], 1e-8)
    close(fit.predict(D), lw.fit("y ~ x + C(id) + C(t)", D).fitted)


@pytest.mark.parametrize("source", ["csv", "parquet", "dask", "polars"])
def test_every_source_gives_the_same_fit(source, tmp_path, batch_rows, monkeypatch):
    batch_rows(23)
    monkeypatch.setattr(table, "_MOST_WAITING", 30)
    monkeypatch.setattr(sums, "_MOST_WAITING", 30)
    shuffled = JOBS.sample(frac=1, random_state=0).reset_index(drop=True)
    data = tmp_path / f"jobs.{source}"
    if source == "dask":
        data = dd.from_pandas(shuffled, npartitions=5)
    elif source == "polars":
        data = pytest.importorskip("polars").from_pandas(shuffled)
    else:
        getattr(shuffled, f"to_{source}")(data, index=False)
    fit = fitted(FULL, data, cluster="team", errors="cluster")
    assert fit.n_singletons == FULL["n_singletons"]
    close(fit.coef, FULL["coef"], 1e-11)
    close(fit.std_error, FULL["cluster"]["team"])
    close(np.sort(used(fit.influence().leverage)), np.sort(FULL["leverage"]))
    close(fit.fixed_effects["firm"]["f3"], fitted(FULL).fixed_effects["firm"]["f3"])


@pytest.mark.slow
def test_on_workers_in_other_processes():
    distributed = pytest.importorskip("distributed")
    with distributed.Client(n_workers=1, threads_per_worker=2, dashboard_address=None):
        fit = fitted(FULL, dd.from_pandas(JOBS, npartitions=3), cluster="team", errors="cluster")
        close(fit.std_error, FULL["cluster"]["team"])
        close(used(fit.influence().leverage), FULL["leverage"])


@over([FULL, R["cases"][6]])
def test_a_saved_model_is_whole(case, tmp_path):
    fit = fitted(case, cluster="worker")
    fit.save(tmp_path / "model.json")
    for loaded in (lw.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert loaded.to_dict() == fit.to_dict()
        assert loaded.fixed_effects == fit.fixed_effects
        close(used(loaded.predict(JOBS, unseen="nan")), case["fitted"])
        close(loaded.with_errors("hc1", data=JOBS).std_error, case["hc1"])
        close(used(loaded.influence(JOBS).leverage), case["leverage"])
        with pytest.raises(lw.DataError, match="data has changed"):
            loaded.check(JOBS.assign(firm=JOBS.firm.to_numpy()[::-1]))


def test_a_damaged_model_is_refused(tmp_path):
    path = tmp_path / "model.json"
    lw.fit(TWO_WAY, D).save(path)
    saved = path.read_text()
    damages = {"levels": [["1", "1", "3", "4"]], "effects": [1.0], "column_effects": [], "null_vector": None}
    for key, value in damages.items():
        record = json.loads(saved)
        record["model"]["state"]["factors"][0][key] = value
        path.write_text(json.dumps(record | {"checksum": checksum(record["model"])}))
        with pytest.raises(lw.ModelFileError):
            lw.load(path)


def test_keys_that_change_after_the_fit_are_noticed():
    data = {name: column.to_numpy().copy() for name, column in D.items()}
    fit = lw.fit(TWO_WAY, data)
    data["id"][[0, 5]] = data["id"][[5, 0]]
    with pytest.raises(lw.DataError, match="data has changed"):
        fit.with_errors("hc1")


def test_json_the_header_and_the_command(tmp_path):
    STRAGGLERS.to_csv(path := tmp_path / "panel.csv", index=False)
    record = lw.fit(TWO_WAY, path).to_dict()
    assert record["absorbed"] == [{"name": "id", "levels": 4}, {"name": "t", "levels": 3}]
    assert record["n_singletons"] == 4
    assert [row["term"] for row in record["coefficients"]] == ["x"]
    printed = command("fit", path, TWO_WAY, "--keep-singletons").stdout
    assert "16 rows used" in printed
    assert "Absorbed: id (6 levels), t (5 levels)" in printed
    plain = lw.fit("y ~ x", D).to_dict()
    assert (plain["absorbed"], plain["within_r_squared"], plain["n_singletons"]) == ([], None, 0)


def test_the_report(tmp_path):
    lw.fit("y ~ x + z | worker + firm", JOBS, keep_singletons=True).report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "Absorbed: worker" in page
    assert "keep_singletons=True)" in page


def test_without_leverage_the_rest_still_works(monkeypatch):
    monkeypatch.setattr(graph, "MOST_DENSE", 5)
    fit = fitted(FULL, errors="hc1")
    close(fit.std_error, FULL["hc1"])
    checks = fit.check()
    assert (checks.influence.verdict, checks.independence.verdict) == ("undefined", "undefined")
    assert len(fit.plot("diagnostics").axes) >= 3
    for refused in (lambda: fit.with_errors("hc3"), fit.influence, lambda: fit.plot("leverage")):
        with pytest.raises(lw.OptionError, match="levels outside the largest factor"):
            refused()


@pytest.mark.parametrize("rings", [1, 2])
def test_a_thin_graph_whose_workers_join_the_same_firms(rings, monkeypatch):
    found = []
    as_edges = Groups.as_edges
    monkeypatch.setattr(Groups, "as_edges", lambda groups: found.append(as_edges(groups)) or found[-1])
    monkeypatch.setattr(solver, "FEW_CELLS", 0)
    random = np.random.default_rng(0)
    row = np.arange(4_500)
    worker = row // 5
    firm = row % 61 + 61 * (worker * rings // 900)
    x, y = random.normal(size=(2, len(row))) + np.sin(firm / 9)
    weights = random.uniform(0.2, 3, len(row))
    design = np.c_[x, firm[:, None] == np.arange(61 * rings), y]
    by_worker = design.reshape(900, 5, -1)
    shares = weights.reshape(900, 5, 1) / weights.reshape(900, 5, 1).sum(axis=1, keepdims=True)
    within = (by_worker - (shares * by_worker).sum(axis=1, keepdims=True)).reshape(len(row), -1)
    scaled = within * np.sqrt(weights)[:, None]
    coef = np.linalg.lstsq(scaled[:, :-1], scaled[:, -1], rcond=1e-10)[0]
    fit = lw.fit("y ~ x | worker + firm", {"x": x, "y": y, "worker": worker, "firm": firm}, weights=weights)
    close(fit.residuals, within[:, -1] - within[:, :-1] @ coef, rtol=0, atol=1e-11)
    assert [len(edges.group_mass) for edges in found] == [4 * 61 * rings]  # each firm is joined to the next four


def long_panel(workers, firms, predictors):
    """Each year a tenth of the workers move to a firm near their last. The first three are seen only once."""
    random = np.random.default_rng(0)
    steps = random.integers(-3, 4, (workers, 10)) * (random.random((workers, 10)) < 0.1)
    steps[:, 0] = random.integers(firms, size=workers)
    worker, year = np.divmod(np.arange(10 * workers), 10)
    data = pd.DataFrame({"worker": worker, "firm": steps.cumsum(axis=1).ravel() % firms, "year": year})
    names = [f"x{j}" for j in range(predictors)]
    for name in (*names, "y"):
        data[name] = random.normal(size=len(data)) + random.normal(size=firms)[data.firm]
    data["w"] = random.uniform(0.5, 2, len(data))
    return data[(worker > 2) | (year == 0)], f"y ~ {' + '.join(names)} | worker + firm + year"


@pytest.mark.slow
@pytest.mark.parametrize("predictors", [2, 9])
def test_many_rows_equal_their_dummies(predictors):
    data, formula = long_panel(8_000, 100, predictors)
    fit = lw.fit(formula, data, weights="w", cluster="worker")
    rows = data[3:]
    roots = np.sqrt(rows.w.to_numpy()).reshape(-1, 10, 1)
    columns = np.c_[rows.filter(like="x"), np.eye(100)[rows.firm, 1:], np.eye(10)[rows.year, 1:], rows.y]
    columns = roots * columns.reshape(len(roots), 10, -1)
    columns -= roots * (roots * columns).sum(axis=1, keepdims=True) / (roots**2).sum(axis=1, keepdims=True)
    X, y = np.hsplit(columns.reshape(len(rows), -1), [-1])
    inverse = np.linalg.pinv(X)[:predictors]
    residuals = y - X @ np.linalg.lstsq(X, y)[0]
    scores = (inverse * residuals.T).reshape(predictors, -1, 10).sum(axis=2)
    scale = len(roots) / (len(roots) - 1) * (len(rows) - 1) / (len(rows) - X.shape[1] - 1)
    assert (fit.n_singletons, fit.df_resid) == (3, len(rows) - len(roots) - X.shape[1])
    close(fit.coef, (inverse @ y).ravel(), atol=1e-14)
    close([fit.rss, *fit.std_error], [(residuals**2).sum(), *np.sqrt(scale * (scores**2).sum(axis=1))], 1e-12)


@pytest.mark.slow
def test_threads_change_no_bit(monkeypatch):
    data, formula = long_panel(60_000, 3_000, 5)
    records = []
    for threads in "13":
        monkeypatch.setenv("LEASTWISE_THREADS", threads)
        records.append(lw.fit(formula, data, cluster="worker").to_dict())
    assert records[0] == records[1]


@pytest.mark.slow
def test_ten_thousand_rows_need_no_compiler(tmp_path):
    data, formula = long_panel(1_000, 200, 2)
    data.assign(y=np.floor(np.exp(data.y / 2))).to_csv(path := tmp_path / "panel.csv")
    code = f"""if True:
        import sys, leastwise as lw
        lw.fit({formula!r}, sys.argv[1], errors="hc3").check()
        lw.fit({formula!r}, sys.argv[1], family="poisson", cluster="worker").check()
        assert "numba" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", code, path], check=True)


def test_a_rank_that_is_only_a_bound_says_so(monkeypatch):
    monkeypatch.setattr(redundancy, "_SPARE_PROBES", 100)
    monkeypatch.setattr(redundancy, "MOST_DENSE", 0)
    case = R["cases"][6]
    fit = fitted(case)
    assert "at most" in note(fit, "rank_bound")
    assert fit.df_resid <= case["df_resid"]


def test_a_solve_that_does_not_converge_gives_no_table(monkeypatch):
    monkeypatch.setattr(solver, "MOST_ITERATIONS", 2)
    with pytest.raises(lw.DataError, match="did not converge"):
        fitted(FULL)


def test_what_instruments_rule_out_is_not_blamed_on_the_effects():
    with pytest.raises(lw.OptionError, match=r"influence cannot be used with a two-stage fit"):
        lw.fit("y ~ 1 | id | x ~ z", D).influence()


def test_what_does_not_apply_is_refused_by_name():
    fit = lw.fit(TWO_WAY, D)
    refusals = {
        "Absorbed effects.* quantile fit": lambda: lw.fit(TWO_WAY, D, loss="absolute"),
        "keep_singletons= is for absorbed effects": lambda: lw.fit("y ~ x", D, keep_singletons=True),
        "An update cannot be used with absorbed effects": lambda: fit.update(D),
        "Prediction intervals cannot be used with absorbed effects": lambda: fit.predict_interval(D),
    }
    for words, call in refusals.items():
        with pytest.raises(lw.OptionError, match=words):
            call()


@given(st.integers(0, 10**6), st.integers(1, 4), st.booleans())
def test_random_sparse_panels_equal_their_dummies(seed, factors, weighted):
    random = np.random.default_rng(seed)
    size = int(random.integers(40, 90))
    keys = {f"f{i}": random.integers(random.integers(1, 30), size=size) for i in range(factors)}
    x, y = random.normal(size=(2, size))
    weights = random.uniform(0.1, 5, size) if weighted else np.ones(size)
    dummies = np.column_stack([key == level for key in keys.values() for level in np.unique(key)])
    roots = np.sqrt(weights)
    coef, _, rank, _ = np.linalg.lstsq(np.c_[x, dummies] * roots[:, None], y * roots, rcond=1e-10)
    fit = lw.fit(f"y ~ x | {' + '.join(keys)}", keys | {"x": x, "y": y}, weights=weights, keep_singletons=True)
    assert fit.df_resid == size - rank
    close(fit.predict(keys | {"x": x}), np.c_[x, dummies] @ coef, atol=1e-8)


@pytest.mark.parametrize(("levels", "column"), [([0, 1], "treated"), (["no", "yes"], "treated[yes]")])
def test_an_event_study_measures_each_year_from_its_reference(levels, column):
    unit, year = np.divmod(np.arange(40), 4)
    y = np.random.default_rng(0).normal(size=40)
    data = {"unit": unit, "year": 2000 + year, "treated": np.take(levels, unit % 2), "y": y}
    fit = lw.fit("y ~ treated:C(year, ref=2001) | unit + year", data, cluster="unit")
    gaps = y.reshape(5, 2, 4).mean(axis=0).T @ [-1, 1]
    assert fit.terms == [column, *(f"{column}:year[{each}]" for each in (2000, 2002, 2003))]
    close(fit.coef[1:], np.delete(gaps - gaps[1], 1))
    close(fit.test(fit.terms[1]).p, fit[fit.terms[1]].p)


@pytest.mark.parametrize("terms", ["x:C(t, ref=2)", "C(t):I(z > 1)", "x + C(id, ref=2):I(z > 1)", "x:C(t, ref=2):z"])
def test_coding_beside_absorbed_factors_keeps_the_model(terms):
    close(lw.fit(f"y ~ {terms} | id + t", D).rss, lw.fit(f"y ~ C(id) + C(t) + {terms}", D).rss)
