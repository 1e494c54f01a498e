"""Choosing a model's terms by AIC or BIC, step by step or among all subsets, with the search's table and plot."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter

import numpy as np

from ...core.canvas import BLUE, RED, Axes, Figure, label, literal, panels
from ...core.errors import DataError, Note, OptionError, counted
from ...core.front import option, options, spelt
from ...core.interval_plots import write_estimates
from ...core.notation import count, number, r_squared
from ...core.page import Part, Table
from ...core.result import Columns, Result, columns_of
from ...dataset.dataset import Dataset
from ...formula.coding import code_terms
from ...formula.design import Design
from ...formula.hypotheses import no_such_term
from ...formula.terms import rewritten
from ...inference.abilities import Ability
from ...inference.goodness import Goodness
from ...model.assembly import fit_model
from ...model.estimator import Estimator
from ...model.fitted import FittedModel
from ...model.rows import rows_for_formula, training_rows
from .error_curve import ChosenModels
from .submodels import RefittedSubmodels, Submodels, Subset

METHODS = ("stepwise", "forward", "backward", "exhaustive")
MOST_COLUMNS = 1_000
MOST_TERMS = 50  # of an exhaustive search, whose work can double with each
_LEAST_GAIN = 1e-7
_MOST_LABELS = 60


@dataclass(frozen=True, kw_only=True)
class Step:
    """One model of a search.

    Attributes:
        change: Such as "- x". It is empty for the start, and in an exhaustive search.
        formula: The model's.
        terms: Their names.
        df_model: How many coefficients it estimates; with a family, any dispersion too.
        rss: The residual sum of squares.
        adj_r_squared: R², adjusted for the number of coefficients.
        aic: Akaike's criterion.
        bic: Schwarz's criterion.
        deviance: With a family, in place of `rss` and `adj_r_squared`, which are NaN. Otherwise it is `rss`.
    """

    change: str
    formula: str
    terms: tuple[str, ...]
    df_model: int
    rss: float
    adj_r_squared: float
    aic: float
    bic: float
    deviance: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TermSearch(Result):
    """The numbers, table and plot of a `Selection`, which describes the fields."""

    formula: str
    method: str
    criterion: str
    n: int
    steps: tuple[Step, ...]
    chosen: Step
    notes: tuple[Note, ...]
    _models: ChosenModels

    def _model(self) -> FittedModel:
        return self._models[self.criterion]

    def _title(self) -> str:
        return f"{self.method.capitalize()} selection by {self.criterion.upper()}: {self.formula}"

    def _columns(self) -> Columns:
        measures = ["deviance"] if self._by_deviance else ["rss", "adj_r_squared"]
        return columns_of(self.steps, "change", "formula", "df_model", *measures, "aic", "bic")

    @property
    def _by_deviance(self) -> bool:
        return bool(np.isnan(self.chosen.rss))

    def _parts(self) -> list[Part]:
        first = "Best of each size" if self.method == "exhaustive" else "Step"
        measures = ["Parameters", "Deviance"] if self._by_deviance else ["Coefficients", "RSS", "Adjusted R-squared"]
        header = [first, *measures, self.criterion.upper(), ""]
        table = Table(header, [self._row(step) for step in self.steps])
        return [f"{counted(self.n, 'row')} in every model", table, f"Chosen: {self.chosen.formula}"]

    def _row(self, step: Step) -> list[str]:
        if self.method == "exhaustive":
            terms = " + ".join(step.terms) or "No terms"
            name = terms if len(terms) <= 44 else f"{terms[:43]}…"
        else:
            name = step.change or ("All terms" if step.terms else "No terms")
        fit = [
            count(step.df_model),
            number(step.deviance),
            *([] if self._by_deviance else [r_squared(step.adj_r_squared)]),
        ]
        return [name, *fit, f"{getattr(step, self.criterion):.2f}", "chosen" if step == self.chosen else ""]

    def plot(self, *, ax: Axes | None = None) -> Figure:
        """Draw the criterion at each step, or for each size.

        Args:
            ax: Matplotlib axes to draw in.

        Returns:
            A Matplotlib figure.

        Examples:
            >>> search = lw.select("mpg ~ wt + hp + qsec + drat", "examples/mtcars.csv")
            >>> search.plot().savefig("steps.png")
        """
        by_size = self.method == "exhaustive"
        labels = [str(step.df_model) if by_size else step.change or "start" for step in self.steps]
        scores = np.array([getattr(step, self.criterion) for step in self.steps])
        chosen = self.steps.index(self.chosen)
        figure, (axes,) = panels(height=min(max(3.0, 1.2 + 0.22 * len(labels)), 14.0), ax=ax)
        rows = range(len(labels))  # the steps run down the page, so that their labels can be read
        axes.plot(scores, rows, color=BLUE, marker="o", markersize=5)
        axes.plot(scores[chosen], chosen, "o", color=RED, markersize=8)
        axes.annotate("chosen", (scores[chosen], chosen), (10, -5), textcoords="offset points", color=RED, va="center")
        stride = 1 + len(labels) // _MOST_LABELS
        axes.set_yticks(rows[::stride], [literal(text, 28) for text in labels[::stride]])
        axes.set_ylim(len(labels) - 0.3, -0.6)
        axes.locator_params(axis="x", nbins=5)
        if stride == 1:
            write_estimates(axes, scores - scores[chosen], "Above the chosen")
        title = "Best of each size" if by_size else "Steps"
        label(axes, title, x=self.criterion.upper(), y="Coefficients" if by_size else "")
        return figure


def search_terms(
    estimator: Estimator,
    dataset: Dataset,
    *,
    method: str,
    criterion: str,
    keep: Sequence[str],
) -> TermSearch:
    """Search among the dataset's terms. Those named in `keep` are in every model, with their margins."""
    estimator.require(Ability.LIKELIHOOD)
    sample = estimator.sample(dataset)
    design = sample.design
    if design.width > MOST_COLUMNS:
        raise OptionError(
            f"select is limited to {MOST_COLUMNS:,} columns, and the model has {design.width:,}. "
            f"To choose among more, use the lasso: {spelt('lw.path', 'leastwise path')}."
        )
    full = fit_model(estimator, sample, estimator.safe_covariance)
    if any(note.code == "overdispersed" for note in full.notes):
        raise DataError(
            "The full model is overdispersed, so its AIC and BIC would let in terms that only fit noise. For counts "
            f"use {options(family='negative-binomial')}, or cross-validate with {spelt('lw.path', 'leastwise path')}."
        )
    kept = _terms_named(design, keep)
    submodels = Submodels(full) if full.can(Ability.SQUARED_ERROR) else RefittedSubmodels(full)
    search = _Search(design, submodels, _margins(design), criterion)
    kept = kept.union(*(search.margins[term] for term in kept))
    steps = tuple(search.best_of_each_size(kept) if method == "exhaustive" else search.stepwise(kept, method))
    chosen = min(steps, key=attrgetter(criterion)) if method == "exhaustive" else steps[-1]
    return TermSearch(
        formula=design.title,
        method=method,
        criterion=criterion,
        n=full.solution.profile.n,
        steps=steps,
        chosen=chosen,
        notes=(*full.sample_notes, *full.failures, *(note for note in full.notes if note.code == "separation")),
        _models=ChosenModels(partial(_chosen_model, full, chosen), rules=[criterion]),
    )


