"""Inverse prediction, against Fieller's closed form and against intervals that are inverted by SciPy."""

import json

import numpy as np
import pytest
from scipy import optimize, stats
from support import close, codes, command, dataset, eight, x, y, z

import leastwise as lw


def numbers(found):
    return [found.estimate, found.ci_low, found.ci_high]


def fieller(coef, vcov, target, variance, critical):
    """The roots of (a + bx − target)² = critical²·(the line's variance + variance)."""
    a, b = coef[0] - target, coef[1]
    quadratic = (
        np.array([b * b, 2 * a * b, a * a]) - critical**2 * np.r_[vcov[1, 1], 2 * vcov[0, 1], vcov[0, 0] + variance]
    )
    return [-a / b, *np.sort(np.roots(quadratic))]


def least_squares(A, response, w=1):
    inverse = np.linalg.inv(A.T * w @ A)
    coef = inverse @ (A.T * w @ response)
    return coef, inverse, np.sum(w * (response - A @ coef) ** 2)


@pytest.mark.parametrize("readings", [[12.5], [12.1, 12.5, 13.3]])
@pytest.mark.parametrize(("origin", "unit"), [(0, 1), (0, -1e-12), (2e9, 1024)])
def test_a_line_has_fieller_s_interval(readings, origin, unit):
    coef, inverse, rss = least_squares(np.c_[np.ones(8), x], y)
    m = len(readings)
    variance = (rss + m * np.var(readings)) / (5 + m)
    expected = np.array(fieller(coef, variance * inverse, np.mean(readings), variance / m, stats.t.ppf(0.975, 5 + m)))
    found = lw.fit("y ~ x", {"x": origin + unit * x, "y": y}).inverse(readings)
    close((np.array(numbers(found)) - origin) / unit, expected if unit > 0 else expected[[0, 2, 1]])
    assert not found.notes


def test_the_mean_response_has_no_error_of_its_own():
    coef, inverse, rss = least_squares(np.c_[np.ones(8), x], y)
    found = lw.fit(x[:, None], y).inverse(12.5, kind="confidence", level=0.9)
    close(numbers(found), fieller(coef, rss / 6 * inverse, 12.5, 0, stats.t.ppf(0.95, 6)))


@pytest.mark.parametrize(("link", "target"), [("logit", np.log(9)), ("probit", stats.norm.ppf(0.9))])
def test_an_effective_dose(link, target):
    doses = {"dose": 2.0 ** np.arange(6), "dead": [1, 4, 9, 13, 18, 20]}
    fit = lw.fit("cbind(dead, 20 - dead) ~ log2(dose)", doses, family="binomial", link=link)
    close(np.log2(numbers(fit.inverse(0.9))), fieller(fit.coef, fit.vcov, target, 0, stats.norm.ppf(0.975)))
    for impossible in (0, 1, 50):
        with pytest.raises(lw.OptionError, match="never reaches"):
            fit.inverse(impossible)


@pytest.mark.parametrize(
    ("formula", "options", "given"),
    [
        ("y ~ poly(x, 2)", {}, {}),
        ("y ~ log(x)", {}, {}),
        ("y ~ ns(x, 3)", {}, {}),
        ("y ~ x * g + z", {"errors": "hc1"}, {"at": {"g": "a", "z": 4}}),
        ("log(y) ~ log(x)", {}, {"back_transform": "median"}),
        ("y ~ x", {"weights": "1 / x"}, {}),
    ],
)
def test_the_ends_are_where_the_prediction_band_crosses(formula, options, given, tmp_path):
    lw.fit(formula, eight(), **options).save(tmp_path / "curve.json")
    fit = lw.load(tmp_path / "curve.json")

    def gap(value, end):
        row = {"x": value, **given.get("at", {})}
        band = fit.predict_interval(row, weights=options.get("weights"), back_transform=given.get("back_transform"))
        return getattr(band, end)[0] - 9.5

    expected = [optimize.brentq(gap, 1, 8, (end,), xtol=1e-13) for end in ("mean", "high", "low")]
    found = fit.inverse(9.5, **given)
    close(numbers(found), expected)
    assert not any(note.warn for note in found.notes)


