"""The commands that ask something of a fit: `check`, `anova`, `means`, `slopes`, `effects` and `compare`."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import leastwise as lw

from ..core.errors import OptionError, require_choice
from . import flags
from .estimator_flags import PenaltyFlags
from .flags import (
    FitFlags,
    ReadingFlags,
    flag,
    parse_folds,
    parse_numbers,
)
from .output import print_notes, print_result, save_figure, save_report, save_table, show_pages, show_result
from .registry import command

if TYPE_CHECKING:
    from ..analyses.effects.table import Estimates


@command(
    'examples/mtcars.csv "mpg ~ wt + hp"',
    'examples/mtcars.csv "mpg ~ wt + hp" --plot residuals.png',
)
def check(
    data: flags.Data,
    formula: flags.Formula,
    fitting: FitFlags,
    penalising: PenaltyFlags,
    reading: ReadingFlags,
    as_json: flags.Json = False,
    plot: flags.Plot = None,
    report: flags.Report = None,
) -> None:
    """Test a model's assumptions, and say what to try next."""
    model = lw.fit(formula, reading.file(data), **fitting.options(penalising.penalty()))
    checks = model.check()
    if plot:
        save_figure(model.plot("diagnostics"), plot)
    if report:
        save_report(model, report)
    show_result(replace(checks, notes=(*model.notes, *checks.notes)), as_json)


@command('examples/mtcars.csv "mpg ~ wt * C(cyl)" --type 3')
def anova(
    data: flags.Data,
    formula: flags.Formula,
    fitting: FitFlags,
    reading: ReadingFlags,
    type: Annotated[int, flag("1|2|3", "Which terms each is tested after (default 2).")] = 2,
    output: flags.Output = None,
    as_json: flags.Json = False,
) -> None:
    """Test each term of a model."""
    model = lw.fit(formula, reading.file(data), **fitting.options())
    show_result(model.anova(type), as_json, output)


@dataclass(frozen=True)
class EffectFlags:
    at: Annotated[list[str] | None, flag("NAME=A,B", "Values to set a predictor to. Repeat for others.")] = None
    on: flags.On = "response"
    back_transform: flags.BackTransform = None
    pairs: Annotated[bool, Option("--pairs", help="Also compare the rows in pairs.")] = False
    adjust: Annotated[str | None, flag("METHOD", "For pairs: tukey (default), holm, bonferroni, bh or none.")] = None
    control: Annotated[str | None, flag("LEVEL", "Compare each with this one only.")] = None
    output: flags.Output = None

    def values(self) -> dict[str, Sequence[str]]:
        """The values of --at, by predictor."""
        values: dict[str, Sequence[str]] = {}
        for text in self.at or ():
            name, equals, given = text.partition("=")
            if not equals or name.strip() in values:
                raise OptionError(f"--at takes each predictor once, with its values, as in age=30,60; not {text!r}.")
            values[name.strip()] = _cells(given)
        return values

    def show(self, model: "lw.Fit", table: "Estimates", plot: str | None, as_json: bool) -> None:
        """Print a table of estimates and any pairs, with the notes of the fit, whose own table is not printed."""
        wants_pairs = self.pairs or self.adjust or self.control is not None
        parts = {"pairs": table.pairs(self.adjust or "tukey", self.control)} if wants_pairs else {}
        if plot:
            drawn = table if not parts or any(table["estimable"]) else parts["pairs"]
            save_figure(drawn.plot(), plot)
        show_result(
            replace(table, notes=tuple(dict.fromkeys((*model.notes, *table.notes)))), as_json, self.output, **parts
        )


@command(
    'examples/iris.csv "sepal_length ~ species + petal_width" species --pairs',
    'examples/mtcars.csv "mpg ~ C(cyl) * wt" cyl --at wt=2.5,3.5 --control 4',
)
def means(
    data: flags.Data,
    formula: flags.Formula,
    effects: EffectFlags,
    fitting: FitFlags,
    reading: ReadingFlags,
    predictors: Annotated[list[str] | None, Argument(metavar="PREDICTOR...", help="Whose levels to show.")] = None,
    by: Annotated[list[str] | None, flag("PREDICTOR", "Show and compare them within each of its levels.")] = None,
    average: Annotated[str | None, flag("KIND", "equal (default), proportional, or population as in a survey.")] = None,
    as_json: flags.Json = False,
    plot: flags.Plot = None,
) -> None:
    """Give adjusted means, and say which differ."""
    require_choice("--average", average, ["equal", "proportional", "population", None])
    at = effects.values()
    model = lw.fit(formula, reading.file(data), **fitting.options())
    table = model.means(
        predictors or [], by=by or [], at=at, weights=average, on=effects.on, back_transform=effects.back_transform
    )
    effects.show(model, table, plot, as_json)


@command(
    'examples/mtcars.csv "mpg ~ wt * hp + C(am)"',
    'examples/mtcars.csv "mpg ~ poly(wt, 2) * C(am)" wt --at am=0,1 --pairs',
)
def slopes(
    data: flags.Data,
    formula: flags.Formula,
    effects: EffectFlags,
    fitting: FitFlags,
    reading: ReadingFlags,
    predictors: Annotated[list[str] | None, Argument(metavar="PREDICTOR...", help="By default, all.")] = None,
    by: Annotated[list[str] | None, flag("COLUMN", "Average over the rows of each of its groups.")] = None,
    as_json: flags.Json = False,
    plot: flags.Plot = None,
) -> None:
    """Give each predictor's average marginal effect."""
    at = effects.values()
    model = lw.fit(formula, reading.file(data), **fitting.options())
    table = model.slopes(predictors or [], by=by or [], at=at, on=effects.on, back_transform=effects.back_transform)
    effects.show(model, table, plot, as_json)


