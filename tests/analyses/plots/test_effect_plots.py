"""Plots of effects, means and event studies show the numbers of their tables."""

import numpy as np
import pandas as pd
import pytest
from analyses.plots.test_plots import dots, drawn, tick_labels
from matplotlib.figure import Figure
from pages import ODD, ODD_FORMULA, Html
from support import close, dataset, eight, planted, y

import leastwise as lw

CARS = dataset("mtcars")


def intervals(axes, place=-1):
    return np.array(axes.collections[place].get_segments()[:])[:, :, 1]


def test_a_one_way_anova_shows_its_groups():
    fit = lw.fit("y ~ g", eight())
    (axes,) = fit.plot().axes
    assert tick_labels(axes.xaxis) == ["a", "b", "c"]
    close(dots(axes)[:, 1], y)
    close(dots(axes)[:, 0].round(), [0, 0, 1, 1, 2, 2, 0, 0])
    close(axes.lines[-1].get_ydata(), [9.95, 8.15, 11.95])
    close(intervals(axes), np.c_[fit.means("g")["ci_low"], fit.means("g")["ci_high"]])


def test_an_effect_is_the_adjusted_mean_with_the_residuals_about_it():
    fit = lw.fit("mpg ~ poly(wt, 2) * C(am) + log(hp)", CARS, errors="hc1")
    by_weight, by_gearbox, _ = fit.plot("effects").axes
    grid, curve = by_weight.lines[-1].get_data()
    means = fit.means("wt", at={"wt": grid})
    close(curve, means["estimate"])
    close(by_weight.collections[1].get_paths()[0].vertices[1 : len(grid) + 1, 1], means["ci_low"])
    at_rows = [fit.means("wt", at={"wt": weight})[0].estimate for weight in dots(by_weight)[:3, 0]]
    close(dots(by_weight)[:3, 1], at_rows + fit.residuals[:3])
    close(by_gearbox.lines[-1].get_ydata(), fit.means("am")["estimate"])


def test_an_interaction_has_a_line_for_each_level_over_its_own_rows():
    fit = lw.fit("mpg ~ C(am) * wt", CARS)
    (axes,) = fit.plot("interactions").axes
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["am = 0", "am = 1"]
    grid, curve = axes.lines[1].get_data()
    shown = ~np.isnan(curve)
    close([grid[shown].min(), grid[shown].max()], [1.513, 3.57])
    close(curve[shown], fit.predict({"wt": grid[shown], "am": [1] * shown.sum()}))


def test_an_empty_cell_leaves_the_changes_along_another_predictor():
    fit = lw.fit("mpg ~ C(cyl) * C(vs) + wt", CARS)
    (axes,) = fit.plot("effects", of="wt").axes
    grid, curve = axes.lines[-1].get_data()
    assert axes.get_ylabel() == "Change in mpg"
    close(curve, fit["wt"].estimate * (grid - 3.21725))


