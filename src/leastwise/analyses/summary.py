"""The summary of a fit: its table of coefficients, the lines around that, and its JSON."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..core.errors import Unsupported, counted, listed
from ..core.front import spelt
from ..core.notation import NOT_ESTIMABLE, NOT_ESTIMABLE_LEGEND, count, f_test, number, r_squared
from ..core.page import Column, Part, Table
from ..core.result import page_of
from ..data.columns import shown
from ..inference.abilities import Ability
from ..inference.covariance import Wald
from ..inference.goodness import NAN
from ..inference.tails import t_critical, t_two_sided
from ..model.fitted import FittedModel, read_only
from ..numerics.types import Array
from ..solvers.penalties import PENALTY
from .effects.estimates import NUMBERS
from .effects.treatment import cell_slots, has_effects, treatment_effects
from .wording import inference_columns, solver_lines, standard_errors_line, t_on

_OF_SOME_ESTIMATORS = {  # keys that the JSON of every fit has
    "loss": None,
    "pseudo_r_squared": NAN,
    "absorbed": (),
    "within_r_squared": NAN,
    "n_singletons": 0,
    "instruments": (),
    "first_stage": (),
}
_REASONS = {"overdispersed": ", because of overdispersion", "not_whole": ", because the counts are not whole numbers"}
TABLE_COLUMNS = ("term", "estimate", "std_error", "t", "p", "ci_low", "ci_high")

# A penalised fit with more terms than the first shows only those that are not 0, and no more of them than the second.
_MOST_WITH_ZEROS = 50
_MOST_NONZERO = 200

# In a table of more rows than the first, a category of more than the second shows only as many as the third.
_MOST_UNFOLDED = 100
_LONG_CATEGORY = 20
_KEPT_OF_FOLDED = 3


@dataclass(frozen=True)
class Coefficient:
    """One row of a fit's table, as `fit["wt"]` gives it. What is undefined is NaN.

    Attributes:
        term: The coefficient's name.
        estimate: Its value.
        std_error: Under the fit's errors.
        t: The estimate over its standard error.
        p: Two-sided, for the coefficient being 0.
        ci_low: The lower end of the confidence interval, at the fit's `level`.
        ci_high: The upper end.
        estimable: False if other terms can stand in for it exactly, so that it cannot be read alone.
        df: The degrees of freedom of `t`.
    """

    term: str
    estimate: float
    std_error: float
    t: float
    p: float
    ci_low: float
    ci_high: float
    estimable: bool = True
    df: float = NAN


def coefficient_table(model: FittedModel) -> tuple[Coefficient, ...]:
    coef = model.coef
    std_error = model.std_error
    df: Array | float = model.vcov.errors.df
    if model.vcov.satterthwaite and model.solution.factor:
        df = model.by_term(model.vcov.df(model.solution.factor.root))
    testable = (std_error > 0) & model.estimator.can(Ability.TESTS)
    t = coef / np.where(testable, std_error, NAN)
    margin = t_critical(model.level, df) * std_error
    p = t_two_sided(t, df)
    columns = (coef, std_error, t, p, coef - margin, coef + margin, model.estimable, np.full(len(coef), df))
    return tuple(map(Coefficient, model.terms, *(column.tolist() for column in columns)))


def mean_effect(model: FittedModel) -> tuple[Coefficient, list[str]] | None:
    """With staggered(): the row that tables show in place of those of each cohort and period, and their terms."""
    if not has_effects(model):
        return None
    (mean,) = treatment_effects(model)
    row = Coefficient("Effect on the treated", **{name: getattr(mean, name) for name in NUMBERS})
    return row, [model.design.names[slot] for slot in cell_slots(model).values()]


def covariance_matrix(model: FittedModel) -> Array:
    factor = model.solution.factor
    if factor is None:
        raise Unsupported(
            "vcov", "a fit that has no covariance matrix", "It has an L1 penalty, is wide or sparse, or diverged."
        )
    undefined = np.isnan(model.std_error)
    return read_only(np.where(undefined | undefined[:, None], NAN, model.vcov.matrix(factor.root[model.design.shown])))


def _categories(model: FittedModel) -> dict[str, range]:
    """The indices of the coefficients of each term that has a category in it."""
    design = model.design
    slots = design.slots if design.levels else []
    shift = not design.intercept
    return {term.name: range(own.start - shift, own.stop - shift) for term, own in slots if term.has_category}


def fit_record(model: FittedModel) -> dict[str, object]:
    solution = model.solution
    goodness = solution.goodness
    penalty = solution.penalty
    return {
        "formula": model.design.title,
        "method": model.description.heading,
        "errors": model.vcov.errors,
        "n": goodness.n,
        "n_dropped": model.n_dropped,
        "df_resid": model.df_resid,
        "f": model.overall_test.f,
        "f_p": model.overall_test.p,
        "level": model.level,
        "coefficients": coefficient_table(model),
        "categories": [{"term": term, "first": own[0], "count": len(own)} for term, own in _categories(model).items()],
        "solver": solution.convergence,
        "notes": model.notes,
        "f_df": model.overall_test.df,
        "f_df_resid": model.overall_test.df_resid,
        "centred": goodness.centred,
        "penalty": PENALTY.write(penalty) if penalty else None,
        **model.options.weighting,
        "cluster": model.options.clusters,
        "order": model.options.order,
        "panel": model.options.panel,
        **_OF_SOME_ESTIMATORS,
        **model.statistics,
        **({"variances": model.variances} if model.variances else {}),
        **({"effects": treatment_effects(model)} if has_effects(model) else {}),
    }


def fit_parts(model: FittedModel, standardized: bool = False) -> list[Part]:
    """What a fit prints under its title."""
    if model.solution.diverged and not model.estimator.can(Ability.SQUARED_ERROR):
        return [*setting_lines(model)]
    table, legends = printed_coefficients(model, standardized)
    return [*setting_lines(model), table, *legends, *variance_parts(model), *goodness_lines(model)]


def variance_parts(model: FittedModel) -> Sequence[Part]:
    return page_of(model.variances).parts if model.variances else ()


def setting_lines(model: FittedModel) -> list[str]:
    """The lines above the table: the rows, the estimator's own, the standard errors and the solver."""
    errors = model.vcov.errors
    method = "own" if errors.kind == "kenward-roger" else "Satterthwaite"
    detail = f", t on each term's {method} df" if _has_own_df(model) else t_on(errors.df)
    if errors.kind == "hac" and model.options.panel:
        detail = f" within {model.options.panel}{detail}"
    detail += "".join(_REASONS.get(note.code, "") for note in model.vcov.notes)
    return [
        _rows_used(model),
        *model.description.setting,
        *standard_errors_line(errors, detail),
        *solver_lines(model.solution.convergence),
    ]


