"""Mixed models, against lme4, lmerTest and pbkrtest, closed forms, and the dense formulas."""

import html
import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.linalg import block_diag
from support import ROOT, close, codes, command, dataset, note

import leastwise as lw
from leastwise.api.fit import model_of
from leastwise.core.errors import Unsupported
from leastwise.estimators.mixed import coupling, estimator
from leastwise.numerics.kernels.jit import python_allowance

P = pd.DataFrame(
    {
        "g": np.repeat([1, 2, 3, 4, 5], 4),
        "t": np.tile([1, 2, 3, 4], 5),
        "h": np.tile([1, 1, 2, 2], 5),
        "a": np.repeat([0, 0, 1, 1, 1], 4),
        "x": [1.0, 3, 2, 5, 2, 2, 6, 4, 4, 1, 3, 7, 3, 5, 1, 2, 6, 2, 4, 3],
        "y": [3.0, 6, 6, 10, 8, 9, 14, 17, 5, 3, 6, 7, 9, 13, 13, 18, 4, 3, 7, 6],
    }
)
FAR_APART = np.repeat([3, 1, 4, 1, 5], 4)
SLEEP = pd.read_csv(dataset("sleepstudy"))
PUPILS = pd.read_csv(dataset("pupils"))
LMER = json.loads((ROOT / "tests/reference/mixed.json").read_text())
CROSSED = "y ~ x + f + (1 + x | school) + (1 | school:class) + (1 + x | rater)"


def row(fit, term):
    return [fit[term].estimate, fit[term].std_error, fit[term].df]


def table(fit):
    return [row(fit, term) for term in fit.terms]


def variances(fit):
    return [own.variance for own in fit.variances]


def everything(fit):
    return [*np.ravel(table(fit)), *variances(fit), fit.log_likelihood]


@pytest.mark.parametrize("unit", [1, 1e-8, 1e40])
def test_a_random_intercept_in_any_units(unit):
    fit = lw.fit("y ~ x + (1 | g)", P.assign(y=P.y * unit))
    close(variances(fit), np.array([15.0843699, 7.86009793]) * unit**2, 5e-9)
    close(row(fit, "x"), [0.673437062 * unit, 0.373036207 * unit, 14.2382813], 5e-9)
    close(row(fit.with_errors("kenward-roger"), "x"), [0.673437062 * unit, 0.3750769 * unit, 14.23992], 3e-7)
    close([fit.random_covariance["g"].item(), fit.sigma**2], variances(fit))


def test_a_term_between_unequal_groups():
    rows = P.drop([1, 6, 7, 12, 18, 19])
    close(row(lw.fit("y ~ x + a + (1 | g)", rows), "a"), [-0.148621223, 4.86969060, 3.03121154], 5e-9)
    close(row(lw.fit("y ~ x + a + (1 | g)", rows, errors="kenward-roger"), "a")[1:], [4.871201, 3.037975], 2e-7)


def test_maximum_likelihood():
    larger, smaller = (lw.fit(formula, P, reml=False) for formula in ("y ~ x + (1 | g)", "y ~ (1 | g)"))
    close(2 * (larger.log_likelihood - smaller.log_likelihood), 2.99472793, 5e-9)


def test_a_variance_of_zero_is_an_answer():
    fit = lw.fit("x ~ a + (1 | g)", P)
    assert variances(fit)[0] == 0 == fit.variances.rows[0].ci_low < fit.variances.rows[0].ci_high
    assert "kenward-roger" in note(fit, "zero_variance") and not any(own.warn for own in fit.notes)
    close(row(fit, "a"), [0.291666667, 0.831885316, 18], 5e-9)
    close(fit.with_errors("kenward-roger")["a"].df, 3)


@pytest.mark.parametrize("origin", [0, 2000])
def test_a_correlation_of_one_is_an_answer(origin):
    fit = lw.fit("y ~ t + (1 + t | g)", P.assign(t=P.t + origin))
    assert codes(fit) == ["perfect_correlation"] and abs(fit.variances.correlations[0].correlation) == 1
    close([variances(fit)[1], *row(fit, "t")[:2]], [0.828566166, 1.98, 0.482538927], 5e-9)
    close(-2 * fit.log_likelihood, 81.3495199, 5e-9)


