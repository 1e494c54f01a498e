"""The HTML report: one page that needs nothing else. It gives the findings, their tables, and then the problems."""

import base64
import math
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files
from itertools import chain

from ...core.canvas import Figure, as_png, literal
from ...core.errors import OptionError, listed
from ...core.interval_plots import effects_figure
from ...core.notation import count, is_defined, number, r_squared
from ...core.page import Table, Verdict, html_table
from ...core.result import Result, page_of
from ...data.options import File
from ...dataset.opening import NewData
from ...dataset.options import is_named
from ...formula.coding import Term
from ...formula.frame import shown
from ...inference.abilities import Ability
from ...inference.clustered import FEW_CLUSTERS
from ...model.assembly import covariance_of
from ...model.fitted import FittedModel
from ..anova import anova
from ..back_transform import logged_column
from ..checks.diagnosis import check
from ..effects.means import adjusted_means
from ..effects.predictors import Predictors
from ..effects.ratios import ratios
from ..effects.slopes import average_slopes
from ..effects.treatment import has_effects, treatment_effects
from ..plots.bins import has_bins
from ..plots.coefficients import coefficient_plot
from ..plots.effects import (
    MOST_COLUMNS,
    EffectPanels,
    Subject,
    carried,
    effect_subjects,
    group_subjects,
    interaction_subjects,
    with_level,
)
from ..plots.fit import fit_plot
from ..plots.random_effects import random_effects_plot
from ..plots.residuals import kinds_over_time, partial_plot, residual_kinds, residual_plot
from ..plots.rows import PlotRows
from ..summary import goodness_lines, printed_coefficients, setting_lines
from ..trace import trace_of
from .sentences import sentences

_CAPTIONS = {  # in the order of the page
    "fit": "The points should scatter evenly about the fit.",
    "effects": (
        "The adjusted {statistic} along each predictor, with other numbers at their means and other categories "
        "averaged equally. Points are partial residuals: if they bend away from the line, the model misses a curve."
    ),
    "interactions": "Lines that are not parallel mean that one predictor's slope depends on the other.",
    "coefficients": "An interval that crosses 0 leaves the direction in doubt.",
    "residuals": "A curved trend means a missing power or interaction.",
    "qq": "Normal residuals lie on the line. Numbers are rows of the data.",
    "scale": "A sloping trend means that the noise grows or shrinks with the fitted value.",
    "calibration": "Dots beyond their bars mark probabilities that are too high or too low.",
    "leverage": "Rows far to the right and far from zero pull the fit toward them.",
    "time": "Long runs on one side of zero mean correlation over time, or a missing trend.",
    "acf": "Bars beyond the band are lags at which residuals resemble each other. A slow decay calls for differences.",
    "partial": "Where the trend leaves the dashed line, that predictor bends.",
    "random-effects": "How far each level lies from the average one. Levels with few rows are drawn toward 0.",
    "random-qq": "Normal random effects lie on the line. A level far from it may hold a mistake.",
    "trace": "How the solver got here.",
}
_FLAG = re.compile(r"(--errors \w+|--[\w-]+)")  # in advice; it is set as code, and kept on one line
_NOTES_ON_TABLES = ("not_estimable", "undefined_errors", "cancellation", "steps_left_out", "few_treated")
_COLUMN_INCHES = 6
_MOST_LEVELS = 20  # of a category in the table of slopes
_MOST_TREATMENTS = 6
_MOST_FACTORS = 4
_MOST_ROWS = 48  # of a table of means or of pairs


@dataclass(frozen=True)
class _Block:
    """A table under its heading, with lines above and below it."""

    heading: str
    table: Table
    above: Sequence[str] = ()
    below: Sequence[str] = ()

    @property
    def html(self) -> str:
        return html_table(self.table)

    @property
    def minor_columns(self) -> list[int]:
        """The columns, from 1, that a phone leaves out so that it has room for the intervals."""
        numbers = list(enumerate(self.table.header, start=1))[self.table.name_columns :]
        minor = ("Std. error", "t", "z", "df", "Sum of squares", "p" if self.table.header[-1].endswith("high") else "")
        return [index for index, heading in numbers if heading in minor]


