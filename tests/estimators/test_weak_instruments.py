"""LIML against linearmodels, and Anderson-Rubin sets against ivmodels and against the test that they invert."""

import io
import json
import math

import numpy as np
import pandas as pd
import pytest
from support import ROOT, close, codes, command, dataset, note

import leastwise as lw

R = json.loads((ROOT / "tests/reference/liml.json").read_text())
ERRORS = {
    "classical": {},
    "hc1": {"errors": "hc1"},
    "hc3": {"errors": "hc3"},
    "cluster": {"errors": "cluster", "cluster": "unit"},
    "cr2": {"errors": "cr2", "cluster": "unit"},
    "cr3": {"errors": "cr3", "cluster": "unit"},
    "two ways": {"cluster": ["unit", "time"]},
    "hac": {"errors": "hac", "lags": 2, "order": "time", "panel": "unit"},
}


def cigarettes():
    data = pd.read_csv(dataset("cigarettes"))
    return data.assign(
        y=np.log(data.packs),
        p=np.log(data.price / data.cpi),
        inc=np.log(data.income / data.population / data.cpi),
        sales=(data.taxs - data.tax) / data.cpi,
        excise=data.tax / data.cpi,
        size=np.log(data.population),
    )


def simulated(strength, seed=0, direct=0.0):
    random = np.random.default_rng(seed)
    z1, z2, z3, w, u, v = random.normal(size=(6, 240))
    unit, time = np.divmod(np.arange(240), 12)
    x = strength * (z1 + z2) + u * np.exp(z3 / 2) + v
    y = x + w + 2 * u * np.exp(z1 / 2) + direct * z3
    return pd.DataFrame({"y": y, "x": x, "w": w, "z1": z1, "z2": z2, "z3": z3, "unit": unit, "time": time}).assign(
        size=random.uniform(0.5, 2, 240)
    )


@pytest.mark.parametrize("case", R["cases"], ids=lambda case: f"{case['formula']}, {case['weights']}")
def test_liml_equals_linearmodels(case):
    fit = lw.fit(case["formula"], cigarettes(), method="liml", weights=case["weights"])
    close([fit.to_dict()["kappa"], *fit.coef], [case["kappa"], *case["coef"]], 1e-7)
    close(fit.std_error, case["classical"], 1e-7)
    close(fit.with_errors("hc1").std_error, case["hc1"], 1e-7)
    close(fit.with_errors(cluster="state").std_error, case["cluster"], 1e-7)


@pytest.mark.parametrize("kind", ERRORS)
def test_liml_with_no_spare_instrument_is_two_stage_least_squares(kind):
    liml, plain = (lw.fit("y ~ w | x ~ z1", simulated(0.5), method=m, **ERRORS[kind]) for m in ("liml", "2sls"))
    close([liml.coef, liml.std_error], [plain.coef, plain.std_error])


def test_liml_corrects_for_leverage_by_the_second_stage():
    data = simulated(0.15)
    fit = lw.fit("y ~ w | x ~ z1 + z2 + z3", data, method="liml")
    X, Z = (np.c_[np.ones(240), data[names]] for names in (["w", "x"], ["w", "z1", "z2", "z3"]))
    predicted = Z @ np.linalg.lstsq(Z, X)[0]
    kappa = fit.to_dict()["kappa"]
    bread = np.linalg.inv(X.T @ ((1 - kappa) * X + kappa * predicted))
    hat = predicted @ np.linalg.pinv(predicted)
    scores = []
    for rows in np.split(np.arange(240), 20):
        scores.append(predicted[rows].T @ np.linalg.solve(np.eye(12) - hat[np.ix_(rows, rows)], fit.residuals[rows]))
    close(fit.with_errors("cr3", cluster="unit").std_error, np.linalg.norm(np.array(scores) @ bread, axis=0), 1e-8)


def test_liml_takes_an_exact_fit_and_an_exact_first_stage():
    data = simulated(0.5)
    close(lw.fit("I(2 * x + w) ~ w | x ~ z1 + z2", data, method="liml").coef, [0, 1, 2], atol=1e-12)
    exact = data.assign(x=data.z1 + data.z2)
    close(lw.fit("y ~ w | x ~ z1 + z2", exact, method="liml").coef, lw.fit("y ~ w + x", exact).coef)
    assert lw.fit("y ~ w | x ~ z1 + z2", exact, errors="hc1").weak_interval("x").shape == "interval"


def test_the_classical_set_equals_ivmodels_and_needs_no_rows(tmp_path):
    lw.fit("y ~ inc | p ~ sales + excise", cigarettes()).save(tmp_path / "model.json")
    found = lw.load(tmp_path / "model.json").weak_interval("p")
    close([found.ci_low, found.ci_high, found.p], [*R["interval"]["ends"], R["interval"]["p"]], 1e-7)
    assert found.shape == "interval" and not found.notes


