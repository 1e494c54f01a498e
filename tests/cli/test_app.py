"""The command as a whole: its help, its examples and how it takes its arguments."""

import contextvars
import dataclasses
import json
import os
import shlex
import subprocess
import sys
from itertools import pairwise

import pytest
from support import ROOT, close, command, dataset, x, y

import leastwise as lw
from leastwise.cli import output
from leastwise.cli.app import COMMANDS
from leastwise.cli.flags import ReadingFlags
from leastwise.numerics.parallel import progress

LINES = "".join(f"{a},{b}\n" for a, b in zip(x, y))


def python(code, **options):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)


def test_help_loads_nothing_heavy():
    done = python(
        "import atexit, sys; from leastwise.cli import main\n"
        "atexit.register(lambda: print(*sys.modules)); sys.argv = ['leastwise', 'fit', '--help']; main()"
    )
    assert "--plot-kind" in done.stdout
    assert not {"numpy", "numba", "pyarrow", "matplotlib", "jinja2"} & set(done.stdout.split())


@pytest.mark.parametrize("arguments", [[], ["--help"], ["-h", "fit"]], ids=str)
def test_the_help_lists_every_command(arguments):
    done = command(*arguments)
    lines = (done.stdout + done.stderr).partition("Commands:")[2].strip().splitlines()
    assert [line.split()[0] for line in lines] == list(COMMANDS)


@pytest.mark.parametrize("arguments", [["fitt", "a.csv"], ["--json", "fit", "a.csv", "y ~ x"], ["--", "fit"]], ids=str)
def test_a_line_that_cannot_be_parsed_exits_with_2(arguments):
    done = command(*arguments)
    assert done.returncode == 2
    assert "Usage:" in done.stderr


def test_every_option_of_a_file_has_its_flag():
    flags = {field.name for field in dataclasses.fields(ReadingFlags)}
    assert flags == {field.name for field in dataclasses.fields(lw.File)} - {"path"}
    assert ReadingFlags().file("a.csv") == lw.File("a.csv")


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (LINES, ["--names", "x,y"]),
        (f"x,y\n{LINES}Source: a survey\n", ["--footer", 1]),
        (f"x,y\n{LINES}\nAnnual\nx,y\n1,50\n2,70\n", ["--rows", 8]),
        (f"x y\n{LINES}".replace(",", "   "), ["--format", "spaces"]),
    ],
)
def test_flags_for_untidy_files(text, flags):
    done = command("fit", "-", "y ~ x", "--json", *flags, input=text)
    close([row["estimate"] for row in json.loads(done.stdout)["coefficients"]], [1.0321429, 1.9928571], 1e-7)


@pytest.mark.slow
def test_a_glob_reaches_us_whole_on_windows(tmp_path):
    """Typer expands arguments where `os.name` is "nt", so it is told so for as long as it reads them."""
    for name in ("p1.csv", "p2.csv"):
        (tmp_path / name).write_text(f"x,y\n{LINES}")
    code = (
        "import os, sys, types, typer.core; from leastwise.cli import main\n"
        "typer.core.os = types.SimpleNamespace(**vars(os) | {'name': 'nt'})\n"
        "sys.argv = ['leastwise', 'fit', 'p*.csv', 'y ~ x', '--json']; main()"
    )
    assert json.loads(python(code, cwd=tmp_path).stdout)["n"] == 16


@pytest.mark.parametrize("name", ["fit", "compare"])
def test_a_formula_before_the_file_is_pointed_out(name):
    done = command(name, "mpg ~ wt", "examples/mtcars.csv")
    assert done.returncode == 2
    assert "The file comes first" in done.stderr


def test_what_a_diverged_solver_leaves_unwritten_is_said(tmp_path):
    outputs = ["--plot", tmp_path / "fit.png", "--save", tmp_path / "m.json"]
    done = command("fit", "examples/mtcars.csv", "mpg ~ wt", "--solver", "gd", "--step", 1000, *outputs)
    assert done.returncode == 3
    assert done.stderr.count("was not written") == 2
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("name", [name for name in COMMANDS if name != "predict"])
def test_the_first_example_in_the_help_runs(name, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    if name == "inverse":
        lw.fit("mpg ~ wt", ROOT / "examples/mtcars.csv").save(tmp_path / "curve.json")
    if name in ("score", "monitor", "show"):
        lw.fit("progression ~ .", ROOT / "examples/diabetes.csv").save(tmp_path / "model.json")
    for index in (1, 2, 3) if name == "pool" else ():
        lw.fit("chl ~ bmi", ROOT / "examples/imputed.csv", subset=f"imputation == {index}").save(
            tmp_path / f"{index}.json"
        )
    arguments = shlex.split(command(name, "--help").stdout.partition("Examples:")[2].splitlines()[1])[2:]
    done = command(name, *arguments, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stdout
    for flag, path in pairwise(arguments):
        if flag in ("--plot", "--save"):
            assert (tmp_path / path).stat().st_size > 1_000


@pytest.mark.parametrize("value", ["9" * 20, "9" * 5_000], ids=len)
@pytest.mark.parametrize(
    "flags", ["--rows", "--footer", "--skip", "--subheader", "--window", "--cv", "--errors hac --lags"]
)
def test_a_huge_number_gives_a_message(flags, value):
    done = command("fit", "examples/mtcars.csv", "mpg ~ wt", *flags.split(), value)
    assert done.returncode == 2 and "Error: " in done.stderr


@pytest.mark.parametrize(
    ("flags", "needed"),
    [
        ("--plot-kind qq", "--plot"),
        ("--bootstrap 99", "--test"),
        ("--groups cyl", "--cv"),
        ("--min-rows 5", "--window"),
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(flags, needed):
    done = command("fit", "examples/mtcars.csv", "mpg ~ wt", *flags.split())
    assert done.returncode == 2 and f"goes with {needed}" in done.stderr


def test_half_a_character_is_not_written(tmp_path):
    lines = "".join(json.dumps({"g": "\ud800", "x": a, "y": b}) + "\n" for a, b in zip(x, y))
    done = command("fit", "-", "y ~ x", "--format", "jsonl", "--by", "g", "--output", tmp_path / "o.csv", input=lines)
    assert done.returncode == 2 and "ud800" in done.stderr
    assert not os.listdir(tmp_path)


def test_the_progress_bar_comes_and_goes(monkeypatch, capsys):
    monkeypatch.setattr(output, "_PATIENCE", -1)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)

    def read():
        with output.showing_progress():
            progress.get()(0.5)

    contextvars.copy_context().run(read)
    _, bar, _, blank, _ = capsys.readouterr().err.split("\r")
    assert "50%" in bar and blank.isspace() and len(blank) >= len(bar)


def test_a_constant_that_would_overflow_is_refused():
    done = command("fit", "examples/mtcars.csv", "mpg ~ wt", "--loss", "huber:1e308")
    assert done.returncode == 2 and "Huber's k" in done.stderr


def test_a_second_value_does_not_replace_the_first():
    done = command("fit", dataset("mtcars"), "mpg ~ wt", "--subset", "am == 1", "--subset=cyl > 4")
    assert done.returncode == 2 and "--subset can be given only once" in done.stderr