@dataclass(frozen=True, eq=False)
class _Search:
    design: Design
    submodels: Submodels | RefittedSubmodels
    margins: list[Subset]
    criterion: str

    def stepwise(self, kept: Subset, method: str) -> Iterator[Step]:
        """Search as R's step does: drop a term that adds no column, or else make the change that gains most."""
        score = attrgetter(self.criterion)
        margins = self.margins
        every = frozenset(range(len(margins)))
        subset = kept if method == "forward" else every
        current = self.submodels.goodness(subset)
        yield self._step(subset, current)
        while True:
            needed = kept.union(*(margins[term] for term in subset))
            droppable = [] if method == "forward" else sorted(subset - needed)
            addable = (
                [] if method == "backward" else [term for term in sorted(every - subset) if margins[term] <= subset]
            )
            if not (droppable or addable):
                return
            fits = self.submodels.neighbours(subset, droppable + addable)
            idle = [term for term in droppable if fits[term].df_model == current.df_model]
            term = idle[-1] if idle else min(fits, key=lambda term: score(fits[term]))
            changed = self.submodels.goodness(subset ^ {term})
            if not (idle or score(current) - score(changed) > _LEAST_GAIN):
                return
            change = f"{'-' if term in subset else '+'} {self.design.terms[term].name}"
            subset ^= {term}
            current = changed
            yield self._step(subset, current, change)

    def best_of_each_size(self, kept: Subset) -> list[Step]:
        """A size is left out if a smaller model fits as well."""
        free = [term for term in range(len(self.margins)) if term not in kept]
        if len(free) > MOST_TERMS:
            raise OptionError(
                f"An exhaustive search is limited to {MOST_TERMS} terms, and there are {len(free):,}. "
                f"Use {options(method='stepwise')}, or fix some terms with {option('keep')}."
            )
        subsets = dict.fromkeys(kept | best for best in self.submodels.best_of_each_size(free, self.margins))
        return [self._step(subset, self.submodels.goodness(subset)) for subset in subsets]

    def _step(self, subset: Subset, goodness: Goodness, change: str = "") -> Step:
        formula = self.design.formula
        terms = sorted(subset)
        return Step(
            change=change,
            formula=rewritten(formula, [formula.terms[term] for term in terms]),
            terms=tuple(self.design.terms[term].name for term in terms),
            df_model=int(goodness.df_model),
            rss=goodness.rss,
            adj_r_squared=goodness.adj_r_squared,
            aic=goodness.aic,
            bic=goodness.bic,
            deviance=goodness.total_loss,
        )