@pytest.mark.parametrize(("origin", "unit"), [(0, 1), (2000, 1), (0, 86400), (1.7e9, 86400), (0, 1e-100), (1e9, 1)])
def test_random_slopes_at_any_origin_and_in_any_units(origin, unit):
    fit = lw.fit("Reaction ~ Days + (1 + Days | Subject)", SLEEP.assign(Days=SLEEP.Days * unit + origin))
    close(row(fit, "Days"), [10.46728596 / unit, 1.54578890 / unit, 17], 5e-9)
    close(variances(fit)[1:], [35.0716605 / unit**2, 654.941027], 5e-9)


def test_groups_that_differ_hugely():
    fit = lw.fit("y ~ (1 | g)", P.assign(y=P.y + 1e6 * FAR_APART))
    close([*variances(fit), fit["Intercept"].df], [3.19998655e12, 9.21666667, 4], 5e-9)
    huge = P.assign(y=P.y + 1e7 * FAR_APART)
    absorbed = lw.fit("y ~ x | g", P)
    close(row(lw.fit("y ~ x + (1 | g)", huge), "x"), row(absorbed, "x"), 2e-7)
    close(variances(lw.fit("y ~ (1 | g/h)", huge))[1:], [7.6, 4.15], 1e-8)
    other = lw.fit("y ~ (1 | g) + (1 | t)", P.assign(y=P.y + 1e6 * P.t**2))
    close(other.sigma, lw.fit("y ~ 1 | g + t", P).sigma, 1e-8)


def test_the_higher_of_two_peaks_is_found():
    """A few large groups that agree, and single rows that do not. The criterion of REML is scanned in closed form."""
    random = np.random.default_rng(0)
    grid = np.r_[0, np.logspace(-4, 4, 300)]
    found = 0
    while found < 25:
        sizes = np.r_[random.integers(5, 60, size=3), 1, 1]
        g = np.repeat(np.arange(5), sizes)
        y = random.normal(size=len(g)) + (random.normal(size=5) * [0.2, 0.2, 0.2, 3, 3])[g]
        means = np.bincount(g, y) / sizes
        weights = sizes / (1 + np.outer(grid, sizes))
        between = weights @ means**2 - (weights @ means) ** 2 / weights.sum(axis=1)
        variance = (((y - means[g]) ** 2).sum() + between) / (len(y) - 1)
        determinants = np.log(sizes / weights).sum(axis=1) + np.log(weights.sum(axis=1))
        criterion = determinants + (len(y) - 1) * (1 + np.log(2 * np.pi * variance))
        if np.count_nonzero(np.diff(np.r_[1, np.diff(criterion) < 0]) == -1) > 1:
            found += 1
            assert -2 * lw.fit("y ~ (1 | g)", {"y": y, "g": g}).log_likelihood <= criterion.min() + 1e-9


def test_digits_that_are_lost_are_noted():
    fit = lw.fit("y ~ (1 | g) + (1 | t)", P.assign(y=P.y + 1e6 * (FAR_APART + P.t**2 / 4)))
    assert "digits" in note(fit, "imprecise")


