"""Analysis of variance, and joint tests of hypotheses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import Note, OptionError, issue, listed, require_choice
from ..formula.coding import to_sum_coding
from ..formula.hypotheses import parse_hypothesis
from ..inference.anova import Tester
from ..inference.covariance import Errors, Wald
from ..inference.goodness import NAN
from ..numerics.double import dot, widen
from .fit import Fit
from .result import Result, frame_of


@dataclass(frozen=True)
class AnovaRow:
    term: str
    df: int
    sum_sq: float
    f: float
    p: float


@dataclass(frozen=True, repr=False)
class Anova(Result):
    _kind = "anova"
    formula: str
    type: int
    errors: Errors
    rows: tuple[AnovaRow, ...]  # the residuals last
    notes: tuple[Note, ...]

    def to_frame(self, library: str | None = None) -> Any:
        return frame_of(self.rows, library)


@dataclass(frozen=True, repr=False)
class JointTest(Result):
    _kind = "joint_test"
    hypotheses: tuple[str, ...]
    f: float
    df: int
    df_resid: float
    p: float
    errors: Errors
    notes: tuple[Note, ...]


def tester_of(fit: Fit) -> Tester:
    if not fit._tester:
        raise OptionError("Tests need a least-squares fit with standard errors: one with no penalty, that converged.")
    return fit._tester


def why_undefined(fit: Fit, tests: dict[str, Wald]) -> tuple[Note, ...]:
    if not (lost := [name for name, test in tests.items() if test.df and test.f != test.f]):
        return ()
    cause = f"the {fit.errors.kind} covariance lacks the rank for it" if fit.sigma > 0 else "the fit is exact"
    notes = (Note("undefined_test", f"The test of {listed(lost)} is undefined: {cause}.", warn=True),)
    issue(notes)
    return notes


def anova(fit: Fit, type: int) -> Anova:
    require_choice("type", type, [1, 2, 3])
    tester, design = tester_of(fit), fit._design
    slots, found = design.slots, {}
    if type == 3 and design.levels and len(tester.factor.aliased):
        names = listed(design.names[j] for j in tester.factor.aliased)
        raise OptionError(
            f"Type 3 tests are undefined while {names} cannot be estimated, as with an empty cell. Use type 2."
        )
    summed = to_sum_coding(design.terms, design.levels, design.intercept) if type == 3 and design.levels else None
    if type == 3 and design.intercept:
        found["Intercept"] = tester.last([0]) if summed is None else tester.combinations(summed[:1])
    labels = [{part.label for part in term.parts} for term, _ in slots]
    products = [(other, places) for other, (_, places) in zip(labels, slots) if len(other) > 1]
    for (term, places), own in zip(slots, labels):
        if type == 1:
            found[term.name] = tester.sequential(places)
        elif summed is not None:
            found[term.name] = tester.combinations(summed[places])
        else:
            found[term.name] = tester.last(
                places, [j for other, more in products if type == 2 and own < other for j in more]
            )
    rows = [AnovaRow(name, test.df, squares, test.f, test.p) for name, (squares, test) in found.items()]
    rows.append(AnovaRow("Residuals", fit.df_resid, fit.rss, NAN, NAN))
    notes = why_undefined(fit, {name: test for name, (_, test) in found.items()})
    return Anova(fit.formula, type, fit.errors, tuple(rows), (*fit.notes, *notes))


def joint_test(fit: Fit, hypotheses: Sequence[Any]) -> JointTest:
    if len(hypotheses) == 1 and isinstance(hypotheses[0], list | tuple):
        hypotheses = hypotheses[0]
    if not hypotheses:
        raise OptionError("Give at least one hypothesis, such as 'x = 0'.")
    tester, design = tester_of(fit), fit._design
    parsed = np.array([parse_hypothesis(text, fit.terms) for text in hypotheses])
    parsed = parsed if design.intercept else np.c_[np.zeros(len(parsed)), parsed]
    weights, aliases = parsed[:, :-1], tester.factor.aliases
    if (unknown := np.abs(weights @ aliases.T) > 1e-9 * (np.abs(weights) @ np.abs(aliases.T))).any():
        row, alias = np.argwhere(unknown)[0]
        names = listed(design.names[j] for j in np.flatnonzero(aliases[alias]))
        raise OptionError(
            f"{hypotheses[row]!r} cannot be tested: these rows do not tell {names} apart. Remove one of them."
        )
    test = tester.hypotheses(weights, dot(widen(parsed), np.c_[fit._estimate.coef, [1.0, 0.0]])[0])
    notes = why_undefined(fit, {"these hypotheses": test})
    return JointTest(tuple(hypotheses), test.f, test.df, test.df_resid, test.p, fit.errors, notes)
