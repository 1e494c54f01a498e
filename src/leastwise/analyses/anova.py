"""Analysis of variance or deviance, of types 1, 2 and 3."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..core.errors import Note, Unsupported, listed, require_choice
from ..core.notation import count, fixed, is_defined, number, p_value
from ..core.page import Column, Part, Table
from ..core.result import Columns, Result, columns_of
from ..dataset.opening import NewData
from ..formula.coding import to_sum_coding
from ..inference.abilities import Ability
from ..inference.contrasts import JointTests, TermTest
from ..inference.covariance import Errors, Wald
from ..inference.goodness import NAN, Goodness
from ..model.fitted import FittedModel
from ..numerics.types import Array
from .hypotheses import infinite_among, require_tests, why_undefined
from .likelihood_ratio import LikelihoodRatios, uses_likelihood_ratios
from .wording import kind_of_errors

TermTests = JointTests | LikelihoodRatios


@dataclass(frozen=True)
class AnovaRow:
    """The test of one term.

    Attributes:
        term: Its name.
        df: How many coefficients it has.
        sum_sq: By how much it lowers the residual sum of squares; with instruments, that of the second stage.
        f: The statistic, under the fit's errors. Where their df are infinite, `f` times `df` is χ².
        p: Its p-value.
        df_resid: The denominator's degrees of freedom. With random effects or CR2 errors each term has its own.
        deviance: In a likelihood-ratio test, by how much the term lowers the deviance.
        partial_eta_squared: Its sum of squares, as a share of that and the residuals' together.
        partial_omega_squared: The same less what chance alone would give, and at least 0. Instruments allow neither.
    """

    term: str
    df: float
    sum_sq: float
    f: float
    p: float
    df_resid: float = NAN
    deviance: float = NAN
    partial_eta_squared: float = NAN
    partial_omega_squared: float = NAN


@dataclass(frozen=True, repr=False, kw_only=True)
class Anova(Result):
    """An F test for each term, from `Fit.anova`.

    Attributes:
        formula: The model's.
        type: 1, 2 or 3.
        errors: The standard errors that the tests follow.
        rows: One for each term, and last one for the residuals.
        notes: Remarks on the tests.
    """

    formula: str
    type: int
    errors: Errors
    rows: tuple[AnovaRow, ...]
    notes: tuple[Note, ...]

    def _title(self) -> str:
        return f"Analysis of {'deviance' if self._by_deviance else 'variance'}, type {self.type}: {self.formula}"

    def _columns(self) -> Columns:
        columns = columns_of(self.rows)
        unused = ["partial_eta_squared", "partial_omega_squared"]
        unused += [] if self._by_deviance else ["deviance"]
        unused += [] if self._has_own_df else ["df_resid"]
        return {name: values for name, values in columns.items() if name not in unused}

    def _parts(self) -> list[Part]:
        *terms, residuals = self.rows
        size = Column("Deviance", "deviance") if self._by_deviance else Column("Sum of squares", "sum_sq")
        source = [Column("Term", "term", str), Column("df", "df", count), size]
        test = [Column("F", "f", partial(number, digits=5)), Column("p", "p", p_value)]
        if self._has_own_df:
            test.insert(0, Column("Denominator df", "df_resid", partial(number, digits=4)))
            if not is_defined(residuals.sum_sq):
                return [f"Errors: {kind_of_errors(self.errors)}", Table.of(terms, source[:2] + test)]
        if any(is_defined(row.partial_eta_squared) for row in terms):
            share = partial(fixed, decimals=3)
            test += [Column(f"Partial {size}^2", f"partial_{size}_squared", share) for size in ("eta", "omega")]
        basis = f"Errors: {kind_of_errors(self.errors)}"
        if self._by_deviance:
            basis = "Likelihood-ratio tests"
            test = test[math.isinf(self.errors.df) :]  # the deviance is then the statistic
        footer = [*(column.cell(residuals) for column in source), *("" for _ in test)]
        return [basis, Table.of(terms, source + test, [footer])]

    @property
    def _has_own_df(self) -> bool:
        differ = any(is_defined(row.df_resid) and row.df_resid != self.errors.df for row in self.rows)
        return differ or self.errors.kind == "design"

    @property
    def _by_deviance(self) -> bool:
        return not math.isnan(self.rows[-1].deviance)


def anova(model: FittedModel, type: int, data: NewData | None = None) -> Anova:
    require_choice("type", type, [1, 2, 3])
    test_terms = {1: _sequential, 2: _marginal, 3: _each_last}[type]
    by_deviance = uses_likelihood_ratios(model)
    method = LikelihoodRatios.of(model, data) if by_deviance else require_tests(model)
    tests = test_terms(model, method)
    if len(model.design.slots) == 1 and isinstance(method, JointTests) and method.ordinary:
        tests |= _sequential(model, method)  # the types then share a hypothesis, and so should Satterthwaite's df
    notes = (*model.notes, *why_undefined(model, {name: test.wald for name, test in tests.items()}))
    for term, slots in () if by_deviance else model.design.slots:
        if infinite_among(model, slots):
            tests[term.name] = TermTest(NAN, Wald(NAN, len(slots), model.vcov.errors.df))
    goodness = model.solution.goodness
    unit = 1.0 if model.can(Ability.SUMS_OF_SQUARES) else NAN
    rows = [
        AnovaRow(
            term=name,
            df=test.wald.df,
            sum_sq=unit * test.sum_of_squares,
            f=test.wald.f,
            p=test.wald.p,
            df_resid=test.wald.df_resid,
            deviance=test.sum_of_squares if by_deviance else NAN,
        )
        for name, test in tests.items()
    ]
    if model.can(Ability.SUMS_OF_SQUARES) and not model.design.endogenous and goodness.variance > 0:
        first = int(type == 3 and model.design.intercept)  # the intercept explains nothing
        rows[first:] = [_with_effect_sizes(row, goodness) for row in rows[first:]]
    deviance = goodness.total_loss if by_deviance else NAN
    rows.append(AnovaRow("Residuals", model.df_resid, unit * goodness.rss, f=NAN, p=NAN, deviance=deviance))
    return Anova(formula=model.design.title, type=type, errors=model.vcov.errors, rows=tuple(rows), notes=notes)


def _with_effect_sizes(row: AnovaRow, goodness: Goodness) -> AnovaRow:
    if not row.df:
        return row
    beyond_chance = max(row.sum_sq - row.df * goodness.variance, 0.0)
    return replace(
        row,
        partial_eta_squared=row.sum_sq / (row.sum_sq + goodness.rss),
        partial_omega_squared=beyond_chance / (beyond_chance + goodness.n * goodness.variance),
    )


def _sequential(model: FittedModel, tests: TermTests) -> dict[str, TermTest]:
    """Each term after those before it."""
    return {term.name: tests.sequential(slots) for term, slots in model.design.slots}


def _marginal(model: FittedModel, tests: TermTests) -> dict[str, TermTest]:
    """Each term after all that do not contain it."""
    interactions = [(term.labels, slots) for term, slots in model.design.slots if term.parts[1:]]
    found = {}
    for term, slots in model.design.slots:
        containing = [j for labels, others in interactions if term.labels < labels for j in others]
        found[term.name] = tests.partial(slots, without=containing)
    return found


def _each_last(model: FittedModel, tests: TermTests) -> dict[str, TermTest]:
    """Each term after all others, with categories coded to sum to zero."""
    design = model.design
    if design.by_class:
        raise Unsupported("Type 3 tests", model.estimator.title, "Use type 2.")
    slots = {"Intercept": [0]} if design.intercept else {}
    slots.update((term.name, list(own)) for term, own in design.slots)
    if not design.levels:
        return {name: tests.partial(own) for name, own in slots.items()}
    factor = model.solution.factor
    if factor and len(factor.aliased):
        names = listed(design.names[j] for j in factor.aliased)
        raise Unsupported(
            "Type 3 tests", f"a fit in which {names} cannot be estimated, as with an empty cell", "Use type 2."
        )
    sum_coded = to_sum_coding(design.terms, design.levels, design.formula)
    return {name: tests.combinations(_from_reference(sum_coded[own], own)) for name, own in slots.items()}


def _from_reference(weights: Array, slots: list[int]) -> Array:
    """The same hypotheses, with one for each of a term's coefficients. Satterthwaite's df depend on that a little."""
    own = weights[:, slots]
    return np.linalg.solve(own, weights) if np.linalg.matrix_rank(own) == len(slots) else weights
