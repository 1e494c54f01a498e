"""The commands that take a saved model: `predict`, `score`, `inverse`, `monitor`, `pool` and `show`."""

import sys
from typing import IO, TYPE_CHECKING, Annotated, cast

from typer import Argument, Exit, Option

import leastwise as lw

from ..core.errors import OptionError, Unsupported, require_choice
from . import flags
from .flags import (
    ReadingFlags,
    flag,
)
from .many import show_pooled
from .output import print_notes, show_result, writing_standard_output
from .registry import command

if TYPE_CHECKING:
    from ..analyses.export import AnyModel, Request

_JSON = "Write JSON Lines. If DATA is - and holds JSON Lines too, each line is answered as it comes."
_KEEP_GOING = "Go on past a row that cannot be predicted, and add a column of reasons."
_Subset = Annotated[str | None, flag("CONDITION", 'Rows to judge, such as "year >= 2020".')]
_Random = Annotated[bool, Option("--random/--no-random", help="Whether to add each level's random effects.")]


@command(
    "model.json examples/diabetes.csv --output predictions.csv",
    "model.json new.csv --interval prediction",
    "model.json new.csv --keep id --keep-going",
    "model.json - --json",
)
def predict(
    model: flags.Model,
    data: flags.Data,
    reading: ReadingFlags,
    interval: Annotated[str | None, flag("KIND", "Add a prediction or a confidence interval.")] = None,
    level: flags.Level = 0.95,
    weights: Annotated[str | None, flag("COLUMN", "The new rows' weights, for a prediction interval.")] = None,
    on: flags.On = "response",
    back_transform: flags.BackTransform = None,
    unseen: flags.Unseen = "error",
    random: _Random = True,
    keep: Annotated[list[str] | None, flag("COLUMN", "Copy this column to the output. Repeatable.")] = None,
    keep_going: Annotated[bool, Option("--keep-going", help=_KEEP_GOING)] = False,
    as_json: Annotated[bool, Option("--json", help=_JSON)] = False,
    output: Annotated[str | None, flag("FILE", "A .csv, .parquet or .jsonl file (default: standard output).")] = None,
) -> None:
    """Predict with a saved model: one row out for each row in."""
    from ..analyses.classify.classifier import classifier_model_of
    from ..analyses.export import Request, export
    from ..api.fit import model_of

    require_choice("--interval", interval, ["prediction", "confidence", None])
    request = Request(
        interval=interval,
        level=level,
        weights=weights,
        on=on,
        back_transform=back_transform,
        unseen=unseen,
        keep=list(dict.fromkeys(keep or ())),
        keep_going=keep_going,
    )
    saved = lw.load(model)
    loaded = model_of(saved) if isinstance(saved, lw.Fit) else classifier_model_of(saved)
    if not random:
        if not isinstance(saved, lw.Fit):
            raise Unsupported("--no-random", "a classifier", "Leave it out.")
        loaded = model_of(saved).for_population()
    if output not in (None, "-"):
        notes = export(loaded, reading.file(data), str(output), request, as_json)
    elif as_json and data == "-" and _is_json_lines(reading):
        _answer_lines(loaded, request, sys.stdin.buffer)
        return
    else:
        with writing_standard_output():
            notes = export(loaded, reading.file(data), sys.stdout.buffer, request, as_json)
    print_notes(note.message for note in notes)


def _is_json_lines(reading: ReadingFlags) -> bool:
    """Whether standard input is JSON Lines, and no flag asks to read it as a file. Waits for its first bytes."""
    if reading not in (ReadingFlags(), ReadingFlags(format="jsonl")):
        return False
    first = sys.stdin.buffer.peek(1).lstrip()  # type: ignore[union-attr]
    return reading.format == "jsonl" or not first or first.startswith(b"{")


def _answer_lines(model: "AnyModel", request: "Request", lines: IO[bytes]) -> None:
    from ..analyses.export import Answerer
    from ..data.formats.file import bounded_lines

    answerer = Answerer(model, request, tell=lambda notes: print_notes(note.message for note in notes))
    for answer in answerer.answers(bounded_lines(lines)):
        with writing_standard_output():
            sys.stdout.buffer.write(answer)