def test_a_weighted_reading_needs_its_weight():
    coef, inverse, rss = least_squares(np.c_[np.ones(8), x], y, z)
    fit = lw.fit("y ~ x", eight(), weights="z")
    close(
        numbers(fit.inverse(12.5, weights=4)), fieller(coef, rss / 6 * inverse, 12.5, rss / 24, stats.t.ppf(0.975, 6))
    )
    with pytest.raises(lw.OptionError, match="a reading's weight"):
        fit.inverse(12.5)
    by_response = lw.fit("y ~ x", eight(), weights="1 / y^2")
    close(numbers(by_response.inverse(12.5)), numbers(by_response.inverse(12.5, weights=12.5**-2)))


def test_a_flat_line_has_an_unbounded_interval():
    coef, inverse, rss = least_squares(np.c_[np.ones(8), x], z)
    fit = lw.fit("z ~ x", eight())
    assert fit.inverse(5).region == ((-np.inf, np.inf),)
    far = fit.inverse(30)
    _, left, right = fieller(coef, rss / 6 * inverse, 30, rss / 6, stats.t.ppf(0.975, 6))
    close(far.region, [(-np.inf, left), (right, np.inf)])
    assert numbers(far)[1:] == [-np.inf, np.inf] and {"unbounded", "extrapolation"} <= set(codes(far))


def test_a_curve_that_turns_has_two_roots_or_none():
    hill = y - 2 * x - (x - 4.4) ** 2
    fit = lw.fit("hill ~ poly(x, 2)", eight(hill=hill))
    a, b, c = np.polyfit(x, hill, 2)
    top = c - b * b / (4 * a)
    for level in (-3, top - 1e-6):
        found = fit.inverse(level)
        close(found.roots, np.sort(np.roots([a, b, c - level])))
        assert np.isnan(found.estimate) and "several_roots" in codes(found)
    assert np.isnan(numbers(fit.inverse(top + 5))).all() and codes(fit.inverse(top + 5)) == ["no_root"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": 5}, "give g a value"),
        ({"y": 5, "at": {"g": "q"}}, "unseen level 'q'"),
        ({"y": 5, "at": {"g": "a", "h": 1}}, "no predictor 'h'"),
        ({"y": 5, "of": "g", "at": {"x": 1}}, "numeric predictor"),
        ({"y": "5"}, "finite number"),
        ({"y": [5, 6], "kind": "confidence"}, "Replicates"),
    ],
)
def test_an_unclear_question_is_refused(arguments, message):
    with pytest.raises(lw.OptionError, match=message):
        lw.fit("y ~ x + g", eight()).inverse(**arguments)


def test_the_command_inverts_a_saved_model(tmp_path):
    fit = lw.fit("mpg ~ wt + hp + C(am)", dataset("mtcars"))
    fit.save(tmp_path / "curve.json")
    done = command("inverse", tmp_path / "curve.json", "--y", "20,21", "--at", "hp=110", "--at", "am=1", "--json")
    printed = json.loads(done.stdout)
    close(
        [printed[key] for key in ("estimate", "ci_low", "ci_high")],
        numbers(fit.inverse([20, 21], at={"hp": 110, "am": 1})),
    )


def assay():
    """A cubic in log(x) that rises through the data, and turns just below them."""
    u = np.repeat(np.arange(-3.0, 4), 2)
    return {"x": np.exp(u), "y": (u + 3.2) ** 2 / 20 - u**3 / 1000 + np.tile([-0.02, 0.02], 7)}


def test_a_saved_curve_leaves_out_a_stretch_that_ends_at_the_edge_of_its_domain(tmp_path):
    fit = lw.fit("y ~ poly(log(x), 4)", assay())
    fit.save(tmp_path / "fit.json")
    assert fit.inverse(1).region[0][0] == 0
    close(numbers(lw.load(tmp_path / "fit.json").inverse(1)), numbers(fit.inverse(1)))


def test_beyond_the_data_the_curve_is_followed_without_a_turn():
    data = assay()
    roots = np.roots(np.polyfit(np.log(data["x"]), data["y"] - 2.5, 2))
    found = lw.fit("y ~ poly(log(x), 2)", data).inverse(2.5)
    close(found.estimate, np.exp(roots.max()))


@pytest.mark.parametrize("options", [{}, {"errors": "hc1"}, {"weights": "1 / sqrt(x)"}])
def test_readings_of_different_samples_are_not_taken_for_replicates_in_silence(options):
    fit = lw.fit("y ~ poly(log(x), 3)", assay(), **options)
    assert "unlike_readings" in codes(fit.inverse([0.3, 1.5]))
    assert "unlike_readings" not in codes(fit.inverse([0.87, 0.93]))
