"""Keys are told apart exactly, numbered in order, and named again."""

from functools import reduce
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from support import close

import leastwise as lw
from leastwise import DataError
from leastwise.data.columns import Dates, Labels, integers
from leastwise.data.keys import Distinct, fingerprints, joint_fingerprints, spelt_out
from leastwise.data.notation import as_periods


def codebook(*parts):
    return reduce(Distinct.merge, (Distinct.of([part]) for part in parts if len(part))).codebook()


def labels(*parts):
    return spelt_out(codebook(*parts).values[0]).tolist()


@pytest.mark.parametrize("value", [0, -7, 2**53, 2**62, -(2**63), 2**63])
def test_a_fingerprint_does_not_depend_on_storage_or_neighbours(value):
    stored = [np.array([value]), np.array([float(value)]), np.array([value, 0.5]), Labels.encode([str(value), "a"])]
    stored.append(integers(np.array([value, value]), np.array([False, True])))
    assert len({int(fingerprints(column[:1] if column is stored[-1] else column)[0]) for column in stored}) == 1


def test_only_an_int64_as_it_is_printed_is_its_own_fingerprint():
    whole = [0, 7, -7, 10**18, 2**63 - 1, -(2**63)]
    assert fingerprints(Labels.encode(map(str, whole))).tolist() == whole
    others = [str(2**63), str(-(2**63) - 1), str(2**64 + 7), "-", "", "7 ", "é7"]
    assert not set(fingerprints(Labels.encode(others)).tolist()) & set(whole)


def test_similar_texts_do_not_collide():
    names = [f"{prefix}{number}" for prefix in ("id", "di", "ï") for number in range(100_000)]
    keys = fingerprints(Labels.encode(names))
    assert len(np.unique(keys)) == len(names)
    # Of 300,000 random values, about 10 pairs share 32 given bits.
    assert all(len(names) - len(np.unique(half)) < 30 for half in (keys >> 32, keys & 0xFFFFFFFF))


def test_keys_that_are_nearly_equal_differ():
    assert len(set(fingerprints(Labels.encode(["7", "07", "+7", "٧", "7.5", "-0", "0"])))) == 7
    assert fingerprints(np.array([2**64 - 1], np.uint64)) != fingerprints(np.array([-1]))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("text", [False, True])
def test_codes_are_those_of_sorting(seed, text):
    random = np.random.default_rng(seed)
    values = random.choice(random.integers(-(2**62), 2**62, 3_000) >> 15 * seed << 10 * seed, 10_000)
    values = np.char.add("id", values.astype(str)) if text else values
    column = Labels.encode(values.tolist()) if text else values
    cuts = [0, *np.sort(random.integers(0, len(values), 6)), len(values)]
    book = codebook(*(column[first:stop] for first, stop in pairwise(cuts)))
    distinct, codes = np.unique(values, return_inverse=True)
    assert book.values[0].tolist() == distinct.tolist()
    np.testing.assert_array_equal(book.find(fingerprints(column)), codes)


def test_combinations_are_sorted_by_each_column_in_turn():
    columns = [Labels.encode("babab"), np.array([10, 10, 9, 10, 9])]
    book = (
        Distinct.of([column[:2] for column in columns])
        .merge(Distinct.of([column[2:] for column in columns]))
        .codebook()
    )
    assert list(zip(*book.values)) == [("a", 10), ("b", 9), ("b", 10)]
    assert book.find(joint_fingerprints(columns)).tolist() == [2, 0, 1, 0, 1]
    assert book.find(joint_fingerprints([Labels.encode("a"), np.array([9])])).tolist() == [-1]


def test_parts_of_different_types_lose_no_digits():
    assert labels(np.array([2**53 + 1]), np.array([2.0])) == ["2", str(2**53 + 1)]
    assert labels(np.array([2**53 + 1]), np.array([0.1], np.float32)) == ["0.1", str(2**53 + 1)]
    assert labels(np.array([2**64 - 1], np.uint64), np.array([-1])) == ["-1", str(2**64 - 1)]


def test_order():
    assert labels(np.array([10, 9]), Labels.encode(["9", "9.5"])) == ["9", "9.5", "10"]
    assert labels(Labels(np.array([2, 0]), ("low", "mid", "high"), declared=True)) == ["low", "high"]
    assert labels(as_periods(Labels.encode(["Feb 1955", "Jan 1955"]), "month")) == ["Jan 1955", "Feb 1955"]
    assert labels(Dates(np.array(["2020-02-01", "2020-01-05"], "datetime64[D]"))) == ["2020-01-05", "2020-02-01"]


def test_a_hash_that_two_keys_share_is_noticed():
    word = Labels.encode(["word"])
    with pytest.raises(DataError, match="same 64-bit hash"):
        codebook(word, fingerprints(word))


def paired_rows():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"a": random.choice(["p", "p:1", "q"], 240), "b": random.choice(["1:2", "2", "10"], 240)})
    rows = rows.assign(k=random.choice([2, 10, 30], 240), x=random.normal(size=240), y=random.normal(size=240))
    rows["pair"] = rows.groupby(["a", "b"]).ngroup().mask(rows.index == 5)
    rows["t"] = rows.groupby("pair").cumcount()
    return rows.assign(b=rows.b.mask(rows.index == 5))


@pytest.mark.parametrize("source", ["frame", "file", "dask"])
def test_a_combined_key_is_each_combination_of_its_columns(source, tmp_path):
    data = rows = paired_rows()
    if source == "file":
        data = tmp_path / "rows.csv"
        rows.to_csv(data, index=False)
    elif source == "dask":
        data = pytest.importorskip("dask.dataframe").from_pandas(rows, 3)
    expected = lw.fit("y ~ x", rows, cluster="pair")
    fit = lw.fit("y ~ x", data, cluster="a:b")
    assert fit.n == 239
    close(fit.std_error, expected.std_error)
    fit.save(tmp_path / "model.json")
    close(
        lw.load(tmp_path / "model.json").with_errors("cr2", data=data).std_error, expected.with_errors("cr2").std_error
    )
    close(lw.fit("y ~ x", data, subset="pair >= 0").with_errors(cluster="a:b").std_error, expected.std_error)
    assert lw.fit_many("y ~ x", data, by="a:k").labels == lw.fit_many("y ~ x", data, by=["a", "k"]).labels


def test_a_combined_key_is_a_panel_unit():
    rows = paired_rows().dropna()
    fit, expected = (lw.fit("y ~ lag(x)", rows, panel=unit, order="t") for unit in ("a:b", "pair"))
    close(fit.coef, expected.coef)
    close(fit.predict(rows), expected.predict(rows))
    assert [one.verdict for one in fit.check()] == [one.verdict for one in expected.check()]


def test_a_column_named_like_a_combined_key_wins():
    rows = paired_rows()
    rows["a:b"] = rows.k
    close(lw.fit("y ~ x", rows, cluster="a:b").std_error, lw.fit("y ~ x", rows, cluster="k").std_error)
    with pytest.raises(lw.DataError, match="no column 'c'"):
        lw.fit("y ~ x", rows, cluster="a:c")
    with pytest.raises(lw.DataError, match="not numbers"):
        lw.fit("y ~ x", rows, weights="k:t")
