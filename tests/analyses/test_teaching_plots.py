"""Contours, traces, errors by degree and a classifier's scores, against the arithmetic written out."""

from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.axes import Axes
from scipy import sparse
from support import ROOT, close, eight, planted

import leastwise as lw

IRIS = ROOT / "examples/iris.csv"
x, y, z = (np.array(eight()[name], float) for name in "xyz")


@pytest.fixture
def contours_of(monkeypatch):
    """What a plot of contours shows: its grid, the heights on that, the minimum, and each path by name."""
    grids = []
    draw = Axes.contour

    def keep(axes, x, y, excess, *levels, **style):
        grids.append({"x": x, "y": y, "excess": excess})
        return draw(axes, x, y, excess, *levels, **style)

    monkeypatch.setattr(Axes, "contour", keep)

    def contours(result, **options):
        figure = result.plot(kind="contours", **options)
        figure.draw_without_rendering()
        (axes,) = figure.axes
        *lines, minimum = axes.lines  # each path is followed by its start
        paths = {name.get_text(): line.get_xydata() for name, line in zip(axes.get_legend().get_texts(), lines[::2])}
        return SimpleNamespace(**grids[-1], optimum=minimum.get_xydata()[0], paths=paths)

    return contours


def on_grid(record):
    return (values[::30, ::30, None] for values in np.meshgrid(record.x, record.y))


def test_the_contours_of_a_line_are_its_mean_squared_error(contours_of):
    fit = lw.fit("y ~ x", eight(), solver=lw.GradientDescent(step=0.05, scale=False))
    record = contours_of(fit.trace)
    intercept, slope = on_grid(record)
    best = np.polyfit(x, y, 1)
    least = np.mean((y - np.polyval(best, x)) ** 2) / 2
    close(record.excess[::30, ::30], np.mean((y - intercept - slope * x) ** 2, axis=-1) / 2 - least)
    close(record.optimum, best[::-1])
    close(record.paths["gd"], fit.trace.coef)


def test_the_contours_of_two_slopes_have_weights_and_the_penalty(contours_of):
    share = np.arange(1, 9) / 36
    race = lw.race("y ~ x + z", eight(), weights=share, penalty=lw.ElasticNet(0.5, standardize=False))
    record = contours_of(race, of=["z", "x"])

    def objective(of_z, of_x):
        residual = y - of_z * z - of_x * x
        residual -= (residual @ share)[..., None]
        penalty = 0.25 * (abs(of_z) + abs(of_x)) + 0.125 * (of_z**2 + of_x**2)
        return residual**2 @ share / 2 + penalty[..., 0]

    close(record.excess[::30, ::30], objective(*on_grid(record)) - objective(*record.optimum[:, None]))
    assert record.excess.min() >= 0
    assert set(record.paths) == {"gd", "adagrad", "cd", "sgd"}


@pytest.mark.parametrize("step", [0.1, 1e200])
def test_a_diverging_run_keeps_its_pictures(step, contours_of):
    fit = lw.fit("y ~ x", eight(), solver=lw.GradientDescent(step=step, scale=False))
    assert not fit.solver.converged
    figure = fit.trace.plot()
    figure.draw_without_rendering()
    grid, first_step = figure.axes[2].lines[1].get_data()
    close(first_step, np.minimum(step * (y.mean() + grid * np.mean(x * y)), 1e150))
    record = contours_of(fit.trace)
    assert record.x[0] < 0 < record.optimum[0] < record.x[-1] < 1e3


@pytest.mark.parametrize(("solver", "unit"), [(lw.Newton(), "Iteration"), (lw.SGD(max_iter=3), "Epoch")])
def test_a_trace_counts_whole_steps(solver, unit):
    for axes in lw.fit("y ~ x + z", eight(), solver=solver).trace.plot().axes:
        assert axes.get_xlabel() == unit
        assert not (axes.get_xticks() % 1).any()


@pytest.mark.parametrize(
    ("make", "of", "words"),
    [
        (lambda: lw.race("y ~ x", eight(), solvers=["direct"]), (), "no path"),
        (lambda: lw.race("y ~ 0 + x", eight()), (), "two coefficients"),
        (lambda: lw.race("y ~ x + z", eight()), ["x"], "two coefficients"),
        (lambda: lw.race("y ~ x + z", eight()), ["x", "w"], "'w'"),
        (lambda: lw.race("y ~ x + I(2 * x) + z", eight()), ["x", "I(2 * x)"], "solver moves"),
        (lambda: lw.fit(sparse.eye_array(9, 300).tocsr(), planted(9, 1)[1], penalty=lw.Lasso(0.1)).trace, (), "sparse"),
    ],
)
def test_contours_that_cannot_be_drawn_say_why(make, of, words):
    with pytest.raises(lw.OptionError, match=words):
        make().plot(kind="contours", of=of)


@pytest.mark.parametrize("cv", [4, "loo"])
def test_the_training_error_by_degree(cv):
    weights = np.arange(1.0, 9)
    choice = lw.choose_degree("z ~ x", eight(), "x", max_degree=3, cv=cv, weights=weights)
    curves = [np.polyval(np.polyfit(x, z, degree, w=weights**0.5), x) for degree in (1, 2, 3)]
    expected = np.average((z - curves) ** 2, axis=1, weights=weights)
    close(choice.train_mse, expected)
    assert any(np.array_equal(line.get_ydata(), choice.train_mse) for line in choice.plot().axes[0].lines)


def iris():
    measures = np.loadtxt(IRIS, delimiter=",", skiprows=1, usecols=range(4))
    return np.c_[np.ones(150), measures], np.repeat([0, 1, 2], 50)


def test_the_scores_and_their_centroids():
    X, codes = iris()
    fitted = X @ np.linalg.lstsq(X, codes)[0]
    means = fitted.reshape(3, 50).mean(axis=1)
    is_right = np.abs(fitted[:, None] - means).argmin(axis=1) == codes
    right, wrong, centroids, boundaries = lw.classify("species ~ .", IRIS).plot("scores").axes[0].collections
    close(np.sort(right.get_offsets()[:, 0].data), np.sort(fitted[is_right]))
    close(np.sort(wrong.get_offsets()[:, 0].data), np.sort(fitted[~is_right]))
    close([segment[0, 0] for segment in centroids.get_segments()], means)
    close([segment[0, 0] for segment in boundaries.get_segments()], (means[1:] + means[:-1]) / 2)


def test_the_indicator_methods_scores_from_a_loaded_model(tmp_path):
    X, codes = iris()
    is_wrong = (X @ np.linalg.lstsq(X, np.eye(3)[codes])[0]).argmax(axis=1) != codes
    lw.classify("species ~ .", IRIS, method="indicator").save(tmp_path / "model.json")
    model = lw.load(tmp_path / "model.json")
    right, wrong, _ = model.plot("scores", IRIS).axes[0].collections
    assert len(wrong.get_offsets()) == is_wrong.sum()
    assert wrong.get_offsets()[:, 0].max() < 0 < right.get_offsets()[:, 0].min()
    with pytest.raises(lw.DataError, match="data="):
        model.plot("scores")


def test_a_runner_has_one_colour_in_both_plots():
    race = lw.race("y ~ x", eight(), solvers=["direct", "gd", "newton"])
    legends = [race.plot(kind).axes[-1].get_legend() for kind in ("convergence", "contours")]
    first, second = ({t.get_text(): line.get_color() for t, line in zip(o.texts, o.legend_handles)} for o in legends)
    assert (first["gd"], first["newton"]) == (second["gd"], second["newton"])
