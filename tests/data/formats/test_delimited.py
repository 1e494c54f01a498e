"""Quotes, white space, missing headers, and what lies below a table."""

import csv
import io
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import close, codes, command, eight, printed, x, y

import leastwise as lw
from leastwise.data.formats import delimited
from leastwise.data.formats.dialect import Quotes

LINE = [1.0321429, 1.9928571]
ROWS = "".join(f"{a:g},{b}\n" for a, b in zip(x, y))
NAMED = "".join(f"r{a:g},{a:g},{b}\n" for a, b in zip(x, y))


@pytest.fixture(params=["one chunk", "many chunks"])
def written(request, tmp_path, monkeypatch):
    if request.param == "many chunks":
        monkeypatch.setattr(delimited, "FIRST_CHUNK", 60)
        monkeypatch.setattr(delimited, "CHUNK", 10)

    def write(text, name="data.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def long_file(path, notes):
    """27,000 rows, with a note in some."""
    rows = (f"{i % 11},{i % 7},{notes.get(i, 'ok')}\n" for i in range(1, 27_001))
    path.write_text("x,y,note\n" + "".join(rows))
    return path


def follow(advice, file):
    """The file with the first option that a message advises."""
    option, value = re.search(r"(rows|footer)=(\d+)", str(advice.value)).groups()
    return lw.File(file, **{option: int(value)})


@pytest.mark.parametrize(
    ("notes", "line"),
    [
        ({20_001: '5" pipe', 26_001: '"open'}, 26_002),
        ({20_001: '"open', 26_001: '5" pipe'}, 20_002),
        ({20_001: '"open', 20_004: '"open'}, 20_002),
        ({3: '"open', 6: '5" pipe'}, 4),
        ({26_999: ' "open'}, 27_000),
    ],
)
def test_stray_quotes_never_swallow_rows(notes, line, tmp_path):
    with pytest.raises(lw.DataError, match=f"line {line} .*does not close"):
        lw.fit("y ~ x", long_file(tmp_path / "d.csv", notes))


def test_an_inch_mark_among_quoted_line_breaks(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "CHUNK", 5_000)
    notes = {i: '5" pipe' if i % 100 == 0 else '"one\n""two"",\nthree"' for i in range(27_001)}
    assert lw.fit("y ~ x", long_file(tmp_path / "d.csv", notes)).n == 27_000


@given(st.text(alphabet='a ,"\n', max_size=30))
@settings(max_examples=400, derandomize=True, deadline=None)
def test_text_with_no_unclosed_quote_ends_between_rows(text):
    if Quotes(",").unclosed(text + "\n") is None:
        rows = list(csv.reader(io.StringIO(text + "\nend"), skipinitialspace=True))
        assert rows[-1] == ["end"]


@given(st.lists(st.lists(st.text(alphabet='a ,"\n', max_size=5), min_size=2, max_size=2), max_size=4))
@settings(max_examples=200, derandomize=True, deadline=None)
def test_what_a_csv_writer_writes_has_no_unclosed_quote(rows):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    assert Quotes(",").unclosed(text.getvalue()) is None


@pytest.mark.parametrize("row", [4, 26_001])
@pytest.mark.parametrize(("cell", "is_missing"), [("-nan", True), ("+NaN", True), ("nan(7)", False), ("0x10", False)])
@pytest.mark.parametrize("mark", ",;")
def test_a_cell_means_the_same_in_any_row(row, cell, is_missing, mark, tmp_path):
    rows = (f"{cell if i == row else i % 11}{mark}{i % 7}\n" for i in range(1, 27_001))
    (tmp_path / "d.csv").write_text(f"x{mark}y\n" + "".join(rows))
    if is_missing:
        assert lw.fit("y ~ x", tmp_path / "d.csv").n == 26_999
    else:
        with pytest.raises(lw.DataError, match=f"in row {row} "):
            lw.fit("y ~ x", tmp_path / "d.csv")


def test_long_ids_are_exact_in_every_chunk(written):
    ids = 10**17 + np.array([1, 1, 2, 2, 30, 30, 40, 40])
    file = written(pd.DataFrame(eight(id=ids)).to_csv(index=False))
    printed(lw.fit("y ~ x", file, subset="id != 100000000000000001").coef[1], 1.9685714)


SPACED = {
    "one space": "x y\n" + ROWS.replace(",", " "),
    "aligned": "    x      y\n" + "".join(f"{a:5g}{b:7} \n" for a, b in zip(x, y)),
    "spaces and tabs": "x \t y\n" + ROWS.replace(",", "\t ", 3).replace(",", "  "),
    "runs of tabs": "x\t\ty\n" + ROWS.replace(",", "\t\t", 3).replace(",", "\t"),
    "a title": "Growth of y with x, by the year\n\nx y\n" + ROWS.replace(",", " "),
    "numpy.savetxt": "# x y\n" + ROWS.replace(",", " "),
    "write.table": '"x" "y"\n' + "".join(f'"{a:g}" {a:g} {b}\n' for a, b in zip(x, y)),
    "write.table, names": '"x" "y"\n' + "".join(f'"Mazda  {a:g}" {a:g} {b}\n' for a, b in zip(x, y)),
    "write.table, tabs": "x\ty\n" + NAMED.replace(",", "\t"),
    "write.table, commas": '"x","y"\n' + "".join(f'"{a:g}",{a:g},{b}\n' for a, b in zip(x, y)),
}


@pytest.mark.parametrize("text", SPACED.values(), ids=SPACED)
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ ."])
def test_columns_apart_by_white_space(text, formula, written):
    printed(lw.fit(formula, written(text, "d.dat")).coef, LINE)


@pytest.mark.parametrize("mark", [" , ", "\t", " ; "])
def test_a_delimiter_after_the_last_cell_is_not_white_space(mark, written):
    rows = (ROWS + "9,\n").replace("\n", ",\n")
    printed(lw.fit("y ~ x", written(f"x,y\n{rows}".replace(",", mark))).coef, LINE)


def test_row_names_are_noted(written):
    assert "row_names" in codes(lw.fit("y ~ x", written(SPACED["write.table"])))


def test_a_gap_between_spaces_is_not_guessed_at(written):
    with pytest.raises(lw.DataError, match="line 10.*2 cells"):
        lw.fit("y ~ x", written("g x y\n" + NAMED.replace(",", " ") + '"r"  5\n"s" 1 2\n'))


def test_unquoted_decimal_commas_are_not_taken_for_row_names(written):
    with pytest.raises(lw.DataError, match="3 cells"):
        lw.fit("y ~ x", written("x,y\n" + ROWS.replace(".", ",")))


def test_names_with_spaces_keep_their_delimiter(written):
    printed(lw.fit("y ~ `x in m`", written("x in m\ty\n" + ROWS.replace(",", "\t"), "d.txt")).coef, LINE)
    close(lw.fit("`y in m` ~ 1", written("y in m\n1\n3\n")).coef, [2])


@pytest.mark.parametrize("mark", [",", ";", "  "])
def test_no_header(mark, written):
    file = written(ROWS.replace(",", mark))
    with pytest.raises(lw.DataError, match="no header row.*2 columns.*names="):
        lw.fit("y ~ x", file)
    printed(lw.fit("y ~ x", lw.File(file, names="x,y")).coef, LINE)
    with pytest.raises(lw.DataError, match="names= gives 1"):
        lw.fit("y ~ 1", lw.File(file, names=["y"], delimiter=mark[0]))


def test_names_in_place_of_a_header(written):
    file = written("a,b\n" + ROWS)
    with pytest.raises(lw.DataError, match="skip=1"):
        lw.fit("y ~ x", lw.File(file, names="x,y"))
    printed(lw.fit("y ~ x", lw.File(file, names="x,y", skip=1)).coef, LINE)


@pytest.mark.parametrize(
    ("between", "line"),
    [("\nAnnual\n,x,y\n", 11), (",,\nAnnual,,\n,x,y\n", 11), ("\n,x,y\n", 11), ("\nBy decade\nfrom,to,x,y\n", 11)],
)
@pytest.mark.parametrize("more", [1, 3])
def test_a_second_table(between, line, more, written):
    file = written(",x,y\n" + NAMED + between + NAMED * more)
    with pytest.raises(lw.DataError, match=f"second table seems to start on line {line}.*rows=8") as advice:
        lw.fit("y ~ x", file)
    assert "na=" not in str(advice.value)
    printed(lw.fit("y ~ x", follow(advice, file)).coef, LINE)


FOOTERS = [
    "Source: the office\n",
    "Source: the office,\n",
    "\nSource: the office\nRevised in May\n\n",
    "Source: Smith, Jones, Wu\n",
    "Total,80\n",
    "36,80\nSource: the office,\n",
]


@pytest.mark.parametrize("footer", FOOTERS)
def test_the_advice_on_a_footer_works(footer, written):
    file = written("x,y\n" + ROWS + footer)
    with pytest.raises(lw.DataError, match="footer=") as advice:
        lw.fit("y ~ x", file)
    if footer.startswith("36"):  # the total is seen once the note is gone
        without_note = follow(advice, file)
        with pytest.raises(lw.DataError, match="footer=2") as advice:
            lw.fit("y ~ x", without_note)
    printed(lw.fit("y ~ x", follow(advice, file)).coef, LINE)


@pytest.mark.parametrize(
    "last", ["Total,36,80", "Total,,80", "Total,7,80", "Total,7,10.02", "Average,4.5,10", "Mean,4.5,10.00"]
)
def test_totals_are_known_by_their_numbers(last, written):
    file = written(f"g,x,y\n{NAMED}{last}\n")
    with pytest.raises(lw.DataError, match="row 9.*total.*footer=1.*keep.totals"):
        lw.fit("y ~ x", file)
    assert lw.fit("y ~ 1", lw.File(file, keep_totals=True)).n == 9


def test_a_total_that_counts_withheld_cells(written):
    with pytest.raises(lw.DataError, match="labelled 'Total'"):
        lw.fit("y ~ x", written(f"g,x,y\n{NAMED}withheld,,\nTotal,45,97\n"))


def test_the_advice_on_levels_that_differ_in_case_joins_them(written):
    file = written("g,y\nLarge,1\nlarge.,3\nSmall,10\nSMALL,12\n,5\n")
    with pytest.raises(lw.DataError, match=r"keep_case=True.*tidy\(g\)"):
        lw.fit("y ~ g", file)
    fit = lw.fit("y ~ tidy(g)", lw.File(file, keep_case=True))
    printed(fit.coef, [2, 9])
    printed(fit.means("tidy(g)")["estimate"], [2, 11])
    printed([fit.predict({"g": "sMall"})], [11])


def test_a_grand_total_below_subtotals(written):
    text = "g,x,y\na,1,2\na,2,5\nA total,3,7\nb,3,1\nb,5,2\nB total,8,3\nGrand total,11,10\n"
    with pytest.raises(lw.DataError, match="labelled 'Grand total'"):
        lw.fit("y ~ x", written(text))


@pytest.mark.parametrize("last", ["Average,7,10", "Average,4.5,10\nAverage,4.5,10\nAverage,4.5,10"])
def test_a_level_named_average(last, written):
    fit = lw.fit("y ~ x", written(f"g,x,y\n{NAMED}{last}\n"))
    assert fit.n == 8 + last.count("Average")


def test_json_on_standard_input():
    records = pd.DataFrame(eight()).to_json(orient="records", lines=True)
    assert "--format jsonl" in command("fit", "-", "y ~ x", input=records).stderr
    assert "8 rows used" in command("fit", "-", "y ~ x", "--format", "jsonl", input=records).stdout


def test_rows_that_a_crash_left_as_zeros(tmp_path):
    rows = [f"{i},{i % 11},{i % 7}\n" for i in range(20_000)]
    rows[15_000:16_000] = ["\0" * len(row) for row in rows[15_000:16_000]]
    for encoding in ("utf-8", "utf-16"):
        (tmp_path / "d.csv").write_text("id,x,y\n" + "".join(rows), encoding)
        with pytest.raises(lw.DataError, match="NUL bytes"):
            lw.fit("y ~ x", lw.File(tmp_path / "d.csv", encoding=encoding))


@pytest.mark.parametrize(
    ("name", "start"), [("d.csv", ""), ("d.csv", "x,y\n" + ROWS * 2_000), ("d.jsonl", '{"x": 1}\n')], ids=range(3)
)
def test_a_line_past_the_limit(name, start, tmp_path):
    (tmp_path / name).write_text(start + "1" * 17_000_000)
    with pytest.raises(lw.DataError, match="line of more than 16 MB"):
        lw.fit("y ~ x", tmp_path / name)


def test_a_line_past_the_limit_on_standard_input(tmp_path):
    lw.fit("y ~ x", eight()).save(tmp_path / "m.json")
    for arguments in (["fit", "-", "y ~ x"], ["predict", tmp_path / "m.json", "-", "--json"]):
        done = command(*arguments, input='{"x": ' + "1" * 17_000_000)
        assert done.returncode == 2 and "The input has a line of more than 16 MB" in done.stderr


def test_eurostats_flags(written):
    cells = ["3.1 ", "4.8 e", "7.2 bp", "9.1 ", "10.7 ", "13.2 ", "14.9 ", "17.0 ", ": ", ": c"]
    rows = "".join(f"A,PC,R{i}\t{i} \t{cell}\n" for i, cell in enumerate(cells, 1))
    file = written(f"freq,unit,geo\\TIME_PERIOD\tx \ty \n{rows}", "d.tsv")
    with pytest.raises(lw.DataError, match="'4.8 e'.*strip_flags=True") as advice:
        lw.fit("y ~ x", file)
    assert "na=" not in str(advice.value)
    fit = lw.fit("y ~ x", lw.File(file, strip_flags=True))
    printed(fit.coef, LINE)
    assert fit.n_dropped == 2


def test_questions_below_the_header(written):
    file = written('x,y\n"Age,\nin years",Pay\n"{""ImportId"":""x""}","{""ImportId"":""y""}"\n' + ROWS)
    printed(lw.fit("y ~ x", file).coef, LINE)
    file = written('x,y\n"Age,\nin years",Pay\nyr,GBP\n' + ROWS)
    with pytest.raises(lw.DataError, match="subheader=2"):
        lw.fit("y ~ x", file)
    printed(lw.fit("y ~ x", lw.File(file, subheader=2)).coef, LINE)
    close(lw.fit("y ~ 1", lw.File(file, subheader=2, rows=2)).coef, [3.95])
    with pytest.raises(lw.DataError, match="no rows below"):
        lw.fit("y ~ x", lw.File(file, subheader=10))


@pytest.mark.parametrize("skip", [0, 1])
def test_a_remark_after_some_rows(skip, written):
    file = written("x y\n" + ROWS.replace(",", " ").replace("17.0", "17.0 Provisional"))
    with pytest.raises(lw.DataError, match="names='x,y,remark', skip=1"):
        lw.fit("y ~ x", file)
    printed(lw.fit("y ~ x", lw.File(file, names="x,y,remark", skip=skip)).coef, LINE)


def test_a_short_row_of_numbers_is_not_padded(written):
    with pytest.raises(lw.DataError, match="line 2 .*2 cells"):
        lw.fit("y ~ x", lw.File(written("1 2 3\n2 9\n3 5 4\n4 5 6\n"), names="x,y,z"))


def test_numbers_that_are_mostly_flagged_are_no_category(written):
    file = written("x\ty\n1 e\t3.1\n2 p\t4.8\n3 bp\t7.2\n4 \t9.1\n")
    with pytest.raises(lw.DataError, match="strip_flags=True"):
        lw.fit("y ~ x", file)
    close(lw.fit("y ~ x", lw.File(file, strip_flags=True)).coef[1], 2.04)
