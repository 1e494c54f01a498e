"""Rubin's rules, against R's mice."""

import json

import numpy as np
import pandas as pd
import pytest
from support import ROOT, close, codes, command, dataset

import leastwise as lw

R = json.loads((ROOT / "tests/reference/surveys.json").read_text())["pooled"]
FILE = dataset("imputed")
LONG = pd.read_csv(FILE)
SETS = [rows for _, rows in LONG.groupby("imputation")]


def assert_equals_r(record, expected):
    for field, values in expected.items():
        close([row["estimate" if field == "coef" else field] for row in record["coefficients"]], values, 1e-7)


def assert_both_ways(formula, long, expected, **options):
    separate = [lw.fit(formula, rows, **options) for _, rows in long.groupby("imputation")]
    for fits in (separate, lw.fit_many(formula, long, by="imputation", **options)):
        pooled = lw.pool(fits)
        assert_equals_r(pooled.to_dict(), expected)
        close([pooled.coef, pooled.std_error], [expected["coef"], expected["std_error"]], 1e-7)
        assert pooled[pooled.terms[1]].fmi == pooled.to_frame().fmi[1]


def test_least_squares_and_logistic_fits_pool_as_in_mice():
    assert_both_ways("chl ~ age + bmi", LONG, R["linear"])
    assert_both_ways("hyp ~ bmi", LONG, R["logit"], family="binomial")


@pytest.mark.parametrize(("design", "cluster"), [("both", "psu"), ("strata", None)])
def test_each_imputation_of_a_survey_is_a_whole_sample_with_the_design_s_df(design, cluster):
    rows = pd.read_csv(dataset("households"))
    long = pd.concat(rows.assign(x=rows.x.fillna(rows.z * i / 2), imputation=i) for i in (1, 2, 3))
    assert_both_ways("y ~ x + g", long, R[design], sampling="pw", strata="region", cluster=cluster)


def test_fits_by_liml_pool_though_each_has_its_own_kappa():
    fits = [lw.fit("chl ~ 1 | bmi ~ age", rows, method="liml") for rows in SETS]
    close(lw.pool(fits).coef, sum(fit.coef for fit in fits) / len(fits))


def test_terms_are_matched_by_name():
    formulas = ["chl ~ age + bmi", *["chl ~ bmi + age"] * 4]
    assert_equals_r(lw.pool(map(lw.fit, formulas, SETS)).to_dict(), R["linear"])


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("chl ~ bmi + age", {}, "different terms"),
        ("log(chl) ~ bmi", {}, "different responses"),
        ("chl ~ bmi", {"family": "gamma"}, "different methods"),
        ("chl ~ bmi + offset(id)", {}, "different offsets"),
        ("chl ~ bmi", {"weights": "id"}, "different weights"),
        ("chl ~ bmi", {"errors": "hc3"}, "different kinds of errors"),
        ("chl ~ bmi", {"penalty": lw.Lasso(1)}, "cannot be used with"),
        ("chl ~ bmi", {"subset": "id > 3"}, "25 and 22 rows"),
    ],
)
def test_fits_of_different_models_are_refused(formula, options, cause):
    with pytest.raises(lw.OptionError, match=cause):
        lw.pool([lw.fit("chl ~ bmi", SETS[0]), lw.fit(formula, SETS[1], **options)])


def test_a_basis_has_to_be_learnt_from_all_the_imputations():
    with pytest.raises(lw.OptionError, match=r"each learnt .*fit_many"):
        lw.pool([lw.fit("chl ~ ns(bmi, 2)", rows) for rows in SETS])
    assert lw.pool(lw.fit_many("chl ~ ns(bmi, 2)", LONG, by="imputation")).std_error.min() > 0


def test_each_imputation_has_its_own_means_of_groups():
    columns = [lw.fit("chl ~ bmi + own", rows.assign(own=rows.groupby("age").bmi.transform("mean"))) for rows in SETS]
    expected = lw.pool(columns).std_error
    close(lw.pool([lw.fit("chl ~ bmi + mean(bmi, by=age)", rows) for rows in SETS]).std_error, expected)
    with pytest.raises(lw.OptionError, match=r"Write mean\(bmi, by=imputation:age\)"):
        lw.pool(lw.fit_many("chl ~ bmi + mean(bmi, by=age)", LONG, by="imputation"))
    close(lw.pool(lw.fit_many("chl ~ bmi + mean(bmi, by=imputation:age)", LONG, by="imputation")).std_error, expected)


