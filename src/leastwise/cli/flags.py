"""The arguments and flags that several commands share, and their translation into Python arguments."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Annotated, Any

from typer import Argument, Option
from typer.models import OptionInfo

import leastwise as lw

from ..core.errors import OptionError, listed
from ..data.options import FORMATS

_ERRORS = "classical, hc0 to hc3, hac, driscoll-kraay, cluster, cr2, cr3, kenward-roger or design."


def flag(metavar: str, text: str, *names: str) -> OptionInfo:
    """A flag that takes a value. Its help gives any default in words."""
    option: OptionInfo = Option(*names, metavar=metavar, help=text, show_default=False)
    return option


Data = Annotated[
    str,
    Argument(metavar="DATA", help="A file such as CSV, Parquet, Excel or Stata, a quoted glob, a folder, or -."),
]
Formula = Annotated[str, Argument(metavar="FORMULA", help='Such as "y ~ x + poly(z, 2) + C(g)".')]
Model = Annotated[str, Argument(metavar="MODEL", help="A file written by --save.")]
Json = Annotated[bool, Option("--json", help="Print JSON at full precision.")]
Save = Annotated[str | None, flag("FILE", "Save the model as JSON.", "--save")]
Plot = Annotated[str | None, flag("FILE", "Draw to a .png, .svg or .pdf file.", "--plot")]
Report = Annotated[str | None, flag("FILE", "Write an HTML report.", "--report")]
Output = Annotated[
    str | None, flag("FILE", "Write the table as .docx, .tex, .md, .html, .csv or .parquet.", "--output")
]
Ratios = Annotated[bool, Option("--ratios", help="Add odds or rate ratios, for a model with a family.")]
Seed = Annotated[int, flag("N", "Seed for folds, splits and shuffling (default 0).", "--seed")]
Level = Annotated[float, flag("P", "Level of the intervals (default 0.95).", "--level")]
BackTransform = Annotated[str | None, flag("median|mean", "Undo a logarithm of the response.", "--back-transform")]
Cv = Annotated[str | None, flag("K", "Cross-validate: folds, forward:K, a column of fold labels, or loo.", "--cv")]
Groups = Annotated[str | None, flag("COLUMN", "Keep rows with the same value in one fold.", "--groups")]
Unseen = Annotated[str, flag("error|nan|average", "What a level that the model has not seen gives.", "--unseen")]


def refuse_given(flags: Mapping[str, object], reason: str) -> None:
    """Refuse those of some flags that were given."""
    if given := [name for name, value in flags.items() if value]:
        raise OptionError(f"{listed(given)}: {reason}.")


def parse_count(text: str) -> int | str:
    """A flag has one type, so one that takes a whole number or a word gets both as text."""
    return int(text) if re.fullmatch(r"-?\d{1,100}", text) else text


def parse_number(option: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise OptionError(f"{option} takes a number, not {text!r}.") from None


def parse_numbers(option: str, text: str) -> list[float]:
    return [parse_number(f"Between commas, {option}", part) for part in text.split(",")]


@dataclass(frozen=True)
class ReadingFlags:
    """The options of `lw.File`."""

    delimiter: Annotated[str | None, flag("MARK", "Between cells (default: what the file shows).")] = None
    decimal: Annotated[str | None, flag("MARK", "'.' or ',' (default: what the file shows).")] = None
    skip: Annotated[int, flag("N", "Lines to pass over before the header.")] = 0
    subheader: Annotated[int, flag("N", "Rows to pass over between the header and the data.")] = 0
    rows: Annotated[int | None, flag("N", "Read only the first N rows below the header.")] = None
    footer: Annotated[int, flag("N", "Rows to pass over at the end.")] = 0
    names: Annotated[str | None, flag("A,B,...", "Column names, for a file with no header.")] = None
    encoding: Annotated[str | None, flag("NAME", "Of the text, such as cp1252 (default utf-8).")] = None
    na: Annotated[list[str] | None, flag("TEXT", "One more spelling of a missing value. Repeatable.")] = None
    sheet: Annotated[str | None, flag("NAME", "A worksheet's name or number.")] = None
    table: Annotated[str | None, flag("NAME", "A table or view of a SQLite or DuckDB file.")] = None
    dates: Annotated[str | None, flag("dmy|mdy", "The order of day and month.")] = None
    keep_case: Annotated[bool, Option("--keep-case", help="Keep apart levels that differ only in case.")] = False
    keep_na: Annotated[bool, Option("--keep-na", help="Read NA among labels as a label.")] = False
    keep_totals: Annotated[bool, Option("--keep-totals", help="Read a last row that looks like a total.")] = False
    keep_codes: Annotated[bool, Option("--keep-codes", help="Read Stata or SPSS codes, not value labels.")] = False
    strip_flags: Annotated[bool, Option("--strip-flags", help="Read Eurostat's 2.0 e as 2.0, : as missing.")] = False
    format: Annotated[str | None, flag("KIND", f"{', '.join(FORMATS)} (default: by the ending).")] = None
    scheduler: Annotated[str | None, flag("ADDRESS", "Read the files on this Dask cluster.")] = None

    def file(self, path: str) -> "lw.File":
        return lw.File(path, **asdict(self))


_FAMILIES = (
    "binomial, multinomial, poisson, quasibinomial, quasipoisson, negative-binomial, gamma, tweedie:POWER or gaussian."
)
Family = Annotated[str | None, flag("NAME", f"For a generalised linear model: {_FAMILIES}")]
Link = Annotated[str | None, flag("NAME", "With --family: logit, probit, cloglog, log, identity, inverse or sqrt.")]
On = Annotated[str, flag("SCALE", "With a family: response (default), or link for the linear predictor.")]


@dataclass(frozen=True)
class RowFlags:
    """Which rows to use, and how much each counts. Each field is the option of `lw.fit` of the same name."""

    weights: Annotated[str | None, flag("COLUMN", "Precision weights. Those of a survey are --sampling.")] = None
    frequency: Annotated[str | None, flag("COLUMN", "How many identical rows each stands for.")] = None
    subset: Annotated[str | None, flag("CONDITION", 'Rows to use, such as "year >= 2000".')] = None


@dataclass(frozen=True)
class FitFlags(RowFlags):
    """The rows, and also the family, the standard errors and the intervals."""

    errors: Annotated[str | None, flag("KIND", _ERRORS)] = None
    cluster: Annotated[list[str] | None, flag("COLUMN", "Cluster by it, or by A:B. Give it twice for two ways.")] = None
    sampling: Annotated[str | None, flag("COLUMN", "A survey's weights. The errors then follow its design.")] = None
    strata: Annotated[str | None, flag("COLUMN", "A survey's strata. Its clusters nest in them.")] = None
    lags: Annotated[str | None, flag("N|auto", "For hac and driscoll-kraay errors. auto is for hac.")] = None
    order: Annotated[str | None, flag("COLUMN", "The time of each row, for lag(), errors and checks.")] = None
    panel: Annotated[str | None, flag("COLUMN", "The unit of each row. lag() and hac errors stay within it.")] = None
    level: Level = 0.95
    family: Family = None
    link: Link = None
    method: Annotated[str | None, flag("NAME", "With instruments: 2sls (default) or liml.")] = None
    firth: Annotated[
        bool, Option("--firth", help="Firth's penalty, which gives finite estimates under separation.")
    ] = False
    correlation: Annotated[str | None, flag("KIND", "Of the errors: ar1, compound or unstructured.")] = None
    variance_by: Annotated[str | None, flag("COLUMN", "Give each group's errors a variance of their own.")] = None
    reml: Annotated[bool, Option("--reml/--no-reml", help="Estimate variances by REML, or by maximum likelihood.")] = (
        True
    )

    def options(self, penalty: "lw.ElasticNet | lw.GaussianPrior | None" = None) -> dict[str, Any]:
        """The options of `lw.fit`, with the penalty of any other flags."""
        options = asdict(self) | {"lags": self.lags and parse_count(self.lags), "family": parse_family(self.family)}
        if options.pop("firth"):
            if penalty not in (None, lw.Ridge(0.0)):
                raise OptionError("Give one penalty: --firth goes with no other.")
            return options | {"penalty": lw.Firth()}
        return options | {"penalty": penalty}


def parse_family(text: str | None) -> "str | lw.Tweedie | None":
    """The value of `family=` that the text of --family stands for."""
    name, _, power = (text or "").partition(":")
    return lw.Tweedie(parse_number("--family tweedie:", power)) if name.lower() == "tweedie" else text


def parse_folds(text: str | None) -> "int | str | lw.Forward | None":
    """The value of `cv=` that the text of --cv stands for."""
    if text is None or text.lower() == "none":
        return None
    if not text.lower().startswith("forward:"):
        return parse_count(text)
    if isinstance(count := parse_count(text.partition(":")[2]), str):
        raise OptionError(f"--cv takes forward:K with a number of folds, as in forward:5, not {text!r}.")
    return lw.Forward(count)