def test_crossed_and_nested_factors():
    crossed = lw.fit("y ~ x + (1 | g) + (1 | t)", P)
    close(variances(crossed), [15.7651387, 5.15519260, 2.73509716], 5e-9)
    close(row(crossed, "x"), [0.403078344, 0.233400109, 11.3723632], 5e-9)
    unique = P.assign(u=10 * P.g + P.h)
    for formula in ("y ~ 1 + (1 | g/h)", "y ~ (1 | g) + (1 | h:g)", "y ~ (1 | g) + (1 | u)"):
        nested = lw.fit(formula, unique)
        close([*variances(nested), *row(nested, "Intercept")], [10.80625, 7.6, 4.15, 8.35, 1.76882730, 4], 5e-9)
    close(variances(lw.fit("y ~ (1 | g) + (1 | h)", P)), [14.6758929, 8.01785714, 3.87142857], 5e-9)
    close(lw.fit("y ~ (1 | g/h)", P).random_covariance["h:g"], [[7.6]])


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y ~ (1 | g:t)", "g:t and of the residuals cannot be told apart"),
        ("y ~ (0 + C(t) | g)", "g and of the residuals cannot be told apart"),
        ("y ~ C(g) + (1 | g)", "cannot be told apart from the fixed terms"),
        ("y ~ (1 | g) + (1 | g:a)", "group the rows alike"),
        ("y ~ (a | g)", "varies too little within"),
        ("y ~ (1 | g) + (x | g)", "a column is repeated"),
        ("y ~ (x + I(2 * x) | g)", "follows from the columns before it"),
        ("y ~ (1 | I(x > 0))", "has one level"),
        ("g ~ x + (1 | g)", "residual variance comes out as zero"),
        ("I(2 * x) ~ x + (1 | g)", "fit every row exactly"),
    ],
)
def test_variances_that_cannot_be_told_apart_are_an_error_that_says_why(formula, cause):
    with pytest.raises(lw.DataError, match=cause):
        lw.fit(formula, P)


def f_tests(anova):
    return [[own.f, own.df_resid] for own in anova.rows[:-1] if own.term != "Intercept"]


@pytest.mark.parametrize("case", LMER, ids=lambda case: case["formula"])
def test_equals_lmer(case):
    """Its optimiser and its numerical derivatives leave about five digits."""
    fit = lw.fit(case["formula"], PUPILS, weights=case["weights"], reml=case["reml"])
    close(table(fit), case["table"], 3e-5)
    close([fit.log_likelihood, fit.aic, fit.bic], [case["log_likelihood"], case["aic"], case["bic"]])
    close([fit.sigma, *fit.fitted[:10]], [case["sigma"], *case["fitted"]], 1e-6, 1e-6)
    close(fit.random_covariance["school"], case["school"], 1e-5, 1e-7)
    effects = fit.random_effects["school"]
    close([effects[str(school)] for school in range(1, 13)], case["effects"], 1e-5, 1e-6)
    if case["effect_errors"]:
        close(effects.std_error.T.squeeze(), case["effect_errors"], 1e-5)
    for type, expected in enumerate(case["anova"], 1):
        if not case["weights"]:  # lmerTest forms its hypotheses without the weights
            close(f_tests(fit.anova(type)), expected, 5e-5)
    if adjusted := case["kenward_roger"]:
        close(table(fit.with_errors("kenward-roger")), adjusted["table"], 1e-5)
        close(f_tests(fit.with_errors("kenward-roger").anova()), adjusted["anova"], 1e-5)


def test_means_pairs_tests_and_clusters_equal_r():
    case = LMER[0]
    fit = lw.fit(case["formula"], PUPILS)
    close([[own.estimate, own.std_error, own.df] for own in fit.means("arm")], case["means"], 1e-5)
    pairs = fit.with_errors("kenward-roger").means("arm").pairs()
    close([[abs(own.estimate), own.std_error, own.df] for own in pairs], np.abs(case["pairs"]), 1e-5)
    test = fit.test("x = 0", "arm[r] = 0")
    close([test.f, test.df_resid], case["test"], 1e-5)
    close([fit.slopes("x")[0].std_error, fit.slopes("x")[0].df], case["table"][1][1:], 1e-5)
    close(fit.with_errors("cluster", cluster="school").std_error, case["cluster"], 1e-5)
    close(fit.with_errors("cr3", cluster="school").std_error, case["cr3"], 1e-5)


def dense(fit, rows):
    """[1 x], Z and the covariance of all effects, of CROSSED without f, on the levels of PUPILS."""
    columns = []
    blocks = []
    for name, effects in fit.random_effects.items():
        labels = [tuple(own) if ":" in name else own[0] for own in rows[name.split(":")].to_numpy().tolist()]
        own = np.c_[np.ones(len(rows)), rows.x][:, : len(effects.terms)]
        columns += [own * np.array([label == level for label in labels])[:, None] for level in effects]
        blocks += [fit.random_covariance[name]] * len(effects)
    return np.c_[np.ones(len(rows)), rows.x], np.hstack(columns), block_diag(*blocks)


