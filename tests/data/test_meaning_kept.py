"""A column keeps its meaning from the user's table to the fit."""

import json
import uuid

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from support import close, eight, exact_fit, note, printed, x, y, z

import leastwise as lw

LINE = [1.0321429, 1.9928571]  # y on x
PLANE = exact_fit([x, z], y)[0]


@pytest.fixture(autouse=True)
def _dask_in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.mark.parametrize(
    "names",
    [[("a", "x"), ("a", "z")], ["(a) age (years)", "(z)"], ["(X)", "(weights)"], ["(column 1)", "(classes)"], [0, 1]],
    ids=str,
)
def test_any_name_is_a_predictor(names, tmp_path):
    X = pd.DataFrame(dict(zip(names, [x, z])))
    for fit in (lw.fit(X, y), lw.fit("y ~ .", {"y": y, **X}), lw.fit(dd.from_pandas(X, 2), y)):
        close(fit.coef, PLANE)
        fit.save(tmp_path / "model.json")
        close(lw.load(tmp_path / "model.json").predict(X), fit.fitted)


def test_a_dot_leaves_out_only_the_response_itself():
    close(lw.fit("y ~ .", {"y": y, "x": x, "Y": z}).coef, PLANE)


def test_an_arrow_table_from_pandas_keeps_its_categories_and_its_index_apart():
    frame = pd.DataFrame({"y": y, "g": pd.Categorical([3, 3, 1, 1, 2, 2, 3, 3], [3, 1, 2])}, pd.Index(z, name="z"))
    assert lw.fit("y ~ .", pa.Table.from_pandas(frame)).terms == ["Intercept", "g[1]", "g[2]"]


def test_a_column_spelt_like_an_argument_is_the_datas_own(tmp_path):
    data = {"(y)": y, "x": x, "(weights)": z}
    fit = lw.fit("`(y)` ~ x", data, weights="(weights)")
    close(fit.coef, lw.fit("y ~ x", eight(), weights="z").coef)
    fit.save(tmp_path / "model.json")
    for model in (fit, lw.load(tmp_path / "model.json")):
        assert model.update(data).n == 16
        assert model.score(data).n == 8
    with pytest.raises(lw.DataError, match="named '.weights.'.*Rename"):
        lw.fit("`(y)` ~ x", data, weights=x)


def test_an_array_is_printed_in_brackets():
    assert json.loads(json.dumps(lw.fit(x, y, weights=z).to_dict()))["weights"] == "(weights)"


ZIPS = ["10001", "10001", "60601", "60601", "94105", "94105", "10001", "10001"]
STEPS = [9.95, -1.8, 2.0]  # the mean of the first level, and the differences from it


def csv(folder, columns, **options):
    pd.DataFrame(columns).to_csv(folder / "rows.csv", index=False, **options)
    return folder / "rows.csv"


def test_whole_numbers_declared_as_text_are_a_category(tmp_path):
    frame = pd.DataFrame(eight(zip=ZIPS))
    frame.to_parquet(tmp_path / "rows.parquet")
    frame.to_json(tmp_path / "rows.json", orient="records")
    slope = np.polyfit(np.array(ZIPS, float), y, 1)[::-1]
    for data in (frame, eight(zip=ZIPS), dd.from_pandas(frame, 3), tmp_path / "rows.parquet", tmp_path / "rows.json"):
        fit = lw.fit("y ~ zip", data, subset="zip > 0")
        close(fit.coef, STEPS)
        close(fit.predict({"zip": [60601]}), [8.15])
        assert "I(zip)" in note(fit, "codes_as_category")
        close(lw.fit("y ~ I(zip)", data).coef, slope)
    close(lw.fit("y ~ zip", csv(tmp_path, frame)).coef, slope)


def test_text_that_the_model_computes_with_is_numbers():
    data = eight(k=[str(int(value)) for value in x])
    close(lw.fit("y ~ k + k^2", data).coef, exact_fit([x, x**2], y)[0])
    close(lw.fit("k ~ y", data).coef, exact_fit([y], x)[0])
    assert lw.fit("y ~ k", data, weights="k").terms == ["Intercept", "k"]
    with pytest.raises(lw.DataError, match=r"8 values in 8 rows. Write I\(k\)"):
        lw.fit("y ~ k", data)


def test_a_late_fraction_in_text_of_whole_numbers_is_refused():
    frame = pd.DataFrame(eight(k=["1", "1", "2", "2", "1", "2", "2.5", "1"]))
    assert lw.fit("y ~ k", frame).terms == ["Intercept", "k"]
    with pytest.raises(lw.DataError, match=r"'2.5'. Write I\(k\)"):
        lw.fit("y ~ k", dd.from_pandas(frame, 2))