@pytest.mark.parametrize(
    "draw",
    [
        lambda fit, ax: fit.plot(ax=ax),
        lambda fit, ax: fit.plot("qq", ax=ax),
        lambda fit, ax: fit.plot("coefficients", of=["g", "$x_1$"], ax=ax),
        lambda fit, ax: fit.plot("partial", of="<script>", ax=ax),
        lambda fit, ax: fit.plot("effects", of="g", ax=ax),
        lambda fit, ax: fit.plot("interactions", of=["$x_1$", "<script>"], ax=ax),
        lambda fit, ax: fit.means("g").plot(ax=ax),
        lambda fit, ax: fit.means("$x_1$", at={"$x_1$": [2, 5]}, by="g").plot(ax=ax),
        lambda fit, ax: fit.means("g").pairs().plot(ax=ax),
        lambda fit, ax: fit.slopes().plot(ax=ax),
        lambda fit, ax: fit.slopes("g", at={"<script>": range(1, 15)}).plot(ax=ax),
        lambda fit, ax: lw.path(ODD_FORMULA, ODD, cv=2).plot("cv", ax=ax),
        lambda fit, ax: lw.choose_degree("y ~ x", eight(), "x", cv=4, max_degree=3).plot(ax=ax),
        lambda fit, ax: lw.classify("g ~ y", ODD).plot(ax=ax),
    ],
)
def test_a_single_plot_draws_in_the_axes_given_and_nowhere_else(draw):
    figure = Figure()
    ax = figure.subfigures(1, 2)[1].subplots()
    assert draw(lw.fit(ODD_FORMULA, ODD), ax) is figure
    assert figure.axes == [ax]
    assert not figure.texts
    assert drawn(figure)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "effects", "ax": Figure().subplots()}, "3 panels"),
        ({"ax": Figure()}, "Matplotlib's Axes"),
        ({"kind": "qq", "of": "g"}, "of= cannot be used"),
        ({"kind": "interactions"}, "no interaction"),
        ({"kind": "interactions", "of": "g"}, "two predictors"),
        ({"kind": "partial", "of": "g"}, "numeric predictors"),
        ({"kind": "coefficients", "of": "h"}, "no term 'h'"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(lw.OptionError, match=message):
        lw.fit(ODD_FORMULA, ODD).plot(**options)


def test_effects_of_arrays_and_of_many_rows():
    fit = lw.fit(*planted(20_000, 12))
    figure = fit.plot("effects")
    assert len(figure.axes) == 9
    grid, curve = figure.axes[0].lines[-1].get_data()
    close(np.polyfit(grid, curve, 1)[0], fit[figure.axes[0].get_xlabel()].estimate)


def test_an_event_study_runs_through_time_with_its_reference_at_zero():
    random = np.random.default_rng(0)
    data = {"since": np.tile([-10, -2, -1, 0, 1, 2], 8), "x": random.normal(size=48), "y": random.normal(size=48)}
    fit = lw.fit("y ~ x + C(since, ref=-1)", data)
    (axes,) = fit.plot("coefficients").axes
    assert tick_labels(axes.xaxis) == ["−10", "−2", "−1", "0", "1", "2"]
    _, event, estimates, reference = axes.lines
    close(estimates.get_ydata(), np.insert(fit.coef[2:], 2, 0))
    close([event.get_xdata()[0], *reference.get_xydata()[0]], [2.5, 2, 0])
    assert tick_labels(fit.plot("coefficients", of="x").axes[0].yaxis) == ["x"]
    assert "Coefficients" in lw.fit("mpg ~ C(gear, ref=4)", CARS).plot("coefficients").axes[0].get_title("left")


@pytest.mark.parametrize(
    ("levels", "column"), [([0, 1], "treated"), ([False, True], "treated[True]"), (["no", "yes"], "treated[yes]")]
)
@pytest.mark.parametrize(
    "terms",
    [
        "treated:C(year, ref=2001) | unit + year",
        "C(year, ref=2001):treated | unit + year",
        "treated * C(year, ref=2001) | unit",
        "C(year, ref=2001) / treated | unit",
    ],
)
def test_an_interaction_with_the_year_is_an_event_study_from_its_reference(terms, levels, column):
    random = np.random.default_rng(0)
    unit, year = np.divmod(np.arange(40), 4)
    data = {"unit": unit, "year": 2000 + year, "treated": np.take(levels, unit % 2), "y": random.normal(size=40)}
    fit = lw.fit(f"y ~ {terms}", data, cluster="unit")
    (axes,) = fit.plot("coefficients").axes
    gaps = data["y"].reshape(5, 2, 4).mean(axis=0).T @ [-1, 1]
    close(axes.lines[2].get_ydata(), gaps - gaps[1])
    assert axes.get_title("left") == "Event study, 95% intervals"
    assert axes.get_ylabel() == f"Effect of {column} on y"


def test_an_event_study_leaves_out_the_code_for_never():
    unit, year = np.divmod(np.arange(40), 4)
    since = np.where(unit % 2, year - 2, -1000)
    data = {"unit": unit, "year": year, "since": since, "y": np.random.default_rng(0).normal(size=40)}
    (axes,) = lw.fit("y ~ C(since, ref=-1) | unit + year", data).plot("coefficients").axes
    assert tick_labels(axes.xaxis) == ["−2", "−1", "0", "1"]
    gaps = data["y"].reshape(5, 2, 4).mean(axis=0).T @ [-1, 1]
    close(axes.lines[2].get_ydata(), gaps - gaps[1])


def test_periods_are_drawn_in_order_whichever_is_the_reference():
    (axes,) = lw.fit("mpg ~ C(gear, ref=4)", CARS).plot().axes
    assert tick_labels(axes.xaxis) == ["3", "4", "5"]
    close(axes.lines[-1].get_ydata(), lw.fit("mpg ~ C(gear)", CARS).means("gear")["estimate"])
    dots = axes.collections[0].get_offsets()
    close(dots[:, 0].round() + 3, pd.read_csv(CARS).gear)
    close(dots[:, 1], pd.read_csv(CARS).mpg)


def test_a_table_with_nothing_estimable_is_not_drawn():
    with pytest.raises(lw.OptionError, match="nothing to draw"):
        lw.fit("mpg ~ C(am) | cyl", CARS).means("am").plot()


def test_the_report_shows_effects(tmp_path):
    fit = lw.fit("mpg ~ wt * C(am) + qsec", CARS)
    fit.report(tmp_path / "fit.html")
    source = (tmp_path / "fit.html").read_text("utf-8")
    effects = (
        Html(source).text.partition("Effects")[2].partition("Plot")[0].partition("Problems")[0].partition("Checks")[0]
    )
    assert f"{fit.slopes('wt')[0].estimate:.6g}" in effects
    assert "qsec" not in effects
    assert 'alt="Plot: effects"' in source
    assert 'alt="Plot: interactions"' in source


@pytest.mark.parametrize("kind", ["fit", "effects"])
@pytest.mark.parametrize(
    ("terms", "top", "scale"), [("log(x)", 1e5, "log"), ("log(x)", 20, "linear"), ("x + log(x)", 1e5, "linear")]
)
def test_a_logged_predictor_that_spans_decades_has_a_logarithmic_axis(kind, terms, top, scale):
    x = np.geomspace(1, top, 30)
    (axes,) = lw.fit(f"y ~ {terms}", {"x": x, "y": np.log(x) + np.sin(np.arange(30))}).plot(kind).axes
    assert axes.get_xscale() == scale
    close(dots(axes)[:, 0], x)


def test_the_probability_of_a_level_names_it():
    cars = pd.read_csv(CARS)
    cars["gearbox"] = np.where(cars.am, "manual", "automatic")
    (axes,) = lw.fit("gearbox ~ wt", cars, family="binomial").plot("effects").axes
    assert axes.get_ylabel() == "Probability of gearbox = manual"


def test_ratios_are_drawn_about_1_on_a_log_axis_without_the_baseline():
    axes = lw.fit("vs ~ mpg + am", CARS, family="binomial").ratios().plot().axes[0]
    assert axes.get_xscale() == "log" and tick_labels(axes.yaxis) == ["mpg", "am"]
    assert list(axes.lines[0].get_xdata()) == [1, 1]
    axes = lw.fit("gear ~ mpg", CARS, family="multinomial").ratios().plot().axes[0]
    assert tick_labels(axes.yaxis) == ["4:mpg", "5:mpg"]


def test_the_groups_of_a_mixed_model_are_drawn_with_the_data():
    data = dataset("sleepstudy")
    (axes,) = lw.fit("Reaction ~ C(Days) + (1 | Subject)", data).plot().axes
    drawn = max((own.get_offsets() for own in axes.collections), key=len)
    close(np.sort(drawn[:, 1]), np.sort(np.genfromtxt(data, delimiter=",", names=True)["Reaction"]))