@pytest.fixture(params=["dense", "sparse", "kernels"])
def each_path(request, monkeypatch):
    if request.param != "dense":
        monkeypatch.setattr(coupling, "_FEW_EFFECTS", 0)
    if request.param == "kernels":
        monkeypatch.setattr(coupling, "_FEW_PRODUCTS", 0)
        monkeypatch.setattr(coupling, "_SMALL_BLOCK", 0)
        monkeypatch.setattr(python_allowance, "seconds", 0.0)


@pytest.mark.parametrize("formula", [CROSSED.replace(" + f", ""), "y ~ x + (x | school/class)", "y ~ x + (x | rater)"])
def test_predictions_and_their_errors_equal_the_dense_formulas(formula, each_path):
    fit = lw.fit(formula, PUPILS, weights="w")
    X, Z, G = dense(fit, PUPILS)
    inverse = np.linalg.inv(Z @ G @ Z.T + np.diag(fit.sigma**2 / PUPILS.w))
    vcov = np.linalg.inv(X.T @ inverse @ X)
    P = inverse - inverse @ X @ vcov @ X.T @ inverse
    close(fit.vcov, vcov)
    close(np.trace(P / PUPILS.w.to_numpy()), (P @ PUPILS.y) ** 2 @ (1 / PUPILS.w))  # the equation of REML for σ²
    new = PUPILS.iloc[:12].assign(rater=list("abcdefghabcd"), x=np.linspace(-1, 2, 12))
    x, z, _ = dense(fit, new)
    weights = z @ G @ Z.T @ P + x @ vcov @ X.T @ inverse
    miss = weights @ Z - z
    variance = np.vecdot(miss @ G, miss) + fit.sigma**2 * weights**2 @ (1 / PUPILS.w)
    model_of(fit).solution.state.expected.covariance[...] *= 1e-15  # as if the variances were known
    interval = fit.predict_interval(new, "confidence")
    close(interval.mean, weights @ PUPILS.y)
    close(interval.high - interval.mean, stats.t.ppf(0.975, fit.df_resid) * np.sqrt(variance))
    close([fit.predict(record) for record in new.to_dict("records")], interval.mean)


def test_every_path_gives_one_fit(each_path):
    case = LMER[6]
    close(table(lw.fit(case["formula"], PUPILS)), case["table"], 3e-5)
    close(table(lw.fit(LMER[4]["formula"], PUPILS)), LMER[4]["table"], 3e-5)


def test_known_and_new_levels_and_the_population():
    fit = lw.fit("y ~ x + (1 | g)", P)
    new = {"x": [4, 4], "g": [2, 9]}
    interval = fit.predict_interval(new)
    close(interval.mean, [11.9315619, 8.82140594], 5e-9)
    assert "g (1 row)" in note(interval, "new_levels")
    close([fit.predict({"x": 4, "g": g}) for g in (2, 2, 9, 9)], np.repeat(interval.mean, 2))
    close([fit.predict({"x": 4}, random=False), *fit.predict(new, random=False)], [8.82140594] * 3, 5e-9)
    close(fit.predict_interval({"x": [4]}, random=False).high, interval.high[1:])
    close(fit.predict_interval({"x": [4]}, "confidence", random=False).high, [fit.means(at={"x": 4})[0].ci_high])
    assert np.diff(interval.high - interval.mean) > 0
    with pytest.raises(Unsupported, match="no random effects"):
        lw.fit("y ~ x", P).predict(new, random=False)


def test_intervals_in_a_balanced_design_are_the_exact_ones():
    fit = lw.fit("y ~ (1 | g)", P)
    means = P.groupby("g").y.mean()
    between, within = 4 * means.var(), P.groupby("g").y.var().mean()
    residual = fit.variances.rows[1]
    close([residual.ci_low, residual.ci_high], 15 * within / stats.chi2.ppf([0.975, 0.025], 15))
    ratios = between / within / np.r_[1, stats.f.ppf([0.975, 0.025], 4, 15)]
    icc = fit.variances.intraclass[0]
    close([icc.correlation, icc.ci_low, icc.ci_high], (ratios - 1) / (ratios + 3))
    # A new level's row varies as a sum of the two mean squares does, with Satterthwaite's df.
    parts = np.array([between * (1 / 4 + 1 / 20), within * 3 / 4])
    df = parts.sum() ** 2 / (parts**2 / [4, 15]).sum()
    close(fit.predict_interval({"g": [9]}).high, [P.y.mean() + stats.t.ppf(0.975, df) * parts.sum() ** 0.5])


