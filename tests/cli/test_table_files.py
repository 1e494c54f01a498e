"""--output writes a table in the format of its ending."""

import csv

import docx
import pytest
from support import command, dataset

import leastwise as lw

CARS = dataset("mtcars")
FORMULAS = ["mpg ~ wt", "mpg ~ wt + hp"]


def test_the_flags_of_compare_give_pythons_table(tmp_path):
    flags = ["--model-names", 'A,"B, too"', "--column-groups", ",Full", "--row", "Power=no,yes", "--caption", "Cars"]
    flags += ["--statistic", "Rows=N", "--statistic", "AIC", "--footnote", "1974", "--show", "slopes", "--intervals"]
    done = command("compare", CARS, *FORMULAS, *flags, "--output", tmp_path / "table.tex")
    table = lw.compare(
        [lw.fit(formula, CARS) for formula in FORMULAS],
        names=["A", "B, too"],
        column_groups=[None, "Full"],
        rows={"Power": [False, True]},
        caption="Cars",
        statistics={"Rows": "N", "AIC": "AIC"},
        footnotes="1974",
        show="slopes",
        intervals=True,
    )
    assert done.stdout.strip() == str(table)
    assert (tmp_path / "table.tex").read_text() == table.to_latex()


@pytest.mark.parametrize("name", ["fit", "anova", "slopes", "compare"])
def test_a_command_writes_for_word(tmp_path, name):
    assert command(name, CARS, FORMULAS[1], "--output", tmp_path / "table.docx").returncode == 0
    assert "hp" in [cell.text for cell in docx.Document(tmp_path / "table.docx").tables[0].columns[0].cells]
    assert ".docx" in command(name, CARS, FORMULAS[1], "--output", tmp_path / "table.doc").stderr


def test_a_heading_stays_text_in_a_spreadsheet(tmp_path):
    command("compare", CARS, FORMULAS[0], "--model-names", "=1+1", "--output", tmp_path / "table.csv")
    assert {row["model"] for row in csv.DictReader((tmp_path / "table.csv").read_text().splitlines())} == {"'=1+1"}


def test_a_table_does_not_replace_the_data(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("x,y\n1,2\n2,3\n3,5\n")
    assert "would overwrite an input" in command("slopes", path, "y ~ x", "--output", path).stderr


def test_a_file_of_numbers_has_the_pairs_that_were_asked_for(tmp_path):
    command("means", dataset("mtcars"), "mpg ~ C(cyl)", "cyl", "--pairs", "--output", tmp_path / "pairs.csv")
    lines = (tmp_path / "pairs.csv").read_text().splitlines()
    assert [line.partition(",")[0] for line in lines] == ["contrast", '"4 - 6"', '"4 - 8"', '"6 - 8"']