def test_leading_zeros_make_a_category(tmp_path):
    file = csv(tmp_path, eight(zip=[code.replace("10001", "02134") for code in ZIPS]))
    close(lw.fit("y ~ zip", file).coef, STEPS)
    assert len(lw.fit("y ~ log(zip)", file).coef) == 2


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (["", ""], ["2020-01-02", "2020-01-03", "2020-01-04"]),
        (["", ""], ["$2", "$3", "$4"]),
        (["11/01/2020", "12/01/2020"], ["13/01/2020", "14/01/2020", "15/01/2020"]),
        (["0,000", "1,000"], ["2,0", "3", "4"]),
    ],
)
def test_what_a_later_file_shows_of_a_column_holds_for_all(first, second, tmp_path):
    for number, (start, cells) in enumerate([(0, first), (2, second)]):
        rows = (f"{3 * step};{cell}\n" for step, cell in enumerate(cells, start))
        (tmp_path / f"{number}.csv").write_text("y;x\n" + "".join(rows))
    close(lw.fit("y ~ x", tmp_path / "*.csv").coef[1], 3)


@pytest.mark.parametrize("delimiter", [",", ";"])
def test_leading_zeros_far_down_a_file_give_no_slope(delimiter, tmp_path):
    zips = ["94105", "60601"] * 10_000 + ["02134"] * 4
    file = csv(tmp_path, {"zip": zips, "y": [1, 3] * 10_000 + [7] * 4}, sep=delimiter)
    with pytest.raises(lw.DataError, match=r"'02134' in row 20001.*C\(zip\).*I\(zip\)"):
        lw.fit("y ~ zip", file)
    close(lw.fit("y ~ C(zip)", file).coef, [7, -4, -6])
    assert lw.fit("y ~ I(zip)", file).n == 20_004


def test_the_digits_of_a_folders_name_are_a_number(tmp_path):
    pd.DataFrame(eight(k=[1, 1, 2, 2, 3, 3, 1, 1])).to_parquet(tmp_path / "t", partition_cols=["k"])
    assert lw.fit("y ~ k", tmp_path / "t").terms == ["Intercept", "k"]


def test_na_among_country_codes_has_to_be_settled(tmp_path):
    file = csv(tmp_path, eight(c=["US", "US", "NA", "NA", "ZA", "ZA", "US", "US"]))
    for formula, options in [("y ~ x + c", {}), ("y ~ x | c", {}), ("y ~ x", {"cluster": "c"})]:
        with pytest.raises(lw.DataError, match="NA in row 3.*Namibia.*keep_na=True.*na='NA'"):
            lw.fit(formula, file, **options)
    close(lw.fit("y ~ x + c", lw.File(file, keep_na=True)).coef[1], 2.0026, 3e-5)
    assert lw.fit("y ~ x + c", lw.File(file, na="NA")).n == 6
    assert lw.fit("y ~ x", file).n == 8


@pytest.mark.parametrize(
    "first, second",
    [
        ("NY", "TX"),
        ("AA", "AG"),
        ("AM", "PM"),
        ("NO", "SI"),
        ("BA", "MA"),
        ("CC", "CG"),
        ("low", "high"),
        ('"US"', '"ZA"'),
    ],
)
def test_na_among_other_labels_or_as_r_writes_it_is_missing(first, second, tmp_path):
    file = csv(tmp_path, eight(c=[first, first, "NA", "NA", second, second, first, first]), quoting=3, quotechar="'")
    assert lw.fit("y ~ x + c", file).n == 6


FIRMS = {
    "firm": ["Acme", "ACME", "Acme ", *"bbbcccddd"],
    "x": [1, 3, 4, 2, 2, 5, 6, 4, 9, 3, 7, 8],
    "y": [2, 5, 9, 4, 3, 9, 11, 9, 20, 4, 13, 12],
}


@pytest.mark.parametrize(
    "use",
    [
        lambda data: lw.fit("y ~ x + firm", data),
        lambda data: lw.fit("y ~ x | firm", data),
        lambda data: lw.fit("y ~ x", data, cluster="firm"),
        lambda data: lw.fit("y ~ x", data).with_errors(cluster="firm"),
        lambda data: lw.fit("y ~ lag(x)", data, panel="firm"),
        lambda data: lw.fit_many("y ~ x", data, by="firm"),
    ],
)
def test_a_label_spelt_in_two_ways_is_refused_in_any_role(use, tmp_path):
    file = csv(tmp_path, FIRMS)
    for data in (file, FIRMS):
        with pytest.raises(lw.DataError, match="^Column 'firm' has.*'ACME'.*differ only in case"):
            use(data)
    use(lw.File(file, keep_case=True))
    use(FIRMS | {"firm": pd.Categorical(FIRMS["firm"])})


def test_codes_in_a_frame_may_differ_only_in_case():
    assert lw.fit("y ~ x", eight(id=["a", "A", "xYz", "XyZ"] * 2), cluster="id").errors.clusters == (4,)


