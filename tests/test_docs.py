"""The manual, the docstrings and the help run as they are written, and show what they give today."""

import doctest
import inspect
import re
from pathlib import Path
from typing import NoReturn

import numpy as np
import pytest
import surface

import examples
import leastwise as lw
from examples import PAGES, beside_the_examples, run_shell, same_output
from leastwise.cli import app

CLASSES = surface.RESULTS + surface.ESTIMATORS
MEMBERS = {surface.function_of(member): None for cls in CLASSES for member in surface.members(cls).values()}
DOCUMENTED = [*surface.FUNCTIONS, *surface.OPTIONS, *surface.ERRORS, *CLASSES, *MEMBERS]


def name_of(thing):
    return thing.__qualname__


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if examples.examples_of(page)], ids=lambda page: page.stem)
def test_a_page_shows_what_its_examples_give(page):
    remedy = f"Run: python docs/tools/examples.py {page.relative_to(examples.ROOT)}"
    for outcome in examples.run(page):
        if outcome.output_is_stale:
            assert outcome.example["shown"] == outcome.printed, remedy
        assert outcome.stale_images == [], remedy
        if outcome.printed and outcome.example["language"] == "python":
            assert outcome.example["shown"] is not None, f"Put a text block after:\n{outcome.example['code']}"


def test_a_stale_page_is_found_and_refreshed(tmp_path):
    page = tmp_path / "page.md"
    code = (
        "import leastwise as lw\nprint(6 * 7)\nlw.fit('mpg ~ wt', 'examples/mtcars.csv').plot().savefig('line.png')\n"
    )
    page.write_text(f"```python\n{code}```\n\n```text\n41\n```\n\n![A line](line.png)\n")
    [before] = examples.run(page)
    assert before.output_is_stale
    assert before.stale_images == [tmp_path / "line.png"]

    examples.refresh(page)
    [after] = examples.run(page)
    assert after.example["shown"] == "42\n"
    assert after.stale_images == []

    page.write_text(page.read_text().replace("~ wt", "~ hp"))
    assert examples.run(page)[0].stale_images == [tmp_path / "line.png"]


def test_only_rounding_error_may_differ_in_an_output():
    assert same_output("wt  -3.18140  1e-16\n-----", "wt -3.18141 3.2e-16\n----")
    assert not same_output("wt -3.1814", "wt -3.1824")
    assert not same_output("wt -3.1814", "hp -3.1814")
    assert same_output("took 3 ms", "took 14 ms", numbers=False)


@pytest.mark.parametrize("thing", [thing for thing in DOCUMENTED if ">>>" in (thing.__doc__ or "")], ids=name_of)
def test_the_examples_in_a_docstring_run(thing):
    test = doctest.DocTestParser().get_doctest(thing.__doc__, {"lw": lw, "np": np}, name_of(thing), None, None)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    report = []
    with beside_the_examples():
        failed, _ = runner.run(test, out=report.append)
    assert not failed, "".join(report)


@pytest.mark.slow
@pytest.mark.parametrize("name", app.COMMANDS)
def test_the_examples_in_the_help_run(name):
    with beside_the_examples():
        lines = re.findall(r"^    (leastwise .*)", run_shell(f"leastwise {name} --help"), re.M)
        assert lines
        if any(line.startswith(f"leastwise {name} model.json") for line in lines):
            lw.fit("progression ~ .", "examples/diabetes.csv").save("model.json")
            header, *rows = Path("examples/diabetes.csv").read_text().splitlines()
            with_ids = [f"id,{header}", *(f"{number},{row}" for number, row in enumerate(rows))]
            for file in ("new.csv", "test.csv"):
                Path(file).write_text("\n".join(with_ids))
        for index in (1, 2, 3) if name == "pool" else ():
            lw.fit("chl ~ bmi", "examples/imputed.csv", subset=f"imputation == {index}").save(f"{index}.json")
        if name == "inverse":
            lw.fit("mpg ~ wt", "examples/mtcars.csv").save("curve.json")
        for line in lines:
            run_shell(line)


def test_the_readme_and_the_site_list_every_page():
    readme = (examples.ROOT / "README.md").read_text()
    site = (examples.ROOT / "mkdocs.yml").read_text()
    for page in PAGES[1:]:
        path = page.relative_to(examples.ROOT / "docs").as_posix()
        assert f"(docs/{path})" in readme
        assert f": {path}" in site


def test_every_image_is_shown():
    shown = " ".join(page.read_text() for page in PAGES)
    assert [image.name for image in (examples.ROOT / "docs/images").iterdir() if f"/{image.name})" not in shown] == []


def test_links_lead_somewhere():
    for page in PAGES:
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), (page.name, link)


def entries(thing, section):
    """The names that a section of the docstring describes."""
    lines = re.search(rf"^{section}:\n((?:    .*\n|\n)*)", inspect.cleandoc(thing.__doc__) + "\n", re.M)
    named = re.findall(r"^    ([\w*, ]+):", lines[1], re.M) if lines else []
    return {name.strip("* ") for names in named for name in names.split(",")}


def gaps(thing):
    """What `help(thing)` leaves out."""
    if not thing.__doc__ or thing.__doc__.startswith(f"{thing.__name__}("):  # a dataclass makes one of its signature
        return ["a docstring"]
    if thing in surface.ERRORS:
        return []
    if thing in surface.RESULTS:
        return sorted(set(surface.public_fields(thing)) - entries(thing, "Attributes"))
    signature = inspect.signature(thing)
    arguments = set(signature.parameters) - {"self"}
    if arguments == {"library"}:  # every table's `to_frame` says it in its one line
        return [] if "pandas" in thing.__doc__ else ["library"]
    missing = sorted(arguments - entries(thing, "Args"))
    if (
        inspect.isfunction(thing)
        and arguments
        and signature.return_annotation not in (None, "None", NoReturn, "NoReturn")
    ):
        missing += [] if "Returns:" in thing.__doc__ else ["Returns"]
    is_main = thing in surface.EXPORTED + surface.ESTIMATORS or name_of(thing).startswith("Fit.")
    if is_main and arguments and ">>>" not in thing.__doc__:
        missing.append("Examples")
    return missing


def test_signatures_in_help_name_their_types_and_fit_a_screen():
    """Without `from __future__ import annotations`, each alias such as `NewData` is spelt out as its whole union."""
    callables = [thing for thing in DOCUMENTED if thing not in surface.RESULTS + surface.ERRORS]
    signatures = {name_of(thing): inspect.signature(thing) for thing in callables}
    assert "fit" in signatures and "Fit.predict" in signatures
    half_a_screen = 12 * 80
    assert {name: len(str(one)) for name, one in signatures.items() if len(str(one)) > half_a_screen} == {}
    parameters = {f"{name}: {each.name}": each for name, one in signatures.items() for each in one.parameters.values()}
    assert {name: str(each) for name, each in parameters.items() if len(str(each)) > 100} == {}


def test_help_is_enough_to_work_from():
    assert {name_of(thing): missing for thing in DOCUMENTED if (missing := gaps(thing))} == {}
    assert gaps(examples.same_output) == ["numbers", "printed", "shown", "Returns"]