def report(model: FittedModel, data: NewData | None, command: str | None) -> str:
    from jinja2 import Environment

    table, legends = printed_coefficients(model)
    coefficients = _Block("Coefficients", table, setting_lines(model), legends + goodness_lines(model))
    findings, how_to_read = sentences(model, data)
    experiment = [] if model.design.staggered else _experiment(model, data)
    fields = {
        "formula": model.design.title,
        "method": model.description.heading,
        "headline": _headline(model),
        "findings": findings,
        "how_to_read": how_to_read,
        "tables": [*experiment, coefficients, *_treatment(model), *_ratios(model), *_variances(model)],
        "slopes": [] if experiment and model.estimator.link.is_linear else _slopes(model, data),
        "command": command or _python_call(model),
        "split_at_flags": _FLAG.split,
        **_problems(model, data),
        **_galleries(model, data),
    }
    source = files(__name__).joinpath("report.html").read_text("utf-8")
    return Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True).from_string(source).render(fields)


def _problems(model: FittedModel, data: NewData | None) -> dict[str, object]:
    """The checks by verdict, the notes, and the caution that has to be read before the findings."""
    notes = list(model.notes)
    by_verdict: dict[str, list[Verdict]] = {"fail": [], "caution": [], "undefined": [], "ok": []}
    try:
        checks = check(model, data, order=None)
    except OptionError as error:
        advice = str(error)
    else:
        advice = checks.advice
        notes += checks.notes
        for part in page_of(checks).parts:
            if isinstance(part, Verdict):
                by_verdict[part.verdict].append(part)
    caution = ""
    if model.failures:
        caution = f"Do not rely on these numbers. {model.failures[0].message}"
    elif failed := [found.name.lower() for found in by_verdict["fail"]]:
        checks_failed = f"check{'s' if failed[1:] else ''} of {listed(failed)}"
        caution = f"The model failed the {checks_failed}, so what follows may mislead."
    elif selected := [note.message for note in notes if note.code == "selected"]:
        caution = selected[0]
    return {"caution": caution, "advice": advice, "checks": by_verdict, "notes": [note.message for note in notes]}


def _experiment(model: FittedModel, data: NewData | None) -> list[_Block]:
    """For a model of categories and at most one number: its analysis of variance, and their means and pairs."""
    design = model.design
    if not design.levels or design.endogenous or design.width > MOST_COLUMNS or not model.can(Ability.TESTS):
        return []
    predictors = Predictors(design).main
    sizes = {one.name: len(one.levels) for one in predictors if one.levels and one.levels[1:]}
    if not sizes or len(predictors) > len(sizes) + 1:
        return []
    tests = anova(model, 2, data)
    blocks = [_block(page_of(tests).title.removesuffix(f": {design.title}"), tests)]
    # A category of many levels beside one of few is taken for blocks, which nobody compares.
    factors = [name for name, size in sizes.items() if size <= _MOST_TREATMENTS] or [min(sizes, key=sizes.__getitem__)]
    back_transform = "median" if logged_column(design) and model.estimator.link.is_linear else None
    shown_cells: set[frozenset[str]] = set()
    for name in factors[:_MOST_FACTORS]:
        by = [other for other in factors if other != name and any({name, other} <= term.reads for term in design.terms)]
        cells = frozenset([name, *by])
        size = math.prod(sizes[one] for one in cells)
        if size > _MOST_ROWS:
            continue
        with suppress(OptionError):  # the model has no predictions, or lacks the rows
            means = adjusted_means(model, [name], by=by, back_transform=back_transform, data=data)
            if cells not in shown_cells and any(row.estimable for row in means):
                blocks.append(_block(f"{means.title}, by {listed([name, *by])}", means))
            shown_cells.add(cells)
            if size * (sizes[name] - 1) / 2 <= _MOST_ROWS:
                pairs = means.pairs()
                blocks.append(_block(f"{pairs.title}, between levels of {name}", pairs))
    return blocks


def _block(heading: str, result: Result, meaning: Sequence[str] = ()) -> _Block:
    """A result's table, with the lines under it. The notes of the fit itself are given once, among the problems."""
    parts = page_of(result).parts
    index, table = next((index, part) for index, part in enumerate(parts) if isinstance(part, Table))
    notes = [note.message for note in getattr(result, "notes", ()) if note.code in _NOTES_ON_TABLES]
    return _Block(heading, table, meaning, [*map(str, parts[index + 1 :]), *notes])


def _treatment(model: FittedModel) -> list[_Block]:
    tables = (treatment_effects(model, by) for by in ("time", "cohort") if has_effects(model))
    return [_block(table.title, table) for table in tables]


def _variances(model: FittedModel) -> list[_Block]:
    """Those of random effects or of generalised least squares, and any table of correlations."""
    if not model.variances:
        return []
    parts = page_of(model.variances).parts
    lines = [part for part in parts if isinstance(part, str)]
    tables = [part for part in parts if isinstance(part, Table)]
    return [_Block(heading, table, below=lines) for heading, table in zip(("Variances", "Correlations"), tables)]