def test_a_known_level_s_interval_allows_for_the_variances_being_estimates():
    """In a balanced design the mean squared error is MSE / n × (1 − B + B / m), where B is MSE / MSA."""
    fit = lw.fit("y ~ (1 | g)", P)
    within = P.groupby("g").y.var().mean()
    shrinkage = within / (4 * P.groupby("g").y.mean().var())
    known = within / 4 * (1 - shrinkage + shrinkage / 5)
    from_estimation = within / 4 * shrinkage * (2 / 4 + 2 / 15)
    interval = fit.predict_interval({"g": [2]}, "confidence")
    quantile = (interval.high - interval.mean) / np.sqrt(known + 2 * from_estimation)
    assert stats.t.ppf(0.975, 19) < quantile < stats.t.ppf(0.975, 15)


def test_a_variance_of_zero_leaves_intervals_of_a_usual_size():
    rows = {"g": np.repeat(np.arange(100), 2), "y": np.tile([-1.0, 1.0], 100)}
    interval = lw.fit("y ~ (1 | g)", rows).predict_interval({"g": [0, 100]}, "confidence")
    assert (interval.high < 1).all()


@pytest.mark.slow
def test_a_small_fit_needs_no_compiler():
    script = (
        f"import sys, leastwise as lw; str(lw.fit({CROSSED!r}, {dataset('pupils')!r})); print('numba' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False"]


def test_cr2_of_a_balanced_mean_is_the_t_test_of_the_groups_means():
    fit = lw.fit("y ~ (1 | g)", P, cluster="g")
    assert fit.errors.kind == "cr2"
    close(row(fit, "Intercept"), [8.35, P.groupby("g").y.mean().sem(), 4])


def test_a_term_of_one_cluster_has_no_clustered_error():
    for errors in ("cluster", "cr2", "cr3"):
        fit = lw.fit("y ~ x + I(1 * (g == 2)) + (1 | g)", P, cluster="g", errors=errors)
        assert np.isnan(fit.std_error).tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x + (1 | g)", {"errors": "hc3"}, "Give cluster= the grouping"),
        ("y ~ x + (1 | g)", {"cluster": "t"}, "cross the clusters"),
        ("y ~ x + (1 | g)", {"cluster": ["g", "t"]}, "Two-way"),
        ("y ~ x + (1 | g)", {"errors": "kenward-roger", "reml": False}, "Leave out reml=False"),
        ("y ~ x + (1 | g)", {"family": "poisson"}, """Use "y ~ x". .* cluster='g'"""),
        ("y ~ x + (1 | g)", {"penalty": lw.Ridge(1)}, "Random effects"),
        ("y ~ x + (1 | g)", {"loss": "huber"}, "Random effects"),
        ("y ~ x + (1 | g)", {"solver": "gd"}, "solver= cannot be used with random effects"),
        ("y ~ x + (1 | g) | t", {}, "Absorbed effects"),
        ("y ~ (1 | g) | x ~ t", {}, "Instruments"),
        ("y ~ x", {"errors": "kenward-roger"}, "Kenward-Roger"),
        ("y ~ x", {"reml": False}, "random effects"),
    ],
)
def test_what_does_not_combine_is_refused(formula, options, message):
    with pytest.raises(Unsupported, match=message):
        lw.fit(formula, P, **options)


@pytest.mark.parametrize("call", [lw.path, lw.select, lw.classify, lw.race, lw.rolling])
def test_other_functions_refuse_random_effects(call):
    with pytest.raises(Unsupported, match="Random effects"):
        call("h ~ x + t + (1 | g)", P)


