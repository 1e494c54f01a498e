"""Absorbed slopes against R, against the fit with dummies and their products, and against exact arithmetic."""

import json
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import ROOT, close, codes, command, dataset, exact_fit, note

import leastwise as lw
from leastwise.core.errors import Unsupported
from leastwise.numerics.absorption import graph, slopes

R = json.loads((ROOT / "tests/reference/trends.json").read_text())
JOBS = pd.read_csv(dataset("jobs")).groupby("worker").filter(lambda rows: len(rows) > 1).reset_index(drop=True)
TRENDS = "y ~ x + z | worker[year] + year"
DUMMIES = "y ~ C(worker) * I(year - 2003) + C(year) + x + z"
each_case = pytest.mark.parametrize("case", R["cases"], ids=lambda case: case["formula"])
pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")


@pytest.fixture(params=["factored", "iterated"])
def either_solver(request, monkeypatch):
    if request.param == "iterated":
        monkeypatch.setattr(slopes, "MOST_FACTORED", 0)
        monkeypatch.setattr(graph, "MOST_FACTORED", 0)


def same(fit, other, rtol=1e-9):
    assert fit.df_resid == other.df_resid
    close(*([[each[term].estimate, each[term].std_error] for term in fit.terms] for each in (fit, other)), rtol)


@each_case
def test_equals_lm_with_dummies_and_fixest(case, either_solver):
    fit = lw.fit(case["formula"], JOBS, weights=case["weights"])
    assert fit.df_resid == case["df_resid"]
    close([fit.coef, fit.std_error], [case["coef"], case["classical"]], 1e-12)
    close([fit.r_squared, fit.aic, fit.within_r_squared], [case["r_squared"], case["aic"], case["within_r_squared"]])
    close([fit.fitted, fit.predict(JOBS), JOBS.y - fit.residuals], [case["fitted"]] * 3, 0, atol=1e-11)
    close(fit.with_errors("hc0").std_error, case["hc0"], 1e-8)
    for name, expected in case["cluster"].items():
        correction = np.sqrt(expected["df"] / (expected["df"] + case["uncounted"]))
        close(fit.with_errors("cluster", cluster=name).std_error, np.multiply(expected["std_error"], correction), 1e-8)


@each_case
def test_leverage_equals_lm(case):
    close(lw.fit(case["formula"], JOBS, weights=case["weights"]).influence().leverage, case["leverage"])


def test_effects_equal_fixest():
    effects = lw.fit("y ~ x + z | firm[I(year - 2003)]", JOBS).fixed_effects
    assert list(effects) == ["firm", "firm[I(year - 2003)]"]
    for ours, theirs in zip(effects.values(), R["effects"].values()):
        close([ours[level] for level in theirs], list(theirs.values()), 1e-8)


def test_effects_add_up_to_the_fit(either_solver):
    fit = lw.fit("y ~ x | worker + firm[year, z]", JOBS, weights="w")
    effects = fit.fixed_effects
    of_firm = [JOBS.firm.map(dict(effects[name])) for name in ("firm", "firm[year]", "firm[z]")]
    of_rows = JOBS.worker.map(dict(effects["worker"])) + of_firm[0] + of_firm[1] * JOBS.year + of_firm[2] * JOBS.z
    close(of_rows + fit.coef[0] * JOBS.x, fit.fitted, 0, atol=1e-10)
    assert effects["firm"]["f0"] == 0