def test_the_data_before_imputation_is_no_imputation():
    long = pd.concat([SETS[0].assign(imputation=0, bmi=SETS[0].bmi.mask(SETS[0].id < 4)), LONG])
    with pytest.raises(lw.OptionError, match="before it was imputed"):
        lw.pool(lw.fit_many("chl ~ age + bmi", long, by="imputation"))
    fits = lw.fit_many("chl ~ age + bmi", long, by="imputation", subset="imputation > 0")
    assert_equals_r(lw.pool(fits).to_dict(), R["linear"])


def test_what_is_not_several_fits_is_refused():
    fit = lw.fit("chl ~ bmi", SETS[0])
    for fits in (fit, [fit], [], [fit, "model.json"], None, lw.fit_many(["chl ~ bmi", "chl ~ age"], LONG)):
        with pytest.raises(lw.OptionError, match="Pooling"):
            lw.pool(fits)
    assert codes(lw.pool([fit, fit])) == ["identical_fits"]


def test_the_command_pools_saved_models_and_a_long_file(tmp_path):
    paths = [str(tmp_path / f"{index}.json") for index in range(len(SETS))]
    for rows, path in zip(SETS, paths):
        lw.fit("chl ~ age + bmi", rows).save(path)
    for arguments in (["pool", *paths], ["fit", FILE, "chl ~ age + bmi", "--by", "imputation", "--pool"]):
        table = tmp_path / f"{arguments[0]}.md"
        assert_equals_r(json.loads(command(*arguments, "--json", "--output", table).stdout), R["linear"])
        assert "FMI" in table.read_text()


def pooled_logit():
    return lw.pool(lw.fit_many("hyp ~ bmi", LONG, by="imputation", family="binomial"))


def test_odds_ratios_are_the_exponentials_of_the_pooled_table(tmp_path):
    logit = R["logit"]
    expected = {"coef": np.exp(logit["coef"]), "ci_low": np.exp(logit["ci_low"]), "p": logit["p"], "df": logit["df"]}
    assert_equals_r(pooled_logit().ratios().ratios().to_dict(), expected)
    flags = ["--by", "imputation", "--pool", "--family", "binomial", "--ratios", "--output", str(tmp_path / "odds.md")]
    assert_equals_r(json.loads(command("fit", FILE, "hyp ~ bmi", *flags, "--json").stdout)["ratios"], expected)
    assert "Odds ratios, pooled" in (tmp_path / "odds.md").read_text()
    with pytest.raises(lw.OptionError, match="ratios"):
        lw.pool(lw.fit_many("chl ~ bmi", LONG, by="imputation")).ratios()


def test_a_comparison_has_the_pooled_numbers_and_none_of_a_single_imputation():
    single = lw.fit("hyp ~ 1", SETS[0], family="binomial")
    table = lw.compare(single, pooled_logit(), show="ratios", intervals=True)
    close([row.ci_low for row in table.estimates[1]], np.exp(R["logit"]["ci_low"]), 1e-7)
    assert not table.tests and np.isnan(table.aic).all() and json.dumps(table.to_dict())
    footer = str(lw.compare(pooled_logit())).split("---\n")[-1].split("\n\n")[0]
    assert [line.split()[0] for line in footer.splitlines()] == ["Response", "Family", "Errors", "Imputations", "Rows"]
    for pooled, options in [
        (pooled_logit(), {"show": "slopes"}),
        (pooled_logit(), {"cv": 3}),
        (pooled_logit().ratios(), {}),
    ]:
        with pytest.raises(lw.OptionError, match="pooled"):
            lw.compare(pooled, **options)


def test_a_subset_that_chooses_imputations_is_not_said_to_leave_out_nothing():
    pooled = lw.pool(lw.fit_many("chl ~ bmi", LONG, by="imputation", subset="imputation > 1"))
    assert pooled.n_imputations == 4 and not pooled.notes