@command('examples/guns.csv "log(violent) ~ staggered(first_year, year) | state + year" --by time')
def effects(
    data: flags.Data,
    formula: flags.Formula,
    fitting: FitFlags,
    reading: ReadingFlags,
    by: Annotated[str | None, flag("time|cohort", "An event study, or a row for each cohort.")] = None,
    output: flags.Output = None,
    as_json: flags.Json = False,
    plot: flags.Plot = None,
) -> None:
    """Give the effects of a treatment that starts at different times."""
    model = lw.fit(formula, reading.file(data), **fitting.options())
    EffectFlags(output=output).show(model, model.effects(by), plot, as_json)


@command(
    'examples/mtcars.csv "mpg ~ wt" "mpg ~ wt + hp" --stars --style latex',
    'examples/mtcars.csv "am ~ wt" "am ~ wt + hp" --family binomial --show ratios --intervals --output table.docx',
)
def compare(
    data: flags.Data,
    formulas: Annotated[list[str], Argument(metavar="FORMULA...", help="One for each model.")],
    fitting: FitFlags,
    reading: ReadingFlags,
    output: flags.Output = None,
    style: Annotated[str, flag("KIND", "text, markdown, html or latex.")] = "text",
    show: Annotated[str, flag("KIND", "coefficients (default), ratios, slopes or effects.")] = "coefficients",
    intervals: Annotated[bool, Option("--intervals", help="Show intervals in place of standard errors.")] = False,
    keep: Annotated[list[str] | None, flag("TERM", "Show only these terms. Repeatable.")] = None,
    drop: Annotated[list[str] | None, flag("TERM", "Hide these terms. Repeatable.")] = None,
    stars: Annotated[bool, Option("--stars", help="Mark small p-values.")] = False,
    star_levels: Annotated[str | None, flag("P,P,...", "Mark p-values below these, such as 0.1,0.05,0.01.")] = None,
    label: Annotated[list[str] | None, flag("NAME=TEXT", "What to call a term or a factor. Repeatable.")] = None,
    digits: Annotated[int | None, flag("N", "Decimal places (default: four significant digits).")] = None,
    model_names: Annotated[str | None, flag("A,B,...", "The columns' headings.")] = None,
    column_groups: Annotated[str | None, flag("A,A,B,...", "For each model, a heading above its own.")] = None,
    row: Annotated[list[str] | None, flag("TITLE=A,B,...", "A row of your own. Repeatable.")] = None,
    statistic: Annotated[list[str] | None, flag("TITLE[=TEXT]", "Show only these rows below. Repeatable.")] = None,
    caption: Annotated[str | None, flag("TEXT", "The table's title.")] = None,
    footnote: Annotated[list[str] | None, flag("TEXT", "A paragraph below the table. Repeatable.")] = None,
    tests: Annotated[bool, Option("--tests/--no-tests", help="Test each model against the one before.")] = True,
    cv: flags.Cv = None,
    groups: flags.Groups = None,
    seed: flags.Seed = 0,
    as_json: flags.Json = False,
) -> None:
    """Put models side by side."""
    from ..core.page import as_html, as_latex, as_markdown
    from ..core.result import page_of
    from ..formula.expansion import split

    markup = {"markdown": as_markdown, "html": as_html, "latex": as_latex}
    require_choice("--style", style, ["text", *markup])
    has_variances = [bool(fitting.correlation or fitting.variance_by or split(formula).random) for formula in formulas]
    has_instruments = [split(formula).instruments is not None for formula in formulas]
    models = []
    for formula, is_mixed, is_instrumented in zip(formulas, has_variances, has_instruments):
        own = fitting  # --no-reml and --method are for the models that take them, if any does
        if any(has_variances) and not is_mixed:
            own = replace(own, reml=True)
        if any(has_instruments) and not is_instrumented:
            own = replace(own, method=None)
        models.append(lw.fit(formula, reading.file(data), **own.options()))
    table = lw.compare(
        *models,
        names=_cells(model_names) if model_names else None,
        show=show,
        intervals=intervals,
        keep=keep,
        drop=drop or (),
        stars=stars if star_levels is None else parse_numbers("--star-levels", star_levels),
        labels=dict(_assignment(text, "--label wt=Weight") for text in label or ()),
        digits=digits,
        column_groups=_cells(column_groups) if column_groups else None,
        rows={
            title: _cells(values) for title, values in (_assignment(text, "--row Year=no,yes") for text in row or ())
        },
        statistics=dict(_assignment(text) for text in statistic) if statistic else None,
        caption=caption,
        footnotes=footnote or (),
        tests=tests,
        cv=parse_folds(cv),
        groups=groups,
        seed=seed,
    )
    record = table.to_dict()
    page = page_of(table)
    if output:
        save_table(table, [page], output)
    models_notes = [note.message for model in models for note in model.notes]
    if as_json or style == "text":
        show_pages(record, [replace(page, notes=[*models_notes, *page.notes])], as_json)
    else:  # the comparison's own notes belong under the table
        print_result(markup[style](page).rstrip())
        print_notes(models_notes)


def _cells(text: str) -> list[str]:
    """The values between commas. One that holds a comma goes in double quotes."""
    return next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True))


def _assignment(text: str, example: str | None = None) -> tuple[str, str]:
    """Split NAME=TEXT at the first "=" outside brackets. With no `example`, a bare name is its own text."""
    depth = 0
    for index, mark in enumerate(text):
        depth += (mark in "([") - (mark in ")]")
        if mark == "=" and not depth:
            return text[:index].strip(), text[index + 1 :].strip()
    if example:
        raise OptionError(f"{example.split()[0]} takes NAME=TEXT, as in {example}, not {text!r}.")
    return text, text