def _has_own_df(model: FittedModel) -> bool:
    """Whether each coefficient has degrees of freedom of its own."""
    return model.vcov.errors.kind == "cr2" or model.vcov.satterthwaite is not None


def _rows_used(model: FittedModel) -> str:
    line = f"{counted(model.solution.goodness.n, 'row')} used, {count(model.n_dropped)} dropped"
    if singletons := model.statistics.get("n_singletons"):
        line += f", {counted(singletons, 'singleton')} left out"
    for option, column in model.options.weighting.items():
        if column:
            line += f"; {option}: {shown(column)}"
    return line


def goodness_lines(model: FittedModel) -> list[str]:
    """The lines below the table: how well the model fits, and its overall tests."""
    statistics = model.statistics
    description = model.description
    lines = [*(_squares_lines(model) if model.estimator.can(Ability.SUMS_OF_SQUARES) else ()), *description.goodness]
    is_shown = model.overall_test.df and not model.design.staggered  # it would be of parts that the table lacks
    overall = {"All slopes zero": model.overall_test} if is_shown else {}
    lines += [f"{label}: {_written(test)}" for label, test in {**overall, **description.tests}.items()]
    if model.estimator.can(Ability.LIKELIHOOD):
        criteria = f"AIC {number(statistics['aic'])}; BIC {number(statistics['bic'])}"
        lines.append(f"Log-likelihood {number(statistics['log_likelihood'])}; {criteria}")
    return lines


def _written(test: Wald) -> str:
    return f_test(f=test.f, df=test.df, df_resid=test.df_resid, p=test.p)