def p_of(b, data, absorbed, **options):
    """Anderson and Rubin's test, as a user would make it."""
    fit = lw.fit(f"rest ~ w + z1 + z2 + z3{absorbed}", data.assign(rest=data.y - b * data.x), **options)
    return fit.test("z1", "z2", "z3").p


@pytest.mark.parametrize("kind", ERRORS)
@pytest.mark.parametrize(("absorbed", "weights"), [("", None), (" | unit", "size")])
def test_the_ends_are_where_the_test_has_its_level(kind, absorbed, weights):
    data = simulated(0.7)
    options = ERRORS[kind] | {"weights": weights}
    found = lw.fit(f"y ~ w{absorbed} | x ~ z1 + z2 + z3", data, **options).weak_interval("x", level=0.99)
    values = [0, *found.pieces[0]]
    close([p_of(b, data, absorbed, **options) for b in values], [found.p, 0.01, 0.01], 1e-8)
    assert bool(found.pieces[1:]) == (kind == "two ways") == ("undefined_test" in codes(found))


def in_two_halves():
    """Each half has an instrument of its own, and a value of b near which its noise vanishes and its test rejects."""
    data = simulated(0)
    half = data.unit < 10
    data = data.assign(z1=data.z1 * half, z2=data.z2 * ~half)
    return data.assign(y=np.where(half, 2, -2) * data.x + (data.z1 + data.z2) / 7)


SHAPES = {
    "whole line": simulated(0),
    "two rays": simulated(0, seed=16),
    "empty": simulated(1, direct=3),
    "several pieces": in_two_halves(),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_holds_just_the_values_that_the_test_accepts(shape):
    data = SHAPES[shape]
    options = ERRORS["cluster"]
    found = lw.fit("y ~ w | x ~ z1 + z2 + z3", data, **options).weak_interval("x")
    assert found.shape == shape and found.notes
    ends = [end for piece in found.pieces for end in piece if math.isfinite(end)]
    for b in (-1e4, 0, 1, 1e4, *(end + side for end in ends for side in (-1e-5, 1e-5))):
        assert (p_of(b, data, "", **options) > 0.05) == any(low <= b <= high for low, high in found.pieces)
    if shape in ("whole line", "two rays"):
        assert (found.ci_low, found.ci_high) == (-math.inf, math.inf)
    assert math.isnan(found.ci_low) == (shape == "empty")


def test_too_few_clusters_leave_the_set_undefined():
    data = simulated(0.7)
    found = lw.fit("y ~ w | x ~ z1 + z2 + z3", data, errors="cluster", cluster=data.unit % 3).weak_interval("x")
    assert found.shape == "undefined" and np.isnan([found.ci_low, found.ci_high, found.p]).all()


def test_the_verdict_on_weak_instruments_points_to_both_remedies():
    fit = lw.fit("y ~ w | x ~ z1 + z2", simulated(0.1))
    for advice in (note(fit, "weak_instruments"), fit.check().weak_instruments.advice):
        assert "weak_interval('x')" in advice and "method='liml'" in advice


def test_refusals():
    data = simulated(0.7)
    with pytest.raises(lw.OptionError, match="no instruments"):
        lw.fit("y ~ x", data, method="liml")
    with pytest.raises(lw.OptionError, match="no instruments"):
        lw.fit(data[["x"]].to_numpy(), data.y.to_numpy(), method="liml")
    for formula, term, options, message in [
        ("y ~ x", "x", {}, "cannot be used with"),
        ("y ~ w | x ~ z1", "w", {}, "not endogenous"),
        ("y ~ 1 | x + w ~ z1 + z2", "x", {}, "several endogenous"),
        ("y ~ w | x ~ z1", "x", {"errors": "hac"}, "lags='auto'"),
    ]:
        with pytest.raises(lw.OptionError, match=message):
            lw.fit(formula, data, **options).weak_interval(term)


def test_each_group_is_fitted_by_liml():
    data = simulated(0.3).assign(half=np.arange(240) % 2)
    formula = "y ~ w | x ~ z1 + z2 + z3"
    expected = [lw.fit(formula, data[data.half == half], method="liml").coef for half in (0, 1)]
    close(lw.fit_many(formula, data, by="half", method="liml").coef, expected)
    done = command("fit", "-", formula, "--by", "half", "--method", "liml", "--output", "-", input=data.to_csv())
    close(pd.read_csv(io.StringIO(done.stdout)).estimate, np.ravel(expected))
