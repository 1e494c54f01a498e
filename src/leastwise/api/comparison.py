"""`compare`: several models side by side."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import Any, cast

from ..analyses.comparison import (
    Comparison,
    effects_included,
    estimates_of,
    jacobians,
    on_evidence,
    on_one_likelihood,
    response_mean,
    synonyms,
    terms_to_show,
)
from ..analyses.effects.ratios import ratios
from ..analyses.effects.slopes import average_slopes
from ..analyses.effects.table import Estimates
from ..analyses.effects.treatment import treatment_effects
from ..analyses.likelihood_ratio import by_maximum_likelihood
from ..analyses.nesting import neighbour_tests
from ..analyses.pooling import Pooled, first_model
from ..analyses.selection.cross_validation import cross_validated_scores
from ..analyses.selection.folds import FoldsOption
from ..core.errors import (
    DataError,
    OptionError,
    Unsupported,
    counted,
    issue,
    require_choice,
    require_count,
    require_number,
)
from ..core.front import option, options, spelt
from ..core.page import Texts, paragraphs
from ..core.result import plain
from ..dataset.options import ColumnOption
from .fit import Fit, model_of, unpacked


def compare(
    *fits: Fit | Pooled | Sequence[Fit | Pooled],
    names: Sequence[str] | None = None,
    show: str = "coefficients",
    intervals: bool = False,
    keep: Texts | None = None,
    drop: Texts = (),
    stars: bool | Sequence[float] = False,
    labels: Mapping[str, str] | None = None,
    digits: int | None = None,
    column_groups: Sequence[str | None] | None = None,
    rows: Mapping[str, Sequence[object]] | None = None,
    statistics: Sequence[str] | Mapping[str, str] | None = None,
    caption: str | None = None,
    footnotes: Texts = (),
    tests: bool = True,
    cv: FoldsOption = None,
    groups: ColumnOption = None,
    seed: int = 0,
) -> Comparison[Fit | Pooled]:
    """Put models side by side, with rows for their absorbed effects, clusters and first-stage F.

    Args:
        *fits: The models, or one list of them. Beside a result of `lw.pool` there are no tests, AIC or BIC.
        names: The columns' headings; by default (1), (2) and so on.
        show: "coefficients"; "ratios", such as odds ratios; "slopes", the average marginal effects; or "effects", the
            mean effect of a staggered treatment.
        intervals: Show confidence intervals in place of standard errors.
        keep: The terms or coefficients to show; by default all.
        drop: Those to hide.
        stars: True marks p below 0.05, 0.01 and 0.001. Or give the bounds, such as [0.1, 0.05, 0.01].
        labels: What to call terms, responses, absorbed factors and clusters, by their names.
        digits: Decimal places; by default, four significant digits.
        column_groups: For each model, a heading above its own. Neighbours with the same one share it.
        rows: Rows of your own, each with a value for each model, as in {"Controls": [False, True]}.
        statistics: The titles of the rows to show below the estimates, in order; by default all. A dict also renames
            them, as in {"Rows": "Observations"}.
        caption: The table's title.
        footnotes: Paragraphs to put below it.
        tests: False leaves out the tests between neighbours that are nested and have the same rows. With random
            effects or GLS they are likelihood ratios, for which a fit by REML is repeated by maximum likelihood if the
            fixed terms differ.
        cv: Folds, as in `Fit.cross_validate`, to add each model's errors on held-out rows.
        groups: Rows with the same value stay in one fold.
        seed: Decides the random folds.

    Returns:
        A table to print, or to write as Markdown, HTML, LaTeX or Word.

    Examples:
        >>> small = lw.fit("mpg ~ wt", "examples/mtcars.csv")
        >>> large = lw.fit("mpg ~ wt + hp", "examples/mtcars.csv")
        >>> table = lw.compare(small, large, labels={"wt": "Weight"}, stars=True)
        >>> round(table.tests[0].p, 4)
        0.0015
    """
    given = cast("list[Fit | Pooled]", unpacked(fits))
    if not given or not all(isinstance(fit, Fit | Pooled) for fit in given):
        raise OptionError("compare takes one or more results of lw.fit or lw.pool.")
    names = [f"({i + 1})" for i in range(len(given))] if names is None else list(map(str, names))
    if not len(names) == len(set(names)) == len(given):
        raise OptionError(
            f"{spelt('names', '--model-names')} must hold {len(given)} different names, one for each model."
        )
    if not isinstance(labels, Mapping | None):
        raise OptionError("labels must map names to labels, as in labels={'wt': 'Weight'}. For the models, use names=.")
    if digits is not None:
        require_count("digits", digits, 0)
        require_number("digits", digits, 0, 15, ends="[]")
    require_choice("show", show, ["coefficients", "ratios", "slopes", "effects"])
    if not isinstance(rows, Mapping | None):
        raise OptionError("rows must map titles to values, as in rows={'Controls': [False, True]}.")
    own_rows = {str(title): _for_each(f"The row {title!r}", values, names) for title, values in (rows or {}).items()}
    headings = () if column_groups is None else _for_each(option("column_groups"), column_groups, names)
    if not isinstance(statistics, Mapping | None):
        statistics = {title: title for title in paragraphs(statistics)}
    star_levels = _star_levels(stars)

    has_pooled = any(isinstance(fit, Pooled) for fit in given)
    if has_pooled and cv is not None:
        raise Unsupported(option("cv"), "pooled fits", "Compare the fits of one imputation.")
    tests = tests and not has_pooled

    models = {name: first_model(fit) if isinstance(fit, Pooled) else model_of(fit) for name, fit in zip(names, given)}
    first_names = synonyms(models)
    tables = [_table_to_show(fit, show) for fit in given]
    estimates = [estimates_of(model, table, first_names) for model, table in zip(models.values(), tables)]
    terms = terms_to_show(models, list(dict.fromkeys(chain(*estimates))), keep, drop)
    is_ranked = statistics is None or any(str(title).upper() in ("AIC", "BIC") for title in statistics)
    shifts, notes = jacobians(models) if is_ranked and not has_pooled else ([math.nan] * len(given), [])
    if not tests:
        notes = [note for note in notes if note.code != "different_rows"]
    for (name, model), table in zip(models.items(), tables):
        own_notes = model.failures if table is None else table.notes
        notes += [replace(note, message=f"Model {name}: {note.message}") for note in own_notes]
    refits = cache(lambda name: by_maximum_likelihood(models[name]))
    ranked, refit_notes = on_one_likelihood(models, refits) if not math.isnan(shifts[0]) else ([None] * len(given), [])
    nested_tests, test_notes = neighbour_tests(models, refits) if tests else ([], [])
    scores, score_notes = cross_validated_scores(models, cv, groups, seed)
    comparison = Comparison(
        names=tuple(names),
        models=tuple(given),
        show=show,
        terms=tuple(terms),
        estimates=tuple(tuple(own[term] for term in terms if term in own) for own in estimates),
        synonyms=first_names,
        effects=effects_included(models),
        response_means=tuple(math.nan if isinstance(fit, Pooled) else response_mean(model_of(fit)) for fit in given),
        aic=tuple(fit.statistics["aic"] + shift if fit else math.nan for fit, shift in zip(ranked, shifts)),
        bic=tuple(fit.statistics["bic"] + shift if fit else math.nan for fit, shift in zip(ranked, shifts)),
        cross_validation=scores,
        tests=tuple(nested_tests),
        stars=bool(star_levels),
        star_levels=star_levels,
        labels={first_names.get(name, str(name)): str(label) for name, label in (labels or {}).items()},
        digits=digits,
        intervals=bool(intervals),
        column_groups=tuple("" if heading is None else str(heading) for heading in headings),
        rows=own_rows,
        statistics=None if statistics is None else {str(title): str(shown) for title, shown in statistics.items()},
        caption=None if caption is None else str(caption),
        footnotes=paragraphs(footnotes),
        notes=(*notes, *on_evidence(models), *refit_notes, *test_notes, *score_notes),
        _fitted=tuple(models.values()),
    )
    issue(comparison.notes)
    return comparison


def _table_to_show(fit: Fit | Pooled, show: str) -> Estimates | Pooled | None:
    if isinstance(fit, Pooled):
        if show == "ratios":
            return fit.ratios()
        if show != "coefficients" or fit.scale != show:
            remedy = f"A pooled fit has its coefficients and, with {options(show='ratios')}, their ratios."
            raise Unsupported(options(show=show), f"pooled {fit.scale.lower()}", remedy)
        return fit
    model = model_of(fit)
    if show == "coefficients":
        return None
    if show == "ratios":
        return ratios(model, level=None, profile=False, data=None)
    if show == "effects":
        return treatment_effects(model)
    try:
        return average_slopes(model, ())
    except DataError:
        if model.dataset:
            raise
        remedy = "They are averaged over its rows: fit it again."
        raise Unsupported(options(show="slopes"), "a loaded or updated model", remedy) from None


def _for_each(subject: str, values: Sequence[object], names: Sequence[str]) -> tuple[Any, ...]:
    """The user's value for each model, as JSON can hold it."""
    cells = plain(list(values)) if isinstance(values, Iterable) and not isinstance(values, str) else ()
    if len(cells) != len(names):
        raise OptionError(f"{subject} needs {counted(len(names), 'value')}, one for each model, not {values!r}.")
    return tuple(cell if isinstance(cell, int | float | None) else str(cell) for cell in cells)


def _star_levels(stars: bool | Sequence[float]) -> tuple[float, ...]:
    if not isinstance(stars, Iterable):
        if stars not in (True, False, None):
            raise OptionError(f"stars must be True, or a list of bounds such as [0.1, 0.05, 0.01], not {stars!r}.")
        return (0.05, 0.01, 0.001) if stars else ()
    for level in stars:
        require_number("Each bound in stars", level, 0, 1, ends="()")
    return tuple(sorted(set(map(float, stars)), reverse=True))
