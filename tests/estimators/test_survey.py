"""Sampling weights, strata and clusters, against R's survey package."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from support import ROOT, close, codes, command, dataset

import leastwise as lw
from leastwise.core.errors import Unsupported

R = json.loads((ROOT / "tests/reference/surveys.json").read_text())
FILE = dataset("households")
ROWS = pd.read_csv(FILE)
BOTH = {"sampling": "pw", "strata": "region", "cluster": "psu"}
DESIGNS = {
    "both": BOTH,
    "strata": {"sampling": "pw", "strata": "region"},
    "clusters": {"sampling": "pw", "cluster": "psu"},
    "neither": {"sampling": "pw"},
    "unweighted": {"strata": "region", "cluster": "psu"},
}
MODELS = {
    "linear": ("y ~ x + g", {}),
    "domain": ("y ~ x", {"subset": "z > 1 & region != 'south'"}),
    "logit": ("event ~ x + g", {"family": "binomial"}),
    "probit": ("event ~ x", {"family": "binomial", "link": "probit"}),
    "poisson": ("visits ~ x + g", {"family": "poisson"}),
}


def assert_equals_r(fit, expected):
    close([fit.coef, fit.std_error], [expected["coef"], expected["std_error"]], 1e-7)
    assert fit.df_resid == fit.errors.df == fit["x"].df == expected["df"]


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("model", MODELS)
def test_estimates_errors_and_df_are_those_of_svyglm(design, model):
    formula, options = MODELS[model]
    fit = lw.fit(formula, ROWS, **options, **DESIGNS[design])
    assert_equals_r(fit, R[design][model])
    assert set(codes(fit)) <= {"dropped_rows", "zero_weights", "subset"}


@pytest.mark.parametrize("design", ["both", "strata"])
@pytest.mark.parametrize("model", ["domain", "logit"])
@pytest.mark.parametrize("source", ["file", pytest.param("dask", marks=pytest.mark.slow)])
def test_every_source_gives_the_same(design, model, source, batch_rows):
    formula, options = MODELS[model]
    batch_rows(40)
    if source == "file":
        fit = lw.fit(formula, FILE, **options, **DESIGNS[design])
    else:
        import dask
        import dask.dataframe as dd

        with dask.config.set(scheduler="synchronous"):
            fit = lw.fit(formula, dd.from_pandas(ROWS, 3), **options, **DESIGNS[design])
    assert_equals_r(fit, R[design][model])


@pytest.mark.parametrize("scale", [1e-9, 1e6])
def test_the_scale_of_the_weights_does_not_matter(scale):
    design = {"sampling": ROWS.pw * scale, "strata": ROWS.region, "cluster": ROWS.psu}
    assert_equals_r(lw.fit("event ~ x + g", ROWS, family="binomial", **design), R["both"]["logit"])
    assert_equals_r(lw.fit("visits ~ x", ROWS, family="negative-binomial", **design), R["negative_binomial"])


def test_absorbed_effects_and_instruments():
    absorbed = lw.fit("event ~ x | g", ROWS, family="binomial", **BOTH)["x"]
    close([absorbed.std_error, absorbed.df], [R["both"]["logit"]["std_error"][1], R["both"]["logit"]["df"]], 1e-7)
    fit = lw.fit("y ~ 1 | x ~ z", ROWS, **BOTH)
    close(fit.std_error, R["instrumented"])
    first = lw.fit("x ~ z", ROWS, **BOTH)
    close([fit.to_dict()["first_stage"][0]["f"], fit.first_stage["x"].f], [first.f, first.f])


def test_tests_are_wald_tests_of_the_design():
    small, fit = (lw.fit(formula, ROWS, family="binomial", **BOTH) for formula in ("event ~ x", "event ~ x + g"))
    for test in (fit.test("g"), fit.anova().rows[1], lw.compare(small, fit).tests[0]):
        close([test.f, test.p], R["wald"], 1e-7)


def test_means_and_slopes_are_those_of_the_population():
    fit = lw.fit("event ~ x + g", ROWS, family="binomial", **BOTH)
    close(fit.means("g")["estimate"], R["margins"]["estimate"], 1e-6)
    used = ROWS.dropna()
    chance = fit.predict(used)
    close(fit.slopes("x")[0].estimate, fit["x"].estimate * np.average(chance * (1 - chance), weights=used.pw))
    curved = lw.fit("y ~ poly(x, 2) * g", ROWS, **BOTH)
    close(curved.means("g")[1].estimate, np.average(curved.predict(used.assign(g="b")), weights=used.pw))


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize(("response", "family"), [("y", None), ("event", "binomial"), ("visits", "poisson")])
def test_the_population_s_mean_has_the_error_of_the_survey_s_mean(design, response, family, batch_rows):
    batch_rows(70)
    (found,) = lw.fit(f"{response} ~ z + g", FILE, family=family, **DESIGNS[design]).means()
    expected = lw.fit(f"{response} ~ 1", ROWS, **DESIGNS[design])["Intercept"]
    close([found.estimate, found.std_error], [expected.estimate, expected.std_error], 1e-8)


@pytest.mark.parametrize(
    ("formula", "options", "ask"),
    [
        ("y ~ I(z / 1e9) * g", {}, lambda fit: [*fit.means("g"), *fit.means("g").pairs(), *fit.slopes()]),
        ("event ~ x + g", {"family": "binomial"}, lambda fit: [*fit.means("g"), *fit.slopes(by="region")]),
        ("event ~ x + I(event * (z > 2))", {"family": "binomial"}, lambda fit: fit.slopes("x")),
        ("visits ~ x | g", {"family": "poisson"}, lambda fit: fit.slopes("x")),
        ("y ~ g | x ~ z + visits", {"method": "liml"}, lambda fit: fit.means("g")),
    ],
)
@pytest.mark.slow
def test_means_and_slopes_allow_for_which_rows_were_drawn(formula, options, ask):
    """A cluster's score is the derivative of an estimate by the logarithm of its weights."""
    rows = ROWS.query("psu < 4 & (region != 'south' | psu < 3)").assign(region=lambda rows: rows.region > "o")
    rows = rows.assign(psu=rows.psu + 3 * ROWS.region.isin(["east", "west"]))

    def estimates(within, step):
        changed = rows.assign(pw=rows.pw * (1 + step * within))
        return np.array([row.estimate for row in ask(lw.fit(formula, changed, sampling="pw", **options))])

    variance = 0
    for region, stratum in rows.groupby("region"):
        clusters = [(rows.region == region) & (rows.psu == psu) for psu in stratum.psu.unique()]
        scores = [(estimates(within, 1e-4) - estimates(within, -1e-4)) / 2e-4 for within in clusters]
        variance += len(scores) * np.var(scores, axis=0, ddof=1)
    found = [row.std_error for row in ask(lw.fit(formula, rows, **options, **BOTH))]
    close(found, np.sqrt(variance), 0.05 if "method" in options else 1e-5)  # two-stage scores hold the first stage