@pytest.mark.parametrize("length, count", [(2, 300), (3, 1500)])
def test_ids_in_random_case_are_kept_apart(length, count, tmp_path):
    random = np.random.default_rng(0)
    ids = ["".join(letters) for letters in random.choice(list("bcdefghijkBCDEFGHIJK"), (count, length))]
    table = {"id": ids, "y": random.normal(size=count)}
    assert len(set(map(str.lower, ids))) < len(set(ids))
    for data in (table, csv(tmp_path, table)):
        assert lw.fit("y ~ 1", data, cluster="id").errors.clusters == (len(set(ids)),)


CLUSTERS = [1, 1, 2, 2, None, 3, 3, 1]
LONG_IDS = [key and 9 * 10**18 + key for key in CLUSTERS]


@pytest.mark.parametrize(
    "ids",
    [
        LONG_IDS,
        pa.array(LONG_IDS),
        pa.array([key and 2**64 - key for key in CLUSTERS], pa.uint64()),
        pa.array([key and 10**30 + key for key in CLUSTERS], pa.decimal128(38)),
        pl.Series([key and 10**30 + key for key in CLUSTERS], dtype=pl.Int128),
        [key and uuid.UUID(int=key) for key in CLUSTERS],
        pa.array([key and uuid.UUID(int=key).bytes for key in CLUSTERS], pa.uuid()),
        pa.array(CLUSTERS, pa.timestamp("ns", "Asia/Tokyo")),
    ],
    ids=lambda ids: str(getattr(ids, "type", type(ids).__name__)),
)
def test_cluster_keys_are_exact(ids):
    expected = lw.fit("y ~ x", eight(id=CLUSTERS), cluster="id")
    for fit in (lw.fit("y ~ x", eight(id=ids), cluster="id"), lw.fit(x, y, cluster=ids)):
        assert fit.errors.clusters == (3,)
        close(fit.std_error, expected.std_error)


def test_a_null_in_one_partition_splits_no_cluster():
    frame = dd.from_pandas(pd.DataFrame(eight(id=pd.array(LONG_IDS, "Int64"))), 2)
    assert lw.fit("y ~ x", frame, cluster="id").errors.clusters == (3,)
    assert lw.fit("y ~ x", frame, cluster="id", subset="id > 0").errors.clusters == (3,)


def test_float32_shares_that_sum_to_one_are_dependent():
    random = np.random.default_rng(0)
    shares = random.dirichlet([2, 3, 4], 200).astype(np.float32)
    response = shares @ [1.0, 2.0, 3.0] + random.normal(size=200)
    expected = [*exact_fit(shares.T[:2].tolist(), response)[0], np.nan]
    frame = pd.DataFrame(shares, columns=["a", "b", "c"]).assign(y=response, g=["u", "v"] * 100)
    for fit in (
        lw.fit(shares, response),
        lw.fit("y ~ a + b + c", frame),
        lw.fit("y ~ a + b + c", dd.from_pandas(frame, 3), subset="g != 'w'"),
        lw.fit("y ~ a + b + c", frame[:100]).update(frame[100:]),
    ):
        close(fit.coef, expected)
    assert np.isnan(lw.fit("y ~ g + g:a + g:b + g:c", frame).coef).sum() == 2


def test_float32_far_from_zero_is_not_dependent():
    years = (2000 + x).astype(np.float32)
    close(lw.fit("y ~ t + t^2 + t^3", {"y": y, "t": years}).fitted, lw.fit("y ~ poly(x, 3)", eight()).fitted)


@pytest.mark.parametrize("shape", [(8,), (8, 1)])
def test_a_masked_response_is_missing(shape):
    fit = lw.fit(x, np.ma.array(y, mask=x == 3).reshape(shape))
    assert fit.n == 7
    close(fit.coef[1], 2.001086957)


@pytest.mark.parametrize(
    "column", [pl.DataFrame({"y": y}), pa.table({"y": y}), pd.DataFrame({"y": y}), y[:, None].tolist()], ids=type
)
def test_a_response_in_a_table_of_one_column(column):
    printed(lw.fit(x, column).coef, LINE)


def test_dask_predictors_with_a_response_beside_them():
    frame = dd.from_pandas(pd.DataFrame(eight()), 3)
    for response in (frame.y, frame[["y"]], frame.y.repartition(npartitions=1), da.from_array(y, 5), y):
        fit = lw.fit(frame[["x"]], response)
        printed(fit.coef, LINE)
        close(fit.fitted + fit.residuals, y)
    printed(lw.fit(pd.DataFrame({"x": x}), frame.y).coef, LINE)
    close(lw.fit("y ~ x", frame, weights=frame.z).coef, lw.fit("y ~ x", eight(), weights="z").coef)
    with pytest.raises(lw.DataError, match="y does not have the data's rows"):
        lw.fit(frame[["x"]], frame.y[frame.x > 1])


