"""The kernel that parses plain delimited text gives what Python's own parsers give, or declines."""

import csv
import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import leastwise as lw
from leastwise.data.formats import delimited, fast_csv
from leastwise.data.formats.fast_csv import LABEL, NUMBER, SKIP
from leastwise.numerics.kernels.jit import python_allowance


def parse_plain(text, delimiter, kinds):
    return fast_csv.parse_plain(text.encode(), text.count("\n"), delimiter, kinds)


@pytest.mark.parametrize("form", ["{!r}", "{:.5f}", "{:.7f}", "{:.8f}", "{:.0f}", "{:.18e}", "{:.16E}", "{:.3g}"])
def test_numbers_are_the_nearest_doubles(form):
    random = np.random.default_rng(0)
    exponents = random.integers(-9, 9, 20_000) if "f" in form else random.integers(-200, 12, 20_000)
    cells = [form.format(value) for value in (random.normal(size=20_000) * 10.0**exponents).tolist()]
    (found,) = parse_plain("\n".join(cells), ",", [NUMBER])
    assert found.tobytes() == np.array([float(cell) for cell in cells]).tobytes()


@pytest.mark.parametrize("decimals", [0, 1, 7, 8, 9, 15, 16, 17, 23])
def test_decimals_of_every_length_are_the_nearest_doubles(decimals):
    random = np.random.default_rng(decimals)
    values = random.normal(size=20_000) * 10.0 ** random.integers(-9, min(17 - decimals, 8), 20_000)
    cells = [f"{value:.{decimals}f}" for value in values.tolist()]
    (found,) = parse_plain("\n".join(cells), ",", [NUMBER])
    assert found.tobytes() == np.array([float(cell) for cell in cells]).tobytes()


def test_long_whole_numbers_and_ties():
    random = np.random.default_rng(1)
    cells = [*map(str, random.integers(2**53, 10**19, 2_000, np.uint64)), "9007199254740993", "1e23", "4.35e240"]
    found = [parse_plain(cell, ",", [NUMBER]) for cell in cells]
    assert sum(columns is None for columns in found) < 50
    assert all(columns[0][0] == float(cell) for cell, columns in zip(cells, found) if columns)


def test_labels_gaps_and_skipped_cells():
    labels, numbers = parse_plain('é;"x;y";1\n"a;b";;NA\n;z;\né;z;-0.5\n"";z;7.', ";", [LABEL, SKIP, NUMBER])
    assert labels.names == ("é", "a;b", "")
    assert_array_equal(labels.codes, [0, 1, 2, 0, 2])
    assert_array_equal(numbers, [1, np.nan, np.nan, -0.5, 7])


def test_any_text_is_read_as_the_csv_module_reads_it_or_declined():
    random = np.random.default_rng(2)
    pieces = ["1", "23", "0", ".", "-", "+", "e", "NA", "a", '"', " ", ",", ",", "\n", "9" * 19]
    accepted = 0
    for _ in range(20_000):
        text = "".join(random.choice(pieces, random.integers(1, 8)))
        text += ",a\n" + "1,a\n" * 9 if random.random() < 0.5 else ""  # the last rows are read in another way
        columns = parse_plain(text, ",", [NUMBER, LABEL])
        if columns:
            accepted += 1
            numbers, labels = zip(*csv.reader(io.StringIO(text)))
            assert_array_equal(columns[0], [np.nan if cell in ("", "NA") else float(cell) for cell in numbers])
            assert tuple(columns[1].names[code] for code in columns[1].codes) == labels
    assert accepted > 200


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_fit_is_the_same_by_either_parser(tmp_path, monkeypatch, newline):
    random = np.random.default_rng(3)
    rows = [f'"{i}",{random.normal()!r},g{i % 7},{"" if i % 50 == 0 else i % 11}' for i in range(3_000)]
    (path := tmp_path / "rows.csv").write_text(newline.join(["id,y,g,x", *rows]), newline="")
    monkeypatch.setattr(delimited, "FIRST_CHUNK", 2_000)
    monkeypatch.setattr(python_allowance, "seconds", 0.0)
    with monkeypatch.context() as patch:
        patch.setattr(fast_csv, "_by_arrow", lambda *_: pytest.fail("the kernel declined"))
        by_kernel = lw.fit("y ~ x + g", path).to_dict()
    monkeypatch.setattr(fast_csv, "parse_plain", lambda *_: None)
    assert lw.fit("y ~ x + g", path).to_dict() == by_kernel


@pytest.mark.parametrize(("fault", "message"), [(b"\xe9", "not utf-8"), (b"\0", "NUL bytes")])
def test_damage_far_down_in_a_column_that_is_not_used_is_refused(tmp_path, fault, message):
    (path := tmp_path / "rows.csv").write_bytes(b"x,y,note\n" + b"1,2,a\n2,5,b\n" * 20_000 + b"3,4," + fault + b"\n")
    with pytest.raises(lw.DataError, match=message):
        lw.fit("y ~ x", path)