def _headline(model: FittedModel) -> dict[str, str]:
    statistics = model.statistics
    headline = {"Rows": count(model.solution.goodness.n)}
    if model.estimator.can(Ability.SUMS_OF_SQUARES):
        headline["R²"] = r_squared(statistics["r_squared"])
        if "within_r_squared" in statistics:
            headline["Within R²"] = r_squared(statistics["within_r_squared"])
        headline["Residual σ"] = number(statistics["sigma"], 4)
    else:
        if is_defined(statistics["r_squared"]):
            headline["R²"] = r_squared(statistics["r_squared"])
        if "pseudo_r_squared" in statistics:
            headline["Pseudo R²"] = r_squared(statistics["pseudo_r_squared"])
        if (
            model.variances
            and not (model.options.variance_by or model.options.visits)
            and is_defined(statistics["sigma"])
        ):
            headline["Residual σ"] = number(statistics["sigma"], 4)
        if is_defined(statistics["total_loss"]) and not model.description.measures:
            headline["Loss"] = number(statistics["total_loss"], 4)
    return headline | {label: number(value, 4) for label, value in model.description.measures.items()}


def _galleries(model: FittedModel, data: NewData | None) -> dict[str, object]:
    """The pictures of what the model says, and those for checking it. Each panel is a picture, to suit any width."""
    effects: dict[str, list[Figure]] = {}
    diagnostics: dict[str, list[Figure]] = {}
    captions = _captions(model)
    left_out = ""
    if model.design.width > 1 and not model.solution.diverged:
        effects["coefficients"] = [coefficient_plot(model)]
    if model.can(Ability.RESIDUAL_PLOTS):
        subjects = _subjects(model)
        rows = PlotRows.of(model, data, carried(model, [*group_subjects(model), *chain(*subjects.values())]))
        is_direct = rows.axes or group_subjects(model)  # it then shows the data itself, and not only how well it fits
        if is_direct or "calibration" not in residual_kinds(model):
            (effects if is_direct else diagnostics)["fit"] = [fit_plot(rows, data)]
        try:
            panels = EffectPanels(rows, data)
            for kind, some in subjects.items():
                titles = (with_level(model, literal(" by ".join(one.name for one in each), 28)) for each in some)
                effects[kind] = [effects_figure([panel], title) for panel, title in zip(panels.of(some), titles)]
        except OptionError as error:
            left_out = f"The effects are left out. {error}"
        if has_bins(rows):
            captions["effects"] += " Along a number, each point is the mean of a bin of rows."
        if model.solution.goodness.variance > 0:
            diagnostics |= {kind: [residual_plot(rows, kind)] for kind in residual_kinds(model) + kinds_over_time(rows)}
            if "effects" not in effects and len(rows.curves) > 1:
                diagnostics["partial"] = [partial_plot(rows)]
        if "correlation" in model.estimator.arguments():
            diagnostics.pop("acf", None)  # the model expects its residuals to be correlated
    if model.can(Ability.RANDOM_EFFECTS):
        effects["random-effects"] = [random_effects_plot(model, "random-effects")]
        diagnostics["random-qq"] = [random_effects_plot(model, "random-qq")]
    if trace := trace_of(model):
        diagnostics["trace"] = [trace.plot(data)]
    return {
        "effects": _pictures(effects, captions),
        "effects_left_out": left_out,
        "diagnostics": _pictures(diagnostics, captions),
    }


def _pictures(figures: Mapping[str, Sequence[Figure]], captions: Mapping[str, str]) -> list[dict[str, object]]:
    return [
        {
            "kind": kind,
            "caption": "" if index else caption,
            "wide": figure.get_figwidth() > _COLUMN_INCHES,  # it then spans both columns of the page
            "data": base64.b64encode(as_png(figure, dpi=130)).decode(),
        }
        for kind, caption in captions.items()
        for index, figure in enumerate(figures.get(kind, ()))
    ]


def _captions(model: FittedModel) -> dict[str, str]:
    statistic = model.estimator.statistic
    captions = {kind: caption.format(statistic=statistic) for kind, caption in _CAPTIONS.items()}
    if model.distribution:
        captions["residuals"] = "A curved trend means a missing power or interaction, or a wrong link."
        captions["scale"] = "A sloping trend means that the variance does not change as the family says."
        captions["qq"] = "If the response has its family's distribution, these lie on the line. Numbers are rows."
        if not model.distribution.has_quantiles:
            captions["qq"] = "This fit assumes no distribution, so look only for stray points. Numbers are rows."
    if statistic != "mean":
        captions["fit"] = f"The fit follows the {statistic} of the points, and not their mean."
        captions["residuals"] = (
            f"The trend follows the mean of the residuals, whereas it is their {statistic} that is 0."
        )
    return captions