def _margins(design: Design) -> list[Subset]:
    """For each term, those that it contains, which stay for as long as it does. They must settle its columns."""
    terms = design.formula.terms
    parts = [set(term) for term in terms]
    margins = [frozenset(i for i, other in enumerate(parts) if other < own) for own in parts]
    for coded, term, own in zip(design.terms, terms, margins):
        with_margins = [*(terms[margin] for margin in sorted(own)), term]
        if code_terms(design.formula, with_margins, design.levels, design.state)[-1].width != coded.width:
            raise OptionError(
                f"The columns of {coded.name} depend on which other terms are in the model, so it cannot enter whole. "
                "Give the formula an intercept, and every interaction its margins, as a*b does."
            )
    return margins


def _terms_named(design: Design, names: Sequence[str]) -> Subset:
    slots = set()
    for name in names:
        if not design.slots_named(name):
            raise OptionError(f"keep: {no_such_term(name, [term.name for term in design.terms])}")
        slots.update(design.slots_named(name))
    return frozenset(design.terms.index(term) for term, own in design.slots if slots.intersection(own))


def _chosen_model(full: FittedModel, step: Step, criterion: str) -> FittedModel:
    if not step.df_model:
        raise OptionError(f"No term lowers the {criterion.upper()}, and the formula has no intercept: nothing is left.")
    estimator = full.estimator
    sample = estimator.sample(rows_for_formula(training_rows(full), step.formula))
    model = fit_model(estimator, sample, estimator.safe_covariance)
    message = (
        f"These terms were chosen by {criterion.upper()} on the same rows. The p-values and intervals ignore that "
        "selection, so they overstate the evidence."
    )
    return replace(model, sample_notes=(*model.sample_notes, Note("selected", message, warn=True)))
