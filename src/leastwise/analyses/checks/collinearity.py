"""Do the terms overlap? Variance inflation factors, generalised to terms of several columns (Fox and Monette)."""

from bisect import bisect_left
from dataclasses import dataclass, replace

import numpy as np

from ...core.errors import listed
from ...formula.coding import Term
from ...formula.terms import rewritten
from ...inference.goodness import NAN
from ...model.finding import Finding, Remedy, Verdict
from ...numerics.factor import Factor, factorise
from ...numerics.moments import Moments
from ...numerics.types import Array
from .subject import WIDE, Subject

TEST = "VIF (GVIF for terms of several columns)"
_SMALL = 10  # inflations. Intervals cover as they should at any, so these mark only where estimates say little.
_LARGE = 50

Terms = dict[Term, range]  # each with its slots


@dataclass(frozen=True, eq=False, kw_only=True)
class _Correlations:
    """The correlations of the independent columns of some terms."""

    moments: Moments
    slots: list[int]
    inverse_root: Array  # a row for each slot; times its transpose, it is the inverse of the correlation matrix

    @staticmethod
    def of(subject: Subject, terms: Terms) -> "_Correlations":
        moments = subject.moments
        independent = subject.factor.columns.tolist()
        slots = sorted({j for own in terms.values() for j in own}.intersection(independent))
        if independent == [0, *slots]:
            root = subject.factor.root[slots, 1:]
        else:
            factor = _centred_factor(moments, slots)
            root = factor.root[factor.columns[1:], 1:]
            slots = [slots[j - 1] for j in factor.columns[1:]]
        root *= _norms(moments, slots)[:, None]
        return _Correlations(moments=moments, slots=slots, inverse_root=root)

    def inflation(self, own: range) -> float:
        """det(R₁₁)·det((R⁻¹)₁₁), which is the same for a term's own columns as for all the others."""
        start, stop, count = bisect_left(self.slots, own.start), bisect_left(self.slots, own.stop), len(self.slots)
        if start == stop:
            return NAN
        indices = [*range(start, stop)] if 2 * (stop - start) <= count else [*range(start), *range(stop, count)]
        rows = self.inverse_root[indices]
        if len(indices) < 2:
            return float(rows[0] @ rows[0]) if len(indices) else 1.0
        slots = [self.slots[index] for index in indices]
        log_own = -2 * np.log(_centred_factor(self.moments, slots).scale[1:] * _norms(self.moments, slots)).sum()
        log_inverse = 2 * np.log(np.abs(np.linalg.qr(rows.T).R.diagonal())).sum()
        return float(np.exp(min(log_own + log_inverse, 700)))

    def condition_number(self) -> float:
        """The condition number of the centred columns at unit length."""
        if not self.slots:
            return NAN
        if len(self.slots) <= WIDE:
            return float(np.linalg.cond(self.inverse_root))
        from scipy.sparse.linalg import svds

        columns = np.array(self.slots) - 1
        norms = _norms(self.moments, self.slots)
        correlations = self.moments.cross[np.ix_(columns, columns)]
        correlations /= norms
        correlations /= norms[:, None]
        start = np.cos(np.arange(len(columns)))
        largest, inverse_smallest = (
            svds(matrix, 1, tol=1e-4, v0=start, return_singular_vectors=False)[0]
            for matrix in (correlations, self.inverse_root)
        )
        return float(largest**0.5 * inverse_smallest)


def _centred_factor(moments: Moments, slots: list[int]) -> Factor:
    return factorise(moments.select([*(j - 1 for j in slots), len(moments.mean) - 1]), intercept=True)


def _norms(moments: Moments, slots: list[int]) -> Array:
    return np.sqrt(np.abs(moments.cross.diagonal()[np.array(slots, int) - 1]))


def judge(subject: Subject) -> Finding:
    terms = dict(subject.design.slots)
    correlations = _Correlations.of(subject, terms)
    vif = {term.name: correlations.inflation(own) for term, own in terms.items()}
    found = Finding(TEST, "ok", "", details={"vif": vif, "condition_number": correlations.condition_number()})
    if dependent := [term for term in terms if _is_dependent(subject, term, terms[term])]:
        summary = f"Other terms determine {listed(term.name for term in dependent)} exactly, wholly or in part."
        whole = [term for term in dependent if np.isin(terms[term], subject.factor.aliased).all()]
        remedy = _without(subject, whole) if whole else Remedy("Remove one of them.")
        return replace(found, verdict="fail", summary=summary, remedy=remedy)
    if not correlations.slots:
        return replace(found, verdict="undefined", summary="There are no predictors to overlap.")
    simplest = _simplest_terms(subject)
    if simplest != terms:
        correlations = _Correlations.of(subject, simplest)
        vif = {term.name: correlations.inflation(own) for term, own in simplest.items()}
    per_column = {term: np.nan_to_num(vif[term.name]) ** (1 / len(own)) for term, own in simplest.items()}
    worst = max(reversed(simplest), key=lambda term: round(per_column[term], 6))
    if per_column[worst] < 2:
        aside = ", powers and interactions of one variable aside" if simplest != terms else ""
        return replace(found, summary=f"The terms overlap little{aside}.")
    summary = (
        f"Overlap with other terms makes the standard error of {worst.name} {per_column[worst] ** 0.5:,.1f} times as "
        "large. Intervals allow for that, and predictions are unharmed."
    )
    beyond_chance = per_column[worst] * (1 - (subject.rank - 1) / subject.n) ** 2  # many columns in few rows overlap
    if beyond_chance <= _SMALL:
        return replace(found, summary=summary)
    verdict: Verdict = "fail" if beyond_chance > _LARGE else "caution"
    return replace(found, verdict=verdict, summary=summary, remedy=_without(subject, [worst]))


def _without(subject: Subject, unwanted: list[Term]) -> Remedy:
    formula = subject.design.formula
    words = f"To read single coefficients, drop {listed(term.name for term in unwanted)}"
    if subject.design.from_arrays or formula.instruments:
        return Remedy(f"{words}.")
    kept = [labels for labels in formula.terms if all(set(labels) != term.labels for term in unwanted)]
    return subject.advise(words + ": fit {}.", rewritten(formula, kept))


def _is_dependent(subject: Subject, term: Term, own: range) -> bool:
    """Whether it has a dependent column, other than an empty cell of an interaction or an absorbed margin."""
    aliased = subject.factor.aliased
    aliased = aliased[(aliased >= own.start) & (aliased < own.stop)]
    if len(term.labels) > 1 and len(aliased) < len(own):
        aliased = aliased[subject.solution.profile.limits[:, aliased - 1].any(axis=0)]
    return bool(len(aliased)) and not _is_absorbed_margin(subject, term, own)


def _is_absorbed_margin(subject: Subject, term: Term, own: range) -> bool:
    """Whether the design means the effects to take all of it, as of `treated` in treated * post | unit + year."""
    if not subject.absorbed or _norms(subject.moments, list(own)).any():
        return False
    return any(term.reads < other.reads for other, _ in subject.design.slots)


def _simplest_terms(subject: Subject) -> Terms:
    """Powers and interactions overlap with their own variables by nature, so they are not judged."""
    first_powers = {slots[0] for _, slots in subject.design.curves.values()}
    simplest = {}
    covered: set[str] = set()
    for term, own in subject.design.slots:
        if not term.reads <= covered and not _is_absorbed_margin(subject, term, own):
            simplest[term] = own[:1] if own[0] in first_powers else own
            covered |= term.reads
    return simplest
