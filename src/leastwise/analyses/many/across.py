"""Each term across the fits: its spread, and its mean with the errors of Fama and MacBeth (1973)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...core.errors import Note, OptionError, Unsupported, counted, require_count
from ...core.front import spelt
from ...core.notation import UNDEFINED, count, is_defined, number, percentage
from ...core.page import Column, Part, Table
from ...core.result import Columns, Result, columns_of
from ...dataset.opening import open_dataset
from ...dataset.options import NO_OPTIONS
from ...dataset.sample import gather
from ...formula.hypotheses import require_term
from ...inference.choice import choose_covariance
from ...inference.covariance import Classical, Errors
from ...inference.goodness import NAN
from ...inference.tails import t_critical, t_two_sided
from ...model.weighted import solve_weighted
from ...numerics.types import Array
from ..wording import inference_columns
from .estimates import Collection, Estimates

_SHARED_ROWS = Note("no_errors", "These fits share rows, so their spread gives no standard error for the mean.")


@dataclass(frozen=True, kw_only=True)
class TermSummary:
    """One term, over the fits in which it is estimable, each counted once.

    Attributes:
        model: The formula or loss, where several were fitted to each group; otherwise None.
        term: Its name.
        fits: How many fits estimate it.
        estimate: The mean of their estimates.
        std_error: Of that mean, by Fama and MacBeth's method.
        t: The mean over its standard error.
        p: The two-sided p-value, on one degree of freedom fewer than there are fits.
        ci_low: The lower end of the mean's interval.
        ci_high: The upper end.
        sd: The standard deviation of the estimates.
        minimum: The least estimate.
        median: The middle one.
        maximum: The greatest.
        significant: The share of fits whose own interval leaves out 0.
    """

    model: str | None
    term: str
    fits: int
    estimate: float = NAN
    std_error: float = NAN
    t: float = NAN
    p: float = NAN
    ci_low: float = NAN
    ci_high: float = NAN
    sd: float = NAN
    minimum: float = NAN
    median: float = NAN
    maximum: float = NAN
    significant: float = NAN


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Across(Result):
    """Each term across many fits, from `Fits.summary`. Index it by a term's name, or iterate over its rows.

    Attributes:
        title: What was fitted.
        lags: Of the Newey-West errors of the means; None for Fama and MacBeth's own.
        level: Of the intervals.
        terms: A row for each term, and for each formula or loss where groups were fitted with several.
        notes: Remarks, each with a `code` and a `message`.
    """

    title: str
    lags: int | None
    level: float
    terms: tuple[TermSummary, ...]
    notes: tuple[Note, ...]

    def __getitem__(self, term: str) -> TermSummary:
        names = [row.term for row in self.terms]
        index = require_term(term, names)
        if names.count(names[index]) > 1:
            raise OptionError(f"Several models have the term {term!r}. Choose among the rows by their `model`.")
        return self.terms[index]

    def __iter__(self) -> Iterator[TermSummary]:
        return iter(self.terms)

    def _title(self) -> str:
        return f"Across fits: {self.title}"

    def _columns(self) -> Columns:
        columns = columns_of(self.terms)
        if not any(columns["model"]):
            del columns["model"]
        return columns

    def _parts(self) -> list[Part]:
        rows = [replace(row, term=f"{row.model}: {row.term}") if row.model else row for row in self.terms]
        term = Column("Term", "term", str)
        fields = {"Mean": "estimate", "SD": "sd", "Minimum": "minimum", "Median": "median", "Maximum": "maximum"}
        spread = [Column(heading, field, lambda value: number(value, 5)) for heading, field in fields.items()]
        share = Column("Significant", "significant", lambda each: percentage(each) if is_defined(each) else UNDEFINED)
        table = Table.of(rows, [term, Column("Fits", "fits", count), *spread, share])
        if not any(is_defined(row.std_error) for row in rows):
            return [table]
        heading = "Fama-MacBeth means"
        if self.lags is not None:
            heading += f", with Newey-West errors ({counted(self.lags, 'lag')})"
        means = [Column("Mean", "estimate"), *inference_columns(Errors("classical", rows[0].fits - 1), self.level)]
        return [table, heading, Table.of(rows, [term, *means])]


def summarise_terms(collection: Collection, lags: int | None) -> Across:
    """Summarise each term. With `lags`, the errors are Newey and West's along the order of the labels."""
    separate = collection.kind in ("group", "response")
    if lags is not None:
        require_count("lags", lags, 0)
        if not separate:
            raise Unsupported(spelt("lags=", "--summary-lags"), "fits that share rows", "It is for fits by period.")
    estimates = collection.estimates
    margins = estimates.margins(collection.level)
    models = collection.models if collection.kind == "group" else 1
    run = len(collection) // models
    summaries = []
    for first in range(0, len(collection), run):
        fits = slice(first, first + run)
        model = None
        if models > 1:
            model = ", ".join(str(key.values[key.codes[first]]) for key in collection.keys[: -collection.by])
        for j in np.flatnonzero(estimates.in_model[fits].any(axis=0)).tolist():
            usable = first + np.flatnonzero(estimates.estimable[fits, j] & ~np.isnan(estimates.coef[fits, j]))
            summary = TermSummary(model=model, term=estimates.terms[j], fits=len(usable))
            if usable.size:
                summary = _with_spread(summary, estimates, usable, j, margins)
            if separate and len(usable) > 1:
                summary = _with_errors(summary, estimates.coef[usable, j], lags, collection.level)
            summaries.append(summary)
    notes = () if separate else (_SHARED_ROWS,)
    return Across(title=collection.title, lags=lags, level=collection.level, terms=tuple(summaries), notes=notes)


def _with_spread(summary: TermSummary, estimates: Estimates, usable: Array, j: int, margins: Array) -> TermSummary:
    values = estimates.coef[usable, j]
    tested = estimates.std_error[usable, j] > 0
    significant = (np.abs(values) > margins[usable, j])[tested]
    return replace(
        summary,
        estimate=float(values.mean()),
        sd=float(values.std(ddof=1)) if len(values) > 1 else NAN,
        minimum=float(values.min()),
        median=float(np.median(values)),
        maximum=float(values.max()),
        significant=float(significant.mean()) if significant.size else NAN,
    )


def _with_errors(summary: TermSummary, values: Array, lags: int | None, level: float) -> TermSummary:
    """Add the errors of the mean, which are those of a regression of the estimates on a constant."""
    if lags is not None and lags >= len(values):
        raise OptionError(
            f"{spelt('lags', '--summary-lags')} must be below the number of fits, {len(values):,} for {summary.term}, "
            f"not {lags:,}."
        )
    rows = open_dataset("estimate ~ 1", {"estimate": values}, None, NO_OPTIONS, {})
    solution = solve_weighted(gather(rows))
    covariance = None
    if lags is not None and solution.goodness.variance > 0:
        covariance = choose_covariance(
            "hac", clusters=(), lags=lags, order=None, panel=None, frequencies=False, has_leverage=True
        )
    assert solution.factor
    std_error = (covariance or Classical()).estimate(solution, rows).std_errors(solution.factor.root).item()
    mean, df = summary.estimate, len(values) - 1
    t = mean / (std_error or NAN)
    p = float(t_two_sided(t, df))
    margin = float(t_critical(level, df)) * std_error
    return replace(summary, std_error=std_error, t=t, p=p, ci_low=mean - margin, ci_high=mean + margin)
