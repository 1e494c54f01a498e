"""Windows, against fresh fits of their rows and against exact arithmetic."""

from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from many.panels import panel, rows, same_fit, same_fits
from support import close, codes, eight, exact_fit, x, y

import leastwise as lw
from leastwise.analyses.many import rolling, windows

NAN = np.nan


def test_an_outlier_leaves_no_trace():
    fits = lw.rolling("y ~ x", eight(x=np.r_[1e9, x[1:]]), window=4)
    close(fits.coef[4:, 1], [1.96, 1.96, 1.99, 2.06], 1e-14)


def test_a_missing_row_keeps_its_place():
    fits = lw.rolling("y ~ x", eight(y=np.r_[y[:3], NAN, y[4:]]), window=4, min_rows=3)
    close(fits.coef[:, 1], [NAN, NAN, 2.05, 2.05, 1.935714286, 1.964285714, 2.1, 2.06])
    assert fits.n.tolist() == [1, 2, 3, 3, 3, 3, 3, 4]
    close(fits.forecast[3], 9.133333333)
    assert fits.reasons[0] == "fewer rows than min_rows"


@pytest.mark.parametrize("window", [25, 700, None])
def test_a_long_series_at_a_large_offset_is_exact(window, monkeypatch):
    monkeypatch.setattr(windows, "_STACK_BYTES", 1)
    monkeypatch.setattr(rolling, "_ROWS_FOR_A_THREAD", 100)
    random = np.random.default_rng(0)
    x = 1e6 + random.normal(size=3000)
    y = 2 * x + random.normal(size=3000)
    x[10] = 1e12
    y[1500] = -1e13
    fits = lw.rolling(x, y, window=window)
    for end in [710, 711, 1499, 1500, 1524, 1525, 2199, 2200, 2999]:
        members = slice(end + 1 - (window or end + 1), end + 1)
        coef, std_error = exact_fit([x[members].tolist()], y[members].tolist())
        close(fits.coef[end], coef, 1e-13)
        close(fits.std_error[end], std_error, 1e-13)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + z", {}),
        ("y ~ 0 + x + z^2", {"weights": "w", "frequency": "k"}),
        ("y ~ x + offset(z)", {"errors": "hc3", "weights": "w"}),
        ("y ~ x + z", {"cluster": "c"}),
        ("y ~ x * z + w * k + c + d + x^2 + z^2", {}),
    ],
)
@pytest.mark.parametrize("window", [18, None])
def test_each_window_is_a_fresh_fit_and_predicts_the_next_row(formula, options, window):
    data = panel(60, 2, gaps=True)
    fits = lw.rolling(formula, data, window=window, order="t", by="id", min_rows=14, **options)
    for group in (0, 1):
        series = np.flatnonzero(data["id"] == group)
        series = series[np.argsort(data["t"][series])]
        forecast = NAN
        for k, end in enumerate(series):
            close(fits.forecast[end], forecast)
            own = rows(data, series[max(k + 1 - (window or 99), 0) : k + 1])
            forecast = NAN
            if np.count_nonzero(~np.isnan(own["x"] + own["y"])) < 14:
                assert np.isnan(fits.coef[end]).all()
                continue
            fit = lw.fit(formula, own, **options)
            same_fit(fits, end, fit)
            if k + 1 < len(series):
                forecast = fit.predict(rows(data, series[k + 1 : k + 2]))[0]
    same_fit(fits, series[-1], fits[series[-1]])


@given(seed=st.integers(0, 10**6), days=st.integers(1, 12))
def test_spans_are_open_on_the_left_and_ties_share_a_window(seed, days):
    random = np.random.default_rng(seed)
    day = random.integers(0, 25, 40)
    y = random.normal(size=40)
    data = {"y": y, "day": np.datetime64("2024-02-20") + day}
    fits = lw.rolling("y ~ 1", data, window=f"{days}d", order="day")

    def mean_at(t):
        return y[(day > t - days) & (day <= t)].mean()

    close(fits.coef[:, 0], [mean_at(t) for t in day])
    close(fits.forecast, [mean_at(day[day < t].max()) if t > day.min() else NAN for t in day])


@given(seed=st.integers(0, 10**6), window=st.sampled_from([3, 6, None]), row=st.integers(0, 29))
def test_a_forecast_sees_nothing_from_its_own_time_on(seed, window, row):
    data = panel(30, 2, seed)
    data["t"] //= 1 if window else 3
    changed = data | {"y": np.where(data["t"] >= data["t"][row], 1e9, data["y"])}
    before, after = (lw.rolling("y ~ x", each, window=window, order="t", by="id") for each in (data, changed))
    close(after.forecast[row], before.forecast[row], 0)


def test_a_timedelta_is_a_span():
    data = eight(day=np.datetime64("2024-01-01T00") + 12 * np.arange(8))
    assert lw.rolling("y ~ x", data, window=timedelta(hours=36), order="day").n.tolist() == [1, 2] + [3] * 6


def test_months_go_by_the_calendar():
    ends = (np.arange("2023-02", "2024-06", dtype="M8[M]").astype("M8[D]") - 1).astype(str)
    fits = lw.rolling("y ~ 1", {"y": np.arange(16.0), "day": ends.tolist()}, window="3mo", order="day")
    assert fits.n.tolist() == [1, 2] + [3] * 14