def test_without_its_rows_a_survey_s_means_have_no_errors(tmp_path):
    fit = lw.fit("y ~ x + g", ROWS, **BOTH)
    fit.save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    means = loaded.means("g")
    close(means["estimate"], fit.means("g")["estimate"])
    assert "needs_rows" in codes(means) and np.isnan(means["std_error"]).all()
    close(loaded.means("g", data=ROWS)["std_error"], fit.means("g")["std_error"])
    close(loaded.slopes("x")[0].std_error, R["both"]["linear"]["std_error"][1])


def test_effects_within_clusters_cost_no_degrees_of_freedom():
    fit = lw.fit("y ~ x | region:psu", ROWS, **BOTH)
    assert fit.errors.df == lw.fit("y ~ x", ROWS, **BOTH).errors.df and fit["x"].p > 0


@pytest.mark.parametrize("design", ["both", "strata"])
def test_each_group_is_a_domain(design):
    fits = lw.fit_many(
        "y ~ x", ROWS.assign(inside=ROWS.eval("z > 1 & region != 'south'")), by="inside", **DESIGNS[design]
    )
    close(fits.std_error[1], R[design]["domain"]["std_error"])
    assert_equals_r(fits[True], R[design]["domain"])


def test_a_saved_model_keeps_its_design_and_clusters_can_come_later(tmp_path):
    lw.fit("y ~ x + g", ROWS, **DESIGNS["strata"]).save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    assert_equals_r(loaded, R["strata"]["linear"])
    clustered = loaded.with_errors(cluster="psu", data=ROWS)
    assert_equals_r(clustered, R["both"]["linear"])
    assert_equals_r(clustered.with_errors(), R["both"]["linear"])