@pytest.mark.parametrize("options", [{}, {"errors": "kenward-roger"}, {"cluster": "school"}])
def test_many_fits_are_those_made_one_by_one(options):
    formula = "y ~ x + (x | school)"
    fits = lw.fit_many(formula, PUPILS, by="f", **options)
    single = lw.fit(formula, PUPILS[PUPILS.f == "b"], **options)
    close(everything(fits["b"]), everything(single))
    close([fits.std_error[1], fits.p[1]], [single.std_error, [own.p for own in single.coefficients]])


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x:(1 | g)",
        "y ~ x - (1 | g)",
        "y ~ (0 | g)",
        "y ~ (1 | g | h)",
        "y ~ (1 | g + h)",
        "y ~ (. | g)",
        "y ~ (y | g)",
    ],
)
def test_a_misplaced_bar_is_an_error(formula):
    with pytest.raises(lw.FormulaError):
        lw.fit(formula, P)


def test_spellings_of_one_model():
    expected = everything(lw.fit("y ~ x + (1 | school) + (0 + x | school)", PUPILS))
    rows = PUPILS[["y", "x", "school"]]
    for formula in ("y ~ (x || school) + x", "y ~ . + (1 + x || school)", "y ~ x + (1 | C(school)) + (x - 1 | school)"):
        close(everything(lw.fit(formula, rows)), expected)
    assert lw.fit("y ~ (1 | g) + x - 1", P).terms == ["x"]


def test_gaps_in_any_column_drop_their_rows():
    gappy = PUPILS.assign(w=PUPILS.w.mask(PUPILS.index == 3), rater=PUPILS.rater.mask(PUPILS.index == 7))
    fit = lw.fit("y ~ x + (w | rater)", gappy)
    close(everything(fit), everything(lw.fit("y ~ x + (w | rater)", PUPILS.drop([3, 7]))))
    assert fit.n_dropped == 2 and np.flatnonzero(np.isnan(fit.fitted)).tolist() == [3, 7]


def test_a_dependent_column_is_left_out():
    fit = lw.fit("y ~ x + I(2 * x) + (1 | g)", P)
    close(row(fit, "x"), [0.673437062, 0.373036207, 14.2382813], 5e-9)
    assert "aliased" in codes(fit)


def test_batches_and_row_order_do_not_matter(batch_rows, tmp_path):
    expected = everything(lw.fit(CROSSED, PUPILS))
    PUPILS.sort_values(["f", "rater"]).to_csv(tmp_path / "rows.csv", index=False)
    batch_rows(4)
    close(everything(lw.fit(CROSSED, tmp_path / "rows.csv")), expected, 1e-8)


@pytest.mark.slow
def test_a_cluster_of_workers_gives_the_same_fit():
    """The schools differ enough to need a second pass, and the subset leaves the first partition no rows."""
    import dask.dataframe as dd
    from distributed import Client

    rows = PUPILS.assign(y=PUPILS.y + 1e5 * PUPILS.school, school=PUPILS.school.map("s{}".format)).sort_values("w")
    formula, options = "y ~ x + f + (1 | school/class)", {"subset": "w > 1.5", "cluster": "school"}
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=1, threads_per_worker=1, **loopback):
        fit = lw.fit(formula, dd.from_pandas(rows, 4, sort=False), **options)
    close(everything(fit), everything(lw.fit(formula, rows, **options)), 1e-7)


