"""One model from its fits to several imputations: Rubin's (1987) rules, with the df of Barnard and Rubin (1999)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..core.errors import Note, OptionError, counted, listed
from ..core.front import option, options, spelt
from ..core.notation import NOT_ESTIMABLE, NOT_ESTIMABLE_LEGEND, fixed, number
from ..core.page import Column, Part, Table
from ..core.result import Columns, Result, columns_of
from ..data.columns import fold
from ..formula.design import CLASSES
from ..formula.functions import own_columns
from ..formula.hypotheses import require_term
from ..formula.syntax import Name
from ..inference.abilities import Ability
from ..inference.covariance import Errors
from ..inference.goodness import NAN
from ..inference.tails import t_critical, t_two_sided
from ..model.assembly import covariance_of, with_covariance
from ..model.fitted import FittedModel
from ..numerics.types import Array
from .summary import TABLE_COLUMNS, Coefficient, coefficient_table
from .wording import inference_columns, standard_errors_line

_LEAST_SHARE = 1e-4  # of the variance that is due to the gaps, in the df; as in R's mice


@dataclass(frozen=True)
class PooledCoefficient(Coefficient):
    """One row of a pooled table, as `pooled["x"]` gives it.

    Attributes:
        term, estimate, std_error, t, p, ci_low, ci_high, estimable: As in a fit's `Coefficient`.
        df: Barnard and Rubin's degrees of freedom.
        fmi: The fraction of missing information: how much of what the data would say of the term is lost to its gaps.
    """

    fmi: float = NAN


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Pooled(Result):
    """The result of `lw.pool`. It prints as a table, and `pooled["x"]` is one row of that.

    Attributes:
        formula: The model's.
        method: The heading of its fits.
        n_imputations: How many fits were pooled.
        n: How many observations the first used.
        errors: The first one's standard errors.
        level: Of the intervals.
        scale: "coefficients" or, from `ratios`, a kind of ratio such as "Odds ratios".
        coefficients: The rows of the table.
        notes: The fits' warnings, and remarks on the pooling.
    """

    formula: str
    method: str
    n_imputations: int
    n: int
    errors: Errors
    level: float
    scale: str = "coefficients"
    coefficients: tuple[PooledCoefficient, ...]
    notes: tuple[Note, ...]
    _first: FittedModel

    @property
    def terms(self) -> list[str]:
        """The coefficients' names."""
        return [row.term for row in self.coefficients]

    @property
    def coef(self) -> Array:
        """The means of the fits' estimates."""
        return np.array([row.estimate for row in self.coefficients])

    @property
    def std_error(self) -> Array:
        """Standard errors that add the variance between the fits to that within them."""
        return np.array([row.std_error for row in self.coefficients])

    def ratios(self) -> "Pooled":
        """Odds or rate ratios. They are pooled, tested and given intervals on the log scale.

        Returns:
            A table like this one, of the exponentials of the coefficients.

        Examples:
            >>> fits = lw.fit_many("hyp ~ bmi", "examples/imputed.csv", by="imputation", family="binomial")
            >>> lw.pool(fits).ratios().scale
            'Odds ratios'
        """
        self._first.require(Ability.RATIOS)
        if self.scale != "coefficients":
            return self
        return replace(
            self, scale=self._first.estimator.link.ratios, coefficients=tuple(map(_ratio, self.coefficients))
        )

    def __getitem__(self, term: str) -> PooledCoefficient:
        return self.coefficients[require_term(term, self.terms)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.terms)

    def _title(self) -> str:
        return f"{self.method if self.scale == 'coefficients' else self.scale}, pooled: {self.formula}"

    def _columns(self) -> Columns:
        return columns_of(self.coefficients, *TABLE_COLUMNS, "df", "fmi")

    def _parts(self) -> list[Part]:
        std_error, *others = inference_columns(replace(self.errors, df=NAN), self.level)
        columns = [Column("Term", "term", str), Column("Estimate", "estimate"), std_error]
        columns += [
            Column("df", "df", partial(number, digits=3)),
            *others,
            Column("FMI", "fmi", partial(fixed, decimals=2)),
        ]
        rows = [row if row.estimable else replace(row, term=f"{row.term} {NOT_ESTIMABLE}") for row in self.coefficients]
        return [
            f"{counted(self.n_imputations, 'imputation')} of {counted(self.n, 'row')}",
            *standard_errors_line(self.errors, ", by Rubin's rules"),
            Table.of(rows, columns),
            "FMI is the fraction of missing information.",
            *([] if all(row.estimable for row in rows) else [NOT_ESTIMABLE_LEGEND]),
        ]


def first_model(pooled: Pooled) -> FittedModel:
    """The fit of the first imputation, which has the formula and the options of all."""
    return pooled._first


@np.errstate(over="ignore")
def _ratio(row: PooledCoefficient) -> PooledCoefficient:
    ratio, low, high = np.exp([row.estimate, row.ci_low, row.ci_high]).tolist()
    return replace(row, estimate=ratio, std_error=ratio * row.std_error, ci_low=low, ci_high=high)