def _subjects(model: FittedModel) -> dict[str, list[Subject]]:
    """The panels of each plot of effects. The plot of the fit has that of one predictor, or of two categories."""
    if model.design.width > MOST_COLUMNS:
        return {}
    effects = effect_subjects(model)
    if len(effects) == 1 and not model.design.formula.absorbed:
        return {}
    subjects = {"effects": effects, "interactions": [] if group_subjects(model) else interaction_subjects(model)}
    return {kind: panels for kind, panels in subjects.items() if panels}


def _ratios(model: FittedModel) -> list[_Block]:
    if model.design.staggered or not (model.can(Ability.RATIOS) and model.can(Ability.TESTS)):
        return []
    table = ratios(model, level=None, profile=False, data=None)
    return [_block(table.title, table, ["What one unit more, or another level, multiplies by. 1 is no difference."])]


def _slopes(model: FittedModel, data: NewData | None) -> list[_Block]:
    """The slopes of the predictors whose coefficients do not already say it: behind a link, a curve or a product."""
    if model.design.width > MOST_COLUMNS or not model.can(Ability.PREDICTION):
        return []
    has_link = not model.estimator.link.is_linear
    indirect = [term.reads for term in model.design.terms if has_link or term.parts[1:] or not _is_direct(term)]
    predictors = Predictors(model.design)
    smooth = [one for one in predictors.main if not predictors.has_steps(one)]
    short = [one for one in smooth if one.levels is None or 1 < len(one.levels) <= _MOST_LEVELS]
    names = [one.name for one in short if any({one.name, *one.derived_from} & reads for reads in indirect)]
    try:
        slopes = average_slopes(model, names, data=data) if names else None
    except OptionError:  # as behind a link with absorbed effects
        return []
    meaning = "The difference that goes with one unit more, or another level, averaged over the rows."
    return [_block(slopes.title, slopes, [meaning])] if slopes else []


def _is_direct(term: Term) -> bool:
    """Whether a term of one part is a category, or a column as it stands."""
    return term.has_category or term.reads == {term.name}


def _python_call(model: FittedModel) -> str:
    """The call that gives this fit. Arrays and frames go by the names of their arguments."""
    design = model.design
    arguments = ["X", "y"] if design.from_arrays else [repr(design.title), _data_argument(model)]
    if design.from_arrays and not design.intercept:
        arguments.append("intercept=False")
    arguments += [f"{name}={value}" for name, value in _option_arguments(model).items()]
    return f"import leastwise as lw\n\nfit = lw.fit({', '.join(arguments)})"


def _data_argument(model: FittedModel) -> str:
    file = getattr(model.dataset.source, "options", None) if model.dataset else None
    if not isinstance(file, File):
        return "data"
    path = repr(os.fspath(file.path))
    defaults = vars(File(file.path))
    changed = [f"{name}={value!r}" for name, value in vars(file).items() if value != defaults[name]]
    return f"lw.File({path}, {', '.join(changed)})" if changed else path


def _option_arguments(model: FittedModel) -> dict[str, str]:
    options = model.options
    errors = model.vcov.errors
    columns = {
        **options.weighting,
        "order": options.order or options.visits,
        "panel": options.panel,
        "variance_by": options.variance_by,
    }
    arguments = {name: _column_argument(column) for name, column in columns.items() if column}
    if options.subset:
        arguments["subset"] = repr(options.subset) if all(map(is_named, options.conditions)) else "subset"
    if options.clusters:
        arguments["cluster"] = f"[{', '.join(map(_column_argument, options.clusters))}]"
    is_default = errors.kind == "cluster" and (len(options.clusters) > 1 or errors.df + 1 >= FEW_CLUSTERS)
    if covariance_of(model) and not (errors.kind == "design" if options.is_survey else is_default):
        arguments["errors"] = repr(errors.kind)
    if errors.lags is not None:
        arguments["lags"] = repr(errors.lags_option)
    for name, value in model.estimator.arguments().items():
        arguments[name] = repr(value) if isinstance(value, bool | str | dict) else f"lw.{value!r}"
    if model.level != 0.95:
        arguments["level"] = str(model.level)
    return arguments


def _column_argument(name: str) -> str:
    return repr(name) if is_named(name) else shown(name).replace(" ", "")