def test_text_means_the_same_in_every_partition():
    frame = pd.DataFrame(eight(g=[None, None, *"bbccaa"], day=[f"{day:02}/01/2020" for day in range(7, 15)]))
    for formula in ("y ~ g", "y ~ day"):
        close(lw.fit(formula, dd.from_pandas(frame, 4)).coef, lw.fit(formula, frame).coef)
    with pytest.raises(lw.DataError, match="In partition 3: Column 'v' holds numbers, but has 'a'"):
        lw.fit("y ~ v", dd.from_pandas(frame.assign(v=["0.5", *"23456ab"]), 4))


def test_text_that_dask_takes_for_numbers():
    frame = pd.DataFrame(eight(g=[None, None, *"bbccaa"]))
    parts = [frame[:2].assign(g=np.nan), frame[2:]]
    close(lw.fit("y ~ g", dd.from_map(lambda i: parts[i], [0, 1])).coef, lw.fit("y ~ g", frame).coef)


@pytest.mark.parametrize("kind", [sparse.dok_array, sparse.dok_matrix, sparse.lil_array, sparse.coo_array])
def test_every_sparse_format(kind):
    close(lw.fit(kind(np.c_[x, z]), y).coef, PLANE)


def test_polars_int128():
    printed(lw.fit("y ~ x", pl.DataFrame(eight()).with_columns(pl.col("x").cast(pl.Int128))).coef, LINE)


def test_a_lazy_frame_collects_only_the_columns_used():
    query = pl.LazyFrame(eight(**{"^z$": z})).with_columns(bad=pl.col("g").cast(pl.Int64))
    printed(lw.fit("y ~ x", query).coef, LINE)
    close(lw.fit("y ~ x + `^z$`", query).coef, PLANE)
    assert lw.fit("y ~ x", query, weights=z).check(order="z").independence.p > 0
    with pytest.raises(lw.DataError, match="Polars could not collect"):
        lw.fit("y ~ bad", query)


def january(years):
    return eight(d=[f"01/31/{year:02}" for year in years])


def test_two_digit_years_across_the_wrap_are_refused():
    with pytest.raises(lw.DataError, match="'01/31/68' in row 4.*2068, a century away"):
        lw.fit("y ~ I(d / 365.25)", january(range(62, 78, 2)))
    printed(lw.fit("y ~ I(d / 365.25)", january(range(1962, 1978, 2))).coef[1], 0.9964601)


def test_two_digit_years_far_in_the_future_are_refused_in_a_fit():
    far = january(range(60, 68))
    with pytest.raises(lw.DataError, match="could be 1967 or 2067"):
        lw.fit("y ~ year(d)", far)
    assert lw.fit("y ~ lag(x)", far, order="d").n == 7
    fit = lw.fit("y ~ year(d)", january([96, 97, 98, 99, 0, 1, 2, 3]))
    close(fit.coef, exact_fit([x + 1995], y)[0])
    close(fit.predict(far), fit.predict(january(range(2060, 2068))))


def test_two_digit_years_may_run_from_the_present_into_the_next_decade():
    first = pd.Timestamp.today().year - 2
    fit = lw.fit("y ~ year(d)", january(range(first - 2000, first - 1992)))
    close(fit.coef, exact_fit([x + first - 1], y)[0])


SHUFFLE = [3, 0, 6, 1, 7, 4, 2, 5]
MONTHS = pd.period_range("1955-09", periods=8, freq="M")


@pytest.mark.parametrize(
    "times",
    [
        MONTHS,
        MONTHS.strftime("%b %Y"),
        pd.Index([f"{month.year}M{month.month}" for month in MONTHS]),
        pd.period_range("2019Q3", periods=8, freq="Q").astype(str),
        MONTHS.to_timestamp().tz_localize("Asia/Tokyo"),
        pd.Index(17 * 10**17 + np.arange(8)),
    ],
    ids=lambda times: str(times[0]),
)
def test_periods_and_dates_put_rows_in_order(times):
    data = {"x": x[SHUFFLE], "y": y[SHUFFLE], "t": times[SHUFFLE]}
    in_order = lw.fit("y ~ x", eight(), errors="hac", lags=2)
    close(lw.fit("y ~ x", data, errors="hac", lags=2, order="t").std_error, in_order.std_error)
    close(lw.fit("y ~ x", data).check(order="t").independence.statistic, in_order.check().independence.statistic)


def test_a_stray_label_in_the_order_is_named():
    with pytest.raises(lw.DataError, match="Column 't' holds months, but has 'soon' in row 8"):
        lw.fit("y ~ x", eight(t=[*MONTHS[:7].astype(str), "soon"]), errors="hac", order="t")
