"""The checks of mixed models and of generalised least squares. test_verdicts.py measures their rates."""

import numpy as np
import pandas as pd
import pytest
from estimators.test_gls import OPTIONS, TRIAL, P, named
from support import close, dataset

import leastwise as lw
from leastwise.analyses.checks import correlated
from leastwise.api.fit import model_of
from leastwise.dataset import reader

SLEEP = pd.read_csv(dataset("sleepstudy"))
PUPILS = pd.read_csv(dataset("pupils"))


def test_mundlaks_test_is_that_of_the_added_means_where_hausmans_is_negative():
    rows = P.assign(w=P.x + 2 * P.g.isin([2, 4]))
    added = lw.fit("y ~ w + m + (1 | g)", rows.assign(m=rows.groupby("g").w.transform("mean")), cluster="g")["m"]
    found = lw.fit("y ~ w + (1 | g)", rows).check().random_effects
    close([found.statistic, found.p], [added.t**2, added.p], 1e-8)


@pytest.mark.parametrize("random", ["(x | school)", "(1 | school)"])
def test_mundlaks_test_has_weighted_means_of_the_columns_that_vary_within_levels(random):
    rows = PUPILS.assign(b=1 * (PUPILS.f == "b"))
    for name in "xb":
        rows[f"mean_{name}"] = (rows[name] * rows.w).groupby(rows.school).transform("sum") / rows.groupby(
            "school"
        ).w.transform("sum")
    added = lw.fit(f"y ~ x + b + arm + mean_x + mean_b + {random}", rows, weights="w", cluster="school").test(
        "mean_x", "mean_b"
    )
    found = lw.fit(f"y ~ x + b + arm + {random}", rows, weights="w").check().random_effects
    close([found.statistic, found.p, found.df], [added.f, added.p, 2], 1e-7)


def test_mundlaks_test_passes_over_a_grouping_of_two_levels():
    assert lw.fit("y ~ x + (1 | id) + (1 | shift)", TRIAL).check().random_effects.df == 1


def test_a_balanced_design_has_no_hausman_question_and_its_outliers_are_named():
    checks = lw.fit("Reaction ~ Days + (Days | Subject)", SLEEP).check()
    assert checks.random_effects.verdict == "undefined" and checks.remedy is None
    assert 57 in checks.influence.outliers


def test_a_level_far_from_the_others_is_named():
    rows = SLEEP.assign(Reaction=SLEEP.Reaction + 600 * (SLEEP.Subject == 333))
    checks = lw.fit("Reaction ~ Days + (Days | Subject)", rows).check()
    assert checks.effect_normality.verdict == "caution" and "Check the data of 333," in checks.advice


def test_a_wild_response_is_named_and_the_advice_leaves_it_out():
    rows = SLEEP.assign(Reaction=SLEEP.Reaction.mask(SLEEP.index == 99, 3000))
    checks = lw.fit("Reaction ~ Days + (Days | Subject)", rows).check()
    assert checks.influence.verdict == "fail" and checks.remedy.options == {"subset": "row() != 100"}


@pytest.mark.parametrize(
    ("formula", "options"),
    [*(("y ~ x + arm", own) for own in OPTIONS), ("y ~ x + (x | id) + (1 | week)", {"weights": "w"})],
    ids=lambda case: case if isinstance(case, str) else named(case),
)
def test_the_precision_in_the_checks_is_that_of_the_fit(formula, options):
    """The whitened columns are orthonormal under it, and the residuals are orthogonal to them."""
    fit = lw.fit(formula, TRIAL, **options)
    model = model_of(fit)
    block = model.dataset.whole()
    precision = model.solution.state.precision(block, model.dataset)
    columns = model.solution.residuals(block).whitened.T
    errors = TRIAL.y - (fit.predict(TRIAL, random=False) if "|" in formula else fit.fitted)
    close(columns.T @ precision.times(np.c_[columns, errors]), np.eye(len(columns.T) + 1)[:-1], 0, 1e-9)
    close(np.cov(columns.T @ precision.draws(4_000)), np.eye(len(columns.T)), 0, 0.1)


@pytest.mark.parametrize(
    ("formula", "options"), [("y ~ x + (1 | id)", {}), ("y ~ x", OPTIONS[1]), ("y ~ x", OPTIONS[2])]
)
def test_an_excerpt_does_not_depend_on_the_blocks(formula, options, monkeypatch):
    monkeypatch.setattr(correlated, "_MOST_ROWS", 150)
    whole = lw.fit(formula, TRIAL, **options).check()
    monkeypatch.setattr(reader, "BATCH_CELLS", 64)
    in_parts = lw.fit(formula, TRIAL, **options).check()
    close([finding.p for finding in in_parts], [finding.p for finding in whole], 1e-6)


def test_frequencies_are_repeated_rows():
    rows = PUPILS[["y", "x", "school"]].assign(count=1 + PUPILS.index % 2)
    counted = lw.fit("y ~ x + (1 | school)", rows, frequency="count").check()
    repeated = lw.fit("y ~ x + (1 | school)", rows.loc[rows.index.repeat(rows.pop("count"))]).check()
    close([finding.p for finding in counted], [finding.p for finding in repeated], 1e-6)


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("x ~ t + (1 | g)", {}),
        ("y ~ 0 + x + (1 | g)", {"reml": False}),
        ("y ~ (1 | g)", {}),
        ("y ~ t + (1 + t | g)", {"subset": "g < 3"}),
        ("y ~ x + I(2 * x) + (1 | g) + (1 | t)", {}),
        ("I((4 * g + t)^2) ~ x", {"correlation": "ar1"}),
        ("y ~ 1", {"variance_by": "g"}),
    ],
)
def test_fits_on_a_boundary_or_of_few_terms_are_checked(formula, options):
    checks = lw.fit(formula, P, **options).check()
    assert "nan" not in str(checks).split() and checks.to_dict()["advice"]


@pytest.mark.parametrize(("terms", "advised"), [("Days", "Days + (1 + Days | Subject)"), ("1", "(1 | Subject)")])
def test_least_squares_on_repeated_measures_points_to_the_mixed_model(terms, advised):
    assert lw.fit(f"Reaction ~ {terms}", SLEEP).check().remedy.formula == f"Reaction ~ {advised}"


@pytest.mark.parametrize("terms", ["t * arm", "arm * t"])
def test_the_advised_random_slope_leaves_out_what_is_constant_in_a_group(terms):
    random = np.random.default_rng(0)
    unit, t = np.divmod(np.arange(400), 10)
    arm = np.array(list("aaaabbcd"))[unit % 8]
    y = random.normal(size=40)[unit] * t * np.where(arm == "a", 0.2, 1) + random.normal(size=400)
    checks = lw.fit(f"y ~ {terms} + (1 | unit)", {"y": y, "t": t, "arm": arm, "unit": unit}).check()
    assert "the standard error of" in checks.advice and checks.remedy.formula.endswith("+ (1 + t | unit)")