def test_a_saved_or_pickled_model_keeps_its_effects(tmp_path):
    fit = lw.fit(CROSSED, PUPILS, errors="kenward-roger")
    fit.save(tmp_path / "model.json")
    for other in (lw.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert str(other) == str(fit)
        for name, effects in fit.random_effects.items():
            assert list(other.random_effects[name]) == list(effects)
            close(other.random_effects[name].std_error, effects.std_error)
        close(table(other.with_errors("classical")), table(lw.fit(CROSSED, PUPILS)))


def test_the_command(tmp_path):
    formula = "Reaction ~ Days + (1 + Days | Subject)"
    flags = ["--no-reml", "--random-effects", "--json", "--save", tmp_path / "model.json"]
    record = json.loads(command("fit", dataset("sleepstudy"), formula, *flags).stdout)
    close(record["log_likelihood"], -875.9697, 1e-7)
    assert [own["term"] for own in record["variances"]["rows"]] == ["Intercept", "Days", ""]
    assert record["random_effects"]["Subject"]["levels"][0] == 308
    answer = command("predict", tmp_path / "model.json", "-", "--json", "--no-random", input='{"Days": 0}\n')
    close(json.loads(answer.stdout)["prediction"], 251.40510485, 1e-9)
    assert "Kenward-Roger" in command("fit", dataset("sleepstudy"), formula, "--errors", "kenward-roger").stdout


@pytest.mark.slow
def test_the_report_has_the_variances_and_the_call(tmp_path):
    lw.fit("y ~ x + (1 | g)", P, errors="kenward-roger").report(tmp_path / "report.html")
    page = html.unescape((tmp_path / "report.html").read_text("utf-8"))
    assert "Intraclass correlation" in page and "errors='kenward-roger'" in page


def test_a_level_of_an_interaction_is_spelt_in_the_order_of_its_name():
    effects = lw.fit("y ~ (1 | g/h)", P).random_effects
    assert effects["g:h"]["1:2"] != effects["g:h"]["2:1"]
    for g, h in effects["g:h"]:
        assert effects["h:g"][f"{h}:{g}"] == effects["h:g"][h, g] == effects["g:h"][g, h]


@pytest.mark.parametrize("type", [1, 2, 3])
def test_a_lone_term_has_lmertest_s_df_under_every_type(type):
    *_, term, _ = lw.fit("y ~ C(t) + (1 | g)", P.drop([1, 6, 7, 12, 18, 19])).anova(type).rows
    close([term.f, term.df_resid], [8.2048603634, 6.1458903666], 1e-6)


def test_type_2_does_not_depend_on_a_covariate_s_origin():
    here, there = (lw.fit("y ~ x * f + (1 | school)", PUPILS.assign(x=PUPILS.x + by)).anova(2) for by in (0, 10))
    close([own.f for own in here.rows[:-1]], [own.f for own in there.rows[:-1]], 1e-8)


@pytest.mark.parametrize("new", [{"x": 4, "g": 9}, {"x": [4, 4], "g": [2, 9]}])
def test_a_plain_prediction_tells_of_new_levels(new):
    with pytest.warns(lw.LeastwiseWarning, match="New levels of g"):
        lw.fit("y ~ x + (1 | g)", P).predict(new)


def test_only_the_back_transform_that_works_is_advised():
    fit = lw.fit("log(y) ~ C(a) + (1 | g)", P)
    assert note(fit.means("a"), "log_scale").endswith("back_transform='median'.")
    close(fit.predict(P, back_transform="median"), np.exp(fit.fitted))


def test_a_start_from_each_grouping_alone_ends_at_the_same_fit(monkeypatch):
    expected = everything(lw.fit(CROSSED, PUPILS))
    monkeypatch.setattr(estimator, "_COSTLY_SIZE", 0)
    close(everything(lw.fit(CROSSED, PUPILS)), expected, 1e-8)
    with pytest.raises(lw.DataError, match="group the rows alike"):
        lw.fit("y ~ x + (1 | g) + (1 | copy)", P.assign(copy=P.g))


def test_rows_without_their_levels_are_pointed_to_the_population():
    fit = lw.fit("y ~ x + (1 | g)", P)
    for new in ({"x": 4}, P[["x"]]):
        with pytest.raises(lw.DataError, match=r"no column 'g'.*random=False"):
            fit.predict(new)
    with pytest.raises(lw.DataError, match=r"no column 'x'(?!.*random=False)"):
        fit.predict(P[["g"]])


def test_kenward_roger_with_weights_is_that_of_the_rows_times_their_roots():
    """pbkrtest's values for those rows. Given the weights themselves, it has others."""
    fit = lw.fit("y ~ x + (1 + x | school)", PUPILS, weights="w", errors="kenward-roger")
    close(row(fit, "x"), [0.643360312, 0.179421387, 8.541820769], 1e-6)


def test_degrees_of_freedom_that_differ_by_rounding_are_printed_once():
    pairs = lw.fit("Reaction ~ C(Days) + (1 | Subject)", dataset("sleepstudy")).means("Days").pairs()
    assert "t on 153 df" in str(pairs)