def pool(models: Sequence[FittedModel], level: float) -> Pooled:
    first = models[0]
    for index, model in enumerate(models, start=1):
        model.require(Ability.TESTS)
        _require_same_model(first, model, index)
        _require_same_rows(first, model, index)
    models = list(map(_as_whole_sample, models))
    coef, std_error, complete_df, estimable = np.array([_numbers(model, first.terms) for model in models]).swapaxes(
        0, 1
    )

    m = len(models)
    estimate = coef.mean(axis=0)
    between = (1 + 1 / m) * coef.var(axis=0, ddof=1)
    total = (std_error**2).mean(axis=0) + between
    share = between / np.where(total > 0, total, NAN)
    df = _barnard_rubin(m, np.maximum(share, _LEAST_SHARE), complete_df.mean(axis=0))
    fmi = share + (1 - share) * 2 / (df + 3)
    error = np.sqrt(total)
    t = estimate / np.where(total > 0, error, NAN)
    margin = t_critical(level, df) * error
    columns = (
        estimate,
        error,
        t,
        t_two_sided(t, df),
        estimate - margin,
        estimate + margin,
        estimable.all(axis=0),
        df,
        fmi,
    )

    warned = (note for model in models for note in model.notes if note.warn)
    notes = [replace(note, warn=False) for note in warned if note.code != "subset"]  # which may choose imputations
    if (coef == coef[0]).all():
        message = "The fits have the same estimates, so no imputed value reaches this model."
        notes.append(Note("identical_fits", message, warn=True))
    return Pooled(
        formula=first.design.title,
        method=first.description.heading,
        n_imputations=m,
        n=first.solution.goodness.n,
        errors=first.vcov.errors,
        level=level,
        coefficients=tuple(map(PooledCoefficient, first.terms, *(column.tolist() for column in columns))),
        notes=tuple(dict.fromkeys(notes)),
        _first=first,
    )


def require_own_means(model: FittedModel, imputation: str) -> None:
    """In one long table, a group's mean over all imputations would hide how it varies between them."""
    for call in model.design.formula.means:
        if call.options and fold(imputation) not in map(fold, own_columns(call)):
            own = f"mean({call.arguments[0]}, by={Name(imputation)}:{dict(call.options)['by']})"
            raise OptionError(f"{call} averages over all the imputations, and each needs its own. Write {own}.")


def _barnard_rubin(m: int, share: Array, complete_df: Array) -> Array:
    """The degrees of freedom, from the share of the variance that lies between the fits."""
    observed = (complete_df + 1) / (complete_df + 3) * complete_df * (1 - share)
    return np.asarray(observed / (1 + observed * share**2 / (m - 1)))


def _numbers(model: FittedModel, terms: Sequence[str]) -> Array:
    """The estimates, their errors, their df and whether they are estimable. A z statistic counts the residual df."""
    by_term = {row.term: row for row in coefficient_table(model)}
    numbers = np.array(
        [[row.estimate, row.std_error, row.df, row.estimable] for row in map(by_term.__getitem__, terms)]
    ).T
    numbers[2, np.isinf(numbers[2])] = model.solution.goodness.df_resid
    return numbers


def _as_whole_sample(model: FittedModel) -> FittedModel:
    """One group of a survey's rows was fitted as a domain, but an imputation holds all that was drawn."""
    if not (model.options.is_survey and model.dataset and model.dataset.keeps_levels):
        return model
    return with_covariance(model, covariance_of(model), model.dataset.reopened().with_strata(as_domain=False))


def _require_same_model(first: FittedModel, other: FittedModel, index: int) -> None:
    def parts(model: FittedModel) -> dict[str, object]:
        design = model.design
        formula = design.formula
        return {
            "responses": design.response,
            "methods": model.description.heading,
            "events or classes": design.levels.get(CLASSES),
            "terms": sorted(model.terms),
            "reference levels": {label: levels[0] for label, levels in design.levels.items()},
            "offsets": sorted(map(str, formula.offsets)),
            "absorbed effects": sorted(factor.title for factor in formula.absorbed),
            "instruments": sorted(design.instrument_names),
            "weights": {name: column for name, column in model.options.weighting.items() if column},
            "clusters": list(model.options.clusters),
            "variance parameters": sorted(map(str, model.solution.state.covariance_parts)),
            "kinds of errors": model.vcov.errors.kind,
        }

    for (name, own), theirs in zip(parts(first).items(), parts(other).values()):
        if own != theirs:
            if name == "terms":
                own, theirs = (sorted({*a.terms} - {*b.terms}) for a, b in ((first, other), (other, first)))
            remedy = "Fit the same model to each imputation"
            remedy += f", and name its {option('errors')}." if name == "kinds of errors" else "."
            raise OptionError(
                f"Fits 1 and {index} have different {name}: {own or 'none'} and {theirs or 'none'}. {remedy}"
            )
    own_means = [str(call) for call in first.design.formula.means if call.options]  # a group's is a variable like any
    for call in (call for call in first.design.learnt if call not in own_means):
        own, theirs = (model.design.state[call].to_numbers() for model in (first, other))
        if len(own) != len(theirs) or not np.allclose(own, theirs, rtol=1e-9, atol=1e-12):
            stacked = spelt(f"lw.fit_many with {options(by='imputation')}", "leastwise fit with --by and --pool")
            raise OptionError(
                f"Fits 1 and {index} each learnt {call} from their own rows, so its coefficients mean different "
                f"things. Stack the imputations in one table, and use {stacked}."
            )


def _require_same_rows(first: FittedModel, other: FittedModel, index: int) -> None:
    """Only a subset, which may read imputed values, can leave imputations with different rows."""
    pair = (first, other)
    dropped = [model.n_dropped for model in pair]
    sizes = [
        model.solution.goodness.n + model.statistics.get("n_separated", 0) + model.statistics.get("n_singletons", 0)
        for model in pair
    ]
    by_gaps = min(dropped) == 0 < max(dropped) or sizes[0] + dropped[0] == sizes[1] + dropped[1]
    if sizes[0] != sizes[1] and (by_gaps or not first.options.subset):
        remedy = "Each must be of one completed copy of the same data."
        if dropped[0] != dropped[1]:
            remedy += f" If one is of the data before it was imputed, leave that out, as with {option('subset')}."
        raise OptionError(f"Fits 1 and {index} use {listed(f'{size:,}' for size in sizes)} rows. {remedy}")
