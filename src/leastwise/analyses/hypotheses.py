"""Joint tests of linear hypotheses."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.errors import Note, OptionError, listed
from ..core.front import options
from ..core.notation import f_test
from ..core.result import Columns, Result, columns_of
from ..formula.coding import Term
from ..formula.design import Design
from ..formula.hypotheses import CoefficientNames, find_term, parse_hypothesis
from ..inference.abilities import Ability
from ..inference.contrasts import Contrasts, JointTests
from ..inference.covariance import Errors, Wald
from ..model.fitted import FittedModel
from ..numerics.types import Array


@dataclass(frozen=True, repr=False, kw_only=True)
class JointTest(Result):
    """A Wald test in the form of an F test, from `Fit.test`.

    Attributes:
        hypotheses: As they were given.
        f: The statistic.
        df: The number of independent restrictions.
        df_resid: The denominator's degrees of freedom.
        p: The chance of so large an F if all the hypotheses hold.
        errors: Which standard errors it rests on.
        notes: Remarks, such as why the test is undefined.
    """

    hypotheses: tuple[str, ...]
    f: float
    df: int
    df_resid: float
    p: float
    errors: Errors
    notes: tuple[Note, ...]

    def _title(self) -> str:
        return f"Wald test of {'; '.join(self.hypotheses)}"

    def _columns(self) -> Columns:
        return {"hypotheses": ["; ".join(self.hypotheses)], **columns_of([self], "f", "df", "df_resid", "p")}

    def _parts(self) -> list[str]:
        return [f"{f_test(f=self.f, df=self.df, df_resid=self.df_resid, p=self.p)} ({self.errors.kind} errors)"]


def joint_test(model: FittedModel, hypotheses: Sequence[str]) -> JointTest:
    """A term's name alone says that all its coefficients are 0."""
    tests = require_tests(model)
    whole = [_whole_term(model, text) for text in hypotheses]
    for text, slots in zip(hypotheses, whole):
        _refuse_infinite(model, text, slots, "tested")
    if whole and all(whole):  # this leaves out the columns that others determine, as those of empty cells
        test = tests.partial(sorted({slot for slots in whole for slot in slots})).wald
    else:
        test = tests.hypotheses(*linear_hypotheses(model, hypotheses))
    if not test.df:
        raise OptionError(f"{listed(hypotheses)} cannot be tested: the other terms determine all its columns.")
    return JointTest(
        hypotheses=tuple(hypotheses),
        f=test.f,
        df=test.df,
        df_resid=test.df_resid,
        p=test.p,
        errors=model.vcov.errors,
        notes=(*why_undefined(model, {"these hypotheses": test}), *_on_interactions(model.design, whole)),
    )


def linear_hypotheses(model: FittedModel, hypotheses: Sequence[str]) -> tuple[Array, Array]:
    """Each equation's weights by slot, and how far the estimates are from satisfying it."""
    if not hypotheses:
        raise OptionError("Give at least one hypothesis, such as 'x = 0'.")
    names = coefficient_names(model.design)
    texts: list[str] = []
    equations: list[Array] = []
    for text in hypotheses:
        slots = _whole_term(model, text)
        rows = np.arange(names.slots + 1) == np.array(slots)[:, None] if slots else [parse_hypothesis(text, names)]
        equations.extend(rows)
        texts.extend(text for _ in rows)
    contrasts = Contrasts(np.array(equations, float))
    refuse_inestimable(model, texts, contrasts, "tested")
    return contrasts.weights, contrasts.values(model.solution)


def coefficient_names(design: Design) -> CoefficientNames:
    terms = design.names[design.shown]
    wide = [term for term, slots in design.slots if term.name != design.names[slots[0]]]
    taken = set(terms)
    with_references = (name for term in wide for name in _with_all_levels(term, design).column_names())
    return CoefficientNames(
        terms=terms,
        first_slot=0 if design.intercept else 1,
        references=[name for name in with_references if name not in taken],
        whole_terms=[term.name for term in wide],
    )


def require_tests(model: FittedModel) -> JointTests:
    model.require(Ability.TESTS)
    assert model.joint_tests
    return model.joint_tests


def why_undefined(model: FittedModel, tests: Mapping[str, Wald]) -> tuple[Note, ...]:
    undefined = [name for name, test in tests.items() if test.df and math.isnan(test.f)]
    if not undefined:
        return ()
    cause = "the fit is exact" if model.can(Ability.SUMS_OF_SQUARES) else "the rows show no spread about the fit"
    if model.solution.goodness.variance > 0:
        cause = f"the {model.vcov.errors.kind} covariance lacks the rank for it"
    return (Note("undefined_test", f"The test of {listed(undefined)} is undefined: {cause}.", warn=True),)


def refuse_inestimable(model: FittedModel, texts: Sequence[str], contrasts: Contrasts, participle: str) -> None:
    """A combination of coefficients is estimable if no dependency among the columns can change it."""
    broken = contrasts.broken_aliases(model.solution)
    if broken.any():
        assert model.solution.factor
        row, alias = np.argwhere(broken)[0]
        slots = np.flatnonzero(model.solution.factor.aliases[alias]).tolist()
        _refuse_infinite(model, texts[row], slots, participle)
        names = [model.design.names[j] for j in slots]
        cause = f"do not tell {listed(names)} apart. Remove one of them" if names[1:] else f"say nothing of {names[0]}"
        raise OptionError(f"{texts[row]!r} cannot be {participle}: these rows {cause}.")


def infinite_among(model: FittedModel, slots: Iterable[int]) -> list[str]:
    """The names of those coefficients that have no finite estimate. A Wald test would miss all their evidence."""
    infinite = model.solution.state.innermost.infinite_slots
    return [model.design.names[slot] for slot in slots if slot in infinite]


def _refuse_infinite(model: FittedModel, text: str, slots: Sequence[int], participle: str) -> None:
    if names := infinite_among(model, slots):
        raise OptionError(
            f"{text!r} cannot be {participle}: separation leaves no finite estimate for {listed(names)}. For "
            f"likelihood-ratio tests, use anova with {options(errors='classical')}."
        )


def _whole_term(model: FittedModel, text: str) -> list[int]:
    """The slots of the term that the text names, unless that is the name of a coefficient."""
    if not isinstance(text, str):
        return []
    name = text.replace(" ", "").removesuffix("==0").removesuffix("=0")
    return [] if find_term(name, model.terms) is not None else model.design.slots_named(name)


def _with_all_levels(term: Term, design: Design) -> Term:
    parts = (replace(part, values=tuple(design.levels[part.label])) if part.skip else part for part in term.parts)
    return replace(term, parts=tuple(parts))


def _on_interactions(design: Design, whole: Sequence[Sequence[int]]) -> list[Note]:
    tested = {slot for slots in whole for slot in slots}
    untested = [term for term, slots in design.slots if slots[0] not in tested]
    notes = []
    for name, labels in ((term.name, term.labels) for term, slots in design.slots if slots[0] in tested):
        if containing := [other.name for other in untested if labels < other.labels]:
            message = (
                f"{name} is also part of {listed(containing)}, so this tests it only where the rest of that is 0 or at "
                "its reference level. Test them together."
            )
            notes.append(Note("interaction", message, warn=True))
    return notes
