import re

import numpy as np
import pytest
from pages import ODD, ODD_FORMULA, Html
from support import dataset, x, y, z

import leastwise as lw
from leastwise.analyses.report.sentences import sentences
from leastwise.api.fit import model_of


def report_of(fit, folder):
    fit.report(folder / "fit.html")
    return Html((folder / "fit.html").read_text("utf-8"))


@pytest.mark.parametrize("options", [{}, {"penalty": lw.Lasso(0.1)}], ids=str)
def test_the_report_is_one_page_in_which_names_stay_text(options, tmp_path):
    page = report_of(lw.fit(ODD_FORMULA, ODD, **options), tmp_path)
    assert "script" not in page.tags
    assert "<script>" in page.text
    assert "$x_1$" in page.text
    assert len(page.links) >= 7
    assert all(link.startswith("data:image/png") for link in page.links)
    places = [
        page.text.index(heading) for heading in ("What the model says", "Coefficients", "Passed", "Plots", "lw.fit(")
    ]
    assert places == sorted(places)


def test_the_reports_call_reproduces_the_fit(tmp_path):
    fit = lw.fit(
        "mpg ~ wt",
        lw.File(dataset("mtcars"), na="?"),
        weights="hp",
        subset="cyl > 4",
        cluster="carb",
        solver=lw.Newton(damping=1.0),
    )
    scope = {}
    exec(report_of(fit, tmp_path).text.partition("To reproduce it")[2], scope)
    assert scope["fit"].to_dict() == fit.to_dict()


def test_the_headline_of_an_absorbed_fit_has_the_within_r_squared(tmp_path):
    assert "Within R²" in report_of(lw.fit("mpg ~ wt | cyl", dataset("mtcars")), tmp_path).text


def said(formula, **options):
    return sentences(model_of(lw.fit(formula, dataset("mtcars"), **options)), None)[0]


# From R's coef and confint (confint.default for glm) of the same models, rounded by hand.
@pytest.mark.parametrize(
    ("formula", "options", "expected"),
    [
        ("mpg ~ wt", {}, "For each unit more of wt, average mpg is 5.34 lower (95% interval: 4.2 to 6.49)."),
        ("mpg ~ hp", {}, "For each 100 more of hp, average mpg is 6.82 lower (95% interval: 4.76 to 8.89)."),
        ("mpg ~ am", {}, "Where am is 1 rather than 0, average mpg is 7.24 higher (95% interval: 3.64 to 10.8)."),
        ("mpg ~ C(cyl)", {}, "Where cyl is 6 rather than 4, average mpg is 6.92 lower (95% interval: 3.73 to 10.1)."),
        ("mpg ~ 0 + C(cyl)", {}, "Where cyl is 6 rather than 4, average mpg is 6.92 lower"),
        ("mpg ~ C(carb)", {}, "Between the 6 levels of carb, mpg differs (p 0.0065)."),
        ("mpg ~ am + wt", {}, "average mpg shows no clear difference (95% interval: 3.18 lower to 3.14 higher)."),
        ("mpg ~ scale(wt)", {}, "For each unit more of wt, average mpg is 5.34 lower"),
        ("log(mpg) ~ wt", {}, "For each unit more of wt, typical mpg is 23.8% lower"),
        ("log10(mpg) ~ wt", {}, "For each unit more of wt, typical mpg is 23.8% lower"),
        ("log(mpg) ~ log2(wt)", {}, "Where wt is 10% higher, typical mpg is 7.71% lower"),
        ("mpg ~ am + wt | cyl", {}, "Where am is 1 rather than 0"),
        ("mpg ~ wt", {"loss": lw.Quantile(0.5)}, "the median of mpg is 4.54 lower"),
        ("carb ~ scale(wt)", {"family": "poisson"}, "For each unit more of wt, average carb is 26.9% higher"),
        ("vs ~ mpg", {"family": "binomial"}, "the odds ratio for vs is 1.54 (95% interval: 1.13 to 2.1)."),
    ],
)
def test_findings_are_in_the_units_of_the_data(formula, options, expected):
    assert expected in said(formula, **options)[0]


def test_the_instrumented_term_is_spoken_of_however_unclear_it_is():
    rng = np.random.default_rng(0)
    data = {name: rng.normal(size=200) for name in "abcdefgz"}
    data |= {"y": sum(data[name] for name in "abcdefg") + rng.normal(size=200), "x": data["z"] + rng.normal(size=200)}
    found, _ = sentences(model_of(lw.fit("y ~ a + b + c + d + e + f + g | x ~ z", data)), None)
    assert len(found) == 6 and "more of x," in found[-1]


def test_nothing_is_said_of_an_estimate_that_has_no_error():
    assert said("mpg ~ wt + hp", penalty=lw.Lasso(0.1)) == []
    data = {"y": y, "x": x, "twice": 2 * np.array(x), "z": z}
    (sentence,) = sentences(model_of(lw.fit("y ~ x + twice + z", data)), None)[0]
    assert " z" in sentence


def test_a_failed_check_comes_before_the_findings_and_its_advice_leads_the_problems(tmp_path):
    dose = np.linspace(-1, 3, 200)
    fit = lw.fit("y ~ x", {"x": dose, "y": dose**2 + np.random.default_rng(0).normal(0, 0.1, 200)})
    text = report_of(fit, tmp_path).text
    assert text.index("failed the check") < text.index("For each unit more of x")
    assert text.rpartition("Problems")[2].strip().startswith(fit.check().advice)


def test_an_experiment_gets_its_anova_means_and_pairs(tmp_path):
    text = report_of(lw.fit("len ~ supp * C(dose)", dataset("toothgrowth")), tmp_path).text
    assert "How len goes with supp depends on dose (p 0.0219)" in text
    assert re.search("Analysis of variance.*0.773.*Adjusted means.*26.14.*Tukey.*Coefficients", text, re.DOTALL)


def test_a_logistic_fit_is_reported_through_its_link(tmp_path):
    fit = lw.fit("vs ~ mpg", dataset("mtcars"), family="binomial")
    text = report_of(fit, tmp_path).text
    assert "Average slopes" in text and "Residual σ" not in text
    scope = {}
    exec(text.partition("To reproduce it")[2], scope)
    assert scope["fit"].to_dict() == fit.to_dict()


def test_a_mixed_model_is_reported_with_its_variances(tmp_path):
    fit = lw.fit("mpg ~ wt + (1 | cyl)", dataset("mtcars"))
    text = report_of(fit, tmp_path).text
    assert "For each unit more of wt" in text and "Variance" in text and "Residual" in text
