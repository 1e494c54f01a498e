"""A page in each style. Users' text stays text."""

import io
import re

import docx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pages import ODD, ODD_FORMULA, Html

import leastwise as lw
from leastwise.core import notation
from leastwise.core.page import Page, Table, as_docx, as_html, as_latex, as_markdown, as_text


def page_of(*rows):
    return Page(title="Title", parts=[Table(header=["Term", "Estimate"], rows=rows)])


def test_a_comparison_in_each_style():
    fits = [lw.fit(formula, ODD) for formula in ("y ~ `<script>`", ODD_FORMULA)]
    table = lw.compare(*fits, names=["a & b", "100%"], stars=True)
    assert "script" not in Html(table.to_html() + fits[1]._repr_html_()).tags
    rows = [line for line in table.to_markdown().splitlines() if line.startswith("|")]
    assert {len(re.findall(r"(?<!\\)\|", row)) for row in rows} == {4}
    for part in (r"{a \& b}", r"{100\%}", r"\$x\_1\$", r"\textless{}script", "^{***}"):
        assert part in table.to_latex()


def test_decimal_points_line_up():
    lines = as_text(page_of(["a", "1,200.5"], ["b", "-0.0125"], ["c", "7"])).splitlines()[2:]
    assert lines == [
        "Term    Estimate",
        "----------------",
        "a     1,200.5",
        "b        -0.0125",
        "c         7",
    ]


@pytest.mark.parametrize(
    ("name", "written"),
    [("*new", "{}*new"), (" *new", "{} *new"), ("[1]", "{[}1{]}"), ("a--b", "a-{}-b"), ("a*b", "a*b")],
)
def test_latex_swallows_no_part_of_a_name(name, written):
    assert rf"{written} & $1$ & $.5 \times 10^{{-7}}$ \\" in as_latex(page_of([name, "1.5e-07"])).splitlines()


@pytest.mark.parametrize(("line", "written"), [("# 2 wins", r"\# 2 wins"), ("1. a", r"1\. a"), ("- a", r"\- a")])
def test_a_name_starts_no_markdown_heading_or_list(line, written):
    assert as_markdown(Page(title="Title", parts=[line])) == written + "\n"


@given(st.text("<>&$\"'/abp \n\x1b", max_size=12))
def test_any_name_stays_one_cell_of_text(name):
    page = page_of([name, "1"])
    shown = Html(as_html(page))
    assert notation.printable(name) in shown.text
    assert shown.tags - {"span"} == {"div", "p", "strong", "table", "thead", "tbody", "tr", "th", "td"}
    assert len(as_text(page).splitlines()) == 5
    assert "\x1b" not in as_text(page)


def test_what_falls_short_of_the_whole_never_reads_as_it():
    assert [notation.r_squared(value) for value in (0.5, 0.9999996, 1.0)] == ["0.5000", "0.999999600", "1.0000"]
    assert [notation.percentage(share) for share in (0.5, 0.9999, 1.0)] == ["50.0%", "99.99%", "100.0%"]
    assert notation.confidence_level(0.99999999) == "99.999999%"


def test_latex_sets_greek_as_mathematics_and_names_what_it_cannot_set():
    latex = as_latex(page_of(["β₁ ≤ Ω", "1"], ["größe", "2"]))
    assert r"$\beta$$_1$ $\leq$ $\Omega$" in latex and latex.startswith(r"\begin")
    assert as_latex(page_of(["цена", "1"])).startswith("% Some names")


def test_text_is_aligned_and_printable_in_the_encoding_of_the_output(monkeypatch):
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    lines = as_text(page_of(["β", "1"], ["größe", "2"])).encode("cp1252").splitlines()[2:]
    assert lines[2].startswith(rb"\u03b2") and len(set(map(len, lines))) == 1


def test_wide_characters_take_two_cells():
    assert as_text(page_of(["价格", "1"], ["abcd", "2"])).splitlines()[-2:] == ["价格         1", "abcd         2"]


def test_groups_span_their_columns_in_each_style():
    table = Table(["", "a", "b", "c"], [["x", "1", "2", "3"]], groups=["", "Both sexes", "Both sexes", "<M>"])
    page = Page("Title", [table])
    assert as_text(page).splitlines()[2:5] == ["   Both sexes  <M>", "   ----------  ---", "         a  b    c"]
    assert '<th colspan="2" style="text-align:center">Both sexes</th>' in as_html(page)
    assert as_markdown(page).startswith("|  | Both sexes a | Both sexes b | &lt;M&gt; c |")
    assert r"\multicolumn{4}{c}{Both sexes} & \multicolumn{2}{c}{\textless{}M\textgreater{}}" in as_latex(page)
    cells = docx.Document(io.BytesIO(as_docx(page))).tables[0].rows[0].cells
    assert [(cell.text, cell.grid_span) for cell in cells] == [("", 1), *[("Both sexes", 2)] * 2, ("<M>", 1)]


@settings(max_examples=20, deadline=None)
@given(st.text("<>&\"'/w:p{}% \n\x00\ufffeé", max_size=12))
def test_any_name_stays_text_in_word(name):
    document = docx.Document(io.BytesIO(as_docx(Page(name, [name, Table([name, name], [[name, name]])]))))
    cells = [cell for row in document.tables[0].rows for cell in row.cells]
    assert {each.text for each in (*document.paragraphs[:2], *cells)} == {notation.printable(name)}


def test_any_result_takes_a_caption_and_footnotes(tmp_path):
    result = lw.fit(ODD_FORMULA, ODD).anova()
    own = {"caption": "50% <b>", "footnotes": "See\n\\input{x}"}
    assert result.to_markdown(**own).startswith("**50% &lt;b&gt;**")
    assert "50% <b>" in Html(result.to_html(**own)).text
    latex = result.to_latex(**own)
    assert r"\caption{50\% \textless{}b\textgreater{}}" in latex and r"See \textbackslash{}input\{x\}" in latex
    result.to_docx(tmp_path / "anova.docx", **own)
    texts = [paragraph.text for paragraph in docx.Document(tmp_path / "anova.docx").paragraphs]
    assert texts[0] == "50% <b>" and r"See \input{x}" in texts