def test_a_level_that_a_window_lacks():
    fits = lw.rolling("y ~ x + g", eight(), window=4)
    assert np.isnan(fits.coef[3]).tolist() == [False, False, False, True]
    assert np.isnan(fits.coef[5]).tolist() == [True, False, True, True]
    assert np.isnan(fits.forecast[4:]).tolist() == [True, False, True, False]


def test_rows_outside_the_subset_are_in_no_window():
    fits = lw.rolling("y ~ x", eight(), window=3, subset="x != 4")
    close(fits.coef[4], lw.fit("y ~ x", rows(eight(), [1, 2, 4])).coef)
    assert np.isnan(fits.coef[3]).all()
    assert "subset" in fits.reasons[3]


PANEL = {
    "id": np.repeat([1, 2, 3, 4], 3),
    "t": np.tile([1, 2, 3], 4),
    "x": [1, 3, 4, 2, 2, 5, 6, 4, 9, 3, 7, 8],
    "y": [2, 5, 9, 4, 3, 9, 11, 9, 20, 4, 13, 12],
}


@pytest.mark.parametrize(
    ("options", "message"),
    [({"order": "t"}, "same 't'.*by="), ({}, "by='id', order='t'"), ({"panel": "id"}, "needs the rows' time")],
)
def test_windows_do_not_mix_units(options, message):
    with pytest.raises(lw.OptionError, match=message):
        lw.rolling("y ~ x", PANEL, window=3, **options)
    slopes = lw.rolling("y ~ x", PANEL, window=3, by="id", order="t").coef[:, 1]
    assert np.isnan(slopes).tolist() == [True, True, False] * 4
    close(slopes[2], 31 / 14)


def test_two_rows_are_no_panel():
    close(lw.rolling("y ~ x", {"x": [1, 2], "y": [5, 3], "g": ["a", "a"]}, window=2).coef[1], [7, -2])


def test_notes_on_windows_that_may_not_be_meant():
    assert "no_windows" in codes(lw.rolling("y ~ x", eight(), window=9))


@pytest.mark.parametrize("container", ["csv", "parquet", "dask"])
def test_every_source_gives_the_same(container, tmp_path):
    frame = pytest.importorskip("pandas").DataFrame(panel(gaps=True))
    source = tmp_path / f"rows.{container}"
    if container == "dask":
        source = pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=3)
    else:
        getattr(frame, f"to_{container}")(source, index=False)
    expected, fits = (lw.rolling("y ~ x", data, window=9, min_rows=5, by="g") for data in (frame, source))
    same_fits(fits, expected)
    close(fits.forecast, expected.forecast)


def test_lags_stay_within_groups():
    data = panel(40, 2) | {"t": np.arange(40) // 2, "id": np.arange(40) % 2}
    fits = lw.rolling("y ~ lag(x) + diff(z)", data, order="t", by="id", window=8)
    data |= {"before": np.r_[NAN, NAN, data["x"][:-2]], "change": np.r_[NAN, NAN, data["z"][2:] - data["z"][:-2]]}
    expected = lw.rolling("y ~ before + change", data, order="t", by="id", window=8)
    close(fits.coef, expected.coef)
    close(fits.forecast, expected.forecast)
    same_fit(fits, 30, fits[30])


def test_written_parameters_are_allowed():
    assert lw.rolling("y ~ ns(x, knots=[4], Boundary.knots=[1, 8])", eight(), window=6).coef.shape == (8, 3)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ scale(x)", {}, "future"),
        ("y ~ poly(x, 2)", {}, "future"),
        ("y ~ impute(x)", {}, "future"),
        ("y ~ lead(x)", {}, "future"),
        ("y ~ x | g", {}, "rolling"),
        ("y ~ 1 | x ~ z", {}, "rolling"),
        (["y ~ x", "y ~ z"], {}, "one formula"),
        ("y ~ x", {"window": 0}, "at least 1"),
        ("y ~ x", {"window": 2.5}, "a number of rows"),
        ("y ~ x", {"window": "3m"}, "units"),
        ("y ~ x", {"window": "3d"}, "order="),
        ("y ~ x", {"window": "3d", "order": "z"}, "needs dates"),
        ("y ~ x", {"order": "g"}, "is text"),
        ("y ~ x", {"window": 3, "min_rows": 4}, "only 3 rows"),
        ("y ~ x", {"errors": "hac"}, "rolling's errors"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.rolling(formula, eight(), **options)


def test_robust_errors_of_a_long_expanding_window_are_refused_at_once():
    x = np.random.default_rng(0).normal(size=(2, 8_001))
    data = {"x": x[0], "y": x[1]}
    with pytest.raises(lw.OptionError, match="an expanding window of over 8,000 rows"):
        lw.rolling("y ~ x", data, window=None, errors="hc1")
    last = lw.rolling("y ~ x", data, window=None)[8_000].with_errors("hc1")
    np.testing.assert_allclose(last.std_error, lw.fit("y ~ x", data, errors="hc1").std_error, rtol=1e-12)
