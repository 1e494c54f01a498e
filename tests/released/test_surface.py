"""A program written against commit 64bce88 keeps working: all that it offered is still offered. More may be added."""

import json
from pathlib import Path

import pytest
from released import surface

import leastwise as lw

RELEASED = json.loads((Path(__file__).parent / "surface.json").read_text())
RESPELT_DEFAULTS = {("File", "encoding"), ("means", "weights")}  # None now means what the old default did


@pytest.fixture(scope="module")
def results():
    return surface.results()


def assert_accepts_the_same_calls(now, then, where):
    by_name = {name: (place, kind, default) for place, (name, kind, default) in enumerate(now)}
    for place, (name, kind, default) in enumerate(then):
        assert name in by_name, f"{where} has lost {name}"
        new_place, new_kind, new_default = by_name.pop(name)
        if kind != "KEYWORD_ONLY":
            assert (new_place, new_kind) == (place, kind), f"{where} has moved {name}"
        if default is not None and (where.rpartition(".")[2], name) not in RESPELT_DEFAULTS:
            assert new_default == default, f"{where} has another default for {name}"
    required = [name for name, (_, kind, default) in by_name.items() if default is None and "VAR" not in kind]
    assert not required, f"{where} has new parameters with no default"


def test_names():
    assert set(RELEASED["names"]) <= surface.public_names().keys()


def test_errors_are_caught_as_they_were():
    assert issubclass(lw.LeastwiseError, ValueError)
    assert issubclass(lw.LeastwiseWarning, UserWarning)
    for error in (lw.DataError, lw.FormulaError, lw.OptionError, lw.ModelFileError):
        assert issubclass(error, lw.LeastwiseError)


@pytest.mark.parametrize("name", RELEASED["signatures"])
def test_signatures(name):
    now = surface.parameters(surface.public_names()[name])
    assert_accepts_the_same_calls(now, RELEASED["signatures"][name], name)


@pytest.mark.parametrize("name", RELEASED["attributes"])
def test_attributes_of_results(name, results):
    for attribute, then in RELEASED["attributes"][name].items():
        value = getattr(results[name], attribute)
        if then is not None:
            assert_accepts_the_same_calls(surface.parameters(value), then, f"{name}.{attribute}")


@pytest.mark.parametrize("name", RELEASED["result keys"])
def test_json_keys_of_results(name, results):
    assert set(RELEASED["result keys"][name]) <= surface.keys(results[name].to_dict())


@pytest.mark.parametrize("name", RELEASED["flags"])
def test_flags(name):
    assert RELEASED["flags"][name].items() <= surface.flags(name).items()


@pytest.mark.parametrize("name", RELEASED["command keys"])
def test_json_keys_of_commands(name):
    assert set(RELEASED["command keys"][name]) <= surface.command_keys(name)