@pytest.mark.parametrize("labels", [{}, {"east": 1, "north": 2, "south": 3, "west": 4}], ids=["text", "numbers"])
@pytest.mark.parametrize("from_file", [False, True])
def test_a_stratum_of_one_cluster_is_named_with_advice_that_works(labels, from_file, tmp_path):
    rows = ROWS.query("region != 'south' | psu == 1")
    joined = rows.assign(psu=rows.region + rows.psu.astype(str), region=rows.region.replace("south", "east"))
    data = rows.assign(region=rows.region.map(lambda name: labels.get(name, name)))
    if from_file:
        data.to_csv(data := tmp_path / "rows.csv", index=False)
    with pytest.raises(lw.DataError, match=r"stratum '(south|3)' of 'region' has only one cluster") as error:
        lw.fit("y ~ x", data, **BOTH)
    advice = {name: value for name, _, value in re.findall(r"""(strata|cluster)=(["'])(.*?)\2""", str(error.value))}
    close(lw.fit("y ~ x", data, sampling="pw", **advice).std_error, lw.fit("y ~ x", joined, **BOTH).std_error)
    assert lw.fit("y ~ x", data, subset=rows.region != "south", **BOTH)["x"].std_error > 0


def test_nothing_is_shown_that_takes_the_weights_for_precisions():
    for fit in (lw.fit("y ~ x", ROWS, **BOTH), lw.fit("event ~ x", ROWS, family="binomial", **BOTH)):
        assert np.isnan([fit.log_likelihood, fit.aic, fit.bic, fit.sigma, fit.deviance]).all()
        assert not re.search("AIC|ikelihood|Sigma|eviance", f"{fit}{fit.anova()}{lw.compare(fit)}")
        assert [found.test for found in fit.check() if found.verdict != "undefined"] == [fit.check().collinearity.test]
        for use in (fit.influence, lambda fit=fit: fit.update(ROWS), lambda fit=fit: fit.plot("calibration")):
            with pytest.raises(Unsupported):
                use()


def test_too_few_clusters_leave_the_errors_and_no_tests():
    fit = lw.fit("y ~ x + z + g", ROWS.query("psu < 3 & region > 'o'"), **BOTH)
    assert "no_design_df" in codes(fit) and fit["x"].std_error > 0 and np.isnan([fit["x"].p, fit["x"].ci_low]).all()


def test_separation_is_not_met_with_a_penalty_that_a_survey_refuses():
    fit = lw.fit("event ~ x + I(event * (g == 'a'))", ROWS, family="binomial", **BOTH)
    assert "separation" in codes(fit) and "Firth" not in str(fit)


def test_a_dot_leaves_out_the_design():
    assert lw.fit("y ~ .", ROWS[["y", "x", "pw", "region", "psu"]], **BOTH).terms == ["Intercept", "x"]


@pytest.mark.parametrize(
    "options",
    [
        {"weights": "pw"},
        {"frequency": "visits"},
        {"errors": "classical", "strata": None, "cluster": None},
        {"errors": "cluster"},
        {"cluster": ["psu", "g"]},
        {"penalty": lw.Ridge(1)},
        {"penalty": lw.Firth(), "family": "binomial"},
        {"family": "multinomial"},
        {"loss": "absolute"},
        {"variance_by": "g"},
        {"formula": "y ~ x + (1 | g)"},
    ],
)
def test_what_does_not_combine_is_refused(options):
    with pytest.raises(Unsupported):
        lw.fit(**{"formula": "event ~ x", "data": ROWS, **BOTH, **options})


def test_the_command_takes_the_design():
    run = command("fit", FILE, "y ~ x + g", "--sampling", "pw", "--strata", "region", "--cluster", "psu", "--json")
    record = json.loads(run.stdout)
    close([row["std_error"] for row in record["coefficients"]], R["both"]["linear"]["std_error"])
    assert (record["sampling"], record["strata"], record["errors"]["kind"]) == ("pw", "region", "design")