@pytest.mark.parametrize("errors", ["hc2", "cr2", "cr3"])
@pytest.mark.parametrize("cluster", ["team", "firm"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_errors_that_need_leverage_equal_those_with_dummies(errors, cluster, weights):
    options = {"errors": errors, "weights": weights, "cluster": None if errors == "hc2" else cluster}
    same(lw.fit(TRENDS, JOBS, **options), lw.fit(DUMMIES, JOBS, **options), 1e-8)


def test_a_level_with_no_slope_costs_none_and_predicts_only_where_it_was_seen(either_solver, tmp_path):
    flat = JOBS.assign(v=np.where(JOBS.worker < 4, 0.1 * (JOBS.worker - 1), JOBS.year))
    data = pd.concat([flat, flat[:1].assign(worker=99)], ignore_index=True)
    fit = lw.fit("y ~ x | worker[v] + firm", data, keep_singletons=True, weights="w")
    dummies = lw.fit("y ~ C(worker) * v + firm + x", data, weights="w")
    same(fit, dummies)
    new = data.drop_duplicates("worker").query("worker in [1, 2, 4, 99]")
    fit.save(tmp_path / "model.json")
    for model in (fit, lw.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert [level for level, slope in model.fixed_effects["worker[v]"].items() if np.isnan(slope)] == [1, 2, 3, 99]
        close(model.predict(new), dummies.fitted[new.index], 1e-8)
        with pytest.warns(lw.LeastwiseWarning, match="3 rows .* no slope"):
            moved = model.predict(new.assign(v=new.v + 0.01))
        assert np.isnan(moved).tolist() == [True, True, False, True]
        close(moved[2], dummies.fitted[new.index[2]] + 0.01 * model.fixed_effects["worker[v]"][4], 1e-8)


def test_a_trend_that_year_effects_share_cannot_be_carried_to_another_time(either_solver):
    fit = lw.fit("y ~ x | worker[t] + year", JOBS.assign(t=JOBS.year))
    assert np.isnan(fit.predict(JOBS[:2].assign(t=[2001, 2003]))).tolist() == [False, True]


@pytest.mark.parametrize("origin", [2019, 1.7e9, 1.7e12])
def test_the_origin_of_time_costs_no_digits(origin, either_solver):
    data = JOBS.query("worker < 9").assign(t=lambda rows: rows.year - 2001 + origin)
    dummies = [1.0 * (data.worker == worker) for worker in data.worker.unique()]
    years = [1.0 * (data.year == year) for year in range(2002, 2006)]
    columns = [data.x, *dummies[1:], *(dummy * (data.year - 2001) for dummy in dummies), *years]
    fit = lw.fit("y ~ x | worker[t] + year", data)
    close(fit.coef[0], float(exact_fit(columns, data.y)[0][1]), 1e-14)
    close(fit.predict(data), lw.fit("y ~ x | worker[I(year - 2001)] + year", data).fitted, 0, atol=1e-13)


def test_powers_of_years_and_dates(either_solver):
    data = JOBS.assign(t=JOBS.year - 2003, day=pd.Timestamp("2020-01-01") + pd.to_timedelta(JOBS.year, "min"))
    cubic = lw.fit("y ~ x + I(t^2) | firm[year, year^2, year^3] + year", data)
    dummies = lw.fit("y ~ firm * (t + I(t^2) + I(t^3)) + C(year) + x", data)
    close([cubic["x"].estimate, cubic.df_resid], [dummies["x"].estimate, dummies.df_resid], 1e-12)
    assert np.isnan(cubic["I(t^2)"].estimate)
    same(lw.fit("y ~ x | firm[day]", data), lw.fit("y ~ x | firm[t]", data), 1e-8)  # as days, minutes are rounded


def test_a_term_that_slopes_explain_is_left_out(either_solver):
    fit = lw.fit("y ~ x + I(year * worker) | worker[year] + firm", JOBS)
    assert "I(year * worker), absorbed by worker[year] and firm together" in note(fit, "aliased")
    same(lw.fit("y ~ x | worker[year] + firm", JOBS), fit)


@pytest.mark.parametrize("probes", [8, 64])
@pytest.mark.parametrize("more", ["", " + g:year"])
def test_many_redundancies_are_counted(more, probes, monkeypatch):
    monkeypatch.setattr(slopes, "MOST_FACTORED", 0)
    monkeypatch.setattr(graph, "_MOST_PROBES", probes)
    dummies = f"y ~ C(worker) * I(year - 2003) + C(cohort):C(year){more.replace('year', 'C(year)')} + x"
    same(lw.fit(f"y ~ x | worker[year] + cohort:year{more}", JOBS, keep_singletons=True), lw.fit(dummies, JOBS))


def test_a_rank_that_is_only_a_bound_says_so(monkeypatch):
    formula = "y ~ x | worker[year] + cohort:year + g:year"
    exact = lw.fit(formula, JOBS)
    monkeypatch.setattr(slopes, "MOST_FACTORED", 0)
    monkeypatch.setattr(graph, "MOST_DENSE", 0)
    monkeypatch.setattr(graph, "_MOST_PROBES", 8)
    bound = lw.fit(formula, JOBS)
    assert bound.df_resid < exact.df_resid and "worker[year]" in note(bound, "rank_bound")


def test_instruments_and_penalties():
    options = {"weights": "w", "errors": "hc1"}
    fit = lw.fit("y ~ g | worker[year] + year | x ~ z + w", JOBS, **options)
    same(fit, lw.fit("y ~ C(worker) * I(year - 2003) + C(year) + g | x ~ z + w", JOBS, **options))
    within = {name: lw.fit(f"{name} ~ 1 | worker[year] + year", JOBS).residuals for name in "xzy"}
    for options in ({"penalty": lw.Lasso(0.3, standardize=False)}, {"bounds": {"x": (None, 0.5)}}):
        close(lw.fit(TRENDS, JOBS, **options).coef, lw.fit("y ~ 0 + x + z", within, **options).coef, 1e-7)


def test_staggered_treatment():
    """Trends stand in for some of each cohort's effects, and for the same ones as they do among the terms."""
    data = JOBS.assign(first=np.choose(JOBS.worker % 3, [0, 2004, 2005]))
    for slope in ("year", "z"):
        fit = lw.fit(f"y ~ staggered(first, year) | worker[{slope}] + year", data)
        dummies = lw.fit(f"y ~ staggered(first, year) + C(worker):I({slope}) | worker + year", data)
        assert fit.df_resid == dummies.df_resid
        close(fit.fitted, dummies.fitted, 1e-8)
        ours, theirs = ([[row.estimate, row.std_error] for row in each.effects()] for each in (fit, dummies))
        close(ours, theirs, 1e-8)
        assert np.isnan(ours).all() == (slope == "year")


@pytest.mark.parametrize("source", ["frame", "file", pytest.param("dask", marks=pytest.mark.slow)])
def test_gaps_and_singletons_from_every_source(source, tmp_path, batch_rows, either_solver):
    data = JOBS.assign(t=JOBS.year.mask(JOBS.index % 3 == 0), x=JOBS.x.mask(JOBS.index % 7 == 0))
    complete = data.dropna().groupby("worker").filter(lambda rows: len(rows) > 1)
    expected = lw.fit("y ~ C(worker) * I(t - 2003) + C(year) + x", complete, weights="w", errors="hc1")
    data.to_csv(tmp_path / "rows.csv", index=False)
    batch_rows(20)
    rows = {"frame": data, "file": tmp_path / "rows.csv", "dask": dd.from_pandas(data, 3)}[source]
    fit = lw.fit("y ~ x | worker[t] + year", rows, weights="w", errors="hc1")
    same(fit, expected)
    assert (fit.n, fit.n_dropped) == (len(complete), len(data) - len(data.dropna())) and fit.n_singletons


def test_a_saved_model_knows_its_rows(tmp_path):
    fit = lw.fit("y ~ x | firm[z] + year", JOBS)
    fit.save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    assert dict(loaded.fixed_effects["firm[z]"]) == dict(fit.fixed_effects["firm[z]"])
    close(loaded.with_errors("hc3", data=JOBS).std_error, fit.with_errors("hc3").std_error)
    with pytest.raises(lw.DataError, match=r"firm\[z\]"):
        loaded.with_errors("hc3", data=JOBS.assign(z=JOBS.w))


def test_a_predictor_that_rests_on_one_cluster_has_no_error(either_solver):
    data = JOBS.assign(lone=JOBS.z * (JOBS.team == 3) + JOBS.year * JOBS.worker)
    fit = lw.fit("y ~ x + lone | worker[year] + firm", data, cluster="team", errors="cluster")
    assert np.isnan(fit.std_error).tolist() == [False, True]


def test_slopes_are_shown_and_tested():
    plain, trends = (lw.fit(f"y ~ x | {factors}", JOBS) for factors in ("firm", "firm[year]"))
    dummies = lw.fit("y ~ x + firm:I(year) | firm", JOBS)
    assert "Absorbed: firm[year] (12 levels)" in str(trends)
    assert trends.to_dict()["absorbed"] == [{"name": "firm[year]", "levels": 12}]
    assert lw.compare(plain, trends, dummies).effects == {"firm": (True,) * 3, "firm[year]": (False, True, True)}
    assert str(lw.compare(plain, trends)).splitlines()[-1] == str(lw.compare(plain, dummies)).splitlines()[-1]
    assert "firm[year] (12 levels)" in command("fit", dataset("jobs"), "y ~ x | firm[year]").stdout


def test_spellings():
    for one, other in {"firm + firm[z] + firm[w, z]": "firm[z, w]", "(region:g)[z]": "region^g[z]"}.items():
        assert (
            str(lw.fit(f"y ~ x | {one}", JOBS)).splitlines()[1:]
            == str(lw.fit(f"y ~ x | {other}", JOBS)).splitlines()[1:]
        )
    assert lw.fit("y ~ . | firm[year]", JOBS[["y", "x", "firm", "year"]]).terms == ["x"]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x | firm[[year]]", "without its intercept"),
        ("y ~ x | firm[year + z]", "List columns of numbers"),
        ("y ~ x | firm[poly(year, 2)]", "List columns of numbers"),
        ("y ~ x | firm[C(year)]", "List columns of numbers"),
        ("y ~ x | firm[year]:g", "cannot be absorbed"),
        ("y ~ x | firm[y]", "response"),
        ("y ~ x | firm[g]", "text"),
        ("y ~ x | firm[I(1e200 * z)]", "Change its units"),
        ("y ~ x | firm | z ~ w[year]", "Square brackets"),
    ],
)
def test_mistakes(formula, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.fit(formula, JOBS)


@pytest.mark.parametrize("options", [{"family": "poisson"}, {"loss": "huber"}, {"weights": 1e-12 ** (JOBS.index % 2)}])
def test_refusals(options):
    with pytest.raises(Unsupported, match="Absorbed slopes"):
        lw.fit("w ~ x | worker[year] + year", JOBS, **options)


def test_a_slope_s_variable_has_no_effect_of_its_own():
    with pytest.raises(Unsupported, match="absorbed"):
        lw.fit("y ~ x + x:z | firm[z]", JOBS).slopes("z")


@pytest.mark.parametrize("seed", range(12))
def test_sparse_panels_equal_their_dummies(seed, either_solver):
    """Levels have few rows and few values, so many slopes are not free and many effects overlap."""
    random = np.random.default_rng(seed)
    data = pd.DataFrame(random.integers([40, 25, 6, 3, 4], size=(220, 5)), columns=list("abctu"))
    data = data.assign(b=(data.a // 2 + data.b % 3), x=random.normal(size=220), y=random.normal(size=220))
    factors = [("a[t]", "b", "c"), ("b[t, u]", "a"), ("c[u]", "a[t]", "b[t]")][seed % 3]
    columns = [
        pd.get_dummies(data[factor[0]]).to_numpy(float) * values[:, None]
        for factor in factors
        for values in [np.ones(220), *(data[name].to_numpy() for name in "tu" if name in factor)]
    ]
    X = np.column_stack([data.x, *columns])
    roots = random.lognormal(size=220)
    coef, _, rank, _ = np.linalg.lstsq(X * roots[:, None], data.y * roots, rcond=1e-10)
    fit = lw.fit(f"y ~ x | {' + '.join(factors)}", data, weights=roots**2, keep_singletons=True)
    assert fit.df_resid == 220 - rank
    close(fit.coef, coef[:1], 1e-10)
    close(fit.predict(data), X @ coef, 0, atol=1e-9)


@pytest.mark.slow
def test_a_hundred_thousand_firms():
    """In a balanced panel, trends and year effects are taken out along each axis in turn."""
    random = np.random.default_rng(0)
    firms, years = 100_000, 5
    x, noise = random.normal(size=(2, firms, years)) + random.normal(size=(2, firms, 1)) * np.arange(years)
    firm, year = np.divmod(np.arange(firms * years), years)
    data = {"firm": firm, "year": 2019 + year, "x": x.ravel(), "y": (x + noise).ravel()}
    fit = lw.fit("y ~ x | firm[year] + year", data, cluster="firm")
    contrasts = np.linalg.qr(np.vander(np.arange(years), increasing=True))[0][:, 2:]
    x, noise = ((each - each.mean(axis=0)) @ contrasts for each in (x, noise))
    error = (x * noise).sum() / (x**2).sum()
    scores = (x * (noise - error * x)).sum(axis=1) / (x**2).sum()
    assert fit.df_resid == (firms - 1) * (years - 2) - 1 and not codes(fit)
    scale = firms / (firms - 1) * (fit.n - 1) / (fit.df_resid + firms - 1)
    close([*fit.coef, *fit.std_error], [1 + error, np.sqrt(scale * scores @ scores)], 1e-12)