@command("model.json examples/diabetes.csv", "model.json test.csv --unseen average --json")
def score(
    model: flags.Model,
    data: flags.Data,
    reading: ReadingFlags,
    weights: Annotated[str | None, flag("COLUMN", "Weights for these rows.")] = None,
    subset: _Subset = None,
    back_transform: flags.BackTransform = None,
    unseen: flags.Unseen = "error",
    as_json: flags.Json = False,
) -> None:
    """Measure a saved model's errors on rows that have the response."""
    loaded = lw.load(model)
    file = reading.file(data)
    if isinstance(loaded, lw.Fit):
        found = loaded.score(file, weights=weights, subset=subset, back_transform=back_transform, unseen=unseen)
        show_result(found, as_json)
    elif weights or subset or back_transform:
        remedy = "It is scored by the labels of all the rows: leave them out."
        raise Unsupported("--weights, --subset and --back-transform", "a classifier", remedy)
    else:
        show_result(loaded.score(file, unseen=unseen), as_json)


@command("1.json 2.json 3.json")
def pool(
    models: Annotated[
        list[str], Argument(metavar="MODEL...", help="Files written by --save, one for each imputation.")
    ],
    level: Annotated[float | None, flag("P", "Level of the intervals (default: the first model's).")] = None,
    ratios: flags.Ratios = False,
    as_json: flags.Json = False,
    output: flags.Output = None,
) -> None:
    """Combine saved fits of imputed data. For one long file, use fit --by COLUMN --pool."""
    show_pooled(lw.pool(cast("list[lw.Fit]", list(map(lw.load, models))), level=level), ratios, output, as_json)


@command("curve.json --y 25", "curve.json --y 24.1,25.3,25.9 --json")
def inverse(
    model: flags.Model,
    y: Annotated[str, flag("Y,...", "The response. Several values are replicates of one sample.", "--y")],
    of: Annotated[str | None, flag("PREDICTOR", "What to solve for (default: the one that --at leaves open).")] = None,
    at: Annotated[list[str] | None, flag("NAME=VALUE", "The value of another predictor. Repeatable.")] = None,
    kind: Annotated[str | None, flag("KIND", "prediction, or confidence if Y is the mean response.")] = None,
    level: Annotated[float | None, flag("P", "Level of the interval (default: the model's).")] = None,
    weights: Annotated[float | None, flag("X", "The weight of one reading, for a weighted model.")] = None,
    back_transform: flags.BackTransform = None,
    random: _Random = True,
    as_json: flags.Json = False,
) -> None:
    """Find the x that gives a y, with an interval."""
    pairs = [text.partition("=") for text in at or ()]
    if not all(equals for _, equals, _ in pairs):
        raise OptionError("--at takes NAME=VALUE, as in --at age=30.")
    found = _loaded_fit(model, "inverse").inverse(
        flags.parse_numbers("--y", y),
        of,
        at={name.strip(): value for name, _, value in pairs},
        kind=kind,
        level=level,
        weights=weights,
        back_transform=back_transform,
        random=random,
    )
    show_result(found, as_json)


@command("model.json examples/diabetes.csv", "model.json examples/diabetes.csv --fail-on caution --json")
def monitor(
    model: flags.Model,
    data: flags.Data,
    reading: ReadingFlags,
    weights: Annotated[str | None, flag("COLUMN", "Weights for these rows, if not the model's own column.")] = None,
    subset: _Subset = None,
    fail_on: Annotated[str, flag("VERDICT", "Exit with 4 from this verdict on: fail (default) or caution.")] = "fail",
    random: _Random = True,
    as_json: flags.Json = False,
    output: flags.Output = None,
) -> None:
    """Test whether a saved model still fits new rows."""
    require_choice("--fail-on", fail_on, ["fail", "caution"])
    found = _loaded_fit(model, "monitor").monitor(reading.file(data), weights=weights, subset=subset, random=random)
    show_result(found, as_json, output)
    if found.verdict in ("fail", fail_on):
        raise Exit(4)


def _loaded_fit(path: str, name: str) -> "lw.Fit":
    loaded = lw.load(path)
    if not isinstance(loaded, lw.Fit):
        raise Unsupported(f"leastwise {name}", "a classifier", "Save a model with leastwise fit and --family.")
    return loaded


@command("model.json", "model.json --json")
def show(model: flags.Model, as_json: flags.Json = False) -> None:
    """Print a saved model's table."""
    show_result(lw.load(model), as_json)