def _squares_lines(model: FittedModel) -> list[str]:
    statistics = model.statistics
    goodness = model.solution.goodness
    df = f"{count(goodness.df_resid)} {'effective df' if model.solution.penalty else 'df'}"
    name = "R-squared" if goodness.centred else "R-squared (uncentred)"
    within = f"; within {r_squared(statistics['within_r_squared'])}" if "within_r_squared" in statistics else ""
    squares = f"RSS {number(statistics['rss'])}; MSE {number(statistics['mse'])}"
    return [
        f"Sigma {number(statistics['sigma'])} on {df}; {squares}",
        f"{name} {r_squared(statistics['r_squared'])}; adjusted {r_squared(statistics['adj_r_squared'])}{within}",
    ]


def printed_coefficients(model: FittedModel, standardized: bool = False) -> tuple[Table, list[str]]:
    """The table, and the lines that explain what it marks or leaves out."""
    rows = coefficient_table(model)
    entries, legends = _entries(model, rows)
    scaled = [*model.standardized_coef, NAN] if standardized else []
    if found := mean_effect(model):
        mean, parts = found
        entries = [each for each in entries if rows[each if isinstance(each, int) else each[0]].term not in parts]
        entries.append(len(rows))
        rows = (*rows, mean)
        call = spelt("effects(by='time')", "leastwise effects --by time")
        legends = legends if any(isinstance(each, range) for each in entries) else []
        legends += [f"The effect on the treated is a mean over cohorts and periods. {call} gives the event study."]
        legends += [note.message for note in treatment_effects(model).notes if note not in model.notes]
    columns = [Column("Estimate", "estimate"), *inference_columns(model.vcov.errors, model.level)]
    if _has_own_df(model):
        columns.insert(3, Column("df", "df", partial(number, digits=3)))
    header = ["Term", *(column.heading for column in columns), *(["Standardised"] if standardized else ())]

    def cells(entry: int | range) -> list[str]:
        if isinstance(entry, range):
            name = _marked(f"... {len(entry):,} more", all(rows[index].estimable for index in entry))
            return [name, *("" for _ in header[1:])]
        row = rows[entry]
        last = [number(scaled[entry], 4)] if standardized else []
        return [_marked(row.term, row.estimable), *(column.cell(row) for column in columns), *last]

    printed = (index for entry in entries for index in (entry if isinstance(entry, range) else [entry]))
    if not all(rows[index].estimable for index in printed):
        legends.append(not_estimable_legend(model))
    return Table(header, list(map(cells, entries))), legends


def not_estimable_legend(model: FittedModel) -> str:
    only_separated = len(model.solution.state.innermost.infinite_slots) == np.count_nonzero(~model.estimable)
    return f"{NOT_ESTIMABLE} No finite estimate." if only_separated else NOT_ESTIMABLE_LEGEND


def _marked(name: str, estimable: bool) -> str:
    return name if estimable else f"{name} {NOT_ESTIMABLE}"


def _entries(model: FittedModel, rows: Sequence[Coefficient]) -> tuple[Sequence[int | range], list[str]]:
    """The indices of the rows to print, with a range for rows that are folded into one, and a line on the rest."""
    if model.solution.penalty and len(rows) > _MOST_WITH_ZEROS:
        return _without_zeros(rows)
    entries: list[int | range] = list(range(len(rows)))
    long = {term: own for term, own in _categories(model).items() if len(own) > _LONG_CATEGORY}
    if len(rows) <= _MOST_UNFOLDED or not long:
        return entries, []
    for own in reversed(long.values()):
        hidden = own[_KEPT_OF_FOLDED:]
        entries[hidden.start : hidden.stop] = [hidden]
    return entries, [f"Folded: {listed(long)}. {spelt('to_frame()', '--output')} has every coefficient."]


def _without_zeros(rows: Sequence[Coefficient]) -> tuple[list[int], list[str]]:
    nonzero = [index for index, row in enumerate(rows) if row.estimate != 0]
    kept = nonzero[:_MOST_NONZERO]
    hidden = []
    if zeros := len(rows) - len(nonzero):
        hidden.append(f"{counted(zeros, 'term')} with coefficient 0")
    if others := len(nonzero) - len(kept):
        hidden.append(f"{others:,} more that {'is' if others == 1 else 'are'} not 0")
    return kept, [f"Not shown: {' and '.join(hidden)}."] if hidden else []
